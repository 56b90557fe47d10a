"""A grid of cells as people lay it out: titles above the header, and rows among the data that are not data."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import polars as pl

from fourfold.errors import FourfoldError, UnreadableFileError, listing
from fourfold.inputs.formats.parquet_writer import Writer, text_schema, text_table
from fourfold.notes import note, plural

# The header is looked for among this many rows.
TOP_ROWS = 200

_NUMBER = r"^[-+$€£(]*[0-9][-+0-9.,eE%$€£) \u00a0\u202f]*$"
_TOTAL = r"(?i)^(?:(?:grand |sub-?)?total(?:s|e|es|t| general)?|totaal|sum|suma|summe|gesamt(?:summe|ergebnis)?) ?:?$"
_USUAL_NAMES = ("label", "prediction", "score")


def count_wanted(cells: Iterable[str], keep: Callable[[str], bool]) -> int:
    """How many of a row's cells are names of columns that were asked for."""
    if keep("\0"):  # Every column is kept, which tells nothing about a name.
        return len({cell.casefold() for cell in cells}.intersection(_USUAL_NAMES))
    return sum(keep(cell) for cell in set(cells) if cell and not re.match(_NUMBER, cell))


def find_header(rows: Sequence[Sequence[str]], keep: Callable[[str], bool]) -> int:
    """Which of the first rows, none of them empty, names the columns."""
    filled = [sum(map(bool, row)) for row in rows]
    wanted = [count_wanted(row, keep) for row in rows]
    is_comment = [row[0].startswith(("#", "//")) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    for place, found in enumerate(wanted):
        if is_comment[place] and found <= max(wanted[place + 1 :], default=0):
            continue
        if found > 1 or (found and filled[place] >= max(filled[place:])):
            return place
    full = [place for place in range(len(rows)) if filled[place] > usual / 2 and not is_comment[place]]
    return next((place for place in full[:3] if wanted[place]), full[0] if full else 0)


class Table:
    """The rows under a header. They come as frames of trimmed text, whose columns are named by their places."""

    def __init__(self, header: Sequence[str], name: str, keep: Callable[[str], bool]) -> None:
        self.header, self._name = header, name
        times = Counter(filter(None, header))
        self.names = tuple(times)
        self.kept = [column for column in self.names if keep(column)]
        if twice := [column for column in self.kept if times[column] > 1]:
            raise FourfoldError(f"{name} has more than one column named {listing(twice)}. Rename all but one.")
        self.kept = self.kept or [self.names[0]]
        self._kept_places = [str(header.index(column)) for column in self.kept]
        self._first = str(header.index(self.names[0]))
        # The columns that are enough to tell that a row is ordinary.
        self.telling = list(dict.fromkeys([self._first, *self._kept_places]))
        # Whether every row that is not empty was data.
        self.is_plain = True

    def _names_only(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The rows whose telling cells are all names of columns, or empty."""
        spellings = list({spell(name) for name in self.names for spell in (str, str.lower, str.upper, str.title)})
        for place in self.telling:
            if frame.height:
                frame = frame.filter(pl.col(place).is_in(spellings).fill_null(True))
        return frame

    def is_ordinary(self, frame: pl.DataFrame) -> bool:
        """Whether the telling columns show that no row is empty, a header or a total."""
        return self._names_only(frame).is_empty() and not frame[self._first].str.contains(_TOTAL).any()

    def write(self, frames: Iterable[pl.DataFrame], target: str) -> None:
        """Stage the rows that are data. A frame has all columns, or else it is ordinary."""
        totals, last = 0, None
        with Writer(target, text_schema(self.kept)) as writer:
            for frame in frames:
                if frame.width == len(self.header):
                    frame = self._without_headers(frame.filter(pl.any_horizontal(pl.all().is_not_null())))
                    if frame[self._first].str.contains(_TOTAL).any():
                        totals += frame.select(self._is_total(frame).sum()).item()
                if frame.height:
                    if last is not None:
                        writer.write(text_table(last.select(self._kept_places), self.kept))
                    last = frame
            if last is not None:
                last = self._without_total(last, totals) if totals else last
                writer.write(text_table(last.select(self._kept_places), self.kept))

    def _without_headers(self, frame: pl.DataFrame) -> pl.DataFrame:
        named = {str(place): name for place, name in enumerate(self.header) if name}
        names = sorted(name.lower() for name in named.values())
        for row in self._names_only(frame).select(*named).drop_nulls().unique().rows():
            if sorted(cell.lower() for cell in row) != names:
                continue
            if [cell.lower() for cell in row] != [name.lower() for name in named.values()]:
                raise UnreadableFileError(
                    self._name, f"a second header has the columns in another order: {listing(row)}"
                )
            self.is_plain = False
            frame = frame.filter(
                ~pl.all_horizontal(pl.col(p).eq_missing(cell) for p, cell in zip(named, row, strict=True))
            )
            note(f"{self._name} repeats its header among the rows. The repeats were left out.")
        return frame

    def _is_total(self, frame: pl.DataFrame) -> pl.Expr:
        others = [
            pl.col(place).str.contains(_NUMBER).fill_null(True) for place in frame.columns if place != self._first
        ]
        return pl.all_horizontal(pl.col(self._first).str.contains(_TOTAL).fill_null(False), *others)

    def _without_total(self, last: pl.DataFrame, totals: int) -> pl.DataFrame:
        """Drop a lone row of totals that ends the table, along with any remarks under it."""
        if totals == 1 and last.width == len(self.header):
            place = last.select(self._is_total(last).arg_true().first()).item()
            is_remark = pl.sum_horizontal(pl.all().is_not_null()) == 1
            if place is not None and last.slice(place + 1).select(is_remark.all()).item():
                self.is_plain = False
                note(f"{self._name} ends with a row of totals ({last[self._first][place]!r}), which was left out.")
                return last.head(place)
        note(
            f"{self._name} has {plural(totals, 'row')} that may be totals, counted as data. Remove any that are totals."
        )
        return last
