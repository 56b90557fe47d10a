"""Which values are positive, which negative, and which rows are left out."""

import itertools
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest

import fourfold as ff
from fourfold.binding.labels import BOOLEAN_WORDS, fold_label, is_text_in, normalize_label, normalize_whole_number
from fourfold.ir.expressions import column
from fourfold.ir.to_polars import to_polars_expr
from fourfold.notes import suppress_messages
from tests.samples import accounts, cells, refusal, with_cells, write

NAN = float("nan")


def log(labels, predictions):
    return pl.DataFrame({"label": labels, "prediction": predictions})


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        (True, False),
        (1, 0),
        (1, -1),
        (1.0, 0.0),
        (1.0, -0.0),
        ("TRUE", " false"),
        ("Yes", "no"),
        ("1.0", "0.0"),
        ("+1", "-1"),
        (Decimal("1.00"), Decimal("0.00")),
    ],
)
def test_boolean_classes_need_no_positive(tmp_path, engine, yes, no):
    frame = with_cells(1, 2, 3, 4, yes, no)
    for source in (frame, write(tmp_path / "a.parquet", frame), write(tmp_path / "a.csv", frame.write_csv())):
        assert cells(source, engine=engine) == (1, 2, 3, 4)


def test_sort_order_never_picks_the_positive_class(tmp_path, engine):
    assert refusal(write(tmp_path / "a.parquet", with_cells(1, 1, 1, 1, "spam", "ham")), engine=engine) == (
        "The labels hold 'ham', 'spam', and Fourfold does not guess the positive class. "
        "Say which is positive with positive='VALUE'."
    )


@pytest.mark.parametrize(
    ("labels", "predictions", "options", "expected"),
    [
        (["Spam ", "SPAM", "ham"], ["spam", " Ham", "HAM"], {"positive": "spam"}, (1, 0, 1, 1)),
        (["spam", "scam", "ham"], ["scam", "ham", "ham"], {"positive": ["spam", "scam"]}, (1, 0, 1, 1)),
        (["spam", "spam", "ham"], [True, False, False], {"positive": "spam"}, (1, 0, 1, 1)),
        ([True, True, False], ["spam", "ham", "ham"], {"positive": "spam"}, (1, 0, 1, 1)),
        ([True, True, False], ["ham", "ham", "ham"], {"positive": "spam"}, (0, 0, 1, 2)),
        (
            ["spam", "spam", "ham"],
            ["block", "allow", "allow"],
            {"positive": ["spam", "block"], "negative": ["ham", "allow"]},
            (1, 0, 1, 1),
        ),
        ([0, 0, 1], [0, 1, 1], {"positive": 0}, (1, 0, 1, 1)),
        ([0, 0, 1], [True, False, False], {"positive": 0}, (1, 0, 1, 1)),
        ([0, 0, 0], [1, 1, 1], {"positive": 0}, (0, 0, 0, 3)),
        ([1, 1, 1], [0, 0, 1], {"positive": 0}, (0, 2, 1, 0)),
        ([-1, -1, 1], [-1, 1, 1], {"positive": -1}, (1, 0, 1, 1)),
        ([1, 1, -1], [1, 0, 0], {}, (1, 0, 1, 1)),
        ([1, 1, -1], [1, 0, 0], {"positive": 1}, (1, 0, 1, 1)),
        ([1, 1, -1], [1, 0, 0], {"positive": 1, "negative": -1}, (1, 0, 1, 1)),
        ([1, 1, 0], [1, -1, -1], {"positive": 1, "negative": 0}, (1, 0, 1, 1)),
        ([2, 2, 1], [2, 1, 1], {"positive": 2}, (1, 0, 1, 1)),
        ([2, 2, 1], [1, 1, 1], {"positive": 2}, (0, 0, 1, 2)),
        ([2, 2, 1], [True, False, False], {"positive": 2}, (1, 0, 1, 1)),
        ([1, 1, 2], [True, False, False], {"positive": 1}, (1, 0, 1, 1)),
        ([4.0, 4.0, 2.0], [4, 2, 2], {"positive": 4.0}, (1, 0, 1, 1)),
        ([1, 0, -1], [1, 0, 1], {"negative": 0}, (1, 0, 1, 0)),
        (["yes", "no", "maybe"], [1, 0, 1], {"positive": "yes", "negative": "no"}, (1, 0, 1, 0)),
        (["ok", "ok"], ["ok", "ok"], {"positive": "fraud"}, (0, 0, 2, 0)),
        (["ok", "ok"], ["ok", "fraud"], {"positive": "fraud"}, (0, 1, 1, 0)),
        (["ok", "pending"], ["ok", "ok"], {"positive": "fraud", "negative": "ok"}, None),
        (["Straße", "x"], ["STRASSE", "x"], {"positive": "straße"}, (1, 0, 1, 0)),
    ],
)
def test_positive_and_negative_name_the_classes(labels, predictions, options, expected):
    if expected is None:
        assert "occurs nowhere" in refusal(log(labels, predictions), **options)
    else:
        assert cells(log(labels, predictions), **options) == expected


