"""Count metrics: those that are formulas of tp, fp, tn and fn."""

from fourfold.formulas.catalogue.registry import NON_NEGATIVE, ONE_CLASS, SIGNED, metric
from fourfold.formulas.metric import Cells
from fourfold.ir.expressions import Expr, greatest, sqrt, when

_NO_POSITIVES = "no positives"
_NO_NEGATIVES = "no negatives"
_NONE_FLAGGED = "nothing flagged"
_ALL_FLAGGED = "everything flagged"

# Multiclass formulas. Here `c` is one class against the rest, and `sum` runs over the classes.


def _multiclass_accuracy(c: Cells) -> Expr:
    return c.tp.sum() / c.positives.sum()


def _multiclass_error_rate(c: Cells) -> Expr:
    return c.fn.sum() / c.positives.sum()


def _multiclass_balanced_accuracy(c: Cells) -> Expr:
    labelled_classes = when(c.positives > 0, 1.0, 0.0).cast("float64").sum()
    return recall(c).coalesce(0.0).sum() / labelled_classes


def _multiclass_mcc(c: Cells) -> Expr:
    rows, flagged = c.positives.sum(), c.flagged.sum()
    label_variance = greatest(rows.squared() - c.positives.squared().sum(), 0.0)
    prediction_variance = greatest(flagged.squared() - c.flagged.squared().sum(), 0.0)
    covariance = c.tp.sum() * rows - (c.positives * c.flagged).sum()
    return covariance / label_variance / sqrt(prediction_variance / label_variance)


def _multiclass_kappa(c: Cells) -> Expr:
    rows = c.positives.sum()
    chance_agreement = (c.positives * c.flagged).sum()
    return (c.tp.sum() * rows - chance_agreement) / (rows * c.flagged.sum() - chance_agreement)


@metric(
    best="high",
    reading="Of 100 rows, {per_100} are predicted correctly.",
    multiclass=_multiclass_accuracy,
    multilabel=lambda row: when((row.fp + row.fn).eq(0), 1.0, 0.0),
)
def accuracy(c: Cells) -> Expr:
    return (c.tp + c.tn) / c.total


@metric(
    best="low",
    reading="Of 100 rows, {per_100} are predicted wrongly.",
    aliases=("zero_one_loss",),
    multiclass=_multiclass_error_rate,
    multilabel=lambda row: when((row.fp + row.fn).eq(0), 0.0, 1.0),
)
def error_rate(c: Cells) -> Expr:
    return (c.fp + c.fn) / c.total


@metric(
    best="low",
    reading="Of 100 decisions, one for each row and any tag, {per_100} are wrong.",
    multiclass=_multiclass_error_rate,
)
def hamming_loss(c: Cells) -> Expr:
    return error_rate(c)


@metric(
    best="high",
    reading="Of 100 rows flagged {positive}, {per_100} really are.",
    undefined=_NONE_FLAGGED,
    aliases=("ppv", "positive_predictive_value"),
)
def precision(c: Cells) -> Expr:
    return c.tp / (c.tp + c.fp)


@metric(
    best="high",
    reading="Of 100 that are {positive}, {per_100} are caught.",
    undefined=_NO_POSITIVES,
    aliases=("sensitivity", "tpr", "true_positive_rate"),
)
def recall(c: Cells) -> Expr:
    return c.tp / (c.tp + c.fn)


def fbeta(c: Cells, beta_squared: float | Expr) -> Expr:
    return (1 + beta_squared) * c.tp / ((1 + beta_squared) * c.tp + beta_squared * c.fn + c.fp)


@metric(
    best="high",
    reading="The harmonic mean of precision and recall is {value}.",
    undefined="no positives and nothing flagged",
    aliases=("f1_score", "dice"),
)
def f1(c: Cells) -> Expr:
    return fbeta(c, 1)


@metric(
    best="high",
    reading="Of 100 that are not {positive}, {per_100} are not flagged.",
    undefined=_NO_NEGATIVES,
    aliases=("tnr", "true_negative_rate"),
)
def specificity(c: Cells) -> Expr:
    return c.tn / (c.tn + c.fp)


@metric(
    best="high",
    reading="Of 100 rows not flagged, {per_100} really are not {positive}.",
    undefined=_ALL_FLAGGED,
    aliases=("negative_predictive_value",),
)
def npv(c: Cells) -> Expr:
    return c.tn / (c.tn + c.fn)


@metric(
    best="low",
    reading="Of 100 that are not {positive}, {per_100} are flagged anyway.",
    undefined=_NO_NEGATIVES,
    aliases=("false_positive_rate", "fall_out"),
)
def fpr(c: Cells) -> Expr:
    return c.fp / (c.fp + c.tn)


@metric(
    best="low",
    reading="Of 100 that are {positive}, {per_100} are missed.",
    undefined=_NO_POSITIVES,
    aliases=("false_negative_rate", "miss_rate"),
)
def fnr(c: Cells) -> Expr:
    return c.fn / (c.fn + c.tp)


@metric(
    best="low",
    reading="Of 100 rows flagged {positive}, {per_100} are false alarms.",
    undefined=_NONE_FLAGGED,
    aliases=("false_discovery_rate",),
)
def fdr(c: Cells) -> Expr:
    return c.fp / (c.fp + c.tp)


