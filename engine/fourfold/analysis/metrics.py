"""`metrics`: the catalogue as a table."""

import math

import polars as pl

from fourfold.formulas.catalogue import CATALOGUE, DRIFT_METRICS
from fourfold.formulas.metric import Cells, Metric, Predictions
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import ExpressionWriter


def build_catalogue_table() -> pl.DataFrame:
    """A row for each metric, with the columns that `ff.metrics` describes."""
    return pl.DataFrame(map(_describe_metric, (CATALOGUE | DRIFT_METRICS).values()))


def _describe_metric(metric: Metric) -> dict[str, object]:
    low, high = metric.range
    return {
        "metric": metric.name,
        "family": metric.family,
        "aliases": ", ".join(metric.aliases) or None,
        "best": metric.best,
        "low": low,
        "high": high if math.isfinite(high) else None,
        "formula": _format_formula(metric),
        "reading": metric.reading.format(per_100="N", value="X", positive="positive"),
        "undefined": metric.undefined,
        "needs_label": metric.needs_label,
    }


def _format_formula(metric: Metric) -> str | None:
    if metric.family not in ("count", "prediction"):
        return None
    formula = metric.formula(Cells.named() if metric.family == "count" else Predictions.named())
    return ExpressionWriter(DUCKDB, {name: name for name in formula.columns()}, guards_division=False).write(formula)
