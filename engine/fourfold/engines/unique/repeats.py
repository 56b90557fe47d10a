"""Finding a log's repeated ids, checking that their rows agree, and marking all but one row of each.

The work is queries that DuckDB runs out of core, or Spark on its executors. The first reads only the ids, and a log
with no repeats needs no other. A source that has repeats is replaced by a copy with the column IS_REPEAT, which
`bind_where` reads. The copy keeps every row, so that the formats of its text are inferred as for the original.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from fourfold.binding.floats import widen_float16
from fourfold.binding.open_log import keep_referenced_columns
from fourfold.binding.periods import PERIOD
from fourfold.binding.resolver import ColumnResolver
from fourfold.binding.row_filter import bind_where
from fourfold.engines.base import Engine
from fourfold.engines.label_rows import compute_columns
from fourfold.engines.plan import ScanPlan
from fourfold.engines.registry import create_spilling_engine
from fourfold.engines.scan_error import SCAN_ERRORS, skip_damaged_files
from fourfold.engines.unique.counted_values import bind_comparable_values, describe_difference
from fourfold.engines.unique.row_ids import bind_ids, missing_ids_error
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.source import IS_REPEAT, PARTITION_COLUMN, FileSource, Source
from fourfold.ir.expressions import Expr, column, count_rows, literal, when
from fourfold.ir.queries import Query, union
from fourfold.notes import note
from fourfold.phrases import pluralize, summarize_error
from fourfold.progress import report_progress

_ID = "ff_unique_id"
_SCOPE = "ff_unique_period"  # Where an id counts once in each period, the period.
_PASSES = "ff_passes"  # 1 if a row passes the filter, and otherwise 0.
_SOURCE = "ff_source"  # The position of a row's source in the log.
_FILE = "ff_source_file"
_COPIES = "ff_copies"
_PASSING = "ff_passing_copies"
_FIRST_SOURCE = "ff_first_source"
_VARIANTS = "ff_variants"


def leave_out_repeats(plan: ScanPlan) -> None:
    """Change the plan's log so that this scan, and every later one, counts a repeated id once."""
    log = plan.log
    report_progress("Finding repeats")
    while True:
        try:
            with create_spilling_engine(log) as engine:
                repeats = RepeatedIds(engine, plan)
                repeats.check()
                left_out = repeats.count_left_out()
                log.sources[:] = repeats.mark_sources()  # In place, for the logs that share these sources.
            break
        except SCAN_ERRORS as error:
            if not log.repair_files() and not skip_damaged_files(log, error):
                raise _search_failed_error(error) from error
    if left_out:
        note(f"{format_option('unique', plan.spec.unique)} left out {pluralize(left_out, 'repeated row')}.")


@contextmanager
def explain_failed_search() -> Iterator[None]:
    try:
        yield
    except SCAN_ERRORS as error:
        raise _search_failed_error(error) from error


def _search_failed_error(error: BaseException) -> FourfoldError:
    return FourfoldError(f"The log could not be searched for repeats: {summarize_error(error)}.", option="unique")


