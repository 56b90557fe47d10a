"""Which values are positive and which negative. Rows are counted by their raw values, and read here afterwards."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from fourfold.errors import FourfoldError, listing
from fourfold.inputs.source import Stored
from fourfold.ir.expressions import Formula, call, case, when
from fourfold.notes import note

TRUE_WORDS = frozenset({"true", "yes", "1"})
FALSE_WORDS = frozenset({"false", "no", "0", "-1"})
MAX_CLASSES = 100_000

_SPELLINGS = (frozenset({"true", "false"}), frozenset({"yes", "no"}), frozenset({"1", "0", "-1"}))
_WHOLE = re.compile(r"([-+]?(?:0|[1-9][0-9]{0,30}))(?:\.0+)?")


def class_text(value: Formula, kind: Stored) -> Formula:
    """A label or prediction as text, with 1.0 as 1. Null, NaN and blank values are null."""
    if kind in ("float32", "float64"):
        number = call("nan_to_null", value)
        is_whole = number.eq(call("floor", number)) & (number.abs() < 1e15)
        return when(is_whole, when(is_whole, number).cast("integer").cast("text"), number.cast("text"))
    text = value.cast("text")
    if kind == "unknown":
        is_whole = call("matches", text, value=r"^-?[0-9]+\.0+$")
        is_present = ~call("lower", call("trim", text)).is_in(["", "nan"])
        return case((is_whole, call("remove", text, value=r"\.0+$")), (is_present, text))
    return text if kind in ("boolean", "integer", "date") else when(call("matches", text, value=r"[^ \t\r\n]"), text)


def word(value: str) -> str:
    """A value as binary labels are matched: whatever its case, outer spaces and Unicode form, and 1.0 as 1."""
    text = unicodedata.normalize("NFC", value.strip().casefold())
    return str(int(whole[1])) if (whole := _WHOLE.fullmatch(text)) else text


@dataclass(frozen=True)
class Sides:
    """The values of one column that are positive and negative. Any others are left out."""

    positive: tuple[str, ...]
    negative: tuple[str, ...]
    left_out: tuple[str, ...] = ()

    def of(self, text: Formula) -> Formula:
        return case((text.is_in(self.positive), True), (text.is_in(self.negative), False))


@dataclass(frozen=True)
class LabelRule:
    """`name` is what readings call the positive class."""

    labels: Sides
    predictions: Sides
    name: str = "positive"


def with_synonyms(values: Iterable[str], others: Iterable[str] = ()) -> set[str]:
    """The words, and for true, 1 or yes the other two, so that files may spell a class either way."""
    words, taken = set(map(word, values)), set(map(word, others))
    for family in (TRUE_WORDS, FALSE_WORDS - {"-1"}):
        if words & family:
            words |= family - taken
    return words


def _classes(words: Collection[str]) -> set[str]:
    return {"true" if w in TRUE_WORDS else "false" if w in FALSE_WORDS - {"-1"} else w for w in words}


def _is_plain(values: Collection[str]) -> bool:
    """Whether the values need no --positive. Beside 0, a -1 could mean "unknown"."""
    words = set(map(word, values))
    return words <= TRUE_WORDS | FALSE_WORDS and not {"0", "-1"} <= words


def _sides(values: Collection[str], positive: Collection[str], negative: Collection[str] | None) -> Sides:
    yes = [value for value in values if word(value) in positive]
    rest = [value for value in values if word(value) not in positive]
    no = [value for value in rest if negative is None or word(value) in negative]
    return Sides(tuple(yes), tuple(no), tuple(v for v in rest if negative is not None and word(v) not in negative))


def _is_fraction(value: str) -> bool:
    try:
        number = float(value.replace(",", ".").removesuffix("%"))
        return value.endswith("%") or (math.isfinite(number) and not number.is_integer())
    except ValueError:
        return False


def refuse_fractions(predictions: Collection[str], labels: Collection[str]) -> None:
    if fractions := [value for value in predictions if _is_fraction(value) and value not in labels]:
        raise FourfoldError(
            f"The predictions hold fractions, such as {fractions[0]}, so they are scores rather than classes. "
            "Pass that column as --score, with a --threshold."
        )


def _needs_positive(column: str, values: Collection[str]) -> FourfoldError:
    remedy = "Say which is positive with --positive VALUE"
    if len(set(map(word, values))) > 2:
        remedy = "For many classes, pass --average macro (or micro, weighted, none). For one, --positive and --negative"
    return FourfoldError(
        f"The {column} hold {listing(values)}, and Fourfold does not guess the positive class. {remedy}."
    )


def label_rule(
    labels: Collection[str], predictions: Collection[str], positive: Collection[str], negative: Collection[str]
) -> LabelRule:
    """Read the values that a tally saw. The predictions are empty where a score decides."""
    refuse_fractions(predictions, {*labels, *positive, *negative})
    if both := set(map(word, positive)) & set(map(word, negative)):
        raise FourfoldError(f"{listing(sorted(both))} is given as both --positive and --negative. Choose one.")
    if not positive:
        return _plain_rule(labels, predictions, negative)
    yes, no = with_synonyms(positive, negative), with_synonyms(negative, positive)
    label_words, prediction_words = set(map(word, labels)), set(map(word, predictions))
    given = set(map(word, (*positive, *negative)))
    # A column of plain true and false keeps that meaning beside one that is spelled in other words.
    plain_labels = bool(predictions) and _is_plain(labels) and _are_other_words(label_words, prediction_words | given)
    plain_predictions = _is_plain(predictions) and (
        yes <= TRUE_WORDS or not (prediction_words & label_words or _spelling(prediction_words) & given)
    )
    bound = sorted({*([] if plain_labels else labels), *([] if plain_predictions else predictions)})
    _check_named(bound, positive, yes, any_others=bool(negative))
    if len(prediction_words) > 1 and not plain_predictions and not prediction_words & (yes | no | label_words):
        raise FourfoldError(
            f"The predictions hold {listing(predictions)}, none of which is in --positive or --negative. "
            "Repeat those options to name the predictions' words too."
        )
    label_sides = _sides(labels, TRUE_WORDS, None) if plain_labels else _sides(labels, yes, no or None)
    prediction_sides = _flags(predictions, label_sides) if plain_predictions else _sides(predictions, yes, no or None)
    return LabelRule(label_sides, prediction_sides, "positive" if yes <= TRUE_WORDS else " or ".join(positive))


def _plain_rule(labels: Collection[str], predictions: Collection[str], negative: Collection[str]) -> LabelRule:
    """The rule where no --positive is given, so that true, 1 or yes is positive."""
    no = with_synonyms(negative) if negative else FALSE_WORDS
    for column, values in (("labels", labels), ("predictions", predictions)):
        if not _is_plain(values) and not (negative and (TRUE_WORDS | (no & FALSE_WORDS)) & set(map(word, values))):
            raise _needs_positive(column, values)
    if no & TRUE_WORDS:
        raise FourfoldError(f"With --negative {listing(negative)}, say which value is positive with --positive.")
    sides = _sides(labels, TRUE_WORDS, no)
    return LabelRule(
        sides, _flags(predictions, sides) if _is_plain(predictions) else _sides(predictions, TRUE_WORDS, no)
    )


def _flags(predictions: Collection[str], labels: Sides) -> Sides:
    """Plain predictions. A value that is left out as a label, such as -1 for "unknown", is left out here too."""
    return _sides(predictions, TRUE_WORDS, FALSE_WORDS - set(map(word, labels.left_out)))


def _spelling(words: set[str]) -> set[str]:
    """Plain words with their opposites, so that a column is read alike whichever classes happen to occur in it."""
    return words.union(*(pair for pair in _SPELLINGS if pair & words))


def _are_other_words(plain: set[str], others: set[str]) -> bool:
    """Whether `others` belong to another vocabulary: a 2 beside 0 and 1 is only one more class."""
    are_numbers = all(any(map(_WHOLE.fullmatch, words)) for words in (plain, others))
    return not are_numbers and not others & (TRUE_WORDS | FALSE_WORDS)


def _check_named(values: Collection[str], positive: Collection[str], yes: set[str], *, any_others: bool) -> None:
    """Refuse a --positive that looks mistyped, and a third value that nobody has called negative."""
    words = set(map(word, values))
    has_several_others = len(_classes(words - yes)) > 1
    if has_several_others and not words & yes:
        raise FourfoldError(
            f"--positive {listing(positive)} occurs nowhere in the log, whose values are {listing(values)}. "
            "Pass one of those, or repeat --positive for several."
        )
    if has_several_others and not any_others:
        raise FourfoldError(
            f"Beside the positive {listing(positive)} one value may occur, but the log holds "
            f"{listing(value for value in values if word(value) not in yes)}. Name the negative ones with --negative "
            "(others are then left out and counted), or pass --average for many classes."
        )
    if words and not words & yes:
        note(f"--positive {listing(positive)} occurs nowhere in the log, whose one value is {listing(values)}.")


def check_classes(labels: Collection[str], predictions: Collection[str]) -> None:
    """Many classes are matched exactly, so say where that may not be what was meant."""
    refuse_fractions(predictions, set(labels))
    spellings = defaultdict(list)
    for value in sorted({*labels, *predictions}):
        spellings[word(value)].append(value)
    if twins := [value for values in spellings.values() if len(values) > 1 for value in values]:
        note(f"These classes differ only by case or spaces, and are kept apart: {listing(twins)}.")
    elif len(labels) > 1 and len(predictions) > 1 and set(labels).isdisjoint(predictions):
        raise FourfoldError(
            f"The labels ({listing(labels, 5)}) and the predictions ({listing(predictions, 5)}) have no class in "
            "common. Spell them alike, with name=SQL if need be."
        )
