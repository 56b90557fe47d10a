"""The metrics that count every row, labelled or not, in each command."""

import datetime as dt

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy import stats

import fourfold as ff
from fourfold.errors import FourfoldError
from tests.messages import collect_warnings
from tests.scored_logs import assert_holds, assert_same, printed, rows_of, scored_log, written

METRICS = ["flag_rate", "coverage", "mean_score"]
AMOUNTS = [{}, {"weight": "weight", "count": "rows"}]


def by_hand(log, threshold=0.5, weight=None, count=None):
    weights = np.ones(log.height) * (log[weight].to_numpy() if weight else 1) * (log[count].to_numpy() if count else 1)
    scores = log["score"].to_numpy()
    is_scored = ~np.isnan(scores)
    scores, scored = scores[is_scored], weights[is_scored]
    return {
        "flag_rate": float(np.average(scores >= threshold, weights=scored)),
        "coverage": float(scored.sum() / weights.sum()),
        "mean_score": float(np.average(scores, weights=scored)),
    }


def reviewed_log(rows=2000, seed=0):
    """Flagged rows are reviewed first, so most labels are theirs."""
    random = np.random.default_rng(seed)
    score = random.beta(1, 4, rows).round(3)
    log = pl.DataFrame({"g": random.choice(["a", "b"], rows), "score": score, "label": random.random(rows) < score})
    is_reviewed = pl.Series(random.random(rows) < np.where(score >= 0.5, 0.6, 0.05))
    return log.with_columns(label=pl.when(is_reviewed).then("label"), w=pl.Series(random.integers(1, 5, rows)))


@pytest.mark.parametrize("amounts", AMOUNTS)
def test_every_row_counts_on_every_engine(engine, amounts, tmp_path):
    log = scored_log()
    result = ff.evaluate(written(tmp_path, log), by="g", metrics=METRICS, engine=engine, **amounts)
    for row in result.rows(named=True):
        assert_holds(row, by_hand(rows_of(log, row, ["g"]), **amounts))


@pytest.mark.parametrize("amounts", AMOUNTS)
def test_a_tally_printed_sql_expressions_and_macros_agree(amounts, tmp_path):
    log = scored_log().with_columns(prediction=ff.expr.flag())
    options = {"by": "g", "metrics": [*METRICS, "recall"], "ci": 0.9}
    folder = written(tmp_path, log)
    result = ff.evaluate(folder, **options, **amounts)
    assert_same(ff.evaluate(ff.tally(log, by="g,h", **amounts), **options), result)
    assert_same(printed(folder, **options, **amounts), result)

    unlabelled = log.drop("label")
    exprs = [getattr(ff.expr, name)(**amounts) for name in METRICS]
    assert_same(result, unlabelled.group_by("g").agg(exprs).sort("g", nulls_last=True))
    named = "".join(f", {option} := {name}" for option, name in amounts.items())
    connection = duckdb.connect()
    ff.install_macros(connection)
    for label in ("", "NULL, ", "'anything', "):
        calls = [
            f"ff_{name}({label}{'score' if 'score' in name else 'prediction'}{named}) AS {name}" for name in METRICS
        ]
        assert_same(result, connection.sql(f"SELECT g, {', '.join(calls)} FROM unlabelled GROUP BY g ORDER BY g").pl())


def test_the_released_calls_keep_their_arguments(caplog):
    log = pl.DataFrame({"truth": [True, None, None, None], "prediction": [1, 0, 0, 0], "other": [1, 1, 1, 0]})
    assert log.select(ff.expr.flag_rate("truth", "other")).item() == 0.75
    assert not caplog.messages
    assert log.select(ff.expr.selection_rate("other")).item() == 0.25
    assert "selection_rate(prediction=...)" in caplog.text
    assert ff.query("SELECT ff_flag_rate_counts(8, 2, 89, 1), ff_selection_rate_counts(1, 1, 1, 1)").row(0) == (
        0.1,
        0.5,
    )


