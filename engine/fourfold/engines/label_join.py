"""Late labels, which arrive in files of their own: joining them to a log by id, to give a log with a label column.

The join is a query, which DuckDB runs out of core into a temporary file, and Spark on its executors.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from fourfold.binding.column_options import bind_column_option
from fourfold.binding.keys import bind_key, resolve_keys
from fourfold.binding.labels import assumed_negative_label, canonical_label, class_text, is_boolean_with_false
from fourfold.binding.open_log import keep_referenced_columns, note_unused_format_options, open_log
from fourfold.binding.periods import PERIOD, Provisional, find_first_provisional_period, get_period_unit, period_start
from fourfold.binding.resolver import NUMBER_TYPES, TEXT_TYPES, TIME_TYPES, ColumnResolver
from fourfold.binding.task import choose_task
from fourfold.counts.spec import is_multiclass
from fourfold.engines.base import Engine
from fourfold.engines.plan import bind_class
from fourfold.engines.registry import create_spilling_engine
from fourfold.engines.scan_error import ScanError
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import LABEL
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.files import find_files
from fourfold.inputs.log import Log
from fourfold.inputs.opening import get_paths
from fourfold.inputs.source import LocalSource, Source
from fourfold.ir.expressions import Expr, column, count_rows, literal, null, when
from fourfold.ir.queries import Query, union
from fourfold.notes import note
from fourfold.options.keys import KeySpec, parse_key, split_named_sql
from fourfold.options.settings import DEFAULT_SETTINGS, Settings, check_label_options, refuse_negative_after
from fourfold.options.table import LogInput
from fourfold.phrases import describe_choices, format_values, pluralize
from fourfold.progress import report_progress

ID = "ff_id"
ORDER = "ff_order"  # The value of `order_by`. Of an id's labels, that with the highest wins.

# The least and the greatest of an id's labels, which differ where those conflict.
_LEAST_LABEL = "ff_least"
_GREATEST_LABEL = "ff_greatest"
_IS_MATURE = "ff_is_mature"  # Whether a row is older than `negative_after`.


@contextmanager
def open_labelled_log(
    log: LogInput, settings: Settings, keep: ColumnFilter | None = None
) -> Iterator[tuple[Log, Provisional | None]]:
    """Open a log, and join its labels if they have their own files. Also yield the periods that await labels."""
    check_label_options(settings)
    with open_log(log, settings, keep) as opened:
        if settings.labels is None:
            yield opened, None
            return
        _require_label_files(settings.labels)
        if is_multiclass(settings, opened):
            refuse_negative_after(settings)
        with open_join_engine(opened) as engine, open_log(settings.labels, to_label_settings(opened.settings)) as files:
            note_unused_format_options(opened, files)
            labels = deduplicate_labels(engine, read_label_rows(engine, files))
            reason = " in the files that were read" if settings.where else ""
            note_unmatched_labels(_count_unmatched_labels(engine, opened, labels), reason)
            period_key = provisional = None
            if settings.negative_after is not None:
                period_key = _choose_period_key(opened)
                provisional = _find_provisional_periods(engine, opened, period_key)
            yield (
                join_labels(engine, opened, labels, keep or keep_referenced_columns(settings), period_key),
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


def to_label_settings(settings: Settings) -> Settings:
    """The settings for reading label files, to which the log's filter and keys do not apply."""
    return replace(settings, where=None, by=(), labels=None)


def _require_label_files(labels: LogInput) -> None:
    paths = get_paths(labels)
    if paths is not None and not find_files(paths):
        raise FourfoldError(
            f"{format_option('labels')} {format_values(paths)} holds no data files. Give the files that hold the "
            "labels.",
            option="labels",
            value=labels,
        )


# Reading the label files


def read_label_rows(engine: Engine, labels: Log) -> Query:
    """ID, LABEL and ORDER of each row of the label files that has an id and a label."""
    settings = labels.settings
    # Where only positives are reported, the files may be just a list of their ids.
    is_id_list = (
        settings.negative_after is not None
        and settings.label == DEFAULT_SETTINGS.label
        and not labels.has_column(settings.label)
    )
    columns_by_option = {"id": settings.id, "order_by": settings.order_by}
    if is_id_list:
        _check_id_list(labels)
    else:
        columns_by_option["label"] = settings.label
    for option, text in columns_by_option.items():
        if text:
            _require_column(labels, text, option)

    queries = []
    for source in labels.sources:
        resolver = ColumnResolver(labels, source)
        _require_column_in_source(resolver, str(settings.id), "id")
        if is_id_list:
            label = literal(settings.positive[0] if settings.positive else "true").cast("text")
        else:
            _require_column_in_source(resolver, settings.label, "label")
            label = _bind_text(resolver, settings.label, "label")
        columns = {ID: _bind_id(resolver), LABEL: label, ORDER: _bind_order(resolver)}
        queries.append(_compute_columns(engine, source, columns))
    return union(queries).where(column(ID).is_not_null() & column(LABEL).is_not_null()).select([ID, LABEL, ORDER])


