"""The subset of DuckDB's SQL that `where` and `name=SQL` take: parsed once, typed, and turned into a formula.

Types are made explicit here, so that no engine's own rules of conversion ever apply.
"""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate

import sqlglot
from sqlglot import exp

from fourfold.binding.resolver import Scope, Typed
from fourfold.binding.sql_subset.coercions import Coercions
from fourfold.binding.sql_subset.functions import apply_function
from fourfold.errors import FourfoldError
from fourfold.inputs.log import MissingColumnError
from fourfold.ir.expressions import Formula, call, case, literal

MAX_DEPTH = 40
MAX_LENGTH = 100_000
# Guards repeat their operand, so a formula can grow much faster than its SQL.
MAX_OPERATIONS = 50_000

_COMPARISONS = {exp.EQ: "eq", exp.NEQ: "ne", exp.LT: "lt", exp.LTE: "le", exp.GT: "gt", exp.GTE: "ge"}
_ARITHMETIC = {exp.Add: "add", exp.Sub: "subtract", exp.Mul: "multiply", exp.Div: "divide", exp.Mod: "modulo"}


@lru_cache(maxsize=256)
def _parsed(sql: str, option: str) -> exp.Expr:
    too_deep = FourfoldError(f"{option} is nested more than {MAX_DEPTH} deep, or over {MAX_LENGTH:,} characters long.")
    if len(sql) > MAX_LENGTH or _bracket_depth(sql) > MAX_DEPTH:
        raise too_deep
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        trees = sqlglot.parse(sql, read="duckdb")
    except RecursionError:
        raise too_deep from None
    except Exception as error:  # On odd input SQLGlot raises more than its own errors.
        found = getattr(error, "errors", None)
        near = f" near {found[0]['highlight']!r}" if found else ""
        raise FourfoldError(f"{option} {sql!r:.200} is not valid SQL{near}. Put text in 'single quotes'.") from None
    if len(trees) != 1 or trees[0] is None:
        raise FourfoldError(f"{option} takes one SQL expression, such as \"country = 'BR'\", not {sql!r:.200}.")
    level = [trees[0]]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in _children(node)]
    if level:
        raise too_deep
    return trees[0]


def _bracket_depth(sql: str) -> int:
    tokens = re.findall(r"""'[^']*'|"[^"]*"|[()]""", sql)
    return max(accumulate((token == "(") - (token == ")") for token in tokens), default=0)


def _children(node: exp.Expr) -> Iterator[exp.Expr]:
    """A chain of ANDs or of ORs counts as one level, however long."""
    return node.flatten(unnest=False) if isinstance(node, exp.And | exp.Or) else node.iter_expressions()


def bound(sql: str, scope: Scope, option: str) -> Typed:
    return _Binder(scope, option).bind(_parsed(sql, option))


def condition(sql: str, scope: Scope) -> Formula:
    return Coercions(scope, "--where").boolean(bound(sql, scope, "--where"))


def conditions_within(sql: str, scope: Scope) -> list[Formula]:
    """Those of a filter's AND-ed parts that read only the scope's columns, by their exact names.

    A name in another letter case may be exactly that of a column outside the scope.
    """
    tree, binder = _parsed(sql, "--where").unnest(), _Binder(scope, "--where")
    parts = tree.flatten() if isinstance(tree, exp.And) else [tree]
    named = [(part, [_name(found) for found in part.find_all(exp.Column)]) for part in parts]
    known = set(scope.log.names)
    return [binder.boolean(binder.bind(part)) for part, names in named if names and set(names) <= known]


def _name(node: exp.Column) -> str:
    return ".".join(part.name for part in node.parts)


def _balanced(op: str, parts: Sequence[Formula]) -> Formula:
    half = len(parts) // 2
    return call(op, _balanced(op, parts[:half]), _balanced(op, parts[half:])) if half else parts[0]


def _size(formula: Formula, known: dict[Formula, int]) -> int:
    if formula not in known:
        known[formula] = 1 + sum(_size(arg, known) for arg in formula.args)
    return known[formula]


