"""The condition that a row must pass to be counted."""

from fourfold.binding.resolver import ColumnResolver
from fourfold.inputs.source import IS_REPEAT
from fourfold.ir.expressions import Expr, column


def bind_where(resolver: ColumnResolver) -> Expr | None:
    """The option `where` and, once `unique` has marked a source's repeats, that a row is none of them."""
    settings = resolver.log.settings
    is_first = ~column(IS_REPEAT) if IS_REPEAT in resolver.source.columns else None
    if settings.where is None:
        return is_first
    from fourfold.binding.sql_subset.parser import bind_condition

    condition = bind_condition(settings.where, resolver)
    return condition if is_first is None else condition & is_first
