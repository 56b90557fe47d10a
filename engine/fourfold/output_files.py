"""The files that a command is asked to write, on disk or in S3: the check made before any work, and the writing."""

import fnmatch
import glob
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from fourfold.atomic import atomic_write
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.file_systems.base import is_url
from fourfold.notes import note

DATA_FORMAT_BY_EXTENSION = {
    ".csv": "csv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".md": "markdown",
    ".markdown": "markdown",
    ".parquet": "parquet",
    ".pq": "parquet",
}
# The formats that Fourfold both writes results in and reads logs in.
_DATA_SUFFIXES = (".parquet", ".pq", ".csv", ".json")


def to_location(path: str | os.PathLike[str]) -> Path | str:
    """A URL stays text, since `Path` would merge its two slashes."""
    return path if isinstance(path, str) and is_url(path) else Path(path)


def get_extension(path: str | os.PathLike[str]) -> str:
    return os.path.splitext(path)[1].lower()


def open_output(path: str | os.PathLike[str]) -> AbstractContextManager[BinaryIO]:
    """Open a file or an s3:// URL, which is replaced only if the block ends without an error."""
    return _write_then_upload(os.fspath(path)) if is_url(os.fspath(path)) else atomic_write(path)


@contextmanager
def _write_then_upload(url: str) -> Iterator[BinaryIO]:
    from fourfold.inputs.file_systems.s3_client import S3Client

    with BytesIO() as file:
        yield file
        S3Client(url).put("", file.getvalue())


def list_input_paths(arguments: Mapping[str, Any]) -> list[str | os.PathLike[str]]:
    """The files, folders and globs that a call's arguments tell it to read."""
    paths: list[object] = []
    for name in ("log", "reference", "labels", "threshold_table", "store"):
        value = arguments.get(name)
        paths += value if isinstance(value, list | tuple) else [value]
    return [path for path in paths if isinstance(path, str | os.PathLike)]


def check_output_path(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]], option: str) -> None:
    """Refuse a path that cannot be written, or that would overwrite something that the command reads.

    `inputs` are files, folders and globs: the log's, and others such as a job file. `option` is the one that gave the
    path. A new data file inside an input folder gets a note, since the next run would read it as part of the log.
    """
    path = os.fspath(path)
    if is_url(path):
        check_output_url(path, option)
        exists = may_exist(path)
        is_read = any(_is_part_of_remote_input(path, os.fspath(input_path)) for input_path in inputs)
    else:
        if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
            raise _cannot_write(path, option, "name a file in a folder that exists.")
        exists = os.path.isfile(path)
        is_read = any(_is_part_of_input(path, os.fspath(input_path)) for input_path in inputs)
    if is_read and exists:
        raise _cannot_write(
            path, option, "that would overwrite the log itself, or another file that is read. Name another file."
        )
    if is_read:
        note(f"{path} is inside the log's folder, where a later run would take it for data. Move it out.")


def check_output_url(url: str, option: str) -> None:
    """Refuse a URL that names no object in S3. This makes no request."""
    from fourfold.inputs.file_systems.s3_client import parse_s3_url

    _, key = parse_s3_url(url, option)
    if not key or url.endswith("/"):
        raise _cannot_write(url, option, "name a file, as in s3://bucket/folder/name.")


def may_exist(url: str) -> bool:
    """Whether there is such an object, or the keys may not say. A missing bucket, or keys that are wrong, raise."""
    from fourfold.inputs.file_systems.s3_client import S3Client

    return S3Client(url).exists("", if_denied=True)


def _cannot_write(path: str, option: str, reason: str) -> FourfoldError:
    return FourfoldError(f"Cannot write {path} for {format_option(option)}: {reason}", option=option, file=path)


def lies_within(path: str | os.PathLike[str], place: str | os.PathLike[str]) -> bool:
    """Whether a path is a place or lies below it, where the place may be a glob. Neither has to exist yet."""
    path, place = os.fspath(path), os.fspath(place)
    if is_url(path) != is_url(place):
        return False
    if is_url(path):
        return _starts_with(_split_url(path), _split_url(place))
    # A link may lead into the place, or lie in it and lead out.
    return any(
        _starts_with(Path(resolve(path)).parts, Path(resolve(place)).parts)
        for resolve in (os.path.abspath, os.path.realpath)
    )


def _split_url(url: str) -> list[str]:
    """The scheme, the bucket and the parts of the key."""
    from fourfold.inputs.file_systems.remote import normalize_s3_scheme

    scheme, _, location = normalize_s3_scheme(url).partition("://")
    return [scheme, *location.rstrip("/").split("/")]


def _starts_with(parts: Sequence[str], patterns: Sequence[str]) -> bool:
    if not patterns:
        return True
    if patterns[0] == "**":  # It stands for any number of folders.
        return any(_starts_with(parts[skipped:], patterns[1:]) for skipped in range(len(parts)))
    is_match = bool(parts) and (parts[0] == patterns[0] or fnmatch.fnmatch(parts[0], patterns[0]))
    return is_match and _starts_with(parts[1:], patterns[1:])


def _is_part_of_input(path: str, input_path: str) -> bool:
    """Whether reading a file, a folder or a glob would read `path`."""
    if os.path.isdir(input_path):
        return Path(path).resolve().is_relative_to(Path(input_path).resolve()) and _is_data_name(Path(path).name)
    if not os.path.isfile(path):
        return False
    matches = [input_path] if os.path.exists(input_path) else glob.iglob(input_path, recursive=True)
    return any(os.path.isfile(match) and os.path.samefile(match, path) for match in matches)


def _is_part_of_remote_input(url: str, input_path: str) -> bool:
    """The same for a URL. Only a glob that starts above it costs a request."""
    from fourfold.inputs.file_systems.remote import RemoteFileSystem, is_within

    if not is_url(input_path):
        return False
    named = [input_path]
    file_system = RemoteFileSystem()
    root = file_system.find_glob_root(input_path)
    if glob.has_magic(input_path) and is_within(url, root):
        matches = file_system.match_glob(root, input_path[len(root) :].lstrip("/"))
        named += [posixpath.join(root, match) for match in matches]
    # Two URLs that are each within the other are the same.
    is_data = _is_data_name(posixpath.basename(url))
    return any(is_within(url, path) and (is_data or is_within(path, url)) for path in named)


def _is_data_name(name: str) -> bool:
    from fourfold.inputs.formats import STAGED_EXTENSION

    has_data_suffix = name.lower().endswith(_DATA_SUFFIXES) or bool(STAGED_EXTENSION.search(name))
    return has_data_suffix and not name.startswith(("_", "."))
