"""Estimates of metrics, and the changes between the estimates of two arms.

A table of estimates has a row for each slice and metric. An interval is kept as its two margins, the distances from
the value down and up to its ends, since those combine into the interval of a difference.

A table of changes has the candidate's estimate, the baseline's beside it, and the change with its own margins.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from fourfold.analysis.clusters.margins import NEGATIVE_UNITS, POSITIVE_UNITS, compute_clustered_margins, widen_margins
from fourfold.analysis.comparison.arms import split_arms
from fourfold.analysis.load_counts import SlicedCounts
from fourfold.analysis.metric_query import build_metric_query
from fourfold.analysis.results import SLICE_ROWS
from fourfold.binding.keys import key_name_error
from fourfold.binding.task import Binary, Multilabel, get_averaged_classes
from fourfold.engines.pair_join import ARM
from fourfold.formulas.binary import (
    SQUARED_CELLS,
    cells_with_variance,
    has_squared_cells,
    sum_cells,
    to_cell_formula,
)
from fourfold.formulas.catalogue.count_metrics import recall, specificity
from fourfold.formulas.columns import CELLS, CLASS, FLAGGED, LABEL, PREDICTED, ROW_COUNTS, ROWS
from fourfold.formulas.intervals import Interval, add_margins, margin_high, margin_low, wilson_interval
from fourfold.formulas.label_free import (
    PREDICTIONS,
    add_prediction_margins,
    average_prediction_metrics,
    compute_score_metrics,
    count_prediction_rows,
    counted_rows,
    flag_any_prediction,
    sum_class_predictions,
    sum_predictions,
)
from fourfold.formulas.metric import Cells, Metric, MetricSpec, has_interval_with_average
from fourfold.ir.expressions import Expr, column, least, literal, null
from fourfold.ir.queries import Query, union
from fourfold.ir.to_polars import collect, cols, from_frame, join_nulls_equal, to_polars_expr

# The columns of an estimate, beside SLICE_ROWS.
METRIC = "ff_metric"
VALUE = "ff_value"
MARGIN_LOW = "ff_margin_low"
MARGIN_HIGH = "ff_margin_high"
# Kish's effective sample size of each label, which with no weights is its number of rows.
EFFECTIVE_POSITIVES = "ff_effective_positives"
EFFECTIVE_NEGATIVES = "ff_effective_negatives"
RECALL = "ff_recall"
SPECIFICITY = "ff_specificity"
# Whether the metric is undefined only because the model predicts the same class for every row.
CONSTANT_PREDICTION = "ff_constant_prediction"

_ESTIMATE_TYPES: dict[str, pl.DataType] = {
    SLICE_ROWS: pl.Int64(),
    VALUE: pl.Float64(),
    MARGIN_LOW: pl.Float64(),
    MARGIN_HIGH: pl.Float64(),
    EFFECTIVE_POSITIVES: pl.Float64(),
    EFFECTIVE_NEGATIVES: pl.Float64(),
    RECALL: pl.Float64(),
    SPECIFICITY: pl.Float64(),
    CONSTANT_PREDICTION: pl.Boolean(),
}


def name_baseline_column(name: str) -> str:
    """Name the column that holds the baseline's figure, in a table of changes."""
    return f"{name}_baseline"


# The further columns of a change.
BASELINE_VALUE = name_baseline_column(VALUE)
BASELINE_SIZE = name_baseline_column(SLICE_ROWS)
CHANGE = "ff_change"
CHANGE_MARGIN_LOW = "ff_change_margin_low"
CHANGE_MARGIN_HIGH = "ff_change_margin_high"


class Estimate(NamedTuple):
    """A value, and how far its interval extends down and up before it is clipped to the metric's range."""

    value: pl.Expr
    down: pl.Expr
    rise: pl.Expr

    def where(self, condition: pl.Expr, otherwise: "Estimate") -> "Estimate":
        return Estimate(*(pl.when(condition).then(a).otherwise(b) for a, b in zip(self, otherwise, strict=True)))

    def times(self, factor: float) -> "Estimate":
        return Estimate(*(figure * factor for figure in self))

    def minus(self, other: "Estimate") -> "Estimate":
        """The difference from an independent estimate, by MOVER (Newcombe's square-and-add method)."""
        down = (self.down**2 + other.rise**2).sqrt()
        rise = (self.rise**2 + other.down**2).sqrt()
        return Estimate(self.value - other.value, down, rise)


