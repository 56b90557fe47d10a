"""Judging a job's gates on the periods of its tally."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, timedelta

import polars as pl

from fourfold.analysis.gates.baselines import update_failed_periods
from fourfold.analysis.gates.estimated import PrepareForGate
from fourfold.analysis.gates.evidence import estimate_smallest_drop
from fourfold.analysis.gates.gate import DEFAULT_BASELINE_PERIODS, Gate
from fourfold.analysis.gates.gate_counts import GATE_Z, GateCounts, StoredClusters, count_for_gate
from fourfold.analysis.gates.gate_period import EARLY_TIMINGS, METRIC_TIMINGS, GatePeriod, Timing
from fourfold.analysis.gates.guards import HAS_NULL_KEY, MaxAge, count_rows_by_period, judge_guards
from fourfold.analysis.gates.idle_gates import warn_of_new_keys
from fourfold.analysis.gates.metric_limits import check_limits
from fourfold.analysis.gates.timings import has_timing
from fourfold.analysis.gates.verdicts import decide_verdicts, set_consequences
from fourfold.binding.periods import PERIOD
from fourfold.counts.tally import Counts
from fourfold.errors import error_context
from fourfold.notes import suppress_messages
from fourfold.store.run_records import VERDICT_TYPES

# Beside the columns of a verdict, for backtests: about the smallest worsening that the check would have caught.
SMALLEST_DROP = "ff_smallest_drop"


def count_periods_needed(gates: Sequence[Gate]) -> int | None:
    """Count the periods before a judged one that the gates read, or return None if they may read any."""
    needed = [0]
    for gate in gates:
        has_age_guard = any(isinstance(guard, MaxAge) for guard in gate.guards)
        guards_every_known_slice = gate.guards and gate.by and gate.baseline_periods is None
        if guards_every_known_slice or (has_age_guard and (gate.by or gate.where)):
            return None
        if gate.comparison or gate.pinned or gate.baseline_step:
            return None
        needed.append(gate.window - 1 + (gate.baseline_periods or DEFAULT_BASELINE_PERIODS))
        # No period is shorter than an hour.
        needed += [guard.maximum // timedelta(hours=1) + 1 for guard in gate.guards if isinstance(guard, MaxAge)]
    return max(needed)


class GateJudge:
    """Judges a job's gates on any periods of one tally, which is regrouped for each gate just once.

    `unknown_keys` is that of the store's manifest. Estimated gates need `prepare`.
    """

    def __init__(
        self,
        tally: Counts,
        gates: Sequence[Gate],
        unknown_keys: Mapping[str, Sequence[str]] | None = None,
        prepare: PrepareForGate | None = None,
        clusters: StoredClusters | None = None,
    ) -> None:
        self._prepare = prepare
        late_labels = tally.spec.late_labels
        self._waits_for_labels = late_labels is not None and late_labels.negative_after is not None
        self._counts: list[GateCounts] = []
        self._row_counts: dict[str, pl.DataFrame] = {}
        for gate in gates:
            with _in_gate(gate):
                counts = count_for_gate(tally, gate, unknown_keys or {}, clusters)
                if gate.guards:
                    self._row_counts[gate.name] = count_rows_by_period(counts.tally, counts.key_names)
            self._counts.append(counts)

    def skips(self, period: date) -> bool:
        """Whether every gate's filter rules a period out."""
        return all(counts.rules_out(period) for counts in self._counts)

    def judge_in_turn(self, judgements: Sequence[GatePeriod]) -> pl.DataFrame:
        """Judge several periods, earliest first. Each knows which of those before it have failed."""
        gates = [counts.gate for counts in self._counts]
        failed = judgements[0].failed
        tables = []
        for when in judgements:
            informed = replace(when, failed=failed)
            tables.append(self.judge(informed))
            failed = update_failed_periods(informed, tables[-1], gates)
        self._warn_of_new_keys(judgements)
        return pl.concat(tables)

    def _warn_of_new_keys(self, judgements: Sequence[GatePeriod]) -> None:
        """Only the latest period of each timing gets the warning."""
        for timing in METRIC_TIMINGS:
            if periods := [when.period for when in judgements if timing in when.timings]:
                for counts in self._counts:
                    warn_of_new_keys(counts.for_timing(timing), periods[-1])

    def judge(self, when: GatePeriod) -> pl.DataFrame:
        """Give a verdict for each gate, slice and limit or guard, with SMALLEST_DROP."""
        checks: dict[str, list[pl.DataFrame]] = {}
        verdicts = []
        for counts in self._counts:
            gate = counts.gate
            with _in_gate(gate):
                gate_checks, gate_verdicts = self._check_gate(counts, when)
            for table in gate_checks:
                checks.setdefault(gate.severity, []).append(
                    set_consequences(table, strict=gate.strict, severity=gate.severity)
                )
            for table in gate_verdicts:
                table = table.with_columns(gate=pl.lit(gate.name))
                verdicts.append(set_consequences(table, strict=gate.strict, severity=gate.severity))

        decided = []
        for family in self._list_families(checks):
            smallest_drops = estimate_smallest_drop(family, GATE_Z).alias(SMALLEST_DROP)
            decided.append(decide_verdicts(family, GATE_Z).with_columns(smallest_drops))

        period_type = pl.Datetime("us") if when.length == "hour" else pl.Date()
        schema = pl.Schema(VERDICT_TYPES | {"period": period_type, SMALLEST_DROP: pl.Float64()})
        table = pl.concat([pl.DataFrame(schema=schema), *decided, *verdicts], how="diagonal_relaxed")
        gate_order = pl.col("gate").cast(pl.Enum([counts.gate.name for counts in self._counts]))
        table = table.with_columns(period=pl.lit(when.period)).sort(gate_order, maintain_order=True)
        return table.select(list(schema)).cast(schema)

    def _list_families(self, checks: Mapping[str, Sequence[pl.DataFrame]]) -> list[pl.DataFrame]:
        """The sets of checks that Holm's correction runs over: one for each severity, so that warnings blunt no gate.

        Where periods wait for labels, those that need none are made on an earlier night. They stay apart when a run or
        a backtest makes both at once, so that a verdict does not depend on that.
        """
        families = [pl.concat(tables, how="diagonal_relaxed") for tables in checks.values()]
        if not self._waits_for_labels:
            return families
        gates = [counts.gate for counts in self._counts]
        return [
            family.filter(has_timing(timings, gates))
            for family in families
            for timings in ([Timing.LABELS], EARLY_TIMINGS)
        ]

    def _check_gate(self, counts: GateCounts, when: GatePeriod) -> tuple[list[pl.DataFrame], list[pl.DataFrame]]:
        """A gate's checks that await the correction, and its verdicts that need none."""
        gate, period = counts.gate, when.period
        timings = set(when.timings)
        if period is not None and counts.rules_out(period):
            timings &= {Timing.CLOCK}  # These are about now, and must fail even if the log stopped on such a period.
        results = [check_limits(counts, when, timing, self._prepare) for timing in METRIC_TIMINGS if timing in timings]
        checks = [table for result in results for table in result.checks]
        verdicts = [table for result in results for table in result.verdicts]
        if guards := [guard for guard in gate.guards if guard.timing in timings]:
            is_provisional = period is not None and period in counts.periods and counts.is_provisional(period)
            row_counts = self._row_counts[gate.name]
            if period not in counts.keyless_periods:
                row_counts = _drop_keyless_slices(row_counts, counts.keyless_periods)
            verdicts.append(
                judge_guards(guards, row_counts, when, gate.baseline_periods, is_provisional=is_provisional)
            )
        return checks, verdicts


def _drop_keyless_slices(row_counts: pl.DataFrame, keyless_periods: Collection[date | None]) -> pl.DataFrame:
    """Before the job had a key, its null stood for all values. No more rows are due in that slice."""
    dated = [period for period in keyless_periods if period is not None]
    if not dated:
        return row_counts
    return row_counts.filter(~(pl.col(HAS_NULL_KEY) & pl.col(PERIOD).is_in(dated, nulls_equal=True)))


@contextmanager
def _in_gate(gate: Gate) -> Iterator[None]:
    # The run has said what it left out. Each gate would say that again, of its own rows.
    with error_context(f"In the gate {gate.name!r}"), suppress_messages():
        yield
