"""The Spark engine and the printed query on a real Spark."""

import json
import os
import re
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest

import fourfold as ff
from fourfold.engines.spark import file_reader
from fourfold.inputs import spark_tables
from tests.class_score_logs import class_score_log, compute_with_sklearn
from tests.clustered_logs import clustered_log
from tests.every_system import ODD_NAME, assert_same, questions
from tests.other_writers import LABELS, SCORES, WRITERS, assert_expected
from tests.parquet_samples import assert_pyarrows_values
from tests.samples import cells, clinic, random_log, refusal, sizes, with_cells, write
from tests.scored_logs import assert_holds
from tests.shared_folder import find_shared
from tests.tagged_logs import assert_litcovids_figures, draw_tags, write_in_form

pytestmark = [pytest.mark.service, pytest.mark.xdist_group("spark")]

CASES = find_shared("cases")
CASE_NAMES = sorted(path.parent.name for path in CASES.glob("*/case.json")) if CASES else ["none"]


@pytest.fixture(scope="module")
def frame(spark, log_file):
    frame = spark.read.parquet(str(log_file))
    frame.createOrReplaceTempView("predictions")
    return frame


def assert_spark_agrees(log, function=ff.evaluate, **options):
    assert_same(function(log, engine="spark", **options), function(log, engine="polars", **options))


@questions
def test_spark_gives_the_same_table(spark, log_file, options):
    assert_spark_agrees(log_file, **options)


def test_spark_sums_clusters_as_polars_does(spark, tmp_path):
    log = write(tmp_path / "log.parquet", clustered_log(0))
    assert_spark_agrees(log, by="country,age:50", cluster="user", weight="w", ci=0.95)
    assert_spark_agrees(log, ff.compare, against="old", metrics="f1", cluster="user")
    assert_spark_agrees(log, ff.disparity, on="country", metrics="recall", cluster="user")


def test_spark_gives_the_same_estimates_and_label_free_metrics(spark, tmp_path):
    log = write(tmp_path / "log.parquet", random_log(0, 1_000))
    assert_spark_agrees(log, ff.estimate, by="country", period="ts:day", metrics="f1,roc_auc")
    assert_spark_agrees(log, by="country", metrics="flag_rate,coverage,mean_score", ci=0.95)


def test_spark_takes_nothing_around_a_tag_for_one(spark):
    texts = ["[np.str_('a'), None]", "[np.int64(7)]", "[b, c]"]
    log = spark.createDataFrame([(text, text) for text in texts], ["label", "prediction"])
    assert sorted(ff.evaluate(log, average="none")["class"]) == ["7", "a", "b", "c"]


@pytest.mark.parametrize("form", ["lists of tags", "lists and scores", "text"])
def test_spark_counts_tags_as_polars_does(spark, form, tmp_path):
    log, options = write_in_form(form, *draw_tags(0)[:2], tmp_path)
    log = log if form == "text" else write(tmp_path / "log.parquet", log)
    metrics = "f1,accuracy,roc_auc" if "score" in options else "f1,accuracy"
    assert_spark_agrees(log, average="micro,none", metrics=metrics, **options)


def test_spark_reads_lists_from_its_own_frame_and_counts_several_models(spark, log_file):
    rows = spark.createDataFrame(
        [(["a", "b"], ["a"]), (["b"], None), ([], ["c"])], "label array<string>, prediction array<string>"
    )
    assert ff.evaluate(rows, average="micro").select("n", "unscored", "tp", "fp", "fn").row(0) == (2, 1, 1, 1, 1)
    assert_spark_agrees(log_file, models="score,narrow,prediction", by="version")


def test_spark_gives_litcovids_published_figures(spark, public_data):
    assert_litcovids_figures(public_data, "spark")


def test_spark_gives_the_same_disparities(spark, tmp_path):
    log = write(tmp_path / "log.parquet", random_log(0, 1_000))
    assert_spark_agrees(log, ff.disparity, on="country")


@questions
def test_the_printed_query_gives_the_same_table(spark, frame, log, options):
    found = spark.sql(ff.sql(dialect="spark", table="predictions", **options))
    assert_same(pl.DataFrame(found.toArrow()), ff.evaluate(log, **options))


@pytest.mark.parametrize("name", CASE_NAMES)
def test_the_awkward_logs_beside_the_public_data(spark, cli, monkeypatch, public_data, name):
    case = json.loads((CASES / name / "case.json").read_text("utf-8"))
    monkeypatch.chdir(CASES / name)
    result = cli("evaluate", *case["args"], "--engine", "spark", "--format", "json", columns=500)
    assert result.exit_code == (2 if "error" in case else 0), result.stderr
    assert all(word in result.stderr for word in case.get("error", ()))
    for wanted in case.get("rows", ()):
        assert len(result.rows()) == len(case["rows"])
        assert any({name: row[name] for name in wanted} == pytest.approx(wanted) for row in result.rows())


