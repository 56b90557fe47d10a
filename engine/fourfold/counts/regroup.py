"""A tally in place of a log: other keys, a filter on keys, another threshold, fewer calibration bins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from fourfold.binding.keys import PERIODS, Key, clash, listed, parse_keys
from fourfold.binding.periods import Provisional, length_of, start_of
from fourfold.binding.resolver import Scope
from fourfold.binding.score_grid import nearest_edges
from fourfold.counts.spec import Needs, Part, Recipe
from fourfold.counts.tally import Tally, summed
from fourfold.engines.plan import where_of
from fourfold.errors import FourfoldError, listing, nearest
from fourfold.formulas import columns as n
from fourfold.inputs.log import Log, MissingColumnError
from fourfold.inputs.opening import frame_shard
from fourfold.ir.expressions import Formula, column, literal
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, cols, table
from fourfold.options.settings import Settings, flag

_FIXED = ("label", "prediction", "weight", "count")
_ONLY_FOR_ROWS = ("threshold_column", "threshold_table", "labels", "id", "order_by", "negative_after")


@dataclass(frozen=True)
class Asked:
    """The keys and the filter of a call, as formulas of the keys that are held."""

    keys: Mapping[Key, Formula]
    where: Formula | None

    @property
    def sources(self) -> set[str]:
        formulas = [*self.keys.values(), *([self.where] if self.where else [])]
        return {name for formula in formulas for name in formula.columns()}


def reused(tally: Tally, settings: Settings, needs: Needs, noun: str = "tally") -> Tally:
    """The tally as these settings would have counted it, or an error that says what it holds."""
    recipe = tally.recipe
    _check_options(recipe, settings, noun)
    if needs.purpose and not recipe.scores:
        raise FourfoldError(
            f"{needs.purpose} needs scores, and the {noun} holds only counts. Count again with --score."
        )
    recipe = replace(
        recipe,
        positive=() if settings.average else settings.positive or recipe.positive,
        negative=() if settings.average else settings.negative or (() if settings.positive else recipe.negative),
        average=settings.average or (None if settings.positive else recipe.average),
        slicing=settings.slicing,
    )
    wanted = parts_wanted(recipe, settings, needs)
    if needs.purpose and (missing := wanted - {part for part, _ in tally.tables}):
        what = "binned scores" if "scores" in missing else "sums of scores"
        raise FourfoldError(f"{needs.purpose} needs {what}, which the {noun} does not hold. Evaluate the log itself.")
    tables = {(part, by): frame for (part, by), frame in tally.tables.items() if part in wanted}
    tally = _regrouped(replace(tally, recipe=recipe, tables=tables), settings, noun)
    if _cuts_anew(recipe, settings) and settings.threshold is not None:
        tally = _cut_at(tally, settings.threshold, noun)
    elif settings.threshold is not None:
        tally = replace(tally, recipe=replace(tally.recipe, threshold=settings.threshold))
    return _rebanded(tally, needs.bands, noun) if needs.bands and needs.purpose else tally


def parts_wanted(recipe: Recipe, settings: Settings, needs: Needs) -> set[Part]:
    wanted: dict[Part, object] = {
        "cells": True,
        "scores": needs.grid or needs.thresholds or _cuts_anew(recipe, settings),
        "bands": needs.bands,
        "top": needs.top,
    }
    return {part for part, is_wanted in wanted.items() if is_wanted}


def _cuts_anew(recipe: Recipe, settings: Settings) -> bool:
    return settings.threshold is not None and not (recipe.decider == "threshold" and settings.threshold == recipe.cut)


def _check_options(recipe: Recipe, settings: Settings, noun: str) -> None:
    held = {name: getattr(recipe, name) for name in _FIXED} | {"score": ",".join(recipe.scores) or None}
    asked = {name: getattr(settings, name) for name in _FIXED} | {"score": ",".join(settings.score) or None}
    if settings.timezone != "UTC":
        held["timezone"], asked["timezone"] = recipe.timezone, settings.timezone
    for name, value in asked.items():
        if value is not None and value != held[name]:
            counted = f"with {flag(name)} {held[name]}" if held[name] else f"without {flag(name)}"
            raise FourfoldError(f"The {noun} was counted {counted}. For {flag(name)} {value}, evaluate the log itself.")
    for name in _ONLY_FOR_ROWS:
        if getattr(settings, name) is not None:
            raise FourfoldError(f"{flag(name)} works on rows, and a {noun} holds only counts. Evaluate the log itself.")


def asked_of(held: Sequence[Key], values: pl.DataFrame, settings: Settings, noun: str) -> Asked:
    """Read `by` and `where` against the held keys, of which `values` gives the types."""
    named = {key.name: key for key in held}
    log = Log(settings, [frame_shard(values)])
    scope = Scope(log, log.shards[0])
    try:
        keys = dict.fromkeys(key for text in listed(settings.by, log) for key in _asked_key(text, named, log))
        for key in keys:
            if sum(other.name == key.name for other in keys) > 1:
                raise clash(key, "is taken by another key")
            _check_nesting(key, named.get(key.source), noun)
        return Asked({key: key.bound(scope).formula for key in keys}, where_of(scope))
    except MissingColumnError as error:
        raise FourfoldError(
            f"The {noun} has no key {error.name!r}. {nearest(error.name, named, 'keys that it holds')}"
        ) from None


def _asked_key(text: str, held: Mapping[str, Key], log: Log) -> Sequence[Key]:
    """A key may be spelled as it was for the log, and `ts:week` comes from the days of `ts`."""
    source, _, cut = text.rpartition(":")
    for key in held.values() if text not in held else ():
        if key.period and not key.is_sql and source == key.source and source not in held and cut in PERIODS:
            name = f"{source}_{cut}"
            return [Key(name, name) if name == key.name else Key(name, key.name, period=cut)]
        if text == key.spelling:
            return [Key(key.name, key.name)]
    return parse_keys([text], log)


def _check_nesting(key: Key, held: Key | None, noun: str) -> None:
    if key.period and held is not None and held.period in ("week", "month") and key.period != held.period:
        raise FourfoldError(
            f"The {noun} holds {held.name!r} by {held.period}, and {held.period}s do not add up to {key.period}s. "
            f"Use --by {held.name}, or evaluate the log itself."
        )


def _regrouped(tally: Tally, settings: Settings, noun: str) -> Tally:
    held = {key.name: key for key in tally.recipe.keys}
    # A sample of every key's values, since the tally may hold no table with all of them.
    sample = pl.concat(
        [tally.table("cells", [name]).select(cols([name])).head(1) for name in held] or [pl.DataFrame()],
        how="horizontal",
    )
    asked = asked_of(tally.recipe.keys, sample, settings, noun)
    filtered = asked.where.columns() if asked.where else set()
    tables = {}
    for (part, by), frame in tally.tables.items():
        if not filtered <= set(by):
            continue
        # Bound again, since how text reads depends on all of its values.
        log = Log(settings, [frame_shard(frame)])
        scope = Scope(log, log.shards[0])
        present = [key for key, formula in asked.keys.items() if formula.columns() <= set(by)]
        made = {key.name: key.bound(scope).formula for key in present}
        made |= {key.name: key.named_bins(made[key.name]) for key in present if key.edges}
        query: Query = table(frame).where(where_of(scope))
        rows = collect(query.select(made=made | {name: column(name) for name in frame.columns if name not in by}))
        is_same = {formula.value for formula in made.values() if formula.op == "column"} == set(by)
        tables[part, tuple(made)] = rows if is_same else summed(rows)
    if not tables:
        raise FourfoldError(f"The {noun} holds no table with all of {listing(sorted(filtered))}, for --where.")
    keys = tuple(held[key.name] if key == Key(key.name, key.name) and key.name in held else key for key in asked.keys)
    return Tally(replace(tally.recipe, keys=keys), tables, _still_provisional(tally, asked))


def _still_provisional(tally: Tally, asked: Asked) -> Provisional | None:
    if (old := tally.provisional) is None:
        return None
    firsts = {}
    for key, formula in asked.keys.items():
        source = formula.value if formula.op == "column" else key.source if key.period else None
        if source is not None and source in old.firsts:
            firsts[key.name] = start_of(old.firsts[source], length_of(key)) if key.period else old.firsts[source]
    for name, first in old.firsts.items() if asked.where else ():
        for (part, by), frame in tally.tables.items():
            if part == "cells" and asked.where and {name, *asked.where.columns()} <= set(by):
                young = table(frame).where(asked.where & (column(name) >= literal(first)))
                if collect(young).is_empty():
                    return None
    return Provisional(old.since, firsts)


def check_on_grid(threshold: float, recipe: Recipe, noun: str) -> None:
    if not recipe.digits:
        raise FourfoldError(f"The {noun} holds no binned scores, so it cannot be cut at another threshold.")
    if list(edges := nearest_edges(threshold, recipe.digits)) != [threshold]:
        own = f", and its own is {recipe.cut}" if recipe.decider == "threshold" else ""
        raise FourfoldError(
            f"The {noun} holds binned scores, which cannot be cut at {threshold}. The nearest exact thresholds are "
            f"{' and '.join(map(str, edges))}{own}. For any other, evaluate the log itself."
        )


def _cut_at(tally: Tally, threshold: float, noun: str) -> Tally:
    check_on_grid(threshold, tally.recipe, noun)
    side = (pl.col(n.SCORE) >= threshold).cast(pl.String).alias(n.PREDICTED)
    cells = {
        by: summed(frame.with_columns(side).drop(n.SCORE))
        for (part, by), frame in tally.tables.items()
        if part == "scores"
    }
    recipe = replace(tally.recipe, decider="threshold", threshold=threshold, prediction=None)
    return replace(
        tally, recipe=recipe, tables={**tally.tables, **{("cells", by): frame for by, frame in cells.items()}}
    )


def _rebanded(tally: Tally, bins: int, noun: str) -> Tally:
    held = tally.recipe.bands
    if held % bins:
        fitting = ", ".join(str(size) for size in range(1, held + 1) if held % size == 0)
        raise FourfoldError(f"The {noun} holds {held} calibration bins, which add up to --bins {fitting}, not {bins}.")
    merged = pl.when(pl.col(n.BAND) >= 0).then(pl.col(n.BAND) // (held // bins)).otherwise(n.BAND)
    tables = {
        (part, by): frame.with_columns(merged.alias(n.BAND)) if part == "bands" else frame
        for (part, by), frame in tally.tables.items()
    }
    return replace(tally, recipe=replace(tally.recipe, bands=bins), tables=tables)
