"""How values of different kinds meet in the SQL subset."""

import datetime as dt
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from fourfold.binding.labels import FALSE_WORDS, TRUE_WORDS
from fourfold.binding.resolver import NUMBERS, TEXTS, TIMES, Scope, Typed
from fourfold.binding.text import NO_VALUE
from fourfold.errors import FourfoldError
from fourfold.inputs.source import Stored
from fourfold.ir.expressions import Formula, Kind, call, case, float_literal, literal, null, when

_CASTS: dict[str, Kind] = {
    "BOOLEAN": "boolean",
    "TINYINT": "integer",
    "SMALLINT": "integer",
    "INT": "integer",
    "BIGINT": "integer",
    "REAL": "float32",
    "FLOAT": "float32",
    "DOUBLE": "float64",
    "TEXT": "text",
    "DATE": "date",
    "TIMESTAMP": "timestamp",
    "TIMESTAMPTZ": "instant",
}
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


def _is_literal(typed: Typed) -> bool:
    return typed.formula.op == "literal"


@dataclass(frozen=True)
class Coercions:
    scope: Scope
    option: str

    def unsupported(self, sql: str) -> FourfoldError:
        return FourfoldError(
            f"{self.option} cannot use {sql!r:.120}: it is outside the SQL that means the same on every engine. "
            "That is columns, literals, arithmetic, comparisons, AND, OR, NOT, IN, BETWEEN, LIKE, IS NULL, CASE, CAST "
            "and the functions in docs/inputs.md. For the rest, prepare the log with `fourfold query`."
        )

    def _mismatch(self, typed: Typed, wanted: str) -> FourfoldError:
        what = repr(typed.formula.value) if _is_literal(typed) else repr(typed.name) if typed.name else "a value"
        return FourfoldError(f"{self.option} needs {wanted} where it has {what}, which is {typed.kind}.")

    def number_literal(self, text: str) -> Typed:
        if re.fullmatch(r"\s*[-+]?[0-9]{1,19}\s*", text) and abs(int(text)) < 2**63:
            return Typed(literal(int(text)), "integer")
        try:
            if (number := float(text)) == number:
                return Typed(literal(number), "float64")
        except ValueError:
            pass
        raise self._mismatch(Typed(literal(text), "text"), "a number")

    def number(self, typed: Typed) -> Typed:
        if _is_literal(typed) and typed.kind == "text":
            return self.number_literal(typed.formula.value)
        if typed.kind == "written" and (key := self.scope.key(typed)).kind == "integer":
            return key
        return self.scope.number(typed, self.option)

    def wide(self, typed: Typed) -> Formula:
        return self.number(typed).formula.cast("float64")

    def boolean(self, typed: Typed) -> Formula:
        if typed.kind in ("boolean", "unknown", "null"):
            return typed.formula.cast("boolean") if typed.kind == "null" else typed.formula
        if typed.kind in NUMBERS:
            return self.number(typed).formula.ne(0)
        word = call("lower", self.scope.text(typed))
        is_word = _is_literal(typed) and str(typed.formula.value).lower() in TRUE_WORDS | FALSE_WORDS
        if not is_word and (typed.kind != "written" or not self.scope.holds_only(typed, TRUE_WORDS | FALSE_WORDS)):
            raise self._mismatch(typed, "true or false, as from a comparison,")
        return case((word.is_in(sorted(TRUE_WORDS)), True), (word.is_in(sorted(FALSE_WORDS)), False))

    def text(self, typed: Typed) -> Formula:
        if typed.kind not in (*TEXTS, "null", "unknown"):
            raise self._mismatch(typed, "text")
        return self.scope.text(typed)

    def time(self, typed: Typed) -> Typed:
        if not _is_literal(typed) or typed.kind != "text":
            return self.scope.time(typed, self.option)
        text = typed.formula.value.strip()
        try:
            moment = dt.datetime.fromisoformat(text)
        except ValueError:
            raise self._mismatch(typed, "a date such as '2026-01-31' or '2026-01-31 18:00:00'") from None
        if moment.tzinfo:
            return Typed(literal(moment.astimezone(dt.UTC)), "instant")
        return Typed(literal(moment.date()), "date") if len(text) <= 10 else Typed(literal(moment), "timestamp")

    def timestamp(self, typed: Typed) -> Formula:
        local = self.scope.local(self.time(typed), self.option)
        if local.kind == "date" and _is_literal(local):
            return literal(dt.datetime.combine(local.formula.value, dt.time()))
        return local.formula.cast("timestamp") if local.kind == "date" else local.formula

    def missing(self, typed: Typed) -> Formula:
        """Among numbers and times, text such as NA is missing. Among other text it is a value."""
        if self.scope.reads_as(typed, "number") or self.scope.reads_as(typed, "time"):
            return call("lower", typed.formula).is_in(NO_VALUE).otherwise(True)
        return (self.number(typed) if typed.kind in NUMBERS else typed).formula.is_null()

    def _family(self, values: Sequence[Typed]) -> str:
        """Whether values meet as numbers, times, booleans or text. Text as written follows the others."""
        kinds = {value.kind for value in values}
        for family, members in (("time", TIMES), ("number", NUMBERS), ("boolean", ("boolean",))):
            if kinds & set(members):
                return family
        written = [value for value in values if value.kind == "written"]
        literals = [value.formula.value for value in values if _is_literal(value) and value.kind == "text"]
        if not written or len(written) + len(literals) < len(values) - ("null" in kinds):
            return "text"
        if all(re.match(r"\d{4}-\d\d-\d\d", text) for text in literals):
            if all(self.scope.reads_as(value, "time") for value in written):
                return "time"
            if not literals and all(self.scope.reads_as(value, "number") for value in written):
                return "number"
        whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in literals)
        return "number" if whole and all(self.scope.key(value).kind == "integer" for value in written) else "text"

    def alike(self, values: Sequence[Typed]) -> tuple[list[Formula], Stored]:
        """The values, converted to the one kind in which they compare."""
        if any(value.kind == "unknown" for value in values):
            return [value.formula for value in values], "unknown"
        present = [value for value in values if value.kind != "null"]
        kind: Kind
        match self._family(present):
            case "number":
                formulas, kind = self._numbers(self._exact_numbers(present))
            case "time":
                formulas, kind = self._times([self.time(value) for value in present])
                if any(isinstance(each.value, dt.datetime) and each.value.microsecond % 1000 for each in formulas):
                    # Polars would cut the literal to a column's milliseconds.
                    formulas = [each if each.op == "literal" else each.cast(kind) for each in formulas]
            case "boolean":
                formulas, kind = [self.boolean(value) for value in present], "boolean"
            case _:
                formulas, kind = [self.text(value) for value in present], "text"
        converted = iter(formulas)
        return [null(kind) if value.kind == "null" else next(converted) for value in values], kind

    def choices(self, values: Sequence[Typed]) -> tuple[list[Formula], Stored]:
        """As `alike`, for values of which one is returned, so that their widths must agree too."""
        formulas, kind = self.alike(values)
        if kind in ("integer", "float64", "timestamp"):
            formulas = [formula.cast(kind) for formula in formulas]
        return formulas, kind

    def _exact_numbers(self, values: Sequence[Typed]) -> list[Typed]:
        """Text with an NA in it reads as floats, which cannot tell long ids apart. Beside one, it reads as integers."""
        numbers = [self.number(value) for value in values]
        if not any(_is_literal(v) and v.kind == "integer" and abs(v.formula.value) >= 2**53 for v in numbers):
            return numbers
        return [
            Typed(call("try_cast", value.formula, value="integer"), "integer") if self.scope.is_whole(value) else number
            for value, number in zip(values, numbers, strict=True)
        ]

    def _numbers(self, values: Sequence[Typed]) -> tuple[list[Formula], Kind]:
        if all(value.kind == "integer" for value in values):
            return [value.formula for value in values], "integer"
        # A literal takes the width of the columns that it meets, as a threshold does.
        kind: Kind = "float32" if {v.kind for v in values if not _is_literal(v)} == {"float32"} else "float64"
        return [
            float_literal(v.formula.value, kind)
            if _is_literal(v)
            else v.formula
            if v.kind == kind
            else v.formula.cast(kind)
            for v in values
        ], kind

    def _times(self, values: Sequence[Typed]) -> tuple[list[Formula], Kind]:
        if all(value.kind == "date" for value in values):
            return [value.formula for value in values], "date"
        if {value.kind for value in values if not _is_literal(value)} != {"instant"}:
            return [self.timestamp(value) for value in values], "timestamp"
        # The literals become instants and the column stays as it is, so that statistics can rule out row groups.
        zone = ZoneInfo(self.scope.log.settings.timezone)
        return [
            v.formula
            if v.kind == "instant"
            else literal(self.timestamp(v).value.replace(tzinfo=zone).astimezone(dt.UTC))
            for v in values
        ], "instant"

    def compared(self, op: str, left: Typed, right: Typed) -> Formula:
        return call(op, *self.alike([left, right])[0])

    def arithmetic(self, op: str, left: Typed, right: Typed) -> Typed:
        left, right = self.number(left), self.number(right)
        if op != "divide" and left.kind == right.kind == "integer":
            operands = (side.formula.cast("integer") for side in (left, right))
            return Typed(call(op, *operands, value="integer"), "integer")
        a, b = self.wide(left), self.wide(right)
        if op == "modulo":  # Written out, since the engines' own remainders of floats differ.
            return Typed(a - b * when(a / b < 0, call("ceil", a / b), call("floor", a / b)), "float64")
        return Typed(call(op, a, b), "float64")

    def quotient(self, left: Typed, right: Typed) -> Typed:
        """`//`, which rounds toward zero."""
        numbers = [self.number(side) for side in (left, right)]
        for side, number in zip((left, right), numbers, strict=True):
            if number.kind not in ("integer", "unknown"):
                raise self._mismatch(side, "an integer for //")
        return Typed(call("quotient", *(number.formula.cast("integer") for number in numbers)), "integer")

    def cast(self, typed: Typed, to: str) -> Typed:
        kind = _CASTS.get(to)
        match kind:
            case "boolean":
                return Typed(self.boolean(typed), kind)
            case "integer" if (number := self.number(typed)).kind != "integer":
                x = self.wide(number)
                is_halfway = (x - call("floor", x)).eq(0.5)  # DuckDB's cast takes these to the even neighbour.
                return Typed(when(is_halfway, 2 * call("round", x / 2), call("round", x)).cast(kind), kind)
            case "float32" if (number := self.number(typed)).kind == "float64":
                x = number.formula  # DuckDB raises where the others give infinity.
                ends = (x >= _FLOAT32_OVERFLOW, math.inf), (x <= -_FLOAT32_OVERFLOW, -math.inf)
                return Typed(case(*ends, otherwise=x).cast(kind), kind)
            case "integer" | "float32" | "float64":
                return Typed(self.number(typed).formula.cast(kind), kind)
            case "text" if typed.kind not in ("float32", "float64", "timestamp", "instant"):
                return Typed(self.scope.text(typed), kind)
            case "date":
                time = self.time(typed)
                return time if time.kind == "date" else Typed(self.timestamp(time).cast(kind), kind)
            case "timestamp":
                return Typed(self.timestamp(typed), kind)
            case "instant":
                return self.time(typed)
        raise self.unsupported(f"CAST({typed.kind} AS {to})")
