"""What is known of a file once it has been converted to Parquet."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from fourfold.errors import FourfoldError
from fourfold.formulas.columns import CELLS, ROW_COUNTS
from fourfold.phrases import format_values

# Where equal rows were merged: how many rows of the original each row stands for.
REPEATS = "ff_repeats"
# Stands for a missing value in a cell that is not empty. Unicode reserves it for such uses within a program.
MISSING_MARK = "\ufdd0"
# A spreadsheet runs a cell that starts like this as a formula, so CSV output puts an apostrophe before it.
FORMULA_START = r"(?:[\t\r]|\s*[-=+@])"
# A text file of this size repays the set-up of a faster way to read it.
LARGE_FILE_BYTES = 4 << 20
# The first rows of a large file, which show its fields and how often rows repeat.
FIRST_ROWS = 20_000
# Unicode's white space, and the byte order mark that joining files leaves inside.
SPACES = "".join(filter(str.isspace, map(chr, (*range(0x1C), *range(0x20, 0x3001))))) + "\ufeff"


@dataclass(frozen=True)
class TextFormat:
    """What the Parquet copy of a text file does not say about the original. The defaults are those of a typed file.

    Attributes:
        untyped_columns: The kept columns that hold untyped text.
        separator: That of a CSV file. It is evidence of its decimal mark.
        quotes_na: Whether NA is in quotes, as R writes the word and never a missing value.
        csv_options: The options with which DuckDB's `read_csv` reads the original file, if it can.
        has_repeats: Whether equal rows were merged, and the copy has the column REPEATS.
    """

    untyped_columns: frozenset[str] = frozenset()
    separator: str | None = None
    quotes_na: bool = False
    csv_options: str | None = None
    has_repeats: bool = False


@dataclass(frozen=True)
class StagedFile:
    """`column_names` are all of the file's columns, including those that were not kept."""

    column_names: tuple[str, ...]
    text_format: TextFormat = TextFormat()


def repeated_columns_error(file: str, names: Iterable[str]) -> FourfoldError:
    return FourfoldError(
        f"{file} has more than one column named {format_values(names)}. Rename all but one.", file=file
    )


def trim_cells(cells: pl.Expr) -> pl.Expr:
    """Strip the outer spaces of text, and make it null if it is then empty."""
    trimmed = cells.str.strip_prefix("\ufeff").str.strip_chars()
    return pl.when(trimmed.str.len_bytes() > 0).then(trimmed)


def is_threshold_result(names: tuple[str, ...]) -> bool:
    """Whether the command `threshold` wrote a table. Its cells are then exact, and none of its rows is a total."""
    return {"threshold", *CELLS} <= set(names)


def is_evaluation_result(names: tuple[str, ...]) -> bool:
    """Whether a table has the columns that `evaluate` writes, and no thresholds."""
    return {*ROW_COUNTS, *CELLS} <= set(names) and not is_threshold_result(names)


def unescape_formulas(cells: pl.Expr) -> pl.Expr:
    """Take off the quote that a result in CSV has before text which a spreadsheet would run."""
    return cells.str.replace(f"^'('*{FORMULA_START})", "$1")


def has_many_equal_rows(sample: pl.DataFrame) -> bool:
    return sample.n_unique() <= sample.height / 2


def sink_staged(rows: pl.LazyFrame, target: str) -> pl.LazyFrame:
    """A query that writes the Parquet copy. That is read once or twice, so it is not worth compressing."""
    return rows.sink_parquet(target, compression="uncompressed", statistics=False, row_group_size=1 << 19, lazy=True)
