# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The loops over a batch's rows: from numbers to bins, from codes to groups, and from groups to sums.

Their input is the kernel's own, so they check arrays' types and lengths, and trust the codes within them.
"""

cimport cython
cimport numpy as cnp
from cython cimport floating
from libc.math cimport log
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from fourfold.engines.kernel.hash_table cimport HashTable
from fourfold.engines.kernel.memory cimport STRETCH, Buffer, get_data, load64, reserve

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
        self.edges = np.append(edges, edges.dtype.type(np.nan))  # No value meets the spare last edge.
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
        cdef Py_ssize_t stretch, row, length, count = len(out), num_edges = len(self.edges) - 1
        cdef floating* edges = <floating*> get_data(self.edges, sizeof(floating), 0)
        cdef void* codes = cnp.PyArray_DATA(out)
        if self.code_by_bin is None:
            with nogil:
                for stretch in range((count + STRETCH - 1) // STRETCH):
                    row = stretch * STRETCH
                    length = min(STRETCH, count - row)
                    compare_with_edges(values + row, length, edges, num_edges, <uint8_t*> codes + row)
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
                if cython.likely(high - low <= 1):  # Nearly every bucket, with no branch to mispredict.
                    low = high = low + (values[row] >= edges[low])
                while low < high:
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


# Groups. An axis is a column's codes, and the number of bits that they need. All of a row's codes, packed into one
# small integer, give its place in a grid.

cdef enum:
    MAX_AXES = 32
    # In a grid this small, rows in turn add to different copies, or each would wait for the last one's sum.
    SMALL_GRID_BITS = 10
    COPIES = 8


cdef struct Codes:
    const void* data
    bint is_wide  # Whether a code has four bytes, and not one.


cdef struct Grid:
    Codes[MAX_AXES] axes
    int[MAX_AXES] bits
    int num_axes, total_bits


ctypedef fused index_type:
    uint16_t
    uint32_t


cdef Codes get_codes(cnp.ndarray codes, Py_ssize_t count) except *:
    cdef bint is_wide = cnp.PyArray_ITEMSIZE(codes) > 1
    return Codes(get_data(codes, 4 if is_wide else 1, count), is_wide)


cdef uint32_t* describe_grid(Grid* grid, list axes, Py_ssize_t count, cnp.ndarray cells) except NULL:
    """Fill in the grid, and return its cells."""
    assert len(axes) <= MAX_AXES
    grid.num_axes = grid.total_bits = 0
    for codes, bits in axes:
        grid.axes[grid.num_axes], grid.bits[grid.num_axes] = get_codes(codes, count), bits
        grid.num_axes += 1
        grid.total_bits += bits
    assert grid.total_bits < 32
    return <uint32_t*> get_data(cells, 4, <Py_ssize_t> 1 << grid.total_bits)


cdef inline void pack_codes(const Grid* grid, Py_ssize_t first, Py_ssize_t count, index_type* places) noexcept nogil:
    """Each row's place, with the first axis in the highest bits. The compiler vectorizes these loops."""
    cdef Py_ssize_t row
    cdef int axis = 0, bits
    cdef const uint8_t* narrow
    cdef const uint8_t* more
    cdef const uint32_t* wide
    cdef index_type length, more_length
    memset(places, 0, count * sizeof(index_type))
    while axis < grid.num_axes:
        bits = grid.bits[axis]
        if grid.axes[axis].is_wide:
            wide = <uint32_t*> grid.axes[axis].data + first
            for row in range(count):
                places[row] = places[row] << bits | wide[row]
        elif axis + 1 < grid.num_axes and not grid.axes[axis + 1].is_wide:  # Two axes in one pass.
            narrow, more = <uint8_t*> grid.axes[axis].data + first, <uint8_t*> grid.axes[axis + 1].data + first
            axis += 1
            bits += grid.bits[axis]
            length, more_length = <index_type> 1 << bits, <index_type> 1 << grid.bits[axis]
            for row in range(count):
                places[row] = shift(places[row], bits, length) + <uint16_t> (narrow[row] * more_length + more[row])
        else:
            narrow = <uint8_t*> grid.axes[axis].data + first
            length = <index_type> 1 << bits
            for row in range(count):
                places[row] = shift(places[row], bits, length) + narrow[row]
        axis += 1


cdef inline index_type shift(index_type place, int bits, index_type two_to_the_bits) noexcept nogil:
    # Every x86 machine can multiply vectors of 16-bit integers, and shift those of 32.
    return place * two_to_the_bits if index_type is uint16_t else place << bits


