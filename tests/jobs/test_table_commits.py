"""A job on a Delta or an Iceberg table follows its commits. test_any_commits.py tries them in any order."""

import json
import os
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

import fourfold as ff
from fourfold.ingest.count_files import FileCounter
from tests.jobs.lakes import LAKES, DeltaLake, IcebergLake, on_days, to_frame
from tests.jobs.project import LABELS, day
from tests.messages import collect_notes, collect_warnings


def open_lake(project, make_lake, tail="", partition_by=("day",), **keys):
    """A table with 40 rows in each of three days, which the job has counted. Its `days` holds them."""
    lake = make_lake(project.folder / "lake", partition_by)
    project.write_job(tail, **{"log": "lake/ml/predictions", **keys})
    lake.days = {number: project.make_rows(number) for number in (1, 2, 3)}
    lake.rows = lake.append([row for rows in lake.days.values() for row in rows])
    project.run()
    return lake


@pytest.fixture(params=LAKES)
def make_lake(request):
    return LAKES[request.param]


@pytest.fixture
def lake(project, make_lake):
    return open_lake(project, make_lake)


@pytest.fixture
def delta(project):
    return open_lake(project, DeltaLake)


def run_for_warnings(project, **options):
    with collect_warnings() as warnings:
        project.run_after(1, **options)
    return " ".join(warnings)


def on(lake, *numbers):
    return [row for number in numbers for row in lake.days[number]]


def test_a_delete_of_most_rows_is_a_replacement(project, lake):
    lake.delete("id > 6")
    assert run_for_warnings(project) == ""
    assert project.holds(lake.rows[:6])


def test_retention_keeps_history_in_silence_and_a_restore_counts_it_once(project, lake):
    late = lake.append(project.make_rows(1, 5))
    version = lake.version
    project.run()
    lake.compact()
    lake.delete(on_days(1))
    assert run_for_warnings(project) == ""
    assert project.holds(lake.rows + late)
    lake.restore(version)
    assert run_for_warnings(project) == ""
    assert project.holds(lake.rows + late)
    assert not ff.query("SELECT expired FROM files", store=project.store)["expired"].any()


def test_a_delete_of_a_later_period_warns_until_the_job_says_what_it_means(project, delta):
    delta.delete(on_days(2))
    warning = run_for_warnings(project, dry_run=True)
    assert "40 rows of 2020-03-02" in warning and "recount='2020-03-02'" in warning
    project.write_job(log="lake/ml/predictions", deletes="retention")
    assert run_for_warnings(project) == ""
    assert project.holds(delta.rows)

    project.write_job(log="lake/ml/predictions", deletes="correction")
    assert "has dropped 40 rows of 2020-03-02" in run_for_warnings(project)
    assert project.holds(on(delta, 1, 3))
    project.run(append=day(2))
    project.run()
    assert project.holds(delta.rows)
    assert project.run_for_actions(recount=day(2)) == {"2020-03-02": "emptied"}


def test_a_day_that_is_deleted_and_loaded_again_warns(project):
    lake = open_lake(project, IcebergLake, deletes="retention")
    lake.delete(on_days(1))
    lake.append(on(lake, 1))
    assert "recount='2020-03-01'" in run_for_warnings(project)
    project.run(recount=day(1))
    assert project.holds(lake.rows)


def test_history_that_is_loaded_again_later_warns(project, delta):
    delta.delete(on_days(1))
    project.run()
    late = delta.append(project.make_rows(1, 2))
    assert run_for_warnings(project) == ""
    delta.overwrite(delta.rows + late)
    assert "they count twice" in run_for_warnings(project)
    project.run(replace=day(1))
    assert project.holds(delta.rows + late)


def test_retention_that_splits_a_file_warns_and_can_be_undone(project, lake):
    lake.delete("id <= 45")
    assert "append='2020-03-01'" in run_for_warnings(project)
    assert project.holds(lake.rows[45:])
    assert project.run_for_actions(append=day(1)) == {"2020-03-01": "restored"}
    assert project.holds(on(lake, 1) + lake.rows[45:])


