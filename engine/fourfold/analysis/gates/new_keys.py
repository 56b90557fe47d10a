"""Keys that have no values in a store's early periods, as after a key was added to a job whose old logs had expired.

Null there stands for any value. It is no slice that later periods could be held against.
"""

from collections.abc import Collection, Mapping
from datetime import date

import polars as pl

from fourfold.binding.periods import PERIOD
from fourfold.ir.to_polars import col

# For each such key, the first period in which it has a value, or None if it has none yet.
NewKeys = Mapping[str, date | None]


def find_new_keys(key_values: pl.DataFrame, names: Collection[str]) -> NewKeys:
    """Those of the named keys that are null throughout the earliest period of `key_values`."""
    dated = key_values.drop_nulls(PERIOD)
    starts = {name: dated.select(pl.col(PERIOD).filter(col(name).is_not_null()).min()).item() for name in sorted(names)}
    return {name: start for name, start in starts.items() if start != dated[PERIOD].min()}


def find_first_comparable_period(new_keys: NewKeys, period: date) -> date | None:
    """The earliest period that has values for all the keys that `period` has them for, or None if all do."""
    return max((start for start in new_keys.values() if start is not None and start <= period), default=None)
