"""Some files of a table as a source, with the table's names and types and without their deleted rows.

Engines read a file in place under any renames. One with deleted rows, or with a needed column that has to be converted,
is copied first, so that no engine knows of either.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import polars as pl

from fourfold.errors import UnreadableFileError
from fourfold.inputs.files import LogFile
from fourfold.inputs.log import Log
from fourfold.inputs.parquet import ParquetSchema, SchemaReader
from fourfold.inputs.source import PARTITION_COLUMN, FileSource, SourceColumn, flatten_schema, get_column_type
from fourfold.inputs.table_file_layout import Layout, LayoutColumn
from fourfold.inputs.table_types import TypeMismatchError, convert_to_table_type, reads_alike
from fourfold.inputs.tables.base import format_partition, get_partition_type, suggest_spark
from fourfold.ir.to_polars import col
from fourfold.phrases import summarize_error
from fourfold.progress import report_progress

_POSITION = "ff_position"


def open_table_source(
    log: Log, files: Sequence[LogFile], layout: Layout, parquet_schema: ParquetSchema, partitions: Collection[str]
) -> FileSource | None:
    """Open files that agree on all the other arguments, and on having deleted rows. Return None if all were skipped."""
    finder = _ColumnFinder(layout, parquet_schema, files[0])
    columns = {}
    for name, column in layout.columns.items():
        if name in files[0].untyped_partitions and name in partitions:
            columns[name] = PARTITION_COLUMN
        elif name in partitions:
            columns[name] = _describe_constant(column)
        elif found := finder.find(name):
            columns[name] = found
        else:
            log.unread.append(name)
    # Those of the folders that the table lies in.
    columns |= {name: PARTITION_COLUMN for name in partitions if name not in columns}
    source = FileSource(columns, files=tuple(files), schema=parquet_schema.schema)
    if finder.conversions or files[0].has_deleted_rows:
        return _copy_source(log, source, layout, finder.conversions)
    return source


def _describe_constant(column: LayoutColumn, default: str | None = None) -> SourceColumn:
    dtype = get_partition_type(column.match.field.dtype)
    return SourceColumn(get_column_type(dtype), dtype, column.path, stored_as=(), default=default)


class _ColumnFinder:
    """Works out how each of a table's columns is read from files with one schema.

    Attributes:
        conversions: For each column that `find` gave in its stored type, the expression that converts it.
    """

    def __init__(self, layout: Layout, parquet_schema: ParquetSchema, example: LogFile) -> None:
        self._layout = layout
        self._utc_int96 = parquet_schema.utc_int96
        self._example = example
        self._stored_types = {
            column.path: column.dtype
            for name, dtype in parquet_schema.schema.items()
            for column in flatten_schema({name: dtype}).values()
        }
        self.conversions: dict[str, pl.Expr] = {}

    def find(self, name: str) -> SourceColumn | None:
        """Return None for a column that is left out: a missing list, or one that is neither needed nor at hand."""
        column = self._layout.columns[name]
        if column.match.field.dtype is None:
            return self._refuse(name, "has a type that Fourfold cannot read")
        if column.match.stored_name is None:
            return self._find_missing(name)
        dtype = self._stored_types.get(column.stored_path)
        if dtype is not None and (in_place := self._find_in_place(column, dtype)):
            return in_place
        if not column.is_needed:
            return None
        try:
            if dtype is None:
                raise TypeMismatchError
            self.conversions[name] = convert_to_table_type(col(name), dtype, column.match)
        except TypeMismatchError:
            stored = dtype or "a struct"
            return self._refuse(name, f"is {column.match.field.dtype}, but {self._example.path} holds {stored} for it")
        return SourceColumn(get_column_type(dtype), dtype, column.path, stored_as=column.stored_path)

    def _find_in_place(self, column: LayoutColumn, dtype: pl.DataType) -> SourceColumn | None:
        stored = SourceColumn(get_column_type(dtype), dtype, column.path, stored_as=column.stored_path)
        wanted = column.match.field.dtype
        if isinstance(wanted, pl.Datetime) and wanted.time_zone and isinstance(dtype, pl.Datetime):
            has_no_zone = not dtype.time_zone or ".".join(column.stored_path) in self._utc_int96
            if has_no_zone and dtype.time_unit != "ns":
                return stored.as_instant()
        if dtype == pl.Float32 and wanted == pl.Float64:
            return replace(stored, kind="float64", dtype=pl.Float64(), is_stored_as_float32=True)
        return stored if reads_alike(dtype, column.match) else None

    def _find_missing(self, name: str) -> SourceColumn | None:
        """A column that was added after the files were written."""
        column = self._layout.columns[name]
        dtype, default = column.match.field.dtype, column.match.field.default
        is_plain = get_partition_type(dtype) == dtype
        if default is None:
            return _describe_constant(column) if is_plain else None
        if not is_plain or column.stored_path:  # Within a stored struct, it is null wherever that is.
            return self._refuse(name, f"has a default, which Fourfold cannot apply to {self._example.path}")
        return _describe_constant(column, format_partition(pl.Series([default], dtype=dtype))[0])

    def _refuse(self, name: str, reason: str) -> SourceColumn:
        refusal = f"Column {name!r} of {self._layout.table.title} {reason}. {suggest_spark()}."
        return SourceColumn("other", pl.Object(), self._layout.columns[name].path, stored_as=(), refusal=refusal)


def _copy_source(log: Log, source: FileSource, layout: Layout, conversions: Mapping[str, pl.Expr]) -> FileSource | None:
    """Put a copy of its needed columns in the place of each file. The copies name them by position."""
    stored = [name for name, column in source.columns.items() if not column.is_partition]
    aliases = {name: f"c{index}" for index, name in enumerate(stored) if layout.columns[name].is_needed}
    log.unread.extend(name for name in stored if name not in aliases)
    values = {alias: conversions.get(name, col(name)) for name, alias in aliases.items()}
    source.fetch_columns(aliases)

    reader = SchemaReader()
    copies = []
    for index, file in enumerate(source.files):
        report_progress("Reading", index / len(source.files))
        target = log.scratch.new_path()
        try:
            _write_live_rows(source.with_files([file]).fetch_rows(aliases), values, file, target)
        except UnreadableFileError as error:
            log.scratch.check_for_full_disk(error.__cause__)
            log.skip_file(file, error)
            continue
        copies.append(reader.read(file.with_copy(target)))
    if not copies:
        return None

    schema = copies[0][1].schema
    columns = {}
    for name, column in source.columns.items():
        if column.is_partition:
            columns[name] = column
        elif alias := aliases.get(name):
            columns[name] = SourceColumn(get_column_type(schema[alias]), schema[alias], column.path, stored_as=(alias,))
    return FileSource(columns, files=tuple(file for file, _ in copies), schema=schema)


def _write_live_rows(rows: pl.LazyFrame, values: Mapping[str, pl.Expr], file: LogFile, target: str) -> None:
    if file.live is not None and file.live.read_deleted_rows is not None:
        deleted = pl.Series(file.live.read_deleted_rows()).implode()
        rows = rows.with_row_index(_POSITION).filter(~pl.col(_POSITION).cast(pl.Int64).is_in(deleted))
    # A file needs a column to have rows.
    columns = values or {_POSITION: pl.repeat(0, pl.len())}
    try:
        rows.select(**columns).sink_parquet(target, compression="snappy")
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise UnreadableFileError(file.path, summarize_error(error)) from error
