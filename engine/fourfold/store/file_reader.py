"""Reading the files of the folder of tallies, each checked against its checksum."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fourfold.inputs.file_systems.remote import map_requests
from fourfold.store.damage import MISSING, WRONG_CHECKSUM, DamagedStoreError, compute_checksum
from fourfold.store.layout import locate_in_tallies
from fourfold.store.manifest import StoredFile
from fourfold.store.storage import Storage

# A run reads the same few packs for its sums, its gates and its summary. So many bytes of them are kept at hand.
_CACHE_BYTES = 128 << 20


class FileReader:
    """Those files never change, so one reader serves every generation of a store.

    Attributes:
        unwritten: The files of a draft that are not in the store yet.
    """

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.unwritten: dict[str, bytes] = {}
        self._cache: dict[str, bytes] = {}
        self._cached_bytes = 0

    def read(self, names: Sequence[str], files: Mapping[str, StoredFile]) -> list[bytes]:
        contents = {name: self.unwritten.get(name) or self._cache.get(name) for name in names}
        wanted = [name for name, content in contents.items() if content is None]
        fetched = self.storage.get_many([locate_in_tallies(name) for name in wanted])
        for name, content in zip(wanted, fetched, strict=True):
            self._check(name, content, files[name])
            assert content is not None
            contents[name] = content
            self.remember(name, content)
        return [content for content in contents.values() if content is not None]

    def download(self, paths: Mapping[str, Path], files: Mapping[str, StoredFile]) -> None:
        """Give files that may be too large for memory these local paths."""

        def download_one(name: str) -> None:
            is_there = self.storage.download(locate_in_tallies(name), paths[name])
            self._check(name, paths[name] if is_there else None, files[name])

        map_requests(download_one, paths)

    def remember(self, name: str, content: bytes) -> None:
        self._cache[name] = content
        self._cached_bytes += len(content)
        while self._cached_bytes > _CACHE_BYTES:
            self._cached_bytes -= len(self._cache.pop(next(iter(self._cache))))

    def _check(self, name: str, content: bytes | Path | None, file: StoredFile) -> None:
        if problem := describe_mismatch(content, file.checksum):
            raise DamagedStoreError(self.storage.location, locate_in_tallies(name), problem)


def describe_mismatch(content: bytes | Path | None, checksum: str | None) -> str | None:
    """What is wrong with a file, if anything. The content of a missing one is None."""
    if content is None:
        return MISSING
    return None if checksum in (None, compute_checksum(content)) else WRONG_CHECKSUM
