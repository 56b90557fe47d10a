"""Many classes, against scikit-learn."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import fourfold as ff
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.notes import collected_notes
from tests.scored_logs import assert_holds, assert_same, bins_by_hand, printed, rows_of, written

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLASSES = ["ant", "bee", "cat", "dog"]
METRICS = ["precision", "recall", "f2", "jaccard", "specificity", "accuracy", "balanced_accuracy", "mcc", "kappa"]
COUNT_METRICS = [metric.name for metric in CATALOGUE.values() if metric.family == "count"]


def many_classes(rows=300):
    """One slice's model has collapsed, and in another a class is predicted but never true."""
    random = np.random.default_rng(0)
    group, label = random.integers(0, 4, rows), random.choice(4, rows, p=[0.5, 0.25, 0.15, 0.1])
    label[group == 1] %= 3
    scores = random.dirichlet(np.ones(4), rows) + 0.3 * np.eye(4)[label]
    scores[group == 2, 0] += 2
    scores /= scores.sum(axis=1, keepdims=True)
    return pl.DataFrame(
        {
            "g": pl.Series(["a", "b", "collapsed", None]).gather(group),
            "label": pl.Series(CLASSES).gather(label),
            "answer": pl.Series(CLASSES).gather(scores.argmax(axis=1)),
            "weight": random.lognormal(0, 1, rows) * (random.random(rows) < 0.9),
        }
        | dict(zip(CLASSES, scores.T, strict=True))
    )


def by_sklearn(log, average, weight, zero_division=0):
    both, weights = (log["label"].to_numpy(), log["answer"].to_numpy()), log[weight].to_numpy() if weight else None
    options = {"average": average, "sample_weight": weights, "zero_division": zero_division}
    precision, recall, f2, _ = sk.precision_recall_fscore_support(*both, beta=2, **options)
    tn, fp, fn, tp = sk.multilabel_confusion_matrix(*both, sample_weight=weights).reshape(-1, 4).T
    specificity = np.average(tn / (tn + fp), weights={"weighted": tp + fn, "micro": tn + fp}.get(average))
    return {
        "precision": precision,
        "recall": recall,
        "f2": f2,
        "jaccard": sk.jaccard_score(*both, **options),
        "specificity": specificity,
        "accuracy": sk.accuracy_score(*both, sample_weight=weights),
        "balanced_accuracy": sk.balanced_accuracy_score(*both, sample_weight=weights),
        # Where one class is all that is predicted, scikit-learn puts 0 for the undefined correlation.
        "mcc": sk.matthews_corrcoef(*both, sample_weight=weights) if len(set(both[1])) > 1 else None,
        "kappa": sk.cohen_kappa_score(*both, sample_weight=weights),
    }


@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
@pytest.mark.parametrize("weight", [None, "weight"])
def test_averages_equal_scikit_learns(average, weight, kernel, tmp_path):
    log = many_classes()
    path = written(tmp_path, log)
    options = {"prediction": "answer", "by": "g", "slicing": "each", "metrics": METRICS, "average": average}
    result = ff.evaluate(path, weight=weight, **options)
    assert result.height == 5
    for row in result.rows(named=True):
        assert_holds(row, by_sklearn(rows_of(log, row, ["g"]), average, weight))
    for engine in ("polars", "duckdb"):
        assert_same(ff.evaluate(path, weight=weight, engine=engine, **options), result)
    assert_same(printed(path, weight=weight, **options), result)


def test_zero_division_stands_in_for_an_undefined_class():
    log = many_classes().filter(g="collapsed")
    row = ff.evaluate(log, prediction="answer", average="macro", zero_division=1).row(0, named=True)
    assert row["precision"] == pytest.approx(by_sklearn(log, "macro", None, zero_division=1)["precision"])


def test_an_undefined_class_counts_as_the_worst_and_a_weightless_slice_is_null():
    log = pl.DataFrame({"label": ["a", "a", "b", "c"], "prediction": ["a"] * 4, "zero": 0.0})
    assert ff.evaluate(log, average="macro", metrics="precision,fdr").row(0)[-2:] == pytest.approx((0.5 / 3, 2.5 / 3))
    assert ff.evaluate(log, average="macro", metrics="precision,accuracy", weight="zero").row(0)[-2:] == (None, None)


