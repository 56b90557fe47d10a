"""`demo`: write a believable fraud log and evaluate it."""

from pathlib import Path

import polars as pl

from fourfold.analysis.evaluate import evaluate
from fourfold.inputs.demo_log import write_demo_log
from fourfold.options import table as options
from fourfold.options.settings import whole

DEMO_KEYS = ("model_version", "country")
DEMO_METRICS = ("precision", "recall", "f2")


def write_demo(rows: int, out: options.Path) -> None:
    write_demo_log(Path(out), whole(1)("--rows", rows))


def demo(rows: int = 1_000_000, out: options.Path = "fourfold-demo") -> pl.DataFrame:
    """Write four weeks of card-fraud predictions to the folder `out`, and evaluate them by model and country."""
    write_demo(rows, out)
    return evaluate(out, by=DEMO_KEYS, metrics=DEMO_METRICS)
