"""A tally in place of a log: other keys, a filter on keys, another threshold, fewer calibration bins."""

from dataclasses import replace

import polars as pl

from fourfold.counting.grid import nearest_edges
from fourfold.counting.plan import where_of
from fourfold.counting.recipe import Needs, Recipe
from fourfold.counting.tally import Tally, summed
from fourfold.errors import FourfoldError, listing, nearest
from fourfold.formulas import names as n
from fourfold.formulas.query import Query
from fourfold.formulas.to_polars import collect, cols, table
from fourfold.formulas.tree import column
from fourfold.logs.keys import Key, listed, parse_keys
from fourfold.logs.log import Log, MissingColumnError
from fourfold.logs.opening import frame_shard
from fourfold.logs.scope import Scope
from fourfold.settings import Settings, flag

_FIXED = ("label", "prediction", "weight", "count")
_ONLY_FOR_ROWS = ("threshold_column", "threshold_table", "labels")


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
    wanted = {"cells", *["bands"] * bool(needs.bands), *["top"] * needs.top}
    cuts = settings.threshold is not None and not (recipe.decider == "threshold" and settings.threshold == recipe.cut)
    if needs.grid or needs.thresholds or cuts:
        wanted.add("scores")
    if needs.purpose and (missing := wanted - {part for part, _ in tally.tables}):
        what = "binned scores" if "scores" in missing else "sums of scores"
        raise FourfoldError(f"{needs.purpose} needs {what}, which the {noun} does not hold. Evaluate the log itself.")
    tally = Tally(recipe, {(part, by): frame for (part, by), frame in tally.tables.items() if part in wanted})
    tally = _regrouped(tally, settings, noun)
    if cuts and settings.threshold is not None:
        tally = _cut_at(tally, settings.threshold, noun)
    elif settings.threshold is not None:
        tally = replace(tally, recipe=replace(tally.recipe, threshold=settings.threshold))
    return _rebanded(tally, needs.bands, noun) if needs.bands and needs.purpose else tally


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


def _regrouped(tally: Tally, settings: Settings, noun: str) -> Tally:
    held = {key.name: key for key in tally.recipe.keys}
    # A sample of every key's values, since the tally may hold no table with all of them.
    sample = pl.concat(
        [tally.table("cells", [name]).select(cols([name])).head(1) for name in held] or [pl.DataFrame()],
        how="horizontal",
    )
    log = Log(settings, [frame_shard(sample)])
    try:
        spelled = {key.spelling: key.name for key in held.values()}
        asked = parse_keys([spelled.get(text, text) for text in listed(settings.by, log)], log)
        scope = Scope(log, log.shards[0])
        sources = {key: key.bound(scope).formula.columns() for key in asked}
        filtered = where.columns() if (where := where_of(scope)) else set()
    except MissingColumnError as error:
        raise FourfoldError(
            f"The {noun} has no key {error.name!r}. {nearest(error.name, held, 'keys that it holds')}"
        ) from None
    keys = tuple(held[key.name] if key == Key(key.name, key.name) and key.name in held else key for key in asked)
    tables = {}
    for (part, by), frame in tally.tables.items():
        if not filtered <= set(by):
            continue
        present = [key for key in asked if sources[key] <= set(by)]
        log = Log(settings, [frame_shard(frame)])
        scope = Scope(log, log.shards[0])
        made = {key.name: key.bound(scope).formula for key in present}
        made |= {key.name: key.named_bins(made[key.name]) for key in present if key.edges}
        query: Query = table(frame).where(where_of(scope))
        rows = collect(query.select(made=made | {name: column(name) for name in frame.columns if name not in by}))
        is_same = set(made) == set(by) and all(formula.op == "column" for formula in made.values())
        tables[part, tuple(made)] = rows if is_same else summed(rows)
    if not tables:
        raise FourfoldError(f"The {noun} holds no table with all of {listing(sorted(filtered))}, for --where.")
    return Tally(replace(tally.recipe, keys=keys), tables)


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
    return Tally(recipe, {**tally.tables, **{("cells", by): frame for by, frame in cells.items()}})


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
    return Tally(replace(tally.recipe, bands=bins), tables)
