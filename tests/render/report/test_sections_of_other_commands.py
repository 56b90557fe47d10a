"""The sections on estimates, drift, disparities and models: each has the figures of its command."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import f1_score

import fourfold as ff
from fourfold.analysis.report.report_data import build_report
from fourfold.api.arguments import parse_call
from fourfold.errors import FourfoldError
from fourfold.options.table import ReportOptions
from fourfold.render.report.disparity_section import build_disparity_section
from fourfold.render.report.display_limits import DisplayLimits
from fourfold.render.report.drift_section import build_drift_section
from fourfold.render.report.estimate_section import build_estimate_section
from fourfold.render.report.leaderboard_section import build_leaderboard_section
from fourfold.render.report.page_slices import PageSlices
from tests.render.report.pages import Sections, resize

DAYS = [date(2026, 3, 1) + timedelta(days) for days in range(10)]
LATE = "known=CASE WHEN day < '2026-03-09' THEN label END"
ADDED = ("estimates", "drift", "disparities", "models")


@pytest.fixture(scope="module")
def log():
    """On the last day, the scores of the shop "b" rise. Scores lie on the grid of bins, so drift is exact."""
    random, rows = np.random.default_rng(0), 10_000
    day, shop = random.integers(10, size=rows), random.choice(["a", "b", "c"], rows, p=[0.5, 0.3, 0.2])
    logit = random.normal(-0.5, 1.5, rows) + 1.5 * ((day == 9) & (shop == "b"))
    score = (1 / (1 + np.exp(-logit))).round(2)
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "day": [DAYS[index] for index in day],
            "shop": shop,
            "is_new": random.random(rows) < 0.3,
            "version": random.choice(["v1", "v2"], rows),
            "score": score,
            "noisy": (score + random.normal(0, 0.3, rows)).clip(0, 1),
            "rule": (score > 0.7) | (shop == "c"),
            "weight": random.uniform(0.5, 2, rows),
            "label": random.random(rows) < score,
        }
    )


@pytest.fixture(scope="module")
def store(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("late")
    log.write_parquet(folder / "log.parquet")
    job = f'log = "log.parquet"\nstore = "store"\nperiod = "day"\nby = ["version", "shop"]\nlabel = "{LATE}"'
    (folder / "job.toml").write_text(job)
    ff.run(folder / "job.toml", as_of="2026-03-11")
    return folder / "store"


@pytest.fixture
def report(tmp_path):
    return lambda log, **options: Sections(ff.report(log, tmp_path / "report.html", **options))


def compute(log, **options):
    return build_report(*parse_call(log, options, ReportOptions))


def build_drift(data):
    return build_drift_section(data, PageSlices(data, DisplayLimits()), DisplayLimits())


def read(section):
    """The lines of a section's finding."""
    return ["".join(words.text for words in line) for line in section.finding.lines] if section.finding else []


# Estimates


@pytest.mark.parametrize(
    "options",
    [{}, {"prediction": "rule", "weight": "weight"}, {"where": "day >= '2026-03-08'", "threshold": 0.3, "ci": 0.8}],
)
def test_estimates_from_a_log_are_those_of_estimate(log, options):
    options = {"label": LATE, "metrics": "recall,roc_auc", **options}
    expected = ff.estimate(log, by="day", calibrate_by="version", **options).tail(2)
    estimates = compute(log, by="day,version,shop", **options).estimates
    assert estimates.estimate.table["day"].to_list() == DAYS[-2:]
    for name in ("estimated", "recall", "recall_low", "roc_auc", "roc_auc_high"):
        assert estimates.estimate.table[name].to_list() == pytest.approx(expected[name].to_list())


def test_a_stores_estimates_are_drawn_beside_the_realized_figures(report, store, log):
    page = report(store, metrics="f1")
    expected = ff.estimate(store, by="period", calibrate_by="version", metrics="f1").tail(2)
    realized = [f1_score(rows["label"], rows["score"] >= 0.5) for rows in (log.filter(day=day) for day in DAYS[:8])]
    (points,) = page.list_points("estimates")
    assert points["value"][:10] == pytest.approx([*realized, *expected["f1"]])
    assert points["low"][8:10] == pytest.approx(expected["f1_low"].to_list())
    assert ["(estimate)" in text for text in points["tooltip"][:10]] == [False] * 8 + [True] * 2
    backtest = ff.estimate(store, by="period", calibrate_by="version", metrics="f1", backtest=True)
    assert f"{backtest['error'].item():.4f} ({backtest['unchanged_error'].item():.4f})" in page["estimates"]
    assert "The labels are incomplete for 2 periods from 2026-03-09 to 2026-03-10" in page["estimates"]


