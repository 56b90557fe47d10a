"""Tables in databases, against the GROUP BY that one would write there by hand. Each run connects anew."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from multiprocessing.util import Finalize
from pathlib import Path

import polars as pl

from benchmarks.peers import pivot_counts, quote_pattern
from benchmarks.seeded_logs import HEADLINE, KEYS, Log, Shelf, parts, write_days
from benchmarks.shape import Shape, Target, Way, ours
from tests.postgres_server import find_initdb, serve_postgres

_BY = ", ".join(KEYS)
_COUNT = f"SELECT {_BY}, label AS actual, prediction AS flagged, count(*) AS n FROM log GROUP BY {_BY}, 4, 5"
_CELLS = {"tp": "label AND prediction", "fp": "NOT label AND prediction"}
_CELLS |= {"tn": "NOT label AND NOT prediction", "fn": "label AND NOT prediction"}
_SUMS = ", ".join(f"count(*) FILTER (WHERE {cell}) AS {name}" for name, cell in _CELLS.items())
_SUM = f"SELECT {_BY}, {_SUMS} FROM log GROUP BY {_BY}"


def _write_duckdb_file(folder: Path, shelf: Shelf) -> None:
    import duckdb

    with duckdb.connect(folder / "log.duckdb") as connection:
        connection.execute(f"CREATE TABLE log AS FROM read_parquet({quote_pattern(shelf.fetch(HEADLINE))})")


def _find_duckdb_file(folder: Path, _scratch: Path) -> str:
    return str(folder / "log.duckdb")


def _query_duckdb(path: str, sql: str) -> pl.DataFrame:
    import duckdb

    with duckdb.connect(path, read_only=True) as connection:
        return connection.execute("SET enable_progress_bar = false").sql(sql).pl()


@cache
def _serve_table(folder: Path) -> str:
    """The URL of a server that has the log as a table, and that lasts as long as this process."""
    import psycopg

    stack = ExitStack()
    Finalize(None, stack.close, exitpriority=0)  # Unlike `atexit`, this runs in a pool's worker too.
    url = stack.enter_context(serve_postgres())
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(
            "CREATE UNLOGGED TABLE log "
            "(ts timestamptz, model_version text, country text, device text, label bool, prediction bool, score real)"
        )
        with connection.cursor().copy("COPY log FROM STDIN (FORMAT csv)") as copy:
            for part in parts(folder):
                copy.write(pl.read_parquet(part).write_csv(include_header=False))
        connection.execute("VACUUM ANALYZE log")
    return url


def _query_postgres(url: str, sql: str) -> pl.DataFrame:
    import psycopg

    with psycopg.connect(url) as connection:
        cursor = connection.execute("SET jit = off").execute(sql)
        return pl.DataFrame(cursor.fetchall(), [column.name for column in cursor.description], orient="row")


def _list_ways(query: Callable[[str, str], pl.DataFrame], setup: Callable[[Path, Path], str]) -> tuple[Way, ...]:
    def count_rows(database: str) -> pl.DataFrame:
        return pivot_counts(query(database, _COUNT).lazy(), KEYS)

    def sum_cells(database: str) -> pl.DataFrame:
        tp, fp, tn, fn = map(pl.col, _CELLS)
        metrics = {"accuracy": (tp + tn) / (tp + fp + tn + fn), "precision": tp / (tp + fp), "recall": tp / (tp + fn)}
        return query(database, _SUM).sort(KEYS).with_columns(**metrics, f1=2 * tp / (2 * tp + fp + fn))

    ways = (
        ours(by=KEYS),
        Way("count", count_rows),
        Way("sums", sum_cells),
        replace(ours("auc", by=KEYS, metrics="roc_auc"), question="auc", once=True),
        replace(ours("binned-auc", by=KEYS, metrics="roc_auc", approximate=True), question="binned", once=True),
    )
    return tuple(replace(way, setup=setup) for way in ways)


_TARGETS = (Target("time", 1.2, ("count", "sums")),)
_DUCKDB = Shape(
    "duckdb-file",
    "50M rows and 600 slices in a DuckDB file",
    Log("duckdb-file", _write_duckdb_file),
    _list_ways(_query_duckdb, _find_duckdb_file),
    _TARGETS,
    is_main=False,
)
_POSTGRES = Shape(
    "postgres",
    "10M rows and 600 slices in PostgreSQL",
    Log("fifth", lambda folder, shelf: write_days(folder, shelf.rows // 5)),
    tuple(replace(way, external=True) for way in _list_ways(_query_postgres, lambda log, _: _serve_table(log))),
    _TARGETS,
    is_main=False,
)
SHAPES = (_DUCKDB, _POSTGRES) if find_spec("psycopg") and find_initdb() else (_DUCKDB,)
