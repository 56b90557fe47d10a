"""DuckDB in this process, as the engine and the reader of JSON both use it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

import polars as pl

from fourfold.inputs.scratch import ScratchFolder
from fourfold.options.settings import Settings

if TYPE_CHECKING:
    import duckdb

_MIN_MEMORY_BYTES = 256 << 20


def connect_duckdb(settings: Settings, scratch: ScratchFolder) -> "duckdb.DuckDBPyConnection":
    """Open a connection that keeps to the memory limit, spills to the scratch folder, and downloads nothing."""
    import duckdb

    config: dict[str, str | bool | int | float | list[str]] = {
        "memory_limit": f"{max(settings.memory_limit, _MIN_MEMORY_BYTES)}B",
        "temp_directory": scratch.new_path(".spill"),
        "preserve_insertion_order": False,
        "autoinstall_known_extensions": False,
    }
    connection = duckdb.connect(config=config)
    connection.execute("SET enable_progress_bar = false")
    return connection


@cache
def get_shared_database() -> "duckdb.DuckDBPyConnection":
    """A database for small queries, each on a cursor of its own. Connecting takes longer than most of them do."""
    import duckdb

    return duckdb.connect(config={"temp_directory": "", "autoinstall_known_extensions": False})


@contextmanager
def translate_interrupts(connection: "duckdb.DuckDBPyConnection") -> Iterator[None]:
    """Raise Ctrl-C as Python does. DuckDB reports it as an error of its own, or as a plain RuntimeError."""
    import duckdb

    try:
        yield
    except (KeyboardInterrupt, duckdb.InterruptException, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "interrupted" not in str(error):
            raise
        connection.interrupt()  # Its other threads would go on, and closing it would wait for them.
        raise KeyboardInterrupt from None


def escape_glob(path: str) -> str:
    """Escape a path, so that DuckDB does not take it for a glob pattern."""
    return re.sub(r"[*?[]", r"[\g<0>]", path)


def floor_to_microseconds(sql: str, dtype: pl.DataType) -> str:
    """DuckDB would round nanoseconds, which moves the last moment of a day into the next."""
    if not isinstance(dtype, pl.Datetime) or dtype.time_unit != "ns":
        return sql
    if dtype.time_zone:
        return f"timezone('UTC', make_timestamp(epoch_ns({sql}) // 1000 - (epoch_ns({sql}) % 1000 < 0)::BIGINT))"
    return f"{sql}::TIMESTAMP - to_microseconds(({sql}::TIMESTAMP > {sql})::BIGINT)"
