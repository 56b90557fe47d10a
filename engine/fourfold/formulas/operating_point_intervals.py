"""Intervals of operating points. The threshold is chosen on the same rows, so its own uncertainty is part of them.

With a condition on a rate, each threshold has two uncertain rates: the condition's and the metric's. Their plausible
pairs fill an ellipse, and the interval spans the metric's values in it, at every threshold that could be the true one.

With a budget of rows it is the cell rule, where the threshold moves to keep to the budget. The rows that then cross it
are positive as often as those around it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from fourfold.formulas.binary import remaining_weight
from fourfold.formulas.columns import SCORE
from fourfold.formulas.intervals import (
    Interval,
    WeightedCell,
    add_margins,
    interval_from_margins,
    margin_high,
    margin_low,
)
from fourfold.formulas.metric import Cells, Metric, OperatingPoint, ThresholdCounts
from fourfold.formulas.operating_points import (
    BUDGETS,
    COMPLEMENTS,
    RATE_CELLS,
    complete_cells,
    count_top_cells,
    get_budget,
    get_lowest_rate,
    get_rate,
    sum_top,
)
from fourfold.ir.expressions import Column, Expr, clip, column, greatest, least, literal, sqrt, when
from fourfold.ir.queries import Query

_COUNTS = ThresholdCounts()
# What a typical row weighs in each cell, with a score as the threshold.
_UNITS = Cells.named("ff_point_unit_")
# And in the whole slice.
_SLICE_UNIT = Column("ff_point_unit")
# The rows near a budget's threshold: this many standard deviations of the number of rows above it, on either side.
_WINDOW_WIDTH = 3.0
# A cell with fewer effective rows than this has only a row or two.
_FEW_ROWS = 2.5


class _Rate(NamedTuple):
    """One cell's share of two, and what a typical row weighs in each."""

    counted: Expr
    other: Expr
    counted_unit: Expr
    other_unit: Expr

    @staticmethod
    def from_cells(name: str, cells: Cells, units: Cells) -> "_Rate":
        return _Rate(*(getattr(figures, cell) for figures in (cells, units) for cell in RATE_CELLS[get_rate(name)]))

    @property
    def value(self) -> Expr:
        return self.counted / (self.counted + self.other)

    def count_trials(self, value: Expr | float) -> Expr:
        """How many unweighted rows would measure such a value as well."""
        return (self.counted + self.other) / ((1 - value) * self.counted_unit + value * self.other_unit)

    def measure_shortfall(self, level: float) -> Expr:
        """By how many standard errors the rate is under a level. At a level of 1, any miss rules it out."""
        return (level - self.value) * sqrt(self.count_trials(level) / max(level * (1 - level), 1e-12))

    @property
    def counted_share_of_variance(self) -> Expr:
        of_counted = self.other * self.counted_unit
        return of_counted / (of_counted + self.counted * self.other_unit)


def _name_column(metric: Metric, figure: str) -> Column:
    return Column(f"ff_{figure}_{metric.name}")


def prepare_operating_point_sums(
    threshold_counts: Query,
    keys: Sequence[str],
    metrics: Sequence[Metric],
    squares: tuple[Expr, Expr],
    z: float,
    *,
    binned: bool,
) -> tuple[Query, dict[str, Expr]]:
    """Return the table with some more columns, and the aggregates of it that `add_operating_point_interval` reads.

    `squares` are the squared weights of the positives at a score, and of the negatives. The counts must be AT_CORNERS.
    """
    query, units = _add_units(threshold_counts, keys, squares)
    sums: dict[str, Expr] = {}
    for metric in metrics:
        assert metric.operating_point is not None
        if metric.operating_point.condition in BUDGETS:
            own_sums = _sum_around_threshold(metric.operating_point, squares)
        else:
            query, own_sums = _find_rate_ends(query, keys, metric, units, z, binned=binned)
        sums |= {_name_column(metric, figure).name: value for figure, value in own_sums.items()}
    return query, sums


def add_operating_point_interval(slices: Query, metric: Metric, z: float) -> Query:
    """Add the ends of a metric's interval to a table that has its value and its sums."""
    point, value = metric.operating_point, column(metric.name)
    assert point is not None
    if point.condition in BUDGETS:
        slices = _add_budget_margins(slices, metric, point, z)
        return slices.add(interval_from_margins(value, metric.name, metric.range).to_columns(metric.name))
    low, high = _name_column(metric, "low").coalesce(0.0), _name_column(metric, "high").coalesce(1.0)
    if point.measure in COMPLEMENTS:
        low, high = 1 - high, 1 - low
    interval = Interval(clip(least(low, value), 0.0, 1.0), clip(greatest(high, value), 0.0, 1.0))
    return slices.add(interval.where(value.is_not_null()).to_columns(metric.name))


