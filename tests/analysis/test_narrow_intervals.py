"""Tiny classes leave an average's interval sound, and the output says where an interval may not be."""

import numpy as np
import polars as pl
import pytest

import fourfold as ff
from tests.jobs.project import Project
from tests.messages import collect_notes, collect_warnings

PETS = [("cat", "cat", 200), ("dog", "dog", 150), ("dog", "cat", 50), ("fox", "dog", 40)]
TINY_CLASSES = {
    "only predicted": [("cat", "wolf", 1)],
    "several": [("cat", "wolf", 1), ("dog", "elk", 1), ("cat", "emu", 2)],
    "one hit": [("wolf", "wolf", 1)],
    "one miss": [("wolf", "cat", 1)],
    "two rows": [("wolf", "wolf", 1), ("wolf", "cat", 1)],
    "two new classes in a row": [("wolf", "elk", 1)],
}


def make_pets(extra=()):
    return pl.DataFrame([*PETS, *extra], ["label", "prediction", "rows"], orient="row")


def evaluate_ends(log, metric, average):
    result = ff.evaluate(log, count="rows", metrics=metric, average=average, ci=0.95)
    return result.select(f"{metric}_low", f"{metric}_high")


@pytest.mark.parametrize("extra", TINY_CLASSES.values(), ids=TINY_CLASSES)
def test_a_macro_interval_stays_near_the_mean_of_the_classes_own_ends(extra):
    own_low, own_high = evaluate_ends(make_pets(extra), "f1", "none").mean().row(0)
    low, high = evaluate_ends(make_pets(extra), "f1", "macro").row(0)
    assert own_low - 0.025 < low < high < own_high + 0.025


@pytest.mark.parametrize(("metric", "average"), [("balanced_accuracy", "macro"), ("f1", "weighted")])
def test_classes_that_are_only_predicted_widen_no_mean_of_labelled_classes(metric, average):
    as_strays = make_pets([("cat", f"typo {number}", 1) for number in range(8)])
    as_one_class = make_pets([("cat", "fox", 8)])
    expected = evaluate_ends(as_one_class, metric, average).row(0)
    assert evaluate_ends(as_strays, metric, average).row(0) == pytest.approx(expected, abs=0.003)


def test_a_tiny_class_is_named():
    log = make_pets(TINY_CLASSES["only predicted"])
    with collect_notes() as notes:
        assert evaluate_ends(log, "f1", "macro").row(0)[0] == pytest.approx(0.39, abs=0.01)
    assert any("counts in full in f1" in note and "'wolf'" in note for note in notes)


def make_sampled_classes(rows):
    log = pl.DataFrame({"label": list("abc") * 2, "prediction": list("abcbca"), "rows": [rows - 2] * 3 + [2] * 3})
    return log.with_columns(weight=pl.when(label="a").then(20.0).otherwise(1.0))


@pytest.mark.parametrize(("rows", "is_doubtful"), [(10, True), (40, False)])
def test_macro_precision_on_a_small_sampled_log_is_doubted_everywhere(tmp_path, rows, is_doubtful):
    log = make_sampled_classes(rows)
    two_sides = pl.concat([log.with_columns(side=0), log.with_columns(side=1)])
    options = {"count": "rows", "weight": "weight", "average": "macro", "metrics": "precision,recall"}
    with collect_warnings() as warnings:
        ff.evaluate(log, ci=0.95, **options)
        reasons = ff.compare(two_sides, on="side", baseline=0, max_drop=0.1, **options)["reason"]
    cause = "a class is down-sampled, with under 30 rows a class"
    expected = [
        f"The interval of precision may be too narrow in 1 {noun}: {cause}." for noun in ("slice", "comparison")
    ]
    assert warnings == (expected if is_doubtful else [])
    assert [cause in reason for reason in reasons] == [is_doubtful, False]
    if is_doubtful:
        ff.report(log, output=tmp_path / "report.html", **options)
        assert cause in (tmp_path / "report.html").read_text()


def test_rankings_with_few_positives_are_doubted_only_with_intervals():
    place = pl.int_range(300, eager=True)
    log = pl.DataFrame(
        {"g": place // 100, "score": place * 37 % 100 / 100, "label": place % 100 < 5 + place // 100 * 15}
    )
    with collect_warnings() as warnings:
        ff.evaluate(log, by="g", metrics="roc_auc,average_precision,brier")
        assert not warnings
        ff.evaluate(log, by="g", metrics="roc_auc,average_precision,brier", ci=0.95)
    assert warnings == [
        "The interval of average_precision may be too narrow in 1 slice: a label has under 10 rows.",
        "The interval of roc_auc may be too narrow in 2 slices: a label has under 30 rows.",
    ]


@pytest.mark.parametrize(("heavy", "is_doubtful"), [("score < 0.03", True), ("(score * 1000) % 10 < 1", False)])
def test_drift_is_doubted_where_the_heavy_rows_lie_at_one_end(heavy, is_doubtful):
    log = pl.DataFrame({"score": np.random.default_rng(0).random(4000), "side": [0, 1] * 2000})
    weight = f"w=CASE WHEN {heavy} THEN 10 ELSE 1 END"
    with collect_warnings() as warnings:
        ff.compare(log, on="side", baseline=0, metrics="score_drift", weight=weight)
    assert any("the heaviest weights lie at one end" in warning for warning in warnings) == is_doubtful


def test_a_gate_warns_when_it_decides_on_very_uneven_weights(tmp_path):
    project = Project(tmp_path, '[[gate]]\nmetric = "recall"\nmin = 0.05\n', weight="amount")
    project.write_day(1, 0.9, 400)
    (path,) = (project.folder / "logs").rglob("*.parquet")
    pl.read_parquet(path).with_columns(
        amount=pl.when(pl.int_range(pl.len()) % 40 == 0).then(50).otherwise(1)
    ).write_parquet(path)
    with collect_warnings() as warnings:
        verdict, reason = project.run().gates.select("verdict", "reason").row(0)
    assert verdict == "pass" and reason.endswith("may be too narrow: a few rows hold much of a label's weight")
    assert any("decided 1 check on an interval that may be too narrow" in warning for warning in warnings)
