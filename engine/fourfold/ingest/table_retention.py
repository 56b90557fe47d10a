"""Whether a file that has left a table was among its oldest, as those that retention deletes are.

Periods alone do not tell. A partition may be shorter than a period, or follow another time zone, or hold some rows of
the days beside it, and then retention leaves part of a period in the table.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from functools import cached_property
from typing import TypeAlias

from fourfold.binding.periods import UNDATED
from fourfold.ingest.followed_tables import FollowedTable
from fourfold.ingest.period_reconciler import ADDITION_RATIO
from fourfold.inputs.files import parse_partitions
from fourfold.inputs.tables.base import LiveFile
from fourfold.inputs.tables.file_history import FileHistory
from fourfold.store.ledger import Contribution, Ledger, sum_rows

# The numbers in a partition's date and time, from the year down. It is empty where there are none.
_Time: TypeAlias = tuple[int, ...]

_DATE = re.compile(r"(19|20)\d\d([-/_.]\d|[01]\d([0-3]\d|$))")
_UNITS = {"year": 0, "month": 1, "day": 3, "hour": 4, "hr": 4, "minute": 5}
_RANK_OF_DATES = 2


class OldestFiles:
    """Compares the files that have left a table with its live ones.

    Args:
        new: What the run has counted.
    """

    def __init__(self, table: FollowedTable, history: FileHistory, ledger: Ledger, new: Sequence[Contribution]) -> None:
        self._table = table
        self._history = history
        self._ledger = ledger
        self._new = new
        self._answers: dict[str, bool] = {}

    def includes(self, name: str) -> bool:
        if name not in self._answers:
            answer = self._is_in_oldest_partition(name)
            self._answers[name] = self._has_oldest_rows(name) if answer is None else answer
        return self._answers[name]

    def _is_in_oldest_partition(self, name: str) -> bool | None:
        """Return None unless the table is known to be partitioned by time."""
        if (time := self._parse_path(name)) and self._first_time_in_paths:
            return time < self._first_time_in_paths
        # Not every writer names its folders for their partitions.
        file = self._table.find_deleted_file(self._history, name) if self._first_time_in_log else None
        if file is not None and (time := _get_time(file)):
            return time < self._first_time_in_log
        return None

    def _parse_path(self, name: str) -> _Time:
        return _parse_time(parse_partitions(name.removeprefix(self._table.name)))

    @cached_property
    def _first_time_in_paths(self) -> _Time:
        return _find_first(map(self._parse_path, self._table.files))

    @cached_property
    def _first_time_in_log(self) -> _Time:
        return _find_first(map(_get_time, self._table.snapshot.files))

    def _has_oldest_rows(self, name: str) -> bool:
        """Whether every live file goes on past the period with most of a file's rows, and few live rows are as old."""
        own = self._contributions.get(name)
        if not own or not self._live_rows:
            return False
        first, main = min(each.period for each in own), max(own, key=lambda each: each.rows).period
        as_old = sum(rows for period, rows in self._live_rows.items() if period < main or period == first)
        return main < self._first_end and as_old <= ADDITION_RATIO * sum_rows(own)

    @cached_property
    def _contributions(self) -> Mapping[str, Sequence[Contribution]]:
        """The dated ones of each file that is live, or was until this run."""
        stored = self._ledger.list_table_files(self._table.name, is_live=True) - {each.file for each in self._new}
        by_file = defaultdict(list)
        for each in (*self._ledger.find_live_by_file(stored), *self._new):
            if each.period != UNDATED:
                by_file[each.file].append(each)
        return dict(by_file)

    @cached_property
    def _live_rows(self) -> Mapping[str, int]:
        rows: dict[str, int] = defaultdict(int)
        for name in self._table.files:
            for each in self._contributions.get(name, ()):
                rows[each.period] += each.rows
        return rows

    @cached_property
    def _first_end(self) -> str:
        """The earliest period in which a live file ends."""
        live = self._table.files.keys() & self._contributions.keys()
        return min(max(each.period for each in self._contributions[name]) for name in live)


def _find_first(times: Iterable[_Time]) -> _Time:
    return min(filter(None, times), default=())


def _get_time(file: LiveFile) -> _Time:
    starts = {name: str(bounds.low) for name, bounds in file.bounds.items() if isinstance(bounds.low, date)}
    return _parse_time({**starts, **file.partition})


def _parse_time(partition: Mapping[str, str | None]) -> _Time:
    parts = []
    for name, value in partition.items():
        unit = _UNITS.get(name.lower().rpartition("_")[2])
        rank = _RANK_OF_DATES if _DATE.match(value or "") else unit
        if rank is not None:
            parts.append((rank, name, re.findall(r"\d+", value or "")))
    parts.sort()
    if not parts or parts[0][0] not in (_UNITS["year"], _RANK_OF_DATES):  # An hour with no date comes again each day.
        return ()
    return tuple(int(number) for _, _, numbers in parts for number in numbers)
