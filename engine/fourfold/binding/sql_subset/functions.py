"""The functions of the SQL subset."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, get_args

from sqlglot import exp

from fourfold.binding.resolver import TypedExpr
from fourfold.binding.sql_subset.coercions import Coercions
from fourfold.ir.expressions import Expr, TimeField, TimeUnit, case, greatest, least, when

_TEXT_FUNCTIONS = {"lower": Expr.lower, "upper": Expr.upper, "trim": Expr.trim}
_FLOAT_FUNCTIONS = {"floor": Expr.floor, "ceil": Expr.ceil, "exp": Expr.exp}
_SEARCH_PATTERNS = {"starts_with": "^{}", "ends_with": r"{}\z", "contains": "{}"}
_TIME_FIELDS: dict[str, TimeField] = {unit: unit for unit in get_args(TimeUnit)} | {"isodow": "isodow"}
_TRUNCATIONS: dict[str, TimeUnit] = {f"date_trunc {unit}": unit for unit in get_args(TimeUnit)}
_MICROSECONDS = {"to_timestamp": 1e6, "epoch_ms": 1e3}


class _Call(NamedTuple):
    name: str
    args: Sequence[exp.Expr]


def _read_call(node: exp.Expr) -> _Call | None:
    """A call's name as DuckDB has it, and its arguments. SQLGlot renames many functions and reorders some arguments."""
    match node:
        case exp.DPipe():
            return _Call("||", [node.this, node.expression])
        case exp.Extract():
            return _Call(node.name.lower(), [node.expression])
        case exp.Anonymous() if node.name.lower() == "date_part" and len(node.expressions) == 2:
            return _Call(node.expressions[0].name.lower(), node.expressions[1:])
        case exp.Anonymous():
            return _Call(node.name.lower(), node.expressions)
        case exp.DateTrunc() | exp.TimestampTrunc():
            return _Call(f"date_trunc {node.text('unit').lower()}", [node.this])
        case exp.UnixToTime():
            name = {"": "to_timestamp", "3": "epoch_ms"}.get(node.text("scale"))
            return None if name is None else _Call(name, [node.this])
        case exp.DayOfWeek():
            return _Call("dow", [node.this])
        case exp.DayOfWeekIso():
            return _Call("isodow", [node.this])
        case exp.Log() if node.expression is None or node.this.sql() == "10":
            return _Call("log10", [node.expression or node.this])
        case exp.Trim() if node.args.get("position"):
            return None
        case exp.Func():
            return _Call(node.sql_name().lower(), list(node.iter_expressions()))
    return None


def _read_integer(node: exp.Expr, low: int, high: int = 10**6) -> int | None:
    """The value of an integer literal within these bounds, or None for anything else."""
    is_integer = isinstance(node, exp.Literal) and not node.is_string and re.fullmatch(r"[0-9]{1,7}", node.name)
    return int(node.name) if is_integer and low <= int(node.name) <= high else None


def _escape_pattern(text: str) -> str:
    return re.sub(r"[][\\.+*?()|{}^$]", r"\\\g<0>", text)


def _split_part(text: Expr, mark: str, position: int) -> Expr:
    """The part between two marks, counting from 1, or "" if there are too few."""
    escaped = _escape_pattern(mark)
    earlier_parts = f"^(?:[^{escaped}]*{escaped}){{{position - 1}}}"
    part = text.remove_matches(earlier_parts).remove_matches(f"(?s){escaped}.*")
    return case((text.matches(earlier_parts), part), (text.is_not_null(), ""))


