"""A count metric and its interval as steps of arithmetic on the four cells, which figures.js runs.

So a page carries only cells, and can still give any count metric of any slice in any period. The steps are compiled
from the query that `evaluate` runs, so no formula is written a second time.
"""

from collections.abc import Mapping
from typing import Any

from fourfold.formulas.binary import add_count_metrics
from fourfold.formulas.columns import CELLS
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.ir.expressions import Arithmetic, Call, Case, Cast, Column, Compare, Expr, Literal, Shared
from fourfold.ir.queries import Query, Relation, Select


def compile_formula(metric: Metric, metric_spec: MetricSpec) -> dict[str, Any]:
    """A step is an operation and the numbers of earlier steps. `results` has those of the value and its two ends."""
    own_spec = metric_spec.with_metrics([metric])
    query = add_count_metrics(Relation("cells", {cell: cell for cell in CELLS}), own_spec)
    compiler = _Compiler()
    columns = compiler.add_query(query)
    return {"steps": list(compiler.steps), "results": [columns[name] for name in own_spec.columns(metric)]}


class _Compiler:
    def __init__(self) -> None:
        # Each step's number. Equal steps are made once.
        self.steps: dict[tuple[Any, ...], int] = {}

    def add_query(self, query: Query) -> dict[str, int]:
        """The step that gives each of the query's columns."""
        if not isinstance(query, Select):
            return {name: self._add_step("cell", name) for name in query.names}
        inputs = self.add_query(query.source)
        return {name: self._add_expression(expr, inputs) for name, expr in query.columns.items()}

    def _add_expression(self, expr: Expr, inputs: Mapping[str, int]) -> int:
        operands = [self._add_expression(arg, inputs) for arg in expr.args]
        match expr:
            case Column(name):
                return inputs[name]
            case Literal(value):
                return self._add_step("number", value)
            case Shared() | Cast(to="float64"):
                return operands[0]
            case Case():
                return self._add_step("case", *operands)
            case Arithmetic() | Compare() | Call():
                return self._add_step(expr.op.name.lower(), *operands)
        raise TypeError(f"A page cannot compute {expr}")

    def _add_step(self, *step: object) -> int:
        return self.steps.setdefault(step, len(self.steps))
