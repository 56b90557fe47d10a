"""The figures of a report's slices, over all periods and in each, for every metric that its reader can pick."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.analysis.class_checks import check_averaged_classes
from fourfold.analysis.report.report_counts import ReportCounts, Row, Slice, TablesByKeys
from fourfold.counts.metric_checks import bind_metrics
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import CATALOGUE, f_score
from fourfold.formulas.metric import Metric
from fourfold.ir.to_polars import col
from fourfold.notes import suppress_messages

# A page has room for about this many numbers over time. Past it, computing more would only take longer.
_MAX_HISTORY_NUMBERS = 600_000
_NUMBERS_PER_METRIC = 3


@dataclass(frozen=True)
class SliceFigures:
    """Tables of `evaluate`. They lack the metrics that are `from_cells`, unless those were named."""

    # The metrics that were named, and then every other count metric.
    metrics: tuple[Metric, ...]
    # Those of them whose value and interval follow from a slice's four cells, so that a page needs only the cells.
    from_cells: tuple[Metric, ...]
    # By each grouping, with all rows under ().
    pooled: TablesByKeys
    # By the time and each grouping that was counted with it. A large one lacks some metrics.
    over_time: TablesByKeys

    def get_row(self, chosen: Slice) -> Row:
        table = self.pooled[chosen.keys]
        return table.filter(is_slice(chosen, table)).row(0, named=True)


def is_slice(chosen: Slice, table: pl.DataFrame) -> pl.Expr:
    """Whether a row of the table is of this slice."""
    pairs = chosen.to_row().items()
    return pl.all_horizontal(True, *(col(key).eq_missing(pl.lit(value, table.schema[key])) for key, value in pairs))


def compute_slice_figures(
    counts: ReportCounts, all_periods: ReportCounts, groupings: Iterable[tuple[str, ...]], *, has_cells: bool
) -> SliceFigures:
    """Pool `counts`, and follow `all_periods` over time."""
    named = counts.metric_spec.metrics
    metrics = (*named, *(_list_other_count_metrics(counts) if has_cells else ()))
    from_cells = tuple(metric for metric in metrics if _follows_from_cells(metric, counts))
    others = tuple(metric for metric in metrics if metric not in from_cells and metric not in named)

    counted = [keys for keys in dict.fromkeys(groupings) if keys and counts.has_grouping(keys)]
    pooled = _pool(counts, counted, others)
    smallest_first = sorted(counted, key=lambda keys: pooled[keys].height)
    named_to_compute = tuple(metric for metric in named if metric not in from_cells)
    # With no metric, a table still has its cells.
    choices = [(*named_to_compute, *others), named_to_compute, *([()] if from_cells else [])]
    return SliceFigures(metrics, from_cells, pooled, _follow_over_time(all_periods, smallest_first, choices))


def _pool(counts: ReportCounts, groupings: Sequence[tuple[str, ...]], others: Sequence[Metric]) -> TablesByKeys:
    min_rows = counts.settings.min_rows
    tables = {(): counts.evaluate_overall(), **counts.evaluate_each(groupings, min_rows=min_rows)}
    if not others:
        return tables
    other_spec = counts.metric_spec.with_metrics(others)
    more = counts.evaluate_each(groupings if min_rows else list(tables), other_spec, min_rows)
    more[()] = counts.evaluate((), other_spec)
    return {
        keys: table.with_columns(more[keys][name] for name in more[keys].columns if name not in table.columns)
        for keys, table in tables.items()
    }


def _follow_over_time(
    counts: ReportCounts, groupings: Sequence[tuple[str, ...]], choices: Sequence[tuple[Metric, ...]]
) -> TablesByKeys:
    """Each grouping in turn gets the first of the sets of metrics `choices` that there is still room for."""
    time = counts.roles.time
    if time is None:
        return {}
    # The charts of all rows and of each version are always shown, so they come first and are never cut short.
    always_shown = [(), counts.roles.version_keys]
    by_choice = defaultdict(list)
    room = _MAX_HISTORY_NUMBERS
    for keys in dict.fromkeys([*always_shown, *groupings]):
        if not counts.has_grouping((time, *keys)):
            continue
        numbers = _NUMBERS_PER_METRIC * counts.count_slices((time, *keys))
        chosen = next((each for each in choices if keys in always_shown or numbers * len(each) <= room), None)
        if chosen is not None:
            room = max(room - numbers * len(chosen), 0)
            by_choice[chosen].append((time, *keys))
    return {
        keys[1:]: table
        for chosen, own in by_choice.items()
        for keys, table in counts.evaluate_each(own, counts.metric_spec.with_metrics(chosen)).items()
    }


def _follows_from_cells(metric: Metric, counts: ReportCounts) -> bool:
    """Intervals with weights or clusters need more than the cells, and so does an average over classes."""
    spec = counts.tally.spec
    is_plain = not (counts.is_multiclass or spec.weight or spec.cluster)
    return is_plain and metric.family == "count" and metric.definition is None


def _list_other_count_metrics(counts: ReportCounts) -> list[Metric]:
    named = {metric.name for metric in counts.metric_spec.metrics}
    in_catalogue = [metric for metric in CATALOGUE.values() if metric.family == "count"]
    others = [metric for metric in (*in_catalogue, f_score(0.5), f_score(2)) if metric.name not in named]
    # A key that is named like a metric keeps that column.
    others = [
        metric for metric in others if not set(counts.metric_spec.columns(metric)) & {*counts.tally.spec.key_names}
    ]
    return [metric for metric in others if _suits_task(metric, counts)]


def _suits_task(metric: Metric, counts: ReportCounts) -> bool:
    metric_spec = counts.metric_spec.with_metrics([metric])
    try:
        with suppress_messages():
            bind_metrics(metric_spec, counts.tally.spec, binned=True)
            check_averaged_classes(counts.tally, metric_spec)
    except FourfoldError:
        return False
    return True
