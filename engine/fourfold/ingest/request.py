"""What to ingest: a job's files and settings, and the periods that a run may change."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property
from itertools import combinations, groupby, product
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from fourfold.binding.periods import (
    UNDATED,
    PeriodRange,
    format_period,
    get_period_unit,
    parse_period_range,
    period_start,
)
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option, format_repeated_option, join_options
from fourfold.inputs.databases.table import DatabaseTable
from fourfold.inputs.file_systems.base import STREAM, is_url, join_path
from fourfold.inputs.files import LogFile, find_files_and_tables
from fourfold.inputs.tables.base import TableSnapshot
from fourfold.inputs.tables.history import has_commits
from fourfold.options.checks import list_of
from fourfold.options.keys import KeySpec, PeriodUnit
from fourfold.options.settings import Settings
from fourfold.store.manifest import ClusterGrouping

# Files by their names in the ledger.
NamedFiles: TypeAlias = Mapping[str, LogFile]
# What it means when a table loses whole files: their rows have expired, or should never have counted.
Deletes: TypeAlias = Literal["retention", "correction"]


def format_period_range(periods: PeriodRange) -> str:
    return periods.first if periods.first == periods.last else f"{periods.first}..{periods.last}"


def format_periods_option(
    option: str, periods: Collection[str], stored: Iterable[str], *, rebuild: bool = False
) -> str:
    """An option of `run` with just these periods, for advice. No range in it takes in another stored period."""
    ranges = []
    for is_named, run in groupby(sorted({*periods, *stored} - {UNDATED}), set(periods).__contains__):
        if is_named:
            names = list(run)
            ranges.append(format_period_range(PeriodRange(names[0], names[-1])))
    if UNDATED in periods:
        ranges.append(UNDATED)
    text = format_repeated_option(option, ranges)
    return join_options(format_option("rebuild", True), text) if rebuild else text


@dataclass(frozen=True)
class PeriodWindow:
    """The periods that `since` and `until` allow, by the names of the first and the last. Empty text is no bound."""

    first: str = ""
    last: str = ""

    @property
    def name(self) -> str | None:
        """The window as the ledger records it, or None if it allows every period."""
        return f"{self.first}..{self.last}" if self.first or self.last else None

    def includes(self, period: str) -> bool:
        if self.name is None:
            return True
        return period != UNDATED and period >= self.first and (not self.last or period <= self.last)


@dataclass(frozen=True)
class UpdateOptions:
    """Those options of `run` that bear on the counts. `ff.run` describes them."""

    window: PeriodWindow = field(default_factory=PeriodWindow)
    rebuild: bool = False
    forget: Sequence[PeriodRange] = ()
    replace: Sequence[PeriodRange] = ()
    append: Sequence[PeriodRange] = ()
    recount: Sequence[PeriodRange] = ()


def parse_update_options(
    unit: PeriodUnit,
    *,
    since: object,
    until: object,
    rebuild: bool,
    forget: object,
    replace: object,
    append: object,
    recount: object,
) -> UpdateOptions:
    """Check the options against the length of a job's periods."""

    def parse_ranges(option: str, values: object, *, whole: bool) -> tuple[PeriodRange, ...]:
        parse = list_of(lambda name, value: parse_period_range(name, value, unit, whole=whole))
        return parse(option, values)

    # Those that can lose counts must name whole periods.
    to_forget = parse_ranges("forget", forget, whole=True)
    choices = {
        "replace": parse_ranges("replace", replace, whole=True),
        "append": parse_ranges("append", append, whole=False),
        "recount": parse_ranges("recount", recount, whole=True),
    }
    for first, second in combinations(choices, 2):
        _refuse_overlap(first, choices[first], second, choices[second])
    _refuse_overlap("forget", to_forget, "recount", choices["recount"])
    window = _parse_window(since, until, unit)
    for periods in choices["recount"]:
        if not (window.includes(periods.first) and window.includes(periods.last)):
            limits = f"{format_option('since')} and {format_option('until')}"
            message = f"{format_option('recount', format_period_range(periods))} lies outside what {limits} allow."
            raise FourfoldError(message, option="recount", value=periods.first)
    return UpdateOptions(window, rebuild, to_forget, choices["replace"], choices["append"], choices["recount"])


def _refuse_overlap(option: str, ranges: Sequence[PeriodRange], other: str, others: Sequence[PeriodRange]) -> None:
    for first, second in product(ranges, others):
        period = max(first.first, second.first)
        if period <= min(first.last, second.last):
            message = f"{period} is given to both {format_option(option)} and {format_option(other)}. Choose one."
            raise FourfoldError(message, option=other, value=period)


def _parse_window(since: object, until: object, unit: PeriodUnit) -> PeriodWindow:
    first = "" if since is None else parse_period_range("since", since, unit).first
    last = "" if until is None else parse_period_range("until", until, unit).last
    if last and first > last:
        message = f"{format_option('since', since)} is after {format_option('until', until)}, which leaves no period."
        raise FourfoldError(message, option="since", value=since)
    return PeriodWindow(first, last)


class DatabaseLog(NamedTuple):
    """A job's table, and how far back each run counts it again. With `is_read_whole`, older periods are too."""

    table: DatabaseTable
    lookback: timedelta
    is_read_whole: bool = False


