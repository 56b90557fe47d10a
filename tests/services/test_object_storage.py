"""Logs in S3, on moto's server."""

import itertools
import json
import ntpath
import os
import random
from types import SimpleNamespace

import polars as pl
import pytest

import fourfold as ff
from fourfold.binding.open_log import open_log
from fourfold.inputs.files import find_files
from fourfold.options.settings import DEFAULT_SETTINGS
from tests.every_system import assert_same
from tests.samples import cells, refusal, sizes, with_cells, write

pytestmark = pytest.mark.service

JOB = 'log = "{}/logs/"\nstore = "store"\nperiod = "day"\n'


def make_scored_log(rows=40_000):
    """A log most of whose bytes are in the scores."""
    rng = random.Random(0)
    return with_cells(*[rows // 4] * 4).with_columns(score=pl.Series([rng.random() for _ in range(rows)]))


def test_every_engine_gives_the_local_table(bucket, log, log_file, engine):
    bucket.put("a log/0.parquet", log.head(200), row_group_size=30)
    bucket.put("a log/1", log.tail(200))
    bucket.put("a log/_SUCCESS", b"")
    options = {"by": "country", "metrics": ["f1", "roc_auc"], "where": "version = 2"}
    assert_same(ff.evaluate(f"{bucket.url}/a log", engine=engine, **options), ff.evaluate(log_file, **options))


def test_only_the_needed_columns_and_partitions_are_fetched(bucket, engine):
    size = bucket.put("logs/day=1/0.parquet", make_scored_log(), row_group_size=20_000)
    bucket.put("logs/day=2/0.parquet", make_scored_log())
    assert cells(f"{bucket.url}/logs/", where="day = 1", engine=engine) == (10_000,) * 4
    assert list(read := bucket.objects_read()) == ["logs/day=1/0.parquet"]
    assert sum(read.values()) < size / 5
    ff.evaluate(f"{bucket.url}/logs/day=1", metrics="roc_auc", engine=engine)
    assert 0.9 * size < sum(bucket.objects_read().values()) < 1.05 * size


def test_a_filter_finds_bloom_filters_and_page_indexes(bucket, tmp_path, engine):
    log = make_scored_log().with_columns(user=pl.int_range(pl.len()).cast(pl.String))
    path = write(
        tmp_path / "a.parquet",
        log,
        row_group_size=10_000,
        write_page_index=True,
        bloom_filter_options={"user": {"ndv": 50_000}},
    )
    bucket.put("a.parquet", path.read_bytes())
    assert cells(f"{bucket.url}/a.parquet", where="user = '77'", engine=engine) == (1, 0, 0, 0)


def test_globs_text_files_and_labels(bucket):
    bucket.put("logs/x=a%2Fb/0.csv", b"id,prediction\n1,1\n2,0\n")
    bucket.put("logs/x=c/deep/0.csv", b"id,prediction\n3,1\n")
    bucket.put("logs/x=c/0.txt", b"id,prediction\n4,1\n")
    bucket.put("labels/0.parquet", pl.DataFrame({"id": [1, 2, 3], "label": [1, 1, 0]}))
    assert sizes(f"{bucket.url}/logs/**/*.csv", "x", labels=f"{bucket.url}/labels", id="id") == [("a/b", 2), ("c", 1)]
    assert [file.path for file in find_files([f"{bucket.url}/logs/*/0.tx?"])] == [f"{bucket.url}/logs/x=c/0.txt"]


def test_a_listing_past_a_thousand_objects(bucket):
    from moto.s3.models import s3_backends

    for number in range(1100):
        s3_backends["123456789012"]["aws"].put_object(bucket.name, f"logs/{number:04}.csv", b"label\n1\n")
    assert len(find_files([f"{bucket.url}/logs"])) == 1100
    assert not bucket.objects_read()


def run_job(cli, job):
    result = cli("run", job, "--format", "json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_a_job_reads_only_the_new_day_through_throttling(bucket, cli, tmp_path):
    for day in (1, 2, 3):
        bucket.put(f"logs/day=2026-01-0{day}/0.parquet", make_scored_log(400))
    job = write(tmp_path / "job.toml", JOB.format(bucket.url))
    assert run_job(cli, job)["files_read"] == 3
    size = bucket.put(new := "logs/day=2026-01-04/0.parquet", make_scored_log())
    faults = itertools.cycle([503, 503, None])
    bucket.gateway.fault = lambda environ: next(faults)
    assert run_job(cli, job)["files_read"] == 1
    assert len(bucket.gateway.requests) < 30
    assert list(read := bucket.objects_read()) == [new]
    assert read[new] < 1.05 * size
    bucket.gateway.fault = lambda environ: None
    assert run_job(cli, job)["files_read"] == 0
    assert not [request for request in bucket.gateway.requests if request.path.endswith(".parquet")]
    assert ff.evaluate(tmp_path / "store", by="period")["tp"].to_list() == [100, 100, 100, 10_000]
    assert not any(b"dummy-" in path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file())


def test_a_rewrite_of_the_same_size_is_noticed_at_once(bucket, cli, tmp_path):
    job = write(tmp_path / "job.toml", JOB.format(bucket.url))
    for text, expected in ((b"label,prediction\n1,1\n", (1, 0, 0, 0)), (b"label,prediction\n0,1\n", (0, 1, 0, 0))):
        bucket.put("logs/day=2026-01-01/0.csv", text)
        run_job(cli, job)
        assert cells(tmp_path / "store") == expected


@pytest.mark.parametrize("fault", ["drop", "cut"])
def test_broken_connections_are_tried_again(bucket, fault):
    bucket.put("logs/0.parquet", make_scored_log())
    faults = itertools.cycle([fault, None])
    bucket.gateway.fault = lambda environ: next(faults) if environ["REQUEST_METHOD"] == "GET" else None
    assert cells(f"{bucket.url}/logs") == (10_000,) * 4


def test_a_failing_server_is_never_a_skipped_file(bucket, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    bucket.put("logs/0.parquet", make_scored_log(4))
    bucket.put("logs/1.parquet", make_scored_log(4))
    bucket.gateway.fault = lambda environ: 503 if environ["PATH_INFO"].endswith("1.parquet") else None
    assert "1.parquet. The server did not answer" in refusal(f"{bucket.url}/logs", skip_unreadable=True)


def test_a_damaged_object_is_named(bucket):
    bucket.put("logs/0.parquet", make_scored_log(4))
    bucket.put("logs/1.parquet", b"PAR1 and no more")
    assert f"Cannot read {bucket.url}/logs/1.parquet" in refusal(f"{bucket.url}/logs")
    assert cells(f"{bucket.url}/logs", skip_unreadable=True) == (1, 1, 1, 1)


def test_an_object_that_changes_while_it_is_read(bucket):
    bucket.put("a.parquet", make_scored_log(), compression="uncompressed")
    with open_log(f"{bucket.url}/a.parquet", DEFAULT_SETTINGS) as log:
        bucket.put("a.parquet", make_scored_log().with_columns(pl.col("score").reverse()), compression="uncompressed")
        with pytest.raises(ff.FourfoldError, match="changed while it was being read"):
            log.sources[0].fetch_columns(["score"])


@pytest.mark.parametrize("path", ["", "/logs/", "/logs/*.parquet", "/logs/0.parquet"])
def test_a_missing_or_denied_bucket_is_never_an_empty_log(bucket, path):
    assert "The bucket does not exist" in refusal(f"{bucket.url}-gone{path}")
    bucket.put("logs/0.parquet", make_scored_log(4))
    bucket.gateway.fault = lambda environ: 403
    assert "Access was denied" in refusal(bucket.url + path)


def test_a_missing_prefix(bucket):
    bucket.put("logs/0.parquet", make_scored_log(4))
    assert f"Did you mean '{bucket.url}/logs'" in refusal(f"{bucket.url}/log")


def test_a_profile_gives_the_keys(bucket, monkeypatch, tmp_path):
    bucket.put("a.parquet", make_scored_log(4))
    write(tmp_path / "aws-credentials", "[team]\naws_access_key_id = from-profile\naws_secret_access_key = dummy\n")
    monkeypatch.setenv("AWS_PROFILE", "team")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    bucket.gateway.fault = lambda environ: None if "from-profile/" in environ.get("HTTP_AUTHORIZATION", "") else 403
    assert cells(f"{bucket.url}/a.parquet") == (1, 1, 1, 1)


def test_no_secret_shows(bucket):
    bucket.put("a.parquet", make_scored_log(4))
    assert "dummy-" not in ff.sql(f"{bucket.url}/a.parquet")
    assert "hunter2" not in refusal(f"s3://me:hunter2@{bucket.name}/a.parquet")


def test_a_store_is_never_read_as_a_log(bucket):
    bucket.put("store/fourfold-store.json", b"{}")
    bucket.put("store/a.parquet", with_cells(1, 0, 0, 0))
    assert "The store" in refusal(f"{bucket.url}/store")
    bucket.gateway.fault = lambda environ: 403 if environ["PATH_INFO"].endswith(".json") else None
    assert "fourfold-store.json" in refusal(f"{bucket.url}/store")


def test_a_delta_table(bucket, tmp_path):
    deltalake = pytest.importorskip("deltalake")
    for rows in (with_cells(9, 9, 9, 9), with_cells(1, 2, 3, 4)):
        deltalake.write_deltalake(
            tmp_path / "t", rows.with_columns(day=pl.lit("a b")), mode="overwrite", partition_by="day"
        )
    for path in (path for path in (tmp_path / "t").rglob("*") if path.is_file()):
        bucket.put(os.path.relpath(path, tmp_path), path.read_bytes())
    assert sizes(f"{bucket.url}/t", "day") == [("a b", 10)]
    assert cells(f"{bucket.url}/t/*/*.parquet") == (1, 2, 3, 4)


def test_an_object_with_the_name_of_a_prefix_loses_no_rows(bucket):
    bucket.put("logs/a.parquet", with_cells(1, 0, 0, 0))
    bucket.put("logs/a.parquet/0.parquet", with_cells(0, 2, 0, 0))
    bucket.put("logs/b.parquet", b"")
    bucket.put("logs/b.parquet/0.parquet", with_cells(0, 0, 3, 0))
    assert cells(f"{bucket.url}/logs") == cells(f"{bucket.url}/logs/*.parquet") == (1, 2, 3, 0)
    assert cells(f"{bucket.url}/logs/a.parquet") == (1, 2, 0, 0)
    assert cells(f"{bucket.url}/logs/a.parquet/") == (0, 2, 0, 0)
    assert cells(f"{bucket.url}/logs/b.parquet") == (0, 0, 3, 0)


def test_urls_keep_their_slashes_under_windows_path_rules(bucket, monkeypatch):
    bucket.put("logs/day=1/a.parquet", with_cells(1, 0, 0, 0))
    bucket.put("logs/store/fourfold-store.json", b"{}")
    bucket.put("logs/store/a.parquet", with_cells(1, 0, 0, 0))
    bucket.put("hudi/.hoodie/properties", b"-")
    windows = SimpleNamespace(**{**vars(os), "path": ntpath, "sep": "\\"})
    for module in ("files", "tables.delta", "file_systems.base"):
        monkeypatch.setattr(f"fourfold.inputs.{module}.os", windows)
    [file] = find_files([f"{bucket.url}/logs/*/*.parquet"])
    assert (file.path, file.partition) == (f"{bucket.url}/logs/day=1/a.parquet", {"day": "1"})
    with pytest.raises(ff.FourfoldError, match="a Hudi table"):
        find_files([f"{bucket.url}/hudi"])
