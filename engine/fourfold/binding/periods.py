"""Periods: their names, their bounds, and which of them are too young to trust."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, TypeAlias, cast
from zoneinfo import ZoneInfo

from fourfold.binding.keys import Key
from fourfold.errors import FourfoldError
from fourfold.options.settings import Settings, duration

Length: TypeAlias = Literal["hour", "day", "week", "month"]

# A store's key for the period, and the name of the period of rows that have no date.
PERIOD = "period"
UNDATED = "undated"
# The column that marks a result's rows of periods that still wait for labels.
PROVISIONAL = "provisional"


@dataclass(frozen=True)
class Provisional:
    """Periods from `since` on still wait for labels. `firsts` gives the first such value of each key that is a time."""

    since: date
    firsts: Mapping[str, date]


def length_of(key: Key) -> Length:
    return cast(Length, key.period or "day")


def as_moment(value: date) -> datetime:
    return value if isinstance(value, datetime) else datetime.combine(value, time())


def start_of(value: date, length: Length) -> date:
    """The period that holds a date or a time: a timestamp for an hour, and otherwise a date."""
    moment = as_moment(value)
    if length == "hour":
        return moment.replace(minute=0, second=0, microsecond=0)
    return moment.date() - timedelta({"day": 0, "week": moment.weekday(), "month": moment.day - 1}[length])


def end_of(period: date, length: Length) -> datetime:
    hours = {"hour": 1, "day": 24, "week": 7 * 24, "month": 31 * 24}[length]
    try:
        return as_moment(start_of(as_moment(period) + timedelta(hours=hours), length))
    except OverflowError:  # 9999-12-31 often stands for "never".
        return datetime.max


def name_of(period: date | None) -> str:
    """Names sort as their periods do, and can stand in a file's name."""
    if period is None:
        return UNDATED
    return period.isoformat(timespec="hours") if isinstance(period, datetime) else period.isoformat()


def period_named(name: str) -> date | None:
    return None if name == UNDATED else datetime.fromisoformat(name) if "T" in name else date.fromisoformat(name)


def span_of(option: str, value: object, length: Length, *, whole: bool = False) -> tuple[str, str]:
    """The names of the first and last period that a month, a date, an hour or a range A..B touches.

    With `whole`, a part of a period is refused, but for the start that names it.
    """
    text = str(value).strip()
    if text == UNDATED:
        return UNDATED, UNDATED
    ends = []
    for end in text.split("..", 1):
        unit: Length = "month" if re.fullmatch(r"\d{4}-\d\d", end) else "day" if len(end) <= 10 else "hour"
        try:
            moment = datetime.fromisoformat(f"{end}-01" if unit == "month" else end).replace(tzinfo=None)
            ends += [moment, end_of(moment, unit) - timedelta(seconds=1)]
        except (ValueError, OverflowError):
            raise FourfoldError(
                f"{option} takes a period such as 2026-11-30, 2026-11-30T13 or 2026-11, or a range "
                f"2026-11-01..2026-11-07, not {text!r:.100}."
            ) from None
    if ends[0] > ends[-1]:
        raise FourfoldError(f"{option} {text} ends before it starts. Put the earlier period first.")
    first, last = start_of(ends[0], length), start_of(ends[-1], length)
    ends_whole = as_moment(last) == ends[-2] or end_of(last, length) - ends[-1] <= timedelta(seconds=1)
    if whole and not (as_moment(first) == ends[0] and ends_whole):
        meant = name_of(first) if first == last else f"{name_of(first)}..{name_of(last)}"
        raise FourfoldError(
            f"The store is by {length}, and {option} {text} takes only part of one. For all of each {length} that it "
            f"touches, pass {option} {meant}."
        )
    return name_of(first), name_of(last)


def now_of(settings: Settings) -> datetime:
    """The time on the clock in the settings' zone, or the start of the day `as_of`."""
    if settings.as_of is not None:
        return as_moment(settings.as_of)
    return datetime.now(UTC).astimezone(ZoneInfo(settings.timezone)).replace(tzinfo=None)


def first_provisional(settings: Settings, length: Length) -> date | None:
    """The first period whose last row is not yet `negative_after` old."""
    if settings.negative_after is None:
        return None
    try:
        return start_of(now_of(settings) - duration("--negative-after", settings.negative_after), length)
    except OverflowError:
        raise FourfoldError(f"--negative-after {settings.negative_after} reaches before the year 1.") from None
