"""From the type that a file stores to the one in its table's schema."""

import polars as pl

from fourfold.inputs.plain_types import format_uuid
from fourfold.inputs.source import get_column_type
from fourfold.inputs.table_file_layout import MatchedField


class TypeMismatchError(Exception):
    """No change that a table format allows leads from the file's type to the table's."""


def reads_alike(stored: pl.DataType, match: MatchedField) -> bool:
    """Whether values give the same results in their stored type as in the table's, as an int32 does for an int64."""
    wanted = match.field.dtype
    if wanted is None or match.is_bare_uuid:
        return False
    if stored == pl.Null:
        return True
    if wanted.is_nested():
        inner = _list_inner_types(stored, wanted)
        if inner is None or len(inner) != len(match.children):
            return False
        if isinstance(wanted, pl.Struct):
            names = [(child.field.name, child.stored_name) for child in match.children]
            if names != [(name, name) for name in inner]:
                return False
        return all(map(reads_alike, inner.values(), match.children))
    kind, wanted_kind = get_column_type(stored), get_column_type(wanted)
    if (kind, wanted_kind) == ("binary", "text"):  # Some writers do not mark text as such.
        return True
    if isinstance(stored, pl.Decimal) and isinstance(wanted, pl.Decimal):
        return stored.scale == wanted.scale
    return kind == wanted_kind


def convert_to_table_type(value: pl.Expr, stored: pl.DataType, match: MatchedField) -> pl.Expr:
    """Convert stored values, and give the fields within them their present names. Raises `TypeMismatchError`."""
    wanted = match.field.dtype
    if wanted is None:
        raise TypeMismatchError
    if reads_alike(stored, match):
        return value
    if match.is_bare_uuid:
        return format_uuid(value)
    if wanted.is_nested():
        return _convert_nested(value, stored, wanted, match.children)
    if isinstance(wanted, pl.Datetime) and isinstance(stored, pl.Datetime):
        return value.dt.convert_time_zone("UTC").dt.replace_time_zone(wanted.time_zone)
    is_wider_number = stored.is_numeric() and (wanted.is_float() or (wanted.is_decimal() and not stored.is_float()))
    if is_wider_number or (stored == pl.Date and isinstance(wanted, pl.Datetime)):
        return value.cast(wanted)
    raise TypeMismatchError


def _convert_nested(
    value: pl.Expr, stored: pl.DataType, wanted: pl.DataType, children: tuple[MatchedField, ...]
) -> pl.Expr:
    inner = _list_inner_types(stored, wanted)
    if inner is None or not children:
        raise TypeMismatchError
    if isinstance(wanted, pl.Struct):
        fields = [_convert_field(value, inner, child).alias(child.field.name) for child in children]
        return pl.when(value.is_not_null()).then(pl.struct(fields))
    if isinstance(wanted, pl.Map):
        entry = [
            convert_to_table_type(pl.element().struct.field(name), dtype, child).alias(name)
            for (name, dtype), child in zip(inner.items(), children, strict=True)
        ]
        return value.map.entries().list.eval(pl.struct(entry)).list.to_map()
    return value.list.eval(convert_to_table_type(pl.element(), inner["item"], children[0]))


def _convert_field(struct: pl.Expr, stored_types: dict[str, pl.DataType], match: MatchedField) -> pl.Expr:
    if match.stored_name is None:
        return pl.lit(match.field.default, match.field.dtype)
    return convert_to_table_type(struct.struct.field(match.stored_name), stored_types[match.stored_name], match)


def _list_inner_types(stored: pl.DataType, wanted: pl.DataType) -> dict[str, pl.DataType] | None:
    """The types within a stored struct, list or map, or None if the table's type is not of the same kind."""
    if isinstance(stored, pl.Struct) and isinstance(wanted, pl.Struct):
        return dict(pl.Schema(stored.to_schema()))
    if isinstance(stored, pl.Map) and isinstance(wanted, pl.Map):
        return dict(pl.Schema({"key": stored.key, "value": stored.value}))
    if isinstance(stored, pl.List | pl.Array) and isinstance(wanted, pl.List):
        return dict(pl.Schema({"item": stored.inner}))
    return None
