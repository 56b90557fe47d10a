"""Binned scores. The grid does not depend on the data, so tallies of different days add.

With two digits, its edges within 0..1 are the numbers of two significant digits from 1e-9 up, mirrored about 0.5.
Outside, they are those of three digits, signed, from 1e-9 to 1e12. A bin is known by its lower edge, so a threshold
on an edge is exact.
"""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import polars as pl

from fourfold.ir.expressions import Expr, case, clip, literal, when

_MIN_EXPONENT, _MAX_EXPONENT = -9, 12


@cache
def get_grid_edges(digits: int) -> tuple[float, ...]:
    # Edges are built as fractions of whole numbers, since one division gives the float nearest to the decimal.
    numerator, denominator = pl.col("numerator"), pl.col("denominator")
    up_to_half = _list_decimals(digits, range(_MIN_EXPONENT, 0)).filter(2 * numerator <= denominator)
    mirrored = (denominator - numerator) / denominator
    probabilities = up_to_half.select((numerator / denominator).append(mirrored)).to_series().unique().sort()
    others = _list_decimals(digits + 1, range(_MIN_EXPONENT, _MAX_EXPONENT)).select(numerator / denominator).to_series()
    return tuple(pl.concat([-others.reverse(), pl.Series([0.0]), probabilities, others.filter(others >= 1)]).to_list())


def _list_decimals(digits: int, exponents: range) -> pl.DataFrame:
    """Every number with so many significant digits and one of these powers of ten, rising, as a fraction."""
    mantissas = pl.int_range(10 ** (digits - 1), 10**digits, eager=True).cast(pl.Float64)
    shifts = (exponent - digits + 1 for exponent in exponents)
    return pl.concat(
        pl.DataFrame({"numerator": mantissas * 10 ** max(shift, 0), "denominator": float(10 ** max(-shift, 0))})
        for shift in shifts
    )


def find_nearest_edges(threshold: float, digits: int) -> Sequence[float]:
    """The threshold itself if it is on the grid, or else the edges on either side of it."""
    edges = get_grid_edges(digits)
    index = bisect.bisect_left(edges, threshold)
    if index < len(edges) and edges[index] == threshold:
        return (threshold,)
    return edges[max(index - 1, 0) : index + 1]


@dataclass(frozen=True)
class Binning:
    """Bin edges as they apply to scores of one float type. `digits` is the grid's, or 0 for any other edges."""

    edges: tuple[float, ...]
    is_float32: bool
    digits: int = 0

    @cached_property
    def _edge_table(self) -> pl.DataFrame:
        """Each `edge`, and the same `rounded` to the scores' type, as a threshold would be."""
        edges = pl.Series("edge", self.edges, pl.Float64)
        rounded = edges.cast(pl.Float32).cast(pl.Float64) if self.is_float32 else edges
        # A score that meets one of several edges that round alike meets the highest of them.
        return pl.DataFrame([edges, rounded.alias("rounded")]).filter(rounded.ne_missing(rounded.shift(-1)))

    @cached_property
    def _rounded_edges(self) -> tuple[float, ...]:
        return tuple(self._edge_table["rounded"].to_list()) if self.is_float32 else self.edges

    def index_bin(self, score: Expr) -> Expr:
        """The index of a score's bin: how many edges it meets."""
        return (score if self.is_float32 else score.cast("float64")).bin_index(self._rounded_edges)

    def round_within_bin(self, score: Expr) -> Expr:
        """Round a score to one of a bounded set of values in the same bin of the grid.

        This is for SQL engines, which cannot search so many edges. `find_lower_edges` then bins the few values.
        """
        value = clip(score.cast("float64"), -2 * 10.0**_MAX_EXPONENT, 2 * 10.0**_MAX_EXPONENT)
        magnitude = clip(when((value > 0.5) & (value < 1), 1 - value, value.abs()), 10.0**_MIN_EXPONENT, math.inf)
        decimals = when((value >= 0) & (value < 1), self.digits - 1, self.digits) - magnitude.log10().floor()
        scale = literal(10.0).pow(decimals)
        nearest_edge = (value * scale).round() / scale
        nearest_edge = when(decimals < 0, nearest_edge.round(), nearest_edge)
        just_below_edge = nearest_edge - 0.05 / scale
        if not self.is_float32:
            return when(value >= nearest_edge, nearest_edge, just_below_edge)
        # Just under 1 the edges are denser than float32, whose values there are few enough to keep as they are.
        is_dense = scale * value.abs() > 2.5e5
        meets_edge = value >= nearest_edge.cast("float32").cast("float64")
        return case((is_dense, value), (meets_edge, nearest_edge), otherwise=just_below_edge)

    def find_lower_edges(self, counted: pl.Series) -> pl.Series:
        """The lower edge of each bin, from the bin indexes or the rounded scores that an engine grouped by."""
        indexes = counted
        if counted.dtype.is_float():
            rounded = counted.cast(pl.Float32).cast(pl.Float64) if self.is_float32 else counted
            edges_met = self._edge_table["rounded"].search_sorted(rounded, side="right")
            indexes = pl.select(pl.when(counted.is_not_null()).then(edges_met)).to_series()
        return pl.concat([pl.Series([-math.inf]), self._edge_table["edge"]]).gather(indexes.cast(pl.UInt32))


@cache
def get_grid_binning(digits: int, *, is_float32: bool) -> Binning:
    """The grid for one float type. It is cached, since every source and every table of a scan asks for it."""
    return Binning(get_grid_edges(digits), is_float32, digits)
