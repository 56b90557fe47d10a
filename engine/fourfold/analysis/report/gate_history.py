"""The history of a failed check: its own slice in each period, its limit, and the period in which it turned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice
from typing import NamedTuple

import polars as pl

from fourfold.analysis.evaluate import compute_metrics, load_counts_for_metrics
from fourfold.analysis.gates.gate_period import Timing
from fourfold.analysis.gates.guards import GUARDS, Guard, MaxRows, RequireRows, count_rows_by_period
from fourfold.analysis.load_counts import read_counts
from fourfold.analysis.report.report_counts import Row
from fourfold.analysis.slice_names import SLICE_NAME, format_slice
from fourfold.binding.periods import PERIOD, PROVISIONAL, get_period_unit, walk_periods_back
from fourfold.binding.task import get_average
from fourfold.counts.spec import RequiredStats
from fourfold.formulas.catalogue import find_metric
from fourfold.formulas.columns import CLASS
from fourfold.formulas.intervals import Interval
from fourfold.formulas.label_free import list_size_columns
from fourfold.formulas.metric import Metric
from fourfold.formulas.significance import DEFAULT_LEVEL
from fourfold.ir.to_polars import col
from fourfold.options.keys import KeyText
from fourfold.options.settings import DEFAULT_SETTINGS, Settings
from fourfold.store.gate_records import GateRecord
from fourfold.store.reader import Snapshot
from fourfold.store.run_records import read_verdicts_by_period

MAX_PERIODS = 120

_LINE_TYPES = {"value": pl.Float64, "low": pl.Float64, "high": pl.Float64, "rows": pl.Int64, PROVISIONAL: pl.Boolean}


class Turn(NamedTuple):
    """Where a slice went past its limit, and in how many periods with a figure it was past it, since and before."""

    period: date
    past_since: int
    periods_since: int
    past_before: int
    periods_before: int


@dataclass(frozen=True)
class GateHistory:
    """A line has the columns period, value, low, high, rows and provisional."""

    # The verdict.
    check: Row
    # None where the value is no metric's, but a guard's or a ratio.
    metric: Metric | None
    line: pl.DataFrame
    # Whether the line is of the gate's verdicts, and so has only the periods that were judged.
    is_from_verdicts: bool
    is_estimated: bool
    window: int
    limit: float
    is_minimum: bool
    # Whether the limit follows from a baseline, and so is only that of the judged period.
    is_from_baseline: bool
    turn: Turn | None
    # How many of the latest periods, all after the judged one, are within the limit.
    periods_recovered: int


def trace_check(store: str, snapshot: Snapshot, gate: GateRecord, check: Row) -> GateHistory | None:
    """The history of a failed check, or None where it has no limit to draw, as for the age of the log."""
    metric = next((each for each in _list_metrics(gate) if each.name == check["metric"]), None)
    guard = None if metric else _find_guard(check)
    if check["reference"] is None or check["period"] is None or not (metric or guard):
        return None
    is_derived = bool(gate.groups) or (metric is not None and metric.family == "drift")
    is_from_baseline = metric is not None and not is_derived and not _is_against_bound(gate, check)

    line = None
    if guard is not None:
        line = _count_guard_values(store, snapshot, gate, guard, check)
    elif metric is not None and not is_derived and not gate.is_estimated:
        line = _evaluate_slice(store, snapshot, gate, metric, check, is_of_candidate=is_from_baseline)
    is_from_verdicts = line is None
    if line is None:
        line = _read_judged_values(snapshot, check)
    line = _complete_line(line, check["period"])

    is_minimum = _is_minimum(gate, metric, check)
    limit = check["reference"]
    if is_from_baseline:
        assert metric is not None
        allowed = _get_allowed_change(gate, metric, limit, is_fall=is_minimum)
        if allowed is None:
            return None
        limit += -allowed if is_minimum else allowed
    excess = limit - pl.col("value") if is_minimum else pl.col("value") - limit
    return GateHistory(
        check=check,
        metric=None if gate.groups else metric,
        line=line,
        is_from_verdicts=is_from_verdicts,
        is_estimated=gate.is_estimated and metric is not None,
        window=gate.window if metric else 1,
        limit=limit,
        is_minimum=is_minimum,
        is_from_baseline=is_from_baseline,
        turn=_find_turn(line, check["period"], excess) if check["verdict"] == "fail" else None,
        periods_recovered=_count_recovered(line, check["period"], excess),
    )


def _is_against_bound(gate: GateRecord, check: Row) -> bool:
    return check["reference"] is not None and check["reference"] in (gate.min, gate.max)


def _is_minimum(gate: GateRecord, metric: Metric | None, check: Row) -> bool:
    """Whether the check fails below its limit. An undecided one may lie on either side, so the gate is asked first."""
    if metric is None:
        return bool(check["value"] is not None and check["value"] < check["reference"])
    if gate.groups or metric.family == "drift":
        return bool(gate.groups)
    if _is_against_bound(gate, check):
        return bool(check["reference"] == gate.min)
    if gate.max_change is None or check["value"] is None:
        return metric.best != "low"
    return bool(check["value"] < check["reference"])


def _list_metrics(gate: GateRecord) -> list[Metric]:
    return [find_metric(text, two_sides=True) for text in gate.metrics]


def _find_guard(check: Row) -> Guard | None:
    if check["metric"] == RequireRows.metric:
        is_too_few = check["value"] is None or check["value"] < check["reference"]
        return (RequireRows if is_too_few else MaxRows).parse(int(check["reference"]))
    of_periods = [guard for guard in GUARDS if guard.metric == check["metric"] and guard.timing is not Timing.CLOCK]
    return of_periods[0].parse(check["reference"]) if of_periods else None


def _get_allowed_change(gate: GateRecord, metric: Metric, baseline: float, *, is_fall: bool) -> float | None:
    """The tighter of the gate's limits on a change in this direction."""
    allowed = []
    if gate.max_drop is not None and is_fall == (metric.best != "low"):
        allowed.append(gate.max_drop)
    if gate.max_change is not None:
        allowed.append(gate.max_change * abs(baseline) if gate.is_relative else gate.max_change)
    return min(allowed, default=None)


