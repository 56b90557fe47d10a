"""Gates on metrics that need no label judge the newest finished period, while the others wait for their labels."""

from datetime import datetime, time

import polars as pl
import pytest

from fourfold.analysis.gates.gate_options import Gate
from fourfold.analysis.gates.gate_period import Timing
from fourfold.store.reader import read_snapshot
from fourfold.store.run_records import read_verdicts_by_period
from tests.jobs.project import LABELS, day
from tests.messages import collect_warnings

AGING = LABELS + 'negative_after = "2d"\n'
MIXED = '[[gate]]\nname = "mixed"\nmetrics = ["recall", "flag_rate"]\nmax_change = 0.1\noverdispersion = false\n'


@pytest.fixture(autouse=True)
def early_flag_rate(monkeypatch):
    monkeypatch.setattr(Gate, "get_timing", lambda _, m: Timing.ROWS if m.name == "flag_rate" else Timing.LABELS)


def write_day(project, number, flagged=200):
    """A day of 1,000 rows, whose first 100 are positive and flagged."""
    ids = pl.int_range(1000, eager=True)
    rows = {"id": ids + 1000 * number, "ts": datetime.combine(day(number), time()), "prediction": ids < flagged}
    log = pl.DataFrame(rows | {"country": "BR"})
    project.write(f"{number}.parquet", log)
    project.write(f"{number}.csv", log.select("id", label=ids < 100), under="labels")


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
