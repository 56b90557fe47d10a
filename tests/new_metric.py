"""The metric that CONTRIBUTING.md adds, as it is written there."""

import re
from contextlib import contextmanager
from pathlib import Path

from fourfold.formulas.catalogue import CATALOGUE, count_metrics

NAME = "fowlkes_mallows"


@contextmanager
def add_metric():
    guide = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text("utf-8")
    exec(re.search(r"```py\n(.*?)```", guide, re.DOTALL)[1], dict(vars(count_metrics)))
    try:
        yield
    finally:
        del CATALOGUE[NAME]
