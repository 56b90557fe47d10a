"""A tally's binned scores as arrays, which is the form that calibration works on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from fourfold.analysis.estimate.group_ids import Floats, Groups, Indexes, Mask
from fourfold.analysis.estimate.runs import Histograms, Runs


@dataclass(frozen=True)
class BinnedRows:
    """Rows of a log, summed by slice, bin and label. Each array has an entry for each such sum, or several.

    A bin is a bin of the score on one side of the decision. Its number is twice the score bin's, plus 1 if it is
    flagged. So a threshold inside a score bin splits that, and a rule that overrides the score is calibrated apart.

    Attributes:
        slices: The values of the tally's keys in each slice.
        slice_ids: Each entry's row of `slices`.
        bins: Each entry's bin.
        is_waiting: Whether the entry's label is yet to come.
        is_positive: Whether it has a label, and that is positive.
        rows: How many rows it stands for.
        weight: Their weights' sum, which with no weights is `rows`.
        squares: Likewise, that of their squared weights.
    """

    slices: pl.DataFrame
    slice_ids: Indexes
    bins: Groups
    is_waiting: Mask
    is_positive: Mask
    rows: Floats
    weight: Floats
    squares: Floats

    @property
    def is_weighted(self) -> bool:
        return self.weight is not self.rows

    @property
    def has_both_labels(self) -> bool:
        """Whether its labelled rows have weight of both classes."""
        has_weight = (self.run_cells.sum(axis=0) > 0) & ~self.is_waiting[self.runs.starts]
        is_positive = self.runs.is_positive[has_weight]
        return bool(is_positive.any() and not is_positive.all())

    @property
    def is_flagged(self) -> Mask:
        return (self.bins.ids & 1).astype(np.bool_)

    @property
    def score_bins(self) -> Groups:
        return Groups(self.bins.ids >> 1, self.bins.size // 2)

    @property
    def own_slices(self) -> Groups:
        return Groups(self.slice_ids, self.slices.height)

    @cached_property
    def runs(self) -> Runs:
        is_edge = np.ones(len(self.rows) + 1, np.bool_)
        np.not_equal(self.slice_ids[1:], self.slice_ids[:-1], out=is_edge[1:-1])
        for state in (self.is_positive, self.is_waiting):
            is_edge[1:-1] |= state[1:] != state[:-1]
        edges = np.flatnonzero(is_edge)
        return Runs(edges[:-1], edges[1:], self.slice_ids[edges[:-1]], self.is_positive[edges[:-1]])

    @cached_property
    def run_cells(self) -> Floats:
        """Each run's weight in each of CELLS, with a row for each of those. A waiting run counts as negative."""
        unflagged, flagged = self.runs.sum_by_side(self.bins.ids, self.weight).T
        is_positive = self.runs.is_positive
        return np.array(
            [flagged * is_positive, flagged * ~is_positive, unflagged * ~is_positive, unflagged * is_positive]
        )

    @cached_property
    def run_rows(self) -> Floats:
        """How many rows each run stands for."""
        parts = self.runs.sum_by_side(self.bins.ids, self.rows).T if self.is_weighted else self.run_cells
        rows: Floats = parts.sum(axis=0)
        return rows

    def sum_weights_by_bin(self, runs: Runs, groups: Groups) -> Histograms:
        """The weights of some of its runs. `groups` has each one's."""
        return runs.group(groups).sum_by_bin(self.bins.ids, self.bins.size, self.weight)

    def assign(self, groups_of_slices: Groups) -> Groups:
        """Each entry's group, from that of each slice."""
        return groups_of_slices.take(self.slice_ids)

    def take(self, entries: Indexes | Mask | slice) -> Self:
        rows = self.rows[entries]
        return replace(
            self,
            slice_ids=self.slice_ids[entries],
            bins=self.bins.take(entries),
            is_waiting=self.is_waiting[entries],
            is_positive=self.is_positive[entries],
            rows=rows,
            weight=self.weight[entries] if self.is_weighted else rows,
            squares=self.squares[entries] if self.is_weighted else rows,
        )

    def keep(self, is_kept: Mask) -> Self:
        count = np.count_nonzero(is_kept)
        if count == len(is_kept):
            return self
        # Whole periods are mostly what is kept. Their entries are together, and need no copy.
        first = int(is_kept.argmax())
        stretch = np.s_[first : first + count]
        return self.take(stretch if is_kept[stretch].all() else is_kept)

    def hide_labels(self) -> Self:
        """The same rows, as if their labels were yet to come."""
        return replace(self, is_waiting=np.ones_like(self.is_waiting), is_positive=np.zeros_like(self.is_positive))
