"""What weights, many classes and intervals add to the plain run. The peers are here to check the answers."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from benchmarks.peers import PolarsCounts, query
from benchmarks.seeded_logs import KEYS, WIDE
from benchmarks.shape import Shape, Target, Way, ours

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


SHAPES = (
    Shape(
        "weights",
        "float64 weights in 600 slices, against none",
        WIDE,
        (ours(by=KEYS, weight="weight"), PLAIN, Way("polars", PolarsCounts(weight="weight"), once=True)),
        HALF_AS_MUCH_AGAIN,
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
    ),
    Shape(
        "intervals",
        "95% intervals in 100,000 slices, against none",
        WIDE,
        (ours(by="merchant_id", ci=0.95), ours("plain", by="merchant_id")),
        HALF_AS_MUCH_AGAIN,
    ),
)
