"""The functions of the SQL subset."""

import re
from collections.abc import Callable
from functools import reduce

from sqlglot import exp

from fourfold.binding.resolver import Typed
from fourfold.binding.sql_subset.coercions import Coercions
from fourfold.ir.expressions import Formula, call, greatest, when

_PARTS = ("year", "quarter", "month", "week", "day", "isodow", "hour", "minute")
_PERIODS = ("year", "quarter", "month", "week", "day", "hour", "minute")
_PATTERNS = {"starts_with": "^{}", "ends_with": r"{}\z", "contains": "{}"}


def _spelled(node: exp.Expr) -> tuple[str, list[exp.Expr]]:
    """A call's name as DuckDB has it, and its arguments. SQLGlot renames many and reorders some."""
    match node:
        case exp.DPipe():
            return "||", [node.this, node.expression]
        case exp.Extract():
            return node.name.lower(), [node.expression]
        case exp.Anonymous() if node.name.lower() == "date_part" and len(node.expressions) == 2:
            return node.expressions[0].name.lower(), node.expressions[1:]
        case exp.Anonymous():
            return node.name.lower(), node.expressions
        case exp.DateTrunc() | exp.TimestampTrunc():
            return f"date_trunc {node.text('unit').lower()}", [node.this]
        case exp.UnixToTime():
            scale = node.text("scale")
            return {"": "to_timestamp", "3": "epoch_ms"}.get(scale, ""), [node.this]
        case exp.DayOfWeek():
            return "dow", [node.this]
        case exp.Log() if node.expression is None or node.this.sql() == "10":
            return "log10", [node.expression or node.this]
        case exp.DayOfWeekIso():
            return "isodow", [node.this]
        case exp.Trim() if node.args.get("position"):
            return "", []
        case exp.Func():
            return node.sql_name().lower(), list(node.iter_expressions())
    return "", []


def _whole(node: exp.Expr, least: int, most: int = 10**6) -> int | None:
    is_whole = isinstance(node, exp.Literal) and not node.is_string and re.fullmatch(r"[0-9]{1,7}", node.name)
    return int(node.name) if is_whole and least <= int(node.name) <= most else None


def apply_function(node: exp.Expr, bind: Callable[[exp.Expr], Typed], to: Coercions) -> Typed | None:
    """The call's value, or None if it is not in the subset."""
    name, args = _spelled(node)

    def text(arg: exp.Expr) -> Formula:
        return to.text(bind(arg))

    def wide(arg: exp.Expr) -> Formula:
        return to.wide(bind(arg))

    match name, args:
        case "lower" | "upper" | "trim", [value]:
            return Typed(call(name, text(value)), "text")
        case "length", [value]:
            return Typed(call(name, text(value)), "integer")
        case "||", [left, right]:
            return Typed(call("concat", *(to.cast(bind(arg), "TEXT").formula for arg in (left, right))), "text")
        case "concat", [_, *_]:
            parts = [to.cast(bind(arg), "TEXT").formula.otherwise("") for arg in args]
            return Typed(reduce(lambda left, right: call("concat", left, right), parts), "text")
        case "replace", [value, old, new] if old.is_string and old.name and new.is_string:
            return Typed(call("replace", text(value), value=(old.name, new.name)), "text")
        case "right", [value, size] if (length := _whole(size, 0)) is not None:
            whole = text(value)
            return Typed(call("substring", whole, greatest(call("length", whole) - length, 0) + 1, length), "text")
        case "left", [value, size] if (length := _whole(size, 0)) is not None:
            return Typed(call("substring", text(value), 1, length), "text")
        case "substring", [value, start, *size] if (first := _whole(start, 1)) and len(size) < 2:
            length = _whole(size[0], 0) if size else 10**9
            return None if length is None else Typed(call("substring", text(value), first, length), "text")
        case "starts_with" | "ends_with" | "contains", [value, part] if part.is_string:
            pattern = _PATTERNS[name].format(re.sub(r"[][\\.+*?()|{}^$]", r"\\\g<0>", part.name))
            return Typed(call("matches", text(value), value=pattern), "boolean")
        case "abs", [value]:
            (number,), kind = to.choices([to.number(bind(value))])
            return Typed(number.abs(), kind)
        case "floor" | "ceil" | "round" | "exp", [value]:
            typed = to.number(bind(value))
            return (
                typed if name == "round" and typed.kind == "integer" else Typed(call(name, to.wide(typed)), "float64")
            )
        case "round", [value, places] if (digits := _whole(places, 0, 15)) is not None:
            return Typed(call("round", wide(value) * 10.0**digits) / 10.0**digits, "float64")
        case "sqrt" | "ln" | "log10", [value]:
            x = wide(value)
            return Typed(call(name, when(x >= 0 if name == "sqrt" else x > 0, x)), "float64")
        case "power", [base, exponent]:
            return Typed(call("nan_to_null", call(name, wide(base), wide(exponent))), "float64")
        case "is_nan", [value]:
            typed = bind(value)
            raw = typed.formula if typed.kind in ("float32", "float64") else to.wide(typed)
            return Typed(call("is_nan", raw), "boolean")
        case "coalesce" | "least" | "greatest", [_, *_]:
            values, kind = to.choices([bind(arg) for arg in args])
            return Typed(call(name, *values), kind)
        case "nullif", [_, _]:
            (kept, dropped), kind = to.choices([bind(arg) for arg in args])
            return Typed(when(~call("same", kept, dropped), kept), kind)
        case "to_timestamp" | "epoch_ms", [value]:
            micros = call("round", wide(value) * (1e6 if name == "to_timestamp" else 1e3)).cast("integer")
            return Typed(call("epoch_micros", micros), "instant")
        case "dow" | "dayofweek", [value]:
            return Typed(
                call("modulo", call("part", to.timestamp(bind(value)), value="isodow").cast("integer"), 7), "integer"
            )
        case _, [value] if name in _PARTS:
            return Typed(call("part", to.timestamp(bind(value)), value=name).cast("integer"), "integer")
        case _, [value] if (period := name.removeprefix("date_trunc ")) in _PERIODS:
            return Typed(call("truncate", to.timestamp(bind(value)), value=period).cast("timestamp"), "timestamp")
    return None
