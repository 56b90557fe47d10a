"""The syntax of keys and columns: `country`, `ts:day`, `age:18/40/65`, `big=amount > 100`, and comma lists of them.

This is the only parser of that syntax. A column's name may itself hold a comma, a colon or an equals sign, and then
the column wins. So an option arrives as `KeyText`, and becomes a `KeySpec` once the column names are known.
"""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal, NamedTuple, Protocol, TypeAlias, cast, get_args

from fourfold.errors import FourfoldError, OptionValueError
from fourfold.front_end import format_option
from fourfold.options.checks import list_of, parse_text, split_list
from fourfold.phrases import describe_choices

PeriodUnit: TypeAlias = Literal["hour", "day", "week", "month"]
PERIOD_UNITS: tuple[PeriodUnit, ...] = get_args(PeriodUnit)
MAX_BINS = 1000

_NAMED_SQL = re.compile(r"""\s*(?:"((?:[^"]|"")+)"|([^=<>!'"()]+?))\s*=(?!=)(.*\S.*)""", re.DOTALL)
# A value inside a column needs no name: probability.values[2], scores['cat'] or response->>'score'.
_NESTED_VALUE = re.compile(r"""[\w.]+(?:\[(?:\d+|'[^']*')\](?:\.\w+)*| *->>? *(?:\d+|'[^']*'))+""")


class ColumnNames(Protocol):
    """The columns of a log, or the keys of a tally."""

    @property
    def column_names(self) -> Collection[str]: ...

    def has_column(self, name: str) -> bool:
        """Whether there is such a column, whatever its letter case and outer spaces."""


def normalize_name(name: str) -> str:
    """A column's name as it is matched: without regard to letter case and outer spaces."""
    return name.strip().casefold()


@dataclass(frozen=True)
class KnownNames:
    """Column names for use where no log is open."""

    column_names: Collection[str] = ()

    def has_column(self, name: str) -> bool:
        return any(normalize_name(name) == normalize_name(known) for known in self.column_names)


NO_COLUMNS = KnownNames()


@dataclass(frozen=True)
class KeyText:
    """A key, or a comma list of keys, as the user wrote it, and the option that it was given with."""

    text: str
    option: str = "by"
    # For an option that takes a list in some commands only.
    is_list: bool = False

    @property
    def takes_list(self) -> bool:
        return self.is_list or self.option in ("by", "calibrate_by")


@dataclass(frozen=True)
class KeySpec:
    """A parsed key.

    Attributes:
        name: Its column in the tally and in results.
        source: The column that it reads or, with `is_sql`, the SQL that computes it.
        period: The unit that a time is truncated to, if any.
        edges: The edges of the bins that a number is put in, if any.
        option: The option that it was given with, for messages.
        order: Its values in the order that results show them, where its column has ordered categories.
    """

    name: str
    source: str
    is_sql: bool = False
    period: PeriodUnit | None = None
    edges: tuple[float, ...] = ()
    option: str = field(default="by", compare=False)
    order: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def for_column(cls, name: str, option: str = "by") -> "KeySpec":
        """The key that takes a column as it is."""
        return cls(name, name, option=option)

    @property
    def text(self) -> str:
        """The key as a user would write it. This is for output only: pass the `KeySpec` itself between functions."""
        text = f"{self.name}={self.source}" if self.is_sql and not _NESTED_VALUE.fullmatch(self.name) else self.source
        suffix = self.period or "/".join(map(_format_edge, self.edges))
        return f"{text}:{suffix}" if suffix else text

    @property
    def bin_names(self) -> list[str]:
        edges = [_format_edge(edge) for edge in (-math.inf, *self.edges, math.inf)]
        return [f"[{low}, {high})" for low, high in pairwise(edges)]


def _format_edge(edge: float) -> str:
    return repr(edge).removesuffix(".0")


# What `Settings.by` holds: text from the user, or keys that are parsed already.
KeyInput: TypeAlias = KeyText | KeySpec


class NamedSql(NamedTuple):
    name: str
    sql: str


def split_named_sql(text: str) -> NamedSql | None:
    """The two parts of `name=SQL`, or None for any other text. A value inside a column is its own name."""
    if _NESTED_VALUE.fullmatch(text):
        return NamedSql(text, text)
    found = _NAMED_SQL.fullmatch(text)
    if found is None:
        return None
    return NamedSql(found[1].replace('""', '"') if found[1] else found[2], found[3].strip())


def find_named_sql(text: str, columns: ColumnNames) -> NamedSql | None:
    """`split_named_sql`, unless a column has this very name. That column wins."""
    return None if columns.has_column(text) else split_named_sql(text)


