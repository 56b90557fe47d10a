"""Judging a job's gates from its store: in a run, and in a backtest."""

from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

import polars as pl

from fourfold.analysis.gates.gate_options import Gate
from fourfold.analysis.gates.gate_period import GatePeriod, Timing
from fourfold.analysis.gates.guards import MaxLabelAge, has_timing
from fourfold.analysis.gates.idle_gates import names_values, warn_of_unmatched_values, warn_of_unmeasured_gates
from fourfold.analysis.gates.judge import SMALLEST_DROP, GateJudge, count_periods_needed, find_failed_periods
from fourfold.binding.periods import (
    PERIOD,
    describe_periods,
    format_period,
    parse_dated_period,
    period_end,
)
from fourfold.counts.regroup import bind_regrouping
from fourfold.errors import FourfoldError, error_context
from fourfold.formulas.metric import MetricSpec
from fourfold.ingest.request import PeriodWindow
from fourfold.jobs.job_file import Job
from fourfold.jobs.job_metrics import list_tables_for_metrics
from fourfold.jobs.schedule import Calendar, Schedule, schedule_run
from fourfold.notes import note, warn
from fourfold.options.settings import DEFAULT_SETTINGS
from fourfold.store.manifest import Manifest
from fourfold.store.reader import Snapshot, detect_damage
from fourfold.store.run_records import NO_PERIOD, VERDICT_TYPES, list_judged_periods, read_verdicts_by_period
from fourfold.store.run_state import JudgedPeriods, Progress, read_progress


@dataclass(frozen=True)
class Judgement:
    """What a run's gates found.

    Attributes:
        verdicts: A row for each check.
        timings: For each period that was judged, the checks that were made. NO_PERIOD has those that had no period.
        latest: The latest period that metrics could be judged on, or the one that was asked for.
        progress: What the next run is to start from.
    """

    verdicts: pl.DataFrame
    timings: Mapping[str, Collection[Timing]]
    latest: str | None
    progress: Progress


def judge_run(job: Job, snapshot: Snapshot, requested: str | None, window: PeriodWindow) -> Judgement:
    """Judge the periods that are due, or just the one that was requested. Nothing is written."""
    manifest = snapshot.manifest
    calendar = Calendar(job, manifest)
    progress = _track_labels(
        job, manifest, calendar.now, read_progress(snapshot.storage) or _infer_progress(snapshot, calendar)
    )
    if requested is None:
        schedule = schedule_run(job, calendar, progress.judged, window)
        overdue = [period for period in calendar.list_overdue() if window.includes(period)]
    else:
        _check_requested_period(job, manifest, requested)
        schedule, overdue = Schedule([requested], [requested], progress.judged), []
    empty = [period for period in schedule.for_rows if period not in manifest.periods]

    verdicts, timings = pl.DataFrame(schema=VERDICT_TYPES), {}
    if job.gates and manifest.periods:
        timings = _assign_timings(schedule, empty)
        judge, verdicts = _judge_periods(job, snapshot, timings, calendar.now, progress.labels_arrived)
        _warn_of_idle_gates(job, snapshot, verdicts, empty)
        empty, overdue = (
            [name for name in names if not judge.skips(parse_dated_period(name))] for names in (empty, overdue)
        )
    _warn_of_missing_periods(manifest, empty, overdue)
    latest = max(schedule.for_labels, default=None)
    return Judgement(
        verdicts.drop(SMALLEST_DROP, strict=False), timings, latest, replace(progress, judged=schedule.judged)
    )


def _infer_progress(snapshot: Snapshot, calendar: Calendar) -> Progress:
    """For a store with no record of its progress: go on from the last period that has verdicts, if any has."""
    with detect_damage(snapshot.storage):
        last = max(snapshot.manifest.periods.keys() & set(list_judged_periods(snapshot.storage)), default=None)
    if last is None:
        return Progress()
    record = JudgedPeriods(first=last, sizes={last: calendar.measure(last)}, latest=(last,))
    return Progress(judged={Timing.ROWS.value: record, Timing.LABELS.value: record})


