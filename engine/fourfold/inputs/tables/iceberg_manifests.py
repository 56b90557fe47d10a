"""The data files and delete files of an Iceberg snapshot, from its manifest list and its manifests.

pyiceberg decodes the Avro records. Its own manifest reader is not used: it leaves out where a deletion vector lies,
takes a truncated file for a shorter one, and builds a decoder for each manifest, which takes longer than the decoding.
"""

import json
from collections.abc import Iterator
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from pyiceberg.avro.decoder import StreamingBinaryDecoder, new_decoder
from pyiceberg.avro.file import MAGIC, META_SCHEMA, SYNC_SIZE, AvroFileHeader
from pyiceberg.avro.reader import Reader
from pyiceberg.avro.resolver import construct_reader
from pyiceberg.manifest import DataFileContent, ManifestEntryStatus
from pyiceberg.schema import Schema
from pyiceberg.types import StructType
from pyiceberg.utils.schema_conversion import AvroSchemaConversion

from fourfold.errors import FourfoldError
from fourfold.inputs.tables.iceberg_io import TableIO
from fourfold.phrases import summarize_error

# The ids that the specification gives the fields of a manifest list, of a manifest's entry, and of the entry's file.
_MANIFEST_PATH, _SPEC_ID, _ADDED_SNAPSHOT_ID, _MANIFEST_SEQUENCE_NUMBER = 500, 502, 503, 515
_ADDED_FILES, _EXISTING_FILES = 504, 505
_STATUS, _SNAPSHOT_ID, _FILE, _SEQUENCE_NUMBER = 0, 1, 2, 3
_PATH, _FORMAT, _PARTITION, _ROWS, _SIZE, _LOWER_BOUNDS, _UPPER_BOUNDS = 100, 101, 102, 103, 104, 125, 128
_KEY, _CONTENT, _REFERENCED_FILE, _OFFSET, _LENGTH = 131, 134, 143, 144, 145
# The id of the column file_path in a file of position deletes.
_DELETED_PATH = 2147483546
# Manifests are fetched this many at a time, to bound the memory that they take.
_BATCH_SIZE = 64
_HEADER_READER = construct_reader(META_SCHEMA, {-1: AvroFileHeader})


class ManifestEntry(NamedTuple):
    """A live data file or delete file.

    Attributes:
        path: As it is recorded.
        partition: The stored values of the fields of its partition spec, in their order.
        snapshot_id: That of the snapshot that added it.
        target_range: The least and the greatest path of the data files that a delete file may name, if known.
        vector_range: The offset and the length of a deletion vector within its file.
    """

    content: int
    path: str
    file_format: str
    size: int
    rows: int
    spec_id: int
    partition: tuple[Any, ...]
    snapshot_id: int
    sequence_number: int
    is_encrypted: bool
    target_range: tuple[bytes, bytes] | None
    vector_range: tuple[int, int] | None


def read_entries(table_io: TableIO, manifest_list: str) -> list[ManifestEntry]:
    """Return a snapshot's live files of every kind, sorted by path."""
    manifests = _decode_file(table_io.read(manifest_list), table_io.to_path(manifest_list))
    manifests = [each for each in manifests if (each.get(_ADDED_FILES), each.get(_EXISTING_FILES)) != (0, 0)]
    entries: list[ManifestEntry] = []
    for start in range(0, len(manifests), _BATCH_SIZE):
        batch = manifests[start : start + _BATCH_SIZE]
        for manifest, content in zip(batch, table_io.read_all([each[_MANIFEST_PATH] for each in batch]), strict=True):
            entries += _read_manifest(manifest, content, table_io.to_path(manifest[_MANIFEST_PATH]))
    return sorted(entries, key=attrgetter("path"))


def _read_manifest(manifest: dict[int, Any], content: bytes, path: str) -> list[ManifestEntry]:
    records = [record for record in _decode_file(content, path) if record[_STATUS] != ManifestEntryStatus.DELETED]
    counts = [manifest.get(_ADDED_FILES), manifest.get(_EXISTING_FILES)]
    if None not in counts and len(records) < sum(filter(None, counts)):
        raise damaged_file_error(path)
    return [_build_entry(record, manifest) for record in records]


