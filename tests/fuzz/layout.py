"""Where things lie in a sound Parquet file, so that damage can be aimed. It shares no code with the kernel."""

import io
from typing import NamedTuple

import pyarrow.parquet as pq

# The types of Thrift's compact protocol.
TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
COMPRESSED_SIZE, V2_LEVEL_BYTES = (3,), (8, 5)
DATA_PAGE_VALUES = (5, 1)


class Number(NamedTuple):
    """An integer in a Thrift struct. Its path is the ids of the fields that lead to it."""

    path: tuple[int, ...]
    start: int
    end: int
    value: int


class Page(NamedTuple):
    """A header lies from `start` to `body`. In an uncompressed page, `values` is where the levels end."""

    row_group: int
    column: int
    start: int
    body: int
    values: int
    end: int
    chunk_end: int
    numbers: list[Number]


class Layout(NamedTuple):
    footer: pq.FileMetaData
    pages: list[Page]
    footer_start: int
    footer_numbers: list[Number]


def encode_varint(value):
    low = bytearray()
    while value > 127:
        low.append(value & 127 | 128)
        value >>= 7
    return bytes([*low, value])


def encode_zigzag(value):
    return encode_varint(2 * value if value >= 0 else -2 * value - 1)


def read_varint(stream):
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + (read_varint(stream) << 7)


def iter_numbers(stream, kind=STRUCT, path=()):
    """Read one value, and yield the integers within it."""
    if kind in (I16, I32, I64):
        start, zigzag = stream.tell(), read_varint(stream)
        yield Number(path, start, stream.tell(), zigzag >> 1 ^ -(zigzag & 1))
    elif kind == STRUCT:
        field = 0
        while byte := stream.read(1)[0]:
            field = field + (byte >> 4) if byte >> 4 else read_varint(stream) >> 1
            if byte & 15 not in (TRUE, FALSE):
                yield from iter_numbers(stream, byte & 15, (*path, field))
    elif kind in (LIST, SET):
        byte = stream.read(1)[0]
        for _ in range(read_varint(stream) if byte >> 4 == 15 else byte >> 4):
            yield from iter_numbers(stream, byte & 15, path)
    else:
        stream.read(read_varint(stream) if kind == BINARY else {TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}[kind])


def read_layout(data):
    footer, pages = pq.read_metadata(io.BytesIO(data)), []
    for row_group in range(footer.num_row_groups):
        for column in range(footer.num_columns):
            pages += iter_pages(data, footer, row_group, column)
    stream = io.BytesIO(data)
    footer_start = stream.seek(len(data) - 8 - footer.serialized_size)
    return Layout(footer, pages, footer_start, list(iter_numbers(stream)))


def iter_pages(data, footer, row_group, column):
    chunk = footer.row_group(row_group).column(column)
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    chunk_end = start + chunk.total_compressed_size
    has_levels = footer.schema.column(column).max_definition_level > 0
    stream = io.BytesIO(data)
    while start < chunk_end:
        stream.seek(start)
        numbers = list(iter_numbers(stream))
        fields, body = {number.path: number.value for number in numbers}, stream.tell()
        level_bytes = fields.get(V2_LEVEL_BYTES, 0)
        if has_levels and DATA_PAGE_VALUES in fields:
            level_bytes = 4 + int.from_bytes(data[body : body + 4], "little")
        end = body + fields[COMPRESSED_SIZE]
        if end > body:  # A dictionary may be empty.
            yield Page(row_group, column, start, body, min(body + level_bytes, end - 1), end, chunk_end, numbers)
        start = end
