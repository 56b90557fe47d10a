"""Which periods a run judges, and what it says of those that are missing."""

import json
from datetime import datetime
from unittest.mock import Mock

import polars as pl
import pytest

import fourfold as ff
from tests.jobs.project import LABELS, day
from tests.messages import collect_warnings

RECALL = '[[gate]]\nmetric = "recall"\nmin = 0.6\n'
ROWS = "[[gate]]\nrequire_rows = 10\n"


def list_verdicts(outcome, metric="recall"):
    return [
        (period.day, verdict) for period, verdict in outcome.gates.filter(metric=metric)["period", "verdict"].rows()
    ]


@pytest.fixture
def started(project):
    """A job that has judged its first day."""
    project.write_job(RECALL + ROWS)
    project.write_day(1)
    project.run_after(1)
    return project


def test_a_first_run_judges_only_the_latest_period(project):
    project.write_job(RECALL + ROWS)
    project.write_day(1, recall=0)
    project.write_day(3)
    outcome = project.run_after(3)
    assert (outcome.judged, outcome.failed) == (("2020-03-03",), False)


def test_after_a_missed_night_both_periods_are_judged_and_a_retry_stays_red(started, cli):
    started.write_day(2, recall=0)
    started.write_day(3)
    for _ in range(2):
        result = cli("run", started.path, "--as-of", "2020-03-04")
        assert result.exit_code == 1
        assert "Judged 2020-03-02, 2020-03-03." in result.stdout and "recall for 2020-03-02: 0.0" in result.stdout
    started.write_day(4)
    assert list_verdicts(started.run_after(4)) == [(4, "pass")]
    stored = ff.query("SELECT verdict FROM gates WHERE metric = 'recall' ORDER BY period", store=started.store)
    assert stored["verdict"].to_list() == ["pass", "fail", "pass", "pass"]


def test_a_run_that_stops_before_its_end_leaves_its_periods_for_the_next(started):
    started.write_day(2, recall=0)
    started.write_job(RECALL + '[[gate]]\nmetric = "recall"\nmax_drop = 0.1\non = "country"\nbaseline = ".."\n')
    with pytest.raises(ff.FourfoldError, match="no range"):
        started.run_after(2)
    started.write_job(RECALL)
    started.write_day(3)
    assert list_verdicts(started.run_after(3)) == [(2, "fail"), (3, "pass")]


def test_an_outage_is_overdue_then_empty_and_is_judged_once_it_is_filled(started):
    with collect_warnings() as warnings:
        assert not started.run_after(2).failed
        started.write_day(3)
        assert list_verdicts(started.run_after(3), "rows") == [(2, "fail"), (3, "pass")]
    assert warnings == [
        "The log has no rows after 2020-03-01, so 2020-03-02 is overdue.",
        "The log has no rows in 2020-03-02.",
    ]
    started.write_day(4)
    assert not started.run_after(4).failed
    started.write_day(2, recall=0)
    started.write_day(5)
    assert list_verdicts(started.run_after(5)) == [(2, "fail"), (5, "pass")]


def test_a_few_late_rows_do_not_bring_an_old_failure_back(started):
    for number, recall in ((2, 0), (3, 1)):
        started.write_day(number, recall)
        started.run_after(number)
    started.write_day(2, recall=0, size=5, name="late.parquet")
    started.write_day(4)
    assert list_verdicts(started.run_after(4)) == [(4, "pass")]


def test_a_period_that_is_rewritten_is_judged_again_and_reported_if_it_now_fails(started):
    for number in (2, 3):
        started.write_day(number)
        started.run_after(number)
    started.write_day(1, recall=0.95)
    started.write_day(2, recall=0)
    started.write_day(4)
    for _ in range(2):
        assert list_verdicts(started.run_after(4)) == [(2, "fail"), (4, "pass")]
    stored = ff.query("SELECT value FROM gates WHERE metric = 'recall' ORDER BY period", store=started.store)
    assert stored["value"].to_list() == [0.95, 0, 1, 1]


def test_a_run_that_stops_after_storing_its_verdicts_has_them_reported_by_the_next(started, monkeypatch):
    started.write_day(2, recall=0)
    started.write_day(3)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("fourfold.jobs.run.compute_recent_metrics", Mock(side_effect=KeyboardInterrupt))
        started.run_after(3)
    started.write_day(4)
    assert list_verdicts(started.run_after(4)) == [(2, "fail"), (3, "pass"), (4, "pass")]


def test_max_age_fails_though_the_log_stopped_on_a_period_that_its_gate_rules_out(project):
    project.write_job('[[gate]]\nmax_age = "2d"\nwhere = "isodow(period) <= 5"\n')
    project.write_day(6)
    project.write_day(7)  # A Saturday.
    assert project.run_after(20).failed


