"""Conditions on a result's columns, such as `precision>=0.9` or `recall_low>=0.8`."""

import re
from dataclasses import dataclass

from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import find_metric
from fourfold.formulas.columns import ACCOUNTS, CELLS
from fourfold.formulas.metric import Metric
from fourfold.ir.expressions import Formula, call, column

_OPERATORS = {">=": "ge", "<=": "le", ">": "gt", "<": "lt"}


@dataclass(frozen=True)
class Quantity:
    """A column of a result: a count, a metric, or one end of a metric's interval."""

    name: str
    metric: Metric | None = None

    @property
    def needs_interval(self) -> bool:
        return self.metric is not None and self.name != self.metric.name


def quantity(text: str) -> Quantity:
    if (name := text.strip().lower()) in (*ACCOUNTS, *CELLS):
        return Quantity(name)
    stem = re.sub(r"_(low|high)$", "", name)
    metric = find_metric(stem)
    return Quantity(metric.name + name[len(stem) :], metric)


@dataclass(frozen=True)
class Condition:
    quantity: Quantity
    operator: str
    bound: float

    def holds(self) -> Formula:
        """A null never meets a condition."""
        return call(_OPERATORS[self.operator], column(self.quantity.name), self.bound).otherwise(False)

    def __str__(self) -> str:
        return f"{self.quantity.name}{self.operator}{repr(self.bound).removesuffix('.0')}"


def parse_condition(text: object, option: str) -> Condition:
    found = re.fullmatch(
        r"([^<>=]+)([<>]=?)\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,2})?)\s*(%?)\s*", str(text)
    )
    if not found:
        raise FourfoldError(f'{option} takes a condition such as "precision>=0.9", in quotes, not {text!r}.')
    return Condition(quantity(found[1]), found[2], float(found[3]) / (100 if found[4] else 1))
