"""The folder that a query of Spark Structured Streaming writes to, by the log in its _spark_metadata.

A batch writes its files and then commits a list of them. One that is restarted writes its rows again to new files, and
the first ones stay. Every tenth list or so is a compact one, which repeats all before it but for those that expired.
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import unquote

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.base import Entry, FileSystem, join_path
from fourfold.inputs.file_systems.contents import read_all
from fourfold.inputs.formats import has_data_extension
from fourfold.inputs.tables.base import LiveFile, TableFormat, TableSnapshot
from fourfold.notes import note, warn
from fourfold.phrases import format_values, pluralize

STREAMING_FOLDER = "streaming folder"
_LOG_FOLDER = "_spark_metadata"
_BATCH_FILE = re.compile(r"([0-9]+)(\.compact)?")
_SPARK_FILE = re.compile(r"part-[0-9]+-[0-9a-f]{8}-")
_IGNORE_LOG_ADVICE = f"To count every file, repeated batches included, copy the folder without its {_LOG_FOLDER}."


class _Committed(NamedTuple):
    """A file that the log lists. `parts` are the last `name=value` folders of its recorded path, and its name."""

    parts: tuple[str, ...]
    size: int

    def list_relative_paths(self) -> list[str]:
        """Its possible paths within the folder, longest first: the folder's own name may be such as env=prod."""
        return ["/".join(self.parts[start:]) for start in range(len(self.parts))]


class SparkStreamFormat(TableFormat):
    metadata_folder = _LOG_FOLDER

    def is_table(self, file_system: FileSystem, folder: str) -> bool:
        return file_system.is_folder(join_path(folder, _LOG_FOLDER))

    def open_folder(self, file_system: FileSystem, folder: str) -> TableSnapshot:
        last_batch, committed = _read_log(file_system, join_path(folder, _LOG_FOLDER))
        # The log records full paths, which are wrong once the folder is moved, so files are looked for in the folder.
        present = dict(_list_data_files(file_system, folder))
        paths = {file: next(filter(present.__contains__, file.list_relative_paths()), None) for file in committed}
        live = {path: present[path] for path in paths.values() if path is not None}
        title = f"the {STREAMING_FOLDER} {folder or '.'}"
        unlisted = [path for path in present if path not in live]
        has_batch_job = file_system.get_entry(join_path(folder, "_SUCCESS")) is not None  # No stream writes it.
        _report_unlisted_files(title, unlisted, committed, has_batch_job)
        _report_missing_files(title, paths, unlisted)
        if changed := [path for file, path in paths.items() if path and present[path].size != file.size]:
            warn(
                f"In {title}, {pluralize(len(changed), 'file')} changed in size since being committed, and may lack "
                f"rows: {format_values(changed, 3)}."
            )
        files = tuple(LiveFile(path, entry.size, entry.version) for path, entry in sorted(live.items()))
        return TableSnapshot(STREAMING_FOLDER, folder, "", last_batch, None, files)


def _read_log(file_system: FileSystem, log_folder: str) -> tuple[int | None, list[_Committed]]:
    """Return the number of the last batch, and the committed files from the oldest on."""
    matches = filter(None, (_BATCH_FILE.fullmatch(entry.name) for entry in file_system.list_folder(log_folder)))
    batches = {int(match[1]): match for match in matches}
    if not batches:
        return None, []
    first = max((number for number, match in batches.items() if match[2]), default=0)
    numbers = range(first, max(batches) + 1)
    if (missing := next((number for number in numbers if number not in batches), None)) is not None:
        raise FourfoldError(
            f"The log {log_folder} lacks batch {missing}, so it is not known which files count. Restore it. "
            f"{_IGNORE_LOG_ADVICE}",
            file=log_folder,
        )
    paths = [join_path(log_folder, batches[number][0]) for number in numbers]
    committed: dict[tuple[str, ...], _Committed] = {}
    for path, content in zip(paths, read_all(paths), strict=True):
        for action, file in _parse_batch(path, content):
            if action == "delete":  # Only Spark 2 knows this action.
                committed.pop(file.parts, None)
            else:
                committed[file.parts] = file
    return numbers[-1], list(committed.values())


