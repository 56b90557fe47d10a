"""The compiler from expressions to Polars expressions, and from queries to lazy frames."""

import operator
import re
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import polars as pl

from fourfold.ir.expressions import (
    OUTER_QUOTES,
    AddSeconds,
    Arithmetic,
    ArithmeticOp,
    BinIndex,
    Call,
    Case,
    Cast,
    Column,
    Compare,
    CompareOp,
    DataType,
    Expr,
    Extract,
    Field,
    FindItems,
    Float32Literal,
    IsIn,
    Item,
    JoinItems,
    JsonValue,
    Like,
    Literal,
    MapValue,
    Matches,
    Op,
    RaiseError,
    RemoveMatches,
    Replace,
    Shared,
    Strptime,
    TimeUnit,
    ToLocalTime,
    Truncate,
    TryCast,
    Unary,
    format_json_path,
)
from fourfold.ir.queries import Explode, Filter, Frame, Group, GroupSets, Join, Order, Query, Select, Union

_Frame = TypeVar("_Frame", pl.DataFrame, pl.LazyFrame)
_JoinKind: TypeAlias = typing.Literal["inner", "left", "full", "semi", "anti"]

DTYPES: dict[DataType, pl.DataType] = {
    "boolean": pl.Boolean(),
    "integer": pl.Int64(),
    "float32": pl.Float32(),
    "float64": pl.Float64(),
    "text": pl.String(),
    "date": pl.Date(),
    "timestamp": pl.Datetime("us"),
    "instant": pl.Datetime("us", "UTC"),
}
_DURATIONS: dict[TimeUnit, str] = {
    "year": "1y",
    "quarter": "1q",
    "month": "1mo",
    "week": "1w",
    "day": "1d",
    "hour": "1h",
    "minute": "1m",
}


def col(name: str) -> pl.Expr:
    """Select a column by its exact name. `pl.col` would take `*` and `^a.*$` for patterns."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return pl.col(f"^{pl.escape_regex(name)}$") if is_pattern else pl.col(name)


def cols(names: Iterable[str]) -> list[pl.Expr]:
    return [col(name) for name in names]


def join_nulls_equal(left: _Frame, right: _Frame, on: Sequence[str], how: _JoinKind = "left") -> _Frame:
    """Join on columns of any name, with null equal to null. A full join merges the two frames' keys."""
    # Polars would take a key such as `*` for a pattern, so the keys are renamed for the join.
    aliases = {name: f"ff_on{index}" for index, name in enumerate(on)}
    keys = list(aliases.values())
    joined = left.rename(aliases).join(right.rename(aliases), keys, how, nulls_equal=True, coalesce=True)
    return joined.rename({alias: name for name, alias in aliases.items()})


# Expressions

# These serve printed SQL, which may have to ask the database for a column's type. Polars always knows the types.
# And it has no hash that stays the same from release to release.
UNSUPPORTED = frozenset({Op.IS_FLOAT32, Op.IS_INSTANT, Op.IS_COLLATED, Op.MD5})

