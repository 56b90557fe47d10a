"""What `explain` shows in the terminal: the largest effects, and the cause of each change in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from fourfold.analysis.comparison.estimates import build_metric_enum
from fourfold.analysis.explain import Explanation
from fourfold.formulas.metric import Cells, Metric
from fourfold.phrases import pluralize
from fourfold.render.terminal.change_wording import ROUNDING_ERROR, choose_decimals, describe_change
from fourfold.render.terminal.screen import append_paragraphs
from fourfold.render.terminal.table_layout import MAX_ROWS, format_table

_MIX, _MODEL = "mix_effect", "model_effect"
_EFFECTS = pl.col(_MIX, _MODEL, "total_effect")

# The metrics share this many rows of the table, but each gets at least the minimum.
_SHARED_ROWS = 12
_MIN_ROWS_PER_METRIC = 5
# An effect under this fraction of the largest is shown as 0, or it would add decimals to its whole column.
_NEGLIGIBLE_EFFECT = 1e-4
# The lesser cause is said to have helped where it is over this fraction of the main one.
_HELPING_EFFECT = 0.25
# Slices are said to cancel out where one's effect is over this multiple of the main cause's sum.
_CANCELLING_EFFECT = 3
# A relative change in prevalence over this is mentioned.
_NOTABLE_PREVALENCE_CHANGE = 0.1


def format_explanation(explanation: Explanation) -> str:
    groupings = explanation.slice_effects.partition_by("grouping", as_dict=True)
    paragraphs = []
    for metric in explanation.metrics:
        for (grouping,), slices in groupings.items():
            mix_name = f"the mix of traffic by {grouping}" if len(groupings) > 1 else "the mix of traffic"
            paragraphs.append(
                _explain_metric(slices.filter(metric=metric.name), metric, explanation.arm_names, mix_name)
            )
    return append_paragraphs(_format_effects(explanation), paragraphs)


def _format_effects(explanation: Explanation) -> str:
    table = explanation.table
    if table.is_empty():
        return ""
    has_one_grouping = "slice" not in table.columns
    metric_order = pl.col("metric").cast(build_metric_enum(explanation.metrics))

    max_rows = MAX_ROWS
    if has_one_grouping and not explanation.is_sorted:
        # The largest effects of every metric go before all the others, and are then shown metric by metric.
        rows_per_metric = max(_MIN_ROWS_PER_METRIC, _SHARED_ROWS // len(explanation.metrics))
        max_rows = rows_per_metric * len(explanation.metrics)
        table = table.sort(pl.col("total_effect").abs(), descending=True, nulls_last=True, maintain_order=True)
        rank = pl.int_range(pl.len()).over("metric")
        table = table.sort(rank >= rows_per_metric, metric_order, maintain_order=True)

    largest = table.select(pl.max_horizontal(_EFFECTS.abs()).max()).item() or 1.0
    is_negligible = _EFFECTS.abs() < largest * _NEGLIGIBLE_EFFECT
    table = table.with_columns(pl.when(is_negligible).then(0.0).otherwise(_EFFECTS).name.keep())

    totals = None
    if has_one_grouping and explanation.keys:
        sums = pl.when(_EFFECTS.count() > 0).then(_sum_effects(_EFFECTS))
        totals = explanation.slice_effects.group_by("metric").agg(sums).sort(metric_order)
    return format_table(table, explanation.keys, overall=totals, max_rows=max_rows)


def _sum_effects(effects: pl.Expr) -> pl.Expr:
    # Effects that cancel leave a rounding error, and adding 0 turns -0.0 into 0.0.
    return effects.sum().round(12) + 0.0


def _explain_metric(slices: pl.DataFrame, metric: Metric, arms: Sequence[str], mix_name: str) -> str:
    """A paragraph on one metric's change, from its effects in the slices of one grouping."""
    baseline, candidate = arms[:2]
    before, after = slices.select("before", "after").row(0)
    if before is None or after is None:
        return f"{metric.name} is undefined for {baseline if before is None else candidate}: {metric.undefined}."
    change = after - before
    totals = slices.select(_sum_effects(pl.col(_MIX, _MODEL))).row(0, named=True)
    main_effect = max(totals, key=lambda effect: abs(totals[effect]))
    decimals = choose_decimals(change, totals[main_effect])

    sentences = [f"From {baseline} to {candidate}, {metric.name} {describe_change(before, after)}."]
    sentences += _describe_simpsons_paradox(slices, change)
    if totals[main_effect]:
        sentences.append(_describe_causes(totals, main_effect, mix_name, decimals))
    if main_effect == _MIX and metric.needs_label:
        sentences += _describe_prevalence(slices, metric)
    if slices.height > 1:
        sentences += _describe_largest_effect(slices, metric, totals, main_effect, decimals)
    return " ".join(sentences)


