"""Logs as serving systems and other libraries write them give the right numbers, on every engine."""

import duckdb
import pandas as pd
import pytest

import fourfold as ff
from tests.other_writers import WRITERS, assert_expected, writers
from tests.samples import refusal, write


@writers
def test_a_log_gives_the_numbers_counted_by_hand(tmp_path, engine, write_log):
    log, options = write_log(tmp_path)
    assert_expected(ff.evaluate(log, metrics="f1,roc_auc", engine=engine, **options))


@writers
def test_it_does_on_the_path_of_large_files_too(tmp_path, monkeypatch, write_log):
    monkeypatch.setattr("fourfold.inputs.formats.staged.LARGE_FILE_BYTES", 0)
    log, options = write_log(tmp_path)
    assert_expected(ff.evaluate(log, metrics="f1,roc_auc", **options))


@pytest.mark.parametrize(
    "name",
    ["spark_ml_parquet", "bigquery_ml_parquet", "vertex_table", "onnx_map", "map_by_name", "fixed_size_list"],
)
def test_printed_sql_reaches_nested_scores(tmp_path, name):
    log, options = WRITERS[name](tmp_path)
    assert_expected(duckdb.sql(ff.sql(log, metrics="f1,roc_auc", **options)).pl())


@pytest.mark.parametrize(
    "name", ["spark_ml_json", "bigquery_ml_parquet", "vertex_batch_prediction", "sagemaker_capture_of_json", "uuid_ids"]
)
def test_a_job_counts_them_too(tmp_path, name):
    (tmp_path / "in").mkdir()
    log, options = WRITERS[name](tmp_path / "in")
    ff.init(log, output=tmp_path / "job.toml", period="day=DATE '2026-03-01'", by=[], **options)
    ff.run(tmp_path / "job.toml")
    assert_expected(ff.evaluate(tmp_path / "store", metrics="f1,roc_auc"))


def test_init_takes_the_label_files_id(tmp_path, cli):
    log, options = WRITERS["sagemaker_capture_of_csv"](tmp_path)
    flags = [each for name, value in options.items() for each in ("--" + name.replace("_", "-"), value)]
    result = cli("init", log, "--period", "day=DATE '2026-03-01'", "-o", "-", *flags)
    assert 'label_id = "eventMetadata.eventId"' in result.stdout


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_a_table_in_one_json_object_is_told_how_to_be_written(tmp_path, orient):
    text = pd.DataFrame({"label": [1, 0], "score": [0.9, 0.1]}).to_json(orient=orient)
    assert 'orient="records"' in refusal(write(tmp_path / "a.json", text))


def test_a_file_with_no_header_is_told_so(tmp_path):
    assert "Put a line of column names above it" in refusal(write(tmp_path / "a.csv.out", "1,0.98\n0,0.1\n"))
