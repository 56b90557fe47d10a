"""Jobs on multilabel logs, and on chosen classes."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import fourfold as ff
from tests.tagged_logs import TAGS, draw_tags, write_in_form

GATE = '[[gate]]\nmetric = "recall"\nmin = 0.5\n'


def write_job(folder, keys, gates=""):
    (folder / "logs").mkdir(exist_ok=True)
    (folder / "job.toml").write_text(f'log = "logs"\nstore = "store"\nperiod = "day"\n{keys}\n{gates}')
    return folder / "job.toml"


def write_day(folder, day, rows):
    rows.with_columns(day=dt.date(2026, 3, day)).write_parquet(folder / "logs" / f"{day}.parquet")


@pytest.mark.parametrize(
    ("form", "keys"),
    [
        ("lists of tags", ""),
        ("lists of 0 and 1", f"classes = {TAGS}"),
        ("columns", 'label = "y_*"\nscore = "p_*"\nmetrics = ["f1", "roc_auc"]'),
    ],
)
def test_a_store_of_tags_grows_nightly_and_its_gate_fails_on_a_bad_day(form, keys, tmp_path):
    job = write_job(tmp_path, f'{keys}\nreport = "report.html"'.replace("'", '"'), GATE)
    truth, scores, _ = draw_tags(1, rows=600)
    scores[400:] /= 2
    log, _ = write_in_form(form, truth, scores, tmp_path)
    for day in (1, 2, 3):
        write_day(tmp_path, day, log.slice(200 * (day - 1), 200))
        verdicts = ff.run(job, as_of=f"2026-03-0{day + 1}").gates
        assert verdicts["verdict"].to_list() == ["fail" if day == 3 else "pass"]
        (tmp_path / "logs" / f"{day}.parquet").unlink()

    result = ff.evaluate(tmp_path / "store", average="micro,macro,weighted,samples", metrics="f1")
    expected = [sk.f1_score(truth, scores >= 0.5, average=how, zero_division=0) for how in result["average"]]
    assert result["f1"].to_list() == pytest.approx(expected)
    counts = pl.read_parquet(tmp_path / "store" / "counts")
    assert (counts["n"] * counts["found_tags"]).sum() == (truth & (scores >= 0.5)).sum()
    page = (tmp_path / "report.html").read_text()
    assert "Each tag by itself" in page and "world news" in page
    if form != "lists of tags":
        auc = ff.evaluate(tmp_path / "store", metrics="roc_auc").row(0, named=True)
        assert auc["roc_auc_min"] <= sk.roc_auc_score(truth, scores) <= auc["roc_auc_max"]


def test_other_tags_need_a_rebuild_and_a_longer_list_is_refused(tmp_path):
    job = write_job(tmp_path, 'classes = ["a", "b"]')
    write_day(tmp_path, 1, pl.DataFrame({"label": [[1, 0], [1, 1]], "score": [[0.9, 0.1], [0.2, 0.8]]}))
    ff.run(job, as_of="2026-03-02")
    write_day(tmp_path, 2, pl.DataFrame({"label": [[1, 0, 1]], "score": [[0.9, 0.1, 0.7]]}))
    with pytest.raises(ff.FourfoldError, match="each of 2 classes or tags"):
        ff.run(job, as_of="2026-03-03")
    with pytest.raises(ff.FourfoldError, match="classes"):
        ff.run(write_job(tmp_path, 'classes = ["b", "a"]'), as_of="2026-03-03")


def test_tags_may_arrive_late(tmp_path):
    truth, scores, _ = draw_tags(2)
    log = write_in_form("lists of tags", truth, scores, tmp_path)[0].with_row_index("id")
    job = write_job(tmp_path, '[labels]\nlog = "labels"\nid = "id"')
    (tmp_path / "labels").mkdir()
    write_day(tmp_path, 1, log.drop("label"))
    for part in (0, 1):
        log.select("id", "label").slice(30 * part, 30).write_parquet(tmp_path / "labels" / f"{part}.parquet")
        ff.run(job, as_of="2026-03-02")
        known = slice(30 * (part + 1))
        expected = sk.f1_score(truth[known], scores[known] >= 0.5, average="macro")
        assert ff.evaluate(tmp_path / "store")["f1"].item() == pytest.approx(expected)


@pytest.mark.parametrize("quiet_day", [1, 2])
@pytest.mark.parametrize("label", [None, []])
def test_a_night_may_have_no_tag_to_count(quiet_day, label, tmp_path):
    job = write_job(tmp_path, 'average = "micro"\nreport = "report.html"', GATE)
    schema = dict.fromkeys(("label", "prediction"), pl.List(pl.String))
    for day in (1, 2, 3):
        row = (label, []) if day == quiet_day else (["a", "b"], ["a"])
        write_day(tmp_path, day, pl.DataFrame([row], schema, orient="row"))
        ff.run(job, as_of=f"2026-03-0{day + 1}")
    result = ff.evaluate(tmp_path / "store", by="period")
    assert result["recall"].to_list() == [None if day == quiet_day else 0.5 for day in (1, 2, 3)]
    assert ff.evaluate(tmp_path / "store", where=f"period = '2026-03-0{quiet_day}'")["tp"].item() == 0


@pytest.mark.parametrize("keys", ['label = "y_*"\nscore = "p_*"', 'score = "p_*"'])
def test_a_new_column_that_a_pattern_matches_needs_a_rebuild(keys, tmp_path):
    job = write_job(tmp_path, keys)
    rows = pl.DataFrame({"label": ["a"], "y_a": 1, "y_b": 0, "p_a": 0.6, "p_b": 0.1})
    write_day(tmp_path, 1, rows)
    ff.run(job, as_of="2026-03-02")
    write_day(tmp_path, 2, rows.with_columns(y_c=0, p_c=0.9))
    write_day(tmp_path, 3, rows)
    with pytest.raises(ff.FourfoldError, match=r"matches the new column '._c'.*rebuild"):
        ff.run(job, as_of="2026-03-04")
    ff.run(job, as_of="2026-03-04", rebuild=True)
    ff.run(job, as_of="2026-03-04")
    assert ff.evaluate(tmp_path / "store", by="period")["accuracy"][1] == 0


def test_a_job_changes_the_classes_that_it_averages_with_no_rebuild(tmp_path):
    labels = np.arange(900) % 3
    predicted = np.where(labels == 2, 0, labels)
    job = write_job(tmp_path, 'average = "macro"\nclasses = [0, 1]', GATE)
    write_day(tmp_path, 1, pl.DataFrame({"label": labels, "prediction": predicted}))
    assert ff.run(job, as_of="2026-03-02").gates["value"].to_list() == [1.0]
    (tmp_path / "logs" / "1.parquet").unlink()
    write_day(tmp_path, 2, pl.DataFrame({"label": labels, "prediction": predicted}))
    verdicts = ff.run(write_job(tmp_path, "classes = [1, 2]", GATE), as_of="2026-03-03").gates
    assert verdicts["value"][-1] == 0.5
    assert ff.evaluate(tmp_path / "store").select("n", "recall").row(0) == (1800, 0.5)
    assert ff.evaluate(tmp_path / "store", classes=[2])["recall"].item() == 0
