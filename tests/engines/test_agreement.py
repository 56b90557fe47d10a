"""The engines give one table, which is the one that counting by hand gives, and tallies add."""

from collections import Counter
from datetime import timedelta
from itertools import pairwise

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.samples import ACCOUNTS, CELLS, cells, random_log, refusal, sizes, with_cells, write

# Each key, its column, and its value for a row in plain Python.
KEYS = {
    "country": ("country", lambda row: row["country"]),
    "version": ("version", lambda row: row["version"]),
    "ts:day": ("ts_day", lambda row: row["ts"].date()),
    "ts:week": ("ts_week", lambda row: row["ts"].date() - timedelta(row["ts"].weekday())),
    "age:18/40": (
        "age_bin",
        lambda row: row["age"] and ["[-inf, 18)", "[18, 40)", "[40, inf)"][(row["age"] >= 18) + (row["age"] >= 40)],
    ),
    "new=version > 1": ("new", lambda row: row["version"] and row["version"] > 1),
}


def fate(label, flag):
    if label is None or flag is None:
        return "unlabelled" if label is None else "unscored"
    return ("t" if label == flag else "f") + ("p" if flag else "n")


@settings(max_examples=15)
@given(
    seed=st.integers(0, 999),
    by=st.lists(st.sampled_from(list(KEYS)), max_size=3, unique=True),
    slicing=st.sampled_from(["cross", "each", "pairs", "rollup", "cube"]),
    threshold=st.sampled_from([None, 0.35, 0.7]),
    filtered=st.booleans(),
)
def test_every_engine_counts_as_a_loop_over_the_rows_does(
    tmp_path_factory, engine, seed, by, slicing, threshold, filtered
):
    log, folder = random_log(seed, 120), tmp_path_factory.mktemp("log")
    write(folder / "a.parquet", log[:50], row_group_size=20)
    write(folder / "b.parquet", log[50:], use_dictionary=seed % 2 == 0)
    where = "country <> 'BR'" if filtered else None
    result = ff.evaluate(folder, by=by, slicing=slicing, threshold=threshold, where=where, engine=engine)

    size = len(by)
    subsets = [[key for place, key in enumerate(by) if mask >> place & 1] for mask in range(2**size)]
    keeps = {
        "cross": lambda s: s == by,
        "each": lambda s: len(s) < 2,
        "pairs": lambda s: len(s) < 3,
        "rollup": lambda s: s == by[: len(s)],
        "cube": lambda s: True,
    }
    expected = Counter()
    for row in log.iter_rows(named=True):
        flag = row["prediction"] if threshold is None else None if row["score"] is None else row["score"] >= threshold
        for subset in filter(keeps[slicing], subsets) if not filtered or row["country"] not in ("BR", None) else ():
            name = [",".join(KEYS[key][0] for key in subset) or "overall"] * (slicing != "cross")
            values = [KEYS[key][1](row) if key in subset else None for key in by]
            expected[(*name, *values), fate(row["label"], flag)] += 1
    leading = ["slice"] * (slicing != "cross") + [KEYS[key][0] for key in by]
    assert result.columns == [*leading, *ACCOUNTS, *CELLS, "accuracy", "precision", "recall", "f1"]
    found = Counter()
    for row in result.iter_rows(named=True):
        assert row["n"] == sum(row[cell] for cell in CELLS)
        found.update({(tuple(row[name] for name in leading), name): row[name] for name in (*ACCOUNTS[1:], *CELLS)})
    assert found == expected
    assert result.height == len({key for key, _ in expected})


@pytest.mark.parametrize(
    "options", [{}, {"score": "score", "weight": "w=coalesce(age, 1)"}, {"count": "c=coalesce(version, 0)"}], ids=str
)
def test_the_engines_agree_on_types_and_order(tmp_path, kernel, options):
    file = write(tmp_path / "a.parquet", random_log(5), row_group_size=64)
    options |= {"by": ["country", "age", "ts:hour", "version"], "slicing": "pairs", "metrics": "mcc,f2,lift"}
    first, *others = (ff.evaluate(file, engine=engine, **options) for engine in ("auto", "polars", "duckdb"))
    for other in others:
        assert_frame_equal(first, other, rel_tol=1e-12)


