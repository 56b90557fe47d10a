"""The errors that Fourfold raises. Code tells them apart by class and attributes, never by their text."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from fourfold.front_end import format_option


class FourfoldError(Exception):
    """Bad input. The message says what was wanted, what was found and what to do.

    Attributes:
        option: The option or job key at fault, by its Python name, such as "min_rows".
        file: The file at fault.
        value: The value at fault.
        context: Where the error arose, from the outside in, such as ("job.toml", "In gate 2").

    The first three are None where the error is about no single one.
    """

    def __init__(self, *args: object, option: str | None = None, file: str | None = None, value: object = None) -> None:
        super().__init__(*args)
        self.message = super().__str__()
        self.option = option
        self.file = file
        self.value = value
        self.context: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ": ".join((*self.context, self.message))

    def __reduce__(self) -> tuple[object, ...]:
        # Subclasses take other arguments than the message, which the default would pass them when unpickling.
        return Exception.__new__, (type(self), *self.args), vars(self)


class OptionValueError(FourfoldError):
    """An option was given a value that it does not take."""

    def __init__(self, option: str, wanted: str, value: object, advice: str = "") -> None:
        message = f"{format_option(option)} takes {wanted}, not {value!r:.100}. {advice}"
        super().__init__(message.strip(), option=option, value=value)


class UnreadableFileError(FourfoldError):
    """A file is damaged or ragged, so `skip_unreadable` may go on without it."""

    def __init__(self, path: str, reason: str) -> None:
        advice = f"Fix or remove it, or pass {format_option('skip_unreadable', True)}."
        super().__init__(f"Cannot read {path}: {reason}. {advice}", file=path)
        self.reason = reason


class FileChangedError(FourfoldError):
    """A file was replaced or removed while a call was reading it."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} changed while it was being read. Run again once its writer has finished.", file=path)


class StoreBusyError(FourfoldError):
    """Another run holds the store."""


@contextmanager
def error_context(place: str, *, file: str | None = None) -> Iterator[None]:
    """Say where an error in the block arose, as in "In gate 2". `file` becomes its file, unless it has one."""
    try:
        yield
    except FourfoldError as error:
        error.context = (place, *error.context)
        error.file = error.file or file
        raise


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a package that comes with an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise FourfoldError(
            f'{purpose} needs the extra fourfold[{extra}]. In your clone of Fourfold, run: pip install ".[{extra}]"'
        ) from error


# Starts the message of an error that our own query raises, so that it can be found in the database's wrapping.
QUERY_ERROR_PREFIX = "fourfold: "
