"""`ff.sql`."""

from collections.abc import Mapping
from typing import Unpack

from fourfold.analysis.sql.jinja import JinjaHider
from fourfold.analysis.sql.macros import write_macros
from fourfold.analysis.sql.standalone_query import write_query
from fourfold.analysis.unused_options import note_unused_without_log
from fourfold.api.arguments import document_options, parse_call
from fourfold.api.array_options import refuse_arrays
from fourfold.binding.database_tables import locate_log
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.options.table import LogInput, OneModelOptions


@document_options
def sql(
    log: LogInput = None, *, dialect: str | None = None, macros: bool = False, **options: Unpack[OneModelOptions]
) -> str:
    """Write one self-contained SQL query that returns `evaluate`'s table.

    The query checks labels and weights as it runs, and fails rather than miscount them.

    Args:
        log: The files that the query reads. Given with `table`, it is a sample of that table, whose types and classes
            make the query shorter. A database's table is its own sample.
        dialect: "duckdb", "spark" or "postgres". Only DuckDB's can read files. Default: the database's, or "duckdb".
        macros: Write the statements that give DuckDB or PostgreSQL the `ff_` macros, in place of a query.
        table: The table that the query reads. It may be Jinja, such as dbt's "{{ ref('predictions') }}".

    Returns:
        The text of the query, or of the statements.

    Example:
        >>> print(ff.sql(dialect="postgres", table="predictions", by="ts:day"))
    """
    if macros:
        _refuse_query_options(log, options)
        return write_macros("duckdb" if dialect is None else dialect)
    refuse_arrays(options, "a printed query reads only the columns of its table")
    database = locate_log(log)
    table = None if database else options.pop("table", None)
    jinja = JinjaHider(table, has_log=log is not None)
    default_dialect = "postgres" if database and database.kind == "postgres" else "duckdb"
    with jinja.explain_errors():
        log, settings = parse_call(log, jinja.hide(options), OneModelOptions, needs_log=False)
        text = write_query(log, settings, default_dialect if dialect is None else dialect, table)
    if log is None:
        note_unused_without_log(settings)
    return jinja.restore(text)


def _refuse_query_options(log: LogInput, options: Mapping[str, object]) -> None:
    given = [format_option(name) for name, value in options.items() if value is not None]
    if log is not None or given:
        raise FourfoldError(
            f"The macros are the same for every table, so {format_option('macros', True)} takes only "
            f"{format_option('dialect')}. Leave out {given[0] if given else 'the log'}.",
            option="macros",
        )