_FUNCTIONS: dict[Op | ArithmeticOp | CompareOp, Callable[..., pl.Expr]] = {
    ArithmeticOp.ADD: operator.add,
    ArithmeticOp.SUBTRACT: operator.sub,
    ArithmeticOp.MULTIPLY: operator.mul,
    ArithmeticOp.DIVIDE: lambda a, b: a / pl.when(b != 0).then(b),
    # Polars' % and // round toward minus infinity, and SQL's toward zero.
    ArithmeticOp.MODULO: lambda a, b: a.abs() % pl.when(b != 0).then(b.abs()) * a.sign(),
    Op.QUOTIENT: lambda a, b: a.abs() // pl.when(b != 0).then(b.abs()) * a.sign() * b.sign(),
    CompareOp.EQ: operator.eq,
    CompareOp.NE: operator.ne,
    CompareOp.LT: operator.lt,
    CompareOp.LE: operator.le,
    CompareOp.GT: operator.gt,
    CompareOp.GE: operator.ge,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.NOT: pl.Expr.not_,
    Op.EQ_MISSING: pl.Expr.eq_missing,
    Op.IS_NULL: pl.Expr.is_null,
    Op.IS_NOT_NULL: pl.Expr.is_not_null,
    Op.IS_NAN: pl.Expr.is_nan,
    Op.NAN_TO_NULL: lambda a: a.fill_nan(None),
    Op.COALESCE: pl.coalesce,
    Op.LEAST: pl.min_horizontal,
    Op.GREATEST: pl.max_horizontal,
    Op.NEGATE: operator.neg,
    Op.SQUARED: lambda a: a.pow(2),
    Op.SQRT: pl.Expr.sqrt,
    Op.LN: pl.Expr.log,
    Op.LOG10: pl.Expr.log10,
    Op.EXP: pl.Expr.exp,
    Op.POW: pl.Expr.pow,
    Op.ABS: pl.Expr.abs,
    Op.FLOOR: pl.Expr.floor,
    Op.CEIL: pl.Expr.ceil,
    Op.ROUND: lambda a: a.round(mode="half_away_from_zero"),
    Op.LOWER: lambda a: a.str.to_lowercase(),
    Op.UPPER: lambda a: a.str.to_uppercase(),
    Op.TRIM: lambda a: a.str.strip_chars(" "),
    Op.LENGTH: lambda a: a.str.len_chars().cast(pl.Int64),
    Op.CONCAT: pl.concat_str,
    Op.SUBSTRING: lambda a, start, length: a.str.slice(start - 1, length),
    Op.DECODE: lambda a: a.cast(pl.String),
    Op.HASH_BUCKET: lambda a, count: a.hash() % count.cast(pl.UInt64),
    Op.HEX: lambda a: a.bin.encode("hex"),
    Op.FROM_EPOCH_MICROS: lambda a: a.cast(DTYPES["instant"]),
    Op.MAKE_LIST: pl.concat_list,
    Op.TEXT_ITEMS: lambda a: a.cast(pl.List(pl.String)).list.drop_nulls(),
    Op.LIST_LENGTH: lambda a: a.list.len().cast(pl.Int64),
    Op.LIST_CONTAINS: lambda a, item: a.list.contains(item),
    Op.LIST_INTERSECT: lambda a, b: a.list.set_intersection(b),
    Op.LIST_EXCEPT: lambda a, b: a.list.set_difference(b),
    Op.COLLATE_BINARY: lambda a: a,
    Op.LIST_SORT: lambda a: a.list.sort(),
    Op.COUNT_ROWS: lambda: pl.len().cast(pl.Int64),
    Op.SUM: pl.Expr.sum,
    Op.SUM_WHERE: lambda a, condition: pl.when(condition).then(a).otherwise(0).sum(),
    Op.MIN: pl.Expr.min,
    Op.MAX: pl.Expr.max,
    Op.SUM_OVER: lambda a, *partition: a.sum().over(partition) if partition else a.sum(),
    Op.MAX_OVER: lambda a, *partition: a.max().over(partition) if partition else a.max(),
    Op.CUMSUM_OVER: lambda a, by, *partition: a.cum_sum().over(partition or None, order_by=by, descending=True),
}


