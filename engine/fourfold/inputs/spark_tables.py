"""Spark's session, and its frames and tables as shards whose rows never leave the executors."""

import os
import re
import uuid
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from fourfold.errors import FourfoldError, first_line, import_extra, listing
from fourfold.inputs.file_systems.remote import without_secrets
from fourfold.inputs.log import Log
from fourfold.inputs.source import Shard, columns_of
from fourfold.ir.queries import Relation
from fourfold.notes import note

# How text spells numbers or times is learned from every distinct value, and those have to come to the driver.
MAX_SPELLINGS = 200_000

# Spark's names for the types that it shares with Polars.
TYPES: Mapping[str, pl.DataType] = {
    "boolean": pl.Boolean(),
    "byte": pl.Int8(),
    "short": pl.Int16(),
    "integer": pl.Int32(),
    "long": pl.Int64(),
    "float": pl.Float32(),
    "double": pl.Float64(),
    "string": pl.String(),
    "binary": pl.Binary(),
    "date": pl.Date(),
    "timestamp_ntz": pl.Datetime("us"),
    "timestamp": pl.Datetime("us", "UTC"),
    "void": pl.Null(),
}


def _reasons(trace: str) -> list[str]:
    """Java wraps an error in many others. What tells most is the first with a class of Spark's, and the last."""
    classed = re.findall(r"\[[A-Z][A-Z_.]+\] .*", trace)[:1]
    causes = re.findall(r"^(?:Caused by)?: (?:[\w$]+\.)*(.+)", trace, re.MULTILINE)[-1:]
    return classed + [cause for cause in causes if not any(told in cause for told in classed)]


class SparkError(FourfoldError):
    """`is_about_rows` where the cause lies in the log, and not in the cluster or the query."""

    def __init__(self, error: BaseException) -> None:
        text = without_secrets(str(error))
        own = re.search(r"fourfold: .*", text)
        self.is_about_rows = bool(own) or "FAILED_READ_FILE" in text
        reasons = [own[0]] if own else _reasons(text) or [without_secrets(first_line(error))]
        self.detail = ": ".join(reason.partition(" SQLSTATE")[0].strip().rstrip(".:")[:400] for reason in reasons)
        super().__init__(f"Spark failed: {self.detail}.")


@contextmanager
def asking_spark() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # It warns of the version of pandas, which plays no part here.
            warnings.filterwarnings("ignore", "PySpark does not yet fully support", FutureWarning)
            yield
    except Exception as error:
        if not type(error).__module__.startswith(("pyspark", "py4j", "grpc")):
            raise
        raise SparkError(error) from error


def session_of(log: Log) -> Any:
    """The session of the log's own frames, else the active one, else one from --master or SPARK_REMOTE."""
    if own := [shard.rows.sparkSession for shard in log.shards if isinstance(shard, SparkShard)]:
        return own[0]
    master = log.settings.master
    with asking_spark():
        sessions = import_extra("pyspark.sql", "spark", "The Spark engine").SparkSession
        with suppress(import_extra("pyspark.errors", "spark", "The Spark engine").PySparkRuntimeError):
            active = sessions.active()
            if master and master != active.conf.get("spark.master", None):
                note("A Spark session is already active, so --master is not used.")
            return active
        if master and "SPARK_REMOTE" in os.environ:
            raise FourfoldError("--master and SPARK_REMOTE each say where Spark is. Give only one.")
        builder = sessions.builder
        if (master or "").startswith("sc://"):
            return builder.remote(master).getOrCreate()
        if "SPARK_REMOTE" not in os.environ and "PYSPARK_GATEWAY_PORT" not in os.environ:  # Else it is configured.
            builder = builder.appName("fourfold").config(map=_own_settings(master))
        try:
            return (builder.master(master) if master else builder).getOrCreate()
        except RuntimeError as error:
            raise FourfoldError(f"Spark did not start: {first_line(error)}. It needs Java 17 or later.") from error


