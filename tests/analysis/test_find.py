from itertools import product

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from benchmarks import alarms
from fourfold.analysis.find.slice_cube import SliceCube
from fourfold.inputs.demo_log import PLANTED_SLICE, write_demo_log
from tests.compared_logs import expand_rows, make_counted_log
from tests.messages import collect_notes

KEYS = ["country", "device", "channel"]
GRID = list(product(["BR", "US", "DE", None], ["ios", "android", "web"], [1, 2]))
GOOD, FAIR, BAD = (800, 100, 9000, 200), (650, 100, 9000, 350), (400, 100, 9000, 600)


def grid(get_cells):
    """A log with every combination of the keys, each with the cells that `get_cells` gives its values."""
    return make_counted_log(KEYS, *((*keys, get_cells(*keys)) for keys in GRID))


def versions(before, after):
    return pl.concat([grid(before).with_columns(version=1), grid(after).with_columns(version=2)])


def find(log, **options):
    return ff.find(log, **({"by": KEYS, "count": "rows", "metrics": "recall"} | options))


def bad_in_brazil_on_ios(country, device, _):
    return BAD if (country, device) == ("BR", "ios") else GOOD


def test_one_fault_is_one_finding_with_neither_parents_nor_children():
    result = find(grid(bad_in_brazil_on_ios))
    assert result.columns == ["slice", *KEYS, "n", "metric", "value", "reference", "excess_errors", "p_value"]
    assert result.drop("p_value").rows() == [
        ("country,device", "BR", "ios", None, 20_200, "recall", 0.4, 0.8, pytest.approx(800))
    ]


def test_findings_are_ranked_by_errors_not_by_certainty_and_null_is_a_value():
    def cells(country, device, channel):
        if (country, device, channel) == ("BR", "ios", 1):
            return (300, 100, 9000, 700)
        return FAIR if country is None else GOOD

    result = find(grid(cells))
    assert result.select("slice", *KEYS).rows() == [("country", None, None, None), (",".join(KEYS), "BR", "ios", 1)]
    rest = (17 * 800 + 300) / 18_000
    assert result["excess_errors"][0] == pytest.approx(6000 * (rest - 0.65))
    assert result["p_value"][0] > result["p_value"][1]


@pytest.mark.parametrize(
    ("metric", "errors"), [("fnr", 800), ("accuracy", 800), ("mcc", 800), ("f1", 1400 - 3000 * 300 / 1900)]
)
def test_each_kind_of_metric_counts_its_errors(metric, errors):
    # For F1: 1,400 errors, where the rest have 300 for each 1,900 of 2TP + FP + FN, of which it has 3,000.
    result = find(grid(bad_in_brazil_on_ios), metrics=metric)
    assert result.select("country", "device", "excess_errors").rows() == [("BR", "ios", pytest.approx(errors))]


def test_depth_and_min_rows_bound_the_slices():
    log = grid(bad_in_brazil_on_ios)
    assert find(log, depth=1).select(KEYS).rows() == [("BR", None, None)]
    assert find(log, min_rows=20_201).select(KEYS).rows() == [("BR", None, None)]
    assert find(log, min_rows=10**6).is_empty()


def test_weights_move_the_values_but_add_no_evidence():
    log = grid(bad_in_brazil_on_ios)
    plain, heavy = find(log), find(log.with_columns(weight=50.0), weight="weight")
    assert_frame_equal(heavy, plain.with_columns(pl.col("excess_errors") * 50), rel_tol=1e-6, abs_tol=0)


def test_with_arms_a_slice_that_was_always_bad_is_no_finding():
    log = versions(
        bad_in_brazil_on_ios, lambda *keys: FAIR if keys[:2] == ("US", "web") else bad_in_brazil_on_ios(*keys)
    )
    result = find(log, on="version", baseline=1)
    assert result.select(*KEYS, "value", "reference").rows() == [("US", "web", None, 0.65, 0.8)]


def test_a_fall_everywhere_is_one_overall_finding_unless_a_slice_fell_further():
    even = find(versions(lambda *_: GOOD, lambda *_: FAIR), on="version", baseline=1)
    assert even.select("slice", "excess_errors").rows() == [("overall", pytest.approx(24 * 150))]
    log = versions(lambda *_: GOOD, lambda *keys: BAD if keys[:2] == ("BR", "ios") else FAIR)
    assert find(log, on="version", baseline=1).select(KEYS).rows() == [("BR", "ios", None)]


