"""Exact ROC AUC per slice, and curves."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from benchmarks.peers import query, scan
from benchmarks.seeded_logs import HEADLINE, KEYS, TENFOLD
from benchmarks.shape import Shape, Target, Way, ours

BY = ", ".join(KEYS)


def _polars_rank(log: Path) -> pl.DataFrame:
    label = pl.col("label")
    positives, negatives = label.sum().cast(pl.Float64), (~label).sum().cast(pl.Float64)
    wins = pl.col("score").rank().filter(label).sum() - positives * (positives + 1) / 2
    return scan(log).group_by(KEYS).agg(roc_auc=wins / (positives * negatives)).sort(KEYS).collect()


def _polars_ds(log: Path) -> pl.DataFrame:
    import polars_ds  # type: ignore[import-untyped]

    auc = pl.when(pl.col("label").any() & ~pl.col("label").all()).then(polars_ds.query_roc_auc("label", "score"))
    return scan(log).group_by(KEYS).agg(roc_auc=auc).sort(KEYS).collect()


def _duckdb_window(log: Path) -> pl.DataFrame:
    return query(
        log,
        f"""
        WITH scores AS (
            SELECT {BY}, score, count_if(label)::BIGINT AS positives, count_if(NOT label)::BIGINT AS negatives
            FROM log GROUP BY ALL
        ), ranked AS (
            SELECT *, sum(negatives) OVER (PARTITION BY {BY} ORDER BY score ROWS UNBOUNDED PRECEDING) AS up_to
            FROM scores
        )
        SELECT {BY}, sum(positives * (up_to - negatives / 2)) / (sum(positives) * sum(negatives)) AS roc_auc
        FROM ranked GROUP BY ALL ORDER BY ALL
        """,
    )


def _duckdb_bins(log: Path) -> pl.DataFrame:
    # A bare floor(score * 100) would put the float32 scores that lie on a threshold in the wrong bin.
    return query(
        log,
        f"""
        WITH bins AS (
            SELECT {BY}, nearest - (score < (nearest / 100)::FLOAT)::INT AS bin,
                count_if(label)::BIGINT AS positives, count_if(NOT label)::BIGINT AS negatives
            FROM (SELECT *, (score * 100)::INT AS nearest FROM log) GROUP BY ALL
        ), grid AS (
            SELECT {BY}, bin, coalesce(positives, 0) AS positives, coalesce(negatives, 0) AS negatives
            FROM (SELECT DISTINCT {BY} FROM bins) CROSS JOIN range(101) AS edges(bin) LEFT JOIN bins USING ({BY}, bin)
        )
        SELECT {BY}, bin / 100 AS threshold,
            (sum(positives) OVER above)::BIGINT AS tp, (sum(negatives) OVER above)::BIGINT AS fp,
            (sum(negatives) OVER whole)::BIGINT - fp AS tn, (sum(positives) OVER whole)::BIGINT - tp AS fn
        FROM grid WINDOW whole AS (PARTITION BY {BY}), above AS (PARTITION BY {BY} ORDER BY bin DESC)
        QUALIFY bin < 100 ORDER BY ALL
        """,
    )


SHAPES = (
    Shape(
        "auc",
        "exact ROC AUC in 600 slices",
        HEADLINE,
        (
            ours(by=KEYS, score="score", metrics="roc_auc"),
            Way("polars", _polars_rank, once=True),
            Way("duckdb", _duckdb_window, once=True),
            Way("polars-ds", _polars_ds, once=True),
        ),
        (Target("speed", 5, ("polars", "duckdb", "polars-ds")), Target("memory", 2)),
    ),
    Shape(
        "curve",
        "100 thresholds in 600 slices",
        HEADLINE,
        (
            ours(command="curve", by=KEYS, score="score", threshold=[step / 100 for step in range(100)]),
            Way("duckdb", _duckdb_bins),
        ),
        (Target("speed", 3, ("duckdb",)),),
    ),
    Shape(
        "auc-tenfold",
        "exact ROC AUC of 500M rows, with memory set to 3GB",
        TENFOLD,
        (
            replace(ours(by=KEYS, score="score", metrics="roc_auc", memory="3GB"), once=True),
            # Ten copies of a log have the same AUC as one.
            Way("polars-on-a-tenth", _polars_rank, log=HEADLINE, once=True),
        ),
        (Target("memory", 4),),
    ),
)
