"""Which keys follow from those that were counted: the same under another name, a longer period, or wider bins."""

import bisect
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from fourfold.binding.keys import name_bins
from fourfold.counts.compatibility import normalize_key_source
from fourfold.ir.expressions import Expr, case, column
from fourfold.ir.to_polars import to_polars_expr
from fourfold.options.keys import KeySpec, PeriodUnit

_UNITS_THAT_ADD_UP_TO: Mapping[PeriodUnit, tuple[PeriodUnit, ...]] = {
    "hour": (),
    "day": ("hour",),
    "week": ("hour", "day"),
    "month": ("hour", "day"),
}


class DerivedKey(NamedTuple):
    """A key's value on the rows of a tally, and the name of its type."""

    value: pl.Expr
    type_name: str

    @property
    def sources(self) -> list[str]:
        """The counted keys that it reads."""
        return self.value.meta.root_names()


def is_same_key(first: KeySpec, second: KeySpec) -> bool:
    """Whether two keys have the same value on every row, whatever their names."""
    return (first.period, first.edges) == (second.period, second.edges) and _have_same_source(first, second)


def derive_key(key: KeySpec, counted: Sequence[KeySpec], key_types: Mapping[str, str]) -> DerivedKey | None:
    """A key in terms of the counted keys, or None if they do not determine it."""
    related = [other for other in counted if _have_same_source(key, other)]
    for other in sorted(related, key=lambda other: other.name != key.name):
        if is_same_key(key, other):
            return DerivedKey(to_polars_expr(column(other.name)), key_types[other.name])
    for other in related:
        if (value := _coarsen(key, other, key_types[other.name])) is not None:
            return DerivedKey(to_polars_expr(value), "text" if key.edges else "date")
    return None


def find_common_unit(units: Sequence[PeriodUnit | None]) -> PeriodUnit | None:
    """The shortest period that all of these add up to, if there is one."""
    return next((unit for unit, finer in _UNITS_THAT_ADD_UP_TO.items() if set(units) <= {unit, *finer}), None)


def _have_same_source(first: KeySpec, second: KeySpec) -> bool:
    return normalize_key_source(first) == normalize_key_source(second)


def _coarsen(key: KeySpec, finer: KeySpec, finer_type: str) -> Expr | None:
    value = column(finer.name)
    if key.period and finer.period in _UNITS_THAT_ADD_UP_TO[key.period] and finer_type in ("date", "timestamp"):
        return (value if key.period == "day" else value.truncate(key.period)).cast("date")
    if key.edges and set(key.edges) <= set(finer.edges):
        numbers = [0, *(bisect.bisect_right(key.edges, lower_edge) for lower_edge in finer.edges)]
        names = key.bin_names
        return case(*((value.eq(name), names[number]) for name, number in zip(finer.bin_names, numbers, strict=True)))
    # A float is not binned here, since a tally does not say whether the edges must be rounded to float32.
    if key.edges and not finer.edges and finer_type == "integer":
        return name_bins(key, value.cast("float64").bin_index(key.edges))
    return None
