"""A result table as CSV, JSON, JSON Lines, Markdown or Parquet."""

import html
import io
import re
from collections.abc import Callable, Iterable
from datetime import MAXYEAR, MINYEAR
from typing import BinaryIO, TypeAlias

import polars as pl
from polars.datatypes import DataTypeClass

from fourfold.binding.threshold_table import FORMULA_START
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.ir.to_polars import col
from fourfold.render.escaping import escape_controls, format_as_text

_ISO_TIME = "%Y-%m-%dT%H:%M:%S%.f"
_PLAIN_NUMBER = r"^[-+]?[0-9]+(?:\.[0-9]+)?$"
# A prefix for numbers that pass through the JSON writer as text, and what that writer makes of them.
_NUMBER_MARK = "\0infinity"
_MARKED_NUMBER = re.compile(r'"\\u0000infinity([^"]*)"')
# An underscore inside a word is no markup, so names such as model_version stay readable.
_MARKDOWN_SPECIAL = re.compile(r"[][\\`*|~$!]|(?<![^\W_])_|_(?![^\W_])")

_AnyType: TypeAlias = pl.DataType | DataTypeClass
_Conversion: TypeAlias = Callable[[pl.Expr, _AnyType], pl.Expr]


def write_result(result: pl.DataFrame, format_name: str, file: BinaryIO) -> None:
    """Write a table as "csv", "json", "jsonl", "markdown" or "parquet"."""
    if format_name == "parquet":
        buffer = io.BytesIO()
        result.write_parquet(buffer)
        file.write(buffer.getvalue())
        return
    file.write(_TEXT_FORMATS[format_name](_convert_values(result, _simplify_type)).encode())


def _convert_values(result: pl.DataFrame, convert: _Conversion) -> pl.DataFrame:
    """Convert the values of each column, and those in its lists and structs. A result of `query` may have any type."""
    return result.with_columns(
        _convert_within(col(name), dtype, convert).alias(name) for name, dtype in result.schema.items()
    )


def _convert_within(value: pl.Expr, dtype: _AnyType, convert: _Conversion) -> pl.Expr:
    if isinstance(dtype, pl.Map):  # Its keys may be of any type, so it is no JSON object.
        entry = pl.Struct({"key": dtype.key, "value": dtype.value})
        return _convert_within(value.map.entries(), pl.List(entry), convert)
    if isinstance(dtype, pl.List | pl.Array):
        items = value.arr.to_list() if isinstance(dtype, pl.Array) else value
        return items.list.eval(_convert_within(pl.element(), dtype.inner, convert))
    if isinstance(dtype, pl.Struct) and dtype.fields:
        # Fields go by their position, since Polars takes some names for patterns.
        types = {str(position): field.dtype for position, field in enumerate(dtype.fields)}
        numbered = value.struct.rename_fields(list(types))
        fields = [_convert_within(numbered.struct[name], own, convert).alias(name) for name, own in types.items()]
        converted = pl.struct(fields).struct.rename_fields([field.name for field in dtype.fields])
        return pl.when(value.is_not_null()).then(converted)
    return convert(value, dtype)


def _simplify_type(value: pl.Expr, dtype: _AnyType) -> pl.Expr:
    """Convert the types that a text format lacks."""
    if isinstance(dtype, pl.Decimal):
        return value.cast(pl.Float64 if dtype.scale else pl.Int128)
    if isinstance(dtype, pl.Datetime):
        return value.dt.to_string(f"{_ISO_TIME}%:z" if dtype.time_zone else _ISO_TIME)
    if dtype in (pl.Categorical, pl.Enum):
        return value.cast(pl.String)
    if dtype in (pl.Binary, pl.Duration, pl.Object):
        return value.map_batches(_format_in_python, pl.String, is_elementwise=True)
    return value


def _format_in_python(values: pl.Series) -> pl.Series:
    return pl.Series([None if value is None else format_as_text(value) for value in values.to_list()], dtype=pl.String)


def is_interval(dtype: _AnyType) -> bool:
    """Whether a type is that of the macros' intervals."""
    if not isinstance(dtype, pl.Struct):
        return False
    return [(field.name, field.dtype.is_float()) for field in dtype.fields] == [("low", True), ("high", True)]


def flatten_structs(result: pl.DataFrame, *, keep_intervals: bool = False) -> pl.DataFrame:
    """Give each field of a struct a column, named `outer.inner` as a log's are, unless that name is taken."""
    taken = set(result.columns)

    def flatten(values: pl.Series) -> list[pl.Series]:
        if not isinstance(values.dtype, pl.Struct) or (keep_intervals and is_interval(values.dtype)):
            return [values]
        fields = [field.alias(f"{values.name}.{field.name}") for field in values.struct.unnest()]
        if not fields or any(field.name in taken for field in fields):
            return [values]
        taken.update(field.name for field in fields)
        return [inner for field in fields for inner in flatten(field)]

    return pl.DataFrame([inner for values in result for inner in flatten(values)])


def _to_flat_table(result: pl.DataFrame) -> pl.DataFrame:
    """For a format with no nesting: a column for each field of a struct, and a list as JSON text."""
    result = flatten_structs(result)
    return result.with_columns(_to_json_text(values) for values in result if values.dtype.is_nested())


def _to_json_text(values: pl.Series) -> pl.Series:
    objects = pl.Series(values.name, _format_json_lines(values.to_frame("v")).split("\n")[:-1], pl.String)
    return objects.str.strip_prefix('{"v":').str.strip_suffix("}").replace("null", None)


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
    result = _to_flat_table(result)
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


def _format_json_lines(result: pl.DataFrame) -> str:
    """An object on each line.

    JSON has no infinity, and Polars would write null for it. So an infinite threshold is written as 1e999, which
    parsers read as infinite: its column is written as marked text, which is then turned back into numbers.
    """
    with_infinity = [values for values in result if _has_infinity(values)]
    if not with_infinity:
        return result.write_ndjson()
    marked = result.with_columns(_convert_values(pl.DataFrame(with_infinity), _mark_number))
    return _MARKED_NUMBER.sub(lambda match: match[1].replace("inf", "1e999"), marked.write_ndjson())


def _has_infinity(values: pl.Series) -> bool:
    if isinstance(values.dtype, pl.Struct):
        return any(map(_has_infinity, values.struct.unnest()))
    if isinstance(values.dtype, pl.List):
        return _has_infinity(values.explode(empty_as_null=False))
    return values.dtype.is_float() and values.is_infinite().any()


def _mark_number(value: pl.Expr, dtype: _AnyType) -> pl.Expr:
    return _NUMBER_MARK + value.fill_nan(None).cast(pl.String) if dtype.is_float() else value


def _format_json(result: pl.DataFrame) -> str:
    """An array with an object on each line."""
    objects = _format_json_lines(result).removesuffix("\n").replace("\n", ",\n")
    return f"[{objects}]\n"


def _format_markdown(result: pl.DataFrame) -> str:
    result = _to_flat_table(result)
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
    "jsonl": _format_json_lines,
    "markdown": _format_markdown,
}
