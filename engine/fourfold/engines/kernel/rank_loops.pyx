# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The loops of exact ranking: scatter rows to their groups, sort each group, and merge each slice's two groups.

A group is one class of one slice. The groups of a slice are neighbours, negatives first. Group g has the rows from
`starts[g]` up to `ends[g]`. Scores are float32, float64 or int64, and never NaN.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from fourfold.engines.kernel.memory cimport get_data

import numpy as np

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    ctypedef int (*SortFunction "PyArray_SortFunc *")(void*, cnp.npy_intp, void*) noexcept nogil
    ctypedef int (*ArgsortFunction "PyArray_ArgSortFunc *")(void*, cnp.npy_intp*, cnp.npy_intp, void*) noexcept nogil
    ctypedef struct PyArray_ArrFuncs:
        SortFunction* sort
        ArgsortFunction* argsort
    PyArray_ArrFuncs* PyDataType_GetArrFuncs(cnp.dtype)

ctypedef fused score_type:
    float
    double
    int64_t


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


# NumPy's sorts use the widest vector instructions that the machine has. Called from here, they need no GIL per group.

def sort_groups(cnp.ndarray scores, cnp.ndarray group_starts, cnp.ndarray group_ends):
    """Sort each group's scores in place."""
    cdef Py_ssize_t group, count = len(group_starts), width = scores.dtype.itemsize
    cdef const int64_t* starts = <int64_t*> get_data(group_starts, 8, count)
    cdef const int64_t* ends = <int64_t*> get_data(group_ends, 8, count)
    cdef uint8_t* data = <uint8_t*> get_data(scores, width, group_ends.max())
    cdef SortFunction sort = PyDataType_GetArrFuncs(scores.dtype).sort[0]
    assert sort != NULL
    with nogil:
        for group in range(count):
            if ends[group] - starts[group] > 1:
                if sort(data + starts[group] * width, ends[group] - starts[group], <void*> scores) < 0:
                    raise MemoryError()


def argsort_groups(cnp.ndarray scores, cnp.ndarray group_starts, cnp.ndarray group_ends):
    """The order of rows that sorts each group. Rows of no group stay where they are."""
    cdef Py_ssize_t group, row, count = len(group_starts), width = scores.dtype.itemsize
    cdef const int64_t* starts = <int64_t*> get_data(group_starts, 8, count)
    cdef const int64_t* ends = <int64_t*> get_data(group_ends, 8, count)
    cdef uint8_t* data = <uint8_t*> get_data(scores, width, group_ends.max())
    result = np.arange(len(scores), dtype=np.intp)
    cdef cnp.npy_intp* order = <cnp.npy_intp*> get_data(result, sizeof(cnp.npy_intp), 0)
    cdef ArgsortFunction argsort = PyDataType_GetArrFuncs(scores.dtype).argsort[0]
    assert argsort != NULL
    with nogil:
        for group in range(count):
            if ends[group] - starts[group] > 1:
                for row in range(starts[group], ends[group]):
                    order[row] -= starts[group]
                if argsort(data + starts[group] * width, order + starts[group], ends[group] - starts[group], <void*> scores) < 0:
                    raise MemoryError()
                for row in range(starts[group], ends[group]):
                    order[row] += starts[group]
    return result


cdef enum:  # The values of `ThresholdDetail`.
    AT_POSITIVES, AT_CORNERS, AT_EVERY_SCORE

cdef enum:  # The rows of the array of counts: those of `ThresholdCounts`, and then the squared weights.
    POSITIVES, NEGATIVES, TP, FP, ALL_POSITIVES, ALL_NEGATIVES, POSITIVE_SQUARES, NEGATIVE_SQUARES


cdef struct Merge:
    int detail
    const double* weights  # These three may be NULL.
    const double* squares
    double* others_above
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
    cnp.ndarray others_above,
):
    """From sorted groups, the threshold counts of each slice, from its highest score down.

    Returns each threshold's slice, its score, and an array with a row for each kind of count. `others_above`, unless
    None, gets for each row the weight of the other class that has a higher score, with ties as half.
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
                merge.others_above[row] = fp + 0.5 * negatives
            for row in range(negative, negative_end):
                merge.others_above[row] = tp + 0.5 * positives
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
