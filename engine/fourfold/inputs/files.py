"""Finding a log's data files in folders, globs, hive partitions and tables."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import product
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, unquote_to_bytes

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.base import STREAM, Entry, FileSystem, is_url, join_path, split_path
from fourfold.inputs.file_systems.local import LocalFileSystem
from fourfold.inputs.file_systems.remote import RemoteFileSystem, fetch_first_bytes
from fourfold.inputs.formats import AMBIGUOUS_EXTENSION, PARQUET_EXTENSION, PARQUET_MAGIC, STAGED_EXTENSION
from fourfold.inputs.tables.base import LiveFile, TableSnapshot
from fourfold.inputs.tables.registry import METADATA_FOLDERS, find_uncommitted_files, open_table_folder, open_table_name
from fourfold.notes import note
from fourfold.phrases import format_values, pluralize, suggest_names

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa
    import pyarrow.parquet as pq

    from fourfold.inputs.file_systems.mirror import Mirror

# A folder with this file holds Fourfold's own output, so it is no part of a log around it.
STORE_MARKER = "fourfold-store.json"
STANDARD_INPUT = "-"

# This much of a Parquet file's end is read at first. It holds the whole footer of most small files.
_TAIL_BYTES = 8 << 10
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_MARKER_FILE = re.compile(r"^[._]|^~\$|\.(crc|md5|sha1|sha256|success|done)$|_\$folder\$$", re.IGNORECASE)
# Such as prediction.results-00000-of-00002, part-00000, 000000_0.gz, a stream's name with a time, or input.csv.out.
_JOB_OUTPUT = re.compile(r"(?i)([0-9]{2}[^.]*|\.(csv|tsv|jsonl?|ndjson)\.out)(\.(gz|zst|zstd|bz2))?$")
_UNFINISHED_FILE = re.compile(r"(\.(tmp|temp|part|partial|inprogress|crdownload|bak|_copying_)|~)$", re.IGNORECASE)


@dataclass(frozen=True)
class LogFile:
    """One data file of a log.

    Attributes:
        version: Together with `size`, it changes whenever the file does. `STREAM` for a pipe.
        partition: The values of the `name=value` folders below the path that the user gave.
        context: The values of those in that path itself. A column of the same name in the file wins over them.
        table: The version of a table in which this is a live file.
        live: What that table's log says of it.
        untyped_partitions: The table's partitions that are read as a folder's would be, whatever their types.
        staged: The Parquet copy that engines read, if they cannot read the file itself.
        mirror: For Parquet in object storage, a local copy of the footer and of the columns fetched so far.
        inode: That of a local file when it was listed, or else 0.
        footer: That of `parquet_path`, if it was kept when the file was opened.
    """

    path: str
    size: int
    version: str
    partition: Mapping[str, str | None] = field(default_factory=dict)
    context: Mapping[str, str | None] = field(default_factory=dict)
    table: TableSnapshot | None = field(default=None, compare=False, repr=False)
    live: LiveFile | None = field(default=None, compare=False, repr=False)
    untyped_partitions: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    staged: str | None = None
    mirror: "Mirror | None" = field(default=None, compare=False)
    inode: int = field(default=0, compare=False)
    footer: "pq.FileMetaData | None" = field(default=None, compare=False, repr=False)

    @property
    def parquet_path(self) -> str:
        """The local file that engines read."""
        if self.staged:
            return self.staged
        return self.mirror.path if self.mirror else self.path

    @property
    def has_table_schema(self) -> bool:
        """Whether a table's schema, and not its own footer, gives its columns' names and types."""
        return self.table is not None and self.table.fields is not None

    @property
    def has_deleted_rows(self) -> bool:
        return self.live is not None and self.live.read_deleted_rows is not None

    def get_table_type(self, partition: str) -> "pl.DataType | None":
        """Return the type that a table's schema gives one of the file's partitions, if it gives one."""
        if self.table is None or partition in self.untyped_partitions:
            return None
        return self.table.column_types.get(partition)

    def open(self) -> "pa.NativeFile":
        """Open `parquet_path` for Arrow to read."""
        import pyarrow as pa

        return pa.OSFile(self.parquet_path)

    def read_footer(self) -> "pq.FileMetaData":
        """Return the footer that was kept, or else read it. A damaged one raises `OSError` or Arrow's error."""
        return _read_footer(self.parquet_path) if self.footer is None else self.footer

    def with_copy(self, path: str) -> "LogFile":
        """Return the file with a Parquet copy that engines read in its place."""
        return replace(self, staged=path, mirror=None, footer=None)

    def is_parquet(self) -> bool:
        """Whether the file's extension, or else its first bytes, say that it is Parquet."""
        if self.has_table_schema or PARQUET_EXTENSION.search(self.path):
            return True
        if self.version == STREAM:  # Looking would use up its first bytes.
            return False
        if is_url(self.path):
            return not STAGED_EXTENSION.search(self.path) and _is_remote_parquet(self.path, self.size, self.version)
        return has_parquet_magic(self.path)


