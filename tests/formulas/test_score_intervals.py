"""Intervals of average precision, log loss and the Brier score: alone, in comparisons and in gates."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import average_precision_score

import fourfold as ff
from benchmarks.score_coverage import METRICS, World, change_coverage, class_coverage, coverage, true_values
from tests.compared_logs import to_long_form
from tests.jobs.project import Project
from tests.scored_logs import assert_same, printed, scored_log, written

OPTIONS = {"metrics": METRICS, "ci": 0.95}
ENDS = [f"{name}_{end}" for name in METRICS for end in ("low", "high")]
CHANGE = ["baseline", "candidate", "change_low", "change_high"]


def draw(rows=3000, seed=0, separation=2.6, **world):
    world = {"gain": 0.5, "correlation": 0.7} | world
    return World(0, 0.1, separation, **world).draw(np.random.default_rng(seed), rows)


@pytest.mark.parametrize(
    "world",
    [
        World(30, 0.1, 2.0),
        World(30, 0.5, 2.0, "overconfident"),
        World(30, 0.1, 2.0, "sampled"),
        World(30, 0.1, 2.0, "rounded"),
    ],
    ids=lambda world: world.kind,
)
def test_intervals_cover_from_30_positives(world):
    assert all(0.92 <= share <= 0.98 for share in coverage(world, 600, 200_000).values())


def test_losses_of_a_score_for_each_class_are_covered():
    assert all(0.92 <= share <= 0.985 for share in class_coverage(World(30, 1 / 3, 2.0), 500, 100_000).values())


@pytest.mark.parametrize("gain", [0.0, 0.5])
def test_paired_changes_are_covered(kernel, gain):
    world = World(50, 0.2, 2.0, gain=gain, correlation=0.5)
    assert all(0.92 <= share <= 0.985 for share in change_coverage(world, 400, 200_000, paired=True).values())


@pytest.mark.parametrize("kind", ["calibrated", "overconfident", "rounded", "uneven weights"])
@pytest.mark.parametrize("bins", [20, 2])
def test_on_many_rows_a_loss_has_the_width_that_the_rows_give(kind, bins):
    log = draw(100_000, kind=kind)
    row = ff.tally(log, weight="weight", bins=bins).evaluate(**OPTIONS).row(0, named=True)
    label, score, weight = (log[name].to_numpy() for name in ("label", "score", "weight"))
    likelihood = np.maximum(np.where(label, score, 1 - score), np.finfo(float).eps)
    for name, losses in (("log_loss", -np.log(likelihood)), ("brier", (1 - likelihood) ** 2)):
        error = np.sqrt(np.sum((weight * (losses - np.average(losses, weights=weight))) ** 2)) / weight.sum()
        assert row[f"{name}_high"] - row[f"{name}_low"] == pytest.approx(
            2 * 1.96 * error, rel=0.06 if bins > 2 else 0.2
        )


def test_average_precision_and_its_paired_change_have_the_widths_of_a_bootstrap():
    log = draw(separation=2.0, kind="uneven weights")
    random = np.random.default_rng(1)
    samples = [log[random.integers(0, log.height, log.height)] for _ in range(400)]
    new, old = (
        np.array([true_values(each, name)["average_precision"] for each in samples]) for name in ("score", "old")
    )
    value, low, high = ff.evaluate(log, weight="weight", metrics="ap", ci=0.95).select("ap", "ap_low", "ap_high").row(0)
    assert value == pytest.approx(average_precision_score(log["label"], log["score"], sample_weight=log["weight"]))
    assert high - low == pytest.approx(2 * 1.96 * new.std(), rel=0.1)
    low, high = ff.compare(log, against="old", weight="weight", metrics="ap").select(CHANGE[2:]).row(0)
    assert high - low == pytest.approx(2 * 1.96 * (new - old).std(), rel=0.1)


@pytest.mark.parametrize("amounts", [{}, {"weight": "weight", "count": "rows"}], ids=["plain", "weighted"])
def test_every_engine_and_printed_sql_agree(tmp_path, kernel, amounts):
    path = written(tmp_path, scored_log())
    options = OPTIONS | amounts | {"by": "g"}
    expected = ff.evaluate(path, engine="polars", **options)
    for name in METRICS:
        defined = expected.drop_nulls(name)
        assert (defined[f"{name}_low"] <= defined[name]).all(ignore_nulls=False)
        assert (defined[f"{name}_high"] > defined[name]).all(ignore_nulls=False)
        assert expected[f"{name}_high"].null_count() == expected[name].null_count()
    for found in (
        ff.evaluate(path, **options),
        ff.evaluate(path, engine="duckdb", **options),
        printed(path, **options),
    ):
        assert_same(found, expected, 1e-6)


def test_a_tally_gives_the_intervals_of_its_log():
    log = draw(kind="uneven weights")
    from_log = ff.evaluate(log, weight="weight", approximate=True, **OPTIONS)
    assert_frame_equal(ff.tally(log, weight="weight").evaluate(**OPTIONS).select(ENDS), from_log.select(ENDS))


def test_counts_are_rows_written_out_and_the_scale_of_weights_does_not_matter():
    log = draw(400).with_columns(rows=pl.int_range(pl.len()) % 3)
    written_out = log[np.repeat(np.arange(log.height), log["rows"])]
    for weight, factor in ((None, 1.0), ("w", 1e90), ("w", 1e-90)):
        options = {"count": "rows", "weight": weight, "metrics": METRICS}
        scaled = log.with_columns(w=factor)
        assert_frame_equal(
            ff.evaluate(scaled, ci=0.95, **options).select(ENDS), ff.evaluate(written_out, **OPTIONS).select(ENDS)
        )
        expected = ff.compare(written_out, against="old", metrics=METRICS).select(CHANGE)
        assert_frame_equal(ff.compare(scaled, against="old", **options).select(CHANGE), expected)


def test_a_few_flawless_or_hopeless_rows_claim_no_certainty():
    flawless = pl.DataFrame({"label": [0, 1] * 5, "score": [0.0, 1.0] * 5})
    row = ff.evaluate(flawless, **OPTIONS).row(0, named=True)
    assert row["average_precision_low"] == pytest.approx(0.5655, abs=1e-4)  # Wilson's for 5 of 5.
    assert row["log_loss_high"] > 1 and row["brier_high"] > 0.25
    row = ff.evaluate(pl.DataFrame({"label": [1], "score": [0.0]}), **OPTIONS).row(0, named=True)
    assert row["brier_low"] == pytest.approx(0.2065, abs=1e-4)  # Wilson's for 1 of 1.


def test_the_brier_score_of_many_classes_has_an_interval_above_1():
    log = pl.DataFrame({"label": ["a", "b", "c"] * 100, "a": 0.9, "b": 0.05, "c": 0.05})
    row = ff.evaluate(log, score="a,b,c", metrics="brier", ci=0.95).row(0, named=True)
    assert 1 < row["brier_low"] < row["brier"] < row["brier_high"] < 2


def test_a_clear_rise_on_paired_rows_is_better_and_passes_only_one_way():
    log = draw(separation=2.55)
    result = ff.compare(log, against="old", metrics=METRICS, max_drop=0.005)
    assert result.select("baseline", "candidate").row(0) == pytest.approx((0.72, 0.85), abs=0.03)
    assert result.select("verdict", "gate").rows() == [("better", "pass")] * 3
    reverse = ff.compare(log, score="old", against="score", metrics=METRICS, max_drop=0.005)
    assert reverse.select("verdict", "gate").rows() == [("worse", "fail")] * 3


@pytest.mark.parametrize("weight", [None, "weight"])
def test_pairs_agree_on_every_engine_and_in_both_layouts(tmp_path, engine, weight):
    log = draw(1500, kind="uneven weights").with_columns(
        pl.col("score", "old").round(2), g=pl.int_range(pl.len()) % 3, weight=pl.col("weight").floor()
    )
    options = {"by": "g", "weight": weight, "metrics": METRICS}
    expected = ff.compare(log, against="old", engine="polars", **options).select(CHANGE)
    assert_frame_equal(
        ff.compare(written(tmp_path, log), against="old", engine=engine, **options).select(CHANGE), expected
    )
    long = to_long_form(log.rename({"score": "new"}), "score")
    by_id = ff.compare(long, on="model", baseline="old", pair_by="request", engine=engine, **options)
    assert_frame_equal(by_id.select(CHANGE), expected)


def test_pairing_narrows_the_interval_except_with_few_positives():
    for rows, is_narrower in ((3000, True), (100, False)):
        long = to_long_form(draw(rows).rename({"score": "new"}), "score")
        options = {"on": "model", "baseline": "old", "metrics": METRICS}
        paired, independent = (ff.compare(long, **options, pair_by=key) for key in ("request", None))
        ratios = (paired["change_high"] - paired["change_low"]) / (
            independent["change_high"] - independent["change_low"]
        )
        assert (ratios < 0.8).all() if is_narrower else ratios.to_list() == pytest.approx([1, 1, 1])


def test_one_row_on_which_two_models_differ_is_no_evidence():
    log = draw().with_columns(old=pl.when(pl.int_range(pl.len()) == 0).then(1 - pl.col("score")).otherwise("score"))
    assert ff.compare(log, against="old", metrics=METRICS)["p_value"].min() > 0.2
    assert ff.compare(log.with_columns(old="score"), against="old", metrics=METRICS)["p_value"].to_list() == [1] * 3


def test_a_baseline_that_is_no_probability_is_refused():
    with pytest.raises(ff.FourfoldError, match="needs probabilities, and the scores in 'old'"):
        ff.compare(draw().with_columns(pl.col("old") * 2), against="old", threshold=0.5, metrics="brier")


def test_a_gate_on_a_store_fails_the_night_that_scores_worsen(tmp_path):
    project = Project(tmp_path, f"[[gate]]\nmetrics = {list(METRICS)}\nmax_drop = 0.005\n")
    for number, recall in enumerate((0.9, 0.9, 0.9, 0.4), 1):
        project.write_day(number, recall, 400)
        project.write_day(number, 0.1, 400, name=f"{number}-negatives.parquet", label=False)
    project.run()
    verdicts = project.run(backtest="2d").gates
    assert (verdicts["verdict"] == "fail").to_list() == [False] * 3 + [True] * 3
