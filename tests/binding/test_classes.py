"""What a multiclass task makes of classes that are written in different ways."""

import duckdb
import polars as pl
import pytest

import fourfold as ff
from tests.messages import collect_warnings
from tests.samples import cells, refusal, sizes, with_cells, write

# From the cells 3, 2, 4 and 1: the classes' F1 are 6/9 and 8/11.
MACRO = (0.7, pytest.approx((6 / 9 + 8 / 11) / 2))
RELATIONS = (
    '"label","prediction","age"\n"NA","NA",1\n"born","NA",NA\n"born","born",2\n"NA","born",3\nNA,"born",4\nNA,NA,NA\n'
)


def macro(log, **options):
    return ff.evaluate(log, average="macro", **options).select("accuracy", "f1").row(0)


@pytest.mark.parametrize(("label", "prediction"), [(pl.Boolean, pl.Int8), (pl.Float64, pl.Boolean)])
def test_true_is_1(tmp_path, engine, label, prediction):
    log = with_cells(3, 2, 4, 1).cast({"label": label, "prediction": prediction})
    file = write(tmp_path / "a.parquet", log)
    assert (
        macro(file, engine=engine) == macro(write(tmp_path / "a.csv", log.to_pandas().to_csv()), engine=engine) == MACRO
    )
    assert duckdb.sql(ff.sql(file, average="macro")).pl().select("accuracy", "f1").row(0) == MACRO


def test_true_is_1_across_files_and_in_a_second_model(tmp_path, engine):
    log = with_cells(3, 2, 4, 1).with_columns(old=pl.col("prediction").cast(pl.Boolean))
    write(tmp_path / "a.csv", log.cast(pl.Boolean).to_pandas().to_csv())
    write(tmp_path / "b.csv", log.write_csv())
    assert macro(tmp_path, engine=engine) == MACRO
    result = ff.compare(log, prediction="prediction", against="old", average="macro", metrics="accuracy", engine=engine)
    assert result.select("baseline", "candidate").row(0) == (0.7, 0.7)


@pytest.mark.parametrize(
    ("dtype", "names"), [(pl.Boolean, ("False", "True")), (pl.Float64, ("0.0", "1.0")), (pl.Boolean, ("0", "1"))]
)
def test_scores_are_named_as_predict_proba_s_classes_are(engine, dtype, names):
    flagged = pl.col("prediction") * 0.8 + 0.1
    log = with_cells(3, 2, 4, 1).select(pl.col("label").cast(dtype), **{names[0]: 1 - flagged, names[1]: flagged})
    result = ff.evaluate(log, score=names, metrics="accuracy,roc_auc", engine=engine)
    assert result.select("accuracy", "roc_auc").row(0) == (0.7, pytest.approx((3 / 4 + 4 / 6) / 2))


def test_na_in_quotes_is_a_class_and_without_them_is_missing(tmp_path, engine):
    file = write(tmp_path / "a.csv", RELATIONS)
    with collect_warnings() as warnings:
        result = ff.evaluate(file, average="macro", engine=engine)
    assert (result.select("n", "unlabelled", "accuracy").row(0), warnings) == ((4, 2, 0.5), [])


def test_a_class_na_comes_through_label_files(tmp_path):
    log = write(tmp_path / "a.csv", '"id","prediction"\n1,"NA"\n2,"born"\n3,"born"\n')
    labels = write(tmp_path / "b.csv", '"id","label"\n1,"NA"\n2,"born"\n3,NA\n')
    assert ff.evaluate(log, labels=labels, id="id", average="macro").select("n", "accuracy").row(0) == (2, 1.0)


def test_quoting_everything_makes_no_class_of_na(tmp_path):
    numbers = write(tmp_path / "a.csv", '"label","prediction"\n"1","1"\n"NA","0"\n"0","0"\n"2","NA"\n')
    assert macro(numbers) == (1, 1)
    words = write(tmp_path / "b.csv", '"label","prediction","age"\n"a","a","1"\n"NA","b","2"\n"b","b","3"\n')
    assert macro(words) == (1, 1)


