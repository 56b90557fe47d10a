"""Making a CSV file one that Polars reads correctly.

Polars fills a short row with nulls, drops the end of a long one, and knows only standard quotes. So it is given only
*regular* text: standard quoting, and as many fields on every line that is not empty as the header has.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TextIO

import polars as pl

from fourfold.errors import UnreadableFileError
from fourfold.inputs.formats import text_file
from fourfold.inputs.formats.csv_dialect import CsvDialect
from fourfold.inputs.formats.csv_quoting import OFTEN_UNQUOTED, Record, RecordReader
from fourfold.inputs.formats.staged import MISSING_MARK
from fourfold.inputs.formats.text_file import MAX_LINE_BYTES, TextFile
from fourfold.notes import warn
from fourfold.phrases import pluralize

# How many lines a block may grow by, to end outside quotes.
_MAX_EXTRA_LINES = 1000


class CsvBody:
    """The text of a file below its header. `line_ends` are the kinds in what has been read of it, and above it."""

    def __init__(self, file: TextFile, dialect: CsvDialect) -> None:
        self._file = file
        self._dialect = dialect
        self._width = len(dialect.header)
        self._line = 0
        self._inside_cell = rf"[^\r\n{re.escape(dialect.separator)}]"
        self._quoted_or_bare_na = re.compile(rf'"[^"]*"|(?<!{self._inside_cell})(NA)(?!{self._inside_cell})')
        self.line_ends = _find_line_ends("".join(dialect.lines_above))

    @cached_property
    def quotes_na(self) -> bool:
        """Whether NA occurs in quotes and numbers do not. A writer that quotes everything tells nothing by it."""
        quoted_na = rf'"NA"(?<!{self._inside_cell}"NA")(?!{self._inside_cell})'
        quoted_number = rf'{re.escape(self._dialect.separator)}"-?[0-9]+([.,][0-9]+)?"'
        with self._file.open_text() as stream:
            block = next(
                (each for each in self._read_blocks(stream) if '"NA"' in each and re.search(quoted_na, each)), ""
            )
        return bool(block) and not re.search(quoted_number, block)

    @cached_property
    def is_regular(self) -> bool:
        """Whether Polars can read the file itself."""
        if not self._file.is_utf8 or "\r" in self.line_ends:
            return False
        with self._file.open_text() as stream:
            return all(
                self._is_regular_block(block) and self._mark_missing(block) == block
                for block in self._read_blocks(stream)
            )

    def scan(self, path: str, skipped_lines: int) -> pl.LazyFrame:
        """The rows of regular text, in columns that are named by their indexes."""
        return pl.scan_csv(
            path,
            has_header=False,
            separator=self._dialect.separator,
            skip_lines=skipped_lines,
            schema={str(index): pl.String for index in range(self._width)},
            missing_columns="insert",
            raise_if_empty=False,
            glob=False,
        )

    def write_regular_copy(self) -> str:
        """Write the rows alone as regular UTF-8 text, and return its path. A row that cannot be fixed is an error."""
        path = self._file.scratch.new_path(".csv")
        with self._file.open_text() as stream, open(path, "w", encoding="utf-8", newline="") as copy:
            writer = csv.writer(copy, delimiter=self._dialect.separator)
            self._line = len(self._dialect.lines_above) + 1
            for block in map(self._mark_missing, self._read_blocks(stream)):
                if self._is_regular_block(block):
                    copy.write(block)
                    self._line += block.count("\n")
                else:
                    writer.writerows(self._repair_block(block, stream))
        return path

    def _read_blocks(self, stream: TextIO) -> Iterator[str]:
        for _ in self._dialect.lines_above:
            stream.readline()
        while block := stream.read(text_file.BLOCK_BYTES):
            parts = [block + stream.readline(MAX_LINE_BYTES + 1)]
            quotes = parts[0].count('"') if '"' in parts[0] else 0
            while quotes % 2 and len(parts) < _MAX_EXTRA_LINES and (line := stream.readline(MAX_LINE_BYTES + 1)):
                parts.append(line)
                quotes += line.count('"')
            block = "".join(parts)
            self.line_ends.update(_find_line_ends(block))
            yield block

    def _mark_missing(self, block: str) -> str:
        """Where NA in quotes is a word, put MISSING_MARK for each that has none. Polars would not tell them apart."""
        if not self.quotes_na:
            return block
        return self._quoted_or_bare_na.sub(lambda found: MISSING_MARK if found[1] else found[0], block)

    def _is_regular_block(self, block: str) -> bool:
        separator = f"\\x{ord(self._dialect.separator):02x}"
        text = pl.Series([block.removesuffix("\n") + "\n"])

        def has_only(field: str) -> bool:
            row = f"{field}(?:{separator}{field}){{{self._width - 1}}}"
            try:
                return bool(text.str.contains(rf"\A(?:(?:{row})?\r?\n)*\z").item())
            except pl.exceptions.ComputeError:  # The pattern of thousands of columns is too large.
                return False

        bare = rf'[^"\r\n\x00{separator}]*'
        if len(block) > MAX_LINE_BYTES:
            return False
        if has_only(rf'(?:"(?:[^"\r\n\x00]|"")*"|{bare})'):
            return True
        # Quotes that span lines may be stray ones, if each of the lines is a whole row as it stands.
        return has_only(rf'(?:"(?:[^"\x00]|"")*"|{bare})') and not has_only(rf"[^\r\n{separator}]*")

    def _repair_block(self, block: str, stream: TextIO) -> Iterator[list[str]]:
        """Yield a block's rows. Its last record may go on in `stream`."""
        separator = self._dialect.separator
        reader = RecordReader(stream.readline, separator, self._dialect.width)
        reader.pending.extend(io.StringIO(block, newline=""))
        while reader.pending:
            record = reader.read()
            assert record is not None
            if (
                separator not in OFTEN_UNQUOTED
                and reader.has_merged_rows(record)
                and _share_a_number_column(record.lines, separator)
            ):
                warn(
                    f"{self._file.name} has quoted text that spans lines which each look like a whole row. Such lines "
                    "were read as one row. If they are several, remove the stray quotes."
                )
            if not record.is_blank:
                yield self._fit_to_header(record)
            self._line += len(record.lines)

    def _fit_to_header(self, record: Record) -> list[str]:
        cells, width = record.cells, self._width
        if "\0" in record.lines[0]:
            raise self._make_line_error("holds a zero byte, so the file is damaged or is not text")
        if len(record.lines[0]) > MAX_LINE_BYTES:
            raise self._make_line_error(f"is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
        if cells is None:
            raise self._make_line_error("opens a quote that does not close at a field's end")
        if len(cells) == width:
            return cells
        # Only separators that end the header, or that end the first row too, are allowed.
        is_short = len(cells) < width and not any(self._dialect.header[len(cells) :])
        is_padded = len(cells) == self._dialect.width > width and not "".join(cells[width:]).strip()
        if not (is_short or is_padded):
            raise self._make_line_error(f"has {pluralize(len(cells), 'field')} where the header has {width:,}")
        return (cells + [""] * width)[:width]

    def _make_line_error(self, what: str) -> UnreadableFileError:
        return self._file.make_error(f"line {self._line:,} {what}")


def _share_a_number_column(lines: Sequence[str], separator: str) -> bool:
    """Whether some field is a number on every line, as on rows, and unlike on the lines of one text."""
    columns = zip(*(line.split(separator) for line in lines if line.strip()), strict=True)
    return any(all(re.fullmatch(r"\s*[-+.0-9e]+\s*", cell) for cell in column) for column in columns)


def _find_line_ends(text: str) -> set[str]:
    if "\r" not in text:
        return {"\n"} if "\n" in text else set()
    pairs = text.count("\r\n")
    counts = {"\r\n": pairs, "\n": text.count("\n") - pairs, "\r": text.count("\r") - pairs}
    return {end for end, count in counts.items() if count}