@dataclass(frozen=True)
class IngestRequest:
    """All that ingestion knows of a job and its run.

    Attributes:
        log_paths: The log's folders, globs, files and URLs.
        label_paths: Likewise for labels that arrive in files of their own, if any do.
        period_key: The key that dates a row, as far as it can be parsed before the log is open.
        base_folder: The ledger names the files below this folder from there, so that it can be moved with them.
        has_relative_paths: Whether files outside that folder are named from there too, as in "../logs/a.csv".
        store_folder: The store, whose files are no part of the log even if they are inside its folder.
        excluded_files: Other files that are no part of it: the job file, and what the job writes.
        needs_label: Whether the log must have its label's column. Otherwise a file's rows are unlabelled without it.
        cluster_groupings: With `cluster`, the groupings that the job's gates use.
        deletes: The job's key of that name, if it gives one.
        database: Where the log is a database's table. `log_paths` is then empty.
    """

    log_paths: Sequence[str]
    label_paths: Sequence[str]
    settings: Settings
    period_key: KeySpec
    base_folder: Path
    has_relative_paths: bool
    store_folder: Path | str
    excluded_files: Collection[Path | str]
    options: UpdateOptions
    needs_label: bool
    cluster_groupings: Sequence[ClusterGrouping] = ()
    deletes: Deletes | None = None
    database: DatabaseLog | None = None

    @cached_property
    def _base_prefix(self) -> str:
        return os.path.join(os.path.abspath(self.base_folder), "")

    def name_file(self, path: str) -> str:
        """A file's name in the ledger."""
        if is_url(path):
            return path
        path = os.path.abspath(path)
        if self.has_relative_paths and not path.startswith(self._base_prefix):
            name = os.path.relpath(path, self._base_prefix)
        else:
            name = path.removeprefix(self._base_prefix)
        # The ledger is Parquet, which holds only valid UTF-8.
        return name.replace(os.sep, "/").encode(errors="backslashreplace").decode()

    def name_folder(self, path: str) -> str:
        """What the names of a folder's files start with, or "./" for the job's own folder."""
        return self.name_file(join_path(path, "_")).removesuffix("_") or "./"

    def is_outside_window(self, file: LogFile) -> bool:
        """Whether a file's date partition shows, without reading it, that the run may not change its period."""
        window = self.options.window
        value = None if self.period_key.is_sql else file.partition.get(self.period_key.source)
        if window.name is None or not value:
            return False
        try:
            day = date.fromisoformat(value)
        except ValueError:
            return False
        return not window.includes(format_period(period_start(day, get_period_unit(self.period_key))))


class FileListing(NamedTuple):
    """The files that are there now, and the tables that the job's paths lead to."""

    log_files: NamedFiles
    label_files: NamedFiles
    log_tables: Sequence[TableSnapshot]
    label_tables: Sequence[TableSnapshot]


def list_files(request: IngestRequest) -> FileListing:
    """List the log's files and the label files. Either may be kept in a folder below the other's."""
    label_files, label_tables = _find_named_files(request.label_paths, request)
    log_files, log_tables = _find_named_files(request.log_paths, request)
    if log_files.keys() < label_files.keys():
        label_files = {name: file for name, file in label_files.items() if name not in log_files}
        label_tables = _drop_tables_within(label_tables, log_tables, label_files)
    elif request.log_paths != request.label_paths:
        log_files = {name: file for name, file in log_files.items() if name not in label_files}
        log_tables = _drop_tables_within(log_tables, label_tables, log_files)
    return FileListing(log_files, label_files, log_tables, label_tables)


def _drop_tables_within(
    tables: Sequence[TableSnapshot], others: Sequence[TableSnapshot], files: NamedFiles
) -> list[TableSnapshot]:
    """Leave out the tables that are there only for the files of the other role."""
    own = {file.table for file in files.values()}
    other_ids = {table.table_id for table in others}
    return [table for table in tables if table in own or table.table_id not in other_ids]


def _find_named_files(paths: Sequence[str], request: IngestRequest) -> tuple[dict[str, LogFile], list[TableSnapshot]]:
    if not paths:
        return {}, []
    store_folder = os.path.join(os.path.abspath(request.store_folder), "")
    store_url = str(request.store_folder).rstrip("/") + "/"
    excluded = {os.path.abspath(path) for path in request.excluded_files}
    files = {}
    found = find_files_and_tables(paths)
    for file in found.files:
        if file.version == STREAM:
            message = f"A job's log must be files that can be read again, and {file.path} is a stream."
            raise FourfoldError(message, option="log", file=file.path)
        if is_url(file.path):
            if not file.path.startswith(store_url) and file.path not in request.excluded_files:
                files[file.path] = file
            continue
        path = os.path.abspath(file.path)
        if not path.startswith(store_folder) and path not in excluded:
            files[request.name_file(path)] = file
    return files, found.tables


def format_version(file: LogFile) -> str:
    """A file's version as the ledger records it."""
    return f"{file.size}:{file.version}"


def drop_table_files(files: NamedFiles) -> NamedFiles:
    """The files that can change while they are read. A run reads one version of a table, whatever comes later."""
    return {name: file for name, file in files.items() if not has_commits(file.table)}


def find_changed_files(before: NamedFiles, after: NamedFiles) -> set[str]:
    """The files of one listing that have changed or vanished by the next."""
    return {
        name
        for name, file in before.items()
        if name not in after or format_version(after[name]) != format_version(file)
    }
