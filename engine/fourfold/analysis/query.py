"""`query`: SQL in DuckDB, with the macros loaded."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from fourfold.analysis.evaluate import measured, metric_table
from fourfold.analysis.metric_query import needs_of
from fourfold.analysis.sql.macros import macros_sql
from fourfold.binding.periods import PROVISIONAL
from fourfold.counts.regroup import parts_wanted
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import measures_of
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import quoted
from fourfold.notes import collected_notes, note
from fourfold.options.settings import Settings
from fourfold.options.table import Path
from fourfold.store.reader import Snapshot, consistently
from fourfold.store.views import VIEWS

if TYPE_CHECKING:
    import duckdb


def install_macros(connection: "duckdb.DuckDBPyConnection") -> None:
    """Give a DuckDB connection `ff_precision`, `ff_fbeta_counts` and the rest, for as long as it is open."""
    connection.execute(macros_sql().replace("CREATE OR REPLACE MACRO", "CREATE OR REPLACE TEMP MACRO"))


def _metrics(snapshot: Snapshot) -> pl.DataFrame:
    """`evaluate`'s table for each period and slice, with the job's metrics."""
    recipe, manifest = snapshot.recipe, snapshot.manifest
    settings = Settings(by=recipe.key_names, metrics=tuple(manifest.metrics), average=recipe.average)
    settings = replace(settings, bins=manifest.definition.get("bins", settings.bins))
    parts = parts_wanted(recipe, settings, needs_of(measures_of(settings), settings, binned=True))
    with collected_notes(pass_on=False), measured(snapshot.tally(parts), settings) as (counts, measures):
        table = metric_table(counts, measures)
    if manifest.provisional_from is None:
        return table
    return counts.marked(table) if counts.tally.provisional else table.with_columns(pl.lit(False).alias(PROVISIONAL))


def _views(sql: str, store: Path) -> dict[str, pl.DataFrame]:
    """The views that the SQL may name, all from one state of the store."""
    views = {**VIEWS, "metrics": _metrics}
    named = [name for name in views if re.search(rf"\b{name}\b", sql, re.IGNORECASE)] or ["counts", "metrics", "gates"]
    tables = consistently(store, lambda snapshot: {name: views[name](snapshot) for name in named})
    if any(table[PROVISIONAL].any() for table in tables.values() if PROVISIONAL in table.columns):
        note(f"Some periods still wait for labels. The column {PROVISIONAL} marks them.")
    return tables


def _without_intervals(relation: "duckdb.DuckDBPyRelation") -> "duckdb.DuckDBPyRelation":
    """Polars has no type for an interval, which may hold months, so intervals become text."""
    is_interval = ["INTERVAL" in str(kind) for kind in relation.types]
    if not any(is_interval):
        return relation
    columns = zip(relation.columns, is_interval, strict=True)
    return relation.select(
        ", ".join(
            f"#{place}{'::VARCHAR' * cast} AS {quoted(name, DUCKDB)}" for place, (name, cast) in enumerate(columns, 1)
        )
    )


def query(sql: str, *, store: Path | None = None) -> pl.DataFrame:
    """The result of the last statement. Timestamps are cut in UTC, whatever the machine's zone.

    With a `store`, the SQL may use the views counts, metrics, gates, history and files.
    """
    import duckdb

    if not isinstance(sql, str):
        raise FourfoldError(f"query takes SQL as text, not {sql!r:.100}.")
    views = {} if store is None else _views(sql, store)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        install_macros(connection)
        for name, table in views.items():
            connection.register(name, table.to_arrow())
        try:
            relation = connection.sql(sql)
            result: pl.DataFrame = pl.DataFrame() if relation is None else _without_intervals(relation).pl()
            return result
        except duckdb.InterruptException as error:
            raise KeyboardInterrupt from error
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise FourfoldError(f"The SQL failed. {error}") from error
