"""Score drift and PSI, in `compare` and in gates."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from benchmarks import alarms
from fourfold.analysis.comparison.drift import compute_period_drift
from fourfold.analysis.gates.gate_options import parse_gates
from fourfold.analysis.gates.gate_period import GatePeriod
from fourfold.analysis.gates.idle_gates import warn_of_weak_gates
from fourfold.analysis.gates.judge import SMALLEST_DROP, GateJudge
from fourfold.api.arguments import ArmOptions
from fourfold.api.compare import run_compare
from fourfold.render.terminal.comparison_text import format_comparison
from tests.analysis.test_gates import NAMES, day, judge_log
from tests.messages import collect_warnings

SIDES = {"on": "version", "baseline": "v1"}
GATE = {"metric": "score_drift", "max": 0.05}
# Rows with each of four scores. MOVED is 0.1 from USUAL, and FAR is 0.3.
USUAL, MOVED, FAR = (500, 300, 150, 50), (400, 300, 200, 100), (200, 300, 300, 200)


def make_log(*slices):
    """A counted log with no label yet, from slices of (day, version, country, rows with each score)."""
    rows = [
        (day(number), version, country, score, count)
        for number, version, country, counts in slices
        for score, count in zip((0.1, 0.4, 0.6, 0.9), counts, strict=True)
    ]
    return pl.DataFrame(rows, [*NAMES, "score", "rows"], orient="row").with_columns(label=pl.lit(None, pl.Boolean))


def week_and(*slices):
    return make_log(*((number, "v1", "BR", USUAL) for number in range(1, 8)), *slices)


@pytest.fixture(scope="module")
def log():
    """Scores of two decimals, which the bins keep apart. Some are missing, and so are half of the labels."""
    random, size = np.random.default_rng(0), 3000
    version = random.choice(["v1", "v2", "v3"], size)
    frame = pl.DataFrame(
        {
            "ts": datetime(2020, 3, 1),
            "version": version,
            "country": pl.Series(["BR", "DE", None]).gather(random.integers(0, 3, size)),
            "label": pl.Series([True, False, None, None]).gather(random.integers(0, 4, size)),
            "score": random.beta(2 + (version == "v2"), 4).round(2),
            "w": random.lognormal(size=size),
        }
    )
    return frame.with_columns(score=pl.when(pl.int_range(size) % 50 > 0).then("score"))


def plain_figures(baseline, candidate):
    """The KS distance, its 95% margin and PSI, from two sides' scores and weights."""
    cuts = np.union1d(baseline[0], candidate[0])
    below = [np.array([w[s <= cut].sum() / w.sum() for cut in cuts]) for s, w in (baseline, candidate)]
    n, m = (w.sum() ** 2 / (w**2).sum() for _, w in (baseline, candidate))
    deciles = np.unique([cuts[below[0] >= tenth / 10 - 1e-12][0] for tenth in range(1, 10)])
    b, c = (np.bincount(np.searchsorted(deciles, s), w, len(deciles) + 1) / w.sum() for s, w in (baseline, candidate))
    return (
        np.abs(below[0] - below[1]).max(),
        np.sqrt(np.log(40) * (n + m) / (2 * n * m)),
        ((c - b) * np.log(c / b)).sum(),
    )


@pytest.mark.parametrize("weight", [None, "w"])
def test_each_slice_gets_the_plain_figures(log, weight):
    result = ff.compare(log, **SIDES, by="country", metrics="score_drift,psi", weight=weight)
    assert result.height == 12 and result["baseline"].count() == result["candidate"].count() == 0
    for (country, version), rows in result.group_by("country", "version"):
        scored = log.drop_nulls("score").filter(pl.col("country").eq_missing(country))
        sides = [scored.filter(version=each).select("score", w=weight or 1.0) for each in ("v1", version)]
        distance, margin, psi = plain_figures(*(side.to_numpy().T for side in sides))
        assert rows["change"].to_list() == pytest.approx([distance, psi])
        assert rows["change_low", "change_high"].row(0) == pytest.approx((max(0, distance - margin), distance + margin))
        assert rows["change_low", "p_value", "verdict"].row(1) == (None, None, "unclear")
    assert set(result.filter(verdict="drifted")["version"]) == {"v2"}


