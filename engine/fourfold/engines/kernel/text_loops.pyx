# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Numbers the texts of an array in one pass, with no copy of them. Converting each costs several times as much.

A key has few values, so a small cache answers for nearly every row, and the hash table only for the rest.
"""

cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from fourfold.engines.kernel.hash_table cimport HashTable, Key
from fourfold.engines.kernel.memory cimport get_data, load32, load64

import numpy as np

cnp.import_array()

cdef extern from "Python.h":
    bint PyUnicode_Check(PyObject* value)
    bint PyUnicode_IS_COMPACT_ASCII(PyObject* value)
    void* PyUnicode_DATA(PyObject* value)
    Py_ssize_t PyUnicode_GET_LENGTH(PyObject* value)
    const char* PyUnicode_AsUTF8AndSize(PyObject* value, Py_ssize_t* size) except NULL
    bint PyFloat_Check(PyObject* value)
    double PyFloat_AS_DOUBLE(PyObject* value)

cdef extern from *:
    const uint64_t MULTIPLIER "0x9E3779B97F4A7C15ULL"
    void __builtin_prefetch(const void* address)

cdef enum:
    # The cache has 2 to this power entries.
    CACHE_BITS = 13
    MAX_CACHED_BYTES = 16
    # Objects lie anywhere in memory, so each is fetched this many rows before it is read.
    LOOK_AHEAD = 48


# A short text is known by its length and its first and last bytes, which cover it. Code 0 marks an empty entry.
cdef struct Entry:
    uint64_t head, tail
    uint32_t length, code


cdef inline Py_ssize_t find_code(HashTable table, Entry* cache, const uint8_t* text, size_t length) except -1:
    cdef uint64_t head = 0, tail = 0
    if length > MAX_CACHED_BYTES:
        return look_up(table, text, length)
    if length >= 8:
        head, tail = load64(text), load64(text + length - 8)
    elif length >= 4:
        head, tail = load32(text), load32(text + length - 4)
    elif length:
        head, tail = text[0] | text[length >> 1] << 8, text[length - 1]
    cdef Entry* entry = &cache[((head * MULTIPLIER ^ tail) + length) * MULTIPLIER >> (64 - CACHE_BITS)]
    if entry.head != head or entry.tail != tail or entry.length != length or not entry.code:
        entry.code = look_up(table, text, length)
        entry.head, entry.tail, entry.length = head, tail, length
    return entry.code


cdef Py_ssize_t look_up(HashTable table, const uint8_t* text, size_t length) except -1:
    cdef Key key
    cdef uint32_t code
    key.data, key.length = text, length
    table.encode_block(&key, 1, &code)
    return code


cdef inline bint is_missing(PyObject* value) noexcept:
    return value == <PyObject*> None or (PyFloat_Check(value) and PyFloat_AS_DOUBLE(value) != PyFloat_AS_DOUBLE(value))


cdef cnp.ndarray create_cache():
    return np.zeros(sizeof(Entry) << CACHE_BITS, np.uint8)


def encode_objects(HashTable table, cnp.ndarray values, cnp.ndarray out, Py_ssize_t max_codes):
    """Write the code of each str to `out`, with 0 for None and NaN.

    Returns False on meeting any other object, or once there are more than `max_codes`.
    """
    if cnp.PyArray_TYPE(values) != cnp.NPY_OBJECT:
        raise TypeError("expected an array of objects")
    cdef Py_ssize_t row, length, count = len(values)
    cdef PyObject** objects = <PyObject**> get_data(values, sizeof(void*), count)
    cdef uint32_t* codes = <uint32_t*> get_data(out, 4, count)
    cdef cnp.ndarray cache_bytes = create_cache()
    cdef Entry* cache = <Entry*> get_data(cache_bytes, 1, 0)
    cdef PyObject* value
    cdef const uint8_t* text
    for row in range(count):
        value = objects[row]
        if row + LOOK_AHEAD < count:
            __builtin_prefetch(objects[row + LOOK_AHEAD])
        if value == NULL or table.size > max_codes:
            return False
        if not PyUnicode_Check(value):
            if not is_missing(value):
                return False
            codes[row] = 0
        elif PyUnicode_IS_COMPACT_ASCII(value):
            codes[row] = find_code(table, cache, <const uint8_t*> PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value))
        else:
            text = <const uint8_t*> PyUnicode_AsUTF8AndSize(value, &length)
            codes[row] = find_code(table, cache, text, length)
    return True


def encode_offsets(HashTable table, cnp.ndarray offsets, cnp.ndarray data, cnp.ndarray out, Py_ssize_t max_codes):
    """The same for Arrow's large strings, but for nulls. Row i is `data[offsets[i] : offsets[i + 1]]`."""
    cdef Py_ssize_t row, count = len(out), size = len(data)
    cdef const int64_t* ends = <int64_t*> get_data(offsets, 8, count + 1)
    cdef const uint8_t* texts = <uint8_t*> get_data(data, 1, 0)
    cdef uint32_t* codes = <uint32_t*> get_data(out, 4, count)
    cdef cnp.ndarray cache_bytes = create_cache()
    cdef Entry* cache = <Entry*> get_data(cache_bytes, 1, 0)
    for row in range(count):
        if not 0 <= ends[row] <= ends[row + 1] <= size or table.size > max_codes:
            return False
        codes[row] = find_code(table, cache, texts + ends[row], ends[row + 1] - ends[row])
    return True
