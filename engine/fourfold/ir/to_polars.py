"""Formulas as Polars expressions, and queries as lazy frames."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import polars as pl

from fourfold.ir.expressions import Formula, Kind
from fourfold.ir.queries import Filter, Frame, Group, GroupSets, Join, Order, Query, Select, Union

DTYPES: dict[Kind, pl.DataType] = {
    "boolean": pl.Boolean(),
    "integer": pl.Int64(),
    "float32": pl.Float32(),
    "float64": pl.Float64(),
    "text": pl.String(),
    "date": pl.Date(),
    "timestamp": pl.Datetime("us"),
    "instant": pl.Datetime("us", "UTC"),
}
_PERIODS = {"hour": "1h", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y", "minute": "1m", "day": "1d"}


def col(name: str) -> pl.Expr:
    """A column by its exact name: `pl.col` alone would take `*` and `^a.*$` for patterns."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return pl.col(f"^{pl.escape_regex(name)}$") if is_pattern else pl.col(name)


def cols(names: Iterable[str]) -> list[pl.Expr]:
    return [col(name) for name in names]


def _case(*args: pl.Expr) -> pl.Expr:
    chain: Any = pl
    for condition, value in zip(args[:-1:2], args[1::2], strict=True):
        chain = chain.when(condition).then(value)
    result: pl.Expr = chain.otherwise(args[-1])
    return result


def _running(value: pl.Expr, down: pl.Expr, *over: pl.Expr) -> pl.Expr:
    return value.cum_sum().over(over or None, order_by=down, descending=True)


def _like(pattern: str, text: pl.Expr) -> pl.Expr:
    wildcards = {"%": ".*", "_": "."}
    return text.str.contains("(?s)^" + "".join(wildcards.get(ch) or pl.escape_regex(ch) for ch in pattern) + "$")


def _strptime(form: str, text: pl.Expr) -> pl.Expr:
    # Polars reads a fraction of any length as `%.f`, which other engines spell `.%f`.
    return text.str.to_datetime(re.sub(r"\.%f", "%.f", form).replace("%z", "%#z"), time_unit="us", strict=False)


_OPERATIONS: dict[str, Callable[..., pl.Expr]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": lambda a, b: a / pl.when(b != 0).then(b),
    "modulo": lambda a, b: a.abs() % pl.when(b != 0).then(b.abs()) * a.sign(),
    "quotient": lambda a, b: a.abs() // pl.when(b != 0).then(b.abs()) * a.sign() * b.sign(),
    "negate": operator.neg,
    "and": operator.and_,
    "or": operator.or_,
    "not": pl.Expr.not_,
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "same": pl.Expr.eq_missing,
    "is_null": pl.Expr.is_null,
    "is_not_null": pl.Expr.is_not_null,
    "is_nan": pl.Expr.is_nan,
    "nan_to_null": lambda a: a.fill_nan(None),
    "case": _case,
    "coalesce": pl.coalesce,
    "least": pl.min_horizontal,
    "greatest": pl.max_horizontal,
    "square": lambda a: a.pow(2),
    "sqrt": pl.Expr.sqrt,
    "ln": pl.Expr.log,
    "log10": pl.Expr.log10,
    "exp": pl.Expr.exp,
    "power": pl.Expr.pow,
    "abs": pl.Expr.abs,
    "floor": pl.Expr.floor,
    "ceil": pl.Expr.ceil,
    "round": lambda a: a.round(mode="half_away_from_zero"),
    "lower": lambda a: a.str.to_lowercase(),
    "upper": lambda a: a.str.to_uppercase(),
    "trim": lambda a: a.str.strip_chars(" "),
    "length": lambda a: a.str.len_chars().cast(pl.Int64),
    "concat": pl.concat_str,
    "substring": lambda a, start, length: a.str.slice(start - 1, length),
    "decode": lambda a: a.cast(pl.String),
    "epoch_micros": lambda a: a.cast(DTYPES["instant"]),
    "count": lambda: pl.len().cast(pl.Int64),
    "sum": pl.Expr.sum,
    "sum_where": lambda a, condition: pl.when(condition).then(a).otherwise(0).sum(),
    "min": pl.Expr.min,
    "max": pl.Expr.max,
    "total": lambda a, *over: a.sum().over(over) if over else a.sum(),
    "highest": lambda a, *over: a.max().over(over) if over else a.max(),
    "running": _running,
}

