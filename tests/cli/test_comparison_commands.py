import shlex
from xml.etree import ElementTree

import polars as pl
import pytest

import fourfold as ff
from tests.compared_logs import make_counted_log, make_two_model_log

GOOD, BAD, TINY = (8000, 2000, 88000, 2000), (600, 200, 8800, 400), (8, 2, 88, 2)
HOSTILE_NAME = "<J&P>\x1b[2J"
ARM_FLAGS = ("--on", "version", "--baseline", "v1", "--count", "rows", "--by", "country", "--metric", "f1")


@pytest.fixture
def log(tmp_path):
    slices = [("v1", "BR", GOOD), ("v2", "BR", BAD), ("v1", "US", GOOD), ("v2", "US", GOOD)]
    slices += [(version, country, TINY) for version in ("v1", "v2") for country in (HOSTILE_NAME, "NZ")]
    make_counted_log(["version", "country"], *slices).write_parquet(tmp_path / "log.parquet")
    return tmp_path / "log.parquet"


def unwrap(text):
    return " ".join(text.split())


def test_compare_states_its_conclusion_within_80_columns(cli, log):
    result = cli("compare", log, *ARM_FLAGS)
    assert result.exit_code == 0
    assert "Worse: f1 in country=BR (-0.133). The other 3 changes could be chance" in unwrap(result.stdout)
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert "\x1b" not in result.stdout


def test_a_paired_comparison_says_what_was_fixed_and_broken(cli, tmp_path):
    log = tmp_path / "log.csv"
    make_two_model_log().write_csv(log)
    result = cli("compare", log, "--prediction", "new", "--against", "old", "--count", "rows", "--metric", "f1")
    assert "from old to new: f1 rose from 0.649 to 0.800. new fixed 32 rows and broke 7." in unwrap(result.stdout)


def test_max_drop_exits_1_and_sums_up_the_undecided(cli, log, tmp_path):
    result = cli("compare", log, *ARM_FLAGS, "--max-drop", 0.02, "--junit", tmp_path / "gates.xml")
    assert result.exit_code == 1
    assert "2 undecided, holding under 1% of the rows. The largest worsening not ruled out is" in unwrap(result.stdout)
    suite = ElementTree.parse(tmp_path / "gates.xml").getroot()[0]
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["4", "1", "2"]
    assert {case.get("name"): case[0].tag for case in suite} == {
        "f1: country=BR": "failure",
        "f1: country=US": "system-out",
        "f1: country=NZ": "skipped",
        "f1: country=<J&P>\\x1b[2J": "skipped",
    }


def test_top_hides_no_failure_and_json_stays_json(cli, log):
    result = cli("compare", log, *ARM_FLAGS, "--max-drop", 0.02, "--sort", "-country", "--top", 1, "--format", "json")
    assert (result.exit_code, [row["gate"] for row in result.rows()]) == (1, ["pass"])
    assert "1 of 4 checks failed" in result.stderr


def test_undecided_exits_0_unless_strict(cli, log, tmp_path):
    command = ("compare", log, *ARM_FLAGS, "--max-drop", 0.02, "--where", "country <> 'BR'")
    assert cli(*command).exit_code == 0
    assert cli(*command, "--strict", "--junit", tmp_path / "gates.xml").exit_code == 1
    assert ElementTree.parse(tmp_path / "gates.xml").getroot().get("failures") == "2"


@pytest.mark.parametrize(
    ("condition", "status"),
    [("recall>=0.6", 0), ("recall>0.7", 1), ("recall_low>=0.6", 1), ("fpr<=3%", 0), ("f0.5>=0.7", 0), ("n>=201", 1)],
)
def test_require_tests_every_row(cli, log, condition, status):
    result = cli("evaluate", log, "--count", "rows", "--by", "version,country", "--require", condition, "--top", 1)
    assert result.exit_code == status


def test_a_null_fails_require(cli, tmp_path):
    log = tmp_path / "log.csv"
    make_counted_log(["country"], ("BR", GOOD), ("JP", (0, 0, 9, 1))).write_csv(log)
    options = ("--count", "rows", "--by", "country", "--slicing", "each", "--junit", tmp_path / "gates.xml")
    result = cli("evaluate", log, *options, "--require", "precision>=0")
    assert result.exit_code == 1
    assert "precision in country=JP: undefined: nothing flagged." in result.stdout
    cases = ElementTree.parse(tmp_path / "gates.xml").iter("testcase")
    assert [case.get("name").removeprefix("precision: ") for case in cases] == ["overall", "country=BR", "country=JP"]


def test_require_in_python_adds_a_verdict(log):
    result = ff.evaluate(log, count="rows", by="version", metrics="f1", require=["recall>=0.79", "n>1"])
    assert result.select("version", pl.col("recall").round(2), "verdict").rows() == [
        ("v1", 0.8, "pass"),
        ("v2", 0.78, "fail"),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("compare", *ARM_FLAGS, "--strict"), "--strict is for a gate"),
        (("compare", *ARM_FLAGS, "--max-drop", 0.02, "--junit", "/no/such/gates.xml"), "Cannot write"),
        (("evaluate", "--junit", "gates.xml"), "--junit is for a gate"),
        (("evaluate", "--require", "recall"), "takes a condition"),
        (("evaluate", "--require", "recall>0", "--min-rows", 1000), "no slice to test"),
    ],
)
def test_a_gate_that_cannot_run_exits_2(cli, log, arguments, message):
    result = cli(arguments[0], log, *arguments[1:])
    assert result.exit_code == 2
    assert message in result.stderr


def test_find_says_when_it_finds_nothing(cli, log):
    result = cli("find", log, *ARM_FLAGS, "--where", "country <> 'BR'")
    assert "None got worse from v1 to v2 by more than chance would explain." in unwrap(result.stdout)


def test_the_demos_hints_run_and_point_at_the_planted_fault(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hints = cli("demo", "--rows", 200_000).stdout.partition("Try next:\n")[2].replace("\\\n", "").splitlines()
    results = {arguments[1]: cli(*arguments[1:]) for arguments in map(shlex.split, hints)}
    assert {result.exit_code for result in results.values()} == {0}
    assert "Worse: recall in country=BR" in results["compare"].stdout
    assert all("country=BR, device=android" in unwrap(results[name].stdout) for name in ("find", "explain"))


def test_explain_names_a_change_in_the_share_of_positives(cli, tmp_path):
    log = make_counted_log(["week", "kind"], *((w, k, (80, 40 // w, 760 // w, 20)) for w in (1, 2) for k in "ab"))
    path = tmp_path / "weeks.parquet"
    log.write_parquet(path)
    options = [path, "--on", "week", "--baseline", 1, "--by", "kind", "--count", "rows", "--metric"]
    assert (
        "Positives went from 11.1% to 20.0% of all rows." in cli("explain", *options, "precision", columns=500).stdout
    )
    assert "Positives went" not in cli("explain", *options, "recall", columns=500).stdout


def test_small_figures_keep_their_digits_beside_large_ones(cli):
    assert "0.167" in cli("query", "SELECT unnest([1 / 6, 5000.0]) AS value").stdout
