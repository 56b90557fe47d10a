"""Every valid Parquet file reads, whatever its encodings, and whatever the types of the columns that are not used."""

import os
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fourfold as ff
from tests.messages import collect_warnings
from tests.parquet_samples import assert_pyarrows_values
from tests.samples import cells, refusal, sizes, with_cells, write

TWO_ROWS = {"label": [1, 0], "prediction": [1, 0]}
A, B = uuid.UUID(int=2**127), uuid.UUID(int=2**127 + 1)
KEYS = {
    "uuid": (pa.array([A.bytes, B.bytes], pa.uuid()), [str(A), str(B)]),
    "json": (pa.array(['{"v":1}', '{"v":2}'], pa.json_()), ['{"v":1}', '{"v":2}']),
    "bytes": (pa.array([b"ab", b"\xff\x00"]), ["6162", "ff00"]),
    "unmarked text": (pa.array([b"ab", "é".encode()]), ["ab", "é"]),
    "period": (pa.array(pd.Series(pd.period_range("2026-01", periods=2, freq="Q"))), ["2026Q1", "2026Q2"]),
    "interval": (pa.array(pd.Series(pd.interval_range(0, 20, 2))), ["(0, 10]", "(10, 20]"]),
    "long whole decimals": (pa.array([Decimal(10**30), Decimal(10**30 + 1)]), [str(10**30), str(10**30 + 1)]),
    "long fractions": (
        pa.array([Decimal("1.00000000000000000010"), Decimal("1.00000000000000000020")]),
        ["1.0000000000000000001", "1.0000000000000000002"],
    ),
    "short values of a long type": (pa.array([Decimal("1.5"), Decimal(20)], pa.decimal128(38, 9)), [1.5, 20.0]),
}


def write_ipc(path, table):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)
    return path


