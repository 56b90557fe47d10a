"""SQL text to typed expressions: SQLGlot parses it, and the binder resolves its columns and types."""

import logging
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from fourfold.binding.nested import NestedReader
from fourfold.binding.resolver import ColumnResolver, TypedExpr
from fourfold.binding.sql_subset.coercions import Coercions
from fourfold.binding.sql_subset.functions import FunctionBinder
from fourfold.binding.sql_subset.paths import read_access
from fourfold.errors import FourfoldError, OptionValueError
from fourfold.front_end import format_command, format_option
from fourfold.inputs.log import MissingColumnError
from fourfold.ir.expressions import ArithmeticOp, CompareOp, Expr, Literal, case, compare, literal
from fourfold.options.keys import normalize_name

MAX_DEPTH = 40
MAX_LENGTH = 100_000
# A check for null or zero repeats its operand, so an expression can grow much faster than its SQL.
MAX_OPERATIONS = 50_000

_COMPARISONS = {
    exp.EQ: CompareOp.EQ,
    exp.NEQ: CompareOp.NE,
    exp.LT: CompareOp.LT,
    exp.LTE: CompareOp.LE,
    exp.GT: CompareOp.GT,
    exp.GTE: CompareOp.GE,
}
_ARITHMETIC = {
    exp.Add: ArithmeticOp.ADD,
    exp.Sub: ArithmeticOp.SUBTRACT,
    exp.Mul: ArithmeticOp.MULTIPLY,
    exp.Div: ArithmeticOp.DIVIDE,
    exp.Mod: ArithmeticOp.MODULO,
}
_SECONDS_PER_UNIT = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}


def bind_sql(sql: str, resolver: ColumnResolver, option: str) -> TypedExpr:
    """The value of a SQL expression on each row of a source."""
    return _Binder(resolver, option).bind(_parse(sql, option))


def bind_condition(sql: str, resolver: ColumnResolver, option: str = "where") -> Expr:
    return _Binder(resolver, option).bind_boolean(_parse(sql, option))


def bind_conjuncts(sql: str, resolver: ColumnResolver) -> list[Expr]:
    """Those of a filter's AND-ed conditions that read only the resolver's columns, by their exact names.

    A name in another letter case may be exactly that of a column that the resolver does not have.
    """
    tree = _parse(sql, "where").unnest()
    binder = _Binder(resolver, "where")
    conjuncts = tree.flatten() if isinstance(tree, exp.And) else [tree]
    conditions = []
    for conjunct in conjuncts:
        names = {_get_column_name(node) for node in conjunct.find_all(exp.Column)}
        if names and names <= set(resolver.log.column_names):
            conditions.append(binder.bind_boolean(conjunct))
    return conditions


def split_conditions(sql: str) -> list[str]:
    """A filter's AND-ed conditions."""
    tree = _parse(sql, "where").unnest()
    return [condition.sql("duckdb") for condition in tree.flatten()] if isinstance(tree, exp.And) else [sql]


def list_sql_columns(sql: str, option: str) -> list[str]:
    return [_get_column_name(node) for node in _parse(sql, option).find_all(exp.Column)]


class NormalizedSql(NamedTuple):
    """SQL in a standard form, and whether it is more than a column's name."""

    text: str
    is_computed: bool


def normalize_sql(sql: str, *, ignore_names: bool) -> NormalizedSql:
    """A form in which SQL that differs only in spaces and quoting is equal.

    With `ignore_names`, so is the same formula of other columns, and 18.0 equals 18.
    """
    try:
        tree = _parse(sql, "by").unnest().copy()
    except FourfoldError:  # A column's name, given without the quotes that SQL would need.
        return NormalizedSql(sql, is_computed=False)
    if isinstance(tree, exp.Column):
        return NormalizedSql(_get_column_name(tree), is_computed=False)
    if ignore_names:
        _reduce_to_formula(tree)
    for identifier in tree.find_all(exp.Identifier):
        identifier.set("quoted", True)
    return NormalizedSql(tree.sql("duckdb"), is_computed=True)


def _reduce_to_formula(tree: exp.Expr) -> None:
    """Number a tree's columns in place of their names, and write each of its numbers in one way."""
    positions: dict[str, int] = {}
    for node in list(tree.find_all(exp.Column, exp.Literal)):
        if isinstance(node, exp.Column):
            position = positions.setdefault(normalize_name(_get_column_name(node)), len(positions))
            node.replace(exp.column(f"column_{position}"))
        elif re.fullmatch(r"\d+\.\d*", node.name) and not node.is_string:
            node.set("this", node.name.rstrip("0").removesuffix("."))


@lru_cache(maxsize=256)
def _parse(sql: str, option: str) -> exp.Expr:
    if len(sql) > MAX_LENGTH or _measure_bracket_depth(sql) > MAX_DEPTH:
        raise _too_large_error(option)
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        trees = sqlglot.parse(sql, read="duckdb")
    except RecursionError:
        raise _too_large_error(option) from None
    except Exception as error:  # On odd input SQLGlot raises more than its own errors.
        details = getattr(error, "errors", None)
        near = f" near {details[0]['highlight']!r}" if details else ""
        message = (
            f"{format_option(option)} has {sql!r:.200}, which is not valid SQL{near}. Put text in 'single quotes'."
        )
        raise FourfoldError(message, option=option, value=sql) from None
    if len(trees) != 1 or trees[0] is None:
        raise OptionValueError(option, "one SQL expression, such as \"country = 'BR'\"", sql)
    if _is_deeper_than(trees[0], MAX_DEPTH):
        raise _too_large_error(option)
    return trees[0]


