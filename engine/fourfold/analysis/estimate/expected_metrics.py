"""From expected sums to metrics, and to the margins of the intervals for the figures that labels will show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from fourfold.analysis.estimate.expected_sums import ExpectedSums
from fourfold.analysis.estimate.group_ids import Floats, divide
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import CELLS
from fourfold.formulas.intervals import wilson_interval
from fourfold.formulas.metric import Cells, Metric, Predictions
from fourfold.ir.expressions import Expr, column, literal
from fourfold.ir.to_polars import to_polars_expr

_TP, _FP, _TN, _FN = range(len(CELLS))


class Figures(NamedTuple):
    """A row for each metric and a column for each group: the value, and the margins below and above. NaN is none."""

    values: Floats
    below: Floats
    above: Floats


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


def compute_values(cells: Floats, auc: Floats, metrics: Sequence[Metric]) -> Floats:
    """A row for each metric, from a row for each of CELLS."""
    formulas = {
        name_value(metric): to_polars_expr(_build_formula(metric)).cast(pl.Float64)
        for metric in metrics
        if metric.family != "ranking"
    }
    table = pl.DataFrame(dict(zip(CELLS, cells, strict=True))).with_columns(**formulas)
    return np.array(
        [
            _scale_auc(auc, metric) if metric.family == "ranking" else table[name_value(metric)].to_numpy()
            for metric in metrics
        ]
    )


def _build_formula(metric: Metric) -> Expr:
    cells = Cells.named()
    if metric.family == "prediction":
        return metric.formula(Predictions(cells.flagged, cells.unflagged, literal(0.0)))
    return metric.formula(cells)


def _scale_auc(auc: Floats, metric: Metric) -> Floats:
    low, high = metric.range
    return low + (high - low) * auc


def compute_figures(sums: ExpectedSums, cells: Floats, metrics: Sequence[Metric], z: float) -> Figures:
    """Each metric's value and margins. `cells` has the expected ones and any known ones together.

    How many rows are flagged is known. So on each side of the decision in turn, the expected positives move to their
    limits and the negatives make up for it. As in the cell rule, the metric's two changes add in quadrature.
    """
    # The AUC is a part of 1. Its one pair of limits takes the first side's place.
    unflagged_moves, flagged_moves, auc_moves = _find_moves(
        np.array([sums.fn, sums.tp, sums.auc]),
        np.array([sums.fn + sums.tn, sums.tp + sums.fp, np.ones_like(sums.auc)]),
        np.array([sums.unflagged_variance, sums.flagged_variance, sums.auc_variance]),
        z,
    )
    aucs = [sums.auc, *(sums.auc + auc_moves), sums.auc, sums.auc]
    all_cells = [cells]
    for positive, negative, moves in ((_FN, _TN, unflagged_moves), (_TP, _FP, flagged_moves)):
        for move in moves:
            moved = cells.copy()
            moved[positive] += move
            moved[negative] = np.maximum(moved[negative] - move, 0)
            all_cells.append(moved)

    # Each formula is evaluated once, on all five sets of cells. A Polars expression costs more than its few rows do.
    all_values = compute_values(np.hstack(all_cells), np.hstack(aucs), metrics).reshape(len(metrics), 5, -1)
    values = all_values[:, 0]
    changes = (all_values[:, 1:] - all_values[:, :1]).reshape(len(metrics), 2, 2, -1)
    changes[[not metric.needs_label for metric in metrics]] = 0
    below, above = (
        np.where(np.isnan(values), np.nan, np.sqrt((extreme.reduce(changes, axis=2, initial=0) ** 2).sum(axis=1)))
        for extreme in (np.fmin, np.fmax)
    )
    return Figures(values, below, above)


def _find_moves(parts: Floats, wholes: Floats, variances: Floats, z: float) -> Floats:
    """How far Wilson's limits are from a part of a whole, as of so many rows as would give that variance.

    Each row of the arguments gives two: the moves down, and those up.
    """
    trials = divide(parts * (wholes - parts), variances)
    counts = pl.DataFrame({"successes": divide(trials * parts, wholes).ravel(), "trials": trials.ravel()})
    interval = wilson_interval(column("successes"), column("trials"), z)
    shares = counts.select(low=to_polars_expr(interval.low), high=to_polars_expr(interval.high))
    moves = np.stack([wholes * share.to_numpy().reshape(parts.shape) - parts for share in shares], axis=1)
    return np.where(np.isnan(moves), 0, moves)
