# A cursor over bytes from outside, which checks every length, and the page header that is read with it.

from libc.stdint cimport int64_t, uint8_t, uint64_t


cdef int refuse(const char* reason) except -1 with gil


cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end


cdef inline const uint8_t* take(Cursor* cursor, int64_t count) except NULL nogil:
    if count < 0 or count > cursor.end - cursor.at:
        refuse("a page ends too soon")
    cursor.at += count
    return cursor.at - count


cdef inline int take_part(Cursor* cursor, int64_t count, Cursor* part) except -1 nogil:
    part.at = take(cursor, count)
    part.end = cursor.at
    return 0


cdef inline int64_t take_varint(Cursor* cursor) except? -1 nogil:
    cdef uint64_t byte = take(cursor, 1)[0], value = byte & 0x7F
    cdef int shift = 7
    while byte & 0x80:
        if shift > 63:
            refuse("a number in a page is too long")
        byte = take(cursor, 1)[0]
        value |= (byte & 0x7F) << shift
        shift += 7
    return <int64_t> value


cdef inline int64_t take_zigzag(Cursor* cursor) except? -1 nogil:
    cdef uint64_t value = take_varint(cursor)
    return <int64_t> (value >> 1) ^ -<int64_t> (value & 1)


cdef extern from *:
    # The value of a field that a header lacks. It is no 32-bit integer, and being negative it passes for no size.
    const int64_t ABSENT "(-0x100000000LL)"

cdef enum:
    MAX_FIELDS = 9


cdef struct Header:
    int64_t fields[MAX_FIELDS]
    int64_t inner[MAX_FIELDS][MAX_FIELDS]  # By the id of a struct, its fields.


cdef int read_header(Cursor* cursor, Header* header) except -1 nogil
