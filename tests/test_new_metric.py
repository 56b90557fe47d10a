"""The metric that CONTRIBUTING.md adds, as written there, reaches every part of the product."""

import datetime as dt
import math

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.generated import metric_tables
from tests.new_metric import NAME, add_metric
from tests.samples import with_cells

VALUE = pytest.approx(math.sqrt(8 / 10 * 8 / 9))


@pytest.fixture(autouse=True)
def added_metric():
    with add_metric():
        yield


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "log.parquet"
    with_cells(8, 2, 89, 1).write_parquet(path)
    return path


def test_it_is_in_the_command_with_an_interval(log, cli):
    (row,) = cli("evaluate", log, "--metric", NAME, "--ci", "0.95", "--format", "json").rows()
    assert row[NAME] == VALUE
    assert 0.5 < row[f"{NAME}_low"] < row[NAME] < row[f"{NAME}_high"] < 1


def test_it_is_in_expressions_macros_printed_sql_and_docs(log):
    assert pl.read_parquet(log).select(getattr(ff.expr, NAME)("label", "prediction")).item() == VALUE
    assert ff.query(f"SELECT ff_{NAME}(label, prediction) FROM '{log}'").item() == VALUE
    expected = ff.evaluate(log, metrics=NAME, ci=0.95)
    assert_frame_equal(ff.query(f"FROM ff_evaluate('{log}', metrics := '{NAME}', ci := 0.95)"), expected)
    assert duckdb.sql(ff.sql(log, metrics=NAME)).pl()[NAME].item() == VALUE
    assert f"`{NAME}`" in metric_tables()


def test_it_can_be_averaged_drawn_maximized_and_compared(log):
    negative = math.sqrt(89 / 90 * 89 / 91)
    assert 2 * ff.evaluate(log, metrics=NAME, average="macro")[NAME].item() - negative == VALUE
    assert ff.curve(log, score="prediction", threshold=1, metrics=NAME)[NAME].item() == VALUE
    assert ff.threshold(log, score="prediction", maximize=NAME)[NAME].item() == VALUE
    assert ff.compare(log, prediction="prediction", against="label", metrics=NAME)["candidate"].item() == VALUE


def test_it_can_gate_a_job(tmp_path, cli):
    with_cells(800, 200, 8900, 100).with_columns(day=dt.date(2026, 1, 1)).write_parquet(tmp_path / "log.parquet")
    job = f'log = "log.parquet"\nstore = "store"\nperiod = "day"\n[[gate]]\nmetric = "{NAME}"\nmin = 0.95\n'
    (tmp_path / "job.toml").write_text(job)
    result = cli("run", tmp_path / "job.toml", "--format", "json")
    (gate,) = result.rows()["gates"]
    assert (result.exit_code, gate["verdict"], gate["value"]) == (1, "fail", VALUE)
