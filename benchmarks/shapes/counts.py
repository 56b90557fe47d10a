"""The main job: the four cells and the default metrics per slice, by several kinds of key."""

from dataclasses import replace

import polars as pl

from benchmarks.peers import DuckDBCounts, PolarsCounts, decode_only, peers, scikit_learn_counts
from benchmarks.seeded_logs import HEADLINE, KEYS, SMALLER, TENFOLD, WIDE
from benchmarks.shape import PEERS, Shape, Target, Way, ours


def _by_column(name: str, title: str, key: str, speed: float) -> Shape:
    ways = ours(by=key), *peers(PolarsCounts([key]), DuckDBCounts([key]))
    return Shape(name, title, WIDE, ways, (Target("speed", speed, PEERS),))


def _by_day(name: str, title: str, column: str, speed: float | None) -> Shape:
    polars = PolarsCounts([pl.col(column).dt.date().alias(f"{column}_day"), "model_version"])
    duckdb = DuckDBCounts([f"{column}::DATE AS {column}_day", "model_version"])
    ways = ours(by=[f"{column}:day", "model_version"]), *peers(polars, duckdb)
    return Shape(name, title, WIDE, ways, (Target("speed", speed, PEERS),))


SHAPES = (
    Shape(
        "headline",
        "50M rows in 10 files, 600 slices by three text keys",
        HEADLINE,
        (
            ours(by=KEYS),
            ours("fourfold-polars", by=KEYS, engine="polars"),
            ours("fourfold-duckdb", by=KEYS, engine="duckdb"),
            *peers(),
            Way("floor", decode_only),
        ),
        (
            Target("speed", 3, PEERS),
            Target("time", 1.6, ("floor",)),
            Target("memory", 1),
            Target("speed", 1, ("polars",), way="fourfold-polars"),
            Target("speed", 1, ("duckdb",), way="fourfold-duckdb"),
        ),
    ),
    Shape(
        "scikit-learn",
        "1M rows, against pandas with scikit-learn",
        SMALLER,
        (ours(by=KEYS), Way("scikit-learn", scikit_learn_counts)),
        (Target("speed", None, ("scikit-learn",)),),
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
    ),
    Shape(
        "cores",
        "two cores against one",
        HEADLINE,
        (replace(ours(by=KEYS), cores=2), replace(ours("one-core", by=KEYS), cores=1)),
        (Target("speed", None, ("one-core",)),),
    ),
    Shape(
        "text-labels",
        "600 slices, text labels, a score and a threshold, 1% nulls",
        WIDE,
        (
            ours(by=KEYS, label="text_label", positive="fraud", score="gappy_score", threshold=0.5),
            *peers(
                PolarsCounts(label=pl.col("text_label") == "fraud", flag=pl.col("gappy_score") >= 0.5),
                DuckDBCounts(label="text_label = 'fraud'", flag="gappy_score >= 0.5"),
            ),
        ),
        (Target("speed", 2.5, PEERS),),
    ),
    _by_column("integer-key", "100,000 slices by an integer key", "merchant_id", 2.5),
    _by_column("text-key", "1M slices by a text key", "user", 1.5),
    _by_day("by-day", "by day and model version, a file a day", "ts", 2.5),
    _by_day("by-day-unordered", "by day and model version, 30 days mixed in every file", "unordered_ts", None),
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
        (ours(), *peers(PolarsCounts([]), DuckDBCounts([]))),
        (Target("speed", 1, PEERS),),
    ),
    Shape(
        "tenfold",
        "500M rows, against 50M",
        TENFOLD,
        (
            ours(by=KEYS),
            replace(ours("a-tenth", by=KEYS), log=HEADLINE, question="a tenth"),
            Way("polars", PolarsCounts(), once=True),
        ),
        (Target("time", 11, ("a-tenth",)), Target("memory", 1), Target("memory", 1.3, ("a-tenth",))),
    ),
)
