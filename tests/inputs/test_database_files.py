"""What is particular to DuckDB's and SQLite's files and connections."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date
from pathlib import Path

import duckdb
import polars as pl
import pytest

import fourfold as ff
from tests.databases import DuckDBFile, SQLiteFile
from tests.samples import cells, refusal, sizes, with_cells, write


@pytest.fixture(params=[DuckDBFile, SQLiteFile], ids=["duckdb", "sqlite"])
def database(request, tmp_path):
    database = request.param(tmp_path / "main.db")
    database.create("predictions", with_cells(1, 2, 3, 4))
    return database


def test_the_only_table_needs_no_name_and_the_file_is_not_touched(database, tmp_path):
    before = Path(database.log).read_bytes(), os.stat(database.log).st_mtime_ns, os.listdir(tmp_path)
    assert cells(database.log) == cells(Path(database.log)) == cells(f"sqlite:///{database.log}") == (1, 2, 3, 4)
    assert (Path(database.log).read_bytes(), os.stat(database.log).st_mtime_ns, os.listdir(tmp_path)) == before


def test_a_database_among_files_is_named_as_one(database, tmp_path):
    file = write(tmp_path / "a.parquet", with_cells(1, 1, 1, 1))
    assert "database. Give it alone" in refusal([file, database.log], skip_unreadable=True)
    assert "is none of those" in refusal(file, table="predictions")
    assert "No file or folder matches" in refusal(tmp_path / "mian.db", table="predictions")
    assert "no DuckDB or SQLite database" in refusal(f"duckdb:///{tmp_path}/mian.db")


def test_a_file_that_was_cut_short_is_an_error(database):
    content = Path(database.log).read_bytes()
    Path(database.log).write_bytes(content[: len(content) // 3])
    assert f"Cannot read {database.log}" in refusal(database.log)


def test_duckdb_says_when_another_process_has_the_file(tmp_path):
    path = tmp_path / "a.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute("CREATE TABLE t AS SELECT 1 AS label, 1 AS prediction")
        other = subprocess.run([sys.executable, "-m", "fourfold", "evaluate", path], capture_output=True, text=True)
        assert other.returncode == 2 and "another process has it open for writing" in other.stderr
        assert cells(path) == (1, 0, 0, 0)
        connection.execute("INSERT INTO t VALUES (0, 0)")
        assert cells(path) == (1, 0, 1, 0)


def test_a_duckdb_connection_is_left_as_it_was():
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'Asia/Tokyo'")
        connection.register("frame", with_cells(1, 2, 3, 4).with_columns(w=-1).to_arrow())
        assert "holds -1" in refusal(connection, table="frame", weight="w")
        connection.execute("BEGIN; CREATE TABLE t AS SELECT 1 AS label, {'p': 0.9} AS output")
        assert cells(connection, table="t", score="output.p") == (1, 0, 0, 0)
        connection.execute("INSERT INTO t FROM t; ROLLBACK")
        assert cells(connection) == (1, 2, 3, 4)


def test_duckdbs_nanoseconds_stay_in_their_day(tmp_path):
    database = DuckDBFile(tmp_path / "a.duckdb")
    database.execute(
        "CREATE TABLE t AS SELECT 1 AS label, 1 AS prediction, '2026-03-01 23:59:59.9999999'::TIMESTAMP_NS ts"
    )
    assert sizes(ff.tally(database.log, by="ts:day"), "ts_day") == [(date(2026, 3, 1), 1)]


def test_a_sqlite_column_may_hold_any_mix_of_values(tmp_path):
    database = SQLiteFile(tmp_path / "a.sqlite")
    database.execute("""
        CREATE TABLE t (label INTEGER, score REAL, shop TEXT, flag BOOLEAN, ts DATETIME, anything, photo);
        INSERT INTO t VALUES
            (1, 0.1 + 0.2, '9', 1, '2026-03-01 10:00:00', 1, x'ff'),
            (1, 0.3, '10', 0, '2026-03-02', 2.5, 1),
            ('', 0.9, '10', 1, '2026-03-02', NULL, NULL),
            (0, '', '10', 1, '2026-03-02', NULL, NULL)
    """)
    result = ff.evaluate(database.log, threshold=0.1 + 0.2, by="shop,flag,anything", where="ts < '2026-03-02 01:00'")
    assert result.select(pl.nth(range(3)), "tp", "fn", "unlabelled", "unscored").rows() == [
        ("10", False, 2.5, 0, 1, 0, 0),
        ("10", True, None, 0, 0, 1, 1),
        ("9", True, 1.0, 1, 0, 0, 0),
    ]
    assert "holds blobs beside other values" in refusal(database.log, by="photo")


def test_a_sqlite_connection_is_left_as_it_was():
    with closing(sqlite3.connect(":memory:", detect_types=sqlite3.PARSE_DECLTYPES)) as connection:
        connection.row_factory = lambda _, row: {"row": row}
        connection.execute("CREATE TABLE t (label, prediction, day DATE)")
        connection.execute("INSERT INTO t VALUES (1, 1, '2026-03-01')")
        assert cells(connection, where="day = '2026-03-01'") == (1, 0, 0, 0) and connection.in_transaction
        connection.commit()
        assert cells(connection) == (1, 0, 0, 0) and not connection.in_transaction
