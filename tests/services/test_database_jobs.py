"""A job on a database counts its recent periods again, and keeps the older ones after the table has dropped them."""

import random
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.databases import DuckDBFile, Postgres, SQLiteFile
from tests.jobs.project import SCHEMA, Project, day
from tests.messages import collect_warnings

pytestmark = pytest.mark.xdist_group("postgres")

POSTGRES = pytest.param("postgres", marks=pytest.mark.service)
every_database = pytest.mark.parametrize("job", ["duckdb", POSTGRES, "sqlite"], indirect=True)
LABEL_TABLE = '[labels]\ntable = "outcomes"\nid = "id"\n'


class DatabaseJob(Project):
    def __init__(self, folder, database):
        self.database = database
        database.create("predictions", pl.DataFrame(schema=SCHEMA))
        super().__init__(folder)

    def write_job(self, tail="", **keys):
        super().write_job(tail, **{"log": self.database.log, "table": "predictions", "lookback": "3d", **keys})

    def insert(self, rows):
        self.database.insert("predictions", pl.DataFrame(rows, SCHEMA))
        return rows

    def insert_days(self, *numbers):
        return self.insert([row for number in numbers for row in self.make_rows(number)])

    def delete(self, condition):
        self.database.execute(f"DELETE FROM predictions WHERE {condition}")

    def run_for_warnings(self, number, **options):
        with collect_warnings() as warnings:
            self.run_after(number, **options)
        return " ".join(text for text in warnings if "overdue" not in text)


@pytest.fixture(params=["duckdb"])
def job(request, tmp_path):
    if request.param == "postgres":
        return DatabaseJob(tmp_path, Postgres(request.getfixturevalue("postgres")))
    return DatabaseJob(tmp_path, (DuckDBFile if request.param == "duckdb" else SQLiteFile)(tmp_path / "log.db"))


def on_days(rows, *numbers):
    return [row for row in rows if row["ts"] and row["ts"].date() in map(day, numbers)]


@every_database
def test_late_rows_and_labels_count_once_and_old_periods_stay(job):
    rows = job.insert_days(1, 2, 3, 4, 5, 6) + job.insert(job.make_rows(1, 3, ts=None))
    assert job.run_after(6).rows_read == 243 and job.holds(rows)
    assert job.run_after(6).changes.is_empty()

    job.delete(f"ts < '{day(3)} 12:00:00'")
    job.insert(job.make_rows(4, 5))  # Too late.
    rows += job.insert_days(5, 7) + job.insert(job.make_rows(1, 2, ts=None))
    job.database.execute(f"UPDATE predictions SET label = TRUE WHERE label IS NULL AND ts >= '{day(6)}'")
    for row in on_days(rows, 6, 7):
        row["label"] = True if row["label"] is None else row["label"]
    actions = job.run_for_actions(as_of=day(8))
    assert actions == {str(day(5)): "recounted", str(day(6)): "recounted", str(day(7)): "added", "undated": "recounted"}
    assert job.holds(rows) and job.is_sound()


@pytest.mark.parametrize("job", ["duckdb", POSTGRES], indirect=True)
@pytest.mark.parametrize(
    ("column_type", "period"),
    [("timestamptz", "ts:day"), ("timestamptz", "ts:hour"), ("date", "ts:week"), ("text", "t=ts:day")],
)
def test_only_the_recent_rows_are_read_in_any_zone(job, column_type, period):
    job.insert_days(*range(1, 16))
    job.database.execute(f"CREATE VIEW typed AS SELECT CAST(ts AS {column_type}) AS ts, label, score FROM predictions")
    options = {"table": "typed", "timezone": "Pacific/Kiritimati"}
    job.write_job(period=period, by=[], **options)
    job.run_after(15)
    job.insert(job.make_rows(14) + job.make_rows(16))
    assert job.run_after(15).rows_read < 400
    expected = ff.evaluate(job.database.log, by=period, **options)
    assert ff.evaluate(job.store, by="period").rows() == expected.rows()


