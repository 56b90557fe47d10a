"""How far an average over classes moves with the cells of the K x K matrix.

The cell rule alone holds less and less as classes multiply: the average's noise shrinks with their number, and each
small class's bias does not. So the interval also takes in the jackknife's, which is corrected for that bias.
"""

from collections.abc import Collection, Mapping, Sequence

from fourfold.formulas.binary import SQUARED, weight_of
from fourfold.formulas.columns import CELLS, CLASS, LABEL, PREDICTED, SQUARES, WEIGHT
from fourfold.formulas.intervals import Cell, down, rise
from fourfold.formulas.metric import Cells
from fourfold.ir.expressions import Formula, call, column, greatest, least, literal, null, sqrt, when
from fourfold.ir.queries import Query, union

_CELLS = Cells.named()
_ZERO = literal(0.0).cast("float64")
_RIGHT = column("ff_right")
_CLASSES = "ff_classes"
# What a move's effect counts for in the cell rule, and the number of rows in its cell.
_FACTOR, _ROWS = column("ff_factor"), column("ff_cell_rows")


def _moves(matrix: Query, classes: Query, ids: Sequence[str], z: float) -> Query:
    """How far each cell of the matrix moves: up and down to its limits, and by one row left out.

    A label's errors move as one pool, since the skew of many small cells would otherwise add up. A class with no
    hits, no misses or no false alarms gets an empty cell of that kind, whose other class is null.
    """
    weight, squares, c = column(WEIGHT), column(SQUARES), _CELLS
    amounts = {WEIGHT: weight_of(matrix), SQUARES: squares if SQUARES in matrix.names else weight_of(matrix)}
    sums = {name: amount.sum() for name, amount in amounts.items()}
    parts = [matrix.group([*ids, LABEL, PREDICTED], sums).titled("filled_cells").where(weight > 0)]
    this, other = column(CLASS), null("text")
    # Light false alarms say little of the heavy ones that a down-sampled class has yet to send.
    typical = SQUARED.positives.total(ids) / c.positives.total(ids) if SQUARES in matrix.names else literal(1.0)
    classes = classes.add({"ff_quiet": (c.fp < 0.5 * typical).otherwise(True)})
    lacking = ((c.tp.eq(0), this, this), (c.fn.eq(0), this, other), (column("ff_quiet"), other, this))
    for lacks, label, predicted in lacking:
        empty = {LABEL: label, PREDICTED: predicted, WEIGHT: _ZERO, SQUARES: _ZERO}
        parts.append(classes.where(lacks).select(ids, empty))
    cells = union(parts).titled("matrix").add({_RIGHT.value: column(LABEL).eq(column(PREDICTED)).otherwise(False)})
    row, pool = [*ids, LABEL], [*ids, LABEL, _RIGHT.value]
    unit = (squares.total(row) / weight.total(row)).otherwise(squares.total(ids) / weight.total(ids), 1.0)
    pooled = Cell(column("ff_pool_weight"), column("ff_pool_squares"), column("ff_unit"))
    totals = (weight.total(pool), squares.total(pool), unit)
    cells = cells.add({part.value: total for part, total in zip(pooled, totals, strict=True)}).titled("pools")
    share, upper, rows = (weight / pooled.weight).otherwise(1.0), pooled.upper(z), weight.squared() / squares
    moves = {
        "ff_up": (upper - pooled.weight) * share,
        "ff_dn": (pooled.lower(upper) - pooled.weight) * share,
        # A cell's only row must leave no rounding dust behind.
        "ff_out": -when(rows > 1 + 1e-9, squares / weight, weight),
        _FACTOR.value: (sqrt(squares / pooled.squares) / share).otherwise(1.0),
        _ROWS.value: rows.otherwise(0.0),
    }
    return cells.select([*ids, LABEL, PREDICTED, _RIGHT.value], moves).titled("moves")


def _at(term: Formula, cells: Cells) -> Formula:
    by_name = dict(zip(CELLS, cells, strict=True))
    return term.substituted(lambda part: by_name[part.value] if part.op == "column" else None)


def _slope(term: Formula, c: Cells) -> Formula:
    """A move is a true negative of every class but its own two, whose terms follow it along their slopes."""
    if "tn" not in term.columns():
        return _ZERO
    step = c.total * 1e-6
    return (_at(term, c._replace(tn=c.tn + step)) - _at(term, c)) / step


def _moved_sum(name: str, term: Formula, a: Cells, b: Cells, move: Formula) -> Formula:
    """A sum over the classes, after a move in the cell whose label has the cells `a` and whose prediction has `b`."""

    def change(c: Cells, moved: Cells) -> Formula:
        # A class that loses its last row no longer occurs, and leaves the average.
        after = when((move < 0) & (moved.positives + moved.fp).eq(0), 0.0, _at(term, moved))
        return when(c.tp.is_not_null(), after - _at(term, c) - _slope(term, c) * move, 0.0)

    def plus(cell: Formula, amount: Formula) -> Formula:
        return greatest(cell + amount, 0.0)

    of_label = change(a, a._replace(tp=plus(a.tp, when(_RIGHT, move, 0.0)), fn=plus(a.fn, when(_RIGHT, 0.0, move))))
    of_prediction = when(_RIGHT, 0.0, change(b, b._replace(fp=plus(b.fp, move))))
    return column(name) + column(f"{name}_slope") * move + of_label + of_prediction


def spreads(
    matrix: Query,
    classes: Query,
    ids: Sequence[str],
    terms: Mapping[str, Formula],
    values: Mapping[str, Formula],
    means: Collection[str],
    z: float,
) -> Query:
    """`down` and `rise` of each value. Values are formulas of sums over the classes, of the `terms` that they name.

    `means` are the values that average a ratio of each class, and so need the jackknife.
    """
    totals = {name: term.sum() for name, term in terms.items()} | {_CLASSES: call("count").cast("float64")}
    slopes = {f"{name}_slope": _slope(term, _CELLS).sum() for name, term in terms.items()}
    query: Query = _moves(matrix, classes, ids, z).join(classes.group(ids, totals | slopes), ids)
    a, b = Cells.named("ff_label_"), Cells.named("ff_predicted_")
    for role, side in ((LABEL, a), (PREDICTED, b)):
        renamed = {role: column(CLASS)} | {cell.value: own for cell, own in zip(side, _CELLS, strict=True)}
        query = query.join(classes.select(ids, renamed), [*ids, role])
    moved_sums: dict[str, Formula] = {}

    def effect(value: Formula, way: str) -> Formula:
        for name in sorted(value.columns()):
            moved_sums[f"{name}_{way}"] = _moved_sum(name, terms[name], a, b, column(f"ff_{way}"))
        return value.substituted(lambda part: column(f"{part.value}_{way}") if part.op == "column" else None) - value

    made = {}
    for name, value in values.items():
        both = [effect(value, way) * _FACTOR for way in ("up", "dn")]
        below, above = (sqrt(side(0.0, *both).squared().sum()) for side in (least, greatest))
        if name in means:
            without_one = effect(value, "out")
            bias, variance = (_ROWS * without_one).sum(), (_ROWS * without_one.squared()).sum()
            # A mean of few classes keeps their skew, which the cell rule has right; a mean of many is symmetric.
            reach = z * sqrt(variance * (1 - 1 / column(_CLASSES).max()))
            below, above = greatest(below, reach + bias), greatest(above, reach - bias)
        made[down(name).value], made[rise(name).value] = below, above
    return query.add(moved_sums).titled("moved_sums").group(ids, made).titled("spreads")
