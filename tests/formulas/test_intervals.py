"""Intervals: reference values, measured coverage, and how counts and weights bear on them."""

import itertools

import duckdb
import numpy as np
import polars as pl
import pytest

import fourfold as ff
from benchmarks.coverage import World, coverage
from fourfold.formulas.catalogue import CATALOGUE
from tests.messages import collect_notes
from tests.scored_logs import CELLS, PROBABILITY, RANKING, assert_same, known, printed, scored_log, written

COUNT_METRICS = [metric.name for metric in CATALOGUE.values() if metric.reads_flags]

# By (tp, fp, tn, fn) and what a negative row weighs.
REFERENCE = {
    ((8, 2, 89, 1), None): {
        "precision": (0.4902, 0.9433),
        "recall": (0.5650, 0.9801),
        "accuracy": (0.9155, 0.9897),
        "f1": (0.5704, 0.9487),
        "f0_5": (0.5317, 0.9536),
        "f2": (0.5856, 0.9638),
        "balanced_accuracy": (0.7734, 0.9857),
        "mcc": (0.5477, 0.9409),
        "kappa": (0.5225, 0.9392),
    },
    ((8, 2, 89, 1), 1): {"precision": (0.4940, 0.9616)},
    ((8, 2, 89, 1), 100): {"f1": (0.0108, 0.2351)},
    ((10, 0, 90, 0), None): {"f1": (0.7721, 1), "mcc": (0.7630, 1)},
    ((0, 2, 95, 3), None): {"f1": (0, 0.6058), "mcc": (-0.0530, 0.5826)},
}


