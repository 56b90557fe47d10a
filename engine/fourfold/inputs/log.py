"""An opened log: its sources, its column names, and the one type that each column has across its sources."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import polars as pl

from fourfold.errors import FileChangedError, FourfoldError, UnreadableFileError
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ALL_COLUMNS, ColumnFilter
from fourfold.inputs.file_systems.local import has_changed
from fourfold.inputs.files import LogFile
from fourfold.inputs.formats.staged import REPEATS
from fourfold.inputs.parquet import check_data
from fourfold.inputs.scratch import ScratchFolder
from fourfold.inputs.source import IS_REPEAT, ColumnType, FileSource, Source
from fourfold.inputs.spark_int96 import repair_overflowed_times
from fourfold.notes import warn
from fourfold.options.keys import normalize_name, split_named_sql
from fourfold.options.settings import Settings
from fourfold.phrases import describe_choices, format_values

# Types that can meet in one column, and the type that it then has. The first row that holds them all applies.
_TYPE_PROMOTIONS: tuple[tuple[set[str], ColumnType], ...] = (
    ({"text", "binary"}, "text"),
    ({"boolean", "integer"}, "integer"),
    ({"boolean", "integer", "decimal", "float32", "float64"}, "float64"),
    ({"date", "timestamp", "instant"}, "timestamp"),
    ({"text", "binary", "boolean", "integer", "date"}, "text"),
)


class MissingColumnError(FourfoldError):
    """An option names a column that the log does not have."""

    def __init__(self, name: str, option: str, names: Iterable[str], advice: str = "") -> None:
        message = f"The log has no column {name!r} for {format_option(option)}. "
        names = list(names)
        message += _describe_missing_header(names) or describe_choices(name, names, "columns")
        looks_like_sql = re.search(r"[<>=(+*/]", name)
        if looks_like_sql:
            message += f" To compute a column, give it a name, as in {format_option(option, f'name={name}')}."
        super().__init__(f"{message} {advice}".strip(), option=option, value=name)
        self.name = name


class NoReadableFilesError(FourfoldError):
    """`skip_unreadable` has skipped every file of the log."""

    def __init__(self) -> None:
        super().__init__("None of the log's files could be read.")


@dataclass(frozen=True, eq=False)
class Log:
    """A log that is open for reading. Close it, or use it in a `with` block, to remove its temporary files.

    The `with_` methods return a changed log that shares this one's resources, so only the original needs closing.

    Attributes:
        column_filter: The columns that the call needs.
        unread: Columns that the log has, but that may be in no source, since no option refers to them.
        partitions: Each partition's value in every file. Files that `where` ruled out are included, so that a filter
            cannot change a key's type.
        skipped: The damaged files that `skip_unreadable` left out.
        used_options: Those of the options for a file format, such as `sheet`, that applied to some file.
        joined_label: The column that holds the labels, where they were joined from files of their own.
        joined_columns: The other columns that came with them.
        cleanup: What else to undo on closing, such as views in a Spark session.
    """

    settings: Settings
    sources: list[Source] = field(default_factory=list)
    column_filter: ColumnFilter = ALL_COLUMNS
    unread: list[str] = field(default_factory=list)
    partitions: dict[str, list[str | None]] = field(default_factory=dict)
    skipped: list[LogFile] = field(default_factory=list)
    used_options: set[str] = field(default_factory=set)
    joined_label: str | None = None
    joined_columns: Sequence[str] = ()
    scratch: ScratchFolder = field(default_factory=ScratchFolder)
    cleanup: ExitStack = field(default_factory=ExitStack)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            self.scratch.check_for_full_disk(error)
        finally:
            self.close()

    def close(self) -> None:
        self.cleanup.close()
        self.scratch.close()

    def with_settings(self, settings: Settings) -> Self:
        return replace(self, settings=settings)

    def with_sources(self, sources: Sequence[Source], *, unread: Sequence[str]) -> Self:
        """Return the log with other sources, such as its own after a join."""
        return replace(self, sources=list(sources), unread=list(unread))

    def with_expected_columns(self, names: Sequence[str]) -> Self:
        """Return the log with columns that read as null where its files lack them, as beside files that have them."""
        return replace(self, unread=[*self.unread, *names])

    @property
    def files(self) -> list[LogFile]:
        parts = [source.parts if source.copied_parts is None else source.copied_parts for source in self.sources]
        return [file for files in parts for file in files]

    @cached_property
    def column_names(self) -> list[str]:
        names = [name for source in self.sources for name in source.columns if name not in (REPEATS, IS_REPEAT)]
        return list(dict.fromkeys(names + self.unread))

    def has_column(self, name: str) -> bool:
        """Whether the log has a column of this name, but for case and outer spaces."""
        if not all(source.has_known_schema for source in self.sources):
            return "=" not in name and split_named_sql(name) is None  # Whatever is not SQL is taken for a column.
        return normalize_name(name) in self._normalized_names

    @cached_property
    def _normalized_names(self) -> set[str]:
        return set(map(normalize_name, self.column_names))

    def require_column(self, name: str, option: str) -> None:
        if not self.has_column(name):
            raise MissingColumnError(name, option, self.column_names)

    def find_column(self, name: str, source: Source) -> str | None:
        """Return a source's name for a column: the exact name, else the one that matches but for case and spaces."""
        if name in source.columns:
            return name
        for other in self.sources:
            matches = _match_names(name, other.columns)
            if len(matches) > 1:
                if name in self.column_names:
                    return None
                raise FourfoldError(
                    f"{name!r} could be any of the columns {format_values(matches)}. Write one exactly.", value=name
                )
        return next(iter(_match_names(name, source.columns)), None)

    def find_sources_with(self, name: str) -> list[tuple[Source, str]]:
        """Return the sources that have a column, each with its own name for it."""
        named = [(source, self.find_column(name, source)) for source in self.sources]
        return [(source, own_name) for source, own_name in named if own_name is not None]

    def resolve_column_type(self, name: str) -> ColumnType:
        """Return the one type of a column across the sources. Untyped text takes the type of typed files beside it."""
        examples: dict[ColumnType, tuple[Source, str]] = {
            source.columns[own_name].kind: (source, own_name) for source, own_name in self.find_sources_with(name)
        }
        if "other" in examples:
            raise _not_plain_error(name, *examples["other"])
        kinds = [kind for kind in examples if kind not in ("null", "untyped_text")]
        if not kinds:
            return "untyped_text" if "untyped_text" in examples else "null"
        if len(kinds) == 1:
            return kinds[0]
        if (promoted := promote_types(kinds)) is not None:
            return promoted
        conflict = next((pair for pair in combinations(kinds, 2) if promote_types(pair) is None), kinds[:2])
        first, second = (_describe_stored_type(*examples[kind]) for kind in conflict)
        raise FourfoldError(
            f"Column {name!r} is {first} but {second}, and no type holds both. "
            "Rewrite one of them, or evaluate them apart.",
            value=name,
        )

    @contextmanager
    def check_unchanged(self) -> Iterator[None]:
        """Refuse the block's result, or explain its error, if a file that engines read in place changed meanwhile.

        Counting and ranking are passes of their own, and must see the same rows.
        """
        files = [file for file in self.files if file.inode and not file.staged]
        try:
            yield
        except FourfoldError:
            _refuse_changed_files(files)
            raise
        _refuse_changed_files(files)

    def skip_file(self, file: LogFile, error: UnreadableFileError) -> None:
        """Record that a damaged file is left out, or raise its error if `skip_unreadable` is off."""
        if not self.settings.skip_unreadable:
            raise error
        self.skipped.append(file)
        warn(f"Skipped {error.file}: {error.reason}.")

    def repair_files(self) -> bool:
        """After an engine has failed, put copies in place of valid files that it cannot read. Return whether any."""
        before = list(self.sources)
        with suppress(pl.exceptions.PolarsError):  # A damaged file is looked for next.
            self.sources[:] = [
                repair_overflowed_times(each, self.scratch) if isinstance(each, FileSource) else each for each in before
            ]
        return self.sources != before

    def skip_damaged_files(self) -> bool:
        """After an engine has failed, decode every file and drop the damaged ones. Return whether there were any."""
        skipped_before = len(self.skipped)
        for file in self.files:
            try:
                # The filter knows the table's names, which may not be the file's.
                check_data(file, ALL_COLUMNS if file.has_table_schema else self.column_filter)
            except UnreadableFileError as error:
                self.skip_file(file, error)
        self.drop_skipped_files()
        return len(self.skipped) > skipped_before

    def drop_skipped_files(self) -> None:
        remaining = []
        for source in self.sources:
            if not isinstance(source, FileSource):
                remaining.append(source)
            elif files := [file for file in source.files if file not in self.skipped]:
                remaining.append(source.with_files(files))
        if not remaining:
            raise NoReadableFilesError
        self.sources[:] = remaining  # In place, so that the logs which share these sources drop the files too.


