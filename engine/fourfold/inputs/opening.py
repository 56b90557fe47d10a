"""From paths or Python objects to a `Log` of sources, before any engine runs.

The layers above call `binding.open_log`, which works out from the options which columns and files are needed.
"""

import os
import re
import shutil
import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from fourfold.errors import FourfoldError, UnreadableFileError
from fourfold.formulas.columns import PREFIX
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.dataframes import get_library, read_object, select_columns
from fourfold.inputs.file_systems.base import STREAM, is_url
from fourfold.inputs.file_systems.remote import PARALLEL_REQUESTS, locate_url, map_requests
from fourfold.inputs.files import (
    STANDARD_INPUT,
    LogFile,
    collect_partition_values,
    find_files,
    has_parquet_magic,
    list_table_files,
)
from fourfold.inputs.formats import detect_format, has_data_extension
from fourfold.inputs.formats.staged import TextFormat
from fourfold.inputs.hidden_columns import HiddenColumn, demote_partitions, find_hidden_columns
from fourfold.inputs.log import Log, NoReadableFilesError
from fourfold.inputs.parquet import ArrowOnlyError, ParquetSchema, SchemaReader, rewrite_parquet
from fourfold.inputs.scratch import ScratchFolder
from fourfold.inputs.source import PARTITION_COLUMN, FileSource, FrameSource, Source, flatten_schema
from fourfold.inputs.table_file_layout import Layout, LayoutFinder
from fourfold.inputs.tables.base import TableSnapshot
from fourfold.inputs.tables.delta import is_delta_object, translate_delta_errors
from fourfold.inputs.tables.registry import FORMATS
from fourfold.notes import suppress_messages
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput
from fourfold.phrases import format_values
from fourfold.progress import report_progress

# Given all of a log's files, returns those that need to be read.
FileFilter = Callable[[Sequence[LogFile]], Sequence[LogFile]]

