"""Metrics as plain Polars expressions, for `select`, `group_by`, `over` and `group_by_dynamic`, eager or lazy.

    frame.group_by("country").agg(ff.expr.recall("label", "prediction"), ff.expr.roc_auc("label", "score"))

Every metric and alias in the catalogue is a function here. Labels and predictions are booleans, 0/1 or -1/1. Rows
where either is null or NaN are skipped. Any other value, or a bad weight, fails the query rather than be counted.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

import polars as pl

from fourfold.errors import FourfoldError
from fourfold.formulas import catalogue
from fourfold.formulas.catalogue import score_metrics as scores
from fourfold.formulas.columns import CELLS
from fourfold.formulas.metric import Bands, Cells, Metric, Steps
from fourfold.formulas.probability import band, surprise
from fourfold.ir.expressions import Formula, column
from fourfold.ir.to_polars import col, expression
from fourfold.options.settings import any_number, checked
from fourfold.options.table import MetricOptions, ScoreOptions

_Column: TypeAlias = str | pl.Expr


class _OfPredictions(Protocol):
    def __call__(
        self,
        label: _Column = "label",
        prediction: _Column = "prediction",
        *,
        weight: _Column | None = None,
        count: _Column | None = None,
    ) -> pl.Expr: ...


class _OfScores(Protocol):
    def __call__(
        self,
        label: _Column = "label",
        score: _Column = "score",
        *,
        weight: _Column | None = None,
        count: _Column | None = None,
        bins: int = 10,
    ) -> pl.Expr: ...


class _Fault(NamedTuple):
    """The rows that break a rule, and the rule."""

    rows: pl.Expr
    wanted: str


def _given(name: _Column) -> pl.Expr:
    return col(name) if isinstance(name, str) else name


def _checked(value: pl.Expr, faults: Sequence[_Fault]) -> pl.Expr:
    """A group's value, unless a row is at fault: an expression cannot raise, but a failed cast shows its text."""
    messages = (pl.when(fault.rows.any()).then(pl.lit(f"fourfold: {fault.wanted}")) for fault in faults)
    return pl.when(pl.coalesce(messages).cast(pl.Int8).is_null()).then(value)


def _is(values: pl.Expr, kind: pl.selectors.Selector) -> pl.Expr:
    return pl.dtype_of(values).matches(kind)


def _sides(name: _Column, role: str) -> tuple[pl.Expr, pl.Expr, _Fault]:
    """Which rows are positive, and which negative. NaN, which Polars puts above every number, is neither."""
    value = _given(name)
    # Polars skips the branch that no row takes, so booleans cost no comparison.
    if_boolean = pl.when(_is(value, pl.selectors.boolean()))
    positive = if_boolean.then(value.cast(pl.Boolean)).otherwise(value == 1)
    negative = if_boolean.then(~value.cast(pl.Boolean)).otherwise(value <= 0)
    is_other = if_boolean.then(False).otherwise((value != 1) & (value != 0) & (value != -1) & (value != math.nan))
    return positive, negative, _Fault(is_other, f"a {role} must be a boolean, 0/1 or -1/1")


def _amount(weight: _Column | None, count: _Column | None) -> tuple[pl.Expr | None, list[_Fault]]:
    """What a row weighs, if that is not 1."""
    amount, faults = None, []
    if weight is not None:
        amount = _given(weight).cast(pl.Float64)
        fits = amount.is_between(0, math.inf, "left")
        faults.append(_Fault(fits.ne_missing(True), "a weight must be a finite number from 0 up"))
    if count is not None:
        rows = _given(count).cast(pl.Float64)
        fits = rows.is_between(0, 2.0**53, "left") & (rows == rows.floor())
        faults.append(_Fault(fits.ne_missing(True), "a count must be a whole number from 0 up"))
        amount = rows if amount is None else amount * rows
    return amount, faults


