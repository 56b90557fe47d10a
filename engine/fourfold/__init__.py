"""Evaluate classifiers, per segment, over prediction logs of any size.

import fourfold as ff

ff.evaluate("logs/", by=["model_version", "country"], metrics=["precision", "f2"])
"""

import importlib
from typing import TYPE_CHECKING

from fourfold.errors import FourfoldError, StoreBusyError

if TYPE_CHECKING:
    from fourfold import expr as expr
    from fourfold.analysis.catalogue_table import metrics as metrics
    from fourfold.analysis.comparing.comparison import compare as compare
    from fourfold.analysis.comparing.explanation import explain as explain
    from fourfold.analysis.comparing.search import find as find
    from fourfold.analysis.confusion import matrix as matrix
    from fourfold.analysis.demonstration import demo as demo
    from fourfold.analysis.evaluation import evaluate as evaluate
    from fourfold.analysis.printing.standalone import sql as sql
    from fourfold.analysis.queries import install_macros as install_macros
    from fourfold.analysis.queries import query as query
    from fourfold.analysis.scoring.best_threshold import threshold as threshold
    from fourfold.analysis.scoring.curves import curve as curve
    from fourfold.analysis.scoring.reliability import calibration as calibration
    from fourfold.analysis.tallies import Tally as Tally
    from fourfold.analysis.tallies import tally as tally
    from fourfold.nightly.batch import run as run
    from fourfold.nightly.template import init as init
    from fourfold.render.html import report as report

__version__ = "0.1.0"

# Each name's module. They load on first use, so that `fourfold --help` imports no engine.
_HOMES = {
    "Tally": "analysis.tallies",
    "calibration": "analysis.scoring.reliability",
    "compare": "analysis.comparing.comparison",
    "explain": "analysis.comparing.explanation",
    "find": "analysis.comparing.search",
    "init": "nightly.template",
    "report": "render.html",
    "run": "nightly.batch",
    "curve": "analysis.scoring.curves",
    "demo": "analysis.demonstration",
    "evaluate": "analysis.evaluation",
    "install_macros": "analysis.queries",
    "matrix": "analysis.confusion",
    "metrics": "analysis.catalogue_table",
    "query": "analysis.queries",
    "sql": "analysis.printing.standalone",
    "tally": "analysis.tallies",
    "threshold": "analysis.scoring.best_threshold",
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
