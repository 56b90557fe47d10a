"""The chance that a row is positive, from its score's bin and its slice.

Bins are calibrated over all rows. Each slice then gets an intercept and a slope on the logit scale, which are shrunk
toward no change, so a small slice follows the rest and a new one equals it. Last, the bins are fitted again, to take
out what the mix of slices had put into them.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fourfold.analysis.estimate.binned_rows import BinnedRows
from fourfold.analysis.estimate.group_ids import Floats, Groups, divide
from fourfold.analysis.estimate.runs import Histograms, LeftOut, Runs
from fourfold.engines.kernel_status import has_kernel

if has_kernel():
    from fourfold.engines.kernel import estimate_loops

# A bin's rate is smoothed with that of its band, which counts as so many rows.
_BAND_ROWS = 10
# The positives, and likewise the negatives, are spread over so many bands.
_BANDS_PER_LABEL = 10
# The precisions (1 / variance) of the normal priors on a slice's intercept and slope.
_INTERCEPT_PRECISION = 10
_SLOPE_PRECISION = 50
# Added to both sides of a bin's correction of the odds, so that a thin bin gets little.
_REFIT_ROWS = 5
_MAX_NEWTON_STEPS = 10
# The error that a Newton step leaves is about its square.
_SMALL_STEP = 1e-3
# Less than this many effective rows are none.
_NO_ROWS = 1e-9


@dataclass(frozen=True)
class Reference:
    """Labelled rows with their counts, from which some can be taken out again for a backtest.

    With weights the counts are of effective rows: as many unweighted ones as would tell as much.

    Attributes:
        rows: The labelled rows.
        slices: The slice that each of their own slices is calibrated in.
        effective_rows: What each entry counts as.
        counts: The sums of that in each of those slices.
    """

    rows: BinnedRows
    slices: Groups
    effective_rows: Floats
    counts: Histograms

    @classmethod
    def count(cls, rows: BinnedRows, slices: Groups) -> Self:
        effective = _count_effective_rows(rows, rows.assign(slices)) if rows.is_weighted else rows.rows
        runs = rows.runs.group(rows.runs.assign(slices))
        return cls(rows, slices, effective, runs.sum_by_bin(rows.bins.ids, rows.bins.size, effective))

    def count_bins(self, groups: Groups) -> Floats:
        """For each group of its runs: a row of each bin's negatives, and one of its positives."""
        bins = self.rows.bins
        counts = self.rows.runs.group(groups).sum_by_bin(bins.ids, bins.size, self.effective_rows)
        table = np.zeros((groups.size, 2, bins.size))
        table[counts.groups.ids, :, counts.bins.ids] = np.column_stack([counts.negatives, counts.positives])
        return table

    def leave_out(self, runs: Runs) -> LeftOut:
        return LeftOut(runs.group(runs.assign(self.slices)), self.rows.bins.ids, self.effective_rows)


def has_both_labels(bin_counts: Floats) -> bool:
    return bool(bin_counts.sum(axis=1).min() > _NO_ROWS)


def _count_effective_rows(rows: BinnedRows, slices: Groups) -> Floats:
    """Kish's effective size. Logs are sampled by segment and by score, so weights are scaled by slice and by band."""
    scale = divide(slices.sum(rows.weight), slices.sum(rows.squares))[slices.ids]
    weight, squares = rows.weight * scale, rows.squares * scale**2
    bands = _number_bands(rows.bins.sum(weight), rows.bins.sum(weight * rows.is_positive)).take(rows.bins.ids)
    return weight * divide(bands.sum(weight), bands.sum(squares))[bands.ids]


class Curvature(NamedTuple):
    """For each slice, the 2 x 2 precision matrix of its intercept and slope."""

    intercept: Floats
    mixed: Floats
    slope: Floats

    def solve(self, for_intercept: Floats, for_slope: Floats) -> tuple[Floats, Floats]:
        """Multiply a vector by the matrix's inverse."""
        determinant = self.intercept * self.slope - self.mixed**2
        return (
            (self.slope * for_intercept - self.mixed * for_slope) / determinant,
            (self.intercept * for_slope - self.mixed * for_intercept) / determinant,
        )


@dataclass(frozen=True)
class Calibration:
    """The logit of a row's chance is `intercepts[slice] + slopes[slice] * logits[bin] + corrections[bin]`.

    `logit_variances` and `curvature` say how well the bins and the slices are known.
    """

    logits: Floats
    logit_variances: Floats
    corrections: Floats
    intercepts: Floats
    slopes: Floats
    curvature: Curvature

    def predict(self, slices: Groups, bins: Groups) -> Floats:
        logits = self.intercepts[slices.ids] + self.slopes[slices.ids] * self.logits[bins.ids]
        return _expit(logits + self.corrections[bins.ids])