def test_periods_of_another_length_start_afresh(started):
    started.write_day(2)
    started.write_job(ROWS, period="ts:hour")
    assert len(started.run_after(2, rebuild=True).judged) == 1


def test_what_no_gate_can_judge_is_a_warning(started):
    started.write_day(2)
    started.write_day(2, name="undated.parquet", ts=None)
    with collect_warnings() as warnings:
        started.run_after(2)
        started.remove("1.parquet", "2.parquet", "undated.parquet")
        started.write("3.parquet", [])
        started.run_after(2, forget=["2020-03", "undated"])
    assert warnings == [
        "No gate can judge the 100 new rows with no date.",
        "The store holds no periods, so no gate was judged.",
    ]


def test_rows_dated_in_the_future_make_no_outage(started):
    started.write_day(2)
    started.write_day(4000)
    assert started.run_after(2).judged == ("2020-03-02",)


def test_a_gate_whose_where_rules_a_period_out_is_skipped(project):
    project.write_job(ROWS + "where = \"period <> '2020-03-02' AND country = 'BR'\"\n")
    with collect_warnings() as warnings:
        for number in (1, 2, 3):
            if number != 2:
                project.write_day(number)
            outcome = project.run_after(number)
    assert (list_verdicts(outcome, "rows"), warnings) == ([(3, "pass")], [])


def test_periods_that_were_forgotten_or_not_asked_for_are_no_outage(started):
    for number in (2, 3, 4):
        started.write_day(number)
    assert list_verdicts(started.run_after(4, since=day(4)), "rows") == [(4, "pass")]
    assert started.run_after(4).judged == ("2020-03-02", "2020-03-03", "2020-03-04")
    started.remove("3.parquet")
    assert not started.run_after(4, forget=day(3)).failed
    started.remove("4.parquet")
    started.run_after(4, forget=day(4))
    started.write_day(5)
    assert list_verdicts(started.run_after(5), "rows") == [(5, "pass")]


def test_looking_back_does_not_move_the_schedule(started):
    for number in (2, 3):
        started.write_day(number, recall=number - 2)
    started.run_after(3, period=day(3))
    assert started.run_after(3).judged == ("2020-03-02", "2020-03-03")
    assert started.run_after(1).judged == ("2020-03-01",)
    started.write_day(4)
    assert started.run_after(4).judged == ("2020-03-04",)


def test_a_dry_run_judges_as_the_run_will_and_changes_nothing(started, cli):
    started.write_day(2, recall=0)
    started.write_day(3)
    before = started.read_store_files()
    dry = started.run_after(3, dry_run=True)
    assert cli("run", started.path, "--dry-run", "--as-of", "2020-03-04").exit_code == 1
    assert started.read_store_files() == before
    assert dry.gates.equals(started.run_after(3).gates)


def test_a_dry_run_judges_before_there_is_a_store(project):
    project.write_job(RECALL)
    project.write_day(1, recall=0)
    assert project.run_after(1, dry_run=True).failed and not project.store.exists()


def test_the_hour_that_clocks_skip_is_no_outage_and_as_of_may_name_a_zone(project):
    project.write_job("[[gate]]\nrequire_rows = 1\n", period="ts:hour", timezone="Europe/Madrid")

    def write_hour(hour):
        rows = pl.DataFrame(project.make_rows(1, 5, ts=datetime(2020, 3, 29, hour, 30)))
        project.write(f"{hour}.parquet", rows.with_columns(pl.col("ts").dt.replace_time_zone("UTC")))

    write_hour(0)
    assert project.run(as_of="2020-03-29T01:05Z").judged == ("2020-03-29T01",)
    write_hour(1)
    write_hour(3)
    outcome = project.run(as_of="2020-03-29 06:05")
    assert outcome.judged == ("2020-03-29T03", "2020-03-29T04", "2020-03-29T05")
    assert outcome.gates["verdict"].to_list() == ["pass", "fail", "pass"]


# Late labels


def write_unlabelled(project, number, size=100, **fixed):
    rows = project.make_rows(number, size, **{"score": 0.1, **fixed})
    project.write(f"{number}.parquet", rows, without=["label"])
    return [row["id"] for row in rows]


