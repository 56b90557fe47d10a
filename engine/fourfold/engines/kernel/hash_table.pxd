cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from fourfold.engines.kernel.memory cimport Buffer


cdef enum:
    # Keys are looked up this many at a time, so that their cache misses overlap.
    KEY_BLOCK = 64


cdef struct Key:
    const uint8_t* data  # NULL for null.
    size_t length


cdef struct Tag:
    uint64_t low, high


cdef struct Slot:
    Tag tag
    uint32_t code  # 0 where the slot is empty.


@cython.final
cdef class HashTable:
    cdef readonly Py_ssize_t width, size
    cdef Slot* slots
    cdef int slot_bits
    cdef bint is_frozen
    cdef Buffer keys, ends, small_codes

    cdef int encode_block(self, const Key* keys, Py_ssize_t count, uint32_t* codes) except -1 nogil
    cdef int encode_packed(
        self, const uint8_t* data, const uint8_t* is_valid, Py_ssize_t count, uint32_t* codes
    ) except -1 nogil
    cdef void fetch_into_cache(
        self, const Tag* tags, Py_ssize_t count, uint32_t* scratch, bint with_keys
    ) noexcept nogil
    cdef inline Slot* find_next(self, Slot* slot) noexcept nogil
    cdef inline Slot* find_home(self, Tag tag) noexcept nogil
    cdef inline Py_ssize_t probe(self, Tag tag, Key key) except -1 nogil
    cdef Py_ssize_t insert(self, Slot* slot, Tag tag, Key key) except -1 nogil
    cdef int resize(self, int slot_bits) except -1 nogil