def _too_large_error(option: str) -> FourfoldError:
    message = f"{format_option(option)} is nested more than {MAX_DEPTH} deep, or over {MAX_LENGTH:,} characters long."
    return FourfoldError(message, option=option)


def _measure_bracket_depth(sql: str) -> int:
    tokens = re.findall(r"""'[^']*'|"[^"]*"|[()]""", sql)
    return max(accumulate({"(": 1, ")": -1}.get(token, 0) for token in tokens), default=0)


def _is_deeper_than(tree: exp.Expr, depth: int) -> bool:
    level = [tree]
    for _ in range(depth):
        level = [child for node in level for child in _iterate_children(node)]
    return bool(level)


def _iterate_children(node: exp.Expr) -> Iterator[exp.Expr]:
    """A chain of ANDs or of ORs counts as one level, however long."""
    return node.flatten(unnest=False) if isinstance(node, exp.And | exp.Or) else node.iter_expressions()


def _get_column_name(node: exp.Column) -> str:
    return ".".join(part.name for part in node.parts)


def _is_cast_to_number(node: exp.Expr) -> bool:
    parent = node.parent
    while isinstance(parent, exp.Paren):
        parent = parent.parent
    return isinstance(parent, exp.Cast) and parent.to.is_type(*exp.DataType.NUMERIC_TYPES)


def _combine_balanced(combine: Callable[[Expr, Expr], Expr], operands: Sequence[Expr]) -> Expr:
    """Combine operands in a balanced tree, since a long chain would pass the limit on recursion."""
    if len(operands) == 1:
        return operands[0]
    half = len(operands) // 2
    return combine(_combine_balanced(combine, operands[:half]), _combine_balanced(combine, operands[half:]))


