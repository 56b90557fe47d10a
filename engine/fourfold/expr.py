"""Metrics as plain Polars expressions, for `select`, `group_by`, `over` and `group_by_dynamic`, eager or lazy.

Every metric and alias in the catalogue is a function here, and so are the cells `tp`, `fp`, `tn` and `fn`:

    frame.group_by("country").agg(
        ff.expr.recall("label", "prediction"),
        ff.expr.precision("label", ff.expr.flag("score", 0.8), weight="amount"),
        ff.expr.roc_auc("label", "score"),
    )

Values mean what they mean to `fourfold.evaluate` with no `positive`. Labels and predictions are booleans, 0/1, -1/1,
true/false or yes/no, and rows where either is null, NaN or blank are skipped. To name other classes, compare first, as
in `pl.col("label") == "fraud"`. `flag_rate`, `coverage` and `mean_score` read no label, and count every row.

Any other value, or a bad weight, fails the query with Polars' `InvalidOperationError`, whose first line quotes the rule
that was broken. So do 0 and -1 in the same column of one group. An aggregate sees only its own group, so it cannot
refuse a 0 in one group and a -1 in another, as `evaluate` does.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias, TypeVar

import polars as pl

from fourfold.binding.floats import trim_number_text, widen_decimal, widen_float16
from fourfold.binding.labels import (
    AMBIGUITY_RULE,
    AMBIGUOUS_WORDS,
    BOOLEAN_RULE,
    BOOLEAN_WORDS,
    TRUE_WORDS,
    is_label_in,
)
from fourfold.binding.resolver import TypedExpr
from fourfold.binding.thresholds import meets_threshold
from fourfold.binding.weights import COUNT_RULE, WEIGHT_RULE, is_valid_count, is_valid_weight
from fourfold.errors import QUERY_ERROR_PREFIX, FourfoldError
from fourfold.formulas import catalogue
from fourfold.formulas.binary import cell_conditions
from fourfold.formulas.columns import ACTUAL, CELLS, FLAGGED
from fourfold.formulas.label_free import prediction_conditions
from fourfold.formulas.metric import CalibrationBins, Cells, Metric, Predictions, ThresholdCounts
from fourfold.formulas.probability import calibration_bin, clip_probability, is_probability, log_loss_term
from fourfold.inputs.source import get_column_type
from fourfold.ir.expressions import DataType, Expr, column
from fourfold.ir.to_polars import col, to_polars_expr
from fourfold.notes import warn
from fourfold.options.checks import parse_number
from fourfold.options.settings import parse_options
from fourfold.options.table import MetricOptions, ScoreOptions

# A column's name, or an expression.
_Column: TypeAlias = str | pl.Expr
_Function = TypeVar("_Function", bound=Callable[..., pl.Expr])


class _CountMetric(Protocol):
    def __call__(
        self,
        label: _Column = "label",
        prediction: _Column = "prediction",
        *,
        weight: _Column | None = None,
        count: _Column | None = None,
    ) -> pl.Expr: ...


class _ScoreMetric(Protocol):
    def __call__(
        self,
        label: _Column = "label",
        score: _Column = "score",
        *,
        weight: _Column | None = None,
        count: _Column | None = None,
        bins: int = 10,
    ) -> pl.Expr: ...


class _PredictionMetric(Protocol):
    def __call__(
        self, prediction: _Column = "prediction", *, weight: _Column | None = None, count: _Column | None = None
    ) -> pl.Expr: ...


class _MeanMetric(Protocol):
    def __call__(
        self, score: _Column = "score", *, weight: _Column | None = None, count: _Column | None = None
    ) -> pl.Expr: ...


_COUNT_METRIC_DOC = """{summary}

Args:
    label: The true class: a column's name or an expression, as are the other arguments.
    prediction: The predicted class. `flag` makes one from a score.
    weight: Each row's sample weight, a finite number from 0 up.
    count: How many rows each row stands for, in a table that is already aggregated.

Returns:
    An aggregate named "{name}". A metric is null where it is undefined.

Example:
    >>> frame.group_by("country").agg(ff.expr.{name}("label", "prediction"))
