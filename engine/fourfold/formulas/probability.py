"""Metrics that read a score as a probability, from sums per calibration bin; and top-k accuracy."""

import sys
from collections.abc import Sequence

from fourfold.formulas import columns as names
from fourfold.formulas.binary import weight_of
from fourfold.formulas.columns import ACTUAL, BAND, LABEL, RANK, ROWS, SQUARES
from fourfold.formulas.intervals import Cell, around, wilson, with_spreads
from fourfold.formulas.metric import Bands, Measures
from fourfold.ir.expressions import Formula, Kind, call, case, column, float_literal, greatest, null, when
from fourfold.ir.queries import Query

BANDS = Bands()


def surprise(probability: Formula) -> Formula:
    """A row's log loss. As in scikit-learn it stops at about 36, so that one certain miss leaves a finite mean."""
    return when(probability.is_not_null(), -call("ln", greatest(probability, sys.float_info.epsilon)))


def score_terms(score: Formula) -> dict[str, Formula]:
    """What a row adds to the sums behind the probability metrics, whichever class turns out to be positive."""
    p = when((score >= 0) & (score <= 1), score.cast("float64"), 0.0)
    losses = {names.LOSS_IF_POSITIVE: surprise(p), names.LOSS_IF_NEGATIVE: surprise(1 - p)}
    return {names.SCORE_SUM: p, names.SCORE_SQUARES: p.squared()} | losses


def band(score: Formula, kind: Kind, bins: int) -> Formula:
    """The calibration bin of a score. Bins close on the right, at edges rounded to the score's own type."""
    wide = score.cast("float64")
    nearest = call("floor", wide * float(bins) + 0.5)
    edge = nearest / float(bins)
    above = score > (edge.cast(kind) if kind == "float32" else edge)
    inside = (score >= float_literal(0, kind)) & (score <= float_literal(1, kind))
    index = greatest(nearest - when(above, 0.0, 1.0), 0.0)
    return case((inside, index), (score.is_not_null(), float(names.OUTSIDE))).cast("integer")


def bands_of(banded: Query, ids: Sequence[str]) -> Query:
    """A row per slice and calibration bin, with whichever of `Bands` the tally's sums can give."""
    actual, weight, b = column(ACTUAL), weight_of(banded), BANDS
    score = column(names.SCORE_SUM)
    sums = {
        ROWS: column(ROWS).sum().cast("integer"),
        b.weight.value: weight.sum(),
        b.positives.value: weight.sum(actual),
        b.score.value: score.sum(),
    }
    if names.CLASS_LOSS in banded.names:
        sums[b.loss.value] = column(names.CLASS_LOSS).sum()
        sums[b.squared_error.value] = column(names.CLASS_ERROR).sum()
    if names.LOSS_IF_POSITIVE in banded.names:
        sums[b.loss.value] = when(actual, column(names.LOSS_IF_POSITIVE), column(names.LOSS_IF_NEGATIVE)).sum()
        error = column(names.SCORE_SQUARES) + when(actual, weight - 2 * score, 0.0)
        sums[b.squared_error.value] = greatest(error, 0.0).sum()
    return banded.where(actual.is_not_null() & column(BAND).is_not_null()).group([*ids, BAND], sums).titled("bands")


def probability_metrics(banded: Query, ids: Sequence[str], measures: Measures) -> Query:
    sums = {metric.name: metric.formula(BANDS) for metric in measures.of("probability")}
    ends = {name: null("float64") for m in measures.of("probability") for name in [*measures.columns(m)][1:]}
    return bands_of(banded, ids).group(ids, sums).titled("probabilities").add(ends)


def top_metrics(ranked: Query, ids: Sequence[str], measures: Measures) -> Query:
    """Top-k accuracy, from a tally by the place of the true class."""
    known = ranked.where(column(LABEL).is_not_null() & column(RANK).is_not_null())
    amounts = [weight_of(ranked), *([column(SQUARES)] if SQUARES in ranked.names else [])]
    sums, made, spreads = {}, {}, []
    for metric in measures.of("top"):
        counts = []  # The hits and the rows, then the same of squared weights.
        for index, total in enumerate(part for amount in amounts for part in metric.formula(amount).args):
            counts.append(column(f"ff_{metric.name}_{index}"))
            sums[counts[-1].value] = total
        hits, rows, *squares = counts
        name, made[metric.name] = metric.name, hits / rows
        if measures.z is not None:
            ends = around(hits / rows, name, metric.range) if squares else wilson(hits, rows, measures.z)
            made[f"{name}_low"], made[f"{name}_high"] = ends
        if squares:
            unit = squares[1] / rows
            misses = Cell(greatest(rows - hits, 0.0), greatest(squares[1] - squares[0], 0.0), unit)
            spreads.append((name, [Cell(hits, squares[0], unit), misses]))
    query: Query = known.group(ids, sums)
    for name, cells in spreads if measures.z is not None else ():
        query = with_spreads(query, cells, {name: lambda w: w[0] / (w[0] + w[1])}, measures.z or 0)
    return query.select(ids, made).titled("top")
