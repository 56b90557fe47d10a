"""From whatever a command was given to the tally that it works on."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from fourfold.analysis.results import finished
from fourfold.binding.keys import Groupings, groupings_of
from fourfold.binding.periods import PROVISIONAL, Provisional, name_of
from fourfold.counts.regroup import reused
from fourfold.counts.spec import Needs, Part, Recipe
from fourfold.counts.tally import Tally
from fourfold.engines.exact_ranking import Ranking, rank
from fourfold.engines.plan import Plan
from fourfold.engines.scan import count
from fourfold.formulas.columns import ACTUAL, FLAGGED, LABEL, PREDICTED, SLICE
from fourfold.inputs.dataframes import Keep
from fourfold.inputs.log import Log
from fourfold.inputs.opening import no_rows, open_log
from fourfold.ir.expressions import Formula, column
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import col, collect, table
from fourfold.notes import note
from fourfold.options.settings import Settings, checked
from fourfold.options.table import Source
from fourfold.store import is_store, store_path
from fourfold.store.reader import Snapshot, consistently

LARGE_TALLY = 50_000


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

    def result(self, query: Query, columns: Mapping[str, Formula], within: Iterable[str] = ()) -> pl.DataFrame:
        """A query's rows as a command returns them: `finished`, and `marked`."""
        query = finished(query, self.tally.recipe.keys, self.groupings, self.settings, columns, within)
        return self.marked(collect(query, is_large=max(map(len, self.tally.tables.values())) > LARGE_TALLY))

    def marked(self, result: pl.DataFrame) -> pl.DataFrame:
        """A result with the last column `provisional`, if any of its rows is of a period that waits for labels."""
        firsts = self.tally.provisional.firsts if self.tally.provisional else {}
        young = [col(name) >= first for name, first in firsts.items() if name in result.columns]
        if not young or PROVISIONAL in result.columns:
            return result
        marked = result.with_columns(pl.any_horizontal(young).fill_null(False).alias(PROVISIONAL))
        return marked if marked[PROVISIONAL].any() else result

    def ranked(self, ranking: Ranking) -> Query:
        """An exact ranking of every slice."""
        assert self.plan is not None
        frames = [
            rank(self.plan, self.tally, ranking, keys).with_columns(pl.lit(name).alias(SLICE))
            for name, keys in self.groupings.items()
        ]
        stacked = pl.concat(frames, how="diagonal_relaxed")
        return table(stacked if SLICE in self.ids else stacked.drop(SLICE))


def _wrapped(source: Source) -> Tally | None:
    held = vars(source).get("_tally") if type(source).__module__.startswith("fourfold.") else None
    return source if isinstance(source, Tally) else held


def held_tally(source: Source) -> Tally | None:
    """The tally that a source is or wraps, or all that a store holds. `count_source` reads only what it needs."""
    return consistently(store, Snapshot.tally) if (store := store_path(source)) else _wrapped(source)


def held_recipe(source: Source) -> Recipe | None:
    """What a tally or a store counted, its keys included, without reading any counts."""
    if store := store_path(source):
        return consistently(store, lambda snapshot: snapshot.recipe)
    return None if (tally := _wrapped(source)) is None else tally.recipe


def settings_for(source: Source, options: Mapping[str, Any], declared: type) -> Settings:
    """Check a call's options. A tally's own keys, slicing and average stand where none are given.

    A store stands in for a log, so with no `by` it gives the overall row.
    """
    if (recipe := held_recipe(source)) is not None:
        own: dict[str, Any] = {}
        if options.get("by") is None and not is_store(source):
            own = {"by": recipe.key_names, "slicing": recipe.slicing}
        if "average" in declared.__annotations__ and not options.get("positive"):
            own["average"] = recipe.average
        options = own | {name: value for name, value in options.items() if value is not None}
    return checked(options, declared)


@contextmanager
def opened_with_ages(source: Source, settings: Settings, keep: Keep | None) -> Iterator[tuple[Log, Provisional | None]]:
    """As `opened`, with the periods that still wait for labels."""
    if any(value is not None for value in (settings.labels, settings.id, settings.order_by, settings.negative_after)):
        from fourfold.engines.label_join import labelled_log

        with labelled_log(source, settings, keep) as labelled:
            yield labelled
    else:
        with open_log(source, settings, keep) as log:
            yield log, None


@contextmanager
def opened(source: Source, settings: Settings, keep: Keep | None = None) -> Iterator[Log]:
    """A log that is ready to count: opened, and joined to its labels where they have their own files."""
    with opened_with_ages(source, settings, keep) as (log, provisional):
        _note_provisional(provisional)
        yield log


def _note_provisional(provisional: Provisional | None) -> None:
    if provisional is not None:
        note(
            f"Periods from {name_of(provisional.since)} on are provisional: their negatives are still unlabelled, so "
            "precision reads too high wherever they count."
        )


@contextmanager
def _counted(source: Source, settings: Settings, needs: Needs) -> Iterator[tuple[Tally, Plan | None]]:
    if settings.as_of is not None and settings.negative_after is None:
        note("--as-of only ages rows for --negative-after, so it changes nothing here. To choose dates, use --where.")
    with ExitStack() as stack:
        plan = None
        if store := store_path(source):
            tally = consistently(store, lambda snapshot: snapshot.as_counted(settings, needs))
        elif (held := _wrapped(source)) is not None:
            tally = reused(held, settings, needs)
        else:
            log, provisional = stack.enter_context(opened_with_ages(source, settings, None))
            plan = Plan.of(log, needs)
            tally = replace(count(plan), provisional=provisional)
        _note_provisional(tally.provisional)
        yield tally, plan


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
    return is_store(source) or _wrapped(source) is not None
