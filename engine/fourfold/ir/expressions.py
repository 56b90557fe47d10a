"""The typed expression tree, in which metrics, keys and filters are written. It compiles to Polars and to SQL.

Build expressions with the methods of `Expr` and the functions at the end of this module, and inspect them with `match`:

    match column("score").nan_to_null() >= 0.5:
        case Compare(CompareOp.GE, Call(Op.NAN_TO_NULL, (Column(name),)), Literal(threshold)): ...

Nulls propagate as they do in SQL, and division by zero gives null.
"""

from __future__ import annotations

import datetime as dt
import math
import operator
import struct
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

# A "timestamp" is a wall-clock time, and an "instant" is a timestamp with a time zone.
DataType: TypeAlias = typing.Literal["boolean", "integer", "float32", "float64", "text", "date", "timestamp", "instant"]
TimeUnit: TypeAlias = typing.Literal["year", "quarter", "month", "week", "day", "hour", "minute"]
TimeField: TypeAlias = TimeUnit | typing.Literal["isodow"]
Scalar: TypeAlias = bool | int | float | str | dt.date | dt.datetime | None
# A name, or a position that counts from 1.
PathStep: TypeAlias = str | int
Operand: TypeAlias = "Expr | Scalar"
_Item = typing.TypeVar("_Item")


class ArithmeticOp(Enum):
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()  # Of floats.
    MODULO = auto()  # Of integers. The result has the sign of the dividend.


class CompareOp(Enum):
    EQ = auto()
    NE = auto()
    LT = auto()
    LE = auto()
    GT = auto()
    GE = auto()


class Op(Enum):
    """The operations of a `Call`. The method or function that builds each one says what it does."""

    # Logic and nulls
    AND = auto()
    OR = auto()
    NOT = auto()
    EQ_MISSING = auto()
    IS_NULL = auto()
    IS_NOT_NULL = auto()
    IS_NAN = auto()
    NAN_TO_NULL = auto()
    COALESCE = auto()
    LEAST = auto()
    GREATEST = auto()
    # Numbers
    NEGATE = auto()
    QUOTIENT = auto()
    SQUARED = auto()
    SQRT = auto()
    LN = auto()
    LOG10 = auto()
    EXP = auto()
    POW = auto()
    ABS = auto()
    FLOOR = auto()
    CEIL = auto()
    ROUND = auto()
    # Text and times
    LOWER = auto()
    UPPER = auto()
    TRIM = auto()
    LENGTH = auto()
    CONCAT = auto()
    SUBSTRING = auto()
    DECODE = auto()
    HEX = auto()
    MD5 = auto()
    HASH_BUCKET = auto()
    FROM_EPOCH_MICROS = auto()
    # Lists
    MAKE_LIST = auto()
    TEXT_ITEMS = auto()
    LIST_LENGTH = auto()
    LIST_CONTAINS = auto()
    LIST_INTERSECT = auto()
    LIST_EXCEPT = auto()
    LIST_SORT = auto()
    # Aggregates and windows
    COUNT_ROWS = auto()
    SUM = auto()
    SUM_WHERE = auto()
    MIN = auto()
    MAX = auto()
    SUM_OVER = auto()
    MAX_OVER = auto()
    CUMSUM_OVER = auto()
    # For printed SQL on a table whose schema is unknown
    IS_FLOAT32 = auto()
    IS_INSTANT = auto()
    IS_COLLATED = auto()
    COLLATE_BINARY = auto()


# More operands than this are combined in groups, since every compiler has a limit on the depth of a tree.
_MAX_CHAIN = 16
_STRUCTURAL_FIELDS = {"op", "arg", "operands", "left", "right", "branches", "default"}


