"""Scores that are not what the metrics take them for, and numbers at the edges of their types."""

import os

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import brier_score_loss, log_loss

import fourfold as ff
from fourfold.engines import exact_ranking, score_check
from fourfold.formulas.catalogue import CATALOGUE
from tests.messages import collect_warnings
from tests.other_writers import LABELS, SCORES
from tests.samples import cells, refusal, with_cells, write

SCORE = pl.col("score")
LOG = pl.DataFrame({"label": LABELS, "score": SCORES}).with_columns(prediction=(SCORE >= 0.5).cast(pl.Int8))
CONFIDENT = LOG.with_columns(score=pl.max_horizontal(SCORE, 1 - SCORE))


def list_warnings(log, function=ff.evaluate, **options):
    with collect_warnings() as warnings:
        function(log, **options)
    return warnings


def test_a_confidence_gets_a_warning_wherever_it_is_used(engine):
    [warning] = list_warnings(CONFIDENT, metrics="roc_auc", engine=engine)
    assert "'score' is never under 0.5" in warning
    assert list_warnings(CONFIDENT, ff.calibration) == list_warnings(CONFIDENT, ff.tally) == [warning]
    for function in (ff.threshold, ff.curve):
        assert warning in list_warnings(CONFIDENT, function)
    assert warning in list_warnings(CONFIDENT, prediction="prediction", threshold=0.8)
    assert not list_warnings(CONFIDENT, engine=engine)


def test_several_models_are_not_held_to_a_prediction_that_may_be_of_another():
    log = LOG.with_columns(other=1 - SCORE)
    assert "lower for the positive class" in list_warnings(log, score="other")[0]
    assert not list_warnings(log, models="score,other")


def test_a_confidence_with_no_prediction_beside_it_gets_one_too():
    log = pl.concat([CONFIDENT.drop("prediction")] * 3)
    assert "is never under 0.5" in list_warnings(log)[0]
    assert "is never under 0.5" in list_warnings(log, ff.threshold)[0]
    assert not list_warnings(log, threshold=0.5) + list_warnings(pl.concat([LOG.drop("prediction")] * 3))


def test_flags_that_an_indexer_turned_round_get_a_warning_whose_advice_works():
    log = with_cells(5, 45, 5, 45).with_columns(pl.col("label").replace_strict({1: "spam", 0: "ham"}))
    assert "p=NOT prediction" in list_warnings(log, positive="spam")[0]
    assert cells(log, positive="spam", prediction="p=NOT prediction") == (45, 5, 45, 5)
    assert not list_warnings(log, positive="ham")


def test_high_scores_under_a_high_threshold_are_no_confidence():
    assert not list_warnings(LOG.with_columns(0.5 + SCORE / 2), metrics="roc_auc")


def test_the_first_rows_alone_never_cause_or_hide_the_warning(monkeypatch):
    monkeypatch.setattr(score_check, "_SAMPLE_ROWS", 10)
    assert not list_warnings(pl.concat([CONFIDENT, LOG]), metrics="roc_auc")
    assert list_warnings(pl.concat([CONFIDENT] * 3).sort("prediction"), metrics="roc_auc")


@pytest.mark.parametrize("columns", [("label", "prediction", "score"), ("label", "score")])
def test_positive_0_warns_unless_the_score_is_turned_round_too(engine, columns):
    options = {"positive": 0, "metrics": "f1,roc_auc", "engine": engine}
    [warning] = list_warnings(LOG.select(columns), **options)
    assert "never turns a score round" in warning
    assert not list_warnings(LOG.select(columns), score="p=1 - score", **options)


def test_the_other_class_s_score_gets_a_warning_under_any_names_and_from_a_tally():
    named = LOG.with_columns(pl.col("label", "prediction").replace_strict({1: "fraud", 0: "ok"}))
    assert list_warnings(named, positive="ok", metrics="roc_auc")
    assert not list_warnings(named, positive="fraud", metrics="roc_auc")
    assert list_warnings(ff.tally(LOG), positive=0, metrics="roc_auc")
    assert not list_warnings(ff.tally(LOG), positive=0)


