"""The best threshold against brute force, and thresholds that are passed back."""

import csv
import io
from datetime import UTC, date, datetime
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

import fourfold as ff
from tests.messages import collect_warnings
from tests.scored_logs import (
    CELLS,
    SCORES,
    assert_holds,
    assert_same,
    cells_by_hand,
    known,
    printed,
    rows_of,
    scored_log,
    written,
)

# Each goal's options, and its gain by hand: None where it is undefined or a condition fails.
GOALS = {
    "f1": ({}, lambda tp, fp, tn, fn: 2 * tp / (2 * tp + fp + fn) if tp + fp + fn else None),
    "informedness": (
        {"maximize": "informedness"},
        lambda tp, fp, tn, fn: tp / (tp + fn) - fp / (fp + tn) if (tp + fn) * (fp + tn) else None,
    ),
    "budget": (
        {"maximize": "recall", "subject_to": ["precision>=0.4", "flag_rate<=0.5"]},
        lambda tp, fp, tn, fn: tp / (tp + fn) if tp and 3 * tp >= 2 * fp and tp + fp <= tn + fn else None,
    ),
    "cost": ({"cost_fp": 1, "cost_fn": 3}, lambda tp, fp, tn, fn: -(fp + 3 * fn)),
}


def brute_force(log, gain, weight):
    best_gain = best_cells = None
    for score in known(log)["score"].cast(pl.Float64).unique().sort():
        cells = cells_by_hand(log, score, weight)
        value = gain(*map(Fraction, cells.values()))
        if value is not None and (best_gain is None or value >= best_gain):
            best_gain, best_cells = value, cells
    return best_cells or dict.fromkeys(CELLS)


@pytest.mark.parametrize("goal", GOALS)
def test_the_best_threshold_is_that_of_brute_force(goal, engine, tmp_path):
    log = scored_log("float32", rows=150)
    options, gain = GOALS[goal]
    path = written(tmp_path, log)
    for weight in (None, "weight"):
        result = ff.threshold(path, by="g", slicing="each", weight=weight, engine=engine, **options)
        assert result.height == 7
        for row in result.rows(named=True):
            assert_holds(row, brute_force(rows_of(log, row, ["g"]), gain, weight))
            assert (row["threshold"] is None) == (row["reason"] is not None) == (row["tp"] is None)


def test_ties_go_to_the_higher_threshold(engine):
    log = pl.DataFrame({"label": [1, 0, 0, 1, 0], "score": [0.9, 0.8, 0.7, 0.6, 0.1]})
    assert ff.threshold(log, engine=engine).select("threshold", "f1").row(0) == (0.9, 2 / 3)


def test_an_unmet_condition_gives_null_a_reason_and_the_warning_of_optimism():
    with collect_warnings() as warnings:
        result = ff.threshold(pl.DataFrame({"label": [0, 1], "score": [0.9, 0.8]}), subject_to="precision>=0.9")
    assert result.select("threshold", "reason").row(0) == (None, "no threshold meets precision>=0.9")
    assert any("optimistic" in warning for warning in warnings)


def test_the_reason_tells_an_undefined_metric_from_an_unmet_condition():
    log = pl.DataFrame({"g": [0, 0, 1, 1], "label": [0, 0, 0, 1], "score": [0.9, 0.8, 0.9, 0.8]})
    assert ff.threshold(log, by="g", maximize="recall", subject_to="flag_rate<=0.1")["reason"].to_list() == [
        "recall is undefined: no positives",
        "no threshold meets flag_rate<=0.1",
    ]


@pytest.mark.parametrize(
    "keys", [{}, {"by": "lift=upper(g)"}, {"by": "g,h", "slicing": "rollup"}], ids=["none", "computed", "rollup"]
)
def test_no_other_column_of_a_result_is_taken_for_a_key(keys):
    log = scored_log().with_columns(cost=1.0, reason=pl.lit("none"))
    best = ff.threshold(log, cost_fp=1, cost_fn=2, metrics="f2,tpr", ci=0.9, **keys)
    finest = best.filter(slice="g,h") if "slicing" in keys else best
    again = ff.evaluate(log, by=keys.get("by"), threshold_table=best)
    assert_same(again, finest.select(pl.col(CELLS).fill_null(0)))


