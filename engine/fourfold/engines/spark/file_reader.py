"""Reading files and local dataframes into Spark, with the types and partitions that Fourfold found in them."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias
from urllib.parse import unquote

import polars as pl

from fourfold.engines.base import name_by_position
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.files import LogFile
from fourfold.inputs.log import Log
from fourfold.inputs.source import FileSource, LocalSource, SourceColumn, flatten_schema, get_column_type
from fourfold.inputs.spark_tables import register_view, select_flat_columns
from fourfold.inputs.spark_types import SPARK_TYPES
from fourfold.ir.expressions import Op, ToLocalTime
from fourfold.ir.queries import Relation
from fourfold.ir.sql.dialects import SPARK
from fourfold.ir.sql.expression_writer import sql_literal

# Rows that only the driver can read are sent to a cluster in one message, up to this size.
MAX_SENT_BYTES = 256 << 20
# Up to this many partitions are a scan each, with their values as constants. Beyond that, the values are looked up.
MAX_SCANS = 32

# The type as which Spark reads each type of Parquet column.
_SPARK_TYPES: Mapping[Any, str] = {dtype: name for name, dtype in SPARK_TYPES.items() if name != "void"} | {
    pl.UInt8(): "short",
    pl.UInt16(): "integer",
    pl.UInt32(): "long",
    pl.UInt64(): "decimal(20,0)",
}
# What the driver converts a type to, where Spark lacks it.
_CONVERTED_TYPES: Mapping[type, pl.DataType] = {
    pl.Float16: pl.Float32(),
    pl.Null: pl.String(),
    pl.Categorical: pl.String(),
    pl.Enum: pl.String(),
    pl.UInt8: pl.Int64(),
    pl.UInt16: pl.Int64(),
    pl.UInt32: pl.Int64(),
    pl.UInt64: pl.Decimal(38, 0),
    pl.Int128: pl.Decimal(38, 0),
    pl.UInt128: pl.Decimal(38, 0),
}
# Spark silently skips files with such names, or fails on them.
_UNREADABLE_NAME = re.compile(r"^[._]|:|\._COPYING_$")
_READ_OPTIONS = {
    # The paths are not patterns, Spark is to find no partitions of its own, and no setting may let it skip a file.
    "__globPaths__": False,
    "recursiveFileLookup": True,
    "ignoreCorruptFiles": False,
    "ignoreMissingFiles": False,
    # Hadoop would check a local file against the .crc beside it, which goes stale when another tool rewrites the file.
    "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "fs.file.impl.disable.cache": True,
}

# The type of each column as Spark writes it in JSON, by the column's path through structs.
_TypesByPath: TypeAlias = Mapping[tuple[str, ...], Any]
# A file's value of each partition column that is read.
_PartitionValues: TypeAlias = tuple[str | None, ...]


class SparkReader:
    """Reads local sources into a session. Its frames name their columns by position: c0, c1 and so on."""

    def __init__(self, session: Any, log: Log) -> None:
        self.session = session
        self.log = log
        is_spark_connect = "connect" in type(session).__module__
        # Only then can executors read the copies that the driver makes.
        self._shares_disk = not is_spark_connect and session.conf.get("spark.master", "").startswith("local")

    def read_columns(self, source: LocalSource, names: Sequence[str]) -> Relation:
        if isinstance(source, FileSource) and self._can_executors_read(source, names):
            frame = self._read_on_executors(source, names)
        else:
            frame = self._convert_on_driver(source, names)
        return Relation(register_view(self.log, frame), name_by_position(names), title="log")

    def _can_executors_read(self, source: FileSource, names: Sequence[str]) -> bool:
        columns = [source.columns[name] for name in names if not source.columns[name].is_partition]
        if not columns or not all(_is_readable(column, source) for column in columns):
            return False
        if any(name.casefold() == "_metadata" for name in source.schema):  # It would hide Spark's own column.
            return False
        if not self._shares_disk and any(file.staged for file in source.files):
            return False
        return not any(_UNREADABLE_NAME.search(posixpath.basename(self._get_url(file))) for file in source.files)

    def _get_url(self, file: LogFile) -> str:
        if self._shares_disk or not file.mirror:
            return "file://" + os.path.abspath(file.parquet_path)
        # Plain Hadoop knows S3 as s3a, and vendors' builds as s3.
        is_vendor_build = re.search("amzn|databricks", self.session.version)
        return file.path if is_vendor_build else re.sub("^s3://", "s3a://", file.path)

    def _read_parquet(self, urls: Sequence[str], types: _TypesByPath) -> Any:
        return self.session.read.schema(_build_schema(types)).options(**_READ_OPTIONS).parquet(*urls)

    # What Spark cannot read as it is

    def _convert_on_driver(self, source: LocalSource, names: Sequence[str]) -> Any:
        """Write a copy that Spark can read, with Polars."""
        frame = source.fetch_rows(names).rename(name_by_position(names))
        if not names:  # A frame needs a column to have rows.
            frame = frame.select(c0=pl.repeat(0, pl.len()))
        schema = pl.Schema({name: _convert_type(dtype) for name, dtype in frame.collect_schema().items()})
        path = self.log.scratch.new_path()
        frame.cast(schema).sink_parquet(path, compression="snappy")

        types: _TypesByPath = {(name,): _get_spark_type(dtype) for name, dtype in schema.items()}
        if self._shares_disk:
            return self._read_parquet(["file://" + path], types)
        if _estimate_sent_bytes(path) > MAX_SENT_BYTES:
            raise FourfoldError(
                f"Spark's executors cannot read {source.origin} as Fourfold does, and it is too large to send to them. "
                f"Read it with Spark and pass the DataFrame, or leave out {format_option('engine', 'spark')}.",
                option="engine",
            )
        rows = pl.read_parquet(path).to_arrow(compat_level=pl.CompatLevel.oldest())
        return self.session.createDataFrame(rows, _build_schema(types))

    # What it can

    def _read_on_executors(self, source: FileSource, names: Sequence[str]) -> Any:
        if self._shares_disk:
            source.fetch_columns(names)
        scans = self._group_files(source, names)
        frames = [self._scan_files(source, names, files) for files in scans]
        return reduce(lambda first, second: first.union(second), frames)

    def _group_files(self, source: FileSource, names: Sequence[str]) -> list[dict[str, _PartitionValues]]:
        """The files of each scan: their URLs, with their partition values."""
        by_column = [source.get_partition_values(name) for name in names if source.columns[name].is_partition]
        partitions = [tuple(values[index] for values in by_column) for index in range(len(source.files))]
        has_few_partitions = len(set(partitions)) <= MAX_SCANS
        scans: dict[_PartitionValues, dict[str, _PartitionValues]] = defaultdict(dict)
        for file, partition in zip(source.files, partitions, strict=True):
            scans[partition if has_few_partitions else ()][self._get_url(file)] = partition
        return list(scans.values())

    def _scan_files(self, source: FileSource, names: Sequence[str], files: Mapping[str, _PartitionValues]) -> Any:
        from pyspark.sql import functions

        partition_names = [name for name in names if source.columns[name].is_partition]
        types: dict[tuple[str, ...], Any] = {}
        sql_by_name = {}
        for name, alias in name_by_position(name for name in names if name not in partition_names).items():
            stored = source.columns[name]
            if _is_nanoseconds(stored.dtype):  # Spark has no type for them.
                types[stored.stored_path] = "long"
                sql_by_name[name] = _convert_nanoseconds(alias, is_instant=stored.kind == "instant")
            else:
                types[stored.stored_path] = _get_spark_type(stored.stored_dtype)
                sql_by_name[name] = f"CAST({alias} AS DOUBLE)" if stored.is_stored_as_float32 else alias

        frame = self._read_parquet(list(files), types)
        columns = select_flat_columns(frame, [("`" + path[0].replace("`", "``") + "`", *path[1:]) for path in types])
        partitions = set(files.values())
        if len(partitions) == 1:
            rows = frame.select(columns)
            for name, value in zip(partition_names, partitions.pop(), strict=True):
                sql_by_name[name] = f"CAST({sql_literal(value, SPARK)} AS STRING)"
        else:
            rows = frame.select(*columns, functions.col("_metadata.file_path").alias("file"))
            lookup = self._build_partition_table(frame, files, len(partition_names))
            rows = rows.join(lookup.hint("broadcast"), "file", "left")
            fail = "raise_error('Spark writes a path in a form that Fourfold does not expect: ' || file)"
            for index, name in enumerate(partition_names):
                sql_by_name[name] = f"if(known, p{index}, {fail})"
        for name in partition_names:
            sql_by_name[name] = _parse_partition(sql_by_name[name], source.columns[name].dtype)
        return rows.selectExpr(*(f"{sql_by_name[name]} AS {alias}" for name, alias in name_by_position(names).items()))

    def _build_partition_table(self, frame: Any, files: Mapping[str, _PartitionValues], num_columns: int) -> Any:
        """Each file's partition values as p0, p1 and so on, by each form that Spark may give to its URL."""
        rows = []
        for url in frame.inputFiles():
            if (partition := files.get(unquote(url))) is not None:
                rows += [(form, "true", *partition) for form in {url, url.replace("file:///", "file:/", 1)}]
        types = {"file": "STRING", "known": "BOOLEAN"} | {f"p{index}": "STRING" for index in range(num_columns)}
        values = ", ".join(f"({sql_literal(row, SPARK)})" for row in rows)
        casts = ", ".join(f"CAST({name} AS {sql_type}) AS {name}" for name, sql_type in types.items())
        return self.session.sql(f"SELECT {casts} FROM VALUES {values} AS listed({', '.join(types)})")


