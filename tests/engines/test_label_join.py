"""Which columns come from the log and which from its label files, and how the two are matched."""

import json
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import fourfold as ff
from fourfold.engines import exact_ranking, label_lookup
from fourfold.engines.duckdb_engine import DuckDBEngine
from fourfold.engines.polars_engine import AutoEngine
from fourfold.store.damage import encode_checked_json
from tests.messages import collect_notes
from tests.samples import cells, refusal, write

LOG = """post,model,day,label,prediction
1,a,2026-03-01,0,1
1,b,2026-03-01,0,0
2,a,2026-03-01,0,1
3,a,2026-03-01,0,1
4,a,2026-03-01,0,0
"""
TRUTH = (
    "item;version;label;usage;weight;day\n1;a;1;public;1,5;x\n1;b;1;public;2;x\n2;a;0;private;4;x\n3;a;;private;;x\n"
)
JOIN = {"id": "post,model", "label_id": ["item", "version"]}
COLUMNS = ("usage", "tp", "fp", "tn", "fn", "unlabelled")
BY_USAGE = [("private", 0, 4, 0, 0, 1), ("public", 1.5, 0, 0, 2, 0), (None, 0, 0, 0, 0, 1)]


@pytest.fixture
def log(tmp_path):
    return write(tmp_path / "logs/a.csv", LOG)


@pytest.fixture
def join(tmp_path):
    return {"labels": write(tmp_path / "labels/a.csv", TRUTH).parent, **JOIN}


def test_keys_weights_and_filters_come_from_the_label_files(log, join, engine):
    assert ff.evaluate(log, by="usage", weight="weight", engine=engine, **join).select(COLUMNS).rows() == BY_USAGE
    assert cells(log, where="usage = 'public'", engine=engine, **join) == (1, 0, 0, 1)


def test_no_column_of_the_log_is_replaced(log, join, engine):
    assert cells(log, prediction="label", engine=engine, **join) == (0, 0, 1, 2)
    assert ff.evaluate(log, by="day,label", engine=engine, **join).select("label", "n").rows() == [(0, 3)]


def test_a_word_in_an_option_takes_no_column_from_the_label_files():
    log = pl.DataFrame({"id": [1], "ts": datetime(2026, 3, 1), "prediction": 1, "kind": "card"})
    labels = pl.DataFrame({"id": 1, "label": 1, "day": [1, 2], "source": ["a", "b"], "big": [0, 1]})
    assert cells(log, labels=labels, id="id", by="ts:day,big=id > 5", where="kind <> 'source'") == (1, 0, 0, 0)


def test_an_id_with_an_exponent_matches_itself_and_its_number(tmp_path):
    labels = write(tmp_path / "labels.csv", "id,label\n1e+05,1\n")
    for written in ("1e+05", "100000", 100_000):
        assert cells(pl.DataFrame({"id": [written], "prediction": 1}), labels=labels, id="id") == (1, 0, 0, 0)


def test_a_label_file_never_gives_the_prediction():
    labels = pl.DataFrame({"id": [1], "label": [1], "prediction": [1], "score": [0.9]})
    assert "no column 'prediction' or 'score'" in refusal(pl.DataFrame({"id": [1]}), labels=labels, id="id")
    assert cells(pl.DataFrame({"id": [1], "score": [0.1]}), labels=labels, id="id") == (0, 0, 0, 1)


def test_the_parts_of_an_id_never_run_together():
    log = pl.DataFrame({"a": ["x,y", "x", "x%2Cy", "x"], "b": ["z", "y,z", "z", None], "prediction": 1})
    labels = log.select("a", "b", label=pl.Series([1, 0, 0, 1]))
    assert ff.evaluate(log, labels=labels, id=["a", "b"]).select("tp", "fp", "unlabelled").row(0) == (1, 2, 1)


