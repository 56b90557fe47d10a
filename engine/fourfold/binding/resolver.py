"""Resolving a log's columns to typed expressions, and reading them as their use asks: numbers, times, keys or classes.

A column may have another type in each source of a log, and none at all in a CSV file. The expressions that come from
here give it the same meaning in all of them.
"""

import typing
from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import polars as pl

from fourfold.binding.exact_values import format_exactly, has_long_numbers, holds_bytes
from fourfold.binding.floats import widen_decimal, widen_float16
from fourfold.binding.text.key_types import KeyType, infer_key_type
from fourfold.binding.text.numbers import are_integers, are_numbers, infer_number_conversion
from fourfold.binding.text.text_column import MISSING_WORDS, SAMPLE_ROWS, VALUE, TextColumn
from fourfold.binding.text.times import are_times, format_epoch_advice, infer_time_conversion
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.log import Log
from fourfold.inputs.source import ColumnType, FileSource, Source, SourceColumn, get_column_type
from fourfold.ir.expressions import Call, Column, DataType, Expr, Literal, Op, column, literal, null, when
from fourfold.ir.to_polars import col, to_polars_expr

NUMBER_TYPES = ("integer", "float32", "float64")
TIME_TYPES = ("date", "timestamp", "instant")
TEXT_TYPES = ("text", "untyped_text")
# The stored types that do not make a column one of fractions.
_NO_FRACTION_TYPES = {"integer", "boolean", "untyped_text"}

# The zeros of a whole number that was written as a decimal, as in 1.0 or 1,0.
_ZERO_FRACTION = r"[.,]0+$"
# A whole number as NumPy and R write it: 1.000000000000000000e+00, or 1e+05.
_WITH_EXPONENT = r"^-?[0-9]([.][0-9]+)?[eE][+][0-9][0-9]$"

_Inferred = TypeVar("_Inferred")
# Inferring the format of text takes a pass over it, so the answers are kept for as long as their log is.
_INFERRED: WeakKeyDictionary[Log, dict[Hashable, Any]] = WeakKeyDictionary()


@dataclass(frozen=True)
class TypedExpr:
    """An expression and its type. `name` is the log's column, when the expression is nothing more than that."""

    expr: Expr
    kind: ColumnType
    name: str | None = None


