"""Confidence intervals in closed form: Wilson's for a proportion, and the cell rule for any other formula.

The cell rule sets one cell at a time to its Poisson score limits, evaluates the formula again, and adds the changes
in quadrature. It needs no derivatives, so a new metric has an interval as soon as it has a formula.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from fourfold.ir.expressions import Column, Expr, clip, column, greatest, least, null, sqrt, sum_of, when
from fourfold.ir.queries import Query

# A value as a function of the weights of some cells.
CellFormula: TypeAlias = Callable[[Sequence[Expr]], Expr]


class Interval(NamedTuple):
    low: Expr
    high: Expr

    @staticmethod
    def column_names(name: str) -> tuple[str, str]:
        return f"{name}_low", f"{name}_high"

    def to_columns(self, name: str) -> dict[str, Expr]:
        """Name the two ends as the result's columns for the metric `name`."""
        return dict(zip(self.column_names(name), self, strict=True))

    def where(self, condition: Expr) -> "Interval":
        """The interval where the condition is true, and nulls elsewhere."""
        return Interval(when(condition, self.low), when(condition, self.high))


NO_INTERVAL = Interval(null("float64"), null("float64"))


class WeightedCell(NamedTuple):
    """A cell's weight, its sum of squared weights, and what one more row in it would weigh."""

    weight: Expr
    squares: Expr
    unit: Expr

    def upper_limit(self, z: float | Expr) -> Expr:
        """The upper Poisson score limit of the weight."""
        shift = z * z / 2 * self.unit
        return self.weight + shift + sqrt(z * z * self.squares + shift.squared())

    def lower_limit(self, upper_limit: Expr) -> Expr:
        """The lower limit. The product of the two limits is the square of the weight."""
        return self.weight.squared() / upper_limit


def wilson_interval(successes: Expr, trials: Expr, z: float | Expr) -> Interval:
    centre = successes + z * z / 2
    margin = z * sqrt(successes * (trials - successes) / trials + z * z / 4)
    # Ends of 0 and 1 are set exactly, since the formula would leave a rounding error.
    low = when(successes > 0, (centre - margin) / (trials + z * z), 0.0)
    high = when(successes < trials, (centre + margin) / (trials + z * z), 1.0)
    return Interval(low, high).where(trials > 0)


def margin_low(name: str) -> Column:
    """The column that says how far below its value the interval of the formula `name` extends."""
    return Column(f"ff_margin_low_{name}")


def margin_high(name: str) -> Column:
    return Column(f"ff_margin_high_{name}")


def interval_from_margins(value: Expr, name: str, value_range: tuple[float, float]) -> Interval:
    """The interval that the margins of `name` give around a value, clipped to its range."""
    return Interval(clip(value - margin_low(name), *value_range), clip(value + margin_high(name), *value_range))


def add_margins(query: Query, cells: Sequence[WeightedCell], formulas: Mapping[str, CellFormula], z: float) -> Query:
    """Add the columns `margin_low(name)` and `margin_high(name)` for each formula, by the cell rule."""
    if not formulas:
        return query
    weights = [cell.weight for cell in cells]
    changes: dict[str, Expr] = {}
    margins: dict[str, Expr] = {}
    for name, formula in formulas.items():
        by_cell = []
        for index in _find_cells_used(formula, len(cells)):
            at_limits = []
            for limit in ("upper", "lower"):
                change = Column(f"ff_{name}_{limit}_{index}")
                moved_weights = [*weights[:index], _limit_column(limit, index), *weights[index + 1 :]]
                changes[change.name] = formula(moved_weights) - formula(weights)
                at_limits.append(change)
            by_cell.append(at_limits)
        margins[margin_low(name).name], margins[margin_high(name).name] = combine_changes(by_cell)
    with_changes = _add_limits(query, cells, z).add(changes).with_title("changes")
    return with_changes.select(query.names, margins).with_title("margins")


def add_share_margins(
    query: Query, name: str, weights: tuple[Expr, Expr], squares: tuple[Expr, Expr], z: float
) -> Query:
    """`add_margins` of a part over a whole, whose two cells are that part and the rest.

    `weights` are those of the part and of the whole, and `squares` their sums of squared weights.
    """
    (part, whole), (squared_part, squared_whole) = weights, squares
    unit = squared_whole / whole
    cells = [
        WeightedCell(part, squared_part, unit),
        WeightedCell(greatest(whole - part, 0.0), greatest(squared_whole - squared_part, 0.0), unit),
    ]
    return add_margins(query, cells, {name: _compute_share}, z)


def _compute_share(weights: Sequence[Expr]) -> Expr:
    part, rest = weights
    return part / (part + rest)


def combine_changes(by_cell: Sequence[Sequence[Expr]]) -> Interval:
    """The margins below and above a value, from how it changes at the two limits of each cell."""
    decreases = [least(0.0, *changes) for changes in by_cell]
    increases = [greatest(0.0, *changes) for changes in by_cell]
    return Interval(_sum_in_quadrature(decreases), _sum_in_quadrature(increases))


def _limit_column(limit: str, index: int) -> Column:
    return Column(f"ff_{limit}_{index}")


def _add_limits(query: Query, cells: Sequence[WeightedCell], z: float) -> Query:
    upper_limits, lower_limits = {}, {}
    for index, cell in enumerate(cells):
        upper = _limit_column("upper", index)
        upper_limits[upper.name] = cell.upper_limit(z)
        lower_limits[_limit_column("lower", index).name] = cell.lower_limit(upper)
    return query.add(upper_limits).with_title("upper_limits").add(lower_limits).with_title("lower_limits")


def _find_cells_used(formula: CellFormula, cell_count: int) -> list[int]:
    """Find the indices of the cells that a formula depends on."""
    used = formula([column(str(index)) for index in range(cell_count)]).columns()
    return [index for index in range(cell_count) if str(index) in used]


def _sum_in_quadrature(terms: Sequence[Expr]) -> Expr:
    return sqrt(sum_of(term.squared() for term in terms))
