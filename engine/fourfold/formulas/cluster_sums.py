"""The sums behind intervals for clustered rows: several rows of one unit, such as a customer, that are not independent.

A unit's rows are summed in each cell, and those sums are then multiplied in pairs. The products add up only over units
that share no row, so they are taken afresh for each grouping.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Literal, NamedTuple, TypeAlias, get_args

from fourfold.formulas.columns import ACTUAL, FLAGGED, HAS_PREDICTION, ROWS, SQUARED_WEIGHT, WEIGHT
from fourfold.formulas.paired_intervals import BASELINE_FLAGGED, BASELINE_HAS_PREDICTION
from fourfold.ir.expressions import Column, Expr, all_of, any_of, column, literal, sum_of, when
from fourfold.ir.queries import Query

# The id of a row's unit. A row that has none is a unit by itself.
UNIT = "ff_unit_id"
# How many sums that were taken apart have been added up in a row. Beyond 1, a unit may have been split between them.
PARTS = "ff_parts"
# The number of rows that were summed, and of those that have no id.
UNIT_ROWS = "ff_unit_rows"
ROWS_WITHOUT_UNIT = "ff_rows_without_unit"
# The column of a result.
N_CLUSTERS = "n_clusters"
# A store's sums serve while they lack no more than this part of the rows, as they may once a file has expired.
MAX_UNSUMMED = 0.1

# What splits rows into cells: the label and the flag, the flag alone, or whether there is a prediction.
Split: TypeAlias = Literal["label", "flag", "coverage"]

_HAS_ID = Column("ff_has_id")
_ROUNDING_ERROR = 1e-12
_CELL_NAMES = {(True, True): "tp", (False, True): "fp", (False, False): "tn", (True, False): "fn"}


class Cell(NamedTuple):
    """A label, and each model's flag: the candidate's, and in a pair also the baseline's."""

    actual: bool
    flags: tuple[bool, ...]

    @property
    def name(self) -> str:
        return "".join(_CELL_NAMES[self.actual, flag] for flag in self.flags)


@dataclass(frozen=True)
class CellSet:
    """The cells that some metrics read, and the columns of their sums.

    A metric that needs no label is a recall, with every row that it counts as a positive. So is multiclass accuracy.
    """

    split: Split
    is_paired: bool = False

    @cached_property
    def cells(self) -> list[Cell]:
        labels = (True, False) if self.split == "label" else (True,)
        models = 2 if self.is_paired else 1
        return [Cell(actual, flags) for actual in labels for flags in product((True, False), repeat=models)]

    def condition(self, cell: Cell) -> Expr:
        """The condition for a row to be in a cell."""
        names = (HAS_PREDICTION, BASELINE_HAS_PREDICTION) if self.split == "coverage" else (FLAGGED, BASELINE_FLAGGED)
        wanted = dict(zip(names, cell.flags, strict=False))
        if self.split == "label":
            wanted[ACTUAL] = cell.actual
        return all_of(column(name) if value else ~column(name) for name, value in wanted.items())

    def weight(self, cell: Cell) -> Column:
        return Column(f"ff_{self.split}_{cell.name}")

    def squares(self, cell: Cell) -> Column:
        """The sum of the rows' squared weights."""
        return Column(f"ff_{self.split}_{cell.name}_squares")

    def product(self, first: Cell, second: Cell) -> Column:
        """The sum over the units of the weight in one cell times that in another."""
        first, second = sorted((first, second), key=self.cells.index)
        return Column(f"ff_{self.split}_{first.name}_{second.name}")

    @property
    def units(self) -> Column:
        """How many units have a row in any of the cells."""
        return Column(f"ff_{self.split}_units")

    def list_pairs(self) -> Iterator[tuple[Cell, Cell]]:
        return combinations_with_replacement(self.cells, 2)

    @property
    def column_names(self) -> list[str]:
        by_cell = [each(cell) for cell in self.cells for each in (self.weight, self.squares)]
        products = [self.product(*pair) for pair in self.list_pairs()]
        return [each.name for each in (self.units, *by_cell, *products)]


# The sets of one model's cells, all of which a store keeps.
SINGLE_CELL_SETS = tuple(CellSet(split) for split in get_args(Split))
CLUSTER_SUM_COLUMNS = (
    PARTS,
    UNIT_ROWS,
    ROWS_WITHOUT_UNIT,
    *(name for cell_set in SINGLE_CELL_SETS for name in cell_set.column_names),
)


def sum_clusters(rows: Query, keys: Sequence[str], cell_sets: Sequence[CellSet]) -> Query:
    """Compute a row per slice, from rows that have UNIT and the columns that the cells' conditions read."""
    units = sum_units(rows, keys, cell_sets)
    return _sum_slices(units, keys, cell_sets, _multiply_units(units, cell_sets))


