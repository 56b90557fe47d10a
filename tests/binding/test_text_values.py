"""Numbers and times as people write them convert to the same values in Polars and DuckDB, or are refused."""

import math
import random
from dataclasses import replace
from datetime import UTC, date, datetime

import duckdb
import polars as pl
import pytest

import fourfold as ff
from fourfold.binding.text.key_types import infer_key_type
from fourfold.binding.text.numbers import are_numbers, infer_number_conversion
from fourfold.binding.text.text_column import TextColumn
from fourfold.binding.text.times import are_times, infer_time_conversion
from fourfold.errors import FourfoldError
from fourfold.ir.expressions import column
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import ExpressionWriter
from fourfold.ir.to_polars import to_polars_expr
from fourfold.options.settings import DEFAULT_SETTINGS
from tests.messages import collect_warnings

CONNECTION = duckdb.connect()
CONNECTION.sql("SET TimeZone = 'Asia/Kathmandu'")


def text_column(values, separator=None):
    return TextColumn(pl.LazyFrame({"value": values}, {"value": pl.String}), "x", "log.csv", separator)


def on_both_engines(values, formula):
    frame = text_column(values).values.collect()
    by_polars = frame.select(to_polars_expr(formula)).to_series().to_list()
    CONNECTION.register("cells", frame.to_arrow())
    assert (
        CONNECTION.sql(f"SELECT {ExpressionWriter(DUCKDB).write(formula)} FROM cells").pl()[:, 0].to_list() == by_polars
    )
    return by_polars


def numbers(values, separator=None, **settings):
    return on_both_engines(
        values,
        infer_number_conversion(text_column(values, separator), replace(DEFAULT_SETTINGS, **settings))(column("value")),
    )


def times(values, **settings):
    convert, kind = infer_time_conversion(text_column(values), replace(DEFAULT_SETTINGS, **settings))
    formula = convert(column("value"))
    return on_both_engines(values, formula), kind


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", "-.5", "1e-3", "+2.", "-inf", None, "1.234"], [1, -0.5, 0.001, 2, -math.inf, None, 1.234]),
        (["0.5", "NA", "NaN", "null", "", " ", "None", "#N/A", "-", "#DIV/0!"], [0.5] + [None] * 9),
        (["0.5", "nan"], [0.5, None]),
        ([" 0.5 ", "\u22121"], [0.5, -1]),
        (["0,91", "1,234", "1,5E-3", "n.a."], [0.91, 1.234, 0.0015, None]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1,234,567", "1,234", "12,34,567"], [1234567, 1234, 1234567]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1 234,5", "1\u202f234"], [1234.5, 1234]),
        (["1'234.5"], [1234.5]),
        (["70%", "57.7 %", "0.25"], [0.7, 0.577, 0.25]),
        (["$1,234.50", "-$3", "(4.5)", "5 €"], [1234.5, -3, -4.5, 5]),
        (["0,5", "0.25"], [0.5, 0.25]),
        ([], []),
    ],
)
def test_numbers(values, expected):
    assert numbers(values) == expected


def test_a_clean_column_is_one_cast():
    assert (
        ExpressionWriter(DUCKDB).write(infer_number_conversion(text_column(["1.5"]), DEFAULT_SETTINGS)(column("x")))
        == '"x"::DOUBLE'
    )


@pytest.mark.parametrize(
    ("values", "separator", "by_point", "by_comma"),
    [(["1,234", "7"], ",", 1234, 1.234), (["1.234"], ";", 1.234, 1234), (["1,234", "0,5", "0.5"], None, 1234, 1.234)],
)
def test_a_mark_that_reads_both_ways_needs_the_option(values, separator, by_point, by_comma):
    with pytest.raises(FourfoldError, match=f"'{values[0]}'.*decimal="):
        numbers(values, separator)
    assert are_numbers(text_column(values, separator), DEFAULT_SETTINGS)
    assert numbers(values, separator, decimal=".")[0] == by_point
    assert numbers(values, separator, decimal=",")[0] == by_comma


@pytest.mark.parametrize("value", ["high", "1 2", "1,2,3", "1_000", "0x10", "1e3%", "5 kg", "1.2.3", "(1"])
def test_a_late_value_that_is_no_number_is_named(value):
    values = ["0.5"] * 2000 + [value]
    with pytest.raises(FourfoldError) as raised:
        numbers(values)
    assert f"Column 'x' of log.csv holds {value!r}" in str(raised.value)
    assert not are_numbers(text_column(values), DEFAULT_SETTINGS)


@pytest.mark.parametrize(
    "text",
    [
        *("2026-01-31", "2026/1/31", "20260131", "31.01.2026", "31.1.26", "31/01/2026", "1/31/2026", "1/31/26"),
        *("31 Jan 2026", "31-jan-26", "January 31, 2026", "Sat, 31 Jan 2026", " 2026-01-31 ", "31. 1. 2026"),
    ],
)
def test_dates(text):
    assert times([text, "NA", None]) == ([date(2026, 1, 31), None, None], "date")


def test_times_of_many_forms_in_one_column():
    expected = {
        "2026-01-31T15:04:05": datetime(2026, 1, 31, 15, 4, 5),
        "2026-01-31 15:04": datetime(2026, 1, 31, 15, 4),
        "2026-01-31 15:04:05.12": datetime(2026, 1, 31, 15, 4, 5, 120000),
        "2026-01-31 15:04:05,123": datetime(2026, 1, 31, 15, 4, 5, 123000),
        "2026-01-31 23:59:59.999999999": datetime(2026, 1, 31, 23, 59, 59, 999999),
        "20260131T150405": datetime(2026, 1, 31, 15, 4, 5),
        "1/31/2026 3:04 pm": datetime(2026, 1, 31, 15, 4),
        "1/2/26 12:04:05\u202fAM": datetime(2026, 1, 2, 0, 4, 5),
        "Sept 3, 2026": datetime(2026, 9, 3),
        "3 September 2026": datetime(2026, 9, 3),
        "2026-01-31": datetime(2026, 1, 31),
    }
    assert times(list(expected)) == (list(expected.values()), "timestamp")


