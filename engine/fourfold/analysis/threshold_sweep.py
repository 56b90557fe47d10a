"""What `curve` and `threshold` share: the cells of each slice at every distinct score."""

from collections.abc import Callable, Sequence

import polars as pl

from fourfold.analysis.load_counts import SlicedCounts
from fourfold.analysis.results import SLICE_ROWS, score_or_null
from fourfold.counts.tally import Counts
from fourfold.engines.exact_ranking import CostBinder, RankingSpec
from fourfold.errors import FourfoldError
from fourfold.formulas.binary import add_count_metrics, count_log_rows, sum_row_counts
from fourfold.formulas.catalogue import parse_metrics
from fourfold.formulas.columns import ACTUAL, CELLS, LABEL, ROWS, SCORE
from fourfold.formulas.label_free import add_prediction_metrics, add_predictions_at_thresholds
from fourfold.formulas.metric import MetricSpec
from fourfold.formulas.ranking import ThresholdDetail, cells_at_thresholds, count_at_thresholds
from fourfold.front_end import format_command
from fourfold.ir.expressions import Expr, column, when
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import to_lazy_frame
from fourfold.options.settings import Settings

POSITIVE_ROWS = "ff_positive_rows"

# Takes the cells at every threshold and the columns that tell slices apart, and returns the rows to keep.
RowSelector = Callable[[Query, Sequence[str]], Query]


def parse_count_metrics(settings: Settings, default: tuple[str, ...], command: str) -> MetricSpec:
    """Parse the metrics of a command that varies the threshold, and so takes only those that depend on it."""
    metric_spec = parse_metrics(settings, default)
    if constant_metrics := [metric for metric in metric_spec.metrics if not metric.reads_flags]:
        name = constant_metrics[0].name
        raise FourfoldError(
            f"{name} does not depend on a threshold, so {format_command(command)} cannot give it. "
            f"Use {format_command('evaluate')}.",
            option="metrics",
            value=name,
        )
    return metric_spec


def sweep_thresholds(
    counts: SlicedCounts,
    metric_spec: MetricSpec,
    select_rows: RowSelector | None = None,
    detail: ThresholdDetail = ThresholdDetail.AT_EVERY_SCORE,
    bind_cost: CostBinder | None = None,
) -> Query:
    """The cells at each distinct score of each slice, or at each bin's edge if the scores are binned.

    `select_rows` runs inside the engine, so that the rows which it drops are never all in memory. `detail` says
    which rows it could choose, so that an engine may skip the others. Where a metric counts unlabelled rows, their
    scores are among the thresholds. `bind_cost` adds the costs at each score, and needs the log's rows.
    """
    tally = counts.tally
    with_unlabelled = bool(metric_spec.label_free) and _has_unlabelled_rows(tally)

    def compute_cells(threshold_counts: Query, ids: Sequence[str]) -> Query:
        cells = cells_at_thresholds(threshold_counts, ids, weighted=tally.spec.weight is not None)
        if metric_spec.label_free:
            cells = add_predictions_at_thresholds(cells, ids)
        return cells if select_rows is None else select_rows(cells, ids)

    if counts.is_binned:
        scores = counts.binarize("scores")
        return compute_cells(count_at_thresholds(scores, counts.ids, with_unlabelled=with_unlabelled), counts.ids)
    ranking = RankingSpec(
        tally.spec.scores[0],
        tally.label_rule.labels,
        compute_cells,
        detail,
        as_thresholds=True,
        with_unlabelled=with_unlabelled,
        bind_cost=bind_cost,
    )
    return counts.rank_exactly(ranking)


def _has_unlabelled_rows(tally: Counts) -> bool:
    return tally.distinct_classes[LABEL].has_nulls() or bool(tally.label_rule.labels.left_out)


def add_sweep_metrics(cells: Query, metric_spec: MetricSpec) -> Query:
    """Add the metrics to a table of the cells at some thresholds."""
    return add_prediction_metrics(add_count_metrics(cells, metric_spec), metric_spec)


def count_slice_rows(counts: SlicedCounts, *, needs_label: bool = True) -> Query:
    """A row for every slice: SLICE_ROWS counts its scored rows, and POSITIVE_ROWS the positive ones.

    With `needs_label`, the first counts only those that are labelled.
    """
    table = counts.binarize("scores" if counts.tally.has_table("scores") else "cells")
    actual = column(ACTUAL)
    score = score_or_null(table.names)
    sums = {
        SLICE_ROWS: sum_row_counts(actual, score)["n"] if needs_label else count_log_rows(score.is_not_null()),
        POSITIVE_ROWS: column(ROWS).sum(actual & score.is_not_null()),
    }
    return table.group(counts.ids, sums)


def build_sweep_columns(query: Query, metric_spec: MetricSpec) -> dict[str, Expr]:
    """The result's columns after the keys: the threshold, the cells and the metrics."""
    threshold = column(SCORE).cast("float64")
    if to_lazy_frame(query).collect_schema()[SCORE] == pl.Float32:
        # By way of text, a float32 0.7 shows as 0.7. That rounds twice, so check that it is still the same float32.
        shortest = column(SCORE).cast("text").cast("float64")
        threshold = when(shortest.cast("float32").eq(column(SCORE)), shortest, threshold)
    # Engines differ in which of -0.0 and 0.0 stands for both.
    threshold = when(threshold.eq(0), 0.0, threshold)
    metric_names = [name for metric in metric_spec.metrics for name in metric_spec.columns(metric)]
    return {"threshold": threshold} | {name: column(name) for name in (*CELLS, *metric_names)}
