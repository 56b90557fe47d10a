"""Reading a small file into memory, such as a part of a table's log, from this machine or from object storage."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.base import FileSystem, is_url
from fourfold.inputs.file_systems.local import LocalFileSystem
from fourfold.inputs.file_systems.remote import RemoteFileSystem, locate_url, map_requests, translate_remote_errors

if TYPE_CHECKING:
    from pyarrow import fs

# Returns a URL's Arrow file system and its path there.
UrlLocator = Callable[[str], tuple["fs.FileSystem", str]]


class MissingFileError(FourfoldError):
    def __init__(self, path: str) -> None:
        super().__init__(f"Cannot read {path}: there is no such file.", file=path)


def get_file_system(path: str) -> FileSystem:
    return RemoteFileSystem() if is_url(path) else LocalFileSystem()


def read_bytes(path: str, start: int = 0, length: int | None = None, locate: UrlLocator = locate_url) -> bytes:
    """Return a file's content from `start`, to its end unless a length is given."""
    if is_url(path):
        return _fetch_bytes(path, start, length, locate)
    try:
        with open(path, "rb") as file:
            file.seek(start)
            return file.read(length)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        raise MissingFileError(path) from None
    except OSError as error:
        raise FourfoldError(f"Cannot read {path}: {error.strerror}.", file=path) from None


def read_all(paths: Sequence[str], locate: UrlLocator = locate_url) -> list[bytes]:
    """Return the contents of files. Those in object storage are fetched in parallel."""
    if any(map(is_url, paths)):
        return map_requests(lambda path: read_bytes(path, locate=locate), paths)
    return [read_bytes(path) for path in paths]


def _fetch_bytes(url: str, start: int, length: int | None, locate: UrlLocator) -> bytes:
    arrow_system, path = locate(url)
    with translate_remote_errors(url):
        try:
            with arrow_system.open_input_file(path) as file:
                return bytes(file.read_at(file.size() - start if length is None else length, start))
        except FileNotFoundError:
            raise MissingFileError(url) from None
