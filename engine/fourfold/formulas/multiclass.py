"""Count metrics for many classes: each class against the rest, then an average.

Every averaged metric is a formula of sums over the classes. For its interval, `matrix_moves` follows each cell of the
K x K matrix into those sums.
"""

import math
from collections.abc import Mapping, Sequence

from fourfold.formulas.binary import SQUARED, accounts, weight_of, with_count_metrics, with_zero_division
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.catalogue.count_metrics import balanced_accuracy
from fourfold.formulas.columns import CELLS, CLASS, LABEL, PREDICTED, SQUARES, WEIGHT
from fourfold.formulas.intervals import around, wilson
from fourfold.formulas.metric import Cells, Measures, Metric
from fourfold.formulas.multiclass_intervals import spreads
from fourfold.ir.expressions import Formula, Kind, call, column, greatest, least, literal, when
from fourfold.ir.queries import Query, union

_CELLS = Cells.named()
_ZERO = literal(0.0).cast("float64")
_RIGHT = column(LABEL).eq(column(PREDICTED))
_ACCURACY, _SPARSE = "ff_accuracy", "ff_sparse"


def multiclass_metrics(tallied: Query, ids: Sequence[str], measures: Measures) -> Query:
    """A row per slice, or per slice and class, with the accounts, the cells and the count metrics."""
    accounted = tallied.group(ids, accounts(column(LABEL), column(PREDICTED))).titled("accounts")
    matrix = tallied.where(column(LABEL).is_not_null() & column(PREDICTED).is_not_null())
    classes = _classes(matrix, ids)
    if measures.average == "none":
        result = with_count_metrics(classes, measures)
    else:
        result = _averaged(matrix, classes, ids, measures)
    kind: Kind = "float64" if WEIGHT in tallied.names else "integer"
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
    share = c.positives if measures.average == "weighted" else when(c.total > 0, 1.0, 0.0).cast("float64")
    value = metric.formula(c)
    stand_in = metric.worst if measures.zero_division is None else float(measures.zero_division)
    if math.isfinite(stand_in):
        return (share * value.otherwise(stand_in)).sum() / share.sum()
    undefined = when(value.is_null(), share, 0.0).sum()
    return when(undefined.eq(0), (share * value.otherwise(0.0)).sum() / share.sum())


def _is_class_mean(metric: Metric, measures: Measures) -> bool:
    """Whether a metric is a mean of each class's own value, which is biased where classes are small."""
    if metric.many_classes is not None:
        return metric.formula is balanced_accuracy
    return measures.average in ("macro", "weighted")


def _counts_classes(metric: Metric, measures: Measures) -> bool:
    """Whether a class counts however few its rows are: in a plain mean, or by adding its true negatives."""
    if metric.many_classes is None and measures.average == "micro":
        return "tn" in metric.formula(_CELLS).columns()
    return _is_class_mean(metric, measures) and (measures.average == "macro" or metric.many_classes is not None)


def _sparseness(classes: Query, ids: Sequence[str]) -> tuple[Query, Formula]:
    """Whether most classes, and over ten, weigh at most two rows of the heaviest label. No interval holds there."""
    weight, thin = _CELLS.positives, column("ff_thin")
    heaviest = (SQUARED.positives / weight).highest(ids) if SQUARED.tp.value in classes.names else literal(1.0)
    marked = classes.add({thin.value: when(weight < 2.5 * heaviest, 1, 0)}).titled("thin_classes")
    return marked, (thin.sum() > 10) & (2 * thin.sum() > call("count"))


def _follows_accuracy(metric: Metric, measures: Measures) -> bool:
    is_summed = measures.average == "micro" and metric.many_classes is None
    return is_summed or metric.formula is CATALOGUE["accuracy"].formula


def _averaged(matrix: Query, classes: Query, ids: Sequence[str], measures: Measures) -> Query:
    terms: dict[str, Formula] = {}  # What each class adds to a sum, by the sum's column.
    names: dict[str, str] = {}  # Metrics that need the same sum share it.

    def take_sum(part: Formula) -> Formula | None:
        if part.op != "sum":
            return None
        name = names.setdefault(repr(part), f"ff_sum_{len(names)}")
        terms[name] = part.args[0]
        return column(name)

    metrics, z = measures.of("count"), measures.z
    values = {metric.name: _over_classes(metric, measures).substituted(take_sum) for metric in metrics}
    accuracy = _over_classes(CATALOGUE["accuracy"], measures).substituted(take_sum)
    sums = {name: column(name).sum() for name in CELLS} | {name: term.sum() for name, term in terms.items()}
    if z is not None:
        classes, sums[_SPARSE] = _sparseness(classes, ids)
    query: Query = classes.group(ids, sums).titled("class_totals")
    made = dict(values)
    if z is not None:
        weighted = SQUARES in matrix.names
        moving = {metric.name: values[metric.name] for metric in metrics if not _follows_accuracy(metric, measures)}
        moving |= {_ACCURACY: accuracy} if weighted else {}
        means = [metric.name for metric in metrics if _is_class_mean(metric, measures)]
        query = query.join(spreads(matrix, classes, ids, terms, moving, means, z), ids) if moving else query
        ends = around(accuracy, _ACCURACY, (0.0, 1.0)) if weighted else wilson(_CELLS.tp, _CELLS.positives, z)
        for metric in metrics:
            low, high = _interval(metric, measures, values, ends)
            if _counts_classes(metric, measures):
                low, high = when(~column(_SPARSE), low), when(~column(_SPARSE), high)
            made[f"{metric.name}_low"], made[f"{metric.name}_high"] = low, high
    return query.select([*ids, *CELLS], with_zero_division(made, measures)).titled("averages")


def _interval(
    metric: Metric, measures: Measures, values: Mapping[str, Formula], accuracy: tuple[Formula, Formula]
) -> tuple[Formula, Formula]:
    if metric.formula is CATALOGUE["accuracy"].formula:
        return accuracy
    value = values[metric.name]
    if not _follows_accuracy(metric, measures):
        return around(value, metric.name, metric.range)
    # Summed cells depend on accuracy alone, so the ends of its interval give theirs.
    c, ends = _CELLS, []
    for end in accuracy:
        right, wrong = end * c.positives, (1 - end) * c.positives
        ends.append(metric.formula(Cells(right, wrong, greatest(c.total - right - 2 * wrong, 0.0), wrong)))
    defined = value.is_not_null() & ends[0].is_not_null() & ends[1].is_not_null()
    return when(defined, least(*ends, value)), when(defined, greatest(*ends, value))
