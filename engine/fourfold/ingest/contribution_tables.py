"""The tallies of any set of contributions, stored or new: to compare two sets, or to sum some."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from fourfold.binding.labels import NEVER_NEGATIVE
from fourfold.binding.periods import PERIOD, format_period, parse_period
from fourfold.counts.tally import SUM_COLUMNS, sum_duplicate_rows
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import LABEL, ROWS
from fourfold.ingest.carry_over import CannotCarryError, CarryOver
from fourfold.ingest.count_files import NewCounts, merge_key_types
from fourfold.ingest.id_rows import ROW_ID, carry_id_rows
from fourfold.ir.to_polars import col, cols
from fourfold.store.layout import CONTRIBUTION, IDS, name_replaced_table
from fourfold.store.ledger import Contribution, Ledger, sum_rows
from fourfold.store.manifest import ContributionKind, build_key_schema
from fourfold.store.packs import MAX_PACK_ROWS, estimate_rows, group_by_month, is_in_periods, name_month, split_by_size
from fourfold.store.reader import Snapshot

# Whether a row of a stored table has been given a label.
HAS_LABEL = (pl.col(LABEL) != NEVER_NEGATIVE).fill_null(False)


class Fingerprint(NamedTuple):
    """Equal for two contributions with the same counts. The more cells there are, the less that can be chance."""

    hashes: tuple[int, ...]
    cells: int


class ContributionTables:
    """Reads contributions' rows from the store and from a run's new counts.

    Args:
        damaged_files: The store's files that a rebuild has found it cannot read.
        are_comparable: False where the job has changed, so that stored counts say nothing until they are carried over.
        ignores_labels: Whether to compare without labels, which may have arrived since the stored rows were counted.
        has_ids: Whether the job has `unique`, so that the one kind of table of a contribution is IDS.

    Attributes:
        key_types: The keys' types in the rows that it gives.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        ledger: Ledger,
        new: NewCounts,
        *,
        damaged_files: Collection[str],
        are_comparable: bool,
        ignores_labels: bool,
        has_ids: bool,
    ) -> None:
        self._snapshot = snapshot
        self._new = new
        self._new_ids = {contribution.id for contribution in new.contributions}
        self._replaced = {(each.period, each.id) for each in ledger.list_replaced()}
        self._damaged_files = damaged_files
        self._are_comparable = are_comparable
        self._ignores_labels = ignores_labels
        self._has_ids = has_ids
        # The kind of table that has each row's label and prediction.
        self._cells_kind: ContributionKind = IDS if has_ids else "cells"
        self._carry_over: CarryOver | None = None
        self.key_types: Mapping[str, str] = new.key_types

    def carry_over(self, carry_over: CarryOver | None) -> None:
        """From now on, give stored rows as the changed job would have counted them. None undoes that."""
        try:
            self.key_types = merge_key_types(carry_over.key_types if carry_over else {}, self._new.key_types)
        except FourfoldError as error:
            raise CannotCarryError(f"The key {error.value!r} has another type now.", option="by") from None
        self._carry_over = carry_over

    def find_carry_errors(self, contributions: Iterable[Contribution]) -> dict[str, str]:
        """For each period in which some of these stored contributions cannot be carried over, the reason."""
        reasons: dict[str, str] = {}
        kind = self._cells_kind  # No other kind can fail.
        for batch in self.split_into_packs(contributions, kind):
            try:
                self.read_rows(batch, kind)
            except CannotCarryError as error:
                by_period = group_by_period(batch)
                if len(by_period) == 1:
                    reasons[batch[0].period] = error.message
                    continue
                for own in by_period.values():
                    reasons |= self.find_carry_errors(own)
        return reasons

    def list_unknown_keys(self, period: str) -> list[str]:
        """The keys that were added to the job after some of a period's files had expired."""
        if self._carry_over is not None:
            return self._carry_over.list_unknown_keys(period)
        return [key for key, periods in self._snapshot.manifest.unknown_keys.items() if period in periods]

    def is_new(self, contribution: Contribution) -> bool:
        return contribution.id in self._new_ids

    def can_read(self, contributions: Iterable[Contribution]) -> bool:
        """Whether none of their rows is in a damaged file."""
        manifest = self._snapshot.manifest
        return not self._damaged_files or not any(
            manifest.packs[self._name_table(each, kind)][each.period] in self._damaged_files
            for each in contributions
            if not self.is_new(each)
            for kind in manifest.contribution_kinds
        )

    def can_compare(self, contributions: Collection[Contribution]) -> bool:
        if not self.can_read(contributions):
            return False
        if self._carry_over is None:
            return self._are_comparable
        return not self.find_carry_errors(each for each in contributions if not self.is_new(each))

    # Comparing.

    def has_same_counts(self, old: Sequence[Contribution], new: Sequence[Contribution]) -> bool:
        """Whether two sets of one period have the same number of rows in every cell of every table."""
        return self.can_compare([*old, *new]) and all((rows == 0).all() for rows in self._subtract_rows(new, old))

    def has_room_for(self, old: Sequence[Contribution], new: Sequence[Contribution]) -> bool:
        """Whether the new set has at least the old one's rows in every cell, as it would if it contained them."""
        return self.can_compare([*old, *new]) and all((rows >= 0).all() for rows in self._subtract_rows(new, old))

    def has_lost_labels(self, old: Sequence[Contribution], new: Sequence[Contribution]) -> bool:
        """Whether the new set has fewer rows with a label from the label files than the old, and more without one."""
        if not (self._ignores_labels and new and self.can_read(old)):
            return False
        old_kind: ContributionKind = IDS if IDS in self._snapshot.manifest.contribution_kinds else "cells"
        before = _count_labelled_rows([self._read_stored_rows(old, old_kind).lazy()])
        after = _count_labelled_rows(self._scan_new_rows(new, self._cells_kind))
        return after < before and sum_rows(new) - after > sum_rows(old) - before

    def _subtract_rows(self, new: Sequence[Contribution], old: Sequence[Contribution]) -> Iterator[pl.Series]:
        """For each kind of table, and each of its cells, the rows of `new` less those of `old`."""
        signs = {each.id: -1 for each in old} | {each.id: 1 for each in new}
        difference = (pl.col(ROWS) * pl.col(CONTRIBUTION).replace_strict(signs)).sum()
        for kind in self._list_compared_kinds():
            rows = self.read_rows([*old, *new], kind)
            if unknown_keys := self.list_unknown_keys(old[0].period):  # They say nothing of rows from before them.
                old_rows = rows.filter(pl.col(CONTRIBUTION).is_in([each.id for each in old]))
                skipped = {key for key in unknown_keys if old_rows[key].is_null().all()}
                rows = rows.select(cols(name for name in rows.columns if name not in skipped))
            yield rows.group_by(cols(self._list_compared_columns(rows))).agg(difference)[ROWS]

    def compute_fingerprints(self, contributions: Sequence[Contribution]) -> dict[Contribution, Fingerprint]:
        """For comparing many with one another. They hold within one run only."""
        by_id = {(each.period, each.id): each for each in contributions}
        hashes: dict[Contribution, list[int]] = defaultdict(list)
        cells: dict[Contribution, int] = defaultdict(int)
        for kind in self._list_compared_kinds():
            for batch in self.split_into_packs(contributions, kind):
                rows = self.read_rows(batch, kind)
                names = self._list_compared_columns(rows)
                rows = rows.group_by(cols([CONTRIBUTION, *names])).agg(pl.col(ROWS).sum())
                combined = pl.struct(cols([*names, ROWS])).hash().bitwise_xor().alias(ROWS)
                for start, own_id, value, size in rows.group_by(PERIOD, CONTRIBUTION).agg(combined, pl.len()).rows():
                    contribution = by_id[format_period(start), own_id]
                    hashes[contribution].append(value)
                    cells[contribution] += size
        return {each: Fingerprint(tuple(hashes[each]), cells[each]) for each in contributions}

    def _list_compared_kinds(self) -> Sequence[ContributionKind]:
        if self._has_ids:
            return (IDS,)
        return self._new.table_kinds or self._snapshot.manifest.table_kinds

    def _list_compared_columns(self, rows: pl.DataFrame) -> list[str]:
        ignored = {CONTRIBUTION, *SUM_COLUMNS}
        if self._ignores_labels:
            ignored.add(LABEL)
        return sorted(set(rows.columns) - ignored)

    # Summing.

    def split_into_packs(
        self, contributions: Iterable[Contribution], kind: ContributionKind
    ) -> Iterator[list[Contribution]]:
        """Group contributions by whole periods, in order, so that each group's rows fit in a pack."""
        by_period = group_by_period(contributions)
        for periods in group_by_month(by_period).values():
            sizes = {period: self._estimate_rows(period, kind) for period in periods}
            for group in split_by_size(sizes, MAX_PACK_ROWS):
                yield [contribution for period in group for contribution in by_period[period]]

    def _estimate_rows(self, period: str, kind: ContributionKind) -> float:
        manifest = self._snapshot.manifest
        rows: float = self._new.table_rows.get((period, kind), 0)
        if period in manifest.periods:
            rows += estimate_rows(manifest, manifest.name_contributions_table(period, kind), period)
        return rows

    def sum_and_sort(self, rows: pl.DataFrame, *, by_contribution: bool = False) -> pl.DataFrame:
        """Rows of `read_rows` as they are stored. They are sorted, which compresses them to a fraction."""
        if ROW_ID in rows.columns:  # A file may repeat an id itself, and those rows must not add up.
            return rows.select(cols(sorted(rows.columns))).sort(PERIOD, CONTRIBUTION, ROW_ID)
        keys = [key for key in self.key_types if key != PERIOD]
        dimensions = sorted(set(rows.columns) - {PERIOD, *keys, *SUM_COLUMNS, CONTRIBUTION})
        ids = [CONTRIBUTION] if by_contribution else []
        sums = [name for name in SUM_COLUMNS if name in rows.columns]
        table = sum_duplicate_rows(rows.select(cols([*ids, PERIOD, *keys, *dimensions, *sums])))
        # The streaming engine sorts by several columns five times as fast as `DataFrame.sort` does.
        return table.lazy().sort(cols([PERIOD, *ids, *keys, *dimensions])).collect(engine="streaming")

    # Reading.

    def read_rows(self, contributions: Sequence[Contribution], kind: ContributionKind) -> pl.DataFrame:
        """The contributions' rows of one kind, each with its CONTRIBUTION. They are of one month."""
        stored = [each for each in contributions if not self.is_new(each)]
        frames = self._scan_new_rows(contributions, kind)
        # The store is read only where it is needed, so that a rebuild repairs what is damaged.
        if stored and self._carry_over is not None:
            if kind == IDS:
                carried = carry_id_rows(self._read_stored_rows(stored, IDS), self._carry_over)
            else:
                carried = self._carry_over.convert(kind, lambda old_kind: self._read_stored_rows(stored, old_kind))
            frames.append(self._cast_keys(carried.lazy()))
        elif stored:
            frames.append(self._cast_keys(self._read_stored_rows(stored, kind).lazy()))
        return pl.concat(frames, how="diagonal_relaxed").collect()

    def read_ids(self, contributions: Sequence[Contribution]) -> pl.DataFrame:
        """Of their rows of IDS, the columns that can be read even if the job's keys have changed."""
        frames = self._scan_new_rows(contributions, IDS)
        if stored := [each for each in contributions if not self.is_new(each)]:
            frames.append(self._read_stored_rows(stored, IDS).lazy())
        return pl.concat(rows.select(CONTRIBUTION, ROW_ID, LABEL) for rows in frames).collect()

    def _scan_new_rows(self, contributions: Sequence[Contribution], kind: ContributionKind) -> list[pl.LazyFrame]:
        new = [each for each in contributions if self.is_new(each)]
        month = self._new.tables.get((name_month(new[0].period), kind), ()) if new else ()
        return [_select_contributions(self._cast_keys(rows), new) for rows in month]

    def _cast_keys(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.with_columns(col(key).cast(dtype) for key, dtype in build_key_schema(self.key_types).items())

    def _read_stored_rows(self, contributions: Sequence[Contribution], kind: ContributionKind) -> pl.DataFrame:
        by_table = defaultdict(list)
        for contribution in contributions:
            by_table[self._name_table(contribution, kind)].append(contribution)
        frames = []
        for table, own in by_table.items():
            packs = self._snapshot.read_periods(table, sorted({each.period for each in own}))
            rows = pl.concat(packs).lazy()
            if table == kind:  # Each of these periods has one contribution, so its rows do not name it.
                frames.append(rows.join(_tabulate_ids(own, rows), on=PERIOD, nulls_equal=True))
            else:
                frames.append(_select_contributions(rows, own))
        return pl.concat(frames, how="diagonal_relaxed").collect()

    def _name_table(self, contribution: Contribution, kind: ContributionKind) -> str:
        if (contribution.period, contribution.id) in self._replaced:
            return name_replaced_table(kind)
        return self._snapshot.manifest.name_contributions_table(contribution.period, kind)


def group_by_period(contributions: Iterable[Contribution]) -> dict[str, list[Contribution]]:
    groups = defaultdict(list)
    for contribution in contributions:
        groups[contribution.period].append(contribution)
    return dict(groups)


def ungroup(by_period: Mapping[str, Iterable[Contribution]]) -> list[Contribution]:
    """The opposite of `group_by_period`."""
    return [contribution for contributions in by_period.values() for contribution in contributions]


def _count_labelled_rows(frames: Iterable[pl.LazyFrame]) -> int:
    labelled = pl.col(ROWS).filter(HAS_LABEL).sum()
    return sum(int(rows.select(labelled).collect().item()) for rows in frames)


def _tabulate_ids(contributions: Sequence[Contribution], rows: pl.LazyFrame) -> pl.LazyFrame:
    """A table to join to these rows."""
    starts = pl.Series([parse_period(each.period) for each in contributions], dtype=rows.collect_schema()[PERIOD])
    return pl.LazyFrame({PERIOD: starts, CONTRIBUTION: [each.id for each in contributions]})


def _select_contributions(rows: pl.LazyFrame, contributions: Sequence[Contribution]) -> pl.LazyFrame:
    periods = sorted({each.period for each in contributions})
    rows = rows.filter(is_in_periods(periods), pl.col(CONTRIBUTION).is_in([each.id for each in contributions]))
    if len(periods) == 1:
        return rows
    # A file has the same id in each of its periods, and may be wanted in only some.
    return rows.join(_tabulate_ids(contributions, rows), on=[PERIOD, CONTRIBUTION], how="semi", nulls_equal=True)
