"""Intervals in closed form: Wilson's for a proportion, and the cell rule for any other formula.

The cell rule moves one cell at a time to its Poisson score limits, evaluates the formula again, and adds the moves
in quadrature. It needs no derivatives, so a new metric has an interval as soon as it has a formula.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from fourfold.ir.expressions import Formula, clipped, column, greatest, least, sqrt, sum_of, when
from fourfold.ir.queries import Query


class Cell(NamedTuple):
    """A cell's weight, its sum of squared weights, and what one more row in it would weigh."""

    weight: Formula
    squares: Formula
    unit: Formula

    def upper(self, z: float) -> Formula:
        half = z * z / 2 * self.unit
        return self.weight + half + sqrt(z * z * self.squares + half.squared())

    def lower(self, upper: Formula) -> Formula:
        return self.weight.squared() / upper


def wilson(x: Formula, n: Formula, z: float) -> tuple[Formula, Formula]:
    centre, reach = x + z * z / 2, z * sqrt(x * (n - x) / n + z * z / 4)
    # The ends are set outright, where rounding would leave them a hair away from 0 and 1.
    low = when(x > 0, (centre - reach) / (n + z * z), 0.0)
    high = when(x < n, (centre + reach) / (n + z * z), 1.0)
    return when(n > 0, low), when(n > 0, high)


def down(name: str) -> Formula:
    """The column in which `with_spreads` leaves how far below its value a formula's interval reaches."""
    return column(f"ff_down_{name}")


def rise(name: str) -> Formula:
    return column(f"ff_rise_{name}")


def with_spreads(
    query: Query, cells: Sequence[Cell], formulas: Mapping[str, Callable[[Sequence[Formula]], Formula]], z: float
) -> Query:
    """Add `down` and `rise` for each formula of the cells' weights."""
    if not formulas:
        return query
    kept, weights = query.names, [cell.weight for cell in cells]
    uppers = [column(f"ff_upper_{k}") for k in range(len(cells))]
    query = query.add({upper.value: cell.upper(z) for upper, cell in zip(uppers, cells, strict=True)})
    lowers = {f"ff_lower_{k}": cell.lower(uppers[k]) for k, cell in enumerate(cells)}
    query = query.titled("upper_limits").add(lowers).titled("lower_limits")
    moves, spreads = {}, {}
    for name, formula in formulas.items():
        pairs = []
        for k in range(len(cells)):
            if uppers[k].value not in formula(uppers).columns():  # It does not depend on this cell.
                continue
            pairs.append([column(f"ff_{name}_{end}_{k}") for end in ("upper", "lower")])
            for move, end in zip(pairs[-1], ("upper", "lower"), strict=True):
                moved = [*weights[:k], column(f"ff_{end}_{k}"), *weights[k + 1 :]]
                moves[move.value] = formula(moved) - formula(weights)
        spreads[down(name).value] = sqrt(sum_of(least(0.0, *pair).squared() for pair in pairs))
        spreads[rise(name).value] = sqrt(sum_of(greatest(0.0, *pair).squared() for pair in pairs))
    return query.add(moves).titled("moves").select(kept, spreads).titled("spreads")


def around(value: Formula, name: str, within: tuple[float, float]) -> tuple[Formula, Formula]:
    """The interval that the spreads of `name` give about a value."""
    return clipped(value - down(name), *within), clipped(value + rise(name), *within)