def _read_footer(path: str) -> "pq.FileMetaData":
    """Parse a footer from memory, which takes half the time that Arrow needs to open and read a small file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with open(path, "rb", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _TAIL_BYTES))
        tail = file.read(_TAIL_BYTES)
        # A file ends with its footer, the footer's length in four bytes, and the magic.
        missing = int.from_bytes(tail[-8:-4], "little") + 8 - len(tail)
        if tail.endswith(PARQUET_MAGIC) and 0 < missing <= size - len(tail):
            file.seek(size - len(tail) - missing)
            tail = file.read(missing) + tail
    reader = pq.ParquetReader()  # `pq.read_metadata` would also index every column's path, in Python.
    reader.open(pa.BufferReader(tail))
    return reader.metadata


def has_parquet_magic(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC


@lru_cache(maxsize=1 << 16)
def _is_remote_parquet(url: str, _size: int, _version: str) -> bool:
    """The size and the version are in the cache's key, so that a rewritten object is looked at again."""
    return fetch_first_bytes(url, len(PARQUET_MAGIC)) == PARQUET_MAGIC


class _Candidate(NamedTuple):
    """A file that a path leads to. It is known to be data if the user named it, or if a table's log lists it."""

    real_path: str
    file: LogFile
    is_known_data: bool


class FoundFiles(NamedTuple):
    """A log's data files, and the tables that its paths lead to or into, even those that have no live file."""

    files: list[LogFile]
    tables: list[TableSnapshot]


def find_files(paths: Iterable[str]) -> list[LogFile]:
    """Return the data files that the paths name, each once. A path is a file, a folder, a glob, a table or "-"."""
    return find_files_and_tables(paths).files


def find_files_and_tables(paths: Iterable[str]) -> FoundFiles:
    local_finder = _FileFinder(LocalFileSystem())
    remote_finder = _FileFinder(RemoteFileSystem())
    candidates: dict[str, _Candidate] = {}
    try:
        for path in map(_expand_path, _skip_marker_files(list(paths))):
            finder = remote_finder if is_url(path) else local_finder
            for candidate in finder.find(path):
                candidates.setdefault(candidate.real_path, candidate)
        tables = local_finder.tables + remote_finder.tables
        _refuse_two_versions(tables, local_finder.named_tables + remote_finder.named_tables)
        return FoundFiles(_select_data_files(list(candidates.values())), tables)
    except OSError as error:
        raise FourfoldError(f"Cannot read {error.filename}: {error.strerror}.", file=error.filename) from error


def _refuse_two_versions(tables: Sequence[TableSnapshot], named_tables: Sequence[TableSnapshot]) -> None:
    """Two folders are allowed, since a copy of a table has its original's id."""
    for named, other in product(named_tables, tables):
        if (named.kind, named.table_id) == (other.kind, other.table_id) and named.version != other.version:
            raise FourfoldError(
                f"{named.location} and {other.location} are two versions of one {named.kind}. Give one.",
                file=named.location,
            )


