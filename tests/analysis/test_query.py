"""`query`: a store's views, dataframes as tables, and results with structs and lists."""

import csv
import io
import json
import re
from datetime import date
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.store.view_list import STORE_VIEWS
from tests.jobs.project import Project
from tests.messages import collect_warnings
from tests.sampling import first_unless_thorough

VIEWS = ["counts", "files", "gates", "history", "metrics"]
COLUMNS = {"label": [1, 1, 1, 0, None], "prediction": [1, 1, 0, 1, 1], "country": ["BR", "DE", "DE", "DE", None]}
LOG = pl.DataFrame(COLUMNS)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("query"))
    project.write_day(1, recall=0.8)
    project.run_after(1)
    return project.store


@pytest.mark.parametrize(
    "sql",
    first_unless_thorough(
        2,
        [
            "SHOW TABLES",
            "SELECT table_name FROM information_schema.tables",
            "SELECT name FROM (SHOW ALL TABLES)",
            "SELECT view_name FROM duckdb_views() WHERE NOT internal",
        ],
    ),
)
def test_the_catalogue_lists_every_view(store, sql):
    assert sorted(ff.query(sql, store=store).to_series()) == VIEWS


def test_the_catalogue_has_every_views_columns(store):
    columns = ff.query("SELECT table_name, column_name FROM information_schema.columns", store=store)
    described = " UNION ALL ".join(f"SELECT '{view}', column_name FROM (DESCRIBE {view})" for view in VIEWS)
    expected = ff.query(described, store=store).rows()
    assert sorted(columns.rows()) == sorted(expected)
    assert sum(map(len, ff.query("DESCRIBE", store=store)["column_names"])) == len(expected)
    assert ff.query("SELECT sum(tp) FROM query_table('cou' || 'nts')", store=store).item() == 80


