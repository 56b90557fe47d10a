"""Which periods share a file.

A file for each period would cost a request for each, so a table's periods are kept in packs. A run writes new packs and
never changes one: where a period is in several, the manifest says which counts. Small packs are merged as they gather.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from fourfold.binding.periods import PERIOD, UNDATED, parse_period
from fourfold.store.layout import NO_PERIOD_NAME, parse_file_generation
from fourfold.store.manifest import Manifest

# A pack is read whole, to check it. It grows no larger than this, unless one period does.
MAX_PACK_ROWS = 2_000_000
# While a month's packs have no more rows than this, writing them again costs less than keeping one more.
SMALL_MONTH_ROWS = 100_000
# Larger packs are merged once a month has so many of them, or is over.
_PACKS_TO_MERGE = 4
# A run merges about so many packs at most, so that no night makes many more requests than another.
_MERGES_PER_RUN = 8


def name_month(period: str) -> str:
    """The month that a period starts in. No pack spans two, so damage to one file costs a month at most."""
    return period if period in (UNDATED, NO_PERIOD_NAME) else period[:7]


def group_by_month(periods: Iterable[str]) -> dict[str, list[str]]:
    months = defaultdict(list)
    for period in sorted(periods):
        months[name_month(period)].append(period)
    return dict(months)


def split_by_size(sizes: Mapping[str, float], limit: float) -> Iterator[list[str]]:
    """Cut names into consecutive groups whose sizes add up to no more than a limit, or that have just one."""
    group: list[str] = []
    total = 0.0
    for name, size in sizes.items():
        if group and total + size > limit:
            yield group
            group, total = [], 0.0
        group.append(name)
        total += size
    if group:
        yield group


def is_in_periods(periods: Sequence[str]) -> pl.Expr:
    """Whether a row of a stored table is of one of these periods."""
    starts = pl.Series([parse_period(period) for period in periods if period not in (UNDATED, NO_PERIOD_NAME)])
    is_dated = pl.col(PERIOD).cast(starts.dtype).is_in(starts.implode()) if len(starts) else pl.lit(False)
    return is_dated if len(starts) == len(periods) else is_dated | pl.col(PERIOD).is_null()


def estimate_rows(manifest: Manifest, table: str, period: str) -> float:
    """About how many rows a period has in a table, if it has any."""
    name = manifest.packs.get(table, {}).get(period)
    return 0 if name is None else manifest.files[name].rows / manifest.files[name].periods


class Merge(NamedTuple):
    """Periods of one table and month, to be written again as one pack in place of several."""

    table: str
    periods: Sequence[str]
    packs: int


def plan_merges(manifest: Manifest, *, takes_all: bool) -> list[Merge]:
    """The merges that are most due, or all that are due, among the packs that earlier generations wrote."""
    due = [merge for table in manifest.packs for merge in _list_due_merges(manifest, table)]
    planned: list[Merge] = []
    budget = _MERGES_PER_RUN
    for merge in sorted(due, key=lambda merge: -merge.packs):
        if takes_all or not planned or merge.packs <= budget:
            planned.append(merge)
            budget -= merge.packs
    return planned


def _list_due_merges(manifest: Manifest, table: str) -> Iterator[Merge]:
    months = group_by_month(manifest.packs[table])
    latest_month = max(months.keys() - {UNDATED, NO_PERIOD_NAME}, default="")
    for month, periods in months.items():
        packs = manifest.group_by_pack(table, periods)
        sizes = {
            name: estimate_rows(manifest, table, own[0]) * len(own)
            for name, own in packs.items()
            if parse_file_generation(name) != manifest.generation
        }
        for names in split_by_size(sizes, MAX_PACK_ROWS):
            is_mostly_superseded = any(2 * len(packs[name]) < manifest.files[name].periods for name in names)
            if is_mostly_superseded or len(names) >= (_PACKS_TO_MERGE if month == latest_month else 2):
                yield Merge(table, sorted(period for name in names for period in packs[name]), len(names))
