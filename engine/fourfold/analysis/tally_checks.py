"""What commands check of a tally before they compute metrics from it."""

from collections.abc import Sequence

import polars as pl

from fourfold.analysis.class_checks import check_averaged_classes
from fourfold.analysis.load_counts import SlicedCounts
from fourfold.analysis.unlabelled_rows import account_for_rows
from fourfold.binding.labels import BOOLEAN_WORDS, check_classes, normalize_label
from fourfold.binding.task import Multiclass
from fourfold.counts.metric_checks import bind_metrics, has_scores_out_of_range
from fourfold.counts.tally import Counts
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import (
    ACTUAL,
    CALIBRATION_BIN,
    FLAGGED,
    LABEL,
    NOT_A_PROBABILITY,
    PREDICTED,
    ROWS,
    SCORE_SUM,
    WEIGHT,
)
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.front_end import format_command, format_option
from fourfold.ir.expressions import column
from fourfold.ir.to_polars import collect, from_frame
from fourfold.notes import note, warn
from fourfold.phrases import format_values


def check_metrics_against_counts(counts: SlicedCounts, metric_spec: MetricSpec) -> MetricSpec:
    """Refuse the metrics that a tally cannot give correctly, and note the rows that they leave out.

    Returns the metrics with the average of the tally's task.
    """
    tally = counts.tally
    metric_spec = bind_metrics(metric_spec, tally.spec, binned=counts.is_binned)
    check_multiclass(tally)
    check_averaged_classes(tally, metric_spec)
    if metric_spec.needs_label:
        warn_if_no_false_positive_can_occur(tally)
    account_for_rows(tally, metric_spec)
    if metric_spec.reads_flags:
        check_default_threshold(tally)
    for metric in metric_spec.filter_family("score"):
        if tally.has_table("bands") and _has_scores_outside_0_to_1(tally):  # Pairs are checked as they are read.
            raise score_range_error(metric, tally.spec.scores)
    note_averaged_flag_rate(metric_spec)
    probability_metrics = metric_spec.filter_family("probability")
    if probability_metrics and tally.has_table("bands"):
        check_probabilities(tally, format_option("metrics", probability_metrics[0].name))
    if counts.is_binned and metric_spec.filter_family("ranking"):
        note("Ranking metrics come from binned scores, so they are estimates; _min and _max bound the exact value.")
        if metric_spec.z is not None:
            note("Their intervals allow for chance, and not for the binning.")
    return metric_spec


def note_averaged_flag_rate(metric_spec: MetricSpec) -> None:
    for metric in metric_spec.filter_family("prediction"):
        if metric.reads_flags and metric_spec.is_averaged:
            note(
                f"The classes' values of {metric.name} add up to 1, so their average says little. For each class's, "
                f"use {format_command('evaluate')} or {format_command('compare')} with "
                f"{format_option('average', 'none')}."
            )


def check_multiclass(tally: Counts) -> None:
    """Refuse a multiclass tally whose predictions or scores do not match its labels. A binary one passes."""
    task = tally.spec.task
    if not isinstance(task, Multiclass) or task.is_from_binary:
        return
    labels = tally.list_classes(LABEL)
    without_score = [label for label in labels if label not in task.score_classes]
    if task.score_classes and without_score:
        raise FourfoldError(
            f"The labels hold {format_values(without_score)}, and {format_option('score')} has columns only for "
            f"{format_values(task.score_classes)}. Give every class a score, named as in the labels: "
            f"{format_option('score', 'cat=p0,dog=p1')}, or by {format_option('classes')}.",
            option="score",
            value=without_score[0],
        )
    check_classes(labels, tally.list_classes(PREDICTED))


