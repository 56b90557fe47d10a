# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The loops over a batch's rows: from numbers to bins, from codes to groups, and from groups to sums.

Their input is the kernel's own, so they check arrays' types and lengths, and trust the codes within them.
"""

cimport cython
cimport numpy as cnp
from cython cimport floating
from libc.math cimport log
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from fourfold.engines.kernel.hash_table cimport HashTable
from fourfold.engines.kernel.memory cimport STRETCH, Buffer, get_data, reserve

import numpy as np

cnp.import_array()


# Bins

cdef enum:
    NULL_CODE, NAN_CODE, FIRST_BIN_CODE

cdef enum:
    # Up to this many edges, comparing with each is faster than searching.
    MAX_FEW_EDGES = 6
    # A bucket is the numbers whose float32 has the same sign, exponent and first nine bits.
    BUCKET_BITS = 18


cdef inline uint32_t find_bucket(double value) noexcept nogil:
    """It never falls as the value rises."""
    cdef float narrow = <float> value + <float> 0  # Adding zero makes -0.0 into 0.0.
    cdef uint32_t bits
    memcpy(&bits, &narrow, 4)
    return (bits ^ (-(bits >> 31) | <uint32_t> 1 << 31)) >> (32 - BUCKET_BITS)


@cython.final
cdef class Binner:
    """Gives floats a code for their bin. Null is 0 and NaN is 1. A bin's index is the number of edges that it meets.

    Among many edges, a bin gets its code when it first occurs, so codes stay small. `bins[code - 2]` is a code's bin.
    """

    cdef readonly cnp.ndarray bins
    cdef readonly Py_ssize_t size
    cdef cnp.ndarray edges, edges_before_bucket, code_by_bin

    def __cinit__(self, cnp.ndarray edges):
        """`edges` rise, and have the type of the values."""
        self.edges = edges
        self.bins = np.arange(len(edges) + 1, dtype=np.uint32)
        self.size = FIRST_BIN_CODE + len(self.bins)
        if len(edges) > MAX_FEW_EDGES:
            self.size = FIRST_BIN_CODE
            self.code_by_bin = np.zeros(len(self.bins), np.uint32)
            self.edges_before_bucket = count_edges_before_buckets(edges.astype(np.float64))

    def encode(self, cnp.ndarray values, cnp.ndarray is_valid):
        cdef Py_ssize_t count = len(values), width = self.edges.dtype.itemsize
        cdef void* data = get_data(values, width, count)
        codes = np.empty(count, np.uint8 if self.code_by_bin is None else np.uint32)
        if width == 4:
            self.encode_floats[float](<float*> data, codes)
        else:
            self.encode_floats[double](<double*> data, codes)
        if is_valid is not None:
            codes *= is_valid
        return codes

    cdef encode_floats(self, floating* values, cnp.ndarray out):
        cdef Py_ssize_t stretch, row, count = len(out), num_edges = len(self.edges)
        cdef floating* edges = <floating*> get_data(self.edges, sizeof(floating), 0)
        cdef void* codes = cnp.PyArray_DATA(out)
        if self.code_by_bin is None:
            with nogil:
                for stretch in range((count + STRETCH - 1) // STRETCH):
                    row = stretch * STRETCH
                    compare_with_edges(values + row, min(STRETCH, count - row), edges, num_edges, <uint8_t*> codes + row)
            return

        cdef const uint32_t* edges_before = <uint32_t*> get_data(self.edges_before_bucket, 4, 0)
        cdef uint32_t* code_by_bin = <uint32_t*> get_data(self.code_by_bin, 4, 0)
        cdef uint32_t* bins = <uint32_t*> get_data(self.bins, 4, 0)
        cdef uint32_t bucket, low, high, middle
        with nogil:
            for row in range(count):
                if values[row] != values[row]:
                    (<uint32_t*> codes)[row] = NAN_CODE
                    continue
                bucket = find_bucket(values[row])
                low, high = edges_before[bucket], edges_before[bucket + 1]
                while low < high:  # Most buckets hold no edge.
                    middle = (low + high) // 2
                    if values[row] >= edges[middle]:
                        low = middle + 1
                    else:
                        high = middle
                if not code_by_bin[low]:
                    code_by_bin[low] = self.size
                    bins[self.size - FIRST_BIN_CODE] = low
                    self.size += 1
                (<uint32_t*> codes)[row] = code_by_bin[low]


cdef cnp.ndarray count_edges_before_buckets(cnp.ndarray edges):
    counts = np.zeros((1 << BUCKET_BITS) + 1, np.uint32)
    cdef uint32_t* in_bucket = <uint32_t*> get_data(counts, 4, 0) + 1
    cdef const double* values = <double*> get_data(edges, 8, 0)
    cdef Py_ssize_t i
    for i in range(len(edges)):
        in_bucket[find_bucket(values[i])] += 1
    return counts.cumsum(out=counts)


cdef void compare_with_edges(
    const floating* values, Py_ssize_t count, const floating* edges, Py_ssize_t num_edges, uint8_t* codes
) noexcept nogil:
    cdef uint32_t[STRETCH] wide  # As wide as a float32, so that the loops vectorize without repacking.
    cdef Py_ssize_t row, index
    cdef floating edge
    for row in range(count):
        wide[row] = NAN_CODE + (values[row] == values[row])
    for index in range(num_edges):
        edge = edges[index]
        for row in range(count):
            wide[row] += values[row] >= edge
    for row in range(count):
        codes[row] = wide[row]


# Groups

cdef struct Axis:
    const void* codes
    bint is_wide  # Whether a code has four bytes, and not one.
    int bits
    const uint32_t* table  # Only in a dimension or a filter.

ctypedef fused index_type:
    uint16_t
    uint32_t


cdef inline uint32_t look_up(const Axis* axis, Py_ssize_t row) noexcept nogil:
    return axis.table[(<uint32_t*> axis.codes)[row] if axis.is_wide else (<uint8_t*> axis.codes)[row]]


cdef inline void pack_axis(const Axis* axis, Py_ssize_t first, Py_ssize_t count, index_type* indices) noexcept nogil:
    """Append an axis to each row's index, in a loop that the compiler vectorizes."""
    cdef Py_ssize_t row
    cdef const uint8_t* narrow = <uint8_t*> axis.codes + first
    cdef const uint32_t* wide = <uint32_t*> axis.codes + (first if axis.is_wide else 0)
    cdef int bits = axis.bits
    cdef index_type length = <index_type> 1 << bits
    if axis.is_wide:
        for row in range(count):
            indices[row] = indices[row] << bits | wide[row]
    elif index_type is uint16_t:
        for row in range(count):
            indices[row] = indices[row] * length + narrow[row]
    else:
        for row in range(count):
            indices[row] = indices[row] << bits | narrow[row]


