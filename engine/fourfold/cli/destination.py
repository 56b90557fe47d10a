"""Where a command's result goes, and in which format."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fourfold.cli.progress_bar import PROGRESS_BAR
from fourfold.errors import FourfoldError
from fourfold.options.checks import one_of
from fourfold.output_files import DATA_FORMAT_BY_EXTENSION, check_output_path, get_extension, open_output

if TYPE_CHECKING:
    import polars as pl

_FORMAT_BY_EXTENSION = {".txt": "table", **DATA_FORMAT_BY_EXTENSION}
_FORMATS = tuple(dict.fromkeys(_FORMAT_BY_EXTENSION.values()))


@dataclass(frozen=True)
class Destination:
    """A format, and the file to write. With no file, the result goes to standard output."""

    format: str = "table"
    path: str | None = None

    @property
    def is_table(self) -> bool:
        return self.format == "table"

    @property
    def is_table_on_stdout(self) -> bool:
        """Whether the result is for a person to read, so that more text may follow it."""
        return self.is_table and self.path is None

    def write_text(self, text: str) -> None:
        PROGRESS_BAR.clear()
        if self.path is None:
            sys.stdout.buffer.write(f"{text}\n".encode(sys.stdout.encoding or "utf-8", "replace"))
            sys.stdout.flush()
        else:
            with open_output(self.path) as file:
                file.write(f"{text}\n".encode())

    def write_result(self, result: "pl.DataFrame", format_table: Callable[[], str]) -> None:
        """Write a result. `format_table` gives its text in the format "table", and is called only for that."""
        from fourfold.render.data_formats import check_times_can_be_written, write_result

        if self.format != "parquet":
            check_times_can_be_written(result)
        if self.is_table:
            self.write_text(format_table())
            return
        PROGRESS_BAR.clear()
        if self.path is None:
            write_result(result, self.format, sys.stdout.buffer)
        else:
            with open_output(self.path) as file:
                write_result(result, self.format, file)


def parse_destination(
    output_format: str | None, output: str | None, inputs: Sequence[str | os.PathLike[str]]
) -> Destination:
    """Check --format and --output before any work is done. The output may not be one of the files in `inputs`."""
    if output_format:
        output_format = one_of(_FORMATS)("format", output_format)
    if output is None or output == "-":
        if output_format == "parquet" and sys.stdout.isatty():
            raise FourfoldError("Parquet is not for a terminal. Add --output FILE.parquet.", option="format")
        return Destination(output_format or "table")

    check_output_path(output, inputs, "output")
    output_format = output_format or _FORMAT_BY_EXTENSION.get(get_extension(output))
    if not output_format:
        raise FourfoldError(
            f"The format of {output} is unclear. End it with {', '.join(_FORMAT_BY_EXTENSION)}, or pass --format.",
            option="output",
            file=output,
        )
    return Destination(output_format, output)
