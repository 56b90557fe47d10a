"""Gates that judge a period by its estimate, the run's summary of it, and the warning once its labels have come."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import precision_score

import fourfold as ff
from tests.jobs.project import LABELS, Project, day
from tests.messages import collect_warnings
from tests.samples import refusal

ROWS = 3_000
GATE = '[[gate]]\nmetrics = ["precision", "roc_auc"]\nby = ["country"]\nmax_drop = 0.02\nestimated = true\n'
AGING = f'{LABELS}negative_after = "2d"\n'


def draw_day(number, *, spread=2.0, slope=1.0, version="v1"):
    """Scores are calibrated, unless `slope` is not 1. With a low `spread`, BR's are close to 0.5 and often wrong."""
    random = np.random.default_rng(number)
    country = random.choice(["BR", "DE"], ROWS)
    logit = random.normal(0, np.where(country == "BR", spread, 2.0))
    return pl.DataFrame(
        {
            "id": np.arange(ROWS) + number * ROWS,
            "ts": day(number),
            "country": country,
            "version": version,
            "score": 1 / (1 + np.exp(-logit)),
            "label": random.random(ROWS) < 1 / (1 + np.exp(-slope * logit)),
        }
    )


def add_day(project, number, **options):
    """Write a day's predictions, and the positives among them, which are final two days after it."""
    rows = draw_day(number, **options)
    project.write(f"{number}.parquet", rows.drop("label"))
    return rows


def report_positives(project, number, rows):
    project.write(f"{number}.parquet", rows.filter("label").select("id", "label"), under="labels")


def start(folder, gates, **keys):
    """A job with five days that are final and two that are not."""
    project = Project(folder, f"{gates}\n{AGING}", **{"metrics": ["precision"], **keys})
    for number in range(1, 8):
        report_positives(project, number, add_day(project, number))
    return project


def test_last_night_fails_by_its_estimate_before_any_label(tmp_path):
    project = start(tmp_path, GATE)
    with collect_warnings() as warnings:
        outcome = project.run_after(7)
    assert (outcome.failed, warnings, outcome.judged) == (False, [], ("2020-03-07",))

    rows = add_day(project, 8, spread=0.5).filter(country="BR")
    outcome = project.run_after(8)
    failures = outcome.gates.filter(verdict="fail")
    assert failures.select("period", "segment", "metric", "rows").rows() == [
        (day(8), "country=BR", "precision", rows.height),
        (day(8), "country=BR", "roc_auc", rows.height),
    ]
    assert failures["value"][0] == pytest.approx(precision_score(rows["label"], rows["score"] >= 0.5), abs=0.04)
    by_command = ff.estimate(project.store, by="period,country", metrics=["precision", "roc_auc"])
    assert failures["value"].to_list() == pytest.approx(by_command.select("precision", "roc_auc").row(-2))
    assert failures["gate"].str.starts_with("estimated ").all()
    assert outcome.gates["reason"].str.starts_with("estimated: ").all()

    # A backtest hides the labels that had yet to come, so it sees the same as the night did.
    report_positives(project, 8, draw_day(8))
    project.run(as_of="2020-03-20")
    replayed = project.run(backtest="2d").gates.filter(period=day(8), segment="country=BR")
    assert replayed["value"].to_list() == pytest.approx(failures["value"].to_list())


def test_a_bound_allows_for_the_calibration_s_error_as_well_as_for_sampling(tmp_path):
    gate = '[[gate]]\nmetric = "precision"\nmin = 0.5\nestimated = true\ncalibrate_by = ["country"]\n'
    project = start(tmp_path, gate)
    check = project.run_after(7).gates.row(0, named=True)
    flagged = (draw_day(7)["score"] >= 0.5).sum()
    sampling_margin = 1.96 * np.sqrt(check["value"] * (1 - check["value"]) / flagged)
    margin = check["possible_drop"] + check["value"] - 0.5
    assert check["verdict"] == "pass"
    assert 1.08 * sampling_margin < margin < 2 * sampling_margin


def test_a_new_version_is_judged_by_extrapolation_and_says_so(tmp_path):
    rollout = '[[gate]]\nmetric = "precision"\non = "version"\nmax_drop = 0.02\nestimated = true\n'
    project = start(tmp_path, rollout + GATE, by=["country", "version"])
    add_day(project, 8, spread=0.5, version="v2")
    with collect_warnings() as warnings:
        outcome = project.run_after(8)
    assert outcome.gates.select("segment", "verdict").row(0) == (
        "version=v2",
        "undecided",
    )  # Its calibration is unknown.
    assert outcome.gates["reason"][0].startswith("extrapolated estimate: against v1, ")
    assert any("no labelled rows of 'version=v2'" in text for text in warnings)
    assert outcome.gates["reason"].str.starts_with("extrapolated estimate: ").all()
    assert "version=v2" in outcome.newest.estimate_warnings[0]


