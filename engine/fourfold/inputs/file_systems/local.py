"""This machine's file system."""

import glob
import os
import stat

from fourfold.inputs.file_systems.base import STREAM, Entry, FileSystem


class LocalFileSystem(FileSystem):
    """A file's version is its modification time. The folder "" is the working directory."""

    def get_entry(self, path: str) -> Entry | None:
        if not os.path.exists(path):
            return None
        status = os.stat(path)
        name = os.path.basename(path)
        real_path = os.path.realpath(path)
        if stat.S_ISDIR(status.st_mode):
            return Entry(name, path, real_path, is_folder=True)
        if stat.S_ISREG(status.st_mode):
            return _file_entry(name, path, real_path, status)
        return Entry(name, path, real_path, is_folder=False, size=-1, version=STREAM)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path or ".")

    def list_folder(self, folder: str) -> list[Entry]:
        real_folder = os.path.realpath(folder)
        entries = []
        with os.scandir(folder or ".") as items:
            for item in items:
                path = item.path if folder else item.name
                real_path = os.path.realpath(path) if item.is_symlink() else f"{real_folder}{os.sep}{item.name}"
                if item.is_dir():
                    entries.append(Entry(item.name, path, real_path, is_folder=True))
                    continue
                status = _read_status(item)
                if status is not None and stat.S_ISREG(status.st_mode):
                    entries.append(_file_entry(item.name, path, real_path, status))
        return sorted(entries)

    def get_parent(self, path: str) -> str | None:
        parent, name = os.path.split(path.rstrip(os.sep))
        if not parent or name in (".", ".."):
            parent = os.path.dirname(os.path.abspath(path))
        return None if parent == os.path.abspath(path) else parent

    def find_glob_root(self, pattern: str) -> str:
        # A folder that exists is taken literally, so that brackets in its name are not a pattern.
        root = os.path.dirname(pattern)
        while root and not os.path.isdir(root):
            root = os.path.dirname(root)
        return root

    def match_glob(self, root: str, pattern: str) -> list[str]:
        return sorted(match.replace(os.sep, "/") for match in glob.glob(pattern, root_dir=root or None, recursive=True))


def has_changed(path: str, size: int, version: str, inode: int) -> bool:
    """Whether a file is gone or is not the one that was listed. The inode shows a replacement that kept its time."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return True
    return (status.st_size, str(status.st_mtime_ns), status.st_ino) != (size, version, inode)


def _file_entry(name: str, path: str, real_path: str, status: os.stat_result) -> Entry:
    return Entry(name, path, real_path, False, status.st_size, str(status.st_mtime_ns), status.st_ino)


def _read_status(item: os.DirEntry[str]) -> os.stat_result | None:
    """Return None for a file that a writer has just renamed, or for a hidden broken link such as an editor's lock."""
    try:
        return item.stat()
    except FileNotFoundError:
        if item.is_symlink() and not item.name.startswith((".", "_")):
            raise  # A broken link that may be meant to lead to data.
        return None
