# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The loops of exact ranking: scatter rows to their groups, sort each group, and merge each slice's two groups.

A group is one class of one slice. The groups of a slice are neighbours, negatives first. Group g has the rows from
`starts[g]` up to `ends[g]`. Scores are float32, float64 or int64, and never NaN.
"""

cimport numpy as cnp
from libc.stdint cimport UINT32_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fourfold.engines.kernel.memory cimport get_data

import numpy as np

cnp.import_array()

ctypedef fused score_type:
    float
    double
    int64_t


# Scattering

def scatter(cnp.ndarray row_groups, cnp.ndarray first_places, cnp.ndarray source, cnp.ndarray target):
    """Copy each group's rows to consecutive places in `target`, from its first place on. Group 0 is left out."""
    cdef Py_ssize_t row, count = len(row_groups), width = target.dtype.itemsize
    cdef cnp.ndarray next_places = first_places.copy()
    cdef const uint32_t* groups = <uint32_t*> get_data(row_groups, 4, count)
    cdef int64_t* places = <int64_t*> get_data(next_places, 8, 1)
    cdef const void* values = get_data(source, 4 if width == 4 else 8, count)
    cdef void* out = get_data(target, 4 if width == 4 else 8, 0)
    cdef uint32_t group
    with nogil:
        for row in range(count):
            group = groups[row]
            if group == 0:
                continue
            if width == 4:
                (<uint32_t*> out)[places[group]] = (<uint32_t*> values)[row]
            else:
                (<uint64_t*> out)[places[group]] = (<uint64_t*> values)[row]
            places[group] += 1


# Sorting. Scores are turned into unsigned keys of the same order, and back. This radix sort is several times as fast as
# NumPy's on some machines, can carry the rows' order along, and needs no call from Python for each group.

ctypedef fused key_type:
    uint32_t
    uint64_t

cdef enum:
    MAX_INSERTION_ROWS = 24
    MAX_DIGIT_BITS = 11
    # Sorting by this many more bits than it takes to number the rows leaves few ties.
    EXTRA_BITS = 6


def sort_groups(cnp.ndarray scores, cnp.ndarray group_starts, cnp.ndarray group_ends, bint with_order):
    """Sort each group's scores in place. With `with_order`, return where each row came from."""
    cdef Py_ssize_t group, count = len(group_starts), width = scores.dtype.itemsize
    cdef const int64_t* starts = <int64_t*> get_data(group_starts, 8, count)
    cdef const int64_t* ends = <int64_t*> get_data(group_ends, 8, count)
    cdef void* keys = get_data(scores, 4 if width == 4 else 8, group_ends.max())
    cdef bint is_float = scores.dtype.kind == "f"
    assert len(scores) <= UINT32_MAX
    largest = (group_ends - group_starts).max()
    order = np.arange(len(scores), dtype=np.uint32) if with_order else None
    spare_scores, spare_order = np.empty(largest, scores.dtype), np.empty(largest, np.uint32) if with_order else None
    cdef void* spare = get_data(spare_scores, width, 0)
    cdef uint32_t* rows = <uint32_t*> get_data(order, 4, 0)
    cdef uint32_t* spare_rows = <uint32_t*> get_data(spare_order, 4, 0)
    cdef uint32_t* group_rows
    cdef int64_t start, size
    with nogil:
        for group in range(count):
            start, size = starts[group], ends[group] - starts[group]
            group_rows = advance(rows, start)
            if width == 4:
                sort_scores(<uint32_t*> keys + start, <uint32_t*> spare, group_rows, spare_rows, size, is_float)
            else:
                sort_scores(<uint64_t*> keys + start, <uint64_t*> spare, group_rows, spare_rows, size, is_float)
    return order


cdef inline uint32_t* advance(uint32_t* rows, int64_t count) noexcept nogil:
    return NULL if rows == NULL else rows + count


