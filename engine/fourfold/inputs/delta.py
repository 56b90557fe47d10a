"""Delta tables, and the refusal of Iceberg and Hudi ones.

A table's folder keeps overwritten files too, so only its transaction log says which files are live.
"""

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl

from fourfold.errors import FourfoldError, import_extra
from fourfold.front_end import format_option
from fourfold.inputs.file_systems.base import FileSystem, is_url, join_path
from fourfold.inputs.file_systems.remote import redact_secrets
from fourfold.phrases import format_values, summarize_error

_DELTA_FOLDER = "_delta_log"
_HUDI_FOLDER = ".hoodie"
_ICEBERG_FOLDER = "metadata"
# A folder that holds none of these is not a table.
METADATA_FOLDERS = (_DELTA_FOLDER, _HUDI_FOLDER, _ICEBERG_FOLDER)

_ICEBERG_SUFFIXES = (".metadata.json", ".metadata.json.gz")
# Reader features that leave a live file's rows and column names as they are, or that `_check_features` looks into.
_KNOWN_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}


class LiveFile(NamedTuple):
    """A file of a table's latest version. `path` is relative to the table's folder."""

    path: str
    size: int
    version: str
    partition: Mapping[str, str | None]


def is_delta_table(file_system: FileSystem, folder: str) -> bool:
    """Whether a folder is a Delta table. Raise if it is another kind of table."""
    if file_system.is_folder(join_path(folder, _DELTA_FOLDER)):
        return True
    if _is_iceberg_table(file_system, folder):
        kind = "an Iceberg"
    elif file_system.is_folder(join_path(folder, _HUDI_FOLDER)):
        kind = "a Hudi"
    else:
        return False
    raise FourfoldError(
        f"{folder or '.'} is {kind} table, which Fourfold cannot read: as plain Parquet its overwritten and "
        f"deleted rows would count too. {_suggest_spark()}, or pass its rows as Arrow data.",
        file=folder or ".",
    )


def _is_iceberg_table(file_system: FileSystem, folder: str) -> bool:
    metadata = join_path(folder, _ICEBERG_FOLDER)
    if not file_system.is_folder(metadata):
        return False
    return any(entry.name.endswith(_ICEBERG_SUFFIXES) for entry in file_system.list_folder(metadata))


def list_live_files(file_system: FileSystem, folder: str) -> Iterator[LiveFile]:
    """Yield the files of a Delta table's latest version, sorted by path."""
    add_actions, partition_names = _read_transaction_log(file_system, folder)
    if add_actions.is_empty():
        return
    partitions = [_format_partition(f"partition.{name}", add_actions.schema) for name in partition_names]
    rows = add_actions.select("path", "size_bytes", "modification_time", *partitions).sort("path").rows()
    for path, size, modified_ms, *values in rows:
        if is_url(path) or path.startswith(("/", "file:")):
            raise FourfoldError(
                f"The Delta table {folder} is a shallow clone, whose files are elsewhere. {_suggest_spark()}.",
                file=folder,
            )
        yield LiveFile(unquote(path), size, str(modified_ms * 10**6), dict(zip(partition_names, values, strict=True)))


def _read_transaction_log(file_system: FileSystem, folder: str) -> tuple[pl.DataFrame, list[str]]:
    """Return a table's add actions, a row for each live file, and the names of its partition columns."""
    deltalake = import_extra("deltalake", "delta", f"The Delta table {folder or '.'}")
    location = folder if is_url(folder) else os.path.abspath(folder)
    try:
        table = deltalake.DeltaTable(location, storage_options=file_system.get_storage_options(folder) or None)
        _check_features(table, folder or ".")
        return pl.DataFrame(table.get_add_actions(flatten=True)), table.metadata().partition_columns
    except FourfoldError:
        raise
    except Exception as error:  # The errors of deltalake have no common class.
        detail = redact_secrets(summarize_error(error))
        raise FourfoldError(
            f"Cannot read the log of the Delta table {folder}: {detail}. {_suggest_spark()}.", file=folder
        ) from None


def _check_features(table: Any, folder: str) -> None:
    """Refuse a table whose live files cannot be read as plain Parquet."""
    features = set(table.protocol().reader_features or ())
    if table.metadata().configuration.get("delta.columnMapping.mode", "none").lower() != "none":
        raise FourfoldError(
            f"The Delta table {folder} uses column mapping, so its files do not hold the columns' names. "
            f"{_suggest_spark()}.",
            file=folder,
        )
    if unknown := sorted(features - _KNOWN_FEATURES):
        raise FourfoldError(
            f"The Delta table {folder} needs the reader features {format_values(unknown)}. {_suggest_spark()}.",
            file=folder,
        )
    if "deletionVectors" in features and any(batch.num_rows for batch in table.deletion_vectors()):
        raise FourfoldError(
            f"The Delta table {folder} has deletion vectors, so its files still hold deleted rows. "
            f"{_suggest_spark()}, or run REORG TABLE ... APPLY (PURGE) first.",
            file=folder,
        )


def _format_partition(name: str, schema: pl.Schema) -> pl.Expr:
    """A partition's values as text, as they would be in the name of a hive folder."""
    value = pl.col(f"^{pl.escape_regex(name)}$")
    dtype = schema[name]
    if isinstance(dtype, pl.Datetime):
        offset = "%:z" if dtype.time_zone else ""
        return value.dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{offset}")
    return value.cast(pl.String).replace("", None)


def _suggest_spark() -> str:
    return f"Pass it as a Spark DataFrame or table name, with {format_option('engine', 'spark')}"
