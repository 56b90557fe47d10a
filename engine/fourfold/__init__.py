"""Evaluate classifiers, per slice, over prediction logs of any size.

import fourfold as ff

ff.evaluate("logs/", by=["model_version", "country"], metrics=["precision", "f2"])
"""

import importlib
from typing import TYPE_CHECKING

from fourfold.errors import FourfoldError, StoreBusyError
from fourfold.version import __version__ as __version__

if TYPE_CHECKING:
    from fourfold import expr as expr
    from fourfold.api.calibration import calibration as calibration
    from fourfold.api.compare import compare as compare
    from fourfold.api.curve import curve as curve
    from fourfold.api.demo import demo as demo
    from fourfold.api.disparity import disparity as disparity
    from fourfold.api.estimate import estimate as estimate
    from fourfold.api.evaluate import evaluate as evaluate
    from fourfold.api.explain import explain as explain
    from fourfold.api.find import find as find
    from fourfold.api.init import init as init
    from fourfold.api.install_macros import install_macros as install_macros
    from fourfold.api.matrix import matrix as matrix
    from fourfold.api.metric import Cells as Cells
    from fourfold.api.metric import metric as metric
    from fourfold.api.metrics import metrics as metrics
    from fourfold.api.plot import plot as plot
    from fourfold.api.query import query as query
    from fourfold.api.report import report as report
    from fourfold.api.run import run as run
    from fourfold.api.sql import sql as sql
    from fourfold.api.tally import Tally as Tally
    from fourfold.api.tally import tally as tally
    from fourfold.api.threshold import threshold as threshold
    from fourfold.api.verify import verify as verify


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

if not TYPE_CHECKING:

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