cdef void sort_scores(
    key_type* keys, key_type* spare, uint32_t* rows, uint32_t* spare_rows, int64_t count, bint is_float
) noexcept nogil:
    # Flip the sign bit, and all the other bits of a negative float.
    cdef int top = 8 * sizeof(key_type) - 1
    cdef key_type sign = <key_type> 1 << top, others = ~sign if is_float else 0
    cdef int64_t i
    for i in range(count):
        keys[i] ^= sign | (others & -(keys[i] >> top))
    sort_keys(keys, spare, rows, spare_rows, count)
    for i in range(count):
        keys[i] ^= sign | (others & ((keys[i] >> top) - 1))


cdef void sort_keys(
    key_type* keys, key_type* spare, uint32_t* rows, uint32_t* spare_rows, int64_t count
) noexcept nogil:
    """Sort by the highest bits in which the keys differ, and then sort each run of keys that tie in those."""
    if count <= MAX_INSERTION_ROWS:
        sort_by_insertion(keys, rows, count)
        return
    cdef key_type least = keys[0], greatest = keys[0]
    cdef int64_t i, start = 0
    for i in range(count):
        least, greatest = min(least, keys[i]), max(greatest, keys[i])
    cdef int range_bits = count_bits(greatest - least)
    if range_bits == 0:
        return
    cdef int wanted_bits = min(range_bits, count_bits(count) + EXTRA_BITS)
    cdef int passes = max(2, (wanted_bits + MAX_DIGIT_BITS - 1) // MAX_DIGIT_BITS)
    cdef int digit_bits = (wanted_bits + passes - 1) // passes
    cdef int low_bits = max(0, range_bits - passes * digit_bits), digit
    for digit in range(passes):
        if digit % 2 == 0:
            sort_by_digit(keys, spare, rows, spare_rows, count, least, low_bits + digit * digit_bits, digit_bits)
        else:
            sort_by_digit(spare, keys, spare_rows, rows, count, least, low_bits + digit * digit_bits, digit_bits)
    if passes % 2:
        memcpy(keys, spare, count * sizeof(key_type))
        if rows != NULL:
            memcpy(rows, spare_rows, count * sizeof(uint32_t))

    i = 1 if low_bits else count
    while i < count:
        if keys[i] >= keys[i - 1]:
            i += 1
            continue
        start = i - 1
        while start > 0 and (keys[start - 1] - least) >> low_bits == (keys[i] - least) >> low_bits:
            start -= 1
        while i < count and (keys[i] - least) >> low_bits == (keys[start] - least) >> low_bits:
            i += 1
        sort_keys(keys + start, spare, advance(rows, start), spare_rows, i - start)


cdef inline int count_bits(uint64_t number) noexcept nogil:
    cdef int bits = 0
    while number:
        number >>= 1
        bits += 1
    return bits


cdef void sort_by_digit(
    const key_type* keys,
    key_type* sorted_keys,
    const uint32_t* rows,
    uint32_t* sorted_rows,
    int64_t count,
    key_type least,
    int shift,
    int bits,
) noexcept nogil:
    """A stable counting sort."""
    cdef uint32_t[1 << MAX_DIGIT_BITS] places
    cdef uint32_t total = 0, place, mask = (1 << bits) - 1
    cdef key_type key
    cdef int64_t i
    memset(places, 0, sizeof(uint32_t) << bits)
    for i in range(count):
        places[(keys[i] - least) >> shift & mask] += 1
    for i in range(mask + 1):
        places[i], total = total, total + places[i]
    for i in range(count):
        key = keys[i]
        place = places[(key - least) >> shift & mask]
        places[(key - least) >> shift & mask] = place + 1
        sorted_keys[place] = key
        if rows != NULL:
            sorted_rows[place] = rows[i]


cdef inline void sort_by_insertion(key_type* keys, uint32_t* rows, int64_t count) noexcept nogil:
    cdef int64_t i, place
    for i in range(1, count):
        place = i
        while place > 0 and keys[place - 1] > keys[place]:
            keys[place - 1], keys[place] = keys[place], keys[place - 1]
            if rows != NULL:
                rows[place - 1], rows[place] = rows[place], rows[place - 1]
            place -= 1


# Merging

cdef enum:  # The values of `ThresholdDetail`.
    AT_POSITIVES, AT_CORNERS, AT_EVERY_SCORE

cdef enum:  # The rows of the array of counts: those of `ThresholdCounts`, and then the squared weights.
    POSITIVES, NEGATIVES, TP, FP, ALL_POSITIVES, ALL_NEGATIVES, POSITIVE_SQUARES, NEGATIVE_SQUARES


cdef struct Merge:
    int detail
    const double* weights  # These four may be NULL.
    const double* squares
    double* others_above
    const uint32_t* order
    uint32_t* slices
    void* thresholds
    double* counts
    Py_ssize_t size, capacity


def count_thresholds(
    cnp.ndarray scores,
    cnp.ndarray weights,
    cnp.ndarray squares,
    cnp.ndarray group_starts,
    cnp.ndarray group_ends,
    int detail,
    cnp.ndarray order,
    cnp.ndarray others_above,
):
    """From sorted groups, the threshold counts of each slice, from its highest score down.

    Returns each threshold's slice, its score, and an array with a row for each kind of count. `others_above`, unless
    None, gets the weight of the other class that has a higher score than each row, with ties as half. Its rows are
    those before the sort, which gave `order`.
    """
    cdef Py_ssize_t index, count = len(group_starts) // 2, rows = group_ends.max()
    cdef const int64_t* starts = <int64_t*> get_data(group_starts, 8, 2 * count)
    cdef const int64_t* ends = <int64_t*> get_data(group_ends, 8, 2 * count)
    cdef void* data = get_data(scores, scores.dtype.itemsize, rows)
    cdef int kind = {"float32": 0, "float64": 1, "int64": 2}[scores.dtype.name]
    cdef Merge merge
    sizes = group_ends - group_starts
    merge.capacity = sizes.sum()
    if detail != AT_EVERY_SCORE:
        merge.capacity = min(merge.capacity, (2 if detail == AT_CORNERS else 1) * sizes[1::2].sum() + 3 * count)
    slices, thresholds = np.empty(merge.capacity, np.uint32), np.empty(merge.capacity, scores.dtype)
    counts = np.empty((POSITIVE_SQUARES if squares is None else NEGATIVE_SQUARES + 1, merge.capacity))
    merge.detail, merge.size = detail, 0
    merge.weights = <double*> get_data(weights, 8, rows)
    merge.squares = <double*> get_data(squares, 8, rows)
    merge.others_above = <double*> get_data(others_above, 8, rows)
    merge.order = <uint32_t*> get_data(order, 4, rows)
    assert order is not None or others_above is None
    merge.slices = <uint32_t*> cnp.PyArray_DATA(slices)
    merge.thresholds = cnp.PyArray_DATA(thresholds)
    merge.counts = <double*> cnp.PyArray_DATA(counts)
    with nogil:
        for index in range(count):
            if kind == 0:
                merge_slice(&merge, index, <float*> data, starts + 2 * index, ends + 2 * index)
            elif kind == 1:
                merge_slice(&merge, index, <double*> data, starts + 2 * index, ends + 2 * index)
            else:
                merge_slice(&merge, index, <int64_t*> data, starts + 2 * index, ends + 2 * index)
    return slices[: merge.size], thresholds[: merge.size], counts[:, : merge.size]


cdef inline double sum_rows(const double* amounts, int64_t start, int64_t end) noexcept nogil:
    cdef double total = 0
    cdef int64_t row
    if amounts == NULL:
        return end - start
    for row in range(start, end):
        total += amounts[row]
    return total


cdef void merge_slice(
    Merge* merge, uint32_t index, score_type* scores, const int64_t* starts, const int64_t* ends
) noexcept nogil:
    # Each step takes the rows of each class from `negative` and `positive` up to the previous step's.
    cdef int64_t negative = ends[0], positive = ends[1], negative_end, positive_end, row
    cdef Py_ssize_t first = merge.size, step = merge.capacity
    cdef double tp = 0, fp = 0, positives, negatives
    cdef double* counts
    cdef score_type score
    cdef bint has_positive, is_kept
    while negative > starts[0] or positive > starts[1]:
        negative_end, positive_end = negative, positive
        has_positive = positive > starts[1]
        is_kept = True
        if has_positive and (negative == starts[0] or scores[positive - 1] >= scores[negative - 1]):
            score = scores[positive - 1]
        elif merge.detail == AT_EVERY_SCORE or merge.size == first:
            score = scores[negative - 1]
        else:
            # Take all the negatives down to the next positive as one, except that the first false positive is a corner.
            is_kept = merge.detail == AT_CORNERS
            while negative > starts[0] and (not has_positive or scores[negative - 1] > scores[positive - 1]):
                negative -= 1
                if fp == 0 and is_kept and sum_rows(merge.weights, negative, negative + 1) > 0:
                    break
            score = scores[negative]
        while positive > starts[1] and scores[positive - 1] == score:
            positive -= 1
        while negative > starts[0] and scores[negative - 1] == score:
            negative -= 1

        positives = sum_rows(merge.weights, positive, positive_end)
        negatives = sum_rows(merge.weights, negative, negative_end)
        if merge.others_above != NULL:
            for row in range(positive, positive_end):
                merge.others_above[merge.order[row]] = fp + 0.5 * negatives
            for row in range(negative, negative_end):
                merge.others_above[merge.order[row]] = tp + 0.5 * positives
        tp += positives
        fp += negatives
        if not is_kept:
            continue
        merge.slices[merge.size] = index
        (<score_type*> merge.thresholds)[merge.size] = score
        counts = merge.counts + merge.size
        counts[POSITIVES * step], counts[NEGATIVES * step] = positives, negatives
        counts[TP * step], counts[FP * step] = tp, fp
        if merge.squares != NULL:
            counts[POSITIVE_SQUARES * step] = sum_rows(merge.squares, positive, positive_end)
            counts[NEGATIVE_SQUARES * step] = sum_rows(merge.squares, negative, negative_end)
        merge.size += 1
    for row in range(first, merge.size):
        merge.counts[ALL_POSITIVES * step + row], merge.counts[ALL_NEGATIVES * step + row] = tp, fp


def sum_moments(
    cnp.ndarray values,
    cnp.ndarray row_weights,
    cnp.ndarray row_squares,
    cnp.ndarray group_starts,
    cnp.ndarray group_ends,
):
    """For each group, the sums of w, s, w * x, s * x and s * x^2, for values x, weights w and squared weights s."""
    cdef Py_ssize_t group, count = len(group_starts), rows = group_ends.max()
    cdef const int64_t* starts = <int64_t*> get_data(group_starts, 8, count)
    cdef const int64_t* ends = <int64_t*> get_data(group_ends, 8, count)
    cdef const double* x = <double*> get_data(values, 8, rows)
    cdef const double* weights = <double*> get_data(row_weights, 8, rows)
    cdef const double* squares = <double*> get_data(row_squares, 8, rows)
    result = np.empty((count, 5))
    cdef double* moments = <double*> get_data(result, 8, 0)
    cdef double[5] sums
    cdef double w, s
    cdef int64_t row
    with nogil:
        for group in range(count):
            memset(sums, 0, sizeof(sums))
            for row in range(starts[group], ends[group]):
                w, s = (1.0 if weights == NULL else weights[row]), (1.0 if squares == NULL else squares[row])
                sums[0] += w
                sums[1] += s
                sums[2] += w * x[row]
                sums[3] += s * x[row]
                sums[4] += s * x[row] * x[row]
            memcpy(moments + 5 * group, sums, sizeof(sums))
    return result
