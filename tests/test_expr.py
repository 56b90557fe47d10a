"""`ff.expr` in every context that Polars has."""

import ast
import inspect
import itertools
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import fourfold as ff
from fourfold.formulas.catalogue import CATALOGUE
from tests.scored_logs import (
    CELLS,
    PROBABILITY,
    RANKING,
    SCORES,
    assert_holds,
    assert_same,
    cells_by_hand,
    known,
    probability_by_sklearn,
    ranking_by_sklearn,
    rows_of,
    scored_log,
)

CONTEXTS = {
    "select": lambda log, exprs: log.filter(h=0).select(exprs),
    "group_by": lambda log, exprs: log.group_by("h").agg(exprs).filter(h=0),
    "over": lambda log, exprs: log.with_columns(each.over("h") for each in exprs).filter(h=0).head(1),
    "group_by_dynamic": lambda log, exprs: (
        log.with_columns(ts=datetime(2026, 1, 1) + pl.col("h") * timedelta(days=1))
        .sort("ts")
        .group_by_dynamic("ts", every="1d")
        .agg(exprs)
        .head(1)
    ),
}


def run(context, how, log, exprs):
    if how == "eager":
        return CONTEXTS[context](log, exprs)
    return CONTEXTS[context](log.lazy(), exprs).collect(engine=how)


@pytest.mark.parametrize("weight", [None, "weight"])
def test_metrics_are_correct_in_every_context(weight):
    log = scored_log("float32").with_columns(prediction=ff.expr.flag("score", 0.7))
    names = [*CELLS, "mcc", *RANKING, *PROBABILITY]
    exprs = [*(getattr(ff.expr, name)(weight=weight) for name in names), ff.expr.fbeta(beta=0.5, weight=weight)]
    rows = known(log.filter(h=0))
    both = (rows["label"], rows["prediction"])
    weights = rows[weight].to_numpy() if weight else None
    expected = (
        cells_by_hand(rows, 0.7, weight) | ranking_by_sklearn(rows, weight) | probability_by_sklearn(rows, weight)
    )
    expected["mcc"] = sk.matthews_corrcoef(*both, sample_weight=weights)
    expected["f0_5"] = sk.fbeta_score(*both, beta=0.5, sample_weight=weights)
    for context, how in itertools.product(CONTEXTS, ("eager", "in-memory", "streaming")):
        assert_holds(run(context, how, log, exprs).row(0, named=True), expected)


@pytest.mark.parametrize("scores", SCORES)
def test_every_kind_of_score_ranks_correctly_and_one_class_is_null(scores):
    log = scored_log(scores)
    for row in log.group_by("g").agg(getattr(ff.expr, name)(weight="weight") for name in RANKING).rows(named=True):
        assert_holds(row, ranking_by_sklearn(rows_of(log, row, ["g"]), "weight"))


def test_the_whole_catalogue_agrees_with_evaluate():
    log = scored_log().filter(pl.col("rows") > 0).with_columns(prediction=ff.expr.flag())
    amounts = {"weight": "weight", "count": "rows"}
    result = log.group_by("g").agg(getattr(ff.expr, name)(**amounts) for name in (*CELLS, *CATALOGUE))
    assert_same(ff.evaluate(log, by="g", metrics=list(CATALOGUE), **amounts), result.sort("g", nulls_last=True))


