"""A column of text, the ways to examine all of its values, and the steps that clean them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import polars as pl

from fourfold.errors import FourfoldError
from fourfold.ir.expressions import Expr, column
from fourfold.ir.to_polars import to_polars_expr
from fourfold.notes import suppress_messages
from fourfold.options.settings import Settings
from fourfold.phrases import format_values

# Words that mean "missing" in any column.
MISSING_WORDS: tuple[str, ...] = ("", "na", "n/a", "#n/a", "#na", "<na>", "null", "(null)", "\\n", "nan")
# Among numbers and times, these mean it too. Elsewhere they could name a class.
_PLACEHOLDERS = ("none", "nil", "nat", "-nan", "n.a.", "-", "--", "\u2013", "\u2014", "?")
_SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
MISSING_NUMBER_WORDS = (*MISSING_WORDS, *_PLACEHOLDERS, *_SPREADSHEET_ERRORS)

VALUE = pl.col("value")
IS_MISSING = VALUE.str.strip_chars().str.to_lowercase().is_in(MISSING_NUMBER_WORDS)
SPACES = " \t\r\n\u00a0\u2009\u202f"
# A column that is not of a type nearly always shows it within this many values, which saves a scan.
SAMPLE_ROWS = 1000

Conversion = Callable[[Expr], Expr]


@dataclass(frozen=True)
class TextColumn:
    """All of a column's text, as the String column `value`, and where it came from."""

    values: pl.LazyFrame
    name: str
    origin: str
    separator: str | None = None

    def describe_value(self, value: str) -> str:
        """The start of a message about one of the values."""
        return f"Column {self.name!r} of {self.origin} holds {format_values([value])}"


class AmbiguousTextError(FourfoldError):
    """The values can be read in two ways."""


def can_read(infer: Callable[[TextColumn, Settings], object], text: TextColumn, settings: Settings) -> bool:
    """Whether a column has values, and `infer` finds a format for them all, even an ambiguous one."""

    def has_format(values: pl.LazyFrame) -> bool:
        try:
            with suppress_messages():  # The column may never be read in this way.
                infer(replace(text, values=values), settings)
        except FourfoldError as error:
            return isinstance(error, AmbiguousTextError)
        return True

    sample = text.values.filter(~IS_MISSING).head(SAMPLE_ROWS).collect(engine="streaming")
    if not has_format(sample.lazy()) or sample.is_empty():
        return False
    return sample.height < SAMPLE_ROWS or has_format(text.values)


def find_examples(values: pl.LazyFrame, **conditions: pl.Expr) -> dict[str, str]:
    """In one pass, an example for each condition that any value meets."""
    examples = values.select(pl.when(condition).then(VALUE).min().alias(name) for name, condition in conditions.items())
    row = examples.collect(engine="streaming").row(0, named=True)
    return {name: value for name, value in row.items() if value is not None}


def find_example(values: pl.LazyFrame, condition: pl.Expr) -> str | None:
    return find_examples(values, example=condition).get("example")


def convert_values(conversion: Conversion) -> pl.Expr:
    """A conversion of the column `value`, in Polars."""
    return to_polars_expr(conversion(column("value")))


def replace_text(old: str, new: str) -> Conversion:
    return lambda text: text.replace(old, new)


def remove_pattern(pattern: str) -> Conversion:
    return lambda text: text.remove_matches(pattern)


def apply_steps(steps: Iterable[Conversion], text: Expr) -> Expr:
    for step in steps:
        text = step(text)
    return text
