"""Parquet from any writer, and files that disagree with one another."""

from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fourfold as ff
from tests.samples import accounts, cells, refusal, sizes, write


def write_log(folder, *files):
    for index, columns in enumerate(files):
        write(folder / f"{index}.parquet", columns)
    return folder


def write_log_with_keys(folder, *keys):
    return write_log(folder, *({"key": key, "label": [1] * len(key), "prediction": [1] * len(key)} for key in keys))


def test_columns_match_by_name_whatever_their_order_width_and_case(tmp_path, engine):
    first = {"label": pa.array([1, 0], pa.int8()), "prediction": [True, True]}
    second = {"other": ["x"], " Prediction": pa.array([0], pa.uint64()), "LABEL": [True]}
    third = {"prediction": [0.0], "label": ["false"]}
    assert cells(write_log(tmp_path, first, second), engine=engine) == (1, 1, 0, 1)
    assert cells(write_log(tmp_path / "text", first, third), engine=engine) == (1, 1, 1, 0)


def test_csv_files_match_by_name(tmp_path, engine):
    write(tmp_path / "a.csv", "label,prediction\n1,0\n")
    write(tmp_path / "b.csv", "prediction,label\n0,1\n0,1\n")
    assert cells(tmp_path, engine=engine) == (0, 0, 0, 3)


def test_a_missing_key_is_null_and_a_missing_label_is_unlabelled(tmp_path, engine, caplog):
    log = write_log(
        tmp_path, {"prediction": [1, 1]}, {"label": [1], "prediction": [1], "device": ["ios"]}, {"label": [0]}
    )
    result = ff.evaluate(log, by="device", engine=engine)
    assert result.select("device", "n", "unlabelled", "unscored").rows() == [("ios", 1, 0, 0), (None, 0, 2, 1)]
    assert "0.parquet has no column 'label'" in caplog.text
    assert accounts(log, where="device IS NULL", engine=engine) == (0, 2, 1)


def test_each_file_is_thresholded_in_its_own_score_type(tmp_path, engine):
    below = 0.699999988079071  # What a float32 0.7 is as a double.
    scores = [
        pa.array([1, 0]),
        pa.array([0.7, 0.69], pa.float32()),
        pa.array([0.7, below]),
        pa.array([Decimal("0.700"), Decimal("0.699")]),
        pa.array([Decimal("0.7"), Decimal("0.6999999")], pa.decimal128(38, 20)),
    ]
    log = write_log(tmp_path, *({"label": [1, 0], "score": score} for score in scores))
    assert cells(log, threshold=0.7, engine=engine) == (5, 0, 5, 0)
    assert accounts(log, where="score >= 0.7", engine=engine) == (5, 0, 0)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ([pa.array(["é"]).dictionary_encode(), pa.array(["é"], pa.large_string()), ["é".encode()]], [("é", 3)]),
        ([pa.array([7], pa.int8()), [7, 2**40]], [(7, 2), (2**40, 1)]),
        ([pa.array([2**64 - 1], pa.uint64()), [-1]], [(-1, 1), (2**64 - 1, 1)]),
        ([[7], ["7", "x"]], [("7", 2), ("x", 1)]),
        ([[7], [7.0, 7.5]], [(7.0, 2), (7.5, 1)]),
        ([pa.array([0.7], pa.float32()), [0.7]], [(0.7, 2)]),
        ([[0.0, -0.0, float("nan"), None]], [(0.0, 2), (None, 2)]),
        ([[True], [1, 0]], [(0, 1), (1, 2)]),
        ([[None], ["x"]], [("x", 1), (None, 1)]),
        ([[None], [None]], [(None, 2)]),
        ([["", " ", None]], [("", 1), (" ", 1), (None, 1)]),
        ([[Decimal("1.50")], [Decimal("1.5")]], [(1.5, 2)]),
        ([[Decimal(2**60), Decimal(2**60 + 1)]], [(2**60, 1), (2**60 + 1, 1)]),
        ([[date(2026, 1, 1)], [datetime(2026, 1, 1)]], [(datetime(2026, 1, 1), 2)]),
    ],
)
def test_a_key_has_one_type_across_files(tmp_path, engine, keys, expected):
    assert sizes(write_log_with_keys(tmp_path, *keys), "key", engine=engine) == expected


