"""The metrics of scores: how they rank, and how good they are as probabilities."""

from fourfold.formulas.catalogue.registry import ONE_CLASS, SIGNED, UNBOUNDED, metric
from fourfold.formulas.columns import RANK
from fourfold.formulas.metric import Bands, Metric, Steps
from fourfold.ir.expressions import Formula, column, greatest, when

_NO_SCORES = "no labelled scores"


@metric(
    family="ranking",
    best="high",
    reading="In {per_100} of 100 pairs, the row that is {positive} has the higher score.",
    undefined=ONE_CLASS,
    aliases=("auc", "auroc"),
)
def roc_auc(s: Steps) -> Formula:
    beaten = s.all_negatives - s.fp + 0.5 * s.negatives
    return (s.positives * beaten).sum() / (s.all_positives * s.all_negatives).max()


@metric(
    family="ranking",
    best="high",
    reading="Precision averages {value} over all levels of recall.",
    undefined=ONE_CLASS,
    aliases=("ap",),
)
def average_precision(s: Steps) -> Formula:
    return (s.positives * s.tp / (s.tp + s.fp)).sum() / when(s.all_negatives > 0, s.all_positives).max()


@metric(
    family="ranking",
    best="high",
    reading="At their widest, the two classes' score distributions are {value} apart.",
    undefined=ONE_CLASS,
)
def ks(s: Steps) -> Formula:
    # The gap just above a score counts too, so that steps which hold no positives can be left out.
    at = s.tp / s.all_positives - s.fp / s.all_negatives
    above = (s.tp - s.positives) / s.all_positives - (s.fp - s.negatives) / s.all_negatives
    return greatest(at.abs(), above.abs()).max()


@metric(
    family="ranking",
    best="high",
    reading="The scores rank at {value}, where guessing gives 0 and perfection 1.",
    undefined=ONE_CLASS,
    range=SIGNED,
)
def gini(s: Steps) -> Formula:
    return 2 * roc_auc(s) - 1


@metric(
    family="probability",
    best="low",
    reading="The true class costs {value} nats of surprise on average.",
    undefined=_NO_SCORES,
    range=UNBOUNDED,
    aliases=("cross_entropy",),
)
def log_loss(b: Bands) -> Formula:
    return b.loss.sum() / b.weight.sum()


@metric(
    family="probability",
    best="low",
    reading="The probabilities' mean squared error is {value}.",
    undefined=_NO_SCORES,
    aliases=("brier_score",),
)
def brier(b: Bands) -> Formula:
    return b.squared_error.sum() / b.weight.sum()


@metric(
    family="probability",
    best="low",
    reading="The probabilities are off the observed rates by {value} on average.",
    undefined=_NO_SCORES,
)
def ece(b: Bands) -> Formula:
    return (b.positives - b.score).abs().sum() / b.weight.sum()


def top_accuracy(name: str, k: int) -> Metric:
    def formula(weight: Formula) -> Formula:
        return weight.sum(column(RANK) <= k) / weight.sum()

    reading = f"For {{per_100}} of 100 rows, the true class is among the {k} highest scores."
    return Metric(name, formula, "high", reading, _NO_SCORES, family="top")