def test_what_is_refused(log, join, tmp_path):
    assert "give it with `label_id=`" in refusal(log, labels=join["labels"], id="post")
    assert "as many columns" in refusal(log, **join | {"label_id": "item"})
    assert "goes with `labels=`" in refusal(log, label_id="item")
    assert "holds a null" in refusal(log, weight="weight", negative_after="1d", period="day", **join)
    write(tmp_path / "labels/b.csv", "item,version,label,usage\n1,a,1,private\n")
    assert "values of 'usage' conflict for 1 id: '1,a'" in refusal(log, by="usage", **join)
    assert cells(log, **join) == (1, 1, 0, 1)


def test_a_job_takes_them_too_and_keeps_them_after_the_label_files_expire(log, join, tmp_path):
    job = tmp_path / "job.toml"
    ff.init(log.parent, output=job, period="day", by="usage", weight="weight", **join)

    def run():
        ff.run(job)
        return ff.evaluate(tmp_path / "store", by="usage").select(COLUMNS).rows()

    assert run() == BY_USAGE
    write(join["labels"] / "pending.csv", "item,version,label,usage,weight\n4,a,,,\n")
    assert run() == BY_USAGE
    (join["labels"] / "a.csv").unlink()
    write(join["labels"] / "b.parquet", {"item": [4], "version": ["a"], "label": [0], "usage": ["new"], "weight": [3]})
    assert run() == [("new", 0, 0, 3, 0, 0), *BY_USAGE[:2]]
    job.write_text(job.read_text().replace('"item,version"', '"version,item"'))
    assert "label_id was" in refusal(job, ff.run)


def test_a_store_whose_filter_read_the_label_files_column_is_not_recounted_by_the_log_s(log, join, tmp_path):
    job = tmp_path / "job.toml"
    ff.init(log.parent, output=job, period="day", by=[], where="label IS NOT NULL", **join)
    ff.run(job)
    ff.run(job)
    path = max(tmp_path.glob("store/manifests/*.json"))
    manifest = json.loads(path.read_text())
    del manifest["checksum"], manifest["definition"]["reads_own_label"]
    path.write_bytes(encode_checked_json(manifest))
    assert "was the label files' column and is now the log's" in refusal(job, ff.run)


@pytest.fixture(params=["kernel", "polars", "duckdb", "out of core"])
def method(request, kernel, monkeypatch):
    """The options for each way to join. Only the last two may write the joined log to disk."""
    if request.param == "kernel":
        request.getfixturevalue("compiled_kernel")
        monkeypatch.setattr("fourfold.engines.kernel.readers.JOB_ROWS", 200)
        monkeypatch.setattr("fourfold.engines.kernel.readers.BATCH_ROWS", 64)
    if request.param == "out of core":
        monkeypatch.setattr(label_lookup, "_BYTES_PER_LABEL", 1 << 60)
    elif request.param != "duckdb":
        monkeypatch.delattr(DuckDBEngine, "materialize")
    return {"engine": request.param} if request.param in ("polars", "duckdb") else {}


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Int64, pl.UInt64, pl.String])
def test_an_id_matches_only_its_own_digits(dtype, method, tmp_path):
    ids = pl.Series([7, 7, 8, 9, 0, None]).cast(dtype)
    log = write(tmp_path / "log.parquet", {"id": ids, "prediction": [1, 0, 1, 1, 0, 1]})
    labels = pl.DataFrame({"id": ["7", "08", "+9", "0", "300", "x", None], "label": [1, 1, 1, 0, 1, 1, 1]})
    with collect_notes() as notes:
        assert cells(log, labels=labels, id="id", **method) == (1, 0, 1, 1)
    assert "4 labels matched no prediction, and changed nothing." in notes


@pytest.mark.parametrize("ids", [[2**64 - 1, 2**63, 5], [-(2**63), 2**63 - 1, -1], [-3, -2, -1]])
def test_ids_at_the_ends_of_their_types(ids, method):
    ids = pl.Series(ids, dtype=pl.UInt64 if ids[0] > 0 else pl.Int64)
    log = pl.DataFrame({"id": ids, "prediction": [1, 1, 0]})
    assert cells(log, labels=pl.DataFrame({"id": ids[::2], "label": [1, 0]}), id="id", **method) == (1, 0, 1, 0)


