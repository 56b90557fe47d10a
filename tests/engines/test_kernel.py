"""The kernel against its plain twin, the Polars engine, on logs made to reach each of its paths."""

import datetime as dt
import math
import sys
from collections import Counter
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.analysis import load_counts
from fourfold.engines.kernel_status import has_kernel
from fourfold.engines.pair_join import PairJoin
from fourfold.engines.polars_engine import PolarsEngine
from fourfold.formulas.catalogue import CATALOGUE, f_score
from fourfold.formulas.metric import Cells
from fourfold.ir.to_polars import to_polars_expr

if not has_kernel():
    pytest.skip("the kernel is not built", allow_module_level=True)

from fourfold.engines.kernel import accumulator, chunks, grouping, rank_loops, ranking, readers, steps
from fourfold.engines.kernel.dictionary import Dictionary
from fourfold.engines.kernel.row_loops import Binner

pytestmark = pytest.mark.usefixtures("kernel")

KEYS = [
    *("few", "many", "long", "small", "sparse", "huge", "flag", "day", "ratio", "steady", "choice"),
    *("ts:day", "ts:hour", "ts:month", "score:0.1/0.5", "short=left(few, 1)", "both=few || long", "nested.inner"),
]
FILTERS = [
    *(None, None, "few <> 'b'", "small > -3 AND few IN ('a', 'c')", "score >= 0.3 OR flag", "many < 'k2'"),
    *("ts >= '2026-03-02 06:00'", "day <= '2026-03-02'", "steady = 1", "sparse IS NOT NULL AND ratio < 0.6"),
]


