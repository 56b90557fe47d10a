"""A report's drift: `compare`'s `score_drift` of each period from the first few, and of the latest by slice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from fourfold.analysis.compare import compare_arms
from fourfold.analysis.comparison.arms import ComparisonSpec
from fourfold.analysis.gates.gate import DEFAULT_BASELINE_PERIODS
from fourfold.analysis.report.excerpts import get_key, has_scores_by, keep_scores_by
from fourfold.analysis.report.report_counts import ReportCounts
from fourfold.binding.keys import OVERALL
from fourfold.counts.tally import Counts, TableId
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue.drift_metrics import SCORE_DRIFT
from fourfold.ir.to_polars import col
from fourfold.notes import note, suppress_messages
from fourfold.options.settings import DEFAULT_SETTINGS

# Each period costs a pass over the baseline's bins, so only the latest are measured.
_MAX_PERIODS = 90


@dataclass(frozen=True)
class PeriodDrift:
    time_key: str
    baseline: Sequence[date]
    # The table of `compare`, with the latest periods as its candidates.
    by_period: pl.DataFrame
    # How many periods lie between the baseline and those.
    periods_left_out: int
    # Its table for the latest period, by each key that the tally has scores by, with that key's name as `slice`.
    by_slice: pl.DataFrame | None
    warnings: tuple[str, ...]


def measure_drift(counts: ReportCounts) -> PeriodDrift | None:
    """Hold each period's scores against the first periods'. Drift needs no label, so provisional periods count."""
    time, periods = counts.roles.time, list(filter(None, counts.list_periods()))
    if time is None or len(periods) < 2 or not has_scores_by(counts.tally, [time]):
        return None
    baseline = periods[: min(DEFAULT_BASELINE_PERIODS, len(periods) // 2)]
    later = periods[len(baseline) :]
    keys = [key for key in counts.roles.slice_keys if has_scores_by(counts.tally, [time, key])]
    if keys == [counts.roles.version]:  # A log's tally has no more, and a new version has no baseline of its own.
        keys = []
    try:
        with suppress_messages() as messages:
            by_period = _compare_periods(counts, time, baseline, later[-_MAX_PERIODS:], ())
            by_slice = _compare_periods(counts, time, baseline, later[-1:], keys) if keys else None
    except FourfoldError as refusal:
        note(f"The report shows no drift. {refusal}")
        return None
    if not by_period["change"].count():
        return None
    return PeriodDrift(
        time_key=time,
        baseline=baseline,
        by_period=by_period,
        periods_left_out=len(later) - by_period.height,
        by_slice=None if by_slice is None else by_slice.filter(pl.col("slice") != OVERALL),
        warnings=tuple(message.text for message in messages if message.is_warning),
    )


def _compare_periods(
    counts: ReportCounts, time: str, baseline: Sequence[date], candidates: Sequence[date], keys: Sequence[str]
) -> pl.DataFrame:
    tally = _keep_periods(counts.tally, time, [*baseline, *candidates])
    settings = replace(
        DEFAULT_SETTINGS,
        by=tuple(get_key(counts, key) for key in keys),
        slicing="each" if keys else "cross",
        metrics=(SCORE_DRIFT.name,),
        ci=counts.settings.ci,
        min_rows=counts.settings.min_rows if keys else 0,
    )
    comparison = ComparisonSpec(on=get_key(counts, time), baseline=f"{baseline[0]}..{baseline[-1]}")
    excerpt = keep_scores_by(tally, [(time, key) for key in keys] or [(time,)])
    return compare_arms(excerpt, comparison, None, settings, with_overall=False).table


def _keep_periods(tally: Counts, time: str, periods: Sequence[date]) -> Counts:
    tables: dict[TableId, pl.DataFrame] = {
        (kind, keys): table.filter(col(time).is_in(pl.Series(periods, dtype=table.schema[time]).implode()))
        for (kind, keys), table in tally.tables.items()
        if time in keys and kind in ("cells", "scores")
    }
    return replace(tally, tables=tables)
