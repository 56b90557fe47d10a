"""One meaning everywhere: awkward labels, scores and weights give the same cells by every path, or all refuse them."""

from datetime import date
from math import log

import duckdb
import polars as pl
import pytest

import fourfold as ff
from tests.awkward_values import CASES, REFUSED
from tests.samples import CELLS, cells, write


def write_log(folder, case):
    return write(folder / "log.parquet", pl.DataFrame({**case.columns, "day": date(2026, 1, 1)}))


@pytest.fixture(scope="module")
def db():
    with duckdb.connect() as connection:
        ff.install_macros(connection)
        yield connection


def run_query(db, query):
    result = db.execute(query)
    names = [name for name, *_ in result.description]
    (row,) = result.fetchall()
    return tuple(row[names.index(cell)] for cell in CELLS)


def by_expr(path, case, db):
    prediction = "prediction" if case.threshold is None else ff.expr.flag("score", case.threshold)
    weights = {name: name for name in ("weight", "count") if name in case.columns}
    return pl.read_parquet(path).select(getattr(ff.expr, cell)("label", prediction, **weights) for cell in CELLS).row(0)


def by_macros(path, case, db):
    threshold = f'"{case.threshold}"' if isinstance(case.threshold, str) else case.threshold
    prediction = "prediction" if threshold is None else f"ff_flag(score, {threshold})"
    weights = "".join(f", {name} := {name}" for name in ("weight", "count") if name in case.columns)
    calls = ", ".join(f"ff_{cell}(label, {prediction}{weights}) AS {cell}" for cell in CELLS)
    return run_query(db, f"SELECT {calls} FROM '{path}'")


def by_sql_on_files(path, case, db):
    return run_query(db, ff.sql(path, metrics="recall", **case.options))


def by_sql_on_table(path, case, db):
    db.execute(f"CREATE OR REPLACE VIEW log AS FROM '{path}'")
    return run_query(db, ff.sql(table="log", metrics="recall", **case.options))


def by_store(path, case, db):
    keys = {"log": path.name, "store": "store", "period": "day", **case.options}
    ff.run(write(path.with_name("job.toml"), "".join(f"{key} = {value!r}\n" for key, value in keys.items())))
    return cells(path.with_name("store"), metrics="recall")


# Each path, and the errors with which it refuses.
PATHS = {
    "expr": (by_expr, pl.exceptions.InvalidOperationError),
    "macros": (by_macros, (duckdb.InvalidInputException, duckdb.ConversionException)),
    "sql_on_files": (by_sql_on_files, ff.FourfoldError),
    "sql_on_table": (by_sql_on_table, (duckdb.InvalidInputException, duckdb.ConversionException)),
    "store": (by_store, ff.FourfoldError),
}


def result_or_refusal(errors, function, *args, **options):
    try:
        return function(*args, **options)
    except errors:
        return REFUSED


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_path_gives_the_same_cells(case, tmp_path, db, kernel):
    path = write_log(tmp_path, case)
    results = {
        engine: result_or_refusal(ff.FourfoldError, cells, path, engine=engine, metrics="recall", **case.options)
        for engine in ("auto", "polars", "duckdb")
    }
    for name, (function, errors) in PATHS.items():
        results[name] = result_or_refusal(errors, function, path, case, db)
    assert results == dict.fromkeys(results, case.expected) | case.exceptions


@pytest.mark.parametrize("dtype", [pl.Float16, pl.Float64, pl.Decimal(3, 2), pl.String], ids=str)
def test_score_metrics_read_a_score_as_it_was_written(dtype):
    # The float16 nearest to 0.3 is 0.30005, which would be in the calibration bin of 0.35.
    frame = pl.DataFrame({"label": [1, 0, 0, 1], "score": pl.Series([0.3, 0.35, 0.1, 0.9]).cast(dtype)})
    expected = {
        "roc_auc": 3 / 4,
        "brier": (0.7**2 + 0.35**2 + 0.1**2 + 0.1**2) / 4,
        "log_loss": -log(0.3 * 0.65 * 0.9 * 0.9) / 4,
        "ece": (0.7 + 0.35 + 0.1 + 0.1) / 4,
    }
    from_expr = frame.select(getattr(ff.expr, name)() for name in expected)
    from_evaluate = ff.evaluate(frame, metrics=list(expected)).select(*expected)
    for result in (from_expr, from_evaluate):
        assert result.row(0, named=True) == pytest.approx(expected, rel=1e-12)


def test_an_aggregate_cannot_see_that_0_and_minus_1_are_in_different_groups(db):
    frame = pl.DataFrame({"g": ["a", "b"], "label": [0, -1], "prediction": True})
    with pytest.raises(ff.FourfoldError):
        ff.evaluate(frame, by="g")
    assert frame.group_by("g").agg(ff.expr.fp())["fp"].to_list() == [1, 1]
    db.register("grouped", frame.to_arrow())
    assert db.sql("SELECT ff_fp(label, prediction) FROM grouped GROUP BY g").fetchall() == [(1,), (1,)]
    with pytest.raises(duckdb.Error, match="both 0 and -1"):
        db.sql("SELECT ff_fp(label, prediction) FROM grouped GROUP BY ROLLUP (g)").fetchall()
