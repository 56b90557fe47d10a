"""What all table formats have in common: a format opens a snapshot, which has a schema and live files.

A table's folder keeps overwritten files too, and each file has the columns that the table had when it was written. So
the snapshot, and never a listing or a footer, says which rows there are and what their columns are called.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from fourfold.front_end import format_option
from fourfold.inputs.file_systems.base import FileSystem
from fourfold.inputs.file_systems.contents import UrlLocator
from fourfold.inputs.file_systems.remote import locate_url

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class TableField:
    """A column of a table, or a field within one, and how it is found in a data file.

    Attributes:
        dtype: Its type in the table, with the present names of any fields within it. An instant is in UTC. None for a
            type that Fourfold cannot read, which is refused only if the column is needed.
        stored_names: What it may be called in a file. They are used where it or the file has no field id.
        field_id: If given, it is looked for by this alone in a file that has field ids.
        children: A struct's fields, a list's one item, or a map's key and value.
        default: Its value in a file that was written before it was added.
    """

    name: str
    dtype: pl.DataType | None
    stored_names: tuple[str, ...] = ()
    field_id: int | None = None
    children: tuple["TableField", ...] = ()
    default: Any = field(default=None, hash=False)


class Bounds(NamedTuple):
    """No value of a column in a file is below `low` or above `high`. There may be nulls.

    They are Python values of the column's type: numbers, text, dates or datetimes, which for an instant have a zone.
    """

    low: Any
    high: Any


@dataclass(frozen=True)
class LiveFile:
    """A data file of a snapshot.

    Attributes:
        path: A local path or a URL, not percent-encoded. If it is relative, it starts from the snapshot's `location`.
        version: Together with `size`, it changes whenever the file or its deleted rows do.
        partition: The columns that have one value throughout the file, by their present names, with the text that
            `format_partition` gives.
        bounds: What else the table's log knows of columns' values, as from a partition by day(ts). By them `where`
            rules files out. A field of a struct is named `outer.inner`.
        read_deleted_rows: If it has deleted rows, returns their positions from 0, in any order. Some may come twice.
        buckets: For each column by whose hash it is partitioned, a test that is false of values that it cannot hold.
    """

    path: str
    size: int
    version: str
    partition: Mapping[str, str | None] = field(default_factory=dict)
    bounds: Mapping[str, Bounds] = field(default_factory=dict)
    read_deleted_rows: "Callable[[], NDArray[np.int64]] | None" = None
    buckets: Mapping[str, Callable[[object], bool]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class TableSnapshot:
    """One version of a table.

    Attributes:
        kind: What a message calls it, such as "Delta table".
        location: Its folder, as the user wrote it, or else the metadata file or the name by which it was opened.
        table_id: It stays the same through the table's life, and differs in a new table at the same place.
        version: Delta's version, Iceberg's snapshot id or a stream's last batch. None before the first.
        fields: The schema. None where the log states none: the files are then read like those of any folder, with
            the partitions that their paths give.
        files: The live files.
        library_table: The object of the format's own library, from which the history can be read.
        locate_url: Reaches its files in object storage. A catalog may have keys of its own for them.
    """

    kind: str
    location: str
    table_id: str
    version: int | None
    fields: tuple[TableField, ...] | None
    files: tuple[LiveFile, ...] = field(repr=False)
    library_table: Any = field(default=None, repr=False)
    locate_url: UrlLocator = field(default=locate_url, repr=False)

    @property
    def title(self) -> str:
        return f"the {self.kind} {self.location or '.'}"

    @cached_property
    def column_types(self) -> Mapping[str, pl.DataType | None]:
        """The type of each column, and of each field of a struct as `outer.inner`."""
        fields = self.fields or ()
        return dict(_walk_structs(fields, "")) | {each.name: each.dtype for each in fields}


def _walk_structs(fields: Sequence[TableField], prefix: str) -> Iterator[tuple[str, pl.DataType | None]]:
    for each in fields:
        yield prefix + each.name, each.dtype
        if isinstance(each.dtype, pl.Struct):
            yield from _walk_structs(each.children, f"{prefix}{each.name}.")


class TableFormat(ABC):
    """Recognises tables of one kind, and opens them.

    Attributes:
        metadata_folder: Every folder that is such a table has a folder of this name in it.
    """

    metadata_folder: str

    @abstractmethod
    def is_table(self, file_system: FileSystem, folder: str) -> bool:
        """Whether a folder is such a table. The folder "" is the working directory."""

    @abstractmethod
    def open_folder(self, file_system: FileSystem, folder: str) -> TableSnapshot:
        """Read the latest version of the table in a folder, or raise why it cannot be read correctly."""

    def open_name(self, name: str) -> TableSnapshot | None:
        """Open what the user gave as a log, if it names such a table other than by its folder."""
        return None

    def open_object(self, item: Any) -> TableSnapshot | None:
        """Open the version that a Python object is at, if it is the library's object for such a table."""
        return None


def get_partition_type(dtype: pl.DataType | None) -> pl.DataType:
    """The type that a partition of a column of this type is read as: its own if that is a plain one, or else text."""
    is_plain = dtype is not None and (dtype.is_numeric() or dtype in (pl.Boolean, pl.Date, pl.Datetime))
    return dtype if dtype is not None and is_plain else pl.String()


def format_partition(values: pl.Series) -> list[str | None]:
    """Return a typed partition's values as text, as they would be in the names of hive folders."""
    if isinstance(values.dtype, pl.Datetime):
        return values.dt.to_string(_get_time_format(values.dtype)).to_list()
    return values.cast(pl.String).to_list()


def parse_partition(texts: Sequence[str | None] | pl.Series, dtype: pl.DataType) -> pl.Series:
    """The reverse of `format_partition`."""
    values = pl.Series(texts, dtype=pl.String)
    if isinstance(dtype, pl.Datetime):
        return values.str.strptime(dtype, _get_time_format(dtype))
    if dtype == pl.Date:
        return values.str.to_date("%Y-%m-%d")
    return values == "true" if dtype == pl.Boolean else values.cast(dtype)


def _get_time_format(dtype: pl.Datetime) -> str:
    return "%Y-%m-%d %H:%M:%S%.f" + ("%:z" if dtype.time_zone else "")


def suggest_spark() -> str:
    return f"Pass it as a Spark DataFrame or table name, with {format_option('engine', 'spark')}"
