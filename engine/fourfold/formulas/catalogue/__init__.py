"""The catalogue of metrics. Each is defined once: intervals, averages, `ff.expr`, macros and docs derive from it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import count_metrics, label_free_metrics  # noqa: F401 (it registers its metrics)
from fourfold.formulas.catalogue.drift_metrics import DRIFT_METRICS as DRIFT_METRICS
from fourfold.formulas.catalogue.operating_point_metrics import find_operating_point
from fourfold.formulas.catalogue.other_names import advise_on_name
from fourfold.formulas.catalogue.own_metrics import REGISTERED, define_metric, is_definition
from fourfold.formulas.catalogue.registry import CATALOGUE as CATALOGUE
from fourfold.formulas.catalogue.score_metrics import top_k_accuracy
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.formulas.significance import normal_quantile
from fourfold.front_end import format_command
from fourfold.options.settings import Settings
from fourfold.options.table import DEFAULT_METRICS

# As in f2, f0.5, f0_5 and f.5.
_F_SCORE_NAME = re.compile(r"f(?P<minus>-?)(?P<beta>[0-9]{1,30}(?:[._][0-9]{0,30})?|\.[0-9]{1,30})")
# As in top_3_accuracy and top3.
_TOP_K_NAME = re.compile(r"top_?(?P<k>[1-9][0-9]{0,5})(_accuracy)?")


def parse_metrics(
    settings: Settings, default: tuple[str, ...] = DEFAULT_METRICS, *, two_sides: bool = False
) -> MetricSpec:
    """Resolve the options that say which metrics to compute. A metric that is requested twice is computed once."""
    texts = settings.metrics or default
    defined = define_metrics(texts)
    named = [find_metric(text, defined, two_sides=two_sides) for text in texts]
    requested = [*named, *map(f_score, settings.beta)]
    by_name = {metric.name: metric for metric in requested}
    z = normal_quantile(settings.ci) if settings.ci else None
    return MetricSpec(tuple(by_name.values()), z, settings.average, settings.zero_division)


def define_metrics(texts: Iterable[str], defined: Mapping[str, Metric] | None = None) -> dict[str, Metric]:
    """The metrics that these texts define, by name, after those `defined` before. Each may name the earlier ones."""
    metrics = dict(defined or {})
    for text in filter(is_definition, texts):
        metric = find_metric(text, metrics)
        metrics[metric.name] = metric
    return metrics


def name_metric_column(text: str) -> str | None:
    """The column of the metric that a text stands for, if it stands for one."""
    try:
        return find_metric(text).name
    except FourfoldError:
        return None


def register_metric(definition: str) -> Metric:
    """Let every later call name this metric. It replaces any of the same name, as when a notebook's cell runs again."""
    metric = find_metric(definition)
    REGISTERED[metric.name] = metric
    return metric


def find_metric(text: str, defined: Mapping[str, Metric] | None = None, *, two_sides: bool = False) -> Metric:
    """Find a metric by its name or an alias, or make that of a formula. Its column gets the name that was requested.

    `defined` has the call's own metrics. A drift metric is refused, unless the caller has `two_sides` to measure.
    """
    defined = defined or {}
    own = REGISTERED | dict(defined)
    if is_definition(text):
        new = define_metric(text, own, _find_built_in)
        if new.name in defined and defined[new.name].text != new.text:
            message = f"{new.name} is defined twice: as {defined[new.name].text!r} and as {new.text!r}. Rename one."
            raise FourfoldError(message, option="metrics", value=text)
        return new

    name = text.strip().lower()
    if "@" not in name:
        name = name.replace(" ", "_")
    metric = own.get(name) or _find_built_in(name)
    if metric is None:
        raise _unknown_metric_error(text, name.replace("-", "_"), own)
    if metric.family == "drift" and not two_sides:
        raise _needs_two_sides_error(metric.name)
    return metric


def _find_built_in(name: str) -> Metric | None:
    return find_operating_point(name, _find_plain) or _find_plain(name)


def _find_plain(name: str) -> Metric | None:
    """Find a built-in metric that is no operating point."""
    f_score_match = _F_SCORE_NAME.fullmatch(name)
    if f_score_match:
        if f_score_match["minus"]:
            raise FourfoldError(f"The beta of {name!r} is negative. Use 0 or more, as in f0.5 or f2.", value=name)
        return f_score(float(f_score_match["beta"].replace("_", ".")))

    name = name.replace("-", "_")
    top_k_match = _TOP_K_NAME.fullmatch(name)
    if top_k_match:
        return top_k_accuracy(name, int(top_k_match["k"]))
    if name in DRIFT_METRICS:
        return DRIFT_METRICS[name]

    by_name = _list_by_any_name()
    # scikit-learn's functions end in _score.
    metric = by_name.get(name) or by_name.get(name.removesuffix("_score"))
    return None if metric is None else replace(metric, name=name)


def _list_by_any_name() -> dict[str, Metric]:
    return CATALOGUE | {alias: metric for metric in CATALOGUE.values() for alias in metric.aliases}


def _unknown_metric_error(text: str, name: str, own: Iterable[str]) -> FourfoldError:
    advice = advise_on_name(name, _find_plain, [*_list_by_any_name(), *DRIFT_METRICS, *own])
    if not advice.startswith("Use"):
        advice += (
            f"The metrics are {', '.join([*CATALOGUE, *DRIFT_METRICS, *own])}, f<beta> as in f2, top_<k>_accuracy, "
            "operating points such as recall@fpr=0.01, and formulas such as profit=100*tp-5*fp."
        )
    return FourfoldError(f"There is no metric {text!r}. {advice.strip()}", value=text)


def _needs_two_sides_error(name: str) -> FourfoldError:
    return FourfoldError(
        f"{name} compares the scores of two sides, such as two periods, so it is no figure of one slice. Use "
        f"{format_command('compare')}, or in a job a [[gate]] on score_drift.",
        option="metrics",
        value=name,
    )


def f_score(beta: float) -> Metric:
    """The F-beta score, named as in f2 or f0_5."""
    if beta == 1:
        return CATALOGUE["f1"]
    digits = repr(float(beta)).removesuffix(".0")
    name = "f" + re.sub(r"\W", "_", digits.replace("+", ""))
    if beta == 0:
        return replace(CATALOGUE["precision"], name=name, aliases=())
    reading = f"The F-score, with recall {digits} times as important as precision, is {{value}}."
    return replace(
        CATALOGUE["f1"], name=name, formula=lambda c: count_metrics.fbeta(c, beta * beta), reading=reading, aliases=()
    )