"""

_SCORE_METRIC_DOC = """{summary}

Args:
    label: The true class: a column's name or an expression, as are the next three arguments.
    score: The model's score, which is higher for the positive class. Rows where it is null or NaN are skipped.
    weight: Each row's sample weight, a finite number from 0 up.
    count: How many rows each row stands for, in a table that is already aggregated.
    bins: The number of calibration bins. Only `ece` uses it.

Returns:
    An aggregate named "{name}", which is null where the metric is undefined.

Example:
    >>> frame.group_by("country").agg(ff.expr.{name}("label", "score"))
"""

_LABEL_FREE_DOC = """{summary} Every row counts, labelled or not.

Args:
    {arguments}
    weight: Each row's sample weight, a finite number from 0 up.
    count: How many rows each row stands for, in a table that is already aggregated.

Returns:
    An aggregate named "{name}", which is null where the metric is undefined.

Example:
    >>> frame.group_by("country").agg(ff.expr.{name}({example}))
"""
_PREDICTION_DOC = "prediction: The predicted class, as a column's name or an expression. `flag` makes one from a score."
_SCORE_DOC = "score: A score within 0..1, as a column's name or an expression. Null and NaN are skipped."
_UNREAD_LABEL_DOC = "label: Not read, so the frame need not have it. It lets the call be that of any count metric."


# Reading columns by the rules in fourfold.binding
#
# The rules depend on a column's type, which is not known when an expression is built. `pipe_with_dtype` calls back once
# Polars plans the query. A branch for each type would need no callback, but nested expressions take seconds to plan.


def _to_expr(name: _Column) -> pl.Expr:
    return col(name) if isinstance(name, str) else name


def _apply(rule: Callable[[Expr], Expr], values: pl.Expr) -> pl.Expr:
    """Apply a rule that is written in Fourfold's own expressions to a Polars expression."""
    return to_polars_expr(rule(column("value")), {"value": values})


