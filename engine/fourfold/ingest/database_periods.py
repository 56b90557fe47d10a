"""Which periods of a database's table a run reads, and which of the new counts take the place of the stored ones.

A table does not say what has changed, so every run counts the periods within `lookback` again. Older periods stay as
they are. The hard case is a table that has dropped rows which the run reads: docs/databases.md has the rules.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fourfold.binding.periods import (
    UNDATED,
    as_datetime,
    describe_periods,
    format_period,
    get_current_time,
    get_period_unit,
    parse_dated_period,
    period_end,
    period_start,
)
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.ingest.period_reconciler import Action
from fourfold.ingest.reconcile import PeriodChange, Reconciliation, select_periods
from fourfold.ingest.request import IngestRequest, format_periods_option
from fourfold.ingest.store_spec import JobComparison
from fourfold.notes import warn
from fourfold.store.ledger import Contribution, sum_rows
from fourfold.store.manifest import Manifest

# The job keys that decide how many rows a period has.
_ROW_KEYS = frozenset({"where", "period", "timezone", "count"})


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
    request: IngestRequest, manifest: Manifest, *, recounts_all: bool, has_read_all: bool
) -> PeriodSelection:
    """`has_read_all` says whether some run has read the table with no `since` or `until`."""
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
    # After a pause longer than the lookback, the run goes on from where the store ends.
    past_periods = [period for period in manifest.dated_periods if period <= format_period(period_start(now, unit))]
    recounted_from = min([recent_from, *past_periods[-1:]])
    if recounts_all or options.window.name:
        recounted_from = options.window.first
    read_from = min([recounted_from, *(periods.first for periods in options.recount)]) if has_read_all else ""
    return PeriodSelection(recent_from, recounted_from, max(read_from, options.window.first))


class DatabaseReconciler:
    """Decides each period. A period has one contribution, so its new counts are either taken or not.

    Args:
        stored: The contributions of every stored period.
        new: Those that were counted.
        has_earlier_rows: Asks the table whether it has rows before those that were read.
    """

    def __init__(
        self,
        request: IngestRequest,
        selection: PeriodSelection,
        job: JobComparison,
        manifest: Manifest,
        stored: Mapping[str, list[Contribution]],
        new: Mapping[str, list[Contribution]],
        has_earlier_rows: Callable[[], bool],
    ) -> None:
        self._options = request.options
        self._deletes = request.deletes
        self._selection = selection
        self._manifest = manifest
        self._stored = stored
        self._new = new
        self._has_earlier_rows = has_earlier_rows
        self._are_rows_comparable = not job.changes.keys() & _ROW_KEYS
        self._known = {*stored, *new}
        self._oldest_read = min((period for period in new if period >= selection.read_from), default=UNDATED)

    def reconcile(self, set_aside: Sequence[Contribution]) -> Reconciliation:
        forgotten = select_periods("forget", self._options.forget, self._known)
        named = select_periods("recount", self._options.recount, self._known)
        due = {period for period in self._known if self._is_due(period)} - forgotten - named
        expired = {period for period in due if self._has_lost_rows(period) and self._has_expired(period)}

        before = {period: self._stored.get(period, []) for period in sorted(due | named | forgotten)}
        after: dict[str, list[Contribution]] = {}
        changes = []
        for period, own in before.items():
            action: Action | None
            if period in forgotten:
                after[period], action = [], "forgotten"
            elif period in expired:
                after[period] = [each._replace(vanished=each.vanished or self._manifest.generation) for each in own]
                action = None if after[period] == own else "expired"
            else:
                after[period] = self._new.get(period, [])
                action = "emptied" if not after[period] else "recounted" if own else "added"
            if action is not None:
                changes.append(PeriodChange(period, action, sum_rows(own), sum_rows(after[period])))
        self._warn_of_lost_rows([change for change in changes if change.period not in named])
        return Reconciliation(
            before, after, changes, {each.period: [] for each in set_aside if each.period in forgotten}
        )

    def _is_due(self, period: str) -> bool:
        if not self._options.window.includes(period) or period < self._selection.read_from:
            return False
        is_missing = period not in self._stored and period not in self._manifest.forgotten
        return is_missing or period >= self._selection.recounted_from

    def _has_lost_rows(self, period: str) -> bool:
        return sum_rows(self._new.get(period, [])) < sum_rows(self._stored.get(period, []))

    def _has_expired(self, period: str) -> bool:
        """Whether a period's lost rows went by age, and so stay in the store. Otherwise they were corrected away."""
        is_recent = period >= self._selection.recent_from
        if period == UNDATED or (is_recent and self._deletes == "correction"):
            return False
        if any(each.vanished for each in self._stored[period]):
            return True
        if not self._are_rows_comparable:
            return self._lies_before_all_rows(period)
        if not is_recent:
            return True
        # Retention takes the oldest rows first, and may stop within a period once it has taken those before it.
        is_oldest = period < self._oldest_read or (period == self._oldest_read and period > min(self._stored))
        return is_oldest and not self._has_earlier_rows()

    def _lies_before_all_rows(self, period: str) -> bool:
        """After a change of the job. A stored period may then have another length, and overlap the new ones."""
        if self._oldest_read == UNDATED:
            return True
        assert self._manifest.spec is not None
        start, first_new = (as_datetime(parse_dated_period(name)) for name in (period, self._oldest_read))
        if period_end(start, get_period_unit(self._manifest.spec.keys[0])) <= first_new:
            return True
        # One that only starts before them has lost rows by age if there are earlier ones, which have lost all theirs.
        return start < first_new and period > min(self._stored)

    def _warn_of_lost_rows(self, changes: Sequence[PeriodChange]) -> None:
        if self._deletes is not None:
            return
        expired = [each.period for each in changes if each.action == "expired"]
        if recent := [period for period in expired if period >= self._selection.recent_from]:
            warn(
                f"The table has lost rows of {describe_periods(recent)}, within {format_option('lookback')}. They were "
                f"its oldest, so the store keeps them. Make {format_option('lookback')} shorter than the time that the "
                f"table keeps rows or, if those were wrong, run with {self._format_recount(recent)}."
            )
        kept_instead = [period for period in expired if period not in recent and period in self._new]
        if kept_instead:
            warn(
                f"The table has fewer rows of {describe_periods(kept_instead)} than the store, which keeps its own. To "
                f"take the table's, run with {self._format_recount(kept_instead)}."
            )
        emptied = [each.period for each in changes if each.action == "emptied" and each.period != UNDATED]
        if emptied and self._are_rows_comparable:
            warn(f"The table has no rows of {describe_periods(emptied)} any more, so neither has the store.")

    def _format_recount(self, periods: Sequence[str]) -> str:
        return format_periods_option("recount", periods, self._known)
