cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from fourfold.engines.kernel.memory cimport Buffer


cdef struct Slot:
    uint64_t tag
    uint32_t code  # 0 where the slot is empty.


@cython.final
cdef class HashTable:
    cdef readonly Py_ssize_t width, size
    cdef Slot* slots
    cdef int slot_bits
    cdef bint is_frozen
    cdef Buffer keys, ends

    cdef Py_ssize_t encode_key(self, const uint8_t* key, size_t length) except -1 nogil
    cdef int encode_keys(self, const uint8_t* keys, Py_ssize_t count, uint32_t* codes) except -1 nogil
    cdef inline Py_ssize_t probe(self, uint64_t tag, const uint8_t* key, size_t length, bint is_exact) except -1 nogil
    cdef Py_ssize_t insert(self, Slot* slot, uint64_t tag, const uint8_t* key, size_t length) except -1 nogil
    cdef int resize(self, int slot_bits) except -1 nogil
