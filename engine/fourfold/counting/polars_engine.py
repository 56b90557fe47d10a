"""The Polars engine: streaming expressions throughout."""

from collections.abc import Sequence

import polars as pl

from fourfold.counting.engine import Engine, ScanError
from fourfold.counting.plan import Counted, Rows
from fourfold.errors import first_line
from fourfold.formulas.query import Frame, Query
from fourfold.formulas.to_polars import lazy
from fourfold.logs.shards import Shard

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


class PolarsEngine(Engine):
    def source(self, shard: Shard, names: Sequence[str]) -> Query:
        return Frame(shard.lazy(names))

    def run(self, query: Query) -> pl.DataFrame:
        return _collected([lazy(query)])[0]

    def count(self, rows: Rows, tables: Sequence[Counted]) -> list[pl.DataFrame]:
        frame = lazy(self.read(rows))
        shared = Frame(frame.cache() if len(tables) > 1 else frame)
        return _collected([lazy(shared.group(table.dimensions, rows.sums(table.amounts))) for table in tables])


def _collected(frames: Sequence[pl.LazyFrame]) -> list[pl.DataFrame]:
    try:
        return pl.collect_all(frames, engine="streaming")
    except POLARS_ERRORS as error:
        raise ScanError(first_line(error)) from error
