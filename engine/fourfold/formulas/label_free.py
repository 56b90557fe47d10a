"""From a tally to the metrics that count every row, labelled or not.

Beside each metric's own columns, a table from here has `counted_rows(metric)`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from fourfold.formulas.binary import (
    SQUARED_CELLS,
    apply_zero_division,
    count_log_rows,
    has_squared_cells,
    remaining_weight,
    row_squared_weight,
    row_weight,
)
from fourfold.formulas.columns import (
    CALIBRATION_BIN,
    CLASS,
    FLAGGED,
    HAS_PREDICTION,
    LABEL,
    PREDICTED,
    ROW_COUNTS,
    ROWS,
    SCORE,
    SCORE_OUT_OF_RANGE,
    SCORE_SQUARES,
    SCORE_SUM,
    SQUARED_WEIGHT,
)
from fourfold.formulas.intervals import (
    add_share_margins,
    interval_from_margins,
    margin_high,
    margin_low,
    wilson_interval,
)
from fourfold.formulas.metric import Cells, Metric, MetricSpec, Predictions, Proportion
from fourfold.formulas.paired_intervals import BASELINE_SCORE, baseline_column
from fourfold.formulas.probability import CALIBRATION_BINS, clip_probability, is_probability
from fourfold.formulas.ranking import UNLABELLED_SQUARES, UNLABELLED_WEIGHT, variance_of_mean
from fourfold.ir.expressions import Column, Expr, column, greatest, literal, sqrt, when
from fourfold.ir.queries import Query, union

PREDICTIONS = Predictions.named("ff_all_")
# These exist only with weights, and are used only for intervals.
SQUARED_PREDICTIONS = Predictions.named("ff_all_squares_")
_PREDICTION_ROWS = Predictions.named("ff_all_rows_")

# A result's columns for the number of rows that have a prediction, and a score, labelled or not.
N_PREDICTED = "n_predicted"
N_WITH_SCORE = "n_with_score"

_SUPPORT = Column("ff_class_support")
_SUPPORT_SQUARES = Column("ff_class_support_squares")
_UNLABELLED_ABOVE = Column("ff_unlabelled_above")


def counted_rows(metric: Metric) -> Column:
    """The column with the number of rows that a metric counts in a slice."""
    return Column(f"ff_rows_of_{metric.name}")


def list_size_columns(metric: Metric) -> tuple[str, ...]:
    """The columns of `evaluate`'s table whose sum is the number of rows that a metric counts."""
    if metric.needs_label:
        return ("n",)
    if metric.family == "score":
        return (N_WITH_SCORE,)
    return (N_PREDICTED,) if metric.reads_flags else ROW_COUNTS


# Metrics of predictions


def prediction_conditions(flagged: Expr) -> Predictions:
    """The condition for a row to be in each of the `Predictions`."""
    return Predictions(flagged, ~flagged, flagged.is_null())


def _list_amounts(table: Query) -> dict[Predictions[Column], Expr]:
    amounts = {PREDICTIONS: row_weight(table), _PREDICTION_ROWS: column(ROWS).cast("float64")}
    if SQUARED_WEIGHT in table.names:
        amounts[SQUARED_PREDICTIONS] = column(SQUARED_WEIGHT)
    return amounts


def sum_predictions(binarized: Query, keys: Sequence[str]) -> Query:
    """Sum a tally that has FLAGGED to a row per slice, with the weights and the rows of its `Predictions`."""
    sums = {
        total.name: amount.sum(condition)
        for totals, amount in _list_amounts(binarized).items()
        for total, condition in zip(totals, prediction_conditions(column(FLAGGED)), strict=True)
    }
    return binarized.group(keys, sums).with_title("predictions")


def flag_any_prediction(tally: Query, prediction: str) -> Query:
    """Flag every row that has a prediction, for the metrics to which it does not matter which."""
    has_prediction = column(HAS_PREDICTION) if HAS_PREDICTION in tally.names else column(prediction).is_not_null()
    return tally.add({FLAGGED: when(has_prediction, literal(True))})


