"""Which periods of a database's table a run reads, and which of the new counts take the place of the stored ones.

A table does not say what has changed, so every run counts the periods within `lookback` again. Older periods stay as
they are. The hard case is a table that has dropped rows which the run reads: docs/databases.md has the rules.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from fourfold.binding.periods import (
    UNDATED,
    describe_periods,
    format_period,
    get_current_time,
    get_period_unit,
    parse_dated_period,
    period_start,
)
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.ingest.period_reconciler import Action
from fourfold.ingest.reconcile import PeriodChange, Reconciliation, select_periods
from fourfold.ingest.request import IngestRequest, format_periods_option
from fourfold.notes import warn
from fourfold.store.ledger import Contribution, sum_rows
from fourfold.store.manifest import Manifest

# A period is gone from the table though this share of its rows is left, as rows on a legal hold may be.
_STRAGGLER_SHARE = 0.1
# Runs come once a day or so. Only a longer pause makes one reach further back than `lookback`.
_USUAL_PAUSE = timedelta(days=1)


@dataclass(frozen=True)
class PeriodSelection:
    """The periods that a run counts. The period of rows with no date is among them unless `since` or `until` is given.

    Attributes:
        recent_from: The first period within `lookback`.
        recounted_from: The first period that is counted again. Empty text is before them all.
        read_from: The first period that is read. Of those before `recounted_from`, the run adds what the store lacks.
    """

    recent_from: str
    recounted_from: str
    read_from: str


def select_due_periods(
    request: IngestRequest, manifest: Manifest, last_recent_from: str | None, *, recounts_all: bool
) -> PeriodSelection:
    """`last_recent_from` is that of the last run with no `since` or `until`, if there has been one on this table."""
    assert request.database is not None
    options, now = request.options, get_current_time(request.settings)
    if options.append or options.replace:
        option = "append" if options.append else "replace"
        raise FourfoldError(
            f"{format_option(option)} settles what new files mean, and the job's log is a database. To make a period "
            f"equal to the table, use {format_option('recount')}.",
            option=option,
        )
    unit = get_period_unit(request.period_key)
    recent_from = format_period(period_start(now - request.database.lookback, unit))
    starts = [recent_from]
    # After a pause, go on from where the store ends, and take what came in time for periods that have aged since.
    current = format_period(period_start(now, unit))
    if begun := [period for period in manifest.dated_periods if period <= current]:
        starts.append(begun[-1])
    if last_recent_from is not None:
        starts.append(format_period(period_start(parse_dated_period(last_recent_from) + _USUAL_PAUSE, unit)))
    if manifest.provisional_from is not None:
        starts.append(manifest.provisional_from)
    recounted_from = min(starts)
    if recounts_all or options.window.name:
        recounted_from = options.window.first
    read_from = ""  # The first run on a table reads all of it.
    if last_recent_from:
        read_from = min([recounted_from, *(periods.first for periods in options.recount)])
    return PeriodSelection(recent_from, recounted_from, max(read_from, options.window.first))


class TableContents(NamedTuple):
    """What a run has learned of the table.

    Attributes:
        new: The contributions that it counted.
        rows: How many rows each period that was read has now, as the job was when the store counted them.
        without_labels: The periods that have lost labels from their table of labels.
        count_rows: Asks how many rows a period that was not read has now.
    """

    new: Mapping[str, list[Contribution]]
    rows: Mapping[str, int]
    without_labels: Collection[str]
    count_rows: Callable[[str], int]


class DatabaseReconciler:
    """Decides each period. Its new counts take the place of its stored ones, unless rows or labels have expired."""

    def __init__(
        self,
        request: IngestRequest,
        selection: PeriodSelection,
        manifest: Manifest,
        stored: Mapping[str, list[Contribution]],
        table: TableContents,
    ) -> None:
        self._options = request.options
        self._deletes = request.deletes
        self._selection = selection
        self._manifest = manifest
        self._stored = stored
        self._table = table
        self._known = {*stored, *table.new}

    def reconcile(self, set_aside: Sequence[Contribution]) -> Reconciliation:
        forgotten = select_periods("forget", self._options.forget, self._known)
        named = select_periods("recount", self._options.recount, self._known)
        due = set(filter(self._is_due, self._known)) - forgotten - named
        may_expire = sorted(period for period in due & self._stored.keys() if not self._is_corrected(period))
        without_rows = [period for period in may_expire if self._has_lost_rows(period) and self._has_aged_out(period)]
        without_labels = [
            each for each in may_expire if each in self._table.without_labels and each not in without_rows
        ]

        before = {period: self._stored.get(period, []) for period in sorted(due | named | forgotten)}
        after: dict[str, list[Contribution]] = {}
        changes = []
        for period, own in before.items():
            action: Action | None
            if period in forgotten:
                after[period], action = [], "forgotten"
            elif period in without_rows or period in without_labels:
                after[period] = [each._replace(vanished=each.vanished or self._manifest.generation) for each in own]
                action = None if after[period] == own else "expired"
            else:
                after[period] = self._table.new.get(period, [])
                action = _name_action(own, after[period])
            if action is not None:
                changes.append(PeriodChange(period, action, sum_rows(own), sum_rows(after[period])))

        if self._deletes != "retention":
            newly_expired = {change.period for change in changes if change.action == "expired"}
            self._warn_of_kept_periods(without_rows, without_labels, newly_expired)
        self._warn_of_emptied_periods([each for each in may_expire if not after[each] and self._has_lost_rows(each)])
        replaced: dict[str, list[Contribution]] = {each.period: [] for each in set_aside if each.period in forgotten}
        return Reconciliation(before, after, changes, replaced)

    def _is_due(self, period: str) -> bool:
        if not self._options.window.includes(period) or period < self._selection.read_from:
            return False
        is_missing = period not in self._stored and period not in self._manifest.forgotten
        return is_missing or period >= self._selection.recounted_from

    def _is_recent(self, period: str) -> bool:
        return period >= self._selection.recent_from

    def _is_corrected(self, period: str) -> bool:
        """Whether a period is to equal the table whatever it has lost. Rows with no date never age."""
        return period == UNDATED or (self._is_recent(period) and self._deletes == "correction")

    def _has_lost_rows(self, period: str) -> bool:
        return self._count_rows_now(period) < sum_rows(self._stored[period])

    def _count_rows_now(self, period: str) -> int:
        if period < self._selection.read_from:
            return self._table.count_rows(period)
        return self._table.rows.get(period, 0)

    def _has_aged_out(self, period: str) -> bool:
        """Whether a period's lost rows went by age. Retention takes the oldest first, so the period before is gone."""
        if not self._is_recent(period) or any(each.vanished for each in self._stored[period]):
            return True
        for earlier in sorted((each for each in self._stored if each < period), reverse=True):
            if self._count_rows_now(earlier) > _STRAGGLER_SHARE * sum_rows(self._stored[earlier]):
                return False
            if earlier < self._selection.read_from:
                break
        return True

    def _warn_of_kept_periods(
        self, without_rows: Sequence[str], without_labels: Sequence[str], newly_expired: Collection[str]
    ) -> None:
        """While the table has some of a kept period's rows, it may get late ones or labels that will not count."""
        lookback = format_option("lookback")
        kept = [period for period in without_rows if period in newly_expired or period in self._table.new]
        if recent := list(filter(self._is_recent, kept)):
            warn(
                f"The table has lost rows of {describe_periods(recent)}, within {lookback}. They were its oldest, so "
                f"the store keeps the counts that it had. Make {lookback} shorter than the time that the table keeps "
                f"rows, by one period or more. If those rows were wrong, run with {self._format_recount(recent)}."
            )
        if older := [period for period in kept if not self._is_recent(period) and period in self._table.new]:
            warn(
                f"The table has fewer rows of {describe_periods(older)} than the store, which keeps its own. To take "
                f"the table's, run with {self._format_recount(older)}."
            )
        if without_labels:
            warn(
                f"Rows of {describe_periods(without_labels)} have lost their labels, so the store keeps the counts "
                f"that it had. If those labels were wrong, run with {self._format_recount(without_labels)}."
            )

    def _warn_of_emptied_periods(self, periods: Sequence[str]) -> None:
        if periods:
            warn(f"The table has no rows of {describe_periods(periods)} any more, so neither has the store.")

    def _format_recount(self, periods: Sequence[str]) -> str:
        return format_periods_option("recount", periods, self._known)


def _name_action(before: Sequence[Contribution], after: Sequence[Contribution]) -> Action:
    if not after:
        return "emptied"
    return "recounted" if before else "added"
