"""Reading a shard a row group at a time, and working out the plan's formulas on each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fourfold.counting.engine import ScanError
from fourfold.counting.kernel.bins import BinTable
from fourfold.counting.kernel.coded import Array, Coded, from_arrow, from_series, is_coded, series_of
from fourfold.counting.kernel.statistics import Range, compared_column
from fourfold.counting.plan import Rows
from fourfold.errors import first_line
from fourfold.formulas.to_polars import expression
from fourfold.formulas.tree import Formula
from fourfold.logs.files import LogFile

UNIT_ROWS = 1 << 20
SMALLEST_GROUP = 1 << 13


@dataclass
class Unit:
    """At most UNIT_ROWS rows. A column that is the same on all of them is a series of one value."""

    rows: Rows
    size: int
    columns: Mapping[str, pa.Array | pl.Series]
    _coded: dict[object, Coded] = field(default_factory=dict)

    def coded(self, name: str) -> Coded:
        return self._evaluated(self.rows.columns[name])

    def conditions(self) -> list[Coded]:
        return [self._evaluated(part) for part in self.rows.where.conjuncts()] if self.rows.where else []

    def series(self, name: str) -> pl.Series:
        return self._on_rows(self.rows.columns[name])

    def amount(self, name: str) -> Array | None:
        return self.series(name).to_numpy() if name in self.rows.columns else None

    def _column(self, name: str) -> Coded:
        if name not in self._coded:
            held = self.columns[name]
            self._coded[name] = Coded(None, held) if isinstance(held, pl.Series) else from_arrow(held)
        return self._coded[name]

    def _evaluated(self, formula: Formula) -> Coded:
        if formula.op == "column":
            return self._column(formula.value)
        if formula not in self._coded:
            varying = [name for name in formula.columns() if not isinstance(self.columns[name], pl.Series)]
            if not varying or (len(varying) == 1 and is_coded(self.columns[varying[0]])):
                # A formula of one dictionary is worked out on the dictionary, and keeps its codes.
                source = self._column(varying[0]) if varying else Coded(None, pl.Series([0]))
                values = {name: self._column(name).values for name in formula.columns()}
                self._coded[formula] = source._replace(values=_computed(formula, values, len(source.values)))
            elif formula.op == "bin":
                self._coded[formula] = self._binned(formula)
            else:
                self._coded[formula] = from_series(self._on_rows(formula))
        return self._coded[formula]

    def _binned(self, formula: Formula) -> Coded:
        scores = self._on_rows(formula.args[0])
        numbers = pl.Series(_bin_table(formula).numbers(scores.to_numpy()))
        coded = from_series(
            pl.select(pl.when(scores.is_not_null()).then(numbers)).to_series() if scores.has_nulls() else numbers
        )
        return coded._replace(values=coded.values.cast(pl.UInt32))

    def _on_rows(self, formula: Formula) -> pl.Series:
        values = {}
        for name in formula.columns():
            held = self.columns[name]
            is_plain = isinstance(held, pa.Array) and not pa.types.is_dictionary(held.type)
            values[name] = series_of(held) if is_plain else self._column(name).series(self.size)
        # Looking for NaN once is cheaper than rewriting a column that has none, at each use.
        clean = {name for name, series in values.items() if series.dtype.is_float() and not series.is_nan().any()}

        def unguarded(part: Formula) -> Formula | None:
            is_idle = part.op == "nan_to_null" and part.args[0].op == "column" and part.args[0].value in clean
            return part.args[0] if is_idle else None

        return _computed(formula.substituted(unguarded), values, self.size)


@lru_cache(maxsize=16)
def _bin_table(formula: Formula) -> BinTable:
    return BinTable(formula.value)


def _computed(formula: Formula, values: Mapping[str, pl.Series], size: int) -> pl.Series:
    def whole(series: pl.Series) -> pl.Series:
        return series if len(series) == size else series.new_from_index(0, size)

    frame = pl.DataFrame([whole(series).alias(name) for name, series in values.items()])
    return whole(frame.select(expression(formula)).to_series())


class RowGroup(NamedTuple):
    file: int
    metadata: pq.FileMetaData
    leaves: list[str]
    place: int


class Reader:
    def __init__(self, rows: Rows) -> None:
        self._rows, self._files = rows, rows.shard.files
        self._done = 0.0
        columns = {name: rows.shard.columns[name] for name in rows.sources}
        self._stored = {name: column for name, column in columns.items() if column.path}
        self._paths = {name: ".".join(column.path) for name, column in self._stored.items()}
        self._partitions = {name: rows.shard.partition_values(name) for name in columns if name not in self._stored}
        conditions = rows.where.conjuncts() if rows.where else []
        self._comparisons = [(name, part) for part in conditions if (name := compared_column(part)) in self._stored]
        formulas = [*rows.columns.values(), *conditions]
        self._uses = {name: [formula for formula in formulas if name in formula.columns()] for name in self._stored}

    def has_large_groups(self) -> bool:
        metadata = _open(max(self._files, key=lambda file: file.size)).metadata
        return bool(metadata.num_rows >= SMALLEST_GROUP * metadata.num_row_groups)

    def share_done(self) -> float:
        return self._done

    def row_groups(self) -> Iterator[RowGroup]:
        for number, file in enumerate(self._files):
            metadata = _open(file).metadata
            leaves = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
            for index in range(metadata.num_row_groups):
                self._done = (number + index / metadata.num_row_groups) / len(self._files)
                yield RowGroup(number, metadata, leaves, index)

    def units(self, group: RowGroup) -> Iterator[Unit]:
        metadata, paths = group.metadata.row_group(group.place), self._paths
        chunks = {name: metadata.column(group.leaves.index(path)) for name, path in paths.items()}
        # A struct's field and a column of the same dotted name cannot be told apart by their statistics' paths.
        ranges = {
            name: known
            for name, column in self._stored.items()
            if group.leaves.count(paths[name]) == 1 and (known := Range.of(chunks[name], column))
        }
        if not metadata.num_rows or any(name in ranges and ranges[name].rules_out(c) for name, c in self._comparisons):
            return
        constants = {name: pl.Series([own[group.file]], dtype=pl.String) for name, own in self._partitions.items()}
        for name, known in ranges.items():
            if (constant := known.constant(name, self._uses[name])) is not None:
                constants[name] = constant
        read = [name for name in self._stored if name not in constants]
        # Plain text takes over four bytes a row. Arrow would hash all of that to make a dictionary of it.
        dictionaries = [
            paths[name]
            for name in read
            if chunks[name].physical_type == "BYTE_ARRAY"
            and chunks[name].total_uncompressed_size < 4 * metadata.num_rows
        ]
        sizes = 0
        for batch in self._batches(group, [paths[name] for name in read], dictionaries):
            arrays = {name: _nested(batch, self._stored[name].path) for name in read}
            sizes += batch.num_rows
            if batch.num_rows:
                yield Unit(self._rows, batch.num_rows, arrays | constants)
        if sizes != metadata.num_rows:
            raise ScanError("a row group holds fewer rows than its footer says")

    def _batches(self, group: RowGroup, paths: list[str], dictionaries: list[str]) -> Iterator[pa.RecordBatch]:
        rows = group.metadata.row_group(group.place).num_rows
        if not paths:
            yield from (pa.record_batch({"": pa.nulls(min(UNIT_ROWS, rows - at))}) for at in range(0, rows, UNIT_ROWS))
            return
        try:
            with _open(self._files[group.file], group.metadata, dictionaries) as file:
                if rows <= UNIT_ROWS:
                    yield from file.read_row_group(group.place, paths, use_threads=False).to_batches()
                else:
                    yield from file.iter_batches(UNIT_ROWS, [group.place], paths, use_threads=False)
        except OSError as error:
            raise ScanError(first_line(error)) from error


def _open(
    file: LogFile, metadata: pq.FileMetaData | None = None, dictionaries: list[str] | None = None
) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(
            file.open(),
            metadata=metadata,
            read_dictionary=dictionaries,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
        )
    except pa.ArrowException as error:
        raise ScanError(first_line(error)) from error


def _nested(batch: pa.RecordBatch, path: tuple[str, ...]) -> pa.Array:
    array = batch.column(path[0])
    for name in path[1:]:
        array = array.flatten()[array.type.get_field_index(name)]
    return array
