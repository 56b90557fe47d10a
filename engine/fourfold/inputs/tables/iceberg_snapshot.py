"""From an Iceberg table's metadata to its `TableSnapshot`, or to the reason why it cannot be read correctly."""

import hashlib
import json
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import ValidationError
from pyiceberg.manifest import DataFileContent
from pyiceberg.table import StaticTable, Table
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.base import split_path
from fourfold.inputs.tables.base import LiveFile, TableSnapshot, suggest_spark
from fourfold.inputs.tables.iceberg_deletes import DeleteIndex, PositionReader
from fourfold.inputs.tables.iceberg_io import TableIO, normalize_path
from fourfold.inputs.tables.iceberg_manifests import ManifestEntry, read_entries
from fourfold.inputs.tables.iceberg_partitions import PartitionFacts, describe_partitions
from fourfold.inputs.tables.iceberg_schema import hide_unknown_types, read_fields
from fourfold.phrases import summarize_error

ICEBERG_TABLE = "Iceberg table"
_FORMAT_VERSIONS = (1, 2, 3)
_REWRITE_ADVICE = "compact it first, as with Spark's rewrite_data_files"


def open_metadata(document: dict[str, Any], path: str, folder: str | None = None) -> TableSnapshot:
    """Open the version in a metadata file. `folder` is the table's, if the user gave that and not the file."""
    metadata = _parse_metadata(document, path)
    folder = _find_folder(metadata, path, {}) if folder is None else folder
    return _build_snapshot(metadata, path, TableIO(metadata.location, folder, {}))


def open_table(table: Table) -> TableSnapshot:
    """Open the version that a pyiceberg table holds. Its files are reached with the keys that it has."""
    metadata, path, settings = table.metadata, table.metadata_location, table.io.properties
    return _build_snapshot(metadata, path, TableIO(metadata.location, _find_folder(metadata, path, settings), settings))


def _parse_metadata(document: dict[str, Any], path: str) -> TableMetadata:
    if document["format-version"] not in _FORMAT_VERSIONS:
        raise FourfoldError(
            f"{path} is in version {document['format-version']!r:.20} of the Iceberg format, and Fourfold reads "
            f"versions 1 to {_FORMAT_VERSIONS[-1]}. {suggest_spark()}.",
            file=path,
        )
    if "view-uuid" in document:
        raise FourfoldError(f"{path} describes an Iceberg view, which is a query. Give a table.", file=path)
    with _explain_invalid_metadata(path):
        # Version 1 need not have an id, and pyiceberg would draw a new one each time.
        document = {"table-uuid": str(uuid.uuid5(uuid.NAMESPACE_URL, str(document["location"])))} | document
        if document["format-version"] >= 3:
            document = document | {"schemas": [hide_unknown_types(schema) for schema in document["schemas"]]}
        return TableMetadataUtil.parse_raw(json.dumps(document))


@contextmanager
def _explain_invalid_metadata(path: str) -> Iterator[None]:
    try:
        yield
    except (ValidationError, ValueError, LookupError, TypeError) as error:
        raise FourfoldError(
            f"Cannot read the Iceberg metadata in {path}: {summarize_error(error)}. {suggest_spark()}.", file=path
        ) from None


def _find_folder(metadata: TableMetadata, path: str, settings: Mapping[str, str]) -> str:
    """A metadata file belongs to a copy of the table if it lies elsewhere, and the manifest list lies beside it."""
    recorded = normalize_path(metadata.location)
    folder, name = split_path(split_path(normalize_path(path))[0])
    state = metadata.current_snapshot()
    if state is None or name != "metadata" or folder == recorded:
        return recorded
    copy = TableIO(recorded, folder, settings)
    is_beside = split_path(copy.to_relative_path(state.manifest_list))[0] == name
    return folder if is_beside and copy.new_input(state.manifest_list).exists() else recorded


def _build_snapshot(metadata: TableMetadata, path: str, table_io: TableIO) -> TableSnapshot:
    table = StaticTable(("table",), metadata, path, table_io, NoopCatalog("none"))
    table_id, version = str(metadata.table_uuid), metadata.current_snapshot_id
    with _explain_invalid_metadata(path):
        fields = read_fields(metadata)
        snapshot = TableSnapshot(
            ICEBERG_TABLE, table_io.folder, table_id, version, fields, (), table, table_io.locate_url
        )
        return snapshot if version is None else replace(snapshot, files=list_files_at(snapshot, version))


