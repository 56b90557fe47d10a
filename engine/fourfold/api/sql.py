"""`ff.sql`."""

from typing import Unpack

from fourfold.analysis.sql.standalone_query import write_query
from fourfold.analysis.unused_options import note_unused_without_log
from fourfold.api.arguments import document_options, parse_call
from fourfold.api.array_options import refuse_arrays
from fourfold.options.table import LogInput, OneModelOptions


@document_options
def sql(
    log: LogInput = None, *, dialect: str = "duckdb", table: str | None = None, **options: Unpack[OneModelOptions]
) -> str:
    """Write one self-contained SQL query that returns `evaluate`'s table.

    The query checks labels and weights as it runs, and fails rather than miscount them.

    Args:
        log: The files that the query reads. Given with `table`, it is a sample of that table, whose types and classes
            make the query shorter.
        dialect: "duckdb", "spark" or "postgres". Only DuckDB's can read files.
        table: The table that the query reads.

    Returns:
        The text of the query.

    Example:
        >>> print(ff.sql(dialect="postgres", table="predictions", by="ts:day"))
    """
    refuse_arrays(options, "a printed query reads only the columns of its table")
    log, settings = parse_call(log, options, OneModelOptions, needs_log=False)
    text = write_query(log, settings, dialect, table)
    if log is None:
        note_unused_without_log(settings)
    return text