# These take the formula's `value` first.
_OPERATIONS_WITH_SETTING: dict[str, Callable[..., pl.Expr]] = {
    "column": col,
    "literal": pl.lit,
    "float32": lambda number: pl.lit(number, pl.Float32),
    # An expression cannot raise, so whoever sums this value looks for the NaN.
    "invalid": lambda _message: pl.lit(float("nan")),
    "cast": lambda kind, a: a.cast(DTYPES[kind]),
    "try_cast": lambda kind, a: a.cast(DTYPES[kind], strict=False),
    "in": lambda values, a: a.is_in(list(values)),
    "like": _like,
    "matches": lambda pattern, a: a.str.contains(pattern),
    "replace": lambda pair, a: a.str.replace_all(*pair, literal=True),
    "remove": lambda pattern, a: a.str.replace_all(pattern, ""),
    "strptime": _strptime,
    "local": lambda zone, a: a.dt.convert_time_zone(zone).dt.replace_time_zone(None),
    "shift": lambda seconds, a: a + pl.duration(seconds=seconds),
    "truncate": lambda period, a: a.dt.truncate(_PERIODS[period]),
    "part": lambda part, a: getattr(a.dt, "weekday" if part == "isodow" else part)().cast(pl.Int64),
    "bin": lambda edges, a: a.bin_intervals(edges, labels=False),
}


def expression(formula: Formula, columns: Mapping[str, pl.Expr] | None = None) -> pl.Expr:
    """The formula in Polars. `columns` stand in for the columns that they name."""
    if formula.op == "column" and columns and formula.value in columns:
        return columns[formula.value]
    args = [expression(arg, columns) for arg in formula.args]
    if formula.op == "divide" and not formula.args[1].columns():
        # Polars multiplies by a constant divisor's reciprocal, which makes 3 / 10 differ from 0.3.
        args[1] = args[1] + args[0].is_null().cast(pl.UInt8)  # Adds 0, and makes it a column.
    if formula.op in ("add", "subtract", "multiply") and formula.value == "integer":
        # Polars would wrap round where SQL raises.
        return _OPERATIONS[formula.op](*(arg.cast(pl.Int128) for arg in args)).cast(pl.Int64)
    if formula.op in _OPERATIONS_WITH_SETTING:
        return _OPERATIONS_WITH_SETTING[formula.op](formula.value, *args)
    return _OPERATIONS[formula.op](*args)


def _named(formulas: Mapping[str, Formula]) -> list[pl.Expr]:
    return [expression(formula).alias(name) for name, formula in formulas.items()]


def _grouped(frame: pl.LazyFrame, keys: tuple[str, ...], sums: Mapping[str, Formula]) -> pl.LazyFrame:
    return frame.group_by(cols(keys)).agg(_named(sums)) if keys else frame.select(_named(sums))


def lazy(query: Query) -> pl.LazyFrame:
    match query:
        case Frame(frame):
            return frame
        case Select(source, columns):
            # `select` alone would give one row where every column is a constant.
            return lazy(source).with_columns(_named(columns)).select(cols(columns))
        case Filter(source, condition):
            return lazy(source).filter(expression(condition))
        case Group(source, keys, sums):
            return _grouped(lazy(source), keys, sums)
        case GroupSets(source, tag, sets, sums):
            frame = lazy(source)
            parts = [_grouped(frame, keys, sums).with_columns(pl.lit(name).alias(tag)) for name, keys in sets.items()]
            return pl.concat(parts, how="diagonal").select(cols(query.names))
        case Join(left, right, (), "left"):
            # On a constant, since a cross join with no rows on the right would lose those on the left.
            sides = [lazy(side).with_columns(ff_on=0) for side in (left, right)]
            return sides[0].join(sides[1], "ff_on", "left").drop("ff_on")
        case Join(left, right, (), _):
            return lazy(left).join(lazy(right), how="cross")
        case Join(left, right, on, how):
            # Join keys cannot be patterns, so they go by other names.
            plain = {name: f"ff_on{index}" for index, name in enumerate(on)}
            joined = (
                lazy(left).rename(plain).join(lazy(right).rename(plain), list(plain.values()), how, nulls_equal=True)
            )
            return joined.rename({alias: name for name, alias in plain.items()})
        case Union(parts):
            return pl.concat([lazy(part) for part in parts], how="vertical_relaxed")
        case Order(source, by, top):
            frame = lazy(source)
            if by:
                frame = frame.sort([expression(f) for f, _ in by], descending=[down for _, down in by], nulls_last=True)
            return frame if top is None else frame.head(top)
    raise TypeError(f"Polars cannot run a {type(query).__name__}")


def table(frame: pl.DataFrame) -> Frame:
    return Frame(frame.lazy())


def collect(query: Query, *, is_large: bool = False) -> pl.DataFrame:
    """Run a query on tables that are already in memory."""
    # Streaming costs more to start, and groups and sorts a large table several times faster.
    return lazy(query).collect(engine="streaming" if is_large else "in-memory")
