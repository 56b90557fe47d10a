"""Periods: their bounds, their names, ranges of them, and which are provisional because labels may still arrive.

A period is known by its start: a `datetime` for an hour, and a `date` for a day, a week or a month.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from fourfold.errors import FourfoldError, OptionValueError
from fourfold.front_end import format_option
from fourfold.notes import note, warn
from fourfold.options.checks import format_duration
from fourfold.options.keys import KeySpec, PeriodUnit
from fourfold.options.settings import Settings
from fourfold.phrases import pluralize

# A store's key for the period.
PERIOD = "period"
# The name of the period of rows that have no date.
UNDATED = "undated"
# The column that marks a result's rows of provisional periods.
PROVISIONAL = "provisional"
# Why a period that is old enough may still lack labels.
LOG_EXPIRED_EARLY = "the log expired while labels were still due, so they can never be complete"

_LONGEST_HOURS = {"hour": 1, "day": 24, "week": 7 * 24, "month": 31 * 24}
_SECOND = timedelta(seconds=1)
_MAX_LISTED_PERIODS = 3


@dataclass(frozen=True)
class Provisional:
    """The periods that still wait for labels.

    Attributes:
        since: The first of them.
        first_values: For each key that is a time, its first value that lies in them.
        dated_by: The column or SQL that dates the rows, while their log is open.
    """

    since: date
    first_values: Mapping[str, date]
    dated_by: str | None = None

    @property
    def finest_key(self) -> str | None:
        """The time key that starts latest, and so tells most closely which rows are provisional."""
        return max(self.first_values, key=lambda key: str(self.first_values[key]), default=None)

    def with_time_keys(self, keys: Iterable[KeySpec]) -> "Provisional":
        """Add the first value of each of these keys of dates or periods, if it is made from the rows' own time."""
        own_keys = [key for key in keys if key.source == self.dated_by]
        first_values = {key.name: period_start(self.since, get_period_unit(key)) for key in own_keys}
        return replace(self, first_values={**self.first_values, **first_values})


class NoFinalRowsError(FourfoldError):
    """A verdict was asked for, and no rows are known to have all their labels."""

    def __init__(self, problem: str) -> None:
        advice = f"To count them as they are, pass {format_option('include_provisional', True)}."
        super().__init__(f"{problem}, and provisional periods give no verdict. {advice}", option="include_provisional")


class PeriodRange(NamedTuple):
    """The names of the first and the last period of a range."""

    first: str
    last: str

    def includes(self, start: date) -> bool:
        return self.has_name(format_period(start))

    def has_name(self, period: str) -> bool:
        # A day includes its hours, which a store still has while its job changes from hours to days.
        return self.first <= period and period[: len(self.last)] <= self.last


def get_period_unit(key: KeySpec) -> PeriodUnit:
    """The length of a time key's periods. A column of dates is by day."""
    return key.period or "day"


def as_datetime(value: date) -> datetime:
    return value if isinstance(value, datetime) else datetime.combine(value, time())


def period_start(value: date, unit: PeriodUnit) -> date:
    """The start of the period that holds a date or a time. Weeks start on Monday."""
    moment = as_datetime(value)
    if unit == "hour":
        return moment.replace(minute=0, second=0, microsecond=0)
    days_since_start = {"day": 0, "week": moment.weekday(), "month": moment.day - 1}[unit]
    return moment.date() - timedelta(days=days_since_start)


def period_end(start: date, unit: PeriodUnit) -> datetime:
    """The start of the next period."""
    try:
        return as_datetime(period_start(as_datetime(start) + timedelta(hours=_LONGEST_HOURS[unit]), unit))
    except OverflowError:  # 9999-12-31 often stands for "never".
        return datetime.max


def format_period(start: date | None) -> str:
    """A period's name. Names sort as their periods do, and can stand in a file's name."""
    if start is None:
        return UNDATED
    return start.isoformat(timespec="hours") if isinstance(start, datetime) else start.isoformat()


def parse_period(name: str) -> date | None:
    if name == UNDATED:
        return None
    return datetime.fromisoformat(name) if "T" in name else date.fromisoformat(name)


def parse_dated_period(name: str) -> date:
    start = parse_period(name)
    assert start is not None
    return start


