"""Joined columns, such as late labels: each batch's ids are looked up in a hash table as the batch is read.

The scan that finds the unmatched labels comes first. It keeps what it matched, so later scans need not read the ids.
"""

import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from fourfold.engines.kernel.batch import Batch
from fourfold.engines.kernel.chunks import ColumnReader
from fourfold.engines.kernel.dictionary import Array, CodedColumn, Dictionary, Input, Numbers, to_numbers
from fourfold.engines.kernel.readers import Decoders, FileReader, FrameReader, ReadJob, create_reader
from fourfold.engines.kernel.workers import run_on_all_cores
from fourfold.engines.scan_error import ScanError
from fourfold.engines.source_plan import SourcePlan
from fourfold.inputs.files import LogFile
from fourfold.inputs.joined_columns import ID, Fallback, JoinedColumns
from fourfold.inputs.source import LocalSource, Source
from fourfold.ir.expressions import Column, Expr, all_of, column

# With at least this many flags for each id, at most one in as many other ids finds its flag set.
_FLAGS_PER_ID = 8
# Where rows share ids more than this, keeping their matches would take more memory than the labels were allowed.
_MAX_KEPT_MATCHES_PER_ID = 4


class _Matches(NamedTuple):
    """The rows of a batch whose ids are in the table, and their positions there, from 1."""

    batch_size: int
    rows: Array
    positions: Array


class _IdIndex:
    """Finds ids in a table. Threads may share it.

    Attributes:
        kept: By some files' `id`, those files and their matches, by the numbers of the job and the batch.
    """

    def __init__(self, ids: pl.Series) -> None:
        self.kept: dict[int, tuple[tuple[LogFile, ...], dict[tuple[int, int], _Matches]]] = {}
        self._dictionary = Dictionary(ids.dtype)
        self._dictionary.encode(ids)
        self._dictionary.table.freeze()
        # Most rows have no label. A flag for an integer's low bits says so at a fraction of a hash lookup's cost.
        self._flags = None
        if ids.dtype.is_integer():
            self._flags = np.zeros(1 << (_FLAGS_PER_ID * len(ids)).bit_length(), bool)
            self._flags[self._locate_flags(ids)] = True

    def _locate_flags(self, ids: pl.Series) -> Array:
        assert self._flags is not None
        return to_numbers(ids).data.astype(np.int64, copy=False) & (len(self._flags) - 1)

    def prepare_decoder(self, row_id: Expr, decoders: Decoders) -> None:
        """Have text ids decoded straight to their positions, and never copied. Nothing else may read their column."""
        dtype = self._dictionary.dtype
        if isinstance(row_id, Column) and dtype == pl.String and (row_id.name, dtype) not in decoders:
            decoders[row_id.name, dtype] = ColumnReader(dtype, is_key=True, dictionary=self._dictionary)

    def find(self, batch: Batch, row_id: Expr) -> _Matches:
        stored = batch.inputs[row_id.name] if isinstance(row_id, Column) else None
        if isinstance(stored, CodedColumn) and stored.dictionary is self._dictionary:
            positions = stored.codes
            rows = np.flatnonzero(positions > 0)
            return _Matches(batch.size, rows, positions.take(rows))
        ids = batch.compute(row_id)
        if self._flags is None:
            positions = self._dictionary.encode(ids).codes
            rows = np.flatnonzero(positions > 0)
            return _Matches(len(ids), rows, positions.take(rows))
        rows = np.flatnonzero(self._flags.take(self._locate_flags(ids), mode="wrap"))
        positions = self._dictionary.encode(ids.gather(rows)).codes
        found = np.flatnonzero(positions > 0)
        return _Matches(len(ids), rows.take(found), positions.take(found))


def _get_index(joined: JoinedColumns) -> _IdIndex:
    if _IdIndex not in joined.cache:
        joined.cache[_IdIndex] = _IdIndex(joined.table[ID])
    return cast(_IdIndex, joined.cache[_IdIndex])


class _JoinedColumn:
    """One column of the table. Numbers with many values, such as weights, are not worth coding."""

    def __init__(self, values: pl.Series, fallback: Fallback | None) -> None:
        self._fallback = fallback
        # By position from 1. Position 0 is null, and the fallback comes last.
        self._values = pl.concat([values.clear(1), values]).alias("").rechunk()
        self._coded = None
        if not values.dtype.is_float():
            if fallback is not None:
                self._values = self._values.append(pl.Series([fallback.value]))
            codes, dictionary = Dictionary(values.dtype).encode(self._values)
            self._coded = CodedColumn(codes.astype(np.uint8) if len(dictionary.values) <= 256 else codes, dictionary)

    def gather(self, batch: Batch, matches: _Matches) -> CodedColumn | pl.Series:
        _, rows, positions = matches
        if self._coded is None:
            all_positions = np.zeros(batch.size, np.uint32)
            all_positions[rows] = positions
            return self._values.gather(all_positions)
        codes = np.zeros(batch.size, self._coded.codes.dtype)
        codes[rows] = self._coded.codes.take(positions)
        if self._fallback is not None:
            codes += ((codes == 0) & _test_rows(batch, self._fallback.condition)) * self._coded.codes[-1]
        return self._coded._replace(codes=codes)


