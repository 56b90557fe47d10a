"""`curve`: the cells and count metrics of each slice at many thresholds: the ROC and PR curves in one table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import polars as pl

from fourfold.analysis.load_counts import Tallied, settings_for, tallied
from fourfold.analysis.results import note_left_out
from fourfold.analysis.threshold_sweep import at_every_score, count_measures, cut_columns, slice_sizes
from fourfold.counts.regroup import check_on_grid
from fourfold.counts.spec import Needs
from fourfold.errors import FourfoldError
from fourfold.formulas import columns as n
from fourfold.formulas.binary import SQUARED, cell_sums, with_count_metrics
from fourfold.formulas.metric import Measures
from fourfold.formulas.ranking import STEPS, cells_at_steps, steps_of
from fourfold.ir.expressions import Formula, call, column, literal
from fourfold.ir.queries import Query, union
from fourfold.ir.to_polars import collect, table
from fourfold.options.settings import any_number, several
from fourfold.options.table import CurveOptions, Source

CURVE_METRICS = ("precision", "recall", "fpr", "f1")
DEFAULT_POINTS = 50  # As many rows as the terminal shows.
_REACHED = "ff_reached"


def curve(
    log: Source,
    *,
    threshold: float | Sequence[float] | None = None,
    all_thresholds: bool = False,
    **options: Unpack[CurveOptions],
) -> pl.DataFrame:
    """A row for each slice and `threshold`, each equal to `evaluate` at that threshold, from one scan.

    By default the thresholds are at most 50 round numbers, spread as the scores are. `all_thresholds` gives each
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


def spread_thresholds(counts: Tallied, most: int = DEFAULT_POINTS) -> list[float]:
    """Edges of the grid at even steps along the overall ROC and PR curves: the roundest one of each step."""
    whole = replace(counts, groupings={"": ()})
    steps = collect(steps_of(whole.sided("scores"), [])).filter(pl.col(n.SCORE).is_finite()).sort(n.SCORE)
    if steps.height > most:
        tp, fp = pl.col(STEPS.tp.value), pl.col(STEPS.fp.value)
        # The grid's own order has a small say, so that stretches with few rows get points too.
        rates = (tp / tp.max(), fp / fp.max(), tp / (tp + fp), pl.int_range(pl.len()) / pl.len() / 4)
        along = pl.sum_horizontal(rate.fill_nan(0).diff().abs() for rate in rates).cum_sum()
        step = (along / along.max() * (most - 1)).floor()
        digits = pl.col(n.SCORE).cast(pl.String).str.replace_all(r"e.*|[-.]", "").str.strip_chars("0").str.len_bytes()
        ranked = steps.with_columns(ff_step=step).sort(digits, (pl.col(n.SCORE) - 0.5).abs(), n.SCORE)
        steps = ranked.filter(pl.col("ff_step").is_first_distinct()).sort(n.SCORE)
    return steps[n.SCORE].to_list() or [0.5]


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
    amounts: dict[Sequence[str], Formula] = {n.CELLS: column(n.WEIGHT if n.WEIGHT in scores.names else n.ROWS)}
    if n.SQUARES in scores.names:
        amounts[tuple(cell.value for cell in SQUARED)] = column(n.SQUARES)
    # A bin is flagged at the edges that it has reached, and passed over at the rest.
    reached, sums, cells = column(_REACHED), {}, {}
    for (tp, fp, tn, fn), amount in amounts.items():
        for above, below, side in ((tp, fn, actual), (fp, tn, ~actual)):
            sums[f"ff_own_{above}"] = amount.sum(side)
            own = column(f"ff_own_{above}").otherwise(0)
            cells[above], cells[below] = own.running(ids, reached), own.running(ids, -reached) - own
    known = scores.where(column(n.SCORE).is_not_null())
    placed = known.add({_REACHED: call("bin", column(n.SCORE), value=tuple(edges)).cast("integer")})
    points = pl.DataFrame({_REACHED: range(len(edges) + 1), n.SCORE: pl.Series([None, *edges], dtype=pl.Float64)})
    every = slice_sizes(counts).join(table(points), []).join(placed.group([*ids, _REACHED], sums), [*ids, _REACHED])
    return every.select([*ids, n.SCORE], cells).where(column(n.SCORE).is_not_null())


def _finished(counts: Tallied, cells: Query, measures: Measures) -> pl.DataFrame:
    query = with_count_metrics(cells, measures)
    if counts.settings.min_rows:
        query = query.join(slice_sizes(counts), counts.ids)
    return counts.result(query, cut_columns(query, measures), ["threshold"])
