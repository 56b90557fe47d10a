"""The errors that Fourfold raises, and the phrases that their messages share."""

import importlib
from collections.abc import Iterable
from types import ModuleType


class FourfoldError(Exception):
    """Bad input. The message says what was wanted, what was found and what to do."""


class UnreadableFileError(FourfoldError):
    """A file is damaged or ragged, so `skip_unreadable` may go on without it."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"Cannot read {path}: {reason}. Mend or remove it, or pass --skip-unreadable.")
        self.path = path
        self.reason = reason


class StoreBusyError(FourfoldError):
    """Another run holds the store."""


def listing(values: Iterable[object], most: int = 12) -> str:
    """The first few values, quoted, and how many more there are."""
    texts = [str(value) for value in values]
    shown = ", ".join(repr(text if len(text) <= 200 else text[:200] + "…") for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A question that offers the valid names closest to a wrong one, and a space. It is empty if none is close."""
    import difflib

    by_folded = {candidate.casefold(): candidate for candidate in valid}
    close = [repr(by_folded[match]) for match in difflib.get_close_matches(name.casefold()[:200], by_folded, n=3)]
    return f"Did you mean {' or '.join(close)}? " if close else ""


def nearest(name: str, valid: Iterable[str], noun: str = "names") -> str:
    """Sentences that offer the valid names closest to a wrong one, and then list them."""
    names = list(dict.fromkeys(valid))
    return f"{did_you_mean(name, names)}The {noun} are {listing(names, 40)}." if names else f"There are no {noun}."


def first_line(error: BaseException) -> str:
    """The gist of a library's error."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a package that comes with an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise FourfoldError(
            f'{purpose} needs the extra fourfold[{extra}]. In your clone of Fourfold, run: pip install ".[{extra}]"'
        ) from error
