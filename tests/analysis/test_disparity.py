import math
from itertools import permutations
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics as fairlearn
from polars.testing import assert_frame_equal
from sklearn import metrics as sklearn

import fourfold as ff
from tests.compared_logs import COMPAS, make_counted_log
from tests.messages import collect_notes

RATES = {
    "selection_rate": fairlearn.selection_rate,
    "fpr": fairlearn.false_positive_rate,
    "fnr": fairlearn.false_negative_rate,
    "recall": fairlearn.true_positive_rate,
    "precision": sklearn.precision_score,
    "f1": sklearn.f1_score,
}
DIFFERENCE = ("difference", "difference_low", "difference_high")
RATIO = ("ratio", "ratio_low", "ratio_high")
GAP = ("gap", "gap_low", "gap_high")


def measure(*slices, names=("group",), **options):
    log = make_counted_log(names, *slices)
    return ff.disparity(log, **({"on": names[-1], "count": "rows", "metrics": "fpr"} | options))


def figures(table, names, **row):
    return (table.filter(**row) if row else table).select(names).row(0)


def published(*values):
    return pytest.approx(values, abs=5e-5)


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(4)
    size = 1500
    race = rng.choice(["a", "b", "c"], size, p=[0.6, 0.3, 0.1])
    label = rng.random(size) < 0.4
    score = (0.25 * label + 0.1 * (race == "b") + 0.65 * rng.random(size)).round(2)
    return pl.DataFrame(
        {
            "race": race,
            "sex": rng.choice(["f", "m"], size),
            "site": rng.choice(["x", "y"], size),
            "age": rng.integers(5, 120, size),
            "w": rng.lognormal(size=size),
            "label": label.astype(int),
            "score": score,
            "prediction": (score >= 0.5).astype(int),
        }
    )


# Published values


def test_compas_against_caucasian_defendants():
    table = measure(*COMPAS.items(), baseline="Caucasian")
    assert table.columns == ["group", "metric", "n", "value", "reference", *DIFFERENCE, *RATIO, "p_value"]
    black = table.filter(group="African-American")
    assert figures(black, DIFFERENCE, metric="fpr") == published(0.2139, 0.1821, 0.2451)
    assert figures(black, RATIO, metric="fpr") == published(1.9121, 1.7229, 2.1262)
    assert figures(table, [*DIFFERENCE, *RATIO, "p_value"], group="Caucasian") == (0, None, None, 1, None, None, None)


def test_compas_flag_rates():
    # The reference moves each of the four cells, as prevalence does once label and prediction have changed places.
    expected = (1.6902, 1.5913, 1.7961)
    swapped = {"label": "prediction", "prediction": "label", "metrics": "prevalence"}
    assert figures(measure(*COMPAS.items(), baseline="Caucasian", **swapped), RATIO) == published(*expected)
    # A flag rate needs no label, so it has only two cells to move.
    by_flags = measure(*COMPAS.items(), baseline="Caucasian", metrics="selection_rate")
    assert figures(by_flags, RATIO) == pytest.approx(expected, abs=7e-4)


def test_compas_against_the_rest():
    assert figures(measure(*COMPAS.items()), RATIO, group="African-American") == published(2.0383, 1.8554, 2.2411)


def test_compas_largest_gap_and_smallest_ratio():
    summary = measure(*COMPAS.items(), summary=True)
    assert figures(summary, GAP) == published(0.3615, 0.2168, 0.6310)
    assert figures(summary, RATIO) == published(0.1939, 0.0429, 0.5046)
    named = ("groups", "lowest", "highest", "clearest_gap")
    assert figures(summary, named) == (
        6,
        "group=Asian",
        "group=African-American",
        "group=African-American above group=Other",
    )


def test_compas_from_its_rows(public_data):
    options = {"label": "two_year_recid", "score": "decile_score", "threshold": 5}
    table = ff.disparity(public_data / "compas/compas_two_years.csv", on="race", metrics="fpr", **options)
    assert_frame_equal(table, measure(*COMPAS.items(), names=["race"]))


