"""What a report was made from, and the command that makes it again."""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from fourfold.inputs.opening import paths_of
from fourfold.options.settings import flag
from fourfold.options.table import Source
from fourfold.render.escaping import printable

_LINE = 88


def _without_secrets(path: str) -> str:
    """A page is mailed, and a URL may carry a password or a signature."""
    if "://" not in path:
        return path
    return re.sub(r"\?[^/]*=.*", "", re.sub(r"(?<=://).*:.*@", "", path))


def paths(source: Source) -> list[str] | None:
    found = paths_of(source)
    return found and [printable(_without_secrets(path)) for path in found]


def _values(value: Any) -> list[str]:
    """An option's values as text. A table in memory has no spelling, and goes by its type's name."""
    items = value if isinstance(value, list | tuple | set) else [value]
    return [
        f"<{type(item).__name__}>"
        if hasattr(item, "columns")
        else printable(_without_secrets(os.fspath(item) if isinstance(item, os.PathLike) else str(item)))
        for item in items
    ]


def command(source: Source, output: str, options: Mapping[str, Any]) -> str:
    """The command line, or for a source that is no file, the call in Python."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    if not (logs := paths(source)):
        spelled = [
            f"{name}={value!r}" if isinstance(value, int | float) else f"{name}={_literal(value)}"
            for name, value in given.items()
        ]
        return _wrapped(["ff.report(log,", *(f"{item}," for item in spelled), f"output={output!r})"], "")
    items = ["fourfold report", *map(shlex.quote, logs)]
    for name, value in given.items():
        if value is True and name not in ("positive", "negative", "baseline", "candidate"):
            items.append(flag(name))
            continue
        values = _values(value)
        is_listable = name in ("by", "metrics") and all(re.fullmatch(r"[\w:./,]+", text) for text in values)
        items += [
            f"{flag(name)} {shlex.quote(text)}" for text in ([",".join(values)] if is_listable else values) if text
        ]
    return _wrapped([*items, f"--output {shlex.quote(printable(output))}"], " \\")


def _literal(value: Any) -> str:
    values = _values(value)
    return repr(values if isinstance(value, list | tuple | set) else values[0])


def _wrapped(items: list[str], continued: str) -> str:
    lines = [items[0]]
    for item in items[1:]:
        if len(lines[-1]) + len(item) < _LINE:
            lines[-1] += f" {item}"
        else:
            lines.append(f"    {item}")
    return f"{continued}\n".join(lines)
