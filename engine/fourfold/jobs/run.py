"""`run`: bring a job's store up to date, judge its gates, and write what the job asks for."""

import contextlib
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from fourfold import __version__
from fourfold.analysis.gates.verdicts import has_failed
from fourfold.atomic import whole_file
from fourfold.binding.periods import span_of
from fourfold.errors import FourfoldError, StoreBusyError
from fourfold.ingest.update import Request, Update, listed, update
from fourfold.jobs.evaluate_store import judged_period, recent_metrics, verdicts_on
from fourfold.jobs.job_file import Job, in_job_terms, read_job
from fourfold.notes import collected_notes
from fourfold.options.settings import day, several
from fourfold.store import VERDICT_TYPES
from fourfold.store.reader import consistently
from fourfold.store.writer import Writer, current, writing

Period: TypeAlias = str | date

_CHANGES = {"period": pl.String, "action": pl.String, "rows_before": pl.Int64, "rows_after": pl.Int64}
# The job's options that shape its report.
_REPORTED = ("metrics", "beta", "ci", "slicing", "zero_division", "min_rows", "sort", "top")


@dataclass(frozen=True)
class Outcome:
    """What a run did. Periods are named as in 2026-11-30, or 2026-11-30T13 for an hour."""

    store: Path
    dry_run: bool
    files_read: int
    files_unchanged: int
    label_files_read: int
    rows_read: int
    periods: tuple[str, ...]
    provisional: tuple[str, ...]
    # A row for each period that changed: period, action, rows_before and rows_after.
    changes: pl.DataFrame = field(repr=False)
    # The job's metrics in each of the last few periods.
    recent: pl.DataFrame = field(repr=False, default_factory=pl.DataFrame)
    gates: pl.DataFrame = field(repr=False, default_factory=lambda: pl.DataFrame(schema=VERDICT_TYPES))
    strict: bool = False
    report: Path | None = None

    @property
    def failed(self) -> bool:
        """Whether a gate failed, for which the command line exits 1."""
        return has_failed(self.gates, self.strict)


def run(
    job: str | os.PathLike[str],
    *,
    since: Period | None = None,
    until: Period | None = None,
    rebuild: bool = False,
    forget: Period | Iterable[Period] = (),
    replace: Period | Iterable[Period] = (),
    append: Period | Iterable[Period] = (),
    as_of: Period | None = None,
    period: Period | None = None,
    junit: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
) -> Outcome:
    """Count what is new in a job's log into its store, and judge its gates. A failed gate raises nothing.

    >>> outcome = ff.run("job.toml")
    >>> outcome.files_read, outcome.failed
    """
    if not isinstance(job, str | os.PathLike):
        raise FourfoldError(f"run takes the path of a job file, not {job!r:.100}.")
    read = read_job(job, None if as_of is None else day("--as-of", as_of))
    named = {"forget": forget, "replace": replace, "append": append}
    each = several(lambda _, value: value)
    request = Request.of(read, since, until, rebuild, **{name: each(name, value) for name, value in named.items()})
    asked = None if period is None else span_of("--period", period, read.length)
    if asked and asked[0] != asked[1]:
        raise FourfoldError(f"--period takes one {read.length}, and {period} spans several.")
    _check_outputs(read, junit)
    try:
        with collected_notes():
            if dry_run:
                return _outcome(read, _tried(read, request), dry_run=True)
            if not (stored := current(read.store)).manifest.generation:
                listed(read, stored.manifest, request)  # A mistyped log leaves no store behind.
            with writing(read.store) as writer:
                return _recorded(read, request, writer, asked and asked[0], junit)
    except StoreBusyError:
        raise
    except FourfoldError as error:
        error.args = (in_job_terms(str(error), read),)
        raise


