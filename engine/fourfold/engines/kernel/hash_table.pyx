# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""A hash table that numbers byte strings from 1, in the order that they first appear. Code 0 stands for null.

A slot holds a 128-bit tag. A short key is its own tag, so finding it reads only the slot. A long key's tag is its
length and hash, and its bytes are compared too, so a collision never merges two keys.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport UINT32_MAX, UINT64_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from fourfold.engines.kernel.memory cimport Buffer, get_data, load32, load64, reserve

cnp.import_array()

cdef extern from *:
    const uint64_t MULTIPLIER "0x9E3779B97F4A7C15ULL"

cdef enum:
    # Arrow's string view is a length, and then up to 12 bytes of text, or else where the text lies.
    VIEW_BYTES = 16
    MAX_INLINE_BYTES = 12
    RECENT_VIEW_BITS = 11
    LONG_KEY_BYTES = 16
    # A table with fewer slots than 2 to this power stays in cache.
    SMALL_TABLE_BITS = 15
    # Integers under this, as most ids and dates are, also have their codes in a plain array, which needs no probing.
    SMALL_NUMBERS = 1 << 20


cdef inline uint64_t mix(uint64_t word) noexcept nogil:
    word *= MULTIPLIER
    return (word ^ (word >> 32)) * MULTIPLIER