def test_guards_that_need_no_label_do_not_wait_for_labels(project):
    guards = "[[gate]]\nrequire_rows = 10\nmax_rows = 150\nmax_unscored = 0.1\n"
    project.write_job(LABELS + 'negative_after = "2d"\n' + RECALL + guards)
    project.write_labels("a.csv", dict.fromkeys(write_unlabelled(project, 1, score=0.9), True))
    write_unlabelled(project, 2, 200)
    assert project.run_after(2).gates.filter(verdict="fail")["reason"].item() == "200 rows, against a maximum of 150"
    write_unlabelled(project, 3, 5, score=None)
    outcome = project.run_after(3)
    assert list_verdicts(outcome) == [(1, "pass")]
    assert outcome.gates.filter(verdict="fail")["period", "metric"].rows() == [(day(3), "rows"), (day(3), "unscored")]
    write_unlabelled(project, 4)
    project.run_after(4)
    # The second day has now had both kinds of check, on different nights.
    stored = ff.query("SELECT DISTINCT metric FROM gates WHERE period = '2020-03-02'", store=project.store)
    assert set(stored["metric"]) == {"recall", "rows", "unscored"}


def test_a_period_is_judged_again_when_its_labels_come(project):
    project.write_job(LABELS + RECALL)
    (project.folder / "labels").mkdir()
    ids = write_unlabelled(project, 1)
    with collect_warnings() as warnings:
        project.run_after(1)
    assert warnings == ["The gate 'recall min 0.6' could not check recall in 2020-03-01: no labelled rows."]
    write_unlabelled(project, 2)
    project.run_after(2)
    write_unlabelled(project, 3)
    project.write_labels("a.csv", dict.fromkeys(ids, True))
    assert list_verdicts(project.run_after(3)) == [(1, "fail"), (3, "undecided")]


def test_max_label_age_is_not_fooled_by_files_that_bring_no_new_label(project):
    project.write_job(LABELS + '[[gate]]\nmax_label_age = "2d"\n')
    ids = write_unlabelled(project, 1)
    feed = {1: {ids[0]: True}, 2: {ids[0]: True}, 3: {-1: True}, 4: {ids[0]: True}, 5: {ids[1]: False}}
    ages = []
    for number, labels in feed.items():
        project.write_labels(f"{number}.csv", labels)
        ages.append(project.run_after(number).gates["value", "verdict"].row(0))
    assert ages == [(0, "pass"), (1, "pass"), (2, "pass"), (3, "fail"), (0, "pass")]


# Gates that check nothing


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            {"where": "country = 'Brasil'"},
            "its where, which matches no row of the store. For country: Did you mean 'Brazil'",
        ),
        ({"on": "country", "baseline": "brazil"}, "its baseline 'brazil', which matches no country in the store. Did"),
        ({"on": "country", "baseline": "Brazil", "candidate": "Chili"}, "Did you mean 'Chile'"),
        ({"baseline": "2019-03-01..2019-03-28"}, "matches no period. The store holds 2020-03-01, 2020-03-02."),
        ({"on": "period", "baseline": "2020-03-02", "candidate": "2020-03-01"}, "is not among its candidates"),
        ({"on": "country", "baseline": "Chile"}, "no labelled rows in the baseline"),
        ({"min_rows": 1000}, "could not check recall in 2020-03-02: no slice has 1,000 rows"),
    ],
)
def test_a_gate_that_checks_nothing_is_a_warning(project, keys, words):
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    project.write_job('[[gate]]\nmetric = "recall"\nmax_drop = 0.1\n' + lines)
    project.write_day(1, country="Chile")
    project.write_day(2, country="Brazil")
    with collect_warnings() as warnings:
        project.run_after(2)
    assert len(warnings) == 1 and words in warnings[0]


# Backtests


def test_a_backtest_replays_the_gates_and_writes_nothing(project, cli):
    project.write_job()
    for number in (1, 2, 3, 4, 6, 7, 8):
        project.write_day(number, recall=0.2 if number in (1, 3, 4) else 0.9)
    project.run()
    project.write_job(RECALL + ROWS + 'max_age = "12h"\n', prometheus="f.prom")
    project.write_day(9)
    before = project.read_store_files()
    outcome = project.run(backtest="7d")
    assert outcome.backtest["metric", "periods", "failed_periods"].rows() == [
        ("recall", 7, ["2020-03-03", "2020-03-04"]),
        ("rows", 7, ["2020-03-05"]),
        ("age_days", 7, ["2020-03-05"]),
    ]
    assert outcome.backtest["undecided"].to_list() == [1 / 7, 0, 0]
    result = cli("run", project.path, "--backtest", "7d")
    assert result.exit_code == 0 and "would have failed in 2 of 7 periods: 2020-03-03..2020-03-04." in result.stdout
    assert len(cli("run", project.path, "--backtest", "7d", "--format", "json").rows()["backtest"]) == 3
    assert "| 2020-03-03, 2020-03-04 |" in cli("run", project.path, "--backtest", "7d", "--format", "markdown").stdout
    assert project.read_store_files() == before
    assert not (project.folder / "f.prom").exists()
    with pytest.raises(ff.FourfoldError, match="cannot go with `rebuild=`"):
        project.run(backtest="7d", rebuild=True)
