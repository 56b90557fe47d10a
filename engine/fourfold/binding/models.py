"""The option `models`: each model's name, and whether its column holds scores or predictions."""

import re
from collections.abc import Sequence
from dataclasses import replace

from fourfold.binding.column_options import bind_column_option, require_column_option
from fourfold.binding.decision import read_given_threshold
from fourfold.binding.lists import has_float_items, has_list_type, list_texts_of_lists
from fourfold.binding.resolver import NUMBER_TYPES, ColumnResolver
from fourfold.binding.scores import is_class_list
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.log import Log
from fourfold.notes import warn
from fourfold.options.keys import NO_COLUMNS, ColumnNames, find_named_sql, split_columns
from fourfold.options.settings import Settings


def name_models(settings: Settings, columns: ColumnNames = NO_COLUMNS) -> dict[str, str]:
    """Each model's column or `name=SQL`, by its name, in the order given."""
    models: dict[str, str] = {}
    for text in split_columns(settings.models, columns):
        named = find_named_sql(text, columns)
        name = text if named is None else named.name
        if name in models:
            message = f"{format_option('models')} names {name!r} twice. Give each model a name of its own."
            raise FourfoldError(message, option="models", value=name)
        models[name] = text
    if not models:
        raise FourfoldError(f"{format_option('models')} names no column.", option="models")
    return models


def choose_model(log: Log, text: str, *, needs_score: bool, beside: Sequence[str] = ()) -> Log:
    """The log with one model's column as its score or its prediction. It is a score if any column `beside` it is."""
    for each in (text, *beside):
        require_column_option(log, each, "models")
    text, *beside = (find_model_column(log, each) for each in (text, *beside))
    needs_score |= read_given_threshold(log.settings) is not None
    if needs_score and _holds_only_flags(log, text):
        warn(f"The model {text!r} has only 0 and 1, which are taken for scores. Its own scores would rank better.")
    if needs_score or any(_holds_scores(log, each) for each in (text, *beside)):
        return log.with_settings(replace(log.settings, score=(text,)))
    return log.with_settings(replace(log.settings, prediction=text))


def find_model_column(log: Log, text: str) -> str:
    """A column that `name=SQL` only renames, since only a plain column may hold lists. Any other text is kept."""
    named = find_named_sql(text, log)
    if named is None:
        return text
    source = named.sql.strip('"')
    return source if source in log.column_names else text


def _holds_only_flags(log: Log, text: str) -> bool:
    if has_list_type(log, text):
        return False
    resolver = ColumnResolver(log, log.sources[0])
    value = bind_column_option(resolver, text, "models")
    if value.kind not in (*NUMBER_TYPES, "boolean") and not resolver.reads_as(value, "number"):
        return False
    number = resolver.to_number(value, "models").expr
    return not resolver.is_ever_true(number.ne(0) & number.ne(1)) and resolver.is_ever_true(number.is_not_null())


def _holds_scores(log: Log, text: str) -> bool:
    """Whether it has numbers that are not whole, alone or in lists."""
    if log.has_column(text) and is_class_list(log, text):
        return True
    if has_list_type(log, text):
        return has_float_items(log, text)
    if lists := list_texts_of_lists(log, text):
        return any(re.match(r"\s*\[[-+0-9.eE,\s]*\.[0-9]*[1-9]", each) for each in lists)
    for source in log.sources:
        resolver = ColumnResolver(log, source)
        value = bind_column_option(resolver, text, "models")
        if value.kind in ("float32", "float64") or resolver.reads_as(value, "number"):
            number = resolver.to_number(value, "models").expr
            if resolver.is_ever_true(number.ne(number.floor())):
                return True
    return False
