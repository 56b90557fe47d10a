"""The SQL that an engine runs computes each common subexpression once."""

import duckdb
import pytest

from fourfold.binding.score_grid import get_grid_binning
from fourfold.ir.expressions import column, when
from fourfold.ir.queries import Relation
from fourfold.ir.sql.dialects import DUCKDB, SPARK
from fourfold.ir.sql.statements import to_sql


def select_from_values(expr, values="(1)", name="x"):
    return Relation(f"(VALUES {values}) AS listed(value)", {name: "value"}).select(computed={"result": expr})


@pytest.mark.parametrize("is_float32", [False, True])
def test_a_scores_bin_is_short_enough_for_sparks_parser(is_float32):
    binned = get_grid_binning(2, is_float32=is_float32).round_within_bin(column("x").nan_to_null())
    assert len(to_sql(select_from_values(binned), SPARK)) < 2500


@pytest.mark.parametrize("name", ["x", "ff_common_1"])
def test_repeats_within_repeats_do_not_multiply(name):
    doubled = column(name).cast("float64")
    for _ in range(40):
        doubled = doubled + doubled
    query = to_sql(select_from_values(doubled - column(name), name=name), DUCKDB)
    assert duckdb.sql(query).fetchall() == [(2.0**40 - 1,)]


def test_a_subexpression_that_could_fail_stays_behind_its_condition():
    number = (column("x").cast("float64") + 1.0) * 2.0
    query = select_from_values(when(column("x").ne("none"), number * number), "('2'), ('none')")
    assert duckdb.sql(to_sql(query, DUCKDB)).fetchall() == [(36.0,), (None,)]
