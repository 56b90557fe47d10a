"""The sides of a comparison: which values of the `on` key are the baseline, and which each candidate."""

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from functools import cached_property
from typing import Any

import polars as pl

from fourfold.analysis.comparison.options import SideValue
from fourfold.analysis.load_counts import Tallied
from fourfold.binding.keys import Groupings, Key
from fourfold.binding.labels import LabelRule
from fourfold.binding.resolver import Scope, Typed
from fourfold.counts.tally import Tally, summed
from fourfold.engines.pair_join import SIDE
from fourfold.errors import FourfoldError, listing, nearest
from fourfold.ir.expressions import Formula, case
from fourfold.ir.to_polars import col, expression
from fourfold.options.settings import several, split_list


@dataclass(frozen=True)
class Question:
    """What is compared with what: values of the key `on`, or else the log's model `against` another column."""

    on: str | None = None
    baseline: str | None = None
    candidates: tuple[str, ...] = ()
    against: str | None = None
    pair_by: str | None = None

    @classmethod
    def checked(
        cls,
        on: str | None,
        baseline: SideValue,
        candidate: SideValue,
        against: str | None = None,
        pair_by: str | None = None,
    ) -> "Question":
        for option, name in (("--on", on), ("--against", against), ("--pair-by", pair_by)):
            if name is not None and not (isinstance(name, str) and len(split_list(name)) == 1):
                raise FourfoldError(f'{option} takes one column, not {name!r:.100}. A name with a comma needs "".')
        candidates = () if candidate is None else tuple(dict.fromkeys(several(_spelled)("--candidate", candidate)))
        if against is not None:
            if on is not None or baseline is not None or candidates or pair_by is not None:
                raise FourfoldError(
                    "--against compares two columns, so it cannot go with --on, --baseline, --candidate or --pair-by."
                )
            return cls(against=against)
        if on is None or baseline is None:
            raise FourfoldError(
                "Say what to compare: a key and its baseline, as in --on model_version --baseline v1, or two columns, "
                "as in --prediction new --against old."
            )
        return cls(on, _spelled("--baseline", baseline), candidates, None, pair_by)

    @classmethod
    def if_asked(cls, *options: Any) -> "Question | None":
        return None if all(option in (None, []) for option in options) else cls.checked(*options)


def _spelled(option: str, value: object) -> str:
    value = value.item() if hasattr(value, "item") else value
    if not isinstance(value, str | int | float | date):
        raise FourfoldError(f'{option} takes a value, or a range such as "2026-11-01..2026-11-07", not {value!r:.100}.')
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True, eq=False)
class Side:
    """`values` are the key's values that occur and belong to the side, in order."""

    name: str
    values: pl.Series
    is_range: bool = False


def values_of(tally: Tally, key: Key) -> pl.Series:
    """The values that a key takes, in its own order."""
    distinct = tally.table("cells", [key.name]).select(col(key.name).unique())
    return distinct.sort(expression(key.order()), nulls_last=True).to_series()


def _as_value(text: str, values: pl.Series, *, is_end: bool = False) -> Any:
    """Text in the key's type, or None. A date stands for the whole day among timestamps."""
    dtype = values.dtype
    with contextlib.suppress(ValueError):
        if dtype == pl.Boolean:
            return {"true": True, "false": False}.get(text.lower())
        if dtype.is_numeric():
            return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else float(text)
        if dtype == pl.Date:
            return date.fromisoformat(text + "-01" * bool(re.fullmatch(r"[0-9]{4}-[0-9]{2}", text) and not is_end))
        if dtype == pl.Datetime:
            moment = datetime.fromisoformat(text)
            whole_day = is_end and len(text) <= len("2026-11-01")
            return None if moment.tzinfo else datetime.combine(moment, time.max) if whole_day else moment
        return text
    return None


