"""Late labels, which arrive in files of their own: joining them to a log by id, to give a log with a label column.

The join is a query, which DuckDB runs out of core into a temporary file, and Spark on its executors.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from fourfold.binding.column_options import list_slicing_columns
from fourfold.binding.keys import bind_key, resolve_keys
from fourfold.binding.labels import NEVER_NEGATIVE, assumed_negative_label
from fourfold.binding.open_log import keep_referenced_columns, note_unused_format_options, open_log
from fourfold.binding.periods import (
    PERIOD,
    NoFinalRowsError,
    Provisional,
    find_first_provisional_period,
    get_period_unit,
)
from fourfold.binding.resolver import TEXT_TYPES, TIME_TYPES, ColumnResolver
from fourfold.binding.task import choose_task
from fourfold.counts.spec import is_multiclass
from fourfold.engines.base import Engine
from fourfold.engines.label_rows import (
    ID,
    bind_id,
    compute_columns,
    deduplicate_labels,
    list_label_columns,
    read_label_rows,
    to_label_settings,
)
from fourfold.engines.registry import create_spilling_engine
from fourfold.engines.scan_error import ScanError
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import LABEL
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.files import find_files
from fourfold.inputs.log import Log
from fourfold.inputs.opening import get_paths
from fourfold.inputs.source import Source
from fourfold.ir.expressions import Expr, column, count_rows, literal, when
from fourfold.ir.queries import Query, union
from fourfold.notes import note, warn
from fourfold.options.keys import KeySpec, KnownNames, parse_key
from fourfold.options.settings import Settings, refuse_negative_after
from fourfold.options.table import LogInput
from fourfold.phrases import format_values, pluralize
from fourfold.progress import report_progress

# The labels' column, where the log has one of the label's name itself.
_JOINED_LABEL = "ff_joined_label"
_IS_MATURE = "ff_is_mature"  # Whether a row is older than `negative_after`.
_MAY_TURN_NEGATIVE = "ff_may_turn_negative"  # Whether it meets `negative_where`.


@contextmanager
def open_labelled_log(
    log: LogInput, settings: Settings, keep: ColumnFilter | None = None
) -> Iterator[tuple[Log, Provisional | None]]:
    """Open a log, and join the labels from their own files. Also yield the periods that await labels."""
    with open_log(log, settings, keep) as opened, opened.check_unchanged():
        _require_label_files(settings.labels)
        if is_multiclass(settings, opened):
            refuse_negative_after(settings)
        with (
            open_join_engine(opened) as engine,
            open_log(settings.labels, to_label_settings(opened.settings), keep_referenced_columns(settings)) as files,
        ):
            note_unused_format_options(opened, files)
            others = list_label_columns(files, settings, opened.column_names)
            rows = read_label_rows(engine, files, others, is_multiclass=is_multiclass(settings, opened))
            labels = deduplicate_labels(engine, rows, others)
            reason = " in the files that were read" if settings.where else ""
            note_unmatched_labels(_count_unmatched_labels(engine, opened, labels), reason)
            period_key = provisional = None
            if settings.negative_after is not None:
                with_others = opened.with_expected_columns([settings.label, *others])
                period_key = _choose_period_key(with_others)
                provisional = _find_provisional_periods(engine, with_others, period_key)
            yield (
                join_labels(engine, opened, labels, others, keep or keep_referenced_columns(settings), period_key),
                provisional,
            )


@contextmanager
def open_join_engine(log: Log) -> Iterator[Engine]:
    """Open an engine that need not hold the labels in memory, and report its failures as those of the join."""
    with create_spilling_engine(log) as engine:
        try:
            yield engine
        except ScanError as error:
            raise FourfoldError(f"The labels could not be joined: {error}.", option="labels") from error


def _require_label_files(labels: LogInput) -> None:
    paths = get_paths(labels)
    if paths is not None and not find_files(paths):
        raise FourfoldError(
            f"{format_option('labels')} {format_values(paths)} holds no data files. Give the files that hold the "
            "labels.",
            option="labels",
            value=labels,
        )


def join_labels(
    engine: Engine,
    log: Log,
    labels: Source,
    other_columns: Sequence[str],
    keep: ColumnFilter,
    period_key: KeySpec | None = None,
) -> Log:
    """Return the log with the columns that `keep` picks, and with the label and `other_columns` from `labels`.

    No column of the log is replaced. With `period_key`, rows that have no label and whose period is older than
    `negative_after` become negative. Without it they are left for a store to age, and those that must not are marked.
    """
    name = log.settings.label
    if any(source.columns and log.find_column(name, source) for source in log.sources):
        # The labels' name means two things here, so where another option reads it too, that may be a mistake.
        is_in_doubt = KnownNames(list_slicing_columns(log.settings, log)).has_column(name)
        (warn if is_in_doubt else note)(
            f"The labels come from their own files. Any other option that names {name!r} reads the log's column."
        )
        name = _JOINED_LABEL
    joined = engine.read_columns(labels, [ID, LABEL, *other_columns])
    sources = [
        _join_source(engine, ColumnResolver(log, source), joined, name, keep, period_key) for source in log.sources
    ]
    return replace(log.with_sources(sources, unread=log.column_names), joined_label=name)


def _join_source(
    engine: Engine,
    resolver: ColumnResolver,
    labels: Query,
    label_name: str,
    keep: ColumnFilter,
    period_key: KeySpec | None,
) -> Source:
    report_progress("Joining labels")
    source, settings = resolver.source, resolver.log.settings
    # Lists and the like are carried only where an option names them, since not every engine can copy every type.
    is_named = keep_referenced_columns(replace(settings, threshold_table=None)) if keep.keeps_all else keep
    kept = [
        name
        for name, stored in source.columns.items()
        if keep(name) and (stored.kind != "other" or (stored.dtype.is_nested() and is_named(name)))
    ]
    columns = {name: column(name) for name in kept} | {ID: bind_id(resolver)}
    label = column(LABEL)
    if settings.negative_after is not None:
        columns[_MAY_TURN_NEGATIVE] = _bind_negative_where(resolver)
    if period_key is not None:
        first_provisional = find_first_provisional_period(settings, get_period_unit(period_key))
        columns[_IS_MATURE] = bind_key(period_key, resolver).expr < literal(first_provisional)
        turns_negative = column(_IS_MATURE) & column(_MAY_TURN_NEGATIVE)
        label = label.coalesce(when(turns_negative, assumed_negative_label(choose_task(settings))))
    elif settings.negative_where is not None:
        label = label.coalesce(when(~column(_MAY_TURN_NEGATIVE), NEVER_NEGATIVE))
    rows: Query = compute_columns(engine, source, columns).join(labels, [ID])
    if period_key is not None and settings.only_final_periods:
        rows = rows.where(column(_IS_MATURE).coalesce(True))  # A row with no date is in no provisional period.
    others = [name for name in labels.names if name not in (ID, LABEL)]
    return engine.materialize(rows.select([*kept, *others], {label_name: label})).as_copy_of(source, kept)


def read_log_ids(engine: Engine, log: Log, other_columns: Sequence[str] = ()) -> Query:
    """The ID of each of the log's rows, with any other columns as they are."""
    others = {name: column(name) for name in other_columns}
    return union(
        [
            compute_columns(engine, source, {ID: bind_id(ColumnResolver(log, source)), **others})
            for source in log.sources
        ]
    )


