"""The value of an option that names a column, or computes one with `name=SQL`."""

from fourfold.binding.resolver import ColumnResolver, TypedExpr
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.ir.expressions import Literal
from fourfold.options.keys import NamedSql, split_named_sql


def bind_column_option(resolver: ColumnResolver, text: str, option: str) -> TypedExpr:
    """A column or, if the log has none of that name, `name=SQL`."""
    named = split_named_sql(text)
    if named is None or resolver.log.has_column(text):
        return resolver.resolve_column(text, option)
    return bind_named_sql(resolver, named, option)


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