def to_polars_expr(expr: Expr, columns: Mapping[str, pl.Expr] | None = None) -> pl.Expr:
    """Compile an expression. `columns` gives Polars expressions to use in place of the columns that it names."""
    if isinstance(expr, Column):
        return columns[expr.name] if columns and expr.name in columns else col(expr.name)
    args = [to_polars_expr(arg, columns) for arg in expr.args]
    match expr:
        case Literal():
            return pl.lit(expr.value)
        case Arithmetic():
            return _compile_arithmetic(expr, *args)
        case Call(Op.SUM_WHERE, (Literal(int(1)), _)):  # With many groups, booleans take far less memory to sum.
            return args[1].sum().cast(pl.Int64)
        case Call() | Compare() if expr.op not in UNSUPPORTED:
            return _FUNCTIONS[expr.op](*args)
        case Case():
            return _compile_case(args)
        case Unary():
            return _compile_unary(expr, *args)
        case Float32Literal():
            return pl.lit(expr.value, pl.Float32)
        case RaiseError():
            return pl.lit(float("nan"))
    raise TypeError(f"Polars cannot compute {expr}")


def _compile_arithmetic(node: Arithmetic, left: pl.Expr, right: pl.Expr) -> pl.Expr:
    function = _FUNCTIONS[node.op]
    if node.op is ArithmeticOp.DIVIDE and not node.right.columns():
        # Polars multiplies by a constant divisor's reciprocal, which makes 3 / 10 differ from 0.3. Adding a column of
        # zeros prevents that.
        return function(left, right + left.is_null().cast(pl.UInt8))
    if node.checks_overflow and node.op in (ArithmeticOp.ADD, ArithmeticOp.SUBTRACT, ArithmeticOp.MULTIPLY):
        # Polars wraps around on overflow. The cast back to 64 bits raises, as SQL does.
        return function(left.cast(pl.Int128), right.cast(pl.Int128)).cast(pl.Int64)
    return function(left, right)


def _compile_case(args: Sequence[pl.Expr]) -> pl.Expr:
    chain: Any = pl  # Each link of a when/then chain has a type of its own.
    for condition, value in zip(args[:-1:2], args[1::2], strict=True):
        chain = chain.when(condition).then(value)
    result: pl.Expr = chain.otherwise(args[-1])
    return result


def _compile_unary(node: Unary, arg: pl.Expr) -> pl.Expr:
    match node:
        case Shared():
            return arg
        case Cast():
            return arg.cast(DTYPES[node.to])
        case TryCast():
            return arg.cast(DTYPES[node.to], strict=False)
        case IsIn(values=(str() as text,)):
            return arg == text  # This is three times as fast as a lookup in a set.
        case IsIn():
            return arg.is_in(list(node.values))
        case BinIndex():
            return arg.bin_intervals(node.edges, labels=False)
        case Like():
            return arg.str.contains(_like_to_regex(node.pattern))
        case Matches():
            return arg.str.contains(node.pattern)
        case RemoveMatches():
            return arg.str.replace_all(node.pattern, "")
        case Replace():
            return arg.str.replace_all(node.old, node.new, literal=True)
        case Item():
            return arg.list.get(node.position - 1, null_on_oob=True)
        case Field():
            return arg.struct.field(node.name)
        case MapValue():
            return arg.map.get(pl.lit(node.key))
        case JsonValue():
            return arg.str.json_path_match(format_json_path(node.path))
        case JoinItems():
            return arg.list.join(node.separator)
        case FindItems():
            pattern = f"{node.pattern}|{node.fallback}" if node.fallback else node.pattern
            return arg.str.extract_all(pattern).list.eval(pl.element().str.replace_all(OUTER_QUOTES, ""))
        case Strptime():
            # Polars reads a fraction of any length as `%.f`, which other engines write as `.%f`.
            polars_format = re.sub(r"\.%f", "%.f", node.format).replace("%z", "%#z")
            return arg.str.to_datetime(polars_format, time_unit="us", strict=False)
        case ToLocalTime():
            return arg.dt.convert_time_zone(node.zone).dt.replace_time_zone(None)
        case AddSeconds():
            return arg + pl.duration(seconds=node.seconds)
        case Truncate():
            return arg.dt.truncate(_DURATIONS[node.unit])
        case Extract():
            field: pl.Expr = getattr(arg.dt, "weekday" if node.field == "isodow" else node.field)()
            return field.cast(pl.Int64)
    raise TypeError(f"Polars cannot compute {node}")