class RepeatedIds:
    """The ids of a log that are on several rows or null, where at least one of those rows passes the filter."""

    def __init__(self, engine: Engine, plan: ScanPlan) -> None:
        assert plan.spec.unique is not None
        self._engine = engine
        self._plan = plan
        self._log = log = plan.log
        self._unique = plan.spec.unique
        self._identities = [{_ID: row_id} for row_id in bind_ids(log, self._unique)]
        if plan.spec.is_unique_by_period:
            for identity, values in zip(self._identities, bind_comparable_values(plan), strict=True):
                identity[_SCOPE] = values[PERIOD]
        self._keys = list(self._identities[0])

        sums = {_COPIES: count_rows(), _PASSING: column(_PASSES).sum().cast("integer")}
        by_id = self._read_all().group(self._keys, {**sums, _FIRST_SOURCE: column(_SOURCE).min()})
        found = by_id.where((column(_PASSING) > 0) & ((column(_COPIES) > 1) | column(_ID).is_null()))
        self._repeated = engine.compute_once(found)
        self._has_any = engine.count_rows(self._repeated) > 0

    def check(self) -> None:
        """Refuse rows that have no id, and the rows of an id that differ in anything counted."""
        if not self._has_any:
            return
        self._refuse_missing_ids()
        self._refuse_differences(self._repeated.where(column(_PASSING) < column(_COPIES)), None)
        values = bind_comparable_values(self._plan)
        aliased = [_alias(each) for each in values]
        rows = union([self._read_repeated(index, each) for index, each in enumerate(aliased)])
        variants = rows.group([*self._keys, *aliased[0]], {_COPIES: count_rows()})
        by_id = variants.group(self._keys, {_VARIANTS: count_rows()})
        self._refuse_differences(by_id.where(column(_VARIANTS) > 1), values)

    def count_left_out(self) -> int:
        if not self._has_any:
            return 0
        extra_rows = (column(_COPIES) - 1).sum().cast("integer")
        return int(self._engine.run(self._repeated.group([], {_COPIES: extra_rows})).item())

    def mark_sources(self) -> list[Source]:
        """The log's sources, with a marked copy in place of each that has a row to leave out."""
        if not self._has_any:
            return list(self._log.sources)
        marked = []
        for index, source in enumerate(self._log.sources):
            if len(self._log.sources) > 1 and not self._has_rows_to_leave_out(index):
                marked.append(source)
                continue
            columns = list_copied_columns(self._plan, source)
            rows = self._read(index, columns).join(self._repeated.select([*self._keys, _FIRST_SOURCE]), self._keys)
            # Only the rows of repeated ids are numbered, which spares sorting all the others.
            is_repeat = column(_FIRST_SOURCE).ne(index) | (number_rows(self._keys) > 1)
            single = rows.where(column(_FIRST_SOURCE).is_null()).select([*columns], {IS_REPEAT: literal(False)})
            repeated = rows.where(column(_FIRST_SOURCE).is_not_null()).select([*columns], {IS_REPEAT: is_repeat})
            marked.append(copy_source(self._engine, source, union([single, repeated])))
        return marked

    def _has_rows_to_leave_out(self, index: int) -> bool:
        by_id = self._read_repeated(index, {}).group([*self._keys, _FIRST_SOURCE], {_COPIES: count_rows()})
        return self._engine.count_rows(by_id.where(column(_FIRST_SOURCE).ne(index) | (column(_COPIES) > 1))) > 0

    # Reading rows

    def _read(self, index: int, columns: Mapping[str, Expr]) -> Query:
        return compute_columns(self._engine, self._log.sources[index], {**self._identities[index], **columns})

    def _read_all(self) -> Query:
        return union(
            [
                self._read(index, {_PASSES: self._bind_passes(index), _SOURCE: literal(index).cast("integer")})
                for index in range(len(self._log.sources))
            ]
        )

    def _bind_passes(self, index: int) -> Expr:
        where = bind_where(ColumnResolver(self._log, self._log.sources[index]))
        return (literal(1) if where is None else when(where, 1, 0)).cast("integer")

    def _read_repeated(self, index: int, values: Mapping[str, Expr]) -> Query:
        """Some values of the rows whose id is repeated. They are computed after the join, and so on few rows."""
        inputs = {name: column(name) for expr in values.values() for name in sorted(expr.columns())}
        rows = self._read(index, inputs).join(self._repeated.select([*self._keys, _FIRST_SOURCE]), self._keys, "inner")
        return rows.select([*self._keys, _FIRST_SOURCE], values)

    # Errors

    def _refuse_missing_ids(self) -> None:
        is_missing = column(_ID).is_null()
        if not self._engine.count_rows(self._repeated.where(is_missing)):
            return
        for index in range(len(self._log.sources)):
            rows = self._read_with_files(index, {_PASSES: self._bind_passes(index)})
            by_file = rows.where(is_missing & column(_PASSES).eq(1)).group([_FILE], {_COPIES: count_rows()})
            first_file = self._engine.run(by_file.order((column(_FILE), False), top=1))
            if not first_file.is_empty():
                file, count = first_file.row(0)
                raise missing_ids_error(self._unique, count, self._name_file(index, file))

    def _refuse_differences(self, faulty: Query, values: Sequence[Mapping[str, Expr]] | None) -> None:
        """Raise if there are `faulty` ids, whose rows differ in these values or, with None, in passing the filter."""
        count = self._engine.count_rows(faulty)
        if not count:
            return
        first_id = faulty.select(self._keys).order(*((column(key), False) for key in self._keys), top=1)
        example = self._engine.compute_once(first_id)
        variants: dict[tuple[object, ...], str] = {}
        for index in range(len(self._log.sources)):
            columns = _alias({"": self._bind_passes(index)} if values is None else values[index])
            rows = self._read_with_files(index, columns, only=example).group([*columns], {_FILE: column(_FILE).min()})
            ordered = rows.order(*((column(name), False) for name in (_FILE, *columns)), top=2)
            for *row, file in self._engine.run(ordered).rows():
                variants.setdefault(tuple(row), self._name_file(index, file))

        (first, first_file), (second, second_file), *_ = variants.items()
        if values is None:
            passing, failing = (first_file, second_file) if first[0] else (second_file, first_file)
            where = format_option("where", self._log.settings.where)
            difference = f"passes {where} in {passing}, but not in {failing}"
        else:
            one, other = describe_difference(list(values[0]), first, second)
            difference = f"has {one} in {first_file}, but {other} in {second_file}"
        row_id = str(self._engine.run(example)[_ID].item())
        raise FourfoldError(
            f"{format_option('unique', self._unique)} needs the rows of an id to agree in all that is counted, and "
            f"those of {pluralize(count, 'id')} differ: {row_id!r:.100} {difference}. Fix the log or, if those are "
            f"different predictions, add the column that tells them apart to {format_option('unique')}.",
            option="unique",
            value=row_id,
        )

    def _read_with_files(self, index: int, values: Mapping[str, Expr], only: Query | None = None) -> Query:
        """Some values of a source's rows, or of those with `only` some ids, and the position of each row's file."""
        source = self._log.sources[index]
        file = literal(0).cast("integer")
        if isinstance(source, FileSource):  # The position poses as a partition, which every engine can read.
            files = [replace(each, partition={**each.partition, _FILE: str(i)}) for i, each in enumerate(source.files)]
            source = replace(source.with_files(files), columns={**source.columns, _FILE: PARTITION_COLUMN})
            file = column(_FILE).cast("integer")
        inputs = {name: column(name) for expr in values.values() for name in sorted(expr.columns())}
        rows = compute_columns(self._engine, source, {**self._identities[index], **inputs, _FILE: file})
        if only is not None:
            rows = rows.join(only, self._keys, "inner")
        return rows.select([*self._keys, _FILE], values)

    def _name_file(self, index: int, position: int) -> str:
        source = self._log.sources[index]
        return source.parts[position].path if source.parts else source.origin


