"""Whether new files take the place of vanished ones or add to them. Where that is unclear, nothing is guessed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from fourfold.inputs.files import partition_of
from fourfold.store.ledger import Share

# As shares of the vanished files' rows: new files with this many replace them, and with this few add to them.
ABOUT_AS_MANY, FEW = 0.9, 0.1
# Fewer rows than this could be counted alike by chance.
TELLING_ROWS = 20
_CANDIDATES = 8

Choice: TypeAlias = Literal["replace", "append"]


def rows_of(shares: Iterable[Share]) -> int:
    return sum(share.rows for share in shares)


@dataclass(frozen=True)
class Doubt:
    period: str
    vanished: Sequence[Share]
    rows: int


@dataclass
class Succession:
    """One period's vanished shares, and what becomes of them.

    `fresh` vanished since the last run, and `older` before it. `gains` are the rows that each folder gained, from
    `arrivals` or in files that grew. `living` are the other shares that stay.
    """

    period: str
    fresh: list[Share]
    older: list[Share]
    arrivals: list[Share]
    living: Sequence[Share]
    gains: Counter[str]
    choice: Choice | None
    # Whether two sets of shares hold the very same counts.
    alike: Callable[[Sequence[Share], Sequence[Share]], bool]
    # Of all the rows that these shares' files gave to any period, the part that their folder has gained again.
    coverage: Callable[[Sequence[Share]], float]
    replaced: list[Share] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)

    def settle(self) -> None:
        if self.choice == "append" or not (self.fresh or self.older):
            return
        self._match_moves()
        for folder in [folder for folder, rows in self.gains.items() if rows > 0]:
            if self._weigh(folder):
                del self.gains[folder]
        if folders := [folder for folder, rows in self.gains.items() if rows > 0]:
            self._weigh_across(folders)
        self._match_earlier_arrivals()

    def heirs(self) -> list[Share]:
        """Once settled: the files that may hold the rows of those that expire, having arrived beside them since."""
        if self.choice or rows_of(self.fresh) < TELLING_ROWS:
            return []
        folders, first = {share.folder for share in self.fresh}, min(share.arrived for share in self.fresh)
        later = [share for share in self.living if share.folder in folders and share.arrived > first]
        return later if rows_of(later) >= rows_of(self.fresh) else []

    def _replace(self, shares: Collection[Share]) -> None:
        gone = set(shares)
        self.replaced += shares
        self.fresh = [share for share in self.fresh if share not in gone]
        self.older = [share for share in self.older if share not in gone]

    def _are_copies(self, old: Sequence[Share], new: Sequence[Share]) -> bool:
        if not old or rows_of(old) != rows_of(new):
            return False
        is_telling = rows_of(old) >= TELLING_ROWS or len({share.folder for share in (*old, *new)}) == 1
        return is_telling and self.alike(old, new)

    def _match_moves(self) -> None:
        """Files that were renamed, moved, restored or merged as they were, in whatever folder."""
        by_version = {(share.version, share.rows): share for share in (*self.older, *self.fresh)}
        pairs = [([old], [new]) for new in self.arrivals if (old := by_version.pop((new.version, new.rows), None))]
        self._move(pairs)
        for vanished in (self.fresh, self.fresh + self.older):
            if self._are_copies(vanished, self.arrivals):
                self._move([(vanished, self.arrivals)])
        by_rows, pairs = defaultdict(list), []
        for share in (*self.fresh, *self.older):
            by_rows[share.rows].append(share)
        for new in self.arrivals:
            if old := next((old for old in by_rows[new.rows][:_CANDIDATES] if self._are_copies([old], [new])), None):
                by_rows[new.rows].remove(old)
                pairs.append(([old], [new]))
        self._move(pairs)

    def _move(self, pairs: Sequence[tuple[list[Share], list[Share]]]) -> None:
        moved = {share for _, new in pairs for share in new}
        self._replace([share for old, _ in pairs for share in old])
        self.arrivals = [share for share in self.arrivals if share not in moved]
        for share in moved:
            self.gains[share.folder] -= share.rows

    def _at_stake(self, gained: int, is_near: Callable[[Share], bool]) -> list[Share]:
        """The shares that have just vanished, and with them earlier ones if the gain would cover those too."""
        fresh, older = list(filter(is_near, self.fresh)), list(filter(is_near, self.older))
        return fresh if fresh and gained < rows_of(fresh) + ABOUT_AS_MANY * rows_of(older) else fresh + older

    def _weigh(self, folder: str) -> bool:
        """Settle one folder, and say whether its gain is spoken for."""
        gained = self.gains[folder]
        if not (vanished := self._at_stake(gained, lambda share: share.folder == folder)):
            return False
        part = gained / rows_of(vanished)
        if rows_of(vanished) <= FEW * rows_of([*self.living, *self.fresh, *self.older, *self.replaced]):
            # A file's few stragglers in this period share the fate of the file as a whole.
            part = self.coverage(vanished)
        # Where files expire one by one, a late file may well be as large as those that went before it came.
        is_rolling = all(share.vanished for share in vanished) and any(
            share.folder == folder and share.arrived <= vanished[0].arrived for share in self.living
        )
        if (part >= ABOUT_AS_MANY and not is_rolling) or self.choice == "replace":
            self._replace(vanished)
        elif part > FEW:
            self.doubts.append(Doubt(self.period, vanished, gained))
        return part > FEW or self.choice == "replace"

    def _weigh_across(self, folders: Sequence[str]) -> None:
        """Many rows from another folder may be the vanished ones, unless partitions show that they are others."""
        gained, places = sum(self.gains[folder] for folder in folders), [partition_of(folder) for folder in folders]

        def may_have_moved(share: Share) -> bool:
            own = partition_of(share.folder)
            is_apart = all(any(own.get(name, value) != value for name, value in place.items()) for place in places)
            return self.choice == "replace" or (share.folder not in folders and not is_apart)

        if vanished := self._at_stake(gained, may_have_moved):
            if self.choice == "replace":
                self._replace(vanished)
            elif gained > FEW * rows_of(vanished):
                self.doubts.append(Doubt(self.period, vanished, gained))

    def _match_earlier_arrivals(self) -> None:
        """A compaction that a run caught halfway: its output was counted then, and its inputs vanish only now."""
        by_run = defaultdict(list)
        for share in self.living:
            by_run[share.arrived].append(share)
        for vanished in (self.fresh, self.fresh + self.older) if self.fresh else ():
            latest, rows = max(share.arrived for share in vanished), rows_of(vanished)
            # One file that arrived beside its twin is a duplicate in the log itself, and no compaction.
            first = latest + (len(vanished) == 1)
            outputs = [[share] for share in self.living if share.arrived >= first and share.rows == rows]
            outputs += [shares for run, shares in by_run.items() if run > latest and len(shares) > 1]
            if rows >= TELLING_ROWS and any(self._are_copies(vanished, output) for output in outputs[:_CANDIDATES]):
                self._replace(vanished)
                return
        if self.choice == "replace" and not self.replaced and (vanished := self.fresh or self.older):
            # With nothing to take their place, --replace must not cost the period its history.
            latest = max(share.arrived for share in vanished)
            if rows_of(share for share in self.living if share.arrived > latest) > FEW * rows_of(vanished):
                self._replace(vanished)
