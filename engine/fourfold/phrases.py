"""Phrases that errors, notes and warnings share."""

from collections.abc import Iterable, Sequence

_LONGEST_VALUE = 200


def format_values(values: Iterable[object], limit: int = 12) -> str:
    """The first few values, quoted, and how many more there are."""
    texts = [str(value) for value in values]
    shown = ", ".join(repr(_shorten(text)) for text in texts[:limit])
    if len(texts) > limit:
        return f"{shown} and {len(texts) - limit:,} more"
    return shown


def _shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…"


def join_words(words: Sequence[str], conjunction: str = "and") -> str:
    """Words as a list in a sentence, as in "a, b and c"."""
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def suggest_names(name: str, valid: Iterable[str]) -> str:
    """A "Did you mean ...? " with the valid names closest to a wrong one, or nothing if none is close."""
    import difflib

    by_lower_case = {candidate.casefold(): candidate for candidate in valid}
    matches = difflib.get_close_matches(name.casefold()[:_LONGEST_VALUE], by_lower_case, n=3)
    if not matches:
        return ""
    return f"Did you mean {' or '.join(repr(by_lower_case[match]) for match in matches)}? "


def describe_choices(name: str, valid: Iterable[str], noun: str = "names") -> str:
    """Sentences that suggest the valid names closest to a wrong one, and then list them all."""
    names = list(dict.fromkeys(valid))
    if not names:
        return f"There are no {noun}."
    return f"{suggest_names(name, names)}The {noun} are {format_values(names, 40)}."


def summarize_error(error: BaseException) -> str:
    """The first line of a library's error, to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


def pluralize(number: int, noun: str) -> str:
    """A number with its noun, as in "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