def _natural(text: str) -> list[Any]:
    """Orders v2 before v10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]{1,18})", text))]


def side_named(text: str, values: pl.Series, key: Key, option: str) -> Side:
    """The side that a value or a range names. It may hold no values."""
    first = _as_value(text, values)
    if first is not None:
        last = _as_value(text, values, is_end=True) if values.dtype == pl.Datetime else first
        found = values.filter(values == first if first == last else values.is_between(first, last))
        if len(found) or ".." not in text:
            return Side(text, found, is_range=first != last)
    if text.lower() in ("null", "(null)"):
        return Side(text, values.filter(values.is_null()))
    if ".." not in text:
        return Side(text, values.clear())
    texts = [end.strip() for end in text.split("..", 1)]
    ends = [_as_value(end, values, is_end=bool(place)) if end else None for place, end in enumerate(texts)]
    if not any(texts) or key.edges or any(end and value is None for end, value in zip(texts, ends, strict=True)):
        raise FourfoldError(
            f"{option} {text} is no range of {key.name!r}, whose values are {listing(values.drop_nulls(), 6)}. "
            "Write FIRST..LAST, as in 2026-11-01..2026-11-07."
        )
    (low, high), known = ends, values.drop_nulls()
    if values.dtype == pl.String:
        inside = [
            (low is None or _natural(low) <= _natural(value)) and (high is None or _natural(value) <= _natural(high))
            for value in known
        ]
        return Side(text, known.filter(pl.Series(inside, dtype=pl.Boolean)), is_range=True)
    known = known if low is None else known.filter(known >= low)
    return Side(text, known if high is None else known.filter(known <= high), is_range=True)


def absent(option: str, side: Side, values: pl.Series, key: Key) -> FourfoldError:
    known = values.drop_nulls()
    offer = nearest(side.name, map(str, known.head(1000)), "values")
    if len(known) > 12 and known.dtype != pl.String:
        offer = f"Its values run from {known[0]} to {known[-1]}."
    return FourfoldError(f"{option} {side.name} matches no value of {key.name!r}. {offer}")


def sides_of(question: Question, values: pl.Series, key: Key, *, pooled: bool = False) -> list[Side]:
    """The baseline, then the candidates: by default every other value, each alone or else `pooled`."""
    assert question.baseline is not None
    baseline = side_named(question.baseline, values, key, "--baseline")
    candidates = [side_named(text, values, key, "--candidate") for text in question.candidates]
    named = pl.concat([side.values for side in (baseline, *candidates)])
    if len(shared := named.filter(named.is_duplicated()).unique(maintain_order=True)):
        raise FourfoldError(f"The sides overlap in {listing(shared, 3)}. Give each value of {key.name!r} to one side.")
    if not candidates:
        others = values.filter(~values.is_in(baseline.values.implode(), nulls_equal=True))
        if pooled and len(others) > 1:
            return [baseline, Side("the others", others, is_range=True)]
        candidates = [Side(_name(others[place]), others[place : place + 1]) for place in range(len(others))]
    if pooled and len(candidates) > 1 and all(len(side.values) for side in candidates):
        together = pl.concat([side.values for side in candidates])
        return [baseline, Side(" and ".join(side.name for side in candidates), together, is_range=True)]
    return [baseline, *candidates]


def _name(value: object) -> str:
    return "(null)" if value is None else _spelled("", value)


@dataclass(frozen=True)
class SideKey(Key):
    """Each row's side, for the work that goes back to the rows."""

    on: Key = field(kw_only=True)
    sides: tuple[Side, ...] = field(kw_only=True)

    def bound(self, scope: Scope) -> Typed:
        typed = self.on.bound(scope)

        def holds(side: Side) -> Formula:
            known = side.values.drop_nulls().to_list()
            if self.on.edges:
                found = typed.formula.is_in(map(self.on.bin_names.index, known))
            elif side.values.dtype == pl.String:
                found = scope.text(typed).is_in(known)
            elif side.is_range and ".." in side.name and " and " not in side.name:
                found = (typed.formula >= known[0]) & (typed.formula <= known[-1])
            else:
                found = typed.formula.is_in(known)
            return found | typed.formula.is_null() if side.values.has_nulls() else found

        return Typed(case(*((holds(side), place) for place, side in enumerate(self.sides))).cast("integer"), "integer")


@dataclass(frozen=True, eq=False)
class Excerpt(Tally):
    """Some of a tally's rows, which read their labels as the whole does."""

    reading: Callable[[], LabelRule] = field(kw_only=True)

    @cached_property
    def rule(self) -> LabelRule:
        return self.reading()


def with_side(tally: Tally, places: pl.DataFrame, key: Key) -> Tally:
    """The tally by SIDE, in place of the keys by which `places` gives it. Rows of no side are left out."""
    on = [name for name in places.columns if name != SIDE]
    plain: Mapping[str, str] = {name: f"ff_on{place}" for place, name in enumerate(on)}
    tables = {}
    for (part, by), frame in tally.tables.items():
        if set(on) <= set(by):
            joined = frame.rename(plain).join(places.rename(plain), list(plain.values()), nulls_equal=True)
            tables[part, (SIDE, *(name for name in by if name not in on))] = summed(joined.drop(plain.values()))
    keys = (key, *(other for other in tally.recipe.keys if other.name not in on))
    return Excerpt(replace(tally.recipe, keys=keys), tables, provisional=tally.provisional, reading=lambda: tally.rule)


def places_of(sides: Sequence[Side]) -> pl.DataFrame:
    """Each value's side."""
    return pl.concat(
        side.values.to_frame().with_columns(pl.lit(place, pl.Int64).alias(SIDE)) for place, side in enumerate(sides)
    )


def by_side(groupings: Groupings) -> Groupings:
    return {name: (SIDE, *keys) for name, keys in groupings.items()}


def split(counts: Tallied, on: Key, sides: Sequence[Side], groupings: Groupings) -> Tallied:
    """The counts with each grouping crossed with SIDE, which becomes their first key."""
    key = SideKey(SIDE, on.source, on=on, sides=tuple(sides))
    tally = with_side(counts.tally, places_of(sides), key)
    plan = counts.plan and replace(counts.plan, recipe=replace(counts.plan.recipe, keys=tally.recipe.keys))
    return replace(counts, tally=tally, groupings=by_side(groupings), plan=plan)
