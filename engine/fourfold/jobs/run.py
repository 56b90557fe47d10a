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
from fourfold.analysis.gates.verdicts import list_periods
from fourfold.analysis.run_outcome import Outcome
from fourfold.binding.periods import UNDATED
from fourfold.binding.task import get_average
from fourfold.counts.spec import CountSpec
from fourfold.errors import FourfoldError
from fourfold.front_end import use_job_terms
from fourfold.ingest.request import IngestRequest, UpdateOptions
from fourfold.ingest.update import UpdateSummary, check_job_changes, list_job_files, update_store
from fourfold.jobs.backtest import replay_gates
from fourfold.jobs.job_checks import REPORT_ONLY_KEYS, check_job_against_spec, check_outputs, note_unused_keys
from fourfold.jobs.job_file import JOB_KEYS, Job
from fourfold.jobs.job_metrics import compute_recent_metrics
from fourfold.jobs.judging import judge_run
from fourfold.notes import Message, collect_messages, note, suppress_messages, warn
from fourfold.options.settings import parse_options
from fourfold.options.table import EvaluateOptions
from fourfold.phrases import pluralize, summarize_error
from fourfold.store.reader import READ_ERRORS, Snapshot, read_snapshot
from fourfold.store.run_records import VERDICT_TYPES, HistoryEntry
from fourfold.store.run_state import write_progress
from fourfold.store.storage import open_storage
from fourfold.store.writer import StoreWriter, lock_store, read_current_snapshot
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


def run_job(job: Job, options: RunOptions) -> Outcome:
    """Run a job. A failed gate raises nothing."""
    # `period` is both a job key and an option of `run`. The option has been checked, so from here on it is the key.
    with collect_messages() as messages, use_job_terms(JOB_KEYS):
        check_outputs(job, options.junit)
        request = _build_ingest_request(job, options.update)
        storage = open_storage(job.store)
        with _write_errors_as_junit(options.junit):
            snapshot = read_current_snapshot(storage)
            if options.dry_run:
                return _dry_run(job, request, options, snapshot)
            if not snapshot.manifest.generation:
                list_job_files(request, snapshot.manifest)  # So that a mistyped log leaves no store behind.
            with lock_store(storage) as writer:
                return _run_with_history(job, request, options, writer, _RunLog(messages))


def backtest_job(job: Job, span: timedelta) -> Outcome:
    """Replay a job's gates over the end of its store's history. The log is not read, and nothing is written."""

    def replay(snapshot: Snapshot) -> Outcome:
        check_job_changes(_build_ingest_request(job, UpdateOptions()), snapshot.manifest)
        check_job_against_spec(job, snapshot.spec)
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


def _dry_run(job: Job, request: IngestRequest, options: RunOptions, snapshot: Snapshot) -> Outcome:
    def try_run(snapshot: Snapshot) -> Outcome:
        with _explain_system_errors():
            summary = _update_store(job, request, snapshot, writer=None)
            judgement = judge_run(job, summary.snapshot, options.judged_period, options.update.window)
            return _add_recent_metrics(job, summary, _build_outcome(job, summary, judgement.verdicts, dry_run=True))

    # A dry run takes no lock, so like any reader it starts again if a real run commits meanwhile.
    outcome = read_snapshot(job.store, try_run) if snapshot.manifest.generation else try_run(snapshot)
    _write_junit(options.junit, outcome.gates)
    return outcome


def _run_with_history(
    job: Job, request: IngestRequest, options: RunOptions, writer: StoreWriter, run_log: _RunLog
) -> Outcome:
    """Do the run itself, and add a line to the store's history however it ends."""
    summary = None
    try:
        with _explain_system_errors():
            summary = _update_store(job, request, writer.snapshot, writer)
            outcome = _judge_and_write_outputs(job, summary, options, writer, run_log)
    except Exception as error:
        first_line = str(error).partition("\n")[0][:_LONGEST_ERROR_IN_HISTORY]
        with suppress(FourfoldError):
            writer.append_history(replace(_build_history_entry(run_log, summary), status="error", error=first_line))
        raise
    entry = _build_history_entry(run_log, summary)
    checks_failed = int((outcome.gates["verdict"] == "fail").sum())
    writer.append_history(replace(entry, status="failed" if outcome.failed else "done", checks_failed=checks_failed))
    return outcome


def _update_store(job: Job, request: IngestRequest, snapshot: Snapshot, writer: StoreWriter | None) -> UpdateSummary:
    def check_spec(spec: CountSpec) -> None:
        check_job_against_spec(job, spec)
        note_unused_keys(job, spec)

    summary = update_store(request, snapshot, check_spec, writer)
    undated = sum(change.rows_after - change.rows_before for change in summary.changes if change.period == UNDATED)
    if job.gates and undated > _NEGLIGIBLE_UNDATED_SHARE * summary.rows_read:
        warn(f"No gate can judge the {pluralize(undated, 'new row')} with no date.")
    return summary


def _judge_and_write_outputs(
    job: Job, summary: UpdateSummary, options: RunOptions, writer: StoreWriter, run_log: _RunLog
) -> Outcome:
    snapshot = summary.snapshot
    judgement = judge_run(job, snapshot, options.judged_period, options.update.window)
    # If the run stops before it has told anyone, the next one reports these periods again.
    write_progress(snapshot.storage, judgement.progress_if_stopped)
    writer.write_verdicts(judgement.verdicts, judgement.by_period)
    outcome = _add_recent_metrics(job, summary, _build_outcome(job, summary, judgement.verdicts, dry_run=False))

    _write_junit(options.junit, outcome.gates)
    if job.prometheus is not None:
        from fourfold.jobs.prometheus_file import warn_of_prometheus_clash, write_prometheus

        warn_of_prometheus_clash(job.prometheus, job)
    if job.report is not None and snapshot.manifest.periods:
        _write_report(job.report, job, snapshot.spec, run_log.warnings)
        outcome = replace(outcome, report=job.report)
    if job.prometheus is not None:
        write_prometheus(job.prometheus, job, outcome, snapshot, judgement.latest, run_log.started, run_log.seconds)
    if job.notifier is not None and judgement.is_look_back:
        note("The job's runs have already passed this time, so no message is posted.")
    elif job.notifier is not None:
        warnings = [warning.text for warning in run_log.warnings]
        job.notifier.report_run(snapshot.storage, outcome.gates, [gate.name for gate in job.gates], warnings)
    write_progress(snapshot.storage, judgement.progress)
    return outcome


def _add_recent_metrics(job: Job, summary: UpdateSummary, outcome: Outcome) -> Outcome:
    return replace(outcome, recent=compute_recent_metrics(job, summary.snapshot, outcome.judged))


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
    from fourfold.render.html.page import write_report

    options = {"by": spec.key_names[1:], **{key: job.top_keys[key] for key in _REPORT_KEYS if key in job.top_keys}}
    settings = replace(parse_options(options, EvaluateOptions), average=get_average(spec.task))
    with suppress_messages():  # The page shows them.
        data = build_report(job.store, settings)
    write_report(replace(data, messages=(*warnings, *data.messages)), path, options)
