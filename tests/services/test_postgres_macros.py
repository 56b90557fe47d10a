"""The functions and aggregates of `fourfold sql --macros --dialect postgres`, on a real server."""

import re

import polars as pl
import pytest
from sklearn.metrics import recall_score, roc_auc_score

import fourfold as ff
from tests.awkward_values import CASES
from tests.databases import Postgres
from tests.doc_files import read_doc_files
from tests.macro_calls import COMPARABLE_CASES, LOG, build_case_log, check_case, check_published, list_log_questions
from tests.new_metric import NAME, add_metric
from tests.samples import with_cells

pytestmark = pytest.mark.service
QUESTIONS = list_log_questions()


@pytest.fixture(scope="module")
def db(postgres):
    """A session of a user who owns one schema and is no superuser."""
    import psycopg

    postgres.execute("CREATE ROLE analyst LOGIN; CREATE SCHEMA analyst AUTHORIZATION analyst")
    with psycopg.connect(Postgres(postgres).log, user="analyst", autocommit=True) as connection:
        connection.execute("SET search_path = analyst")  # Other tests leave tables in the public schema.
        for _ in range(2):
            connection.execute(ff.sql(macros=True, dialect="postgres"))
        yield connection
    postgres.execute("DROP OWNED BY analyst CASCADE; DROP ROLE analyst")


def fetch(db, query):
    return db.execute(query).fetchall()


def run(db, log, question):
    Postgres(db).create("log", log)
    return fetch(db, question.write("postgres"))


@pytest.mark.parametrize(("log", "question"), QUESTIONS.values(), ids=QUESTIONS)
def test_each_macro_on_slices_with_missing_values(db, log, question):
    table = question.evaluate(log)
    question.assert_equal(run(db, table if question.is_on_counts else log, question), table)


@pytest.mark.parametrize("name", COMPARABLE_CASES)
def test_awkward_values(db, name):
    import psycopg

    log = build_case_log(CASES[name])
    Postgres(db).create("log", log)
    check_case(name, lambda question: fetch(db, question.write("postgres")), psycopg.DataError)


def test_published_figures(db, public_data):
    check_published(public_data, lambda log, question: run(db, log, question))


def test_it_has_the_names_of_the_duckdb_macros_each_with_a_comment(db):
    found = fetch(db, "SELECT proname, obj_description(oid) FROM pg_proc WHERE pronamespace = 'analyst'::regnamespace")
    public = {name: comment for name, comment in found if name.startswith("ff_")}
    in_duckdb = set(re.findall(r"MACRO (ff_\w+)", ff.sql(macros=True)))
    assert set(public) ^ in_duckdb == {"ff_scored", "ff_evaluate", "ff_beta_squared"}
    assert all(comment for name, comment in found if name in public)


@pytest.fixture(scope="module")
def large(db):
    db.execute(
        "CREATE TABLE large AS SELECT i % 3 = 0 AS label, (i % 7 < 3)::int AS prediction, (i % 1001) / 1000.0 AS score "
        "FROM generate_series(1, 12000) AS i; ANALYZE large"
    )
    return pl.DataFrame(fetch(db, "SELECT label, prediction, score::float8 FROM large"), ["y", "p", "s"], orient="row")


def test_workers_share_a_scan(db, large):
    calls = "ff_recall(label, prediction), ff_fbeta_ci(label, prediction, 2, 0.8), ff_brier(label, score)"
    query = f"SELECT {calls}, ff_roc_auc(ff_scored(label, score)) FROM large"
    ((recall, interval, brier, auc),) = fetch(db, query)
    with db.transaction():
        for setting in ("parallel_setup_cost", "parallel_tuple_cost", "min_parallel_table_scan_size"):
            db.execute(f"SET LOCAL {setting} = 0")
        assert "Partial Aggregate" in str(fetch(db, f"EXPLAIN {query}"))
        assert fetch(db, query) == [(recall, interval, pytest.approx(brier), pytest.approx(auc))]
    assert (recall, auc) == pytest.approx((recall_score(large["y"], large["p"]), roc_auc_score(large["y"], large["s"])))


