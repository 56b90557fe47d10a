"""A table that holds the same rows in several groupings, as ROLLUP and CUBE give. One of those answers each question.

The table may say which grouping a row is in, by a column of names or of SQL's GROUPING(). Or the option `totals` may
say what stands in the keys that a row is summed over. `totals.py` deals with a table of which nothing is said.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import polars as pl

from fourfold.binding.count_columns import GROUPING_NAME_COLUMNS, GROUPING_NUMBER_COLUMN
from fourfold.binding.keys import OVERALL, format_grouping
from fourfold.engines.from_counts.rows import PASSES, ROW_TOTAL, CountRows
from fourfold.errors import FourfoldError
from fourfold.notes import warn
from fourfold.options.from_counts import NULL_TOTALS
from fourfold.options.keys import normalize_name
from fourfold.phrases import format_values

# How exports write null in a column of text.
NULL_WORDS = ("", "null", "(null)", "[null]", "<null>", "\\n")
_ID = "ff_grouping_id"


@dataclass(frozen=True, eq=False)
class Grouping:
    """One grouping's rows, and the table's keys that they are summed over."""

    rows: CountRows
    summed_keys: frozenset[str]

    @property
    def size(self) -> float:
        return float(self.rows.frame.select(ROW_TOTAL.sum()).item())

    def has_columns(self, names: Collection[str]) -> bool:
        return set(map(normalize_name, names)).isdisjoint(map(normalize_name, self.summed_keys))

    def describe(self) -> str:
        return format_grouping([name for name in self.rows.keys if name not in self.summed_keys])


@dataclass(frozen=True)
class TableGroupings:
    """The groupings of a table.

    Attributes:
        stated_by: The columns that say each row's grouping.
        stated_keys: The keys that those speak for. Any other may have totals of which they say nothing.
        is_marked: Whether the keys' own values tell some of the groupings apart.
    """

    groupings: Sequence[Grouping]
    stated_by: Sequence[str] = ()
    stated_keys: Collection[str] = ()
    is_marked: bool = False

    def keep_passing(self) -> "TableGroupings":
        """Only the rows that pass the filter, and the groupings that have any. If none has, an empty one."""
        passing = [replace(each, rows=each.rows.keep_passing()) for each in self.groupings]
        with_rows = [each for each in passing if each.rows.any_passes]
        return replace(self, groupings=with_rows or [Grouping(passing[0].rows, frozenset())])

    def choose(self, key_columns: Collection[str], filter_columns: Collection[str]) -> CountRows:
        """The rows of the best grouping that has all the columns which the keys and the filter read."""
        for name in self.stated_by:
            if normalize_name(name) in map(normalize_name, key_columns) and len(self.groupings) > 1:
                message = f"{name!r} tells groupings of the same rows apart, so it cannot be a key. Leave it out."
                raise FourfoldError(message, option="by", value=name)
        if not set(map(normalize_name, self.stated_by)).isdisjoint(map(normalize_name, filter_columns)):
            filter_columns = ()  # The filter picks among the groupings itself.
        filtered = [each for each in self.groupings if each.has_columns(filter_columns)]
        candidates = [each for each in filtered if each.has_columns(key_columns)]
        if not candidates:
            raise self._no_grouping_error([*key_columns, *filter_columns])
        # One may have lost small slices, so the largest is best. But where nulls mark totals, it may hold real nulls.
        chosen = max(candidates, key=lambda each: (0 if self.is_marked else each.size, -len(each.summed_keys)))
        self._warn_if_incomplete(chosen, max(filtered, key=lambda each: each.size))
        return chosen.rows.without_keys([*chosen.summed_keys, *self.stated_by])

    def _no_grouping_error(self, columns: Sequence[str]) -> FourfoldError:
        names = list(dict.fromkeys(columns))
        held = format_values(each.describe() for each in self.groupings)
        return FourfoldError(
            f"No grouping of {self.groupings[0].rows.origin} has {' and '.join(map(repr, names))}"
            f"{' together' if len(names) > 1 else ''}. The rows that were read are by {held}. Ask for one of those, or "
            "count the table by all its keys at once.",
            option="by",
        )

    def _warn_if_incomplete(self, chosen: Grouping, largest: Grouping) -> None:
        if chosen.size < largest.size:
            cause = " If keys have real nulls too, add a column `GROUPING(keys) AS grouping`." if self.is_marked else ""
            warn(
                f"In {chosen.rows.origin}, the slices by {chosen.describe()} count {chosen.size:,.0f} rows, and the "
                f"grouping {largest.describe()!r} counts {largest.size:,.0f}. The rest are in no result.{cause}"
            )


def read_stated_groupings(rows: CountRows) -> TableGroupings | None:
    """The groupings that a table's own columns state, if any do."""
    for name in rows.keys:
        if normalize_name(name) in GROUPING_NAME_COLUMNS and (named := _read_named_groupings(rows, name)):
            return named
    numbers = [name for name in rows.keys if GROUPING_NUMBER_COLUMN.fullmatch(normalize_name(name))]
    return _read_numbered_groupings(rows, numbers) if numbers else None


