"""What `compare` shows in the terminal: the table, and the conclusion in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from fourfold.analysis.compare import Comparison
from fourfold.formulas.catalogue.drift_metrics import DRIFT_METRICS, SCORE_DRIFT
from fourfold.front_end import format_flag
from fourfold.ir.to_polars import col, cols
from fourfold.phrases import pluralize
from fourfold.render.terminal.change_wording import choose_decimals, describe_change
from fourfold.render.terminal.screen import append_paragraphs
from fourfold.render.terminal.table_layout import MAX_ROWS, format_table

# The most candidates, and the most findings of one verdict, that the sentences name.
_MAX_NAMED = 3
_WHAT_DRIFT_IS = (
    "score_drift is the widest gap between the shares of their rows that the two sides would flag, at any threshold. "
    "It has no direction, and need not be harm."
)


def format_comparison(comparison: Comparison) -> str:
    sentences = _describe_overall(comparison)
    if comparison.keys or not sentences:
        sentences += _describe_findings(comparison)
    if comparison.table.is_empty():
        return append_paragraphs("", [*sentences, f"No slice has {format_flag('min_rows')} rows."])
    if SCORE_DRIFT.name in comparison.table["metric"]:
        sentences.append(_WHAT_DRIFT_IS)
    return append_paragraphs(_format_changes(comparison), sentences)


def _count_candidates(comparison: Comparison) -> int:
    return len(comparison.arm_names) - 1


def _format_changes(comparison: Comparison) -> str:
    table = comparison.table.drop("reason", strict=False)
    if table.height > MAX_ROWS and not comparison.is_sorted:  # Not all rows will be shown, so the clear ones go first.
        table = table.sort(
            ~pl.col("verdict").is_in(["worse", "drifted"]), pl.col("verdict") == "unclear", maintain_order=True
        )

    # The sentences name a single candidate and a single metric, so those need no column.
    keys = list(comparison.keys)
    has_one_candidate = _count_candidates(comparison) == 1
    if comparison.on and has_one_candidate:
        table = table.select(cols(name for name in table.columns if name != comparison.on))
    elif comparison.on:
        keys.append(comparison.on)
    if table["metric"].is_in(list(DRIFT_METRICS)).all():
        table = _keep_distance_columns(table, keys)
    if comparison.keys and has_one_candidate and table["metric"].n_unique() == 1:
        table = table.drop("metric")

    drop_first = [("fixed", "broke"), ("p_value",)]
    if "gate" in table.columns:
        drop_first.append(("verdict",))
    return format_table(table, keys, drop_first=[*drop_first, ("baseline",)])


def _keep_distance_columns(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Neither side has a value of its own, and where nothing was tested there is no verdict to show."""
    table = table.drop("baseline", "candidate")
    if not table["p_value"].count():
        table = table.drop("change_low", "change_high", "p_value", "verdict")
    names = {f"change{end}": f"distance{end}" for end in ("", "_low", "_high")}
    return table if set(names.values()) & set(keys) else table.rename(names, strict=False)


def _describe_overall(comparison: Comparison) -> list[str]:
    """Sentences on each candidate's overall changes. There are none for many candidates, or with a row per class."""
    overall, on = comparison.overall, comparison.on
    if "class" in overall.columns or _count_candidates(comparison) > _MAX_NAMED:
        return []
    baseline = comparison.arm_names[0]
    sentences = []
    # Polars would take a name such as * for a pattern, so the key is not passed by its name.
    groups = [rows for _, rows in overall.group_by(col(on), maintain_order=True)] if on else [overall]
    for rows in groups:
        candidate = str(rows[on][0]) if on and _count_candidates(comparison) > 1 else comparison.arm_names[1]
        changes = [_describe_overall_change(row, baseline, candidate) for row in rows.iter_rows(named=True)]
        sentences.append(f"Overall, from {baseline} to {candidate}: {'; '.join(changes)}.")
        if "fixed" in rows.columns and rows["fixed"][0] is not None:
            sentences.append(f"{candidate} fixed {pluralize(rows['fixed'][0], 'row')} and broke {rows['broke'][0]:,}.")
    return sentences


def _describe_overall_change(row: Mapping[str, Any], baseline: str, candidate: str) -> str:
    metric, change = row["metric"], row["change"]
    if metric in DRIFT_METRICS:
        if change is None:
            return f"{metric} is undefined, with {DRIFT_METRICS[metric].undefined}"
        text = f"{metric} is {change:.{choose_decimals(change)}f}"
    elif change is None:
        sides = [name for name, side in ((baseline, "baseline"), (candidate, "candidate")) if row[side] is None]
        return f"{metric} is undefined for {' and '.join(sides or [candidate])}"
    else:
        text = f"{metric} {describe_change(row['baseline'], row['candidate'])}"
    if row["p_value"] is not None and row["verdict"] == "unclear":
        return f"{text} (could be chance)"
    return text


def _describe_findings(comparison: Comparison) -> list[str]:
    """Sentences on the changes that are clear, those that could be chance, and those that were not tested."""
    findings = comparison.findings
    sentences = []
    for verdict in ("worse", "better", "lower", "higher", "drifted"):
        found = findings.filter(verdict=verdict)
        phrases = [_describe_finding(row) for row in found.head(_MAX_NAMED).iter_rows(named=True)]
        if found.height > _MAX_NAMED:
            phrases.append(f"and {found.height - _MAX_NAMED:,} more")
        if phrases:
            sentences.append(f"{verdict.capitalize()}: {'; '.join(phrases)}.")
    if comparison.tested_count > findings.height:
        sentences.append(_describe_unclear(comparison))
    if comparison.untested_count:
        rows = pluralize(comparison.untested_count, "row")
        sentences.append(f"{rows} could not be tested: the baseline or the candidate has no value, or no interval.")
    return sentences


def _describe_finding(row: Mapping[str, Any]) -> str:
    where = "overall" if row["segment"] == "overall" else f"in {row['segment']}"
    sign = "" if row["metric"] in DRIFT_METRICS else "+"
    return f"{row['metric']} {where} ({row['change']:{sign}.{choose_decimals(row['change'])}f})"


def _describe_unclear(comparison: Comparison) -> str:
    unclear = comparison.tested_count - comparison.findings.height
    if comparison.findings.height:
        which = "The other"
    elif unclear > 1:
        which = "All"
    else:
        which = "The"
    changes = pluralize(unclear, "change")
    return f"{which} {changes} could be chance, at {comparison.level * 100:g}% over the whole table."
