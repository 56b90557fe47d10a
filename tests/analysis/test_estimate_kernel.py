"""The compiled paths of `estimate` give what their plain twins give, and what the log itself gives."""

from contextlib import contextmanager
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.engines import kernel_status
from fourfold.store import encoding
from tests.analysis.test_estimate import FIRST_DAY, hide_last_day, make_log, make_store
from tests.jobs.project import Project
from tests.samples import refusal

pytestmark = pytest.mark.usefixtures("compiled_kernel")

METRICS = ["f1", "precision", "mcc", "roc_auc"]


@contextmanager
def without_kernel():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel_status, "_EXTENSIONS", ["not_built"])
        kernel_status.has_kernel.cache_clear()
        try:
            yield
        finally:
            kernel_status.has_kernel.cache_clear()


@pytest.fixture
def decoded_packs(monkeypatch):
    """What the kernel has made of each read of a store. Packs are written as large ones are, in several row groups."""
    from fourfold.engines.kernel import score_packs

    monkeypatch.setattr(encoding, "_ROW_GROUP_ROWS", 700)
    results, decode = [], score_packs.decode_score_packs
    monkeypatch.setattr(score_packs, "decode_score_packs", lambda *given: results.append(decode(*given)) or results[-1])
    return results


def assert_same(first, second):
    assert_frame_equal(first, second, check_dtypes=False, rel_tol=1e-9, abs_tol=1e-9)


def make_awkward_log():
    """Every day lacks some labels, scores and keys. Some slices are new, rare or of one class."""
    log = hide_last_day(make_log(rows=1500))
    row, country = pl.int_range(pl.len()), pl.col("country")
    return log.with_columns(
        country=pl.when(row % 17 == 0)
        .then(None)
        .when(row.is_between(3000, 3040))
        .then(pl.lit("once"))
        .when(row > 7400)
        .then(pl.lit("new"))
        .when((row % 31 == 0) & ~pl.col("label"))
        .then(pl.lit("negatives"))
        .otherwise(country),
        label=pl.when(row % 13 > 0).then("label"),
        score=pl.when(row % 101 > 0).then("score"),
        is_large=pl.col("amount") > 1,
        rate=(row % 3) / 2,
    )


@pytest.mark.parametrize(
    "options",
    [
        {"by": "country"},
        {"by": "country", "backtest": True, "weight": "amount"},
        {"by": "day,is_large", "calibrate_by": "country", "slicing": "rollup", "weight": "amount"},
        {"by": "country,rate", "calibrate_by": [], "threshold": 0.555, "score_digits": 3},
        {"prediction": "flag=score > 0.5 OR is_large", "score_digits": 3},
    ],
)
def test_the_loops_equal_their_twins(options):
    log = make_awkward_log()
    compiled = ff.estimate(log, period="day", metrics=METRICS, **options)
    with without_kernel():
        assert_same(compiled, ff.estimate(log, period="day", metrics=METRICS, **options))


def test_a_score_that_tells_the_labels_apart_gives_the_same_in_both():
    """Its logits are large, and its slopes take many steps."""
    log = make_log(rows=20_000).with_columns(label=(pl.col("score") > 0.5) == (pl.col("country") != "BR"))
    options = {"by": "country", "period": "day", "metrics": METRICS}
    compiled = ff.estimate(hide_last_day(log), **options)
    with without_kernel():
        assert_same(compiled, ff.estimate(hide_last_day(log), **options))


@pytest.mark.parametrize(
    ("counting", "prediction"),
    [
        ({}, None),
        ({"weight": "amount", "threshold": 0.555}, None),  # Inside a score bin.
        ({}, pl.col("score").fill_null(0) >= pl.when(pl.col("is_large")).then(0.725).otherwise(0.4)),
    ],
)
def test_a_store_read_in_runs_gives_the_log_s_answer(tmp_path, decoded_packs, counting, prediction):
    log = make_awkward_log()
    log = log if prediction is None else log.with_columns(prediction=prediction)
    store = make_store(tmp_path, log, by=["country", "is_large", "rate"], **counting)
    for options in ({"by": "country,is_large,rate"}, {}, {"by": "big=rate > 0", "where": "country <> 'DE'"}):
        decoded_packs.clear()
        in_runs = ff.estimate(store, metrics=METRICS, **options)
        assert decoded_packs
        assert None not in decoded_packs
        assert_same(in_runs, ff.estimate(log, period="day", metrics=METRICS, **options, **counting))
    with without_kernel():
        assert_same(in_runs, ff.estimate(store, metrics=METRICS, **options))


def test_runs_leave_out_periods_that_were_counted_again_and_merge_zero_fractions(tmp_path, decoded_packs):
    log = hide_last_day(make_log()).with_columns(tier=(pl.int_range(pl.len()) % 2).cast(pl.String))
    is_second = pl.col("day") == FIRST_DAY + timedelta(1)
    project = Project(tmp_path, period="day:day", by=["tier"])
    project.write("others.parquet", log.filter(~is_second))
    project.write("second.parquet", log.filter(is_second).head(300))
    project.run()
    project.write("more.parquet", log.filter(is_second).tail(300).with_columns(pl.col("tier") + ".0"))
    project.run()
    assert_same(ff.estimate(project.store, by="tier"), ff.estimate(log, by="tier", period="day"))
    assert decoded_packs
    assert None not in decoded_packs


def test_a_changed_pack_is_refused(tmp_path):
    store = make_store(tmp_path, hide_last_day(make_log()))
    (pack,) = (store / "tallies").glob("*.scores.*")
    content = np.frombuffer(pack.read_bytes(), np.uint8).copy()
    content[len(content) // 2] ^= 1
    pack.write_bytes(content.tobytes())
    assert "does not match its checksum" in refusal(store, ff.estimate)
