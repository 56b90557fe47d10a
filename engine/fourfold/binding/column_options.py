"""The value of an option that names a column, or computes one with `name=SQL`."""

from fourfold.binding.resolver import ColumnResolver, TypedExpr
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.log import Log
from fourfold.ir.expressions import Literal
from fourfold.options.keys import ColumnNames, KeySpec, NamedSql, find_named_sql, parse_keys, split_named_sql
from fourfold.options.settings import Settings


def bind_column_option(resolver: ColumnResolver, text: str, option: str) -> TypedExpr:
    """A column or, if the log has none of that name, `name=SQL`."""
    named = find_named_sql(text, resolver.log)
    if named is None:
        return resolver.resolve_column(text, option)
    return bind_named_sql(resolver, named, option)


def bind_number_option(resolver: ColumnResolver, text: str, option: str) -> TypedExpr:
    """`bind_column_option`, read as a number."""
    return resolver.to_number(bind_column_option(resolver, text, option), option)


def require_column_option(log: Log, text: str, option: str) -> None:
    """Refuse a column that the log lacks. The columns of `name=SQL` are checked when it is bound."""
    if split_named_sql(text) is None:
        log.require_column(text, option)


def bind_named_sql(resolver: ColumnResolver, named: NamedSql, option: str) -> TypedExpr:
    if named.sql in resolver.log.column_names:
        return resolver.resolve_column(named.sql, option)
    # SQLGlot takes long to import, and most calls have no SQL.
    from fourfold.binding.sql_subset.parser import bind_sql

    value = bind_sql(named.sql, resolver, option)
    if named.name in resolver.log.column_names and isinstance(value.expr, Literal):
        text = f"{named.name}={named.sql}"
        raise FourfoldError(
            f"{format_option(option, text)} would make {named.name!r} a constant. To compare, name the result, as in "
            f'"matches={text}"; to filter, use {format_option("where")}.',
            option=option,
            value=text,
        )
    return value


def list_slicing_columns(settings: Settings, columns: ColumnNames) -> list[str]:
    """The names of the columns that the keys, the filter, the weight, the count and costs read, existing or not."""
    names = list_amount_columns(settings, columns) + list_cost_columns(settings, columns)
    for key in parse_keys(settings.by, columns):
        names += list_key_columns(key, columns)
    return names + (_list_columns(settings.where, "where", columns) if settings.where else [])


def list_key_columns(key: KeySpec, columns: ColumnNames) -> list[str]:
    """The names of the columns that one key reads."""
    return _list_columns(key.source, key.option, columns) if key.is_sql else [key.source]


def list_amount_columns(settings: Settings, columns: ColumnNames) -> list[str]:
    """The names of the columns that the weight and the count read."""
    names = []
    for option, text in (("weight", settings.weight), ("count", settings.count)):
        if text:
            names += _list_option_columns(text, option, columns)
    return names


def list_cost_columns(settings: Settings, columns: ColumnNames) -> list[str]:
    """The names of the columns that the costs of `threshold` read."""
    return [name for text in settings.cost_columns for name in _list_option_columns(text, "cost_fn", columns)]


def _list_option_columns(text: str, option: str, columns: ColumnNames) -> list[str]:
    named = find_named_sql(text, columns)
    return _list_columns(named.sql, option, columns) if named else [text]


def _list_columns(sql: str, option: str, columns: ColumnNames) -> list[str]:
    from fourfold.binding.sql_subset.parser import list_sql_columns

    return [sql] if sql in columns.column_names else list_sql_columns(sql, option)
