"""`evaluate`: metrics for each slice."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Unpack

import polars as pl

from fourfold.analysis.load_counts import Tallied, holds_only_counts, settings_for, tallied
from fourfold.analysis.metric_query import check_measures, metric_query, needs_of
from fourfold.analysis.requirements import Requirements
from fourfold.analysis.results import class_kind, note_left_out, typed_class
from fourfold.binding.keys import OVERALL
from fourfold.binding.labels import check_classes
from fourfold.counts.tally import Tally
from fourfold.errors import FourfoldError, listing
from fourfold.formulas import columns as n
from fourfold.formulas.binary import weight_of
from fourfold.formulas.catalogue import measures_of
from fourfold.formulas.metric import Measures
from fourfold.formulas.ranking import has_bounds, has_interval
from fourfold.ir.expressions import Formula, column, null
from fourfold.ir.to_polars import collect
from fourfold.notes import note, plural
from fourfold.options.settings import Settings
from fourfold.options.table import EvaluateOptions, Names, Source


@dataclass(frozen=True)
class Evaluation:
    """A result, with what it takes to put it into words."""

    table: pl.DataFrame
    overall: pl.DataFrame
    keys: tuple[str, ...]
    measures: Measures
    positive: str
    # The accuracy of always answering the commonest label.
    majority: float | None
    weight: str | None = None


def evaluate(log: Source, *, require: Names | None = None, **options: Unpack[EvaluateOptions]) -> pl.DataFrame:
    """The cells and metrics of each slice of a log, a tally or a store.

    `require` takes conditions such as "recall>=0.6", and adds the column `verdict`.

    >>> ff.evaluate("logs/", by=["model_version", "country"], metrics=["precision", "f2"])
    """
    requirements, settings = Requirements.checked(require), settings_for(log, options, EvaluateOptions)
    with measured(log, requirements.widened(settings)) as (counts, measures):
        table = requirements.judged(metric_table(counts, measures), settings.top)
    for reason in reasons(table, measures):
        note(reason)
    return table


def evaluation(log: Source, settings: Settings) -> Evaluation:
    with measured(log, settings) as (counts, measures):
        table = metric_table(counts, measures)
        is_overall = not counts.keys and not settings.min_rows
        overall = table if is_overall else metric_table(overall_of(counts), measures)
    positive = "positive" if measures.average else counts.tally.rule.name
    majority = majority_share(counts, measures)
    return Evaluation(table, overall, counts.keys, measures, positive, majority, counts.tally.recipe.weight)


def overall_of(counts: Tallied) -> Tallied:
    settings = replace(counts.settings, slicing="cross", min_rows=0, sort=(), top=None)
    return replace(counts, groupings={OVERALL: ()}, settings=settings)


@contextmanager
def measured(log: Source, settings: Settings) -> Iterator[tuple[Tallied, Measures]]:
    """The tally that the settings' metrics need, checked against them."""
    measures, binned = measures_of(settings), settings.approximate or holds_only_counts(log)
    with tallied(log, settings, needs_of(measures, settings, binned=binned)) as counts:
        yield counts, checked_measures(counts, measures)


def _is_binned(counts: Tallied) -> bool:
    return counts.plan is None or counts.settings.approximate


def checked_measures(counts: Tallied, measures: Measures) -> Measures:
    """Refuse what the tally cannot give rightly, and note what it leaves out."""
    tally, recipe = counts.tally, counts.tally.recipe
    measures = replace(measures, average=recipe.average or ("macro" if recipe.classes else None))
    check_measures(measures, recipe, binned=_is_binned(counts))
    if measures.average:
        check_many_classes(tally)
    note_left_out(tally, many=measures.average is not None)
    if has_strays(tally) and measures.of("count"):
        raise FourfoldError(
            f"The scores in {recipe.scores[0]!r} leave 0..1, so 0.5 is no default for them. Pass --threshold, ask "
            "only for ranking metrics such as roc_auc, or find a threshold with `fourfold threshold`."
        )
    if probabilities := measures.of("probability"):
        check_probabilities(tally, f"--metric {probabilities[0].name}")
    if _is_binned(counts) and measures.of("ranking"):
        note("Ranking metrics come from binned scores, so they are estimates; _min and _max bound the exact value.")
    return measures


