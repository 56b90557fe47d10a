"""What finding a log's files needs to ask of a file system."""

import os
import posixpath
import re
from abc import ABC, abstractmethod
from typing import NamedTuple

# The version of a pipe or of standard input, which can be read only once.
STREAM = "stream"

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


def is_url(path: str) -> bool:
    return "://" in path and bool(_URL.match(path))


def join_path(folder: str, *names: str) -> str:
    """A URL's parts are joined by slashes on every system."""
    return posixpath.join(folder, *names) if is_url(folder) else os.path.join(folder, *names)


def split_path(path: str) -> tuple[str, str]:
    """A path's folder and its name."""
    return posixpath.split(path) if is_url(path) else os.path.split(path)


class Entry(NamedTuple):
    """A file or a folder. `real_path` is the same however it was reached, as through a symbolic link."""

    name: str
    path: str
    real_path: str
    is_folder: bool
    size: int = 0
    version: str = ""
    inode: int = 0


class FileSystem(ABC):
    """Lists folders and matches globs."""

    @abstractmethod
    def get_entry(self, path: str) -> Entry | None:
        """Return the file or folder at a path, or None if there is none."""

    def get_entries(self, path: str) -> list[Entry]:
        """Return all that a path names. In object storage that can be both a file and a folder."""
        entry = self.get_entry(path)
        return [] if entry is None else [entry]

    @abstractmethod
    def is_folder(self, path: str) -> bool: ...

    @abstractmethod
    def list_folder(self, folder: str) -> list[Entry]:
        """Return the files and folders directly in a folder, sorted by name."""

    @abstractmethod
    def get_parent(self, path: str) -> str | None:
        """Return the folder that holds a path, or None at the root."""

    @abstractmethod
    def find_glob_root(self, pattern: str) -> str:
        """Return the folder that a glob starts from."""

    @abstractmethod
    def match_glob(self, root: str, pattern: str) -> list[str]:
        """Return the paths that a glob matches, sorted. Both it and they are relative to `root`, with slashes."""

    def get_storage_options(self, path: str) -> dict[str, str]:
        """Return the `storage_options` with which another library reaches the same place."""
        return {}
