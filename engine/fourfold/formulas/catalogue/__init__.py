"""The catalogue of metrics. Each is defined once: intervals, averages, `ff.expr`, macros and docs derive from it."""

import re
from dataclasses import replace

from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import count_metrics, label_free_metrics  # noqa: F401 (it registers its metrics)
from fourfold.formulas.catalogue.drift_metrics import DRIFT_METRICS as DRIFT_METRICS
from fourfold.formulas.catalogue.registry import CATALOGUE as CATALOGUE
from fourfold.formulas.catalogue.score_metrics import top_k_accuracy
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.formulas.significance import normal_quantile
from fourfold.front_end import format_command
from fourfold.options.settings import Settings
from fourfold.options.table import DEFAULT_METRICS
from fourfold.phrases import suggest_names

# As in f2, f0.5, f0_5 and f.5.
_F_SCORE_NAME = re.compile(r"f(?P<minus>-?)(?P<beta>[0-9]{1,30}(?:[._][0-9]{0,30})?|\.[0-9]{1,30})")
# As in top_3_accuracy and top3.
_TOP_K_NAME = re.compile(r"top_?(?P<k>[1-9][0-9]{0,5})(_accuracy)?")


def parse_metrics(
    settings: Settings, default: tuple[str, ...] = DEFAULT_METRICS, *, two_sides: bool = False
) -> MetricSpec:
    """Resolve the options that say which metrics to compute. A metric that is requested twice is computed once."""
    named = [find_metric(text, two_sides=two_sides) for text in settings.metrics or default]
    requested = [*named, *map(f_score, settings.beta)]
    by_name = {metric.name: metric for metric in requested}
    z = normal_quantile(settings.ci) if settings.ci else None
    return MetricSpec(tuple(by_name.values()), z, settings.average, settings.zero_division)


def find_metric(text: str, *, two_sides: bool = False) -> Metric:
    """Find a metric by its name or an alias. The result's column gets the name that was requested.

    A drift metric is refused, unless the caller has `two_sides` to measure it between.
    """
    name = text.strip().lower().replace(" ", "_")
    f_score_match = _F_SCORE_NAME.fullmatch(name)
    if f_score_match:
        if f_score_match["minus"]:
            raise FourfoldError(f"The beta of {text!r} is negative. Use 0 or more, as in f0.5 or f2.", value=text)
        return f_score(float(f_score_match["beta"].replace("_", ".")))

    name = name.replace("-", "_")
    top_k_match = _TOP_K_NAME.fullmatch(name)
    if top_k_match:
        return top_k_accuracy(name, int(top_k_match["k"]))

    if name in DRIFT_METRICS:
        if not two_sides:
            raise _needs_two_sides_error(name)
        return DRIFT_METRICS[name]

    by_name = CATALOGUE | {alias: metric for metric in CATALOGUE.values() for alias in metric.aliases}
    if name not in by_name:
        raise FourfoldError(
            f"There is no metric {text!r}. {suggest_names(text, by_name | DRIFT_METRICS)}"
            f"The metrics are {', '.join(CATALOGUE | DRIFT_METRICS)}, f<beta> as in f2, and top_<k>_accuracy.",
            value=text,
        )
    return replace(by_name[name], name=name)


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
