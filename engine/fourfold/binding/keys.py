"""Keys and slicings: what `by` may say, and which groupings of the keys a result holds."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise

from fourfold.binding.resolver import Scope, Typed, named_sql
from fourfold.errors import FourfoldError, nearest
from fourfold.formulas.columns import PREFIX
from fourfold.inputs.log import Log
from fourfold.ir.expressions import Formula, call, case, column, to_float32
from fourfold.options.settings import split_list
from fourfold.options.table import Slicing

PERIODS = ("hour", "day", "week", "month")
MAX_CUBE_KEYS = 10
MAX_KEYS = 30
MAX_BINS = 1000
OVERALL = "overall"

# Each grouping's keys, by its name in the column `slice`.
Groupings = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Key:
    """`source` is a column, or SQL. It is cut into a `period`, or into bins at `edges`, or taken as it is."""

    name: str
    source: str
    is_sql: bool = False
    period: str | None = None
    edges: tuple[float, ...] = ()

    def bound(self, scope: Scope) -> Typed:
        """The key's value on each row. A bin is its number here, and gets its name once the rows are counted."""
        option = "--by"
        typed = scope.computed(self.name, self.source, option) if self.is_sql else scope.column(self.source, option)
        if self.period:
            option = f"{option} {self.source}:{self.period}"
            return _bucket(scope.local(typed, option), self.period, option)
        if self.edges:
            number = scope.number(typed, f"{option} {self.spelling:.100}")
            edges = tuple(map(to_float32, self.edges)) if number.kind == "float32" else self.edges
            if len(set(edges)) < len(edges):
                raise FourfoldError(f"The bin edges of {self.source} are too close to tell apart in float32.")
            return Typed(call("bin", number.formula.cast("float64"), value=edges), "integer")
        name = self.source if scope.log.has(self.source) and typed.kind != "unknown" else None
        return scope.key(typed, name)

    @property
    def spelling(self) -> str:
        """The key as `by` takes it."""
        cut = self.period or "/".join(repr(edge).removesuffix(".0") for edge in self.edges)
        return (f"{self.name}=" if self.is_sql else "") + self.source + (cut and f":{cut}")

    @property
    def bin_names(self) -> list[str]:
        ends = [repr(edge).removesuffix(".0") for edge in (-math.inf, *self.edges, math.inf)]
        return [f"[{low}, {high})" for low, high in pairwise(ends)]

    def named_bins(self, number: Formula) -> Formula:
        return case(*((number.eq(index), name) for index, name in enumerate(self.bin_names)))

    def order(self) -> Formula:
        value = column(self.name)
        return case(*((value.eq(name), index) for index, name in enumerate(self.bin_names))) if self.edges else value


def _bucket(time: Typed, period: str, option: str) -> Typed:
    if period == "day":
        return Typed(time.formula if time.kind == "date" else time.formula.cast("date"), "date")
    if period == "hour" and time.kind == "date":
        raise FourfoldError(f"{option} cuts dates, which have no hours. Use day, week or month.")
    start = call("truncate", time.formula, value=period)
    return Typed(start.cast("timestamp"), "timestamp") if period == "hour" else Typed(start.cast("date"), "date")


def listed(texts: Sequence[str], log: Log) -> list[str]:
    """The items of a repeatable option that takes comma lists. A column whose name has a comma wins."""
    return [item for text in texts for item in ([text] if text in log.names else split_list(text))]


def parse_keys(by: Sequence[str], log: Log) -> tuple[Key, ...]:
    keys = tuple(dict.fromkeys(parse_key(text, log) for text in listed(by, log)))
    if len(keys) > MAX_KEYS:
        raise FourfoldError(f"--by takes at most {MAX_KEYS} keys, not {len(keys)}.")
    for key in keys:
        if key.name.startswith(PREFIX) or sum(other.name == key.name for other in keys) > 1:
            raise clash(key, "is taken by another key" if not key.name.startswith(PREFIX) else f"starts with {PREFIX}")
    return keys


def clash(key: Key, why: str) -> FourfoldError:
    source = key.source if key.is_sql or re.fullmatch(r"\w+", key.source) else f'"{key.source}"'
    renamed = replace(key, name=f"my_{key.name}", source=source, is_sql=True)
    return FourfoldError(f"The key's name {key.name!r} {why}. Rename it, as in --by '{renamed.spelling}'.")


def parse_key(text: str, log: Log) -> Key:
    if text in log.names or (log.has(text) and log.names):
        return Key(text, text)
    source, colon, cut = text.rpartition(":")
    is_cut = bool(colon and source) and not source.endswith(":") and bool(re.fullmatch(r"[-+\w./ ]*", cut))
    if is_cut and (log.has(source) or named_sql(source) is None):
        return _cut(Key(source, source), cut.strip(), text)
    if named := named_sql(source if is_cut else text):
        key = Key(*named, is_sql=True)
        return replace(_cut(key, cut.strip(), text), name=key.name) if is_cut else key
    if len(text) > 2 and text[0] == text[-1] == '"':
        return Key(text[1:-1], text[1:-1])
    log.require(text, "--by")
    return Key(text, text)


def _cut(key: Key, cut: str, text: str) -> Key:
    if cut.lower() in PERIODS:
        return replace(key, name=f"{key.name}_{cut.lower()}", period=cut.lower())
    try:
        edges = tuple(float(edge) for edge in cut.split("/"))
    except ValueError:
        raise FourfoldError(
            f"--by {text} needs a period, or bin edges such as 18/40/65. {nearest(cut, PERIODS, 'periods')}"
        ) from None
    if not all(map(math.isfinite, edges)) or any(a >= b for a, b in pairwise(edges)) or len(edges) >= MAX_BINS:
        raise FourfoldError(f"--by {text:.100} needs under {MAX_BINS:,} finite bin edges that rise, such as 18/40/65.")
    return replace(key, name=f"{key.name}_bin", edges=edges)


def groupings_of(keys: Sequence[str], slicing: Slicing) -> Groupings:
    if slicing == "cube" and len(keys) > MAX_CUBE_KEYS:
        raise FourfoldError(
            f"A cube takes at most {MAX_CUBE_KEYS} keys, not {len(keys)}. Use fewer, or --slicing each or pairs."
        )
    if slicing == "cross":
        sets = [tuple(keys)]
    elif slicing == "rollup":
        sets = [tuple(keys[:size]) for size in range(len(keys) + 1)]
    else:
        largest = {"each": 1, "pairs": 2, "cube": len(keys)}[slicing]
        sets = [chosen for size in range(largest + 1) for chosen in combinations(keys, size)]
    groupings = {",".join(chosen) or OVERALL: chosen for chosen in sets}
    if len(groupings) < len(sets):
        raise FourfoldError(f"Two groupings would share a name. Rename the key {OVERALL!r}, or keys with commas.")
    return groupings


def finest(groupings: Groupings) -> list[tuple[str, ...]]:
    """The groupings from which all the others can be summed."""
    largest = max(map(len, groupings.values()))
    return [keys for keys in groupings.values() if len(keys) == largest]
