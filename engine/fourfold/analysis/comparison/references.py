"""Each group beside its reference, which is the baseline group or else the rest of its slice."""

from collections.abc import Sequence

import polars as pl

from fourfold.analysis.comparison.arms import Arm
from fourfold.analysis.comparison.estimates import MARGIN_HIGH, MARGIN_LOW, METRIC, VALUE, name_baseline_column
from fourfold.analysis.comparison.groups import GROUP_NAME, SLICE_ID, GroupCounts
from fourfold.analysis.results import SLICE_ROWS
from fourfold.ir.to_polars import cols, join_nulls_equal

# Whether the row is the baseline group's own.
IS_BASELINE = "ff_is_baseline"
REFERENCE_NAME = name_baseline_column(GROUP_NAME)

_POSITION = "ff_position"
_FIGURES = {name: name_baseline_column(name) for name in (SLICE_ROWS, VALUE, MARGIN_LOW, MARGIN_HIGH)}


def add_references(estimates: pl.DataFrame, groups: GroupCounts, baseline: Sequence[Arm]) -> pl.DataFrame:
    """Add the reference's estimate to each group's, in a baseline's columns. It is null where a slice has none."""
    if baseline:
        is_baseline = groups.is_in_group(baseline)
        ids = [SLICE_ID, METRIC]
        references = estimates.filter(is_baseline).select(*ids, *_FIGURES, pl.col(GROUP_NAME).alias(REFERENCE_NAME))
    else:
        is_baseline = pl.lit(False)
        ids = [*groups.slice_columns, *groups.on_names, METRIC]
        references = groups.estimate_rest().select(cols([*ids, *_FIGURES]))
    joined = join_nulls_equal(estimates.with_row_index(_POSITION), references.rename(_FIGURES), ids)
    return joined.sort(_POSITION).drop(_POSITION).with_columns(is_baseline.alias(IS_BASELINE))