def test_a_word_for_missing_that_is_predicted_too_gets_a_warning_whose_advice_works(tmp_path):
    file = write(tmp_path / "a.csv", "label,prediction\nnull,null\nborn,null\nborn,born\n")
    with collect_warnings() as warnings:
        assert ff.evaluate(file, average="macro")["n"].item() == 1
    assert "'null' is among both the labels and the predictions" in warnings[0]
    assert 'label="label"::TEXT' in warnings[0]
    as_text = {name: f'{name}="{name}"::TEXT' for name in ("label", "prediction")}
    assert ff.evaluate(file, average="macro", **as_text)["n"].item() == 3


@pytest.mark.parametrize(
    "labels",
    [
        ["['a']", "['b', 'a']"],
        ['["a"]', '["a","b"]'],
        ["['a']", "['a' 'b, c']"],
        ["[0 0 1]", "[1 0 1]"],
        ["[0. 0. 1.]", "[1. 0. 1.]"],
        ["[False  True]", "[ True  True]"],
        ["{a}", '{a,"b c"}'],
        ["[a b]", "[a b, c]"],
        ["[0, 1]", "[1, 1]"],
    ],
)
def test_lists_in_text_are_tags(labels, engine):
    """The first list has one tag, and the second has that and another."""
    log = pl.DataFrame({"label": [*labels, "NA"], "prediction": labels[0]})
    result = ff.evaluate(log, average="micro", engine=engine)
    assert result.select("n", "unlabelled", "tp", "fp", "fn").row(0) == (2, 1, 2, 0, 1)


def test_lists_that_were_counted_as_classes_are_refused():
    tally = ff.tally(pl.DataFrame({"label": ["['a']", "['a', 'b']"], "prediction": "['a']"}))
    assert "holds lists" in refusal(tally, average="micro")


@pytest.mark.parametrize(
    "labels",
    [["[0, 1]", "[1, 0]"], ["(0, 10]", "(10, 20]"], ["[0, 9]", "[10, 19]"], ["[CLS]", "[SEP]"], ["(a, b)", "(c)"]],
)
def test_one_hot_vectors_ranges_and_tokens_are(labels):
    assert macro(pl.DataFrame({"label": labels, "prediction": labels})) == (1, 1)


def test_labels_and_predictions_need_a_class_in_common():
    assert "no class in common" in refusal(pl.DataFrame({"label": [0, 1], "prediction": "LABEL_1"}), average="macro")
    with collect_warnings() as warnings:
        assert macro(pl.DataFrame({"label": "cat", "prediction": ["dog", "emu"]})) == (0, 0)
    assert "no class in common" in warnings[0]


def test_an_exponent_does_not_change_a_whole_number(tmp_path, engine):
    file = write(tmp_path / "a.csv", "label,prediction\n1.000000e+00,1\n0.000000e+00,1.0E+00\n0,0e+00\n")
    assert cells(file, engine=engine) == (1, 1, 1, 0)


def test_7_and_7_point_0_are_one_key(tmp_path, engine):
    write(tmp_path / "logs/day=2026-03-02/a.csv", "label,prediction,shop\n1,1,7.0\n1,1,\n")
    assert sizes(tmp_path / "logs", "shop", engine=engine) == [("7.0", 1), (None, 1)]  # Alone, it may be a version.
    job = write(tmp_path / "job.toml", 'log = "logs"\nstore = "store"\nperiod = "day"\nby = "shop"\n')
    ff.run(job)
    write(tmp_path / "logs/day=2026-03-03/a.csv", "label,prediction,shop\n1,1,7\n")
    assert sizes(tmp_path / "logs", "shop", engine=engine) == [(7, 2), (None, 1)]
    ff.run(job)
    assert sizes(tmp_path / "store", "shop") == [("7", 2), (None, 1)]
    typed = write(tmp_path / "a.parquet", {"label": [1], "prediction": [1], "shop": [7]})
    assert sizes([typed, tmp_path / "logs/day=2026-03-02"], "shop", engine=engine) == [(7, 2), (None, 1)]


def test_true_is_1_though_the_first_rows_are_all_false(tmp_path):
    assert macro(write(tmp_path / "a.csv", "label,prediction\n" + "False,0\n" * 1000 + "True,1\n")) == (1, 1)


def test_versions_that_differ_keep_their_spelling(tmp_path):
    assert sizes(write(tmp_path / "a.csv", "label,prediction,v\n1,1,1.0\n1,1,2\n"), "v") == [("1.0", 1), ("2", 1)]
