"""Reading the manifest of format 1, which is the store's marker file and has no checksums.

Each of that format's tallies is a pack of one period. Its verdicts and history are only in the published files.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

from fourfold.binding.periods import PERIOD, parse_period
from fourfold.counts.spec import TableKind
from fourfold.options.keys import PeriodUnit
from fourfold.store.layout import LEDGER_FILES, LEDGER_SHARES, name_shares_table, parse_file_generation
from fourfold.store.manifest import KEY_TYPES, Manifest, StoredFile, decode_shared_fields

PROGRESS_FILE = "progress.json"
NOTIFIED_FILE = "notified.json"

_NULL = type(None)
# The type of each field. A list stands for a list of such items, and a tuple for a choice.
_KEY_SHAPE = {"name": str, "source": str, "is_sql": bool, "period": (str, _NULL), "edges": [(int, float)]}
_RECIPE_SHAPE = {
    "keys": [_KEY_SHAPE],
    **dict.fromkeys(("label", "slicing", "timezone"), str),
    **dict.fromkeys(("prediction", "weight", "count", "average"), (str, _NULL)),
    **dict.fromkeys(("scores", "classes", "positive", "negative"), [str]),  # noqa: RUF024
    "threshold": (int, float, _NULL),
    "digits": int,
    "bands": int,
}
_PERIOD_SHAPE = {"generation": int, "rows": int, "shares": int, "labels": [str], "predictions": [str]}
_MANIFEST_SHAPE = {
    "generation": int,
    "definition": dict,
    "key_types": dict,
    "periods": dict,
    "provisional_from": (str, _NULL),
    **dict.fromkeys(("columns", "parts", "metrics", "label_copies"), [str]),  # noqa: RUF024
}


def decode_format_1(fields: Mapping[str, Any]) -> Manifest:
    """With no checksum to trust, every field is checked."""
    _check_shape(fields, _MANIFEST_SHAPE, "the manifest")
    if fields["recipe"] is not None:
        _check_shape(fields["recipe"], _RECIPE_SHAPE, "recipe")
    _check_shape(list(fields["periods"].values()), [_PERIOD_SHAPE], "periods")
    manifest = Manifest(format=1, **decode_shared_fields(fields))
    _check_names(manifest)

    packs: dict[str, dict[str, str]] = defaultdict(dict)
    for period, entry in manifest.periods.items():
        for kind in manifest.table_kinds:
            for table in (kind, name_shares_table(kind)) if entry.contributions > 1 else (kind,):
                packs[table][period] = f"{period}.{entry.generation}.{table}.parquet"
    files = {name: StoredFile(None, periods=1) for names in packs.values() for name in names.values()}
    records = {}
    if manifest.generation:
        records[LEDGER_FILES] = f"ledger.{manifest.generation}.files.parquet"
        records[LEDGER_SHARES] = f"ledger.{manifest.generation}.shares.parquet"
    files |= dict.fromkeys((*records.values(), *manifest.label_copies), StoredFile(None))
    return replace(manifest, packs=dict(packs), records=records, files=files)


def _check_shape(value: Any, shape: Any, name: str) -> None:
    if not isinstance(value, type(shape) if isinstance(shape, dict | list) else shape):
        raise ValueError(f"{name} cannot be {value!r:.40}")
    if isinstance(shape, dict):
        for field_name, field_shape in shape.items():
            _check_shape(value[field_name], field_shape, field_name)
    elif isinstance(shape, list):
        for item in value:
            _check_shape(item, shape[0], f"an item of {name}")


def _check_names(manifest: Manifest) -> None:
    for period in filter(None, (manifest.provisional_from, *manifest.incomplete)):
        parse_period(period)
    if None in map(parse_file_generation, manifest.label_copies):
        raise ValueError("label_copies names a file that is none")
    if not manifest.periods:
        return
    spec = manifest.spec
    if spec is None or set(spec.key_names) != manifest.key_types.keys() or PERIOD not in manifest.key_types:
        raise ValueError("recipe and key_types name other keys")
    if any(key.period not in (None, *get_args(PeriodUnit)) for key in spec.keys):
        raise ValueError("a key has an unknown period")
    if not set(manifest.key_types.values()) <= KEY_TYPES.keys():
        raise ValueError("a key has an unknown type")
    if "cells" not in manifest.table_kinds or not set(manifest.table_kinds) <= set(get_args(TableKind)):
        raise ValueError("parts names an unknown table")
