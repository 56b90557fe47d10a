"""A score for each of many classes: the answers are scikit-learn's, and the work grows only as the classes do."""

import polars as pl
import pytest
from sklearn import metrics as sk

import fourfold as ff
from tests.class_score_logs import class_score_log, compute_with_sklearn
from tests.scored_logs import assert_holds, printed, written


def test_more_classes_than_python_may_recurse(tmp_path):
    log, names, labels, scores = class_score_log(1025, 40)
    expected = compute_with_sklearn(labels, scores)
    assert_holds(ff.evaluate(written(tmp_path, log), score=names, metrics=list(expected)).row(0, named=True), expected)


def test_rows_that_lack_a_score_are_unscored_for_every_class(engine, tmp_path):
    log, names, labels, scores = class_score_log(18, 120)
    expected = compute_with_sklearn(labels, scores) | {"roc_auc": sk.roc_auc_score(labels, scores, multi_class="ovr")}
    incomplete = [
        log.head(5).with_columns(pl.lit(None, pl.Float64).alias(name) for name in names),
        log.head(5).with_columns(c0003=pl.lit(None, pl.Float64)),
        log.head(5).with_columns(c0017=float("nan")),
    ]
    path = written(tmp_path, pl.concat([log, *incomplete]))
    options = {"score": names, "metrics": list(expected)}
    assert_holds(ff.evaluate(path, engine=engine, **options).row(0, named=True), expected | {"unscored": 15})
    if engine == "duckdb":
        assert_holds(printed(path, **options).row(0, named=True), expected)


def test_a_tie_among_many_classes_goes_to_the_first(engine):
    names = [f"c{index}" for index in range(40)]
    log = pl.DataFrame({"label": ["c20", "c39"]} | {name: 0.5 * (name in ("c20", "c39")) for name in names})
    row = ff.evaluate(log, score=names, metrics="accuracy,top1,top2", engine=engine).row(0, named=True)
    assert_holds(row, {"accuracy": 0.5, "top1": 0.5, "top2": 1})


def test_a_long_class_list_and_its_tally():
    log, names, labels, scores = class_score_log(20, 60)
    items = pl.concat_list(pl.struct(label=pl.lit(name), score=name) for name in names)
    log = log.select("label", p=pl.when(pl.int_range(pl.len()) % 2 == 0).then(items).otherwise(items.list.reverse()))
    expected = compute_with_sklearn(labels, scores)
    tally = ff.tally(log, score="p", average="macro")
    assert_holds(ff.evaluate(tally, metrics=list(expected)).row(0, named=True), expected)


@pytest.mark.parametrize("dialect", ["duckdb", "spark", "postgres"])
def test_printed_sql_grows_as_the_classes_do(dialect):
    def measure(classes):
        names = [f"c{index:04}" for index in range(classes)]
        return len(ff.sql(table="log", score=names, metrics="accuracy,log_loss,top5,roc_auc", dialect=dialect))

    assert measure(80) < 2.2 * measure(40)
