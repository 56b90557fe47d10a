# Raw access to memory, for all the compiled modules. They assume a little-endian machine.

cimport numpy as cnp
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport realloc
from libc.string cimport memcpy

cdef enum:
    # Loops that make several passes take this many rows at a time, which stay in the first-level cache.
    STRETCH = 2048
    # Spare bytes after every buffer, so that a loop may load and store whole words without a slow last step.
    SLACK = 128


cdef extern from *:
    """
    #include <sys/mman.h>
    static inline void ask_for_huge_pages(void* data, size_t size) {
    #ifdef MADV_HUGEPAGE
        size_t offset = (size_t) data % 4096;
        if (size >= 2 << 20) madvise((char*) data - offset, size + offset, MADV_HUGEPAGE);
    #endif
    }
    """
    # They make random access to a large table much faster. It is only advice, so a refusal is no error.
    void ask_for_huge_pages(void* data, size_t size) noexcept nogil


cdef struct Buffer:
    uint8_t* data
    size_t capacity


cdef inline int reserve(Buffer* buffer, size_t size) except -1 nogil:
    """Make room for `size` bytes and the slack, and keep the contents."""
    cdef void* grown
    if size + SLACK > buffer.capacity:
        size = max(size + SLACK, buffer.capacity + buffer.capacity // 2)
        grown = realloc(buffer.data, size)
        if grown == NULL:
            raise MemoryError()
        ask_for_huge_pages(grown, size)
        buffer.data, buffer.capacity = <uint8_t*> grown, size
    return 0


cdef inline void* get_data(cnp.ndarray array, Py_ssize_t item_size, Py_ssize_t length) except? NULL:
    """The memory of a contiguous array of at least `length` items, or NULL for None."""
    if array is None:
        return NULL
    if not cnp.PyArray_ISCARRAY_RO(array) or cnp.PyArray_ITEMSIZE(array) != item_size:
        raise TypeError(f"expected a contiguous array of {item_size}-byte items")
    if cnp.PyArray_SIZE(array) < length:
        raise ValueError(f"expected an array of at least {length} items")
    return cnp.PyArray_DATA(array)


cdef inline uint32_t load32(const uint8_t* data) noexcept nogil:
    cdef uint32_t word
    memcpy(&word, data, 4)
    return word


cdef inline uint64_t load64(const uint8_t* data) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, data, 8)
    return word


cdef inline void store64(uint8_t* data, uint64_t word) noexcept nogil:
    memcpy(data, &word, 8)
