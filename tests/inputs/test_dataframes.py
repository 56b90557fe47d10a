"""Logs that are Python objects."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.samples import accounts, cells, random_log, refusal, sizes, with_cells, write

SOURCES = {
    "polars": lambda frame: frame,
    "lazy": lambda frame: frame.lazy().filter(pl.col("ts").is_not_null()),
    "categorical": lambda frame: frame.cast({"country": pl.Categorical}),
    "enum": lambda frame: frame.cast({"country": pl.Enum(frame["country"].drop_nulls().unique().sort())}),
    "halves": lambda frame: [frame[:50], frame[50:].to_arrow()],
    "pandas": lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
    "arrow": lambda frame: frame.to_arrow(),
    "stream": lambda frame: frame.to_arrow().to_reader(max_chunksize=30),
    "dataset": lambda frame: ds.dataset(frame.to_arrow()),
    "duckdb": lambda frame: duckdb.connect().from_arrow(frame.to_arrow()),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_kind_of_object_gives_the_table_of_its_file(tmp_path, engine, kind):
    log, options = random_log(1), {"by": ["country", "version", "ts:week"], "where": "age > 10"}
    expected = ff.evaluate(write(tmp_path / "a.parquet", log), **options)
    assert_frame_equal(ff.evaluate(SOURCES[kind](log), engine=engine, **options), expected)


def test_every_kind_of_missing_value_in_pandas(engine):
    log = pd.DataFrame(
        {
            "label": [1.0, np.nan, 0.0, 1.0],
            "prediction": pd.array([True, True, pd.NA, False], "boolean"),
            "group": pd.Categorical(["b", None, "a", "a"], ["b", "unused", "a"]),
            "junk": [1, "x", {}, None],
        }
    )
    assert accounts(log, engine=engine) == (2, 1, 1)
    assert sizes(log.set_index("group"), "group", engine=engine) == [("a", 1), ("b", 1), (None, 0)]
    assert "one type" in refusal(log, by="junk", engine=engine)


def test_a_frame_is_left_as_it_was(engine):
    log = with_cells(1, 2, 3, 4).to_pandas()
    before = log.copy()
    assert cells(log, engine=engine) == (1, 2, 3, 4)
    assert log.equals(before)


def test_a_polars_frame_may_hold_anything_in_columns_that_are_not_used(engine):
    log = with_cells(1, 0, 0, 1).with_columns(pl.Series("x", [object(), 1], pl.Object), y=pl.lit([1, 2]), z=None)
    assert sizes(log, "z", engine=engine) == [(None, 2)]


@pytest.mark.parametrize(
    "log",
    [None, 7, [], np.zeros((2, 2)), pl.Series([1]), pa.array([1]), pd.Series([1]), b"x", [{"label": 1}], {"label": 1}],
    ids=lambda log: type(log).__name__,
)
def test_what_is_no_log_is_refused(log):
    assert refusal(log)


def test_a_source_that_fails_as_it_runs_is_bad_input(engine):
    lazy = pl.LazyFrame({"label": ["x"], "prediction": [1]}).cast({"label": pl.Int8})
    assert "conversion" in refusal(lazy, engine=engine)
    relation = duckdb.connect().sql("SELECT CAST(x AS INT) AS label, 1 AS prediction FROM (VALUES ('x')) AS t(x)")
    assert "Conversion" in refusal(relation, engine=engine)


def test_the_bins_and_periods_of_pandas_are_keys(engine):
    log = with_cells(1, 1, 1, 0).to_pandas()
    log["age"] = pd.cut([1, 2, 99], [0.5, 1.5, 9.5])
    log["month"] = pd.PeriodIndex(["2026-01", "2026-01", None], freq="M")
    assert sizes(log, "age", engine=engine) == [("(0.5, 1.5]", 1), ("(1.5, 9.5]", 1), (None, 1)]
    assert sizes(log, "month", engine=engine) == [("2026-01", 2), (None, 1)]
