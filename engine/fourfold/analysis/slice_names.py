"""Slices as text, such as `country=BR, device=ios`, for verdicts and sentences."""

from collections.abc import Sequence

import polars as pl

from fourfold.binding.keys import OVERALL, Groupings
from fourfold.formulas.columns import GROUPING, PREFIX
from fourfold.ir.to_polars import col

# The column that holds a slice's text, in the tables on the way to a result.
SLICE_NAME = "ff_slice_name"


def format_slice(keys: Sequence[str], groupings: Groupings | None = None, grouping_column: str = GROUPING) -> pl.Expr:
    """Format each row's slice as text. A slice with no keys is "overall".

    With `groupings`, a row shows only the keys of its own grouping, which `grouping_column` names if there are several.
    Fourfold's own columns among `keys`, such as the class, are in no grouping and are always shown.
    """
    parts = []
    for key in keys:
        part = _format_key_value(key)
        if groupings is not None and not key.startswith(PREFIX):
            having_key = [name for name, grouping in groupings.items() if key in grouping]
            if not having_key:
                continue
            if len(having_key) < len(groupings):
                part = pl.when(pl.col(grouping_column).is_in(having_key)).then(part)
        parts.append(part)
    if not parts:
        return pl.lit(OVERALL)
    return pl.concat_str(parts, separator=", ", ignore_nulls=True).replace("", OVERALL)


def _format_key_value(key: str) -> pl.Expr:
    text = pl.lit(f"{key.removeprefix(PREFIX)}=") + col(key).cast(pl.String).fill_null("(null)")
    # Polars writes a timestamp with microseconds, even where they are 0.
    return text.str.replace(r"(:[0-9]{2})\.0{6}$", "${1}")
