import math
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import fourfold as ff
from fourfold.formulas.significance import holm_rejections, normal_tail
from tests.compared_logs import expand_rows, make_counted_log
from tests.messages import collect_notes

OLD, NEW = (60, 25, 875, 40), (80, 20, 880, 20)
VERSIONS = make_counted_log(["version"], ("v1", OLD), ("v2", NEW))
ARMS = {"on": "version", "baseline": "v1"}
COLUMNS = ["metric", "baseline", "candidate", "change", "change_low", "change_high", "p_value", "verdict"]


def compare(log, **options):
    return ff.compare(log, **(ARMS | {"count": "rows", "metrics": "f1"} | options))


def make_scored_log(rows=600, seed=0):
    random = np.random.default_rng(seed)
    label = random.random(rows) < 0.3
    version = random.integers(1, 4, rows)
    score = 1 / (1 + np.exp(1 - label * version - random.normal(size=rows)))
    return pl.DataFrame(
        {
            "version": [f"v{each}" for each in version],
            "age": 10 * version,
            "day": [date(2026, 11, each) for each in version],
            "ts": [datetime(2026, 11, each, 5) for each in version],
            "country": pl.Series(["BR", "US", None]).gather(random.integers(3, size=rows)),
            "label": label,
            "score": score.round(2),
            "weight": random.uniform(0.5, 2, rows),
        }
    )


def test_the_normal_tail_matches_erfc_far_out():
    scores = [0, 0.3, 1.96, 5, 7, 7.1, 12, 30]
    expected = [math.erfc(score / math.sqrt(2)) / 2 for score in scores]
    assert normal_tail(pl.Series([*scores, None], dtype=pl.Float64)).to_list() == [
        *(pytest.approx(tail, rel=1e-7, abs=0) for tail in expected),
        None,
    ]


def test_holm_steps_down_and_stops_at_the_first_miss():
    # The thresholds are 0.0125, 0.0167, 0.025 and 0.05, so 0.03 stops it though 0.04 is under its own.
    rejections = holm_rejections(pl.Series([0.04, 0.015, None, 0.03, 0.01]), 0.05)
    assert rejections.to_list() == [False, True, False, False, True]


def test_the_independent_reference_values_come_out(engine, tmp_path):
    expand_rows(VERSIONS).write_parquet(tmp_path / "log.parquet")
    result = compare(tmp_path, count=None, engine=engine)
    assert result.columns == ["version", *COLUMNS]
    assert result.row(0)[:4] == ("v2", "f1", pytest.approx(120 / 185), 0.8)
    assert result.row(0)[4:8] == pytest.approx((0.1514, 0.0499, 0.2517, 0.0034), abs=5e-5)
    assert result["verdict"].item() == "better"


def test_verdicts_follow_each_metrics_direction():
    log = make_counted_log(["version"], ("v1", (600, 250, 8750, 400)), ("v2", (900, 250, 8750, 100)))
    result = compare(log, metrics="recall,fnr,fpr,flag_rate")
    assert result["verdict"].to_list() == ["better", "better", "unclear", "higher"]
    swapped = compare(log, metrics="recall,fnr,flag_rate", baseline="v2")
    assert swapped["verdict"].to_list() == ["worse", "worse", "lower"]


def test_the_correction_runs_over_the_whole_table_whatever_is_shown():
    unchanged = [(version, f"c{index}", OLD) for index in range(30) for version in ("v1", "v2")]
    log = make_counted_log(["version", "country"], ("v1", "BR", OLD), ("v2", "BR", NEW), *unchanged)
    row = compare(log, by="country", sort="p_value", top=1).row(0, named=True)
    assert (row["country"], row["verdict"]) == ("BR", "unclear")
    assert row["p_value"] == pytest.approx(0.0034, abs=5e-5)


def test_a_slice_that_one_arm_lacks_is_shown_and_a_null_key_is_matched():
    log = make_counted_log(
        ["version", "country"], ("v1", None, OLD), ("v2", None, NEW), ("v1", "A", OLD), ("v2", "B", NEW)
    )
    result = compare(log, by="country").select("country", pl.col("baseline", "candidate", "change").round(2), "verdict")
    assert result.rows() == [
        ("A", 0.65, None, None, "unclear"),
        ("B", None, 0.8, None, "unclear"),
        (None, 0.65, 0.8, 0.15, "better"),
    ]


