"""A tally in place of a log: other keys, a filter on keys, another threshold, fewer calibration bins.

`noun` is what messages call the counts: "tally" or "store".
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from fourfold.binding.decision import ByThreshold, FixedThreshold, get_fixed_threshold
from fourfold.binding.keys import bind_key, check_keys, name_bins, require_key_columns
from fourfold.binding.labels import FALSE_WORDS, parse_named_classes
from fourfold.binding.periods import PERIOD, Provisional, get_period_unit, period_start
from fourfold.binding.resolver import ColumnResolver, TypedExpr
from fourfold.binding.row_filter import bind_where
from fourfold.binding.score_grid import find_nearest_edges
from fourfold.binding.task import Binary, Multilabel, Task, override_task
from fourfold.binding.thresholds import meets_threshold
from fourfold.counts.compatibility import check_can_reuse
from fourfold.counts.spec import CountSpec, RequiredStats, TableKind, check_task_suits
from fourfold.counts.tally import Counts, sum_duplicate_rows
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import CALIBRATION_BIN, PREDICTED, SCORE
from fourfold.front_end import format_option
from fourfold.inputs.log import Log, MissingColumnError
from fourfold.inputs.source import FrameSource
from fourfold.ir.expressions import Column, Expr, column, literal
from fourfold.ir.to_polars import collect, cols, from_frame, to_polars_expr
from fourfold.notes import warn
from fourfold.options.keys import KeySpec, parse_keys
from fourfold.options.settings import Settings
from fourfold.phrases import describe_choices, format_values


@dataclass(frozen=True)
class Regrouping:
    """The keys and the filter of a call, as expressions of the keys that were counted."""

    keys: Mapping[KeySpec, Expr]
    where: Expr | None

    @property
    def input_columns(self) -> set[str]:
        """The counted keys that are needed."""
        names = {name for value in self.keys.values() for name in value.columns()}
        return names if self.where is None else names | self.where.columns()


def regroup(tally: Counts, settings: Settings, stats: RequiredStats, noun: str = "tally") -> Counts:
    """The tally that these settings would have counted from the log, or an error that says what it holds."""
    check_can_reuse(tally.spec, settings, noun)
    is_by_threshold = isinstance(tally.spec.decision, ByThreshold) or settings.threshold is not None
    task = override_task(tally.spec.task, settings, is_by_threshold=is_by_threshold)
    check_task_suits(task, settings, stats)
    spec = replace(tally.spec, task=task, slicing=settings.slicing)
    kinds = list_required_tables(spec, settings, stats)
    if stats.score_needed_for:
        _check_has_scores(tally, kinds, stats.score_needed_for, noun)
    if stats.score_needed_for or isinstance(spec.decision, ByThreshold):
        _warn_if_classes_are_swapped(tally.spec.task, spec.task, noun)

    tables = {(kind, keys): table for (kind, keys), table in tally.tables.items() if kind in kinds}
    tally = _change_keys(replace(tally, spec=spec, tables=tables), settings, noun)
    if settings.threshold is not None:
        tally = _change_threshold(tally, settings.threshold, noun)
    if stats.calibration_bins and stats.score_needed_for and not stats.takes_any_bins:
        tally = _change_calibration_bins(tally, stats.calibration_bins, noun)
    return tally


def _warn_if_classes_are_swapped(counted: Task, wanted: Task, noun: str) -> None:
    if isinstance(counted, Binary) and isinstance(wanted, Binary):
        old, new = (parse_named_classes(task.positive, task.negative).positive for task in (counted, wanted))
        if old.isdisjoint(new) and (counted.positive or new & FALSE_WORDS):
            warn(
                f"The {noun}'s scores were counted for another positive class, and {format_option('positive')} never "
                "turns a score round."
            )


def list_required_tables(spec: CountSpec, settings: Settings, stats: RequiredStats) -> set[TableKind]:
    """The tables of a tally that a call reads."""
    if isinstance(spec.task, Multilabel):
        return {"cells", "tags", "tag_scores"} if stats.score_grid else {"cells", "tags"}
    kinds: set[TableKind] = {"cells"}
    has_new_threshold = settings.threshold not in (None, get_fixed_threshold(spec.decision))
    if stats.score_grid or stats.thresholds or has_new_threshold:
        kinds.add("scores")
    if stats.calibration_bins:
        kinds.add("bands")
    if stats.true_class_rank:
        kinds.add("top")
    return kinds


def _check_has_scores(tally: Counts, kinds: set[TableKind], needed_for: str, noun: str) -> None:
    if tally.spec.from_counts:
        raise FourfoldError(f"{needed_for} needs scores, and the {noun} was made from a table of counts, with none.")
    if not tally.spec.scores:
        raise FourfoldError(
            f"{needed_for} needs scores, and the {noun} holds only counts. Count again with {format_option('score')}."
        )
    missing = [kind for kind in kinds if not tally.has_table(kind)]
    if missing:
        what = "binned scores" if {"scores", "tag_scores"} & set(missing) else "sums of scores"
        raise FourfoldError(f"{needed_for} needs {what}, which the {noun} does not hold. Evaluate the log itself.")


def bind_regrouping(spec: CountSpec, key_values: pl.DataFrame, settings: Settings, noun: str) -> Regrouping:
    """Read `by` and `where` against the counted keys, whose types `key_values` gives."""
    counted = {key.name: key for key in spec.keys}
    resolver = _create_resolver(key_values, spec, settings)
    requested = parse_keys(settings.by, resolver.log)
    keys = list(dict.fromkeys(_express_in_counted_keys(key, counted) for key in requested))
    try:
        require_key_columns(keys, resolver.log)
        check_keys(keys)
        for key in keys:
            _check_periods_nest(key, counted.get(key.source), noun)
        return Regrouping({key: bind_key(key, resolver).expr for key in keys}, bind_where(resolver))
    except MissingColumnError as error:
        choices = describe_choices(error.name, counted, "keys that it holds")
        message = f"The {noun} has no key {error.name!r}. {choices}"
        raise FourfoldError(message, option=error.option, value=error.name) from None


def passes_period_filter(where: Expr | None, starts: pl.Series) -> pl.Series:
    """Whether each period passes those parts of a filter which read nothing but the period."""
    conditions = [] if where is None else [each for each in where.conjuncts() if each.columns() == {PERIOD}]
    passes = pl.all_horizontal(True, *map(to_polars_expr, conditions)).fill_null(False)
    return starts.alias(PERIOD).to_frame().with_columns(passes=passes)["passes"]


def _create_resolver(table: pl.DataFrame, spec: CountSpec, settings: Settings) -> ColumnResolver:
    """A resolver that takes a tally's table for a log. Its times are in the zone that they were counted in."""
    log = Log(replace(settings, timezone=spec.timezone), [FrameSource.from_frame(table)])
    return ColumnResolver(log, log.sources[0])


