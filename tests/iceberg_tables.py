"""Iceberg tables on disk or in a bucket, written by pyiceberg through a SQLite catalog.

pyiceberg writes no delete files and no compactions, so those are committed here as the specification lays them out.
"""

import json
import struct
import uuid
import warnings
import zlib
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.avro.file import AvroOutputFile
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.manifest import (
    DATA_FILE_TYPE,
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate

CATALOG, NAMESPACE = "lake", "ml"
PATH_FIELD_ID, POSITION_FIELD_ID = 2147483546, 2147483545
POSITION_DELETES = pa.schema(
    [
        pa.field("file_path", pa.string(), False, {"PARQUET:field_id": str(PATH_FIELD_ID)}),
        pa.field("pos", pa.int64(), False, {"PARQUET:field_id": str(POSITION_FIELD_ID)}),
    ]
)


class DeleteManifestWriter(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return {**super()._meta, "content": "deletes"}

    def new_writer(self):
        """With the fields of version 3, which say where a deletion vector lies. A reader of version 2 skips them."""
        schema = self._with_partition(3)
        return AvroOutputFile(self._output_file, schema, "manifest_entry", metadata=self._meta)

    def prepare_entry(self, entry):
        fields = entry.data_file._data
        fields += [None] * (len(DATA_FILE_TYPE[3].fields) - len(fields))
        return super().prepare_entry(entry)


class IcebergTable:
    """A new, empty table with the columns of the frame `like`. Each method that changes it commits.

    Attributes:
        table: pyiceberg's own object.
        folder: The table's folder. On disk, the methods keep a version hint there, so it can be given as a log.
        url: Its name in the catalog. Fourfold finds that once `environment` is set.
    """

    def __init__(
        self, warehouse, like, partition_by=(), *, name="predictions", properties=None, root=None, **catalog_options
    ):
        """`partition_by` holds columns, or pairs such as ("time", "day") and ("user", "bucket[4]").

        `root` is a URL under which to write the table, in place of the folder `warehouse`, which keeps the catalog.
        """
        warehouse.mkdir(parents=True, exist_ok=True)
        options = {
            "uri": f"sqlite:///{warehouse}/catalog.db",
            "warehouse": root or f"file://{warehouse}",
            **catalog_options,
        }
        self.catalog = SqlCatalog(CATALOG, **options)
        self.catalog.create_namespace_if_not_exists(NAMESPACE)
        self.table = self.catalog.create_table(
            f"{NAMESPACE}.{name}", like.to_arrow().schema, properties=properties or {}
        )
        self.folder = warehouse / NAMESPACE / name
        self.url = f"iceberg://{CATALOG}/{NAMESPACE}.{name}"
        self.environment = {f"PYICEBERG_CATALOG__{CATALOG.upper()}__URI": options["uri"]}
        with self.change() as table, table.update_spec() as spec:
            for field in partition_by:
                spec.add_field(*((field, "identity") if isinstance(field, str) else field))

    @property
    def metadata_file(self):
        return self.table.metadata_location.removeprefix("file://")

    @property
    def snapshot_id(self):
        return self.table.metadata.current_snapshot_id

    @contextmanager
    def change(self):
        """Give pyiceberg's table for any change, and write the version hint afterwards."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Delete operation did not match")
            yield self.table
        if self.folder.is_dir():
            (self.folder / "metadata" / "version-hint.text").write_text(self.metadata_file.rpartition("/")[2])

    def read(self):
        """The table's rows, by pyiceberg's own scan."""
        return pl.from_arrow(self.table.scan().to_arrow())

    def append(self, rows):
        with self.change() as table:
            table.append(rows.to_arrow())

    def delete(self, where):
        """Copy on write. `where` is a filter in pyiceberg's syntax, such as "day < '2026-01-03'"."""
        with self.change() as table:
            table.delete(where)

    def overwrite(self, rows, where="true"):
        """pyiceberg commits this as two snapshots: a delete and an append."""
        with self.change() as table:
            table.overwrite(rows.to_arrow(), where)

    def upsert(self, rows, on):
        with self.change() as table:
            table.upsert(rows.to_arrow(), [on])

    def rollback(self, snapshot_id):
        """Make any earlier snapshot the current one."""
        with self.change() as table:
            table.manage_snapshots().set_current_snapshot(snapshot_id).commit()

    def expire_snapshots(self):
        """Forget every snapshot but the current one."""
        with self.change() as table:
            old = [snapshot.snapshot_id for snapshot in table.snapshots() if snapshot.snapshot_id != self.snapshot_id]
            table.maintenance.expire_snapshots().by_ids(old).commit()

    def delete_positions(self, where, add=None):
        """Merge on read: a file of position deletes for each partition with rows that meet a Polars expression.

        With rows to `add` in the same snapshot, this is how Spark commits an UPDATE or a MERGE.
        """
        added = [self.write_position_deletes(targets) for targets in self.find_positions(where)]
        if add is not None:
            added += self.write_data_files(add)
        if added:
            self.commit("delete" if add is None else "overwrite", added)

    def delete_by_vectors(self, where):
        """Commit deletion vectors, all in one Puffin file, and return its path. No file may have one already."""
        targets = [target for partition in self.find_positions(where) for target in partition]
        path = self.folder / "data" / f"{uuid.uuid4()}.puffin"
        ranges = write_puffin(path, {file.file_path: positions for file, positions in targets})
        vectors = []
        for (file, positions), (offset, length) in zip(targets, ranges, strict=True):
            vector = DataFile.from_args(
                3,
                content=DataFileContent.POSITION_DELETES,
                file_path=f"file://{path}",
                file_format="PUFFIN",
                partition=file.partition,
                record_count=len(positions),
                file_size_in_bytes=path.stat().st_size,
                referenced_data_file=file.file_path,
                content_offset=offset,
                content_size_in_bytes=length,
            )
            vector.spec_id = file.spec_id
            vectors.append(vector)
        self.commit("delete", vectors)
        edit_metadata(self.metadata_file, format_version=3, next_row_id=0)
        return path

    def replace_all(self, rows, operation="overwrite"):
        """Remove every file and add these rows in one snapshot, as Spark's INSERT OVERWRITE does."""
        self.commit(operation, self.write_data_files(rows), removed=self.list_files())

    def compact(self):
        """Rewrite the live rows, and drop the delete files."""
        if self.list_files():
            self.replace_all(self.read(), "replace")

    def list_files(self):
        """The live data files and delete files."""
        manifests = self._list_manifests()
        return [entry.data_file for manifest in manifests for entry in manifest.fetch_manifest_entry(self.table.io)]

    def find_positions(self, where):
        """For each partition, pairs of a data file and the positions of its rows that meet `where`."""
        partitions = defaultdict(list)
        for file in self.list_files():
            if file.content == DataFileContent.DATA:
                with self.table.io.new_input(file.file_path).open() as stream:
                    rows = pl.from_arrow(pq.read_table(stream))
                if positions := rows.select(pl.arg_where(where)).to_series().to_list():
                    partitions[file.spec_id, file.partition].append((file, positions))
        return list(partitions.values())

    def write_data_files(self, rows):
        if rows.is_empty():
            return []
        files = list(_dataframe_to_data_files(self.table.metadata, rows.to_arrow(), self.table.io))
        for file in files:
            file.spec_id = self.table.spec().spec_id
        return files

    def write_position_deletes(self, targets):
        pairs = sorted((file.file_path, position) for file, positions in targets for position in positions)
        rows = pa.table(list(zip(*pairs, strict=True)), schema=POSITION_DELETES)
        bounds = {"lower_bounds": {PATH_FIELD_ID: pairs[0][0].encode()}}
        bounds["upper_bounds"] = {PATH_FIELD_ID: pairs[-1][0].encode()}
        return self.write_file(rows, targets[0][0], content=DataFileContent.POSITION_DELETES, **bounds)

    def write_file(self, rows, beside, **fields):
        """Write an Arrow table as it is, and describe it as a file in the partition of another."""
        output = self.table.io.new_output(f"{self.table.location()}/data/{uuid.uuid4()}.parquet")
        with output.create() as stream:
            pq.write_table(rows, stream)
        defaults = {"content": DataFileContent.DATA, "file_format": FileFormat.PARQUET, "partition": beside.partition}
        file = DataFile.from_args(
            file_path=output.location, record_count=len(rows), file_size_in_bytes=len(output), **defaults | fields
        )
        file.spec_id = beside.spec_id
        return file

    def commit(self, operation, added, removed=()):
        """Commit one snapshot that adds and removes data files and delete files."""
        metadata = self.table.metadata
        snapshot_id, sequence_number = metadata.new_snapshot_id(), metadata.next_sequence_number()
        manifests = self._write_manifests(snapshot_id, added, set(removed))
        output = self._new_metadata_file()
        with write_manifest_list(2, output, snapshot_id, self.snapshot_id, sequence_number, "deflate") as writer:
            writer.add_manifests(manifests)
        snapshot = Snapshot(
            snapshot_id=snapshot_id,
            parent_snapshot_id=self.snapshot_id,
            sequence_number=sequence_number,
            manifest_list=output.location,
            summary=Summary(Operation(operation), **_summarize(self.list_files(), added, removed)),
            schema_id=metadata.current_schema_id,
        )
        move_main = SetSnapshotRefUpdate(snapshot_id=snapshot_id, ref_name="main", type="branch")
        with self.change() as table:
            table._do_commit((AddSnapshotUpdate(snapshot=snapshot), move_main), ())

    def _list_manifests(self):
        snapshot = self.table.current_snapshot()
        return snapshot.manifests(self.table.io) if snapshot else []

    def _write_manifests(self, snapshot_id, added, removed):
        manifests, groups = [], defaultdict(list)
        for file in added:
            entry = ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file)
            groups[file.spec_id, file.content == DataFileContent.DATA].append(("add", entry))
        for manifest in self._list_manifests():
            entries = manifest.fetch_manifest_entry(self.table.io)
            if any(entry.data_file in removed for entry in entries):
                group = groups[manifest.partition_spec_id, manifest.content == ManifestContent.DATA]
                group += [("delete" if entry.data_file in removed else "existing", entry) for entry in entries]
            elif entries:
                manifests.append(manifest)
        for (spec_id, is_data), actions in groups.items():
            kind = ManifestWriterV2 if is_data else DeleteManifestWriter
            spec = self.table.specs()[spec_id]
            with kind(spec, self.table.schema(), self._new_metadata_file(), snapshot_id, "deflate") as writer:
                for action, entry in actions:
                    getattr(writer, action)(entry)
            manifests.append(writer.to_manifest_file())
        return manifests

    def _new_metadata_file(self):
        return self.table.io.new_output(f"{self.table.location()}/metadata/{uuid.uuid4()}.avro")


def _summarize(before, added, removed):
    """A snapshot's counts of files and rows, under the specification's names."""
    after = [file for file in [*before, *added] if file not in removed]
    summary = {}
    for files, data_verb, delete_verb in [
        (added, "added", "added"),
        (removed, "deleted", "removed"),
        (after, "total", "total"),
    ]:
        data = [file.record_count for file in files if file.content == DataFileContent.DATA]
        deletes = [file.record_count for file in files if file.content != DataFileContent.DATA]
        counts = {
            f"{data_verb}-data-files": len(data),
            f"{data_verb}-records": sum(data),
            f"{delete_verb}-delete-files": len(deletes),
            f"{delete_verb}-position-deletes": sum(deletes),
        }
        summary |= {name: str(count) for name, count in counts.items() if count or files is after}
    return summary


def edit_metadata(path, **changes):
    """Set keys of a metadata file, with _ for -, to what pyiceberg would not write. Return its content."""
    document = json.loads(Path(path).read_text())
    document |= {key.replace("_", "-"): value for key, value in changes.items()}
    Path(path).write_text(json.dumps(document))
    return document


def write_puffin(path, positions_by_file):
    """Write deletion vectors, and return the offset and the length of each. Positions are below 65,536."""
    content, blobs = b"PFA1", []
    for file_path, positions in positions_by_file.items():
        # A 64-bit Roaring bitmap of one 32-bit bitmap, which has one container: an array.
        bitmap = struct.pack(f"<QIIIHHI{len(positions)}H", 1, 0, 12346, 1, 0, len(positions) - 1, 16, *positions)
        body = b"\xd1\xd3\x39\x64" + bitmap
        blob = struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))
        properties = {"referenced-data-file": file_path, "cardinality": str(len(positions))}
        fixed = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1}
        blobs.append(fixed | {"offset": len(content), "length": len(blob), "properties": properties})
        content += blob
    footer = json.dumps({"blobs": blobs}).encode()
    path.write_bytes(content + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1")
    return [(blob["offset"], blob["length"]) for blob in blobs]
