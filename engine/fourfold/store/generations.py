"""Finding a store's current generation: the manifest with the highest number.

The marker file says that a folder is a store, and of which format. It also names a generation that was committed, so
that the loss of the latest manifests is noticed.
"""

import json
from collections.abc import Mapping
from typing import Any

from fourfold.errors import FourfoldError
from fourfold.front_end import format_command
from fourfold.store.damage import MISSING, DamagedStoreError, check_json, detect_damage, encode_checked_json
from fourfold.store.format_1 import decode_format_1
from fourfold.store.layout import (
    MANIFESTS_FOLDER,
    MARKER,
    TALLIES_FOLDER,
    name_manifest,
    parse_file_generation,
    parse_manifest_name,
)
from fourfold.store.manifest import FORMAT, Manifest, decode_manifest
from fourfold.store.storage import Storage


class NoStoreError(FourfoldError):
    """There is no store where one was expected."""

    def __init__(self, location: str) -> None:
        message = f"{location} is no store: it has no {MARKER}. {format_command('run')} makes one."
        super().__init__(message, file=location)


def encode_marker(generation: int) -> bytes:
    return encode_checked_json({"format": FORMAT, "generation": generation})


def read_marker(storage: Storage) -> Mapping[str, Any]:
    """The marker's fields. A newer format is refused."""
    content = storage.get(MARKER)
    if content is None:
        if list_generations(storage) or any(map(parse_file_generation, storage.list_files(TALLIES_FOLDER))):
            raise DamagedStoreError(storage.location, MARKER, MISSING)
        raise NoStoreError(storage.location)
    with detect_damage(storage.location, MARKER):
        fields: Mapping[str, Any] = json.loads(content)
        _refuse_newer_format(storage, fields["format"])
        if fields["format"] != 1:
            check_json(content)
        if not isinstance(fields["generation"], int):
            raise ValueError("its generation is no number")
    return fields


def _refuse_newer_format(storage: Storage, format_number: int) -> None:
    if format_number > FORMAT:
        raise FourfoldError(
            f"The store {storage.location} has format {format_number}, and this Fourfold reads formats up to "
            f"{FORMAT}. Upgrade Fourfold. The store was not touched.",
            file=storage.location,
            value=format_number,
        )


def list_generations(storage: Storage) -> list[int]:
    """The generations that have a manifest, in order."""
    numbers = map(parse_manifest_name, storage.list_files(MANIFESTS_FOLDER))
    return sorted(number for number in numbers if number is not None)


def read_generation(storage: Storage, generation: int) -> Manifest:
    name = name_manifest(generation)
    content = storage.get(name)
    if content is None:
        raise DamagedStoreError(storage.location, name, MISSING)
    with detect_damage(storage.location, name):
        check_json(content)
        fields = json.loads(content)
        _refuse_newer_format(storage, fields["format"])
        if fields["generation"] != generation:
            raise ValueError(f"it is the manifest of generation {fields['generation']}")
        return decode_manifest(fields)


def read_manifest(storage: Storage) -> Manifest:
    """The current manifest."""
    marker = read_marker(storage)  # A run writes this after its manifests, so it must be read before them.
    generations = list_generations(storage)
    if not generations and "periods" in marker:
        with detect_damage(storage.location, MARKER):
            return decode_format_1(marker)
    if marker["generation"] > max(generations, default=0):
        raise DamagedStoreError(storage.location, name_manifest(marker["generation"]), MISSING)
    while generations:
        try:
            return read_generation(storage, generations[-1])
        except DamagedStoreError:
            listed, generations = generations, list_generations(storage)
            if generations[-1:] <= listed[-1:]:  # Otherwise later runs have removed it.
                raise
    return Manifest()


def has_newer_generation(storage: Storage, generation: int) -> bool:
    return max(list_generations(storage), default=0) > generation
