"""The id by which `unique` knows a row, and `cluster` its unit. `option` says which."""

from collections.abc import Sequence
from dataclasses import replace

from fourfold.binding.classes import bind_class
from fourfold.binding.resolver import TEXT_TYPES, TIME_TYPES, ColumnResolver, TypedExpr
from fourfold.engines.label_rows import join_id_parts
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.log import Log
from fourfold.inputs.source import Source
from fourfold.ir.expressions import Column, Expr, when
from fourfold.options.keys import split_columns
from fourfold.phrases import pluralize

# From these sizes on, a float may stand for several whole numbers, or is no longer written as one.
_LARGEST_FLOAT_IDS = {"float32": 2.0**24, "float64": 1e15}
_LARGE_FLOAT_TEXT = r"^[0-9]\.[0-9]+[eE]\+(1[5-9]|[2-9][0-9])$"
_ISO_TIME = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}"


def bind_text_id(log: Log, source: Source, columns: str, option: str = "unique") -> Expr:
    """A row's id as text, so that 7 in Parquet is 7 in CSV. One of several columns is null if any is."""
    resolver = _resolve_alone(log, source)
    return join_id_parts(resolver, _bind_parts(resolver, columns, option))


def bind_ids(log: Log, columns: str, option: str = "unique") -> list[Expr]:
    """The id in each of the log's sources. Integers of one type stay integers, which are faster to compare."""
    parts = [_bind_parts(_resolve_alone(log, source), columns, option) for source in log.sources]
    stored_types = {
        source.columns[first.expr.name].dtype if not others and isinstance(first.expr, Column) else None
        for source, (first, *others) in zip(log.sources, parts, strict=True)
    }
    if len(stored_types) == 1 and None not in stored_types and parts[0][0].kind == "integer":
        return [first.expr for (first,) in parts]
    return [bind_text_id(log, source, columns, option) for source in log.sources]


def _resolve_alone(log: Log, source: Source) -> ColumnResolver:
    """Read a source as if it were the whole log. Beside integers, text would become floats, and round long ids."""
    alone = ColumnResolver(log, source).compute_once(
        ("alone", source), lambda: log.with_sources([source], unread=log.column_names)
    )
    return ColumnResolver(alone, source)


def _bind_parts(resolver: ColumnResolver, columns: str, option: str) -> list[TypedExpr]:
    parts = []
    for text in split_columns([columns], resolver.log):
        value = bind_class(resolver, text, option)
        _refuse_rounded_ids(resolver, value, text, option)
        parts.append(_normalize_time(resolver, value, option))
    return parts


def _refuse_rounded_ids(resolver: ColumnResolver, value: TypedExpr, text: str, option: str) -> None:
    examples: Sequence[object] = ()
    if value.kind in _LARGEST_FLOAT_IDS:
        number = value.expr.nan_to_null()
        examples = resolver.list_values(when(number.abs() >= _LARGEST_FLOAT_IDS[value.kind], number), limit=1)
    elif value.kind in TEXT_TYPES:
        examples = resolver.sample_values(resolver.to_text(value), matching=_LARGE_FLOAT_TEXT)
    if examples:
        example = examples[0]
        raise FourfoldError(
            f"{format_option(option, text)} is a float in {resolver.source.origin}, and holds {example}. A float "
            "rounds ids as large as that, so different ones could pass for one. Write them as integers or text.",
            option=option,
            value=example,
        )


def _normalize_time(resolver: ColumnResolver, value: TypedExpr, option: str) -> TypedExpr:
    """A time is the same id however it is stored, or written in ISO 8601. One with a zone is taken in UTC."""
    if value.kind in TEXT_TYPES:
        text = replace(value, kind="untyped_text")
        looks_like_time = resolver.sample_values(when(resolver.to_text(value).matches(_ISO_TIME), True))
        if looks_like_time and resolver.reads_as(text, "time"):
            value = resolver.to_time(text, option)
    if value.kind == "date" or value.kind not in TIME_TYPES:
        return value
    time = value.expr.to_local_time("UTC") if value.kind == "instant" else value.expr
    return TypedExpr(time.cast("timestamp"), "timestamp")


def missing_ids_error(unique: str, rows: int, origin: str) -> FourfoldError:
    return FourfoldError(
        f"{format_option('unique', unique)} needs an id on every row, and finds none on {pluralize(rows, 'row')} of "
        f"{origin}. Give them one, or leave them out with {format_option('where')}.",
        option="unique",
    )
