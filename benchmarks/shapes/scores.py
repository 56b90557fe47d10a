"""Exact ROC AUC per slice, the other commands that rank, and curves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.peers import OTHER_ENGINES, query, query_clickhouse, scan, target_against
from benchmarks.seeded_logs import BALANCED, HEADLINE, KEYS, RANKED, TENFOLD
from benchmarks.shape import AUC_PEERS, Shape, Target, Way, ours

BY = ", ".join(KEYS)
LABEL, SCORE = pl.col("label"), pl.col("score")
POSITIVES, NEGATIVES = LABEL.sum().cast(pl.Float64), (~LABEL).sum().cast(pl.Float64)


def _polars_rank(keys: Sequence[str], log: Path) -> pl.DataFrame:
    wins = SCORE.rank().filter(LABEL).sum() - POSITIVES * (POSITIVES + 1) / 2
    return scan(log).group_by(keys).agg(roc_auc=wins / (POSITIVES * NEGATIVES)).sort(keys).collect()


def _polars_search(keys: Sequence[str], log: Path) -> pl.DataFrame:
    """Sort each class's scores, and search for the positives' among the negatives'. A tie counts half."""
    classes = scan(log).group_by(keys).agg(high=SCORE.filter(LABEL).sort(), low=SCORE.filter(~LABEL).sort())
    high, low = (pl.col(name).explode().drop_nulls() for name in ("high", "low"))
    below, up_to = (low.search_sorted(high, side).cast(pl.Float64).sum() for side in ("left", "right"))
    auc = (below + up_to) / 2 / high.len() / low.len()
    return classes.group_by(keys).agg(roc_auc=auc).sort(keys).collect()


def _clickhouse_auc(log: Path) -> pl.DataFrame:
    auc = "arrayAUC(groupArray(score), groupArray(label))"
    return query_clickhouse(log, f"SELECT {BY}, {auc} AS roc_auc FROM log GROUP BY ALL ORDER BY ALL")


def _auc_ways(keys: Sequence[str]) -> tuple[Way, ...]:
    """A window in DuckDB or DataFusion takes several times as long as these peers, and polars-ds as long as `rank`."""
    return (
        ours(by=keys, score="score", metrics="roc_auc"),
        Way("polars", partial(_polars_rank, keys)),
        Way("polars-search", partial(_polars_search, keys)),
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


def _within_twice_auc(*names: str) -> tuple[Target, ...]:
    return tuple(Target(measure, 2, ("auc",), way=name) for name in names for measure in ("time", "memory"))


CLICKHOUSE = (Way("clickhouse", _clickhouse_auc),) if "clickhouse" in OTHER_ENGINES else ()
RANKING_COMMANDS = (
    ours("auc", by=KEYS, score="score", metrics="roc_auc"),
    ours("threshold", "threshold", by=KEYS, score="score", maximize="f1"),
    ours("compare", "compare", by=KEYS[1:], on=KEYS[0], baseline="v1", score="score", metrics="roc_auc"),
    ours("compare-paired", "compare", by=KEYS, score="score", against="old_score", metrics="roc_auc"),
)

SHAPES = (
    Shape(
        "auc",
        "exact ROC AUC of 20M rows in 600 slices",
        RANKED,
        (*_auc_ways(KEYS), *CLICKHOUSE),
        (Target("speed", 6, AUC_PEERS), *target_against(CLICKHOUSE, 3), Target("memory", 2)),
    ),
    Shape(
        "auc-balanced",
        "the same, with half the rows positive and float64 scores",
        BALANCED,
        _auc_ways(KEYS),
        (Target("speed", 3, AUC_PEERS),),
    ),
    Shape(
        "auc-integer-key",
        "exact ROC AUC of 20M rows in 100,000 slices",
        RANKED,
        _auc_ways(["merchant_id"]),
        (Target("speed", 2, AUC_PEERS),),
    ),
    Shape(
        "ranking-commands",
        "the best threshold, and AUC compared between versions and in pairs, against our own AUC of those 20M rows",
        RANKED,
        tuple(replace(way, question=way.name) for way in RANKING_COMMANDS),
        _within_twice_auc("threshold", "compare", "compare-paired"),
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
            Way("polars-on-a-tenth", partial(_polars_rank, KEYS), log=HEADLINE, once=True),
        ),
        (Target("memory", 4),),
        is_main=False,
    ),
)
