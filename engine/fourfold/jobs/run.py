"""Running a job: bring its store up to date, judge its gates, and write the files that it asks for."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from fourfold.analysis.gates.backtest import summarize_backtest
from fourfold.analysis.gates.gate_record import record_gate
from fourfold.analysis.gates.verdicts import list_periods
from fourfold.analysis.run_outcome import Outcome
from fourfold.binding.periods import UNDATED
from fourfold.binding.task import get_average
from fourfold.counts.spec import CountSpec
from fourfold.errors import FourfoldError, StoreBusyError, error_context
from fourfold.front_end import format_option, use_job_terms
from fourfold.ingest.job_changes import check_job_changes
from fourfold.ingest.log_files import list_job_files
from fourfold.ingest.request import IngestRequest, UpdateOptions
from fourfold.ingest.update import UpdateSummary, update_store
from fourfold.inputs.log import MissingColumnError
from fourfold.jobs.backtest import replay_gates
from fourfold.jobs.export_file import check_export_location, write_export
from fourfold.jobs.export_table import ExportTable
from fourfold.jobs.job_checks import (
    REPORT_ONLY_KEYS,
    check_has_label_column,
    check_job_against_spec,
    check_outputs,
    check_store_has_clusters,
    explain_missing_column,
    note_unused_keys,
)
from fourfold.jobs.job_file import JOB_KEYS, Job
from fourfold.jobs.job_metrics import compute_recent_metrics
from fourfold.jobs.judging import Judgement, judge_run
from fourfold.jobs.newest_period import summarize_newest_period
from fourfold.notes import Message, collect_messages, note, suppress_messages, warn
from fourfold.options.settings import parse_options
from fourfold.options.table import OneModelOptions
from fourfold.phrases import pluralize, summarize_error
from fourfold.store.damage import READ_ERRORS
from fourfold.store.draft import Draft
from fourfold.store.layout import NO_PERIOD_NAME
from fourfold.store.manifest import Manifest
from fourfold.store.reader import Snapshot, read_snapshot
from fourfold.store.run_records import VERDICT_TYPES, HistoryEntry
from fourfold.store.run_state import Notified, encode_progress, read_notified
from fourfold.store.storage import Storage, open_storage
from fourfold.store.writer import StoreWriter, has_store, open_writer
from fourfold.version import __version__

_CHANGES_SCHEMA = {"period": pl.String, "action": pl.String, "rows_before": pl.Int64, "rows_after": pl.Int64}
_REPORT_KEYS = ("metrics", "beta", "zero_division", "bins", *REPORT_ONLY_KEYS)
_LONGEST_ERROR_IN_HISTORY = 300
_NEGLIGIBLE_UNDATED_SHARE = 0.01


@dataclass(frozen=True)
class RunOptions:
    """The checked options of `run`. `judged_period` is the name of the period that its `period` asked for."""

    update: UpdateOptions
    judged_period: str | None = None
    junit: str | os.PathLike[str] | None = None
    dry_run: bool = False
    require_store: bool = False


def run_job(job: Job, options: RunOptions) -> Outcome:
    """Run a job. A failed gate raises nothing."""
    # `period` is both a job key and an option of `run`. The option has been checked, so from here on it is the key.
    with collect_messages() as messages, use_job_terms(JOB_KEYS):
        if job.export is not None:
            check_export_location(job.export, job, options.junit)
        check_outputs(job, options.junit)
        request = _build_ingest_request(job, options.update)
        storage = open_storage(job.store)
        with _write_errors_as_junit(options.junit):
            is_new = not has_store(storage)
            if is_new:
                _check_required_store(storage, Manifest(), options)
                _check_log_exists(request)
            if options.dry_run:
                return _dry_run(job, request, options, storage, is_new=is_new)
            with open_writer(storage, is_new=is_new, repairs=options.update.rebuild) as writer:
                return _run_with_history(job, request, options, writer, _RunLog(messages))


def _check_log_exists(request: IngestRequest) -> None:
    """So that a mistyped log leaves no store behind."""
    if request.database is None:
        list_job_files(request, Manifest())
    else:
        request.database.table.find_name(request.settings)


def _check_required_store(storage: Storage, manifest: Manifest, options: RunOptions) -> None:
    if options.require_store and manifest.spec is None:
        raise FourfoldError(
            f"There is no store with counts at {storage.location}. Check the job's store, or restore it. To start "
            f"one afresh, run once without {format_option('require_store', True)}.",
            option="require_store",
            file=storage.location,
        )


def backtest_job(job: Job, span: timedelta) -> Outcome:
    """Replay a job's gates over the end of its store's history. The log is not read, and nothing is written."""

    def replay(snapshot: Snapshot) -> Outcome:
        if check_job_changes(_build_ingest_request(job, UpdateOptions()), snapshot).newly_decided:
            message = "The threshold table has new rows that apply to rows in the store. Run the job before a backtest."
            raise FourfoldError(message, option="threshold_table")
        check_job_against_spec(job, snapshot.spec)
        check_has_label_column(job, snapshot.manifest)
        check_store_has_clusters(job, snapshot.manifest)
        verdicts = replay_gates(job, snapshot, span)
        outcome = _build_outcome(
            job, UpdateSummary(snapshot, 0, 0, 0, 0, ()), verdicts.select(*VERDICT_TYPES), dry_run=True
        )
        return replace(outcome, backtest=summarize_backtest(verdicts))

    if not job.gates:
        raise FourfoldError("A backtest replays the job's gates, and it has none.", option="backtest")
    with collect_messages(), use_job_terms(JOB_KEYS):
        return read_snapshot(job.store, replay)


def _build_ingest_request(job: Job, options: UpdateOptions) -> IngestRequest:
    return IngestRequest(
        log_paths=job.log_paths,
        label_paths=job.label_paths,
        settings=job.settings,
        period_key=job.period_key,
        base_folder=job.path.parent,
        has_relative_paths=job.has_relative_paths,
        store_folder=job.store,
        excluded_files=[path for path in (job.path, job.report, job.prometheus) if path is not None],
        options=options,
        needs_label=job.needs_label,
        cluster_groupings=job.cluster_groupings,
        deletes=job.deletes,
        database=job.database,
    )


@dataclass(frozen=True)
class _RunLog:
    """When a run began, and the notes and warnings that it has gathered so far."""

    messages: Sequence[Message]
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    clock_at_start: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.clock_at_start

    @property
    def warnings(self) -> list[Message]:
        return [message for message in self.messages if message.is_warning]


def _dry_run(job: Job, request: IngestRequest, options: RunOptions, storage: Storage, *, is_new: bool) -> Outcome:
    # A dry run takes no lock, so like any reader it starts again if a real run deletes its files meanwhile.
    while True:
        with suppress(StoreBusyError), _explain_system_errors():
            writer = StoreWriter(storage, repairs=options.update.rebuild, is_new_in_dry_run=is_new)
            with writer.blaming_other_runs():
                summary = _update_store(job, request, options, writer.start_dry_run())
                judgement = judge_run(job, summary.snapshot, options.judged_period, options.update.window)
                outcome = _build_outcome(job, summary, judgement.verdicts, dry_run=True)
                outcome = _add_recent_metrics(job, summary, judgement, outcome)
            break
        is_new = False
    _write_junit(options.junit, outcome.gates)
    return outcome


def _run_with_history(
    job: Job, request: IngestRequest, options: RunOptions, writer: StoreWriter, run_log: _RunLog
) -> Outcome:
    """Do the run itself, and add a line to the store's history however it ends, unless another run has won."""
    summary = None
    try:
        with _explain_system_errors():
            with writer.drafting() as draft:
                drafted = _update_store(job, request, options, draft)
                judgement = _judge_into_draft(job, options, draft)
            summary = replace(drafted, snapshot=writer.snapshot)
            if isinstance(judgement, FourfoldError):
                raise judgement
            outcome = _write_outputs(job, summary, judgement, options, run_log)
            notified = _notify(job, summary.snapshot, judgement, run_log)
    except StoreBusyError:
        raise
    except Exception as error:
        first_line = str(error).partition("\n")[0][:_LONGEST_ERROR_IN_HISTORY]
        with suppress(FourfoldError):
            writer.finish(replace(_build_history_entry(run_log, summary), status="error", error=first_line))
        raise
    checks_failed = int((outcome.gates["verdict"] == "fail").sum())
    entry = _build_history_entry(run_log, summary)
    entry = replace(entry, status="failed" if outcome.failed else "done", checks_failed=checks_failed)
    writer.finish(entry, judgement.progress, notified)
    return outcome


