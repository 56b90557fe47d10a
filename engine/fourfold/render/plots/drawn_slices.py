"""Which slices of a result are drawn, and what each is called."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from fourfold.analysis.report.report_counts import Row
from fourfold.binding.keys import OVERALL
from fourfold.phrases import join_words
from fourfold.render.plots.result import Result, number_groups
from fourfold.render.report.formatting import MAX_KEY_LENGTH, format_slice_name, format_text

# The number of a row's slice, which is an index into the names.
SLICE_NUMBER = "ff_slice_number"
# The columns that say what a row's figures are of, and so are null in the rows of another average.
_AVERAGE_KEYS = ("average", "class")
# An array with no name gives a key that is named after its option, which would read as "F1 by by".
_UNNAMED_KEYS = {"by": "slice", "on": "group"}


class NamedSlices(NamedTuple):
    # The result's rows of these slices, with SLICE_NUMBER.
    table: pl.DataFrame
    # No two are the same.
    names: list[str]
    # What there was no room for, as a sentence, if anything.
    left_out: list[str]


def name_first_slices(result: Result, limit: int) -> NamedSlices:
    """The first slices, in the table's own order: so the user chooses them by sorting or filtering it."""
    numbers = number_groups(result.table, result.slice_columns)
    table = result.table.with_columns(numbers.alias(SLICE_NUMBER)).filter(pl.col(SLICE_NUMBER) < limit)
    first_rows = table.filter(pl.col(SLICE_NUMBER).is_first_distinct()).to_dicts()
    left_out = []
    if (count := numbers.n_unique()) > limit:
        left_out.append(f"Only the first {limit:,} of {count:,} slices are drawn: filter, sort or raise top=.")
    # The heading names the keys, and has the values of those that are the same in all slices.
    keys = _list_varying_keys(result)
    if len(keys) == 1 and not result.groupings and keys[0] not in _AVERAGE_KEYS:
        names = [format_text(row[keys[0]]) for row in first_rows]
    else:
        names = [_name_slice(row, keys or result.keys, result) for row in first_rows]
    return NamedSlices(table, make_distinct(names), left_out)


def _list_varying_keys(result: Result) -> list[str]:
    return [key for key in result.keys if result.table[key].n_unique() > 1]


def _name_slice(row: Row, keys: Sequence[str], result: Result) -> str:
    shown = [key for key in keys if _has_value(row, key, result)]
    if "average" in shown:
        row = {**row, "average": f"{row['average']} average"}
    name = format_slice_name(row, shown)
    # A key such as `model` is in every row, even in the total over all the keys that are sliced by.
    sliced = {key for grouping in result.groupings.values() for key in grouping}.intersection(keys)
    return f"{OVERALL} · {name}" if shown and sliced and sliced.isdisjoint(shown) else name


def _has_value(row: Row, key: str, result: Result) -> bool:
    """Whether a key is part of a slice's name. Its null is not, in a total over that key or in an average."""
    if row[key] is not None:
        return (key, row[key]) != ("average", "none")
    return key in result.groupings[row["slice"]] if result.groupings else key not in _AVERAGE_KEYS


def make_distinct(names: Iterable[str]) -> list[str]:
    """Number the names that repeat, as long ones may once they are shortened. An axis would merge them."""
    distinct: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for name in names:
        numbered = name
        while numbered in distinct:
            repeats[name] += 1
            numbered = f"{name} ({repeats[name] + 1})"
        distinct[numbered] = None
    return list(distinct)


def name_key(key: str) -> str:
    return _UNNAMED_KEYS.get(key) or format_text(key, MAX_KEY_LENGTH)


def describe_keys(result: Result) -> str:
    """The keys for the end of a heading, as in " by country and device, for v2"."""
    varying = _list_varying_keys(result)
    names = [name_key(key) for key in varying if key != "average" or "class" not in varying]
    parts = []
    if names:
        parts.append(f" by {join_words(names)}")
    row = result.table.row(0, named=True)
    constant = [key for key in result.keys if key not in varying and _has_value(row, key, result)]
    if constant:
        parts.append(f" for {_name_slice(row, constant, result)}")
    return ",".join(parts)
