"""The option `score`, which may also name a list of classes and their probabilities."""

from dataclasses import replace

from fourfold.binding.column_options import bind_column_option
from fourfold.binding.labels import normalize_label
from fourfold.binding.nested import ClassList, NestedReader
from fourfold.binding.resolver import ColumnResolver, TypedExpr
from fourfold.inputs.log import Log
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import quote_name, sql_literal


def bind_score(resolver: ColumnResolver, text: str) -> TypedExpr:
    """A score. Of a list of classes and their probabilities, it is that of the positive class."""
    if class_list := _find_class_list(resolver, text):
        return resolver.to_number(class_list.read_positive_score(), "score")
    return resolver.to_number(bind_column_option(resolver, text, "score"), "score")


def _find_class_list(resolver: ColumnResolver, text: str) -> ClassList | None:
    return NestedReader(resolver, "score").find_class_list(text) if resolver.log.has_column(text) else None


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
            class_list.read_score({normalize_label(name)}, is_required=True)
    scores = [f'"{name}"={quote_name(text, DUCKDB)}[{sql_literal(name, DUCKDB)}]' for name in classes]
    return log.with_settings(replace(settings, score=tuple(scores))) if scores else log
