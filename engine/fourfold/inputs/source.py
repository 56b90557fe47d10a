"""Sources: the parts of a log that have one schema each, so that an engine can read each in one scan.

Source
    LocalSource       this process can read the rows
        FileSource    Parquet files, or the Parquet copies of other files
        FrameSource   a Polars frame
    TableSource       the rows stay in a database
        SparkSource   in spark_tables.py
        DatabaseSource  in databases/source.py
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias, cast

import polars as pl

from fourfold.errors import FourfoldError
from fourfold.inputs.files import LogFile
from fourfold.inputs.formats.staged import TextFormat
from fourfold.inputs.joined_columns import JoinedColumns
from fourfold.inputs.tables.base import parse_partition
from fourfold.ir.expressions import DataType, Expr
from fourfold.ir.queries import Frame, Relation
from fourfold.ir.to_polars import col, from_frame, to_lazy_frame, to_polars_expr

# "untyped_text", as in CSV, is read as numbers, times or text according to its use.
# "unknown" is a column of a table whose schema is unknown, and "other" is a list or the like.
ColumnType: TypeAlias = DataType | Literal["untyped_text", "binary", "decimal", "null", "unknown", "other"]

# In a copy that `unique` made: whether a row is left out, since another with its id is counted.
IS_REPEAT = "ff_is_repeat"

# A float64 tells apart all decimals of this many significant digits.
FLOAT_DIGITS = 15
# An int64 holds every whole number of this many digits.
INTEGER_DIGITS = 18

_FILE_PATH = "ff_file"
_COLUMN_TYPES: Mapping[type, ColumnType] = {
    pl.Boolean: "boolean",
    pl.String: "text",
    pl.Categorical: "text",
    pl.Enum: "text",
    pl.Binary: "binary",
    pl.Decimal: "decimal",
    pl.Date: "date",
    pl.Null: "null",
}


@dataclass(frozen=True)
class SourceColumn:
    """A column as one source stores it.

    Attributes:
        path: The names that lead to it through structs. Empty for a folder's partition.
        stored_as: Its path in the files of a table, which may have other names for it. Empty where they do not hold
            it, since it is a partition or is newer than they are.
        is_stored_without_zone: Whether it is an instant that readers may take for a time with no zone, as in INT96.
        is_stored_as_float32: Whether a table has widened it to float64 since the files were written.
        default: Its value as a partition's text, in files that neither hold it nor are partitioned by it.
        refusal: If it cannot be read, the message that says why.
    """

    kind: ColumnType
    dtype: pl.DataType
    path: tuple[str, ...] = ()
    _: KW_ONLY
    stored_as: tuple[str, ...] | None = None
    is_stored_without_zone: bool = False
    is_stored_as_float32: bool = False
    default: str | None = None
    refusal: str = ""

    @property
    def stored_path(self) -> tuple[str, ...]:
        return self.path if self.stored_as is None else self.stored_as

    @property
    def stored_dtype(self) -> pl.DataType:
        return pl.Float32() if self.is_stored_as_float32 else self.dtype

    @property
    def is_partition(self) -> bool:
        """Whether it has one value in each file, which does not come from the file's contents."""
        return not self.stored_path

    def as_instant(self) -> "SourceColumn":
        """Return a column of times that are stored without a zone as one of instants in UTC."""
        assert isinstance(self.dtype, pl.Datetime)
        return replace(
            self, kind="instant", dtype=pl.Datetime(self.dtype.time_unit, "UTC"), is_stored_without_zone=True
        )


PARTITION_COLUMN = SourceColumn("untyped_text", pl.String())


@dataclass(frozen=True, eq=False)
class Source(ABC):
    """Rows with one schema.

    Attributes:
        columns: The schema, with the fields of a struct as `outer.inner`.
        text_format: How the text files that the rows came from were written.
        copied_parts: Where the rows are a temporary copy, the parts of the original.
    """

    columns: Mapping[str, SourceColumn]
    text_format: TextFormat = field(default=TextFormat(), kw_only=True)
    copied_parts: tuple[LogFile, ...] | None = field(default=None, kw_only=True)

    @property
    def origin(self) -> str:
        """What a message calls these rows."""
        return "the table"

    @property
    def has_known_schema(self) -> bool:
        return True

    @property
    def parts(self) -> tuple[LogFile, ...]:
        """The parts that can change apart from each other, each with its version. Only files have any."""
        return ()

    @abstractmethod
    def fetch_values(self, names: Collection[str]) -> pl.LazyFrame:
        """Fetch every distinct combination of the columns' values, from which to learn how text is formatted.

        A combination may come more than once, so the result is not for counting.
        """

    def fetch_distinct(self, value: Expr, *, limit: int, max_rows: int | None = None) -> list[Any]:
        """Fetch up to `limit` distinct values of an expression, other than null, from the first `max_rows` or all."""
        rows = self.fetch_values(value.columns())
        values = (rows if max_rows is None else rows.head(max_rows)).select(value=to_polars_expr(value))
        return values.drop_nulls().unique().head(limit).collect(engine="streaming").to_series().to_list()

    def fetch_distinct_of_each(self, values: Sequence[Expr], *, limit: int) -> list[list[Any]]:
        """`fetch_distinct` of each expression."""
        return [self.fetch_distinct(value, limit=limit) for value in values]

    def with_column_names(self, names: Sequence[str]) -> Self:
        """Return the source with its columns renamed, by position."""
        return replace(self, columns=dict(zip(names, self.columns.values(), strict=True)))

    def as_copy_of(self, original: "Source", names: Collection[str]) -> Self:
        """Return the source as a copy of the named columns of `original`, to be interpreted as they were.

        Writing a copy makes untyped text and all-null columns typed, which this undoes.
        """
        columns = dict(self.columns)
        for name in names:
            kind = original.columns[name].kind
            if name in columns and kind in ("untyped_text", "null"):
                columns[name] = replace(columns[name], kind=kind)
        return replace(self, columns=columns, text_format=original.text_format)


