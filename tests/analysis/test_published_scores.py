"""Figures that yardstick, pROC, NannyML and reliability-diagrams published for their own data."""

import polars as pl
import pytest
from sklearn.metrics import f1_score

import fourfold as ff
from tests.scored_logs import printed

TWO_CLASS = {
    None: {"roc_auc": 0.9393139, "average_precision": 0.9465570, "log_loss": 0.3283096, "brier": 0.1056186},
    "weight": {"roc_auc": 0.9324405, "average_precision": 0.9422032, "log_loss": 0.3486189, "brier": 0.1107372}
    | {"precision": 0.8213565, "recall": 0.8739873, "f1": 0.8468549, "f0_5": 0.8313694, "mcc": 0.6698106},
}
# Precision, recall and F1, then F1 with weights.
HPC = {
    "macro": (0.6314220, 0.5603396, 0.5704512, 0.5709156),
    "micro": (0.7086819, 0.7086819, 0.7086819, 0.7002822),
    "weighted": (0.6910084, 0.7086819, 0.6857987, 0.6780644),
}


def published(figures):
    return pytest.approx(figures, abs=5.1e-8)


@pytest.fixture(params=["auto", "polars", "duckdb", "printed SQL"])
def evaluate(request, kernel):
    if request.param == "printed SQL":
        return printed
    return lambda log, **options: ff.evaluate(log, engine=request.param, **options)


@pytest.mark.parametrize("weight", TWO_CLASS)
def test_two_class_example(weight, evaluate, public_data):
    columns = {"label": "truth", "positive": "Class1", "score": "Class1", "weight": weight}
    result = evaluate(public_data / "yardstick/two_class_example.csv", metrics=list(TWO_CLASS[weight]), **columns)
    assert result.select(*TWO_CLASS[weight]).row(0, named=True) == published(TWO_CLASS[weight])


@pytest.mark.parametrize("weight", TWO_CLASS)
def test_two_class_example_as_expressions(weight, public_data):
    log = pl.read_csv(public_data / "yardstick/two_class_example.csv")
    label = pl.col("truth") == "Class1"
    score_metrics = TWO_CLASS[None]
    result = log.select(
        getattr(ff.expr, name)(label, "Class1" if name in score_metrics else ff.expr.flag("Class1"), weight=weight)
        for name in TWO_CLASS[weight]
    )
    assert result.row(0, named=True) == published(TWO_CLASS[weight])


@pytest.mark.parametrize(
    ("score", "figures"),
    [
        ("wfns", (0.8236789, 0.7485349, 0.8988228)),
        ("s100b", (0.7313686, 0.6301182, 0.8326189)),
        ("ndka", (0.6119580, 0.5012450, 0.7226710)),
    ],
)
def test_asah_with_delongs_interval(score, figures, evaluate, public_data):
    result = evaluate(
        public_data / "asah/asah.csv", label="outcome", positive="Poor", score=score, metrics="auc", ci=0.95
    )
    assert result.select("auc", "auc_low", "auc_high").row(0) == published(figures)


def test_california_housing(evaluate, public_data):
    columns = {"label": "clf_target", "score": "y_pred_proba", "by": "partition", "threshold": 0.8}
    result = evaluate(public_data / "nannyml/california_housing.csv", metrics="roc_auc", **columns)
    assert result["roc_auc"].to_list() == published([0.8402459, 0.9079415])
    assert result.select("tp", "fp", "tn", "fn").rows() == [(945, 16, 3901, 3370), (1836, 42, 2074, 1880)]


@pytest.mark.parametrize(
    ("file", "bins", "figures"),
    [
        ("resnext101_32x8d", 20, (0.0807363, 0.79312, 0.7905480)),
        ("probs_resnet110_c10_logits", 10, (0.0475035, 0.9356, 0.9356251)),
        ("probs_densenet40_c10_logits", 10, (0.0550027, 0.9242, 0.9239153)),
    ],
)
def test_image_classifiers(file, bins, figures, evaluate, public_data):
    columns = {"label": "true_label", "prediction": "pred_label", "score": "confidence", "average": "macro"}
    result = evaluate(public_data / f"reliability/{file}.csv", metrics="ece,accuracy,f1", bins=bins, **columns)
    assert result.select("ece", "accuracy", "f1").row(0) == published(figures)


@pytest.mark.parametrize("average", HPC)
def test_hpc_averages(average, evaluate, public_data):
    path = public_data / "yardstick/hpc_cv.csv"
    columns = {"label": "obs", "prediction": "pred", "average": average}
    plain = evaluate(path, by="Resample", slicing="each", **columns)
    weighted = evaluate(path, weight="weight", **columns)
    assert (*plain.select("precision", "recall", "f1").row(0), weighted["f1"].item()) == published(HPC[average])
    fold = pl.read_csv(path).filter(Resample="Fold10")
    assert plain["f1"][10] == pytest.approx(f1_score(fold["obs"], fold["pred"], average=average))


def test_hpc_class_scores(evaluate, public_data):
    result = evaluate(public_data / "yardstick/hpc_cv.csv", label="obs", score="VF,F,M,L", metrics="roc_auc,f1")
    assert result.select("roc_auc", "f1").row(0) == published((0.8692636, 0.5704512))