@dataclass(frozen=True)
class _Binder(Coercions):
    sizes: dict[Formula, int] = field(default_factory=dict)

    def bind(self, node: exp.Expr) -> Typed:
        typed = self._bound(node)
        if _size(typed.formula, self.sizes) > MAX_OPERATIONS:
            raise FourfoldError(
                f"{self.option} is too long or too deeply nested: it comes to over {MAX_OPERATIONS:,} operations. "
                "Simplify it, or prepare the log with `fourfold query`."
            )
        return typed

    def _bound(self, node: exp.Expr) -> Typed:
        bind = self.bind
        match node:
            case exp.Paren():
                return bind(node.this)
            case exp.Column() if not node.is_star:
                return self._column(_name(node))
            case exp.Null():
                return Typed(literal(None), "null")
            case exp.Boolean():
                return Typed(literal(node.this), "boolean")
            case exp.Literal():
                return Typed(literal(node.this), "text") if node.is_string else self.number_literal(node.this)
            case exp.Neg() if isinstance(node.this, exp.Literal) and not node.this.is_string:
                return self.number_literal("-" + node.this.this)
            case exp.Neg():
                return self.arithmetic("subtract", self.number_literal("0"), bind(node.this))
            case exp.Add() | exp.Sub() if isinstance(node.expression, exp.Interval):
                return self._shifted(node)
            case exp.IntDiv():
                return self.quotient(bind(node.this), bind(node.expression))
            case exp.Binary() if type(node) in _ARITHMETIC:
                return self.arithmetic(_ARITHMETIC[type(node)], bind(node.this), bind(node.expression))
            case exp.Case() | exp.If():
                return self._case(node)
            case exp.Cast() if not isinstance(node, exp.TryCast):
                return self.cast(bind(node.this), node.to.sql("duckdb"))
        if (test := self._test(node)) is not None:
            return Typed(test, "boolean")
        if (result := apply_function(node, bind, self)) is not None:
            return result
        raise self.unsupported(node.sql("duckdb"))

    def _column(self, name: str) -> Typed:
        try:
            return self.scope.column(name, self.option)
        except MissingColumnError as error:
            error.args = (f"{error} If it is text, put it in single quotes.",)
            raise

    def _test(self, node: exp.Expr) -> Formula | None:
        bind, negated = self.bind, bool(node.args.get("negate"))
        match node:
            case exp.And() | exp.Or():
                return _balanced(node.key, [self.boolean(bind(part)) for part in node.flatten(unnest=False)])
            case exp.Not():
                return ~self.boolean(bind(node.this))
            case exp.Binary() if type(node) in _COMPARISONS:
                return self.compared(_COMPARISONS[type(node)], bind(node.this), bind(node.expression))
            case exp.NullSafeEQ() | exp.NullSafeNEQ():
                test = self.compared("same", bind(node.this), bind(node.expression))
                negated = isinstance(node, exp.NullSafeNEQ)
            case exp.Between() if not node.args.get("symmetric"):
                value = bind(node.this)
                return self.compared("ge", value, bind(node.args["low"])) & self.compared(
                    "le", value, bind(node.args["high"])
                )
            case exp.Is() if isinstance(node.expression, exp.Null):
                test = self.missing(bind(node.this))
            case exp.Is() if isinstance(node.expression, exp.Boolean):
                test = call("same", self.boolean(bind(node.this)), node.expression.this)
            case exp.In() if node.expressions:
                test = self._membership(bind(node.this), [bind(item) for item in node.expressions])
            case exp.Like() | exp.ILike() if node.expression.is_string:
                text, pattern = self.text(bind(node.this)), node.expression.this
                if isinstance(node, exp.ILike):
                    text, pattern = call("lower", text), pattern.lower()
                test = call("like", text, value=pattern)
            case _:
                return None
        return ~test if negated else test

    def _membership(self, value: Typed, items: list[Typed]) -> Formula:
        (left, *listed), kind = self.alike([value, *items])
        if kind in ("text", "integer", "date") and all(
            item.op == "literal" and item.value is not None for item in listed
        ):
            return (left.cast("integer") if kind == "integer" else left).is_in(item.value for item in listed)
        return _balanced("or", [left.eq(item) for item in listed])

    def _case(self, node: exp.Case | exp.If) -> Typed:
        is_case = isinstance(node, exp.Case)
        branches = node.args["ifs"] if is_case else [node]
        test: Callable[[Typed], Formula] = self.boolean
        if is_case and node.this:
            subject = self.bind(node.this)
            test = lambda value: self.compared("eq", subject, value)  # noqa: E731
        default = node.args.get("default" if is_case else "false") or exp.Null()
        values, kind = self.choices([*(self.bind(branch.args["true"]) for branch in branches), self.bind(default)])
        tests = [test(self.bind(branch.this)) for branch in branches]
        return Typed(case(*zip(tests, values[:-1], strict=True), otherwise=values[-1]), kind)

    def _shifted(self, node: exp.Add | exp.Sub) -> Typed:
        interval = node.expression
        unit = interval.text("unit").lower().removesuffix("s")
        seconds = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}.get(unit)
        if (
            seconds is None
            or not isinstance(interval.this, exp.Literal)
            or not re.fullmatch("[0-9]{1,7}", interval.name)
        ):
            raise self.unsupported(interval.sql("duckdb"))
        by = seconds * int(interval.name) * (1 if isinstance(node, exp.Add) else -1)
        return Typed(call("shift", self.timestamp(self.bind(node.this)), value=by), "timestamp")
