"""Where a store's files are kept. The rest of the package touches them only through `Storage`."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import polars as pl

from fourfold.atomic import atomic_write, sync_folder
from fourfold.errors import FourfoldError, StoreBusyError

_LOCK_FILE = ".lock"


class Storage(Protocol):
    """Files by their names below the store, such as "counts/2026-11-01.parquet". The store's own folder is "".

    A read that fails raises `OSError`. A write that fails raises `FourfoldError`.
    """

    @property
    def location(self) -> str:
        """The store's path, for messages."""

    def exists(self, name: str) -> bool:
        """Whether there is such a file."""

    def get(self, name: str) -> bytes | None:
        """A file's content, or None if there is no such file."""

    def put(self, name: str, content: bytes) -> None:
        """Create or replace a file. Readers, and a crash, see the old content or the new, and never a part."""

    def put_if_absent(self, name: str, content: bytes | Path) -> bool:
        """Create a file from bytes or from a local file, unless the name is taken. Returns whether it did.

        A crash may leave the file incomplete, so nothing may refer to it until this has returned.
        """

    def list_names(self, folder: str) -> list[str]:
        """The sorted names directly inside a folder, without the folder's own. A missing folder is empty."""

    def delete(self, name: str) -> None:
        """Remove a file, if it exists."""

    # Reading without loading a whole file.

    def scan_parquet(self, names: Iterable[str]) -> pl.LazyFrame:
        """The rows of Parquet files that share a schema."""

    def fetch(self, name: str) -> Path:
        """A local file with this file's content, for an engine to read."""

    # What the commit protocol of format 1 needs besides.

    def lock(self) -> AbstractContextManager[None]:
        """Keep other runs out for the length of a block, or raise `StoreBusyError` at once."""

    def create_folder(self, folder: str) -> None:
        """Make a folder ready for files, if it is not already."""

    def rename(self, name: str, new_name: str) -> None:
        """Move a file onto another name in one step, which needs no free space."""

    def sync(self, folder: str) -> None:
        """Make the names in a folder survive a power cut."""


def open_storage(location: str | os.PathLike[str]) -> Storage:
    """The storage at a location. Nothing is read or created yet."""
    return FolderStorage(Path(location).expanduser())


@dataclass(frozen=True)
class FolderStorage:
    """A folder on a file system that has atomic renames and working locks."""

    path: Path

    @property
    def location(self) -> str:
        return str(self.path)

    def exists(self, name: str) -> bool:
        return os.path.isfile(self.path / name)

    def get(self, name: str) -> bytes | None:
        try:
            return (self.path / name).read_bytes()
        except FileNotFoundError:
            return None

    def put(self, name: str, content: bytes) -> None:
        with atomic_write(self.path / name) as file:
            file.write(content)

    def put_if_absent(self, name: str, content: bytes | Path) -> bool:
        with self._explain_write_errors():
            try:
                file = (self.path / name).open("xb")
            except FileExistsError:
                return False
            with file:
                if isinstance(content, Path):
                    with content.open("rb") as original:
                        shutil.copyfileobj(original, file)
                else:
                    file.write(content)
                file.flush()
                os.fsync(file.fileno())
        return True

    def list_names(self, folder: str) -> list[str]:
        if self.path.is_file():
            message = f"The store must be a folder, and {self.path} is a file. Name another in the job."
            raise FourfoldError(message, option="store", file=self.location)
        try:
            return sorted(os.listdir(self.path / folder))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def delete(self, name: str) -> None:
        with self._explain_write_errors():
            (self.path / name).unlink(missing_ok=True)

    def scan_parquet(self, names: Iterable[str]) -> pl.LazyFrame:
        paths = [os.path.join(self.path, name) for name in names]
        return pl.scan_parquet(paths, glob=False, hive_partitioning=False)

    def fetch(self, name: str) -> Path:
        path = self.path / name
        path.stat()  # Raises if the file is missing.
        return path

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The operating system releases this lock when the process dies."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.path / _LOCK_FILE)
        self.create_folder("")
        with self._explain_write_errors():
            try:
                lock.acquire(timeout=0)
            except Timeout:
                message = f"Another run holds the store {self.path}. Try again when it has finished."
                raise StoreBusyError(message, file=self.location) from None
        try:
            yield
        finally:
            lock.release()

    def create_folder(self, folder: str) -> None:
        with self._explain_write_errors():
            (self.path / folder).mkdir(parents=True, exist_ok=True)

    def rename(self, name: str, new_name: str) -> None:
        with self._explain_write_errors():
            os.replace(self.path / name, self.path / new_name)

    def sync(self, folder: str) -> None:
        sync_folder(self.path / folder)

    @contextmanager
    def _explain_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FourfoldError(
                f"Cannot write to the store {self.path}: {error.strerror or error}. It keeps its last good state; "
                "fix that and run again.",
                file=self.location,
            ) from error