def _is_label_in(name: _Column, words: Collection[str]) -> pl.Expr:
    def read(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        return _apply(lambda value: is_label_in(value, get_column_type(dtype), words), values)

    return _to_expr(name).pipe_with_dtype(read)


def _read_number(name: _Column, role: str) -> pl.Expr:
    """A column as float64. Text that is no number fails the query."""

    def read(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if dtype == pl.Float16:
            return _apply(widen_float16, values.cast(pl.Float64))
        if dtype.is_decimal():
            return _apply(widen_decimal, values)
        if get_column_type(dtype) == "text":
            text = _apply(trim_number_text, values.cast(pl.String))
            is_unreadable = text.is_not_null() & text.cast(pl.Float64, strict=False).is_null()
            values = pl.when(is_unreadable).then(_format_error(f"a {role} must be a number")).otherwise(text)
        return values.cast(pl.Float64)

    return _to_expr(name).pipe_with_dtype(read)


def _for_score_type(score: _Column, build: Callable[[DataType], pl.Expr]) -> pl.Expr:
    """Build an expression for the float type in which a score is compared. A float16 is read as a float64."""
    return _to_expr(score).pipe_with_dtype(lambda _, dtype: build("float32" if dtype == pl.Float32 else "float64"))


class _Check(NamedTuple):
    """A rule in words, and an aggregate that is true where a group breaks it."""

    rule: str
    is_broken: pl.Expr


def _format_error(rule: str) -> pl.Expr:
    """An expression cannot raise an error, but a cast of this text to a number fails and shows it."""
    return pl.lit(QUERY_ERROR_PREFIX + rule)


def _check_probabilities(metric: Metric, number: pl.Expr) -> _Check:
    return _Check(f"{metric.name} needs scores within 0..1", (~_apply(is_probability, number)).any())


def _require(checks: Sequence[_Check], value: pl.Expr) -> pl.Expr:
    """A group's value, or a failed query if the group breaks a rule."""
    error = pl.coalesce(pl.when(check.is_broken).then(_format_error(check.rule)) for check in checks)
    return pl.when(error.cast(pl.Int8).is_null()).then(value)


@dataclass(frozen=True)
class _Weights:
    """`per_row` is each row's weight times its count, or None with neither. `count` is the count alone."""

    per_row: pl.Expr | None
    count: pl.Expr | None
    checks: list[_Check]


def _read_weights(weight: _Column | None, count: _Column | None) -> _Weights:
    per_row = None
    counts = None
    checks = []
    if weight is not None:
        per_row = _read_number(weight, "weight")
        checks.append(_Check(WEIGHT_RULE, _apply(is_valid_weight, per_row).ne_missing(True).any()))
    if count is not None:
        counts = _read_number(count, "count")
        checks.append(_Check(COUNT_RULE, _apply(is_valid_count, counts).ne_missing(True).any()))
        per_row = counts if per_row is None else per_row * counts
    return _Weights(per_row, counts, checks)


@dataclass(frozen=True)
class _Classes:
    """`is_positive` is null where the value is missing."""

    is_positive: pl.Expr
    checks: list[_Check]


def _read_classes(name: _Column, role: str, weights: _Weights) -> _Classes:
    def occurs(condition: pl.Expr) -> pl.Expr:
        # A row whose count is 0 stands for no rows.
        return (condition if weights.count is None else condition & (weights.count > 0)).any()

    def check(rule: str, is_broken: pl.Expr) -> _Check:
        # A boolean column breaks no rule, and is spared the search.
        return _Check(
            rule, _to_expr(name).pipe_with_dtype(lambda _, dtype: False if dtype == pl.Boolean else is_broken)
        )

    has_other_value = occurs(~_is_label_in(name, BOOLEAN_WORDS))
    is_ambiguous = pl.all_horizontal(occurs(_is_label_in(name, [word])) for word in AMBIGUOUS_WORDS)
    checks = [
        check(f"a {role} must be {BOOLEAN_RULE}", has_other_value),
        check(f"the {role}s {AMBIGUITY_RULE}", is_ambiguous),
    ]
    return _Classes(_is_label_in(name, TRUE_WORDS), checks)


def flag(score: _Column = "score", threshold: float | _Column = 0.5) -> pl.Expr:
    """Whether a score is at least a threshold, by the rule of `fourfold.evaluate`.

    Unlike a bare `>=`, a float32 or float16 score of 0.9 meets a threshold of 0.9, and NaN meets none.

    Args:
        score: A column's name or an expression.
        threshold: A number, or a column or an expression with each row's own threshold.

    Returns:
        A boolean expression named "flag". It is null where the score or the threshold is null or NaN.

    Example:
        >>> frame.select(ff.expr.recall("label", ff.expr.flag("score", 0.8)))
    """
    if not isinstance(threshold, str | pl.Expr):
        threshold = pl.lit(parse_number("threshold", threshold), pl.Float64)
    numbers = {"score": _read_number(score, "score"), "threshold": _read_number(threshold, "threshold")}

    def compare_as(dtype: DataType) -> pl.Expr:
        typed_score = TypedExpr(column("score").nan_to_null(), dtype)
        return to_polars_expr(meets_threshold(typed_score, column("threshold").nan_to_null()), numbers)

    return _for_score_type(score, compare_as).alias("flag")


# Metrics of the four cells


def _sum_cells(actual: pl.Expr, flagged: pl.Expr, weights: _Weights) -> dict[str, pl.Expr]:
    sums = {}
    for cell, condition in zip(CELLS, cell_conditions(column(ACTUAL), column(FLAGGED)), strict=True):
        sums[cell] = _sum_weights(to_polars_expr(condition, {ACTUAL: actual, FLAGGED: flagged}), weights)
    return sums


def _sum_weights(is_counted: pl.Expr, weights: _Weights) -> pl.Expr:
    return (is_counted.cast(pl.UInt64) if weights.per_row is None else is_counted * weights.per_row).sum()


def _apply_to_sums(formula: Expr, sums: Mapping[str, pl.Expr]) -> pl.Expr:
    """A formula of a group's sums. They are put in a list, so that each is added up once however often it is used."""
    names = sorted(formula.columns())
    elements = {name: pl.element().get(index) for index, name in enumerate(names)}
    return pl.concat_list(sums[name].cast(pl.Float64) for name in names).list.agg(to_polars_expr(formula, elements))


def _make_count_function(name: str, formula: Expr, summary: str) -> _CountMetric:
    def function(
        label: _Column = "label",
        prediction: _Column = "prediction",
        *,
        weight: _Column | None = None,
        count: _Column | None = None,
    ) -> pl.Expr:
        weights = _read_weights(weight, count)
        labels = _read_classes(label, "label", weights)
        predictions = _read_classes(prediction, "prediction", weights)
        value = _apply_to_sums(formula, _sum_cells(labels.is_positive, predictions.is_positive, weights))
        value = _require([*labels.checks, *predictions.checks, *weights.checks], value)
        if name in CELLS and weight is None:
            value = value.cast(pl.Int64)
        return value.alias(name)

    return _document(function, name, _COUNT_METRIC_DOC.format(name=name, summary=summary))


def _document(function: _Function, name: str, docstring: str) -> _Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = docstring
    return function


def _make_count_metric(metric: Metric) -> _CountMetric:
    return _make_count_function(metric.name, metric.compute_value(Cells.named()), _summarize(metric))


def _summarize(metric: Metric) -> str:
    return metric.reading.format(per_100="N", value="X", positive="positive")


def _make_cell(name: str, description: str) -> _CountMetric:
    return _make_count_function(name, column(name), f"The number of {description}, or with `weight` their weight.")


tp = _make_cell("tp", "true positives")
fp = _make_cell("fp", "false positives")
tn = _make_cell("tn", "true negatives")
fn = _make_cell("fn", "false negatives")


def fbeta(
    label: _Column = "label",
    prediction: _Column = "prediction",
    beta: float = 1.0,
    *,
    weight: _Column | None = None,
    count: _Column | None = None,
) -> pl.Expr:
    """The F-beta score: the weighted harmonic mean of precision and recall.

    Args:
        label: The true class: a column's name or an expression, as are `prediction`, `weight` and `count`.
        prediction: The predicted class. `flag` makes one from a score.
        beta: How many times as much recall counts as precision, from 0 up.
        weight: Each row's sample weight, a finite number from 0 up.
        count: How many rows each row stands for, in a table that is already aggregated.

    Returns:
        An aggregate with a name such as "f2" or "f0_5", which is null where the score is undefined.

    Example:
        >>> frame.group_by("country").agg(ff.expr.fbeta("label", "prediction", beta=2))
    """
    metric = catalogue.f_score(*parse_options({"beta": beta}, MetricOptions).beta)
    return _make_count_metric(metric)(label, prediction, weight=weight, count=count)


# Metrics of scores


@dataclass(frozen=True)
class _ScoredRows:
    """`score` is the column as it was given, and `number` its value. Rows that are not `is_scored` have no weight."""

    score: pl.Expr
    number: pl.Expr
    is_positive: pl.Expr
    is_scored: pl.Expr
    weight: pl.Expr


def _field(name: str) -> pl.Expr:
    return pl.element().struct.field(name)


def _cumulative_sums(key: pl.Expr, keep: pl.Expr, terms: Mapping[str, pl.Expr]) -> pl.Expr:
    """A list with a struct for each distinct key, from the highest down, of the terms' sums at or above that key."""
    # Later steps read this list, so the rows are sorted only once.
    fields = [term.alias(name) for name, term in {"key": key, **terms}.items()]
    rows = pl.struct(fields).filter(keep).sort_by(key.filter(keep), descending=True)
    is_last_of_key = _field("key").ne_missing(_field("key").shift(-1))
    return rows.implode().list.eval(pl.struct(_field(name).cum_sum() for name in terms).filter(is_last_of_key))


def _sum_at_key(name: str) -> pl.Expr:
    """In a list of `_cumulative_sums`, a term's sum at each key alone."""
    return _field(name) - _field(name).shift(1, fill_value=0.0)


def _compute_ranking_metric(metric: Metric, rows: _ScoredRows) -> pl.Expr:
    counts = ThresholdCounts()
    terms = {"tp": rows.weight * rows.is_positive, "fp": rows.weight * ~rows.is_positive}
    columns = {
        counts.positives.name: _sum_at_key("tp"),
        counts.negatives.name: _sum_at_key("fp"),
        counts.tp.name: _field("tp"),
        counts.fp.name: _field("fp"),
        counts.all_positives.name: _field("tp").last(),
        counts.all_negatives.name: _field("fp").last(),
    }
    # Integers and floats sort in their own type: float64 is slower than float32, and would tie large integers.
    key = rows.score.pipe_with_dtype(lambda own, dtype: own if dtype.is_integer() or dtype.is_float() else rows.number)
    return _cumulative_sums(key, rows.is_scored, terms).list.agg(to_polars_expr(metric.formula(counts), columns))


def _compute_probability_metric(metric: Metric, rows: _ScoredRows, bins: int) -> pl.Expr:
    sums = CalibrationBins()
    formula = metric.formula(sums)
    probability = _apply(clip_probability, rows.number)
    probability_of_label = pl.when(rows.is_positive).then(probability).otherwise(1 - probability)
    all_terms = {
        sums.weight.name: rows.weight,
        sums.positives.name: rows.weight * rows.is_positive,
        sums.score.name: rows.weight * probability,
        sums.loss.name: rows.weight * _apply(log_loss_term, probability_of_label),
        sums.squared_error.name: rows.weight * (probability - rows.is_positive).pow(2),
    }
    terms = {name: term for name, term in all_terms.items() if name in formula.columns()}
    if not metric.needs_calibration_bins:
        return to_polars_expr(formula, terms)

    def find_bin(dtype: DataType) -> pl.Expr:
        return _apply(lambda score: calibration_bin(score, dtype, bins), rows.number)

    by_bin = _cumulative_sums(_for_score_type(rows.score, find_bin), rows.is_scored, terms)
    return by_bin.list.agg(to_polars_expr(formula, {name: _sum_at_key(name) for name in terms}))


def _make_score_metric(metric: Metric) -> _ScoreMetric:
    def function(
        label: _Column = "label",
        score: _Column = "score",
        *,
        weight: _Column | None = None,
        count: _Column | None = None,
        bins: int = 10,
    ) -> pl.Expr:
        bins = parse_options({"bins": bins}, ScoreOptions).bins
        weights = _read_weights(weight, count)
        labels = _read_classes(label, "label", weights)
        number = _read_number(score, "score").fill_nan(None)
        is_scored = labels.is_positive.is_not_null() & number.is_not_null()
        row_weight = is_scored.cast(pl.Float64) if weights.per_row is None else is_scored * weights.per_row
        rows = _ScoredRows(_to_expr(score), number, labels.is_positive, is_scored, row_weight)

        checks = [*labels.checks, *weights.checks]
        if metric.family == "ranking":
            value = _compute_ranking_metric(metric, rows)
        else:
            value = _compute_probability_metric(metric, rows, bins)
            checks.append(_check_probabilities(metric, number))
        return _require(checks, value).alias(metric.name)

    return _document(function, metric.name, _SCORE_METRIC_DOC.format(name=metric.name, summary=_summarize(metric)))


# Metrics that need no label


def _document_label_free(function: _Function, metric: Metric, arguments: Sequence[str], example: str) -> _Function:
    fields = {"name": metric.name, "summary": _summarize(metric), "arguments": "\n    ".join(arguments)}
    return _document(function, metric.name, _LABEL_FREE_DOC.format(**fields, example=example))


def _make_prediction_metric(metric: Metric) -> _PredictionMetric:
    def function(
        prediction: _Column = "prediction", *, weight: _Column | None = None, count: _Column | None = None
    ) -> pl.Expr:
        weights = _read_weights(weight, count)
        predictions = _read_classes(prediction, "prediction", weights)
        sums = {}
        for name, condition in zip(Predictions._fields, prediction_conditions(column(FLAGGED)), strict=True):
            sums[name] = _sum_weights(to_polars_expr(condition, {FLAGGED: predictions.is_positive}), weights)
        value = _apply_to_sums(metric.formula(Predictions.named()), sums)
        return _require([*predictions.checks, *weights.checks], value).alias(metric.name)

    return _document_label_free(function, metric, [_PREDICTION_DOC], '"prediction"')


def _make_flag_metric(metric: Metric) -> _CountMetric:
    """A metric of flags takes the arguments of a count metric, though it reads no label."""
    of_predictions = _make_prediction_metric(metric)

    def function(
        label: _Column | None = "label",
        prediction: _Column | None = None,
        *,
        weight: _Column | None = None,
        count: _Column | None = None,
    ) -> pl.Expr:
        is_usual_name = label is None or (isinstance(label, str) and label in ("label", "prediction"))
        if prediction is None and not is_usual_name:
            warn(
                f"The first argument of {metric.name} is the label, which it does not read. It counts the column "
                f"'prediction'. For another, pass {metric.name}(prediction=...)."
            )
        prediction = "prediction" if prediction is None else prediction
        return of_predictions(prediction, weight=weight, count=count)

    return _document_label_free(function, metric, [_UNREAD_LABEL_DOC, _PREDICTION_DOC], 'prediction="prediction"')


def _make_mean_metric(metric: Metric) -> _MeanMetric:
    def function(score: _Column = "score", *, weight: _Column | None = None, count: _Column | None = None) -> pl.Expr:
        weights = _read_weights(weight, count)
        number = _read_number(score, "score").fill_nan(None)
        row_weight = number.is_not_null().cast(pl.Float64) * (1.0 if weights.per_row is None else weights.per_row)
        sums = CalibrationBins()
        terms = {sums.weight.name: row_weight, sums.score.name: row_weight * _apply(clip_probability, number)}
        checks = [*weights.checks, _check_probabilities(metric, number)]
        return _require(checks, to_polars_expr(metric.formula(sums), terms)).alias(metric.name)

    return _document_label_free(function, metric, [_SCORE_DOC], '"score"')


if TYPE_CHECKING:
    # The signatures, for editors and type checkers. The functions themselves come from the catalogue, in `__getattr__`.
    accuracy: _CountMetric
    error_rate: _CountMetric
    hamming_loss: _CountMetric
    precision: _CountMetric
    recall: _CountMetric
    f1: _CountMetric
    f2: _CountMetric
    f0_5: _CountMetric
    specificity: _CountMetric
    npv: _CountMetric
    fpr: _CountMetric
    fnr: _CountMetric
    fdr: _CountMetric
    false_omission_rate: _CountMetric
    balanced_accuracy: _CountMetric
    mcc: _CountMetric
    kappa: _CountMetric
    kappa_linear: _CountMetric
    kappa_quadratic: _CountMetric
    jaccard: _CountMetric
    informedness: _CountMetric
    markedness: _CountMetric
    g_mean: _CountMetric
    prevalence: _CountMetric
    support: _CountMetric
    flag_rate: _CountMetric
    lift: _CountMetric
    positive_likelihood_ratio: _CountMetric
    negative_likelihood_ratio: _CountMetric
    diagnostic_odds_ratio: _CountMetric
    roc_auc: _ScoreMetric
    roc_auc_ovo: _ScoreMetric
    average_precision: _ScoreMetric
    ks: _ScoreMetric
    gini: _ScoreMetric
    log_loss: _ScoreMetric
    brier: _ScoreMetric
    ece: _ScoreMetric
    coverage: _PredictionMetric
    mean_score: _MeanMetric


def __getattr__(name: str) -> Callable[..., pl.Expr]:
    try:
        metric = catalogue.find_metric(name)
    except FourfoldError as error:
        raise AttributeError(str(error)) from None
    if metric.family == "top":
        raise AttributeError("Top-k accuracy needs a score per class: use fourfold.evaluate.")
    if metric.family == "prediction":
        return _make_flag_metric(metric) if metric.reads_flags else _make_prediction_metric(metric)
    if metric.family == "score":
        return _make_mean_metric(metric)
    return _make_count_metric(metric) if metric.family == "count" else _make_score_metric(metric)


def __dir__() -> list[str]:
    names = ["flag", "fbeta", *CELLS]
    for metric in catalogue.CATALOGUE.values():
        names += [metric.name, *metric.aliases]
    return sorted(names)
