"""Reconciling new counts with stored ones, in all the periods that a run touches.

`PeriodReconciler` decides each for the files of folders, and `TableReconciler` for those of a table.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fourfold.binding.periods import PeriodRange, describe_periods
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.ingest.contribution_tables import ContributionTables, group_by_period
from fourfold.ingest.period_reconciler import (
    Action,
    AmbiguousChange,
    Choice,
    FileChanges,
    PeriodEvents,
    PeriodReconciler,
    PeriodUpdate,
)
from fourfold.ingest.repeated_ids import RepeatedIds
from fourfold.ingest.request import UpdateOptions, format_period_range, format_periods_option
from fourfold.ingest.table_changes import TableChanges
from fourfold.ingest.table_reconciler import TableReconciler
from fourfold.ingest.table_warnings import warn_of_table_changes
from fourfold.notes import note, warn
from fourfold.phrases import format_values, pluralize
from fourfold.store.ledger import Contribution, Ledger, sum_rows

_MAX_LISTED_PERIODS = 10


class PeriodChange(NamedTuple):
    """What a run did to a period."""

    period: str
    action: Action
    rows_before: int
    rows_after: int


@dataclass(frozen=True)
class Reconciliation:
    """The contributions, before and after the run, of each period that it touches. One left with none is dropped.

    Attributes:
        replaced: For each period in which they have changed, the contributions that are set aside from now on.
    """

    before: Mapping[str, Sequence[Contribution]]
    after: Mapping[str, Sequence[Contribution]]
    changes: Sequence[PeriodChange]
    replaced: Mapping[str, Sequence[Contribution]]

    def has_new_sums(self, period: str) -> bool:
        return {each.id for each in self.before[period]} != {each.id for each in self.after[period]}

    def with_unchanged_periods(self, periods: Collection[str], ledger: Ledger) -> "Reconciliation":
        """Add those of the periods that the run does not touch, with the contributions that they have."""
        unchanged = group_by_period(ledger.find_by_period(set(periods) - self.after.keys()))
        return Reconciliation({**self.before, **unchanged}, {**self.after, **unchanged}, self.changes, self.replaced)


def reconcile(
    files: FileChanges,
    ledger: Ledger,
    tables: ContributionTables,
    *,
    table_changes: Mapping[str, TableChanges],
    stored_periods: Collection[str],
    options: UpdateOptions,
    generation: int,
    repeats: RepeatedIds | None,
) -> Reconciliation:
    """Decide the contributions of every period that the run touches, or raise if any is ambiguous.

    `repeats` is given where stored and new rows have the same kind of id. Then nothing is guessed from their counts.
    """
    outdated = ledger.find_live_by_file(files.counted | files.vanished)
    outdated += [each for own in table_changes.values() for each in own.list_outdated(ledger)]
    touched = {contribution.period for contribution in (*files.contributions, *outdated)}
    known = touched.union(stored_periods)
    choices = _assign_choices(options, known)
    forgotten = select_periods("forget", options.forget, known)
    periods = sorted({period for period in touched | choices.keys() if options.window.includes(period)} | forgotten)

    stored = group_by_period(ledger.find_by_period(periods))
    new = group_by_period(files.contributions)
    before = {period: stored.get(period, []) for period in periods}
    set_aside = group_by_period(ledger.list_replaced())
    updates = {period: PeriodUpdate(before[period], new.get(period, []), files) for period in periods}
    decider = _PeriodDecider(files, ledger, tables, table_changes, updates, repeats, generation)

    after: dict[str, list[Contribution]] = {}
    replaced: dict[str, list[Contribution]] = {}
    changes = []
    for period in periods:
        action: Action | None
        if period in forgotten:
            after[period], replaced[period] = [], []
            action = "forgotten"
        else:
            decided = decider.decide(period, new.get(period, []), set_aside.get(period, []), choices.get(period))
            after[period], replaced[period], action = decided
        if action is not None:
            changes.append(PeriodChange(period, action, sum_rows(before[period]), sum_rows(after[period])))

    decider.raise_if_unclear(known)
    if "append" in choices.values() and not any(choices.get(change.period) == "append" for change in changes):
        note(f"{format_option('append')} found nothing to add or to bring back.")
    _warn_of_inexact_replacements([each for own in decider.of_files for each in own.guessed], changes, known)
    warn_of_table_changes(decider.of_tables, known)
    replaced = {period: own for period, own in replaced.items() if own != set_aside.get(period, [])}
    return Reconciliation(before, after, changes, replaced)


def _assign_choices(options: UpdateOptions, periods: Collection[str]) -> dict[str, Choice]:
    """What the user has said of each of these periods, where they have said anything."""
    choices: dict[str, Choice] = dict.fromkeys(select_periods("replace", options.replace, periods), "replace")
    choices |= dict.fromkeys(select_periods("append", options.append, periods), "append")
    choices |= dict.fromkeys(select_periods("recount", options.recount, periods), "recount")
    return choices


class _PeriodDecider:
    """Gives each table's contributions to a period to a `TableReconciler`, and all others to a `PeriodReconciler`."""

    def __init__(
        self,
        files: FileChanges,
        ledger: Ledger,
        tables: ContributionTables,
        table_changes: Mapping[str, TableChanges],
        updates: Mapping[str, PeriodUpdate],
        repeats: RepeatedIds | None,
        generation: int,
    ) -> None:
        self._files = files
        self._ledger = ledger
        self._tables = tables
        self._table_changes = table_changes
        self._updates = updates
        self._repeats = repeats
        self._generation = generation
        self.of_files: list[PeriodReconciler] = []
        self.of_tables: list[TableReconciler] = []

    def decide(
        self, period: str, new: list[Contribution], set_aside: Sequence[Contribution], choice: Choice | None
    ) -> tuple[list[Contribution], list[Contribution], Action | None]:
        """A period's contributions from now on, those that are set aside, and what has happened to it."""
        whole = self._updates[period]
        stored, counted, aside = map(self._group_by_table, (whole.stored, new, set_aside))
        kept_now, aside_now, events = [], [], []
        for name in sorted({*stored, *counted, *aside}):
            reconciler: PeriodReconciler | TableReconciler
            if name:
                update = PeriodUpdate(stored[name], counted[name], self._files)
                changes = self._table_changes[name]
                reconciler = TableReconciler(period, update, choice, changes, self._tables, self._repeats)
                self.of_tables.append(reconciler)
            else:
                # A folder's rows may have moved into a table, so it is shown what a table first gives to the period.
                shown = [each for each in whole.unchanged if each.table in self._table_changes]
                first = [each for table, own in counted.items() if table and not stored[table] for each in own]
                update = PeriodUpdate(stored[""] + shown, counted[""] + first, self._files)
                reconciler = PeriodReconciler(
                    period, update, choice, self._tables, self._measure_regained, self._repeats
                )
                self.of_files.append(reconciler)
            kept, replaced = reconciler.decide_contributions(self._generation, aside[name])
            kept_now += self._group_by_table(kept)[name]
            aside_now += replaced
            events.append(reconciler.events)
        return kept_now, sorted(aside_now), _name_action(whole, kept_now, choice, events)

    def _group_by_table(self, contributions: Iterable[Contribution]) -> defaultdict[str, list[Contribution]]:
        """Those of a table that has left the log go with the files of folders, under the empty name."""
        groups = defaultdict(list)
        for each in contributions:
            groups[each.table if each.table in self._table_changes else ""].append(each)
        return groups

    def _measure_regained(self, vanished: Sequence[Contribution]) -> float:
        """Of the rows that some vanished files gave to all periods, the fraction that their folder has gained again."""
        folder = vanished[0].folder
        lost: Counter[str] = Counter()
        for contribution in self._ledger.find_by_id(each.id for each in vanished):
            lost[contribution.period] += contribution.rows
        regained = 0
        for period, rows in lost.items():
            if period in self._updates:
                regained += min(rows, max(0, self._updates[period].gains[folder]))
        return regained / lost.total()

    def raise_if_unclear(self, stored_periods: Collection[str]) -> None:
        reconcilers: list[PeriodReconciler | TableReconciler] = [*self.of_files, *self.of_tables]
        if ambiguous := [change for reconciler in reconcilers for change in reconciler.ambiguous]:
            titles = dict.fromkeys(each.changes.table.snapshot.title for each in self.of_tables if each.ambiguous)
            raise _ambiguous_changes_error(ambiguous, list(titles))
        if without_labels := {reconciler.period for reconciler in reconcilers if reconciler.has_lost_labels}:
            raise _lost_labels_error(sorted(without_labels), stored_periods)


