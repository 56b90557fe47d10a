"""Gates on metrics that need no label judge the newest finished period, while the others wait for their labels."""

from datetime import datetime, time

import polars as pl
import pytest

import fourfold as ff
from fourfold.render.backtest_text import format_backtest
from fourfold.store.reader import read_snapshot
from fourfold.store.run_records import read_verdicts_by_period
from tests.jobs.project import LABELS, day
from tests.messages import collect_warnings

AGING = LABELS + 'negative_after = "2d"\n'
MIXED = '[[gate]]\nname = "mixed"\nmetrics = ["recall", "flag_rate"]\nmax_change = 0.1\noverdispersion = false\n'
DRIFT = '[[gate]]\nname = "drift"\nmetric = "score_drift"\nmax = 0.05\n'
LABEL_FREE = {"metrics": ["flag_rate", "mean_score", "coverage"], "prometheus": "job.prom"}


def write_day(project, number, flagged=200):
    """A day of 1,000 rows, whose first 100 are reported as positive, and flagged."""
    ids = pl.int_range(1000, eager=True)
    rows = {"id": ids + 1000 * number, "ts": datetime.combine(day(number), time()), "prediction": ids < flagged}
    log = pl.DataFrame(rows | {"country": "BR"})
    project.write(f"{number}.parquet", log)
    project.write(f"{number}.csv", log.head(100).select("id"), under="labels")


def list_verdicts(verdicts):
    return sorted(verdicts.select(pl.col("period").dt.day(), "metric", "verdict").rows())


def test_each_metric_of_a_gate_is_judged_when_it_can_be(project):
    project.write_job(AGING + MIXED)
    for number in (1, 2, 3, 4):
        write_day(project, number)
    assert list_verdicts(project.run_after(4).gates) == [(2, "recall", "pass"), (4, "flag_rate", "pass")]

    write_day(project, 5, flagged=600)
    outcome = project.run_after(5)
    assert outcome.failed and list_verdicts(outcome.gates) == [(3, "recall", "pass"), (5, "flag_rate", "fail")]

    # The failure is kept beside the verdict that came later, and is not reported again.
    write_day(project, 6)
    project.run_after(6)
    write_day(project, 7)
    assert not project.run_after(7).failed
    stored = list_verdicts(read_snapshot(project.store, read_verdicts_by_period))
    assert [row for row in stored if row[0] == 5] == [(5, "flag_rate", "fail"), (5, "recall", "pass")]

    replayed = project.run(backtest="3d", as_of=str(day(8))).backtest
    assert replayed.select("metric", "periods", "failed_periods").rows() == [
        ("recall", 3, []),
        ("flag_rate", 3, [str(day(5))]),
    ]


def test_the_baseline_takes_provisional_periods_and_skips_their_failures(project):
    project.write_job(AGING + MIXED + "skip_failed = true\n")
    for number, flagged in enumerate([200, 230, 260, 600], 1):
        write_day(project, number, flagged)
    project.run_after(4)
    write_day(project, 5, flagged=600)
    check = project.run_after(5).gates.filter(metric="flag_rate")
    assert check.select("reference", "verdict").row(0) == (pytest.approx(0.23), "fail")


def test_a_provisional_period_that_is_asked_for_gets_the_verdicts_that_it_can(project):
    project.write_job(AGING + MIXED)
    for number in (1, 2):
        write_day(project, number)
    with collect_warnings() as warnings:
        outcome = project.run_after(2, period=str(day(2)))
    assert list_verdicts(outcome.gates) == [(2, "flag_rate", "pass"), (2, "recall", "undecided")]
    assert warnings == ["2020-03-02 is provisional, so the metrics that need its labels get no verdict."]


def write_scores(project, number, high=200, missing=0, **columns):
    """A day of 1,000 rows with no label. Some have a score of 0.9, some have none, and the rest have 0.1."""
    ids = pl.int_range(1000, eager=True)
    score = pl.when(ids < high).then(0.9).when(ids < 1000 - missing).then(0.1)
    rows = {"id": ids + 1000 * number, "ts": datetime.combine(day(number), time()), "country": "BR", **columns}
    project.write(f"{number}.parquet", pl.DataFrame(rows).with_columns(score=score))


def read_gauges(project):
    lines = (project.folder / "job.prom").read_text().replace('fourfold_job="job"', "").splitlines()
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}


