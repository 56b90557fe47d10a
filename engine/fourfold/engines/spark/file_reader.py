"""A shard of files, or of a local frame, as a Spark frame with the types and partitions that Fourfold settled on."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any
from urllib.parse import unquote

import polars as pl

from fourfold.errors import FourfoldError
from fourfold.inputs.files import LogFile
from fourfold.inputs.log import Log
from fourfold.inputs.source import Shard, kind_of
from fourfold.inputs.spark_tables import TYPES, flat_columns, viewed
from fourfold.ir.queries import Relation
from fourfold.ir.sql.dialects import SPARK
from fourfold.ir.sql.expression_writer import sql_literal

# Rows that only the driver can read are sent to a cluster in one message, up to this size.
MAX_SENT_BYTES = 256 << 20
# Up to this many sets of partition values are a scan each, with the values as constants. Past it they are looked up.
MAX_SCANS = 32

_STORED: Mapping[Any, str] = {dtype: name for name, dtype in TYPES.items() if name != "void"} | {
    pl.UInt8(): "short",
    pl.UInt16(): "integer",
    pl.UInt32(): "long",
    pl.UInt64(): "decimal(20,0)",
}
# Spark passes over such files without a word, or fails on them.
_UNSEEN = re.compile(r"^[._]|:|\._COPYING_$")
_READING = {
    # The paths are no patterns, Spark finds no partitions of its own, and no setting lets it pass over a file.
    "__globPaths__": False,
    "recursiveFileLookup": True,
    "ignoreCorruptFiles": False,
    "ignoreMissingFiles": False,
    # Hadoop would hold a local file to the .crc beside it, which goes stale when any other tool rewrites the file.
    "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "fs.file.impl.disable.cache": True,
}
_MICROS = "({0} DIV 1000 - if({0} % 1000 < 0, 1, 0))"


def _stored_type(dtype: pl.DataType) -> str | None:
    """The type as which Spark reads a Parquet column, if it can."""
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision},{dtype.scale})"
    if isinstance(dtype, pl.Datetime):
        return "timestamp" if dtype.time_zone else "timestamp_ntz"
    return "string" if kind_of(dtype) == "text" else _STORED.get(dtype)


def _struct(types: Mapping[tuple[str, ...], str]) -> Any:
    from pyspark.sql.types import StructField, StructType

    fields: list[dict[str, Any]] = []
    for name in dict.fromkeys(path[0] for path in types):
        inner = {path[1:]: own for path, own in types.items() if path[0] == name}
        fields.append(
            {"name": name, "type": inner.get(()) or _struct(inner).jsonValue(), "nullable": True, "metadata": {}}
        )
    return StructType([StructField.fromJson(field) for field in fields])


def _nanosecond_columns(file: LogFile) -> frozenset[str]:
    """Spark has no type for these, and reads them as integers. It does read INT96, which Polars also calls so."""
    import pyarrow.parquet as pq

    schema = pq.read_metadata(file.parquet_path).schema
    return frozenset(leaf.path for leaf in map(schema.column, range(len(schema))) if leaf.physical_type == "INT64")


class SparkFiles:
    def __init__(self, session: Any, log: Log) -> None:
        self.session, self.log = session, log
        is_connect = "connect" in type(session).__module__
        # Only then can executors read the copies that the driver makes.
        self._shares_disk = not is_connect and session.conf.get("spark.master", "").startswith("local")

    def relation(self, shard: Shard, names: Sequence[str]) -> Relation:
        frame = self._read(shard, names) if self._can_read(shard, names) else self._converted(shard, names)
        return Relation(viewed(self.log, frame), {name: f"c{index}" for index, name in enumerate(names)}, title="log")

    def _can_read(self, shard: Shard, names: Sequence[str]) -> bool:
        columns = [shard.columns[name] for name in names if shard.columns[name].path]
        paths = [str(column.path).casefold() for column in shard.columns.values()]
        outer = [name.casefold() for name in shard.schema]
        return (
            bool(shard.files and columns)
            and all(_stored_type(column.dtype) and column.path[0] for column in columns)
            and all(paths.count(str(c.path).casefold()) == outer.count(c.path[0].casefold()) == 1 for c in columns)
            and "_metadata" not in outer
            and all(self._shares_disk or not file.staged for file in shard.files)
            and not any(_UNSEEN.search(os.path.basename(self._place(file))) for file in shard.files)
        )

    def _place(self, file: LogFile) -> str:
        if file.mirror and not self._shares_disk:
            return file.path if self._has_own_s3() else re.sub("^s3://", "s3a://", file.path)
        return "file://" + os.path.abspath(file.parquet_path)

    def _has_own_s3(self) -> bool:
        """Plain Hadoop knows S3 as s3a, and vendors' builds as s3."""
        return bool(re.search("amzn|databricks", self.session.version))

    def _converted(self, shard: Shard, names: Sequence[str]) -> Any:
        """What Spark cannot read as it is goes through Polars on the driver."""
        stand_ins = {pl.Float16: pl.Float32, pl.Null: pl.String, pl.Categorical: pl.String, pl.Enum: pl.String}
        stand_ins |= {pl.UInt8: pl.Int64, pl.UInt16: pl.Int64, pl.UInt32: pl.Int64}
        frame = shard.lazy(names).rename({name: f"c{index}" for index, name in enumerate(names)})
        frame = frame if names else frame.select(c0=pl.repeat(0, pl.len()))
        types: dict[Any, Any] = {}
        for name, dtype in frame.collect_schema().items():
            whole = pl.Decimal(38, 0) if dtype in (pl.UInt64, pl.Int128, pl.UInt128) else dtype
            types[name] = (
                pl.Datetime("us", dtype.time_zone)
                if isinstance(dtype, pl.Datetime)
                else stand_ins.get(type(dtype), whole)
            )
        frame.cast(types).sink_parquet(path := self.log.scratch_path(), compression="snappy")
        if self._shares_disk:
            return self._parquet(
                ["file://" + path], {(name,): str(_stored_type(pl.Schema(types)[name])) for name in types}
            )
        import pyarrow.parquet as pq

        footer = pq.read_metadata(path)
        if (
            sum(footer.row_group(at).total_byte_size for at in range(footer.num_row_groups)) > MAX_SENT_BYTES
            or footer.num_rows * 8 * len(types) > MAX_SENT_BYTES
        ):
            raise FourfoldError(
                f"Spark's executors cannot read {shard.origin} as Fourfold does, and it is too large to send to them. "
                "Read it with Spark and pass the DataFrame, or leave out --engine spark."
            )
        schema = _struct({(name,): str(_stored_type(dtype)) for name, dtype in pl.Schema(types).items()})
        return self.session.createDataFrame(
            pl.read_parquet(path).to_arrow(compat_level=pl.CompatLevel.oldest()), schema
        )

    def _parquet(self, places: Sequence[str], types: Mapping[tuple[str, ...], str]) -> Any:
        return self.session.read.schema(_struct(types)).options(**_READING).parquet(*places)

    def _read(self, shard: Shard, names: Sequence[str]) -> Any:
        if self._shares_disk:
            shard.fetch(names)
        partitions = [name for name in names if not shard.columns[name].path]
        values = list(zip(*map(shard.partition_values, partitions), strict=True)) or [()] * len(shard.files)
        is_few = len(set(values)) <= MAX_SCANS
        dtypes = [shard.columns[name].dtype for name in names]
        has_nanoseconds = any(isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns" for dtype in dtypes)
        scans: dict[tuple[frozenset[str], object], dict[str, tuple[str | None, ...]]] = defaultdict(dict)
        for file, own in zip(shard.files, values, strict=True):
            integers = _nanosecond_columns(file) if has_nanoseconds else frozenset()
            scans[integers, own if is_few else None][self._place(file)] = own
        frames = [self._scan(shard, names, integers, files) for (integers, _), files in scans.items()]
        return reduce(lambda first, second: first.union(second), frames)

    def _scan(
        self, shard: Shard, names: Sequence[str], integers: frozenset[str], files: Mapping[str, tuple[str | None, ...]]
    ) -> Any:
        from pyspark.sql import functions

        stored = [name for name in names if shard.columns[name].path]
        partitions = [name for name in names if name not in stored]
        types, made = {}, {}
        for index, name in enumerate(stored):
            path, dtype, made[name] = shard.columns[name].path, shard.columns[name].dtype, f"c{index}"
            types[path] = str(_stored_type(dtype))
            if isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns" and ".".join(path) in integers:
                types[path], micros = "long", _MICROS.format(made[name])
                instant = SPARK.templates["epoch_micros"].format(micros)
                made[name] = instant if dtype.time_zone else SPARK.templates["local UTC"].format(instant)
        frame = self._parquet(list(files), types)
        paths = [("`" + path[0].replace("`", "``") + "`", *path[1:]) for path in types]
        columns = flat_columns(frame, paths)
        if len(set(files.values())) == 1:
            constants = zip(partitions, next(iter(files.values())), strict=True)
            made |= {name: f"CAST({sql_literal(value, SPARK)} AS STRING)" for name, value in constants}
            rows = frame.select(columns)
        else:
            rows = frame.select(*columns, functions.col("_metadata.file_path").alias("file"))
            rows = rows.join(self._partition_table(frame, files).hint("broadcast"), "file", "left")
            lost = "raise_error('Spark spells a path as Fourfold does not expect: ' || file)"
            made |= {name: f"if(known, p{index}, {lost})" for index, name in enumerate(partitions)}
        return rows.selectExpr(*(f"{made[name]} AS c{index}" for index, name in enumerate(names)))

    def _partition_table(self, frame: Any, files: Mapping[str, tuple[str | None, ...]]) -> Any:
        """Each file's partition values, by its URL as Spark spells it."""
        rows = [
            (spelling, "true", *files[place])
            for url in frame.inputFiles()
            if (place := unquote(url)) in files
            for spelling in {url, url.replace("file:///", "file:/", 1)}
        ]
        names = ["file", "known", *(f"p{index}" for index in range(len(next(iter(files.values())))))]
        listed = ", ".join(f"({sql_literal(row, SPARK)})" for row in rows)
        typed = ", ".join(f"CAST({name} AS {'BOOLEAN' if name == 'known' else 'STRING'}) AS {name}" for name in names)
        return self.session.sql(f"SELECT {typed} FROM VALUES {listed} AS listed({', '.join(names)})")
