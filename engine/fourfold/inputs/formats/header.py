"""Finding the header of a CSV file or a sheet below any titles, and dropping repeated headers and rows of totals."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import polars as pl

from fourfold.errors import FourfoldError, UnreadableFileError
from fourfold.inputs.formats.parquet_writer import ParquetWriter, make_text_schema, to_text_table
from fourfold.notes import note, warn
from fourfold.phrases import format_values, pluralize

# The header is looked for among this many rows.
HEADER_SEARCH_ROWS = 200

_NUMBER = r"^[-+$€£(]*[0-9][-+0-9.,eE%$€£) \u00a0\u202f]*$"
_TOTAL = r"(?i)^(?:(?:grand |sub-?)?total(?:s|e|es|t| general)?|totaal|sum|suma|summe|gesamt(?:summe|ergebnis)?) ?:?$"
_USUAL_NAMES = ("label", "prediction", "score")


def count_wanted_names(cells: Iterable[str], keep: Callable[[str], bool]) -> int:
    """Count the cells of a row that are names of columns that were asked for."""
    if keep("\0"):  # Every column is kept, which tells nothing about a name.
        return len({cell.casefold() for cell in cells}.intersection(_USUAL_NAMES))
    return sum(keep(cell) for cell in set(cells) if cell and not re.match(_NUMBER, cell))


def find_header(rows: Sequence[Sequence[str]], keep: Callable[[str], bool]) -> int:
    """Return the index of the header among a file's first non-empty rows."""
    filled = [sum(map(bool, row)) for row in rows]
    wanted = [count_wanted_names(row, keep) for row in rows]
    is_comment = [row[0].startswith(("#", "//")) for row in rows]
    median_filled = sorted(filled)[len(filled) // 2]
    for index, found in enumerate(wanted):
        if is_comment[index] and found <= max(wanted[index + 1 :], default=0):
            continue
        if found > 1 or (found and filled[index] >= max(filled[index:])):
            return index
    full = [index for index in range(len(rows)) if filled[index] > median_filled / 2 and not is_comment[index]]
    return next((index for index in full[:3] if wanted[index]), full[0] if full else 0)


class TextTable:
    """The rows under a header. They come as frames of trimmed text, whose columns are named by their indexes."""

    def __init__(self, header: Sequence[str], name: str, keep: Callable[[str], bool]) -> None:
        self.header = header
        self._name = name
        counts = Counter(filter(None, header))
        self.names = tuple(counts)
        self.kept_names = [column for column in self.names if keep(column)]
        if repeated := [column for column in self.kept_names if counts[column] > 1]:
            raise FourfoldError(
                f"{name} has more than one column named {format_values(repeated)}. Rename all but one.", file=name
            )
        self.kept_names = self.kept_names or [self.names[0]]
        self._kept_indexes = [str(header.index(column)) for column in self.kept_names]
        self._first_index = str(header.index(self.names[0]))
        # The columns that are enough to tell that a row is data.
        self.sentinel_columns = list(dict.fromkeys([self._first_index, *self._kept_indexes]))
        # Whether every row that is not empty was data.
        self.is_plain = True

    def _select_header_like_rows(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return the rows whose sentinel columns hold only column names or nothing."""
        variants = list(
            {change_case(name) for name in self.names for change_case in (str, str.lower, str.upper, str.title)}
        )
        for index in self.sentinel_columns:
            if frame.height:
                frame = frame.filter(pl.col(index).is_in(variants).fill_null(True))
        return frame

    def has_only_data_rows(self, frame: pl.DataFrame) -> bool:
        """Whether the sentinel columns show that no row is empty, a header or a total."""
        return (
            self._select_header_like_rows(frame).is_empty() and not frame[self._first_index].str.contains(_TOTAL).any()
        )

    def write(self, frames: Iterable[pl.DataFrame], target: str) -> None:
        """Stage the rows that are data. A frame that lacks some of the columns must hold only such rows."""
        totals = 0
        last = None
        with ParquetWriter(target, make_text_schema(self.kept_names)) as writer:
            for frame in frames:
                if frame.width == len(self.header):
                    frame = self._drop_repeated_headers(frame.filter(pl.any_horizontal(pl.all().is_not_null())))
                    if frame[self._first_index].str.contains(_TOTAL).any():
                        totals += frame.select(self._is_total(frame).sum()).item()
                if frame.height:
                    if last is not None:
                        writer.write(to_text_table(last.select(self._kept_indexes), self.kept_names))
                    last = frame
            if last is not None:
                last = self._drop_totals_row(last, totals) if totals else last
                writer.write(to_text_table(last.select(self._kept_indexes), self.kept_names))

    def _drop_repeated_headers(self, frame: pl.DataFrame) -> pl.DataFrame:
        named = {str(index): name for index, name in enumerate(self.header) if name}
        names = sorted(name.lower() for name in named.values())
        for row in self._select_header_like_rows(frame).select(*named).drop_nulls().unique().rows():
            if sorted(cell.lower() for cell in row) != names:
                continue
            if [cell.lower() for cell in row] != [name.lower() for name in named.values()]:
                raise UnreadableFileError(
                    self._name, f"a second header has the columns in another order: {format_values(row)}"
                )
            self.is_plain = False
            frame = frame.filter(
                ~pl.all_horizontal(pl.col(p).eq_missing(cell) for p, cell in zip(named, row, strict=True))
            )
            note(f"{self._name} repeats its header among the rows. The repeats were left out.")
        return frame

    def _is_total(self, frame: pl.DataFrame) -> pl.Expr:
        others = [
            pl.col(index).str.contains(_NUMBER).fill_null(True) for index in frame.columns if index != self._first_index
        ]
        return pl.all_horizontal(pl.col(self._first_index).str.contains(_TOTAL).fill_null(False), *others)

    def _drop_totals_row(self, last: pl.DataFrame, totals: int) -> pl.DataFrame:
        """Drop a lone row of totals that ends the table, along with any remarks under it."""
        if totals == 1 and last.width == len(self.header):
            index = last.select(self._is_total(last).arg_true().first()).item()
            is_remark = pl.sum_horizontal(pl.all().is_not_null()) == 1
            if index is not None and last.slice(index + 1).select(is_remark.all()).item():
                self.is_plain = False
                warn(
                    f"{self._name} ends with a row of totals ({last[self._first_index][index]!r}), which was left out."
                )
                return last.head(index)
        warn(
            f"{self._name} has {pluralize(totals, 'row')} that may be totals, counted as data. Remove any that are "
            "totals."
        )
        return last
