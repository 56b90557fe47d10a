"""The periods that a log, a tally or stores have rows in, and the key that dates those rows, for `last`.

The user's filter plays no part, so a slice whose rows have stopped does not move the newest period.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from fourfold.analysis.log_times import is_other_time, keep_likely_times, list_likely_times
from fourfold.binding.column_options import list_key_columns
from fourfold.binding.count_columns import WAITING_FLAGS, check_periods_add_up, find_counted_period
from fourfold.binding.keys import bind_key, require_key_columns
from fourfold.binding.open_log import open_log
from fourfold.binding.periods import (
    PERIOD,
    find_first_provisional_period,
    get_period_unit,
    parse_period,
    period_start,
)
from fourfold.binding.resolver import TIME_TYPES, ColumnResolver
from fourfold.binding.sql_subset.parser import bind_sql
from fourfold.counts.derived_keys import find_common_unit
from fourfold.counts.tally import Counts
from fourfold.engines.from_counts.rows import bind_flags
from fourfold.engines.label_join import choose_period_key
from fourfold.engines.label_rows import compute_columns
from fourfold.engines.registry import create_engine
from fourfold.engines.scan_error import SCAN_ERRORS, skip_damaged_files
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ALL_COLUMNS, ColumnFilter
from fourfold.inputs.file_systems.base import STREAM
from fourfold.inputs.files import LogFile
from fourfold.inputs.log import Log
from fourfold.inputs.opening import list_log_items, read_input
from fourfold.inputs.source import FrameSource, flatten_schema
from fourfold.ir.expressions import count_rows
from fourfold.ir.to_polars import col
from fourfold.notes import suppress_messages
from fourfold.options.keys import KeySpec, KnownNames, PeriodUnit, parse_key, parse_keys, truncate_column
from fourfold.options.last import Length
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput
from fourfold.phrases import format_values, summarize_error
from fourfold.store.reader import Snapshot, find_stores
from fourfold.store.several import find_shared_spec, read_snapshots

_IS_WAITING = "ff_is_waiting"


@dataclass(frozen=True)
class Timeline:
    """The periods that have rows.

    Attributes:
        time: The key that dates the rows, at `unit`.
        starts: The start of each period. None stands for the rows that have no date.
        waiting: The periods that do not have all their labels, where the call asks for final ones.
        timezone: The zone in which the periods begin.
        rivals: Other columns that may as well date the rows, each with the pairs of periods that it and `time` give.
        is_from_folders: Whether only the names of folders tell of the periods, so that one may hold no rows.
    """

    time: KeySpec
    unit: PeriodUnit
    starts: frozenset[date | None]
    waiting: frozenset[date]
    timezone: str
    rivals: Sequence["Rival"] = ()
    is_from_folders: bool = False


@dataclass(frozen=True)
class Rival:
    """Another time of a log. `pairs` holds, for any row, its period by the timeline's key and its period by this."""

    name: str
    pairs: frozenset[tuple[date | None, date | None]]


def read_timeline(log: LogInput, settings: Settings, length: Length) -> Timeline:
    with suppress_messages():  # Counting will give them.
        if stores := find_stores(log):
            return read_snapshots(stores, lambda snapshots: _read_stores(snapshots, settings, length))
        if isinstance(log, Counts):
            return _read_tally(log, settings, length)
        return _read_log(log, replace(settings, where=None), length)


def _choose_unit(own_unit: PeriodUnit | None, length: Length) -> PeriodUnit:
    """The unit to count back in. `own_unit` is that of periods which cannot be split, and None for exact times."""
    if length.unit == "month" and own_unit != "week":
        return "month"
    return own_unit or ("hour" if length.unit == "hour" else "day")


def _to_starts(values: Sequence[date | None], unit: PeriodUnit) -> list[date | None]:
    return [None if value is None else period_start(value, unit) for value in values]


def _list_periods_from(cutoff: date | None, starts: frozenset[date | None], unit: PeriodUnit) -> frozenset[date]:
    """The periods that lie at or after a time, in whole or in part."""
    if cutoff is None:
        return frozenset()
    return frozenset(start for start in starts if start is not None and start >= period_start(cutoff, unit))


def _no_time_error(problem: str, advice: str) -> FourfoldError:
    return FourfoldError(f"{format_option('last')} needs a time, and {problem}. {advice}", option="last")


# Stores and tallies


