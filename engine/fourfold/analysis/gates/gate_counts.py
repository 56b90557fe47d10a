"""The counts that one gate reads: its job's tally, under the gate's filter and by the gate's keys."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

import polars as pl

from fourfold.analysis.comparison.groups import check_can_compare_groups
from fourfold.analysis.gates.gate import Gate
from fourfold.analysis.gates.gate_options import check_gate_keys
from fourfold.analysis.gates.gate_period import Timing
from fourfold.analysis.gates.limits import check_can_judge
from fourfold.analysis.gates.pooled_clusters import allow_pooling
from fourfold.analysis.load_counts import SlicedCounts
from fourfold.analysis.metric_query import choose_required_stats
from fourfold.analysis.tally_checks import check_metrics_against_counts
from fourfold.binding.periods import PERIOD, parse_period
from fourfold.binding.task import get_average
from fourfold.counts.metric_checks import check_drift_has_one_score
from fourfold.counts.regroup import bind_regrouping, passes_period_filter, regroup
from fourfold.counts.tally import Counts
from fourfold.formulas.metric import MetricSpec
from fourfold.formulas.significance import DEFAULT_LEVEL, normal_quantile
from fourfold.ir.expressions import Expr
from fourfold.ir.to_polars import cols
from fourfold.options.keys import KeySpec
from fourfold.options.settings import DEFAULT_SETTINGS, Settings

# Gates judge at 95%, whatever the job's `ci`.
GATE_Z = normal_quantile(DEFAULT_LEVEL)


class StoredClusters(NamedTuple):
    """A store's sums by unit, for a tally that was regrouped by some settings, and its sample of units."""

    add_sums: Callable[[Counts, Settings], Counts]
    unit_sample: pl.DataFrame | None


@dataclass(frozen=True)
class GateCounts:
    """A gate with its counts.

    Attributes:
        tally: The counts by the key `on`, the period and the keys of `by`.
        periods: The periods with rows, in order. They are the whole job's, so a filter does not change the baseline.
        provisional_from: The first of them that still waits for labels, if any does.
        where: The gate's filter.
        keyless_periods: The periods in which null may stand for any value of a key that the gate reads, since that was
            added to the job after their log had expired. No other period is held against them.
        unit_sample: With clusters, the sample of each period's units.
    """

    gate: Gate
    tally: Counts
    settings: Settings
    metric_spec: MetricSpec
    periods: pl.Series
    provisional_from: date | None
    where: Expr | None
    keyless_periods: Collection[date | None]
    unit_sample: pl.DataFrame | None

    @property
    def on(self) -> KeySpec:
        """The key that tells the baseline from the candidates: the period, unless the gate names another."""
        return self.tally.spec.keys[0]

    @property
    def keys(self) -> list[KeySpec]:
        """The keys of its slices, and those of any groups."""
        return [key for key in self.tally.spec.keys if key.name not in (self.on.name, PERIOD)]

    @property
    def key_names(self) -> list[str]:
        return [key.name for key in self.keys]

    def for_timing(self, timing: Timing) -> "GateCounts":
        """The same counts, for a gate that has only the metrics with this timing."""
        metrics = self.gate.list_metrics(timing)
        return replace(
            self, gate=replace(self.gate, metrics=metrics), metric_spec=replace(self.metric_spec, metrics=metrics)
        )

    def is_provisional(self, period: date) -> bool:
        return self.provisional_from is not None and period >= self.provisional_from

    def rules_out(self, period: date) -> bool:
        """Whether the gate's filter rules a period out, whatever rows it has."""
        return not passes_period_filter(self.where, pl.Series([period])).item()


def count_for_gate(
    tally: Counts, gate: Gate, unknown_keys: Mapping[str, Sequence[str]], clusters: StoredClusters | None = None
) -> GateCounts:
    """Regroup a job's tally for a gate, and refuse the metrics that it cannot give."""
    check_gate_keys(gate, tally.spec.keys)
    period_key = KeySpec.for_column(PERIOD)
    average = get_average(tally.spec.task)
    by = (gate.on or period_key, period_key, *(gate.keys if gate.groups else gate.by))
    settings = replace(DEFAULT_SETTINGS, by=by, where=gate.where, average=average)
    metric_spec = MetricSpec(gate.metrics, GATE_Z, average)
    check_drift_has_one_score(metric_spec, tally.spec)
    stats = choose_required_stats(metric_spec, settings, binned=True)
    regrouped = regroup(tally, settings, stats, "store").with_label_rule(tally)
    if gate.metrics and tally.rows:
        check_metrics_against_counts(SlicedCounts(regrouped, settings, {}), metric_spec)
        check_can_judge(metric_spec, "metric")
        if gate.groups:
            check_can_compare_groups(metric_spec)
    if gate.cluster_grouping is None:
        regrouped = regrouped.without_clusters()
    elif clusters is not None:
        regrouped = allow_pooling(clusters.add_sums(regrouped, settings))

    key_values = tally.get_table("cells", tally.spec.key_names).select(cols(tally.spec.key_names))
    regrouping = bind_regrouping(tally.spec, key_values.head(1), settings, "store")
    return GateCounts(
        gate=gate,
        tally=regrouped,
        settings=settings,
        metric_spec=metric_spec,
        periods=key_values[PERIOD].drop_nulls().unique().sort(),
        provisional_from=tally.provisional.since if tally.provisional else None,
        where=regrouping.where,
        unit_sample=clusters.unit_sample if clusters and regrouped.spec.cluster else None,
        keyless_periods={parse_period(name) for key in regrouping.input_columns for name in unknown_keys.get(key, ())},
    )
