"""The metrics of the four cells."""

from fourfold.formulas.catalogue.registry import ONE_CLASS, SIGNED, UNBOUNDED, metric
from fourfold.formulas.metric import Cells
from fourfold.ir.expressions import Formula, greatest, sqrt, when

_NO_POSITIVES, _NO_NEGATIVES = "no positives", "no negatives"
_NONE_FLAGGED, _ALL_FLAGGED = "nothing flagged", "everything flagged"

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
    undefined=ONE_CLASS,
    many_classes=_balanced_accuracy_of_many,
)
def balanced_accuracy(c: Cells) -> Formula:
    return (recall(c) + specificity(c)) / 2


@metric(
    best="high",
    reading="Predictions and labels correlate at {value}, where guessing gives 0.",
    undefined="the labels or the predictions are all one class",
    range=SIGNED,
    aliases=("matthews_corrcoef", "phi"),
    many_classes=_mcc_of_many,
)
def mcc(c: Cells) -> Formula:
    return (c.tp * c.tn - c.fp * c.fn) / sqrt(c.flagged * c.positives * c.negatives * c.passed)


@metric(
    best="high",
    reading="Agreement with the labels is {value}, where chance gives 0 and perfection 1.",
    undefined="labels and predictions are all the same class",
    range=SIGNED,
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
    undefined=ONE_CLASS,
    range=SIGNED,
    aliases=("youden_j",),
)
def informedness(c: Cells) -> Formula:
    return recall(c) + specificity(c) - 1


@metric(
    best="high",
    reading="A flag raises the chance that a row is {positive} by {value}.",
    undefined="nothing flagged, or everything",
    range=SIGNED,
)
def markedness(c: Cells) -> Formula:
    return precision(c) + npv(c) - 1


@metric(best="high", reading="The geometric mean of recall and specificity is {value}.", undefined=ONE_CLASS)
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
    range=UNBOUNDED,
)
def lift(c: Cells) -> Formula:
    return precision(c) / prevalence(c)


@metric(
    best="high",
    reading="A flag multiplies the odds that a row is {positive} by {value}.",
    undefined="no positives, or no false positives",
    range=UNBOUNDED,
    aliases=("lr_plus", "lr_positive", "plr"),
)
def positive_likelihood_ratio(c: Cells) -> Formula:
    return recall(c) / fpr(c)


@metric(
    best="low",
    reading="Being left alone multiplies the odds that a row is {positive} by {value}.",
    undefined="no positives, or no true negatives",
    range=UNBOUNDED,
    aliases=("lr_minus", "lr_negative", "nlr"),
)
def negative_likelihood_ratio(c: Cells) -> Formula:
    return fnr(c) / specificity(c)


@metric(
    best="high",
    reading="The odds of a flag are {value} times as high for a row that is {positive}.",
    undefined="no false positives, or no false negatives",
    range=UNBOUNDED,
    aliases=("dor",),
)
def diagnostic_odds_ratio(c: Cells) -> Formula:
    return c.tp * c.tn / (c.fp * c.fn)
