"""The names that users bring from elsewhere work, or point to the same metric here."""

import pytest
from sklearn import metrics as sk

import fourfold as ff
from tests.samples import random_log, refusal

LOG = random_log(0).drop_nulls()


@pytest.mark.parametrize(
    "name", ["accuracy_score", "precision_score", "recall_score", "balanced_accuracy_score", "cohen_kappa_score"]
)
def test_a_function_of_scikit_learn_goes_by_its_name(name):
    assert ff.evaluate(LOG, metrics=name)[name].item() == pytest.approx(
        getattr(sk, name)(LOG["label"], LOG["prediction"])
    )


def test_the_area_under_the_pr_curve_is_average_precision():
    names = ["pr_auc", "auprc", "average_precision_score"]
    expected = sk.average_precision_score(LOG["label"], LOG["score"])
    assert ff.evaluate(LOG, metrics=names).select(names).row(0) == pytest.approx([expected] * 3)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("f1_macro", "metrics='f1', average='macro'"),
        ("weighted-recall", "metrics='recall', average='weighted'"),
        ("jaccard_samples", "metrics='jaccard', average='samples'"),
        ("roc_auc_ovr", "metrics='roc_auc', average='macro'"),
        ("roc_auc_ovr_weighted", "metrics='roc_auc', average='weighted'"),
        ("roc_auc_ovo_weighted", "metrics='roc_auc_ovo', average='weighted'"),
        ("neg_log_loss", "metrics='log_loss'. Its sign"),
        ("neg_brier_score", "metrics='brier_score'. Its sign"),
        ("fbeta_score", "metrics='f2'"),
        ("confusion_matrix", "`ff.matrix`"),
    ],
)
def test_another_spelling_points_to_the_same_metric(name, advice):
    assert f"Use {advice}" in refusal(LOG, metrics=name)


def test_no_other_measure_is_taken_for_a_slip():
    others = [name for name in (*sk.get_scorer_names(), *sk.__all__) if name.islower()]
    for name in [*others, "mse", "mae", "rmse", "map", "mrr", "ndcg", "eer", "mce", "gain", "loss", "d2_log_loss"]:
        try:
            ff.evaluate(LOG.head(1), metrics=f"{name},f-1")
        except ff.FourfoldError as error:
            assert "Did you mean" not in str(error), name


@pytest.mark.parametrize(("slip", "name"), [("percision", "precision"), ("acuracy", "accuracy"), ("rocauc", "roc_auc")])
def test_a_slip_gets_the_name(slip, name):
    assert f"Did you mean {name!r}?" in refusal(LOG, metrics=slip)
