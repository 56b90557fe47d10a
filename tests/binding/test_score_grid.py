"""Binned scores: the same bins on every engine, bounds that hold, and sums that stay exact."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import fourfold as ff
from fourfold.binding.score_grid import get_grid_edges
from tests.scored_logs import (
    PROBABILITY,
    SCORES,
    assert_holds,
    assert_same,
    cells_by_hand,
    probability_by_sklearn,
    ranking_by_sklearn,
    rows_of,
    scored_log,
    written,
)


def test_the_edges_have_two_digits_inside_mirrored_and_three_outside():
    edges = set(get_grid_edges(2))
    assert sum(0 < edge < 1 for edge in edges) == 1521
    assert {0, 1e-9, 0.00047, 0.12, 0.5, 0.51, 0.88, 0.901, 0.99953, 1, 1.01, 847, -0.123, -27.5} <= edges
    assert not {0.123, 0.505, 0.9005, 1.005, 847.5} & edges
    assert {0.123, 0.505, 0.9005, 1.005, 847.5} <= set(get_grid_edges(3))


@pytest.mark.parametrize("digits", [2, 3, 4])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scores_on_and_beside_edges_fall_in_the_right_bins(digits, dtype, engine, tmp_path):
    random, edges = np.random.default_rng(digits), np.array(get_grid_edges(digits))
    inside, powers = edges[(edges >= 0) & (edges <= 1)], 10.0 ** np.arange(-11, 14)
    picked = [random.choice(inside, 1500), random.choice(edges, 1500), powers, -powers, 1 - powers, [0.5, -0.0, 1e38]]
    on = np.concatenate([*picked, [np.inf, -np.inf]]).astype(dtype)
    scores = np.concatenate([on, np.nextafter(on, dtype(np.inf)), np.nextafter(on, dtype(-np.inf))])
    path = written(tmp_path, pl.DataFrame({"score": scores}).with_columns(label=True))
    result = ff.curve(path, all_thresholds=True, approximate=True, score_digits=digits, engine=engine)
    lower = np.append(-np.inf, edges)[np.searchsorted(edges.astype(dtype), scores, side="right")]
    bins, sizes = np.unique(lower, return_counts=True)
    assert result["threshold"].to_list() == bins.tolist()
    assert result["tp"].to_list() == sizes[::-1].cumsum()[::-1].tolist()


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


SHAPES = {
    "rare events": lambda evidence: 0.001 * sigmoid(evidence - 3),
    "crowded near 1": lambda evidence: sigmoid(evidence + 8).astype(np.float32),
    "logits": lambda evidence: 2 * evidence - 1,
    "deciles": lambda evidence: np.clip(2 * evidence + 4, 1, 10).astype(int),
    "300 to 850": lambda evidence: np.clip(600 + 70 * evidence, 300, 850).astype(int),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_estimate_of_auc_is_within_two_thousandths(shape, engine, tmp_path):
    random = np.random.default_rng(0)
    labels = random.random(20_000) < 0.05
    scores = SHAPES[shape](random.normal(1.3 * labels))
    path = written(tmp_path, pl.DataFrame({"label": labels, "score": scores}))
    row = ff.evaluate(path, metrics="roc_auc,ap", approximate=True, engine=engine).row(0, named=True)
    exact = roc_auc_score(labels, scores)
    assert abs(row["roc_auc"] - exact) < 0.002
    assert row["roc_auc_min"] <= exact <= row["roc_auc_max"]
    assert row["ap_min"] <= average_precision_score(labels, scores) <= row["ap_max"]


@pytest.mark.parametrize("scores", [*SCORES, "few bins"])
@pytest.mark.parametrize("weight", [None, "weight"])
def test_bounds_contain_the_exact_value(scores, weight):
    log = scored_log("heavy ties" if scores == "few bins" else scores).with_columns(h=pl.int_range(pl.len()) % 12)
    if scores == "few bins":
        log = log.with_columns(score=0.5 + np.random.default_rng(0).random(log.height) * 0.03)
    names = ["roc_auc", "average_precision", "gini"]
    for row in ff.tally(log, by="h", weight=weight).evaluate(metrics=names).rows(named=True):
        exact = ranking_by_sklearn(rows_of(log, row, ["h"]), weight)
        for name in names:
            assert row[f"{name}_min"] - 1e-12 <= exact[name] <= row[f"{name}_max"] + 1e-12
            assert row[f"{name}_min"] - 1e-12 <= row[name] <= row[f"{name}_max"] + 1e-12


def test_a_one_class_slice_has_no_bounds():
    result = ff.tally(scored_log(), by="g").evaluate(metrics="roc_auc,ap", where="g in ('positives', 'negatives')")
    assert result.select("^(roc_auc|ap).*$").rows() == [(None,) * 6] * 2


def test_added_tallies_give_exact_cuts_probabilities_and_calibration(engine, tmp_path):
    log = scored_log("float32")
    days = (written(tmp_path / name, part) for name, part in (("first", log[:100]), ("second", log[100:])))
    week = sum(ff.tally(day, by="g,h", weight="weight", threshold=0.555, engine=engine) for day in days)
    for threshold in (0.07, 0.555, 0.7):
        for row in week.evaluate(by="g", threshold=threshold, metrics=["f1", *PROBABILITY]).rows(named=True):
            rows = rows_of(log, row, ["g"])
            assert_holds(row, cells_by_hand(rows, threshold, "weight") | probability_by_sklearn(rows, "weight"))
    for bins in (5, 20):
        assert_same(ff.calibration(week, by="h", bins=bins), ff.calibration(log, by="h", bins=bins, weight="weight"))
    points = {"by": "h", "threshold": [0.3, 0.555, 0.7], "ci": 0.95}
    assert_same(ff.curve(week, **points), ff.curve(log, weight="weight", **points))
    assert_same(ff.threshold(week, by="g"), ff.threshold(log, by="g", weight="weight"))


def test_a_cut_or_bins_off_the_grid_are_refused_with_the_nearest():
    tally = ff.tally(scored_log())
    for command in (ff.evaluate, ff.curve):
        with pytest.raises(ff.FourfoldError, match=r"0\.12 and 0\.13"):
            command(tally, threshold=0.123)
    with pytest.raises(ff.FourfoldError, match="1, 2, 4, 5, 10, 20"):
        ff.calibration(tally, bins=7)
    finer = ff.tally(scored_log(), score_digits=3).evaluate(threshold=0.123)
    assert_holds(finer.row(0, named=True), cells_by_hand(scored_log(), 0.123))