def sum_cluster_changes(rows: Query, keys: Sequence[str], within: Sequence[str], cell_sets: Sequence[CellSet]) -> Query:
    """For each slice, what `sum_clusters` by the fewer keys `within` would lose without the slice's rows."""
    units = sum_units(rows, keys, cell_sets)
    amounts = [name for name in units.names if name not in (*keys, UNIT)]
    totals = {name: column(name).sum_over([*within, UNIT]) for name in amounts}
    both = units.add({f"{name}_whole": total for name, total in totals.items()})
    whole = {name: column(f"{name}_whole") for name in amounts}
    remaining = {name: whole[name] - column(name) for name in amounts}
    changes = {
        name: total.replace_columns(whole) - total.replace_columns(remaining)
        for name, total in _multiply_units(units, cell_sets).items()
    }
    return _sum_slices(both, keys, cell_sets, changes)


def subtract_cluster_changes(whole: Query, changes: Query, within: Sequence[str], keys: Sequence[str]) -> Query:
    """The sums of each slice's rest: all the other rows that agree with it in the keys `within`."""
    names = [name for name in changes.names if name not in (*keys, PARTS)]
    joined = changes.join(whole.select(within, {f"{name}_whole": column(name) for name in names}), within)
    rest = {}
    for name in names:
        remainder = column(f"{name}_whole") - column(name)
        rest[name] = when(remainder > column(f"{name}_whole") * _ROUNDING_ERROR, remainder, 0)
    return joined.select([*keys, PARTS], rest)


def sum_units(rows: Query, keys: Sequence[str], cell_sets: Sequence[CellSet]) -> Query:
    """A row for each slice and unit. With weights, the column `units` of a set has its rows for now."""
    is_weighted = WEIGHT in rows.names
    repeats = column(ROWS) if ROWS in rows.names else literal(1)
    weight = column(WEIGHT) if is_weighted else repeats
    # With no intervals to give, a scan has no squared weights, and nothing reads their sums.
    squared_weight = column(SQUARED_WEIGHT if SQUARED_WEIGHT in rows.names else WEIGHT)
    sums: dict[str, Expr] = {}
    for cell_set in cell_sets:
        for cell in cell_set.cells:
            sums[cell_set.weight(cell).name] = weight.sum(cell_set.condition(cell))
            if is_weighted:
                sums[cell_set.squares(cell).name] = squared_weight.sum(cell_set.condition(cell))
        if is_weighted:
            sums[cell_set.units.name] = repeats.sum(any_of(map(cell_set.condition, cell_set.cells)))
    return rows.group([*keys, UNIT], sums).with_title("units")


def _multiply_units(units: Query, cell_sets: Sequence[CellSet]) -> dict[str, Expr]:
    """The sums over a table of units, and the rows in each set's cells. With no weights, squares are left out."""
    sums: dict[str, Expr] = {}
    for cell_set in cell_sets:
        is_weighted = cell_set.units.name in units.names
        weights = {cell: cell_set.weight(cell).cast("float64") for cell in cell_set.cells}
        rows = cell_set.units if is_weighted else sum_of(map(cell_set.weight, cell_set.cells))
        sums[cell_set.units.name] = when(rows > 0, 1, 0).sum()
        sums[_name_rows(cell_set)] = rows.cast("float64").sum()
        for cell in cell_set.cells:
            sums[cell_set.weight(cell).name] = weights[cell].sum()
            if is_weighted:
                sums[cell_set.squares(cell).name] = cell_set.squares(cell).sum()
        for first, second in cell_set.list_pairs():
            sums[cell_set.product(first, second).name] = (weights[first] * weights[second]).sum()
    return sums


def _sum_slices(units: Query, keys: Sequence[str], cell_sets: Sequence[CellSet], sums: Mapping[str, Expr]) -> Query:
    """The rows with no id have come out as one unit. It is summed apart, and then counted as if each row were its own.

    UNIT_ROWS and ROWS_WITHOUT_UNIT are of the rows in the last set's cells.
    """
    halves = units.add({_HAS_ID.name: column(UNIT).is_not_null()}).group([*keys, _HAS_ID.name], sums)
    totals: dict[str, Expr] = {}
    for cell_set in cell_sets:
        rows = column(_name_rows(cell_set))
        totals[cell_set.units.name] = when(_HAS_ID, cell_set.units.cast("float64"), rows).sum().cast("integer")
        totals[UNIT_ROWS] = rows.sum().cast("integer")
        totals[ROWS_WITHOUT_UNIT] = rows.sum(~_HAS_ID).cast("integer")
        for first, second in cell_set.list_pairs():
            squares = cell_set.squares(first) if cell_set.squares(first).name in sums else cell_set.weight(first)
            if first == second:
                totals[cell_set.weight(first).name] = cell_set.weight(first).sum()
                totals[cell_set.squares(first).name] = squares.sum()
            product = cell_set.product(first, second)
            totals[product.name] = when(_HAS_ID, product, squares if first == second else 0.0).sum()
    return halves.group(keys, totals).with_title("cluster_sums")


def _name_rows(cell_set: CellSet) -> str:
    return f"ff_{cell_set.split}_rows"