def test_each_class_is_that_class_against_the_rest(engine, tmp_path):
    path = written(tmp_path, many_classes())
    options = {"by": "g", "metrics": COUNT_METRICS, "weight": "weight"}
    result = ff.evaluate(path, prediction="answer", average="none", engine=engine, **options)
    alone = ff.evaluate(path, label="y=label = 'bee'", prediction="p=answer = 'bee'", **options)
    assert_same(result.filter(pl.col("class") == "bee"), alone)


@pytest.mark.parametrize("average", ["macro", "micro", "weighted", "none"])
def test_every_count_metric_lies_inside_its_interval(average):
    options = {"prediction": "answer", "by": "g", "weight": "weight", "ci": 0.95}
    result = ff.evaluate(many_classes(), metrics=COUNT_METRICS, average=average, **options)
    for name in COUNT_METRICS:
        defined = result.select(name, f"{name}_low", f"{name}_high").drop_nulls().to_numpy()
        assert len(defined) and np.isfinite(defined).all(), name
        assert (defined[:, 1] <= defined[:, 0]).all() and (defined[:, 0] <= defined[:, 2]).all(), name


@pytest.mark.parametrize("weight", [None, "weight"])
def test_a_score_per_class_gives_the_class_auc_loss_and_top_k(weight, engine, tmp_path):
    log = many_classes()
    path, labels, scores = written(tmp_path, log), log["label"].to_numpy(), log.select(CLASSES).to_numpy()
    weights = log[weight].to_numpy() if weight else np.ones(log.height)
    right, highest = (log["label"] == log["answer"]).to_numpy(), scores.max(axis=1)
    expected = {
        "accuracy": np.average(right, weights=weights),
        "log_loss": sk.log_loss(labels, scores, sample_weight=weights),
        "brier": sk.brier_score_loss(labels, scores, sample_weight=weights),
        "top2": sk.top_k_accuracy_score(labels, scores, k=2, sample_weight=weights),
        "ece": np.abs(np.bincount(bins_by_hand(highest, 10), weights * (right - highest))).sum() / weights.sum(),
    }
    average = "weighted" if weight else "macro"
    expected["roc_auc"] = sk.roc_auc_score(labels, scores, multi_class="ovr", average=average, sample_weight=weights)
    options = {"score": CLASSES[::-1], "metrics": list(expected), "weight": weight, "average": average}
    assert_holds(ff.evaluate(path, engine=engine, **options).row(0, named=True), expected)
    if engine == "duckdb":
        assert_holds(printed(path, **options).row(0, named=True), expected)


def test_class_scores_are_judged_alike_beside_any_prediction(engine):
    log = many_classes().with_columns(answer=pl.when(pl.col("g") == "a").then(pl.lit("dog")))
    options = {"score": CLASSES, "metrics": "log_loss,ece,top2", "engine": engine}
    expected = ff.evaluate(log, **options).select("n_scored", "log_loss", "ece", "top2")
    assert_same(ff.evaluate(log, prediction="answer", **options), expected)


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
    log = many_classes()
    expected = log.group_by("g", actual="label", predicted="answer").agg(n=pl.len(), weight=pl.col("weight").sum())
    result = ff.matrix(written(tmp_path, log), prediction="answer", by="g", weight="weight", engine=engine)
    assert_same(result, expected.sort("g", "actual", "predicted", nulls_last=True))


def test_many_classes_need_an_average_and_every_class_a_score():
    with pytest.raises(ff.FourfoldError, match="--average"):
        ff.evaluate(many_classes(), prediction="answer")
    with pytest.raises(ff.FourfoldError, match="'dog'"):
        ff.evaluate(many_classes(), score=CLASSES[:3])


def test_classes_that_differ_by_case_stay_apart_with_a_warning(engine):
    log = pl.DataFrame({"label": ["cat", "Cat", "cat ", "dog"], "prediction": ["cat", "cat", "cat", "dog"]})
    with collected_notes(pass_on=False) as notes:
        result = ff.evaluate(log, average="none", engine=engine)
    assert result["class"].to_list() == ["Cat", "cat", "cat ", "dog"]
    assert any("'Cat'" in note for note in notes)
