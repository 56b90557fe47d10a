"""`cluster`: intervals that allow for several rows of one unit, in the commands that read a log."""

import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from benchmarks.clusters import measure_coverage
from fourfold.engines import unit_rows
from tests.clustered_logs import clustered_log, compute_margins, f1, get_margins, make_units, recall
from tests.messages import collect_notes, collect_warnings

LOG = clustered_log(0)


def evaluate(log, **options):
    return ff.evaluate(log, **{"cluster": "user", "ci": 0.95, "metrics": "f1", **options})


def approx(values):
    return pytest.approx(values, rel=1e-5)


def test_reference_values(engine):
    log = make_units(*[(4, 0, 5, 1), (0, 2, 6, 2), (1, 0, 9, 0), (12, 1, 7, 0)] * 10)
    (row,) = evaluate(log, metrics="f1,recall", engine=engine).to_dicts()
    assert (row["n"], row["n_clusters"], row["f1"]) == (500, 40, 0.85)
    ends = [row[name] for name in ("f1_low", "f1_high", "recall_low", "recall_high")]
    assert ends == pytest.approx([0.7589, 0.9068, 0.7535, 0.9169], abs=5e-5)


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_unit_is_summed_across_files_for_each_grouping(engine, tmp_path, weight):
    LOG.head(700).write_parquet(tmp_path / "a.parquet")
    LOG.tail(-700).write_csv(tmp_path / "b.csv")
    options = {"by": "country,band=age:50", "slicing": "rollup", "weight": weight, "engine": engine}
    table = evaluate(tmp_path, **options)
    assert table.height == 7
    for row in table.to_dicts():
        rows = LOG.filter(pl.col("country") == row["country"]) if row["country"] else LOG
        if row["band"]:
            rows = rows.filter((pl.col("age") < 50) == (row["band"] == table["band"].drop_nulls()[0]))
        assert (row["n"], row["n_clusters"]) == (rows.height, rows["user"].n_unique())
        assert get_margins(row, "f1") == approx(compute_margins(rows, f1, weight=weight))
    independent = ff.evaluate(tmp_path, metrics="f1", **options)
    assert_frame_equal(table.select(independent.columns), independent)


def test_several_passes_give_what_one_does(engine, monkeypatch):
    log = LOG.with_columns(user=pl.when(pl.col("user") >= 20).then(pl.format("u{}", "user")))
    options = {"metrics": "f1", "cluster": "user", "by": "country", "engine": engine, "memory": "100KB"}
    calls = [
        lambda: ff.evaluate(log, ci=0.95, **options),
        lambda: ff.compare(log, against="old", **options),
        lambda: ff.disparity(log, on="version", **options),
    ]
    in_one = [call() for call in calls]
    monkeypatch.setattr(unit_rows, "MIN_PASS_BYTES", 0)
    for call, expected in zip(calls, in_one, strict=True):
        assert_frame_equal(call(), expected)