@cython.final
cdef class GroupNumberer:
    """Numbers the distinct combinations of some dimensions from 1. Rows that fail a filter get group 0.

    The hash table `groups` is the record. A memo spares nearly every row the hashing: the row's codes are packed into
    one small integer, at which the memo has its group plus 1, or 0 until that has been looked up.
    """

    cdef readonly HashTable groups
    cdef Buffer axis_buffer, key
    cdef Axis* axes
    cdef Axis* dimensions
    cdef Axis* filters
    cdef Py_ssize_t num_axes, num_dimensions, num_filters

    def __cinit__(self, Py_ssize_t num_dimensions):
        assert num_dimensions > 0
        self.num_dimensions = num_dimensions
        self.groups = HashTable(4 * num_dimensions)
        reserve(&self.key, 4 * num_dimensions)

    def __dealloc__(self):
        free(self.axis_buffer.data)
        free(self.key.data)

    def assign(self, list axes, list dimensions, list filters, cnp.ndarray memo, cnp.ndarray out):
        """Write each row's group to `out`.

        An axis is the rows' codes, and the bits that those need. A dimension or a filter is an axis's codes, and a table
        of what each code stands for: the number of a value, or whether it passes. The memo may be None.
        """
        cdef Py_ssize_t index, count = len(out)
        assert len(dimensions) == self.num_dimensions
        self.num_axes, self.num_filters = len(axes), len(filters)
        reserve(&self.axis_buffer, (len(axes) + len(dimensions) + len(filters)) * sizeof(Axis))
        self.axes = <Axis*> self.axis_buffer.data
        self.dimensions = self.axes + self.num_axes
        self.filters = self.dimensions + self.num_dimensions
        for index, (codes, bits_or_table) in enumerate(axes + dimensions + filters):
            self.axes[index].codes = get_data(codes, 4 if codes.itemsize > 1 else 1, count)
            self.axes[index].is_wide = codes.itemsize > 1
            if index < self.num_axes:
                self.axes[index].bits = bits_or_table
            else:
                self.axes[index].table = <uint32_t*> get_data(bits_or_table, 4, 1)

        cdef int total_bits = sum([bits for _, bits in axes])
        cdef uint32_t* known = NULL if memo is None else <uint32_t*> get_data(memo, 4, <Py_ssize_t> 1 << total_bits)
        cdef uint32_t* groups = <uint32_t*> get_data(out, 4, count)
        cdef uint16_t[STRETCH] narrow_indices
        cdef uint32_t[STRETCH] wide_indices
        with nogil:
            if known == NULL:
                for index in range(count):
                    groups[index] = self.find_group(index)
            elif total_bits <= 16:
                self.assign_by_memo[uint16_t](known, narrow_indices, count, groups)
            else:
                self.assign_by_memo[uint32_t](known, wide_indices, count, groups)

    cdef int assign_by_memo(self, uint32_t* memo, index_type* indices, Py_ssize_t count, uint32_t* groups) except -1 nogil:
        cdef Py_ssize_t stretch, first, length, axis, row
        cdef uint32_t known
        for stretch in range((count + STRETCH - 1) // STRETCH):
            first = stretch * STRETCH
            length = min(STRETCH, count - first)
            memset(indices, 0, length * sizeof(index_type))
            for axis in range(self.num_axes):
                pack_axis(&self.axes[axis], first, length, indices)
            for row in range(length):
                known = memo[indices[row]]
                if cython.unlikely(known == 0):
                    known = memo[indices[row]] = self.find_group(first + row) + 1
                groups[first + row] = known - 1
        return 0

    cdef Py_ssize_t find_group(self, Py_ssize_t row) except -1 nogil:
        cdef Py_ssize_t index
        for index in range(self.num_filters):
            if not look_up(&self.filters[index], row):
                return 0
        for index in range(self.num_dimensions):
            (<uint32_t*> self.key.data)[index] = look_up(&self.dimensions[index], row)
        return self.groups.encode_key(self.key.data, 4 * self.num_dimensions)


# Sums. Each array of totals must have a place for every group.

def count_rows(cnp.ndarray row_groups, cnp.ndarray totals):
    """Add 1 for each row, to int64 totals."""
    cdef Py_ssize_t row, count = len(row_groups)
    cdef const uint32_t* groups = <uint32_t*> get_data(row_groups, 4, count)
    cdef int64_t* counts = <int64_t*> get_data(totals, 8, 1)
    with nogil:
        for row in range(count):
            counts[groups[row]] += 1


def add_amounts(cnp.ndarray row_groups, cnp.ndarray row_amounts, cnp.ndarray totals):
    """Add each row's amount, in float64."""
    cdef Py_ssize_t row, count = len(row_groups)
    cdef const uint32_t* groups = <uint32_t*> get_data(row_groups, 4, count)
    cdef const double* amounts = <double*> get_data(row_amounts, 8, count)
    cdef double* sums = <double*> get_data(totals, 8, 1)
    with nogil:
        for row in range(count):
            sums[groups[row]] += amounts[row]


cdef struct ProbabilityRule:
    double lowest, highest  # A score outside these counts as 0, and one within them is clipped to 0..1.
    double smallest  # The least number whose logarithm is taken.


def add_score_terms(
    cnp.ndarray row_groups, cnp.ndarray row_scores, cnp.ndarray row_weights, ProbabilityRule rule, cnp.ndarray totals
):
    """Add each row's p, p^2, -ln p and -ln (1 - p), times any weight, to the four columns of its group's totals."""
    cdef Py_ssize_t count = len(row_groups), width = row_scores.dtype.itemsize
    cdef const uint32_t* groups = <uint32_t*> get_data(row_groups, 4, count)
    cdef const void* scores = get_data(row_scores, 4 if width == 4 else 8, count)
    cdef const double* weights = <double*> get_data(row_weights, 8, count)
    cdef double* sums = <double*> get_data(totals, 8, 4)
    with nogil:
        if width == 4:
            add_terms(groups, <float*> scores, weights, count, rule, sums)
        else:
            add_terms(groups, <double*> scores, weights, count, rule, sums)


cdef void add_terms(
    const uint32_t* groups, floating* scores, const double* weights, Py_ssize_t count, ProbabilityRule rule, double* totals
) noexcept nogil:
    cdef Py_ssize_t row
    cdef floating lowest = <floating> rule.lowest, highest = <floating> rule.highest
    cdef double p, weight
    cdef double* sums
    for row in range(count):
        p = min(max(<double> scores[row], 0.0), 1.0) if lowest <= scores[row] <= highest else 0.0
        weight = 1.0 if weights == NULL else weights[row]
        sums = totals + 4 * <size_t> groups[row]
        sums[0] += p * weight
        sums[1] += p * p * weight
        sums[2] -= log(max(p, rule.smallest)) * weight
        sums[3] -= log(max(1 - p, rule.smallest)) * weight
