"""Delta and Iceberg tables against the same files as a folder."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from benchmarks.peers import PolarsCounts
from benchmarks.seeded_logs import HEADLINE, KEYS, SMALL_FILES, Log, parts
from benchmarks.shape import Shape, Target, Way, ours

# Makes a table of a log's files in a scratch folder, and returns what names it.
Setup = Callable[[Path, Path], Path]

RENAMES = {"label": "outcome", "prediction": "flagged"}


def _make_delta_table(log: Path, scratch: Path) -> Path:
    import deltalake

    for part in parts(log):
        (scratch / part.name).symlink_to(part)
    deltalake.convert_to_deltalake(scratch)
    return scratch


def _make_renamed_delta_table(log: Path, scratch: Path) -> Path:
    """deltalake cannot rename a column, so the commit that turns on column mapping is written by hand."""
    first = _make_delta_table(log, scratch) / "_delta_log" / f"{0:020}.json"
    [metadata] = [each["metaData"] for each in map(json.loads, first.read_text().splitlines()) if "metaData" in each]
    schema = json.loads(metadata["schemaString"])
    for number, field in enumerate(schema["fields"], 1):
        field["metadata"] = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": field["name"]}
        field["name"] = RENAMES.get(field["name"], field["name"])
    metadata |= {"schemaString": json.dumps(schema), "configuration": {"delta.columnMapping.mode": "name"}}
    actions = [{"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}}, {"metaData": metadata}]
    first.with_name(f"{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    return scratch


def _import_into_iceberg(log: Path, scratch: Path) -> Any:
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("benchmark", uri=f"sqlite:///{scratch}/catalog.db", warehouse=scratch.as_uri())
    catalog.create_namespace("logs")
    table = catalog.create_table("logs.predictions", pq.read_schema(parts(log)[0]))
    table.add_files([str(part) for part in parts(log)])
    catalog.close()
    return table


def _make_iceberg_table(log: Path, scratch: Path) -> Path:
    return Path(_import_into_iceberg(log, scratch).metadata_location.removeprefix("file://"))


def _make_renamed_iceberg_table(log: Path, scratch: Path) -> Path:
    table = _import_into_iceberg(log, scratch)
    with table.update_schema() as update:
        for old, new in RENAMES.items():
            update.rename_column(old, new)
    table.catalog.close()
    return Path(table.metadata_location.removeprefix("file://"))


def _table_shape(name: str, title: str, log: Log, plain: Setup, renamed: Setup) -> Shape:
    ways = (
        replace(ours(by=KEYS), setup=plain),
        replace(ours("fourfold-renamed", by=KEYS, label="outcome", prediction="flagged"), setup=renamed),
        ours("fourfold-folder", by=KEYS),
        Way("polars", PolarsCounts(), once=True),
    )
    targets = tuple(Target("time", 1.3, ("fourfold-folder",), way) for way in ("fourfold", "fourfold-renamed"))
    return Shape(name, title, log, ways, targets, is_main=False)


DELTA = (_make_delta_table, _make_renamed_delta_table)
ICEBERG = (_make_iceberg_table, _make_renamed_iceberg_table)

SHAPES = (
    _table_shape("delta", "600 slices, a Delta table against its files", HEADLINE, *DELTA),
    _table_shape("iceberg", "600 slices, an Iceberg table against its files", HEADLINE, *ICEBERG),
    _table_shape("delta-small-files", "a Delta table of 10,000 files", SMALL_FILES, *DELTA),
    _table_shape("iceberg-small-files", "an Iceberg table of 10,000 files", SMALL_FILES, *ICEBERG),
)
