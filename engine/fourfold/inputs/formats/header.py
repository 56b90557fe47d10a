"""Finding the header of a CSV file or a sheet below any titles, and dropping repeated headers and rows of totals."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import polars as pl

from fourfold.errors import UnreadableFileError
from fourfold.formulas.columns import CELLS
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.formats.staged import (
    MISSING_MARK,
    is_evaluation_result,
    is_threshold_result,
    repeated_columns_error,
    sink_staged,
    trim_cells,
    unescape_formulas,
)
from fourfold.notes import note, warn
from fourfold.phrases import format_values, pluralize

# The header is looked for among this many rows.
HEADER_SEARCH_ROWS = 200

_NUMBER = r"^[-+$€£(]*[0-9][-+0-9.,eE%$€£) \u00a0\u202f]*$"
TOTAL_WORDS = r"(?:grand |sub-?)?total(?:s|e|es|t| general)?|totaal|sum|suma|summe|gesamt(?:summe|ergebnis)?"
_TOTAL = rf"(?i)^(?:{TOTAL_WORDS}) ?:?$"
_ROW = "row"
_USUAL_NAMES = ("label", "prediction", "score", *CELLS)


def count_wanted_names(cells: Iterable[str], keep: ColumnFilter) -> int:
    """Count the cells of a row that are names of columns that were asked for."""
    if keep.keeps_all:  # That tells nothing about a name.
        return len({cell.casefold() for cell in cells}.intersection(_USUAL_NAMES))
    return sum(not re.match(_NUMBER, cell) for cell in set(cells) if cell and keep(cell))


def find_header(rows: Sequence[Sequence[str]], keep: ColumnFilter) -> int:
    """Return the index of the header among a file's first non-empty rows."""
    filled = [sum(map(bool, row)) for row in rows]
    is_comment = [row[0].startswith(("#", "//")) for row in rows]
    if not is_comment[0] and count_wanted_names(rows[0], keep) > 1:  # The usual case needs no look at the others.
        return 0
    wanted = [count_wanted_names(remove_hash(row, keep), keep) for row in rows]
    median_filled = sorted(filled)[len(filled) // 2]
    for index, found in enumerate(wanted):
        if is_comment[index] and found <= max(wanted[index + 1 :], default=0):
            continue
        if found > 1 or (found and filled[index] >= max(filled[index:])):
            return index
    full = [index for index in range(len(rows)) if filled[index] > median_filled / 2 and not is_comment[index]]
    return next((index for index in full[:3] if wanted[index]), full[0] if full else 0)


def remove_hash(row: Sequence[str], keep: ColumnFilter) -> list[str]:
    """Take off the "# " that NumPy writes before a header, unless it is part of a name that was asked for."""
    first, *others = row
    bare = first.removeprefix("#").lstrip()
    is_bare_wanted = bare != first and count_wanted_names([bare], keep) > count_wanted_names([first], keep)
    return [bare if is_bare_wanted else first, *others]


def _list_rows_below(rows: pl.LazyFrame, number: int) -> pl.DataFrame:
    filled_cells = pl.sum_horizontal(pl.exclude(_ROW).is_not_null())
    return rows.filter(pl.col(_ROW) > number).select(_ROW, is_remark=filled_cells == 1).collect()


class TextTable:
    """The rows under a header. They come as text, in columns that are named by their indexes.

    Attributes:
        names: The names of all its columns.
        kept: By the index of each column that is staged, its name.
        is_plain: Whether every row that is not empty was data.
    """

    def __init__(self, header: Sequence[str], name: str, keep: ColumnFilter, *, escapes_formulas: bool = True) -> None:
        self._name = name
        self._escapes_formulas = escapes_formulas
        self._named = {str(index): column for index, column in enumerate(header) if column}
        counts = Counter(self._named.values())
        self.names = tuple(counts)
        keep = keep.for_columns(self.names)
        self._first = next(iter(self._named))
        self.kept = {index: column for index, column in self._named.items() if keep(column)}
        if repeated := dict.fromkeys(column for column in self.kept.values() if counts[column] > 1):
            raise repeated_columns_error(name, repeated)
        self.kept = self.kept or {self._first: self.names[0]}
        self.is_plain = True

    @property
    def has_cells(self) -> bool:
        """Whether it is a table of counts."""
        return set(CELLS) <= {name.casefold() for name in self.names}

    def is_column_name(self, cell: pl.Expr) -> pl.Expr:
        return cell.is_in({recase(name) for name in self.names for recase in (str, str.lower, str.upper, str.title)})

    def write(self, rows: pl.LazyFrame, target: str) -> None:
        """Stage the kept columns of the rows that are data."""
        left_out = []
        if not is_threshold_result(self.names):
            rows = rows.select(trim_cells(pl.all()))
            left_out = self._find_other_rows(rows)
        if self._escapes_formulas and is_evaluation_result(self.names):
            rows = rows.select(unescape_formulas(pl.all()))
        data = rows.with_row_index(_ROW).filter(~pl.col(_ROW).is_in(left_out))
        kept = data.select(pl.col(*self.kept).replace(MISSING_MARK, None))
        sink_staged(kept.rename(self.kept), target).collect(engine="streaming")

    def _find_other_rows(self, rows: pl.LazyFrame) -> list[int]:
        """The numbers of the rows that are empty, repeat the header or hold totals."""
        first = pl.col(self._first)
        is_empty = pl.all_horizontal(pl.exclude(_ROW).is_null())
        numbered = rows.with_row_index(_ROW)
        odd = numbered.filter(is_empty | self.is_column_name(first) | first.str.contains(_TOTAL))
        odd_rows = odd.collect(engine="streaming")
        left_out = [*odd_rows.filter(is_empty)[_ROW], *self._find_repeated_headers(odd_rows)]

        others = [pl.col(index) for index in odd_rows.columns if index not in (_ROW, self._first)]
        are_numbers = [cell.str.contains(_NUMBER).fill_null(True) for cell in others]
        totals = odd_rows.filter(first.str.contains(_TOTAL), *are_numbers)
        if totals.height:
            find = self._find_total_of_counts if self.has_cells else self._find_totals
            left_out += find(totals, numbered.filter(~pl.col(_ROW).is_in(left_out)))
        return left_out

    def _find_repeated_headers(self, rows: pl.DataFrame) -> list[int]:
        names = [name.lower() for name in self._named.values()]
        numbers = []
        for number, *cells in rows.filter(self.is_column_name(pl.col(self._first))).select(_ROW, *self._named).rows():
            words = [(cell or "").lower() for cell in cells]
            if words == names:
                numbers.append(number)
            elif sorted(words) == sorted(names):
                reason = f"a second header has the columns in another order: {format_values(cells)}"
                raise UnreadableFileError(self._name, reason)
        if numbers:
            self.is_plain = False
            note(f"{self._name} repeats its header among the rows. The repeats were left out.")
        return numbers

    def _find_totals(self, candidates: pl.DataFrame, rows: pl.LazyFrame) -> list[int]:
        """The numbers of a lone row of totals that ends the table, and of any remarks under it."""
        totals = candidates.filter(~self._reads_as_data(rows.filter(~pl.col(_ROW).is_in(candidates[_ROW].implode()))))
        if totals.height == candidates.height == 1:
            below = _list_rows_below(rows, totals[_ROW].item())
            if below["is_remark"].all():
                self.is_plain = False
                warn(f"{self._name} ends with a row of totals ({totals[self._first].item()!r}), which was left out.")
                return [totals[_ROW].item(), *below[_ROW]]
        if totals.height:
            rows_text = pluralize(candidates.height, "row")
            warn(f"{self._name} has {rows_text} that may be totals, counted as data. Remove any that are totals.")
        return []

    def _find_total_of_counts(self, candidates: pl.DataFrame, rows: pl.LazyFrame) -> list[int]:
        """The same in a table of counts, if the row is exactly the sum. Any other is judged once the table is read.

        This one goes now, since its word would turn a column of dates or numbers into text.
        """
        if candidates.height > 1:
            return []
        number = candidates[_ROW].item()
        below = _list_rows_below(rows, number)
        cells = pl.col(index for index, name in self._named.items() if name.casefold() in CELLS)
        counts = cells.str.replace(r"[.,]0{1,2}$", "").str.replace_all(r"\D", "").cast(pl.Float64, strict=False)
        row = pl.col(_ROW)
        is_sum = pl.all_horizontal(counts.filter(row < number).sum() == counts.filter(row == number).sum())
        if not below["is_remark"].all() or not rows.select(is_sum).collect().item():
            return []
        self.is_plain = False
        note(f"{self._name} ends with a row of totals ({candidates[self._first].item()!r}), which was left out.")
        return [number, *below[_ROW]]

    def _reads_as_data(self, others: pl.LazyFrame) -> pl.Expr:
        """Whether a row is data though it starts with "Total", as that of a merchant of this name does.

        It is if its kept cells are filled, and it has a class such as 0 or 1 where a total would have the sum.
        """
        kept = [index for index in self.kept if index != self._first]
        tests = [pl.lit(False)]
        for index in kept:
            number = pl.col(index).cast(pl.Float64, strict=False)
            values = others.select(number.drop_nulls()).collect(engine="streaming").to_series()
            if len(values) and (values == values.floor()).all():
                tests.append((number != values.sum()) & number.is_in([0.0, 1.0, *values.unique()]))
        are_filled = [pl.col(index).is_not_null() for index in kept]
        return pl.all_horizontal(pl.any_horizontal(tests), *are_filled).fill_null(False)
