"""`explain`: the change in a ratio of cells, split exactly into each slice's mix effect and model effect.

This is Kitagawa's decomposition, applied to each label. In a slice, a cell is the product of its label's traffic and
the rate at which rows of that label fall in the cell. A product changes by each factor's change times the other's
mean. The term with the change in traffic is the mix effect, and that with the change in rate is the model effect.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from fourfold.analysis.comparison.arm_counts import ArmCounts, apply_default_level, count_arms
from fourfold.analysis.comparison.arms import ComparisonSpec
from fourfold.analysis.comparison.binarize import BinaryCells, binarize_counts, default_to_accuracy
from fourfold.analysis.comparison.estimates import METRIC, build_metric_enum
from fourfold.analysis.gates.limits import check_size_free
from fourfold.analysis.results import SLICE_ROWS, finalize_result
from fourfold.analysis.slice_names import SLICE_NAME, format_slice
from fourfold.binding.keys import list_finest_groupings
from fourfold.engines.pair_join import ARM
from fourfold.errors import FourfoldError
from fourfold.formulas.binary import cell_conditions, row_weight
from fourfold.formulas.catalogue import CATALOGUE, parse_metrics
from fourfold.formulas.columns import ACTUAL, CELLS, FLAGGED, GROUPING, PREFIX, ROWS
from fourfold.formulas.metric import CellRatio, Cells, Metric
from fourfold.ir.expressions import Column, Expr, column, greatest, literal, sum_of, when
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, from_frame
from fourfold.notes import note
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput

_MIX_EFFECT = Column("ff_mix_effect")
_MODEL_EFFECT = Column("ff_model_effect")
_TOTAL_EFFECT = Column("ff_total_effect")
_RESULT_COLUMNS = {
    "metric": Column(METRIC),
    "mix_effect": _MIX_EFFECT,
    "model_effect": _MODEL_EFFECT,
    "total_effect": _TOTAL_EFFECT,
}
# The metric's denominator over all slices, relative to the scale of traffic, as a mean of the two arms.
_MEAN_DENOMINATOR = Column("ff_mean_denominator")


class _ArmColumns(NamedTuple):
    """The columns of one arm, in a table that has both."""

    number: int
    name: str
    # The cells of the slice, and of all the slices of its grouping.
    cells: Cells[Column]
    totals: Cells[Column]
    # The metric of those totals.
    value: Column
    # What a slice's traffic is measured against.
    scale: Column

    @classmethod
    def create(cls, number: int, name: str) -> "_ArmColumns":
        cells = Cells.named(f"ff_{name}_")
        totals = Cells.named(f"ff_total_{name}_")
        return cls(number, name, cells, totals, Column(f"ff_value_{name}"), Column(f"ff_scale_{name}"))

    def label_weight(self, cell: str) -> Expr:
        """The weight of the slice's rows that have the same label as a cell."""
        return self.cells.positives if cell in ("tp", "fn") else self.cells.negatives

    def traffic(self, cell: str) -> Expr:
        return self.label_weight(cell) / self.scale

    def rate(self, cell: str) -> Expr:
        """The fraction of the rows of a cell's label that fall in the cell. It is null where there are none."""
        return self.cells[CELLS.index(cell)] / self.label_weight(cell)


_BEFORE = _ArmColumns.create(0, "before")
_AFTER = _ArmColumns.create(1, "after")
_ARMS = (_BEFORE, _AFTER)


@dataclass(frozen=True)
class Explanation:
    """The result of `explain`, and what a summary of it needs.

    Attributes:
        table: The result.
        slice_effects: A row for each `metric` and each slice of the finest groupings, whatever `top` and
            `min_rows` leave. It has the `grouping`, the slice as text in `segment`, the three effects, and the figures
            of `_details`.
        keys: The names of the keys of `by`.
        metrics: The metrics that were explained.
        arm_names: The baseline's name and the candidate's.
        is_sorted: Whether the user chose the table's order.
    """

    table: pl.DataFrame
    slice_effects: pl.DataFrame
    keys: tuple[str, ...]
    metrics: tuple[Metric, ...]
    arm_names: tuple[str, ...]
    is_sorted: bool


