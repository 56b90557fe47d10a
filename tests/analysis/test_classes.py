"""Chosen classes, several averages, ordered classes and pairs of classes, held to scikit-learn."""

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import fourfold as ff

NAMES = np.array(["low", "mid", "high", "top"])


def draw_classes(seed, rows=80, class_count=4):
    """Labels that all occur, a probability for each class, and weights."""
    random = np.random.default_rng(seed)
    labels = np.r_[np.arange(class_count), random.integers(0, class_count, rows - class_count)]
    scores = random.random((rows, class_count)) + 0.5 * np.eye(class_count)[labels]
    return labels, scores / scores.sum(axis=1, keepdims=True), random.integers(1, 5, rows) / 2


@settings(max_examples=15)
@given(seed=st.integers(0, 999), classes=st.lists(st.integers(0, 5), min_size=1, unique=True), weighted=st.booleans())
def test_an_average_runs_over_the_classes_given_as_scikit_learns_labels_do(seed, classes, weighted):
    labels, scores, weights = draw_classes(seed, rows=20)
    predicted = np.where(np.arange(20) % 7 == 0, 4, scores.argmax(axis=1))  # 4 is only predicted, and 5 never occurs.
    weights = weights if weighted else None
    log = pl.DataFrame({"label": labels, "prediction": predicted, "w": weights})
    options = {"metrics": "precision,recall,f1,support,accuracy", "weight": "w" if weighted else None}
    result = ff.evaluate(log, classes=classes, average="none,micro,macro", zero_division=0, ci=0.9, **options)
    options = {"labels": sorted(classes), "sample_weight": weights, "zero_division": 0}
    by_class = np.array(sk.precision_recall_fscore_support(labels, predicted, **options)).T
    figures = result.select("precision", "recall", "f1", "support").to_numpy()
    assert figures[:-2] == pytest.approx(by_class)
    for row, average in zip(figures[-2:], ("micro", "macro"), strict=True):
        expected = sk.precision_recall_fscore_support(labels, predicted, average=average, **options)[:3]
        assert row == pytest.approx([*expected, by_class[:, 3].sum()])
    assert result["accuracy"][-1] == pytest.approx(sk.accuracy_score(labels, predicted, sample_weight=weights))


def test_the_micro_recall_of_one_class_has_that_classs_own_interval():
    labels, scores, _ = draw_classes(1, rows=2000)
    log = pl.DataFrame({"label": labels, "prediction": scores.argmax(axis=1)})
    result = ff.evaluate(log, classes=[2], average="none,micro,macro", metrics="recall,precision", ci=0.95)
    ends = result.select(pl.selectors.ends_with("_low", "_high")).to_numpy()
    assert ends[1:] == pytest.approx(ends[[0, 0]], abs=0.002)


def test_several_averages_are_a_classification_report(cli, tmp_path):
    labels, scores, _ = draw_classes(2)
    labels, predicted = NAMES[labels], NAMES[scores.argmax(axis=1)]
    pl.DataFrame({"label": labels, "prediction": predicted}).write_csv(log := tmp_path / "log.csv")
    flags = ["--average", "none,macro,weighted", "--metric", "precision,recall,f1,support"]
    report = sk.classification_report(labels, predicted, output_dict=True)
    rows = cli("evaluate", log, *flags, "--format", "json").rows()
    assert [row["average"] for row in rows] == ["none"] * 4 + ["macro", "weighted"]
    for row in rows:
        figures = [row[name] for name in ("precision", "recall", "f1", "support")]
        assert figures == pytest.approx(list(report[row["class"] or f"{row['average']} avg"].values()))
    table = cli("evaluate", log, *flags, "--by", "label", "--slicing", "rollup").stdout
    assert "weighted" in table and "(null)" not in table
    assert "gives several averages at once" in cli("matrix", log, *flags[:2]).stderr


def test_a_class_that_is_only_predicted_gets_a_note(caplog):
    log = pl.DataFrame({"label": ["a", "b", "b"], "prediction": ["a", "b", "I cannot say"]})
    assert ff.evaluate(log, average="macro", metrics="recall")["recall"].item() == pytest.approx(1.5 / 3)
    assert "'I cannot say' is only ever predicted" in caplog.text
    caplog.clear()
    assert ff.evaluate(log, classes="a,b", metrics="recall")["recall"].item() == pytest.approx(1.5 / 2)
    assert not caplog.text


@pytest.mark.parametrize("form", ["pattern", "list", "text"])
def test_scores_come_from_a_pattern_or_from_a_lists_positions(form, engine, tmp_path):
    labels, scores, _ = draw_classes(3)
    columns = {
        "pattern": {f"proba_{name}": scores[:, index] for index, name in enumerate(NAMES)},
        "list": {"proba": scores.tolist()},
        "text": {"proba": list(map(str, scores.tolist()))},
    }[form]
    log = pl.DataFrame({"label": NAMES[labels], **columns})
    path = tmp_path / ("log.parquet" if form == "list" else "log.csv")
    log.write_parquet(path) if form == "list" else log.write_csv(path)
    options = {"score": "proba_*"} if form == "pattern" else {"score": "proba", "classes": NAMES}
    row = ff.evaluate(path, metrics="f1,roc_auc,log_loss", engine=engine, **options).row(0, named=True)
    assert row["f1"] == pytest.approx(sk.f1_score(labels, scores.argmax(axis=1), average="macro"))
    assert row["roc_auc"] == pytest.approx(sk.roc_auc_score(labels, scores, multi_class="ovr"))
    assert row["log_loss"] == pytest.approx(sk.log_loss(labels, scores))


