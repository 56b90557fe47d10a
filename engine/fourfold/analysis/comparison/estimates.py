"""Metrics in long form, each with how far its interval reaches, and the changes between two sets of them."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fourfold.analysis.load_counts import Tallied
from fourfold.analysis.metric_query import metric_query
from fourfold.analysis.results import SIZE
from fourfold.engines.pair_join import SIDE
from fourfold.formulas import columns as n
from fourfold.formulas.binary import SQUARED, cell_sums, of_weights, uncertain_cells
from fourfold.formulas.catalogue.count_metrics import recall, specificity
from fourfold.formulas.intervals import down, rise, wilson, with_spreads
from fourfold.formulas.metric import Cells, Measures, Metric
from fourfold.formulas.ranking import has_interval
from fourfold.ir.expressions import Formula, column, least, literal, null
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, cols, expression

METRIC, VALUE, DOWN, RISE = "ff_metric", "ff_value", "ff_down", "ff_rise"
CHANGE, FALL, CLIMB = "ff_change", "ff_fall", "ff_climb"  # The change, and its own reach down and up.
# How many independent rows each label's weight is worth, and the share of each that is answered rightly.
POSITIVES, NEGATIVES, RECALL, SPECIFICITY = "ff_positives", "ff_negatives", "ff_recall", "ff_specificity"
# Whether the metric is undefined only because the model gives every row the same answer.
STUCK = "ff_stuck"

_FIGURES = (SIZE, VALUE, DOWN, RISE, POSITIVES, NEGATIVES, RECALL, SPECIFICITY, STUCK)
_CELLS = Cells.named()
# DeLong's interval is proportional to z, so a narrow one gives its reach with neither end clipped.
_NARROWING = 1024


def before(name: str) -> str:
    """The baseline's column, in a table of changes."""
    return f"{name}_before"


def _floats(cells: Query) -> Query:
    return cells.add({name: column(name).cast("float64") for name in n.CELLS})


def _evidence(cells: Query) -> dict[str, Formula]:
    c = _CELLS
    if SQUARED.tp.value in cells.names:
        sizes = c.positives.squared() / SQUARED.positives, c.negatives.squared() / SQUARED.negatives
    else:
        sizes = c.positives * column("n") / c.total, c.negatives * column("n") / c.total
    return {POSITIVES: sizes[0], NEGATIVES: sizes[1], RECALL: recall(c), SPECIFICITY: specificity(c)}


def _is_stuck(metric: Metric) -> Formula:
    c = _CELLS
    mixed = metric.formula(Cells(c.positives / 2, c.negatives / 2, c.negatives / 2, c.positives / 2))
    is_constant = (c.flagged.eq(0) & (c.positives > 0)) | (c.passed.eq(0) & (c.negatives > 0))
    return is_constant & metric.formula(c).is_null() & mixed.is_not_null()


def _long(wide: pl.DataFrame, ids: Sequence[str], metric: Metric, made: dict[str, Formula]) -> pl.DataFrame:
    figures = {SIZE: column("n"), STUCK: literal(False)} | made
    kinds = {SIZE: pl.Int64, STUCK: pl.Boolean}
    named = [expression(figures[name]).cast(kinds.get(name, pl.Float64)).alias(name) for name in _FIGURES]
    return wide.with_columns(*named, pl.lit(metric.name).alias(METRIC)).select(cols([*ids, METRIC, *_FIGURES]))


def count_estimates(cells: Query, ids: Sequence[str], metrics: Sequence[Metric], z: float) -> pl.DataFrame:
    """From a table of `n` and the four cells. Differences take the cell rule's reach, for proportions too."""
    floats = _floats(cells)
    wide = collect(with_spreads(floats, uncertain_cells(floats, _CELLS), {m.name: of_weights(m) for m in metrics}, z))
    return pl.concat(
        _long(
            wide,
            ids,
            metric,
            {VALUE: metric.formula(_CELLS), DOWN: down(metric.name), RISE: rise(metric.name)}
            | {STUCK: _is_stuck(metric)}
            | _evidence(floats),
        )
        for metric in metrics
    )


def interval_estimates(query: Query, ids: Sequence[str], measures: Measures) -> pl.DataFrame:
    """From an evaluation that has intervals."""
    floats = _floats(query)
    wide, evidence, parts = collect(floats), _evidence(floats), []
    for metric in measures.metrics:
        value, made = column(metric.name), dict(evidence)
        made |= {VALUE: value, DOWN: null("float64"), RISE: null("float64")}
        if has_interval(metric):
            made |= {DOWN: value - column(f"{metric.name}_low"), RISE: column(f"{metric.name}_high") - value}
        if metric.family == "count" and measures.average == "none":
            made[STUCK] = _is_stuck(metric)
        parts.append(_long(wide, ids, metric, made))
    return pl.concat(parts)


