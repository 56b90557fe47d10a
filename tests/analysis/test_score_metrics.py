"""Ranking and probability metrics, and calibration, against scikit-learn."""

import math

import numpy as np
import polars as pl
import pytest

import fourfold as ff
from tests.messages import collect_notes
from tests.scored_logs import (
    CELLS,
    PROBABILITY,
    RANKING,
    SCORES,
    assert_holds,
    assert_same,
    bins_by_hand,
    known,
    printed,
    probability_by_sklearn,
    ranking_by_sklearn,
    rows_of,
    scored_log,
    written,
)


@pytest.mark.parametrize("scores", SCORES)
def test_ranking_is_exact_for_every_kind_of_score(scores, engine, tmp_path):
    log = scored_log(scores)
    path = written(tmp_path, log[:150], log[150:])
    for weight in (None, "weight"):
        result = ff.evaluate(path, by="g", metrics=RANKING, weight=weight, engine=engine)
        assert result.height == 6
        for row in result.rows(named=True):
            rows = rows_of(log, row, ["g"])
            assert_holds(row, ranking_by_sklearn(rows, weight) | {"n_scored": known(rows).height})


@pytest.mark.parametrize("scores", ["heavy ties", "float32"])
def test_probability_metrics_equal_scikit_learns(scores, engine, tmp_path):
    log = scored_log(scores)
    path = written(tmp_path, log)
    for weight, bins in ((None, 10), ("weight", 7)):
        result = ff.evaluate(path, by="g", metrics=PROBABILITY, weight=weight, bins=bins, engine=engine)
        for row in result.rows(named=True):
            assert_holds(row, probability_by_sklearn(rows_of(log, row, ["g"]), weight, bins))


@pytest.mark.parametrize(
    ("slicing", "slices"), [("cross", 12), ("each", 9), ("pairs", 21), ("rollup", 19), ("cube", 21)]
)
def test_every_slicing_ranks_its_own_rows(slicing, slices, tmp_path, kernel):
    log = scored_log()
    path = written(tmp_path, log)
    options = {"by": ["g", "h"], "slicing": slicing, "metrics": [*RANKING, *PROBABILITY]}
    result = ff.evaluate(path, **options)
    assert result.height == slices
    for row in result.rows(named=True):
        rows = rows_of(log, row, ["g", "h"])
        assert_holds(row, ranking_by_sklearn(rows) | probability_by_sklearn(rows))
    for engine in ("polars", "duckdb"):
        assert_same(ff.evaluate(path, engine=engine, **options), result)
    assert_same(printed(path, **options), result)


@pytest.mark.parametrize("scores", SCORES)
def test_printed_sql_ranks_every_kind_of_score(scores, tmp_path):
    log = scored_log(scores)
    for row in printed(written(tmp_path, log), by="g", metrics=RANKING, weight="weight").rows(named=True):
        assert_holds(row, ranking_by_sklearn(rows_of(log, row, ["g"]), "weight"))


def test_files_of_both_float_types_rank_by_their_true_values(engine, tmp_path):
    parts = scored_log("float32"), scored_log("heavy ties", seed=1)
    log = pl.concat(parts, how="vertical_relaxed")
    for row in ff.evaluate(written(tmp_path, *parts), by="g", metrics=RANKING, engine=engine).rows(named=True):
        assert_holds(row, ranking_by_sklearn(rows_of(log, row, ["g"])))


@pytest.mark.parametrize("memory", ["300kB", "60kB"])
def test_ranking_stays_exact_in_little_memory(memory, engine, tmp_path):
    log = scored_log("float32", rows=6000).with_columns(g=pl.int_range(pl.len()) % 40)
    result = ff.evaluate(written(tmp_path, log), by="g", slicing="each", metrics=RANKING, memory=memory, engine=engine)
    assert result.height == 41
    for row in result[::8].rows(named=True):
        assert_holds(row, ranking_by_sklearn(rows_of(log, row, ["g"])))


def test_a_light_slice_keeps_its_digits_beside_a_heavy_one(engine, tmp_path):
    log = scored_log().with_columns(pl.col("weight") * pl.when(h=0).then(1e12).otherwise(1e-6))
    for row in ff.evaluate(written(tmp_path, log), by="h", metrics=RANKING, weight="weight", engine=engine).to_dicts():
        assert_holds(row, ranking_by_sklearn(rows_of(log, row, ["h"]), "weight"))


