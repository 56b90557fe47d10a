"""Reading the schema from a Parquet file's footer, and having Arrow check or copy the files that need it."""

import base64
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from fourfold.errors import UnreadableFileError
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.dataframes import select_columns
from fourfold.inputs.files import LogFile
from fourfold.inputs.formats import PARQUET_MAGIC
from fourfold.inputs.source import flatten_schema
from fourfold.phrases import summarize_error

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

# Footers are kept for the scan up to this total size on disk. Parsed, they take about ten times as much.
KEPT_FOOTER_BYTES = 16 << 20

# An offset from UTC, other than the whole hours up to 12 that Polars can read.
_UNSUPPORTED_ZONE = re.compile(r"[-+](?!(0[0-9]|1[0-2]):00)[0-9]{2}:?[0-9]{2}")


class ArrowOnlyError(Exception):
    """A valid file that Polars or another engine refuses or misreads, so that they must be given a copy."""


@dataclass(frozen=True)
class ParquetSchema:
    """A file's columns. Files whose schemas are equal can be read in one scan.

    Attributes:
        schema: The columns as Polars reads them.
        schema_text: The same as text, which can be hashed.
        utc_int96: The INT96 columns that hold instants. The type has no zone of its own, but Spark writes it in UTC,
            and so does Arrow for a column whose zone it records.
        unusual_columns: Those of a type such as UUID or JSON. Engines disagree on them, so they are read from a copy.
        footer_text: The schema as the footer has it, with any field ids. It is "" where Arrow refuses the footer.
    """

    schema: pl.Schema = field(compare=False)
    schema_text: str
    utc_int96: frozenset[str] = frozenset()
    unusual_columns: frozenset[str] = frozenset()
    footer_text: str = field(default="", compare=False)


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
        self._footer_bytes = 0

    def read(self, file: LogFile) -> tuple[LogFile, ParquetSchema]:
        """Return the file, with its footer while there is room to keep it, and its schema.

        Raises `ArrowOnlyError` if Polars must not be given the file.
        """
        try:
            metadata = _read_metadata(file)
            if metadata is None:
                return file, _parse_with_polars(file)
            # Polars believes the footer's number of rows, which some old writers left at 0.
            if metadata.num_rows != _count_rows(metadata):
                raise ArrowOnlyError
            footer = _summarize_footer(metadata)
            if footer not in self._schemas:
                self._schemas[footer] = _parse_schema(file, metadata, footer)
            self._footer_bytes += metadata.serialized_size
            if self._footer_bytes <= KEPT_FOOTER_BYTES:
                file = replace(file, footer=metadata)
            return file, self._schemas[footer]
        except (OSError, ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise UnreadableFileError(file.path, summarize_error(error)) from error


def _read_metadata(file: LogFile) -> "pq.FileMetaData | None":
    """Return a file's footer, or None if Arrow refuses it, as it does where Polars wrote a 128-bit integer."""
    import pyarrow as pa

    try:
        return file.read_footer()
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
    import pyarrow.parquet as pq

    key_values = metadata.metadata or {}
    # `metadata.schema` would make a reference cycle, and so keep every footer in memory until a full collection.
    schema = pq.ParquetSchema(metadata)
    return _Footer(
        parquet_schema=str(schema).partition("\n")[2],  # The first line holds the object's address.
        arrow_schema=key_values.get(b"ARROW:schema"),
        is_from_spark=any(b"org.apache.spark" in key for key in key_values),
    )


def _parse_schema(file: LogFile, metadata: "pq.FileMetaData", footer: _Footer) -> ParquetSchema:
    import pyarrow as pa

    leaves = [metadata.schema.column(index) for index in range(metadata.num_columns)]
    # Polars panics on an INTERVAL, and on a zone such as +05:30, even in a column that is not read.
    if any(leaf.converted_type == "INTERVAL" for leaf in leaves):
        raise ArrowOnlyError
    if footer.arrow_schema:
        arrow_schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(footer.arrow_schema)))
        if any(map(_has_unsupported_zone, arrow_schema.types)):
            raise ArrowOnlyError

    try:
        schema = _parse_with_polars(file).schema
    except pl.exceptions.PolarsError as error:  # Such as for a column of a type that is newer than Polars.
        raise ArrowOnlyError from error

    int96 = {leaf.path for leaf in leaves if leaf.physical_type == "INT96"}
    schema = pl.Schema({name: _widen_int96(name, dtype, int96) for name, dtype in schema.items()})
    utc_kinds = ("instant", "timestamp") if footer.is_from_spark else ("instant",)
    columns = flatten_schema(schema)
    unusual = {leaf.path for leaf in leaves if leaf.logical_type.type in ("UUID", "JSON")}
    unusual |= {name for name, column in columns.items() if isinstance(column.dtype, pl.BaseExtension)}
    utc_int96 = frozenset(name for name in int96 & columns.keys() if columns[name].kind in utc_kinds)
    return ParquetSchema(schema, repr(schema), utc_int96, frozenset(unusual & columns.keys()), footer.parquet_schema)


