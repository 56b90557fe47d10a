"""Which of one period's contributions stay, now that files have come and gone.

A new file adds its rows, and a rewritten file's counts take the place of its old ones. The hard case is a file that
has vanished. It may have expired, so that its counts must stay, or have been compacted into new files, so that they
must go. Where that is unclear the run stops and asks. Counts that go without an exact match are set aside, so that
`append` can bring them back. docs/changing-files.md has the rules as a table.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from fourfold.front_end import format_option
from fourfold.ingest.contribution_tables import ContributionTables
from fourfold.ingest.repeated_ids import RepeatedIds
from fourfold.inputs.files import parse_partitions
from fourfold.notes import note, warn
from fourfold.phrases import format_values
from fourfold.store.ledger import UNKNOWN, Contribution, sum_rows

# New files replace vanished ones if they bring at least this fraction of their rows.
REPLACEMENT_RATIO = 0.9
# They add to them if they bring at most this fraction.
ADDITION_RATIO = 0.1
# Fewer rows than this could give the same counts by chance.
MIN_ROWS_TO_MATCH = 20
# Comparing counts costs a query, so each file is compared with at most this many candidates.
_MAX_CANDIDATES = 8

# What the user said of a period's new files.
Choice: TypeAlias = Literal["replace", "append", "recount"]
Action: TypeAlias = Literal["added", "appended", "recounted", "replaced", "expired", "emptied", "forgotten", "restored"]


class FileChanges(NamedTuple):
    """What has happened to the log's files since the last run.

    Attributes:
        contributions: What the files that were counted in this run give.
        counted: The names of those files.
        vanished: The files that are gone. A name is in both where another file has taken it, as when logs rotate.
        streamed: The files of streams that have gone on since the last run. They take the place of no others.
    """

    contributions: Sequence[Contribution]
    counted: set[str]
    vanished: set[str]
    streamed: set[str]


class AmbiguousChange(NamedTuple):
    """Files that vanished from a period, beside new rows that may or may not be theirs."""

    period: str
    vanished: Sequence[Contribution]
    new_rows: int


class PeriodEvents(NamedTuple):
    """What a reconciler did with some of a period's stored contributions."""

    has_restored: bool
    has_replaced: bool
    has_recounted: bool
    has_expired: bool


class PeriodUpdate:
    """One period's stored and new contributions, sorted by what has happened to their files.

    Attributes:
        stored: All that the period has had until now.
        expired: Those of files that vanished before the last run.
        vanished: Those of files that have vanished since.
        unchanged: Those of files that are still there, and were not counted again.
        outdated: Those of files that were counted again, by the file's name.
        new: All that were counted in this run.
        recounted: Those of them that take the place of an outdated one.
        arrived: The others, whose files are new to the period.
        gains: For each folder, the rows that were counted less the outdated ones.
        streamed: As in `FileChanges`.
    """

    def __init__(self, stored: list[Contribution], counted: list[Contribution], files: FileChanges) -> None:
        live = [each for each in stored if not each.vanished]
        self.stored = stored
        self.streamed = files.streamed
        self.expired = [each for each in stored if each.vanished]
        self.vanished = [each for each in live if each.file in files.vanished]
        remaining = [each for each in live if each.file not in files.vanished]
        self.unchanged = [each for each in remaining if each.file not in files.counted]
        self.outdated = {each.file: each for each in remaining if each.file in files.counted}

        self.new = [self._keep_arrival(each) for each in counted]
        self.recounted = [each for each in self.new if each.file in self.outdated]
        self.arrived = [each for each in self.new if each.file not in self.outdated]

        self.gains = _sum_rows_by_folder(self.new)
        self.gains.subtract(_sum_rows_by_folder(self.outdated.values()))

    def _keep_arrival(self, contribution: Contribution) -> Contribution:
        """A file that was only counted again, for its labels or in a rebuild, has not arrived again."""
        outdated = self.outdated.get(contribution.file)
        if outdated is not None and outdated.version == contribution.version:
            return contribution._replace(arrived=outdated.arrived)
        return contribution


def _sum_rows_by_folder(contributions: Iterable[Contribution]) -> Counter[str]:
    rows: Counter[str] = Counter()
    for contribution in contributions:
        rows[contribution.folder] += contribution.rows
    return rows


