"""The names that the fairness literature gives to a metric's being equal in every group."""

from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.metric import Metric, MetricSpec

EQUALIZED_ODDS = "equalized_odds"

# Each criterion's rate, and then any complement of it, which has the same gaps.
_RECALL = ("recall", "fnr")
_FPR = ("fpr", "specificity")
_CRITERIA = {
    "demographic parity": ("flag_rate",),
    "equal opportunity": _RECALL,
    "predictive equality": _FPR,
    "predictive parity": ("precision", "fdr"),
}


def _is_one_of(metric: Metric, names: tuple[str, ...]) -> bool:
    """Whether a metric is one of these, under whichever alias."""
    return any(metric.formula is CATALOGUE[name].formula for name in names)


def name_criteria(metric_spec: MetricSpec) -> dict[str, str]:
    """The criterion of each measure that has one. An average over classes has none."""
    names = {EQUALIZED_ODDS: "equalized odds"}
    if not metric_spec.is_averaged:
        for criterion, rates in _CRITERIA.items():
            names |= {metric.name: criterion for metric in metric_spec.metrics if _is_one_of(metric, rates)}
    return names


def add_equalized_odds(metric_spec: MetricSpec) -> tuple[MetricSpec, dict[str, list[str]]]:
    """Return the metrics that a summary needs, and the names of those of each of its measures.

    Each metric is a measure. So is equalized odds, where both kinds of error are among them. Its ratio is by
    convention that of recall or of fpr, so those two are added if their complements were asked for.
    """
    metrics = metric_spec.metrics
    measures = {metric.name: [metric.name] for metric in metrics}
    has_both_errors = all(any(_is_one_of(metric, rates) for metric in metrics) for rates in (_RECALL, _FPR))
    if not has_both_errors or metric_spec.is_averaged:
        return metric_spec, measures
    rates = [_RECALL[0], _FPR[0]]
    added = [CATALOGUE[name] for name in rates if name not in measures]
    return metric_spec.with_metrics([*metrics, *added]), measures | {EQUALIZED_ODDS: rates}