def _widen_int96(path: str, dtype: pl.DataType, int96: set[str]) -> pl.DataType:
    """Have INT96 read as microseconds. As nanoseconds, Polars would clamp dates beyond the years 1677 to 2262."""
    if isinstance(dtype, pl.Struct):
        fields = pl.Schema(dtype.to_schema()).items()
        return pl.Struct({name: _widen_int96(f"{path}.{name}", inner, int96) for name, inner in fields})
    return pl.Datetime("us", dtype.time_zone) if isinstance(dtype, pl.Datetime) and path in int96 else dtype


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


def check_data(file: LogFile, keep: ColumnFilter) -> None:
    """Decode a file and raise if it is damaged, to learn whether it is the one that an engine failed on."""
    with _open_with_arrow(file) as parquet:
        for _ in _read_batches(file, parquet, select_columns(parquet.schema_arrow.names, keep)):
            pass


def rewrite_parquet(file: LogFile, keep: ColumnFilter, target: str) -> list[str]:
    """Copy a file's needed columns with Arrow, in plain types, and return the names of all its columns."""
    import pyarrow as pa

    from fourfold.inputs.plain_types import write_plain_parquet

    with _open_with_arrow(file) as parquet:
        names: list[str] = parquet.schema_arrow.names
        selected = select_columns(names, keep)
        schema = pa.schema([parquet.schema_arrow.field(name) for name in selected])
        if _summarize_footer(parquet.metadata).is_from_spark:
            leaves = map(parquet.schema.column, range(len(parquet.schema)))
            int96 = {leaf.path for leaf in leaves if leaf.physical_type == "INT96"}
            in_utc = pa.timestamp("us", "UTC")
            schema = pa.schema([each.with_type(in_utc) if each.name in int96 else each for each in schema])
        batches = _read_batches(file, parquet, selected)
        write_plain_parquet(schema, (each if each.schema == schema else each.cast(schema) for each in batches), target)
    return names


def _open_with_arrow(file: LogFile) -> "pq.ParquetFile":
    import pyarrow.parquet as pq

    with _translate_arrow_errors(file):
        return pq.ParquetFile(file.parquet_path, page_checksum_verification=True, coerce_int96_timestamp_unit="us")


def _read_batches(file: LogFile, parquet: "pq.ParquetFile", names: list[str]) -> Iterator["pa.RecordBatch"]:
    if file.mirror:
        from fourfold.inputs.file_systems.mirror import fetch_columns

        fetch_columns([file.mirror], names)
    with _translate_arrow_errors(file):
        for index in range(parquet.num_row_groups):
            rows = 0
            for batch in parquet.iter_batches(row_groups=[index], columns=names):
                batch.validate(full=True)
                rows += batch.num_rows
                yield batch
            if rows != parquet.metadata.row_group(index).num_rows:
                raise UnreadableFileError(file.path, "it holds fewer rows than its footer says")
        # A count of 0 was left out, and any other that the row groups do not add up to shows damage.
        if parquet.metadata.num_rows not in (0, _count_rows(parquet.metadata)):
            raise UnreadableFileError(file.path, "it holds another number of rows than its footer says")


def _count_rows(metadata: "pq.FileMetaData") -> int:
    return sum(metadata.row_group(index).num_rows for index in range(metadata.num_row_groups))


@contextmanager
def _translate_arrow_errors(file: LogFile) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise UnreadableFileError(file.path, summarize_error(error)) from error