@dataclass(frozen=True)
class FunctionBinder:
    """Binds function calls. `bind` binds an argument. Each method gives None for a call that it does not know."""

    bind: Callable[[exp.Expr], TypedExpr]
    coerce: Coercions

    def bind_call(self, node: exp.Expr) -> TypedExpr | None:
        call = _read_call(node)
        if call is None:
            return None
        return (
            self._bind_text_function(call)
            or self._bind_substring_function(call)
            or self._bind_math_function(call)
            or self._bind_conditional_function(call)
            or self._bind_time_function(call)
        )

    def _bind_text(self, node: exp.Expr) -> Expr:
        return self.coerce.to_text(self.bind(node))

    def _bind_float(self, node: exp.Expr) -> Expr:
        return self.coerce.to_float64(self.bind(node))

    def _bind_timestamp(self, node: exp.Expr) -> Expr:
        return self.coerce.to_timestamp(self.bind(node))

    def _cast_to_text(self, node: exp.Expr) -> Expr:
        return self.coerce.cast(self.bind(node), "TEXT").expr

    def _bind_text_function(self, call: _Call) -> TypedExpr | None:
        match call:
            case name, [value] if name in _TEXT_FUNCTIONS:
                return TypedExpr(_TEXT_FUNCTIONS[name](self._bind_text(value)), "text")
            case "length", [value]:
                return TypedExpr(self._bind_text(value).length(), "integer")
            case "||", [left, right]:
                return TypedExpr(self._cast_to_text(left).concat(self._cast_to_text(right)), "text")
            case "concat", [_, *_] as args:  # Unlike ||, it skips nulls.
                return TypedExpr(reduce(Expr.concat, (self._cast_to_text(arg).coalesce("") for arg in args)), "text")
            case "replace", [value, old, new] if old.is_string and old.name and new.is_string:
                return TypedExpr(self._bind_text(value).replace(old.name, new.name), "text")
            case name, [value, part] if name in _SEARCH_PATTERNS and part.is_string:
                pattern = _SEARCH_PATTERNS[name].format(_escape_pattern(part.name))
                return TypedExpr(self._bind_text(value).matches(pattern), "boolean")
            case "split_part", [value, mark, index] if mark.is_string and len(mark.name) == 1:
                if (position := _read_integer(index, 1, 200)) is not None:
                    return TypedExpr(_split_part(self._bind_text(value), mark.name, position), "text")
        return None

    def _bind_substring_function(self, call: _Call) -> TypedExpr | None:
        start: int | None
        match call:
            case "left" | "right", [value, size]:
                start, length = 1, _read_integer(size, 0)
            case "substring", [value, first]:
                start, length = _read_integer(first, 1), 10**9
            case "substring", [value, first, size]:
                start, length = _read_integer(first, 1), _read_integer(size, 0)
            case _:
                return None
        if start is None or length is None:
            return None
        text = self._bind_text(value)
        if call.name == "right":
            return TypedExpr(text.substring(greatest(text.length() - length, 0) + 1, length), "text")
        return TypedExpr(text.substring(start, length), "text")

    def _bind_math_function(self, call: _Call) -> TypedExpr | None:
        """Values outside a function's domain give null, where engines would raise or give NaN."""
        match call:
            case name, [value] if name in _FLOAT_FUNCTIONS:
                return TypedExpr(_FLOAT_FUNCTIONS[name](self._bind_float(value)), "float64")
            case "abs", [value]:
                (number,), kind = self.coerce.unify_results([self.coerce.to_number(self.bind(value))])
                return TypedExpr(number.abs(), kind)
            case "round", [value]:
                typed = self.coerce.to_number(self.bind(value))
                return typed if typed.kind == "integer" else TypedExpr(self.coerce.to_float64(typed).round(), "float64")
            case "round", [value, places] if (digits := _read_integer(places, 0, 15)) is not None:
                return TypedExpr((self._bind_float(value) * 10.0**digits).round() / 10.0**digits, "float64")
            case "sqrt", [value]:
                number = self._bind_float(value)
                return TypedExpr(when(number >= 0, number).sqrt(), "float64")
            case "ln" | "log10", [value]:
                number = self._bind_float(value)
                positive = when(number > 0, number)
                return TypedExpr(positive.ln() if call.name == "ln" else positive.log10(), "float64")
            case "power", [base, exponent]:
                return TypedExpr(self._bind_float(base).pow(self._bind_float(exponent)).nan_to_null(), "float64")
            case "is_nan", [value]:
                typed = self.bind(value)
                # A coercion would turn the NaN into null.
                number = typed.expr if typed.kind in ("float32", "float64") else self.coerce.to_float64(typed)
                return TypedExpr(number.is_nan(), "boolean")
        return None

    def _bind_conditional_function(self, call: _Call) -> TypedExpr | None:
        match call:
            case "coalesce" | "least" | "greatest", [_, *_] as args:
                unified = self.coerce.unify_results([self.bind(arg) for arg in args])
                values, kind = unified
                if call.name == "coalesce":
                    return TypedExpr(values[0].coalesce(*values[1:]), kind)
                values = self.coerce.in_byte_order(unified)
                return TypedExpr(least(*values) if call.name == "least" else greatest(*values), kind)
            case "nullif", [_, _] as args:
                (value, missing_value), kind = self.coerce.unify_results([self.bind(arg) for arg in args])
                return TypedExpr(when(~value.eq_missing(missing_value), value), kind)
        return None

    def _bind_time_function(self, call: _Call) -> TypedExpr | None:
        match call:
            case name, [value] if name in _MICROSECONDS:
                microseconds = (self._bind_float(value) * _MICROSECONDS[name]).round().cast("integer")
                return TypedExpr(microseconds.from_epoch_micros(), "instant")
            case "dow" | "dayofweek", [value]:
                return TypedExpr(self._bind_timestamp(value).extract("isodow").cast("integer") % 7, "integer")
            case name, [value] if name in _TIME_FIELDS:
                return TypedExpr(self._bind_timestamp(value).extract(_TIME_FIELDS[name]).cast("integer"), "integer")
            case name, [value] if name in _TRUNCATIONS:
                return TypedExpr(
                    self._bind_timestamp(value).truncate(_TRUNCATIONS[name]).cast("timestamp"), "timestamp"
                )
        return None