def test_offsets_give_instants():
    values = ["2026-01-31T23:30:00Z", "2026-02-01T05:00:00.000+05:30", "2026-01-31 18:30:00 -0500"]
    values += ["2026-02-01 00:30:00+01", "2026-01-31 23:30:00 UTC", "2026-01-31T23:30:00.0000001Z"]
    assert times(values) == ([datetime(2026, 1, 31, 23, 30, tzinfo=UTC)] * 6, "instant")


def test_offsets_on_some_values_are_brought_to_the_zone():
    found = times(["2026-01-31T23:30:00Z", "2026-01-31 23:30:00"], timezone="Europe/Madrid")
    assert found == ([datetime(2026, 2, 1, 0, 30), datetime(2026, 1, 31, 23, 30)], "timestamp")


def test_the_order_of_day_and_month_comes_from_any_row_or_the_option():
    with pytest.raises(FourfoldError, match=r"'03/04/2026'.*date_format='dmy' or date_format='mdy'"):
        times(["03/04/2026"])
    assert are_times(text_column(["03/04/2026"]), DEFAULT_SETTINGS)
    assert times(["03/04/2026"] * 2000 + ["4/13/2026"])[0][0] == date(2026, 3, 4)
    assert times(["04/04/2026"])[0] == [date(2026, 4, 4)]
    assert times(["03/04/2026"], date_format="dmy")[0] == [date(2026, 4, 3)]
    assert times(["03/04/2026"], date_format="%m/%d/%Y")[0] == [date(2026, 3, 4)]
    assert times(["26-04-03"], date_format="ymd")[0] == [date(2026, 4, 3)]
    assert times(["2026_03_04 15h30"], date_format="%Y_%d_%m %Hh%M")[0] == [datetime(2026, 4, 3, 15, 30)]
    assert times(["2026-03-04"], date_format="%d/%m/%Y")[0] == [date(2026, 3, 4)]


@pytest.mark.parametrize("value", ["soon", "2026-02-30", "13/13/2026", "2026-01-31 23:59:60", "31.1.69", "46053", "7"])
def test_a_late_value_that_is_no_time_is_named(value):
    values = ["2026-01-31"] * 2000 + [value]
    with pytest.raises(FourfoldError, match=f"Column 'x' of log.csv holds '{value}'"):
        times(values)
    assert not are_times(text_column(values), DEFAULT_SETTINGS)


@pytest.mark.parametrize("form", ["ydm", "%Q", "%d/%m", "%Y %H"])
def test_a_wrong_date_format_is_refused(form):
    with pytest.raises(FourfoldError, match="date_format="):
        times(["03/04/2026"], date_format=form)


def test_a_column_with_no_values_is_of_no_kind():
    empty = text_column(["NA", None])
    assert (
        are_numbers(empty, DEFAULT_SETTINGS),
        are_times(empty, DEFAULT_SETTINGS),
        infer_key_type(text_column([None])).data_type,
    ) == (
        False,
        False,
        "text",
    )
    assert times(["NA", None]) == ([None, None], "date")


def test_keys_are_typed_only_if_they_survive_the_round_trip():
    assert infer_key_type(text_column(["1", "-20", None])).data_type == "integer"
    assert infer_key_type(text_column(["2026-01-31", None])).data_type == "date"
    for odd in ("1.10", "02134", "+1", "-0", "NA", "9" * 20):
        assert infer_key_type(text_column(["1"] * 2000 + [odd])).data_type == "text"
    assert infer_key_type(text_column(["2026-01-31", "2026-1-3"])).data_type == "text"


@pytest.mark.parametrize(
    ("convert", "pieces"),
    [
        (numbers, ["1", "0", "234", ",", ".", " ", "%", "-", "e", "$", "NA"]),
        (lambda values: times(values)[0], ["2026-01-31", "1/13/26", "1.2.2026", " 3:04", "T23:59", ":05", ".5", "Z"]),
    ],
)
def test_any_text_converts_alike_on_both_engines_or_is_refused(convert, pieces):
    rng, converted = random.Random(4), 0
    for _ in range(200):
        text = rng.choice(pieces[:3]) + "".join(rng.choices(pieces, k=rng.randrange(4)))
        try:
            assert convert([text]) != [None]
        except FourfoldError:
            continue
        converted += 1
    assert converted > 30


def test_seconds_since_1970_get_their_remedy():
    with pytest.raises(FourfoldError, match=r"to_timestamp\(x\)"):
        times(["1767225600"])


@pytest.mark.parametrize(
    ("days", "options", "is_in_doubt"),
    [
        (["03.04.2026"], {}, True),
        (["03.04.2026 10:00", "05.04.2026 11:00"], {}, True),
        (["03.04.2026"], {"date_format": "dmy"}, False),
        (["03.04.2026", "13.04.2026"], {}, False),
        (["04.04.2026"], {}, False),
    ],
)
def test_a_date_with_points_is_read_day_first_with_a_warning_where_that_is_in_doubt(days, options, is_in_doubt):
    log = pl.DataFrame({"label": 1, "prediction": 1, "ts": days})
    with collect_warnings() as warnings:
        assert ff.evaluate(log, by="ts:month", **options)["ts_month"].item().month == 4
    assert ["date_format='mdy'" in warning for warning in warnings] == [True] * is_in_doubt
