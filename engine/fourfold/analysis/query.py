"""`query`: run SQL in DuckDB, with the macros loaded, and a store's views and the caller's dataframes at hand."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from fourfold.analysis.evaluate import compute_metrics, load_counts_for_metrics
from fourfold.analysis.metric_query import choose_required_stats
from fourfold.analysis.query_tables import check_tables, register_table
from fourfold.analysis.sql.macros.duckdb import write_macros_needed_by
from fourfold.analysis.tally_checks import check_multiclass
from fourfold.analysis.unlabelled_rows import check_unlabelled_weights
from fourfold.binding.periods import PROVISIONAL
from fourfold.counts.regroup import list_required_tables
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import parse_metrics
from fourfold.front_end import format_option
from fourfold.inputs.duckdb_connection import translate_interrupts
from fourfold.inputs.scratch import ScratchFolder
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import quote_name
from fourfold.notes import suppress_messages, warn
from fourfold.options.settings import DEFAULT_SETTINGS
from fourfold.phrases import describe_choices
from fourfold.store.reader import Snapshot
from fourfold.store.several import find_shared_spec, read_regrouped, read_snapshots
from fourfold.store.view_list import STORE_VIEWS
from fourfold.store.views import read_view

if TYPE_CHECKING:
    import duckdb

# SQL that may need a view without naming it: it lists the columns of every table, or puts a name together.
_MAY_NEED_ANY_VIEW = re.compile(
    r"information_schema\W+columns|duckdb_(columns|views)|pg_attribute|table_info|show_tables_expanded"
    r"|\bshow\s+all\b|\b(show|describe)\s*(;|$)|\bquery(_table)?\s*\(",
    re.IGNORECASE,
)
_UNKNOWN_TABLE = re.compile(r'Table with name (?P<name>.+) does not exist!(\s*Did you mean "(?P<closest>.+)"\?)?')
# The types that Polars lacks, or would give as the bytes that DuckDB keeps them in. An interval may hold months.
_TYPES_AS_TEXT = ("interval", "union", "variant", "bit", "bignum")


def run_query(sql: str, stores: Sequence[str], tables: Mapping[str, Any]) -> pl.DataFrame:
    """Run SQL in a new connection, and return the result of its last statement."""
    import duckdb

    view_names = list(STORE_VIEWS) if stores else []
    check_tables(tables, view_names)
    views = _read_views(sql, stores) if stores else {}
    with (
        ScratchFolder() as scratch,
        duckdb.connect(config={"autoinstall_known_extensions": False}) as connection,
        translate_interrupts(connection),
    ):
        # With replacements, DuckDB would take an unknown table's name for one of this function's variables.
        connection.execute(
            "SET enable_progress_bar = false; SET TimeZone = 'UTC'; SET python_enable_replacements = false"
        )
        if macros := write_macros_needed_by(sql):
            connection.execute(macros)
        for name in view_names:
            _register_view(connection, name, views.get(name))
        for name, table in tables.items():
            register_table(connection, name, table, scratch)
        try:
            relation = connection.sql(sql)
            result: pl.DataFrame = pl.DataFrame() if relation is None else _cast_other_types_to_text(relation).pl()
            return result
        except duckdb.InterruptException:
            raise
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            unknown = _UNKNOWN_TABLE.search(str(error)) if isinstance(error, duckdb.CatalogException) else None
            reason = _explain_unknown_table(unknown, sql, view_names, list(tables)) if unknown else error
            raise FourfoldError(f"The SQL failed. {reason}", option="sql", value=sql) from error


def _register_view(connection: "duckdb.DuckDBPyConnection", name: str, rows: pl.DataFrame | None) -> None:
    """A view that was not read is listed all the same. Reading it fails, so that it never passes for an empty one."""
    if rows is not None:
        connection.register(name, rows.to_arrow())
    else:
        failure = f"error('The view {name} is read only where the SQL names it.')"
        connection.execute(f"CREATE TEMPORARY VIEW {name} AS SELECT NULL AS not_read WHERE {failure}")


def _explain_unknown_table(unknown: re.Match[str], sql: str, views: Sequence[str], tables: Sequence[str]) -> str:
    name, closest = unknown["name"], unknown["closest"]
    sentences = [f"There is no table {name!r}."]
    # DuckDB suggests its own system tables too. Only one that the SQL itself makes is of use.
    if closest and closest in sql and closest not in (*views, *tables):
        sentences.append(f"Did you mean {closest!r}?")
    if tables:
        sentences.append(describe_choices(name, tables, "tables"))
    if views:
        sentences.append(describe_choices(name, views, "store's views"))
    else:
        sentences.append(f"With {format_option('store')}, there are the views {', '.join(STORE_VIEWS)}.")
    if not tables:
        sentences.append("A file goes in single quotes, and in Python a dataframe goes in tables=.")
    return " ".join(sentences)


def _read_views(sql: str, stores: Sequence[str]) -> dict[str, pl.DataFrame]:
    """Read the views that the SQL may need, all from one snapshot of each store."""
    needs_all = _MAY_NEED_ANY_VIEW.search(sql)
    names = [name for name in STORE_VIEWS if needs_all or re.search(rf"\b{name}\b", sql, re.IGNORECASE)]

    def read(snapshots: Sequence[Snapshot]) -> dict[str, pl.DataFrame]:
        return {
            name: _read_metrics_view(snapshots) if name == "metrics" else read_view(name, snapshots) for name in names
        }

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


def _needs_text(column_type: Any) -> bool:
    if column_type.id in ("struct", "list", "array", "map"):
        return any(_needs_text(child) for _, child in column_type.children if not isinstance(child, int))
    return column_type.id in _TYPES_AS_TEXT


def _cast_other_types_to_text(relation: "duckdb.DuckDBPyRelation") -> "duckdb.DuckDBPyRelation":
    casts = ["::VARCHAR" if _needs_text(column_type) else "" for column_type in relation.types]
    if not any(casts):
        return relation
    # Columns are selected by position, since two may have the same name.
    columns = [
        f"#{position}{cast} AS {quote_name(name, DUCKDB)}"
        for position, (name, cast) in enumerate(zip(relation.columns, casts, strict=True), start=1)
    ]
    return relation.select(", ".join(columns))
