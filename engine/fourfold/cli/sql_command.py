"""The command sql."""

from typing import Annotated, Any

import typer

import fourfold as ff
from fourfold.cli.command import command, option, switch
from fourfold.cli.destination import parse_destination
from fourfold.options.table import OneModelOptions
from fourfold.output_files import list_input_paths


@command(OneModelOptions)
def sql(
    log: Annotated[
        list[str] | None, typer.Argument(metavar="LOG...", help="Files, folders, globs or a database.")
    ] = None,
    dialect: Annotated[
        str | None, option("duckdb, spark or postgres. Default: the database's, or duckdb.", "NAME")
    ] = None,
    table: Annotated[str | None, option("The table that the query reads.", "NAME")] = None,
    macros: Annotated[bool, switch("Print the ff_ macros instead, for duckdb or postgres.", "--macros")] = False,
    output: Annotated[str | None, option("Write to this file.", "FILE", "--output", "-o")] = None,
    **options: Any,
) -> None:
    """Print one standalone query that returns evaluate's table, or the macros.

    \b
    Examples:
      fourfold sql logs/ --by country --metric precision,recall --ci 0.95
      fourfold sql --dialect postgres --table predictions --by ts:day
      fourfold sql --macros --dialect postgres -o fourfold.sql
    """
    destination = parse_destination("table", output, list_input_paths({"log": log, **options}))
    text = ff.sql(log or None, dialect=dialect, macros=macros, table=table, **options)
    if macros:
        text = text.removesuffix("\n")
    elif "{{" not in (table or ""):  # dbt refuses a model that ends in a semicolon.
        text += ";"
    destination.write_text(text)
