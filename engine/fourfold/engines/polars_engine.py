"""The Polars engine: streaming expressions throughout."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import polars as pl

from fourfold.counts.tally import summed
from fourfold.engines.base import Engine, ScanError
from fourfold.engines.cardinality import sample_of
from fourfold.engines.plan import Counted, Rows
from fourfold.errors import first_line
from fourfold.formulas.columns import ROWS
from fourfold.inputs.source import Shard
from fourfold.ir.queries import Frame, Query
from fourfold.ir.to_polars import col, lazy

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_FEW_VALUES = 1000


class PolarsEngine(Engine):
    def source(self, shard: Shard, names: Sequence[str]) -> Query:
        return Frame(shard.lazy(names))

    def run(self, query: Query) -> pl.DataFrame:
        return _collected([lazy(query)])[0]

    def count(self, rows: Rows, tables: Sequence[Counted]) -> list[pl.DataFrame]:
        try:
            return self._count(rows, tables)
        except ScanError as error:
            files = rows.shard.files
            if "maximum length" not in str(error) or len(files) < 2:
                raise
        # Polars counts in 32 bits, so past four billion rows the files are counted in halves.
        halves = [replace(rows.shard, files=half) for half in (files[: len(files) // 2], files[len(files) // 2 :])]
        counted = [self.count(replace(rows, shard=half), tables) for half in halves]
        return [summed(pl.concat(parts, how="vertical_relaxed")) for parts in zip(*counted, strict=True)]

    def _count(self, rows: Rows, tables: Sequence[Counted]) -> list[pl.DataFrame]:
        if is_bit_count(rows, tables):
            return [_counted_bits(lazy(self.read(rows)), tables[0].dimensions)]
        # Cast in the scan, text comes out of the file's dictionary as codes, and is never hashed row by row.
        source = rows.shard.lazy(rows.sources).with_columns(
            col(name).cast(pl.Categorical(pl.Categories.random())) for name in _few_texts(rows)
        )
        frame = lazy(rows.query(Frame(source)))
        shared = Frame(frame.cache() if len(tables) > 1 else frame)
        return _collected([lazy(shared.group(table.dimensions, rows.sums(table.amounts))) for table in tables])


def _few_texts(rows: Rows) -> set[str]:
    """The files' text columns that are only grouped by, and have few values. Many would make the codes slow."""
    plain = {name: formula.value for name, formula in rows.columns.items() if formula.op == "column"}
    formulas = [*(formula for name, formula in rows.columns.items() if name not in plain), *filter(None, [rows.where])]
    computed = {source for formula in formulas for source in formula.columns()}
    texts = {
        name for name, source in plain.items() if rows.shard.schema.get(source) == pl.String and source not in computed
    }
    if not texts or rows.lookup or (sample := sample_of(rows)) is None or sample.height < 10 * _FEW_VALUES:
        return set()
    return {plain[name] for name in texts if sample[name].n_unique() <= _FEW_VALUES}


def is_bit_count(rows: Rows, tables: Sequence[Counted]) -> bool:
    """Whether all there is to count is two boolean columns."""
    (dimensions, _), *others = tables
    are_plain = all(
        formula.op == "column" and rows.kinds.get(name) == "boolean" for name, formula in rows.columns.items()
    )
    return not others and len(dimensions) == 2 and are_plain and rows.where is None


def _counted_bits(frame: pl.LazyFrame, names: Sequence[str]) -> pl.DataFrame:
    """Booleans stay packed, 64 to a word, under AND and a sum. Grouping would hash each row."""
    a, b = map(col, names)
    # For each column in turn: true, null, or anything. The cells of false follow by subtraction.
    margins = [
        *((a & b).sum(), (a & b.is_null()).sum(), a.sum()),
        *((a.is_null() & b).sum(), (a.is_null() & b.is_null()).sum(), a.null_count()),
        *(b.sum(), b.null_count(), pl.len()),
    ]
    sums = _collected([frame.select(margin.alias(str(index)) for index, margin in enumerate(margins))])[0].row(0)
    true, null, anything = ([sums[i], sums[i + 1], sums[i + 2] - sums[i] - sums[i + 1]] for i in (0, 3, 6))
    counts = [*true, *null, *(whole - t - n for whole, t, n in zip(anything, true, null, strict=True))]
    cells = [(*cell, rows) for cell, rows in zip(product((True, None, False), repeat=2), counts, strict=True) if rows]
    return pl.DataFrame(cells, {**dict.fromkeys(names, pl.Boolean), ROWS: pl.Int64}, orient="row")


def _collected(frames: Sequence[pl.LazyFrame]) -> list[pl.DataFrame]:
    try:
        return pl.collect_all(frames, engine="streaming")
    except POLARS_ERRORS as error:
        raise ScanError(first_line(error)) from error
