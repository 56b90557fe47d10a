"""The engines, by name. To add one, subclass `base.Engine`, add it here, and add its name to `EngineName`.

Other code asks the engine's class for a capability, such as `spills_to_disk`. Only `inputs/opening.py` knows a name:
for Spark, text may be a table's name.
"""

from fourfold.engines.base import Engine
from fourfold.inputs.databases.source import DatabaseSource
from fourfold.inputs.log import Log
from fourfold.options.table import EngineName


def load_engine_class(name: EngineName) -> type[Engine]:
    """Import an engine on first use, so that a call pays only for the one that it runs."""
    match name:
        case "auto":
            from fourfold.engines.polars_engine import AutoEngine

            return AutoEngine
        case "polars":
            from fourfold.engines.polars_engine import PolarsEngine

            return PolarsEngine
        case "duckdb":
            from fourfold.engines.duckdb_engine import DuckDBEngine

            return DuckDBEngine
        case "spark":
            from fourfold.engines.spark.engine import SparkEngine

            return SparkEngine


def choose_engine_class(log: Log) -> type[Engine]:
    """The engine that the log's settings name, unless its rows are in a database, which then does the work."""
    if any(isinstance(source, DatabaseSource) for source in log.sources):
        from fourfold.engines.database_engine import DatabaseEngine

        return DatabaseEngine
    return load_engine_class(log.settings.engine)


def create_engine(log: Log) -> Engine:
    """The log's engine. Use it in a `with` block."""
    return choose_engine_class(log)(log)


def create_spilling_engine(log: Log) -> Engine:
    """An engine for joins and sorts that may not fit in memory: the log's own if it spills to disk, or else DuckDB."""
    engine_class = choose_engine_class(log)
    if not engine_class.spills_to_disk:
        engine_class = load_engine_class("duckdb")
    return engine_class(log)
