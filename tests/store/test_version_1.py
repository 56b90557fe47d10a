"""Stores that the release of format 1 wrote. Every later release must open them, and go on from them."""

import json
import os
import shutil
from datetime import date, datetime
from pathlib import Path

import pytest

import fourfold as ff
from fourfold.store.reader import read_snapshot
from fourfold.store.run_records import read_latest_verdicts
from tests.messages import collect_warnings

KEPT = Path(__file__).parent / "version_1"
ALL_KEPT = sorted(Path(__file__).parent.glob("version_1*"))
MANIFEST = "fourfold-store.json"
CELLS = ["tp", "fp", "tn", "fn", "unlabelled"]


def test_it_reads():
    # On the 1st, the frauds scored 0.9 and 0.3, and the others 0.6 and 0.1.
    table = ff.evaluate(KEPT / "store", by="period", metrics=["roc_auc", "brier"])
    assert table.select(*CELLS, "provisional").rows() == [(1, 1, 1, 1, 0, False), (1, 0, 0, 0, 1, True)]
    assert table.select("roc_auc", "brier").row(0) == pytest.approx((3 / 4, (0.01 + 0.49 + 0.36 + 0.01) / 4))
    assert read_snapshot(KEPT / "store", read_latest_verdicts)["verdict"].to_list() == ["pass"]
    assert ff.query("SELECT sum(rows) FROM files WHERE expired", store=KEPT / "store").item() == 3


def test_its_job_runs_on(tmp_path):
    project = shutil.copytree(KEPT, tmp_path / "project")
    (project / "labels").mkdir()
    (project / "labels/new.csv").write_text("id,label\n6,fraud\n")
    (project / "logs/new.csv").write_text("id,ts,country,score\n7,2020-03-02,BR,0.2\n")
    ff.run(project / "job.toml")
    table = ff.evaluate(project / "store", by="period", metrics=["roc_auc", "brier"])
    assert table.select(CELLS).rows() == [(1, 1, 1, 1, 0), (2, 0, 1, 0, 0)]


def find_kept_store(name):
    return KEPT.with_name(f"version_1_{name}") / "store"


def test_a_weighted_hourly_store_reads():
    # At 23:00 in Madrid, (label, score, weight) were (1, 0.9, 2), (1, 0.2, 0.5), (0, 0.35, 3) and (0, 0.1, 4).
    store = find_kept_store("weighted_hourly")
    assert ff.evaluate(store, by="period").select("period", "n", "tp", "fp", "tn", "fn").rows() == [
        (datetime(2020, 3, 1, 23), 4, 2, 3, 4, 0.5),
        (datetime(2020, 3, 2, 0), 2, 1.5, 0, 2.5, 0),
    ]
    assert ff.evaluate(store, by="amount_bin,abroad").select("amount_bin", "abroad", "n").rows() == [
        ("[-inf, 100)", False, 3),
        ("[-inf, 100)", True, 1),
        ("[100, inf)", False, 1),
        ("[100, inf)", True, 1),
    ]
    assert ff.evaluate(store, threshold=0.295).select("tp", "fp", "tn", "fn").row(0) == (3.5, 5.5, 4, 0.5)
    assert ff.calibration(store, bins=5)["n"].to_list() == [2, 3, 1]


def test_a_multiclass_store_reads():
    # The true class had the highest score in three rows, the second highest in one, and the lowest in one.
    store = find_kept_store("multiclass")
    table = ff.evaluate(store, metrics="accuracy,recall,top_2_accuracy")
    assert table.select("n", "unlabelled").row(0) == (5, 1)
    assert table.select("accuracy", "recall", "top_2_accuracy").row(0) == pytest.approx((3 / 5, 2 / 3, 4 / 5))
    assert ff.matrix(store).select("actual", "predicted", "n").rows() == [
        ("cat", "cat", 1),
        ("dog", "cat", 1),
        ("dog", "dog", 1),
        ("fox", "dog", 1),
        ("fox", "fox", 1),
    ]


def test_a_store_with_late_labels_reads():
    # Rows 1, 2, 5 and 7 were blocked, and 1, 3 and 7 were charged back. Only the first week is old enough to be final.
    table = ff.evaluate(find_kept_store("late_labels"), by="period")
    assert table.select("period", *CELLS, "provisional").rows() == [
        (date(2020, 3, 2), 1, 1, 1, 1, 0, False),
        (date(2020, 3, 9), 0, 0, 0, 0, 2, True),
        (date(2020, 3, 16), 1, 0, 0, 0, 2, True),
    ]


def test_a_store_with_a_threshold_table_reads():
    # Both frauds scored 0.5, which passes BR's 0.2 and not DE's 0.8. Seven rows were labelled "unsure".
    table = ff.evaluate(find_kept_store("threshold_table"), by="country")
    assert table.select("country", *CELLS).rows() == [("BR", 3, 0, 5, 0, 7), ("DE", 0, 4, 0, 2, 0)]


