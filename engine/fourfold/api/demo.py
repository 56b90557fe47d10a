"""`ff.demo`."""

from pathlib import Path

import polars as pl

from fourfold.api.evaluate import evaluate
from fourfold.forking import check_not_forked
from fourfold.inputs.demo_log import write_demo_log
from fourfold.options.checks import integer_check
from fourfold.options.table import PathLike

DEMO_KEYS = ("model_version", "country")
DEMO_METRICS = ("precision", "recall", "f2")


def demo(rows: int = 1_000_000, out: PathLike = "fourfold-demo") -> pl.DataFrame:
    """Write a synthetic log of four weeks of card-fraud predictions, and evaluate it.

    Args:
        rows: How many predictions to write.
        out: The folder to write them to.

    Returns:
        What `evaluate` gives for precision, recall and F2, by model version and country.

    Example:
        >>> ff.demo(rows=100_000, out="demo-log")
    """
    write_demo(rows, out)
    return evaluate(out, by=DEMO_KEYS, metrics=DEMO_METRICS)


def write_demo(rows: int, out: PathLike) -> None:
    """The first half of `demo`. The command line prints between the two."""
    check_not_forked()
    write_demo_log(Path(out), integer_check(1)("rows", rows))
