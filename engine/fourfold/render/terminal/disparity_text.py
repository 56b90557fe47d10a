"""What `disparity` shows in the terminal. The words are about the model's figures, and rank no group."""

import math
from collections.abc import Mapping
from typing import Any

import polars as pl

from fourfold.analysis.disparity import Disparities
from fourfold.front_end import format_flag
from fourfold.ir.to_polars import col
from fourfold.phrases import pluralize
from fourfold.render.terminal.change_wording import choose_decimals
from fourfold.render.terminal.screen import append_paragraphs
from fourfold.render.terminal.table_layout import MAX_ROWS, format_table

# The most rows of the overall summary that are put into words.
_MAX_DESCRIBED = 12


def format_disparities(result: Disparities) -> str:
    """The table of groups, and then each metric's largest gap and smallest ratio."""
    if result.table.is_empty():
        return f"No group has {format_flag('min_rows')} rows."
    table = result.table.drop("reason", strict=False)
    if result.baseline is None:  # The verdict is then on a whole slice, and follows the table.
        table = table.drop("gate", strict=False)
    if table.height > MAX_ROWS and not result.is_sorted:  # Not all rows will be shown, so the clearest go first.
        table = table.sort("p_value", nulls_last=True, maintain_order=True)
    # Under a slicing, the layout would show a null key as "(all)".
    with_nulls = [name for name in result.on if table[name].has_nulls()]
    table = table.with_columns(col(name).cast(pl.String).fill_null("(null)") for name in with_nulls)
    drop_first = [("p_value",), ("reference",), ("gate",), ("n",), ("difference",)]
    text = format_table(table, [*result.keys, *result.on, "metric"], drop_first=drop_first)
    return append_paragraphs(text, [_describe_reference(result), *_describe_overall(result)])


def format_summary(result: Disparities) -> str:
    if result.table.is_empty():
        return f"No group has {format_flag('min_rows')} rows."
    table = result.table.drop("reason", strict=False)
    drop_first = [("clearest_gap",), ("lowest", "highest"), ("groups",), ("criterion",)]
    explanation = (
        f"At {result.level * 100:g}%, the largest gap is at least its interval's lower end, and the smallest ratio at "
        "most its upper end. Those ends allow for the number of groups, so small groups cannot inflate them."
    )
    return append_paragraphs(format_table(table, [*result.keys, "metric"], drop_first=drop_first), [explanation])


def _describe_reference(result: Disparities) -> str:
    rest = "the rest of its slice" if result.keys else "the rest"
    text = f"Each group's reference is {result.baseline or rest}."
    if not result.tested_count:
        return text
    verb = "is" if result.clear_count == 1 else "are"
    return (
        f"{text} Of {pluralize(result.tested_count, 'difference')}, {result.clear_count or 'none'} {verb} more than "
        f"chance, at {result.level * 100:g}% over the whole table."
    )


def _describe_overall(result: Disparities) -> list[str]:
    overall = result.overall
    assert overall is not None
    heading = "Between any two groups:"
    if result.keys:
        heading = f"Between any two groups, with all slices together ({format_flag('summary')} gives each):"
    if overall.height > _MAX_DESCRIBED:
        overall = overall.sort("gap_low", descending=True, nulls_last=True, maintain_order=True)
    sentences = [_describe_extremes(row) for row in overall.head(_MAX_DESCRIBED).iter_rows(named=True)]
    if overall.height > _MAX_DESCRIBED:
        sentences.append(f"… and {overall.height - _MAX_DESCRIBED:,} more, which {format_flag('summary')} gives.")
    return ["", heading, *sentences]


def _describe_extremes(row: Mapping[str, Any]) -> str:
    subject = row["metric"]
    if row["criterion"] is not None:
        is_own_name = row["criterion"] == subject.replace("_", " ")
        subject = f"{row['criterion']} (recall and fpr)" if is_own_name else f"{subject} ({row['criterion']})"
    if "class" in row:
        subject += f" of class {row['class']}"
    if row["gap"] is None:
        return f"{subject}: fewer than two groups have a value."

    decimals = choose_decimals(row["gap"], row["gap_low"] or 0.0)
    measured = f"a gap of {row['gap']:.{decimals}f}"
    if row["ratio"] is not None:
        measured += f" and a ratio of {row['ratio']:.3f}"
    if row["gap_low"] is None:
        return f"{subject}: {measured} as measured, with no interval."
    if row["gap_low"] == 0:
        is_bounded = row["gap_high"] is not None and math.isfinite(row["gap_high"])
        possible = f"; a gap of up to {row['gap_high']:.{decimals}f} is not ruled out" if is_bounded else ""
        return f"{subject}: no gap is more than chance. As measured, {measured}{possible}."
    sure = f"the largest gap is at least {row['gap_low']:.{decimals}f} ({row['clearest_gap']})"
    if row["ratio_high"] is not None:
        sure += f", and the smallest ratio at most {row['ratio_high']:.3f}"
    return f"{subject}: {sure}. As measured, {measured}."
