from fourfold.engines.kernel.dictionary import Array

def scatter(row_groups: Array, first_places: Array, source: Array, target: Array) -> None: ...
def sort_groups(scores: Array, group_starts: Array, group_ends: Array, with_order: bool) -> Array | None: ...
def count_thresholds(
    scores: Array,
    weights: Array | None,
    squares: Array | None,
    group_starts: Array,
    group_ends: Array,
    detail: int,
    order: Array | None,
    others_above: Array | None,
) -> tuple[Array, Array, Array]: ...
def sum_moments(
    values: Array, row_weights: Array | None, row_squares: Array | None, group_starts: Array, group_ends: Array
) -> Array: ...
