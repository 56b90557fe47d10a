"""Intervals for clustered rows: the cell rule, with every cell's variance multiplied by the metric's design effect.

The design effect is the metric's variance between units over its variance between rows, both by the delta method. It is
raised where few units decide the metric, much as Student's t would raise it.
"""

from collections.abc import Iterable, Mapping, Sequence

from fourfold.formulas.catalogue.count_metrics import accuracy, recall
from fourfold.formulas.cluster_sums import Cell, CellSet
from fourfold.formulas.intervals import CellFormula, WeightedCell, add_margins, margin_high, margin_low
from fourfold.formulas.metric import Cells, Metric, MetricSpec
from fourfold.ir.expressions import Column, Expr, column, greatest, least, literal, sum_of, when
from fourfold.ir.queries import Query
from fourfold.options.table import Average

_ZERO = literal(0.0).cast("float64")
# The relative step of the finite differences.
_STEP = 1e-6
# A variance under this is rounding error.
_NO_VARIANCE = 1e-18

_DESIGN_EFFECT = Column("ff_design_effect")
_UNIT_SIZE = Column("ff_unit_size")
_EFFECTIVE_UNITS = Column("ff_effective_units")
_ROW_VARIANCE = Column("ff_row_variance")
_UNIT_VARIANCE = Column("ff_unit_variance")


def has_clustered_interval(metric: Metric, average: Average | None) -> bool:
    """Binary count metrics have one, and so do the multiclass ones that follow from accuracy alone."""
    if metric.family == "prediction":
        return average is None or not metric.reads_flags
    if metric.family != "count" or average == "none":
        return False
    if average is None or metric.formula is accuracy:
        return True
    return average == "micro" and metric.multiclass is None and "tn" not in metric.formula(Cells.named()).columns()


def list_clustered_metrics(metric_spec: MetricSpec) -> list[Metric]:
    return [metric for metric in metric_spec.metrics if has_clustered_interval(metric, metric_spec.average)]


def choose_cell_set(metric: Metric, *, is_paired: bool = False) -> CellSet:
    if metric.needs_label:
        return CellSet("label", is_paired)
    return CellSet("flag" if metric.reads_flags else "coverage", is_paired)


def list_cells_read(metric: Metric, average: Average | None, cell_set: CellSet) -> list[Cell]:
    used = _to_cell_formula(metric, average, cell_set)([cell_set.weight(cell) for cell in cell_set.cells]).columns()
    return [cell for cell in cell_set.cells if cell_set.weight(cell).name in used]


def has_clusters(metric: Metric) -> Column:
    """The column that says whether any unit has several of the rows that a metric reads."""
    return Column(f"ff_has_clusters_{metric.name}")


def add_clustered_margins(
    sums: Query, metrics: Iterable[Metric], average: Average | None, z: float, *, is_paired: bool = False
) -> Query:
    """Add each metric's margins and `has_clusters` to a table of `sum_clusters`. For pairs, they are of its change."""
    query = sums
    for metric in metrics:
        cell_set = choose_cell_set(metric, is_paired=is_paired)
        formula = _to_cell_formula(metric, average, cell_set)
        with_effect = _add_design_effect(query, cell_set, list_cells_read(metric, average, cell_set), formula, z)
        cells = [_widen_cell(cell_set, cell) for cell in cell_set.cells]
        with_margins = add_margins(with_effect, cells, {metric.name: formula}, z)
        names = [*query.names, margin_low(metric.name).name, margin_high(metric.name).name]
        query = with_margins.select(names, {has_clusters(metric).name: _UNIT_SIZE > 1 + 1e-9})
    return query


def count_effective_units(cell_set: CellSet, *, actual: bool) -> Expr:
    """Kish's effective number of units among the rows of one label."""
    cells = [cell for cell in cell_set.cells if cell.actual == actual]
    products = sum_of(cell_set.product(first, second) for first in cells for second in cells)
    return sum_of(map(cell_set.weight, cells)).squared() / products