def _describe_simpsons_paradox(slices: pl.DataFrame, change: float) -> list[str]:
    """A sentence if no slice moved the way that the overall figure did, and some moved the other way."""
    slice_changes = (slices["own_after"] - slices["own_before"]).drop_nulls()
    if len(slice_changes) < 2 or abs(change) <= ROUNDING_ERROR:
        return []
    agreement = slice_changes * change
    if (agreement > ROUNDING_ERROR**2).any() or not (agreement < -(ROUNDING_ERROR**2)).any():
        return []
    verb = "rose" if change < 0 else "fell"
    where = "every slice" if (slice_changes.abs() > ROUNDING_ERROR).all() else "every slice that moved"
    return [f"Yet it {verb} in {where}, which is Simpson's paradox."]


def _describe_causes(totals: Mapping[str, float], main_effect: str, mix_name: str, decimals: int) -> str:
    lesser_effect = _MODEL if main_effect == _MIX else _MIX
    names = {_MIX: mix_name, _MODEL: "the model"}
    causes = {effect: f"{names[effect]} ({total:+.{decimals}f})" for effect, total in totals.items()}
    link = "helped by" if totals[lesser_effect] / totals[main_effect] > _HELPING_EFFECT else "not"
    return f"The main cause is {causes[main_effect]}, {link} {causes[lesser_effect]}."


def _describe_prevalence(slices: pl.DataFrame, metric: Metric) -> list[str]:
    """A sentence if the fraction of positives changed, and the metric depends on it."""
    before, after = slices.select("prevalence_before", "prevalence_after").row(0)
    cells = metric.formula(Cells.named()).columns()
    uses_both_classes = cells & {"tp", "fn"} and cells & {"fp", "tn"}
    if uses_both_classes and abs(after - before) > _NOTABLE_PREVALENCE_CHANGE * before:
        return [f"Positives went from {before:.1%} to {after:.1%} of all rows."]
    return []


def _describe_largest_effect(
    slices: pl.DataFrame, metric: Metric, totals: Mapping[str, float], main_effect: str, decimals: int
) -> list[str]:
    """Sentences on the slice that did most to cause the change."""
    peaks = {effect: slices[effect][slices[effect].abs().arg_max() or 0] for effect in totals}
    peak_effect = max(peaks, key=lambda effect: abs(peaks[effect]))
    if abs(peaks[peak_effect]) < ROUNDING_ERROR:
        return []

    sentences = []
    effect, direction = main_effect, totals[main_effect]
    # Where slices cancel, the largest effect may be of the other kind, or go the other way.
    if abs(peaks[peak_effect]) > _CANCELLING_EFFECT * abs(totals[main_effect]):
        sentences.append("But larger parts cancel out.")
        effect, direction = peak_effect, peaks[peak_effect]
    largest = slices.row((slices[effect] * direction).arg_max() or 0, named=True)
    rest = totals[effect] - largest[effect]
    sentences.append(
        f"{_describe_slice(largest, effect, metric)}: that accounts for {largest[effect]:+.{decimals}f}, "
        f"and {pluralize(slices.height - 1, 'other slice')} for {rest:+.{decimals}f}."
    )
    return sentences


def _describe_slice(row: Mapping[str, Any], effect: str, metric: Metric) -> str:
    """What happened in a slice to give it this effect."""
    if effect == _MIX:
        of_rows = f"{row['segment']} went from {row['rows_before']:.1%} to {row['rows_after']:.1%} of the rows"
        if not metric.needs_label:
            return of_rows
        return f"{of_rows} and {row['positives_before']:.1%} to {row['positives_after']:.1%} of the positives"
    if row["own_before"] is None or row["own_after"] is None:
        return f"The largest part is in {row['segment']}"
    return f"In {row['segment']}, {metric.name} {describe_change(row['own_before'], row['own_after'])}"
