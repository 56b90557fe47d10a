"""Which of the shared options `compare`, `explain` and `find` take. The command line reads this without an engine."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from fourfold.options.table import Average, CutOptions, LogOptions, Names, OrderOptions, ScoreOptions

# A value of the `on` key, or a range of them: "v1", a date, "2026-11-01..2026-11-07".
SideValue: TypeAlias = Any


class ExplainOptions(LogOptions, CutOptions, OrderOptions, total=False):
    metrics: Names | None
    beta: float | Sequence[float] | None
    average: Average | None


class FindOptions(ExplainOptions, total=False):
    ci: float | None


class CompareOptions(FindOptions, ScoreOptions, total=False):
    pass
