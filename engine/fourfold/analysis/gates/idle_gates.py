"""Warnings for gates that check nothing, or so little that they could hardly fail."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from math import isfinite

import polars as pl

from fourfold.analysis.comparison.arms import describe_key_values, list_key_values, resolve_arm
from fourfold.analysis.comparison.groups import list_group_keys, resolve_baseline
from fourfold.analysis.comparison.narrow_intervals import TOO_NARROW
from fourfold.analysis.gates.baselines import choose_periods
from fourfold.analysis.gates.gate import Gate
from fourfold.analysis.gates.gate_counts import GateCounts, count_for_gate
from fourfold.analysis.gates.reasons import (
    NARROW_INTERVAL,
    NO_BASELINE_SCORES,
    NO_CANDIDATE,
    NO_CLUSTER_SUMS,
    NO_EARLIER_ROWS,
    NO_INTERVAL,
    NO_PERIOD,
    STILL_PROVISIONAL,
)
from fourfold.analysis.gates.verdicts import list_periods
from fourfold.binding.periods import PERIOD, describe_periods, format_period
from fourfold.counts.tally import Counts
from fourfold.notes import suppress_messages, warn
from fourfold.phrases import format_values, pluralize

# A metric that wanders by more than this between periods is seldom just noisy.
_LARGE_PERIOD_SD = 0.1
_IS_UNDECIDED = pl.col("verdict") == "undecided"
_SQL_TEXT = re.compile(r"'((?:[^']|'')*)'")


def names_values(gate: Gate) -> bool:
    """Whether a gate names values of keys, which may be mistyped."""
    return bool(gate.where or gate.pinned or gate.comparison or (gate.groups and gate.groups.baseline))


def warn_of_unmatched_values(tally: Counts, gates: Sequence[Gate]) -> set[str]:
    """Warn of each `where`, `baseline` and `candidate` that matches nothing in the whole store's cells.

    Returns the names of those gates.
    """
    unmatched = set()
    for gate in filter(names_values, gates):
        with suppress_messages():
            counts = count_for_gate(tally, replace(gate, metrics=()), {})
        for problem in _list_problems(counts, tally):
            warn(f"The gate {gate.name!r} checks nothing for {problem}")
            unmatched.add(gate.name)
    return unmatched


def _list_problems(counts: GateCounts, tally: Counts) -> list[str]:
    gate = counts.gate
    if gate.where is not None and not counts.tally.rows:
        return [f"its where, which matches no row of the store. {_describe_filtered_keys(counts, tally)}".strip()]
    if gate.pinned is not None and not any(map(gate.pinned.includes, counts.periods)):
        stored = describe_periods([format_period(start) for start in counts.periods])
        return [f"its baseline, which matches no period. The store holds {stored}."]
    if gate.groups is not None and gate.groups.baseline:
        arms = resolve_baseline(gate.groups.baseline, counts.tally)
        return [
            _describe_unmatched("baseline", arm.name, key.name, list_key_values(counts.tally, key))
            for arm, key in zip(arms, list_group_keys(counts.tally), strict=True)
            if arm.values.is_empty()
        ]
    if gate.comparison is None:
        return []

    values = list_key_values(counts.tally, counts.on)
    sides = [("candidate", text) for text in gate.comparison.candidates]
    if gate.comparison.baseline is not None:
        sides.insert(0, ("baseline", gate.comparison.baseline))
    return [
        _describe_unmatched(option, text, counts.on.name, values)
        for option, text in sides
        if resolve_arm(text, values, counts.on, option).values.is_empty()
    ]


def _describe_unmatched(option: str, text: str, key: str, values: pl.Series) -> str:
    return (
        f"its {option} {text!r}, which matches no {key} in the store. {describe_key_values(text, values.drop_nulls())}"
    )


def _describe_filtered_keys(counts: GateCounts, tally: Counts) -> str:
    """The values of each key that the filter reads, led by those nearest to a text in it that is no value."""
    assert counts.where is not None and counts.gate.where is not None
    keys = [key for key in tally.spec.keys if key.name in counts.where.columns()]
    values = {key.name: list_key_values(tally, key).drop_nulls() for key in keys}
    known = {str(value) for each in values.values() for value in each}
    texts = [text.replace("''", "'") for text in _SQL_TEXT.findall(counts.gate.where)]
    mistyped = next((text for text in texts if text not in known), "")
    return " ".join(f"For {name}: {describe_key_values(mistyped, each)}" for name, each in values.items())


def warn_of_new_keys(counts: GateCounts, period: date | None) -> None:
    """Warn of a gate on metrics that reads a new key, if the judged period or the whole baseline is from before it."""
    gate = counts.gate
    if period is None or not gate.metrics or not counts.keyless_periods or counts.rules_out(period):
        return
    subject = f"The gate {gate.name!r} reads a key that is null for files which expired before the job had it"
    with_keys = [each for each in counts.periods if each not in counts.keyless_periods]
    names_baseline = gate.comparison is not None and gate.comparison.baseline is not None
    if period in counts.keyless_periods:
        warn(f"{subject}, as some of {format_period(period)} did.")
    elif gate.change_limits and not names_baseline and not choose_periods(gate, period, with_keys, ()).baseline:
        warn(f"{subject}, so it has no baseline yet.")


def warn_of_weak_gates(verdicts: pl.DataFrame, gates: Sequence[Gate]) -> None:
    """Warn of each gate whose verdicts on its metrics say less than they seem to."""
    for gate in gates:
        metrics = [metric.name for metric in gate.metrics]
        checks = verdicts.filter(pl.col("metric").is_in(metrics), gate=gate.name)
        _warn_of_unmeasured_metrics(gate, checks)
        _warn_of_narrow_intervals(gate, checks)
        _warn_of_missing_cluster_sums(gate, checks)
        _warn_of_noisy_baseline(gate, checks)


def _warn_of_unmeasured_metrics(gate: Gate, checks: pl.DataFrame) -> None:
    """Warn where no slice had a figure for a metric in a period."""
    has_no_figure = pl.col("value").is_null()
    if gate.comparison is not None or gate.pinned is not None:
        has_no_figure |= pl.col("reference").is_null()
    else:  # A baseline that moves is missing only at the start.
        has_no_figure &= pl.col("reason") != NO_BASELINE_SCORES
    has_no_figure |= pl.col("reason").str.contains(NO_INTERVAL)
    # These reasons are no fault, or have a warning of their own.
    is_expected = pl.col("reason").is_in([NO_PERIOD, NO_CANDIDATE, NO_EARLIER_ROWS, STILL_PROVISIONAL])
    unmeasured = checks.filter((_IS_UNDECIDED & has_no_figure).all().over(PERIOD, "metric"), ~is_expected)
    if not unmeasured.is_empty():
        periods = describe_periods(list_periods(unmeasured))
        names = " or ".join(unmeasured["metric"].unique(maintain_order=True))
        warn(f"The gate {gate.name!r} could not check {names} in {periods}: {unmeasured['reason'][0]}.")


def _warn_of_narrow_intervals(gate: Gate, checks: pl.DataFrame) -> None:
    cause = pl.col("reason").str.split_exact(NARROW_INTERVAL, 1).struct[1].alias("cause")
    for text, size in checks.filter(~_IS_UNDECIDED).group_by(cause).len().drop_nulls().sort("cause").rows():
        warn(f"The gate {gate.name!r} decided {pluralize(size, 'check')} on an interval that {TOO_NARROW}: {text}.")


def _warn_of_missing_cluster_sums(gate: Gate, checks: pl.DataFrame) -> None:
    unsummed = checks.filter(pl.col("reason").str.contains(NO_CLUSTER_SUMS))
    if not unsummed.is_empty():
        slices = format_values(unsummed["segment"].unique(maintain_order=True), 3)
        warn(
            f"The gate {gate.name!r} could not check {slices} in {describe_periods(list_periods(unsummed))}: the "
            "store lacks sums by cluster for that period or its baseline. They need the unit's id, and all of a "
            "period's files at once."
        )


def _warn_of_noisy_baseline(gate: Gate, checks: pl.DataFrame) -> None:
    """Warn where a figure is past its limit, and is undecided beside a baseline whose periods vary widely."""
    bounded = [metric.name for metric in gate.metrics if isfinite(metric.range[1])]
    is_excused = _IS_UNDECIDED & (pl.col("p_value") < 1) & (pl.col("period_sd") > _LARGE_PERIOD_SD)
    excused = checks.drop_nulls("value").filter(pl.col("metric").is_in(bounded), is_excused)
    if not excused.is_empty():
        latest = excused.row(-1, named=True)
        warn(
            f"The gate {gate.name!r} can catch little: {latest['metric']} varies by {latest['period_sd']:.2f} "
            f"between the periods of its baseline, and is now {latest['value']:.3f}. Pin a sound baseline, or add a "
            "min or max."
        )
