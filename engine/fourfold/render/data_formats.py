"""A result as CSV, JSON, Markdown or Parquet."""

import io
import re
from typing import BinaryIO

import polars as pl

from fourfold.ir.to_polars import col
from fourfold.render.escaping import printable

_ISO_TIME = "%Y-%m-%dT%H:%M:%S%.f"
# A spreadsheet runs a cell that starts so, unless it is just a number.
_FORMULA, _NUMBER = r"^(?:[\t\r]|\s*[-=+@])", r"^[-+]?[0-9]+(?:\.[0-9]+)?$"
_INFINITY = "\0infinity"


def write_result(result: pl.DataFrame, form: str, file: BinaryIO) -> None:
    if form == "parquet":
        result.write_parquet(buffer := io.BytesIO())
        file.write(buffer.getvalue())
        return
    whole = [name for name, dtype in result.schema.items() if isinstance(dtype, pl.Decimal) and not dtype.scale]
    result = result.with_columns(col(name).cast(pl.Int128) for name in whole)
    result = result.cast({pl.Decimal: pl.Float64, pl.Categorical: pl.String, pl.Enum: pl.String})
    result = result.with_columns(
        col(name).dt.to_string(_ISO_TIME + ("%:z" if dtype.time_zone else ""))
        for name, dtype in result.schema.items()
        if isinstance(dtype, pl.Datetime)
    )
    file.write({"csv": _csv, "json": _json, "markdown": _markdown}[form](_plain(result, form)).encode())


def _plain(result: pl.DataFrame, form: str) -> pl.DataFrame:
    """A query's result may hold types that the format lacks, and those become text."""
    odd = [
        pl.Series(values.name, [None if value is None else str(value) for value in values.to_list()], pl.String)
        for values in result
        if values.dtype in (pl.Binary, pl.Duration, pl.Object) or (values.dtype.is_nested() and form != "json")
    ]
    return result.with_columns(odd)


def _csv(result: pl.DataFrame) -> str:
    def guarded(text: pl.Expr) -> pl.Expr:
        return pl.when(text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).then("'" + text).otherwise(text)

    texts = [name for name, dtype in result.schema.items() if dtype == pl.String]
    result = result.with_columns(guarded(col(name)).alias(name) for name in texts)
    header = pl.select(guarded(pl.lit(pl.Series(result.columns, dtype=pl.String)))).to_series()
    return result.rename(dict(zip(result.columns, header, strict=True))).write_csv()


def _json(result: pl.DataFrame) -> str:
    """JSON has no infinity, so an infinite threshold is written as a number too large to be finite."""
    infinite = [values.name for values in result if values.dtype.is_float() and values.is_infinite().any()]
    marked = result.with_columns(
        (_INFINITY + col(name).fill_nan(None).cast(pl.String)).alias(name) for name in infinite
    )
    text = ",\n".join(marked.write_ndjson().split("\n")[:-1])
    if infinite:
        text = re.sub(r'"\\u0000infinity([^"]*)"', lambda found: found[1].replace("inf", "1e999"), text)
    return f"[{text}]\n"


def _markdown(result: pl.DataFrame) -> str:
    def escaped(value: object) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        if not isinstance(value, str):
            return (
                "" if value is None else f"{value:.6g}" if isinstance(value, float) and abs(value) < 1e5 else str(value)
            )
        text = printable(value).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return re.sub(r"[][\\`*|~$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    if "threshold" in result.columns:  # It must read back exactly.
        result = result.with_columns(pl.col("threshold").cast(pl.String))
    rule = ["---:" if dtype.is_numeric() else "---" for dtype in result.dtypes]
    rows = [map(escaped, result.columns), rule, *(map(escaped, row) for row in result.iter_rows())]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
