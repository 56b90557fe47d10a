"""Verdicts in words, and as JUnit XML. Failures get a line each; the undecided are the usual case, and are summed."""

import re
import textwrap
from xml.etree import ElementTree

import polars as pl

from fourfold.notes import plural
from fourfold.render.escaping import printable
from fourfold.render.terminal.table_layout import screen_width

MOST_FAILURES = 20
# XML cannot hold these at all.
_NOT_XML = re.compile("[\ufffe\uffff]")


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        printable(text),
        min(screen_width(), 100),
        initial_indent=indent,
        subsequent_indent=indent + "  " * bool(indent),
        break_on_hyphens=False,
    )


def _share(part: int, whole: int) -> str:
    percent = 100 * part / whole
    return "under 1%" if 0 < percent < 1 else "over 99%" if 99 < percent < 100 else f"{percent:.0f}%"


def _line(row: dict[str, object]) -> str:
    place = "" if row["segment"] == "overall" else f" in {row['segment']}"
    return f"{row['metric']}{place}: {row['reason']}"


def _undecided(gate: pl.DataFrame) -> str:
    open_ = gate.filter(pl.col("verdict") == "undecided")
    if open_.height == 1:
        return f"Undecided: {_line(open_.row(0, named=True))}."
    text = f"{open_.height:,} undecided"
    if total := int(gate["rows"].sum()):
        text += f", holding {_share(int(open_['rows'].sum()), total)} of the rows"
    text += "."
    weighed = open_.drop_nulls("possible_drop")
    if weighed.height:
        largest, widest = (weighed.row(weighed[name].arg_max() or 0, named=True) for name in ("rows", "possible_drop"))
        text += f" The largest worsening not ruled out is {widest['possible_drop']:.3f} ({widest['segment']})"
        if largest["segment"] != widest["segment"]:
            text += f"; in the biggest slice, {largest['possible_drop']:.3f} ({largest['segment']})"
        text += "."
    if len(reasons := open_.filter(pl.col("possible_drop").is_null())["reason"]):
        reason, times = reasons.value_counts().sort(["count", "reason"], descending=[True, False]).row(0)
        some = "They" if len(reasons) == open_.height else f"{len(reasons):,} of them"
        text += f" {some} could not be measured ({'' if times == len(reasons) else 'such as '}{reason})."
    return text


def _gate_lines(gate: pl.DataFrame, strict: bool) -> list[str]:
    failed = gate.filter(pl.col("verdict") == "fail").sort("rows", descending=True, maintain_order=True)
    passed, undecided = ((gate["verdict"] == verdict).sum() for verdict in ("pass", "undecided"))
    status = "FAIL" if failed.height or (strict and undecided) else "UNDECIDED" if undecided else "PASS"
    score = f" ({passed:,} of {gate.height:,} pass)" * (gate.height > 1)
    lines = [_wrapped(f"{status}  {gate['gate'][0]}{score}")]
    lines += [_wrapped(f"{_line(row)}.", "  ") for row in failed.head(MOST_FAILURES).iter_rows(named=True)]
    if failed.height > MOST_FAILURES:
        lines.append(f"  … and {failed.height - MOST_FAILURES:,} more; --format json gives them all.")
    return [*lines, _wrapped(_undecided(gate), "  ")] if undecided else lines


def verdicts_text(verdicts: pl.DataFrame, strict: bool = False) -> str:
    """Each gate's outcome, and then the conclusion."""
    if verdicts.is_empty():
        return "There was nothing to check."
    lines = [line for gate in verdicts.partition_by("gate") for line in _gate_lines(gate, strict)]
    failed, undecided = (int((verdicts["verdict"] == verdict).sum()) for verdict in ("fail", "undecided"))
    checks, period = plural(verdicts.height, "check"), verdicts["period"][0]
    outcome = f"{failed:,} of {checks} failed" if failed else f"No failure in {checks}"
    if not failed and not undecided:
        outcome = "The check passed" if verdicts.height == 1 else f"All {checks} passed"
    outcome += f" for {period}" * (period is not None)
    if undecided:
        outcome += f"; {undecided:,} undecided" + ", which strict counts as failed" * strict
    return "\n".join([*lines, _wrapped(f"{outcome}.")])


def junit_xml(verdicts: pl.DataFrame, strict: bool = False) -> str:
    """A suite for each gate and a case for each check. An undecided check is skipped, or with `strict` failed."""
    tags = {"pass": "system-out", "fail": "failure", "undecided": "failure" if strict else "skipped"}

    def safe(text: object) -> str:
        return _NOT_XML.sub("?", printable(str(text)))

    def totals(name: str, rows: pl.DataFrame) -> dict[str, str]:
        outcomes = rows["verdict"].replace(tags)
        failures, skipped = (str((outcomes == tag).sum()) for tag in ("failure", "skipped"))
        return {"name": safe(name), "tests": str(rows.height), "failures": failures, "errors": "0", "skipped": skipped}

    root = ElementTree.Element("testsuites", totals("fourfold", verdicts))
    for gate in verdicts.partition_by("gate"):
        suite = ElementTree.SubElement(root, "testsuite", totals(gate["gate"][0], gate))
        for row in gate.iter_rows(named=True):
            name, tag = safe(f"{row['metric']}: {row['segment']}"), tags[row["verdict"]]
            case = ElementTree.SubElement(suite, "testcase", classname=safe(row["gate"]), name=name)
            outcome = ElementTree.SubElement(case, tag, {} if tag == "system-out" else {"message": safe(row["reason"])})
            outcome.text = safe(f"{row['verdict']}: {row['reason']}")
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