def test_a_job_with_no_label_column_gates_and_reports(project):
    gates = '[[gate]]\nmetric = "coverage"\nmin = 0.9\n[[gate]]\nmetric = "mean_score"\nmax_change = "20%"\n'
    project.write_job(DRIFT + gates, **LABEL_FREE, report="report.html")
    write_scores(project, 1)
    write_scores(project, 2, high=400, missing=200)
    with collect_warnings() as warnings:
        outcome = project.run_after(2, junit=project.folder / "gates.xml")
    assert not warnings
    assert outcome.gates["value"].to_list() == pytest.approx([0.3, 0.8, 0.5])
    assert set(outcome.gates["verdict"]) == {"fail"}
    assert outcome.recent["flag_rate"].to_list() == pytest.approx([0.2, 0.5])
    for name in ("gates.xml", "report.html"):
        assert "the scores are 0.3 [0.236, 0.364] from" in (project.folder / name).read_text()
    gauges = read_gauges(project)
    assert gauges['fourfold_score_drift{,gate="drift",segment="overall"}'] == pytest.approx(0.3)
    assert gauges['fourfold_count{,kind="n_predicted"}'] == 800
    text = format_backtest(project.run(backtest="2d", as_of=str(day(3))))
    assert "The drift was typically 0.300, and at most 0.300." in " ".join(text.split())


def test_prometheus_gets_the_newest_period_beside_the_latest_final_one(project):
    project.write_job(AGING, metrics=["recall", "flag_rate"], prometheus="job.prom")
    for number in (1, 2, 3):
        write_day(project, number, flagged=100 * number)
    project.run_after(3)
    gauges = read_gauges(project)
    assert gauges['fourfold_metric{,metric="flag_rate"}'] == 0.1
    assert {name: value for name, value in gauges.items() if "newest_metric" in name} == {
        'fourfold_newest_metric{,metric="flag_rate"}': 0.3
    }


@pytest.mark.parametrize(
    ("tail", "keys", "message"),
    [
        ("", {}, "needed by the default metric accuracy"),
        (MIXED, LABEL_FREE, "needed by the gate 'mixed'"),
        ("[[gate]]\nmax_unlabelled = 0.5", LABEL_FREE, "needed by the gate"),
        ("", LABEL_FREE | {"label": "label"}, "has no column 'label'"),
    ],
)
def test_a_job_that_needs_labels_is_refused_until_the_column_comes(project, tail, keys, message):
    def check_refusal():
        project.write_job(tail, **keys)
        with pytest.raises(ff.FourfoldError, match=message):
            project.run_after(1)

    write_scores(project, 1)
    check_refusal()
    project.write_job(**LABEL_FREE)
    project.run_after(1)
    check_refusal()
    with pytest.raises(ff.FourfoldError, match="the store's log has no column of them"):
        ff.evaluate(project.store, metrics="recall")

    write_scores(project, 2, label=True)
    project.run_after(2)
    assert ff.evaluate(project.store)["n", "unlabelled", "recall"].row(0) == (1000, 1000, 0.2)


def test_once_the_column_has_come_a_file_without_it_gets_a_warning(project):
    project.write_job(**LABEL_FREE)
    with collect_warnings() as warnings:
        for number, columns in enumerate([{}, {}, {"label": True}, {}], 1):
            write_scores(project, number, **columns)
            project.run_after(number)
    assert len(warnings) == 1 and "4.parquet has no column 'label'" in warnings[0]


def test_naming_a_new_label_column_keeps_the_periods_that_have_expired(project):
    project.write_job(**LABEL_FREE)
    write_scores(project, 1)
    project.run_after(1)
    project.remove("1.parquet")
    write_scores(project, 2, truth=True)
    project.write_job(label="truth")
    project.run_after(2, rebuild=True)
    assert ff.evaluate(project.store, by="period")["n", "unlabelled"].rows() == [(0, 1000), (1000, 0)]


def test_init_writes_a_job_that_needs_no_label(project):
    write_scores(project, 1)
    write_scores(project, 2, high=400)
    with pytest.raises(ff.FourfoldError, match="For a job with no labels, give metrics='flag_rate,coverage'"):
        ff.init(project.folder / "logs")
    ff.init(project.folder / "logs", project.path, metrics="flag_rate,coverage", force=True)
    failed = set(project.run_after(2).gates.filter(verdict="fail")["gate"])
    assert failed == {"score drift", "flag rate", "flag rate overall"}
