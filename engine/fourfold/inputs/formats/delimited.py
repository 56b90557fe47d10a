"""CSV and its relatives. Arrow reads each block that is regular, and Python reads the others or finds their fault."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice

import polars as pl
import pyarrow as pa
from pyarrow import csv

from fourfold.inputs.formats.csv_dialect import Dialect, sniff
from fourfold.inputs.formats.csv_records import Records
from fourfold.inputs.formats.header import Table
from fourfold.inputs.formats.parquet_writer import SPACES, trimmed
from fourfold.inputs.formats.staged import Staged
from fourfold.inputs.formats.text_file import LONGEST_LINE, Content, count_line_ends, count_lines
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import sql_literal
from fourfold.notes import plural

_MOST_COLUMNS = 100_000


def stage(content: Content, target: str, keep: Callable[[str], bool], separator: str | None) -> Staged:
    blocks = content.blocks()
    top = b"".join(islice(blocks, 2)).decode()
    if max(map(top[: max(top.find("\n"), 0)].partition("\r")[0].count, ",;\t|")) >= _MOST_COLUMNS:
        raise content.damaged(f"line 1 has more than the limit of {_MOST_COLUMNS:,} columns")
    dialect = sniff(top, content.name, keep, separator)
    table = Table(dialect.header, content.name, keep)
    reader = _Reader(content, dialect, table)
    table.write(reader.frames(chain([top[dialect.position :].encode()], blocks)), target)
    is_plain = reader.is_regular and table.is_plain and len(reader.line_ends.union(count_line_ends(top.encode()))) == 1
    sql = _duckdb_options(content, dialect, top[: dialect.position]) if is_plain else None
    return Staged(table.names, frozenset(table.kept), dialect.separator, sql)


def _duckdb_options(content: Content, dialect: Dialect, top: str) -> str | None:
    *above, header = re.split(r"\r\n?|\n", top.rstrip("\r\n"))
    names = [cell.removeprefix('"').removesuffix('"') for cell in header.split(dialect.separator)]
    # DuckDB renames columns that have no name or differ only by case.
    is_named_alike = names == dialect.header and len({name.lower() for name in names if name}) == len(names)
    is_readable = content.encoding in (None, "utf-8") and content.compression != "bz2"
    if not (is_named_alike and is_readable and dialect.width == len(names)) or any('"' in line for line in above):
        return None
    options = ["header = true", "all_varchar = true", f"delim = {sql_literal(dialect.separator, DUCKDB)}"]
    options += ["quote = '\"'", "escape = '\"'", "comment = ''", f"skip = {dialect.skipped}"]
    return ", ".join(options + [f"compression = '{content.compression}'"] * bool(content.compression))


class _Reader:
    def __init__(self, content: Content, dialect: Dialect, table: Table) -> None:
        self._content, self._dialect, self._table = content, dialect, table
        self._places = [str(place) for place in range(len(dialect.header))]
        self._named = max(place for place, name in enumerate(dialect.header) if name) + 1
        mark = f"\\x{ord(dialect.separator):02x}"
        field = rf'(?:"(?:[^"]|"")*"|[^"\r\n{mark}]*)'
        self._well_quoted = rf"\A(?:{field}[\r\n{mark}])*\z"
        self._spaces = [ord(space) for space in SPACES if space.isascii() and space not in dialect.separator + "\r\n"]
        self.is_regular = True
        self.line_ends: set[str] = set()

    def frames(self, blocks: Iterator[bytes]) -> Iterator[pl.DataFrame]:
        rest, line = b"", self._dialect.line
        for block in filter(None, blocks):
            self.line_ends.update(count_line_ends(block))
            block = rest + block
            end = _last_record_end(block)
            if end and (frame := self._fast(block[:end])) is not None:
                rest, line = block[end:], line + count_lines(block[:end])
                yield frame
            else:
                self.is_regular = False
                records = Records(block.decode(), self._dialect.separator, line)
                rows = self._rows(records)
                while batch := list(islice(rows, 1 + 200_000 // len(self._places))):
                    columns = zip(self._places, zip(*batch, strict=True), strict=True)
                    yield trimmed(pl.DataFrame([pl.Series(place, cells, pl.String) for place, cells in columns]))
                rest, line = records.rest.encode(), records.line
            if len(rest) > LONGEST_LINE:
                break
        if rest:
            # What waited for a closing quote may only have had a quote inside a field, as in 5" disk.
            records = Records(rest.decode(), self._dialect.separator, line)
            if batch := list(self._rows(records)) if len(rest) <= LONGEST_LINE else []:
                self.is_regular = False
                yield trimmed(pl.DataFrame(batch, dict.fromkeys(self._places, pl.String), orient="row"))
            if records.rest:
                raise self._content.damaged(f"line {records.line:,} opens a quote that does not close at a field's end")

    def _fast(self, block: bytes) -> pl.DataFrame | None:
        # Arrow lets a stray quote swallow the rows after it, so it only sees blocks whose quotes are in order.
        if b'"' in block and not pl.Series([block]).cast(pl.String).str.contains(self._well_quoted).item():
            return None
        frame = self._parsed(block, self._table.telling)
        if frame is None or frame.width == len(self._places) or self._table.is_ordinary(frame):
            return frame
        return self._parsed(block, self._places)

    def _parsed(self, block: bytes, wanted: list[str]) -> pl.DataFrame | None:
        width = max(self._dialect.width, self._named)
        places = [str(place) for place in range(width)]
        beyond = places[len(self._places) :]
        read = [place for place in wanted if int(place) < width] + beyond
        try:
            parsed = csv.read_csv(
                pa.BufferReader(block),
                csv.ReadOptions(column_names=places),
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
            frame = trimmed(frame)
        if any(frame[place].count() for place in beyond):
            return None
        return frame.select(place if int(place) < width else pl.lit(None, pl.String).alias(place) for place in wanted)

    def _rows(self, records: Records) -> Iterator[list[str]]:
        width = len(self._places)
        for line, cells in records:
            if not any(cells):
                continue
            if len(cells) != width:
                # Only separators that end the header, or that end the first row too, are let off.
                is_short = self._named <= len(cells) < width
                is_padded = len(cells) == self._dialect.width > width and not any(cells[width:])
                if not (is_short or is_padded):
                    fields = plural(len(cells), "field")
                    raise self._content.damaged(f"line {line:,} has {fields} where the header has {width:,}")
                cells = (cells + [""] * width)[:width]
            yield cells


def _last_record_end(block: bytes) -> int:
    """The end of the last line that is outside quotes, if quotes come in pairs. 0 where there is none nearby."""
    end, quotes = len(block), block.count(b'"') if b'"' in block else 0
    for _ in range(1000):
        if quotes % 2 == 0:
            return end
        start = block.rfind(b"\n", 0, block.rfind(b'"', 0, end)) + 1
        end, quotes = start, quotes - block.count(b'"', start, end)
    return 0