def _alias(values: Mapping[str, Expr]) -> dict[str, Expr]:
    return {f"ff_counted_{index}": expr for index, expr in enumerate(values.values())}


def number_rows(keys: Sequence[str]) -> Expr:
    """1, 2, 3 and so on for the rows that agree in some columns, in no particular order."""
    return literal(1).cumsum_over(keys, column(keys[0]))


def list_copied_columns(plan: ScanPlan, source: Source) -> dict[str, Expr]:
    """The columns that a scan may read. The id is often the largest, and is seldom among them."""
    log = plan.log
    exprs = [each.value.expr for each in plan.bind_counted_values(source).values()]
    where = bind_where(ColumnResolver(log, source))
    counted = {name for expr in (*exprs, where) if expr is not None for name in expr.columns()}
    is_named = keep_referenced_columns(replace(log.settings, threshold_table=None, unique=None, id=None))
    return {
        name: widen_float16(column(name).cast("float64")) if stored.dtype == pl.Float16 else column(name)
        for name, stored in source.columns.items()
        if name in counted or (is_named(name) and (stored.kind != "other" or stored.dtype.is_nested()))
    }


def copy_source(engine: Engine, source: Source, rows: Query) -> Source:
    """Keep a query's rows, which have some of a source's columns, to be read in the source's place."""
    names = [name for name in rows.names if name in source.columns]
    return replace(engine.materialize(rows).as_copy_of(source, names), copied_parts=source.parts)
