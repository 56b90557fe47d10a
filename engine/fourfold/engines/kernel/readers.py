"""Reading a source in batches: a row group of a file, or a range of a dataframe's rows."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fourfold.engines.kernel.batch import BATCH_ROWS, Batch
from fourfold.engines.kernel.statistics import ValueRange, parse_comparison, read_value_range
from fourfold.engines.plan import SourcePlan
from fourfold.engines.scan_error import ScanError
from fourfold.inputs.files import LogFile
from fourfold.inputs.source import FileSource, FrameSource, SourceColumn
from fourfold.phrases import summarize_error

# Row groups with fewer rows than this, on average, do not repay a call from Python each.
MIN_ROW_GROUP_ROWS = 1 << 13
# A dataframe whose chunks are smaller than this, on average, is copied into larger batches.
_MIN_CHUNK_ROWS = 1 << 18

# One worker's next piece of reading.
ReadJob: TypeAlias = Callable[[], Iterator[Batch]]
# Opens a file so that the columns at the given paths are read as dictionaries.
_FileOpener: TypeAlias = Callable[[tuple[str, ...]], pq.ParquetFile]


class FrameReader:
    """Reads a dataframe."""

    def __init__(self, plan: SourcePlan, source: FrameSource) -> None:
        self._plan = plan
        self._frame = source.fetch_rows(plan.input_columns).collect(engine="in-memory")
        self.fraction_done = 0.0

    def is_worthwhile(self) -> bool:
        return True

    def iter_jobs(self) -> Iterator[ReadJob]:
        height = self._frame.height
        # Batches that keep to the frame's own chunks need no copy.
        chunk_lengths = self._frame.to_series().chunk_lengths() if self._frame.width else []
        has_large_chunks = 0 < len(chunk_lengths) * _MIN_CHUNK_ROWS <= height
        ends = list(accumulate(chunk_lengths)) if has_large_chunks else [height]
        for start, end in pairwise([0, *ends]):
            for first in range(start, end, BATCH_ROWS):
                self.fraction_done = first / height
                yield partial(self._read_batch, self._frame.slice(first, min(BATCH_ROWS, end - first)))

    def _read_batch(self, frame: pl.DataFrame) -> Iterator[Batch]:
        inputs = {name: frame.get_column(name).alias("").rechunk() for name in self._plan.input_columns}
        yield Batch(self._plan, frame.height, inputs)


class _Footer(NamedTuple):
    file_index: int
    metadata: pq.FileMetaData
    leaf_paths: list[str]


class FileReader:
    """Reads Parquet files, and skips what their statistics make needless."""

    def __init__(self, plan: SourcePlan, source: FileSource) -> None:
        names = plan.input_columns
        source.fetch_columns(names)
        self._plan = plan
        self._files = source.files
        self.fraction_done = 0.0
        self._stored = {name: source.columns[name] for name in names if not source.columns[name].is_partition}
        self._paths = {name: ".".join(column.path) for name, column in self._stored.items()}
        self._partitions = {name: source.get_partition_values(name) for name in names if name not in self._stored}
        conditions = [] if plan.where is None else plan.where.conjuncts()
        self._comparisons = [comparison for comparison in map(parse_comparison, conditions) if comparison is not None]
        exprs = [*plan.columns.values(), *conditions]
        self._uses = {name: [expr for expr in exprs if name in expr.columns()] for name in self._stored}

    def is_worthwhile(self) -> bool:
        """Whether the row groups, judged by the largest file's, are large enough for the kernel."""
        metadata = _open_parquet(max(self._files, key=lambda file: file.size)).metadata
        return bool(metadata.num_rows >= MIN_ROW_GROUP_ROWS * metadata.num_row_groups)

    def iter_jobs(self) -> Iterator[ReadJob]:
        for file_index, file in enumerate(self._files):
            metadata = _open_parquet(file).metadata
            leaf_paths = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
            footer = _Footer(file_index, metadata, leaf_paths)
            row_groups = range(metadata.num_row_groups)
            # Small row groups go several to a job, which opens their file once.
            per_job = max(1, BATCH_ROWS * len(row_groups) // max(metadata.num_rows, 1))
            for first in row_groups[::per_job]:
                self.fraction_done = (file_index + first / len(row_groups)) / len(self._files)
                yield partial(self._read_row_groups, footer, row_groups[first : first + per_job])

    def _read_row_groups(self, footer: _Footer, row_groups: range) -> Iterator[Batch]:
        file = self._files[footer.file_index]
        with ExitStack() as stack:

            @cache
            def open_file(dictionary_paths: tuple[str, ...]) -> pq.ParquetFile:
                return stack.enter_context(_open_parquet(file, footer.metadata, list(dictionary_paths)))

            try:
                for row_group in row_groups:
                    yield from self._read_row_group(footer, row_group, open_file)
            except OSError as error:
                raise ScanError(summarize_error(error)) from error

    def _read_row_group(self, footer: _Footer, row_group: int, open_file: _FileOpener) -> Iterator[Batch]:
        metadata = footer.metadata.row_group(row_group)
        num_rows = metadata.num_rows
        chunks = {name: metadata.column(footer.leaf_paths.index(path)) for name, path in self._paths.items()}
        ranges = self._read_ranges(footer, chunks)
        if not num_rows or self._is_ruled_out(ranges):
            return

        constants = self._find_constants(footer, ranges)
        names = [name for name in self._stored if name not in constants]
        file = open_file(tuple(self._paths[name] for name in names if _is_dictionary_text(chunks[name], num_rows)))
        rows_read = 0
        for record_batch in _iter_record_batches(file, row_group, num_rows, [self._paths[name] for name in names]):
            arrays = {name: _extract_array(record_batch, self._stored[name]) for name in names}
            rows_read += record_batch.num_rows
            if record_batch.num_rows:
                yield Batch(self._plan, record_batch.num_rows, arrays | constants, ranges)
        if rows_read != num_rows:
            raise ScanError("a row group holds fewer rows than its footer says")

    def _read_ranges(self, footer: _Footer, chunks: dict[str, pq.ColumnChunkMetaData]) -> dict[str, ValueRange]:
        ranges = {}
        for name, column in self._stored.items():
            # A struct's field and a column of the same dotted name cannot be told apart by their statistics' paths.
            if footer.leaf_paths.count(self._paths[name]) > 1:
                continue
            if (value_range := read_value_range(chunks[name], column)) is not None:
                ranges[name] = value_range
        return ranges

    def _is_ruled_out(self, ranges: dict[str, ValueRange]) -> bool:
        """Whether the statistics show that no row passes the filter."""
        return any(
            comparison.column in ranges and ranges[comparison.column].rules_out(comparison)
            for comparison in self._comparisons
        )

    def _find_constants(self, footer: _Footer, ranges: dict[str, ValueRange]) -> dict[str, pl.Series]:
        """One value for each column that need not be read: a partition, or one that is constant in effect."""
        constants = {
            name: pl.Series([values[footer.file_index]], dtype=pl.String) for name, values in self._partitions.items()
        }
        for name, value_range in ranges.items():
            if (constant := value_range.find_constant(name, self._uses[name])) is not None:
                constants[name] = constant
        return constants


def create_reader(plan: SourcePlan) -> FileReader | FrameReader:
    if isinstance(plan.source, FileSource):
        return FileReader(plan, plan.source)
    assert isinstance(plan.source, FrameSource)
    return FrameReader(plan, plan.source)


def _is_dictionary_text(chunk: pq.ColumnChunkMetaData, num_rows: int) -> bool:
    # Plain text takes over four bytes a row. Arrow would hash all of that to make a dictionary of it.
    is_small_text = chunk.physical_type == "BYTE_ARRAY" and chunk.total_uncompressed_size < 4 * num_rows
    # Delta-encoded text is small too, and Arrow cannot read it as a dictionary.
    return is_small_text and not any(encoding.startswith("DELTA") for encoding in chunk.encodings)


def _iter_record_batches(
    file: pq.ParquetFile, row_group: int, num_rows: int, paths: list[str]
) -> Iterator[pa.RecordBatch]:
    if not paths:  # Every column is constant, so only the number of rows matters.
        for first in range(0, num_rows, BATCH_ROWS):
            yield pa.record_batch({"": pa.nulls(min(BATCH_ROWS, num_rows - first))})
    elif num_rows <= BATCH_ROWS:
        yield from file.read_row_group(row_group, paths, use_threads=False).to_batches()
    else:
        yield from file.iter_batches(BATCH_ROWS, [row_group], paths, use_threads=False)


def _open_parquet(
    file: LogFile, metadata: pq.FileMetaData | None = None, dictionary_paths: list[str] | None = None
) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(
            file.open(),
            metadata=metadata,
            read_dictionary=dictionary_paths,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
        )
    except pa.ArrowException as error:
        raise ScanError(summarize_error(error)) from error


def _extract_array(record_batch: pa.RecordBatch, column: SourceColumn) -> pa.Array:
    array = record_batch.column(column.path[0])
    for name in column.path[1:]:
        array = array.flatten()[array.type.get_field_index(name)]
    # Arrow drops the zone of an INT96 timestamp.
    return array.view(pa.timestamp(array.type.unit, "UTC")) if column.kind == "instant" else array
