"""Checks of option values. Each takes an option's name and what the user gave, and returns the parsed value."""

import contextlib
import math
import numbers
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypeAlias, TypeVar

from fourfold.errors import FourfoldError, OptionValueError
from fourfold.front_end import format_option
from fourfold.phrases import describe_choices, suggest_names

Parsed = TypeVar("Parsed")
Check: TypeAlias = Callable[[str, Any], Parsed]

_HOURS_PER_UNIT = {"h": 1, "d": 24, "w": 7 * 24}


def accept_any(option: str, value: object) -> object:
    """For values that are checked where they are opened, such as a dataframe."""
    return value


def parse_text(option: str, value: object) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise OptionValueError(option, "text that is not empty" if value == "" else "some text", value)
    return value


def parse_boolean(option: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise OptionValueError(option, "true or false", value)
    return value


def list_of(check: Check[Parsed]) -> Check[tuple[Parsed, ...]]:
    """A check of one value, or of a list of them."""

    def parse(option: str, value: Any) -> tuple[Parsed, ...]:
        is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
        items = value if is_list else [value]
        return tuple(check(option, item) for item in items)

    return parse


def number_check(wanted: str, is_valid: Callable[[float], bool]) -> Check[float]:
    """A check of a number that meets a condition. `wanted` puts the condition into words."""

    def parse(option: str, value: Any) -> float:
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            number = float(value)
            if not isinstance(value, bool) and not math.isnan(number) and is_valid(number):
                return number
        raise OptionValueError(option, wanted, value)

    return parse


parse_number = number_check("a number", lambda _: True)


def integer_check(low: int, high: float = math.inf) -> Check[int]:
    """A check of a whole number from `low` to `high`."""
    upper_end = "up" if high == math.inf else f"to {high:,}"
    check = number_check(f"a whole number from {low} {upper_end}", lambda x: low <= x <= high and x.is_integer())
    return lambda option, value: int(check(option, value))


def one_of(choices: Collection[str]) -> Check[str]:
    """A check of a word among these, in any letter case."""

    def parse(option: str, value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            advice = describe_choices(str(value), choices, "choices")
            raise FourfoldError(f"{format_option(option)} cannot be {value!r}. {advice}", option=option, value=value)
        return value.lower()

    return parse


def several_of(choices: Collection[str]) -> Check[tuple[str, ...]]:
    """A check of one or more of these words, from a list or from text with commas."""

    def parse(option: str, value: Any) -> tuple[str, ...]:
        words = parse_names(option, value) or [value]
        return tuple(dict.fromkeys(one_of(choices)(option, word) for word in words))

    return parse


def split_list(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    items = []
    depth = start = 0
    for token in re.finditer(r"""'[^']*'|"[^"]*"|[][(){},]""", text):
        if token[0] in ("(", "[", "{"):
            depth += 1
        elif token[0] in (")", "]", "}"):
            depth -= 1
        elif token[0] == "," and depth <= 0:
            items.append(text[start : token.start()])
            start = token.end()
    items.append(text[start:])
    return [item.strip() for item in items if item.strip()]


def parse_names(option: str, value: object) -> tuple[str, ...]:
    """Names from a list, from text with commas, or from both."""
    texts = list_of(parse_text)(option, value)
    return tuple(name for text in texts for name in split_list(text))


def average_check(choices: Collection[str]) -> Check[tuple[str, ...]]:
    """`several_of` the averages, with an answer to scikit-learn's "binary"."""

    def parse(option: str, value: Any) -> tuple[str, ...]:
        if isinstance(value, str) and value.lower() == "binary":
            raise FourfoldError(
                f"For the positive class alone, leave out {format_option(option)}. Name that class with "
                f"{format_option('positive')}.",
                option=option,
                value=value,
            )
        return several_of(choices)(option, value)

    return parse


def parse_metric_texts(option: str, value: object) -> tuple[str, ...]:
    """Names and formulas of metrics. What `ff.metric` returns is such a text."""
    items = list_of(accept_any)(option, value)
    for item in items:
        if callable(item) and not isinstance(item, str):
            advice = "A function of ff.Cells needs @ff.metric. For one of scikit-learn's, give its name as text."
            raise OptionValueError(option, "names or formulas", getattr(item, "__name__", item), advice)
    return parse_names(option, items)


def parse_column_list(option: str, value: object) -> str:
    """Columns as one comma list. A column's name may hold a comma, so it is split once the log's columns are known."""
    return parse_text(option, ",".join(list_of(parse_text)(option, value)))


def parse_class(option: str, value: object) -> str:
    """A class as text, as the tally holds it."""
    if hasattr(value, "item"):  # A NumPy scalar.
        value = value.item()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, numbers.Real):
        return str(value)
    return parse_text(option, value)


def parse_classes(option: str, value: object) -> tuple[str, ...]:
    """Classes in order, from a list or from one text with commas. As in a log, 1.0 is the class 1."""
    classes = list_of(_parse_listed_class)(option, value)
    if len(classes) == 1:
        classes = tuple(name.removeprefix('"').removesuffix('"') for name in split_list(classes[0]))
    if not classes or len(set(classes)) < len(classes):
        raise OptionValueError(option, "one or more classes, each named once", value)
    return classes


def _parse_listed_class(option: str, value: object) -> str:
    text = parse_class(option, value)
    return text if isinstance(value, str) else text.removesuffix(".0")


def parse_zero_division(option: str, value: object) -> int | None:
    text = str(value).removesuffix(".0")
    choice = one_of(("null", "0", "1"))(option, "null" if text == "nan" else text)  # scikit-learn's np.nan.
    return None if choice == "null" else int(choice)


def parse_timezone(option: str, value: object) -> str:
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(parse_text(option, value)).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        advice = suggest_names(str(value), zoneinfo.available_timezones())
        raise OptionValueError(option, "a zone such as Europe/Madrid", value, advice) from None


def parse_date_or_time(option: str, value: object) -> datetime:
    """A timestamp, which may have a zone. A date stands for its start."""
    try:
        return datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise OptionValueError(option, "a date such as 2026-11-30, or a time such as 2026-11-30T02:15", value) from None


def parse_duration(option: str, value: object) -> timedelta:
    found = re.fullmatch(r"([0-9]{1,5}) *([hdw])", str(value).strip().lower())
    if not found:
        raise OptionValueError(option, 'a length of time such as "12h", "30d" or "2w"', value)
    return timedelta(hours=int(found[1]) * _HOURS_PER_UNIT[found[2]])


def format_duration(duration: timedelta) -> str:
    """A length of time as `parse_duration` reads it."""
    return f"{duration // timedelta(hours=1)}h" if duration.seconds else f"{duration.days}d"


def parse_bytes(option: str, value: object) -> int:
    """A size such as 500MB or 4GiB, in bytes."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt]?)(i?)b?", str(value).strip().lower())
    if found:
        number, prefix, binary = found.groups()
        base = 1024 if binary else 1000
        size = float(number) * base ** ["", "k", "m", "g", "t"].index(prefix)
        if size >= 1000:
            return int(size)
    raise OptionValueError(option, "a size such as 500MB or 4GB", value)
