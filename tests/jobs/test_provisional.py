"""Periods that wait for labels give no verdict, and rows that can never get a label never turn negative."""

import subprocess
import sys
from datetime import datetime, time

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.jobs.project import LABELS, day
from tests.messages import collect_notes, collect_warnings

AGING = LABELS + 'negative_after = "2d"\n'
NOW = "2020-03-05"  # The first two days are final.
ARMS = {"on": "model", "baseline": "old"}
CELLS = ["tp", "fp", "tn", "fn", "unlabelled"]


@pytest.fixture
def twins(project):
    """Two models, each with precision 0.5 and recall 0.5. The new one has most of its rows in provisional days."""
    project.write_job(AGING, by=["model", "country"])
    for number, model in [(1, "old"), (2, "new"), (3, "new"), (4, "new")]:
        ids = pl.int_range(400, eager=True)
        rows = {"id": ids + 1000 * number, "ts": datetime.combine(day(number), time()), "prediction": ids % 2 == 0}
        log = pl.DataFrame(rows | {"model": model, "country": "BR"})
        project.write(f"{number}.parquet", log)
        project.write(f"{number}.csv", log.head(200).select("id"), under="labels")
    project.run(as_of=NOW)
    return project


@pytest.fixture(params=["store", "log", "tally"])
def source(request, twins):
    """The same rows in each form, with the options that it needs."""
    joined = {"labels": twins.folder / "labels", "id": "id", "negative_after": "2d", "as_of": NOW}
    if request.param == "log":
        return twins.folder / "logs", joined
    if request.param == "tally":
        return ff.tally(twins.folder / "logs", by=["ts:day", "model", "country"], **joined), {}
    return twins.store, {}


def test_a_younger_twin_is_no_better(source):
    log, options = source
    options |= {"by": [], "metrics": "precision"}
    with collect_notes() as notes:
        assert ff.compare(log, **ARMS, **options)["candidate", "verdict"].row(0) == (0.5, "unclear")
    assert len(notes) == 1 and "from 2020-03-03 on are provisional, and were left out" in notes[0]
    with collect_warnings() as warnings:
        assert ff.compare(log, **ARMS, **options, include_provisional=True)["candidate", "verdict"].row(0) == (
            0.75,
            "better",
        )
    assert len(warnings) == 1 and "every metric may be off" in warnings[0]


def test_find_explain_and_require_leave_provisional_periods_out(source):
    log, options = source
    options |= {"metrics": "precision"}
    for include in (False, True):
        options["include_provisional"] = include
        assert ff.find(log, by=["model"], **options).height == include
        assert ff.explain(log, **ARMS, by="country", **options)["total_effect"].sum() == pytest.approx(0.25 * include)
        required = ff.evaluate(log, by=[], require="precision>=0.6", **options)
        assert required["verdict"].item() == ("pass" if include else "fail")


@pytest.mark.parametrize("arms", [{}, ARMS])
def test_a_reports_figures_are_final_and_its_trend_shows_every_period(source, tmp_path, arms):
    pytest.importorskip("altair")
    log, options = source
    by = ["ts:day", "model"]
    page = ff.report(log, tmp_path / "report.html", by=by, metrics="precision", **arms, **options).read_text()
    text = " ".join(page.split())
    assert "800 rows · 2 days, 2020-03-01 to 2020-03-02" in text and "(provisional)" in text
    assert ("is not clearly different from" if arms else "is 0.500, and no slice is clearly behind") in text


def test_a_report_ranks_the_final_rows_of_a_text_log_and_refuses_to_compare_a_pipe(twins, tmp_path):
    pytest.importorskip("altair")
    text = pl.read_parquet(twins.folder / "logs").with_columns(score=pl.col("prediction") * 0.9).write_csv()
    (tmp_path / "log.csv").write_text(text)
    options = f"--labels {twins.folder}/labels --id id --negative-after 2d --as-of {NOW} --on model --baseline old"

    def report(log):
        command = [sys.executable, "-m", "fourfold", "report", log, *options.split(), "--metric", "roc_auc"]
        return subprocess.run(command, input=text, text=True, capture_output=True, cwd=tmp_path, check=False)

    assert report("log.csv").returncode == 0
    assert "800 rows · 2 days, 2020-03-01 to 2020-03-02" in " ".join((tmp_path / "report.html").read_text().split())
    assert "which a pipe does not allow" in report("-").stderr


def test_the_filter_holds_on_every_engine_and_for_exact_ranks_and_pairs(twins, engine):
    joined = {"labels": twins.folder / "labels", "id": "id", "negative_after": "2d", "as_of": NOW, "engine": engine}
    scores = {"score": "new=CASE WHEN id % 1000 < 300 THEN 0.9 ELSE 0.1 END", "against": "old=(id % 1000) / 1000"}
    result = ff.compare(twins.folder / "logs", metrics="roc_auc", **scores, **joined)
    assert result["baseline", "candidate"].row(0) == (0, 0.75)