def test_provisional_periods_are_estimated_and_left_out_of_the_disparities(log):
    late = {"labels": log.filter("label").select("id", "label"), "id": "id", "negative_after": "3d", "by": "day,shop"}
    rows = log.drop("label")
    data = compute(rows, as_of="2026-03-11", metrics="f1", **late)
    expected = ff.estimate(rows, as_of="2026-03-11", metrics="f1", **late | {"by": "day"}).filter(n=0)
    assert data.estimates.estimate.table["f1"].to_list() == pytest.approx(expected["f1"].to_list())
    assert [*data.periods, *expected["day"]] == DAYS


def test_an_estimate_keeps_its_warnings(log):
    renamed = log.with_columns(version=pl.when(pl.col("day") == DAYS[-1]).then(pl.lit("v3")).otherwise("version"))
    section = build_estimate_section(compute(renamed, label=LATE, by="day,version"), DisplayLimits())
    assert "no labelled rows of 'version=v3'" in section.warnings[0]
    assert (section.finding.tone, read(section)[1]) == ("warn", section.warnings[0])


def test_a_refused_estimate_is_a_note(report, log):
    page = report(log, by="day", label="known=CASE WHEN day < '2026-03-09' AND label THEN label END")
    assert "estimates" not in page
    assert "no estimates for the periods that wait for labels: it learns from positives and neg" in page["source"]


def test_a_few_missing_labels_bring_no_estimate(log):
    assert compute(log, by="day", label="known=CASE WHEN id % 10 > 0 THEN label END").estimates is None


# Drift


def test_drift_is_the_kolmogorov_smirnov_distance_from_the_first_periods(report, log):
    page = report(log, by="day,version,shop", where="shop <> 'c'")
    rows = log.filter(pl.col("shop") != "c")
    baseline = rows.filter(pl.col("day") <= DAYS[4])["score"]
    (points,) = page.list_points("drift")
    assert points["value"] == pytest.approx([ks_2samp(baseline, rows.filter(day=day)["score"])[0] for day in DAYS[5:]])
    assert points["uncertain"] == [True] * 4 + [False]
    assert "all filtered rows in each later period, against a baseline of the 5 periods" in page["drift"]


def test_a_store_names_the_slice_that_drifted(store, log):
    shop = log.filter(shop="b")
    distance = ks_2samp(shop.filter(pl.col("day") <= DAYS[4])["score"], shop.filter(day=DAYS[-1])["score"])[0]
    line = read(build_drift(compute(store)))[-1]
    assert line.startswith("In shop b, ")
    assert f"have drifted by {distance:.3f}" in line


def test_steady_scores_are_no_finding_and_a_drift_that_has_passed_is_one(log):
    assert read(build_drift(compute(log.filter(shop="a"), by="day"))) == []
    swapped = log.filter(shop="b").with_columns(pl.col("day").replace({DAYS[9]: DAYS[7], DAYS[7]: DAYS[9]}))
    (line,) = read(build_drift(compute(swapped, by="day")))
    assert line.startswith("The scores of 2026-03-08 drifted by 0.")


# Disparities


@pytest.mark.parametrize("options", [{}, {"weight": "weight", "label": LATE, "ci": 0.9}, {"min_rows": 2500}])
def test_disparities_are_those_of_disparity(log, options):
    options = {"prediction": "rule", **options}
    by_key = compute(log, by="day,version,shop,is_new", **options).disparities.by_key
    assert [each.key for each in by_key] == ["shop", "is_new"]
    for each in by_key:
        names = [gap.metric.name for gap in each.gaps]
        summary = ff.disparity(log, on=each.key, metrics=names, summary=True, **options)
        for gap, row in zip(each.gaps, summary.to_dicts(), strict=False):
            assert gap.figures == pytest.approx({name: row[name] for name in gap.figures})
            assert f"{each.key}={gap.highest.group}".lower() == row["highest"]
        gated = ff.disparity(log, on=each.key, metrics="flag_rate", summary=True, min_ratio=0.8, **options)
        assert each.gaps[0].four_fifths == gated["gate"].item()


