"""Every shape on a small log, under pytest-benchmark: `pytest benchmarks`."""

import polars as pl
import pytest

from benchmarks.agreement import disagreements
from benchmarks.measure import Trial, measure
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
    first = trial.table
    benchmark.group = shape.name
    last = benchmark.pedantic(way.run, (trial.subject,), setup=trial.reset, rounds=3)
    assert not disagreements([(Way("first", way.run), first), (Way("last", way.run), last)])


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_the_ways_of_a_shape_agree(shelf, shape):
    measurements = measure(shape, shape.ways, shelf, repeat=1, in_process=True)
    assert not disagreements((each.way, each.table) for each in measurements)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_targets_name_ways_of_their_shape(shape):
    named = {name for target in shape.targets for name in (target.way, *target.against)}
    assert named <= {way.name for way in shape.ways}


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
