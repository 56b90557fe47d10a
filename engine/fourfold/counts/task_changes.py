"""Reading a tally that was counted as binary for another task. Its labels are as the log wrote them, so it can be."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from fourfold.binding.decision import PredictionColumn
from fourfold.binding.labels import normalize_label
from fourfold.binding.task import DEFAULT_AVERAGE, Binary, Multiclass, Task, asks_for_classes
from fourfold.counts.spec import RequiredStats
from fourfold.counts.tally import Counts, TableId, sum_duplicate_rows
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import LABEL, PREDICTED
from fourfold.front_end import format_option
from fourfold.ir.expressions import case, column
from fourfold.ir.to_polars import collect, from_frame
from fourfold.notes import note
from fourfold.options.settings import Settings
from fourfold.phrases import format_values

_NEGATIVE_BY_POSITIVE = {"1": "0", "true": "false", "yes": "no"}
_POSITIVE_BY_NEGATIVE = {negative: positive for positive, negative in _NEGATIVE_BY_POSITIVE.items()}


def settle_task(tally: Counts, settings: Settings, stats: RequiredStats) -> Counts:
    """Make a binary tally multiclass where the options ask for an average, or the metrics need no positive class."""
    if not isinstance(tally.spec.task, Binary):
        return tally
    if asks_for_classes(settings):
        return _split_into_two_classes(tally, settings)
    task = infer_task(tally) if stats.takes_any_classes and not tally.spec.task.negative else tally.spec.task
    if isinstance(task, Binary):
        return tally
    if len(labels := tally.list_classes(LABEL)) > 2:
        note(f"The task is taken to be multiclass, with the classes {format_values(labels)}.")
    return replace(tally, spec=replace(tally.spec, task=task))


def infer_task(tally: Counts) -> Task:
    """The task for a command that can show classes as they are, and so needs neither `positive` nor `average`.

    It is multiclass where no class was named positive, and the labels and predictions are not plainly true and false.
    Otherwise it is the task that was counted.
    """
    task = tally.spec.task
    if not isinstance(task, Binary) or task.positive or not isinstance(tally.spec.decision, PredictionColumn):
        return task
    try:
        _ = tally.label_rule
    except FourfoldError:
        return Multiclass()
    return task


def _split_into_two_classes(tally: Counts, settings: Settings) -> Counts:
    """Give the cells the names of the two classes. The tables of scores stay binary, and keep their label rule."""
    rule = tally.label_rule
    positive, negative = name_binary_classes(tally)
    if unknown := [name for name in settings.classes if name not in (positive, negative)]:
        raise FourfoldError(
            f"One score or one positive class gives two classes, here {negative!r} and {positive!r}, and "
            f"{format_option('classes')} has {format_values(unknown)}.",
            option="classes",
        )
    names = {}
    for name, mapping in ((LABEL, rule.labels), (PREDICTED, rule.predictions)):
        is_positive = mapping.binarize(column(name))
        names[name] = case((is_positive, positive), (~is_positive, negative))
    tables: dict[TableId, pl.DataFrame] = {
        (kind, keys): sum_duplicate_rows(collect(from_frame(table).add(names))) if kind == "cells" else table
        for (kind, keys), table in tally.tables.items()
        if kind != "clusters"  # Those are sums of the binary cells.
    }
    task = Multiclass(settings.average or DEFAULT_AVERAGE, classes=settings.classes, is_from_binary=True)
    return replace(tally, spec=replace(tally.spec, task=task), tables=tables, label_rule_from=rule)


def name_binary_classes(tally: Counts) -> list[str]:
    """The names of a binary task's positive and negative class, as the labels write them.

    A class that never occurs is named after the other: "0" beside "1", or "not fraud" beside "fraud".
    """
    task = tally.spec.task
    assert isinstance(task, Binary)
    mapping = tally.label_rule.labels
    positive_labels = _deduplicate_labels(mapping.positive or task.positive)
    negative_labels = _deduplicate_labels(mapping.negative or task.negative)
    if not task.positive and (len(positive_labels) > 1 or len(negative_labels) > 1):
        return ["true", "false"]  # The labels write them in several ways, such as 1 and yes.

    positive = " or ".join(positive_labels)
    negative = " or ".join(negative_labels)
    if not positive:
        positive = _POSITIVE_BY_NEGATIVE.get(normalize_label(negative), "1") if negative else "true"
    if not negative:
        negative = _NEGATIVE_BY_POSITIVE.get(normalize_label(positive), f"not {positive}")
    return [positive, negative]


def _deduplicate_labels(labels: Iterable[str]) -> list[str]:
    """One of each set of labels that mean the same, such as "Fraud" and "fraud "."""
    return list({normalize_label(label): label.strip() for label in labels}.values())
