"""From a gate to what a store keeps of it."""

from fourfold.analysis.gates.gate import Gate
from fourfold.store.gate_records import GateRecord


def record_gate(gate: Gate) -> GateRecord:
    return GateRecord(
        metrics=tuple(metric.text for metric in gate.metrics),
        by=tuple(key.text for key in gate.by),
        where=gate.where,
        on=gate.on.text if gate.on else None,
        candidates=gate.comparison.candidates if gate.comparison else (),
        groups=tuple(key.text for key in gate.groups.on) if gate.groups else (),
        min=gate.min,
        max=gate.max,
        max_drop=gate.max_drop,
        max_change=gate.max_change.amount if gate.max_change else None,
        is_relative=gate.max_change is not None and gate.max_change.is_relative,
        window=gate.window,
        is_estimated=gate.estimated,
    )
