"""What `curve` and `threshold` share: a slice's cells at every place where its scores can be cut."""

import polars as pl

from fourfold.analysis.load_counts import Tallied
from fourfold.analysis.results import SIZE
from fourfold.engines.base import FromSteps
from fourfold.engines.exact_ranking import Ranking
from fourfold.errors import FourfoldError
from fourfold.formulas import columns as n
from fourfold.formulas.binary import accounts
from fourfold.formulas.catalogue import measures_of
from fourfold.formulas.metric import Measures
from fourfold.formulas.ranking import steps_of
from fourfold.ir.expressions import Formula, case, column, when
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import lazy
from fourfold.options.settings import Settings

POSITIVES = "ff_positive_rows"


def count_measures(settings: Settings, default: tuple[str, ...], command: str) -> Measures:
    measures = measures_of(settings, default)
    if others := measures.of("ranking", "probability", "top"):
        raise FourfoldError(f"{others[0].name} does not depend on a threshold, so {command} lacks it. Use evaluate.")
    if settings.average:
        raise FourfoldError(f"{command} cuts one score for one class. Name it with --positive, in place of --average.")
    return measures


def at_every_score(counts: Tallied, from_steps: FromSteps) -> Query:
    """What `from_steps` makes of every distinct score: exactly if the rows are at hand, and else of every bin."""
    if counts.plan is None or counts.settings.approximate:
        return from_steps(steps_of(counts.sided("scores"), counts.ids), counts.ids)
    tally = counts.tally
    return counts.ranked(Ranking(tally.recipe.scores[0], tally.rule.labels, from_steps, True, as_thresholds=True))


def slice_sizes(counts: Tallied) -> Query:
    """Every slice, with its number of labelled and scored rows in SIZE, and the positive ones in POSITIVES."""
    sided = counts.sided("scores" if counts.tally.has("scores") else "cells")
    scored = column(n.SCORE) if n.SCORE in sided.names else case((column(n.SCORED), True))
    positives = column(n.ROWS).sum(column(n.ACTUAL) & scored.is_not_null())
    return sided.group(counts.ids, {SIZE: accounts(column(n.ACTUAL), scored)["n"], POSITIVES: positives})


def cut_columns(query: Query, measures: Measures) -> dict[str, Formula]:
    """A result's columns after the keys: the threshold, the cells and the metrics."""
    threshold = column(n.SCORE).cast("float64")
    if lazy(query).collect_schema()[n.SCORE] == pl.Float32:
        # Through text, a float32 0.7 reads 0.7. Rounding twice can land on a neighbour, which would cut elsewhere.
        short = column(n.SCORE).cast("text").cast("float64")
        threshold = when(short.cast("float32").eq(column(n.SCORE)), short, threshold)
    names = [*n.CELLS, *(name for metric in measures.metrics for name in measures.columns(metric))]
    # Engines differ in which of -0.0 and 0.0 stands for both.
    return {"threshold": when(threshold.eq(0), 0.0, threshold)} | {name: column(name) for name in names}
