"""How a store's tables are written as Parquet, and how a tally's are read back."""

import io
from typing import Any

import polars as pl

from fourfold.binding.periods import PERIOD
from fourfold.formulas.columns import (
    CALIBRATION_BIN,
    CLASS_ERROR,
    CLASS_LOSS,
    LABEL,
    LOSS_IF_NEGATIVE,
    LOSS_IF_POSITIVE,
    ROWS,
    SCORE_SQUARES,
    SCORE_SUM,
    SQUARED_WEIGHT,
    WEIGHT,
)
from fourfold.store.layout import CONTRIBUTION

# The sums that are rounded, and what each is in a bin of one unweighted row. The formulas are part of the format.
_DERIVED_SUMS = {
    SCORE_SQUARES: pl.col(SCORE_SUM) * pl.col(SCORE_SUM),
    LOSS_IF_POSITIVE: -pl.col(SCORE_SUM).log(),
    LOSS_IF_NEGATIVE: -(1 - pl.col(SCORE_SUM)).log(),
}
# Of a float's 53 bits. A sum moves by less than 5e-13 of itself, and `Tally` takes sums within 1e-12 to be equal.
_DROPPED_BITS = 11

# Parquet's own types say all that there is to say about these, so a file needs no copy of the Arrow schema.
_PLAIN_DTYPES = frozenset({pl.String(), pl.Boolean(), pl.Int64(), pl.Float64(), pl.Date(), pl.Datetime("us")})
# Up to this many rows, compression and statistics cost more time and bytes than they save.
_FEW_ROWS = 16
# Beyond this many, dictionaries pay, and so do Polars' threads.
_MANY_ROWS = 2_000

# Splitting puts the high bytes of all values together, which are alike, and apart from the low ones, which are noise.
_SPLIT_COLUMNS = (ROWS, CALIBRATION_BIN, SCORE_SUM, *_DERIVED_SUMS, CLASS_LOSS, CLASS_ERROR)
_ROW_GROUP_ROWS = 1 << 19


def encode_parquet(table: pl.DataFrame) -> bytes:
    """Any table, exactly. It is quick for a few rows, since `counts` has a file for every period."""
    if table.height > _MANY_ROWS or not _has_plain_dtypes(table):
        buffer = io.BytesIO()
        table.write_parquet(buffer, compression="zstd")
        return buffer.getvalue()
    if table.height <= _FEW_ROWS:
        return _write_with_pyarrow(table, compression="none", use_dictionary=False, write_statistics=False)
    return _write_with_pyarrow(table, compression="zstd", use_dictionary=False)


def encode_tally(table: pl.DataFrame) -> bytes:
    """A table of a tally, sorted by the columns that it is grouped by. Only `scan_tally` reads all of it back.

    In a table of calibration bins, the rows of a period change their order, and `_DERIVED_SUMS` are rounded.
    Everything else is exact.
    """
    if SCORE_SUM in table.columns:
        table = _put_similar_sums_together(table)
    if SCORE_SQUARES in table.columns:
        table = _shorten_derived_sums(table)
    if table.height <= _MANY_ROWS or not _has_plain_dtypes(table):
        return encode_parquet(table)
    encodings = {name: "BYTE_STREAM_SPLIT" for name in _SPLIT_COLUMNS if name in table.columns}
    return _write_with_pyarrow(
        table,
        compression="zstd",
        compression_level=9,
        column_encoding=encodings,
        use_dictionary=[name for name in table.columns if name not in (*encodings, WEIGHT, SQUARED_WEIGHT)],
        # Each page is compressed alone, so a column of a row group is one page.
        row_group_size=_ROW_GROUP_ROWS,
        max_rows_per_page=_ROW_GROUP_ROWS,
        data_page_size=8 * _ROW_GROUP_ROWS,
    )


def scan_tally(content: bytes) -> pl.LazyFrame:
    """The table that `encode_tally`, or any earlier release, wrote."""
    rows = pl.scan_parquet(content)
    if SCORE_SQUARES not in rows.collect_schema():
        return rows
    return rows.with_columns(pl.col(name).fill_nan(derived) for name, derived in _DERIVED_SUMS.items())


def _put_similar_sums_together(bins: pl.DataFrame) -> pl.DataFrame:
    """Sums of as many scores from the same bin are close. Periods stay apart, so that a reader can skip them."""
    order = [name for name in (PERIOD, CONTRIBUTION, ROWS, CALIBRATION_BIN, LABEL) if name in bins.columns]
    return bins.sort(order, maintain_order=True)


def _shorten_derived_sums(bins: pl.DataFrame) -> pl.DataFrame:
    """Round them, and write NaN for those that their formula gives.

    It is NaN and not null, so that a tool which adds the column up cannot take a part for the whole.
    """
    # The positives' squared error is `squares + weight - 2 * scores`. Above a mean score of 1/2 that is less than
    # `squares`, and near 1 it is far less, so it would magnify what rounding loses.
    has_low_scores = 2 * pl.col(SCORE_SUM) <= pl.col(WEIGHT if WEIGHT in bins.columns else ROWS)
    columns = []
    for name, derived in _DERIVED_SUMS.items():
        stored, expected = _round(pl.col(name)), _round(derived)
        if name == SCORE_SQUARES:
            stored = pl.when(has_low_scores).then(stored).otherwise(name)
            expected = pl.when(has_low_scores).then(expected).otherwise(derived)
        columns.append(pl.when(stored == expected).then(float("nan")).otherwise(stored).alias(name))
    return bins.with_columns(columns)


def _round(value: pl.Expr) -> pl.Expr:
    """The nearest float whose last `_DROPPED_BITS` are 0, by Veltkamp's splitting. One that overflows is kept."""
    scaled = value * (2.0**_DROPPED_BITS + 1)
    return (scaled - (scaled - value)).fill_nan(value)


def _has_plain_dtypes(table: pl.DataFrame) -> bool:
    return _PLAIN_DTYPES.issuperset(table.dtypes)


def _write_with_pyarrow(table: pl.DataFrame, **options: Any) -> bytes:
    """PyArrow lets each column's encoding be chosen, and takes half of Polars' time to write a few rows."""
    # A command that only reads a store does without these imports.
    import pyarrow as pa
    import pyarrow.parquet as pq

    buffer = io.BytesIO()
    # `pa.table` would import pandas.
    arrow_table = pa.RecordBatchReader.from_stream(table).read_all()
    pq.write_table(arrow_table, buffer, store_schema=False, data_page_version="1.0", **options)
    return buffer.getvalue()
