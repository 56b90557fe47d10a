"""Columns whose values the usual types would spoil: bytes that are no text, and numbers with very many digits."""

import polars as pl

from fourfold.binding.text.text_column import SAMPLE_ROWS
from fourfold.inputs.source import FLOAT_DIGITS, INTEGER_DIGITS, ColumnType, LocalSource, Source
from fourfold.ir.expressions import Expr, column, when


def holds_bytes(source: Source, name: str) -> bool:
    """Whether a binary column holds bytes, such as hashes, and not text that its writer left unmarked."""
    if isinstance(source, LocalSource):
        values = source.fetch_rows([name])
    else:
        sample = source.fetch_distinct(column(name), limit=SAMPLE_ROWS, max_rows=SAMPLE_ROWS)
        values = pl.LazyFrame({"value": sample}, {"value": pl.Binary})
    try:
        values.select(pl.first().cast(pl.String).null_count()).collect(engine="streaming")
    except pl.exceptions.ComputeError as error:
        return "utf8" in str(error).lower().replace("-", "")  # The scan will name any other damage.
    return False


def has_long_numbers(source: Source, name: str, log_type: ColumnType) -> bool:
    """Whether a column has decimals, or integers beside floats, that its type in the log cannot tell apart."""
    stored, value = source.columns[name], column(name)
    digits = format_exactly(value, stored.kind).remove_matches("[-.]").remove_matches("^0+")
    precision = getattr(stored.dtype, "precision", 0)
    if log_type == "integer" and precision > INTEGER_DIGITS:
        is_long = value.try_cast("integer").is_null()
    elif log_type in ("float64", "decimal") and (precision > FLOAT_DIGITS or stored.dtype in (pl.Int64, pl.UInt64)):
        is_long = digits.length() > FLOAT_DIGITS
    else:
        return False
    return bool(source.fetch_distinct(when(is_long, digits), limit=1))


def format_exactly(number: Expr, kind: ColumnType) -> Expr:
    """A number as text, with all its digits but the zeros that end a fraction."""
    text = (number.nan_to_null() if kind in ("float32", "float64") else number).cast("text")
    return when(text.matches(r"^[-0-9]*\.[0-9]*$"), text.remove_matches(r"\.?0*$"), text)
