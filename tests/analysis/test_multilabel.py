"""Rows with several tags, held to scikit-learn and to published figures."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics as sk

import fourfold as ff
from tests.tagged_logs import FORMS, TAGS, assert_litcovids_figures, draw_tags, to_lists, write_in_form

AVERAGES = ["micro", "macro", "weighted", "samples"]
METRICS = ["precision", "recall", "f2", "jaccard", "accuracy", "hamming_loss"]


def expect(truth, predicted, average, weights=None, labels=None):
    options = {"average": average, "sample_weight": weights, "zero_division": 0, "labels": labels}
    chosen = slice(None) if labels is None else labels
    return {
        "precision": sk.precision_score(truth, predicted, **options),
        "recall": sk.recall_score(truth, predicted, **options),
        "f2": sk.fbeta_score(truth, predicted, beta=2, **options),
        "jaccard": sk.jaccard_score(truth, predicted, **options),
        "accuracy": sk.accuracy_score(truth[:, chosen], predicted[:, chosen], sample_weight=weights),
        "hamming_loss": sk.hamming_loss(truth[:, chosen], predicted[:, chosen], sample_weight=weights),
    }


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_scikit_learns_figures_on_every_engine(form, engine, tmp_path):
    truth, scores, _ = draw_tags(1)
    log, options = write_in_form(form, truth, scores, tmp_path)
    result = ff.evaluate(log, average=[*AVERAGES, "none"], metrics=METRICS, engine=engine, **options)
    assert set(result["n"]) == {len(truth)}
    for average in AVERAGES:
        row = result.filter(average=average).select(METRICS).row(0, named=True)
        assert row == pytest.approx(expect(truth, scores >= 0.5, average))
    cells = result.filter(average="none").select("tn", "fp", "fn", "tp").to_numpy()
    assert cells.tolist() == sk.multilabel_confusion_matrix(truth, scores >= 0.5).reshape(-1, 4).tolist()


@settings(max_examples=10)
@given(seed=st.integers(0, 999), rows=st.integers(12, 40), average=st.sampled_from(AVERAGES), subset=st.booleans())
def test_weighted_slices_of_chosen_tags_agree_with_scikit_learn(seed, rows, average, subset):
    truth, scores, weights = draw_tags(seed, rows)
    chosen = [3, 1] if subset else [0, 1, 2, 3]
    parts = np.arange(rows) % 2
    log = pl.DataFrame({"label": to_lists(truth), "prediction": to_lists(scores >= 0.5), "w": weights, "part": parts})
    classes = [TAGS[index] for index in chosen]
    result = ff.evaluate(log, by="part", weight="w", classes=classes, average=average, metrics=METRICS, zero_division=0)
    for part, row in enumerate(result.select(METRICS).to_dicts()):
        own = parts == part
        assert row == pytest.approx(expect(truth[own], scores[own] >= 0.5, average, weights[own], chosen))


@pytest.mark.parametrize("form", ["lists of 0 and 1", "columns", "lists and scores"])
def test_ranking_is_per_tag_and_averaged_as_in_scikit_learn(form, engine, tmp_path):
    truth, scores, weights = draw_tags(2)
    log, options = write_in_form(form, truth, scores, tmp_path)
    options |= {"weight": "w", "metrics": "roc_auc,average_precision", "engine": engine}
    result = ff.evaluate(log.with_columns(w=weights), average="none,micro,macro,weighted", **options)
    for name, function in (("roc_auc", sk.roc_auc_score), ("average_precision", sk.average_precision_score)):
        each = [function(truth, scores, average=how, sample_weight=weights) for how in (None, *AVERAGES[:3])]
        assert result[name].to_list() == pytest.approx(np.hstack(each))


def test_a_tally_bounds_the_exact_ranking_and_adds_up():
    truth, scores, _ = draw_tags(3, rows=200)
    scores = np.clip(scores + np.random.default_rng(0).random(scores.shape) / 100, 0, 1)
    log = pl.DataFrame({"label": truth, "score": scores})
    tally = ff.tally(log.head(90)) + ff.tally(log.tail(110))
    for row in tally.evaluate(average="micro,macro", metrics="roc_auc,f1").to_dicts():
        assert row["roc_auc_min"] < sk.roc_auc_score(truth, scores, average=row["average"]) < row["roc_auc_max"]
        assert row["f1"] == pytest.approx(sk.f1_score(truth, scores >= 0.5, average=row["average"]))
    with pytest.raises(ff.FourfoldError, match="bins each tag's scores apart"):
        tally.evaluate(threshold=0.7)


def test_every_row_is_accounted_for_and_a_repeated_tag_counts_once(engine, tmp_path):
    log = pl.DataFrame(
        {
            "label": [["a", "a", "b"], [], None, ["a"], ["b", None, ""], None],
            "prediction": [["a", "c", "c"], [], ["a"], None, ["b"], None],
            "rows": [1, 2, 1, 1, 1, 1],
            "key": ["x", None, "x", "x", None, "y"],
        }
    )
    log.write_parquet(tmp_path / "log.parquet")
    options = {"count": "rows", "average": "micro", "by": "key", "slicing": "rollup", "engine": engine}
    result = ff.evaluate(tmp_path / "log.parquet", **options)
    assert result.select("key", "n", "unlabelled", "unscored", "tp", "fp", "tn", "fn", "accuracy").rows() == [
        (None, 4, 2, 1, 2, 1, 8, 1, 0.75),
        ("x", 1, 1, 1, 1, 1, 0, 1, 0.0),
        ("y", 0, 1, 0, 0, 0, 0, 0, None),
        (None, 3, 0, 0, 1, 0, 8, 0, 1.0),
    ]


def test_a_row_that_lacks_one_tags_label_or_score_is_left_out_for_all(engine):
    log = pl.DataFrame(
        {"a": [1, None, 1, 0], "b": [0, 1, 1, 1], "pa": [0.9, 0.9, 0.9, 0.1], "pb": [0.1, 0.9, None, 0.8]}
    )
    result = ff.evaluate(log, label="a,b", score="pa,pb", average="none", metrics="roc_auc", engine=engine)
    assert result.select("class", "n", "unlabelled", "unscored", "tp", "tn", "roc_auc").rows() == [
        ("a", 2, 1, 1, 1, 1, 1.0),
        ("b", 2, 1, 1, 1, 1, 1.0),
    ]


def test_one_hot_labels_beside_scores_get_a_warning(caplog):
    ff.evaluate(label=np.eye(3, dtype=int), score=np.full((3, 3), 0.4))
    assert "Every row has exactly one tag" in caplog.text


def test_columns_pair_by_name_where_they_have_the_same_ones():
    log = pl.DataFrame({"y_a": [1, 0], "y_b": [0, 1], "p_b": [0.1, 0.9], "p_a": [0.9, 0.1]})
    assert ff.evaluate(log, label="y_*", score="p_*")["accuracy"].item() == 1
    assert ff.evaluate(log.with_columns(one="p_b", two="p_a"), label="y_*", score="one,two")["accuracy"].item() == 0
    with pytest.raises(ff.FourfoldError, match="has 'p_b' in the place of 'y_a'"):
        ff.evaluate(log, label="y_a,y_b", score="p_b,p_a")
    with pytest.raises(ff.FourfoldError, match="has 'p_b' in the place of 'a'"):
        ff.evaluate(log.with_columns(label=pl.Series(["a", "b"])), score="p_b,p_a", classes="a,b")


@pytest.mark.parametrize(
    ("texts", "tags"),
    [
        (["[np.str_('a'), np.str_('b')]", "[np.str_('None')]", "['np.str_(']"], ["None", "a", "b", "np.str_("]),
        (["[np.int64(1), np.int64(12)]", "[np.int64(7)]"], [1, 7, 12]),
        (["['a', None]", '[null, "b"]', "[None]", "['c, None', 'a']", "[d, e]"], ["a", "b", "c, None", "d", "e"]),
    ],
)
def test_what_python_writes_around_tags_is_no_tag(texts, tags, engine, tmp_path):
    pl.DataFrame({"label": texts, "prediction": texts}).write_csv(log := tmp_path / "log.csv")
    assert sorted(ff.evaluate(log, average="none", engine=engine)["class"]) == tags


def test_classes_that_never_occur_get_a_warning(caplog):
    ff.evaluate(pl.DataFrame({"label": [["a"], ["b"]], "prediction": [["b"], []]}), classes="x,y")
    assert "every row counts as right" in caplog.text


def test_a_named_positive_class_in_a_label_file_may_look_like_tags(engine, tmp_path):
    pl.DataFrame({"id": [1, 2, 3], "label": ["['a', 'b']", "[]", "[]"]}).write_csv(labels := tmp_path / "l.csv")
    log = pl.DataFrame({"id": [1, 2, 3], "score": [0.9, 0.8, 0.1]})
    result = ff.evaluate(log, labels=labels, id="id", positive="['a', 'b']", engine=engine)
    assert result.select("tp", "fp", "tn", "fn").row(0) == (1, 1, 1, 0)


def test_a_label_file_may_write_the_same_tags_in_other_ways(engine, tmp_path):
    pl.DataFrame({"id": [1, 1, 2], "label": ['["a","b"]', "['b', 'a']", "[]"]}).write_csv(labels := tmp_path / "l.csv")
    log = pl.DataFrame({"id": [1, 2], "prediction": [["a"], ["b"]]})
    result = ff.evaluate(log, labels=labels, id="id", average="micro", engine=engine)
    assert result.select("n", "tp", "fp", "fn").row(0) == (2, 1, 1, 1)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": [1, -1], "b": [0, 1], "p": [[0.1, 0.2]] * 2}, {"label": "a,b", "score": "p"}, "holds '-1'"),
        ({"label": [[1, 0, 0], [0, 1]], "prediction": [[1, 0, 0]] * 2}, {}, "each of 3 classes or tags"),
        ({"label": [["a"], ["c"]], "a": [0.9, 0.1], "b": [0.1, 0.1]}, {"score": "a,b"}, "holds the tags 'c'"),
        ({"label": [["a"], ["b"]], "prediction": ["a", "b"]}, {}, "needs a list on every row"),
        ({"label": [["a"], ["b"]], "prediction": [[0.2, 0.9]] * 2}, {}, "Scores go with"),
        ({"label": [[0, 2, 0], [1, 1, 2]], "prediction": [[0, 1, 0]] * 2}, {}, "neither tags nor a 0 or 1"),
        ({"label": [["a"], ["b"]], "prediction": [["1"], ["2"]]}, {}, "no tag in common"),
        ({"label": [[1, 0], [1, 1]], "score": [[0.2, 0.9, 0.1]] * 2}, {}, "has a value for 3"),
        ({"label": [[1, 0], [1, 1]], "score": [[-2.0, 3.0]] * 2}, {}, "0.5 is no default"),
        ({"label": [[1, 0], [1, 1]], "score": [[0.2, 0.3]] * 2}, {"metrics": "log_loss"}, "not computed for tags"),
        ({"label": [["a"]], "prediction": [["a"]]}, {"positive": "a"}, "takes no `positive=`"),
        ({"label": [["News"]], "prediction": [["News"]]}, {"classes": "news,sport"}, "which the log writes as 'News'"),
        ({"label": ["A", "B"], "prediction": ["A", "A"]}, {"classes": "a,b"}, "which the log writes as 'A'"),
        ({"label": ["[ 0  1  2 ... 997 998 999]"], "prediction": ["[1 2]"]}, {"average": "micro"}, "tolist"),
        ({"label": ["[np.True_, np.False_]"], "prediction": ["[1, 0]"]}, {"average": "micro"}, "tolist"),
        ({"label": ["a"], "prediction": ["a"]}, {"average": "samples"}, "have one class each"),
    ],
)
def test_what_cannot_be_read_as_tags_is_refused(columns, options, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ff.evaluate(pl.DataFrame(columns), **options)


@pytest.mark.parametrize("command", [ff.matrix, ff.curve, ff.threshold, ff.calibration, ff.estimate])
def test_commands_that_need_one_class_in_a_row_say_so(command):
    truth, scores, _ = draw_tags(4)
    with pytest.raises(ff.FourfoldError, match="needs one class in each row"):
        command(pl.DataFrame({"label": truth, "score": scores}), score="score")


@pytest.mark.parametrize("command", [ff.curve, ff.threshold])
def test_a_sweep_with_an_average_advises_a_positive_class_only_where_rows_have_no_tags(command):
    truth, scores, _ = draw_tags(4)
    log = pl.DataFrame({"label": truth, "score": scores})
    for tagged, options in [(log, {"score": "score", "average": "macro"}), (ff.tally(log, score="score"), {})]:
        with pytest.raises(ff.FourfoldError, match="these rows have tags"):
            command(tagged, **options)
    with pytest.raises(ff.FourfoldError, match="Name that class with `positive=`"):
        command(pl.DataFrame({"label": [0, 1], "score": [0.2, 0.7]}), average="macro")


@pytest.mark.parametrize("form", ["lists of tags", "lists of 0 and 1", "columns"])
def test_labels_may_be_in_their_own_file(form, engine, tmp_path):
    truth, scores, _ = draw_tags(5)
    log, options = write_in_form(form, truth, scores, tmp_path)
    log = log.with_row_index("id")
    labels = pl.selectors.starts_with("y_", "label")
    log.select("id", labels).reverse().write_parquet(tmp_path / "labels.parquet")
    options |= {"average": "samples", "metrics": METRICS, "engine": engine}
    result = ff.evaluate(log.drop(labels), labels=tmp_path / "labels.parquet", id="id", **options)
    assert result.select(METRICS).row(0, named=True) == pytest.approx(expect(truth, scores >= 0.5, "samples"))


def test_repeated_rows_count_once_and_must_have_the_same_tags():
    log = pl.DataFrame({"id": [1, 1, 2], "label": [["a", "b"], ["b", "a"], ["a"]], "prediction": [["a"]] * 3})
    assert ff.evaluate(log, unique="id").select("n", "accuracy").row(0) == (2, 0.5)
    with pytest.raises(ff.FourfoldError, match="the label"):
        ff.evaluate(log.with_columns(id=1), unique="id")


def test_exact_match_has_wilsons_interval():
    truth, scores, _ = draw_tags(6)
    exact = int((truth == (scores >= 0.5)).all(axis=1).sum())
    row = ff.evaluate(pl.DataFrame({"label": truth, "score": scores}), metrics="accuracy", ci=0.95).row(0, named=True)
    wilson = stats.binomtest(exact, len(truth)).proportion_ci(0.95, "wilson")
    assert (row["accuracy_low"], row["accuracy_high"]) == pytest.approx(tuple(wilson))


@pytest.mark.parametrize("average", AVERAGES)
def test_copying_a_tag_adds_no_evidence(average):
    """Five copies of one tag have that tag's own recall, and must be about as unsure of it."""
    truth, scores, _ = draw_tags(7, rows=2000, tag_count=1)
    labelled = truth[:, 0] == 1
    one = ff.evaluate(pl.DataFrame({"label": truth[:, 0], "score": scores[:, 0]}), metrics="recall", ci=0.95)
    copies = pl.DataFrame({"label": truth.repeat(5, axis=1), "score": scores.repeat(5, axis=1)}).filter(labelled)
    five = ff.evaluate(copies, metrics="recall", average=average, ci=0.95)
    ends = ["recall_low", "recall", "recall_high"]
    assert five.select(ends).row(0) == pytest.approx(one.select(ends).row(0), abs=0.004)


