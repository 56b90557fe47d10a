"""Every engine's name has a class, whose capabilities choose how the work is done."""

from dataclasses import replace
from typing import get_args

import pytest

from fourfold.engines.base import Engine
from fourfold.engines.duckdb_engine import DuckDBEngine
from fourfold.engines.registry import create_spilling_engine, load_engine_class
from fourfold.engines.scan_error import ScanError
from fourfold.inputs.log import Log
from fourfold.ir.expressions import raise_error
from fourfold.ir.queries import Relation
from fourfold.options.settings import DEFAULT_SETTINGS
from fourfold.options.table import EngineName


@pytest.mark.parametrize("name", get_args(EngineName))
def test_every_engine_can_keep_the_rows_of_a_join(name):
    engine_class = load_engine_class(name)
    assert engine_class.materialize is not Engine.materialize


def test_only_the_default_engine_uses_the_kernel():
    assert [name for name in get_args(EngineName) if load_engine_class(name).uses_kernel] == ["auto"]


@pytest.mark.parametrize("name", ["auto", "polars", "duckdb"])
def test_duckdb_takes_what_does_not_fit_in_memory(name):
    with Log(replace(DEFAULT_SETTINGS, engine=name)) as log, create_spilling_engine(log) as engine:
        assert isinstance(engine, DuckDBEngine)


def test_an_error_that_our_query_raises_comes_back_without_the_databases_words():
    query = Relation("range(1)", {}).select((), {"x": raise_error("fourfold: a rule was broken")})
    with Log(DEFAULT_SETTINGS) as log, DuckDBEngine(log) as engine, pytest.raises(ScanError) as raised:
        engine.run(query)
    assert str(raised.value) == "a rule was broken"
