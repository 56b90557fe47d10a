"""Iceberg tables: from a folder, a metadata file, a catalog's name or a pyiceberg table to the table's metadata.

The other iceberg modules import pyiceberg, so they are imported only once a table has been recognised.
"""

import gzip
import json
import re
import zlib
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from fourfold.errors import FourfoldError, import_extra
from fourfold.inputs.file_systems.base import FileSystem, join_path, split_path
from fourfold.inputs.file_systems.contents import MissingFileError, get_file_system, read_bytes
from fourfold.inputs.tables.base import TableFormat, TableSnapshot
from fourfold.notes import note, warn

if TYPE_CHECKING:
    from pyiceberg.table import Table

_SCHEME = "iceberg://"
_METADATA_FOLDER = "metadata"
_VERSION_HINT = "version-hint.text"
_METADATA_SUFFIX = re.compile(r"(\.gz)?\.metadata\.json(\.gz)?$")
# With no catalog, a commit is the creation of v3.metadata.json. With one, 00003-UUID.metadata.json is written first,
# and is committed only if the catalog accepts it.
_VERSION_NUMBER = re.compile(r"v(\d+)\.|(\d+)-")
_GZIP_MAGIC = b"\x1f\x8b"
_NAME_ADVICE = f"Give its name in its catalog, as {_SCHEME}CATALOG/NAMESPACE.TABLE, or its current metadata file"


class IcebergFormat(TableFormat):
    metadata_folder = _METADATA_FOLDER

    def is_table(self, file_system: FileSystem, folder: str) -> bool:
        metadata_folder = join_path(folder, _METADATA_FOLDER)
        return file_system.is_folder(metadata_folder) and bool(_list_metadata_files(file_system, metadata_folder))

    def open_folder(self, file_system: FileSystem, folder: str) -> TableSnapshot:
        path = _follow_version_hint(file_system, folder)
        document = _parse_metadata(read_bytes(path))
        if document is None:
            raise _damaged_metadata_error(path)
        _require_pyiceberg(folder)
        from fourfold.inputs.tables.iceberg_snapshot import open_metadata

        return open_metadata(document, path, folder)

    def open_name(self, name: str) -> TableSnapshot | None:
        if name.lower().startswith(_SCHEME):
            _require_pyiceberg("in a catalog")
            from fourfold.inputs.tables.iceberg_catalog import load_table

            return self.open_object(load_table(name[len(_SCHEME) :]))
        return _open_metadata_file(name) if _METADATA_SUFFIX.search(name) else None

    def open_object(self, item: object) -> TableSnapshot | None:
        """Open a pyiceberg `Table`. Its catalog is not asked for a newer version."""
        if not any(kind.__module__ == "pyiceberg.table" and kind.__name__ == "Table" for kind in type(item).__mro__):
            return None
        from fourfold.inputs.tables.iceberg_snapshot import open_table

        return open_table(cast("Table", item))


def _require_pyiceberg(location: str) -> None:
    import_extra("pyiceberg", "iceberg", f"The Iceberg table {location or '.'}")


def _open_metadata_file(path: str) -> TableSnapshot | None:
    """Return None for a glob, a missing file, or JSON of another kind that has such a name."""
    try:
        document = _parse_metadata(read_bytes(path))
    except MissingFileError:
        return None
    folder, name = split_path(path)
    if document is None:
        if _get_version(name) is None:
            return None
        raise _damaged_metadata_error(path)
    _require_pyiceberg(path)
    from fourfold.inputs.tables.iceberg_snapshot import open_metadata

    with suppress(FourfoldError, OSError):  # Keys may allow getting objects, and no listing.
        names = _list_metadata_files(get_file_system(path), folder)
        if later := _find_later_file(name, names):
            note(f"Reading the Iceberg table as of {name}, though its folder has the later {later}.")
    return open_metadata(document, path)


def decode_metadata(content: bytes) -> Any:
    """Return the JSON of a metadata file, which may be compressed whatever its name."""
    return json.loads(gzip.decompress(content) if content.startswith(_GZIP_MAGIC) else content)


def _parse_metadata(content: bytes) -> dict[str, Any] | None:
    try:
        document = decode_metadata(content)
    except (ValueError, OSError, EOFError, zlib.error):
        return None
    return document if isinstance(document, dict) and "format-version" in document else None


def _damaged_metadata_error(path: str) -> FourfoldError:
    return FourfoldError(
        f"Cannot read {path}: it is damaged, or is not the metadata of an Iceberg table. Restore it, or give an "
        "earlier metadata file.",
        file=path,
    )


def _list_metadata_files(file_system: FileSystem, folder: str) -> list[str]:
    return [entry.name for entry in file_system.list_folder(folder) if _METADATA_SUFFIX.search(entry.name)]


def _get_version(name: str) -> int | None:
    match = _VERSION_NUMBER.match(name)
    return int(match[1] or match[2]) if match else None


def _find_later_file(name: str, names: Collection[str]) -> str | None:
    """Return the metadata file with the highest number, if that is above this one's."""
    version = _get_version(name)
    last = max(names, key=lambda other: _get_version(other) or 0, default=name)
    return last if version is not None and (_get_version(last) or 0) > version else None


def _follow_version_hint(file_system: FileSystem, folder: str) -> str:
    """Return the path of a table's current metadata file."""
    metadata_folder = join_path(folder, _METADATA_FOLDER)
    names = _list_metadata_files(file_system, metadata_folder)
    hint_path = join_path(metadata_folder, _VERSION_HINT)
    try:
        hint = read_bytes(hint_path).decode(errors="replace").strip()
    except MissingFileError:
        last = max(names, key=lambda name: _get_version(name) or 0)
        raise FourfoldError(
            f"The Iceberg table {folder or '.'} has no {_METADATA_FOLDER}/{_VERSION_HINT}, so its folder does not say "
            f"which version is current. {_NAME_ADVICE}. The last one written, which may never have been committed, is "
            f"{join_path(metadata_folder, last)}.",
            file=folder or ".",
        ) from None
    matches = _match_hint(hint, names)
    if len(matches) != 1:
        raise FourfoldError(
            f"{hint_path} says {hint!r:.100}, which names {'several' if matches else 'none'} of the Iceberg table's "
            f"metadata files. {_NAME_ADVICE}.",
            file=hint_path,
        )
    if later := _find_later_file(matches[0], names):
        warn(
            f"The version hint of the Iceberg table {folder or '.'} may be out of date: it names {matches[0]}, "
            f"which was read, but there is also {later}. {_NAME_ADVICE}."
        )
    return join_path(metadata_folder, matches[0])


def _match_hint(hint: str, names: Collection[str]) -> list[str]:
    """A hint holds a version's number, or a file's name with or without its ending."""
    stem = _METADATA_SUFFIX.sub("", hint.rpartition("/")[2])
    number = re.fullmatch(r"v?([0-9]{1,18})", stem)
    if number is None:
        return [name for name in names if _METADATA_SUFFIX.sub("", name) == stem]
    # The hint is written after the commit, so it can lag. A file such as v4 is itself the proof of its commit.
    committed = [_get_version(name) or 0 for name in names if name.startswith("v")]
    version = max([int(number[1]), *committed])
    return [name for name in names if _get_version(name) == version]