# A condition on a rate


def _add_units(query: Query, keys: Sequence[str], squares: tuple[Expr, Expr]) -> tuple[Query, Cells]:
    """Add _SLICE_UNIT, and give what a typical row weighs in each cell. An empty cell takes its label's."""
    t = _COUNTS
    if squares[0] is t.positives:
        one = literal(1.0)
        return query.add({_SLICE_UNIT.name: one}), Cells(tp=one, fp=one, tn=one, fn=one)
    sums = {}
    for label, label_squares in zip(("positive", "negative"), squares, strict=True):
        sums[f"ff_flagged_{label}_squares"] = label_squares.cumsum_over(keys, column(SCORE))
        sums[f"ff_all_{label}_squares"] = label_squares.sum_over(keys)
    tp_squares, positive_squares, fp_squares, negative_squares = map(column, sums)
    cell_squares = complete_cells(tp_squares, fp_squares, positive_squares, negative_squares)
    cells = complete_cells(t.tp, t.fp, t.all_positives, t.all_negatives)
    positive, negative = positive_squares / t.all_positives, negative_squares / t.all_negatives
    of_labels = Cells(tp=positive, fp=negative, tn=negative, fn=positive)
    units = {
        unit.name: when(square > 0, square / weight).coalesce(of_label)
        for unit, square, weight, of_label in zip(_UNITS, cell_squares, cells, of_labels, strict=True)
    }
    units[_SLICE_UNIT.name] = (positive_squares + negative_squares) / t.total
    return query.add(sums).with_title("squared_counts").add(units).with_title("typical_weights"), _UNITS


def _find_rate_ends(
    query: Query, keys: Sequence[str], metric: Metric, units: Cells, z: float, *, binned: bool
) -> tuple[Query, dict[str, Expr]]:
    """The ends for the metric's rate in RATE_CELLS. For binned scores, the upper allows for any order within a bin."""
    t, point = _COUNTS, metric.operating_point
    assert point is not None

    def get_rates(tp: Expr, fp: Expr) -> tuple[_Rate, _Rate]:
        cells = complete_cells(tp, fp, t.all_positives, t.all_negatives)
        return _Rate.from_cells(point.measure, cells, units), _Rate.from_cells(point.condition, cells, units)

    rate, condition = get_rates(t.tp, t.fp)
    best_rate, best_condition = get_rates(t.tp, t.fp_above) if binned else (rate, condition)
    rate_above, condition_above = get_rates(remaining_weight(t.tp - t.positives, t.tp), t.fp_above)
    level = get_lowest_rate(point)
    is_recall = get_rate(point.measure) == "recall"
    # Recall and precision share tp. Recall and specificity share no cell.
    has_precision = "precision" in (get_rate(point.measure), get_rate(point.condition))
    shared_variance = (rate.counted_share_of_variance * condition.counted_share_of_variance).coalesce(0.0)
    figures = {
        "shortfall": condition.measure_shortfall(level),
        "best_shortfall": best_condition.measure_shortfall(level),
        "shortfall_above": condition_above.measure_shortfall(level),
        "correlation": sqrt(shared_variance) if has_precision else literal(0.0),
    }
    query = query.add({_name_column(metric, name).name: figure for name, figure in figures.items()})
    shortfall, best_shortfall, shortfall_above, correlation = (_name_column(metric, name) for name in figures)

    def move_along_ellipse(condition_z: Expr, sign: int) -> Expr:
        rest = greatest((1 - correlation.squared()) * (z * z - condition_z.squared()), 0.0)
        return correlation * condition_z + sign * sqrt(rest)

    # The metric can be as high as at any threshold that may meet the condition.
    up = when(best_shortfall <= z, move_along_ellipse(greatest(best_shortfall, correlation * z), 1))
    if is_recall:
        # It can be as low as just above any threshold that may fail, unless a lower one surely does not.
        surely_caught = when(shortfall < -z, t.tp + t.fp).max_over(keys).coalesce(-1.0)
        may_fail = (shortfall >= -z) & (t.tp + t.fp > surely_caught)
        down = when(may_fail, move_along_ellipse(least(shortfall, -correlation * z), -1))
    else:
        # It can be as low as at any threshold that may be the first to reach the recall.
        may_be_first = (shortfall <= z) & (shortfall_above >= -z)
        down = when(may_be_first, move_along_ellipse(least(greatest(shortfall, -correlation * z), shortfall_above), -1))
    up_z, down_z = _name_column(metric, "up"), _name_column(metric, "down")
    query = query.with_title("shortfalls").add({up_z.name: up, down_z.name: down}).with_title("plausible_moves")

    ends = {
        "low": _find_wilson_end(rate_above if is_recall else rate, down_z).min(),
        "high": _find_wilson_end(best_rate, up_z).max(),
    }
    if is_recall:  # Nothing may meet the condition, or everything.
        trials = (t.all_positives / units.tp).max()
        ends = {
            "low": least(ends["low"], trials / (trials + z * z)),
            "high": greatest(ends["high"], z * z / (trials + z * z)),
        }
    return query, ends


