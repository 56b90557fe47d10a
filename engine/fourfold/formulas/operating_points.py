"""Operating points: a count metric at the threshold that a condition chooses in each slice.

A condition on a rate, as in recall@fpr=0.01, gives the best value among the thresholds that meet it. A threshold never
splits rows that tie. A budget of rows, as in precision@k=100, flags just that many of the highest scores, and rows that
tie at its end share the places left. Both need the counts only at the scores that a positive has.
"""

from fourfold.formulas.binary import remaining_weight
from fourfold.formulas.intervals import Interval
from fourfold.formulas.metric import Cells, OperatingPoint, ThresholdCounts
from fourfold.ir.expressions import Expr, greatest, least, literal, when

# Each rate that is best when high: the cell that it counts, and the other cell in its denominator.
RATE_CELLS = {"recall": ("tp", "fn"), "specificity": ("tn", "fp"), "precision": ("tp", "fp")}
# The rates that are 1 less one of those.
COMPLEMENTS = {"fnr": "recall", "fpr": "specificity", "fdr": "precision"}
BUDGETS = ("k", "flag_rate")

# So that rounding does not decide a value that is exactly on its level.
_TOLERANCE = 1e-12


def get_rate(name: str) -> str:
    """The one of RATE_CELLS that a rate is, or is the complement of."""
    return COMPLEMENTS.get(name, name)


def get_lowest_rate(point: OperatingPoint) -> float:
    """The least that the condition allows of its rate in RATE_CELLS."""
    return 1 - point.level if point.condition in COMPLEMENTS else point.level


def complete_cells(tp: Expr, fp: Expr, positives: Expr, negatives: Expr) -> Cells:
    return Cells(tp, fp, remaining_weight(negatives - fp, negatives), remaining_weight(positives - tp, positives))


def compute_operating_point(point: OperatingPoint, t: ThresholdCounts) -> Expr:
    """The metric, as an aggregate over a slice's threshold counts."""
    if point.condition in BUDGETS:
        return _measure_top_rows(point, t, sum_top(t.positives, t, get_budget(point, t.total)))
    return _find_best_rate(point, t, t.fp)


def bound_operating_point(point: OperatingPoint, t: ThresholdCounts) -> Interval:
    """Its lowest and highest value for binned scores: with each bin's negatives ranked first, or its positives."""
    if point.condition in BUDGETS:
        room = _find_room(t, get_budget(point, t.total))
        worst, best = (
            _measure_top_rows(point, t, least(greatest(places, 0.0), t.positives).sum())
            for places in (room - t.negatives, room)
        )
    else:
        worst, best = _find_best_rate(point, t, t.fp), _find_best_rate(point, t, t.fp_above)
    return Interval(best, worst) if point.metric.best == "low" else Interval(worst, best)


def _find_best_rate(point: OperatingPoint, t: ThresholdCounts, fp: Expr) -> Expr:
    cells = complete_cells(t.tp, fp, t.all_positives, t.all_negatives)
    counted, other = (getattr(cells, name) for name in RATE_CELLS[get_rate(point.condition)])
    values = when(counted / (counted + other) >= get_lowest_rate(point) - _TOLERANCE, point.metric.formula(cells))
    best = values.min() if point.metric.best == "low" else values.max()
    # Where no threshold meets the condition, nothing is flagged.
    return when(least(t.all_positives, t.all_negatives).max() > 0, best.coalesce(point.metric.worst))


def get_budget(point: OperatingPoint, total: Expr) -> Expr:
    """How many of so many rows are flagged."""
    return literal(point.level) if point.condition == "k" else point.level * total


def _find_room(t: ThresholdCounts, budget: Expr) -> Expr:
    """What is left of the budget after the higher scores."""
    return budget - (t.tp - t.positives + t.fp_above)


def sum_top(amount: Expr, t: ThresholdCounts, budget: Expr) -> Expr:
    """Sum an amount that each score has, over as many of the highest rows as the budget allows."""
    room, tied = _find_room(t, budget), t.positives + t.negatives
    return when(room >= tied, amount, amount * greatest(room, 0.0) / tied).sum()


def count_top_cells(point: OperatingPoint, tp: Expr, positives: Expr, negatives: Expr) -> Cells:
    """The cells of a slice whose budget holds `tp` positives."""
    budget = get_budget(point, positives + negatives)
    return complete_cells(tp, remaining_weight(budget - tp, budget), positives, negatives)


def _measure_top_rows(point: OperatingPoint, t: ThresholdCounts, tp: Expr) -> Expr:
    positives, negatives = t.all_positives.max(), t.all_negatives.max()
    total = positives + negatives
    has_enough_rows = total >= get_budget(point, total) * (1 - _TOLERANCE)
    return when(has_enough_rows, point.metric.formula(count_top_cells(point, tp, positives, negatives)))
