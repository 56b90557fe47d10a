"""Which edits of a job its store accepts as they are, which need a rebuild, and what the refusal says."""

import polars as pl
import pytest

import fourfold as ff
from tests.jobs.project import LABELS, day

LOG = pl.DataFrame(
    {
        "id": [1, 2, 3, 4],
        "ts": day(1),
        "country": ["BR", "BR", "DE", "DE"],
        "label": [1, 0, 1, 0],
        "prediction": [1, 1, 0, 0],
        "score": [0.9, 0.2, 0.4, 0.6],
    }
)
BY_TIME = 'order_by = "at"\n'


def run_then_edit(project, before, after, log=LOG):
    project.write("a.parquet", log)
    project.write_labels("a.csv", {1: 1, 2: 0}, at=[1, 2])
    project.write_job(**before)
    project.run()
    project.write_job(**after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"prediction": "prediction", "score": "score", "score_digits": 2, "bins": 20, "approximate": True}),
        ({"score": "score", "threshold": 0.5}, {"score": "score"}),
        ({"threshold": 0.3}, {"threshold": 0.3, "prediction": "label"}),
        ({"by": ["country", "id"]}, {"by": "id,country"}),
        ({"by": "ts:day"}, {"by": "ts:day", "period": "ts"}),
        ({"by": "ts:day", "period": "ts"}, {"by": "ts:day"}),
        ({"where": " id>1 "}, {"where": "id > 1"}),
        ({"average": "macro"}, {"average": "micro"}),
        ({"tail": LABELS}, {"tail": LABELS + BY_TIME}),
        ({"tail": LABELS + 'negative_after = "48h"'}, {"tail": LABELS + 'negative_after = "2d"'}),
    ],
)
def test_an_edit_that_alters_no_count_is_accepted(project, before, after):
    run_then_edit(project, before, after)
    counts = pl.read_parquet(project.store / "counts/*.parquet")
    project.run()
    assert pl.read_parquet(project.store / "counts/*.parquet").equals(counts)
    contents = project.read_count_files()
    assert project.run().files_read == 0 and project.read_count_files() == contents


@pytest.mark.parametrize(
    ("before", "after", "key", "words"),
    [
        ({}, {"approximate": False}, "approximate", "approximate was not set and is now false"),
        ({}, {"score": "score"}, "score", 'score was not set and is now ["score"]'),
        ({}, {"period": "ts:week", "label": "label"}, "period", 'period was "ts" and is now "ts:week"'),
        ({}, {"threshold": 0.5}, "threshold", "counts: threshold was not set and is now 0.5"),
        ({}, {"average": "macro"}, "average", "average was not set and is now given"),
        ({}, {"score_digits": 3}, "score_digits", "score_digits was not set and is now 3"),
        ({"threshold_column": "id"}, {"threshold_column": "label"}, "threshold_column", 'was "id" and is now "label"'),
        ({"tail": LABELS + BY_TIME}, {"tail": LABELS}, "order_by", 'order_by was "at" and is now not set'),
        ({}, {"tail": LABELS}, "id", 'id was not set and is now "id"'),
    ],
)
def test_an_edit_that_alters_counts_is_refused_by_its_key(project, before, after, key, words):
    run_then_edit(project, before, after)
    with pytest.raises(ff.FourfoldError, match="The job has changed") as refusal:
        project.run()
    assert refusal.value.option == key and f"{words}. Undo" in str(refusal.value)


def test_columns_that_differ_only_in_case_are_told_apart(project):
    run_then_edit(project, {"score": "score"}, {"score": "Score"}, LOG.with_columns(Score=1 - pl.col("score")))
    with pytest.raises(ff.FourfoldError, match=r'score was \["score"\] and is now \["Score"\]'):
        project.run()


def test_a_job_may_come_to_use_a_column_that_its_log_has_gained(project):
    run_then_edit(project, {}, {"threshold": 0.3}, LOG.drop("score"))
    project.write("a.parquet", LOG)
    with pytest.raises(ff.FourfoldError, match=r"threshold was not set and is now 0\.3"):
        project.run()
    project.run(rebuild=True)
    assert ff.evaluate(project.store).select("tp", "fp", "tn", "fn").row(0) == (2, 1, 1, 0)


def test_a_new_positive_class_applies_to_expired_periods_too(project):
    run_then_edit(project, {"score": "score"}, {"score": "score", "positive": 0}, LOG.head(3))
    project.remove("a.parquet")
    project.run(rebuild=True)
    assert pl.read_parquet(project.store / "counts/*.parquet").select("tp", "fp", "tn", "fn").sum().row(0) == (
        0,
        1,
        1,
        1,
    )


def test_a_store_with_no_periods_takes_any_job(project):
    run_then_edit(project, {}, {})
    project.run(forget=day(1))
    project.write_job(threshold=0.3, by=[])
    project.run()
    assert ff.evaluate(project.store).select("tp", "fp", "tn", "fn").row(0) == (2, 1, 1, 0)
