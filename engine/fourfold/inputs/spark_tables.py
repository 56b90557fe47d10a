"""Spark's session and errors, and its frames and tables as sources whose rows stay on the executors."""

import os
import re
import uuid
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from fourfold.errors import QUERY_ERROR_PREFIX, FourfoldError, import_extra
from fourfold.front_end import format_option
from fourfold.inputs.dataframes import check_unique_names
from fourfold.inputs.file_systems.remote import redact_secrets
from fourfold.inputs.log import Log
from fourfold.inputs.source import TableSource, flatten_schema
from fourfold.inputs.spark_types import SPARK_TYPES
from fourfold.ir.expressions import Expr
from fourfold.ir.queries import Relation
from fourfold.ir.sql.dialects import SPARK
from fourfold.ir.sql.expression_writer import ExpressionWriter
from fourfold.notes import note
from fourfold.phrases import format_values, summarize_error

# The format of numbers or times in text is learned from every distinct value, and those have to come to the driver.
MAX_DISTINCT_VALUES = 200_000

_MAX_CAUSE_LENGTH = 400


class SparkError(FourfoldError):
    """An error of Spark's, cut down from its Java stack trace, which is all that reaches Python.

    Attributes:
        detail: The cause, in a line.
        is_about_rows: Whether the cause lies in the log, and not in the cluster or the query.
    """

    def __init__(self, error: BaseException) -> None:
        trace = redact_secrets(str(error))
        raised_by_query = re.search(f"{QUERY_ERROR_PREFIX}.*", trace)
        if raised_by_query:
            causes = [raised_by_query[0]]
        else:
            causes = _extract_causes(trace) or [redact_secrets(summarize_error(error))]
        self.is_about_rows = bool(raised_by_query) or "FAILED_READ_FILE" in trace
        self.detail = ": ".join(map(_shorten_cause, causes))
        super().__init__(f"Spark failed: {self.detail}.")


def _extract_causes(trace: str) -> list[str]:
    """Return the most telling of Java's nested errors: the first with a Spark error class, and the root cause."""
    causes = re.findall(r"\[[A-Z][A-Z_.]+\] .*", trace)[:1]
    nested = re.findall(r"^(?:Caused by)?: (?:[\w$]+\.)*(.+)", trace, re.MULTILINE)
    if nested and not any(cause in nested[-1] for cause in causes):
        causes.append(nested[-1])
    return causes


def _shorten_cause(cause: str) -> str:
    return cause.partition(" SQLSTATE")[0].strip().rstrip(".:")[:_MAX_CAUSE_LENGTH]


@contextmanager
def translate_spark_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # PySpark warns about the version of pandas, which is not used here.
            warnings.filterwarnings("ignore", "PySpark does not yet fully support", FutureWarning)
            yield
    except Exception as error:
        if not type(error).__module__.startswith(("pyspark", "py4j", "grpc")):
            raise
        raise SparkError(error) from error


def get_session(log: Log) -> Any:
    """Return the session of the log's own frames, else the active one, else a new one."""
    for source in log.sources:
        if isinstance(source, SparkSource):
            return source.rows.sparkSession
    master = log.settings.master
    with translate_spark_errors():
        session_class = import_extra("pyspark.sql", "spark", "The Spark engine").SparkSession
        no_session_error = import_extra("pyspark.errors", "spark", "The Spark engine").PySparkRuntimeError
        with suppress(no_session_error):
            session = session_class.active()
            if master and master != session.conf.get("spark.master", None):
                note(f"A Spark session is already active, so {format_option('master')} is not used.")
            return session
        return _start_session(session_class.builder, master)


def _start_session(builder: Any, master: str | None) -> Any:
    if master and "SPARK_REMOTE" in os.environ:
        raise FourfoldError(
            f"{format_option('master')} and SPARK_REMOTE each say where Spark is. Give only one.", option="master"
        )
    if master and master.startswith("sc://"):
        return builder.remote(master).getOrCreate()
    # Under Spark Connect or spark-submit, the session is configured already.
    if "SPARK_REMOTE" not in os.environ and "PYSPARK_GATEWAY_PORT" not in os.environ:
        builder = builder.appName("fourfold").config(map=_choose_session_config(master))
    if master:
        builder = builder.master(master)
    try:
        return builder.getOrCreate()
    except RuntimeError as error:
        raise FourfoldError(f"Spark did not start: {summarize_error(error)}. It needs Java 17 or later.") from error


def _choose_session_config(master: str | None) -> dict[str, str]:
    """Keep Spark's logging out of Fourfold's notes, and on a single machine open no port to the network."""
    config = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"}
    may_default_to_cluster = "SPARK_HOME" in os.environ or "SPARK_CONF_DIR" in os.environ
    is_local = master.startswith("local") if master else not may_default_to_cluster
    if is_local:
        config |= {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
        }
    return config


