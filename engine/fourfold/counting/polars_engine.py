"""The Polars engine: streaming expressions throughout."""

from collections.abc import Sequence
from itertools import product

import polars as pl

from fourfold.counting.engine import Engine, ScanError
from fourfold.counting.limits import sample_of
from fourfold.counting.plan import Counted, Rows
from fourfold.errors import first_line
from fourfold.formulas.names import ROWS
from fourfold.formulas.query import Frame, Query
from fourfold.formulas.to_polars import col, lazy
from fourfold.logs.shards import Shard

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_FEW_VALUES = 1000


class PolarsEngine(Engine):
    def source(self, shard: Shard, names: Sequence[str]) -> Query:
        return Frame(shard.lazy(names))

    def run(self, query: Query) -> pl.DataFrame:
        return _collected([lazy(query)])[0]

    def count(self, rows: Rows, tables: Sequence[Counted]) -> list[pl.DataFrame]:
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
    cells = list(product((True, False, None), repeat=2))
    tests = [[col(name).eq_missing(value) for name, value in zip(names, cell, strict=True)] for cell in cells]
    sums = frame.select((a & b).sum().alias(str(index)) for index, (a, b) in enumerate(tests))
    table = pl.DataFrame(cells, dict.fromkeys(names, pl.Boolean), orient="row")
    return table.with_columns(pl.Series(ROWS, _collected([sums])[0].row(0), pl.Int64)).filter(pl.col(ROWS) > 0)


def _collected(frames: Sequence[pl.LazyFrame]) -> list[pl.DataFrame]:
    try:
        return pl.collect_all(frames, engine="streaming")
    except POLARS_ERRORS as error:
        raise ScanError(first_line(error)) from error
