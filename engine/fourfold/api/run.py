"""`ff.run`."""

import os
from collections.abc import Iterable, Mapping
from datetime import date
from typing import TypeAlias

from fourfold.analysis.run_outcome import Outcome
from fourfold.binding.periods import parse_period_range
from fourfold.errors import FourfoldError
from fourfold.forking import check_not_forked
from fourfold.front_end import format_option
from fourfold.ingest.request import parse_update_options
from fourfold.jobs.job_file import JobFile
from fourfold.jobs.notify import notify_of_errors
from fourfold.jobs.run import RunOptions, backtest_job, run_job
from fourfold.options.checks import parse_date_or_time, parse_duration
from fourfold.options.keys import PeriodUnit

Period: TypeAlias = str | date


def run(
    job: str | os.PathLike[str],
    *,
    since: Period | None = None,
    until: Period | None = None,
    rebuild: bool = False,
    forget: Period | Iterable[Period] = (),
    replace: Period | Iterable[Period] = (),
    append: Period | Iterable[Period] = (),
    recount: Period | Iterable[Period] = (),
    as_of: Period | None = None,
    period: Period | None = None,
    junit: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    backtest: str | None = None,
    require_store: bool = False,
) -> Outcome:
    """Count what is new in a job's log into its store, and judge the job's gates.

    A period is a date, or text such as "2026-11-30", "2026-11-30T13", "2026-11" or "undated". `forget`, `replace`,
    `append` and `recount` also take a range such as "2026-11-01..2026-11-07", and a list.

    Args:
        job: The job file, as `init` writes it.
        since: Update only this period and later ones.
        until: Update only this period and earlier ones.
        rebuild: Count every file again, and repair what is damaged. What expired files gave stays.
        forget: Periods to drop from the store.
        replace: Periods in which new files take the place of vanished ones, where the run cannot tell.
        append: Periods in which new files add to vanished ones, where the run cannot tell. With nothing to
            settle, it brings back the counts that an earlier run replaced.
        recount: Periods to make equal to the files that are there now, without what vanished files gave.
        as_of: The date or time to take for now, for the gates and for `negative_after`.
        period: The one period for the gates to judge. Default: each that has become ready since the last run.
        junit: A file to write the verdicts to, as JUnit XML.
        dry_run: Count and judge, but change nothing, and write no file but `junit`.
        backtest: In place of a run, replay the gates over so much of the store's history, such as "60d".
        require_store: Fail where there is no store with counts, instead of starting one.

    Returns:
        What the run did. `failed` says whether a gate failed, which raises nothing, and `gates` has the verdicts
        on the periods in `judged`. After a backtest, `backtest` sums them up for each gate.
        `changes` has a row for each period that changed, and `recent` the job's metrics in the latest periods.
        `files_read`, `files_unchanged`, `label_files_read` and `rows_read` say how much was read, and `periods` and
        `provisional` what the store holds.

    Raises:
        StoreBusyError: Another run holds the store, or has changed it since this one began.
        FourfoldError: The job or its log is at fault. The store keeps its last good state.

    Example:
        >>> outcome = ff.run("job.toml")
        >>> outcome.files_read, outcome.failed
    """
    check_not_forked()
    if not isinstance(job, str | os.PathLike):
        raise FourfoldError(f"run takes the path of a job file, not {job!r:.100}.", option="job", value=job)
    now = None if as_of is None else parse_date_or_time("as_of", as_of)
    job_file = JobFile(job)
    if backtest is not None:
        others = {"since": since, "until": until, "rebuild": rebuild, "forget": forget, "replace": replace}
        _refuse_with_backtest(others | {"append": append, "recount": recount, "period": period, "junit": junit})
        return backtest_job(job_file.parse(now), parse_duration("backtest", backtest))

    with notify_of_errors(None if dry_run else job_file.find_notifier(), job_file.find_store()):
        parsed_job = job_file.parse(now)
        unit = parsed_job.period_unit
        update = parse_update_options(
            unit,
            since=since,
            until=until,
            rebuild=rebuild,
            forget=forget,
            replace=replace,
            append=append,
            recount=recount,
        )
        judged_period = None if period is None else _parse_one_period(period, unit)
        return run_job(parsed_job, RunOptions(update, judged_period, junit, dry_run, require_store))


def _refuse_with_backtest(options: Mapping[str, object]) -> None:
    for name, value in options.items():
        if value:
            message = f"{format_option('backtest')} only replays the store, so it cannot go with {format_option(name)}."
            raise FourfoldError(message, option=name)


def _parse_one_period(value: Period, unit: PeriodUnit) -> str:
    periods = parse_period_range("period", value, unit)
    if periods.first != periods.last:
        message = f"{format_option('period')} takes one {unit}, and {value} spans several."
        raise FourfoldError(message, option="period", value=value)
    return periods.first
