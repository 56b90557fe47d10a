"""Operating points, against scikit-learn's curves and against every order of the rows that tie."""

import itertools

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import fourfold as ff
from benchmarks.operating_points import Case, measure_coverage
from tests.jobs.project import Project
from tests.samples import refusal


def draw_log(seed=0, slices=6, rows=80, digits=1):
    rng = np.random.default_rng(seed)
    size = slices * rows
    label = rng.random(size) < 0.35
    score = np.round(1 / (1 + np.exp(-rng.normal(1.5 * label - 1))), digits)
    weight = rng.choice([0, 0.1, 1, 2.5], size)
    return pl.DataFrame({"g": np.arange(size) % slices, "label": label, "score": score, "w": weight})


def compute_references(part, weight):
    y, score = part["label"].to_numpy(), part["score"].to_numpy()
    w = part[weight].to_numpy() if weight else np.ones(len(y))
    fpr, tpr, _ = sk.roc_curve(y, score, sample_weight=w, drop_intermediate=False)
    precision, recall, _ = sk.precision_recall_curve(y, score, sample_weight=w)
    tp, flagged = tpr * w[y].sum(), tpr * w[y].sum() + fpr * w[~y].sum()
    return {
        "recall@fpr=0.1": tpr[fpr <= 0.1 + 1e-12].max(),
        "recall@fpr=0": tpr[fpr == 0].max(),
        "fnr@specificity=0.8": 1 - tpr[fpr <= 0.2 + 1e-12].max(),
        "fpr@recall=0.9": fpr[tpr >= 0.9 - 1e-12].min(),
        "specificity@sensitivity=1": 1 - fpr[tpr >= 1 - 1e-12].min(),
        "recall@precision=0.8": recall[precision >= 0.8 - 1e-12].max(),
        "precision@recall=0.5": precision[recall >= 0.5 - 1e-12].max(),
        "precision@k=10": np.interp(10, flagged, tp) / 10,
        "recall@k=25": np.interp(25, flagged, tpr),
        "lift@flag_rate=0.07": np.interp(0.07 * w.sum(), flagged, tpr) / 0.07,
    }


POINTS = list(compute_references(draw_log(), None))
NAMES = [point.replace("@", "_at_").replace("=", "_").replace(".", "_") for point in POINTS]


def list_references(log, weight):
    return [list(compute_references(part, weight).values()) for part in log.sort("g").partition_by("g")]


@pytest.mark.parametrize(("digits", "weight", "ci"), [(1, None, None), (6, "w", None), (2, "w", 0.9)])
def test_they_agree_with_scikit_learns_curves(engine, digits, weight, ci):
    log = draw_log(digits=digits)
    result = ff.evaluate(log, by="g", metrics=POINTS, weight=weight, ci=ci, engine=engine)
    assert np.allclose(result.select(NAMES).to_numpy(), list_references(log, weight))


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_kernel_and_printed_sql_give_the_same_intervals(kernel, weight):
    log, options = draw_log(digits=2), {"by": "g", "metrics": POINTS[::3] + POINTS[5:6], "weight": weight, "ci": 0.9}
    with duckdb.connect() as connection:
        connection.register("log", log)
        printed = connection.sql(ff.sql(table="log", score="score", **options)).pl()
    assert np.allclose(printed.to_numpy(), ff.evaluate(log, **options).to_numpy())


def test_polars_expressions_go_by_the_columns_names():
    log = draw_log()
    result = log.group_by("g").agg(getattr(ff.expr, name)("label", "score") for name in NAMES).sort("g")
    assert np.allclose(result.select(NAMES).to_numpy(), list_references(log, None))


def test_rows_that_tie_across_the_cut_count_as_in_a_random_order():
    above, tied = [1, 0], [1, 1, 0, 0, 0]
    log = pl.DataFrame({"label": [*above, *tied, 1], "score": [0.9, 0.8, *[0.5] * 5, 0.1]})
    expected = np.mean([np.mean([*above, *order[:2]]) for order in itertools.permutations(tied)])
    assert ff.evaluate(log, metrics="precision@4")["precision_at_k_4"].item() == pytest.approx(expected)


