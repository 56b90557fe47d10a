"""What a store keeps of the gates behind its latest verdicts, so that a report can draw them without the job file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class GateRecord:
    """A gate's slices and limits, with keys and metrics as the job writes them.

    Attributes:
        on: The key that tells its baseline from its candidates, if it has one.
        groups: With `min_ratio`, the keys of its groups.
        max_change: In the metric's units, or with `is_relative` as a share of the baseline's value.
    """

    metrics: tuple[str, ...]
    by: tuple[str, ...]
    where: str | None
    on: str | None
    candidates: tuple[str, ...]
    groups: tuple[str, ...]
    min: float | None
    max: float | None
    max_drop: float | None
    max_change: float | None
    is_relative: bool
    window: int
    is_estimated: bool


def encode_gate_record(record: GateRecord) -> dict[str, Any]:
    """Each field is named in full, so that a rename in the code cannot change the store's format."""
    return {
        "metrics": record.metrics,
        "by": record.by,
        "where": record.where,
        "on": record.on,
        "candidates": record.candidates,
        "groups": record.groups,
        "min": record.min,
        "max": record.max,
        "max_drop": record.max_drop,
        "max_change": record.max_change,
        "relative": record.is_relative,
        "window": record.window,
        "estimated": record.is_estimated,
    }


def decode_gate_record(fields: Mapping[str, Any]) -> GateRecord:
    return GateRecord(
        metrics=tuple(fields["metrics"]),
        by=tuple(fields["by"]),
        where=fields["where"],
        on=fields["on"],
        candidates=tuple(fields["candidates"]),
        groups=tuple(fields["groups"]),
        min=fields["min"],
        max=fields["max"],
        max_drop=fields["max_drop"],
        max_change=fields["max_change"],
        is_relative=fields["relative"],
        window=fields["window"],
        is_estimated=fields["estimated"],
    )
