"""Which periods a gate pools: those that it judges, and those of its baseline.

Both are taken from the periods that hold rows, not from the calendar, so an outage does not leave a gate with none.
"""

from collections.abc import Collection, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from fourfold.analysis.gates.gate_options import DEFAULT_BASELINE_PERIODS, Gate


class PooledPeriods(NamedTuple):
    """`window` ends with the judged period. No period is in both."""

    window: list[date]
    baseline: list[date]


def choose_periods(gate: Gate, period: date, usable: Sequence[date], failed: Collection[date]) -> PooledPeriods:
    """Choose among the `usable` periods, which are in order. `failed` matters only to a gate with `skip_failed`."""
    earlier = [each for each in usable if each < period]
    window = [*earlier, period][-gate.window :]
    baseline = _choose_baseline(gate, window, usable)
    if not gate.skip_failed:
        return PooledPeriods(window, baseline)

    sound = [each for each in baseline if each not in failed]
    # Once most of the baseline has failed, that is the new normal.
    is_new_normal = 2 * len(sound) < len(baseline)
    window = [each for each in window if each == period or each not in failed]
    return PooledPeriods(window, baseline if is_new_normal else sound)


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
