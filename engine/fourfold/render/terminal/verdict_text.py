"""Gates' verdicts in the terminal. Each failure gets a line. Undecided checks are common, so they get a summary."""

import polars as pl

from fourfold.analysis.gates.verdicts import list_periods
from fourfold.formulas.catalogue import DRIFT_METRICS
from fourfold.front_end import format_flag
from fourfold.render.terminal.screen import wrap_paragraph
from fourfold.render.verdict_wording import (
    describe_conclusion,
    describe_period_variation,
    describe_verdict,
    name_gate_status,
)

_MAX_FAILURES = 20


def format_verdicts(verdicts: pl.DataFrame) -> str:
    """Each gate's outcome, and then the conclusion."""
    with_period = len(list_periods(verdicts)) > 1
    lines = []
    for gate in verdicts.partition_by("gate"):
        lines += _format_gate(gate, with_period)
    return "\n".join([*lines, wrap_paragraph(describe_conclusion(verdicts))])


def _format_gate(checks: pl.DataFrame, with_period: bool) -> list[str]:
    failed = checks.filter(verdict="fail").sort("rows", descending=True, maintain_order=True)
    undecided = checks.filter(verdict="undecided")
    heading = f"{name_gate_status(checks)}  {checks['gate'][0]}"
    if checks.height > 1:
        heading += f" ({checks.filter(verdict='pass').height:,} of {checks.height:,} pass)"

    lines = [wrap_paragraph(heading)]
    for check in failed.head(_MAX_FAILURES).iter_rows(named=True):
        lines.append(_indent(f"{describe_verdict(check, with_period=with_period)}."))
    if failed.height > _MAX_FAILURES:
        lines.append(f"  … and {failed.height - _MAX_FAILURES:,} more; {format_flag('format')} json gives them all.")
    if undecided.height:
        lines.append(_indent(_describe_undecided(undecided, int(checks["rows"].sum()), with_period)))
    if variation := describe_period_variation(checks):
        lines.append(_indent(variation))
    return lines


def _indent(text: str) -> str:
    return wrap_paragraph(text, indent="  ", continued_indent="    ")


def _describe_undecided(undecided: pl.DataFrame, gate_rows: int, with_period: bool) -> str:
    if undecided.height == 1:
        return f"Undecided: {describe_verdict(undecided.row(0, named=True), with_period=with_period)}."
    count = f"{undecided.height:,} undecided"
    if gate_rows:
        count += f", holding {_format_percent(int(undecided['rows'].sum()), gate_rows)} of the rows"
    sentences = [f"{count}."]
    measured = undecided.drop_nulls("possible_drop")
    if measured.height:
        sentences.append(_describe_possible_drops(measured))
    # A ratio between groups is tested, but is no worsening.
    others = undecided.filter(pl.col("possible_drop").is_null())
    is_ratio = pl.col("value").is_not_null() & pl.col("p_value").is_not_null()
    ratios = others.filter(is_ratio)
    if ratios.height:
        biggest = ratios.top_k(1, by="rows").row(0, named=True)
        sentences.append(f"The biggest is {describe_verdict(biggest, with_period=with_period)}.")
    reasons = others.filter(~is_ratio)["reason"]
    if len(reasons):
        subject = f"{len(reasons):,} of them" if len(reasons) < undecided.height else "They"
        sentences.append(f"{subject} could not be measured ({_describe_commonest(reasons)}).")
    return " ".join(sentences)


def _describe_possible_drops(checks: pl.DataFrame) -> str:
    worst = checks.row(checks["possible_drop"].arg_max() or 0, named=True)
    biggest = checks.row(checks["rows"].arg_max() or 0, named=True)
    noun = "drift" if worst["metric"] in DRIFT_METRICS else "worsening"
    text = f"The largest {noun} not ruled out is {worst['possible_drop']:.3f} ({worst['segment']})"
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
