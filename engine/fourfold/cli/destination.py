"""Where a result goes, and in which format."""

import glob
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fourfold.atomic import whole_file
from fourfold.cli.progress_bar import BAR
from fourfold.errors import FourfoldError
from fourfold.notes import note
from fourfold.options.settings import one_of

if TYPE_CHECKING:
    import polars as pl

_FORMATS = ("table", "csv", "json", "markdown", "parquet")
_EXTENSIONS = {".txt": "table", ".md": "markdown", ".pq": "parquet"} | {f".{name}": name for name in _FORMATS[1:]}

_DATA = (".parquet", ".pq", ".csv", ".json")

DESTINATION_PARAMETERS = [
    inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[str | None, typer.Option(*flags, help=text, metavar=metavar, rich_help_panel="Output")],
    )
    for name, flags, metavar, text in (
        ("format", ["--format"], "FORM", "table (default), csv, json, markdown or parquet."),
        ("output", ["--output", "-o"], "FILE", "Write to this file, in its extension's format."),
    )
]


def check_output(output: str, logs: Sequence[str] = ()) -> None:
    """Refuse, before any work, a file that cannot be written or that is one of the log's own."""
    if os.path.isdir(output) or not os.path.isdir(os.path.dirname(output) or "."):
        raise FourfoldError(f"Cannot write {output}: name a file in a folder that exists.")
    if any(_is_part_of(output, log) for log in logs):
        if os.path.isfile(output):
            raise FourfoldError(f"{output} is the log itself, or part of it. Write the result elsewhere.")
        note(f"{output} is inside the log's folder, where a later run would take it for data. Move it out.")


def _is_part_of(output: str, log: str) -> bool:
    """Whether a file would be read as part of the log."""
    if os.path.isdir(log):
        is_inside = Path(output).resolve().is_relative_to(Path(log).resolve())
        return is_inside and output.lower().endswith(_DATA) and not Path(output).name.startswith(("_", "."))
    if not os.path.isfile(output):
        return False
    matches = [log] if os.path.exists(log) else glob.iglob(log, recursive=True)
    return any(os.path.isfile(match) and os.path.samefile(match, output) for match in matches)


@dataclass(frozen=True)
class Destination:
    format: str = "table"
    output: str | None = None

    @classmethod
    def checked(cls, form: str | None, output: str | None, logs: Sequence[str]) -> "Destination":
        form = form and one_of(_FORMATS)("--format", form)
        if output is None or output == "-":
            if form == "parquet" and sys.stdout.isatty():
                raise FourfoldError("Parquet is not for a terminal. Add --output FILE.parquet.")
            return cls(form or "table")
        check_output(output, logs)
        if not (form := form or _EXTENSIONS.get(os.path.splitext(output)[1].lower())):
            raise FourfoldError(
                f"The format of {output} is unclear. End it with {', '.join(_EXTENSIONS)}, or pass --format."
            )
        return cls(form, output)

    @property
    def is_table(self) -> bool:
        return self.format == "table"

    def text(self, text: str) -> None:
        BAR.clear()
        if self.output is None:
            sys.stdout.buffer.write(f"{text}\n".encode(sys.stdout.encoding or "utf-8", "replace"))
            sys.stdout.flush()
        else:
            with whole_file(self.output) as file:
                file.write(f"{text}\n".encode())

    def write(self, result: "pl.DataFrame", as_text: "Callable[[pl.DataFrame], str]") -> None:
        """`as_text` lays the result out for the terminal."""
        if self.is_table:
            self.text(as_text(result))
            return
        from fourfold.render.data_formats import write_result

        BAR.clear()
        if self.output is None:
            write_result(result, self.format, sys.stdout.buffer)
        else:
            with whole_file(self.output) as file:
                write_result(result, self.format, file)

    def table(self, result: "pl.DataFrame", first: str | None = None) -> None:
        """Write a result whose columns before `first` are its keys."""
        from fourfold.render.terminal.table_layout import table_text

        keys = result.columns[: result.columns.index(first)] if first else []
        self.write(result, lambda rows: table_text(rows, [key for key in keys if key != "slice" or len(keys) == 1]))
