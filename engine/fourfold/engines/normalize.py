"""Making an engine's result the same whichever engine gave it: the types of its keys, and the names of its bins."""

from collections.abc import Iterable

import polars as pl

from fourfold.binding.keys import name_bins
from fourfold.ir.expressions import Expr, column
from fourfold.ir.to_polars import col, to_polars_expr
from fourfold.options.keys import KeySpec

# Up to this many values, finding the distinct ones costs more than it saves.
_FEW_VALUES = 2000


def normalize_key_types(table: pl.DataFrame, keys: Iterable[str]) -> pl.DataFrame:
    """Cast the keys that a table has to Int64, String or microseconds, whatever the engine and the file gave."""
    casts = []
    for key in keys:
        if key not in table.columns:
            continue
        dtype = table.schema[key]
        if dtype.is_integer() and dtype != pl.Int64 and _fits_int64(table[key]):
            casts.append(col(key).cast(pl.Int64))
        elif isinstance(dtype, pl.Categorical | pl.Enum | pl.Null):
            casts.append(col(key).cast(pl.String))
        elif isinstance(dtype, pl.Datetime):
            casts.append(col(key).cast(pl.Datetime("us")))
    return table.with_columns(casts) if casts else table


def _fits_int64(values: pl.Series) -> bool:
    return values.cast(pl.Int64, strict=False).null_count() == values.null_count()


def name_key_bins(table: pl.DataFrame, keys: Iterable[KeySpec]) -> pl.DataFrame:
    """Replace the bin numbers of the table's binned keys by names, such as `[18, 40)`."""
    return table.with_columns(
        map_distinct_values(table[key.name], name_bins(key, column(key.name)))
        for key in keys
        if key.edges and key.name in table.columns
    )


def map_distinct_values(values: pl.Series, expr: Expr) -> pl.Series:
    """Evaluate an expression of one column, once for each of the column's distinct values."""
    if values.dtype == pl.Boolean:
        return _map_booleans(values, expr)
    renamed = values.alias("value")  # Series methods would take some names for patterns.
    compiled = to_polars_expr(expr, {values.name: pl.col("value")})
    if len(values) <= _FEW_VALUES:
        return renamed.to_frame().with_columns(value=compiled).to_series().alias(values.name)
    distinct = renamed.unique()
    results = distinct.to_frame().with_columns(value=compiled).to_series()
    if results.equals(distinct, check_dtypes=True):
        return values
    return renamed.replace_strict(distinct, results, return_dtype=results.dtype).alias(values.name)


def _map_booleans(values: pl.Series, expr: Expr) -> pl.Series:
    """Choosing among three results needs no hashing, and is five times as fast."""
    value = pl.col("value")
    if_true, if_false, if_null = (
        to_polars_expr(expr, {values.name: pl.lit(each, pl.Boolean)}) for each in (True, False, None)
    )
    chosen = pl.when(value).then(if_true).when(~value).then(if_false).otherwise(if_null)
    return values.to_frame("value").select(chosen.alias(values.name)).to_series()