def _update_store(job: Job, request: IngestRequest, options: RunOptions, draft: Draft) -> UpdateSummary:
    def check_spec(spec: CountSpec) -> None:
        check_job_against_spec(job, spec)
        if job.export is not None:
            with error_context(f"For {format_option('export')}"):
                ExportTable(job, spec)
        note_unused_keys(job, spec)

    _check_required_store(draft.base.storage, draft.manifest, options)
    try:
        summary = update_store(request, draft, check_spec)
    except MissingColumnError as error:
        raise explain_missing_column(job, error) from None
    check_has_label_column(job, summary.snapshot.manifest)
    undated = sum(change.rows_after - change.rows_before for change in summary.changes if change.period == UNDATED)
    if job.gates and undated > _NEGLIGIBLE_UNDATED_SHARE * summary.rows_read:
        warn(f"No gate can judge the {pluralize(undated, 'new row')} with no date.")
    return summary


def _judge_into_draft(job: Job, options: RunOptions, draft: Draft) -> Judgement | FourfoldError:
    """Judge the gates and keep their verdicts. An error is returned, since the counts are to be committed even so."""
    try:
        judgement = judge_run(job, draft.snapshot, options.judged_period, options.update.window)
    except FourfoldError as error:
        return error
    draft.write_verdicts({NO_PERIOD_NAME: judgement.verdicts.clear(), **judgement.by_period})
    draft.write_latest_verdicts(judgement.verdicts)
    draft.update(gates={gate.name: record_gate(gate) for gate in job.gates})
    # If the run stops before it has told anyone, the next one reports these periods again.
    draft.update(progress=encode_progress(judgement.progress_if_stopped))
    return judgement