def _parse_partition(text_sql: str, dtype: pl.DataType) -> str:
    # Spark's plain TIMESTAMP depends on a setting.
    sql_type = "timestamp_ltz" if get_column_type(dtype) == "instant" else _get_spark_type(dtype)
    return f"CAST({text_sql} AS {sql_type})"


def _get_spark_type(dtype: Any) -> Any:
    """The type as which Spark reads a Parquet column, or None if it cannot."""
    if isinstance(dtype, pl.List | pl.Array):
        inner = _get_spark_type(dtype.inner)
        return None if inner is None else {"type": "array", "elementType": inner, "containsNull": True}
    if isinstance(dtype, pl.Map):
        key, value = _get_spark_type(dtype.key), _get_spark_type(dtype.value)
        if key is None or value is None:
            return None
        return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    if isinstance(dtype, pl.Struct):
        types: _TypesByPath = {(field.name,): _get_spark_type(field.dtype) for field in dtype.fields}
        return _build_schema(types).jsonValue() if all(types.values()) else None
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision},{dtype.scale})"
    if isinstance(dtype, pl.Datetime):
        return "timestamp" if dtype.time_zone else "timestamp_ntz"
    return "string" if get_column_type(dtype) == "text" else _SPARK_TYPES.get(dtype)


def _convert_type(dtype: Any) -> pl.DataType:
    if isinstance(dtype, pl.List):
        return pl.List(_convert_type(dtype.inner))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _convert_type(field.dtype) for field in dtype.fields})
    if isinstance(dtype, pl.Datetime):
        return pl.Datetime("us", dtype.time_zone)
    return _CONVERTED_TYPES.get(type(dtype), dtype)


