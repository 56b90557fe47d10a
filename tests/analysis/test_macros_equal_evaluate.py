"""Every DuckDB macro gives what `evaluate` does."""

import re

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.awkward_values import CASES, REFUSED
from tests.macro_calls import (
    COMPARABLE_CASES,
    LOG,
    build_case_log,
    check_case,
    check_published,
    list_log_questions,
    list_names,
)
from tests.samples import write

pytestmark = pytest.mark.xdist_group("macros")
QUESTIONS = list_log_questions()


@pytest.fixture(scope="module")
def db():
    with duckdb.connect() as connection:
        connection.execute(ff.sql(macros=True))
        yield connection


def run(db, log, question):
    db.register("log", log.to_arrow())
    return db.sql(question.write("duckdb")).fetchall()


@pytest.mark.parametrize(("log", "question"), QUESTIONS.values(), ids=QUESTIONS)
def test_each_macro_on_slices_with_missing_values(db, log, question):
    table = question.evaluate(log)
    question.assert_equal(run(db, table if question.is_on_counts else log, question), table)


def test_the_thorough_questions_leave_out_no_macro(db):
    questions = list_log_questions(is_thorough=True).values()
    called = {name for _, question in questions for name in re.findall(r"ff_\w+", question.write("duckdb"))}
    found = db.sql("SELECT function_name FROM duckdb_functions() WHERE starts_with(function_name, 'ff_')").fetchall()
    helpers = {"ff_flag", "ff_class", "ff_row_weight", "ff_beta_squared", "ff_evaluate"}
    assert {name for (name,) in found} - called == {*helpers, "ff_flag_rate_counts", "ff_selection_rate_counts"}


@pytest.mark.parametrize("name", COMPARABLE_CASES)
def test_awkward_values(db, name, tmp_path):
    build_case_log(CASES[name]).write_parquet(path := tmp_path / "log.parquet")
    check_case(name, lambda question: db.sql(question.write("duckdb", f"'{path}'")).fetchall(), duckdb.DataError)

    case = CASES[name]
    if "threshold_column" in case.options:
        return
    query = f"FROM ff_evaluate('{path}'{''.join(f', {key} := {value!r}' for key, value in case.options.items())})"
    if case.expected == REFUSED:
        with pytest.raises(duckdb.DataError):
            db.sql(query).select("tp").fetchall()
    else:
        assert_frame_equal(db.sql(query).pl(), ff.evaluate(path, **case.options))


def test_published_figures(db, public_data):
    check_published(public_data, lambda log, question: run(db, log, question))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": ["country", "animal"], "metrics": [name for name, _, more in list_names("count") if not more]},
        {"by": "country", "metrics": "Recall, f0.5,support,mcc,tpr", "ci": 0.8},
        {"by": "country", "metrics": ["precision", "specificity", "support"], "ci": 0.99, "weight": "amount"},
        {"by": "country,animal", "count": "times", "ci": 0.95},
        {"by": "country", "metrics": "roc_auc,f1,brier,ap", "weight": "amount", "count": "times"},
        {"by": "country", "score": "narrow"},
        {"score": "narrow", "threshold": 0.7, "metrics": "recall,ks"},
        {"score": "amount", "metrics": "auc"},
        {"score": "amount", "prediction": "prediction", "metrics": "f1,auc"},
    ],
    ids=str,
)
def test_the_table_macro(db, options):
    db.register("log", LOG.to_arrow())
    found = db.sql(f"FROM ff_evaluate(log{''.join(f', {key} := {value!r}' for key, value in options.items())})").pl()
    assert_frame_equal(found, ff.evaluate(LOG, **options), rel_tol=1e-9)


def test_the_table_macro_takes_names_as_names(db):
    odd = 'it\'s a "b", c; --'
    log = pl.DataFrame({odd: ["x", None], "y y": [1, 0], "p'": [1, 1]})
    db.register("my log", log.to_arrow())
    query = "FROM ff_evaluate('\"my log\"', by := [$key], label := 'y y', prediction := 'p''')"
    assert db.sql(query, params={"key": odd}).pl().select(odd, "tp", "fp").rows() == [("x", 1, 0), (None, 0, 1)]
    query = "WITH t AS (SELECT 1 AS label, 0 AS prediction) SELECT fn FROM ff_evaluate(t)"
    assert db.sql(query).fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("metrics := 'recal'", "has no metric recal"),
        ("metrics := 'x\"); --'", "has no metric"),
        ("metrics := 'roc_auc', ci := 0.95", "has no interval for roc_auc"),
        ("ci := 95", "A level must be"),
        ("score := 'amount'", "Give a threshold"),
        ("label := 'animal'", "A class must be"),
        ("by := 'nation'", "nation"),
        ("by := 'Recall'", "The key recall is a column of the result"),
    ],
)
def test_the_table_macro_refuses(db, arguments, words):
    db.register("log", LOG.to_arrow())
    with pytest.raises(duckdb.Error, match=words):
        db.sql(f"FROM ff_evaluate(log, {arguments})").fetchall()


def test_the_table_macro_sees_0_and_minus_1_in_different_slices(db):
    db.register("log", pl.DataFrame({"g": ["a", "b"], "label": [0, -1], "prediction": True}).to_arrow())
    with pytest.raises(duckdb.Error, match="both 0 and -1"):
        db.sql("FROM ff_evaluate(log, by := 'g') WHERE g = 'a'").fetchall()


def test_the_table_macro_does_not_take_a_type_from_the_first_rows(db, tmp_path):
    write(tmp_path / "late.csv", "label,score\n" + "0,0\n1,1\n" * 15_000 + "1,0.4\n")
    write(tmp_path / "a.parquet", {"label": [0, 1], "score": [0, 1]})
    write(tmp_path / "b.parquet", {"label": [1], "score": [0.4]})
    for path in ("late.csv", "*.parquet"):
        assert db.sql(f"SELECT fn FROM ff_evaluate('{tmp_path / path}', threshold := 0.3)").fetchall() == [(0,)]
