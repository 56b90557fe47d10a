"""Options that give a column for each class or tag: by a comma list, by a pattern, or by the positions of a list.

They all come to one form here, which is a `name=SQL` for each class, so that no later step tells them apart.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from fourfold.binding.labels import normalize_label, parse_named_classes
from fourfold.binding.lists import find_list_length, has_list_type, list_item_types, list_texts_of_lists, sample_texts
from fourfold.binding.scores import is_class_list, list_scored_classes
from fourfold.binding.task import asks_for_classes, find_true_class
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import compile_pattern
from fourfold.inputs.log import Log
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import quote_name, sql_literal
from fourfold.notes import note
from fourfold.options.keys import ColumnNames, NamedSql, find_named_sql, split_columns
from fourfold.options.settings import Settings
from fourfold.phrases import describe_choices, format_values

# Columns of lists, each with the number of values that its lists must have.
ListLengths = tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class ClassColumns:
    """What one option gives for each class or tag.

    Attributes:
        names: The classes. Positions of a list are named 0, 1 and so on.
        values: The SQL of each one's value.
        written: The columns as the user listed them, if that is how they were given.
        list_column: The column whose positions these are, if they are.
    """

    option: str
    names: tuple[str, ...]
    values: tuple[str, ...]
    written: tuple[str, ...] = ()
    list_column: str | None = None

    @property
    def texts(self) -> tuple[str, ...]:
        """A column, or a `name=SQL`, for each class."""
        return self.written or tuple(map(self.format_class, self.names))

    def format_class(self, name: str) -> str:
        if '"' in name:
            raise FourfoldError(f"The class {name!r} has a double quote in its name. Rename it.", option=self.option)
        return f'"{name}"={self.values[self.names.index(name)]}'

    @property
    def list_lengths(self) -> ListLengths:
        return ((self.list_column, len(self.names)),) if self.list_column else ()

    def with_names(self, names: Sequence[str]) -> Self:
        """Name the columns by their order, unless their own names plainly give another."""
        if tuple(names) == self.names:
            return self
        own_stems, stems = _find_stems(self.names), _find_stems(names)
        is_reordered = sorted(own_stems) == sorted(stems)
        for own, name, own_stem, stem in zip(self.names, names, own_stems, stems, strict=True):
            is_misplaced = (own != name and own in names) or (is_reordered and own_stem != stem)
            if is_misplaced and self.list_column is None:
                raise FourfoldError(
                    f"{format_option(self.option)} has {own!r} in the place of {name!r}. List its columns in the order "
                    f"{format_values(names, 5)}.",
                    option=self.option,
                    value=own,
                )
        return replace(self, names=tuple(names), written=())

    def named_by(self, classes: Sequence[str]) -> Self:
        """`classes` names positions, and columns whose own names are none of them. Otherwise it chooses among them."""
        has_own_names = self.list_column is None and not set(classes).isdisjoint(self.names)
        if len(classes) == len(self.names) and not has_own_names:
            return self.with_names(classes)
        if unknown := [name for name in classes if name not in self.names]:
            if self.list_column:
                found = f"the lists in {self.list_column!r} have {len(self.names)} values. Name each one's class"
                raise FourfoldError(f"{format_option('classes')} has {len(classes)}, and {found}.", option="classes")
            raise FourfoldError(
                f"{format_option('classes')} has {unknown[0]!r}, and {format_option(self.option)} has no column for "
                f"it. {describe_choices(unknown[0], self.names, 'classes that have one')}",
                option="classes",
                value=unknown[0],
            )
        return self


def check_not_misspelt(classes: Sequence[str], found: Collection[str]) -> None:
    """Refuse `classes` of which none is found, where one would be in another case."""
    by_folded_name = {name.casefold(): name for name in sorted(found)}
    misspelt = [name for name in classes if name.casefold() in by_folded_name]
    if misspelt and set(classes).isdisjoint(found):
        raise FourfoldError(
            f"{format_option('classes')} has {misspelt[0]!r}, which the log writes as "
            f"{by_folded_name[misspelt[0].casefold()]!r}. Write them alike.",
            option="classes",
            value=misspelt[0],
        )


def _find_stems(names: Sequence[str]) -> list[str]:
    """The names without the words that they all start or end with, so that p_cat and p_dog give cat and dog."""
    words = [re.split(r"[\W_]+", name.casefold()) for name in names]
    for end in (0, -1):
        while len(words) > 1 and min(map(len, words)) > 1 and len({each[end] for each in words}) == 1:
            words = [each[1:] if end == 0 else each[:-1] for each in words]
    return [" ".join(each) for each in words]


def read_class_columns(texts: Sequence[str], columns: ColumnNames, option: str) -> ClassColumns | None:
    """The columns of a comma list or a pattern, or None where the option names one column."""
    items = list(texts) if len(texts) == 1 and _is_column(texts[0], columns) else split_columns(texts, columns)
    has_pattern = any(_is_pattern(item, columns) for item in items)
    if len(items) <= 1 and not has_pattern:
        return None
    names, values = [], []
    for item in items:
        for name, value in _expand_item(item, columns, option):
            names.append(name)
            values.append(value)
    if len(set(names)) < len(names):
        message = f"{format_option(option)} names a class twice. Give each class one column."
        raise FourfoldError(message, option=option)
    return ClassColumns(option, tuple(names), tuple(values), written=() if has_pattern else tuple(items))


def _expand_item(item: str, columns: ColumnNames, option: str) -> list[NamedSql]:
    """The classes that one item of a list gives, each with the SQL of its value."""
    if _is_pattern(item, columns):
        return _match_pattern(item, columns, option)
    return [find_named_sql(item, columns) or NamedSql(item, _quote(item))]


def _is_column(text: str, columns: ColumnNames) -> bool:
    """In a table whose schema is unknown, any text could be a column. A comma list is then no name."""
    return bool(columns.column_names) and columns.has_column(text)


def _is_pattern(text: str, columns: ColumnNames) -> bool:
    return compile_pattern(text) is not None and not columns.has_column(text)


def _match_pattern(text: str, columns: ColumnNames, option: str) -> list[NamedSql]:
    """The columns that a pattern matches, in the log's order. Each one's class is what the * stands for."""
    pattern = compile_pattern(text)
    assert pattern is not None
    matches = {name: pattern.fullmatch(name.strip()) for name in columns.column_names}
    found = [NamedSql(match[1], _quote(name)) for name, match in matches.items() if match]
    if len(found) < 2:
        raise FourfoldError(
            f"{format_option(option, text)} needs a column for each class, and matches {len(found) or 'none'}. "
            f"{describe_choices(text, columns.column_names, 'columns')}",
            option=option,
            value=text,
        )
    return found


def _quote(name: str) -> str:
    return name if re.fullmatch(r"[a-z]+(_[a-z0-9]+)+", name) else quote_name(name, DUCKDB)


def name_positions(name: str, length: int, option: str) -> ClassColumns:
    values = tuple(f"{_quote(name)}[{position}]" for position in range(1, length + 1))
    return ClassColumns(option, tuple(map(str, range(length))), values, list_column=name)


def read_score_columns(log: Log, texts: Sequence[str]) -> ClassColumns | None:
    """The scores, if there is one for each class or tag."""
    if len(texts) != 1 or not _is_column(texts[0], log):
        return read_class_columns(texts, log, "score")
    (name,) = texts
    if is_class_list(log, name):
        # Unless every class is asked for, such a list gives the positive class's score.
        classes = list_scored_classes(log, name) if asks_for_classes(log.settings) else []
        values = tuple(f"{quote_name(name, DUCKDB)}[{sql_literal(each, DUCKDB)}]" for each in classes)
        return ClassColumns("score", tuple(classes), values) if classes else None
    holds_lists = has_list_type(log, name) or any(
        re.match(r"\s*\[\s*[-+.0-9]", text) for text in list_texts_of_lists(log, name)
    )
    if not holds_lists or any(dtype.is_nested() for dtype in list_item_types(log, name)):
        return None
    length = find_list_length(log, name, "score")
    return None if length is None else name_positions(name, length, "score")


def check_positions_are_classes(scores: ClassColumns, log: Log) -> None:
    """Refuse to find `positive` by its position, unless the labels count from 0. Beside 2, the class 1 comes first."""
    settings = log.settings
    if scores.list_column is None or len(scores.names) == 1 or settings.classes or not settings.positive:
        return
    if {"0", "false"}.isdisjoint(map(normalize_label, sample_texts(log, settings.label))):
        raise FourfoldError(
            f"{format_option('positive')} names a class, and nothing says which of the {len(scores.names)} scores in "
            f"{scores.list_column!r} is that class's. Give each one's class with {format_option('classes')}, in order.",
            option="classes",
        )


def choose_class_scores(scores: ClassColumns, settings: Settings, *, is_listed_by_hand: bool) -> tuple[str, ...]:
    """The scores of a task with one class in each row: every class's, or only the positive one's where it is binary."""
    if len(scores.names) == 1:
        return scores.texts
    if settings.positive:
        return (scores.format_class(_find_positive_class(scores, settings)),)
    true_class = find_true_class(scores.names)
    if true_class and not settings.average and not is_listed_by_hand:
        return (scores.format_class(true_class),)
    if len(scores.names) == 2 and not settings.average and not is_listed_by_hand:
        note(
            f"The metrics are averaged over {format_values(scores.names)}. For those of one class, name it with "
            f"{format_option('positive')}."
        )
    if scores.list_column and not settings.classes:
        note(
            f"The {len(scores.names)} values in {scores.list_column!r} are taken for the classes 0 to "
            f"{scores.names[-1]}. To name others, pass {format_option('classes')}."
        )
    return scores.texts


def _find_positive_class(scores: ClassColumns, settings: Settings) -> str:
    words = parse_named_classes(settings.positive, settings.negative).positive
    found = [name for name in scores.names if normalize_label(name) in words]
    if len(found) != 1:
        raise FourfoldError(
            f"A {format_option('positive')} class goes with one score, and those given are of "
            f"{format_values(scores.names)}. Name just that with {format_option('score')}, or each one's class with "
            f"{format_option('classes')}.",
            option="positive",
        )
    return found[0]