def aggregated_log(tables, negative_weight=1):
    """An aggregated log with a slice for each (tp, fp, tn, fn)."""
    tables = np.asarray(tables)
    columns = {"label": [1, 0, 0, 1], "prediction": [1, 1, 0, 0], "weight": [1, negative_weight, negative_weight, 1]}
    tiled = {name: np.tile(values, len(tables)) for name, values in columns.items()}
    return pl.DataFrame(tiled | {"table": np.arange(tables.size) // 4, "rows": tables.ravel()})


@pytest.mark.parametrize(("cells", "weight"), REFERENCE)
def test_reference_intervals(cells, weight, engine, tmp_path):
    path = written(tmp_path, aggregated_log([cells], weight or 1))
    expected = REFERENCE[cells, weight]
    options = {"count": "rows", "weight": "weight" if weight else None, "metrics": list(expected), "ci": 0.95}
    results = [ff.evaluate(path, engine=engine, **options)]
    if engine == "duckdb":
        results.append(printed(path, **options))
    for result in results:
        for name, ends in expected.items():
            assert result.select(f"{name}_low", f"{name}_high").row(0) == pytest.approx(ends, abs=5.1e-5), name


@pytest.mark.parametrize("weight", [None, "weight"])
def test_every_defined_metric_of_edge_tables_has_a_finite_interval_around_it(weight, tmp_path):
    path = written(tmp_path, aggregated_log(list(itertools.product([0, 1, 7, 10**6, 10**12], repeat=4)), 100))
    options = {"by": "table", "count": "rows", "weight": weight, "metrics": COUNT_METRICS, "ci": 0.95}
    result = ff.evaluate(path, **options)
    for name in COUNT_METRICS:
        value, low, high = (result[name + end].to_numpy() for end in ("", "_low", "_high"))
        assert (np.isnan(value) == np.isnan(low)).all() and not result[name].is_nan().any(), name
        value, low, high = (each[~np.isnan(value)] for each in (value, low, high))
        lowest, highest = CATALOGUE[name].range
        assert ((lowest <= low) & (low <= value) & (value <= high) & (high <= highest) & np.isfinite(high)).all(), name
    options["metrics"] = ["precision", "mcc", "diagnostic_odds_ratio"]
    in_sql = printed(path, **options)[::25]
    assert_same(in_sql, result[::25].select(in_sql.columns), 1e-6)


@pytest.mark.parametrize("sampling", [1, 20])
def test_binary_intervals_cover_93_to_98_percent(sampling):
    random = np.random.default_rng(0)
    tables, truths = [], []
    for rows, prevalence, (recall, alarms) in itertools.product((100, 1000), (0.3, 0.05), ((0.6, 0.4), (0.85, 0.1))):
        tp, fp, fn = prevalence * recall, prevalence * alarms, prevalence * (1 - recall)
        tn = 1 - tp - fp - fn
        kept = np.array([tp, fp / sampling, tn / sampling, fn])
        tables.append(random.multinomial(rows, kept / kept.sum(), 1000))
        mcc = (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
        truths += [(2 * tp / (2 * tp + fp + fn), mcc)] * 1000
    log = aggregated_log(np.concatenate(tables), sampling)
    weight = "weight" if sampling > 1 else None
    result = ff.evaluate(log, by="table", count="rows", weight=weight, metrics="f1,mcc", ci=0.95)
    for name, truth in zip(("f1", "mcc"), map(pl.Series, np.array(truths).T), strict=True):
        assert 0.93 <= ((result[f"{name}_low"] <= truth) & (result[f"{name}_high"] >= truth)).mean() <= 0.98


@pytest.mark.parametrize("sampling", [1, 20])
def test_averaged_intervals_cover_93_to_98_percent(sampling):
    worlds = [World(3, 60, True), World(4, 1000, False), World(10, 300, True)]
    parts = [
        coverage(World(w.classes, w.rows, w.skewed, sampling=sampling), "macro", ["f1", "mcc"], 500) for w in worlds
    ]
    for covered in pl.concat(parts).group_by("metric").mean()["covered"]:
        assert 0.93 <= covered <= 0.98


def test_many_small_classes_do_not_bias_the_interval_away():
    assert coverage(World(100, 1500, skewed=True), "macro", ["f1"], 60)["covered"].item() >= 0.9


def test_a_mean_over_many_classes_of_a_row_or_two_has_no_interval(engine):
    log = pl.DataFrame({"label": np.arange(60) // 2, "prediction": np.arange(60) // 3})
    with collect_notes() as notes:
        row = ff.evaluate(log, average="macro", metrics="f1,mcc", ci=0.95, engine=engine).row(0, named=True)
    assert row["f1"] > 0 and row["f1_low"] is None and row["f1_high"] is None
    assert row["mcc_low"] < row["mcc"] < row["mcc_high"]
    assert any("f1 has no sound interval" in note for note in notes)


@pytest.mark.parametrize(("average", "weight"), [("macro", "weight"), ("micro", None), ("none", "weight")])
def test_printed_sql_gives_the_intervals_of_averages(average, weight, tmp_path):
    path = written(tmp_path, scored_log())
    metrics = "f1,specificity,accuracy"
    options = CLASSES | {"average": average, "weight": weight, "metrics": metrics, "ci": 0.95}
    assert_same(printed(path, **options), ff.evaluate(path, **options), 1e-6)


def test_delongs_interval_is_that_of_its_definition(engine, tmp_path):
    log = scored_log()
    positives, negatives = (known(log).filter(label=label)["score"].to_numpy() for label in (True, False))
    wins = (np.sign(positives[:, None] - negatives) + 1) / 2
    margin = 1.959964 * np.sqrt(sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))
    path = written(tmp_path, log)
    options = {"metrics": "roc_auc,gini", "ci": 0.95}
    for result in (ff.evaluate(path, engine=engine, **options), printed(path, **options)):
        ends = np.array([wins.mean() - margin, wins.mean() + margin])
        assert result.select("roc_auc_low", "roc_auc_high").row(0) == pytest.approx(ends)
        assert result.select("gini_low", "gini_high").row(0) == pytest.approx(2 * ends - 1)


def test_weighted_delong_intervals_cover():
    random = np.random.default_rng(0)
    draws, rows = 500, 200
    labels = random.random(draws * rows) < 0.3
    log = pl.DataFrame(
        {"label": labels, "score": random.normal(labels * 1.0), "w": random.lognormal(0, 0.7, len(labels))}
    )
    result = ff.evaluate(
        log.with_columns(draw=pl.int_range(pl.len()) // rows), by="draw", weight="w", metrics="auc", ci=0.95
    )
    truth = 0.760250  # The normal distribution function at 1 / sqrt(2).
    assert 0.92 <= ((result["auc_low"] <= truth) & (result["auc_high"] >= truth)).mean() <= 0.98


def test_a_metric_with_no_sound_interval_gets_null_and_a_note():
    perfect = pl.DataFrame({"label": [0, 0, 1, 1], "score": [0.1, 0.2, 0.8, 0.9]})
    with collect_notes() as notes:
        result = ff.evaluate(perfect, metrics="roc_auc,ks,ece", ci=0.95)
    assert set(result.select("^.*_(low|high)$").row(0)) == {None}
    assert all(any(name in note and "interval" in note for note in notes) for name in ("roc_auc", "ks", "ece"))


def test_the_terminal_shows_intervals_and_sorts_by_what_is_certainly_bad(cli, tmp_path):
    path = written(tmp_path, aggregated_log([(8, 2, 89, 1), (0, 0, 9, 1), (400, 0, 9, 600)]))
    options = ("evaluate", path, "--by", "table", "--count", "rows", "--ci", 0.95, "--metric", "f1,recall")
    assert "0.84 [0.57, 0.95]" in cli(*options, "--format", "table").stdout
    assert [row["table"] for row in cli(*options, "--sort", "recall_high", "--format", "json").rows()] == [2, 1, 0]


EVERYTHING = ["precision", "f2", "mcc", *RANKING, *PROBABILITY]
CLASSES = {"label": "y=h + rows % 2", "prediction": "p=h * 2", "by": "g"}
COMMANDS = {
    "evaluate": (ff.evaluate, {"by": "g", "metrics": EVERYTHING, "ci": 0.95}),
    "approximate": (ff.evaluate, {"by": "g", "metrics": RANKING, "ci": 0.95, "approximate": True}),
    "macro": (ff.evaluate, CLASSES | {"average": "macro", "metrics": "f1,mcc,accuracy", "ci": 0.95}),
    "matrix": (ff.matrix, CLASSES),
    "curve": (ff.curve, {"by": "h", "all_thresholds": True, "ci": 0.95}),
    "threshold": (ff.threshold, {"by": "g", "ci": 0.95}),
    "calibration": (ff.calibration, {"by": "h", "ci": 0.95}),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_count_of_three_is_three_rows(command, kernel, tmp_path):
    function, options = COMMANDS[command]
    log = scored_log(rows=120)
    path = written(tmp_path, log)
    repeated = log[np.repeat(np.arange(log.height), log["rows"])]
    for weight in (None, "weight"):
        expected = function(repeated, weight=weight, **options)
        for engine in ("auto", "polars", "duckdb"):
            assert_same(function(path, count="rows", weight=weight, engine=engine, **options), expected)


@pytest.mark.parametrize("command", COMMANDS)
def test_scaling_the_weights_changes_no_metric_or_interval(command, kernel, tmp_path):
    function, options = COMMANDS[command]
    log = scored_log(rows=120)
    expected = function(log, weight="weight", **options).drop(*CELLS, "weight", strict=False)
    for engine, scale in (("auto", 1e-9), ("polars", 0.3), ("duckdb", 3e11)):
        path = written(tmp_path / engine, log.with_columns(pl.col("weight") * scale))
        assert_same(function(path, weight="weight", engine=engine, **options), expected, 1e-7)


def test_the_macros_take_weights_and_counts():
    log = aggregated_log([(8, 2, 89, 1)], 100)
    connection = duckdb.connect()
    ff.install_macros(connection)
    connection.register("log", log)
    found = connection.sql("SELECT ff_f1(label, prediction, weight := weight, count := rows) FROM log").fetchall()[0]
    assert found == pytest.approx((16 / 217,))


@pytest.mark.parametrize(
    ("option", "bad"), [*(("weight", bad) for bad in (-1.0, None, np.nan, np.inf)), ("count", 1.5), ("count", -1.0)]
)
def test_a_bad_weight_or_count_is_an_error(option, bad, engine, tmp_path):
    path = written(tmp_path, pl.DataFrame({"label": [1, 0], "score": [0.9, 0.2], "w": [1.0, bad]}))
    with pytest.raises(ff.FourfoldError, match=f"{option}='w' holds"):
        ff.evaluate(path, metrics="f1,roc_auc", engine=engine, **{option: "w"})