class _Move(NamedTuple):
    """Files whose rows are now in other files, unchanged."""

    old: Sequence[Contribution]
    new: Sequence[Contribution]


class PeriodReconciler:
    """Decides which of one period's vanished files have been replaced.

    Each step that explains some vanished files takes them out of `_vanished` and `_expired`, and takes the new rows
    that explain them out of `_arrived` and `_gains`. The files that are left at the end have expired.

    Attributes:
        ambiguous: What the user must decide.
        guessed: The contributions that were replaced by other counts, with no word from the user.
        has_lost_labels: Whether expired rows have come back without their labels, which the user must also decide.
    """

    def __init__(
        self,
        period: str,
        update: PeriodUpdate,
        choice: Choice | None,
        tables: ContributionTables,
        measure_regained: Callable[[Sequence[Contribution]], float],
        repeats: RepeatedIds | None,
    ) -> None:
        self.period = period
        self._update = update
        self._choice = choice
        self._tables = tables
        self._measure_regained = measure_regained
        self._repeats = repeats

        # `append` keeps what a rewritten file gave to a period that it no longer has, as if the file had expired.
        self._overwritten = []
        if choice == "append":
            recounted_files = {each.file for each in update.recounted}
            self._overwritten = [each for name, each in update.outdated.items() if name not in recounted_files]

        self._vanished = update.vanished + self._overwritten
        self._expired = update.expired
        streamed = update.streamed if choice is None else set()
        self._arrived = [each for each in update.arrived if each.file not in streamed]
        self._remaining = [each for each in update.unchanged + update.recounted if each.file not in streamed]
        # A file that grows may have absorbed neighbours that vanish in the same run, but hardly earlier ones.
        self._gains = _sum_rows_by_folder(self._arrived)
        stream_folders = {each.folder for each in update.new if each.file in streamed}
        for folder in {each.folder for each in self._vanished} - stream_folders:
            self._gains[folder] = update.gains[folder]

        self._replaced: list[Contribution] = []
        self._replaced_inexactly: list[Contribution] = []
        self._restored: list[Contribution] = []
        self.ambiguous: list[AmbiguousChange] = []
        self.guessed: list[Contribution] = []
        self.has_lost_labels = False

    def decide_contributions(
        self, generation: int, set_aside: Sequence[Contribution]
    ) -> tuple[list[Contribution], list[Contribution]]:
        """The period's contributions from now on, and those set aside. They stand only if `ambiguous` stays empty."""
        set_aside = [each for each in set_aside if not self._has_come_back(each)]
        if self._repeats is None:
            self._match_by_counts(set_aside)
        else:
            self._match_by_ids(self._repeats, set_aside)
        newly_expired = [each._replace(vanished=generation) for each in self._vanished]
        kept = [*self._update.unchanged, *self._expired, *self._restored, *newly_expired, *self._update.new]

        newly_set_aside = [each._replace(vanished=generation) for each in self._check_replacements()]
        return kept, [*(each for each in set_aside if each not in self._restored), *newly_set_aside]

    def _match_by_counts(self, set_aside: Sequence[Contribution]) -> None:
        self._match_unknown_files()
        if self._choice == "append":
            self._restore(set_aside)
        elif self._vanished or self._expired:
            self._match_moved_files()
            self._match_other_files()
        if self._choice is None:
            self._warn_of_duplicates()
            self._check_labels()

    def _check_labels(self) -> None:
        """The store drops its copies of expired labels once their rows have gone, so rows that return may lack them."""
        if any(each.vanished for each in self._replaced):
            old = [*self._replaced, *self._update.outdated.values()]
            self.has_lost_labels = self._tables.has_lost_labels(old, self._update.new)

    def _match_by_ids(self, repeats: RepeatedIds, set_aside: Sequence[Contribution]) -> None:
        """No row can count twice, so a file that is gone stays unless the files that are there hold all its rows."""
        gone = [*self._vanished, *self._expired]
        present = [*self._update.unchanged, *self._update.new]
        if self._choice == "append":
            self._restore(set_aside)
        if self._choice in (None, "append"):
            self._replace(repeats.find_copied(gone, present))
        elif self._choice == "replace" and (overlapping := repeats.find_overlapping(gone, present)):
            self._replace(overlapping, is_exact=False)
        elif gone:
            self._match_other_files()

    def _match_other_files(self) -> None:
        if self._choice == "recount":
            self._replace([*self._vanished, *self._expired], is_exact=False)
            return
        self._match_within_folders()
        self._match_across_folders()
        self._match_earlier_compaction()
        if self._choice == "replace" and not self._replaced:
            self._replace_by_earlier_arrivals()

    def _check_replacements(self) -> list[Contribution]:
        """The contributions to set aside. Where they cannot be, the run does not drop them on its own guess."""
        gone = self._replaced_inexactly
        outdated = list(self._update.outdated.values())
        new = [*self._arrived, *self._update.recounted]
        if not gone or self._is_copy([*gone, *outdated], new) or self._has_copy_among_new(gone):
            return []
        if self._tables.can_compare(gone):
            self.guessed = gone if self._choice is None else []
            return gone
        gained = sum_rows(new) - sum_rows(outdated)
        if self._choice is None and gained != sum_rows(gone):
            self.ambiguous.append(AmbiguousChange(self.period, gone, gained))
        return []

    def _has_copy_among_new(self, gone: Sequence[Contribution]) -> bool:
        """Whether they were merged into one file, new or grown, in a run that also brings other rows."""
        for new in (*self._arrived, *self._update.recounted):
            outdated = self._update.outdated.get(new.file)
            if self._is_copy([*gone, outdated] if outdated else gone, [new]):
                return True
        return False

    def _restore(self, set_aside: Sequence[Contribution]) -> None:
        """Obey `append` by bringing replaced counts back, unless it is there to settle what this run has found."""
        if not (self._vanished or (self._expired and self._arrived)):
            self._restored = list(set_aside)
        elif set_aside:
            note(
                f"{self.period} also has counts that an earlier run replaced. To bring those back too, run with "
                f"{format_option('append', self.period)} once more."
            )

    def _has_come_back(self, replaced: Contribution) -> bool:
        """Whether a replaced file is in the log again, and so counts already."""
        return any(self._is_copy([replaced], [new]) for new in self._update.new)

    def _match_unknown_files(self) -> None:
        """After the loss of the ledger, only their counts can tell which files the stored contributions came from."""
        unknown = [each for each in self._vanished if each.file == UNKNOWN]
        if not unknown or not self._arrived:
            return
        if sum_rows(unknown) == sum_rows(self._arrived) and self._tables.has_same_counts(unknown, self._arrived):
            self._apply_moves([_Move(unknown, self._arrived)])
        elif self._tables.can_compare(unknown):
            self._apply_moves(self._pair_by_fingerprint(unknown))
        unknown = [each for each in self._vanished if each.file == UNKNOWN]
        if unknown and self._arrived and self._choice is None:
            self.ambiguous.append(AmbiguousChange(self.period, unknown, sum_rows(self._arrived)))
            self._replace(unknown)  # So that no other step reports them again.

    def _pair_by_fingerprint(self, gone: Sequence[Contribution]) -> list[_Move]:
        fingerprints = self._tables.compute_fingerprints([*gone, *self._arrived])
        by_fingerprint = defaultdict(list)
        for old in gone:
            by_fingerprint[fingerprints[old]].append(old)
        moves = []
        for new in self._arrived:
            if matches := by_fingerprint[fingerprints[new]]:
                moves.append(_Move([matches.pop()], [new]))
        return moves

    @property
    def events(self) -> PeriodEvents:
        has_recounted = len(self._update.outdated) > len(self._overwritten)
        return PeriodEvents(bool(self._restored), bool(self._replaced), has_recounted, bool(self._vanished))

    def _match_moved_files(self) -> None:
        """Find files that were renamed, moved, restored or merged as they were, in whatever folder."""
        self._apply_moves(self._pair_by_version())
        for gone in (self._vanished, self._vanished + self._expired):
            if self._is_copy(gone, self._arrived):
                self._apply_moves([_Move(gone, self._arrived)])
        self._apply_moves(self._pair_by_counts())

    def _pair_by_version(self) -> list[_Move]:
        """A rename keeps a file's size and modification time."""
        gone = {(each.version, each.rows): each for each in (*self._expired, *self._vanished)}
        moves = []
        for new in self._arrived:
            old = gone.pop((new.version, new.rows), None)
            if old is not None:
                moves.append(_Move([old], [new]))
        return moves

    def _pair_by_counts(self) -> list[_Move]:
        gone_by_rows = defaultdict(list)
        for old in (*self._vanished, *self._expired):
            gone_by_rows[old.rows].append(old)
        moves = []
        for new in self._arrived:
            candidates = gone_by_rows[new.rows]
            for old in candidates[:_MAX_CANDIDATES]:
                if self._is_copy([old], [new]):
                    candidates.remove(old)
                    moves.append(_Move([old], [new]))
                    break
        return moves

    def _is_copy(self, old: Sequence[Contribution], new: Sequence[Contribution]) -> bool:
        """Whether two sets of files give the same counts, with enough evidence that this is not chance."""
        if not old or sum_rows(old) != sum_rows(new):
            return False
        is_one_folder = len({each.folder for each in (*old, *new)}) == 1
        return (is_one_folder or sum_rows(old) >= MIN_ROWS_TO_MATCH) and self._tables.has_same_counts(old, new)

    def _apply_moves(self, moves: Sequence[_Move]) -> None:
        self._replace([old for move in moves for old in move.old])
        explained = {new for move in moves for new in move.new}
        self._arrived = [each for each in self._arrived if each not in explained]
        self._gains.subtract(_sum_rows_by_folder(explained))

    def _match_within_folders(self) -> None:
        """Weigh the rows that each folder has gained against those that vanished from it."""
        for folder in self._list_gaining_folders():
            if self._match_within_folder(folder):
                del self._gains[folder]

    def _match_within_folder(self, folder: str) -> bool:
        """Returns whether the folder's gain is accounted for, and so cannot explain another folder's loss."""
        gained = self._gains[folder]
        gone = self._select_gone(gained, lambda contribution: contribution.folder == folder)
        if not gone:
            return False
        ratio = gained / sum_rows(gone)
        period_rows = sum_rows([*self._remaining, *self._vanished, *self._expired, *self._replaced])
        if sum_rows(gone) <= ADDITION_RATIO * period_rows:
            # A file's few stragglers in this period are treated as the file as a whole is.
            ratio = self._measure_regained(gone)
        if self._choice == "replace" or (ratio >= REPLACEMENT_RATIO and not self._is_rolling_expiry(gone)):
            self._replace(gone, is_exact=False)
            return True
        if ratio > ADDITION_RATIO:
            self.ambiguous.append(AmbiguousChange(self.period, gone, gained))
            return True
        return False

    def _is_rolling_expiry(self, gone: Sequence[Contribution]) -> bool:
        """Whether one folder's files went in earlier runs, while others as old are still there.

        Where files expire one by one like that, a late file may well be as large as those that went before it came.
        """
        first = gone[0]
        has_old_neighbours = any(
            each.folder == first.folder and each.arrived <= first.arrived for each in self._remaining
        )
        return has_old_neighbours and all(each.vanished for each in gone)

    def _match_across_folders(self) -> None:
        """Many new rows in other folders may be the vanished ones, unless partitions show that they are others."""
        folders = self._list_gaining_folders()
        if not folders:
            return
        gained = sum(self._gains[folder] for folder in folders)
        if self._choice == "replace":
            self._replace(self._select_gone(gained, lambda _: True), is_exact=False)
            return
        partitions = [parse_partitions(folder) for folder in folders]

        def may_have_moved(contribution: Contribution) -> bool:
            if contribution.file == UNKNOWN:  # It has no folder, so it would be in doubt beside every new file.
                return False
            own = parse_partitions(contribution.folder)
            return contribution.folder not in folders and any(_could_overlap(own, other) for other in partitions)

        gone = self._select_gone(gained, may_have_moved)
        if gone and gained > ADDITION_RATIO * sum_rows(gone):
            self.ambiguous.append(AmbiguousChange(self.period, gone, gained))

    def _match_earlier_compaction(self) -> None:
        """Find a compaction that a run caught halfway: its output was counted then, and its inputs vanish only now."""
        if not self._vanished:
            return
        for inputs in (self._vanished, self._vanished + self._expired):
            if sum_rows(inputs) < MIN_ROWS_TO_MATCH:
                continue
            candidates = self._list_compaction_outputs(inputs)[:_MAX_CANDIDATES]
            if any(self._is_copy(inputs, outputs) for outputs in candidates):
                self._replace(inputs)
                return

    def _list_compaction_outputs(self, inputs: Sequence[Contribution]) -> list[list[Contribution]]:
        """What the inputs may have been compacted into: one file of as many rows, or all the files of a later run."""
        last_arrival = max(each.arrived for each in inputs)
        rows = sum_rows(inputs)
        # One file that arrived together with its copy is a duplicate in the log itself, and no compaction.
        earliest = last_arrival + 1 if len(inputs) == 1 else last_arrival
        single_files = [[each] for each in self._remaining if each.arrived >= earliest and each.rows == rows]
        by_run = defaultdict(list)
        for contribution in self._remaining:
            if contribution.arrived > last_arrival:
                by_run[contribution.arrived].append(contribution)
        return single_files + [files for files in by_run.values() if len(files) > 1]

    def _replace_by_earlier_arrivals(self) -> None:
        """Obey `replace` where no new file came in this run. With nothing to take their place, vanished files stay."""
        gone = self._vanished or self._expired
        last_arrival = max(each.arrived for each in gone)
        later_rows = sum_rows(each for each in self._remaining if each.arrived > last_arrival)
        if later_rows > ADDITION_RATIO * sum_rows(gone):
            self._replace(gone, is_exact=False)

    def _warn_of_duplicates(self) -> None:
        """Warn if files that expire now may have been merged, with other rows, into files that came after them."""
        vanished = self._vanished
        if sum_rows(vanished) < MIN_ROWS_TO_MATCH:
            return
        folders = {each.folder for each in vanished}
        first_arrival = min(each.arrived for each in vanished)
        later = [each for each in self._remaining if each.folder in folders and each.arrived > first_arrival]
        if sum_rows(later) >= sum_rows(vanished) and self._tables.has_room_for(vanished, later):
            warn(
                f"In {self.period}, {format_values((each.file for each in vanished), 2)} vanished, and later files "
                "may hold the same rows. If so, they now count twice: run again with "
                f"{format_option('replace', self.period)}."
            )
        elif self._is_held_by_present_files(vanished):
            warn(
                f"In {self.period}, {format_values((each.file for each in vanished), 2)} vanished, and a file that is "
                "still there may hold the same rows. If so, they count twice: run again with "
                f"{format_option('recount', self.period)}."
            )

    def _is_held_by_present_files(self, vanished: Sequence[Contribution]) -> bool:
        """The order of arrival says nothing where files came in one run, or where the ledger was lost."""
        present = [*self._update.unchanged, *self._update.new]
        if vanished[0].file == UNKNOWN:
            return sum_rows(present) >= sum_rows(vanished) and self._tables.has_room_for(vanished, present)
        candidates = [each for each in present if each.rows == sum_rows(vanished)]
        return any(self._is_copy(vanished, [each]) for each in candidates[:_MAX_CANDIDATES])

    def _list_gaining_folders(self) -> list[str]:
        return [folder for folder, rows in self._gains.items() if rows > 0]

    def _select_gone(self, gained: int, is_candidate: Callable[[Contribution], bool]) -> list[Contribution]:
        """The candidates that have just vanished, and with them the expired ones if the gain would cover those too."""
        vanished = list(filter(is_candidate, self._vanished))
        expired = list(filter(is_candidate, self._expired))
        if vanished and gained < sum_rows(vanished) + REPLACEMENT_RATIO * sum_rows(expired):
            return vanished
        return vanished + expired

    def _replace(self, contributions: Collection[Contribution], *, is_exact: bool = True) -> None:
        if not is_exact:
            self._replaced_inexactly += contributions
        replaced = set(contributions)
        self._replaced += contributions
        self._vanished = [each for each in self._vanished if each not in replaced]
        self._expired = [each for each in self._expired if each not in replaced]


def _could_overlap(first: Mapping[str, str | None], second: Mapping[str, str | None]) -> bool:
    """Whether two folders could hold the same rows, as they cannot if some partition has another value in each."""
    return all(first[name] == second[name] for name in first.keys() & second.keys())
