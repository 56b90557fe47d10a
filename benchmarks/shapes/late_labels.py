"""Labels that arrive in files of their own. Every way counts the rows that have no label too."""

from pathlib import Path

import polars as pl

from benchmarks.peers import pivot_counts, query, quote_pattern, scan
from benchmarks.seeded_logs import KEYS, LATE_LABELS
from benchmarks.shape import POLARS_AND_DUCKDB, Shape, Target, Way, call_fourfold


def _evaluate(log: Path) -> pl.DataFrame:
    table: pl.DataFrame = call_fourfold("evaluate", log / "predictions", labels=log / "labels", id="id", by=KEYS)
    return table


def _pivot(counts: pl.DataFrame) -> pl.DataFrame:
    unlabelled = counts.group_by(KEYS).agg(unlabelled=pl.col("n").filter(pl.col("actual").is_null()).sum())
    return pivot_counts(counts.lazy(), KEYS).join(unlabelled, KEYS, maintain_order="left")


def _polars_join(log: Path) -> pl.DataFrame:
    rows = scan(log / "predictions").join(scan(log / "labels"), "id", "left")
    return _pivot(rows.group_by(*KEYS, actual="label", flagged="prediction").len("n").collect())


def _duckdb_join(log: Path) -> pl.DataFrame:
    sql = f"""SELECT {", ".join(KEYS)}, label AS actual, prediction AS flagged, count(*) AS n
        FROM log LEFT JOIN read_parquet({quote_pattern(log / "labels")}) USING (id) GROUP BY ALL"""
    return _pivot(query(log / "predictions", sql))


SHAPES = (
    Shape(
        "late-labels",
        "20M rows in 600 slices, joined to 600,000 labels by an integer id",
        LATE_LABELS,
        (Way("fourfold", _evaluate), Way("polars", _polars_join), Way("duckdb", _duckdb_join)),
        (Target("speed", 1, POLARS_AND_DUCKDB),),
    ),
)
