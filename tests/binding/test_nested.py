"""Values inside lists, structs, maps and JSON mean the same on every engine, or are refused with the reason."""

import json

import duckdb
import polars as pl
import pytest
from sklearn.metrics import log_loss

import fourfold as ff
from tests.messages import collect_warnings
from tests.samples import accounts, cells, refusal, sizes, write

DOCUMENTS = [
    {"a": {"b c": [10, {"d": "x"}]}, "ok": True, "p": 0.5, "0": "zero", "in": '{"q": 1}'},
    {"a": {"b c": [20]}, "ok": False, "p": 1e-7, "in": '{"q": 2}'},
    {"a": None, "p": None},
]
JSON_LOG = pl.DataFrame({"label": 1, "prediction": 1, "doc": [*map(json.dumps, DOCUMENTS), None]})
ANIMALS = [("cat", (0.7, 0.2, 0.1)), ("dog", (0.5, 0.3, 0.2)), ("emu", (0.1, 0.3, 0.6)), ("dog", (0.1, 0.8, 0.1))]


def make_animal_log(top=3):
    def rank(scores):
        items = [{"label": name, "score": score} for name, score in zip(("cat", "dog", "emu"), scores, strict=True)]
        return sorted(items, key=lambda item: -item["score"])[:top]

    return pl.DataFrame([{"label": label, "output": rank(scores)} for label, scores in ANIMALS])


@pytest.mark.parametrize(
    "sql",
    [
        "doc->'a'->'b c'->>0",
        "json_extract_string(doc, '$.a.\"b c\"[1].d')",
        "doc->>'ok'",
        "(doc->>'p')::DOUBLE",
        "(doc->'p')::DOUBLE * 2",
        "doc->>'0'",
        "doc->>'in'->>'q'",
        "doc->>'absent'",
        "split_part(doc, ',', 1)",
        "split_part(doc, ']', 2)",
    ],
)
def test_json_gives_what_plain_duckdb_gives(tmp_path, engine, sql):
    file = write(tmp_path / "a.parquet", JSON_LOG)
    expected = duckdb.sql(f"SELECT {sql}, count(*) FROM '{file}' GROUP BY ALL ORDER BY ALL").fetchall()
    assert sizes(file, f"key={sql}", engine=engine) == expected


def test_json_filters_and_its_operators_reach_real_objects_too(tmp_path, engine):
    assert accounts(JSON_LOG, where="doc->>'ok' AND (doc->>'p') > 0.1", engine=engine) == (1, 0, 0)
    nested = write(tmp_path / "a.jsonl", "".join(json.dumps({"label": 1, "doc": each}) + "\n" for each in DOCUMENTS))
    assert cells(nested, score="doc->>'p'", engine=engine) == (1, 0, 0, 1)


def test_a_short_list_leaves_its_row_unscored(engine):
    log = pl.DataFrame({"label": 1, "p": [[0.1, 0.9], [0.1], [], None, [0.1, None], [0.1, float("nan")]]})
    assert accounts(log, score="p[2]", engine=engine) == (1, 0, 5)


def test_a_file_without_the_list_is_unscored(tmp_path, engine):
    write(tmp_path / "a.parquet", {"label": [1], "p": [[0.1, 0.9]]})
    write(tmp_path / "b.csv", 'label,p\n1,"[0.8, 0.2]"\n1,NA\n')
    write(tmp_path / "c.parquet", {"label": [1]})
    assert ff.evaluate(tmp_path, score="p[2]", engine=engine).select("tp", "fn", "unscored").row(0) == (1, 1, 2)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_a_list_of_classes_gives_a_score_for_each(tmp_path, engine, suffix):
    log = make_animal_log()
    file = write(tmp_path / f"a.{suffix}", log if suffix == "parquet" else log.write_ndjson())
    result = ff.evaluate(
        file, score="output", average="macro", metrics="accuracy,log_loss,top2_accuracy", engine=engine
    )
    expected_loss = log_loss(*zip(*ANIMALS, strict=True))
    assert result.select("accuracy", "log_loss", "top2_accuracy").row(0) == (0.75, pytest.approx(expected_loss), 1.0)


def test_several_positive_classes_add_their_scores(engine):
    options = {"positive": ["dog", "emu"], "threshold": 0.45, "engine": engine}
    assert cells(make_animal_log(), score="output", **options) == (3, 0, 1, 0)


@pytest.mark.parametrize(
    ("log", "options", "words"),
    [
        (make_animal_log(top=1), {"score": "output", "positive": "dog", "negative": "cat"}, "not only the highest"),
        (make_animal_log(top=2), {"score": "output", "average": "macro"}, "not only the highest"),
        (make_animal_log(), {"score": "output"}, "have the classes 'cat', 'dog', 'emu'"),
        (make_animal_log(), {"score": "output[0].score"}, "count from 1"),
        (make_animal_log(), {"score": "output[1].scor"}, "Did you mean 'score'"),
        (make_animal_log(), {"score": "output[1]"}, "must lead to a number"),
        (pl.DataFrame({"label": 1, "p": [[0.1, 0.9]]}), {"score": "p", "by": "p"}, "as in p[2]"),
        (pl.DataFrame({"label": 1, "p": [0.9]}), {"score": "p[2]"}, "cannot take [2] of a Float64"),
        (pl.DataFrame({"label": 1, "p": ["[a b]"]}), {"score": "p[2]"}, "holds '[a b]', where a JSON list"),
        (pl.DataFrame({"label": 1, "p": ["{'a': 1}"]}), {"score": "p->>'a'"}, "where a JSON list or object is wanted"),
        (JSON_LOG, {"by": "key=doc->'ok'"}, "outside the SQL"),
        (JSON_LOG, {"by": "key=doc->>'$.a[*]'"}, "outside the SQL"),
    ],
)
def test_what_is_refused(engine, log, options, words):
    assert words in refusal(log, engine=engine, **options)


def test_listed_classes_that_differ_by_case_stay_apart():
    rows = [{"label": name, "p": [{"label": each, "prob": float(each == name)} for each in "aAb"]} for name in "aAb"]
    assert ff.evaluate(pl.DataFrame(rows), score="p", average="micro")["accuracy"].item() == 1


def test_a_list_of_classes_serves_as_the_baseline():
    log = make_animal_log().with_columns(score=0.9)
    result = ff.compare(log, against="output", positive="dog", negative="cat", metrics="recall")
    assert result.select("baseline", "candidate").row(0) == (0.5, 1.0)


@pytest.mark.parametrize(("values", "score"), [(["[0.2, 0.8]"], "p.values[2]"), ([[0.2, 0.8]], "p[3]")])
def test_a_path_that_finds_nothing_gets_a_warning_with_an_example(values, score):
    with collect_warnings() as warnings:
        assert accounts(pl.DataFrame({"label": 1, "p": values}), score=score) == (0, 0, 1)
    assert "finds nothing in the table, whose first value is [0.2, 0.8]" in warnings[0]
