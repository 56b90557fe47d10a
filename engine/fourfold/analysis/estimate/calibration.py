"""The chance that a row is positive, from its score's bin and its slice.

Bins are calibrated over all rows. Each slice then gets an intercept and a slope on the logit scale, which are shrunk
toward no change, so a small slice follows the rest and a new one equals it. Last, the bins are fitted again, to take
out what the mix of slices had put into them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fourfold.analysis.estimate.binned_rows import BinnedRows
from fourfold.analysis.estimate.groups import Floats, Groups, Indexes, number_pairs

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
# Less than this is what rounding leaves where weighted rows were subtracted.
_NO_ROWS = 1e-9


@dataclass(frozen=True)
class LabelCounts:
    """The labelled rows, and the positives among them, of each pair of a slice and a bin that has any.

    With weights these are effective rows: as many unweighted ones as would tell as much.
    """

    slices: Groups
    bins: Groups
    rows: Floats
    positives: Floats

    @property
    def has_both_labels(self) -> bool:
        return bool(min(self.positives.sum(), (self.rows - self.positives).sum()) > _NO_ROWS)


@dataclass(frozen=True)
class Reference:
    """Labelled rows with their counts, from which some can be taken out again for a backtest.

    Attributes:
        rows: The labelled rows.
        slices: The slice that each entry of `rows` is calibrated in.
        counts: Their counts.
        pairs: Each entry's place in those.
        effective_rows: What each entry adds there.
    """

    rows: BinnedRows
    slices: Groups
    counts: LabelCounts
    pairs: Groups
    effective_rows: Floats

    @classmethod
    def count(cls, rows: BinnedRows, slices: Groups) -> Self:
        pairs = number_pairs(slices, rows.bins)
        effective = _count_effective_rows(rows, slices) if rows.is_weighted else rows.rows
        sums = pairs.of_rows.sum(effective), pairs.of_rows.sum(effective * rows.is_positive)
        return cls(rows, slices, LabelCounts(pairs.first, pairs.second, *sums), pairs.of_rows, effective)

    def count_without(self, entries: Indexes) -> LabelCounts:
        pairs, effective = self.pairs.take(entries), self.effective_rows[entries]
        rows = np.maximum(self.counts.rows - pairs.sum(effective), 0)
        positives = self.counts.positives - pairs.sum(effective * self.rows.is_positive[entries])
        return replace(self.counts, rows=rows, positives=np.clip(positives, 0, rows))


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


def fit_calibration(counts: LabelCounts, start: Calibration | None = None) -> Calibration:
    """Fit counts that have both labels. Starting from the fit of much the same counts saves steps."""
    bin_rows = counts.bins.sum(counts.rows)
    rates = _smooth_rates(bin_rows, counts.bins.sum(counts.positives))
    bin_logits = np.log(rates / (1 - rates))
    logits = bin_logits[counts.bins.ids]
    intercepts, slopes = _fit_slices(counts, logits, start)

    chances = _expit(intercepts[counts.slices.ids] + slopes[counts.slices.ids] * logits)
    surprising_positives = counts.bins.sum(counts.positives * (1 - chances))
    surprising_negatives = counts.bins.sum((counts.rows - counts.positives) * chances)
    return Calibration(
        logits=bin_logits,
        logit_variances=1 / ((bin_rows + _BAND_ROWS) * rates * (1 - rates)),
        corrections=np.log((surprising_positives + _REFIT_ROWS) / (surprising_negatives + _REFIT_ROWS)),
        intercepts=intercepts,
        slopes=slopes,
        curvature=_compute_curvature(counts, logits, chances),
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


def _fit_slices(counts: LabelCounts, logits: Floats, start: Calibration | None) -> tuple[Floats, Floats]:
    """A penalized logistic regression for each slice, all at once, by Newton's method with damped steps."""
    slices = counts.slices
    intercepts, slopes = np.zeros(slices.size), np.ones(slices.size)
    if start is not None:
        intercepts, slopes = start.intercepts, start.slopes
    for _ in range(_MAX_NEWTON_STEPS):
        chances = _expit(intercepts[slices.ids] + slopes[slices.ids] * logits)
        residuals = counts.positives - counts.rows * chances
        intercept_steps, slope_steps = _compute_curvature(counts, logits, chances).solve(
            slices.sum(residuals) - _INTERCEPT_PRECISION * intercepts,
            slices.sum(residuals * logits) - _SLOPE_PRECISION * (slopes - 1),
        )
        sizes = np.abs(intercept_steps) + 3 * np.abs(slope_steps)
        intercepts = intercepts + intercept_steps / np.maximum(sizes, 1)
        slopes = slopes + slope_steps / np.maximum(sizes, 1)
        if sizes.max() < _SMALL_STEP:
            break
    return intercepts, slopes


def _compute_curvature(counts: LabelCounts, logits: Floats, chances: Floats) -> Curvature:
    variances = counts.rows * chances * (1 - chances)
    return Curvature(
        counts.slices.sum(variances) + _INTERCEPT_PRECISION,
        counts.slices.sum(variances * logits),
        counts.slices.sum(variances * logits**2) + _SLOPE_PRECISION,
    )


def _expit(logits: Floats) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-logits))
    return chances


def divide(numerator: Floats, denominator: Floats | float) -> Floats:
    """The quotient, or 0 where the denominator is."""
    quotient: Floats = np.zeros_like(numerator)
    np.divide(numerator, denominator, out=quotient, where=np.asarray(denominator) > 0)
    return quotient
