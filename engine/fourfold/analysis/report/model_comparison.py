"""A report's comparison: `compare` overall and by slice, and `explain`, from the survey's tally where it serves."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import polars as pl

from fourfold.analysis.compare import compare
from fourfold.analysis.comparison.options import ExplainOptions
from fourfold.analysis.explain import explain
from fourfold.analysis.report.report_counts import Survey
from fourfold.binding.keys import OVERALL, Groupings, groupings_of
from fourfold.options.settings import Settings
from fourfold.options.table import Source

EFFECTS = ("mix_effect", "model_effect", "total_effect")
# The options that shape a result. The rest say how to read a log, which a tally has already done.
_SHAPING = ("by", "slicing", "metrics", "beta", "ci", "min_rows", "sort", "top", "zero_division")


@dataclass(frozen=True)
class Changes:
    """`split` is `explain`'s table by `split_keys`, and `split_totals` its sums for each metric."""

    on: str | None
    baseline: str
    # What to call the candidate where the results have no column for it.
    candidate: str
    overall: pl.DataFrame
    groupings: Groupings
    slices: pl.DataFrame | None
    split_keys: tuple[str, ...]
    split: pl.DataFrame | None
    split_totals: pl.DataFrame | None


def changes(source: Source, survey: Survey, sides: Mapping[str, Any]) -> Changes:
    settings, recipe, metrics = survey.settings, survey.tally.recipe, survey.measures.metrics
    keys = tuple(key for key in survey.roles.segments if key != survey.on)
    # Pairs and exact ranks come from the rows themselves.
    needs_rows = bool(
        {"against", "pair_by"} & sides.keys() or (survey.measures.of("ranking") and not settings.approximate)
    )
    from_rows = needs_rows and survey.counts.plan is not None
    log = source if from_rows else survey.tally
    spelled = {key.name: key.spelling if from_rows else key.name for key in recipe.keys}
    shared: dict[str, Any] = {**(_reading(settings) if from_rows else {}), **sides, "average": survey.measures.average}
    shared |= {"on": spelled[survey.on]} if survey.on else {}
    compared: dict[str, Any] = {"metrics": [m.name for m in metrics], "ci": settings.ci, "bins": settings.bins} | shared
    overall = compare(log, by=[], slicing="cross", **compared)
    groupings = groupings_of(keys, settings.slicing)
    sided = (survey.on,) if survey.on else ()
    slices = None
    if keys and all(survey.holds((*sided, *grouping)) for grouping in groupings.values()):
        by = [spelled[key] for key in keys]
        slices = compare(log, by=by, slicing=settings.slicing, min_rows=settings.min_rows, **compared)
        slices = slices.filter(pl.col("slice") != OVERALL) if settings.slicing != "cross" else slices
    split_keys = keys if survey.holds((*sided, *keys)) else keys[:1]
    ratios = [] if survey.measures.average else [metric.name for metric in metrics if metric.ratio()]
    defined = overall.group_by("metric").agg(is_defined=~pl.col("change").has_nulls()).filter("is_defined")["metric"]
    split = totals = None
    if slices is not None and (ratios := [name for name in ratios if name in defined]):
        split = explain(log, by=[spelled[key] for key in split_keys], slicing="cross", metrics=ratios, **shared)
        totals = split.group_by("metric", maintain_order=True).agg(pl.col(EFFECTS).sum())
    baseline, candidate = sides.get("baseline", sides.get("against")), recipe.prediction or ",".join(recipe.scores)
    return Changes(survey.on, str(baseline), candidate, overall, groupings, slices, split_keys, split, totals)


def _reading(settings: Settings) -> dict[str, Any]:
    """The settings that say how to read the log, as options again."""
    names = (field.name for field in fields(settings) if field.name in ExplainOptions.__annotations__)
    return {name: getattr(settings, name) for name in names if name not in _SHAPING}