def _expand_path(path: str) -> str:
    if path.startswith("file:///"):
        return unquote(path.removeprefix("file://"))
    return os.path.expanduser(path)


def _skip_marker_files(paths: list[str]) -> list[str]:
    """Drop marker files that are listed beside data: a shell expands `logs/*` to `_temporary` and checksums too."""
    split_paths = {path: split_path(path.rstrip("/")) for path in paths}
    data_folders = {folder for folder, name in split_paths.values() if not _is_marker_file(name)}
    skipped = [
        path
        for path, (folder, name) in split_paths.items()
        if folder in data_folders and _is_marker_file(name) and name not in (".", "..") and os.path.lexists(path)
    ]
    if skipped:
        note(
            f"Skipped {format_values(skipped, 3)}, since such names are not those of data. To read such a path, give "
            "it alone."
        )
    return [path for path in paths if path not in skipped]


def _select_data_files(candidates: Sequence[_Candidate]) -> list[LogFile]:
    """Return the candidates that are data, with a note on the rest."""
    nonempty = [candidate for candidate in candidates if candidate.file.size != 0]
    data_files = [candidate.file for candidate in nonempty if _is_data(candidate)]
    if not data_files:
        data_files = _select_by_weaker_signs([candidate.file for candidate in nonempty])

    empty = [candidate.file.path for candidate in candidates if candidate.file.size == 0]
    if empty:
        note(f"Skipped {pluralize(len(empty), 'empty file')}: {format_values(empty, 3)}.")
    others = sorted({candidate.file.path for candidate in nonempty} - {file.path for file in data_files})
    if others:
        note(
            f"Skipped {pluralize(len(others), 'file')} that may not be data: {format_values(others, 3)}. Name any "
            "that is."
        )
    return data_files


def _select_by_weaker_signs(files: Sequence[LogFile]) -> list[LogFile]:
    """Where no file is plainly data: the .json and .txt files, or else a batch job's numbered results."""
    if with_extension := [file for file in files if AMBIGUOUS_EXTENSION.search(file.path)]:
        return with_extension
    names = [split_path(file.path)[1] for file in files]
    return [file for file, name in zip(files, names, strict=True) if _JOB_OUTPUT.search(name) and "error" not in name]


def _is_data(candidate: _Candidate) -> bool:
    path = candidate.file.path
    if candidate.is_known_data or PARQUET_EXTENSION.search(path) or STAGED_EXTENSION.search(path):
        return True
    return not _UNFINISHED_FILE.search(path) and candidate.file.is_parquet()


def _is_marker_file(name: str) -> bool:
    """Whether a name is one that writers leave beside data, such as _SUCCESS, a hidden folder or a checksum."""
    if "=" in name and not name.startswith(".") and not name.endswith("$folder$"):
        return False  # A partition, such as _day=1 or event=payment.success.
    return bool(_MARKER_FILE.search(name))


