"""Decoding a store's packs of binned scores straight into runs. Its plain twin is reading them with Polars.

What makes it fast: keys stay one-byte codes, and only each run's first row gets their values. The columns are decoded
side by side, straight to their places in the result.
"""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fourfold.counts.score_runs import ScoreEntries
from fourfold.counts.tally import SUM_COLUMNS
from fourfold.engines.kernel import estimate_loops, thrift
from fourfold.engines.kernel.chunks import Chunk, ColumnReader, find_leaf, locate_chunk
from fourfold.engines.kernel.dictionary import Array, CodedColumn
from fourfold.engines.kernel.footers import describe_columns
from fourfold.engines.scan_error import KernelDeclinedError, ScanError
from fourfold.formulas.columns import LABEL, SCORE
from fourfold.inputs.source import SourceColumn, get_column_type


class _RowGroup(NamedTuple):
    """A row group of a pack, with the chunks of its keys, label and score, and its place among all the entries."""

    content: bytes
    footer: pq.FileMetaData
    number: int
    chunks: Mapping[str, Chunk]
    start: int
    stop: int


class _Changes(NamedTuple):
    """The entries at which a column's value may change, and its codes from each of those on."""

    starts: Array
    column: CodedColumn


def decode_score_packs(
    contents: Sequence[bytes], key_schema: Mapping[str, pl.DataType]
) -> tuple[list[pl.DataFrame], ScoreEntries] | None:
    """Each pack's runs by these keys and the label, and the entries of all. None leaves the packs to Polars."""
    try:
        return _decode_packs(contents, {**key_schema, LABEL: pl.String(), SCORE: pl.Float64()})
    except (KernelDeclinedError, ScanError, thrift.DamagedPageError, pa.ArrowException, OSError):
        return None


def _decode_packs(
    contents: Sequence[bytes], schema: Mapping[str, pl.DataType]
) -> tuple[list[pl.DataFrame], ScoreEntries]:
    groups: list[_RowGroup] = []
    pack_ends = []
    for content in contents:
        groups += _list_row_groups(content, schema, groups[-1].stop if groups else 0)
        pack_ends.append(groups[-1].stop)
    size = pack_ends[-1]
    sums = {name: np.empty(size) for name in groups[0].footer.schema.names if name in SUM_COLUMNS}

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        scores = pool.submit(_decode_scores, groups)
        reading = pool.map(partial(_read_sums, sums), groups)
        changes = {name: _find_changes(groups, name, dtype) for name, dtype in schema.items() if name != SCORE}
        is_start = np.zeros(size, np.bool_)
        for each in changes.values():
            is_start[each.starts] = True
        starts = np.flatnonzero(is_start)
        runs = pl.DataFrame({name: _get_values(each, starts, schema[name]) for name, each in changes.items()})
        list(reading)
    bounds = [0, *np.searchsorted(starts, pack_ends)]
    entries = ScoreEntries(np.diff(starts, append=size), *scores.result(), sums)
    return [runs[first:end] for first, end in pairwise(bounds)], entries


def _list_row_groups(content: bytes, schema: Mapping[str, pl.DataType], start: int) -> list[_RowGroup]:
    footer = pq.read_metadata(pa.BufferReader(content))
    names = footer.schema.names
    leaves = {
        name: find_leaf(footer.schema, names, SourceColumn(get_column_type(dtype), dtype, (name,)))
        for name, dtype in schema.items()
    }
    if not footer.num_rows or any(leaf.dtype != schema[name] for name, leaf in leaves.items()):
        raise KernelDeclinedError
    thrift.check_footer(content[-8 - footer.serialized_size : -8], describe_columns(footer.schema, range(len(names))))

    groups = []
    for number in range(footer.num_row_groups):
        group, chunks = footer.row_group(number), {}
        for name, leaf in leaves.items():
            chunk = locate_chunk(content, group.column(names.index(name)), leaf, group.num_rows)
            if chunk is None or not group.num_rows:
                raise KernelDeclinedError
            chunks[name] = chunk
        groups.append(_RowGroup(content, footer, number, chunks, start, start + group.num_rows))
        start += group.num_rows
    return groups


def _read_codes(groups: Sequence[_RowGroup], name: str, dtype: pl.DataType) -> Iterator[tuple[_RowGroup, CodedColumn]]:
    # Floats get no codes, so they are read as their bits.
    reader = ColumnReader(pl.Int64() if dtype.is_float() else dtype, is_key=True)
    reader.start([group.chunks[name] for group in groups])
    for group in groups:
        column = reader.read(group.stop - group.start)
        assert isinstance(column, CodedColumn)
        yield group, column


def _find_changes(groups: Sequence[_RowGroup], name: str, dtype: pl.DataType) -> _Changes:
    starts, codes = [], []
    for group, column in _read_codes(groups, name, dtype):
        own_starts = np.concatenate([[0], np.flatnonzero(column.codes[1:] != column.codes[:-1]) + 1])
        starts.append(group.start + own_starts)
        codes.append(column.codes[own_starts])
    return _Changes(np.concatenate(starts), CodedColumn(np.concatenate(codes), column.dictionary))


def _get_values(changes: _Changes, entries: Array, dtype: pl.DataType) -> pl.Series:
    codes = changes.column.codes[np.searchsorted(changes.starts, entries, side="right") - 1]
    values = CodedColumn(codes, changes.column.dictionary).decode()
    return values.reinterpret(dtype=dtype) if dtype.is_float() else values


def _decode_scores(groups: Sequence[_RowGroup]) -> tuple[Array, Array]:
    """The distinct scores, rising, and each entry's place among them."""
    score_bins = np.empty(groups[-1].stop, np.int32)
    for group, column in _read_codes(groups, SCORE, pl.Float64()):
        score_bins[group.start : group.stop] = column.codes
    # Code 0 is null.
    edges, places = np.unique(column.dictionary.values[1:].to_numpy().view(np.float64), return_inverse=True)
    estimate_loops.renumber(score_bins, np.concatenate([[-1], places]).astype(np.int32))
    return edges, score_bins


def _read_sums(sums: Mapping[str, Array], group: _RowGroup) -> None:
    """These have an encoding that the kernel leaves to Arrow."""
    with pq.ParquetFile(pa.BufferReader(group.content), metadata=group.footer, pre_buffer=False) as file:
        table = pl.DataFrame(file.read_row_group(group.number, list(sums), use_threads=False))
    for name, values in sums.items():
        values[group.start : group.stop] = table[name].to_numpy()