def test_the_help_the_docstring_an_error_and_the_docs_name_every_view(store, cli):
    listed = ", ".join(STORE_VIEWS)
    assert listed in " ".join(cli("query", "--help", columns=200).stdout.split()) and listed in ff.query.__doc__
    assert listed in cli("query", "FROM counts").stderr
    message = cli("query", "--store", store, "FROM metric").stderr
    assert "Did you mean 'metrics'?" in message and all(f"'{view}'" in message for view in VIEWS)
    page = (Path(__file__).parents[2] / "docs" / "nightly.md").read_text("utf-8")
    table = page.partition("| View of `query --store`")[2].partition("\n\n")[0]
    assert sorted(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == VIEWS


def test_a_mistyped_table_of_the_sqls_own_gets_a_suggestion():
    with pytest.raises(ff.FourfoldError, match=r"no table 'flaged'\. Did you mean 'flagged'"):
        ff.query("CREATE TABLE flagged AS SELECT 1; FROM flaged")


def test_only_the_views_that_the_sql_needs_are_read(tmp_path):
    project = Project(tmp_path)
    project.write_day(1)
    project.run_after(1)
    for tally in project.store.glob("tallies/*.cells.*"):
        tally.write_bytes(b"damaged")
    assert ff.query("SHOW TABLES", store=project.store).height == len(VIEWS)
    assert ff.query("SELECT status FROM history ORDER BY started DESC", store=project.store).item() == "done"
    with pytest.raises(ff.FourfoldError, match="damaged"):
        ff.query("FROM counts", store=project.store)


@pytest.mark.parametrize(
    "make",
    first_unless_thorough(
        5,
        [
            lambda: LOG,
            lambda: LOG.cast({"label": pl.Int128, "prediction": pl.Float16, "country": pl.Categorical}).lazy(),
            lambda: pd.DataFrame(COLUMNS).set_index("country"),
            lambda: pa.table(COLUMNS),
            lambda: pa.table(COLUMNS).to_reader(),
            lambda: pa.record_batch(COLUMNS),
            lambda: pyarrow.dataset.dataset(pa.table(COLUMNS)),
            lambda: duckdb.from_arrow(pa.table(COLUMNS)),
        ],
    ),
)
def test_a_dataframe_is_a_table_that_can_be_read_twice(make):
    sql = """SELECT ff_recall(label, prediction), count(label), (SELECT count(*) FROM "my log" WHERE country = 'DE')
             FROM "my log" """
    assert ff.query(sql, tables={"my log": make()}).row(0) == (2 / 3, 4, 3)


@pytest.mark.parametrize(
    "condition",
    first_unless_thorough(
        1,
        [
            "score >= 0.7",
            "score < 1",
            "score = 'NaN'",
            "size > 'm'",
            "size IN ('s', 'xl')",
            '"^s.*$" = 2',
            "day > '2026-01-01'",
        ],
    ),
)
def test_a_lazy_frame_is_filtered_as_an_eager_one_is(condition):
    frame = pl.DataFrame(
        {
            "score": pl.Series([0.7, float("nan"), None], dtype=pl.Float32),
            "size": pl.Series(["s", "m", "l"], dtype=pl.Enum(["s", "m", "l"])),
            "^s.*$": [1, 2, 3],
            "day": [date(2026, 1, 1), date(2026, 1, 2), None],
        }
    )
    expected = ff.query(f"CREATE TABLE copied AS FROM log; FROM copied WHERE {condition}", tables={"log": frame})
    for log in (frame, frame.lazy()):
        assert_frame_equal(ff.query(f"FROM log WHERE {condition}", tables={"log": log}), expected)


def test_a_result_of_evaluate_joins_a_stores_view(store):
    tables = {"sample": ff.evaluate(LOG, by="country")}
    sql = "SELECT country, sample.recall, metrics.recall FROM sample JOIN metrics USING (country)"
    assert ff.query(sql, store=store, tables=tables).rows() == [("BR", 1.0, 0.8)]
    assert ff.query("SELECT count(*) FROM counts", tables={"counts": LOG}).item() == 5


@pytest.mark.parametrize(
    ("tables", "reason"),
    [
        (LOG, "takes a dict of names and dataframes"),
        ({1: LOG}, "names that are text"),
        ({"log": "log.parquet"}, "is a str. .* FROM 'log.parquet'"),
        ({"log": LOG["label"]}, "is a Series"),
        ({"log": pd.Series([1])}, "is a Series"),
        ({"log": None}, "is a NoneType"),
        ({"Counts": LOG}, "one of the store's views"),
        ({"log": LOG, "LOG": LOG}, "tables 'log' and 'LOG' differ only by case"),
        ({"log": LOG.with_columns(Label=0)}, "'log': The columns 'label' and 'Label' differ only by case"),
        ({"log": pl.DataFrame()}, "no columns"),
        ({"log": pl.DataFrame({"a": [object()]})}, "Python objects"),
        ({"log": pd.DataFrame({"a": [1, "x"]})}, "one type"),
        ({"log": LOG.lazy().select("missing")}, "cannot run"),
        ({"log": LOG.lazy().cast({"country": pl.Int64})}, "The SQL failed"),
        ({"logs": LOG}, "no table 'log'. Did you mean 'logs'?"),
    ],
)
def test_a_wrong_table_is_refused(store, tables, reason):
    with pytest.raises(ff.FourfoldError, match=reason):
        ff.query("FROM log", store=store, tables=tables)


@pytest.mark.parametrize("name", first_unless_thorough(1, ["table", "tables", "views", "connection", "sql", "LOG"]))
def test_no_python_variable_is_taken_for_a_table(name):
    with pytest.raises(ff.FourfoldError, match=f"There is no table '{name}'"):
        ff.query(f'FROM "{name}"', tables={"frame": LOG})


NESTED = """FROM (VALUES
    ({'low': 1 / 8, 'high': 1 / 2}, [1 / 3, 'inf'::DOUBLE, NULL],
     {'n': 1::HUGEINT, '^x$': {'at': TIMESTAMP '2026-01-02'}}, ['a, "b"', '=1']),
    (NULL, NULL, NULL, NULL)) t(ci, scores, s, tags)"""


def test_the_terminal_shows_intervals_fields_and_lists(cli):
    header, _, first, second = cli("query", NESTED, columns=120).stdout.splitlines()
    assert header.split() == ["ci", "scores", "s.n", "s.^x$.at", "tags"]
    cells = ["[0.125, 0.500]", "[0.333, inf, null]", "1", "2026-01-02 00:00:00", r'["a, \"b\"", "=1"]']
    assert (re.split(r"\s\s+", first), second.split()) == (cells, ["-", "-"])


def test_every_format_holds_structs_and_lists(cli, tmp_path):
    scores, tags = [1 / 3, float("inf"), None], ['a, "b"', "=1"]
    inner = {"n": 1, "^x$": {"at": "2026-01-02T00:00:00"}}
    expected = [{"ci": {"low": 0.125, "high": 0.5}, "scores": scores, "s": inner, "tags": tags}]
    expected.append(dict.fromkeys(expected[0]))
    texts = {name: cli("query", NESTED, "--format", name).stdout for name in ("json", "jsonl", "csv", "markdown")}
    assert json.loads(texts["json"]) == expected == list(map(json.loads, texts["jsonl"].splitlines()))

    header, first, second = csv.reader(io.StringIO(texts["csv"]))
    assert header == ["ci.low", "ci.high", "scores", "s.n", "s.^x$.at", "tags"] and set(second) == {""}
    assert (first[:2], json.loads(first[2]), json.loads(first[5])) == (["0.125", "0.5"], scores, tags)
    assert texts["markdown"].splitlines()[2].startswith("| 0.125 | 0.5 | ")

    assert cli("query", NESTED, "-o", tmp_path / "a.parquet").exit_code == 0
    assert pl.read_parquet(tmp_path / "a.parquet")["ci", "scores"].row(0) == (expected[0]["ci"], scores)


def test_a_reader_that_is_used_up_warns():
    tables = {"log": pa.table(COLUMNS).to_reader()}
    with collect_warnings() as warnings:
        assert [ff.query("SELECT count(*) FROM log", tables=tables).item() for _ in range(2)] == [LOG.height, 0]
    assert len(warnings) == 1 and "can be read only once" in warnings[0]


def test_a_blob_is_written_as_duckdb_writes_it(cli):
    sql = "SELECT b, b::VARCHAR AS text FROM (SELECT unhex('61ff5c27220a7e') AS b)"
    row = json.loads(cli("query", sql, "--format", "jsonl").stdout)
    assert row["b"] == row["text"]
    for name in ("csv", "table"):
        assert cli("query", sql, "--format", name).stdout.count(row["text"]) == 2


def test_maps_unions_and_a_field_whose_name_is_taken(cli):
    sql = """SELECT MAP {1: 'a'} AS m, union_value(n := 2) AS u, [1, 2]::INT[2] AS fixed, {'b': 1} AS a, 2 AS "a.b" """
    rows = list(csv.DictReader(io.StringIO(cli("query", sql, "--format", "csv").stdout)))
    assert rows == [{"m": '[{"key":1,"value":"a"}]', "u": "2", "fixed": "[1,2]", "a": '{"b":1}', "a.b": "2"}]