_TABLE_NAME = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`))*")


class DerivedLog(ABC):
    """A log that is made from another, and opens itself."""

    @abstractmethod
    def open(self, settings: Settings, column_filter: ColumnFilter, file_filter: FileFilter) -> Log: ...


class NoRowsError(FourfoldError):
    """The log is empty, or `where` leaves nothing of it."""


def no_rows_error(settings: Settings) -> NoRowsError:
    if span := settings.span:
        where = span.user_where
        shown = format_option("where") if not where or where.startswith(PREFIX) else format_option("where", where)
        return NoRowsError(
            f"No rows {f'pass {shown}' if where else 'lie'} in {span.periods}. {format_option('last')} counts back "
            f"from the newest period of all the rows, or from {format_option('as_of')}.",
            option="where" if where else "last",
            value=where,
        )
    if settings.where and settings.where.startswith(PREFIX):  # The column that holds a mask or a Polars expression.
        return NoRowsError(f"No rows pass {format_option('where')}: it is true for none.", option="where")
    if settings.where:
        return NoRowsError(
            f"No rows pass {format_option('where', settings.where)}. Check its values against the log's.",
            option="where",
            value=settings.where,
        )
    return NoRowsError("The log is empty: it has no rows. Check the path, and that its writer has finished.")


def get_paths(log: LogInput) -> list[str] | None:
    """Return the paths that a log is made of, or None if it is an object such as a dataframe."""
    items = list_log_items(log)
    if all(isinstance(item, str | os.PathLike) for item in items):
        return [os.fspath(item) for item in items]
    return None


def list_log_items(log: LogInput) -> Sequence[LogInput]:
    """A log may be one path or object, or a list of them."""
    return log if isinstance(log, list | tuple) else [log]


def read_input(log: LogInput, settings: Settings, column_filter: ColumnFilter, file_filter: FileFilter) -> Log:
    """Open whatever the user passed as a log: paths, dataframes, Arrow data or Spark tables."""
    if isinstance(log, DerivedLog):
        return log.open(settings, column_filter, file_filter)
    items = list_log_items(log)
    settings = infer_engine(settings, items)
    if isinstance(log, list | tuple) and any(isinstance(item, dict) for item in items):
        raise FourfoldError("A log cannot be a list of dicts. Make it a frame first: polars.DataFrame(rows).")
    if tables := _open_table_objects(items):
        if files := [file for table in tables for file in list_table_files(table)]:
            return read_files(files, settings, column_filter, file_filter)
        raise NoRowsError(f"The log is empty: {tables[0].title} has no rows.")
    paths = get_paths(log)
    if paths is None or any(_is_spark_table(item, settings) for item in items):
        return _read_objects(items, settings, column_filter)
    files = find_files(paths)
    if not files:
        raise NoRowsError(
            f"The log is empty: {format_values(paths) or 'it'} holds no data files. "
            "Give Parquet, CSV, JSON Lines, Arrow or xlsx files, or their folder."
        )
    return read_files(files, settings, column_filter, file_filter)


def _open_table_objects(items: Sequence[object]) -> list[TableSnapshot]:
    """Open a log that is a library's object for a table, or a list of them. For any other log, return no table."""
    opened = [next(filter(None, (each.open_object(item) for each in FORMATS)), None) for item in items]
    tables = [table for table in opened if table is not None]
    if tables and len(tables) < len(items):
        raise FourfoldError("A list of logs cannot mix tables with other things. Tally each, and add the tallies.")
    return tables


def _is_spark_frame(item: object) -> bool:
    return get_library(item) == "pyspark" and hasattr(type(item), "sparkSession")


def _is_spark_table(item: object, settings: Settings) -> bool:
    """Whether an item is a Spark frame, or a name such as sales.predictions that is not a path."""
    if settings.engine == "spark" and isinstance(item, str):
        return bool(_TABLE_NAME.fullmatch(item)) and not os.path.exists(item) and not has_data_extension(item)
    return _is_spark_frame(item)


def infer_engine(settings: Settings, items: Sequence[object] = ()) -> Settings:
    """Choose the Spark engine where a Spark frame or a master implies it."""
    if any(map(_is_spark_frame, items)):
        reason = "A Spark DataFrame"
    elif settings.master:
        reason = format_option("master")
    else:
        return settings
    if settings.engine not in ("auto", "spark"):
        raise FourfoldError(
            f"{reason} goes with {format_option('engine', 'spark')}, not {settings.engine}. Leave out "
            f"{format_option('engine')}.",
            option="engine",
            value=settings.engine,
        )
    return replace(settings, engine="spark")


def _read_objects(items: Sequence[object], settings: Settings, column_filter: ColumnFilter) -> Log:
    with ExitStack() as close_on_error:
        log = close_on_error.enter_context(Log(settings, column_filter=column_filter))
        for item in items:
            log.sources.append(_read_object(item, log, column_filter))
        close_on_error.pop_all()
    return log


def _read_object(item: object, log: Log, column_filter: ColumnFilter) -> Source:
    if _is_spark_table(item, log.settings):
        from fourfold.inputs.spark_tables import open_spark_source

        return open_spark_source(log, item)
    if is_delta_object(item):
        item = _scan_delta_object(item, log)
    names, rows = read_object(item, column_filter, log.scratch)
    log.unread.extend(names)
    return read_scratch_file(rows) if isinstance(rows, str) else FrameSource.from_frame(rows)


def _scan_delta_object(table: Any, log: Log) -> object:
    """Have deltalake stream the needed columns of a table in object storage, with the keys that it was given."""
    with translate_delta_errors(table.table_uri):
        names = [field.name for field in table.schema().fields]
        log.unread.extend(names)
        return table.scan(columns=select_columns(names, log.column_filter))


def read_scratch_file(path: str) -> FileSource:
    """Open a temporary Parquet file that Fourfold wrote itself."""
    file, parquet_schema = SchemaReader().read(LogFile("the table", os.path.getsize(path), "", staged=path))
    schema = parquet_schema.schema
    return FileSource(flatten_schema(schema), files=(file,), schema=schema)


def read_files(
    files: Sequence[LogFile], settings: Settings, column_filter: ColumnFilter, file_filter: FileFilter
) -> Log:
    """Open files that have been found already. Those that are not Parquet are converted to it."""
    with ExitStack() as close_on_error:
        log = close_on_error.enter_context(
            Log(infer_engine(settings), column_filter=column_filter, partitions=collect_partition_values(files))
        )
        log.sources.extend(_open_sources(log, files, file_filter))
        if not log.sources:
            raise NoReadableFilesError if log.skipped else no_rows_error(settings)
        close_on_error.pop_all()
    return log


def _open_sources(log: Log, files: Sequence[LogFile], file_filter: FileFilter) -> list[FileSource]:
    """Open the files that pass the filter. Where folders hide a column of theirs, it is read in the folders' place."""
    opener = _FileOpener(log)
    selected = file_filter(files)
    sources = opener.open_sources(selected)
    # If the filter leaves no file, that may be because it judged by the folders.
    hidden = find_hidden_columns(sources, log.column_filter) if selected else _check_first_file(log, files)
    if not hidden:
        return sources
    for hidden_column in hidden:
        hidden_column.report()
        log.partitions.pop(hidden_column.name)
    log.skipped.clear()
    return opener.open_sources(file_filter([demote_partitions(file, hidden) for file in files]))


def _check_first_file(log: Log, files: Sequence[LogFile]) -> list[HiddenColumn]:
    with suppress_messages(), suppress(FourfoldError), Log(log.settings, column_filter=log.column_filter) as first:
        return find_hidden_columns(_FileOpener(first).open_sources(files[:1]), log.column_filter)
    return []


class _SourceKey(NamedTuple):
    """What files must have in common to be read in one scan."""

    parquet_schema: ParquetSchema
    partitions: tuple[str, ...]
    text_format: TextFormat
    layout: Layout | None
    has_deleted_rows: bool


class _FileOpener:
    """Makes each file readable as Parquet on this machine, and groups the files into sources."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._column_filter = log.column_filter
        self._schema_reader = SchemaReader()
        self._layouts = LayoutFinder(log.column_filter)

    def open_sources(self, files: Sequence[LogFile]) -> list[FileSource]:
        groups: dict[_SourceKey, list[LogFile]] = defaultdict(list)
        no_text_format = TextFormat()
        for index, file in enumerate(_attach_mirrors(files, self._log.scratch)):
            text_format = no_text_format
            try:
                file = self._link_if_misnamed(file)
                if not file.is_parquet():
                    report_progress("Reading", index / len(files))
                    file, text_format = self._stage(file)
                file, parquet_schema, layout = self._read_schema(file)
            except UnreadableFileError as error:
                self._log.skip_file(file, error)
                continue
            context = [name for name in file.context if layout or name not in parquet_schema.schema]
            key = _SourceKey(parquet_schema, (*file.partition, *context), text_format, layout, file.has_deleted_rows)
            groups[key].append(file)
        sources = (_build_source(self._log, key, members) for key, members in groups.items())
        return [source for source in sources if source is not None]

    def _link_if_misnamed(self, file: LogFile) -> LogFile:
        """Engines open only paths that are valid UTF-8, so one with a name in Latin-1, say, is read through a link."""
        if file.version == STREAM or file.path.isascii() or not re.search("[\udc80-\udcff]", file.path):
            return file
        link = self._log.scratch.new_path("")
        os.symlink(os.path.abspath(file.path), link)
        return replace(file, staged=link)

    def _read_schema(self, file: LogFile) -> tuple[LogFile, ParquetSchema, Layout | None]:
        """Return the file, rewritten if engines cannot read it as it is, its schema, and its layout in a table."""
        schema = None
        with suppress(ArrowOnlyError):
            file, schema = self._schema_reader.read(file)
        layout = self._layouts.find(file, schema.footer_text if schema else "")
        keep = layout.stored_filter if layout else self._column_filter
        if schema is not None and not any(map(keep, schema.unusual_columns)):
            return file, schema, layout
        target = self._log.scratch.new_path()
        names = rewrite_parquet(file, keep, target)
        if layout is None:
            self._log.unread.extend(names)
        return *self._schema_reader.read(file.with_copy(target)), layout

    def _stage(self, file: LogFile) -> tuple[LogFile, TextFormat]:
        """Convert a file to Parquet, and return it with the path of that copy."""
        from fourfold.inputs.formats.text_file import TextFile

        path = file.parquet_path
        is_stream = file.version == STREAM
        if is_stream:
            path = self._log.scratch.new_path("")
            file = _save_stream(file, path)
            if not file.size:
                raise no_rows_error(replace(self._log.settings, where=None))
            if has_parquet_magic(path):
                return replace(file, staged=path), TextFormat()
        target = self._log.scratch.new_path()
        with ScratchFolder() as copies:
            content = TextFile(path, file.path, self._log.settings.encoding, copies)
            file_format = detect_format(content)
            self._log.used_options.update(file_format.USED_OPTIONS)
            staged = file_format.stage(content, target, self._column_filter, self._log.settings)
        self._log.unread.extend(staged.column_names)
        if file.mirror:
            os.remove(path)
        # A stream is gone once it has been read, so no printed query can read it again.
        text_format = replace(staged.text_format, csv_options=None) if is_stream else staged.text_format
        return file.with_copy(target), text_format


def _save_stream(file: LogFile, target: str) -> LogFile:
    """Copy standard input or a pipe to `target`. Return the file with its size, and its name for messages."""
    with open(target, "wb") as copy:
        if file.path == STANDARD_INPUT:
            shutil.copyfileobj(sys.stdin.buffer, copy)
            file = replace(file, path="standard input")
        else:
            with open(file.path, "rb") as pipe:
                shutil.copyfileobj(pipe, copy)
    return replace(file, size=os.path.getsize(target))


def _attach_mirrors(files: Sequence[LogFile], scratch: ScratchFolder) -> Iterator[LogFile]:
    """Yield the files, each remote one with a local mirror: of its footer, or of all of it if it is not Parquet."""
    if not any(is_url(file.path) for file in files):
        yield from files
        return
    from fourfold.inputs.file_systems.mirror import Mirror

    def attach(file: LogFile) -> LogFile:
        locate = file.table.locate_url if file.table else locate_url
        return replace(file, mirror=Mirror(file.path, file.size, scratch.new_path(), locate))

    # In batches, to bound the disk that is used: a text file's mirror is removed once it has been converted.
    batch_size = 4 * PARALLEL_REQUESTS
    for start in range(0, len(files), batch_size):
        report_progress("Fetching", start / len(files))
        batch = [attach(file) if is_url(file.path) else file for file in files[start : start + batch_size]]
        map_requests(_fetch_for_opening, batch)
        yield from batch


def _fetch_for_opening(file: LogFile) -> None:
    if file.mirror is None:
        return
    if file.is_parquet():
        file.mirror.fetch_footer()
    else:
        file.mirror.fetch_all()


def _build_source(log: Log, key: _SourceKey, files: Sequence[LogFile]) -> FileSource | None:
    parquet_schema, partitions, text_format, layout, _ = key
    if layout is not None:
        from fourfold.inputs.table_source import open_table_source

        return open_table_source(log, files, layout, parquet_schema, partitions)
    columns = flatten_schema(parquet_schema.schema, text_format.untyped_columns)
    columns |= dict.fromkeys(partitions, PARTITION_COLUMN)
    columns |= {name: columns[name].as_instant() for name in parquet_schema.utc_int96}
    return FileSource(columns, files=tuple(files), schema=parquet_schema.schema, text_format=text_format)
