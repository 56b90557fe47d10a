"""Labels and predictions as classes, where what one column's values mean depends on the task or on another column."""

from collections.abc import Sequence

from fourfold.binding.column_options import bind_column_option
from fourfold.binding.labels import MAX_CLASSES, class_text, normalize_label
from fourfold.binding.resolver import NUMBER_TYPES, ColumnResolver, TypedExpr
from fourfold.binding.text.text_column import MISSING_WORDS
from fourfold.front_end import format_option
from fourfold.ir.expressions import case, when
from fourfold.notes import warn

_DIGITS = {"true": "1", "false": "0"}


def bind_class(resolver: ColumnResolver, text: str, option: str, *, is_multiclass: bool = False) -> TypedExpr:
    """The column or `name=SQL` that an option names, read as a class, or as an id.

    Among several classes that are words, NA in quotes is one more: R writes a missing value without them.
    """
    value = resolver.keep_all_digits(bind_column_option(resolver, text, option), text)
    has_class_na = is_multiclass and resolver.source.text_format.quotes_na and _has_word_classes(resolver, value)
    return resolver.to_class(value, ["na"] if has_class_na else [])


def match_class_format(resolver: ColumnResolver, value: TypedExpr, classes: Sequence[str]) -> TypedExpr:
    """Write a multiclass column's values as `classes` has them, where True is 1 and 1.0 is 1, as in a binary task."""
    class_by_word = {word: name for name in reversed(classes) if (word := _to_number_word(name))}
    own_words = {name: _to_number_word(name) for name in sample_classes(resolver, value)}
    if None in own_words.values():
        return value
    if all(class_by_word.get(str(word), name) == name for name, word in own_words.items()):
        return value
    text = class_text(value.expr, value.kind)
    branches = []
    for word, name in class_by_word.items():
        booleans = [boolean for boolean, digit in _DIGITS.items() if digit == word]
        branches.append((text.lower().is_in([word, *booleans]), name))
    return TypedExpr(case(*branches, otherwise=text), "text")


def sample_classes(resolver: ColumnResolver, value: TypedExpr) -> list[str]:
    """Classes that show how a column writes them. Only text has to be looked at."""
    if value.kind == "boolean":
        return ["false", "true"]
    if value.kind in NUMBER_TYPES:
        return ["0", "1", "2"]
    if value.kind == "unknown":
        return []
    text = class_text(value.expr, value.kind)
    first_classes = resolver.sample_values(text)
    if all(_to_number_word(name) or name.lower() in MISSING_WORDS for name in first_classes):
        return resolver.list_values(text, limit=MAX_CLASSES)  # The first rows may all be of one class.
    return first_classes


def warn_of_classes_read_as_missing(resolver: ColumnResolver, label: str, prediction: str) -> None:
    """Warn where a word such as NA is both a label and a prediction in a text file, and so may well be a class."""
    found = []
    for text, option in ((label, "label"), (prediction, "prediction")):
        value = bind_column_option(resolver, text, option)
        if value.kind != "untyped_text" or not _has_word_classes(resolver, value):
            return
        is_dropped = bind_class(resolver, text, option, is_multiclass=True).expr.is_null()
        found.append(set(resolver.list_values(when(is_dropped, value.expr), limit=100)))
    for word in sorted(found[0] & found[1]):
        as_text = [
            format_option(option, f'{option}="{text}"::TEXT')
            for text, option in ((label, "label"), (prediction, "prediction"))
        ]
        warn(
            f"{word!r} is among both the labels and the predictions, and was read as missing. If it is a class, pass "
            f"{' '.join(as_text)}."
        )


def _has_word_classes(resolver: ColumnResolver, value: TypedExpr) -> bool:
    classes = [name for name in sample_classes(resolver, value) if name.lower() not in MISSING_WORDS]
    return not classes or not all(map(_to_number_word, classes))


def _to_number_word(name: str) -> str | None:
    """A class as a whole number, if it is one or is true or false."""
    word = normalize_label(name)
    word = _DIGITS.get(word, word)
    return word if word.removeprefix("-").isdecimal() else None
