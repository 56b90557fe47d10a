"""`ff.sql`."""

from typing import Unpack

from fourfold.analysis.sql.standalone_query import write_query
from fourfold.analysis.unused_options import note_unused_without_log
from fourfold.api.arguments import document_options, parse_call
from fourfold.api.array_options import refuse_arrays
from fourfold.binding.database_tables import locate_log
from fourfold.options.table import LogInput, OneModelOptions


@document_options
def sql(log: LogInput = None, *, dialect: str | None = None, **options: Unpack[OneModelOptions]) -> str:
    """Write one self-contained SQL query that returns `evaluate`'s table.

    The query checks labels and weights as it runs, and fails rather than miscount them.

    Args:
        log: The files that the query reads. Given with `table`, it is a sample of that table, whose types and classes
            make the query shorter. A database's table is its own sample.
        dialect: "duckdb", "spark" or "postgres". Only DuckDB's can read files. Default: the database's, or "duckdb".
        table: The table that the query reads.

    Returns:
        The text of the query.

    Example:
        >>> print(ff.sql(dialect="postgres", table="predictions", by="ts:day"))
    """
    refuse_arrays(options, "a printed query reads only the columns of its table")
    database = locate_log(log)
    table = None if database else options.pop("table", None)
    log, settings = parse_call(log, options, OneModelOptions, needs_log=False)
    default_dialect = "postgres" if database and database.kind == "postgres" else "duckdb"
    text = write_query(log, settings, default_dialect if dialect is None else dialect, table)
    if log is None:
        note_unused_without_log(settings)
    return text