def _read_named_groupings(rows: CountRows, name: str) -> TableGroupings | None:
    """Results name a grouping by its keys, as in "country,device", but for any key that every grouping has."""
    values = rows.frame[rows.keys[name]]
    if values.dtype != pl.String:
        return None
    others = rows.without_keys([name])
    named_keys = {value: _parse_grouping_name(value, others.keys) for value in values.drop_nulls().unique().sort()}
    if not named_keys or all(keys is None for keys in named_keys.values()):
        return None
    if values.has_nulls() or None in named_keys.values():
        if not rows.frame[PASSES].all():  # The filter may leave out the rows at fault.
            return _read_named_groupings(rows.keep_passing(), name)
        if [keys for keys in named_keys.values() if keys is not None] == [set()] and not values.has_nulls():
            return None  # It is a key of the user's own, with a total.
        raise FourfoldError(
            f"Column {name!r} of {rows.origin} names the grouping of only some rows, so the others could be counted "
            "twice. Keep every key column of a result, and read results that were sliced differently apart.",
            option="from_counts",
            value=name,
        )
    groupings = []
    for value, keys in named_keys.items():
        own = others.filter(pl.col(rows.keys[name]) == value)
        groupings.append(Grouping(own, _list_empty_keys(own).difference(keys or ())))
    return TableGroupings(groupings, [name], stated_keys=list(others.keys))


def _parse_grouping_name(text: str, keys: Collection[str]) -> set[str] | None:
    """The keys in a grouping's name, or None if it is no such name. A key's own name may hold commas."""
    if text == OVERALL:
        return set()
    rest = f",{normalize_name(text)},"
    found = set()
    for key in sorted(keys, key=len, reverse=True):
        if (item := f",{normalize_name(key)},") in rest:
            rest = rest.replace(item, ",", 1)
            found.add(key)
    return found if rest == "," else None


def _read_numbered_groupings(rows: CountRows, names: Sequence[str]) -> TableGroupings | None:
    """GROUPING() is 0 in the finest rows. The order of its bits is not known, so null keys show what the others are."""
    aliases = [rows.keys[name] for name in names]
    if not all(rows.frame.schema[alias].is_numeric() and not rows.frame[alias].has_nulls() for alias in aliases):
        return None
    groupings = []
    for numbers, frame in rows.frame.sort(aliases).partition_by(aliases, as_dict=True).items():
        own = replace(rows, frame=frame).without_keys(names)
        summed = _list_empty_keys(own) if any(numbers) else frozenset()
        if any(numbers) and not summed:
            return None  # It is an ordinary key, or words stand in the totals.
        groupings.append(Grouping(own, summed))
    # It has a bit for each of its keys. If more keys are summed over than that, there is no telling which are its own.
    bits = sum(reduce(or_, map(int, rows.frame[alias].unique())).bit_count() for alias in aliases)
    summed_keys = {name for each in groupings for name in each.summed_keys}
    return TableGroupings(groupings, names, stated_keys=summed_keys if len(summed_keys) <= bits else ())


def _list_empty_keys(rows: CountRows) -> frozenset[str]:
    return frozenset(name for name, alias in rows.keys.items() if rows.frame.select(is_null(rows, alias).all()).item())


def is_null(rows: CountRows, alias: str) -> pl.Expr:
    if rows.frame.schema[alias] != pl.String:
        return pl.col(alias).is_null()
    distinct = rows.frame[alias].unique()
    written = distinct.filter(distinct.str.to_lowercase().is_in(NULL_WORDS))
    return pl.col(alias).is_in(written.implode()).fill_null(True)


def read_marked_groupings(rows: CountRows, mark: str) -> list[Grouping]:
    """The groupings of a table in which a word, or null, stands for each key that a row is summed over."""
    marks = {name: is_null(rows, alias) for name, alias in rows.keys.items()}
    if mark.lower() != NULL_TOTALS:
        words = {name: _is_word(alias, mark) for name, alias in rows.keys.items()}
        # A sheet has the word in a total's first key, and leaves the others blank.
        marks = {name: words[name] | (marks[name] & pl.any_horizontal(words.values())) for name in marks}
    return split_by_marks(rows, marks)


def _is_word(alias: str, word: str) -> pl.Expr:
    return pl.col(alias).cast(pl.String).str.to_lowercase().eq_missing(word.lower())


def split_by_marks(rows: CountRows, marks: Mapping[str, pl.Expr]) -> list[Grouping]:
    """The rows by which of their keys are marked. `marks` has that test for each key."""
    flags = {f"{_ID}_{index}": mark for index, mark in enumerate(marks.values())}
    if not flags:
        return [Grouping(rows, frozenset())]
    parts = rows.frame.with_columns(**flags).partition_by(list(flags), as_dict=True, include_key=False)
    return [
        Grouping(
            replace(rows, frame=frame),
            frozenset(name for name, is_marked in zip(marks, pattern, strict=True) if is_marked),
        )
        for pattern, frame in sorted(parts.items(), key=lambda part: part[0])
    ]