@dataclass(frozen=True, eq=False)
class LocalSource(Source):
    """A source whose rows this process can read.

    Attributes:
        joined: Where some of `columns` are not stored with the rows, but looked up by id.
    """

    joined: JoinedColumns | None = field(default=None, kw_only=True)

    def with_joined(self, joined: JoinedColumns) -> Self:
        columns = flatten_schema({name: joined.table.schema[name] for name in joined.names})
        return replace(self, columns={**self.columns, **columns}, joined=joined)

    def without_joined(self) -> Self:
        """Return the source as it is stored."""
        if self.joined is None:
            return self
        joined_names = self.joined.names
        columns = {name: column for name, column in self.columns.items() if name not in joined_names}
        return replace(self, columns=columns, joined=None)

    def fetch_rows(self, names: Collection[str]) -> pl.LazyFrame:
        """Return a scan of the named columns, with structs flattened and instants in UTC.

        Columns that are in object storage are downloaded first.
        """
        if self.joined is None:
            return self._scan_columns(names)
        return to_lazy_frame(self.joined.build_query(names, lambda own: Frame(self._scan_columns(own)), from_frame))

    def fetch_first_rows(self, names: Sequence[str], count: int, *, drop_nulls: bool = False) -> pl.DataFrame:
        """With `drop_nulls`, the first rows in which none of the columns is null."""
        rows = self.fetch_rows(names)
        return (rows.drop_nulls() if drop_nulls else rows).head(count).collect()

    @abstractmethod
    def _scan_columns(self, names: Collection[str]) -> pl.LazyFrame:
        """`fetch_rows` of the columns that are stored."""

    def fetch_values(self, names: Collection[str]) -> pl.LazyFrame:
        return self.fetch_rows(names)

    def fetch_distinct_of_each(self, values: Sequence[Expr], *, limit: int) -> list[list[Any]]:
        """One scan serves them all, since each item of a list costs as much to read as the whole list."""
        rows = self.fetch_values({name for value in values for name in value.columns()})
        lists = rows.select(
            to_polars_expr(value).drop_nulls().unique().head(limit).implode().alias(str(index))
            for index, value in enumerate(values)
        )
        return list(lists.collect(engine="streaming").row(0))

    def _read_column(self, name: str) -> pl.Expr:
        column = self.columns[name]
        value = col(column.stored_path[0])
        for inner in column.stored_path[1:]:
            value = value.struct.field(inner)
        if column.is_stored_as_float32:
            value = value.cast(pl.Float64)
        if column.is_stored_without_zone or getattr(column.dtype, "time_zone", None) not in (None, "UTC"):
            value = value.dt.convert_time_zone("UTC")
        if isinstance(column.dtype, pl.Array):
            value = value.arr.to_list()
        return value.alias(name)


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameSource(LocalSource):
    """A Polars frame. pandas and Arrow data are converted to one."""

    frame: pl.DataFrame | pl.LazyFrame

    @classmethod
    def from_frame(cls, frame: pl.DataFrame | pl.LazyFrame) -> Self:
        return cls(flatten_schema(frame.collect_schema()), frame=frame)

    @property
    def is_lazy(self) -> bool:
        """Whether the rows are yet to be computed, and so may not fit in memory."""
        return isinstance(self.frame, pl.LazyFrame)

    def _scan_columns(self, names: Collection[str]) -> pl.LazyFrame:
        rows = self.frame.lazy()
        if not names:
            return rows
        return rows.with_columns(map(self._read_column, names)).select(map(col, names))


