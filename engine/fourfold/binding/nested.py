"""Values inside a column: an item of a list, a field of a struct, a map's value, or a part of JSON in text.

A *path* is the steps that lead there: names, and positions that count from 1. A list of classes and their
probabilities also takes a class's name as a step, whatever order each row has them in.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from fourfold.binding.labels import TRUE_WORDS, class_text, normalize_label, parse_named_classes
from fourfold.binding.lists import holds_printed_numbers, read_lists
from fourfold.binding.resolver import TEXT_TYPES, ColumnResolver, TypedExpr
from fourfold.binding.text.text_column import MISSING_WORDS
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.source import get_column_type, instantiate_type
from fourfold.ir.expressions import Expr, PathStep, any_of, case, column, literal, sum_of, when
from fourfold.ir.to_polars import DTYPES
from fourfold.phrases import describe_choices, format_values

MAX_LISTED_CLASSES = 100
# Up to this many items, a class is looked for at every position, so that printed SQL suits rows in a new order too.
_SHORT_LIST = 10
_CLASS_FIELDS = ("label", "class", "tag", "name", "displayname", "value")
_SCORE_FIELDS = ("prob", "probability", "score", "confidence")
# Lists of classes that stand beside a list of their scores.
_CLASS_LISTS = ("classes", "displayNames", "labels")
_JSON_START = r"^\s*[\[{]"


@dataclass(frozen=True)
class _Nested:
    """A value on the way along a path. `dtype` is None for JSON, where `json_path` has the steps into the text."""

    expr: Expr
    dtype: pl.DataType | None
    json_path: tuple[PathStep, ...] = ()


class _Item(NamedTuple):
    """One position of a list of classes and probabilities."""

    class_name: Expr
    score: TypedExpr
    classes_seen: frozenset[str]


@dataclass(frozen=True)
class NestedReader:
    """Reads values inside one source's columns. `option` is the one that errors are about."""

    resolver: ColumnResolver
    option: str

    def read_path(self, path: Sequence[PathStep]) -> TypedExpr:
        """The value at a path that starts with a column. A struct's fields are columns too: the longest name wins."""
        log = self.resolver.log
        leading = next((index for index, step in enumerate(path) if isinstance(step, int)), len(path))
        names = [".".join(map(str, path[:length])) for length in range(leading, 0, -1)]
        name = next((name for name in names if log.has_column(name)), names[0])
        steps = path[leading - names.index(name) :]
        if not steps:
            return self.resolver.resolve_column(name, self.option)
        log.require_column(name, self.option)
        if not self.resolver.source.has_known_schema:
            return self._read_unknown(column(name), steps)
        value = self._open_column(name)
        if value is None:
            return TypedExpr(literal(None), "null")
        if len(steps) == 1 and isinstance(steps[0], str) and (class_list := self.find_class_list(name)):
            return class_list.read_class_score(steps[0])
        return self.follow(value, steps, name)

    def read_json(self, text: TypedExpr, steps: Sequence[PathStep]) -> TypedExpr:
        """The value at a path within JSON."""
        if text.kind == "unknown":
            return TypedExpr(text.expr.json_value(tuple(steps)), "unknown")
        if text.kind not in TEXT_TYPES:
            raise self._error(f"needs JSON text where it has {text.name or 'a value'!r}, which is {text.kind}.")
        return self.follow(_Nested(self.resolver.to_text(text), pl.String()), steps, text.name or "its text")

    def _read_unknown(self, value: Expr, steps: Sequence[PathStep]) -> TypedExpr:
        for step in steps:
            value = value.item(step) if isinstance(step, int) else value.struct_field(step)
        return TypedExpr(value, "unknown")

    def _open_column(self, name: str) -> _Nested | None:
        own_name = self.resolver.log.find_column(name, self.resolver.source)
        stored = None if own_name is None else self.resolver.source.columns[own_name]
        if own_name is None or stored is None or stored.kind == "null":
            return None
        if stored.kind == "other":
            return _Nested(column(own_name), stored.dtype)
        if stored.kind in TEXT_TYPES:  # Other files may hold the same lists with a type.
            text = self.resolver.to_text(TypedExpr(column(own_name), stored.kind))
            if holds_printed_numbers(self.resolver, text):
                return _Nested(read_lists(self.resolver, name, self.option).lists, pl.List(pl.String))
            return _Nested(text, pl.String())
        value = self.resolver.resolve_column(name, self.option)
        return _Nested(value.expr, DTYPES[value.kind] if value.kind in DTYPES else pl.Null())

    def follow(self, value: _Nested, steps: Sequence[PathStep], name: str) -> TypedExpr:
        for step in steps:
            value = self._take_step(value, step, name)
        if value.dtype is None:
            return TypedExpr(value.expr.json_value(value.json_path), "untyped_text")
        kind = get_column_type(value.dtype)
        if kind in ("other", "timestamp", "instant"):
            raise self._error(f"leads to a {value.dtype} within {name!r}. It must lead to a number, text or a date.")
        return self.resolver.read_stored_value(value.expr, value.dtype)

    def _take_step(self, value: _Nested, step: PathStep, name: str) -> _Nested:
        match value.dtype, step:
            case pl.List() | pl.Array() as dtype, int():
                return _Nested(value.expr.item(step), instantiate_type(dtype.inner))
            case pl.Struct() as dtype, str():
                fields = pl.Schema(dtype.to_schema())
                found = step if step in fields else _find_field(list(fields), [step.casefold()])
                if found is None:
                    raise self._error(
                        f"names no field {step!r} of {name!r}. {describe_choices(step, fields, 'fields')}"
                    )
                return _Nested(value.expr.struct_field(found), fields[found])
            case pl.Map() as dtype, _ if instantiate_type(dtype.key).is_integer() == isinstance(step, int):
                return _Nested(value.expr.map_value(step), instantiate_type(dtype.value))
            case pl.String(), _:
                return self._take_step(_Nested(self._check_json(value.expr, name), None), step, name)
            case None, _:
                if isinstance(step, str) and re.search(r"""["'\\?*]|^$""", step):
                    raise self._error(f"has the JSON key {step!r}. A key may not be empty, or hold any of \" ' \\ ? *")
                return _Nested(value.expr, None, (*value.json_path, step))
        raise self._error(f"cannot take [{step!r}] of a {value.dtype} in {name!r}.")

    def _check_json(self, text: Expr, name: str) -> Expr:
        """Return the text, with null for words such as NA. Engines differ on invalid JSON, so it is refused here."""
        document = when(text.matches(_JSON_START), text)
        is_invalid = document.json_value(()).is_null() & ~text.trim().lower().is_in(MISSING_WORDS)
        if invalid := self.resolver.list_values(when(is_invalid, text), limit=1):
            origin = self.resolver.source.origin
            message = f"Column {name!r} of {origin} holds {invalid[0]!r:.100}, where a JSON list or object is wanted."
            message += " Objects as Python prints them are no JSON: save the log as Parquet or JSON Lines."
            raise FourfoldError(message, option=self.option, file=origin, value=invalid[0])
        return document

    def find_class_list(self, name: str) -> "ClassList | None":
        """Return a column as a list of classes and probabilities, if it is one."""
        value = self._open_column(name) if self.resolver.source.has_known_schema else None
        fields = None if value is None else self._list_item_fields(value)
        if value is None or fields is None:
            return None

        def read(nested: _Nested, *steps: PathStep) -> Callable[[int], TypedExpr]:
            return lambda position: self.follow(nested, (position, *steps), name)

        if not fields:
            classes = self._find_classes_beside(name)
            return None if classes is None else ClassList(self, name, read(classes), read(value))
        class_field, score_field = _find_field(fields, _CLASS_FIELDS), _find_field(fields, _SCORE_FIELDS)
        if class_field and score_field:
            return ClassList(self, name, read(value, class_field), read(value, score_field))
        return None

    def _list_item_fields(self, value: _Nested) -> list[str] | None:
        """The fields of a list's items, which plain values lack. None for a value that is no list."""
        if isinstance(value.dtype, pl.List | pl.Array):
            inner = instantiate_type(value.dtype.inner)
            return list(inner.to_schema()) if isinstance(inner, pl.Struct) else []
        if value.dtype != pl.String:
            return None
        lists = self.resolver.sample_values(value.expr, matching=r"^\s*\[\s*[^\s\]]")
        return re.findall(r'"(\w+)"\s*:', lists[0]) if lists else None

    def _find_classes_beside(self, name: str) -> _Nested | None:
        """The list that names the classes of a list of plain scores, if the log has one."""
        for sibling in name_class_lists(name):
            if sibling != name and self.resolver.log.has_column(sibling) and (classes := self._open_column(sibling)):
                return classes
        return None

    def _error(self, problem: str) -> FourfoldError:
        return FourfoldError(f"{format_option(self.option)} {problem}", option=self.option)


