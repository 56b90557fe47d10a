"""What the top of the page needs beside the figures: which metric leads, and the gates' verdicts in brief."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.analysis.report.report_data import Overview
from fourfold.formulas.metric import Measures, Metric
from fourfold.render.html.display_limits import Room
from fourfold.render.html.formatting import Row
from fourfold.render.html.slice_section import confusions


@dataclass(frozen=True)
class Gates:
    """`failures` are the first few of the `failed` checks."""

    failures: Sequence[Row]
    failed: int
    passed: int
    undecided: int
    period: object


def lead_metric(measures: Measures) -> Metric:
    """The metric that the page opens on. Accuracy flatters, so it leads only where nothing else was asked for."""
    by_name = {metric.name: metric for metric in measures.metrics}
    directed = [metric for metric in measures.metrics if metric.best and metric.name != "accuracy"]
    return by_name.get("f1") or (directed or measures.metrics)[0]


def commonest_mistake(seen: Overview) -> Row | None:
    """Among many classes, the matrix's largest cell off its diagonal."""
    if seen.matrix is None or seen.sides:
        return None
    return next(iter(confusions(seen.matrix).head(1).to_dicts()), None)


def gates(verdicts: pl.DataFrame, room: Room) -> Gates | None:
    if verdicts.is_empty():
        return None
    failed, passed, undecided = (verdicts.filter(pl.col("verdict") == kind) for kind in ("fail", "pass", "undecided"))
    periods = verdicts["period"].drop_nulls()
    return Gates(failed.head(room.gates).to_dicts(), failed.height, passed.height, undecided.height, periods.max())
