# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""The loop that matches each row's true tags with its predicted ones."""

from libc.stdint cimport int32_t, uint8_t, uint32_t

import numpy as np

cdef enum:
    IS_TRUE = 1
    IS_PREDICTED = 2


def match_tags(
    const int32_t[::1] true_lengths,
    const uint32_t[::1] true_codes,
    const int32_t[::1] predicted_lengths,
    const uint32_t[::1] predicted_codes,
    const uint8_t[::1] is_counted,
):
    """Match the two lists of each row. A length of -1 is a missing list, and `is_counted` has a flag for each code.

    Returns each row's numbers of true tags, of hits and of wrong tags. Then, for each tag that occurs in a row with
    both lists: that row, the tag's code, and its cell, which is 0 for tp, 1 for fp and 2 for fn.
    """
    cdef Py_ssize_t rows = true_lengths.shape[0], capacity = true_codes.shape[0] + predicted_codes.shape[0]
    _check_lists(true_lengths, true_codes, rows, is_counted.shape[0])
    _check_lists(predicted_lengths, predicted_codes, rows, is_counted.shape[0])
    sizes = np.zeros((3, rows), np.uint32)
    found = np.empty(capacity, np.intp), np.empty(capacity, np.uint32), np.empty(capacity, np.uint8)
    cdef uint32_t[:, ::1] row_sizes = sizes
    cdef Py_ssize_t[::1] found_rows = found[0]
    cdef uint32_t[::1] found_codes = found[1]
    cdef uint8_t[::1] found_cells = found[2]
    # What the current row has said of each tag. It is all zeros again after each row.
    cdef uint8_t[::1] marks = np.zeros(is_counted.shape[0], np.uint8)
    cdef Py_ssize_t row, index, first, count = 0, true_start = 0, true_end, predicted_start = 0, predicted_end
    cdef uint32_t code, true_count, hits, wrong
    cdef uint8_t mark

    with nogil:
        for row in range(rows):
            true_end = true_start + max(true_lengths[row], 0)
            predicted_end = predicted_start + max(predicted_lengths[row], 0)
            first = count
            # A tag is written down each time, and kept if it is new to the row. That needs no branch.
            for index in range(true_start, true_end):
                code = true_codes[index]
                found_codes[count] = code
                count += is_counted[code] & (marks[code] == 0)
                marks[code] |= IS_TRUE * is_counted[code]
            true_count = count - first
            for index in range(predicted_start, predicted_end):
                code = predicted_codes[index]
                found_codes[count] = code
                count += is_counted[code] & (marks[code] == 0)
                marks[code] |= IS_PREDICTED * is_counted[code]
            wrong = count - first - true_count
            hits = 0
            for index in range(first, count):
                mark = marks[found_codes[index]]
                marks[found_codes[index]] = 0
                hits += mark == IS_TRUE | IS_PREDICTED
                found_rows[index] = row
                found_cells[index] = (IS_TRUE | IS_PREDICTED) - mark
            row_sizes[0, row], row_sizes[1, row], row_sizes[2, row] = true_count, hits, wrong
            if true_lengths[row] < 0 or predicted_lengths[row] < 0:
                count = first
            true_start, predicted_start = true_end, predicted_end
    return *sizes, *(array[:count] for array in found)


cdef _check_lists(const int32_t[::1] lengths, const uint32_t[::1] codes, Py_ssize_t rows, Py_ssize_t code_count):
    cdef Py_ssize_t row, items = 0
    with nogil:
        for row in range(lengths.shape[0]):
            items += max(lengths[row], 0)
    if lengths.shape[0] != rows or items != codes.shape[0]:
        raise ValueError("the lists' lengths do not add up to their items")
    if codes.shape[0] and np.max(codes) >= code_count:
        raise ValueError("a tag has no code")