def _of_sums(formula: Formula, sums: Mapping[str, pl.Expr]) -> pl.Expr:
    """A formula of a group's sums. They travel in a list, so that each is added up once however often it is used."""
    used = sorted(formula.columns())
    places = {name: pl.element().get(place) for place, name in enumerate(used)}
    return pl.concat_list(sums[name].cast(pl.Float64) for name in used).list.agg(expression(formula, places))


def _of_predictions(name: str, formula: Formula, doc: str, *, is_cell: bool = False) -> _OfPredictions:
    def function(
        label: _Column = "label",
        prediction: _Column = "prediction",
        *,
        weight: _Column | None = None,
        count: _Column | None = None,
    ) -> pl.Expr:
        positive, negative, bad_label = _sides(label, "label")
        flagged, passed, bad_prediction = _sides(prediction, "prediction")
        amount, faults = _amount(weight, count)
        insides = (positive & flagged, negative & flagged, negative & passed, positive & passed)
        sums = {
            cell: (inside.cast(pl.UInt64) if amount is None else inside * amount).sum()
            for cell, inside in zip(CELLS, insides, strict=True)
        }
        value = _checked(_of_sums(formula, sums), [bad_label, bad_prediction, *faults])
        return (value.cast(pl.Int64) if is_cell and weight is None else value).alias(name)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


_CELL = "One cell of the fourfold table: a count, or with `weight` a sum of weights."
tp, fp, tn, fn = (_of_predictions(name, column(name), _CELL, is_cell=True) for name in CELLS)


def flag(score: _Column = "score", threshold: float | _Column = 0.5) -> pl.Expr:
    """Whether a score is at least the threshold, rounded to the score's own float type. NaN gives null."""
    value = _given(score)
    cut = _given(threshold) if isinstance(threshold, str | pl.Expr) else pl.lit(any_number("threshold", threshold))
    rounded = pl.when(_is_float32(value)).then(cut.cast(pl.Float32).cast(pl.Float64)).otherwise(cut.cast(pl.Float64))
    return (value.cast(pl.Float64).fill_nan(None) >= rounded.fill_nan(None)).alias("flag")


def _is_float32(score: pl.Expr) -> pl.Expr:
    return _is(score, pl.selectors.by_dtype(pl.Float32))


def fbeta(
    label: _Column = "label",
    prediction: _Column = "prediction",
    beta: float = 1.0,
    *,
    weight: _Column | None = None,
    count: _Column | None = None,
) -> pl.Expr:
    """The F-score, in a column such as `f2` or `f0_5`."""
    metric = catalogue.f_score(*checked({"beta": beta}, MetricOptions).beta)
    return _count_metric(metric)(label, prediction, weight=weight, count=count)


def _described(metric: Metric) -> str:
    return metric.reading.format(per_100="N", value="X", positive="positive")


def _count_metric(metric: Metric) -> _OfPredictions:
    return _of_predictions(metric.name, metric.formula(Cells.named()), _described(metric))


def _field(name: str) -> pl.Expr:
    return pl.element().struct.field(name)


def _runs(key: pl.Expr, known: pl.Expr, amounts: Mapping[str, pl.Expr]) -> pl.Expr:
    """A list with each amount's running sum at the end of each run of equal keys, from the highest key down."""
    # Each step reads the list that the last one left, so the rows are sorted once.
    fields = [amount.alias(name) for name, amount in {"key": key, **amounts}.items()]
    rows = pl.struct(fields).filter(known).sort_by(key.filter(known), descending=True)
    ends = _field("key").ne_missing(_field("key").shift(-1))
    return rows.implode().list.eval(pl.struct(_field(name).cum_sum() for name in amounts).filter(ends))


def _within_run(name: str) -> pl.Expr:
    return _field(name) - _field(name).shift(1, fill_value=0.0)


def _ranking(metric: Metric, score: pl.Expr, known: pl.Expr, positives: pl.Expr, negatives: pl.Expr) -> pl.Expr:
    sides = {"tp": positives, "fp": negatives}
    steps = (*map(_within_run, sides), *map(_field, sides), *(_field(name).last() for name in sides))
    columns = {part.value: given for part, given in zip(Steps(), steps, strict=True)}
    return _runs(score, known, sides).list.agg(expression(metric.formula(Steps()), columns))


