"""What a report says, read from its HTML."""

import html
import re
import shlex
import sys
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import fourfold as ff
from fourfold.analysis import load_counts
from fourfold.engines import exact_ranking, scan
from fourfold.render.report.formatting import format_number
from fourfold.render.report.provenance_section import format_report_command
from tests.messages import collect_notes, collect_warnings
from tests.render.report.pages import Sections
from tests.samples import clinic, with_cells

COMPARISON = {"on": "model_version", "baseline": "v1"}


@pytest.fixture
def page(tmp_path):
    return lambda log, **options: Sections(ff.report(log, tmp_path / "report.html", **options))


def test_the_clinic_gets_only_the_sections_that_it_can_fill(page):
    report = page(clinic(), positive="enfermo")
    assert list(report.markup) == ["answer", "matrix", "source"]
    for sentence in (
        "The model catches 8 of 9, with 2 false alarms",
        "Precision 0.800 0.490 to 0.943 Of 100 rows flagged enfermo, 80 really are.",
        "Accuracy is 0.970, but the classes are imbalanced: always answering the majority would score 0.910.",
    ):
        assert sentence in report["answer"]
    assert "enfermo 8 caught · 88.9% 1 missed · 11.1% sano 2 false alarms · 2.2% 89 " in report["matrix"]
    assert "ff.report(log, positive='enfermo'," in report["source"]


def test_compas_gives_the_published_figures(page, public_data):
    log = public_data / "compas" / "compas_two_years.csv"
    columns = {"label": "two_year_recid", "score": "decile_score"}
    report = page(log, threshold=5, by="race", metrics="fpr,fnr", **columns)
    assert "race African-American 3,696 1,369 805 532 990 0.448" in report["slices"]
    assert "race African-American has FPR 0.448" in report["answer"]
    assert "ROC AUC is 0.702" in report["scores"]
    assert "not probabilities" in report["scores"]
    assert 'id="threshold-value" value="5"' in report.markup["scores"]
    assert "Caught tp2,035 Missed fn1,216" in report["scores"]


