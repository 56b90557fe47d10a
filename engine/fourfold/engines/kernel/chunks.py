"""Which column chunks the kernel decodes itself, and how their rows become a batch's input."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import cramjam
import polars as pl
import pyarrow.parquet as pq

from fourfold.engines.kernel import pages, thrift
from fourfold.engines.kernel.dictionary import BOOLEANS, CodedColumn, Dictionary, Numbers
from fourfold.engines.kernel.statistics import read_time_unit
from fourfold.engines.scan_error import ScanError
from fourfold.inputs.files import LogFile
from fourfold.inputs.source import SourceColumn
from fourfold.phrases import summarize_error

_Decompressor: TypeAlias = Callable[[memoryview, memoryview], int]

# Arrow calls both Parquet's LZ4_RAW and Hadoop's framed LZ4 "LZ4", so those are left to it.
_DECOMPRESSORS: dict[str, _Decompressor | None] = {
    "UNCOMPRESSED": None,
    "SNAPPY": cramjam.snappy.decompress_raw_into,
    "ZSTD": cramjam.zstd.decompress_into,
    "GZIP": cramjam.gzip.decompress_into,
    "BROTLI": cramjam.brotli.decompress_into,
}
# Footers list BIT_PACKED for the repetition levels that a flat column does not have.
_ENCODINGS = frozenset({"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"})
# The types that each physical type is decoded as.
_STORED_TYPES: dict[str, tuple[type, ...]] = {
    "BOOLEAN": (pl.Boolean,),
    "INT32": (pl.Int8, pl.Int16, pl.Int32, pl.UInt8, pl.UInt16, pl.UInt32, pl.Date),
    "INT64": (pl.Int64, pl.UInt64, pl.Datetime),
    "FLOAT": (pl.Float32,),
    "DOUBLE": (pl.Float64,),
    "BYTE_ARRAY": (pl.String, pl.Binary),
}
_BOOLEAN_WIDTH = -1
# Before 1.2.9, parquet-mr left a dictionary's header out of its chunk's size. Arrow allows for that.
_OLD_PARQUET_MR = re.compile(r"parquet-mr\s*($|\(|version (0|1\.[012])\.)")
# A dictionary that is not a key's is started afresh at this size, so that a filter on ids cannot fill memory.
MAX_DICTIONARY_SIZE = 1 << 20


class Leaf(NamedTuple):
    """A column in one file's schema.

    Attributes:
        position: Its place among the file's leaves, or None if two have its path.
        max_level: The definition level of a row that is not null.
        dtype: The type to decode it as, or None if the kernel does not.
    """

    position: int | None
    max_level: int
    dtype: pl.DataType | None


class Chunk(NamedTuple):
    """All that `ColumnDecoder` needs to know of a column in a row group. `file` may be the file's own bytes."""

    file: LogFile | bytes
    path: bytes
    offset: int
    size: int
    rows: int
    max_level: int
    max_page_bytes: int
    decompress_into: _Decompressor | None


def has_wrong_chunk_sizes(footer: pq.FileMetaData) -> bool:
    return bool(_OLD_PARQUET_MR.match(footer.created_by or ""))


def find_leaf(schema: pq.ParquetSchema, leaf_paths: Sequence[str], column: SourceColumn) -> Leaf:
    path = ".".join(column.stored_path)
    # A struct's field and a column of the same dotted name cannot be told apart by their paths.
    if leaf_paths.count(path) != 1:
        return Leaf(None, 0, None)
    position = leaf_paths.index(path)
    leaf = schema.column(position)
    dtype: pl.DataType | None = pl.String() if column.kind == "text" else column.stored_dtype
    if isinstance(dtype, pl.Datetime):
        unit: Literal["ms", "us", "ns"] | None = read_time_unit(leaf.logical_type)
        dtype = None if unit is None else pl.Datetime(unit, "UTC" if dtype.time_zone else None)
    is_decodable = not leaf.max_repetition_level and type(dtype) in _STORED_TYPES.get(leaf.physical_type, ())
    return Leaf(position, leaf.max_definition_level, dtype if is_decodable else None)


