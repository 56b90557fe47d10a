"""The one scan behind a report. It counts each grouping that the page shows, in each period."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, NamedTuple, Self, TypeAlias

import polars as pl

from fourfold.analysis.class_checks import check_averaged_classes
from fourfold.analysis.evaluate import compute_metrics
from fourfold.analysis.load_counts import SlicedCounts, open_log_with_provisional, read_count_spec, read_counts
from fourfold.analysis.metric_query import choose_required_stats
from fourfold.analysis.report.first_model import plan_first_model
from fourfold.analysis.report.key_roles import KeyRoles, assign_roles, suggest_keys
from fourfold.analysis.tally_checks import check_metrics_against_counts, note_averaged_flag_rate
from fourfold.analysis.unused_options import note_unused_by_metrics, note_unused_on_counted_log
from fourfold.binding.keys import bind_key, expand_slicing, format_grouping, list_finest_groupings
from fourfold.binding.periods import PERIOD
from fourfold.binding.resolver import ColumnResolver
from fourfold.binding.task import Binary
from fourfold.counts.spec import CountSpec, RequiredStats, TableKind
from fourfold.counts.tally import Counts
from fourfold.engines.plan import ScanPlan
from fourfold.engines.scan import count_log
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import CATALOGUE, parse_metrics
from fourfold.formulas.metric import MetricSpec
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ALL_COLUMNS
from fourfold.inputs.log import Log
from fourfold.inputs.opening import no_rows_error
from fourfold.ir.to_polars import cols
from fourfold.notes import note, warn
from fourfold.options.keys import ColumnNames, KeyInput, KeySpec, KnownNames, parse_key, parse_keys
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput
from fourfold.phrases import format_values

# One row of a result, by column.
Row: TypeAlias = Mapping[str, Any]
# A result for each grouping, by the grouping's keys.
TablesByKeys: TypeAlias = Mapping[tuple[str, ...], pl.DataFrame]

_GROUPING_COLUMN = "slice"

# The areas under the curves of the section on scores.
AREA_METRICS = (CATALOGUE["roc_auc"], CATALOGUE["average_precision"])


class Slice(NamedTuple):
    """A value for each of some keys. With no keys, it holds all rows."""

    keys: tuple[str, ...]
    values: tuple[Any, ...]

    @classmethod
    def from_row(cls, row: Row, keys: Sequence[str]) -> Self:
        return cls(tuple(keys), tuple(row[key] for key in keys))

    def to_row(self) -> Row:
        return dict(zip(self.keys, self.values, strict=True))

    def is_nested_with(self, other: "Slice") -> bool:
        """Whether either of the two lies inside the other."""
        own, others = self.to_row().items(), other.to_row().items()
        return own <= others or others <= own


@dataclass(frozen=True)
class ReportCounts:
    """The tally of a report, from which any of its groupings can be evaluated."""

    sliced: SlicedCounts
    metric_spec: MetricSpec
    roles: KeyRoles
    _evaluated: dict[tuple[tuple[str, ...], MetricSpec, int], pl.DataFrame] = field(default_factory=dict, init=False)

    @property
    def tally(self) -> Counts:
        return self.sliced.tally

    @property
    def settings(self) -> Settings:
        return self.sliced.settings

    @property
    def is_multiclass(self) -> bool:
        """Whether there is no one positive class, which is so of tags too."""
        return not isinstance(self.tally.spec.task, Binary)

    @property
    def has_rows(self) -> bool:
        """Whether the log's rows can still be read, which those of a tally or a store cannot."""
        return self.sliced.plan is not None

    def has_grouping(self, keys: Sequence[str]) -> bool:
        """Whether the tally can be summed by these keys. One that was counted by each key cannot cross them."""
        return any(kind == "cells" and set(keys) <= set(counted) for kind, counted in self.tally.tables)

    def list_periods(self) -> tuple[date | None, ...]:
        """The periods with rows, in order. None stands for rows with no date."""
        time = self.roles.time
        if time is None:
            return ()
        return tuple(self.tally.get_table("cells", [time])[time].alias("period").unique().sort(nulls_last=True))

    def count_slices(self, keys: Sequence[str]) -> int:
        return self.tally.get_table("cells", keys).select(cols(keys)).n_unique()

    def group_by(self, keys: Sequence[str], min_rows: int = 0) -> SlicedCounts:
        """The counts by one grouping, in the order of its keys whatever `sort` and `top` say."""
        settings = replace(self.sliced.to_overall().settings, min_rows=min_rows)
        return replace(self.sliced, settings=settings, groupings={format_grouping(keys): tuple(keys)})

    def evaluate(self, keys: Sequence[str], metric_spec: MetricSpec | None = None, min_rows: int = 0) -> pl.DataFrame:
        """The table that `evaluate` gives by these keys, of the report's metrics unless others are given."""
        return self.evaluate_each([tuple(keys)], metric_spec, min_rows)[tuple(keys)]

    def evaluate_each(
        self, groupings: Sequence[tuple[str, ...]], metric_spec: MetricSpec | None = None, min_rows: int = 0
    ) -> dict[tuple[str, ...], pl.DataFrame]:
        """`evaluate` by several groupings in one query, since building a query takes longer than running it."""
        metric_spec = metric_spec or self.metric_spec
        sized_by = None
        if min_rows and self.metric_spec.label_free:  # Every table keeps the same slices, whatever its metrics.
            sized_by = self.metric_spec
            metric_spec = metric_spec.with_metrics(dict.fromkeys((*metric_spec.metrics, *sized_by.label_free)))
        # Sections share tables, and one with exact ranking reads the log.
        new = [keys for keys in dict.fromkeys(groupings) if (keys, metric_spec, min_rows) not in self._evaluated]
        if len(new) > 1 and _GROUPING_COLUMN not in self.tally.spec.key_names:
            stacked = compute_metrics(self._group_by_each(new, min_rows), metric_spec, sized_by=sized_by)
            for index, keys in enumerate(new):
                others = {_GROUPING_COLUMN, *self.tally.spec.key_names} - set(keys)
                own_columns = cols(name for name in stacked.columns if name not in others)
                table = stacked.filter(pl.col(_GROUPING_COLUMN) == str(index)).select(own_columns)
                self._evaluated[keys, metric_spec, min_rows] = table
        else:
            for keys in new:
                table = compute_metrics(self.group_by(keys, min_rows), metric_spec, sized_by=sized_by)
                self._evaluated[keys, metric_spec, min_rows] = table
        return {keys: self._evaluated[keys, metric_spec, min_rows] for keys in groupings}

    def _group_by_each(self, groupings: Sequence[tuple[str, ...]], min_rows: int) -> SlicedCounts:
        """A result then has each grouping's index as its `slice`."""
        counts = self.group_by((), min_rows)
        numbered = {str(index): keys for index, keys in enumerate(groupings)}
        return replace(counts, settings=replace(counts.settings, slicing="each"), groupings=numbered)

    def evaluate_overall(self) -> pl.DataFrame:
        """`evaluate` with no keys. If that ranks a binary task, the same ranking gives AREA_METRICS too."""
        metrics = self.metric_spec.metrics
        if self.metric_spec.filter_family("ranking") and not self.is_multiclass:
            metrics += tuple(metric for metric in AREA_METRICS if metric not in metrics)
        return self.evaluate((), replace(self.metric_spec, metrics=metrics))