def _own_settings(master: str | None) -> dict[str, str]:
    """For a session that Fourfold starts: no noise among its notes, and on one machine no open port."""
    settings = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"}
    if master.startswith("local") if master else not {"SPARK_HOME", "SPARK_CONF_DIR"} & os.environ.keys():
        settings |= dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), "127.0.0.1")
        settings |= {"spark.ui.enabled": "false"}
    return settings


def viewed(log: Log, frame: Any) -> str:
    """The name of a temporary view of a frame, which lasts while the log is open."""
    frame.createOrReplaceTempView(name := f"ff_{uuid.uuid4().hex}")

    def drop() -> None:
        with suppress(SparkError), asking_spark():  # The session may be what failed.
            frame.sparkSession.catalog.dropTempView(name)

    log.cleanup.callback(drop)
    return name


def collected(frame: Any, names: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(frame.toArrow().rename_columns(list(names)))


@dataclass(frozen=True, eq=False)
class SparkShard(Shard):
    """`rows` is a Spark frame with a column for each of `table`'s."""

    rows: Any = None

    def lazy(self, names: Collection[str]) -> pl.LazyFrame:
        """The distinct rows of the named columns, which is enough to learn how they are spelled."""
        assert self.table is not None
        if not names:
            return pl.LazyFrame()
        with asking_spark():
            distinct = self.rows.selectExpr(*(self.table.columns[name] for name in names)).distinct()
            values = collected(distinct.limit(MAX_SPELLINGS + 1), list(names))
        if values.height > MAX_SPELLINGS:
            raise FourfoldError(
                f"{listing(names)} is text with over {MAX_SPELLINGS:,} distinct values, too many to bring from Spark "
                "to learn how it spells numbers or times. Cast it in Spark first, with cast or to_timestamp."
            )
        return values.lazy()


def _dtype(spark_type: Any) -> pl.DataType:
    match name := spark_type.typeName():
        case "struct":
            return pl.Struct({field.name: _dtype(field.dataType) for field in spark_type.fields})
        case "decimal":
            return pl.Decimal(spark_type.precision, spark_type.scale)
        case "char" | "varchar":
            return pl.String()
        case "array":
            return pl.List(_dtype(spark_type.elementType))
    return TYPES.get(name, pl.Object())


def flat_columns(frame: Any, paths: Sequence[Sequence[str]]) -> list[Any]:
    """Columns c0, c1 and so on, from a frame's columns or their fields. No name passes through Spark's parser."""
    found = []
    for index, (outer, *inner) in enumerate(paths):
        value = frame[outer]
        for name in inner:
            value = value.getField(name)
        found.append(value.alias(f"c{index}"))
    return found


def table_shard(log: Log, source: Any, names: Sequence[str] | None = None) -> SparkShard:
    """The shard of a Spark frame or a table's name. `names` stand for its columns' own."""
    with asking_spark():
        if isinstance(source, str):
            session = session_of(log)
            if not session.catalog.tableExists(source):
                raise FourfoldError(f"{source} is no file or folder, and no table that Spark knows. Check its name.")
            source = session.table(source)
        if source.isStreaming:
            raise FourfoldError("A streaming DataFrame has no end to count to. Evaluate each batch in foreachBatch.")
        fields = source.schema.fields
        names = list(names or [field.name for field in fields])
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise FourfoldError(f"The log has more than one column named {listing(repeated)}. Rename or drop one.")
        columns = columns_of({name: _dtype(field.dataType) for name, field in zip(names, fields, strict=True)})
        # By position, since Spark would confuse names that differ only by case.
        placed = source.toDF(*(f"p{index}" for index in range(len(names))))
        paths = [(f"p{names.index(column.path[0])}", *column.path[1:]) for column in columns.values()]
        rows = placed.select(flat_columns(placed, paths))
        table = Relation(viewed(log, rows), {name: f"c{index}" for index, name in enumerate(columns)}, title="log")
    return SparkShard(columns, table=table, rows=rows)