# The two estimates in a row of a table of changes.
OWN = Estimate(*map(pl.col, (VALUE, MARGIN_LOW, MARGIN_HIGH)))
REFERENCE = Estimate(*(pl.col(name_baseline_column(name)) for name in (VALUE, MARGIN_LOW, MARGIN_HIGH)))


_CELLS = Cells.named()
# See `_estimate_with_delong`. A power of 2 divides and multiplies with no rounding error.
_Z_DIVISOR = 1024
# With no keys and no sums, a group would have no row.
_ANY_SUM = {ROWS: column(ROWS).sum()}


def list_class_columns(metric_spec: MetricSpec) -> list[str]:
    """[CLASS] if each class has its own row, and otherwise no column."""
    return [CLASS] if metric_spec.average == "none" else []


def look_up_by_metric(
    metrics: Iterable[Metric], look_up: Callable[[Metric], object], dtype: type[pl.DataType]
) -> pl.Expr:
    """For each row of a table that has METRIC, what a function gives for its metric."""
    return pl.col(METRIC).replace_strict({metric.name: look_up(metric) for metric in metrics}, return_dtype=dtype)


def look_up_range_width(metrics: Iterable[Metric]) -> pl.Expr:
    """The width of each row's metric's range, which no difference can exceed."""
    return look_up_by_metric(metrics, lambda metric: float(metric.range[1] - metric.range[0]), pl.Float64)


def build_metric_enum(metrics: Iterable[Metric]) -> pl.Enum:
    """A type for the metrics' names, which sorts them in the order in which they were asked for."""
    return pl.Enum([metric.name for metric in metrics])


def list_slice_columns(counts: SlicedCounts, metric_spec: MetricSpec) -> list[str]:
    """List the columns that, with METRIC, tell one arm's estimates apart."""
    return [name for name in counts.ids if name != ARM] + list_class_columns(metric_spec)


def check_keys_are_not_reserved(counts: SlicedCounts, metric_spec: MetricSpec) -> None:
    """Refuse a key with the name of a column that estimates are computed from, as `evaluate` would."""
    reserved = {*ROW_COUNTS, *CELLS}
    for metric in metric_spec.metrics:
        if not _is_binary_count_metric(metric, counts):
            reserved.update(metric_spec.columns(metric))
    for key in counts.tally.spec.keys:
        if key.name in reserved and key.name in counts.keys:
            raise key_name_error(key, "is that of a count or a metric")


def _is_binary_count_metric(metric: Metric, counts: SlicedCounts) -> bool:
    return metric.family == "count" and isinstance(counts.tally.spec.task, Binary)


# Estimates


def compute_estimates(counts: SlicedCounts, metric_spec: MetricSpec) -> pl.DataFrame:
    """Compute an estimate for each slice and metric."""
    z = metric_spec.z
    assert z is not None
    estimates = []
    by_cell_rule, by_delong, others = [], [], []
    for metric in metric_spec.metrics:
        if metric.family in ("prediction", "score"):
            estimates.append(_estimate_label_free(counts, metric_spec, metric, z))
        elif _is_binary_count_metric(metric, counts):
            by_cell_rule.append(metric)
        elif metric.has_delong_interval and has_interval_with_average(metric, metric_spec.average):
            by_delong.append(metric)
        else:
            others.append(metric)

    if by_cell_rule:
        estimates.append(_estimate_with_cell_rule(counts, by_cell_rule, z))
    if by_delong:
        estimates.append(_estimate_with_delong(counts, replace(metric_spec, metrics=tuple(by_delong)), z))
    if others:
        estimates.append(_estimate_as_evaluate(counts, replace(metric_spec, metrics=tuple(others))))
    table = pl.concat(estimates)
    return _allow_for_clusters(table, counts, metric_spec) if counts.tally.spec.cluster else table