@dataclass(frozen=True)
class _Request:
    """What to count. The settings' `by` includes the keys `period` and `on`."""

    settings: Settings
    metric_spec: MetricSpec
    period: KeyInput | None
    on: KeyInput | None

    @property
    def chooses_keys(self) -> bool:
        return "by" not in self.settings.given


@contextmanager
def count_for_report(log: LogInput, settings: Settings, on: KeyInput | None) -> Iterator[ReportCounts]:
    """Count by `by`, `period` and `on`. A log stays open inside the block, for exact ranking."""
    period = settings.period
    settings = replace(settings, by=(*settings.by, *(key for key in (period, on) if key)))
    if settings.negative_after is None:  # Then `period` only names the time axis, and no row is aged by it.
        settings = replace(settings, period=None)
    request = _Request(settings, parse_metrics(settings), period, on)

    if (counted := read_count_spec(log)) is not None:
        yield _read_tally(log, counted, request)
        return
    keep_columns = ALL_COLUMNS if request.chooses_keys else None
    with open_log_with_provisional(log, settings, keep=keep_columns) as (opened, provisional):
        if request.chooses_keys:
            keys = _add_suggested_keys(opened, has_time=period is not None)
            opened = opened.with_settings(replace(opened.settings, by=keys))
        stats = _list_stats(request, binned=settings.approximate)
        opened, plan = plan_first_model(opened, stats)
        roles = _assign_roles(request, plan.spec, _find_time_keys(plan), opened)
        if provisional is not None and request.chooses_keys:
            provisional = provisional.with_time_keys(key for key in plan.spec.keys if key.name == roles.time)
        tally = _count_groupings(plan, request, roles)
        tally = replace(tally, provisional=provisional or tally.provisional)
        note_unused_on_counted_log(settings, stats, tally)
        yield _check_counts(SlicedCounts(tally, opened.settings, {}, plan), request, roles)


def _read_tally(log: LogInput, counted: CountSpec, request: _Request) -> ReportCounts:
    """Take the counts from a tally or a store."""
    settings = replace(request.settings, by=_choose_stored_keys(counted, request))
    tally = read_counts(log, settings, _list_stats(request, binned=True))
    time_keys = [key for key in tally.spec.key_names if tally.get_table("cells", [key]).schema[key].is_temporal()]
    roles = _assign_roles(request, tally.spec, time_keys, KnownNames(counted.key_names))
    return _check_counts(SlicedCounts(tally, request.settings, {}), request, roles)


def _choose_stored_keys(counted: CountSpec, request: _Request) -> tuple[KeyInput, ...]:
    """All the keys that were counted, or else the named ones with a store's period, unless one is made from it."""
    named = request.settings.by
    if request.chooses_keys:
        return (*counted.keys, *named)
    uses_period = any(key.source == PERIOD for key in parse_keys(named, KnownNames(counted.key_names)))
    if PERIOD in counted.key_names and not uses_period:
        return (KeySpec.for_column(PERIOD), *named)
    return named