def test_rows_that_came_and_went_between_two_runs_count_unless_they_were_loaded_again(project, delta):
    late = delta.append(project.make_rows(1, 30))
    delta.delete(on_days(1))
    retried = delta.append(project.make_rows(4))
    delta.delete(on_days(4))
    delta.append(retried)
    assert run_for_warnings(project) == ""
    assert project.holds(delta.rows + late + retried)


def test_an_iceberg_upsert_and_then_retention_lose_no_row(project):
    lake = open_lake(project, IcebergLake)
    changed = [row | {"score": 0.99} for row in lake.rows[:10]]
    lake.iceberg.upsert(to_frame(changed), "id")
    lake.delete(on_days(1))
    assert run_for_warnings(project) == ""
    assert project.holds(changed + lake.rows[10:])


def test_the_last_iceberg_snapshot_is_an_append_only_if_it_was_a_whole_commit(project):
    lake = open_lake(project, IcebergLake)
    lake.delete(on_days(1))
    project.run()
    rows = lake.rows + lake.append(project.make_rows(1, 2))
    lake.iceberg.expire_snapshots()
    assert run_for_warnings(project) == ""

    lake.overwrite(on(lake, 2), on_days(2))
    lake.iceberg.expire_snapshots()
    assert run_for_warnings(project) == ""
    assert project.holds(rows)

    lake.merge([row | {"score": 0.99} for row in on(lake, 3)[:10]])
    lake.iceberg.expire_snapshots()
    with pytest.raises(ff.FourfoldError, match="replace='2020-03-03'"):
        project.run()


@pytest.mark.parametrize("period", ["ts:day", "ts:month"])
def test_a_day_that_is_loaded_again_in_batches_warns(project, period):
    lake = open_lake(project, DeltaLake, period=period)
    lake.delete(on_days(1))
    project.run()
    warned = []
    for batch in (lake.rows[:15], lake.rows[15:30], lake.rows[30:40], project.make_rows(1, 2)):
        lake.append(batch)
        warned.append("they count twice" in run_for_warnings(project))
    assert warned == [False, True, True, False]


def test_a_day_that_is_loaded_again_and_deleted_again_warns(project, delta):
    delta.delete(on_days(1))
    delta.append(on(delta, 1))
    delta.delete(on_days(1))
    assert "they count twice" in run_for_warnings(project)


@pytest.mark.parametrize("partition_by", [["day"], []])
def test_a_delete_of_part_of_the_oldest_period_warns(project, partition_by):
    lake = open_lake(project, DeltaLake, partition_by=partition_by)
    for message in ("A delete took 3 rows of 2020-03-01", "no longer known how 3 rows of 2020-03-01"):
        lake.append(project.make_rows(1, 3))
        project.run()
        lake.delete("id > 120")
        if "no longer known" in message:
            lake.forget_history()
        assert message in run_for_warnings(project)


@pytest.mark.parametrize("partition_by", [["day"], []])
def test_retention_is_silent_where_files_hold_rows_of_other_days(project, partition_by):
    """Each file has a day of another time zone, and a row that came two days late."""
    lake = DeltaLake(project.folder / "lake", partition_by)
    project.write_job(log="lake/ml/predictions")
    for number in (3, 4, 5):
        rows = to_frame(project.make_rows(number) + project.make_rows(number - 2, 1))
        lake.append(rows.with_columns(pl.col("ts") + timedelta(hours=6), day=pl.lit(str(day(number)))))
    project.run()
    lake.delete(on_days(3))
    assert run_for_warnings(project) == ""
    lake.delete(on_days(4))
    lake.forget_history()
    assert run_for_warnings(project) == ""


@pytest.mark.parametrize("names_folders", [True, False])
def test_retention_by_the_hour_is_silent_unless_it_skips_one(project, names_folders):
    flat = {"write.object-storage.enabled": "true", "write.object-storage.partitioned-paths": "false"}
    lake = IcebergLake(project.folder / "lake", [("ts", "hour")], properties={} if names_folders else flat)
    project.write_job(log="lake/ml/predictions")
    start = datetime(2020, 3, 1)
    lake.append([row for hour in range(8, 12) for row in project.make_rows(1, 2, ts=start + timedelta(hours=hour))])
    project.run()
    lake.delete("id <= 2")
    assert run_for_warnings(project) == ""
    lake.delete("id >= 5 AND id <= 6")
    assert "A delete took 2 rows" in run_for_warnings(project)


