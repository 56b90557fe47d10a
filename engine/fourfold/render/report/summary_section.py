"""The top of the page: warnings, the headline, what needs attention, and a tile for each metric."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.analysis.report.report_counts import Row
from fourfold.analysis.report.report_data import ReportData
from fourfold.binding.periods import PROVISIONAL
from fourfold.formulas.metric import Metric
from fourfold.render.interpretation import is_averaged, is_imbalanced, list_confusions, name_averaged_over
from fourfold.render.report.display_limits import DisplayLimits
from fourfold.render.report.formatting import format_text


@dataclass(frozen=True)
class GateSummary:
    """How many checks had each verdict in a store's latest run."""

    # The first and the last period that it judged.
    first_period: object
    last_period: object
    failed: int
    passed: int
    undecided: int
    # The first of the checks that failed.
    failures: Sequence[Row]


@dataclass(frozen=True)
class MetricTile:
    metric: Metric
    is_averaged: bool
    # What the overall value means, or why there is none.
    reading: str


@dataclass(frozen=True)
class SummarySection:
    warnings: Sequence[str]
    # The periods that the page covers, in words. It is empty where there is no time.
    periods: str
    gates: GateSummary | None
    # By the metric's name.
    tiles: dict[str, MetricTile]
    is_imbalanced: bool
    # Both are there only for a multiclass task in which some row is wrong.
    hardest_class: Row | None
    commonest_confusion: Row | None


def build_summary_section(data: ReportData, limits: DisplayLimits) -> SummarySection:
    hardest_class = commonest_confusion = None
    if data.by_class is not None and data.matrix is not None:
        confusions = list_confusions(data.matrix.cells)
        if confusions.height:
            hardest_class = data.by_class.sort("f1", nulls_last=True, maintain_order=True).row(0, named=True)
            commonest_confusion = confusions.row(0, named=True)
    return SummarySection(
        warnings=[message.text for message in dict.fromkeys(data.messages) if message.is_warning],
        periods=_describe_periods(data),
        gates=_summarize_gates(data.verdicts, limits),
        tiles={metric.name: _make_tile(data, metric) for metric in data.metrics},
        is_imbalanced=data.matrix is not None and is_imbalanced(data.matrix.majority_accuracy),
        hardest_class=hardest_class,
        commonest_confusion=commonest_confusion,
    )


def _describe_periods(data: ReportData) -> str:
    time = data.roles.time
    if time is None or data.over_time is None:
        return ""
    periods = data.over_time
    if data.leaves_out_provisional and PROVISIONAL in periods.columns and not periods[PROVISIONAL].all():
        periods = periods.filter(~pl.col(PROVISIONAL))
    first, last = periods[time].min(), periods[time].max()
    if first is None:
        return ""
    span = format_text(first) if first == last else f"{format_text(first)} to {format_text(last)}"
    unit = next(key.period for key in data.spec.keys if key.name == time)
    # A week or a month is named by its first day, which would otherwise read as the last day covered.
    return f"the {unit}s of {span}" if unit in ("week", "month") else span


def _summarize_gates(verdicts: pl.DataFrame | None, limits: DisplayLimits) -> GateSummary | None:
    if verdicts is None or verdicts.is_empty():
        return None
    failures = verdicts.filter(verdict="fail")
    return GateSummary(
        first_period=verdicts["period"].min(),
        last_period=verdicts["period"].max(),
        failed=failures.height,
        passed=verdicts.filter(verdict="pass").height,
        undecided=verdicts.filter(verdict="undecided").height,
        failures=failures.head(limits.failed_checks).to_dicts(),
    )


def _make_tile(data: ReportData, metric: Metric) -> MetricTile:
    value = data.overall[metric.name]
    averaged = is_averaged(metric, data.metric_spec)
    if value is None:
        reading = f"There is no figure: {metric.undefined}."
    elif averaged:
        reading = f"The {data.metric_spec.average} average over {name_averaged_over(data.metric_spec)}."
    else:
        reading = metric.format_reading(value, format_text(data.positive_name, 48))
    return MetricTile(metric, averaged, reading)
