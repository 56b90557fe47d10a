"""The plan of a scan: for each shard, what every row is counted under and what it adds. Engines only carry it out."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from fourfold.binding.labels import class_text
from fourfold.binding.resolver import Scope, Typed
from fourfold.binding.score_grid import Binning, grid_binning
from fourfold.binding.threshold_table import THRESHOLD, Lookup, ThresholdTable, read_threshold_table
from fourfold.counts.spec import Needs, Part, Recipe, recipe_of
from fourfold.formulas import columns as n
from fourfold.formulas.class_scores import ClassScores
from fourfold.formulas.probability import band, score_terms
from fourfold.inputs.log import Log
from fourfold.inputs.source import Shard, Stored
from fourfold.ir.expressions import Formula, Kind, all_of, call, column, float_literal, when
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import table

BAD_WEIGHT = "fourfold: a weight must be a finite number from 0 up"
BAD_COUNT = "fourfold: a count must be a whole number from 0 up"


class Counted(NamedTuple):
    """One table of a scan: the columns that it groups by, and those that it sums."""

    dimensions: tuple[str, ...]
    amounts: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Rows:
    """A shard's rows as they are counted. Where `columns` lacks ROWS, each row counts once."""

    shard: Shard
    columns: Mapping[str, Formula]
    kinds: Mapping[str, Stored] = field(default_factory=dict)
    where: Formula | None = None
    lookup: Lookup | None = None

    def only(self, names: Collection[str]) -> "Rows":
        columns = {name: formula for name, formula in self.columns.items() if name in names}
        looks_up = any(THRESHOLD in formula.columns() for formula in columns.values())
        return replace(self, columns=columns, lookup=self.lookup if looks_up else None)

    @property
    def sources(self) -> list[str]:
        """The shard's columns that have to be read."""
        formulas = [*self.columns.values(), *([self.where] if self.where else [])]
        formulas += self.lookup.on.values() if self.lookup else ()
        return sorted({name for formula in formulas for name in formula.columns()} - {THRESHOLD})

    def query(self, source: Query) -> Query:
        passed = source.where(self.where)
        if self.lookup is not None:
            passed = passed.add(self.lookup.on).join(table(self.lookup.table).titled("thresholds"), [*self.lookup.on])
        return passed.select(made=self.columns).titled("rows")

    def sums(self, amounts: Sequence[str]) -> dict[str, Formula]:
        return {name: column(name).sum() if name in self.columns else call("count") for name in amounts}


@dataclass(frozen=True, eq=False)
class Plan:
    log: Log
    needs: Needs
    recipe: Recipe

    @classmethod
    def of(cls, log: Log, needs: Needs) -> "Plan":
        return cls(log, needs, recipe_of(log, needs))

    @cached_property
    def parts(self) -> dict[Part, Counted]:
        """Each table's dimensions beside the keys, and its amounts."""
        recipe, needs = self.recipe, self.needs
        amounts = (n.ROWS, *([n.WEIGHT, *[n.SQUARES] * needs.squares] if recipe.weight else []))
        checks_range = recipe.decider == "threshold" and recipe.threshold is None and not needs.cuts
        tells_scored = bool(recipe.scores) and (needs.purpose is not None or needs.grid)
        tells_scored &= needs.cuts or recipe.decider in ("prediction", "thresholds")
        cells = (n.LABEL, *[n.PREDICTED] * (not needs.cuts), *[n.STRAYS] * checks_range, *[n.SCORED] * tells_scored)
        parts: dict[Part, Counted] = {"cells": Counted(cells, amounts)}
        if recipe.digits or needs.thresholds:
            parts["scores"] = Counted((n.LABEL, n.SCORE), amounts)
        if recipe.bands:
            binary = (n.SCORE_SQUARES, n.LOSS_IF_POSITIVE, n.LOSS_IF_NEGATIVE)
            losses = ((n.CLASS_LOSS, n.CLASS_ERROR) if recipe.classes else binary) if needs.losses else ()
            # Over many classes, this tells whether the class that the score speaks for was the right one.
            answer = [n.RANK] if recipe.classes else [n.PREDICTED] * (recipe.decider == "prediction")
            parts["bands"] = Counted((n.LABEL, *answer, n.BAND), (*amounts, n.SCORE_SUM, *losses))
        if needs.top and recipe.classes:
            parts["top"] = Counted((n.LABEL, n.RANK), amounts)
        return parts

    @cached_property
    def threshold_table(self) -> ThresholdTable | None:
        wanted = self.log.settings.threshold_table is not None
        return read_threshold_table(self.log, self.recipe.keys) if wanted else None

    def binning(self, kind: Stored) -> Binning:
        if self.needs.thresholds:
            return Binning(tuple(sorted(self.needs.thresholds)), kind == "float32")
        return grid_binning(self.recipe.digits, is_float32=kind == "float32")

    def rows(self, shard: Shard, *, in_sql: bool = False, exact_score: str | None = None) -> Rows:
        """With `exact_score`, SCORE is that score itself, for ranking, and the other parts are left out."""
        recipe, scope = self.recipe, Scope(self.log, shard)
        typed = {key.name: key.bound(scope) for key in recipe.keys}
        typed[n.LABEL] = _class(scope, recipe.label, "--label")
        amounts, weight = _weights(scope, recipe)
        lookup = None
        if exact_score is not None:
            typed[n.SCORE] = score = _score(scope, exact_score)
            if self.needs.cuts and score.kind == "integer":  # A threshold is a float64, and cuts no finer than one.
                typed[n.SCORE] = Typed(score.formula.cast("float64"), "float64")
            if recipe.classes:
                scored = _scored([_score(scope, text) for text in recipe.scores])
                typed[n.SCORE] = Typed(when(scored, score.formula), score.kind)
        else:
            uses_scores = recipe.decider != "prediction" or n.SCORED in self.parts["cells"].dimensions
            scores = [_score(scope, score) for score in recipe.scores] if uses_scores else []
            lookup = self.threshold_table.lookup(scope) if self.threshold_table else None
            typed |= self._decided(scope, scores) | ({n.SCORED: Typed(_scored(scores), "boolean")} if scores else {})
            if "scores" in self.parts:
                binning = self.binning(scores[0].kind)
                binned = binning.stand_in if in_sql and binning.digits else binning.number
                typed[n.SCORE] = Typed(binned(scores[0].formula), scores[0].kind)
            if {"bands", "top"} & self.parts.keys():
                dimensions, terms = self._probabilities(typed[n.LABEL], scores)
                typed |= {name: Typed(formula, "integer") for name, formula in dimensions.items()}
                amounts |= {name: term if weight is None else term * weight for name, term in terms.items()}
        columns = {name: value.formula for name, value in typed.items()} | amounts
        return Rows(shard, columns, {name: value.kind for name, value in typed.items()}, where_of(scope), lookup)

    def _decided(self, scope: Scope, scores: Sequence[Typed]) -> dict[str, Typed]:
        recipe = self.recipe
        if recipe.prediction is not None:
            return {n.PREDICTED: _class(scope, recipe.prediction, "--prediction")}
        if recipe.classes:
            return {n.PREDICTED: Typed(_class_scores(recipe, scores).predicted, "text")}
        score, settings = scores[0], self.log.settings
        if recipe.decider == "threshold":
            strays = ~passes(score, 0.0) | (score.formula > 1)
            return {n.PREDICTED: Typed(passes(score, recipe.cut), "boolean"), n.STRAYS: Typed(strays, "boolean")}
        own = settings.threshold_column
        cut = _score(scope, own, "--threshold-column").formula if own else column(THRESHOLD)
        return {n.PREDICTED: Typed(passes(score, cut.cast("float64")), "boolean")}

    def _probabilities(self, label: Typed, scores: Sequence[Typed]) -> tuple[dict[str, Formula], dict[str, Formula]]:
        """The dimensions and the unweighted terms behind the probability metrics and top-k accuracy."""
        bins, score = self.recipe.bands or 1, scores[0]
        if not self.recipe.classes:
            return {n.BAND: _by_width(score, lambda kind: band(score.formula, kind, bins))}, score_terms(score.formula)
        each, text = _class_scores(self.recipe, scores), class_text(label.formula, label.kind)
        return each.dimensions(text, bins), each.terms(text)

    def spelled(self, rows: Rows) -> dict[str, Formula]:
        """What turns counted values into a tally's: bins get their names, and classes become text."""
        made = {key.name: key.named_bins(column(key.name)) for key in self.recipe.keys if key.edges}
        made |= {
            name: class_text(column(name), rows.kinds[name]) for name in (n.LABEL, n.PREDICTED) if name in rows.kinds
        }
        return made


