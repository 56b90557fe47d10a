"""The query that turns a tally's parts into metrics. It runs in Polars for `evaluate`, and prints for `sql`."""

from dataclasses import replace
from typing import Protocol

from fourfold.binding.labels import Sides
from fourfold.counts.spec import Needs, Part, Recipe
from fourfold.engines.exact_ranking import Ranking
from fourfold.errors import FourfoldError
from fourfold.formulas import columns as n
from fourfold.formulas.binary import cell_sums, with_count_metrics
from fourfold.formulas.catalogue.score_metrics import ece
from fourfold.formulas.metric import Measures
from fourfold.formulas.multiclass import multiclass_metrics
from fourfold.formulas.probability import probability_metrics, top_metrics
from fourfold.formulas.ranking import SUPPORT, ranking_metrics, steps_of
from fourfold.ir.expressions import Formula, column, literal, null, when
from fourfold.ir.queries import Query, union
from fourfold.options.settings import Settings


class Parts(Protocol):
    @property
    def ids(self) -> tuple[str, ...]: ...

    def sliced(self, part: Part) -> Query: ...

    def sided(self, part: Part) -> Query: ...

    def ranked(self, ranking: Ranking) -> Query: ...


def needs_of(measures: Measures, settings: Settings, *, binned: bool) -> Needs:
    scored, probabilities = measures.of("ranking", "probability", "top"), measures.of("probability")
    return Needs(
        purpose=f"--metric {scored[0].name}" if scored else None,
        squares=measures.z is not None,
        grid=binned and bool(measures.of("ranking")),
        bands=(settings.bins if any(m.formula is ece for m in probabilities) else 1) if probabilities else 0,
        losses=any(metric.formula is not ece for metric in probabilities),
        top=bool(measures.of("top")),
    )


def check_measures(measures: Measures, recipe: Recipe, *, binned: bool) -> None:
    """Refuse the score metrics that these scores cannot give."""
    for metric in measures.of("ranking", "probability", "top"):
        needs_classes = metric.family == "top" or (measures.average is not None and metric.formula is not ece)
        if needs_classes and not recipe.classes:
            raise FourfoldError(
                f"--metric {metric.name} needs a score for each class, as in --score cat,dog,bird. One score beside a "
                "predicted class is its confidence, which serves ece and calibration."
            )
        if metric.family == "ranking" and recipe.classes and (binned or measures.average == "micro"):
            raise FourfoldError(
                f"Over many classes {metric.name} needs the log itself, and --average macro, weighted or none."
            )


def metric_query(parts: Parts, recipe: Recipe, measures: Measures, sides: Sides | None, *, binned: bool) -> Query:
    """A row per slice, or slice and class. `sides` are the labels', and None for many classes."""
    ids = parts.ids
    if sides is None:
        cells = parts.sliced("cells")
        labelled = column(n.LABEL).is_not_null()
        query = multiclass_metrics(cells, ids, measures)
    else:
        cells = parts.sided("cells")
        labelled = column(n.ACTUAL).is_not_null()
        query = with_count_metrics(cell_sums(cells, ids), measures)
    if measures.of("ranking", "probability", "top"):
        scored = column(n.SCORED) if n.SCORED in cells.names else column(n.PREDICTED).is_not_null()
        if sides is None and not recipe.classes:  # A confidence says nothing without its predicted class.
            scored &= column(n.PREDICTED).is_not_null()
        query = query.join(cells.group(ids, {"n_scored": column(n.ROWS).sum(labelled & scored).cast("integer")}), ids)
    if measures.of("ranking"):
        if sides is None:
            by_class = measures.average == "none"
            query = query.join(_ranked_classes(parts, recipe, measures), [*ids, *[n.CLASS] * by_class])
        elif binned:
            query = query.join(ranking_metrics(steps_of(parts.sided("scores"), ids), ids, measures, binned=True), ids)
        else:
            query = query.join(parts.ranked(_ranking(recipe.scores[0], sides, measures)), ids)
    if measures.of("probability"):
        query = query.join(probability_metrics(judged_bands(parts, many=sides is None), ids, measures), ids)
    if measures.of("top"):
        query = query.join(top_metrics(parts.sliced("top"), ids, measures), ids)
    return query


def judged_bands(parts: Parts, *, many: bool) -> Query:
    """The calibration bins with ACTUAL. Over many classes a score is the confidence that its class is the right one."""
    if not many:
        return parts.sided("bands")
    bands = parts.sliced("bands")
    is_right = column(n.RANK).eq(1) if n.RANK in bands.names else column(n.LABEL).eq(column(n.PREDICTED))
    return bands.add({n.ACTUAL: is_right})


def _ranking(score: str, sides: Sides, measures: Measures) -> Ranking:
    return Ranking(score, sides, lambda steps, ids: ranking_metrics(steps, ids, measures), measures.z is not None)


def _ranked_classes(parts: Parts, recipe: Recipe, measures: Measures) -> Query:
    """Each class against the rest. An average runs over the classes that can be ranked in the slice."""
    each = measures if measures.average == "none" else replace(measures, z=None)
    ranked = []
    for name, score in zip(recipe.classes, recipe.scores, strict=True):
        sides = Sides((name,), tuple(other for other in recipe.classes if other != name))
        ranked.append(parts.ranked(_ranking(score, sides, each)).add({n.CLASS: literal(name).cast("text")}))
    if measures.average == "none":
        return union(ranked)
    share = column(SUPPORT) if measures.average == "weighted" else literal(1.0).cast("float64")
    means: dict[str, Formula] = {}
    ends: dict[str, Formula] = {}
    for metric in measures.of("ranking"):
        value = column(metric.name)
        means[metric.name] = (share * value).sum() / when(value.is_not_null(), share).sum()
        ends |= dict.fromkeys([*measures.columns(metric)][1:], null("float64"))
    return union(ranked).group(parts.ids, means).add(ends)
