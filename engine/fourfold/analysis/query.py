"""`query`: run SQL in DuckDB, with the macros loaded and a store's views at hand."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from fourfold.analysis.evaluate import compute_metrics, load_counts_for_metrics
from fourfold.analysis.metric_query import choose_required_stats
from fourfold.analysis.sql.macros import write_macros
from fourfold.analysis.tally_checks import check_multiclass
from fourfold.binding.periods import PROVISIONAL
from fourfold.counts.regroup import list_required_tables
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import parse_metrics
from fourfold.front_end import format_command, format_option
from fourfold.inputs.duckdb_connection import translate_interrupts
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import quote_name
from fourfold.notes import suppress_messages, warn
from fourfold.options.settings import DEFAULT_SETTINGS
from fourfold.options.table import PathLike
from fourfold.store.reader import Snapshot, read_snapshot
from fourfold.store.views import VIEWS

if TYPE_CHECKING:
    import duckdb

# The views that are read when the SQL names none, as in SHOW TABLES.
_DEFAULT_VIEWS = ("counts", "metrics", "gates")


def choose_one_store(stores: PathLike | Sequence[PathLike] | None) -> PathLike | None:
    """Refuse several stores: views such as `history` and `gates` are of one job."""
    if stores is None or isinstance(stores, str | os.PathLike):
        return stores
    if len(stores) > 1:
        raise FourfoldError(
            f"{format_option('store')} takes one store, not {len(stores)}. Give them all to "
            f"{format_command('evaluate')}, or read each one's counts/*.parquet in the SQL.",
            option="store",
        )
    return stores[0] if stores else None


def run_query(sql: str, store: PathLike | None) -> pl.DataFrame:
    """Run SQL in a new connection, and return the result of its last statement."""
    import duckdb

    views = {} if store is None else _read_views(sql, store)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection, translate_interrupts(connection):
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        create_temporary_macros(connection)
        for name, table in views.items():
            connection.register(name, table.to_arrow())
        try:
            relation = connection.sql(sql)
            result: pl.DataFrame = pl.DataFrame() if relation is None else _cast_intervals_to_text(relation).pl()
            return result
        except duckdb.InterruptException:
            raise
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise FourfoldError(f"The SQL failed. {error}", option="sql", value=sql) from error


def create_temporary_macros(connection: "duckdb.DuckDBPyConnection") -> None:
    """Create the macros for this connection alone, so that nothing is written to its database."""
    connection.execute(write_macros(temporary=True))


def _read_views(sql: str, store: PathLike) -> dict[str, pl.DataFrame]:
    """Read the views whose names occur in the SQL, all from one snapshot of the store."""
    readers = {**VIEWS, "metrics": _read_metrics_view}
    names = [name for name in readers if re.search(rf"\b{name}\b", sql, re.IGNORECASE)] or _DEFAULT_VIEWS
    views = read_snapshot(store, lambda snapshot: {name: readers[name](snapshot) for name in names})
    if any(view[PROVISIONAL].any() for view in views.values() if PROVISIONAL in view.columns):
        warn(f"Some periods still wait for labels. The column {PROVISIONAL} marks them.")
    return views


def _read_metrics_view(snapshot: Snapshot) -> pl.DataFrame:
    """`evaluate`'s table for each period and slice, with the job's metrics."""
    manifest = snapshot.manifest
    settings = replace(
        DEFAULT_SETTINGS,
        by=snapshot.spec.keys,
        metrics=tuple(manifest.metrics),
        bins=manifest.metric_bins or manifest.definition.get("bins", DEFAULT_SETTINGS.bins),
    )
    stats = choose_required_stats(parse_metrics(settings), settings, binned=True)
    tally = snapshot.read_counts(list_required_tables(snapshot.spec, settings, stats))
    check_multiclass(tally)  # Outside the block, so that its warning is heard.
    with suppress_messages(), load_counts_for_metrics(tally, settings) as (counts, metric_spec):
        table = compute_metrics(counts, metric_spec)
    # A store with late labels has the column even when no period waits for them, so that a query on it keeps working.
    if manifest.provisional_from is not None and counts.tally.provisional is None:
        return table.with_columns(pl.lit(False).alias(PROVISIONAL))
    return table


def _cast_intervals_to_text(relation: "duckdb.DuckDBPyRelation") -> "duckdb.DuckDBPyRelation":
    """Polars has no type for DuckDB's INTERVAL, which may hold months."""
    casts = ["::VARCHAR" if "INTERVAL" in str(column_type) else "" for column_type in relation.types]
    if not any(casts):
        return relation
    # Columns are selected by position, since two may have the same name.
    columns = [
        f"#{position}{cast} AS {quote_name(name, DUCKDB)}"
        for position, (name, cast) in enumerate(zip(relation.columns, casts, strict=True), start=1)
    ]
    return relation.select(", ".join(columns))