class _Binder:
    """Turns SQLGlot's tree into a typed expression over one source."""

    def __init__(self, resolver: ColumnResolver, option: str) -> None:
        self._resolver = resolver
        self._option = option
        self._coerce = Coercions(resolver, option)
        self._functions = FunctionBinder(self.bind, self._coerce)
        self._operation_counts: dict[Expr, int] = {}

    def bind(self, node: exp.Expr) -> TypedExpr:
        value = (
            self._bind_nested(node)
            or self._bind_value(node)
            or self._bind_predicate(node)
            or self._functions.bind_call(node)
        )
        if value is None:
            raise self._coerce.unsupported_error(node.sql("duckdb"))
        if self._count_operations(value.expr) > MAX_OPERATIONS:
            raise FourfoldError(
                f"{format_option(self._option)} is too long or too deeply nested: it comes to over "
                f"{MAX_OPERATIONS:,} operations. Simplify it, or prepare the log with {format_command('query')}.",
                option=self._option,
            )
        return value

    def bind_boolean(self, node: exp.Expr) -> Expr:
        return self._coerce.to_boolean(self.bind(node))

    def _count_operations(self, expr: Expr) -> int:
        if expr not in self._operation_counts:
            self._operation_counts[expr] = 1 + sum(map(self._count_operations, expr.args))
        return self._operation_counts[expr]

    def _bind_nested(self, node: exp.Expr) -> TypedExpr | None:
        access = read_access(node, self._option)
        # What -> gives is JSON, with its quotes. That is the same as what ->> gives only for a number.
        if access is None or (isinstance(node, exp.JSONExtract) and not _is_cast_to_number(node)):
            return None
        reader = NestedReader(self._resolver, self._option)
        if isinstance(access.operand, exp.Column):
            parts = [part.name for part in access.operand.parts]
            if not access.is_json or not self._resolver.log.has_column(".".join(parts)):
                return reader.read_path([*parts, *access.steps])
        return reader.read_json(self.bind(access.operand), access.steps)

    def _bind_value(self, node: exp.Expr) -> TypedExpr | None:
        coerce = self._coerce
        match node:
            case exp.Paren():
                return self.bind(node.this)
            case exp.Column() if not node.is_star:
                return self._bind_column(_get_column_name(node))
            case exp.Null():
                return TypedExpr(literal(None), "null")
            case exp.Boolean():
                return TypedExpr(literal(node.this), "boolean")
            case exp.Literal():
                return TypedExpr(literal(node.this), "text") if node.is_string else coerce.parse_number(node.this)
            case exp.Neg() if isinstance(node.this, exp.Literal) and not node.this.is_string:
                return coerce.parse_number("-" + node.this.this)
            case exp.Neg():
                return coerce.apply_arithmetic(ArithmeticOp.SUBTRACT, coerce.parse_number("0"), self.bind(node.this))
            case exp.Add() | exp.Sub() if isinstance(node.expression, exp.Interval):
                return self._bind_interval_arithmetic(node)
            case exp.IntDiv():
                return coerce.apply_integer_division(self.bind(node.this), self.bind(node.expression))
            case exp.Binary() if type(node) in _ARITHMETIC:
                return coerce.apply_arithmetic(
                    _ARITHMETIC[type(node)], self.bind(node.this), self.bind(node.expression)
                )
            case exp.Case():
                return self._bind_case(node.this, node.args["ifs"], node.args.get("default"))
            case exp.If():
                return self._bind_case(None, [node], node.args.get("false"))
            case exp.Cast() if not isinstance(node, exp.TryCast):
                return coerce.cast(self.bind(node.this), node.to.sql("duckdb"))
        return None

    def _bind_column(self, name: str) -> TypedExpr:
        try:
            return self._resolver.resolve_column(name, self._option)
        except MissingColumnError as error:
            advice = "If it is text, put it in single quotes."
            raise MissingColumnError(error.name, self._option, self._resolver.log.column_names, advice) from None

    def _bind_predicate(self, node: exp.Expr) -> TypedExpr | None:
        match node:
            case exp.And() | exp.Or():
                operands = [self.bind_boolean(operand) for operand in node.flatten(unnest=False)]
                predicate = _combine_balanced(operator.and_ if isinstance(node, exp.And) else operator.or_, operands)
            case exp.Not():
                predicate = ~self.bind_boolean(node.this)
            case exp.Binary() if type(node) in _COMPARISONS:
                predicate = self._compare(_COMPARISONS[type(node)], self.bind(node.this), node.expression)
            case exp.NullSafeEQ() | exp.NullSafeNEQ():
                left, right = self._coerce.unify([self.bind(node.this), self.bind(node.expression)]).values
                predicate = left.eq_missing(right) if isinstance(node, exp.NullSafeEQ) else ~left.eq_missing(right)
            case exp.Between() if not node.args.get("symmetric"):
                value = self.bind(node.this)
                is_above_low = self._compare(CompareOp.GE, value, node.args["low"])
                predicate = is_above_low & self._compare(CompareOp.LE, value, node.args["high"])
            case exp.Is() if isinstance(node.expression, exp.Null):
                predicate = self._coerce.is_null(self.bind(node.this))
            case exp.Is() if isinstance(node.expression, exp.Boolean):
                predicate = self.bind_boolean(node.this).eq_missing(node.expression.this)
            case exp.In() if node.expressions:
                predicate = self._bind_in(node)
            case exp.Like() | exp.ILike() if node.expression.is_string:
                text, pattern = self._coerce.to_text(self.bind(node.this)), node.expression.this
                predicate = text.lower().like(pattern.lower()) if isinstance(node, exp.ILike) else text.like(pattern)
            case _:
                return None
        return TypedExpr(~predicate if node.args.get("negate") else predicate, "boolean")

    def _compare(self, op: CompareOp, left: TypedExpr, right: exp.Expr) -> Expr:
        unified = self._coerce.unify([left, self.bind(right)])
        is_equality = op in (CompareOp.EQ, CompareOp.NE)  # With a collation, it could use no index.
        return compare(op, *(unified.values if is_equality else self._coerce.in_byte_order(unified)))

    def _bind_in(self, node: exp.In) -> Expr:
        (value, *items), kind = self._coerce.unify([self.bind(node.this), *map(self.bind, node.expressions)])
        constants = [item.value for item in items if isinstance(item, Literal) and item.value is not None]
        if kind in ("text", "integer", "date") and len(constants) == len(items):
            return (value.cast("integer") if kind == "integer" else value).is_in(constants)
        return _combine_balanced(operator.or_, [value.eq(item) for item in items])

    def _bind_case(self, subject: exp.Expr | None, branches: Sequence[exp.If], default: exp.Expr | None) -> TypedExpr:
        """CASE or IF. With a `subject`, as in `CASE x WHEN 1 ...`, each branch compares a value with it."""
        results = [*(branch.args["true"] for branch in branches), default or exp.Null()]
        (*values, default_value), kind = self._coerce.unify_results([self.bind(result) for result in results])
        if subject is None:
            conditions = [self.bind_boolean(branch.this) for branch in branches]
        else:
            compared = self.bind(subject)
            conditions = [self._compare(CompareOp.EQ, compared, branch.this) for branch in branches]
        return TypedExpr(case(*zip(conditions, values, strict=True), otherwise=default_value), kind)

    def _bind_interval_arithmetic(self, node: exp.Add | exp.Sub) -> TypedExpr:
        interval = node.expression
        unit = interval.text("unit").lower().removesuffix("s")
        is_integer = isinstance(interval.this, exp.Literal) and re.fullmatch("[0-9]{1,7}", interval.name)
        if unit not in _SECONDS_PER_UNIT or not is_integer:
            raise self._coerce.unsupported_error(interval.sql("duckdb"))
        seconds = _SECONDS_PER_UNIT[unit] * int(interval.name)
        time = self._coerce.to_timestamp(self.bind(node.this))
        return TypedExpr(time.add_seconds(seconds if isinstance(node, exp.Add) else -seconds), "timestamp")