def _read_stores(snapshots: Sequence[Snapshot], settings: Settings, length: Length) -> Timeline:
    """The manifests list the periods, so no counts are read."""
    spec = find_shared_spec(snapshots)
    if PERIOD not in spec.key_names:
        raise _no_time_error("these stores' periods differ in length or in time zone", "Read each by itself.")
    _, own_unit = _choose_counted_time(spec.keys[:1], settings, "store")
    unit = _choose_unit(own_unit or "day", length)
    is_as_stored = all(snapshot.spec.keys[0].period == unit for snapshot in snapshots)
    time = KeySpec.for_column(PERIOD) if is_as_stored else truncate_column(PERIOD, unit)

    manifests = [snapshot.manifest for snapshot in snapshots]
    periods = [(each, name) for each in manifests for name, entry in each.periods.items() if entry.rows]
    starts = frozenset(_to_starts([parse_period(name) for _, name in periods], unit))
    provisional = [name for manifest, name in periods if manifest.is_provisional(name)]
    waiting = _list_periods_from(parse_period(min(provisional)) if provisional else None, starts, unit)
    complete = _to_starts([parse_period(name) for manifest, name in periods if name not in manifest.incomplete], unit)
    waiting |= {start for start in starts.difference(complete) if start is not None}
    return Timeline(time, unit, starts, waiting, spec.timezone)


def _read_tally(tally: Counts, settings: Settings, length: Length) -> Timeline:
    values = {name: tally.get_table("cells", [name]).select(col(name).unique()) for name in tally.spec.key_names}
    times = []
    for key in tally.spec.keys:
        dtype = values[key.name].dtypes[0]
        if dtype in (pl.Date, pl.Datetime):
            times.append(replace(key, period=get_period_unit(key)) if dtype == pl.Date else key)
    if not times:
        advice = f"Count it again with a key such as {format_option('by', 'ts:day')}."
        raise _no_time_error("none of the tally's keys is one", advice)

    key, own_unit = _choose_counted_time(times, settings, "tally")
    unit = _choose_unit(own_unit, length)
    time = KeySpec.for_column(key.name) if key.period == unit else truncate_column(key.name, unit)
    starts = frozenset(_to_starts(values[key.name].to_series().to_list(), unit))
    cutoff = None
    if (provisional := tally.provisional) is not None:
        cutoff = provisional.first_values.get(provisional.finest_key or "", provisional.since)
    return Timeline(time, unit, starts, _list_periods_from(cutoff, starts, unit), tally.spec.timezone)


def _choose_counted_time(times: Sequence[KeySpec], settings: Settings, noun: str) -> tuple[KeySpec, PeriodUnit | None]:
    """The counted key that dates the rows, and the unit of the periods that must stay whole."""
    names = KnownNames([key.name for key in times])
    finest_first = sorted(times, key=lambda key: (None, "hour", "day", "week", "month").index(key.period))
    if settings.period is not None:
        named = parse_key(settings.period, names)
        for key in finest_first:
            is_named = KnownNames([key.name, key.source]).has_column(named.source)
            if is_named and (not named.period or not key.period or _adds_up(key.period, named.period)):
                return key, named.period or key.period
        raise FourfoldError(
            f"The {noun} is dated by {format_values(f'{key.name} ({key.text})' for key in times)}, which cannot give "
            f"{format_option('period', named.text)}. Leave that out, or evaluate the log itself.",
            option="period",
            value=named.text,
        )

    sliced = {key.source for key in parse_keys(settings.by, names)}
    likely = keep_likely_times(finest_first)
    sources = {key.source for key in times if key.name == PERIOD}
    sources = sources or {key.source for key in likely if sliced & {key.name, key.source}}
    sources = sources or {key.source for key in likely}
    if len(sources) > 1:
        found = format_values(key.name for key in likely if key.source in sources)
        advice = f"Name the one that dates a row with {format_option('period')}."
        raise _no_time_error(f"the {noun} has several: {found}", advice)
    key = next(key for key in finest_first if key.source in sources)
    return key, key.period


def _adds_up(unit: PeriodUnit, longer: PeriodUnit) -> bool:
    return find_common_unit([unit, longer]) == longer


# Logs