def test_a_condition_on_an_intervals_end_asks_for_evidence():
    log = pl.DataFrame({"label": [1, 1, 0, 0], "score": [0.9, 0.5, 0.5, 0.1], "rows": [2, 90, 8, 50]})
    thresholds = [
        ff.threshold(log, count="rows", maximize="precision", subject_to=condition)["threshold"].item()
        for condition in ("precision>=0.8", "precision_low>=0.8")
    ]
    assert thresholds == [0.9, 0.5]


def test_a_condition_met_exactly_holds_whatever_the_weights_scale(engine):
    log = pl.DataFrame({"label": [0] * 3 + [1] * 27, "score": np.arange(30, 0, -1) / 30})
    for scale in (1, 0.1, 0.7, 1 / 3, 0.013):
        weighted = log.with_columns(weight=scale)
        assert ff.threshold(weighted, weight="weight", subject_to="precision>=0.9", engine=engine)["recall"].item() == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cost_fp": 1}, "both `cost_fp=` and `cost_fn=`"),
        ({"cost_fp": -1, "cost_fn": 1}, "from 0 up"),
        ({"maximize": "roc_auc"}, "does not depend on a threshold"),
        ({"subject_to": "precision"}, "precision>=0.9"),
        ({"subject_to": "n>5"}, "does not depend on the threshold"),
    ],
)
def test_goals_that_mean_nothing_are_refused(options, words):
    with pytest.raises(ff.FourfoldError, match=words):
        ff.threshold(scored_log(), **options)


@pytest.mark.parametrize("scores", SCORES)
def test_the_printed_threshold_gives_the_same_cells(scores, cli, tmp_path):
    log = scored_log(scores).with_columns(h=pl.int_range(pl.len()) % 9)
    path = written(tmp_path, log)
    as_json, as_csv, as_table = (
        cli("threshold", path, "--by", "h", "--maximize", "accuracy", "--format", form)
        for form in ("json", "csv", "table")
    )
    texts = zip(csv.DictReader(io.StringIO(as_csv.stdout)), as_table.stdout.splitlines()[2:11], strict=True)
    for row, (in_csv, line) in zip(as_json.rows(), texts, strict=True):
        assert float(row["threshold"]) == float(in_csv["threshold"]) == float(line.split()[1])
        assert_holds(row, cells_by_hand(log.filter(h=row["h"]), float(row["threshold"])))
    again = cli("evaluate", path, "--where", "h = 8", f"--threshold={line.split()[1]}", "--format", "json")
    assert_holds(again.rows()[0], {name: row[name] for name in CELLS})


def test_a_float32_that_text_would_round_twice_is_still_its_own_threshold():
    score = np.float32(7.038531e-26)
    scores = np.float32([np.nextafter(score, np.float32(0)), score, np.nextafter(score, np.float32(1))])
    result = ff.curve(pl.DataFrame({"label": [1, 1, 1], "score": scores}), all_thresholds=True)
    assert result["threshold"].cast(pl.Float32).to_list() == scores.tolist()


@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
def test_a_written_table_of_thresholds_gives_the_same_cells(form, engine, cli, tmp_path):
    path = written(tmp_path, scored_log("signed float32"), scored_log("float32", seed=1))
    table = tmp_path / f"thresholds.{form}"
    assert cli("threshold", path, "--by", "g,h", "--maximize", "accuracy", "--output", table).exit_code == 0
    best = ff.threshold(path, by="g,h", maximize="accuracy").select("g", "h", pl.col(CELLS).fill_null(0))
    assert_same(ff.evaluate(path, by="g,h", threshold_table=table, engine=engine), best)
    assert_same(ff.evaluate(path, threshold_table=table, engine=engine), best.select(CELLS).sum())


KEYS = {
    "text that looks like numbers": ("k", ["02134", "1.10", "1.1"]),
    "text that looks like formulas": ("k", ["=1+1", "-x", "@a,b"]),
    "text that looks like nothing": ("k", ["NA", " a ", None]),
    "empty text": ("k", ["", "a", "b"]),
    "booleans": ("k", [True, False, None]),
    "floats": ("k", [0.1, 2.0, None]),
    "dates": ("k", [date(2026, 1, 1), date(2026, 1, 2), None]),
    "hours": ("k:hour", [datetime(2026, 1, 1, hour, 30, tzinfo=UTC) for hour in (0, 5, 23)]),
    "bins": ("k:18/40/65/80", [3, 18, 90]),
}