def explain_change(log: LogInput, comparison: ComparisonSpec, settings: Settings) -> Explanation:
    """Split the change from the baseline to the candidates, taken together, among the slices."""
    settings = apply_default_level(settings)
    metric_spec = replace(parse_metrics(settings), z=None)
    check_size_free(metric_spec.metrics, "explain")
    for metric in metric_spec.metrics:
        if not can_explain(metric):
            ratios = ", ".join(name for name, known in CATALOGUE.items() if can_explain(known))
            raise FourfoldError(
                f"explain splits a ratio of cells, and {metric.name} is none. Use any F-score, or {ratios}.",
                option="metrics",
                value=metric.name,
            )
    with count_arms(log, comparison, settings, metric_spec, pooled=True) as arm_counts:
        arm_counts = replace(arm_counts, metric_spec=default_to_accuracy(arm_counts.metric_spec, arm_counts.counts))
        groups = binarize_counts(arm_counts.counts, arm_counts.metric_spec.metrics, "explain")

    ids = [name for name in arm_counts.counts.ids if name != ARM]
    effects = pl.concat(effects for group in groups for effects in _compute_effects(group, ids))

    table = _build_result(effects, arm_counts)
    if table.height < effects.height:
        note("Some slices are left out, so these parts do not sum to the change.")
    return Explanation(
        table=table,
        slice_effects=_list_slice_effects(effects, arm_counts),
        keys=arm_counts.key_names,
        metrics=arm_counts.metric_spec.metrics,
        arm_names=arm_counts.names,
        is_sorted=bool(settings.sort),
    )


def can_explain(metric: Metric) -> bool:
    """Whether a metric is a ratio of cells, or one that `binarize_counts` turns into such a ratio."""
    return metric.family in ("prediction", "score") or metric.ratio() is not None


def _compute_effects(binary: BinaryCells, ids: Sequence[str]) -> Iterator[pl.DataFrame]:
    """A table of the slices' effects for each metric."""
    cells = from_frame(collect(_sum_cells_by_arm(binary.rows, ids)))
    for metric in binary.metrics:
        effects = collect(_decompose(cells, ids, metric))
        if effects[_TOTAL_EFFECT.name].has_nulls():
            note(
                f"{metric.name} is undefined for the baseline or the candidate ({metric.undefined}), so it has no "
                "change to explain."
            )
        yield effects


def _sum_cells_by_arm(rows: Query, ids: Sequence[str]) -> Query:
    """Sum to a row for each slice, with the cells of both arms. SLICE_ROWS is that of the larger arm."""
    actual = column(ACTUAL)
    flagged = column(FLAGGED)
    sums = {}
    sizes = []
    for arm in _ARMS:
        is_in_arm = column(ARM).eq(arm.number)
        for cell, is_in_cell in zip(arm.cells, cell_conditions(actual, flagged), strict=True):
            sums[cell.name] = row_weight(rows).sum(is_in_cell & is_in_arm)
        sizes.append(column(ROWS).sum(actual.is_not_null() & flagged.is_not_null() & is_in_arm))
    return rows.group(ids, sums | {SLICE_ROWS: greatest(*sizes)})


def _decompose(cells: Query, ids: Sequence[str], metric: Metric) -> Query:
    """Compute each slice's effects on one metric, and its details."""
    ratio = metric.ratio()
    assert ratio is not None
    mean_value = (_BEFORE.value + _AFTER.value) / 2
    mix_terms = []
    model_terms = []
    for cell, numerator, denominator in zip(CELLS, ratio.numerator, ratio.denominator, strict=True):
        # How much the metric changes with the cell. At the means of the two arms this slope is exact.
        slope = (numerator - mean_value * denominator) / _MEAN_DENOMINATOR
        traffic_before = _BEFORE.traffic(cell)
        traffic_after = _AFTER.traffic(cell)
        # A slice that one arm lacks takes the other's rate, so that its effect is all mix.
        rate_before = _BEFORE.rate(cell).coalesce(_AFTER.rate(cell), 0.0)
        rate_after = _AFTER.rate(cell).coalesce(_BEFORE.rate(cell), 0.0)
        mix_terms.append(slope * (rate_before + rate_after) / 2 * (traffic_after - traffic_before))
        model_terms.append(slope * (traffic_before + traffic_after) / 2 * (rate_after - rate_before))

    columns = {
        METRIC: literal(metric.name),
        # Adding 0 turns -0.0 into 0.0.
        _MIX_EFFECT.name: sum_of(mix_terms) + 0.0,
        _MODEL_EFFECT.name: sum_of(model_terms) + 0.0,
    }
    details = {PREFIX + name: detail for name, detail in _details(metric).items()}
    effects = _add_overall_figures(cells, metric, ratio).select([*ids, SLICE_ROWS], columns | details)
    return effects.add({_TOTAL_EFFECT.name: _MIX_EFFECT + _MODEL_EFFECT})


