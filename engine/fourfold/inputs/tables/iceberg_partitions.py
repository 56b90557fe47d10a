"""What a data file's partition says of its columns: their one value, the range of their values, or their hash."""

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import polars as pl
from pyiceberg import transforms, types
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema

from fourfold.inputs.tables.base import Bounds, TableField, format_partition

_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)


class PartitionFacts(NamedTuple):
    """The `partition`, the `bounds` and the `buckets` of a `LiveFile`."""

    values: dict[str, str | None]
    bounds: dict[str, Bounds]
    buckets: dict[str, Callable[[object], bool]]


class _Source(NamedTuple):
    """The column from which a partition field is computed."""

    name: str
    dtype: pl.DataType
    is_nested: bool


def describe_partitions(
    spec: PartitionSpec, schema: Schema, fields: Sequence[TableField], partitions: Sequence[tuple[Any, ...]]
) -> list[PartitionFacts]:
    """Return what each of these partitions of one spec says. A column that was dropped since is left out."""
    sources = dict(_list_sources(fields))
    facts = [PartitionFacts({}, {}, {}) for _ in partitions]
    for index, field in enumerate(spec.fields):
        source = sources.get(field.source_id)
        if source is None:
            continue
        stored = [partition[index] for partition in partitions]
        if isinstance(field.transform, transforms.IdentityTransform) and _can_be_text(source, stored):
            for fact, text in zip(facts, _format_values(stored, source.dtype), strict=True):
                fact.values[source.name] = text
        elif isinstance(field.transform, transforms.BucketTransform):
            for fact, bucket in zip(facts, stored, strict=True):
                source_type = schema.find_type(field.source_id)
                fact.buckets[source.name] = partial(_may_be_in_bucket, field.transform, source_type, bucket)
        else:
            _narrow_bounds(facts, field.transform, source, stored)
    return facts


def _narrow_bounds(
    facts: Sequence[PartitionFacts], transform: transforms.Transform[Any, Any], source: _Source, stored: Sequence[Any]
) -> None:
    bounds_by_value = {value: _find_bounds(transform, value, source.dtype) for value in set(stored) - {None}}
    for fact, value in zip(facts, stored, strict=True):
        if bounds := bounds_by_value.get(value):
            known = fact.bounds.get(source.name, bounds)
            fact.bounds[source.name] = Bounds(max(known.low, bounds.low), min(known.high, bounds.high))


def _may_be_in_bucket(
    transform: transforms.Transform[Any, Any], source_type: types.IcebergType, bucket: int | None, value: object
) -> bool:
    """Only whole numbers and text are judged. Old releases of Iceberg hashed characters above U+FFFF wrongly."""
    match source_type, value:
        case types.IntegerType() | types.LongType(), int(number) if abs(number) < 1 << 63:
            return bool(transform.transform(source_type)(number) == bucket)
        case types.StringType(), str(text) if max(text, default="") <= "\uffff":
            return bool(transform.transform(source_type)(text) == bucket)
    return True


def _list_sources(fields: Sequence[TableField], prefix: str = "") -> Iterator[tuple[int | None, _Source]]:
    for field in fields:
        if isinstance(field.dtype, pl.Struct):
            yield from _list_sources(field.children, f"{prefix}{field.name}.")
        elif field.dtype is not None:
            yield field.field_id, _Source(prefix + field.name, field.dtype, is_nested=bool(prefix))


def _can_be_text(source: _Source, stored: Sequence[Any]) -> bool:
    """A field of a struct, and bytes that are not text, are read from the files. No Hive table has such partitions."""
    raw = [value for value in stored if isinstance(value, bytes)]
    if source.is_nested or (raw and source.dtype != pl.Binary):
        return False
    return all(value.decode(errors="ignore").encode() == value for value in raw)


def _format_values(stored: Sequence[Any], dtype: pl.DataType) -> list[str | None]:
    """Dates and times are stored as numbers."""
    if dtype == pl.String:  # Or a UUID.
        return [None if value is None else str(value) for value in stored]
    if dtype == pl.Time:
        return format_partition((pl.Series(stored, dtype=pl.Int64) * 1000).cast(dtype))
    return format_partition(pl.Series(stored, dtype=pl.Int64 if dtype.is_temporal() else dtype).cast(dtype))


def _find_bounds(transform: transforms.Transform[Any, Any], value: Any, dtype: pl.DataType) -> Bounds | None:
    """Return the range of the values that a transform takes to this one, or None where that is not known."""
    match transform:
        case transforms.TimeTransform():
            return _find_time_bounds(str(transform), value, dtype)
        case transforms.TruncateTransform() if dtype.is_integer():
            high = value + transform.width - 1
            # Java's arithmetic wraps the least numbers around to the greatest.
            return None if value < 1 << 31 <= high or high >= 1 << 63 else Bounds(value, high)
        case transforms.TruncateTransform() if dtype == pl.String:
            return Bounds(value, value) if len(value) < transform.width else _find_prefix_bounds(value)
        case transforms.IdentityTransform() if dtype.is_integer() or isinstance(value, str):
            return Bounds(value, value)
    return None


def _find_prefix_bounds(prefix: str) -> Bounds | None:
    """All text that starts with "ab" comes before "ac". The last character is raised only where that is simple."""
    return Bounds(prefix, prefix[:-1] + chr(ord(prefix[-1]) + 1)) if prefix[-1] < "\ud7ff" else None


def _find_time_bounds(unit: str, ordinal: int, dtype: pl.DataType) -> Bounds | None:
    """`ordinal` counts years, months, days or hours from 1970, in UTC."""
    try:
        # Before its release 0.11, Iceberg put times before 1970 in the next period.
        low = _find_period_start(unit, ordinal - 1 if ordinal <= 0 else ordinal)
        end = _find_period_start(unit, ordinal + 1)
    except (OverflowError, ValueError):
        return None
    if not isinstance(dtype, pl.Datetime):
        return Bounds(low.date(), (end - _MICROSECOND).date())
    high = end if dtype.time_unit == "ns" else end - _MICROSECOND
    zone = dt.UTC if dtype.time_zone else None
    return Bounds(low.replace(tzinfo=zone), high.replace(tzinfo=zone))


def _find_period_start(unit: str, ordinal: int) -> dt.datetime:
    if unit in ("day", "hour"):
        return _EPOCH + dt.timedelta(hours=ordinal * (24 if unit == "day" else 1))
    years, months = divmod(ordinal * (12 if unit == "year" else 1), 12)
    return dt.datetime(1970 + years, 1 + months, 1)
