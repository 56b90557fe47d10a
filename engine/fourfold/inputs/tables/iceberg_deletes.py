"""Which rows of an Iceberg table's data files are deleted, by files of positions and by deletion vectors."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pyiceberg.manifest import DataFileContent
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.transforms import VoidTransform

from fourfold.inputs.tables.deletion_vectors import decode_framed_vector
from fourfold.inputs.tables.iceberg_io import TableIO
from fourfold.inputs.tables.iceberg_manifests import ManifestEntry, damaged_file_error

_POSITIONS_SCHEMA = pl.Schema({"file_path": pl.Categorical(), "pos": pl.Int64()})
_NO_ROWS = np.empty(0, np.int64)


class DeleteIndex:
    """Finds the delete files that apply to a data file."""

    def __init__(self, entries: Iterable[ManifestEntry], specs: Iterable[PartitionSpec]) -> None:
        # Equality deletes that were written with no partitions apply to all. A void field is one that was dropped.
        global_specs = {
            spec.spec_id for spec in specs if all(isinstance(each.transform, VoidTransform) for each in spec.fields)
        }
        self._by_path: dict[bytes, list[ManifestEntry]] = defaultdict(list)
        self._by_partition: dict[tuple[Any, ...], list[ManifestEntry]] = defaultdict(list)
        self._global: list[ManifestEntry] = []
        for entry in entries:
            if entry.content == DataFileContent.EQUALITY_DELETES and entry.spec_id in global_specs:
                self._global.append(entry)
            elif entry.target_range and entry.target_range[0] == entry.target_range[1]:
                self._by_path[entry.target_range[0]].append(entry)
            else:
                self._by_partition[_get_partition_key(entry)].append(entry)

    def find(self, file: ManifestEntry) -> list[ManifestEntry]:
        candidates = [*self._by_path.get(file.path.encode(), ()), *self._global]
        if self._by_partition:
            candidates += self._by_partition.get(_get_partition_key(file), ())
        deletes = [entry for entry in candidates if _applies(entry, file)]
        # A vector includes the positions of all earlier delete files.
        if any(entry.vector_range for entry in deletes):
            return [each for each in deletes if each.vector_range or each.content == DataFileContent.EQUALITY_DELETES]
        return deletes


def _get_partition_key(entry: ManifestEntry) -> tuple[Any, ...]:
    """NaN is not equal to itself, so text stands in for it."""
    return entry.spec_id, *("NaN" if value != value else value for value in entry.partition)


def _applies(delete: ManifestEntry, file: ManifestEntry) -> bool:
    if delete.content == DataFileContent.EQUALITY_DELETES:
        return delete.sequence_number > file.sequence_number
    if delete.target_range and not delete.target_range[0] <= file.path.encode() <= delete.target_range[1]:
        return False
    return delete.sequence_number >= file.sequence_number


class PositionReader:
    """Reads deleted positions. A delete file may serve many data files, and is read once."""

    def __init__(self, table_io: TableIO) -> None:
        self._io = table_io
        self._positions: dict[str, dict[str, NDArray[np.int64]]] = {}

    def read(self, file: ManifestEntry, deletes: Sequence[ManifestEntry]) -> NDArray[np.int64]:
        return np.concatenate([self._read_one(file, delete) for delete in deletes])

    def _read_one(self, file: ManifestEntry, delete: ManifestEntry) -> NDArray[np.int64]:
        if delete.vector_range:
            return self._read_vector(delete, *delete.vector_range)
        if delete.path not in self._positions:
            self._positions[delete.path] = self._read_delete_file(delete)
        return self._positions[delete.path].get(file.path, _NO_ROWS)

    def _read_delete_file(self, delete: ManifestEntry) -> dict[str, NDArray[np.int64]]:
        """Return the positions in a file of position deletes, by the recorded path of their data file."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        content = self._io.read(delete.path)
        try:
            # Batch by batch, and as categories, so that each long path is held once.
            batches = pq.ParquetFile(pa.BufferReader(content)).iter_batches(columns=_POSITIONS_SCHEMA.names())
            frames = [pl.DataFrame(batch).cast(_POSITIONS_SCHEMA) for batch in batches]
            rows = pl.concat([_POSITIONS_SCHEMA.to_frame(), *frames])
        except (OSError, pa.ArrowException, pl.exceptions.PolarsError) as error:
            raise damaged_file_error(self._io.to_path(delete.path)) from error
        if len(rows) != delete.rows:
            raise damaged_file_error(self._io.to_path(delete.path))
        return {str(path): group["pos"].to_numpy() for (path,), group in rows.group_by("file_path")}

    def _read_vector(self, delete: ManifestEntry, offset: int, length: int) -> NDArray[np.int64]:
        try:
            return decode_framed_vector(self._io.read(delete.path, offset, length))
        except ValueError as error:
            raise damaged_file_error(self._io.to_path(delete.path)) from error
