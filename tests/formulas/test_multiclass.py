"""Multiclass metrics, against scikit-learn."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import fourfold as ff
from fourfold.formulas.catalogue import CATALOGUE
from tests.messages import collect_notes
from tests.scored_logs import assert_holds, assert_same, bins_by_hand, printed, rows_of, written

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLASSES = ["ant", "bee", "cat", "dog"]
METRICS = ["precision", "recall", "f2", "jaccard", "specificity", "accuracy", "balanced_accuracy", "mcc", "kappa"]
COUNT_METRICS = [metric.name for metric in CATALOGUE.values() if metric.family == "count"]


def multiclass_log(rows=300):
    """One slice's model has collapsed, and in another a class is predicted but never true."""
    random = np.random.default_rng(0)
    group = random.integers(0, 4, rows)
    label = random.choice(4, rows, p=[0.5, 0.25, 0.15, 0.1])
    label[group == 1] %= 3
    scores = random.dirichlet(np.ones(4), rows) + 0.3 * np.eye(4)[label]
    scores[group == 2, 0] += 2
    scores /= scores.sum(axis=1, keepdims=True)
    return pl.DataFrame(
        {
            "g": pl.Series(["a", "b", "collapsed", None]).gather(group),
            "label": pl.Series(CLASSES).gather(label),
            "predicted_class": pl.Series(CLASSES).gather(scores.argmax(axis=1)),
            "weight": random.lognormal(0, 1, rows) * (random.random(rows) < 0.9),
        }
        | dict(zip(CLASSES, scores.T, strict=True))
    )


def compute_with_sklearn(log, average, weight, zero_division=0):
    labels, predictions = log["label"].to_numpy(), log["predicted_class"].to_numpy()
    weights = log[weight].to_numpy() if weight else None
    options = {"average": average, "sample_weight": weights, "zero_division": zero_division}
    precision, recall, f2, _ = sk.precision_recall_fscore_support(labels, predictions, beta=2, **options)
    tn, fp, fn, tp = sk.multilabel_confusion_matrix(labels, predictions, sample_weight=weights).reshape(-1, 4).T
    specificity = np.average(tn / (tn + fp), weights={"weighted": tp + fn, "micro": tn + fp}.get(average))
    return {
        "precision": precision,
        "recall": recall,
        "f2": f2,
        "jaccard": sk.jaccard_score(labels, predictions, **options),
        "specificity": specificity,
        "accuracy": sk.accuracy_score(labels, predictions, sample_weight=weights),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, predictions, sample_weight=weights),
        # Where one class is all that is predicted, scikit-learn puts 0 for the undefined correlation.
        "mcc": sk.matthews_corrcoef(labels, predictions, sample_weight=weights) if len(set(predictions)) > 1 else None,
        "kappa": sk.cohen_kappa_score(labels, predictions, sample_weight=weights),
    }


@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
@pytest.mark.parametrize("weight", [None, "weight"])
def test_averages_equal_scikit_learns(average, weight, kernel, tmp_path):
    log = multiclass_log()
    path = written(tmp_path, log)
    options = {"prediction": "predicted_class", "by": "g", "slicing": "each", "metrics": METRICS, "average": average}
    result = ff.evaluate(path, weight=weight, **options)
    assert result.height == 5
    for row in result.rows(named=True):
        assert_holds(row, compute_with_sklearn(rows_of(log, row, ["g"]), average, weight))
    for engine in ("polars", "duckdb"):
        assert_same(ff.evaluate(path, weight=weight, engine=engine, **options), result)
    assert_same(printed(path, weight=weight, **options), result)


def test_zero_division_stands_in_for_an_undefined_class():
    log = multiclass_log().filter(g="collapsed")
    row = ff.evaluate(log, prediction="predicted_class", average="macro", zero_division=1).row(0, named=True)
    assert row["precision"] == pytest.approx(compute_with_sklearn(log, "macro", None, zero_division=1)["precision"])


def test_an_undefined_class_counts_as_the_worst_and_a_weightless_slice_is_null():
    log = pl.DataFrame({"label": ["a", "a", "b", "c"], "prediction": ["a"] * 4, "zero": 0.0})
    assert ff.evaluate(log, average="macro", metrics="precision,fdr").row(0)[-2:] == pytest.approx((0.5 / 3, 2.5 / 3))
    assert ff.evaluate(log, average="macro", metrics="precision,accuracy", weight="zero").row(0)[-2:] == (None, None)


def test_each_class_is_that_class_against_the_rest(engine, tmp_path):
    path = written(tmp_path, multiclass_log())
    options = {"by": "g", "metrics": COUNT_METRICS, "weight": "weight"}
    result = ff.evaluate(path, prediction="predicted_class", average="none", engine=engine, **options)
    alone = ff.evaluate(path, label="y=label = 'bee'", prediction="p=predicted_class = 'bee'", **options)
    assert_same(result.filter(pl.col("class") == "bee"), alone)


