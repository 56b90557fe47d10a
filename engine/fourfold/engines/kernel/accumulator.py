"""One worker's running sums for one table."""

import numpy as np
import polars as pl

from fourfold.engines.cardinality import CardinalityGuard
from fourfold.engines.kernel import row_loops
from fourfold.engines.kernel.batch import Batch
from fourfold.engines.kernel.dictionary import Array
from fourfold.engines.kernel.grouping import Grouper
from fourfold.engines.plan import Aggregation, SourcePlan
from fourfold.formulas.columns import LOSS_IF_NEGATIVE, LOSS_IF_POSITIVE, ROWS, SCORE_SQUARES, SCORE_SUM, WEIGHT
from fourfold.formulas.probability import HIGHEST_PROBABILITY, LOWEST_PROBABILITY, SMALLEST_LIKELIHOOD

# The sums that one compiled loop takes from a score, in its order.
_SCORE_TERMS = (SCORE_SUM, SCORE_SQUARES, LOSS_IF_POSITIVE, LOSS_IF_NEGATIVE)
_ALL_SCORE_TERMS = "ff_score_terms"
_PROBABILITY_RULE = {"lowest": LOWEST_PROBABILITY, "highest": HIGHEST_PROBABILITY, "smallest": SMALLEST_LIKELIHOOD}


class Accumulator:
    """Sums batches by a table's dimensions."""

    def __init__(self, plan: SourcePlan, table: Aggregation, guard: CardinalityGuard | None = None) -> None:
        self._plan = plan
        self._table = table
        self._guard = guard
        self._next_check = 0
        self._grouper = Grouper({name: plan.columns[name] for name in table.dimensions}, plan.conditions)
        # Each amount's total by group. Group 0 takes the rows that fail the filter.
        self._totals: dict[str, Array] = {}
        for name in table.amounts:
            if name in _SCORE_TERMS and plan.probability is not None:
                self._totals[_ALL_SCORE_TERMS] = np.zeros((1, len(_SCORE_TERMS)))
            else:
                self._totals[name] = np.zeros(1, float if name in plan.columns else np.int64)

    def add(self, batch: Batch) -> None:
        groups = self._grouper.assign(batch)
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
        for name, totals in self._totals.items():
            totals[groups] += other._totals[name][1 : len(other._grouper)]

    def to_frame(self) -> pl.DataFrame | None:
        """The table, or None if no row was added."""
        if len(self._grouper) == 1:
            return None
        sums = {name: totals[1 : len(self._grouper)] for name, totals in self._totals.items()}
        if _ALL_SCORE_TERMS in sums:
            sums |= zip(_SCORE_TERMS, sums[_ALL_SCORE_TERMS].T, strict=True)
        return self._grouper.decode_keys().hstack([pl.Series(name, sums[name]) for name in self._table.amounts])

    def _add_score_terms(self, batch: Batch, groups: Array, totals: Array) -> None:
        assert self._plan.probability is not None
        scores, is_valid = batch.compute_score(self._plan.probability)
        if scores.dtype.kind != "f":
            scores = scores.astype(float)
        if is_valid is not None:
            scores = np.where(is_valid, scores, 0)
        weight = self._plan.columns.get(WEIGHT, self._plan.columns.get(ROWS))
        weights = None if weight is None else batch.compute_amount(weight)
        row_loops.add_score_terms(groups, scores, weights, _PROBABILITY_RULE, totals)

    def _make_room(self) -> None:
        for name, totals in self._totals.items():
            if len(totals) < len(self._grouper):
                self._totals[name] = np.zeros((len(self._grouper) * 3 // 2, *totals.shape[1:]), totals.dtype)
                self._totals[name][: len(totals)] = totals

    def _check_limits(self) -> None:
        """Look at the table each time that it has doubled, if it may have too many slices or classes."""
        num_groups = len(self._grouper) - 1
        if self._guard is None or num_groups <= self._next_check:
            return
        if self._guard.may_exceed_limits(self._grouper.get_cardinalities(), num_groups):
            self._guard.check_table(self._grouper.decode_keys())
            self._next_check = 2 * num_groups