def count_in_grid(list axes, Py_ssize_t count, cnp.ndarray cells):
    """Add 1 at each row's place, to uint32 cells."""
    cdef Grid grid
    cdef uint32_t* counts = describe_grid(&grid, axes, count, cells)
    cdef uint16_t[STRETCH] narrow_places
    cdef uint32_t[STRETCH] wide_places
    cdef uint32_t[COPIES << SMALL_GRID_BITS] copies
    cdef int index
    cdef bint all_narrow = not any([grid.axes[index].is_wide for index in range(grid.num_axes)])
    with nogil:
        if grid.total_bits <= 4 and all_narrow:
            count_in_pairs(&grid, count, counts)
        elif grid.total_bits <= SMALL_GRID_BITS:
            memset(copies, 0, sizeof(uint32_t) * COPIES << grid.total_bits)
            count_places[uint16_t](&grid, narrow_places, count, copies, COPIES)
            for index in range(COPIES << grid.total_bits):
                counts[index // COPIES] += copies[index]
        elif grid.total_bits <= 16:
            count_places[uint16_t](&grid, narrow_places, count, counts, 1)
        else:
            count_places[uint32_t](&grid, wide_places, count, counts, 1)


cdef void count_in_pairs(const Grid* grid, Py_ssize_t count, uint32_t* counts) noexcept nogil:
    """In a grid of 16 places, as with no keys, one byte holds the places of two rows, and one addition counts both."""
    cdef uint32_t[COPIES][256] pairs
    cdef uint64_t word
    cdef uint16_t[2 * 8] last_places
    cdef Py_ssize_t row = 0, i
    cdef int axis
    cdef const uint8_t* codes
    memset(pairs, 0, sizeof(pairs))
    while row + 16 <= count:
        word = 0
        for axis in range(grid.num_axes):
            codes = <uint8_t*> grid.axes[axis].data + row
            word = word << grid.bits[axis] | load64(codes) << 4 | load64(codes + 8)
        for i in range(COPIES):
            pairs[i][word >> (8 * i) & 255] += 1
        row += 16
    for i in range(COPIES * 256):
        if pairs[i // 256][i % 256]:
            counts[i % 16] += pairs[i // 256][i % 256]
            counts[i % 256 // 16] += pairs[i // 256][i % 256]
    pack_codes[uint16_t](grid, row, count - row, last_places)
    for i in range(count - row):
        counts[last_places[i]] += 1


cdef inline void count_places(
    const Grid* grid, index_type* places, Py_ssize_t count, uint32_t* counts, size_t copies
) noexcept nogil:
    cdef Py_ssize_t first = 0, length, row, copy
    while first < count:
        length = min(STRETCH, count - first)
        pack_codes(grid, first, length, places)
        for row in range(length // COPIES):
            for copy in range(COPIES):
                counts[places[COPIES * row + copy] * copies + (copy if copies > 1 else 0)] += 1
        for row in range(length - length % COPIES, length):
            counts[places[row] * copies] += 1
        first += length


cdef struct Term:
    Codes codes
    const uint32_t* table


cdef inline uint32_t look_up(const Term* term, Py_ssize_t row) noexcept nogil:
    return term.table[(<uint32_t*> term.codes.data)[row] if term.codes.is_wide else (<uint8_t*> term.codes.data)[row]]


@cython.final
cdef class GroupNumberer:
    """Numbers the distinct combinations of some dimensions from 1. Rows that fail a filter get group 0.

    The hash table `groups` is the record. A memo spares nearly every row the hashing: it is a grid that has each
    place's group plus 1, or 0 until that has been looked up.
    """

    cdef readonly HashTable groups
    cdef Buffer terms, keys  # The terms are the dimensions, and then the filters.
    cdef Py_ssize_t num_dimensions, num_terms

    def __cinit__(self, Py_ssize_t num_dimensions):
        assert num_dimensions > 0
        self.num_dimensions = num_dimensions
        self.groups = HashTable(4 * num_dimensions)
        reserve(&self.keys, 4 * num_dimensions * STRETCH)

    def __dealloc__(self):
        free(self.terms.data)
        free(self.keys.data)

    def assign(self, list terms, list axes, cnp.ndarray memo, cnp.ndarray out):
        """Write each row's group to `out`. The memo may be None.

        A term is some codes, and a table of what each stands for: a dimension's value, or whether a filter passes.
        """
        cdef Py_ssize_t index, first = 0, length, count = len(out)
        assert len(terms) >= self.num_dimensions
        self.num_terms = len(terms)
        reserve(&self.terms, len(terms) * sizeof(Term))
        for index, (codes, table) in enumerate(terms):
            (<Term*> self.terms.data)[index] = Term(get_codes(codes, count), <uint32_t*> get_data(table, 4, 1))

        cdef Grid grid
        cdef uint32_t* known = NULL if memo is None else describe_grid(&grid, axes, count, memo)
        cdef uint32_t* groups = <uint32_t*> get_data(out, 4, count)
        cdef uint16_t[STRETCH] rows, narrow_places
        cdef uint32_t[STRETCH] wide_places
        with nogil:
            for index in range(STRETCH):
                rows[index] = index
            while first < count:
                length = min(STRETCH, count - first)
                if known == NULL:
                    self.find_groups(first, rows, length, groups + first)
                elif grid.total_bits <= 16:
                    self.recall_groups[uint16_t](&grid, known, narrow_places, first, length, groups + first)
                else:
                    self.recall_groups[uint32_t](&grid, known, wide_places, first, length, groups + first)
                first += length

    cdef int recall_groups(
        self, const Grid* grid, uint32_t* memo, index_type* places, Py_ssize_t first, Py_ssize_t count, uint32_t* groups
    ) except -1 nogil:
        cdef uint16_t[STRETCH] missed_rows
        cdef uint32_t[STRETCH] found
        cdef Py_ssize_t row, missed = 0, i
        cdef uint32_t known
        pack_codes(grid, first, count, places)
        for row in range(count):
            known = memo[places[row]]
            groups[row] = known - 1
            if cython.unlikely(known == 0):
                missed_rows[missed] = row
                missed += 1
        if missed <= 0:
            return 0
        self.find_groups(first, missed_rows, missed, found)
        for i in range(missed):
            groups[missed_rows[i]] = found[i]
            memo[places[missed_rows[i]]] = found[i] + 1
        return 0

    cdef int find_groups(
        self, Py_ssize_t first, const uint16_t* rows, uint16_t count, uint32_t* groups
    ) except -1 nogil:
        """Look up the rows at these distances from the first."""
        cdef const Term* terms = <Term*> self.terms.data
        cdef uint32_t* keys = <uint32_t*> self.keys.data
        cdef uint8_t[STRETCH] passes
        cdef Py_ssize_t term, i
        for term in range(self.num_dimensions):
            for i in range(count):
                keys[i * self.num_dimensions + term] = look_up(&terms[term], first + rows[i])
        memset(passes, 1, count)
        for term in range(self.num_dimensions, self.num_terms):
            for i in range(count):
                passes[i] &= look_up(&terms[term], first + rows[i])
        return self.groups.encode_packed(self.keys.data, passes, count, groups)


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


cdef struct ScoreSums:
    double scores, squares
    # The sums of -ln p and of -ln (1 - p) are these losses, less the logarithms of these products.
    double[2] losses
    double[2] products


def create_score_sums(Py_ssize_t num_groups):
    return np.tile([0.0, 0.0, 0.0, 0.0, 1.0, 1.0], (num_groups, 1))


def finish_score_sums(cnp.ndarray totals):
    """Each group's sums of p, p^2, -ln p and -ln (1 - p), as four columns."""
    return np.hstack([totals[:, :2], totals[:, 2:4] - np.log(totals[:, 4:])])


def add_score_terms(
    cnp.ndarray row_groups, cnp.ndarray row_scores, cnp.ndarray row_weights, ProbabilityRule rule, cnp.ndarray totals
):
    """Add each row's terms, times any weight, to totals from `create_score_sums`."""
    cdef Py_ssize_t count = len(row_groups), width = row_scores.dtype.itemsize
    cdef const uint32_t* groups = <uint32_t*> get_data(row_groups, 4, count)
    cdef const void* scores = get_data(row_scores, 4 if width == 4 else 8, count)
    cdef const double* weights = <double*> get_data(row_weights, 8, count)
    cdef ScoreSums* sums = <ScoreSums*> get_data(totals, 8, 6)
    with nogil:
        if width == 4:
            add_terms(groups, <float*> scores, weights, count, rule, sums)
        else:
            add_terms(groups, <double*> scores, weights, count, rule, sums)


cdef void add_terms(
    const uint32_t* groups,
    floating* scores,
    const double* weights,
    Py_ssize_t count,
    ProbabilityRule rule,
    ScoreSums* totals,
) noexcept nogil:
    cdef Py_ssize_t row
    cdef double p, if_positive, if_negative
    cdef ScoreSums* sums
    for row in range(count):
        p = if_positive = scores[row]
        if_negative = 1 - p
        if cython.unlikely(not (if_positive >= rule.smallest and if_negative >= rule.smallest)):
            p = min(max(p, 0.0), 1.0) if <floating> rule.lowest <= scores[row] <= <floating> rule.highest else 0.0
            if_positive, if_negative = max(p, rule.smallest), max(1 - p, rule.smallest)
        sums = totals + groups[row]
        if weights != NULL:
            sums.scores += p * weights[row]
            sums.squares += p * p * weights[row]
            sums.losses[0] -= log(if_positive) * weights[row]
            sums.losses[1] -= log(if_negative) * weights[row]
            continue
        sums.scores += p
        sums.squares += p * p
        # A sum of logarithms is the logarithm of a product, which need be taken only before the product underflows.
        sums.products[0] *= if_positive
        sums.products[1] *= if_negative
        if cython.unlikely(sums.products[0] * sums.products[1] < 1e-280):
            sums.losses[0] -= log(sums.products[0])
            sums.losses[1] -= log(sums.products[1])
            sums.products[0] = sums.products[1] = 1
