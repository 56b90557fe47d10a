"""The fast path for a large, clean CSV file. `TextTable.write` is its plain twin, and the tests hold them equal.

What makes it fast: Polars parses the file once, and only the kept columns. Widths are checked by counting bytes, and
cells are trimmed only if the file holds a space. Where rows are only counted, equal ones are merged as they are read,
so that the Parquet copy is tiny.
"""

import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl

from fourfold.inputs.formats.csv_dialect import CsvDialect
from fourfold.inputs.formats.csv_repair import CsvBody
from fourfold.inputs.formats.header import TOTAL_WORDS, TextTable
from fourfold.inputs.formats.staged import FIRST_ROWS, REPEATS, has_many_equal_rows, sink_staged, trim_cells
from fourfold.inputs.formats.text_file import TextFile

# Small enough to stay in the processor's cache between one count and the next.
_CHUNK_BYTES = 1 << 19
_SPAN_BYTES = 1 << 25
_TAIL_BYTES = 1 << 13
_ENDS_EMPTY = "ff_ends_empty"


class CleanCsv:
    """Stages a file if it is clean. `has_repeats` then says whether equal rows were merged."""

    def __init__(self, file: TextFile, dialect: CsvDialect, body: CsvBody, table: TextTable) -> None:
        self._file = file
        self._dialect = dialect
        self._body = body
        self._table = table
        self.has_repeats = False
        with open(file.path, "rb") as stream:
            stream.seek(max(file.size - _TAIL_BYTES, 0))
            self._tail = stream.read().decode(errors="replace")

    def try_to_stage(self, target: str, *, merges_rows: bool) -> bool:
        """Return False, with `target` of no use, if the file has anything but rows of data."""
        is_utf8 = self._file.head_encoding in ("utf-8", "utf-8-sig")
        if not is_utf8 or "\r" in self._body.line_ends or self._may_have_totals():
            return False
        counts = self._count_bytes()
        if not counts["quotes"]:
            self._body.quotes_na = False  # This spares a search for it.
        has_regular_counts = self._has_regular_counts(counts)
        if not (has_regular_counts or self._body.is_regular):
            return False
        may_have_spaces = counts["spaces"] or counts["quotes"] or counts["not ascii"]
        rows = self._body.scan(self._file.path, len(self._dialect.lines_above))
        if not has_regular_counts and not counts["quotes"]:  # So it has empty lines.
            rows = rows.filter(pl.any_horizontal(pl.all().is_not_null()))
        has_odd_row, has_empty_end = self._stage(rows, target, merges_rows=merges_rows, trims=bool(may_have_spaces))
        # A short row could make up for a long one in the counts, but its last cell would be null.
        return not has_odd_row and (not has_empty_end or self._body.is_regular)

    def _may_have_totals(self) -> bool:
        """A table that has totals or subtotals ends with some."""
        return bool(re.search(rf"(?im)^\W*(?:{TOTAL_WORDS})\b", self._tail))

    def _count_bytes(self) -> Counter[str]:
        start = len("".join(self._dialect.lines_above).encode(self._file.head_encoding))
        starts = range(start, self._file.size, _SPAN_BYTES)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            count = partial(_count_span, self._file.path, self._dialect.separator)
            return sum(pool.map(count, starts, [*starts[1:], self._file.size]), Counter())

    def _has_regular_counts(self, counts: Counter[str]) -> bool:
        """Whether the text has no quotes, and just the separators and line ends that regular rows would have."""
        if counts["quotes"] or counts["zeros"] or counts["returns"] not in (0, counts["feeds"]):
            return False
        if counts["not ascii"] and not self._file.is_utf8:
            return False
        if counts["returns"]:
            self._body.line_ends.add("\r\n")
        elif counts["feeds"]:
            self._body.line_ends.add("\n")
        lines = counts["feeds"] + (not self._tail.endswith("\n"))
        return counts["separators"] == lines * (len(self._dialect.header) - 1)

    def _stage(self, rows: pl.LazyFrame, target: str, *, merges_rows: bool, trims: bool) -> tuple[bool, bool]:
        """Write the copy. Return whether any row may not be data, and whether any has an empty last cell."""
        kept = list(self._table.kept)
        rows = rows.select(*kept, pl.last().is_null().alias(_ENDS_EMPTY))
        try:
            self.has_repeats = merges_rows and has_many_equal_rows(rows.head(FIRST_ROWS).collect())
            if self.has_repeats:
                rows = rows.group_by(*kept, _ENDS_EMPTY).len(REPEATS).collect(engine="streaming").lazy()
            if trims:
                rows = rows.with_columns(trim_cells(pl.col(kept)))
            is_odd = pl.all_horizontal(pl.col(kept).is_null()) | self._table.is_column_name(pl.col(kept[0]))
            copy = sink_staged(rows.drop(_ENDS_EMPTY).rename(self._table.kept), target)
            _, flags = pl.collect_all([copy, rows.select(is_odd.any(), pl.col(_ENDS_EMPTY).any())], engine="streaming")
        except (pl.exceptions.ComputeError, pl.exceptions.SchemaError):  # The plain path names the cause.
            return True, True
        return flags.item(0, 0), flags.item(0, 1)


def _count_span(path: str, separator: str, start: int, end: int) -> Counter[str]:
    """Count the bytes that shape a table. Of the rarer kinds, only the chunks that have any are counted."""
    counts: Counter[str] = Counter()
    span = np.asarray(np.memmap(path, np.int8, "r", offset=start, shape=end - start))
    for offset in range(0, len(span), _CHUNK_BYTES):
        codes = span[offset : offset + _CHUNK_BYTES]
        separators, feeds = (int(np.count_nonzero(codes == ord(mark))) for mark in (separator, "\n"))
        counts.update(separators=separators, feeds=feeds)
        # As signed bytes, all the rarer kinds sort before "#".
        if np.count_nonzero(codes < ord("#")) == feeds + (separators if separator < "#" else 0):
            continue
        chunk = codes.tobytes()
        if b"\r" in chunk:
            counts["returns"] += int(np.count_nonzero(codes == ord("\r")))
        counts["quotes"] += b'"' in chunk
        counts["zeros"] += b"\0" in chunk
        counts["spaces"] += any(space in chunk for space in b" \t\v\f" if space != ord(separator))
        counts["not ascii"] += not chunk.isascii()
    return counts
