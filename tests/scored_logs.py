"""Seeded logs of awkward scores, and what scikit-learn makes of them."""

import itertools
import math

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import fourfold as ff

_DATABASE = duckdb.connect()

CELLS = ["tp", "fp", "tn", "fn"]
RANKING = ["roc_auc", "average_precision", "ks", "gini"]
PROBABILITY = ["log_loss", "brier", "ece"]

SCORES = {
    "heavy ties": lambda random, rows: random.integers(0, 11, rows) / 10,
    "float32": lambda random, rows: (random.integers(0, 101, rows) / 100).astype(np.float32),
    "beyond float32": lambda random, rows: 0.5 + random.integers(-20, 20, rows) * 2.0**-52,
    "signed and infinite": lambda random, rows: random.choice(
        [-np.inf, -1e300, -2.5, -0.0, 0.0, 5e-324, 3, np.inf], rows
    ),
    "signed float32": lambda random, rows: random.choice(
        np.float32([-np.inf, -2.7, -0.0, 0.0, 1e-40, 0.7, np.inf]), rows
    ),
    "integers": lambda random, rows: random.integers(-5, 6, rows).astype(np.int8),
    "huge integers": lambda random, rows: 2**62 + random.integers(-5, 6, rows),
}


def scored_log(scores="heavy ties", rows=240, seed=0):
    """Slices `g` that are mixed, all positive, all negative, unlabelled and null, with gaps in scores and labels."""
    random = np.random.default_rng(seed)
    log = pl.DataFrame(
        {
            "g": pl.Series(["a", "b", None, "positives", "negatives", "unlabelled"]).gather(
                random.choice(6, rows, p=[0.35, 0.25, 0.2, 0.07, 0.07, 0.06])
            ),
            "h": random.integers(0, 2, rows),
            "label": random.random(rows) < 0.4,
            "score": SCORES[scores](random, rows),
            "weight": random.lognormal(0, 1.5, rows) * (random.random(rows) < 0.85),
            "rows": random.integers(0, 4, rows),
        }
    )
    place, g, score = pl.int_range(pl.len()), pl.col("g"), pl.col("score")
    label = pl.when(g == "positives").then(True).when(g == "negatives").then(False).otherwise("label")
    if log.schema["score"].is_float():
        score = pl.when(place % 29 == 3).then(float("nan")).otherwise(score).cast(log.schema["score"])
    return log.with_columns(
        label=pl.when(g.ne_missing("unlabelled") & (place % 17 != 1)).then(label),
        score=pl.when(place % 23 != 2).then(score),
    )


def written(folder, *parts):
    """The frames as Parquet files of several row groups, which every engine and the kernel can read."""
    (folder := folder / "log").mkdir(parents=True)
    for index, part in enumerate(parts):
        part.write_parquet(folder / f"{index}.parquet", row_group_size=max(100, part.height // 3))
    return folder


def printed(log, **options):
    return _DATABASE.sql(ff.sql(log, **options)).pl()


def known(log):
    return log.filter(pl.col("label").is_not_null(), pl.col("score").cast(pl.Float64).is_not_nan())


def rows_of(log, row, keys):
    """The log's rows in a result row's slice."""
    named = [key for key in keys if "slice" not in row or key in row["slice"].split(",")]
    return log.filter(True, *(pl.col(key).eq_missing(row[key]) for key in named))


def ranking_by_sklearn(log, weight=None):
    log = known(log)
    weights = log[weight].to_numpy() if weight else np.ones(log.height)
    # Ranks stand in for the scores, since scikit-learn takes no infinities and rounds integers.
    ranks = np.unique(log["score"].to_numpy(), return_inverse=True)[1]
    labels, ranks, weights = (values[weights > 0] for values in (log["label"].to_numpy(), ranks, weights))
    if len(set(labels)) < 2:
        return dict.fromkeys(RANKING)
    fpr, tpr, _ = sk.roc_curve(labels, ranks, sample_weight=weights)
    auc, precision = sk.auc(fpr, tpr), sk.average_precision_score(labels, ranks, sample_weight=weights)
    return {"roc_auc": auc, "average_precision": precision, "ks": np.abs(tpr - fpr).max(), "gini": 2 * auc - 1}


def bins_by_hand(scores, bins):
    return np.searchsorted((np.arange(1, bins) / bins).astype(scores.dtype), scores, side="left")


def probability_by_sklearn(log, weight=None, bins=10):
    log = known(log)
    weights = log[weight].to_numpy() if weight else np.ones(log.height)
    if not weights.sum():
        return dict.fromkeys(PROBABILITY)
    labels, scores = log["label"].to_numpy().astype(int), log["score"].to_numpy()
    gaps = np.bincount(bins_by_hand(scores, bins), weights * (labels - scores.astype(float)))
    return {
        "log_loss": sk.log_loss(labels, scores.astype(float), sample_weight=weights, labels=[0, 1]),
        "brier": sk.brier_score_loss(labels, scores.astype(float), sample_weight=weights, labels=[0, 1]),
        "ece": np.abs(gaps).sum() / weights.sum(),
    }


def cells_by_hand(log, threshold, weight=None):
    log = known(log)
    scores, labels = log["score"].to_numpy(), log["label"].to_numpy().astype(bool)
    flags = scores >= (np.float32 if scores.dtype == np.float32 else np.float64)(threshold)
    weights = log[weight].to_numpy() if weight else np.ones(log.height)
    sides = (labels & flags, ~labels & flags, ~labels & ~flags, labels & ~flags)
    return {name: math.fsum(weights[side]) for name, side in zip(CELLS, sides, strict=True)}


def assert_holds(row, expected, tolerance=1e-9):
    for name, value in expected.items():
        wanted = pytest.approx(value, rel=tolerance, abs=tolerance / 1000) if isinstance(value, float) else value
        assert row[name] == wanted, (name, row)


def assert_same(left, right, tolerance=1e-9):
    """The same rows in the same order, in the columns of `right`."""
    assert left.height == right.height > 0
    for found, expected in itertools.zip_longest(left.rows(named=True), right.rows(named=True)):
        assert_holds(found, expected, tolerance)
