"""The cells and the ROC AUC that each group of rows is expected to have once labelled, and how far they may be off."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fourfold.analysis.estimate.binned_rows import BinnedRows
from fourfold.analysis.estimate.calibration_fit import Calibration, Curvature
from fourfold.analysis.estimate.group_ids import Floats, Groups, number_pairs
from fourfold.analysis.estimate.runs import GroupedRuns, Histograms, Runs, rank_outcomes
from fourfold.engines.kernel_status import has_kernel

if has_kernel():
    from fourfold.engines.kernel import estimate_loops


class ExpectedSums(NamedTuple):
    """For each group: the cells of its waiting rows, with the variance of those on each side of the decision.

    The AUC is that of its waiting and its known rows together. It means nothing unless it was asked for.
    """

    tn: Floats
    fn: Floats
    unflagged_variance: Floats
    fp: Floats
    tp: Floats
    flagged_variance: Floats
    auc: Floats
    auc_variance: Floats

    @property
    def cells(self) -> Floats:
        """A row for each of CELLS."""
        return np.array([self.tp, self.fp, self.tn, self.fn])


@dataclass(frozen=True, eq=False)
class Forecast:
    """Rows to be taken as waiting for labels, and the slice that each of their own slices is calibrated in."""

    calibration: Calibration
    rows: BinnedRows
    slices: Groups

    @cached_property
    def chances(self) -> Floats:
        """Each entry's chance of being positive."""
        return self.calibration.predict(self.rows.assign(self.slices), self.rows.bins)

    def sum_expected(
        self,
        runs: Runs,
        groups: Groups,
        known: Histograms | None = None,
        *,
        with_auc: bool,
        with_label_noise: bool = True,
    ) -> ExpectedSums:
        """The sums over some of the rows' runs. `groups` has each one's, and `known` the groups' labelled weights."""
        by_slice = np.argsort(runs.assign(self.slices).ids, kind="stable")
        grouped = runs.take(by_slice).group(groups.take(by_slice))
        if not has_kernel():
            return _sum_expected(self, grouped, known, with_auc=with_auc, with_label_noise=with_label_noise)
        slices = self.slices.ids[grouped.slice_ids]
        sums = estimate_loops.sum_expected(
            self.calibration, self.rows, grouped, slices, known, with_auc, with_label_noise
        )
        return ExpectedSums(*sums.T)


def _sum_expected(
    forecast: Forecast, runs: GroupedRuns, known: Histograms | None, *, with_auc: bool, with_label_noise: bool
) -> ExpectedSums:
    entries, _, groups = runs.list_entries()
    own = Forecast(forecast.calibration, forecast.rows.take(entries), forecast.slices)
    bins = own.rows.bins
    positives = own.rows.weight * own.chances
    negatives = own.rows.weight - positives

    sides = Groups(2 * groups.ids + (bins.ids & 1), 2 * groups.size)
    variances = _compute_variance(own, sides, 1.0, with_label_noise=with_label_noise)
    (tn, fp), (fn, tp) = (sides.sum(weights).reshape(-1, 2).T for weights in (negatives, positives))

    auc = auc_variance = np.zeros(groups.size)
    if with_auc:
        outcomes = [(groups.ids, bins.ids, negatives, positives)]
        if known is not None:
            outcomes.append((known.groups.ids, known.bins.ids, known.negatives, known.positives))
        group_ids, bin_ids, negatives, positives = map(np.concatenate, zip(*outcomes, strict=True))
        auc, influence = rank_outcomes(Groups(group_ids, groups.size), Groups(bin_ids, bins.size), negatives, positives)
        auc_variance = _compute_variance(own, groups, influence[: len(entries)], with_label_noise=with_label_noise)
    return ExpectedSums(tn, fn, variances[::2], fp, tp, variances[1::2], auc, auc_variance)


def _compute_variance(forecast: Forecast, groups: Groups, factors: Floats | float, *, with_label_noise: bool) -> Floats:
    """The variance of each group's sum of `factors` over the rows that turn out positive.

    It adds the errors of the bins' rates, those of the slices' fits, and the noise of the labels themselves.
    """
    calibration, rows = forecast.calibration, forecast.rows
    spread = factors * forecast.chances * (1 - forecast.chances)
    effects = spread * rows.weight  # What a change in an entry's logit does to the sum.

    by_bin = number_pairs(groups, rows.bins)
    variance = by_bin.first.sum(by_bin.of_rows.sum(effects) ** 2 * calibration.logit_variances[by_bin.second.ids])

    by_slice = number_pairs(groups, rows.assign(forecast.slices))
    of_intercept = by_slice.of_rows.sum(effects)
    of_slope = by_slice.of_rows.sum(effects * calibration.logits[rows.bins.ids])
    curvature = Curvature(*(part[by_slice.second.ids] for part in calibration.curvature))
    solved_intercept, solved_slope = curvature.solve(of_intercept, of_slope)
    variance += by_slice.first.sum(of_intercept * solved_intercept + of_slope * solved_slope)

    if with_label_noise:
        variance += groups.sum(factors * spread * rows.squares)
    return variance