def test_a_label_in_neither_class_has_a_prediction_and_a_prediction_in_neither_is_none():
    log = pl.DataFrame({"label": ["bad", "ok", "?", "?", "ok"], "prediction": ["ok", "ok", "bad", "bad", "?"]})
    row = ff.evaluate(log, positive="bad", negative="ok", metrics="flag_rate,coverage").row(0, named=True)
    assert_holds(row, {"n": 2, "n_predicted": 4, "flag_rate": 0.5, "coverage": 0.8})


def test_a_log_needs_no_label_column_until_something_reads_it(engine, tmp_path, caplog):
    log = reviewed_log(300)
    expected = by_hand(log)
    for name, parts in {"none": [log.drop("label")], "some": [log[:100], log[100:].drop("label")]}.items():
        folder = written(tmp_path / name, *parts)
        assert_holds(ff.evaluate(folder, metrics=METRICS, engine=engine).row(0, named=True), expected)
    assert not caplog.messages
    for options in ({}, {"metrics": "flag_rate,recall"}, {"metrics": "flag_rate", "require": "tp>=1"}):
        with pytest.raises(FourfoldError, match="no column 'label'"):
            ff.evaluate(log.drop("label"), **options)
    for label in ("lable", "label"):
        with pytest.raises(FourfoldError, match=f"no column '{label}'"):
            ff.evaluate(log.drop("label"), metrics="flag_rate", label=label)


def test_a_tally_of_a_log_with_no_label_column_gives_only_these_metrics():
    log = reviewed_log(300)
    tally = ff.tally(log.drop("label"), by="g")
    for each in (tally.roll_up(), (tally + tally).roll_up()):
        assert_holds(each.evaluate(metrics=METRICS).row(0, named=True), by_hand(log))
        with pytest.raises(FourfoldError, match="no column 'label'"):
            each.evaluate()
    assert (tally + ff.tally(log, by="g")).evaluate(by=[])["n"].item() == log["label"].count()


def test_with_no_labels_a_class_is_not_taken_for_a_flag():
    log = pl.DataFrame({"prediction": [0, 1, 1, 1]})
    assert ff.evaluate(log, positive="fraud", metrics="flag_rate")["flag_rate"].item() == 0.75
    with pytest.raises(FourfoldError, match="a flag or another class"):
        ff.evaluate(log, positive=2, metrics="flag_rate")
    assert ff.evaluate(log, positive=2, prediction="p=prediction = 2", metrics="flag_rate")["flag_rate"].item() == 0


def test_min_rows_and_requirements_go_by_the_rows_that_count():
    log = reviewed_log()
    assert ff.evaluate(log, by="g", metrics="flag_rate", min_rows=500).height == 2
    assert ff.evaluate(log, by="g", metrics="flag_rate,recall", min_rows=500).is_empty()
    assert ff.curve(log, by="g", metrics="flag_rate", threshold=0.5, min_rows=500).height == 2
    tested = ff.evaluate(log, by="g", require="flag_rate<=0.1", min_rows=500)
    assert tested["verdict"].to_list() == ["pass", "pass"]
    assert "recall" in tested.columns
    assert ff.evaluate(log.drop("label"), require="flag_rate<=0.01").columns[-2:] == ["flag_rate", "verdict"]


def test_notes_say_which_metrics_leave_rows_out(cli, tmp_path):
    log = written(tmp_path, pl.DataFrame({"label": [1, None, None], "score": [0.9, 0.1, None]}))
    alone = cli("evaluate", log, "--metric", "flag_rate", columns=200).stderr
    assert "flag_rate leaves out the 1 with no prediction" in alone
    assert "unlabelled" not in alone
    both = cli("evaluate", log, "--metric", "flag_rate,recall", columns=200).stderr
    assert "2 unlabelled are left out of the metrics that need a label" in both


def test_scores_outside_0_to_1_are_refused_where_they_would_mislead(tmp_path):
    log = pl.DataFrame({"score": [-2.0, 3.0, None]})
    assert ff.evaluate(log, metrics="coverage")["coverage"].item() == pytest.approx(2 / 3)
    assert ff.evaluate(log, metrics="flag_rate", threshold=0)["flag_rate"].item() == 0.5
    with pytest.raises(FourfoldError, match="no default for them"):
        ff.evaluate(log, metrics="flag_rate")
    with pytest.raises(FourfoldError, match="needs scores within"):
        ff.evaluate(log, metrics="mean_score", threshold=0)
    with pytest.raises(pl.exceptions.InvalidOperationError, match="within"):
        log.select(ff.expr.mean_score())
    with pytest.raises(FourfoldError, match="within"):
        ff.query("SELECT ff_mean_score(x) FROM (VALUES (0.5), (2)) t(x)")