def test_a_compaction_whose_output_was_vacuumed_leaves_the_counts_of_its_inputs(project, lake):
    late = lake.append(project.make_rows(1, 5) + project.make_rows(2, 5))
    project.run()
    lake.compact()
    lake.delete(on_days(1))
    lake.vacuum()
    assert run_for_warnings(project) == ""
    assert project.holds(lake.rows + late)


def test_without_the_commits_a_run_settles_only_what_is_certain(project, lake):
    late = lake.append(project.make_rows(2, 5))
    project.run()
    lake.delete(on_days(1))
    lake.compact()
    lake.forget_history()
    assert run_for_warnings(project) == ""
    assert project.holds(lake.rows + late)

    other = lake.overwrite(project.make_rows(3, 39), on_days(3))
    lake.forget_history()
    with pytest.raises(ff.FourfoldError, match=r"(?s)2020-03-03: .*commits that would settle it are gone"):
        project.run()
    project.run(replace=day(3))
    assert project.holds(on(lake, 1, 2) + late + other)


def test_a_table_that_is_made_again_is_not_added_to_the_old_one(project, lake):
    lake.delete(on_days(1))
    project.run()
    lake.drop_and_create()
    for rows in (on(lake, 1), on(lake, 2), on(lake, 3)[:-1]):
        lake.append(rows)
    with pytest.raises(ff.FourfoldError, match="replace='2020-03-03'"):
        project.run()
    project.run(replace=day(3))
    assert project.holds(lake.rows[:-1])


def test_a_table_that_is_moved_is_still_followed(project, delta):
    delta.delete(on_days(1))
    project.run()
    delta.folder = Path(shutil.move(delta.folder, project.folder / "moved"))
    delta.delete("id > 100")
    project.write_job(log="moved")
    assert project.run().files_read == 1
    assert project.holds(delta.rows[:100])


def test_a_store_that_recorded_no_version_finds_its_place_in_the_log(project, monkeypatch):
    with monkeypatch.context() as patch:  # Earlier releases took a table for a folder.
        patch.setattr("fourfold.ingest.followed_tables.open_history", lambda table: None)
        lake = open_lake(project, DeltaLake)
        lake.append(project.make_rows(1, 5))
        lake.compact()
        project.run()
        lake.delete(on_days(1))
        project.run()
    lake.restore(2)
    lake.move_to_day(on_days(3), 2)
    project.run()
    assert project.holds(lake.read()) and project.is_sound()


def test_a_folder_that_becomes_a_table_counts_once(project):
    rows = project.write("a.parquet", project.make_rows(1))
    project.run()
    DeltaLake(project.folder / "lake").append(rows)
    project.write_job(log="lake/ml/predictions")
    project.run()
    assert project.holds(rows)


def test_several_tables_and_a_folder_each_keep_their_own_rules(project):
    first, second = DeltaLake(project.folder / "lake"), IcebergLake(project.folder / "lake", name="other")
    project.write_job(log=["lake/ml", "logs"], deletes="correction")
    kept = second.append(project.make_rows(1)) + project.write("a.parquet", project.make_rows(1))
    first.append(project.make_rows(1))
    project.run()
    project.remove("a.parquet")
    first.delete(on_days(1))
    kept += second.append(project.make_rows(1))
    project.run()
    assert project.holds(kept)


def test_a_job_on_one_partition_counts_no_file_of_another(project):
    lake = DeltaLake(project.folder / "lake", ["country", "day"])
    project.write_job(log="lake/ml/predictions/country=BR")
    rows = lake.append(project.make_rows(1) + project.make_rows(2)) + lake.append(project.make_rows(1))
    project.run()
    lake.compact()
    lake.delete(on_days(1))
    project.run()
    assert project.holds([row for row in rows if row["country"] == "BR"])


def test_a_window_leaves_the_other_periods_to_a_later_run(project, delta):
    delta.move_to_day(on_days(2), 3)
    moved = [row for row in delta.read() if row["day"] == str(day(3))]
    project.run(since=day(3))
    assert project.holds(on(delta, 1, 2) + moved)
    assert project.run().files_read == 0
    assert project.holds(on(delta, 1) + moved)