def test_a_difference_has_the_interval_and_the_p_value_of_a_comparison():
    table = measure(("a", (80, 20, 880, 20)), ("b", (60, 25, 875, 40)), metrics="f1")
    assert figures(table, [*DIFFERENCE, "p_value"], group="a") == published(0.1514, 0.0499, 0.2517, 0.0034)


# fairlearn


@pytest.mark.parametrize(("on", "weight"), [(["race"], None), (["race", "sex"], "w")])
def test_point_values_equal_fairlearn_s(log, on, weight):
    rows = log.to_pandas()
    weights = {"sample_weight": rows[weight]} if weight else {}
    data = {"y_true": rows["label"], "y_pred": rows["prediction"], "sensitive_features": rows[on]}
    frame = fairlearn.MetricFrame(metrics=RATES, sample_params=dict.fromkeys(RATES, weights), **data)
    table = ff.disparity(log, on=on, metrics=list(RATES), weight=weight)
    summary = ff.disparity(log, on=on, metrics=list(RATES), weight=weight, summary=True)
    for name in RATES:
        assert table.filter(metric=name)["value"].to_list() == pytest.approx(list(frame.by_group[name]))
        expected = frame.difference()[name], frame.ratio()[name]
        assert figures(summary, ["gap", "ratio"], metric=name) == pytest.approx(expected)

    by_default = ff.disparity(log, on=on, weight=weight, summary=True)
    assert by_default["metric"].to_list() == ["selection_rate", "fpr", "fnr", "equalized_odds"]
    for name in ("demographic_parity", "equalized_odds"):
        expected = [getattr(fairlearn, f"{name}_{kind}")(**data, **weights) for kind in ("difference", "ratio")]
        assert figures(by_default, ["gap", "ratio"], criterion=name.replace("_", " ")) == pytest.approx(expected)


def test_slices_are_fairlearn_s_control_features(log):
    rows = log.to_pandas()
    frame = fairlearn.MetricFrame(
        metrics=fairlearn.false_positive_rate,
        y_true=rows["label"],
        y_pred=rows["prediction"],
        sensitive_features=rows["race"],
        control_features=rows["site"],
    )
    summary = ff.disparity(log, on="race", by="site", metrics="fpr", summary=True)
    assert summary["gap"].to_list() == pytest.approx(list(frame.difference()))
    assert summary["ratio"].to_list() == pytest.approx(list(frame.ratio()))


# The rest


def test_the_rest_is_every_other_row_of_the_slice_in_each_grouping(log):
    # Race c is at one site only, and some rows have no race.
    log = log.filter((pl.col("race") != "c") | (pl.col("site") == "x"))
    log = log.with_columns(race=pl.when(pl.col("age") > 20).then("race"))
    references = {
        "f1": lambda rows: sklearn.f1_score(rows["label"], rows["prediction"], sample_weight=rows["w"]),
        "brier": lambda rows: sklearn.brier_score_loss(rows["label"], rows["score"], sample_weight=rows["w"]),
        "roc_auc": lambda rows: sklearn.roc_auc_score(rows["label"], rows["score"], sample_weight=rows["w"]),
    }
    with collect_notes() as notes:
        table = ff.disparity(log, on="race", by="site", slicing="rollup", weight="w", metrics=list(references))
    assert any("roc_auc is from binned scores on both sides" in text for text in notes)
    assert table.height == 3 * (4 + 4 + 3)
    for row in table.iter_rows(named=True):
        in_slice = log if row["slice"] == "overall" else log.filter(site=row["site"])
        rest = in_slice.filter(pl.col("race").ne_missing(row["race"]))
        assert row["reference"] == pytest.approx(references[row["metric"]](rest)), row


def test_a_heavy_group_does_not_round_the_rest_away():
    log = make_counted_log(["group"], ("heavy", (5, 5, 5, 5)), ("light", (3, 1, 7, 2)))
    log = log.with_columns(w=pl.when(group="heavy").then(1e18).otherwise(0.1))
    options = {"on": "group", "count": "rows", "weight": "w", "metrics": "fpr"}
    assert_frame_equal(ff.disparity(log, **options).head(1), ff.disparity(log, baseline="light", **options).head(1))


