"""What a report says of each store's latest run: its verdicts, the history of those that failed, and its warnings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from fourfold.analysis.gates.guards import ALL_ROWS, GUARDS, count_rows_by_period
from fourfold.analysis.gates.verdicts import IS_FAILING
from fourfold.analysis.load_counts import read_counts
from fourfold.analysis.report.gate_history import GateHistory, make_gate_settings, trace_check
from fourfold.analysis.slice_names import SLICE_NAME
from fourfold.binding.periods import PERIOD
from fourfold.counts.spec import RequiredStats
from fourfold.notes import Message, suppress_messages
from fourfold.store.gate_records import GateRecord
from fourfold.store.reader import Snapshot, read_snapshot
from fourfold.store.run_records import decode_history, read_history_lines, read_latest_verdicts

MAX_HISTORIES = 6

_IS_INSIDE = "ff_is_inside"


@dataclass(frozen=True)
class GateResults:
    # The checks whose rows all pass the report's filter, the most urgent first. Beside the columns of a verdict:
    # - `is_failing`, which is true of a strict gate's undecided checks too;
    # - `where` and `candidate`, where the gate narrows the rows that `segment` names;
    # - `is_ratio`, and `store` where there are several.
    verdicts: pl.DataFrame
    # How many of the others failed.
    failures_outside: int
    histories: Sequence[GateHistory]


def read_gate_results(stores: Sequence[str], where: str | None) -> GateResults | None:
    """The verdicts of each store's latest run, or None if it had none."""
    tables = []
    histories: list[GateHistory] = []
    for store in stores:
        read = partial(_read_store, store, where, store if len(stores) > 1 else None)
        with suppress_messages():  # The report has said what it left out, and each gate would say so again.
            verdicts, own = read_snapshot(store, read)
        tables.append(verdicts)
        histories += own
    if not any(table.height for table in tables):
        return None
    verdicts = _sort_by_urgency(pl.concat(tables, how="diagonal_relaxed"))
    failures_outside = verdicts.filter("is_failing", ~pl.col(_IS_INSIDE)).height
    return GateResults(verdicts.filter(_IS_INSIDE).drop(_IS_INSIDE), failures_outside, histories[:MAX_HISTORIES])


def _read_store(
    store: str, where: str | None, name: str | None, snapshot: Snapshot
) -> tuple[pl.DataFrame, list[GateHistory]]:
    gates = snapshot.manifest.gates
    verdicts = _describe_checks(read_latest_verdicts(snapshot), gates).with_columns(store=pl.lit(name, pl.String))
    is_inside = pl.lit(True)
    if where is not None:
        tests = [(pl.col("gate") == each) & _lies_inside(store, gate, where) for each, gate in gates.items()]
        is_inside = pl.any_horizontal(False, *tests)
    verdicts = _sort_by_urgency(verdicts.with_columns(is_inside.alias(_IS_INSIDE)))

    failed = verdicts.filter("is_failing", _IS_INSIDE, pl.col("gate").is_in(list(gates)))
    check = ["gate", "metric", "segment"]
    latest = failed.filter(pl.col(PERIOD) == pl.col(PERIOD).max().over(check)).unique(
        check, keep="first", maintain_order=True
    )
    traced = [trace_check(store, snapshot, gates[row["gate"]], row) for row in latest.head(MAX_HISTORIES).to_dicts()]
    return verdicts, [history for history in traced if history is not None]


def _describe_checks(verdicts: pl.DataFrame, gates: Mapping[str, GateRecord]) -> pl.DataFrame:
    where, candidate, is_ratio = pl.lit(None, pl.String), pl.lit(None, pl.String), pl.lit(False)
    for name, gate in gates.items():
        is_own = pl.col("gate") == name
        is_of_metric = is_own & ~pl.col("metric").is_in([guard.metric for guard in GUARDS])
        where = pl.when(is_own).then(pl.lit(gate.where, pl.String)).otherwise(where)
        is_ratio |= is_of_metric & bool(gate.groups)
        if gate.on not in (None, PERIOD) and len(gate.candidates) == 1:  # With more, each verdict names its own.
            bounds = [float(bound) for bound in (gate.min, gate.max) if bound is not None]
            is_of_change = is_of_metric & ~pl.col("reference").is_in(
                pl.Series(bounds, dtype=pl.Float64).implode()
            ).fill_null(False)
            candidate = pl.when(is_of_change).then(pl.lit(f"{gate.on}={gate.candidates[0]}")).otherwise(candidate)
    return verdicts.with_columns(
        is_failing=IS_FAILING.fill_null(False), where=where, candidate=candidate, is_ratio=is_ratio
    )


def _sort_by_urgency(verdicts: pl.DataFrame) -> pl.DataFrame:
    """Those that fail the run come first. Gates then take turns, each with its surest, so that none hides another."""
    surest_first = verdicts.sort("p_value", PERIOD, descending=[False, True], nulls_last=True, maintain_order=True)
    turn = pl.int_range(pl.len()).over("store", "gate", "metric", "verdict", _IS_INSIDE)
    return surest_first.sort(pl.col("severity") != "fail", pl.col("verdict") != "fail", turn, maintain_order=True)


def _lies_inside(store: str, gate: GateRecord, where: str) -> pl.Expr:
    """Of a gate's verdicts: whether the filter keeps all the rows of the slice in the judged period.

    Where the slice had no rows then, its rows of all periods decide.
    """
    both = where if gate.where is None else f"({gate.where}\n) AND ({where}\n)"
    tests = []
    for other_keys in {(), gate.groups, (gate.on,) if gate.on and gate.on != PERIOD else ()}:
        whole, kept = (_count_rows(store, [*gate.by, *other_keys], each) for each in (gate.where, both))
        rows = whole.join(kept, ["segment", PERIOD], "left", suffix="_kept", nulls_equal=True)
        rows = rows.with_columns(is_kept=pl.col("rows").eq_missing(pl.col("rows_kept")))
        always = rows.group_by("segment").agg(pl.col("is_kept").all()).filter("is_kept")["segment"]
        by_period = rows.filter("is_kept").select(_identify_slice_in_period()).to_series()
        tests += [pl.col("segment").is_in(always.implode()), _identify_slice_in_period().is_in(by_period.implode())]
    return pl.any_horizontal(tests).fill_null(False)


def _identify_slice_in_period() -> pl.Expr:
    return pl.concat_str(pl.col(PERIOD).cast(pl.String), "segment", separator=" ")


def _count_rows(store: str, keys: Sequence[str], where: str | None) -> pl.DataFrame:
    tally = read_counts(store, make_gate_settings(keys, where), RequiredStats(needs_label=False))
    return count_rows_by_period(tally, tally.spec.key_names[1:]).select(PERIOD, segment=SLICE_NAME, rows=ALL_ROWS)


def read_run_warnings(stores: Sequence[str]) -> list[Message]:
    """What each store's latest run warned of, and the error that stopped it."""
    warnings = []
    for store in stores:
        last_line = read_snapshot(store, read_history_lines).splitlines()[-1:]
        for run in decode_history(b"".join(last_line)).to_dicts():
            subject = f"The latest run{f' of {store}' if len(stores) > 1 else ''}, on {run['started']:%Y-%m-%d},"
            if run["error"]:
                warnings.append(f"{subject} stopped with an error: {run['error']}")
            warnings += [f"{subject} warned: {text}" for text in run["warnings"] or ()]
    return [Message(text, is_warning=True) for text in warnings]
