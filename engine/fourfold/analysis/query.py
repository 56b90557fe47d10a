"""`query`: run SQL in DuckDB, with the macros loaded and a store's views at hand."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from fourfold.analysis.evaluate import compute_metrics, load_counts_for_metrics
from fourfold.analysis.metric_query import choose_required_stats
from fourfold.analysis.sql.macros import write_macros
from fourfold.analysis.tally_checks import check_multiclass
from fourfold.analysis.unlabelled_rows import check_unlabelled_weights
from fourfold.binding.periods import PROVISIONAL
from fourfold.counts.regroup import list_required_tables
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import parse_metrics
from fourfold.inputs.duckdb_connection import translate_interrupts
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import quote_name
from fourfold.notes import suppress_messages, warn
from fourfold.options.settings import DEFAULT_SETTINGS
from fourfold.store.reader import Snapshot
from fourfold.store.several import find_shared_spec, read_regrouped, read_snapshots
from fourfold.store.views import VIEWS, read_view

if TYPE_CHECKING:
    import duckdb

# The views that are read when the SQL names none, as in SHOW TABLES.
_DEFAULT_VIEWS = ("counts", "metrics", "gates")


def run_query(sql: str, stores: Sequence[str]) -> pl.DataFrame:
    """Run SQL in a new connection, and return the result of its last statement."""
    import duckdb

    views = _read_views(sql, stores) if stores else {}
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


def _read_views(sql: str, stores: Sequence[str]) -> dict[str, pl.DataFrame]:
    """Read the views whose names occur in the SQL, all from one snapshot of each store."""
    names = [name for name in (*VIEWS, "metrics") if re.search(rf"\b{name}\b", sql, re.IGNORECASE)] or _DEFAULT_VIEWS

    def read(snapshots: Sequence[Snapshot]) -> dict[str, pl.DataFrame]:
        return {name: read_view(name, snapshots) if name in VIEWS else _read_metrics_view(snapshots) for name in names}

    views = read_snapshots(stores, read)
    if any(view[PROVISIONAL].any() for view in views.values() if PROVISIONAL in view.columns):
        warn(f"Some periods still wait for labels. The column {PROVISIONAL} marks them.")
    return views


def _read_metrics_view(snapshots: Sequence[Snapshot]) -> pl.DataFrame:
    """`evaluate`'s table for each period and slice, with the metrics of the first store's job."""
    manifest = snapshots[0].manifest
    spec = find_shared_spec(snapshots)
    settings = replace(
        DEFAULT_SETTINGS,
        by=spec.keys,
        metrics=tuple(manifest.metrics),
        bins=manifest.metric_bins or manifest.definition.get("bins", DEFAULT_SETTINGS.bins),
    )
    stats = choose_required_stats(parse_metrics(settings), settings, binned=True)
    if len(snapshots) == 1:
        tally = snapshots[0].read_counts(list_required_tables(spec, settings, stats))
    else:
        tally = read_regrouped(snapshots, settings, stats)
        settings = replace(settings, by=tally.spec.keys)
    # Outside the block, so that their warnings are heard.
    check_multiclass(tally)
    if label_free := parse_metrics(settings).label_free:
        check_unlabelled_weights(tally, label_free[0].name)
    with suppress_messages(), load_counts_for_metrics(tally.without_clusters(), settings) as (counts, metric_spec):
        table = compute_metrics(counts, metric_spec)
    # A store with late labels has the column even when no period waits for them, so that a query on it keeps working.
    if any(each.manifest.provisional_from for each in snapshots) and counts.tally.provisional is None:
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