class _FileFinder:
    """Expands paths on one file system into files.

    In its methods, `root` is the folder that the user's path names, or from which the glob starts.
    """

    def __init__(self, file_system: FileSystem) -> None:
        self._file_system = file_system
        self.tables: list[TableSnapshot] = []
        # Those of them that were not found by their folders.
        self.named_tables: list[TableSnapshot] = []
        # Every match of a glob asks these of the same few folders.
        self._get_table = cache(lambda folder: self._record(open_table_folder(file_system, folder)))
        self._get_uncommitted = cache(lambda folder: find_uncommitted_files(file_system, folder))
        self._has_marker = cache(lambda folder: file_system.get_entry(join_path(folder, STORE_MARKER)) is not None)
        self._get_live_files = cache(_index_live_files)

    def find(self, path: str) -> Iterable[_Candidate]:
        if path == STANDARD_INPUT:
            return [_Candidate(path, LogFile(path, -1, STREAM), is_known_data=True)]
        if (table := self._record(open_table_name(path))) is not None:
            self.named_tables.append(table)
            return [_Candidate(real, file, is_known_data=True) for real, file in self._get_live_files(table).items()]
        entries = self._file_system.get_entries(path)
        if not entries:
            return self._expand_glob(path)
        return [candidate for entry in entries for candidate in self._expand_named(entry, path)]

    def _record(self, table: TableSnapshot | None) -> TableSnapshot | None:
        if table is not None:
            self.tables.append(table)
        return table

    def _expand_named(self, entry: Entry, path: str) -> Iterable[_Candidate]:
        if not entry.is_folder:
            return self._expand_entry(entry, split_path(path)[0], is_named=True)
        return self._expand_entry(entry, entry.path, is_named=True)

    def _expand_glob(self, pattern: str) -> Iterator[_Candidate]:
        root = self._file_system.find_glob_root(pattern)
        matches = self._file_system.match_glob(root, pattern[len(root) :].lstrip("/"))
        if not matches:
            siblings = [entry.path for entry in self._file_system.list_folder(root) if not entry.name.startswith(".")]
            raise FourfoldError(
                f"No file or folder matches {pattern or repr(pattern)}. {suggest_names(pattern, siblings)}"
                "Give a file, a folder or a quoted glob.",
                file=pattern,
            )
        for match in matches:
            parts = match.rstrip("/").split("/")
            parents = (join_path(root, *parts[:depth]) for depth in range(1, len(parts)))
            if any(map(_is_marker_file, parts)) or any(map(self._has_marker, parents)):
                continue
            for entry in self._file_system.get_entries(join_path(root, *parts)):
                yield from self._expand_entry(entry, root, is_named=False)

    def _expand_entry(self, entry: Entry, root: str, *, is_named: bool) -> Iterable[_Candidate]:
        """Return the files at or under an entry. `is_named` says that the user gave its path, and not a glob."""
        if entry.version == STREAM:
            return [_Candidate(entry.real_path, LogFile(entry.path, -1, STREAM), is_known_data=True)]
        table = self._find_enclosing_table(entry, root)
        if table is not None:
            return self._expand_in_table(entry, table, is_named=is_named)
        if entry.is_folder:
            return self._walk_folder(entry, root, set())
        folder = split_path(entry.path)[0]
        # A shell names each file that it finds for logs/*.parquet. Only Databricks' own are worth a listing.
        if (not is_named or "-tid-" in entry.name) and entry.name in self._get_uncommitted(folder):
            return []
        partition = parse_partitions(folder[len(root) :])
        file = LogFile(entry.path, entry.size, entry.version, partition, parse_partitions(root), inode=entry.inode)
        return [_Candidate(entry.real_path, file, is_known_data=is_named)]

    def _find_enclosing_table(self, entry: Entry, root: str) -> TableSnapshot | None:
        """Return the table that an entry lies in, if any.

        The search goes up through the user's path and through partitions. From a file or a partition it then goes
        up through one other folder, such as Iceberg's data/.
        """
        is_plain_folder = entry.is_folder and "=" not in entry.name
        levels_left = 0 if is_plain_folder else 1
        folder = self._file_system.get_parent(entry.path)
        while folder is not None and self._get_table(folder) is None:
            if "=" not in split_path(folder)[1] and len(folder) <= len(root):
                if levels_left == 0:
                    return None
                levels_left -= 1
            folder = self._file_system.get_parent(folder)
        return None if folder is None else self._get_table(folder)

    def _expand_in_table(self, entry: Entry, table: TableSnapshot, *, is_named: bool) -> Iterator[_Candidate]:
        live_files = self._get_live_files(table)
        if entry.is_folder:
            for real_path, file in live_files.items():
                if real_path.startswith(join_path(entry.real_path, "")):
                    yield _Candidate(real_path, file, is_known_data=True)
        elif entry.real_path in live_files:
            yield _Candidate(entry.real_path, live_files[entry.real_path], is_known_data=True)
        elif is_named:
            raise FourfoldError(
                f"{entry.path} is not a live file of {table.title}. Name the table's folder.", file=entry.path
            )

    def _walk_folder(self, folder: Entry, root: str, visited: set[str]) -> Iterator[_Candidate]:
        if folder.real_path in visited:  # Symbolic links can make a loop.
            return
        visited.add(folder.real_path)
        # A table's own files need no listing. In object storage, though, asking first would cost more than it saves.
        table = self._get_table(root) if folder.path == root and not is_url(root) else None
        entries = [] if table else self._file_system.list_folder(folder.path)
        names = {entry.name for entry in entries}
        if STORE_MARKER in names and folder.path != root:
            return
        partition = parse_partitions(folder.path[len(root) :])
        context = parse_partitions(root)
        if not names.isdisjoint(METADATA_FOLDERS):
            table = self._get_table(folder.path)
        if table is not None:
            partition, context = (_drop_table_columns(values, table) for values in (partition, context))
            for real_path, file in self._get_live_files(table).items():
                if folder.path != root:
                    file = replace(file, partition={**partition, **file.partition}, context=context)
                yield _Candidate(real_path, file, is_known_data=True)
            return
        uncommitted = find_uncommitted_files(self._file_system, folder.path, entries)
        for entry in entries:
            if _is_marker_file(entry.name) or entry.name in uncommitted:
                continue
            if entry.is_folder:
                yield from self._walk_folder(entry, root, visited)
            else:
                file = LogFile(entry.path, entry.size, entry.version, partition, context, inode=entry.inode)
                yield _Candidate(entry.real_path, file, is_known_data=False)