def _add_overall_figures(cells: Query, metric: Metric, ratio: CellRatio) -> Query:
    """Add each arm's `totals`, `value` and `scale`, and _MEAN_DENOMINATOR."""
    partition = [GROUPING] if GROUPING in cells.names else []
    totals: dict[str, Expr] = {}
    figures = {}
    denominators = []
    # Traffic is measured against the positives, so that more negatives alone do not move recall's effects.
    both_have_positives = (_BEFORE.totals.positives > 0) & (_AFTER.totals.positives > 0)
    for arm in _ARMS:
        totals |= {total.name: cell.sum_over(partition) for total, cell in zip(arm.totals, arm.cells, strict=True)}
        scale = when(both_have_positives, arm.totals.positives, arm.totals.total)
        figures[arm.scale.name] = scale
        figures[arm.value.name] = metric.formula(arm.totals)
        terms = (coefficient * total for coefficient, total in zip(ratio.denominator, arm.totals, strict=True))
        denominators.append(sum_of(terms) / scale)
    figures[_MEAN_DENOMINATOR.name] = sum_of(denominators) / 2
    return cells.add(totals).add(figures)


def _details(metric: Metric) -> dict[str, Expr]:
    """The figures that a summary quotes, by their names in `Explanation.slice_effects`."""
    details: dict[str, Expr] = {}
    for arm in _ARMS:
        details |= {
            # The metric over all slices, and in this one.
            arm.name: arm.value,
            f"own_{arm.name}": metric.formula(arm.cells),
            # The slice's fraction of all the rows, and of all the positives.
            f"rows_{arm.name}": arm.cells.total / arm.totals.total,
            f"positives_{arm.name}": (arm.cells.positives / arm.totals.positives).coalesce(0.0),
            # The prevalence over all slices.
            f"prevalence_{arm.name}": arm.totals.positives / arm.totals.total,
        }
    return details


def _build_result(effects: pl.DataFrame, arm_counts: ArmCounts) -> pl.DataFrame:
    counts = arm_counts.counts
    metric_enum = build_metric_enum(arm_counts.metric_spec.metrics)
    rows = from_frame(effects.with_columns(pl.col(METRIC).cast(metric_enum)))
    query = finalize_result(
        rows, arm_counts.keys, arm_counts.groupings, counts.settings, _RESULT_COLUMNS, within=["metric"]
    )
    return counts.mark_provisional(collect(query).with_columns(pl.col("metric").cast(pl.String)))


def _list_slice_effects(effects: pl.DataFrame, arm_counts: ArmCounts) -> pl.DataFrame:
    """Build `Explanation.slice_effects`."""
    groupings = arm_counts.groupings
    if len(groupings) == 1:
        effects = effects.with_columns(pl.lit(next(iter(groupings))).alias(GROUPING))
    finest = [name for name, keys in groupings.items() if keys in list_finest_groupings(groupings.values())]
    named = effects.with_columns(format_slice(arm_counts.key_names, groupings).alias(SLICE_NAME))

    columns = {"grouping": GROUPING, "segment": SLICE_NAME}
    columns |= {name: source.name for name, source in _RESULT_COLUMNS.items()}
    columns |= {name: PREFIX + name for name in _details(CATALOGUE["recall"])}
    return named.filter(pl.col(GROUPING).is_in(finest)).sort(GROUPING, SLICE_NAME).select(**columns)