def _read_log(log: LogInput, settings: Settings, length: Length) -> Timeline:
    """A few files show the columns. The periods come from the names of folders, or else from a scan of the times."""
    if any(hasattr(item, "read_next_batch") for item in list_log_items(log)):
        raise _read_once_error("a stream of record batches", "Read it into a table first.")
    all_files: list[LogFile] = []

    def keep_a_few(files: Sequence[LogFile]) -> Sequence[LogFile]:
        if any(file.version == STREAM for file in files):
            raise _read_once_error("a pipe", f"Save it to a file, or choose dates with {format_option('where')}.")
        all_files[:] = files
        if settings.skip_unreadable or len(files) <= 3:
            return files
        largest = max(files, key=lambda file: file.size)
        return [file for file in files if file is largest or file is files[0] or file is files[-1]]

    keep = ALL_COLUMNS if settings.period is None else _keep_columns([settings.period.text])
    with read_input(log, settings, keep, keep_a_few) as sample:
        times, cutoff = _choose_log_times(sample, length)
        if (folders := _read_folder_names(sample, times)) is not None:
            with folders:
                return replace(_scan_times(folders, times, cutoff), is_from_folders=True)
        if len(sample.files) >= len(all_files):
            return _scan_times(sample, times, cutoff)
    with open_log(log, settings, _keep_columns([time.source for time in times])) as opened:
        return _scan_times(opened, times, cutoff)


def has_rows(log: LogInput, settings: Settings, time: KeySpec) -> bool:
    """Whether any file that passes the settings' filter, which must read only partitions, holds a row."""
    with suppress_messages(), open_log(log, settings, _keep_columns([time.source])) as opened:
        return bool(_list_distinct_times(opened, [time]))


def _keep_columns(texts: Sequence[str]) -> ColumnFilter:
    return ColumnFilter((*texts, *WAITING_FLAGS))


def _read_once_error(what: str, advice: str) -> FourfoldError:
    message = f"{format_option('last')} reads the log twice, first for its newest period, which {what} does not allow."
    return FourfoldError(f"{message} {advice}", option="last")


def _choose_log_times(log: Log, length: Length) -> tuple[list[KeySpec], date | None]:
    """The keys that may date a row, the cheapest first and all at one unit, and the first provisional period."""
    settings = log.settings
    by = parse_keys(settings.by, log)
    cutoff = None
    times: list[KeySpec]
    if settings.period is not None:
        times = [parse_key(settings.period, log)]
        require_key_columns(times, log)
    else:
        times = _list_sliced_times(log, by)
    if settings.negative_after is not None and settings.labels is not None:
        # The time that ages a row also dates it. Some keys may be columns of the labels.
        columns = [name for key in by for name in list_key_columns(key, log)]
        aged_by = choose_period_key(log.with_expected_columns(columns))
        cutoff = find_first_provisional_period(settings, get_period_unit(aged_by))
        if settings.period is None:
            times = [key for key in by if key.source == aged_by.source][:1] or [truncate_column(aged_by.source, "day")]
    times = times or list_likely_times(log)
    if not times:
        example = format_option("period", "day=to_timestamp(seconds):day")
        problem = f"none of the log's columns ({format_values(log.column_names)}) is a date or a time"
        raise _no_time_error(problem, f"Name it with {format_option('period')}, such as {example}.")

    kinds = {key: _bind_time_kind(log, key) for key in times}
    # Only these have hours, and only those with a zone can be moved to another.
    if length.unit == "hour":
        times = [key for key in times if kinds[key] != "date"] or times
    if "timezone" in settings.given:
        times = [key for key in times if kinds[key] == "instant"] or times
    own_units = [_find_own_unit(key, kinds[key], settings) for key in times]
    unit = _choose_unit(find_common_unit(list(filter(None, own_units))) if any(own_units) else None, length)
    times.sort(key=lambda key: key.source not in log.partitions)
    keys = list(dict.fromkeys(_at_unit(log, key, unit) for key in times))
    if settings.from_counts:
        check_periods_add_up(keys)
    return keys, cutoff


def _list_sliced_times(log: Log, by: Sequence[KeySpec]) -> list[KeySpec]:
    """The keys of `by` that are times of the log, without those that are named for something else."""
    times = []
    for key in by:
        if key.edges or is_other_time(key.source) or not all(map(log.has_column, list_key_columns(key, log))):
            continue
        if key.period or any(bind_key(key, ColumnResolver(log, each)).kind in TIME_TYPES for each in log.sources):
            times.append(key)
    return times


def _bind_time_kind(log: Log, key: KeySpec) -> str:
    """Whether the key is made from a date, a timestamp or an instant. Anything else is an error."""
    kinds = set()
    for source in log.sources:
        resolver = ColumnResolver(log, source)
        value = (
            bind_sql(key.source, resolver, "period") if key.is_sql else resolver.resolve_column(key.source, "period")
        )
        kinds.add(resolver.to_time(value, "period").kind)
    return next(kind for kind in TIME_TYPES if kind in kinds)


