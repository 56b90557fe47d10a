import os
import subprocess
import sys
from datetime import UTC, date, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fourfold as ff
from tests.samples import random_log, refusal, sizes, write


@pytest.fixture
def keyed(tmp_path):
    def file(values, dtype=None):
        return write(
            tmp_path / "a.parquet",
            pl.DataFrame({"x": pl.Series(values, dtype=dtype)}).with_columns(label=1, prediction=1),
        )

    return file


def test_bins_close_on_the_left_and_sort_by_value(keyed, engine):
    file = keyed([100.0, 9.0, 8.99, -5.0, -5.1, float("inf"), float("nan"), None])
    expected = [("[-inf, -5)", 1), ("[-5, 9)", 2), ("[9, 100)", 1), ("[100, inf)", 2), (None, 2)]
    assert sizes(file, "x:-5/9/100", engine=engine) == expected
    assert sizes(file, "x:-5/9/100", sort="-x_bin", engine=engine) == [*expected[3::-1], expected[4]]


def test_a_float32_on_an_edge_is_in_the_bin_that_starts_there(keyed, engine):
    assert sizes(keyed([0.7], pl.Float32), "x:0.7", engine=engine) == [("[0.7, inf)", 1)]


@pytest.mark.parametrize(
    ("period", "zone", "start"),
    [
        ("hour", "UTC", datetime(2026, 3, 1, 20)),
        ("day", "UTC", date(2026, 3, 1)),
        ("week", "UTC", date(2026, 2, 23)),
        ("month", "UTC", date(2026, 3, 1)),
        ("hour", "Asia/Kolkata", datetime(2026, 3, 2, 2)),
        ("week", "Asia/Kolkata", date(2026, 3, 2)),
    ],
)
def test_periods_are_cut_in_the_zone_that_was_asked_for(keyed, engine, period, zone, start):
    sunday_evening = datetime(2026, 3, 1, 20, 45, tzinfo=UTC)
    result = ff.evaluate(keyed([sunday_evening]), by=f"x:{period}", timezone=zone, engine=engine)
    assert result[f"x_{period}"].to_list() == [start]


def test_a_timestamp_without_a_zone_is_taken_as_written(keyed, engine):
    assert sizes(keyed([datetime(2026, 3, 1, 23)]), "x:day", timezone="Asia/Tokyo", engine=engine) == [
        (date(2026, 3, 1), 1)
    ]


def test_the_day_on_which_the_clocks_change_keeps_its_25_hours(keyed, engine):
    hours = pl.datetime_range(datetime(2026, 10, 24, 22), datetime(2026, 10, 25, 23), "1h", time_zone="UTC", eager=True)
    assert sizes(keyed(hours), "x:day", timezone="Europe/Madrid", engine=engine) == [
        (date(2026, 10, 25), 25),
        (date(2026, 10, 26), 1),
    ]


def test_the_machine_s_zone_plays_no_part(keyed):
    file = keyed([datetime(2026, 3, 2, 1, tzinfo=UTC)])
    script = (
        "import sys, fourfold as ff\n"
        "for engine in 'polars', 'duckdb':\n"
        "    print(ff.evaluate(sys.argv[1], by='x:day', where=\"x >= '2026-03-02'\", engine=engine)[0, 0])"
    )
    run = subprocess.run(
        [sys.executable, "-c", script, file], env=os.environ | {"TZ": "America/Lima"}, capture_output=True, text=True
    )
    assert run.stdout.split() == ["2026-03-02"] * 2, run.stderr


def test_the_slice_of_null_keys_is_not_the_total(keyed, engine):
    result = ff.evaluate(keyed(["a", None, None]), by="x", slicing="rollup", engine=engine)
    assert result.select("slice", "x", "n").rows() == [("overall", None, 3), ("x", "a", 1), ("x", None, 2)]


@pytest.mark.parametrize(
    ("by", "columns"),
    [
        ("country, version", ["country", "version"]),
        (["country", "version,country"], ["country", "version"]),
        ("k=country IN ('a,b', 'BR'),v=coalesce(version, 0)", ["k", "v"]),
        ("k=country = 'x:day'", ["k"]),
        ("k=version::TEXT,when=ts:week,decade=age / 10:2/4", ["k", "when", "decade"]),
        ('"my key"=age >= 18', ["my key"]),
        ("COUNTRY,ts:Day", ["COUNTRY", "ts_day"]),
        ("label,prediction", ["label", "prediction"]),
        ("age=age >= 18,old=age > 50", ["age", "old"]),
    ],
)
def test_the_ways_to_write_a_key(by, columns, engine):
    result = ff.evaluate(random_log(1), by=by, engine=engine)
    assert result.columns[: len(columns) + 1] == [*columns, "n"]
    assert result.select(pl.sum_horizontal("n", "unlabelled", "unscored").sum()).item() == 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "contry"}, "The log has no column 'contry' for `by=`. Did you mean 'country'?"),
        ({"by": "ts:days"}, "by='ts:days' needs a period, or bin edges such as 18/40/65. Did you mean 'day'?"),
        ({"by": "age:40/18"}, "by='age:40/18' needs under 1,000 finite bin edges that rise"),
        ({"by": "age:day"}, "`by=` needs a date or a timestamp, but 'age' holds float64 values."),
        ({"by": "ts:1/2"}, "`by=` needs a number"),
        ({"by": "k=age,k=ts"}, "The key's name 'k' is taken by another key."),
        ({"by": "country='BR'"}, "by=\"country='BR'\" would make 'country' a constant."),
        (
            {"by": "recall=age"},
            "The key's name 'recall' is a column of the result. Rename it, as in by='my_recall=age'.",
        ),
        ({"by": "slice=age", "slicing": "each"}, "The key's name 'slice' is a column of the result."),
        ({"by": [f"k{i}=age" for i in range(11)], "slicing": "cube"}, "A cube takes at most 10 keys, not 11."),
        ({"by": [f"k{i}=age" for i in range(31)]}, "`by=` takes at most 30 keys, not 31."),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_wrong_key_says_what_to_do(options, message):
    assert refusal(random_log(1), **options).startswith(message)


@pytest.mark.parametrize("name", ["mcc", "slice", "N", "Recall", "class", "actual", "threshold", "overall"])
def test_a_key_may_have_the_name_of_a_column_that_this_result_lacks(engine, name):
    log = pl.DataFrame({name: ["a", "b", "b"]}).with_columns(label=1, prediction=1)
    assert sizes(log, name, engine=engine) == [("a", 1), ("b", 2)]


_PIECES = [
    "age",
    "ts",
    "country",
    "k",
    "ff_rows",
    ":",
    "::",
    "=",
    "/",
    ",",
    "(",
    ")",
    "'",
    '"',
    " ",
    "day",
    "1",
    "-2.5",
    "1e999",
    "nan",
    "\n",
    "\udc80",
    "[",
    ".",
    "*",
]


@settings(max_examples=250)
@given(
    st.lists(st.sampled_from(_PIECES), min_size=1, max_size=7).map("".join) | st.text(),
    st.sampled_from(["by", "by", "where", "sort", "label"]),
)
def test_any_text_gives_a_result_or_a_refusal(text, option):
    try:
        result = ff.evaluate(random_log(1, 20), **{option: text})
    except ff.FourfoldError:
        return
    assert 0 < result.select(pl.sum_horizontal("n", "unlabelled", "unscored").sum()).item() <= 20
