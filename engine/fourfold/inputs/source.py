"""A shard: the part of a log whose files agree on columns and types, so that an engine can read them in one go."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import polars as pl

from fourfold.inputs.files import LogFile
from fourfold.ir.expressions import Kind
from fourfold.ir.queries import Relation
from fourfold.ir.to_polars import col

# "written" is text whose type is settled by its use, as in CSV; "unknown" is a column of a table that is out of sight.
Stored: TypeAlias = Kind | Literal["written", "binary", "decimal", "null", "unknown", "other"]

_FILE = "ff_file"


@dataclass(frozen=True)
class Column:
    """`path` leads through structs to the column. It is empty for a partition."""

    kind: Stored
    dtype: pl.DataType
    path: tuple[str, ...] = ()
    # An instant that some readers take for a time with no zone.
    is_utc_int96: bool = False

    def as_utc_int96(self) -> "Column":
        assert isinstance(self.dtype, pl.Datetime)
        return Column("instant", pl.Datetime(self.dtype.time_unit, "UTC"), self.path, is_utc_int96=True)


PARTITION = Column("written", pl.String())


@dataclass(frozen=True, eq=False)
class Shard:
    """Its rows are in `files`, in `frame`, or in a database's `table`."""

    columns: Mapping[str, Column]
    files: tuple[LogFile, ...] = ()
    frame: pl.DataFrame | pl.LazyFrame | None = None
    table: Relation | None = None
    # The files' top-level columns, in order.
    schema: Mapping[str, pl.DataType] = field(default_factory=dict)
    # For delimited text: the separator, and the options with which DuckDB reads the originals, if it can.
    separator: str | None = None
    csv_options: str | None = None

    @property
    def origin(self) -> str:
        """What a message calls these rows."""
        if not self.files:
            return "the table"
        return self.files[0].path + (f" (and {len(self.files) - 1:,} more like it)" if len(self.files) > 1 else "")

    def partition_values(self, name: str) -> list[str | None]:
        return [file.partition[name] if name in file.partition else file.context.get(name) for file in self.files]

    def fetch(self, names: Collection[str]) -> None:
        """Bring the named columns here, if the files are in object storage. Call it before reading `parquet_path`."""
        if mirrors := [file.mirror for file in self.files if file.mirror]:
            from fourfold.inputs.file_systems.mirror import fetch_columns

            paths = [".".join(path) for name in names if (path := self.columns[name].path)]
            fetch_columns(mirrors, paths)

    def lazy(self, names: Collection[str]) -> pl.LazyFrame:
        """The named columns in Polars, flat, with instants in UTC."""
        self.fetch(names)
        partitions = [name for name in names if not self.columns[name].path]
        made = [self._flat(name) for name in names if name not in partitions]
        paths = [file.parquet_path for file in self.files]
        varying = False
        for name in partitions:
            values = self.partition_values(name)
            if len(set(values)) == 1:
                made.append(pl.lit(values[0], pl.String).alias(name))
            else:
                made.append(pl.col(_FILE).replace_strict(paths, values, return_dtype=pl.String).alias(name))
                varying = True
        if self.frame is not None:
            frame = self.frame.lazy()
        else:
            frame = pl.scan_parquet(
                paths,
                glob=False,
                hive_partitioning=False,
                schema=dict(self.schema),
                include_file_paths=_FILE if varying else None,
            )
        return frame.with_columns(made).select(map(col, names)) if names else frame

    def _flat(self, name: str) -> pl.Expr:
        column = self.columns[name]
        value = col(column.path[0])
        for inner in column.path[1:]:
            value = value.struct.field(inner)
        if column.is_utc_int96 or getattr(column.dtype, "time_zone", None) not in (None, "UTC"):
            value = value.dt.convert_time_zone("UTC")
        return value.alias(name)


def kind_of(dtype: pl.DataType) -> Stored:
    if dtype.is_integer():
        return "integer"
    if dtype.is_float():
        return "float64" if dtype == pl.Float64 else "float32"
    if isinstance(dtype, pl.Datetime):
        return "instant" if dtype.time_zone else "timestamp"
    kinds: dict[type, Stored] = {
        pl.Boolean: "boolean",
        pl.String: "text",
        pl.Categorical: "text",
        pl.Enum: "text",
        pl.Binary: "binary",
        pl.Decimal: "decimal",
        pl.Date: "date",
        pl.Null: "null",
    }
    return kinds.get(type(dtype), "other")


def columns_of(schema: Mapping[str, pl.DataType], written: Collection[str] = ()) -> dict[str, Column]:
    """A schema's columns, with each struct's fields as `outer.inner`. A column of that very name wins."""

    def fields(path: tuple[str, ...], dtype: pl.DataType) -> Iterator[tuple[str, Column]]:
        if isinstance(dtype, pl.Struct):
            for inner in dtype.fields:
                yield from fields((*path, inner.name), pl.Schema({"": inner.dtype})[""])
        elif len(path) == 1 or ".".join(path) not in schema:
            yield ".".join(path), Column("written" if path[0] in written else kind_of(dtype), dtype, path)

    return dict(found for name, dtype in schema.items() for found in fields((name,), dtype))
