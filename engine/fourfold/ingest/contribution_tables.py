"""The tallies of any set of a period's contributions, stored or new: to compare two sets, or to sum one."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from fourfold.counts.spec import TableKind
from fourfold.counts.tally import SUM_COLUMNS, sum_duplicate_rows
from fourfold.formulas.columns import LABEL, ROWS
from fourfold.ingest.count_files import NewCounts
from fourfold.ir.to_polars import col, cols
from fourfold.store.ledger import CONTRIBUTION, Contribution
from fourfold.store.manifest import build_key_schema
from fourfold.store.reader import Snapshot


class PeriodTable(NamedTuple):
    """One kind of table of one period: its sums, and the same by CONTRIBUTION if it has more than one."""

    sums: pl.DataFrame
    by_contribution: pl.DataFrame | None


class ContributionTables:
    """Reads contributions' rows from the store and from a run's new counts. Every set is of one period.

    Args:
        are_comparable: False where the job has changed, so that stored counts say nothing about new ones.
        ignores_labels: Whether to compare without labels, which may have arrived since the stored rows were counted.
    """

    def __init__(self, snapshot: Snapshot, new: NewCounts, *, are_comparable: bool, ignores_labels: bool) -> None:
        self._snapshot = snapshot
        self._new = new
        self._new_ids = {contribution.id for contribution in new.contributions}
        self._are_comparable = are_comparable
        self._ignores_labels = ignores_labels
        # One period may be compared many times, so its tables are kept until another is read.
        self._cached_period: str | None = None
        self._cache: dict[tuple[TableKind, bool], pl.DataFrame] = {}

    def has_same_counts(self, old: Sequence[Contribution], new: Sequence[Contribution]) -> bool:
        """Whether two sets have the same number of rows in every cell of every table."""
        kinds = self._snapshot.manifest.table_kinds
        return self._are_comparable and all((self._subtract_rows(new, old, kind) == 0).all() for kind in kinds)

    def has_room_for(self, old: Sequence[Contribution], new: Sequence[Contribution]) -> bool:
        """Whether the new set has at least the old one's rows in every cell, as it would if it contained them."""
        kinds = self._snapshot.manifest.table_kinds
        return self._are_comparable and all((self._subtract_rows(new, old, kind) >= 0).all() for kind in kinds)

    def sum_contributions(self, contributions: Sequence[Contribution], kind: TableKind) -> PeriodTable:
        """A period's table as it is stored. It is sorted, which compresses it to a fraction."""
        rows = self._read_rows(contributions, kind)
        keys = list(self._new.key_types)
        other_columns = sorted(set(rows.columns) - {*keys, *SUM_COLUMNS, CONTRIBUTION})
        group_columns = [*keys, *other_columns]
        names = [*group_columns, *(name for name in SUM_COLUMNS if name in rows.columns)]
        by_contribution = None
        if len(contributions) > 1:
            rows = _sort_rows(rows.select(cols([CONTRIBUTION, *names])), [CONTRIBUTION, *group_columns])
            by_contribution = rows
        sums = _sort_rows(sum_duplicate_rows(rows.select(cols(names))), group_columns)
        return PeriodTable(sums, by_contribution)

    def _subtract_rows(self, new: Sequence[Contribution], old: Sequence[Contribution], kind: TableKind) -> pl.Series:
        """For each cell, the rows of `new` less those of `old`."""
        rows = self._read_rows([*old, *new], kind)
        signs = {each.id: -1 for each in old} | {each.id: 1 for each in new}
        ignored = {CONTRIBUTION, *SUM_COLUMNS}
        if self._ignores_labels:
            ignored.add(LABEL)
        difference = (pl.col(ROWS) * pl.col(CONTRIBUTION).replace_strict(signs)).sum()
        return rows.group_by(cols(name for name in rows.columns if name not in ignored)).agg(difference)[ROWS]

    def _read_rows(self, contributions: Sequence[Contribution], kind: TableKind) -> pl.DataFrame:
        period = contributions[0].period
        if period != self._cached_period:
            self._cached_period = period
            self._cache = {}
        ids = [contribution.id for contribution in contributions]
        stored_ids = [each for each in ids if each not in self._new_ids]
        cache_key = (kind, bool(stored_ids))
        if cache_key not in self._cache:
            frames = list(self._new.tables.get((period, kind), ()))
            # The stored file is read only if it is needed, so that a rebuild repairs one that is damaged.
            if stored_ids:
                frames.append(self._read_stored_rows(period, kind, stored_ids).lazy())
            casts = [col(key).cast(dtype) for key, dtype in build_key_schema(self._new.key_types).items()]
            frames = [frame.with_columns(casts) for frame in frames]
            self._cache[cache_key] = pl.concat(frames, how="diagonal_relaxed").collect()
        return self._cache[cache_key].filter(pl.col(CONTRIBUTION).is_in(ids))

    def _read_stored_rows(self, period: str, kind: TableKind, stored_ids: Sequence[int]) -> pl.DataFrame:
        manifest = self._snapshot.manifest
        rows = self._snapshot.read_table(manifest.name_contributions_file(period, kind))
        if manifest.periods[period].contributions > 1:
            return rows
        (only_id,) = stored_ids
        return rows.with_columns(pl.lit(only_id, pl.Int64).alias(CONTRIBUTION))


def _sort_rows(table: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    # The streaming engine sorts by several columns five times as fast as `DataFrame.sort` does.
    return table.lazy().sort(cols(by)).collect(engine="streaming")