def test_after_a_long_pause_no_period_is_missed(job):
    rows = job.insert_days(1, 2)
    job.run_after(1)
    rows += job.insert_days(1, 2, 3, 10, 20)
    job.run_after(20)
    assert job.holds(rows)


@every_database
def test_rows_that_expire_within_the_lookback_stay_with_a_warning(job):
    job.write_job(lookback="30d")
    rows = job.insert_days(1, 2, 3, 4)
    job.run_after(4)
    job.delete(f"ts < '{day(2)} 12:00:00'")
    assert f"lost rows of {day(1)}, {day(2)}, within `lookback`" in job.run_for_warnings(4)
    assert job.holds(rows)
    job.insert(job.make_rows(1, 1))  # One straggler does not take the place of a day.
    assert "lost rows" in job.run_for_warnings(4) and job.holds(rows)
    job.delete("TRUE")
    assert "lost rows" in job.run_for_warnings(4) and job.holds(rows)
    job.run_after(4, recount=f"{day(1)}..{day(3)}")
    assert job.holds(on_days(rows, 4))


@every_database
def test_a_delete_that_is_not_of_the_oldest_rows_is_a_correction(job):
    rows = job.insert_days(1, 2, 3, 4, 5)
    job.run_after(5)
    job.delete(f"ts >= '{day(3)}' AND (ts < '{day(4)}' OR country = 'BR')")
    assert f"no rows of {day(3)} any more" in job.run_for_warnings(5)
    assert job.holds(on_days(rows, 1, 2) + [row for row in on_days(rows, 4, 5) if row["country"] != "BR"])


def test_with_corrections_the_lookback_always_equals_the_table(job):
    job.write_job(deletes="correction")
    rows = job.insert_days(1, 2, 3, 4, 5)
    job.run_after(5)
    job.delete(f"ts < '{day(5)}'")
    assert not job.run_for_warnings(5) and job.holds(on_days(rows, 1, 2, 5))


def test_older_periods_are_counted_when_asked_for(job):
    rows = job.insert_days(1, 2, 3, 9)
    job.run_after(9, since=day(2))
    assert job.holds(on_days(rows, 2, 3, 9))
    late = job.insert_days(2, 3)
    job.run_after(9)
    assert job.holds(rows)
    job.run_after(9, recount=day(2))
    assert job.holds(rows + on_days(late, 2))
    job.run_after(9, forget=day(1))
    job.run_after(9)
    assert job.holds(on_days(rows, 2, 3, 9) + on_days(late, 2))
    job.run_after(9, rebuild=True)
    assert job.holds(rows + late)
    with pytest.raises(ff.FourfoldError, match="use `recount=`"):
        job.run_after(9, append=day(2))


def test_a_rebuild_keeps_what_the_table_has_dropped(job):
    rows = job.insert_days(1, 2, 3, 9)
    job.run_after(9)
    job.delete(f"ts < '{day(2)} 12:00:00'")
    job.write_job(by=["country", "high=score > 0.9"])
    assert f"fewer rows of {day(2)}" in job.run_for_warnings(9, rebuild=True)
    assert job.holds(rows)
    job.write_job(where="score > 0.2")
    with pytest.raises(ff.FourfoldError, match="cannot be counted again"):
        job.run_after(9, rebuild=True)
    job.run_after(9, rebuild=True, forget=f"{day(1)}..{day(2)}")
    assert job.holds([row for row in on_days(rows, 3, 9) if row["score"] > 0.2])


def test_a_job_may_change_the_length_of_its_periods(job):
    rows = job.insert_days(1, 2, 3, 9)
    job.write_job(period="ts:week")
    job.run_after(9)
    job.write_job()
    job.run_after(9, rebuild=True)
    assert job.holds(rows)


