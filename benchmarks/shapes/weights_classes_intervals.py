"""What weights, many classes and intervals add to the plain run. The peers are here to check the answers."""

from dataclasses import replace
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from benchmarks.peers import PolarsCounts, query
from benchmarks.seeded_logs import CLASS_SCORES, KEYS, WIDE
from benchmarks.shape import Shape, Target, Way, call_fourfold, ours

BY = ", ".join(KEYS)
PLAIN = replace(ours("plain", by=KEYS), question="plain")
HALF_AS_MUCH_AGAIN = (Target("time", 1.5, ("plain",)),)


def _duckdb_macro_average(log: Path) -> pl.DataFrame:
    return query(
        log,
        f"""
        WITH pairs AS (SELECT {BY}, actual_class, predicted_class, count(*) AS n FROM log GROUP BY ALL),
        sides AS (
            SELECT {BY}, actual_class AS class, if(class = predicted_class, n, 0) AS tp, n AS actual, 0 AS flagged
            FROM pairs
            UNION ALL SELECT {BY}, predicted_class, 0, 0, n FROM pairs
        ), classes AS (
            SELECT {BY}, class, sum(tp) AS tp, sum(actual) AS actual, sum(flagged) AS flagged FROM sides GROUP BY ALL
        )
        SELECT {BY}, sum(tp) / sum(actual) AS accuracy, avg(tp / greatest(flagged, 1)) AS precision,
            avg(tp / greatest(actual, 1)) AS recall, avg(2 * tp / (actual + flagged)) AS f1
        FROM classes GROUP BY ALL ORDER BY ALL
        """,
    )


def _evaluate_class_scores(log: Path) -> pl.DataFrame:
    classes = pq.read_schema(log / "log.parquet").names[1:]
    table: pl.DataFrame = call_fourfold("evaluate", log, score=classes, metrics="accuracy,log_loss,top_5_accuracy")
    return table


def _scikit_learn_class_scores(log: Path) -> pl.DataFrame:
    from sklearn import metrics  # type: ignore[import-untyped]

    rows = pl.read_parquet(log / "log.parquet")
    classes = rows.columns[1:]
    actual, scores = rows["label"].cast(pl.Enum(classes)).to_physical().to_numpy(), rows.drop("label").to_numpy()
    return pl.select(
        accuracy=metrics.accuracy_score(actual, scores.argmax(axis=1)),
        log_loss=metrics.log_loss(actual, scores, labels=range(len(classes))),
        top_5_accuracy=metrics.top_k_accuracy_score(actual, scores, k=5, labels=range(len(classes))),
    )


SHAPES = (
    Shape(
        "class-scores",
        "accuracy, log loss and top 5 from 1,000 score columns on 50,000 rows, against Polars and scikit-learn",
        CLASS_SCORES,
        (Way("fourfold", _evaluate_class_scores), Way("scikit-learn", _scikit_learn_class_scores)),
        (Target("time", 3, ("scikit-learn",)), Target("memory", 2)),
    ),
    Shape(
        "weights",
        "float64 weights in 600 slices, against none",
        WIDE,
        (ours(by=KEYS, weight="weight"), PLAIN, Way("polars", PolarsCounts(weight="weight"), once=True)),
        HALF_AS_MUCH_AGAIN,
        is_main=False,
    ),
    Shape(
        "classes",
        "the macro average of 20 text classes in 600 slices, against booleans",
        WIDE,
        (
            ours(by=KEYS, label="actual_class", prediction="predicted_class", average="macro"),
            PLAIN,
            Way("duckdb", _duckdb_macro_average, once=True),
        ),
        HALF_AS_MUCH_AGAIN,
        is_main=False,
    ),
    Shape(
        "intervals",
        "95% intervals in 100,000 slices, against none",
        WIDE,
        (ours(by="merchant_id", ci=0.95), ours("plain", by="merchant_id")),
        HALF_AS_MUCH_AGAIN,
        is_main=False,
    ),
)
