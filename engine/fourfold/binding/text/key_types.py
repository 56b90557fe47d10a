"""Whether a key that a file holds as text is really one of integers or dates."""

import polars as pl

from fourfold.binding.text.text_column import SAMPLE_ROWS, VALUE, TextColumn, find_example
from fourfold.ir.expressions import DataType

_PARSERS: dict[DataType, pl.Expr] = {
    "integer": VALUE.cast(pl.Int64, strict=False),
    "date": pl.when(VALUE.str.len_bytes() == 10).then(VALUE.str.to_date("%Y-%m-%d", strict=False)),
}


def infer_key_type(text: TextColumn) -> DataType:
    """Integer or date if every value would print again just as it is, and otherwise text. So "007" stays text."""
    values = text.values.drop_nulls()
    sample = values.head(SAMPLE_ROWS).collect(engine="streaming")
    if sample.is_empty():
        return "text"
    for data_type, parsed in _PARSERS.items():
        is_changed = parsed.cast(pl.String).ne_missing(VALUE)
        if find_example(sample.lazy(), is_changed) is None and find_example(values, is_changed) is None:
            return data_type
    return "text"