def test_a_large_group_is_told_how_to_rank(db, large):
    with pytest.raises(Exception, match=re.escape("ff_roc_auc(ff_scored(label, score))")):
        fetch(db, "SELECT ff_roc_auc(label, score) FROM large")


def test_the_example_in_the_docs(db):
    Postgres(db).create("predictions", log := LOG.filter(country="BR"))
    table = ff.evaluate(log, metrics="recall,roc_auc", ci=0.95)
    ((_, *found),) = fetch(db, read_doc_files("sql.md")["postgres.sql"])
    assert found == pytest.approx(table.select("recall", "recall_low", "recall_high", "roc_auc").row(0))


def test_a_metric_that_is_added_to_the_catalogue(db):
    Postgres(db).create("log", log := with_cells(8, 2, 89, 1))
    with add_metric(), db.transaction(force_rollback=True):
        db.execute(ff.sql(macros=True, dialect="postgres"))
        (found,) = fetch(db, f"SELECT ff_{NAME}(label, prediction), (ff_{NAME}_ci(label, prediction)).* FROM log")
        assert found == pytest.approx(ff.evaluate(log, metrics=NAME, ci=0.95).row(0)[-3:])


def test_classes_match_across_types(db):
    rows = "FROM (VALUES (true, 1, 1.0::real, '1.0'), (false, 0, 0, 'False')) AS t(a, b, c, d)"
    calls = ", ".join(f"ff_accuracy_multiclass(a, {other})" for other in "bcd")
    assert fetch(db, f"SELECT {calls} {rows}") == [(1, 1, 1)]


def test_filter_and_over_work(db):
    rows = "FROM (VALUES (1, 1, 1), (2, 1, 0), (3, 1, 0)) AS t(day, y, p)"
    assert fetch(db, f"SELECT ff_recall(y, p) FILTER (WHERE day < 3) {rows}") == [(0.5,)]
    assert fetch(db, f"SELECT ff_recall(y, p) OVER (ORDER BY day ROWS 1 PRECEDING) {rows}") == [(1,), (0.5,), (0,)]


def test_they_work_with_no_search_path_and_on_enums(db):
    db.execute("CREATE TYPE answer AS ENUM ('yes', 'no')")
    rows = "FROM (VALUES ('yes'::analyst.answer, 0.9), ('yes', 0.2), ('no', 0.3)) AS t(y, s)"
    calls = "analyst.ff_recall(y, analyst.ff_flag(s)), analyst.ff_auc(y, s), analyst.ff_recall_macro(y, y)"
    with db.transaction():
        db.execute("SET LOCAL search_path = ''")
        assert fetch(db, f"SELECT {calls} {rows}") == [(0.5, 0.5, 1)]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("ff_recall('fraud'::text, 1)", "A class must be .*, not fraud. Compare it first"),
        ("ff_recall_ci(1, 1, 95)", "A level must be .*, not 95"),
        ("ff_recall_ci(1, 1, NULL)", "A level must be"),
        ("ff_recall_ci_counts(0.5, 1, 1, 1)", "whole numbers"),
        ("ff_fbeta(1, 1, -1)", "Beta must be"),
        ("ff_log_loss(1, 2)", "A score must be within 0..1, not 2"),
        ("ff_recall_ci(1, 1, w) FROM (VALUES (0.2), (0.5)) AS t(w)", "level differs from row to row"),
        ("ff_f1_macro('NA'::text, 'a')", "may mean missing, not NA"),
        ("ff_f1_macro(1, 0.25)", "scores rather than classes"),
    ],
)
def test_bad_values_are_named(db, call, words):
    with pytest.raises(Exception, match=words):
        fetch(db, f"SELECT {call}")
