"""The DuckDB macros, against the SQL that one would write by hand. A time includes planning the query."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.peers import DuckDBCounts, query, quote_pattern
from benchmarks.seeded_logs import HEADLINE, INTEGER_LABELS, KEYS, RANKED, Log
from benchmarks.shape import Shape, Target, Way, call_fourfold

_BY = ", ".join(KEYS)
_METRICS = ("accuracy", "precision", "recall", "f1")


@cache
def _connect_with_macros() -> Any:
    import duckdb

    connection = duckdb.connect().execute("SET enable_progress_bar = false")
    call_fourfold("install_macros", connection)
    return connection


def _query_with_macros(log: Path, sql: str) -> pl.DataFrame:
    table: pl.DataFrame = _connect_with_macros().sql(sql.replace("FROM log", f"FROM {quote_pattern(log)}")).pl()
    return table


def _count_shape(name: str, title: str, log: Log, test: str, bound: float) -> Shape:
    """The peers take three conditional counts and the total, or one for each cell."""
    calls = ", ".join(f"ff_{metric}(label, prediction) AS {metric}" for metric in _METRICS)
    label, flag = test.format("label"), test.format("prediction")
    cells = f"""SELECT {_BY}, count_if({label} AND {flag}) AS tp, count_if(NOT {label} AND {flag}) AS fp,
        count_if(NOT {label} AND NOT {flag}) AS tn, count_if({label} AND NOT {flag}) AS fn FROM log GROUP BY ALL"""
    by_cell = f"""SELECT {_BY}, (tp + tn) / (tp + fp + tn + fn) AS accuracy, tp / (tp + fp) AS precision,
        tp / (tp + fn) AS recall, 2 * tp / (2 * tp + fp + fn) AS f1 FROM ({cells}) ORDER BY ALL"""
    ways = (
        Way("fourfold", partial(_query_with_macros, sql=f"SELECT {_BY}, {calls} FROM log GROUP BY ALL ORDER BY ALL")),
        Way("margins", DuckDBCounts(label=label, flag=flag)),
        Way("cells", partial(query, sql=by_cell)),
    )
    targets = (Target("time", bound, ("margins", "cells")), Target("time", None, ("cells",)))
    return Shape(name, title, log, ways, targets, is_main=False)


def _auc_shape(name: str, title: str, keys: str, bound: float) -> Shape:
    """The peers sum the positives' mean ranks, or take a running sum over the distinct scores."""
    partition = f"PARTITION BY {keys}" if keys else ""
    listed = f"{keys}, " if keys else ""
    by_rank = f"""
        SELECT {listed}(sum(place) FILTER (label) - count_if(label) * (count_if(label) + 1) / 2)
            / (count_if(label) * count_if(NOT label)) AS roc_auc
        FROM (
            SELECT {listed}label, (rank() OVER ranked + count(*) OVER ranked) / 2 AS place
            FROM log WINDOW ranked AS ({partition} ORDER BY score)
        )
        GROUP BY ALL ORDER BY ALL"""
    by_score = f"""
        SELECT {listed}sum(positives * (below - negatives / 2)) / (sum(positives) * sum(negatives)) AS roc_auc
        FROM (
            SELECT *, sum(negatives) OVER ({partition} ORDER BY score ROWS UNBOUNDED PRECEDING) AS below
            FROM (SELECT {listed}score, count_if(label) AS positives, count_if(NOT label) AS negatives
                FROM log GROUP BY ALL)
        )
        GROUP BY ALL ORDER BY ALL"""
    ours = f"SELECT {listed}ff_roc_auc(label, score) AS roc_auc FROM log GROUP BY ALL ORDER BY ALL"
    ways = (
        Way("fourfold", partial(_query_with_macros, sql=ours)),
        Way("rank", partial(query, sql=by_rank)),
        Way("running-sum", partial(query, sql=by_score)),
    )
    peers = ("rank", "running-sum")
    return Shape(
        name, title, RANKED, ways, (Target("time", bound, peers), Target("memory", None, peers)), is_main=False
    )


SHAPES = (
    _count_shape("macros", "Four count macros in 600 slices", HEADLINE, "{}", 1.2),
    _count_shape("macros-integers", "Four count macros on 0 and 1", INTEGER_LABELS, "({} = 1)", 1.2),
    _auc_shape("macro-auc", "ff_roc_auc of 20M rows in 600 slices", _BY, 1),
    _auc_shape("macro-auc-one-slice", "ff_roc_auc of 20M rows in one slice", "", 1),
)
