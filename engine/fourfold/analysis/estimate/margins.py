"""From expected sums to metrics, and to the margins of the intervals for the figures that labels will show."""

from collections.abc import Sequence

import polars as pl

from fourfold.analysis.estimate.expected_sums import AUC, AUC_VARIANCE, SIDES
from fourfold.errors import FourfoldError
from fourfold.formulas.intervals import Interval, margin_high, margin_low, wilson_interval
from fourfold.formulas.metric import Cells, Metric, Predictions
from fourfold.ir.expressions import Column, Expr, column, greatest, least, literal, sqrt, sum_of, when
from fourfold.ir.to_polars import to_polars_expr

_CELLS = Cells.named()


def can_estimate(metric: Metric) -> bool:
    return metric.reads_flags or metric.has_delong_interval


def check_can_estimate(metrics: Sequence[Metric], option: str) -> None:
    for metric in metrics:
        if not can_estimate(metric):
            reason = "it needs no label" if not metric.needs_label else "it would have no interval"
            raise FourfoldError(
                f"{metric.name} is not estimated, since {reason}. An estimate gives the metrics of the four cells, "
                "roc_auc and gini.",
                option=option,
                value=metric.name,
            )


def name_value(metric: Metric) -> str:
    """The column of a metric's value on the way to a result, which no key can share."""
    return f"ff_value_{metric.name}"


def needs_auc(metrics: Sequence[Metric]) -> bool:
    return any(metric.family == "ranking" for metric in metrics)


def compute_value(metric: Metric) -> Expr:
    if metric.family == "count":
        return metric.formula(_CELLS)
    if metric.family == "prediction":
        return metric.formula(Predictions(_CELLS.flagged, _CELLS.unflagged, literal(0.0)))
    low, high = metric.range
    return low + (high - low) * column(AUC)


def add_values_and_margins(sums: pl.DataFrame, metrics: Sequence[Metric], z: float) -> pl.DataFrame:
    """Add each metric's value, and its margins below and above, to a table of `sum_expected`.

    How many rows are flagged is known. So on each side of the decision in turn, the expected positives move to their
    limits and the negatives make up for it. As in the cell rule, the metric's two changes add in quadrature.
    """
    moves: dict[str, Expr] = {}
    moved_cells: list[list[Cells]] = []
    for side in SIDES:
        positives = column(side.positives)
        limits = _find_limits(positives, column(side.weight), column(side.variance), z)
        moved_cells.append([])
        for end, limit in zip(Interval._fields, limits, strict=True):
            move = Column(f"{side.positives}_{end}")
            moves[move.name] = limit - positives
            changed = {
                side.positive_cell: column(side.positive_cell) + move,
                side.negative_cell: greatest(0.0, column(side.negative_cell) - move),
            }
            moved_cells[-1].append(Cells(*(changed.get(cell.name, cell) for cell in _CELLS)))

    columns: dict[str, Expr] = {}
    for metric in metrics:
        value = compute_value(metric)
        below, above = _find_auc_margins(metric, z) if metric.family == "ranking" else _add_changes(metric, moved_cells)
        columns[name_value(metric)] = value
        columns[margin_low(metric.name).name] = when(value.is_not_null(), below)
        columns[margin_high(metric.name).name] = when(value.is_not_null(), above)
    query = sums.lazy()
    for step in (moves, columns):
        query = query.with_columns(to_polars_expr(expr).alias(name) for name, expr in step.items())
    return query.collect()


def _add_changes(metric: Metric, moved_cells: Sequence[Sequence[Cells]]) -> tuple[Expr, Expr]:
    if not metric.needs_label:
        return literal(0.0), literal(0.0)
    changes = [[metric.formula(cells) - metric.formula(_CELLS) for cells in side] for side in moved_cells]
    return (
        sqrt(sum_of(least(0.0, *of_side).squared() for of_side in changes)),
        sqrt(sum_of(greatest(0.0, *of_side).squared() for of_side in changes)),
    )


def _find_auc_margins(metric: Metric, z: float) -> tuple[Expr, Expr]:
    low, high = metric.range
    auc = column(AUC)
    limits = _find_limits(auc, literal(1.0), column(AUC_VARIANCE), z)
    return (high - low) * (auc - limits.low), (high - low) * (limits.high - auc)


def _find_limits(part: Expr, whole: Expr, variance: Expr, z: float) -> Interval:
    """Wilson's limits for a part of a whole, as of so many rows as would give that variance."""
    trials = part * (whole - part) / variance
    shares = wilson_interval(trials * part / whole, trials, z)
    return Interval((whole * shares.low).coalesce(part), (whole * shares.high).coalesce(part))