def _name_action(
    update: PeriodUpdate, kept: Sequence[Contribution], choice: Choice | None, events: Sequence[PeriodEvents]
) -> Action | None:
    """The most telling of the things that happened to a period, if any did."""
    if update.stored and not kept:
        return "emptied"
    if any(each.has_restored for each in events):
        return "restored"
    if choice == "recount" and update.stored:
        return "recounted"
    if any(each.has_replaced for each in events):
        return "replaced"
    if update.new and not update.stored:
        return "added"
    if update.arrived:
        return "appended"
    if any(each.has_recounted for each in events):
        return "recounted"
    if any(each.has_expired for each in events):
        return "expired"
    return None


def _warn_of_inexact_replacements(
    replaced: Sequence[Contribution], changes: Sequence[PeriodChange], stored_periods: Collection[str]
) -> None:
    periods = {each.period for each in replaced}
    if not periods:
        return
    before = sum(change.rows_before for change in changes if change.period in periods)
    after = sum(change.rows_after for change in changes if change.period in periods)
    warn(
        f"In {describe_periods(sorted(periods))}, new files took the place of "
        f"{format_values(dict.fromkeys(each.file for each in replaced), 2)}, and their counts differ "
        f"({pluralize(before, 'row')} before, {after:,} now). If they hold other rows, bring the old counts back with "
        f"{format_periods_option('append', periods, stored_periods)}."
    )