def _find_wilson_end(rate: _Rate, z: Expr) -> Expr:
    """The end of Wilson's interval that is `z` standard errors above the rate, or below it if `z` is negative."""
    value, trials = rate.value, rate.count_trials(rate.value)
    margin = z * sqrt(greatest(trials * value * (1 - value), 0.0) + z.squared() / 4)
    return (trials * value + z.squared() / 2 + margin) / (trials + z.squared())


# A budget of rows


def _sum_around_threshold(point: OperatingPoint, squares: tuple[Expr, Expr]) -> dict[str, Expr]:
    t = _COUNTS
    positive_squares, negative_squares = squares
    budget = get_budget(point, t.total)
    width = _WINDOW_WIDTH * sqrt(budget * _SLICE_UNIT)

    def sum_in_window(amount: Expr) -> Expr:
        return sum_top(amount, t, budget + width) - sum_top(amount, t, budget - width)

    return {
        "tp": sum_top(t.positives, t, budget),
        "positives": t.all_positives.max(),
        "negatives": t.all_negatives.max(),
        "tp_squares": sum_top(positive_squares, t, budget),
        "fp_squares": sum_top(negative_squares, t, budget),
        "positive_squares": positive_squares.sum(),
        "negative_squares": negative_squares.sum(),
        "local_rate": sum_in_window(t.positives) / sum_in_window(t.positives + t.negatives),
    }


def _add_budget_margins(slices: Query, metric: Metric, point: OperatingPoint, z: float) -> Query:
    def get_sums(*figures: str) -> list[Expr]:
        return [_name_column(metric, figure) for figure in figures]

    tp, positives, negatives, local_rate = get_sums("tp", "positives", "negatives", "local_rate")
    tp_squares, fp_squares, positive_squares, negative_squares = get_sums(
        "tp_squares", "fp_squares", "positive_squares", "negative_squares"
    )
    weights = Cells.named(f"ff_{metric.name}_")
    top_cells = count_top_cells(point, tp, positives, negatives)
    slices = slices.add({cell.name: value for cell, value in zip(weights, top_cells, strict=True)})
    positive = (positive_squares / positives).coalesce(negative_squares / negatives)
    negative = (negative_squares / negatives).coalesce(positive)
    squares = complete_cells(tp_squares, fp_squares, positive_squares, negative_squares)
    cells = list(map(WeightedCell, weights, squares, Cells(tp=positive, fp=negative, tn=negative, fn=positive)))

    def measure_with(caught: Expr, others: Cells) -> Expr:
        """The metric where the budget holds this many positives, or as near as these labels allow."""
        budget = get_budget(point, others.total)
        caught = least(greatest(caught, 0.0), budget, others.positives)
        passed = greatest(others.negatives - budget + caught, 0.0)
        return point.metric.formula(Cells(tp=caught, fp=budget - caught, tn=passed, fn=others.positives - caught))

    def measure_within_budget(moved_weights: Sequence[Expr]) -> Expr:
        moved = Cells(*moved_weights)
        return measure_with(moved.tp + local_rate * (get_budget(point, moved.total) - moved.flagged), moved)

    # A score limit is too high for a row or two, so there the interval extends to having none.
    changes = [
        when(weight.squared() < _FEW_ROWS * square, measure_with(caught, weights) - column(metric.name))
        for weight, square, caught in ((weights.tp, tp_squares, literal(0.0)), (weights.fp, fp_squares, positives))
    ]
    low, high = margin_low(metric.name), margin_high(metric.name)
    margins = {low.name: greatest(low, *(-change for change in changes)), high.name: greatest(high, *changes)}
    return add_margins(slices.with_title("top_cells"), cells, {metric.name: measure_within_budget}, z).add(margins)
