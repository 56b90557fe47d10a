"""Messages name options and commands as the user wrote them: in the shell, in Python or in a job file.

The front end is Python unless the command line says otherwise. Build a message when it is raised, never at import.
"""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class _FrontEnd:
    is_shell: bool = False
    # While a job runs: the options that are keys of its file.
    job_keys: Collection[str] = ()


_PYTHON = _FrontEnd()
_current: ContextVar[_FrontEnd] = ContextVar("front_end", default=_PYTHON)


@contextmanager
def _use(front_end: _FrontEnd) -> Iterator[None]:
    token = _current.set(front_end)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def use_shell_terms() -> Iterator[None]:
    """Inside the block, messages name options as flags."""
    with _use(_FrontEnd(is_shell=True)):
        yield


@contextmanager
def use_job_terms(keys: Collection[str]) -> Iterator[None]:
    """Inside the block, messages name these options as keys of a job file, and others as the caller wrote them."""
    with _use(replace(_current.get(), job_keys=keys)):
        yield


def format_flag(name: str) -> str:
    """An option's flag on the command line."""
    return "--metric" if name == "metrics" else "--" + name.replace("_", "-")


def format_option(name: str, value: object = None) -> str:
    """An option, alone or with a value: `--min-rows 5` in the shell, `min_rows=5` in Python, `min_rows = 5` in a job.

    The value True turns a switch on.
    """
    front_end = _current.get()
    if name in front_end.job_keys:
        if value is None:
            return f"`{name}`"
        return f"`{name} = {json.dumps(value, ensure_ascii=False, default=str)}`"
    if front_end.is_shell:
        if value is None or value is True:
            return format_flag(name)
        return f"{format_flag(name)} {_quote_for_shell(str(value))}"
    if value is None:
        return f"`{name}=`"
    return f"{name}={value if isinstance(value, int | float) else str(value)!r}"


def format_repeated_option(name: str, values: Sequence[str]) -> str:
    """An option that repeats in the shell, and takes a list in Python."""
    if len(values) == 1 or _current.get().is_shell:
        return " ".join(format_option(name, value) for value in values)
    return f"{name}={list(values)!r}"


def format_options(**values: object) -> str:
    """Several options with their values, as they would stand in one call."""
    return join_options(*(format_option(name, value) for name, value in values.items()))


def join_options(*options: str) -> str:
    return (" " if _current.get().is_shell else ", ").join(options)


def format_command(name: str) -> str:
    """A command: `fourfold run` in the shell, and `ff.run` in Python."""
    return f"`fourfold {name}`" if _current.get().is_shell else f"`ff.{name}`"


def _quote_for_shell(text: str) -> str:
    if re.fullmatch(r"[\w@%+=:,./-]+", text):
        return text
    # SQL often holds single quotes, which read best inside double ones.
    if "'" in text and not re.search(r'["$`\\!]', text):
        return f'"{text}"'
    return shlex.quote(text)