CONTAINERS = {
    "parquet": lambda table, folder: write(folder / "a.parquet", table),
    "arrow file": lambda table, folder: write_ipc(folder / "a.arrow", table),
    "arrow table": lambda table, folder: table,
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", KEYS)
def test_a_key_of_an_unusual_type_is_shown_as_its_owner_writes_it(tmp_path, engine, kind, container):
    values, shown = KEYS[kind]
    log = CONTAINERS[container](pa.table({**TWO_ROWS, "key": values}), tmp_path)
    assert sizes(log, "key", engine=engine) == [(each, 1) for each in shown]


def test_a_uuid_in_a_struct_or_a_relation_and_json_in_a_polars_frame(tmp_path, engine):
    relation = duckdb.sql(f"SELECT 1 AS label, 1 AS prediction, '{A}'::UUID AS id, {{'id': id}} AS meta")
    relation.write_parquet(str(tmp_path / "a.parquet"))
    assert sizes(tmp_path / "a.parquet", "meta.id", engine=engine) == sizes(relation, "id") == [(str(A), 1)]
    frame = pl.read_parquet(write(tmp_path / "b.parquet", {**TWO_ROWS, "key": KEYS["json"][0]}))
    assert sizes(frame, "v=key->>'v'", engine=engine) == [("1", 1), ("2", 1)]


def test_long_integers_beside_floats_stay_apart(tmp_path, engine):
    write(tmp_path / "a.parquet", {**TWO_ROWS, "key": [2**60, 2**60 + 1]})
    write(tmp_path / "b.parquet", {**TWO_ROWS, "key": [7.0, float("nan")]})
    assert sizes(tmp_path, "key", engine=engine) == [(str(2**60), 1), (str(2**60 + 1), 1), ("7", 1), (None, 1)]


def test_an_unused_column_of_any_type_stops_no_read(tmp_path, engine):
    others = (
        "1::VARIANT, INTERVAL 1 DAY, TIME '12:00', '1'::BIT, MAP {1: [2]}, uuid(), union_value(a := 1), '\\xFF'::BLOB"
    )
    relation = duckdb.sql(f"SELECT 1 AS label, 1 AS prediction, {others}")
    relation.write_parquet(str(tmp_path / "a.parquet"))
    in_memory = {"label": [1], "prediction": [1], "model": [object()]}
    for log in (tmp_path, relation, in_memory, pd.DataFrame(in_memory), pl.DataFrame(in_memory)):
        assert cells(log, engine=engine) == (1, 0, 0, 0)


def test_float16_scores_in_a_dataframe(engine):
    scores = np.array([0.9, 0.1], np.float16)
    for frame_type in (pl.DataFrame, pl.LazyFrame, pd.DataFrame):
        assert cells(frame_type({"label": [1, 0], "score": scores}), threshold=0.9, engine=engine) == (1, 0, 1, 0)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize(
    ("text", "number"),
    [("DELTA_BYTE_ARRAY", "DELTA_BINARY_PACKED"), ("DELTA_LENGTH_BYTE_ARRAY", "BYTE_STREAM_SPLIT"), ("PLAIN", "PLAIN")],
)
def test_every_encoding(tmp_path, engine, text, number, version):
    log = with_cells(300, 200, 400, 100).with_columns(country=pl.lit("BR"))
    log = pl.concat([log, log.with_columns(country=pl.lit("DE"))])
    encodings = {"country": text, "label": number, "prediction": number}
    file = write(
        tmp_path / "a.parquet", log, use_dictionary=False, column_encoding=encodings, data_page_version=version
    )
    result = ff.evaluate(file, by="country", engine=engine)
    assert result.select("country", "tp", "fp", "tn", "fn").rows() == [
        (name, 300, 200, 400, 100) for name in ("BR", "DE")
    ]


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_beyond_the_range_of_nanoseconds(tmp_path, engine, store_schema):
    log = {**TWO_ROWS, "ts": [datetime(1600, 1, 1), datetime(9999, 12, 31)]}
    file = write(tmp_path / "a.parquet", log, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert sizes(file, "ts:day", engine=engine) == [(date(1600, 1, 1), 1), (date(9999, 12, 31), 1)]


@pytest.mark.parametrize("form", ["table", "markdown", "csv"])
def test_a_time_that_python_cannot_hold_is_printed_or_refused(tmp_path, cli, form):
    log = pl.DataFrame({**TWO_ROWS, "ts": datetime(9999, 12, 31, 23, tzinfo=UTC)})
    options = ("--by", "ts:day", "--timezone", "Asia/Tokyo", "--format", form)
    assert "10000-01-01" in cli("evaluate", write(tmp_path / "a.parquet", log), *options).stdout
    endless = log.with_columns(ts=pl.lit(9 * 10**18).cast(pl.Datetime("us")))
    result = cli("evaluate", write(tmp_path / "b.parquet", endless), "--by", "ts", "--format", form)
    assert (result.exit_code, "beyond the year 262,000" in result.stderr) == (2, True)


def test_a_footer_that_leaves_out_the_number_of_rows(tmp_path, engine):
    file = write(tmp_path / "a.parquet", with_cells(3, 2, 4, 1))
    # In Thrift's compact form: the end of the schema, the field num_rows with the value 10, and the list of row groups.
    content = file.read_bytes()
    assert content.count(b"\x00\x16\x14\x19\x1c") == 1
    file.write_bytes(content.replace(b"\x00\x16\x14\x19\x1c", b"\x00\x16\x00\x19\x1c"))
    assert pq.read_metadata(file).num_rows == 0
    assert cells(file, engine=engine) == (3, 2, 4, 1)
    file.write_bytes(content.replace(b"\x00\x16\x14\x19\x1c", b"\x00\x16\x16\x19\x1c"))
    assert "number of rows" in refusal(file, engine=engine)


@pytest.mark.parametrize("name", ["café.parquet", "café.csv"])
def test_names_in_latin_1(tmp_path, engine, name):
    log = with_cells(3, 2, 4, 1)
    for city in ("León", "Leôn"):
        folder = tmp_path / os.fsdecode(f"city={city}".encode("latin-1"))
        folder.mkdir()
        with open(folder / os.fsdecode(name.encode("latin-1")), "wb") as file:
            (log.write_csv if name.endswith("csv") else log.write_parquet)(file)
    assert sizes(tmp_path, "city", engine=engine) == [("Le\\xf3n", 10), ("Le\\xf4n", 10)]


def test_a_folder_does_not_hide_a_finer_column(tmp_path, engine):
    for day in (1, 2):
        times = [datetime(2026, 3, day, 7), datetime(2026, 3, day, 19)]
        write(tmp_path / f"ts=2026-03-0{day}/a.parquet", {**TWO_ROWS, "ts": times})
    with collect_warnings() as warnings:
        assert len(sizes(tmp_path, "ts:hour", engine=engine)) == 4
        assert cells(tmp_path, where="ts >= '2026-03-01 12:00'", engine=engine) == (1, 0, 2, 0)
        assert cells(tmp_path, where="ts >= '2026-03-02 12:00'", engine=engine) == (0, 0, 1, 0)
    assert not warnings


def test_a_folder_that_contradicts_its_files_gets_a_warning(tmp_path):
    write(tmp_path / "region=EU/a.csv", "label,prediction,region\n1,1,DE\n0,0,FR\n")
    with collect_warnings() as warnings:
        assert sizes(tmp_path, "region") == [("DE", 1), ("FR", 1)]
    assert "region=EU have a column 'region' of their own" in warnings[0]


def test_folders_that_agree_with_their_files_still_rule_files_out(tmp_path):
    log = pl.DataFrame(
        {**TWO_ROWS, "day": [date(2026, 3, 1), date(2026, 3, 2)], "at": datetime(2026, 3, 1, 9), "v": 1.0}
    )
    log.write_parquet(tmp_path, partition_by=["day", "at", "v"])
    write(tmp_path / "day=2026-03-03/a.parquet", "damaged")
    with collect_warnings() as warnings:
        assert cells(tmp_path, where="day = '2026-03-01'", by="at,v") == (1, 0, 0, 0)
    assert not warnings


def test_the_parquet_projects_samples_give_pyarrows_values(public_data, engine):
    paths = sorted((public_data / "parquet-testing" / "encodings").glob("*.parquet"))
    assert len(paths) > 20
    for path in paths:
        assert_pyarrows_values(path, engine)


def test_a_folder_may_write_its_files_value_in_another_way(tmp_path):
    write(tmp_path / "flag=1/day=20260301/a.parquet", pl.DataFrame({**TWO_ROWS, "flag": True, "day": date(2026, 3, 1)}))
    with collect_warnings() as warnings:
        assert sizes(tmp_path, "flag", where="day = 20260301") == [(1, 2)]
    assert not warnings
