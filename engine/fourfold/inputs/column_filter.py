"""Which of a log's columns a call needs, so that no others are converted, fetched or held in memory."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from fourfold.options.checks import split_list
from fourfold.options.keys import normalize_name

# SQL that reaches a nested field in another way than by its dotted name.
_NESTED_ACCESS = re.compile(r"->|\[\s*'|json_")


@dataclass(frozen=True)
class ColumnFilter:
    """Accepts the columns whose names appear as words in a call's options. It errs toward keeping a column.

    Attributes:
        texts: The options that may name columns, or None to keep every column.
        fallback: A column that is needed only where there is no column `prediction`.
        merges_rows: Whether rows are only counted, so that equal ones may be kept once, with their number.
    """

    texts: tuple[str, ...] | None = None
    fallback: str = ""
    merges_rows: bool = False

    @property
    def keeps_all(self) -> bool:
        return self.texts is None

    @cached_property
    def _text(self) -> str:
        # Without quotes, since SQL doubles those that are part of a name.
        return "\n".join([*(self.texts or ()), self.fallback]).casefold().replace('"', "")

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        items = [item for text in self.texts or () if "*" in text for item in split_list(text)]
        return [pattern for pattern in map(compile_pattern, items) if pattern]

    def __call__(self, name: str) -> bool:
        word = normalize_name(name).replace('"', "")
        if self.keeps_all or not word or self._mentions(word) or self.matches_pattern(name):
            return True
        return "." in word and bool(_NESTED_ACCESS.search(self._text)) and all(map(self._mentions, word.split(".")))

    def matches_pattern(self, name: str) -> bool:
        return any(pattern.fullmatch(name.strip()) for pattern in self._patterns)

    def _mentions(self, word: str) -> bool:
        return word in self._text and bool(re.search(_build_word_pattern(word), self._text))

    def for_columns(self, names: Iterable[str]) -> Self:
        """The filter for a file that has these columns."""
        has_prediction = "prediction" in map(normalize_name, names)
        return replace(self, fallback="") if has_prediction else self

    def list_other_words(self, names: Collection[str]) -> set[str]:
        """The options' words that are no part of these names, and so could name more columns."""
        text = self._text
        for name in sorted(map(normalize_name, names), key=len, reverse=True):
            if name and name in text:
                text = re.sub(_build_word_pattern(name), " ", text)
        return set(re.findall(r"\w+", text))


ALL_COLUMNS = ColumnFilter()


def compile_pattern(text: str) -> re.Pattern[str] | None:
    """A pattern of column names, such as `proba_*`, or None for any other text. Its group is what the * stands for."""
    before, star, after = text.strip().partition("*")
    if not star or not (before or after) or "*" in after or "=" in text:
        return None
    return re.compile(f"{re.escape(before)}(.+){re.escape(after)}", re.IGNORECASE)


def _build_word_pattern(word: str) -> str:
    return rf"(?<![^\W\d]){re.escape(word)}(?!\w)"
