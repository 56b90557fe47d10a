"""What a run warns of where a table's rows were kept, or dropped, though the user may have meant the other."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from fourfold.binding.periods import describe_periods
from fourfold.front_end import format_option
from fourfold.ingest.request import format_periods_option
from fourfold.ingest.table_reconciler import TableReconciler
from fourfold.notes import warn
from fourfold.phrases import pluralize
from fourfold.store.ledger import Contribution, sum_rows


def warn_of_table_changes(reconcilers: Sequence[TableReconciler], stored_periods: Collection[str]) -> None:
    by_table = defaultdict(list)
    for reconciler in reconcilers:
        by_table[reconciler.changes.table.name].append(reconciler)
    for own in by_table.values():
        deletes = own[0].changes.table.deletes
        if deletes == "correction":
            _warn_of_dropped_history(own, stored_periods)
            continue
        warned = [] if deletes else _warn_of_recent_deletes(own, stored_periods)
        _warn_of_reloads([each for each in own if each not in warned], stored_periods)
        _warn_of_lost_commits(own, stored_periods)
        _warn_of_emptied_periods(own, stored_periods)


def _describe(reconcilers: Sequence[TableReconciler]) -> tuple[str, list[str]]:
    """The table's title, and the periods."""
    return reconcilers[0].changes.table.snapshot.title, [each.period for each in reconcilers]


def _count_recent_rows(gone: Mapping[TableReconciler, Sequence[Contribution]]) -> dict[TableReconciler, int]:
    """Of some rows that have left a table, how many of each period were not its oldest, where any were not."""
    rows = {key: sum_rows(each for each in own if not key.changes.is_oldest(each)) for key, own in gone.items()}
    return {reconciler: count for reconciler, count in rows.items() if count}


def _warn_of_recent_deletes(
    reconcilers: Sequence[TableReconciler], stored_periods: Collection[str]
) -> list[TableReconciler]:
    recent = _count_recent_rows({each: each.deleted for each in reconcilers})
    if recent:
        title, periods = _describe(list(recent))
        rows = pluralize(sum(recent.values()), "row")
        warn(
            f"A delete took {rows} of {describe_periods(periods)} out of {title}, and not just its oldest periods. "
            f"They still count, as after retention. If they should not, run with "
            f"{format_periods_option('recount', periods, stored_periods)}. To say what deletes mean, give the job "
            f"{format_option('deletes', 'retention')} or {format_option('deletes', 'correction')}."
        )
    return list(recent)


def _warn_of_reloads(reconcilers: Sequence[TableReconciler], stored_periods: Collection[str]) -> None:
    if reloaded := [each for each in reconcilers if each.is_reloaded]:
        title, periods = _describe(reloaded)
        warn(
            f"Rows of {describe_periods(periods)} that were deleted from {title} still count, and it has gained many "
            f"there. If they were loaded again they count twice: run with "
            f"{format_periods_option('recount', periods, stored_periods)}."
        )


def _warn_of_lost_commits(reconcilers: Sequence[TableReconciler], stored_periods: Collection[str]) -> None:
    if kept := _count_recent_rows({each: each.unexplained for each in reconcilers}):
        title, periods = _describe(list(kept))
        rows = pluralize(sum(kept.values()), "row")
        warn(
            f"It is no longer known how {rows} of {describe_periods(periods)} left {title}. They still count, as after "
            f"retention. If they should not, run with {format_periods_option('recount', periods, stored_periods)}."
        )
    if short := [each for each in reconcilers if each.untraced_loss]:
        title, periods = _describe(short)
        warn(
            f"Files of {title} were rewritten, deleted and vacuumed between two runs, so {describe_periods(periods)} "
            "may lack rows that had been counted. Run the job before the table is vacuumed."
        )


def _warn_of_emptied_periods(reconcilers: Sequence[TableReconciler], stored_periods: Collection[str]) -> None:
    """Retention that does not fall between files is a replacement, and takes history with it."""
    first = reconcilers[0].changes.first_period
    emptied = [each for each in reconcilers if each.is_emptied and (first is None or each.period < first)]
    if emptied:
        title, periods = _describe(emptied)
        warn(
            f"A commit that did more than delete whole files took {describe_periods(periods)} out of {title}, so those "
            f"rows no longer count. If it was retention, bring them back with "
            f"{format_periods_option('append', periods, stored_periods)}. If the store should always equal the table, "
            f"give the job {format_option('deletes', 'correction')}."
        )


def _warn_of_dropped_history(reconcilers: Sequence[TableReconciler], stored_periods: Collection[str]) -> None:
    if dropped := [each for each in reconcilers if each.dropped_history]:
        title, periods = _describe(dropped)
        rows = pluralize(sum(sum_rows(each.dropped_history) for each in dropped), "row")
        warn(
            f"With {format_option('deletes', 'correction')}, the store has dropped {rows} of "
            f"{describe_periods(periods)} that had left {title} earlier. If that was retention, bring them back with "
            f"{format_periods_option('append', periods, stored_periods)}."
        )
