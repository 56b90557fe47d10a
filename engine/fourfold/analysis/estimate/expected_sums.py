"""The cells and the ROC AUC that each group of rows is expected to have once labelled, and how far they may be off."""

from typing import NamedTuple

import numpy as np
import polars as pl

from fourfold.analysis.estimate.binned_rows import BinnedRows
from fourfold.analysis.estimate.calibration import Calibration, Curvature, divide
from fourfold.analysis.estimate.groups import Floats, Groups, Mask, number_pairs

AUC = "ff_auc"
AUC_VARIANCE = "ff_auc_variance"
# The share of a group's weight that waits for labels.
WAITING_SHARE = "ff_waiting_share"


class Side(NamedTuple):
    """The columns about the rows that wait on one side of the decision, and the two cells that they fall in."""

    weight: str
    positives: str
    variance: str
    positive_cell: str
    negative_cell: str


SIDES = (
    Side("ff_unflagged_weight", "ff_unflagged_positives", "ff_unflagged_variance", "fn", "tn"),
    Side("ff_flagged_weight", "ff_flagged_positives", "ff_flagged_variance", "tp", "fp"),
)


class Forecast(NamedTuple):
    """Rows that wait for labels, with the slice that each entry is calibrated in and its chance of being positive."""

    calibration: Calibration
    rows: BinnedRows
    slices: Groups
    chances: Floats

    @staticmethod
    def make(calibration: Calibration, rows: BinnedRows, slices: Groups) -> "Forecast":
        return Forecast(calibration, rows, slices, calibration.predict(slices, rows.bins))

    def compute_variance(self, groups: Groups, factors: Floats | float, *, with_label_noise: bool) -> Floats:
        """The variance of each group's sum of `factors` over the rows that turn out positive.

        It adds the errors of the bins' rates, those of the slices' fits, and the noise of the labels themselves.
        """
        calibration, rows = self.calibration, self.rows
        spread = factors * self.chances * (1 - self.chances)
        effects = spread * rows.weight  # What a change in an entry's logit does to the sum.

        by_bin = number_pairs(groups, rows.bins)
        variance = by_bin.first.sum(by_bin.of_rows.sum(effects) ** 2 * calibration.logit_variances[by_bin.second.ids])

        by_slice = number_pairs(groups, self.slices)
        of_intercept = by_slice.of_rows.sum(effects)
        of_slope = by_slice.of_rows.sum(effects * calibration.logits[rows.bins.ids])
        curvature = Curvature(*(part[by_slice.second.ids] for part in calibration.curvature))
        solved_intercept, solved_slope = curvature.solve(of_intercept, of_slope)
        variance += by_slice.first.sum(of_intercept * solved_intercept + of_slope * solved_slope)

        if with_label_noise:
            variance += groups.sum(factors * spread * rows.squares)
        return variance


class Outcomes(NamedTuple):
    """The weight of the positives and of the negatives, known or expected, in each of some entries."""

    groups: Groups
    bins: Groups
    positives: Floats
    negatives: Floats

    @staticmethod
    def of(rows: BinnedRows, groups: Groups, chances: Floats | Mask) -> "Outcomes":
        positives = rows.weight * chances
        return Outcomes(groups, rows.bins, positives, rows.weight - positives)

    def append(self, other: "Outcomes") -> "Outcomes":
        return Outcomes(
            Groups(np.concatenate([self.groups.ids, other.groups.ids]), self.groups.size),
            Groups(np.concatenate([self.bins.ids, other.bins.ids]), self.bins.size),
            np.concatenate([self.positives, other.positives]),
            np.concatenate([self.negatives, other.negatives]),
        )

    @property
    def sides(self) -> Groups:
        """Two groups for each of its own, in the order of SIDES."""
        return Groups(2 * self.groups.ids + (self.bins.ids & 1), 2 * self.groups.size)

    def sum_cells(self) -> dict[str, Floats]:
        sides = self.sides
        positives, negatives = sides.sum(self.positives), sides.sum(self.negatives)
        return {"tp": positives[1::2], "fp": negatives[1::2], "tn": negatives[::2], "fn": positives[::2]}

    def rank(self) -> tuple[Floats, Floats]:
        """Each group's ROC AUC, or NaN, and how much that moves for each unit of an entry that turns positive."""
        pairs = number_pairs(self.groups, Groups(self.bins.ids >> 1, self.bins.size // 2))
        groups = pairs.first
        positives, negatives = pairs.of_rows.sum(self.positives), pairs.of_rows.sum(self.negatives)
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


def sum_known(outcomes: Outcomes, *, with_auc: bool) -> pl.DataFrame:
    """A row for each group, with its cells and AUC."""
    columns = outcomes.sum_cells()
    if with_auc:
        columns[AUC], _ = outcomes.rank()
    return pl.DataFrame(columns, nan_to_null=True)


def sum_expected(
    forecast: Forecast, groups: Groups, known: Outcomes | None = None, *, with_auc: bool, with_label_noise: bool = True
) -> pl.DataFrame:
    """As `sum_known`, of waiting rows and any `known` ones together, and with the columns that intervals need."""
    expected = Outcomes.of(forecast.rows, groups, forecast.chances)
    cells = expected.sum_cells()
    variances = forecast.compute_variance(expected.sides, 1.0, with_label_noise=with_label_noise)
    columns = {}
    for index, side in enumerate(SIDES):
        columns[side.weight] = cells[side.positive_cell] + cells[side.negative_cell]
        columns[side.positives] = cells[side.positive_cell]
        columns[side.variance] = variances[index::2]

    waiting_weight = np.sum(list(cells.values()), axis=0)
    if known is not None:
        cells = {name: cells[name] + cell for name, cell in known.sum_cells().items()}
    columns[WAITING_SHARE] = divide(waiting_weight, np.sum(list(cells.values()), axis=0))
    if with_auc:
        columns[AUC], influence = (expected if known is None else expected.append(known)).rank()
        factors = influence[: len(forecast.chances)]
        columns[AUC_VARIANCE] = forecast.compute_variance(groups, factors, with_label_noise=with_label_noise)
    return pl.DataFrame(cells | columns, nan_to_null=True)
