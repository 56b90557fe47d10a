"""A backtest of a job's gates, in words."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from fourfold.analysis.run_outcome import Outcome
from fourfold.binding.periods import describe_periods
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import DRIFT_METRICS, find_metric
from fourfold.phrases import pluralize
from fourfold.render.terminal.screen import wrap_paragraph

_MAX_LISTED_SPANS = 12


def describe_backtest(outcome: Outcome) -> str:
    return f"Replayed the gates over {describe_periods(outcome.judged)}. Nothing was written."


def format_backtest(outcome: Outcome) -> str:
    """For each gate and metric: when it would have failed, how much was undecided, and what it could catch."""
    assert outcome.backtest is not None
    blocks = [wrap_paragraph(describe_backtest(outcome))]
    for gate in outcome.backtest.partition_by("gate"):
        lines = [wrap_paragraph(gate["gate"][0])]
        for row in gate.to_dicts():
            text = _describe_row(row, outcome.judged)
            if row["metric"] in DRIFT_METRICS:
                text += _describe_usual_drift(outcome.gates.filter(gate=row["gate"], metric=row["metric"]))
            lines.append(wrap_paragraph(text, "  ", "    "))
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def _describe_row(row: Mapping[str, Any], periods: Sequence[str]) -> str:
    drop = "drift" if row["metric"] in DRIFT_METRICS else "drop"
    judged = pluralize(row["periods"], "period")
    if row["failed"]:
        text = f"{row['metric']}: would have failed in {row['failed']:,} of {judged}: "
        text += f"{_describe_spans(row['failed_periods'], periods)}."
    else:
        text = f"{row['metric']}: no failure in {judged}."
    if row["undecided"]:
        text += f" {max(row['undecided'], 0.01):.0%} of its checks were undecided."
    if row["smallest_drop"] is not None and row["smallest_drop"] >= _get_width(row["metric"]):
        text += f" It has too few rows to catch any {drop}."
    elif row["smallest_drop"] is not None:
        text += f" The smallest {drop} that it could catch is about {row['smallest_drop']:.3f}"
        if row["smallest_drop_median"] >= _get_width(row["metric"]):
            text += " in its best slice, and a typical one has too few rows"
        elif row["smallest_drop_median"] > row["smallest_drop"]:
            text += f" in its best slice, and {row['smallest_drop_median']:.3f} in a typical one"
        text += "."
    if row["period_sd"]:
        text += f" It wanders by {row['period_sd']:.3f} from period to period."
    return text


def _describe_usual_drift(checks: pl.DataFrame) -> str:
    """What to set `max` by. The biggest slice has the least of chance in its distances."""
    slices = checks.drop_nulls("value").group_by("segment", maintain_order=True)
    figures = slices.agg(pl.col("rows").sum(), usual=pl.col("value").median(), most=pl.col("value").max())
    if figures.is_empty():
        return ""
    segment, _, usual, most = figures.row(figures["rows"].arg_max() or 0)
    where = f" in the biggest slice, {segment}," if figures.height > 1 else ""
    return f" The drift{where} was typically {usual:.3f}, and at most {most:.3f}."


def _get_width(metric_name: str) -> float:
    try:
        low, high = find_metric(metric_name, two_sides=True).range
    except FourfoldError:  # It is a formula of the job's own.
        return math.inf
    return high - low


def _describe_spans(failed: Sequence[str], periods: Sequence[str]) -> str:
    """Failed periods, with those that follow each other as FIRST..LAST."""
    position = {period: index for index, period in enumerate(periods)}
    spans: list[list[str]] = []
    for period in failed:
        if spans and position[period] == position[spans[-1][-1]] + 1:
            spans[-1].append(period)
        else:
            spans.append([period])
    texts = [span[0] if len(span) == 1 else f"{span[0]}..{span[-1]}" for span in spans]
    more = " and later" if len(texts) > _MAX_LISTED_SPANS else ""
    return ", ".join(texts[:_MAX_LISTED_SPANS]) + more
