"""Opening a log: from paths or objects to shards, before any engine runs."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

import polars as pl

from fourfold.binding.resolver import Scope
from fourfold.errors import FourfoldError, UnreadableFileError, listing
from fourfold.inputs.dataframes import Keep, library_of, read_object, rewritten
from fourfold.inputs.file_systems.local import STREAM, is_url
from fourfold.inputs.files import STANDARD_INPUT, LogFile, find_files, has_data_extension
from fourfold.inputs.log import Log
from fourfold.inputs.parquet import ArrowOnlyError, Schemas, check_data
from fourfold.inputs.source import PARTITION, Shard, columns_of
from fourfold.ir.to_polars import expression
from fourfold.notes import progress
from fourfold.options.settings import Settings
from fourfold.options.table import Source

_TABLE_NAME = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`))*")


class NoRowsError(FourfoldError):
    """The log is empty, or `where` leaves nothing of it."""


def no_rows(settings: Settings) -> NoRowsError:
    if settings.where:
        return NoRowsError(f"No rows pass --where {settings.where!r}. Check its values against the log's.")
    return NoRowsError("The log is empty: it has no rows. Check the path, and that its writer has finished.")


def mentioned(settings: Settings, *more: str | None) -> Keep:
    """Which columns are worth converting: those whose names are words of an option. It errs toward keeping."""
    s = settings
    texts = [
        s.label or "label",
        s.prediction or "prediction",
        *(s.score or ["score"]),
        *s.by,
        s.where,
        s.weight,
        s.count,
    ]
    texts += [s.threshold_column, s.id, s.order_by, s.period, *more]
    said = "\n".join(text for text in texts if text).casefold()
    said = said.replace('"', "")

    def is_said(name: str) -> bool:
        name = name.strip().casefold().replace('"', "")
        return name in said and bool(re.search(rf"(?<![^\W\d]){re.escape(name)}(?!\w)", said) or not name)

    return is_said if s.threshold_table is None else lambda _: True


def paths_of(source: Source) -> list[str] | None:
    """The paths that a source is made of, or None if it is an object."""
    items = source if isinstance(source, list | tuple) else [source]
    return [os.fspath(item) for item in items] if all(isinstance(item, str | os.PathLike) for item in items) else None


def _is_spark_frame(item: object) -> bool:
    return library_of(item) == "pyspark" and hasattr(type(item), "sparkSession")


def _is_table(item: object, settings: Settings) -> bool:
    """Whether an item is one of Spark's: a frame, or a name such as sales.predictions that is no path."""
    if settings.engine != "spark" or not isinstance(item, str):
        return _is_spark_frame(item)
    return bool(_TABLE_NAME.fullmatch(item)) and not os.path.exists(item) and not has_data_extension(item)


def _with_engine(settings: Settings, items: Sequence[object] = ()) -> Settings:
    """A Spark frame, or a master, implies the Spark engine."""
    reason = "A Spark DataFrame" if any(map(_is_spark_frame, items)) else "--master" if settings.master else None
    if reason and settings.engine not in ("auto", "spark"):
        raise FourfoldError(f"{reason} goes with --engine spark, not {settings.engine}. Leave out --engine.")
    return replace(settings, engine="spark") if reason else settings


def open_log(source: Source, settings: Settings, keep: Keep | None = None) -> Log:
    items = source if isinstance(source, list | tuple) else [source]
    settings = _with_engine(settings, items)
    if isinstance(source, list | tuple) and any(isinstance(item, dict) for item in items):
        raise FourfoldError("A log cannot be a list of dicts. Make it a frame first: polars.DataFrame(rows).")
    if (paths := paths_of(source)) is not None and not any(_is_table(item, settings) for item in items):
        if not (files := find_files(paths)):
            raise NoRowsError(
                f"The log is empty: {listing(paths) or 'it'} holds no data files. "
                "Give Parquet, CSV, JSON Lines, Arrow or xlsx files, or their folder."
            )
        return open_files(files, settings, keep)
    with ExitStack() as on_error:
        log = on_error.enter_context(Log(settings))
        for item in items:
            if _is_table(item, settings):
                from fourfold.inputs.spark_tables import table_shard

                log.shards.append(table_shard(log, item))
                continue
            names, rows = read_object(item, keep or mentioned(settings), log.scratch_path)
            log.unread += names
            log.shards.append(staged_shard(rows, "the table") if isinstance(rows, str) else frame_shard(rows))
        on_error.pop_all()
    return log


def frame_shard(frame: pl.DataFrame | pl.LazyFrame) -> Shard:
    return Shard(columns_of(frame.collect_schema()), frame=frame)


def staged_shard(path: str, name: str, written: Iterable[str] = ()) -> Shard:
    """The shard of a Parquet file that Fourfold wrote itself."""
    file = LogFile(name, os.path.getsize(path), "", staged=path)
    schema = Schemas().of(file).schema
    return Shard(columns_of(schema, set(written)), (file,), schema=schema)


