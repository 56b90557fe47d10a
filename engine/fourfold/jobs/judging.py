"""Judging a job's gates in a run: on the periods that are due, with warnings for what could not be judged."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import polars as pl

from fourfold.analysis.gates.baselines import find_failed_periods
from fourfold.analysis.gates.changes import has_news_on_period
from fourfold.analysis.gates.gate_period import EARLY_TIMINGS, METRIC_TIMINGS, FailedPeriods, GatePeriod, Timing
from fourfold.analysis.gates.idle_gates import warn_of_weak_gates
from fourfold.analysis.gates.judge import SMALLEST_DROP, GateJudge
from fourfold.analysis.gates.timings import has_timing, judges_metrics
from fourfold.analysis.gates.verdicts import list_periods
from fourfold.binding.periods import (
    PERIOD,
    describe_periods,
    parse_dated_period,
)
from fourfold.errors import FourfoldError
from fourfold.ingest.request import PeriodWindow
from fourfold.jobs.gate_inputs import check_gate_values, list_periods_to_read, open_judge
from fourfold.jobs.job_estimates import JobEstimates
from fourfold.jobs.job_file import Job
from fourfold.jobs.run_progress import load_progress, record_schedules, track_labels, watches_label_age
from fourfold.jobs.schedule import Calendar, Schedule, is_look_back, schedule_latest, schedule_run
from fourfold.notes import warn
from fourfold.store.layout import NO_PERIOD_NAME
from fourfold.store.manifest import Manifest
from fourfold.store.reader import Snapshot
from fourfold.store.run_records import VERDICT_TYPES, read_verdicts_by_period
from fourfold.store.run_state import Progress


@dataclass(frozen=True)
class Judgement:
    """What a run's gates found.

    Attributes:
        verdicts: A row for each check that the run reports.
        by_period: All that is to be stored for each period that was judged, by its name or NO_PERIOD_NAME.
        latest: The latest period that is no longer provisional, or the one that was asked for.
        newest: The same for the checks that need no label, to which a provisional period is as good as any.
        is_look_back: Whether the run is about an earlier time, and so says nothing of the job's health now.
        progress: What the next run is to start from, once this one has reported its verdicts.
        progress_if_stopped: The same until it has.
    """

    verdicts: pl.DataFrame
    by_period: Mapping[str, pl.DataFrame]
    latest: str | None
    newest: str | None
    is_look_back: bool
    progress: Progress
    progress_if_stopped: Progress


def judge_run(job: Job, snapshot: Snapshot, requested: str | None, window: PeriodWindow) -> Judgement:
    """Judge the periods that are due, or just the one that was requested. Nothing is written."""
    manifest = snapshot.manifest
    calendar = Calendar(job, manifest)
    progress = load_progress(job, snapshot, calendar)
    looks_back = is_look_back(job, calendar, progress.judged, requested)
    if not looks_back:
        progress = track_labels(job, manifest, calendar.now, progress)

    if requested is not None:
        _check_requested_period(job, manifest, requested)
        schedules = dict.fromkeys((Timing.ROWS, Timing.LABELS), Schedule([requested]))
    elif looks_back:
        schedules = schedule_latest(calendar)
    else:
        schedules = schedule_run(calendar, progress.judged, window)
    empty = [period for period in schedules[Timing.ROWS].due if period not in manifest.periods]
    overdue = [] if requested else list(filter(window.includes, calendar.list_overdue()))
    latest = max(schedules[Timing.LABELS].due, default=None)
    newest = max(schedules[Timing.ROWS].due, default=None)
    if newest is not None and newest in manifest.periods:
        labelled = [*schedules[Timing.LABELS].due, *schedules[Timing.LABELS].changed]
        JobEstimates(job, snapshot).warn_of_misses(labelled, newest)

    verdicts, by_period = pl.DataFrame(schema=VERDICT_TYPES), {}
    if job.gates and manifest.periods:
        timings = _assign_timings(schedules, empty)
        judge, verdicts = _judge_periods(job, snapshot, timings, calendar.now, progress.labels_arrived or calendar.now)
        by_period = {name: _merge_with_stored(job, snapshot, verdicts, name, timings[name]) for name in timings}
        verdicts, schedules = _drop_already_reported(job, snapshot, verdicts, schedules)
        _warn_of_idle_gates(job, snapshot, verdicts, empty)
        empty = [period for period in empty if not judge.skips(parse_dated_period(period))]
        overdue = [period for period in overdue if not judge.skips(parse_dated_period(period))]
    elif job.gates:
        warn("The store holds no periods, so no gate was judged.")
    _warn_of_missing_periods(manifest, empty, overdue)

    reported = record_schedules(progress, schedules, is_unreported=False)
    unreported = record_schedules(progress, schedules, is_unreported=True)
    return Judgement(verdicts, by_period, latest, newest, looks_back, reported, unreported)


def _check_requested_period(job: Job, manifest: Manifest, period: str) -> None:
    stored = manifest.dated_periods
    # For a job that requires rows, a period without any is a failure and not a mistyped date.
    is_judged_when_empty = bool(stored) and any(gate.requires_rows for gate in job.gates)
    if period not in stored and not is_judged_when_empty:
        contents = f"its periods run from {stored[0]} to {stored[-1]}" if stored else "it has no periods"
        message = f"The store is up to date, but has no rows to judge in {period}: {contents}."
        raise FourfoldError(message, option="period", value=period)
    if period in stored and manifest.is_provisional(period):
        if not any(judges_metrics(job.gates, each) for each in EARLY_TIMINGS):
            warn(f"{period} is provisional: every metric may be off, so none gets a verdict.")
        elif judges_metrics(job.gates, Timing.LABELS):
            warn(f"{period} is provisional, so the metrics that need its labels get no verdict.")


def _assign_timings(schedules: Mapping[Timing, Schedule], empty: Sequence[str]) -> dict[str, Collection[Timing]]:
    """The checks to make of each period. An empty one has no labels to wait for, so it gets them all at once."""
    for_rows, for_labels = schedules[Timing.ROWS], schedules[Timing.LABELS]
    periods = {
        Timing.ROWS: [*for_rows.due, *for_rows.changed],
        Timing.LABELS: [*for_labels.due, *for_labels.changed, *empty],
        Timing.ESTIMATE: [*for_rows.due, *for_rows.filled],
        Timing.CLOCK: for_rows.due[-1:],
    }
    timings: dict[str, set[Timing]] = {}
    for timing, names in periods.items():
        for name in names or [NO_PERIOD_NAME]:
            timings.setdefault(name, set()).add(timing)
    return dict(sorted(timings.items()))


def _judge_periods(
    job: Job,
    snapshot: Snapshot,
    timings: Mapping[str, Collection[Timing]],
    now: datetime,
    labels_arrived: datetime,
) -> tuple[GateJudge, pl.DataFrame]:
    periods = list_periods_to_read(job, snapshot.manifest, min(timings))
    failed: FailedPeriods = {}
    if any(gate.skip_failed for gate in job.gates):
        failed = find_failed_periods(read_verdicts_by_period(snapshot, periods), job.gates)
    incomplete = set(map(parse_dated_period, snapshot.manifest.incomplete))
    template = GatePeriod(
        None, job.period_unit, now, labels_arrived=labels_arrived, incomplete=incomplete, failed=failed
    )
    judgements = [
        replace(template, period=None if name == NO_PERIOD_NAME else parse_dated_period(name), timings=checks)
        for name, checks in timings.items()
    ]
    estimates = JobEstimates(job, snapshot)
    judge = open_judge(job, snapshot, periods, estimates)
    verdicts = judge.judge_in_turn(judgements).drop(SMALLEST_DROP)
    for warning in estimates.warnings:
        warn(warning.text)
    return judge, verdicts


def _merge_with_stored(
    job: Job, snapshot: Snapshot, verdicts: pl.DataFrame, name: str, timings: Collection[Timing]
) -> pl.DataFrame:
    """One period's verdicts, with the stored ones of the checks that this run did not make of it."""
    if name == NO_PERIOD_NAME:
        return verdicts.filter(pl.col(PERIOD).is_null())
    tables = [verdicts.filter(pl.col(PERIOD) == parse_dated_period(name))]
    if not set(METRIC_TIMINGS) <= set(timings):
        tables.append(read_verdicts_by_period(snapshot, [name]).filter(~has_timing(timings, job.gates)))
    return pl.concat(tables, how="diagonal_relaxed")