def make_gate_settings(keys: Sequence[str], where: str | None) -> Settings:
    """The settings that read a store by period and by some of a gate's keys."""
    return replace(DEFAULT_SETTINGS, by=tuple(KeyText(key, "by") for key in (PERIOD, *keys)), where=where)


def _evaluate_slice(
    store: str, snapshot: Snapshot, gate: GateRecord, metric: Metric, check: Row, *, is_of_candidate: bool
) -> pl.DataFrame | None:
    """The metric of the check's own rows in each period, or None if these cannot be told from its slice's name."""
    on = [gate.on] if is_of_candidate and gate.on and gate.on != PERIOD else []
    settings = make_gate_settings([*gate.by, *on], gate.where)
    settings = replace(settings, metrics=(metric.text,), ci=DEFAULT_LEVEL, average=get_average(snapshot.spec.task))
    with load_counts_for_metrics(store, settings) as (counts, metric_spec):
        table = compute_metrics(counts, metric_spec)
    _, *keys = counts.keys
    arm_keys = [keys.pop()] if on and keys else []
    if "class" in table.columns and metric_spec.average == "none":
        table = table.rename({"class": CLASS})
        keys.append(CLASS)
    if arm_keys and len(gate.candidates) == 1:  # Then its verdicts do not name it.
        table = table.filter(col(arm_keys.pop()).cast(pl.String) == gate.candidates[0])

    low, high = Interval.column_names(metric.name)
    is_provisional = pl.col(PROVISIONAL) if metric.needs_label and PROVISIONAL in table.columns else pl.lit(False)
    line = table.filter(format_slice([*keys, *arm_keys]) == check["segment"]).select(
        PERIOD,
        is_provisional.alias(PROVISIONAL),
        value=metric.name,
        low=low,
        high=high,
        rows=pl.sum_horizontal(list_size_columns(metric)),
    )
    return None if line.is_empty() else line