@settings(max_examples=5)
@given(seed=st.integers(0, 999), cuts=st.lists(st.integers(0, 60), min_size=1, max_size=3), data=st.data())
def test_any_split_of_a_log_tallies_to_the_same_sum(seed, cuts, data):
    log, ends = random_log(seed, 60), [0, *sorted(cuts), 60]
    options = {"by": ["country", "ts:day"], "weight": data.draw(st.sampled_from([None, "w=coalesce(age, 0)"]))}
    engines = st.sampled_from(["polars", "duckdb"])
    parts = [ff.tally(log[start:end], engine=data.draw(engines), **options) for start, end in pairwise(ends)]
    total = sum(data.draw(st.permutations(parts)))
    assert total == ff.tally(log, **options)
    assert total.rows == 60
    assert_frame_equal(total.evaluate(), ff.evaluate(log, **options), rel_tol=1e-12)


def test_a_tally_rolls_up_and_evaluates_without_its_log(tmp_path, engine):
    log = random_log(2)
    file = write(tmp_path / "a.parquet", log)
    tally = ff.tally(file, by=["country", "version", "ts:day"], engine=engine)
    file.unlink()
    assert tally.keys == ("country", "version", "ts_day")
    for options in ({"by": []}, {"by": "ts:week"}, {"by": "version,country", "slicing": "cube", "metrics": "mcc"}):
        assert_frame_equal(tally.evaluate(**options), ff.evaluate(log, **options))
    assert tally.roll_up("country") == ff.tally(log, by="country") != ff.tally(log[1:], by="country")
    assert_frame_equal(ff.matrix(tally, by="country"), ff.matrix(log, by="country"))
    assert "country" in refusal(tally, by="age")


def test_the_label_checks_run_again_when_tallies_add():
    monday, tuesday = (ff.tally(with_cells(1, 1, 1, 1, "fraud", no), positive="fraud") for no in ("ok", "pending"))
    with pytest.raises(ff.FourfoldError, match="'ok', 'pending'"):
        monday + tuesday
    assert cells(monday + ff.tally(with_cells(1, 0, 1, 0, "FRAUD", "Ok "), positive="fraud")) == (2, 1, 2, 1)


def test_a_key_that_is_an_integer_in_one_tally_and_text_in_another_adds_as_text(tmp_path):
    files = [write(tmp_path / f"{n}.csv", f"zip,label,prediction\n2134,1,1\n{n},1,1\n") for n in ("94110", "02134")]
    total = ff.tally(files[0], by="zip") + ff.tally(files[1], by="zip")
    assert sizes(total, "zip") == [("02134", 1), ("2134", 2), ("94110", 1)]


@pytest.mark.parametrize("other", [{"by": "version"}, {"threshold": 0.3}, {"weight": "w=1"}, {"positive": 0}], ids=str)
def test_tallies_that_counted_different_things_do_not_add(other):
    log = random_log(3)
    with pytest.raises(ff.FourfoldError):
        ff.tally(log, by="country") + ff.tally(log, **{"by": "country"} | other)


@pytest.mark.parametrize("bad", [-1.0, None, float("nan"), float("inf")])
def test_a_bad_weight_is_an_error(tmp_path, engine, bad):
    file = write(tmp_path / "a.parquet", with_cells(1, 1, 0, 0).with_columns(w=pl.Series([1.0, bad])))
    assert "--weight w holds" in refusal(file, weight="w", engine=engine)
    assert cells(file, weight="w", where="label = 1", engine=engine) == (1, 0, 0, 0)


def test_float32_weights_do_not_stall(tmp_path, engine):
    log = with_cells(101, 0, 0, 0).with_columns(w=pl.Series([2.0**24] + [1.0] * 100, dtype=pl.Float32))
    result = ff.evaluate(write(tmp_path / "a.parquet", log), weight="w", engine=engine)
    assert result.select("n", "tp").row(0) == (101, 2**24 + 100)


def test_too_many_slices_are_refused_by_the_key_s_name(tmp_path, engine):
    log = with_cells(1000, 0, 0, 0).with_row_index("id").with_columns(shop=pl.col("id") % 3)
    file = write(tmp_path / "a.parquet", log)
    message = refusal(file, by="shop,id", max_slices=999, engine=engine)
    assert "more than 999 slices: the key 'id'" in message and "--max-slices" in message
    assert ff.evaluate(file, by="shop,id", max_slices=1000, engine=engine).height == 1000


def test_a_column_of_identifiers_or_scores_is_no_column_of_classes(tmp_path, engine):
    log = pl.select(id=pl.int_range(120_000), label=1).with_columns(score=pl.col("id") / 120_000)
    file = write(tmp_path / "a.parquet", log)
    assert "over 100,000 distinct values" in refusal(file, label="id", engine=engine)
    assert "--score" in refusal(file, prediction="score", engine=engine)
