"""Every row of a curve is `evaluate` at its threshold."""

import numpy as np
import polars as pl
import pytest

import fourfold as ff
from tests.scored_logs import SCORES, assert_holds, assert_same, cells_by_hand, known, rows_of, scored_log, written


@pytest.mark.parametrize("weight", [None, "weight"])
def test_named_points_equal_evaluate(weight, engine, tmp_path):
    path = written(tmp_path, scored_log("float32"), scored_log("heavy ties", seed=1))
    options = {"by": "g", "slicing": "each", "metrics": "precision,f2,mcc", "weight": weight, "ci": 0.9}
    result = ff.curve(path, threshold=[0.7, -1, 0.3, 0.7, 0.70000001, 2], engine=engine, **options)
    assert result["threshold"].to_list() == [-1, 0.3, 0.7, 0.70000001, 2] * 7
    for (threshold,), rows in result.partition_by("threshold", as_dict=True, include_key=False).items():
        assert_same(ff.evaluate(path, threshold=threshold, **options), rows)


@pytest.mark.parametrize("scores", SCORES)
def test_all_thresholds_are_each_slices_distinct_scores(scores, engine, tmp_path):
    log = scored_log(scores, rows=120)
    path = written(tmp_path, log)
    for weight in (None, "weight"):
        result = ff.curve(path, by="g", all_thresholds=True, weight=weight, engine=engine)
        assert result.height == known(log).select("g", pl.col("score").cast(pl.Float64)).n_unique()
        for row in result.rows(named=True):
            assert_holds(row, cells_by_hand(rows_of(log, row, ["g"]), row["threshold"], weight))


def test_all_thresholds_are_exact_across_files_of_both_float_types(engine, tmp_path):
    parts = scored_log("float32", rows=60), scored_log("heavy ties", rows=60, seed=1)
    for row in ff.curve(written(tmp_path, *parts), all_thresholds=True, engine=engine).rows(named=True):
        narrow, wide = (cells_by_hand(part, row["threshold"]) for part in parts)
        assert_holds(row, {name: narrow[name] + wide[name] for name in wide})


def test_all_thresholds_have_the_intervals_of_evaluate(engine, tmp_path):
    path = written(tmp_path, scored_log())
    options = {"by": "h", "metrics": "recall,f1", "weight": "weight", "ci": 0.95}
    result = ff.curve(path, all_thresholds=True, engine=engine, **options)
    assert_same(ff.evaluate(path, threshold=0.6, **options), result.filter(threshold=0.6).drop("threshold"))


def test_an_empty_cell_is_zero_however_many_weights_are_added(engine, tmp_path):
    random = np.random.default_rng(0)
    log = pl.DataFrame({"label": random.random(60_000) < 0.5, "score": random.random(60_000), "weight": 0.1})
    result = ff.curve(written(tmp_path, log), all_thresholds=True, weight="weight", metrics="npv", top=1, engine=engine)
    assert result.select("tn", "fn", "npv").row(0) == (0, 0, None)


@pytest.mark.parametrize("scale", [1e-4, 1, 850])
def test_default_points_are_few_and_follow_the_scores(scale, engine, tmp_path):
    random = np.random.default_rng(0)
    scores = random.random(3000)
    log = pl.DataFrame({"label": random.random(3000) < scores, "score": (scores * scale).astype(np.float32)})
    result = ff.curve(written(tmp_path, log), engine=engine)
    assert 25 <= result.height <= 50
    assert result["recall"].diff().abs().max() < 0.12
    for row in result.rows(named=True):
        assert_holds(row, cells_by_hand(log, row["threshold"]))


def test_a_curve_thresholds_the_score_whatever_the_prediction_says():
    log = pl.DataFrame({"label": [1, 0], "prediction": [None, 1], "score": [0.9, 0.1]})
    assert ff.curve(log, threshold=0.5).select("tp", "fp", "tn", "fn").row(0) == (1, 0, 1, 0)


def test_a_log_with_no_labelled_score_has_an_empty_curve(engine):
    log = pl.DataFrame({"label": [True, None], "score": [None, 0.3]})
    assert ff.curve(log, all_thresholds=True, engine=engine).is_empty()
    assert ff.curve(log, engine=engine).select("tp", "fp", "precision").rows() == [(0, 0, None)]
    assert ff.threshold(log, engine=engine).select("threshold", "reason").rows() == [(None, "no labelled scores")]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"metrics": "roc_auc"}, "does not depend on a threshold"),
        ({"average": "macro"}, "positive="),
        ({"threshold": 0.5, "all_thresholds": True}, "not both"),
        ({"threshold": float("nan")}, "takes a number"),
    ],
)
def test_what_a_curve_cannot_give_is_refused(options, words):
    with pytest.raises(ff.FourfoldError, match=words):
        ff.curve(scored_log(), **options)


def test_all_thresholds_of_a_tally_are_the_edges_of_its_bins():
    log = pl.DataFrame({"label": [True, False, True, False], "score": [0.91, 0.72, 0.53, 0.14]})
    curve = ff.curve(ff.tally(log), all_thresholds=True)
    assert curve.select("threshold", "tp", "fp").rows() == [(0.14, 2, 2), (0.53, 2, 1), (0.72, 1, 1), (0.91, 1, 0)]
