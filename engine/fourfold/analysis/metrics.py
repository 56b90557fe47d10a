"""`metrics`: the catalogue as a table."""

import polars as pl

from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.columns import CELLS
from fourfold.formulas.metric import Cells, Metric
from fourfold.ir.expressions import Formula
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import ExpressionWriter


class _TextbookWriter(ExpressionWriter):
    """Writes a formula without SQL's guard against division by zero."""

    def _formula(self, formula: Formula) -> tuple[str, int]:
        if formula.op != "divide":
            return super()._formula(formula)
        _, binds = super()._formula(formula)
        return f"{self.formula(formula.args[0], binds)} / {self.formula(formula.args[1], binds + 1)}", binds


def _textbook(metric: Metric) -> str | None:
    writer = _TextbookWriter(DUCKDB, {cell: cell for cell in CELLS})
    return writer.formula(metric.formula(Cells.named())) if metric.family == "count" else None


def metrics() -> pl.DataFrame:
    """Every metric: its family, aliases, best direction, range, formula and meaning, and when it is undefined."""
    return pl.DataFrame(
        {
            "metric": metric.name,
            "family": metric.family,
            "aliases": ", ".join(metric.aliases) or None,
            "best": metric.best,
            "low": metric.range[0],
            "high": metric.range[1] if metric.range[1] < float("inf") else None,
            "formula": _textbook(metric),
            "reading": metric.reading.format(per_100="N", value="X", positive="positive"),
            "undefined": metric.undefined,
        }
        for metric in CATALOGUE.values()
    )
