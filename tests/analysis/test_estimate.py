"""`estimate`: the method's worked example, real data, simulations, and the same answer by every path."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import f1_score, roc_auc_score

import fourfold as ff
from benchmarks.estimates import Case, measure
from tests.jobs.project import Project
from tests.messages import collect_notes, collect_warnings
from tests.samples import CELLS, refusal, write

FIRST_DAY = date(2020, 3, 1)
BOTH = ["f1", "roc_auc"]


def make_log(days=5, rows=600, seed=0):
    """Every row has its label. The model is too sure of itself in BR."""
    random = np.random.default_rng(seed)
    size = days * rows
    country = random.choice(["BR", "DE", "NA"], size)
    logit = random.normal(0, 1.5, size)
    return pl.DataFrame(
        {
            "day": [FIRST_DAY + timedelta(number // rows) for number in range(size)],
            "country": country,
            "score": (1 / (1 + np.exp(-logit))).round(3),
            "label": random.random(size) < 1 / (1 + np.exp((country == "BR") - logit)),
            "amount": random.lognormal(0, 0.5, size),
        }
    )


def hide_last_day(log):
    return log.with_columns(label=pl.when(pl.col("day") < pl.col("day").max()).then("label"))


def split_last_day(log):
    is_last = pl.col("day") == pl.col("day").max()
    return log.filter(is_last).drop("label"), log.filter(~is_last)


def assert_same(first, second):
    assert_frame_equal(first, second, check_dtypes=False, abs_tol=1e-6)


def make_store(folder, log, **keys):
    project = Project(folder, **{"period": "day:day", **keys})
    project.write("all.parquet", log)
    project.run()
    return project.store


# The method


def test_the_worked_example(engine):
    scores = [0.1, 0.3, 0.6, 0.9]
    slices = {
        "a": ((400, 200, 100, 100), (20, 50, 60, 90), (40, 20, 10, 10)),
        "b": ((100, 100, 100, 100), (15, 45, 80, 97), (100, 100, 150, 150)),
    }
    rows = [
        (name, score, label, count)
        for name, counts in slices.items()
        for score, labelled, positives, waiting in zip(scores, *counts, strict=True)
        for label, count in ((True, positives), (False, labelled - positives), (None, waiting))
    ]
    log = pl.DataFrame(rows, ["g", "score", "label", "rows"], orient="row")
    options = {"count": "rows", "calibrate_by": "g", "metrics": BOTH, "engine": engine}
    result = ff.estimate(log.filter(pl.col("label").is_null()), reference=log.drop_nulls(), **options)
    expected = {
        "n": 0,
        "estimated": 580,
        "tp": 276.9366,
        "fp": 320 - 276.9366,
        "tn": 260 - 64.9695,
        "fn": 64.9695,
        "f1": 0.8368,
        "f1_low": 0.7916,
        "f1_high": 0.8701,
        "roc_auc": 0.8743,
        "roc_auc_low": 0.8301,
        "roc_auc_high": 0.9083,
        "extrapolated": False,
    }
    assert result.columns == list(expected)
    assert result.row(0) == pytest.approx(tuple(expected.values()), abs=5e-5)

    # Labelled rows count as they are.
    together = ff.estimate(log, **options).row(0, named=True)
    assert (together["n"], together["estimated"]) == (1200, 580)
    assert together["tp"] == pytest.approx(276.9366 + 60 + 90 + 80 + 97, abs=5e-5)


def test_a_slice_with_all_its_labels_has_the_figures_that_they_show():
    log = make_log().with_columns(pl.col("score").round(2))
    first = ff.estimate(hide_last_day(log), by="day", metrics=[*BOTH, "gini"]).row(0, named=True)
    rows = log.filter(day=FIRST_DAY)
    auc = roc_auc_score(rows["label"], rows["score"])
    assert first["f1_low"] == first["f1_high"] == pytest.approx(f1_score(rows["label"], rows["score"] >= 0.5))
    assert (first["roc_auc_low"], first["roc_auc_high"], first["gini"]) == pytest.approx((auc, auc, 2 * auc - 1))


def test_the_employment_data_is_estimated_as_well_as_by_nannyml(public_data):
    def read(name):
        table = pl.read_parquet(public_data / "nannyml" / f"employment_MA_{name}.parquet")
        return table.with_columns(chunk=pl.int_range(pl.len()) // 5_000)

    analysis = read("analysis")
    options = {"label": "employed", "score": "predicted_probability", "by": "chunk", "period": "chunk"}
    result = ff.estimate(analysis.drop("employed"), reference=read("reference"), metrics="f1", **options)
    realized = [f1_score(rows["employed"], rows["prediction"]) for rows in analysis.partition_by("chunk")]
    assert len(realized) == 42
    assert np.abs(result["f1"].to_numpy() - realized).mean() < 0.0066  # NannyML 0.13.1's CBPE.


def test_calibrating_slices_apart_survives_a_shift_in_their_mix():
    measured = measure(Case("", reverses_sizes=True), runs=12)
    overall = measured.filter(metric="f1", slice="overall").row(0, named=True)
    assert overall["estimate"] < overall["one_calibration"] / 2
    assert measured.filter(slice="segment")["covered"].is_between(0.92, 0.98).all()


def test_weights_undo_a_sample_of_the_reference_s_negatives():
    by_segment = measure(Case("", weights="sampled"), runs=6).filter(metric="f1", slice="segment").row(0, named=True)
    assert by_segment["estimate"] < 0.04
    assert by_segment["covered"] > 0.9


def test_the_unit_of_weights_does_not_matter():
    log = hide_last_day(make_log())
    options = {"by": "day,country", "metrics": BOTH}
    assert_same(
        ff.estimate(log, weight="w=0.001 + 0 * amount", **options).drop(CELLS), ff.estimate(log, **options).drop(CELLS)
    )


def test_a_rule_that_overrides_the_score_is_calibrated_apart():
    log = make_log(rows=4_000)
    rule = pl.Series(np.random.default_rng(1).random(log.height) < 0.3) & pl.col("label")
    log = log.with_columns(prediction=(pl.col("score") >= 0.5) | rule)
    last = log.filter(pl.col("day") == pl.col("day").max())
    result = ff.estimate(hide_last_day(log), by="day", metrics="f1")
    assert result["f1"][-1] == pytest.approx(f1_score(last["label"], last["prediction"]), abs=0.02)


# The backtest


def test_a_backtest_estimates_each_period_from_the_others():
    log = make_log().with_columns(pl.col("score").round(2))
    errors = {"f1": [], "roc_auc": []}
    for (day,), rows in log.partition_by("day", as_dict=True).items():
        others = log.filter(pl.col("day") != day)
        estimate = ff.estimate(rows.drop("label"), reference=others, by="country", metrics=BOTH).row(0, named=True)
        rows, others = rows.filter(country="BR"), others.filter(country="BR")
        for metric, compute in (("f1", lambda y, score: f1_score(y, score >= 0.5)), ("roc_auc", roc_auc_score)):
            truth = compute(rows["label"], rows["score"])
            margin = abs(estimate[metric] - estimate[f"{metric}_{'low' if truth < estimate[metric] else 'high'}"])
            errors[metric].append((estimate[metric] - truth, compute(others["label"], others["score"]) - truth, margin))

    table = ff.estimate(log, by="day,country", metrics=BOTH, backtest=True)
    assert table.columns == ["country", "metric", "periods", "n", "error", "unchanged_error", "covered", "extra_sd"]
    for metric, rows in errors.items():
        error, unchanged, margin = np.abs(rows).T
        extra_sd = np.sqrt(max(0, np.mean(error**2 - (margin / 1.959964) ** 2)))
        expected = (
            5,
            log.filter(country="BR").height,
            error.mean(),
            unchanged.mean(),
            (error <= margin).mean(),
            extra_sd,
        )
        assert table.filter(country="BR", metric=metric).row(0)[2:] == pytest.approx(expected, abs=1e-5)


def test_intervals_are_widened_by_what_the_backtest_shows():
    log = make_log(rows=3_000)
    log = log.with_columns(label=pl.col("label") & ~((pl.col("day") == FIRST_DAY) & (pl.col("amount") > 1)))
    waiting, reference = split_last_day(log)
    plain, widened = (ff.estimate(waiting, reference=reference, metrics="f1", period=key) for key in (None, "day"))
    extra_sd = ff.estimate(reference, metrics="f1", period="day", backtest=True)["extra_sd"].item()
    assert extra_sd > 0.05
    assert widened["f1"].item() == pytest.approx(plain["f1"].item())
    margin = plain["f1"].item() - plain["f1_low"].item()
    assert widened["f1"].item() - widened["f1_low"].item() == pytest.approx(np.hypot(margin, 1.959964 * extra_sd))


def test_every_period_of_a_long_reference_is_tested():
    assert ff.estimate(make_log(days=45, rows=50), period="day", metrics="accuracy", backtest=True)["periods"][0] == 45


def test_a_backtest_needs_periods():
    assert "reference has no periods" in refusal(make_log(), ff.estimate, backtest=True)
    assert "fewer than two periods" in refusal(make_log(), ff.estimate, backtest=True, by="day:month")


# Logs, tallies and stores


@pytest.mark.parametrize(
    ("prediction", "options"),
    [
        (None, {}),
        (None, {"weight": "amount", "threshold": 0.555}),  # Inside a score bin.
        (pl.when(pl.col("score") >= 0.3).then(pl.lit("yes")).otherwise(pl.lit("no")), {}),
        (pl.col("score") >= pl.when(pl.col("country") == "BR").then(0.725).otherwise(0.4), {"weight": "amount"}),
    ],
)
def test_a_tally_and_a_store_give_the_log_s_answer(tmp_path, prediction, options):
    log = hide_last_day(make_log())
    log = log if prediction is None else log.with_columns(prediction=prediction)
    expected = ff.estimate(log, by="day", metrics=BOTH, **options)
    assert_same(ff.estimate(ff.tally(log, by="day,country", **options), by="day", metrics=BOTH), expected)
    from_store = ff.estimate(make_store(tmp_path, log, **options), by="period", metrics=BOTH)
    assert_same(from_store.rename({"period": "day"}), expected)


@pytest.mark.parametrize(
    "prediction",
    [
        (pl.col("score") >= 0.5).shuffle(1),
        pl.col("score") < 0.5,
        (pl.col("score") >= 0.5) | (pl.col("amount") > 2),
        pl.col("score") >= pl.when(pl.col("amount") > 1).then(0.5).otherwise(0.8),
        pl.when(pl.col("amount") < 2).then(pl.col("score") >= 0.5),
    ],
    ids=["misaligned", "flipped", "a rule", "two thresholds", "some missing"],
)
@pytest.mark.parametrize("weight", [None, "amount"])
def test_counts_show_that_the_waiting_rows_predictions_do_not_follow_the_score(prediction, weight):
    log = make_log(rows=3_000)
    is_last = pl.col("day") == pl.col("day").max()
    log = log.with_columns(prediction=pl.when(is_last).then(prediction).otherwise(pl.col("score") >= 0.5))
    last = log.filter(is_last).drop_nulls("prediction")
    options = {"by": "day", "metrics": "f1", "weight": weight}
    from_log = ff.estimate(hide_last_day(log), **options).row(-1, named=True)
    counted = ff.estimate(ff.tally(hide_last_day(log), by="day,country", weight=weight), **options).row(-1, named=True)
    truth = f1_score(last["label"], last["prediction"], sample_weight=weight and last[weight])
    assert counted["estimated"] == last.height
    assert counted["f1"] == pytest.approx(from_log["f1"], abs=0.005)
    assert counted["f1"] == pytest.approx(truth, abs=0.03)


def test_so_does_a_store(tmp_path):
    is_flagged = pl.col("score") >= 0.5
    log = hide_last_day(make_log()).with_columns(
        prediction=pl.when(pl.col("label").is_null()).then(is_flagged.shuffle(1).over("day")).otherwise(is_flagged)
    )
    from_store = ff.estimate(make_store(tmp_path, log), by="period", metrics="f1")
    assert from_store["f1"][-1] == pytest.approx(ff.estimate(log, by="day", metrics="f1")["f1"][-1], abs=0.015)


def test_counts_that_cannot_show_which_scores_were_flagged_are_refused():
    log = hide_last_day(make_log())
    counted = ff.tally(log, by="day", threshold_column="t=amount / 3")
    assert "no threshold for each slice gives the predictions" in refusal(counted, ff.estimate)
    assert_same(ff.estimate(counted, threshold=0.5), ff.estimate(log, by="day", threshold=0.5))


def test_sql_makes_no_labels_of_columns_that_the_source_lacks():
    waiting, reference = split_last_day(make_log())
    result = ff.estimate(waiting, reference=reference, label="y=CASE WHEN label THEN 1 ELSE 0 END")
    assert_same(result, ff.estimate(waiting, reference=reference))


@pytest.mark.parametrize("name", ["the {}", "{}-1"])
def test_an_option_may_rename_a_column_whose_name_is_no_sql(name):
    sides = split_last_day(make_log())
    expected = ff.estimate(sides[0], reference=sides[1], by="country", threshold=0.5)
    names = {column: name.format(column) for column in ("label", "country")}
    source, reference = (side.rename(names, strict=False) for side in sides)
    options = {"label": f"label={names['label']}", "by": f"country={names['country']}"}
    assert_same(ff.estimate(source, reference=reference, threshold=0.5, **options), expected)


def test_a_missing_key_s_error_lists_only_the_source_s_own_columns():
    source, reference = split_last_day(make_log())
    with pytest.raises(ff.FourfoldError, match=r"The columns are 'day', 'country', 'score', 'amount'\.$"):
        ff.estimate(source, reference=reference, by="region", threshold=0.5)


def test_keys_match_though_one_side_has_them_as_text(tmp_path):
    log = make_log().with_columns(is_br=pl.col("country") == "BR", version=1 + (pl.col("amount") > 1) / 10)
    waiting, reference = split_last_day(log)
    reference.to_pandas().to_csv(tmp_path / "reference.csv")
    expected = ff.estimate(waiting, reference=reference, by="is_br,version")
    assert_same(ff.estimate(waiting, reference=tmp_path / "reference.csv", by="is_br,version"), expected)
    as_text = hide_last_day(log).with_columns(pl.col("day").cast(pl.String))
    assert_same(ff.estimate(as_text, by="day").drop("day"), ff.estimate(hide_last_day(log), by="day").drop("day"))


def test_either_side_may_be_a_log_or_counts(tmp_path):
    waiting, reference = split_last_day(make_log().rename({"score": "p"}))
    options = {"score": "p", "by": "country", "slicing": "rollup", "metrics": BOTH}
    expected = ff.estimate(waiting, reference=reference, period="day", **options)
    assert_same(ff.estimate(waiting, reference=make_store(tmp_path, reference, score="p"), **options), expected)
    counted = ff.tally(waiting.with_columns(label=None), score="p", by="country")
    assert_same(ff.estimate(counted, reference=reference, period="day", **options), expected)
    assert "same `score_digits=`" in refusal(counted, ff.estimate, reference=reference, score="p", score_digits=3)


@pytest.mark.usefixtures("kernel")
def test_all_rows_of_provisional_periods_are_estimated_and_none_is_learned_from(tmp_path):
    log = make_log().with_row_index("id")
    waiting, reference = split_last_day(log)
    expected = ff.estimate(waiting, reference=reference, by="day", metrics=BOTH).drop("day")

    # Half of the last day's positives have been reported.
    reported = log.filter("label", (pl.col("day") < pl.col("day").max()) | (pl.col("id") % 2 == 0)).select(
        "id", "label"
    )
    late = {"labels": reported, "id": "id", "negative_after": "1d", "as_of": "2020-03-06T12:00", "period": "day"}
    project = Project(tmp_path, '[labels]\nlog = "labels/"\nid = "id"\nnegative_after = "1d"\n', period="day:day")
    project.write("all.parquet", log.drop("label"))
    project.write("reported.parquet", reported, under="labels")
    project.run(as_of=late["as_of"])
    results = [
        ff.estimate(log.drop("label"), by="day", metrics=BOTH, **late),
        ff.estimate(ff.tally(log.drop("label"), by="day", **late), metrics=BOTH),
        ff.estimate(project.store, by="period", metrics=BOTH),
    ]
    for result in results:
        assert_same(result[-1, 1:], expected)
    assert ff.estimate(project.store).select("n", "estimated").row(0) == (2_400, 600)
    assert "not counted by time" in refusal(ff.tally(log.drop("label"), **late), ff.estimate)


def test_a_filter_on_time_chooses_rows_and_any_other_narrows_the_reference_too(tmp_path):
    log = hide_last_day(make_log())
    waiting, reference = split_last_day(log.filter(pl.col("country") != "BR"))
    expected = ff.estimate(waiting, reference=reference, period="day")
    repeated = pl.concat([log.with_row_index("id")] * 2)
    assert_same(
        ff.estimate(repeated, unique="id", period="day", where="day >= '2020-03-05' AND country <> 'BR'"), expected
    )
    assert_same(ff.estimate(make_store(tmp_path, log), where="country <> 'BR' AND period = '2020-03-05'"), expected)


# What it says


def with_new_version(log):
    return hide_last_day(log).with_columns(
        version=pl.when(pl.col("label").is_null() | (pl.col("day") == pl.col("day").max()), country="DE")
        .then(pl.lit("v2"))
        .otherwise(pl.lit("v1"))
    )


def test_a_slice_that_the_reference_never_had_is_marked():
    log = with_new_version(make_log())
    for options in ({}, {"calibrate_by": []}):
        with collect_warnings() as warnings:
            result = ff.estimate(log, by="version", **options)
        assert result.select("version", "extrapolated").rows() == [("v1", False), ("v2", True)]
        assert len(warnings) == 1
        assert "no labelled rows of 'version=v2'" in warnings[0]
    assert ff.estimate(log, calibrate_by="version")["extrapolated"].item()
    with collect_warnings() as warnings:
        filtered = ff.estimate(log, where="version = 'v2'")
    assert filtered["extrapolated"].item()
    assert filtered["f1_high"].item() - filtered["f1_low"].item() > 0.15
    assert "extrapolated from all its rows" in warnings[0]


def test_a_store_warns_of_a_new_version_that_the_call_does_not_slice_by(tmp_path):
    store = make_store(tmp_path, with_new_version(make_log()), by=["country", "version"])
    with collect_warnings() as warnings:
        ff.estimate(store, by="period")
    assert len(warnings) == 1
    assert "a version that the reference never had ('v2')" in warnings[0]


def test_labels_of_flagged_rows_alone_get_a_warning():
    log = make_log().with_columns(label=pl.when(pl.col("score") >= 0.5).then("label"))
    with collect_warnings() as warnings:
        ff.estimate(log)
    assert "100% of the rows that wait have a score above or below" in warnings[0]


def test_scores_that_have_moved_very_far_get_a_warning():
    waiting, reference = split_last_day(make_log())
    with collect_warnings() as warnings:
        ff.estimate(waiting.with_columns(score=0.9), reference=reference)
    assert "have drifted by 0.9" in warnings[0]


def test_rows_that_cannot_be_estimated_are_counted_in_a_note():
    log = hide_last_day(make_log()).with_columns(score=pl.when(pl.int_range(pl.len()) % 100 > 0).then("score"))
    with collect_notes() as notes:
        assert ff.estimate(log).select("n", "estimated").row(0) == (2_376, 594)
    assert any(text.startswith("Of 3,000 rows, 30 are left out") for text in notes)
    assert any("cannot see concept drift" in text for text in notes)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"label": None}, {}, "no row has a score and a final label"),
        ({"label": pl.when("label").then(True)}, {}, "only positives"),
        ({}, {"metrics": "log_loss"}, "log_loss is not estimated"),
        ({}, {"calibrate_by": "contry"}, "Did you mean 'country'"),
        ({"score": pl.col("score") * 10}, {}, "leave 0..1"),
        ({"other": 1 - pl.col("score")}, {"score": "score,other"}, "multiclass"),
        ({"estimated": 1}, {"by": "estimated"}, "is a column of the result"),
        ({}, {"reference": pl.DataFrame({"score": [0.5]})}, "In the reference: "),
    ],
)
def test_what_cannot_be_estimated_is_refused(change, options, message):
    assert message in refusal(make_log(days=1).with_columns(**change), ff.estimate, **options)


def test_the_terminal_shows_the_estimates_with_their_record_and_their_limits(cli, tmp_path):
    log = write(tmp_path / "log.csv", hide_last_day(make_log()).write_csv())
    shown = " ".join(cli("estimate", log, "--by", "day", "--metric", "f1").stdout.split())
    assert "2020-03-05" in shown
    assert "Not shown: 4 slices with little to estimate" in shown
    assert "backtest on 4 labelled periods" in shown
    assert '"nothing changed"' in shown
    assert "cannot see concept drift, or a shift in the share of positives" in shown

    as_json = cli("estimate", "-", "--by", "country", "--calibrate-by", "", "--format", "json", stdin=log.read_text())
    assert [row["country"] for row in as_json.rows()] == ["BR", "DE", "NA"]
    assert "cannot see concept drift" in as_json.stderr
    assert "unchanged_error" in cli("estimate", log, "--period", "day", "--backtest").stdout
    assert cli("estimate", "-", "--reference", log, "-o", log).exit_code == 2
