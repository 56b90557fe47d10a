"""Which segments stand out: testing them all, and then choosing those that tell different stories."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fourfold.analysis.find.slice_cube import Cube, Grouping, Integers, Sums
from fourfold.formulas.binary import SQUARED, of_weights, uncertain_cells
from fourfold.formulas.columns import CELLS
from fourfold.formulas.intervals import down, rise, with_spreads
from fourfold.formulas.metric import Cells, Metric
from fourfold.formulas.significance import alpha_of
from fourfold.ir.to_polars import collect, table
from fourfold.notes import progress

Floats = NDArray[np.float64]

# What each further key must add to a segment's squared standard score, so that a near copy of its parent does not win.
KEY_COST = 4.0
_BATCH = 200_000


@dataclass(frozen=True, eq=False)
class Quality:
    """A metric turned so that higher is better, and the reach of its interval. NaN where it is undefined."""

    value: Floats
    down: Floats
    rise: Floats

    def __sub__(self, other: "Quality") -> "Quality":
        return Quality(self.value - other.value, np.hypot(self.down, other.rise), np.hypot(self.rise, other.down))

    def score(self, z: float) -> Floats:
        """How many standard errors above 0 it is."""
        with np.errstate(all="ignore"):
            return np.where(self.value > 1e-14, z * self.value / self.down, self.value * 0)


def qualities(sums: Sequence[Sums], metric: Metric, z: float) -> list[Quality]:
    """Of several sets of four cells, in one query. The amounts are rows and, with weights, weights and squares."""
    stacked = np.concatenate(sums)
    columns = dict(zip(CELLS, stacked[:, min(1, stacked.shape[1] - 1)].T, strict=True))
    if stacked.shape[1] > 1:
        columns |= dict(zip((cell.value for cell in SQUARED), stacked[:, 2].T, strict=True))
    cells, name = table(pl.DataFrame(columns)), metric.name
    query = with_spreads(cells, uncertain_cells(cells, Cells.named()), {name: of_weights(metric)}, z)
    figures = query.select(made={"value": metric.formula(Cells.named()), "down": down(name), "rise": rise(name)})
    value, lower, upper = collect(figures).to_numpy().T
    turned = (-value, upper, lower) if metric.best == "low" else (value, lower, upper)
    return [Quality(*parts) for parts in zip(*(np.split(each, len(sums)) for each in turned), strict=True)]


def without(whole: Sums, part: Sums) -> Sums:
    """Weights leave rounding dust where nothing remains, so the rows say which cells are empty."""
    rest = np.maximum(whole - part, 0.0)
    return np.where(rest[:, :1] > 0, rest, 0.0)


def own_and_reference(sums: Sums, total: Sums) -> tuple[Sums, Sums]:
    """Eight cells are the baseline's and then the candidate's. Four are held against the rest of the rows."""
    return (sums[:, :, 4:], sums[:, :, :4]) if sums.shape[2] > 4 else (sums, without(total, sums))


def shortfall(sums: Sums, total: Sums, metric: Metric, z: float) -> Quality:
    own, reference = qualities(own_and_reference(sums, total), metric, z)
    return reference - own


@dataclass(frozen=True, eq=False)
class Suspects:
    """Segments, each with its grouping's place, in order of both."""

    groupings: Integers
    segments: Integers
    sums: Sums

    def __getitem__(self, chosen: NDArray[np.bool_] | Sequence[int]) -> "Suspects":
        return Suspects(self.groupings[chosen], self.segments[chosen], self.sums[chosen])

    def __len__(self) -> int:
        return len(self.segments)

    @classmethod
    def together(cls, parts: Sequence["Suspects"]) -> "Suspects":
        return cls(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in ("groupings", "segments", "sums"))
        )

    def by_grouping(self) -> Iterator[tuple[int, slice]]:
        places, starts = np.unique(self.groupings, return_index=True)
        ends = [*starts[1:], len(self)][: len(starts)]
        return ((int(place), slice(start, end)) for place, start, end in zip(places, starts, ends, strict=True))


