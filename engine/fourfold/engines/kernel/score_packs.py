"""Decoding a store's packs of binned scores straight into runs. Its plain twin is reading them with Polars.

What makes it fast: keys stay one-byte codes, and only each run's first row gets their values. A thread per core takes
whole row groups, and writes them to their place in the result.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import local
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fourfold.counts.score_runs import ScoreEntries
from fourfold.counts.tally import SUM_COLUMNS
from fourfold.engines.kernel import thrift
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
    place: slice


class _Decoded(NamedTuple):
    """A row group's runs with their lengths, and the score that each of its codes stands for."""

    runs: pl.DataFrame
    lengths: Array
    scores: pl.Series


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
    for content in contents:
        groups += _list_row_groups(content, schema, groups[-1].place.stop if groups else 0)
    size = groups[-1].place.stop
    score_bins = np.empty(size, np.int32)
    sums = {name: np.empty(size) for name in groups[0].footer.schema.names if name in SUM_COLUMNS}

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        decoding = pool.map(partial(_decode_runs, schema, local(), score_bins), groups)
        reading = pool.map(partial(_read_sums, sums), groups)
        decoded = list(decoding)
        edges = pl.concat(each.scores for each in decoded).drop_nulls().unique().sort().to_numpy()
        list(pool.map(partial(_number_scores, edges, score_bins), groups, decoded))
        list(reading)
    runs = [
        pl.concat(each.runs for group, each in zip(groups, decoded, strict=True) if group.content is content)
        for content in contents
    ]
    return runs, ScoreEntries(np.concatenate([each.lengths for each in decoded]), edges, score_bins, sums)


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
        groups.append(_RowGroup(content, footer, number, chunks, slice(start, start + group.num_rows)))
        start += group.num_rows
    return groups


def _decode_runs(schema: Mapping[str, pl.DataType], thread: local, score_codes: Array, group: _RowGroup) -> _Decoded:
    if not hasattr(thread, "readers"):
        # Only whole numbers get codes, so a float is read as its bits.
        dtypes = {name: pl.Int64() if dtype.is_float() else dtype for name, dtype in schema.items()}
        thread.readers = {name: ColumnReader(dtype, is_key=True) for name, dtype in dtypes.items()}
    columns: dict[str, CodedColumn] = {}
    for name, chunk in group.chunks.items():
        thread.readers[name].start([chunk])
        columns[name] = thread.readers[name].read(chunk.rows)
    scores = columns.pop(SCORE)
    score_codes[group.place] = scores.codes

    is_start = np.zeros(len(scores.codes), np.bool_)
    is_start[0] = True
    for codes, _ in columns.values():
        is_start[1:] |= codes[1:] != codes[:-1]
    starts = np.flatnonzero(is_start)
    runs = {
        name: _restore_type(CodedColumn(codes[starts], dictionary).decode(), schema[name])
        for name, (codes, dictionary) in columns.items()
    }
    lengths = np.diff(starts, append=len(is_start))
    return _Decoded(pl.DataFrame(runs), lengths, _restore_type(scores.dictionary.values, schema[SCORE]))


def _restore_type(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    return values.reinterpret(dtype=dtype) if dtype.is_float() else values


def _read_sums(sums: Mapping[str, Array], group: _RowGroup) -> None:
    """These have an encoding that the kernel leaves to Arrow."""
    with pq.ParquetFile(pa.BufferReader(group.content), metadata=group.footer, pre_buffer=False) as file:
        table = pl.DataFrame(file.read_row_group(group.number, list(sums), use_threads=False))
    for name, values in sums.items():
        values[group.place] = table[name].to_numpy()


def _number_scores(edges: Array, score_bins: Array, group: _RowGroup, decoded: _Decoded) -> None:
    """Replace a thread's own codes by places among all the edges."""
    places = np.where(decoded.scores.is_null().to_numpy(), -1, np.searchsorted(edges, decoded.scores.to_numpy()))
    codes = score_bins[group.place]
    places.astype(np.int32).take(codes, out=codes, mode="clip")