def _express_in_counted_keys(key: KeySpec, counted: Mapping[str, KeySpec]) -> KeySpec:
    """A key may be given as it was for the log, and `ts:week` comes from the days of `ts`."""
    as_counted = KeySpec.for_column(key.name, key.option)
    if key in counted.values():
        return as_counted
    if key.is_sql or not key.period or key.source in counted:
        return key
    if key.name in counted and counted[key.name].period == key.period:
        return as_counted
    for other in counted.values():
        if other.period and not other.is_sql and other.source == key.source:
            return replace(key, source=other.name)
    return key


def _trace_to_log(key: KeySpec, counted: Mapping[str, KeySpec]) -> KeySpec:
    """The key in terms of the log's columns where it can be, so that a rolled-up tally adds to one counted that way."""
    origin = counted.get(key.source)
    if origin is None or key.edges:
        return key
    if key.period and origin.edges:
        return key
    is_sql = origin.is_sql or key.is_sql
    return replace(origin, name=key.name, is_sql=is_sql, period=key.period or origin.period, option=key.option)


def _check_periods_nest(key: KeySpec, counted: KeySpec | None, noun: str) -> None:
    if key.period and counted is not None and counted.period in ("week", "month") and key.period != counted.period:
        raise FourfoldError(
            f"The {noun} holds {counted.name!r} by {counted.period}, and {counted.period}s do not add up to "
            f"{key.period}s. Use {format_option(key.option, counted.name)}, or evaluate the log itself.",
            option=key.option,
            value=key.text,
        )


def _change_keys(tally: Counts, settings: Settings, noun: str) -> Counts:
    regrouping = bind_regrouping(tally.spec, _sample_key_values(tally), settings, noun)
    filter_keys = set() if regrouping.where is None else regrouping.where.columns()
    tables = {}
    for (kind, counted_keys), table in tally.tables.items():
        if filter_keys <= set(counted_keys):
            keys = [key for key, value in regrouping.keys.items() if value.columns() <= set(counted_keys)]
            resolver = _create_resolver(table, tally.spec, settings)
            tables[kind, tuple(key.name for key in keys)] = _regroup_table(table, counted_keys, keys, resolver)
    if not tables:
        raise FourfoldError(
            f"The {noun} holds no table with all of {format_values(sorted(filter_keys))}, for "
            f"{format_option('where')}.",
            option="where",
        )
    counted = {key.name: key for key in tally.spec.keys}
    spec = replace(tally.spec, keys=tuple(_trace_to_log(key, counted) for key in regrouping.keys))
    return Counts(spec, tables, _regroup_provisional(tally, regrouping))


def _sample_key_values(tally: Counts) -> pl.DataFrame:
    """One value of each key, since the tally may hold no table with all of them."""
    samples = [tally.get_table("cells", [name]).select(cols([name])).head(1) for name in tally.spec.key_names]
    return pl.concat(samples, how="horizontal") if samples else pl.DataFrame()


