"""The `where` option as an expression."""

from fourfold.binding.resolver import ColumnResolver
from fourfold.ir.expressions import Expr


def bind_where(resolver: ColumnResolver) -> Expr | None:
    if resolver.log.settings.where is None:
        return None
    from fourfold.binding.sql_subset.parser import bind_condition

    return bind_condition(resolver.log.settings.where, resolver)
