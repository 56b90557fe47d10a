"""The tally: what one pass over a log leaves. Tallies add, and every slicing is a sum of their rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from fourfold.binding.keys import Groupings
from fourfold.binding.labels import LabelRule, Sides, label_rule
from fourfold.binding.periods import Provisional
from fourfold.counts.spec import Part, Recipe
from fourfold.errors import FourfoldError, listing
from fourfold.formulas import columns as n
from fourfold.inputs.log import reconciled
from fourfold.inputs.source import kind_of
from fourfold.ir.to_polars import DTYPES, col, cols

AMOUNTS = (
    n.ROWS,
    n.WEIGHT,
    n.SQUARES,
    n.SCORE_SUM,
    n.SCORE_SQUARES,
    n.LOSS_IF_POSITIVE,
    n.LOSS_IF_NEGATIVE,
    n.CLASS_LOSS,
    n.CLASS_ERROR,
)
# How the tally spells a score's side of the threshold.
CUT = Sides(("true",), ("false",))
# The label of a row that turned negative with age, where only the positive class has a name.
UNREPORTED = "(not reported)"


@dataclass(frozen=True, eq=False)
class Tally:
    """`tables` holds each part by the keys that it is counted under: all of the recipe's, or one grouping's.

    Labels and predictions stay as the log spelled them, as text, and are read by `rule` only when they are used.
    """

    recipe: Recipe
    tables: Mapping[tuple[Part, tuple[str, ...]], pl.DataFrame]
    provisional: Provisional | None = None

    def has(self, part: Part) -> bool:
        return any(held == part for held, _ in self.tables)

    def table(self, part: Part, keys: Iterable[str] = ()) -> pl.DataFrame:
        """The smallest table of a part that has the keys."""
        wanted = set(keys)
        fitting = [frame for (held, by), frame in self.tables.items() if held == part and wanted <= set(by)]
        if not fitting:
            held = listing(dict.fromkeys(",".join(by) for _, by in self.tables))
            raise FourfoldError(f"The tally was counted by {held}, which cannot give {','.join(sorted(wanted))}.")
        return min(fitting, key=len)

    @property
    def rows(self) -> int:
        return int(self.table("cells")[n.ROWS].sum())

    def values(self, name: str) -> list[str]:
        """The labels, or the predictions, that occur."""
        cells = self.table("cells")
        return sorted(cells[name].unique().drop_nulls()) if name in cells.columns else []

    @cached_property
    def rule(self) -> LabelRule:
        return rule_of(self.recipe, self.values(n.LABEL), self.values(n.PREDICTED))

    def sliced(self, part: Part, groupings: Groupings) -> pl.DataFrame:
        """A part's rows for each grouping, named in SLICE, with null for the keys that a grouping lacks."""
        all_keys = self.recipe.key_names
        frames: list[pl.DataFrame] = []
        known = {by: frame for (held, by), frame in self.tables.items() if held == part}
        for name, keys in sorted(groupings.items(), key=lambda grouping: -len(grouping[1])):
            frame = min((f for by, f in known.items() if set(keys) <= set(by)), key=len, default=None)
            frame = self.table(part, keys) if frame is None else frame
            if others := [key for key in all_keys if key in frame.columns and key not in keys]:
                known[keys] = frame = summed(frame.select(cols(name for name in frame.columns if name not in others)))
            frames.append(frame.with_columns(pl.lit(name).alias(n.SLICE)) if len(groupings) > 1 else frame)
        return pl.concat(frames, how="diagonal")

    def __add__(self, other: "Tally") -> "Tally":
        return sum_tallies([self, other])


def rule_of(recipe: Recipe, labels: Sequence[str], predictions: Sequence[str]) -> LabelRule:
    """How to read the values that a tally of this recipe saw."""
    is_cut = recipe.decider not in ("prediction", "classes")
    reported = [label for label in labels if label != UNREPORTED]
    rule = label_rule(reported, () if is_cut else predictions, recipe.positive, recipe.negative)
    if UNREPORTED in labels:
        rule = replace(rule, labels=replace(rule.labels, negative=(*rule.labels.negative, UNREPORTED)))
    return replace(rule, predictions=CUT) if is_cut else rule


