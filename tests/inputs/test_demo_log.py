from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import norm

from fourfold.errors import FourfoldError
from fourfold.inputs.demo_log import PLANTED_SLICE, write_demo_log

IN_PLANTED_SLICE = pl.all_horizontal(pl.col(key) == value for key, value in PLANTED_SLICE.items())
V2 = pl.col("model_version") == "v2"


def read(folder):
    return pl.read_parquet(folder / "*/*.parquet", hive_partitioning=True)


def recall(log, *conditions):
    return log.filter("label", *conditions)["prediction"].mean()


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo_log(folder)
    return read(folder)


@pytest.mark.parametrize("rows", [1, 27, 28, 1_001])
def test_any_number_of_rows_is_written_exactly(tmp_path, rows):
    files = write_demo_log(tmp_path, rows)
    assert files == sorted(tmp_path.glob("day=*/part-0.parquet"))
    assert len(files) == min(rows, 28)
    assert read(tmp_path)["id"].to_list() == list(range(1, rows + 1))


def test_the_seed_decides_the_log(tmp_path):
    for name, seed in [("first", 1), ("again", 1), ("other", 2)]:
        write_demo_log(tmp_path / name, 500, seed)
    assert_frame_equal(read(tmp_path / "first"), read(tmp_path / "again"))
    assert not read(tmp_path / "first").equals(read(tmp_path / "other"))


def test_rows_lie_in_their_own_day(log):
    assert log.schema["ts"] == pl.Datetime("us", "UTC")
    assert (log["ts"].dt.date() == log["day"]).all()
    assert (log["day"].min(), log["day"].max()) == (date(2026, 11, 1), date(2026, 11, 28))


def test_fraud_is_rare_and_a_few_labels_are_missing(log):
    assert log["label"].mean() == pytest.approx(0.03, abs=0.001)
    assert log["label"].is_null().mean() == pytest.approx(0.005, abs=0.001)


def test_v2_takes_half_of_the_last_week(log):
    assert log.filter(V2)["day"].min() == date(2026, 11, 22)
    assert log.filter(pl.col("day") >= date(2026, 11, 22)).select(V2.mean()).item() == pytest.approx(0.5, abs=0.01)


def test_scores_are_calibrated_and_thresholded_at_a_half(log):
    assert log.schema["score"] == pl.Float32
    assert (log["prediction"] == (log["score"] >= 0.5)).all()
    bins = log.filter(~V2).group_by(bin=(pl.col("score") * 4.999).floor()).agg(pl.mean("score", "label"))
    assert (bins["score"] - bins["label"]).abs().max() < 0.03


def test_v2_is_better_except_in_the_planted_slice(log):
    assert 0.01 < recall(log, V2, ~IN_PLANTED_SLICE) - recall(log, ~V2, ~IN_PLANTED_SLICE) < 0.08
    assert recall(log, V2, IN_PLANTED_SLICE) < recall(log, ~V2, IN_PLANTED_SLICE) - 0.4


@pytest.mark.parametrize("baseline_days", [7, 27])
def test_only_the_planted_country_falls_on_the_last_night(log, baseline_days):
    age = (pl.lit(date(2026, 11, 28)) - pl.col("day")).dt.total_days()
    last, before = (pl.col("prediction").filter(days) for days in (age == 0, age.is_between(1, baseline_days)))
    z = (before.mean() - last.mean() - 0.02) / (last.var() / last.len() + before.var() / before.len()).sqrt()
    falls = dict(log.filter("label").group_by("country").agg(z).rows())
    assert falls.pop(PLANTED_SLICE["country"]) > norm.isf(0.001 / 8)
    assert max(falls.values()) < norm.isf(0.05 / 8)


def test_the_regression_can_be_left_out(tmp_path):
    write_demo_log(tmp_path, planted=False)
    log = read(tmp_path)
    assert recall(log, V2, IN_PLANTED_SLICE) == pytest.approx(recall(log, V2, ~IN_PLANTED_SLICE), abs=0.05)


def test_a_rewrite_replaces_the_log_and_keeps_other_files(tmp_path):
    write_demo_log(tmp_path, 100)
    (tmp_path / "job.toml").write_text("mine")
    write_demo_log(tmp_path, 3)
    assert read(tmp_path).height == len(list(tmp_path.glob("day=*"))) == 3
    assert (tmp_path / "job.toml").read_text() == "mine"


def test_a_folder_of_other_files_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FourfoldError, match=r"holds 'notes\.txt'"):
        write_demo_log(tmp_path, 10)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(FourfoldError, match="Cannot write the demo log"):
        write_demo_log(tmp_path / "out", 10)


@pytest.mark.parametrize(("options", "message"), [({"rows": 0}, "at least 1 row"), ({"seed": -1}, "0 or more")])
def test_impossible_settings_are_refused(tmp_path, options, message):
    with pytest.raises(FourfoldError, match=message):
        write_demo_log(tmp_path, **options)
