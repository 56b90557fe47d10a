"""A table of awkward labels, scores and weights, with the cells that each log must give by every path."""

from dataclasses import dataclass, field
from decimal import Decimal
from math import inf, nan

import polars as pl

REFUSED = "refused"


@dataclass
class Case:
    """A log and its (tp, fp, tn, fn). `exceptions` has the results of the paths that cannot agree."""

    columns: dict
    expected: tuple | str
    threshold: float | str | None = None
    exceptions: dict = field(default_factory=dict)

    @property
    def options(self):
        options = {name: name for name in ("weight", "count") if name in self.columns}
        if self.threshold is not None:
            options["threshold_column" if isinstance(self.threshold, str) else "threshold"] = self.threshold
        return options


def labels(values, expected, dtype=None, **exceptions):
    """Every row is predicted positive, so the positives are tp and the negatives fp."""
    return Case({"label": pl.Series(values, dtype=dtype), "prediction": True}, expected, exceptions=exceptions)


def predictions(values, expected):
    """Every label is positive, so the positive predictions are tp and the negative ones fn."""
    return Case({"label": True, "prediction": values}, expected)


def scores(values, dtype, threshold, expected, **exceptions):
    """Every label is positive, so the scores that meet the threshold are tp and the others fn."""
    return Case({"label": True, "score": pl.Series(values, dtype=dtype)}, expected, threshold, exceptions)


def weighted(expected, **columns):
    """A true positive, a false positive, and a row with no label."""
    return Case({"label": [1, 0, None], "prediction": True, **columns}, expected)


def decimals(*texts):
    return [Decimal(text) for text in texts]