@pytest.mark.parametrize("average", ["macro", "micro", "weighted", "none"])
@pytest.mark.parametrize("classes", [None, CLASSES])
def test_every_count_metric_lies_inside_its_interval(average, classes):
    names = [name for name in COUNT_METRICS if classes or not name.startswith("kappa_")]
    options = {"prediction": "predicted_class", "by": "g", "weight": "weight", "ci": 0.95}
    result = ff.evaluate(multiclass_log(), metrics=names, average=average, classes=classes, **options)
    for name in names:
        defined = result.select(name, f"{name}_low", f"{name}_high").drop_nulls().to_numpy()
        assert len(defined) and np.isfinite(defined).all(), name
        assert (defined[:, 1] <= defined[:, 0]).all() and (defined[:, 0] <= defined[:, 2]).all(), name


@pytest.mark.parametrize("weight", [None, "weight"])
def test_a_score_per_class_gives_the_class_auc_loss_and_top_k(weight, engine, tmp_path):
    log = multiclass_log()
    labels, scores = log["label"].to_numpy(), log.select(CLASSES).to_numpy()
    path = written(tmp_path, log)
    weights = log[weight].to_numpy() if weight else np.ones(log.height)
    is_correct = (log["label"] == log["predicted_class"]).to_numpy()
    highest = scores.max(axis=1)
    expected = {
        "accuracy": np.average(is_correct, weights=weights),
        "log_loss": sk.log_loss(labels, scores, sample_weight=weights),
        "brier": sk.brier_score_loss(labels, scores, sample_weight=weights),
        "top2": sk.top_k_accuracy_score(labels, scores, k=2, sample_weight=weights),
        "ece": np.abs(np.bincount(bins_by_hand(highest, 10), weights * (is_correct - highest))).sum() / weights.sum(),
    }
    average = "weighted" if weight else "macro"
    expected["roc_auc"] = sk.roc_auc_score(labels, scores, multi_class="ovr", average=average, sample_weight=weights)
    options = {"score": CLASSES[::-1], "metrics": list(expected), "weight": weight, "average": average}
    assert_holds(ff.evaluate(path, engine=engine, **options).row(0, named=True), expected)
    if engine == "duckdb":
        assert_holds(printed(path, **options).row(0, named=True), expected)


def test_class_scores_are_judged_alike_beside_any_prediction(engine):
    log = multiclass_log().with_columns(predicted_class=pl.when(pl.col("g") == "a").then(pl.lit("dog")))
    options = {"score": CLASSES, "metrics": "log_loss,ece,top2", "engine": engine}
    expected = ff.evaluate(log, **options).select("n_scored", "log_loss", "ece", "top2")
    assert_same(ff.evaluate(log, prediction="predicted_class", **options), expected)


def test_two_class_scores_give_what_one_does():
    log = pl.DataFrame({"label": ["a", "b", "b"], "a": [0.8, 0.4, 0.9], "b": [0.2, 0.6, 0.1]})
    row = ff.evaluate(log, score="a,b", metrics="brier,roc_auc").row(0, named=True)
    assert_holds(row, {"brier": (0.04 + 0.16 + 0.81) / 3, "roc_auc": 0.5})


def test_one_score_beside_a_class_is_its_confidence(engine):
    log = pl.DataFrame({"label": list("abcab"), "prediction": [*"abaa", None], "score": [0.9, 0.9, 0.9, 0.3, 0.5]})
    options = {"prediction": "prediction", "score": "score", "engine": engine}
    row = ff.evaluate(log, average="macro", metrics="ece", **options).row(0, named=True)
    assert_holds(row, {"n_scored": 4, "ece": (0.7 + 0.7) / 4})
    assert ff.calibration(log, **options)["observed_rate"].to_list() == [1, 2 / 3]
    with pytest.raises(ff.FourfoldError, match="a score for each class"):
        ff.evaluate(log, average="macro", metrics="log_loss", **options)


def test_the_matrix_holds_the_cells_that_occur(engine, tmp_path):
    log = multiclass_log()
    expected = log.group_by("g", actual="label", predicted="predicted_class").agg(
        n=pl.len(), weight=pl.col("weight").sum()
    )
    result = ff.matrix(written(tmp_path, log), prediction="predicted_class", by="g", weight="weight", engine=engine)
    assert_same(result, expected.sort("g", "actual", "predicted", nulls_last=True))


def test_a_multiclass_log_needs_an_average_and_a_score_for_every_class():
    with pytest.raises(ff.FourfoldError, match="average="):
        ff.evaluate(multiclass_log(), prediction="predicted_class")
    with pytest.raises(ff.FourfoldError, match="'dog'"):
        ff.evaluate(multiclass_log(), score=CLASSES[:3])


def test_classes_that_differ_by_case_stay_apart_with_a_warning(engine):
    log = pl.DataFrame({"label": ["cat", "Cat", "cat ", "dog"], "prediction": ["cat", "cat", "cat", "dog"]})
    with collect_notes() as notes:
        result = ff.evaluate(log, average="none", engine=engine)
    assert result["class"].to_list() == ["Cat", "cat", "cat ", "dog"]
    assert any("'Cat'" in note for note in notes)