@pytest.mark.parametrize(
    ("on", "baseline", "candidate"),
    [
        ("version", "v1..v2", "v3"),
        ("age", "..20", 30),
        ("age:25", "[-inf, 25)", None),
        ("day", "2026-11-01..2026-11-02", date(2026, 11, 3)),
        ("ts:day", "2026-11-01..2026-11-02", "2026-11-03.."),
        ("ts:hour", "2026-11-01..2026-11-02", "2026-11-03"),
        ("late=age > 25", False, True),
    ],
)
def test_an_arm_may_be_a_range_of_any_kind_of_key(on, baseline, candidate, engine, tmp_path):
    log = make_scored_log()
    log.write_parquet(tmp_path / "log.parquet")
    result = ff.compare(tmp_path, on=on, baseline=baseline, candidate=candidate, metrics="f1,roc_auc", engine=engine)
    for column, rows in (("baseline", log.filter(pl.col("age") < 25)), ("candidate", log.filter(age=30))):
        expected = [sk.f1_score(rows["label"], rows["score"] >= 0.5), sk.roc_auc_score(rows["label"], rows["score"])]
        assert result[column].to_list() == pytest.approx(expected)


def test_versions_in_a_range_are_ordered_by_their_numbers():
    log = make_counted_log(["version"], ("v2", OLD), ("v9", OLD), ("v10", OLD), ("v11", NEW))
    assert compare(log, baseline="v2..v10").select("version", "candidate").rows() == [("v11", 0.8)]


def test_null_names_the_missing_values_of_a_text_key_unless_it_is_a_value_itself():
    log = make_counted_log(["version"], (None, OLD), ("v2", NEW))
    assert compare(log, baseline="null").select("version", "baseline").rows() == [("v2", 120 / 185)]
    log = make_counted_log(["version"], (None, OLD), ("null", NEW))
    assert compare(log, baseline="null").select("version", "baseline").rows() == [(None, 0.8)]


def test_every_other_value_is_a_candidate_in_every_slicing():
    log = make_scored_log()
    result = ff.compare(log, on="age", baseline=10, by="country", slicing="each", metrics="recall,f2", weight="weight")
    assert result.columns == ["slice", "country", "age", *COLUMNS]
    assert result.head(4).select("slice", "age", "metric").rows() == [
        ("overall", age, metric) for age in (20, 30) for metric in ("recall", "f2")
    ]
    rows = log.filter(age=30, country="BR")
    expected = sk.recall_score(rows["label"], rows["score"] >= 0.5, sample_weight=rows["weight"])
    assert result.filter(country="BR", age=30, metric="recall")["candidate"].item() == pytest.approx(expected)


def test_weights_add_no_evidence_as_counts_do():
    heavy = expand_rows(VERSIONS).with_columns(weight=100.0)
    assert_frame_equal(compare(heavy, count=None, weight="weight"), compare(VERSIONS))
    assert compare(heavy, count="weight")["p_value"].item() < 1e-100


def test_independent_aucs_use_delongs_variances_with_room_for_unseen_rows():
    z = 1.959964

    def delong(rows):
        """AUC, its variance, and its margins below and above."""
        positives, negatives = (rows.filter(label=label)["score"].to_numpy() for label in (True, False))
        wins = (np.sign(positives[:, None] - negatives) + 1) / 2
        variance = wins.mean(1).var(ddof=1) / len(positives) + wins.mean(0).var(ddof=1) / len(negatives)
        unseen = z**2 / 4 * np.array([wins.mean(), 1 - wins.mean()]) / min(wins.shape)
        return wins.mean(), variance, unseen + np.sqrt(z**2 * variance + unseen**2)

    log = make_scored_log(150)
    old, _, old_margins = delong(log.filter(version="v1"))
    new, variance, new_margins = delong(log.filter(version="v3"))
    # DeLong's own interval would be clipped at 1, and the margin must not be.
    assert new + z * math.sqrt(variance) > 1
    margin_low, margin_high = np.hypot(new_margins, old_margins[::-1])
    change = new - old
    for source in (log, ff.tally(log, by="version")):
        row = ff.compare(source, **ARMS, candidate="v3", metrics="roc_auc").row(0, named=True)
        assert (row["change_low"], row["change_high"]) == pytest.approx((change - margin_low, change + margin_high))
        assert row["p_value"] == pytest.approx(math.erfc(z * change / margin_low / math.sqrt(2)))