def test_a_frame_and_a_tables_name_are_sources(frame, log):
    options = {"by": [ODD_NAME, "moment:day"], "metrics": ["f1", "roc_auc"]}
    assert_same(ff.evaluate(frame, **options), ff.evaluate(log, **options))
    assert cells("predictions", engine="spark") == cells(log)
    assert "no table that Spark knows" in refusal("missing", engine="spark")
    assert "goes with engine='spark'" in refusal(frame, engine="duckdb")


def test_the_session_is_left_as_it_was(spark, frame, log_file):
    before = spark.conf.getAll, spark.sql("SHOW VIEWS").collect()
    ff.evaluate(frame, by="moment:day", timezone="Asia/Tokyo")
    assert (spark.conf.getAll, spark.sql("SHOW VIEWS").collect()) == before


def test_a_tally_from_spark_holds_binned_scores(frame, log):
    for score in ("narrow", "logit"):
        found, expected = (ff.tally(source, by="version", score=score, threshold=0.7) for source in (frame, log))
        assert_same(ff.curve(found), ff.curve(expected))


def test_exact_curves_and_thresholds(spark, log_file):
    assert_spark_agrees(log_file, ff.curve, by="version", score="narrow")


def test_labels_join_on_the_executors(spark, tmp_path):
    log = spark.sql("SELECT id, id < 4 AS prediction FROM range(10)")
    labels = write(tmp_path / "labels.csv", "id,label,at\n0,1,1\n0,1,2\n1,1,1\n1,0,2\n5,1,1\n6,0,1\n99,1,1\n")
    result = ff.evaluate(log, labels=labels, id="id", order_by="at")
    assert result.select("unlabelled", "tp", "fp", "tn", "fn").row(0) == (6, 1, 1, 1, 1)


def test_a_job_runs_on_spark(spark, cli, tmp_path):
    for day in (1, 2):
        write(tmp_path / "logs" / f"day=2026-01-0{day}" / "0.parquet", with_cells(day, 2, 3, 4))
    job = write(tmp_path / "job.toml", 'log = "logs"\nstore = "store"\nperiod = "day"\nengine = "spark"\n')
    result = cli("run", job)
    assert result.exit_code == 0, result.stderr
    assert ff.evaluate(tmp_path / "store", by="period")["tp"].to_list() == [1, 2]


@pytest.mark.parametrize("scans", [32, 0], ids=["constants", "looked up"])
def test_partitions_in_awkward_paths(spark, tmp_path, monkeypatch, scans):
    monkeypatch.setattr(file_reader, "MAX_SCANS", scans)
    for rows, value in enumerate(["1.10", "a b+[é]:%25", "__HIVE_DEFAULT_PARTITION__"], 1):
        write(tmp_path / "{x}*" / f"part={value}" / "0.parquet", with_cells(rows, 0, 0, 0))
    assert sizes(tmp_path / "{x}*", "part", engine="spark") == [("1.10", 1), ("a b+[é]:%", 2), (None, 3)]


def test_a_file_that_spark_would_skip(spark, tmp_path):
    assert cells(write(tmp_path / "_hidden.parquet", with_cells(1, 2, 3, 4)), engine="spark") == (1, 2, 3, 4)


def test_nanoseconds_beside_int96(spark, tmp_path):
    last = 1_767_225_600 * 10**9 - 1
    for name, zone, is_int96 in (("a", None, False), ("b", None, True), ("c", "Asia/Tokyo", False)):
        columns = {"ts": pa.array([last], pa.timestamp("ns", zone)), "label": [1], "prediction": [1]}
        write(tmp_path / f"{name}.parquet", columns, use_deprecated_int96_timestamps=is_int96)
    assert sizes(tmp_path, "ts:hour", engine="spark") == [(datetime(2025, 12, 31, 23), 3)]


def test_types_that_spark_lacks(spark, tmp_path):
    columns = {
        "u": pa.array([2**32 - 1, 1], pa.uint32()),
        "big": pa.array([2**63 + 1, 1], pa.uint64()),
        "${odd}": pa.array([b"x", b"y"]),
        "user": [{"a.b": date(2026, 1, 1), "other": [1]}, None],
        "label": pa.array(["yes", "no"]).dictionary_encode(),
        "score": [Decimal("0.70"), Decimal("0.69")],
        "half": pa.array([0.75, 0.5], pa.float32()).cast(pa.float16()),
    }
    log = write(tmp_path / "a.parquet", columns)
    assert_spark_agrees(log, by=["u", "big", "${odd}", "user.a.b"], threshold=0.7)
    assert_spark_agrees(log, score="half", threshold=0.6)