def _to_cell_formula(metric: Metric, average: Average | None, cell_set: CellSet) -> CellFormula:
    def compute(weights: Sequence[Expr], model: int) -> Expr:
        def total(actual: bool, flag: bool) -> Expr:
            parts = [
                weight
                for weight, cell in zip(weights, cell_set.cells, strict=True)
                if (cell.actual, cell.flags[model]) == (actual, flag)
            ]
            return sum_of(parts) if parts else _ZERO

        cells = Cells(tp=total(True, True), fp=total(False, True), tn=total(False, False), fn=total(True, False))
        if not metric.needs_label or (average and metric.formula is accuracy):
            return recall(cells)
        if average:  # Summed over the classes, each error is a false negative of one and a false positive of another.
            cells = Cells(tp=cells.tp, fp=cells.fn, tn=_ZERO, fn=cells.fn)
        return metric.formula(cells)

    if cell_set.is_paired:
        return lambda weights: compute(weights, 0) - compute(weights, 1)
    return lambda weights: compute(weights, 0)


def _add_design_effect(sums: Query, cell_set: CellSet, cells: Sequence[Cell], formula: CellFormula, z: float) -> Query:
    """Add _DESIGN_EFFECT and _UNIT_SIZE. `cells` are those that the formula reads."""
    slopes = {cell: column(f"ff_slope_{cell.name}") for cell in cells}
    query = sums.add({f"ff_slope_{cell.name}": _find_slope(cell_set, cell, formula) for cell in cells})

    def sum_products(factors: Mapping[Cell, Expr]) -> Expr:
        return sum_of(factors[a] * factors[b] * cell_set.product(a, b) for a in cells for b in cells)

    sizes = {cell: slope.abs() for cell, slope in slopes.items()}
    influence = sum_of(sizes[cell] * cell_set.weight(cell) for cell in cells)
    variances = {
        _ROW_VARIANCE.name: sum_of(slopes[cell].squared() * cell_set.squares(cell) for cell in cells),
        _UNIT_VARIANCE.name: sum_products(slopes),
        _EFFECTIVE_UNITS.name: influence.squared() / sum_products(sizes),
        _UNIT_SIZE.name: _measure_unit_size(cell_set, cells),
    }
    units = _EFFECTIVE_UNITS
    small_sample_factor = units * ((z * z / (greatest(units, 2.0) - 1.5)).exp() - 1) / (z * z)
    estimated = least(greatest(_UNIT_VARIANCE / _ROW_VARIANCE * small_sample_factor, 1.0), _UNIT_SIZE)
    can_estimate = (units >= 2) & (_ROW_VARIANCE > _NO_VARIANCE)
    return query.add(variances).add({_DESIGN_EFFECT.name: when(can_estimate, estimated, _UNIT_SIZE)})


def _find_slope(cell_set: CellSet, cell: Cell, formula: CellFormula) -> Expr:
    """The formula's derivative with respect to a cell, or 0 if that is empty."""
    weights = [cell_set.weight(each) for each in cell_set.cells]
    moved = [
        weight * (1 + _STEP) if each == cell else weight for each, weight in zip(cell_set.cells, weights, strict=True)
    ]
    return ((formula(moved) - formula(weights)) / (_STEP * cell_set.weight(cell))).coalesce(0.0)


def _measure_unit_size(cell_set: CellSet, cells: Sequence[Cell]) -> Expr:
    """How many rows the unit of a typical row has, in the cell where that is most. No design effect can exceed it.

    The mean over all the cells would not do: many single negatives would hide that positives come in fives.
    """

    def in_typical_rows(cell: Cell) -> Expr:
        return (cell_set.weight(cell) / cell_set.squares(cell)).coalesce(0.0)

    sizes = [
        (sum_of(cell_set.product(cell, other) * in_typical_rows(other) for other in cells) / cell_set.weight(cell))
        for cell in cells
    ]
    return greatest(1.0, *(size.coalesce(1.0) for size in sizes))


def _widen_cell(cell_set: CellSet, cell: Cell) -> WeightedCell:
    """A cell with its variance multiplied. An empty one has not shown how its rows cluster, so it takes the worst."""

    def typical_weight(cells: Sequence[Cell]) -> Expr:
        return sum_of(map(cell_set.squares, cells)) / sum_of(map(cell_set.weight, cells))

    of_same_label = [other for other in cell_set.cells if other.actual == cell.actual]
    row_weight = typical_weight(of_same_label).coalesce(typical_weight(cell_set.cells))
    weight = cell_set.weight(cell)
    factor = when(weight > 0, _DESIGN_EFFECT, _UNIT_SIZE)
    return WeightedCell(weight, cell_set.squares(cell) * factor, row_weight * factor)
