"""Where a store's files are kept: a folder or a bucket. The rest of the package touches them only through `Storage`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from fourfold.inputs.file_systems.base import is_url
from fourfold.store.bucket_storage import BucketStorage
from fourfold.store.folder_storage import FolderStorage


class Storage(Protocol):
    """Files by their names below the store, such as "counts/2026-11-01.parquet". The store's own folder is "".

    A file appears whole or not at all. A missing file is no error; any other failure raises `FourfoldError`.
    A file's version is a text that changes when it is written again.
    """

    @property
    def location(self) -> str:
        """The store's path or URL."""

    def exists(self, name: str) -> bool:
        """Whether there is such a file."""

    def get(self, name: str) -> bytes | None:
        """A file's content, or None if there is no such file."""

    def get_many(self, names: Sequence[str]) -> list[bytes | None]:
        """The same for several files."""

    def download(self, name: str, path: Path) -> bool:
        """Give a file's content a local path, for an engine to read. Returns whether there is such a file."""

    def put_many(self, contents: Mapping[str, bytes | Path]) -> dict[str, str]:
        """Create or replace files, from bytes or from local files. Returns their versions."""

    def put_if_absent(self, name: str, content: bytes) -> bool:
        """Create a file, unless the name is taken. Returns whether it did. Of several that try at once, one does."""

    def list_files(self, folder: str) -> dict[str, str]:
        """The versions of what is directly inside a folder, by their names there. A missing folder is empty."""

    def delete(self, names: Sequence[str]) -> None:
        """Remove those of the files that exist."""

    def begin_writing(self) -> AbstractContextManager[None]:
        """Check that the store can be written safely, for the length of a block. It may raise `StoreBusyError`."""


def open_storage(location: str | os.PathLike[str]) -> Storage:
    """The storage at a path or a URL. Nothing is read or created yet."""
    if isinstance(location, str) and is_url(location):
        return BucketStorage(location)
    return FolderStorage(Path(location).expanduser())
