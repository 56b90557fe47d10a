"""A store that format 1 wrote, which every later release must open and go on with."""

import shutil
from pathlib import Path

import pytest

import fourfold as ff
from fourfold.store import read_verdicts

KEPT = Path(__file__).parent / "version_1"
CELLS = ["tp", "fp", "tn", "fn", "unlabelled"]


def test_it_reads():
    # On the 1st, the frauds scored 0.9 and 0.3, and the others 0.6 and 0.1.
    table = ff.evaluate(KEPT / "store", by="period", metrics=["roc_auc", "brier"])
    assert table.select(*CELLS, "provisional").rows() == [(1, 1, 1, 1, 0, False), (1, 0, 0, 0, 1, True)]
    assert table.select("roc_auc", "brier").row(0) == pytest.approx((3 / 4, (0.01 + 0.49 + 0.36 + 0.01) / 4))
    assert read_verdicts(KEPT / "store")["verdict"].to_list() == ["pass"]
    assert ff.query("SELECT sum(rows) FROM files WHERE expired", store=KEPT / "store").item() == 3


def test_its_job_runs_on(tmp_path):
    project = shutil.copytree(KEPT, tmp_path / "project")
    (project / "labels").mkdir()
    (project / "labels/new.csv").write_text("id,label\n6,fraud\n")
    (project / "logs/new.csv").write_text("id,ts,country,score\n7,2020-03-02,BR,0.2\n")
    ff.run(project / "job.toml")
    table = ff.evaluate(project / "store", by="period", metrics=["roc_auc", "brier"])
    assert table.select(CELLS).rows() == [(1, 1, 1, 1, 0), (2, 0, 1, 0, 0)]
