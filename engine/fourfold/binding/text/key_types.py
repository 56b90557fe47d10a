"""Whether a key that a file holds as text is really one of integers or dates."""

from typing import NamedTuple

import polars as pl

from fourfold.binding.text.text_column import SAMPLE_ROWS, VALUE, TextColumn, find_example
from fourfold.ir.expressions import DataType

_PARSERS: dict[DataType, pl.Expr] = {
    "integer": VALUE.cast(pl.Int64, strict=False),
    "date": pl.when(VALUE.str.len_bytes() == 10).then(VALUE.str.to_date("%Y-%m-%d", strict=False)),
}


class KeyType(NamedTuple):
    """`has_zero_fractions` says that some of the integers are written as 7.0."""

    data_type: DataType
    has_zero_fractions: bool = False


def infer_key_type(text: TextColumn, *, is_beside_integers: bool = False) -> KeyType:
    """Integer or date if every value would print again just as it is, and otherwise text. So "007" stays text.

    pandas writes 7 as 7.0 once a column has a gap. So "7.0" is an integer beside "7", and alone it may be a version.
    """
    values = text.values.drop_nulls()
    sample = values.head(SAMPLE_ROWS).collect(engine="streaming")
    if sample.is_empty():
        return KeyType("text")

    def prints_again(parsed: pl.Expr, written: pl.Expr) -> bool:
        is_changed = parsed.cast(pl.String).ne_missing(written)
        return find_example(sample.lazy(), is_changed) is None and find_example(values, is_changed) is None

    for data_type, parsed in _PARSERS.items():
        if prints_again(parsed, VALUE):
            return KeyType(data_type)
    whole = VALUE.str.strip_suffix(".0")
    are_whole = prints_again(whole.cast(pl.Int64, strict=False), whole)
    if are_whole and (is_beside_integers or has_both_formats(values.unique().collect(engine="streaming"))):
        return KeyType("integer", has_zero_fractions=True)
    return KeyType("text")


def has_both_formats(distinct: pl.DataFrame) -> bool:
    """Whether some of the distinct texts in the column `value` differ only by a last ".0"."""
    return bool(distinct.select(VALUE.str.strip_suffix(".0").n_unique()).item() < distinct.height)
