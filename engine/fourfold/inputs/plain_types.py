"""Arrow columns of unusual types, converted to plain ones that every engine reads alike."""

from collections.abc import Iterable, Iterator

import polars as pl
import pyarrow as pa

from fourfold.errors import FourfoldError
from fourfold.inputs.parquet_writer import ParquetWriter

_PANDAS_TYPES = ("pandas.period", "pandas.interval")
_UUID_GROUPS = ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12))


def write_plain_parquet(schema: pa.Schema, batches: Iterable[pa.RecordBatch], target: str) -> None:
    """Save batches with plain types. They may not fit in memory together."""
    no_rows = pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)
    with ParquetWriter(target, to_plain_table(no_rows).schema) as writer:
        for batch in batches:
            writer.write(to_plain_table(pa.Table.from_batches([batch])))


def to_plain_table(table: pa.Table) -> pa.Table:
    """UUIDs, JSON and pandas' periods and intervals become text. Instants are put in UTC, since Polars lacks +05:30."""
    columns = []
    for field, values in zip(table.schema, table.columns, strict=True):
        if is_plain(field):
            columns.append(values)
        else:
            columns.append(_convert(field, values.combine_chunks()))
    return pa.table(columns, names=table.column_names)


def is_plain(field: pa.Field) -> bool:
    return not any(_needs_conversion(each) for each in walk_fields(field))


def walk_fields(field: pa.Field) -> Iterator[pa.Field]:
    """Yield a field, and those of its structs at any depth."""
    yield field
    if pa.types.is_struct(field.type):
        for inner in field.type:
            yield from walk_fields(inner)


def get_extension_name(field: pa.Field) -> str | None:
    """Arrow leaves the name of an extension that no library has registered in the field's metadata."""
    if isinstance(field.type, pa.BaseExtensionType):
        return str(field.type.extension_name)
    return (field.metadata or {}).get(b"ARROW:extension:name", b"").decode() or None


def _needs_conversion(field: pa.Field) -> bool:
    dtype = field.type
    has_other_zone = pa.types.is_timestamp(dtype) and dtype.tz not in (None, "UTC")
    # Polars writes dictionaries of string views, and Arrow's Parquet writer does not take them.
    has_views = pa.types.is_dictionary(dtype) and pa.types.is_string_view(dtype.value_type)
    return has_other_zone or has_views or get_extension_name(field) is not None


def _convert(field: pa.Field, values: pa.Array) -> pa.Array:
    extension = get_extension_name(field)
    if extension in _PANDAS_TYPES:
        return _format_with_pandas(field, values)
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if extension == "arrow.uuid":
        text = format_uuid(pl.first())
        return pl.DataFrame({"uuid": pl.Series(values)}).select(text).to_series().to_arrow().cast(pa.large_string())
    if pa.types.is_struct(values.type):
        inner = [_convert(*pair) for pair in zip(values.type, values.flatten(), strict=True)]
        return pa.StructArray.from_arrays(inner, [each.name for each in values.type], mask=values.is_null())
    if pa.types.is_timestamp(values.type) and values.type.tz:
        return values.cast(pa.timestamp(values.type.unit, "UTC"))
    if pa.types.is_dictionary(values.type) and pa.types.is_string_view(values.type.value_type):
        return values.cast(pa.dictionary(pa.int32(), pa.large_string()))
    return values


def format_uuid(value: pl.Expr) -> pl.Expr:
    """The usual text of a UUID, from its 16 bytes."""
    digits = value.bin.encode("hex")
    return pl.concat_str([digits.str.slice(*group) for group in _UUID_GROUPS], separator="-")


def _format_with_pandas(field: pa.Field, values: pa.Array) -> pa.Array:
    """The text that pandas shows, such as 2026-01 or (0, 10]. Only pandas knows its many frequencies."""
    try:
        import pandas.core.arrays.arrow.extension_types  # noqa: F401 (This registers the types.)
    except ImportError:
        message = f"Column {field.name!r} holds pandas' periods or intervals. To read them, run: pip install pandas"
        raise FourfoldError(message, value=field.name) from None
    registered = pa.ipc.read_schema(pa.schema([field]).serialize()).field(0).type
    if not isinstance(values, pa.ExtensionArray):
        values = pa.ExtensionArray.from_storage(registered, values)
    return pa.array(values.to_pandas().astype("string"), pa.large_string())