@pytest.mark.parametrize(
    ("labels", "predictions", "options", "words"),
    [
        (["fraud", "ok", "pending"], ["ok"] * 3, {"positive": "fraud"}, ["'pending'", "negative="]),
        (["fraud", "ok"], ["fraud", "review"], {"positive": "fraud"}, ["'review'", "negative="]),
        (["fraud", "ok"], ["ok", "ok"], {"positive": "frod"}, ["'frod' occurs nowhere", "'fraud', 'ok'"]),
        (["fraud", "ok"], [True, False], {"positive": "true"}, ["'fraud', 'ok'"]),
        (["fraud", "ok"], [True, False], {"positive": "true", "negative": "false"}, ["'fraud', 'ok'"]),
        (["fraud", "ok"], ["block", "allow"], {"positive": "fraud", "negative": "ok"}, ["'allow', 'block'"]),
        ([1, 0], [1, 0], {"positive": "fraud"}, ["occurs nowhere"]),
        ([1, 0], [2, 2], {"positive": 2}, ["negative="]),
        ([1, 0, -1], [1, 1, 1], {}, ["'-1', '0', '1'", "negative="]),
        ([1, 0, -1], [1, 1, 1], {"positive": 1}, ["negative="]),
        ([1, 2], [1, 2], {}, ["positive="]),
        ([1, 0], ["a", "b"], {}, ["The predictions hold 'a', 'b'"]),
        ([1, 0], [0.9, 0.0], {}, ["0.9", "score="]),
        ([1, 0], ["90%", "10%"], {}, ["score="]),
        ([1, 0], [0.9, 0.2], {"positive": 1, "negative": 0}, ["score="]),
        (["a", "b"], ["a", "b"], {"positive": "a", "negative": "A"}, ["both"]),
        (["a", "b"], ["a", "b"], {"negative": "b"}, ["positive="]),
    ],
)
def test_doubtful_classes_are_refused(labels, predictions, options, words):
    message = refusal(log(labels, predictions), **options)
    assert all(word in message for word in words), message


def test_positive_never_inverts_a_threshold(engine):
    frame = pl.DataFrame({"label": [False, False, True], "score": [0.9, 0.8, 0.1]})
    assert cells(frame, positive=False, engine=engine) == (2, 0, 1, 0)
    assert cells(frame.cast({"label": pl.Int8}), positive=0, negative=1, engine=engine) == (2, 0, 1, 0)
    assert "occurs nowhere" in refusal(frame.with_columns(label=pl.Series(["a", "a", "b"])), positive=True)


def test_values_in_neither_list_are_left_out_and_counted(tmp_path, engine, caplog):
    frame = log(["fraud", "pending", "ok", "ok"], ["fraud", "ok", "review", "ok"])
    assert accounts(write(tmp_path / "a.parquet", frame), positive="fraud", negative="ok", engine=engine) == (2, 1, 1)
    assert caplog.messages[0] == (
        "Of 4 rows, 1 unlabelled and 1 unscored are left out of the metrics. "
        "That includes 'pending', 'review', in neither `positive=` nor `negative=`."
    )


@pytest.mark.parametrize(
    ("yes", "missing"), [(True, None), (1.0, NAN), ("yes", ""), ("yes", "  "), ("yes", "\t"), (b"1", b"")]
)
def test_a_missing_value_is_never_a_negative(tmp_path, engine, yes, missing):
    columns = {"label": [yes, missing, missing, yes], "prediction": [yes, yes, missing, missing]}
    result = ff.evaluate(write(tmp_path / "a.parquet", columns), engine=engine)
    assert result.row(0)[:7] == (1, 2, 1, 1, 0, 0, 0)