@pytest.mark.parametrize(
    "labels",
    [
        pl.Series([True, False, True, None]),
        pl.Series([1, 0, 1, None], dtype=pl.UInt8),
        pl.Series([1, -1, 1, None]),
        pl.Series([1, 0, 1, np.nan], dtype=pl.Float32, strict=False),
        pl.Series([1, 0, 1, None]).cast(pl.Decimal(3, 1)),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_classes_are_booleans_or_signs_and_missing_ones_are_skipped(labels):
    result = pl.DataFrame({"label": labels, "prediction": [1, 1, 0, 0]}).select(getattr(ff.expr, c)() for c in CELLS)
    assert result.row(0) == (1, 1, 0, 1)
    assert set(result.dtypes) == {pl.Int64}


def test_text_ranks_as_numbers_and_large_integers_do_not_tie():
    for scores in (["10", "9"], [2**60 + 1, 2**60]):
        assert pl.DataFrame({"label": ["yes", "no"], "score": scores}).select(ff.expr.roc_auc()).item() == 1


def test_no_rows_give_null():
    empty = scored_log().with_columns(prediction=True).clear()
    assert empty.select(ff.expr.tp(), ff.expr.f1(), ff.expr.roc_auc(), ff.expr.ece()).rows() == [(0, None, None, None)]


def test_large_counts_do_not_wrap():
    log = pl.DataFrame(
        {"label": [1, 0, 0, 1], "prediction": [1, 1, 0, 0], "rows": [3 * 2**40, 2**40, 3 * 2**40, 2**40]}
    )
    assert log.select(ff.expr.tp(count="rows"), ff.expr.mcc(count="rows")).row(0) == (3 * 2**40, 0.5)


def test_flag_rounds_the_threshold_to_the_scores_type():
    log = pl.DataFrame({"narrow": np.float32([0.7, 0.69, np.nan]), "whole": [1, 0, None], "limit": [0.7, 0.7, 0.7]})
    wide = pl.col("narrow").cast(pl.Float64)
    for score, threshold, expected in (
        ("narrow", 0.7, True),
        ("narrow", "limit", True),
        ("whole", 0.5, True),
        (wide, 0.7, False),
    ):
        assert log.select(ff.expr.flag(score, threshold))["flag"].to_list() == [expected, False, None]


@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: ff.expr.f1("rows", "h"), "a label must be"),
        (lambda: ff.expr.recall("label", "weight"), "a prediction must be"),
        (lambda: ff.expr.roc_auc("rows"), "a label must be"),
        (lambda: ff.expr.roc_auc(score=pl.col("score").cast(pl.String) + " points"), "a score must be a number"),
        (lambda: ff.expr.f1(pl.col("rows") % 3 - 1, "label"), "the labels hold both 0 and -1"),
        (lambda: ff.expr.f1("label", pl.col("rows") % 3 - 1), "the predictions hold both 0 and -1"),
        (lambda: ff.expr.tp("label", "h", weight=-pl.col("weight")), "a weight must be"),
        (lambda: ff.expr.ks(weight=pl.col("weight").shift()), "a weight must be"),
        (lambda: ff.expr.f1("label", "h", count="weight"), "a count must be"),
        (lambda: ff.expr.log_loss(score="weight"), "log_loss needs scores within"),
    ],
)
def test_a_bad_value_fails_the_query_and_the_first_line_says_why(context, build, words):
    for how in ("eager", "streaming"):
        with pytest.raises(pl.exceptions.InvalidOperationError) as raised:
            run(context, how, scored_log(), [build()])
        assert f"fourfold: {words}" in str(raised.value).splitlines()[0]


def test_names_are_discoverable():
    assert {"recall", "sensitivity", "roc_auc", "flag", "fbeta", "tp"} <= set(dir(ff.expr))
    with pytest.raises(AttributeError, match="recall"):
        _ = ff.expr.recal
    block = next(node for node in ast.parse(inspect.getsource(ff.expr)).body if isinstance(node, ast.If))
    assert len(block.body) > 30
    for declared in block.body:
        protocol = getattr(ff.expr, declared.annotation.id)
        parameters = inspect.signature(getattr(ff.expr, declared.target.id)).parameters
        assert ["self", *parameters] == list(inspect.signature(protocol.__call__).parameters)


def test_every_function_documents_its_parameters():
    for name in dir(ff.expr):
        function = getattr(ff.expr, name)
        assert all(f"{parameter}: " in function.__doc__ for parameter in inspect.signature(function).parameters), name
