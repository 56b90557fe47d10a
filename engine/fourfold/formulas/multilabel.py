"""Multilabel count metrics, from a tally's two tables: its rows by their numbers of tags, and each tag's cells.

Rows are independent, and the tags of one row are not: a hard row gets several wrong at once. So an interval that treats
each tag by itself is widened by the design effect, which the table of rows gives exactly for the micro average.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fourfold.formulas.binary import (
    SQUARED_CELLS,
    add_count_metrics,
    cell_conditions,
    row_squared_weight,
    row_weight,
    sum_row_counts,
)
from fourfold.formulas.catalogue.count_metrics import hamming_loss
from fourfold.formulas.columns import CELLS, CLASS, LABEL, PREDICTED, ROWS, SQUARED_WEIGHT, WEIGHT
from fourfold.formulas.intervals import Interval, wilson_interval
from fourfold.formulas.metric import Cells, Metric, MetricSpec
from fourfold.formulas.multiclass import (
    average_with_undefined,
    choose_fill_value,
    compute_averages,
    count_true_negatives,
    join_row_counts,
)
from fourfold.formulas.tag_counts import decode_row_cells
from fourfold.ir.expressions import (
    Column,
    Expr,
    clip,
    column,
    count_rows,
    greatest,
    literal,
    sqrt,
    sum_of,
    when,
)
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import from_frame

# One row's own cells, over all the tags.
ROW_CELLS = Cells.named("ff_row_")

_CELLS = Cells.named()
_SLICE_CELLS = Cells.named("ff_slice_")
_TAG_COUNT = Column("ff_tag_count")
_TOTAL, _TOTAL_SQUARES = Column("ff_total"), Column("ff_total_squares")
_IS_ACTUAL, _IS_FLAGGED = column(LABEL).eq("true"), column(PREDICTED).eq("true")
# A mean over rows allows for a row that has yet to occur, at this squared distance from the others on a scale of 1.
_UNSEEN_DEVIATION = 0.5


def is_averaged_over_tags(metric: Metric) -> bool:
    """Whether a count metric depends on the average. Exact match, the Hamming loss and totals do not."""
    return metric.multilabel is None and metric.formula is not hamming_loss and not metric.is_total


def compute_multilabel_metrics(cells: Query, tags: Query, keys: Sequence[str], metric_spec: MetricSpec) -> Query:
    """Compute the row counts, cells and count metrics of each slice, or with no average, of each slice and tag."""
    row_counts = cells.group(keys, sum_row_counts(column(LABEL), column(PREDICTED)))
    rows = add_row_cells(cells, tags, metric_spec.classes)
    if metric_spec.average == "none":
        result = add_count_metrics(_sum_tag_cells(rows, tags, keys, metric_spec.classes), metric_spec)
    else:
        result = _compute_averages(rows, tags, keys, metric_spec)
    return join_row_counts(row_counts, result, keys, is_weighted=WEIGHT in cells.names)


def add_row_cells(cells: Query, tags: Query, listed: Sequence[str]) -> Query:
    """The rows that have a label and a prediction, with ROW_CELLS. Unless tags are listed, all that occur count."""
    rows = cells.where(column(LABEL).is_not_null() & column(PREDICTED).is_not_null())
    if listed:
        rows = rows.add({_TAG_COUNT.name: literal(len(listed))})
    else:
        rows = rows.join(tags.group([CLASS], {ROWS: count_rows()}).group([], {_TAG_COUNT.name: count_rows()}), [])
    return rows.add({cell.name: value for cell, value in zip(ROW_CELLS, decode_row_cells(_TAG_COUNT), strict=True)})


def _sum_tag_cells(rows: Query, tags: Query, keys: Sequence[str], listed: Sequence[str]) -> Query:
    """The four cells of each tag that is listed, or else of each that occurs in the slice."""
    amounts = [(_CELLS, _TOTAL, row_weight(rows))]
    if SQUARED_WEIGHT in rows.names:
        amounts.append((SQUARED_CELLS, _TOTAL_SQUARES, column(SQUARED_WEIGHT)))
    conditions = cell_conditions(_IS_ACTUAL, _IS_FLAGGED)
    sums: dict[str, Expr] = {}
    true_negatives = {}
    for cells, total, amount in amounts:
        sums |= {cell.name: amount.sum(where) for cell, where in zip(cells, conditions, strict=True)}
        true_negatives[cells.tn.name] = count_true_negatives(cells, total)

    slices: Query = rows.group(keys, {total.name: amount.sum() for _, total, amount in amounts})
    by_tag = tags.group([*keys, CLASS], sums)
    if listed:
        every_tag = slices.join(from_frame(pl.DataFrame({CLASS: listed})), [], "inner")
        query = every_tag.join(by_tag, [*keys, CLASS]).add({name: column(name).coalesce(0.0) for name in sums})
    else:
        query = by_tag.join(slices, keys)
    return query.add(true_negatives).select([*keys, CLASS, *sums])


def _compute_averages(rows: Query, tags: Query, keys: Sequence[str], metric_spec: MetricSpec) -> Query:
    by_row, micro, by_tag = [], [], []
    for metric in metric_spec.filter_family("count"):
        if metric.multilabel is not None or (is_averaged_over_tags(metric) and metric_spec.average == "samples"):
            by_row.append(metric)
        elif not is_averaged_over_tags(metric) or metric_spec.average == "micro":
            micro.append(metric)
        else:
            by_tag.append(replace(metric, multiclass=None))  # Even MCC and kappa are then means of each tag's.

    sums = {cell.name: (row_weight(rows) * own).sum() for cell, own in zip(_CELLS, ROW_CELLS, strict=True)}
    if SQUARED_WEIGHT in rows.names:
        squares = column(SQUARED_WEIGHT)
        sums |= {cell.name: (squares * own).sum() for cell, own in zip(SQUARED_CELLS, ROW_CELLS, strict=True)}
    query = add_count_metrics(rows.group(keys, sums), metric_spec.with_metrics(micro))
    query = query.select([*keys, *CELLS, *(name for metric in micro for name in metric_spec.columns(metric))])
    if by_tag:
        query = query.join(_average_tags(rows, tags, keys, metric_spec.with_metrics(by_tag)), keys)
    if metric_spec.z is not None and (micro or by_tag):
        query = _widen_intervals(query, rows, keys, [*micro, *by_tag])
    return query.join(_average_rows(rows, keys, metric_spec.with_metrics(by_row)), keys) if by_row else query


def _average_tags(rows: Query, tags: Query, keys: Sequence[str], metric_spec: MetricSpec) -> Query:
    """A tag's errors are cells of a multiclass matrix whose other class is unknown, so they average in the same way."""
    matrix = tags.add({LABEL: when(_IS_ACTUAL, column(CLASS)), PREDICTED: when(_IS_FLAGGED, column(CLASS))})
    averages = compute_averages(matrix, _sum_tag_cells(rows, tags, keys, metric_spec.classes), keys, metric_spec)
    return averages.select([name for name in averages.names if name not in CELLS])