@pytest.mark.parametrize("kept", ALL_KEPT, ids=lambda path: path.name)
def test_its_job_is_unchanged_and_keeps_the_counts(kept, tmp_path):
    project = shutil.copytree(kept, tmp_path / "project")
    (project / "labels").mkdir()
    queries = ("SELECT period, sum(rows) FROM files GROUP BY ALL ORDER BY ALL", "FROM history ORDER BY started")
    files, history = (ff.query(query, store=project / "store") for query in queries)
    assert set(ff.verify(project / "store")["status"]) == {"unchecked"}
    ff.run(project / "job.toml")
    assert ff.query(queries[0], store=project / "store").equals(files)
    assert ff.query(queries[1], store=project / "store").head(-1).equals(history)
    assert set(ff.verify(project / "store")["status"]) == {"ok"}
    old = json.loads((kept / "store" / MANIFEST).read_bytes())
    new = json.loads(max(project.glob("store/manifests/*")).read_bytes())
    assert (new["format"], new["definition"], new["recipe"]) == (2, old["definition"], old["recipe"])


@pytest.fixture
def project(tmp_path):
    project = shutil.copytree(KEPT, tmp_path / "project")
    (project / "labels").mkdir()
    return project


def test_a_run_that_fails_does_not_upgrade_it(project):
    (project / "logs/new.csv").write_text("id,ts,country,score\n7,2020-03-02,BR,high\n")
    with pytest.raises(ff.FourfoldError):
        ff.run(project / "job.toml")
    assert (project / "store" / MANIFEST).read_bytes() == (KEPT / "store" / MANIFEST).read_bytes()
    assert sorted(os.listdir(project / "store/tallies")) == sorted(os.listdir(KEPT / "store/tallies"))
    assert ff.query("SELECT status FROM history", store=project / "store")["status"][-1] == "error"


@pytest.mark.parametrize("progress", [None, "["])
def test_without_its_progress_it_goes_on_from_its_last_verdicts(project, progress):
    (project / "logs/new.csv").write_text("id,ts,country,score\n7,2020-03-03,BR,0.2\n8,2020-03-04,BR,0.2\n")
    if progress:
        (project / "store/progress.json").write_text(progress)
    with collect_warnings() as warnings:
        judged = ff.run(project / "job.toml", as_of="2020-03-05T02:15").judged
    assert judged == ("2020-03-02", "2020-03-03", "2020-03-04")
    assert any("progress.json" in text for text in warnings) == bool(progress)


@pytest.mark.parametrize("name", ["history.jsonl", "tallies/2020-03-02.1.cells.parquet", "gates/2020-03-01.parquet"])
def test_damage_is_not_given_a_checksum_but_repaired(project, cli, name):
    (project / "store" / name).write_text("damaged")
    assert cli("run", project / "job.toml").exit_code == 2
    assert ff.verify(project / "store").filter(status="damaged")["file"].to_list() == [name]
    ff.run(project / "job.toml", rebuild=True)
    assert set(ff.verify(project / "store")["status"]) == {"ok"}
    assert ff.query("SELECT sum(rows) FROM files", store=project / "store").item() == 6


def test_an_old_manifest_beside_newer_files_is_refused_untouched(project):
    manifest = project / "store" / MANIFEST
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"generation": 1}))
    before = {path: path.read_bytes() for path in project.glob("store/*/*")}
    with pytest.raises(ff.FourfoldError, match="does not add up"):
        ff.run(project / "job.toml")
    assert {path: path.read_bytes() for path in project.glob("store/*/*")} == before


def test_after_going_back_to_it_the_later_manifests_are_not_trusted(project):
    ff.run(project / "job.toml")
    # This is what an earlier release leaves of a store that its backup was copied over.
    shutil.rmtree(project / "store/tallies")
    shutil.copytree(KEPT / "store", project / "store", dirs_exist_ok=True)
    with pytest.raises(ff.FourfoldError, match="Move the folder manifests"):
        ff.run(project / "job.toml", rebuild=True)
    assert "Move the folder manifests" in ff.verify(project / "store")["repair"][0]
    shutil.rmtree(project / "store/manifests")
    ff.run(project / "job.toml")
    assert set(ff.verify(project / "store")["status"]) == {"ok"}


def test_a_manifest_that_lacks_a_field_is_damaged_and_gets_no_default(tmp_path):
    store = shutil.copytree(find_kept_store("weighted_hourly"), tmp_path / "store")
    fields = json.loads((store / MANIFEST).read_bytes())
    del fields["recipe"]["weight"]
    (store / MANIFEST).write_text(json.dumps(fields))
    with pytest.raises(ff.FourfoldError, match=r"cannot be read.*weight"):
        ff.evaluate(store)