@dataclass(frozen=True)
class ColumnResolver:
    """The columns of one source of a log. An `option` parameter names the option that errors are about."""

    log: Log
    source: Source

    def resolve_column(self, name: str, option: str) -> TypedExpr:
        """A column, converted toward the type that it has across the log. It is null in a source that lacks it."""
        self.log.require_column(name, option)
        if not self.source.has_known_schema:
            return TypedExpr(column(name), "unknown", name)
        log_type = self._get_log_type(name)
        wanted: ColumnType = log_type
        if log_type in ("binary", "decimal"):
            wanted = _to_data_type(log_type)
        own_name = self.log.find_column(name, self.source)
        if own_name is None or self.source.columns[own_name].kind == "null":
            return TypedExpr(literal(None) if wanted == "null" else null(_to_data_type(wanted)), wanted)
        stored = self.source.columns[own_name]
        if stored.dtype == pl.Float16:
            return TypedExpr(widen_float16(column(own_name).cast("float64")), "float64")
        if stored.kind == "binary" and self._holds_bytes(name):
            return TypedExpr(column(own_name).hex(), "text")
        return self._convert(TypedExpr(column(own_name), stored.kind, name), wanted, option)

    def read_stored_value(self, value: Expr, dtype: pl.DataType) -> TypedExpr:
        """A value from inside a column, converted as a column of its type would be."""
        if dtype == pl.Float16:
            return TypedExpr(widen_float16(value.cast("float64")), "float64")
        kind = get_column_type(dtype)
        return self._convert(TypedExpr(value.cast("text") if kind == "text" else value, kind), kind, "")

    def keep_all_digits(self, value: TypedExpr, name: str) -> TypedExpr:
        """A key, a class or an id as text, if it is a column of numbers with more digits than its type would keep."""
        if not self.source.has_known_schema or not self.log.has_column(name) or not self._has_long_numbers(name):
            return value
        own_name = self.log.find_column(name, self.source)
        if own_name is None:
            return TypedExpr(null("text"), "text")
        return TypedExpr(format_exactly(column(own_name), self.source.columns[own_name].kind), "text")

    def _convert(self, value: TypedExpr, wanted: ColumnType, option: str) -> TypedExpr:
        match value.kind:
            case "binary":
                return TypedExpr(value.expr.decode(), "text")
            case "decimal" if wanted == "integer":
                return TypedExpr(value.expr.cast("integer"), "integer")
            case "decimal":
                return TypedExpr(widen_decimal(value.expr), "float64")
            # Text that is no number may still be a class, such as TRUE beside another file's 1.
            case "untyped_text" if wanted in NUMBER_TYPES and self.reads_as(value, "number"):
                return self.to_number(value, option)
            case "untyped_text" if wanted in TIME_TYPES:
                return self.to_time(value, option)
            case "boolean" if wanted in NUMBER_TYPES:
                return TypedExpr(value.expr.to_zero_or_one(), "integer")
        if wanted == "text" and value.kind not in TEXT_TYPES:
            return TypedExpr(value.expr.cast("text"), "text")
        return value

    # From a value to what its use asks for.

    def to_number(self, value: TypedExpr, option: str) -> TypedExpr:
        """An integer, or a float of the column's own width with NaN as null."""
        expr = value.expr
        if value.kind == "integer":
            return value
        if value.kind in ("boolean", "null"):
            return TypedExpr(expr.to_zero_or_one(), "integer")
        if value.kind in TEXT_TYPES:
            convert = self._infer(value, "number", lambda text: infer_number_conversion(text, self.log.settings))
            return TypedExpr(convert(self.to_text(value)), "float64")
        if value.kind in TIME_TYPES:
            message = f"{format_option(option)} needs a number, but {value.name or 'its value'!r} is a {value.kind}."
            raise FourfoldError(message, option=option, value=value.name)
        if value.kind == "unknown":
            return TypedExpr(when(~expr.cast("float64").is_nan(), expr), "unknown")
        is_free_of_nan = isinstance(expr, Literal) or (isinstance(expr, Call) and expr.op is Op.NAN_TO_NULL)
        return value if is_free_of_nan else TypedExpr(expr.nan_to_null(), value.kind)

    def to_time(self, value: TypedExpr, option: str) -> TypedExpr:
        """A date, a timestamp or an instant."""
        if value.kind in TIME_TYPES:
            return value
        if value.kind == "integer" and self.is_table_partition(value):  # Tables are often partitioned by 20260131.
            with suppress(FourfoldError):
                return self.to_time(TypedExpr(value.expr.cast("text"), "text"), option)
        if value.kind in TEXT_TYPES:
            conversion = self._infer(value, "time", lambda text: infer_time_conversion(text, self.log.settings))
            return TypedExpr(conversion.convert(self.to_text(value)), conversion.data_type)
        if value.kind in ("null", "unknown"):
            return TypedExpr(value.expr.cast("timestamp"), "timestamp")
        name = value.name or "x"
        raise FourfoldError(
            f"{format_option(option)} needs a date or a timestamp, but {name!r} holds {value.kind} values. "
            f"{format_epoch_advice(name)}",
            option=option,
            value=value.name,
        )

    def to_local_time(self, value: TypedExpr, option: str) -> TypedExpr:
        """A date, or a time on the clock of the settings' zone."""
        time = self.to_time(value, option)
        if time.kind != "instant":
            return time
        return TypedExpr(time.expr.to_local_time(self.log.settings.timezone), "timestamp")

    def to_text(self, value: TypedExpr) -> Expr:
        """Text that string functions accept, which a dictionary-encoded column is not."""
        expr = value.expr
        stored = self.source.columns.get(expr.name) if isinstance(expr, Column) else None
        is_dictionary = stored is not None and stored.dtype != pl.String
        return expr.cast("text") if is_dictionary or value.kind not in TEXT_TYPES else expr

    def to_key(self, value: TypedExpr, name: str | None = None) -> TypedExpr:
        """A value to group by, of one type in every source. `name` is its column in the log, if it is one."""
        name = name or value.name
        stored_types = self._list_stored_types(name) if name else set()
        if name is not None and "untyped_text" in stored_types:
            return self._read_untyped_key(value, name)
        if value.kind == "instant" or (len(stored_types) > 1 and value.kind in TIME_TYPES):
            return TypedExpr(self.to_local_time(value, "by").expr.cast("timestamp"), "timestamp")
        if isinstance(value.expr, Column) and self._is_in_nanoseconds(value.expr.name):  # Slices are by microsecond.
            return TypedExpr(value.expr.cast("timestamp"), "timestamp")
        if value.kind == "float32":  # Through text, so that 0.7 stays 0.7.
            return TypedExpr(value.expr.nan_to_null().cast("text").cast("float64"), "float64")
        is_beside_floats = value.kind == "integer" and bool(stored_types - {"integer", "boolean"})
        if value.kind == "float64" or is_beside_floats:
            return TypedExpr(value.expr.cast("float64").nan_to_null(), "float64")
        if value.kind == "null":
            return TypedExpr(null("text"), "text")
        return replace(value, kind="text") if value.kind == "untyped_text" else value

    def is_table_partition(self, value: TypedExpr) -> bool:
        stored = self.source.columns.get(value.expr.name) if isinstance(value.expr, Column) else None
        return stored is not None and stored.stored_as == ()

    def _is_in_nanoseconds(self, own_name: str) -> bool:
        stored = self.source.columns.get(own_name)
        return stored is not None and isinstance(stored.dtype, pl.Datetime) and stored.dtype.time_unit == "ns"

    def _read_untyped_key(self, value: TypedExpr, name: str) -> TypedExpr:
        """A key that some source holds as untyped text. It follows the typed sources, or else its own values."""
        log_type = self._get_log_type(name)
        if log_type in ("float32", "float64", "decimal", "timestamp", "instant"):
            if value.kind in ("integer", "untyped_text"):
                value = TypedExpr(self.to_number(value, "by").expr.cast("float64"), "float64")
            return self.to_key(TypedExpr(value.expr, value.kind))

        text_type, has_zero_fractions = self._infer_key_type(name)
        wanted: DataType = text_type if log_type in ("untyped_text", text_type) else "text"
        own_name = self.log.find_column(name, self.source)
        if own_name is None:
            return TypedExpr(null(wanted), wanted)
        stored_type = self.source.columns[own_name].kind
        expr = column(own_name) if stored_type == "untyped_text" else value.expr
        if stored_type == "untyped_text" and has_zero_fractions:
            expr = expr.remove_matches(r"\.0$")
        if stored_type == "untyped_text" and wanted == "date":
            return TypedExpr(expr.strptime("%Y-%m-%d").cast("date"), "date")
        return TypedExpr(expr if wanted == _to_data_type(stored_type) else expr.cast(wanted), wanted)

    def to_class(self, value: TypedExpr, class_words: Collection[str] = ()) -> TypedExpr:
        """A label or a prediction. In untyped text, 1.0 is 1, and NA and its like are null unless they are classes."""
        own_name = self.log.find_column(value.name, self.source) if value.name else None
        is_untyped = value.kind == "untyped_text" or (own_name and self.source.columns[own_name].kind == "untyped_text")
        if not is_untyped:
            return value
        settings, expr = self.log.settings, value.expr
        class_names = {name.strip().lower() for name in (*settings.positive, *settings.negative, *class_words)}
        is_missing = expr.lower().is_in(word for word in MISSING_WORDS if word not in class_names)
        text = when(expr.matches(f"^-?[0-9]+{_ZERO_FRACTION}"), expr.remove_matches(_ZERO_FRACTION), expr)
        if value.kind == "untyped_text":
            text = self.expand_exponents(expr, text)
        return TypedExpr(when(~is_missing, text), "text")

    def expand_exponents(self, written: Expr, otherwise: Expr) -> Expr:
        """Text that is a whole number with an exponent, in plain digits. Any other text gives `otherwise`."""
        with_exponent = when(written.matches(_WITH_EXPONENT), written)
        if not self.list_values(with_exponent, limit=1):
            return otherwise
        number = with_exponent.cast("float64")
        whole = when(number.eq(number.floor()) & (number.abs() < 1e15), number)
        return whole.cast("integer").cast("text").coalesce(otherwise)

    # Questions about all the values of a text column.

    def list_values(self, value: Expr, *, limit: int) -> list[str]:
        """Up to `limit` of the distinct values that some text has in this source, in order and without null."""
        return self._list_distinct(self.source, value, limit, None)

    def list_values_of_each(self, values: Sequence[Expr], *, limit: int) -> list[list[Any]]:
        """`list_values` of several expressions, in one scan."""
        if not values:
            return []
        cache_key = "distinct of each", self.source, repr(values), limit
        return self.compute_once(
            cache_key, lambda: list(map(sorted, self.source.fetch_distinct_of_each(values, limit=limit)))
        )

    def sample_values(self, value: Expr, *, matching: str | None = None) -> list[str]:
        """The distinct values of some text in this source's first rows, or those of them that match a pattern."""
        sampled = value if matching is None else when(value.matches(matching), value)
        return self._list_distinct(self.source, sampled, SAMPLE_ROWS, SAMPLE_ROWS)

    def is_ever_true(self, condition: Expr) -> bool:
        """Whether some row of this source meets a condition. Where one does, the first rows nearly always show it."""
        found = when(condition, True)
        return bool(self.sample_values(found) or self.list_values(found, limit=1))

    def _list_distinct(self, source: Source, value: Expr, limit: int, max_rows: int | None) -> list[Any]:
        cache_key = "distinct", source, repr(value), limit, max_rows
        return self.compute_once(
            cache_key, lambda: sorted(source.fetch_distinct(value, limit=limit, max_rows=max_rows))
        )

    def reads_as(self, value: TypedExpr, kind: typing.Literal["number", "time"]) -> bool:
        """Whether a value is untyped text, all of which would read as a "number" or as a "time"."""
        test = are_numbers if kind == "number" else are_times
        return value.kind == "untyped_text" and self._infer(value, test, lambda text: test(text, self.log.settings))

    def holds_integers(self, value: TypedExpr) -> bool:
        """Whether a value is untyped text, all of which is integers or missing."""
        return value.kind == "untyped_text" and self._infer(value, are_integers, are_integers)

    def holds_only(self, value: TypedExpr, words: Collection[str]) -> bool:
        """Whether all of some text is one of these lower-case words, or missing."""
        is_other = ~VALUE.str.to_lowercase().is_in([*words, *MISSING_WORDS])

        def has_no_others(text: TextColumn) -> bool:
            return text.values.filter(is_other).head(1).collect().is_empty()

        return self._infer(value, frozenset(words), has_no_others)

    def _infer(self, value: TypedExpr, question: Hashable, infer: Callable[[TextColumn], _Inferred]) -> _Inferred:
        """The answer to a question about this source's values of some text."""
        cache_key = question, self.source, repr(value.expr)
        return self.compute_once(cache_key, lambda: infer(self._read_text_column(value)))

    def _infer_key_type(self, name: str) -> KeyType:
        """The type of a key's untyped text, from its values in every source."""
        untyped = [
            (source, own)
            for source, own in self.log.find_sources_with(name)
            if source.columns[own].kind == "untyped_text"
        ]

        def infer() -> KeyType:
            values = pl.concat([self._read_text_values(source, own) for source, own in untyped])
            return infer_key_type(
                TextColumn(values, name, self.source.origin), is_beside_integers=self._get_log_type(name) == "integer"
            )

        return self.compute_once(("key", *untyped), infer)

    def compute_once(self, cache_key: Hashable, compute: Callable[[], _Inferred]) -> _Inferred:
        answers = _INFERRED.setdefault(self.log, {})
        if cache_key not in answers:
            answers[cache_key] = compute()
        return cast(_Inferred, answers[cache_key])

    def _read_text_column(self, value: TypedExpr) -> TextColumn:
        expr = value.expr
        if isinstance(expr, Column):
            values = self._read_text_values(self.source, expr.name)
        else:
            values = self.source.fetch_values(expr.columns()).select(value=to_polars_expr(expr))
        name = value.name or ", ".join(sorted(expr.columns()))
        return TextColumn(values, name, self.source.origin, self.source.text_format.separator)

    def _read_text_values(self, source: Source, name: str) -> pl.LazyFrame:
        if not isinstance(source, FileSource) or not source.columns[name].is_partition:
            return source.fetch_values([name]).select(value=col(name).cast(pl.String))
        # A partition's values in files that the filter ruled out count too, so that no filter changes its type.
        values = {*source.get_partition_values(name), *self.log.partitions.get(name, ())}
        return pl.LazyFrame({"value": sorted(values - {None}, key=str)}, {"value": pl.String})

    # A column's types across the log.

    def _holds_bytes(self, name: str) -> bool:
        binary = [
            (source, own) for source, own in self.log.find_sources_with(name) if source.columns[own].kind == "binary"
        ]
        return self.compute_once(("bytes", *binary), lambda: any(holds_bytes(*pair) for pair in binary))

    def _has_long_numbers(self, name: str) -> bool:
        columns, log_type = self.log.find_sources_with(name), self._get_log_type(name)
        return self.compute_once(("long", *columns), lambda: any(has_long_numbers(*pair, log_type) for pair in columns))

    def _list_stored_types(self, name: str) -> set[ColumnType]:
        return {_get_stored_type(source.columns[own]) for source, own in self.log.find_sources_with(name)} - {"null"}

    def _get_log_type(self, name: str) -> ColumnType:
        """The log's type for a column, but with whole decimals as integers, which floats could not tell apart."""
        log_type = self.log.resolve_column_type(name)
        if log_type in ("decimal", "float64") and self._list_stored_types(name) <= _NO_FRACTION_TYPES:
            return "integer"
        return log_type


def _get_stored_type(stored: SourceColumn) -> ColumnType:
    is_whole_decimal = isinstance(stored.dtype, pl.Decimal) and not stored.dtype.scale
    return "integer" if is_whole_decimal else stored.kind


def _to_data_type(column_type: ColumnType) -> DataType:
    """The type in an expression of a column that is stored so."""
    match column_type:
        case "untyped_text" | "binary" | "null" | "unknown" | "other":
            return "text"
        case "decimal":
            return "float64"
    return column_type
