"""What to check and to say about the classes, or the tags, that an average runs over."""

import re

from fourfold.binding.class_columns import check_not_misspelt
from fourfold.binding.decision import ByThreshold
from fourfold.binding.labels import warn_of_near_duplicates
from fourfold.binding.task import Multiclass, Multilabel
from fourfold.counts.tally import Counts
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import CLASS, LABEL, PREDICTED
from fourfold.formulas.metric import Cells, Metric, MetricSpec
from fourfold.formulas.multiclass import is_of_all_classes
from fourfold.front_end import format_option
from fourfold.notes import note, warn
from fourfold.phrases import format_values

_ORDERED_CLASS = re.compile(r"-?[0-9]+(\.[0-9]+)?|true|false")


def check_averaged_classes(tally: Counts, metric_spec: MetricSpec) -> None:
    task = tally.spec.task
    if isinstance(task, Multiclass):
        labels, predictions = set(tally.list_classes(LABEL)), set(tally.list_classes(PREDICTED))
        _check_classes(task, labels, predictions, metric_spec)
        for metric in metric_spec.metrics:
            if metric.disagreement is not None and task.average != "none":
                _check_order(metric, task, labels | predictions)
    elif isinstance(task, Multilabel):
        _check_tags(task, tally, metric_spec)


def _check_classes(task: Multiclass, labels: set[str], predictions: set[str], metric_spec: MetricSpec) -> None:
    if task.classes:
        _check_listed_occur(task.classes, labels | predictions)
        return
    has_average = any(not is_of_all_classes(metric) for metric in metric_spec.filter_family("count"))
    if labels and has_average and task.average in ("macro", "none") and not task.is_from_binary:
        _note_only_predicted(sorted(predictions - labels), "class")


def _check_listed_occur(listed: tuple[str, ...], found: set[str]) -> None:
    absent = [name for name in listed if name not in found]
    if found and len(absent) == len(listed):
        check_not_misspelt(listed, found)
        # A quiet day may have none of them, so this is no error.
        listed_text, found_text = format_values(listed), format_values(sorted(found))
        warn(f"None of {format_option('classes')} {listed_text} occurs. The log has {found_text}.")
    elif found and absent:
        note(f"{format_values(absent)} never occurs, and counts in a macro average as a class that is undefined.")


def _note_only_predicted(names: list[str], noun: str) -> None:
    if names:
        note(
            f"{format_values(names, 5)} {'is' if len(names) == 1 else 'are'} only ever predicted, and each counts as a "
            f"{noun}. To average over the true ones alone, name those with {format_option('classes')}."
        )


def _check_order(metric: Metric, task: Multiclass, found: set[str]) -> None:
    """A weighted kappa needs each class's place. The alphabet's order is seldom the one that is meant."""
    if task.classes and (unplaced := sorted(found - set(task.classes))):
        raise FourfoldError(
            f"{metric.name} needs every class's place in the order, and {format_option('classes')} lacks "
            f"{format_values(unplaced)}. List them all, from the lowest to the highest.",
            option="classes",
            value=unplaced[0],
        )
    if not task.classes and not all(map(_ORDERED_CLASS.fullmatch, found)):
        raise FourfoldError(
            f"{metric.name} needs the order of the classes {format_values(sorted(found))}. List them with "
            f"{format_option('classes')}, from the lowest to the highest.",
            option="classes",
        )


def _check_tags(task: Multilabel, tally: Counts, metric_spec: MetricSpec) -> None:
    tags = tally.get_table("tags")
    true_tags = set(tags.filter(tags[LABEL] == "true")[CLASS].unique())
    predicted_tags = set(tags.filter(tags[PREDICTED] == "true")[CLASS].unique())
    if tally.list_classes(LABEL) == ["1"] and isinstance(tally.spec.decision, ByThreshold):
        warn(
            "Every row has exactly one tag, and each tag is predicted by a threshold. If the labels are one-hot "
            f"classes, give {format_option('label')} each row's class, and the highest score will decide."
        )
    if task.tags:
        if task.skips_other_tags and tags.is_empty() and tally.list_classes(LABEL) and tally.list_classes(PREDICTED):
            warn(f"None of {format_option('classes')} {format_values(task.tags)} occurs, so every row counts as right.")
        _check_listed_occur(task.tags, true_tags | predicted_tags)
        return
    if len(true_tags) > 1 and len(predicted_tags) > 1 and true_tags.isdisjoint(predicted_tags):
        raise FourfoldError(
            f"The labels ({format_values(sorted(true_tags), 5)}) and the predictions "
            f"({format_values(sorted(predicted_tags), 5)}) have no tag in common. Write them alike.",
            option="prediction",
        )
    warn_of_near_duplicates(true_tags | predicted_tags)
    if task.average in ("macro", "none"):
        _note_only_predicted(sorted(predicted_tags - true_tags), "tag")
    for metric in metric_spec.filter_family("count"):
        if task.average != "none" and metric.multilabel is None and "tn" in metric.formula(Cells.named()).columns():
            note(
                f"{metric.name} depends on how many tags there are, taken to be the "
                f"{len(true_tags | predicted_tags):,} that occur. To fix that number, name them with "
                f"{format_option('classes')}."
            )