CASES = {
    "booleans": labels([True, True, False, None], (2, 1, 0, 0)),
    "0 and 1": labels([1, 1, 0, None], (2, 1, 0, 0)),
    "0 and 1, unsigned": labels([1, 1, 0, None], (2, 1, 0, 0), pl.UInt8),
    "-1 and 1": labels([1, 1, -1], (2, 1, 0, 0)),
    "-1, 0 and 1": labels([1, 0, -1], REFUSED),
    "-1 and 0 as floats": labels([0.0, -1.0], REFUSED),
    "-1 and 0 as text": labels(["1", "0.0", " -1"], REFUSED),
    "-1 beside no": labels(["yes", "no", "-1"], (1, 2, 0, 0)),
    "floats and NaN": labels([1.0, 0.0, -0.0, nan, None], (1, 2, 0, 0)),
    # Parquet's statistics leave NaN out, and so say that every label is 1. On a view, DuckDB believes that.
    "1.0 and NaN": labels([1.0, nan], (1, 0, 0, 0), sql_on_table=REFUSED),
    "float32 labels": labels([1.0, -1.0, nan], (1, 1, 0, 0), pl.Float32),
    "decimal labels": labels(decimals("1.00", "1.00", "0.00"), (2, 1, 0, 0)),
    "only nulls": labels([None, None], (0, 0, 0, 0), pl.Int64),
    "words": labels(["yes", " No", "TRUE", "false\t", "Yes "], (3, 2, 0, 0)),
    "categorical words": labels(["yes", "yes", "no"], (2, 1, 0, 0), pl.Categorical),
    "bytes": labels([b"1", b"yes", b"0", b""], (2, 1, 0, 0)),
    "numbers as text": labels(["1.0", "+1", " 1.00 ", "0.0", "-0"], (3, 2, 0, 0)),
    "a leading zero": labels(["01", "0"], REFUSED),
    "blank text": labels(["yes", "no", "", "  ", "\t", None], (1, 1, 0, 0)),
    # Without a schema, SQL sees a float's NaN and the text "NaN" alike. In a CSV file, that text is missing too.
    "NaN as text": labels(["yes", "no", "NaN"], REFUSED, macros=(1, 1, 0, 0), sql_on_table=(1, 1, 0, 0)),
    "a third word": labels(["yes", "no", "maybe"], REFUSED),
    "other words": labels(["fraud", "ok"], REFUSED),
    "a label of 2": labels([1, 0, 2], REFUSED),
    "a label of 0.5": labels([1.0, 0.0, 0.5], REFUSED),
    "an infinite label": labels([1.0, inf], REFUSED),
    "a bad label with no prediction": Case({"label": [1, 2], "prediction": [1, None]}, REFUSED),
    "a bad prediction with no label": Case({"label": [1, None], "prediction": [1, 2]}, REFUSED),
    "-1 in one column and 0 in the other": Case({"label": [1, -1, -1], "prediction": [0, 0, 1]}, (0, 1, 1, 1)),
    "predicted -1 and 1": predictions([1, -1, -1, None], (1, 0, 0, 2)),
    "predicted -1, 0 and 1": predictions([1, 0, -1], REFUSED),
    "predicted words": predictions(["YES", " no", "False", ""], (1, 0, 0, 2)),
    "predicted NaN": predictions([1.0, 0.0, nan], (1, 0, 0, 1)),
    "predicted 0.5": predictions([1.0, 0.0, 0.5], REFUSED),
    "float64 at 0.7": scores([0.7, 0.71, 0.6999999999999], pl.Float64, 0.7, (2, 0, 0, 1)),
    "float32 at 0.7": scores([0.7, 0.71, 0.6999999], pl.Float32, 0.7, (2, 0, 0, 1)),
    "float32 at 0.9": scores([0.9, 0.91, 0.8999999], pl.Float32, 0.9, (2, 0, 0, 1)),
    "float16 at 0.7": scores([0.7, 0.71, 0.699], pl.Float16, 0.7, (2, 0, 0, 1)),
    # DuckDB has no float16, and reads this 0.9 as the float32 0.8999. Only a query printed from the files knows better.
    "float16 at 0.9": scores(
        [0.9, 0.91, 0.899], pl.Float16, 0.9, (2, 0, 0, 1), macros=(1, 0, 0, 2), sql_on_table=(1, 0, 0, 2)
    ),
    "decimal at 0.7": scores(decimals("0.70", "0.71", "0.69"), pl.Decimal(3, 2), 0.7, (2, 0, 0, 1)),
    "long decimal at 0.7": scores(decimals("0.7", "0.71", "0.69"), pl.Decimal(38, 30), 0.7, (2, 0, 0, 1)),
    "integers at 2": scores([2, 3, 1, None], pl.Int64, 2, (2, 0, 0, 1)),
    "integers at 1.5": scores([2, 3, 1], pl.Int8, 1.5, (2, 0, 0, 1)),
    "boolean scores": scores([True, True, False], pl.Boolean, 0.5, (2, 0, 0, 1)),
    # Parquet's statistics leave NaN out, and DuckDB then takes the column to have none.
    "NaN among probabilities": scores([0.9, 0.1, nan], pl.Float64, 0.5, (1, 0, 0, 1)),
    "NaN among float32 probabilities": scores([0.9, 0.8, nan], pl.Float32, 0.7, (2, 0, 0, 0)),
    "NaN beside one score": scores([0.9, 0.9, nan], pl.Float64, 0.5, (2, 0, 0, 0)),
    "NaN and infinities": scores([nan, None, inf, inf, -inf], pl.Float64, 0.5, (2, 0, 0, 1)),
    "NaN and infinities in float32": scores([nan, None, inf, inf, -inf], pl.Float32, 0.7, (2, 0, 0, 1)),
    "NaN and infinities in float16": scores([nan, None, inf, inf, -inf], pl.Float16, 0.7, (2, 0, 0, 1)),
    "scores as text": scores(["0.7", " 0.71", "1e-1", "NaN"], pl.String, 0.7, (2, 0, 0, 1)),
    "a word for a score": scores(["0.7", "high"], pl.String, 0.7, REFUSED),
    "a threshold for each row": Case(
        {"label": True, "score": pl.Series([0.7, 0.7, 0.7, 0.7], dtype=pl.Float32), "limit": [0.7, 0.8, nan, None]},
        (1, 0, 0, 1),
        threshold="limit",
    ),
    "weights": weighted((0.5, 2.0, 0, 0), weight=[0.5, 2.0, 8.0]),
    "a weight of 0": weighted((0, 3, 0, 0), weight=[0, 3, 1]),
    "decimal weights": weighted((0.25, 2, 0, 0), weight=decimals("0.25", "2.00", "1.00")),
    "a negative weight": weighted(REFUSED, weight=[1.0, -1.0, 1.0]),
    "a NaN weight": weighted(REFUSED, weight=[1.0, nan, 1.0]),
    "a NaN weight among others": weighted(REFUSED, weight=[1.0, nan, 2.0]),
    "an infinite weight": weighted(REFUSED, weight=[inf, 1.0, 1.0]),
    "a null weight": weighted(REFUSED, weight=[1.0, None, 1.0]),
    "a bad weight with no label": weighted(REFUSED, weight=[1.0, 1.0, -1.0]),
    "counts": weighted((3, 0, 0, 0), count=[3.0, 0.0, 1.0]),
    "weights and counts": weighted((1.5, 4.0, 0, 0), weight=[0.5, 2.0, 1.0], count=[3, 2, 1]),
    "a count of 1.5": weighted(REFUSED, count=[1.5, 1.0, 1.0]),
    "a count of -1": weighted(REFUSED, count=[1, -1, 1]),
    "a NaN count": weighted(REFUSED, count=[1.0, nan, 1.0]),
    "a NaN count among others": weighted(REFUSED, count=[1.0, nan, 2.0]),
    "a null count": weighted(REFUSED, count=[1, None, 1]),
    "a count of 2^53 - 1": weighted((2**53 - 1, 0, 0, 0), count=[2**53 - 1, 0, 0]),
    "a count of 2^53": weighted(REFUSED, count=[2**53, 1, 1]),
    "bad labels with a count of 0": Case(
        {"label": [1, 0, -1, 2], "prediction": True, "count": [2, 1, 0, 0]}, (2, 1, 0, 0)
    ),
}
