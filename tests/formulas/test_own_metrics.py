"""Metrics of the user's own, as formulas and as functions."""

import math
import pickle

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.formulas.catalogue import find_metric, own_metrics
from tests.jobs.project import Project
from tests.samples import random_log, refusal, with_cells

PROFIT = "profit=100*tp-5*fp"
MARGIN = "margin=(100*tp-5*fp)/n"
LOG = with_cells(8, 2, 89, 1)
SLICED = random_log(1, rows=400).with_columns(user=pl.int_range(400) // 2, w=pl.int_range(400) % 3 + 1)
SIDES = {"on": "version", "baseline": 1, "candidate": 2}

BY_HAND = {
    "100*tp - 5*fp": 790,
    "-(5*fp + 100*fn) / n": -1.1,
    "1e2 * TP / positives": 800 / 9,
    "flagged - unflagged + negatives": 11,
    "2 * precision * recall / (precision + recall)": 16 / 19,
    "f0_5 - tpr": 40 / 49 - 8 / 9,
    "-fp^2 + fp**-1 + 2^3^0.5": -3.5 + 2 ** math.sqrt(3),
    "sqrt(tp) * ln(tn) + abs(fn - tp)": math.sqrt(8) * math.log(89) + 7,
    "min(tp, fp, 3) / max(fn, 4)": 0.5,
    "tp / (fn - 1)": None,
    "sqrt(fp - tp)": None,
    "(fp - tp) ^ 0.5": None,
    "ln(fn - 1)": None,
    "max(tp, tp / (fn - 1))": None,
}


@pytest.fixture(autouse=True)
def forget_functions():
    yield
    own_metrics.REGISTERED.clear()


def test_formulas_give_the_figures_worked_by_hand_in_every_engine_and_in_sql():
    metrics = [f"m{number}={formula}" for number, formula in enumerate(BY_HAND)]
    results = [ff.evaluate(LOG, metrics=metrics, engine=engine) for engine in ("polars", "duckdb")]
    with duckdb.connect() as connection:
        connection.register("log", LOG)
        results.append(connection.sql(ff.sql(table="log", metrics=metrics)).pl())
    for result in results:
        assert list(result[:, 7:].row(0)) == [value and pytest.approx(value) for value in BY_HAND.values()]


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"cluster": "user"}, {"average": "macro"}], ids=str)
def test_a_formula_has_the_interval_of_its_built_in_twin(options):
    own = ff.evaluate(SLICED, by="country", metrics="a=tp/(tp+fn),b=2*tp/(2*tp+fp+fn)", ci=0.9, **options)
    built_in = ff.evaluate(SLICED, by="country", metrics="recall,f1", ci=0.9, **options)
    assert np.allclose(own[:, -6:].to_numpy(), built_in[:, -6:].to_numpy())


def test_an_interval_is_not_clipped_to_0_and_1_and_holds_the_truth():
    cells = np.random.default_rng(0).multinomial(500, [0.02, 0.5, 0.45, 0.03], 2000)
    log = pl.DataFrame({"rows": cells.ravel(), "sample": np.repeat(range(2000), 4)}).hstack(
        pl.concat([with_cells(1, 1, 1, 1)] * 2000)
    )
    result = ff.evaluate(log, by="sample", count="rows", metrics=MARGIN, ci=0.95)
    assert 0.94 < ((result["margin_low"] <= -0.5) & (result["margin_high"] >= -0.5)).mean() < 0.97


_FORMULAS = st.recursive(
    st.sampled_from(["tp", "fp", "tn", "fn", "n", "mcc", "lift", "2", "0.5", "-3"]),
    lambda part: st.one_of(
        st.builds("({}{}{})".format, part, st.sampled_from("+-*/"), part),
        st.builds("({})^{}".format, part, st.sampled_from([2, 3, -1, 0.5])),
        st.builds("{}({})".format, st.sampled_from(["sqrt", "ln", "abs", "-"]), part),
        st.builds("{}({},{})".format, st.sampled_from(["min", "max"]), part, part),
    ),
    max_leaves=6,
)
_MATRICES = pl.concat(
    with_cells(1, 1, 1, 1).with_columns(number=number, w=pl.Series(weights))
    for number, weights in enumerate(np.random.default_rng(0).choice([0, 0.01, 1, 3, 500], (60, 4)))
)


