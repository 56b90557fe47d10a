"""A shard's columns as typed formulas, read as their use asks: as numbers, times, keys or classes."""

import math
import re
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import polars as pl

from fourfold.binding import text as spelling
from fourfold.binding.text.times import epoch_advice
from fourfold.errors import FourfoldError
from fourfold.inputs.log import Log
from fourfold.inputs.source import Column, Shard, Stored
from fourfold.ir.expressions import Formula, Kind, call, column, least, literal, null, when
from fourfold.ir.to_polars import col, expression

NUMBERS = ("integer", "float32", "float64")
TIMES = ("date", "timestamp", "instant")
TEXTS = ("text", "written")

_NAMED = re.compile(r"""\s*(?:"([^"]+)"|([^=<>!'"()]+?))\s*=(?!=)(.*\S.*)""", re.DOTALL)

_Finding = TypeVar("_Finding")
# Learning how text is spelled takes a pass over it, so each log remembers what was learned.
_FINDINGS: WeakKeyDictionary[Log, dict[Hashable, Any]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Typed:
    """A formula and its kind. `name` is the log's column, when the formula is nothing more than that."""

    formula: Formula
    kind: Stored
    name: str | None = None


def named_sql(text: str) -> tuple[str, str] | None:
    """The two sides of `name=SQL`."""
    found = _NAMED.fullmatch(text)
    return (found[1] or found[2], found[3].strip()) if found else None


@dataclass(frozen=True)
class Scope:
    log: Log
    shard: Shard

    def value(self, text: str, option: str) -> Typed:
        """What an option names: a column or, failing that, `name=SQL`."""
        if self.log.has(text) or (named := named_sql(text)) is None:
            return self.column(text, option)
        return self.computed(*named, option)

    def computed(self, name: str, sql: str, option: str) -> Typed:
        if sql in self.log.names:
            return self.column(sql, option)
        from fourfold.binding.sql_subset.parser import bound

        typed = bound(sql, self, option)
        if name in self.log.names and typed.formula.op == "literal":
            raise FourfoldError(
                f"{option} {name}={sql} would make {name!r} a constant. To compare, name the result, "
                f'as in "matches={name}={sql}"; to filter, use --where.'
            )
        return typed

    def column(self, name: str, option: str) -> Typed:
        log = self.log
        log.require(name, option)
        if self.shard.table is not None and not self.shard.columns:
            return Typed(column(name), "unknown", name)
        kind, own = self._kind(name), log.find(name, self.shard)
        common: Stored = "text" if kind == "binary" else "float64" if kind == "decimal" else kind
        if own is None or self.shard.columns[own].kind == "null":
            return Typed(literal(None) if common == "null" else null(_plain(common)), common)
        stored, value = self.shard.columns[own], column(own)
        if stored.kind == "binary":
            return Typed(call("decode", value), "text")
        if stored.kind == "decimal" and common == "integer":
            return Typed(value.cast("integer"), "integer")
        if stored.kind == "decimal":
            # Through text, which gives the nearest float in every engine.
            return Typed(value.cast("text").cast("float64"), "float64")
        if stored.dtype == pl.Float16:
            return Typed(_as_written(value.cast("float64")), "float64")
        # Text that is no number may still be a class, such as TRUE beside another file's 1.
        if stored.kind == "written" and common in NUMBERS and self.reads_as(Typed(value, "written", name), "number"):
            return self.number(Typed(value, "written", name), option)
        if stored.kind == "written" and common in TIMES:
            return self.time(Typed(value, "written", name), option)
        if common == "text" and stored.kind not in TEXTS:
            return Typed(value.cast("text"), "text")
        if common in NUMBERS and stored.kind == "boolean":
            return Typed(value.cast("integer"), "integer")
        return Typed(value, stored.kind, name)

    def number(self, typed: Typed, option: str) -> Typed:
        """An integer or a float of the column's own width, with NaN as null."""
        value = typed.formula
        if typed.kind in ("integer", "boolean", "null"):
            return typed if typed.kind == "integer" else Typed(value.cast("integer"), "integer")
        if typed.kind in TEXTS:
            text, settings = self.text(typed), self.log.settings
            return Typed(self._learned(typed, "number", lambda w: spelling.as_number(w, text, settings)), "float64")
        if typed.kind in TIMES:
            raise FourfoldError(f"{option} needs a number, but {typed.name or 'its value'!r} is a {typed.kind}.")
        if typed.kind == "unknown":
            return Typed(when(~call("is_nan", value.cast("float64")), value), "unknown")
        return typed if value.op in ("literal", "nan_to_null") else Typed(call("nan_to_null", value), typed.kind)

    def time(self, typed: Typed, option: str) -> Typed:
        if typed.kind in TEXTS:
            text, settings = self.text(typed), self.log.settings
            return Typed(*self._learned(typed, "time", lambda written: spelling.as_time(written, text, settings)))
        if typed.kind in ("null", "unknown"):
            return Typed(typed.formula.cast("timestamp"), "timestamp")
        if typed.kind not in TIMES:
            name = typed.name or "x"
            raise FourfoldError(
                f"{option} needs a date or a timestamp, but {name!r} holds {typed.kind} values. {epoch_advice(name)}"
            )
        return typed

    def local(self, typed: Typed, option: str) -> Typed:
        """A date, or a wall-clock time in the zone that was asked for."""
        time = self.time(typed, option)
        if time.kind != "instant":
            return time
        return Typed(call("local", time.formula, value=self.log.settings.timezone), "timestamp")

    def text(self, typed: Typed) -> Formula:
        """Text that string functions accept, which a dictionary column is not."""
        is_dictionary = typed.formula.op == "column" and self._dtype(typed) not in (None, pl.String)
        return typed.formula.cast("text") if is_dictionary or typed.kind not in TEXTS else typed.formula

    def key(self, typed: Typed, name: str | None = None) -> Typed:
        """A value to group by, of one kind in every shard. `name` is its column in the log, if it is one."""
        name, value = name or typed.name, typed.formula
        kinds = self._kinds(name) if name else set()
        if "written" in kinds and name is not None:
            return self._written_key(typed, name)
        if typed.kind == "instant" or (len(kinds) > 1 and typed.kind in TIMES):
            return Typed(self.local(typed, "--by").formula.cast("timestamp"), "timestamp")
        if typed.kind == "float32":  # Through text, so that 0.7 stays 0.7.
            return Typed(call("nan_to_null", value).cast("text").cast("float64"), "float64")
        if typed.kind == "float64" or (typed.kind == "integer" and kinds - {"integer", "boolean"}):
            return Typed(call("nan_to_null", value.cast("float64")), "float64")
        if typed.kind == "null":
            return Typed(null("text"), "text")
        return typed

    def _written_key(self, typed: Typed, name: str) -> Typed:
        """Text as written becomes integers or dates only if, all through the log, every value survives the trip."""
        holders = [(shard, own) for shard, own in self.log.holders(name) if shard.columns[own].kind == "written"]

        def read() -> Stored:
            values = pl.concat([self._values(shard, own) for shard, own in holders])
            return spelling.as_key(spelling.Written(values, name, self.shard.origin, None))

        kind = self._once(("key", *holders), read)
        typed_kind, own = self._kind(name), self.log.find(name, self.shard)
        if typed_kind in ("float32", "float64", "decimal", "timestamp", "instant"):
            is_narrow = typed.kind in ("integer", "written")
            wide = Typed(self.number(typed, "--by").formula.cast("float64"), "float64") if is_narrow else typed
            return self.key(Typed(wide.formula, wide.kind))
        common = _plain(kind if typed_kind in ("written", kind) else "text")
        if own is None:
            return Typed(null(common), common)
        stored = self.shard.columns[own].kind
        value = column(own) if stored == "written" else typed.formula
        if (stored, common) == ("written", "date"):
            return Typed(call("strptime", value, value="%Y-%m-%d").cast("date"), "date")
        return Typed(value if common == _plain(stored) else value.cast(common), common)

    def class_value(self, typed: Typed) -> Typed:
        """A label or prediction. Where it is text as written, the words for a missing value are null."""
        own = typed.name and self.log.find(typed.name, self.shard)
        if typed.kind != "written" and not (own and self.shard.columns[own].kind == "written"):
            return typed
        named = {value.strip().lower() for value in (*self.log.settings.positive, *self.log.settings.negative)}
        is_missing = call("lower", typed.formula).is_in(word for word in spelling.MISSING_WORDS if word not in named)
        is_whole = call("matches", typed.formula, value=r"^-?[0-9]+[.,]0+$")
        plain = when(is_whole, call("remove", typed.formula, value=r"[.,]0+$"), typed.formula)
        return Typed(when(~is_missing, plain), "text")

    def reads_as(self, typed: Typed, kind: str) -> bool:
        """Whether all of some text would read as a "number" or as a "time"."""
        test = spelling.is_number if kind == "number" else spelling.is_time
        return typed.kind == "written" and self._learned(typed, test, lambda written: test(written, self.log.settings))

    def is_whole(self, typed: Typed) -> bool:
        """Whether all of some text as written is integers, or missing."""
        return typed.kind == "written" and self._learned(typed, "whole", spelling.is_whole)

    def holds_only(self, typed: Typed, words: Collection[str]) -> bool:
        """Whether all of some text is one of these lower-case words, or missing."""
        strays = ~pl.col("value").str.to_lowercase().is_in([*words, *spelling.MISSING_WORDS])
        return self._learned(typed, frozenset(words), lambda w: w.values.filter(strays).head(1).collect().is_empty())

    def _once(self, question: Hashable, find: Callable[[], _Finding]) -> _Finding:
        findings = _FINDINGS.setdefault(self.log, {})
        if question not in findings:
            findings[question] = find()
        return cast(_Finding, findings[question])

    def _learned(self, typed: Typed, question: Hashable, find: Callable[[spelling.Written], _Finding]) -> _Finding:
        return self._once((question, self.shard, repr(typed.formula)), lambda: find(self._written(typed)))

    def _kinds(self, name: str) -> set[Stored]:
        return {_stored_kind(shard.columns[own]) for shard, own in self.log.holders(name)} - {"null"}

    def _kind(self, name: str) -> Stored:
        """The log's kind for a column, but with whole decimals as integers, which floats could not tell apart."""
        kind = self.log.kind(name)
        is_whole = kind in ("decimal", "float64") and self._kinds(name) <= {"integer", "boolean", "written"}
        return "integer" if is_whole else kind

    def _dtype(self, typed: Typed) -> pl.DataType | None:
        stored = self.shard.columns.get(typed.formula.value)
        return stored.dtype if stored else None

    def _values(self, shard: Shard, own: str) -> pl.LazyFrame:
        if shard.columns[own].path:
            return shard.lazy([own]).select(value=col(own).cast(pl.String))
        values = {*shard.partition_values(own), *self.log.partitions.get(own, ())}
        return pl.LazyFrame({"value": sorted(values - {None}, key=str)}, {"value": pl.String})

    def _written(self, typed: Typed) -> spelling.Written:
        if typed.formula.op == "column":
            values = self._values(self.shard, typed.formula.value)
        else:
            values = self.shard.lazy(typed.formula.columns()).select(value=expression(typed.formula))
        name = typed.name or ", ".join(sorted(typed.formula.columns()))
        return spelling.Written(values, name, self.shard.origin, self.shard.separator)


def _stored_kind(stored: Column) -> Stored:
    return "integer" if isinstance(stored.dtype, pl.Decimal) and not stored.dtype.scale else stored.kind


def _as_written(half: Formula) -> Formula:
    """A float16 as the number of three digits that it stands for, if any, so that its 0.9 passes a threshold of 0.9.

    SQL has no float16 to round a threshold to.
    """
    size = when((half.abs() > 1e-4) & (half.abs() < 1e3), half.abs())
    scale = call("round", call("power", 10.0, 2 - call("floor", call("log10", size))))
    short = call("round", half * scale) / scale
    exponent = call("floor", call("ln", when(size > 0, least(size, short.abs()))) / math.log(2) + 1e-9)
    return when((short - half).abs() < call("power", 2.0, exponent - 11), short, half)


def _plain(kind: Stored) -> Kind:
    match kind:
        case "written" | "binary" | "null" | "unknown" | "other":
            return "text"
        case "decimal":
            return "float64"
    return kind
