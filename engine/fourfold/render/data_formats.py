"""A result table as CSV, JSON, Markdown or Parquet."""

import html
import io
import re
from collections.abc import Callable, Iterable
from datetime import MAXYEAR, MINYEAR
from typing import BinaryIO

import polars as pl

from fourfold.binding.threshold_table import FORMULA_START
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.ir.to_polars import col
from fourfold.render.escaping import escape_controls

_ISO_TIME = "%Y-%m-%dT%H:%M:%S%.f"
_PLAIN_NUMBER = r"^[-+]?[0-9]+(?:\.[0-9]+)?$"
# A prefix for numbers that pass through the JSON writer as text, and what that writer makes of them.
_NUMBER_MARK = "\0infinity"
_MARKED_NUMBER = re.compile(r'"\\u0000infinity([^"]*)"')
# An underscore inside a word is no markup, so names such as model_version stay readable.
_MARKDOWN_SPECIAL = re.compile(r"[][\\`*|~$!]|(?<![^\W_])_|_(?![^\W_])")


def write_result(result: pl.DataFrame, format_name: str, file: BinaryIO) -> None:
    """Write a table as "csv", "json", "markdown" or "parquet"."""
    if format_name == "parquet":
        buffer = io.BytesIO()
        result.write_parquet(buffer)
        file.write(buffer.getvalue())
        return
    result = _simplify_types(result, keep_nested=format_name == "json")
    file.write(_TEXT_FORMATS[format_name](result).encode())


def _simplify_types(result: pl.DataFrame, *, keep_nested: bool) -> pl.DataFrame:
    """Convert the types that a text format lacks. A result of `query` may have any."""
    integers = [name for name, dtype in result.schema.items() if isinstance(dtype, pl.Decimal) and not dtype.scale]
    result = result.with_columns(col(name).cast(pl.Int128) for name in integers)
    result = result.cast({pl.Decimal: pl.Float64, pl.Categorical: pl.String, pl.Enum: pl.String})
    result = result.with_columns(
        col(name).dt.to_string(f"{_ISO_TIME}%:z" if dtype.time_zone else _ISO_TIME)
        for name, dtype in result.schema.items()
        if isinstance(dtype, pl.Datetime)
    )
    return result.with_columns(
        pl.Series(values.name, [None if value is None else str(value) for value in values.to_list()], pl.String)
        for values in result
        if values.dtype in (pl.Binary, pl.Duration, pl.Object) or (values.dtype.is_nested() and not keep_nested)
    )


def check_times_can_be_written(result: pl.DataFrame) -> None:
    """Polars holds times further off than it can write as text, and gives them no year."""
    for values in result:
        if values.dtype in (pl.Date, pl.Datetime) and values.alias("").dt.year().null_count() > values.null_count():
            raise FourfoldError(
                f"Column {values.name!r} holds a time beyond the year 262,000, which only Parquet output can hold. "
                f"Check the unit of its times, or leave those rows out with {format_option('where')}."
            )


def format_far_times(table: pl.DataFrame) -> pl.DataFrame:
    """Make text of the columns that have a time beyond the years 1 to 9999, which Python cannot hold."""
    times = [values for values in table if values.dtype in (pl.Date, pl.Datetime)]
    far = [values.name for values in times if not values.alias("").dt.year().is_between(MINYEAR, MAXYEAR).all()]
    return table.with_columns(col(name).cast(pl.String) for name in far)


def _format_csv(result: pl.DataFrame) -> str:
    text_columns = [name for name, dtype in result.schema.items() if dtype == pl.String]
    result = result.with_columns(_escape_formulas(col(name)).alias(name) for name in text_columns)
    names = pl.lit(pl.Series(result.columns, dtype=pl.String))
    header = pl.select(_escape_formulas(names)).to_series()
    return result.rename(dict(zip(result.columns, header, strict=True))).write_csv()


def _escape_formulas(text: pl.Expr) -> pl.Expr:
    """Put a quote before text that a spreadsheet would run (CSV injection), unless it is just a number.

    Such text that has quotes before it already gets one more, so that taking one off always gives the text again.
    """
    is_formula = text.str.contains(f"^'*{FORMULA_START}") & ~text.str.contains(_PLAIN_NUMBER)
    return pl.when(is_formula).then("'" + text).otherwise(text)


def _format_json(result: pl.DataFrame) -> str:
    """An array with an object on each line.

    JSON has no infinity, and Polars would write null for it. So an infinite threshold is written as 1e999, which
    parsers read as infinite: its column is written as marked text, which is then turned back into numbers.
    """
    with_infinity = [values.name for values in result if values.dtype.is_float() and values.is_infinite().any()]
    marked = result.with_columns(
        (_NUMBER_MARK + col(name).fill_nan(None).cast(pl.String)).alias(name) for name in with_infinity
    )
    objects = marked.write_ndjson().removesuffix("\n").replace("\n", ",\n")
    if with_infinity:
        objects = _MARKED_NUMBER.sub(lambda match: match[1].replace("inf", "1e999"), objects)
    return f"[{objects}]\n"


def _format_markdown(result: pl.DataFrame) -> str:
    if "threshold" in result.columns:  # A threshold keeps every digit, so that it can be passed back in.
        result = result.with_columns(pl.col("threshold").cast(pl.String))
    alignments = ["---:" if dtype.is_numeric() else "---" for dtype in result.dtypes]
    lines = [_join_cells(map(_format_markdown_cell, result.columns)), _join_cells(alignments)]
    lines += [_join_cells(map(_format_markdown_cell, row)) for row in format_far_times(result).iter_rows()]
    return "".join(lines)


def _join_cells(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def _format_markdown_cell(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float() if abs(value) < 1e5:
            return f"{value:.6g}"
        case str():
            return escape_markdown(value)
    return str(value)


def escape_markdown(text: str) -> str:
    text = html.escape(escape_controls(text), quote=False)
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)


_TEXT_FORMATS: dict[str, Callable[[pl.DataFrame], str]] = {
    "csv": _format_csv,
    "json": _format_json,
    "markdown": _format_markdown,
}