def _drop_already_reported(
    job: Job, snapshot: Snapshot, verdicts: pl.DataFrame, schedules: Mapping[Timing, Schedule]
) -> tuple[pl.DataFrame, dict[Timing, Schedule]]:
    """Keep a changed period's verdicts only if they say something new, so that late rows repeat no old failure.

    Also returns the schedules, in which the periods whose verdicts were kept are due.
    """
    updated = {}
    for timing, schedule in schedules.items():
        due = list(schedule.due)
        is_scheduled = has_timing(EARLY_TIMINGS if timing is Timing.ROWS else [timing], job.gates)
        for period in schedule.changed:
            is_own = pl.col(PERIOD).eq_missing(parse_dated_period(period)) & is_scheduled
            earlier = read_verdicts_by_period(snapshot, [period]).filter(is_scheduled)
            if has_news_on_period(verdicts.filter(is_own), earlier):
                due.append(period)
            else:
                verdicts = verdicts.filter(~is_own)
        updated[timing] = replace(schedule, due=sorted(due))
    return verdicts, updated


def _warn_of_idle_gates(job: Job, snapshot: Snapshot, verdicts: pl.DataFrame, empty: Sequence[str]) -> None:
    unmatched = check_gate_values(job, snapshot)
    with_rows = verdicts.filter(~_is_on_periods(verdicts, empty))
    if watches_label_age(job.gates) and (job.has_late_labels or judges_metrics(job.gates, Timing.ESTIMATE)):
        # Labels are known to be late. The period is judged once they come, and the guard fails if they stop coming.
        periods = snapshot.manifest.periods
        unlabelled = [name for name in list_periods(verdicts) if name in periods and periods[name].labelled_rows == 0]
        with_rows = with_rows.filter(~(_is_on_periods(verdicts, unlabelled) & has_timing([Timing.LABELS], job.gates)))
    warn_of_weak_gates(with_rows, [gate for gate in job.gates if gate.name not in unmatched])


def _is_on_periods(verdicts: pl.DataFrame, periods: Sequence[str]) -> pl.Expr:
    """Whether each verdict is on one of these periods. It is null for a verdict on no period."""
    starts = pl.Series(list(map(parse_dated_period, periods)), dtype=verdicts.schema[PERIOD])
    return pl.col(PERIOD).is_in(starts.implode())


def _warn_of_missing_periods(manifest: Manifest, empty: Sequence[str], overdue: Sequence[str]) -> None:
    if empty:
        warn(f"The log has no rows in {describe_periods(empty)}.")
    if overdue:
        last = max(period for period in manifest.dated_periods if period < overdue[0])
        due = overdue[0] if len(overdue) == 1 else f"every period up to {overdue[-1]}"
        warn(f"The log has no rows after {last}, so {due} is overdue.")
