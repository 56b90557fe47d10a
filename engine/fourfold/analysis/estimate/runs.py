"""Sums over runs of entries that share a slice and a label. What is the same for a whole run is worked out once.

Each function has a compiled loop, and a plain twin in NumPy for an install with no kernel.
"""

from typing import NamedTuple

import numpy as np

from fourfold.analysis.estimate.group_ids import Floats, Groups, Indexes, Mask, divide, number_pairs
from fourfold.engines.kernel_status import has_kernel

if has_kernel():
    from fourfold.engines.kernel import estimate_loops


class Runs(NamedTuple):
    """Each run has the entries from its start up to its end."""

    starts: Indexes
    ends: Indexes
    slice_ids: Indexes
    is_positive: Mask

    def take(self, runs: Indexes | Mask | slice) -> "Runs":
        return Runs(self.starts[runs], self.ends[runs], self.slice_ids[runs], self.is_positive[runs])

    def assign(self, groups_of_slices: Groups) -> Groups:
        """Each run's group, from that of each slice."""
        return groups_of_slices.take(self.slice_ids)

    def group(self, groups: Groups) -> "GroupedRuns":
        """Put the runs of each group together, in the order that they have. `groups` has each run's."""
        firsts = np.concatenate([[0], np.cumsum(np.bincount(groups.ids, minlength=groups.size))])
        return GroupedRuns(*self.take(np.argsort(groups.ids, kind="stable")), firsts)

    def sum_by_side(self, bins: Indexes, values: Floats) -> Floats:
        """A row for each run, with the sum of its unflagged entries and that of its flagged ones."""
        if has_kernel():
            return estimate_loops.sum_by_side(self.starts, self.ends, bins, values)
        entries, runs = _list_entries(self.starts, self.ends)
        return Groups(2 * runs + (bins[entries] & 1), 2 * len(self.starts)).sum(values[entries]).reshape(-1, 2)


class GroupedRuns(NamedTuple):
    """Runs in order of their groups. Those of group g are from `firsts[g]` up to `firsts[g + 1]`."""

    starts: Indexes
    ends: Indexes
    slice_ids: Indexes
    is_positive: Mask
    firsts: Indexes

    def list_entries(self) -> tuple[Indexes, Indexes, Groups]:
        """The entries, with the run and the group of each."""
        entries, runs = _list_entries(self.starts, self.ends)
        return entries, runs, _expand_firsts(self.firsts).take(runs)

    def sum_by_bin(self, bins: Indexes, bin_count: int, values: Floats) -> "Histograms":
        if has_kernel():
            firsts, used, negatives, positives = estimate_loops.sum_by_bin(self, bins, bin_count, values)
            return Histograms(firsts, Groups(used, bin_count), negatives, positives)
        entries, runs, groups = self.list_entries()
        pairs = number_pairs(groups, Groups(bins[entries], bin_count))
        by_label = Groups(2 * pairs.of_rows.ids + self.is_positive[runs], 2 * pairs.of_rows.size).sum(values[entries])
        firsts = np.searchsorted(pairs.first.ids, np.arange(groups.size + 1))
        return Histograms(firsts, pairs.second, by_label[::2], by_label[1::2])


def _list_entries(starts: Indexes, ends: Indexes) -> tuple[Indexes, Indexes]:
    lengths = ends - starts
    runs = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(runs)) + (ends - np.cumsum(lengths))[runs], runs


def _expand_firsts(firsts: Indexes) -> Groups:
    return Groups(np.repeat(np.arange(len(firsts) - 1), np.diff(firsts)), len(firsts) - 1)


class LeftOut(NamedTuple):
    """Some of the runs that histograms were summed from, grouped as those are, with every entry's bin and value."""

    runs: GroupedRuns
    bins: Indexes
    values: Floats

    @staticmethod
    def nothing(group_count: int) -> "LeftOut":
        none = np.empty(0, np.intp)
        runs = GroupedRuns(none, none, none, np.empty(0, np.bool_), np.zeros(group_count + 1, np.intp))
        return LeftOut(runs, np.empty(0, np.int32), np.empty(0))


class Histograms(NamedTuple):
    """Each group's negatives and positives in the bins that it has, rising. Those of group g start at `firsts[g]`."""

    firsts: Indexes
    bins: Groups
    negatives: Floats
    positives: Floats

    @property
    def groups(self) -> Groups:
        return _expand_firsts(self.firsts)

    def subtract(self, left_out: LeftOut) -> "Histograms":
        part = left_out.runs.sum_by_bin(left_out.bins, self.bins.size, left_out.values)
        own_pairs, pairs = (each.groups.ids * self.bins.size + each.bins.ids for each in (self, part))
        places = np.searchsorted(own_pairs, pairs)
        negatives, positives = self.negatives.copy(), self.positives.copy()
        negatives[places] -= part.negatives
        positives[places] -= part.positives
        return Histograms(self.firsts, self.bins, negatives, positives)

    def compute_auc(self, left_out: LeftOut | None = None) -> Floats:
        """Each group's ROC AUC, or NaN."""
        if has_kernel():
            return estimate_loops.compute_auc(self, *(left_out or LeftOut.nothing(len(self.firsts) - 1)))
        rest = self if left_out is None else self.subtract(left_out)
        auc, _ = rank_outcomes(rest.groups, rest.bins, rest.negatives, rest.positives)
        return auc


def rank_outcomes(groups: Groups, bins: Groups, negatives: Floats, positives: Floats) -> tuple[Floats, Floats]:
    """Each group's ROC AUC, or NaN, and how much that moves for each unit of an entry that turns positive."""
    pairs = number_pairs(groups, Groups(bins.ids >> 1, bins.size // 2))
    groups = pairs.first
    positives, negatives = pairs.of_rows.sum(positives), pairs.of_rows.sum(negatives)
    all_positives, all_negatives = groups.sum(positives), groups.sum(negatives)
    # The positives' ranks are their places among the negatives and among themselves.
    negatives_below = _sum_share_below(negatives, groups)
    positives_below = _sum_share_below(positives, groups)
    auc = divide(groups.sum(positives * negatives_below), all_positives)
    own_auc = auc[groups.ids]
    influence = divide(negatives_below - own_auc, all_positives[groups.ids])
    influence -= divide(1 - positives_below - own_auc, all_negatives[groups.ids])
    return np.where((all_positives > 0) & (all_negatives > 0), auc, np.nan), influence[pairs.of_rows.ids]


def _sum_share_below(weights: Floats, groups: Groups) -> Floats:
    """For entries that are sorted by group: the share of its group's weight that is before each, and half its own."""
    shares = divide(weights, groups.sum(weights)[groups.ids])
    totals = groups.sum(shares)
    below: Floats = np.cumsum(shares) - shares / 2 - (np.cumsum(totals) - totals)[groups.ids]
    return np.clip(below, 0, 1)
