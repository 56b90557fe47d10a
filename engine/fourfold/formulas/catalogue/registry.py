"""The decorator that enters a formula in the catalogue, and the facts that several metrics share."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from fourfold.formulas.metric import Metric
from fourfold.ir.expressions import Formula

CATALOGUE: dict[str, Metric] = {}

SIGNED, UNBOUNDED = (-1.0, 1.0), (0.0, math.inf)
ONE_CLASS = "no positives, or no negatives"

_Definition = TypeVar("_Definition", bound=Callable[[Any], Formula])


def metric(**facts: Any) -> Callable[[_Definition], _Definition]:
    def register(formula: _Definition) -> _Definition:
        CATALOGUE[formula.__name__] = Metric(formula.__name__, formula, **facts)
        return formula

    return register
