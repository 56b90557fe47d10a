"""Late labels, which arrive in files of their own: joining them to a log by id, to give a log with a label column.

Labels that fit in memory are looked up as the log is read: see `label_lookup.py`. Otherwise the join is a query, which
DuckDB runs out of core into a temporary file, and Spark on its executors.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from fourfold.binding.class_columns import read_class_columns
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
from fourfold.binding.task import Binary
from fourfold.counts.spec import is_multiclass
from fourfold.engines.base import Engine
from fourfold.engines.label_lookup import LabelLookup, fit_in_memory, has_plain_ids
from fourfold.engines.label_rows import (
    bind_id,
    compute_columns,
    deduplicate_labels,
    get_id_option,
    list_label_columns,
    read_label_rows,
    require_id_columns,
    to_label_settings,
)
from fourfold.engines.registry import create_engine, create_spilling_engine
from fourfold.engines.scan_error import ScanError
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import LABEL
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.databases.table import DatabaseTable
from fourfold.inputs.files import find_files
from fourfold.inputs.joined_columns import ID, Fallback
from fourfold.inputs.log import Log
from fourfold.inputs.opening import get_paths
from fourfold.inputs.source import LocalSource, Source
from fourfold.ir.expressions import Expr, column, count_rows, literal
from fourfold.ir.queries import Query, union
from fourfold.notes import note, warn
from fourfold.options.keys import KeySpec, KnownNames, parse_key
from fourfold.options.settings import Settings, refuse_negative_after
from fourfold.options.table import LogInput
from fourfold.phrases import format_values, pluralize
from fourfold.progress import report_progress

# The labels' column, where the log has one of the label's name itself.
_JOINED_LABEL = "ff_joined_label"
_HAS_FALLBACK = "ff_has_fallback"
_IS_KEPT = "ff_is_kept"


@contextmanager
def open_labelled_log(
    log: LogInput, settings: Settings, keep: ColumnFilter | None = None
) -> Iterator[tuple[Log, Provisional | None]]:
    """Open a log, and join the labels from their own files. Also yield the periods that await labels."""
    with open_log(log, settings, keep) as opened, opened.check_unchanged():
        _require_label_files(settings.labels)
        if is_multiclass(settings, opened):
            refuse_negative_after(settings)
        with ExitStack() as stack:
            files = stack.enter_context(open_labels(opened))
            note_unused_format_options(opened, files)
            join = stack.enter_context(prepare_label_join(opened, files))
            note_unmatched_labels(join.count_unmatched(), " in the files that were read" if settings.where else "")
            period_key = provisional = None
            if settings.negative_after is not None:
                with_others = opened.with_expected_columns([settings.label, *join.other_columns])
                period_key = choose_period_key(with_others)
                provisional = _find_provisional_periods(join.engine, with_others, period_key)
            labelled = join.run(keep or keep_referenced_columns(settings), period_key)
            # A pattern is of the files' columns.
            if tag_columns := read_class_columns([settings.label], files, "label"):
                labelled = labelled.with_settings(replace(labelled.settings, label=",".join(tag_columns.texts)))
            yield labelled, provisional


def open_labels(log: Log) -> Log:
    """Open the labels that an open log's settings name."""
    settings = log.settings
    labels = settings.labels.beside(log) if isinstance(settings.labels, DatabaseTable) else settings.labels
    return open_log(labels, to_label_settings(settings), keep_referenced_columns(settings))


@contextmanager
def prepare_label_join(log: Log, labels: Log) -> Iterator["LabelJoin"]:
    """Reduce the labels to one for each id, ready to be joined."""
    others = list_label_columns(labels, log.settings, log.column_names)
    with open_join_engine(log, in_memory=_can_read_in_memory(labels, others)) as engine:
        rows = read_label_rows(engine, labels, others, is_multiclass=is_multiclass(log.settings, log))
        with open_label_join(log, deduplicate_labels(engine, rows, others), others) as join:
            yield join


def _can_read_in_memory(files: Log, other_columns: Sequence[str]) -> bool:
    settings = files.settings
    if settings.order_by and len(files.sources) > 1:  # Polars would compare one file's times with another's numbers.
        return False
    require_id_columns(files)
    return fit_in_memory(files.sources, other_columns, settings) and has_plain_ids(files, get_id_option(settings))


@contextmanager
def open_join_engine(log: Log, *, in_memory: bool = False) -> Iterator[Engine]:
    """Open an engine, and report its failures as those of the join. By default it need not hold labels in memory."""
    with create_engine(log) if in_memory else create_spilling_engine(log) as engine:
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


@contextmanager
def open_label_join(log: Log, labels: Source, other_columns: Sequence[str]) -> Iterator["LabelJoin"]:
    """Prepare to join a log to `labels`, which have one row for each id."""
    in_memory = fit_in_memory([labels], other_columns, log.settings) and has_plain_ids(log)
    with open_join_engine(log, in_memory=in_memory) as engine:
        lookup = LabelLookup(engine, labels, other_columns) if in_memory else None
        yield LabelJoin(engine, log, labels, other_columns, lookup)


