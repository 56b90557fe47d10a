"""The text of a table's cells: keys, counts, metrics and their intervals."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from fourfold.binding.keys import format_grouping
from fourfold.render.data_formats import is_interval
from fourfold.render.escaping import escape_controls, format_as_text

_UNDEFINED = "-"
_MAX_DECIMALS = 5
# A column whose typical interval is narrower than this needs a third decimal.
_NARROW_INTERVAL = 0.03


def format_key(value: object) -> str:
    if value is None:
        return "(null)"
    text = _format_text(value)
    # Without quotes, such a value would look like another one, or like none.
    if not text or text != text.strip():
        return f'"{text}"'
    return text


def format_values_column(table: pl.DataFrame, name: str, *, commas: bool) -> list[str]:
    """The cells of a column that is not a key. `commas` separates the thousands of integers."""
    values, dtype = table[name].to_list(), table.schema[name]
    if name in ("provisional", "extrapolated") and dtype == pl.Boolean:
        return ["yes" if value else "" for value in values]
    if is_interval(dtype):
        return _format_intervals(table[name])
    if dtype.is_nested():
        return ["" if value is None else _format_nested(value) for value in values]
    if not dtype.is_numeric():
        return ["" if value is None else _format_text(value) for value in values]
    if not dtype.is_float():
        return _format_in_full(values, "," if commas else "")
    if name == "threshold":  # It keeps every digit, so that it can be passed back in.
        return _format_in_full(values, "")
    if name.endswith("p_value"):
        return [_format_p_value(value) for value in values]
    if ends := get_interval_columns(table, name):
        return _format_with_intervals(values, *(table[end].to_list() for end in ends))
    return _format_floats(values)


def get_interval_columns(table: pl.DataFrame, name: str) -> tuple[str, ...]:
    """The two columns that have the ends of a column's interval, or none."""
    ends = (f"{name}_low", f"{name}_high")
    has_interval = table.schema[name].is_float() and all(end in table.columns for end in ends)
    return ends if has_interval else ()


def find_grouping_keys(table: pl.DataFrame, keys: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The keys of each grouping that the column `slice` names. In its rows, the other keys are null and mean "all".

    A key's name may hold commas, so "a,b" may name one key or two. The one meant has the keys that are not null.
    """
    grouping_keys = {}
    for (name,), rows in table.partition_by("slice", as_dict=True).items():
        with_values = {key for key in keys if rows[key].count()}
        matches = list(_match_keys(str(name), keys))
        grouping_keys[name] = max(matches, key=lambda match: len(with_values.intersection(match)), default=())
    return grouping_keys


def _match_keys(name: str, keys: Sequence[str], chosen: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Each selection of the keys, in their order, whose grouping has this name."""
    for index, key in enumerate(keys):
        longer = (*chosen, key)
        if format_grouping(longer) == name:
            yield longer
        elif name.startswith(format_grouping(longer)):
            yield from _match_keys(name, keys[index + 1 :], longer)


def _format_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else escape_controls(format_as_text(value))


def _format_intervals(intervals: pl.Series) -> list[str]:
    """The structs of `low` and `high` that the macros give. Both ends get the same decimals."""
    lows, highs = intervals.struct.unnest()
    ends = _format_floats([*lows, *highs])
    return [
        _UNDEFINED if low == high == _UNDEFINED else f"[{low}, {high}]"
        for low, high in zip(ends[: len(lows)], ends[len(lows) :], strict=True)
    ]


def _format_nested(value: object) -> str:
    match value:
        case None:
            return "null"
        case dict():
            return "{" + ", ".join(f"{_format_text(key)}: {_format_nested(item)}" for key, item in value.items()) + "}"
        case list():
            return f"[{', '.join(map(_format_nested, value))}]"
        case float():
            return _format_floats([value])[0].replace(",", "")
        case str():  # Quotes tell "a, b" from two items.
            return escape_controls(json.dumps(value, ensure_ascii=False))
    return _format_text(value)


def _format_in_full(values: Iterable[Any], format_spec: str) -> list[str]:
    return [_UNDEFINED if value is None else format(value, format_spec) for value in values]


def _format_p_value(value: float | None) -> str:
    if value is None:
        return _UNDEFINED
    return f"{value:.3f}" if value >= 0.001 else f"{value:.0e}"


def _are_large(values: Sequence[float | None]) -> bool:
    sizes = [abs(value) for value in values if value is not None]
    return any(size >= 1000 for size in sizes) and not any(0 < size < 1 for size in sizes)


def _format_floats(values: Sequence[float | None]) -> list[str]:
    decimals = 1 if _are_large(values) else _choose_decimals(values, at_least=3)
    return [_format_float(value, decimals) for value in values]


def _format_with_intervals(values: Sequence[float | None], lows: Sequence[Any], highs: Sequence[Any]) -> list[str]:
    ends = list(zip(lows, highs, strict=True))
    widths = sorted(high - low for low, high in ends if low is not None and high is not None)
    is_narrow = bool(widths) and widths[len(widths) // 2] < _NARROW_INTERVAL
    decimals = 0 if _are_large(values) else _choose_decimals(values, at_least=3 if is_narrow else 2)
    intervals = ["" if low is None else f" [{low:,.{decimals}f}, {high:,.{decimals}f}]" for low, high in ends]
    # Padded alike, so that the values stay aligned.
    width = max(map(len, intervals), default=0)
    return [
        _format_float(value, decimals) + interval.ljust(width)
        for value, interval in zip(values, intervals, strict=True)
    ]


def _choose_decimals(values: Iterable[float | None], at_least: int) -> int:
    """Enough decimals that no value between 0 and 1 rounds to either."""
    fractions = [abs(value) for value in values if value is not None and 0 < abs(value) < 1]
    for decimals in range(at_least, _MAX_DECIMALS):
        if all(0 < round(fraction, decimals) < 1 for fraction in fractions):
            return decimals
    return _MAX_DECIMALS


def _format_float(value: float | None, decimals: int) -> str:
    if value is None:
        return _UNDEFINED
    if value != 0 and round(value, decimals) == 0:
        return f"{value:.0e}"
    return f"{value:,.{decimals}f}"
