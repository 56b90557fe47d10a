"""Which metrics a tally can give. A job is checked by these rules before it counts, and a command after."""

from dataclasses import replace

from fourfold.binding.decision import has_default_threshold
from fourfold.binding.task import Multiclass, get_average
from fourfold.counts.spec import CountSpec
from fourfold.counts.tally import Counts
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue.registry import NON_NEGATIVE
from fourfold.formulas.columns import SCORE_OUT_OF_RANGE
from fourfold.formulas.metric import MetricSpec
from fourfold.front_end import format_option


def bind_metrics(metric_spec: MetricSpec, spec: CountSpec, *, binned: bool) -> MetricSpec:
    """Give the metrics the average of the count spec's task, and refuse those that its scores cannot give.

    With `binned`, ranking metrics would come from binned scores and not from the log's rows.
    """
    check_drift_has_one_score(metric_spec, spec)
    task = spec.task
    is_multiclass = isinstance(task, Multiclass)
    has_class_scores = isinstance(task, Multiclass) and bool(task.score_classes)
    average = get_average(task)
    for metric in metric_spec.filter_family("ranking", "probability", "top"):
        needs_class_scores = metric.family == "top" or (is_multiclass and not metric.needs_calibration_bins)
        if needs_class_scores and not has_class_scores:
            raise FourfoldError(
                f"{format_option('metrics', metric.name)} needs a score for each class, as in "
                f"{format_option('score', 'cat,dog,bird')}. One score beside a predicted class is its confidence, "
                "which serves ece and calibration.",
                option="metrics",
                value=metric.name,
            )
        if metric.family == "ranking" and has_class_scores and (binned or average == "micro"):
            raise FourfoldError(
                f"For a multiclass task, {metric.name} needs the log itself, and {format_option('average', 'macro')}, "
                "weighted or none.",
                option="metrics",
                value=metric.name,
            )
    if isinstance(task, Multiclass) and len(task.score_classes) > 2:
        # Summed over the classes, the Brier score passes 1, and with scores that are not normalised it passes 2.
        metric_spec = metric_spec.with_metrics(
            replace(metric, range=NON_NEGATIVE) if metric.is_mean_loss else metric for metric in metric_spec.metrics
        )
    return replace(metric_spec, average=average)


def check_drift_has_one_score(metric_spec: MetricSpec, spec: CountSpec) -> None:
    """Refuse a drift metric for a multiclass task, whose tally keeps no binned scores."""
    drift_metrics = metric_spec.filter_family("drift")
    if drift_metrics and isinstance(spec.task, Multiclass):
        raise FourfoldError(
            f"{drift_metrics[0].name} follows one score, and a multiclass task keeps no binned scores. Count the log "
            f"with just one column in {format_option('score')}, such as a class's score or the confidence, and with no "
            f"{format_option('average')}.",
            option="metrics",
            value=drift_metrics[0].name,
        )


def has_scores_out_of_range(tally: Counts) -> bool:
    """Whether the default threshold was applied to scores outside 0..1, which makes the cells meaningless."""
    cells = tally.get_table("cells")
    return (
        has_default_threshold(tally.spec.decision)
        and SCORE_OUT_OF_RANGE in cells.columns
        and bool(cells[SCORE_OUT_OF_RANGE].any())
    )