def sum_class_predictions(tally: Query, keys: Sequence[str], classes: Query) -> Query:
    """`sum_predictions` of each class against the rest. `classes` has the keys and CLASS of the rows to give."""
    amounts = _list_amounts(tally)
    predicted = tally.add({CLASS: column(PREDICTED)}).where(column(CLASS).is_not_null())
    own = {totals.flagged.name: amount.sum() for totals, amount in amounts.items()}
    is_decided = column(PREDICTED).is_not_null()
    in_slice = {totals.unflagged.name: amount.sum(is_decided) for totals, amount in amounts.items()}
    in_slice |= {totals.undecided.name: amount.sum(~is_decided) for totals, amount in amounts.items()}
    joined = classes.join(predicted.group([*keys, CLASS], own), [*keys, CLASS]).join(tally.group(keys, in_slice), keys)

    against_rest = {}
    for totals in amounts:
        flagged = totals.flagged.coalesce(0.0)
        against_rest[totals.flagged.name] = flagged
        against_rest[totals.unflagged.name] = remaining_weight(totals.unflagged - flagged, totals.unflagged)
    return joined.add(against_rest).with_title("class_predictions")


def add_predictions_at_thresholds(cells: Query, keys: Sequence[str]) -> Query:
    """Add the flagged and unflagged PREDICTIONS to a table of `cells_at_thresholds`, with any unlabelled rows."""
    amounts = [(PREDICTIONS, Cells.named(), UNLABELLED_WEIGHT)]
    if has_squared_cells(cells):
        amounts.append((SQUARED_PREDICTIONS, SQUARED_CELLS, UNLABELLED_SQUARES))
    query = cells
    for totals, labelled, unlabelled in amounts:
        flagged, unflagged = labelled.flagged.cast("float64"), labelled.unflagged.cast("float64")
        if unlabelled in cells.names:
            query = query.add({_UNLABELLED_ABOVE.name: column(unlabelled).cumsum_over(keys, column(SCORE))})
            total = _UNLABELLED_ABOVE.max_over(keys)
            flagged += _UNLABELLED_ABOVE
            unflagged += remaining_weight(total - _UNLABELLED_ABOVE, total)
        query = query.add({totals.flagged.name: flagged, totals.unflagged.name: unflagged})
    return query


def _to_proportion(metric: Metric, predictions: Predictions) -> Proportion:
    return Proportion(*metric.formula(predictions).args)


def _get_squares(predictions: Query) -> Predictions[Column]:
    """The sums of squared weights. With no weights, those are the numbers of rows."""
    return SQUARED_PREDICTIONS if SQUARED_PREDICTIONS.flagged.name in predictions.names else PREDICTIONS


def add_prediction_margins(predictions: Query, metric: Metric, z: float) -> Query:
    """Add a metric's margins by the cell rule."""
    squares = _to_proportion(metric, _get_squares(predictions))
    return add_share_margins(predictions, metric.name, _to_proportion(metric, PREDICTIONS), squares, z)


def add_prediction_metrics(predictions: Query, metric_spec: MetricSpec) -> Query:
    """Add each metric of predictions, and its interval, to a table that has PREDICTIONS."""
    metrics, z = metric_spec.filter_family("prediction"), metric_spec.z
    query = predictions
    columns = {}
    for metric in metrics:
        value = columns[metric.name] = metric.formula(PREDICTIONS)
        if z is None:
            continue
        if SQUARED_PREDICTIONS.flagged.name in predictions.names:
            query = add_prediction_margins(query, metric, z)
            interval = interval_from_margins(value, metric.name, metric.range)
        else:
            interval = wilson_interval(*_to_proportion(metric, PREDICTIONS), z)
        columns |= interval.to_columns(metric.name)
    return query.add(apply_zero_division(columns, metric_spec, "prediction")) if metrics else query


def count_prediction_rows(metric: Metric) -> Expr:
    """The number of rows that a metric counts, in a table from `sum_predictions`."""
    return _to_proportion(metric, _PREDICTION_ROWS).trials.cast("integer")


def compute_prediction_metrics(predictions: Query, keys: Sequence[str], metric_spec: MetricSpec) -> Query:
    """Keep the keys, the metrics and their sizes, of a table from `sum_predictions` or `sum_class_predictions`."""
    metrics = metric_spec.filter_family("prediction")
    names = [name for metric in metrics for name in metric_spec.columns(metric)]
    sizes = {counted_rows(metric).name: count_prediction_rows(metric) for metric in metrics}
    query = add_prediction_metrics(predictions, metric_spec)
    return query.select([*keys, *names], sizes).with_title("prediction_metrics")