def test_every_engine_and_a_tally_agree(engine, tmp_path):
    log = grid(bad_in_brazil_on_ios)
    expand_rows(log).write_parquet(tmp_path / "log.parquet")
    assert_frame_equal(find(tmp_path, count=None, engine=engine), find(ff.tally(log, by=KEYS, count="rows"), by=None))


def test_the_log_is_scanned_once():
    batches = []

    def record_batch(batch):
        batches.append(batch.height)
        return batch

    log = grid(bad_in_brazil_on_ios)
    watched = log.lazy().map_batches(record_batch, projection_pushdown=False, slice_pushdown=False)
    ff.evaluate(watched, by=KEYS, count="rows", engine="polars")
    evaluated = sum(batches)
    assert find(watched, engine="polars").height == 1
    assert sum(batches) == 2 * evaluated > 0


def test_sparse_and_dense_sums_match_a_group_by():
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"a": random.integers(3000, size=500), "b": random.integers(40, size=500)}).with_columns(
        cell=random.integers(4, size=500), size=random.integers(1, 9, 500), b=pl.col("b").replace(3, None)
    )
    cube = SliceCube.from_frame(rows, ["a", "b"], "cell", ["size"], 4)
    for grouping, keys in (((1,), ["b"]), ((0, 1), ["a", "b"])):
        cells = [pl.col("size").filter(cell=cell).sum().alias(str(cell)) for cell in range(4)]
        expected = rows.group_by(keys).agg(cells).sort(keys, nulls_last=True).drop(keys).to_numpy()
        slice_ids, sums = cube.sum_grouping(grouping)
        assert (sums[:, 0] == expected).all()
        assert (cube.sum_slices(grouping, slice_ids[::2])[:, 0] == expected[::2]).all()


def test_a_multiclass_task_is_searched_by_accuracy():
    log = pl.DataFrame({"kind": [*"ab"] * 150, "label": [*"xyz"] * 100}).with_columns(
        prediction=pl.when(kind="a").then("label").otherwise(pl.lit("x"))
    )
    result = ff.find(log, by="kind", average="macro")
    assert result.select("kind", "metric", "excess_errors").rows() == [("b", "accuracy", pytest.approx(100))]


@pytest.mark.parametrize("metric", [None, "recall"])
def test_the_demos_planted_regression_comes_first(tmp_path, metric):
    write_demo_log(tmp_path, 300_000)
    with collect_notes():
        result = ff.find(
            tmp_path, on="model_version", baseline="v1", by="country,device,channel,merchant", metrics=metric
        )
    assert result["slice"].to_list() == ["country,device"]
    assert result.select(*PLANTED_SLICE).row(0, named=True) == PLANTED_SLICE


@pytest.mark.parametrize("with_arms", [False, True])
def test_nothing_is_found_where_nothing_is_planted(with_arms):
    assert alarms.false_findings(60, sides=with_arms) <= 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": None}, "needs keys to search"),
        ({"by": "channel", "on": "channel", "baseline": 1}, "beside the `on=` key"),
        ({"baseline": 1}, "Say what to compare"),
        ({"metrics": "roc_auc"}, "needs a count metric"),
        ({"metrics": "prevalence"}, "that can be worse"),
        ({"slicing": "cube"}, "`depth=` in place of `slicing=`"),
        ({"depth": 0}, "`depth=` takes a whole number"),
        ({"by": "value=country"}, "is a column of the result"),
        ({"by": [f"k{index}=channel" for index in range(20)], "depth": 5}, "over 5,000 groupings"),
    ],
)
def test_bad_searches_are_refused(options, message):
    with pytest.raises(ff.FourfoldError, match=message):
        find(grid(lambda *_: GOOD), **options)


def test_a_score_for_each_class_makes_accuracy_the_default():
    log = pl.DataFrame({"g": ["x", "y", "z"], "label": "cat", "cat": [0.9, 0.1, 0.9], "dog": 0.5, "rows": 500})
    found = ff.find(log, by="g", score=["cat", "dog"], count="rows")
    assert found.select("g", "metric", "value").rows() == [("y", "accuracy", 0.0)]
