"""Reconciling new counts with stored ones, in all the periods that a run touches. `PeriodReconciler` decides each."""

from collections import Counter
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
    PeriodReconciler,
    PeriodUpdate,
)
from fourfold.ingest.repeated_ids import RepeatedIds
from fourfold.ingest.request import UpdateOptions, format_period_range, format_periods_option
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
    stored_periods: Collection[str],
    options: UpdateOptions,
    generation: int,
    repeats: RepeatedIds | None,
) -> Reconciliation:
    """Decide the contributions of every period that the run touches, or raise if any is ambiguous.

    `repeats` is given where stored and new rows have the same kind of id. Then nothing is guessed from their counts.
    """
    outdated = ledger.find_live_by_file(files.counted | files.vanished)
    touched = {contribution.period for contribution in (*files.contributions, *outdated)}
    known = touched.union(stored_periods)
    choices: dict[str, Choice] = dict.fromkeys(_select_periods("replace", options.replace, known), "replace")
    choices |= dict.fromkeys(_select_periods("append", options.append, known), "append")
    choices |= dict.fromkeys(_select_periods("recount", options.recount, known), "recount")
    forgotten = _select_periods("forget", options.forget, known)
    periods = sorted({period for period in touched | choices.keys() if options.window.includes(period)} | forgotten)

    stored = group_by_period(ledger.find_by_period(periods))
    new = group_by_period(files.contributions)
    before = {period: stored.get(period, []) for period in periods}
    updates = {period: PeriodUpdate(before[period], new.get(period, []), files) for period in periods}

    def measure_regained(vanished: Sequence[Contribution]) -> float:
        return _measure_regained(vanished, ledger, updates)

    set_aside = group_by_period(ledger.list_replaced())
    after: dict[str, list[Contribution]] = {}
    replaced: dict[str, list[Contribution]] = {}
    changes = []
    reconcilers = {}
    for period, update in updates.items():
        action: Action | None
        if period in forgotten:
            after[period], replaced[period] = [], []
            action = "forgotten"
        else:
            reconciler = PeriodReconciler(period, update, choices.get(period), tables, measure_regained, repeats)
            after[period], replaced[period] = reconciler.decide_contributions(generation, set_aside.get(period, []))
            action = reconciler.name_action(after[period])
            reconcilers[period] = reconciler
        if action is not None:
            changes.append(PeriodChange(period, action, sum_rows(before[period]), sum_rows(after[period])))
    if ambiguous := [change for reconciler in reconcilers.values() for change in reconciler.ambiguous]:
        raise _ambiguous_changes_error(ambiguous)
    if without_labels := [period for period, reconciler in reconcilers.items() if reconciler.has_lost_labels]:
        raise _lost_labels_error(without_labels, known)
    if "append" in choices.values() and not any(choices.get(change.period) == "append" for change in changes):
        note(f"{format_option('append')} found nothing to add or to bring back.")
    _warn_of_inexact_replacements(
        [each for reconciler in reconcilers.values() for each in reconciler.guessed], changes, known
    )
    replaced = {period: own for period, own in replaced.items() if own != set_aside.get(period, [])}
    return Reconciliation(before, after, changes, replaced)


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


def _select_periods(option: str, ranges: Iterable[PeriodRange], periods: Collection[str]) -> set[str]:
    selected = set()
    for period_range in ranges:
        in_range = set(filter(period_range.has_name, periods))
        if not in_range:
            note(f"{format_option(option, format_period_range(period_range))} names no period of the store.")
        selected |= in_range
    return selected


def _measure_regained(vanished: Sequence[Contribution], ledger: Ledger, updates: Mapping[str, PeriodUpdate]) -> float:
    """Of the rows that some vanished files gave to all periods, the fraction that their folder has gained again."""
    folder = vanished[0].folder
    lost: Counter[str] = Counter()
    for contribution in ledger.find_by_id(each.id for each in vanished):
        lost[contribution.period] += contribution.rows
    regained = 0
    for period, rows in lost.items():
        if period in updates:
            regained += min(rows, max(0, updates[period].gains[folder]))
    return regained / lost.total()


def _lost_labels_error(periods: Sequence[str], stored_periods: Collection[str]) -> FourfoldError:
    return FourfoldError(
        f"In {describe_periods(periods)}, new files take the place of expired ones whose labels have expired too. They "
        "would lose those labels, so the store was not changed. Put the label files back as well, or take the new "
        f"files away. To do without the labels, run with {format_periods_option('replace', periods, stored_periods)}."
    )


def _ambiguous_changes_error(changes: Sequence[AmbiguousChange]) -> FourfoldError:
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
    return FourfoldError("\n".join([*lines, advice]))
