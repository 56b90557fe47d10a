# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Decodes the pages of a flat Parquet column: plain or dictionary-encoded, version 1 or 2, with or without nulls.

These bytes come from outside. They are read only through a `Cursor`, whose `take` checks every length, and every bit
width, level and dictionary index is checked before it is used. `make fuzz` tests that under AddressSanitizer.
A page whose encoding is not read here, though its footer promised one that is, makes the kernel decline the scan.
The format is specified at https://parquet.apache.org/docs/file-format/.
"""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBUF_READ, PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.errno cimport EINTR, errno
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open
from posix.unistd cimport close, pread

from fourfold.engines.kernel.hash_table cimport KEY_BLOCK, HashTable, Key
from fourfold.engines.kernel.memory cimport Buffer, load32, load64, reserve, store64
from fourfold.engines.kernel.thrift cimport ABSENT, Cursor, Header, read_header, refuse, take, take_part, take_varint

import os
from zlib import crc32

from fourfold.engines.scan_error import KernelDeclinedError

cnp.import_array()


cdef enum:  # The ids of fields in parquet.thrift: of PageHeader, and then of the three structs within it.
    PAGE_TYPE = 1
    UNCOMPRESSED_SIZE = 2
    COMPRESSED_SIZE = 3
    CRC = 4
    DATA_HEADER = 5
    DICTIONARY_HEADER = 7
    V2_HEADER = 8
    NUM_VALUES = 1
    ENCODING = 2
    LEVEL_ENCODING = 3
    V2_ENCODING = 4
    V2_DEFINITION_BYTES = 5
    V2_REPETITION_BYTES = 6
    V2_IS_COMPRESSED = 7

cdef enum:  # Types of page.
    DATA_PAGE, INDEX_PAGE, DICTIONARY_PAGE, DATA_PAGE_V2

cdef enum:  # Encodings.
    PLAIN = 0
    PLAIN_DICTIONARY = 2
    RLE = 3
    RLE_DICTIONARY = 8


# Runs of repeated or bit-packed indices, which also hold levels and booleans. Each index is looked up in a table.

ctypedef fused item:
    uint8_t
    uint32_t
    uint64_t

cdef enum:
    # In a table of bytes, the entries from its size up to 256 hold this, so that one check per page is enough.
    INVALID = 255
    MAX_PAIR_WIDTH = 6

cdef uint64_t ONES = 0x0101010101010101
# Each byte's eight bits, as the eight bytes of a word.
cdef uint64_t[256] SPREAD_BITS = [sum((byte >> bit & 1) << (8 * bit) for bit in range(8)) for byte in range(256)]


cdef extern from *:
    """
    #define keep_scalar() __asm__("")
    """
    # Stops the compiler from vectorizing a loop of table lookups, which would make it slower.
    void keep_scalar() noexcept nogil


cdef struct Lookups:  # A table of bytes, for several neighbouring indices at once.
    uint32_t[256] quads
    uint16_t[1 << (2 * MAX_PAIR_WIDTH)] pairs


cdef void fill_lookups(Lookups* lookups, const uint8_t* table, int width) noexcept nogil:
    cdef size_t first, second
    cdef uint16_t high
    if 2 <= width <= MAX_PAIR_WIDTH:
        for second in range(<size_t> 1 << width):
            high = table[second] << 8
            for first in range(<size_t> 1 << width):
                lookups.pairs[(second << width) + first] = high | table[first]
    if width == 2:
        for second in range(16):
            for first in range(16):
                lookups.quads[16 * second + first] = <uint32_t> lookups.pairs[second] << 16 | lookups.pairs[first]


cdef inline void unpack_bits(const uint8_t* packed, const uint8_t* table, uint8_t* out, int64_t count) noexcept nogil:
    # Runs of rare events are short. Writing 32 values whatever the count spares a mispredicted branch for each run.
    cdef uint64_t if_zero = table[0] * ONES, flip = table[0] ^ table[1]
    cdef int64_t first = 0, group
    while True:
        for group in range(4):
            store64(out + first + 8 * group, if_zero ^ SPREAD_BITS[packed[first // 8 + group]] * flip)
        first += 32
        if first >= count:
            return


cdef inline void unpack_pairs(
    const uint8_t* packed, int width, const uint16_t* pairs, uint8_t* out, int64_t count
) noexcept nogil:
    """Look indices up two at a time. Inlined with a constant width, the shifts are constants."""
    cdef uint64_t word, codes, mask = (1 << (2 * width)) - 1
    cdef int64_t group, i
    for group in range((count + 7) // 8):
        word = load64(packed + group * width)
        codes = 0
        for i in range(4):
            codes |= <uint64_t> pairs[(word >> (2 * i * width)) & mask] << (16 * i)
        store64(out + 8 * group, codes)
        keep_scalar()


cdef inline void unpack_quads(const uint8_t* packed, const uint32_t* quads, uint8_t* out, int64_t count) noexcept nogil:
    """Indices of two bits are looked up four at a time."""
    cdef int64_t group
    for group in range((count + 7) // 8):
        store64(out + 8 * group, quads[packed[2 * group]] | <uint64_t> quads[packed[2 * group + 1]] << 32)
        keep_scalar()


cdef inline int unpack(
    const uint8_t* packed, int width, const item* table, Lookups* lookups, uint64_t size, item* out, int64_t count
) except -1 nogil:
    cdef uint64_t index, mask = (<uint64_t> 1 << width) - 1
    cdef int64_t row, bit = 0
    if item is uint8_t:
        if 1 <= width <= MAX_PAIR_WIDTH:
            if width == 1: unpack_bits(packed, table, out, count)
            elif width == 2: unpack_quads(packed, lookups.quads, out, count)
            elif width == 3: unpack_pairs(packed, 3, lookups.pairs, out, count)
            elif width == 4: unpack_pairs(packed, 4, lookups.pairs, out, count)
            elif width == 5: unpack_pairs(packed, 5, lookups.pairs, out, count)
            else: unpack_pairs(packed, 6, lookups.pairs, out, count)
            return 0
    for row in range(count):
        index = (load64(packed + (bit >> 3)) >> (bit & 7)) & mask
        if index >= size:
            refuse("a page holds an index beyond its dictionary")
        out[row] = table[index]
        bit += width
    return 0


cdef int decode_runs(
    Cursor cursor, int width, const item* table, uint64_t size, item* out, int64_t count
) except -1 nogil:
    cdef int64_t header, length, done = 0, i
    cdef uint64_t index
    cdef item value
    cdef uint8_t highest = 0
    cdef Lookups lookups
    if width > 32:
        refuse("a page's indices are over 32 bits wide")
    if item is uint8_t:
        fill_lookups(&lookups, table, width)
    while done < count:
        header = take_varint(&cursor)
        if <uint64_t> header >> 32:
            refuse("a page holds a run that is too long")
        if header & 1:
            # The last run is padded to eight values, and some writers leave out the bytes of the padding.
            length = min(8 * (header >> 1), count - done)
            unpack(take(&cursor, (length * width + 7) // 8), width, table, &lookups, size, out + done, length)
        else:
            length = min(header >> 1, count - done)
            index = load64(take(&cursor, (width + 7) // 8)) & ((<uint64_t> 1 << ((width + 7) // 8 * 8)) - 1)
            if index >= size:
                refuse("a page holds an index beyond its dictionary")
            value = table[index]
            if item is uint8_t and length <= 64:
                memset(out + done, value, 64)  # Of a constant size, this is a few stores.
            else:
                for i in range(length):
                    out[done + i] = value
        done += length
    if item is uint8_t:
        for i in range(count):
            highest = max(highest, out[i])
        if highest == INVALID:
            refuse("a page holds an index beyond its dictionary")
    return 0


cdef void spread_over_nulls(item* out, const uint8_t* is_valid, int64_t rows, int64_t values) noexcept nogil:
    """Move the values at the start of `out` to their rows, from the last one back, and put 0 in the null rows."""
    cdef item[8] eight
    cdef int64_t _
    while values < rows:
        if rows >= 8 and load64(is_valid + rows - 8) == ONES:
            rows -= 8
            values -= 8
            memcpy(eight, out + values, sizeof(eight))
            memcpy(out + rows, eight, sizeof(eight))
        else:
            for _ in range(min(rows, 8)):
                rows -= 1
                values -= is_valid[rows]
                out[rows] = out[values] * is_valid[rows]


# Columns

cdef enum:  # Values of `stored_width` other than a number of bytes.
    BOOLEAN = -1
    TEXT = 0


@cython.final
cdef class ColumnDecoder:
    """Decodes one column's chunks, one after another, into a buffer that it uses again for every batch.

    With a hash table, rows become its codes: one byte each while it is small, and four after that. Booleans need no
    table: false is 1 and true is 2. Otherwise rows keep their 4 or 8 bytes. A null row is 0.
    """

    cdef readonly object chunk  # The one being read, which is the one at fault after an error.
    cdef object chunks, decompress_into
    cdef HashTable codes
    cdef bint gives_codes, is_compressed
    cdef int stored_width, item_size, max_level
    cdef Cursor unread
    cdef int64_t rows_in_chunk, rows_decoded, rows_taken, dictionary_size, max_page_bytes
    cdef Buffer chunk_bytes, page_bytes, dictionary, byte_dictionary, scratch, out, is_valid
    cdef uint8_t[256] level_is_valid, boolean_codes

    def __cinit__(self, int stored_width, HashTable codes):
        assert stored_width in (BOOLEAN, 4, 8) if codes is None else stored_width == codes.width
        self.stored_width = stored_width
        self.codes = codes
        self.gives_codes = codes is not None
        self.item_size = 1 if self.gives_codes or stored_width == BOOLEAN else stored_width
        self.boolean_codes[0], self.boolean_codes[1] = 1, 2

    def __dealloc__(self):
        free(self.chunk_bytes.data)
        free(self.page_bytes.data)
        free(self.dictionary.data)
        free(self.byte_dictionary.data)
        free(self.scratch.data)
        free(self.out.data)
        free(self.is_valid.data)

    def start(self, chunks):
        """Set the chunks to read next. Each is a `Chunk`."""
        self.chunks = iter(chunks)
        self.rows_in_chunk = self.rows_decoded = self.rows_taken = 0

    def read(self, cnp.npy_intp count):
        """The next rows as unsigned integers, and which are not null. The next call overwrites or frees both arrays.

        Only rows that are not codes have the second array.
        """
        cdef bint has_validity = not self.gives_codes and self.stored_width != BOOLEAN
        assert count > 0
        if self.rows_decoded - self.rows_taken < count and self.rows_taken:
            self.rows_decoded -= self.rows_taken
            memmove(self.out.data, self.out.data + self.rows_taken * self.item_size, self.rows_decoded * self.item_size)
            if has_validity:
                memmove(self.is_valid.data, self.is_valid.data + self.rows_taken, self.rows_decoded)
            self.rows_taken = 0
        reserve(&self.out, (self.rows_taken + count) * self.item_size)
        with nogil:
            while self.rows_decoded - self.rows_taken < count:
                if self.rows_in_chunk:
                    self.read_page()
                else:
                    self.load_chunk()
        cdef int64_t first = self.rows_taken
        self.rows_taken += count
        dtype = {1: cnp.NPY_UINT8, 4: cnp.NPY_UINT32, 8: cnp.NPY_UINT64}[self.item_size]
        rows = self.view(self.out.data + first * self.item_size, count, dtype)
        return rows, self.view(self.is_valid.data + first, count, cnp.NPY_BOOL) if has_validity else None

    cdef view(self, uint8_t* data, cnp.npy_intp count, int dtype):
        array = cnp.PyArray_SimpleNewFromData(1, &count, dtype, data)
        cnp.set_array_base(array, self)
        return array

    cdef int load_chunk(self) except -1 nogil:
        cdef const char* path
        cdef const char* content = NULL
        cdef int64_t offset, size, content_size = 0, done = 0, got = 1
        cdef int file, error = 0
        with gil:
            self.chunk = chunk = next(self.chunks)
            encoded_path = chunk.path
            path, offset, size = encoded_path, chunk.offset, chunk.size
            self.rows_in_chunk, self.max_level, self.max_page_bytes = chunk.rows, chunk.max_level, chunk.max_page_bytes
            self.decompress_into = chunk.decompress_into
            self.is_compressed = chunk.decompress_into is not None
            if isinstance(chunk.file, bytes):
                held = chunk.file
                content, content_size = held, len(held)
        if offset < 0 or size < 0 or self.rows_in_chunk < 0 or not 0 <= self.max_level < INVALID:
            refuse("its footer places a column outside the file")
        self.dictionary_size = -1
        memset(self.level_is_valid, INVALID, 256)
        memset(self.level_is_valid, 0, self.max_level)
        self.level_is_valid[self.max_level] = 1

        reserve(&self.chunk_bytes, size)
        if content != NULL:
            if size > content_size - offset:
                refuse("its footer places a column outside the file")
            memcpy(self.chunk_bytes.data, content + offset, size)
            self.unread.at, self.unread.end = self.chunk_bytes.data, self.chunk_bytes.data + size
            return 0
        file = open(path, O_RDONLY | O_CLOEXEC)
        if file < 0:
            error = errno
        while not error and done < size and got:
            got = pread(file, self.chunk_bytes.data + done, size - done, offset + done)
            if got >= 0:
                done += got
            elif errno != EINTR:
                error = errno
        if file >= 0:
            close(file)
        if error:
            with gil:
                raise OSError(error, os.strerror(error))
        self.unread.at, self.unread.end = self.chunk_bytes.data, self.chunk_bytes.data + done
        return 0

    cdef int read_page(self) except -1 nogil:
        cdef Header header
        cdef Cursor page, levels
        cdef const int64_t* fields
        read_header(&self.unread, &header)
        take_part(&self.unread, header.fields[COMPRESSED_SIZE], &page)
        if header.fields[CRC] != ABSENT:
            check_crc(page, <uint32_t> header.fields[CRC])

        cdef int64_t size = header.fields[UNCOMPRESSED_SIZE]
        levels.at = levels.end = page.at
        if header.fields[PAGE_TYPE] == DICTIONARY_PAGE:
            fields = header.inner[DICTIONARY_HEADER]
            self.decompress(&page, size)
            return self.read_dictionary(page, fields[NUM_VALUES], fields[ENCODING])
        if header.fields[PAGE_TYPE] == DATA_PAGE:
            fields = header.inner[DATA_HEADER]
            self.decompress(&page, size)
            if self.max_level:
                if fields[LEVEL_ENCODING] != RLE:
                    raise KernelDeclinedError()
                take_part(&page, load32(take(&page, 4)), &levels)
            return self.read_rows(levels, page, fields[NUM_VALUES], fields[ENCODING])
        if header.fields[PAGE_TYPE] == DATA_PAGE_V2:
            fields = header.inner[V2_HEADER]
            take(&page, fields[V2_REPETITION_BYTES])
            take_part(&page, fields[V2_DEFINITION_BYTES], &levels)
            if fields[V2_IS_COMPRESSED] != 0:
                self.decompress(&page, size - fields[V2_REPETITION_BYTES] - fields[V2_DEFINITION_BYTES])
            return self.read_rows(levels, page, fields[NUM_VALUES], fields[V2_ENCODING])
        return 0  # Readers must skip other types of page.

    cdef int decompress(self, Cursor* page, int64_t size) except -1 nogil:
        """Point the cursor at the page's decompressed bytes."""
        if not self.is_compressed:
            return 0
        if not 0 <= size <= self.max_page_bytes:
            refuse("a page claims to be larger than its column")
        reserve(&self.page_bytes, size)
        if size:
            with gil:
                source = PyMemoryView_FromMemory(<char*> page.at, page.end - page.at, PyBUF_READ)
                target = PyMemoryView_FromMemory(<char*> self.page_bytes.data, size, PyBUF_WRITE)
                if self.decompress_into(source, target) != size:
                    refuse("a page is not as large as its header says")
        page.at, page.end = self.page_bytes.data, self.page_bytes.data + size
        return 0

    cdef int read_dictionary(self, Cursor page, int64_t count, int64_t encoding) except -1 nogil:
        cdef int64_t i
        if (encoding != PLAIN and encoding != PLAIN_DICTIONARY) or self.stored_width == BOOLEAN:
            raise KernelDeclinedError()
        if self.dictionary_size >= 0:
            refuse("a column has two dictionaries")
        if not 0 <= count <= (page.end - page.at) // 4:
            refuse("a dictionary holds fewer values than its header says")
        reserve(&self.dictionary, 8 * count)
        self.dictionary_size = count
        if not self.gives_codes:
            memcpy(self.dictionary.data, take(&page, count * self.stored_width), count * self.stored_width)
            return 0
        self.encode_plain(page, count, <uint32_t*> self.dictionary.data)
        if self.item_size == 1:
            reserve(&self.byte_dictionary, max(count, 256))
            memset(self.byte_dictionary.data, INVALID, 256)
            for i in range(count):
                self.byte_dictionary.data[i] = (<uint32_t*> self.dictionary.data)[i]
        return 0

    cdef int encode_plain(self, Cursor page, int64_t count, uint32_t* codes) except -1 nogil:
        """Look plain values up in the hash table, and widen the rows so far if it has outgrown a byte."""
        cdef Key[KEY_BLOCK] keys
        cdef int64_t i, length
        if self.stored_width == TEXT:
            for i in range(count):
                length = load32(take(&page, 4))
                keys[i % KEY_BLOCK].data, keys[i % KEY_BLOCK].length = take(&page, length), length
                if i % KEY_BLOCK == KEY_BLOCK - 1 or i == count - 1:
                    self.codes.encode_block(keys, i % KEY_BLOCK + 1, codes + i - i % KEY_BLOCK)
        else:
            self.codes.encode_packed(take(&page, count * self.stored_width), NULL, count, codes)
        if self.item_size == 1 and self.codes.size > INVALID:
            self.item_size = 4
            reserve(&self.out, 4 * self.rows_decoded)
            for i in reversed(range(self.rows_decoded)):
                (<uint32_t*> self.out.data)[i] = self.out.data[i]
        return 0

    cdef int read_rows(self, Cursor levels, Cursor page, int64_t rows, int64_t encoding) except -1 nogil:
        if not 0 <= rows <= self.rows_in_chunk:
            refuse("a column holds more rows than its footer says")
        cdef int64_t values = self.read_levels(levels, rows)
        cdef bint is_plain_to_codes = values and encoding == PLAIN and self.gives_codes
        if is_plain_to_codes:  # First, since it may change the size of the items.
            reserve(&self.scratch, 4 * values)
            self.encode_plain(page, values, <uint32_t*> self.scratch.data)
        reserve(&self.out, (self.rows_decoded + rows) * self.item_size)
        cdef uint8_t* out = self.out.data + self.rows_decoded * self.item_size
        if self.item_size == 1:
            self.read_values(page, encoding, self.byte_dictionary.data, out, rows, values)
        elif self.item_size == 4:
            self.read_values(page, encoding, <uint32_t*> self.dictionary.data, <uint32_t*> out, rows, values)
        else:
            self.read_values(page, encoding, <uint64_t*> self.dictionary.data, <uint64_t*> out, rows, values)
        self.rows_decoded += rows
        self.rows_in_chunk -= rows
        return 0

    cdef int64_t read_levels(self, Cursor levels, int64_t rows) except -1 nogil:
        """Mark the page's rows that are not null, and return their number."""
        cdef int64_t row
        cdef uint32_t values = 0
        cdef int width = 0
        reserve(&self.is_valid, self.rows_decoded + rows)
        cdef uint8_t* is_valid = self.is_valid.data + self.rows_decoded
        if not self.max_level or is_one_run(levels, self.max_level, rows):
            if not self.gives_codes and self.stored_width != BOOLEAN:
                memset(is_valid, 1, rows)
            return rows
        while self.max_level >> width:
            width += 1
        decode_runs[uint8_t](levels, width, self.level_is_valid, self.max_level + 1, is_valid, rows)
        for row in range(rows):
            values += is_valid[row]
        return values

    cdef int read_values(
        self, Cursor page, int64_t encoding, item* dictionary, item* out, int64_t rows, int64_t values
    ) except -1 nogil:
        cdef Cursor runs
        cdef int64_t i
        cdef int width
        cdef const uint32_t* codes = <uint32_t*> self.scratch.data
        if values == 0:
            pass
        elif self.stored_width == BOOLEAN and encoding == PLAIN:
            unpack_bits(take(&page, (values + 7) // 8), self.boolean_codes, <uint8_t*> out, values)
        elif self.stored_width == BOOLEAN and encoding == RLE:
            take_part(&page, load32(take(&page, 4)), &runs)
            decode_runs[uint8_t](runs, 1, self.boolean_codes, 2, <uint8_t*> out, values)
        elif encoding == PLAIN and self.gives_codes:
            for i in range(values):
                out[i] = codes[i]
        elif encoding == PLAIN:
            memcpy(out, take(&page, values * sizeof(item)), values * sizeof(item))
        elif encoding == RLE_DICTIONARY or encoding == PLAIN_DICTIONARY:
            if self.dictionary_size < 0:
                refuse("a page needs a dictionary that its column lacks")
            width = take(&page, 1)[0]
            decode_runs(page, width, dictionary, self.dictionary_size, out, values)
        else:
            raise KernelDeclinedError()
        spread_over_nulls(out, self.is_valid.data + self.rows_decoded, rows, values)
        return 0


cdef bint is_one_run(Cursor levels, int level, int64_t rows) except -1 nogil:
    """Whether one run repeats a level for all the rows, as it does in most pages that have no nulls."""
    return rows == 0 or (take_varint(&levels) == 2 * rows and take(&levels, 1)[0] == level)


cdef int check_crc(Cursor page, uint32_t expected) except -1 with gil:
    if crc32(PyMemoryView_FromMemory(<char*> page.at, page.end - page.at, PyBUF_READ)) != expected:
        refuse("a page does not match its checksum")
    return 0
