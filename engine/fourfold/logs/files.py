"""Finding a log's files: folders, globs and hive partitions, without the litter that writers leave."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import unquote

from fourfold.errors import FourfoldError, listing, nearest
from fourfold.notes import note, plural

if TYPE_CHECKING:
    import pyarrow as pa

STANDARD_INPUT = "-"
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

_PARQUET = re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE)
_OTHER_DATA = re.compile(r"\.(csv|tsv|jsonl|ndjson|arrows?|ipc|feather|xlsx)(\.(gz|zst|zstd))?$", re.IGNORECASE)
# These are data in a folder of their own kind, and manifests or readmes beside anything else.
_MAYBE_DATA = re.compile(r"\.(json|txt)(\.(gz|zst|zstd))?$", re.IGNORECASE)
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
    # The Parquet copy that engines read, for a file of another format.
    staged: str | None = None

    @property
    def parquet_path(self) -> str:
        return self.staged or self.path

    def open(self) -> "pa.NativeFile":
        """The Parquet bytes, for Arrow to read."""
        import pyarrow as pa

        return pa.OSFile(self.parquet_path)

    def is_parquet(self) -> bool:
        if _PARQUET.search(self.path) or self.path == STANDARD_INPUT or self.version == "stream":
            return bool(_PARQUET.search(self.path))
        with open(self.path, "rb") as file:
            return file.read(4) == b"PAR1"


def find_files(paths: Iterable[str]) -> list[LogFile]:
    """The data files that the paths name, each once."""
    found: dict[str, LogFile] = {}
    unnamed: set[str] = set()
    try:
        for path in paths:
            if path == STANDARD_INPUT:
                found[path] = LogFile(path, -1, "stream")
                continue
            for real, file, is_named in _matches(os.path.expanduser(path)):
                if found.setdefault(real, file) is file and not is_named:
                    unnamed.add(file.path)
        return _data_files(list(found.values()), unnamed)
    except OSError as error:
        raise FourfoldError(f"Cannot read {error.filename}: {error.strerror}.") from error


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
        note(f"Passed over {plural(len(others), 'file')} of no known data format: {listing(others, 3)}.")
    return data


def _matches(path: str) -> Iterator[tuple[str, LogFile, bool]]:
    """Each file's real path, the file, and whether the user named it outright."""
    if os.path.isdir(path):
        yield from ((real, file, False) for real, file in _walk(path, path, set()))
    elif os.path.exists(path):
        yield os.path.realpath(path), _file(path, os.path.dirname(path), os.stat(path)), True
    else:
        root = os.path.dirname(path)
        while root and not os.path.isdir(root):
            root = os.path.dirname(root)
        # The part that exists is literal, so that brackets in it are no pattern.
        pattern = path[len(root) :].lstrip("/")
        matches = sorted(glob.glob(pattern, root_dir=root or None, recursive=True))
        if not matches:
            siblings = [os.path.join(root, name) for name in os.listdir(root or ".") if not name.startswith(".")]
            guess = nearest(path, siblings).partition("The names")[0].partition("There are")[0]
            raise FourfoldError(f"No file or folder matches {path}. {guess}Give a file, a folder or a quoted glob.")
        for match in matches:
            full = os.path.join(root, match)
            if any(is_litter(part) for part in match.split(os.sep)):
                continue
            _refuse_tables_above(full, root)
            if os.path.isdir(full):
                yield from ((real, file, False) for real, file in _walk(full, root, set()))
            else:
                yield os.path.realpath(full), _file(full, root, os.stat(full)), False


def is_litter(name: str) -> bool:
    is_partition = "=" in name and not name.startswith(".")
    return bool(_LITTER.search(name)) and not (is_partition and name.startswith("_"))


def _refuse_tables_above(path: str, root: str) -> None:
    while len(path := os.path.dirname(path)) >= len(root) and path != os.path.dirname(path):
        if os.path.isdir(os.path.join(path, "_delta_log")):
            raise FourfoldError(f"{path} is a Delta table, whose files cannot be read as plain Parquet.")


def _walk(folder: str, root: str, seen: set[str]) -> Iterator[tuple[str, LogFile]]:
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    with os.scandir(folder) as listed:
        entries = sorted(listed, key=lambda entry: entry.name)
    if any(entry.name == "_delta_log" for entry in entries):
        raise FourfoldError(f"{folder} is a Delta table, whose files cannot be read as plain Parquet.")
    partition, context = partition_of(folder[len(root) :]), partition_of(root)
    for entry in entries:
        if is_litter(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, root, seen)
        elif stat.S_ISREG((facts := entry.stat()).st_mode):
            own = os.path.realpath(entry.path) if entry.is_symlink() else f"{real}{os.sep}{entry.name}"
            yield own, LogFile(entry.path, facts.st_size, str(facts.st_mtime_ns), partition, context)


def _file(path: str, root: str, facts: os.stat_result) -> LogFile:
    if not stat.S_ISREG(facts.st_mode):  # A pipe, which can be read only once.
        return LogFile(path, -1, "stream")
    partition = partition_of(os.path.dirname(path)[len(root) :])
    return LogFile(path, facts.st_size, str(facts.st_mtime_ns), partition, partition_of(root))


def partition_of(folders: str) -> dict[str, str | None]:
    """The values of the `name=value` folders in a path, as written."""
    pairs = (part.split("=", 1) for part in folders.replace(os.sep, "/").split("/") if "=" in part[1:])
    return {unquote(name): None if value in (NULL_PARTITION, "") else unquote(value) for name, value in pairs}
