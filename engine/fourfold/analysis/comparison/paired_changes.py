"""Comparing two models on the same rows, which is far more sensitive than comparing two samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from fourfold.analysis.comparison import estimates as e
from fourfold.analysis.comparison.arms import Excerpt, Side
from fourfold.analysis.load_counts import Tallied
from fourfold.binding.keys import Key
from fourfold.binding.labels import check_classes
from fourfold.counts.spec import Recipe
from fourfold.counts.tally import CUT, Tally, summed
from fourfold.engines.pair_join import OLD_LABEL, PAIR, REWEIGHED, SIDE, SPLIT, Pairing
from fourfold.errors import FourfoldError, listing
from fourfold.formulas import columns as n
from fourfold.formulas.binary import cell_sums
from fourfold.formulas.catalogue.count_metrics import accuracy, recall
from fourfold.formulas.intervals import down, rise
from fourfold.formulas.metric import Measures, Metric
from fourfold.formulas.paired_intervals import (
    OLD_FLAGGED,
    OLD_PREDICTED,
    VARIANCE,
    old_name,
    paired_ranking,
    paired_spreads,
)
from fourfold.formulas.ranking import has_interval
from fourfold.ir.expressions import Formula, column, literal, null, when
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, cols, expression, table
from fourfold.notes import note, plural

FIXED, BROKE = "ff_fixed", "ff_broke"
# With fewer rows of either class, DeLong's paired variance is too often far too small.
_FEWEST_RANKED = 20


@dataclass(frozen=True, eq=False)
class Pairs:
    """`joint` counts the pairs by the keys, the candidate's SIDE, the label and both predictions."""

    joint: Tally
    pairing: Pairing


def is_many(recipe: Recipe) -> bool:
    return bool(recipe.average or recipe.classes)


def as_right_or_wrong(metric: Metric) -> Metric | None:
    """Over many classes, accuracy is the recall of one class that every row has and that a right answer flags."""
    return replace(metric, formula=recall) if metric.formula is accuracy else None


def right_or_wrong(cells: Query, **answers: str) -> Query:
    """ACTUAL, and each named column of answers, in that one class's terms."""
    label = column(n.LABEL)
    made = {name: label.eq(column(answer)) for name, answer in answers.items()}
    return cells.add(made | {n.ACTUAL: when(label.is_not_null(), literal(True))})


def _joint(whole: Tally, cells: pl.DataFrame, keys: Sequence[Key]) -> Tally:
    """Binary answers become true or false, so that the models may spell theirs differently."""
    recipe, own, old = whole.recipe, column(n.PREDICTED), column(OLD_PREDICTED)
    old_cells = cells.drop(n.PREDICTED).rename({OLD_PREDICTED: n.PREDICTED})
    old_tally = Tally(recipe, {("cells", ()): old_cells})
    if is_many(recipe):
        check_classes(old_tally.values(n.LABEL), old_tally.values(n.PREDICTED))
    else:
        old_rule = old_tally.rule if OLD_PREDICTED in whole.table("cells").columns else whole.rule
        own, old = whole.rule.predictions.of(own).cast("text"), old_rule.predictions.of(old).cast("text")
    # A row counts only if both models answered.
    both = own.is_not_null() & old.is_not_null()
    cells = summed(collect(table(cells).add({n.PREDICTED: when(both, own), OLD_PREDICTED: when(both, old)})))
    recipe = replace(recipe, keys=(Key(SIDE, SIDE), *keys))
    return Excerpt(recipe, {("cells", recipe.key_names): cells}, reading=lambda: replace(whole.rule, predictions=CUT))


def pairs_of_columns(tally: Tally, pairing: Pairing) -> Pairs:
    cells = tally.table("cells", tally.recipe.key_names).with_columns(pl.lit(1, pl.Int64).alias(SIDE))
    return Pairs(_joint(tally, cells, pairing.keys), pairing)


