"""From whatever a command was given to the tally that it works on."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl

from fourfold.counting.exact import Ranking, rank
from fourfold.counting.plan import Plan
from fourfold.counting.recipe import Needs, Part
from fourfold.counting.reuse import reused
from fourfold.counting.scan import count
from fourfold.counting.tally import Tally
from fourfold.formulas.names import ACTUAL, FLAGGED, LABEL, PREDICTED, SLICE
from fourfold.formulas.query import Query
from fourfold.formulas.to_polars import table
from fourfold.formulas.tree import column
from fourfold.logs.keys import Groupings, groupings_of
from fourfold.logs.opening import no_rows, open_log
from fourfold.options import Source
from fourfold.settings import Settings, checked


@dataclass(frozen=True)
class Tallied:
    """A tally and the groupings to show of it. `plan` is there while its log is at hand, for exact ranking."""

    tally: Tally
    settings: Settings
    groupings: Groupings
    plan: Plan | None = None

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key for keys in self.groupings.values() for key in keys))

    @property
    def ids(self) -> tuple[str, ...]:
        """The columns that tell slices apart."""
        return (SLICE, *self.keys) if len(self.groupings) > 1 else self.keys

    def sliced(self, part: Part) -> Query:
        return table(self.tally.sliced(part, self.groupings))

    def sided(self, part: Part) -> Query:
        """A part with ACTUAL, and with FLAGGED if it has predictions."""
        query, rule = self.sliced(part), self.tally.rule
        sides = {ACTUAL: rule.labels.of(column(LABEL))}
        return query.add(
            sides | ({FLAGGED: rule.predictions.of(column(PREDICTED))} if PREDICTED in query.names else {})
        )

    def ranked(self, ranking: Ranking) -> Query:
        """An exact ranking of every slice."""
        assert self.plan is not None
        frames = [
            rank(self.plan, self.tally, ranking, keys).with_columns(pl.lit(name).alias(SLICE))
            for name, keys in self.groupings.items()
        ]
        stacked = pl.concat(frames, how="diagonal_relaxed")
        return table(stacked if SLICE in self.ids else stacked.drop(SLICE))


def held_tally(source: Source) -> Tally | None:
    """The tally that a source is, or wraps."""
    held = vars(source).get("_tally") if type(source).__module__.startswith("fourfold.") else None
    return source if isinstance(source, Tally) else held


def settings_for(source: Source, options: Mapping[str, Any], declared: type) -> Settings:
    """Check a call's options. A tally's own keys, slicing and average stand where none are given."""
    if (tally := held_tally(source)) is not None:
        own: dict[str, Any] = {}
        if options.get("by") is None:
            own = {"by": tally.recipe.key_names, "slicing": tally.recipe.slicing}
        if "average" in declared.__annotations__ and not options.get("positive"):
            own["average"] = tally.recipe.average
        options = own | {name: value for name, value in options.items() if value is not None}
    return checked(options, declared)


@contextmanager
def _counted(source: Source, settings: Settings, needs: Needs) -> Iterator[tuple[Tally, Plan | None]]:
    if (held := held_tally(source)) is not None:
        yield reused(held, settings, needs), None
        return
    with open_log(source, settings) as log:
        plan = Plan.of(log, needs)
        yield count(plan), plan


def count_source(source: Source, settings: Settings, needs: Needs) -> Tally:
    """The tally alone, which may be of no rows."""
    with _counted(source, settings, needs) as (tally, _):
        return tally


@contextmanager
def tallied(source: Source, settings: Settings, needs: Needs) -> Iterator[Tallied]:
    """Count a log, which stays open inside the block, or take the counts from a tally."""
    with _counted(source, settings, needs) as (tally, plan):
        if not tally.rows:
            raise no_rows(settings)
        yield Tallied(tally, settings, groupings_of(tally.recipe.key_names, settings.slicing), plan)


def holds_only_counts(source: Source) -> bool:
    """Whether a source has no rows to rank."""
    return held_tally(source) is not None
