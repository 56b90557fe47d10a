"""Conditions on a result's columns, such as `precision>=0.9` or `recall_low>=0.8`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from fourfold.errors import OptionValueError
from fourfold.formulas.catalogue import define_metrics, find_metric, parse_metrics
from fourfold.formulas.columns import CELLS, ROW_COUNTS
from fourfold.formulas.metric import Metric
from fourfold.formulas.significance import DEFAULT_LEVEL
from fourfold.ir.expressions import CompareOp, Expr, column, compare
from fourfold.options.checks import list_of
from fourfold.options.settings import Settings
from fourfold.options.table import DEFAULT_METRICS

_OPERATORS = {">=": CompareOp.GE, "<=": CompareOp.LE, ">": CompareOp.GT, "<": CompareOp.LT}
_CONDITION = re.compile(
    r"(?P<name>[^<>]*[^<>=])(?P<operator>[<>]=?)\s*"
    r"(?P<number>[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,2})?)\s*(?P<percent>%?)\s*"
)


@dataclass(frozen=True)
class Quantity:
    """A column of a result: a count, a metric, or one end of a metric's interval."""

    name: str
    metric: Metric | None = None

    @property
    def needs_label(self) -> bool:
        return self.metric is None or self.metric.needs_label

    @property
    def needs_interval(self) -> bool:
        return self.metric is not None and self.name != self.metric.name


@dataclass(frozen=True)
class Condition:
    """A comparison of a quantity with a number."""

    quantity: Quantity
    operator: str
    bound: float

    def is_met(self) -> Expr:
        """Whether a row meets the condition. A null never does."""
        return compare(_OPERATORS[self.operator], column(self.quantity.name), self.bound).coalesce(False)

    def __str__(self) -> str:
        return f"{self.quantity.name}{self.operator}{repr(self.bound).removesuffix('.0')}"


def parse_quantity(text: str, defined: Mapping[str, Metric] | None = None) -> Quantity:
    """`defined` has the metrics that the call defines by a formula."""
    name = text.strip().lower()
    if name in (*ROW_COUNTS, *CELLS):
        return Quantity(name)
    metric_name = re.sub(r"_(low|high)$", "", name)
    metric = find_metric(metric_name, defined)
    return Quantity(metric.name + name.removeprefix(metric_name), metric)


def parse_conditions(
    option: str, texts: str | Sequence[str] | None, metrics: Sequence[str] = ()
) -> tuple[Condition, ...]:
    """Parse an option's condition, or its list of them. They may name a formula that is among the `metrics`."""
    return list_of(partial(_parse_condition, defined=define_metrics(metrics)))(option, texts or ())


def _parse_condition(option: str, text: object, defined: Mapping[str, Metric]) -> Condition:
    match = _CONDITION.fullmatch(str(text))
    if not match:
        raise OptionValueError(option, 'a condition such as "precision>=0.9", in quotes', text)
    bound = float(match["number"])
    if match["percent"]:
        bound /= 100
    return Condition(parse_quantity(match["name"], defined), match["operator"], bound)


def asks_for_label(settings: Settings, quantities: Sequence[Quantity]) -> bool:
    """Whether any of these quantities needs a label, or any metric that the settings name. Defaults do not count."""
    named = parse_metrics(settings, default=()).metrics
    return any(quantity.needs_label for quantity in quantities) or any(metric.needs_label for metric in named)


def request_quantities(settings: Settings, quantities: Sequence[Quantity]) -> Settings:
    """Add the metrics and the intervals that these quantities need to those that the settings ask for."""
    needed_metrics = [quantity.metric.text for quantity in quantities if quantity.metric]
    settings = replace(settings, metrics=(*(settings.metrics or DEFAULT_METRICS), *needed_metrics))
    if settings.ci is None and any(quantity.needs_interval for quantity in quantities):
        return replace(settings, ci=DEFAULT_LEVEL)
    return settings