def _allow_for_clusters(estimates: pl.DataFrame, counts: SlicedCounts, metric_spec: MetricSpec) -> pl.DataFrame:
    """Widen the margins, or take them away, and count units in place of rows."""
    columns = widen_margins(column(METRIC), (MARGIN_LOW, MARGIN_HIGH), metric_spec)
    if metric_spec.needs_label and metric_spec.average is None:
        columns |= {EFFECTIVE_POSITIVES: POSITIVE_UNITS, EFFECTIVE_NEGATIVES: NEGATIVE_UNITS}
    margins = from_frame(compute_clustered_margins(counts, metric_spec))
    return collect(from_frame(estimates).join(margins, counts.ids).select(estimates.columns, columns))


def _estimate_with_cell_rule(counts: SlicedCounts, metrics: Sequence[Metric], z: float) -> pl.DataFrame:
    """Estimate binary count metrics. Proportions take the cell rule too, where `evaluate` gives Wilson's interval."""
    cells = _cast_cells_to_float(sum_cells(counts.binarize("cells"), counts.ids))
    formulas = {metric.name: to_cell_formula(metric) for metric in metrics}
    table = collect(add_margins(cells, cells_with_variance(cells, _CELLS), formulas, z))
    estimates = []
    for metric in metrics:
        figures = {
            VALUE: metric.compute_value(_CELLS),
            MARGIN_LOW: margin_low(metric.name),
            MARGIN_HIGH: margin_high(metric.name),
            CONSTANT_PREDICTION: _is_undefined_by_constant_prediction(metric),
        }
        estimates.append(_select_estimates(table, counts.ids, metric, figures | _slice_figures(cells)))
    return pl.concat(estimates)


def _estimate_label_free(counts: SlicedCounts, metric_spec: MetricSpec, metric: Metric, z: float) -> pl.DataFrame:
    """Estimate a metric that counts every row."""
    ids, own_spec = counts.ids, metric_spec.with_metrics([metric])
    is_binary = isinstance(counts.tally.spec.task, Binary)
    cells = counts.binarize("cells") if is_binary else counts.by_slice("cells")
    slices = _list_classes_of_all_arms(counts) if metric_spec.average == "none" else cells.group(ids, _ANY_SUM)

    query: Query
    if metric.family == "score":
        bin_count = counts.tally.spec.calibration_bins
        query = slices.join(compute_score_metrics(counts.by_slice("bands"), ids, own_spec, bin_count), ids)
    elif metric.reads_flags and metric_spec.is_averaged:
        query = slices.join(average_prediction_metrics(cells, ids, own_spec), ids)
    else:
        predictions: Query
        if not metric.reads_flags:
            decided = flag_any_prediction(cells, FLAGGED if is_binary else PREDICTED)
            predictions = slices.join(sum_predictions(decided, ids), ids)
        else:
            predictions = sum_predictions(cells, ids) if is_binary else sum_class_predictions(cells, ids, slices)
        values = {metric.name: metric.formula(PREDICTIONS), counted_rows(metric).name: count_prediction_rows(metric)}
        query = add_prediction_margins(predictions, metric, z).add(values)
    return select_label_free_estimates(collect(query), [*ids, *list_class_columns(metric_spec)], metric)


def select_label_free_estimates(table: pl.DataFrame, ids: Sequence[str], metric: Metric) -> pl.DataFrame:
    """Turn a table with a metric's value, margins and `counted_rows` into estimates. Figures of labels are null."""
    figures = dict.fromkeys(_ESTIMATE_TYPES, null("float64")) | {
        SLICE_ROWS: counted_rows(metric).coalesce(0),
        VALUE: column(metric.name),
        MARGIN_LOW: margin_low(metric.name),
        MARGIN_HIGH: margin_high(metric.name),
        CONSTANT_PREDICTION: literal(False),
    }
    return _select_estimates(table, ids, metric, figures)


def _list_classes_of_all_arms(counts: SlicedCounts) -> Query:
    """Give each slice the classes that any arm has there: one that is no longer predicted has a flag rate of 0."""
    cells, task = counts.by_slice("cells"), counts.tally.spec.task
    slices = cells.group(counts.ids, _ANY_SUM)
    if listed := get_averaged_classes(task):
        return slices.join(from_frame(pl.DataFrame({CLASS: listed})), [])
    shared_ids = [name for name in counts.ids if name != ARM]
    if isinstance(task, Multilabel):
        classes = counts.by_slice("tags")
    else:
        decided = cells.where(column(PREDICTED).is_not_null())
        classes = union([decided.select([*shared_ids, ROWS], {CLASS: column(name)}) for name in (LABEL, PREDICTED)])
    distinct = classes.where(column(CLASS).is_not_null()).group([*shared_ids, CLASS], _ANY_SUM)
    return slices.join(distinct.select([*shared_ids, CLASS]), shared_ids)


