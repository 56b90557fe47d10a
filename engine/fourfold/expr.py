"""Metrics as plain Polars expressions, for `select`, `group_by`, `over` and `group_by_dynamic`, eager or lazy.

    frame.group_by("country").agg(ff.expr.recall("label", "prediction"), ff.expr.roc_auc("label", "score"))

Every metric and alias in the catalogue is a function here. Labels and predictions are booleans, 0/1 or -1/1. Rows
where either is null or NaN are skipped. Any other value, or a bad weight, fails the query rather than be counted.
"""

from collections.abc import Callable
from typing import TypeAlias

import polars as pl

from fourfold.errors import FourfoldError
from fourfold.formulas import catalogue
from fourfold.formulas.binary import cell_conditions
from fourfold.formulas.metric import Bands, Cells, Metric, Steps
from fourfold.formulas.names import CELLS
from fourfold.formulas.probability import band, surprise
from fourfold.formulas.to_polars import col, expression
from fourfold.formulas.tree import column
from fourfold.options import MetricOptions, ScoreOptions
from fourfold.settings import checked

_Column: TypeAlias = str | pl.Expr


def _given(name: _Column) -> pl.Expr:
    return col(name) if isinstance(name, str) else name


def _guarded(value: pl.Expr, is_bad: pl.Expr, wanted: str) -> pl.Expr:
    """The value, unless a row is bad: an expression cannot raise, but a failed cast shows its text."""
    message = pl.when(is_bad).then(pl.lit(f"fourfold: {wanted}"))
    return pl.when(message.cast(pl.Int8).is_null()).then(value)


def _class(name: _Column) -> pl.Expr:
    value = _given(name).cast(pl.Float64).fill_nan(None)
    return _guarded(value == 1, (value.abs() != 1) & (value != 0), "a class must be a boolean, 0/1 or -1/1")


def _weight(weight: _Column | None, count: _Column | None) -> pl.Expr | None:
    factors = []
    for name, wanted in ((weight, "a weight must be finite, from 0 up"), (count, "a count must be whole, from 0 up")):
        if name is not None:
            value = _given(name).cast(pl.Float64)
            fits = value.is_finite() & (value >= 0) & ((value == value.floor()) | ("weight" in wanted))
            factors.append(_guarded(value, ~fits.fill_null(False), wanted))
    return factors[0] * factors[1] if len(factors) == 2 else next(iter(factors), None)


def _cells(label: _Column, prediction: _Column, weight: _Column | None, count: _Column | None) -> dict[str, pl.Expr]:
    sides = {"label": _class(label), "prediction": _class(prediction)}
    amount, cells = _weight(weight, count), {}
    for name, condition in zip(CELLS, cell_conditions(column("label"), column("prediction")), strict=True):
        inside = expression(condition, sides)
        total = inside.cast(pl.Int64).sum() if amount is None else pl.when(inside).then(amount).sum()
        cells[name] = total.cast(pl.Int64) if weight is None else total
    return cells


def flag(score: _Column = "score", threshold: float | _Column = 0.5) -> pl.Expr:
    """Whether a score is at least the threshold, rounded to the score's own float type. NaN gives null."""
    value = _given(score)
    cut = _given(threshold) if isinstance(threshold, str | pl.Expr) else pl.lit(float(threshold), pl.Float64)
    # Adding a Python float keeps a float's type and makes any other number a float64.
    own_type = pl.dtype_of(value + 0.0)
    return (value.cast(pl.Float64).fill_nan(None) >= cut.cast(own_type).cast(pl.Float64).fill_nan(None)).alias("flag")


def _cell(name: str) -> Callable[..., pl.Expr]:
    def cell(
        label: _Column = "label",
        prediction: _Column = "prediction",
        *,
        weight: _Column | None = None,
        count: _Column | None = None,
    ) -> pl.Expr:
        """One cell of the fourfold table: a count, or with `weight` a sum of weights."""
        return _cells(label, prediction, weight, count)[name].alias(name)

    return cell


tp, fp, tn, fn = map(_cell, CELLS)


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


def _count_metric(metric: Metric) -> Callable[..., pl.Expr]:
    def function(
        label: _Column = "label",
        prediction: _Column = "prediction",
        *,
        weight: _Column | None = None,
        count: _Column | None = None,
    ) -> pl.Expr:
        floats = {name: cell.cast(pl.Float64) for name, cell in _cells(label, prediction, weight, count).items()}
        return expression(metric.formula(Cells.named()), floats).alias(metric.name)

    return function


def _runs(key: pl.Expr, known: pl.Expr, *amounts: pl.Expr) -> list[pl.Expr]:
    """Each amount's running sum at the end of each run of equal keys, from the highest key down."""
    key = key.filter(known)
    ordered = key.sort(descending=True)
    ends = ordered.ne_missing(ordered.shift(-1))
    return [amount.filter(known).sort_by(key, descending=True).cum_sum().filter(ends) for amount in amounts]


def _within_run(running: pl.Expr) -> pl.Expr:
    return running - running.shift(1, fill_value=0.0)


def _score_metric(metric: Metric) -> Callable[..., pl.Expr]:
    def function(
        label: _Column = "label",
        score: _Column = "score",
        *,
        weight: _Column | None = None,
        count: _Column | None = None,
        bins: int = 10,
    ) -> pl.Expr:
        actual, own, amount = _class(label), _given(score), _weight(weight, count)
        value = own.cast(pl.Float64).fill_nan(None)
        known = actual.is_not_null() & value.is_not_null()
        rows = pl.when(known).then(1.0 if amount is None else amount).otherwise(0.0)
        positives = rows * actual.cast(pl.Float64)
        if metric.family == "ranking":
            above = _runs(own, known, positives, rows - positives)
            steps = (*map(_within_run, above), *above, positives.sum(), (rows - positives).sum())
            columns = {part.value: given for part, given in zip(Steps(), steps, strict=True)}
            return expression(metric.formula(Steps()), columns).alias(metric.name)
        value = _guarded(value, (value < 0) | (value > 1), f"{metric.name} needs scores within 0..1")
        loss = expression(surprise(column("p")), {"p": pl.when(actual).then(value).otherwise(1 - value)})
        sums = [rows, positives, rows * value, rows * loss, rows * (value - actual.cast(pl.Float64)).pow(2)]
        if metric.formula is catalogue.ece:
            sums = [*map(_within_run, _runs(_band_of(own, bins), known, *sums))]
        columns = {part.value: given for part, given in zip(Bands(), sums, strict=True)}
        return expression(metric.formula(Bands()), columns).alias(metric.name)

    return function


def _band_of(score: pl.Expr, bins: int) -> pl.Expr:
    bins = checked({"bins": bins}, ScoreOptions).bins
    narrow, wide = (expression(band(column("s"), kind, bins), {"s": score}) for kind in ("float32", "float64"))
    return pl.when(pl.dtype_of(score).matches(pl.selectors.by_dtype(pl.Float32))).then(narrow).otherwise(wide)


def __getattr__(name: str) -> Callable[..., pl.Expr]:
    try:
        metric = catalogue.find_metric(name)
    except FourfoldError as error:
        raise AttributeError(str(error)) from None
    if metric.family == "top":
        raise AttributeError("Top-k accuracy needs a score per class: use fourfold.evaluate.")
    function = _count_metric(metric) if metric.family == "count" else _score_metric(metric)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = metric.reading.format(per_100="N", value="X", positive="positive")
    return function


def __dir__() -> list[str]:
    metrics = catalogue.CATALOGUE.values()
    return sorted(["flag", "fbeta", *CELLS, *(name for metric in metrics for name in (metric.name, *metric.aliases))])
