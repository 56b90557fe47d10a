"""Every shape on a small log, under pytest-benchmark: `pytest benchmarks`."""

import polars as pl
import pytest

from benchmarks.agreement import disagreements
from benchmarks.measure import Measurement, Trial, measure
from benchmarks.report import judge_targets, summary
from benchmarks.seeded_logs import Shelf
from benchmarks.shape import Way
from benchmarks.shapes import SHAPES

WAYS = [pytest.param(shape, way, id=f"{shape.name}/{way.name}") for shape in SHAPES.values() for way in shape.ways]


@pytest.fixture(scope="session")
def shelf(tmp_path_factory):
    return Shelf(tmp_path_factory.mktemp("logs"), rows=20_000)


@pytest.mark.parametrize(("shape", "way"), WAYS)
def test_a_way_repeats_its_answer(benchmark, shelf, tmp_path, shape, way):
    trial = Trial(way, shelf.fetch(way.log or shape.log), tmp_path)
    trial.run()
    first, *_ = trial.finish()
    benchmark.group = shape.name
    trial.result = benchmark.pedantic(way.run, (trial.subject,), setup=trial.reset, rounds=3)
    last, *_ = trial.finish()
    assert not disagreements([(Way("first", way.run), first), (Way("last", way.run), last)])


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_the_ways_of_a_shape_agree(shelf, shape):
    measurements = measure(shape, shape.ways, shelf, repeats=None)
    assert not disagreements((each.way, each.table) for each in measurements)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_targets_name_ways_of_their_shape(shape):
    named = {name for target in shape.targets for name in (target.way, *target.against)}
    assert named <= {way.name for way in shape.ways}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_no_ratio_of_times_is_taken_from_a_cold_run(shape):
    timed = {name for target in shape.targets if target.measure != "memory" for name in (target.way, *target.against)}
    assert not [way.name for way in shape.ways if way.once and way.name in timed]


def test_the_summary_takes_each_speed_against_the_fastest_peer():
    seconds = {"headline": (1, 9, 8, 7, 10), "no-keys": (4, 2, 9, 9, 9), "text-key": (1, 5, 3, 5, 5)}
    seconds["store"] = (1, 90, 90, 90, 90)  # Not a main shape.
    verdicts = []
    for name, times in seconds.items():
        ways = zip(SHAPES[name].ways, times, strict=False)
        verdicts += judge_targets(SHAPES[name], [Measurement(way, time, 1, None, None, {}) for way, time in ways])
    assert "over 3 main shapes: headline 7.00x, median 3.00x, worst 0.50x (no-keys)." in summary(verdicts)
    assert "Targets met: 3 of 4." in summary(verdicts)


@pytest.mark.parametrize(
    ("size", "cells"), [(0.095, ("9.5% of the log", "<= 10%", "yes")), (0.19, ("19.0% of the log", "<= 10%", "NO"))]
)
def test_a_store_is_held_to_a_tenth_of_its_log(size, cells):
    shape = SHAPES["store-year"]
    (verdict,) = judge_targets(shape, [Measurement(shape.ways[0], 1, 1, None, None, {}, size)])
    assert verdict.format_cells() == cells


@pytest.mark.parametrize(
    "other",
    [
        {"key": ["a", "b"], "tp": [50_000_000, 50_000_001]},
        {"key": ["a", "b"], "tp": [50_000_000, None]},
        {"key": ["a", "b"], "fp": [50_000_000, 50_000_000]},
        {"key": ["a"], "tp": [50_000_000]},
    ],
)
def test_a_wrong_count_or_a_missing_row_or_column_is_a_disagreement(other):
    table = pl.DataFrame({"key": ["a", "b"], "tp": [50_000_000, 50_000_000]})
    assert disagreements([(Way("one", pl.DataFrame), table), (Way("other", pl.DataFrame), pl.DataFrame(other))])