def test_a_commit_during_a_run_is_left_to_the_next(project, delta, monkeypatch):
    count_files = FileCounter.count_files

    def commit_and_count(*args):
        delta.delete("id > 70")
        return count_files(*args)

    delta.delete("id > 100")
    with monkeypatch.context() as patch:
        patch.setattr(FileCounter, "count_files", commit_and_count)
        assert run_for_warnings(project) == ""
    assert project.holds(delta.rows[:100])
    project.run()
    assert project.holds(delta.rows[:70])


def test_a_renamed_column_is_refused_and_a_swapped_one_is_counted_again(project):
    lake = IcebergLake(project.folder / "lake", like=to_frame([]).with_columns(checked=True))
    project.write_job(log="lake/ml/predictions")
    rows = project.make_rows(1)
    lake.append(to_frame(rows).with_columns(checked=True))
    project.run()
    with lake.iceberg.change() as table, table.update_schema() as schema:
        schema.rename_column("label", "first_label")
    with pytest.raises(ff.FourfoldError, match=r"'label', which the Iceberg table .* no longer has"):
        project.run()
    with lake.iceberg.change() as table, table.update_schema() as schema:
        schema.rename_column("checked", "label")
    project.run()
    assert project.holds([row | {"label": True} for row in rows])
    with lake.iceberg.change() as table, table.update_schema() as schema:
        schema.delete_column("first_label")
    assert project.run().files_read == 0


def test_an_iceberg_overwrite_is_known_however_many_commits_follow(project):
    def make_lake(home, partition_by):
        return IcebergLake(home, partition_by, properties={"write.metadata.previous-versions-max": "1"})

    lake = open_lake(project, make_lake, deletes="retention")
    lake.delete(on_days(1))
    rows = lake.append(project.make_rows(4, 2)) + lake.overwrite(project.make_rows(2, 7), on_days(2))
    rows += lake.append(project.make_rows(4, 2)) + lake.append(project.make_rows(4, 2))
    store = project.read_store_files()
    project.run()
    assert project.holds(on(lake, 1, 3) + rows)

    project.replace_store_files(store)
    for path in sorted((lake.folder / "metadata").glob("*.metadata.json"))[:-2]:
        path.unlink()
    with pytest.raises(ff.FourfoldError, match="replace='2020-03-02'"):
        project.run()


def test_snapshots_that_the_snapshot_log_skips_were_one_commit(project):
    """That is how the Java library records a transaction, or a branch that is published."""
    lake = open_lake(project, IcebergLake)
    rows = lake.overwrite(project.make_rows(2, 7), on_days(2))
    path = Path(lake.iceberg.metadata_file)
    metadata = json.loads(path.read_text())
    del metadata["snapshot-log"][-2]
    path.write_text(json.dumps(metadata | {"metadata-log": []}))
    assert run_for_warnings(project) == ""
    assert project.holds(on(lake, 1, 3) + rows)


def test_an_iceberg_table_is_one_table_however_the_job_names_it(project, monkeypatch):
    lake = open_lake(project, IcebergLake)
    for name, value in lake.iceberg.environment.items():
        monkeypatch.setenv(name, value)
    lake.mask([41])
    project.write_job(log=lake.iceberg.url)
    assert project.run().files_read == 1
    lake.mask([81])
    project.write_job(log=os.path.relpath(lake.iceberg.metadata_file, project.folder))
    assert project.run().files_read == 1
    assert project.holds([row for row in lake.rows if row["id"] not in (41, 81)])


def test_an_update_is_no_conflict_between_the_rows_of_an_id(project):
    lake = open_lake(project, DeltaLake, unique="id")
    lake.delete(on_days(1))
    lake.append(on(lake, 1, 2))
    lake.merge([row | {"score": 0.99} for row in on(lake, 3)])
    project.run()
    assert project.holds(on(lake, 1, 2) + [row | {"score": 0.99} for row in on(lake, 3)])


