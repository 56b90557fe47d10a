"""`cluster`, against the two-level GROUP BY that gives the same sums. The peers leave out the intervals themselves."""

import tempfile
from itertools import combinations_with_replacement
from pathlib import Path

import polars as pl

from benchmarks.peers import quote_pattern, scan
from benchmarks.seeded_logs import CLUSTERED
from benchmarks.shape import POLARS_AND_DUCKDB, Shape, Target, Way, ours

MEMORY = "1GB"
_CELLS = {"tp": (True, True), "fp": (False, True), "tn": (False, False), "fn": (True, False)}
_PAIRS = list(combinations_with_replacement(_CELLS, 2))
_OURS = ours(by="country", cluster="customer", ci=0.95)


def _polars(log: Path) -> pl.DataFrame:
    label, flag = pl.col("label"), pl.col("prediction")
    cells = {name: ((label if a else ~label) & (flag if b else ~flag)).sum() for name, (a, b) in _CELLS.items()}
    products = {a + b: (pl.col(a).cast(pl.Int64) * pl.col(b)).sum() for a, b in _PAIRS}
    units = scan(log).group_by("country", "customer").agg(**cells)
    sums = units.group_by("country").agg(pl.col(*_CELLS).sum(), n_clusters=pl.len(), **products)
    return sums.collect(engine="streaming").drop(*products)


def _duckdb(log: Path, memory: str | None = None) -> pl.DataFrame:
    import duckdb

    cells = ", ".join(
        f"count_if(label = {a} AND prediction = {b})::BIGINT AS {name}" for name, (a, b) in _CELLS.items()
    )
    sums = [*(f"sum({name}) AS {name}" for name in _CELLS), *(f"sum({a} * {b}) AS {a}{b}" for a, b in _PAIRS)]
    units = f"SELECT country, customer, {cells} FROM read_parquet({quote_pattern(log)}) GROUP BY ALL"
    with tempfile.TemporaryDirectory() as spill, duckdb.connect(config={"temp_directory": spill}) as connection:
        connection.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")
        if memory:
            connection.execute(f"SET memory_limit = '{memory}'")
        table = connection.sql(f"SELECT country, count(*) AS n_clusters, {', '.join(sums)} FROM ({units}) GROUP BY ALL")
        result: pl.DataFrame = table.pl().drop(a + b for a, b in _PAIRS)
    return result


SHAPES = (
    Shape(
        "clusters",
        "intervals for 5M customers in 50 slices",
        CLUSTERED,
        (_OURS, Way("polars", _polars), Way("duckdb", _duckdb)),
        (Target("time", 1.2, POLARS_AND_DUCKDB),),
        is_main=False,
    ),
    Shape(
        "clusters-memory",
        f"the same within {MEMORY}, against DuckDB with that limit",
        CLUSTERED,
        (
            ours(by="country", cluster="customer", ci=0.95, memory=MEMORY),
            Way("duckdb", lambda log: _duckdb(log, MEMORY)),
        ),
        (Target("time", 1.2, ("duckdb",)), Target("memory", 1)),
        is_main=False,
    ),
)
