"""Telling verdicts apart by when their checks are made. A verdict does not record that, so the job's gates say it."""

from collections.abc import Collection, Sequence

import polars as pl

from fourfold.analysis.gates.gate import Gate
from fourfold.analysis.gates.gate_period import EARLY_TIMINGS, Timing
from fourfold.analysis.gates.guards import GUARDS


def has_timing(timings: Collection[Timing], gates: Sequence[Gate]) -> pl.Expr:
    """Whether each row of a table of verdicts is of a check with one of these timings.

    A metric of a gate that the job no longer has is taken to need labels, which keeps its verdicts longest.
    """
    of_metric = pl.lit(Timing.LABELS in timings)
    for timing in EARLY_TIMINGS:
        is_own = pl.any_horizontal(False, *(is_metric_check(gate, timing) for gate in gates))
        of_metric = pl.when(is_own).then(timing in timings).otherwise(of_metric)
    by_guard = {guard.metric: guard.timing in timings for guard in GUARDS}
    return pl.coalesce(pl.col("metric").replace_strict(by_guard, default=None, return_dtype=pl.Boolean), of_metric)


def is_metric_check(gate: Gate, timing: Timing) -> pl.Expr:
    """Whether each verdict is on one of a gate's metrics with this timing."""
    return (pl.col("gate") == gate.name) & pl.col("metric").is_in([each.name for each in gate.list_metrics(timing)])


def judges_metrics(gates: Sequence[Gate], timing: Timing) -> bool:
    """Whether any gate has a metric with this timing."""
    return any(gate.list_metrics(timing) for gate in gates)
