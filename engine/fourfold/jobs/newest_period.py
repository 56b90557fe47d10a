"""What can be said of the newest finished period without its labels: volume, flag rate, drift and an estimate."""

from dataclasses import replace
from datetime import date
from statistics import median

import polars as pl

from fourfold.analysis.comparison.drift import compute_period_drift
from fourfold.analysis.estimate.estimate import summarize_errors
from fourfold.analysis.estimate.estimator import ESTIMATED
from fourfold.analysis.estimate.expected_metrics import name_value
from fourfold.analysis.estimate.score_inputs import describe_refusal
from fourfold.analysis.gates.gate import DEFAULT_BASELINE_PERIODS
from fourfold.analysis.gates.gate_counts import GATE_Z
from fourfold.analysis.run_outcome import NewestPeriod
from fourfold.analysis.unlabelled_rows import check_unlabelled_weights
from fourfold.binding.periods import PERIOD, parse_dated_period
from fourfold.binding.task import Binary
from fourfold.counts.metric_checks import has_scores_out_of_range
from fourfold.counts.tally import Counts
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue.label_free_metrics import flag_rate
from fourfold.formulas.columns import FLAGGED, PREDICTED
from fourfold.formulas.intervals import interval_from_margins
from fourfold.formulas.label_free import PREDICTIONS, sum_predictions
from fourfold.ir.expressions import column, literal
from fourfold.ir.to_polars import collect, from_frame, to_polars_expr
from fourfold.jobs.job_estimates import JobEstimates
from fourfold.jobs.job_file import Job
from fourfold.notes import note, suppress_messages
from fourfold.store.damage import DamagedStoreError
from fourfold.store.reader import Snapshot

_IS_NEWEST = "ff_is_newest"


def summarize_newest_period(job: Job, snapshot: Snapshot, period: str | None) -> NewestPeriod | None:
    """Hold a period against those before it, and estimate it if most of its rows wait for labels."""
    manifest = snapshot.manifest
    if period is None or period not in manifest.periods:
        return None
    earlier = [name for name in manifest.dated_periods if name < period][-DEFAULT_BASELINE_PERIODS:]
    tally = snapshot.read_counts(["cells", "scores"], [PERIOD], [*earlier, period])
    drift = compute_period_drift(tally, parse_dated_period(period), list(map(parse_dated_period, earlier)))
    newest_rate, baseline_rate = _compute_flag_rates(tally, parse_dated_period(period))
    newest = NewestPeriod(
        period=period,
        rows=manifest.periods[period].rows,
        flag_rate=newest_rate,
        baseline_periods=len(earlier),
        baseline_rows=round(median(manifest.periods[name].rows for name in earlier)) if earlier else None,
        baseline_flag_rate=baseline_rate,
        score_drift=drift,
    )
    return _add_estimate(newest, JobEstimates(job, snapshot)) if manifest.waits_for_labels(period) else newest


def _compute_flag_rates(tally: Counts, newest: date) -> tuple[float | None, float | None]:
    """The flag rate of the newest period and that of the others, where the tally can give them."""
    if not isinstance(tally.spec.task, Binary) or has_scores_out_of_range(tally):
        return None, None
    try:
        with suppress_messages():
            check_unlabelled_weights(tally, "flag_rate")
        flagged = tally.label_rule.predictions.binarize(column(PREDICTED))
    except FourfoldError:  # The summary does without, since the job has not asked for it.
        return None, None
    cells = from_frame(tally.get_table("cells")).add({FLAGGED: flagged, _IS_NEWEST: column(PERIOD).eq(literal(newest))})
    rates = sum_predictions(cells, [_IS_NEWEST]).select([_IS_NEWEST], {"flag_rate": flag_rate(PREDICTIONS)})
    by_is_newest = dict(collect(rates).rows())
    return by_is_newest.get(True), by_is_newest.get(False)


def _add_estimate(newest: NewestPeriod, estimates: JobEstimates) -> NewestPeriod:
    metrics = estimates.list_metrics()
    if not metrics:
        return newest
    try:
        # Nobody has asked for this estimate, so it keeps its warnings beside it and leaves a quiet run quiet.
        with suppress_messages() as messages:
            estimator = estimates.prepare_overall(newest.period).estimator
    except DamagedStoreError:
        raise
    except FourfoldError as refusal:
        note(f"{newest.period} has no estimate: {describe_refusal(refusal)}")
        return newest
    is_newest = (estimator.source.slices[PERIOD] == parse_dated_period(newest.period)).to_numpy()
    table = estimator.estimate([], metrics, GATE_Z, among=is_newest).filter(pl.col(ESTIMATED) > 0)
    errors = {each.metric: each for each in summarize_errors(estimator.backtest([], metrics, GATE_Z))}
    rows = []
    for metric in metrics:
        value, error = column(name_value(metric)), errors.get(metric.name)
        low, high = map(to_polars_expr, interval_from_margins(value, metric.name, metric.range))
        rows.append(
            table.with_columns(metric=pl.lit(metric.name)).select(
                "metric",
                estimate=to_polars_expr(value),
                estimate_low=low,
                estimate_high=high,
                error=pl.lit(error and error.error, pl.Float64),
                unchanged_error=pl.lit(error and error.unchanged_error, pl.Float64),
            )
        )
    warnings = tuple(message.text for message in messages if message.is_warning)
    return replace(newest, estimates=pl.concat(rows), estimate_warnings=warnings)