def check_many_classes(tally: Tally) -> None:
    recipe, labels = tally.recipe, tally.values(n.LABEL)
    if recipe.decider not in ("prediction", "classes"):
        raise FourfoldError("--average needs a predicted class, and these cells come from a threshold.")
    if recipe.classes and (unscored := [label for label in labels if label not in recipe.classes]):
        raise FourfoldError(
            f"The labels hold {listing(unscored)}, and --score has columns only for {listing(recipe.classes)}. "
            "Give every class a score, named as the labels spell it: --score cat=p0,dog=p1."
        )
    check_classes(labels, tally.values(n.PREDICTED))


def has_strays(tally: Tally) -> bool:
    """Whether the default threshold was applied to scores outside 0..1, which makes the cells meaningless."""
    cells = tally.table("cells")
    return tally.recipe.threshold is None and n.STRAYS in cells.columns and bool(cells[n.STRAYS].any())


def check_probabilities(tally: Tally, purpose: str) -> None:
    if (tally.table("bands")[n.BAND] == n.OUTSIDE).any():
        raise FourfoldError(
            f"{purpose} needs probabilities, and the scores in {listing(tally.recipe.scores)} leave 0..1. Fourfold "
            "never squashes them; for logits, pass --score 'p=1/(1+exp(-score))'."
        )


def metric_table(counts: Tallied, measures: Measures) -> pl.DataFrame:
    tally, binned = counts.tally, _is_binned(counts)
    sides = None if measures.average else tally.rule.labels
    query = metric_query(counts, tally.recipe, measures, sides, binned=binned)
    columns = result_columns(measures, tally, binned=binned)
    within = {"class"} & set(columns)
    return counts.result(query, columns, within)


def result_columns(measures: Measures, tally: Tally | None, *, binned: bool) -> dict[str, Formula]:
    """An evaluation's columns after the keys."""
    names = [*n.ACCOUNTS, *n.CELLS, *["n_scored"] * bool(measures.of("ranking", "probability", "top"))]
    for metric in measures.metrics:
        names += measures.columns(metric)
        names += [f"{metric.name}_min", f"{metric.name}_max"] if binned and has_bounds(metric) else []
    columns = {name: column(name) for name in names}
    if tally is not None and has_strays(tally):
        columns |= dict.fromkeys(n.CELLS, null("float64" if tally.recipe.weight else "integer"))
    if measures.average == "none":
        kind = class_kind([*tally.values(n.LABEL), *tally.values(n.PREDICTED)] if tally else [])
        columns = {"class": typed_class(column(n.CLASS), kind)} | columns
    return columns


def majority_share(counts: Tallied, measures: Measures) -> float | None:
    whole = overall_of(counts)
    cells, label = (whole.sliced("cells"), n.LABEL) if measures.average else (whole.sided("cells"), n.ACTUAL)
    decided = column(n.PREDICTED if measures.average else n.FLAGGED).is_not_null()
    sizes = cells.where(column(label).is_not_null() & decided).group([label], {n.WEIGHT: weight_of(cells).sum()})
    share: float | None = collect(sizes.group([], {"share": column(n.WEIGHT).max() / column(n.WEIGHT).sum()})).item()
    return share


def reasons(table: pl.DataFrame, measures: Measures) -> list[str]:
    """Why the result's nulls are null."""
    lines = []
    for metric in (metric for metric in measures.metrics if metric.name in table.columns):
        values = table[metric.name]
        if nulls := values.null_count():
            where = f" in {plural(nulls, 'row')} of {table.height:,}" if table.height > 1 else ""
            lines.append(f"{metric.name} is undefined{where}: {metric.undefined}.")
        if measures.z is not None and (table[f"{metric.name}_low"].is_null() & values.is_not_null()).any():
            is_averaged = metric.family == "ranking" and measures.average not in (None, "none")
            if not has_interval(metric) or is_averaged:
                lines.append(f"{metric.name} has no sound interval in closed form, so its ends are null.")
            elif metric.family == "ranking":
                lines.append(f"{metric.name} has no interval where a class has one row, or the ranking has no spread.")
            elif measures.average not in (None, "none"):
                lines.append(f"{metric.name} has no sound interval where most of many classes have only a row or two.")
    return lines