def _check_id_list(labels: Log) -> None:
    """Before every id is taken for a positive, check that no other column looks like the label."""
    other_columns = [name for name in labels.column_names if name not in (labels.settings.id, labels.settings.order_by)]
    for name in other_columns:
        if _holds_false(labels, name):
            raise FourfoldError(
                f"{labels.sources[0].origin} has no column 'label', and its {name!r} holds false or 0. If "
                f"that is the label, name it with {format_option('label')}. If every id is a positive, pass "
                f"{format_option('label', 'label=true')}.",
                option="label",
                value=name,
            )
    if other_columns:
        note(
            f"The label files have no column 'label', so every id in them is a positive. If one of their columns "
            f"({format_values(other_columns, 4)}) holds the label, name it with {format_option('label')}."
        )


def _holds_false(labels: Log, name: str) -> bool:
    """Whether a column holds only words for true and false, and some are false."""
    for source, own_name in labels.find_sources_with(name):
        if isinstance(source, LocalSource) and source.columns[own_name].kind in ("boolean", "integer", *TEXT_TYPES):
            distinct = source.fetch_rows([own_name]).unique().head(20).collect(engine="streaming").to_series()
            if is_boolean_with_false(distinct.cast(pl.String).drop_nulls()):
                return True
    return False


def _require_column(labels: Log, text: str, option: str) -> None:
    if not labels.has_column(text) and split_named_sql(text) is None:
        raise FourfoldError(
            f"The label files have no column {text!r} for {format_option(option)}. "
            f"{describe_choices(text, labels.column_names, 'columns')}",
            option=option,
            value=text,
        )


def _require_column_in_source(resolver: ColumnResolver, text: str, option: str) -> None:
    """A column that some label files have must be in all of them: read as null, it would drop their labels."""
    labels, source = resolver.log, resolver.source
    if source.columns and labels.has_column(text) and labels.find_column(text, source) is None:
        raise FourfoldError(
            f"The label file {source.origin} has no column {text!r}, unlike the others.",
            option=option,
            file=source.parts[0].path if source.parts else None,
            value=text,
        )


def _bind_text(resolver: ColumnResolver, text: str, option: str) -> Expr:
    value = bind_class(resolver, text, option)
    return class_text(value.expr, value.kind)


def _bind_id(resolver: ColumnResolver) -> Expr:
    """Ids are compared as text, so that 7 in Parquet matches 7 in CSV."""
    return _bind_text(resolver, str(resolver.log.settings.id), "id")


def _bind_order(resolver: ColumnResolver) -> Expr:
    """The value of `order_by`, as a number or as a time with no zone."""
    text = resolver.log.settings.order_by
    if text is None:
        return null("integer")
    value = bind_column_option(resolver, text, "order_by")
    if value.kind == "unknown":
        return value.expr
    if value.kind in NUMBER_TYPES or resolver.reads_as(value, "number"):
        return resolver.to_number(value, "order_by").expr
    time = resolver.to_time(value, "order_by")
    return time.expr.to_local_time("UTC") if time.kind == "instant" else time.expr.cast("timestamp")


def _compute_columns(engine: Engine, source: Source, columns: Mapping[str, Expr]) -> Query:
    inputs = sorted({name for expr in columns.values() for name in expr.columns()})
    return engine.read_columns(source, inputs).select((), columns)


# One label for each id


def deduplicate_labels(engine: Engine, rows: Query, tie_breakers: Sequence[str] = ()) -> Source:
    """Reduce label rows to one ID and LABEL for each id.

    The latest row wins, and then the one that is highest in each of `tie_breakers`. The rows that are left must agree.
    """
    settings = engine.log.settings
    if settings.order_by:
        rows = _keep_highest(rows, ORDER)
    for name in tie_breakers:
        rows = _keep_highest(rows, name)
    # Classes are matched exactly, but binary labels such as "Yes" and "1" agree.
    comparable = column(LABEL) if is_multiclass(settings, engine.log) else canonical_label(column(LABEL))
    aggregates = {LABEL: column(LABEL).max(), _LEAST_LABEL: comparable.min(), _GREATEST_LABEL: comparable.max()}
    labels = engine.materialize(rows.group([ID], aggregates))
    _check_conflicts(engine, labels)
    return labels


