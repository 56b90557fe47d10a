"""What scikit-learn, fairlearn and pandas call our options. These names are refused, with the one to use."""

from collections.abc import Collection, Mapping

from fourfold.front_end import format_option

_OTHER_NAMES: Mapping[str, tuple[str, ...]] = {
    "label": ("y_true", "y", "y_test", "target", "targets", "truth", "actual"),
    "prediction": ("y_pred", "y_hat", "pred", "preds", "predictions", "predicted"),
    "score": ("y_score", "y_prob", "y_proba", "probas_pred", "proba", "probability", "probabilities", "scores"),
    "positive": ("pos_label", "positive_label", "positive_class"),
    "classes": ("target_names", "display_labels", "class_names"),
    "weight": ("sample_weight", "sample_weights"),
    "metrics": ("metric", "metrics", "scoring", "scorer"),
    "by": ("groups", "group", "group_by", "groupby", "sensitive_features", "control_features"),
    "bins": ("n_bins",),
    "ci": ("confidence_level", "ci_quantiles"),
}
_OPTION_BY_OTHER_NAME = {name: option for option, names in _OTHER_NAMES.items() for name in names}


def describe_other_name(name: str, options: Collection[str]) -> str | None:
    """Say which of a command's options does what another library's `name` does. Returns None if none is known."""
    option = _OPTION_BY_OTHER_NAME.get(name)
    if name == "sensitive_features" and "min_ratio" in options:
        option = "on"
    if option is not None and option in options:
        advice = f"Use {format_option(option)} in its place."
        if name == "groups" and "cluster" in options:
            advice += f" For units whose rows are not independent, use {format_option('cluster')}."
        return advice
    if name == "multi_class" and "metrics" in options:
        return f"Name the metric with {format_option('metrics')}: roc_auc is one against the rest, beside roc_auc_ovo."
    if name in ("data", "df", "frame"):
        return "Give the log as the first argument."
    return None