def test_a_report_is_written_while_a_new_version_is_in_provisional_periods_alone(tmp_path):
    project = start(tmp_path, "", by=["version"], report="report.html")
    add_day(project, 8, version="v2")
    assert "v2" in project.run_after(8).report.read_text()


def test_a_rollout_that_only_rescales_the_scores_fails_nothing(tmp_path):
    project = start(tmp_path, GATE, by=["country", "version"])
    project.run_after(7)
    for number in (8, 9, 10):
        report_positives(project, number, add_day(project, number, version="v2", spread=0.5, slope=4))
        with collect_warnings() as warnings:
            assert not project.run_after(number).failed
    assert [text for text in warnings if "Labels have come in" in text] == []


def test_rows_that_have_a_prediction_and_no_score_keep_a_gate_from_passing(tmp_path):
    project = Project(tmp_path, '[[gate]]\nmetric = "recall"\nmin = 0.6\nestimated = true\n')
    for number in range(1, 5):
        rows = draw_day(number).with_columns(prediction=pl.col("score") >= 0.5)
        if number == 4:
            has_score = pl.col("id") % 5 < 2
            rows = rows.with_columns(pl.col("prediction") & has_score, score=pl.when(has_score).then("score")).drop(
                "label"
            )
        project.write(f"{number}.parquet", rows)
    with collect_warnings() as warnings:
        outcome = project.run_after(4)
    assert outcome.gates["verdict"].to_list() == ["undecided"]
    assert any(text.startswith("1,800 rows have a prediction and no score") for text in warnings)
    assert outcome.newest.estimate_warnings[0].startswith("1,800 rows have a prediction and no score")


def test_a_period_is_estimated_once_and_judged_by_its_labels_when_they_come(tmp_path):
    by_labels = '[[gate]]\nname = "labels"\nmetric = "precision"\nmin = 0.7\nmax_label_age = "9d"\n'
    on_weekdays = GATE + 'where = "isodow(period) <= 5"\n'
    project = Project(tmp_path, f"{on_weekdays}{by_labels}{LABELS}", by=["country", "other=id % 2"])
    for number in range(1, 7):
        rows = add_day(project, number)
        if number <= 3:
            project.write(f"{number}.parquet", rows.select("id", "label"), under="labels")
    with collect_warnings() as warnings:
        estimated = project.run_after(6).gates.filter(pl.col("gate") != "labels")
    assert warnings == []

    # The 4th was waiting at the first run, which judged only the 6th.
    for number in (4, 6):
        project.write(f"{number}.parquet", draw_day(number, slope=0).select("id", "label"), under="labels")
    add_day(project, 7)
    failures = project.run_after(7).gates.filter(verdict="fail")
    assert failures.select("gate", "period").rows() == [("labels", day(4)), ("labels", day(6))]
    stored = ff.query("SELECT value FROM gates WHERE gate <> 'labels' AND period = '2020-03-06'", store=project.store)
    assert sorted(stored["value"]) == sorted(estimated["value"])
    assert project.run(backtest="3d").backtest.height


def test_with_no_final_labels_yet_the_gate_is_undecided_and_warns(tmp_path):
    project = Project(tmp_path, GATE + AGING)
    report_positives(project, 1, add_day(project, 1))
    with collect_warnings() as warnings:
        outcome = project.run_after(1)
    assert set(outcome.gates["verdict"]) == {"undecided"}
    assert any("could not check precision or roc_auc in 2020-03-01: no estimate" in text for text in warnings)


@pytest.mark.parametrize("gates", ["", GATE])
def test_an_estimate_that_was_far_off_gets_a_warning_when_its_labels_are_final(tmp_path, gates):
    project = start(tmp_path, gates)
    project.run_after(7)
    misses = {}
    for number in (8, 9, 10, 11):
        rows = add_day(project, number, slope=0.3 if number == 8 else 1.0)
        report_positives(project, number, rows)
        with collect_warnings() as warnings:
            outcome = project.run_after(number)
        assert not outcome.failed  # Scores are as they were, so the estimate sees nothing.
        misses[number] = [text for text in warnings if "far off" in text]
    assert {number: len(texts) for number, texts in misses.items()} == {8: 0, 9: 0, 10: 1, 11: 0}
    assert "Labels have come in for 2020-03-08" in misses[10][0]
    assert "concept drift" in misses[10][0]
    if not gates:
        rows = draw_day(8, slope=0.3)
        assert f"and is {precision_score(rows['label'], rows['score'] >= 0.5):.3f}." in misses[10][0]


