"""Count metrics for many classes: each class against the rest, then an average.

Every averaged metric is a formula of sums over the classes. Its interval moves each cell of the K x K matrix, and
follows the move into those sums.
"""

import math
from collections.abc import Mapping, Sequence

from fourfold.formulas.binary import SQUARED, accounts, weight_of, with_count_metrics, with_zero_division
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.intervals import Cell, around, down, rise, wilson
from fourfold.formulas.metric import Cells, Measures, Metric
from fourfold.formulas.names import CELLS, CLASS, LABEL, PREDICTED, ROWS, SQUARES, WEIGHT
from fourfold.formulas.query import Query, union
from fourfold.formulas.tree import Formula, column, greatest, least, literal, null, sqrt, when

_CELLS = Cells.named()
_ZERO = literal(0.0).cast("float64")
_RIGHT = column(LABEL).eq(column(PREDICTED))
_ACCURACY = "ff_accuracy"


def multiclass_metrics(tallied: Query, ids: Sequence[str], measures: Measures) -> Query:
    """A row per slice, or per slice and class, with the accounts, the cells and the count metrics."""
    accounted = tallied.group(ids, accounts(column(LABEL), column(PREDICTED))).titled("accounts")
    matrix = tallied.where(column(LABEL).is_not_null() & column(PREDICTED).is_not_null())
    classes = _classes(matrix, ids)
    if measures.average == "none":
        result = with_count_metrics(classes, measures)
    else:
        result = _averaged(matrix, classes, ids, measures)
    kind = "float64" if WEIGHT in tallied.names else "integer"
    return accounted.join(result, ids).add({name: column(name).otherwise(0.0).cast(kind) for name in CELLS})


def _classes(matrix: Query, ids: Sequence[str]) -> Query:
    """The four cells of each class that occurs in a slice, as label or as prediction."""
    amounts = {_CELLS: weight_of(matrix)} | ({SQUARED: column(SQUARES)} if SQUARES in matrix.names else {})
    as_label, as_prediction = {CLASS: column(LABEL)}, {CLASS: column(PREDICTED)}
    for c, amount in amounts.items():
        right, wrong = when(_RIGHT, amount, 0.0), when(_RIGHT, 0.0, amount)
        as_label |= {c.tp.value: right, c.fp.value: _ZERO, c.fn.value: wrong}
        as_prediction |= {c.tp.value: _ZERO, c.fp.value: wrong, c.fn.value: _ZERO}
    sides = union([matrix.select(ids, as_label), matrix.select(ids, as_prediction)]).titled("class_sides")
    summed = sides.group([*ids, CLASS], {name: column(name).sum() for name in as_label if name != CLASS})
    rests = {}
    for c in amounts:
        everything = c.positives.total(ids)
        rest = everything - c.positives - c.fp
        # Weights leave rounding dust where nothing remains.
        rests[c.tn.value] = when(rest > everything * 1e-14, rest, 0.0)
    return summed.titled("class_sums").add(rests).titled("classes")


def _over_classes(metric: Metric, measures: Measures) -> Formula:
    c = _CELLS
    if metric.many_classes is not None:
        return metric.many_classes(c)
    if measures.average == "micro":
        return metric.formula(Cells(*(cell.sum() for cell in c)))
    share = c.positives if measures.average == "weighted" else when(c.total >= 0, 1.0).cast("float64")
    value = metric.formula(c)
    stand_in = metric.worst if measures.zero_division is None else float(measures.zero_division)
    if math.isfinite(stand_in):
        return (share * value.otherwise(stand_in)).sum() / share.sum()
    undefined = when(value.is_null(), share, 0.0).sum()
    return when(undefined.eq(0), (share * value.otherwise(0.0)).sum() / share.sum())


def _averaged(matrix: Query, classes: Query, ids: Sequence[str], measures: Measures) -> Query:
    terms: dict[str, Formula] = {}  # What each class adds to a sum, by the sum's column.

    def take_sum(part: Formula) -> Formula | None:
        if part.op != "sum":
            return None
        terms[name := f"ff_sum_{len(terms)}"] = part.args[0]
        return column(name)

    metrics, z = measures.of("count"), measures.z
    values = {metric.name: _over_classes(metric, measures).substituted(take_sum) for metric in metrics}
    accuracy = _over_classes(CATALOGUE["accuracy"], measures).substituted(take_sum)
    sums = {name: column(name).sum() for name in CELLS} | {name: term.sum() for name, term in terms.items()}
    query: Query = classes.group(ids, sums).titled("class_totals")
    made = dict(values)
    if z is not None:
        spreads = _spreads(matrix, classes, ids, terms, values | {_ACCURACY: accuracy}, z)
        query = query.join(spreads, ids)
        weighted = SQUARES in matrix.names
        ends = around(accuracy, _ACCURACY, (0.0, 1.0)) if weighted else wilson(_CELLS.tp, _CELLS.positives, z)
        for metric in metrics:
            made[f"{metric.name}_low"], made[f"{metric.name}_high"] = _interval(metric, measures, values, ends)
    return query.select([*ids, *CELLS], with_zero_division(made, measures)).titled("averages")


