"""The expression tree. Metrics, keys and filters are all formulas; `to_polars` and `to_sql` walk them."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, TypeAlias

# A "timestamp" is a wall-clock time, and an "instant" is a timestamp with a zone.
Kind: TypeAlias = Literal["boolean", "integer", "float32", "float64", "text", "date", "timestamp", "instant"]
Operand: TypeAlias = "Formula | float | str | None"


@dataclass(frozen=True, eq=False)
class Formula:
    """An operation on other formulas. `value` is a column's name, a literal, or the operation's setting.

    Null spreads as it does in SQL, and a division by zero is null. Division expects floats.
    """

    op: str
    args: tuple[Formula, ...] = ()
    value: Any = None

    def __add__(self, other: Operand) -> Formula:
        return call("add", self, other)

    def __radd__(self, other: Operand) -> Formula:
        return call("add", other, self)

    def __sub__(self, other: Operand) -> Formula:
        return call("subtract", self, other)

    def __rsub__(self, other: Operand) -> Formula:
        return call("subtract", other, self)

    def __mul__(self, other: Operand) -> Formula:
        return call("multiply", self, other)

    def __rmul__(self, other: Operand) -> Formula:
        return self if other == 1 else call("multiply", other, self)

    def __truediv__(self, other: Operand) -> Formula:
        return call("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Formula:
        return call("divide", other, self)

    def __neg__(self) -> Formula:
        return call("negate", self)

    def __and__(self, other: Operand) -> Formula:
        return call("and", self, other)

    def __or__(self, other: Operand) -> Formula:
        return call("or", self, other)

    def __invert__(self) -> Formula:
        return call("not", self)

    def __lt__(self, other: Operand) -> Formula:
        return call("lt", self, other)

    def __le__(self, other: Operand) -> Formula:
        return call("le", self, other)

    def __gt__(self, other: Operand) -> Formula:
        return call("gt", self, other)

    def __ge__(self, other: Operand) -> Formula:
        return call("ge", self, other)

    def eq(self, other: Operand) -> Formula:
        return call("eq", self, other)

    def ne(self, other: Operand) -> Formula:
        return call("ne", self, other)

    def is_null(self) -> Formula:
        return call("is_null", self)

    def is_not_null(self) -> Formula:
        return call("is_not_null", self)

    def is_in(self, values: Iterable[object]) -> Formula:
        return call("in", self, value=listed) if (listed := tuple(values)) else literal(False)

    def cast(self, kind: Kind) -> Formula:
        return call("cast", self, value=kind)

    def otherwise(self, *others: Operand) -> Formula:
        """This value, or where it is null the first of the others that is not."""
        return call("coalesce", self, *others) if others else self

    def squared(self) -> Formula:
        return call("square", self)

    def sum(self, where: Formula | None = None) -> Formula:
        """The sum over a group, 0 when there is nothing to add."""
        return call("sum", self) if where is None else call("sum_where", self, where)

    def max(self) -> Formula:
        return call("max", self)

    def abs(self) -> Formula:
        return call("abs", self)

    def total(self, over: Sequence[str]) -> Formula:
        """On each row, the sum over the rows that share these columns."""
        return call("total", self, *map(column, over))

    def highest(self, over: Sequence[str]) -> Formula:
        return call("highest", self, *map(column, over))

    def running(self, over: Sequence[str], down: Formula) -> Formula:
        """On each row, the sum so far among the rows that share these columns, from the highest `down` on."""
        return call("running", self, down, *map(column, over))

    def columns(self) -> set[str]:
        """The names of the columns that this formula reads."""
        return {part.value for part in self.parts() if part.op == "column"}

    def parts(self, guards: Collection[str] = ()) -> set[Formula]:
        """This formula and all within it, each once. Of an operation in `guards`, only the first argument counts."""
        found, waiting = set(), [self]
        while waiting:
            if (part := waiting.pop()) not in found:
                found.add(part)
                waiting += part.args[:1] if part.op in guards else part.args
        return found

    def substituted(self, swap: Callable[[Formula], Formula | None]) -> Formula:
        """This formula with each part that `swap` answers for put in its place."""
        swapped = swap(self)
        return swapped or Formula(self.op, tuple(arg.substituted(swap) for arg in self.args), self.value)

    def conjuncts(self) -> list[Formula]:
        return [part for arg in self.args for part in arg.conjuncts()] if self.op == "and" else [self]


def column(name: str) -> Formula:
    return Formula("column", value=name)


def literal(value: object) -> Formula:
    return Formula("literal", value=value)


def null(kind: Kind) -> Formula:
    return literal(None).cast(kind)


def float_literal(number: float, kind: Kind) -> Formula:
    """A number rounded to a float type, so that a float32 0.7 equals 0.7."""
    return Formula("float32", value=to_float32(number)) if kind == "float32" else literal(float(number))


def to_float32(number: float) -> float:
    try:
        return float(struct.unpack("f", struct.pack("f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)


def call(op: str, *args: Operand, value: Any = None) -> Formula:
    return Formula(op, tuple(arg if isinstance(arg, Formula) else literal(arg) for arg in args), value)


def case(*branches: tuple[Formula, Operand], otherwise: Operand = None) -> Formula:
    """The value of the first branch whose condition is true."""
    return call("case", *(part for branch in branches for part in branch), otherwise)


def when(condition: Formula, then: Operand, otherwise: Operand = None) -> Formula:
    return case((condition, then), otherwise=otherwise)


def sqrt(formula: Formula) -> Formula:
    return call("sqrt", formula)


def least(*args: Operand) -> Formula:
    """The smallest of the values that are not null."""
    return call("least", *args)


def greatest(*args: Operand) -> Formula:
    """The largest of the values that are not null."""
    return call("greatest", *args)


def clipped(formula: Formula, low: float, high: float) -> Formula:
    """The value held within a range. Null stays null."""
    bounded = greatest(formula, low) if math.isfinite(low) else formula
    return when(formula.is_not_null(), least(bounded, high) if math.isfinite(high) else bounded)


def sum_of(formulas: Iterable[Formula]) -> Formula:
    return reduce(operator.add, formulas)


def all_of(formulas: Iterable[Formula]) -> Formula:
    return reduce(operator.and_, formulas)


def any_of(formulas: Iterable[Formula]) -> Formula:
    return reduce(operator.or_, formulas)