# Intervals


def test_intervals_are_wilsons_and_close_to_the_normal_one():
    log = reviewed_log().with_columns(score=pl.when(pl.int_range(pl.len()) >= 200).then("score"))
    row = ff.evaluate(log, metrics=METRICS, ci=0.95).row(0, named=True)
    scores = log["score"].drop_nulls()
    for name, successes, trials in (("flag_rate", (scores >= 0.5).sum(), 1800), ("coverage", 1800, 2000)):
        wilson = stats.binomtest(successes, trials).proportion_ci(method="wilson")
        assert (row[f"{name}_low"], row[f"{name}_high"]) == pytest.approx(wilson)
    margins = (row["mean_score"] - row["mean_score_low"], row["mean_score_high"] - row["mean_score"])
    assert margins == pytest.approx([1.96 * stats.sem(scores)] * 2, rel=0.04)


@pytest.mark.parametrize("weight", [None, "random", "by_score"])
def test_intervals_cover_the_truth_where_high_scores_are_rare(weight):
    random = np.random.default_rng(1)
    rows = 400_000
    score = np.where(random.random(rows) < 0.03, random.beta(8, 2, rows), random.beta(1, 60, rows))
    log = pl.DataFrame({"g": np.arange(rows) % 1000, "score": np.where(random.random(rows) < 0.05, np.nan, score)})
    log = log.with_columns(random=random.lognormal(0, 1, rows), by_score=1 / (score + 0.05))
    result = ff.evaluate(log, by="g", metrics=METRICS, ci=0.95, weight=weight)
    for name, truth in by_hand(log, weight=weight).items():
        assert ((result[f"{name}_low"] <= truth) & (result[f"{name}_high"] >= truth)).mean() > 0.93, name


# Thresholds


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"count": "w"}, {"weight": "w", "ci": 0.9}], ids=str)
def test_the_review_budget_holds_over_all_rows(engine, options, tmp_path):
    log = reviewed_log()
    amounts = {name: value for name, value in options.items() if name != "ci"}
    goal = {"maximize": "recall", "subject_to": "flag_rate<=0.05"}
    for row in ff.threshold(written(tmp_path, log), by="g", engine=engine, **goal, **options).rows(named=True):
        rows = log.filter(g=row["g"])
        # The best threshold is the lowest score of a positive that the budget allows.
        allowed = [
            each for each in rows.filter("label")["score"] if by_hand(rows, each, **amounts)["flag_rate"] <= 0.05
        ]
        assert_holds(row, {"threshold": min(allowed), "flag_rate": by_hand(rows, min(allowed), **amounts)["flag_rate"]})


def test_binned_scores_and_a_log_with_no_labels_meet_the_budget(engine):
    log = reviewed_log()
    binned = ff.threshold(ff.tally(log), maximize="recall", subject_to="flag_rate<=0.05").row(0, named=True)
    assert 0.04 < binned["flag_rate"] == pytest.approx(by_hand(log, binned["threshold"])["flag_rate"])
    assert binned["flag_rate"] <= 0.05
    result = ff.threshold(log.drop("label"), maximize="flag_rate", subject_to="flag_rate<=0.05", engine=engine)
    assert result["threshold"].item() == log.filter(pl.col("score").rank("max", descending=True) <= 100)["score"].min()


def test_showing_the_flag_rate_changes_no_threshold(engine):
    log = pl.DataFrame({"g": [*"aaab"], "label": [None, False, True, None], "score": [0.9, 0.8, 0.7, 0.5]})
    result = ff.threshold(log, by="g", cost_fp=9, cost_fn=1, metrics="flag_rate", engine=engine)
    assert result.select("threshold", "flag_rate", "reason").rows() == [
        (0.7, 1, None),
        (None, None, "no labelled scores"),
    ]


