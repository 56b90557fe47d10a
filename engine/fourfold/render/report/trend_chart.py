"""The time axis and the lines of a chart over time. `ff.plot` draws with these too."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time
from typing import Any

from fourfold.binding.periods import as_datetime, period_end, period_start
from fourfold.options.keys import PeriodUnit
from fourfold.render.report.chart_data import ChartView, Point, choose_domain, list_trend_extents

# With more periods than this, full-sized dots would run together.
_MAX_PERIODS_WITH_LARGE_DOTS = 60
_MAX_TICKS = 6
_UNITS: tuple[PeriodUnit, ...] = ("month", "week", "day", "hour")


class TimeAxis:
    """The periods that have rows, in order, and the gaps between them."""

    def __init__(self, periods: Iterable[date]) -> None:
        self.periods = sorted(set(periods))
        self.unit = _infer_unit(self.periods)

    def list_times(self) -> list[float]:
        """The time of each period, and of the first period of each gap, where every line breaks."""
        times = set(map(to_milliseconds, self.periods))
        if self.unit is not None:
            times |= {to_milliseconds(period_end(period, self.unit)) for period in self.periods[:-1]}
        return sorted(times)

    @property
    def parameters(self) -> dict[str, Any]:
        """What the chart's design reads."""
        first, last = to_milliseconds(self.periods[0]), to_milliseconds(self.periods[-1])
        return {
            "timeFormat": self._choose_format(),
            "timeTicks": self._choose_ticks(),
            "timeDomain": [first, last],
            "dotSize": 20 if len(self.periods) <= _MAX_PERIODS_WITH_LARGE_DOTS else 5,
        }

    def _choose_ticks(self) -> list[float]:
        """Periods that are about evenly spaced, counted back from the last. No two get the same label."""
        times = [to_milliseconds(period) for period in self.periods]
        spacing = (times[-1] - times[0]) / _MAX_TICKS
        ticks = [times[-1]]
        for moment in reversed(times):
            if ticks[-1] - moment > spacing:
                ticks.append(moment)
        return ticks[::-1]

    def _choose_format(self) -> str:
        """The format of the labels, for d3-time-format."""
        days = (self.periods[-1] - self.periods[0]).days
        if self.unit == "month" or days > 31 * _MAX_TICKS:
            return "%b %Y"
        if self.unit in ("week", "day") or days > _MAX_TICKS:
            return "%-d %b"
        return "%-d %b %H:%M" if self.unit else "%-d %b %H:%M:%S"


def _infer_unit(periods: Sequence[date]) -> PeriodUnit | None:
    """The longest period that all of these start. Dates that are all Mondays are weeks."""
    starts = [as_datetime(period).replace(tzinfo=None) for period in periods]
    return next((unit for unit in _UNITS if all(as_datetime(period_start(at, unit)) == at for at in starts)), None)


def to_milliseconds(period: date) -> float:
    """A period's start, taken as UTC like the axis, so that it reads as written in every reader's time zone."""
    start = period if isinstance(period, datetime) else datetime.combine(period, time())
    return start.replace(tzinfo=UTC).timestamp() * 1000


def break_lines_at_gaps(points: Sequence[Point], axis: TimeAxis) -> list[Point]:
    """Add a point with no value after each run of a series' points, so that no line crosses a period with no rows."""
    times = axis.list_times()
    following = dict(zip(times, [*times[1:], math.inf], strict=True))
    present = {(point["series"], point["time"]) for point in points}
    breaks = [
        dict.fromkeys(point) | {"series": point["series"], "time": following[point["time"]]}
        for point in points
        if following[point["time"]] <= times[-1] and (point["series"], following[point["time"]]) not in present
    ]
    return [*points, *breaks]


def build_trend_view(
    points: Sequence[Point],
    axis: TimeAxis,
    bounds: tuple[float, float],
    *,
    limits: Sequence[float] = (),
    turned_at: date | None = None,
) -> ChartView:
    """Lines through points that have a `time` and a `series`. A point that is `provisional` starts the shading.

    Each of `limits` is a level line, and `turned_at` an upright one.
    """
    provisional_times = [point["time"] for point in points if point.get("provisional")]
    return ChartView.from_points(
        break_lines_at_gaps(points, axis),
        domain=choose_domain([*list_trend_extents(points), *limits], bounds),
        provisionalFrom=min(provisional_times, default=None),
        limits=list(limits),
        turnedAt=None if turned_at is None else to_milliseconds(turned_at),
        **axis.parameters,
    )