@pytest.mark.parametrize("kind", KEYS)
def test_a_table_joins_on_keys_of_any_kind_without_naming_them(kind, cli, tmp_path):
    key, values = KEYS[kind]
    log = pl.DataFrame({"k": values * 2, "label": [1, 1, 1, 0, 0, 0], "score": [0.2, 0.5, 0.8, 0.1, 0.4, 0.7]})
    path = written(tmp_path, log)
    table = tmp_path / "thresholds.csv"
    assert cli("threshold", path, "--by", key, "--output", table).exit_code == 0
    for engine in ("polars", "duckdb"):
        assert ff.evaluate(path, threshold_table=table, engine=engine).select(CELLS).row(0) == (3, 0, 3, 0)
    assert printed(path, threshold_table=table).select(CELLS).row(0) == (3, 0, 3, 0)


def test_a_logged_threshold_gives_the_same_cells(engine, tmp_path):
    log = scored_log("float32")
    best = ff.threshold(log, by="g")
    path = written(tmp_path, log.join(best.select("g", logged="threshold"), on="g", nulls_equal=True))
    expected = best.select("g", pl.col(CELLS).fill_null(0))
    assert_same(ff.evaluate(path, by="g", threshold_column="logged", engine=engine), expected)
    assert_same(printed(path, by="g", threshold_column="logged"), expected)
    assert ff.matrix(path, threshold_column="logged", engine=engine)["n"].to_list() == [
        best[cell].sum() for cell in ("tn", "fp", "fn", "tp")
    ]


def test_a_row_with_no_threshold_is_unscored_but_still_ranked(engine):
    log = pl.DataFrame({"g": ["a", "a", "b", "b"], "label": [1, 0, 1, 0], "score": [0.9, 0.1, 0.05, 0.5]})
    table = pl.DataFrame({"g": ["a"], "threshold": [0.5]})
    result = ff.evaluate(log, threshold_table=table, metrics="f1,roc_auc", engine=engine)
    assert result.select("n", "unscored", "n_scored", "roc_auc").row(0) == (2, 2, 4, 0.5)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"g": ["a", "a"], "threshold": [0.1, 0.2]}, "two thresholds"),
        ({"region": ["a"], "threshold": [0.1]}, "which the log lacks"),
        ({"h": [0.5], "threshold": [0.1]}, "holds fractions"),
        ({"g": ["a"], "limit": [0.1]}, "threshold"),
        ({"g": ["a"], "threshold": ["high"]}, "high"),
    ],
)
def test_a_table_that_cannot_be_joined_is_refused(table, words):
    with pytest.raises(ff.FourfoldError, match=words):
        ff.evaluate(scored_log(), threshold_table=pl.DataFrame(table))


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
def test_whatever_keys_are_written_are_read_back(tmp_path, cli, suffix):
    keys = [
        " =x",
        "=b",
        "'=b",
        "''=b",
        "'a",
        "a",
        " a",
        "a\t",
        "",
        None,
        "NA",
        "# c",
        'q"\n,',
        "007",
        "shop",
        "\tz",
        "z\u00a0",
        "Total",
    ]
    scores = [(index + 1) / 100 for index in range(len(keys))]
    positives = pl.DataFrame({"shop": keys, "label": 1, "score": scores})
    log = pl.concat([positives, positives.with_columns(label=0, score=pl.col("score") - 0.005)])
    for some in (log, log.filter(pl.col("shop").is_in(["Total", " =x", "'=b", "z\u00a0"]))):
        some.write_parquet(tmp_path / "log.parquet")
        cuts = tmp_path / f"cuts.{suffix}"
        assert cli("threshold", tmp_path / "log.parquet", "--by", "shop", "-o", cuts).exit_code == 0
        result = ff.evaluate(some, threshold_table=cuts, engine="duckdb")
        assert result.select("n", "accuracy").row(0) == (some.height, 1.0)
