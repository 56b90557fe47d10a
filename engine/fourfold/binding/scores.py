"""The option `score`, which may also name a list of classes and their probabilities."""

from collections.abc import Mapping, Sequence

from fourfold.binding.column_options import bind_column_option
from fourfold.binding.nested import ClassList, NestedReader
from fourfold.binding.resolver import ColumnResolver, TypedExpr
from fourfold.front_end import format_option
from fourfold.inputs.databases.source import DatabaseSource
from fourfold.inputs.log import Log
from fourfold.inputs.source import LocalSource
from fourfold.ir.expressions import Expr, Item, JsonValue, MapValue
from fourfold.notes import warn


def bind_score(resolver: ColumnResolver, text: str) -> TypedExpr:
    """A score. Of a list of classes and their probabilities, it is that of the positive class."""
    return bind_scores(resolver, [text])[0]


def bind_scores(resolver: ColumnResolver, texts: Sequence[str], *, warns: bool = True) -> list[TypedExpr]:
    """`bind_score` of each. With `warns`, one scan checks that each path into a nested column finds something."""
    scores = []
    paths = {}
    for text in texts:
        if class_list := _find_class_list(resolver, text):
            value = class_list.read_positive_score()
        else:
            value = bind_column_option(resolver, text, "score")
            if any(isinstance(node, JsonValue | Item | MapValue) for node in value.expr.nodes()):
                paths[text] = value.expr
        scores.append(resolver.to_number(value, "score"))
    if warns:
        _warn_of_paths_that_find_nothing(resolver, paths)
    return scores


def _warn_of_paths_that_find_nothing(resolver: ColumnResolver, paths: Mapping[str, Expr]) -> None:
    """A mistyped key or position is null on every row, with no error."""
    source = resolver.source
    if not isinstance(source, LocalSource | DatabaseSource):
        return
    findings = resolver.list_values_of_each([value.is_not_null() for value in paths.values()], limit=2)
    for (text, value), found in zip(paths.items(), findings, strict=True):
        if any(found):
            continue
        for example in source.fetch_first_rows(sorted(value.columns()), 1, drop_nulls=True).rows():
            shown = ", ".join(map(str, example))
            warn(f"{format_option('score', text)} finds nothing in {source.origin}, whose first value is {shown:.200}")


def _find_class_list(resolver: ColumnResolver, text: str) -> ClassList | None:
    return NestedReader(resolver, "score").find_class_list(text) if resolver.log.has_column(text) else None


def is_class_list(log: Log, text: str) -> bool:
    return any(_find_class_list(ColumnResolver(log, source), text) for source in log.sources)


def list_scored_classes(log: Log, text: str) -> list[str]:
    """The classes in a column of classes and their probabilities. Every row must have them all."""
    class_lists = [found for source in log.sources if (found := _find_class_list(ColumnResolver(log, source), text))]
    classes = sorted({name for class_list in class_lists for name in class_list.classes})
    for class_list in class_lists:
        class_list.require_classes([[name] for name in classes])
    return classes
