"""Keys against a log: checking them, their value on each row, and the groupings that a slicing makes of them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

from fourfold.binding.column_options import bind_named_sql
from fourfold.binding.resolver import ColumnResolver, TypedExpr
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import PREFIX
from fourfold.front_end import format_option
from fourfold.inputs.categories import read_ordered_categories
from fourfold.inputs.log import Log
from fourfold.ir.expressions import Expr, case, column, literal, to_float32
from fourfold.options.keys import KeyInput, KeySpec, NamedSql, PeriodUnit, parse_keys
from fourfold.options.table import Slicing

MAX_CUBE_KEYS = 10
MAX_KEYS = 30
# Each is a branch of the expression that sorts them.
MAX_ORDERED_CATEGORIES = 1000
OVERALL = "overall"

# Each grouping's keys, by its name in the column `slice`.
Groupings = dict[str, tuple[str, ...]]


def resolve_keys(keys: Iterable[KeyInput], log: Log) -> tuple[KeySpec, ...]:
    """Parse keys against a log's columns, and check that those exist."""
    parsed = parse_keys(keys, log)
    require_key_columns(parsed, log)
    check_keys(parsed)
    return parsed


def require_key_columns(keys: Iterable[KeySpec], log: Log) -> None:
    for key in keys:
        if not key.is_sql:
            log.require_column(key.source, key.option)


def add_category_orders(keys: Iterable[KeySpec], log: Log) -> tuple[KeySpec, ...]:
    """Give each key that is a column of ordered categories their order, unless that is the order of their text."""
    ordered = []
    for key in keys:
        is_column = not key.period and not key.edges and log.has_column(key.source)
        columns = log.find_sources_with(key.source) if is_column else []
        order = list(dict.fromkeys(name for source, own in columns for name in read_ordered_categories(source, own)))
        has_own_order = order != sorted(order) and len(order) <= MAX_ORDERED_CATEGORIES
        ordered.append(replace(key, order=tuple(order)) if has_own_order else key)
    return tuple(ordered)


def check_keys(keys: Sequence[KeySpec]) -> None:
    """Refuse too many keys, and names that are reserved or that two keys share."""
    if len(keys) > MAX_KEYS:
        raise FourfoldError(f"{format_option('by')} takes at most {MAX_KEYS} keys, not {len(keys)}.", option="by")
    names = [key.name for key in keys]
    for key in keys:
        if key.name.startswith(PREFIX):
            raise key_name_error(key, f"starts with {PREFIX}")
        if names.count(key.name) > 1:
            raise key_name_error(key, "is taken by another key")


def key_name_error(key: KeySpec, problem: str) -> FourfoldError:
    if key.source.startswith(PREFIX) and key.is_sql:  # It was given as a Polars expression.
        message = f"The key's name {key.name!r} {problem}. Rename it, as in .alias('my_{key.name}')."
        return FourfoldError(message, option=key.option, value=key.name)
    needs_quotes = not key.is_sql and not re.fullmatch(r"\w+", key.source)
    renamed = replace(key, name=f"my_{key.name}", source=f'"{key.source}"' if needs_quotes else key.source, is_sql=True)
    return FourfoldError(
        f"The key's name {key.name!r} {problem}. Rename it, as in {format_option(key.option, renamed.text)}.",
        option=key.option,
        value=key.name,
    )


def bind_key(key: KeySpec, resolver: ColumnResolver) -> TypedExpr:
    """The key's value on each row. A bin is its number here, and `name_bins` names it once the rows are counted."""
    if key.is_sql:
        value = bind_named_sql(resolver, NamedSql(key.name, key.source), key.option)
    else:
        value = resolver.resolve_column(key.source, key.option)
    if key.period:
        return _truncate_to_period(resolver.to_local_time(value, key.option), key, key.period)
    if key.edges:
        return _number_bins(resolver.to_number(value, key.option), key)
    is_log_column = resolver.log.has_column(key.source) and value.kind != "unknown"
    if is_log_column and (exact := resolver.keep_all_digits(value, key.source)) is not value:
        return exact
    return resolver.to_key(value, key.source if is_log_column else None)


def _truncate_to_period(time: TypedExpr, key: KeySpec, unit: PeriodUnit) -> TypedExpr:
    if unit == "day":
        return TypedExpr(time.expr if time.kind == "date" else time.expr.cast("date"), "date")
    if unit == "hour" and time.kind == "date":
        raise FourfoldError(
            f"{format_option(key.option, f'{key.source}:hour')} is of dates, which have no hours. "
            "Use day, week or month.",
            option=key.option,
            value=key.text,
        )
    start = time.expr.truncate(unit)
    if unit == "hour":
        return TypedExpr(start.cast("timestamp"), "timestamp")
    return TypedExpr(start.cast("date"), "date")


def _number_bins(number: TypedExpr, key: KeySpec) -> TypedExpr:
    edges = tuple(map(to_float32, key.edges)) if number.kind == "float32" else key.edges
    if len(set(edges)) < len(edges):
        message = f"The bin edges of {key.source} are too close to tell apart in float32."
        raise FourfoldError(message, option=key.option, value=key.text)
    return TypedExpr(number.expr.cast("float64").bin_index(edges), "integer")


def name_bins(key: KeySpec, number: Expr) -> Expr:
    """A bin's name, such as `[18, 40)`, from its number."""
    return case(*((number.eq(index), name) for index, name in enumerate(key.bin_names)))


def key_sort_order(key: KeySpec) -> Expr:
    """What to sort a result's key by. Bins sort by their edges, and ordered categories by their order."""
    value = column(key.name)
    if key.order:
        # A value that is not among them, as from another file or tally, comes after them by its text.
        text = value.cast("text")
        places = ((text.eq(name), f"{index:04}") for index, name in enumerate(key.order))
        return case(*places, otherwise=literal("z").concat(text))
    if not key.edges:
        return value
    return case(*((value.eq(name), index) for index, name in enumerate(key.bin_names)))


def format_grouping(keys: Sequence[str]) -> str:
    """A grouping's name in the column `slice`."""
    return ",".join(keys) or OVERALL


def expand_slicing(keys: Sequence[str], slicing: Slicing) -> Groupings:
    """The groupings that a slicing makes of the keys, as SQL's GROUPING SETS would list them."""
    if slicing == "cube" and len(keys) > MAX_CUBE_KEYS:
        raise FourfoldError(
            f"A cube takes at most {MAX_CUBE_KEYS} keys, not {len(keys)}. Use fewer, or "
            f"{format_option('slicing', 'each')} or pairs.",
            option="slicing",
            value=slicing,
        )
    if slicing == "cross":
        key_sets = [tuple(keys)]
    elif slicing == "rollup":
        key_sets = [tuple(keys[:size]) for size in range(len(keys) + 1)]
    else:
        largest = {"each": 1, "pairs": 2, "cube": len(keys)}[slicing]
        key_sets = [chosen for size in range(largest + 1) for chosen in combinations(keys, size)]
    groupings = {format_grouping(chosen): chosen for chosen in key_sets}
    if len(groupings) < len(key_sets):
        message = f"Two groupings would share a name. Rename the key {OVERALL!r}, or keys with commas."
        raise FourfoldError(message, option="by")
    return groupings


def list_finest_groupings(groupings: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """The groupings from which all the others can be summed."""
    distinct = {frozenset(keys): keys for keys in groupings}
    return [keys for key_set, keys in distinct.items() if not any(key_set < other for other in distinct)]
