"""What is said wherever an estimate is shown: how far off it has been, and what it cannot see."""

from collections.abc import Sequence

from fourfold.analysis.estimate import BLIND_SPOTS
from fourfold.analysis.estimate.estimate import BacktestSummary, Estimate, explain_missing_backtest
from fourfold.analysis.evaluate import explain_nulls
from fourfold.phrases import pluralize


def describe_estimate(estimate: Estimate) -> list[str]:
    sentences = [] if estimate.is_backtest else explain_nulls(estimate.table, estimate.metric_spec)
    if estimate.errors and estimate.period_count:
        sentences.append(describe_errors(estimate.errors, estimate.period_count))
    else:
        reason = explain_missing_backtest(estimate.period_count)
        sentences.append(f"The intervals allow for no change between periods. {reason}")
    return [*sentences, BLIND_SPOTS]


def describe_errors(errors: Sequence[BacktestSummary], period_count: int) -> str:
    """The mean errors of a backtest, each beside that of taking the metric not to have changed."""
    parts = []
    for metric, error, unchanged_error in errors:
        unchanged = "" if unchanged_error is None else f' ("nothing changed": {unchanged_error:.2g})'
        parts.append(f"{metric} {error:.2g}{unchanged}")
    periods = pluralize(period_count, "labelled period")
    return f"In a backtest on {periods}, the mean error was: {', '.join(parts)}."
