"""The arms of a comparison: which values of the `on` key are the baseline, and which are each candidate.

Arms are numbered in the column ARM: the baseline is 0, and the candidates count from 1.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from enum import Enum, auto
from functools import partial
from typing import Any

import polars as pl

from fourfold.analysis.load_counts import SlicedCounts
from fourfold.binding.keys import Groupings, bind_key, key_sort_order
from fourfold.binding.resolver import ColumnResolver, TypedExpr
from fourfold.counts.tally import Counts, sum_duplicate_rows
from fourfold.engines.pair_join import ARM
from fourfold.errors import FourfoldError, OptionValueError
from fourfold.front_end import format_option, format_options
from fourfold.ir.expressions import Expr, case
from fourfold.ir.to_polars import col, cols, join_nulls_equal, to_polars_expr
from fourfold.options.checks import list_of
from fourfold.options.keys import KeyInput, KeySpec, KeyText
from fourfold.options.table import ArmValue
from fourfold.phrases import describe_choices, format_values

BASELINE_ARM = 0

_ARM_KEY = KeySpec.for_column(ARM)


@dataclass(frozen=True)
class ComparisonSpec:
    """What is compared with what: some values of a key with others, or one column with another.

    Attributes:
        on: The key that tells the arms apart.
        baseline: The baseline's value of that key, or a range of values, as text. A gate may leave it open.
        candidates: The same for each candidate. With none, every other value is a candidate.
        against: In place of all the others, the column that holds the baseline's prediction or score.
        pair_by: The id that pairs each baseline row with a candidate row.
    """

    on: KeyInput | None = None
    baseline: str | None = None
    candidates: tuple[str, ...] = ()
    against: str | None = None
    pair_by: KeyInput | None = None

    @classmethod
    def parse(
        cls,
        on: str | None,
        baseline: ArmValue,
        candidate: ArmValue,
        against: str | None = None,
        pair_by: str | None = None,
    ) -> "ComparisonSpec":
        """Parse the options that say what to compare."""
        for option, value in (("on", on), ("against", against), ("pair_by", pair_by)):
            if value is not None and not isinstance(value, str):
                raise OptionValueError(option, "one column", value)
        candidates = _parse_candidates(candidate)

        if against is not None:
            if on is not None or baseline is not None or candidates or pair_by is not None:
                raise FourfoldError(
                    f"{format_option('against')} compares two columns, so it cannot go with {format_option('on')}, "
                    f"{format_option('baseline')}, {format_option('candidate')} or {format_option('pair_by')}.",
                    option="against",
                )
            return cls(against=against)
        if on is None or baseline is None:
            raise FourfoldError(
                "Say what to compare: a key and its baseline, as in "
                f"{format_options(on='model_version', baseline='v1')}, or two columns, as in "
                f"{format_options(prediction='new', against='old')}.",
                option="on" if on is None else "baseline",
            )
        return cls(
            on=KeyText(on, "on"),
            baseline=parse_arm_option("baseline", baseline),
            candidates=candidates,
            pair_by=None if pair_by is None else KeyText(pair_by, "pair_by"),
        )

    @classmethod
    def parse_for_models(
        cls, on: str | None, baseline: ArmValue, candidate: ArmValue, against: str | None, pair_by: str | None
    ) -> "ComparisonSpec":
        """Parse the options beside `models`, where the baseline and any candidates are names of models."""
        for option, value in (("on", on), ("against", against), ("pair_by", pair_by)):
            if value is not None:
                raise FourfoldError(
                    f"{format_option('models')} compares columns of the same rows, so it cannot go with "
                    f"{format_option(option)}.",
                    option=option,
                )
        if baseline is None:
            message = f"Name the model to compare the others with, as {format_option('baseline')}."
            raise FourfoldError(message, option="baseline")
        return cls(baseline=parse_arm_option("baseline", baseline), candidates=_parse_candidates(candidate))

    @classmethod
    def parse_without_baseline(cls, on: str, candidate: ArmValue) -> "ComparisonSpec":
        """Parse the options of a gate that chooses its own baseline."""
        return cls(on=KeyText(on, "on"), candidates=_parse_candidates(candidate))

    @classmethod
    def parse_if_given(cls, *options: Any) -> "ComparisonSpec | None":
        """Parse the same options for a command that needs no comparison. Returns None if none of them is given."""
        if all(option in (None, []) for option in options):
            return None
        return cls.parse(*options)


def _parse_candidates(value: ArmValue) -> tuple[str, ...]:
    return () if value is None else tuple(dict.fromkeys(list_of(parse_arm_option)("candidate", value)))


def parse_arm_option(option: str, value: object) -> str:
    if hasattr(value, "item"):  # A NumPy scalar.
        value = value.item()
    if not isinstance(value, str | int | float | date):
        raise OptionValueError(option, 'a value, or a range such as "2026-11-01..2026-11-07"', value)
    return _format_key_value(value)


def _format_key_value(value: object) -> str:
    if value is None:
        return "(null)"
    return str(value).lower() if isinstance(value, bool) else str(value)


# Resolving arms against the values that occur


class ArmKind(Enum):
    VALUE = auto()
    # Every value from a first to a last. Among timestamps, a date is the range of its day.
    RANGE = auto()
    # Several candidates taken together.
    UNION = auto()


@dataclass(frozen=True, eq=False)
class Arm:
    """The baseline or a candidate. `values` are the key's values that occur and belong to it, and may be empty."""

    name: str
    values: pl.Series
    kind: ArmKind = ArmKind.VALUE


