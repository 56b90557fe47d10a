"""The period that gates judge, and what a run knows at the time."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import Enum
from typing import TypeAlias

from fourfold.options.keys import PeriodUnit


class Timing(Enum):
    """When a check can be made."""

    # Once its period is over: the metrics and guards that need no label.
    ROWS = "rows"
    # Once its period is over and no longer provisional: the other metrics, and `max_unlabelled`.
    LABELS = "labels"
    # Once its period is over, and not again as its labels come in: estimated metrics.
    ESTIMATE = "estimate"
    # Once in each run, since it measures how long ago something happened.
    CLOCK = "clock"


# The timings that a metric can have.
METRIC_TIMINGS = (Timing.LABELS, Timing.ROWS, Timing.ESTIMATE)
# Those of the checks that do not wait for labels.
EARLY_TIMINGS = (Timing.ROWS, Timing.ESTIMATE)
# For each gate with `skip_failed`, by its name and the timing of its checks: the periods to leave out.
FailedPeriods: TypeAlias = Mapping[tuple[str, Timing], Collection[date]]


@dataclass(frozen=True)
class GatePeriod:
    """One judgement of a job's gates.

    Attributes:
        period: The start of the period to judge, or None if no period is ready yet.
        length: How long the job's periods are.
        now: The current time in the job's zone.
        timings: The checks to make.
        labels_arrived: When a run last found a new label, in the job's zone.
        incomplete: The periods whose log expired before all their labels had come.
        failed: The periods that `skip_failed` leaves out.
        is_replay: Whether this is a backtest, in which later periods have yet to arrive.
    """

    period: date | None
    length: PeriodUnit
    now: datetime
    timings: Collection[Timing] = tuple(Timing)
    labels_arrived: datetime | None = None
    incomplete: Collection[date] = ()
    failed: FailedPeriods = field(default_factory=dict)
    is_replay: bool = False