def test_a_label_is_unmatched_only_if_no_file_has_its_id(method, tmp_path):
    write(tmp_path / "logs/a.parquet", {"id": [1, 2], "prediction": [1, 1]})
    write(tmp_path / "logs/b.parquet", {"id": pl.Series([2, 3], dtype=pl.Int32), "prediction": [0, 0]})
    labels = pl.DataFrame({"id": [1, 2, 3, 4, 5], "label": [1, 1, 0, 1, None]})
    with collect_notes() as notes:
        assert cells(tmp_path / "logs", labels=labels, id="id", where="id <> 1", **method) == (1, 0, 1, 1)
    assert any(note.startswith("1 label matched no prediction") for note in notes)


def test_repeated_ids_are_settled_beside_single_ones(method):
    log = pl.DataFrame({"id": [1, 2, 3, 10], "prediction": 1})
    labels = pl.DataFrame({"id": [1, 2, 2, 3, 3, 10, 10], "label": ["1", "yes", "1", "1", "0", "1", "0"]})
    assert "conflict for 2 ids: '10' is both" in refusal(log, labels=labels, id="id", **method)
    assert cells(log, labels=labels.with_row_index("at"), id="id", order_by="at", **method) == (2, 2, 0, 0)


def test_a_time_in_an_id_matches_its_text(tmp_path):
    log = pl.DataFrame({"user": [1, 1], "ts": [datetime(2026, 3, 1, 9), datetime(2026, 3, 2, 9)], "prediction": 1})
    labels = write(tmp_path / "labels.csv", "user,ts,label\n1,2026-03-01 09:00:00,1\n")
    assert cells(log, labels=labels, id="user,ts") == (1, 0, 0, 0)


def random_late_labels(tmp_path):
    """A log with scores, a third of its labels with their weights, and the two joined by Polars."""
    random = np.random.default_rng(0)
    log = pl.DataFrame({"id": random.permutation(600), "score": random.random(600), "old": random.random(600) < 0.5})
    log = log.with_columns(day=pl.when("old").then(date(2020, 1, 1)).otherwise(date(2200, 1, 1)))
    labels = pl.DataFrame({"id": np.arange(0, 600, 3), "label": random.random(200) < 0.4, "cost": random.random(200)})
    log.write_parquet(tmp_path / "log.parquet", row_group_size=100)
    return tmp_path / "log.parquet", labels, log.join(labels, "id", "left")


def test_exact_ranking_reads_the_joined_labels_and_weights(method, tmp_path):
    path, labels, joined = random_late_labels(tmp_path)
    rows = joined.filter(pl.col("cost") > 0.1)
    result = ff.evaluate(path, labels=labels, id="id", metrics="roc_auc", weight="cost", where="cost > 0.1", **method)
    assert result["roc_auc"][0] == pytest.approx(
        roc_auc_score(rows["label"], rows["score"], sample_weight=rows["cost"])
    )


@pytest.mark.parametrize("spills", [False, True])
def test_rows_turn_negative_and_young_ones_are_left_out_of_a_verdict(spills, method, tmp_path, monkeypatch):
    path, labels, joined = random_late_labels(tmp_path)
    if spills:  # DuckDB then ranks a log whose labels are in memory.
        monkeypatch.setattr(AutoEngine, "uses_kernel", False)
        monkeypatch.setattr(exact_ranking, "_POLARS_BYTES_PER_ROW", 1 << 60)
    options = {"labels": labels, "id": "id", "negative_after": "30d", "period": "day", "metrics": "roc_auc", **method}
    old = joined.filter("old").with_columns(pl.col("label").fill_null(False))
    all_periods = pl.concat([old, joined.filter(~pl.col("old")).drop_nulls("label")])
    for rows, verdict in ((all_periods, {}), (old, {"require": "roc_auc>0"})):
        result = ff.evaluate(path, **options, **verdict).row(0, named=True)
        assert (result["n"], result["roc_auc"]) == pytest.approx(
            (len(rows), roc_auc_score(rows["label"], rows["score"]))
        )


