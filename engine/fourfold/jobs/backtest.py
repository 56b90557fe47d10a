"""Replaying a job's gates over its store's history."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from fourfold.analysis.gates.gate_period import GatePeriod, Timing
from fourfold.analysis.gates.guards import MaxLabelAge
from fourfold.analysis.gates.timings import judges_metrics
from fourfold.binding.periods import (
    format_period,
    parse_dated_period,
    period_end,
)
from fourfold.errors import FourfoldError
from fourfold.jobs.gate_inputs import check_gate_values, list_periods_to_read, open_judge
from fourfold.jobs.job_estimates import JobEstimates
from fourfold.jobs.job_file import Job
from fourfold.jobs.run_progress import watches_label_age
from fourfold.jobs.schedule import Calendar
from fourfold.notes import note, warn
from fourfold.store.reader import Snapshot


def replay_gates(job: Job, snapshot: Snapshot, span: timedelta) -> pl.DataFrame:
    """Judge each period of the store's last `span`, as a run just after it would have, had it seen today's labels."""
    manifest = snapshot.manifest
    calendar = Calendar(job, manifest)
    for_rows = _keep_last(calendar.list_finished(), span)
    if not for_rows:
        raise FourfoldError("The store has no finished period to replay.", option="backtest")
    empty = calendar.list_empty(for_rows[0])
    for_labels = _keep_last(calendar.list_final(), span)
    if not for_labels and judges_metrics(job.gates, Timing.LABELS):
        warn("Every period is still provisional, so no metric that needs labels is replayed.")
    if watches_label_age(job.gates):
        note("max_label_age is not replayed: the store does not keep when each label arrived.")
    check_gate_values(job, snapshot)

    incomplete = set(map(parse_dated_period, manifest.incomplete))
    judgements = []
    for name in sorted({*for_rows, *for_labels, *empty}):
        timings = set(Timing) if name in empty else set()
        if name in for_rows:
            timings |= {Timing.ROWS, Timing.ESTIMATE, Timing.CLOCK}
        if name in for_labels:
            timings.add(Timing.LABELS)
        start = parse_dated_period(name)
        now = period_end(start, job.period_unit) + job.lag
        judgements.append(GatePeriod(start, job.period_unit, now, timings, incomplete=incomplete, is_replay=True))
    periods = list_periods_to_read(job, manifest, min([*for_rows, *for_labels]))
    judge = open_judge(job, snapshot, periods, JobEstimates(job, snapshot))
    return judge.judge_in_turn(judgements).filter(pl.col("metric") != MaxLabelAge.metric)


def _keep_last(periods: Sequence[str], span: timedelta) -> list[str]:
    """The last period, and those that start less than `span` before it."""
    starts = list(map(parse_dated_period, periods))
    return [format_period(start) for start in starts if start == starts[-1] or starts[-1] - start < span]