def test_a_text_file_goes_along_with_the_parquet_beside_it(tmp_path, engine):
    write(tmp_path / "a.parquet", {"zip": [2134], "day": [date(2026, 1, 1)], "label": [True], "score": [0.9]})
    write(tmp_path / "b.csv", "zip,day,label,score\n2134,2026-01-01,1,90%\n02134,2026-01-02,NA,0.1\n")
    assert sizes(tmp_path, "zip", engine=engine) == [("02134", 0), ("2134", 2)]
    assert sizes(tmp_path, "day", engine=engine) == [(date(2026, 1, 1), 2), (date(2026, 1, 2), 0)]
    assert cells(tmp_path, engine=engine) == (2, 0, 0, 0)


def test_types_that_cannot_meet_name_both_files(tmp_path, engine):
    message = refusal(write_log_with_keys(tmp_path, [1.5], [date(2026, 1, 1)]), by="key", engine=engine)
    assert "0.parquet" in message and "1.parquet" in message
    assert "plain values" in refusal(write_log_with_keys(tmp_path / "lists", [[1, 2]]), by="key", engine=engine)
    assert cells(tmp_path, engine=engine) == (3, 0, 0, 0)


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo", "+05:30"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns", "int96"])
def test_the_last_moment_of_a_day_stays_in_it(tmp_path, engine, unit, zone):
    stored = "ns" if unit == "int96" else unit
    midnight = 1_767_225_600 * {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[stored]
    times = pa.array([midnight - 1, midnight, None], pa.timestamp(stored, zone))
    log = write(
        tmp_path / "a.parquet",
        {"ts": times, "label": [1] * 3, "prediction": [1] * 3},
        use_deprecated_int96_timestamps=unit == "int96",
    )
    days = [(date(2025, 12, 31), 1), (date(2026, 1, 1), 1), (None, 1)]
    assert sizes(log, "ts:day", engine=engine) == days
    assert sizes(log, "ts:hour", engine=engine)[0] == (datetime(2025, 12, 31, 23), 1)
    assert sizes(log, "ts:month", engine=engine)[0] == (date(2025, 12, 1), 1)
    assert sizes(log, "ts", engine=engine)[0][0].year == 2025
    assert accounts(log, where="ts < '2026-01-01'", engine=engine) == (1, 0, 0)


def test_times_with_and_without_a_zone_share_their_days(tmp_path, engine):
    log = write_log_with_keys(
        tmp_path, [datetime(2026, 1, 1, 23)], [datetime(2026, 1, 1, 23, tzinfo=UTC)], [date(2026, 1, 2)]
    )
    assert sizes(log, "key:day", timezone="Asia/Tokyo", engine=engine) == [(date(2026, 1, 1), 1), (date(2026, 1, 2), 2)]


def test_struct_fields_are_columns(tmp_path, engine):
    first = {"truth": [{"is": 1}, None], "model": [{"out": {"p": 0.9}, "name": "a"}, {"out": {"p": 0.1}, "name": "a"}]}
    second = {"truth": [{"is": 0}], "model": [{"name": "b", "new": 1, "out": {"p": 0.8}}]}
    options = {"label": "truth.is", "score": "model.out.p", "engine": engine}
    log = write_log(tmp_path, first, second)
    assert sizes(log, "model.name", **options) == [("a", 1), ("b", 1)]
    assert cells(log, where="model.name = 'b'", **options) == (0, 1, 0, 0)


@pytest.mark.parametrize("form", ["parquet", "csv", "frame"])
def test_columns_that_differ_only_by_case_are_both_reachable(tmp_path, engine, form):
    log = pl.DataFrame({"Y": [1, 1], "y": [0, 1], "Group": ["a", "b"], "group": ["c", "c"]})
    log = log if form == "frame" else write(tmp_path / f"a.{form}", log.write_csv() if form == "csv" else log)
    assert cells(log, label="y", prediction="Y", engine=engine) == (1, 1, 0, 0)
    result = ff.evaluate(log, label="Y", prediction="y", by="group,Group", where='"y" = 0', engine=engine)
    assert result.select("group", "Group", "fn").rows() == [("c", "a", 1)]
    assert "could be any of the columns" in refusal(log, label="y", prediction="Y", by="GROUP", engine=engine)


@pytest.mark.parametrize("form", ["parquet", "csv", "frame"])
@pytest.mark.parametrize(
    "name",
    ['say "x"', "^l.*$", "*", "order by", "a,b", "a=b", "ts:day", "a.b", "'; --", "{0}", "%s", "中文", "file_index"],
)
def test_any_name_is_only_a_name(tmp_path, engine, form, name):
    log = pl.DataFrame({name: [1, 0, 0], "label": [1, 1, 0], "prediction": [0, 0, 0]})
    log = log if form == "frame" else write(tmp_path / f"a.{form}", log.write_csv() if form == "csv" else log)
    result = ff.evaluate(log, prediction=name, by=name, slicing="rollup", engine=engine)
    assert result.columns[:2] == ["slice", name]
    assert [(row[1], row[5:9]) for row in result.rows()] == [(None, (1, 0, 1, 1)), (0, (0, 0, 1, 1)), (1, (1, 0, 0, 0))]


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("alltypes_plain", "bool_col", (4, 4, 0)),
        ("alltypes_plain.snappy", "bool_col", (1, 1, 0)),
        ("alltypes_dictionary", "bool_col", (1, 1, 0)),
        ("alltypes_tiny_pages", "bool_col", (3650, 3650, 0)),
        ("alltypes_tiny_pages_plain", "bool_col", (3650, 3650, 0)),
        ("datapage_v2.snappy", "d", (4, 1, 0)),
        ("rle_boolean_encoding", "datatype_boolean", (36, 26, 6)),
    ],
)
def test_the_parquet_project_s_sample_files(public_data, engine, name, column, expected):
    by = ["string_col", "timestamp_col:month"] if column == "bool_col" else []
    log = public_data / "parquet-testing" / f"{name}.parquet"
    result = ff.evaluate(log, label=column, prediction=column, by=by, engine=engine)
    assert result.select("tp", "tn", "unlabelled").sum().row(0) == expected


