"""`ff.query`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from fourfold.analysis.query import run_query
from fourfold.errors import FourfoldError
from fourfold.forking import check_not_forked
from fourfold.options.table import PathLike
from fourfold.store.view_list import STORE_VIEWS


def query(
    sql: str, *, store: PathLike | Sequence[PathLike] | None = None, tables: Mapping[str, Any] | None = None
) -> pl.DataFrame:
    """Run SQL in DuckDB, with the `ff_` macros loaded.

    Args:
        sql: One or more statements. Their time zone is UTC, whatever the machine's is.
        store: A store's folder or URL, or several to read as one. The SQL may then use its views:
            {views}.
        tables: Dataframes for the SQL to read, by name: Polars (eager or lazy), pandas, Arrow or a DuckDB relation.

    Returns:
        The result of the last statement.

    Example:
        >>> ff.query("SELECT country, ff_recall(label, prediction) FROM 'logs/*/*.parquet' GROUP BY ALL")
        >>> ff.query("SELECT ff_recall(label, prediction) FROM log", tables={"log": frame})
    """
    check_not_forked()
    if not isinstance(sql, str):
        raise FourfoldError(f"query takes SQL as text, not {sql!r:.100}.", option="sql", value=sql)
    stores: Sequence[Any] = []
    if store is not None:
        stores = store if isinstance(store, list | tuple) else [store]
    if not all(isinstance(each, str | os.PathLike) for each in stores):
        raise FourfoldError(f"store takes the paths of stores, not {store!r:.100}.", option="store", value=store)
    return run_query(sql, [os.fspath(each) for each in stores], {} if tables is None else tables)


if query.__doc__ is not None:  # `python -OO` strips docstrings.
    query.__doc__ = query.__doc__.replace("{views}", ", ".join(STORE_VIEWS))