def select_periods(option: str, ranges: Iterable[PeriodRange], periods: Collection[str]) -> set[str]:
    selected = set()
    for period_range in ranges:
        in_range = set(filter(period_range.has_name, periods))
        if not in_range:
            note(f"{format_option(option, format_period_range(period_range))} names no period of the store.")
        selected |= in_range
    return selected


def _lost_labels_error(periods: Sequence[str], stored_periods: Collection[str]) -> FourfoldError:
    return FourfoldError(
        f"In {describe_periods(periods)}, new files take the place of expired ones whose labels have expired too. They "
        "would lose those labels, so the store was not changed. Put the label files back as well, or take the new "
        f"files away. To do without the labels, run with {format_periods_option('replace', periods, stored_periods)}."
    )


def _ambiguous_changes_error(changes: Sequence[AmbiguousChange], table_titles: Sequence[str]) -> FourfoldError:
    lines = ["It is unclear whether new files replace vanished ones or add to them, so the store was not changed."]
    for change in changes[:_MAX_LISTED_PERIODS]:
        files = format_values((each.file for each in change.vanished), 2)
        rows = pluralize(sum_rows(change.vanished), "row")
        lines.append(f"  {change.period}: {files} gave {rows} and vanished; new files bring {change.new_rows:,}.")
    if len(changes) > _MAX_LISTED_PERIODS:
        lines.append(f"  … and {len(changes) - _MAX_LISTED_PERIODS:,} more.")
    is_one_period = len({change.period for change in changes}) == 1
    period = changes[0].period if is_one_period else "PERIOD"
    advice = (
        f"Run again with {format_option('replace', period)} if the new files take their place, or with "
        f"{format_option('append', period)} if they hold other rows."
    )
    if not is_one_period:
        advice += " Both repeat, and take a range A..B."
    lines.append(advice)
    if table_titles:
        lines.append(
            f"The commits that would settle it are gone from {' and '.join(table_titles)}. Keep a table's history for "
            f"longer than the time between runs or, if the store should equal it, give the job "
            f"{format_option('deletes', 'correction')}."
        )
    return FourfoldError("\n".join(lines))
