"""A store's tables as Parquet: what is exact, how little the rest moves, and who can read the files."""

import io
import math
from datetime import date, datetime
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from fourfold.store.encoding import encode_parquet, encode_tally, scan_tally

DERIVED = ["ff_score_squares", "ff_loss_if_positive", "ff_loss_if_negative"]
DIMENSIONS = ["period", "key", "ff_band", "ff_label"]
BOUND = 5e-13
# One size for each way of writing.
SIZES = [0, 3, 500, 5_000]


def tally_bins(scores, weights=None, slices=150):
    """The calibration bins of two days, summed by hand."""
    random = np.random.default_rng(0)
    rows = pl.DataFrame(
        {
            "period": pl.Series([date(2026, 1, 1), date(2026, 1, 2)]).gather(random.integers(2, size=len(scores))),
            "key": random.integers(slices, size=len(scores)),
            "ff_band": np.minimum(scores * 20, 19).astype(np.int64),
            "ff_label": random.choice(["0", "1"], len(scores)),
            "ff_rows": np.ones(len(scores), np.int64),
        }
    )
    terms = {
        "ff_score_sum": scores,
        "ff_score_squares": scores**2,
        "ff_loss_if_positive": -np.log(np.maximum(scores, 2**-52)),
        "ff_loss_if_negative": -np.log(np.maximum(1 - scores, 2**-52)),
    }
    if weights is not None:
        terms = {"ff_weight": weights} | {name: weights * term for name, term in terms.items()}
    return rows.with_columns(**terms).group_by(DIMENSIONS).sum().sort(DIMENSIONS)


def make_bins(scores="uniform", weights=None):
    random = np.random.default_rng(1)
    uniform = random.random(15_000)
    values = {
        "uniform": uniform,
        "tiny": 10 ** (-200 * uniform),
        "near_one": 1 - 10 ** (-3 - 14 * uniform),
        "few": uniform.round(1),
    }[scores]
    return tally_bins(values, None if weights is None else weights * random.integers(4, size=len(values)) / 3)


def rewrite(table):
    return scan_tally(encode_tally(table)).collect().sort(DIMENSIONS)


def make_keys(rows):
    columns = {
        "period": [datetime(2026, 1, 1, 13), None, datetime(1, 1, 1)],
        "*": ["a text that is longer than twelve bytes", None, ""],
        "a.b": [date(9999, 12, 31), date(1969, 1, 1), None],
        "^flag$": [True, None, False],
        "amount": [math.nan, -math.inf, None],
        "ff_score": [0.1, None, -1e300],
        "ff_rows": [1, 2**63 - 1, 2**53 + 1],
        "ff_weight": [0.1, 5e-324, 1 / 3],
        "ff_squares": [0.1**2, 1e308, 1 / 9],
    }
    # A slice, as a period's rows are of a month's.
    return pl.DataFrame(columns)[np.arange(rows + 1) % 3].slice(1)


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize("encode", [encode_parquet, encode_tally])
def test_keys_rows_and_weights_come_back_exactly(encode, rows):
    table = make_keys(rows)
    assert_frame_equal(scan_tally(encode(table)).collect(), table, check_exact=True)


@pytest.mark.parametrize("dtype", [pl.Int128, pl.Categorical, pl.Enum(["1"]), pl.Null, pl.Datetime("us", "Asia/Tokyo")])
def test_other_types_are_kept(dtype):
    table = pl.DataFrame({"value": pl.Series([None], dtype=dtype)})
    assert_frame_equal(pl.read_parquet(encode_parquet(table)), table)


@pytest.mark.parametrize("rows", SIZES[1:])
@pytest.mark.parametrize("encode", [encode_parquet, encode_tally])
def test_other_tools_read_a_file_together_with_one_that_polars_wrote(tmp_path, encode, rows):
    table = make_keys(rows).rename({"*": "text", "^flag$": "flag", "a.b": "day"})
    table.write_parquet(tmp_path / "1.parquet")
    (tmp_path / "2.parquet").write_bytes(encode(table))
    table.write_parquet(tmp_path / "3.parquet")
    files = [str(tmp_path / f"{number}.parquet") for number in (1, 2, 3)]
    for pair in (files[:2], files[1:]):
        for found in (pl.read_parquet(pair), pl.DataFrame(pq.read_table(pair)), duckdb.read_parquet(pair).pl()):
            assert_frame_equal(found, pl.concat([table, table]), check_exact=True)


@pytest.mark.parametrize("weights", [None, 1.0, 1e-300, 1e305])
@pytest.mark.parametrize("scores", ["uniform", "tiny", "near_one", "few"])
def test_only_derived_sums_move_and_only_once_and_within_the_bound(scores, weights):
    bins = make_bins(scores, weights)
    found = rewrite(bins)
    assert_frame_equal(found.drop(DERIVED), bins.drop(DERIVED), check_exact=True)
    for name in DERIVED:
        np.testing.assert_allclose(found[name], bins[name], rtol=BOUND, atol=0, equal_nan=False)
    assert_frame_equal(rewrite(found), found, check_exact=True)


@pytest.mark.parametrize("weights", [None, 7.0])
@pytest.mark.parametrize("scores", ["uniform", "near_one"])
def test_the_squared_error_of_positives_keeps_the_bound_though_it_is_a_difference(scores, weights):
    bins = make_bins(scores, weights)
    error = pl.col("ff_score_squares") + (pl.col("ff_weight" if weights else "ff_rows") - 2 * pl.col("ff_score_sum"))
    np.testing.assert_allclose(rewrite(bins).select(error), bins.select(error), rtol=BOUND, atol=0)


def test_other_tools_find_nan_and_no_null_in_bins_of_one_row(tmp_path):
    bins = make_bins()
    path = tmp_path / "bands.parquet"
    path.write_bytes(encode_tally(bins))
    for found in (pl.read_parquet(path), pl.DataFrame(pq.read_table(path)), duckdb.read_parquet(str(path)).pl()):
        assert_frame_equal(found.drop(DERIVED).sort(DIMENSIONS), bins.drop(DERIVED), check_exact=True)
        for name in DERIVED:
            assert found[name].is_nan().to_list() == (found["ff_rows"] == 1).to_list()


def test_the_sums_of_class_scores_are_exact():
    names = {"ff_score_squares": "ff_class_error", "ff_loss_if_positive": "ff_class_loss"}
    bins = make_bins().drop("ff_loss_if_negative").rename(names)
    assert_frame_equal(rewrite(bins), bins, check_exact=True)


def test_tallies_of_format_1_are_read_as_they_are():
    files = sorted(Path(__file__).parent.glob("version_1*/store/tallies/*.bands*.parquet"))
    assert files
    for file in files:
        assert_frame_equal(scan_tally(file.read_bytes()).collect(), pl.read_parquet(file), check_exact=True)


def test_sparse_bins_take_far_less_room_than_with_the_defaults():
    bins, plain = make_bins(), io.BytesIO()
    bins.write_parquet(plain)
    assert len(encode_tally(bins)) < 0.7 * plain.tell()
