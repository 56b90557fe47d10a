"""Every count metric against a reference that is not ours. A new metric needs a row in REFERENCES."""

import math
import warnings

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

import fourfold as ff
from fourfold.formulas.catalogue import CATALOGUE
from tests.samples import clinic, refusal, with_cells

NAN = math.nan


def recall(y, p):
    return sk.recall_score(y, p, zero_division=NAN)


def precision(y, p):
    return sk.precision_score(y, p, zero_division=NAN)


def ratio(numerator, denominator):
    return numerator / denominator if denominator else NAN


# Each metric's value for 8 TP, 2 FP, 89 TN and 1 FN, by hand, and its value for any boolean labels and predictions.
REFERENCES = {
    "accuracy": (0.97, sk.accuracy_score),
    "error_rate": (0.03, sk.zero_one_loss),
    "hamming_loss": (0.03, sk.hamming_loss),
    "support": (9, lambda y, p: y.sum()),
    "kappa_linear": (71 / 86, lambda y, p: sk.cohen_kappa_score(y, p, labels=[False, True], weights="linear")),
    "kappa_quadratic": (71 / 86, lambda y, p: sk.cohen_kappa_score(y, p, labels=[False, True], weights="quadratic")),
    "precision": (0.8, precision),
    "recall": (8 / 9, recall),
    "f1": (16 / 19, lambda y, p: sk.f1_score(y, p, zero_division=NAN)),
    "specificity": (89 / 91, lambda y, p: recall(~y, ~p)),
    "npv": (89 / 90, lambda y, p: precision(~y, ~p)),
    "fpr": (2 / 91, lambda y, p: recall(~y, p)),
    "fnr": (1 / 9, lambda y, p: recall(y, ~p)),
    "fdr": (0.2, lambda y, p: precision(~y, p)),
    "false_omission_rate": (1 / 90, lambda y, p: precision(y, ~p)),
    "balanced_accuracy": (1529 / 1638, lambda y, p: sk.balanced_accuracy_score(y, p) if y.std() else NAN),
    "mcc": (710 / math.sqrt(737_100), lambda y, p: sk.matthews_corrcoef(y, p) if y.std() and p.std() else NAN),
    "kappa": (71 / 86, lambda y, p: sk.cohen_kappa_score(y, p, labels=[False, True])),
    "jaccard": (8 / 11, lambda y, p: sk.jaccard_score(y, p) if (y | p).any() else NAN),
    "informedness": (710 / 819, lambda y, p: sk.balanced_accuracy_score(y, p, adjusted=True) if y.std() else NAN),
    "markedness": (71 / 90, lambda y, p: sk.balanced_accuracy_score(p, y, adjusted=True) if p.std() else NAN),
    "g_mean": (math.sqrt(712 / 819), lambda y, p: math.sqrt(p[y].mean() * (~p)[~y].mean())),
    "prevalence": (0.09, lambda y, p: y.mean()),
    "flag_rate": (0.1, lambda y, p: p.mean()),
    "lift": (80 / 9, lambda y, p: ratio(y[p].mean(), y.mean())),
    "positive_likelihood_ratio": (364 / 9, lambda y, p: ratio(p[y].mean(), p[~y].mean())),
    "negative_likelihood_ratio": (91 / 801, lambda y, p: ratio((~p)[y].mean(), (~p)[~y].mean())),
    "diagnostic_odds_ratio": (356, lambda y, p: ratio(sum(y & p) * sum(~y & ~p), sum(~y & p) * sum(y & ~p))),
}
COUNT_METRICS = [metric for metric in CATALOGUE.values() if metric.reads_flags]
NAMES = [metric.name for metric in COUNT_METRICS]


@pytest.fixture(scope="module")
def tables():
    """Every pattern of empty cells, each with seeded counts, as the slices of one log."""
    rng = np.random.default_rng(7)
    patterns = [[pattern >> cell & 1 for cell in range(4)] for pattern in [*range(1, 16), 15, 15, 15]]
    return [with_cells(*(rng.integers(1, 40, 4) * pattern).tolist(), True, False) for pattern in patterns]


@pytest.fixture(scope="module")
def by_every_route(tables):
    log = pl.concat(table.with_columns(slice_id=index) for index, table in enumerate(tables))
    routes = {engine: ff.evaluate(log, by="slice_id", metrics=NAMES, engine=engine) for engine in ("polars", "duckdb")}
    expressions = {name: getattr(ff.expr, name)("label", "prediction") for name in NAMES}
    routes["expr"] = log.group_by("slice_id").agg(**expressions).sort("slice_id")
    with duckdb.connect() as connection:
        ff.install_macros(connection)
        connection.register("log", log)
        connection.register("counts", routes["polars"].select("slice_id", "tp", "fp", "tn", "fn"))
        on_rows = ", ".join(f'ff_{name}(label, prediction) AS "{name}"' for name in NAMES)
        on_counts = ", ".join(f'ff_{name}_counts(tp, fp, tn, fn) AS "{name}"' for name in NAMES)
        routes["macro"] = connection.sql(f"SELECT {on_rows} FROM log GROUP BY slice_id ORDER BY slice_id").pl()
        routes["counts macro"] = connection.sql(f"SELECT {on_counts} FROM counts ORDER BY slice_id").pl()
        routes["printed"] = connection.sql(ff.sql(table="log", by="slice_id", metrics=NAMES)).pl()
    return routes


