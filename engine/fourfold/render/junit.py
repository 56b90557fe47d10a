"""The verdicts of gates as JUnit XML, which CI systems show as test results."""

import os
import re
from xml.etree import ElementTree

import polars as pl

from fourfold.atomic import atomic_write
from fourfold.render.escaping import escape_controls

# XML cannot hold these characters, even escaped.
_NOT_IN_XML = re.compile("[\ufffe\uffff]")


def write_junit(path: str | os.PathLike[str], verdicts: pl.DataFrame, strict: bool) -> None:
    with atomic_write(path) as file:
        file.write(format_junit(verdicts, strict).encode())


def format_junit(verdicts: pl.DataFrame, strict: bool = False) -> str:
    """A test suite for each gate and a test case for each check. An undecided check is skipped, or fails if strict."""
    tags = {"pass": "system-out", "fail": "failure", "undecided": "failure" if strict else "skipped"}
    checks = verdicts.with_columns(tag=pl.col("verdict").replace(tags))
    root = ElementTree.Element("testsuites", _count_outcomes("fourfold", checks))
    for gate in checks.partition_by("gate"):
        suite = ElementTree.SubElement(root, "testsuite", _count_outcomes(gate["gate"][0], gate))
        for check in gate.iter_rows(named=True):
            name = _escape(f"{check['metric']}: {check['segment']}")
            case = ElementTree.SubElement(suite, "testcase", classname=_escape(check["gate"]), name=name)
            outcome = ElementTree.SubElement(case, check["tag"])
            if check["verdict"] != "pass":
                outcome.set("message", _escape(check["reason"]))
            outcome.text = _escape(f"{check['verdict']}: {check['reason']}")
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _count_outcomes(name: str, checks: pl.DataFrame) -> dict[str, str]:
    """The attributes of a test suite, or of all of them."""
    return {
        "name": _escape(name),
        "tests": str(checks.height),
        "failures": str((checks["tag"] == "failure").sum()),
        "errors": "0",
        "skipped": str((checks["tag"] == "skipped").sum()),
    }


def _escape(value: object) -> str:
    return _NOT_IN_XML.sub("?", escape_controls(str(value)))
