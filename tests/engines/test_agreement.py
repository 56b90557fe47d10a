"""The engines give one table, which is the one that counting by hand gives, and tallies add."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from itertools import combinations, pairwise
from typing import NamedTuple

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.messages import collect_notes, collect_warnings
from tests.samples import ACCOUNTS, CELLS, cells, random_log, refusal, sizes, with_cells, write


class Key(NamedTuple):
    """A key's column in the result, and its value for a row in plain Python."""

    column: str
    compute: Callable


def name_age_bin(row):
    if row["age"] is None:
        return None
    return ["[-inf, 18)", "[18, 40)", "[40, inf)"][bisect_right([18, 40], row["age"])]


KEYS = {
    "country": Key("country", lambda row: row["country"]),
    "version": Key("version", lambda row: row["version"]),
    "ts:day": Key("ts_day", lambda row: row["ts"].date()),
    "ts:week": Key("ts_week", lambda row: row["ts"].date() - timedelta(row["ts"].weekday())),
    "age:18/40": Key("age_bin", name_age_bin),
    "new=version > 1": Key("new", lambda row: None if row["version"] is None else row["version"] > 1),
}


def classify_row(row, threshold):
    """The column of the result that a row counts in."""
    if row["label"] is None:
        return "unlabelled"
    if row["prediction" if threshold is None else "score"] is None:
        return "unscored"
    predicted = row["prediction"] if threshold is None else row["score"] >= threshold
    return ("t" if row["label"] == predicted else "f") + ("p" if predicted else "n")


def list_groupings(by, slicing):
    subsets = [list(subset) for size in range(len(by) + 1) for subset in combinations(by, size)]
    is_wanted = {
        "cross": lambda subset: subset == by,
        "each": lambda subset: len(subset) < 2,
        "pairs": lambda subset: len(subset) < 3,
        "rollup": lambda subset: subset == by[: len(subset)],
        "cube": lambda subset: True,
    }
    return list(filter(is_wanted[slicing], subsets))


def count_by_loop(rows, by, slicing, threshold):
    """The number of rows for each slice and column of the result."""
    counts = Counter()
    for row in rows:
        for grouping in list_groupings(by, slicing):
            values = [KEYS[key].compute(row) if key in grouping else None for key in by]
            if slicing != "cross":
                values.insert(0, ",".join(KEYS[key].column for key in grouping) or "overall")
            counts[tuple(values), classify_row(row, threshold)] += 1
    return counts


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
    log = random_log(seed, 120)
    folder = tmp_path_factory.mktemp("log")
    write(folder / "a.parquet", log[:50], row_group_size=20)
    write(folder / "b.parquet", log[50:], use_dictionary=seed % 2 == 0)
    where = "country <> 'BR'" if filtered else None
    result = ff.evaluate(folder, by=by, slicing=slicing, threshold=threshold, where=where, engine=engine)

    rows = [row for row in log.iter_rows(named=True) if not filtered or row["country"] not in ("BR", None)]
    expected = count_by_loop(rows, by, slicing, threshold)
    leading = [KEYS[key].column for key in by]
    if slicing != "cross":
        leading.insert(0, "slice")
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
@given(seed=st.integers(0, 999), splits=st.lists(st.integers(0, 60), min_size=1, max_size=3), data=st.data())
def test_any_split_of_a_log_tallies_to_the_same_sum(seed, splits, data):
    log = random_log(seed, 60)
    ends = [0, *sorted(splits), 60]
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
    assert "weight='w' holds" in refusal(file, weight="w", engine=engine)
    assert cells(file, weight="w", where="label = 1", engine=engine) == (1, 0, 0, 0)


@pytest.mark.parametrize(("option", "bad"), [("weight", -2.5), ("count", 1.5), ("count", 2.0**53)])
def test_the_error_for_a_bad_weight_or_count_carries_its_option_file_and_value(tmp_path, engine, option, bad):
    file = write(tmp_path / "a.parquet", with_cells(1, 1, 0, 0).with_columns(w=pl.Series([1.0, bad])))
    with pytest.raises(ff.FourfoldError) as raised:
        ff.evaluate(file, engine=engine, **{option: "w"})
    assert (raised.value.option, raised.value.file, raised.value.value) == (option, str(file), bad)


def test_a_file_that_lacks_the_label_gets_a_warning(tmp_path):
    write(tmp_path / "a.parquet", with_cells(1, 1, 0, 0))
    file = write(tmp_path / "b.parquet", with_cells(1, 1, 1, 0).drop("label"))
    with collect_warnings() as warnings:
        assert ff.evaluate(tmp_path).select("n", "unlabelled").row(0) == (2, 3)
    assert warnings == [f"{file} has no column 'label', so its rows are unlabelled."]


def test_float32_weights_do_not_stall(tmp_path, engine):
    log = with_cells(101, 0, 0, 0).with_columns(w=pl.Series([2.0**24] + [1.0] * 100, dtype=pl.Float32))
    result = ff.evaluate(write(tmp_path / "a.parquet", log), weight="w", engine=engine)
    assert result.select("n", "tp").row(0) == (101, 2**24 + 100)


def test_too_many_slices_are_refused_by_the_key_s_name(tmp_path, engine):
    log = with_cells(1000, 0, 0, 0).with_row_index("id").with_columns(shop=pl.col("id") % 3)
    file = write(tmp_path / "a.parquet", log)
    message = refusal(file, by="shop,id", max_slices=999, engine=engine)
    assert "more than 999 slices: the key 'id'" in message and "max_slices=" in message
    assert ff.evaluate(file, by="shop,id", max_slices=1000, engine=engine).height == 1000


def test_a_column_of_identifiers_or_scores_is_no_column_of_classes(tmp_path, engine):
    log = pl.select(id=pl.int_range(120_000), label=1).with_columns(score=pl.col("id") / 120_000)
    file = write(tmp_path / "a.parquet", log)
    assert "over 100,000 distinct values" in refusal(file, label="id", engine=engine)
    assert "score=" in refusal(file, prediction="score", engine=engine)


@pytest.mark.parametrize(("labels_file", "is_noted"), [("labels.csv", False), ("labels.parquet", True)])
def test_a_format_option_is_unused_only_if_the_label_files_do_not_use_it_either(tmp_path, labels_file, is_noted):
    labels = pl.DataFrame({"id": [1, 2], "label": [1, 0]})
    file = write(tmp_path / labels_file, labels if is_noted else labels.write_csv(separator=";"))
    with collect_notes() as notes:
        result = cells(pl.DataFrame({"id": [1, 2], "prediction": [1, 1]}), labels=file, id="id", separator=";")
    assert result == (1, 1, 0, 0)
    assert any("`separator=` has no effect" in text for text in notes) == is_noted
