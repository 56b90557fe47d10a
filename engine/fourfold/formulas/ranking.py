"""Ranking metrics, from the one cumulative table that also stands behind curves and thresholds."""

from collections.abc import Sequence

from fourfold.formulas.binary import SQUARED, weight_of
from fourfold.formulas.catalogue.score_metrics import average_precision, gini, roc_auc
from fourfold.formulas.columns import ACTUAL, CELLS, SCORE, SQUARES
from fourfold.formulas.metric import Measures, Metric, Steps
from fourfold.ir.expressions import Formula, call, clipped, column, null, sqrt, when
from fourfold.ir.queries import Query

STEPS = Steps()
# The squared weights at a score. They are only there with weights, and only for intervals.
POSITIVE_SQUARES, NEGATIVE_SQUARES = "ff_positive_squares", "ff_negative_squares"
# The weight of a slice's positives, by which classes are averaged.
SUPPORT = "ff_support"


def steps_of(scored: Query, ids: Sequence[str]) -> Query:
    """The steps of each slice, from a tally by score."""
    actual, weight, s = column(ACTUAL), weight_of(scored), STEPS
    sums = {s.positives.value: weight.sum(actual), s.negatives.value: weight.sum(~actual)}
    if SQUARES in scored.names:
        sums |= {POSITIVE_SQUARES: column(SQUARES).sum(actual), NEGATIVE_SQUARES: column(SQUARES).sum(~actual)}
    known = scored.where(actual.is_not_null() & column(SCORE).is_not_null())
    at_score = known.group([*ids, SCORE], sums).titled("scores")
    cumulative = {
        s.tp.value: s.positives.running(ids, column(SCORE)),
        s.fp.value: s.negatives.running(ids, column(SCORE)),
        s.all_positives.value: s.positives.total(ids),
        s.all_negatives.value: s.negatives.total(ids),
    }
    return at_score.add(cumulative).titled("steps")


def cells_at_steps(steps: Query, ids: Sequence[str], *, weighted: bool) -> Query:
    """The four cells were each step's score the threshold."""
    s = STEPS

    def rest(above: Formula) -> Formula:
        # Against the running sum's own end, since a total of weights is rounded another way and would leave dust.
        whole = above.highest(ids)
        return when(whole - above > whole * 1e-14, whole - above, 0.0)

    if not weighted:
        counts = (s.tp, s.fp, s.all_negatives - s.fp, s.all_positives - s.tp)
        made = {name: cell.cast("integer") for name, cell in zip(CELLS, counts, strict=True)}
    else:
        made = dict(zip(CELLS, (s.tp, s.fp, rest(s.fp), rest(s.tp)), strict=True))
    if POSITIVE_SQUARES in steps.names:
        q, own = SQUARED, {SQUARED.tp.value: POSITIVE_SQUARES, SQUARED.fp.value: NEGATIVE_SQUARES}
        steps = steps.add({cell: column(name).running(ids, column(SCORE)) for cell, name in own.items()})
        made |= {q.tp.value: q.tp, q.fp.value: q.fp, q.tn.value: rest(q.fp), q.fn.value: rest(q.tp)}
    return steps.select([*ids, SCORE], made).titled("cells")


def has_interval(metric: Metric) -> bool:
    return metric.family in ("count", "top") or metric.formula in (roc_auc, gini)


def has_bounds(metric: Metric) -> bool:
    return metric.formula in (roc_auc, gini, average_precision)


def _bounds(metric: Metric) -> tuple[Formula, Formula]:
    """The metric were every bin's positives below its negatives, and were they above."""
    s = STEPS
    if metric.formula is not average_precision:
        return metric.formula(s._replace(negatives=0 * s.negatives)), metric.formula(
            s._replace(negatives=2 * s.negatives)
        )
    # At worst precision climbs from its level after the bin's negatives; this is that climb's integral.
    before = s.tp - s.positives + s.fp
    climb = s.positives - when(s.fp > 0, s.fp * call("ln", (s.tp + s.fp) / before), 0.0)
    lowest = climb.sum() / when(s.all_negatives > 0, s.all_positives).max()
    return lowest, average_precision(s._replace(fp=s.fp - s.negatives))


def _delong_variance(steps: Query, ids: Sequence[str]) -> tuple[Query, Formula]:
    """DeLong's variance of ROC AUC: how the rows of each class vary in the share of the other that they outrank."""
    s, auc = STEPS, column("ff_auc")
    weighted = POSITIVE_SQUARES in steps.names
    beats = (s.all_negatives - s.fp + 0.5 * s.negatives) / s.all_negatives
    beaten = (s.tp - 0.5 * s.positives) / s.all_positives

    def part(share: Formula, squares: Formula, weight: Formula) -> Formula:
        freedom = weight.max().squared() - squares.sum()
        return when(freedom > 1e-9 * squares.sum(), (squares * (share - auc).squared()).sum() / freedom)

    of_positives = part(beats, column(POSITIVE_SQUARES) if weighted else s.positives, s.all_positives)
    of_negatives = part(beaten, column(NEGATIVE_SQUARES) if weighted else s.negatives, s.all_negatives)
    centred = steps.add({auc.value: (s.positives * beats).total(ids) / s.all_positives}).titled("centred_steps")
    return centred, of_positives + of_negatives


def ranking_metrics(steps: Query, ids: Sequence[str], measures: Measures, *, binned: bool = False) -> Query:
    """A row per slice that has steps. Binned steps give bounds too."""
    metrics, z = measures.of("ranking"), measures.z
    sums = {metric.name: metric.formula(STEPS) for metric in metrics} | {SUPPORT: STEPS.all_positives.max()}
    for metric in filter(has_bounds, metrics) if binned else ():
        sums[f"{metric.name}_min"], sums[f"{metric.name}_max"] = _bounds(metric)
    if z is None:
        return steps.group(ids, sums).titled("ranking")
    steps, variance = _delong_variance(steps, ids)
    # With no spread at all, as under a perfect ranking, DeLong's interval would claim certainty.
    reach = when(column("ff_variance") > 1e-24, z * sqrt(column("ff_variance")))
    ends = {}
    for metric in metrics:
        value, width = column(metric.name), metric.range[1] - metric.range[0]
        for end, sign in (("low", -width), ("high", width)):
            sound = has_interval(metric)
            ends[f"{metric.name}_{end}"] = clipped(value + sign * reach, *metric.range) if sound else null("float64")
    return steps.group(ids, sums | {"ff_variance": variance}).select([*ids, *sums], ends).titled("ranking")
