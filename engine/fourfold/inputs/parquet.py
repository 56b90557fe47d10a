"""What a Parquet file's footer says of its columns, and whether its data can be read."""

import base64
import re
import struct
from typing import NamedTuple

import polars as pl

from fourfold.errors import UnreadableFileError, first_line
from fourfold.inputs.files import LogFile
from fourfold.inputs.source import columns_of

# In a footer the schema comes first, and then these bytes: the end of its last column, the row count, a list's start.
_END_OF_SCHEMA = re.compile(rb"\x00\x16[\x80-\xff]*[\x00-\x7f]\x19")
# A column of 12 fixed bytes, its repetition and name, and then the converted type INTERVAL.
_INTERVAL_COLUMN = re.compile(rb"\x15\x0e\x15\x18\x15.\x18[^\x00]+?\x25\x2a", re.DOTALL)
# The type INT96, and the start of the next field.
_INT96_COLUMN = re.compile(rb"\x15\x06[\x15\x25]")
_TAIL = 1 << 14


class ArrowOnlyError(Exception):
    """A file has a column on which Polars panics, even unused: an INTERVAL, or one whose zone is such as +05:30."""


def _has_odd_zone(arrow_schema: bytes) -> bool:
    encoded = re.search(rb"/////[A-Za-z0-9+/]+", arrow_schema)
    plain = base64.b64decode(encoded[0][: len(encoded[0]) // 4 * 4]) if encoded else b""
    return bool(re.search(rb"[\x05\x06]\0\0\0[-+](?!(0[0-9]|1[0-2]):00)[0-9]{2}:?[0-9]{2}\0", plain))


class Layout(NamedTuple):
    schema: pl.Schema
    # INT96 has no zone of its own. Spark's is in UTC, and so is one for which Arrow has noted a zone.
    utc_int96: frozenset[str] = frozenset()


class Schemas:
    """Reads schemas. Files whose footers spell the schema alike share one parse, the main cost of a small file."""

    def __init__(self) -> None:
        self._known: dict[tuple[bytes, bytes, bool], Layout] = {}

    def of(self, file: LogFile) -> Layout:
        try:
            with open(file.parquet_path, "rb", buffering=0) as opened:
                size = opened.seek(0, 2)
                opened.seek(max(0, size - _TAIL))
                tail = opened.read()
                length = struct.unpack("<I", tail[-8:-4])[0] + 8 if len(tail) >= 12 else size + 1
                if tail[-4:] != b"PAR1" or length > size:
                    raise UnreadableFileError(file.path, "it does not end as Parquet does, so it may be cut short")
                if length > len(tail):
                    opened.seek(size - length)
                    tail = opened.read()
            footer = tail[-length:-8]
            is_sparks = b"org.apache.spark" in footer
            if (end := _END_OF_SCHEMA.search(footer)) is None:
                return _parsed(file, footer, is_sparks)
            spelling = footer[: end.start()], footer.partition(b"ARROW:schema")[2], is_sparks
            if spelling not in self._known:
                if _INTERVAL_COLUMN.search(spelling[0]) or _has_odd_zone(spelling[1]):
                    raise ArrowOnlyError
                self._known[spelling] = _parsed(file, spelling[0], is_sparks)
            return self._known[spelling]
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise UnreadableFileError(file.path, first_line(error)) from error


def _parsed(file: LogFile, spelling: bytes, is_sparks: bool) -> Layout:
    schema = pl.scan_parquet(file.parquet_path, glob=False, hive_partitioning=False).collect_schema()
    if not _INT96_COLUMN.search(spelling):
        return Layout(schema)
    import pyarrow.parquet as pq

    leaves, columns = pq.read_metadata(file.parquet_path).schema, columns_of(schema)
    names = [leaf.path for leaf in map(leaves.column, range(len(leaves))) if leaf.physical_type == "INT96"]
    kinds = ("instant", "timestamp") if is_sparks else ("instant",)
    return Layout(schema, frozenset(name for name in names if name in columns and columns[name].kind in kinds))


def check_data(file: LogFile) -> None:
    """Decode the whole file, to learn whether this is the file that an engine failed on."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    if file.mirror:
        file.mirror.fetch_all()
    try:
        with pq.ParquetFile(file.parquet_path, page_checksum_verification=True) as parquet:
            rows = 0
            for batch in parquet.iter_batches():
                batch.validate(full=True)
                rows += batch.num_rows
            if rows != parquet.metadata.num_rows:
                raise UnreadableFileError(file.path, "it holds fewer rows than its footer says")
    except (OSError, pa.ArrowException) as error:
        raise UnreadableFileError(file.path, first_line(error)) from error
