"""`explain`: a change in a ratio of cells, split exactly into each segment's mix effect and model effect.

It is Kitagawa's decomposition, taken for each label: a product changes by each factor's change times the other's mean.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import polars as pl

from fourfold.analysis.comparison.arm_counts import binary_cells, contrast_settings, contrasted
from fourfold.analysis.comparison.arms import Question
from fourfold.analysis.comparison.estimates import METRIC
from fourfold.analysis.comparison.options import ExplainOptions, SideValue
from fourfold.analysis.gates.verdicts import segment
from fourfold.analysis.results import SIZE, finished
from fourfold.binding.keys import finest
from fourfold.engines.pair_join import SIDE
from fourfold.errors import FourfoldError
from fourfold.formulas import columns as n
from fourfold.formulas.binary import cell_conditions, weight_of
from fourfold.formulas.catalogue import CATALOGUE, DEFAULT_METRICS, measures_of
from fourfold.formulas.metric import Cells, Metric
from fourfold.ir.expressions import Formula, column, literal, sum_of, when
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, table
from fourfold.notes import note
from fourfold.options.table import Source

_BEFORE, _AFTER = Cells.named("ff_before_"), Cells.named("ff_after_")
_EFFECTS = {"mix_effect": "ff_mix", "model_effect": "ff_model", "total_effect": "ff_total"}
# On each side: the whole's metric, the segment's own, its shares of the rows and positives, and the whole's prevalence.
_DETAILS = [
    f"{what}{side}" for what in ("", "own_", "rows_", "positives_", "prevalence_") for side in ("before", "after")
]


@dataclass(frozen=True)
class Explanation:
    """A result, with what it takes to put it into words: `parts` has every segment, by `grouping` and `metric`."""

    table: pl.DataFrame
    parts: pl.DataFrame
    keys: tuple[str, ...]
    metrics: tuple[Metric, ...]
    names: tuple[str, ...]
    is_sorted: bool


def explain(
    log: Source,
    *,
    on: str | None = None,
    baseline: SideValue = None,
    candidate: SideValue = None,
    against: str | None = None,
    pair_by: str | None = None,
    **options: Unpack[ExplainOptions],
) -> pl.DataFrame:
    """Each segment's part in the overall change: `mix_effect` from its traffic, `model_effect` from its rates.

    The parts sum to the change. Several candidates are taken together.

    >>> ff.explain("logs/", on="model_version", baseline="v1", by="country", metrics="recall")
    """
    return explanation(log, Question.checked(on, baseline, candidate, against, pair_by), options).table


def explanation(log: Source, question: Question, options: Mapping[str, Any]) -> Explanation:
    settings = contrast_settings(log, options, ExplainOptions)
    measures = replace(measures_of(settings, ("accuracy",) if settings.average else DEFAULT_METRICS), z=None)
    for metric in measures.metrics:
        if metric.ratio() is None:
            ratios = ", ".join(name for name, known in CATALOGUE.items() if known.ratio())
            raise FourfoldError(
                f"explain splits a ratio of cells, and {metric.name} is none. Use any F-score, or {ratios}."
            )
    with contrasted(log, question, settings, measures, pooled=True) as contrast:
        cells, metrics = binary_cells(contrast.counts, contrast.measures, "explain")
    ids = [name for name in contrast.counts.ids if name != SIDE]
    both = table(collect(_both_sides(cells, ids)))
    parts = pl.concat(collect(_effects(both, ids, metric)) for metric in metrics)
    for metric in metrics:
        if parts.filter(pl.col(METRIC) == metric.name)["ff_total"].has_nulls():
            note(f"{metric.name} is undefined on one side ({metric.undefined}), so it has no change to explain.")
    ordered = parts.with_columns(pl.col(METRIC).cast(pl.Enum([metric.name for metric in metrics])))
    columns = {name: column(own) for name, own in ({"metric": METRIC} | _EFFECTS).items()}
    result = collect(finished(table(ordered), contrast.keys, contrast.groupings, settings, columns, ["metric"]))
    if result.height < parts.height:
        note("Some segments are left out, so these parts do not sum to the change.")
    keys = [key.name for key in contrast.keys]
    grouping = pl.col(n.SLICE) if n.SLICE in ids else pl.lit(next(iter(contrast.groupings)))
    told = [name for name, by in contrast.groupings.items() if by in finest(contrast.groupings)]
    parts = parts.with_columns(ff_grouping=grouping, ff_segment=segment(keys, grouping if n.SLICE in ids else None))
    named = {name: f"ff_{name}" for name in ("grouping", "segment", "metric", *_DETAILS)} | _EFFECTS
    return Explanation(
        contrast.counts.marked(result.with_columns(pl.col("metric").cast(pl.String))),
        parts.select(**named).filter(pl.col("grouping").is_in(told)).sort("grouping", "segment"),
        tuple(keys),
        contrast.measures.metrics,
        contrast.names,
        bool(settings.sort),
    )


def _both_sides(cells: Query, ids: Sequence[str]) -> Query:
    conditions, sums = cell_conditions(column(n.ACTUAL), column(n.FLAGGED)), {}
    for side, named in enumerate((_BEFORE, _AFTER)):
        for cell, holds in zip(named, conditions, strict=True):
            sums[cell.value] = weight_of(cells).sum(holds & column(SIDE).eq(side))
    is_counted = column(n.ACTUAL).is_not_null() & column(n.FLAGGED).is_not_null()
    sizes = [column(n.ROWS).sum(is_counted & column(SIDE).eq(side)) for side in (0, 1)]
    return cells.group(ids, sums | {SIZE: when(sizes[0] > sizes[1], *sizes)})


def _effects(both: Query, ids: Sequence[str], metric: Metric) -> Query:
    ratio, over = metric.ratio(), [n.SLICE] * (n.SLICE in ids)
    assert ratio is not None
    wholes = Cells.named("ff_all_before_"), Cells.named("ff_all_after_")
    sides = (_BEFORE, _AFTER)
    totals = {
        whole.value: cell.total(over)
        for named, cells in zip(wholes, sides, strict=True)
        for whole, cell in zip(named, cells, strict=True)
    }
    # Traffic is measured against the positives, so that more negatives alone do not move recall's parts.
    has_positives = (wholes[0].positives > 0) & (wholes[1].positives > 0)
    scales = [when(has_positives, whole.positives, whole.total) for whole in wholes]
    values = [metric.formula(whole) for whole in wholes]
    below = [sum_of(b * cell for b, cell in zip(ratio[1], whole, strict=True)) for whole in wholes]
    shared = {"ff_before": values[0], "ff_after": values[1], "ff_scale_0": scales[0], "ff_scale_1": scales[1]}
    shared["ff_below"] = (below[0] / scales[0] + below[1] / scales[1]) / 2
    mean = (column("ff_before") + column("ff_after")) / 2
    mix: list[Formula] = []
    model: list[Formula] = []
    for k, (a, b) in enumerate(zip(*ratio, strict=True)):
        gain = (a - mean * b) / column("ff_below")
        labels = [cells.positives if n.CELLS[k] in ("tp", "fn") else cells.negatives for cells in sides]
        traffic = [label / column(f"ff_scale_{side}") for side, label in enumerate(labels)]
        own = [cells[k] / label for cells, label in zip(sides, labels, strict=True)]
        # A segment that one side lacks takes the other's rate, which makes its part all mix.
        rates = own[0].otherwise(own[1], 0.0), own[1].otherwise(own[0], 0.0)
        mix.append(gain * (rates[0] + rates[1]) / 2 * (traffic[1] - traffic[0]))
        model.append(gain * (traffic[0] + traffic[1]) / 2 * (rates[1] - rates[0]))
    made = {METRIC: literal(metric.name), "ff_mix": sum_of(mix) + 0.0, "ff_model": sum_of(model) + 0.0}
    for name, cells, whole in zip(("before", "after"), sides, wholes, strict=True):
        made |= {f"ff_own_{name}": metric.formula(cells), f"ff_rows_{name}": cells.total / whole.total}
        made[f"ff_prevalence_{name}"] = whole.positives / whole.total
        made[f"ff_positives_{name}"] = (cells.positives / whole.positives).otherwise(0.0)
    effects = both.add(totals).add(shared).select([*ids, SIZE, "ff_before", "ff_after"], made)
    return effects.add({"ff_total": column("ff_mix") + column("ff_model")})