def _count_unmatched_labels(engine: Engine, log: Log, labels: Source) -> int:
    log_ids = read_log_ids(engine, log).group([ID], {"ff_matches": count_rows()})
    matches = engine.read_columns(labels, [ID, LABEL]).where(column(LABEL).is_not_null()).join(log_ids, [ID])
    return engine.count_rows(matches.where(column("ff_matches").is_null()))


def note_unmatched_labels(count: int, reason: str = "") -> None:
    """Say how many labels had no prediction, if any. `reason` continues the sentence."""
    if count:
        note(f"{pluralize(count, 'label')} matched no prediction{reason}, and changed nothing.")


# The age of rows, for `negative_after`


def _bind_negative_where(resolver: ColumnResolver) -> Expr:
    """Whether a row with no label may turn negative. As in a filter, null is no."""
    condition = resolver.log.settings.negative_where
    if condition is None:
        return literal(True)
    from fourfold.binding.sql_subset.parser import bind_condition

    return bind_condition(condition, resolver, "negative_where").coalesce(False)


def _choose_period_key(log: Log) -> KeySpec:
    """The key that dates a row: `period`, or else the first time among the keys, or else the log's only time column."""
    settings = log.settings
    if settings.period is not None:
        key = parse_key(settings.period, log)
        return replace(key, name=PERIOD, period=key.period or "day")
    for key in resolve_keys(settings.by, log):
        if key.period:
            return replace(key, name=PERIOD, period="hour" if key.period == "hour" else "day")
    time_columns = sorted({name for source in log.sources for name in find_time_columns(log, source)})
    if len(time_columns) != 1:
        found = f" The log's times are {format_values(time_columns)}." if time_columns else ""
        raise FourfoldError(
            f"{format_option('negative_after')} needs {format_option('period')}, the key that dates a row, such "
            f"as ts:day.{found}",
            option="period",
        )
    return KeySpec(PERIOD, time_columns[0], period="day")


def find_time_columns(log: Log, source: Source) -> list[str]:
    """The columns that hold times, or text that reads as times."""
    resolver = ColumnResolver(log, source)

    def is_time_text(name: str) -> bool:
        value = resolver.resolve_column(name, "period")  # Other files may have made it a number, or a time.
        if value.kind in TEXT_TYPES:
            return resolver.reads_as(replace(value, kind="untyped_text"), "time")
        return value.kind in TIME_TYPES

    return [
        name
        for name, stored in source.columns.items()
        if stored.kind in TIME_TYPES or (stored.kind in TEXT_TYPES and is_time_text(name))
    ]


def _find_provisional_periods(engine: Engine, log: Log, period_key: KeySpec) -> Provisional | None:
    """The periods that are too young for `negative_after`, or None if the log has no row in them."""
    since = find_first_provisional_period(log.settings, get_period_unit(period_key))
    periods = [
        compute_columns(engine, source, {PERIOD: bind_key(period_key, ColumnResolver(log, source)).expr})
        for source in log.sources
    ]
    is_provisional = column(PERIOD) >= literal(since)
    if since is None or not engine.count_rows(union(periods).where(is_provisional)):
        return None
    if log.settings.only_final_periods and not engine.count_rows(union(periods).where(~is_provisional)):
        raise NoFinalRowsError("All of the log's rows still wait for labels")
    resolver = ColumnResolver(log, log.sources[0])
    own_keys = [key for key in resolve_keys(log.settings.by, log) if key.source == period_key.source]
    time_keys = [key for key in own_keys if key.period or bind_key(key, resolver).kind == "date"]
    return Provisional(since, {}, period_key.source).with_time_keys(time_keys)
