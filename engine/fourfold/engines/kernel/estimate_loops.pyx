# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The loops of `estimate`. Each has a plain twin in `analysis/estimate/`, which says what it computes.

What makes them fast is that they finish one group at a time, in a few arrays with a place for each bin. Those stay in
the cache, where NumPy would pass over all entries for each step.

`runs` is a `GroupedRuns`, and `counts` a `Histograms`. Their indexes are Fourfold's own, and are not checked.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport NAN, fabs, isnan
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from fourfold.engines.kernel.memory cimport get_data, load64, store64

import numpy as np

cnp.import_array()

ctypedef Py_ssize_t index

cdef extern from "estimate_vectors.h" nogil:
    ctypedef struct Derivatives:
        double intercept_gradient, slope_gradient, intercept, mixed, slope

    ctypedef struct Outcomes:
        double negatives, positives, noise, intercept_effect, slope_effect

    Outcomes sum_outcomes(
        const double* chances, const double* logits, const double* factors, const double* weights,
        const double* squares, double* effects, index count,
    )
    void apply_expit(double* values, index count)
    void sum_sides(const int32_t* bins, const double* values, index count, double* sums)
    Derivatives differentiate(
        double intercept, double slope, double* logits, double* negatives, double* positives, double* chances,
        index count,
    )


cdef inline double* get_floats(array) except? NULL:
    return <double*> get_data(array, sizeof(double), 0)


cdef inline index* get_indexes(array) except? NULL:
    return <index*> get_data(array, sizeof(index), 0)


cdef inline int32_t* get_bins(array) except? NULL:
    return <int32_t*> get_data(array, sizeof(int32_t), 0)


cdef struct Runs:
    index group_count
    index* firsts
    index* starts
    index* ends
    uint8_t* is_positive


cdef Runs get_runs(runs) except *:
    is_positive = <uint8_t*> get_data(runs.is_positive, 1, 0)
    starts, ends = get_indexes(runs.starts), get_indexes(runs.ends)
    return Runs(len(runs.firsts) - 1, get_indexes(runs.firsts), starts, ends, is_positive)


cdef struct Counts:
    index* firsts
    int32_t* bins
    double* negatives
    double* positives


cdef Counts get_counts(counts) except *:
    negatives, positives = get_floats(counts.negatives), get_floats(counts.positives)
    return Counts(get_indexes(counts.firsts), get_bins(counts.bins.ids), negatives, positives)


# Histograms