def test_too_few_rows_or_one_class_give_null_and_an_unmet_condition_gives_0():
    log = pl.DataFrame({"g": [1, 1, 1, 2, 2], "label": [0, 1, 0, 1, 1], "score": [0.9, 0.8, 0.1, 0.3, 0.2]})
    result = ff.evaluate(log, by="g", metrics="recall@precision=0.9,recall@fpr=0.1,precision@k=3,precision@50%")
    assert result[:, -4:].rows() == [(0, 0, pytest.approx(1 / 3), pytest.approx(1 / 3)), (None, None, None, 1)]


def test_binned_scores_bound_the_exact_value():
    log = draw_log(rows=500, digits=6)
    exact = np.array(list_references(log, "w"))
    binned = ff.evaluate(ff.tally(log, by="g", score="score", weight="w"), metrics=POINTS)
    lowest, value, highest = (binned.select(name + end for name in NAMES).to_numpy() for end in ("_min", "", "_max"))
    for figures in (exact, value):
        assert (lowest <= figures + 1e-12).all() and (figures <= highest + 1e-12).all()
    assert 0 < np.median(highest - lowest) < 0.02


@pytest.mark.parametrize("case", [Case(300, 0.3, 1.5), Case(2000, 0.1, 2.0, kept=0.2)])
def test_intervals_hold_the_true_value(case):
    assert all(0.92 <= share <= 0.998 for share in measure_coverage(case, samples=500))


def test_they_can_be_required_and_sorted_by_in_either_spelling():
    log = draw_log()
    values = sorted(row[0] for row in list_references(log, None))
    for name in (POINTS[0], NAMES[0]):
        result = ff.evaluate(log, by="g", require=f"{name}>=0.3", sort=name)
        assert result[NAMES[0]].to_list() == pytest.approx(values)
        assert result["verdict"].to_list() == ["pass" if value >= 0.3 else "fail" for value in values]


def test_compare_tests_them_on_other_rows_and_on_the_same(engine):
    log = draw_log(slices=2, rows=1000, digits=6).with_columns(noise=np.random.default_rng(1).random(2000))
    options = {"score": "score", "engine": engine}
    paired = ff.compare(log, against="noise", metrics=[POINTS[0], "precision@k=100"], **options)
    assert paired["verdict"].to_list() == ["better", "better"]
    assert paired["candidate"][0] == pytest.approx(compute_references(log, None)[POINTS[0]])
    assert ff.compare(log, on="g", baseline=0, metrics=POINTS[0], max_drop=0.2, **options)["gate"].item() == "pass"
    assert "precision@flag_rate" in refusal(log, ff.compare, on="g", baseline=0, metrics="precision@k=100")


def test_a_gate_fails_when_the_scores_stop_ranking(tmp_path):
    gate = '[[gate]]\nmetric = "recall@fpr=0.1"\nmax_drop = 0.05\n'
    project = Project(tmp_path, gate, period="day", by=[], metrics=["precision@k=10"], report="report.html")
    log = draw_log(slices=3, rows=1500, digits=6).with_columns(day=pl.date(2020, 3, pl.col("g") + 1))
    project.write(
        "a.parquet", log.with_columns(score=pl.when(pl.col("g") < 2).then("score").otherwise(1 - pl.col("score")))
    )
    assert project.run_after(3).gates.select("metric", "verdict").row(-1) == (NAMES[0], "fail")
    assert "With the 10 highest scores flagged" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("recall@fpr", "Write one as in"),
        ("recall@fpr=5", "runs from 0 to 1"),
        ("precision@k=0.5", "whole number"),
        ("precision@flag_rate=0", "above 0"),
        ("precision@recall=0", "Every threshold"),
        ("f1@fpr=0.1", "`ff.threshold`"),
        ("recall@fnr=0.1", "`ff.threshold`"),
        ("roc_auc@k=5", "count metric"),
    ],
)
def test_a_wrong_one_is_refused(text, words):
    assert words in refusal(draw_log(), metrics=text)