def aged_label(positive: Sequence[str], negative: Sequence[str]) -> str:
    """The label that a row takes once it is too old to be reported."""
    return negative[0] if negative else UNREPORTED if positive else "false"


def summed(frame: pl.DataFrame) -> pl.DataFrame:
    """A tally's table with one row for each combination of its dimensions."""
    dimensions = [name for name in frame.columns if name not in AMOUNTS]
    return frame.group_by(cols(dimensions)).agg(col(name).sum() for name in frame.columns if name in AMOUNTS)


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The frames' rows under the columns that they all have. A key of differing types takes one that holds them."""
    names = [name for name in frames[0].columns if all(name in frame.columns for frame in frames)]
    casts = []
    for name in names:
        dtypes = {frame.schema[name] for frame in frames}
        if len(dtypes) > 1:
            filled = [frame[name] for frame in frames if frame[name].null_count() < frame.height] or [frames[0][name]]
            kinds = {kind_of(values.dtype) for values in filled}
            if (kind := reconciled(kinds)) is None:
                raise FourfoldError(f"The key {name!r} is {' in one tally and '.join(sorted(kinds))} in another.")
            is_alike = len({values.dtype for values in filled}) == 1
            dtype = filled[0].dtype if is_alike else pl.Int128 if kinds == {"integer"} else DTYPES[kind]  # type: ignore[index]
            casts.append(col(name).cast(dtype))
    return pl.concat([frame.select(cols(names)).with_columns(casts) for frame in frames])


def _differences(a: Recipe, b: Recipe) -> list[str]:
    def facts(recipe: Recipe) -> dict[str, object]:
        cut = {"prediction": "a prediction", "classes": "class scores", "thresholds": "a threshold per row"}
        return {
            "keys": sorted(f"{key.name}{key.edges or ''}" for key in recipe.keys),
            "cells": cut.get(recipe.decider, f"score >= {recipe.cut}"),
            "weights": recipe.weight is not None,
            "positive": sorted(recipe.positive),
            "negative": sorted(recipe.negative),
            "classes": sorted(recipe.classes),
            "timezone": recipe.timezone if any(key.period for key in recipe.keys) else None,
        }

    left, right = facts(a), facts(b)
    if a.digits and b.digits:
        left["score digits"], right["score digits"] = a.digits, b.digits
    if a.bands and b.bands:
        left["bins"], right["bins"] = a.bands, b.bands
    return [f"{name} ({left[name]} against {right[name]})" for name in left if left[name] != right[name]]


def sum_tallies(tallies: Sequence[Tally]) -> Tally:
    """The tally of all their logs together. It keeps the parts that every one of them has."""
    first = tallies[0]
    for other in tallies[1:]:
        if differences := _differences(first.recipe, other.recipe):
            raise FourfoldError(f"These tallies cannot be added: they differ in {'; '.join(differences)}.")
    # Where one was counted by grouping and another by the full cross, the groupings are what both can give.
    coarsest = min(tallies, key=lambda tally: max(len(by) for _, by in tally.tables))
    tables = {}
    for part, keys in coarsest.tables:
        if all(tally.has(part) for tally in tallies):
            tables[part, keys] = summed(stacked([tally.sliced(part, {"": keys}) for tally in tallies]))
    parts = {part for part, _ in tables}
    explicit = [tally.recipe.threshold for tally in tallies if tally.recipe.threshold is not None]
    recipe = replace(
        coarsest.recipe,
        threshold=explicit[0] if explicit else None,
        digits=first.recipe.digits if "scores" in parts else 0,
        bands=first.recipe.bands if "bands" in parts else 0,
    )
    young = [tally.provisional for tally in tallies if tally.provisional]
    return Tally(recipe, tables, min(young, key=lambda provisional: str(provisional.since), default=None))
