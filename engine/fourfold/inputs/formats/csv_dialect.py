"""The top of a delimited file: its separator, and where its header is."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from fourfold.errors import FourfoldError, UnreadableFileError
from fourfold.inputs.formats.csv_records import Records
from fourfold.inputs.formats.header import TOP_ROWS, count_wanted, find_header

_SEPARATORS = ",;\t|"
_WORDS = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_SEP_LINE = re.compile(r'(?i)"?sep=([^\w"\r\n])"?[,;\t ]*(?:\r\n?|\n)')


@dataclass(frozen=True)
class Dialect:
    separator: str
    header: list[str]
    # How many lines are above the header.
    skipped: int
    # The position in the text and the line at which the data starts.
    position: int
    line: int
    # How many fields the first row has, if those beyond the header's are empty.
    width: int
    # Higher is likelier: wanted names, having several columns, and the share of rows as wide as the header.
    fit: tuple[int, bool, float]


def sniff(text: str, name: str, keep: Callable[[str], bool], given: str | None) -> Dialect:
    declared = _SEP_LINE.match(text)
    separators = _checked(given) if given else declared[1] if declared and declared[1].isascii() else _SEPARATORS
    tried = [_dialect(text, separator, keep, skip=bool(declared)) for separator in separators]
    found = sorted((dialect for dialect in tried if dialect), key=lambda dialect: dialect.fit, reverse=True)
    if not found:
        reason = "a quote in its header does not close" if '"' in text.replace('""', "") else "it has no header or rows"
        raise UnreadableFileError(name, reason)
    best = found[0]
    if len(best.header) == 1:
        # With one column nothing shows the separator, and a stray comma should still be noticed.
        return tried[0] or best
    rivals = [other for other in found if other.fit == best.fit]
    best = max(rivals, key=lambda dialect: len(dialect.header))
    if len(marks := [other.separator for other in rivals if len(other.header) == len(best.header)]) > 1:
        raise FourfoldError(f"{name} can be split at {' or at '.join(map(repr, marks))}. Say which with --separator.")
    return best


def _checked(given: str) -> str:
    separator = _WORDS.get(given.lower(), given)
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n':
        raise FourfoldError(f"--separator takes one character such as ; or the word tab, not {given!r}.")
    return separator


def _dialect(text: str, separator: str, keep: Callable[[str], bool], *, skip: bool) -> Dialect | None:
    records = Records(text, separator)
    if skip:
        records.skip_line()
    filled = ((cells, line, records.position, records.line) for line, cells in records if any(cells))
    top = list(islice(filled, TOP_ROWS))
    if not top:
        return None
    place = find_header([cells for cells, *_ in top], keep)
    header, line, position, next_line = top[place]
    rows = [cells for cells, *_ in top[place + 1 :]]
    width = len(rows[0]) if rows and not any(rows[0][len(header) :]) else len(header)
    share = sum(len(row) == max(width, len(header)) for row in rows) / len(rows) if rows else 0.0
    fit = (count_wanted(header, keep), len(header) > 1, share)
    return Dialect(separator, header, line - 1, position, next_line, width, fit)
