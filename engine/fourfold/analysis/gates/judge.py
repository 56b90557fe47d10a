"""Judging a job's gates on one period of its tally."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import polars as pl

from fourfold.analysis.comparison.arms import (
    BASELINE_ARM,
    Arm,
    ComparisonSpec,
    assign_to_arm,
    build_arm_lookup,
    cross_with_arm,
    group_by_arm,
    list_key_values,
    resolve_arms,
)
from fourfold.analysis.comparison.estimates import (
    METRIC,
    compare_with_bound,
    compute_independent_changes,
    list_class_columns,
)
from fourfold.analysis.gates.gate_options import DEFAULT_BASELINE_PERIODS, Gate, check_gate_keys
from fourfold.analysis.gates.gate_period import GatePeriod, list_earlier_periods
from fourfold.analysis.gates.guards import judge_guards
from fourfold.analysis.gates.limits import Direction, Limit, check_can_judge
from fourfold.analysis.gates.reasons import NO_PERIOD
from fourfold.analysis.gates.verdicts import build_checks, decide_verdicts
from fourfold.analysis.load_counts import SlicedCounts
from fourfold.analysis.metric_query import choose_required_stats
from fourfold.analysis.results import SLICE_ROWS
from fourfold.analysis.slice_names import format_slice
from fourfold.analysis.tally_checks import check_metrics_against_counts
from fourfold.binding.keys import OVERALL, expand_slicing, key_sort_order
from fourfold.binding.periods import PERIOD, as_datetime
from fourfold.binding.task import get_average
from fourfold.counts.regroup import regroup
from fourfold.counts.tally import Counts
from fourfold.engines.pair_join import ARM
from fourfold.errors import error_context
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.formulas.significance import DEFAULT_LEVEL, normal_quantile
from fourfold.ir.to_polars import to_polars_expr
from fourfold.notes import suppress_messages
from fourfold.options.keys import KeySpec, PeriodUnit
from fourfold.options.settings import DEFAULT_SETTINGS
from fourfold.phrases import format_values
from fourfold.store.run_records import VERDICT_TYPES

_Z = normal_quantile(DEFAULT_LEVEL)
_GATE_INDEX = "ff_gate_index"


def count_periods_needed(gates: Sequence[Gate]) -> int | None:
    """Count the periods before the judged one that `judge_gates` reads, or return None if it reads them all."""
    needed = [DEFAULT_BASELINE_PERIODS]
    for gate in gates:
        guards_every_known_slice = gate.guards and gate.by and gate.baseline_periods is None
        if guards_every_known_slice or gate.comparison:
            return None
        needed.append(gate.baseline_periods or 0)
        needed += [guard.earlier_periods_needed for guard in gate.guards]
    return max(needed)


def judge_gates(tally: Counts, gates: Sequence[Gate], when: GatePeriod) -> pl.DataFrame:
    """Give a verdict for each gate, slice and limit or guard. Holm's correction runs over the checks of all gates."""
    period_type = _find_period_type(tally, when.length)
    if when.period is not None:
        when = replace(when, period=_cast_period(when.period, period_type))

    checks = []
    verdicts = []
    for index, gate in enumerate(gates):
        # The run has said what it left out. Each gate would say that again, of its own rows.
        with error_context(f"In the gate {gate.name!r}"), suppress_messages():
            gate_judge = _GateJudge(tally, gate, when)
            gate_judge.check_limits()
            gate_judge.check_guards()
        gate_index = pl.lit(index).alias(_GATE_INDEX)
        checks += [table.with_columns(gate_index) for table in gate_judge.checks]
        verdicts += [table.with_columns(gate_index) for table in gate_judge.verdicts]
    if checks:
        all_checks = pl.concat(checks, how="vertical_relaxed")
        verdicts.insert(0, decide_verdicts(all_checks, _Z).with_columns(all_checks[_GATE_INDEX]))

    schema = VERDICT_TYPES | {"period": period_type}
    empty = pl.DataFrame(schema=schema | {_GATE_INDEX: pl.Int32()})
    table = pl.concat([empty, *verdicts], how="diagonal_relaxed").sort(_GATE_INDEX, maintain_order=True)
    return table.select(list(schema)).cast(pl.Schema(schema))


