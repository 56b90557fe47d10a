"""Delta tables, whose transaction log is read by the deltalake library."""

import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import polars as pl

from fourfold.errors import FourfoldError, import_extra
from fourfold.inputs.file_systems.base import FileSystem, is_url, join_path
from fourfold.inputs.file_systems.remote import redact_secrets
from fourfold.inputs.tables.base import LiveFile, Snapshot, TableFormat, format_partition, suggest_spark
from fourfold.phrases import format_values, summarize_error

DELTA_TABLE = "Delta table"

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


class DeltaFormat(TableFormat):
    metadata_folder = "_delta_log"

    def is_table(self, file_system: FileSystem, folder: str) -> bool:
        return file_system.is_folder(join_path(folder, self.metadata_folder))

    def open_folder(self, file_system: FileSystem, folder: str) -> Snapshot:
        deltalake = import_extra("deltalake", "delta", f"The Delta table {folder or '.'}")
        location = folder if is_url(folder) else os.path.abspath(folder)
        try:
            table = deltalake.DeltaTable(location, storage_options=file_system.get_storage_options(folder) or None)
            _check_features(table, folder or ".")
            files = tuple(_list_live_files(table, folder))
            return Snapshot(DELTA_TABLE, folder, table.metadata().id, table.version(), (), files, table)
        except FourfoldError:
            raise
        except Exception as error:  # The errors of deltalake have no common class.
            detail = redact_secrets(summarize_error(error))
            raise FourfoldError(
                f"Cannot read the log of the Delta table {folder}: {detail}. {suggest_spark()}.", file=folder
            ) from None


def _list_live_files(table: Any, folder: str) -> Iterator[LiveFile]:
    """Yield the files of a table's version, sorted by path."""
    actions = pl.DataFrame(table.get_add_actions(flatten=True))
    if actions.is_empty():
        return
    actions = actions.sort("path")
    names = table.metadata().partition_columns
    partitions = {name: format_partition(actions[f"partition.{name}"]) for name in names}
    for index, (path, size, modified_ms) in enumerate(actions.select("path", "size_bytes", "modification_time").rows()):
        if is_url(path) or path.startswith(("/", "file:")):
            raise FourfoldError(
                f"The Delta table {folder} is a shallow clone, whose files are elsewhere. {suggest_spark()}.",
                file=folder,
            )
        partition = {name: values[index] or None for name, values in partitions.items()}
        yield LiveFile(unquote(path), size, str(modified_ms * 10**6), partition)


def _check_features(table: Any, folder: str) -> None:
    """Refuse a table whose live files cannot be read as plain Parquet."""
    features = set(table.protocol().reader_features or ())
    if table.metadata().configuration.get("delta.columnMapping.mode", "none").lower() != "none":
        raise FourfoldError(
            f"The Delta table {folder} uses column mapping, so its files do not hold the columns' names. "
            f"{suggest_spark()}.",
            file=folder,
        )
    if unknown := sorted(features - _KNOWN_FEATURES):
        raise FourfoldError(
            f"The Delta table {folder} needs the reader features {format_values(unknown)}. {suggest_spark()}.",
            file=folder,
        )
    if "deletionVectors" in features and any(batch.num_rows for batch in table.deletion_vectors()):
        raise FourfoldError(
            f"The Delta table {folder} has deletion vectors, so its files still hold deleted rows. "
            f"{suggest_spark()}, or run REORG TABLE ... APPLY (PURGE) first.",
            file=folder,
        )
