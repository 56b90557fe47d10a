"""Stores of format 2. Every later release must open them, and go on from them."""

import shutil
from pathlib import Path

import pytest

import fourfold as ff

KEPT = Path(__file__).parent / "version_2"
KEPT_WITH_IDS = KEPT.with_name("version_2_unique")
CELLS = ["tp", "fp", "tn", "fn", "unlabelled"]


@pytest.mark.parametrize("kept", [KEPT, KEPT_WITH_IDS], ids=lambda path: path.name)
def test_it_is_sound(kept):
    assert set(ff.verify(kept / "store")["status"]) == {"ok"}


def test_it_reads():
    # On the 1st, the frauds scored 0.9 and 0.3, and the others 0.6 and 0.1. It expired before country was a key.
    table = ff.evaluate(KEPT / "store", by="period,country", metrics=["roc_auc", "brier"])
    assert table.select("country", *CELLS).rows() == [
        (None, 1, 1, 1, 1, 0),
        ("BR", 1, 0, 0, 0, 0),
        (None, 0, 0, 0, 0, 1),
    ]
    assert table.select("roc_auc", "brier").row(0) == pytest.approx((3 / 4, (0.01 + 0.49 + 0.36 + 0.01) / 4))
    assert ff.query("SELECT DISTINCT verdict FROM gates", store=KEPT / "store").item() == "pass"
    assert ff.query("SELECT count(*) FROM history", store=KEPT / "store").item() == 3


def test_its_job_runs_on_and_brings_replaced_counts_back(tmp_path):
    # On the 2nd, live.csv replaced a true negative and an unlabelled row. Its own fraud's label is only in the store.
    project = shutil.copytree(KEPT, tmp_path / "project")
    (project / "labels").mkdir()
    (project / "labels/new.csv").write_text("id,label\n6,ok\n")
    ff.run(project / "job.toml", append="2020-03-02")
    assert ff.evaluate(project / "store", by="period").select(CELLS).rows() == [(1, 1, 1, 1, 0), (1, 1, 1, 0, 1)]


def test_it_knows_the_ids_of_expired_files(tmp_path):
    # (label, score, weight) were (1, 0.9, 2) for a, (0, 0.6, 0.5) for b, which came twice, and (0, 0.1, 4) for c.
    project = shutil.copytree(KEPT_WITH_IDS, tmp_path / "project")
    (project / "logs/new.csv").write_text("id,ts,label,score,weight\na,2020-03-01,1,0.9,2\nd,2020-03-01,1,0.2,3\n")
    ff.run(project / "job.toml")
    assert ff.evaluate(project / "store").select("n", "tp", "fp", "tn", "fn").row(0) == (4, 2, 0.5, 4, 3)