def _track_labels(job: Job, manifest: Manifest, now: datetime, progress: Progress) -> Progress:
    """Note the time if some period has more labelled rows than before. An empty or a repeated label file gives none."""
    if not _watches_label_age(job.gates):
        return Progress(progress.judged)
    labelled = {period: entry.labelled_rows for period, entry in manifest.periods.items() if entry.labelled_rows}
    has_new_labels = any(rows > progress.labelled_rows.get(period, 0) for period, rows in labelled.items())
    arrived = progress.labels_arrived or now
    if has_new_labels:
        arrived = max(arrived, now)
    if job.settings.as_of is None:  # An earlier `as_of` may have been in the future.
        arrived = min(arrived, now)
    return Progress(progress.judged, arrived, labelled)


def _watches_label_age(gates: Sequence[Gate]) -> bool:
    return any(isinstance(guard, MaxLabelAge) for gate in gates for guard in gate.guards)


def _check_requested_period(job: Job, manifest: Manifest, period: str) -> None:
    stored = manifest.dated_periods
    # For a job that requires rows, a period without any is a failure and not a mistyped date.
    is_judged_when_empty = bool(stored) and any(gate.requires_rows for gate in job.gates)
    if period not in stored and not is_judged_when_empty:
        contents = f"its periods run from {stored[0]} to {stored[-1]}" if stored else "it has no periods"
        message = f"The store is up to date, but has no rows to judge in {period}: {contents}."
        raise FourfoldError(message, option="period", value=period)
    if period in stored and manifest.is_provisional(period):
        warn(f"{period} is provisional: every metric may be off, so none gets a verdict.")


def _assign_timings(schedule: Schedule, empty: Sequence[str]) -> dict[str, Collection[Timing]]:
    """The checks to make of each period. An empty one has no labels to wait for, so it gets them all at once."""
    periods = {
        Timing.ROWS: schedule.for_rows,
        Timing.LABELS: [*schedule.for_labels, *empty],
        Timing.CLOCK: schedule.for_rows[-1:],
    }
    timings: dict[str, set[Timing]] = {}
    for timing, names in periods.items():
        for name in names or [NO_PERIOD]:
            timings.setdefault(name, set()).add(timing)
    return dict(sorted(timings.items()))


def _judge_periods(
    job: Job,
    snapshot: Snapshot,
    timings: Mapping[str, Collection[Timing]],
    now: datetime,
    labels_arrived: datetime | None,
) -> tuple[GateJudge, pl.DataFrame]:
    periods = _list_periods_to_read(job, snapshot.manifest, min(timings))
    failed: Collection[date] = ()
    if any(gate.skip_failed for gate in job.gates):
        with detect_damage(snapshot.storage):
            failed = find_failed_periods(read_verdicts_by_period(snapshot.storage, periods), job.gates)
    incomplete = set(map(parse_dated_period, snapshot.manifest.incomplete))
    template = GatePeriod(
        None, job.period_unit, now, labels_arrived=labels_arrived, incomplete=incomplete, failed=failed
    )
    judgements = [
        replace(template, period=None if name == NO_PERIOD else parse_dated_period(name), timings=checks)
        for name, checks in timings.items()
    ]
    judge = _open_judge(job, snapshot, periods)
    return judge, judge.judge_in_turn(judgements)


def _warn_of_idle_gates(job: Job, snapshot: Snapshot, verdicts: pl.DataFrame, empty: Sequence[str]) -> None:
    unmatched = _check_gate_values(job, snapshot)
    empty_starts = pl.Series(list(map(parse_dated_period, empty)), dtype=verdicts.schema[PERIOD])
    with_rows = verdicts.filter(~pl.col(PERIOD).is_in(empty_starts.implode()))
    warn_of_unmeasured_gates(with_rows, [gate for gate in job.gates if gate.name not in unmatched])


def _check_gate_values(job: Job, snapshot: Snapshot) -> set[str]:
    if not any(map(names_values, job.gates)):
        return set()
    return warn_of_unmatched_values(snapshot.read_counts(["cells"], _list_gate_keys(job, snapshot)), job.gates)


def _warn_of_missing_periods(manifest: Manifest, empty: Sequence[str], overdue: Sequence[str]) -> None:
    if empty:
        warn(f"The log has no rows in {describe_periods(empty)}.")
    if overdue:
        last = max(period for period in manifest.dated_periods if period < overdue[0])
        due = overdue[0] if len(overdue) == 1 else f"every period up to {overdue[-1]}"
        warn(f"The log has no rows after {last}, so {due} is overdue.")


