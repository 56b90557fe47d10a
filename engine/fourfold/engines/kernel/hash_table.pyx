# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""A hash table that numbers byte strings from 1, in the order that they first appear. Code 0 stands for null.

A slot holds a 64-bit tag. A short key is its own tag, so finding it reads nothing but the slot. A long key's tag is its
hash, and its bytes are compared too, so a collision never merges two keys.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport UINT32_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

from fourfold.engines.kernel.memory cimport get_data, load32, load64, reserve

cnp.import_array()

cdef extern from *:
    const uint64_t MULTIPLIER "0x9E3779B97F4A7C15ULL"

cdef enum:
    # Arrow's string view is a length, and then up to 12 bytes of text, or else where the text lies.
    VIEW_BYTES = 16
    MAX_INLINE_BYTES = 12


cdef inline uint64_t mix(uint64_t word) noexcept nogil:
    word *= MULTIPLIER
    return (word ^ (word >> 32)) * MULTIPLIER


cdef inline uint64_t tag_short_key(const uint8_t* key, size_t length) noexcept nogil:
    """Up to seven bytes, with their number in the top byte."""
    cdef uint64_t tag = <uint64_t> length << 56
    cdef size_t i
    for i in range(length):
        tag |= <uint64_t> key[i] << (8 * i)
    return tag


