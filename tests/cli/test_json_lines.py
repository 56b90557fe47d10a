"""JSON Lines as an output format."""

import json

import polars as pl
import pytest
import typer
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.cli import application
from tests.jobs.project import Project
from tests.sampling import first_unless_thorough

ARGUMENTS = {
    "evaluate": ["logs", "--by", "country"],
    "run": ["job.toml", "--dry-run"],
    "query": ["SELECT 'a\nb\u2028c' AS text FROM range(2)"],
    "demo": ["--rows", "1000"],
    "matrix": ["logs"],
    "metrics": [],
    "curve": ["logs"],
    "threshold": ["logs", "--by", "country"],
    "calibration": ["logs"],
    "estimate": ["logs", "--by", "country"],
    "compare": ["logs", "--on", "country", "--baseline", "BR"],
    "explain": ["logs", "--on", "ts:day", "--baseline", "2020-03-01", "--by", "country"],
    "find": ["logs", "--by", "country"],
    "disparity": ["logs", "--on", "country"],
    "verify": ["store"],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("json_lines"))
    project.write("a.parquet", project.make_rows(1, 600) + project.make_rows(2, 600))
    project.run_after(2)
    return project.folder


@pytest.fixture(autouse=True)
def _in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_every_command_with_a_format_is_tried():
    commands = typer.main.get_command(application()).commands
    with_format = {name for name, each in commands.items() if any("--format" in flag.opts for flag in each.params)}
    assert with_format == set(ARGUMENTS)


@pytest.mark.parametrize("command", first_unless_thorough(3, ARGUMENTS))
def test_each_line_is_an_object_of_the_json_output(command, cli):
    as_json, as_lines = (cli(command, *ARGUMENTS[command], "--format", name) for name in ("json", "jsonl"))
    assert as_lines.exit_code == 0, as_lines.stderr
    # Sums of scores may differ in their last digit.
    decode = json.JSONDecoder(parse_float=lambda text: round(float(text), 9)).decode
    expected = decode(as_json.stdout)
    assert list(map(decode, as_lines.stdout.split("\n")[:-1])) == ([expected] if command == "run" else expected)


@pytest.mark.parametrize("name", ["a.jsonl", "a.NDJSON"])
def test_a_log_that_query_wrote_is_read_back(name, cli, tmp_path):
    sql = "SELECT ts, label, {'score': score} AS model, country FROM 'logs/a.parquet'"
    assert cli("query", sql, "-o", tmp_path / name).exit_code == 0
    found = ff.evaluate(tmp_path / name, by="ts:day,country", score="model.score")
    assert_frame_equal(found, ff.evaluate("logs", by="ts:day,country"))


def test_thresholds_are_read_back(cli, tmp_path):
    assert cli("threshold", "logs", "--by", "country", "-o", tmp_path / "a.jsonl").exit_code == 0
    chosen = pl.read_ndjson(tmp_path / "a.jsonl")["country", "tp", "fp"]
    found = ff.evaluate("logs", by="country", threshold_table=tmp_path / "a.jsonl")
    assert_frame_equal(found["country", "tp", "fp"], chosen)