def list_key_values(tally: Counts, key: KeySpec) -> pl.Series:
    """List the distinct values of a key, in the key's own order."""
    distinct = tally.get_table("cells", [key.name]).select(col(key.name).unique())
    ordered = distinct.sort(to_polars_expr(key_sort_order(key)), nulls_last=True)
    # The methods of a Series would take a name such as `^a.*$` for a pattern.
    return ordered.to_series().alias("value")


def resolve_arms(comparison: ComparisonSpec, values: pl.Series, key: KeySpec, *, pooled: bool = False) -> list[Arm]:
    """Find the baseline and then the candidates among a key's `values`. With `pooled`, the candidates become one."""
    assert comparison.baseline is not None
    baseline = resolve_arm(comparison.baseline, values, key, "baseline")
    candidates = [resolve_arm(text, values, key, "candidate") for text in comparison.candidates]
    _check_no_overlap([baseline, *candidates], key)

    if not candidates:
        others = _exclude(values, baseline)
        if pooled and len(others) > 1:
            return [baseline, Arm("the others", others, ArmKind.UNION)]
        candidates = _make_arm_of_each(others)
    # A candidate that matches nothing stays apart, so that the caller can name it.
    if pooled and len(candidates) > 1 and not any(arm.values.is_empty() for arm in candidates):
        name = " and ".join(arm.name for arm in candidates)
        return [baseline, Arm(name, pl.concat([arm.values for arm in candidates]), ArmKind.UNION)]
    return [baseline, *candidates]


def resolve_arms_around(
    comparison: ComparisonSpec, preferred: pl.Series, values: pl.Series, key: KeySpec
) -> list[Arm] | None:
    """As `resolve_arms`, where the baseline is the first of `preferred` that is no candidate. None if there is none."""
    candidates = [resolve_arm(text, values, key, "candidate") for text in comparison.candidates]
    for candidate in candidates:
        preferred = _exclude(preferred, candidate)
    if preferred.is_empty():
        return None
    (baseline,) = _make_arm_of_each(preferred.head(1))
    _check_no_overlap([baseline, *candidates], key)
    return [baseline, *(candidates or _make_arm_of_each(_exclude(values, baseline)))]


def _exclude(values: pl.Series, arm: Arm) -> pl.Series:
    return values.filter(~values.is_in(arm.values.implode(), nulls_equal=True))


def _make_arm_of_each(values: pl.Series) -> list[Arm]:
    return [Arm(_format_key_value(value), values.slice(index, 1)) for index, value in enumerate(values)]


def resolve_arm(text: str, values: pl.Series, key: KeySpec, option: str) -> Arm:
    # A value that occurs wins, though it may read as null or hold the two dots of a range.
    arm = _resolve_value(text, values)
    if not arm.values.is_empty():
        return arm
    if ".." in text:
        return _resolve_range(text, values, key, option)
    if text.lower() in ("null", "(null)"):
        return Arm(text, values.filter(values.is_null()))
    return arm


