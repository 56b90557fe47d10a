"""Which metrics a tally can give. A job is checked by these rules before it counts, and a command after."""

from dataclasses import replace

from fourfold.binding.decision import has_default_threshold
from fourfold.binding.task import (
    Binary,
    Multiclass,
    Multilabel,
    get_average,
    get_averaged_classes,
    get_score_classes,
    has_one_binary_score,
)
from fourfold.counts.spec import CountSpec
from fourfold.counts.tally import Counts
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue.registry import NON_NEGATIVE
from fourfold.formulas.columns import SCORE_OUT_OF_RANGE
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.front_end import format_option

MAX_PAIRED_CLASSES = 30


def bind_metrics(metric_spec: MetricSpec, spec: CountSpec, *, binned: bool) -> MetricSpec:
    """Give the metrics the average of the count spec's task, and refuse those that its scores cannot give.

    With `binned`, ranking metrics would come from binned scores and not from the log's rows.
    """
    check_drift_has_one_score(metric_spec, spec)
    check_metrics_are_counted(metric_spec, spec)
    task = spec.task
    average = get_average(task)
    for metric in metric_spec.metrics:
        if problem := _find_problem(metric, spec, binned=binned):
            raise FourfoldError(
                f"{format_option('metrics', metric.name)} {problem}", option="metrics", value=metric.name
            )
    if isinstance(task, Multiclass) and len(task.score_classes) > 2:
        # Summed over the classes, the Brier score passes 1, and with scores that are not normalised it passes 2.
        metric_spec = metric_spec.with_metrics(
            replace(metric, range=NON_NEGATIVE) if metric.is_mean_loss else metric for metric in metric_spec.metrics
        )
    classes = get_averaged_classes(task)
    return replace(metric_spec, average=average, classes=classes, is_multilabel=isinstance(task, Multilabel))


def check_metrics_are_counted(metric_spec: MetricSpec, spec: CountSpec) -> None:
    for metric in metric_spec.filter_family("prediction"):
        if not metric.reads_flags:
            check_is_counted("unscored", spec, f"The metric {metric.name}", "metrics")


def check_is_counted(name: str, spec: CountSpec, subject: str, option: str) -> None:
    """Refuse what reads a count that a table of counts did not have. As 0, that would pass any test."""
    if name in spec.absent_counts:
        raise FourfoldError(
            f"{subject} needs the number of {name} rows, and the table of counts has no column {name!r}. Add that "
            "column, and rebuild any store that was made without it.",
            option=option,
            value=name,
        )


def _find_problem(metric: Metric, spec: CountSpec, *, binned: bool) -> str | None:
    """Why the task cannot give a metric, as the rest of a sentence that starts with it."""
    task = spec.task
    if isinstance(task, Multilabel):
        return _find_multilabel_problem(metric, task)
    is_confidence = not has_one_binary_score(task) and metric.family in ("ranking", "probability")
    needs_class_scores = metric.family == "top" or (is_confidence and not metric.needs_calibration_bins)
    if needs_class_scores and not get_score_classes(task):
        advice = f", and that of a positive class goes with {format_option('positive')}" if is_confidence else ""
        return (
            f"needs a score for each class, as in {format_option('score', 'cat,dog,bird')}. One score beside a "
            f"predicted class is its confidence, which serves ece and calibration{advice}."
        )
    if isinstance(task, Multiclass):
        return _find_multiclass_problem(metric, task, binned=binned, is_clustered=bool(spec.cluster))
    return None


def _find_multiclass_problem(metric: Metric, task: Multiclass, *, binned: bool, is_clustered: bool) -> str | None:
    if metric.family == "ranking" and task.score_classes and (binned or task.average == "micro"):
        return f"needs the log itself for a multiclass task, and {format_option('average', 'macro')}, weighted or none."
    if metric.is_one_vs_one and len(task.classes) == 1:
        return f"compares classes with each other, and {format_option('classes')} has only one."
    if metric.is_one_vs_one and len(task.classes or task.score_classes) > MAX_PAIRED_CLASSES:
        return f"ranks the log once for each pair of classes, so it takes at most {MAX_PAIRED_CLASSES}. Use roc_auc."
    if task.is_from_binary and task.average == "none" and metric.family == "ranking" and not metric.has_delong_interval:
        return f"is of the positive class alone. Leave out {format_option('average', 'none')}."
    if task.classes and task.average != "none" and metric.family == "prediction" and metric.reads_flags:
        return f"is not averaged over some {format_option('classes')}. Use {format_option('average', 'none')}."
    if task.classes and is_clustered and task.average == "micro" and metric.family == "count" and not metric.multiclass:
        return f"has no clustered interval as a micro average over some {format_option('classes')}."
    return None


def _find_multilabel_problem(metric: Metric, task: Multilabel) -> str | None:
    if metric.disagreement is not None or metric.is_one_vs_one:
        return "needs one class in each row, and these rows have tags."
    if metric.family == "ranking" and task.average == "samples":
        return f"is of each tag, so it takes {format_option('average', 'macro')}, micro, weighted or none."
    if metric.family not in ("count", "ranking") and (metric.family != "prediction" or metric.reads_flags):
        return (
            "is not computed for tags, which have count metrics, ranking metrics and coverage. Take one tag at a time, "
            "by its own columns."
        )
    return None


def check_drift_has_one_score(metric_spec: MetricSpec, spec: CountSpec) -> None:
    """Refuse a drift metric for a multiclass task, whose tally keeps no binned scores."""
    drift_metrics = metric_spec.filter_family("drift")
    if drift_metrics and not isinstance(spec.task, Binary):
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