def where_of(scope: Scope) -> Formula | None:
    if scope.log.settings.where is None:
        return None
    from fourfold.binding.sql_subset.parser import condition

    return condition(scope.log.settings.where, scope)


def passes(score: Typed, threshold: float | Formula) -> Formula:
    """The threshold rule: at least the threshold, once that is rounded to the score's own float type."""

    def compared(kind: Kind) -> Formula:
        cut = float_literal(threshold, kind) if isinstance(threshold, float) else threshold.cast(kind)
        return (score.formula if score.kind == kind else score.formula.cast(kind)) >= cut

    return _by_width(score, compared)


def _by_width(score: Typed, formula: Callable[[Kind], Formula]) -> Formula:
    if score.kind == "unknown":
        return when(call("is_float32", score.formula), formula("float32"), formula("float64"))
    return formula("float32" if score.kind == "float32" else "float64")


def _score(scope: Scope, text: str, option: str = "--score") -> Typed:
    return scope.number(scope.value(text, option), option)


def _class(scope: Scope, text: str, option: str) -> Typed:
    return scope.class_value(scope.value(text, option))


def _class_scores(recipe: Recipe, scores: Sequence[Typed]) -> ClassScores:
    kind: Kind = "float32" if all(score.kind == "float32" for score in scores) else "float64"
    return ClassScores(recipe.classes, [score.formula.cast("float64") for score in scores], kind)


def _scored(scores: Sequence[Typed]) -> Formula:
    return all_of(score.formula.is_not_null() for score in scores)


def _weights(scope: Scope, recipe: Recipe) -> tuple[dict[str, Formula], Formula | None]:
    """The amounts that weights and counts give, and what a row weighs in all if that is not 1."""
    amounts: dict[str, Formula] = {}
    if recipe.count:
        count = _score(scope, recipe.count, "--count").formula.cast("float64")
        is_whole = (count >= 0) & (count < 2.0**53) & count.eq(call("floor", count))
        amounts[n.ROWS] = when(is_whole, count, call("invalid", value=BAD_COUNT))
    if recipe.weight:
        weight = _score(scope, recipe.weight, "--weight").formula.cast("float64")
        valid = when((weight >= 0) & (weight < math.inf), weight, call("invalid", value=BAD_WEIGHT))
        amounts[n.WEIGHT] = valid * amounts[n.ROWS] if recipe.count else valid
        amounts[n.SQUARES] = amounts[n.WEIGHT] * weight
    return amounts, amounts.get(n.WEIGHT) or amounts.get(n.ROWS)
