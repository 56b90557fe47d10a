"""Evaluate classifiers, per segment, over prediction logs of any size.

import fourfold as ff

ff.evaluate("logs/", by=["model_version", "country"], metrics=["precision", "f2"])
"""

import importlib
from typing import TYPE_CHECKING

from fourfold.errors import FourfoldError, StoreBusyError

if TYPE_CHECKING:
    from fourfold import expr as expr
    from fourfold.analysis.calibration import calibration as calibration
    from fourfold.analysis.compare import compare as compare
    from fourfold.analysis.curve import curve as curve
    from fourfold.analysis.evaluate import evaluate as evaluate
    from fourfold.analysis.explain import explain as explain
    from fourfold.analysis.find.find import find as find
    from fourfold.analysis.matrix import matrix as matrix
    from fourfold.analysis.metrics import metrics as metrics
    from fourfold.analysis.query import install_macros as install_macros
    from fourfold.analysis.query import query as query
    from fourfold.analysis.sql.standalone_query import sql as sql
    from fourfold.analysis.threshold import threshold as threshold
    from fourfold.api.demo import demo as demo
    from fourfold.api.tally import Tally as Tally
    from fourfold.api.tally import tally as tally
    from fourfold.jobs.init import init as init
    from fourfold.jobs.run import run as run
    from fourfold.render.html import report as report

__version__ = "0.1.0"

# Each name's module. They load on first use, so that `fourfold --help` imports no engine.
_HOMES = {
    "Tally": "api.tally",
    "calibration": "analysis.calibration",
    "compare": "analysis.compare",
    "explain": "analysis.explain",
    "find": "analysis.find.find",
    "init": "jobs.init",
    "report": "render.html",
    "run": "jobs.run",
    "curve": "analysis.curve",
    "demo": "api.demo",
    "evaluate": "analysis.evaluate",
    "install_macros": "analysis.query",
    "matrix": "analysis.matrix",
    "metrics": "analysis.metrics",
    "query": "analysis.query",
    "sql": "analysis.sql.standalone_query",
    "tally": "api.tally",
    "threshold": "analysis.threshold",
}

__all__ = ["FourfoldError", "StoreBusyError", "expr"]
__all__ += list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "expr":
            return importlib.import_module("fourfold.expr")
        if name not in _HOMES:
            raise AttributeError(f"module 'fourfold' has no attribute {name!r}")
        return getattr(importlib.import_module(f"fourfold.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted(__all__)
