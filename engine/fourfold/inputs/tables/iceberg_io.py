"""Where an Iceberg table's files are, and how they are reached.

A table records every path in full. One that was copied or moved still names the files at its old place.
"""

import io
import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from pyiceberg.io import FileIO, InputFile, InputStream

from fourfold.inputs.file_systems.aws_config import DEFAULT_REGION, get_endpoint, get_region
from fourfold.inputs.file_systems.base import is_url, join_path
from fourfold.inputs.file_systems.contents import MissingFileError, read_all, read_bytes
from fourfold.inputs.file_systems.remote import locate_url, normalize_s3_scheme, translate_remote_errors

if TYPE_CHECKING:
    from pyarrow import fs

# The prefixes of pyiceberg's settings for object storage.
_STORAGE_SETTINGS = ("s3.", "client.", "gcs.", "adls.", "hdfs.")


def normalize_path(recorded: str) -> str:
    """Return a recorded path as Fourfold writes it. Iceberg's paths are not percent-encoded."""
    path = re.sub(r"^file:(//)?", "", recorded)
    return normalize_s3_scheme(path).rstrip("/") if is_url(path) else os.path.abspath(path)


def add_aws_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Give pyiceberg the S3 endpoint of the AWS environment where it has none, and a region to go with an endpoint."""
    endpoint = settings.get("s3.endpoint") or get_endpoint()
    if not endpoint:
        return dict(settings)
    # With no region, pyiceberg would ask Amazon about a bucket that is not there.
    region = settings.get("client.region") or get_region() or DEFAULT_REGION
    return {"s3.endpoint": endpoint, "s3.region": region, **settings}


class TableIO(FileIO):
    """Reads a table's files by their recorded paths.

    `recorded_folder` is where the metadata says that the table is, and `folder` is where it was found. `settings` are
    those of its catalog, which may hold keys.
    """

    def __init__(self, recorded_folder: str, folder: str, settings: Mapping[str, str]) -> None:
        super().__init__(dict(settings))
        self.folder = folder
        self._recorded_prefix = join_path(normalize_path(recorded_folder), "")

    def to_relative_path(self, recorded: str) -> str:
        """Return a file's path within the table's folder, or its full path if it lies elsewhere."""
        return normalize_path(recorded).removeprefix(self._recorded_prefix)

    def to_path(self, recorded: str) -> str:
        path = self.to_relative_path(recorded)
        return path if is_url(path) or os.path.isabs(path) else join_path(self.folder, path)

    def read(self, recorded: str, start: int = 0, length: int | None = None) -> bytes:
        return read_bytes(self.to_path(recorded), start, length, self.locate_url)

    def read_all(self, recorded: Sequence[str]) -> list[bytes]:
        return read_all([self.to_path(path) for path in recorded], self.locate_url)

    def locate_url(self, url: str) -> tuple["fs.FileSystem", str]:
        """Return a URL's Arrow file system and its path there, by the catalog's settings if it has any for storage."""
        if self._catalog_io is None:
            return locate_url(url)
        scheme, bucket, path = self._catalog_io.parse_location(url, self._catalog_io.properties)
        with translate_remote_errors(url):
            return self._catalog_io.fs_by_scheme(scheme, bucket), path

    @cached_property
    def _catalog_io(self) -> Any:
        if not any(key.startswith(_STORAGE_SETTINGS) for key in self.properties):
            return None
        from pyiceberg.io.pyarrow import PyArrowFileIO

        return PyArrowFileIO(add_aws_settings(self.properties))

    def new_input(self, location: str) -> InputFile:
        return _TableFile(location, self)

    def new_output(self, location: str) -> NoReturn:
        raise PermissionError("Fourfold never writes to a table.")

    def delete(self, location: object) -> NoReturn:
        raise PermissionError("Fourfold never writes to a table.")


class _TableFile(InputFile):
    """A file for pyiceberg's own readers."""

    def __init__(self, location: str, table_io: TableIO) -> None:
        super().__init__(location)
        self._io = table_io

    def __len__(self) -> int:
        return len(self._io.read(self.location))

    def exists(self) -> bool:
        try:
            self._io.read(self.location, 0, 1)
        except MissingFileError:
            return False
        return True

    def open(self, seekable: bool = True) -> InputStream:
        return io.BytesIO(self._io.read(self.location))
