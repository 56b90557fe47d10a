"""Reading a source in batches. A source is cut into jobs, and each worker reads its jobs with decoders of its own."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fourfold.engines.kernel import arrow_columns
from fourfold.engines.kernel.arrow_columns import RowGroup
from fourfold.engines.kernel.batch import Batch
from fourfold.engines.kernel.chunks import Chunk, ColumnReader, Leaf, find_leaf, has_wrong_chunk_sizes, locate_chunk
from fourfold.engines.kernel.dictionary import (
    CodedColumn,
    CodeValues,
    Dictionary,
    FixedValues,
    Input,
    Numbers,
    OneValue,
)
from fourfold.engines.kernel.footers import check_footer, describe_columns
from fourfold.engines.kernel.statistics import Constant, ValueRange, is_monotone, parse_comparison, read_value_range
from fourfold.engines.scan_error import KernelDeclinedError, ScanError
from fourfold.engines.source_plan import SourcePlan
from fourfold.formulas.columns import SCORE
from fourfold.formulas.paired_intervals import BASELINE_SCORE
from fourfold.inputs.source import FileSource, FrameSource
from fourfold.inputs.tables.base import parse_partition
from fourfold.ir.expressions import Column
from fourfold.phrases import summarize_error

# Enough rows to repay the calls from Python, and few enough to stay in cache.
BATCH_ROWS = 1 << 20
# Small row groups, of one file or several, go together in a job of at least this many rows, or this many of them.
JOB_ROWS = 1 << 19
_MAX_JOB_ROW_GROUPS = 256
# A dataframe whose chunks are smaller than this, on average, is copied into larger batches.
_MIN_CHUNK_ROWS = 1 << 18
_CHUNK_OVERHEAD_BYTES = 1 << 14
_ZEROS = np.zeros(BATCH_ROWS, np.uint8)
_SCORES = (SCORE, BASELINE_SCORE)

# What a worker keeps between jobs, by a column's name and type.
Decoders: TypeAlias = dict[tuple[str, pl.DataType], ColumnReader]
# One worker's next piece of reading.
ReadJob: TypeAlias = Callable[[Decoders], Iterator[Batch]]
# Row groups, each with the leaves of its file by the columns' names.
_Job: TypeAlias = Sequence[tuple[RowGroup, dict[str, Leaf]]]


class FrameReader:
    """Reads a dataframe."""

    def __init__(self, plan: SourcePlan, source: FrameSource) -> None:
        self._names = plan.input_columns
        self._frame = source.fetch_rows(self._names).collect(engine="in-memory")
        self.fraction_done = 0.0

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

    def _read_batch(self, frame: pl.DataFrame, _: Decoders) -> Iterator[Batch]:
        yield Batch(frame.height, {name: frame.get_column(name).alias("").rechunk() for name in self._names})


class FileReader:
    """Reads Parquet files, and skips what their statistics make needless."""

    def __init__(self, plan: SourcePlan, source: FileSource) -> None:
        names = plan.input_columns
        source.fetch_columns(names)
        self._files = source.files
        self.fraction_done = 0.0
        self._stored = {name: source.columns[name] for name in names if not source.columns[name].is_partition}
        self._partitions = {
            name: _encode_partition(source.get_partition_values(name), source.columns[name].dtype)
            for name in names
            if name not in self._stored
        }
        # The same constant gets the same dictionary in every job, so that what was worked out for it stays of use.
        self._constants: dict[tuple[str, object], FixedValues] = {}
        dimensions = [expr for name, expr in plan.columns.items() if name in plan.types and name not in _SCORES]
        self._keys = {expr.name for expr in dimensions if isinstance(expr, Column)}
        self._comparisons = [
            each for each in map(parse_comparison, plan.conditions) if each and each.column in self._stored
        ]
        exprs = [*plan.columns.values(), *plan.conditions]
        uses = {name: [expr for expr in exprs if name in expr.columns()] for name in self._stored}
        # The columns that need not be read where their range lies within one period, or passes a filter throughout.
        self._monotone_uses = {name: exprs for name, exprs in uses.items() if all(map(is_monotone, exprs))}

    def iter_jobs(self) -> Iterator[ReadJob]:
        job = []
        rows = 0
        for row_group, leaves in self._iter_row_groups():
            job.append((row_group, leaves))
            rows += row_group.rows
            if rows >= JOB_ROWS or len(job) == _MAX_JOB_ROW_GROUPS:
                yield partial(self._read_job, job)
                job, rows = [], 0
        if job:
            yield partial(self._read_job, job)

    def _iter_row_groups(self) -> Iterator[tuple[RowGroup, dict[str, Leaf]]]:
        """The row groups in which a row may pass the filter."""
        schema = None
        leaves: dict[str, Leaf] = {}
        for file_index, file in enumerate(self._files):
            try:
                footer = file.read_footer()
            except pa.ArrowNotImplementedError as error:  # Such as for a 128-bit integer in any column.
                raise KernelDeclinedError from error
            except (pa.ArrowException, OSError) as error:
                raise ScanError(summarize_error(error)) from error
            file_schema = pq.ParquetSchema(footer)  # `footer.schema` makes a cycle, which keeps the footer in memory.
            if schema is None or not schema.equals(file_schema):
                schema = file_schema
                paths = [schema.column(index).path for index in range(len(schema))]
                leaves = {name: find_leaf(schema, paths, column) for name, column in self._stored.items()}
                expected = describe_columns(schema, [leaf.position for leaf in leaves.values()])
            check_footer(file, expected)
            own_leaves = leaves
            if has_wrong_chunk_sizes(footer):
                own_leaves = {name: leaf._replace(dtype=None) for name, leaf in leaves.items()}
            count = footer.num_row_groups
            for position in range(count):
                self.fraction_done = (file_index + position / count) / len(self._files)
                metadata = footer.row_group(position)
                if metadata.num_rows < 0 or metadata.num_columns != len(paths):
                    raise ScanError("its footer is garbled", file)
                if metadata.num_rows and not self._is_ruled_out(metadata, leaves):
                    yield RowGroup(file_index, file, footer, position, metadata.num_rows), own_leaves

    def _read_range(self, name: str, row_group: pq.RowGroupMetaData, leaves: dict[str, Leaf]) -> ValueRange | None:
        position = leaves[name].position
        return None if position is None else read_value_range(row_group.column(position), self._stored[name])

    def _is_ruled_out(self, row_group: pq.RowGroupMetaData, leaves: dict[str, Leaf]) -> bool:
        for comparison in self._comparisons:
            value_range = self._read_range(comparison.column, row_group, leaves)
            if value_range is not None and value_range.rules_out(comparison):
                return True
        return False

    def _read_job(self, job: _Job, decoders: Decoders) -> Iterator[Batch]:
        row_groups = [row_group for row_group, _ in job]
        metadata = [row_group.footer.row_group(row_group.position) for row_group in row_groups]
        num_rows = sum(row_group.rows for row_group in row_groups)
        num_batches = math.ceil(num_rows / BATCH_ROWS)
        batch_rows = math.ceil(num_rows / num_batches)

        columns = {name: self._read_column(name, job, metadata, decoders, batch_rows) for name in self._stored}
        for name, stored in self._stored.items():
            if stored.is_stored_as_float32:
                columns[name] = map(_widen_float32, columns[name])
        for name, by_file in self._partitions.items():
            codes = by_file.codes[[row_group.file_index for row_group in row_groups]]
            if (codes == codes[0]).all():
                dictionary = OneValue(by_file.dictionary, int(codes[0]))
                columns[name] = _repeat_constant(dictionary, _iter_batch_sizes(num_rows, batch_rows))
            else:
                columns[name] = _repeat_by_row_group(by_file._replace(codes=codes), row_groups, batch_rows)
        for size in _iter_batch_sizes(num_rows, batch_rows):
            yield Batch(size, {name: next(column) for name, column in columns.items()})
        for column in columns.values():
            next(column, None)  # Arrow's reader counts the rows at its end.

    def _read_column(
        self, name: str, job: _Job, metadata: Sequence[pq.RowGroupMetaData], decoders: Decoders, batch_rows: int
    ) -> Iterator[Input]:
        row_groups = [row_group for row_group, _ in job]
        sizes = _iter_batch_sizes(sum(row_group.rows for row_group in row_groups), batch_rows)
        if (constant := self._find_constant(name, job, metadata)) is not None:
            dictionary = self._constants.setdefault((name, constant.results), FixedValues(constant.value))
            return _repeat_constant(dictionary, sizes)

        dtype = job[0][1][name].dtype
        chunks = self._locate_chunks(name, job, metadata)
        if dtype is None or chunks is None or self._is_free_text(name, dtype, chunks, decoders):
            return arrow_columns.read_with_arrow(row_groups, self._stored[name], batch_rows)
        if (name, dtype) not in decoders:
            decoders[name, dtype] = ColumnReader(dtype, is_key=name in self._keys)
        decoders[name, dtype].start(chunks)
        return map(decoders[name, dtype].read, sizes)

    def _is_free_text(self, name: str, dtype: pl.DataType, chunks: Sequence[Chunk], decoders: Decoders) -> bool:
        """Whether a column is text, such as a URL, that is no key and has too many values to be worth numbering."""
        if dtype != pl.String or name in self._keys or ((name, dtype) in decoders and decoders[name, dtype].is_key):
            return False
        # Plain text takes over four bytes a row, and so does a dictionary whose values seldom repeat.
        return sum(chunk.max_page_bytes - 4 * chunk.rows - _CHUNK_OVERHEAD_BYTES for chunk in chunks) > 0

    def _locate_chunks(self, name: str, job: _Job, metadata: Sequence[pq.RowGroupMetaData]) -> list[Chunk] | None:
        """A column's chunks in a job, or None if the kernel does not decode them all."""
        first = job[0][1][name]
        chunks = []
        for (row_group, leaves), group_metadata in zip(job, metadata, strict=True):
            leaf = leaves[name]
            if leaf.dtype is None or (leaf is not first and leaf.dtype != first.dtype):
                return None
            chunk = locate_chunk(row_group.file, group_metadata.column(leaf.position), leaf, row_group.rows)
            if chunk is None:
                return None
            chunks.append(chunk)
        return chunks

    def _find_constant(self, name: str, job: _Job, metadata: Sequence[pq.RowGroupMetaData]) -> Constant | None:
        """One value that can stand for a column in the whole job, if its statistics show one."""
        if name not in self._monotone_uses or self._stored[name].dtype.is_float():  # Statistics leave NaN out.
            return None
        whole = None
        for (_, leaves), group_metadata in zip(job, metadata, strict=True):
            part = self._read_range(name, group_metadata, leaves)
            if part is None or part.has_nulls or (whole is not None and part.dtype != whole.dtype):
                return None
            whole = part if whole is None else whole.join(part)
        assert whole is not None
        return whole.find_constant(name, self._monotone_uses[name])