def test_every_count_metric_has_a_reference():
    assert sorted(NAMES) == sorted(REFERENCES)


def test_the_figures_worked_by_hand():
    row = ff.evaluate(clinic(), positive="enfermo", metrics=NAMES).select(NAMES).row(0, named=True)
    assert row == pytest.approx({name: by_hand for name, (by_hand, _) in REFERENCES.items()}, rel=1e-12)


@pytest.mark.parametrize("metric", COUNT_METRICS, ids=NAMES)
def test_a_metric_agrees_with_its_reference_and_is_null_where_undefined(metric, tables, by_every_route):
    with warnings.catch_warnings(action="ignore"):
        values = [REFERENCES[metric.name][1](*(column.to_numpy() for column in table)) for table in tables]
    expected = [None if math.isnan(value) else pytest.approx(value, abs=1e-12) for value in values]
    for route, result in by_every_route.items():
        assert result[metric.name].to_list() == expected, route
    assert by_every_route["polars"][metric.name].drop_nulls().is_between(*metric.range).all()


def test_a_better_model_moves_each_metric_in_its_best_direction():
    worse, better = (ff.evaluate(with_cells(*cells), metrics=NAMES) for cells in ((5, 5, 20, 5), (8, 2, 23, 2)))
    for metric in COUNT_METRICS:
        change = (better[metric.name] - worse[metric.name]).item()
        assert {"high": change > 0, "low": change < 0, None: change == 0}[metric.best], metric.name


@settings(max_examples=15)
@given(st.tuples(*[st.integers(0, 9)] * 4).filter(any), st.sampled_from([0, 0.1, 0.5, 1, 2, 3.75, 100]))
def test_f_beta_agrees_with_scikit_learn(cells, beta):
    log = with_cells(*cells)
    expected = sk.fbeta_score(log["label"], log["prediction"], beta=beta, zero_division=NAN)
    expected = None if math.isnan(expected) else pytest.approx(expected)
    assert ff.evaluate(log, metrics="recall", beta=beta)[0, -1] == expected
    assert log.select(ff.expr.fbeta("label", "prediction", beta=beta)).item() == expected


def test_an_f_score_has_one_column_however_it_is_written():
    result = ff.evaluate(clinic(), positive="enfermo", metrics="f0.5,F0_5,f.5,f2,f2.0,f0", beta=[2, 0.5, 3])
    assert result[:, 7:].row(0, named=True) == pytest.approx({"f0_5": 40 / 49, "f2": 20 / 23, "f0": 0.8, "f3": 80 / 91})


def test_an_alias_gives_its_metric_under_the_name_that_was_asked_for():
    aliases = {alias: metric.name for metric in COUNT_METRICS for alias in metric.aliases}
    assert {"sensitivity": "recall", "tpr": "recall", "ppv": "precision"}.items() <= aliases.items()
    row = ff.evaluate(clinic(), positive="enfermo", metrics=list(aliases)).select(*aliases).row(0, named=True)
    assert row == pytest.approx({alias: REFERENCES[name][0] for alias, name in aliases.items()})


def test_counts_past_32_bits_and_products_past_64(engine):
    log = with_cells(1, 1, 1, 1).with_columns(rows=pl.Series([8, 2, 89, 1]) * 10**12)
    result = ff.evaluate(log, count="rows", metrics=NAMES, engine=engine)
    assert result["n"].item() == 10**14
    expected = [REFERENCES[name][0] * (10**12 if name == "support" else 1) for name in NAMES]
    assert result.select(NAMES).row(0) == pytest.approx(expected)


def test_mcc_does_not_wrap_on_a_few_hundred_thousand_rows(engine):
    log = with_cells(160_000, 40_000, 160_000, 40_000)
    assert ff.evaluate(log, metrics="mcc", engine=engine)["mcc"].item() == pytest.approx(0.6)


@pytest.mark.parametrize(("choice", "value"), [(None, None), ("null", None), (0, 0.0), ("1", 1.0)])
def test_zero_division_stands_in_only_for_undefined_values(choice, value):
    result = ff.evaluate(with_cells(0, 0, 3, 1), zero_division=choice)
    assert result.select("precision", "recall", "f1").row(0) == (value, 0.0, 0.0)


def test_a_wrong_metric_is_refused_with_the_nearest():
    assert refusal(clinic(), metrics="recal").startswith("There is no metric 'recal'. Did you mean 'recall'?")
    assert "negative" in refusal(clinic(), metrics="f-1")
    assert "`beta=` takes a number from 0 up" in refusal(clinic(), beta=-1)


@settings(max_examples=150)
@given(
    st.lists(
        st.sampled_from(
            ["f", "F", "top", "_", ".", "-", ",", " ", "0", "1", "9" * 29, "e", "inf", "nan", "²", "٣", "mcc"]
        ),
        min_size=1,
        max_size=5,
    ).map("".join)
    | st.text()
)
def test_any_metric_name_gives_a_number_or_a_refusal(name):
    try:
        result = ff.evaluate(with_cells(1, 2, 3, 4), metrics=name)
    except ff.FourfoldError:
        return
    assert all(-1 <= value <= 1 for value in result[:, 7:].row(0))
