"""A store's files in a folder."""

import errno
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fourfold.atomic import is_temporary_file, name_temporary_file, sync_folder
from fourfold.errors import FourfoldError, StoreBusyError

_LOCK_FILE = ".lock"
# A disk flushes several files together in about the time of one.
_PARALLEL_WRITES = 16
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EINVAL)


@dataclass(frozen=True)
class FolderStorage:
    """A `Storage` on a file system that has atomic renames and working locks."""

    path: Path

    @property
    def location(self) -> str:
        return str(self.path)

    def exists(self, name: str) -> bool:
        return os.path.isfile(self.path / name)

    def get(self, name: str) -> bytes | None:
        with self._explain_read_errors(), suppress(FileNotFoundError, NotADirectoryError):
            return (self.path / name).read_bytes()
        return None

    def get_many(self, names: Sequence[str]) -> list[bytes | None]:
        return [self.get(name) for name in names]

    def download(self, name: str, path: Path) -> bool:
        if not self.exists(name):
            return False
        try:
            path.symlink_to((self.path / name).absolute())
        except OSError:  # Windows allows few users to make links.
            shutil.copyfile(self.path / name, path)
        return True

    def put_many(self, contents: Mapping[str, bytes | Path]) -> dict[str, str]:
        with self._writing_folders_of(list(contents)):
            if len(contents) <= _PARALLEL_WRITES:
                return {name: self._replace(name, content) for name, content in contents.items()}
            with ThreadPoolExecutor(_PARALLEL_WRITES) as pool:
                return dict(zip(contents, pool.map(self._replace, contents, contents.values()), strict=True))

    def put_if_absent(self, name: str, content: bytes) -> bool:
        target = self.path / name
        with self._writing_folders_of([name]), _write_beside(target, content) as temporary:
            try:
                os.link(temporary, target)  # Unlike a rename, this fails where the name is taken.
            except OSError as error:
                if target.exists():
                    return False
                if error.errno not in _NO_HARD_LINKS:
                    raise
                temporary.replace(target)  # The lock keeps other runs out.
        return True

    def list_files(self, folder: str) -> dict[str, str]:
        if self.path.is_file():
            message = f"The store must be a folder, and {self.path} is a file. Name another in the job."
            raise FourfoldError(message, option="store", file=self.location)
        versions = {}
        with self._explain_read_errors(), suppress(FileNotFoundError, NotADirectoryError):
            for entry in list(os.scandir(self.path / folder)):
                with suppress(FileNotFoundError):  # A run has removed it since it was listed.
                    versions[entry.name] = _format_version(entry.stat())
        return versions

    def delete(self, names: Sequence[str]) -> None:
        with self._explain_write_errors():
            for name in names:
                (self.path / name).unlink(missing_ok=True)

    @contextmanager
    def begin_writing(self) -> Iterator[None]:
        """Take a lock, so that a second run stops at once and not at its commit. The system releases a dead run's."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.path / _LOCK_FILE)
        with self._explain_write_errors():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=0)
            except Timeout:
                message = f"Another run holds the store {self.path}. Try again when it has finished."
                raise StoreBusyError(message, file=self.location) from None
        try:
            yield
            self._remove_temporary_files()
        finally:
            lock.release()

    def _remove_temporary_files(self) -> None:
        """Remove what killed runs were writing."""
        for folder, _, names in os.walk(self.path):
            for name in filter(is_temporary_file, names):
                with suppress(OSError):
                    os.unlink(os.path.join(folder, name))

    def _replace(self, name: str, content: bytes | Path) -> str:
        target = self.path / name
        with _write_beside(target, content) as temporary:
            temporary.replace(target)
        return _format_version(target.stat())

    @contextmanager
    def _writing_folders_of(self, names: Sequence[str]) -> Iterator[None]:
        """Make the files' folders, and afterwards make their new entries survive a power cut."""
        folders = [self.path / folder for folder in {os.path.dirname(name) for name in names}]
        with self._explain_write_errors():
            for folder in folders:
                if not folder.is_dir():
                    folder.mkdir(parents=True, exist_ok=True)
                    sync_folder(folder.parent)
            yield
        for folder in folders:
            sync_folder(folder)

    @contextmanager
    def _explain_read_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            path = str(error.filename or self.path)
            raise FourfoldError(f"Cannot read {path}: {error.strerror or error}.", file=path) from error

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


@contextmanager
def _write_beside(target: Path, content: bytes | Path) -> Iterator[Path]:
    """Write and flush a temporary file, which lasts as long as the block."""
    temporary = name_temporary_file(target)
    try:
        with temporary.open("xb") as file:
            if isinstance(content, Path):
                with content.open("rb") as original:
                    shutil.copyfileobj(original, file)
            else:
                file.write(content)
            file.flush()
            os.fsync(file.fileno())
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


def _format_version(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}"