def _regroup_table(
    table: pl.DataFrame, counted_keys: tuple[str, ...], keys: list[KeySpec], resolver: ColumnResolver
) -> pl.DataFrame:
    # Keys are bound again for each table, since how text is read depends on all of its values.
    values = {}
    for key in keys:
        value = bind_key(key, resolver).expr
        values[key.name] = name_bins(key, value) if key.edges else value
    others = {name: column(name) for name in table.columns if name not in counted_keys}
    rows = collect(from_frame(table).where(bind_where(resolver)).select((), values | others))
    keeps_every_key = {value.name for value in values.values() if isinstance(value, Column)} == set(counted_keys)
    return rows if keeps_every_key else sum_duplicate_rows(rows)


def _regroup_provisional(tally: Counts, regrouping: Regrouping) -> Provisional | None:
    """Which periods still wait for labels, under the new keys. None if the filter leaves none of them."""
    provisional = tally.provisional
    if provisional is None:
        return None
    if regrouping.where is not None and _filters_out_periods(tally, provisional, regrouping.where):
        return None
    firsts = {}
    for key, value in regrouping.keys.items():
        if isinstance(value, Column) and value.name in provisional.first_values and not key.period:
            firsts[key.name] = provisional.first_values[value.name]
        elif key.period and key.source in provisional.first_values:
            firsts[key.name] = period_start(provisional.first_values[key.source], get_period_unit(key))
    return Provisional(provisional.since, firsts)


def _filters_out_periods(tally: Counts, provisional: Provisional, where: Expr) -> bool:
    for name, first in provisional.first_values.items():
        for (kind, keys), table in tally.tables.items():
            if kind == "cells" and {name, *where.columns()} <= set(keys):
                passing = from_frame(table).where(where & (column(name) >= literal(first)))
                if collect(passing).is_empty():
                    return True
    return False


def check_on_grid(threshold: float, spec: CountSpec, noun: str) -> None:
    """Refuse a threshold that is no edge of the tally's score bins, where the counts would not be exact."""
    if not spec.score_digits:
        message = f"The {noun} holds no binned scores, so it cannot take another threshold."
        raise FourfoldError(message, option="threshold", value=threshold)
    edges = list(find_nearest_edges(threshold, spec.score_digits))
    if edges != [threshold]:
        own = get_fixed_threshold(spec.decision)
        and_own = "" if own is None else f", and its own is {own}"
        raise FourfoldError(
            f"The {noun} holds binned scores, which cannot be split at {threshold}. The nearest exact thresholds are "
            f"{' and '.join(map(str, edges))}{and_own}. For any other, evaluate the log itself.",
            option="threshold",
            value=threshold,
        )


def _change_threshold(tally: Counts, threshold: float, noun: str) -> Counts:
    tables = dict(tally.tables)
    if threshold != get_fixed_threshold(tally.spec.decision):
        if isinstance(tally.spec.task, Multilabel):
            raise FourfoldError(
                f"The {noun} bins each tag's scores apart, so it cannot tell which tags a row would get at another "
                "threshold. Evaluate the log itself.",
                option="threshold",
                value=threshold,
            )
        check_on_grid(threshold, tally.spec, noun)
        # A bin is known by its lower edge, which meets a threshold on the grid just when all its scores do.
        predicted = meets_threshold(TypedExpr(column(SCORE), "float64"), threshold).cast("text")
        for (kind, keys), table in tally.tables.items():
            if kind == "scores":
                cells = table.with_columns(to_polars_expr(predicted).alias(PREDICTED)).drop(SCORE)
                tables["cells", keys] = sum_duplicate_rows(cells)
    return replace(tally, spec=replace(tally.spec, decision=FixedThreshold(threshold)), tables=tables)


def _change_calibration_bins(tally: Counts, bins: int, noun: str) -> Counts:
    counted_bins = tally.spec.calibration_bins
    if counted_bins % bins:
        divisors = ", ".join(str(size) for size in range(1, counted_bins + 1) if counted_bins % size == 0)
        raise FourfoldError(
            f"The {noun} holds {counted_bins} calibration bins, so {format_option('bins')} can be {divisors}, "
            f"not {bins}.",
            option="bins",
            value=bins,
        )
    tables = dict(tally.tables)
    for (kind, keys), table in tally.tables.items():
        if kind == "bands":
            tables[kind, keys] = merge_calibration_bins(table, counted_bins, bins)
    return replace(tally, spec=replace(tally.spec, calibration_bins=bins), tables=tables)


def merge_calibration_bins(table: pl.DataFrame, counted_bins: int, bins: int) -> pl.DataFrame:
    """Renumber a table's calibration bins for a number of bins that divides the counted one. Rows are not summed."""
    number = pl.col(CALIBRATION_BIN)
    # A negative number marks scores that are no probabilities.
    merged = pl.when(number >= 0).then(number // (counted_bins // bins)).otherwise(number)
    return table.with_columns(merged.alias(CALIBRATION_BIN))
