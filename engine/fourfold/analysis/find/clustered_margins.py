"""How much less certain a slice's shortfall is where rows cluster.

Clusters never make an interval narrower. So the search runs on independent rows first, and the log is read again only
for the groupings in which that finds something.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fourfold.analysis.clusters.margins import least_margins, select_least_margins
from fourfold.analysis.clusters.sums import sum_log, sum_rest_of_log
from fourfold.analysis.comparison.arms import BASELINE_ARM
from fourfold.analysis.find.slice_cube import Floats, Grouping, Integers, SliceCube
from fourfold.analysis.load_counts import SlicedCounts
from fourfold.engines.pair_join import ARM
from fourfold.formulas.cluster_intervals import add_clustered_margins, choose_cell_set
from fourfold.formulas.metric import MetricSpec
from fourfold.ir.expressions import literal
from fourfold.ir.to_polars import collect, from_frame, join_nulls_equal

_POSITION = "ff_position"


@dataclass(frozen=True, eq=False)
class ClusteredMargins:
    """`counts` are of a log that is still open, and `cube` has them by the keys `key_names`."""

    counts: SlicedCounts
    metric_spec: MetricSpec
    cube: SliceCube
    key_names: Sequence[str]

    def compute(self, grouping: Grouping, slice_ids: Integers, metric_name: str, z: float) -> tuple[Floats, Floats]:
        """The least margins of some slices, and those of their references. Each has a column for low and for high."""
        (metric,) = (each for each in self.metric_spec.metrics if each.name == metric_name)
        cell_sets = [choose_cell_set(metric)]
        keys = tuple(self.key_names[key] for key in grouping)
        if ARM in self.counts.ids:
            by_arm = sum_log(self.counts, (ARM, *keys), cell_sets)
            sides = [by_arm.filter(pl.col(ARM) > BASELINE_ARM), by_arm.filter(pl.col(ARM) == BASELINE_ARM)]
        else:
            sides = [sum_log(self.counts, keys, cell_sets), sum_rest_of_log(self.counts, keys, (), cell_sets)]

        codes = self.cube.decode_slices(grouping, slice_ids)
        values = [self.cube.key_values[key].gather(codes[key]).alias(self.key_names[key]) for key in grouping]
        slices = pl.DataFrame([pl.Series(_POSITION, np.arange(len(slice_ids))), *values])
        margins = []
        for sums in sides:
            own = join_nulls_equal(slices, sums, keys) if keys else slices.join(sums, how="cross")
            query = add_clustered_margins(from_frame(own), [metric], self.metric_spec.average, z)
            table = collect(query.select([_POSITION], select_least_margins(metric, literal(True)))).sort(_POSITION)
            margins.append(table.select(end.name for end in least_margins(metric)).to_numpy())
        return margins[0], margins[1]
