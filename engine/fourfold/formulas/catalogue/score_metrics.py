"""Metrics of scores: how well they rank the rows, and how good they are as probabilities."""

from fourfold.formulas.catalogue.registry import NON_NEGATIVE, ONE_CLASS, SIGNED, metric
from fourfold.formulas.columns import TRUE_CLASS_RANK
from fourfold.formulas.intervals import Interval
from fourfold.formulas.metric import CalibrationBins, Metric, ThresholdCounts
from fourfold.ir.expressions import Expr, column, greatest, when

_NO_SCORES = "no labelled scores"

# Bounds for binned scores. A metric is lowest if each bin's positives are below its negatives, and highest if above.


def _roc_auc_bounds(t: ThresholdCounts) -> Interval:
    # ROC AUC counts half of the negatives that tie with a positive. The bounds count none of them, and all.
    auc = roc_auc(t)
    lowest = auc.replace_columns({t.negatives.name: 0 * t.negatives})
    highest = auc.replace_columns({t.negatives.name: 2 * t.negatives})
    return Interval(lowest, highest)


def _gini_bounds(t: ThresholdCounts) -> Interval:
    return Interval(*map(_gini_from_auc, _roc_auc_bounds(t)))


def _gini_from_auc(auc: Expr) -> Expr:
    return 2 * auc - 1


def _average_precision_bounds(t: ThresholdCounts) -> Interval:
    # At worst, precision rises from its value after the bin's negatives. This is its integral over the bin's positives.
    flagged_before = t.tp - t.positives + t.fp
    integral = t.positives - when(t.fp > 0, t.fp * ((t.tp + t.fp) / flagged_before).ln(), 0.0)
    lowest = integral.sum() / when(t.all_negatives > 0, t.all_positives).max()
    highest = average_precision(t).replace_columns({t.fp.name: t.fp_above})
    return Interval(lowest, highest)


@metric(
    family="ranking",
    best="high",
    reading="In {per_100} of 100 pairs, the row that is {positive} has the higher score.",
    undefined=ONE_CLASS,
    aliases=("auc", "auroc"),
    bounds=_roc_auc_bounds,
    has_delong_interval=True,
)
def roc_auc(t: ThresholdCounts) -> Expr:
    return (t.positives * t.negatives_below).sum() / (t.all_positives * t.all_negatives).max()


@metric(
    family="ranking",
    best="high",
    reading="In {per_100} of 100 pairs of rows from two classes, a class's score is higher for its own row.",
    undefined=ONE_CLASS,
    aliases=("hand_till",),
    bounds=_roc_auc_bounds,
    has_delong_interval=True,
    is_one_vs_one=True,
)
def roc_auc_ovo(t: ThresholdCounts) -> Expr:
    return roc_auc(t)


@metric(
    family="ranking",
    best="high",
    reading="Precision averages {value} over all levels of recall.",
    undefined=ONE_CLASS,
    aliases=("ap", "pr_auc", "auprc"),
    bounds=_average_precision_bounds,
    has_precision_interval=True,
)
def average_precision(t: ThresholdCounts) -> Expr:
    return (t.positives * t.tp / (t.tp + t.fp)).sum() / when(t.all_negatives > 0, t.all_positives).max()


@metric(
    family="ranking",
    best="high",
    reading="At their widest, the two classes' score distributions are {value} apart.",
    undefined=ONE_CLASS,
)
def ks(t: ThresholdCounts) -> Expr:
    # The gap just above a score counts too, so that scores with no positives can be left out.
    gap_at = t.tp / t.all_positives - t.fp / t.all_negatives
    gap_above = (t.tp - t.positives) / t.all_positives - (t.fp - t.negatives) / t.all_negatives
    return greatest(gap_at.abs(), gap_above.abs()).max()


@metric(
    family="ranking",
    best="high",
    reading="The scores rank at {value}, where guessing gives 0 and perfection 1.",
    undefined=ONE_CLASS,
    range=SIGNED,
    bounds=_gini_bounds,
    has_delong_interval=True,
)
def gini(t: ThresholdCounts) -> Expr:
    return _gini_from_auc(roc_auc(t))


@metric(
    family="probability",
    best="low",
    reading="The mean log loss is {value}.",
    undefined=_NO_SCORES,
    range=NON_NEGATIVE,
    aliases=("cross_entropy",),
)
def log_loss(b: CalibrationBins) -> Expr:
    return b.loss.sum() / b.weight.sum()


@metric(
    family="probability",
    best="low",
    reading="The probabilities' mean squared error is {value}.",
    undefined=_NO_SCORES,
    aliases=("brier_score",),
)
def brier(b: CalibrationBins) -> Expr:
    return b.squared_error.sum() / b.weight.sum()


@metric(
    family="probability",
    best="low",
    reading="The probabilities are off the observed rates by {value} on average.",
    undefined=_NO_SCORES,
    needs_calibration_bins=True,
)
def ece(b: CalibrationBins) -> Expr:
    return (b.positives - b.score).abs().sum() / b.weight.sum()


def top_k_accuracy(name: str, k: int) -> Metric:
    def formula(weight: Expr) -> Expr:
        return weight.sum(column(TRUE_CLASS_RANK) <= k) / weight.sum()

    reading = f"For {{per_100}} of 100 rows, the true class is among the {k} highest scores."
    return Metric(name, formula, best="high", reading=reading, undefined=_NO_SCORES, family="top")
