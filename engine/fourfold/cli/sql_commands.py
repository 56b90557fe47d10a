"""The commands sql and query."""

import os
import sys
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import Path
from typing import Annotated, Any

import typer

import fourfold as ff
from fourfold.cli.command import command
from fourfold.cli.destination import Destination
from fourfold.errors import FourfoldError
from fourfold.options.table import EvaluateOptions


@command(EvaluateOptions)
def sql(
    log: Annotated[list[str] | None, typer.Argument(metavar="LOG...", help="Files, folders or globs.")] = None,
    dialect: Annotated[str, typer.Option(help="duckdb, spark or postgres.", metavar="NAME")] = "duckdb",
    table: Annotated[str | None, typer.Option(help="The table that the query reads.", metavar="NAME")] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", help="Write to this file.", metavar="FILE")] = None,
    **options: Any,
) -> None:
    """Print one standalone query that returns evaluate's table.

    \b
    Examples:
      fourfold sql logs/ --by country --metric precision,recall --ci 0.95
      fourfold sql --dialect postgres --table predictions --by ts:day
    """
    end = "" if "{{" in (table or "") else ";"  # A dbt model may not end in one.
    to = Destination.checked("table", output, log or ())
    to.text(ff.sql(log or None, dialect=dialect, table=table, **options) + end)


@command()
def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="The SQL, a .sql file, or - for standard input.")],
    to: Destination,
    store: Annotated[
        str | None, typer.Option(help="Offer its views: counts, metrics, gates, history, files.", metavar="DIR")
    ] = None,
) -> None:
    """Run SQL in DuckDB, with the ff_ macros loaded.

    \b
    Examples:
      fourfold query "SELECT country, ff_recall(label, prediction)
                      FROM 'logs/*/*.parquet' GROUP BY ALL"
      fourfold query --store store/ "SELECT period, sum(fn) FROM counts GROUP BY ALL"
    """
    from fourfold.render.terminal.table_layout import table_text

    # Nothing tells a count from a year or an id here, so integers get no commas.
    to.write(ff.query(_sql_text(sql), store=store), lambda rows: table_text(rows, commas=False))


def _sql_text(given: str) -> str:
    is_file = given.lower().endswith(".sql") and (os.path.isfile(given) or len(given.split()) == 1)
    if given != "-" and not is_file:
        return given
    name = given if is_file else "standard input"
    try:
        content = Path(given).read_bytes() if is_file else sys.stdin.buffer.read()
        return content.decode("utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig")
    except OSError as error:
        raise FourfoldError(f"Cannot read {name}: {error.strerror}.") from error
    except UnicodeError as error:
        raise FourfoldError(f"Cannot read {name}: it is not UTF-8 text. Save it as UTF-8.") from error
