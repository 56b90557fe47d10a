"""DuckDB in this process, as the engine and the reader of JSON both use it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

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


@contextmanager
def translate_interrupts() -> Iterator[None]:
    """Raise Ctrl-C as Python does. DuckDB reports it as an error of its own, or as a plain RuntimeError."""
    import duckdb

    try:
        yield
    except duckdb.InterruptException as error:
        raise KeyboardInterrupt from error
    except RuntimeError as error:
        if "interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise


def escape_glob(path: str) -> str:
    """Escape a path, so that DuckDB does not take it for a glob pattern."""
    return re.sub(r"[*?[]", r"[\g<0>]", path)