def test_the_words_for_missing_in_a_text_file(tmp_path, engine):
    file = write(tmp_path / "a.csv", "country,label,score\nNA,NA,1\nNA,null,1\nNA,1,NaN\nNA,1,N/A\nNA,1,1\n")
    assert ff.evaluate(file, by="country", engine=engine).row(0)[:4] == ("NA", 1, 2, 2)
    regions = write(tmp_path / "b.csv", "label,prediction\nNA,NA\nEU,NA\n")
    assert cells(regions, positive="NA", engine=engine) == (1, 1, 0, 0)


@pytest.mark.parametrize("dtype", [pa.float16(), pa.float32(), pa.float64()])
def test_nan_scores_are_unscored_and_infinities_are_not(tmp_path, engine, dtype):
    scores = pa.array([NAN, None, 0.25, float("inf"), -float("inf")], dtype)
    result = ff.evaluate(
        write(tmp_path / "a.parquet", {"label": [1] * 5, "score": scores}), threshold=0.5, engine=engine
    )
    assert result.row(0)[:7] == (3, 0, 2, 1, 0, 0, 2)


@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.7, 0.9])
@pytest.mark.parametrize("dtype", [pa.float16(), pa.float32(), pa.float64()])
def test_a_score_passes_the_threshold_that_it_was_written_as(tmp_path, engine, dtype, threshold):
    file = write(tmp_path / "a.parquet", {"label": [1, 0], "score": pa.array([threshold, threshold - 0.001], dtype)})
    assert cells(file, threshold=threshold, engine=engine) == (1, 0, 1, 0)


def test_scores_outside_0_to_1_need_a_threshold(tmp_path, engine):
    file = write(tmp_path / "a.parquet", {"label": [1, 1, 0], "score": [2.5, 0.2, -1.0]})
    assert "Pass `threshold=`" in refusal(file, engine=engine)
    assert cells(file, threshold=0, engine=engine) == (2, 0, 1, 0)
    assert cells(file, metrics="roc_auc", engine=engine) == (None,) * 4
    assert cells(file, where="score BETWEEN 0 AND 1", engine=engine) == (0, 0, 0, 1)


def test_the_prediction_decides_unless_a_score_or_threshold_is_asked_for(tmp_path, engine):
    file = write(tmp_path / "a.parquet", {"label": [1, 1], "prediction": [0, 0], "score": [0.6, None]})
    assert (
        cells(file, engine=engine) == cells(file, prediction="prediction", score="score", engine=engine) == (0, 0, 0, 2)
    )
    assert cells(file, score="score", engine=engine) == (1, 0, 0, 0)
    assert cells(file, prediction="prediction", threshold=0.5, engine=engine) == (1, 0, 0, 0)
    with_auc = ff.evaluate(file, metrics="recall,roc_auc", engine=engine)
    assert with_auc.select("n", "unscored", "n_scored").row(0) == (2, 0, 1)


def test_labels_and_predictions_can_be_computed(tmp_path, engine):
    file = write(tmp_path / "a.parquet", {"days": [40, 3, None], "risk": ["High", "Low", "Low"]})
    options = {"label": "late=days > 30", "prediction": "flag=risk <> 'Low'", "engine": engine}
    assert ff.evaluate(file, **options).row(0)[:7] == (2, 1, 0, 1, 0, 1, 0)


def test_an_accent_is_the_same_in_either_unicode_form(engine):
    composed = "r\u00e9el"
    decomposed = "re\u0301el"
    frame = log([composed, decomposed, "ok"], [decomposed, "ok", "ok"])
    assert cells(frame, positive=composed, engine=engine) == (1, 0, 1, 1)


def test_expressions_read_text_as_normalize_label_does():
    parts = (
        ["", " ", "\t"],
        ["", "+", "-", "--"],
        ["0", "1", "01", "10", "YES", "no", "True", "false"],
        ["", ".", ".00"],
    )
    texts = pl.DataFrame({"text": ["".join(each) + each[0] for each in itertools.product(*parts)]})
    words = [normalize_label(text) for text in texts["text"]]

    def apply(expr):
        return texts.select(to_polars_expr(expr)).to_series().to_list()

    assert apply(normalize_whole_number(fold_label(column("text")))) == words
    for word in BOOLEAN_WORDS:
        assert apply(is_text_in(column("text"), [word])) == [each == word for each in words]


def test_a_positive_class_that_never_occurs_is_a_warning():
    with suppress_messages() as messages:
        cells(log(["ok"], ["ok"]), positive="fraud")
    assert [message.is_warning for message in messages if "occurs nowhere" in message.text] == [True]
