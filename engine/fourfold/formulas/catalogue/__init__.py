"""Every metric, by name. Each is defined once, and intervals, averages, `ff.expr`, macros and docs derive from it."""

import re
from dataclasses import replace

from fourfold.errors import FourfoldError, did_you_mean
from fourfold.formulas.catalogue.count_metrics import fbeta
from fourfold.formulas.catalogue.registry import CATALOGUE as CATALOGUE
from fourfold.formulas.catalogue.score_metrics import top_accuracy
from fourfold.formulas.metric import Measures, Metric
from fourfold.options.settings import Settings

DEFAULT_METRICS = ("accuracy", "precision", "recall", "f1")


def f_score(beta: float) -> Metric:
    if beta == 1:
        return CATALOGUE["f1"]
    digits = repr(float(beta)).removesuffix(".0")
    name = "f" + re.sub(r"\W", "_", digits.replace("+", ""))
    if beta == 0:
        return replace(CATALOGUE["precision"], name=name, aliases=())
    reading = f"Precision and recall, with recall weighed {digits} times as much, come to {{value}}."
    return replace(CATALOGUE["f1"], name=name, formula=lambda c: fbeta(c, beta * beta), reading=reading, aliases=())


def find_metric(asked: str) -> Metric:
    """The metric of a name or alias. Its column is named as it was asked for."""
    name = asked.strip().lower().replace(" ", "_")
    if found := re.fullmatch(r"f(-?)([0-9]{1,30}(?:[._][0-9]{0,30})?|\.[0-9]{1,30})", name):
        if found[1]:
            raise FourfoldError(f"The beta of {asked!r} is negative. Use 0 or more, as in f0.5 or f2.")
        return f_score(float(found[2].replace("_", ".")))
    name = name.replace("-", "_")
    if found := re.fullmatch(r"top_?([1-9][0-9]{0,5})(_accuracy)?", name):
        return top_accuracy(name, int(found[1]))
    by_name = CATALOGUE | {alias: metric for metric in CATALOGUE.values() for alias in metric.aliases}
    if name not in by_name:
        raise FourfoldError(
            f"There is no metric {asked!r}. {did_you_mean(asked, by_name)}"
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