def _find_period_type(tally: Counts, length: PeriodUnit) -> pl.DataType:
    dtype = tally.get_table("cells", [PERIOD]).schema[PERIOD]
    if dtype.is_temporal():
        return dtype
    # A tally with no dated rows has no type for its periods.
    return pl.Datetime("us") if length == "hour" else pl.Date()


def _cast_period(period: date, dtype: pl.DataType) -> date:
    start = as_datetime(period)
    return start if dtype == pl.Datetime else start.date()


class _GateJudge:
    """Judges one gate, on the tally under its filter and by its keys.

    Attributes:
        checks: The gate's tests of metrics, which get their verdicts together with those of the other gates.
        verdicts: The verdicts that need no statistics: those of guards, and of limits that had nothing to test.
    """

    def __init__(self, tally: Counts, gate: Gate, when: GatePeriod) -> None:
        self.checks: list[pl.DataFrame] = []
        self.verdicts: list[pl.DataFrame] = []
        self._gate = gate
        self._when = when
        self._has_rows = tally.rows > 0
        # These are the whole tally's, so that a gate's filter does not change which periods are its baseline.
        self._periods = tally.get_table("cells", [PERIOD])[PERIOD].unique()

        check_gate_keys(gate, tally.spec.keys)
        period_key = KeySpec.for_column(PERIOD)
        average = get_average(tally.spec.task)
        by = (gate.on or period_key, period_key, *gate.by)
        self._settings = replace(DEFAULT_SETTINGS, by=by, where=gate.where, average=average)
        self._metric_spec = MetricSpec(gate.metrics, _Z, average)
        stats = choose_required_stats(self._metric_spec, self._settings, binned=True)
        self._tally = regroup(tally, self._settings, stats, "store").with_label_rule(tally)
        self._on = self._tally.spec.keys[0]
        self._keys = [key for key in self._tally.spec.keys if key.name not in (self._on.name, PERIOD)]
        self._key_names = [key.name for key in self._keys]

        if gate.metrics and self._has_rows:
            check_metrics_against_counts(SlicedCounts(self._tally, self._settings, {}), self._metric_spec)
            check_can_judge(self._metric_spec, "metric")

    def check_guards(self) -> None:
        gate = self._gate
        if gate.guards:
            self._add_verdicts(
                judge_guards(gate.guards, self._tally, self._key_names, self._when, gate.baseline_periods)
            )

    def check_limits(self) -> None:
        gate = self._gate
        if self._when.period is None or not self._has_rows:
            for metric in gate.metrics:
                self._add_undecided(metric, NO_PERIOD)
            return

        bounds = {Direction.DOWN: gate.min, Direction.UP: gate.max}
        drop_from_earlier_periods = gate.max_drop if gate.comparison is None else None
        if gate.min is not None or gate.max is not None or drop_from_earlier_periods is not None:
            # Bounds start from these changes too, so that a slice that has vanished still gets a verdict.
            changes = self._compare_with_earlier_periods()
            for metric in gate.metrics:
                for direction, bound in bounds.items():
                    if bound is not None:
                        self._check_limit(compare_with_bound(changes, bound), Limit(metric, direction))
            if drop_from_earlier_periods is not None:
                for metric in gate.metrics:
                    self._check_limit(changes, Limit.for_drop(metric, drop_from_earlier_periods))
        if gate.comparison is not None and gate.max_drop is not None:
            self._check_drop_between_arms(gate.comparison, gate.max_drop)

    def _check_drop_between_arms(self, comparison: ComparisonSpec, max_drop: float) -> None:
        arms = resolve_arms(comparison, list_key_values(self._tally, self._on), self._on)
        baseline, *candidates = arms
        changes = self._compute_changes(self._build_arm_lookup(arms), len(candidates))
        if not comparison.candidates:
            # A version that was retired, or is yet to come, is no candidate in this period.
            changes = changes.filter(pl.col(SLICE_ROWS).sum().over(ARM) > 0)

        # A verdict names its candidate, unless the gate itself names just one.
        naming_columns = []
        if len(comparison.candidates) != 1:
            names = pl.Series([arm.name for arm in arms])
            changes = changes.with_columns(names.gather(changes[ARM]).alias(self._on.name))
            naming_columns.append(self._on.name)

        missing = [arm.name for arm in arms if arm.values.is_empty()]
        has_no_comparison = baseline.values.is_empty() or all(arm.values.is_empty() for arm in candidates)
        for metric in self._gate.metrics:
            if missing:
                self._add_undecided(metric, f"{self._on.name} has no value {format_values(missing)} in these periods")
                if has_no_comparison:
                    continue
            self._check_limit(changes, Limit.for_drop(metric, max_drop), naming_columns, whose=" of a candidate")

    def _check_limit(
        self, changes: pl.DataFrame, limit: Limit, naming_columns: Sequence[str] = (), whose: str = ""
    ) -> None:
        """Add a check for each slice that has `min_rows` rows. `whose` ends the reason that is given if none has."""
        gate = self._gate
        metric_changes = changes.filter(pl.col(METRIC) == limit.metric.name)
        large_enough = metric_changes.filter(pl.col(SLICE_ROWS) >= gate.min_rows)
        if metric_changes.is_empty():
            self._add_undecided(limit.metric, f"no rows{whose}")
        elif large_enough.is_empty():
            self._add_undecided(limit.metric, f"no slice has {gate.min_rows:,} rows{whose}")
        else:
            slice_name = format_slice([*self._key_names, *list_class_columns(self._metric_spec), *naming_columns])
            self.checks.append(
                build_checks(large_enough, limit, _Z, gate=gate.name, slice_name=slice_name, period=self._when.period)
            )

    def _get_judged_period(self) -> pl.Series:
        """The judged period as a series, which is empty if the period has no rows."""
        return self._periods.filter(self._periods == self._when.period)

    def _list_earlier_periods(self, count: int) -> pl.Series:
        assert self._when.period is not None
        return list_earlier_periods(self._periods, self._when.period, count)

    def _compare_with_earlier_periods(self) -> pl.DataFrame:
        earlier = self._list_earlier_periods(self._gate.baseline_periods or DEFAULT_BASELINE_PERIODS)
        lookup = pl.concat([assign_to_arm(earlier, BASELINE_ARM), assign_to_arm(self._get_judged_period(), 1)])
        return self._compute_changes(lookup, candidate_count=1)

    def _build_arm_lookup(self, arms: Sequence[Arm]) -> pl.DataFrame:
        """Every arm takes the judged period. With `baseline_periods`, the baseline takes earlier ones too."""
        lookup = build_arm_lookup(arms, self._on)
        if self._on.name == PERIOD:
            return lookup
        earlier = self._list_earlier_periods(self._gate.baseline_periods or 0)
        in_judged_period = lookup.join(self._get_judged_period().to_frame(), how="cross")
        in_earlier_periods = lookup.filter(pl.col(ARM) == BASELINE_ARM).join(earlier.to_frame(), how="cross")
        return pl.concat([in_judged_period, in_earlier_periods])

    def _compute_changes(self, arm_lookup: pl.DataFrame, candidate_count: int) -> pl.DataFrame:
        groupings = cross_with_arm(expand_slicing(self._key_names, "cross"))
        counts = SlicedCounts(group_by_arm(self._tally, arm_lookup), self._settings, groupings)
        changes = compute_independent_changes(counts, self._metric_spec, candidate_count)
        key_orders = [to_polars_expr(key_sort_order(key)) for key in self._keys]
        return changes.sort(*key_orders, *list_class_columns(self._metric_spec), ARM, nulls_last=True)

    def _add_undecided(self, metric: Metric, reason: str) -> None:
        row = {"segment": OVERALL, "metric": metric.name, "verdict": "undecided", "reason": reason, "rows": 0}
        self._add_verdicts(pl.DataFrame([row]))

    def _add_verdicts(self, verdicts: pl.DataFrame) -> None:
        self.verdicts.append(verdicts.with_columns(gate=pl.lit(self._gate.name), period=pl.lit(self._when.period)))
