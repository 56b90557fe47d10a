"""New, rewritten, replaced and expired files."""

import shutil
from datetime import datetime

import polars as pl
import pytest

import fourfold as ff
from fourfold.ingest import count_files
from tests.jobs.project import Project, count_cells, day

ONE, TWO, THREE = "2020-03-01", "2020-03-02", "2020-03-03"


def test_each_engine_stores_what_the_log_holds(project, engine):
    project.write_job(engine=engine)
    rows = project.write("a.parquet", project.make_rows(1) + project.make_rows(2)) + project.write(
        "b.csv", project.make_rows(2)
    )
    outcome = project.run()
    assert (outcome.files_read, outcome.files_unchanged, outcome.rows_read) == (2, 0, 120)
    assert project.holds(rows)


def test_a_second_run_reads_nothing_and_changes_nothing(project):
    project.write("a.parquet", project.make_rows(1))
    project.run()
    before = project.read_count_files()
    outcome = project.run()
    assert (outcome.files_read, outcome.files_unchanged, outcome.rows_read) == (0, 1, 0)
    assert project.read_count_files() == before


def test_late_rows_count_once_and_other_periods_are_left_alone(project):
    rows = project.write("a.parquet", project.make_rows(1)) + project.write("b.parquet", project.make_rows(2))
    project.run()
    untouched = {name: content for name, content in project.read_count_files().items() if TWO in name}
    rows += project.write("c.parquet", project.make_rows(3) + project.make_rows(1, 2))
    assert project.run_for_actions() == {ONE: "appended", THREE: "added"}
    assert project.holds(rows)
    assert untouched.items() <= project.read_count_files().items()


def test_a_rewritten_file_gives_its_counts_anew_in_every_period(project):
    project.write("a.parquet", project.make_rows(1) + project.make_rows(2))
    other = project.write("b.parquet", project.make_rows(2))
    project.run()
    rows = project.write("a.parquet", project.make_rows(2, 5) + project.make_rows(3))
    assert project.run_for_actions() == {ONE: "emptied", TWO: "recounted", THREE: "added"}
    assert project.holds(rows + other)


def test_append_keeps_the_periods_that_an_overwritten_file_no_longer_has(project):
    rows = project.write("latest.csv", project.make_rows(1))
    project.run()
    rows += project.write("latest.csv", project.make_rows(2))
    project.run(append=ONE)
    assert project.holds(rows)


def test_expired_files_keep_their_history_through_a_rebuild(project):
    rows = project.write("a.parquet", project.make_rows(1)) + project.write(
        "b.parquet", project.make_rows(1) + project.make_rows(2)
    )
    project.run()
    project.remove("a.parquet")
    assert project.run_for_actions() == {ONE: "expired"}
    assert project.run(rebuild=True).files_read == 1
    assert project.holds(rows)


@pytest.mark.parametrize("output", ["all.parquet", "0.parquet", "../merged/all.parquet"])
def test_compaction_replaces(project, output):
    rows = [
        row
        for part in range(3)
        for row in project.write(f"x/{part}.parquet", project.make_rows(1) + project.make_rows(2))
    ]
    project.run()
    project.remove("x/0.parquet", "x/1.parquet", "x/2.parquet")
    project.write(f"x/{output}", rows)
    assert project.run_for_actions() == {ONE: "replaced", TWO: "replaced"}
    assert project.holds(rows)


@pytest.mark.parametrize("first", ["write", "remove"])
def test_a_run_in_the_middle_of_a_compaction_is_corrected_by_the_next(project, first):
    rows = project.write("a.parquet", project.make_rows(1)) + project.write("b.parquet", project.make_rows(1))
    project.run()
    steps = [lambda: project.write("all.parquet", rows), lambda: project.remove("a.parquet", "b.parquet")]
    for step in steps if first == "write" else steps[::-1]:
        step()
        project.run()
    assert project.holds(rows)


def test_replace_settles_a_halfway_compaction_and_never_drops_history_for_nothing(project):
    rows = project.write("a.parquet", project.make_rows(1))
    expired = project.write("b.parquet", project.make_rows(2)) + project.write("c.parquet", project.make_rows(2))
    project.run()
    rows = project.write("all.parquet", rows + project.make_rows(1, 2))
    project.run()
    project.remove("a.parquet", "b.parquet")
    project.run(replace=f"{ONE}..{TWO}")
    assert project.holds(rows + expired)


def test_equal_batches_that_expire_one_by_one_are_no_compaction(project):
    rows = []
    for name in "abc":
        rows += project.write(f"{name}.parquet", project.make_rows(1))
        project.run()
    project.remove("a.parquet")
    assert project.run_for_actions() == {ONE: "expired"}
    assert project.holds(rows)