def describe_periods(names: Sequence[str]) -> str:
    """A few periods by name, or more by their number and their span. The names are in order."""
    if not names:
        return "no periods"
    if len(names) <= _MAX_LISTED_PERIODS:
        return ", ".join(names)
    dated = [name for name in names if name != UNDATED]
    span = f"{pluralize(len(dated), 'period')} from {dated[0]} to {dated[-1]}"
    return f"{span} and undated rows" if UNDATED in names else span


def parse_period_range(option: str, value: object, unit: PeriodUnit, *, whole: bool = False) -> PeriodRange:
    """The periods that a month, a date, an hour or a range A..B touches.

    With `whole`, a part of a period is refused, except for the start that names it.
    """
    text = str(value).strip()
    if text == UNDATED:
        return PeriodRange(UNDATED, UNDATED)
    try:
        spans = [_parse_span(end) for end in text.split("..", 1)]
    except (ValueError, OverflowError):
        wanted = "a period such as 2026-11-30, 2026-11-30T13 or 2026-11, or a range 2026-11-01..2026-11-07"
        raise OptionValueError(option, wanted, text) from None
    begin, end = spans[0].first_second, spans[-1].last_second
    if begin > end:
        message = f"{format_option(option, text)} ends before it starts. Put the earlier period first."
        raise FourfoldError(message, option=option, value=text)

    first, last = period_start(begin, unit), period_start(end, unit)
    names = PeriodRange(format_period(first), format_period(last))
    starts_on_boundary = as_datetime(first) == begin
    ends_on_boundary = as_datetime(last) == spans[-1].first_second or period_end(last, unit) - end <= _SECOND
    if whole and not (starts_on_boundary and ends_on_boundary):
        touched = names.first if first == last else f"{names.first}..{names.last}"
        raise FourfoldError(
            f"The store is by {unit}, and {format_option(option, text)} takes only part of one. For all of each "
            f"{unit} that it touches, pass {format_option(option, touched)}.",
            option=option,
            value=text,
        )
    return names


class _Span(NamedTuple):
    first_second: datetime
    last_second: datetime


def _parse_span(text: str) -> _Span:
    """The time that a month, a date or an hour covers."""
    unit: PeriodUnit = "day" if len(text) <= len("2026-11-30") else "hour"
    if re.fullmatch(r"\d{4}-\d\d", text):
        unit = "month"
        text += "-01"
    start = datetime.fromisoformat(text).replace(tzinfo=None)
    return _Span(start, period_end(start, unit) - _SECOND)


def get_current_time(settings: Settings) -> datetime:
    """The time on the clock in the settings' zone, or else `as_of`, which is in that zone unless it names another."""
    now = settings.as_of or datetime.now(UTC)
    if now.tzinfo is None:
        return now
    return now.astimezone(ZoneInfo(settings.timezone)).replace(tzinfo=None)


def walk_periods_back(before: date, after: date, unit: PeriodUnit, timezone: str) -> Iterator[date]:
    """The calendar's periods between two, latest first. The hour that clocks skip in spring is none."""
    zone = ZoneInfo(timezone)
    start = before
    while as_datetime(start) > period_end(after, unit):
        start = period_start(as_datetime(start) - _SECOND, unit)
        last_second = (period_end(start, unit) - _SECOND).replace(tzinfo=zone)
        if unit != "hour" or last_second.astimezone(UTC).astimezone(zone).hour == last_second.hour:
            yield start


def find_first_provisional_period(settings: Settings, unit: PeriodUnit) -> date | None:
    """The first period whose last row is not yet `negative_after` old. None without that option."""
    if settings.negative_after is None:
        return None
    try:
        return period_start(get_current_time(settings) - settings.negative_after, unit)
    except OverflowError:
        age = format_duration(settings.negative_after)
        message = f"{format_option('negative_after', age)} reaches before the year 1."
        raise FourfoldError(message, option="negative_after", value=age) from None


def warn_if_provisional(provisional: Provisional | None) -> None:
    if provisional is not None:
        warn(
            f"Periods from {format_period(provisional.since)} on are provisional: their negatives are still "
            "unlabelled and their positives still arriving, so every metric may be off wherever they count."
        )


def note_provisional_left_out(since: date) -> None:
    note(
        f"Periods from {format_period(since)} on are provisional, and were left out: while labels are still arriving, "
        f"every metric may be off. {format_option('include_provisional', True)} counts them."
    )
