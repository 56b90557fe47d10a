"""`curve`: the cells and count metrics of each slice at many thresholds: the ROC and PR curves in one table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import polars as pl

from fourfold.analysis.results import SIZE, finished, note_left_out
from fourfold.analysis.sources import Tallied, settings_for, tallied
from fourfold.counting.engine import FromSteps
from fourfold.counting.exact import Ranking
from fourfold.counting.recipe import Needs
from fourfold.counting.reuse import check_on_grid
from fourfold.errors import FourfoldError
from fourfold.formulas import names as n
from fourfold.formulas.binary import SQUARED, accounts, cell_sums, weight_of, with_count_metrics
from fourfold.formulas.catalogue import measures_of
from fourfold.formulas.metric import Measures
from fourfold.formulas.query import Query, union
from fourfold.formulas.ranking import cells_at_steps, steps_of
from fourfold.formulas.to_polars import collect, lazy, table
from fourfold.formulas.tree import Formula, case, column, literal
from fourfold.options import CurveOptions, Source
from fourfold.settings import Settings, any_number, several

CURVE_METRICS = ("precision", "recall", "fpr", "f1")
DEFAULT_POINTS = 100


def curve(
    log: Source,
    *,
    threshold: float | Sequence[float] | None = None,
    all_thresholds: bool = False,
    **options: Unpack[CurveOptions],
) -> pl.DataFrame:
    """A row for each slice and `threshold`, each equal to `evaluate` at that threshold, from one scan.

    By default the thresholds are at most 100 round numbers, spread as the scores are. `all_thresholds` gives each
    slice's every distinct score.
    """
    settings = settings_for(log, options, CurveOptions)
    named = sorted(set(several(any_number)("--threshold", threshold))) if threshold is not None else []
    if named and all_thresholds:
        raise FourfoldError("Pass --threshold or --all-thresholds, not both.")
    measures = count_measures(settings, CURVE_METRICS, "curve")
    exact = all_thresholds and not settings.approximate
    needs = Needs("curve", measures.z is not None, grid=not named and not exact, thresholds=tuple(named), cuts=True)
    with tallied(log, settings, needs) as counts:
        note_left_out(counts.tally, by_score=True)
        if not all_thresholds:
            return curve_table(counts, measures, named or spread_thresholds(counts))
        weighted = counts.tally.recipe.weight is not None
        cells = at_every_score(counts, lambda steps, ids: cells_at_steps(steps, ids, weighted=weighted))
        return _finished(counts, cells, measures)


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
    """Every slice, with its number of labelled and scored rows in SIZE."""
    sided = counts.sided("scores" if counts.tally.has("scores") else "cells")
    scored = column(n.SCORE) if n.SCORE in sided.names else case((column(n.SCORED), True))
    return sided.group(counts.ids, {SIZE: accounts(column(n.ACTUAL), scored)["n"]})


def as_threshold(query: Query) -> Formula:
    """SCORE as a threshold. A float32 goes through text, so that 0.7 reads 0.7 and still cuts at the same place."""
    score = column(n.SCORE)
    return (score.cast("text") if lazy(query).collect_schema()[n.SCORE] == pl.Float32 else score).cast("float64")


def spread_thresholds(counts: Tallied, most: int = DEFAULT_POINTS) -> list[float]:
    """Edges of the grid at even steps along the overall ROC curve."""
    whole = replace(counts, groupings={"": ()})
    steps = collect(steps_of(whole.sided("scores"), [])).sort(n.SCORE)
    if steps.height > most:
        rates = [(pl.col(above) / pl.col(above).max()).fill_nan(0) for above in ("ff_tp", "ff_fp")]
        # Half of the spacing follows the grid itself, so that stretches with few rows get points too.
        along = (2 - sum(rates)) / 4 + pl.int_range(pl.len()) / (pl.len() - 1) / 2
        steps = steps.filter((along * (most - 1)).floor().is_first_distinct())
    return steps[n.SCORE].filter(steps[n.SCORE].is_finite()).to_list() or [0.5]


def curve_table(counts: Tallied, measures: Measures, thresholds: Sequence[float]) -> pl.DataFrame:
    """The curve at rising thresholds, which must be edges of the tally's bins, or the tally's own threshold."""
    recipe, ids = counts.tally.recipe, counts.ids
    own = [t for t in thresholds if counts.plan is None and recipe.decider == "threshold" and t == recipe.cut]
    edges = [threshold for threshold in thresholds if threshold not in own]
    for threshold in edges if counts.plan is None else ():
        check_on_grid(threshold, recipe, "tally")
    parts = [_cells_at_edges(counts, edges)] if edges else []
    if own:
        cells = cell_sums(counts.sided("cells"), ids).add({n.SCORE: literal(own[0])})
        parts.append(cells.select(parts[0].names if parts else cells.names))
    return _finished(counts, union(parts), measures)


def _cells_at_edges(counts: Tallied, edges: Sequence[float]) -> Query:
    scores, ids, actual = counts.sided("scores"), counts.ids, column(n.ACTUAL)
    amounts = {n.CELLS: weight_of(scores) if n.WEIGHT in scores.names else column(n.ROWS)}
    if n.SQUARES in scores.names:
        amounts[tuple(cell.value for cell in SQUARED)] = column(n.SQUARES)  # type: ignore[index]
    # `reached` counts the edges that a bin has reached, so it is flagged at those and passed over at the rest.
    reached = "ff_reached"
    known = scores.where(column(n.SCORE).is_not_null()).add({reached: Formula("bin", (column(n.SCORE),), tuple(edges))})
    sums, cells = {}, {}
    for (tp, fp, tn, fn), amount in amounts.items():
        for above, below, side in ((tp, fn, actual), (fp, tn, ~actual)):
            sums[f"ff_own_{above}"] = amount.sum(side)
            own = column(f"ff_own_{above}").otherwise(0)
            cells[above] = own.running(ids, column(reached))
            cells[below] = own.running(ids, -column(reached)) - own
    points = table(
        pl.DataFrame(
            {reached: range(len(edges) + 1), n.SCORE: [None, *edges]}, {reached: pl.Int64, n.SCORE: pl.Float64}
        )
    )
    grouped = known.add({reached: column(reached).cast("integer")}).group([*ids, reached], sums)
    every = slice_sizes(counts).join(points, []).join(grouped, [*ids, reached])
    return every.select([*ids, n.SCORE], cells).where(column(n.SCORE).is_not_null())


def _finished(counts: Tallied, cells: Query, measures: Measures) -> pl.DataFrame:
    query = with_count_metrics(cells, measures)
    if counts.settings.min_rows:
        query = query.join(slice_sizes(counts), counts.ids)
    names = [*n.CELLS, *(name for metric in measures.metrics for name in measures.columns(metric))]
    columns = {"threshold": as_threshold(query)} | {name: column(name) for name in names}
    return collect(finished(query, counts.tally.recipe.keys, counts.groupings, counts.settings, columns, ["threshold"]))
