"""An Iceberg table's schema, as the fields by which its files are read."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from pyiceberg import types
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.name_mapping import MappedField

from fourfold.inputs.tables.base import TableField

_DTYPES: dict[str, pl.DataType] = {
    "boolean": pl.Boolean(),
    "int": pl.Int32(),
    "long": pl.Int64(),
    "float": pl.Float32(),
    "double": pl.Float64(),
    "date": pl.Date(),
    "time": pl.Time(),
    "timestamp": pl.Datetime("us"),
    "timestamptz": pl.Datetime("us", "UTC"),
    "timestamp_ns": pl.Datetime("ns"),
    "timestamptz_ns": pl.Datetime("ns", "UTC"),
    "string": pl.String(),
    "uuid": pl.String(),
    "binary": pl.Binary(),
}
_UNMAPPED = MappedField(names=[])


def hide_unknown_types(field_type: Any) -> Any:
    """In a schema's JSON, make "unknown" of the types for which pyiceberg would refuse the whole table, as variant."""
    if isinstance(field_type, str):
        return field_type if field_type in _DTYPES or field_type.startswith(("decimal", "fixed")) else "unknown"
    inner = {key: hide_unknown_types(field_type[key]) for key in ("element", "key", "value") if key in field_type}
    if "fields" in field_type:
        inner["fields"] = [_hide_in_field(field) for field in field_type["fields"]]
    return field_type | inner


def _hide_in_field(field: dict[str, Any]) -> dict[str, Any]:
    return field | {"type": hide_unknown_types(field["type"])}


def read_fields(metadata: TableMetadata) -> tuple[TableField, ...]:
    """Return the current schema. The name mapping says what the fields are called in imported files."""
    mapping = metadata.name_mapping()
    return _convert_fields(metadata.schema().fields, mapping.root if mapping else [])


def _convert_fields(fields: Sequence[types.NestedField], mapping: Sequence[MappedField]) -> tuple[TableField, ...]:
    mapped = {each.field_id: each for each in mapping}
    return tuple(_convert_field(field, mapped.get(field.field_id, _UNMAPPED)) for field in fields)


def _convert_field(field: types.NestedField, mapped: MappedField) -> TableField:
    children = _convert_fields(_list_children(field.field_type), mapped.fields)
    dtype = _convert_type(field.field_type, children)
    default = field.initial_default
    if isinstance(field.field_type, types.UUIDType) and default is not None:
        default = str(default)
    return TableField(field.name, dtype, tuple(mapped.names), field.field_id, children, default)


def _list_children(field_type: types.IcebergType) -> Sequence[types.NestedField]:
    match field_type:
        case types.StructType():
            return field_type.fields
        case types.ListType():
            return [field_type.element_field]
        case types.MapType():
            return [field_type.key_field, field_type.value_field]
    return []


def _convert_type(field_type: types.IcebergType, children: Sequence[TableField]) -> pl.DataType | None:
    dtypes = {child.name: child.dtype for child in children if child.dtype is not None}
    if len(dtypes) < len(children):
        return None
    match field_type:
        case types.StructType():
            return pl.Struct(dtypes)
        case types.ListType():
            return pl.List(dtypes["element"])
        case types.MapType():
            return pl.Map(dtypes["key"], dtypes["value"])
        case types.DecimalType():
            return pl.Decimal(field_type.precision, field_type.scale)
        case types.FixedType():
            return pl.Binary()
    return _DTYPES.get(str(field_type))
