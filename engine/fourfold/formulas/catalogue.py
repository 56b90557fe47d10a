"""Every metric, each defined once. Intervals, averages, `ff.expr`, the macros and the docs all derive from here."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from fourfold.errors import FourfoldError, nearest
from fourfold.formulas.metric import Bands, Cells, Measures, Metric, Steps
from fourfold.formulas.names import RANK
from fourfold.formulas.tree import Formula, column, greatest, sqrt, when
from fourfold.settings import Settings

DEFAULT_METRICS = ("accuracy", "precision", "recall", "f1")
CATALOGUE: dict[str, Metric] = {}

_Definition = TypeVar("_Definition", bound=Callable[[Any], Formula])
_SIGNED, _UNBOUNDED = (-1.0, 1.0), (0.0, math.inf)
_NO_POSITIVES, _NO_NEGATIVES, _ONE_CLASS = "no positives", "no negatives", "no positives, or no negatives"
_NONE_FLAGGED, _ALL_FLAGGED, _NO_SCORES = "nothing flagged", "everything flagged", "no labelled scores"


def metric(**facts: Any) -> Callable[[_Definition], _Definition]:
    def register(formula: _Definition) -> _Definition:
        CATALOGUE[formula.__name__] = Metric(formula.__name__, formula, **facts)
        return formula

    return register


# The forms for many classes. Each `c` is one class against the rest, and `sum` runs over the classes.


def _accuracy_of_many(c: Cells) -> Formula:
    return c.tp.sum() / c.positives.sum()


def _balanced_accuracy_of_many(c: Cells) -> Formula:
    return recall(c).otherwise(0.0).sum() / when(c.positives > 0, 1.0, 0.0).cast("float64").sum()


def _mcc_of_many(c: Cells) -> Formula:
    rows, flagged = c.positives.sum(), c.flagged.sum()
    label_spread = greatest(rows.squared() - c.positives.squared().sum(), 0.0)
    prediction_spread = greatest(flagged.squared() - c.flagged.squared().sum(), 0.0)
    return (c.tp.sum() * rows - (c.positives * c.flagged).sum()) / sqrt(label_spread * prediction_spread)


def _kappa_of_many(c: Cells) -> Formula:
    rows, by_chance = c.positives.sum(), (c.positives * c.flagged).sum()
    return (c.tp.sum() * rows - by_chance) / (rows * c.flagged.sum() - by_chance)


@metric(best="high", reading="Of 100 rows, {per_100} are answered rightly.", many_classes=_accuracy_of_many)
def accuracy(c: Cells) -> Formula:
    return (c.tp + c.tn) / c.total


@metric(
    best="high",
    reading="Of 100 rows flagged {positive}, {per_100} really are.",
    undefined=_NONE_FLAGGED,
    aliases=("ppv", "positive_predictive_value"),
)
def precision(c: Cells) -> Formula:
    return c.tp / (c.tp + c.fp)


@metric(
    best="high",
    reading="Of 100 that are {positive}, {per_100} are caught.",
    undefined=_NO_POSITIVES,
    aliases=("sensitivity", "tpr", "true_positive_rate"),
)
def recall(c: Cells) -> Formula:
    return c.tp / (c.tp + c.fn)


def fbeta(c: Cells, beta_squared: float | Formula) -> Formula:
    return (1 + beta_squared) * c.tp / ((1 + beta_squared) * c.tp + beta_squared * c.fn + c.fp)


@metric(
    best="high",
    reading="Precision and recall, weighed alike, come to {value}.",
    undefined="no positives and nothing flagged",
    aliases=("f1_score", "dice"),
)
def f1(c: Cells) -> Formula:
    return fbeta(c, 1)


@metric(
    best="high",
    reading="Of 100 that are not {positive}, {per_100} are left alone.",
    undefined=_NO_NEGATIVES,
    aliases=("tnr", "true_negative_rate"),
)
def specificity(c: Cells) -> Formula:
    return c.tn / (c.tn + c.fp)


@metric(
    best="high",
    reading="Of 100 rows left alone, {per_100} really are not {positive}.",
    undefined=_ALL_FLAGGED,
    aliases=("negative_predictive_value",),
)
def npv(c: Cells) -> Formula:
    return c.tn / (c.tn + c.fn)


@metric(
    best="low",
    reading="Of 100 that are not {positive}, {per_100} are flagged all the same.",
    undefined=_NO_NEGATIVES,
    aliases=("false_positive_rate", "fall_out"),
)
def fpr(c: Cells) -> Formula:
    return c.fp / (c.fp + c.tn)


@metric(
    best="low",
    reading="Of 100 that are {positive}, {per_100} are missed.",
    undefined=_NO_POSITIVES,
    aliases=("false_negative_rate", "miss_rate"),
)
def fnr(c: Cells) -> Formula:
    return c.fn / (c.fn + c.tp)


@metric(
    best="low",
    reading="Of 100 rows flagged {positive}, {per_100} are false alarms.",
    undefined=_NONE_FLAGGED,
    aliases=("false_discovery_rate",),
)
def fdr(c: Cells) -> Formula:
    return c.fp / (c.fp + c.tp)


@metric(best="low", reading="Of 100 rows left alone, {per_100} are {positive}.", undefined=_ALL_FLAGGED)
def false_omission_rate(c: Cells) -> Formula:
    return c.fn / (c.fn + c.tn)


@metric(
    best="high",
    reading="Were the classes equally common, {per_100} of 100 rows would be answered rightly.",
    undefined=_ONE_CLASS,
    many_classes=_balanced_accuracy_of_many,
)
def balanced_accuracy(c: Cells) -> Formula:
    return (recall(c) + specificity(c)) / 2


@metric(
    best="high",
    reading="Predictions and labels correlate at {value}, where guessing gives 0.",
    undefined="the labels or the predictions are all one class",
    range=_SIGNED,
    aliases=("matthews_corrcoef", "phi"),
    many_classes=_mcc_of_many,
)
def mcc(c: Cells) -> Formula:
    return (c.tp * c.tn - c.fp * c.fn) / sqrt(c.flagged * c.positives * c.negatives * c.passed)


@metric(
    best="high",
    reading="Agreement with the labels is {value}, where chance gives 0 and perfection 1.",
    undefined="labels and predictions are all the same class",
    range=_SIGNED,
    aliases=("cohen_kappa",),
    many_classes=_kappa_of_many,
)
def kappa(c: Cells) -> Formula:
    return 2 * (c.tp * c.tn - c.fp * c.fn) / (c.flagged * c.negatives + c.positives * c.passed)


@metric(
    best="high",
    reading="Of 100 rows that are flagged or {positive}, {per_100} are both.",
    undefined="no positives and nothing flagged",
    aliases=("iou", "threat_score"),
)
def jaccard(c: Cells) -> Formula:
    return c.tp / (c.tp + c.fp + c.fn)


@metric(
    best="high",
    reading="Recall exceeds the false positive rate by {value}.",
    undefined=_ONE_CLASS,
    range=_SIGNED,
    aliases=("youden_j",),
)
def informedness(c: Cells) -> Formula:
    return recall(c) + specificity(c) - 1


@metric(
    best="high",
    reading="A flag raises the chance that a row is {positive} by {value}.",
    undefined="nothing flagged, or everything",
    range=_SIGNED,
)
def markedness(c: Cells) -> Formula:
    return precision(c) + npv(c) - 1


@metric(best="high", reading="The geometric mean of recall and specificity is {value}.", undefined=_ONE_CLASS)
def g_mean(c: Cells) -> Formula:
    return sqrt(recall(c) * specificity(c))


@metric(best=None, reading="Of 100 rows, {per_100} are {positive}.", aliases=("base_rate",))
def prevalence(c: Cells) -> Formula:
    return (c.tp + c.fn) / c.total


@metric(best=None, reading="Of 100 rows, {per_100} are flagged.", aliases=("selection_rate",))
def flag_rate(c: Cells) -> Formula:
    return (c.tp + c.fp) / c.total


@metric(
    best="high",
    reading="A flagged row is {value} times as likely to be {positive} as any row.",
    undefined="no positives, or nothing flagged",
    range=_UNBOUNDED,
)
def lift(c: Cells) -> Formula:
    return precision(c) / prevalence(c)


@metric(
    best="high",
    reading="A flag multiplies the odds that a row is {positive} by {value}.",
    undefined="no positives, or no false positives",
    range=_UNBOUNDED,
    aliases=("lr_plus", "lr_positive", "plr"),
)
def positive_likelihood_ratio(c: Cells) -> Formula:
    return recall(c) / fpr(c)


@metric(
    best="low",
    reading="No flag multiplies the odds that a row is {positive} by {value}.",
    undefined="no positives, or no true negatives",
    range=_UNBOUNDED,
    aliases=("lr_minus", "lr_negative", "nlr"),
)
def negative_likelihood_ratio(c: Cells) -> Formula:
    return fnr(c) / specificity(c)


@metric(
    best="high",
    reading="The odds of a flag are {value} times as high for a row that is {positive}.",
    undefined="no false positives, or no false negatives",
    range=_UNBOUNDED,
    aliases=("dor",),
)
def diagnostic_odds_ratio(c: Cells) -> Formula:
    return c.tp * c.tn / (c.fp * c.fn)


@metric(
    family="ranking",
    best="high",
    reading="In {per_100} of 100 pairs, the row that is {positive} has the higher score.",
    undefined=_ONE_CLASS,
    aliases=("auc", "auroc"),
)
def roc_auc(s: Steps) -> Formula:
    beaten = s.all_negatives - s.fp + 0.5 * s.negatives
    return (s.positives * beaten).sum() / (s.all_positives * s.all_negatives).max()


@metric(
    family="ranking",
    best="high",
    reading="Precision averages {value} over all levels of recall.",
    undefined=_ONE_CLASS,
    aliases=("ap",),
)
def average_precision(s: Steps) -> Formula:
    return (s.positives * s.tp / (s.tp + s.fp)).sum() / when(s.all_negatives > 0, s.all_positives).max()


@metric(
    family="ranking",
    best="high",
    reading="At their widest, the two classes' score distributions are {value} apart.",
    undefined=_ONE_CLASS,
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
    undefined=_ONE_CLASS,
    range=_SIGNED,
)
def gini(s: Steps) -> Formula:
    return 2 * roc_auc(s) - 1


@metric(
    family="probability",
    best="low",
    reading="The true class costs {value} nats of surprise on average.",
    undefined=_NO_SCORES,
    range=_UNBOUNDED,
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


def f_score(beta: float) -> Metric:
    if beta == 1:
        return CATALOGUE["f1"]
    digits = repr(float(beta)).removesuffix(".0")
    name = "f" + re.sub(r"\W", "_", digits.replace("+", ""))
    if beta == 0:
        return replace(CATALOGUE["precision"], name=name, aliases=())
    reading = f"Precision and recall, with recall weighed {digits} times as much, come to {{value}}."
    return replace(CATALOGUE["f1"], name=name, formula=lambda c: fbeta(c, beta * beta), reading=reading, aliases=())


def _top_accuracy(name: str, k: int) -> Metric:
    def formula(weight: Formula) -> Formula:
        return weight.sum(column(RANK) <= k) / weight.sum()

    reading = f"For {{per_100}} of 100 rows, the true class is among the {k} highest scores."
    return Metric(name, formula, "high", reading, _NO_SCORES, family="top")


def find_metric(asked: str) -> Metric:
    """The metric of a name or alias. Its column is named as it was asked for."""
    name = asked.strip().lower().replace(" ", "_")
    if found := re.fullmatch(r"f(-?)([0-9]{1,30}(?:[._][0-9]{0,30})?|\.[0-9]{1,30})", name):
        if found[1]:
            raise FourfoldError(f"The beta of {asked!r} is negative. Use 0 or more, as in f0.5 or f2.")
        return f_score(float(found[2].replace("_", ".")))
    name = name.replace("-", "_")
    if found := re.fullmatch(r"top_?([1-9][0-9]{0,5})(_accuracy)?", name):
        return _top_accuracy(name, int(found[1]))
    by_name = CATALOGUE | {alias: metric for metric in CATALOGUE.values() for alias in metric.aliases}
    if name not in by_name:
        raise FourfoldError(
            f"There is no metric {asked!r}. {nearest(asked, by_name, 'metrics').partition('The metrics')[0]}"
            f"The metrics are {', '.join(CATALOGUE)}, f<beta> as in f2, and top_<k>_accuracy."
        )
    return replace(by_name[name], name=name)


def measures_of(settings: Settings, default: tuple[str, ...] = DEFAULT_METRICS) -> Measures:
    asked = [*map(find_metric, settings.metrics or default), *map(f_score, settings.beta)]
    metrics = tuple({metric.name: metric for metric in asked}.values())
    return Measures(metrics, settings.ci and normal_quantile(settings.ci), settings.average, settings.zero_division)


def normal_quantile(level: float) -> float:
    """The z of a two-sided interval."""
    from statistics import NormalDist

    return -NormalDist().inv_cdf((1 - level) / 2)
