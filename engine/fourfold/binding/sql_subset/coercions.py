"""Type coercion in the SQL subset: how values of different types are converted so that they can meet.

Every conversion is made explicit in the expression, so that no engine's own rules ever apply.
"""

import contextlib
import datetime as dt
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from zoneinfo import ZoneInfo

from fourfold.binding.labels import BOOLEAN_WORDS, FALSE_WORDS, TRUE_WORDS
from fourfold.binding.resolver import NUMBER_TYPES, TEXT_TYPES, TIME_TYPES, ColumnResolver, TypedExpr
from fourfold.binding.text.text_column import MISSING_NUMBER_WORDS
from fourfold.errors import QUERY_ERROR_PREFIX, FourfoldError
from fourfold.front_end import format_command, format_option
from fourfold.inputs.source import ColumnType, TableSource
from fourfold.ir.expressions import (
    ArithmeticOp,
    DataType,
    Expr,
    Literal,
    arithmetic,
    case,
    float_literal,
    literal,
    null,
    raise_error,
    when,
)

_CAST_TARGETS: dict[str, DataType] = {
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
# The smallest float64 that rounds to infinity as a float32.
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


class Unified(NamedTuple):
    """Values that have been converted to one type."""

    values: list[Expr]
    kind: ColumnType


def _get_literal(value: TypedExpr) -> object:
    """A literal's value, or None for anything else."""
    return value.expr.value if isinstance(value.expr, Literal) else None


def _is_literal(value: TypedExpr) -> bool:
    return isinstance(value.expr, Literal)


@dataclass(frozen=True)
class Coercions:
    """Conversions of one source's values. `option` holds the SQL, and errors name it."""

    resolver: ColumnResolver
    option: str

    def unsupported_error(self, sql: str) -> FourfoldError:
        return FourfoldError(
            f"{format_option(self.option)} cannot use {sql!r:.120}: it is outside the SQL that means the same on "
            "every engine. That is columns, literals, arithmetic, comparisons, AND, OR, NOT, IN, BETWEEN, LIKE, "
            "IS NULL, CASE, CAST and the functions in docs/inputs.md. For the rest, prepare the log with "
            f"{format_command('query')}.",
            option=self.option,
            value=sql,
        )

    def _type_error(self, value: TypedExpr, wanted: str) -> FourfoldError:
        culprit = _get_literal(value) if _is_literal(value) else value.name
        found = "a value" if culprit is None else repr(culprit)
        message = f"{format_option(self.option)} needs {wanted} where it has {found}, which is {value.kind}."
        return FourfoldError(message, option=self.option, value=culprit)

    # One value to one type.

    def parse_number(self, text: str) -> TypedExpr:
        if re.fullmatch(r"\s*[-+]?[0-9]{1,19}\s*", text) and abs(int(text)) < 2**63:
            return TypedExpr(literal(int(text)), "integer")
        with contextlib.suppress(ValueError):
            if not math.isnan(float(text)):
                return TypedExpr(literal(float(text)), "float64")
        raise self._type_error(TypedExpr(literal(text), "text"), "a number")

    def to_number(self, value: TypedExpr) -> TypedExpr:
        constant = _get_literal(value)
        if isinstance(constant, str):
            return self.parse_number(constant)
        if value.kind == "untyped_text":
            as_key = self.resolver.to_key(value)
            if as_key.kind == "integer":
                return as_key
        return self.resolver.to_number(value, self.option)

    def to_float64(self, value: TypedExpr) -> Expr:
        return self.to_number(value).expr.cast("float64")

    def to_boolean(self, value: TypedExpr) -> Expr:
        if value.kind in ("boolean", "unknown"):
            return value.expr
        if value.kind == "null":
            return value.expr.cast("boolean")
        if value.kind in NUMBER_TYPES:
            return self.to_number(value).expr.ne(0)
        if _is_literal(value):
            is_boolean = str(_get_literal(value)).lower() in BOOLEAN_WORDS
        else:
            is_boolean = value.kind == "untyped_text" and self.resolver.holds_only(value, BOOLEAN_WORDS)
        if not is_boolean:
            raise self._type_error(value, "true or false, as from a comparison,")
        word = self.resolver.to_text(value).lower()
        return case((word.is_in(sorted(TRUE_WORDS)), True), (word.is_in(sorted(FALSE_WORDS)), False))

    def to_text(self, value: TypedExpr) -> Expr:
        # A table's partition serves as text too, as a folder's does: day LIKE '2026-01%'.
        is_partition = value.kind in ("integer", "date") and self.resolver.is_table_partition(value)
        if value.kind not in (*TEXT_TYPES, "null", "unknown") and not is_partition:
            raise self._type_error(value, "text")
        return self.resolver.to_text(value)

    def to_time(self, value: TypedExpr) -> TypedExpr:
        """A date, a timestamp or an instant, whichever the value is."""
        constant = _get_literal(value)
        if not isinstance(constant, str):
            return self.resolver.to_time(value, self.option)
        text = constant.strip()
        try:
            moment = dt.datetime.fromisoformat(text)
        except ValueError:
            raise self._type_error(value, "a date such as '2026-01-31' or '2026-01-31 18:00:00'") from None
        if moment.tzinfo:
            return TypedExpr(literal(moment.astimezone(dt.UTC)), "instant")
        if len(text) <= len("2026-01-31"):
            return TypedExpr(literal(moment.date()), "date")
        return TypedExpr(literal(moment), "timestamp")

    def to_timestamp(self, value: TypedExpr) -> Expr:
        """A time on the clock of the settings' zone."""
        local = self.resolver.to_local_time(self.to_time(value), self.option)
        if local.kind != "date":
            return local.expr
        constant = _get_literal(local)
        if isinstance(constant, dt.date):
            return literal(dt.datetime.combine(constant, dt.time()))
        return local.expr.cast("timestamp")

    def is_null(self, value: TypedExpr) -> Expr:
        """IS NULL. Among numbers and times, text such as NA is missing. Among other text it is a value."""
        if self.resolver.reads_as(value, "number") or self.resolver.reads_as(value, "time"):
            return value.expr.lower().is_in(MISSING_NUMBER_WORDS).coalesce(True)
        if value.kind in NUMBER_TYPES:
            return self.to_number(value).expr.is_null()
        return value.expr.is_null()

    def cast(self, value: TypedExpr, type_name: str) -> TypedExpr:
        """CAST, with DuckDB's meaning."""
        target = _CAST_TARGETS.get(type_name)
        match target:
            case "boolean":
                return TypedExpr(self.to_boolean(value), target)
            case "integer" | "float32" | "float64":
                return TypedExpr(self._prepare_number_cast(self.to_number(value), target).cast(target), target)
            # Engines print floats and times differently.
            case "text" if value.kind not in ("float32", "float64", "timestamp", "instant"):
                return TypedExpr(self.resolver.to_text(value), target)
            case "date":
                time = self.to_time(value)
                return time if time.kind == "date" else TypedExpr(self.to_timestamp(time).cast(target), target)
            case "timestamp":
                return TypedExpr(self.to_timestamp(value), target)
            case "instant":
                return self.to_time(value)
        raise self.unsupported_error(f"CAST({value.kind} AS {type_name})")

    def _prepare_number_cast(self, number: TypedExpr, target: DataType) -> Expr:
        if target == "integer" and number.kind != "integer":
            x = self.to_float64(number)
            is_halfway = (x - x.floor()).eq(0.5)  # DuckDB rounds these to the even neighbour.
            rounded = when(is_halfway, 2 * (x / 2).round(), x.round())
            # Spark may be set to give the nearest integer that fits.
            return when(x.abs() >= 2.0**63, raise_error(f"{QUERY_ERROR_PREFIX}an integer overflows 64 bits"), rounded)
        x = number.expr
        if target == "float32" and number.kind == "float64":  # DuckDB would raise where the others give infinity.
            return case((x >= _FLOAT32_OVERFLOW, math.inf), (x <= -_FLOAT32_OVERFLOW, -math.inf), otherwise=x)
        return x

    # Several values to a common type.

    def unify(self, values: Sequence[TypedExpr]) -> Unified:
        """The values, converted to the one type in which they compare."""
        if any(value.kind == "unknown" for value in values):
            return Unified([value.expr for value in values], "unknown")
        converted, kind = self._unify_present([value for value in values if value.kind != "null"])
        remaining = iter(converted)
        return Unified([null(kind) if value.kind == "null" else next(remaining) for value in values], kind)

    def unify_results(self, values: Sequence[TypedExpr]) -> Unified:
        """As `unify`, for values of which one is returned, as in CASE. Their widths must agree too."""
        converted, kind = self.unify(values)
        if kind in ("integer", "float64", "timestamp"):
            converted = [value.cast(kind) for value in converted]
        return Unified(converted, kind)

    def in_byte_order(self, unified: Unified) -> list[Expr]:
        """Values to be ordered. A database would order text by its own collation."""
        if unified.kind != "text" or not isinstance(self.resolver.source, TableSource):
            return unified.values
        return [value.collate_binary() for value in unified.values]

    def _unify_present(self, values: Sequence[TypedExpr]) -> tuple[list[Expr], DataType]:
        """Times win over numbers, and those over booleans. Untyped text follows the other values."""
        kinds = {value.kind for value in values}
        if kinds & set(TIME_TYPES) or self._compares_partition_with_date(values):
            return self._unify_times(values)
        if kinds & set(NUMBER_TYPES):
            return self._unify_numbers(values)
        if "boolean" in kinds:
            return [self.to_boolean(value) for value in values], "boolean"

        untyped = [value for value in values if value.kind == "untyped_text"]
        literals = [text for text in map(_get_literal, values) if isinstance(text, str)]
        if untyped and len(untyped) + len(literals) == len(values):
            if self._are_times(untyped, literals):
                return self._unify_times(values)
            if self._are_numbers(untyped, literals):
                return self._unify_numbers(values)
        return [self.to_text(value) for value in values], "text"

    def _compares_partition_with_date(self, values: Sequence[TypedExpr]) -> bool:
        """Whether a table's partition such as 20260131 meets '2026-01-31', which as text it would not sort beside."""
        dates = [each for each in values if re.fullmatch(r"\d{4}-\d\d-\d\d", str(_get_literal(each)))]
        partitions = [
            each for each in values if each.kind in ("integer", "text") and self.resolver.is_table_partition(each)
        ]
        if not dates or not partitions or len(dates) + len(partitions) < len(values):
            return False
        return all(self.resolver.is_ever_true(each.expr.cast("text").matches("^[0-9]{8}$")) for each in partitions)

    def _are_times(self, untyped: Sequence[TypedExpr], literals: Sequence[str]) -> bool:
        are_dates = all(re.match(r"\d{4}-\d\d-\d\d", text) for text in literals)
        return are_dates and all(self.resolver.reads_as(value, "time") for value in untyped)

    def _are_numbers(self, untyped: Sequence[TypedExpr], literals: Sequence[str]) -> bool:
        """Beside a quoted literal, only plain integers count as numbers, so that '007' is not 7."""
        if not literals and all(self.resolver.reads_as(value, "number") for value in untyped):
            return True
        are_integers = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in literals)
        return are_integers and all(self.resolver.to_key(value).kind == "integer" for value in untyped)

    def _unify_numbers(self, values: Sequence[TypedExpr]) -> tuple[list[Expr], DataType]:
        numbers = self._read_exact_numbers(values)
        if all(number.kind == "integer" for number in numbers):
            return [number.expr for number in numbers], "integer"
        # A literal takes the width of the columns that it meets, as a threshold does.
        column_kinds = {number.kind for number in numbers if not _is_literal(number)}
        kind: DataType = "float32" if column_kinds == {"float32"} else "float64"
        converted = []
        for number in numbers:
            constant = _get_literal(number)
            if isinstance(constant, int | float):
                converted.append(float_literal(constant, kind))
            else:
                converted.append(number.expr if number.kind == kind else number.expr.cast(kind))
        return converted, kind

    def _read_exact_numbers(self, values: Sequence[TypedExpr]) -> list[TypedExpr]:
        """Text with an NA in it reads as floats, which cannot tell long ids apart. Beside one, it reads as integers."""
        numbers = [self.to_number(value) for value in values]
        if not any(isinstance(constant, int) and abs(constant) >= 2**53 for constant in map(_get_literal, numbers)):
            return numbers
        return [
            TypedExpr(value.expr.try_cast("integer"), "integer") if self.resolver.holds_integers(value) else number
            for value, number in zip(values, numbers, strict=True)
        ]

    def _unify_times(self, values: Sequence[TypedExpr]) -> tuple[list[Expr], DataType]:
        times = [self.to_time(value) for value in values]
        kind: DataType
        if all(time.kind == "date" for time in times):
            return [time.expr for time in times], "date"
        if {time.kind for time in times if not _is_literal(time)} == {"instant"}:
            # The literals become instants and the column stays as it is, so that statistics can rule out row groups.
            converted, kind = [self._to_instant(time) for time in times], "instant"
        else:
            converted, kind = [self.to_timestamp(time) for time in times], "timestamp"
        if any(map(_has_microseconds, converted)):  # Polars would truncate the literal to a column's milliseconds.
            converted = [time if isinstance(time, Literal) else time.cast(kind) for time in converted]
        return converted, kind

    def _to_instant(self, time: TypedExpr) -> Expr:
        """An instant as it is, or a literal date or time as the instant that it is in the settings' zone."""
        if time.kind == "instant":
            return time.expr
        local = self.to_timestamp(time)
        assert isinstance(local, Literal) and isinstance(local.value, dt.datetime)
        return literal(local.value.replace(tzinfo=ZoneInfo(self.resolver.log.settings.timezone)).astimezone(dt.UTC))

    # Operators.

    def apply_arithmetic(self, op: ArithmeticOp, left: TypedExpr, right: TypedExpr) -> TypedExpr:
        left, right = self.to_number(left), self.to_number(right)
        if op is not ArithmeticOp.DIVIDE and left.kind == right.kind == "integer":
            result = arithmetic(op, left.expr.cast("integer"), right.expr.cast("integer"), checks_overflow=True)
            return TypedExpr(result, "integer")
        a, b = self.to_float64(left), self.to_float64(right)
        if op is ArithmeticOp.MODULO:  # Written out, since the engines' own remainders of floats differ.
            return TypedExpr(a - b * when(a / b < 0, (a / b).ceil(), (a / b).floor()), "float64")
        return TypedExpr(arithmetic(op, a, b), "float64")

    def apply_integer_division(self, left: TypedExpr, right: TypedExpr) -> TypedExpr:
        """`//`, which rounds toward zero."""
        operands = []
        for value in (left, right):
            number = self.to_number(value)
            if number.kind not in ("integer", "unknown"):
                raise self._type_error(value, "an integer for //")
            operands.append(number.expr.cast("integer"))
        return TypedExpr(operands[0].quotient(operands[1]), "integer")


def _has_microseconds(time: Expr) -> bool:
    return isinstance(time, Literal) and isinstance(time.value, dt.datetime) and time.value.microsecond % 1000 != 0
