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
from fourfold.inputs.formats.staged import REPEATS, SAMPLE_ROWS, has_many_equal_rows, sink_staged, trim_cells
from fourfold.inputs.formats.text_file import TextFile

# Small enough to stay in the processor's cache between one count and the next.
_CHUNK_BYTES = 1 << 19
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

    def try_to_stage(self, target: str, *, merges_rows: bool) -> bool:
        """Return False, with `target` of no use, if the file has anything but rows of data."""
        if (
            self._file.head_encoding not in ("utf-8", "utf-8-sig")
            or "\r" in self._body.line_ends
            or self._may_have_totals()
        ):
            return False
        counts = self._count_bytes()
        if not (self._has_regular_counts(counts) or self._body.is_regular) or self._body.quotes_na:
            return False
        may_have_spaces = counts["spaces"] or counts["quotes"] or counts["not ascii"]
        has_odd_row, has_empty_end = self._stage(target, merges_rows=merges_rows, trims=bool(may_have_spaces))
        # A short row could make up for a long one in the counts, but its last cell would be null.
        return not has_odd_row and (not has_empty_end or self._body.is_regular)

    def _may_have_totals(self) -> bool:
        """A table that has totals or subtotals ends with some."""
        with open(self._file.path, "rb") as stream:
            stream.seek(max(self._file.size - _TAIL_BYTES, 0))
            return bool(re.search(rf"(?im)^\W*(?:{TOTAL_WORDS})\b", stream.read().decode(errors="replace")))

    def _count_bytes(self) -> Counter[str]:
        start = len("".join(self._dialect.lines_above).encode(self._file.head_encoding))
        offsets = range(start, self._file.size, _CHUNK_BYTES)
        cores = os.cpu_count() or 1
        count = partial(_count_chunks, self._file.path, self._dialect.separator)
        with ThreadPoolExecutor(cores) as pool:
            return sum(pool.map(count, [offsets[core::cores] for core in range(cores)]), Counter())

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
        lines = counts["feeds"] + counts["open line"]
        return counts["separators"] == lines * (len(self._dialect.header) - 1)

    def _stage(self, target: str, *, merges_rows: bool, trims: bool) -> tuple[bool, bool]:
        """Write the copy. Return whether any row may not be data, and whether any has an empty last cell."""
        kept = list(self._table.kept)
        rows = self._body.scan(self._file.path, len(self._dialect.lines_above))
        rows = rows.select(*kept, pl.last().is_null().alias(_ENDS_EMPTY))
        try:
            self.has_repeats = merges_rows and has_many_equal_rows(rows.head(SAMPLE_ROWS).collect())
            if self.has_repeats:
                merged = rows.group_by(kept).agg(pl.len().alias(REPEATS), pl.col(_ENDS_EMPTY).any())
                rows = merged.collect(engine="streaming").lazy()
            if trims:
                rows = rows.with_columns(trim_cells(pl.col(kept)))
            is_odd = pl.all_horizontal(pl.col(kept).is_null()) | self._table.is_column_name(pl.col(kept[0]))
            copy = sink_staged(rows.drop(_ENDS_EMPTY).rename(self._table.kept), target)
            _, flags = pl.collect_all([copy, rows.select(is_odd.any(), pl.col(_ENDS_EMPTY).any())], engine="streaming")
        except (pl.exceptions.ComputeError, pl.exceptions.SchemaError):  # The plain path names the cause.
            return True, True
        return flags.item(0, 0), flags.item(0, 1)


def _count_chunks(path: str, separator: str, offsets: range) -> Counter[str]:
    """Count the bytes that shape a table. Of the rarer kinds, only the chunks that have any are counted."""
    counts: Counter[str] = Counter()
    spaces = [space for space in b" \t" if space != ord(separator)]
    with open(path, "rb", buffering=0) as stream:
        for offset in offsets:
            stream.seek(offset)
            chunk = stream.read(_CHUNK_BYTES)
            codes = np.frombuffer(chunk, np.uint8)
            counts["separators"] += int(np.count_nonzero(codes == ord(separator)))
            counts["feeds"] += int(np.count_nonzero(codes == ord("\n")))
            if b"\r" in chunk:
                counts["returns"] += int(np.count_nonzero(codes == ord("\r")))
            counts["quotes"] += b'"' in chunk
            counts["zeros"] += b"\0" in chunk
            counts["spaces"] += any(space in chunk for space in spaces)
            counts["not ascii"] += not chunk.isascii()
            counts["open line"] += not chunk.endswith(b"\n") and not stream.read(1)
    return counts
