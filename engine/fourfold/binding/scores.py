"""The option `score`, which may also name a list of classes and their probabilities."""

from dataclasses import replace

from fourfold.binding.column_options import bind_column_option
from fourfold.binding.nested import ClassList, NestedReader
from fourfold.binding.resolver import ColumnResolver, TypedExpr
from fourfold.front_end import format_option
from fourfold.inputs.log import Log
from fourfold.inputs.source import LocalSource
from fourfold.ir.expressions import Item, JsonValue, MapValue
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import quote_name, sql_literal
from fourfold.notes import warn


def bind_score(resolver: ColumnResolver, text: str) -> TypedExpr:
    """A score. Of a list of classes and their probabilities, it is that of the positive class."""
    if class_list := _find_class_list(resolver, text):
        return resolver.to_number(class_list.read_positive_score(), "score")
    value = bind_column_option(resolver, text, "score")
    _warn_if_path_finds_nothing(resolver, value, text)
    return resolver.to_number(value, "score")


def _warn_if_path_finds_nothing(resolver: ColumnResolver, value: TypedExpr, text: str) -> None:
    """A mistyped key or position is null on every row, with no error."""
    source = resolver.source
    is_nested = any(isinstance(node, JsonValue | Item | MapValue) for node in value.expr.nodes())
    if not is_nested or not isinstance(source, LocalSource) or resolver.list_values(value.expr, limit=1):
        return
    for example in source.fetch_rows(sorted(value.expr.columns())).drop_nulls().head(1).collect().rows():
        shown = ", ".join(map(str, example))
        warn(f"{format_option('score', text)} finds nothing in {source.origin}, whose first value is {shown:.200}")


def _find_class_list(resolver: ColumnResolver, text: str) -> ClassList | None:
    return NestedReader(resolver, "score").find_class_list(text) if resolver.log.has_column(text) else None


def is_class_list(log: Log, text: str) -> bool:
    return any(_find_class_list(ColumnResolver(log, source), text) for source in log.sources)


def name_class_scores(log: Log) -> Log:
    """In a multiclass task, make a list of classes and their probabilities a score for each class."""
    settings = log.settings
    if not settings.average or len(settings.score) != 1:
        return log
    (text,) = settings.score
    class_lists = [found for source in log.sources if (found := _find_class_list(ColumnResolver(log, source), text))]
    classes = sorted({name for class_list in class_lists for name in class_list.classes})
    for class_list in class_lists:
        for name in classes:
            class_list.require_class([name])
    scores = [f'"{name}"={quote_name(text, DUCKDB)}[{sql_literal(name, DUCKDB)}]' for name in classes]
    return log.with_settings(replace(settings, score=tuple(scores))) if scores else log