def _add_suggested_keys(log: Log, *, has_time: bool) -> tuple[KeyInput, ...]:
    named = log.settings.by
    used_columns = {key.source for key in parse_keys(named, log)}
    suggested = [key for key in suggest_keys(log) if key.source not in used_columns and not (has_time and key.period)]
    if suggested:
        note(
            f"No keys were named, so the report chose {', '.join(key.text for key in suggested)}. Name your own with "
            f"{format_option('by')}."
        )
    return (*suggested, *named)


def _list_stats(request: _Request, *, binned: bool) -> RequiredStats:
    """What the metrics need, and the score grid and calibration bins for the section on scores."""
    for_metrics = choose_required_stats(request.metric_spec, request.settings, binned=binned)
    return replace(for_metrics, score_grid=True, calibration_bins=request.settings.bins, takes_any_bins=False)


def _find_time_keys(plan: ScanPlan) -> list[str]:
    resolver = ColumnResolver(plan.log, plan.log.sources[0])
    return [key.name for key in plan.spec.keys if bind_key(key, resolver).kind in ("date", "timestamp")]


def _assign_roles(request: _Request, spec: CountSpec, time_keys: Sequence[str], columns: ColumnNames) -> KeyRoles:
    """The time is the key that `period` names, or else a store's period, or else the first that holds dates."""
    on = None if request.on is None else parse_key(request.on, columns).name
    period = None if request.period is None else parse_key(request.period, columns).name
    if period is not None and period not in time_keys:
        raise FourfoldError(
            f"{format_option('period')} needs a key that holds dates, and {period!r} does not. Try one such as ts:day.",
            option="period",
            value=period,
        )
    preferred_first = sorted(time_keys, key=lambda name: (name != period, name != PERIOD))
    keys = spec.key_names
    if request.settings.span is not None:  # A week or a month would be cut by the span's ends, so it is no slice.
        source = next(key.source for key in spec.keys if key.name == period)
        cut = [key.name for key in spec.keys if key.period and key.source == source and key.name not in (period, on)]
        if cut:
            note(f"With {format_option('last')} the report goes by {period!r}, and not by {format_values(cut)}.")
        keys = tuple(key for key in keys if key not in cut)
    return assign_roles(keys, preferred_first, on)


def _count_groupings(plan: ScanPlan, request: _Request, roles: KeyRoles) -> Counts:
    """Count each slice in each period, unless that makes too many."""
    try:
        return count_log(plan, _choose_groupings(request, roles, plan.spec, by_period=True))
    except FourfoldError as error:
        if error.option != "by" or roles.time is None:
            raise
        tally = count_log(plan, _choose_groupings(request, roles, plan.spec, by_period=False))
        note(f"The report cannot show a slice over time. {error}")
        return tally


def _choose_groupings(
    request: _Request, roles: KeyRoles, spec: CountSpec, *, by_period: bool
) -> dict[TableKind, Sequence[tuple[str, ...]]]:
    """The groupings to count each kind of table by.

    Tables of scores are many times as large as those of cells, so they go by version alone unless a metric needs them.
    """
    settings = request.settings
    shown = [roles.trend_keys, *roles.list_groupings(settings.slicing).values()]
    shown += [(key,) for key in spec.key_names]  # A tally has each of its keys, even one that plays no part.
    if roles.compared:
        shown += [(roles.compared, *keys) for keys in expand_slicing(roles.comparison_keys, settings.slicing).values()]
    if by_period and roles.time:
        shown = [tuple(dict.fromkeys((roles.time, *keys))) for keys in shown]
    finest = list_finest_groupings(shown)
    by_version = [roles.version_keys]
    for_metrics = choose_required_stats(request.metric_spec, settings, binned=settings.approximate)
    return {
        "cells": finest,
        "top": finest,
        "tags": finest,
        "tag_scores": finest if for_metrics.score_grid else [],
        "scores": finest if for_metrics.score_grid else [roles.trend_keys or roles.version_keys],
        "bands": finest if for_metrics.calibration_bins else by_version,
    }


def _check_counts(sliced: SlicedCounts, request: _Request, roles: KeyRoles) -> ReportCounts:
    if not sliced.tally.rows:
        raise no_rows_error(sliced.settings)
    note_unused_by_metrics(sliced.settings, request.metric_spec)
    metric_spec = check_metrics_against_counts(sliced, request.metric_spec)
    if metric_spec.average == "none":  # A chart draws one value for a slice. The classes get a table of their own.
        metric_spec = replace(metric_spec, average="macro")
        task = sliced.tally.spec.task
        assert not isinstance(task, Binary)
        sliced = sliced.with_task(replace(task, average="macro"))
        check_averaged_classes(sliced.tally, metric_spec)
        note_averaged_flag_rate(metric_spec)
    for metric in metric_spec.metrics:
        if metric.size_free_form:
            warn(f"{metric.name} depends on the number of rows. To compare slices, use {metric.size_free_form!r}.")
    return ReportCounts(sliced, metric_spec, roles)
