"""The slices that are clearly weaker than the overall figure, by any of a report's metrics."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from fourfold.analysis.report.report_counts import ReportCounts, Row, TablesByKeys
from fourfold.formulas.columns import CELLS
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.formulas.significance import normal_quantile

# A slice is named only if it falls short by this fraction of the overall figure's own distance from a perfect one.
_MIN_RELATIVE_SHORTFALL = 0.1
_MAX_NAMED = 3
# For each grouping and metric.
_MAX_CANDIDATES = 50


@dataclass(frozen=True)
class WeakSlice:
    keys: tuple[str, ...]
    metric: Metric
    # The slice's row of `evaluate`.
    row: Row
    # How much worse than overall it is, even at the best end of its widened interval.
    shortfall: float

    @property
    def key_values(self) -> set[tuple[str, Any]]:
        return {(key, self.row[key]) for key in self.keys}

    def is_nested_with(self, other: "WeakSlice") -> bool:
        """Whether either of the two slices lies inside the other."""
        return self.key_values <= other.key_values or other.key_values <= self.key_values


def get_best_case_column(metric: Metric) -> str:
    """The column of the better end of a metric's interval. Ranked by it, a small slice is not weakest by bad luck."""
    return f"{metric.name}_low" if metric.best == "low" else f"{metric.name}_high"


def find_weakest_slices(counts: ReportCounts, slices: TablesByKeys, overall: Row) -> tuple[WeakSlice, ...] | None:
    """Find the few slices that fall furthest short. Intervals are widened for the number of tests (Bonferroni).

    The result is empty where no slice is clearly weak, and None where nothing can be said, because no metric has both
    a direction and an interval.
    """
    metrics = _choose_metrics(counts, slices, overall)
    tests = len(metrics) * sum(table.height for table in slices.values())
    level = counts.settings.ci
    if not tests or level is None:
        return None
    corrected = replace(counts.metric_spec, metrics=tuple(metrics), z=normal_quantile(1 - (1 - level) / tests))
    candidates = []
    for keys, table in slices.items():
        widened = _widen_intervals(counts, keys, table, corrected)
        for metric in metrics:
            for index, shortfall in _find_shortfalls(widened, metric, overall[metric.name]):
                candidates.append(WeakSlice(keys, metric, table.row(index, named=True), shortfall))
    return _keep_worst(candidates)


def _widen_intervals(
    counts: ReportCounts, keys: tuple[str, ...], table: pl.DataFrame, corrected: MetricSpec
) -> pl.DataFrame:
    """A grouping's table, with the better end of each interval at the level of `corrected`.

    DeLong's margin is in proportion to z, so the scores need not be ranked again for it.
    """
    assert corrected.z is not None and counts.metric_spec.z is not None
    by_delong = [metric for metric in corrected.metrics if metric.has_delong_interval]
    others = replace(corrected, metrics=tuple(metric for metric in corrected.metrics if metric not in by_delong))
    widened = counts.evaluate(keys, others, counts.settings.min_rows)
    for metric in by_delong:
        value, best_case = table[metric.name], table[get_best_case_column(metric)]
        end = value + (best_case - value) * (corrected.z / counts.metric_spec.z)
        widened = widened.with_columns(end.clip(*metric.range).alias(best_case.name))
    return widened


def _choose_metrics(counts: ReportCounts, slices: TablesByKeys, overall: Row) -> list[Metric]:
    testable = [
        metric
        for metric in counts.metric_spec.metrics
        if metric.best
        and not metric.depends_on_size
        and overall[metric.name] is not None
        and _has_intervals(slices, metric)
    ]
    # Shortfalls are compared across metrics, which needs bounded ones.
    bounded = [metric for metric in testable if math.isfinite(metric.range[1])]
    metrics = [metric for metric in bounded if metric.family in ("count", "prediction")] or bounded or testable[:1]
    if counts.tally.provisional:  # Provisional periods lack their negatives, which would make their slices look weak.
        return [metric for metric in metrics if not metric.needs_label or _is_of_positives_only(metric)] or metrics
    return metrics


def _has_intervals(slices: TablesByKeys, metric: Metric) -> bool:
    return any(table[get_best_case_column(metric)].count() for table in slices.values())


def _is_of_positives_only(metric: Metric) -> bool:
    """Whether a metric is a ratio of tp and fn alone, as recall is."""
    ratio = metric.ratio()
    if ratio is None:
        return False
    return not any(coefficients[CELLS.index(cell)] for coefficients in ratio for cell in ("fp", "tn"))


def _find_shortfalls(table: pl.DataFrame, metric: Metric, overall: float) -> Iterator[tuple[int, float]]:
    """The row index and the shortfall of each slice that falls short by enough to matter, the worst first."""
    best_case = pl.col(get_best_case_column(metric))
    if metric.best == "high":
        shortfall, perfect = overall - best_case, metric.range[1]
    else:
        shortfall, perfect = best_case - overall, metric.range[0]
    # An unbounded metric is infinitely far from perfect.
    min_shortfall = _MIN_RELATIVE_SHORTFALL * min(abs(perfect - overall), 1)
    weak = table.select(shortfall=shortfall).with_row_index().filter(pl.col("shortfall") > min_shortfall)
    return weak.sort("shortfall", descending=True, maintain_order=True).head(_MAX_CANDIDATES).iter_rows()


def _keep_worst(candidates: Iterable[WeakSlice]) -> tuple[WeakSlice, ...]:
    """The worst few. One that is nested with a worse one is skipped, since it would show the same fault again."""
    kept: list[WeakSlice] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.shortfall):
        if not any(candidate.is_nested_with(worse) for worse in kept):
            kept.append(candidate)
        if len(kept) == _MAX_NAMED:
            break
    return tuple(kept)
