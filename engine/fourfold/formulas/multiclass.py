"""Multiclass count metrics: each class against the rest, then an average over the classes.

Every averaged metric is a formula of sums over the classes. For its interval, `multiclass_intervals` works out how
each cell of the K x K confusion matrix changes those sums.
"""

import math
from collections.abc import Mapping, Sequence

import polars as pl

from fourfold.formulas.binary import (
    SQUARED_CELLS,
    add_count_metrics,
    apply_zero_division,
    has_squared_cells,
    remaining_weight,
    row_weight,
    sum_row_counts,
)
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.columns import CELLS, CLASS, LABEL, PREDICTED, ROWS, SQUARED_WEIGHT, WEIGHT
from fourfold.formulas.intervals import Interval, interval_from_margins, wilson_interval
from fourfold.formulas.metric import Cells, Metric, MetricSpec, is_averaged
from fourfold.formulas.multiclass_intervals import ClassMean, compute_average_margins
from fourfold.formulas.ordinal import compute_weighted_kappa
from fourfold.ir.expressions import (
    Call,
    Column,
    DataType,
    Expr,
    Op,
    clip,
    column,
    count_rows,
    greatest,
    least,
    literal,
    when,
)
from fourfold.ir.queries import Query, union
from fourfold.ir.to_polars import from_frame

_CELLS = Cells.named()
_ACCURACY = CATALOGUE["accuracy"]
_ERROR_RATE = CATALOGUE["error_rate"]
# The name under which accuracy's margins are computed, for the metrics whose intervals follow from it.
_ACCURACY_MARGINS = "ff_accuracy"
_IS_SMALL_CLASS = Column("ff_is_small_class")
_IS_SPARSE = Column("ff_sparse")
# The share of the listed classes that have no labelled row in a slice.
_UNSEEN_SHARE = Column("ff_unseen_share")


def is_of_all_classes(metric: Metric) -> bool:
    """Whether a metric has a multiclass form of its own, and so needs neither a positive class nor an average."""
    return metric.multiclass is not None or metric.disagreement is not None


def compute_multiclass_metrics(tally: Query, keys: Sequence[str], metric_spec: MetricSpec) -> Query:
    """Compute the row counts, cells and count metrics of each slice, or with no average, of each slice and class."""
    label, predicted = column(LABEL), column(PREDICTED)
    row_counts = tally.group(keys, sum_row_counts(label, predicted)).with_title("row_counts")
    matrix = tally.where(label.is_not_null() & predicted.is_not_null())
    if metric_spec.average == "none":
        rows = _keep_unlabelled_classes(tally) if metric_spec.label_free else matrix
        classes = _sum_class_cells(rows, keys, metric_spec.classes)
        result = add_count_metrics(classes.where(_is_listed(metric_spec)), metric_spec)
    else:
        classes = _sum_class_cells(matrix, keys, metric_spec.classes)
        unordered = [metric for metric in metric_spec.metrics if metric.disagreement is None]
        result = compute_averages(matrix, classes, keys, metric_spec.with_metrics(unordered))
        for metric in metric_spec.metrics:
            if metric.disagreement is not None:
                result = result.join(compute_weighted_kappa(matrix, classes, keys, metric, metric_spec), keys)
    return join_row_counts(row_counts, result, keys, is_weighted=WEIGHT in tally.names)


def join_row_counts(row_counts: Query, metrics: Query, keys: Sequence[str], *, is_weighted: bool) -> Query:
    """Put each slice's row counts beside its cells and metrics. A slice with no counted row has cells of 0."""
    dtype: DataType = "float64" if is_weighted else "integer"
    return row_counts.join(metrics, keys).add({name: column(name).coalesce(0.0).cast(dtype) for name in CELLS})


def _keep_unlabelled_classes(tally: Query) -> Query:
    """The confusion matrix, with an empty cell for each class that is predicted for unlabelled rows."""
    label, predicted = column(LABEL), column(PREDICTED)
    amounts = [name for name in (ROWS, WEIGHT, SQUARED_WEIGHT) if name in tally.names]
    emptied = {name: when(label.is_not_null(), column(name), 0) for name in amounts}
    return tally.where(predicted.is_not_null()).add(emptied | {LABEL: label.coalesce(predicted)})