def test_a_gate_s_filter_on_the_period_leaves_its_reference_whole(tmp_path):
    project = start(tmp_path, GATE + "where = \"period >= '2020-03-05'\"\n")
    assert project.run_after(7).gates["value"].null_count() == 0


def test_so_it_does_where_the_log_is_rewritten_with_its_labels(tmp_path):
    project = Project(tmp_path, GATE)
    for number in range(1, 7):
        project.write(f"{number}.parquet", draw_day(number).with_columns(label=pl.when(number < 6).then("label")))
    project.run_after(6)
    project.write("6.parquet", draw_day(6, slope=0.3))
    project.write("7.parquet", draw_day(7).with_columns(label=pl.lit(None, pl.Boolean)))
    with collect_warnings() as warnings:
        project.run_after(7)
    assert any("Labels have come in for 2020-03-06, and an estimate was far off" in text for text in warnings)


def test_the_summary_gives_last_night_s_volume_flag_rate_drift_and_estimate(tmp_path, cli):
    from scipy.stats import ks_2samp

    project = start(tmp_path, "")
    rows = add_day(project, 8, spread=0.5).head(2_000)
    project.write("8.parquet", rows.drop("label"))
    before = pl.concat(draw_day(number) for number in range(1, 8))["score"]
    result = json.loads(cli("run", project.path, "--as-of", "2020-03-09T02:00", "--format", "json").stdout)
    assert result["newest"] == {
        "period": "2020-03-08",
        "rows": 2_000,
        "flag_rate": pytest.approx((rows["score"] >= 0.5).mean()),
        "baseline_periods": 7,
        "baseline_rows": ROWS,
        "baseline_flag_rate": pytest.approx((before >= 0.5).mean()),
        "score_drift": pytest.approx(ks_2samp(rows["score"], before).statistic, abs=0.005),
        "estimate_warnings": [],
    }
    (estimate,) = result["estimates"]
    assert estimate["estimate_low"] < precision_score(rows["label"], rows["score"] >= 0.5) < estimate["estimate_high"]

    for output_format in ("table", "markdown"):
        shown = " ".join(
            cli("run", project.path, "--as-of", "2020-03-09T02:00", "--format", output_format).stdout.split()
        )
        assert "2,000 rows" in shown
        assert "a score drift of" in shown
        assert "these are estimates" in shown
        assert "cannot see concept drift" in shown


def test_a_period_that_has_its_labels_is_not_estimated(tmp_path):
    project = Project(tmp_path)
    project.write("1.parquet", draw_day(1))
    newest = project.run_after(1).newest
    assert (newest.rows, newest.score_drift, newest.estimates.height) == (ROWS, None, 0)


@pytest.mark.parametrize(
    ("gate", "keys", "message"),
    [
        ('metric = "flag_rate"\nmax = 0.5\nestimated = true', {}, "flag_rate needs no label, and so no estimate"),
        ("require_rows = 5\nestimated = true", {}, "estimated needs a metric"),
        ('metric = "f1"\nmin = 0.5\ncalibrate_by = ["country"]', {}, "calibrate_by goes with estimated"),
        ('metric = "f1"\nmin = 0.5\nestimated = true\ncalibrate_by = ["contry"]', {}, "Did you mean 'country'"),
        ('metric = "f1"\nmin = 0.5\nestimated = true', {"approximate": False}, "this job keeps none"),
    ],
)
def test_a_gate_that_could_never_be_estimated_is_refused(tmp_path, gate, keys, message):
    project = Project(tmp_path, f"[[gate]]\n{gate}\n", **keys)
    project.write("1.parquet", draw_day(1))
    assert message in refusal(project.path, ff.run)


@pytest.mark.parametrize("labels", ["in files", "missing at the end", "on time"])
def test_init_suggests_gates_on_last_night_where_labels_are_late(tmp_path, labels):
    project = Project(tmp_path)
    for number in (1, 2, 3):
        rows = draw_day(number, spread=0.5 if number == 3 else 2.0)
        if labels == "in files":
            report_positives(project, number, rows)
        hides_labels = labels == "in files" or (labels == "missing at the end" and number == 3)
        project.write(f"{number}.parquet", rows.drop("label") if hides_labels else rows)
    late = {"labels": tmp_path / "labels", "id": "id", "negative_after": "1d"} if labels == "in files" else {}
    project.path.unlink()
    ff.init(tmp_path / "logs", output=project.path, **late)
    failures = project.run_after(3).gates.filter(verdict="fail").select("gate", "severity").unique(maintain_order=True)
    early = [("estimated drop", "fail"), ("score drift", "warn")]
    assert [row for row in failures.rows() if "sudden" not in row[0]] == ([] if labels == "on time" else early)
