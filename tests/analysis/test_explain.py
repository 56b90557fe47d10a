import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import fourfold as ff
from tests.compared_logs import expand_rows, make_counted_log, make_two_model_log
from tests.messages import collect_notes

NAMES = ["week", "kind"]
EASY, HARD = (720, 40, 7160, 80), (100, 150, 1650, 100)
SIMPSON = make_counted_log(
    NAMES, (1, "easy", EASY), (1, "hard", HARD), (2, "easy", (190, 5, 1795, 10)), (2, "hard", (480, 480, 6720, 320))
)
EFFECTS = ["mix_effect", "model_effect", "total_effect"]


def explain(log, **options):
    return ff.explain(log, **({"on": "week", "baseline": 1, "by": "kind", "count": "rows", "metrics": "f1"} | options))


@pytest.mark.parametrize(
    ("metric", "parts"),
    [
        ("f1", [[-0.126548, 0.019695], [-0.143906, 0.056649]]),
        ("precision", [[-0.141404, 0.015058], [-0.167712, 0.062263]]),
        ("recall", [[-0.108, 0.025], [-0.117, 0.05]]),
    ],
)
def test_the_simpson_reference_values_come_out(metric, parts):
    result = explain(SIMPSON, metrics=metric)
    assert result.columns == ["kind", "metric", *EFFECTS]
    assert result.select(EFFECTS[:2]).to_numpy() == pytest.approx(np.array(parts), abs=5e-7)


def test_the_terminal_names_simpsons_paradox(cli, tmp_path):
    log = tmp_path / "log.csv"
    SIMPSON.write_csv(log)
    shown = cli("explain", log, "--on", "week", "--baseline", 1, "--by", "kind", "--count", "rows", "--metric", "f1")
    text = " ".join(shown.stdout.split())
    assert "f1 fell from 0.816 to 0.622. Yet it rose in every slice, which is Simpson's paradox." in text
    assert "The main cause is the mix of traffic (-0.270), not the model (+0.076)." in text


@pytest.mark.parametrize("seed", range(6))
def test_the_parts_of_every_grouping_sum_to_the_change_and_swapping_negates_them(seed):
    random = np.random.default_rng(seed)
    rows = 80
    log = pl.DataFrame(
        {
            "week": random.integers(1, 3, rows),
            "kind": pl.Series([*"abcdefg", None]).gather(random.integers(8, size=rows)),
            "size": random.integers(3, size=rows),
            "label": random.random(rows) < 0.3,
            "prediction": random.random(rows) < 0.4,
            "weight": random.lognormal(size=rows),
        }
    )
    scorers = {"accuracy": sk.accuracy_score, "precision": sk.precision_score, "jaccard": sk.jaccard_score}
    scorers["f2"] = lambda *columns, **weights: sk.fbeta_score(*columns, beta=2, **weights)
    options = {"by": "kind,size", "slicing": "cube", "count": None, "weight": "weight", "metrics": list(scorers)}
    result = explain(log, **options)
    for (_, name), parts in result.group_by("slice", "metric"):
        before, after = (
            scorers[name](week["label"], week["prediction"], sample_weight=week["weight"])
            for week in (log.filter(week=1), log.filter(week=2))
        )
        assert parts["total_effect"].sum() == pytest.approx(after - before, abs=1e-13)
    assert_frame_equal(explain(log, baseline=2, **options).with_columns(-pl.col(EFFECTS)), result, abs_tol=1e-13)


def test_traffic_alone_is_all_mix_as_is_a_new_slice_or_more_positives():
    tripled = tuple(3 * cell for cell in EASY)
    more_positives = (200, 150, 1650, 200)
    later = (2, "easy", tripled), (2, "hard", more_positives), (2, "new", (5, 9, 90, 4))
    result = explain(make_counted_log(NAMES, (1, "easy", EASY), (1, "hard", HARD), *later))
    assert result["model_effect"].to_list() == pytest.approx([0, 0, 0], abs=1e-15)
    assert (result["mix_effect"].abs() > 1e-4).all()


def test_two_models_on_the_same_rows_differ_only_by_the_model():
    result = ff.explain(expand_rows(make_two_model_log()), prediction="new", against="old", metrics="f1")
    assert result.select(EFFECTS).row(0) == pytest.approx((0, 0.8 - 120 / 185, 0.8 - 120 / 185))


def test_an_arm_with_no_positives_still_explains_accuracy_and_says_why_not_recall():
    log = make_counted_log(NAMES, (1, "a", (0, 10, 90, 0)), (2, "a", (10, 10, 60, 20)))
    with collect_notes() as notes:
        result = explain(log, metrics="accuracy,recall")
    assert result["total_effect"].to_list() == [pytest.approx(0.7 - 0.9), None]
    assert "recall is undefined for the baseline or the candidate (no positives)" in notes[0]


def test_several_candidates_are_taken_together():
    log = make_counted_log(NAMES, (1, "a", (8, 0, 0, 2)), (2, "a", (5, 0, 0, 5)), (3, "a", (3, 0, 0, 27)))
    with collect_notes() as notes:
        assert explain(log, metrics="recall")["total_effect"].item() == pytest.approx(0.2 - 0.8)
    assert "'2', '3' together" in notes[0]


def test_a_tally_serves_and_leaving_slices_out_is_noted():
    with collect_notes() as notes:
        result = explain(ff.tally(SIMPSON, by=NAMES, count="rows"), by=None, top=1, sort="mix_effect")
    assert result["kind"].to_list() == ["hard"]
    assert "do not sum to the change" in notes[0]


def test_a_multiclass_task_explains_only_accuracy():
    log = pl.DataFrame({"week": [1, 1, 2, 2, 2, 2], "kind": "a", "label": [*"xyzxyz"], "prediction": [*"xyzzzz"]})
    assert explain(log, count=None, average="macro", metrics=None)["model_effect"].item() == pytest.approx(-0.5)
    with pytest.raises(ff.FourfoldError, match="only overall accuracy"):
        explain(log, count=None, average="macro")


@pytest.mark.parametrize("metric", ["mcc", "roc_auc"])
def test_a_metric_that_is_no_ratio_is_refused(metric):
    with pytest.raises(ff.FourfoldError, match=f"{metric} is none. Use any F-score, or accuracy, .*precision"):
        explain(SIMPSON, metrics=metric)


def test_a_score_for_each_class_makes_accuracy_the_default():
    cat = [0.9, 0.9, 0.9, 0.1]
    log = pl.DataFrame({"version": list("aabb"), "g": "x", "label": "cat", "cat": cat, "dog": [1 - p for p in cat]})
    result = ff.explain(log, on="version", baseline="a", by="g", score=["cat", "dog"])
    assert result.select("metric", "total_effect").rows() == [("accuracy", -0.5)]