@pytest.fixture(scope="module")
def rollout():
    """The new model is the old one, but in the country c it misses every tag of half the rows."""
    truth, scores, _ = draw_tags(8, rows=3000)
    row = np.arange(len(truth))
    country = np.array(["a", "b", "c"])[row % 3]
    old = scores >= 0.5
    new = old & ~((country == "c") & (row % 4 < 2))[:, None]
    columns = {"label": to_lists(truth), "old": to_lists(old), "new": to_lists(new)}
    return pl.DataFrame({**columns, "country": country, "device": row % 5}), truth, old, new


def test_compare_finds_the_slice_that_fell_between_versions_and_between_columns(rollout):
    log, truth, old, new = rollout
    versions = pl.concat(log.with_columns(prediction=name, version=pl.lit(name)) for name in ("old", "new"))
    options = {"by": "country", "metrics": "f1,accuracy", "average": "macro"}
    unpaired = ff.compare(versions, on="version", baseline="old", **options)
    paired = ff.compare(log, prediction="new", against="old", **options)
    own = log["country"].to_numpy() == "c"
    for result in (unpaired, paired):
        assert result.filter(metric="f1", verdict="worse")["country"].to_list() == ["c"]
        expected = [sk.f1_score(truth[own], flags[own], average="macro") for flags in (old, new)]
        assert result.filter(metric="f1", country="c").select("baseline", "candidate").row(0) == pytest.approx(expected)
    was_right, is_right = ((truth == flags).all(axis=1) for flags in (old, new))
    assert paired.filter(metric="accuracy")["broke"].sum() == (was_right & ~is_right).sum()