def test_text_in_a_frame_is_read_by_its_format(spark, monkeypatch):
    log = spark.sql(
        "SELECT * FROM VALUES ('31/01/2026 23:30', '70%', 1), ('01/02/2026 00:30', '69%', 1), "
        "('2026-01-31T23:30:00-02:00', 'NA', 1) AS log(ts, score, label)"
    )
    result = ff.evaluate(log, by="ts:day", threshold=0.7).select("ts_day", "tp", "fn", "unscored")
    assert result.rows() == [(date(2026, 1, 31), 1, 0, 0), (date(2026, 2, 1), 0, 1, 1)]
    monkeypatch.setattr(spark_tables, "MAX_DISTINCT_VALUES", 2)
    assert "Cast it in Spark" in refusal(log)


def test_too_many_slices_never_reach_the_driver(spark, monkeypatch):
    monkeypatch.setattr("fourfold.engines.spark.engine.MAX_UNCHECKED_ROWS", 10)
    log = spark.sql("SELECT id, 1 AS label, 1 AS prediction FROM range(100)")
    assert "the key 'id' has 100 values" in refusal(log, by="id", max_slices=50)
    assert ff.evaluate(log, by="id", max_slices=100).height == 100
    scored = log.selectExpr("*", "id / 100 AS score", "id % 2 AS odd")
    binned = {"by": "id,odd", "slicing": "each", "metrics": "roc_auc", "approximate": True}
    assert "the key 'id' has 100 values" in refusal(scored, max_slices=99, **binned)
    assert ff.evaluate(scored, max_slices=100, **binned)["n"].to_list() == [100, *[1] * 100, 50, 50]


def test_bad_rows_and_files_are_bad_input(spark, frame, tmp_path):
    assert refusal(frame, weight="logit").endswith("a weight must be a finite number from 0 up to 1e100.")
    data = bytearray(write(tmp_path / "a.parquet", random_log(0).select("label", "prediction")).read_bytes())
    data[4:40] = b"\xff" * 36
    write(tmp_path / "b.parquet", bytes(data))
    assert "b.parquet" in refusal(tmp_path, engine="spark")
    message = refusal(spark.read.parquet(str(tmp_path)))
    assert re.search(r"FAILED_READ_FILE.*b\.parquet: \w+Exception: \w", message), message


def test_a_stale_checksum_does_not_stop_the_count(spark, tmp_path):
    folder = tmp_path / "log"
    spark.sql("SELECT true AS label, true AS prediction").write.parquet(str(folder))
    write(next(folder.glob("part-*.parquet")), with_cells(1, 2, 3, 4))
    assert cells(folder, engine="spark") == (1, 2, 3, 4)


def test_a_log_in_s3(spark, bucket):
    bucket.put("logs/day=1/0.parquet", with_cells(1, 2, 3, 4))
    assert cells(f"{bucket.url}/logs", by="day", engine="spark") == (1, 2, 3, 4)


def run_evaluate(*args, **environment):
    command = [sys.executable, "-m", "fourfold", "evaluate", *map(str, args), "--engine", "spark", "--format", "json"]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_spark_connect(spark, tmp_path):
    pytest.importorskip("grpc", reason="Spark Connect's client is not installed")
    write(tmp_path / "day=1" / "a.parquet", clinic())
    write(tmp_path / "day=2" / "b.csv", clinic().write_csv())
    remote = f"sc://127.0.0.1:{spark.conf.get('spark.connect.grpc.binding.port')}"
    rows = run_evaluate(tmp_path, "--by", "day", "--positive", "enfermo", SPARK_REMOTE=remote)
    assert [(row["day"], row["tp"], row["fp"], row["tn"], row["fn"]) for row in rows] == [
        (1, 8, 2, 89, 1),
        (2, 8, 2, 89, 1),
    ]


def test_executors_in_processes_of_their_own(java, log, tmp_path):
    for part, rows in enumerate(log.iter_slices(100)):
        write(tmp_path / "log" / f"{part}.parquet", rows)
    options = ["--by", "country", "--weight", "amount", "--metric", "f1,roc_auc", "--master", "local-cluster[2,1,1024]"]
    quick = "--conf spark.sql.shuffle.partitions=2 pyspark-shell"
    rows = run_evaluate(tmp_path / "log", *options, PYSPARK_SUBMIT_ARGS=quick, SPARK_WORKER_DIR=str(tmp_path / "work"))
    assert_same(pl.DataFrame(rows), ff.evaluate(log, by="country", weight="amount", metrics="f1,roc_auc"))


