"""Reading the schema from a Parquet file's footer, and checking that its data can be decoded."""

import base64
import os
import re
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from fourfold.errors import UnreadableFileError
from fourfold.inputs.files import LogFile
from fourfold.inputs.formats import PARQUET_MAGIC
from fourfold.inputs.source import flatten_schema
from fourfold.phrases import summarize_error

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

# An offset from UTC, other than the whole hours up to 12 that Polars can read.
_UNSUPPORTED_ZONE = re.compile(r"[-+](?!(0[0-9]|1[0-2]):00)[0-9]{2}:?[0-9]{2}")


class ArrowOnlyError(Exception):
    """A file has a column on which Polars panics, even unused: an INTERVAL, or one whose zone is such as +05:30."""


@dataclass(frozen=True)
class ParquetSchema:
    """A file's columns. Files whose schemas are equal can be read in one scan.

    Attributes:
        schema: The columns as Polars reads them.
        schema_text: The same as text, which can be hashed.
        utc_int96: The INT96 columns that hold instants. The type has no zone of its own, but Spark writes it in UTC,
            and so does Arrow for a column whose zone it records.
    """

    schema: pl.Schema = field(compare=False)
    schema_text: str
    utc_int96: frozenset[str] = frozenset()


class _Footer(NamedTuple):
    """All of a footer that bears on the schema."""

    parquet_schema: str
    # In base64. Writers that are built on Arrow add it, and only it has the zones.
    arrow_schema: bytes | None
    is_from_spark: bool


class SchemaReader:
    """Reads files' schemas. Files whose footers describe the same columns share one parse by Polars."""

    def __init__(self) -> None:
        self._schemas: dict[_Footer, ParquetSchema] = {}

    def read(self, file: LogFile) -> ParquetSchema:
        """Return a file's schema, or raise `ArrowOnlyError` if Polars must not be given the file."""
        try:
            metadata = _read_metadata(file)
            if metadata is None:
                return _parse_with_polars(file)
            footer = _summarize_footer(metadata)
            if footer not in self._schemas:
                self._schemas[footer] = _parse_schema(file, metadata, footer)
            return self._schemas[footer]
        except (OSError, ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise UnreadableFileError(file.path, summarize_error(error)) from error


def _read_metadata(file: LogFile) -> "pq.FileMetaData | None":
    """Return a file's footer, or None if Arrow refuses it, as it does where Polars wrote a 128-bit integer."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with file.open() as stream:
            return pq.read_metadata(stream)
    except (OSError, ValueError, pa.ArrowException) as error:
        if _is_truncated(file.parquet_path):
            raise UnreadableFileError(file.path, "it does not end as Parquet does, so it may be cut short") from error
        return None


def _is_truncated(path: str) -> bool:
    with open(path, "rb") as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(0, size - len(PARQUET_MAGIC)))
        return stream.read() != PARQUET_MAGIC


def _summarize_footer(metadata: "pq.FileMetaData") -> _Footer:
    key_values = metadata.metadata or {}
    return _Footer(
        parquet_schema=str(metadata.schema).partition("\n")[2],  # The first line holds the object's address.
        arrow_schema=key_values.get(b"ARROW:schema"),
        is_from_spark=any(b"org.apache.spark" in key for key in key_values),
    )


def _parse_schema(file: LogFile, metadata: "pq.FileMetaData", footer: _Footer) -> ParquetSchema:
    import pyarrow as pa

    leaves = [metadata.schema.column(index) for index in range(metadata.num_columns)]
    if any(leaf.converted_type == "INTERVAL" for leaf in leaves):
        raise ArrowOnlyError
    if footer.arrow_schema:
        arrow_schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(footer.arrow_schema)))
        if any(map(_has_unsupported_zone, arrow_schema.types)):
            raise ArrowOnlyError

    parsed = _parse_with_polars(file)
    int96 = {leaf.path for leaf in leaves if leaf.physical_type == "INT96"}
    utc_kinds = ("instant", "timestamp") if footer.is_from_spark else ("instant",)
    columns = flatten_schema(parsed.schema)
    return replace(
        parsed, utc_int96=frozenset(name for name in int96 & columns.keys() if columns[name].kind in utc_kinds)
    )


def _parse_with_polars(file: LogFile) -> ParquetSchema:
    schema = pl.scan_parquet(file.parquet_path, glob=False, hive_partitioning=False).collect_schema()
    return ParquetSchema(schema, repr(schema))


def _has_unsupported_zone(dtype: "pa.DataType") -> bool:
    import pyarrow as pa

    if pa.types.is_timestamp(dtype):
        return bool(_UNSUPPORTED_ZONE.fullmatch(dtype.tz or ""))
    if pa.types.is_dictionary(dtype):
        return _has_unsupported_zone(dtype.value_type)
    if isinstance(dtype, pa.BaseExtensionType):
        return _has_unsupported_zone(dtype.storage_type)
    return any(_has_unsupported_zone(dtype.field(index).type) for index in range(dtype.num_fields))


def check_data(file: LogFile) -> None:
    """Decode a whole file and raise if it is damaged, to learn whether it is the one that an engine failed on."""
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
        raise UnreadableFileError(file.path, summarize_error(error)) from error