def test_a_group_that_is_alone_in_its_slice_has_no_reference():
    slices = ("x", "a", (5, 5, 5, 5)), ("y", "b", (5, 5, 5, 5))
    for options in ({}, {"baseline": "a"}):
        table = measure(*slices, names=["site", "group"], by="site", **options)
        assert figures(table, ["value", "reference", *RATIO, "p_value"], group="b") == (0.5, *[None] * 5)
    summary = measure(*slices, names=["site", "group"], by="site", summary=True)
    assert summary.select("groups", *GAP).rows() == [(1, None, None, None)] * 2


def test_small_groups_are_left_out_of_both_tables_and_stay_in_the_rest():
    table = measure(*COMPAS.items(), min_rows=100)
    assert_frame_equal(table, measure(*COMPAS.items()).filter(pl.col("n") >= 100))
    large = [(name, cells) for name, cells in COMPAS.items() if sum(cells) >= 100]
    assert_frame_equal(measure(*COMPAS.items(), min_rows=100, summary=True), measure(*large, summary=True))


# Sources and keys


def test_every_engine_and_a_tally_give_the_same_tables(log, engine):
    options = {"on": "race,age:18/100", "by": "site", "metrics": "selection_rate,fnr,mean_score"}
    tally = ff.tally(log, by=["site", "sex", "age", "race"], weight="w")
    for summary in (False, True):
        table = ff.disparity(log, engine=engine, weight="w", summary=summary, **options)
        assert_frame_equal(table, ff.disparity(tally, summary=summary, **options))


def test_a_tally_s_other_keys_are_the_slices(log):
    table = ff.disparity(ff.tally(log, by=["site", "age"]), on="age:40", metrics="fpr")
    assert_frame_equal(table, ff.disparity(log, on="age:40", by="site", metrics="fpr"))


def test_a_baseline_is_ranked_exactly(log):
    log = log.with_columns(score=0.5 + pl.col("score") / 1000)
    table = ff.disparity(log, on="race", baseline="a", metrics="roc_auc")
    expected = [sklearn.roc_auc_score(rows["label"], rows["score"]) for rows in log.sort("race").partition_by("race")]
    assert table["value"].to_list() == pytest.approx(expected)
    assert table["reference"].to_list() == pytest.approx([expected[0]] * 3)


def test_bins_keep_their_order_and_a_baseline_has_a_value_for_each_key(log):
    table = ff.disparity(log, on=["age:18/100", "sex"], baseline="[18, 100),m", metrics="fpr")
    assert table["age_bin"].unique(maintain_order=True).to_list() == ["[-inf, 18)", "[18, 100)", "[100, inf)"]
    assert table.filter(pl.col("p_value").is_null()).select("age_bin", "sex").rows() == [("[18, 100)", "m")]
    assert_frame_equal(table, ff.disparity(log, on="age:18/100,sex", baseline=["[18, 100)", "m"], metrics="fpr"))


def test_null_is_a_group_and_may_be_the_baseline():
    table = measure((True, (1, 2, 8, 1)), (None, (1, 4, 6, 1)), baseline="null")
    assert table.select("group", "ratio").rows() == [(True, 0.5), (None, 1.0)]


@pytest.mark.parametrize("name", ["*", "^a.*$", "a,b", "gap", "literal"])
def test_a_key_may_have_an_odd_name(name):
    table = measure(*COMPAS.items(), names=[name], min_ratio=0.8)
    assert table.rows() != [] and table["ratio"].equals(measure(*COMPAS.items())["ratio"])