@pytest.mark.parametrize(("size", "action"), [(10, "appended"), (90, "replaced"), (300, "replaced")])
@pytest.mark.parametrize("runs_between", [0, 1])
def test_few_rows_add_and_about_as_many_replace(project, size, action, runs_between):
    old = project.write("a.parquet", project.make_rows(1, 100))
    project.run()
    project.remove("a.parquet")
    for _ in range(runs_between):
        project.run()
    new = project.write("b.parquet", project.make_rows(1, size))
    assert project.run_for_actions() == {ONE: action}
    assert project.holds(new if action == "replaced" else old + new)


@pytest.mark.parametrize("choice", ["replace", "append"])
@pytest.mark.parametrize(("name", "size"), [("b.parquet", 50), ("elsewhere/b.parquet", 100)])
def test_between_the_two_nothing_is_guessed(project, cli, choice, name, size):
    old = project.write("a.parquet", project.make_rows(1, 100))
    project.run()
    before = project.read_count_files()
    project.remove("a.parquet")
    new = project.write(name, project.make_rows(1, size))
    refused = cli("run", project.path)
    assert refused.exit_code == 2
    assert f"--replace {ONE}" in refused.stderr and f"--append {ONE}" in refused.stderr
    assert project.read_count_files() == before
    settled = cli("run", project.path, f"--{choice}", ONE)
    assert ("A replacement" if choice == "replace" else "An addition") in settled.stdout
    assert project.run().files_read == 0
    assert project.holds(new if choice == "replace" else old + new)


def test_another_partition_adds_to_an_expired_one(project):
    rows = project.write("region=eu/a.parquet", project.make_rows(1))
    project.run()
    project.remove("region=eu/a.parquet")
    rows += project.write("region=us/a.parquet", project.make_rows(1))
    project.run()
    assert project.holds(rows)


def test_late_rows_do_not_replace_an_expired_files_stragglers(project):
    rows = project.write("1.parquet", project.make_rows(1, 100))
    rows += project.write("2.parquet", project.make_rows(2, 100) + project.make_rows(1, 2))
    project.run()
    project.remove("2.parquet")
    rows += project.write("3.parquet", project.make_rows(3, 100) + project.make_rows(1, 3))
    project.run()
    assert project.holds(rows)


def test_renaming_a_file_or_moving_the_project_doubles_nothing(project, tmp_path):
    rows = project.write("hour=1/a.parquet", project.make_rows(1, 3)) + project.write(
        "hour=2/a.parquet", project.make_rows(1)
    )
    project.run()
    (project.folder / "logs/hour=1").rename(project.folder / "logs/hour=01")
    project.run()
    moved = Project(project.folder.rename(tmp_path / "moved"))
    assert moved.run().files_read == 0
    shutil.copytree(moved.folder / "logs", tmp_path / "archive", copy_function=shutil.copyfile)
    moved.write_job(log=str(tmp_path / "archive"))
    moved.run()
    assert moved.holds(rows)


def test_a_missing_or_empty_log_never_empties_the_store(project, cli):
    rows = project.write("a.parquet", project.make_rows(1))
    project.run()
    project.write("a.parquet", [])
    project.run()
    project.remove("a.parquet")
    assert "holds no data files" in cli("run", project.path, "--rebuild").stderr
    (project.folder / "logs").rmdir()
    assert cli("run", project.path).exit_code == 2
    assert project.holds(rows)
    project.write("a.parquet", rows)
    project.run()
    assert project.holds(rows)


def test_a_first_run_on_no_log_leaves_no_store(project, cli):
    assert cli("run", project.path).exit_code == 2
    assert not project.store.exists()


def test_a_rewrite_that_no_longer_passes_the_filter_drops_its_rows(project):
    project.write_job(where="country = 'BR'")
    project.write("a.parquet", project.make_rows(1, country="BR"))
    kept = project.write("b.parquet", project.make_rows(2, country="BR"))
    project.run()
    project.write("a.parquet", project.make_rows(1, country="DE"))
    project.run()
    assert project.holds(kept)


def test_since_and_until_leave_other_periods_for_a_later_run(project):
    first, second, third = (project.make_rows(number) for number in (1, 2, 3))
    project.write("a.parquet", first + second + third)
    project.run(since=TWO, until=day(2))
    assert project.holds(second)
    assert project.run(since=TWO, until=TWO).files_read == 0
    project.run()
    assert project.holds(first + second + third)
    newer = project.write("a.parquet", project.make_rows(3))
    project.run(since=THREE)
    assert project.holds(first + second + newer)
    project.run()
    assert project.holds(newer)


def test_since_skips_date_partitions_unread(project):
    project.write_job(period="day")
    (project.folder / f"logs/day={ONE}").mkdir()
    (project.folder / f"logs/day={ONE}/a.parquet").write_text("damaged")
    rows = project.write(f"day={TWO}/a.parquet", project.make_rows(2))
    assert project.run(since=TWO).files_read == 1
    assert project.holds(rows)