@dataclass(frozen=True)
class ClassList:
    """A column with a probability for each class. The two functions read the class and the score at a position."""

    reader: NestedReader
    name: str
    read_class_at: Callable[[int], TypedExpr]
    read_score_at: Callable[[int], TypedExpr]

    @cached_property
    def _items(self) -> list[_Item]:
        resolver = self.reader.resolver
        return resolver.compute_once(("class list", resolver.source, self.name), self._read_items)

    def _read_items(self) -> list[_Item]:
        items: list[_Item] = []
        while len(items) <= MAX_LISTED_CLASSES:
            # Each scan looks at as many positions again, so that a long list takes few scans.
            positions = range(len(items) + 1, min(2 * len(items) + 3, MAX_LISTED_CLASSES + 1) + 1)
            values = map(self.read_class_at, positions)
            # Each mention of a JSON value parses the text again, and `class_text` makes two.
            names = [value.expr if value.kind in TEXT_TYPES else class_text(value.expr, value.kind) for value in values]
            classes_seen = self.reader.resolver.list_values_of_each(names, limit=10 * MAX_LISTED_CLASSES)
            for position, class_name, seen in zip(positions, names, classes_seen, strict=True):
                if not seen:
                    return items
                items.append(_Item(class_name, self.read_score_at(position), frozenset(seen)))
        raise FourfoldError(
            f"The lists in {self.name!r} have over {MAX_LISTED_CLASSES} classes. Name each score by its position, as "
            f"in {format_option('score', f'cat={self.name}[1],dog={self.name}[2]')}.",
            option=self.reader.option,
        )

    @property
    def classes(self) -> list[str]:
        return sorted({name for item in self._items for name in item.classes_seen})

    def read_class_score(self, name: str) -> TypedExpr:
        """The score of the class of this name, or else of the one with its word. It is null where that is absent."""
        return self._read_score([name] if name in self.classes else self._find_names({normalize_label(name)}))

    def read_positive_score(self) -> TypedExpr:
        """The probability of the positive class, or the sum over several."""
        settings = self.reader.resolver.log.settings
        names = self._find_names(parse_named_classes(settings.positive, settings.negative).positive)
        self.require_classes([names])
        return self._read_score(names)

    def require_classes(self, choices: Sequence[Sequence[str]]) -> None:
        """Refuse a list that has no class of some choice. Its row would be unscored because of what its score is."""
        if not self._items:
            return
        first_class = self._items[0].class_name
        where_missing = []
        for names in choices:
            matches = [item.class_name.is_in(names).coalesce(False) for item in self._find_items(names)]
            where_missing.append(when(~any_of(matches), first_class) if matches else first_class)
        found = self.reader.resolver.list_values_of_each(where_missing, limit=1)
        for names, others in zip(choices, found, strict=True):
            if others:
                raise FourfoldError(
                    f"A list in {self.name!r} has a score for {others[0]!r}, and none for {format_values(names)}. Log "
                    "every class's score, not only the highest.",
                    option=self.reader.option,
                )

    def _find_items(self, names: Sequence[str]) -> list[_Item]:
        """The positions at which to look for these classes."""
        items = self._items
        return [item for item in items if len(items) <= _SHORT_LIST or not item.classes_seen.isdisjoint(names)]

    def _find_names(self, words: Collection[str]) -> list[str]:
        names = [name for name in self.classes if normalize_label(name) in words]
        if self._items and not names:
            raise FourfoldError(
                f"The lists in {self.name!r} have the classes {format_values(self.classes)}, and none is "
                f"{format_values(sorted(words))}. Name the one to read, as in "
                f"{format_option('score', f'p={self.name}[{self.classes[-1]!r}]')}.",
                option=self.reader.option,
            )
        return names

    def _read_score(self, names: Sequence[str]) -> TypedExpr:
        resolver, items = self.reader.resolver, self._items
        candidates = self._find_items(names)
        if not items:
            return TypedExpr(literal(None), "null")

        def find(wanted: Sequence[str]) -> TypedExpr:
            score = case(*((item.class_name.is_in(wanted), item.score.expr) for item in candidates))
            return TypedExpr(score, items[0].score.kind)

        if len(set(map(normalize_label, names)) - TRUE_WORDS) <= 1:
            return find(names)
        scores = [resolver.to_number(find([name]), self.reader.option).expr.cast("float64") for name in names]
        total = when(any_of(score.is_not_null() for score in scores), sum_of(score.coalesce(0.0) for score in scores))
        return TypedExpr(total, "float64")


def name_class_lists(scores: str) -> list[str]:
    """The columns that may hold the classes of a list of scores: those of the usual names, in the same struct."""
    prefix = scores[: scores.rfind(".") + 1]
    return [prefix + name for name in _CLASS_LISTS]


def _find_field(fields: Sequence[str], names: Sequence[str]) -> str | None:
    return next((field for name in names for field in fields if field.casefold() == name), None)
