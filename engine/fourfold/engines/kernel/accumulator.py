"""One worker's running sums for one table."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fourfold.engines.cardinality import CardinalityGuard
from fourfold.engines.kernel import row_loops
from fourfold.engines.kernel.batch import Batch
from fourfold.engines.kernel.dictionary import Array
from fourfold.engines.kernel.grouping import CodedRows, Grouper
from fourfold.engines.scan_error import KernelDeclinedError
from fourfold.engines.source_plan import Aggregation, SourcePlan
from fourfold.formulas.columns import LOSS_IF_NEGATIVE, LOSS_IF_POSITIVE, ROWS, SCORE_SQUARES, SCORE_SUM
from fourfold.formulas.probability import HIGHEST_PROBABILITY, LOWEST_PROBABILITY, SMALLEST_LIKELIHOOD

# The sums that one compiled loop takes from a score, in its order.
_SCORE_TERMS = (SCORE_SUM, SCORE_SQUARES, LOSS_IF_POSITIVE, LOSS_IF_NEGATIVE)
_ALL_SCORE_TERMS = "ff_score_terms"
_PROBABILITY_RULE = {"lowest": LOWEST_PROBABILITY, "highest": HIGHEST_PROBABILITY, "smallest": SMALLEST_LIKELIHOOD}
# A grid counts in 32 bits, so it is emptied after this many rows.
MAX_GRID_ROWS = 1 << 31
# A key with more values than this is checked for how many of them the filter leaves.
MANY_VALUES = 1 << 18
_MAX_VALUES_PER_GROUP = 8


@dataclass
class _GridCounts:
    """Rows that have been counted by their codes, and not yet by group. `last` says what the codes stand for."""

    cells: Array
    last: CodedRows
    num_rows: int = 0


class Accumulator:
    """Sums batches by a table's dimensions.

    Where rows are only counted, they are counted in a grid of their codes, which is one step less for each row.
    """

    def __init__(self, plan: SourcePlan, table: Aggregation, guard: CardinalityGuard | None = None) -> None:
        self._plan = plan
        self._table = table
        self._guard = guard
        self._next_check = 0
        self._next_selectivity_check = MANY_VALUES
        self._grouper = Grouper({name: plan.columns[name] for name in table.dimensions}, plan.conditions)
        self._only_counts = not any(name in plan.columns for name in table.amounts)
        self._grid: _GridCounts | None = None
        # Each amount's total by group. Group 0 takes the rows that fail the filter.
        is_fused = plan.probability is not None
        names = [_ALL_SCORE_TERMS if is_fused and name in _SCORE_TERMS else name for name in table.amounts]
        self._totals = {name: self._create_totals(name, 1) for name in names}

    def add(self, batch: Batch) -> None:
        rows = self._grouper.encode(batch)
        if not self._only_counts or not self._count_in_grid(rows):
            self._add_by_group(batch, rows)
        if self._plan.where is not None:
            self._check_selectivity()

    def _add_by_group(self, batch: Batch, rows: CodedRows) -> None:
        groups = self._grouper.assign(rows)
        self._make_room()
        for name, totals in self._totals.items():
            if name == _ALL_SCORE_TERMS:
                self._add_score_terms(batch, groups, totals)
            elif name in self._plan.columns:
                row_loops.add_amounts(groups, batch.compute_amount(self._plan.columns[name]), totals)
            else:
                row_loops.count_rows(groups, totals)
        self._check_limits()

    def merge(self, other: "Accumulator") -> None:
        """Add the sums of another worker."""
        if len(other._grouper) == 1:
            return
        groups = self._grouper.assign_keys(other._grouper.get_keys())
        self._make_room()
        for name, sums in other._get_sums().items():
            totals = self._totals[name]
            if name == _ALL_SCORE_TERMS:
                totals = totals[:, : len(_SCORE_TERMS)]
            totals[groups] += sums

    def to_frame(self) -> pl.DataFrame | None:
        """The table, or None if no row was added."""
        if len(self._grouper) == 1:
            return None
        sums = self._get_sums()
        if _ALL_SCORE_TERMS in sums:
            sums |= zip(_SCORE_TERMS, sums[_ALL_SCORE_TERMS].T, strict=True)
        return self._grouper.decode_keys().hstack([pl.Series(name, sums[name]) for name in self._table.amounts])

    def _get_sums(self) -> dict[str, Array]:
        """The totals of the groups from 1 on."""
        sums = {name: totals[1 : len(self._grouper)] for name, totals in self._totals.items()}
        if _ALL_SCORE_TERMS in sums:
            sums[_ALL_SCORE_TERMS] = row_loops.finish_score_sums(sums[_ALL_SCORE_TERMS])
        return sums

    def _create_totals(self, name: str, num_groups: int) -> Array:
        if name == _ALL_SCORE_TERMS:
            return row_loops.create_score_sums(num_groups)
        return np.zeros(num_groups, float if name in self._plan.columns else np.int64)

    def _count_in_grid(self, rows: CodedRows) -> bool:
        """Return False if the grid would be too large."""
        if self._grid is not None and (self._grid.last.layout != rows.layout or self._grid.num_rows > MAX_GRID_ROWS):
            self.flush()
        if self._grid is None:
            if (cells := rows.create_grid()) is None:
                return False
            self._grid = _GridCounts(cells, rows)
        row_loops.count_in_grid(rows.axes, rows.size, self._grid.cells)
        self._grid.last = rows
        self._grid.num_rows += rows.size
        return True

    def flush(self) -> None:
        """Move the grid's counts to the totals. Call this after the last batch."""
        grid, self._grid = self._grid, None
        if grid is None:
            return
        places = np.flatnonzero(grid.cells != 0)
        self._grouper.expect(len(places))
        groups = self._grouper.assign(grid.last.unpack(places))
        self._make_room()
        np.add.at(self._totals[ROWS], groups, grid.cells[places].astype(np.int64))
        self._check_limits()

    def _add_score_terms(self, batch: Batch, groups: Array, totals: Array) -> None:
        assert self._plan.probability is not None
        scores, is_valid, _ = batch.compute_score(self._plan.probability)
        if scores.dtype.kind != "f":
            scores = scores.astype(float)
        if is_valid is not None:
            scores = np.where(is_valid, scores, 0)
        weight = self._plan.weight
        weights = None if weight is None else batch.compute_amount(weight)
        row_loops.add_score_terms(groups, scores, weights, _PROBABILITY_RULE, totals)

    def _make_room(self) -> None:
        for name, totals in self._totals.items():
            if len(totals) < len(self._grouper):
                self._totals[name] = self._create_totals(name, len(self._grouper) * 3 // 2)
                self._totals[name][: len(totals)] = totals

    def _check_selectivity(self) -> None:
        """Keys are numbered before the filter applies. Polars filters first, and wins where few of many keys pass."""
        num_values = max(self._grouper.get_cardinalities().values())
        if num_values > self._next_selectivity_check:
            self._next_selectivity_check = 2 * num_values
            self.flush()
            if num_values > _MAX_VALUES_PER_GROUP * len(self._grouper):
                raise KernelDeclinedError

    def _check_limits(self) -> None:
        """Look at the table each time that it has doubled, if it may have too many slices or classes."""
        num_groups = len(self._grouper) - 1
        if self._guard is None or num_groups <= self._next_check:
            return
        if self._guard.may_exceed_limits(self._grouper.get_cardinalities(), num_groups):
            self._guard.check_table(self._grouper.decode_keys())
            self._next_check = 2 * num_groups
