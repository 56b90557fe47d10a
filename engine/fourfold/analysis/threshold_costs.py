"""What errors cost, for `threshold`: the same for each row, or as a column of the log says."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fourfold.binding.column_options import bind_column_option
from fourfold.binding.resolver import ColumnResolver
from fourfold.binding.weights import is_valid_weight
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import SCORE
from fourfold.formulas.ranking import NEGATIVE_COST, POSITIVE_COST
from fourfold.front_end import format_option
from fourfold.ir.expressions import Column, Expr, column, greatest, literal, when
from fourfold.ir.queries import Query
from fourfold.options.checks import number_check, parse_text

# A slice's total cost at a threshold, and with nothing flagged. The first is infinite if a row's cost is not valid.
COST = Column("ff_cost")
COST_OF_NO_FLAGS = Column("ff_cost_of_no_flags")

_CAUGHT_COST = Column("ff_caught_cost")
_FALSE_ALARM_COST = Column("ff_false_alarm_cost")

_parse_number = number_check("a number from 0 up, or a column", lambda cost: 0 <= cost < math.inf)


class Costs(NamedTuple):
    """What one false positive and one false negative cost. Each is a number, or a column or its `name=SQL`."""

    fp: float | str
    fn: float | str

    @property
    def columns(self) -> dict[str, str]:
        """Those that are columns, by their options."""
        return {f"cost_{cell}": cost for cell, cost in self._asdict().items() if isinstance(cost, str)}

    def bind_row_cost(self, resolver: ColumnResolver, actual: Expr, weight: Expr) -> Expr:
        """A row's ROW_COST. Only the cost of the error that its label allows is read, so the other may be null."""

        def bind(option: str, cost: float | str) -> Expr:
            if not isinstance(cost, str):
                return literal(cost)
            return resolver.to_number(bind_column_option(resolver, cost, option), option).expr.cast("float64")

        cost = when(actual, bind("cost_fn", self.fn), bind("cost_fp", self.fp))
        return when(actual.is_null(), 0.0, when(is_valid_weight(cost), cost * weight, math.inf)).cast("float64")

    def add_totals(self, cells: Query, ids: Sequence[str]) -> Query:
        """Add COST and COST_OF_NO_FLAGS to a table of the cells at each threshold."""
        if not isinstance(self.fp, str) and not isinstance(self.fn, str):
            tp, fp, fn = (column(name).cast("float64") for name in ("tp", "fp", "fn"))
            return cells.add({COST.name: self.fp * fp + self.fn * fn, COST_OF_NO_FLAGS.name: self.fn * (tp + fn)})
        cells = cells.add(
            {
                _CAUGHT_COST.name: column(POSITIVE_COST).cumsum_over(ids, column(SCORE)),
                _FALSE_ALARM_COST.name: column(NEGATIVE_COST).cumsum_over(ids, column(SCORE)),
            }
        )
        # The total is the cumulative sum's last value. A separate sum would be rounded differently.
        of_positives = _CAUGHT_COST.max_over(ids)
        is_valid = (column(POSITIVE_COST) + column(NEGATIVE_COST)).sum_over(ids) < math.inf
        cost = _FALSE_ALARM_COST + greatest(of_positives - _CAUGHT_COST, 0.0)
        return cells.add({COST.name: when(is_valid, cost, math.inf), COST_OF_NO_FLAGS.name: of_positives})

    def make_invalid_error(self) -> FourfoldError:
        given = " or ".join(format_option(option, text) for option, text in self.columns.items())
        return FourfoldError(
            f"{given} is null, negative or not finite in a row that needs it. A cost is a number from 0 up: each "
            "negative row needs that of a false positive, and each positive row that of a false negative. Fill the "
            "gaps, as in 'cost=coalesce(amount, 0)'.",
            option=next(iter(self.columns)),
        )


def parse_cost(option: str, value: object) -> float | str:
    """A number, which may be text, or else a column."""
    if isinstance(value, str):
        try:
            float(value)
        except ValueError:
            return parse_text(option, value)
    return _parse_number(option, value)
