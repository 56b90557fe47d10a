"""Counting lists of tags in one scan.

Polars reads the rows. Each tag is hashed once, to a code, and one compiled loop matches a row's two lists by marking
those codes. The rows, and the tags that occur in them, are then summed as any other batch is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fourfold.engines.cardinality import CardinalityGuard
from fourfold.engines.kernel import tag_loops
from fourfold.engines.kernel.accumulator import Accumulator
from fourfold.engines.kernel.batch import Batch
from fourfold.engines.kernel.counting import merge_accumulators
from fourfold.engines.kernel.dictionary import Array, CodedColumn, Dictionary, FixedValues, Input, Numbers, to_numbers
from fourfold.engines.kernel.workers import run_on_all_cores
from fourfold.engines.scan_error import KernelDeclinedError
from fourfold.engines.source_plan import Aggregation, SourcePlan
from fourfold.formulas.columns import CLASS, LABEL, PREDICTED
from fourfold.formulas.tag_counts import WRONG_TAG
from fourfold.ir.expressions import column
from fourfold.ir.to_polars import to_lazy_frame

# Few enough rows that their tags' codes stay in cache.
_BATCH_ROWS = 1 << 18
_CELL = "ff_cell"
# The cells as `match_tags` numbers them.
_CELL_NUMBERS = FixedValues(pl.Series([0, 1, 2]))
_CELL_DIMENSIONS = {LABEL: column(_CELL).ne(1), PREDICTED: column(_CELL).ne(2)}


def count_tag_lists(
    source_plan: SourcePlan, tables: Sequence[Aggregation], counted: Sequence[str], guard: CardinalityGuard
) -> list[pl.DataFrame] | None:
    """Count tables of rows, and tables of tags, which have CLASS. The plan has the lists as LABEL and PREDICTED.

    With `counted`, any other tag is left out. The result is None if there is nothing to count.
    """
    rows = to_lazy_frame(source_plan.read_in_polars())
    schema = rows.collect_schema()
    if any(dtype in (pl.Int128, pl.UInt128) for dtype in schema.values()):
        raise KernelDeclinedError
    computed = SourcePlan(source_plan.source, {name: column(name) for name in (*source_plan.columns, CLASS)})
    by_tag = computed.with_columns(_CELL_DIMENSIONS)
    amounts = {name for table in tables for name in table.amounts}

    def create_worker() -> _Worker:
        by_table = [Accumulator(by_tag if CLASS in table.dimensions else computed, table, guard) for table in tables]
        return _Worker(by_table, [CLASS in table.dimensions for table in tables], amounts, counted)

    # Polars would copy the lists to make batches of a given size.
    frames = rows.collect_batches(maintain_order=False, engine="streaming")
    batches = (batch for frame in frames for batch in frame.iter_slices(_BATCH_ROWS))
    workers = run_on_all_cores(batches, create_worker, _Worker.count, "Counting")
    return merge_accumulators([worker.accumulators for worker in workers])


@dataclass
class _Worker:
    accumulators: list[Accumulator]
    is_by_tag: list[bool]
    amounts: set[str]
    counted: Sequence[str]
    _tags: Dictionary = field(default_factory=lambda: Dictionary(pl.String()))
    _is_counted: Array = field(default_factory=lambda: np.empty(0, np.uint8))
    _dictionaries: dict[str, Dictionary] = field(default_factory=dict)

    def count(self, frame: pl.DataFrame) -> None:
        if frame.is_empty():
            return
        true_lengths, true_codes = self._encode_lists(frame[LABEL])
        predicted_lengths, predicted_codes = self._encode_lists(frame[PREDICTED])
        true_count, hits, wrong, rows, codes, cells = tag_loops.match_tags(
            true_lengths, true_codes, predicted_lengths, predicted_codes, self._update_counted()
        )
        others = {values.name: self._encode(values) for values in frame if values.name not in (LABEL, PREDICTED)}
        sizes = {
            LABEL: Numbers(true_count.astype(np.int64), true_lengths >= 0, pl.Int64()),
            PREDICTED: Numbers(hits + WRONG_TAG * wrong.astype(np.int64), predicted_lengths >= 0, pl.Int64()),
        }
        by_row = Batch(frame.height, others | sizes)
        tags: dict[str, Input] = {CLASS: CodedColumn(codes, self._tags), _CELL: CodedColumn(cells, _CELL_NUMBERS)}
        by_tag = Batch(len(rows), tags | {name: _gather(values, rows) for name, values in others.items()})
        for accumulator, is_by_tag in zip(self.accumulators, self.is_by_tag, strict=True):
            if (batch := by_tag if is_by_tag else by_row).size:
                accumulator.add(batch)

    def _encode_lists(self, lists: pl.Series) -> tuple[Array, Array]:
        """Each list's length, which is -1 for a null, and the codes of all their items."""
        lengths = lists.list.len().cast(pl.Int32, wrap_numerical=True).fill_null(-1).to_numpy()
        items = lists.explode(empty_as_null=False, keep_nulls=False).rechunk()
        if items.dtype == pl.String or items.is_empty():
            return lengths, self._tags.encode(items).codes
        if items.dtype == pl.Null:
            return lengths, np.zeros(len(items), np.uint32)
        # Only the distinct values are made text.
        codes, values = self._get_dictionary(lists.name, items.dtype).encode(items)
        return lengths, self._tags.encode(values.values.cast(pl.String)).codes[codes]

    def _update_counted(self) -> Array:
        """Whether each code is that of a tag that counts. Null and empty text are none."""
        if len(self._is_counted) < len(self._tags):
            new_tags = self._tags.values[len(self._is_counted) :]
            is_counted = new_tags.is_in(list(self.counted)) if self.counted else new_tags != ""
            self._is_counted = np.concatenate([self._is_counted, is_counted.fill_null(False).to_numpy()])
        return self._is_counted

    def _encode(self, values: pl.Series) -> CodedColumn | Numbers:
        if values.name in self.amounts:
            return to_numbers(values.alias("").cast(pl.Float64).rechunk())
        dictionary = self._get_dictionary(values.name, values.dtype)
        codes = dictionary.encode(values.alias("").rechunk()).codes
        return CodedColumn(codes.astype(np.uint8) if len(dictionary) <= 256 else codes, dictionary)

    def _get_dictionary(self, name: str, dtype: pl.DataType) -> Dictionary:
        if name not in self._dictionaries:
            self._dictionaries[name] = Dictionary(dtype)
        return self._dictionaries[name]


def _gather(values: CodedColumn | Numbers, rows: Array) -> Input:
    if isinstance(values, CodedColumn):
        return values._replace(codes=values.codes.take(rows))
    return Numbers(values.data.take(rows), None if values.is_valid is None else values.is_valid[rows], values.dtype)
