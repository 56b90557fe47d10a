"""Whether the rows that a table has gained in a period may be its deleted ones, loaded again at once or in batches."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from fourfold.ingest.contribution_tables import ContributionTables
from fourfold.ingest.period_reconciler import ADDITION_RATIO, MIN_ROWS_TO_MATCH
from fourfold.store.ledger import Contribution, sum_rows

# Deleted rows may have been loaded again once this fraction of them has arrived since. Fewer are taken for late rows.
RELOAD_RATIO = 0.5


class PeriodRows(NamedTuple):
    """A table's contributions to a period, or to one partition in it.

    Attributes:
        before: Those from before the run.
        history: Those that stay though their files have gone, each with the generation in which it went.
        others: The rest of those that it has after the run.
    """

    before: Sequence[Contribution]
    history: Sequence[Contribution]
    others: Sequence[Contribution]


def may_be_reloaded(rows: PeriodRows, tables: ContributionTables) -> bool:
    """Each folder is also judged alone, since a partition may be a small part of its period."""
    by_folder: dict[str, tuple[list[Contribution], ...]] = defaultdict(lambda: ([], [], []))
    for index, contributions in enumerate(rows):
        for each in contributions:
            by_folder[each.folder][index].append(each)
    folders = [PeriodRows(*own) for own in by_folder.values()] if len(by_folder) > 1 else []
    parts = [rows, *(own for own in folders if sum_rows(own.history) >= MIN_ROWS_TO_MATCH)]
    return any(_follows_delete(part, generation, tables) for part in parts for generation in _list_deletes(part))


def _list_deletes(rows: PeriodRows) -> Collection[int]:
    """The generations of the latest delete and of the first, since retention may take each batch in its turn."""
    generations = [each.vanished for each in rows.history]
    return {min(generations), max(generations)} if generations else ()


def _follows_delete(rows: PeriodRows, generation: int, tables: ContributionTables) -> bool:
    """Whether this run adds to what has arrived since a delete, and that looks like the rows that were gone by then."""
    after = [*rows.history, *rows.others]
    deleted = [each for each in rows.history if each.vanished <= generation]
    arrived = [each for each in after if each.arrived >= generation and not 0 < each.vanished <= generation]
    deleted_keys = {(each.file, each.arrived) for each in deleted}
    left = sum_rows(
        each for each in rows.before if each.arrived < generation and (each.file, each.arrived) not in deleted_keys
    )

    lost = sum_rows(deleted)
    regained = sum_rows(after) - lost - left
    gained = min(regained, sum_rows(after) - sum_rows(rows.before))
    if gained <= 0 or regained < RELOAD_RATIO * lost:
        return False
    if regained - gained >= lost and (gained < RELOAD_RATIO * lost or len(deleted) < len(rows.history)):
        return False  # They could all have been back before this run.
    if left <= ADDITION_RATIO * lost:
        return True
    stored = [each for each in deleted if not tables.is_new(each)]
    return len(deleted) == len(rows.history) and bool(stored and arrived) and tables.has_room_for(stored, arrived)
