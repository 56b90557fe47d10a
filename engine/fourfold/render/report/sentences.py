"""What a report says, apart from how it is written out. The page and the Markdown summary show the same findings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from string import Formatter
from typing import Literal, TypeAlias

from fourfold.analysis.report.report_counts import Row, Slice
from fourfold.render.report.formatting import (
    MAX_KEY_LENGTH,
    format_interval,
    format_number,
    format_slice_name,
    format_text,
)

_MAX_NAME_LENGTH = 48
_MAX_SLICE_NAME_LENGTH = 80


@dataclass(frozen=True)
class Words:
    """A run of text in one style. It is never markup."""

    text: str
    style: Literal["plain", "strong", "faint", "code"] = "plain"
    # Text from the log may run from right to left, so a page isolates it.
    is_from_log: bool = False
    # The slice that the words name, which a page can show over time.
    slice: Slice | None = None
    # The name of the metric that it is then shown for.
    metric: str | None = None


Sentence: TypeAlias = tuple[Words, ...]
Tone: TypeAlias = Literal["bad", "warn", "good", "plain"]


@dataclass(frozen=True)
class Headline:
    text: Sentence
    # The name of the metric that it is about, if any.
    metric: str | None = None


@dataclass(frozen=True)
class Finding:
    """One entry of the list under the headline."""

    heading: str
    tone: Tone
    lines: Sequence[Sentence]


def say(template: str, **parts: str | Sentence) -> Sentence:
    """Fill a template as `str.format` would. The template is always our own text, and the log's goes in the parts."""
    words: list[Words] = []
    for text, field, _, _ in Formatter().parse(template):
        part = parts[field] if field else ()
        words += [Words(text), *((Words(part),) if isinstance(part, str) else part)]
    return tuple(each for each in words if each.text)


def join(sentences: Iterable[Sentence], separator: str = " ") -> Sentence:
    """The sentences that are not empty, on one line."""
    words: list[Words] = []
    for sentence in filter(None, sentences):
        words += [Words(separator), *sentence]
    return tuple(words[1:])


def strong(part: str | Sentence) -> Sentence:
    return tuple(
        replace(words, style="strong") if words.style == "plain" else words for words in say("{part}", part=part)
    )


def link(sentence: Sentence, chosen: Slice | None) -> Sentence:
    """The same words, as the name of a slice."""
    return tuple(replace(words, slice=chosen) for words in sentence)


def about(sentence: Sentence, metric: str) -> Sentence:
    """The same words, where the slices that they name are named for this metric."""
    return tuple(replace(words, metric=metric) for words in sentence)


def quote(value: object, max_length: int = _MAX_NAME_LENGTH) -> Sentence:
    """A name or a value from the log."""
    return (Words(format_text(value, max_length), is_from_log=True),)


def name_slice(chosen: Slice) -> Sentence:
    """A slice by its values, as in "BR · android"."""
    name = format_slice_name(chosen.to_row(), chosen.keys)
    return (Words(format_text(name, _MAX_SLICE_NAME_LENGTH), is_from_log=True, slice=chosen),)


def describe_slice(chosen: Slice) -> Sentence:
    """A slice by its keys and values, as in "country BR, device android"."""
    pairs = [
        say("{key} {value}", key=quote(key, MAX_KEY_LENGTH), value=strong(quote(value)))
        for key, value in chosen.to_row().items()
    ]
    return link(join(pairs, ", "), chosen)


def give_interval(row: Row, column: str) -> Sentence:
    """A column's interval in brackets, to follow its value. It is empty where there is none."""
    interval = format_interval(row, column)
    return (Words(" "), Words(f"({interval})", "faint")) if interval else ()


def give_figure(row: Row, column: str) -> Sentence:
    """A metric's value, with its interval."""
    return strong(format_number(row[column])) + give_interval(row, column)