def fit_calibration(
    counts: Histograms, bin_counts: Floats, left_out: LeftOut | None = None, start: Calibration | None = None
) -> Calibration:
    """Fit each slice's counts, less any that are left out. `bin_counts` sums what remains, which has both labels.

    Starting from the fit of much the same counts saves steps.
    """
    bin_rows = bin_counts.sum(axis=0)
    rates = _smooth_rates(bin_rows, bin_counts[1])
    logits = np.log(rates / (1 - rates))
    slice_count = len(counts.firsts) - 1
    first = (np.zeros(slice_count), np.ones(slice_count)) if start is None else (start.intercepts, start.slopes)
    if has_kernel():
        left_out = left_out or LeftOut.nothing(slice_count)
        constants = _INTERCEPT_PRECISION, _SLOPE_PRECISION, _MAX_NEWTON_STEPS, _SMALL_STEP
        fits, surprises = estimate_loops.fit_slices(counts, *left_out, logits, *first, *constants)
    else:
        fits, surprises = _fit_slices(counts if left_out is None else counts.subtract(left_out), logits, *first)
    intercepts, slopes, *curvature = fits
    surprising_negatives, surprising_positives = surprises
    return Calibration(
        logits=logits,
        logit_variances=1 / ((bin_rows + _BAND_ROWS) * rates * (1 - rates)),
        corrections=np.log((surprising_positives + _REFIT_ROWS) / (surprising_negatives + _REFIT_ROWS)),
        intercepts=intercepts,
        slopes=slopes,
        curvature=Curvature(*curvature),
    )


def _number_bands(rows: Floats, positives: Floats) -> Groups:
    """Put neighbouring bins in bands, which are narrow wherever either label is dense."""
    position = sum(
        divide(np.cumsum(of_label) - of_label / 2, of_label.sum()) for of_label in (positives, rows - positives)
    )
    # The small addition keeps a bin that lies just on an edge from changing sides with rounding error.
    return Groups(np.floor(_BANDS_PER_LABEL * position + 1e-9).astype(np.intp), 2 * _BANDS_PER_LABEL + 1)


def _smooth_rates(rows: Floats, positives: Floats) -> Floats:
    """Each bin's share of positives. A bin with no rows takes that of the nearest one below, or else above."""
    bands = _number_bands(rows, positives)
    band_rates = (bands.sum(positives) + 0.5) / (bands.sum(rows) + 1)
    rates: Floats = (positives + _BAND_ROWS * band_rates[bands.ids]) / (rows + _BAND_ROWS)
    has_rows = rows > _NO_ROWS
    nearest = np.maximum.accumulate(np.where(has_rows, np.arange(len(rows)), has_rows.argmax()))
    return rates[nearest]


def _fit_slices(counts: Histograms, bin_logits: Floats, intercepts: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """A penalized logistic regression for each slice, all at once, by Newton's method with damped steps.

    Returns rows of the slices' intercepts, slopes and curvature, and of each bin's surprising negatives and positives.
    """
    slices, logits, rows = counts.groups, bin_logits[counts.bins.ids], counts.negatives + counts.positives
    is_moving = np.ones(slices.size, np.bool_)
    for step in range(_MAX_NEWTON_STEPS + 1):
        chances = _expit(intercepts[slices.ids] + slopes[slices.ids] * logits)
        variances = rows * chances * (1 - chances)
        curvature = Curvature(
            slices.sum(variances) + _INTERCEPT_PRECISION,
            slices.sum(variances * logits),
            slices.sum(variances * logits**2) + _SLOPE_PRECISION,
        )
        if step == _MAX_NEWTON_STEPS or not is_moving.any():
            break
        residuals = counts.positives - rows * chances
        intercept_steps, slope_steps = curvature.solve(
            slices.sum(residuals) - _INTERCEPT_PRECISION * intercepts,
            slices.sum(residuals * logits) - _SLOPE_PRECISION * (slopes - 1),
        )
        sizes = np.abs(intercept_steps) + 3 * np.abs(slope_steps)
        intercepts = intercepts + is_moving * intercept_steps / np.maximum(sizes, 1)
        slopes = slopes + is_moving * slope_steps / np.maximum(sizes, 1)
        is_moving &= sizes >= _SMALL_STEP
    surprises = counts.bins.sum(counts.negatives * chances), counts.bins.sum(counts.positives * (1 - chances))
    return np.array([intercepts, slopes, *curvature]), np.array(surprises)


def _expit(logits: Floats) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-logits))
    return chances