def test_a_store_of_files_goes_on_with_a_table(job):
    job.write_job(log="logs/", table=None, lookback=None)
    rows = job.write("old.parquet", job.make_rows(1) + job.make_rows(5))
    job.run_after(5)
    job.write_job()
    job.insert(on_days(rows, 5))
    rows += job.insert_days(6)
    assert "counted from another log" in job.run_for_warnings(6)
    assert job.holds(rows)


@every_database
def test_labels_may_be_in_another_table(job):
    rows = job.insert(job.make_rows(1, label=None) + job.make_rows(5, label=None))
    job.database.create("outcomes", pl.DataFrame({"id": [1, 41], "label": [True, True]}))
    job.write_job(LABEL_TABLE + 'negative_after = "2d"')
    job.run_after(5)
    job.database.insert("outcomes", pl.DataFrame({"id": [42], "label": [True]}))
    job.run_after(7)
    assert job.holds([row | {"label": row["id"] in (1, 41, 42)} for row in rows])
    job.database.execute("DELETE FROM outcomes")
    assert f"Rows of {day(5)} have lost their labels" in job.run_for_warnings(7)
    job.write_job(LABEL_TABLE + 'negative_after = "2d"', by=["country", "high=score > 0.9"])
    assert f"Rows of {day(1)}, {day(5)} have lost their labels" in job.run_for_warnings(7, rebuild=True)
    assert job.holds([row | {"label": row["id"] in (1, 41, 42)} for row in rows])


def test_labels_that_came_during_a_pause_count_before_their_period_is_final(job):
    rows = job.insert(job.make_rows(1, label=None) + job.make_rows(2, label=None))
    job.database.create("outcomes", pl.DataFrame({"id": [1], "label": [True]}))
    job.write_job(LABEL_TABLE + 'negative_after = "2d"')
    job.run_after(2)
    job.database.insert("outcomes", pl.DataFrame({"id": [2], "label": [True]}))
    job.run_after(20)
    assert job.holds([row | {"label": row["id"] in (1, 2)} for row in rows])


def test_retention_does_not_wear_a_month_away(job):
    job.write_job(period="ts:month", lookback="35d")
    job.insert_days(1, 10, 20, 35)
    job.run_after(35)
    for number in (5, 15):
        job.delete(f"ts < '{day(number)}'")
        assert "lost rows of 2020-03-01" in job.run_for_warnings(40)
        assert ff.tally(job.store).rows == 160


def test_a_stray_old_row_does_not_hide_retention(job):
    job.write_job(deletes="retention")
    rows = job.insert(job.make_rows(-9000, 1)) + job.insert_days(1, 2, 3, 4, 5)
    job.run_after(5)
    job.delete(f"ts >= '{day(1)}' AND ts < '{day(5)}' AND id <> {rows[90]['id']}")
    assert not job.run_for_warnings(5) and job.holds(rows)


@pytest.mark.parametrize("keys", [{"where": "score >= 0"}, {"period": "ts:week"}], ids=str)
def test_a_changed_job_does_not_cut_down_a_period_that_has_partly_expired(job, keys):
    rows = job.insert_days(1, 2, 9)
    job.run_after(9)
    job.delete(f"ts < '{day(1)} 12:00:00'")
    job.write_job(**keys)
    with pytest.raises(ff.FourfoldError, match="cannot be counted again"):
        job.run_after(9, rebuild=True)
    assert job.holds(rows)


def test_labels_in_files_outlast_their_files(job):
    rows = job.insert(job.make_rows(1, label=None))
    job.write_job('[labels]\nlog = "labels/"\nid = "id"\n')
    job.write_labels("a.csv", {1: True, 2: False})
    job.run_after(1)
    job.remove("a.csv", under="labels")
    job.write_labels("b.csv", {3: True})
    job.run_after(2)
    assert job.holds([row | {"label": {1: True, 2: False, 3: True}.get(row["id"])} for row in rows])