def _count_guard_values(store: str, snapshot: Snapshot, gate: GateRecord, guard: Guard, check: Row) -> pl.DataFrame:
    """What a guard tests, in each period of the calendar. One in which the slice has no rows counts as 0 rows."""
    tally = read_counts(store, make_gate_settings(gate.by, gate.where), RequiredStats(needs_label=False))
    rows = count_rows_by_period(tally, tally.spec.key_names[1:])
    known = sorted({*rows[PERIOD].drop_nulls(), check["period"]})
    if gate.where is None or PERIOD not in gate.where.lower():  # Or else it may rule some periods out.
        unit = get_period_unit(snapshot.spec.keys[0])
        known += islice(walk_periods_back(check["period"], known[0], unit, snapshot.spec.timezone), MAX_PERIODS)
    periods = pl.Series(PERIOD, known, rows[PERIOD].dtype).unique().to_frame()
    own = rows.filter(pl.col(SLICE_NAME) == check["segment"])
    filled = periods.join(own, PERIOD, "left").with_columns(pl.col(pl.Int64).fill_null(0))
    since = tally.provisional.since if tally.provisional and guard.timing is Timing.LABELS else None
    is_provisional = pl.lit(False) if since is None else pl.col(PERIOD) >= since
    return filled.select(PERIOD, is_provisional.alias(PROVISIONAL), value=guard.build_test().value)


def _read_judged_values(snapshot: Snapshot, check: Row) -> pl.DataFrame:
    verdicts = read_verdicts_by_period(snapshot)
    own = verdicts.filter(gate=check["gate"], metric=check["metric"], segment=check["segment"])
    return own.unique(PERIOD, keep="first").select(PERIOD, "value", "rows")


def _complete_line(line: pl.DataFrame, judged: date) -> pl.DataFrame:
    """A line with all of its columns, in order of period, from a while before the judged one."""
    typed = [
        (pl.col(name) if name in line.columns else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in _LINE_TYPES.items()
    ]
    line = line.select(PERIOD, *typed).drop_nulls(PERIOD).sort(PERIOD)
    earlier = line.filter(pl.col(PERIOD) <= judged).tail(MAX_PERIODS)
    return pl.concat([earlier, line.filter(pl.col(PERIOD) > judged).head(MAX_PERIODS)])


def _find_turn(line: pl.DataFrame, judged: date, excess: pl.Expr) -> Turn | None:
    """The period from which the line is most past its limit, up to the judged one. `excess` is how far past it is.

    This is CUSUM's estimate of a change point: it has the largest sum of excesses from there to the end. So one lucky
    period does not hide an earlier start. Periods are weighted by their rows, where those are known.
    """
    weight = pl.col("rows").fill_null(1)
    figures = line.filter(pl.col(PERIOD) <= judged).drop_nulls("value")
    figures = figures.select(PERIOD, is_past=excess > 0, total=(excess * weight).cum_sum(reverse=True))
    starts = figures.with_row_index().filter("is_past", pl.col("total") > 0)
    if starts.is_empty():
        return None
    index, period = starts.sort("total", descending=True, maintain_order=True).select("index", PERIOD).row(0)
    before, since = figures["is_past"].head(index), figures["is_past"].slice(index)
    return Turn(period, int(since.sum()), len(since), int(before.sum()), len(before))


def _count_recovered(line: pl.DataFrame, judged: date, excess: pl.Expr) -> int:
    later = line.filter(pl.col(PERIOD) > judged, ~pl.col(PROVISIONAL).fill_null(False))
    is_within = (excess <= 0).fill_null(False)
    return int(later.select(is_within.reverse().cum_min().sum()).item())