@metric(best="low", reading="Of 100 rows not flagged, {per_100} are {positive}.", undefined=_ALL_FLAGGED)
def false_omission_rate(c: Cells) -> Expr:
    return c.fn / (c.fn + c.tn)


@metric(
    best="high",
    reading="If the classes were equally common, {per_100} of 100 rows would be predicted correctly.",
    undefined=ONE_CLASS,
    multiclass=_multiclass_balanced_accuracy,
    multiclass_is_mean=True,
)
def balanced_accuracy(c: Cells) -> Expr:
    return (recall(c) + specificity(c)) / 2


@metric(
    best="high",
    reading="Predictions and labels correlate at {value}, where guessing gives 0.",
    undefined="the labels or the predictions are all one class",
    range=SIGNED,
    aliases=("matthews_corrcoef", "phi"),
    multiclass=_multiclass_mcc,
)
def mcc(c: Cells) -> Expr:
    # The textbook's product of all four sums would overflow where weights are very large, or very small.
    label_variance = c.positives * c.negatives
    return (c.tp * c.tn - c.fp * c.fn) / label_variance / sqrt(c.flagged * c.unflagged / label_variance)


@metric(
    best="high",
    reading="Agreement with the labels is {value}, where chance gives 0 and perfection 1.",
    undefined="labels and predictions are all the same class",
    range=SIGNED,
    aliases=("cohen_kappa",),
    multiclass=_multiclass_kappa,
)
def kappa(c: Cells) -> Expr:
    return 2 * (c.tp * c.tn - c.fp * c.fn) / (c.flagged * c.negatives + c.positives * c.unflagged)


# Between two classes every error is of one step, so the weighted kappas are the plain one.


@metric(
    best="high",
    reading="With an error weighed by its distance, agreement is {value}, where chance gives 0.",
    undefined="labels and predictions are all the same class",
    range=SIGNED,
    disagreement=Expr.abs,
)
def kappa_linear(c: Cells) -> Expr:
    return kappa(c)


@metric(
    best="high",
    reading="With an error weighed by its squared distance, agreement is {value}, where chance gives 0.",
    undefined="labels and predictions are all the same class",
    range=SIGNED,
    aliases=("qwk",),
    disagreement=Expr.squared,
)
def kappa_quadratic(c: Cells) -> Expr:
    return kappa(c)


@metric(
    best="high",
    reading="Of 100 rows that are flagged or {positive}, {per_100} are both.",
    undefined="no positives and nothing flagged",
    aliases=("iou", "threat_score"),
)
def jaccard(c: Cells) -> Expr:
    return c.tp / (c.tp + c.fp + c.fn)


@metric(
    best="high",
    reading="Recall exceeds the false positive rate by {value}.",
    undefined=ONE_CLASS,
    range=SIGNED,
    aliases=("youden_j",),
)
def informedness(c: Cells) -> Expr:
    return recall(c) + specificity(c) - 1


@metric(
    best="high",
    reading="A flag raises the chance that a row is {positive} by {value}.",
    undefined="nothing flagged, or everything",
    range=SIGNED,
)
def markedness(c: Cells) -> Expr:
    return precision(c) + npv(c) - 1


@metric(best="high", reading="The geometric mean of recall and specificity is {value}.", undefined=ONE_CLASS)
def g_mean(c: Cells) -> Expr:
    return sqrt(recall(c) * specificity(c))


@metric(best=None, reading="Of 100 rows, {per_100} are {positive}.", aliases=("base_rate",))
def prevalence(c: Cells) -> Expr:
    return (c.tp + c.fn) / c.total


@metric(best=None, reading="The rows that are {positive} number {value}.", range=NON_NEGATIVE, is_total=True)
def support(c: Cells) -> Expr:
    return c.tp + c.fn


@metric(
    best="high",
    reading="A flagged row is {value} times as likely to be {positive} as any row.",
    undefined="no positives, or nothing flagged",
    range=NON_NEGATIVE,
)
def lift(c: Cells) -> Expr:
    return precision(c) / prevalence(c)


@metric(
    best="high",
    reading="A flag multiplies the odds that a row is {positive} by {value}.",
    undefined="no positives, or no false positives",
    range=NON_NEGATIVE,
    aliases=("lr_plus", "lr_positive", "plr"),
)
def positive_likelihood_ratio(c: Cells) -> Expr:
    return recall(c) / fpr(c)


@metric(
    best="low",
    reading="Not being flagged multiplies the odds that a row is {positive} by {value}.",
    undefined="no positives, or no true negatives",
    range=NON_NEGATIVE,
    aliases=("lr_minus", "lr_negative", "nlr"),
)
def negative_likelihood_ratio(c: Cells) -> Expr:
    return fnr(c) / specificity(c)


@metric(
    best="high",
    reading="The odds of a flag are {value} times as high for a row that is {positive}.",
    undefined="no false positives, or no false negatives",
    range=NON_NEGATIVE,
    aliases=("dor",),
)
def diagnostic_odds_ratio(c: Cells) -> Expr:
    return c.tp * c.tn / (c.fp * c.fn)
