"""Metrics that need no label. Each is a part of a slice's rows, or of their scores, over the whole."""

from fourfold.formulas.catalogue.registry import metric
from fourfold.formulas.metric import CalibrationBins, Predictions
from fourfold.ir.expressions import Expr


@metric(
    family="prediction",
    best=None,
    reading="Of 100 rows with a prediction, {per_100} are flagged.",
    undefined="no predictions",
    aliases=("selection_rate",),
    needs_label=False,
)
def flag_rate(p: Predictions) -> Expr:
    return p.flagged / (p.flagged + p.unflagged)


@metric(family="prediction", best="high", reading="Of 100 rows, {per_100} have a prediction.", needs_label=False)
def coverage(p: Predictions) -> Expr:
    return (p.flagged + p.unflagged) / (p.flagged + p.unflagged + p.undecided)


@metric(family="score", best=None, reading="The mean score is {value}.", undefined="no scores", needs_label=False)
def mean_score(b: CalibrationBins) -> Expr:
    return b.score.sum() / b.weight.sum()
