"""The metrics that are operating points. They are written as in recall@fpr=0.01, or as their column is named."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache, partial

from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue.registry import CATALOGUE, ONE_CLASS
from fourfold.formulas.metric import Metric, OperatingPoint
from fourfold.formulas.operating_points import (
    BUDGETS,
    RATE_CELLS,
    bound_operating_point,
    compute_operating_point,
    get_lowest_rate,
    get_rate,
)
from fourfold.front_end import format_command

_WRITTEN = re.compile(
    r"(?P<metric>[\w.]+)@(?:(?P<condition>\w+)=)?"
    r"(?P<level>(?:[0-9]{1,15}(?:\.[0-9]{0,15})?|\.[0-9]{1,15})(?:e-?[0-9])?)(?P<percent>%?)"
)
_COLUMN = re.compile(r"(?P<metric>\w+?)_at_(?P<condition>[a-z_]+)_(?P<level>[0-9]{1,25}(?:_[0-9]{1,30})?)")
_FORMS = "Write one as in recall@fpr=0.01, recall@precision=0.9, precision@flag_rate=0.01 or precision@k=100."


def find_operating_point(text: str, find_plain: Callable[[str], Metric | None]) -> Metric | None:
    """The operating point that a text in lower case names, or None if it does not look like one."""
    if match := _COLUMN.fullmatch(text):
        if find_plain(match["metric"]) is None:
            return None
        level = Decimal(match["level"].replace("_", "."))
    elif "@" not in text:
        return None
    elif match := _WRITTEN.fullmatch("".join(text.split())):
        level = Decimal(match["level"]) / (100 if match["percent"] else 1)
    else:
        raise _make_error(text, _FORMS)

    # As in precision@100 and precision@1%.
    condition = match["condition"] or ("flag_rate" if match["percent"] else "k")
    metric, given = find_plain(match["metric"]), find_plain(condition)
    if metric is None or metric.family != "count" or metric.best is None or metric.disagreement:
        raise _make_error(text, f"Before the @ goes a built-in count metric that can be better or worse. {_FORMS}")
    point = OperatingPoint(metric, _get_own_name(metric), _get_own_name(given) if given else condition, float(level))
    if problem := _find_problem(point):
        raise _make_error(text, problem)
    return _build_metric(point, given.name if given else condition, f"{level.normalize():f}")


def _make_error(text: str, advice: str) -> FourfoldError:
    return FourfoldError(f"{text!r} is no operating point. {advice}", option="metrics", value=text)


def _get_own_name(metric: Metric) -> str:
    """A metric's name in the catalogue, whichever alias it was asked for by."""
    return next((name for name, known in CATALOGUE.items() if known.formula is metric.formula), metric.name)


def _find_problem(point: OperatingPoint) -> str | None:
    if point.condition == "k":
        return None if point.level >= 1 and point.level.is_integer() else "k is a whole number of rows, from 1 up."
    if point.condition == "flag_rate":
        return None if 0 < point.level <= 1 else "A flag rate is above 0 and at most 1, such as 0.01."
    rates = {get_rate(point.measure), get_rate(point.condition)}
    if len(rates) < 2 or "recall" not in rates or not rates <= RATE_CELLS.keys():
        return (
            "One sets recall or fnr against fpr, specificity, precision or fdr, or any count metric against k or "
            f"flag_rate. For another condition, use {format_command('threshold')}."
        )
    if point.level > 1:
        return f"{point.condition} runs from 0 to 1. Write 1% as 0.01."
    if get_lowest_rate(point) == 0:
        return "Every threshold meets its condition."
    return None


@lru_cache(maxsize=256)
def _build_metric(point: OperatingPoint, condition: str, level: str) -> Metric:
    """`condition` and `level` are as the column is to have them."""
    metric = point.metric
    if point.condition == "k":
        reading = f"With the {point.level:,.0f} highest scores flagged, {metric.name} is {{value}}."
        undefined = f"fewer than {point.level:,.0f} labelled scores"
    elif point.condition == "flag_rate":
        reading = f"With the highest {100 * point.level:g}% of the scores flagged, {metric.name} is {{value}}."
        undefined = "no labelled scores"
    else:
        limit = "at least" if point.condition in RATE_CELLS else "at most"
        reading = f"Where {condition} is {limit} {level}, the best {metric.name} is {{value}}."
        undefined = ONE_CLASS
    if point.condition in BUDGETS and point.measure not in ("precision", "fdr", "accuracy"):
        undefined += f", or {metric.undefined}"
    return Metric(
        name=f"{metric.name}_at_{condition}_{level.replace('.', '_')}",
        formula=partial(compute_operating_point, point),
        best=metric.best,
        reading=reading,
        undefined=undefined,
        range=metric.range,
        family="ranking",
        bounds=partial(bound_operating_point, point),
        operating_point=point,
        size_free_form=f"{metric.name}@flag_rate=0.01" if point.condition == "k" else None,
    )
