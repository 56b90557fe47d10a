"""The option `last`: the span of the newest periods, and the settings that keep only its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Self

from fourfold.binding.periods import (
    NoFinalRowsError,
    as_datetime,
    describe_periods,
    format_period,
    get_current_time,
    period_end,
    period_start,
)
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.opening import NoRowsError
from fourfold.notes import note, warn
from fourfold.options.keys import KeySpec, PeriodUnit
from fourfold.options.last import Length, SpanFilter
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput
from fourfold.phrases import pluralize

if TYPE_CHECKING:
    from fourfold.analysis.timelines import Timeline

_HOURS: Mapping[PeriodUnit, int] = {"hour": 1, "day": 24, "week": 7 * 24}
# A time with no zone may be that of a clock so far ahead of ours.
_CLOCK_MARGIN = timedelta(hours=14)
# In a log that lies wholly in the future, as a made-up one may, a longer gap sets misdated rows apart.
_LONGEST_GAP = timedelta(days=366)


@dataclass(frozen=True)
class Span:
    """Consecutive periods.

    Attributes:
        time: The key that dates the rows, at the span's unit.
        unit: The length of a period.
        first: The start of the first period.
        last: The start of the last period.
    """

    time: KeySpec
    unit: PeriodUnit
    first: date
    last: date

    @property
    def period_count(self) -> int:
        if self.unit == "month":
            return 12 * (self.last.year - self.first.year) + self.last.month - self.first.month + 1
        return (as_datetime(self.last) - as_datetime(self.first)) // timedelta(hours=_HOURS[self.unit]) + 1

    def includes(self, start: date | None) -> bool:
        return start is not None and as_datetime(self.first) <= as_datetime(start) <= as_datetime(self.last)

    def to_range(self) -> str:
        """The span as `baseline` and `candidate` take it."""
        return f"{format_period(self.first)}..{format_period(self.last)}"

    def describe(self) -> str:
        """The first and the last hour or day, such as "2026-11-02 to 2026-11-08" for one week."""
        end = period_end(self.last, self.unit) - timedelta(seconds=1)
        first, last = format_period(self.first), format_period(self.last if self.unit == "hour" else end.date())
        return last if first == last else f"{first} to {last}"

    def shift_back(self) -> Self:
        """The span of the same length just before this one."""
        count = self.period_count
        return replace(self, first=_step_back(self.first, count, self.unit), last=_step_back(self.first, 1, self.unit))

    def restrict(self, settings: Settings) -> Settings:
        """The settings for these periods' rows alone, in place of `last` or of another span.

        The span becomes part of `where`, so that it prunes as any filter does. `Settings.user_where` is the rest.
        """
        user_where = settings.user_where
        conditions = [] if user_where is None else [_enclose(user_where)]
        where = " AND ".join([*conditions, *self._write_conditions()])
        return replace(
            settings,
            where=where,
            last=None,
            span_filter=SpanFilter(where, user_where, self.describe()),
            given=settings.given - {"period", "as_of"},  # They have had their effect, so no note may deny it.
        )

    def _write_conditions(self) -> list[str]:
        """They compare the time itself and not its period, so that statistics and indexes apply."""
        source = self.time.source
        time = f"({source})" if self.time.is_sql else '"' + source.replace('"', '""') + '"'
        begin, end = as_datetime(self.first), period_end(self.last, self.unit)
        conditions = []
        if begin.year > date.min.year:  # Another zone could move the year 1 out of the calendar.
            conditions.append(f"{time} >= {self._write_time(begin)}")
        if end < datetime.max:
            conditions.append(f"{time} < {self._write_time(end)}")
        return conditions or [f"{time} IS NOT NULL"]

    def _write_time(self, moment: datetime) -> str:
        return f"TIMESTAMP '{moment}'" if self.unit == "hour" else f"DATE '{moment.date()}'"


def _enclose(where: str) -> str:
    """A filter that more conditions may follow. Its own AND-ed ones stay apart, since each prunes files by itself."""
    from fourfold.binding.sql_subset.parser import split_conditions

    is_conjunction = len(split_conditions(where)) > 1
    text = where.strip().removesuffix(";") + ("\n" if "--" in where else "")  # It may end with a comment.
    return text if is_conjunction else f"({text})"


def apply_last(log: LogInput, settings: Settings) -> Settings:
    """The settings with `last`, if they have it, turned into a filter."""
    span = find_last_span(log, settings)
    return settings if span is None else span.restrict(settings)


def find_last_span(log: LogInput, settings: Settings) -> Span | None:
    """The periods that `last` takes, which a note names, or None without that option."""
    length = settings.last
    if length is None:
        return None
    from fourfold.analysis.timelines import read_timeline

    timeline = read_timeline(log, settings, length)
    count = _count_periods(length, timeline)
    now = get_current_time(replace(settings, timezone=timeline.timezone))
    periods = _list_periods_until(now, timeline, settings)
    newest = _find_newest(log, settings, timeline, periods)
    span = Span(timeline.time, timeline.unit, _step_back(newest, count - 1, timeline.unit), newest)
    _check_rivals_agree(span, timeline, periods, now, settings)
    _report_span(span, timeline, periods, now, settings)
    return span


def _step_back(start: date, count: int, unit: PeriodUnit) -> date:
    """The start of the period so many before this one, or else of the calendar's first."""
    if unit == "month":
        year, month = divmod(12 * start.year + start.month - 1 - count, 12)
        return date(year, month + 1, 1) if year >= date.min.year else date.min
    moment = as_datetime(start)
    return period_start(moment - min(timedelta(hours=count * _HOURS[unit]), moment - datetime.min), unit)