@pytest.mark.parametrize(
    ("arms", "rows"),
    [({"on": "is_late", "baseline": True}, 96), ({"against": "old"}, 24)],
    ids=["independent", "paired"],
)
def test_an_unchanged_auc_raises_no_alarm_among_many_slices_with_few_positives(arms, rows):
    random = np.random.default_rng(0)
    slices = 1000
    index = np.tile(np.arange(rows), slices)
    label = index % 8 == 0
    new, old = 1 / (1 + np.exp(-random.normal(label, size=(2, len(label)))))
    log = pl.DataFrame({"shop": np.arange(len(label)) // rows, "is_late": index >= 24, "label": label, "old": old})
    result = ff.compare(log.with_columns(score=new), by="shop", metrics="roc_auc", **arms)
    assert result["p_value"].count() == slices
    assert set(result["verdict"]) == {"unclear"}


def test_a_score_that_has_gone_constant_is_worse_though_it_has_no_variance():
    log = make_scored_log().with_columns(score=pl.when(version="v1").then(0.3).otherwise("score"))
    row = ff.compare(log, on="version", baseline="v3", candidate="v1", metrics="roc_auc").row(0, named=True)
    assert (row["candidate"], row["verdict"]) == (0.5, "worse")


def test_a_tally_gives_what_its_log_gives():
    log = make_scored_log()
    options = {"on": "day", "baseline": "2026-11-01", "metrics": "mcc,brier"}
    tally = ff.tally(log, by=["country", "day"], weight="weight")
    assert_frame_equal(ff.compare(tally, **options), ff.compare(log, by="country", weight="weight", **options))


def test_a_metric_with_no_interval_is_shown_but_not_tested():
    with collect_notes() as notes:
        result = ff.compare(make_scored_log(), **ARMS, candidate="v3", metrics="ks")
    assert result["change"].item() > 0
    assert result.select("change_low", "p_value", "verdict").row(0) == (None, None, "unclear")
    assert any("ks has no sound interval" in note for note in notes)


def test_multiclass_metrics_are_compared_by_average_or_class_by_class():
    random = np.random.default_rng(0)
    label = random.integers(3, size=2000)
    version = np.repeat(["v1", "v2"], 1000)
    is_correct = random.random(2000) < np.where(version == "v1", 0.8, 0.5)
    prediction = np.where(is_correct, label, random.integers(3, size=2000))
    log = pl.DataFrame({"version": version, "label": label, "prediction": prediction})
    macro, by_class = (ff.compare(log, **ARMS, average=average, metrics="f1") for average in ("macro", "none"))
    assert macro["candidate"].item() == pytest.approx(sk.f1_score(label[1000:], prediction[1000:], average="macro"))
    assert by_class["baseline"].to_list() == pytest.approx(sk.f1_score(label[:1000], prediction[:1000], average=None))
    assert by_class["class"].to_list() == [0, 1, 2]
    assert {*macro["verdict"], *by_class["verdict"]} == {"worse"}


@pytest.mark.parametrize(("max_drop", "gate"), [(0.02, "fail"), (0.1, "undecided"), (0.26, "pass")])
def test_max_drop_weighs_the_interval_against_the_tolerance(max_drop, gate):
    # The worsening is 0.1514 [0.0499, 0.2517].
    assert compare(VERSIONS, baseline="v2", max_drop=max_drop)["gate"].item() == gate


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": None}, "Say what to compare"),
        ({"baseline": "V1"}, "baseline='V1' matches no value of 'version'. Did you mean 'v1'"),
        ({"candidate": "v3"}, "candidate='v3' matches no value"),
        ({"candidate": "v1..v2"}, "The baseline and the candidates overlap in 'v1'"),
        ({"baseline": "v1..v2"}, "There is no candidate"),
        ({"on": "rows", "baseline": "a..b"}, "is no range of 'rows'"),
        ({"on": "verison"}, "no column 'verison' for `on=`"),
        ({"on": "version,rows"}, "`on=` takes one column"),
        ({"on": "candidate=version"}, "is a column of the result"),
        ({"by": "n=version"}, "'n' is that of a count or a metric. Rename it"),
        ({"against": "label"}, "cannot go with `on=`"),
        ({"max_drop": -0.1}, "from 0 up"),
        ({"max_drop": 2}, "Two points are 0.02"),
        ({"max_drop": 0.02, "metrics": "prevalence"}, "better neither high nor low"),
        ({"max_drop": 0.02, "metrics": "ece"}, "has no interval to weigh"),
        ({"max_drop": 0.02, "min_rows": 5000}, "No slice has 5,000 rows"),
        ({"zero_division": 0}, "no option 'zero_division'"),
    ],
)
def test_bad_comparisons_are_refused(options, message):
    with pytest.raises(ff.FourfoldError, match=message):
        compare(VERSIONS, **options)
