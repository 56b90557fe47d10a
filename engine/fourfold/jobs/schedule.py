"""Which periods a run judges: each that has become ready since the run before.

A period is finished once it has been over for the job's `lag`. Guards that need no label judge it then. Metrics also
wait until it is no longer provisional, so each of the two kinds of check keeps its own record of what it has judged.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice, pairwise

from fourfold.analysis.gates.gate_period import Timing
from fourfold.binding.periods import (
    as_datetime,
    format_period,
    get_current_time,
    parse_dated_period,
    period_end,
    period_start,
    walk_periods_back,
)
from fourfold.ingest.request import PeriodWindow
from fourfold.jobs.job_file import Job
from fourfold.store.manifest import Manifest
from fourfold.store.run_state import JudgedPeriods, PeriodSize

# Of a longer run of periods with no rows, only the last so many are judged. They would all say the same.
MAX_EMPTY_PERIODS = 100

_EMPTY = PeriodSize(0, 0)


@dataclass(frozen=True)
class Schedule:
    """The periods that a run judges, by name and in order, and the record to keep once it has."""

    for_rows: Sequence[str]
    for_labels: Sequence[str]
    judged: Mapping[str, JudgedPeriods]


class Calendar:
    """A store's periods, as they stand at the time of a run."""

    def __init__(self, job: Job, manifest: Manifest) -> None:
        self._job = job
        self._manifest = manifest
        self.now = get_current_time(job.settings)
        # Rows that are dated in the future must not make the periods before them look like an outage.
        starts = map(parse_dated_period, manifest.dated_periods)
        self._begun = [start for start in starts if as_datetime(start) <= self.now]

    def list_finished(self) -> list[str]:
        """The finished periods that have rows."""
        return [format_period(start) for start in self._begun if self._is_finished(start)]

    def list_final(self) -> list[str]:
        """Those of them that are not provisional."""
        return [period for period in self.list_finished() if not self._manifest.is_provisional(period)]

    def list_empty(self, since: str) -> list[str]:
        """The finished periods from `since` on that have no rows, and lie between two that have some."""
        empty: list[str] = []
        for earlier, later in pairwise(self._begun):
            if format_period(later) > since:
                empty += self._list_finished_between(earlier, later)
        return [period for period in empty if period >= since]

    def list_overdue(self) -> list[str]:
        """The finished periods after the last that has rows."""
        if not self._begun:
            return []
        return self._list_finished_between(self._begun[-1], period_start(self.now, self._job.period_unit))

    def measure(self, period: str) -> PeriodSize:
        entry = self._manifest.periods.get(period)
        if entry is None:
            return _EMPTY
        return PeriodSize(entry.rows, entry.rows if entry.labelled_rows is None else entry.labelled_rows)

    def _is_finished(self, start: date) -> bool:
        return self.now - period_end(start, self._job.period_unit) >= self._job.lag

    def _list_finished_between(self, earlier: date, later: date) -> list[str]:
        between: Iterator[date] = walk_periods_back(later, earlier, self._job.period_unit, self._job.settings.timezone)
        return sorted(map(format_period, islice(filter(self._is_finished, between), MAX_EMPTY_PERIODS)))


def schedule_run(job: Job, calendar: Calendar, judged: Mapping[str, JudgedPeriods], window: PeriodWindow) -> Schedule:
    """Choose the periods to judge. A period outside the `window` of `since` and `until` is not taken to be empty."""
    finished = calendar.list_finished()
    record = judged.get(Timing.ROWS.value)
    since = record.first if record else max(finished, default="")
    empty = [period for period in calendar.list_empty(since) if window.includes(period)]
    ready = {Timing.ROWS: sorted([*finished, *empty]), Timing.LABELS: calendar.list_final()}

    due: dict[Timing, Sequence[str]] = {}
    records = dict(judged)
    for timing, periods in ready.items():
        record = judged.get(timing.value)
        is_look_back = record is not None and max(periods, default="") < max(record.latest, default="")
        if is_look_back and job.settings.as_of is not None:
            due[timing] = periods[-1:]
            continue
        sizes = {period: calendar.measure(period) for period in periods}
        records[timing.value] = _advance(record, sizes, counts_labels=timing is Timing.LABELS)
        due[timing] = records[timing.value].latest
    return Schedule(due[Timing.ROWS], due[Timing.LABELS], records)


def _advance(record: JudgedPeriods | None, ready: Mapping[str, PeriodSize], *, counts_labels: bool) -> JudgedPeriods:
    """The record after this run, whose `latest` are the periods to judge in it. `ready` is in order."""
    newest = max(ready, default="")
    if record is None:
        record = JudgedPeriods(first=newest, sizes={}, latest=())
    first = min(record.first, newest) if newest else record.first
    sizes = {period: size for period, size in record.sizes.items() if period <= newest}
    # One that had rows and now has none was forgotten on purpose.
    ready = {period: size for period, size in ready.items() if size.rows or sizes.get(period, _EMPTY) == _EMPTY}

    due = {
        period: size
        for period, size in ready.items()
        if period >= first and (period not in sizes or _has_doubled(sizes[period], size, counts_labels))
    }
    to_judge = {*due, *list(ready)[-1:]}
    if max(to_judge, default="") <= max(record.latest, default=""):
        # No later period is ready, so this is a retry. It must not turn green by leaving out what failed.
        to_judge.update(period for period in record.latest if period in ready)
    return JudgedPeriods(first, sizes | due, sorted(to_judge))


def _has_doubled(before: PeriodSize, now: PeriodSize, counts_labels: bool) -> bool:
    """Whether a period is to be judged again, because at least half of its rows or labels came after it last was."""
    has_more_labels = now.labelled_rows >= max(1, 2 * before.labelled_rows)
    return now.rows >= max(1, 2 * before.rows) or (counts_labels and has_more_labels)
