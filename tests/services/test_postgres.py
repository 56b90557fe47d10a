"""The printed query on a real PostgreSQL."""

import json
from datetime import UTC, datetime

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import fourfold as ff
from tests.class_score_logs import class_score_log, compute_with_sklearn
from tests.databases import Postgres
from tests.every_system import assert_same, questions
from tests.other_writers import LABELS, SCORES, assert_expected
from tests.samples import clinic
from tests.scored_logs import assert_holds

pytestmark = [pytest.mark.service, pytest.mark.xdist_group("postgres")]


def create_table(db, name, frame):
    return Postgres(db).create(name, frame)


def run_query(db, table, sample=None, **options):
    cursor = db.execute(ff.sql(sample, dialect="postgres", table=table, **options))
    names = [column.name for column in cursor.description]
    return pl.DataFrame(cursor.fetchall(), names, orient="row", infer_schema_length=None)


@pytest.fixture(scope="module")
def table(postgres, log):
    return create_table(postgres, "public.predictions", log)


@questions
@pytest.mark.parametrize("sampled", [False, True], ids=["unseen", "sampled"])
def test_the_query_gives_evaluates_table(postgres, table, log, options, sampled):
    assert_same(run_query(postgres, table, log if sampled else None, **options), ff.evaluate(log, **options))


def test_the_clinic_by_hand(postgres):
    result = run_query(postgres, create_table(postgres, "clinic", clinic()), positive="enfermo")
    assert result.select("tp", "fp", "tn", "fn", "accuracy", "precision").row(0) == (8, 2, 89, 1, 0.97, 0.8)


def test_numeric_and_smallint_columns(postgres):
    postgres.execute("CREATE TABLE typed (label numeric(3, 2), score numeric(3, 2), weight smallint)")
    postgres.execute("INSERT INTO typed VALUES (1, 0.7, 30000), (1, 0.69, 30000), (0, 'NaN', 1), (0, 0.1, 2)")
    result = run_query(postgres, "typed", threshold=0.7, weight="weight", metrics="recall")
    assert result.row(0) == (3, 0, 1, 30000.0, 0.0, 2.0, 30000.0, 0.5)


def test_an_empty_table_has_no_metrics(postgres):
    result = run_query(postgres, create_table(postgres, "nothing", clinic().clear()), positive="enfermo", ci=0.95)
    assert result.select("n", "tp", "f1", "f1_low").row(0) == (0, 0, None, None)


def test_long_names_stay_apart(postgres, table, log):
    options = {"by": [f"{'k' * 63}a=country", f"{'k' * 63}b=version"], "slicing": "each"}
    found = run_query(postgres, table, **options)
    expected = ff.evaluate(log, **options)
    assert_same(found.rename(dict(zip(found.columns, expected.columns, strict=True))), expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"label": "animal"}, "neither positive nor negative"),
        ({"label": "animal", "positive": "cat"}, "neither positive nor negative"),
        ({"weight": "logit"}, "a weight must be"),
        ({"score": "logit"}, "scores leave 0..1"),
        ({"score": "logit", "metrics": "brier"}, "no probabilities"),
    ],
)
def test_bad_values_fail_the_query(postgres, table, options, words):
    with pytest.raises(Exception, match=f"fourfold: .*{words}"):
        run_query(postgres, table, **options)


@pytest.mark.parametrize(("zone", "hour"), [("CET", 14), ("MET", 14), ("EET", 15), ("WET", 13), ("EST", 7)])
def test_a_zone_that_is_also_an_abbreviation_keeps_its_summer_time(postgres, zone, hour):
    log = pl.DataFrame({"label": True, "prediction": True, "ts": datetime(2026, 7, 1, 12, tzinfo=UTC)})
    result = run_query(postgres, create_table(postgres, "summer", log), by="ts:hour", timezone=zone)
    assert result["ts_hour"].item() == datetime(2026, 7, 1, hour)


@pytest.mark.parametrize("setting", ["on", "off"])
def test_a_backslash_means_the_same_under_either_setting(postgres, setting):
    log = pl.DataFrame({"label": True, "prediction": True, "path": ["a\\n", "a\n", "a\n", "a.", "a\\'"]})
    table = create_table(postgres, "paths", log)
    postgres.execute(f"SET standard_conforming_strings = {setting}")
    try:
        for where in ("path = 'a\\n'", "ends_with(path, '.')", "path = 'a\\'''"):
            assert run_query(postgres, table, where=where)["n"].item() == 1, where
    finally:
        postgres.execute("RESET standard_conforming_strings")


@pytest.mark.parametrize("score", ["proba[2]", "p=(response->>'$.a[0].p')::DOUBLE"])
@pytest.mark.parametrize("sampled", [False, True], ids=["unseen", "sampled"])
def test_a_score_in_an_array_or_in_json(postgres, score, sampled):
    responses = [json.dumps({"a": [{"p": each}]}) for each in SCORES]
    log = pl.DataFrame({"label": LABELS, "proba": [[1 - each, each] for each in SCORES], "response": responses})
    table = create_table(postgres, "nested", log)
    assert_expected(run_query(postgres, table, log if sampled else None, score=score, metrics="f1,roc_auc"))


def test_many_class_scores(postgres):
    log, names, labels, scores = class_score_log(18, 120)
    expected = compute_with_sklearn(labels, scores) | {"roc_auc": roc_auc_score(labels, scores, multi_class="ovr")}
    create_table(postgres, "class_scores", log)
    assert_holds(run_query(postgres, "class_scores", score=names, metrics=list(expected)).row(0, named=True), expected)