def _count_periods(length: Length, timeline: "Timeline") -> int:
    """How many periods make the length. A part of one is refused."""
    unit = timeline.unit
    if length.unit == unit:
        return length.count
    hours, period_hours = length.count * _HOURS.get(length.unit, 30 * 24), _HOURS.get(unit, 30 * 24)
    count, rest = divmod(hours, period_hours)
    if not rest and "month" not in (unit, length.unit):
        return count
    nearest = [count, count + 1] if rest else [count]
    advice = " or ".join(format_option("last", str(Length(each, unit))) for each in nearest if each)
    raise FourfoldError(
        f"{timeline.time.source!r} goes by {unit}, and {format_option('last', str(length))} is no whole number of "
        f"{unit}s. Pass {advice}.",
        option="last",
        value=str(length),
    )


def _list_periods_until(now: datetime, timeline: "Timeline", settings: Settings) -> list[date]:
    """The periods in order, without those from `as_of` on or, without that option, misdated ones in the future."""
    dated = sorted(start for start in timeline.starts if start is not None)
    if not dated:
        message = f"{format_option('last')} finds no periods: no row has a date in {timeline.time.source!r}."
        raise NoRowsError(message, option="last")
    periods = _drop_future(dated, timeline.unit, now, settings)
    if not periods:
        raise NoRowsError(
            f"{format_option('last')} finds no periods before {format_option('as_of')}: the first is "
            f"{format_period(dated[0])}.",
            option="as_of",
        )
    if len(periods) < len(dated) and settings.as_of is None:
        future = describe_periods([format_period(start) for start in dated[len(periods) :]])
        warn(
            f"{format_option('last')} left out rows that are dated in the future: {future}. To count back from "
            f"another time than now, pass {format_option('as_of')}."
        )
    return periods


def _drop_future(dated: Sequence[date], unit: PeriodUnit, now: datetime, settings: Settings) -> list[date]:
    """Periods that go on past the present with no gap are kept, since their dates are unlikely to be mistakes."""
    if settings.as_of is not None:
        return [start for start in dated if as_datetime(start) < now]
    periods = [start for start in dated if as_datetime(start) <= now + _CLOCK_MARGIN]
    longest_gap = timedelta() if periods else _LONGEST_GAP
    for start in dated[len(periods) :]:
        if periods and as_datetime(start) - period_end(periods[-1], unit) > longest_gap:
            break
        periods.append(start)
    return periods


def _find_newest(log: LogInput, settings: Settings, timeline: "Timeline", periods: Sequence[date]) -> date:
    from fourfold.analysis.timelines import has_rows

    if settings.only_final_periods:
        final = [start for start in periods if start not in timeline.waiting]
        if not final:
            names = describe_periods(list(map(format_period, periods)))
            raise NoFinalRowsError(f"The labels of {names} are not complete")
        periods = final
    if not timeline.is_from_folders:
        return periods[-1]
    for start in reversed(periods):  # The newest folder may hold only empty files.
        only_this = Span(timeline.time, timeline.unit, start, start).restrict(replace(settings, where=None))
        if has_rows(log, only_this, timeline.time):
            return start
    return periods[-1]  # Counting will say that there are no rows.


def _check_rivals_agree(
    span: Span, timeline: "Timeline", periods: Sequence[date], now: datetime, settings: Settings
) -> None:
    """Refuse to choose among times that would give different rows."""
    for rival in timeline.rivals:
        dated = sorted({other for _, other in rival.pairs if other is not None})
        own_periods = _drop_future(dated, span.unit, now, settings)
        is_newer = own_periods[-1:] > list(periods[-1:])
        if is_newer or any(span.includes(own) != span.includes(other) for own, other in rival.pairs):
            names = (span.time.source, rival.name)
            raise FourfoldError(
                f"{format_option('last')} would take other rows by {names[0]!r} than by {names[1]!r}. Name the one "
                f"that dates a row: {' or '.join(format_option('period', name) for name in names)}.",
                option="period",
            )


def _report_span(span: Span, timeline: "Timeline", periods: Sequence[date], now: datetime, settings: Settings) -> None:
    unit = span.unit
    name = span.time.name if span.time.is_sql else span.time.source
    sentences = [f"{format_option('last', str(settings.last))} takes {span.describe()}, by {name!r}."]
    if empty := span.period_count - sum(map(span.includes, periods)):
        if periods[0] > span.first:
            sentences.append(f"The rows begin only with {format_period(periods[0])}.")
        have = "has" if empty == 1 else "have"
        sentences.append(f"Of those {pluralize(span.period_count, unit)}, {empty:,} {have} no rows.")
    if settings.only_final_periods and periods[-1] in timeline.waiting:
        include = format_option("include_provisional", True)
        sentences.append(f"Later {unit}s do not have all their labels, and count only with {include}.")
    elif as_datetime(span.last) <= now < period_end(span.last, unit):
        sentences.append(f"The last {unit} is not over.")
    if None in timeline.starts:
        sentences.append("Rows with no date are left out.")
    note(" ".join(sentences))
