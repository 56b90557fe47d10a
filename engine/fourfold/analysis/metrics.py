"""`metrics`: the catalogue as a table."""

import math

import polars as pl

from fourfold.formulas.catalogue import CATALOGUE, DRIFT_METRICS
from fourfold.formulas.columns import CELLS
from fourfold.formulas.metric import Cells, Metric
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import ExpressionWriter


def build_catalogue_table() -> pl.DataFrame:
    """List every metric in the catalogue.

    Returns:
        A row for each metric, with its `family`, its `aliases`, the direction that is `best`, its range from `low` to
        `high` (null if it has no upper limit), its `formula` if it is one of the four cells, a `reading` that says
        what a value means, and when it is `undefined`.

    Example:
        >>> ff.metrics().filter(family="ranking")
    """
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
        "formula": _format_formula(metric) if metric.family == "count" else None,
        "reading": metric.reading.format(per_100="N", value="X", positive="positive"),
        "undefined": metric.undefined,
    }


def _format_formula(metric: Metric) -> str:
    writer = ExpressionWriter(DUCKDB, {cell: cell for cell in CELLS}, guards_division=False)
    return writer.write(metric.formula(Cells.named()))