def test_an_interval_column_is_no_obstacle(tmp_path, engine, capfd):
    duckdb.sql("SELECT 1 AS label, INTERVAL 1 DAY AS delay, 0 AS prediction").to_parquet(f"{tmp_path}/a.parquet")
    assert cells(tmp_path, engine=engine) == (0, 0, 0, 1)
    assert not capfd.readouterr().err


def test_a_128_bit_column_that_arrow_cannot_read_is_no_obstacle(tmp_path):
    log = pl.DataFrame({"label": [1], "prediction": [0], "big": pl.Series([2**100], dtype=pl.Int128)})
    log.write_parquet(tmp_path / "a.parquet")
    assert cells(tmp_path, engine="polars") == (0, 0, 0, 1)


def test_files_that_differ_only_in_the_name_of_a_struct_keep_their_own_schemas(tmp_path, engine):
    for name in ("old", "new"):
        table = pa.table({name: [{"x": 1}], "label": [1], "prediction": [1]})
        pq.write_table(table, tmp_path / f"{name}.parquet", store_schema=False)
    assert sizes(tmp_path, "old.x", engine=engine) == [(1, 1), (None, 1)]


def test_a_repeated_name_matters_only_where_an_option_names_it(tmp_path):
    file = write(tmp_path / "a.csv", "e,label,e,prediction\n1,1,2,1\n")
    assert cells(file) == (1, 0, 0, 0)
    assert "more than one column named 'e'" in refusal(file, where="2*e > 1")


@pytest.mark.parametrize(
    ("zone", "writer", "day"), [("UTC", "arrow", 31), (None, "org.apache.spark.version", 31), (None, "impala", 1)]
)
def test_int96_is_in_utc_where_its_writer_says_so(tmp_path, engine, zone, writer, day):
    times = pa.array([1_767_225_600_000, 1_767_225_600_001], pa.timestamp("ms", zone))
    table = pa.table({"ts": times, "label": [1, 0], "prediction": [1, 1]}, metadata={writer: "4"})
    pq.write_table(table, log := tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    ((found, rows),) = sizes(log, "ts:day", timezone="America/New_York", engine=engine)
    assert (found.day, rows) == (day, 2)


@pytest.mark.parametrize("zone", [None, "UTC"])
@pytest.mark.parametrize(
    ("unit", "offsets", "where", "rows"),
    [
        ("ns", [-(10**9), -(10**9), 500, 500, 10**9], "ts <= '2026-01-01'", 4),
        ("ms", [-1000, 0, 0, 1000], "ts < '2026-01-01 00:00:00.0005'", 3),
        ("ms", [-1000, 0, 0, 1000], "ts >= '2026-01-01 00:00:00.0005'", 1),
    ],
)
def test_times_are_compared_in_microseconds(tmp_path, engine, zone, unit, offsets, where, rows):
    midnight = 1_767_225_600 * {"ms": 10**3, "ns": 10**9}[unit]
    times = pa.array([midnight + offset for offset in offsets], pa.timestamp(unit, zone))
    ones = [1] * len(offsets)
    log = write(tmp_path / "a.parquet", {"ts": times, "label": ones, "prediction": ones}, row_group_size=2)
    assert accounts(log, where=where, engine=engine) == (rows, 0, 0)