def average_prediction_metrics(tally: Query, keys: Sequence[str], metric_spec: MetricSpec) -> Query:
    """Average metrics of each class over those that occur in a slice. With intervals it keeps the margins."""
    decided = tally.where(column(PREDICTED).is_not_null())
    supports = {_SUPPORT.name: row_weight(tally), _SUPPORT_SQUARES.name: row_squared_weight(tally)}
    as_label = decided.select(keys, {CLASS: column(LABEL), **supports})
    as_prediction = decided.select(
        keys, {CLASS: column(PREDICTED), **dict.fromkeys(supports, literal(0.0).cast("float64"))}
    )
    occurrences = union([as_label, as_prediction]).where(column(CLASS).is_not_null())
    by_class = occurrences.group([*keys, CLASS], {name: column(name).sum() for name in supports})
    classes = sum_class_predictions(tally, keys, by_class)

    is_weighted = metric_spec.average == "weighted"
    occurs = when(_SUPPORT + PREDICTIONS.flagged > 0, 1.0, 0.0).cast("float64")
    class_weight = _SUPPORT if is_weighted else occurs
    means = {}
    interval_ends: dict[str, Expr] = {}
    for metric in metric_spec.filter_family("prediction"):
        means[metric.name] = (class_weight * metric.formula(PREDICTIONS)).sum() / class_weight.sum()
        means[counted_rows(metric).name] = count_prediction_rows(metric).max()
        if metric_spec.z is not None:
            # The classes' shares add up to 1, so a plain mean of them is 1 over their number, whatever the rows.
            margin = _find_weighted_margin(classes, metric, metric_spec.z) if is_weighted else 0 * means[metric.name]
            means |= {margin_low(metric.name).name: margin, margin_high(metric.name).name: margin}
            interval = interval_from_margins(column(metric.name), metric.name, metric.range)
            interval_ends |= interval.to_columns(metric.name)
    return classes.group(keys, means).add(interval_ends)


def _find_weighted_margin(classes: Query, metric: Metric, z: float) -> Expr:
    """The margin of the sum, over the classes, of a class's share of the predictions times its share of the labels.

    Each set of shares has a standard error by the delta method. They come from the same rows, so the two are added, and
    not in quadrature. Both vanish where all shares are equal, and the term in z squared then remains.
    """
    squares = _get_squares(classes)
    share, support = metric.formula(PREDICTIONS), _SUPPORT.sum()
    mean = (_SUPPORT * share).sum() / support
    per_prediction = (
        _to_proportion(metric, squares).trials / _to_proportion(metric, PREDICTIONS).trials.squared()
    ).max()
    per_label = _SUPPORT_SQUARES.sum() / support.squared()
    from_predictions = greatest((share * _SUPPORT.squared()).sum() / support.squared() - mean.squared(), 0.0)
    from_labels = greatest((_SUPPORT * share.squared()).sum() / support - mean.squared(), 0.0)
    return z * (sqrt(from_predictions * per_prediction) + sqrt(from_labels * per_label)) + z * z * per_label / 2


# Metrics of scores


class _Moments(NamedTuple):
    """Sums over rows of the squared weight, times 1, the score and its square."""

    squares: Column = Column("ff_moment_0")
    first: Column = Column("ff_moment_1")
    second: Column = Column("ff_moment_2")


_MOMENTS = _Moments()
_TOTAL_WEIGHT = Column("ff_scored_weight")


def _sum_score_groups(binned: Query, keys: Sequence[str], bin_count: int) -> Query:
    """Sum a tally by calibration bin to a row per slice, label and bin, with the `_Moments`.

    A tally has no sum of weight^2 * score^2, so within such a group a row's weight is taken not to depend on its score.
    That is exact with no weights or with a weight for each label, and otherwise close, since a bin is narrow.
    """
    weight, score = CALIBRATION_BINS.weight, CALIBRATION_BINS.score
    sums = {
        ROWS: count_log_rows(),
        weight.name: row_weight(binned).sum(),
        score.name: column(SCORE_SUM).sum(),
        _MOMENTS.squares.name: row_squared_weight(binned).sum(),
    }
    mean = score / weight
    if SCORE_SQUARES in binned.names:
        sums[SCORE_SQUARES] = column(SCORE_SQUARES).sum()
        mean_square = column(SCORE_SQUARES) / weight
    else:
        # With a score for each class, squares are not summed. Scores vary most when all are at their bin's edges.
        low = column(CALIBRATION_BIN).cast("float64") / float(bin_count)
        mean_square = mean.squared() + greatest((mean - low) * (low + 1 / bin_count - mean), 0.0)
    scored = binned.where(column(CALIBRATION_BIN).is_not_null())
    moments = {_MOMENTS.first.name: _MOMENTS.squares * mean, _MOMENTS.second.name: _MOMENTS.squares * mean_square}
    return scored.group([*keys, LABEL, CALIBRATION_BIN], sums).add(moments).with_title("score_groups")


