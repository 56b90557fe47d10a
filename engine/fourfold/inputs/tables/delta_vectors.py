"""Finding and reading the deletion vectors of a Delta table.

The deltalake library does not say which vector a file has. It can only read them all, into a byte for each row, and not
in a table with a feature such as type widening. So the vectors are looked up in the log, and read when they are needed.
"""

import hashlib
import json
import re
import uuid
from base64 import b85decode
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

import polars as pl

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.base import FileSystem, is_url, join_path
from fourfold.inputs.file_systems.contents import MissingFileError, read_bytes
from fourfold.inputs.tables.deletion_vectors import FRAME_BYTES, decode_framed_vector, decode_vector

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

LOG_FOLDER = "_delta_log"
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(\.[^/]+)?\.(parquet|json)")
_CHECKPOINT_COLUMNS = ["add.path", "add.deletionVector", "sidecar.path"]
_UUID_CHARACTERS = 20
# Z85 is Python's base 85 but for the characters that follow the digits.
_FROM_Z85 = bytes.maketrans(
    b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#",
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~",
)


def decode_path(uri: str) -> str:
    """A path from the log, where it is percent-encoded. It is relative to the table, but in a shallow clone."""
    return unquote(re.sub("^file:(//)?(?=/)", "", uri))


class DeletionVector(NamedTuple):
    """Where a file's vector is.

    Attributes:
        storage: "i" if `text` is the vector, "p" if it is its file's path, and "u" if it ends with that file's UUID.
    """

    storage: str
    text: str
    offset: int
    size: int
    deleted_rows: int

    @property
    def fingerprint(self) -> str:
        """No vector is ever rewritten, so its place tells it from any other."""
        return hashlib.sha256(f"{self.storage}{self.text}@{self.offset}".encode()).hexdigest()[:16]

    def read(self, folder: str, data_path: str) -> "NDArray[np.int64]":
        try:
            if self.storage == "i":
                positions = decode_vector(_decode_z85(self.text)[: self.size])
            else:
                framed = read_bytes(self._locate(folder), self.offset, self.size + 2 * FRAME_BYTES)
                positions = decode_framed_vector(framed)
            if len(positions) != self.deleted_rows:
                raise ValueError(f"it has {len(positions):,} rows where the log says {self.deleted_rows:,}")
        except (ValueError, MissingFileError) as error:
            reason = f"{error.file} is missing" if isinstance(error, MissingFileError) else error
            raise FourfoldError(
                f"Cannot read the deletion vector of {data_path} in the Delta table {folder or '.'}, so it is not "
                f"known which rows count: {reason}. Restore it, or restore an earlier version of the table.",
                file=folder,
            ) from None
        return positions

    def _locate(self, folder: str) -> str:
        if self.storage == "p":
            return decode_path(self.text)
        name = uuid.UUID(bytes=_decode_z85(self.text[-_UUID_CHARACTERS:]))
        return join_path(folder, self.text[:-_UUID_CHARACTERS], f"deletion_vector_{name}.bin")


def find_vectors(
    file_system: FileSystem, folder: str, version: int, paths: Collection[str]
) -> dict[str, DeletionVector]:
    """Return the vectors of a version's live files, by their paths. A file's newest add action is the live one."""
    remaining = set(paths)
    vectors = {}
    actions = _iter_add_actions(file_system, join_path(folder, LOG_FOLDER), version)
    while remaining:
        action = next(actions, None)
        if action is None:
            raise ValueError(f"no commit adds {min(remaining)}")
        path, found = decode_path(action["path"]), action.get("deletionVector")
        if path in remaining and found and found["cardinality"]:
            vectors[path] = DeletionVector(
                found["storageType"],
                found["pathOrInlineDv"],
                found.get("offset") or 0,
                found["sizeInBytes"],
                found["cardinality"],
            )
        remaining.discard(path)
    return vectors


def _iter_add_actions(file_system: FileSystem, log_folder: str, version: int) -> Iterator[Mapping[str, Any]]:
    """Yield the add actions up to a version, newest first. The commit follows a checkpoint, which may lack a part."""
    checkpoints: dict[int, list[str]] = {}
    for entry in file_system.list_folder(log_folder):
        if match := _CHECKPOINT.fullmatch(entry.name):
            checkpoints.setdefault(int(match[1]), []).append(entry.path)
    for number in range(version, -1, -1):
        for path in (*checkpoints.get(number, ()), join_path(log_folder, f"{number:020}.json")):
            yield from _read_add_actions(path, log_folder)


def _read_add_actions(path: str, log_folder: str) -> Iterator[Mapping[str, Any]]:
    """Yield those of a commit, or of a checkpoint and its sidecars."""
    content = read_bytes(path)
    if path.endswith(".json"):
        actions = [json.loads(line) for line in content.splitlines() if line.strip()]
    else:
        import pyarrow as pa
        import pyarrow.parquet as pq

        # Arrow skips the names that a file lacks.
        actions = pl.DataFrame(pq.ParquetFile(pa.BufferReader(content)).read(_CHECKPOINT_COLUMNS)).to_dicts()
    for action in actions:
        if action.get("add"):
            yield action["add"]
        elif action.get("sidecar"):
            sidecar = decode_path(action["sidecar"]["path"])
            yield from _read_add_actions(
                sidecar if is_url(sidecar) else join_path(log_folder, "_sidecars", sidecar), log_folder
            )


def _decode_z85(text: str) -> bytes:
    return b85decode(text.encode().translate(_FROM_Z85))
