"""How often units come back in several periods, from a small sample of each period's units.

A period keeps, in each cell, the units whose ids have the highest hashes. A unit has the same hash in every period, so
above the highest of the periods' cut-offs, the samples together hold all that a random set of units did in them.
"""

from collections.abc import Sequence

import polars as pl

from fourfold.formulas.cluster_sums import SINGLE_CELL_SETS, UNIT, sum_units
from fourfold.formulas.columns import WEIGHT
from fourfold.ir.expressions import any_of, column, when
from fourfold.ir.queries import Query

# For each period and cell.
SAMPLE_SIZE = 256
# The name of the column that has the cell's weight among the sums by unit.
CELL = "ff_cell"
# The first 60 bits of the MD5 hash of the id, as text in a query and as an integer in a sample.
UNIT_HASH = "ff_unit_hash"

_CELL_NAMES = [cell_set.weight(cell).name for cell_set in SINGLE_CELL_SETS for cell in cell_set.cells]


def select_sampled_units(rows: Query, period: str) -> Query:
    """A row for each period and unit, with its weight in the cells in whose samples it is. Polars cannot run this."""
    units = sum_units(rows.where(column(UNIT).is_not_null()), [period], SINGLE_CELL_SETS)
    hashed = units.add({UNIT_HASH: column(UNIT).cast("text").md5().substring(1, 15)})
    weights = {}
    for name in _CELL_NAMES:
        is_in_cell = column(name) > 0
        rank = when(is_in_cell, 1, 0).cumsum_over([period], column(UNIT_HASH))
        weights[name] = when(is_in_cell & (rank <= SAMPLE_SIZE), column(name).cast("float64"))
    return hashed.select([period, UNIT_HASH], weights).where(any_of(column(name).is_not_null() for name in weights))


def to_unit_sample(sampled_units: pl.DataFrame, period: str) -> pl.DataFrame:
    """A row for each period, CELL and UNIT_HASH, with the unit's WEIGHT there."""
    units = sampled_units.with_columns(pl.col(UNIT_HASH).cast(pl.String).str.to_integer(base=16))
    sample = units.unpivot(_CELL_NAMES, index=[period, UNIT_HASH], variable_name=CELL, value_name=WEIGHT)
    return trim_sample(sample.drop_nulls(WEIGHT), period)


def trim_sample(samples: pl.DataFrame, period: str) -> pl.DataFrame:
    """One sample, from those of several parts of the same periods. Of a unit that is in two, the first row stays."""
    distinct = samples.unique([period, CELL, UNIT_HASH], keep="first", maintain_order=True)
    is_kept = pl.col(UNIT_HASH).rank("ordinal", descending=True).over(period, CELL) <= SAMPLE_SIZE
    return distinct.filter(is_kept).sort(period, CELL, UNIT_HASH)


def measure_recurrence(sample: pl.DataFrame, period: str) -> dict[str, float]:
    """For each CELL, by what factor its units' squared sums grow if the sample's periods are summed before squaring."""
    hashes, weight = pl.col(UNIT_HASH), pl.col(WEIGHT)
    cut_off = pl.when(pl.len() >= SAMPLE_SIZE).then(hashes.min()).otherwise(0).over(CELL, period)
    complete = sample.with_columns(ff_cut_off=cut_off).filter(hashes >= pl.col("ff_cut_off").max().over(CELL))
    units = complete.group_by(CELL, UNIT_HASH).agg(together=weight.sum() ** 2, apart=(weight**2).sum())
    return dict(units.group_by(CELL).agg(pl.col("together").sum() / pl.col("apart").sum()).rows())


def scale_products(factors: dict[str, float]) -> Sequence[pl.Expr]:
    """The products of sums that were taken period by period, as if each cell's units had grown by its factor."""
    return [
        pl.col(cell_set.product(first, second).name)
        * (factors.get(cell_set.weight(first).name, 1.0) * factors.get(cell_set.weight(second).name, 1.0)) ** 0.5
        for cell_set in SINGLE_CELL_SETS
        for first, second in cell_set.list_pairs()
    ]