def _estimate_with_delong(counts: SlicedCounts, metric_spec: MetricSpec, z: float) -> pl.DataFrame:
    """Estimate ROC AUC and its rescalings.

    The ranking gives DeLong's interval clipped to the metric's range, and we need the margin before clipping. That
    margin is symmetric and proportional to z. So we ask for an interval so narrow that one end at least is not
    clipped, and scale the larger margin back up.
    """
    narrow = _estimate_as_evaluate(counts, replace(metric_spec, z=z / _Z_DIVISOR))
    delong_margin = pl.max_horizontal(MARGIN_LOW, MARGIN_HIGH) * _Z_DIVISOR
    return pl.concat(
        set_auc_margins(narrow.filter(pl.col(METRIC) == metric.name), metric, z, delong_margin)
        for metric in metric_spec.metrics
    )


def set_auc_margins(estimates: pl.DataFrame, metric: Metric, z: float, delong_margin: pl.Expr) -> pl.DataFrame:
    """Set the margins to DeLong's, widened for rows of the rarer class that have yet to occur, as in the cell rule.

    A few positives that all rank well show almost no variance, and would raise false alarms among many slices.
    Where `delong_margin` is null, as it is for a ranking with no variance, the margins are Wilson's: AUC varies at
    most as much as a proportion of the rarer class does.
    """
    low, high = metric.range
    width = high - low
    auc = (column(VALUE) - low) / width
    rarer_class = least(column(EFFECTIVE_POSITIVES), column(EFFECTIVE_NEGATIVES))
    wilson = wilson_interval(auc * rarer_class, rarer_class, z)

    def margin(distance_to_end: Expr, wilson_margin: Expr) -> pl.Expr:
        # An unseen row is taken to move AUC half as far as it could.
        shift = to_polars_expr((z * z / 2 * width * distance_to_end / 2 / rarer_class).coalesce(0.0))
        widened = shift + (delong_margin**2 + shift**2).sqrt()
        return widened.fill_null(to_polars_expr(width * wilson_margin))

    return estimates.with_columns(
        margin(auc, auc - wilson.low).alias(MARGIN_LOW), margin(1 - auc, wilson.high - auc).alias(MARGIN_HIGH)
    )


def _estimate_as_evaluate(counts: SlicedCounts, metric_spec: MetricSpec) -> pl.DataFrame:
    """Estimate metrics with the intervals that `evaluate` gives them."""
    tally = counts.tally
    rule = tally.binary_label_rule
    label_mapping = rule.labels if rule else None
    evaluation = build_metric_query(counts, tally.spec, metric_spec, label_mapping, binned=counts.is_binned)
    return unpivot_evaluation(evaluation, [*counts.ids, *list_class_columns(metric_spec)], metric_spec)


def unpivot_evaluation(evaluation: Query, ids: Sequence[str], metric_spec: MetricSpec) -> pl.DataFrame:
    """Turn a table with the cells, and columns for each metric and its interval, into estimates."""
    cells = _cast_cells_to_float(evaluation)
    table = collect(cells)
    estimates = []
    for metric in metric_spec.metrics:
        value = column(metric.name)
        figures = {
            VALUE: value,
            MARGIN_LOW: null("float64"),
            MARGIN_HIGH: null("float64"),
            CONSTANT_PREDICTION: literal(False),
        }
        if metric.has_interval:
            low, high = map(column, Interval.column_names(metric.name))
            figures |= {MARGIN_LOW: value - low, MARGIN_HIGH: high - value}
        if metric.family == "count" and metric_spec.average == "none":
            figures[CONSTANT_PREDICTION] = _is_undefined_by_constant_prediction(metric)
        estimates.append(_select_estimates(table, ids, metric, figures | _slice_figures(cells)))
    return pl.concat(estimates)


