"""Reading with Arrow the columns that the kernel's own decoder does not take."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fourfold.engines.scan_error import KernelDeclinedError, ScanError
from fourfold.inputs.files import LogFile
from fourfold.inputs.source import SourceColumn
from fourfold.phrases import summarize_error


class RowGroup(NamedTuple):
    file_index: int
    file: LogFile
    footer: pq.FileMetaData
    position: int
    rows: int


def read_with_arrow(row_groups: Sequence[RowGroup], column: SourceColumn, batch_rows: int) -> Iterator[pl.Series]:
    """Yield a column of these row groups, `batch_rows` at a time until the last batch."""
    pending: list[pl.Series] = []
    pending_rows = 0
    for _, in_file in groupby(row_groups, lambda group: group.file_index):
        for values in _read_file(list(in_file), column, batch_rows):
            pending.append(values)
            pending_rows += len(values)
            if pending_rows >= batch_rows:
                joined = pl.concat(pending, rechunk=True)
                yield joined[:batch_rows]
                pending, pending_rows = [joined[batch_rows:]], pending_rows - batch_rows
    if pending_rows:
        yield pl.concat(pending, rechunk=True)


def _read_file(row_groups: Sequence[RowGroup], column: SourceColumn, batch_rows: int) -> Iterator[pl.Series]:
    file, footer = row_groups[0].file, row_groups[0].footer
    options = {"pre_buffer": False, "coerce_int96_timestamp_unit": "us", "page_checksum_verification": True}
    rows_left = sum(group.rows for group in row_groups)
    try:
        with file.open() as stream, pq.ParquetFile(stream, metadata=footer, **options) as parquet:
            positions = [group.position for group in row_groups]
            for batch in parquet.iter_batches(batch_rows, positions, [".".join(column.stored_path)], use_threads=False):
                batch.validate(full=True)  # Arrow checks neither text nor a dictionary's indices as it reads.
                rows_left -= batch.num_rows
                if rows_left < 0:
                    break
                yield _extract_column(batch, column)
    except pa.ArrowNotImplementedError as error:
        raise KernelDeclinedError from error
    except (pa.ArrowException, OSError) as error:
        # DuckDB may give 32-bit integers deltas of 33 bits, which Arrow refuses and Polars reads.
        if column.dtype in (pl.Int32, pl.UInt32) and (footer.created_by or "").startswith("DuckDB"):
            raise KernelDeclinedError from error
        raise ScanError(summarize_error(error), file) from error
    if rows_left:
        raise ScanError("it holds another number of rows than its footer says", file)


def _extract_column(batch: pa.RecordBatch, column: SourceColumn) -> pl.Series:
    array = batch.column(column.stored_path[0])
    for name in column.stored_path[1:]:
        array = array.flatten()[array.type.get_field_index(name)]
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if column.kind == "instant":  # Arrow drops the zone of an INT96 timestamp.
        array = array.view(pa.timestamp(array.type.unit, "UTC"))
    values = pl.Series(array)
    # Files that Polars reads alike may differ in their unit of time for Arrow.
    return values.dt.cast_time_unit(column.dtype.time_unit) if isinstance(column.dtype, pl.Datetime) else values
