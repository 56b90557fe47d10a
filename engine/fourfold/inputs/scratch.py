"""A temporary folder for converted copies, downloads and intermediate results.

A process holds a lock in its folder. The system releases that however the process ends, so a later one can tell the
folders of killed runs from those in use, and removes them.
"""

import contextlib
import errno
import os
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

from fourfold.errors import FourfoldError

if TYPE_CHECKING:
    from filelock import BaseFileLock

_PREFIX = "fourfold-scratch-"
_LOCK = "lock"
# Made once the lock is held. A folder without it is still being set up, or is not ours.
_MARKER = "locked"
# Each library has its own error for a full disk, but all quote the system's words.
_DISK_FULL = re.compile("|".join(re.escape(os.strerror(code)) for code in (errno.ENOSPC, errno.EDQUOT)))


class ScratchFolder:
    """A temporary folder that is made on first use. Close it, or use it in a `with` block, to remove it."""

    def __init__(self) -> None:
        self._folder: str | None = None
        self._lock: BaseFileLock | None = None
        self._path_count = 0
        _remove_abandoned_folders(tempfile.gettempdir())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            self.check_for_full_disk(error)
        finally:
            self.close()

    def new_path(self, suffix: str = ".parquet") -> str:
        """Return an unused path in the folder."""
        if self._folder is None:
            self._folder = tempfile.mkdtemp(prefix=_PREFIX)
            self._lock = _try_to_lock(self._folder)
            if self._lock is not None:
                Path(self._folder, _MARKER).touch()
        self._path_count += 1
        return os.path.join(self._folder, f"{self._path_count}{suffix}")

    def check_for_full_disk(self, error: BaseException | None) -> None:
        """Raise a clear error in place of one that a write to the folder caused. Those about other files name them."""
        if self._folder is None or error is None or not _DISK_FULL.search(str(error)):
            return
        file = getattr(error, "file", None) or getattr(error, "filename", None)
        if file is None or str(file).startswith(self._folder):
            folder = os.path.dirname(self._folder)
            raise FourfoldError(
                f"The temporary folder {folder} is full. Free some space, or point TMPDIR at a larger disk.",
                file=folder,
            ) from error

    def close(self) -> None:
        if self._lock is not None:
            self._lock.release()
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._folder = self._lock = None


def _try_to_lock(folder: str) -> "BaseFileLock | None":
    from filelock import FileLock

    lock = FileLock(os.path.join(folder, _LOCK), blocking=False, thread_local=False)
    try:
        lock.acquire()
    except (OSError, NotImplementedError):  # Another process has it, or the file system has no locks.
        return None
    return lock


@cache
def _remove_abandoned_folders(parent: str) -> None:
    """Remove what killed runs left. Once in a process is enough."""
    with contextlib.suppress(OSError):
        for folder in Path(parent).glob(f"{_PREFIX}*"):
            is_ours = not folder.is_symlink() and os.path.exists(folder / _MARKER)
            if is_ours and (lock := _try_to_lock(str(folder))) is not None:
                lock.release()
                shutil.rmtree(folder, ignore_errors=True)
