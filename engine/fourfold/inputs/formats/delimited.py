"""CSV with any separator. Arrow reads each well-formed block, and Python reads the others or finds the bad line."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice

import polars as pl
import pyarrow as pa
from pyarrow import csv

from fourfold.inputs.formats.csv_dialect import CsvDialect, sniff
from fourfold.inputs.formats.csv_records import Records
from fourfold.inputs.formats.header import TextTable
from fourfold.inputs.formats.parquet_writer import SPACES, trim_text
from fourfold.inputs.formats.staged import StagedFile
from fourfold.inputs.formats.text_file import MAX_LINE_BYTES, TextFile, count_line_ends, count_lines
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import sql_literal
from fourfold.options.settings import Settings
from fourfold.phrases import pluralize

USED_OPTIONS = frozenset({"separator", "encoding"})

_MAX_COLUMNS = 100_000


def has_format(file: TextFile) -> bool:
    return True


def stage(file: TextFile, target: str, keep: Callable[[str], bool], settings: Settings) -> StagedFile:
    blocks = file.read_blocks()
    top = b"".join(islice(blocks, 2)).decode()
    if max(map(top[: max(top.find("\n"), 0)].partition("\r")[0].count, ",;\t|")) >= _MAX_COLUMNS:
        raise file.make_error(f"line 1 has more than the limit of {_MAX_COLUMNS:,} columns")
    dialect = sniff(top, file.name, keep, settings.separator)
    table = TextTable(dialect.header, file.name, keep)
    reader = _Reader(file, dialect, table)
    table.write(reader.read_frames(chain([top[dialect.position :].encode()], blocks)), target)
    is_plain = reader.is_regular and table.is_plain and len(reader.line_ends.union(count_line_ends(top.encode()))) == 1
    csv_options = _format_duckdb_options(file, dialect, top[: dialect.position]) if is_plain else None
    return StagedFile(table.names, frozenset(table.kept_names), dialect.separator, csv_options)


def _format_duckdb_options(file: TextFile, dialect: CsvDialect, top: str) -> str | None:
    *above, header = re.split(r"\r\n?|\n", top.rstrip("\r\n"))
    names = [cell.removeprefix('"').removesuffix('"') for cell in header.split(dialect.separator)]
    # DuckDB renames columns that have no name or differ only by case.
    is_named_alike = names == dialect.header and len({name.lower() for name in names if name}) == len(names)
    is_readable = file.encoding in (None, "utf-8") and file.compression != "bz2"
    if not (is_named_alike and is_readable and dialect.width == len(names)) or any('"' in line for line in above):
        return None
    options = ["header = true", "all_varchar = true", f"delim = {sql_literal(dialect.separator, DUCKDB)}"]
    options += ["quote = '\"'", "escape = '\"'", "comment = ''", f"skip = {dialect.skipped_lines}"]
    if file.compression:
        options.append(f"compression = '{file.compression}'")
    return ", ".join(options)


class _Reader:
    def __init__(self, file: TextFile, dialect: CsvDialect, table: TextTable) -> None:
        self._file = file
        self._dialect = dialect
        self._table = table
        self._indexes = [str(index) for index in range(len(dialect.header))]
        self._named_width = max(index for index, name in enumerate(dialect.header) if name) + 1
        delimiter = f"\\x{ord(dialect.separator):02x}"
        field = rf'(?:"(?:[^"]|"")*"|[^"\r\n{delimiter}]*)'
        self._well_quoted = rf"\A(?:{field}[\r\n{delimiter}])*\z"
        self._spaces = [ord(space) for space in SPACES if space.isascii() and space not in dialect.separator + "\r\n"]
        self.is_regular = True
        self.line_ends: set[str] = set()

    def read_frames(self, blocks: Iterator[bytes]) -> Iterator[pl.DataFrame]:
        rest = b""
        line = self._dialect.line
        for block in filter(None, blocks):
            self.line_ends.update(count_line_ends(block))
            block = rest + block
            end = _find_last_record_end(block)
            if end and (frame := self._read_with_arrow(block[:end])) is not None:
                rest, line = block[end:], line + count_lines(block[:end])
                yield frame
            else:
                self.is_regular = False
                records = Records(block.decode(), self._dialect.separator, line)
                rows = self._read_rows(records)
                while batch := list(islice(rows, 1 + 200_000 // len(self._indexes))):
                    columns = zip(self._indexes, zip(*batch, strict=True), strict=True)
                    yield trim_text(pl.DataFrame([pl.Series(index, cells, pl.String) for index, cells in columns]))
                rest, line = records.rest.encode(), records.line
            if len(rest) > MAX_LINE_BYTES:
                break
        if rest:
            # What waited for a closing quote may only have had a quote inside a field, as in 5" disk.
            records = Records(rest.decode(), self._dialect.separator, line)
            if batch := list(self._read_rows(records)) if len(rest) <= MAX_LINE_BYTES else []:
                self.is_regular = False
                yield trim_text(pl.DataFrame(batch, dict.fromkeys(self._indexes, pl.String), orient="row"))
            if records.rest:
                raise self._file.make_error(f"line {records.line:,} opens a quote that does not close at a field's end")

    def _read_with_arrow(self, block: bytes) -> pl.DataFrame | None:
        # Arrow lets a stray quote swallow the rows after it, so it only sees blocks whose quotes are in order.
        if b'"' in block and not pl.Series([block]).cast(pl.String).str.contains(self._well_quoted).item():
            return None
        frame = self._parse_columns(block, self._table.sentinel_columns)
        if frame is None or frame.width == len(self._indexes) or self._table.has_only_data_rows(frame):
            return frame
        return self._parse_columns(block, self._indexes)

    def _parse_columns(self, block: bytes, wanted: list[str]) -> pl.DataFrame | None:
        width = max(self._dialect.width, self._named_width)
        indexes = [str(index) for index in range(width)]
        beyond = indexes[len(self._indexes) :]
        read = [index for index in wanted if int(index) < width] + beyond
        try:
            parsed = csv.read_csv(
                pa.BufferReader(block),
                csv.ReadOptions(column_names=indexes),
                csv.ParseOptions(delimiter=self._dialect.separator, newlines_in_values=b'"' in block),
                csv.ConvertOptions(
                    include_columns=read,
                    column_types=dict.fromkeys(read, pa.large_string()),
                    check_utf8=False,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        frame = pl.DataFrame(parsed)
        if not block.isascii() or any(space in block for space in self._spaces) or b'"' in block:
            frame = trim_text(frame)
        if any(frame[index].count() for index in beyond):
            return None
        return frame.select(index if int(index) < width else pl.lit(None, pl.String).alias(index) for index in wanted)

    def _read_rows(self, records: Records) -> Iterator[list[str]]:
        width = len(self._indexes)
        for line, cells in records:
            if not any(cells):
                continue
            if len(cells) != width:
                # Only separators that end the header, or that end the first row too, are allowed.
                is_short = self._named_width <= len(cells) < width
                is_padded = len(cells) == self._dialect.width > width and not any(cells[width:])
                if not (is_short or is_padded):
                    fields = pluralize(len(cells), "field")
                    raise self._file.make_error(f"line {line:,} has {fields} where the header has {width:,}")
                cells = (cells + [""] * width)[:width]
            yield cells


def _find_last_record_end(block: bytes) -> int:
    """Return the end of the last line that is outside quotes, if they come in pairs, or 0 if there is none nearby."""
    end = len(block)
    quotes = block.count(b'"') if b'"' in block else 0
    for _ in range(1000):
        if quotes % 2 == 0:
            return end
        start = block.rfind(b"\n", 0, block.rfind(b'"', 0, end)) + 1
        end, quotes = start, quotes - block.count(b'"', start, end)
    return 0
