"""The Polars engine, which compiles queries to streaming lazy frames."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import polars as pl

from fourfold.counts.tally import sum_duplicate_rows
from fourfold.engines.base import Engine
from fourfold.engines.cardinality import sample_rows
from fourfold.engines.scan_error import POLARS_ERRORS, ScanError
from fourfold.engines.source_plan import Aggregation, SourcePlan
from fourfold.formulas.columns import ROWS
from fourfold.inputs.source import FileSource, FrameSource, LocalSource, Source
from fourfold.ir.expressions import Column
from fourfold.ir.queries import Frame, Query
from fourfold.ir.to_polars import col, to_lazy_frame
from fourfold.phrases import summarize_error

# With more distinct values than this, text is slower as a Categorical than as it is.
_MAX_CATEGORIES = 1000


class _TooManyRowsError(ScanError):
    """Polars counts rows in 32 bits, so one query cannot take more than four billion."""


class PolarsEngine(Engine):
    def read_columns(self, source: Source, names: Sequence[str]) -> Query:
        return Frame(_fetch_rows(source, names))

    def read_rows_to_group(self, source_plan: SourcePlan) -> Query:
        return _read_with_categories(source_plan)

    def run(self, query: Query) -> pl.DataFrame:
        return _collect_all([to_lazy_frame(query)])[0]

    def materialize(self, query: Query) -> FrameSource:
        return FrameSource.from_frame(self.run(query))

    def count_tables(self, source_plan: SourcePlan, tables: Sequence[Aggregation]) -> list[pl.DataFrame]:
        source = source_plan.source
        try:
            if _is_bit_count(source_plan, tables):
                return [_count_bits(to_lazy_frame(self.read_rows(source_plan)), tables[0].dimensions)]
            return _count_by_grouping(source_plan, tables)
        except _TooManyRowsError:
            if not isinstance(source, FileSource) or len(source.files) < 2:
                raise
        # Count each half of the files by itself.
        middle = len(source.files) // 2
        halves = [
            self.count_tables(replace(source_plan, source=source.with_files(files)), tables)
            for files in (source.files[:middle], source.files[middle:])
        ]
        return [sum_duplicate_rows(pl.concat(pair, how="vertical_relaxed")) for pair in zip(*halves, strict=True)]


class AutoEngine(PolarsEngine):
    """The default engine: the kernel where it is faster, and Polars for the rest."""

    uses_kernel = True


def _fetch_rows(source: Source, names: Sequence[str]) -> pl.LazyFrame:
    assert isinstance(source, LocalSource), "a table in Spark implies the Spark engine"
    return source.fetch_rows(names)


def _read_with_categories(source_plan: SourcePlan) -> Query:
    """Cast in the scan, text comes out of the file's dictionary as codes, and is never hashed row by row."""
    inputs = _fetch_rows(source_plan.source, source_plan.input_columns).with_columns(
        col(name).cast(pl.Categorical(pl.Categories.random())) for name in _find_categorical_columns(source_plan)
    )
    return source_plan.build_query(Frame(inputs))


def _count_by_grouping(source_plan: SourcePlan, tables: Sequence[Aggregation]) -> list[pl.DataFrame]:
    frame = to_lazy_frame(_read_with_categories(source_plan))
    rows = Frame(frame.cache() if len(tables) > 1 else frame)
    queries = [rows.group(table.dimensions, source_plan.build_sums(table.amounts)) for table in tables]
    return _collect_all([to_lazy_frame(query) for query in queries])


def _is_stored_text(source: FileSource, name: str) -> bool:
    path = source.columns[name].stored_path
    return len(path) == 1 and source.schema.get(path[0]) == pl.String


def _find_categorical_columns(source_plan: SourcePlan) -> set[str]:
    """The files' text columns that are only grouped by, and that have few distinct values."""
    source = source_plan.source
    if not isinstance(source, FileSource) or source_plan.lookup is not None:
        return set()
    # By the name of each dimension that is a column as it stands, that column.
    plain_columns = {}
    computed_from = set() if source_plan.where is None else source_plan.where.columns()
    for dimension, expr in source_plan.columns.items():
        if isinstance(expr, Column):
            plain_columns[dimension] = expr.name
        else:
            computed_from |= expr.columns()
    text_columns = {
        dimension: name
        for dimension, name in plain_columns.items()
        if _is_stored_text(source, name) and name not in computed_from
    }
    if not text_columns:
        return set()
    sample = sample_rows(source_plan)
    if sample is None or sample.height < 10 * _MAX_CATEGORIES:
        return set()
    return {name for dimension, name in text_columns.items() if sample[dimension].n_unique() <= _MAX_CATEGORIES}


def _is_bit_count(source_plan: SourcePlan, tables: Sequence[Aggregation]) -> bool:
    """Whether all there is to count is two boolean columns, with no key, weight or filter."""
    if len(tables) != 1 or len(tables[0].dimensions) != 2 or source_plan.where is not None:
        return False
    return all(
        isinstance(expr, Column) and source_plan.types.get(name) == "boolean"
        for name, expr in source_plan.columns.items()
    )


def _count_bits(frame: pl.LazyFrame, names: Sequence[str]) -> pl.DataFrame:
    """Cross-tabulate two boolean columns. They stay packed, 64 to a word, where grouping would hash each row."""
    first, second = map(col, names)
    # Rows and columns are for true, null and any value. The counts of false follow by subtraction.
    sums = [
        [(first & second).sum(), (first & second.is_null()).sum(), first.sum()],
        [(first.is_null() & second).sum(), (first.is_null() & second.is_null()).sum(), first.null_count()],
        [second.sum(), second.null_count(), pl.len()],
    ]
    aliased = [sums[i][j].alias(f"{i},{j}") for i, j in product(range(3), repeat=2)]
    totals = _collect_all([frame.select(aliased)])[0].row(0)
    if_true, if_null, if_any = (_split_total(*totals[start : start + 3]) for start in (0, 3, 6))

    cells = []
    for second_value in (True, None, False):
        by_first = _split_total(if_true[second_value], if_null[second_value], if_any[second_value])
        cells += [(first_value, second_value, rows) for first_value, rows in by_first.items() if rows]
    return pl.DataFrame(cells, {**dict.fromkeys(names, pl.Boolean), ROWS: pl.Int64}, orient="row")


def _split_total(true_count: int, null_count: int, total: int) -> dict[bool | None, int]:
    return {True: true_count, None: null_count, False: total - true_count - null_count}


def _collect_all(frames: Sequence[pl.LazyFrame]) -> list[pl.DataFrame]:
    try:
        return pl.collect_all(frames, engine="streaming")
    except POLARS_ERRORS as error:
        message = summarize_error(error)
        if "maximum length" in message:  # Polars has no class for this error.
            raise _TooManyRowsError(message) from error
        raise ScanError(message) from error