def warn_if_no_false_positive_can_occur(tally: Counts) -> None:
    """Warn where `negative_where` has left out the flagged rows, and none of them has been labelled negative."""
    late_labels = tally.spec.late_labels
    if late_labels is None or late_labels.negative_where is None or PREDICTED not in tally.get_table("cells").columns:
        return
    rule = tally.label_rule
    actual, flagged = rule.labels.binarize(column(LABEL)), rule.predictions.binarize(column(PREDICTED))
    outcomes = from_frame(tally.get_table("cells")).select((), {ACTUAL: actual, FLAGGED: flagged})
    occurring = set(collect(outcomes).unique().rows())
    flagged_unlabelled, true_negative, false_positive = (None, True), (False, False), (False, True)
    if {flagged_unlabelled, true_negative} <= occurring and false_positive not in occurring:
        warn(
            f"No flagged row is a negative, and {format_option('negative_where')} leaves some unlabelled, so precision "
            "reads 1 whatever the model does. Label a random sample of those rows, and weight it."
        )


def check_default_threshold(tally: Counts) -> None:
    """Refuse cells that come from the default threshold on scores that are not probabilities."""
    if has_scores_out_of_range(tally):
        raise FourfoldError(
            f"The scores in {tally.spec.scores[0]!r} leave 0..1, so 0.5 is no default for them. Pass "
            f"{format_option('threshold')}, ask only for ranking metrics such as roc_auc, or find a threshold with "
            f"{format_command('threshold')}.",
            option="threshold",
        )


def _has_scores_outside_0_to_1(tally: Counts) -> bool:
    return bool((tally.get_table("bands")[CALIBRATION_BIN] == NOT_A_PROBABILITY).any())


def score_range_error(metric: Metric, scores: Sequence[str]) -> FourfoldError:
    """A tally sums only scores within 0..1, which the interval of their mean relies on too."""
    return FourfoldError(
        f"{format_option('metrics', metric.name)} needs scores within 0..1, and those in {format_values(scores)} "
        f"leave it. Rescale them, as in {format_option('score', 'p=score/1000')} or, for logits, "
        f"{format_option('score', 'p=1/(1+exp(-score))')}.",
        option="score",
    )


def not_probabilities_error(needed_for: str, scores: Sequence[str]) -> FourfoldError:
    return FourfoldError(
        f"{needed_for} needs probabilities, and the scores in {format_values(scores)} leave 0..1. "
        f"Fourfold never squashes them; for logits, pass {format_option('score', 'p=1/(1+exp(-score))')}.",
        option="score",
    )


def check_probabilities(tally: Counts, needed_for: str) -> None:
    """Refuse scores outside 0..1. `needed_for` is the metric or command, as the message names it."""
    if _has_scores_outside_0_to_1(tally):
        raise not_probabilities_error(needed_for, tally.spec.scores)
    if _has_binary_score_as_confidence(tally):
        raise FourfoldError(
            f"With {format_option('average')}, {needed_for} takes the score for the confidence in the predicted class. "
            f"But this log has two classes, and {tally.spec.scores[0]!r} is the probability of one of them. Leave out "
            f"{format_option('average')}.",
            option="average",
        )


def _has_binary_score_as_confidence(tally: Counts) -> bool:
    """Between two classes a confidence is never under 0.5. Unless they are true and false, more may be out of sight."""
    task, bins = tally.spec.task, tally.get_table("bands")
    if not isinstance(task, Multiclass) or task.score_classes or task.is_from_binary or PREDICTED not in bins.columns:
        return False
    classes = {*tally.list_classes(LABEL), *tally.list_classes(PREDICTED)}
    mean = pl.col(SCORE_SUM) / pl.col(WEIGHT if WEIGHT in bins.columns else ROWS)
    scored = bins.drop_nulls([PREDICTED, CALIBRATION_BIN]).group_by(PREDICTED)
    ranges = scored.agg(low=mean.min(), high=mean.max()).drop_nans().sort("low").select("low", "high").rows()
    if len(classes) > 2 or not ranges or ranges[0][0] >= 0.5 - 1e-6:
        return False
    is_split_by_threshold = len(ranges) == 2 and ranges[0][1] <= ranges[1][0]
    return is_split_by_threshold or set(map(normalize_label, classes)) <= BOOLEAN_WORDS
