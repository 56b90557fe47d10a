"""A report's leaderboard: `evaluate` of several models, and `compare` of each with the first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from fourfold.analysis.compare import compare_arms
from fourfold.analysis.comparison.arms import ComparisonSpec
from fourfold.analysis.evaluate import evaluate_slices
from fourfold.analysis.report.excerpts import is_pipe
from fourfold.analysis.report.model_comparison import make_overall_settings
from fourfold.analysis.report.report_counts import ReportCounts
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import MODEL
from fourfold.formulas.metric import Metric
from fourfold.front_end import format_option
from fourfold.notes import collect_messages, note
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput


@dataclass(frozen=True)
class Leaderboard:
    metrics: Sequence[Metric]
    # The table of `evaluate`, with the models in the order given.
    table: pl.DataFrame
    # The table of `compare`, with the first model as its baseline. It lacks the metrics that cannot be paired.
    differences: pl.DataFrame | None


def rank_models(log: LogInput, counts: ReportCounts, models: tuple[str, ...]) -> Leaderboard | None:
    """Evaluate the models on the rows that `counts` has of the first."""
    if not models:
        return None
    if counts.has_rows and is_pipe(log):
        message = f"With {format_option('models')}, a report reads its log again, which a pipe does not allow."
        raise FourfoldError(f"{message} Save it to a file first.", option="models")
    reading = replace(counts.settings, models=models, score=(), prediction=None)
    settings = make_overall_settings(counts, reading)
    with collect_messages(keep_notes=False):  # The report has noted the first model's rows, and the table has the rest.
        table = evaluate_slices(log, settings).table
    baseline, *others = table[MODEL]
    if not others:
        note(f"{format_option('models')} names one model, so the report has no leaderboard.")
        return None
    metrics = counts.metric_spec.metrics
    return Leaderboard(metrics, table, _compare_with(log, baseline, settings, metrics))


def _compare_with(log: LogInput, baseline: str, settings: Settings, metrics: Sequence[Metric]) -> pl.DataFrame | None:
    """Pair the models by each metric that `compare` takes."""
    texts = {metric.name: metric.text for metric in metrics}
    while texts:
        try:
            with collect_messages(keep_notes=False):
                paired = replace(settings, metrics=tuple(texts.values()))
                return compare_arms(log, ComparisonSpec(baseline=baseline), None, paired, with_overall=False).table
        except FourfoldError as refusal:
            if refusal.option != "metrics" or refusal.value not in texts:
                note(f"The report shows no differences between the models. {refusal}")
                return None
            note(f"The report shows no differences between the models in {refusal.value}, which cannot be paired here.")
            del texts[refusal.value]
    return None