def test_two_probabilities_are_a_binary_task_where_one_class_is_plainly_positive():
    labels, scores, _ = draw_classes(4, class_count=2)
    words = np.array(["spam", "ham"])[labels]
    log = pl.DataFrame({"label": labels, "word": words, "score": scores})
    assert ff.evaluate(log)["recall"].item() == pytest.approx(sk.recall_score(labels, scores[:, 1] >= 0.5))
    options = {"label": "word", "positive": "spam", "metrics": "average_precision"}
    expected = sk.average_precision_score(words, scores[:, 0], pos_label="spam")
    assert ff.evaluate(log, classes="spam,ham", **options)["average_precision"].item() == pytest.approx(expected)
    with pytest.raises(ff.FourfoldError, match="each one's class with `classes=`"):
        ff.evaluate(log, **options)


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        ([[0.2, 0.3, 0.5], [0.5, 0.5]], {"classes": "a,b,c"}, "each of 3 classes"),
        ([[0.2, 0.3, 0.5]] * 2, {"classes": "a,b"}, "have 3 values"),
        ([[0.2, 0.3, 0.5]] * 2, {}, "has columns only for '0', '1', '2'"),
        ([0.2, 0.3], {"score": "proba_*"}, "matches none"),
    ],
)
def test_scores_that_do_not_fit_the_classes_are_refused(scores, options, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ff.evaluate(pl.DataFrame({"label": ["a", "b"], "score": scores}), **options)


@pytest.mark.parametrize("from_tally", [False, True])
def test_a_binary_log_takes_any_average_from_a_score_too(from_tally):
    labels, scores, _ = draw_classes(5, class_count=2)
    score = scores[:, 1].round(2)
    words, predicted = (np.array(["ok", "fraud"])[flags] for flags in (labels, (score >= 0.6).astype(int)))
    log = pl.DataFrame({"label": words, "score": score})
    log = ff.tally(log, positive="fraud") if from_tally else log
    options = {"positive": "fraud", "threshold": 0.6, "metrics": "f1,roc_auc,brier"}
    result = ff.evaluate(log, average="none,macro,weighted,micro", **options)
    expected = [sk.f1_score(words, predicted, average=how) for how in (None, "macro", "weighted", "micro")]
    assert result["f1"].to_list() == pytest.approx(np.hstack(expected))
    assert result["class"].to_list()[:2] == ["fraud", "ok"]
    assert result["roc_auc"].to_list() == pytest.approx([sk.roc_auc_score(labels, score)] * 5)
    assert result["brier"][0] == pytest.approx(sk.brier_score_loss(labels, score))


@pytest.mark.parametrize("class_count", [2, 3])
def test_a_list_of_scores_is_not_taken_to_count_from_zero_where_the_labels_count_from_one(class_count):
    labels, scores, _ = draw_classes(9, class_count=class_count)
    log = pl.DataFrame({"label": labels + 1, "from_zero": labels, "score": scores})
    options = {"positive": 1, "metrics": "roc_auc"}
    with pytest.raises(ff.FourfoldError, match=f"which of the {class_count} scores"):
        ff.evaluate(log, **options)
    named = ff.evaluate(log, classes=range(1, class_count + 1), **options)
    assert named["roc_auc"].item() == pytest.approx(sk.roc_auc_score(labels == 0, scores[:, 0]))
    unnamed = ff.evaluate(log, label="from_zero", **options)
    assert unnamed["roc_auc"].item() == pytest.approx(sk.roc_auc_score(labels == 1, scores[:, 1]))


def test_a_positive_class_among_several_scores_stands_against_the_rest():
    labels, scores, _ = draw_classes(9)
    result = ff.curve(label=labels, score=scores, positive=2, threshold=0.3, metrics="f1")
    assert result["f1"].item() == pytest.approx(sk.f1_score(labels == 2, scores[:, 2] >= 0.3))


def test_a_listed_class_with_no_rows_leaves_a_macro_average_open():
    log = pl.DataFrame({"label": [0, 1] * 5000, "prediction": [0, 1] * 5000})
    row = ff.evaluate(log, classes=[0, 1, 2, 3], metrics="recall", ci=0.95).row(0, named=True)
    assert (row["recall"], row["recall_high"]) == (0.5, 1)


def test_accuracy_mcc_and_kappa_need_no_average():
    labels, scores, _ = draw_classes(6)
    predicted = scores.argmax(axis=1)
    log = pl.DataFrame({"label": NAMES[labels], "prediction": NAMES[predicted]})
    metrics = ["accuracy", "mcc", "kappa", "error_rate", "hamming_loss"]
    functions = (sk.accuracy_score, sk.matthews_corrcoef, sk.cohen_kappa_score, sk.zero_one_loss, sk.hamming_loss)
    expected = [function(labels, predicted) for function in functions]
    for source in (log, ff.tally(log)):
        assert ff.evaluate(source, metrics=metrics).select(metrics).row(0) == pytest.approx(expected)
    with pytest.raises(ff.FourfoldError, match="does not guess the positive class"):
        ff.evaluate(log, metrics="accuracy,f1")


@settings(max_examples=10)
@given(seed=st.integers(0, 999), class_count=st.integers(3, 4), by_name=st.booleans())
def test_weighted_kappa_and_one_against_one_auc_agree_with_scikit_learn(seed, class_count, by_name):
    labels, scores, weights = draw_classes(seed, rows=30, class_count=class_count)
    classes = NAMES[:class_count] if by_name else np.array([2, 9, 10, 30])[:class_count]
    predicted = scores.argmax(axis=1)
    log = pl.DataFrame({"label": classes[labels], "prediction": classes[predicted], "p": scores, "w": weights})
    row = ff.evaluate(log, classes=classes if by_name else None, weight="w", metrics="kappa_linear,kappa_quadratic")
    for kind in ("linear", "quadratic"):
        expected = sk.cohen_kappa_score(labels, predicted, weights=kind, sample_weight=weights)
        assert row[f"kappa_{kind}"].item() == pytest.approx(expected)
    result = ff.evaluate(log, score="p", classes=classes, average="macro,weighted", metrics="roc_auc_ovo")
    expected = [sk.roc_auc_score(labels, scores, multi_class="ovo", average=how) for how in ("macro", "weighted")]
    assert result["roc_auc_ovo"].to_list() == pytest.approx(expected)


def test_weighted_kappa_has_the_interval_of_a_bootstrap():
    labels, scores, _ = draw_classes(7, rows=1500)
    predicted = scores.argmax(axis=1)
    row = ff.evaluate(pl.DataFrame({"label": labels, "prediction": predicted}), metrics="kappa_quadratic", ci=0.95)
    matrix = sk.confusion_matrix(labels, predicted)
    draws = np.random.default_rng(0).multinomial(1500, matrix.ravel() / 1500, 4000).reshape(-1, 4, 4)
    distances = np.subtract.outer(range(4), range(4)) ** 2
    chance = np.einsum("di,ij,dj->d", draws.sum(axis=2), distances, draws.sum(axis=1)) / 1500
    ends = np.quantile(1 - (draws * distances).sum(axis=(1, 2)) / chance, [0.025, 0.975])
    assert row.select("kappa_quadratic_low", "kappa_quadratic_high").row(0) == pytest.approx(ends, abs=0.005)


@pytest.mark.parametrize(("classes", "message"), [(None, "needs the order"), ("low,mid", "lacks 'high'")])
def test_weighted_kappa_never_guesses_an_order(classes, message):
    log = pl.DataFrame({"label": ["low", "mid", "high"], "prediction": ["low", "high", "high"]})
    with pytest.raises(ff.FourfoldError, match=message):
        ff.evaluate(log, classes=classes, metrics="kappa_linear")


@pytest.mark.parametrize(
    "options",
    [
        {"classes": [1, 2, 7], "average": "micro", "metrics": "f1,support,error_rate", "ci": 0.9},
        {"classes": [3, 0], "average": "none", "metrics": "recall"},
        {"metrics": "kappa_linear,mcc", "ci": 0.9},
        {"score": "p_*", "metrics": "roc_auc_ovo,roc_auc", "average": "weighted"},
    ],
)
def test_the_printed_query_gives_the_same_table(options, tmp_path):
    labels, scores, _ = draw_classes(8)
    columns = {f"p_{index}": scores[:, index] for index in range(4)}
    log = pl.DataFrame({"label": labels, "prediction": scores.argmax(axis=1), "key": np.arange(80) % 2, **columns})
    log.write_parquet(path := tmp_path / "log.parquet")
    printed = duckdb.sql(ff.sql(path, by="key", **options)).pl()
    assert_frame_equal(printed, ff.evaluate(path, by="key", **options), check_dtypes=False)


def test_hand_and_tills_published_auc_comes_out(public_data, engine):
    options = {"label": "obs", "score": "VF,F,M,L", "metrics": "roc_auc_ovo", "engine": engine}
    result = ff.evaluate(public_data / "yardstick" / "hpc_cv.csv", by="Resample", slicing="rollup", **options)
    assert result["roc_auc_ovo"][0] == pytest.approx(0.8288675, abs=1e-7)
    folds = [0.813, 0.817, 0.869, 0.849, 0.811, 0.836, 0.825, 0.846, 0.828, 0.812]
    assert result["roc_auc_ovo"][1:].round(3).to_list() == folds