class Expr:
    """A node of the tree. Nodes are immutable, and `==` compares them by identity: use `eq` to build a comparison."""

    # The tree

    @property
    def args(self) -> tuple[Expr, ...]:
        """The node's children."""
        return ()

    @property
    def parameters(self) -> tuple[object, ...]:
        """The node's fields other than its children and its `op`."""
        return tuple(value for name, value in vars(self).items() if name not in _STRUCTURAL_FIELDS)

    def with_args(self, args: Sequence[Expr]) -> Expr:
        """Return the same operation on other children."""
        return self

    def nodes(self) -> set[Expr]:
        """Return this node and its descendants. A node that is shared is visited once."""
        seen: set[Expr] = set()
        pending = [self]
        while pending:
            node = pending.pop()
            if node not in seen:
                seen.add(node)
                pending += node.args
        return seen

    def columns(self) -> set[str]:
        """Return the names of the columns that the expression reads."""
        return {node.name for node in self.nodes() if isinstance(node, Column)}

    def conjuncts(self) -> list[Expr]:
        """Split `a & b & c` into `[a, b, c]`."""
        if isinstance(self, Call) and self.op is Op.AND:
            return [conjunct for arg in self.args for conjunct in arg.conjuncts()]
        return [self]

    def substitute(self, rule: Callable[[Expr], Expr | None]) -> Expr:
        """Rewrite the tree from the top. `rule` returns a node's replacement, or None to go on to its children."""
        rewritten: dict[Expr, Expr] = {}  # A node that is shared stays so.

        def rewrite(node: Expr) -> Expr:
            if node not in rewritten:
                replacement = rule(node)
                rewritten[node] = node.with_args(list(map(rewrite, node.args))) if replacement is None else replacement
            return rewritten[node]

        return rewrite(self)

    def replace_columns(self, replacements: Mapping[str, Expr]) -> Expr:
        """Put expressions in place of the columns that `replacements` names."""
        return self.substitute(lambda node: replacements.get(node.name) if isinstance(node, Column) else None)

    def shared(self) -> Expr:
        """The same value, marked as read many times. `Query.select_sharing` computes it only once for each row."""
        return self if isinstance(self, Column | Shared) else Shared(self)

    # Arithmetic

    def __add__(self, other: Operand) -> Expr:
        return arithmetic(ArithmeticOp.ADD, self, other)

    def __radd__(self, other: Operand) -> Expr:
        return arithmetic(ArithmeticOp.ADD, other, self)

    def __sub__(self, other: Operand) -> Expr:
        return arithmetic(ArithmeticOp.SUBTRACT, self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return arithmetic(ArithmeticOp.SUBTRACT, other, self)

    def __mul__(self, other: Operand) -> Expr:
        return arithmetic(ArithmeticOp.MULTIPLY, self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return self if other == 1 else arithmetic(ArithmeticOp.MULTIPLY, other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return arithmetic(ArithmeticOp.DIVIDE, self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return arithmetic(ArithmeticOp.DIVIDE, other, self)

    def __mod__(self, other: Operand) -> Expr:
        return arithmetic(ArithmeticOp.MODULO, self, other)

    def __neg__(self) -> Expr:
        return _call(Op.NEGATE, self)

    def quotient(self, divisor: Operand) -> Expr:
        """Integer division, rounded toward zero."""
        return _call(Op.QUOTIENT, self, divisor)

    def squared(self) -> Expr:
        return _call(Op.SQUARED, self)

    def sqrt(self) -> Expr:
        return _call(Op.SQRT, self)

    def ln(self) -> Expr:
        return _call(Op.LN, self)

    def log10(self) -> Expr:
        return _call(Op.LOG10, self)

    def exp(self) -> Expr:
        return _call(Op.EXP, self)

    def pow(self, exponent: Operand) -> Expr:
        return _call(Op.POW, self, exponent)

    def abs(self) -> Expr:
        return _call(Op.ABS, self)

    def floor(self) -> Expr:
        return _call(Op.FLOOR, self)

    def ceil(self) -> Expr:
        return _call(Op.CEIL, self)

    def round(self) -> Expr:
        """The nearest whole number. Halves round away from zero."""
        return _call(Op.ROUND, self)

    def bin_index(self, edges: tuple[float, ...]) -> Expr:
        """The number of the sorted `edges` that are at or below the value."""
        return BinIndex(self, edges)

    # Comparisons and logic

    def eq(self, other: Operand) -> Expr:
        return compare(CompareOp.EQ, self, other)

    def ne(self, other: Operand) -> Expr:
        return compare(CompareOp.NE, self, other)

    def __lt__(self, other: Operand) -> Expr:
        return compare(CompareOp.LT, self, other)

    def __le__(self, other: Operand) -> Expr:
        return compare(CompareOp.LE, self, other)

    def __gt__(self, other: Operand) -> Expr:
        return compare(CompareOp.GT, self, other)

    def __ge__(self, other: Operand) -> Expr:
        return compare(CompareOp.GE, self, other)

    def eq_missing(self, other: Operand) -> Expr:
        """Equality in which null equals null: SQL's IS NOT DISTINCT FROM."""
        return _call(Op.EQ_MISSING, self, other)

    def is_in(self, values: Iterable[Scalar]) -> Expr:
        values = tuple(values)
        return IsIn(self, values) if values else literal(False)

    def __and__(self, other: Operand) -> Expr:
        return _call(Op.AND, self, other)

    def __or__(self, other: Operand) -> Expr:
        return _call(Op.OR, self, other)

    def __invert__(self) -> Expr:
        return _call(Op.NOT, self)

    # Nulls and types

    def is_null(self) -> Expr:
        return _call(Op.IS_NULL, self)

    def is_not_null(self) -> Expr:
        return _call(Op.IS_NOT_NULL, self)

    def is_nan(self) -> Expr:
        return _call(Op.IS_NAN, self)

    def nan_to_null(self) -> Expr:
        return _call(Op.NAN_TO_NULL, self)

    def coalesce(self, *fallbacks: Operand) -> Expr:
        """The first of this value and the fallbacks that is not null."""
        return _call(Op.COALESCE, self, *fallbacks) if fallbacks else self

    def cast(self, to: DataType) -> Expr:
        return Cast(self, to)

    def to_zero_or_one(self) -> Expr:
        """A boolean as an integer. PostgreSQL takes another cast for that than for a number."""
        return Cast(self, "integer", is_from_boolean=True)

    def try_cast(self, to: DataType) -> Expr:
        """A cast that gives null where it fails."""
        return TryCast(self, to)

    # Text

    def lower(self) -> Expr:
        return _call(Op.LOWER, self)

    def upper(self) -> Expr:
        return _call(Op.UPPER, self)

    def trim(self) -> Expr:
        """The text without leading and trailing spaces. Other white space stays."""
        return _call(Op.TRIM, self)

    def length(self) -> Expr:
        """The number of characters."""
        return _call(Op.LENGTH, self)

    def concat(self, other: Operand) -> Expr:
        return _call(Op.CONCAT, self, other)

    def substring(self, start: Expr | int, length: Expr | int) -> Expr:
        """Part of the text. `start` counts from 1."""
        return _call(Op.SUBSTRING, self, start, length)

    def decode(self) -> Expr:
        """UTF-8 bytes as text."""
        return _call(Op.DECODE, self)

    def hex(self) -> Expr:
        """Bytes as lower-case hexadecimal digits."""
        return _call(Op.HEX, self)

    def md5(self) -> Expr:
        """The MD5 hash of text, in lower-case hexadecimal digits."""
        return _call(Op.MD5, self)

    def hash_bucket(self, count: int) -> Expr:
        """A number under `count` that is the same for equal values, null included. It differs between engines."""
        return _call(Op.HASH_BUCKET, self, count)

    def like(self, pattern: str) -> Expr:
        """SQL's LIKE, with no escape character."""
        return Like(self, pattern)

    def matches(self, pattern: str) -> Expr:
        """Whether a regular expression matches anywhere in the text."""
        return Matches(self, pattern)

    def remove_matches(self, pattern: str) -> Expr:
        """The text without any match of a regular expression."""
        return RemoveMatches(self, pattern)

    def replace(self, old: str, new: str) -> Expr:
        """The text with each `old`, taken literally, replaced by `new`."""
        return Replace(self, old, new)

    # Nested values. Each is null where there is no such item or key.

    def item(self, position: int) -> Expr:
        """A list's item. `position` counts from 1."""
        return Item(self, position)

    def struct_field(self, name: str) -> Expr:
        """A struct's field."""
        return Field(self, name)

    def map_value(self, key: str | int) -> Expr:
        return MapValue(self, key)

    def json_value(self, path: tuple[PathStep, ...]) -> Expr:
        """The value at a path in valid JSON, as text without quotes."""
        return JsonValue(self, path)

    # Lists. But for the first two, these take lists of text that hold no null.

    def list_length(self) -> Expr:
        return _call(Op.LIST_LENGTH, self)

    def text_items(self) -> Expr:
        """A list's items as text, without those that are null."""
        return _call(Op.TEXT_ITEMS, self)

    def list_contains(self, item: str) -> Expr:
        return _call(Op.LIST_CONTAINS, self, item)

    def list_intersect(self, other: Expr) -> Expr:
        """The distinct items that are in both lists, in any order."""
        return _call(Op.LIST_INTERSECT, self, other)

    def list_except(self, other: Expr) -> Expr:
        """The distinct items that are not in the other list, in any order."""
        return _call(Op.LIST_EXCEPT, self, other)

    def list_sort(self) -> Expr:
        return _call(Op.LIST_SORT, self)

    def join_items(self, separator: str) -> Expr:
        """A list as one text."""
        return JoinItems(self, separator)

    def find_items(self, pattern: str, fallback: str = "") -> Expr:
        """A list of the matches of a regular expression in some text, each without any quotes around it.

        Where the pattern does not match, the expression `fallback` is tried.
        """
        return FindItems(self, pattern, fallback)

    # Times

    def strptime(self, format: str) -> Expr:
        """Text parsed as a timestamp, or as an instant if the format has %z. It is null where it does not fit."""
        return Strptime(self, format)

    def from_epoch_micros(self) -> Expr:
        """Microseconds since 1970 as an instant."""
        return _call(Op.FROM_EPOCH_MICROS, self)

    def to_local_time(self, zone: str) -> Expr:
        """An instant as the wall-clock time in a time zone."""
        return ToLocalTime(self, zone)

    def add_seconds(self, seconds: int) -> Expr:
        return AddSeconds(self, seconds)

    def truncate(self, unit: TimeUnit) -> Expr:
        """The start of the period that a time is in. Engines differ in the type of the result, so cast it."""
        return Truncate(self, unit)

    def extract(self, field: TimeField) -> Expr:
        """One field of a time, as a number. "isodow" is the day of the week, with Monday as 1."""
        return Extract(self, field)

    # Aggregates and windows

    def sum(self, where: Expr | None = None) -> Expr:
        """The sum over a group. It is 0, not null, when there is nothing to add."""
        return _call(Op.SUM, self) if where is None else _call(Op.SUM_WHERE, self, where)

    def min(self) -> Expr:
        return _call(Op.MIN, self)

    def max(self) -> Expr:
        return _call(Op.MAX, self)

    def sum_over(self, partition: Sequence[str]) -> Expr:
        """On each row, the sum over the rows that have the same values in the `partition` columns."""
        return _call(Op.SUM_OVER, self, *map(column, partition))

    def max_over(self, partition: Sequence[str]) -> Expr:
        return _call(Op.MAX_OVER, self, *map(column, partition))

    def cumsum_over(self, partition: Sequence[str], descending_by: Expr) -> Expr:
        """The cumulative sum within each partition, starting from the row with the highest `descending_by`."""
        return _call(Op.CUMSUM_OVER, self, descending_by, *map(column, partition))

    # For printed SQL on a table whose schema is unknown: the database is asked for the column's type.

    def is_float32(self) -> Expr:
        return _call(Op.IS_FLOAT32, self)

    def is_instant(self) -> Expr:
        return _call(Op.IS_INSTANT, self)

    def is_collated(self) -> Expr:
        """Whether the value has a text type, which the database sorts by a collation."""
        return _call(Op.IS_COLLATED, self)

    def collate_binary(self) -> Expr:
        """The same text, made to sort by its bytes, as it does in Polars."""
        return _call(Op.COLLATE_BINARY, self)


# Leaves


@dataclass(frozen=True, eq=False)
class Column(Expr):
    name: str


@dataclass(frozen=True, eq=False)
class Literal(Expr):
    value: Scalar


@dataclass(frozen=True, eq=False)
class Float32Literal(Expr):
    """A float32 constant. `value` is already rounded to float32."""

    value: float


@dataclass(frozen=True, eq=False)
class RaiseError(Expr):
    message: str


# Operations on several expressions


@dataclass(frozen=True, eq=False)
class Call(Expr):
    """An operation that takes nothing but expressions."""

    op: Op
    operands: tuple[Expr, ...]

    @property
    def args(self) -> tuple[Expr, ...]:
        return self.operands

    def with_args(self, args: Sequence[Expr]) -> Expr:
        return Call(self.op, tuple(args))


@dataclass(frozen=True, eq=False)
class Arithmetic(Expr):
    op: ArithmeticOp
    left: Expr
    right: Expr
    checks_overflow: bool = False

    @property
    def args(self) -> tuple[Expr, ...]:
        return (self.left, self.right)

    def with_args(self, args: Sequence[Expr]) -> Expr:
        left, right = args
        return Arithmetic(self.op, left, right, self.checks_overflow)


@dataclass(frozen=True, eq=False)
class Compare(Expr):
    op: CompareOp
    left: Expr
    right: Expr

    @property
    def args(self) -> tuple[Expr, ...]:
        return (self.left, self.right)

    def with_args(self, args: Sequence[Expr]) -> Expr:
        left, right = args
        return Compare(self.op, left, right)


class Branch(NamedTuple):
    condition: Expr
    value: Expr


@dataclass(frozen=True, eq=False)
class Case(Expr):
    branches: tuple[Branch, ...]
    default: Expr

    @property
    def args(self) -> tuple[Expr, ...]:
        """Each branch's condition and value in turn, then the default."""
        return (*[arg for branch in self.branches for arg in branch], self.default)

    def with_args(self, args: Sequence[Expr]) -> Expr:
        conditions, values = args[:-1:2], args[1::2]
        return Case(tuple(map(Branch, conditions, values)), args[-1])


# Operations on one expression that take constant parameters. The methods of `Expr` say what each does.


@dataclass(frozen=True, eq=False)
class Unary(Expr):
    arg: Expr

    @property
    def args(self) -> tuple[Expr, ...]:
        return (self.arg,)

    def with_args(self, args: Sequence[Expr]) -> Expr:
        (arg,) = args
        return self if arg is self.arg else replace(self, arg=arg)


@dataclass(frozen=True, eq=False)
class Shared(Unary):
    pass


@dataclass(frozen=True, eq=False)
class Cast(Unary):
    to: DataType
    is_from_boolean: bool = False


@dataclass(frozen=True, eq=False)
class TryCast(Unary):
    to: DataType


@dataclass(frozen=True, eq=False)
class IsIn(Unary):
    values: tuple[Scalar, ...]


@dataclass(frozen=True, eq=False)
class BinIndex(Unary):
    edges: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Like(Unary):
    pattern: str


@dataclass(frozen=True, eq=False)
class Matches(Unary):
    pattern: str


@dataclass(frozen=True, eq=False)
class RemoveMatches(Unary):
    pattern: str


@dataclass(frozen=True, eq=False)
class Replace(Unary):
    old: str
    new: str


@dataclass(frozen=True, eq=False)
class Item(Unary):
    position: int


@dataclass(frozen=True, eq=False)
class Field(Unary):
    name: str


@dataclass(frozen=True, eq=False)
class MapValue(Unary):
    key: str | int


@dataclass(frozen=True, eq=False)
class JsonValue(Unary):
    path: tuple[PathStep, ...]


@dataclass(frozen=True, eq=False)
class JoinItems(Unary):
    separator: str


@dataclass(frozen=True, eq=False)
class FindItems(Unary):
    pattern: str
    fallback: str = ""


# What `find_items` removes from each match. \x22 and \x27 are the two kinds of quote.
OUTER_QUOTES = r"^[\x22\x27]|[\x22\x27]$"


@dataclass(frozen=True, eq=False)
class Strptime(Unary):
    format: str


@dataclass(frozen=True, eq=False)
class ToLocalTime(Unary):
    zone: str


@dataclass(frozen=True, eq=False)
class AddSeconds(Unary):
    seconds: int


@dataclass(frozen=True, eq=False)
class Truncate(Unary):
    unit: TimeUnit


@dataclass(frozen=True, eq=False)
class Extract(Unary):
    field: TimeField


# What the compilers' tables are keyed by: a node's `op` if it has one, or else its class.
Operation: TypeAlias = Op | ArithmeticOp | CompareOp | type[Expr]


def format_json_path(path: Sequence[PathStep], key_format: str = "['{}']") -> str:
    """A path in the syntax of JSONPath, which counts from 0. Engines differ in how they write a key."""
    return "$" + "".join(f"[{step - 1}]" if isinstance(step, int) else key_format.format(step) for step in path)


def get_operation(node: Expr) -> Operation:
    return node.op if isinstance(node, (Call, Arithmetic, Compare)) else type(node)


# Constructors


def column(name: str) -> Expr:
    return Column(name)


def literal(value: Scalar) -> Expr:
    return Literal(value)


def null(dtype: DataType) -> Expr:
    return literal(None).cast(dtype)


def make_list(items: Iterable[str]) -> Expr:
    """A constant list of one or more texts."""
    return _call(Op.MAKE_LIST, *items)


def float_literal(number: float, dtype: DataType) -> Expr:
    """A number rounded to a float type, so that a float32 0.7 equals 0.7."""
    return Float32Literal(to_float32(number)) if dtype == "float32" else literal(float(number))


def to_float32(number: float) -> float:
    try:
        return float(struct.unpack("f", struct.pack("f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)


def raise_error(message: str) -> Expr:
    """Fail the query with a message. Polars cannot raise from an expression and gives NaN, so check the sum for NaN."""
    return RaiseError(message)


def count_rows() -> Expr:
    """The number of rows in a group."""
    return _call(Op.COUNT_ROWS)


def arithmetic(op: ArithmeticOp, left: Operand, right: Operand, *, checks_overflow: bool = False) -> Expr:
    """With `checks_overflow`, the operands are integers, and a result beyond 64 bits is an error in every engine."""
    return Arithmetic(op, _to_expr(left), _to_expr(right), checks_overflow)


def compare(op: CompareOp, left: Operand, right: Operand) -> Expr:
    return Compare(op, _to_expr(left), _to_expr(right))


def case(*branches: tuple[Expr, Operand], otherwise: Operand = None) -> Expr:
    """The value of the first (condition, value) whose condition is true."""
    return Case(tuple([Branch(condition, _to_expr(value)) for condition, value in branches]), _to_expr(otherwise))


def when(condition: Expr, then: Operand, otherwise: Operand = None) -> Expr:
    return Case((Branch(condition, _to_expr(then)),), _to_expr(otherwise))


def sqrt(value: Expr) -> Expr:
    return value.sqrt()


def least(*values: Operand) -> Expr:
    """The smallest of the values that are not null."""
    return _combine_in_groups(map(_to_expr, values), lambda group: _call(Op.LEAST, *group))


def greatest(*values: Operand) -> Expr:
    """The largest of the values that are not null."""
    return _combine_in_groups(map(_to_expr, values), lambda group: _call(Op.GREATEST, *group))


def clip(value: Expr, low: float, high: float) -> Expr:
    """The value limited to a range. Null stays null."""
    clipped = value
    if math.isfinite(low):
        clipped = greatest(clipped, low)
    if math.isfinite(high):
        clipped = least(clipped, high)
    return when(value.is_not_null(), clipped)


def sum_of(terms: Iterable[Expr]) -> Expr:
    return _combine_in_groups(terms, partial(reduce, operator.add))


def all_of(conditions: Iterable[Expr]) -> Expr:
    return _combine_in_groups(conditions, partial(reduce, operator.and_))


def any_of(conditions: Iterable[Expr]) -> Expr:
    return _combine_in_groups(conditions, partial(reduce, operator.or_))


def first_match(branches: Iterable[tuple[Expr, Operand]]) -> Expr:
    """A `case` of any length. Where a true condition has a null value, no later condition may be true."""
    cases = [case(*group) for group in _split_into_groups(list(branches))]
    return _combine_in_groups(cases, lambda group: group[0].coalesce(*group[1:]))


def _combine_in_groups(operands: Iterable[Expr], combine: Callable[[Sequence[Expr]], Expr]) -> Expr:
    """Apply an associative operation, in a tree whose depth is the logarithm of the number of operands."""
    level = list(operands)
    while len(level) > _MAX_CHAIN:
        level = [combine(group) if len(group) > 1 else group[0] for group in _split_into_groups(level)]
    return combine(level)


def _split_into_groups(items: list[_Item]) -> list[list[_Item]]:
    return [items[start : start + _MAX_CHAIN] for start in range(0, len(items), _MAX_CHAIN)]


def _to_expr(operand: Operand) -> Expr:
    return operand if isinstance(operand, Expr) else Literal(operand)


def _call(op: Op, *operands: Operand) -> Expr:
    return Call(op, tuple(map(_to_expr, operands)))