def _build_entry(record: dict[int, Any], manifest: dict[int, Any]) -> ManifestEntry:
    """What an entry leaves null, it inherits from its manifest. Format version 1 has no sequence numbers."""
    content = record.get(_CONTENT, DataFileContent.DATA)
    sequence_number = record.get(_SEQUENCE_NUMBER)
    partition = record[_PARTITION]
    return ManifestEntry(
        content=content,
        path=record[_PATH],
        file_format=record[_FORMAT].upper(),
        size=record[_SIZE],
        rows=record[_ROWS],
        spec_id=manifest[_SPEC_ID],
        partition=tuple(partition[index] for index in range(len(partition))),
        snapshot_id=record[_SNAPSHOT_ID] or manifest[_ADDED_SNAPSHOT_ID],
        sequence_number=manifest.get(_MANIFEST_SEQUENCE_NUMBER, 0) if sequence_number is None else sequence_number,
        is_encrypted=bool(record.get(_KEY)),
        target_range=_find_target_range(record) if content == DataFileContent.POSITION_DELETES else None,
        vector_range=None if record.get(_OFFSET) is None else (record[_OFFSET], record[_LENGTH]),
    )


def _find_target_range(record: dict[int, Any]) -> tuple[bytes, bytes] | None:
    if target := record.get(_REFERENCED_FILE):
        return target.encode(), target.encode()
    least, greatest = ((record.get(bounds) or {}).get(_DELETED_PATH) for bounds in (_LOWER_BOUNDS, _UPPER_BOUNDS))
    return (least, greatest) if least and greatest else None


def damaged_file_error(path: str) -> FourfoldError:
    return FourfoldError(
        f"Cannot read {path}, which says what rows an Iceberg table has: it is damaged or encrypted. Restore it, or "
        "give an earlier metadata file of the table.",
        file=path,
    )


def _decode_file(content: bytes, path: str) -> list[dict[int, Any]]:
    try:
        return list(_decode_records(content))
    except ImportError as error:  # pyiceberg names the extra that a codec needs.
        raise FourfoldError(f"Cannot read {path}: {summarize_error(error)}.", file=path) from None
    except Exception as error:  # The decoder and each codec raise errors of their own.
        raise damaged_file_error(path) from error


def _decode_records(content: bytes) -> Iterator[dict[int, Any]]:
    """Yield the records of an Avro file, each with its values by field id. An entry has those of its file too."""
    decoder = StreamingBinaryDecoder(content)  # Unlike the compiled decoder, it checks the lengths that it reads.
    header = _HEADER_READER.read(decoder)
    if header.magic != MAGIC:
        raise ValueError("It is not an Avro file.")
    codec = header.compression_codec() if "avro.codec" in header.meta else None
    avro_schema = header.meta["avro.schema"]
    reader, field_ids, file_field_ids = _build_reader(avro_schema)
    # The compiled decoder rounds a double, which a partition's value may be, to 32 bits.
    open_block = StreamingBinaryDecoder if '"double"' in avro_schema else new_decoder
    while decoder.tell() < len(content):
        count, block = decoder.read_int(), decoder.read_bytes()
        if decoder.read(SYNC_SIZE) != header.sync:
            raise ValueError("A block does not end with the marker.")
        block_decoder = open_block(codec.decompress(block) if codec else block)
        for _ in range(count):
            record = dict(zip(field_ids, reader.read(block_decoder), strict=True))
            if file_field_ids:
                record.update(zip(file_field_ids, record[_FILE], strict=True))
            yield record


@lru_cache(maxsize=32)
def _build_reader(avro_schema: str) -> tuple[Reader, list[int], list[int]]:
    """Return a decoder of records, the ids of their fields, and those of the fields of an entry's file."""
    schema: Schema = AvroSchemaConversion().avro_to_iceberg(json.loads(avro_schema))
    file_types = [field.field_type for field in schema.fields if field.field_id == _FILE]
    file_fields = file_types[0].fields if file_types and isinstance(file_types[0], StructType) else ()
    field_ids = [field.field_id for field in schema.fields]
    return construct_reader(schema), field_ids, [field.field_id for field in file_fields]
