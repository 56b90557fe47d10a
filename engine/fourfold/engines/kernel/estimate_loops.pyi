from typing import Any

from fourfold.engines.kernel.dictionary import Array

def sum_by_bin(runs: Any, bins: Array, bin_count: int, values: Array) -> tuple[Array, Array, Array, Array]: ...
def sum_by_side(starts: Array, ends: Array, bins: Array, values: Array) -> Array: ...
def renumber(codes: Array, numbers: Array) -> None: ...
def flag_from_thresholds(lengths: Array, score_bins: Array, threshold_bins: Array) -> Array: ...
def compute_auc(counts: Any, left_out: Any, bins: Array, values: Array) -> Array: ...
def fit_slices(
    counts: Any,
    left_out: Any,
    bins: Array,
    values: Array,
    bin_logits: Array,
    first_intercepts: Array,
    first_slopes: Array,
    intercept_precision: float,
    slope_precision: float,
    max_steps: int,
    small_step: float,
) -> tuple[Array, Array]: ...
def sum_expected(
    calibration: Any, rows: Any, runs: Any, slices: Array, known: Any, with_auc: bool, with_label_noise: bool
) -> Array: ...
