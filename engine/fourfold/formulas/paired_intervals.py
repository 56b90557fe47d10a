"""Two models on the same rows: the cell rule on their eight joint cells, and DeLong's test of two rankings."""

from collections.abc import Callable, Sequence
from itertools import product

from fourfold.formulas.binary import SQUARED, uncertain_cells, weight_of
from fourfold.formulas.columns import ACTUAL, CELLS, FLAGGED, ROWS, SCORE, SQUARES
from fourfold.formulas.intervals import Cell, with_spreads
from fourfold.formulas.metric import Cells, Measures, Metric
from fourfold.formulas.ranking import STEPS, steps_of
from fourfold.ir.expressions import Formula, column, when
from fourfold.ir.queries import Query

# The baseline's own, beside the candidate's PREDICTED, FLAGGED and SCORE.
OLD_PREDICTED, OLD_FLAGGED, OLD_SCORE = "ff_old_predicted", "ff_old_flagged", "ff_old_score"
# The variance of the difference of the two ROC AUCs.
VARIANCE = "ff_paired_variance"

# Whether the row is positive, the candidate flags it, and the baseline does.
_JOINT = tuple(product((True, False), repeat=3))
_CANDIDATE, _BASELINE = 1, 2


def _margin(joint: Sequence[Formula], model: int) -> Cells:
    def cell(actual: bool, flagged: bool) -> Formula:
        one, other = (joint[k] for k, facts in enumerate(_JOINT) if (facts[0], facts[model]) == (actual, flagged))
        return one + other

    return Cells(cell(True, True), cell(False, True), cell(False, False), cell(True, False))


def _difference(metric: Metric) -> Callable[[Sequence[Formula]], Formula]:
    return lambda joint: metric.formula(_margin(joint, _CANDIDATE)) - metric.formula(_margin(joint, _BASELINE))


def paired_spreads(pairs: Query, ids: Sequence[str], metrics: Sequence[Metric], z: float) -> Query:
    """A row per slice: how many rows the candidate `fixed` and `broke`, and the spreads of each metric's change."""
    actual, flagged, old = facts = column(ACTUAL), column(FLAGGED), column(OLD_FLAGGED)
    weights, squares = ([column(f"ff_joint_{what}_{k}") for k in range(8)] for what in ("weight", "squares"))
    weighted, sums = SQUARES in pairs.names, {}
    for k, cell in enumerate(_JOINT):
        holds = facts[0].eq(cell[0]) & facts[1].eq(cell[1]) & facts[2].eq(cell[2])
        sums[weights[k].value] = weight_of(pairs).sum(holds)
        sums[squares[k].value] = (column(SQUARES) if weighted else weight_of(pairs)).sum(holds)
    sums["ff_fixed"] = column(ROWS).sum(flagged.eq(actual) & old.ne(actual)).cast("integer")
    sums["ff_broke"] = column(ROWS).sum(flagged.ne(actual) & old.eq(actual)).cast("integer")
    own = dict(zip(CELLS, _margin(weights, _CANDIDATE), strict=True))
    own |= {name.value: cell for name, cell in zip(SQUARED, _margin(squares, _CANDIDATE), strict=True) if weighted}
    table = pairs.group(ids, sums).add(own).titled("joint_cells")
    positive, negative, *_ = uncertain_cells(table, Cells.named())
    cells = [Cell(weights[k], squares[k], (positive if cell[0] else negative).unit) for k, cell in enumerate(_JOINT)]
    return with_spreads(table, cells, {metric.name: _difference(metric) for metric in metrics}, z)


def old_name(metric: Metric) -> str:
    return f"ff_old_{metric.name}"


def paired_ranking(pairs: Query, ids: Sequence[str], measures: Measures) -> Query:
    """A row per slice: each ranking metric of both scores, on the rows that have both, and VARIANCE."""
    actual, s = column(ACTUAL), STEPS
    known = pairs.where(actual.is_not_null() & column(SCORE).is_not_null() & column(OLD_SCORE).is_not_null())
    # A row's placement is the share of the other class that it ranks rightly against.
    beats = (s.all_negatives - s.fp + 0.5 * s.negatives) / s.all_negatives
    beaten = (s.tp - 0.5 * s.positives) / s.all_positives
    placed, values, placements = known, [], []
    for score, name in ((SCORE, lambda metric: metric.name), (OLD_SCORE, old_name)):
        steps = steps_of(known.add({SCORE: column(score)}), ids)
        values.append(steps.group(ids, {name(metric): metric.formula(s) for metric in measures.of("ranking")}))
        at_score = {score: column(SCORE), f"{score}_beats": beats, f"{score}_beaten": beaten}
        placed = placed.join(steps.select(ids, at_score).titled("placements"), [*ids, score], "inner")
        placements.append(when(actual, column(f"{score}_beats"), column(f"{score}_beaten")))
    gap, weight = column("ff_gap"), weight_of(known)
    squares = column(SQUARES) if SQUARES in known.names else weight

    def part(side: Formula) -> Formula:
        total, squared = weight.sum(side), squares.sum(side)
        mean, freedom = (weight * gap).sum(side) / total, total.squared() - squared
        spread = (squares * gap.squared()).sum(side) - 2 * mean * (squares * gap).sum(side) + mean.squared() * squared
        # What the subtraction leaves of a constant gap is rounding, not spread.
        is_real = (freedom > 1e-9 * squared) & (spread > 1e-12 * (squares * gap.squared()).sum(side))
        return when(is_real, spread / freedom, when(freedom > 1e-9 * squared, 0.0))

    gaps = placed.add({gap.value: placements[0] - placements[1]}).titled("gaps")
    return gaps.group(ids, {VARIANCE: part(actual) + part(~actual)}).join(values[0], ids).join(values[1], ids)
