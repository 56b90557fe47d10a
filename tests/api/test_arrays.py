"""Arrays, lists and Series as options, held to scikit-learn and to the same call on a frame."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from polars.testing import assert_frame_equal
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import fourfold as ff
from fourfold.api.array_options import attach_arrays

RANDOM = np.random.default_rng(0)
ROWS = 200
Y = np.tile(RANDOM.integers(0, 2, ROWS // 2), 2)
P = np.clip(0.3 * Y + 0.7 * RANDOM.random(ROWS), 0, 1)
OLD = RANDOM.random(ROWS)
FLAGS = (P >= 0.5).astype(int)
COUNTRY = RANDOM.choice(["BR", "DE", "US"], ROWS)
AGE = RANDOM.integers(10, 80, ROWS)
VERSION = np.repeat(["v1", "v2"], ROWS // 2)
IDS = np.tile(np.arange(ROWS // 2), 2)
COLUMNS = {"label": Y, "score": P, "old": OLD, "country": COUNTRY, "age": AGE, "version": VERSION, "id": IDS}
LOG = pl.DataFrame(COLUMNS)

CONTAINERS = {
    "numpy": np.asarray,
    "objects": lambda values: values.astype(object),
    "column": lambda values: values.reshape(-1, 1),
    "strided": lambda values: np.repeat(values, 2)[::2],
    "list": np.ndarray.tolist,
    "numpy scalars": list,
    "tuple": lambda values: tuple(values.tolist()),
    "pandas": pd.Series,
    "nullable": lambda values: pd.Series(values).convert_dtypes(),
    "categorical": pd.Categorical,
    "polars": pl.Series,
    "arrow": pa.array,
    "chunked": lambda values: pa.chunked_array([values[:7], values[7:]]),
}


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("log", [None, LOG.select("age")], ids=["alone", "beside a log"])
def test_each_container_gives_scikit_learn_s_numbers(log, wrap):
    result = ff.evaluate(log, label=wrap(Y), score=wrap(P), weight=wrap(AGE), by=wrap(COUNTRY), metrics="f1,roc_auc")
    assert result["by"].to_list() == ["BR", "DE", "US"]
    for country, f1, auc in result.select("by", "f1", "roc_auc").rows():
        rows = np.equal(COUNTRY, country)
        assert f1 == pytest.approx(metrics.f1_score(Y[rows], FLAGS[rows], sample_weight=AGE[rows]))
        assert auc == pytest.approx(metrics.roc_auc_score(Y[rows], P[rows], sample_weight=AGE[rows]))


@pytest.mark.parametrize(
    ("function", "named", "others"),
    [
        (ff.evaluate, {"cluster": "id", "count": "age"}, {"ci": 0.9}),
        (ff.evaluate, {"threshold_column": "old"}, {"engine": "duckdb"}),
        (ff.matrix, {}, {}),
        (ff.curve, {}, {}),
        (ff.threshold, {}, {}),
        (ff.calibration, {}, {}),
        (ff.compare, {"on": "version", "pair_by": "id"}, {"baseline": "v1"}),
        (ff.explain, {"on": "version"}, {"baseline": "v1"}),
        (ff.find, {}, {}),
        (ff.disparity, {"on": "version"}, {}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_every_function_takes_arrays(function, named, others):
    named = {"label": "label", "score": "score", "by": "country", **named}
    arrays = {option: LOG[name] for option, name in named.items()}
    assert_frame_equal(function(**arrays, **others), function(LOG, **named, **others))


def test_a_second_model_may_be_an_array():
    result = ff.compare(label=Y, prediction=FLAGS, against=(OLD > 0.5).astype(int), metrics="accuracy")
    assert result["baseline"].item() == pytest.approx(metrics.accuracy_score(Y, OLD > 0.5))
    assert result["candidate"].item() == pytest.approx(metrics.accuracy_score(Y, FLAGS))


def test_tallies_of_batches_of_arrays_add():
    batches = [slice(0, 50), slice(50, None)]
    total = sum(ff.tally(label=Y[rows], score=P[rows], by={"country": COUNTRY[rows]}) for rows in batches)
    assert total == ff.tally(LOG, by="country")


def test_estimate_takes_labels_that_are_still_missing():
    labels = np.where(np.arange(ROWS) < 150, Y, np.nan)
    assert_frame_equal(ff.estimate(label=labels, score=P), ff.estimate(LOG.with_columns(label=labels)))


@pytest.mark.parametrize("log", [None, LOG.drop("label")], ids=["alone", "beside a log"])
def test_estimate_s_reference_has_its_own_columns_for_the_arrays(log):
    reference = {"label": Y, "score": P, "country": COUNTRY}
    result = ff.estimate(log, score=OLD, by=LOG["country"], where=AGE > 40, reference=reference)
    waiting = pl.DataFrame({"score": OLD, "country": COUNTRY}).filter(AGE > 40)
    assert_frame_equal(result, ff.estimate(waiting, by="country", reference=reference))


def test_unique_takes_one_array_or_several():
    for unique in (IDS, [IDS // 10, IDS % 10]):
        assert ff.evaluate(label=IDS % 2, prediction=IDS % 3 % 2, unique=unique)["n"].item() == ROWS // 2


@pytest.mark.parametrize(
    "labels",
    [
        [1, None, 0],
        [1.0, np.nan, 0.0],
        np.array(["yes", np.nan, "no"], object),
        np.ma.array([1, 1, 0], mask=[False, True, False]),
        pd.Series([True, pd.NA, False], dtype="boolean"),
    ],
)
def test_a_missing_value_is_unlabelled(labels):
    assert ff.evaluate(label=labels, prediction=[1, 1, 1]).select("tp", "fp", "unlabelled").row(0) == (1, 1, 1)


def test_a_mask_filters_and_numbers_are_no_mask():
    assert ff.evaluate(label=Y, score=P, where=AGE > 40)["n"].item() == (AGE > 40).sum()
    with pytest.raises(ff.FourfoldError, match="true or false for each row"):
        ff.evaluate(label=Y, score=P, where=Y)


class TestKeys:
    def test_a_dict_a_frame_and_a_mixed_list_name_their_keys(self):
        wanted = ff.evaluate(LOG, by=["country", "adult=age >= 18"])
        for by in (
            {"country": COUNTRY.tolist(), "adult": AGE >= 18},
            {"country": "country", "adult": pl.col("age") >= 18},
            pd.DataFrame({"country": COUNTRY, "adult": AGE >= 18}),
            ["country", pd.Series(AGE >= 18, name="adult")],
            [LOG["country"], (pl.col("age") >= 18).alias("adult")],
        ):
            assert_frame_equal(ff.evaluate(LOG, by=by), wanted)

    def test_arrays_without_names_are_numbered(self):
        assert ff.evaluate(label=Y, score=P, by=[COUNTRY, VERSION]).columns[:2] == ["by_1", "by_2"]

    @pytest.mark.parametrize("name", ["a,b", 'say "x"', "a=b", "a:b", "^a.*$", "score", "LABEL", "país", " a"])
    def test_any_name_survives(self, name):
        assert ff.evaluate(label=Y, prediction=FLAGS, by={name: COUNTRY})[name].to_list() == ["BR", "DE", "US"]

    @pytest.mark.parametrize("log", [None, LOG])
    def test_a_dict_s_key_may_ask_for_bins(self, log):
        result = ff.evaluate(log, label=Y, score=P, by={"age:18/40": AGE})
        assert_frame_equal(result, ff.evaluate(LOG, by="age:18/40"))

    def test_numpy_s_months_are_dates(self):
        result = ff.evaluate(label=[1], score=[0.9], by=np.array(["2026-03"], "datetime64[M]"))
        assert str(result["by"].item()) == "2026-03-01"

    def test_a_key_named_score_is_not_taken_for_the_score(self):
        with pytest.raises(ff.FourfoldError, match="needs a score"):
            ff.evaluate(label=Y, prediction=FLAGS, by=pd.Series(AGE, name="score"), metrics="roc_auc")

    def test_an_array_hides_no_column_of_the_log(self):
        result = ff.evaluate(LOG, label=1 - Y, by={"age": VERSION}, where="label = 1 AND age > 40")
        assert result["age"].to_list() == ["v1", "v2"]
        assert (result["n"].sum(), result["tp"].sum()) == (((Y == 1) & (AGE > 40)).sum(), 0)


class TestListsOfTexts:
    FRAME = pl.DataFrame({"label": [1, 0], "score": [0.9, 0.2], "a": [1, 1], "b": [2, 2]})

    def test_the_log_s_columns_are_names_whatever_its_length(self):
        assert ff.evaluate(self.FRAME, by=["a", "b"]).columns[:3] == ["a", "b", "n"]
        assert ff.evaluate(LOG, by=np.array(["country", "version"])).columns[:2] == ["country", "version"]

    def test_a_text_for_each_row_is_values(self):
        assert ff.evaluate(self.FRAME, by=["x", "y"])["by"].to_list() == ["x", "y"]
        assert ff.evaluate(self.FRAME, by=np.array(["a", "b"]))["by"].to_list() == ["a", "b"]

    def test_a_list_that_is_partly_names_is_refused(self):
        with pytest.raises(ff.FourfoldError, match="some are the names of its columns"):
            ff.evaluate(self.FRAME, by=["a", "x"])

    def test_with_no_log_there_is_nothing_to_name(self):
        with pytest.raises(ff.FourfoldError, match="With no log, a list of texts holds values"):
            ff.evaluate(label=Y, score=P, by=["country", "device"])


class TestShapes:
    @staticmethod
    def to_column(option, value, **others):
        log, options = attach_arrays(None, {option: value, **others})
        return log[options[option]]

    @pytest.mark.parametrize(
        "wrap", [np.array, list, np.asfortranarray, scipy.sparse.csr_matrix, scipy.sparse.coo_array]
    )
    def test_two_dimensions_are_one_array_column(self, wrap):
        column = self.to_column("label", wrap([[0, 1, 1], [1, 0, 0]]))
        assert (column.dtype.size, column.to_list()) == (3, [[0, 1, 1], [1, 0, 0]])

    @pytest.mark.parametrize("wrap", [list, tuple, set, frozenset])
    def test_tags_are_a_list_column(self, wrap):
        column = self.to_column("label", [wrap(["a"]), wrap([]), None])
        assert (column.dtype, column.to_list()) == (pl.List(pl.String), [["a"], [], None])

    def test_multi_output_probabilities_give_a_score_for_each_tag(self):
        outputs = [np.array([[0.9, 0.1], [0.8, 0.2]]), np.array([[0.7, 0.3], [0.6, 0.4]])]
        assert self.to_column("score", outputs).to_list() == [[0.1, 0.3], [0.2, 0.4]]

    @pytest.mark.parametrize("classes", [[3, 5, 8], ["a,b", 'c"', "d*"], [1.0, 2.0, 3.0]])
    def test_a_frame_of_scores_names_its_classes(self, classes):
        scores = np.random.default_rng(1).dirichlet([1, 1, 1], ROWS)
        labels = np.array(classes)[AGE % 3]
        result = ff.evaluate(label=labels, score=pd.DataFrame(scores, columns=classes), metrics="f1", average="macro")
        wanted = metrics.f1_score(labels, np.array(classes)[scores.argmax(axis=1)], average="macro")
        assert result["f1"].item() == pytest.approx(wanted)

    @pytest.mark.parametrize(
        ("options", "wanted"),
        [({}, 0.75), ({"classes": [1, 0]}, 0.25), ({"classes": "a,b", "positive": "a"}, 0.25)],
    )
    def test_a_model_s_two_probabilities_give_the_positive_one(self, options, wanted):
        assert self.to_column("models", {"lr": np.array([[0.25, 0.75]])}, **options).item() == wanted

    @pytest.mark.parametrize("labels", [["ham", "spam"], [1, 2]])
    def test_the_positive_one_is_not_guessed(self, labels):
        pairs = np.array([[0.75, 0.25], [0.25, 0.75]])
        for options in ({"score": pairs}, {"models": {"lr": pairs}}):
            with pytest.raises(ff.FourfoldError, match="classes="):
                ff.evaluate(label=labels, positive=labels[0], **options)

    @pytest.mark.parametrize("columns", [None, [0, 1], [False, True]])
    def test_two_probabilities_are_binary_in_a_frame_too(self, columns):
        pairs = np.column_stack([1 - P, P])
        result = ff.evaluate(label=Y, score=pairs if columns is None else pd.DataFrame(pairs, columns=columns))
        assert result["f1"].item() == pytest.approx(metrics.f1_score(Y, FLAGS))

    def test_with_boolean_labels_either_class_may_be_positive(self):
        result = ff.evaluate(label=Y, score=np.column_stack([1 - P, P]), positive=0)
        assert result["f1"].item() == pytest.approx(metrics.f1_score(Y, FLAGS, pos_label=0))

    def test_a_model_s_scores_for_two_tags_both_count(self):
        labels, scores = np.column_stack([Y, AGE > 40]), np.column_stack([P, OLD])
        result = ff.evaluate(label=labels, models={"my model": scores}, average="macro")
        assert result["model"].item() == "my model"
        assert result["f1"].item() == pytest.approx(metrics.f1_score(labels, scores >= 0.5, average="macro"))


class TestExpressions:
    @pytest.mark.parametrize("form", ["polars", "lazy", "pandas", "parquet", "csv", "parts"])
    @pytest.mark.parametrize("engine", ["auto", "duckdb"])
    def test_they_give_what_sql_gives_on_any_log(self, form, engine, tmp_path):
        LOG.write_parquet(tmp_path / "log.parquet")
        LOG.write_csv(tmp_path / "log.csv")
        LOG.write_parquet(tmp_path / "parts", partition_by="country")
        logs = {"polars": LOG, "lazy": LOG.lazy(), "pandas": LOG.to_pandas(), "parts": tmp_path / "parts"}
        log = logs.get(form, tmp_path / f"log.{form}")
        by = ["version", (pl.col("age") > pl.col("age").mean()).alias("older")]
        result = ff.evaluate(log, by=by, where=(pl.col("country") != "DE") & (pl.col("old") > 0.2), engine=engine)
        wanted = ff.evaluate(LOG, by=["version", f"older=age > {AGE.mean()}"], where="country <> 'DE' AND old > 0.2")
        assert_frame_equal(result, wanted)

    def test_they_see_a_file_s_structs_and_zones_as_polars_does(self, tmp_path):
        times = pl.Series(["2026-01-01T23:00:00Z"]).str.to_datetime(time_zone="Asia/Tokyo")
        pl.DataFrame({"label": [1], "score": [0.9], "ts": times, "user": [{"age": 3}]}).write_parquet(tmp_path / "a")
        result = ff.evaluate(tmp_path / "a", by=[pl.col("ts").dt.hour(), pl.col("user").struct.field("age")])
        assert result.select("ts", "age").row(0) == (8, 3)

    def test_one_over_all_rows_is_refused_on_a_log_in_parts(self):
        with pytest.raises(ff.FourfoldError, match="depends on other rows"):
            ff.evaluate([LOG, LOG], by=pl.col("age").rank())

    def test_a_damaged_file_can_be_skipped(self, tmp_path):
        LOG.write_parquet(tmp_path / "a.parquet")
        content = (tmp_path / "a.parquet").read_bytes()
        (tmp_path / "b.parquet").write_bytes(content[:4] + b"\xff" * 200 + content[204:])
        assert ff.evaluate(tmp_path, where=pl.col("age") > 0, skip_unreadable=True)["n"].item() == ROWS

    def test_a_mistyped_column_gets_a_suggestion(self):
        with pytest.raises(ff.FourfoldError, match="Did you mean 'age'"):
            ff.evaluate(LOG, where=pl.col("agee") > 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ff.evaluate(Y, P), r"ff\.evaluate\(label=y_true, prediction=y_pred\)"),
        (lambda: ff.curve([0, 1], [0.2, 0.9]), r"ff\.curve\(label=y_true, score=y_score\)"),
        (lambda: ff.evaluate(["a", "b"], ["a", "a"]), "Arrays go by keyword"),
        (lambda: ff.evaluate(pd.Series(Y), score=P), "An array is not a log"),
        (lambda: ff.evaluate(), "nothing to count"),
        (lambda: ff.evaluate(label=Y, score=P[1:]), "`label=` has 200 rows, and `score=` has 199"),
        (lambda: ff.evaluate(label=Y, score=P[:1]), "`label=` has 200 rows, and `score=` has 1"),
        (lambda: ff.evaluate(LOG, by={"c": COUNTRY[1:]}), r"the log has 200 rows, and `by=` \(c\) has 199"),
        (lambda: ff.evaluate(LOG, by=COUNTRY.tolist()[1:]), "The lengths differ"),
        (lambda: ff.evaluate(label=pd.Series(Y), score=pd.Series(P)[::-1]), "indexes of `label=` and `score=` differ"),
        (lambda: ff.evaluate(LOG.to_pandas()[::-1], score=pd.Series(P)), "indexes of the log and `score=` differ"),
        (lambda: ff.evaluate(label=[], score=[]), "empty"),
        (lambda: ff.evaluate(label=[1, "a"], score=[0.1, 0.2]), "one type"),
        (lambda: ff.evaluate(label=Y, score=np.zeros((ROWS, 2, 3))), r"\(n,\) or \(n, K\)"),
        (lambda: ff.evaluate(label=Y, score=P, weight=np.ones((ROWS, 2))), "one value for each row"),
        (lambda: ff.evaluate(label=Y, models=[P, OLD]), "needs a name"),
        (lambda: ff.evaluate(label=Y, models={"lr": LogisticRegression()}), "Pass what the model gives"),
        (lambda: ff.evaluate(label=Y, score=LogisticRegression().predict_proba), "Pass what the model gives"),
        (lambda: ff.evaluate(LOG, threshold=ff.threshold(LOG)), "is `threshold_table=`"),
        (lambda: ff.evaluate("logs/", score=P), "Read the log into a frame first"),
        (lambda: ff.evaluate(LOG.lazy(), score=P), "Read the log into a frame first"),
        (lambda: ff.evaluate(ff.tally(LOG), by=COUNTRY), "no rows to pair it with"),
        (lambda: ff.evaluate(ff.tally(LOG, by="age"), where=pl.col("age") > 1), "write SQL"),
        (lambda: ff.sql(table="t", label=Y), "a printed query reads only"),
        (lambda: ff.init("logs/", None, by=pl.col("age") > 1), "a job reads only"),
    ],
)
def test_what_cannot_work_says_why(call, message):
    with pytest.raises(ff.FourfoldError, match=message):
        call()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda texts: np.array(texts, object),
        lambda texts: np.array([text or "" for text in texts]),
        lambda texts: pd.Series(texts, dtype=object),
        lambda texts: pd.Series(texts, dtype="str"),
        lambda texts: pd.concat([pd.Series([text or "" for text in texts])[3:]] * 2),
        lambda texts: np.array([*texts[:-1], 1.5], object)[::-1][1:],
    ],
)
def test_text_that_the_kernel_numbers_is_the_same_text(compiled_kernel, wrap):
    words = ["x" * length + end for length in range(20) for end in ("", "a", "é", "ab")]
    values = wrap([*words, None, *(f"{word[:1]}y{word[1:]}" for word in words), *words])
    log, _ = attach_arrays(None, {"by": values})
    assert isinstance(log["by"].dtype, pl.Categorical)
    assert log["by"].to_list() == [value if isinstance(value, str) else None for value in values]


def test_the_kernel_leaves_other_objects_to_the_plain_conversion(compiled_kernel):
    assert ff.evaluate(label=Y.astype(object), prediction=FLAGS)["tp"].item() == (Y & FLAGS).sum()
    with pytest.raises(ff.FourfoldError, match="cannot be read as a column"):
        ff.evaluate(label=[1], prediction=[1], by=np.array(["\ud800"], object))


@pytest.mark.parametrize("values", [[0, 1], [0, 255], [1, 256], [-1, 1], [0, 0]])
def test_the_kernel_counts_small_integers_by_their_values(compiled_kernel, values):
    result = ff.evaluate(label=[1, 1, 0], prediction=[1, 0, 0], by=np.array([*values, values[0]]))
    assert dict(result.select("by", "n").rows()) == ({values[0]: 2, values[1]: 1} if any(values) else {0: 3})
