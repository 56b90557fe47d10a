"""Which columns come from the log and which from its label files, and how the two are matched."""

import json
from datetime import datetime

import polars as pl
import pytest

import fourfold as ff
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
    path = tmp_path / "store/fourfold-store.json"
    manifest = json.loads(path.read_text())
    del manifest["definition"]["reads_own_label"]
    path.write_text(json.dumps(manifest))
    assert "was the label files' column and is now the log's" in refusal(job, ff.run)
