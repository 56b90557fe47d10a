"""The one scan behind a report: every grouping that its page shows, without the full cross of the keys."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import polars as pl

from fourfold.analysis.evaluate import checked_measures, metric_table
from fourfold.analysis.load_counts import Tallied, count_source, held_recipe, opened_with_ages
from fourfold.analysis.metric_query import needs_of
from fourfold.analysis.report.key_roles import Roles, suggested_keys
from fourfold.binding.keys import OVERALL, Key, groupings_of, parse_keys
from fourfold.binding.periods import PERIOD
from fourfold.binding.resolver import Scope
from fourfold.counts.spec import Needs, Part, Recipe
from fourfold.counts.tally import Tally
from fourfold.engines.plan import Plan
from fourfold.engines.scan import count
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import measures_of
from fourfold.formulas.metric import Measures
from fourfold.inputs.log import Log, MissingColumnError
from fourfold.inputs.opening import no_rows
from fourfold.notes import note
from fourfold.options.settings import Settings, split_list
from fourfold.options.table import Source


@dataclass(frozen=True)
class Survey:
    """A source, counted. `on` is the name of the key that a comparison sets side by side."""

    counts: Tallied
    measures: Measures
    roles: Roles
    on: str | None

    @property
    def tally(self) -> Tally:
        return self.counts.tally

    @property
    def settings(self) -> Settings:
        return self.counts.settings

    def holds(self, keys: Sequence[str]) -> bool:
        """A tally that was counted by grouping cannot give every cross."""
        return any(part == "cells" and set(keys) <= set(by) for part, by in self.tally.tables)

    def by(self, keys: Sequence[str], min_rows: int = 0) -> Tallied:
        settings = replace(self.settings, slicing="cross", min_rows=min_rows, sort=(), top=None)
        return replace(self.counts, settings=settings, groupings={",".join(keys) or OVERALL: tuple(keys)})

    def evaluated(self, keys: Sequence[str], measures: Measures | None = None, min_rows: int = 0) -> pl.DataFrame:
        """What `evaluate` gives by these keys, in that order."""
        return metric_table(self.by(keys, min_rows), measures or self.measures)


@contextmanager
def surveyed(source: Source, settings: Settings, on: str | None, *, choose_keys: bool) -> Iterator[Survey]:
    """Count a source by its keys, `period` and `on`. A log stays open inside the block, for exact ranking."""
    measures, held = measures_of(settings), held_recipe(source)
    own = needs_of(measures, settings, binned=settings.approximate or held is not None)
    needs = replace(own, grid=True, bands=settings.bins)
    time = settings.period
    more = tuple(key for key in (time, on) if key)
    settings = replace(settings, by=(*settings.by, *more), period=time if settings.negative_after else None)
    if held is not None:
        tally = count_source(source, replace(settings, by=_held_keys(held, settings, choose_keys)), needs)
        keys = tally.recipe.keys
        times = [key.name for key in keys if tally.table("cells", [key.name]).schema[key.name].is_temporal()]
        on = _name_of(on, keys)
        roles = Roles.of(tally.recipe.key_names, _likeliest_first(times, _name_of(time, keys)), on)
        yield _survey(Tallied(tally, settings, {}), measures, roles, on)
        return
    with opened_with_ages(source, settings, keep=(lambda _: True) if choose_keys else None) as (log, provisional):
        for option, text in (("--on", on), ("--period", time)):
            _check_key(text, option, log)
        if choose_keys:
            log.settings = settings = replace(log.settings, by=_with_suggestions(log))
        plan = Plan.of(log, needs)
        keys, scope = plan.recipe.keys, Scope(log, log.shards[0])
        times = [key.name for key in keys if key.bound(scope).kind in ("date", "timestamp")]
        on, time = (text and parse_keys([text], log)[0].name for text in (on, time))
        roles = Roles.of(plan.recipe.key_names, _likeliest_first(times, time), on)
        tally = replace(count(plan, _groupings_by_part(roles, on, settings, own)), provisional=provisional)
        yield _survey(Tallied(tally, settings, {}, plan), measures, roles, on)


def _survey(counts: Tallied, measures: Measures, roles: Roles, on: str | None) -> Survey:
    if not counts.tally.rows:
        raise no_rows(counts.settings)
    measures = checked_measures(counts, measures)
    # A report draws one figure for a slice, and lists the classes apart.
    return Survey(counts, replace(measures, average="macro") if measures.average == "none" else measures, roles, on)


def _held_keys(held: Recipe, settings: Settings, choose_keys: bool) -> tuple[str, ...]:
    """All the keys that were counted, or those that were named and, if they have none of it, a store's period."""
    named = [key for text in settings.by for key in split_list(text)]
    if choose_keys:
        return (*held.key_names, *settings.by)
    has_period = any(key.partition(":")[0] == PERIOD for key in named)
    return (PERIOD, *settings.by) if PERIOD in held.key_names and not has_period else settings.by


def _name_of(text: str | None, keys: Sequence[Key]) -> str | None:
    return next((key.name for key in keys if text in (key.name, key.spelling)), text)


def _check_key(text: str | None, option: str, log: Log) -> None:
    """The key is counted as one of --by, but an error names the option that it was given with."""
    try:
        for key in parse_keys([text] if text else [], log):
            key.bound(Scope(log, log.shards[0]))
    except MissingColumnError as error:
        raise MissingColumnError(error.name, option, log.names) from None


def _likeliest_first(times: Sequence[str], named: str | None) -> list[str]:
    if named is not None and named not in times:
        raise FourfoldError(f"--period needs a key that holds dates, and {named!r} does not. Try one such as ts:day.")
    return sorted(times, key=lambda name: (name != named, name != PERIOD))


def _with_suggestions(log: Log) -> tuple[str, ...]:
    given = log.settings.by
    taken = {key.source for key in parse_keys(given, log)}
    chosen = [text for text in suggested_keys(log) if parse_keys([text], log)[0].source not in taken]
    if chosen:
        note(f"No keys were named, so the report chose {', '.join(chosen)}. Name your own with --by.")
    return (*chosen, *given)


def _groupings_by_part(
    roles: Roles, on: str | None, settings: Settings, own: Needs
) -> dict[Part, Sequence[tuple[str, ...]]]:
    """Cells by every grouping. Scores are many times as bulky, so they go by version unless a metric needs more."""
    wanted = [roles.over_time, *roles.groupings(settings.slicing).values()]
    if on:
        others = [key for key in roles.segments if key != on]
        wanted += [(on, *keys) for keys in groupings_of(others, settings.slicing).values()]
    distinct = list({frozenset(keys): keys for keys in wanted}.values())
    every = [keys for keys in distinct if not any(set(keys) < set(other) for other in distinct)]
    few = [roles.versions]
    return {"cells": every, "top": every, "scores": every if own.grid else few, "bands": every if own.bands else few}
