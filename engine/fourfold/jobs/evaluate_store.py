"""What a run computes from its store once that is up to date: the gates' verdicts, and the job's metrics."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fourfold.analysis.evaluate import compute_metrics, load_counts_for_metrics
from fourfold.analysis.gates.gate_period import GatePeriod
from fourfold.analysis.gates.judge import count_periods_needed, judge_gates
from fourfold.analysis.metric_query import choose_required_stats
from fourfold.analysis.tally_checks import check_multiclass
from fourfold.binding.periods import PERIOD, get_current_time, parse_period, period_end
from fourfold.counts.regroup import bind_regrouping, list_required_tables
from fourfold.counts.spec import CountSpec, TableKind
from fourfold.errors import FourfoldError, error_context
from fourfold.formulas.catalogue import parse_metrics
from fourfold.formulas.metric import MetricSpec
from fourfold.jobs.job_file import Job
from fourfold.notes import note, suppress_messages, warn
from fourfold.options.keys import KeySpec
from fourfold.options.settings import DEFAULT_SETTINGS
from fourfold.store.manifest import DamagedStoreError, Manifest
from fourfold.store.reader import Snapshot

# How many periods a run's summary shows.
RECENT_PERIODS = 7


def choose_judged_period(job: Job, manifest: Manifest, requested: str | None) -> str | None:
    """The period that was requested, or else the latest that has been over for `lag` and is not provisional."""
    if requested is not None:
        _check_requested_period(job, manifest, requested)
        return requested
    now = get_current_time(job.settings)
    for period in reversed(manifest.dated_periods):
        start = parse_period(period)
        assert start is not None
        if not manifest.is_provisional(period) and now - period_end(start, job.period_unit) >= job.lag:
            return period
    return None


def _check_requested_period(job: Job, manifest: Manifest, period: str) -> None:
    stored = manifest.dated_periods
    # For a job that requires rows, a period without any is a failure and not a mistyped date.
    is_judged_when_empty = bool(stored) and any(gate.requires_rows for gate in job.gates)
    if period not in stored and not is_judged_when_empty:
        contents = f"its periods run from {stored[0]} to {stored[-1]}" if stored else "it has no periods"
        message = f"The store is up to date, but has no rows to judge in {period}: {contents}."
        raise FourfoldError(message, option="period", value=period)
    if manifest.is_provisional(period):
        warn(f"{period} is provisional, so its verdicts are too: its negatives are still unlabelled.")


def judge_period(job: Job, snapshot: Snapshot, period: str | None) -> pl.DataFrame:
    """The verdicts of the job's gates on a period. Only the tables, keys and periods that they need are read."""
    metrics = tuple(metric for gate in job.gates for metric in gate.metrics)
    kinds = _list_required_tables(snapshot.spec, MetricSpec(metrics))
    counts = snapshot.read_counts(kinds, _list_gate_keys(job, snapshot), _list_gate_periods(job, snapshot, period))
    start = parse_period(period) if period else None
    return judge_gates(counts, job.gates, GatePeriod(start, job.period_unit, get_current_time(job.settings)))


def _list_gate_keys(job: Job, snapshot: Snapshot) -> set[str]:
    """The store's keys that the gates group or filter by."""
    empty_keys = pl.DataFrame(schema=snapshot.manifest.key_schema)
    keys = {PERIOD}
    for gate in job.gates:
        settings = replace(DEFAULT_SETTINGS, by=gate.keys, where=gate.where)
        with error_context(f"In the gate {gate.name!r}"):
            keys |= bind_regrouping(snapshot.spec, empty_keys, settings, "store").input_columns
    return keys


def _list_gate_periods(job: Job, snapshot: Snapshot, judged_period: str | None) -> list[str]:
    """Most gates look only a little way back, so a long history need not slow them."""
    periods = sorted(snapshot.manifest.periods)
    lookback = count_periods_needed(job.gates)
    if judged_period is None or lookback is None:
        return periods
    return periods[max(0, bisect_left(periods, judged_period) - lookback) :]


def _list_required_tables(spec: CountSpec, metric_spec: MetricSpec) -> set[TableKind]:
    return list_required_tables(
        spec, DEFAULT_SETTINGS, choose_required_stats(metric_spec, DEFAULT_SETTINGS, binned=True)
    )


def compute_job_metrics(job: Job, snapshot: Snapshot, periods: Sequence[str], keys: Sequence[str]) -> pl.DataFrame:
    """The job's metrics over some periods, by some keys. Only those periods' files are read."""
    settings = replace(
        DEFAULT_SETTINGS,
        by=tuple(map(KeySpec.for_column, keys)),
        metrics=job.settings.metrics,
        beta=job.settings.beta,
        zero_division=job.settings.zero_division,
        average=job.settings.average,
        bins=job.settings.bins,
    )
    tally = snapshot.read_counts(_list_required_tables(snapshot.spec, parse_metrics(settings)), keys, periods)
    check_multiclass(tally)  # Outside the block, so that its warning is heard.
    with suppress_messages(), load_counts_for_metrics(tally, settings) as (counts, metric_spec):
        return counts.mark_provisional(compute_metrics(counts, metric_spec))


def compute_recent_metrics(job: Job, snapshot: Snapshot) -> pl.DataFrame:
    """The job's metrics in each of the latest periods, or an empty table if they cannot be computed."""
    periods = snapshot.manifest.dated_periods[-RECENT_PERIODS:]
    if not periods:
        return pl.DataFrame()
    try:
        return compute_job_metrics(job, snapshot, periods, [PERIOD])
    except DamagedStoreError:
        raise
    except FourfoldError as error:  # The counts are safe, so this is no failure of the run.
        note(f"The job's metrics cannot be shown. {error}")
        return pl.DataFrame()
