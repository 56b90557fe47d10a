"""Finding a log's files: folders, globs and hive partitions, without the litter that writers leave."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

from fourfold.errors import FourfoldError, did_you_mean, listing
from fourfold.inputs.delta import SIGNS, is_delta, live_files
from fourfold.inputs.file_systems.local import STREAM, Entry, Folders, is_url
from fourfold.notes import note, plural

if TYPE_CHECKING:
    import pyarrow as pa

    from fourfold.inputs.file_systems.mirror import Mirror

STORE_MARKER = "fourfold-store.json"
STANDARD_INPUT = "-"
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

_PARQUET = re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE)
_PACKED = r"(\.(gz|zst|zstd|bz2))?"
_OTHER_DATA = re.compile(rf"\.(csv|tsv|jsonl|ndjson|arrows?|ipc|feather|xlsx){_PACKED}$", re.IGNORECASE)
# These are data in a folder of their own kind, and manifests or readmes beside anything else.
_MAYBE_DATA = re.compile(rf"\.(json|txt){_PACKED}$", re.IGNORECASE)
_LITTER = re.compile(r"^[._]|^~\$|\.(crc|md5|sha1|sha256|success|done)$|_\$folder\$$", re.IGNORECASE)
_UNFINISHED = re.compile(r"(\.(tmp|temp|part|partial|inprogress|crdownload|bak|_copying_)|~)$", re.IGNORECASE)


@dataclass(frozen=True)
class LogFile:
    """`partition` comes from the folders below the path that was given, and `context` from that path itself.

    `size` and `version` together change whenever the file does.
    """

    path: str
    size: int
    version: str
    partition: Mapping[str, str | None] = field(default_factory=dict)
    context: Mapping[str, str | None] = field(default_factory=dict)
    # The Delta table in which this is a live file.
    table: str | None = None
    # The Parquet copy that engines read, for a file of another format.
    staged: str | None = None
    # For Parquet in object storage. It holds the footer, and the columns that `Shard.fetch` has been asked for.
    mirror: "Mirror | None" = field(default=None, compare=False)

    @property
    def parquet_path(self) -> str:
        return self.staged or (self.mirror.path if self.mirror else self.path)

    def open(self) -> "pa.NativeFile":
        """The Parquet bytes, for Arrow to read."""
        import pyarrow as pa

        return pa.OSFile(self.parquet_path)

    def is_parquet(self) -> bool:
        if _PARQUET.search(self.path) or self.path == STANDARD_INPUT or self.version == STREAM:
            return bool(_PARQUET.search(self.path))
        if is_url(self.path):
            return not _OTHER_DATA.search(self.path) and _starts_as_parquet(self.path, self.size, self.version)
        with open(self.path, "rb") as file:
            return file.read(4) == b"PAR1"


@lru_cache(maxsize=1 << 16)
def _starts_as_parquet(url: str, _size: int, _version: str) -> bool:
    from fourfold.inputs.file_systems.remote import first_bytes

    return first_bytes(url, 4) == b"PAR1"


def find_files(paths: Iterable[str]) -> list[LogFile]:
    """The data files that the paths name, each once."""
    found: dict[str, LogFile] = {}
    unnamed: set[str] = set()
    finders: dict[bool, _Finder] = {}
    try:
        for path in _without_litter(list(paths)):
            if path == STANDARD_INPUT:
                found[path] = LogFile(path, -1, STREAM)
                continue
            path = unquote(path.removeprefix("file://")) if path.startswith("file:///") else os.path.expanduser(path)
            if (is_remote := is_url(path)) not in finders:
                finders[is_remote] = _Finder(_folders(is_remote))
            for real, file, is_named in finders[is_remote].find(path):
                if found.setdefault(real, file) is file and not is_named:
                    unnamed.add(file.path)
        return _data_files(list(found.values()), unnamed)
    except OSError as error:
        raise FourfoldError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _without_litter(paths: list[str]) -> list[str]:
    """A shell makes `logs/*` a list that holds `_temporary` and checksums too. Those beside data are passed over."""
    places = {path: os.path.split(path.rstrip("/")) for path in paths}
    with_data = {folder for folder, name in places.values() if not is_litter(name)}
    litter = [
        path
        for path, (folder, name) in places.items()
        if folder in with_data and is_litter(name) and name not in (".", "..") and os.path.lexists(path)
    ]
    if litter:
        note(f"Passed over {listing(litter, 3)}, by the name. To read such a path, give it alone.")
    return [path for path in paths if path not in litter]


def _folders(is_remote: bool) -> Folders:
    if not is_remote:
        return Folders()
    from fourfold.inputs.file_systems.remote import RemoteFolders

    return RemoteFolders()


def _data_files(files: list[LogFile], unnamed: set[str]) -> list[LogFile]:
    empty = [file.path for file in files if file.size == 0]
    files = [file for file in files if file.size != 0]

    def is_data(file: LogFile) -> bool:
        if file.path not in unnamed or _PARQUET.search(file.path) or _OTHER_DATA.search(file.path):
            return True
        return not _UNFINISHED.search(file.path) and file.is_parquet()

    data = [file for file in files if is_data(file)] or [file for file in files if _MAYBE_DATA.search(file.path)]
    if empty:
        note(f"Passed over {plural(len(empty), 'empty file')}: {listing(empty, 3)}.")
    if others := sorted({file.path for file in files} - {file.path for file in data}):
        note(f"Passed over {plural(len(others), 'file')} that may not be data: {listing(others, 3)}. Name any that is.")
    return data


def has_data_extension(path: str) -> bool:
    return any(kind.search(path) for kind in (_PARQUET, _OTHER_DATA, _MAYBE_DATA))


def is_litter(name: str) -> bool:
    is_partition = "=" in name and not name.startswith(".")
    return bool(_LITTER.search(name)) and not (is_partition and name.startswith("_"))


# A file's real path, the file, and whether it is known to be data, as one that was named outright is.
_Found = Iterator[tuple[str, LogFile, bool]]


class _Finder:
    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self._is_table = lru_cache(maxsize=None)(lambda folder: is_delta(folders, folder))
        self._is_store = lru_cache(maxsize=None)(lambda at: bool(folders.entry(os.path.join(at, STORE_MARKER))))
        self._live = lru_cache(maxsize=None)(self._live_files)

    def find(self, path: str) -> _Found:
        folders = self.folders
        if (named := folders.entry(path)) is not None:
            if named.is_folder and any(entry.name == STORE_MARKER for entry in folders.entries(path) if is_url(path)):
                raise FourfoldError(f"{path} is a store, and stores cannot be on object storage yet. Copy it to disk.")
            yield from self._matched(named, named.path if named.is_folder else os.path.dirname(path), is_named=True)
            return
        root = folders.literal_part(path)
        if not (matches := folders.matches(root, path[len(root) :].lstrip("/"))):
            siblings = [entry.path for entry in folders.entries(root) if not entry.name.startswith(".")]
            guess = did_you_mean(path, siblings)
            raise FourfoldError(
                f"No file or folder matches {path or repr(path)}. {guess}Give a file, a folder or a quoted glob."
            )
        for parts in (match.rstrip(os.sep).split(os.sep) for match in matches):
            between = (os.path.join(root, *parts[:depth]) for depth in range(1, len(parts)))
            if not any(map(is_litter, parts)) and not any(map(self._is_store, between)):
                entry = folders.entry(os.path.join(root, *parts))
                yield from self._matched(entry, root, is_named=False) if entry else ()

    def _matched(self, entry: Entry, root: str, *, is_named: bool) -> _Found:
        if entry.version == STREAM:
            yield entry.real, LogFile(entry.path, -1, STREAM), True
        elif (table := self._table_around(entry, root)) is not None:
            live = self._live(table)
            if entry.is_folder:
                yield from ((real, file, True) for real, file in live.items() if real.startswith(entry.real + os.sep))
            elif entry.real in live:
                yield entry.real, live[entry.real], True
            elif is_named:
                raise FourfoldError(
                    f"{entry.path} is no live file of the Delta table {table}. Name the table's folder."
                )
        elif entry.is_folder:
            yield from self._walk(entry, root, set())
        else:
            partition = partition_of(os.path.dirname(entry.path)[len(root) :])
            yield entry.real, LogFile(entry.path, entry.size, entry.version, partition, partition_of(root)), is_named

    def _table_around(self, entry: Entry, root: str) -> str | None:
        """The table that a path leads into: above its partitions, or a folder further, as with Iceberg's data/."""
        folder = self.folders.above(entry.path)
        spare = 0 if entry.is_folder and "=" not in entry.name else 1
        while folder is not None and not self._is_table(folder):
            if "=" not in os.path.basename(folder) and len(folder) <= len(root) and (spare := spare - 1) < 0:
                return None
            folder = self.folders.above(folder)
        return folder

    def _live_files(self, table: str) -> dict[str, LogFile]:
        real, context = table.rstrip("/") if is_url(table) else os.path.realpath(table), partition_of(table)
        return {
            os.path.join(real, live.path): LogFile(os.path.join(table, live.path), *live[1:], context, table)
            for live in live_files(self.folders, table)
        }

    def _walk(self, folder: Entry, root: str, seen: set[str]) -> _Found:
        if folder.real in seen:
            return
        seen.add(folder.real)
        entries = self.folders.entries(folder.path)
        names = {entry.name for entry in entries}
        if STORE_MARKER in names and folder.path != root:
            return
        partition, context = partition_of(folder.path[len(root) :]), partition_of(root)
        if not names.isdisjoint(SIGNS) and self._is_table(folder.path):
            for real, file in self._live(folder.path).items():
                yield real, replace(file, partition={**partition, **file.partition}, context=context), True
            return
        for entry in entries:
            if is_litter(entry.name):
                continue
            if entry.is_folder:
                yield from self._walk(entry, root, seen)
            else:
                yield entry.real, LogFile(entry.path, entry.size, entry.version, partition, context), False


def partition_of(folders: str) -> dict[str, str | None]:
    """The values of the `name=value` folders in a path, as written."""
    pairs = (part.split("=", 1) for part in folders.replace(os.sep, "/").split("/") if "=" in part[1:])
    return {unquote(name): None if value in (NULL_PARTITION, "") else unquote(value) for name, value in pairs}