def _keep_highest(rows: Query, name: str) -> Query:
    """Keep the rows of each id that are highest in a column, or all of them where it is null throughout."""
    highest = column("ff_highest")
    with_highest = rows.add({"ff_highest": column(name).max_over([ID])})
    return with_highest.where(highest.is_null() | column(name).eq(highest)).select(rows.names)


def _check_conflicts(engine: Engine, labels: Source) -> None:
    extremes = engine.read_columns(labels, [ID, _LEAST_LABEL, _GREATEST_LABEL])
    conflicts = extremes.where(column(_LEAST_LABEL).ne(column(_GREATEST_LABEL)))
    count = engine.count_rows(conflicts)
    if not count:
        return
    first_id, least, greatest = engine.run(conflicts.order((column(ID), False), top=1)).row(0)
    order_by = engine.log.settings.order_by
    if order_by:
        advice = f"They have the same {order_by!r}, so neither is the latest. Fix the label files."
    else:
        advice = f"Name the column by which the latest wins with {format_option('order_by')}."
    raise FourfoldError(
        f"The labels conflict for {pluralize(count, 'id')}: {first_id!r:.100} is both {least!r:.100} and "
        f"{greatest!r:.100}. {advice}",
        option="labels",
        value=first_id,
    )


# The join


def join_labels(engine: Engine, log: Log, labels: Source, keep: ColumnFilter, period_key: KeySpec | None = None) -> Log:
    """Return the log with the columns that `keep` picks, and its label column taken from `labels`.

    With `period_key`, rows that have no label and whose period is older than `negative_after` become negative.
    """
    label_name = log.settings.label
    if any(source.columns and log.find_column(label_name, source) for source in log.sources):
        note(f"The labels come from their own files, so the log's column {label_name!r} is not used.")
    sources = [_join_source(engine, ColumnResolver(log, source), labels, keep, period_key) for source in log.sources]
    return log.with_sources(sources, unread=[name for name in log.column_names if name != label_name])


def _join_source(
    engine: Engine, resolver: ColumnResolver, labels: Source, keep: ColumnFilter, period_key: KeySpec | None
) -> Source:
    report_progress("Joining labels")
    source, settings = resolver.source, resolver.log.settings
    own_label = resolver.log.find_column(settings.label, source)
    kept = [
        name for name, stored in source.columns.items() if keep(name) and name != own_label and stored.kind != "other"
    ]
    columns = {name: column(name) for name in kept} | {ID: _bind_id(resolver)}
    label = column(LABEL)
    if period_key is not None:
        first_provisional = find_first_provisional_period(settings, get_period_unit(period_key))
        columns[_IS_MATURE] = bind_key(period_key, resolver).expr < literal(first_provisional)
        label = label.coalesce(when(column(_IS_MATURE), assumed_negative_label(choose_task(settings))))
    rows = _compute_columns(engine, source, columns).join(engine.read_columns(labels, [ID, LABEL]), [ID])
    return engine.materialize(rows.select(kept, {settings.label: label})).as_copy_of(source, kept)


def read_log_ids(engine: Engine, log: Log, other_columns: Sequence[str] = ()) -> Query:
    """The ID of each of the log's rows, with any other columns as they are."""
    others = {name: column(name) for name in other_columns}
    return union(
        [
            _compute_columns(engine, source, {ID: _bind_id(ColumnResolver(log, source)), **others})
            for source in log.sources
        ]
    )


def _count_unmatched_labels(engine: Engine, log: Log, labels: Source) -> int:
    log_ids = read_log_ids(engine, log).group([ID], {"ff_matches": count_rows()})
    matches = engine.read_columns(labels, [ID]).join(log_ids, [ID])
    return engine.count_rows(matches.where(column("ff_matches").is_null()))


def note_unmatched_labels(count: int, reason: str = "") -> None:
    """Say how many labels had no prediction, if any. `reason` continues the sentence."""
    if count:
        note(f"{pluralize(count, 'label')} matched no prediction{reason}, and changed nothing.")


# The age of rows, for `negative_after`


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
        _compute_columns(engine, source, {PERIOD: bind_key(period_key, ColumnResolver(log, source)).expr})
        for source in log.sources
    ]
    if since is None or not engine.count_rows(union(periods).where(column(PERIOD) >= literal(since))):
        return None
    # The first provisional value of each key that is made from the same time.
    first_values = {}
    for key in resolve_keys(log.settings.by, log):
        if key.source != period_key.source:
            continue
        if key.period:
            first_values[key.name] = period_start(since, get_period_unit(key))
        elif bind_key(key, ColumnResolver(log, log.sources[0])).kind == "date":
            first_values[key.name] = period_start(since, "day")
    return Provisional(since, first_values)
