"""Binned scores. The grid does not depend on the data, so tallies of different days add.

Within 0..1 its edges are the numbers of two significant digits from 1e-9 up, mirrored about 0.5. Outside, they are
those of three digits, signed, from 1e-9 to 1e12. A bin is known by its lower edge, so a threshold on an edge is exact.
"""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import polars as pl

from fourfold.ir.expressions import Formula, call, case, clipped, when

_SMALLEST, _LARGEST = -9, 12


@cache
def grid_edges(digits: int) -> tuple[float, ...]:
    # As whole fractions, since one division gives the float nearest to the decimal.
    top, bottom = pl.col("top"), pl.col("bottom")
    low_half = _fractions(digits, range(_SMALLEST, 0)).filter(2 * top <= bottom)
    inside = low_half.select((top / bottom).append((bottom - top) / bottom)).to_series()
    outside = _fractions(digits + 1, range(_SMALLEST, _LARGEST)).select(top / bottom).to_series()
    edges = [-outside.reverse(), pl.Series([0.0]), inside.unique().sort(), outside.filter(outside >= 1)]
    return tuple(pl.concat(edges).to_list())


def _fractions(digits: int, powers: range) -> pl.DataFrame:
    """Every number with so many significant digits and one of the powers of ten, rising, as `top` over `bottom`."""
    wholes = pl.int_range(10 ** (digits - 1), 10**digits, eager=True).cast(pl.Float64)
    shifts = (power - digits + 1 for power in powers)
    return pl.concat(
        pl.DataFrame({"top": wholes * 10 ** max(shift, 0), "bottom": float(10 ** max(-shift, 0))}) for shift in shifts
    )


def nearest_edges(threshold: float, digits: int) -> Sequence[float]:
    """The threshold itself if it is on the grid, else the edges on either side."""
    edges = grid_edges(digits)
    place = bisect.bisect_left(edges, threshold)
    return (
        edges[place : place + 1] if edges[place : place + 1] == (threshold,) else edges[max(place - 1, 0) : place + 1]
    )


@dataclass(frozen=True)
class Binning:
    """Edges as they apply to scores of one float type. `digits` is the grid's, or 0 for any other edges."""

    edges: tuple[float, ...]
    is_float32: bool
    digits: int = 0

    @cached_property
    def _table(self) -> pl.DataFrame:
        edges = pl.Series("edge", self.edges, pl.Float64)
        rounded = edges.cast(pl.Float32).cast(pl.Float64) if self.is_float32 else edges
        # Of the edges that round alike, a score that reaches one reaches the highest.
        return pl.DataFrame([edges, rounded.alias("rounded")]).filter(rounded.ne_missing(rounded.shift(-1)))

    @cached_property
    def _rounded(self) -> tuple[float, ...]:
        return tuple(self._table["rounded"].to_list()) if self.is_float32 else self.edges

    def number(self, score: Formula) -> Formula:
        """How many edges the score reaches."""
        return call("bin", score if self.is_float32 else score.cast("float64"), value=self._rounded)

    def stand_in(self, score: Formula) -> Formula:
        """One of a bounded set of scores, in the same bin of the grid: for SQL, which cannot search so many edges."""
        x = clipped(score.cast("float64"), -2 * 10.0**_LARGEST, 2 * 10.0**_LARGEST)
        size = clipped(when((x > 0.5) & (x < 1), 1 - x, x.abs()), 10.0**_SMALLEST, math.inf)
        places = when((x >= 0) & (x < 1), self.digits - 1, self.digits) - call("floor", call("log10", size))
        scale = call("power", 10.0, places)
        nearest = call("round", x * scale) / scale
        nearest = when(places < 0, call("round", nearest), nearest)
        reached = x >= (nearest.cast("float32").cast("float64") if self.is_float32 else nearest)
        branches = [(reached, nearest)]
        if self.is_float32:  # Just under 1 the edges are denser than float32, whose values there are few.
            branches.insert(0, (scale * x.abs() > 2.5e5, x))
        return case(*branches, otherwise=nearest - 0.05 / scale)

    def lower_edges(self, counted: pl.Series) -> pl.Series:
        """The bins of what `number` or `stand_in` gave."""
        if counted.dtype.is_float():
            rounded = counted.cast(pl.Float32).cast(pl.Float64) if self.is_float32 else counted
            reached = self._table["rounded"].search_sorted(rounded, side="right")
            counted = pl.select(pl.when(counted.is_not_null()).then(reached)).to_series()
        return pl.concat([pl.Series([-math.inf]), self._table["edge"]]).gather(counted.cast(pl.UInt32))


@cache
def grid_binning(digits: int, *, is_float32: bool) -> Binning:
    """The grid for one float type. It is kept, since every shard and every table of a scan asks for it."""
    return Binning(grid_edges(digits), is_float32, digits)
