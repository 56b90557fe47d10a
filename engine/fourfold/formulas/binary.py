"""From a tally's rows to the four cells of each slice, and from those to count metrics."""

from collections.abc import Callable, Sequence

from fourfold.formulas import columns as names
from fourfold.formulas.columns import CELLS, ROWS, SLICE, SQUARES, WEIGHT
from fourfold.formulas.intervals import Cell, around, wilson, with_spreads
from fourfold.formulas.metric import Cells, Measures, Metric
from fourfold.ir.expressions import Formula, column, literal
from fourfold.ir.queries import Query

SQUARED = Cells.named("ff_squares_")
_FLOATS = Cells.named("ff_float_")


def accounts(label: Formula, prediction: Formula) -> dict[str, Formula]:
    """The sums that account for every row."""
    labelled, rows = label.is_not_null(), column(ROWS)
    conditions = (labelled & prediction.is_not_null(), label.is_null(), labelled & prediction.is_null())
    return {name: rows.sum(where).cast("integer") for name, where in zip(names.ACCOUNTS, conditions, strict=True)}


def cell_conditions(actual: Formula, flagged: Formula) -> Cells:
    return Cells(actual & flagged, ~actual & flagged, ~actual & ~flagged, actual & ~flagged)


def weight_of(query: Query) -> Formula:
    """What a tally's row weighs: with no weights, its number of rows."""
    return column(WEIGHT) if WEIGHT in query.names else column(ROWS).cast("float64")


def cell_sums(sided: Query, ids: Sequence[str]) -> Query:
    """A row per slice: the accounts, the four cells and, with weights, the cells' squared weights."""
    actual, flagged = column(names.ACTUAL), column(names.FLAGGED)
    sums = accounts(actual, flagged)
    for name, squared, where in zip(CELLS, SQUARED, cell_conditions(actual, flagged), strict=True):
        sums[name] = column(WEIGHT).sum(where) if WEIGHT in sided.names else column(ROWS).sum(where).cast("integer")
        if SQUARES in sided.names:
            sums[squared.value] = column(SQUARES).sum(where)
    return sided.group(ids, sums).titled("cells")


def uncertain_cells(cells: Query, weights: Cells, squared: Cells = SQUARED) -> list[Cell]:
    """The four cells as the cell rule takes them. One more row weighs what its label's rows typically do."""
    if squared.tp.value not in cells.names:
        return [Cell(weight, weight, literal(1.0).cast("float64")) for weight in weights]
    table = [SLICE] if SLICE in cells.names else []

    def unit(squares: Formula, weight: Formula) -> Formula:
        of_table = squares.total(table) / weight.total(table)
        return (squares / weight).otherwise(of_table, squared.total.total(table) / weights.total.total(table), 1.0)

    positive, negative = unit(squared.positives, weights.positives), unit(squared.negatives, weights.negatives)
    return list(map(Cell, weights, squared, (positive, negative, negative, positive)))


def of_weights(metric: Metric) -> Callable[[Sequence[Formula]], Formula]:
    return lambda weights: metric.formula(Cells(*weights))


def with_count_metrics(cells: Query, measures: Measures) -> Query:
    """Add each count metric, and its interval, to a table that has the columns tp, fp, tn and fn."""
    metrics, z = measures.of("count"), measures.z
    if not metrics:
        return cells
    # Products of counts overflow 64 bits, so every formula works on floats.
    query = cells.add({c.value: column(name).cast("float64") for name, c in zip(CELLS, _FLOATS, strict=True)})
    query = query.titled("floats")
    made = {metric.name: metric.formula(_FLOATS) for metric in metrics}
    if z is not None:
        weighted = SQUARED.tp.value in cells.names
        proportions = {metric.name: None if weighted else metric.proportion(_FLOATS) for metric in metrics}
        by_cell_rule = {metric.name: of_weights(metric) for metric in metrics if not proportions[metric.name]}
        query = with_spreads(query, uncertain_cells(cells, _FLOATS), by_cell_rule, z)
        for metric in metrics:
            name, proportion = metric.name, proportions[metric.name]
            ends = wilson(*proportion, z) if proportion else around(made[name], name, metric.range)
            made[f"{name}_low"], made[f"{name}_high"] = ends
    return query.select(cells.names, with_zero_division(made, measures)).titled("metrics")


def with_zero_division(made: dict[str, Formula], measures: Measures) -> dict[str, Formula]:
    if measures.zero_division is None:
        return made
    return made | {m.name: made[m.name].otherwise(float(measures.zero_division)) for m in measures.of("count")}
