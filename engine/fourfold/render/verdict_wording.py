"""The sentences on verdicts that the terminal, Markdown and chat share."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from fourfold.analysis.gates.verdicts import IS_FAILING, list_periods
from fourfold.binding.periods import describe_periods, format_period
from fourfold.phrases import pluralize


def name_gate_status(checks: pl.DataFrame) -> str:
    """One word for all of a gate's checks."""
    if not checks.filter(IS_FAILING).is_empty():
        return "WARN" if checks["severity"][0] == "warn" else "FAIL"
    return "UNDECIDED" if (checks["verdict"] == "undecided").any() else "PASS"


def describe_verdict(check: Mapping[str, Any], *, with_period: bool = False) -> str:
    subject = check["metric"]
    if check["segment"] != "overall":
        subject += f" in {check['segment']}"
    if with_period and check["period"] is not None:
        subject += f" for {format_period(check['period'])}"
    return f"{subject}: {check['reason']}"


def describe_period_variation(checks: pl.DataFrame) -> str:
    """The variation between periods that a gate allowed for in its latest period, or nothing if it found none."""
    if "period_sd" not in checks.columns:
        return ""
    latest = checks.drop_nulls("period_sd").unique("metric", keep="last", maintain_order=True)
    figures = [f"{metric} {sd:.3f}" for metric, sd in latest.select("metric", "period_sd").rows() if sd >= 0.0005]
    return f"Allowed for a standard deviation between periods: {', '.join(figures)}." if figures else ""


def describe_conclusion(verdicts: pl.DataFrame) -> str:
    if verdicts.is_empty():
        return "There was nothing to check."
    failures = verdicts.filter(verdict="fail")
    undecided = verdicts.filter(verdict="undecided")
    checks = pluralize(verdicts.height, "check")
    if failures.height:
        text = f"{failures.height:,} of {checks} failed"
    elif undecided.height:
        text = f"No failure in {checks}"
    elif verdicts.height == 1:
        text = "The check passed"
    else:
        text = f"All {checks} passed"
    if periods := list_periods(verdicts):
        text += f" for {describe_periods(periods)}"
    if only_warn := failures.filter(severity="warn").height:
        text += f"; {only_warn:,} as a warning only"
    if undecided.height:
        text += f"; {undecided.height:,} undecided"
        strict = int(undecided["strict"].sum())
        if strict == undecided.height:
            text += ", which strict counts as failed"
        elif strict:
            text += f", of which strict counts {strict:,} as failed"
    return f"{text}."