def _band_of(score: pl.Expr, bins: int) -> pl.Expr:
    narrow, wide = (expression(band(column("s"), kind, bins), {"s": score}) for kind in ("float32", "float64"))
    return pl.when(_is_float32(score)).then(narrow).otherwise(wide)


def _score_metric(metric: Metric) -> _OfScores:
    def function(
        label: _Column = "label",
        score: _Column = "score",
        *,
        weight: _Column | None = None,
        count: _Column | None = None,
        bins: int = 10,
    ) -> pl.Expr:
        bins = checked({"bins": bins}, ScoreOptions).bins
        positive, negative, bad_label = _sides(label, "label")
        amount, faults = _amount(weight, count)
        own, p = _given(score), _given(score).cast(pl.Float64)
        known = (positive | negative) & p.is_not_nan()
        rows = known.cast(pl.Float64) if amount is None else known * amount
        if metric.family == "ranking":
            # Text would sort by its letters.
            is_text = _is(own, pl.selectors.string(include_categorical=True))
            faults.append(_Fault(is_text, "a score must be a number, not text"))
            value = _ranking(metric, own, known, rows * positive, rows * negative)
        else:
            faults.append(_Fault(p.is_not_nan() & ~p.is_between(0, 1), f"{metric.name} needs scores within 0..1"))
            p = p.fill_nan(None)
            loss = expression(surprise(column("p")), {"p": pl.when(positive).then(p).otherwise(1 - p)})
            terms = (rows, rows * positive, rows * p, rows * loss, rows * (p - positive).pow(2))
            formula = metric.formula(Bands())
            sums = {
                part.value: term for part, term in zip(Bands(), terms, strict=True) if part.value in formula.columns()
            }
            if metric.formula is scores.ece:
                banded = _runs(_band_of(own, bins), known, sums)
                value = banded.list.agg(expression(formula, {name: _within_run(name) for name in sums}))
            else:
                value = expression(formula, sums)
        return _checked(value, [bad_label, *faults]).alias(metric.name)

    function.__name__ = function.__qualname__ = metric.name
    function.__doc__ = _described(metric)
    return function


if TYPE_CHECKING:
    # The signatures, for editors and type checkers. The functions themselves come from the catalogue, below.
    accuracy: _OfPredictions
    precision: _OfPredictions
    recall: _OfPredictions
    f1: _OfPredictions
    f2: _OfPredictions
    f0_5: _OfPredictions
    specificity: _OfPredictions
    npv: _OfPredictions
    fpr: _OfPredictions
    fnr: _OfPredictions
    fdr: _OfPredictions
    false_omission_rate: _OfPredictions
    balanced_accuracy: _OfPredictions
    mcc: _OfPredictions
    kappa: _OfPredictions
    jaccard: _OfPredictions
    informedness: _OfPredictions
    markedness: _OfPredictions
    g_mean: _OfPredictions
    prevalence: _OfPredictions
    flag_rate: _OfPredictions
    lift: _OfPredictions
    positive_likelihood_ratio: _OfPredictions
    negative_likelihood_ratio: _OfPredictions
    diagnostic_odds_ratio: _OfPredictions
    roc_auc: _OfScores
    average_precision: _OfScores
    ks: _OfScores
    gini: _OfScores
    log_loss: _OfScores
    brier: _OfScores
    ece: _OfScores


def __getattr__(name: str) -> Callable[..., pl.Expr]:
    try:
        metric = catalogue.find_metric(name)
    except FourfoldError as error:
        raise AttributeError(str(error)) from None
    if metric.family == "top":
        raise AttributeError("Top-k accuracy needs a score per class: use fourfold.evaluate.")
    return _count_metric(metric) if metric.family == "count" else _score_metric(metric)


def __dir__() -> list[str]:
    metrics = catalogue.CATALOGUE.values()
    return sorted(["flag", "fbeta", *CELLS, *(name for metric in metrics for name in (metric.name, *metric.aliases))])
