"""Running a job: bring its store up to date, judge its gates, and write the files that it asks for."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from fourfold.analysis.run_outcome import Outcome
from fourfold.atomic import atomic_write
from fourfold.binding.periods import as_datetime, parse_period
from fourfold.binding.task import get_average
from fourfold.counts.spec import CountSpec
from fourfold.errors import FourfoldError
from fourfold.front_end import use_job_terms
from fourfold.ingest.request import IngestRequest, UpdateOptions
from fourfold.ingest.update import UpdateSummary, list_job_files, update_store
from fourfold.jobs.evaluate_store import choose_judged_period, compute_job_metrics, compute_recent_metrics, judge_period
from fourfold.jobs.job_checks import REPORT_ONLY_KEYS, check_job_against_spec, check_outputs, note_unused_keys
from fourfold.jobs.job_file import JOB_KEYS, Job
from fourfold.notes import Message, collect_messages, note, suppress_messages
from fourfold.options.settings import parse_options
from fourfold.options.table import EvaluateOptions
from fourfold.phrases import summarize_error
from fourfold.store.reader import READ_ERRORS, Snapshot, read_snapshot
from fourfold.store.run_records import HistoryEntry
from fourfold.store.storage import open_storage
from fourfold.store.writer import StoreWriter, lock_store, read_current_snapshot
from fourfold.version import __version__

_CHANGES_SCHEMA = {"period": pl.String, "action": pl.String, "rows_before": pl.Int64, "rows_after": pl.Int64}
_REPORT_KEYS = ("metrics", "beta", "zero_division", "bins", *REPORT_ONLY_KEYS)
_LONGEST_ERROR_IN_HISTORY = 300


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
        snapshot = read_current_snapshot(storage)
        if options.dry_run:
            if options.junit is not None:
                note("A dry run judges no gates, so it writes no JUnit file.")
            return _dry_run(job, request, snapshot)
        if not snapshot.manifest.generation:
            list_job_files(request, snapshot.manifest)  # So that a mistyped log leaves no store behind.
        with lock_store(storage) as writer:
            return _run_with_history(job, request, options, writer, _RunLog(messages))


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


def _dry_run(job: Job, request: IngestRequest, snapshot: Snapshot) -> Outcome:
    def try_update(snapshot: Snapshot) -> UpdateSummary:
        with _explain_system_errors():
            return _update_store(job, request, snapshot, writer=None)

    # A dry run takes no lock, so like any reader it starts again if a real run commits meanwhile.
    summary = read_snapshot(job.store, try_update) if snapshot.manifest.generation else try_update(snapshot)
    return _build_outcome(job, summary, dry_run=True)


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

    return update_store(request, snapshot, check_spec, writer)


def _judge_and_write_outputs(
    job: Job, summary: UpdateSummary, options: RunOptions, writer: StoreWriter, run_log: _RunLog
) -> Outcome:
    snapshot = writer.snapshot
    has_periods = bool(snapshot.manifest.periods)
    period = choose_judged_period(job, snapshot.manifest, options.judged_period)
    verdicts = judge_period(job, snapshot, period) if job.gates and has_periods else None
    writer.write_verdicts(period, verdicts)

    outcome = _build_outcome(job, summary, dry_run=False)
    if verdicts is not None:
        outcome = replace(outcome, gates=verdicts)
    if options.junit is not None:
        _write_junit(options.junit, outcome)
    if job.report is not None and has_periods:
        _write_report(job.report, job, snapshot.spec, run_log.warnings)
        outcome = replace(outcome, report=job.report)
    outcome = replace(outcome, recent=compute_recent_metrics(job, snapshot))
    if job.prometheus is not None:
        _write_prometheus(job.prometheus, job, outcome, snapshot, period, run_log)
    return outcome


@contextmanager
def _explain_system_errors() -> Iterator[None]:
    """Explain a failure that is neither the input's nor the store's, such as a full temporary folder."""
    try:
        yield
    except READ_ERRORS as error:
        raise FourfoldError(
            f"The run stopped: {summarize_error(error)}. The store keeps its last good state."
        ) from error


def _build_outcome(job: Job, summary: UpdateSummary, *, dry_run: bool) -> Outcome:
    periods = tuple(sorted(summary.manifest.periods))
    return Outcome(
        store=job.store,
        dry_run=dry_run,
        files_read=summary.files_read,
        files_unchanged=summary.files_unchanged,
        label_files_read=summary.label_files_read,
        rows_read=summary.rows_read,
        periods=periods,
        provisional=tuple(filter(summary.manifest.is_provisional, periods)),
        changes=pl.DataFrame(summary.changes, _CHANGES_SCHEMA, orient="row"),
        strict=job.strict,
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


def _write_junit(path: str | os.PathLike[str], outcome: Outcome) -> None:
    from fourfold.render.junit import write_junit

    write_junit(path, outcome.gates, outcome.strict)


def _write_report(path: Path, job: Job, spec: CountSpec, warnings: Sequence[Message]) -> None:
    from fourfold.analysis.report.report_data import build_report
    from fourfold.render.html.page import write_report

    options = {"by": spec.key_names[1:], **{key: job.top_keys[key] for key in _REPORT_KEYS if key in job.top_keys}}
    settings = replace(parse_options(options, EvaluateOptions), average=get_average(spec.task))
    with suppress_messages():  # The page shows them.
        data = build_report(job.store, settings)
    write_report(replace(data, messages=(*warnings, *data.messages)), path, options)


def _write_prometheus(
    path: Path, job: Job, outcome: Outcome, snapshot: Snapshot, period: str | None, run_log: _RunLog
) -> None:
    from fourfold.render.prometheus import PeriodMetrics, format_prometheus

    period_metrics = None
    start = parse_period(period) if period else None
    if period is not None and start is not None:
        keys = snapshot.spec.key_names[1:]
        has_rows = period in snapshot.manifest.periods
        period_metrics = PeriodMetrics(
            start=as_datetime(start).replace(tzinfo=ZoneInfo(job.settings.timezone)),
            overall=compute_job_metrics(job, snapshot, [period], ()) if has_rows else None,
            slices=compute_job_metrics(job, snapshot, [period], keys) if has_rows and keys else None,
            keys=keys,
        )
    text = format_prometheus(job.path.stem, outcome, run_log.started, run_log.seconds, period_metrics)
    with atomic_write(path) as file:
        file.write(text.encode())