def test_a_binary_score_is_no_confidence_under_an_average():
    assert "Leave out `average=`" in refusal(LOG, average="macro", metrics="ece")
    assert "Leave out `average=`" in refusal(LOG, ff.calibration, average="macro")
    assert ff.evaluate(CONFIDENT, average="macro", metrics="ece")["ece"].item() > 0


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_a_rounding_error_leaves_a_probability(tmp_path, engine, dtype):
    labels, exact = [1, 0, 1, 0], [1.0, 0.0, 0.25, 0.75]
    log = pl.DataFrame({"label": labels, "score": pl.Series([1.0001, -0.0001, 0.25, 0.75], dtype=dtype)})
    file = write(tmp_path / "a.parquet", log)
    options = {"metrics": "f1,log_loss,brier,ece"}
    expected = pytest.approx((0.5, log_loss(labels, exact), brier_score_loss(labels, exact), 0.375))
    assert ff.evaluate(file, engine=engine, **options).row(0)[-4:] == expected
    assert duckdb.sql(ff.sql(file, **options)).fetchall()[0][-4:] == expected
    assert (0.5, *log.select(ff.expr.log_loss(), ff.expr.brier(), ff.expr.ece()).row(0)) == expected
    assert "leave 0..1" in refusal(log.with_columns(SCORE * 1.001), engine=engine)


@pytest.mark.parametrize("scale", [1e-90, 1e80])
@pytest.mark.parametrize("average", [None, "macro"])
def test_no_metric_depends_on_the_scale_of_the_weights(engine, scale, average):
    log = LOG.with_columns(weight=pl.int_range(1, 11).cast(pl.Float64))
    families = ("count",) if average else ("count", "ranking", "probability")
    metrics = [name for name, metric in CATALOGUE.items() if metric.family in families and name != "support"]
    options = {"metrics": metrics, "weight": "weight", "average": average, "ci": 0.95, "engine": engine}
    plain, scaled = (ff.evaluate(log.with_columns(pl.col("weight") * factor), **options) for factor in (1, scale))
    assert_frame_equal(*(table.drop("tp", "fp", "tn", "fn", strict=False) for table in (scaled, plain)))


def test_a_weight_that_would_overflow_is_refused(engine):
    assert "holds 1e+200" in refusal(LOG.with_columns(weight=1e200), weight="weight", engine=engine)


def test_counts_are_exact_or_refused(engine):
    large = 2**53 - 1
    assert cells(with_cells(1, 1, 1, 1).with_columns(times=large), count="times", engine=engine) == (large,) * 4
    assert "counted exactly" in refusal(with_cells(3, 0, 0, 0).with_columns(times=large), count="times", engine=engine)
    many = with_cells(1100, 0, 0, 0).with_row_index("id").with_columns(times=large)
    assert "counted exactly" in refusal(many, count="times", by="id", engine=engine)
    half = ff.tally(many.head(600), count="times", by="id", engine=engine)
    with pytest.raises(ff.FourfoldError, match="counted exactly"):
        half + half


@pytest.mark.parametrize("change", ["replaced with its time kept", "removed"])
def test_a_file_that_changes_between_counting_and_ranking_stops_the_call(tmp_path, monkeypatch, engine, change):
    file = write(tmp_path / "log/a.parquet", LOG)
    other = write(tmp_path / "b.parquet", LOG.with_columns(pl.col("label").reverse()))
    os.utime(other, ns=(file.stat().st_atime_ns, file.stat().st_mtime_ns))

    def change_file(*_):
        file.unlink() if change == "removed" else other.replace(file)

    monkeypatch.setattr(exact_ranking, "report_progress", change_file)
    assert "a.parquet changed while it was being read" in refusal(file.parent, metrics="f1,roc_auc", engine=engine)
