import ast
import inspect
import pydoc
import subprocess
import sys
from pathlib import Path

import pytest

import fourfold as ff
from fourfold.options.table import OPTIONS
from tests import interface

FUNCTIONS = [name for name in ff.__all__ if inspect.isfunction(getattr(ff, name))]


@pytest.fixture(scope="module")
def current():
    return interface.promises(interface.current())


def test_nothing_leaves_the_public_interface(current):
    assert sorted(interface.pinned() - current) == []


def test_whatever_joins_the_public_interface_is_pinned(current):
    assert sorted(current - interface.pinned()) == [], "if these are meant to be public, run `make generated`"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_in_the_module_of_its_name_and_describes_each_parameter(name):
    function = getattr(ff, name)
    docstring = inspect.getdoc(function)
    assert function.__module__ == f"fourfold.api.{name}"
    assert f"ff.{name}(" in docstring.partition(">>>")[2]
    assert [each for each in inspect.signature(function).parameters if f"\n    {each}: " not in docstring] == []


def test_help_shows_every_shared_option_with_its_type_default_and_meaning():
    parameters = inspect.signature(ff.evaluate).parameters
    assert list(parameters) == ["log", "require", *OPTIONS]
    assert (parameters["bins"].annotation, parameters["bins"].default) == (int, 10)
    assert (parameters["sheet"].annotation, parameters["sheet"].default) == (str | None, None)
    page = pydoc.render_doc(ff.evaluate, renderer=pydoc.plaintext)
    assert "weight: 'Column | None' = None" in page
    assert "timezone: str = 'UTC'" in page
    assert "timezone: The zone in which days and hours begin. Default: UTC." in page


@pytest.mark.parametrize("name", ["evaluate", "compare", "report", "tally"])
def test_the_stub_that_editors_read_has_each_option_and_its_meaning(name):
    stub = ast.parse(Path(ff.__file__).with_suffix(".pyi").read_text("utf-8"))
    (definition,) = (node for node in stub.body if getattr(node, "name", None) == name)
    parameters = [each.arg for each in (*definition.args.args, *definition.args.kwonlyargs)]
    assert parameters == list(inspect.signature(getattr(ff, name)).parameters)
    assert all(f"\n    {each}: " in ast.get_docstring(definition) for each in parameters)


def test_a_function_s_own_description_of_an_option_replaces_the_table_s():
    assert inspect.signature(ff.tally).parameters["bins"].default is None
    assert inspect.getdoc(ff.tally).count("    bins: ") == 1
    assert "Default: precision, recall, fpr, f1." in inspect.getdoc(ff.curve)


def test_evaluate_does_not_import_the_public_tally():
    """`Tally` imports the functions that take it, so the reverse would be a cycle."""
    script = (
        "import sys, polars, fourfold\n"
        "fourfold.evaluate(polars.DataFrame({'label': [1], 'prediction': [1]}))\n"
        "assert 'fourfold.api.tally' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