def test_a_forgotten_period_stays_away_until_a_rebuild(project):
    first, second = project.make_rows(1), project.make_rows(2)
    project.write("a.parquet", first + second)
    project.run()
    assert project.run_for_actions(forget=ONE) == {ONE: "forgotten"}
    project.run()
    assert project.holds(second)
    project.run(rebuild=True)
    assert project.holds(first + second)
    shutil.rmtree(project.folder / "logs")
    assert project.run(forget="2020-03").periods == ()
    with pytest.raises(ff.FourfoldError, match="holds no periods"):
        ff.evaluate(project.store)


def test_a_dry_run_says_what_would_change_and_writes_nothing(project):
    project.write("a.parquet", project.make_rows(1))
    assert project.run_for_actions(dry_run=True) == {ONE: "added"}
    assert not project.store.exists()
    project.run()
    before = project.read_store_files()
    project.write("b.parquet", project.make_rows(2))
    assert project.run_for_actions(dry_run=True, forget=ONE) == {ONE: "forgotten", TWO: "added"}
    assert project.read_store_files() == before


def test_a_store_inside_the_log_is_not_read_as_log(project):
    project.write_job(store="logs/store", log="logs/**/*.parquet")
    project.store = project.folder / "logs/store"
    rows = project.write("a.parquet", project.make_rows(1))
    project.run()
    assert project.run().files_read == 0
    assert project.holds(rows)


def test_rows_with_no_date_are_a_period_of_their_own(project):
    rows = project.write("a.parquet", project.make_rows(1) + project.make_rows(1, 5, ts=None))
    rows += project.write("b.parquet", project.make_rows(1, 5, ts=None))
    assert project.run().periods == (ONE, "undated")
    assert project.holds(rows)


def test_a_key_keeps_its_meaning_when_a_later_file_makes_it_text(project):
    for number, (zip_code, dtype) in enumerate([(None, pl.String), ("2134", pl.Int64), ("02134", pl.String)], 1):
        project.write(f"{number}.csv", project.make_rows(number, 10, country=zip_code))
        project.run()
        assert pl.read_parquet(project.store / "counts/*.parquet")["country"].dtype == dtype
    project.write("4.csv", project.make_rows(4, 10, country="2134"))
    project.run()
    sizes = ff.evaluate(project.store, by="country").select("country", pl.col("n") + pl.col("unlabelled"))
    assert sizes.rows() == [("02134", 10), ("2134", 20), (None, 10)]


def test_a_file_that_lacks_a_column_is_counted_as_beside_the_others(project, cli):
    rows = project.write("a.parquet", project.make_rows(1))
    project.run()
    rows += project.write("b.parquet", project.make_rows(2, label=None, country=None), without=["label", "country"])
    assert "no column 'label', so its rows are unlabelled" in cli("run", project.path).stderr
    assert project.holds(rows)


def test_a_third_label_in_a_later_file_is_refused(project):
    def make_log(number, negative):
        return pl.DataFrame(
            {"ts": [day(number)] * 2, "country": "BR", "label": ["fraud", negative], "score": [0.9, 0.1]}
        )

    project.write_job(positive="fraud")
    project.write("a.parquet", make_log(1, "ok"))
    project.run()
    before = project.read_count_files()
    project.write("b.parquet", make_log(2, "unsure"))
    with pytest.raises(ff.FourfoldError, match="'unsure'"):
        project.run()
    assert project.read_count_files() == before


def test_a_damaged_file_stops_the_run_unless_the_job_skips_it(project):
    rows = project.write("a.parquet", project.make_rows(1))
    (project.folder / "logs/b.parquet").write_text("PAR1 cut short")
    with pytest.raises(ff.FourfoldError, match=r"b\.parquet"):
        project.run()
    project.write_job(skip_unreadable=True)
    assert project.run().files_read == 1
    assert project.run().files_read == 0
    rows += project.write("b.parquet", project.make_rows(1))
    assert project.run().files_read == 1
    assert project.holds(rows)


def test_many_small_files_in_batches_that_wait_on_disk(project, monkeypatch):
    monkeypatch.setattr(count_files, "BATCH_FILES", 7)
    monkeypatch.setattr(count_files, "IN_MEMORY_BYTES", 0)
    files = [project.write(f"{index}.parquet", project.make_rows(index % 2 + 1, 3)) for index in range(22)]
    project.run()
    files[4] = project.write("4.parquet", project.make_rows(1, 9))
    project.run()
    assert project.holds([row for rows in files for row in rows])


def test_hours_begin_in_the_jobs_zone(project):
    project.write_job(period="ts:hour", timezone="Asia/Tokyo")
    rows = project.make_rows(1, 4, ts=datetime(2020, 3, 1, 20, 30))
    project.write("a.parquet", pl.DataFrame(rows).with_columns(pl.col("ts").dt.replace_time_zone("UTC")))
    assert project.run().periods == ("2020-03-02T05",)
    assert ff.evaluate(project.store, by="period:day")["period_day"].to_list() == [day(2)]
    assert sum(project.read_published_cells().values()) == sum(count_cells(rows).values())
