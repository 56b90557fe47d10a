"""Gates' verdicts in the terminal. Each failure gets a line. Undecided checks are common, so they get a summary."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from fourfold.front_end import format_flag
from fourfold.phrases import pluralize
from fourfold.render.terminal.screen import wrap_paragraph

_MAX_FAILURES = 20


def format_verdicts(verdicts: pl.DataFrame, strict: bool = False) -> str:
    """Each gate's outcome, and then the conclusion. With `strict`, an undecided check fails its gate."""
    if verdicts.is_empty():
        return "There was nothing to check."
    lines = []
    for gate in verdicts.partition_by("gate"):
        lines += _format_gate(gate, strict)
    return "\n".join([*lines, wrap_paragraph(_describe_conclusion(verdicts, strict))])


def _format_gate(checks: pl.DataFrame, strict: bool) -> list[str]:
    failed = checks.filter(verdict="fail").sort("rows", descending=True, maintain_order=True)
    undecided = checks.filter(verdict="undecided")
    if failed.height or (strict and undecided.height):
        status = "FAIL"
    elif undecided.height:
        status = "UNDECIDED"
    else:
        status = "PASS"
    heading = f"{status}  {checks['gate'][0]}"
    if checks.height > 1:
        heading += f" ({checks.filter(verdict='pass').height:,} of {checks.height:,} pass)"

    lines = [wrap_paragraph(heading)]
    lines += [_indent(f"{_describe_check(check)}.") for check in failed.head(_MAX_FAILURES).iter_rows(named=True)]
    if failed.height > _MAX_FAILURES:
        lines.append(f"  … and {failed.height - _MAX_FAILURES:,} more; {format_flag('format')} json gives them all.")
    if undecided.height:
        lines.append(_indent(_describe_undecided(undecided, gate_rows=int(checks["rows"].sum()))))
    return lines


def _indent(text: str) -> str:
    return wrap_paragraph(text, indent="  ", continued_indent="    ")


def _describe_check(check: Mapping[str, Any]) -> str:
    if check["segment"] == "overall":
        return f"{check['metric']}: {check['reason']}"
    return f"{check['metric']} in {check['segment']}: {check['reason']}"


def _describe_undecided(undecided: pl.DataFrame, gate_rows: int) -> str:
    if undecided.height == 1:
        return f"Undecided: {_describe_check(undecided.row(0, named=True))}."
    count = f"{undecided.height:,} undecided"
    if gate_rows:
        count += f", holding {_format_percent(int(undecided['rows'].sum()), gate_rows)} of the rows"
    sentences = [f"{count}."]
    measured = undecided.drop_nulls("possible_drop")
    if measured.height:
        sentences.append(_describe_possible_drops(measured))
    reasons = undecided.filter(pl.col("possible_drop").is_null())["reason"]
    if len(reasons):
        subject = f"{len(reasons):,} of them" if measured.height else "They"
        sentences.append(f"{subject} could not be measured ({_describe_commonest(reasons)}).")
    return " ".join(sentences)


def _describe_possible_drops(checks: pl.DataFrame) -> str:
    worst = checks.row(checks["possible_drop"].arg_max() or 0, named=True)
    biggest = checks.row(checks["rows"].arg_max() or 0, named=True)
    text = f"The largest worsening not ruled out is {worst['possible_drop']:.3f} ({worst['segment']})"
    if biggest["segment"] != worst["segment"]:
        text += f"; in the biggest slice, {biggest['possible_drop']:.3f} ({biggest['segment']})"
    return f"{text}."


def _describe_commonest(reasons: pl.Series) -> str:
    reason, count = reasons.value_counts().sort(["count", "reason"], descending=[True, False]).row(0)
    return str(reason) if count == len(reasons) else f"such as {reason}"


def _format_percent(part: int, whole: int) -> str:
    percent = 100 * part / whole
    if 0 < percent < 1:
        return "under 1%"
    if 99 < percent < 100:
        return "over 99%"
    return f"{percent:.0f}%"


def _describe_conclusion(verdicts: pl.DataFrame, strict: bool) -> str:
    failed = verdicts.filter(verdict="fail").height
    undecided = verdicts.filter(verdict="undecided").height
    checks = pluralize(verdicts.height, "check")
    if failed:
        text = f"{failed:,} of {checks} failed"
    elif undecided:
        text = f"No failure in {checks}"
    elif verdicts.height == 1:
        text = "The check passed"
    else:
        text = f"All {checks} passed"
    if (period := verdicts["period"][0]) is not None:
        text += f" for {period}"
    if undecided:
        text += f"; {undecided:,} undecided"
        if strict:
            text += ", which strict counts as failed"
    return f"{text}."
