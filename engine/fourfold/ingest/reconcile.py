"""The periods that a run changes: which shares each keeps, and its tallies summed anew."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import polars as pl

from fourfold.counts.spec import Part
from fourfold.counts.tally import AMOUNTS, summed
from fourfold.errors import FourfoldError, listing
from fourfold.formulas import columns as n
from fourfold.ingest.count_files import Intake
from fourfold.ingest.succession import Choice, Doubt, Succession, rows_of
from fourfold.ir.to_polars import col, cols
from fourfold.notes import note, plural
from fourfold.store.ledger import SHARE, Ledger, Share, among
from fourfold.store.manifest import KEY_TYPES
from fourfold.store.reader import Snapshot


@dataclass(frozen=True)
class Change:
    """What a run did to a period: added, appended, recounted, replaced, expired, emptied or forgotten."""

    period: str
    action: str
    rows_before: int
    rows_after: int


@dataclass
class Revision:
    """`reread` files give their shares anew, and `gone` ones have vanished. Old tallies count unless `is_recast`."""

    snapshot: Snapshot
    ledger: Ledger
    intake: Intake
    reread: Collection[str]
    gone: Collection[str]
    is_recast: bool
    before: dict[str, list[Share]] = field(default_factory=lambda: defaultdict(list))
    after: dict[str, list[Share]] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    _new: dict[str, list[Share]] = field(default_factory=lambda: defaultdict(list))
    _loaded: tuple[str, dict[Part, pl.DataFrame]] = field(default_factory=lambda: ("", {}))

    def decide(self, periods: Collection[str], choices: Mapping[str, Choice], forgotten: Collection[str]) -> None:
        for share in self.ledger.where(among("period", periods)):
            self.before[share.period].append(share)
        for share in self.intake.shares:
            if share.period in periods:
                self._new[share.period].append(share)
        doubts: list[Doubt] = []
        for period in sorted(periods):
            if period in forgotten:
                self._record(period, [], "forgotten")
            else:
                doubts += self._decide(period, choices.get(period))
        if doubts:
            raise _undecided(doubts)

    def carry_over(self, periods: Collection[str]) -> None:
        """Take in periods that keep their shares as they are."""
        for share in self.ledger.where(among("period", periods)):
            self.before[share.period].append(share)
            self.after.setdefault(share.period, []).append(share)

    @cached_property
    def widens(self) -> bool:
        """Whether a key has a new type, on which every period's files must then agree."""
        old = self.snapshot.manifest
        return old.key_schema != replace(old, key_types=self.intake.key_types).key_schema

    def alters(self, period: str) -> bool:
        return self.widens or {share.share for share in self.before[period]} != {
            share.share for share in self.after[period]
        }

    def _record(self, period: str, shares: list[Share], action: str | None) -> None:
        self.after[period] = shares
        if action is not None:
            self.changes.append(Change(period, action, rows_of(self.before[period]), rows_of(shares)))

    def _rewritten(self, period: str) -> list[Share]:
        return [share for share in self.before[period] if not share.vanished and share.file in self.reread]

    @cached_property
    def _gains(self) -> dict[str, Counter[str]]:
        """The rows that each period gained in each folder."""
        gains: dict[str, Counter[str]] = defaultdict(Counter)
        for period, new in self._new.items():
            for sign, shares in ((1, new), (-1, self._rewritten(period))):
                for share in shares:
                    gains[period][share.folder] += sign * share.rows
        return gains

    def _coverage(self, vanished: Sequence[Share]) -> float:
        rows: Counter[str] = Counter()
        for share in self.ledger.where(pl.col("share").is_in([share.share for share in vanished])):
            rows[share.period] += share.rows
        regained = (min(size, max(0, self._gains[period][vanished[0].folder])) for period, size in rows.items())
        return sum(regained) / rows.total()

    def _decide(self, period: str, choice: Choice | None) -> list[Doubt]:
        old, generation = self.before[period], self.intake.generation
        rewritten = {share.file: share for share in self._rewritten(period)}
        # A file that was only counted again, for its labels or a rebuild, has not arrived again.
        new = [
            share._replace(arrived=was.arrived)
            if (was := rewritten.get(share.file)) and was.version == share.version
            else share
            for share in self._new[period]
        ]
        emptied = rewritten.keys() - {share.file for share in new} if choice == "append" else set()
        live = [share for share in old if not share.vanished and share.file not in rewritten]
        living = [share for share in live if share.file not in self.gone]
        arrivals = [share for share in new if share.file not in rewritten]
        fresh = [share for share in live if share.file in self.gone] + [rewritten[name] for name in emptied]
        # A file that grows may have swallowed neighbours that vanish with it, but hardly ones that went before.
        gains = Counter({folder: self._gains[period][folder] for folder in {share.folder for share in fresh}})
        for share in [share for share in arrivals if share.folder not in gains]:
            gains[share.folder] += share.rows
        succession = Succession(
            period,
            fresh=fresh,
            older=[share for share in old if share.vanished],
            arrivals=arrivals,
            living=living + [share for share in new if share.file in rewritten],
            gains=gains,
            choice=choice,
            alike=partial(self._alike, period),
            coverage=self._coverage,
        )
        succession.settle()
        if (heirs := succession.heirs()) and self._alike(period, succession.fresh, heirs, or_more=True):
            note(
                f"In {period}, {listing((share.file for share in succession.fresh), 2)} vanished, and later files may "
                f"hold the same rows. If so, they now count twice: run again with --replace {period}."
            )
        expired = [share._replace(vanished=generation) for share in succession.fresh]
        shares = [*living, *succession.older, *expired, *new]
        actions = {
            "emptied": old and not shares,
            "replaced": succession.replaced,
            "added": new and not old,
            "appended": arrivals,
            "recounted": rewritten.keys() - emptied,
            "expired": expired,
        }
        self._record(period, shares, next((action for action, applies in actions.items() if applies), None))
        return succession.doubts

    def by_share(self, period: str, part: Part) -> pl.DataFrame:
        """A period's old rows and its new ones, each with its SHARE."""
        if self._loaded[0] != period:
            self._loaded = period, {}
        if part not in (loaded := self._loaded[1]):
            frames, manifest, old = [*self.intake.tables(period, part)], self.snapshot.manifest, self.before[period]
            # Where no old share stays, its files are not needed, so a rebuild mends damaged ones.
            kept = {share.share for share in self.after.get(period, old)}
            if any(share.share in kept for share in old) and not self.is_recast:
                held = self.snapshot.scan([manifest.tally_file(period, part, by_share=True)])
                frames.append(held if len(old) > 1 else held.with_columns(pl.lit(old[0].share, pl.Int64).alias(SHARE)))
            casts = [col(name).cast(KEY_TYPES[kind]) for name, kind in self.intake.key_types.items()]
            loaded[part] = pl.concat([frame.with_columns(casts) for frame in frames], how="diagonal_relaxed").collect()
        return loaded[part]

    def _alike(self, period: str, old: Sequence[Share], new: Sequence[Share], *, or_more: bool = False) -> bool:
        """Whether the new shares have just the old ones' rows in every cell, or with `or_more` at least those."""
        if self.is_recast:
            return False
        signs = {share.share: -1 for share in old} | {share.share: 1 for share in new}
        # Labels may have arrived since the old files were counted.
        ignored = (SHARE, *AMOUNTS, *[n.LABEL] * bool(self.intake.job.label_log))
        for part in self.snapshot.manifest.parts:
            rows = self.by_share(period, part).filter(pl.col(SHARE).is_in(list(signs)))
            balance = (pl.col(n.ROWS) * pl.col(SHARE).replace_strict(signs)).sum()
            gains = rows.group_by(cols(name for name in rows.columns if name not in ignored)).agg(balance)[n.ROWS]
            if (gains < 0 if or_more else gains != 0).any():
                return False
        return True

    def tallies(self, period: str, part: Part) -> tuple[pl.DataFrame, pl.DataFrame]:
        """A period's sums, and its rows by share. Sorted rows compress to a fraction."""
        shares = [share.share for share in self.after[period]]
        rows = self.by_share(period, part).filter(pl.col(SHARE).is_in(shares))
        keys = list(self.intake.key_types)
        dimensions = [*keys, *sorted(name for name in rows.columns if name not in (*keys, *AMOUNTS, SHARE))]
        names = [*dimensions, *(name for name in AMOUNTS if name in rows.columns)]
        if len(shares) > 1:
            rows = rows.select(cols([SHARE, *names])).sort(cols([SHARE, *dimensions]))
        return summed(rows.select(cols(names))).sort(cols(dimensions)), rows


def _undecided(doubts: Sequence[Doubt]) -> FourfoldError:
    lines = [
        f"  {doubt.period}: {listing((share.file for share in doubt.vanished), 2)} gave "
        f"{plural(rows_of(doubt.vanished), 'row')} and vanished; new files bring {doubt.rows:,}."
        for doubt in doubts
    ]
    lines[10:] = [f"  … and {len(lines) - 10:,} more."] * (len(lines) > 10)
    periods = sorted({doubt.period for doubt in doubts})
    named = periods[0] if len(periods) == 1 else "PERIOD"
    return FourfoldError(
        "It is unclear whether new files replace vanished ones or add to them, so the store was not changed.\n"
        + "\n".join(lines)
        + f"\nRun again with --replace {named} if the new files take their place, or with --append {named} if they "
        "hold other rows." + " Both repeat, and take a range A..B." * (len(periods) > 1)
    )