def locate_file(snapshot: TableSnapshot, recorded: str) -> str:
    """Return the `LiveFile.path` of a file that a manifest names."""
    table_io: TableIO = snapshot.library_table.io
    return table_io.to_relative_path(recorded)


def list_files_at(snapshot: TableSnapshot, version: int) -> tuple[LiveFile, ...]:
    """Return the live files of any of a table's snapshots that has not expired, by its id."""
    table_io: TableIO = snapshot.library_table.io
    metadata: TableMetadata = snapshot.library_table.metadata
    state = metadata.snapshot_by_id(version)
    if state is None:
        raise _refusal(snapshot, f"has no snapshot {version}", "give an earlier metadata file")
    entries = read_entries(table_io, state.manifest_list)
    files = [entry for entry in entries if entry.content == DataFileContent.DATA]
    delete_files = [entry for entry in entries if entry.content != DataFileContent.DATA]
    index = DeleteIndex(delete_files, metadata.partition_specs)
    partitions = _describe_partitions(snapshot, files)
    positions = PositionReader(table_io)
    live_files = []
    for file in files:
        deletes = index.find(file)
        _check_readable(snapshot, file, deletes)
        facts = partitions[file.spec_id, file.partition]
        read_deleted_rows = partial(positions.read, file, deletes) if deletes else None
        path, file_version = locate_file(snapshot, file.path), _build_version(file, deletes)
        live_files.append(
            LiveFile(path, file.size, file_version, facts.values, facts.bounds, read_deleted_rows, facts.buckets)
        )
    if len({file.path for file in files}) < len(files):
        raise _refusal(snapshot, "lists a data file twice, as when it was imported twice", _REWRITE_ADVICE)
    return tuple(live_files)


def _describe_partitions(
    snapshot: TableSnapshot, files: Sequence[ManifestEntry]
) -> dict[tuple[int, tuple[Any, ...]], PartitionFacts]:
    """Describe each partition once, by its spec's id and its values."""
    by_spec: dict[int, set[tuple[Any, ...]]] = defaultdict(set)
    for file in files:
        by_spec[file.spec_id].add(file.partition)
    specs, schema = snapshot.library_table.specs(), snapshot.library_table.schema()
    described: dict[tuple[int, tuple[Any, ...]], PartitionFacts] = {}
    for spec_id, distinct in by_spec.items():
        partitions = list(distinct)
        facts = describe_partitions(specs[spec_id], schema, snapshot.fields or (), partitions)
        described |= {(spec_id, partition): fact for partition, fact in zip(partitions, facts, strict=True)}
    return described


def _build_version(file: ManifestEntry, deletes: Sequence[ManifestEntry]) -> str:
    """No file of a table is ever changed, so the snapshot that added it and its delete files say what it holds."""
    if not deletes:
        return str(file.snapshot_id)
    names = sorted(f"{delete.path.rpartition('/')[2]} {delete.vector_range}" for delete in deletes)
    return f"{file.snapshot_id}-{hashlib.sha256(json.dumps(names).encode()).hexdigest()[:16]}"


def _check_readable(snapshot: TableSnapshot, file: ManifestEntry, deletes: Sequence[ManifestEntry]) -> None:
    for entry in (file, *deletes):
        if entry.content == DataFileContent.EQUALITY_DELETES:
            reason = "has equality deletes, which Fourfold cannot apply, so deleted rows would count"
            raise _refusal(snapshot, reason, _REWRITE_ADVICE)
        if entry.is_encrypted:
            raise _refusal(snapshot, "has encrypted files")
        if entry.file_format != "PARQUET" and not entry.vector_range:
            reason = f"has {entry.file_format} files, such as {entry.path}, and only Parquet can be read"
            raise _refusal(snapshot, reason, "rewrite them with write.format.default set to parquet")


def _refusal(snapshot: TableSnapshot, reason: str, remedy: str = "") -> FourfoldError:
    location = snapshot.location or "."
    advice = f"{suggest_spark()}, or {remedy}" if remedy else suggest_spark()
    return FourfoldError(f"The {ICEBERG_TABLE} {location} {reason}. {advice}.", file=location)
