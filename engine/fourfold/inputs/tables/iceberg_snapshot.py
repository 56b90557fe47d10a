"""From an Iceberg table's metadata to its `Snapshot`, or to the reason why it cannot be read correctly."""

import hashlib
import json
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import ValidationError
from pyiceberg.manifest import DataFileContent
from pyiceberg.table import StaticTable, Table
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.base import join_path, split_path
from fourfold.inputs.tables.base import LiveFile, Snapshot, suggest_spark
from fourfold.inputs.tables.iceberg_deletes import DeleteIndex, PositionReader
from fourfold.inputs.tables.iceberg_io import Relocation, TableIO, normalize_path
from fourfold.inputs.tables.iceberg_manifests import ManifestEntry, read_entries
from fourfold.inputs.tables.iceberg_partitions import PartitionFacts, describe_partitions
from fourfold.inputs.tables.iceberg_schema import hide_unknown_types, read_fields
from fourfold.phrases import summarize_error

ICEBERG_TABLE = "Iceberg table"
_FORMAT_VERSIONS = (1, 2, 3)
_REWRITE_ADVICE = "compact it first, as with Spark's rewrite_data_files"


def open_metadata(document: dict[str, Any], path: str, folder: str | None = None) -> Snapshot:
    """Open the version in a metadata file. `folder` is the table's, if the user gave that and not the file."""
    metadata = _parse_metadata(document, path)
    relocation = _find_relocation(metadata, path) if folder is None else Relocation(metadata.location, folder)
    return _build_snapshot(metadata, path, TableIO({}, relocation), path if folder is None else folder)


def open_table(table: Table, name: str | None) -> Snapshot:
    """Open a pyiceberg table. Its files are reached with the keys that it has."""
    path, settings = table.metadata_location, table.io.properties
    if isinstance(table, StaticTable):
        table_io = TableIO(settings, _find_relocation(table.metadata, path, settings))
        return _build_snapshot(table.metadata, path, table_io, path)
    return _build_snapshot(table.metadata, path, TableIO(settings), name or ".".join(table.name()))


def _parse_metadata(document: dict[str, Any], path: str) -> TableMetadata:
    if document["format-version"] not in _FORMAT_VERSIONS:
        raise FourfoldError(
            f"{path} is in version {document['format-version']!r:.20} of the Iceberg format, and Fourfold reads "
            f"versions 1 to {_FORMAT_VERSIONS[-1]}. {suggest_spark()}.",
            file=path,
        )
    if "view-uuid" in document:
        raise FourfoldError(f"{path} describes an Iceberg view, which is a query. Give a table.", file=path)
    try:
        # Version 1 need not have an id, and pyiceberg would draw a new one each time.
        document = {"table-uuid": str(uuid.uuid5(uuid.NAMESPACE_URL, str(document["location"])))} | document
        if document["format-version"] >= 3:
            document = document | {"schemas": [hide_unknown_types(schema) for schema in document["schemas"]]}
        return TableMetadataUtil.parse_raw(json.dumps(document))
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise FourfoldError(
            f"Cannot read the Iceberg metadata in {path}: {summarize_error(error)}. {suggest_spark()}.", file=path
        ) from None


def _find_relocation(metadata: TableMetadata, path: str, settings: dict[str, str] | None = None) -> Relocation | None:
    """A metadata file is taken to lie in the table, or in a copy of it, if its manifest list lies beside it."""
    folder, name = split_path(split_path(normalize_path(path))[0])
    snapshot = metadata.current_snapshot()
    if snapshot is None or name != "metadata" or folder == normalize_path(metadata.location).rstrip("/"):
        return None
    relocation = Relocation(metadata.location, folder)
    table_io = TableIO(settings or {}, relocation)
    is_beside = table_io.to_path(snapshot.manifest_list).startswith(join_path(folder, name))
    return relocation if is_beside and table_io.new_input(snapshot.manifest_list).exists() else None


def _build_snapshot(metadata: TableMetadata, path: str, table_io: TableIO, location: str) -> Snapshot:
    table = StaticTable(("table",), metadata, path, table_io, NoopCatalog("none"))
    version = metadata.current_snapshot_id
    snapshot = Snapshot(ICEBERG_TABLE, location, str(metadata.table_uuid), version, read_fields(metadata), (), table)
    return snapshot if version is None else replace(snapshot, files=list_live_files(snapshot, version))


