"""Folders that a real query of Spark Structured Streaming wrote are read by its log."""

import os
import shutil
from collections import Counter
from urllib.parse import unquote

import polars as pl
import pytest

import fourfold as ff
from tests.jobs.project import Project
from tests.messages import collect_notes, collect_warnings
from tests.samples import cells, refusal, sizes, with_cells, write

pytestmark = pytest.mark.service

ODD = "a b/é%+"
# Each batch has one row for ODD and as many for "x" as its number and one, so no two batches have the same size.
SIZES = [(ODD, 4), ("x", 10)]
LOG = "_spark_metadata"


@pytest.fixture(scope="module")
def run_stream(spark, tmp_path_factory):
    """Stream four batches into a folder, of which the third is a compact one."""
    source = tmp_path_factory.mktemp("source")
    for number in range(4):
        rows = with_cells(number + 2, 0, 0, 0).with_columns(
            country=pl.Series([ODD] + ["x"] * (number + 1)), day=pl.lit(f"2020-03-0{number + 1}")
        )
        os.utime(write(source / f"{number}.parquet", rows), (number, number))  # Spark takes the oldest first.
    session = spark.newSession()
    session.conf.set("spark.sql.streaming.fileSink.log.compactInterval", "3")
    schema = session.read.parquet(str(source)).schema

    def run(folder, file_format, *partitions, **options):
        rows = session.readStream.schema(schema).option("maxFilesPerTrigger", 1).parquet(str(source))
        writer = rows.writeStream.format(file_format).partitionBy(*partitions).trigger(availableNow=True)
        writer.start(str(folder), checkpointLocation=f"{folder}-checkpoint", **options).awaitTermination()
        return folder

    return run


@pytest.fixture(scope="module")
def original(run_stream, tmp_path_factory):
    """Its last batch wrote its files, failed before either commit, and was run again."""
    folder = run_stream(tmp_path_factory.mktemp("streams") / "env=prod" / "the sink", "parquet", "country")
    for commits in (folder / LOG, folder.with_name("the sink-checkpoint") / "commits"):
        (commits / "3").unlink()
        (commits / ".3.crc").unlink()
    run_stream(folder, "parquet", "country")
    assert len(list(folder.glob("*/*.parquet"))) == 10
    return folder


@pytest.fixture
def folder(original, tmp_path):
    """A copy, whose log still names the files of the original."""
    return shutil.copytree(original, tmp_path / "logs")


def list_batch(folder, name):
    """The files of a batch, in the order ODD and "x"."""
    paths = pl.read_ndjson((folder / LOG / name).read_bytes().partition(b"\n")[2])["path"].sort()
    return [folder / unquote(path).partition("the sink/")[2] for path in paths]


def test_a_restarted_batch_counts_once(original, spark, engine):
    with collect_notes() as notes, collect_warnings() as warnings:
        assert sizes(original, "country", engine=engine) == SIZES
    assert sorted(Counter(row.country for row in spark.read.parquet(str(original)).collect()).items()) == SIZES
    assert any("Skipped 2 files" in note for note in notes) and not warnings


@pytest.mark.parametrize("path", ["", "logs", "logs/*", "logs/*/*.parquet", "**/part-*"])
def test_however_a_copy_is_reached(folder, tmp_path, path):
    assert sizes(tmp_path / path, "country") == SIZES


def test_a_copy_is_read_and_not_the_original(folder, tmp_path):
    moved = folder.rename(tmp_path / "country=y")
    shutil.rmtree(moved / "country=x")
    assert sizes(moved, "country") == SIZES[:1]


def test_from_inside_the_folder(folder, monkeypatch):
    assert cells(folder / "country=x") == (10, 0, 0, 0)
    assert cells(list_batch(folder, "3")[1]) == (4, 0, 0, 0)
    listed = {path for name in ("2.compact", "3") for path in list_batch(folder, name)}
    assert "not a live file" in refusal(min(set(folder.glob("*/*.parquet")) - listed))
    monkeypatch.chdir(folder)
    assert sizes(".", "country") == SIZES


def test_batches_before_a_compact_one_are_not_needed(folder):
    for name in "01":
        (folder / LOG / name).unlink()
    write(folder / LOG / ".4.1234.tmp", "v1\n{")
    assert sizes(folder, "country") == SIZES


def test_a_csv_sink(run_stream, tmp_path):
    folder = run_stream(tmp_path / "sink", "csv", header=True)
    some_file = min(folder.glob("*.csv"))
    shutil.copy(some_file, folder / "part-00000-01234567-left-by-a-restart.csv")
    assert sizes(folder, "country") == SIZES


def test_a_json_sink_whose_first_files_have_expired(run_stream, spark, tmp_path):
    folder = run_stream(tmp_path / "sink", "json", retention="1ms")
    count = spark.read.json(str(folder)).count()
    assert count < 14
    assert cells(folder) == (count, 0, 0, 0)


def test_in_a_bucket(original, bucket):
    bucket.upload_folder(original, "sink")
    assert sizes(f"{bucket.url}/sink", "country") == SIZES
    assert cells(f"{bucket.url}/sink/country=x/*.parquet") == (10, 0, 0, 0)


@pytest.mark.parametrize(("batch", "rows", "warning"), [("0", 13, False), ("1", 12, True), ("3", 10, True)])
def test_a_listed_file_that_is_gone_is_a_loss_unless_it_is_the_oldest(folder, batch, rows, warning):
    list_batch(folder, batch)[1].unlink()
    with collect_notes() as notes, collect_warnings() as warnings:
        assert cells(folder) == (rows, 0, 0, 0)
    assert any("lists 1 " in note for note in notes)
    assert bool(warnings) == warning


@pytest.mark.parametrize("change", ["backfill", "batch job", "compaction", "rewrite"])
def test_the_work_of_other_writers_gets_a_warning(folder, change):
    rows = with_cells(1, 1, 1, 1)
    if change == "backfill":
        write(folder / "country=x" / "backfill.parquet", rows)
    elif change == "batch job":
        write(folder / "_SUCCESS", "")
    elif change == "compaction":
        shutil.rmtree(folder / "country=x")
        write(folder / "country=x" / "part-00000-01234567-merged.parquet", rows)
    else:
        write(list_batch(folder, "3")[1], rows)
    with collect_warnings() as warnings:
        cells(folder)
    assert len(warnings) == 1 and "streaming folder" in warnings[0]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [("5", "v1", "lacks batch 4"), ("3", "", "damaged"), ("3", 'v1\n{"path":', "damaged"), ("3", "v2", "version v2")],
)
def test_a_log_that_cannot_be_followed_is_refused(folder, name, content, reason):
    write(folder / LOG / name, content)
    assert reason in refusal(folder)


def test_a_job_counts_each_batch_once_and_keeps_those_that_expire(folder, tmp_path):
    def run():
        with collect_warnings() as warnings:
            project.run(as_of="2020-03-05")
        assert not [warning for warning in warnings if "file" in warning]
        return ff.evaluate(project.store, by="period")["n"].to_list()

    project = Project(tmp_path, period="day:day")
    last_batch = (folder / LOG / "3").rename(tmp_path / "3")
    assert run() == [2, 3, 4]
    for path in list_batch(folder, "0"):
        path.unlink()
    assert run() == [2, 3, 4]
    write(folder / LOG / "2.compact", "v1")  # As a sink with a retention writes it.
    last_batch.rename(folder / LOG / "3")
    assert run() == [2, 3, 4, 5]