def _sum_class_cells(matrix: Query, keys: Sequence[str], listed: Sequence[str]) -> Query:
    """Sum the one-vs-rest cells of each class that is listed, or occurs in a slice as a label or as a prediction."""
    amounts = {_CELLS: row_weight(matrix)}
    if SQUARED_WEIGHT in matrix.names:
        amounts[SQUARED_CELLS] = column(SQUARED_WEIGHT)

    # Each row of the matrix is counted twice: for the class of its label, and for the class of its prediction.
    is_correct = column(LABEL).eq(column(PREDICTED))
    zero = literal(0.0).cast("float64")
    for_label = {CLASS: column(LABEL)}
    for_prediction = {CLASS: column(PREDICTED)}
    for cells, amount in amounts.items():
        correct, incorrect = when(is_correct, amount, 0.0), when(is_correct, 0.0, amount)
        for_label |= {cells.tp.name: correct, cells.fp.name: zero, cells.fn.name: incorrect}
        for_prediction |= {cells.tp.name: zero, cells.fp.name: incorrect, cells.fn.name: zero}
    parts = [matrix.select(keys, for_label), matrix.select(keys, for_prediction)]
    if listed:
        slices = matrix.group(keys, {ROWS: column(ROWS).sum()}).where(column(ROWS) > 0)
        every_class = slices.join(from_frame(pl.DataFrame({CLASS: listed})).with_title("listed"), [], "inner")
        parts.append(every_class.select(keys, dict.fromkeys(for_label, zero) | {CLASS: column(CLASS)}))
    class_rows = union(parts).with_title("class_rows")
    sums = {name: column(name).sum() for name in for_label if name != CLASS}
    class_sums = class_rows.group([*keys, CLASS], sums).with_title("class_sums")

    true_negatives = {cells.tn.name: count_true_negatives(cells, cells.positives.sum_over(keys)) for cells in amounts}
    return class_sums.add(true_negatives).with_title("classes")


def count_true_negatives(cells: Cells, total: Expr) -> Expr:
    """A class's tn, from its other three cells and the total of all the rows."""
    return remaining_weight(total - cells.positives - cells.fp, total)


# Averages


def _is_listed(metric_spec: MetricSpec) -> Expr | None:
    """Whether an average runs over a class, or None if it runs over all."""
    return column(CLASS).is_in(metric_spec.classes) if metric_spec.classes else None


def _if_listed(value: Expr, metric_spec: MetricSpec) -> Expr:
    is_listed = _is_listed(metric_spec)
    return value if is_listed is None else when(is_listed, value, 0.0)


def average_over_classes(metric: Metric, metric_spec: MetricSpec) -> Expr:
    """The metric of a slice, as an aggregate over a table with a row per class."""
    if metric.multiclass is not None:
        return metric.multiclass(_CELLS)
    if _is_micro_average(metric, metric_spec):
        return metric.compute_value(Cells(*(_if_listed(cell, metric_spec).sum() for cell in _CELLS)))
    if metric_spec.average == "weighted":
        class_weight = _CELLS.positives
    else:
        class_weight = when(_CELLS.total > 0, 1.0, 0.0).cast("float64")
    return average_with_undefined(metric.formula(_CELLS), _if_listed(class_weight, metric_spec), metric, metric_spec)


def choose_fill_value(metric: Metric, metric_spec: MetricSpec) -> float:
    """What an undefined value counts as in an average."""
    return metric.worst if metric_spec.zero_division is None else float(metric_spec.zero_division)


def average_with_undefined(value: Expr, weight: Expr, metric: Metric, metric_spec: MetricSpec) -> Expr:
    """A weighted mean in which an undefined value counts as the worst. If that is infinite, the mean is undefined."""

    def weighted_mean(fill_value: float) -> Expr:
        return (weight * value.coalesce(fill_value)).sum() / weight.sum()

    fill_value = choose_fill_value(metric, metric_spec)
    if math.isfinite(fill_value):
        return weighted_mean(fill_value)
    undefined_weight = when(value.is_null(), weight, 0.0).sum()
    return when(undefined_weight.eq(0), weighted_mean(0.0))