def _not_plain_error(name: str, source: Source, own_name: str) -> FourfoldError:
    """For a column that holds lists, maps or the like."""
    stored = source.columns[own_name]
    if stored.refusal:
        return FourfoldError(stored.refusal, value=name)
    message = (
        f"Column {name!r} of {source.origin} is a {stored.dtype}. It must hold plain values: text, numbers, booleans, "
        "dates or timestamps."
    )
    if stored.dtype.is_nested():
        step = "['key']" if isinstance(stored.dtype, pl.Map) else "[2], which counts from 1"
        message += f" Name one of its values, as in {name}{step}."
    return FourfoldError(message, value=name)


def _describe_missing_header(names: Sequence[str]) -> str | None:
    """Say why a file's names are not those of columns, where they show it."""
    if any(re.fullmatch(r"-?[0-9]*\.[0-9]+(e[-+][0-9]+)?", name) for name in names):
        return f"Its first line, {format_values(names, 4)}, looks like data. Put a line of column names above it."
    is_by_row_number = len(names) > 3 and all(re.search(r"^[0-9]+\.|\.[0-9]+$", name) for name in names)
    if is_by_row_number or ("data" in names and not {"columns", "schema.fields"}.isdisjoint(names)):
        return 'It looks like a whole table in one JSON object. In pandas, write it with to_json(orient="records").'
    return None


def _refuse_changed_files(files: Sequence[LogFile]) -> None:
    for file in files:
        if has_changed(file.path, file.size, file.version, file.inode):
            raise FileChangedError(file.path)


def _match_names(name: str, names: Iterable[str]) -> list[str]:
    wanted = normalize_name(name)
    return [candidate for candidate in names if normalize_name(candidate) == wanted]


def _describe_stored_type(source: Source, name: str) -> str:
    return f"{source.columns[name].dtype} in {source.origin}"


def promote_types(kinds: Iterable[str]) -> ColumnType | None:
    """Return the type that several different types are promoted to, or None if none holds them all."""
    wanted = set(kinds)
    return next((promoted for members, promoted in _TYPE_PROMOTIONS if wanted <= members), None)
