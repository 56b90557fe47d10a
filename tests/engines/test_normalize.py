"""Values are formatted once for each distinct value, with the result that formatting every row would give."""

import polars as pl
import pytest

from fourfold.binding.labels import class_text
from fourfold.engines.normalize import map_distinct_values
from fourfold.ir.expressions import column


@pytest.mark.parametrize("name", ["flag", "*", "value"])
@pytest.mark.parametrize(
    ("values", "expected"),
    [([], []), ([None], [None]), ([True], ["true"]), ([False, None, True, False], ["false", None, "true", "false"])],
)
def test_booleans_become_text(name, values, expected):
    text = map_distinct_values(pl.Series(name, values, pl.Boolean), class_text(column(name), "boolean"))
    assert (text.name, text.dtype, text.to_list()) == (name, pl.String, expected)
