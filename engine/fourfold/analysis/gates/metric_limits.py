"""Testing one gate's metrics against its limits, in one period."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import polars as pl

from fourfold.analysis.clusters.sums import without_clusters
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
    resolve_arms_around,
)
from fourfold.analysis.comparison.estimates import (
    METRIC,
    compare_with_bound,
    compute_estimates,
    list_class_columns,
    list_slice_columns,
)
from fourfold.analysis.comparison.groups import (
    GROUP_NAME,
    SLICE_ID,
    GroupCounts,
    GroupSpec,
    list_group_keys,
    resolve_baseline,
)
from fourfold.analysis.comparison.narrow_intervals import add_narrow_reasons
from fourfold.analysis.comparison.unpaired_changes import compute_unpaired_changes
from fourfold.analysis.estimate.score_inputs import CannotEstimateError
from fourfold.analysis.gates.baselines import PooledPeriods, choose_periods
from fourfold.analysis.gates.estimated import BASIS, GateEstimate, PrepareForGate
from fourfold.analysis.gates.gate_counts import GATE_Z, GateCounts
from fourfold.analysis.gates.gate_period import GatePeriod, Timing
from fourfold.analysis.gates.limits import Direction, Limit
from fourfold.analysis.gates.overdispersion import allow_for_overdispersion
from fourfold.analysis.gates.pooled_clusters import allow_for_returning_units, list_periods_without_sums
from fourfold.analysis.gates.ratio_checks import build_ratio_checks
from fourfold.analysis.gates.reasons import (
    NO_CANDIDATE,
    NO_CLUSTER_SUMS,
    NO_EARLIER_ROWS,
    NO_INTERVAL,
    NO_LABELLED_ROWS,
    NO_PERIOD,
    NO_ROWS,
    STILL_PROVISIONAL,
)
from fourfold.analysis.gates.verdicts import build_checks
from fourfold.analysis.load_counts import SlicedCounts
from fourfold.analysis.results import SLICE_ROWS
from fourfold.analysis.slice_names import format_slice
from fourfold.binding.keys import OVERALL, expand_slicing, key_sort_order
from fourfold.binding.periods import LOG_EXPIRED_EARLY, PERIOD
from fourfold.engines.pair_join import ARM
from fourfold.formulas.columns import ROWS
from fourfold.formulas.metric import Metric
from fourfold.inputs.opening import NoRowsError
from fourfold.ir.to_polars import col, to_polars_expr
from fourfold.phrases import format_values


class LimitResults(NamedTuple):
    """What a gate's limits gave in one period.

    Attributes:
        checks: Its tests, which get their verdicts together with those of the other gates.
        verdicts: The verdicts of the limits that had nothing to test.
    """

    checks: list[pl.DataFrame]
    verdicts: list[pl.DataFrame]


def check_limits(counts: GateCounts, when: GatePeriod, timing: Timing, prepare: PrepareForGate | None) -> LimitResults:
    """Test each of a gate's metrics that has this timing against each of its limits, in each slice."""
    counts = counts.for_timing(timing)
    if not counts.gate.metrics:
        return LimitResults([], [])
    checker = _LimitChecker(counts, when, timing, prepare)
    try:
        checker.check_all()
    except NoRowsError:  # An estimated gate's filter leaves none in the periods that it reads.
        return LimitResults([], [_list_verdicts(counts.gate.metrics, NO_ROWS)])
    except CannotEstimateError as error:
        return LimitResults([], [_list_verdicts(counts.gate.metrics, f"no estimate: {error.reason}")])
    if counts.tally.spec.cluster:
        cause = pl.col("reason").str.replace(NO_INTERVAL, NO_CLUSTER_SUMS)
        return checker.results._replace(checks=[table.with_columns(cause) for table in checker.results.checks])
    return checker.results