@dataclass(frozen=True, eq=False, kw_only=True)
class FileSource(LocalSource):
    """Files that agree on their columns, types and partitions.

    Attributes:
        schema: The files' top-level columns in order, by the names that the files have for them.
    """

    files: tuple[LogFile, ...]
    schema: Mapping[str, pl.DataType]

    @property
    def origin(self) -> str:
        if len(self.files) == 1:
            return self.files[0].path
        return f"{self.files[0].path} (and {len(self.files) - 1:,} more like it)"

    @property
    def parts(self) -> tuple[LogFile, ...]:
        return self.files

    @property
    def total_bytes(self) -> int:
        return sum(file.size for file in self.files)

    def with_files(self, files: Sequence[LogFile]) -> Self:
        return replace(self, files=tuple(files))

    def as_copy_of(self, original: Source, names: Collection[str]) -> Self:
        # So that messages name the user's files, and not a temporary one.
        files = [replace(file, path=original.origin) for file in self.files]
        return super().as_copy_of(original, names).with_files(files)

    def get_partition_values(self, name: str) -> list[str | None]:
        """Return each file's value of a partition column, as text."""
        column = self.columns[name]
        if column.refusal:
            raise FourfoldError(column.refusal, value=name)
        return [file.partition.get(name, file.context.get(name, column.default)) for file in self.files]

    def fetch_columns(self, names: Collection[str]) -> None:
        """Download the named columns of files in object storage. Call it before reading a file's `parquet_path`."""
        mirrors = [file.mirror for file in self.files if file.mirror]
        if not mirrors:
            return
        from fourfold.inputs.file_systems.mirror import fetch_columns

        columns = [self.columns[name] for name in names]
        fetch_columns(mirrors, [".".join(column.stored_path) for column in columns if not column.is_partition])

    def _scan_columns(self, names: Collection[str]) -> pl.LazyFrame:
        self.fetch_columns(names)
        paths = [file.parquet_path for file in self.files]
        columns = [
            self._read_partition(name, paths) if self.columns[name].is_partition else self._read_column(name)
            for name in names
        ]
        needs_paths = any(_FILE_PATH in column.meta.root_names() for column in columns)
        rows = pl.scan_parquet(
            paths,
            glob=False,
            hive_partitioning=False,
            schema=dict(self.schema),
            # For INT96, which is read as microseconds whatever unit its writer had.
            cast_options=pl.ScanCastOptions(datetime_cast=("nanosecond-downcast", "millisecond-upcast")),
            include_file_paths=_FILE_PATH if needs_paths else None,
        )
        if not names:
            return rows
        return rows.with_columns(columns).select(map(col, names))

    def _read_partition(self, name: str, paths: list[str]) -> pl.Expr:
        values = self.get_partition_values(name)
        typed = parse_partition(values, self.columns[name].dtype)
        if len(set(values)) == 1:
            return pl.lit(typed.head(1)).first().alias(name)
        return pl.col(_FILE_PATH).replace_strict(paths, typed, return_dtype=typed.dtype).alias(name)


@dataclass(frozen=True, eq=False, kw_only=True)
class TableSource(Source):
    """A table that SQL can name. `columns` is empty if its schema is unknown."""

    table: Relation

    @property
    def has_known_schema(self) -> bool:
        return bool(self.columns)

    def fetch_values(self, names: Collection[str]) -> pl.LazyFrame:
        """Return no values: a table that is only named in printed SQL cannot be queried."""
        return pl.LazyFrame(schema={name: self.columns[name].dtype for name in names})


def get_column_type(dtype: pl.DataType) -> ColumnType:
    if dtype.is_integer():
        return "integer"
    if dtype.is_float():
        return "float64" if dtype == pl.Float64 else "float32"
    if isinstance(dtype, pl.Datetime):
        return "instant" if dtype.time_zone else "timestamp"
    return _COLUMN_TYPES.get(type(dtype), "other")


def instantiate_type(dtype: object) -> pl.DataType:
    """Polars may give the inner type of a list or a map as its class."""
    return cast(pl.DataType, dtype() if isinstance(dtype, type) else dtype)


def flatten_schema(schema: Mapping[str, pl.DataType], untyped: Collection[str] = ()) -> dict[str, SourceColumn]:
    """Return a schema's columns, with each struct's fields as `outer.inner`. `untyped` names those of untyped text."""
    columns = {}
    for outer, outer_dtype in schema.items():
        for path, dtype in _walk_struct((outer,), outer_dtype):
            name = ".".join(path)
            if len(path) > 1 and name in schema:  # A column of that very name wins over a field.
                continue
            columns[name] = SourceColumn("untyped_text" if outer in untyped else get_column_type(dtype), dtype, path)
    return columns


def _walk_struct(path: tuple[str, ...], dtype: pl.DataType) -> Iterator[tuple[tuple[str, ...], pl.DataType]]:
    """Yield the path and the type of each field that is not itself a struct."""
    if isinstance(dtype, pl.Struct):
        for name, inner_dtype in pl.Schema(dtype.to_schema()).items():
            yield from _walk_struct((*path, name), inner_dtype)
    else:
        yield path, dtype