def pairs_of_rows(tally: Tally, pairing: Pairing, sides: Sequence[Side], name: str) -> Pairs:
    """Join the sides of a tally's log by the id `name`, and account for every row that does not pair cleanly."""
    if (faulty := pairing.faulty_ids()).height:
        value, side, rows, ids = faulty.select(PAIR, SIDE, n.ROWS, "ff_ids").row(0)
        fault = f"{plural(rows, 'row')} of {sides[side].name} {'has' if rows == 1 else 'have'} no id"
        if value is not None:
            fault = f"{sides[side].name} has {rows:,} rows for {listing([value])} ({plural(ids, 'repeat')} in all)"
        raise FourfoldError(
            f"--pair-by {name} needs one row for each id on each side, but {fault}. Remove those rows, or leave them "
            "out with --where."
        )
    dimensions = [SIDE, *(key.name for key in pairing.keys), n.LABEL, OLD_LABEL, n.PREDICTED, OLD_PREDICTED]
    sums = {amount: column(amount).sum() for amount in pairing.amounts}
    cells = pairing.run(lambda pairs: pairs.group([*dimensions, SPLIT, REWEIGHED], sums))
    cells = cells.with_columns(pl.col(n.ROWS).cast(pl.Int64))
    _check_matches(tally, cells, sides, name)
    _check_agreement(tally, cells, name)
    cells = cells.with_columns(pl.coalesce(n.LABEL, OLD_LABEL)).drop(OLD_LABEL, SPLIT, REWEIGHED)
    if n.STRAYS in (logged := tally.table("cells")).columns:
        cells = cells.with_columns(pl.lit(logged[n.STRAYS].any()).alias(n.STRAYS))
    return Pairs(_joint(tally, cells, pairing.keys), pairing)


def _check_matches(tally: Tally, cells: pl.DataFrame, sides: Sequence[Side], name: str) -> None:
    logged, paired = (
        dict(frame.group_by(SIDE).agg(pl.col(n.ROWS).sum()).rows()) for frame in (tally.table("cells"), cells)
    )
    for place, side in enumerate(sides[1:], 1):
        if not (matched := paired.get(place, 0)):
            raise FourfoldError(
                f"No {name} occurs under both {sides[0].name} and {side.name}. If they saw different rows, compare "
                "them without --pair-by."
            )
        if matched < max(logged[0], logged[place]):
            note(
                f"{plural(logged[0] - matched, 'row')} of {sides[0].name} and {logged[place] - matched:,} of "
                f"{side.name} have no partner by {name}, and are left out. That leaves {plural(matched, 'pair')}."
            )


def _check_agreement(tally: Tally, cells: pl.DataFrame, name: str) -> None:
    def pairs(condition: Formula) -> pl.DataFrame:
        return cells.filter(expression(condition))

    own, old = column(n.LABEL), column(OLD_LABEL)
    differ = own.ne(old)
    if not is_many(tally.recipe):
        labels = tally.rule.labels
        differ &= labels.of(own).ne(labels.of(old)).otherwise(True)
    if (wrong := pairs(differ).sort(OLD_LABEL, n.LABEL)).height:
        raise FourfoldError(
            f"The two rows of a {name} must have the same label, but in {plural(int(wrong[n.ROWS].sum()), 'pair')} "
            f"they differ, as in {wrong[OLD_LABEL][0]!r} and {wrong[n.LABEL][0]!r}. Mend the labels, or check the id."
        )
    if reweighed := int(pairs(column(REWEIGHED))[n.ROWS].sum()):
        raise FourfoldError(
            f"The two rows of a {name} must have the same --weight, but in {plural(reweighed, 'pair')} they differ."
        )
    if halves := int(pairs(own.is_null().ne(old.is_null()))[n.ROWS].sum()):
        note(f"In {plural(halves, 'pair')} only one row has a label, which serves both.")
    if split := int(pairs(column(SPLIT))[n.ROWS].sum()):
        note(f"In {plural(split, 'pair')} the two rows differ in a --by key. Those count in the baseline row's slice.")


def two_sided(joint: Tally) -> Tally:
    """Each model's own cells. Each candidate has its own baseline, at 1 - SIDE, since it has its own pairs."""
    cells = joint.table("cells")
    old = cells.with_columns((1 - pl.col(SIDE)).alias(SIDE), pl.col(OLD_PREDICTED).alias(n.PREDICTED))
    both = summed(pl.concat([old, cells]).drop(OLD_PREDICTED))
    return Excerpt(joint.recipe, {("cells", joint.recipe.key_names): both}, reading=lambda: joint.rule)


