"""Which of one table's contributions to one period stay, by what the table's commits did to their files.

Nothing is inferred from numbers of rows, as `PeriodReconciler` must for a folder. Where the table no longer has the
commits, and new files may or may not hold the rows of old ones, the run stops and asks. docs/tables.md has the rules.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from fourfold.ingest.contribution_tables import ContributionTables
from fourfold.ingest.period_reconciler import AmbiguousChange, Choice, PeriodEvents, PeriodUpdate
from fourfold.ingest.repeated_ids import RepeatedIds
from fourfold.ingest.request import format_version
from fourfold.ingest.table_changes import RemovalReason, TableChanges
from fourfold.ingest.table_reloads import RELOAD_RATIO, PeriodRows, may_be_reloaded
from fourfold.store.ledger import Contribution, sum_rows


class TableReconciler:
    """Decides one period's contributions from one table.

    Attributes:
        ambiguous: What the user must decide.
        has_lost_labels: Whether expired rows have come back without their labels, which the user must also decide.
        deleted: The contributions that a plain delete has just turned into history.
        unexplained: Those that stay as history though it is not known that they expired.
        dropped_history: Those of earlier deletes that go, now that the job says that deletes are corrections.
        is_emptied: Whether a replacement took all the rows that the table had in the period.
        is_reloaded: Whether the table has gained rows that may be those of the period's history.
        untraced_loss: Whether the period has fewer rows than before, and files that may have held them were vacuumed.
    """

    def __init__(
        self,
        period: str,
        update: PeriodUpdate,
        choice: Choice | None,
        changes: TableChanges,
        tables: ContributionTables,
        repeats: RepeatedIds | None,
    ) -> None:
        self.period = period
        self.changes = changes
        self._update = update
        self._choice = choice
        self._tables = tables
        self._repeats = repeats

        self._new_live = [each for each in update.new if each.file not in changes.deleted_unseen]
        self._gone: dict[RemovalReason, list[Contribution]] = defaultdict(list)
        self._replaced: list[Contribution] = []
        self._retried: dict[int, bool] = {}  # By the age of a delete.
        counted = {each.file for each in update.new}
        for each in (*update.vanished, *update.expired):
            # A file that has come back, or that lost rows before it was deleted, has just been counted again.
            if each.file in counted or each.file in changes.deleted_unseen:
                self._replaced.append(each)
            else:
                self._gone[changes.get_removal_reason(each)].append(each)
        unseen = [each for each in update.new if each.file in changes.deleted_unseen]
        self._gone["deleted"] += [each for each in unseen if not self._is_first_attempt(each, unseen)]

        self._set_aside: list[Contribution] = []
        self._is_restored = False
        self.ambiguous: list[AmbiguousChange] = []
        self.has_lost_labels = False
        self.deleted: list[Contribution] = []
        self.unexplained: list[Contribution] = []
        self.dropped_history: list[Contribution] = []
        self.is_emptied = False
        self.is_reloaded = False
        self.untraced_loss = False

    def decide_contributions(
        self, generation: int, set_aside: Sequence[Contribution]
    ) -> tuple[list[Contribution], list[Contribution]]:
        """The period's contributions from now on, and those set aside. They stand only if `ambiguous` stays empty."""
        update = self._update
        set_aside = [each for each in set_aside if not self._has_come_back(each)]
        restored: list[Contribution] = []
        if self._choice == "append" and not (update.vanished or self._list_ambiguous()):
            restored, set_aside = set_aside, []
            self._is_restored = bool(restored)

        self._follow_commits()
        if self._choice in ("recount", "replace"):
            self._apply_choice()
        else:
            self._resolve_ambiguous()
        history = [each for own in self._gone.values() for each in own]
        if self._choice is None:
            self._record_causes_for_warning(history, generation)
        if self._choice == "append":
            history, self._set_aside = [*history, *self._set_aside], []

        history = [each._replace(vanished=each.vanished or generation) for each in history]
        self._set_aside = [each for each in self._set_aside if self._tables.can_compare([each])]
        kept = [*update.unchanged, *history, *restored, *self._new_live]
        return kept, [*set_aside, *(each._replace(vanished=generation) for each in self._set_aside)]

    @property
    def events(self) -> PeriodEvents:
        update = self._update
        return PeriodEvents(self._is_restored, bool(self._replaced), bool(update.outdated), bool(update.vanished))

    def _is_first_attempt(self, contribution: Contribution, unseen: Sequence[Contribution]) -> bool:
        """Whether rows were appended, deleted and loaded again since the last run, as by a load that is retried."""
        history = self.changes.history
        deleted = history.deleted[contribution.file]
        if deleted.sources:
            return False
        if deleted.age not in self._retried:
            present = [*self._update.unchanged, *self._update.new]
            later = sum_rows(each for each in present if history.is_appended_after(each.file, contribution.file))
            together = sum_rows(each for each in unseen if history.deleted[each.file].age == deleted.age)
            self._retried[deleted.age] = later >= RELOAD_RATIO * together
        return self._retried[deleted.age]

    def _has_come_back(self, replaced: Contribution) -> bool:
        new = self._update.new
        if any(each.file == replaced.file for each in new):
            return True
        return sum_rows(new) >= replaced.rows and self._tables.has_room_for([replaced], new)

    def _follow_commits(self) -> None:
        update = self._update
        replaced = self._gone.pop("replaced", [])
        if self._gone["untraced"] and self._list_rewritten():
            replaced += self._gone.pop("untraced")
        self._replaced += replaced
        if not update.new:
            # A file that is still there may have lost all its rows of this period.
            files = self.changes.table.files
            outdated = [each for each in update.outdated.values() if each.file in files]
            masked = [each for each in outdated if each.version != format_version(files[each.file])]
            self._set_aside = [*replaced, *masked]
        elif self.changes.drops_history:
            self._set_aside = [each for each in replaced if each.vanished]

    def _list_rewritten(self) -> list[Contribution]:
        """The new files that may hold old rows."""
        return [each for each in self._update.arrived if each.file not in self.changes.history.appended]

    def _apply_choice(self) -> None:
        """Drop what the table no longer has. With nothing to take its place, `replace` drops nothing."""
        gone = [each for own in self._gone.values() for each in own]
        present = [*self._update.unchanged, *self._new_live]
        if self._choice == "replace" and self._repeats is not None:
            gone = self._repeats.find_overlapping(gone, present) or gone
        if self._choice == "recount" or present:
            self._drop(gone)
            self._set_aside += [each for each in gone if not self._tables.is_new(each)]

    def _list_ambiguous(self) -> list[Contribution]:
        """The contributions whose rows may be in new files, for all that the table still says."""
        candidates = list(self._gone["unknown"])
        if not self.changes.history.is_complete:
            candidates += [each for each in self._gone["deleted"] if each.vanished]
        return candidates if candidates and self._list_rewritten() else []

    def _resolve_ambiguous(self) -> None:
        candidates = self._list_ambiguous()
        if not candidates or self._choice == "append":
            return
        new = self._list_rewritten()
        if self._repeats is not None:  # No row can count twice.
            self._drop(self._repeats.find_copied(candidates, [*self._update.unchanged, *self._new_live]))
            return
        for old in (self._gone["unknown"], candidates):
            if sum_rows(old) == sum_rows(new) and self._tables.has_same_counts(old, new):
                self._drop(old)
                return
        self.ambiguous.append(AmbiguousChange(self.period, candidates, sum_rows(new)))

    def _drop(self, contributions: Collection[Contribution]) -> None:
        dropped = set(contributions)
        self._replaced += contributions
        for reason, own in self._gone.items():
            self._gone[reason] = [each for each in own if each not in dropped]

    def _record_causes_for_warning(self, history: Sequence[Contribution], generation: int) -> None:
        update = self._update
        self.deleted = [each for each in self._gone["deleted"] if not each.vanished]
        self.unexplained = [*self._gone["unknown"], *self._gone["untraced"]]
        self.dropped_history = [each for each in self._replaced if each.vanished and each in self._set_aside]
        self.is_emptied = bool(self._set_aside) and not (update.unchanged or update.new)
        is_short = sum_rows(update.new) < sum_rows(self._replaced)
        self.untraced_loss = is_short and any(each.file in self.changes.untraced for each in self._replaced)

        old = [*self._replaced, *update.outdated.values()]
        if any(each.vanished for each in self._replaced) and not self.changes.table.is_corrected:
            self.has_lost_labels = self._tables.has_lost_labels(old, update.new)
        if history and update.new and self._repeats is None and not self.changes.table.is_corrected:
            self.is_reloaded = self._may_be_reloaded(history, generation)

    def _may_be_reloaded(self, history: Sequence[Contribution], generation: int) -> bool:
        # Rows that came after one delete and went with another count as arrivals.
        commits = self.changes.history
        deleted = [each.file for each in self.deleted if each.file in commits.deleted and not self._tables.is_new(each)]
        first = max(deleted, key=lambda name: commits.deleted[name].age, default="")
        again = {each for each in history if self._tables.is_new(each) and commits.is_appended_after(each.file, first)}
        gone = [each._replace(vanished=each.vanished or generation) for each in history if each not in again]
        others = [*self._update.unchanged, *self._new_live, *again]
        return may_be_reloaded(PeriodRows(self._update.stored, gone, others), self._tables)