def register_view(log: Log, frame: Any) -> str:
    """Make a temporary view of a frame, which lasts while the log is open, and return its name."""
    name = f"ff_{uuid.uuid4().hex}"
    frame.createOrReplaceTempView(name)

    def drop_view() -> None:
        with suppress(SparkError), translate_spark_errors():  # The session may be what failed.
            frame.sparkSession.catalog.dropTempView(name)

    log.cleanup.callback(drop_view)
    return name


def collect_spark_frame(frame: Any, names: Sequence[str]) -> pl.DataFrame:
    """Bring a frame to the driver, with its columns renamed by position."""
    return pl.DataFrame(frame.toArrow().rename_columns(list(names)))


@dataclass(frozen=True, eq=False, kw_only=True)
class SparkSource(TableSource):
    """A Spark frame. `rows` is the frame with its structs flattened, and `table` is a temporary view of that."""

    rows: Any

    def fetch_values(self, names: Collection[str]) -> pl.LazyFrame:
        if not names:
            return pl.LazyFrame()
        with translate_spark_errors():
            distinct = self.rows.selectExpr(*(self.table.columns[name] for name in names)).distinct()
            values = collect_spark_frame(distinct.limit(MAX_DISTINCT_VALUES + 1), list(names))
        if values.height > MAX_DISTINCT_VALUES:
            raise FourfoldError(
                f"{format_values(names)} is text with over {MAX_DISTINCT_VALUES:,} distinct values, too many to bring "
                "from Spark to learn the format of its numbers or times. Cast it in Spark first, with cast or "
                "to_timestamp."
            )
        return values.lazy()

    def fetch_distinct(self, value: Expr, *, limit: int, max_rows: int | None = None) -> list[Any]:
        rows = self.rows if max_rows is None else self.rows.limit(max_rows)
        with translate_spark_errors():
            values = rows.selectExpr(f"{ExpressionWriter(SPARK, self.table.columns).write(value)} AS value").dropna()
            return collect_spark_frame(values.distinct().limit(limit), ["value"]).to_series().to_list()


def open_spark_source(log: Log, frame_or_name: Any, names: Sequence[str] | None = None) -> SparkSource:
    """Open a Spark frame, or a table by its name. `names` rename its columns, by position."""
    with translate_spark_errors():
        frame = _load_table(log, frame_or_name) if isinstance(frame_or_name, str) else frame_or_name
        if frame.isStreaming:
            raise FourfoldError("A streaming DataFrame has no end to count to. Evaluate each batch in foreachBatch.")
        frame = _unwrap_vectors(frame)
        fields = frame.schema.fields
        names = names or [field.name for field in fields]
        check_unique_names(names)
        schema = {name: _to_polars_type(field.dataType) for name, field in zip(names, fields, strict=True)}
        columns = flatten_schema(schema)
        # Spark would confuse names that differ only by case, so columns go by position.
        aliases = {name: f"p{index}" for index, name in enumerate(names)}
        aliased = frame.toDF(*aliases.values())
        paths = [(aliases[column.path[0]], *column.path[1:]) for column in columns.values()]
        rows = aliased.select(select_flat_columns(aliased, paths))
        view_columns = {name: f"c{index}" for index, name in enumerate(columns)}
        return SparkSource(columns, table=Relation(register_view(log, rows), view_columns, title="log"), rows=rows)


def _unwrap_vectors(frame: Any) -> Any:
    """Make Spark ML's vectors the structs that they are in Parquet, so that `probability.values[2]` works on both."""
    from pyspark.sql import functions

    vectors = [field.name for field in frame.schema.fields if type(field.dataType).__name__ == "VectorUDT"]
    return frame.withColumns({name: functions.unwrap_udt(frame[name]) for name in vectors}) if vectors else frame


def _load_table(log: Log, name: str) -> Any:
    session = get_session(log)
    if not session.catalog.tableExists(name):
        raise FourfoldError(f"{name} is no file or folder, and no table that Spark knows. Check its name.", value=name)
    return session.table(name)


def select_flat_columns(frame: Any, paths: Sequence[Sequence[str]]) -> list[Any]:
    """Return the columns or struct fields at these paths, as c0, c1 and so on. No name goes through Spark's parser."""
    columns = []
    for index, (outer, *inner) in enumerate(paths):
        value = frame[outer]
        for name in inner:
            value = value.getField(name)
        columns.append(value.alias(f"c{index}"))
    return columns


def _to_polars_type(spark_type: Any) -> pl.DataType:
    match spark_type.typeName():
        case "struct":
            return pl.Struct({field.name: _to_polars_type(field.dataType) for field in spark_type.fields})
        case "decimal":
            return pl.Decimal(spark_type.precision, spark_type.scale)
        case "char" | "varchar":
            return pl.String()
        case "array":
            return pl.List(_to_polars_type(spark_type.elementType))
        case "map":
            return pl.Map(_to_polars_type(spark_type.keyType), _to_polars_type(spark_type.valueType))
        case name:
            return SPARK_TYPES.get(name, pl.Object())