cdef inline uint64_t tag_long_key(const uint8_t* key, size_t length) noexcept nogil:
    """A hash of eight bytes or more. Its top bit keeps it apart from every short key."""
    cdef uint64_t tag = length
    cdef size_t word
    for word in range((length - 1) // 8):
        tag = mix(tag ^ load64(key + 8 * word))
    return mix(tag ^ load64(key + length - 8)) | (<uint64_t> 1 << 63)


@cython.final
cdef class HashTable:
    """`width` is the length of every key, or 0 if lengths vary. `size` is the number of codes, null included."""

    def __cinit__(self, Py_ssize_t width):
        self.width = width
        self.size = 1
        self.resize(10)
        reserve(&self.keys, 0)
        reserve(&self.ends, 8)
        (<int64_t*> self.ends.data)[0] = 0

    def __dealloc__(self):
        free(self.slots)
        free(self.keys.data)
        free(self.ends.data)

    def freeze(self):
        """From now on give code 0 to a key that is new. Threads may share a frozen table."""
        self.is_frozen = True

    def encode_fixed(self, cnp.ndarray values, cnp.ndarray is_valid, cnp.ndarray out):
        """Write each value's code to `out`."""
        cdef Py_ssize_t row, count = len(values)
        cdef const uint8_t* keys = <uint8_t*> get_data(values, self.width, count)
        cdef const uint8_t* valid = <uint8_t*> get_data(is_valid, 1, count)
        cdef uint32_t* codes = <uint32_t*> get_data(out, 4, count)
        with nogil:
            if valid == NULL:
                self.encode_keys(keys, count, codes)
            else:
                for row in range(count):
                    codes[row] = self.encode_key(keys + row * self.width, self.width) if valid[row] else 0

    def encode_views(self, cnp.ndarray views, cnp.ndarray addresses, cnp.ndarray is_valid, cnp.ndarray out):
        """The same for the bytes of Arrow's string views. `addresses` are those of the array's data buffers."""
        cdef Py_ssize_t row, count = len(views) // VIEW_BYTES
        cdef const uint8_t* first_view = <uint8_t*> get_data(views, 1, 0)
        cdef const uint8_t** buffers = <const uint8_t**> get_data(addresses, sizeof(void*), 0)
        cdef const uint8_t* valid = <uint8_t*> get_data(is_valid, 1, count)
        cdef uint32_t* codes = <uint32_t*> get_data(out, 4, count)
        cdef const uint8_t* view
        cdef uint64_t length, text
        with nogil:
            for row in range(count):
                view = first_view + row * VIEW_BYTES
                length = load32(view)
                if valid != NULL and not valid[row]:
                    codes[row] = 0
                elif length < 8:  # As `tag_short_key`, with no loop.
                    text = load64(view + 4) & ((<uint64_t> 1 << (8 * length)) - 1)
                    codes[row] = self.probe(text | length << 56, view + 4, length, True)
                elif length <= MAX_INLINE_BYTES:
                    codes[row] = self.encode_key(view + 4, length)
                else:
                    codes[row] = self.encode_key(buffers[load32(view + 8)] + load32(view + 12), length)

    def copy_keys(self, Py_ssize_t first_code):
        """The keys from a code on, end to end."""
        assert 1 <= first_code <= self.size
        cdef const int64_t* ends = <int64_t*> self.ends.data
        return (<char*> self.keys.data)[ends[first_code - 1] : ends[self.size - 1]]

    def copy_offsets(self, Py_ssize_t first_code):
        """As int64: where each of those keys starts among all the keys, and where the last one ends."""
        assert 1 <= first_code <= self.size
        return (<char*> self.ends.data)[8 * (first_code - 1) : 8 * self.size]

    cdef Py_ssize_t encode_key(self, const uint8_t* key, size_t length) except -1 nogil:
        if self.width == 8:
            return self.probe(load64(key), key, 8, True)
        if self.width == 4:
            return self.probe(load32(key), key, 4, True)
        if length < 8:
            return self.probe(tag_short_key(key, length), key, length, True)
        return self.probe(tag_long_key(key, length), key, length, False)

    cdef int encode_keys(self, const uint8_t* keys, Py_ssize_t count, uint32_t* codes) except -1 nogil:
        cdef Py_ssize_t row
        if self.width == 8:
            for row in range(count):
                codes[row] = self.probe(load64(keys + 8 * row), keys + 8 * row, 8, True)
        else:
            for row in range(count):
                codes[row] = self.encode_key(keys + row * self.width, self.width)
        return 0

    cdef inline Py_ssize_t probe(self, uint64_t tag, const uint8_t* key, size_t length, bint is_exact) except -1 nogil:
        cdef size_t index = mix(tag) >> (64 - self.slot_bits)
        cdef const int64_t* ends = <int64_t*> self.ends.data
        cdef Slot* slot
        while True:
            slot = &self.slots[index]
            if slot.code == 0:
                return self.insert(slot, tag, key, length)
            if slot.tag == tag and (
                is_exact
                or ends[slot.code] - ends[slot.code - 1] == <int64_t> length
                and memcmp(self.keys.data + ends[slot.code - 1], key, length) == 0
            ):
                return slot.code
            index = (index + 1) & ((<size_t> 1 << self.slot_bits) - 1)

    cdef Py_ssize_t insert(self, Slot* slot, uint64_t tag, const uint8_t* key, size_t length) except -1 nogil:
        cdef Py_ssize_t code = self.size
        cdef int64_t start = (<int64_t*> self.ends.data)[code - 1]
        if self.is_frozen:
            return 0
        if code >= UINT32_MAX - 1:
            raise MemoryError()
        reserve(&self.keys, start + length)
        reserve(&self.ends, 8 * (code + 1))
        memcpy(self.keys.data + start, key, length)
        (<int64_t*> self.ends.data)[code] = start + length
        slot.tag, slot.code = tag, code
        self.size += 1
        # A small table is kept nearly empty, since each collision is a mispredicted branch.
        if self.size * (16 if self.slot_bits < 15 else 2) > <Py_ssize_t> 1 << self.slot_bits:
            self.resize(self.slot_bits + 1)
        return code

    cdef int resize(self, int slot_bits) except -1 nogil:
        cdef size_t old, index, count = <size_t> 1 << slot_bits
        cdef Slot* slots = <Slot*> calloc(count, sizeof(Slot))
        if slots == NULL:
            raise MemoryError()
        if self.slots != NULL:
            for old in range(<size_t> 1 << self.slot_bits):
                if self.slots[old].code:
                    index = mix(self.slots[old].tag) >> (64 - slot_bits)
                    while slots[index].code:
                        index = (index + 1) & (count - 1)
                    slots[index] = self.slots[old]
        free(self.slots)
        self.slots, self.slot_bits = slots, slot_bits
        return 0
