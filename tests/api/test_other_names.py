"""What a scikit-learn user types first is answered with what to type."""

import numpy as np
import polars as pl
import pytest

import fourfold as ff

LOG = pl.DataFrame({"label": [1, 0], "prediction": [0, 0]})


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("pos_label", "positive"),
        ("y_true", "label"),
        ("y_pred", "prediction"),
        ("y_score", "score"),
        ("sample_weight", "weight"),
        ("scoring", "metric"),
        ("groups", "by"),
        ("n_bins", "bins"),
    ],
)
def test_another_library_s_name_points_to_ours(name, option, cli):
    with pytest.raises(ff.FourfoldError, match=f"There is no option '{name}'. Use `{option}s?=` in its place"):
        ff.evaluate(**{name: np.array([1, 0])})
    for flag in (name, name.replace("_", "-")):
        result = cli("evaluate", "log.csv", f"--{flag}", "1")
        assert result.exit_code == 2
        assert f"Use --{option} in its place" in " ".join(result.stderr.replace("│", " ").split())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ff.evaluate(LOG, labels=[0, 1]), "a list of classes is `classes=`"),
        (lambda: ff.evaluate(LOG, labels=["cat", "dog"]), "a list of classes is `classes=`"),
        (lambda: ff.evaluate(labels=np.array([0, 1]), score=[0.1, 0.9]), "The truth is `label=`"),
        (lambda: ff.evaluate(LOG, average="binary"), "leave out `average=`"),
        (lambda: ff.evaluate(LOG, multi_class="ovo"), "roc_auc_ovo"),
        (lambda: ff.evaluate(df=LOG), "first argument"),
        (lambda: ff.disparity(LOG, sensitive_features=["a", "b"]), "Use `on=`"),
        (lambda: ff.compare(LOG, basline="v1"), "Did you mean 'baseline'"),
    ],
)
def test_other_habits_get_advice(call, message):
    with pytest.raises(ff.FourfoldError, match=message):
        call()


def test_zero_division_takes_nan_for_null():
    assert ff.evaluate(LOG, zero_division=np.nan)["precision"].item() is None
