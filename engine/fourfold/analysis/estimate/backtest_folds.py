"""The backtest: estimate each period of the reference from the others, and hold that against its labels."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from fourfold.analysis.estimate.calibration_fit import Calibration, Reference, fit_calibration, has_both_labels
from fourfold.analysis.estimate.expected_metrics import compute_figures, compute_values, needs_auc
from fourfold.analysis.estimate.expected_sums import ExpectedSums, Forecast
from fourfold.analysis.estimate.group_ids import Floats, Groups, Indexes, number_pairs
from fourfold.analysis.estimate.runs import LeftOut
from fourfold.engines.kernel_status import has_kernel
from fourfold.formulas.metric import Metric

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each fold costs a fit. Beyond this many periods, neighbours are left out together.
MAX_FOLDS = 20

# The columns of a backtest's table.
GROUP = "ff_group"
METRIC = "ff_metric"
PERIODS = "ff_periods"
TESTED_ROWS = "ff_tested_rows"
# The mean absolute error of the estimate, and that of taking the other periods' figure.
ERROR = "ff_error"
UNCHANGED_ERROR = "ff_unchanged_error"
# The share of the periods whose interval held the figure, and the variance that the errors had beyond the intervals'.
COVERED = "ff_covered"
EXTRA_VARIANCE = "ff_extra_variance"


class Fold(NamedTuple):
    """Runs of the reference that are left out together, and the calibration of the rest."""

    runs: Indexes
    calibration: Calibration


class Outcomes(NamedTuple):
    """Cells, with a row for each of CELLS, and AUCs."""

    cells: Floats
    auc: Floats


class Trials(NamedTuple):
    """For each period and group that was tested: its estimate, what its labels show, and what the others' show."""

    groups: Indexes
    rows: Floats
    expected: ExpectedSums
    realized: Outcomes
    unchanged: Outcomes


def number_folds(periods: Groups) -> Groups:
    """`periods` has each run's, in order of time, or -1 for one with no date. Those are in a last fold of their own."""
    count = min(periods.size, MAX_FOLDS)
    return Groups(np.where(periods.ids < 0, count, periods.ids * count // max(periods.size, 1)), count + 1)


def fit_folds(reference: Reference, calibration: Calibration, folds: Groups, bin_counts: Floats) -> list[Fold]:
    """Leave out each fold of dated runs in turn. `bin_counts` has each fold's."""

    def fit_fold(number: int) -> Fold | None:
        runs = np.flatnonzero(folds.ids == number)
        others = np.delete(bin_counts, number, axis=0).sum(axis=0)
        if not len(runs) or not has_both_labels(others):
            return None
        left_out = reference.leave_out(reference.rows.runs.take(runs))
        return Fold(runs, fit_calibration(reference.counts, others, left_out, calibration))

    return [fold for fold in _map_folds(fit_fold, range(folds.size - 1)) if fold is not None]


def _map_folds(function: Callable[[Item], Result], folds: Sequence[Item]) -> list[Result]:
    """The compiled loops release the GIL. Their twins would take the memory of all pairs on every thread."""
    with ThreadPoolExecutor(pl.thread_pool_size() if has_kernel() else 1) as pool:
        return list(pool.map(function, folds))


def measure_errors(
    reference: Reference, folds: Sequence[Fold], periods: Groups, groups: Groups, metrics: Sequence[Metric], z: float
) -> pl.DataFrame:
    """A row for each metric and group, over the periods in which its labels and its estimate both give a value.

    `periods` and `groups` have each run's.
    """
    with_auc = needs_auc(metrics)
    rows = reference.rows
    run_cells, run_rows = rows.run_cells, rows.run_rows
    all_cells = groups.sum_rows(run_cells)
    pooled = rows.sum_weights_by_bin(rows.runs, groups) if with_auc else None

    def try_fold(fold: Fold) -> Trials:
        runs, own_groups, own_cells = rows.runs.take(fold.runs), groups.take(fold.runs), run_cells[:, fold.runs]
        tested, _, tested_groups = number_pairs(periods.take(fold.runs), own_groups)
        realized_auc = unchanged_auc = np.zeros(tested.size)
        if pooled is not None:
            realized_auc = rows.sum_weights_by_bin(runs, tested).compute_auc()
            unchanged_auc = pooled.compute_auc(LeftOut(runs.group(own_groups), rows.bins.ids, rows.weight))
            unchanged_auc = unchanged_auc[tested_groups.ids]
        return Trials(
            tested_groups.ids,
            tested.sum(run_rows[fold.runs]),
            Forecast(fold.calibration, rows, reference.slices).sum_expected(runs, tested, with_auc=with_auc),
            Outcomes(tested.sum_rows(own_cells), realized_auc),
            Outcomes((all_cells - own_groups.sum_rows(own_cells))[:, tested_groups.ids], unchanged_auc),
        )

    trials = _map_folds(try_fold, folds)
    return _summarize(trials, groups.size, metrics, z)


def _summarize(trials: Sequence[Trials], group_count: int, metrics: Sequence[Metric], z: float) -> pl.DataFrame:
    groups = np.concatenate([each.groups for each in trials])
    rows = np.concatenate([each.rows for each in trials])
    expected = ExpectedSums(*np.hstack([each.expected for each in trials]))
    figures = compute_figures(expected, expected.cells, metrics, z)
    outcomes = [*(each.realized for each in trials), *(each.unchanged for each in trials)]
    cells, auc = map(np.hstack, zip(*outcomes, strict=True))
    truths, unchanged = np.hsplit(compute_values(cells, auc, metrics), 2)
    errors, unchanged_errors = figures.values - truths, unchanged - truths
    margins = np.where(errors > 0, figures.below, figures.above)

    # Each metric has groups of its own, one after another.
    is_tested = ~np.isnan(errors)
    metric_ids, trial_ids = np.nonzero(is_tested)
    tested = Groups(metric_ids * group_count + groups[trial_ids], len(metrics) * group_count)
    errors, margins = errors[is_tested], margins[is_tested]
    columns = {
        GROUP: np.tile(np.arange(group_count), len(metrics)),
        METRIC: pl.Series([metric.name for metric in metrics]).gather(np.arange(tested.size) // group_count),
        PERIODS: np.bincount(tested.ids, minlength=tested.size),
        TESTED_ROWS: tested.sum(rows[trial_ids]),
        ERROR: tested.mean(np.abs(errors)),
        UNCHANGED_ERROR: tested.mean(np.abs(unchanged_errors[is_tested])),
        COVERED: tested.mean((np.abs(errors) <= margins + 1e-12).astype(np.float64)),
        EXTRA_VARIANCE: np.maximum(tested.mean(errors**2 - (margins / z) ** 2), 0),
    }
    return pl.DataFrame(columns, nan_to_null=True).filter(pl.col(PERIODS) > 0)