@pytest.mark.parametrize("deletes", ["retention", "correction"])
def test_labels_follow_the_commits_of_their_table(project, deletes):
    rows = project.make_rows(1, 4, label=True) + project.make_rows(2, 4, label=True)
    project.write("a.parquet", rows, without=["label"])
    labels = DeltaLake(project.folder / "lake")
    labels.append(rows)
    project.write_job('[labels]\nlog = "lake/ml/predictions"\nid = "id"\n', deletes=deletes)
    project.run()
    labels.delete(on_days(1))
    labels.delete("id = 5")
    labels.mask([6])
    assert run_for_warnings(project) == ""
    withdrawn = {5, 6} if deletes == "retention" else {1, 2, 3, 4, 5, 6}
    assert project.holds([row | {"label": None} if row["id"] in withdrawn else row for row in rows])


def open_labels(project):
    """A label table with two files in each of two days, which the job has read. Its `rows` are the log's."""
    labels = DeltaLake(project.folder / "lake")
    labels.rows = [row for number in (1, 1, 2, 2) for row in labels.append(project.make_rows(number, 2, label=True))]
    project.write("a.parquet", labels.rows, without=["label"])
    project.write_job('[labels]\nlog = "lake/ml/predictions"\nid = "id"\n')
    project.run()
    return labels


def test_labels_can_be_withdrawn_after_a_rewrite_was_partly_deleted_and_after_a_restore(project):
    labels = open_labels(project)
    labels.merge([labels.rows[0] | {"label": False}, *labels.rows[1:]])
    version = labels.version
    labels.delete(on_days(1))
    project.run()
    labels.delete("id = 5")
    assert run_for_warnings(project) == ""
    expected = {1: False, 5: None}
    assert project.holds([row | {"label": expected.get(row["id"], True)} for row in labels.rows])

    labels.restore(version)
    labels.delete("id = 2")
    assert run_for_warnings(project) == ""
    expected = {1: False, 2: None}
    assert project.holds([row | {"label": expected.get(row["id"], True)} for row in labels.rows])


def test_labels_that_were_rewritten_deleted_and_vacuumed_stay_with_a_warning(project):
    labels = open_labels(project)
    labels.compact()
    labels.delete(on_days(1))
    labels.vacuum()
    assert "go on counting" in run_for_warnings(project)
    assert project.holds(labels.rows)


def test_expired_labels_reach_a_file_that_was_compacted_and_deleted_unseen(project):
    lake = DeltaLake(project.folder / "lake")
    project.write_job(LABELS, log="lake/ml/predictions")
    rows = [row for number in (1, 1, 2) for row in lake.append(project.make_rows(number, 3, label=None))]
    project.write_labels("a.parquet", {1: True})
    project.run()
    project.remove("a.parquet", under="labels")
    project.run()
    lake.compact()
    lake.delete(on_days(1))
    project.write_labels("b.parquet", {7: True})
    project.run()
    assert project.holds([row | {"label": True} if row["id"] in (1, 7) else row for row in rows])


def test_a_damaged_commit_stops_the_run(project, delta):
    delta.delete("id > 100")
    delta.append(project.make_rows(3))
    delta.table.create_checkpoint()
    (delta.folder / "_delta_log" / f"{2:020}.json").write_text('{"remove": {"pa')
    with pytest.raises(ff.FourfoldError, match=r"2\.json"):
        project.run()


def test_a_table_in_a_bucket(project, make_lake, bucket):
    lake = make_lake(project.folder / "lake")
    project.write_job(log=f"{bucket.url}/t")
    rows = lake.append(project.make_rows(1) + project.make_rows(2)) + lake.append(project.make_rows(1))
    bucket.upload_folder(lake.folder, "t")
    project.run()
    lake.compact()
    lake.delete(on_days(1))
    lake.delete("id > 45")
    bucket.upload_folder(lake.folder, "t")
    project.run()
    assert project.holds(rows[:45] + rows[80:])


def test_deletes_takes_two_words_and_needs_a_table(project):
    project.write("a.parquet", project.make_rows(1))
    project.write_job(deletes="corrections")
    with pytest.raises(ff.FourfoldError, match="Did you mean 'correction'"):
        project.run()
    project.write_job(deletes="correction")
    with collect_notes() as notes:
        project.run()
    assert "`deletes` has no effect here: the job reads no Delta or Iceberg table." in notes


def test_init_offers_deletes_for_a_table(project):
    lake = IcebergLake(project.folder / "lake")
    lake.append(project.make_rows(1))
    assert '# deletes = "correction"' in ff.init(lake.folder, output=None)
