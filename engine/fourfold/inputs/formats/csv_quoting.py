"""Records of CSV, whichever way their writer quoted them. Python's `csv` module tokenizes, and each way is tried."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from fourfold.inputs.formats.staged import SPACES
from fourfold.inputs.formats.text_file import MAX_LINE_BYTES

# Text rarely holds these, so writers that separate by them often quote nothing.
OFTEN_UNQUOTED = "\t|"


class Record(NamedTuple):
    """A record's lines, and its cells. `cells` is None where a quote does not close, or a line is too long."""

    lines: list[str]
    cells: list[str] | None

    @property
    def is_blank(self) -> bool:
        return self.cells is not None and not any(cell.strip(SPACES) for cell in self.cells)


class RecordReader:
    """Reads records from lines. Where the number of fields is known, `width` helps to choose among the readings."""

    def __init__(self, read_line: Callable[[], str], separator: str, width: int | None = None) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        self._read_line = read_line
        self._separator = separator
        self._width = width
        # Lines that come before those of `read_line`.
        self.pending: deque[str] = deque()
        gap = "[" + " \t\u00a0\ufeff".replace(separator, "") + "]"
        inside_cell = rf"[^\r\n{re.escape(separator)}]"
        # The csv module itself skips plain spaces before a quote.
        self._gap_beside_quote = re.compile(rf'(?<!{inside_cell}) *(?! ){gap}+(?=")|(?<="){gap}+(?!{inside_cell})')
        # As in "Big" data, where the quotes are part of the text.
        self._quoted_first_word = re.compile(rf'(?<!{inside_cell}) *"(?:(?!"){inside_cell})+"(?!"){inside_cell}+')

    def read(self) -> Record | None:
        """The next record, or None at the end."""
        line = self._take_line()
        if not line:
            return None
        if len(line) > MAX_LINE_BYTES:
            return Record([line], None)
        if '"' not in line:
            return Record([line], self._split(line))
        readings = []
        for standardize in (str, self._remove_gaps, _double_escaped_quotes, self._quote_whole_cells):
            self.pending.appendleft(line)
            record = self._read_quoted(standardize)
            if self._fits(record.cells) and not (self._separator in OFTEN_UNQUOTED and self.has_merged_rows(record)):
                return record
            self.pending.extendleft(reversed(record.lines[1:]))
            readings.append(record)
        return self._read_unquoted(line, readings[0])

    def has_merged_rows(self, record: Record) -> bool:
        """Whether a record spans lines that would each be a whole row, as when two stray quotes pair up."""
        if len(record.lines) == 1 or self._width in (None, 1):
            return False
        return all(line.count(self._separator) + 1 == self._width for line in record.lines if line.strip())

    def _take_line(self) -> str:
        return self.pending.popleft() if self.pending else self._read_line()

    def _fits(self, cells: list[str] | None) -> bool:
        return cells is not None and self._width in (None, len(cells))

    def _split(self, line: str) -> list[str]:
        return next(csv.reader([line], delimiter=self._separator, quoting=csv.QUOTE_NONE))

    def _remove_gaps(self, line: str) -> str:
        return self._gap_beside_quote.sub("", line)

    def _quote_whole_cells(self, line: str) -> str:
        return self._quoted_first_word.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', self._remove_gaps(line))

    def _read_quoted(self, standardize: Callable[[str], str]) -> Record:
        lines: list[str] = []

        def take_lines() -> Iterator[str]:
            while line := self._take_line():
                lines.append(line)
                yield standardize(line.lstrip("\ufeff"))

        reader = csv.reader(
            take_lines(), delimiter=self._separator, skipinitialspace=self._separator != " ", strict=True
        )
        try:
            return Record(lines, next(reader))
        except csv.Error:
            return Record(lines, None)

    def _read_unquoted(self, line: str, standard: Record) -> Record:
        """Take a line's quotes for text, if its separator allows that. Otherwise the standard reading stands."""
        cells = self._split(line)
        if self._separator in OFTEN_UNQUOTED and self._fits(cells):
            return Record([line], list(map(_unquote, cells)))
        for _ in standard.lines[1:]:
            self.pending.popleft()
        return standard


def _unquote(cell: str) -> str:
    quoted = re.fullmatch(r'\s*"((?:[^"]|"")*+)"\s*', cell)
    return quoted[1].replace('""', '"') if quoted else cell


def _double_escaped_quotes(line: str) -> str:
    """Spark writes a quote inside quotes as \\", and a backslash as \\\\."""
    return re.sub(r'\\(["\\])', lambda escape: '""' if escape[1] == '"' else "\\", line)
