from xml.etree import ElementTree

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from benchmarks import disparities
from tests.jobs.project import Project, day
from tests.messages import collect_warnings

GATE = '[[gate]]\nmetric = "recall"\non = "country"\nmin_ratio = 0.8\n'


def make_project(tmp_path, tail, *german_recalls, size=400, **keys):
    """A day for each recall in Germany. In Brazil it is always 0.8."""
    project = Project(tmp_path, tail, **keys)
    for number, recall in enumerate(german_recalls, 1):
        project.write_day(number, 0.8, size)
        project.write_day(number, recall, size, name=f"{number}-DE.parquet", country="DE")
    return project


def test_a_failure_is_stored_and_shows_in_a_backtest(tmp_path, cli):
    project = make_project(tmp_path, GATE, 0.8, 0.4)
    result = cli("run", project.path, "--junit", tmp_path / "gates.xml")
    assert result.exit_code == 1
    assert "0.4 for country=DE against 0.8 for country=BR" in " ".join(result.stdout.split())
    assert ElementTree.parse(tmp_path / "gates.xml").getroot().get("failures") == "1"
    stored = pl.read_parquet(project.store / "gates" / "*.parquet")
    assert stored.select("gate", "period", "segment", "value", "reference", "verdict", "rows").rows() == [
        ("recall min_ratio 0.8 on country", day(2), "overall", 0.5, 0.8, "fail", 800)
    ]
    replay = project.run(backtest="2d")
    assert replay.gates["verdict"].to_list() == ["pass", "fail"]
    assert replay.backtest["failed_periods"].to_list() == [[str(day(2))]]

    logs = project.folder / "logs"
    assert_frame_equal(*(ff.disparity(each, on="country", metrics="recall") for each in (project.store, logs)))


def test_a_window_pools_the_evidence(tmp_path):
    tail = f'{GATE}baseline = "BR"\n{GATE}baseline = "BR"\nwindow = 6\n'
    gates = make_project(tmp_path, tail, *[0.54] * 6, size=100).run().gates
    assert gates.select("gate", "segment", "rows", "verdict").rows() == [
        ("recall min_ratio 0.8 on country against BR", "country=DE", 100, "undecided"),
        ("recall min_ratio 0.8 over 6 periods on country against BR", "country=DE", 600, "fail"),
    ]


def test_slices_intersections_and_a_filter(tmp_path):
    tail = (
        '[[gate]]\nmetrics = ["recall", "selection_rate"]\non = ["country", "odd"]\nmin_ratio = 0.8\n'
        f'{GATE}by = ["odd"]\n{GATE}where = "country = \'BR\'"\n'
        '[[gate]]\nmetric = "recall"\nmax_drop = 0.1\n'
    )
    gates = make_project(tmp_path, tail, 0.4, 0.4, by=["country", "odd=id % 2"]).run().gates
    assert gates["verdict"].to_list() == [*["fail"] * 4, "undecided", "pass"]
    assert gates["segment"].to_list()[2:4] == ["odd=0", "odd=1"]
    assert "among 4 groups" in gates["reason"][0]
    assert gates["reason"][4] == "fewer than two groups have a value"


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ('baseline = "US"', "its baseline 'US', which matches no country in the store"),
        ("min_rows = 1000", "no group has 1,000 rows"),
        ("where = \"country = 'US'\"", "its where, which matches no row"),
    ],
)
def test_a_gate_with_nothing_to_judge_warns(tmp_path, keys, warning):
    with collect_warnings() as warnings:
        gates = make_project(tmp_path, f"{GATE}{keys}\n", 0.4).run().gates
    assert set(gates["verdict"]) == {"undecided"}
    assert any(warning in text for text in warnings), warnings


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        (GATE.replace('on = "country"\n', ""), "Name the key of the groups"),
        (GATE.replace('"country"', '"period"'), "cannot tell the groups apart"),
        (GATE.replace('"country"', '"race"'), "the job has no key 'race'"),
        (GATE.replace("0.8", "1.25"), "between 0 and 1"),
        (GATE.replace("recall", "mcc"), "can be negative"),
        (GATE.replace("recall", "ece"), "no interval"),
        (f'{GATE}by = ["country"]', "cannot tell the groups apart"),
        (f'{GATE}baseline = ["BR", "DE"]', "names one group"),
        (f"{GATE}max_drop = 0.1", "max_drop cannot be in the same gate"),
        (f"{GATE}estimated = true", "estimated cannot be in the same gate"),
    ],
)
def test_a_gate_that_cannot_work_is_refused(tmp_path, tail, message):
    with pytest.raises(ff.FourfoldError, match=message):
        make_project(tmp_path, tail, 0.4, size=10).run()


@pytest.mark.parametrize("with_baseline", [False, True])
def test_false_alarms_are_rare_with_half_of_30_groups_on_the_limit(with_baseline):
    sizes = disparities.SIZES["30 groups of 1,620 to 54 rows"]
    assert disparities.failing_nights(sizes, 0.8, 200, with_baseline=with_baseline) <= 0.05


def test_intervals_cover_the_truth():
    shares = disparities.coverage(disparities.SIZES["6 groups of 3,696 to 18 rows"], 0.8, 1000)
    assert 0.94 <= shares["difference"] <= 0.975 and 0.94 <= shares["ratio"] <= 0.975
    assert min(shares["largest gap"], shares["smallest ratio"]) >= 0.95
