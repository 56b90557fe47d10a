"""A report's estimates: `estimate` by period, where the newest periods still wait for their labels."""

from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from fourfold.analysis.estimate.binning import build_is_waiting
from fourfold.analysis.estimate.estimate import Estimate, estimate_slices
from fourfold.analysis.estimate.expected_metrics import can_estimate
from fourfold.analysis.estimate.score_inputs import describe_refusal
from fourfold.analysis.report.excerpts import get_key, has_scores_by, is_pipe, keep_scores_by, list_incomplete_periods
from fourfold.analysis.report.model_comparison import make_overall_settings
from fourfold.analysis.report.report_counts import ReportCounts
from fourfold.binding.decision import FixedThreshold
from fourfold.binding.periods import PERIOD
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import ROWS
from fourfold.formulas.metric import Metric
from fourfold.ir.to_polars import col
from fourfold.notes import note, suppress_messages, warn
from fourfold.options.settings import DEFAULT_SETTINGS
from fourfold.options.table import LogInput
from fourfold.store.damage import DamagedStoreError


@dataclass(frozen=True)
class PeriodEstimates:
    """Each period is in one of the two tables, which are in the order of time."""

    time_key: str
    # The key whose values were calibrated apart.
    version_key: str | None
    # The result of `estimate`, with only the periods in which most rows wait for labels.
    estimate: Estimate
    # The table of `evaluate`, for the other periods.
    realized: pl.DataFrame
    warnings: tuple[str, ...]


def estimate_periods(log: LogInput, counts: ReportCounts) -> PeriodEstimates | None:
    """Estimate the periods that wait, if the newest is among them. `counts` must have the provisional periods."""
    time = counts.roles.time
    metrics = [metric for metric in counts.metric_spec.metrics if metric.needs_label and can_estimate(metric)]
    if time is None or not metrics or not counts.tally.has_table("scores"):
        return None
    waiting = _list_waiting_periods(log, counts, time)
    if not waiting:
        return None
    try:
        # Nobody has asked for this estimate, so its warnings stay beside it, as they do in a job's summary.
        with suppress_messages() as messages:
            estimate = _run_estimate(log, counts, time, metrics)
    except DamagedStoreError:
        raise
    except FourfoldError as refusal:
        note(f"The report shows no estimates for the periods that wait for labels: {describe_refusal(refusal)}")
        return None
    estimated = estimate.table.filter(col(time).is_in(waiting), pl.col("estimated") > 0)
    if estimated.is_empty():
        note("The report shows no estimates for the periods that wait for labels: their rows have no scores.")
        return None
    return PeriodEstimates(
        time_key=time,
        version_key=counts.roles.version,
        estimate=replace(estimate, table=estimated),
        realized=counts.evaluate([time]).filter(~col(time).is_in(waiting)),
        warnings=tuple(message.text for message in messages if message.is_warning),
    )


def _list_waiting_periods(log: LogInput, counts: ReportCounts, time: str) -> list[date]:
    """The periods in which most rows lack a final label, or none if the newest has its labels."""
    tally = counts.tally
    if tally.provisional is not None:
        if time not in tally.provisional.first_values:  # Labels are aged by another time than this key's.
            return []
        first_values = {time: tally.provisional.first_values[time]}
        tally = replace(tally, provisional=replace(tally.provisional, first_values=first_values))
    is_waiting = build_is_waiting(tally, list_incomplete_periods(log) if time == PERIOD else ())
    mostly_waits = (2 * pl.col(ROWS).filter(is_waiting).sum() > pl.col(ROWS).sum()).alias("ff_waits")
    dated = tally.get_table("cells", [time]).filter(col(time).is_not_null())
    periods = dated.group_by(col(time)).agg(mostly_waits).sort(col(time)).rows()
    return [period for period, waits in periods if waits] if periods and periods[-1][1] else []


def _run_estimate(log: LogInput, counts: ReportCounts, time: str, metrics: list[Metric]) -> Estimate:
    source, reading = log, counts.settings
    if counts.has_rows and _gives_same_estimate_as_log(counts):
        source, reading = keep_scores_by(counts.tally, [counts.roles.trend_keys]), DEFAULT_SETTINGS
    elif counts.has_rows and is_pipe(log):
        raise FourfoldError("that takes reading the log again, which a pipe does not allow.")
    elif counts.has_rows and counts.tally.spec.cluster:  # `estimate` itself says so only of a tally.
        warn("An estimate takes the rows to be independent, and they cluster, so its intervals may be too narrow.")
    settings = replace(
        make_overall_settings(counts, reading),
        by=(get_key(counts, time),),
        metrics=tuple(metric.text for metric in metrics),
        period=reading.period,
        cluster=None,
        given=reading.given & {"label"},  # One that was not given is taken for a column's name.
    )
    # Another model's scores mean something else, so versions are calibrated apart, as in a job.
    return estimate_slices(source, None, settings, [get_key(counts, name) for name in counts.roles.version_keys])


def _gives_same_estimate_as_log(counts: ReportCounts) -> bool:
    """Whether a log's tally gives the very estimate that the log would, which spares a second scan."""
    tally = counts.tally
    if counts.settings.where:  # A filter on the time does not narrow the rows that an estimate learns from.
        return False
    has_one_threshold = isinstance(tally.spec.decision, FixedThreshold)
    return has_one_threshold and tally.provisional is None and has_scores_by(tally, counts.roles.trend_keys)
