from fourfold.engines.kernel.dictionary import Array
from fourfold.engines.kernel.hash_table import HashTable

class Binner:
    bins: Array
    size: int
    def __init__(self, edges: Array) -> None: ...
    def encode(self, values: Array, is_valid: Array | None) -> Array: ...

class GroupNumberer:
    groups: HashTable
    def __init__(self, num_dimensions: int) -> None: ...
    def assign(
        self,
        axes: list[tuple[Array, int]],
        dimensions: list[tuple[Array, Array]],
        filters: list[tuple[Array, Array]],
        memo: Array | None,
        out: Array,
    ) -> None: ...

def count_rows(row_groups: Array, totals: Array) -> None: ...
def add_amounts(row_groups: Array, row_amounts: Array, totals: Array) -> None: ...
def add_score_terms(
    row_groups: Array, row_scores: Array, row_weights: Array | None, rule: dict[str, float], totals: Array
) -> None: ...