def test_a_one_class_slice_says_why_it_is_null():
    with collect_notes() as notes:
        result = ff.evaluate(pl.DataFrame({"label": [1, 1], "score": [0.2, 0.9]}), metrics="roc_auc")
    assert result["roc_auc"].to_list() == [None]
    assert any("roc_auc is undefined" in note and "no negatives" in note for note in notes)


def test_scores_outside_0_to_1_rank_but_have_no_default_threshold_and_are_no_probabilities(engine, tmp_path):
    path = written(tmp_path, pl.DataFrame({"label": [0, 1, 0, 1], "score": [-2.0, 0.2, 0.4, 3.0]}))
    assert ff.evaluate(path, metrics="roc_auc", engine=engine).select(*CELLS, "roc_auc").row(0) == (*[None] * 4, 0.75)
    assert ff.evaluate(path, threshold=0, engine=engine).select(CELLS).row(0) == (2, 1, 1, 0)
    with pytest.raises(ff.FourfoldError, match="threshold="):
        ff.evaluate(path, metrics="f1,roc_auc", engine=engine)
    for metric in PROBABILITY:
        with pytest.raises(ff.FourfoldError, match="needs probabilities"):
            ff.evaluate(path, metrics=metric, engine=engine)
    with pytest.raises(ff.FourfoldError, match="needs probabilities"):
        ff.calibration(path, engine=engine)


def test_a_score_metric_leaves_the_counts_of_a_prediction_alone(engine, tmp_path):
    log = pl.DataFrame(
        {"label": [0, 1, 0, 1, 1], "prediction": [0, 1, 1, 1, None], "score": [0.1, None, None, 0.8, 0.0]}
    )
    path = written(tmp_path, log)
    plain, scored = (ff.evaluate(path, metrics=metrics, engine=engine) for metrics in ("f1", "f1,roc_auc,brier"))
    assert_same(scored, plain)
    assert_holds(scored.row(0, named=True), {"n": 4, "n_scored": 3, "roc_auc": 0.5, "brier": (0.01 + 0.04 + 1) / 3})


def test_a_certain_miss_costs_a_finite_loss_and_a_certain_hit_nothing(engine):
    log = pl.DataFrame({"g": [0, 1, 2, 2], "label": [1, 0, 1, 0], "score": [0.0, 1.0, 1.0, 0.0]})
    losses = ff.evaluate(log, by="g", metrics="log_loss", engine=engine)["log_loss"].to_list()
    assert losses == pytest.approx([52 * math.log(2), 52 * math.log(2), 0])
    assert str(losses[2]) == "0.0"


@pytest.mark.parametrize("scores", ["heavy ties", "float32"])
def test_calibration_bins_close_on_the_right(scores, engine, tmp_path):
    log = scored_log(scores)
    path = written(tmp_path, log)
    for bins, weight in ((10, None), (25, "weight")):
        rows = known(log).with_columns(w=pl.col(weight) if weight else 1.0)
        rows = rows.with_columns(bin=bins_by_hand(rows["score"].to_numpy(), bins))
        total = pl.when(pl.col("w").sum() > 0).then(pl.col("w").sum())
        expected = rows.group_by("h", "bin").agg(
            n=pl.len(),
            mean_score=(pl.col("w") * pl.col("score").cast(pl.Float64)).sum() / total,
            observed_rate=(pl.col("w") * pl.col("label")).sum() / total,
        )
        expected = expected.with_columns(score_low=pl.col("bin") / bins, score_high=(pl.col("bin") + 1) / bins)
        result = ff.calibration(path, by="h", bins=bins, weight=weight, engine=engine)
        assert result.columns == ["h", "score_low", "score_high", "n", "mean_score", "observed_rate"]
        assert_same(result, expected.sort("h", "bin").drop("bin"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_score_just_above_an_edge_is_in_the_next_bin(dtype, engine, tmp_path):
    edges = (np.arange(1, 49) / 49).astype(dtype)
    scores = np.concatenate([dtype([0, 1]), edges, np.nextafter(edges, dtype(1)), np.nextafter(edges, dtype(0))])
    result = ff.calibration(
        written(tmp_path, pl.DataFrame({"score": scores}).with_columns(label=True)), bins=49, engine=engine
    )
    assert result["n"].to_list() == [*[3] * 48, 2]


def test_the_observed_rate_has_wilsons_interval():
    log = pl.DataFrame({"label": [1] * 8 + [0] * 2, "score": [0.75] * 10})
    row = ff.calibration(log, ci=0.95).row(0, named=True)
    assert (row["observed_rate_low"], row["observed_rate_high"]) == pytest.approx((0.4902, 0.9433), abs=5e-5)