def list_table_files(table: TableSnapshot) -> list[LogFile]:
    return list(_index_live_files(table).values())


def _index_live_files(table: TableSnapshot) -> dict[str, LogFile]:
    """Return a table's live files, by their real paths."""
    context = _drop_table_columns(parse_partitions(table.location), table)
    find_real_folder = cache(lambda folder: folder if is_url(folder) else os.path.realpath(folder))
    files = {}
    for live in table.files:
        path = live.path if is_url(live.path) or os.path.isabs(live.path) else join_path(table.location, live.path)
        folder, name = split_path(path)
        real_folder = find_real_folder(folder)
        partition = live.partition
        if table.fields is None:
            partition = parse_partitions(real_folder.removeprefix(find_real_folder(table.location)))
        files[join_path(real_folder, name)] = LogFile(path, live.size, live.version, partition, context, table, live)
    return files


def _drop_table_columns(partitions: Mapping[str, str | None], table: TableSnapshot) -> dict[str, str | None]:
    """A table's own columns win over the folders that it lies in."""
    return {name: value for name, value in partitions.items() if name not in table.column_types}


def parse_partitions(path: str) -> dict[str, str | None]:
    """Return the values of the hive partitions, the `name=value` folders, in a path. They stay text."""
    partitions: dict[str, str | None] = {}
    for folder in path.replace(os.sep, "/").split("/"):
        if "=" in folder[1:]:
            name, _, value = folder.partition("=")
            partitions[_decode_name(name)] = None if value in (_NULL_PARTITION, "") else _decode_name(value)
    return partitions


def _decode_name(text: str) -> str:
    """Undo %2F escapes. Bytes that are not UTF-8 become such as \\xe9, so that names which differ stay apart."""
    return unquote_to_bytes(os.fsencode(text)).decode(errors="backslashreplace")


def collect_partition_values(files: Sequence[LogFile]) -> dict[str, list[str | None]]:
    """Return each partition's value in every file, with None where a file is not partitioned by it."""
    names = dict.fromkeys(name for file in files for name in file.partition)
    return {name: [file.partition.get(name) for file in files] for name in names}