def _resolve_value(text: str, values: pl.Series) -> Arm:
    value = _parse_key_value(text, values.dtype)
    if value is None:
        return Arm(text, values.clear())
    if values.dtype == pl.Datetime:
        end = _parse_key_value(text, values.dtype, is_end=True)
        if end != value:
            return Arm(text, values.filter(values.is_between(value, end)), ArmKind.RANGE)
    return Arm(text, values.filter(values == value))


def _resolve_range(text: str, values: pl.Series, key: KeySpec, option: str) -> Arm:
    """Resolve FIRST..LAST, which includes both ends. One of them may be left open."""
    known = values.drop_nulls()
    first_text, last_text = (end.strip() for end in text.split("..", 1))
    first = _parse_key_value(first_text, values.dtype) if first_text else None
    last = _parse_key_value(last_text, values.dtype, is_end=True) if last_text else None
    has_bad_end = (first_text and first is None) or (last_text and last is None)
    if has_bad_end or not (first_text or last_text) or key.edges:
        raise FourfoldError(
            f"{format_option(option, text)} is no range of {key.name!r}, whose values are "
            f"{format_values(known, 6)}. Write FIRST..LAST, as in 2026-11-01..2026-11-07.",
            option=option,
            value=text,
        )

    if values.dtype == pl.String:
        is_inside = [_is_in_natural_range(value, first, last) for value in known]
        return Arm(text, known.filter(pl.Series(is_inside, dtype=pl.Boolean)), ArmKind.RANGE)
    if first is not None:
        known = known.filter(known >= first)
    if last is not None:
        known = known.filter(known <= last)
    return Arm(text, known, ArmKind.RANGE)


def _parse_key_value(text: str, dtype: pl.DataType, *, is_end: bool = False) -> Any:
    """Parse text as a value of a key's type, or return None. `is_end` is for the last value of a range."""
    try:
        if dtype == pl.Boolean:
            return {"true": True, "false": False}.get(text.lower())
        if dtype.is_numeric():
            return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else float(text)
        if dtype == pl.Date:
            is_month = re.fullmatch(r"[0-9]{4}-[0-9]{2}", text)
            return date.fromisoformat(f"{text}-01" if is_month and not is_end else text)
        if dtype == pl.Datetime:
            return _parse_timestamp(text, is_end=is_end)
    except ValueError:
        return None
    return text


def _parse_timestamp(text: str, *, is_end: bool) -> datetime | None:
    timestamp = datetime.fromisoformat(text)
    if timestamp.tzinfo:  # A tally's timestamps are local times.
        return None
    is_date = len(text) <= len("2026-11-01")
    return datetime.combine(timestamp, time.max) if is_date and is_end else timestamp


def _is_in_natural_range(value: str, first: str | None, last: str | None) -> bool:
    position = _natural_sort_key(value)
    if first is not None and position < _natural_sort_key(first):
        return False
    return last is None or position <= _natural_sort_key(last)


def _natural_sort_key(text: str) -> list[Any]:
    """A sort key that reads digits as numbers, so that v2 comes before v10."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _check_no_overlap(arms: Sequence[Arm], key: KeySpec) -> None:
    named = pl.concat([arm.values for arm in arms])
    repeated = named.filter(named.is_duplicated()).unique(maintain_order=True)
    if not repeated.is_empty():
        raise FourfoldError(
            f"The baseline and the candidates overlap in {format_values(repeated, 3)}. Give each value of "
            f"{key.name!r} to only one of them.",
            option="candidate",
            value=repeated[0],
        )


def check_arms_occur(arms: Sequence[Arm], values: pl.Series, key: KeySpec) -> None:
    """Refuse an arm that matches none of a key's `values`, and a baseline that leaves no candidate."""
    for index, arm in enumerate(arms):
        if arm.values.is_empty():
            option = "baseline" if index == BASELINE_ARM else "candidate"
            raise FourfoldError(
                f"{format_option(option, arm.name)} matches no value of {key.name!r}. "
                f"{describe_key_values(arm.name, values.drop_nulls())}",
                option=option,
                value=arm.name,
            )
    if len(arms) == 1:
        baseline = arms[BASELINE_ARM].name
        raise FourfoldError(
            f"There is no candidate: every value of {key.name!r} is in {format_option('baseline', baseline)}.",
            option="baseline",
            value=baseline,
        )