class JoinedReader:
    """Reads a source's own columns, and adds the joined ones to each batch."""

    def __init__(self, plan: SourcePlan, joined: JoinedColumns) -> None:
        self._joined = joined
        names = [name for name in plan.input_columns if name in joined.names]
        self._columns = {name: _JoinedColumn(joined.table[name], joined.fallbacks.get(name)) for name in names}
        self._index = _get_index(joined)
        own_plan = _plan_own_columns(plan, joined)
        # A filter may rule out row groups, and the batches are then not those of the scan that kept its matches.
        kept = self._index.kept.get(id(plan.source.parts)) if own_plan.where is None else None
        self._kept_matches = None if kept is None else kept[1]
        self._is_id_only_joined = joined.id.columns().isdisjoint(own_plan.input_columns)
        if names and kept is None:
            own_plan = own_plan.with_columns({ID: joined.id})
        self._reader = create_reader(own_plan)

    @property
    def fraction_done(self) -> float:
        return self._reader.fraction_done

    def iter_jobs(self) -> Iterator[ReadJob]:
        return (partial(self._read_job, number, job) for number, job in enumerate(self._reader.iter_jobs()))

    def _find_matches(self, batch: Batch, numbers: tuple[int, int]) -> _Matches:
        if self._kept_matches is None:
            return self._index.find(batch, self._joined.id)
        matches = self._kept_matches.get(numbers)
        if matches is None or matches.batch_size != batch.size:
            raise ScanError("a file changed while it was read")
        return matches

    def _read_job(self, job_number: int, read_batches: ReadJob, decoders: Decoders) -> Iterator[Batch]:
        if self._is_id_only_joined:
            self._index.prepare_decoder(self._joined.id, decoders)
        for batch_number, batch in enumerate(read_batches(decoders)):
            inputs = dict(batch.inputs)
            if self._columns:
                matches = self._find_matches(batch, (job_number, batch_number))
                inputs |= {name: each.gather(batch, matches) for name, each in self._columns.items()}
            if self._joined.where is None or (is_kept := _test_rows(batch, self._joined.where)).all():
                yield Batch(batch.size, inputs)
            elif is_kept.any():
                yield Batch(int(is_kept.sum()), {name: _keep_rows(each, is_kept) for name, each in inputs.items()})


def create_joining_reader(plan: SourcePlan) -> JoinedReader | FileReader | FrameReader:
    """`create_reader` for a source that may have joined columns."""
    assert isinstance(plan.source, LocalSource)
    return create_reader(plan) if plan.source.joined is None else JoinedReader(plan, plan.source.joined)


def _plan_own_columns(plan: SourcePlan, joined: JoinedColumns) -> SourcePlan:
    """A plan with every use of the source's own columns but the id, from which a reader learns what to skip."""
    assert isinstance(plan.source, LocalSource)
    names = set(joined.names)

    def is_own(expr: Expr) -> bool:
        return names.isdisjoint(expr.columns())

    # What is read beside a joined column has to be read in full.
    mixed = [expr for expr in (*plan.columns.values(), *plan.conditions) if not is_own(expr)]
    uses = [column(name) for expr in mixed for name in expr.columns() - names]
    if mixed:
        uses += [fallback.condition for fallback in joined.fallbacks.values()]
    if joined.where is not None:
        uses.append(joined.where)
    columns = {name: expr for name, expr in plan.columns.items() if is_own(expr)}
    columns |= {f"ff_use_{index}": expr for index, expr in enumerate(uses)}
    conditions = list(filter(is_own, plan.conditions))
    where = all_of(conditions) if conditions else None
    return replace(plan, source=plan.source.without_joined(), columns=columns, where=where)


def _test_rows(batch: Batch, condition: Expr) -> Array:
    return batch.compute(condition).fill_null(False).to_numpy()


def _keep_rows(values: Input, is_kept: Array) -> Input:
    if isinstance(values, CodedColumn):
        return values._replace(codes=values.codes[is_kept])
    return (values.decode() if isinstance(values, Numbers) else values).filter(is_kept)


def match_ids_in_kernel(source: Source, joined: JoinedColumns) -> pl.Series:
    """For each row of the table, whether any row of the source has its id."""
    index = _get_index(joined)
    is_matched = np.zeros(1 + joined.table.height, bool)  # Threads only ever set its items, so they can share it.
    kept: dict[tuple[int, int], _Matches] = {}
    max_kept = _MAX_KEPT_MATCHES_PER_ID * joined.table.height if source.parts else -1
    match_count = 0
    lock = threading.Lock()

    def match_job(decoders: Decoders, numbered_job: tuple[int, ReadJob]) -> None:
        nonlocal match_count
        job_number, read_batches = numbered_job
        index.prepare_decoder(joined.id, decoders)
        for batch_number, batch in enumerate(read_batches(decoders)):
            matches = index.find(batch, joined.id)
            is_matched[matches.positions] = True
            with lock:
                match_count += len(matches.rows)
                if match_count <= max_kept:
                    kept[job_number, batch_number] = matches

    reader = create_reader(SourcePlan(source, {ID: joined.id}))
    run_on_all_cores(enumerate(reader.iter_jobs()), dict, match_job, "Matching labels", lambda: reader.fraction_done)
    if match_count <= max_kept:
        index.kept[id(source.parts)] = source.parts, kept
    return pl.Series(is_matched[1:])
