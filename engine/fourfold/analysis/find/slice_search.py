"""Which slices stand out: a z-test of every slice with Bonferroni's correction, then greedy selection.

A slice is tested by its shortfall: how much worse its metric is than its reference's. With two arms, the slice is the
candidate's rows, and the reference is the baseline's rows of the same slice. Otherwise the reference is all other rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

from fourfold.analysis.find.clustered_margins import ClusteredMargins
from fourfold.analysis.find.slice_cube import (
    Floats,
    Grouping,
    Integers,
    Mask,
    SliceCube,
    Sums,
    get_rows,
    get_squared_weights,
    get_weights,
    is_weighted,
    subtract_sums,
)
from fourfold.formulas.binary import SQUARED_CELLS, cells_with_variance, to_cell_formula
from fourfold.formulas.columns import CELLS
from fourfold.formulas.intervals import add_margins, margin_high, margin_low
from fourfold.formulas.metric import Cells, Metric
from fourfold.formulas.significance import significance_level
from fourfold.ir.to_polars import collect, from_frame
from fourfold.progress import report_progress

# What each further key must add to a slice's squared z-score, so that a near copy of its parent does not win.
KEY_PENALTY = 4.0
# Slices are tested this many at a time: few enough to bound memory, and enough to share a query's fixed cost.
_BATCH_SIZE = 200_000
# Rounding can leave a difference of 1e-16 where there is none.
_ROUNDING_ERROR = 1e-14


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value for each slice, with the margins of its interval. All are NaN where the value is undefined."""

    value: Floats
    margin_low: Floats
    margin_high: Floats

    def __neg__(self) -> "Estimate":
        return Estimate(-self.value, self.margin_high, self.margin_low)

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The difference of independent estimates, with its margins by MOVER."""
        return Estimate(
            self.value - other.value,
            np.hypot(self.margin_low, other.margin_high),
            np.hypot(self.margin_high, other.margin_low),
        )

    def widen(self, margins: Floats) -> "Estimate":
        """The estimate with at least these margins, which have a column for low and one for high."""
        return Estimate(self.value, *np.maximum([self.margin_low, self.margin_high], margins.T))

    def compute_z_scores(self, z: float) -> Floats:
        """How many standard errors above 0 each value is, or 0 if it is not above. `z` is that of the intervals."""
        zero_or_nan = self.value * 0
        with np.errstate(all="ignore"):
            return np.where(self.value > _ROUNDING_ERROR, z * self.value / self.margin_low, zero_or_nan)


@dataclass(frozen=True, eq=False)
class Contrast:
    """The four cells of each slice, and those of its reference."""

    own: Sums
    reference: Sums

    @classmethod
    def from_sums(cls, sums: Sums, total: Sums) -> "Contrast":
        """`total` holds the sums of all the rows."""
        has_arms = sums.shape[2] > len(CELLS)
        if has_arms:
            return cls(own=sums[:, :, len(CELLS) :], reference=sums[:, :, : len(CELLS)])
        return cls(own=sums, reference=subtract_sums(total, sums))

    def estimate_metric(self, metric: Metric, z: float) -> "ContrastEstimates":
        """Estimate a metric by the cell rule, for the slices and their references in one query."""
        sums = np.concatenate([self.own, self.reference])
        columns = dict(zip(CELLS, get_weights(sums).T, strict=True))
        if is_weighted(sums):
            columns |= dict(zip((cell.name for cell in SQUARED_CELLS), get_squared_weights(sums).T, strict=True))
        table = from_frame(pl.DataFrame(columns))
        cells = Cells.named()
        formulas = {metric.name: to_cell_formula(metric)}
        with_margins = add_margins(table, cells_with_variance(table, cells), formulas, z)
        figures = {"value": metric.formula(cells), "low": margin_low(metric.name), "high": margin_high(metric.name)}
        own, reference = np.split(collect(with_margins.select((), figures)).to_numpy(), 2)
        return ContrastEstimates(Estimate(*own.T), Estimate(*reference.T), metric)


class ContrastEstimates(NamedTuple):
    own: Estimate
    reference: Estimate
    metric: Metric

    @property
    def shortfall(self) -> Estimate:
        """How much worse each slice is than its reference."""
        difference = self.reference - self.own
        return -difference if self.metric.best == "low" else difference


def _estimate_shortfall(sums: Sums, total: Sums, metric: Metric, z: float) -> Estimate:
    return Contrast.from_sums(sums, total).estimate_metric(metric, z).shortfall


@dataclass(frozen=True, eq=False)
class Slices:
    """Slices of several groupings: for each, the index of its grouping, its id in that grouping, and its sums.

    `widening` is the factor by which clusters widen the margin of each one's shortfall, and so lower its z-score.
    """

    grouping_indices: Integers
    ids: Integers
    sums: Sums
    widening: Floats

    def __getitem__(self, index: Mask | slice) -> "Slices":
        return Slices(self.grouping_indices[index], self.ids[index], self.sums[index], self.widening[index])

    def __len__(self) -> int:
        return len(self.ids)

    def split_by_grouping(self) -> Iterator[tuple[int, slice]]:
        """Yield each grouping's index and the span of its slices, which must be in order of grouping."""
        indices, starts, counts = np.unique(self.grouping_indices, return_index=True, return_counts=True)
        for index, start, count in zip(indices, starts, counts, strict=True):
            yield int(index), slice(start, start + count)


