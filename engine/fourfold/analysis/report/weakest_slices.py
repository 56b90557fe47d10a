"""The slices that are clearly weaker than the whole, by any of an evaluation's metrics."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from fourfold.analysis.report.report_counts import Survey
from fourfold.formulas.catalogue import normal_quantile
from fourfold.formulas.columns import CELLS
from fourfold.formulas.metric import Metric

# A slice is named only if it falls short by this share of the whole's own distance from perfect.
MATERIAL = 0.1
_MOST, _CONSIDERED = 3, 50


@dataclass(frozen=True)
class Weakness:
    """`row` is the slice's row of `evaluate`."""

    keys: tuple[str, ...]
    metric: Metric
    row: Mapping[str, Any]

    def overlaps(self, other: "Weakness") -> bool:
        """Whether one of the two slices lies inside the other."""
        mine, theirs = ({(key, side.row[key]) for key in side.keys} for side in (self, other))
        return mine <= theirs or theirs <= mine


def kinder_end(metric: Metric) -> str:
    """The column of the interval's end that flatters a slice. Ranking by it keeps small slices from winning by luck."""
    return f"{metric.name}_{'low' if metric.best == 'low' else 'high'}"


def _ignores_negatives(metric: Metric) -> bool:
    ratio = metric.ratio()
    return ratio is not None and not any(factors[CELLS.index(cell)] for factors in ratio for cell in ("fp", "tn"))


def weakest(
    survey: Survey, slices: Mapping[tuple[str, ...], pl.DataFrame], overall: Mapping[str, Any]
) -> tuple[Weakness, ...] | None:
    """The few that fall furthest short, with intervals widened for the number of slices and metrics (Bonferroni).

    None where no metric has both a direction and an interval, so that nothing can be said.
    """

    def has_ends(metric: Metric) -> bool:
        return any(table[kinder_end(metric)].count() for table in slices.values())

    directed = [m for m in survey.measures.metrics if m.best and overall[m.name] is not None and has_ends(m)]
    # Shortfalls are compared across metrics, which takes bounded ones; those of counts need no further sort.
    bounded = [metric for metric in directed if math.isfinite(metric.range[1])]
    metrics = [metric for metric in bounded if metric.family == "count"] or bounded or directed[:1]
    if survey.tally.provisional:  # Young periods lack their negatives, which would make their slices look weak.
        metrics = [metric for metric in metrics if _ignores_negatives(metric)] or metrics
    looks = len(metrics) * sum(table.height for table in slices.values())
    if not looks or survey.settings.ci is None:
        return None
    strict = replace(survey.measures, metrics=tuple(metrics), z=normal_quantile(1 - (1 - survey.settings.ci) / looks))
    found = []
    for keys, table in slices.items():
        wide = survey.evaluated(keys, strict, survey.settings.min_rows)
        for metric in metrics:
            whole, is_high = overall[metric.name], metric.best == "high"
            gaps = (whole - wide[kinder_end(metric)]) * (1 if is_high else -1)
            room = abs(metric.range[is_high] - whole)
            short = gaps.to_frame("gap").with_row_index().filter(pl.col("gap") > MATERIAL * min(room, 1))
            worst = short.sort("gap", descending=True, maintain_order=True).head(_CONSIDERED)
            found += [(gap, Weakness(keys, metric, table.row(at, named=True))) for at, gap in worst.rows()]
    chosen: list[Weakness] = []
    for _, weakness in sorted(found, key=lambda pair: -pair[0]):
        if len(chosen) < _MOST and not any(map(weakness.overlaps, chosen)):
            chosen.append(weakness)
    return tuple(chosen)