def test_a_bare_report_chooses_keys_and_its_command_makes_the_same_page(cli, fraud_log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("report", fraud_log, "--where", "merchant <> 'it''s'")
    assert (result.exit_code, result.stdout) == (0, "report.html\n")
    assert "chose ts:day, model_version, country, device, channel" in result.stderr
    first = Sections(tmp_path / "report.html")
    assert "model_version v2, country BR, device android" in first["answer"]
    first.path.unlink()
    command = html.unescape(re.search(r'<pre id="command">(.*?)</pre>', first.html, re.DOTALL)[1])
    assert cli(*shlex.split(command.replace("\\\n", ""))[1:]).exit_code == 0
    again = Sections(first.path)
    assert all(again[name] == first[name] for name in first.markup if name != "source")


def test_one_scan_serves_every_chart(page, fraud_log, monkeypatch):
    scans, real = [], scan._count_source
    monkeypatch.setattr(scan, "_count_source", lambda *given: scans.append(given[-1]) or real(*given))
    report = page(fraud_log, by="day,model_version,country", **COMPARISON)
    assert len(report.markup) == 9
    assert len(scans) == 1


def test_with_too_many_slices_by_period_a_report_does_without_their_history(page, fraud_log):
    report = page(fraud_log, by="day,country,device", max_slices=100)
    assert "The report cannot show a slice over time" in report["source"]
    assert report["slices"] == page(fraud_log, by="day,country,device")["slices"]


def test_a_tally_gives_what_its_log_gives_and_says_what_is_estimated(page, fraud_log):
    keys = ["day", "model_version", "country"]
    from_log = page(fraud_log, by=keys, **COMPARISON)
    from_tally = page(ff.tally(fraud_log, by=keys), **COMPARISON)
    assert all(from_log[name] == from_tally[name] for name in ("answer", "matrix", "slices", "comparison"))
    assert "estimates from binned scores" in from_tally["scores"]
    assert "estimates" not in from_log["scores"]


def test_a_tally_counted_by_each_key_has_no_heat_map(page, fraud_log):
    report = page(ff.tally(fraud_log, by="day,model_version,country", slicing="each"))
    assert [len(report.list_charts(kind)) for kind in ("dots", "heat")] == [2, 0]
    assert "over-time" in report


def test_a_stores_report_leads_with_its_failed_gates(page, fraud_log, tmp_path):
    job = f"""
        log = '{fraud_log}'
        store = "store"
        period = "ts:day"
        by = ["model_version", "country"]
        report = "nightly.html"
        [[gate]]
        metric = "recall"
        by = ["country"]
        min = 0.75
    """
    (tmp_path / "job.toml").write_text(job)
    ff.run(tmp_path / "job.toml")
    for report in (Sections(tmp_path / "nightly.html"), page(tmp_path / "store")):
        assert "1 gate check failed" in report["answer"]
        assert "country=BR" in report["answer"]
        assert "By period and model_version" in report["over-time"]
        assert f"Recall {ff.evaluate(tmp_path / 'store')['recall'][0]:.3f}" in report["answer"]
    assert "By period_week." in page(tmp_path / "store", by="period:week")["over-time"]


def test_periods_that_wait_for_labels_are_marked(page):
    log = pl.DataFrame({"id": range(100), "day": [date(2026, 1, 1 + row // 10) for row in range(100)], "prediction": 1})
    labels = pl.DataFrame({"id": range(0, 100, 2), "label": 1})
    with collect_notes() as messages:
        report = page(log, labels=labels, id="id", negative_after="3d", period="day", as_of="2026-01-11")
    assert sum("are provisional" in message for message in messages) == 1
    assert "are provisional" not in report["answer"] + report["source"]
    assert "Shaded periods are provisional" in report["over-time"]
    assert "Labels are still arriving" in report["answer"]


def test_warnings_lead_the_page_and_notes_stay_at_its_end(page, tmp_path):
    (tmp_path / "log").mkdir()
    log = pl.DataFrame({"label": [1, 0, None], "prediction": [1, 0, 1]})
    log.write_parquet(tmp_path / "log" / "good.parquet")
    (tmp_path / "log" / "<i>damaged.parquet").write_text("not Parquet")
    with collect_warnings() as warnings:
        report = page(tmp_path / "log", skip_unreadable=True)
    assert len(warnings) == 1
    assert re.search(r"Warning Skipped \S*<i>damaged.parquet", report["answer"])
    assert "damaged" not in report["source"]
    assert "1 unlabelled are left out of the metrics" in report["source"]
    assert "left out of the metrics" not in report["answer"]
    assert "Warning" not in page(log)["answer"]


@pytest.mark.parametrize("metrics", ["recall", "recall,roc_auc"], ids=["compared from the tally", "from the rows"])
def test_a_comparison_adds_no_note_to_that_of_the_rows_left_out(page, metrics):
    log = pl.DataFrame({"label": [1, 0, 1, 0, None] * 60, "score": [0.9, 0.2, 0.4, 0.7] * 75, "row": range(300)})
    log = log.with_columns(model=pl.col("row") // 100, shop=pl.col("row") % 3)
    with collect_notes() as notes:
        report = page(log, by="shop", on="model", baseline=0, candidate=1, metrics=metrics)
    assert [note for note in notes if "too narrow" not in note] == [
        "Of 300 rows, 60 unlabelled are left out of the metrics."
    ]
    assert report["source"].count("left out") == 1


def test_only_the_options_that_the_page_has_no_use_for_get_a_note(page):
    log = with_cells(8, 2, 89, 1).with_columns(day=date(2026, 1, 1), score=0.5)
    with collect_notes() as notes:
        page(log, by=[], period="day", bins=5, approximate=True, score_digits=2, zero_division=0)
        page(ff.tally(log, by="day"), period="day", bins=5)
    assert notes == []
    assert "bins=` has no effect" in page(log.drop("score"), by=[], bins=5)["source"]


def test_the_page_says_which_changes_it_cannot_test(page):
    log = pl.DataFrame({"label": [1, 0] * 20, "score": [0.9, 0.2, 0.4, 0.7] * 10, "model": ["old"] * 20 + ["new"] * 20})
    report = page(log, by=[], on="model", baseline="old", metrics="recall,ece")
    assert report["source"].count("ece has no sound interval") == 1


def test_simpsons_paradox_is_put_down_to_the_mix(page):
    # Recall is 0.9 on easy rows and 0.5 on hard ones for both models. Only the mix of rows changes.
    parts = [("old", "easy", 720, 80), ("old", "hard", 100, 100), ("new", "easy", 180, 20), ("new", "hard", 400, 400)]
    log = pl.concat(with_cells(tp, 0, 0, fn).with_columns(model=pl.lit(m), kind=pl.lit(k)) for m, k, tp, fn in parts)
    report = page(log, by="kind", on="model", baseline="old", metrics="recall")
    assert "recall went from 0.820 to 0.580 overall" in report["answer"]
    assert "Of 2 slices, none got clearly worse" in report["answer"]
    assert "0.0000 from the model" in report["comparison"]
    assert "\N{MINUS SIGN}0.2400 from the mix" in report["comparison"]


def test_two_columns_are_compared_as_pairs(page):
    log = pl.DataFrame({"label": 1, "old": [1] * 60 + [0] * 40, "new": [0] * 5 + [1] * 85 + [0] * 10})
    report = page(log.with_columns(half=pl.int_range(100) % 2), by="half", prediction="new", against="old")
    assert "new is better than old" in report["answer"]
    assert "it fixed 30 and broke 5" in report["answer"]


def test_periods_are_compared(page, fraud_log):
    periods = {"on": "day", "baseline": "2026-11-01..2026-11-21", "candidate": "2026-11-22..2026-11-28"}
    report = page(fraud_log, by="country,device", slicing="each", metrics="recall,roc_auc", **periods)
    assert "2026-11-22..2026-11-28 is worse than 2026-11-01..2026-11-21 in BR" in report["answer"]


def test_a_multiclass_report_has_the_matrix_and_the_hardest_class(page):
    log = pl.DataFrame({"label": list("aaaabbbbcc"), "prediction": list("aaaabbbcbb")})
    report = page(log, average="none")
    assert "The hardest is c, with F1 0.000" in report["answer"]
    assert "take c for b, in 2 rows" in report["answer"]
    assert "b 0 3 75% 1 25%" in report["matrix"]
    wide = pl.DataFrame({"label": [*range(40), 7, 7], "prediction": [*range(40), 9, 9]})
    report = page(wide, average="macro")
    assert "full grid of 40 classes" in report["matrix"]
    assert "The hardest is 7, with F1 0.500" in report["answer"]
    assert "It is most often taken for 9, in 2 rows." in report["answer"]
    assert re.search(r"Most often taken for 7 1 0 2 .*? 9 66.7% of it 9 1 2 0", report["matrix"])


def test_a_multilabel_report_names_the_hardest_tag(page):
    log = pl.DataFrame({"label": [["a", "b"], ["b"], ["a", "b"]], "prediction": [["a"], ["a", "b"], ["a"]]})
    assert "The hardest is b, with F1 0.500" in page(log)["answer"]


def test_the_bounds_of_an_estimated_auc_can_be_told_apart(page, fraud_log):
    tally = ff.tally(fraud_log)
    low, high = re.search(r"is between ([\d.]+) and (\d\.\d+)", page(tally)["scores"]).groups()
    exact = ff.evaluate(tally, metrics="roc_auc").row(0, named=True)
    assert low != high
    assert (float(low), float(high)) == pytest.approx((exact["roc_auc_min"], exact["roc_auc_max"]), abs=5e-5)


def test_no_slice_is_called_weak_by_luck_or_cleared_without_evidence(page):
    random = np.random.default_rng(0)
    log = pl.DataFrame({"label": random.random(20_000) < 0.3, "shop": random.integers(0, 500, 20_000)})
    log = log.with_columns(score=pl.col("label") * 0.3 + pl.Series(random.random(20_000)) * 0.7)
    answer = page(log, by="shop")["answer"]
    assert "No slice is worse than the rest on precision, recall or F1 by more than chance explains" in answer
    assert re.match(r"20,000 rows F1 is [\d.]+ Weakest", answer)
    assert "clearly behind" not in page(log, by="shop", metrics="ece")["answer"]


def test_min_rows_sort_and_top_shape_the_table(page, fraud_log):
    report = page(fraud_log, by="country", min_rows=12_000, sort="n", top=2)
    assert re.findall(r"country ([A-Z]{2}) \d", report["slices"]) == ["IN", "DE"]
    assert set(report.list_charts("dots")[0]["recipe"]["labels"]) == {"US", "BR", "GB", "DE", "IN"}


@pytest.mark.parametrize(("name", "metrics"), [("shop ", None), ("\N{GRINNING FACE}<" * 60, "f1,f2,mcc,fpr,npv,lift")])
def test_100000_slices_over_365_periods_fit_in_5_mb_and_say_what_is_left_out(page, name, metrics):
    random = np.random.default_rng(1)
    rows = 200_000
    log = pl.DataFrame({"row": np.arange(rows), "label": random.random(rows) < 0.3, "score": random.random(rows)})
    log = log.with_columns(
        shop=name + (pl.col("row") % 100_000).cast(pl.String),
        day=date(2026, 1, 1) + timedelta(1) * (pl.col("row") % 365),
        model="v" + (pl.col("row") % 8).cast(pl.String),
    )
    report = page(log, by="day,model,shop", metrics=metrics)
    assert report.path.stat().st_size < 5_000_000
    assert re.search(r"Left out: [\d,]+ of 200,008 slices", report["slices"])
    assert re.search(r"Left out: [\d,]+ of 100,000 values", report["slices"])
    assert "2 older or smaller versions" in report["over-time"]


def test_keys_may_be_named_like_patterns(page):
    log = with_cells(20, 5, 20, 5).with_row_index()
    named = {"^t$": date(2026, 1, 1) + timedelta(1) * (pl.col("index") % 5), "*": pl.col("index") % 2}
    report = page(log.with_columns(**named, **{"^a$": pl.col("index") % 3}), by=[*named, "^a$"], on="*", baseline=0)
    assert [len(report.list_charts(kind)) for kind in ("dots", "heat", "changes")] == [2, 1, 1]
    assert "over-time" in report


def test_without_the_extra_the_error_comes_before_any_work(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    result = cli("report", tmp_path / "no-such-log", "-o", tmp_path / "r.html")
    assert result.exit_code == 2
    assert 'pip install ".[report]"' in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "missing/r.html"], "a folder that exists"),
        (["-o", "log.csv"], "the log itself"),
        (["-o", "r.pdf"], "End it with .html"),
        (["--by", "nowhere"], "no column 'nowhere'"),
        (["--on", "label"], "--baseline"),
        (["--on", "nowhere", "--baseline", "v1"], "no column 'nowhere' for --on"),
        (["--period", "label"], "--period needs a key that holds dates"),
        (["--metric", "f-1"], "negative"),
    ],
)
def test_bad_input_is_refused_and_the_last_report_survives(cli, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with_cells(1, 1, 1, 1).write_csv("log.csv")
    (tmp_path / "report.html").write_text("yesterday's")
    result = cli("report", "log.csv", *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert (tmp_path / "report.html").read_text() == "yesterday's"


def test_the_command_gives_the_columns_of_tags_in_one_flag():
    command = format_report_command(["log"], "page.html", {"label": ["a", "b c"], "prediction": ["x", "y"]})
    assert command == "fourfold report log --label 'a,b c' --prediction x,y --output page.html"


def test_a_urls_password_and_signature_stay_out_of_the_page():
    command = format_report_command(
        ["s3://me:hunter2@bucket/log?signature=abc"], "r.html", {"labels": ["s3://a:b@c/d"]}
    )
    assert command == "fourfold report s3://bucket/log --labels s3://c/d --output r.html"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "undefined"),
        (0.0, "0.000"),
        (0.00004, "0.00004"),
        (0.99996, "0.99996"),
        (0.00346, "0.0035"),
        (1.0, "1.000"),
        (1234.6, "1,235"),
    ],
)
def test_a_figure_never_rounds_to_a_0_or_1_that_it_is_not(value, text):
    assert format_number(value) == text


@pytest.fixture
def rankings(monkeypatch):
    """The keys of each exact ranking, which reads the log."""
    keys = []

    def rank_scores(*args):
        keys.append(args[-1])
        return exact_ranking.rank_scores(*args)

    monkeypatch.setattr(load_counts, "rank_scores", rank_scores)
    return keys


@pytest.mark.parametrize("metrics", ["recall", "roc_auc"])
def test_each_grouping_is_ranked_only_once(metrics, page, rankings):
    random = np.random.default_rng(1)
    label, is_a = random.random(2000) < 0.5, np.arange(2000) % 4 > 0
    score = (random.random(2000) + 0.6 * label * is_a) / 1.6  # Version b ranks at random.
    log = pl.DataFrame({"label": label, "score": score, "version": np.where(is_a, "a", "b")})
    report = page(log, by="version", metrics=metrics)
    assert rankings == [(), ("version",)]  # Bins this wide give no close estimate.
    assert "version b has" in report["answer"]
    assert f"average precision is {average_precision_score(label, score):.3f}" in report["scores"]
    for (version,), rows in log.group_by("version"):
        about, shown = re.search(rf"\b{version} ROC AUC (about )?([\d.]+)", report["scores"]).groups()
        assert float(shown) == pytest.approx(roc_auc_score(rows["label"], rows["score"]), abs=0.003 if about else 5e-4)


def test_a_close_estimate_of_each_versions_auc_spares_a_ranking(page, fraud_log, rankings):
    report = page(fraud_log, by="model_version")
    assert rankings == [()]
    for (version,), rows in pl.read_parquet(fraud_log / "*/*.parquet").drop_nulls("label").group_by("model_version"):
        shown = re.search(rf"{version} ROC AUC about ([\d.]+)", report["scores"])[1]
        assert float(shown) == pytest.approx(roc_auc_score(rows["label"], rows["score"]), abs=0.001)