def make_log(seed, rows=900):
    rng = np.random.default_rng(seed)

    def with_nulls(values, dtype=None):
        return pl.Series(values, dtype=dtype).scatter(np.flatnonzero(rng.random(rows) < rng.choice([0, 0.1])), None)

    label = rng.random(rows) < 0.3
    ts = pl.Series(np.datetime64("2026-03-01", "us") + np.sort(rng.integers(0, 3 * 86400, rows)) * 10**6)
    score = np.round(rng.random(rows) * 0.7 + 0.3 * label, rng.choice([1, 7])).astype(rng.choice(["f4", "f8"]))
    score[rng.random(rows) < rng.choice([0, 0.05])] = np.nan
    return pl.DataFrame(
        {
            "few": with_nulls(rng.choice(["a", "b", "c", ""], rows)),
            "many": with_nulls([f"k{number}" for number in rng.integers(0, 400, rows)]),
            "long": with_nulls(
                rng.choice(["a text too long to lie in its view", "a text too long to lie in it"], rows)
            ),
            "small": with_nulls(rng.integers(-128, 128, rows) // rng.choice([1, 40]), pl.Int8),
            "sparse": with_nulls(rng.choice([-(2**63), 7, 2**63 - 1], rows)),
            "huge": with_nulls(rng.integers(2**61, 2**61 + 3, rows)),
            "flag": with_nulls(rng.random(rows) < 0.5),
            "day": ts.dt.date(),
            "ratio": with_nulls(rng.choice([0.0, -0.0, 0.7, np.nan], rows)),
            "steady": np.arange(rows) // 500,
            "choice": with_nulls(rng.choice(["x", "y"], rows)).cast(pl.Enum(["unused", "y", "x"])),
            "nested": pl.DataFrame({"inner": with_nulls(rng.choice(["p", "q"], rows))}).to_struct(),
            "ts": ts.dt.replace_time_zone("UTC"),
            "label": with_nulls(label),
            "prediction": with_nulls(label ^ (rng.random(rows) < 0.2)),
            "score": with_nulls(score),
            "weight": rng.integers(0, 8, rows) / 4,
            "count": rng.integers(0, 3, rows),
        }
    )


def make_case(seed, folder, monkeypatch):
    """Return a log in a random layout and random options, and set the kernel's limits to random values."""
    rng = np.random.default_rng(seed)
    frame = make_log(seed)
    monkeypatch.setattr(readers, "BATCH_ROWS", int(rng.choice([1 << 20, 1 << 20, 257])))
    monkeypatch.setattr(readers, "JOB_ROWS", int(rng.choice([1, 400, 1 << 20])))
    monkeypatch.setattr(chunks, "MAX_DICTIONARY_SIZE", int(rng.choice([1, 1 << 20])))
    monkeypatch.setattr(grouping, "MAX_GRID_BITS", int(rng.choice([25, 6])))
    monkeypatch.setattr(accumulator, "MAX_GRID_ROWS", int(rng.choice([1 << 31, 300])))
    monkeypatch.setattr(ranking, "BLOCK_THRESHOLDS", int(rng.choice([1, 100, 1 << 14])))
    monkeypatch.setattr(ranking, "NUMPY_SORT_ROWS", [1 << 17, 20, 1][seed % 3 if seed % 2 else 0])
    for index, part in enumerate(frame.iter_slices(450)):
        layout = {"row_group_size": int(rng.choice([149, 449, 1000])), "use_dictionary": bool(rng.random() < 0.7)}
        pq.write_table(part.to_arrow(), folder / f"{index}.parquet", write_statistics=rng.random() < 0.8, **layout)
    options = {
        "by": [str(key) for key in rng.choice(KEYS, rng.integers(0, 4), replace=False)],
        "where": FILTERS[rng.integers(len(FILTERS))],
        "slicing": str(rng.choice(["cross", "cross", "each"])),
        "timezone": str(rng.choice(["UTC", "Asia/Kolkata"])),
    }
    options |= {name: name for name in ("weight", "count") if rng.random() < 0.3}
    return frame if seed % 4 == 0 else folder, options


@pytest.mark.parametrize("seed", range(60))
def test_counts_equal_the_plain_engines(seed, tmp_path, monkeypatch):
    log, options = make_case(seed, tmp_path, monkeypatch)
    options |= [{}, {"score": "score"}, {"threshold": 0.7, "metrics": "f1,brier,log_loss,ece,ap", "approximate": True}][
        seed % 3
    ]
    plain = ff.evaluate(log, engine="polars", **options)
    monkeypatch.setattr(PolarsEngine, "count_tables", None)  # Only the kernel may count.
    assert_frame_equal(ff.evaluate(log, **options), plain)


@pytest.mark.parametrize("seed", range(100, 140))
def test_ranking_equals_the_plain_engines(seed, tmp_path, monkeypatch):
    log, options = make_case(seed, tmp_path, monkeypatch)
    call, more = [
        (ff.threshold, {"maximize": "mcc"}),
        (ff.evaluate, {"metrics": "roc_auc,ap,ks"}),
        (ff.evaluate, {"metrics": "roc_auc", "ci": 0.9}),
        (ff.curve, {"all_thresholds": True}),
        (ff.threshold, {"maximize": "recall", "subject_to": "precision_low>=0.3"}),
    ][seed % 5]
    plain = call(log, engine="polars", **options, **more)
    ranked_in_kernel = []
    rank_in_kernel = ranking.rank_in_kernel

    def record_ranking(*args):
        result = rank_in_kernel(*args)
        ranked_in_kernel.append(result is not None)
        return result

    monkeypatch.setattr(ranking, "rank_in_kernel", record_ranking)
    monkeypatch.setattr(
        "fourfold.engines.exact_ranking._rank_in_passes", None
    )  # Any ranking that falls back to Polars fails.
    assert_frame_equal(call(log, **options, **more), plain)
    assert ranked_in_kernel and all(ranked_in_kernel)


@pytest.mark.parametrize("seed", range(300, 312))
def test_paired_ranking_equals_the_plain_engines(seed, tmp_path, monkeypatch):
    log, options = make_case(seed, tmp_path, monkeypatch)
    against = ["old=score + small / 400", "old=small"][seed % 2]
    options |= {"score": "score", "against": against, "threshold": 0.5, "metrics": "roc_auc,ap"}
    options.pop("count", None)
    plain = ff.compare(log, engine="polars", **options)
    monkeypatch.setattr(PairJoin, "run", None)  # Only the kernel may rank.
    assert_frame_equal(ff.compare(log, **options), plain)


DIRECTED_METRICS = [metric for metric in CATALOGUE.values() if metric.family == "count" and metric.best]


@pytest.mark.parametrize("metric", [*DIRECTED_METRICS, f_score(0.5), f_score(3)], ids=lambda metric: metric.name)
def test_flagging_one_more_negative_never_improves_a_metric(metric):
    """The search for a threshold relies on this, to look only at the corners of the ROC curve."""
    cells = [
        (tp, fp, negatives - fp, fn)
        for tp in (0, 1, 9)
        for fn in (0, 2, 30)
        for negatives in (1, 4, 40)
        for fp in range(negatives + 1)
    ]
    table = pl.DataFrame(cells, dict.fromkeys(("tp", "fp", "tn", "fn"), pl.Float64), orient="row")
    gain = to_polars_expr(metric.formula(Cells.named())) * (1 if metric.best == "high" else -1)
    steps = table.select(gain.diff().over("tp", "fn", pl.col("fp") + pl.col("tn"))).to_series()
    assert steps.max() <= 1e-15


@pytest.mark.parametrize(
    "goal",
    [
        {"maximize": "positive_likelihood_ratio"},
        {"maximize": "diagnostic_odds_ratio"},
        {"maximize": "accuracy"},
        {"maximize": "kappa", "subject_to": "flag_rate<=0.4"},
        {"maximize": "precision", "subject_to": "flag_rate>=0.4"},
        {"maximize": "recall", "subject_to": ["fp<=3", "precision>=0.2"]},
        {"maximize": "specificity", "subject_to": "fpr>0.3"},
        {"maximize": "fp"},
        {"cost_fp": 0, "cost_fn": 1},
        {"cost_fp": 5, "cost_fn": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("weight", [None, "weight"])
def test_the_best_threshold_is_that_of_a_search_at_every_score(goal, weight):
    rng = np.random.default_rng(0)
    rows = 4000
    log = pl.DataFrame({"key": rng.integers(300, size=rows), "label": rng.random(rows) < 0.2})
    log = log.with_columns(score=rng.integers(25, size=rows) / 25, weight=rng.integers(3, size=rows) / 2)
    found, plain = (ff.threshold(log, by="key", weight=weight, engine=name, **goal) for name in ("auto", "polars"))
    assert_frame_equal(found, plain)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("seed", range(4))
def test_each_group_is_sorted_as_numpy_sorts_it(dtype, seed):
    rng = np.random.default_rng(seed)
    sizes = np.array([0, 1, 2, 24, 25, 300, 5000, 70_000])
    ends = (sizes + 3).cumsum()  # With gaps between the groups.
    count = ends[-1]
    scores = [
        rng.normal(size=count) * 1e4,
        rng.choice([-1e18, -1, -0.0, 0, 1, 1e18], count),
        np.where(rng.random(count) < 0.01, -1e18, 2.0**23 + rng.integers(1000, size=count)),  # Ties in the high bits.
        rng.choice([-1, 1], count) * 2 ** rng.uniform(-140, 62, count),
    ][seed].astype(dtype)
    if dtype != "i8":
        scores[rng.integers(count, size=20)] = rng.choice([-np.inf, np.inf], 20)
    wanted = scores.copy()
    for start, end in zip(ends - sizes, ends, strict=True):
        wanted[start:end].sort()
    for with_order in (False, True):
        found = scores.copy()
        order = rank_loops.sort_groups(found, ends - sizes, ends, with_order)
        assert np.array_equal(found, wanted)
    assert np.array_equal(scores[order], wanted) and len(set(order)) == count


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_log_loss_keeps_its_precision_over_many_extreme_scores(dtype):
    rng = np.random.default_rng(0)
    scores = np.concatenate([10 ** rng.uniform(-30, 0, 50_000), 1 - 10 ** rng.uniform(-17, 0, 50_000)]).astype(dtype)
    labels = rng.random(len(scores)) < scores * 0.99
    likelihoods = np.where(labels, scores.astype(float), 1 - scores.astype(float))
    wanted = math.fsum(-math.log(max(each, sys.float_info.epsilon)) for each in likelihoods) / len(scores)
    found = ff.evaluate(pl.DataFrame({"label": labels, "score": scores}), metrics="log_loss")["log_loss"].item()
    assert found == pytest.approx(wanted, rel=1e-13)


@pytest.mark.parametrize("seed", range(200, 216))
def test_results_streamed_as_for_a_large_tally_are_the_same(seed, tmp_path, monkeypatch):
    log, options = make_case(seed, tmp_path, monkeypatch)
    call, more = [
        (ff.evaluate, {"metrics": "mcc,roc_auc,ap,ece", "ci": 0.9, "approximate": True}),
        (
            ff.evaluate,
            {"label": "few", "prediction": "p=CASE WHEN flag THEN few ELSE 'a' END", "average": "macro", "ci": 0.9},
        ),
        (ff.curve, {}),
        (ff.calibration, {}),
    ][seed % 4]
    plain = call(log, **options, **more)
    monkeypatch.setattr(load_counts, "LARGE_TALLY", 0)
    assert_frame_equal(call(log, **options, **more), plain)


@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("Europe/Madrid", dt.datetime(2026, 10, 24)),
        ("Asia/Kathmandu", dt.datetime(2026, 2, 28)),
        ("America/St_Johns", dt.datetime(2006, 10, 28)),  # Clocks went back at a minute past midnight.
        ("Africa/Monrovia", dt.datetime(1969, 12, 31)),  # 44 and a half minutes behind UTC.
    ],
)
@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_periods_follow_each_zones_clock(zone, start, unit):
    seconds = np.random.default_rng(0).integers(2 * 86400, size=5000).tolist()
    times = [start.replace(tzinfo=dt.UTC) + dt.timedelta(seconds=second) for second in seconds]
    log = pl.DataFrame({"ts": [*times, None], "label": True, "prediction": True})
    log = log.cast({"ts": pl.Datetime(unit, "UTC")})
    local = [time.astimezone(ZoneInfo(zone)).replace(tzinfo=None) for time in times]
    for period, truncate in (("day", dt.datetime.date), ("hour", lambda time: time.replace(minute=0, second=0))):
        found = ff.evaluate(log, by=f"ts:{period}", timezone=zone).select(f"ts_{period}", "n")
        assert dict(found.rows()) == Counter([*map(truncate, local), None])


@pytest.mark.parametrize("bad", [-1.0, np.nan, np.inf, None])
def test_a_bad_weight_is_refused_where_statistics_vouch_for_other_row_groups(bad, tmp_path):
    weights = [1.0, 2.0] * 149 + [bad, 3.0]
    table = pa.table({"label": [True, False] * 150, "prediction": [True] * 300, "w": weights, "id": range(300)})
    path = tmp_path / "log.parquet"
    pq.write_table(table, path, row_group_size=100)
    with pytest.raises(ff.FourfoldError, match="a weight must be"):
        ff.evaluate(path, weight="w")
    assert ff.evaluate(path, weight="w", where="id < 298").select("tp", "fp").row(0) == (149, 298)


def test_ranking_in_passes_stays_exact(tmp_path, monkeypatch):
    make_log(1, 20_000).drop_nulls("many").write_parquet(tmp_path / "log.parquet", row_group_size=3000)
    whole = ff.evaluate(tmp_path, by="many", metrics="roc_auc,ap", engine="duckdb")
    reads = []
    iter_jobs = readers.FileReader.iter_jobs

    def record_read(reader):
        reads.append(reader)
        return iter_jobs(reader)

    monkeypatch.setattr(readers.FileReader, "iter_jobs", record_read)
    assert_frame_equal(ff.evaluate(tmp_path, by="many", metrics="roc_auc,ap", memory="60KB"), whole)
    assert len(reads) > 4  # The counts, the slices' sizes, and several passes.


def test_row_groups_that_statistics_rule_out_are_not_decoded(tmp_path):
    days = [dt.datetime(2026, 1, 1)] * 100 + [dt.datetime(2026, 1, 2)] * 100
    table = pa.table({"ts": days, "label": [True, False] * 100, "prediction": [True] * 200})
    path = tmp_path / "log.parquet"
    pq.write_table(table, path, row_group_size=100)
    damaged = bytearray(path.read_bytes())
    start = pq.read_metadata(path).row_group(0).column(1).data_page_offset
    damaged[start : start + 16] = b"\xff" * 16
    path.write_bytes(damaged)
    assert ff.evaluate(path, where="ts >= '2026-01-02'").select("tp", "fp").row(0) == (50, 50)
    with pytest.raises(ff.FourfoldError, match=r"log\.parquet"):
        ff.evaluate(path, where="ts >= '2026-01-01'")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_bin_table_agrees_with_a_binary_search(dtype):
    rng = np.random.default_rng(0)
    edges = np.unique(
        np.concatenate([rng.normal(size=300), 1 - 0.5 ** np.arange(30), [0, np.inf, 1e-45]]).astype(dtype)
    )
    extremes = np.array([-np.inf, -0.0, np.finfo(dtype).max, np.finfo(dtype).min], dtype)
    scores = np.concatenate([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf), extremes])
    for some_edges in (edges[::70].copy(), edges):
        binner = Binner(some_edges)
        found = binner.bins[binner.encode(scores, None) - 2]
        assert found.tolist() == np.searchsorted(some_edges, scores, "right").tolist()


@pytest.mark.parametrize(
    "values",
    [
        pl.Series(["a" * length + end for length in range(40) for end in ("", "\0", "b", "é")]),
        pl.Series([bytes([number % 256]) * (number // 256) + b"!" * (number < 256) * number for number in range(5000)]),
        pl.Series([-(2**63), -1, 0, 1, 2**63 - 1, *(number << 40 for number in range(1, 5000))]),
        pl.Series(range(2**20 - 3000, 2**20 + 3000), dtype=pl.Int32),
        pl.Series(sorted({"a" * at + "b" + "a" * (length - at) for length in range(40) for at in range(length + 1)})),
        pl.Series([0, 2**63, 2**64 - 1], dtype=pl.UInt64),
        pl.Series([-128, -1, 127], dtype=pl.Int8),
        pl.Series([-(2**100), 2**100], dtype=pl.Int128),
        pl.Series([dt.date(1, 1, 1), dt.date(2026, 3, 1)]),
        pl.Series([-np.inf, 0.0, 5e-324, 0.7]),
    ],
    ids=lambda values: str(values.dtype),
)
@pytest.mark.parametrize("expected", [0, 100_000])
def test_a_dictionary_gives_each_distinct_value_one_code(values, expected):
    rows = values.extend_constant(None, 1).sample(30_000, with_replacement=True, seed=0)
    dictionary = Dictionary(rows.dtype)
    dictionary.table.expect(expected)
    coded = [dictionary.encode(part) for part in (rows[:7], rows[7:7], rows[7:])]
    assert pl.concat(part.decode() for part in coded).to_list() == rows.to_list()
    assert len(dictionary) == len({None, *rows})


@pytest.mark.parametrize(("dtype", "highest"), [(pl.Int8, 127), (pl.UInt8, 255)])
def test_a_key_may_reach_the_top_of_its_type(dtype, highest):
    log = pl.DataFrame({"key": [0, highest] * (1 << 18), "label": 1, "prediction": 1}).cast({"key": dtype})
    assert ff.evaluate(log, by="key")["key"].to_list() == [0, highest]


@pytest.mark.parametrize("seed", range(5))
def test_two_boolean_columns_are_counted_without_grouping(seed):
    rows = np.random.default_rng(seed).choice([True, False, None], (200, 2)).tolist()
    frame = pl.DataFrame(rows, {"label": pl.Boolean, "prediction": pl.Boolean}, orient="row")
    cells = [rows.count(cell) for cell in ([True, True], [False, True], [False, False], [True, False])]
    unscored = rows.count([True, None]) + rows.count([False, None])
    wanted = (sum(label is None for label, _ in rows), unscored, *cells)
    assert ff.evaluate(frame, engine="polars").select("unlabelled", "unscored", "tp", "fp", "tn", "fn").row(0) == wanted


def test_the_polars_engine_gives_the_same_with_dictionary_codes(tmp_path):
    path = tmp_path / "log.parquet"
    make_log(2, 200_000).write_parquet(path, compression="uncompressed")
    options = {"by": "few,many", "where": "long LIKE '%view'"}
    assert_frame_equal(ff.evaluate(path, engine="polars", **options), ff.evaluate(path, engine="duckdb", **options))


def test_an_expression_may_fail_on_rows_that_the_filter_leaves_out(tmp_path):
    pl.DataFrame({"k": [2**63 - 1, 1, 1], "label": True, "prediction": True}).write_parquet(tmp_path / "log.parquet")
    assert ff.evaluate(tmp_path, by="z=k * 4", where="k < 5").select("z", "tp").rows() == [(4, 2)]


def test_times_within_one_microsecond_are_one_slice(engine):
    times = pl.Series([1, 1, 2, 2]).cast(pl.Datetime("ns"))
    log = pl.DataFrame({"label": [1, 0, 1, 0], "score": [0.9, 0.1, 0.1, 0.9], "t": times})
    assert ff.evaluate(log, by="t", metrics="roc_auc", engine=engine).select("n", "roc_auc").rows() == [(4, 0.5)]


def test_128_bit_integers_are_left_to_polars(tmp_path):
    log = pl.DataFrame(
        {"label": True, "prediction": [True, False, True], "big": pl.Series([1, None, 5], dtype=pl.Int128)}
    )
    log.write_parquet(tmp_path / "log.parquet")
    assert ff.evaluate(log, where="big > 2").select("tp", "fn").row(0) == (1, 0)
    assert ff.evaluate(tmp_path, skip_unreadable=True).select("tp", "fn").row(0) == (2, 1)


def test_a_time_of_infinity_may_be_filtered_out(tmp_path):
    rows = "VALUES (TIMESTAMP '2026-03-04', true, true), (TIMESTAMP 'infinity', true, true)"
    duckdb.sql(f"FROM ({rows}) AS log(t, label, prediction)").write_parquet(str(tmp_path / "log.parquet"))
    found = ff.evaluate(tmp_path, by="t:month", where="t < '2100-01-01'")
    assert found.select("t_month", "tp").rows() == [(dt.date(2026, 3, 1), 1)]


@pytest.mark.parametrize(("where", "slices", "uses_polars"), [("part = 0", 10, True), ("part > 0", 990, False)])
def test_few_of_many_keys_are_left_to_polars(where, slices, uses_polars, monkeypatch):
    log = pl.DataFrame({"id": range(1000), "part": np.arange(1000) % 100, "label": True, "prediction": True})
    monkeypatch.setattr(accumulator, "MANY_VALUES", 100)
    calls = []
    count_tables = PolarsEngine.count_tables
    monkeypatch.setattr(PolarsEngine, "count_tables", lambda *args: calls.append(1) or count_tables(*args))
    assert ff.evaluate(log, by="id", where=where)["tp"].to_list() == [1] * slices
    assert bool(calls) == uses_polars


def test_periods_stay_right_once_their_quarter_hours_are_too_many(monkeypatch):
    monkeypatch.setattr(steps, "_MAX_QUARTERS", 300)
    monkeypatch.setattr(readers, "BATCH_ROWS", 100)
    times = [dt.datetime(1990, 1, 1) + dt.timedelta(hours=31 * number) for number in range(2000)]
    found = ff.evaluate(pl.DataFrame({"t": times, "label": True, "prediction": True}), by="t:month")
    assert dict(found.select("t_month", "n").rows()) == Counter(time.date().replace(day=1) for time in times)