def test_a_log_with_no_labels_gives_demographic_parity(log):
    summary = ff.disparity(log.drop("label"), on="race", metrics="selection_rate", summary=True)
    assert_frame_equal(summary, ff.disparity(log, on="race", summary=True).head(1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": None}, "Name the key of the groups"),
        ({"on": "rase"}, "race"),
        ({"by": "race"}, "tells the groups apart"),
        ({"baseline": "z"}, "matches no value of 'race'"),
        ({"baseline": "a..b"}, "must be one group"),
        ({"on": "race,sex", "baseline": "a"}, "a value for each of"),
        ({"on": "race,is_a=race = 'a'", "baseline": "b,true"}, "names no group"),
        ({"where": "race = 'a'"}, "every row is in one group, race=a"),
        ({"on": "ratio=race"}, "is a column of the result"),
        ({"metrics": "score_drift"}, "no figure of one slice"),
        ({"min_ratio": 80}, "between 0 and 1"),
        ({"min_ratio": 0.8, "metrics": "mcc"}, "can be negative"),
        ({"min_ratio": 0.8, "min_rows": 10_000}, "No group has 10,000 rows"),
        ({"average": "macro", "metrics": "selection_rate"}, "shows no disparity"),
    ],
)
def test_what_cannot_be_answered_is_refused(log, options, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ff.disparity(log, **({"on": "race"} | options))


# Undefined figures


def test_a_zero_reference_has_a_difference_and_no_ratio():
    table = measure(("a", (5, 30, 70, 5)), ("b", (5, 0, 100, 5)))
    assert figures(table, ["difference", *RATIO], group="a") == (0.3, None, None, None)
    assert table["p_value"].max() < 1e-6
    assert figures(table, ["ratio", "ratio_low"], group="b") == (0, 0)


def test_a_signed_metric_has_no_ratio():
    for summary in (False, True):
        table = measure(*COMPAS.items(), metrics="mcc", summary=summary)
        assert set(table.select(RATIO).rows()) == {(None, None, None)}


def test_a_metric_with_no_interval_is_measured_and_never_passes(log):
    options = {"on": "race", "metrics": "ece", "min_ratio": 0.01}
    for baseline in (None, "a"):
        row = figures(ff.disparity(log, baseline=baseline, **options), pl.all(), race="b")
        assert [each is None for each in row[5:12]] == [False, True, True, False, True, True, True]
        assert row[12:] == ("undecided", "there is no interval to weigh")
    summary = ff.disparity(log, summary=True, **options)
    assert [each is None for each in figures(summary, [*GAP, *RATIO])] == [False, True, True] * 2


# Multiclass


def test_multiclass_averages_and_classes():
    rows = [("a", "cat", "cat")] * 30 + [("a", "dog", "dog")] * 20 + [("a", "dog", "fox")] * 50
    rows += [("b", "cat", "cat")] * 60 + [("b", "dog", "cat")] * 40
    log = pl.DataFrame(rows, ["group", "label", "prediction"], orient="row")
    averaged = ff.disparity(log, on="group", average="macro")
    assert averaged.select("metric", "value", "reference").rows() == [("accuracy", 0.5, 0.6), ("accuracy", 0.6, 0.5)]

    # Group b has no fox at all, as a label or as a prediction.
    by_class = ff.disparity(log, on="group", average="none", metrics="selection_rate,fpr", min_ratio=0.8)
    fox = by_class.filter(pl.col("class") == "fox")
    assert fox.select("value", "reference", "gate").rows() == [(0.5, 0, "fail"), (0, 0.5, "fail")] * 2


# The extremes, against a plain search of every pair


def estimate_rate(hits, misses, z):
    """A rate and its two margins by the cell rule."""

    def limits(count):
        upper = count + z * z / 2 + math.sqrt(z * z * count + z**4 / 4)
        return count * count / upper, upper

    rate = hits / (hits + misses)
    (hits_low, hits_high), (misses_low, misses_high) = limits(hits), limits(misses)
    down = math.hypot(rate - hits_low / (hits_low + misses), rate - hits / (hits + misses_high))
    rise = math.hypot(hits_high / (hits_high + misses) - rate, hits / (hits + misses_low) - rate)
    return rate, down, rise


def search_every_pair(counts):
    def list_pairs(z):
        return list(permutations([estimate_rate(*each, z) for each in counts], 2))

    def solve_ratio(a, a_margin, b, b_margin):
        """The two ratios R at which (a - R b)² = a_margin² + R² b_margin²."""
        return sorted(np.roots([b * b - b_margin**2, -2 * a * b, a * a - a_margin**2]))

    plain = list_pairs(NormalDist().inv_cdf(0.975))
    wide = list_pairs(-NormalDist().inv_cdf(0.05 / len(plain)))
    return (
        max(0, *(a[0] - b[0] - math.hypot(a[1], b[2]) for a, b in wide)),
        max(a[0] - b[0] + math.hypot(a[2], b[1]) for a, b in plain),
        min(min(r for r in solve_ratio(a[0], a[1], b[0], b[2]) if r > 0) for a, b in plain),
        min(1, *(solve_ratio(a[0], a[2], b[0], b[1])[1] for a, b in wide if b[0] > b[1])),
    )


def test_the_extremes_are_those_of_every_pair():
    rng = np.random.default_rng(1)
    sites = [
        [(int(size * rng.uniform(0.3, 0.5)), size) for size in rng.integers(4, 50, groups) ** 2]
        for groups in (2, 3, 7, 20) * 5
    ]
    slices = [
        (site, group, (0, int(hits), int(misses), 0))
        for site, counts in enumerate(sites)
        for group, (hits, misses) in enumerate(counts)
    ]
    summary = measure(*slices, names=["site", "group"], by="site", summary=True)
    ends = summary.select("gap_low", "gap_high", "ratio_low", "ratio_high").to_numpy()
    assert ends == pytest.approx(np.array([search_every_pair(counts) for counts in sites]))


# The gate


def flagging(rate, size=100_000):
    return 0, round(rate * size), size - round(rate * size), 0


def test_the_gate_holds_the_lowest_group_against_the_highest_and_not_the_rest():
    table = measure(("a", flagging(0.5)), ("b", flagging(0.44)), ("c", flagging(0.39)), min_ratio=0.8)
    assert table["ratio_low"].min() > 0.8
    assert set(table["gate"]) == {"fail"}
    assert "0.39 for group=c against 0.5 for group=a" in table["reason"][0]


def test_with_a_baseline_each_group_is_judged_both_ways():
    rates = {"base": 0.4, "high": 0.52, "low": 0.3, "near": 0.48}
    slices = [*((name, flagging(rate)) for name, rate in rates.items()), ("tiny", flagging(0.2, 10))]
    assert measure(*slices, baseline="base", min_ratio=0.8)["gate"].to_list() == [
        None,
        "fail",
        "fail",
        "pass",
        "undecided",
    ]
    assert measure(*slices, baseline="base", min_ratio=0.8, summary=True)["gate"].to_list() == ["fail"]


@pytest.mark.parametrize(
    ("first", "second", "verdicts"),
    [
        (flagging(0.5), flagging(0.45), ("pass", "pass")),
        (flagging(0.5), flagging(0.2, 10), ("undecided", "undecided")),
        (flagging(0.0), flagging(0.1), ("fail", "fail")),
        (flagging(0.0), flagging(0.0), ("undecided", "undecided")),
        (flagging(0.5), (10, 0, 0, 10), ("undecided", "undecided")),
    ],
)
def test_verdicts_on_two_groups(first, second, verdicts):
    tables = [measure(("a", first), ("b", second), baseline=baseline, min_ratio=0.8) for baseline in (None, "a")]
    assert tuple(table["gate"][1] for table in tables) == verdicts


def test_a_group_with_no_value_keeps_the_gate_from_passing():
    sound = (5000, 5000, 5000, 5000)
    table = measure(("a", sound), ("b", sound), ("c", (0, 0, 5000, 5000)), metrics="precision", min_ratio=0.8)
    assert set(table["gate"]) == {"undecided"}
    assert "undefined in 1 of all 3" in table["reason"][0]