def list_live_files(snapshot: Snapshot, version: int) -> tuple[LiveFile, ...]:
    """Return the live files of any of a table's snapshots that has not expired, by its id."""
    table_io: TableIO = snapshot.library_table.io
    metadata: TableMetadata = snapshot.library_table.metadata
    state = metadata.snapshot_by_id(version)
    if state is None:
        raise _refusal(snapshot, f"has no snapshot {version}", "give an earlier metadata file")
    entries = read_entries(table_io, state.manifest_list)
    files = [entry for entry in entries if entry.content == DataFileContent.DATA]
    index = DeleteIndex(
        (entry for entry in entries if entry.content != DataFileContent.DATA),
        global_specs={spec.spec_id for spec in metadata.partition_specs if spec.is_unpartitioned()},
    )
    partitions = _describe_partitions(snapshot, files)
    positions = PositionReader(table_io)
    is_in_folder = table_io.relocation is not None and table_io.relocation.found == snapshot.location
    to_path = table_io.to_relative_path if is_in_folder else table_io.to_path
    live_files = []
    for file in files:
        deletes = index.find(file)
        _check_readable(snapshot, file, deletes)
        facts = partitions[file.spec_id, file.partition]
        read_deleted_rows = partial(positions.read, file, deletes) if deletes else None
        file_version = _build_version(file, deletes)
        live_files.append(
            LiveFile(to_path(file.path), file.size, file_version, facts.values, facts.bounds, read_deleted_rows)
        )
    if len({file.path for file in files}) < len(files):
        raise _refusal(snapshot, "lists a data file twice, as when it was imported twice", _REWRITE_ADVICE)
    return tuple(live_files)


def _describe_partitions(
    snapshot: Snapshot, files: Sequence[ManifestEntry]
) -> dict[tuple[int, tuple[Any, ...]], PartitionFacts]:
    """Describe each partition once, by its spec's id and its values."""
    by_spec: dict[int, set[tuple[Any, ...]]] = defaultdict(set)
    for file in files:
        by_spec[file.spec_id].add(file.partition)
    specs = snapshot.library_table.specs()
    described: dict[tuple[int, tuple[Any, ...]], PartitionFacts] = {}
    for spec_id, distinct in by_spec.items():
        partitions = list(distinct)
        facts = describe_partitions(specs[spec_id], snapshot.fields or (), partitions)
        described |= {(spec_id, partition): fact for partition, fact in zip(partitions, facts, strict=True)}
    return described


def _build_version(file: ManifestEntry, deletes: Sequence[ManifestEntry]) -> str:
    """No file of a table is ever changed, so the snapshot that added it and its delete files say what it holds."""
    if not deletes:
        return str(file.snapshot_id)
    names = sorted(f"{delete.path.rpartition('/')[2]} {delete.vector_range}" for delete in deletes)
    return f"{file.snapshot_id}-{hashlib.sha256(json.dumps(names).encode()).hexdigest()[:16]}"


def _check_readable(snapshot: Snapshot, file: ManifestEntry, deletes: Sequence[ManifestEntry]) -> None:
    for entry in (file, *deletes):
        if entry.content == DataFileContent.EQUALITY_DELETES:
            reason = "has equality deletes, which Fourfold cannot apply, so deleted rows would count"
            raise _refusal(snapshot, reason, _REWRITE_ADVICE)
        if entry.is_encrypted:
            raise _refusal(snapshot, "has encrypted files")
        if entry.file_format != "PARQUET" and not entry.vector_range:
            reason = f"has {entry.file_format} files, such as {entry.path}, and only Parquet can be read"
            raise _refusal(snapshot, reason, "rewrite them with write.format.default set to parquet")


def _refusal(snapshot: Snapshot, reason: str, remedy: str = "") -> FourfoldError:
    location = snapshot.location or "."
    advice = f"{suggest_spark()}, or {remedy}" if remedy else suggest_spark()
    return FourfoldError(f"The {ICEBERG_TABLE} {location} {reason}. {advice}.", file=location)