def _cast_cells_to_float(cells: Query) -> Query:
    return cells.add({cell.name: cell.cast("float64") for cell in _CELLS})


def _slice_figures(cells: Query) -> dict[str, Expr]:
    """The figures of an estimate that are the same for every metric."""
    rows = column("n")
    if has_squared_cells(cells):
        positives = _CELLS.positives.squared() / SQUARED_CELLS.positives
        negatives = _CELLS.negatives.squared() / SQUARED_CELLS.negatives
    else:
        positives = _CELLS.positives * rows / _CELLS.total
        negatives = _CELLS.negatives * rows / _CELLS.total
    return {
        SLICE_ROWS: rows,
        EFFECTIVE_POSITIVES: positives,
        EFFECTIVE_NEGATIVES: negatives,
        RECALL: recall(_CELLS),
        SPECIFICITY: specificity(_CELLS),
    }


def _is_undefined_by_constant_prediction(metric: Metric) -> Expr:
    """Whether the metric is undefined, and a model that flags half of the same rows would have a value."""
    cells = _CELLS
    flags_nothing = cells.flagged.eq(0) & (cells.positives > 0)
    flags_everything = cells.unflagged.eq(0) & (cells.negatives > 0)
    half_flagged = Cells(tp=cells.positives / 2, fp=cells.negatives / 2, tn=cells.negatives / 2, fn=cells.positives / 2)
    is_undefined = metric.formula(cells).is_null()
    return (flags_nothing | flags_everything) & is_undefined & metric.formula(half_flagged).is_not_null()


def _select_estimates(
    table: pl.DataFrame, ids: Sequence[str], metric: Metric, figures: Mapping[str, Expr]
) -> pl.DataFrame:
    columns = [to_polars_expr(figures[name]).cast(dtype).alias(name) for name, dtype in _ESTIMATE_TYPES.items()]
    # `select` alone would give one row for an empty table with no ids.
    with_figures = table.with_columns(*columns, pl.lit(metric.name).alias(METRIC))
    return with_figures.select(cols([*ids, METRIC, *_ESTIMATE_TYPES]))


# Changes


def compute_independent_changes(counts: SlicedCounts, metric_spec: MetricSpec, candidate_count: int) -> pl.DataFrame:
    """Compute the change from the baseline to each candidate, from counts by ARM whose arms share no rows."""
    check_keys_are_not_reserved(counts, metric_spec)
    baseline, candidates = split_arms(compute_estimates(counts, metric_spec), candidate_count)
    return subtract_estimates(baseline, candidates, [*list_slice_columns(counts, metric_spec), ARM])


def subtract_estimates(baseline: pl.DataFrame, candidate: pl.DataFrame, ids: Sequence[str]) -> pl.DataFrame:
    """Compute the changes between independent estimates. A slice that only one arm has is kept, with nulls."""
    baseline = baseline.rename({name: name_baseline_column(name) for name in _ESTIMATE_TYPES})
    change = OWN.minus(REFERENCE)
    is_defined = change.value.is_not_null()
    return join_nulls_equal(candidate, baseline, [*ids, METRIC], "full").with_columns(
        change.value.alias(CHANGE),
        pl.when(is_defined).then(change.down).alias(CHANGE_MARGIN_LOW),
        pl.when(is_defined).then(change.rise).alias(CHANGE_MARGIN_HIGH),
        pl.col(SLICE_ROWS, BASELINE_SIZE).fill_null(0),
    )


def compare_with_bound(changes: pl.DataFrame, bound: float) -> pl.DataFrame:
    """Replace the baseline of each change by a fixed value, which has no uncertainty."""
    is_defined = pl.col(VALUE).is_not_null()
    return changes.with_columns(
        pl.lit(bound, pl.Float64).alias(BASELINE_VALUE),
        pl.lit(None, pl.Float64).alias(name_baseline_column(RECALL)),
        pl.lit(None, pl.Float64).alias(name_baseline_column(SPECIFICITY)),
        (pl.col(VALUE) - bound).alias(CHANGE),
        pl.when(is_defined).then(pl.col(MARGIN_LOW)).alias(CHANGE_MARGIN_LOW),
        pl.when(is_defined).then(pl.col(MARGIN_HIGH)).alias(CHANGE_MARGIN_HIGH),
    )