def test_compas_reads_as_it_was_published(report, public_data):
    log = public_data / "compas" / "compas_two_years.csv"
    options = {"label": "two_year_recid", "score": "decile_score", "threshold": 5, "by": "race,sex"}
    fnr, fpr = read(build_disparity_section(compute(log, **options)))
    assert fpr.startswith(
        "FPR differs by race: 0.448 for African-American and 0.235 for Caucasian, the two largest groups."
    )
    assert fnr.startswith(
        "FNR differs by race: 0.477 for Caucasian and 0.280 for African-American, the two largest groups."
    )
    text = report(log, **options)["disparities"]
    assert "differs under four fifths FPR African-American 0.448 Asian 0.087" in text
    assert "could be chance sex 2 groups" in text


def test_a_wide_gap_between_tiny_groups_could_be_chance(report):
    rows = pl.DataFrame({"team": list("aaabbb"), "label": [1, 0, 0, 1, 1, 0], "prediction": [1, 1, 0, 0, 1, 0]})
    text = report(rows, by="team")["disparities"]
    assert (text.count("could be chance"), text.count("differs"), text.count("four fifths undecided")) == (4, 0, 1)
    assert read(build_disparity_section(compute(rows, by="team"))) == []


# Models


def test_the_leaderboard_ranks_the_models_and_pairs_them_with_the_first(report, log):
    options = {"models": "noisy,score,rule", "metrics": "f1"}
    page = report(log, by="shop", **options)
    flags = {"noisy": log["noisy"] >= 0.5, "score": log["score"] >= 0.5, "rule": log["rule"]}
    f1 = {name: f1_score(log["label"], flagged) for name, flagged in flags.items()}
    positions = [page["models"].index(f"{name} {f1[name]:.3f}") for name in sorted(f1, key=f1.get, reverse=True)]
    assert positions == sorted(positions)
    change = ff.compare(log, baseline="noisy", **options).row(0, named=True)
    assert "{change:+.3f} {change_low:+.3f} to {change_high:+.3f} better".format(**change) in page["models"]
    alone = report(log, by="shop", score="noisy", metrics="f1")
    assert all(page[name] == alone[name] for name in ("matrix", "slices", "scores"))
    leader, rest = read(build_leaderboard_section(compute(log, by=[], **options)))
    assert leader.startswith(f"Of 3 models, score has the highest F1, {f1['score']:.3f}")
    assert "score is better than noisy" in leader
    assert rest == "The rest of this report is of noisy alone."


def test_a_first_model_of_predictions_does_not_borrow_another_models_score(report, log):
    page = report(log, models="rule,score", by="day")
    assert "models" in page
    assert not {"scores", "drift"} & set(page.markup)


def test_a_metric_that_cannot_be_paired_is_only_ranked(report, log):
    page = report(log, models="score,noisy", metrics="ece,roc_auc", by=[])
    assert page["models"].count("unpaired") == 1
    assert page["models"].endswith(" worse")
    assert "no differences between the models in ece" in page["source"]


def test_models_go_with_neither_a_store_nor_a_baseline_of_their_own(report, store, log):
    with pytest.raises(FourfoldError, match="holds one model's counts"):
        report(store, models="score,noisy")
    with pytest.raises(FourfoldError, match="Put that one first"):
        report(log, models="score,noisy", baseline="noisy")


# All four


@pytest.mark.parametrize(
    ("options", "sections"),
    [
        ({"metrics": "flag_rate"}, ["drift", "disparities"]),
        ({"cluster": "user=id % 500"}, ["estimates", "drift"]),
        ({"label": "shop", "prediction": "guess=CASE WHEN rule THEN 'c' ELSE 'a' END", "average": "macro"}, []),
    ],
)
def test_each_kind_of_report_gets_the_sections_that_it_can_fill(report, log, options, sections):
    page = report(log, **{"by": "day,is_new", "label": LATE, **options})
    assert [name for name in ADDED if name in page] == sections


@pytest.mark.service
@pytest.mark.xdist_group("browsers")
def test_they_fit_a_phone_and_keep_the_logs_text_as_text(report, log, visit, browser_events):
    name = "<img src=x>" + "long" * 12
    rows = log.rename({"noisy": name}).with_columns(pl.col("shop").replace({"c": name}))
    page = visit(report(rows, by="day,shop", label=LATE, models=["score", name, "rule"]).path)
    resize(page, 375)
    for section in ADDED:
        assert page.eval_on_selector(
            f"#{section}", "s => [s, ...s.querySelectorAll('.scrolls')].every(e => e.scrollWidth <= e.clientWidth + 1)"
        )
    assert (page.locator("img").count(), browser_events) == (0, [])
