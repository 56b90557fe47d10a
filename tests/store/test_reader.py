"""A store in place of its log, and in SQL."""

from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import f1_score, roc_auc_score

import fourfold as ff
from tests.jobs.project import Project, day

DAYS = (1, 2, 3, 9, 33)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("stored"), by=["country", "id:50/100"], metrics=["f1", "roc_auc"])
    project.all_rows = [row for number in DAYS for row in project.write(f"{number}.parquet", project.make_rows(number))]
    project.log = project.folder / "logs"
    project.run()
    return project


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("evaluate", {}),
        ("evaluate", {"by": ["country", "id:50/100"], "slicing": "cube", "ci": 0.9, "metrics": ["mcc", "f2"]}),
        ("evaluate", {"by": "ts:week", "where": "country = 'BR'", "metrics": ["brier", "log_loss", "ece"]}),
        ("evaluate", {"by": "ts:month", "threshold": 0.3}),
        ("matrix", {"by": "country"}),
        ("calibration", {"bins": 5}),
        ("compare", {"on": "country", "baseline": "BR", "candidate": "DE"}),
    ],
)
def test_a_store_answers_as_its_log_does(project, command, options):
    assert_frame_equal(getattr(ff, command)(project.store, **options), getattr(ff, command)(project.log, **options))


def test_periods_roll_up_and_filter(project):
    weeks = ff.evaluate(project.store, by="period:week", where="period BETWEEN '2020-03-02' AND '2020-03-31'")
    assert weeks.select("period_week", pl.col("n") + pl.col("unlabelled")).rows() == [(day(2), 80), (day(9), 40)]
    with pytest.raises(ff.FourfoldError, match="No rows pass"):
        ff.evaluate(project.store, where="period > '2021-01-01'")


def test_ranking_comes_with_bounds_on_the_exact_value(project):
    labelled = [row for row in project.all_rows if row["label"] is not None]
    exact = roc_auc_score([row["label"] for row in labelled], [row["score"] for row in labelled])
    low, high = ff.evaluate(project.store, metrics="roc_auc").select("roc_auc_min", "roc_auc_max").row(0)
    assert low <= exact <= high < low + 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "device"}, "keys that it holds are 'period', 'country', 'id_bin'"),
        ({"where": "score > 0.5"}, "no key 'score'"),
        ({"by": "period:hour"}, "no hours"),
        ({"label": "truth"}, "counted with label='label'"),
        ({"threshold": 0.4567}, "nearest exact thresholds"),
    ],
)
def test_asking_for_what_it_lacks_says_what_it_holds(project, options, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ff.evaluate(project.store, **options)


def test_a_store_is_not_read_as_files_beside_a_log(project):
    with pytest.raises(ff.FourfoldError, match="is a store"):
        ff.evaluate([project.log, project.store])


def test_weeks_are_not_passed_off_as_months(tmp_path):
    weekly = Project(tmp_path, period="ts:week")
    weekly.write("a.parquet", weekly.make_rows(31) + weekly.make_rows(32))
    weekly.run()
    with pytest.raises(ff.FourfoldError, match="weeks do not add up to months"):
        ff.evaluate(weekly.store, by="period:month")


def test_the_views_and_the_plain_files_agree(project):
    sums = "SELECT country, sum(tp)::BIGINT AS tp, sum(fn)::BIGINT AS fn FROM {} GROUP BY ALL ORDER BY ALL"
    fresh = ff.evaluate(project.log, by="country").select("country", "tp", "fn").rows()
    assert duckdb.sql(sums.format(f"'{project.store}/counts/*.parquet'")).fetchall() == fresh
    for view in ("counts", "metrics"):
        assert ff.query(sums.format(view), store=project.store).rows() == fresh
    assert {"f1", "roc_auc"} <= set(ff.query("FROM metrics", store=project.store).columns)


def test_the_rolling_f1_covers_seven_days_whatever_is_missing(project, cli):
    def f1(last):
        rows = [
            row for row in project.all_rows if 0 <= (day(last) - row["ts"].date()).days < 7 and row["label"] is not None
        ]
        return f1_score([row["label"] for row in rows], [row["score"] >= 0.5 for row in rows])

    sql = Path(__file__).parents[2] / "sql" / "rolling_f1.sql"
    rows = cli("query", "--store", project.store, sql, "--format", "json").rows()
    assert [row["days"] for row in rows] == [1, 2, 3, 2, 1]
    assert [row["f1_7d"] for row in rows] == pytest.approx([f1(last) for last in DAYS])


def test_a_weighted_multiclass_store(tmp_path):
    project = Project(tmp_path, by=[], average="macro", weight="w", score=["cat", "dog", "owl"])
    rows = {"label": ["cat", "dog", "owl", None], "cat": [0.8, 0.6, 0.1, 0.1], "dog": [0.1, 0.3, 0.2, 0.8]}
    rows |= {"owl": [0.1, 0.1, 0.7, 0.1], "w": [1.0, 2.0, 4.0, 1.0]}
    for number in (1, 2):
        project.write(f"{number}.parquet", pl.DataFrame(rows | {"ts": day(number)}))
        project.run()
    options = {"metrics": ["accuracy", "f1", "log_loss"], "ci": 0.95}
    fresh = ff.evaluate(tmp_path / "logs", score="cat,dog,owl", weight="w", average="macro", **options)
    assert_frame_equal(ff.evaluate(project.store, **options), fresh)
    correct = f"SELECT sum(weight) FROM '{project.store}/counts/*.parquet' WHERE actual = predicted"
    assert duckdb.sql(correct).fetchall() == [(10,)]
