"""Which periods a gate pools: those that it judges, and those of its baseline.

Both are taken from the periods that hold rows, not from the calendar, so an outage does not leave a gate with none.
"""

from collections.abc import Collection, Sequence
from datetime import date, timedelta
from typing import NamedTuple

import polars as pl

from fourfold.analysis.gates.gate import DEFAULT_BASELINE_PERIODS, Gate
from fourfold.analysis.gates.gate_period import METRIC_TIMINGS, FailedPeriods, GatePeriod
from fourfold.analysis.gates.timings import is_metric_check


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


def find_failed_periods(verdicts: pl.DataFrame, gates: Sequence[Gate]) -> FailedPeriods:
    """For each gate with `skip_failed`: the periods that failed a gate for sudden changes in the same slices.

    A failure bears only on checks of its own timing. So a drift, which need be no harm, hides no period from recall.
    """
    failed = {}
    for gate in gates:
        if gate.skip_failed:
            sudden = [other for other in gates if _is_sudden(other) and _get_scope(other) == _get_scope(gate)]
            for timing in METRIC_TIMINGS:
                is_sudden_check = pl.any_horizontal(False, *(is_metric_check(other, timing) for other in sudden))
                failed[gate.name, timing] = set(verdicts.filter(is_sudden_check, verdict="fail")["period"])
    return failed


def update_failed_periods(when: GatePeriod, verdicts: pl.DataFrame, gates: Sequence[Gate]) -> FailedPeriods:
    """The failed periods after a judgement, whose verdicts replace any earlier ones of the same checks."""
    failed = {}
    for (name, timing), periods in find_failed_periods(verdicts, gates).items():
        earlier = set(when.failed.get((name, timing), ()))
        if timing in when.timings:
            earlier -= {when.period}
        failed[name, timing] = earlier.union(periods)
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