def _widen_intervals(query: Query, rows: Query, keys: Sequence[str], metrics: Sequence[Metric]) -> Query:
    """Widen each interval by the square root of its metric's design effect. None is narrowed."""
    weight = row_weight(rows)
    totals = {total.name: (weight * own).sum_over(keys) for total, own in zip(_SLICE_CELLS, ROW_CELLS, strict=True)}
    effects, ends = {}, {}
    for metric in metrics:
        effect = Column(f"ff_design_effect_{metric.name}")
        effects[effect.name] = _measure_design_effect(metric, weight, row_squared_weight(rows))
        value, factor = column(metric.name), sqrt(greatest(effect, 1.0))
        for name in Interval.column_names(metric.name):
            ends[name] = clip(value + factor * (column(name) - value), *metric.range)
    return query.join(rows.add(totals).group(keys, effects), keys).select(query.names, ends)


def _measure_design_effect(metric: Metric, weight: Expr, squares: Expr) -> Expr:
    """The variance of the micro average where rows are independent, over that where every tag of every row is.

    With few errors it would come out too low, so it counts one more row, whose tags all move the metric together.
    """
    value = metric.formula(_SLICE_CELLS)
    slopes = []
    for cell in _SLICE_CELLS:
        step = cell * 1e-6
        slopes.append(((value.replace_columns({cell.name: cell + step}) - value) / step).coalesce(0.0))
    pairs = list(zip(slopes, ROW_CELLS, strict=True))
    of_rows = (squares * sum_of(slope * own for slope, own in pairs).squared()).sum()
    of_tags = (squares * sum_of(slope.squared() * own for slope, own in pairs)).sum()
    row_size = ROW_CELLS.total - ROW_CELLS.tn
    typical_size = (weight * row_size.squared()).sum() / (weight * row_size).sum()
    one_tag = greatest(*(slope.squared() for slope in slopes)).max() * (squares.sum() / weight.sum()).squared()
    return (of_rows + typical_size.squared() * one_tag) / (of_tags + typical_size * one_tag)


def _average_rows(rows: Query, keys: Sequence[str], metric_spec: MetricSpec) -> Query:
    """The mean of each row's own value. A row whose value is undefined counts as a class does."""
    weight, squares = row_weight(rows), row_squared_weight(rows)
    sums = {_TOTAL.name: weight.sum(), _TOTAL_SQUARES.name: squares.sum()}
    values = {}
    ends: dict[str, Expr] = {}
    for metric in metric_spec.metrics:
        value, deviations = Column(f"ff_value_{metric.name}"), Column(f"ff_deviations_{metric.name}")
        values[value.name] = (metric.multilabel or metric.formula)(ROW_CELLS).cast("float64")
        sums[metric.name] = average_with_undefined(value, weight, metric, metric_spec)
        if metric_spec.z is not None:
            filled = value.coalesce(choose_fill_value(metric, metric_spec))
            sums[deviations.name] = (squares * (filled - sums[metric.name]).squared()).sum()
            ends |= _find_interval_of_mean(metric, deviations, metric_spec.z).to_columns(metric.name)
    means = rows.add(values).group(keys, sums)
    return means.select([*keys, *(metric.name for metric in metric_spec.metrics)], ends)


def _find_interval_of_mean(metric: Metric, deviations: Expr, z: float) -> Interval:
    """Wilson's interval, for as many rows as the variance is worth. For values of 0 and 1, that is all of them."""
    mean, (low, high) = column(metric.name), metric.range
    width = high - low
    if not math.isfinite(width):
        margin = when(deviations > 0, z * sqrt(deviations) / _TOTAL)
        return Interval(clip(mean - margin, low, high), clip(mean + margin, low, high))
    share = clip((mean - low) / width, 0.0, 1.0)
    unseen = _UNSEEN_DEVIATION * (_TOTAL_SQUARES / _TOTAL).squared()
    spread = (deviations / width**2 + unseen) / (_TOTAL_SQUARES * share * (1 - share) + unseen)
    trials = _TOTAL.squared() / _TOTAL_SQUARES / spread
    lowest, highest = wilson_interval(share * trials, trials, z)
    return Interval(low + width * lowest, low + width * highest).where(mean.is_not_null())
