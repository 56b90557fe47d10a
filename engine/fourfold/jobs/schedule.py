"""Which periods a run judges: each that has become ready since the run before.

A period is finished once it has been over for the job's `lag`. Checks that need no label judge it then. The others
also wait until it is no longer provisional, so each of the two kinds keeps its own record of what it has judged.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice, pairwise, takewhile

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
from fourfold.store.run_state import JudgedPeriods

# Of a longer run of periods with no rows, only the last so many are judged. They would all say the same.
MAX_EMPTY_PERIODS = 100

# In place of a digest: for a period with no rows, and for one that was stored without a digest.
_EMPTY = "empty"
_UNKNOWN = "unknown"


@dataclass(frozen=True)
class Schedule:
    """The periods that one kind of check judges in a run, by name and in order.

    Attributes:
        due: Those to report on.
        changed: Those that were judged before, and whose counts have changed since.
        filled: Those of them that had no rows before.
        record: What to keep for the next run, unless this one is not to move the schedule.
    """

    due: Sequence[str]
    changed: Sequence[str] = ()
    filled: Sequence[str] = ()
    record: JudgedPeriods | None = None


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
        return [format_period(start) for start in self._begun if self.is_finished(start)]

    def list_final(self) -> list[str]:
        """Those of them that are not provisional."""
        return [period for period in self.list_finished() if not self._manifest.is_provisional(period)]

    def list_unlabelled(self) -> list[str]:
        """The finished periods at the end that mostly lack labels, in a job where those do not turn negative."""
        if self._job.settings.negative_after is not None:
            return []
        latest_first = reversed(self.list_finished()[-MAX_EMPTY_PERIODS:])
        return sorted(takewhile(self._manifest.waits_for_labels, latest_first))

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

    def get_first_begun(self) -> str:
        return format_period(self._begun[0]) if self._begun else ""

    def get_digest(self, period: str) -> str:
        entry = self._manifest.periods.get(period)
        return _EMPTY if entry is None else entry.digest or _UNKNOWN

    def is_finished(self, start: date) -> bool:
        return self.now - period_end(start, self._job.period_unit) >= self._job.lag

    def _list_finished_between(self, earlier: date, later: date) -> list[str]:
        between: Iterator[date] = walk_periods_back(later, earlier, self._job.period_unit, self._job.settings.timezone)
        return sorted(map(format_period, islice(filter(self.is_finished, between), MAX_EMPTY_PERIODS)))


def is_look_back(job: Job, calendar: Calendar, judged: Mapping[str, JudgedPeriods], requested: str | None) -> bool:
    """Whether `period` or `as_of` asks about a time that the job's runs have already passed."""
    latest = {kind: max(record.latest) for kind, record in judged.items() if record.latest}
    if requested is not None:
        return bool(latest) and requested < min(latest.values())
    if job.settings.as_of is None or not latest:
        return False
    return not calendar.is_finished(parse_dated_period(max(latest.values())))


def schedule_latest(calendar: Calendar) -> dict[Timing, Schedule]:
    """Choose just the latest period that is ready, and keep no record of it."""
    return {Timing.ROWS: Schedule(calendar.list_finished()[-1:]), Timing.LABELS: Schedule(calendar.list_final()[-1:])}


def schedule_run(
    calendar: Calendar, judged: Mapping[str, JudgedPeriods], window: PeriodWindow
) -> dict[Timing, Schedule]:
    """Choose the periods to judge. A period outside the `window` of `since` and `until` is not taken to be empty."""
    finished = calendar.list_finished()
    for_rows, for_labels = judged.get(Timing.ROWS.value), judged.get(Timing.LABELS.value)
    since = for_rows.first if for_rows else max(finished, default="")
    empty = [period for period in calendar.list_empty(since) if window.includes(period)]
    if for_labels is None and (waiting := calendar.list_unlabelled()):
        # A first run judges only the latest period. Those before it that lack labels are judged when these come.
        for_labels = JudgedPeriods(waiting[0], {period: calendar.get_digest(period) for period in waiting[:-1]}, ())
    return {
        Timing.ROWS: _schedule(calendar, for_rows, sorted([*finished, *empty])),
        Timing.LABELS: _schedule(calendar, for_labels, calendar.list_final()),
    }


def _schedule(calendar: Calendar, record: JudgedPeriods | None, ready: Sequence[str]) -> Schedule:
    if record is None:
        record = JudgedPeriods(first=ready[-1] if ready else calendar.get_first_begun(), digests={}, latest=())
    first = min([record.first, *ready[-1:]])
    digests = {period: calendar.get_digest(period) for period in ready if period >= first}
    # One that had rows and now has none was forgotten on purpose.
    absent = {period: digest for period, digest in record.digests.items() if calendar.get_digest(period) == _EMPTY}
    digests = {period: digest for period, digest in digests.items() if absent.get(period, _EMPTY) == _EMPTY}

    due = {*(digests.keys() - record.digests.keys()), *list(digests)[-1:]}
    # With no later period this is a retry, which must not turn green by leaving out what failed.
    is_retry = max(due, default="") <= max(record.latest, default="")
    if is_retry or record.is_unreported:
        due |= digests.keys() & set(record.latest)
    changed = [period for period, digest in digests.items() if period not in due and digest != record.digests[period]]
    filled = [period for period in changed if record.digests[period] == _EMPTY]
    return Schedule(sorted(due), changed, filled, JudgedPeriods(first, absent | digests, sorted(due)))
