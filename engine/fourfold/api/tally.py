"""`tally`: counts that outlive their log."""

from dataclasses import replace
from typing import Any, Unpack

import polars as pl

from fourfold.analysis.evaluate import evaluate
from fourfold.analysis.load_counts import count_source, held_recipe, held_tally, settings_for
from fourfold.counts import tally as counting
from fourfold.counts.spec import EVERYTHING, Needs
from fourfold.errors import FourfoldError
from fourfold.ir.to_polars import cols
from fourfold.options.table import Average, EvaluateOptions, Names, Source, TallyOptions


class _Options(TallyOptions, total=False):
    average: Average | None


class Tally:
    """What one pass over a log leaves. Tallies add, and stand in for a log in every function."""

    def __init__(self, counts: counting.Tally) -> None:
        self._tally = counts
        if counts.recipe.positive:
            _ = counts.rule  # A third label is an error now, not at some later evaluation.

    @property
    def keys(self) -> tuple[str, ...]:
        return self._tally.recipe.key_names

    @property
    def rows(self) -> int:
        """How many rows were counted, unlabelled and unscored ones included."""
        return self._tally.rows

    def evaluate(self, **options: Unpack[EvaluateOptions]) -> pl.DataFrame:
        """Metrics by the tally's own keys, or by those in `by`; `by=[]` gives the overall row."""
        return evaluate(self, **options)

    def roll_up(self, by: Names = ()) -> "Tally":
        """The tally by fewer, or coarser, keys."""
        return tally(self, by=by)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self._tally + other._tally) if isinstance(other, Tally) else NotImplemented

    def __radd__(self, other: object) -> "Tally":
        """Lets `sum` start from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        """Whether both hold the same counts, but for the rounding of sums."""
        if not isinstance(other, Tally):
            return NotImplemented
        try:
            counting.sum_tallies([self._tally, other._tally])
        except FourfoldError:
            return False
        mine, theirs = (
            {(part, frozenset(by)): frame for (part, by), frame in side._tally.tables.items()} for side in (self, other)
        )
        return mine.keys() == theirs.keys() and all(_same(mine[name], theirs[name]) for name in mine)

    __hash__: Any = None

    def __repr__(self) -> str:
        return f"<fourfold.Tally of {self.rows:,} rows by {', '.join(self.keys) or 'nothing'}>"


def _same(left: pl.DataFrame, right: pl.DataFrame) -> bool:
    both = counting.stacked([left, right])
    dimensions = [name for name in both.columns if name not in counting.AMOUNTS]
    a, b = (counting.summed(half).sort(cols(dimensions)) for half in (both[: left.height], both[left.height :]))
    return a.select(cols(dimensions)).equals(b.select(cols(dimensions))) and all(
        a[name].is_close(b[name], rel_tol=1e-12, abs_tol=1e-12).all() for name in a.columns if name not in dimensions
    )


def tally(log: Source, **options: Unpack[_Options]) -> Tally:
    """Count a log once, to add, roll up and evaluate later.

    Where there is a score, the tally keeps it binned, unless `approximate=False` says that only counts are wanted.
    """
    if options.get("by") is None and held_tally(log) is None and (recipe := held_recipe(log)):
        options["by"] = recipe.key_names  # A store's tally keeps every key.
    settings = settings_for(log, options, _Options)
    needs = replace(EVERYTHING, bands=settings.bins) if options.get("bins") else EVERYTHING
    return Tally(count_source(log, settings, Needs(squares=True) if options.get("approximate") is False else needs))
