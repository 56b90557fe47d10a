"""A store's files in an S3 bucket."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.remote import map_requests
from fourfold.inputs.file_systems.s3_client import CONDITION_ADVICE, S3Client

# The object on which each run tries whether the server refuses to create what exists. No listing shows it.
_PROBE = "manifests/.probe"


class BucketStorage:
    """The `Storage` at an s3:// URL. A file's version is its ETag, and every failure is a `FourfoldError`."""

    def __init__(self, url: str) -> None:
        self._client = S3Client(url)

    @property
    def location(self) -> str:
        return self._client.url

    def exists(self, name: str) -> bool:
        return self._client.exists(name)

    def get(self, name: str) -> bytes | None:
        return self._client.get(name)

    def get_many(self, names: Sequence[str]) -> list[bytes | None]:
        return map_requests(self._client.get, names)

    def download(self, name: str, path: Path) -> bool:
        return self._client.download(name, path)

    def put_many(self, contents: Mapping[str, bytes | Path]) -> dict[str, str]:
        versions = map_requests(lambda name: self._client.put(name, contents[name]), contents)
        return dict(zip(contents, versions, strict=True))

    def put_if_absent(self, name: str, content: bytes) -> bool:
        return self._client.put_if_absent(name, content)

    def list_files(self, folder: str) -> dict[str, str]:
        versions, subfolders = self._client.list_folder(folder)
        if not folder:
            versions |= dict.fromkeys(subfolders, "")
        return {name: versions[name] for name in sorted(versions) if posixpath.join(folder, name) != _PROBE}

    def delete(self, names: Sequence[str]) -> None:
        self._client.delete(names)

    @contextmanager
    def begin_writing(self) -> Iterator[None]:
        """Refuse a server on which two runs could both commit. No lock is taken, so a dead worker leaves none."""
        if self._create_probe() and self._create_probe():
            with suppress(FourfoldError):
                self.delete([_PROBE])
            raise FourfoldError(
                f"Cannot keep a store at {self.location}: the server replaced an object that it was told only to "
                f"create. {CONDITION_ADVICE}",
                option="store",
                file=self.location,
            )
        yield

    def _create_probe(self) -> bool:
        # The content differs each time, or a retry would take an earlier probe for its own.
        return self.put_if_absent(_PROBE, os.urandom(8).hex().encode())
