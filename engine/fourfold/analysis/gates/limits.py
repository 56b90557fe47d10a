"""The limits that a gate sets on a metric, and which metrics can take them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from math import inf
from typing import NamedTuple, TypeVar

from fourfold.analysis.clusters.cluster_notes import explain_no_clustered_interval
from fourfold.errors import FourfoldError, OptionValueError
from fourfold.formulas.cluster_intervals import has_clustered_interval
from fourfold.formulas.metric import Metric, MetricSpec, has_interval_with_average
from fourfold.front_end import format_command, format_option
from fourfold.options.checks import Check, number_check

_Number = TypeVar("_Number", int, float)


class Direction(IntEnum):
    """The sign of a change."""

    DOWN = -1
    UP = 1


def get_worse_direction(metric: Metric) -> Direction:
    return Direction.UP if metric.best == "low" else Direction.DOWN


class Tolerance(NamedTuple):
    """An allowed change: in the metric's own units, or as a fraction of the baseline's value."""

    amount: float
    is_relative: bool = False

    def __str__(self) -> str:
        return f"{100 * self.amount:g}%" if self.is_relative else f"{self.amount:g}"


@dataclass(frozen=True)
class Limit:
    """How far a metric may move from its reference, which is a baseline's value or a fixed bound.

    A drift is a distance from the baseline already, so its limit is a tolerance too.

    Attributes:
        metric: The metric.
        direction: The direction in which it can break the limit: down for `min`, and up for `max`.
        tolerance: How far it may move that way from a baseline, or None where the reference is a bound.
        is_two_sided: Whether it may not move further the other way either.
    """

    metric: Metric
    direction: Direction
    tolerance: Tolerance | None = None
    is_two_sided: bool = False

    @classmethod
    def for_drop(cls, metric: Metric, max_drop: float) -> "Limit":
        return cls(metric, get_worse_direction(metric), Tolerance(max_drop))

    @classmethod
    def for_change(cls, metric: Metric, max_change: Tolerance) -> "Limit":
        return cls(metric, get_worse_direction(metric), max_change, is_two_sided=True)


def parse_max_change(option: str, value: object) -> Tolerance:
    percent = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) *%", value.strip()) if isinstance(value, str) else None
    if percent:
        return Tolerance(float(percent[1]) / 100, is_relative=True)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < inf:
        raise OptionValueError(option, 'a change such as 0.02, or a share of the baseline such as "20%"', value)
    return Tolerance(value)


parse_max_drop = number_check("a worsening from 0 up, such as 0.02", lambda drop: 0 <= drop < inf)


def refuse_quotes(check: Check[_Number]) -> Check[_Number]:
    """Make the check of a number refuse text, which it otherwise converts for the command line."""

    def parse(option: str, value: object) -> _Number:
        if isinstance(value, str):
            raise OptionValueError(option, "a number, without quotes", value)
        return check(option, value)

    return parse


def check_can_judge(metric_spec: MetricSpec, option: str) -> None:
    """Refuse the metrics that have no interval, since a limit fails only on evidence."""
    for metric in metric_spec.metrics:
        if metric.family == "drift" and not metric.has_interval:
            raise FourfoldError(
                f"{format_option(option)} weighs the evidence, and {metric.name} has no test: in a small slice it is "
                "large by chance alone. Gate on score_drift.",
                option=option,
                value=metric.name,
            )
        if not has_interval_with_average(metric, metric_spec.average):
            condition = f"{metric.name}{'<=' if metric.best == 'low' else '>='}0.5"
            raise FourfoldError(
                f"{format_option(option)} weighs the evidence, and {metric.name} has no interval to weigh. Gate on a "
                "count metric, log_loss, brier, or a binary roc_auc, average_precision or operating point, or test the "
                f"plain value with {format_command('evaluate')} and {format_option('require', condition)}.",
                option=option,
                value=metric.name,
            )


def check_can_judge_clustered(metric_spec: MetricSpec, option: str, advice: str = "") -> None:
    """Refuse the metrics that have no interval where rows cluster."""
    for metric in metric_spec.metrics:
        if not has_clustered_interval(metric, metric_spec.average):
            raise FourfoldError(
                f"With {format_option('cluster')}, {metric.name} has no interval, and a limit fails only on evidence. "
                f"{explain_no_clustered_interval(metric, metric_spec.average)}{advice}",
                option=option,
                value=metric.name,
            )


def check_size_free(metrics: Iterable[Metric], comparer: str, option: str = "metrics") -> None:
    """Refuse a metric that depends on the number of rows, for a command or a limit that compares other sets of rows."""
    for metric in metrics:
        if metric.depends_on_size:
            advice = f"Use {metric.size_free_form!r}." if metric.size_free_form else "Use a rate."
            raise FourfoldError(
                f"{metric.name} depends on the number of rows, so {comparer} would mislead: its sides differ in "
                f"size. {advice}",
                option=option,
                value=metric.name,
            )


def check_max_drop(metrics: Iterable[Metric], max_drop: float) -> None:
    """Refuse a metric that cannot worsen, or cannot worsen by that much."""
    for metric in metrics:
        if metric.best is None:
            raise FourfoldError(
                f"{format_option('max_drop')} needs a metric that can worsen, and {metric.name} is better neither "
                "high nor low. Use a gate's max_change, or its min and max.",
                option="max_drop",
                value=metric.name,
            )
        check_within_range(metric, "max_drop", max_drop)


def check_within_range(metric: Metric, option: str, change: float) -> None:
    """Refuse a limit on a change that the metric could never reach."""
    low, high = metric.range
    if change >= high - low:
        raise FourfoldError(
            f"{metric.name} runs from {low:g} to {high:g}, so {format_option(option)} cannot be {change:g}. Two "
            "points are 0.02.",
            option=option,
            value=change,
        )