def _find_own_unit(key: KeySpec, kind: str, settings: Settings) -> PeriodUnit | None:
    """The unit of a log's periods that must stay whole: that of `period`, of a table of counts, or of dates."""
    if settings.period is not None and key.period:
        return key.period
    counted = find_counted_period(key.source) if settings.from_counts and not key.is_sql else None
    return counted or ("day" if kind == "date" else None)


def _at_unit(log: Log, key: KeySpec, unit: PeriodUnit) -> KeySpec:
    if key.is_sql:
        return replace(key, period=unit)
    if unit == "day" and not key.period and bind_key(key, ColumnResolver(log, log.sources[0])).kind == "date":
        return key
    return truncate_column(key.source, unit, "period")


def _read_folder_names(log: Log, times: Sequence[KeySpec]) -> Log | None:
    """A log with a row for each file, if its partitions alone give the times."""
    names = {name for key in times for name in list_key_columns(key, log)}
    is_in_every_path = all(None not in log.partitions.get(name, [None]) for name in names)
    if not names or not is_in_every_path or log.settings.from_counts:
        return None
    stored = [source.columns[own] for name in names for source, own in log.find_sources_with(name)]
    if not all(each.is_partition and each.kind in ("untyped_text", "date") for each in stored):
        return None
    values = pl.DataFrame({name: log.partitions[name] for name in names})
    source = FrameSource(flatten_schema(values.schema, names), frame=values)
    return Log(replace(log.settings, engine="polars"), [source])


def _scan_times(log: Log, times: Sequence[KeySpec], cutoff: date | None) -> Timeline:
    time, *others = times
    unit = get_period_unit(time)
    rows = _list_distinct_times(log, times)
    starts = frozenset(row[0] for row in rows)
    is_unit_given = log.settings.period is not None and parse_key(log.settings.period, log).period
    if unit == "day" and not is_unit_given and not others and _bind_time_kind(log, time) == "date":
        unit = _infer_unit_of_dates(starts)
        time = _at_unit(log, time, unit)
    waiting = _list_periods_from(cutoff, starts, unit)
    if log.settings.from_counts:
        waiting = frozenset(row[0] for row in rows if row[-1] and row[0] is not None)
    rivals = [Rival(key.source, frozenset((row[0], row[index]) for row in rows)) for index, key in enumerate(others, 1)]
    return Timeline(time, unit, starts, waiting, log.settings.timezone, rivals)


def _infer_unit_of_dates(starts: frozenset[date | None]) -> PeriodUnit:
    """Dates that all begin a month or a week stand for those, as in folders like month=2026-11."""
    dates = [start for start in starts if start is not None]
    units: tuple[PeriodUnit, ...] = ("month", "week") if len(dates) > 1 else ()
    return next((unit for unit in units if all(period_start(each, unit) == each for each in dates)), "day")


def _list_distinct_times(log: Log, times: Sequence[KeySpec]) -> list[tuple[date | None, ...]]:
    """The distinct periods by these keys. For a table of counts, each ends with whether it is marked as waiting."""
    with create_engine(log) as engine:
        while True:
            try:
                rows = []
                for source in log.sources:
                    resolver = ColumnResolver(log, source)
                    columns = {f"ff_time_{index}": bind_key(key, resolver).expr for index, key in enumerate(times)}
                    if log.settings.from_counts:
                        columns[_IS_WAITING] = bind_flags(resolver, WAITING_FLAGS)
                    groups = compute_columns(engine, source, columns).group(list(columns), {"ff_rows": count_rows()})
                    rows += _fetch_times(engine.run(groups).select(list(columns)))
                return rows
            except SCAN_ERRORS as error:
                if not log.repair_files() and not skip_damaged_files(log, error):
                    raise FourfoldError(f"The log's times could not be read: {summarize_error(error)}.") from error


def _fetch_times(table: pl.DataFrame) -> list[tuple[date | None, ...]]:
    """Python has no year after 9999, which 9999-12-31 reaches in an eastern zone. Such a time counts as no date."""
    times = [pl.col(name) for name, dtype in table.schema.items() if dtype.is_temporal()]
    return table.with_columns(pl.when(time.dt.year().is_between(1, 9999)).then(time) for time in times).rows()