def paired_changes(pairs: Pairs, counts: Tallied, measures: Measures) -> pl.DataFrame:
    """The changes, with FIXED and BROKE. `counts` are the pairs' two sides."""
    ids, z = e.slice_ids(counts, measures), measures.z
    assert z is not None
    counted = replace(measures, metrics=measures.of("count"))
    parts = [e.estimates(counts, counted)] if counted.metrics else []
    reaches, tallies = _count_reaches(replace(counts, tally=pairs.joint), counted, z)
    if measures.of("ranking"):
        ranked = _ranked(pairs, counts, measures)
        parts += _ranking_estimates(ranked, counts, measures, z)
        for metric in filter(has_interval, measures.of("ranking")):
            reach = z * (metric.range[1] - metric.range[0]) * pl.when(pl.col(VARIANCE) > 0).then(VARIANCE).sqrt()
            reaches.append(_reach(ranked, counts, metric, reach, reach))
    both = pl.concat(parts)
    baseline = both.filter(pl.col(SIDE) <= 0).with_columns((1 - pl.col(SIDE)).alias(SIDE))
    changes = e.beside(baseline, both.filter(pl.col(SIDE) > 0), [*ids, SIDE])
    if reaches:
        # Where there is no sound paired reach the independent one stands, which is the wider.
        is_ranking = pl.col(e.METRIC).is_in([metric.name for metric in measures.of("ranking")])
        is_thin = is_ranking & (pl.min_horizontal(e.POSITIVES, e.NEGATIVES).round() < _FEWEST_RANKED)
        changes = e.joined(changes, pl.concat(reaches), [*counts.ids, e.METRIC]).with_columns(
            pl.when(is_thin | pl.col(name).is_null()).then(name).otherwise(pl.coalesce(f"{name}_paired", name))
            for name in (e.FALL, e.CLIMB)
        )
    return e.joined(changes, tallies, counts.ids)


def _reach(wide: pl.DataFrame, counts: Tallied, metric: Metric, fall: pl.Expr, climb: pl.Expr) -> pl.DataFrame:
    made = {e.METRIC: pl.lit(metric.name), f"{e.FALL}_paired": fall, f"{e.CLIMB}_paired": climb}
    return wide.select(cols(counts.ids), **made)


def _count_reaches(joint: Tallied, measures: Measures, z: float) -> tuple[list[pl.DataFrame], pl.DataFrame]:
    metrics = list(measures.metrics)
    if measures.average:
        cells = right_or_wrong(joint.sliced("cells"), **{n.FLAGGED: n.PREDICTED, OLD_FLAGGED: OLD_PREDICTED})
        metrics = [] if measures.average == "none" else [m for m in map(as_right_or_wrong, metrics) if m]
        if len(metrics) < len(measures.metrics):
            note("Over many classes only overall accuracy has a paired interval. The others are wider than need be.")
    else:
        cells = joint.sided("cells").add({OLD_FLAGGED: CUT.of(column(OLD_PREDICTED))})
    wide = collect(paired_spreads(cells, joint.ids, metrics, z))
    reaches = [_reach(wide, joint, m, expression(down(m.name)), expression(rise(m.name))) for m in metrics]
    return reaches, wide.select(cols([*joint.ids, FIXED, BROKE]))


def _ranked(pairs: Pairs, counts: Tallied, measures: Measures) -> pl.DataFrame:
    def ranking(keys: Sequence[str]) -> pl.DataFrame:
        def ask(rows: Query) -> Query:
            label = column(n.LABEL).otherwise(*[column(OLD_LABEL)] * (OLD_LABEL in rows.names))
            return paired_ranking(rows.add({n.ACTUAL: pairs.joint.rule.labels.of(label)}), keys, measures)

        return pairs.pairing.run(ask, scores=True)

    frames = [ranking(keys).with_columns(pl.lit(name).alias(n.SLICE)) for name, keys in counts.groupings.items()]
    return pl.concat(frames, how="diagonal_relaxed")


def _ranking_estimates(ranked: pl.DataFrame, counts: Tallied, measures: Measures, z: float) -> list[pl.DataFrame]:
    metrics, kept = measures.of("ranking"), cols(counts.ids)
    old = ranked.select(*kept, *(pl.col(old_name(metric)).alias(metric.name) for metric in metrics))
    values = pl.concat([ranked.select(cols(old.columns)), old.with_columns((1 - pl.col(SIDE)).alias(SIDE))])
    ends = {f"{metric.name}_{end}": null("float64") for metric in metrics for end in ("low", "high")}
    query = cell_sums(counts.sided("cells"), counts.ids).join(table(values), counts.ids).add(ends)
    parts = []
    for metric in metrics:
        own = e.interval_estimates(query, counts.ids, replace(measures, metrics=(metric,)))
        parts.append(e.with_ranking_reach(own, metric, z) if has_interval(metric) else own)
    return parts
