"""Looking into folders. This machine's are here, and object storage answers the same questions in `remote`."""

import glob
import os
import re
import stat
from typing import NamedTuple

STREAM = "stream"

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


def is_url(path: str) -> bool:
    return "://" in path and bool(_URL.match(path))


class Entry(NamedTuple):
    """A file or a folder. `real` is the same however it was reached."""

    name: str
    path: str
    real: str
    is_folder: bool
    size: int = 0
    version: str = ""


class Folders:
    def entry(self, path: str) -> Entry | None:
        if not os.path.exists(path):
            return None
        facts, name, real = os.stat(path), os.path.basename(path), os.path.realpath(path)
        if stat.S_ISDIR(facts.st_mode):
            return Entry(name, path, real, True)
        if not stat.S_ISREG(facts.st_mode):  # A pipe, which can be read only once.
            return Entry(name, path, real, False, -1, STREAM)
        return Entry(name, path, real, False, facts.st_size, str(facts.st_mtime_ns))

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path or ".")

    def entries(self, folder: str) -> list[Entry]:
        real, found = os.path.realpath(folder), []
        with os.scandir(folder or ".") as listed:
            for item in listed:
                name, path = item.name, item.path if folder else item.name
                own = os.path.realpath(path) if item.is_symlink() else f"{real}{os.sep}{name}"
                if item.is_dir():
                    found.append(Entry(name, path, own, True))
                    continue
                try:
                    facts = item.stat()
                except FileNotFoundError:
                    if name.startswith((".", "_")) or not item.is_symlink():  # An editor's lock, or a writer's draft.
                        continue
                    raise
                if stat.S_ISREG(facts.st_mode):
                    found.append(Entry(name, path, own, False, facts.st_size, str(facts.st_mtime_ns)))
        return sorted(found)

    def above(self, folder: str) -> str | None:
        parent = os.path.dirname(folder.rstrip(os.sep))
        if not parent or os.path.basename(folder.rstrip(os.sep)) in (".", ".."):
            parent = os.path.dirname(os.path.abspath(folder))
        return None if parent == os.path.abspath(folder) else parent

    def literal_part(self, pattern: str) -> str:
        """The folder that a pattern starts from. What exists is literal, so that brackets in it are no pattern."""
        root = os.path.dirname(pattern)
        while root and not os.path.isdir(root):
            root = os.path.dirname(root)
        return root

    def matches(self, root: str, pattern: str) -> list[str]:
        """What a glob matches, relative to its root."""
        return sorted(glob.glob(pattern, root_dir=root or None, recursive=True))

    def options(self, path: str) -> dict[str, str]:
        """What another library needs to be told to reach the same place."""
        return {}