@pytest.mark.parametrize("job", ["duckdb", POSTGRES], indirect=True)
def test_unique_and_cluster_give_what_they_give_on_files(job, tmp_path):
    rows = job.insert_days(1, 40)
    rows += job.insert(rows[:9])
    keys = {"unique": "id", "cluster": "unit=id % 7"}
    gate = '[[gate]]\nmetric = "recall"\nmin = 0.1\n'
    files = Project(tmp_path / "files", gate, **keys)
    files.write("a.parquet", rows)
    expected = files.run_after(40).gates
    for own_keys in (keys, {"cluster": keys["cluster"]}):
        job.write_job(gate, **own_keys)
        assert_frame_equal(job.run_after(40).gates, expected)
        assert job.holds(rows[:80] if "unique" in own_keys else rows)
        shutil.rmtree(job.store)


def test_a_period_that_has_not_changed_is_not_judged_again(job):
    job.write_job('[[gate]]\nmetric = "recall"\nmin = 0.9\n')
    job.insert(job.make_rows(1, label=True, score=0.1))
    assert job.run_after(1).failed
    job.insert(job.make_rows(2, label=True, score=0.9))
    outcome = job.run_after(2)
    assert outcome.judged == (str(day(2)),) and not outcome.failed


def test_a_dropped_column_changes_nothing(job):
    rows = job.insert_days(1)
    job.run_after(1)
    job.database.execute("ALTER TABLE predictions DROP COLUMN country")
    with pytest.raises(ff.FourfoldError, match="reads the column 'country'"):
        job.run_after(1)
    assert job.holds(rows)


@pytest.mark.parametrize(
    ("keys", "tail", "words"),
    [
        ({"table": None}, "", "needs a line such as table ="),
        ({"table": "missing"}, "", "has no table 'missing'"),
        ({"lookback": "soon"}, "", "a length of time"),
        ({}, LABEL_TABLE + 'negative_after = "3d"', "must be longer than `negative_after"),
        ({"log": "logs/", "table": None}, "", "lookback goes with a log in a database"),
        ({"log": "logs/", "table": None, "lookback": None}, LABEL_TABLE + 'log = "log.db"', "cannot take its labels"),
    ],
)
def test_what_a_job_is_refused_for(job, keys, tail, words):
    job.write_job(tail, **keys)
    with pytest.raises(ff.FourfoldError, match=words):
        job.run_after(1)
    assert not job.store.exists()


@every_database
def test_init_writes_a_job_that_runs_and_no_file_holds_the_password(job, cli, monkeypatch):
    rows = job.insert_days(1, 2)
    monkeypatch.chdir(job.folder)
    url = job.database.log.replace("fourfold@", "fourfold:hunter2@")
    assert cli("init", url, "--table", "predictions", "--by", "country", "--force").exit_code == 0
    assert 'lookback = "35d"' in job.path.read_text() and "hunter2" not in job.path.read_text()
    assert "Counted 80 rows of the table predictions." in cli("run", job.path, "--as-of", day(3)).stdout
    assert job.holds(rows)

    monkeypatch.setenv("WAREHOUSE", url)
    job.write_job(log="${WAREHOUSE}", report="store/report.html", prometheus="store/job.prom")
    result = cli("run", job.path, "--as-of", day(3), "--format", "json")
    assert result.exit_code == 0 and "hunter2" not in result.stdout + result.stderr
    assert not any(b"hunter2" in content for content in job.read_store_files().values())
    job.path.write_text('log = "postgresql://fourfold:hunter2@127.0.0.1/logs\n')
    assert "hunter2" not in cli("run", job.path).stderr


def test_any_nights_leave_every_row_that_came_in_time(job):
    draw, kept = random.Random(3), []
    for night in range(4, 16):
        for age in draw.sample(range(3), 2):
            kept += job.insert(job.make_rows(night - age, draw.randrange(1, 9)))
        job.delete(f"ts < '{day(night - draw.randrange(3, 6))} 09:00:00'")
        job.run_after(night, rebuild=night % 5 == 0)
        assert job.holds(kept)
