"""Reading a shard in units: a row group of a file, or a stretch of a frame."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fourfold.engines.base import ScanError
from fourfold.engines.kernel.batch import UNIT_ROWS, Unit
from fourfold.engines.kernel.statistics import Range, compared_column
from fourfold.engines.plan import Rows
from fourfold.errors import first_line
from fourfold.inputs.files import LogFile
from fourfold.inputs.source import Column

SMALLEST_GROUP = 1 << 13
_SMALLEST_CHUNK = 1 << 18

# One worker's next piece of reading.
Task = Callable[[], Iterator[Unit]]


class FrameReader:
    def __init__(self, rows: Rows) -> None:
        self._rows, self._frame = rows, rows.shard.lazy(rows.sources).collect(engine="in-memory")
        self.share_done = 0.0

    def is_worthwhile(self) -> bool:
        return True

    def tasks(self) -> Iterator[Task]:
        height = self._frame.height
        # Units that keep to the frame's own chunks need no copy.
        chunks = self._frame.to_series().chunk_lengths() if self._frame.width else []
        ends = [*accumulate(chunks)] if 0 < len(chunks) * _SMALLEST_CHUNK <= height else [height]
        for start, end in pairwise([0, *ends]):
            for first in range(start, end, UNIT_ROWS):
                self.share_done = first / height
                yield partial(self._units, self._frame.slice(first, min(UNIT_ROWS, end - first)))

    def _units(self, frame: pl.DataFrame) -> Iterator[Unit]:
        yield Unit(
            self._rows, frame.height, {name: frame.get_column(name).alias("").rechunk() for name in self._rows.sources}
        )


class _Footer(NamedTuple):
    file: int
    metadata: pq.FileMetaData
    leaves: list[str]


class FileReader:
    def __init__(self, rows: Rows) -> None:
        rows.shard.fetch(rows.sources)
        self._rows, self._files = rows, rows.shard.files
        self.share_done = 0.0
        columns = {name: rows.shard.columns[name] for name in rows.sources}
        self._stored = {name: column for name, column in columns.items() if column.path}
        self._paths = {name: ".".join(column.path) for name, column in self._stored.items()}
        self._partitions = {name: rows.shard.partition_values(name) for name in columns if name not in self._stored}
        conditions = rows.where.conjuncts() if rows.where else []
        self._comparisons = [(name, part) for part in conditions if (name := compared_column(part)) in self._stored]
        formulas = [*rows.columns.values(), *conditions]
        self._uses = {name: [formula for formula in formulas if name in formula.columns()] for name in self._stored}

    def is_worthwhile(self) -> bool:
        """Whether the row groups are large enough to repay a call from Python each."""
        metadata = _open(max(self._files, key=lambda file: file.size)).metadata
        return bool(metadata.num_rows >= SMALLEST_GROUP * metadata.num_row_groups)

    def tasks(self) -> Iterator[Task]:
        for number, file in enumerate(self._files):
            metadata = _open(file).metadata
            leaves = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
            groups = range(metadata.num_row_groups)
            # Small row groups go several to a task, which opens their file once.
            step = max(1, UNIT_ROWS * len(groups) // max(metadata.num_rows, 1))
            for first in groups[::step]:
                self.share_done = (number + first / len(groups)) / len(self._files)
                yield partial(self._task, _Footer(number, metadata, leaves), groups[first : first + step])

    def _task(self, footer: _Footer, places: range) -> Iterator[Unit]:
        with ExitStack() as stack:

            @cache
            def opened(dictionaries: tuple[str, ...]) -> pq.ParquetFile:
                return stack.enter_context(_open(self._files[footer.file], footer.metadata, [*dictionaries]))

            try:
                for place in places:
                    yield from self._units(footer, place, opened)
            except OSError as error:
                raise ScanError(first_line(error)) from error

    def _units(
        self, footer: _Footer, place: int, opened: Callable[[tuple[str, ...]], pq.ParquetFile]
    ) -> Iterator[Unit]:
        metadata, paths = footer.metadata.row_group(place), self._paths
        chunks = {name: metadata.column(footer.leaves.index(path)) for name, path in paths.items()}
        # A struct's field and a column of the same dotted name cannot be told apart by their statistics' paths.
        ranges = {
            name: known
            for name, column in self._stored.items()
            if footer.leaves.count(paths[name]) == 1 and (known := Range.of(chunks[name], column))
        }
        rows = metadata.num_rows
        if not rows or any(name in ranges and ranges[name].rules_out(c) for name, c in self._comparisons):
            return
        constants = {name: pl.Series([own[footer.file]], dtype=pl.String) for name, own in self._partitions.items()}
        for name, known in ranges.items():
            if (constant := known.constant(name, self._uses[name])) is not None:
                constants[name] = constant
        read = [name for name in self._stored if name not in constants]
        # Plain text takes over four bytes a row. Arrow would hash all of that to make a dictionary of it.
        dictionaries = tuple(
            paths[name]
            for name in read
            if chunks[name].physical_type == "BYTE_ARRAY" and chunks[name].total_uncompressed_size < 4 * rows
        )
        sizes = 0
        for batch in _batches(opened(dictionaries), place, rows, [paths[name] for name in read]):
            arrays = {name: _array(batch, self._stored[name]) for name in read}
            sizes += batch.num_rows
            if batch.num_rows:
                yield Unit(self._rows, batch.num_rows, arrays | constants, ranges)
        if sizes != rows:
            raise ScanError("a row group holds fewer rows than its footer says")


def _batches(file: pq.ParquetFile, place: int, rows: int, paths: list[str]) -> Iterator[pa.RecordBatch]:
    if not paths:
        yield from (pa.record_batch({"": pa.nulls(min(UNIT_ROWS, rows - at))}) for at in range(0, rows, UNIT_ROWS))
    elif rows <= UNIT_ROWS:
        yield from file.read_row_group(place, paths, use_threads=False).to_batches()
    else:
        yield from file.iter_batches(UNIT_ROWS, [place], paths, use_threads=False)


def _open(
    file: LogFile, metadata: pq.FileMetaData | None = None, dictionaries: list[str] | None = None
) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(
            file.open(),
            metadata=metadata,
            read_dictionary=dictionaries,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
        )
    except pa.ArrowException as error:
        raise ScanError(first_line(error)) from error


def _array(batch: pa.RecordBatch, column: Column) -> pa.Array:
    array = batch.column(column.path[0])
    for name in column.path[1:]:
        array = array.flatten()[array.type.get_field_index(name)]
    # Arrow drops the zone of an INT96 timestamp.
    return array.view(pa.timestamp(array.type.unit, "UTC")) if column.kind == "instant" else array


def reader_of(rows: Rows) -> FileReader | FrameReader:
    return FileReader(rows) if rows.shard.frame is None else FrameReader(rows)