def _write_outputs(
    job: Job, summary: UpdateSummary, judgement: Judgement, options: RunOptions, run_log: _RunLog
) -> Outcome:
    snapshot = summary.snapshot
    outcome = _add_recent_metrics(
        job, summary, judgement, _build_outcome(job, summary, judgement.verdicts, dry_run=False)
    )

    _write_junit(options.junit, outcome.gates)
    if job.export is not None and snapshot.manifest.spec is not None:
        write_export(job.export, job, snapshot)
        outcome = replace(outcome, export=job.export.location)
    if job.prometheus is not None:
        from fourfold.jobs.prometheus_file import warn_of_prometheus_clash, write_prometheus

        warn_of_prometheus_clash(job.prometheus, job)
    if job.report is not None and snapshot.manifest.periods:
        _write_report(job.report, job, snapshot.spec, run_log.warnings)
        outcome = replace(outcome, report=job.report)
    if job.prometheus is not None:
        write_prometheus(job.prometheus, job, outcome, snapshot, judgement, run_log.started, run_log.seconds)
    return outcome


def _notify(job: Job, snapshot: Snapshot, judgement: Judgement, run_log: _RunLog) -> Notified | None:
    if job.notifier is None:
        return None
    if judgement.is_look_back:
        note("The job's runs have already passed this time, so no message is posted.")
        return None
    before = read_notified(snapshot) or Notified()
    warnings = [warning.text for warning in run_log.warnings]
    return job.notifier.report_run(before, judgement.verdicts, [gate.name for gate in job.gates], warnings)


def _add_recent_metrics(job: Job, summary: UpdateSummary, judgement: Judgement, outcome: Outcome) -> Outcome:
    recent = compute_recent_metrics(job, summary.snapshot, outcome.judged)
    return replace(outcome, recent=recent, newest=summarize_newest_period(job, summary.snapshot, judgement.newest))


@contextmanager
def _explain_system_errors() -> Iterator[None]:
    """Explain a failure that is neither the input's nor the store's, such as a full temporary folder."""
    try:
        yield
    except READ_ERRORS as error:
        raise FourfoldError(
            f"The run stopped: {summarize_error(error)}. The store keeps its last good state."
        ) from error


def _build_outcome(job: Job, summary: UpdateSummary, verdicts: pl.DataFrame, *, dry_run: bool) -> Outcome:
    manifest = summary.snapshot.manifest
    periods = tuple(sorted(manifest.periods))
    return Outcome(
        store=job.store,
        dry_run=dry_run,
        files_read=summary.files_read,
        files_unchanged=summary.files_unchanged,
        label_files_read=summary.label_files_read,
        rows_read=summary.rows_read,
        periods=periods,
        provisional=tuple(filter(manifest.is_provisional, periods)),
        changes=pl.DataFrame(summary.changes, _CHANGES_SCHEMA, orient="row"),
        gates=verdicts,
        strict=job.strict,
        judged=tuple(list_periods(verdicts)),
        table=job.settings.table,
    )


def _build_history_entry(run_log: _RunLog, summary: UpdateSummary | None) -> HistoryEntry:
    """The entry of a run that ended well. `summary` is None if it stopped before its store was up to date."""
    warnings = [warning.text for warning in run_log.warnings]
    entry = HistoryEntry(run_log.started, __version__, run_log.seconds, status="done", warnings=warnings)
    if summary is None:
        return entry
    return replace(
        entry,
        files_read=summary.files_read,
        files_unchanged=summary.files_unchanged,
        label_files_read=summary.label_files_read,
        rows_read=summary.rows_read,
        periods_changed=len(summary.changes),
    )


# Each output imports what it needs, so that a run without it does not wait for that.


def _write_junit(path: str | os.PathLike[str] | None, verdicts: pl.DataFrame) -> None:
    if path is not None:
        from fourfold.render.junit import write_junit

        write_junit(path, verdicts)


@contextmanager
def _write_errors_as_junit(path: str | os.PathLike[str] | None) -> Iterator[None]:
    """Without this, a CI system would show the file of an earlier run, or fail for want of one."""
    try:
        yield
    except FourfoldError as error:
        if path is not None:
            from fourfold.render.junit import write_junit_error

            with suppress(FourfoldError):
                write_junit_error(path, error)
        raise


def _write_report(path: Path | str, job: Job, spec: CountSpec, warnings: Sequence[Message]) -> None:
    from fourfold.analysis.report.report_data import build_report
    from fourfold.render.report.writing import write_report

    options = {"by": spec.key_names[1:], **{key: job.top_keys[key] for key in _REPORT_KEYS if key in job.top_keys}}
    settings = replace(parse_options(options, OneModelOptions), average=get_average(spec.task))
    with suppress_messages():  # The page shows them.
        data = build_report(job.store, settings, run_warnings=warnings)
    write_report(data, path, options)
