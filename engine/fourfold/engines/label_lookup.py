"""Late labels that fit in memory. The log is then not copied: each scan looks its rows' ids up among the labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import polars as pl

from fourfold.binding.resolver import TEXT_TYPES, ColumnResolver, TypedExpr
from fourfold.engines.base import Engine
from fourfold.engines.kernel_dispatch import suits_kernel, try_kernel
from fourfold.engines.label_rows import bind_id_parts, join_id_parts
from fourfold.engines.registry import load_engine_class
from fourfold.engines.scan_error import SCAN_ERRORS, ScanError, skip_damaged_files
from fourfold.engines.source_plan import SourcePlan
from fourfold.formulas.columns import LABEL
from fourfold.inputs.joined_columns import ID, JoinedColumns
from fourfold.inputs.log import Log
from fourfold.inputs.source import FileSource, LocalSource, Source
from fourfold.ir.expressions import Column, Expr
from fourfold.ir.queries import Frame
from fourfold.ir.to_polars import to_lazy_frame
from fourfold.options.settings import Settings
from fourfold.phrases import summarize_error

# A rough peak of memory for a label with its id, for each column that comes with it, and for each byte of a file.
_BYTES_PER_LABEL = 256
_BYTES_PER_VALUE = 64
_BYTES_PER_FILE_BYTE = 4
# The types that Polars writes as text just as DuckDB does. A store's copies of labels have DuckDB's text.
_PLAIN_ID_TYPES = ("integer", "boolean", "date", "null", *TEXT_TYPES)
_INTEGER_TYPES = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)


def fit_in_memory(labels: Sequence[Source], other_columns: Sequence[str], settings: Settings) -> bool:
    """Whether to hold these labels in memory. An engine that spills to disk joins them by itself."""
    if load_engine_class(settings.engine).spills_to_disk:
        return False
    size = 0
    for source in labels:
        if not isinstance(source, LocalSource):
            return False
        try:
            rows = source.fetch_rows([]).select(pl.len()).collect(engine="streaming").item()
        except pl.exceptions.PolarsError:  # The join says what is wrong.
            return False
        size += rows * (_BYTES_PER_LABEL + _BYTES_PER_VALUE * len(other_columns))
        if isinstance(source, FileSource):
            size += source.total_bytes * _BYTES_PER_FILE_BYTE
    return size <= settings.memory_limit // 2


def has_plain_ids(log: Log, option: str = "id") -> bool:
    """Whether Polars can read the log's ids, and would match the same ones as DuckDB."""
    return all(
        isinstance(source, LocalSource)
        and all(part.kind in _PLAIN_ID_TYPES for part in bind_id_parts(ColumnResolver(log, source), option))
        for source in log.sources
    )


class LabelLookup:
    """The labels, with one row for each id, and with the id in the form that each source of the log has it."""

    def __init__(self, engine: Engine, labels: Source, other_columns: Sequence[str]) -> None:
        self._engine = engine
        self._table = engine.run(engine.read_columns(labels, [ID, LABEL, *other_columns]))
        self._joins: dict[pl.DataType, JoinedColumns] = {}

    def bind(self, resolver: ColumnResolver) -> JoinedColumns:
        """The join for one source. Integer ids stay integers: the labels are far fewer to convert."""
        parts = bind_id_parts(resolver)
        row_id = parts[0].expr
        dtype = resolver.source.columns[row_id.name].dtype if isinstance(row_id, Column) else pl.String()
        if len(parts) > 1 or dtype not in _INTEGER_TYPES:
            row_id, dtype = self._bind_text_id(resolver, parts), pl.String()
        if dtype not in self._joins:
            self._joins[dtype] = JoinedColumns(self._convert_ids(dtype), row_id)
        return replace(self._joins[dtype], id=row_id)

    def _bind_text_id(self, resolver: ColumnResolver, parts: Sequence[TypedExpr]) -> Expr:
        """`join_id_parts`, without the steps that cannot change what a row matches. Each is a pass over the ids."""
        if len(parts) > 1 or parts[0].kind != "text" or not isinstance(parts[0].expr, Column):
            return join_id_parts(resolver, parts)
        # No label has a blank id, and 1e+05 can match only a whole number.
        text = resolver.to_text(parts[0])
        return resolver.expand_exponents(text, text) if self._has_whole_numbers else text

    @cached_property
    def _has_whole_numbers(self) -> bool:
        return self._table[ID].cast(pl.Int64, strict=False).count() > 0

    def _convert_ids(self, dtype: pl.DataType) -> pl.DataFrame:
        """The labels whose ids a type can hold. 7 matches "7", and neither "07" nor "+7"."""
        if dtype == pl.String:
            return self._table
        numbers = self._table[ID].cast(dtype, strict=False)
        return self._table.with_columns(numbers).filter(numbers.cast(pl.String) == self._table[ID])

    def count_unmatched(self, log: Log) -> int:
        """The number of labels whose id is in no row of the log."""
        try:
            matched = [self._find_matched_ids(ColumnResolver(log, source)) for source in log.sources]
        except SCAN_ERRORS as error:
            if not skip_damaged_files(log, error):
                raise ScanError(summarize_error(error)) from error
            return self.count_unmatched(log)
        labelled = self._table[LABEL].count()
        if len(matched) == 1:
            return labelled - len(matched[0])
        return labelled - pl.concat(ids.cast(pl.String) for ids in matched).n_unique()

    def _find_matched_ids(self, resolver: ColumnResolver) -> pl.Series:
        """Of the ids that have a label, those that a source has. Each comes once."""
        joined = self.bind(resolver)
        ids, has_label = joined.table[ID], joined.table[LABEL].is_not_null()
        plan = SourcePlan(resolver.source, {ID: joined.id})
        if self._engine.uses_kernel and suits_kernel([plan]):
            from fourfold.engines.kernel.joining import match_ids_in_kernel

            is_matched = try_kernel(lambda: match_ids_in_kernel(resolver.source, joined))
            if is_matched is not None:
                return ids.filter(is_matched & has_label)
        rows = to_lazy_frame(self._engine.read_rows(plan))
        return self._engine.run(Frame(rows.join(ids.filter(has_label).to_frame().lazy(), ID, "semi").unique()))[ID]