def test_sparks_own_timestamps_follow_the_zone_on_every_engine(spark, tmp_path):
    rows = spark.sql("SELECT timestamp_seconds(1767225600) AS ts, true AS label, true AS prediction")
    log = tmp_path / "log"
    rows.write.parquet(str(log))
    for engine in ("auto", "duckdb", "spark"):
        assert sizes(log, "ts:day", timezone="America/New_York", engine=engine) == [(date(2025, 12, 31), 1)]


# Text files reach Spark as plain Parquet, so only those with JSON to take apart are among these.
@pytest.mark.parametrize(
    "name",
    [
        *("spark_ml_parquet", "bigquery_ml_parquet", "bigquery_ml_json", "sagemaker_capture_of_json", "vertex_table"),
        "sagemaker_capture_of_class_and_score",
        *("onnx_map", "map_by_name", "fixed_size_list", "uuid_ids", "hash_ids", "long_decimal_ids", "duckdb_types"),
    ],
)
def test_logs_from_other_writers(spark, tmp_path, name):
    log, options = WRITERS[name](tmp_path)
    assert_expected(ff.evaluate(log, metrics="f1,roc_auc", engine="spark", **options))


def test_nested_scores_in_a_spark_frame(spark):
    from pyspark.ml.linalg import Vectors

    rows = [
        (label, Vectors.dense([1 - score, score]), json.dumps({"p": score}), {"1": score}, [("1", score)])
        for label, score in zip(LABELS, SCORES, strict=True)
    ]
    frame = spark.createDataFrame(rows, ["label", "probability", "response", "by_name", "pairs"])
    frame = (
        frame.withColumn("pairs", frame.pairs.cast("array<struct<label: string, prob: double>>")).coalesce(1).cache()
    )
    for score in ("probability.values[2]", "response->>'p'", "by_name['1']", "pairs"):
        assert_expected(ff.evaluate(frame, score=score, metrics="f1,roc_auc"))


def test_the_parquet_projects_samples_give_pyarrows_values(spark, public_data):
    for path in sorted((public_data / "parquet-testing" / "encodings").glob("*.parquet")):
        assert_pyarrows_values(path, "spark")


@pytest.fixture
def legacy_settings(spark):
    settings = {"spark.sql.ansi.enabled": "false", "spark.sql.parser.escapedStringLiterals": "true"}
    for name, value in settings.items():
        spark.conf.set(name, value)
    yield
    for name in settings:
        spark.conf.unset(name)


@pytest.mark.usefixtures("legacy_settings")
def test_a_filter_means_the_same_under_legacy_settings(tmp_path):
    log = {"label": 1, "prediction": 1, "path": ["a\\b", "it's", "a.b", "axb"], "big": 2**62, "x": 1e30}
    file = write(tmp_path / "a.parquet", pl.DataFrame(log))
    for where in (
        "path = 'a\\b'",
        "path = 'it''s'",
        "contains(path, '.')",
        "path LIKE '%\\_'",
        "big + 1 > big AND path = 'axb'",
    ):
        assert cells(file, where=where, engine="spark") == (1, 0, 0, 0), where
    for where in ("big * 2 < 0", "big + big < 0", "x::BIGINT > 0"):
        assert "overflows" in refusal(file, where=where, engine="spark"), where


def test_many_class_scores_with_some_missing(spark):
    log, names, labels, scores = class_score_log(18, 120)
    expected = compute_with_sklearn(labels, scores)
    frame = spark.createDataFrame(pl.concat([log, log.head(3).with_columns(c0003=float("nan"))]).to_arrow())
    assert_holds(ff.evaluate(frame, score=names, metrics=list(expected)).row(0, named=True), expected | {"unscored": 3})
    # The first two rows would spoil the rankings, but the first lacks a score and the second is filtered out.
    rows = [("a", 0.1, None), ("b", None, 0.0), ("a", 0.8, 0.2), ("b", 0.3, 0.7)]
    pair = spark.createDataFrame(rows, "label string, a double, b double")
    assert ff.evaluate(pair, score="a,b", metrics="roc_auc", where="a > 0")["roc_auc"].item() == 1


def test_last_takes_the_newest_days_in_the_given_zone(spark):
    hours = spark.range(240).selectExpr(
        "timestamp_seconds(1711929600 + 3600 * id) AS ts", "1 AS label", "1 AS prediction"
    )
    assert ff.evaluate(hours, last="3d")["n"].item() == 72
    # The newest day there has begun nine hours before the rows end.
    assert ff.evaluate(hours, last="3d", timezone="Asia/Tokyo")["n"].item() == 48 + 9
