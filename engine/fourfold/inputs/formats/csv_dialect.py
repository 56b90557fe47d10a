"""Sniffing the dialect of a CSV file: its separator, and where its header is."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from fourfold.errors import FourfoldError, OptionValueError, UnreadableFileError
from fourfold.front_end import format_option
from fourfold.inputs.formats.csv_records import Records
from fourfold.inputs.formats.header import HEADER_SEARCH_ROWS, count_wanted_names, find_header

_SEPARATORS = ",;\t|"
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_SEP_LINE = re.compile(r'(?i)"?sep=([^\w"\r\n])"?[,;\t ]*(?:\r\n?|\n)')


@dataclass(frozen=True)
class CsvDialect:
    separator: str
    header: list[str]
    # How many lines are above the header.
    skipped_lines: int
    # The position in the text and the line at which the data starts.
    position: int
    line: int
    # How many fields the first row has, if those beyond the header's are empty.
    width: int
    # Higher is likelier: wanted names, having several columns, and the fraction of rows as wide as the header.
    fit: tuple[int, bool, float]


def sniff(text: str, name: str, keep: Callable[[str], bool], given: str | None) -> CsvDialect:
    declared = _SEP_LINE.match(text)
    if given:
        separators = _parse_separator(given)
    elif declared and declared[1].isascii():
        separators = declared[1]
    else:
        separators = _SEPARATORS
    tried = [_try_separator(text, separator, keep, skips_first_line=bool(declared)) for separator in separators]
    found = sorted((dialect for dialect in tried if dialect), key=lambda dialect: dialect.fit, reverse=True)
    if not found:
        reason = "a quote in its header does not close" if '"' in text.replace('""', "") else "it has no header or rows"
        raise UnreadableFileError(name, reason)
    best = found[0]
    if len(best.header) == 1:
        # With one column nothing shows the separator, and a stray comma should still be noticed.
        return tried[0] or best
    tied = [other for other in found if other.fit == best.fit]
    best = max(tied, key=lambda dialect: len(dialect.header))
    if len(tied_separators := [other.separator for other in tied if len(other.header) == len(best.header)]) > 1:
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


def _try_separator(
    text: str, separator: str, keep: Callable[[str], bool], *, skips_first_line: bool
) -> CsvDialect | None:
    records = Records(text, separator)
    if skips_first_line:
        records.skip_line()
    filled = ((cells, line, records.position, records.line) for line, cells in records if any(cells))
    top = list(islice(filled, HEADER_SEARCH_ROWS))
    if not top:
        return None
    index = find_header([cells for cells, *_ in top], keep)
    header, line, position, next_line = top[index]
    rows = [cells for cells, *_ in top[index + 1 :]]
    width = len(rows[0]) if rows and not any(rows[0][len(header) :]) else len(header)
    regular_fraction = sum(len(row) == max(width, len(header)) for row in rows) / len(rows) if rows else 0.0
    fit = (count_wanted_names(header, keep), len(header) > 1, regular_fraction)
    return CsvDialect(separator, header, line - 1, position, next_line, width, fit)
