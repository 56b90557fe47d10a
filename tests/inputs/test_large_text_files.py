"""The short cuts that large CSV and JSON files take give what the plain paths give."""

import json
import random

import duckdb
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.binding.open_log import keep_referenced_columns, open_log
from fourfold.inputs.formats import json_lines, staged
from fourfold.options.settings import DEFAULT_SETTINGS
from tests.samples import accounts, cells, random_log, refusal, sizes, write

CALLS = [
    {"by": "country"},
    {"by": "version", "weight": "w=coalesce(age, 1)", "count": "c=coalesce(version, 0)", "ci": 0.9},
    {"where": "country <> 'BR'", "threshold": 0.3},
    {"by": "ts:day", "metrics": "f1,roc_auc"},
]


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(staged, "LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(json_lines, "FIRST_ROWS", 50)


@pytest.mark.usefixtures("large")
@pytest.mark.parametrize("options", CALLS)
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_merged_rows_count_as_the_rows_themselves(tmp_path, engine, suffix, options):
    log = random_log(1, 2000).select("ts", "country", "version", "age", "label", "score", "prediction")
    file = write(tmp_path / f"a.{suffix}", log.write_csv() if suffix == "csv" else log.write_ndjson())
    assert_frame_equal(ff.evaluate(file, engine=engine, **options), ff.evaluate(log, **options))


@pytest.mark.usefixtures("large")
@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", "label,prediction,score\n" + "1,1,0.9\n" * 99), ("a.jsonl", '{"label":1,"score":1}\n' * 99)],
)
def test_equal_rows_are_staged_once_and_sql_is_printed_for_them_all(tmp_path, name, text):
    file = write(tmp_path / name, text)
    with open_log(file, DEFAULT_SETTINGS, keep_referenced_columns(DEFAULT_SETTINGS, only_cells=True)) as log:
        assert log.sources[0].fetch_rows([staged.REPEATS]).collect().rows() == [(99,)]
    if name.endswith("csv"):
        assert duckdb.sql(ff.sql(file)).pl()["tp"].item() == 99


@pytest.mark.usefixtures("large")
def test_a_short_row_does_not_make_up_for_a_long_one(tmp_path):
    file = write(tmp_path / "a.csv", "label,prediction,note\n" + "1,1,a\n" * 99 + "1,1\n1,1,a,b\n")
    assert "line 101 has 2 fields" in refusal(file)


@pytest.mark.usefixtures("large")
@pytest.mark.parametrize(
    ("late", "key"),
    [
        ({"Region": "EU"}, "region"),
        ({"user": {"label": "EU"}}, "user.label"),
        ({"sales area": "EU"}, "sales area"),
        ({"país": "EU"}, "país"),
    ],
)
def test_a_json_field_that_the_first_rows_lack_is_found(tmp_path, late, key):
    rows = [{"label": 1, "prediction": 1}] * 200 + [{"label": 1, "prediction": 1, **late}]
    file = write(tmp_path / "a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    assert sizes(file, key) == [("EU", 1), (None, 200)]


@pytest.mark.usefixtures("large")
def test_a_label_that_comes_late_and_a_bad_line_beyond_the_sample(tmp_path):
    text = '{"prediction": 1}\n' * 200 + '{"prediction": 1, "label": 1}\n'
    assert accounts(write(tmp_path / "a.jsonl", text)) == (1, 200, 0)
    for bad, words in (("[1]\n", "line 202 should hold an object"), ('{"label"\n', "line 202 is not valid JSON")):
        assert words in refusal(write(tmp_path / "b.jsonl", '{"prediction": 1, "label": 1}\n' * 201 + bad))


def test_a_map_by_ids_in_an_unused_json_field_stops_no_read(tmp_path):
    rng = random.Random(0)
    rows = [{"label": 1, "score": 1, "seen": {str(rng.random()): 1 for _ in range(1000)}} for _ in range(11)]
    assert cells(write(tmp_path / "a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))) == (11, 0, 0, 0)