class Screening(NamedTuple):
    # For each metric, the slices that are significantly worse before any correction.
    suspects: list[Slices]
    # How many slices were large enough to test, and how many tests were made of them over all metrics.
    slice_count: int
    test_count: int


class Selection(NamedTuple):
    slices: Slices
    # Whether the selection stopped at its limit, with significant slices left.
    has_more: bool


@dataclass(frozen=True, eq=False)
class SliceSearch:
    """A search of the slices of `groupings` that have `min_rows` rows. `z` is the normal quantile of its level."""

    cube: SliceCube
    groupings: Sequence[Grouping]
    z: float
    min_rows: int
    clustered_margins: ClusteredMargins | None = None

    @cached_property
    def total(self) -> Sums:
        return self.cube.sum_all()

    @property
    def has_arms(self) -> bool:
        return self.cube.cell_count > len(CELLS)

    def screen(self, metrics: Sequence[Metric]) -> Screening:
        """Test every slice with no correction, since that needs the number of tests. Few slices are left."""
        suspects: list[list[Slices]] = [[] for _ in metrics]
        slice_count = 0
        test_count = 0
        for batch in self._iterate_batches():
            slice_count += len(batch)
            for metric, metric_suspects in zip(metrics, suspects, strict=True):
                z_scores = _estimate_shortfall(batch.sums, self.total, metric, self.z).compute_z_scores(self.z)
                test_count += int(np.count_nonzero(~np.isnan(z_scores)))
                metric_suspects.append(batch[z_scores > self.z])
        return Screening([self._concat(parts) for parts in suspects], slice_count, test_count)

    def _iterate_batches(self) -> Iterator[Slices]:
        """Yield the slices that have `min_rows` rows, in order of grouping and id."""
        parts: list[Slices] = []
        size = 0
        for index, grouping in enumerate(self.groupings):
            report_progress("Searching", index / len(self.groupings))
            ids, sums = self.cube.sum_grouping(grouping)
            # With two arms, the last four cells are the candidate's.
            own_rows = get_rows(sums)[:, -len(CELLS) :].sum(axis=1)
            large_enough = Slices(np.full(len(ids), index), ids, sums, np.ones(len(ids)))[own_rows >= self.min_rows]
            for start in range(0, len(large_enough), _BATCH_SIZE):
                parts.append(large_enough[start : start + _BATCH_SIZE])
                size += len(parts[-1])
                if size >= _BATCH_SIZE:
                    yield self._concat(parts)
                    parts = []
                    size = 0
        if parts:
            yield self._concat(parts)

    def _concat(self, parts: Sequence[Slices]) -> Slices:
        if not parts:
            return Slices(np.zeros(0, np.int64), np.zeros(0, np.int64), self.total[:0], np.ones(0))
        return Slices(
            np.concatenate([part.grouping_indices for part in parts]),
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.sums for part in parts]),
            np.concatenate([part.widening for part in parts]),
        )

    def compute_critical_z(self, test_count: int) -> float:
        """The z-score that a slice must exceed, by Bonferroni's correction."""
        return -NormalDist().inv_cdf(significance_level(self.z) / 2 / max(test_count, 1))

    def compute_z_scores(self, sums: Sums, total: Sums, metric: Metric, critical_z: float) -> Floats:
        """The z-score of each slice's shortfall, or 0 where it is undefined.

        Small counts have skewed tails, so the score depends on the level of the interval that it is taken from. This is
        the lower of the scores at the search's own level and at the corrected one.
        """
        if not len(sums):  # A query takes as long to build for no slices.
            return np.zeros(0)
        at_level = _estimate_shortfall(sums, total, metric, self.z).compute_z_scores(self.z)
        at_corrected_level = _estimate_shortfall(sums, total, metric, critical_z).compute_z_scores(critical_z)
        return np.nan_to_num(np.minimum(at_level, at_corrected_level))

    def compute_overall_z_score(self, total: Sums, metric: Metric, critical_z: float) -> float:
        """With two arms, the z-score of the metric's fall over all the rows."""
        widening = self.measure_widening((), np.zeros(1, np.int64), self.total, metric, critical_z)
        return float((self.compute_z_scores(total, total, metric, critical_z) / widening)[0])

    def measure_widening(self, grouping: Grouping, ids: Integers, sums: Sums, metric: Metric, z: float) -> Floats:
        """`Slices.widening`, of some slices of one grouping with all their rows."""
        if self.clustered_margins is None:
            return np.ones(len(ids))
        independent = Contrast.from_sums(sums, self.total).estimate_metric(metric, z)
        own, reference = self.clustered_margins.compute(grouping, ids, metric.name, z)
        clustered = ContrastEstimates(independent.own.widen(own), independent.reference.widen(reference), metric)
        return np.nan_to_num(clustered.shortfall.margin_low / independent.shortfall.margin_low, nan=np.inf)

    def _keep_significant(self, slices: Slices, metric: Metric, critical_z: float) -> Slices:
        z_scores = self.compute_z_scores(slices.sums, self.total, metric, critical_z)
        slices, z_scores = slices[z_scores > critical_z], z_scores[z_scores > critical_z]
        widening = np.ones(len(slices))
        for index, span in slices.split_by_grouping():
            own = slices[span]
            widening[span] = self.measure_widening(self.groupings[index], own.ids, own.sums, metric, critical_z)
        return replace(slices, widening=widening)[z_scores / widening > critical_z]

    def select(self, suspects: Slices, metric: Metric, critical_z: float, limit: int) -> Selection:
        """Select slices greedily: take the most significant, remove its rows, test the others again, and repeat.

        That keeps one fault from being listed again under each slice that shares its rows. The selected slices have the
        sums of all their rows.
        """
        suspects = self._keep_significant(suspects, metric, critical_z)
        selected: list[Slices] = []
        # The same slices as `suspects`, the cube and its total, without the rows of the selected slices.
        remaining = suspects
        cube = self.cube
        total = self.total
        while len(remaining):
            best = self._find_best(remaining, total, metric, critical_z)
            if best is None:
                break
            if len(selected) == limit:
                return Selection(self._concat(selected), has_more=True)
            selected.append(suspects[best : best + 1])

            grouping = self.groupings[remaining.grouping_indices[best]]
            slice_id = int(remaining.ids[best])
            is_unrelated = ~self._is_nested_with(remaining, grouping, slice_id)
            is_in_best = cube.encode_slices(grouping) == slice_id
            suspects = suspects[is_unrelated]
            remaining = self._remove_rows(remaining[is_unrelated], cube.filter(is_in_best))
            cube = cube.filter(~is_in_best)
            total = cube.sum_all()
        return Selection(self._concat(selected), has_more=False)

    def _find_best(self, slices: Slices, total: Sums, metric: Metric, critical_z: float) -> int | None:
        """Find the index of the significant slice with the highest merit, or return None if none is significant."""
        z_scores = self.compute_z_scores(slices.sums, total, metric, critical_z) / slices.widening
        merit = self._compute_merit(slices, z_scores)
        if self.has_arms and self.compute_overall_z_score(total, metric, critical_z) ** 2 >= merit.max():
            # The metric fell everywhere, so a slice stands out only if it fell further than the rest.
            further = _test_difference_in_differences(slices.sums, total, metric, critical_z)
            z_scores = np.minimum(z_scores, further / slices.widening)
            merit = self._compute_merit(slices, z_scores)
        is_significant = z_scores > critical_z
        if not is_significant.any():
            return None
        return int(np.argmax(np.where(is_significant, merit, -np.inf)))

    def _compute_merit(self, slices: Slices, z_scores: Floats) -> Floats:
        key_counts = np.array([len(grouping) for grouping in self.groupings])[slices.grouping_indices]
        merit: Floats = np.square(np.maximum(z_scores, 0)) - KEY_PENALTY * key_counts
        return merit

    def _is_nested_with(self, slices: Slices, grouping: Grouping, slice_id: int) -> Mask:
        """Whether each slice is the given one, one of its parents or one of its children."""
        given_codes = self.cube.decode_slices(grouping, slice_id)
        is_nested = np.zeros(len(slices), np.bool_)
        for index, span in slices.split_by_grouping():
            other = self.groupings[index]
            if set(other) <= set(grouping) or set(grouping) <= set(other):
                codes = self.cube.decode_slices(other, slices.ids[span])
                is_nested[span] = np.all([codes[key] == given_codes[key] for key in other if key in grouping], axis=0)
        return is_nested

    def _remove_rows(self, slices: Slices, removed: SliceCube) -> Slices:
        """Subtract some rows from the slices' sums. Only those rows are read, which is faster than summing again."""
        removed_sums = np.zeros_like(slices.sums)
        for index, span in slices.split_by_grouping():
            removed_sums[span] = removed.sum_slices(self.groupings[index], slices.ids[span])
        return replace(slices, sums=subtract_sums(slices.sums, removed_sums))


def _test_difference_in_differences(sums: Sums, total: Sums, metric: Metric, z: float) -> Floats:
    """The z-score by which each slice fell further, from the baseline to the candidate, than all the other rows did."""
    own_fall = _estimate_shortfall(sums, total, metric, z)
    others_fall = _estimate_shortfall(subtract_sums(total, sums), total, metric, z)
    return np.nan_to_num((own_fall - others_fall).compute_z_scores(z))
