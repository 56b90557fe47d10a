# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Parquet's structures in Thrift's compact protocol: reading a page's header, and checking a footer."""

cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int64_t, uint8_t, uint64_t

from fourfold.engines.kernel.memory cimport get_data

cnp.import_array()


class DamagedPageError(Exception):
    """The bytes are not valid Parquet."""


cdef int refuse(const char* reason) except -1 with gil:
    raise DamagedPageError(reason.decode())


# Page headers

cdef enum:  # Thrift's types.
    STOP, TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT, UUID

cdef enum:
    MAX_DEPTH = 16

cdef int read_struct(Cursor* cursor, int64_t* fields, Header* header, int depth) except -1 nogil:
    """Keep a struct's integers and booleans in `fields`, and those of its structs in `header`. Either may be NULL."""
    cdef uint64_t field = 0
    cdef int64_t value
    cdef int byte, kind
    while True:
        byte = take(cursor, 1)[0]
        kind = byte & 15
        if kind == STOP:
            return 0
        field = field + (byte >> 4) if byte >> 4 else <uint64_t> take_zigzag(cursor)
        if kind == TRUE or kind == FALSE or kind == I32:
            value = take_zigzag(cursor) if kind == I32 else <int64_t> (kind == TRUE)
            if fields != NULL and field < MAX_FIELDS:
                if not -<int64_t> INT32_MAX - 1 <= value <= INT32_MAX:
                    refuse("a number in a page header is too large")
                fields[field] = value
        elif kind == STRUCT and header != NULL and field < MAX_FIELDS:
            read_struct(cursor, header.inner[field], NULL, depth + 1)
        else:
            skip_value(cursor, kind, depth + 1)


cdef int skip_value(Cursor* cursor, int kind, int depth) except -1 nogil:
    """Every value takes at least a byte, so a count that is too high ends at the end of the bytes."""
    cdef int64_t count, _
    cdef int types
    if depth > MAX_DEPTH:
        refuse("a page header is nested too deeply")
    if TRUE <= kind <= BYTE:
        take(cursor, 1)
    elif I16 <= kind <= I64:
        take_varint(cursor)
    elif kind == DOUBLE or kind == UUID:
        take(cursor, 8 if kind == DOUBLE else 16)
    elif kind == BINARY:
        take(cursor, take_varint(cursor))
    elif kind == LIST or kind == SET:
        types = take(cursor, 1)[0]
        count = take_varint(cursor) if types >> 4 == 15 else types >> 4
        for _ in range(count):
            skip_value(cursor, types & 15, depth + 1)
    elif kind == MAP:
        count = take_varint(cursor)
        types = take(cursor, 1)[0] if count else 0
        for _ in range(count):
            skip_value(cursor, types >> 4, depth + 1)
            skip_value(cursor, types & 15, depth + 1)
    elif kind == STRUCT:
        read_struct(cursor, NULL, NULL, depth)
    else:
        refuse("a page header is garbled")
    return 0


cdef int read_header(Cursor* cursor, Header* header) except -1 nogil:
    cdef size_t i
    for i in range(sizeof(Header) // 8):
        (<int64_t*> header)[i] = ABSENT
    return read_struct(cursor, header.fields, header, 0)


# Footers. Arrow parses them, but PyArrow aborts the process when it is asked about a chunk whose entry is wrong.

cdef struct Expected:  # Of a column's chunks, by the schema.
    int64_t physical_type  # Negative for a column that is not read.
    int64_t value_bytes
    int64_t max_repetition
    int64_t max_definition

# A place in a footer is the ids of the fields that lead to it, a byte each.
cdef uint64_t ROW_GROUPS = 0x04, CHUNKS = 0x0401, ENTRY = 0x040103, ENCRYPTION = 0x040108
cdef uint64_t TYPE = 0x04010301, CODEC = 0x04010304, STATISTICS = 0x0401030C, SIZES = 0x04010310
cdef uint64_t TEXT_BYTES = 0x0401031001, REPETITIONS = 0x0401031002, DEFINITIONS = 0x0401031003

cdef enum:
    BYTE_ARRAY = 6
    LAST_CODEC = 7


def check_footer(bytes footer, cnp.ndarray columns):
    """Raise unless the chunks' entries fit the schema. `columns` has a row of `Expected` for each leaf."""
    cdef Cursor cursor
    cursor.at = <const uint8_t*> <const char*> footer
    cursor.end = cursor.at + len(footer)
    check_fields(&cursor, 0, <Expected*> get_data(columns, 8, 4 * len(columns)), len(columns))


cdef int check_fields(Cursor* cursor, uint64_t parent, const Expected* expected, int64_t columns) except -1 nogil:
    cdef uint64_t field = 0, place
    cdef int64_t i
    cdef int byte, kind
    while True:
        byte = take(cursor, 1)[0]
        kind = byte & 15
        if kind == STOP:
            return 0
        field = field + (byte >> 4) if byte >> 4 else <uint64_t> take_zigzag(cursor)
        place = parent << 8 | (field if 0 < field < 255 else 255)
        if kind == LIST and place == ROW_GROUPS:
            for i in range(take_list_size(cursor)):
                check_fields(cursor, place, expected, columns)
        elif kind == LIST and place == CHUNKS:
            if take_list_size(cursor) != columns:
                refuse("a row group has another number of columns than the schema")
            for i in range(columns):
                if expected[i].physical_type < 0:
                    skip_value(cursor, STRUCT, 0)
                else:
                    check_fields(cursor, place, expected + i, 1)
        elif kind == STRUCT and (place == ENTRY or place == STATISTICS or place == SIZES):
            check_fields(cursor, place, expected, 1)
        elif kind != TRUE and kind != FALSE:
            if not is_as_expected(cursor[0], kind, place, expected):
                refuse("a chunk's entry does not fit the schema")
            skip_value(cursor, kind, 0)


cdef bint is_as_expected(Cursor value, int kind, uint64_t place, const Expected* expected) except -1 nogil:
    cdef int64_t levels
    if place == TYPE:
        return take_zigzag(&value) == expected.physical_type
    if place == CODEC:
        return 0 <= take_zigzag(&value) <= LAST_CODEC
    if place >> 8 == STATISTICS and kind == BINARY:  # A least or a greatest value.
        return take_varint(&value) >= expected.value_bytes
    if place == TEXT_BYTES:
        return expected.physical_type == BYTE_ARRAY
    if place == REPETITIONS or place == DEFINITIONS:  # A count for each level, or none.
        levels = 1 + (expected.max_repetition if place == REPETITIONS else expected.max_definition)
        return take_list_size(&value) in (0, levels)
    return place != ENCRYPTION


cdef int64_t take_list_size(Cursor* cursor) except? -1 nogil:
    cdef int size = take(cursor, 1)[0] >> 4
    return take_varint(cursor) if size == 15 else size
