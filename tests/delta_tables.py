"""Delta tables with what the deltalake library reads but cannot write, put together as the protocol describes."""

import json
import struct
import uuid
import zlib
from base64 import b85encode
from urllib.parse import quote

import pyarrow.parquet as pq

from tests.samples import write

_BASE85 = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
_Z85 = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def _get_version(table):
    return max((int(path.name[:20]) for path in (table / "_delta_log").glob("0*")), default=-1)


def commit(table, *actions):
    number = _get_version(table) + 1
    write(table / "_delta_log" / f"{number:020}.json", "\n".join(map(json.dumps, actions)))


def read_actions(table, kind):
    lines = [line for path in sorted((table / "_delta_log").glob("*.json")) for line in path.read_text().splitlines()]
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def with_features(*features):
    versions = {"minReaderVersion": 3, "minWriterVersion": 7}
    return {"protocol": versions | {"readerFeatures": features, "writerFeatures": features}}


def field(name, delta_type, number=None, stored_name=None):
    """A field of a schema. With a number it is mapped, by default to the name col-NUMBER."""
    mapping = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": stored_name or f"col-{number}"}
    return {"name": name, "type": delta_type, "nullable": True, "metadata": mapping if number else {}}


def struct_of(*fields):
    return {"type": "struct", "fields": fields}


def list_of(delta_type):
    return {"type": "array", "elementType": delta_type, "containsNull": True}


def map_of(key_type, value_type):
    return {"type": "map", "keyType": key_type, "valueType": value_type, "valueContainsNull": True}


def set_schema(table, fields, partition_by=(), mapping=None, features=()):
    """Create a table, or change its schema."""
    metadata = {
        "id": str(uuid.UUID(int=1)),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(struct_of(*fields)),
        "partitionColumns": partition_by,
        "configuration": {"delta.columnMapping.mode": mapping} if mapping else {},
    }
    features = ["deletionVectors", "timestampNtz", *features, *(["columnMapping"] if mapping else [])]
    commit(table, with_features(*features), {"metaData": metadata})


def add_file(table, rows, partition=None, name=None, **options):
    """Write an Arrow table, whose columns have their stored names, and return the action that added it."""
    name = name or f"part-{len(read_actions(table, 'add'))}.parquet"
    pq.write_table(rows, table / name, **options)
    added = {
        "path": quote(name),
        "partitionValues": partition or {},
        "size": (table / name).stat().st_size,
        "modificationTime": 1_000,
        "dataChange": True,
        "stats": json.dumps({"numRecords": rows.num_rows}),
    }
    commit(table, {"add": added})
    return added


def delete_rows(table, added, positions, storage="u"):
    """Give a file a deletion vector: inline ("i"), or in a file named by a UUID ("u") or by its path ("p")."""
    from pyroaring import BitMap

    bitmap = struct.pack("<IQI", 1681511377, 1, 0) + BitMap(positions).serialize()
    vector = {"storageType": storage, "sizeInBytes": len(bitmap), "cardinality": len(positions)}
    if storage == "i":
        vector["pathOrInlineDv"] = _encode_z85(bitmap)
    else:
        name = uuid.UUID(int=_get_version(table))
        content = b"\x01" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
        path = write(table / "ab" / f"deletion_vector_{name}.bin", content)
        vector |= {"offset": 1, "pathOrInlineDv": "ab" + _encode_z85(name.bytes) if storage == "u" else path.as_uri()}
    return set_vector(table, added, vector)


def set_vector(table, added, vector):
    removed = {"path": added["path"], "dataChange": True, "deletionVector": added.get("deletionVector")}
    added = added | {"deletionVector": vector}
    commit(table, {"remove": removed}, {"add": added})
    return added


def write_checkpoint(table, form):
    """Have deltalake write a checkpoint, and bring it into another form. The commits before a whole one are removed."""
    import deltalake

    log, version = table / "_delta_log", _get_version(table)
    protocol, metadata = read_actions(table, "protocol")[-1], read_actions(table, "metaData")[-1]
    deltalake.DeltaTable(table).create_checkpoint()
    (log / "_last_checkpoint").unlink()
    [path] = log.glob("*.parquet")
    rows = pq.read_table(path)
    if form != "an unfinished one":
        for number in range(version):
            (log / f"{number:020}.json").unlink()
    if form == "one file":
        return
    path.unlink()
    if form == "sidecars":
        (log / "_sidecars").mkdir()
        pq.write_table(rows.select(["add", "remove"]), sidecar := log / "_sidecars" / "a.parquet")
        actions = {
            "checkpointMetadata": {"version": version},
            "protocol": protocol,
            "metaData": metadata,
            "sidecar": {"path": sidecar.name, "sizeInBytes": sidecar.stat().st_size, "modificationTime": 0},
        }
        lines = "\n".join(json.dumps({kind: action}) for kind, action in actions.items())
        write(log / f"{version:020}.checkpoint.{uuid.UUID(int=1)}.json", lines)
        return
    for part in (1, 2) if form == "two parts" else (1,):
        half = rows.take(list(range(part - 1, rows.num_rows, 2)))
        pq.write_table(half, log / f"{version:020}.checkpoint.{part:010}.{2:010}.parquet")


def _encode_z85(content):
    return b85encode(content, pad=True).translate(bytes.maketrans(_BASE85, _Z85)).decode()
