"""The label rule: which labels and predictions are positive, which are negative, and which are left out.

Rows are counted by their values as text (`class_text`), and the values are read afterwards (`infer_label_rule`). They
are matched by their *words*: the text in the form that `normalize_label` gives it.

`ff.expr` and the macros take no `positive`, so they read only boolean words: see `is_label_in`. A printed query meets
its values only when it runs, so analysis/sql/label_checks.py takes the steps of `infer_label_rule` in SQL. Its methods
have the names of the functions here: change both together.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Set
from dataclasses import dataclass

from fourfold.binding.task import Binary, Task
from fourfold.binding.text.text_column import MISSING_WORDS
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.source import ColumnType
from fourfold.ir.expressions import Expr, any_of, case, when
from fourfold.notes import warn
from fourfold.phrases import format_values

MAX_CLASSES = 100_000

TRUE_WORDS = frozenset({"true", "yes", "1"})
FALSE_WORDS = frozenset({"false", "no", "0", "-1"})
BOOLEAN_WORDS = TRUE_WORDS | FALSE_WORDS
# A list in text, as JSON, Python, PostgreSQL or Spark writes one.
LIST_PATTERN = r"""\[.*\]|\{.*\}|\((['"].*)?\)|set\(\)"""
# Beside 0, a -1 could mean "unknown". So a column that has both is not boolean, and -1 is no synonym of false.
AMBIGUOUS_WORDS = ("0", "-1")
_SYNONYMS = {"true": TRUE_WORDS, "false": FALSE_WORDS - {"-1"}}
_BOOLEAN_FORMATS = (frozenset({"true", "false"}), frozenset({"yes", "no"}), frozenset({"1", "0", "-1"}))

# For the errors of `ff.expr` and the macros.
BOOLEAN_RULE = "a boolean, 0/1, -1/1, true/false or yes/no"
AMBIGUITY_RULE = "hold both 0 and -1, so -1 could mean unknown: make it 0 or null first"

# Regular expressions for words, in the syntax that Python and every engine share.
WHOLE_NUMBER = r"^[-+]?(0|[1-9][0-9]{0,30})(\.0+)?$"
FRACTION = r"^[-+]?([0-9]*[.,][0-9]*[1-9][0-9]*|[0-9]*[.,]?[0-9]+(e-[0-9]+| ?%))$"
_WHITE_SPACE = r" \t\r\n"

# The label of a row that turned negative with age, where only the positive class has a name.
UNREPORTED = "(not reported)"
# In a store's tallies, the label of a row that has none, and that `negative_where` keeps from turning negative.
NEVER_NEGATIVE = "(never negative)"


# From a value to its word


def class_text(value: Expr, kind: ColumnType) -> Expr:
    """A label or prediction as text, with 1.0 as 1. Null, NaN and blank values are null."""
    if kind in ("float32", "float64"):
        number = value.nan_to_null()
        is_whole = number.eq(number.floor()) & (number.abs() < 1e15)
        # The inner condition keeps the cast from failing in an engine that computes every branch.
        return when(is_whole, when(is_whole, number).cast("integer").cast("text"), number.cast("text"))
    text = value.cast("text")
    if kind in ("boolean", "integer", "date"):
        return text
    is_filled = text.matches(f"[^{_WHITE_SPACE}]")
    if kind == "unknown":  # The value may be a float, which shows only in its text.
        is_whole = text.matches(r"^-?[0-9]+\.0+$")
        return case((is_whole, text.remove_matches(r"\.0+$")), (is_filled & text.trim().lower().ne("nan"), text))
    return when(is_filled, text)


def normalize_label(value: str) -> str:
    """Return the word by which a binary label is matched: case folded, trimmed, in Unicode's NFC, and with 1.0 as 1."""
    text = unicodedata.normalize("NFC", value.strip().casefold())
    if _is_whole_number(text):
        return str(int(text.partition(".")[0]))
    return text


def fold_label(text: Expr) -> Expr:
    """The first half of `normalize_label` as an expression. SQL has no Unicode case folding or normal forms."""
    return text.remove_matches(f"^[{_WHITE_SPACE}]+|[{_WHITE_SPACE}]+$").lower()


def normalize_whole_number(folded: Expr) -> Expr:
    """The second half of `normalize_label` as an expression: +1 and 1.0 become 1, and -0 becomes 0."""
    return when(folded.matches(WHOLE_NUMBER), folded.remove_matches(r"^\+|\.0+$").replace("-0", "0"), folded)


def merge_synonyms(word: Expr) -> Expr:
    """A word with yes and 1 as "true", and no and 0 as "false"."""
    return case(*[(word.is_in(sorted(synonyms)), name) for name, synonyms in _SYNONYMS.items()], otherwise=word)


def canonical_label(text: Expr) -> Expr:
    """A binary label as `normalize_label` gives it, with yes and 1 as "true", and no and 0 as "false". -1 stays -1."""
    return merge_synonyms(normalize_whole_number(fold_label(text)))


def is_label_in(value: Expr, kind: ColumnType, words: Collection[str]) -> Expr:
    """Whether the word of a label or prediction is one of `words`, which are boolean words. Null if it is missing.

    This runs on every row, so it tests the value as it is, and never builds its word.
    """
    if kind == "boolean":
        tests = [test for word, test in (("true", value), ("false", ~value)) if word in words]
        return any_of(tests) if tests else when(value.is_not_null(), False)
    if kind == "integer":
        return is_number_in(value, words)
    if kind in ("float32", "float64", "decimal"):
        return is_number_in(value.cast("float64").nan_to_null(), words)
    return is_text_in(class_text(value, kind), words)


def is_number_in(number: Expr, words: Collection[str]) -> Expr:
    """Whether the word of a number is one of these boolean words."""
    return any_of(number.eq(int(word)) for word in sorted(words) if _is_whole_number(word))


def is_text_in(text: Expr, words: Collection[str]) -> Expr:
    """Whether `normalize_label` would turn text into one of these boolean words."""
    alternatives = "|".join(map(_to_pattern, sorted(words)))
    return text.matches(f"(?i)^[{_WHITE_SPACE}]*({alternatives})[{_WHITE_SPACE}]*$")


def _to_pattern(word: str) -> str:
    if not _is_whole_number(word):
        return word
    optional_sign = {"0": "[-+]?", "1": "[+]?", "-1": ""}[word]
    return rf"{optional_sign}{word}(\.0+)?"


def _to_words(values: Iterable[str]) -> frozenset[str]:
    return frozenset(map(normalize_label, values))


def _is_whole_number(word: str) -> bool:
    return re.match(WHOLE_NUMBER, word) is not None


def has_whole_number(words: Iterable[str]) -> bool:
    return any(map(_is_whole_number, words))


# The classes that the user names


@dataclass(frozen=True)
class NamedClasses:
    """The words that the options `positive` and `negative` name."""

    # With synonyms. These are the true words if `positive` is not given.
    positive: frozenset[str]
    # With synonyms. If there are none, whatever is not positive is negative, and nothing is left out.
    negative: frozenset[str]
    # The words of both options, without synonyms.
    given: frozenset[str]

    @property
    def is_true_positive(self) -> bool:
        """Whether the positive class is the one that it would be by default."""
        return self.positive <= TRUE_WORDS

    @property
    def given_formats(self) -> frozenset[str]:
        """The given boolean words and their opposites, so that a column reads alike whichever classes occur in it."""
        return frozenset().union(*[words for words in _BOOLEAN_FORMATS if words & self.given])

    @property
    def boolean_words(self) -> frozenset[str]:
        """The boolean words that have a class."""
        return (self.positive | self.negative) & BOOLEAN_WORDS


def parse_named_classes(positive: Collection[str], negative: Collection[str]) -> NamedClasses:
    """Read the options `positive` and `negative`, and refuse them if they contradict each other."""
    positive_words = _to_words(positive)
    negative_words = _to_words(negative)
    if both := sorted(positive_words & negative_words):
        raise FourfoldError(
            f"{format_values(both)} is given as both {format_option('positive')} and "
            f"{format_option('negative')}. Choose one.",
            option="negative",
            value=both[0],
        )
    if not positive and negative_words & TRUE_WORDS:
        raise FourfoldError(
            f"With {format_option('negative')} {format_values(negative)}, say which value is positive with "
            f"{format_option('positive')}.",
            option="positive",
        )
    return NamedClasses(
        positive=_add_synonyms(positive_words, taken=negative_words) or TRUE_WORDS,
        negative=_add_synonyms(negative_words, taken=positive_words),
        given=positive_words | negative_words,
    )


def _add_synonyms(words: frozenset[str], taken: frozenset[str]) -> frozenset[str]:
    """Add 1 and yes to true, and so on, so that files may write a class either way. `taken` is the other class."""
    for synonyms in _SYNONYMS.values():
        if words & synonyms:
            words |= synonyms - taken
    return words


# Binary classes


@dataclass(frozen=True)
class ClassMapping:
    """The values of one column that are positive and negative. Any others are left out."""

    positive: tuple[str, ...]
    negative: tuple[str, ...]
    left_out: tuple[str, ...] = ()

    def binarize(self, text: Expr) -> Expr:
        """True for a positive value, false for a negative one, and otherwise null."""
        return case((text.is_in(self.positive), True), (text.is_in(self.negative), False))

    def binarize_value(self, value: Expr, kind: ColumnType) -> Expr:
        """`binarize` of a log's own value. Making every row's boolean or integer text would cost more than the rest."""
        if kind == "boolean" and (self.positive, self.negative) == (("true",), ("false",)):
            return value
        if kind == "integer" and (self.positive, self.negative) == (("1",), ("0",)):
            return case((value.eq(1), True), (value.eq(0), False))
        return self.binarize(class_text(value, kind))


# How a tally writes whether a score met its threshold.
THRESHOLD_CLASSES = ClassMapping(("true",), ("false",))


@dataclass(frozen=True)
class LabelRule:
    """How to read a log's labels and predictions. `name` is what the metrics' readings call the positive class."""

    labels: ClassMapping
    predictions: ClassMapping
    name: str = "positive"


def infer_label_rule(
    labels: Collection[str], predictions: Collection[str], positive: Collection[str], negative: Collection[str]
) -> LabelRule:
    """Give a class to each of a log's distinct values, or refuse them. With a threshold there are no predictions."""
    refuse_fractions(predictions, {*labels, *positive, *negative})
    named = parse_named_classes(positive, negative)

    # A boolean column keeps its own meaning beside classes that are named in other words, such as "fraud" and "ok".
    has_boolean_labels = bool(positive) and _keeps_boolean_labels(labels, predictions, named)
    has_boolean_predictions = _keeps_boolean_predictions(labels, predictions, named)

    if positive:
        named_values: set[str] = set()
        if not has_boolean_labels:
            named_values.update(labels)
        if not has_boolean_predictions:
            named_values.update(predictions)
        _check_other_classes(sorted(named_values), positive, named)
        if not has_boolean_predictions:
            _check_predictions_are_named(labels, predictions, named)
    else:
        _check_default_classes(labels, "labels", named)
        _check_default_classes(predictions, "predictions", named)

    if has_boolean_labels:
        label_mapping = _map_classes(labels, TRUE_WORDS, FALSE_WORDS)
    else:
        label_mapping = _map_classes(labels, named.positive, named.negative or None)
    if has_boolean_predictions:
        # A value that is left out as a label, such as -1 for "unknown", is left out as a prediction too.
        prediction_mapping = _map_classes(predictions, TRUE_WORDS, FALSE_WORDS - _to_words(label_mapping.left_out))
    else:
        prediction_mapping = _map_classes(predictions, named.positive, named.negative or None)
    return LabelRule(label_mapping, prediction_mapping, "positive" if named.is_true_positive else " or ".join(positive))


def _is_boolean(words: Set[str]) -> bool:
    """Whether a column with these words can be read with no `positive`."""
    return words <= BOOLEAN_WORDS and not all(word in words for word in AMBIGUOUS_WORDS)


def _keeps_boolean_labels(labels: Collection[str], predictions: Collection[str], named: NamedClasses) -> bool:
    """Whether the labels are boolean, and the named classes are those of predictions in another vocabulary."""
    label_words = _to_words(labels)
    other_words = _to_words(predictions) | named.given
    if not predictions or other_words & BOOLEAN_WORDS:
        return False
    # A 2 beside 0 and 1 is one more class, not another vocabulary.
    are_both_numbers = has_whole_number(label_words) and has_whole_number(other_words)
    return _is_boolean(label_words) and not are_both_numbers


def _keeps_boolean_predictions(labels: Collection[str], predictions: Collection[str], named: NamedClasses) -> bool:
    """Whether the predictions are boolean, with true for "predicted positive", and are not the names of classes."""
    words = _to_words(predictions)
    if named.is_true_positive:
        return _is_boolean(words)
    return _is_boolean(words) and not words & (_to_words(labels) | named.given_formats)


def refuse_fractions(predictions: Collection[str], classes: Collection[str]) -> None:
    """Refuse predictions that look like scores, unless they are among the known `classes`."""
    for value in predictions:
        if re.match(FRACTION, value.strip().lower()) and value not in classes:
            raise FourfoldError(
                f"The predictions hold fractions, such as {value}, so they are scores rather than classes. "
                f"Pass that column as {format_option('score')}, with a {format_option('threshold')}.",
                option="prediction",
                value=value,
            )


def _check_default_classes(values: Collection[str], column_name: str, named: NamedClasses) -> None:
    """With no `positive`, a column must be boolean. `negative` lets it have other values too, which are left out."""
    words = _to_words(values)
    if _is_boolean(words) or (named.negative and words & named.boolean_words):
        return
    if len(words) > 2:
        advice = (
            f"For a multiclass task, pass {format_option('average', 'macro')} (or micro, weighted, none). For one, "
            f"{format_option('positive')} and {format_option('negative')}"
        )
    else:
        advice = f"Say which is positive with {format_option('positive', 'VALUE')}"
    raise FourfoldError(
        f"The {column_name} hold {format_values(values)}, and Fourfold does not guess the positive class. {advice}.",
        option="positive",
    )


def _check_other_classes(values: Collection[str], positive: Collection[str], named: NamedClasses) -> None:
    """Refuse a `positive` that looks mistyped, and a third class that nobody has called negative."""
    others = [value for value in values if normalize_label(value) not in named.positive]
    has_positive = len(others) < len(values)
    has_several_others = _count_classes(_to_words(others)) > 1
    if has_several_others and not has_positive:
        raise FourfoldError(
            f"{format_option('positive')} {format_values(positive)} occurs nowhere in the log, whose values are "
            f"{format_values(values)}. Pass one of those, or repeat {format_option('positive')} for several.",
            option="positive",
            value=", ".join(positive),
        )
    if has_several_others and not named.negative:
        raise FourfoldError(
            f"Beside the positive {format_values(positive)} one value may occur, but the log holds "
            f"{format_values(others)}. Name the negative ones with {format_option('negative')} (others are then left "
            f"out and counted), or pass {format_option('average')} for a multiclass task.",
            option="negative",
        )
    if values and not has_positive:
        warn(
            f"{format_option('positive')} {format_values(positive)} occurs nowhere in the log, whose one value is "
            f"{format_values(values)}."
        )


def _count_classes(words: Set[str]) -> int:
    """Count words, with synonyms as one."""
    names = {word: name for name, synonyms in _SYNONYMS.items() for word in synonyms}
    return len({names.get(word, word) for word in words})


def _check_predictions_are_named(labels: Collection[str], predictions: Collection[str], named: NamedClasses) -> None:
    """Refuse predictions that have a vocabulary of their own, which neither the options nor the labels use."""
    words = _to_words(predictions)
    if len(words) > 1 and not words & (named.positive | named.negative | _to_words(labels)):
        raise FourfoldError(
            f"The predictions hold {format_values(predictions)}, none of which is in {format_option('positive')} or "
            f"{format_option('negative')}. Repeat those options to name the predictions' words too.",
            option="positive",
        )


def _map_classes(values: Collection[str], positive: Set[str], negative: Set[str] | None) -> ClassMapping:
    """Sort values by their words. Where `negative` is None, all that are not positive are negative."""
    positives, negatives, left_out = [], [], []
    for value in values:
        word = normalize_label(value)
        if word in positive:
            positives.append(value)
        elif negative is None or word in negative:
            negatives.append(value)
        else:
            left_out.append(value)
    return ClassMapping(tuple(positives), tuple(negatives), tuple(left_out))


# Labels that arrive in their own files


def is_boolean_with_false(values: Iterable[str]) -> bool:
    """Whether the values are all boolean words, and at least one is false. Blank values are ignored."""
    words = _to_words(values) - {""}
    return words <= BOOLEAN_WORDS and bool(words & FALSE_WORDS)


def assumed_negative_label(task: Task) -> str:
    """The label that a row takes once it is too old to be reported."""
    assert isinstance(task, Binary), "negative_after is refused for a multiclass task"
    if task.negative:
        return task.negative[0]
    return UNREPORTED if task.positive else "false"


# Multiclass


def check_classes(labels: Collection[str], predictions: Collection[str]) -> None:
    """The classes of a multiclass task are matched exactly, so say where that may not be what was meant."""
    refuse_fractions(predictions, set(labels))
    _refuse_lists(labels, "label")
    _refuse_lists(predictions, "prediction")
    has_near_duplicates = warn_of_near_duplicates({*labels, *predictions})
    if not has_near_duplicates and labels and predictions and set(labels).isdisjoint(predictions):
        message = (
            f"The labels ({format_values(labels, 5)}) and the predictions ({format_values(predictions, 5)}) have no "
            "class in common. Write them alike, with name=SQL if need be."
        )
        if len(labels) > 1:
            raise FourfoldError(message, option="prediction")
        warn(message)  # A few rows of one class may well be all wrong.
    for name in sorted(set(labels) - set(predictions)):
        if predictions and name.lower() in MISSING_WORDS:
            warn(f"The label {name!r} is never predicted, and counts as a class. If it means missing, make it null.")


def warn_of_near_duplicates(classes: Collection[str]) -> bool:
    """Warn of classes that differ only by case or spaces, and return whether there are any."""
    values_by_word = defaultdict(list)
    for value in sorted(classes):
        values_by_word[normalize_label(value)].append(value)
    near_duplicates = [value for values in values_by_word.values() if len(values) > 1 for value in values]
    if near_duplicates:
        warn(f"These classes differ only by case or spaces, and are kept apart: {format_values(near_duplicates)}.")
    return bool(near_duplicates)


def _refuse_lists(values: Collection[str], option: str) -> None:
    """Refuse sets of labels in text that were counted as classes, so that each way of writing a set became a class."""
    if example := find_set_of_labels(values):
        raise FourfoldError(
            f"{format_option(option)} holds lists, such as {example:.100}, and was counted with one class in each row. "
            f"To read them as tags, count the log with {format_option('average', 'samples')} among the averages.",
            option=option,
            value=example,
        )


def find_set_of_labels(values: Collection[str]) -> str | None:
    """If text values are lists of tags, one that shows it. One-hot vectors, ranges and single items are classes."""
    if not all(re.fullmatch(LIST_PATTERN, value, re.DOTALL) for value in values):
        return None
    lists = {value: re.findall(r"""'[^']*'|"[^"]*"|[^][(){},\s]+""", value) for value in values}
    if all(map(_is_one_hot, lists.values())) or all(_is_range(value, items) for value, items in lists.items()):
        return None
    return next((value for value, items in lists.items() if len(items) != 1), None)


def _is_one_hot(items: Collection[str]) -> bool:
    words = [normalize_label(item) for item in items]
    return words.count("1") == 1 and words.count("0") == len(words) - 1


def _is_range(text: str, items: Collection[str]) -> bool:
    """Whether a list is a bin's name, such as [18, 40]. A pair of 0 and 1 is not."""
    is_pair_of_numbers = re.fullmatch(r".-?[0-9.]+, ?-?[0-9.]+.", text) is not None
    return is_pair_of_numbers and not set(items) <= {"0", "1"}
