"""Sniffing the dialect of a CSV file: its separator, and where its header is."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from fourfold.errors import FourfoldError, OptionValueError, UnreadableFileError
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.formats.csv_quoting import RecordReader
from fourfold.inputs.formats.header import HEADER_SEARCH_ROWS, count_wanted_names, find_header, remove_hash
from fourfold.inputs.formats.staged import SPACES

_SEPARATORS = ",;\t|"
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_SEP_LINE = re.compile(r'(?i)"?sep=([^\w"\r\n])"?[,;\t ]*(?:\r\n?|\n)')


class _Fit(NamedTuple):
    """Higher is likelier, field by field. `regular_fraction` is that of the rows which are as wide as the header."""

    wanted_names: int
    has_several_columns: bool
    regular_fraction: float


@dataclass(frozen=True)
class CsvDialect:
    """How a file is laid out.

    Attributes:
        header: The columns' names. Those that have none are empty.
        lines_above: The lines above the first row of data, the header's among them.
        header_index: Which of those is the header's first.
        width: How many fields the first row has, if those beyond the header's are empty.
        has_row_names: Whether the first column is one that the header leaves out, as R's `write.table` does.
        fit: How well the file reads in this way.
    """

    separator: str
    header: list[str]
    lines_above: list[str]
    header_index: int
    width: int
    has_row_names: bool
    fit: _Fit


class _Row(NamedTuple):
    line_index: int
    cells: list[str]


def sniff(text: str, name: str, keep: ColumnFilter, given: str | None) -> CsvDialect:
    """Find the dialect from the start of a file's text."""
    lines = list(islice(io.StringIO(text, newline=""), 100 * HEADER_SEARCH_ROWS))
    declared = _SEP_LINE.match(text)
    if given:
        separators = _parse_separator(given)
    elif declared and declared[1].isascii():
        separators = declared[1]
    else:
        separators = _SEPARATORS
    tried = [_try_separator(lines, separator, keep, start=int(bool(declared))) for separator in separators]
    found = sorted((dialect for dialect in tried if dialect), key=lambda dialect: dialect.fit, reverse=True)
    if not found:
        reason = "a quote in its header does not close" if '"' in text.replace('""', "") else "it has no header or rows"
        raise UnreadableFileError(name, reason)
    best = found[0]
    if separators == _SEPARATORS and not best.fit.wanted_names:
        # R and NumPy separate by spaces. Too much else holds them to try that unless nothing else finds a column.
        by_spaces = _try_separator(lines, " ", keep, start=0)
        if by_spaces and by_spaces.fit >= _Fit(wanted_names=2, has_several_columns=True, regular_fraction=1.0):
            return by_spaces
    if len(best.header) == 1:
        # With one column nothing shows the separator, and a stray comma should still be noticed.
        return tried[0] or best
    return _break_tie([other for other in found if other.fit == best.fit], name)


def _break_tie(tied: Sequence[CsvDialect], name: str) -> CsvDialect:
    """Of dialects that fit equally well, the one that gives the most columns. If several do, the user must say."""
    best = max(tied, key=lambda dialect: len(dialect.header))
    tied_separators = [other.separator for other in tied if len(other.header) == len(best.header)]
    if len(tied_separators) > 1:
        raise FourfoldError(
            f"{name} can be split at {' or at '.join(map(repr, tied_separators))}. Say which with "
            f"{format_option('separator')}.",
            option="separator",
            file=name,
        )
    return best


def _parse_separator(given: str) -> str:
    separator = _SEPARATOR_NAMES.get(given.lower(), given)
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n':
        raise OptionValueError("separator", "one character such as ; or the word tab", given)
    return separator


def _try_separator(lines: list[str], separator: str, keep: ColumnFilter, start: int) -> CsvDialect | None:
    top = list(islice(_read_filled_rows(lines, separator, start), HEADER_SEARCH_ROWS + 1))
    filled = [row.cells for row in top[:-1]]
    if not filled:
        return None
    index = find_header(filled, keep)
    header, rows = remove_hash(filled[index], keep), filled[index + 1 :]
    if separator == " " and header[0] == "#" and rows and len(rows[0]) == len(header) - 1:
        header = header[1:]
    header_index, data_index = top[index].line_index, top[index + 1].line_index
    has_row_names = _has_row_names(header, rows, separator, lines[header_index])
    if has_row_names:
        header = ["", *header]
    width = len(rows[0]) if rows and not any(rows[0][len(header) :]) else len(header)
    regular_fraction = sum(len(row) == max(width, len(header)) for row in rows) / len(rows) if rows else 0.0
    fit = _Fit(count_wanted_names(header, keep), len(header) > 1, regular_fraction)
    return CsvDialect(separator, header, lines[:data_index], header_index, width, has_row_names, fit)


def _read_filled_rows(lines: list[str], separator: str, start: int) -> Iterator[_Row]:
    """Yield the rows that are not blank, and then one with no cells where reading ends."""
    reader = RecordReader(lambda: "", separator)
    reader.pending.extend(lines[start:])
    index = start
    while (record := reader.read()) and record.cells is not None:
        if not record.is_blank:
            yield _Row(index, [cell.strip(SPACES) for cell in record.cells])
        index += len(record.lines)
    yield _Row(index, [])


def _has_row_names(header: Sequence[str], rows: Sequence[Sequence[str]], separator: str, header_line: str) -> bool:
    """Whether every row starts with a name of its own, for which the header has no field.

    Between commas, a decimal comma adds a field too. So there it takes R's quoted header to show row names.
    """
    if separator == "," and not header_line.startswith('"'):
        return False
    is_one_wider = all(len(row) == len(header) + 1 for row in rows) and any(row[-1] for row in rows)
    return is_one_wider and len({row[0] for row in rows}) == len(rows)
