"""The verdicts of gates as JUnit XML, which CI systems show as test results."""

import os
import re
from xml.etree import ElementTree

import polars as pl

from fourfold.analysis.gates.verdicts import FAILS_RUN, name_periods
from fourfold.output_files import open_output
from fourfold.render.escaping import escape_controls

# XML cannot hold these characters, even escaped.
_NOT_IN_XML = re.compile("[\ufffe\uffff]")


def write_junit(path: str | os.PathLike[str], verdicts: pl.DataFrame) -> None:
    _write(path, format_junit(verdicts))


def write_junit_error(path: str | os.PathLike[str], error: Exception) -> None:
    """Write one test case, which says that the run itself failed."""
    _write(path, _format_cases(_build_run_case("error", str(error))))


def _write(path: str | os.PathLike[str], text: str) -> None:
    with open_output(path) as file:
        file.write(text.encode())


def format_junit(verdicts: pl.DataFrame) -> str:
    """A test suite for each gate and a test case for each check. One that neither passes nor fails the run is skipped.

    With no checks there is still one case, since Jenkins fails on a file with none.
    """
    if verdicts.is_empty():
        return _format_cases(_build_run_case("skipped", "There was nothing to check."))
    tag = (
        pl.when(FAILS_RUN)
        .then(pl.lit("failure"))
        .when(verdict="pass")
        .then(pl.lit("system-out"))
        .otherwise(pl.lit("skipped"))
    )
    # A case keeps its name from night to night, so only those of earlier periods are named with theirs.
    is_earlier = pl.col("period") < pl.col("period").max().over("gate", "metric")
    period = pl.when(is_earlier).then(" for " + name_periods(verdicts))
    cases = verdicts.select(
        "gate",
        name=pl.concat_str("metric", pl.lit(": "), "segment", period, ignore_nulls=True),
        tag=tag,
        message="reason",
        text=pl.format("{}: {}", "verdict", "reason"),
    )
    return _format_cases(cases)


def _build_run_case(tag: str, message: str) -> pl.DataFrame:
    message = _escape(message)
    return pl.DataFrame([{"gate": "fourfold", "name": "run", "tag": tag, "message": message, "text": message}])


def _format_cases(cases: pl.DataFrame) -> str:
    root = ElementTree.Element("testsuites", _count_outcomes("fourfold", cases))
    for gate in cases.partition_by("gate"):
        suite = ElementTree.SubElement(root, "testsuite", _count_outcomes(gate["gate"][0], gate))
        for row in gate.iter_rows(named=True):
            case = ElementTree.SubElement(suite, "testcase", classname=_escape(row["gate"]), name=_escape(row["name"]))
            outcome = ElementTree.SubElement(case, row["tag"])
            if row["tag"] != "system-out":
                outcome.set("message", _escape(row["message"]))
            outcome.text = _escape(row["text"])
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _count_outcomes(name: str, checks: pl.DataFrame) -> dict[str, str]:
    """The attributes of a test suite, or of all of them."""
    return {
        "name": _escape(name),
        "tests": str(checks.height),
        "failures": str((checks["tag"] == "failure").sum()),
        "errors": str((checks["tag"] == "error").sum()),
        "skipped": str((checks["tag"] == "skipped").sum()),
    }


def _escape(value: object) -> str:
    return _NOT_IN_XML.sub("?", escape_controls(str(value)))
