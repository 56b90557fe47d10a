"""Options after they have been checked. Past this point, code trusts them."""

import contextlib
import math
import numbers
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any, get_args

from fourfold.errors import FourfoldError, did_you_mean, nearest
from fourfold.options.table import Average, Engine, Slicing, Source


@dataclass(frozen=True)
class Settings:
    label: str | None = None
    prediction: str | None = None
    score: tuple[str, ...] = ()
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    weight: str | None = None
    count: str | None = None
    by: tuple[str, ...] = ()
    slicing: Slicing = "cross"
    where: str | None = None
    timezone: str = "UTC"
    metrics: tuple[str, ...] = ()
    beta: tuple[float, ...] = ()
    ci: float | None = None
    average: Average | None = None
    zero_division: int | None = None
    threshold: float | None = None
    threshold_column: str | None = None
    threshold_table: Source = None
    approximate: bool = False
    score_digits: int = 2
    bins: int = 10
    min_rows: int = 0
    sort: tuple[str, ...] = ()
    top: int | None = None
    labels: Source = None
    id: str | None = None
    order_by: str | None = None
    negative_after: str | None = None
    period: str | None = None
    as_of: date | None = None
    skip_unreadable: bool = False
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    engine: Engine = "auto"
    master: str | None = None
    memory: int | None = None
    max_slices: int = 5_000_000

    @property
    def memory_limit(self) -> int:
        return self.memory or _machine_memory() // 2


def checked(options: Mapping[str, Any], declared: type) -> Settings:
    """Check the options that were given against those that a TypedDict declares. None means the default."""
    for name in options:
        if name not in declared.__annotations__:
            raise FourfoldError(f"There is no option {name!r}. {nearest(name, declared.__annotations__, 'options')}")
    given = {name: value for name, value in options.items() if value is not None}
    settings = Settings(**{name: _CHECKS.get(name, _text)(flag(name), value) for name, value in given.items()})
    if len(cuts := [flag(name) for name in ("threshold", "threshold_column", "threshold_table") if name in given]) > 1:
        raise FourfoldError(f"{' and '.join(cuts)} each say where to cut the score. Pass only one.")
    if settings.average and (settings.positive or settings.negative):
        raise FourfoldError("--average treats every class alike, so it cannot go with --positive or --negative.")
    return settings


def flag(name: str) -> str:
    return "--metric" if name == "metrics" else "--" + name.replace("_", "-")


def split_list(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    items, depth, start = [], 0, 0
    for token in re.finditer(r"""'[^']*'|"[^"]*"|[][(){},]""", text):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if token[0] == "," and depth <= 0:
            items.append(text[start : token.start()])
            start = token.end()
    return [item.strip() for item in (*items, text[start:]) if item.strip()]


def _refused(name: str, wanted: str, value: object) -> FourfoldError:
    return FourfoldError(f"{name} takes {wanted}, not {value!r:.100}.")


def _text(name: str, value: object) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise _refused(name, "some text", value)
    return value


def _switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise _refused(name, "true or false", value)
    return value


def _class(name: str, value: object) -> str:
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, numbers.Real) else _text(name, value)


def several(check: Callable[[str, Any], Any]) -> Callable[[str, Any], tuple[Any, ...]]:
    def each(name: str, value: Any) -> tuple[Any, ...]:
        is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
        return tuple(check(name, item) for item in (value if is_many else [value]))

    return each


def number(wanted: str, fits: Callable[[float], bool]) -> Callable[[str, Any], float]:
    def check(name: str, value: Any) -> float:
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            if not isinstance(value, bool) and not math.isnan(read := float(value)) and fits(read):
                return read
        raise _refused(name, wanted, value)

    return check


def whole(least: int, most: float = math.inf) -> Callable[[str, Any], int]:
    wanted = f"a whole number from {least}" + (f" to {most:,}" if most < math.inf else " up")
    check = number(wanted, lambda value: least <= value <= most and value.is_integer())
    return lambda name, value: int(check(name, value))


def one_of(choices: Collection[str]) -> Callable[[str, Any], str]:
    def check(name: str, value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            raise FourfoldError(f"{name} cannot be {value!r}. {nearest(str(value), choices, 'choices')}")
        return value.lower()

    return check


def _zero_division(name: str, value: object) -> int | None:
    choice = one_of(("null", "0", "1"))(name, str(value).removesuffix(".0"))
    return None if choice == "null" else int(choice)


def _zone(name: str, value: object) -> str:
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(_text(name, value)).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        guess = did_you_mean(str(value), zoneinfo.available_timezones())
        raise FourfoldError(f"{name} takes a zone such as Europe/Madrid, not {value!r}. {guess}".strip()) from None


def day(name: str, value: object) -> date:
    try:
        return date.fromisoformat(str(value)[:10] if isinstance(value, date) else str(value))
    except ValueError:
        raise _refused(name, "a date such as 2026-11-30", value) from None


def _period(name: str, value: object) -> str:
    if re.match(r"\d{4}-\d\d(-\d\d|\.\.|$)", str(value)):
        raise FourfoldError(
            f"{name} takes the key that dates a row, such as ts:day, not {value}. To choose dates, use --where."
        )
    return _text(name, value)


def duration(name: str, value: object) -> timedelta:
    found = re.fullmatch(r"([0-9]{1,5}) *([hdw])", str(value).strip().lower())
    if not found:
        raise _refused(name, 'a length of time such as "12h", "30d" or "2w"', value)
    return int(found[1]) * timedelta(hours={"h": 1, "d": 24, "w": 168}[found[2]])


def _size(name: str, value: object) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt]?)(i?)b?", str(value).strip().lower())
    size = found and float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ")
    if not size or size < 1000:
        raise _refused(name, "a size such as 500MB or 4GB", value)
    return int(size)


def _machine_memory() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 8 << 30]
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(limit).read_text()))
    return min(limits)


def _listed(name: str, value: object) -> tuple[str, ...]:
    return tuple(item for text in several(_text)(name, value) for item in split_list(text))


any_number = number("a number", lambda _: True)

_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    # A column's name may hold a comma, so keys and scores are split once the log's columns are known.
    "by": several(_text),
    "score": several(_text),
    "sort": several(_text),
    "positive": several(_class),
    "negative": several(_class),
    "metrics": _listed,
    "beta": several(number("a number from 0 up (1 weighs precision and recall alike)", lambda beta: 0 <= beta < 1e100)),
    "ci": number("a level between 0 and 1, such as 0.95", lambda level: 0 < level < 1),
    "threshold": any_number,
    "slicing": one_of(get_args(Slicing)),
    "average": one_of(get_args(Average)),
    "engine": one_of(get_args(Engine)),
    "decimal": one_of((".", ",")),
    "zero_division": _zero_division,
    "timezone": _zone,
    "as_of": day,
    "period": _period,
    "memory": _size,
    "score_digits": whole(2, 4),
    "bins": whole(1, 1000),
    "min_rows": whole(0),
    "top": whole(1),
    "max_slices": whole(1),
    "approximate": _switch,
    "skip_unreadable": _switch,
    "threshold_table": lambda _, source: source,
    "labels": lambda _, source: source,
}