def test_a_log_its_tally_and_its_store_agree(log, tmp_path, engine):
    log = log.with_columns(pl.col("score") ** 1.1)
    log.write_parquet(tmp_path / "log.parquet")
    job = 'log = "log.parquet"\nstore = "store"\nperiod = "ts:day"\nby = ["version", "country"]\nweight = "w"'
    (tmp_path / "job.toml").write_text(job)
    ff.run(tmp_path / "job.toml")
    options = SIDES | {"by": "country", "slicing": "rollup", "metrics": "recall,score_drift,psi"}
    expected = ff.compare(log, weight="w", engine=engine, **options)
    for counts in (ff.tally(log, by="version,country", weight="w"), tmp_path / "store"):
        assert_frame_equal(ff.compare(counts, **options), expected, rel_tol=1e-9)


def test_drift_leaves_a_ranking_metric_exact(log):
    log = log.with_columns(pl.col("score") + pl.col("w") / 1000)
    beside = ff.compare(log, **SIDES, metrics="roc_auc,score_drift").filter(metric="roc_auc")
    assert_frame_equal(beside.drop("verdict"), ff.compare(log, **SIDES, metrics="roc_auc").drop("verdict"))


def test_public_data_gives_the_reference_distances(public_data):
    folder = public_data / "nannyml"
    options = {"on": "partition", "baseline": "reference", "label": "clf_target", "score": "y_pred_proba"}
    california = ff.compare(folder / "california_housing.csv", **options, metrics="score_drift")
    options = {"on": "year", "baseline": 2015, "candidate": "2016..", "label": "employed"}
    employment = ff.compare(folder / "employment*", **options, score="predicted_probability", metrics="score_drift")
    assert [california["change"].item(), employment["change"].item()] == pytest.approx([0.247825, 0.004591], abs=5e-7)


def test_a_side_with_no_scores_gives_no_distance():
    log = make_log((1, "v1", "BR", USUAL), (1, "v2", "BR", USUAL), (1, "v1", "DE", USUAL), (1, "v2", "FR", USUAL))
    unscored = make_log((1, "v1", "FR", USUAL)).with_columns(score=pl.lit(None, pl.Float64))
    result = ff.compare(pl.concat([log, unscored]), **SIDES, by="country", count="rows", metrics="score_drift,psi")
    assert result["change"].to_list() == [0, 0, None, None, None, None]


def test_psi_stays_finite_where_a_band_is_empty():
    log = make_log((1, "v1", "BR", (50, 50, 0, 0)), (1, "v2", "BR", (100, 0, 0, 0)))
    expected = 0.5 * np.log(2) + (0.0001 - 0.5) * np.log(0.0001 / 0.5)
    assert ff.compare(log, **SIDES, count="rows", metrics="psi")["change"].item() == pytest.approx(expected)


def test_the_terminal_shows_a_distance_and_max_drop_gates_it():
    options = {"count": "rows", "metrics": "score_drift"}
    arms = ArmOptions("version", "v1", None, None, None)
    comparison = run_compare(week_and((8, "v2", "BR", MOVED)), options, arms, 0.05, with_summary=True)
    lines = format_comparison(comparison).splitlines()
    assert lines[0].split() == ["metric", "distance", "p_value", "verdict", "gate"]
    assert lines[2].split() == ["score_drift", "0.10", "[0.05,", "0.15]", "5e-08", "drifted", "fail"]
    assert lines[4] == "Overall, from v1 to v2: score_drift is 0.100."


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        (ff.compare, {"against": "w"}, "two separate sets of rows"),
        (ff.compare, SIDES | {"pair_by": "w"}, "two separate sets of rows"),
        (ff.compare, SIDES | {"score": "true=score,false=1-score"}, "follows one score"),
        (ff.compare, SIDES | {"metrics": "psi", "max_drop": 0.1}, "psi has no test"),
        (ff.evaluate, {}, "two sides.*compare"),
        (ff.evaluate, {"metrics": "f1", "require": "psi<0.1"}, "two sides.*compare"),
        (ff.explain, SIDES | {"by": "country"}, "two sides.*compare"),
        (ff.find, {"by": "country"}, "two sides.*compare"),
        (ff.curve, {}, "two sides.*compare"),
        (lambda _, **options: ff.sql(**options), {"table": "log"}, "two sides.*compare"),
    ],
)
def test_what_cannot_measure_drift_says_why(log, command, options, message):
    with pytest.raises(ff.FourfoldError, match=message):
        command(log, **({"metrics": "score_drift"} | options))