def locate_chunk(file: LogFile | bytes, metadata: pq.ColumnChunkMetaData, leaf: Leaf, rows: int) -> Chunk | None:
    """Return None for a chunk that the kernel does not decode."""
    codec = metadata.compression
    if codec not in _DECOMPRESSORS or not _ENCODINGS.issuperset(metadata.encodings) or metadata.num_values != rows:
        return None
    offset = metadata.data_page_offset
    dictionary_offset = metadata.dictionary_page_offset
    if dictionary_offset and 0 < dictionary_offset < offset:
        offset = dictionary_offset
    size = metadata.total_compressed_size
    path = b""
    if isinstance(file, bytes):
        size = min(size, len(file))
    else:
        path = os.fsencode(file.parquet_path)
        if size > file.size:  # Of a damaged footer, or of a copy that is larger than its original.
            size = min(size, os.path.getsize(file.parquet_path))
    return Chunk(
        file, path, offset, size, rows, leaf.max_level, metadata.total_uncompressed_size, _DECOMPRESSORS[codec]
    )


class ColumnReader:
    """Decodes one column for one worker. Text, booleans and keys become codes, and other columns keep their values.

    A key's codes come from `dictionary` where that is given.
    """

    def __init__(self, dtype: pl.DataType, *, is_key: bool, dictionary: Dictionary | None = None) -> None:
        self._dtype = dtype
        self.is_key = is_key
        self._has_one_file = False
        self._start_dictionary(dictionary)

    def _start_dictionary(self, dictionary: Dictionary | None = None) -> None:
        dtype = self._dtype
        self._dictionary = None
        if dtype == pl.Boolean:
            self._decoder = pages.ColumnDecoder(_BOOLEAN_WIDTH, None)
        elif dtype in (pl.String, pl.Binary) or (self.is_key and not dtype.is_float()):
            self._dictionary = dictionary or Dictionary(dtype)
            self._decoder = pages.ColumnDecoder(self._dictionary.table.width, self._dictionary.table)
        else:
            self._numpy_type = pl.Series(dtype=dtype).to_physical().to_numpy().dtype
            self._decoder = pages.ColumnDecoder(max(self._numpy_type.itemsize, 4), None)

    def start(self, chunks: Sequence[Chunk]) -> None:
        if not self.is_key and len(self._dictionary or ()) > MAX_DICTIONARY_SIZE:
            self._start_dictionary()
        self._has_one_file = chunks[0].file is chunks[-1].file
        self._decoder.start(chunks)

    def read(self, num_rows: int) -> CodedColumn | Numbers:
        """The next rows, which the next call overwrites."""
        try:
            rows, is_valid = self._decoder.read(num_rows)
        except (thrift.DamagedPageError, cramjam.DecompressionError, OSError) as error:
            raise ScanError(summarize_error(error), self._get_file()) from error
        if self._dictionary is not None:
            self._check_text(self._dictionary)
            return CodedColumn(rows, self._dictionary)
        if is_valid is None:
            return CodedColumn(rows, BOOLEANS)
        is_narrow = self._numpy_type.itemsize < rows.itemsize
        numbers = rows.astype(self._numpy_type) if is_narrow else rows.view(self._numpy_type)
        return Numbers(numbers, None if is_valid.all() else is_valid, self._dtype)

    def _get_file(self) -> LogFile | None:
        file = self._decoder.chunk.file
        return None if isinstance(file, bytes) else file

    def _check_text(self, dictionary: Dictionary) -> None:
        try:
            _ = dictionary.values
        except pl.exceptions.PolarsError as error:
            file = self._get_file() if self._has_one_file else None
            raise ScanError("a text is not valid UTF-8", file) from error