@pytest.mark.parametrize("rows_per_id", [1, 30])
@pytest.mark.parametrize("where", [None, "position >= 250"])
@pytest.mark.parametrize("as_text", [False, True])
def test_many_batches_get_their_own_labels_and_keys(rows_per_id, where, as_text, method, tmp_path):
    random = np.random.default_rng(1)
    ids = pl.Series(random.permutation(900) // rows_per_id * 2**33).cast(pl.String if as_text else pl.Int64)
    log = pl.DataFrame({"id": ids, "prediction": random.random(900) < 0.5}).with_row_index("position")
    log.write_parquet(tmp_path / "log.parquet", row_group_size=100)
    labels = log.select("id").unique(maintain_order=True).gather_every(2).with_row_index("case")
    labels = labels.with_columns(label=pl.col("case") % 3 == 0)
    rows = log.join(labels, "id", "left").filter(pl.sql_expr(where or "true"))
    expected = rows.group_by("case").agg(
        tp=(pl.col("label") & pl.col("prediction")).sum(), unlabelled=pl.col("label").null_count()
    )
    result = ff.evaluate(tmp_path / "log.parquet", labels=labels, id="id", by="case", where=where, **method)
    assert result.select(expected.columns).rows() == expected.sort("case", nulls_last=True).rows()


def test_the_kernel_reads_the_ids_once(compiled_kernel, tmp_path, monkeypatch):
    from fourfold.engines.kernel import readers

    path, labels, _ = random_late_labels(tmp_path)
    columns_read = []
    start_reader = readers.FileReader.__init__

    def record_columns(reader, plan, source):
        columns_read.extend(plan.input_columns)
        start_reader(reader, plan, source)

    monkeypatch.setattr(readers.FileReader, "__init__", record_columns)
    ff.evaluate(path, labels=labels, id="id")
    assert columns_read == ["id", "score"]


def test_an_id_inside_a_list(method, tmp_path):
    log = write(tmp_path / "log.parquet", {"ids": [[1, 5], [2, 6]], "prediction": [1, 0]})
    labels = pl.DataFrame({"id": [2], "label": [1]})
    assert cells(log, labels=labels, id="first=ids[1]", label_id="id", **method) == (0, 0, 0, 1)


@pytest.mark.parametrize("engine_name", ["auto", "polars"])
def test_damaged_ids_name_their_file_or_are_skipped(engine_name, kernel, tmp_path):
    write(tmp_path / "logs/a.parquet", {"id": [1], "prediction": [1]})
    damaged = write(tmp_path / "logs/b.parquet", {"id": [2], "prediction": [1]})
    damaged.write_bytes(b"PAR1" + b"\xff" * 20 + damaged.read_bytes()[24:])
    options = {"labels": pl.DataFrame({"id": [1, 2], "label": 1}), "id": "id", "engine": engine_name}
    assert "b.parquet" in refusal(tmp_path / "logs", **options)
    assert cells(tmp_path / "logs", skip_unreadable=True, **options) == (1, 0, 0, 0)


@pytest.mark.parametrize("options", [{}, {"by": "id"}, {"where": "id <> 'c'"}, {"where": "prediction >= 0"}])
def test_a_text_id_may_also_be_a_key_or_be_filtered(options, method, tmp_path):
    log = write(tmp_path / "log.parquet", {"id": ["a", "no label", None, " ", "a"], "prediction": [1, 1, 1, 1, 0]})
    result = ff.evaluate(log, labels=pl.DataFrame({"id": ["a", " "], "label": 1}), id="id", **options, **method)
    unlabelled = 2 if "<>" in options.get("where", "") else 3
    assert result.select("tp", "fn", "unlabelled").sum().row(0) == (1, 1, unlabelled)
    assert result.height == (4 if "by" in options else 1)
