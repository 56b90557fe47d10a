"""`curve`: the cells and count metrics of each slice at many thresholds, which are its ROC and PR curves."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from fourfold.analysis.clusters.cluster_notes import drop_intervals
from fourfold.analysis.load_counts import SlicedCounts, load_counts, uses_binned_scores
from fourfold.analysis.models import tabulate_models
from fourfold.analysis.threshold_sweep import (
    add_sweep_metrics,
    build_sweep_columns,
    count_slice_rows,
    parse_count_metrics,
    sweep_thresholds,
)
from fourfold.analysis.unlabelled_rows import account_for_rows
from fourfold.binding.decision import get_fixed_threshold
from fourfold.counts.regroup import check_on_grid
from fourfold.counts.spec import RequiredStats
from fourfold.formulas.binary import SQUARED_CELLS, sum_cells
from fourfold.formulas.columns import ACTUAL, LABEL, ROWS, SCORE, SQUARED_WEIGHT, WEIGHT
from fourfold.formulas.label_free import PREDICTIONS, SQUARED_PREDICTIONS, sum_predictions
from fourfold.formulas.metric import Cells
from fourfold.formulas.ranking import THRESHOLD_COUNTS, count_at_thresholds
from fourfold.ir.expressions import Expr, column, literal
from fourfold.ir.queries import Query, union
from fourfold.ir.to_polars import collect, from_frame
from fourfold.options.settings import Settings
from fourfold.options.table import DEFAULT_THRESHOLD, LogInput

CURVE_METRICS = ("precision", "recall", "fpr", "f1")
DEFAULT_POINTS = 50  # As many rows as the terminal shows.

# How many of the curve's thresholds a score meets.
_THRESHOLDS_MET = "ff_thresholds_met"
_CURVE_PART = "ff_curve_part"


def compute_curve(
    log: LogInput, settings: Settings, thresholds: Sequence[float], *, all_thresholds: bool = False
) -> pl.DataFrame:
    """A row for each slice and threshold. `thresholds` must ascend. If there are none, they are chosen."""
    compute = partial(_compute_for_one_model, thresholds=thresholds, all_thresholds=all_thresholds)
    return tabulate_models(log, settings, compute, within=["threshold"])


def _compute_for_one_model(
    log: LogInput, settings: Settings, thresholds: Sequence[float], *, all_thresholds: bool
) -> pl.DataFrame:
    metric_spec = parse_count_metrics(settings, CURVE_METRICS, "curve")
    is_exact_sweep = all_thresholds and not uses_binned_scores(log, settings)
    stats = RequiredStats(
        score_needed_for="curve",
        squared_weights=metric_spec.z is not None,
        score_grid=not thresholds and not is_exact_sweep,
        thresholds=tuple(thresholds),
        sweeps_thresholds=True,
        needs_label=metric_spec.needs_label,
        counts_unlabelled=bool(metric_spec.label_free),
    )
    with load_counts(log, settings, stats) as counts:
        account_for_rows(counts.tally, metric_spec, by_score=True)
        if all_thresholds:
            cells = sweep_thresholds(counts, metric_spec)
        else:
            by_labels = metric_spec.needs_label or not counts.tally.distinct_classes[LABEL].has_nulls()
            thresholds = thresholds or choose_curve_thresholds(counts, needs_label=by_labels)
            cells = _sum_cells_at_thresholds(counts, thresholds)
        query = add_sweep_metrics(cells, metric_spec)
        if settings.min_rows:
            query = query.join(count_slice_rows(counts, needs_label=metric_spec.needs_label), counts.ids)
        columns = build_sweep_columns(query, metric_spec)
        if metric_spec.z is not None:
            columns |= drop_intervals(
                counts.tally.spec.cluster, [metric.name for metric in metric_spec.metrics], "curve"
            )
        return counts.collect_result(query, columns, within=["threshold"])


def choose_curve_thresholds(counts: SlicedCounts, *, needs_label: bool = True) -> list[float]:
    """Choose thresholds among the edges of the score bins, evenly spaced along the overall ROC and PR curves.

    Without `needs_label` they are evenly spaced by the share of all rows that they flag.
    """
    scores = counts.to_overall().binarize("scores")
    points = collect(count_at_thresholds(scores if needs_label else scores.add({ACTUAL: literal(True)}), []))
    points = points.filter(pl.col(SCORE).is_finite()).sort(SCORE)
    if points.height > DEFAULT_POINTS:
        points = _thin_curve(points, DEFAULT_POINTS)
    return points[SCORE].to_list() or [DEFAULT_THRESHOLD]


def _thin_curve(points: pl.DataFrame, max_points: int) -> pl.DataFrame:
    """Split a curve into parts of equal length, and keep the point of each whose threshold has the fewest digits."""
    tp, fp = pl.col(THRESHOLD_COUNTS.tp.name), pl.col(THRESHOLD_COUNTS.fp.name)
    # The position in the grid counts a little too, so that ranges of scores with few rows still get points.
    grid_position = pl.int_range(pl.len()) / pl.len() / 4
    coordinates = (tp / tp.max(), fp / fp.max(), tp / (tp + fp), grid_position)
    distance = pl.sum_horizontal(coordinate.fill_nan(0).diff().abs() for coordinate in coordinates).cum_sum()
    part = (distance / distance.max() * (max_points - 1)).floor()

    score = pl.col(SCORE)
    significant_digits = score.cast(pl.String).str.replace_all(r"e.*|[-.]", "").str.strip_chars("0").str.len_bytes()
    roundest_first = points.with_columns(part.alias(_CURVE_PART)).sort(significant_digits, (score - 0.5).abs(), SCORE)
    return roundest_first.filter(pl.col(_CURVE_PART).is_first_distinct()).sort(SCORE)


def _sum_cells_at_thresholds(counts: SlicedCounts, thresholds: Sequence[float]) -> Query:
    """The cells of each slice at each threshold.

    A log has just been counted in bins with these edges. A tally or a store has only the edges of its grid, and the
    threshold that it was counted at.
    """
    if counts.plan is not None:
        return _sum_cells_at_edges(counts, thresholds)

    spec = counts.tally.spec
    counted_threshold = get_fixed_threshold(spec.decision)
    edges = [threshold for threshold in thresholds if threshold != counted_threshold]
    for edge in edges:
        check_on_grid(edge, spec, "tally")
    queries = []
    if edges:
        queries.append(_sum_cells_at_edges(counts, edges))
    if counted_threshold in thresholds:
        cells = counts.binarize("cells")
        sums = sum_cells(cells, counts.ids).join(sum_predictions(cells, counts.ids), counts.ids)
        queries.append(sums.add({SCORE: literal(counted_threshold)}))
    return union([query.select(queries[0].names) for query in queries])


def _sum_cells_at_edges(counts: SlicedCounts, edges: Sequence[float]) -> Query:
    """The cells of each slice at ascending thresholds that are edges of the tally's score bins."""
    scores = counts.binarize("scores")
    ids = counts.ids
    amounts = [(Cells.named(), PREDICTIONS, column(WEIGHT if WEIGHT in scores.names else ROWS))]
    if SQUARED_WEIGHT in scores.names:
        amounts.append((SQUARED_CELLS, SQUARED_PREDICTIONS, column(SQUARED_WEIGHT)))

    # Rows are grouped by how many thresholds they meet. At the k-th, those that meet k or more are flagged.
    met = column(_THRESHOLDS_MET)
    actual = column(ACTUAL)
    group_sums: dict[str, Expr] = {}
    cell_sums: dict[str, Expr] = {}
    for cells, predictions, weight in amounts:
        for flagged, unflagged, total in (
            (cells.tp, cells.fn, weight.sum(actual)),
            (cells.fp, cells.tn, weight.sum(~actual)),
            (predictions.flagged, predictions.unflagged, weight.cast("float64").sum()),
        ):
            group_name = f"ff_group_{flagged.name}"
            group_sums[group_name] = total
            group_sum = column(group_name).coalesce(0)
            cell_sums[flagged.name] = group_sum.cumsum_over(ids, met)
            cell_sums[unflagged.name] = group_sum.cumsum_over(ids, -met) - group_sum

    scored = scores.where(column(SCORE).is_not_null())
    scored = scored.add({_THRESHOLDS_MET: column(SCORE).bin_index(tuple(edges)).cast("integer")})
    group_ids = [*ids, _THRESHOLDS_MET]
    # The first group meets no threshold. It counts in the sums, but is no point of the curve.
    groups = pl.DataFrame({_THRESHOLDS_MET: range(len(edges) + 1), SCORE: pl.Series([None, *edges], dtype=pl.Float64)})
    all_groups = count_slice_rows(counts).join(from_frame(groups), [])
    summed = all_groups.join(scored.group(group_ids, group_sums), group_ids)
    return summed.select([*ids, SCORE], cell_sums).where(column(SCORE).is_not_null())