def with_ranking_reach(estimates: pl.DataFrame, metric: Metric, z: float) -> pl.DataFrame:
    """DeLong's reach, with room for rows of the rarer class that have yet to occur, as the cell rule leaves.

    A few positives that all rank well show almost no variance, and would raise false alarms among many slices.
    Where the ranking has no spread at all, AUC varies at most as a proportion of the rarer class does.
    """
    low, width = metric.range[0], metric.range[1] - metric.range[0]
    share, rarer = (column(VALUE) - low) / width, least(column(POSITIVES), column(NEGATIVES))
    ends = wilson(share * rarer, rarer, z)
    delong = pl.max_horizontal(DOWN, RISE) * _NARROWING

    def reach(room: Formula, at_most: Formula) -> pl.Expr:
        # An unseen row is taken to move AUC half of the way that it could.
        unseen = expression((z * z / 2 * width * room / 2 / rarer).otherwise(0.0))
        return (unseen + (delong**2 + unseen**2).sqrt()).fill_null(expression(width * at_most))

    return estimates.with_columns(
        reach(share, share - ends[0]).alias(DOWN), reach(1 - share, ends[1] - share).alias(RISE)
    )


def slice_ids(counts: Tallied, measures: Measures) -> list[str]:
    """The columns that tell a side's estimates apart, beside METRIC."""
    return [*(name for name in counts.ids if name != SIDE), *[n.CLASS] * (measures.average == "none")]


def estimates(counts: Tallied, measures: Measures) -> pl.DataFrame:
    """A row for each slice and metric."""
    z, recipe = measures.z, counts.tally.recipe
    assert z is not None
    ids = [*counts.ids, *[n.CLASS] * (measures.average == "none")]
    sides = None if measures.average else counts.tally.rule.labels
    binned = counts.plan is None or counts.settings.approximate

    def evaluated(metrics: Sequence[Metric], reach: float) -> pl.DataFrame:
        some = replace(measures, metrics=tuple(metrics), z=reach)
        return interval_estimates(metric_query(counts, recipe, some, sides, binned=binned), ids, some)

    counted = () if measures.average else measures.of("count")
    ranked = () if measures.average not in (None, "none") else tuple(filter(has_interval, measures.of("ranking")))
    parts = [count_estimates(cell_sums(counts.sided("cells"), ids), ids, counted, z)] if counted else []
    if ranked:
        narrow = evaluated(ranked, z / _NARROWING)
        parts += [with_ranking_reach(narrow.filter(pl.col(METRIC) == metric.name), metric, z) for metric in ranked]
    if others := [metric for metric in measures.metrics if metric not in (*counted, *ranked)]:
        parts.append(evaluated(others, z))
    return pl.concat(parts)


def joined(left: pl.DataFrame, right: pl.DataFrame, on: Sequence[str], how: str = "left") -> pl.DataFrame:
    """A join in which a null key is a slice like any other."""
    plain = {name: f"ff_on{place}" for place, name in enumerate(on)}
    both = left.rename(plain).join(right.rename(plain), list(plain.values()), how, nulls_equal=True, coalesce=True)  # type: ignore[arg-type]
    return both.rename({alias: name for name, alias in plain.items()})


def beside(baseline: pl.DataFrame, candidate: pl.DataFrame, ids: Sequence[str]) -> pl.DataFrame:
    """The change from independent estimates. A slice that only one side has is kept."""
    both = joined(candidate, baseline.rename({name: before(name) for name in _FIGURES}), [*ids, METRIC], "full")
    change = pl.col(VALUE) - pl.col(before(VALUE))

    def reach(own: str, other: str) -> pl.Expr:
        return pl.when(change.is_not_null()).then((pl.col(own) ** 2 + pl.col(before(other)) ** 2).sqrt())

    return both.with_columns(
        change.alias(CHANGE),
        reach(DOWN, RISE).alias(FALL),
        reach(RISE, DOWN).alias(CLIMB),
        pl.col(SIZE, before(SIZE)).fill_null(0),
    )


def changes(sided: pl.DataFrame, ids: Sequence[str], candidates: int) -> pl.DataFrame:
    """Each candidate against the baseline, from estimates by SIDE."""
    places = pl.DataFrame({SIDE: range(1, candidates + 1)}, {SIDE: pl.Int64})
    baseline = sided.filter(pl.col(SIDE) == 0).drop(SIDE).join(places, how="cross")
    return beside(baseline, sided.filter(pl.col(SIDE) > 0), [*ids, SIDE])


def from_bound(changes: pl.DataFrame, bound: float) -> pl.DataFrame:
    """The same candidates against a fixed value, which has no uncertainty."""
    return changes.with_columns(
        *(pl.lit(None, pl.Float64).alias(before(name)) for name in (RECALL, SPECIFICITY)),
        pl.lit(bound, pl.Float64).alias(before(VALUE)),
        (pl.col(VALUE) - bound).alias(CHANGE),
        pl.when(pl.col(VALUE).is_not_null()).then(pl.col(DOWN)).alias(FALL),
        pl.when(pl.col(VALUE).is_not_null()).then(pl.col(RISE)).alias(CLIMB),
    )
