"""The text of a user's formula, read into an expression of the four cells.

Python's parser gives the syntax tree, and only the nodes named here are read from it. Nothing is ever run.
"""

import ast
import math
import re
import warnings
from collections.abc import Callable
from typing import NamedTuple

from fourfold.formulas.metric import Cells, Metric, find_coefficients
from fourfold.ir.expressions import Expr, Literal, all_of, greatest, least, literal, when
from fourfold.phrases import suggest_names

_CELLS = Cells.named()
VARIABLES: dict[str, Expr] = {
    **_CELLS._asdict(),
    "n": _CELLS.total,
    "positives": _CELLS.positives,
    "negatives": _CELLS.negatives,
    "flagged": _CELLS.flagged,
    "unflagged": _CELLS.unflagged,
}
FUNCTIONS = ("sqrt", "ln", "abs", "min", "max")

_SYNTAX = (
    f"A formula has numbers, + - * / ^, brackets, {', '.join(FUNCTIONS)}, count metrics and {', '.join(VARIABLES)}."
)
_CHARACTERS = re.compile(r"[a-z0-9_+\-*/^(),. ]+")
# Every compiler has a limit on the depth of a tree, and writes out a part each time that it is used.
_MAX_LENGTH = 1000
_MAX_DEPTH = 40
_MAX_NODES = 2000
# Beyond these, a product of counts could overflow.
_MAX_NUMBER = 1e30
_MAX_EXPONENT = 8


class FormulaError(Exception):
    """What is wrong with a formula, in a sentence or two."""


class Term(NamedTuple):
    """A part of a formula, and limits that its value never passes. They need not be the narrowest."""

    expr: Expr
    low: float = -math.inf
    high: float = math.inf

    @property
    def number(self) -> float | None:
        """Its value, if it reads no cell."""
        return self.low if isinstance(self.expr, Literal) else None


def parse_formula(text: str, find_metric: Callable[[str], Metric | None]) -> Term:
    """Read a formula in lower case. `find_metric` gives the metric of a name, if there is one."""
    if len(text) > _MAX_LENGTH:
        raise FormulaError(f"It is longer than {_MAX_LENGTH:,} characters.")
    if not _CHARACTERS.fullmatch(text):
        raise FormulaError(_SYNTAX)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.replace("^", "**"), mode="eval")
    except (SyntaxError, RecursionError, MemoryError):
        raise FormulaError("Check its brackets, and write every operator, as in 100*tp - 5*fp.") from None
    term = _read_node(tree.body, find_metric, depth=0)
    if term.number is not None:
        raise FormulaError("It reads none of tp, fp, tn and fn.")
    return term


def _read_node(node: ast.expr, find_metric: Callable[[str], Metric | None], depth: int) -> Term:
    def read(child: ast.expr) -> Term:
        return _read_node(child, find_metric, depth + 1)

    if depth > _MAX_DEPTH:
        raise FormulaError("It has too many parts. Shorten it.")
    match node:
        case ast.Constant(int() | float() as number):
            return _make_number(number)
        case ast.Name(name):
            return _read_name(name, find_metric)
        case ast.UnaryOp(ast.UAdd(), operand):
            return read(operand)
        case ast.UnaryOp(ast.USub(), operand):
            operands = [_make_number(0), read(operand)]
            term = _subtract(*operands)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            operands = [read(left), read(right)]
            term = _OPERATORS[type(operator)](*operands)
        case ast.Call(ast.Name(name), arguments, []):
            operands = list(map(read, arguments))
            term = _call(name, operands)
        case _:
            raise FormulaError(_SYNTAX)
    if all(operand.number is not None for operand in operands):
        if term.low != term.high:
            raise FormulaError(f"{ast.unparse(node)} is no number.")
        return _make_number(term.low)
    if _count_nodes(term.expr) > _MAX_NODES:
        raise FormulaError("It has too many parts. Shorten it.")
    return term


def _count_nodes(expr: Expr) -> int:
    return 1 + sum(map(_count_nodes, expr.args))


def _make_number(number: float) -> Term:
    if number and not 1 / _MAX_NUMBER <= abs(number) <= _MAX_NUMBER:
        raise FormulaError(f"Its numbers must be 0, or from {1 / _MAX_NUMBER:g} to {_MAX_NUMBER:g} in size.")
    return Term(literal(float(number)), float(number), float(number))


