"""Delta tables, whose transaction log is read by the deltalake library."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from fourfold.errors import FourfoldError, import_extra
from fourfold.inputs.file_systems.base import FileSystem, is_url, join_path
from fourfold.inputs.file_systems.contents import get_file_system
from fourfold.inputs.file_systems.remote import redact_secrets
from fourfold.inputs.spark_types import SPARK_TYPES
from fourfold.inputs.tables.base import (
    LiveFile,
    TableField,
    TableFormat,
    TableSnapshot,
    format_partition,
    suggest_spark,
)
from fourfold.inputs.tables.delta_vectors import LOG_FOLDER, decode_path, find_vectors
from fourfold.phrases import format_values, summarize_error

DELTA_TABLE = "Delta table"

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
    metadata_folder = LOG_FOLDER

    def is_table(self, file_system: FileSystem, folder: str) -> bool:
        return file_system.is_folder(join_path(folder, self.metadata_folder))

    def open_folder(self, file_system: FileSystem, folder: str) -> TableSnapshot:
        return _load_version(folder, None)

    def open_object(self, item: Any) -> TableSnapshot | None:
        """Open a table on this machine. One elsewhere has keys of its own, so only its library can read its files."""
        if not is_delta_object(item) or is_url(folder := decode_path(item.table_uri).rstrip("/")):
            return None
        with translate_delta_errors(folder):
            return _read_snapshot(item, folder)


def _load_version(folder: str, version: int | None) -> TableSnapshot:
    deltalake = import_extra("deltalake", "delta", f"The Delta table {folder or '.'}")
    location = folder if is_url(folder) else os.path.abspath(folder)
    options = get_file_system(folder).get_storage_options(folder)
    with translate_delta_errors(folder):
        return _read_snapshot(deltalake.DeltaTable(location, version, storage_options=options or None), folder)


def list_files_at(table: TableSnapshot, version: int) -> list[LiveFile]:
    """Return the live files of an earlier version, with their partitions under the names that those have now."""
    earlier = _load_version(table.location, version)
    by_stored_name = {field.stored_names: field.name for field in table.fields or ()}
    names = {field.name: by_stored_name.get(field.stored_names) for field in earlier.fields or ()}
    return [
        replace(file, partition={name: value for old, value in file.partition.items() if (name := names[old])})
        for file in earlier.files
    ]


def is_delta_object(item: object) -> bool:
    return any((kind.__module__, kind.__name__) == ("deltalake.table", "DeltaTable") for kind in type(item).__mro__)


@contextmanager
def translate_delta_errors(folder: str) -> Iterator[None]:
    try:
        yield
    except FourfoldError:
        raise
    except Exception as error:  # The errors of deltalake have no common class.
        detail = redact_secrets(summarize_error(error))
        raise FourfoldError(
            f"Cannot read the log of the Delta table {folder or '.'}: {detail}. {suggest_spark()}.", file=folder
        ) from None


def _read_snapshot(table: Any, folder: str) -> TableSnapshot:
    features = set(table.protocol().reader_features or ())
    if unknown := sorted(features - _KNOWN_FEATURES):
        raise FourfoldError(
            f"The Delta table {folder or '.'} needs the reader features {format_values(unknown)}. {suggest_spark()}.",
            file=folder,
        )
    metadata = table.metadata()
    mapping = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
    fields = tuple(_parse_field(each, mapping) for each in json.loads(table.schema().to_json())["fields"])
    files = _list_live_files(table, folder, may_have_vectors="deletionVectors" in features)
    return TableSnapshot(DELTA_TABLE, folder, metadata.id, table.version(), fields, files, table)


# The schema


def _parse_field(field: Mapping[str, Any], mapping: str) -> TableField:
    """`mapping` is the table's mode of column mapping: none, name or id."""
    name, metadata = field["name"], field.get("metadata") or {}
    dtype, children = _parse_type(field["type"], mapping)
    stored_name = name if mapping == "none" else metadata["delta.columnMapping.physicalName"]
    field_id = int(metadata["delta.columnMapping.id"]) if mapping == "id" else None
    return TableField(name, dtype, (stored_name,), field_id, children)


def _parse_type(delta_type: Any, mapping: str) -> tuple[pl.DataType | None, tuple[TableField, ...]]:
    """Return a type, or None for one such as variant, and the fields within it."""
    if isinstance(delta_type, str):
        if decimal := re.fullmatch(r"decimal\((\d+), *(\d+)\)", delta_type):
            return pl.Decimal(int(decimal[1]), int(decimal[2])), ()
        return SPARK_TYPES.get(delta_type), ()
    if delta_type["type"] == "struct":
        fields = tuple(_parse_field(each, mapping) for each in delta_type["fields"])
        return pl.Struct({each.name: each.dtype or pl.Null for each in fields}), fields
    is_list = delta_type["type"] == "array"
    names = ("element",) if is_list else ("key", "value")
    children = []
    for name in names:
        dtype, inner = _parse_type(delta_type[f"{name}Type"], mapping)
        children.append(TableField(name, dtype, children=inner))
    inner_types = [each.dtype or pl.Null() for each in children]
    return pl.List(*inner_types) if is_list else pl.Map(*inner_types), tuple(children)


# The files


def _list_live_files(table: Any, folder: str, *, may_have_vectors: bool) -> tuple[LiveFile, ...]:
    """Return the files of a table's version, sorted by path."""
    actions = pl.DataFrame(table.get_add_actions(flatten=False))
    if actions.is_empty():
        return ()
    actions = actions.sort("path")
    paths = list(map(decode_path, actions["path"]))
    names = table.metadata().partition_columns
    partitions = {name: format_partition(actions["partition"].struct.field(name)) for name in names}
    vectors = find_vectors(get_file_system(folder), folder, table.version(), paths) if may_have_vectors else {}
    files = []
    for index, (path, size, modified_ms) in enumerate(
        zip(paths, actions["size_bytes"], actions["modification_time"], strict=True)
    ):
        version = str(modified_ms * 10**6)
        read_deleted_rows = None
        if vector := vectors.get(path):
            version += f"-{vector.fingerprint}"
            read_deleted_rows = partial(vector.read, folder, path)
        partition = {name: values[index] or None for name, values in partitions.items()}  # Delta takes "" for null.
        files.append(LiveFile(path, size, version, partition, read_deleted_rows=read_deleted_rows))
    return tuple(files)
