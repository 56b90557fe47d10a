import csv
import io
import json
from datetime import date, datetime

import polars as pl
import pytest

from fourfold.render.data_formats import write_result

AWKWARD = ["=1+1", "+SUM(A1)", "-2+3", "@x", "\tx", " =1", "-5", 'a,"b"\nc', "\x1b[31m", "<b>&|*", "中文", ""]


def write_bytes(columns, format_name):
    file = io.BytesIO()
    write_result(pl.DataFrame(columns), format_name, file)
    return file.getvalue()


def test_csv_escapes_the_text_that_a_spreadsheet_would_run():
    rows = list(csv.reader(io.StringIO(write_bytes({"=key": AWKWARD, "mcc": -0.5}, "csv").decode(), newline="")))
    assert [row[0] for row in rows] == ["'=key", *("'" + text for text in AWKWARD[:6]), *AWKWARD[6:]]
    assert rows[1][1] == "-0.5"


def test_csv_tells_null_from_empty_text():
    assert write_bytes({"key": ["", None], "recall": [None, 1 / 3]}, "csv") == b'key,recall\n"",\n,0.3333333333333333\n'


def test_json_and_parquet_are_exact():
    columns = {"key": [*AWKWARD, "\u2028\0", None], "n": 2**60 + 1, "recall": 1 / 3}
    expected = pl.DataFrame(columns)
    assert json.loads(write_bytes(columns, "json")) == expected.to_dicts()
    assert pl.read_parquet(write_bytes(columns, "parquet")).equals(expected)


def test_json_has_iso_dates_and_no_words_that_json_lacks():
    columns = {
        "day": [date(2026, 1, 2)],
        "hour": [datetime(2026, 1, 2, 3)],
        "threshold": [-float("inf")],
        "x": [float("nan")],
    }
    rows = json.loads(write_bytes(columns, "json"), parse_constant=pytest.fail)
    assert rows == [{"day": "2026-01-02", "hour": "2026-01-02T03:00:00", "threshold": -float("inf"), "x": None}]
    assert json.loads(write_bytes({"n": []}, "json")) == []


def test_markdown_shows_text_as_text():
    lines = (
        write_bytes({"a_b": ["<b>&|*x*", "[l](u)\n\x1b", "_i_ `c`", None], "f1": 1 / 3, "new": True}, "markdown")
        .decode()
        .splitlines()
    )
    assert lines == [
        "| a_b | f1 | new |",
        "| --- | ---: | --- |",
        r"| &lt;b&gt;&amp;\|\*x\* | 0.333333 | true |",
        r"| \[l\](u)\\n\\x1b | 0.333333 | true |",
        r"| \_i\_ \`c\` | 0.333333 | true |",
        "|  | 0.333333 | true |",
    ]