cdef inline Tag make_tag(Key key) noexcept nogil:
    """A short key's bytes, with their number in the top byte of the word where they end. Or else a hash."""
    cdef Tag tag
    cdef size_t i, length = key.length
    tag.low = tag.high = 0
    if length < 4:
        tag.low = <uint64_t> length << 56
        for i in range(length):
            tag.low |= <uint64_t> key.data[i] << (8 * i)
    elif length < 8:  # Here and next, two loads that overlap.
        tag.low = <uint64_t> length << 56 | load32(key.data)
        tag.low |= <uint64_t> load32(key.data + length - 4) << (8 * length - 32)
    elif length < LONG_KEY_BYTES:
        tag.low = load64(key.data)
        tag.high = <uint64_t> length << 56 | load64(key.data + length - 8) >> 8
    else:
        for i in range((length - 1) // 8):
            tag.low = mix(tag.low ^ load64(key.data + 8 * i))
        tag.low = mix(tag.low ^ load64(key.data + length - 8))
        tag.high = <uint64_t> 1 << 63 | length
    return tag


cdef inline bint has_tag(const Slot* slot, Tag tag) noexcept nogil:
    return slot.tag.low == tag.low and slot.tag.high == tag.high


cdef inline Key read_view(const uint8_t* view, const uint8_t** buffers) noexcept nogil:
    cdef Key key
    key.data, key.length = view + 4, load32(view)
    if key.length > MAX_INLINE_BYTES:
        key.data = buffers[load32(view + 8)] + load32(view + 12)
    return key


cdef inline Slot* find_recent(Slot* recent, const uint8_t* view) noexcept nogil:
    return recent + ((load64(view) * MULTIPLIER ^ load64(view + 8)) * MULTIPLIER >> (64 - RECENT_VIEW_BITS))


cdef inline uint64_t read_number(const uint8_t* key, Py_ssize_t width) noexcept nogil:
    """A key as an unsigned integer. One of any other width is no small number."""
    return load64(key) if width == 8 else load32(key) if width == 4 else UINT64_MAX


cdef int remember_code(Buffer* codes, size_t number, uint32_t code) except -1 nogil:
    cdef size_t old_capacity = codes.capacity
    reserve(codes, 4 * (number + 1))
    if codes.capacity > old_capacity:
        memset(codes.data + old_capacity, 0, codes.capacity - old_capacity)
    (<uint32_t*> codes.data)[number] = code
    return 0


cdef inline bint has_same_bytes(Key key, const uint8_t* other) noexcept nogil:
    """For eight bytes or more. A call of memcmp would take several times as long."""
    cdef uint64_t difference = load64(key.data + key.length - 8) ^ load64(other + key.length - 8)
    cdef size_t i
    for i in range((key.length - 1) // 8):
        difference |= load64(key.data + 8 * i) ^ load64(other + 8 * i)
    return difference == 0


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
        free(self.small_codes.data)
        free(self.keys.data)
        free(self.ends.data)

    def freeze(self):
        """From now on give code 0 to a key that is new. Threads may share a frozen table."""
        self.is_frozen = True

    def expect(self, Py_ssize_t count):
        """Make room for this many keys in all, to spare growing step by step."""
        cdef int slot_bits = int(2 * count + 2).bit_length()
        if slot_bits > self.slot_bits and not self.is_frozen:
            self.resize(slot_bits)

    def encode_fixed(self, cnp.ndarray values, cnp.ndarray is_valid, cnp.ndarray out):
        """Write each value's code to `out`."""
        cdef Py_ssize_t count = len(values)
        cdef const uint8_t* keys = <uint8_t*> get_data(values, self.width, count)
        cdef const uint8_t* valid = <uint8_t*> get_data(is_valid, 1, count)
        cdef uint32_t* codes = <uint32_t*> get_data(out, 4, count)
        with nogil:
            self.encode_packed(keys, valid, count, codes)

    def encode_views(self, cnp.ndarray views, cnp.ndarray addresses, cnp.ndarray is_valid, cnp.ndarray out):
        """The same for the bytes of Arrow's string views. `addresses` are those of the array's data buffers."""
        cdef Py_ssize_t row, count = len(views) // VIEW_BYTES
        cdef const uint8_t* first_view = <uint8_t*> get_data(views, 1, 0)
        cdef const uint8_t** buffers = <const uint8_t**> get_data(addresses, sizeof(void*), 0)
        cdef const uint8_t* valid = <uint8_t*> get_data(is_valid, 1, count)
        cdef uint32_t* codes = <uint32_t*> get_data(out, 4, count)
        cdef const uint8_t* view
        cdef Key[KEY_BLOCK] keys
        cdef uint32_t[KEY_BLOCK] found
        cdef Py_ssize_t[KEY_BLOCK] rows
        cdef Py_ssize_t pending = 0, i
        # Equal views have equal texts, and a column that was read from a dictionary has few views.
        cdef Slot[1 << RECENT_VIEW_BITS] recent
        cdef Slot* slot
        with nogil:
            memset(recent, 0, sizeof(recent))
            for row in range(count):
                view = first_view + row * VIEW_BYTES
                slot = find_recent(recent, view)
                if valid != NULL and not valid[row]:
                    codes[row] = 0
                elif slot.code and has_tag(slot, Tag(load64(view), load64(view + 8))):
                    codes[row] = slot.code
                else:
                    keys[pending], rows[pending] = read_view(view, buffers), row
                    pending += 1
                if pending == KEY_BLOCK or row == count - 1:
                    self.encode_block(keys, pending, found)
                    for i in range(pending):
                        view = first_view + rows[i] * VIEW_BYTES
                        codes[rows[i]] = found[i]
                        find_recent(recent, view)[0] = Slot(Tag(load64(view), load64(view + 8)), found[i])
                    pending = 0

    def copy_keys(self, Py_ssize_t first_code):
        """The keys from a code on, end to end."""
        assert 1 <= first_code <= self.size
        cdef const int64_t* ends = <int64_t*> self.ends.data
        return (<char*> self.keys.data)[ends[first_code - 1] : ends[self.size - 1]]

    def copy_offsets(self, Py_ssize_t first_code):
        """As int64: where each of those keys starts among all the keys, and where the last one ends."""
        assert 1 <= first_code <= self.size
        return (<char*> self.ends.data)[8 * (first_code - 1) : 8 * self.size]

    cdef int encode_packed(
        self, const uint8_t* data, const uint8_t* is_valid, Py_ssize_t count, uint32_t* codes
    ) except -1 nogil:
        """Encode keys of the table's width that lie end to end. `is_valid` may be NULL."""
        cdef Key[KEY_BLOCK] keys
        cdef uint32_t[KEY_BLOCK] found
        cdef Py_ssize_t[KEY_BLOCK] rows
        cdef Py_ssize_t row, pending = 0, i, width = self.width
        cdef uint64_t number
        for row in range(count):
            number = read_number(data + row * width, width)
            if is_valid != NULL and not is_valid[row]:
                codes[row] = 0
            elif number < self.small_codes.capacity // 4 and (<uint32_t*> self.small_codes.data)[number]:
                codes[row] = (<uint32_t*> self.small_codes.data)[number]
            else:
                keys[pending].data, keys[pending].length, rows[pending] = data + row * width, width, row
                pending += 1
            if pending == KEY_BLOCK or row == count - 1:
                self.encode_block(keys, pending, found)
                for i in range(pending):
                    codes[rows[i]] = found[i]
                    number = read_number(keys[i].data, width)
                    if number < SMALL_NUMBERS and not self.is_frozen:
                        remember_code(&self.small_codes, number, found[i])
                pending = 0
        return 0

    cdef int encode_block(self, const Key* keys, Py_ssize_t count, uint32_t* codes) except -1 nogil:
        cdef Tag[KEY_BLOCK] tags
        cdef Py_ssize_t i
        cdef bint has_long_keys = False
        for i in range(count):
            if keys[i].data == NULL:
                tags[i].low = tags[i].high = 0
            else:
                tags[i] = make_tag(keys[i])
                has_long_keys |= keys[i].length >= LONG_KEY_BYTES
        if count > 0 and self.slot_bits > SMALL_TABLE_BITS:
            self.fetch_into_cache(tags, count, codes, has_long_keys)
        for i in range(count):
            codes[i] = 0 if keys[i].data == NULL else self.probe(tags[i], keys[i])
        return 0

    cdef void fetch_into_cache(
        self, const Tag* tags, Py_ssize_t count, uint32_t* scratch, bint with_keys
    ) noexcept nogil:
        """Load what the probes will read. Loops this short have many loads under way at once."""
        cdef const int64_t* ends = <int64_t*> self.ends.data
        cdef Slot* slot
        cdef Py_ssize_t i
        for i in range(count):
            slot = self.find_home(tags[i])
            scratch[i] = slot.code + self.find_next(slot).code
        if not with_keys:
            return
        for i in range(count):
            slot = self.find_home(tags[i])
            while slot.code and not has_tag(slot, tags[i]):
                slot = self.find_next(slot)
            scratch[i] = slot.code
        for i in range(count):
            scratch[i] = self.keys.data[ends[max(scratch[i], 1) - 1]] + self.keys.data[ends[scratch[i]]]

    cdef inline Slot* find_next(self, Slot* slot) noexcept nogil:
        return self.slots if slot + 1 == self.slots + (<size_t> 1 << self.slot_bits) else slot + 1

    cdef inline Slot* find_home(self, Tag tag) noexcept nogil:
        return &self.slots[mix(tag.low ^ tag.high * MULTIPLIER) >> (64 - self.slot_bits)]

    cdef inline Py_ssize_t probe(self, Tag tag, Key key) except -1 nogil:
        cdef const int64_t* ends = <int64_t*> self.ends.data
        cdef Slot* slot = self.find_home(tag)
        while slot.code:
            if has_tag(slot, tag) and (
                key.length < LONG_KEY_BYTES or has_same_bytes(key, self.keys.data + ends[slot.code - 1])
            ):
                return slot.code
            slot = self.find_next(slot)
        return 0 if self.is_frozen else self.insert(slot, tag, key)

    cdef Py_ssize_t insert(self, Slot* slot, Tag tag, Key key) except -1 nogil:
        cdef Py_ssize_t code = self.size
        cdef int64_t start = (<int64_t*> self.ends.data)[code - 1]
        if code >= UINT32_MAX - 1:
            raise MemoryError()
        reserve(&self.keys, start + key.length)
        reserve(&self.ends, 8 * (code + 1))
        memcpy(self.keys.data + start, key.data, key.length)
        (<int64_t*> self.ends.data)[code] = start + key.length
        slot.tag, slot.code = tag, code
        self.size += 1
        # A small table is kept nearly empty, since each collision is a mispredicted branch.
        if self.size * (16 if self.slot_bits < SMALL_TABLE_BITS else 2) > <Py_ssize_t> 1 << self.slot_bits:
            self.resize(self.slot_bits + 1)
        return code

    cdef int resize(self, int slot_bits) except -1 nogil:
        cdef Slot* old_slots = self.slots
        cdef size_t old, old_count = 0 if old_slots == NULL else <size_t> 1 << self.slot_bits
        cdef Buffer grown
        cdef Slot* slot
        grown.data, grown.capacity = NULL, 0
        reserve(&grown, sizeof(Slot) << slot_bits)
        memset(grown.data, 0, grown.capacity)
        self.slots, self.slot_bits = <Slot*> grown.data, slot_bits
        for old in range(old_count):
            if old_slots[old].code:
                slot = self.find_home(old_slots[old].tag)
                while slot.code:
                    slot = self.find_next(slot)
                slot[0] = old_slots[old]
        free(old_slots)
        return 0