class _ClassSums:
    """Moves the sums over classes out of expressions, and into columns. Expressions with the same sum share one."""

    def __init__(self) -> None:
        # What each class adds to a sum, by the name of the sum's column.
        self.terms: dict[str, Expr] = {}
        self._names: dict[str, str] = {}

    def extract(self, expr: Expr) -> Expr:
        return expr.substitute(self._replace_sum)

    def _replace_sum(self, node: Expr) -> Expr | None:
        match node:
            case Call(Op.SUM, (term,)):
                name = self._names.setdefault(repr(term), f"ff_sum_{len(self._names)}")
                self.terms[name] = term
                return column(name)
        return None


def compute_averages(matrix: Query, classes: Query, keys: Sequence[str], metric_spec: MetricSpec) -> Query:
    """A row for each slice, with the sums of the classes' cells, and the average of each count metric."""
    metrics, z = metric_spec.filter_family("count"), metric_spec.z
    class_sums = _ClassSums()
    values = {metric.name: class_sums.extract(average_over_classes(metric, metric_spec)) for metric in metrics}
    accuracy = class_sums.extract(average_over_classes(_ACCURACY, metric_spec))
    correct, labelled = (class_sums.extract(total.sum()) for total in (_CELLS.tp, _CELLS.positives))
    aggregates = {name: _if_listed(column(name), metric_spec).sum() for name in CELLS}
    aggregates |= {name: term.sum() for name, term in class_sums.terms.items()}
    if z is None:
        totals = classes.group(keys, aggregates).with_title("class_totals")
        return totals.select([*keys, *CELLS], apply_zero_division(values, metric_spec)).with_title("averages")

    classes = _mark_small_classes(classes, keys)
    aggregates[_IS_SPARSE.name] = _is_sparse(metric_spec)
    if metric_spec.classes:
        is_unseen = when(_CELLS.positives.eq(0), 1.0, 0.0).cast("float64")
        aggregates[_UNSEEN_SHARE.name] = _if_listed(is_unseen, metric_spec).sum() / len(metric_spec.classes)
    query: Query = classes.group(keys, aggregates).with_title("class_totals")

    by_cell_rule = {m.name: values[m.name] for m in metrics if not _depends_only_on_accuracy(m, metric_spec)}
    if SQUARED_WEIGHT in matrix.names:
        by_cell_rule[_ACCURACY_MARGINS] = accuracy
        accuracy_interval = interval_from_margins(accuracy, _ACCURACY_MARGINS, _ACCURACY.range)
    else:
        accuracy_interval = wilson_interval(correct, labelled, z)
    if by_cell_rule:
        means = {metric.name: mean for metric in metrics if (mean := find_class_mean(metric, metric_spec))}
        margins = compute_average_margins(matrix, classes, keys, class_sums.terms, by_cell_rule, means, metric_spec)
        query = query.join(margins, keys)

    columns = values | _interval_columns(metric_spec, values, accuracy_interval)
    return query.select([*keys, *CELLS], apply_zero_division(columns, metric_spec)).with_title("averages")


# Intervals of averages


def _is_micro_average(metric: Metric, metric_spec: MetricSpec) -> bool:
    return metric.multiclass is None and (metric_spec.average == "micro" or metric.is_total)


def _is_error_rate(metric: Metric) -> bool:
    return metric.multiclass is _ERROR_RATE.multiclass


def _depends_only_on_accuracy(metric: Metric, metric_spec: MetricSpec) -> bool:
    if metric.formula is _ACCURACY.formula or _is_error_rate(metric):
        return True
    return _is_micro_average(metric, metric_spec) and not metric_spec.classes