@cython.final
cdef class Histogram:
    """One group's histogram. It is summed by bin in `sums`, and then listed in `bins`, `negatives` and `positives`."""

    cdef list arrays
    cdef index bin_count, size
    cdef uint8_t* occurs
    cdef double* sums  # Each bin's negatives, and then its positives.
    cdef int32_t* bins
    cdef double* negatives
    cdef double* positives

    def __cinit__(self, index bin_count):
        self.arrays = []
        self.bin_count = bin_count
        self.occurs, self.bins = <uint8_t*> self.allocate(1), <int32_t*> self.allocate(1)
        self.sums, self.negatives, self.positives = self.allocate(2), self.allocate(1), self.allocate(1)

    cdef double* allocate(self, index per_bin) except NULL:
        """Zeros for each bin, and for a few more, that last as long as the histogram."""
        self.arrays.append(np.zeros(per_bin * (self.bin_count + 8)))
        return get_floats(self.arrays[len(self.arrays) - 1])

    cdef void add_runs(self, Runs runs, index group, const int32_t* bins, const double* values) noexcept nogil:
        cdef uint8_t* occurs = self.occurs
        cdef double* sums
        cdef index run, entry, bin
        for run in range(runs.firsts[group], runs.firsts[group + 1]):
            sums = self.sums + runs.is_positive[run]
            for entry in range(runs.starts[run], runs.ends[run]):
                bin = bins[entry]
                sums[2 * bin] += values[entry]
                occurs[bin] = 1

    cdef inline void add(self, index bin, double negatives, double positives) noexcept nogil:
        self.sums[2 * bin] += negatives
        self.sums[2 * bin + 1] += positives
        self.occurs[bin] = 1

    cdef void list_sums(self) noexcept nogil:
        """List what has been added, and clear the sums. Eight empty bins are skipped at once."""
        cdef uint8_t* occurs = self.occurs
        cdef int32_t* bins = self.bins
        cdef double* sums = self.sums
        cdef double* negatives = self.negatives
        cdef double* positives = self.positives
        cdef index word, bin, i, size = 0
        for word in range((self.bin_count + 7) // 8):
            if load64(occurs + 8 * word):
                for i in range(8):
                    bins[size] = 8 * word + i
                    size += occurs[8 * word + i]
                store64(occurs + 8 * word, 0)
        for i in range(size):
            bin = bins[i]
            negatives[i], positives[i] = sums[2 * bin], sums[2 * bin + 1]
            sums[2 * bin] = sums[2 * bin + 1] = 0
        self.size = size

    cdef void list_remainder(self, Counts counts, index group) noexcept nogil:
        """List a group's counts less what has been added, and clear the sums.

        What was added is a part of those counts, summed in the same order, so no remainder is below 0.
        """
        cdef double* sums = self.sums
        cdef double* negatives = self.negatives
        cdef double* positives = self.positives
        cdef index i, bin, first = counts.firsts[group], size = counts.firsts[group + 1] - first
        for i in range(size):
            bin = counts.bins[first + i]
            negatives[i] = counts.negatives[first + i] - sums[2 * bin]
            positives[i] = counts.positives[first + i] - sums[2 * bin + 1]
            sums[2 * bin] = sums[2 * bin + 1] = 0
        memcpy(self.bins, counts.bins + first, size * sizeof(int32_t))
        self.size = size

    cdef double rank(self, double* influences) noexcept nogil:
        """The ROC AUC of the list, or NaN. Unless `influences` is NULL, it gets that of each listed bin."""
        cdef double all_negatives = 0, all_positives = 0, auc = 0, negatives, positives
        cdef index i
        for i in range(self.size):
            auc += self.positives[i] * (all_negatives + self.count_ties(self.negatives, i))
            all_negatives += self.negatives[i]
            all_positives += self.positives[i]
        if not (all_negatives > 0 and all_positives > 0):
            return NAN
        auc = auc / all_negatives / all_positives
        if influences != NULL:
            negatives = positives = 0
            for i in range(self.size):
                influences[self.bins[i]] = (
                    ((negatives + self.count_ties(self.negatives, i)) / all_negatives - auc) / all_positives
                    - (1 - (positives + self.count_ties(self.positives, i)) / all_positives - auc) / all_negatives
                )
                negatives += self.negatives[i]
                positives += self.positives[i]
        return min(auc, 1)

    cdef inline double count_ties(self, const double* weights, index i) noexcept nogil:
        """What to add to the weight before place i, so that both sides of its score bin count by half."""
        cdef double ties = weights[i]
        if i > 0 and self.bins[i - 1] == self.bins[i] ^ 1:
            ties -= weights[i - 1]
        elif i + 1 < self.size and self.bins[i + 1] == self.bins[i] ^ 1:
            ties += weights[i + 1]
        return ties / 2


def sum_by_bin(runs, bins, index bin_count, values):
    """The arrays of a `Histograms`."""
    cdef Runs own = get_runs(runs)
    cdef const int32_t* own_bins = get_bins(bins)
    cdef const double* own_values = get_floats(values)
    cdef index capacity = min((runs.ends - runs.starts).sum(), own.group_count * bin_count)
    firsts, used = np.zeros(own.group_count + 1, np.intp), np.empty(capacity, np.int32)
    negatives, positives = np.empty((2, capacity))
    cdef Counts out = Counts(get_indexes(firsts), get_bins(used), get_floats(negatives), get_floats(positives))
    cdef Histogram histogram = Histogram(bin_count)
    cdef index group, size = 0
    with nogil:
        for group in range(own.group_count):
            histogram.add_runs(own, group, own_bins, own_values)
            histogram.list_sums()
            memcpy(out.bins + size, histogram.bins, histogram.size * sizeof(int32_t))
            memcpy(out.negatives + size, histogram.negatives, histogram.size * sizeof(double))
            memcpy(out.positives + size, histogram.positives, histogram.size * sizeof(double))
            size += histogram.size
            out.firsts[group + 1] = size
    return firsts, used[:size], negatives[:size], positives[:size]


def sum_by_side(starts, ends, bins, values):
    """For each run, the sum of its unflagged entries and that of its flagged ones."""
    sums = np.empty((len(starts), 2))
    cdef double* out = get_floats(sums)
    cdef const index* own_starts = get_indexes(starts)
    cdef const index* own_ends = get_indexes(ends)
    cdef const int32_t* own_bins = get_bins(bins)
    cdef const double* own_values = get_floats(values)
    cdef index run, start, count = len(starts)
    with nogil:
        for run in range(count):
            start = own_starts[run]
            sum_sides(own_bins + start, own_values + start, own_ends[run] - start, out + 2 * run)
    return sums


def renumber(codes, numbers):
    """Replace each code by its number."""
    cdef int32_t* own_codes = get_bins(codes)
    cdef const int32_t* own_numbers = get_bins(numbers)
    cdef index entry, count = len(codes)
    with nogil:
        for entry in range(count):
            own_codes[entry] = own_numbers[own_codes[entry]]


def flag_from_thresholds(lengths, score_bins, threshold_bins):
    """Each entry's bin. The runs have these lengths and threshold bins, and follow one another."""
    bins = np.empty(len(score_bins), np.int32)
    cdef int32_t* out = get_bins(bins)
    cdef const index* own_lengths = get_indexes(lengths)
    cdef const index* own_threshold_bins = get_indexes(threshold_bins)
    cdef const int32_t* scores = get_bins(score_bins)
    cdef index run, entry, start = 0, end, count = len(lengths)
    cdef int32_t threshold_bin
    with nogil:
        for run in range(count):
            end, threshold_bin = start + own_lengths[run], own_threshold_bins[run]
            for entry in range(start, end):
                out[entry] = 2 * scores[entry] + (scores[entry] >= threshold_bin)
            start = end
    return bins


def compute_auc(counts, left_out, bins, values):
    """Each group's ROC AUC, without the `values` of the runs that are left out."""
    cdef Counts own = get_counts(counts)
    cdef Runs runs = get_runs(left_out)
    cdef const int32_t* own_bins = get_bins(bins)
    cdef const double* own_values = get_floats(values)
    cdef Histogram histogram = Histogram(counts.bins.size)
    aucs = np.empty(runs.group_count)
    cdef double* out = get_floats(aucs)
    cdef index group
    with nogil:
        for group in range(runs.group_count):
            histogram.add_runs(runs, group, own_bins, own_values)
            histogram.list_remainder(own, group)
            out[group] = histogram.rank(NULL)
    return aucs


# Calibration

def fit_slices(
    counts, left_out, bins, values, bin_logits, first_intercepts, first_slopes,
    double intercept_precision, double slope_precision, int max_steps, double small_step,
):
    """Each slice's intercept, slope and three curvatures, and each bin's surprising negatives and positives."""
    cdef Counts own = get_counts(counts)
    cdef Runs runs = get_runs(left_out)
    cdef const int32_t* own_bins = get_bins(bins)
    cdef const double* own_values = get_floats(values)
    cdef const double* all_logits = get_floats(bin_logits)
    cdef const double* intercepts = get_floats(first_intercepts)
    cdef const double* slopes = get_floats(first_slopes)
    cdef index count = runs.group_count
    fits, surprises = np.empty((5, count)), np.zeros((counts.bins.size, 2))
    cdef double* out = get_floats(fits)
    cdef double* surprising = get_floats(surprises)

    cdef Histogram histogram = Histogram(counts.bins.size)
    cdef double* logits = histogram.allocate(1)
    cdef double* chances = histogram.allocate(1)
    cdef const int32_t* listed = histogram.bins
    cdef double* negatives = histogram.negatives
    cdef double* positives = histogram.positives
    cdef Derivatives d
    cdef double intercept, slope, intercept_step, slope_step, determinant, size, chance
    cdef index group, i, bin, steps
    with nogil:
        for group in range(count):
            histogram.add_runs(runs, group, own_bins, own_values)
            histogram.list_remainder(own, group)
            for i in range(histogram.size):
                logits[i] = all_logits[listed[i]]

            intercept, slope, size = intercepts[group], slopes[group], small_step
            steps = 0
            while True:
                d = differentiate(intercept, slope, logits, negatives, positives, chances, histogram.size)
                d.intercept += intercept_precision
                d.slope += slope_precision
                if size < small_step or steps == max_steps:
                    break
                d.intercept_gradient -= intercept_precision * intercept
                d.slope_gradient -= slope_precision * (slope - 1)
                determinant = d.intercept * d.slope - d.mixed * d.mixed
                intercept_step = (d.slope * d.intercept_gradient - d.mixed * d.slope_gradient) / determinant
                slope_step = (d.intercept * d.slope_gradient - d.mixed * d.intercept_gradient) / determinant
                size = fabs(intercept_step) + 3 * fabs(slope_step)
                intercept += intercept_step / max(size, 1)
                slope += slope_step / max(size, 1)
                steps += 1

            out[group], out[count + group] = intercept, slope
            out[2 * count + group], out[3 * count + group], out[4 * count + group] = d.intercept, d.mixed, d.slope
            for i in range(histogram.size):
                bin, chance = listed[i], chances[i]
                surprising[2 * bin] += negatives[i] * chance
                surprising[2 * bin + 1] += positives[i] * (1 - chance)
    return fits, surprises.T


# Expected sums

cdef enum:
    # The chances of so many entries are computed at a time.
    STRETCH = 512

cdef struct Stretch:  # Neighbouring entries of a run that are on one side of the decision.
    index start
    index count
    index side

cdef struct Effects:  # What a change in a slice's intercept, and one in its slope, does to a sum.
    double intercept
    double slope

cdef struct Sums:
    double negatives
    double positives
    double variance


@cython.final
cdef class Forecaster:
    """Sums one group's expected outcomes at a time."""

    cdef Runs runs
    cdef const index* slices
    cdef const int32_t* bins
    cdef const double* weights
    cdef const double* squares
    cdef const double* logits
    cdef const double* logit_variances
    cdef const double* corrections
    cdef const double* intercepts
    cdef const double* slopes
    cdef const double* curvature[3]
    cdef bint with_label_noise
    cdef Histogram histogram
    cdef double* bin_effects
    cdef double* influences
    cdef double[STRETCH] chances
    cdef double[STRETCH] stretch_logits
    cdef double[STRETCH] factors
    cdef double[STRETCH] effects

    def __cinit__(self, calibration, rows, runs, slices, bint with_label_noise):
        self.runs, self.slices = get_runs(runs), get_indexes(slices)
        self.bins = get_bins(rows.bins.ids)
        self.weights, self.squares = get_floats(rows.weight), get_floats(rows.squares)
        self.logits, self.logit_variances = get_floats(calibration.logits), get_floats(calibration.logit_variances)
        self.corrections = get_floats(calibration.corrections)
        self.intercepts, self.slopes = get_floats(calibration.intercepts), get_floats(calibration.slopes)
        for part in range(3):
            self.curvature[part] = get_floats(calibration.curvature[part])
        self.with_label_noise = with_label_noise
        self.histogram = Histogram(rows.bins.size)
        self.bin_effects, self.influences = self.histogram.allocate(1), self.histogram.allocate(1)

    cdef Stretch predict(self, index run, index start) noexcept nogil:
        """Compute the chances of the run's next stretch."""
        cdef const int32_t* bins = self.bins + start
        cdef const double* logits = self.logits
        cdef const double* corrections = self.corrections
        cdef double intercept = self.intercepts[self.slices[run]], slope = self.slopes[self.slices[run]], logit
        cdef index bin, count = 0, limit = min(self.runs.ends[run] - start, STRETCH), side = bins[0] & 1
        while count < limit and bins[count] & 1 == side:
            bin = bins[count]
            self.stretch_logits[count] = logit = logits[bin]
            self.chances[count] = intercept + slope * logit + corrections[bin]
            count += 1
        apply_expit(self.chances, count)
        return Stretch(start, count, side)

    cdef void sum_group(self, index group, const double* factors, Sums* out) noexcept nogil:
        """Add the sums of each side to `out`. With a factor for each bin, both sides go to the first."""
        cdef double* bin_effects = self.bin_effects
        cdef const int32_t* bins
        cdef Effects[2] effects
        cdef Stretch stretch
        cdef Outcomes outcomes
        cdef index run, start, side, i, last = self.runs.firsts[group + 1] - 1
        memset(effects, 0, sizeof(effects))
        for run in range(self.runs.firsts[group], last + 1):
            start = self.runs.starts[run]
            while start < self.runs.ends[run]:
                stretch = self.predict(run, start)
                bins, side = self.bins + start, stretch.side if factors == NULL else 0
                for i in range(stretch.count):
                    self.factors[i] = 1 if factors == NULL else factors[bins[i]]
                outcomes = sum_outcomes(
                    self.chances, self.stretch_logits, self.factors, self.weights + start, self.squares + start,
                    self.effects, stretch.count,
                )
                for i in range(stretch.count):
                    bin_effects[bins[i]] += self.effects[i]
                out[side].negatives += outcomes.negatives
                out[side].positives += outcomes.positives
                out[side].variance += outcomes.noise if self.with_label_noise else 0
                effects[side].intercept += outcomes.intercept_effect
                effects[side].slope += outcomes.slope_effect
                start += stretch.count
            if run == last or self.slices[run + 1] != self.slices[run]:
                for side in range(2 if factors == NULL else 1):
                    out[side].variance += self.compute_slice_variance(self.slices[run], effects[side])
                memset(effects, 0, sizeof(effects))
        self.add_bin_variances(group, &out[0].variance, &out[1 if factors == NULL else 0].variance)

    cdef double compute_slice_variance(self, index slice, Effects effects) noexcept nogil:
        cdef double intercept = self.curvature[0][slice], mixed = self.curvature[1][slice]
        cdef double slope = self.curvature[2][slice], first = effects.intercept, second = effects.slope
        return (
            (slope * first * first - 2 * mixed * first * second + intercept * second * second)
            / (intercept * slope - mixed * mixed)
        )

    cdef void add_bin_variances(self, index group, double* unflagged_sum, double* flagged_sum) noexcept nogil:
        """A bin's effect is cleared as it is read, so it counts once however many entries it has."""
        cdef const int32_t* bins = self.bins
        cdef const double* logit_variances = self.logit_variances
        cdef double* bin_effects = self.bin_effects
        cdef double variance, unflagged = 0, flagged = 0
        cdef index run, entry, bin
        for run in range(self.runs.firsts[group], self.runs.firsts[group + 1]):
            for entry in range(self.runs.starts[run], self.runs.ends[run]):
                bin = bins[entry]
                variance = bin_effects[bin] * bin_effects[bin] * logit_variances[bin]
                bin_effects[bin] = 0
                if bin & 1:
                    flagged += variance
                else:
                    unflagged += variance
        unflagged_sum[0] += unflagged
        flagged_sum[0] += flagged

    cdef void rank(self, index group, Counts* known, double* auc, double* variance) noexcept nogil:
        """Write the AUC of a group's expected and known outcomes together, and its variance."""
        cdef Sums sums = Sums(0, 0, 0)
        cdef Stretch stretch
        cdef double weight, positives
        cdef index run, start, i
        for run in range(self.runs.firsts[group], self.runs.firsts[group + 1]):
            start = self.runs.starts[run]
            while start < self.runs.ends[run]:
                stretch = self.predict(run, start)
                for i in range(stretch.count):
                    weight = self.weights[start + i]
                    positives = weight * self.chances[i]
                    self.histogram.add(self.bins[start + i], weight - positives, positives)
                start += stretch.count
        if known != NULL:
            for i in range(known.firsts[group], known.firsts[group + 1]):
                self.histogram.add(known.bins[i], known.negatives[i], known.positives[i])
        self.histogram.list_sums()
        auc[0] = self.histogram.rank(self.influences)
        if not isnan(auc[0]):
            self.sum_group(group, self.influences, &sums)
            variance[0] = sums.variance


def sum_expected(calibration, rows, runs, slices, known, bint with_auc, bint with_label_noise):
    """A row for each group, with the fields of `ExpectedSums`. Within a group, the runs are in order of `slices`."""
    cdef Forecaster forecaster = Forecaster(calibration, rows, runs, slices, with_label_noise)
    cdef bint has_known = known is not None
    cdef Counts known_counts = get_counts(known) if has_known else Counts(NULL, NULL, NULL, NULL)
    sums = np.zeros((forecaster.runs.group_count, 8))
    cdef double* out = get_floats(sums)
    cdef index group
    with nogil:
        for group in range(forecaster.runs.group_count):
            forecaster.sum_group(group, NULL, <Sums*> out)
            if with_auc:
                forecaster.rank(group, &known_counts if has_known else NULL, out + 6, out + 7)
            out += 8
    return sums
