"""The main job: the four cells and the default metrics per slice, by several kinds of key."""

from dataclasses import replace

import polars as pl

from benchmarks.peers import (
    DuckDBCounts,
    PolarsCounts,
    decode_only,
    other_engines,
    peers,
    scikit_learn_counts,
    target_against,
)
from benchmarks.seeded_logs import HEADLINE, INTEGER_LABELS, KEYS, PARTITIONED, SMALLER, TENFOLD, WIDE
from benchmarks.shape import PEERS, Shape, Target, Way, ours


def _by_columns(*keys: str) -> tuple[Way, ...]:
    return ours(by=keys), *peers(PolarsCounts(keys), DuckDBCounts(keys))


def _ten_times(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.with_columns(pl.col("tp", "fp", "tn", "fn").cast(pl.Int64) * 10)


def _by_day(name: str, title: str, column: str, speed: float) -> Shape:
    polars = PolarsCounts([pl.col(column).dt.date().alias(f"{column}_day"), "model_version"])
    duckdb = DuckDBCounts([f"{column}::DATE AS {column}_day", "model_version"])
    ways = ours(by=[f"{column}:day", "model_version"]), *peers(polars, duckdb)
    return Shape(name, title, WIDE, ways, (Target("speed", speed, PEERS),))


SHAPES = (
    Shape(
        "headline",
        "50M rows in 10 files, 600 slices by three text keys",
        HEADLINE,
        (ours(by=KEYS), *peers(), *other_engines(KEYS)),
        (Target("speed", 6, PEERS), *target_against(other_engines(KEYS), 5), Target("memory", 1)),
    ),
    Shape(
        "integer-labels",
        "the same, with labels and predictions as 0 and 1 in int64",
        INTEGER_LABELS,
        (
            ours(by=KEYS),
            *peers(
                PolarsCounts(label=pl.col("label") == 1, flag=pl.col("prediction") == 1),
                DuckDBCounts(label="label = 1", flag="prediction = 1"),
            ),
        ),
        (Target("speed", 6, PEERS),),
    ),
    Shape(
        "engines",
        "the headline on the other two engines, and against only decoding its columns in PyArrow",
        HEADLINE,
        (
            ours(by=KEYS),
            ours("fourfold-polars", by=KEYS, engine="polars"),
            ours("fourfold-duckdb", by=KEYS, engine="duckdb"),
            *peers(),
            Way("decoding", decode_only),
        ),
        (
            Target("time", None, ("decoding",)),
            Target("speed", None, ("polars", "polars-count"), way="fourfold-polars"),
            Target("speed", None, ("duckdb", "duckdb-count"), way="fourfold-duckdb"),
        ),
        is_main=False,
    ),
    Shape(
        "scikit-learn",
        "1M rows, against pandas with scikit-learn",
        SMALLER,
        (ours(by=KEYS), Way("scikit-learn", scikit_learn_counts)),
        (Target("speed", None, ("scikit-learn",)),),
        is_main=False,
    ),
    Shape(
        "cube",
        "a cube over the three keys, against their cross",
        HEADLINE,
        (
            ours(by=KEYS, slicing="cube"),
            replace(ours("cross", by=KEYS), question="cross"),
            Way("duckdb", DuckDBCounts(group_by=f"CUBE ({', '.join(KEYS)})"), once=True),
        ),
        (Target("time", 1.2, ("cross",)),),
        is_main=False,
    ),
    Shape(
        "cores",
        "two cores against one",
        HEADLINE,
        (replace(ours(by=KEYS), cores=2), replace(ours("one-core", by=KEYS), cores=1)),
        (Target("speed", 1.7, ("one-core",)),),
    ),
    Shape(
        "text-labels",
        "600 slices, text labels, a score and a threshold, 1% nulls",
        WIDE,
        (
            ours(by=KEYS, label="text_label", positive="fraud", score="gappy_score", threshold=0.5),
            *peers(
                PolarsCounts(label=pl.col("text_label") == "fraud", flag=pl.col("gappy_score") >= 0.5),
                DuckDBCounts(
                    label="text_label = 'fraud'",
                    flag="gappy_score >= 0.5",
                    where="text_label IS NOT NULL AND gappy_score IS NOT NULL",
                ),
            ),
        ),
        (Target("speed", 4, PEERS),),
    ),
    Shape(
        "integer-key",
        "100,000 slices by an integer key",
        WIDE,
        (*_by_columns("merchant_id"), *other_engines(["merchant_id"])),
        (Target("speed", 3.5, PEERS), *target_against(other_engines(["merchant_id"]), 2.5)),
    ),
    Shape("text-key", "1M slices by a text key", WIDE, _by_columns("user"), (Target("speed", 1, PEERS),)),
    Shape(
        "partitioned",
        "by a date partition and a text key",
        PARTITIONED,
        _by_columns("day", "country"),
        (Target("speed", 3, PEERS),),
    ),
    _by_day("by-day", "by day and model version, a file a day", "ts", 2.5),
    _by_day("by-day-unordered", "by day and model version, 30 days mixed in every file", "unordered_ts", 1),
    Shape(
        "where",
        "600 slices, with a filter on a key and on a number",
        WIDE,
        (
            ours(by=KEYS, where="device <> 'tablet' AND amount >= 20"),
            *peers(
                PolarsCounts(where=(pl.col("device") != "tablet") & (pl.col("amount") >= 20)),
                DuckDBCounts(where="device <> 'tablet' AND amount >= 20"),
            ),
        ),
        (Target("speed", 2, PEERS),),
    ),
    Shape(
        "no-keys",
        "one overall row",
        HEADLINE,
        _by_columns(),
        (Target("speed", 1, PEERS),),
    ),
    Shape(
        "tenfold",
        "500M rows, against 50M",
        TENFOLD,
        (
            ours(by=KEYS),
            replace(ours("a-tenth", by=KEYS), log=HEADLINE, question="a tenth"),
            Way("polars-on-a-tenth", PolarsCounts(), log=HEADLINE, to_table=_ten_times, once=True),
        ),
        (Target("time", 11, ("a-tenth",)), Target("memory", 1), Target("memory", 1.3, ("a-tenth",))),
    ),
)