def _interval(
    metric: Metric, measures: Measures, values: Mapping[str, Formula], accuracy: tuple[Formula, Formula]
) -> tuple[Formula, Formula]:
    if metric.formula is CATALOGUE["accuracy"].formula:
        return accuracy
    value = values[metric.name]
    if measures.average != "micro" or metric.many_classes is not None:
        return around(value, metric.name, metric.range)
    # Summed cells depend on accuracy alone, so the ends of its interval give theirs.
    c, ends = _CELLS, []
    for end in accuracy:
        right, wrong = end * c.positives, (1 - end) * c.positives
        ends.append(metric.formula(Cells(right, wrong, greatest(c.total - right - 2 * wrong, 0.0), wrong)))
    defined = value.is_not_null() & ends[0].is_not_null() & ends[1].is_not_null()
    return when(defined, least(*ends, value)), when(defined, greatest(*ends, value))


def _moves(matrix: Query, classes: Query, ids: Sequence[str], z: float) -> Query:
    """How far each cell of the matrix moves up and down, and the factor by which the move's effect counts.

    A label's errors move as one pool, since the skew of many small cells would otherwise add up. A class with no
    hits, no misses or no false alarms gets an empty cell of that kind, whose other class is null.
    """
    weighted = SQUARES in matrix.names
    weight, squares, c = column(WEIGHT), column(SQUARES), _CELLS
    amounts = {WEIGHT: weight_of(matrix), SQUARES: squares if weighted else column(ROWS).cast("float64")}
    parts: list[Query] = [matrix.where(weight_of(matrix) > 0).select([*ids, LABEL, PREDICTED], amounts)]
    this, other = column(CLASS), null("text")
    for cell, label, predicted in ((c.tp, this, this), (c.fn, this, other), (c.fp, other, this)):
        empty = {LABEL: label, PREDICTED: predicted, WEIGHT: _ZERO, SQUARES: _ZERO}
        parts.append(classes.where(cell.eq(0)).select(ids, empty))
    cells = union(parts).titled("matrix").add({"ff_right": _RIGHT.otherwise(False)})
    label, pool = [*ids, LABEL], [*ids, LABEL, "ff_right"]
    unit = (squares.total(label) / weight.total(label)).otherwise(squares.total(ids) / weight.total(ids), 1.0)
    pooled = Cell(column("ff_pool_weight"), column("ff_pool_squares"), column("ff_unit"))
    totals = (weight.total(pool), squares.total(pool), unit)
    cells = cells.add({part.value: total for part, total in zip(pooled, totals, strict=True)}).titled("pools")
    share, upper = (weight / pooled.weight).otherwise(1.0), pooled.upper(z)
    moves = {
        "ff_up": (upper - pooled.weight) * share,
        "ff_dn": (pooled.lower(upper) - pooled.weight) * share,
        "ff_factor": (sqrt(squares / pooled.squares) / share).otherwise(1.0),
    }
    return cells.select([*ids, LABEL, PREDICTED, "ff_right"], moves).titled("moves")


def _spreads(
    matrix: Query,
    classes: Query,
    ids: Sequence[str],
    terms: Mapping[str, Formula],
    values: Mapping[str, Formula],
    z: float,
) -> Query:
    def at(term: Formula, cells: Cells) -> Formula:
        by_name = dict(zip(CELLS, cells, strict=True))
        return term.substituted(lambda part: by_name[part.value] if part.op == "column" else None)

    def slope(term: Formula, c: Cells) -> Formula:
        """A move is a true negative of every class but its own two, whose terms follow it along their slopes."""
        step = c.total * 1e-6
        return ((at(term, c._replace(tn=c.tn + step)) - at(term, c)) / step) if "tn" in term.columns() else _ZERO

    totals = {name: term.sum() for name, term in terms.items()}
    slopes = {f"{name}_slope": slope(term, _CELLS).sum() for name, term in terms.items()}
    query: Query = _moves(matrix, classes, ids, z).join(classes.group(ids, totals | slopes), ids)
    a, b, right = Cells.named("ff_label_"), Cells.named("ff_predicted_"), column("ff_right")
    for role, side in ((LABEL, a), (PREDICTED, b)):
        renamed = {role: column(CLASS)} | {cell.value: own for cell, own in zip(side, _CELLS, strict=True)}
        query = query.join(classes.select(ids, renamed), [*ids, role])

    def change(term: Formula, c: Cells, moved: Cells, move: Formula) -> Formula:
        return when(c.tp.is_not_null(), at(term, moved) - at(term, c) - slope(term, c) * move, 0.0)

    moved_sums = {}
    for way in ("up", "dn"):
        move = column(f"ff_{way}")
        moved_a = a._replace(tp=a.tp + when(right, move, 0.0), fn=a.fn + when(right, 0.0, move))
        for name, term in terms.items():
            own = change(term, a, moved_a, move) + when(right, 0.0, change(term, b, b._replace(fp=b.fp + move), move))
            moved_sums[f"{name}_{way}"] = column(name) + column(f"{name}_slope") * move + own

    def effect(value: Formula, way: str) -> Formula:
        moved = value.substituted(lambda part: column(f"{part.value}_{way}") if part.op == "column" else None)
        return (moved - value) * column("ff_factor")

    spreads = {}
    for name, value in values.items():
        both = (effect(value, "up"), effect(value, "dn"))
        spreads[down(name).value] = sqrt(least(0.0, *both).squared().sum())
        spreads[rise(name).value] = sqrt(greatest(0.0, *both).squared().sum())
    return query.add(moved_sums).titled("moved_sums").group(ids, spreads).titled("spreads")