@pytest.mark.parametrize("options", [{}, {"threshold": [0.2, 0.5]}, {"all_thresholds": True}], ids=str)
def test_a_curve_counts_every_row(options):
    log = reviewed_log(300)
    for source, weight in (
        (log, {"weight": "w"}),
        (log.drop("label"), {"weight": "w"}),
        (ff.tally(log, weight="w"), {}),
    ):
        curve = ff.curve(source, metrics="flag_rate", ci=0.9, **weight, **options)
        expected = [by_hand(log, threshold, "w")["flag_rate"] for threshold in curve["threshold"]]
        assert curve["flag_rate"].to_list() == pytest.approx(expected)
        middle = curve.row(curve.height // 2, named=True)
        evaluated = ff.evaluate(log, weight="w", metrics="flag_rate", ci=0.9, threshold=middle["threshold"])
        assert_holds(middle, evaluated.select("flag_rate_low", "flag_rate_high").row(0, named=True))


# Comparisons


def two_versions():
    log = reviewed_log(4000).drop("label").with_row_index("id")
    is_lost = (pl.col("g") == "b") & (pl.col("id") % 4 == 0)
    return log.with_columns(new=pl.when(~is_lost).then((pl.col("score") + 0.01).clip(0, 1)))


def stacked(log):
    return pl.concat([log.with_columns(v=pl.lit("old")), log.with_columns(v=pl.lit("new"), score="new")])


def test_compare_explain_and_find_need_no_label():
    log = stacked(two_versions())
    before, after = (by_hand(log.filter(v=version), weight="w") for version in ("old", "new"))
    arms = {"on": "v", "baseline": "old", "metrics": METRICS, "weight": "w"}
    effects = ff.explain(log, by="g", **arms).group_by("metric").agg(pl.col("total_effect").sum())
    for row in ff.compare(log, min_rows=1000, **arms).join(effects, on="metric").rows(named=True):
        name = row["metric"]
        assert_holds(
            row, {"baseline": before[name], "candidate": after[name], "total_effect": after[name] - before[name]}
        )
        assert (row["verdict"] == "worse") == (name == "coverage")
    assert ff.explain(log, **arms | {"metrics": "mean_score"})["mix_effect"].item() == 0
    for found in (ff.find(log, by="g", **arms | {"metrics": "coverage"}), ff.find(log, by="g", metrics="coverage")):
        assert found["g"].to_list() == ["b"]


def test_pairs_count_every_row_and_narrow_the_interval():
    log = two_versions()
    both = log.drop_nulls("new")
    metrics = {"metrics": "flag_rate,coverage"}
    paired = ff.compare(log, score="new", against="score", **metrics)
    assert_same(ff.compare(stacked(log), on="v", baseline="old", pair_by="id", **metrics), paired)
    flags, coverage = paired.rows(named=True)
    assert_holds(flags, {"baseline": (both["score"] >= 0.5).mean(), "candidate": (both["new"] >= 0.5).mean()})
    assert_holds(coverage, {"baseline": 1.0, "candidate": both.height / log.height, "verdict": "worse"})
    sides = {"score": "new", "against": "score", "by": "g", "metrics": "coverage"}
    assert ff.explain(log, **sides)["model_effect"].to_list() == pytest.approx([0, coverage["change"]])
    assert ff.find(log, **sides)["g"].to_list() == ["b"]
    with pytest.raises(FourfoldError, match="not paired"):
        ff.explain(log, **sides | {"metrics": "mean_score"})
    assert flags["verdict"] == "higher"
    assert ff.compare(stacked(log), on="v", baseline="old", metrics="flag_rate")["verdict"].item() == "unclear"


@pytest.mark.parametrize("engine_name", ["auto", "duckdb"])
def test_paired_mean_scores_take_the_variance_of_their_differences(engine_name):
    log = two_versions()
    log = log.with_columns(new=(pl.col("new") + np.random.default_rng(2).normal(0, 0.2, log.height)).clip(0, 1))
    options = {"metrics": "mean_score", "by": "g", "slicing": "rollup", "engine": engine_name}
    paired = ff.compare(log, score="new", against="score", **options)
    assert_same(ff.compare(stacked(log), on="v", baseline="old", pair_by="id", **options), paired)
    both, overall = log.drop_nulls("new"), paired.filter(slice="overall").row(0, named=True)
    assert_holds(overall, {"baseline": both["score"].mean(), "candidate": both["new"].mean()})
    margin = 1.96 * stats.sem(both["new"] - both["score"])
    assert overall["change_high"] - overall["change"] == pytest.approx(margin, rel=0.03)
    with pytest.raises(FourfoldError, match="needs scores within"):
        ff.compare(log, score="new", against="old=score * 9", **options)


# Multiclass


def test_each_class_has_a_flag_rate(tmp_path):
    log = pl.DataFrame({"label": ["a", "b", None, None, None], "prediction": ["a", "a", "c", "a", None]})
    options = {"average": "none", "metrics": "flag_rate,coverage", "ci": 0.9}
    result = ff.evaluate(log, **options)
    assert result.select("class", "flag_rate", "coverage").rows() == [("a", 0.75, 0.8), ("b", 0, 0.8), ("c", 0.25, 0.8)]
    assert_same(printed(written(tmp_path, log), **options), result)
    assert ff.evaluate(log.drop("label"), **options)["flag_rate"].to_list() == [0.75, 0.25]
    for average, expected in (("macro", 1 / 3), ("weighted", 0.375)):
        assert ff.evaluate(log, average=average, metrics="flag_rate")["flag_rate"].item() == pytest.approx(expected)


def test_a_class_that_is_no_longer_predicted_fell_to_0():
    log = pl.DataFrame({"v": [1] * 100 + [2] * 100, "prediction": ["a", "b"] * 50 + ["a"] * 100})
    result = ff.compare(log, on="v", baseline=1, average="none", metrics="flag_rate")
    assert result.select("class", "candidate", "verdict").rows() == [("a", 1, "higher"), ("b", 0, "lower")]


def test_with_a_score_for_each_class_the_mean_is_of_the_highest():
    scores = np.random.default_rng(0).dirichlet([1, 1, 1], 2000)
    log = pl.DataFrame(scores, ["a", "b", "c"])
    row = ff.evaluate(log, score="a,b,c", metrics="mean_score", ci=0.95).row(0, named=True)
    highest = scores.max(axis=1)
    assert row["mean_score"] == pytest.approx(highest.mean())
    assert row["mean_score_high"] - row["mean_score"] == pytest.approx(1.96 * stats.sem(highest), rel=0.05)


# Late labels


@pytest.fixture
def payments(tmp_path):
    """An old day with 10 of 100 flagged, and a provisional one with 40."""
    number = pl.col("id")
    log = pl.DataFrame({"id": range(200), "day": [dt.date(2026, 10, 1)] * 100 + [dt.date(2026, 11, 30)] * 100})
    log = log.with_columns(prediction=(number < 10) | (number >= 160), amount=100.0)
    log.write_parquet(tmp_path / "log.parquet")
    pl.DataFrame({"id": [0, 199], "label": True, "stands_for": 10}).write_parquet(tmp_path / "labels.parquet")
    return tmp_path


def run_job(folder, top="", labels=""):
    job = f'log = "log.parquet"\nstore = "store"\nperiod = "day"\n{top}\n[labels]\nlog = "labels.parquet"\nid = "id"\n'
    (folder / "job.toml").write_text(job + labels)
    ff.run(folder / "job.toml", as_of="2026-12-01")
    return folder / "store"


def test_a_verdict_on_these_metrics_needs_no_final_period(payments, caplog):
    joined = {"labels": payments / "labels.parquet", "id": "id", "negative_after": "30d", "as_of": "2026-12-01"}
    store = run_job(payments, 'metrics = ["flag_rate"]', 'negative_after = "30d"')
    for source, day, options in ((payments / "log.parquet", "day", joined), (store, "period", {})):
        caplog.clear()
        changes = ff.compare(source, on=day, baseline="2026-10-01", metrics="flag_rate", **options)
        assert changes.select("baseline", "candidate", "verdict").row(0) == (0.1, 0.4, "higher")
        assert ff.evaluate(source, metrics="flag_rate", require="flag_rate<=0.2", **options)["verdict"].item() == "fail"
        assert "provisional" not in caplog.text
        assert ff.evaluate(source, require="flag_rate<=0.2", **options)["verdict"].item() == "fail"
        assert "are provisional" in caplog.text
    assert ff.query("SELECT flag_rate FROM metrics ORDER BY period", store=store)["flag_rate"].to_list() == [0.1, 0.4]


def test_a_report_counts_every_row_and_every_period(payments):
    joined = {"labels": payments / "labels.parquet", "id": "id", "negative_after": "30d", "as_of": "2026-12-01"}
    for options in (joined, {}):
        ff.report(payments / "log.parquet", output=payments / "page.html", metrics="flag_rate", by="day", **options)
        page = " ".join((payments / "page.html").read_text("utf-8").split())
        assert '<p class="eyebrow">200 rows' in page
        assert "Flag rate is 0.250" in page
        assert "For 2026-11-30, flag rate is <b>0.400</b>" in page
        assert "on 100 rows" in page


@pytest.mark.parametrize("option", ["weight", "count"])
def test_an_amount_from_the_label_files_is_refused(payments, option):
    joined = {"labels": payments / "labels.parquet", "id": "id"}
    log = payments / "log.parquet"
    tally = ff.tally(log, **joined, **{option: "stands_for"})
    sources = [
        (log, joined | {option: "stands_for"}),
        (tally + tally, {}),
        (run_job(payments, f'{option} = "stands_for"'), {}),
    ]
    for source, options in sources:
        assert ff.evaluate(source, **options)["recall"].item() == 1
        with pytest.raises(FourfoldError, match="reads the label files"):
            ff.evaluate(source, metrics="flag_rate", **options)
    assert ff.evaluate(log, metrics="flag_rate", **joined, **{option: "amount"})["flag_rate"].item() == 0.25
    with pytest.raises(FourfoldError, match="holds a null"):
        ff.evaluate(log, metrics="flag_rate", **joined, **{option: "w=if(id IN (0, 199), 2, NULL)"})


def test_weights_that_stand_for_unlabelled_rows_get_a_warning():
    log = pl.DataFrame({"id": range(1000)}).with_columns(prediction=pl.col("id") < 200)
    is_known = ~pl.col("prediction") | (pl.col("id") % 10 == 0)
    log = log.with_columns(label=pl.when(is_known).then("prediction"), audit=1 + 9 * pl.col("prediction"), amount=50)
    with collect_warnings() as warnings:
        ff.evaluate(log, metrics="flag_rate", weight="amount")
        assert not warnings
        ff.evaluate(log, metrics="flag_rate", weight="audit")
    assert "count twice" in warnings[0]


def test_the_view_of_an_audited_store_gets_that_warning_too(payments):
    top = 'metrics = ["flag_rate"]\nweight = "w=if(prediction, 10, 1)"'
    store = run_job(payments, top, 'negative_after = "30d"\nnegative_where = "NOT prediction"')
    with collect_warnings() as warnings:
        ff.query("SELECT flag_rate FROM metrics", store=store)
    assert "count twice" in warnings[0]


def test_an_average_of_the_classes_flag_rates_has_an_interval():
    random = np.random.default_rng(0)
    draws, rows, shares = 300, 200, np.array([0.6, 0.3, 0.1])
    label = random.choice(3, draws * rows, p=shares)
    prediction = np.where(random.random(len(label)) < 0.8, label, 0)
    log = pl.DataFrame({"draw": np.arange(len(label)) // rows, "label": label, "prediction": prediction})
    result = ff.evaluate(log, by="draw", average="weighted", metrics="flag_rate", ci=0.95)
    truth = float(shares @ (0.8 * shares + [0.2, 0, 0]))
    assert 0.94 < ((result["flag_rate_low"] <= truth) & (truth <= result["flag_rate_high"])).mean() < 0.995
    compared = ff.compare(log, on="draw", baseline=0, candidate=1, average="macro", metrics="flag_rate")
    assert compared.select("change_low", "change_high", "p_value").row(0) == pytest.approx((0, 0, 1))
