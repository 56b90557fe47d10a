"""Binary classification: from a tally to the four cells of each slice, and from the cells to count metrics.

Here and in the other modules of this package, `keys` are the columns that identify a slice.
"""

from collections.abc import Sequence

from fourfold.formulas.columns import ACTUAL, CELLS, FLAGGED, GROUPING, ROW_COUNTS, ROWS, SQUARED_WEIGHT, WEIGHT
from fourfold.formulas.intervals import (
    CellFormula,
    WeightedCell,
    add_margins,
    interval_from_margins,
    wilson_interval,
)
from fourfold.formulas.metric import Cells, Family, Metric, MetricSpec
from fourfold.ir.expressions import Expr, column, literal, when
from fourfold.ir.queries import Query

# Each cell's sum of squared weights. These columns exist only with weights, and are used only for intervals.
SQUARED_CELLS = Cells.named("ff_squares_")
# Products of counts overflow 64 bits, so every formula works on floats.
_FLOAT_CELLS = Cells.named("ff_float_")


def row_weight(query: Query) -> Expr:
    """The weight of a row of a tally. With no weights, it is the number of the log's rows that the row stands for."""
    return column(WEIGHT) if WEIGHT in query.names else column(ROWS).cast("float64")


def row_squared_weight(query: Query) -> Expr:
    """The sum of squared weights behind a row of a tally. With no weights, each of the log's rows adds 1."""
    return column(SQUARED_WEIGHT) if SQUARED_WEIGHT in query.names else row_weight(query)


def has_squared_cells(query: Query) -> bool:
    return SQUARED_CELLS.tp.name in query.names


def remaining_weight(remainder: Expr, total: Expr) -> Expr:
    """What a subtraction leaves of a total of weights, or 0 where it leaves only rounding error."""
    return when(remainder > total * 1e-14, remainder, 0.0)


def cell_conditions(actual: Expr, flagged: Expr) -> Cells:
    """The condition for a row to be in each cell."""
    return Cells(tp=actual & flagged, fp=~actual & flagged, tn=~actual & ~flagged, fn=actual & ~flagged)


def sum_row_counts(label: Expr, prediction: Expr) -> dict[str, Expr]:
    """Return the sums for n, unlabelled and unscored. Every row is in exactly one of them."""
    is_labelled = label.is_not_null()
    conditions = (is_labelled & prediction.is_not_null(), label.is_null(), is_labelled & prediction.is_null())
    return {name: count_log_rows(where) for name, where in zip(ROW_COUNTS, conditions, strict=True)}


def count_log_rows(where: Expr | None = None) -> Expr:
    """The number of the log's rows behind a group of a tally's rows."""
    return column(ROWS).sum(where).cast("integer")


def sum_cells(binarized: Query, keys: Sequence[str]) -> Query:
    """Sum a tally to a row per slice: the row counts, the four cells and, with weights, `SQUARED_CELLS`."""
    actual, flagged = column(ACTUAL), column(FLAGGED)
    sums = sum_row_counts(actual, flagged)
    for name, squared, where in zip(CELLS, SQUARED_CELLS, cell_conditions(actual, flagged), strict=True):
        sums[name] = column(WEIGHT).sum(where) if WEIGHT in binarized.names else count_log_rows(where)
        if SQUARED_WEIGHT in binarized.names:
            sums[squared.name] = column(SQUARED_WEIGHT).sum(where)
    return binarized.group(keys, sums).with_title("cells")


def cells_with_variance(cells: Query, weights: Cells) -> list[WeightedCell]:
    """The four cells as `add_margins` takes them. One more row is taken to have the typical weight of its label."""
    if not has_squared_cells(cells):
        return [WeightedCell(weight, weight, literal(1.0).cast("float64")) for weight in weights]
    grouping = [GROUPING] if GROUPING in cells.names else []

    def typical_weight(squares: Expr, weight: Expr) -> Expr:
        # A slice may have no rows of a label. The other slices then stand in, and after them the other label.
        in_all_slices = squares.sum_over(grouping) / weight.sum_over(grouping)
        in_both_labels = SQUARED_CELLS.total.sum_over(grouping) / weights.total.sum_over(grouping)
        return (squares / weight).coalesce(in_all_slices, in_both_labels, 1.0)

    positive = typical_weight(SQUARED_CELLS.positives, weights.positives)
    negative = typical_weight(SQUARED_CELLS.negatives, weights.negatives)
    units = Cells(tp=positive, fp=negative, tn=negative, fn=positive)
    return list(map(WeightedCell, weights, SQUARED_CELLS, units))


def to_cell_formula(metric: Metric) -> CellFormula:
    """A count metric's formula as `add_margins` takes it."""
    return lambda weights: metric.formula(Cells(*weights))


def add_count_metrics(cells: Query, metric_spec: MetricSpec) -> Query:
    """Add each count metric, and its interval, to a table that has the columns tp, fp, tn and fn."""
    metrics = metric_spec.filter_family("count")
    if not metrics:
        return cells
    floats = {cell.name: column(name).cast("float64") for name, cell in zip(CELLS, _FLOAT_CELLS, strict=True)}
    query = cells.add(floats).with_title("floats")
    columns = {metric.name: metric.compute_value(_FLOAT_CELLS) for metric in metrics}
    if metric_spec.z is not None:
        query, interval_columns = _prepare_intervals(query, metrics, metric_spec.z)
        columns |= interval_columns
    return query.select(cells.names, apply_zero_division(columns, metric_spec)).with_title("metrics")


def _prepare_intervals(query: Query, metrics: Sequence[Metric], z: float) -> tuple[Query, dict[str, Expr]]:
    """Return the table with the margins that the intervals need, and the expressions for the intervals' ends.

    A proportion of unweighted rows gets Wilson's interval. Every other metric gets the cell rule's.
    """
    columns: dict[str, Expr] = {}
    by_cell_rule = {}
    for metric in metrics:
        proportion = None if has_squared_cells(query) else metric.proportion(_FLOAT_CELLS)
        if proportion is None:
            by_cell_rule[metric.name] = to_cell_formula(metric)
            interval = interval_from_margins(metric.compute_value(_FLOAT_CELLS), metric.name, metric.range)
        else:
            interval = wilson_interval(proportion.successes, proportion.trials, z)
        columns |= interval.to_columns(metric.name)
    return add_margins(query, cells_with_variance(query, _FLOAT_CELLS), by_cell_rule, z), columns


def apply_zero_division(columns: dict[str, Expr], metric_spec: MetricSpec, family: Family = "count") -> dict[str, Expr]:
    """Replace the nulls of a family's metrics by `zero_division`, if it is set."""
    if metric_spec.zero_division is None:
        return columns
    fill_value = float(metric_spec.zero_division)
    return columns | {
        metric.name: columns[metric.name].coalesce(fill_value) for metric in metric_spec.filter_family(family)
    }