def merge_with_stored_verdicts(snapshot: Snapshot, judgement: Judgement) -> dict[str, pl.DataFrame]:
    """Each judged period's verdicts, with the stored ones of the checks that this run did not make of it."""
    by_period = {}
    for name, timings in judgement.timings.items():
        if name == NO_PERIOD:
            by_period[name] = judgement.verdicts.filter(pl.col(PERIOD).is_null())
            continue
        tables = [judgement.verdicts.filter(pl.col(PERIOD) == parse_dated_period(name))]
        if not {Timing.ROWS, Timing.LABELS} <= set(timings):
            with detect_damage(snapshot.storage):
                tables.append(read_verdicts_by_period(snapshot.storage, [name]).filter(~has_timing(timings)))
        by_period[name] = pl.concat(tables, how="diagonal_relaxed")
    return by_period


# Backtests


def replay_gates(job: Job, snapshot: Snapshot, span: timedelta) -> pl.DataFrame:
    """Judge each period of the store's last `span`, as a run just after it would have, had it seen today's labels."""
    manifest = snapshot.manifest
    calendar = Calendar(job, manifest)
    for_rows = _keep_last(calendar.list_finished(), span)
    if not for_rows:
        raise FourfoldError("The store has no finished period to replay.", option="backtest")
    empty = calendar.list_empty(for_rows[0])
    for_labels = _keep_last(calendar.list_final(), span)
    if not for_labels:
        warn("Every period is still provisional, so no metric is replayed.")
    if _watches_label_age(job.gates):
        note("max_label_age is not replayed: the store does not keep when each label arrived.")
    _check_gate_values(job, snapshot)

    incomplete = set(map(parse_dated_period, manifest.incomplete))
    judgements = []
    for name in sorted({*for_rows, *for_labels, *empty}):
        timings = set(Timing) if name in empty else set()
        if name in for_rows:
            timings |= {Timing.ROWS, Timing.CLOCK}
        if name in for_labels:
            timings.add(Timing.LABELS)
        start = parse_dated_period(name)
        now = period_end(start, job.period_unit) + job.lag
        judgements.append(GatePeriod(start, job.period_unit, now, timings, incomplete=incomplete, is_replay=True))
    judge = _open_judge(job, snapshot, _list_periods_to_read(job, manifest, min([*for_rows, *for_labels])))
    return judge.judge_in_turn(judgements).filter(pl.col("metric") != MaxLabelAge.metric)


def _keep_last(periods: Sequence[str], span: timedelta) -> list[str]:
    """The last period, and those that start less than `span` before it."""
    starts = list(map(parse_dated_period, periods))
    return [format_period(start) for start in starts if start == starts[-1] or starts[-1] - start < span]


# Reading only the tables, keys and periods that the gates need


def _open_judge(job: Job, snapshot: Snapshot, periods: Sequence[str]) -> GateJudge:
    metrics = tuple(metric for gate in job.gates for metric in gate.metrics)
    kinds = list_tables_for_metrics(snapshot.spec, MetricSpec(metrics))
    return GateJudge(snapshot.read_counts(kinds, _list_gate_keys(job, snapshot), periods), job.gates)


def _list_gate_keys(job: Job, snapshot: Snapshot) -> set[str]:
    """The store's keys that the gates group or filter by."""
    empty_keys = pl.DataFrame(schema=snapshot.manifest.key_schema)
    keys = {PERIOD}
    for gate in job.gates:
        settings = replace(DEFAULT_SETTINGS, by=gate.keys, where=gate.where)
        with error_context(f"In the gate {gate.name!r}"):
            keys |= bind_regrouping(snapshot.spec, empty_keys, settings, "store").input_columns
    return keys


def _list_periods_to_read(job: Job, manifest: Manifest, first_judged: str) -> list[str]:
    """Most gates look only a little way back, so a long history need not slow them."""
    periods = sorted(manifest.periods)
    lookback = count_periods_needed(job.gates)
    if first_judged == NO_PERIOD or lookback is None:
        return periods
    return periods[max(0, bisect_left(periods, first_judged) - lookback - len(manifest.incomplete)) :]