def test_with_no_final_period_there_is_no_verdict(twins, tmp_path):
    young = {"where": "period >= '2020-03-03'"}
    with pytest.raises(ff.FourfoldError, match=r"give no verdict.*include_provisional=True"):
        ff.evaluate(twins.store, require="precision>=0.6", **young)
    with pytest.raises(ff.FourfoldError, match="not crossed by time"):
        ff.compare(ff.tally(twins.store, by="model"), **ARMS, by=[])
    pytest.importorskip("altair")
    assert "No verdict yet" in ff.report(twins.store, tmp_path / "report.html", **young).read_text()
    with pytest.raises(ff.FourfoldError, match="labels of 2020-03-03, 2020-03-04 are not complete"):
        ff.report(twins.store, tmp_path / "report.html", on="period", baseline="2020-03-03", **young)


def test_asking_for_a_provisional_period_judges_only_its_guards(twins):
    twins.write_job(AGING + '[[gate]]\nmetric = "precision"\nmin = 0.9\nrequire_rows = 1\n', by=["model", "country"])
    assert twins.run(as_of=NOW, period=day(4)).gates["verdict"].to_list() == ["undecided", "pass"]


def test_an_old_as_of_never_makes_a_final_period_provisional_but_the_clock_undoes_a_future_one(twins):
    assert twins.run(as_of="2020-03-02").provisional == ("2020-03-03", "2020-03-04")
    twins.write("future.parquet", pl.DataFrame({"id": [1], "ts": datetime(2900, 1, 1), "prediction": True}))
    assert twins.run(as_of="2999-01-01").provisional == ()
    assert twins.run().provisional == ("2900-01-01",)


def test_a_future_as_of_makes_no_later_period_final_and_longer_periods_age_afresh(twins):
    twins.run(as_of="2021-03-05")
    twins.write("5.parquet", pl.DataFrame({"id": [1], "ts": datetime(2020, 3, 5), "prediction": True}))
    assert twins.run(as_of="2020-03-06").provisional == ("2020-03-05",)
    twins.write_job(AGING, by=["model", "country"], period="ts:week")
    assert twins.run(as_of="2020-03-06", rebuild=True).provisional == ("2020-03-02",)


def test_precision_that_cannot_be_under_1_is_a_warning(twins):
    twins.write_job(AGING + 'negative_where = "NOT prediction"\n', by=["model", "country"])
    for call in (lambda: twins.run(as_of=NOW, rebuild=True), lambda: ff.evaluate(twins.store)):
        with collect_warnings() as warnings:
            call()
        assert any("precision reads 1 whatever the model does" in text for text in warnings)


def test_a_period_whose_log_expires_early_is_undecided_until_it_is_put_back(twins):
    twins.write_job(AGING + '[[gate]]\nmetric = "precision"\nmin = 0.9\n', by=["model", "country"])
    path = twins.folder / "logs/4.parquet"
    content = path.read_bytes()
    twins.remove("1.parquet", "4.parquet")
    with collect_warnings() as warnings:
        twins.run(as_of=NOW)
    assert len(warnings) == 1 and "undecided for 2020-03-04: the log expired" in warnings[0]
    verdicts = twins.run(as_of="2020-03-07").gates
    assert verdicts["period", "verdict"].rows() == [(day(3), "fail"), (day(4), "undecided")]
    assert "can never be complete" in verdicts["reason"][1]
    assert ff.evaluate(twins.store, require="n>=1")["n"].item() == 1200
    with collect_warnings() as warnings:
        assert ff.evaluate(twins.store)["n"].item() == 1600
    assert "Any metric may be off in 2020-03-04" in warnings[0]

    path.write_bytes(content)
    assert twins.run(as_of="2020-03-07").gates["verdict"].to_list() == ["fail", "fail"]


def test_only_the_rows_of_negative_where_turn_negative(project, engine):
    project.write_job(AGING + 'negative_where = "NOT blocked"\n', engine=engine)
    blocked = [True, True, True, False, False, False, None]
    log = pl.DataFrame({"id": range(7), "blocked": blocked, "prediction": [True] * 4 + [False] * 3})
    project.write("a.parquet", log.with_columns(ts=datetime(2020, 3, 1), country=pl.lit("BR")))
    project.write_labels("a.csv", {0: True, 4: True})
    project.run(as_of="2020-03-02")
    assert ff.evaluate(project.store).select(CELLS).row(0) == (1, 0, 0, 1, 5)
    project.run(as_of=NOW)
    expected = (1, 1, 1, 1, 3)
    assert ff.evaluate(project.store).select(CELLS).row(0) == expected
    assert pl.read_parquet(project.store / "counts/*.parquet").select(CELLS).row(0) == expected
    joined = {"labels": project.folder / "labels", "id": "id", "negative_after": "2d", "engine": engine}
    from_log = ff.evaluate(project.folder / "logs", negative_where="NOT blocked", **joined)
    assert_frame_equal(from_log, ff.evaluate(project.store))

    project.write_job(AGING, engine=engine)
    with pytest.raises(ff.FourfoldError, match='negative_where was "NOT blocked"'):
        project.run()
    project.run(rebuild=True)
    assert ff.evaluate(project.store).select(CELLS).row(0) == (1, 3, 2, 1, 0)


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        (LABELS + 'negative_where = "country"\n', "goes with `negative_after`"),
        (AGING + 'negative_where = "NOT blokked"\n', "blokked"),
    ],
)
def test_a_negative_where_that_cannot_work_is_refused(project, tail, message):
    project.write_job(tail)
    project.write("a.parquet", project.make_rows(1), without=["label"])
    project.write_labels("a.csv", {1: True})
    with pytest.raises(ff.FourfoldError, match=message):
        project.run()
