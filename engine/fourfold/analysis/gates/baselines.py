"""Which periods a gate pools: those that it judges, and those of its baseline.

Both are taken from the periods that hold rows, not from the calendar, so an outage does not leave a gate with none.
"""

from collections.abc import Collection, Sequence
from datetime import date, timedelta
from typing import NamedTuple

import polars as pl

from fourfold.analysis.gates.gate_options import DEFAULT_BASELINE_PERIODS, Gate


class PooledPeriods(NamedTuple):
    """`window` ends with the judged period. No period is in both."""

    window: list[date]
    baseline: list[date]


def choose_periods(gate: Gate, period: date, usable: Sequence[date], failed: Collection[date]) -> PooledPeriods:
    """Choose among the `usable` periods, which are in order, and leave out those that have `failed`."""
    earlier = [each for each in usable if each < period]
    window = [*earlier, period][-gate.window :]
    baseline = _choose_baseline(gate, window, usable)

    # Failures that last are the new normal: once they are most of the baseline, or all of the window.
    sound_baseline = [each for each in baseline if each not in failed]
    if 2 * len(sound_baseline) >= len(baseline):
        baseline = sound_baseline
    if sound_window := [each for each in window[:-1] if each not in failed]:
        window = [*sound_window, period]
    return PooledPeriods(window, baseline)


def find_failed_periods(verdicts: pl.DataFrame, gates: Sequence[Gate]) -> dict[str, set[date]]:
    """For each gate with `skip_failed`: the periods that failed a gate for sudden changes in the same slices."""
    metrics = [metric.name for gate in gates for metric in gate.metrics]
    failures = verdicts.filter(pl.col("metric").is_in(metrics), verdict="fail")
    failed = {}
    for gate in gates:
        if gate.skip_failed:
            sudden = [other.name for other in gates if _is_sudden(other) and _get_scope(other) == _get_scope(gate)]
            failed[gate.name] = set(failures.filter(pl.col("gate").is_in(sudden))["period"])
    return failed


def _is_sudden(gate: Gate) -> bool:
    return gate.window == 1 and bool(gate.change_limits)


def _get_scope(gate: Gate) -> tuple[object, ...]:
    """What two gates must share for one's failures to bear on the other."""
    return [key.text for key in gate.keys], gate.where, gate.severity


def _choose_baseline(gate: Gate, window: Sequence[date], usable: Sequence[date]) -> list[date]:
    if gate.pinned is None:
        allowed = [each for each in usable if each < window[0]]
        count = gate.baseline_periods or DEFAULT_BASELINE_PERIODS
    else:
        allowed = [each for each in usable if gate.pinned.includes(each) and each not in window]
        count = len(allowed)
    if gate.baseline_step is None:
        return allowed[-count:]

    chosen: set[date] = set()
    for judged in window:
        in_step = [each for each in allowed if (judged - each) % gate.baseline_step == timedelta(0)]
        chosen.update(in_step[-count:])
    return sorted(chosen)