def test_find_and_explain_take_the_micro_average(rollout):
    log, truth, _, new = rollout
    own = log["country"].to_numpy() == "c"
    found = ff.find(log, prediction="new", by="country,device", metrics="recall")
    recalls = [sk.recall_score(truth[rows], new[rows], average="micro") for rows in (own, ~own)]
    assert found.select("country", "device", "n").rows() == [("c", None, own.sum())]
    assert found.select("value", "reference").row(0) == pytest.approx(recalls)
    assert ff.find(log, prediction="old", by="country,device", metrics="f1,accuracy").is_empty()
    effects = ff.explain(log, prediction="new", against="old", by="country", metrics="recall")
    assert effects.filter(pl.col("total_effect").abs() > 1e-12)["country"].to_list() == ["c"]
    with pytest.raises(ff.FourfoldError, match="takes only average='micro'"):
        ff.find(log, prediction="new", by="country", average="macro")


def test_disparity_compares_groups_with_the_rest(rollout):
    log, truth, _, new = rollout
    result = ff.disparity(log, prediction="new", on="country", metrics="recall", average="none").filter(country="c")
    rest = log["country"].to_numpy() != "c"
    assert result["reference"].to_list() == pytest.approx(sk.recall_score(truth[rest], new[rest], average=None))


def test_the_kernel_agrees_with_polars_over_many_batches(compiled_kernel, monkeypatch, tmp_path):
    from fourfold.engines.kernel import tag_lists

    monkeypatch.setattr(tag_lists, "_BATCH_ROWS", 64)
    truth, scores, weights = draw_tags(9, rows=900, tag_count=300)
    names = [f"a tag with a long name {index}" for index in range(300)]
    log = pl.DataFrame({"label": to_lists(truth, names), "prediction": to_lists(scores >= 0.68, names), "w": weights})
    row = pl.int_range(pl.len())
    log = log.with_columns(key=row % 300, label=pl.when(row % 11 > 0).then("label"), day=pl.date(2026, 1, row % 2 + 1))
    log.cast({"prediction": pl.List(pl.Categorical)}).write_parquet(tmp_path / "log.parquet", row_group_size=100)
    options = {"by": "key,day", "slicing": "each", "weight": "w", "where": "key <> 3", "average": "macro,samples"}
    in_kernel, in_polars = (ff.evaluate(tmp_path, engine=engine, **options) for engine in ("auto", "polars"))
    assert_frame_equal(in_kernel, in_polars)


def test_litcovids_published_figures_come_out(public_data, engine):
    assert_litcovids_figures(public_data, engine)