def test_a_gate_gives_the_reference_values():
    check = judge_log(week_and((8, "v1", "BR", MOVED)), GATE).row(0, named=True)
    figures = [check[name] for name in ("value", "reference", "p_value", "possible_drop", "rows")]
    assert figures == pytest.approx([0.1, 0.05, 0.025176, 0.145912, 1000], abs=5e-7)
    assert check["verdict"] == "fail" and 0.1 < check[SMALLEST_DROP] < 0.13
    assert check["reason"] == "the scores are 0.1 [0.054, 0.146] from the baseline's, where 0.05 is allowed"


def test_drift_is_one_of_holms_family():
    floor = {"metric": "flag_rate", "min": 0.1}
    log = week_and((8, "v1", "BR", MOVED)).with_columns(label=True)
    check = judge_log(log, GATE, floor).row(0, named=True)
    assert check["verdict"] == "undecided" and check["reason"].endswith("among 2 checks that could be chance")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [("overall", 0.3 - 0.3 / 7, "fail")]),
        ({"baseline_periods": 1}, [("overall", 0, "undecided")]),
        ({"baseline": "2026-11-01..2026-11-02"}, [("overall", 0.3, "fail")]),
        ({"baseline_step": "7d"}, [("overall", 0.3, "fail")]),
        ({"window": 3}, [("overall", 0.2, "fail")]),
        ({"max": 0.4}, [("overall", 0.3 - 0.3 / 7, "pass")]),
        ({"on": "version"}, [("version=v2", 0.3, "fail")]),
        ({"on": "version", "baseline": "v1", "candidate": "v2"}, [("overall", None, "undecided")]),
        ({"by": ["version"]}, [("version=v1", None, "undecided"), ("version=v2", 0, "undecided")]),
        ({"min_rows": 1001}, [("overall", None, "undecided")]),
    ],
)
def test_a_gate_takes_every_kind_of_baseline(keys, expected):
    log = week_and((8, "v2", "BR", FAR), (9, "v2", "BR", FAR))
    verdicts = judge_log(log, GATE | keys, period=9)
    assert verdicts.select("segment", pl.col("value").round(9), "verdict").rows() == [
        (segment, value and round(value, 9), verdict) for segment, value, verdict in expected
    ]


def test_skip_failed_keeps_a_drift_out_of_the_baseline():
    tally = ff.tally(week_and((8, "v1", "BR", FAR), (9, "v1", "BR", FAR)), by=NAMES, count="rows")._counts
    judge = GateJudge(tally, parse_gates([GATE | {"skip_failed": True}]))
    verdicts = judge.judge_in_turn([GatePeriod(day(number), "day", datetime.max) for number in (8, 9)])
    assert verdicts["value"].to_list() == pytest.approx([0.3, 0.3])


def test_lost_scores_get_a_warning_and_a_first_night_gets_none():
    log = week_and((8, "v1", "BR", USUAL)).with_columns(score=pl.when(pl.col("period") < day(8)).then("score"))
    with collect_warnings() as warnings:
        for period in (1, 8):
            warn_of_weak_gates(judge_log(log, GATE, period=period), parse_gates([GATE]))
    assert len(warnings) == 1 and "could not check score_drift in 2026-11-08: no rows with a score" in warnings[0]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (GATE | {"metric": "psi"}, "psi has no test.*Gate on score_drift"),
        ({"metric": "score_drift"}, "its one limit is max"),
        ({"metric": "score_drift", "max_drop": 0.05}, "its one limit is max"),
        (GATE | {"min": 0.01}, "its one limit is max"),
        (GATE | {"max": 1}, "runs from 0 to 1"),
        (GATE | {"overdispersion": True}, "takes no overdispersion"),
    ],
)
def test_a_gate_that_makes_no_sense_of_drift_is_refused(table, message):
    with pytest.raises(ff.FourfoldError, match=message):
        parse_gates([table])


def test_the_drift_of_one_period():
    tally = ff.tally(week_and((8, "v1", "BR", MOVED)), by=NAMES, count="rows")._counts
    drift = compute_period_drift(tally, day(8), [day(number) for number in range(1, 8)])
    assert drift == pytest.approx(0.1)
    assert compute_period_drift(tally, day(1), []) is None


def test_among_500_wandering_slices_only_those_that_shifted_fail():
    shifts = np.zeros((alarms.BASELINE_NIGHTS + 3, alarms.SLICES))
    shifts[-1, [alarms.WATCHED, alarms.SMALL]] = 0.25, 0.4
    judge = alarms.simulate_scores(0, shifts, wander=0.03)
    failing = [alarms.failing_slices(judge, night) for night in range(alarms.BASELINE_NIGHTS, len(shifts))]
    assert failing == [set(), set(), {f"segment={alarms.WATCHED}", f"segment={alarms.SMALL}"}]
