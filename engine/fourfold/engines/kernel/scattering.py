"""Reading a log's scores into one array, in order of slice and class, so that nothing else has to stay in memory."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fourfold.engines.kernel import rank_loops, row_loops
from fourfold.engines.kernel.batch import Batch
from fourfold.engines.kernel.counting import count_in_kernel
from fourfold.engines.kernel.dictionary import BOOLEANS, Array, CodedColumn, Dictionary, FixedValues
from fourfold.engines.kernel.grouping import Grouper
from fourfold.engines.kernel.joining import create_joining_reader
from fourfold.engines.kernel.readers import Decoders, ReadJob
from fourfold.engines.kernel.workers import run_on_all_cores
from fourfold.engines.normalize import normalize_key_types
from fourfold.engines.scan_error import ScanError
from fourfold.engines.source_plan import Aggregation, SourcePlan
from fourfold.formulas.columns import ACTUAL, ROWS, SCORE, SQUARED_WEIGHT, WEIGHT
from fourfold.formulas.paired_intervals import BASELINE_SCORE

_SCORE_TYPES = {"float32": np.float32, "integer": np.int64}
_FALSE_AND_TRUE = np.array([1, 2], np.uint8)


@dataclass(frozen=True)
class Slices:
    """A log's slices. Slice s has two groups of rows: its negatives are group 2s, and its positives 2s + 1.

    Attributes:
        keys: Each key's value in each slice.
        sizes: The labelled rows of each group, whether or not they have a score.
    """

    keys: Sequence[CodedColumn]
    sizes: Array


@dataclass(frozen=True)
class GroupedRows:
    """The scored rows of a range of slices. Their group g has the rows from `starts[g]` up to `ends[g]`.

    `columns` has SCORE, and any of BASELINE_SCORE, WEIGHT and SQUARED_WEIGHT.
    """

    slices: range
    starts: Array
    ends: Array
    columns: dict[str, Array]

    def select(self, slices: range) -> "GroupedRows":
        """A view of some of the slices."""
        groups = slice(2 * (slices.start - self.slices.start), 2 * (slices.stop - self.slices.start))
        starts, ends = self.starts[groups], self.ends[groups]
        columns = {name: values[starts[0] : ends[-1]] for name, values in self.columns.items()}
        return GroupedRows(slices, starts - starts[0], ends - starts[0], columns)


def keep_labelled_rows(plan: SourcePlan) -> SourcePlan:
    """Filter out the rows that have no class, or a repeat count of 0."""
    where = plan.columns[ACTUAL].is_not_null()
    if ROWS in plan.columns:
        where &= plan.columns[ROWS] > 0
    return plan.filter(where)


def choose_column_types(plan: SourcePlan) -> dict[str, np.dtype[np.generic]]:
    """The type of each of the columns of `GroupedRows`."""
    scores = [name for name in (SCORE, BASELINE_SCORE) if name in plan.columns]
    types = {name: np.dtype(_SCORE_TYPES.get(plan.types[name], np.float64)) for name in scores}
    if plan.weight is not None:
        types[WEIGHT] = np.dtype(float)
    if SQUARED_WEIGHT in plan.columns:
        types[SQUARED_WEIGHT] = np.dtype(float)
    return types


def measure_slices(plans: Sequence[SourcePlan], keys: Sequence[str]) -> Slices | None:
    """Count the rows of each group, in a scan that reads no scores. Return None if there are no rows."""
    table = Aggregation((*keys, ACTUAL), (ROWS,))
    counted = [count_in_kernel(plan.select(table.dimensions), [table]) for plan in plans]
    frames = [normalize_key_types(tables[0], keys) for tables in counted if tables is not None]
    if not frames:
        return None
    counts = pl.concat(frames, how="vertical_relaxed")

    slice_keys: list[CodedColumn] = []
    slice_numbers = np.zeros(counts.height, np.int64)
    if keys:
        numberer = Grouper({key: plans[0].columns[key] for key in keys}, [])
        coded_keys = [Dictionary(counts.schema[key]).encode(counts.get_column(key)) for key in keys]
        slice_numbers = numberer.assign_keys(coded_keys).astype(np.int64) - 1
        slice_keys = [CodedColumn(codes, FixedValues(dictionary.values)) for codes, dictionary in numberer.get_keys()]
    sizes = np.zeros(2 * (slice_numbers.max() + 1), np.int64)
    np.add.at(sizes, 2 * slice_numbers + counts[ACTUAL].to_numpy(), counts[ROWS].to_numpy())
    return Slices(slice_keys, sizes)


def read_grouped_rows(plans: Sequence[SourcePlan], keys: Sequence[str], slices: Slices, wanted: range) -> GroupedRows:
    """Scan the log, and keep the rows of the wanted slices."""
    scatter = _Scatter(slices, wanted, choose_column_types(plans[0]))
    for plan in plans:
        scatter.read_source(plan, keys)
    return scatter.rows


@dataclass
class _Worker:
    grouper: Grouper
    decoders: Decoders = field(default_factory=dict)


class _Scatter:
    """The rows so far. Workers take turns to reserve places in each group, and then fill them at the same time."""

    def __init__(self, slices: Slices, wanted: range, types: dict[str, np.dtype[np.generic]]) -> None:
        sizes = slices.sizes[2 * wanted.start : 2 * wanted.stop]
        self._limits = sizes.cumsum()
        starts = self._limits - sizes
        columns = {name: np.empty(self._limits[-1], dtype) for name, dtype in types.items()}
        self.rows = GroupedRows(wanted, starts, starts.copy(), columns)
        self._group_keys = [key._replace(codes=key.codes[wanted.start : wanted.stop].repeat(2)) for key in slices.keys]
        self._group_keys.append(CodedColumn(np.tile(_FALSE_AND_TRUE, len(wanted)), BOOLEANS))
        self._lock = threading.Lock()

    def read_source(self, plan: SourcePlan, keys: Sequence[str]) -> None:
        def create_worker() -> _Worker:
            grouper = Grouper({name: plan.columns[name] for name in (*keys, ACTUAL)}, plan.conditions)
            grouper.expect(len(self._limits))
            grouper.assign_keys(self._group_keys)
            grouper.freeze()
            return _Worker(grouper)

        def read_job(worker: _Worker, read_batches: ReadJob) -> None:
            for batch in read_batches(worker.decoders):
                self._add(batch, plan, worker.grouper.assign(worker.grouper.encode(batch)))

        reader = create_joining_reader(plan)
        run_on_all_cores(reader.iter_jobs(), create_worker, read_job, "Ranking", lambda: reader.fraction_done)

    def _add(self, batch: Batch, plan: SourcePlan, groups: Array) -> None:
        """`groups` count from 1 here, since 0 is for the rows that are left out."""
        columns = {}
        for name, target in self.rows.columns.items():
            if name in (SCORE, BASELINE_SCORE):
                scores, is_valid, _ = batch.compute_score(plan.columns[name])
                columns[name] = scores = scores.astype(target.dtype, copy=False)
                if is_valid is not None:
                    groups *= is_valid
                if np.isnan(scores.min()):
                    groups *= scores == scores
            else:
                columns[name] = batch.compute_amount(plan.columns[name if name in plan.columns else ROWS])

        sizes = np.zeros(1 + len(self._limits), np.int64)
        row_loops.count_rows(groups, sizes)
        first_places = np.zeros_like(sizes)
        with self._lock:
            first_places[1:] = self.rows.ends
            self.rows.ends[:] += sizes[1:]
            if (self.rows.ends > self._limits).any():
                raise ScanError("the log changed between two scans")
        for name, target in self.rows.columns.items():
            rank_loops.scatter(groups, first_places, columns[name], target)
