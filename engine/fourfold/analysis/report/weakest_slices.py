"""The slices that a report names as weakest: those that `find` would give, by the report's keys and metrics."""

from dataclasses import dataclass, replace

from fourfold.analysis.comparison.binarize import express_accuracy_as_recall
from fourfold.analysis.find.find import FoundSlice, can_search, find_worse_slices
from fourfold.analysis.report.report_counts import ReportCounts, Slice
from fourfold.binding.keys import list_finest_groupings
from fourfold.binding.task import Binary, Multilabel
from fourfold.formulas.catalogue.count_metrics import accuracy, error_rate
from fourfold.formulas.columns import CELLS
from fourfold.formulas.metric import Metric
from fourfold.formulas.significance import normal_quantile
from fourfold.notes import suppress_messages

_MAX_NAMED = 3
_DEPTH = 3


@dataclass(frozen=True)
class WeakSlice:
    slice: Slice
    metric: Metric
    # How many fewer errors it would have if it did as well as the other rows.
    excess_errors: float


@dataclass(frozen=True)
class SliceSearchResult:
    # Those that were searched by.
    metrics: tuple[Metric, ...]
    # The most errors first. None lies inside another.
    weakest: tuple[WeakSlice, ...]


def find_weakest_slices(counts: ReportCounts) -> SliceSearchResult | None:
    """Search the slices, or return None where `find` takes none of the metrics, or not these counts."""
    metrics = choose_search_metrics(counts)
    groupings = counts.roles.list_groupings(counts.settings.slicing).values()
    finest = list_finest_groupings(filter(counts.has_grouping, groupings))
    level = counts.settings.ci
    if not metrics or not any(finest) or level is None or (counts.tally.spec.cluster and not counts.has_rows):
        return None
    # Keys that were not all crossed take a search for each grouping, and these share the chance of a false finding.
    z = normal_quantile(1 - (1 - level) / len(finest))
    metric_spec = replace(counts.metric_spec, metrics=metrics, z=z)
    found: list[FoundSlice] = []
    with suppress_messages():
        for keys in finest:
            found += find_worse_slices(counts.group_by(keys, counts.settings.min_rows), metric_spec, _DEPTH, _MAX_NAMED)

    by_name = {metric.name: metric for metric in metrics}
    weakest: list[WeakSlice] = []
    for each in sorted(found, key=lambda each: -each.excess_errors):
        own = Slice.from_row(each.key_values, list(each.key_values))
        if not any(own.is_nested_with(worse.slice) for worse in weakest):
            weakest.append(WeakSlice(own, by_name[each.metric], each.excess_errors))
    return SliceSearchResult(metrics, tuple(weakest[:_MAX_NAMED]))


def choose_search_metrics(counts: ReportCounts) -> tuple[Metric, ...]:
    metrics = [metric for metric in counts.metric_spec.metrics if can_search(metric) and not metric.depends_on_size]
    task = counts.tally.spec.task
    if isinstance(task, Binary):
        # Accuracy follows the share of positives, so it would call a slice weak for having many.
        metrics = [metric for metric in metrics if metric.formula not in (accuracy, error_rate)] or metrics
        if counts.tally.provisional:  # Provisional periods lack their negatives, which would make their slices weak.
            return tuple([metric for metric in metrics if _needs_no_negatives(metric)] or metrics)
        return tuple(metrics)
    if isinstance(task, Multilabel) and task.average == "micro":
        return tuple(metrics)
    of_rows = {metric.name for metric in express_accuracy_as_recall(metrics, task)}
    return tuple(metric for metric in metrics if metric.name in of_rows or not metric.needs_label)


def _needs_no_negatives(metric: Metric) -> bool:
    """Whether a metric needs no label, or is a ratio of tp and fn alone, as recall is."""
    ratio = metric.ratio()
    if ratio is None:
        return not metric.needs_label
    return not any(coefficients[CELLS.index(cell)] for coefficients in ratio for cell in ("fp", "tn"))