def open_files(files: Sequence[LogFile], settings: Settings, keep: Keep | None = None) -> Log:
    with ExitStack() as on_error:
        log = on_error.enter_context(Log(_with_engine(settings)))
        partitions = dict.fromkeys(name for file in files for name in file.partition)
        log.partitions = {name: [file.partition.get(name) for file in files] for name in partitions}
        log.shards = _shards(log, _passing(files, log), keep or mentioned(settings))
        if not log.shards:
            raise FourfoldError("None of the log's files could be read.") if log.skipped else no_rows(settings)
        on_error.pop_all()
    return log


def _passing(files: Sequence[LogFile], log: Log) -> Sequence[LogFile]:
    """The files whose partitions `where` does not rule out, told from their paths alone."""
    if not log.settings.where or not log.partitions:
        return files
    from fourfold.binding.sql_subset.parser import conditions_within

    values = pl.DataFrame(log.partitions, dict.fromkeys(log.partitions, pl.String))
    shard = Shard(columns_of(values.schema, log.partitions), frame=values)
    paths = Log(log.settings, [shard])
    ruled_out: set[int] = set()
    for condition in conditions_within(log.settings.where, Scope(paths, shard)):
        passes = values.with_columns(ff_passes=expression(condition).fill_null(False))["ff_passes"]
        needed = condition.columns()
        ruled_out.update(index for index in (~passes).arg_true() if needed <= files[index].partition.keys())
    return [file for index, file in enumerate(files) if index not in ruled_out]


def _mirrored(log: Log, files: Sequence[LogFile]) -> Iterator[LogFile]:
    """The files, with a mirror for each remote one: of its footer, or of all of it if it is not Parquet."""
    if not any(is_url(file.path) for file in files):
        yield from files
        return
    from fourfold.inputs.file_systems.mirror import Mirror
    from fourfold.inputs.file_systems.remote import PARALLEL_REQUESTS, in_parallel

    def begin(file: LogFile) -> None:
        if file.mirror:
            file.mirror.fetch_footer() if file.is_parquet() else file.mirror.fetch_all()

    # In batches, since a text file is kept only until it has been converted.
    for start in range(0, len(files), size := 4 * PARALLEL_REQUESTS):
        progress("Fetching", start / len(files))
        batch = [
            replace(file, mirror=Mirror(file.path, file.size, log.scratch_path())) if is_url(file.path) else file
            for file in files[start : start + size]
        ]
        in_parallel(begin, batch)
        yield from batch


def _shards(log: Log, files: Sequence[LogFile], keep: Keep) -> list[Shard]:
    schemas = Schemas()
    spellings: dict[int, tuple[pl.Schema, str]] = {}
    shards: dict[object, tuple[Shard, list[LogFile]]] = {}
    for done, file in enumerate(_mirrored(log, files)):
        written, separator, csv_options = frozenset[str](), None, None
        try:
            if not file.is_parquet():
                progress("Reading", done / len(files))
                file, written, separator, csv_options = _staged(log, file, keep)
            try:
                schema, int96 = schemas.of(file)
            except ArrowOnlyError:
                schema, int96 = schemas.of(file := _rewritten(log, file, keep))
        except UnreadableFileError as error:
            log.skip(file, error)
            continue
        if id(schema) not in spellings:
            spellings[id(schema)] = schema, repr(schema)
        partitions = (*file.partition, *(name for name in file.context if name not in schema))
        alike = spellings[id(schema)][1], int96, partitions, written, separator, csv_options
        if alike not in shards:
            columns = columns_of(schema, written) | dict.fromkeys(partitions, PARTITION)
            columns |= {name: columns[name].as_utc_int96() for name in int96}
            shards[alike] = Shard(columns, schema=schema, separator=separator, csv_options=csv_options), []
        shards[alike][1].append(file)
    return [replace(shard, files=tuple(members)) for shard, members in shards.values()]


def _rewritten(log: Log, file: LogFile, keep: Keep) -> LogFile:
    check_data(file)
    log.unread += rewritten(file.parquet_path, keep, target := log.scratch_path())
    return replace(file, staged=target, mirror=None)


def _staged(log: Log, file: LogFile, keep: Keep) -> tuple[LogFile, frozenset[str], str | None, str | None]:
    from fourfold.inputs.formats import stage

    path, is_stream = file.parquet_path, file.version == STREAM
    if is_stream:
        with ExitStack() as stack, open(path := log.scratch_path(""), "wb") as copy:
            is_input = file.path == STANDARD_INPUT
            shutil.copyfileobj(sys.stdin.buffer if is_input else stack.enter_context(open(file.path, "rb")), copy)
        file = replace(file, path="standard input" if is_input else file.path, size=os.path.getsize(path))
        if not file.size:
            raise no_rows(replace(log.settings, where=None))
        if LogFile(path, file.size, "").is_parquet():
            return replace(file, staged=path), frozenset(), None, None
    target = log.scratch_path()
    staged = stage(path, file.path, target, keep, log.settings)
    log.unread += staged.names
    if file.mirror:
        os.remove(path)
    file = replace(file, staged=target, mirror=None)
    return file, staged.written, staged.separator, None if is_stream else staged.sql