@dataclass(frozen=True, eq=False)
class Sweep:
    """A search of a cube's groupings, at the level that `z` gives."""

    cube: Cube
    groupings: Sequence[Grouping]
    z: float
    min_rows: int

    @cached_property
    def total(self) -> Sums:
        return self.cube.total()

    @property
    def has_sides(self) -> bool:
        return self.cube.width > 4

    def _batches(self) -> Iterator[Suspects]:
        """So many segments at a time that memory stays bounded, and a query's fixed cost is shared."""
        parts: list[Suspects] = []
        held = 0
        for place, grouping in enumerate(self.groupings):
            progress("Searching", place / len(self.groupings))
            segments, sums = self.cube.segments(grouping)
            large = Suspects(np.full(len(segments), place), segments, sums)[
                sums[:, 0, -4:].sum(axis=1) >= self.min_rows
            ]
            for start in range(0, len(large), _BATCH):
                parts.append(large[range(start, min(start + _BATCH, len(large)))] if len(large) > _BATCH else large)
                if (held := held + len(parts[-1])) >= _BATCH:
                    yield Suspects.together(parts)
                    parts, held = [], 0
        if parts:
            yield Suspects.together(parts)

    def screened(self, metrics: Sequence[Metric]) -> tuple[list[Suspects], int, int]:
        """Each metric's segments that pass a plain test, how many tests there were, and of how many segments."""
        none = Suspects(np.zeros(0, np.int64), np.zeros(0, np.int64), self.total[:0])
        kept, tests, searched = [[none] for _ in metrics], 0, 0
        for batch in self._batches():
            searched += len(batch)
            for own, metric in zip(kept, metrics, strict=True):
                scores = shortfall(batch.sums, self.total, metric, self.z).score(self.z)
                tests += int(np.count_nonzero(~np.isnan(scores)))
                own.append(batch[scores > self.z])
        return [Suspects.together(own) for own in kept], tests, searched

    def critical(self, tests: int) -> float:
        """The standard score that Bonferroni's correction asks for."""
        return -NormalDist().inv_cdf(alpha_of(self.z) / 2 / max(tests, 1))

    def scores(self, sums: Sums, total: Sums, metric: Metric, critical: float) -> Floats:
        """Far tails of small counts are skewed, so the evidence is the weaker of what the two intervals give."""
        near, far = (shortfall(sums, total, metric, z).score(z) for z in (self.z, critical))
        return np.nan_to_num(np.minimum(near, far))

    def _beyond_the_rest(self, sums: Sums, total: Sums, metric: Metric, critical: float) -> Floats:
        own, rest = (shortfall(part, total, metric, critical) for part in (sums, without(total, sums)))
        return np.nan_to_num((own - rest).score(critical))

    def chosen(self, suspects: Suspects, metric: Metric, critical: float, most: int) -> tuple[Suspects, bool]:
        """The surest segment, then the surest once its rows are gone, and so on; and whether there may be more.

        That keeps one fault from being listed again under each segment that shares its rows.
        """
        suspects = suspects[self.scores(suspects.sums, self.total, metric, critical) > critical]
        found, left, cube, total = [suspects[[]]], suspects, self.cube, self.total
        while len(left):
            scores = self.scores(left.sums, total, metric, critical)
            depths = np.array([len(grouping) for grouping in self.groupings])[left.groupings]
            merit = np.square(np.maximum(scores, 0)) - KEY_COST * depths
            if self.has_sides and self.scores(total, total, metric, critical)[0] ** 2 >= merit.max():
                # Everything fell, so a segment is news only if it fell further than the rest.
                scores = np.minimum(scores, self._beyond_the_rest(left.sums, total, metric, critical))
                merit = np.square(np.maximum(scores, 0)) - KEY_COST * depths
            if not (is_sure := scores > critical).any():
                break
            if len(found) > most:
                return Suspects.together(found), True
            best = int(np.argmax(np.where(is_sure, merit, -np.inf)))
            found.append(suspects[[best]])
            grouping, segment = self.groupings[left.groupings[best]], int(left.segments[best])
            is_inside = cube.packed(grouping) == segment
            taken, cube = cube.only(is_inside), cube.only(~is_inside)
            is_apart = self._is_apart(left, grouping, segment)
            suspects, left = suspects[is_apart], self._less(left[is_apart], taken)
            total = cube.total()
        return Suspects.together(found), False

    def _is_apart(self, suspects: Suspects, grouping: Grouping, segment: int) -> NDArray[np.bool_]:
        """Which segments are neither this one, its parents nor its children."""
        codes, is_apart = self.cube.unpacked(grouping, segment), np.ones(len(suspects), np.bool_)
        for place, span in suspects.by_grouping():
            other = self.groupings[place]
            if set(other) <= set(grouping) or set(grouping) <= set(other):
                theirs = self.cube.unpacked(other, suspects.segments[span])  # type: ignore[arg-type]
                is_apart[span] = np.any([theirs[key] != codes[key] for key in other if key in codes], axis=0)
        return is_apart

    def _less(self, suspects: Suspects, taken: Cube) -> Suspects:
        gone = np.zeros_like(suspects.sums)
        for place, span in suspects.by_grouping():
            gone[span] = taken.within(self.groupings[place], suspects.segments[span])
        return replace(suspects, sums=without(suspects.sums, gone))