def format_named_sql(name: str, sql: str) -> str:
    """The text `name=SQL`, for any name."""
    quoted = name if re.fullmatch(r"\w+", name) else '"' + name.replace('"', '""') + '"'
    return f"{quoted}={sql}"


def split_columns(texts: Iterable[str], columns: ColumnNames) -> list[str]:
    """The items of an option that takes comma lists. Text that is a column's name is one item."""
    items = []
    for text in texts:
        items += [text] if text in columns.column_names else split_list(text)
    return items


def read_key_text(option: str, value: object) -> KeyText:
    """The check of an option that takes keys."""
    return KeyText(parse_text(option, value), option)


def read_calibration_keys(option: str, value: object) -> tuple[KeyText, ...]:
    """The check of `calibrate_by`. A shell cannot give an empty list, so empty text is one."""
    return () if value in ("", [""]) else list_of(read_key_text)(option, value)


def read_period_key(option: str, value: object) -> KeyText:
    """The check of `period`, which is easily taken for an option that chooses dates."""
    if re.match(r"\d{4}-\d\d(-\d\d|\.\.|$)", str(value)):
        raise FourfoldError(
            f"{format_option(option)} takes the key that dates a row, such as ts:day, not {value}. "
            f"To choose dates, use {format_option('where')}.",
            option=option,
            value=value,
        )
    return read_key_text(option, value)


def parse_keys(keys: Iterable[KeyInput], columns: ColumnNames) -> tuple[KeySpec, ...]:
    """Parse keys and comma lists of them. A key that is given twice counts once."""
    parsed: list[KeySpec] = []
    for key in keys:
        if isinstance(key, KeySpec):
            parsed.append(key)
        elif not key.takes_list:
            parsed.append(parse_key(key, columns))
        else:
            parsed += [parse_key(replace(key, text=text), columns) for text in split_columns([key.text], columns)]
    return tuple(dict.fromkeys(parsed))


def parse_key(key: KeyInput, columns: ColumnNames) -> KeySpec:
    """Parse one key. Whether its column exists is checked later, against the log."""
    if isinstance(key, KeySpec):
        return key
    text, option = key.text, key.option
    if columns.column_names and columns.has_column(text):
        return KeySpec.for_column(text, option)

    if not key.takes_list and len(split_list(text)) != 1:
        raise OptionValueError(option, "one column", text)

    source, suffix = _split_suffix(text)
    named = split_named_sql(source)
    if suffix is not None and (named is None or columns.has_column(source)):
        return _apply_suffix(KeySpec.for_column(source, option), suffix, key)
    if named is not None:
        computed = KeySpec(named.name, named.sql, is_sql=True, option=option)
        return computed if suffix is None else _apply_suffix(computed, suffix, key)
    is_quoted = len(text) > 2 and text[0] == text[-1] == '"'
    return KeySpec.for_column(text[1:-1] if is_quoted else text, option)


def _split_suffix(text: str) -> tuple[str, str | None]:
    """Split off what follows the last colon, unless that colon is part of SQL, as in `x::int` or `'10:30'`."""
    source, _, suffix = text.rpartition(":")
    if source and not source.endswith(":") and re.fullmatch(r"[-+\w./ ]*", suffix):
        return source, suffix.strip()
    return text, None


def truncate_column(name: str, unit: PeriodUnit, option: str = "by") -> KeySpec:
    """The key that `name:unit` gives."""
    return KeySpec(f"{name}_{unit}", name, period=unit, option=option)


def _apply_suffix(key: KeySpec, suffix: str, given: KeyText) -> KeySpec:
    """Truncate a key to a period, or put it in bins. A computed key keeps the name that the user gave it."""
    if suffix.lower() in PERIOD_UNITS:
        unit = cast(PeriodUnit, suffix.lower())
        return replace(key, period=unit) if key.is_sql else truncate_column(key.source, unit, key.option)
    return replace(key, name=key.name if key.is_sql else f"{key.name}_bin", edges=_parse_edges(suffix, given))


def _parse_edges(suffix: str, given: KeyText) -> tuple[float, ...]:
    def error(wanted: str) -> FourfoldError:
        message = f"{format_option(given.option, given.text[:100])} needs {wanted}"
        return FourfoldError(message, option=given.option, value=given.text)

    try:
        edges = tuple(float(edge) for edge in suffix.split("/"))
    except ValueError:
        choices = describe_choices(suffix, PERIOD_UNITS, "periods")
        raise error(f"a period, or bin edges such as 18/40/65. {choices}") from None
    are_rising = all(low < high for low, high in pairwise(edges))
    if not are_rising or not all(map(math.isfinite, edges)) or len(edges) >= MAX_BINS:
        raise error(f"under {MAX_BINS:,} finite bin edges that rise, such as 18/40/65.")
    return edges
