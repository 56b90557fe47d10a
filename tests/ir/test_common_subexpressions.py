"""The SQL that an engine runs names what its formulas repeat."""

import duckdb
import pytest

from fourfold.binding.score_grid import grid_binning
from fourfold.ir.expressions import call, column, when
from fourfold.ir.queries import Relation
from fourfold.ir.sql.dialects import DUCKDB, SPARK
from fourfold.ir.sql.statements import to_sql


def selecting(formula, values="(1)", name="x"):
    return Relation(f"(VALUES {values}) AS listed(own)", {name: "own"}).select(made={"result": formula})


@pytest.mark.parametrize("is_float32", [False, True])
def test_a_scores_bin_is_short_enough_for_sparks_parser(is_float32):
    binned = grid_binning(2, is_float32=is_float32).stand_in(call("nan_to_null", column("x")))
    assert len(to_sql(selecting(binned), SPARK)) < 2500


@pytest.mark.parametrize("name", ["x", "ff_part_1"])
def test_repeats_within_repeats_do_not_multiply(name):
    doubled = column(name).cast("float64")
    for _ in range(40):
        doubled = doubled + doubled
    query = to_sql(selecting(doubled - column(name), name=name), DUCKDB)
    assert duckdb.sql(query).fetchall() == [(2.0**40 - 1,)]


def test_a_part_that_could_fail_stays_behind_its_guard():
    number = (column("x").cast("float64") + 1.0) * 2.0
    query = selecting(when(column("x").ne("none"), number * number), "('2'), ('none')")
    assert duckdb.sql(to_sql(query, DUCKDB)).fetchall() == [(36.0,), (None,)]
