"""Evaluate classifiers, per slice, over prediction logs of any size.

import fourfold as ff

ff.evaluate("logs/", by=["model_version", "country"], metrics=["precision", "f2"])
"""

import importlib

from fourfold.errors import FourfoldError, StoreBusyError
from fourfold.version import __version__ as __version__

# Type checkers and editors read these names from __init__.pyi, which `make generated` writes.
__all__ = [
    "Cells",
    "FourfoldError",
    "StoreBusyError",
    "Tally",
    "calibration",
    "compare",
    "curve",
    "demo",
    "disparity",
    "estimate",
    "evaluate",
    "explain",
    "expr",
    "find",
    "init",
    "install_macros",
    "matrix",
    "metric",
    "metrics",
    "plot",
    "query",
    "report",
    "run",
    "sql",
    "tally",
    "threshold",
    "verify",
]


def __getattr__(name: str) -> object:
    """Import a public name on first use, so that `fourfold --help` loads no engine."""
    if name not in __all__:
        raise AttributeError(f"module 'fourfold' has no attribute {name!r}")
    if name == "expr":
        return importlib.import_module("fourfold.expr")
    # Each function is in the module of its name, and each class is beside its function.
    module = {"Cells": "metric", "Tally": "tally"}.get(name, name)
    return getattr(importlib.import_module(f"fourfold.api.{module}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