@dataclass(frozen=True)
class LabelJoin:
    """A log, and the labels from which it gets its label and `other_columns`. `lookup` has them in memory."""

    engine: Engine
    log: Log
    labels: Source
    other_columns: Sequence[str]
    lookup: LabelLookup | None

    def count_unmatched(self) -> int:
        """The number of labels whose id is in no row of the log."""
        if self.lookup is not None:
            return self.lookup.count_unmatched(self.log)
        engine = self.engine
        labelled = engine.read_columns(self.labels, [ID, LABEL]).where(column(LABEL).is_not_null())
        matched = read_log_ids(engine, self.log).join(labelled, [ID], "inner").group([ID], {"ff_matches": count_rows()})
        return engine.count_rows(labelled) - engine.count_rows(matched)

    def run(self, keep: ColumnFilter, period_key: KeySpec | None = None) -> Log:
        """Return the log with the labels' columns, and with at least those of its own that `keep` picks.

        No column of the log is replaced. With `period_key`, rows that have no label and whose period is older than
        `negative_after` become negative. Without it a store ages them, and those that must not age are marked.
        """
        log = self.log
        name = log.settings.label
        if any(source.columns and log.find_column(name, source) for source in log.sources):
            # The labels' name means two things here, so where another option reads it too, that may be a mistake.
            is_in_doubt = KnownNames(list_slicing_columns(log.settings, log)).has_column(name)
            report = warn if is_in_doubt else note
            report(
                f"The labels come from their own files. Any other option that names {name!r} reads the log's column."
            )
            name = _JOINED_LABEL
        if name in (*log.settings.score, log.settings.prediction):  # The tags' columns have the same names in both.
            name = _JOINED_LABEL
        sources = [self._join_source(ColumnResolver(log, source), name, keep, period_key) for source in log.sources]
        joined = log.with_sources(sources, unread=log.column_names)
        return replace(joined, joined_label=name, joined_columns=self.other_columns)

    def _join_source(
        self, resolver: ColumnResolver, label_name: str, keep: ColumnFilter, period_key: KeySpec | None
    ) -> Source:
        source = resolver.source
        fallback, where = _bind_aging(resolver, period_key)
        if self.lookup is not None:
            assert isinstance(source, LocalSource)
            joined = self.lookup.bind(resolver)
            fallbacks = {} if fallback is None else {label_name: fallback}
            table = joined.table.rename({LABEL: label_name})
            return source.with_joined(replace(joined, table=table, fallbacks=fallbacks, where=where))

        report_progress("Joining labels")
        kept = _list_copied_columns(resolver, keep)
        columns = {name: column(name) for name in kept} | {ID: bind_id(resolver)}
        label = column(LABEL)
        if fallback is not None:
            columns[_HAS_FALLBACK] = fallback.condition
            label = Fallback(column(_HAS_FALLBACK), fallback.value).fill_nulls(label)
        if where is not None:
            columns[_IS_KEPT] = where
        labels = self.engine.read_columns(self.labels, [ID, LABEL, *self.other_columns])
        rows: Query = compute_columns(self.engine, source, columns).join(labels, [ID])
        if where is not None:
            rows = rows.where(column(_IS_KEPT))
        rows = rows.select([*kept, *self.other_columns], {label_name: label})
        return self.engine.materialize(rows).as_copy_of(source, kept)


def _list_copied_columns(resolver: ColumnResolver, keep: ColumnFilter) -> list[str]:
    """Lists and the like are copied only where an option names them, since not every engine can copy every type."""
    settings = resolver.log.settings
    is_named = keep_referenced_columns(replace(settings, threshold_table=None)) if keep.keeps_all else keep
    return [
        name
        for name, stored in resolver.source.columns.items()
        if keep(name) and (stored.kind != "other" or (stored.dtype.is_nested() and is_named(name)))
    ]


def read_log_ids(engine: Engine, log: Log, other_columns: Sequence[str] = ()) -> Query:
    """The ID of each of the log's rows, with any other columns as they are."""
    others = {name: column(name) for name in other_columns}
    return union(
        [
            compute_columns(engine, source, {ID: bind_id(ColumnResolver(log, source)), **others})
            for source in log.sources
        ]
    )


def note_unmatched_labels(count: int, reason: str = "") -> None:
    """Say how many labels had no prediction, if any. `reason` continues the sentence."""
    if count:
        note(f"{pluralize(count, 'label')} matched no prediction{reason}, and changed nothing.")


# The age of rows, for `negative_after`


def _bind_aging(resolver: ColumnResolver, period_key: KeySpec | None) -> tuple[Fallback | None, Expr | None]:
    """The label of a row that has none, and the condition that a row must pass to be kept. Either may be absent."""
    settings = resolver.log.settings
    if period_key is None:
        if settings.negative_where is None:
            return None, None
        return Fallback(~_bind_negative_where(resolver), NEVER_NEGATIVE), None
    first_provisional = find_first_provisional_period(settings, get_period_unit(period_key))
    is_mature = bind_key(period_key, resolver).expr < literal(first_provisional)
    fallback = Fallback(
        is_mature & _bind_negative_where(resolver), assumed_negative_label(Binary(settings.positive, settings.negative))
    )
    # A row with no date is in no provisional period.
    return fallback, is_mature.coalesce(True) if settings.only_final_periods else None


def _bind_negative_where(resolver: ColumnResolver) -> Expr:
    """Whether a row with no label may turn negative. As in a filter, null is no."""
    condition = resolver.log.settings.negative_where
    if condition is None:
        return literal(True)
    from fourfold.binding.sql_subset.parser import bind_condition

    return bind_condition(condition, resolver, "negative_where").coalesce(False)


def choose_period_key(log: Log) -> KeySpec:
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
