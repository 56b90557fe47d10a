import math
import re
from xml.etree import ElementTree

import pytest

from tests.compared_logs import COMPAS, make_counted_log


@pytest.fixture
def run(cli, tmp_path):
    def run(*flags, groups=COMPAS, **options):
        log = make_counted_log(["site", "race"], *(("x", *each) for each in groups.items()))
        log.write_parquet(tmp_path / "log.parquet")
        result = cli("disparity", tmp_path / "log.parquet", "--on", "race", "--count", "rows", *flags, **options)
        result.text = " ".join(result.stdout.split())
        return result

    return run


def test_the_text_ends_with_figures_that_small_groups_cannot_inflate(run):
    result = run()
    assert result.exit_code == 0
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert "0.23 [0.20, 0.26] 2.04 [1.86, 2.24]" in result.text
    assert (
        "fpr (predictive equality): the largest gap is at least 0.217 (race=African-American above race=Other), and "
        "the smallest ratio at most 0.505. As measured, a gap of 0.362 and a ratio of 0.194."
    ) in result.text
    assert "selection_rate (demographic parity)" in result.text and "equalized odds (recall and fpr)" in result.text


def test_a_gap_between_small_groups_is_called_chance(run):
    assert "no gap is more than chance" in run("--metric", "fpr", groups={"a": (1, 1, 5, 1), "b": (1, 3, 3, 1)}).text


def test_the_gate_exits_1_writes_junit_and_calls_no_group_worse(run, tmp_path):
    result = run("--baseline", "Caucasian", "--metric", "fpr", "--min-ratio", 0.8, "--junit", tmp_path / "gates.xml")
    assert result.exit_code == 1
    assert "the lower is 0.523 [0.47, 0.58] of the higher, where 0.8 is required" in result.text
    assert not re.search("wors|better", result.text + (tmp_path / "gates.xml").read_text(), re.IGNORECASE)
    suites = ElementTree.parse(tmp_path / "gates.xml").getroot()
    assert [suites.get(name) for name in ("tests", "failures", "skipped")] == ["5", "1", "4"]


def test_undecided_exits_1_only_if_strict(run):
    flags = ("--metric", "fpr", "--min-ratio", 0.3, "--summary")
    assert (run(*flags).exit_code, run(*flags, "--strict").exit_code) == (0, 1)
    assert "--strict is for a gate" in run("--strict").stderr


def test_a_null_group_is_not_shown_as_all(run):
    text = run("--by", "site", "--slicing", "rollup", groups={"a": (5, 5, 5, 5), None: (5, 5, 5, 5)}).text
    assert "(all) (null) fpr" in text


def test_every_format_holds_an_infinite_end(run):
    flags = ("--metric", "lr_plus", "--baseline", "b")
    groups = {"a": (5, 5, 5, 5), "b": (1, 1, 1, 1)}
    assert run(*flags, "--format", "json", groups=groups).rows()[0]["ratio_high"] == math.inf
    for name in ("table", "csv", "markdown"):
        assert "inf" in run(*flags, "--format", name, groups=groups).stdout