def _is_readable(column: SourceColumn, source: FileSource) -> bool:
    """Whether Spark has a column's type, and can tell it from the others though it ignores case."""
    path = column.stored_path
    if _get_spark_type(column.dtype) is None or not path[0]:
        return False
    paths = [str(other.path).casefold() for other in flatten_schema(source.schema).values()]
    top_level_names = [name.casefold() for name in source.schema]
    return paths.count(str(path).casefold()) == 1 and top_level_names.count(path[0].casefold()) == 1


def _build_schema(types: _TypesByPath) -> Any:
    """Spark's nested StructType for these columns."""
    from pyspark.sql.types import StructField, StructType

    fields = []
    for name in dict.fromkeys(path[0] for path in types):
        inner_types = {path[1:]: spark_type for path, spark_type in types.items() if path[0] == name}
        field_type = inner_types[()] if () in inner_types else _build_schema(inner_types).jsonValue()
        fields.append(StructField.fromJson({"name": name, "type": field_type, "nullable": True, "metadata": {}}))
    return StructType(fields)


def _estimate_sent_bytes(path: str) -> int:
    """A Parquet file's size once decoded. Dictionary encoding hides most of that, so allow 8 bytes for each value."""
    import pyarrow.parquet as pq

    footer = pq.read_metadata(path)
    uncompressed_bytes = sum(footer.row_group(index).total_byte_size for index in range(footer.num_row_groups))
    return int(max(uncompressed_bytes, footer.num_rows * 8 * footer.num_columns))


def _is_nanoseconds(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns"


def _convert_nanoseconds(sql: str, *, is_instant: bool) -> str:
    """SQL for a time, floored to microseconds, from its nanoseconds since 1970."""
    micros = f"({sql} DIV 1000 - if({sql} % 1000 < 0, 1, 0))"
    instant = SPARK.get_template(Op.FROM_EPOCH_MICROS).format(micros)
    return instant if is_instant else SPARK.get_template(ToLocalTime, "UTC").format(instant)
