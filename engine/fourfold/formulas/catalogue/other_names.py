"""What to say of a name that is no metric's. Names from scikit-learn point to their equivalents here."""

import difflib
import re
from collections.abc import Callable, Iterable

from fourfold.formulas.metric import Metric
from fourfold.front_end import format_command, format_option, format_options

_AVERAGED = re.compile(
    r"(?P<name>.+)_(?P<average>macro|micro|weighted|samples)|(?P<first>macro|micro|weighted)_(?P<last>.+)"
)
# Functions, scorers and other libraries' names whose equivalent is not their name without "_score" or "neg_".
_EQUIVALENTS = {
    "zero_one_loss": "error_rate",
    "brier_score_loss": "brier",
    "error": "error_rate",
    "logloss": "log_loss",
    "mlogloss": "log_loss",
    "auc_roc": "roc_auc",
    "auc_pr": "average_precision",
    "aucpr": "average_precision",
    "fbeta": "f2",
    "f_beta": "f2",
    "top_k_accuracy": "top_2_accuracy",
    "class_likelihood_ratios": "positive_likelihood_ratio,negative_likelihood_ratio",
    "precision_recall_fscore_support": "precision,recall,f1,support",
    "quadratic_weighted_kappa": "kappa_quadratic",
    "qwk": "kappa_quadratic",
    "precision_at_k": "precision@k=100",
    "recall_at_k": "recall@k=100",
}
_COMMANDS = {
    "confusion_matrix": "matrix",
    "multilabel_confusion_matrix": "matrix",
    "roc_curve": "curve",
    "det_curve": "curve",
    "precision_recall_curve": "curve",
    "calibration_curve": "calibration",
}


def advise_on_name(name: str, find_built_in: Callable[[str], Metric | None], known: Iterable[str]) -> str:
    """A sentence that says what to ask for instead, and a space. It is empty if nothing is surely the same."""
    plain = name.removeprefix("neg_")
    if equivalent := _find_equivalent(plain, find_built_in):
        sign = " Its sign is not reversed." if plain != name else ""
        return f"Use {format_option('metrics', equivalent)}.{sign} "
    if name in _COMMANDS:
        return f"Use {format_command(_COMMANDS[name])}. "
    if name == "classification_report":
        return f"Use {format_options(metrics='precision,recall,f1,support', average='none,macro,weighted')}. "
    if name == "roc_auc_ovr":
        return f"Use {format_options(metrics='roc_auc', average='macro')}. "
    if averaged := _AVERAGED.fullmatch(name):
        equivalent = _find_equivalent((averaged["name"] or averaged["last"]).removesuffix("_ovr"), find_built_in)
        if equivalent:
            return f"Use {format_options(metrics=equivalent, average=averaged['average'] or averaged['first'])}. "
    misspelt = [each for each in known if _is_typo_of(name, each)]
    return f"Did you mean {misspelt[0]!r}? " if len(misspelt) == 1 else ""


def _find_equivalent(name: str, find_built_in: Callable[[str], Metric | None]) -> str | None:
    for each in (name, name.removesuffix("_score")):
        if find_built_in(each) or each in _EQUIVALENTS:
            return _EQUIVALENTS.get(each, each)
    return None


def _is_typo_of(name: str, known: str) -> bool:
    """Whether the two differ by a letter or so. Names that are only alike, such as mse and mcc, are other metrics'."""
    if name.replace("_", "") == known.replace("_", ""):
        return True
    name, known = name.removesuffix("_score"), known.removesuffix("_score")
    if len(known) < 5:
        return False
    edits = [edit for edit in difflib.SequenceMatcher(None, name[:100], known).get_opcodes() if edit[0] != "equal"]
    return sum(max(end - start, last - first) for _, start, end, first, last in edits) <= (2 if len(known) > 6 else 1)