def _mean_margin(mean: Expr, distance_to_end: Expr, z: float) -> Expr:
    """The normal margin of a mean, widened for rows at that end of 0..1 which have yet to occur.

    Most scores are low where positives are rare, so a small slice may show far too little variance. With none at all,
    this is the margin of Wilson's interval for a count of 0.
    """
    squared_deviations = greatest(_MOMENTS.second - 2 * mean * _MOMENTS.first + mean.squared() * _MOMENTS.squares, 0.0)
    variance = variance_of_mean(squared_deviations, _TOTAL_WEIGHT, _MOMENTS.squares).coalesce(0.0)
    unseen_weight = z * z * _MOMENTS.squares / _TOTAL_WEIGHT
    unseen_shift = distance_to_end * unseen_weight / (_TOTAL_WEIGHT + unseen_weight)
    return sqrt(z * z * variance + unseen_shift.squared())


def compute_score_metrics(binned: Query, keys: Sequence[str], metric_spec: MetricSpec, bin_count: int) -> Query:
    """Compute a row per slice that has scores, from a tally by calibration bin. With intervals it keeps the margins."""
    metrics, z = metric_spec.filter_family("score"), metric_spec.z
    sums = {metric.name: metric.formula(CALIBRATION_BINS) for metric in metrics}
    sums |= {counted_rows(metric).name: count_log_rows() for metric in metrics}
    groups = _sum_score_groups(binned, keys, bin_count)
    if z is None:
        return groups.group(keys, sums).with_title("score_metrics")

    margins = {}
    interval_ends: dict[str, Expr] = {}
    for metric in metrics:
        mean = column(metric.name)
        margins[margin_low(metric.name).name] = _mean_margin(mean, mean, z)
        margins[margin_high(metric.name).name] = _mean_margin(mean, 1 - mean, z)
        interval_ends |= interval_from_margins(mean, metric.name, metric.range).to_columns(metric.name)
    moments = {moment.name: moment.sum() for moment in _MOMENTS} | {_TOTAL_WEIGHT.name: CALIBRATION_BINS.weight.sum()}
    slices = groups.group(keys, sums | moments).with_title("score_moments")
    return slices.select([*keys, *sums], margins).add(interval_ends).with_title("score_metrics")


def compute_paired_score_metrics(pairs: Query, keys: Sequence[str], metric_spec: MetricSpec) -> Query:
    """Compute a row per slice, over the pairs that have both scores.

    It has each metric of both models, the margins of its change, and SCORE_OUT_OF_RANGE as 1 or 0.
    """
    z = metric_spec.z
    assert z is not None
    scores = (column(SCORE), column(BASELINE_SCORE))
    has_both = scores[0].is_not_null() & scores[1].is_not_null()
    candidate, baseline = (when(has_both, clip_probability(score)) for score in scores)
    weight, squares = when(has_both, row_weight(pairs)), when(has_both, row_squared_weight(pairs))
    difference = candidate - baseline
    sums = {
        SCORE_OUT_OF_RANGE: when(~is_probability(scores[0]) | ~is_probability(scores[1]), 1, 0).max(),
        _TOTAL_WEIGHT.name: weight.sum(),
        _MOMENTS.squares.name: squares.sum(),
        _MOMENTS.first.name: (squares * difference).sum(),
        _MOMENTS.second.name: (squares * difference.squared()).sum(),
    }
    margins: dict[str, Expr] = {}
    for metric in metric_spec.filter_family("score"):
        formula = metric.formula(CALIBRATION_BINS)
        for name, score in ((metric.name, candidate), (baseline_column(metric), baseline)):
            terms = {CALIBRATION_BINS.weight.name: weight, CALIBRATION_BINS.score.name: weight * score}
            sums[name] = formula.replace_columns(terms)
        sums[counted_rows(metric).name] = count_log_rows(has_both)
        # On a row that has yet to occur, the two scores could be as far apart as 1.
        margin = _mean_margin(column(metric.name) - column(baseline_column(metric)), literal(1.0), z)
        margins |= {margin_low(metric.name).name: margin, margin_high(metric.name).name: margin}
    return pairs.group(keys, sums).add(margins)
