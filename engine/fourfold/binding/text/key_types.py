"""Whether a key that was written as text is one of integers or dates."""

import polars as pl

from fourfold.binding.text.text_column import GLANCE, VALUE, Written, examples
from fourfold.ir.expressions import Kind


def as_key(written: Written) -> Kind:
    """Integer or date where every value would be written again just as it was, and otherwise text."""
    readings: dict[Kind, pl.Expr] = {
        "integer": VALUE.cast(pl.Int64, strict=False),
        "date": pl.when(VALUE.str.len_bytes() == 10).then(VALUE.str.to_date("%Y-%m-%d", strict=False)),
    }
    present = written.values.drop_nulls()
    glance = present.head(GLANCE).collect(engine="streaming").lazy()
    for kind, read in readings.items() if examples(glance, any=VALUE.is_not_null()) else ():
        changed = read.cast(pl.String).ne_missing(VALUE)
        if not examples(glance, changed=changed) and not examples(present, changed=changed):
            return kind
    return "text"