def _parse_batch(path: str, content: bytes) -> list[tuple[str, _Committed]]:
    """A batch's file has its version on the first line, and then a line of JSON for each data file."""
    version, *lines = content.splitlines() or [b""]
    if version != b"v1" and re.fullmatch(rb"v[0-9]+", version):
        raise FourfoldError(
            f"{path} is in version {version.decode()} of Spark's log, and Fourfold reads v1. {_IGNORE_LOG_ADVICE}",
            file=path,
        )
    try:
        records = json.loads(b"[" + b",".join(lines) + b"]")
        if version == b"v1":
            return [(each["action"], _Committed(_split_uri(each["path"]), each["size"])) for each in records]
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise FourfoldError(
        f"Cannot read {path}, which says which of the stream's files count: it is damaged. Restore it. "
        f"{_IGNORE_LOG_ADVICE}",
        file=path,
    )


def _split_uri(uri: str) -> tuple[str, ...]:
    *folders, name = unquote(uri).split("/")
    partitions = list(takewhile(lambda folder: "=" in folder, reversed(folders)))
    return *reversed(partitions), name


def _list_data_files(file_system: FileSystem, folder: str, prefix: str = "") -> Iterator[tuple[str, Entry]]:
    """Yield the files in a folder and its partitions, with their relative paths."""
    for entry in file_system.list_folder(folder):
        if entry.is_folder and "=" in entry.name and not entry.name.startswith("."):
            yield from _list_data_files(file_system, entry.path, f"{prefix}{entry.name}/")
        elif entry.name.startswith((".", "_")):
            continue
        elif entry.is_folder:
            note(f"Skipped the folder {entry.path}, which is no part of the stream that writes beside it.")
        else:
            yield prefix + entry.name, entry


def _report_unlisted_files(
    title: str, unlisted: Sequence[str], committed: Sequence[_Committed], has_batch_job: bool
) -> None:
    """Files that the stream left are to be expected. Any others were put there by someone who meant them to count."""
    committed_names = {file.parts[-1] for file in committed}
    left, foreign = [], []
    for path in unlisted:
        name = path.rpartition("/")[2]
        if _SPARK_FILE.match(name) and name not in committed_names and not has_batch_job:
            left.append(path)
        elif has_data_extension(name):
            foreign.append(path)
    if left:
        note(
            f"Skipped {pluralize(len(left), 'file')} in {title} that its log does not list, as from a batch that was "
            f"restarted, is under way or has expired: {format_values(left, 2)}."
        )
    if foreign:
        warn(
            f"Skipped {pluralize(len(foreign), 'file')} in {title} that the stream did not commit there: "
            f"{format_values(foreign, 3)}. To count such a file, move it to another folder and give both."
        )


def _report_missing_files(title: str, paths: dict[_Committed, str | None], unlisted: Sequence[str]) -> None:
    """The removal of a partition, or of its oldest files, is taken for retention. Any other gap is a loss."""
    missing, lost = [], []
    folders_with_files: set[tuple[str, ...]] = set()
    for file, path in paths.items():
        if path is not None:
            folders_with_files.add(file.parts[:-1])
            continue
        missing.append(file)
        if file.parts[:-1] in folders_with_files:
            lost.append(file)
    # Other files in the place of all of a partition's are what a compaction leaves.
    unlisted_folders = {path.rpartition("/")[0] for path in unlisted if _SPARK_FILE.match(path.rpartition("/")[2])}
    lost += [
        file
        for file in missing
        if file.parts[:-1] not in folders_with_files
        and any(path.rpartition("/")[0] in unlisted_folders for path in file.list_relative_paths())
    ]
    if lost:
        names = format_values(("/".join(file.parts) for file in lost), 2)
        warn(f"The log of {title} lists {pluralize(len(lost), 'file')} that it lacks, whose rows are missing: {names}.")
    elif missing:
        note(f"The log of {title} lists {pluralize(len(missing), 'older file')} that it no longer has.")
