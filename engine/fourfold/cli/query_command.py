"""The command query."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

import fourfold as ff
from fourfold.cli.command import command, option
from fourfold.cli.destination import Destination
from fourfold.errors import FourfoldError
from fourfold.inputs.editor_text import decode_editor_text
from fourfold.store.view_list import STORE_VIEWS


@command()
def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="The SQL, a .sql file, or - for standard input.")],
    destination: Destination,
    store: Annotated[list[str] | None, option(f"Offer its views: {', '.join(STORE_VIEWS)}. Repeatable.", "DIR")] = None,
) -> None:
    """Run SQL in DuckDB, with the ff_ macros loaded.

    \b
    Examples:
      fourfold query "SELECT country, ff_recall(label, prediction)
                      FROM 'logs/*/*.parquet' GROUP BY ALL"
      fourfold query --store store/ "SELECT period, sum(fn) FROM counts GROUP BY ALL"
      fourfold query --store store/ "SHOW TABLES"
    """
    from fourfold.render.data_formats import flatten_structs
    from fourfold.render.terminal.table_layout import format_table

    result = ff.query(_read_sql(sql), store=store)
    # Nothing tells a count from a year or an id here, so integers get no commas.
    destination.write_result(result, lambda: format_table(flatten_structs(result, keep_intervals=True), commas=False))


def _read_sql(argument: str) -> str:
    """The SQL that an argument holds or names."""
    is_file = argument.lower().endswith(".sql") and (os.path.isfile(argument) or len(argument.split()) == 1)
    if not is_file and argument != "-":
        return argument
    path = argument if is_file else None
    cannot_read = f"Cannot read {path or 'standard input'}"
    try:
        content = Path(path).read_bytes() if path else sys.stdin.buffer.read()
        return decode_editor_text(content)
    except OSError as error:
        raise FourfoldError(f"{cannot_read}: {error.strerror}.", file=path) from error
    except UnicodeError as error:
        raise FourfoldError(f"{cannot_read}: it is not UTF-8 text. Save it as UTF-8.", file=path) from error
