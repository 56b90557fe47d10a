"""How much memory the kernel needs to rank a slice."""

from typing import Any

from fourfold.engines.source_plan import SourcePlan
from fourfold.formulas.paired_intervals import BASELINE_SCORE
from fourfold.formulas.ranking import ThresholdDetail

# Rough peaks of memory.
_BYTES_PER_ROW = 16
_BYTES_PER_WEIGHT = 40
_BYTES_PER_PAIR = 24
_BYTES_PER_THRESHOLD = 150


def estimate_ranking_bytes(source_plan: SourcePlan, detail: ThresholdDetail, rows: Any, positives: Any) -> Any:
    """The peak of memory while the kernel ranks one slice. It takes numbers or arrays of them."""
    row_bytes = _BYTES_PER_ROW
    if source_plan.weight is not None:
        row_bytes += _BYTES_PER_WEIGHT
    if BASELINE_SCORE in source_plan.columns:
        row_bytes += _BYTES_PER_PAIR
    return rows * row_bytes + detail.estimate_thresholds(rows, positives) * _BYTES_PER_THRESHOLD


def can_rank_slice(source_plan: SourcePlan, detail: ThresholdDetail, rows: int, positives: int, memory: int) -> bool:
    """Half of the memory is for the rows of the other slices. The kernel numbers a slice's rows in 32 bits."""
    return rows < 2**31 and estimate_ranking_bytes(source_plan, detail, rows, positives) < memory / 2