def find_class_mean(metric: Metric, metric_spec: MetricSpec) -> ClassMean | None:
    """Which mean of each class's own value a count metric is, if any. Those are biased where classes are small."""
    average = metric_spec.average
    if metric.multiclass is not None:
        return "balanced" if metric.multiclass_is_mean and is_averaged(average) else None
    if metric.is_total or metric.disagreement is not None:
        return None
    return average if average in ("macro", "weighted") else None


def _is_sensitive_to_small_classes(metric: Metric, metric_spec: MetricSpec) -> bool:
    """Whether a class counts in full however few its rows are: in a plain mean, or by adding its true negatives."""
    if metric.multiclass is not None:
        return metric.multiclass_is_mean
    if _is_micro_average(metric, metric_spec):
        return "tn" in metric.formula(_CELLS).columns()
    return metric_spec.average == "macro"


def _mark_small_classes(classes: Query, keys: Sequence[str]) -> Query:
    """Mark the classes that weigh no more than about two rows of the label whose rows are heaviest."""
    class_weight = _CELLS.positives
    if has_squared_cells(classes):
        heaviest_row = (SQUARED_CELLS.positives / class_weight).max_over(keys)
    else:
        heaviest_row = literal(1.0)
    is_small = when(class_weight < 2.5 * heaviest_row, 1, 0)
    return classes.add({_IS_SMALL_CLASS.name: is_small}).with_title("small_classes")


def _is_sparse(metric_spec: MetricSpec) -> Expr:
    """Whether most of a slice's classes, and more than ten, are small. No interval has its stated coverage there."""
    small_classes = _if_listed(_IS_SMALL_CLASS, metric_spec).sum()
    return (small_classes > 10) & (2 * small_classes > (len(metric_spec.classes) or count_rows()))


def _interval_columns(metric_spec: MetricSpec, values: Mapping[str, Expr], accuracy: Interval) -> dict[str, Expr]:
    columns: dict[str, Expr] = {}
    for metric in metric_spec.filter_family("count"):
        value = values[metric.name]
        if metric.formula is _ACCURACY.formula:
            interval = accuracy
        elif _is_error_rate(metric):
            interval = Interval(1 - accuracy.high, 1 - accuracy.low)
        elif _depends_only_on_accuracy(metric, metric_spec):
            interval = _micro_interval(metric, value, accuracy)
        else:
            interval = interval_from_margins(value, metric.name, metric.range)
        if metric_spec.classes and find_class_mean(metric, metric_spec) == "macro":
            interval = _allow_for_unseen_classes(interval, metric, metric_spec)
        if _is_sensitive_to_small_classes(metric, metric_spec):
            interval = interval.where(~_IS_SPARSE)
        columns |= interval.to_columns(metric.name)
    return columns


def _allow_for_unseen_classes(interval: Interval, metric: Metric, metric_spec: MetricSpec) -> Interval:
    """A listed class with no labelled row counts as undefined, and its true value may be any in the metric's range."""
    low, high = metric.range
    if not math.isfinite(high - low) or "tp" not in metric.formula(_CELLS).columns():
        return interval
    counted_as = choose_fill_value(metric, metric_spec)
    ends = (end + _UNSEEN_SHARE * (limit - counted_as) for end, limit in zip(interval, metric.range, strict=True))
    return Interval(*(clip(end, low, high) for end in ends))


def _micro_interval(metric: Metric, value: Expr, accuracy: Interval) -> Interval:
    """Cells summed over the classes depend on accuracy alone, so the ends of its interval give the metric's."""

    def value_at(accuracy_end: Expr) -> Expr:
        correct = accuracy_end * _CELLS.positives
        incorrect = (1 - accuracy_end) * _CELLS.positives
        true_negatives = greatest(_CELLS.total - correct - 2 * incorrect, 0.0)
        return metric.formula(Cells(tp=correct, fp=incorrect, tn=true_negatives, fn=incorrect))

    at_low, at_high = value_at(accuracy.low), value_at(accuracy.high)
    is_defined = value.is_not_null() & at_low.is_not_null() & at_high.is_not_null()
    return Interval(least(at_low, at_high, value), greatest(at_low, at_high, value)).where(is_defined)