def _check_outputs(job: Job, junit: str | os.PathLike[str] | None) -> None:
    if job.report is not None:
        from fourfold.render.html import check_report_extra

        check_report_extra()
    for name, path in (
        ("report", job.report),
        ("prometheus", job.prometheus),
        ("--junit", Path(junit) if junit else None),
    ):
        if path and (path.is_dir() or not (path.parent.is_dir() or path.parent == job.store)):
            raise FourfoldError(f"Cannot write {path} for {name}: name a file in a folder that exists.")
        if (
            path
            and path.exists()
            and any(os.path.exists(own) and path.samefile(own) for own in (str(job.path), *job.log))
        ):
            raise FourfoldError(f"{name} would overwrite {path}. Name another file.")


def _tried(job: Job, request: Request) -> Update:
    if not (snapshot := current(job.store)).manifest.generation:
        return update(job, snapshot, request, None)
    return consistently(job.store, lambda snapshot: update(job, snapshot, request, None))


def _outcome(job: Job, done: Update, **more: Any) -> Outcome:
    periods = tuple(sorted(done.manifest.periods))
    return Outcome(
        store=job.store,
        files_read=done.files_read,
        files_unchanged=done.files_unchanged,
        label_files_read=done.label_files_read,
        rows_read=done.rows_read,
        periods=periods,
        provisional=tuple(filter(done.manifest.is_provisional, periods)),
        changes=pl.DataFrame([vars(change) for change in done.changes], _CHANGES),
        strict=job.strict,
        **more,
    )


def _recorded(
    job: Job, request: Request, writer: Writer, period: str | None, junit: str | os.PathLike[str] | None
) -> Outcome:
    """The run itself, with a line of history however it ends."""
    started, clock = datetime.now(UTC), time.monotonic()
    done, line = None, {"started": started.isoformat(timespec="seconds"), "version": __version__}

    def history(status: str, error: str | None = None, checks_failed: int = 0) -> dict[str, Any]:
        counted = ("files_read", "files_unchanged", "label_files_read", "rows_read")
        return line | {
            "seconds": round(time.monotonic() - clock, 3),
            "status": status,
            **{name: getattr(done, name, 0) for name in counted},
            "periods_changed": len(done.changes) if done else 0,
            "checks_failed": checks_failed,
            "error": error,
        }

    try:
        with writer.snapshot.blamed():
            done = update(job, writer.snapshot, request, writer)
            outcome = _finished(job, done, writer, period, junit)
        if job.prometheus is not None:
            from fourfold.render.prometheus import exposition

            with whole_file(job.prometheus) as file:
                file.write(exposition(job, outcome, writer.snapshot, started, time.monotonic() - clock).encode())
    except Exception as error:
        with contextlib.suppress(FourfoldError, OSError):
            writer.add_history(history("error", str(error).partition("\n")[0][:300]))
        raise
    checks_failed = int((outcome.gates["verdict"] == "fail").sum())
    writer.add_history(history("failed" if outcome.failed else "done", checks_failed=checks_failed))
    return outcome


def _finished(
    job: Job, done: Update, writer: Writer, asked: str | None, junit: str | os.PathLike[str] | None
) -> Outcome:
    snapshot = writer.snapshot
    period = judged_period(job, snapshot.manifest, asked)
    verdicts = verdicts_on(period, job, snapshot) if job.gates and snapshot.manifest.periods else None
    writer.put_verdicts(period, verdicts)
    gates = pl.DataFrame(schema=VERDICT_TYPES) if verdicts is None else verdicts
    if junit is not None:
        from fourfold.render.terminal.verdict_text import junit_xml

        with whole_file(junit) as file:
            file.write(junit_xml(gates, job.strict).encode())
    report = None
    if job.report is not None and snapshot.manifest.periods:
        from fourfold.render.html import report as write_report

        options = {name: job.options[name] for name in _REPORTED if name in job.options}
        with collected_notes(pass_on=False):  # The page has them.
            report = write_report(job.store, job.report, by=snapshot.recipe.key_names[1:], **options)
    return _outcome(job, done, dry_run=False, recent=recent_metrics(job, snapshot), gates=gates, report=report)
