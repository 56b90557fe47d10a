"""Delta tables are read by their live files, and other table formats are refused."""

from datetime import date

import polars as pl
import pytest

import fourfold as ff
from tests.delta_tables import commit, read_actions, with_features
from tests.samples import cells, refusal, sizes, with_cells, write

deltalake = pytest.importorskip("deltalake")


def on_day(day, *counts):
    return with_cells(*counts).with_columns(day=date(2026, 1, day))


@pytest.fixture
def table(tmp_path):
    """Its first version is overwritten, and its files are still there."""
    for rows in (on_day(1, 9, 9, 9, 9), pl.concat([on_day(1, 1, 2, 3, 4), on_day(2, 1, 0, 0, 0)])):
        deltalake.write_deltalake(tmp_path / "lake" / "t", rows, mode="overwrite", partition_by="day")
    return tmp_path / "lake" / "t"


def test_only_live_files_count(table, engine):
    assert sizes(table, "day", engine=engine) == [(date(2026, 1, 1), 10), (date(2026, 1, 2), 1)]


@pytest.mark.parametrize("path", ["lake", "lake/*", "lake/t/*/*.parquet", "lake/**/*.parquet", "lake/t/day=*"])
def test_however_the_table_is_reached(table, tmp_path, path):
    assert cells(tmp_path / path) == (2, 2, 3, 4)


def test_from_inside_the_table(table, monkeypatch):
    assert cells(table / "day=2026-01-01") == (1, 2, 3, 4)
    monkeypatch.chdir(table / "day=2026-01-01")
    assert cells(".") == cells("*.parquet") == (1, 2, 3, 4)
    assert "not a live file" in refusal(table / read_actions(table, "add")[0]["path"])


def test_partition_values_come_from_the_log(tmp_path):
    rows = with_cells(3, 0, 0, 0).with_columns(part=pl.Series(["a b/%c:", "02134", None]))
    deltalake.write_deltalake(tmp_path, rows, partition_by="part")
    deltalake.DeltaTable(tmp_path).create_checkpoint()
    assert sizes(tmp_path, "part") == [("02134", 1), ("a b/%c:", 1), (None, 1)]


def test_a_job_follows_appends_and_compaction(table, cli, tmp_path):
    job = write(tmp_path / "job.toml", 'log = "lake/t"\nstore = "store"\nperiod = "day"\n')
    assert cli("run", job).exit_code == 0
    deltalake.write_deltalake(table, on_day(1, 1, 0, 0, 0), mode="append")
    assert cli("run", job, "--format", "json").rows()["files_read"] == 1
    deltalake.DeltaTable(table).optimize.compact()
    assert cli("run", job).exit_code == 0
    assert cells(tmp_path / "store") == (3, 2, 3, 4)


def test_the_printed_query_lists_live_files(tmp_path):
    deltalake.write_deltalake(tmp_path, with_cells(1, 1, 1, 1))
    assert read_actions(tmp_path, "add")[0]["path"] in ff.sql(tmp_path)


def test_an_emptied_table_is_empty(table):
    deltalake.DeltaTable(table).delete()
    assert "The log is empty" in refusal(table)


def test_an_unknown_feature_or_a_broken_log_is_refused(table):
    commit(table, with_features("timeTravelPlus"))
    assert "timeTravelPlus" in refusal(table)
    write(table / "_delta_log" / f"{3:020}.json", "{not json")
    assert "Cannot read the log of the Delta table" in refusal(table)


@pytest.mark.parametrize(
    ("metadata_file", "kind"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")]
)
@pytest.mark.parametrize("path", ["", "t", "t/data", "t/data/day=1", "t/data/*/*.parquet"])
def test_other_table_formats_are_refused(tmp_path, metadata_file, kind, path):
    write(tmp_path / "t" / "data" / "day=1" / "0.parquet", with_cells(1, 1, 1, 1))
    write(tmp_path / "t" / metadata_file, "{}")
    assert f"{kind} table" in refusal(tmp_path / path)


@pytest.mark.parametrize("path", ["", "**/*.parquet"])
def test_a_store_inside_the_log_is_skipped(tmp_path, path):
    write(tmp_path / "0.parquet", with_cells(1, 1, 1, 1))
    write(tmp_path / "store" / "fourfold-store.json", "{}")
    write(tmp_path / "store" / "tallies" / "0.parquet", with_cells(1, 1, 1, 1))
    assert cells(tmp_path / path) == (1, 1, 1, 1)