@given(_FORMULAS)
def test_no_value_is_outside_the_range_that_intervals_are_clipped_to(formula):
    try:
        low, high = find_metric(f"m={formula}").range
    except ff.FourfoldError:
        return
    values = ff.evaluate(_MATRICES, by="number", weight="w", metrics=f"m={formula}")["m"].drop_nulls()
    assert values.is_finite().all() and values.is_between(low - 1e-9, high + 1e-9).all()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("recall=tp/n", "is a metric already"),
        ("f3=tp/n", "is a metric already"),
        ("threshold=tp", "column of results"),
        ("gain_low=tp", "may not start with"),
        ("my gain=tp", "Start with a name"),
        ("m:up=tp", "m:low"),
        ("m=100tp", "write every operator"),
        ("m=tp+fpp", "Did you mean 'fp'"),
        ("m=roc_auc*2", "no formula of tp"),
        ("m=flag_rate", "flagged/n"),
        ("m=3", "reads none of"),
        ("m=tp/0", "divides by 0"),
        ("m=tp^fp", "A power must be a number"),
        ("m=1e999*tp", "Its numbers must be"),
        ("m=tp.real", "A formula has numbers"),
        ("m=open(tp)", "Its functions are"),
        ("m=tp if fp else 0", "A formula has numbers"),
        ("m=" + "-" * 900 + "tp", "too many parts"),
        ("m=" + "sqrt(" * 30 + "tp" + ")" * 30, "too many parts"),
        ("m=tp,m=fp", "defined twice"),
        ("country=tp", "is a column of the result"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_definition_is_refused(text, words):
    assert words in refusal(SLICED, by="country", metrics=text)


def test_a_formula_can_be_required_sorted_by_and_used_in_a_later_one():
    log = pl.concat([LOG.with_columns(shop=1), with_cells(0, 3, 5, 1).with_columns(shop=2)])
    result = ff.evaluate(log, by="shop", metrics=[PROFIT, "each=profit/n"], require="profit>0", sort="each")
    assert result.select("shop", "profit", "each", "verdict").rows() == [
        (2, -15, -15 / 9, "fail"),
        (1, 790, 7.9, "pass"),
    ]
    assert "There is no metric 'profit'" in refusal(log, metrics="profit")


def test_a_function_is_a_metric_as_itself_by_name_and_in_polars():
    @ff.metric(best="low")
    def cost(c: ff.Cells):
        return np.float64(5) * c.fp + np.maximum(100 * c.fn, 1) - (-2) ** 2 * np.sqrt(c.flagged - 1)

    assert cost(ff.Cells(tp=8, fp=2, tn=89, fn=1)) == 98
    for metrics in (cost, ["recall", cost], "cost", str(cost), pickle.loads(pickle.dumps(cost))):
        assert ff.evaluate(LOG, metrics=metrics, sort=cost)["cost"].item() == 98
    assert ff.evaluate(LOG, require="cost<=98")["verdict"].item() == "pass"
    assert LOG.select(ff.expr.cost("label", "prediction")).item() == 98

    ff.metric(lambda c: c.fn / c.n, name="cost")
    assert ff.evaluate(LOG, metrics="cost")["cost"].item() == 0.01


@pytest.mark.parametrize(
    "function",
    [lambda c: c.tp if c.fp else 0, lambda c: max(c.tp, c.fp), lambda c: math.sqrt(c.tp), lambda c: c.tp == 0],
)
def test_a_function_that_needs_the_values_of_cells_is_refused(function):
    with pytest.raises(ff.FourfoldError, match="cannot compare, round or convert"):
        ff.metric(function, name="m")
    assert "needs @ff.metric" in refusal(LOG, metrics=[function])


def test_compare_goes_by_the_direction():
    log = pl.concat([with_cells(80, 10, 100, 20).with_columns(v=1), with_cells(80, 20, 200, 120).with_columns(v=2)])
    result = ff.compare(log, on="v", baseline=1, metrics=[MARGIN, "loss:low=100*fn/n"], max_drop=3)
    assert result["change"].to_list() == pytest.approx([7900 / 420 - 7950 / 210, 12000 / 420 - 2000 / 210])
    assert result.select("verdict", "gate").rows() == [("worse", "fail")] * 2


def test_explain_splits_a_ratio_with_negative_terms():
    options = {"metrics": MARGIN, **SIDES}
    change = ff.compare(SLICED, **options)["change"].item()
    assert ff.explain(SLICED, by="country", **options)["total_effect"].sum() == pytest.approx(change)


def test_find_and_disparity_agree_with_the_built_in_twin():
    log = pl.concat([with_cells(90, 9, 99, 10).with_columns(g=1), with_cells(40, 9, 99, 60).with_columns(g=2)])
    own, built_in = ({"metrics": text} for text in ("caught=tp/positives", "recall"))
    for function, options in ((ff.find, {"by": "g"}), (ff.disparity, {"on": "g"})):
        assert_frame_equal(*(function(log, **options, **each).drop("metric") for each in (own, built_in)))
    assert ff.find(log, by="g", metrics=MARGIN)["excess_errors"].item() == pytest.approx(50)


@pytest.mark.parametrize(
    ("function", "options"),
    [(ff.compare, SIDES), (ff.explain, SIDES), (ff.find, {"by": "country"}), (ff.disparity, {"on": "country"})],
)
def test_a_total_is_not_compared_between_sets_of_rows(function, options):
    assert "'profit_per_row=(100*tp-5*fp)/n'" in refusal(SLICED, function, metrics=PROFIT, **options)


def test_a_total_is_added_up_over_classes():
    log = pl.DataFrame({"label": list("aabbc"), "prediction": list("abbbb")})
    result = ff.evaluate(log, metrics=PROFIT, average="none,macro")
    assert result["profit"].to_list() == [100, 190, 0, 290]


def test_a_total_is_compared_on_the_same_rows_and_a_smoothed_rate_is_no_total():
    result = ff.compare(LOG.with_columns(old=1), against="old", metrics=PROFIT)
    assert result.select("baseline", "candidate").row(0) == (445, 790)
    assert ff.compare(SLICED, metrics="smooth=(tp+1)/(flagged+2),odds=ln(tp)-ln(fp)", **SIDES).height == 2


def test_a_job_defines_a_formula_for_its_gates_store_report_and_prometheus(tmp_path, cli):
    gates = '[[gate]]\nmetric = "profit"\nmin = 8000\n[[gate]]\nmetric = "each=profit/n"\nmax_drop = 5\n'
    project = Project(tmp_path, gates, metrics=[PROFIT], prometheus="out.prom", report="out.html")
    for number, recall in enumerate((0.9, 0.9, 0.4), 1):
        project.write_day(number, recall)
    verdicts = project.run_after(3).gates
    assert verdicts.select("metric", "value", "verdict").rows()[-2:] == [("profit", 4000, "fail"), ("each", 40, "fail")]
    assert ff.query("SELECT profit FROM metrics ORDER BY period", store=project.store)["profit"][2] == 4000
    assert 'metric="profit"} 4000' in (tmp_path / "out.prom").read_text()
    page = (tmp_path / "out.html").read_text()
    assert "profit is 22,000" in page and "profit depends on the number of rows" in page
    assert "each: would have failed" in cli("run", project.path, "--backtest", "3d").stdout

    project.write_job('[[gate]]\nmetric = "profit"\nmax_drop = 5\n', metrics=[PROFIT])
    with pytest.raises(ff.FourfoldError, match="depends on the number of rows"):
        project.run()


def test_a_cost_is_null_where_no_row_was_counted(engine, cli, tmp_path):
    log = pl.DataFrame({"label": [1, 0], "good": [0.9, 0.8], "dead": pl.Series([None, None], dtype=pl.Float64)})
    result = ff.evaluate(log, models="dead,good", metrics="cost:low=5*fp+100*fn", sort="cost", ci=0.9, engine=engine)
    assert result.select("model", "cost").rows() == [("good", 5), ("dead", None)]
    assert result["cost_high"][1] is None
    log.write_parquet(path := tmp_path / "log.parquet")
    gate = cli("evaluate", path, "--score", "dead", "--metric", "cost=5*fp+100*fn", "--require", "cost<=10")
    assert gate.exit_code == 1


@pytest.mark.parametrize(
    ("metric", "verdict"),
    [("m=(5*fp+100*fn)/n", "worse"), ("m=fn/positives", "worse"), ("m:high=fn/n", "better"), ("m=tp/n", "worse")],
)
def test_lower_is_better_for_a_formula_that_only_grows_with_errors(metric, verdict):
    log = pl.DataFrame({"label": 1, "version": ["a"] * 100 + ["b"] * 100, "prediction": [1] * 120 + [0] * 80})
    assert ff.compare(log, on="version", baseline="a", metrics=metric)["verdict"].item() == verdict