def _like_to_regex(pattern: str) -> str:
    wildcards = {"%": ".*", "_": "."}
    return "(?s)^" + "".join(wildcards.get(char) or pl.escape_regex(char) for char in pattern) + "$"


# Queries


def from_frame(frame: pl.DataFrame) -> Frame:
    return Frame(frame.lazy())


def collect(query: Query, *, is_large: bool = False) -> pl.DataFrame:
    """Run a query on tables that are already in memory."""
    # Streaming costs more to start, and groups and sorts a large table several times faster.
    return to_lazy_frame(query).collect(engine="streaming" if is_large else "in-memory")


def to_lazy_frame(query: Query) -> pl.LazyFrame:
    match query:
        case Frame(frame):
            return frame
        case Select(source, columns):
            # `select` alone would give one row where every column is a constant.
            return to_lazy_frame(source).with_columns(_compile_columns(columns)).select(cols(columns))
        case Filter(source, condition):
            return _compile_filter(to_lazy_frame(source), condition)
        case Explode(source, name):
            return to_lazy_frame(source).explode(name, empty_as_null=False, keep_nulls=False)
        case Group(source, keys, aggregates):
            return _aggregate(to_lazy_frame(source), keys, aggregates)
        case GroupSets():
            return _compile_group_sets(query)
        case Join():
            return _compile_join(query)
        case Union(parts):
            return pl.concat([to_lazy_frame(part) for part in parts], how="vertical_relaxed")
        case Order():
            return _compile_order(query)
    raise TypeError(f"Polars cannot run a {type(query).__name__}")


def _compile_columns(columns: Mapping[str, Expr]) -> list[pl.Expr]:
    return [to_polars_expr(expr).alias(name) for name, expr in columns.items()]


def _compile_filter(frame: pl.LazyFrame, condition: Expr) -> pl.LazyFrame:
    """A Parquet scan tries a filter on "" in place of null, so a strict cast of text would fail there.

    Text is cast only once all its values are known to fit, so a lenient cast gives the same.
    """

    def relax_cast(node: Expr) -> Expr | None:
        match node:
            case Cast(Column(name) | RemoveMatches(Column(name)) as text, "integer" | "float64" as to):
                return text.try_cast(to) if frame.collect_schema()[name] == pl.String else None
        return None

    return frame.filter(to_polars_expr(condition.substitute(relax_cast)))


def _aggregate(frame: pl.LazyFrame, keys: Sequence[str], aggregates: Mapping[str, Expr]) -> pl.LazyFrame:
    columns = _compile_columns(aggregates)
    return frame.group_by(cols(keys)).agg(columns) if keys else frame.select(columns)


def _compile_group_sets(query: GroupSets) -> pl.LazyFrame:
    source = to_lazy_frame(query.source)
    groupings = [
        _aggregate(source, keys, query.sums).with_columns(pl.lit(name).alias(query.tag))
        for name, keys in query.sets.items()
    ]
    return pl.concat(groupings, how="diagonal").select(cols(query.names))


def _compile_join(query: Join) -> pl.LazyFrame:
    left, right = to_lazy_frame(query.left), to_lazy_frame(query.right)
    if query.on:
        return join_nulls_equal(left, right, query.on, query.how)
    if query.how == "inner":
        return left.join(right, how="cross")
    # Join on a constant, since a cross join with no rows on the right would lose those on the left.
    return left.with_columns(ff_on=0).join(right.with_columns(ff_on=0), "ff_on", "left").drop("ff_on")


def _compile_order(query: Order) -> pl.LazyFrame:
    frame = to_lazy_frame(query.source)
    if query.by:
        keys = [to_polars_expr(key) for key, _ in query.by]
        descending = [is_descending for _, is_descending in query.by]
        frame = frame.sort(keys, descending=descending, nulls_last=True)
    return frame if query.top is None else frame.head(query.top)