def describe_key_values(wanted: str, values: pl.Series) -> str:
    if len(values) > 12 and values.dtype != pl.String:
        return f"Its values run from {values[0]} to {values[-1]}."
    return describe_choices(wanted, map(str, values.head(1000)), "values")


# Grouping counts by arm


def split_into_arms(counts: SlicedCounts, on: KeySpec, arms: Sequence[Arm], groupings: Groupings) -> SlicedCounts:
    """Replace the key `on` by ARM, which becomes the first key of the tally and of each grouping."""
    tally = group_by_arm(counts.tally, build_arm_lookup(arms, on))
    plan = counts.plan
    if plan is not None:
        spec = replace(plan.spec, keys=tally.spec.keys)
        plan = replace(plan, spec=spec, derived_keys={ARM: partial(_bind_arm, on, tuple(arms))})
    return replace(counts, tally=tally, groupings=cross_with_arm(groupings), plan=plan)


def build_arm_lookup(arms: Sequence[Arm], on: KeySpec) -> pl.DataFrame:
    """Build a table of the values of the key `on`, each with its ARM."""
    return pl.concat(assign_to_arm(arm.values.alias(on.name), index) for index, arm in enumerate(arms))


def assign_to_arm(values: pl.Series, arm: int) -> pl.DataFrame:
    return values.to_frame().with_columns(pl.lit(arm, pl.Int64).alias(ARM))


def group_by_arm(tally: Counts, lookup: pl.DataFrame) -> Counts:
    """Group a tally by ARM, in place of the other columns of `lookup`. Rows that are in no arm are left out."""
    on = [name for name in lookup.columns if name != ARM]
    tables = {}
    for (kind, keys), table in tally.tables.items():
        if set(on) <= set(keys):
            with_arm = join_nulls_equal(table, lookup, on, "inner")
            without_on = with_arm.select(cols(name for name in with_arm.columns if name not in on))
            other_keys = [name for name in keys if name not in on]
            tables[kind, (ARM, *other_keys)] = sum_duplicate_rows(without_on)
    spec = replace(tally.spec, keys=(_ARM_KEY, *(key for key in tally.spec.keys if key.name not in on)))
    return Counts(spec, tables, tally.provisional, label_rule_from=tally)


def split_arms(table: pl.DataFrame, candidate_count: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The baseline's rows, once under each candidate's ARM, and the candidates' own."""
    candidate_arms = pl.DataFrame({ARM: range(1, candidate_count + 1)}, {ARM: pl.Int64})
    baseline = table.filter(pl.col(ARM) == BASELINE_ARM).drop(ARM).join(candidate_arms, how="cross")
    return baseline, table.filter(pl.col(ARM) != BASELINE_ARM)


def cross_with_arm(groupings: Groupings) -> Groupings:
    return {name: (ARM, *keys) for name, keys in groupings.items()}


def _bind_arm(on: KeySpec, arms: Sequence[Arm], resolver: ColumnResolver) -> TypedExpr:
    """ARM as an expression of a log's columns, for exact ranking and pairing, which read the rows again."""
    key_value = bind_key(on, resolver)

    def is_in_arm(arm: Arm) -> Expr:
        values = arm.values.drop_nulls().to_list()
        if on.edges:
            matches = key_value.expr.is_in(map(on.bin_names.index, values))
        elif arm.values.dtype == pl.String:
            matches = resolver.to_text(key_value).is_in(values)
        elif arm.kind is ArmKind.RANGE:
            matches = (key_value.expr >= values[0]) & (key_value.expr <= values[-1])
        else:
            matches = key_value.expr.is_in(values)
        return matches | key_value.expr.is_null() if arm.values.has_nulls() else matches

    arm_number = case(*((is_in_arm(arm), index) for index, arm in enumerate(arms)))
    return TypedExpr(arm_number.cast("integer"), "integer")
