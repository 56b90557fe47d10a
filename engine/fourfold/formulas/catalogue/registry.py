"""The `@metric` decorator, which registers a formula in the catalogue."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from fourfold.formulas.intervals import Interval
from fourfold.formulas.metric import Best, Cells, Family, Metric, ThresholdCounts
from fourfold.ir.expressions import Expr

CATALOGUE: dict[str, Metric] = {}

# Ranges, and a reason to be undefined, that several metrics share.
SIGNED = (-1.0, 1.0)
NON_NEGATIVE = (0.0, math.inf)
UNBOUNDED = (-math.inf, math.inf)
ONE_CLASS = "no positives, or no negatives"

_Formula = TypeVar("_Formula", bound=Callable[[Any], Expr])


def metric(
    *,
    best: Best,
    reading: str,
    undefined: str = Metric.undefined,
    range: tuple[float, float] = Metric.range,
    aliases: tuple[str, ...] = (),
    family: Family = Metric.family,
    multiclass: Callable[[Cells], Expr] | None = None,
    multiclass_is_mean: bool = False,
    disagreement: Callable[[Expr], Expr] | None = None,
    multilabel: Callable[[Cells], Expr] | None = None,
    is_total: bool = False,
    is_one_vs_one: bool = False,
    bounds: Callable[[ThresholdCounts], Interval] | None = None,
    has_delong_interval: bool = False,
    has_precision_interval: bool = False,
    needs_calibration_bins: bool = False,
    needs_label: bool = True,
) -> Callable[[_Formula], _Formula]:
    """Register a function as the metric of its name. The arguments are the fields of `Metric`.

    The function is returned unchanged, so that other formulas can call it.
    """

    def register(formula: _Formula) -> _Formula:
        CATALOGUE[formula.__name__] = Metric(
            name=formula.__name__,
            formula=formula,
            best=best,
            reading=reading,
            undefined=undefined,
            range=range,
            aliases=aliases,
            family=family,
            multiclass=multiclass,
            multiclass_is_mean=multiclass_is_mean,
            disagreement=disagreement,
            multilabel=multilabel,
            is_total=is_total,
            is_one_vs_one=is_one_vs_one,
            bounds=bounds,
            has_delong_interval=has_delong_interval,
            has_precision_interval=has_precision_interval,
            needs_calibration_bins=needs_calibration_bins,
            needs_label=needs_label,
        )
        return formula

    return register
