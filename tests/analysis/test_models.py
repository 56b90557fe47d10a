"""Several models from one scan."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import fourfold as ff
from fourfold.engines.polars_engine import PolarsEngine

MODELS = ["lr", "rf", "xgb"]


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(0)
    label = random.integers(0, 2, 1200)
    skills = {"lr": 0.15, "rf": 0.4, "xgb": 0.3}
    scores = {name: (skill * label + (1 - skill) * random.random(1200)).round(3) for name, skill in skills.items()}
    columns = {"label": label, "age": random.integers(1, 120, 1200), "country": random.choice(["BR", "DE"], 1200)}
    return pl.DataFrame({**columns, **scores, "rule": (scores["lr"] > 0.7).astype(int)})


def test_a_leaderboard_has_scikit_learns_figures(log, engine, tmp_path):
    log.write_parquet(tmp_path / "log.parquet")
    result = ff.evaluate(tmp_path, models="lr,rf,xgb", metrics="roc_auc,f1,log_loss", sort="-roc_auc", engine=engine)
    assert result["model"].to_list() == ["rf", "xgb", "lr"]
    for row in result.to_dicts():
        label, score = log["label"], log[row["model"]]
        expected = sk.roc_auc_score(label, score), sk.f1_score(label, score >= 0.5), sk.log_loss(label, score)
        assert (row["roc_auc"], row["f1"], row["log_loss"]) == pytest.approx(expected)


def test_all_the_models_come_from_one_scan(log, monkeypatch):
    scans = []
    count_tables = PolarsEngine.count_tables
    monkeypatch.setattr(PolarsEngine, "count_tables", lambda *args: scans.append(1) or count_tables(*args))
    assert ff.evaluate(log, models=MODELS, by="country", engine="polars").height == 6
    assert len(scans) == 1


@pytest.mark.parametrize("command", [ff.evaluate, ff.matrix, ff.calibration, ff.curve, ff.threshold])
def test_each_model_has_the_rows_that_it_has_alone(command, log):
    options = {"by": "age:18/100,country", "slicing": "each"}
    result = command(log, models=MODELS, **options)
    for model in MODELS:
        assert_frame_equal(result.filter(model=model).drop("model"), command(log, score=model, **options))
    assert result["model"].unique(maintain_order=True).to_list() == MODELS


def test_scores_and_predictions_mix_in_a_text_file(log, cli, tmp_path):
    log.with_columns(gaps=pl.when(pl.col("age") > 10).then("rf")).write_csv(path := tmp_path / "log.csv")
    result = cli("evaluate", path, "--models", "rule,gaps,mean=(lr+rf)/2", "--metric", "recall", "--format", "json")
    older = log.filter(pl.col("age") > 10)
    expected = {
        "rule": sk.recall_score(log["label"], log["rule"]),
        "gaps": sk.recall_score(older["label"], older["rf"] >= 0.5),
        "mean": sk.recall_score(log["label"], (log["lr"] + log["rf"]) / 2 >= 0.5),
    }
    assert {row["model"]: row["recall"] for row in result.rows()} == pytest.approx(expected)
    assert "For gaps: Of 1,200 rows" in result.stderr
    gate = cli("evaluate", path, "--models", "rule,rf", "--by", "country", "--require", "recall>=0.6", "--top", "1")
    assert gate.exit_code == 1
    assert "country=BR, model=rule" in gate.stdout + gate.stderr


def test_each_model_takes_its_own_threshold_from_a_table(log):
    thresholds = ff.threshold(log, models=MODELS, by="country")
    result = ff.evaluate(log, models=MODELS, by="country", threshold_table=thresholds)
    assert_frame_equal(result.select("country", "model", "tp", "fp"), thresholds.select("country", "model", "tp", "fp"))


def test_compare_pairs_each_model_with_the_baseline(log):
    options = {"by": "country", "metrics": "roc_auc,recall"}
    result = ff.compare(log, models=MODELS, baseline="lr", **options)
    for model in ("rf", "xgb"):
        alone = ff.compare(log, score=model, against="lr", **options)
        assert_frame_equal(result.filter(model=model).drop("model", "verdict"), alone.drop("verdict"))
    assert set(result.filter(metric="roc_auc")["verdict"]) == {"better"}
    gate = ff.compare(log, models=MODELS, baseline="rf", candidate="lr", metrics="roc_auc", max_drop=0.01)
    assert gate.select("model", "gate").rows() == [("lr", "fail")]


def test_models_may_have_a_probability_for_each_class():
    random = np.random.default_rng(1)
    label = random.integers(0, 3, 300)
    scores = {name: random.random((300, 3)) + skill * np.eye(3)[label] for name, skill in (("a", 0.1), ("b", 0.6))}
    expected = [sk.accuracy_score(label, each.argmax(axis=1)) for each in scores.values()]
    assert ff.evaluate(label=label, models=scores)["accuracy"].to_list() == pytest.approx(expected)
    change = ff.compare(label=label, models=scores, baseline="a", metrics="accuracy")
    assert change.select("baseline", "candidate").row(0) == pytest.approx(expected)


def test_predictions_that_are_ranked_as_scores_get_a_warning(log, caplog):
    ff.evaluate(log, models="rule,rf", metrics="roc_auc")
    assert [record.message[:30] for record in caplog.records] == ["The model 'rule' has only 0 an"]


def test_repeats_must_agree_for_every_model():
    log = pl.DataFrame({"id": [1, 1], "label": [1, 1], "a": [0.9, 0.9], "b": [0.9, 0.2]})
    with pytest.raises(ff.FourfoldError, match="the score of b"):
        ff.evaluate(log, models="a,b", unique="id")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda log: ff.evaluate(log, models="lr,svm"), "no column 'svm' for `models=`"),
        (lambda log: ff.evaluate(log, models="lr,lr"), "names 'lr' twice"),
        (lambda log: ff.evaluate(log, models="lr,rf", score="lr"), "cannot go with `score=`"),
        (lambda log: ff.evaluate(log, models="lr,rf", by="model=country"), "Rename it"),
        (lambda log: ff.evaluate(log, models="lr,age"), "For the model 'age': The predictions hold"),
        (lambda log: ff.evaluate(ff.tally(log, score="lr"), models="lr,rf"), "holds one model's counts"),
        (lambda log: ff.tally(log, models="lr,rf"), "counts each row once for every model"),
        (lambda log: ff.compare(log, models="lr,rf"), "Name the model to compare"),
        (lambda log: ff.compare(log, models="lr,rf", baseline="xgb"), "is none of the models"),
    ],
)
def test_what_several_models_cannot_do_is_refused(call, message, log):
    with pytest.raises(ff.FourfoldError, match=message):
        call(log)
