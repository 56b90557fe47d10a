"""A column of text as it was written, and the ways to look at all of it and to convert it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import polars as pl

from fourfold.errors import FourfoldError, listing
from fourfold.ir.expressions import Formula, call, column
from fourfold.ir.to_polars import expression
from fourfold.options.settings import Settings

MISSING_WORDS: tuple[str, ...] = ("", "na", "n/a", "#n/a", "#na", "<na>", "null", "(null)", "\\n", "nan")
_SHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
# The others could name a class, but never a number or a time.
NO_VALUE = (*MISSING_WORDS, "none", "nil", "nat", "-nan", "n.a.", "-", "--", "\u2013", "\u2014", "?", *_SHEET_ERRORS)

VALUE = pl.col("value")
MISSING = VALUE.str.strip_chars().str.to_lowercase().is_in(NO_VALUE)
SPACES = " \t\r\n\u00a0\u2009\u202f"
# A column that is not of a kind nearly always shows it this early, which saves the scan.
GLANCE = 1000

Conversion = Callable[[Formula], Formula]


@dataclass(frozen=True)
class Written:
    """All of a column's text, as the String column `value`, and where it came from."""

    values: pl.LazyFrame
    column: str
    origin: str
    separator: str | None = None


class AmbiguousError(FourfoldError):
    """The values can be read in two ways."""


def reads(read: Callable[[Written, Settings], object], written: Written, settings: Settings) -> bool:
    glance = written.values.filter(~MISSING).head(GLANCE).collect(engine="streaming")
    for values in (glance.lazy(), written.values) if glance.height == GLANCE else (glance.lazy(),):
        try:
            read(Written(values, written.column, written.origin, written.separator), settings)
        except AmbiguousError:
            continue
        except FourfoldError:
            return False
    return glance.height > 0


def examples(values: pl.LazyFrame, **conditions: pl.Expr) -> dict[str, str]:
    """In one pass, a value for each condition that any value meets."""
    found = values.select(pl.when(met).then(VALUE).min().alias(name) for name, met in conditions.items())
    row = found.collect(engine="streaming").row(0, named=True)
    return {name: value for name, value in row.items() if value is not None}


def converted(convert: Conversion) -> pl.Expr:
    return expression(convert(column("value")))


def holds(written: Written, *values: str) -> str:
    return f"Column {written.column!r} of {written.origin} holds {listing(values)}"


def replacing(old: str, new: str) -> Conversion:
    return lambda text: call("replace", text, value=(old, new))


def removing(pattern: str) -> Conversion:
    return lambda text: call("remove", text, value=pattern)


def in_turn(steps: Iterable[Conversion], text: Formula) -> Formula:
    for step in steps:
        text = step(text)
    return text