def test_the_ways_to_write_the_same_units_agree():
    expected = evaluate(LOG, by="country")
    counted = LOG.group_by("user", "country", "label", "prediction").len()
    assert_frame_equal(evaluate(counted, by="country", count="len"), expected)
    in_parts = LOG.with_columns(shop=pl.format("s{}", pl.col("user") // 20), till=pl.col("user") % 20)
    assert_frame_equal(evaluate(in_parts, by="country", cluster="shop,till"), expected)
    as_words = LOG.with_columns(pl.col("label", "prediction").replace_strict({True: "ok", False: "fraud"}))
    assert_frame_equal(evaluate(as_words, by="country", positive="ok"), expected)
    twice = pl.concat([LOG.with_row_index("id")] * 2)
    assert_frame_equal(evaluate(twice, by="country", unique="id"), expected)
    labels = twice.head(LOG.height).select("id", "label")
    assert_frame_equal(evaluate(twice.head(LOG.height).drop("label"), by="country", labels=labels, id="id"), expected)


@pytest.mark.parametrize("weight", [None, "w"])
def test_units_of_one_row_change_no_interval(weight):
    options = {"metrics": "precision,f1,mcc,flag_rate", "by": "country", "weight": weight, "ci": 0.95}
    table = ff.evaluate(LOG.with_row_index("row"), cluster="row", **options)
    assert table["n_clusters"].equals(table["n"])
    assert_frame_equal(table.drop("n_clusters"), ff.evaluate(LOG, **options))


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_row_with_no_id_is_a_unit_of_its_own(engine, weight):
    log = LOG.with_columns(user=pl.when(pl.col("user") >= 60).then("user"))
    with collect_notes() as notes:
        (row,) = evaluate(log, engine=engine, weight=weight).to_dicts()
    assert row["n_clusters"] == log["user"].null_count() + log["user"].drop_nulls().n_unique()
    assert get_margins(row, "f1") == approx(compute_margins(log, f1, weight=weight))
    assert any(f"is null on {log['user'].null_count()} rows" in text for text in notes)


def test_an_id_that_is_nearly_always_null_gets_a_warning():
    with collect_warnings() as warnings:
        evaluate(LOG.with_columns(user=pl.when(pl.col("user") < 9).then("user")))
    assert len(warnings) == 1 and "is null on" in warnings[0]


@pytest.mark.parametrize("misses", [0, 10])
def test_single_negatives_do_not_hide_that_positives_come_in_fives(misses):
    """Five equal rows of a fraudster say no more than one does."""
    fraudsters = np.array([(1, 0, 0, 0)] * 40 + [(0, 0, 0, 1)] * misses)
    others = [(0, 0, 1, 0)] * 3000 + [(0, 1, 0, 0)] * 30
    (fives,) = evaluate(make_units(*5 * fraudsters, *others), metrics="balanced_accuracy").to_dicts()
    (ones,) = ff.evaluate(make_units(*fraudsters, *others), metrics="balanced_accuracy", ci=0.95).to_dicts()
    assert fives["balanced_accuracy_low"] == pytest.approx(ones["balanced_accuracy_low"], abs=0.002)


def test_metrics_that_need_no_label_count_the_units_of_all_rows():
    (row,) = evaluate(LOG.drop("label"), metrics="flag_rate").to_dicts()
    assert row["n_clusters"] == LOG["user"].n_unique()
    expected = compute_margins(LOG, lambda cells: cells[True,] / (cells[True,] + cells[False,]), ["prediction"])
    assert get_margins(row, "flag_rate") == approx(expected)


def test_of_several_classes_accuracy_and_micro_averages_have_an_interval():
    log = LOG.with_columns(label=pl.col("age") % 3, prediction=(pl.col("age") + (pl.col("label") != pl.col("old"))) % 3)
    correct = log.with_columns(is_correct=pl.col("label") == pl.col("prediction"))
    expected = compute_margins(correct, lambda cells: cells[True,] / (cells[True,] + cells[False,]), ["is_correct"])
    (row,) = evaluate(log, metrics="accuracy,f1", average="micro").to_dicts()
    assert get_margins(row, "accuracy") == approx(expected)
    assert get_margins(row, "f1") == approx(expected)
    for average in ("macro", "none"):
        with collect_notes() as notes:
            assert evaluate(log, average=average)["f1_low"].is_null().all()
        assert any("there is no interval for f1" in text for text in notes)


def test_a_metric_with_no_clustered_interval_has_null_ends_and_the_reason(cli, tmp_path):
    LOG.write_parquet(path := tmp_path / "log.parquet")
    names = ["roc_auc", "average_precision", "log_loss", "mean_score"]
    (row,) = evaluate(path, metrics=["f1", *names]).to_dicts()
    assert all(row[name] is not None and row[f"{name}_low"] is row[f"{name}_high"] is None for name in names)

    plain = ff.evaluate(path, metrics="f1", ci=0.95).row(0, named=True)
    ratio = (row["f1_high"] - row["f1_low"]) / (plain["f1_high"] - plain["f1_low"])
    text = " ".join(cli("evaluate", path, "--cluster", "user", "--ci", "0.95", "--metric", "f1,auc").output.split())
    assert "there is no interval for auc" in text
    assert f"{ratio:.2f} times as wide for f1" in text


def test_compare_takes_each_side_by_its_own_units_and_names_those_on_both(engine):
    with collect_notes() as notes:
        table = ff.compare(
            LOG, on="version", baseline="v1", metrics="f1,roc_auc,score_drift", cluster="user", engine=engine
        )
    old, new = (LOG.filter(version=version) for version in ("v1", "v2"))
    (old_low, old_high), (new_low, new_high) = compute_margins(old, f1), compute_margins(new, f1)
    expected = math.hypot(new_low, old_high), math.hypot(new_high, old_low)
    assert get_margins(table.row(0, named=True), "change") == approx(expected)
    assert table.tail(2).select("change_low", "change_high", "p_value").null_count().row(0) == (2, 2, 2)
    assert any(text.startswith(f"{len(set(old['user']) & set(new['user']))} values of user have") for text in notes)


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_paired_comparison_sums_each_units_joint_cells(engine, weight):
    def change(cells):
        new, old = (
            {
                (label, flag): sum(v for k, v in cells.items() if (k[0], k[side]) == (label, flag))
                for label, flag, _ in cells
            }
            for side in (1, 2)
        )
        return f1(new) - f1(old)

    options = {"metrics": "f1", "cluster": "user", "by": "country", "weight": weight, "engine": engine}
    by_columns = ff.compare(LOG, against="old", **options)
    for row in by_columns.to_dicts():
        rows = LOG.filter(country=row["country"])
        assert get_margins(row, "change") == approx(
            compute_margins(rows, change, ["label", "prediction", "old"], weight)
        )
    new = LOG.with_row_index("id").with_columns(version=pl.lit("v2"))
    both = pl.concat([new, new.with_columns(version=pl.lit("v1"), prediction="old")])
    by_rows = ff.compare(both, on="version", baseline="v1", pair_by="id", **options)
    assert_frame_equal(by_rows.drop("version"), by_columns)


def build_search_log(seed):
    """Every fraudster makes eight payments in one country, on any device, and is caught on all or none."""
    rng = np.random.default_rng(seed)
    country = rng.integers(0, 10, 1500)
    caught = rng.random(1500) < np.where(country == 3, 0.5, 0.8)
    users = pl.DataFrame({"user": range(1500), "country": country, "label": True, "prediction": caught})
    log = pl.concat([users.with_columns(region=rng.integers(0, 40, 1500))] * 8)
    return log.with_columns(device=rng.choice(["ios", "web"], log.height))


def test_find_keeps_the_real_fault_and_drops_those_of_chance(engine):
    log, options = build_search_log(0), {"by": "country,region,device", "metrics": "recall", "engine": engine}
    assert ff.find(log, **options).height > 5
    assert ff.find(log, cluster="user", **options).select("slice", "country").rows() == [("country", 3)]


def test_find_compares_with_the_rest_though_units_are_in_both():
    """Its p-value, corrected for two slices, comes from a z-score that is lower by as much as the margin is wider."""
    log = LOG.with_columns(prediction=pl.col("prediction") & ((pl.col("country") == "DE") | (pl.col("score") > 0.3)))
    p_values = [
        ff.find(log, by="country", metrics="recall", **each)["p_value"].item() for each in ({}, {"cluster": "user"})
    ]
    as_arms = log.with_columns(one=pl.lit("all"))
    options = {"on": "country", "baseline": "DE", "by": "one", "metrics": "recall", "cluster": "user"}
    margins = [compute_margins(log.filter(country=country), recall) for country in ("BR", "DE")]
    change = ff.compare(as_arms, **options).row(0, named=True)
    assert get_margins(change, "change")[1] == approx(math.hypot(margins[0][1], margins[1][0]))
    assert p_values[0] < p_values[1] / 10
    assert p_values[1] / 2 == pytest.approx(ff.find(as_arms, **options)["p_value"].item(), rel=0.5)


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_group_is_set_against_the_rest_though_units_are_in_both(engine, weight):
    log = LOG.with_columns(group=pl.col("age") % 3, user=pl.when(pl.col("user") >= 20).then("user"))
    table = ff.disparity(log, on="group", by="country", metrics="recall", cluster="user", weight=weight, engine=engine)
    for row in table.to_dicts():
        rows, is_own = log.filter(country=row["country"]), pl.col("group") == row["group"]
        own, rest = (compute_margins(rows.filter(each), recall, weight=weight) for each in (is_own, ~is_own))
        assert get_margins(row, "difference") == approx((math.hypot(own[0], rest[1]), math.hypot(own[1], rest[0])))


def test_the_report_has_the_clustered_intervals(tmp_path):
    options = {"by": "country,day", "on": "version", "baseline": "v1", "metrics": "f1,roc_auc", "cluster": "user"}
    page = ff.report(LOG, output=tmp_path / "report.html", **options).read_text()
    (row,) = evaluate(LOG).to_dicts()
    assert f"{row['f1_low']:.3f}" in page and f"{row['f1_high']:.3f}" in page
    assert "allow for several rows of one <bdi>user</bdi>" in " ".join(page.split())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evaluate(LOG, cluster="usr"), "no column 'usr'"),
        (lambda: evaluate(LOG.with_columns(user=pl.lit("1.15e+18"))), "rounds ids"),
        (lambda: evaluate(ff.tally(LOG)), "counted without `cluster"),
        (lambda: ff.sql(table="log", cluster="user"), "takes no `cluster"),
        (lambda: ff.find(LOG, by="country", against="old", cluster="user"), "not paired"),
        (
            lambda: ff.compare(LOG, on="version", baseline="v1", metrics="auc", max_drop=0.1, cluster="user"),
            "no interval",
        ),
    ],
)
def test_what_cannot_allow_for_clusters_is_refused(call, message):
    with pytest.raises(ff.FourfoldError, match=message):
        call()


def test_clustered_intervals_cover_where_those_of_independent_rows_do_not():
    coverage = measure_coverage(units=100, sizes="poisson", correlation=0.4, prevalence=0.3, draws=400)
    assert coverage["independent"].max() < 0.8
    assert 0.93 <= coverage["clustered"].mean() <= 0.98