def create_reader(plan: SourcePlan) -> FileReader | FrameReader:
    if isinstance(plan.source, FileSource):
        return FileReader(plan, plan.source)
    assert isinstance(plan.source, FrameSource)
    return FrameReader(plan, plan.source)


def _iter_batch_sizes(num_rows: int, batch_rows: int) -> Iterator[int]:
    return (min(batch_rows, num_rows - first) for first in range(0, num_rows, batch_rows))


def _encode_partition(values: Sequence[str | None], dtype: pl.DataType) -> CodedColumn:
    """Each file's code, from a dictionary that is complete, so that workers can share it."""
    codes, dictionary = Dictionary(pl.String()).encode(pl.Series(values, dtype=pl.String))
    typed = FixedValues(parse_partition(dictionary.values, dtype))
    return CodedColumn(codes.astype(np.uint8) if len(dictionary) <= 256 else codes, typed)


def _widen_float32(values: Input) -> Input:
    if isinstance(values, Numbers):
        return Numbers(values.data.astype(np.float64), values.is_valid, pl.Float64())
    assert isinstance(values, pl.Series), "floats are never coded"
    return values.cast(pl.Float64)


def _repeat_constant(dictionary: CodeValues, sizes: Iterator[int]) -> Iterator[Input]:
    return (CodedColumn(_ZEROS[:size], dictionary) for size in sizes)


def _repeat_by_row_group(by_group: CodedColumn, row_groups: Sequence[RowGroup], batch_rows: int) -> Iterator[Input]:
    """A partition's value on each row of a job, a batch at a time."""
    bounds = np.array([0, *accumulate(row_group.rows for row_group in row_groups)])
    for first in range(0, bounds[-1], batch_rows):
        yield by_group._replace(codes=by_group.codes.repeat(np.diff(bounds.clip(first, first + batch_rows))))