class _LimitChecker:
    def __init__(self, counts: GateCounts, when: GatePeriod, timing: Timing, prepare: PrepareForGate | None) -> None:
        self.results = LimitResults([], [])
        self._counts = counts
        self._gate = counts.gate
        self._when = when
        self._prepare = prepare
        # For an estimated gate: the expected counts of the periods that are being compared.
        self._estimate: GateEstimate | None = None
        self._failed_periods = when.failed.get((counts.gate.name, timing), ())
        # The periods that may be judged and pooled. Labels that are missing matter only to a check that waits for them.
        self._ready_periods: list[date] = [
            period
            for period in counts.periods
            if timing is not Timing.LABELS or not (counts.is_provisional(period) or period in when.incomplete)
        ]

    def check_all(self) -> None:
        gate, period = self._gate, self._when.period
        if period is None or period not in self._ready_periods:
            self._add_verdicts(gate.metrics, self._explain_unusable(period))
            return

        pooled = self._choose_periods(period)
        if gate.groups is not None:
            self._check_groups(gate.groups, pooled.window)
        elif gate.bounded_metrics or gate.comparison is None:
            self._check_periods(pooled)
        if gate.comparison is not None and gate.change_limits:
            self._check_arms(gate.comparison, pooled)

    def _choose_periods(self, period: date) -> PooledPeriods:
        """The window and the baseline, among the periods that can be held against this one."""
        usable = [each for each in self._ready_periods if each <= period or not self._when.is_replay]
        if period not in self._counts.keyless_periods:
            usable = [each for each in usable if each not in self._counts.keyless_periods]
        if without_sums := list_periods_without_sums(self._counts.tally) - {period}:
            with_sums = [each for each in usable if each not in without_sums]
            pooled = choose_periods(self._gate, period, with_sums, self._failed_periods)
            if pooled.baseline or not self._gate.change_limits:  # Or else the verdicts say what is missing.
                return pooled
        return choose_periods(self._gate, period, usable, self._failed_periods)

    def _explain_unusable(self, period: date | None) -> str:
        if period is None:
            return NO_PERIOD
        if period not in self._counts.periods:
            return NO_ROWS
        return LOG_EXPIRED_EARLY if period in self._when.incomplete else STILL_PROVISIONAL

    def _check_periods(self, pooled: PooledPeriods) -> None:
        """Test the bounds, and the changes of a gate whose baseline is other periods."""
        lookup = pl.concat(
            [self._assign_periods(pooled.baseline, BASELINE_ARM), self._assign_periods(pooled.window, 1)]
        )
        by_arm, changes = self._compare_arms(lookup, 1)
        # Bounds start from the changes too, so that a slice that has vanished still gets a verdict.
        self._check_bounds(changes)
        if self._gate.comparison is None and self._gate.change_limits:
            self._check_changes(self._allow_for_overdispersion(changes, by_arm, lookup))

    def _check_bounds(self, changes: pl.DataFrame) -> None:
        bounds = {Direction.DOWN: self._gate.min, Direction.UP: self._gate.max}
        for metric in self._gate.bounded_metrics:
            for direction, bound in bounds.items():
                if bound is not None:
                    self._check_limit(compare_with_bound(changes, bound), Limit(metric, direction))

    def _check_changes(self, changes: pl.DataFrame, naming_columns: Sequence[str] = (), against: str = "") -> None:
        for limit in self._gate.change_limits:
            self._check_limit(changes, limit, naming_columns, against)

    def _check_groups(self, group_spec: GroupSpec, window: Sequence[date]) -> None:
        """Test the ratios between the groups of the judged periods."""
        gate, counts = self._gate, self._counts
        assert gate.min_ratio is not None
        in_window = self._group_by_arm(self._assign_periods(window, 1))
        if not in_window.tally.rows:
            self._add_verdicts(gate.metrics, NO_ROWS)
            return
        keys = tuple(key for key in counts.keys if key not in list_group_keys(counts.tally))
        groups = GroupCounts(in_window, counts.metric_spec, keys, expand_slicing([key.name for key in keys], "cross"))
        baseline = resolve_baseline(group_spec.baseline, counts.tally) if group_spec.baseline else []
        checks = build_ratio_checks(
            groups.estimate_groups(), groups, baseline, gate.min_ratio, gate.min_rows, gate.name
        )
        self.results.checks.append(checks.drop(SLICE_ID, GROUP_NAME, strict=False))
        if unchecked := [metric for metric in gate.metrics if metric.name not in checks["metric"]]:
            other = "other " if baseline else ""
            size = f"{gate.min_rows:,} " if gate.min_rows else ""
            self._add_verdicts(unchecked, f"no {other}group has {size}rows")

    # Values of the key `on` against each other

    def _check_arms(self, comparison: ComparisonSpec, pooled: PooledPeriods) -> None:
        on = self._counts.on
        arms = self._resolve_arms(comparison, pooled)
        if arms is None:
            self._add_verdicts(self._gate.metrics, NO_EARLIER_ROWS)
            return
        baseline, *candidates = arms
        if missing := [arm.name for arm in arms if arm.values.is_empty()]:
            self._add_verdicts(self._gate.metrics, f"{on.name} has no value {format_values(missing)} in these periods")
            if baseline.values.is_empty() or all(arm.values.is_empty() for arm in candidates):
                return

        if on.name == PERIOD and not any(pooled.window[-1] in arm.values for arm in candidates):
            self._add_verdicts(self._gate.metrics, "the judged period is not among its candidates")
            return

        lookup = self._build_arm_lookup(arms, pooled)
        by_arm, changes = self._compare_arms(lookup, len(candidates))
        changes = self._allow_for_overdispersion(changes, by_arm, lookup)
        if not comparison.candidates:
            # A version that was retired, or is yet to come, is no candidate in this period.
            changes = changes.filter(pl.col(SLICE_ROWS).sum().over(ARM) > 0)
        if changes.is_empty():
            self._add_without_candidate(comparison, baseline, pooled)
            return

        # A verdict names its candidate, unless the gate itself names just one. Likewise its baseline.
        naming_columns = []
        if len(comparison.candidates) != 1:
            names = pl.Series([arm.name for arm in arms])
            changes = changes.with_columns(names.gather(changes[ARM]).alias(on.name))
            naming_columns.append(on.name)
        against = f"against {baseline.name}, " if comparison.baseline is None else ""
        self._check_changes(changes, naming_columns, against)

    def _add_without_candidate(self, comparison: ComparisonSpec, baseline: Arm, pooled: PooledPeriods) -> None:
        """A gate that names no side waits for a rollout. Between two it has nothing to doubt, even if it is strict."""
        on = self._counts.on
        cells = self._counts.tally.get_table("cells", [on.name, PERIOD]).filter(pl.col(PERIOD) == pooled.window[-1])
        is_baseline = col(on.name).is_in(baseline.values.implode(), nulls_equal=True)
        has_only_baseline = not cells.is_empty() and cells.select(is_baseline.all()).item()
        if comparison.baseline is None and not comparison.candidates and has_only_baseline:
            self._add_verdicts(self._gate.metrics, f"every row has the baseline's {on.name}, {baseline.name}", "pass")
        else:
            self._add_verdicts(self._gate.metrics, NO_CANDIDATE)

    def _resolve_arms(self, comparison: ComparisonSpec, pooled: PooledPeriods) -> list[Arm] | None:
        """The baseline and the candidates. A baseline that is not named is the value that had most rows before."""
        on, tally = self._counts.on, self._counts.tally
        values = list_key_values(tally, on)
        if on.name == PERIOD:
            values = values.filter(values.is_in(self._to_series(self._ready_periods).implode()))
        if comparison.baseline is not None:
            return resolve_arms(comparison, values, on)
        cells = tally.get_table("cells", [on.name, PERIOD])
        earlier = cells.filter(pl.col(PERIOD).is_in(self._to_series(pooled.baseline).implode()))
        sizes = earlier.group_by(col(on.name).alias("value")).agg(pl.col(ROWS).sum())
        largest_first = sizes.sort(ROWS, "value", descending=[True, False], nulls_last=True)["value"]
        return resolve_arms_around(comparison, largest_first, values, on)

    def _build_arm_lookup(self, arms: Sequence[Arm], pooled: PooledPeriods) -> pl.DataFrame:
        """Every arm takes the judged periods, and the baseline may take earlier ones too."""
        lookup = build_arm_lookup(arms, self._counts.on)
        if self._counts.on.name == PERIOD:
            is_judged = pl.col(PERIOD).is_in(self._to_series(pooled.window).implode())
            return lookup.filter((pl.col(ARM) == BASELINE_ARM) | is_judged)
        earlier = pooled.baseline if self._gate.baseline_has_earlier_periods else []
        in_window = lookup.join(self._to_series(pooled.window).to_frame(), how="cross")
        in_earlier = lookup.filter(pl.col(ARM) == BASELINE_ARM).join(self._to_series(earlier).to_frame(), how="cross")
        return pl.concat([in_window, in_earlier])

    # Changes. A lookup gives the ARM of each period, or of each value of `on` in each period.

    def _to_series(self, periods: Sequence[date]) -> pl.Series:
        return pl.Series(PERIOD, periods, self._counts.periods.dtype)

    def _assign_periods(self, periods: Sequence[date], arm: int) -> pl.DataFrame:
        return assign_to_arm(self._to_series(periods), arm)

    def _compare_arms(self, lookup: pl.DataFrame, candidate_count: int) -> tuple[SlicedCounts, pl.DataFrame]:
        """The counts of each arm, and the changes from the baseline's."""
        if self._gate.estimated and self._counts.tally.rows:
            assert self._prepare is not None
            prepared = self._prepare(self._gate, self._when, lookup[PERIOD].unique().to_list())
            self._estimate = GateEstimate(self._counts, prepared)
        by_arm = self._group_by_arm(lookup)
        changes = compute_unpaired_changes(by_arm, self._counts.metric_spec, candidate_count)
        changes = add_narrow_reasons(changes, by_arm, self._counts.metric_spec)
        return by_arm, changes if self._estimate is None else self._estimate.widen_margins(changes, lookup)

    def _group_by_arm(self, lookup: pl.DataFrame) -> SlicedCounts:
        groupings = cross_with_arm(expand_slicing(self._counts.key_names, "cross"))
        tally = self._counts.tally if self._estimate is None else self._estimate.tally
        by_arm = group_by_arm(tally, lookup)
        # One period against those before it needs no allowance: a unit that comes back is then on both sides, and
        # cancels more than it adds.
        pools_apart = self._gate.window > 1 or self._gate.comparison is not None or self._gate.pinned is not None
        if self._counts.unit_sample is not None and pools_apart and lookup.height > lookup[ARM].n_unique():
            by_arm = allow_for_returning_units(by_arm, lookup, self._counts.unit_sample)
        return SlicedCounts(by_arm, self._counts.settings, groupings)

    def _allow_for_overdispersion(
        self, changes: pl.DataFrame, by_arm: SlicedCounts, lookup: pl.DataFrame
    ) -> pl.DataFrame:
        """Allow for how much the baseline's periods vary, where the gate does and there are several."""
        has_several_periods = lookup.filter(pl.col(ARM) == BASELINE_ARM)[PERIOD].n_unique() > 1
        if not self._gate.overdispersion or not has_several_periods or changes.is_empty():
            return changes
        slice_columns = list_slice_columns(by_arm, self._counts.metric_spec)
        return allow_for_overdispersion(changes, self._estimate_by_period(lookup), slice_columns, GATE_Z)

    def _estimate_by_period(self, lookup: pl.DataFrame) -> pl.DataFrame:
        """Each arm's estimates in each of its periods. For the count, each such pair poses as an arm of its own."""
        pair_numbers = lookup.select(pl.struct(ARM, PERIOD).rank("dense").cast(pl.Int64)).to_series()
        # Only their values are read, which clusters do not change.
        by_pair = without_clusters(self._group_by_arm(lookup.with_columns(pair_numbers.alias(ARM))))
        arm_of_pair = dict(zip(pair_numbers, lookup[ARM], strict=True))
        estimates = compute_estimates(by_pair, self._counts.metric_spec).sort(ARM)
        return estimates.with_columns(pl.col(ARM).replace_strict(arm_of_pair, return_dtype=pl.Int64))

    def _sort(self, changes: pl.DataFrame) -> pl.DataFrame:
        key_orders = [to_polars_expr(key_sort_order(key)) for key in self._counts.keys]
        return changes.sort(*key_orders, *list_class_columns(self._counts.metric_spec), ARM, nulls_last=True)

    # Results

    def _check_limit(
        self, changes: pl.DataFrame, limit: Limit, naming_columns: Sequence[str] = (), against: str = ""
    ) -> None:
        """Add a check for each slice that has `min_rows` rows. `against` starts its reason."""
        gate = self._gate
        metric_changes = changes.filter(pl.col(METRIC) == limit.metric.name)
        large_enough = metric_changes.filter(pl.col(SLICE_ROWS) >= gate.min_rows)
        if metric_changes.is_empty():
            self._add_verdicts([limit.metric], NO_ROWS)
        elif large_enough.is_empty():
            whose = " of a candidate" if gate.comparison and limit.tolerance is not None else ""
            self._add_verdicts([limit.metric], f"no slice has {gate.min_rows:,} rows{whose}")
        else:
            class_columns = list_class_columns(self._counts.metric_spec)
            slice_name = format_slice([*self._counts.key_names, *class_columns, *naming_columns])
            ordered = self._sort(large_enough)
            checks = build_checks(ordered, limit, GATE_Z, gate=gate.name, slice_name=slice_name)
            if gate.estimated:
                checks = checks.with_columns(pl.col("reason").str.replace(NO_LABELLED_ROWS, "no rows with a score"))
            basis = ordered.get_column(BASIS, default=None)
            reason = pl.concat_str(pl.lit(basis, pl.String), pl.lit(against), "reason", ignore_nulls=True)
            self.results.checks.append(checks.with_columns(reason=reason))

    def _add_verdicts(self, metrics: Sequence[Metric], reason: str, verdict: str = "undecided") -> None:
        self.results.verdicts.append(_list_verdicts(metrics, reason, verdict))


def _list_verdicts(metrics: Sequence[Metric], reason: str, verdict: str = "undecided") -> pl.DataFrame:
    return pl.DataFrame(
        {"segment": OVERALL, "metric": metric.name, "verdict": verdict, "reason": reason, "rows": 0}
        for metric in metrics
    )