def _read_name(name: str, find_metric: Callable[[str], Metric | None]) -> Term:
    if name in VARIABLES:
        return Term(VARIABLES[name], low=0.0)
    metric = find_metric(name)
    if metric is None:
        raise FormulaError(f"There is no {name!r}. {suggest_names(name, VARIABLES)}{_SYNTAX}")
    if metric.family != "count" or metric.disagreement:
        advice = " Of the labelled rows, it is flagged/n." if metric.reads_flags else ""
        raise FormulaError(f"{name} is no formula of tp, fp, tn and fn.{advice}")
    return Term(metric.formula(_CELLS), *metric.range)


# Operators. Where a value is not defined it is null, as every engine would otherwise have its own answer.


def _add(left: Term, right: Term) -> Term:
    return _narrow_if_linear(Term(left.expr + right.expr, left.low + right.low, left.high + right.high))


def _subtract(left: Term, right: Term) -> Term:
    return _narrow_if_linear(Term(left.expr - right.expr, left.low - right.high, left.high - right.low))


def _narrow_if_linear(term: Term) -> Term:
    """Cells may cancel, as in n - tp."""
    coefficients = find_coefficients(term.expr)
    if coefficients is None:
        return term
    return Term(term.expr, -math.inf if min(coefficients) < 0 else 0.0, math.inf if max(coefficients) > 0 else 0.0)


def _multiply(left: Term, right: Term) -> Term:
    products = [a * b if a and b else 0.0 for a in (left.low, left.high) for b in (right.low, right.high)]
    return Term(left.expr * right.expr, min(products), max(products))


def _divide(left: Term, right: Term) -> Term:
    expr = left.expr / right.expr
    if right.low == right.high == 0:
        raise FormulaError("It divides by 0.")
    numerator, denominator = find_coefficients(left.expr), find_coefficients(right.expr)
    if numerator and denominator and min(denominator) >= 0:
        # A ratio of two weighted sums is at its extremes where one cell has all the rows.
        ends = [a / b if b else a * math.inf for a, b in zip(numerator, denominator, strict=True) if a or b]
        return Term(expr, min(ends), max(ends))
    if right.number is not None:
        return Term(expr, *sorted((left.low / right.number, left.high / right.number)))
    if right.low < 0:
        return Term(expr)
    reciprocal = Term(right.expr, 1 / right.high, 1 / right.low if right.low else math.inf)
    return _multiply(left, reciprocal)._replace(expr=expr)


def _raise_to_power(base: Term, power: Term) -> Term:
    exponent = power.number
    if not exponent or abs(exponent) > _MAX_EXPONENT:
        raise FormulaError(f"A power must be a number from -{_MAX_EXPONENT} to {_MAX_EXPONENT}, and not 0.")
    if exponent < 0:
        return _divide(_make_number(1), _raise_to_power(base, _make_number(-exponent)))
    if not exponent.is_integer():
        base = _keep_non_negative(base)
    elif exponent % 2 == 0:
        base = _absolute(base)._replace(expr=base.expr)
    try:
        return Term(base.expr.pow(exponent), base.low**exponent, base.high**exponent)
    except OverflowError:
        raise FormulaError("Its powers are too large.") from None


_OPERATORS: dict[type, Callable[[Term, Term], Term]] = {
    ast.Add: _add,
    ast.Sub: _subtract,
    ast.Mult: _multiply,
    ast.Div: _divide,
    ast.Pow: _raise_to_power,
}


def _keep_non_negative(term: Term) -> Term:
    if term.high < 0:
        raise FormulaError("It takes the root or the logarithm of a negative number.")
    return Term(when(term.expr >= 0, term.expr), max(term.low, 0.0), term.high)


def _absolute(term: Term) -> Term:
    return Term(term.expr.abs(), max(term.low, -term.high, 0.0), max(-term.low, term.high))


def _call(name: str, arguments: list[Term]) -> Term:
    match name, arguments:
        case "abs", [term]:
            return _absolute(term)
        case "sqrt", [term]:
            expr, low, high = _keep_non_negative(term)
            return Term(expr.sqrt(), math.sqrt(low), math.sqrt(high))
        case "ln", [term] if term.high > 0:
            low = math.log(term.low) if term.low > 0 else -math.inf
            return Term(when(term.expr > 0, term.expr).ln(), low, math.log(term.high))
        case "min" | "max", [_, _, *_]:
            exprs, lows, highs = zip(*arguments, strict=True)
            choose, choose_expr = (min, least) if name == "min" else (max, greatest)
            # SQL would skip a null, and hide that a part is undefined.
            is_defined = all_of(expr.is_not_null() for expr in exprs)
            return Term(when(is_defined, choose_expr(*exprs)), choose(lows), choose(highs))
    raise FormulaError("Its functions are sqrt(x), ln(x) of a positive x, abs(x), min(x, y) and max(x, y).")
