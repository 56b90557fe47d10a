"""An Iceberg table's columns are found by field id, and its partitions rule files out."""

import json
import os
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fourfold as ff
from tests.samples import accounts, cells, refusal, sizes, with_cells, write

pytest.importorskip("pyiceberg")
from pyiceberg import types
from pyiceberg.typedef import Record

from tests.iceberg_tables import IcebergTable, edit_metadata


def create_table(folder, rows, partition_by=()):
    table = IcebergTable(folder, rows, partition_by)
    table.append(rows)
    return table


def change_schema(table, change):
    with table.change() as changed, changed.update_schema() as schema:
        change(schema)


def with_column(name, values, dtype=None):
    """A row of true positives for each value."""
    return with_cells(len(values), 0, 0, 0).with_columns(pl.Series(name, values, dtype))


# Columns


def test_columns_that_swapped_their_names(tmp_path, engine):
    table = create_table(tmp_path, with_cells(1, 2, 3, 4))
    for old, new in [("label", "other"), ("prediction", "label"), ("other", "prediction")]:
        change_schema(table, lambda schema, old=old, new=new: schema.rename_column(old, new))
    table.append(with_cells(0, 10, 0, 0))
    assert cells(table.folder, engine=engine) == cells(table.read()) == (1, 14, 3, 2)


def test_a_column_that_was_dropped_and_added_again_is_null_in_older_files(tmp_path, engine):
    table = create_table(tmp_path, with_column("country", ["BR", "BR"]), ["country"])
    change_schema(table, lambda schema: schema.rename_column("country", "region"))
    change_schema(table, lambda schema: schema.delete_column("label"))
    assert "label" in refusal(table.folder, engine=engine)
    change_schema(table, lambda schema: schema.add_column("label", types.LongType()))
    table.append(with_column("region", ["DE"]))
    assert accounts(table.folder, engine=engine) == (1, 2, 0)
    assert sizes(table.folder, "region", engine=engine) == [("BR", 0), ("DE", 1)]


def test_the_fields_of_a_struct(tmp_path, engine):
    table = create_table(tmp_path, with_column("user", [{"a": "old a", "b": "old b"}]))
    change_schema(table, lambda schema: schema.delete_column("user.a"))
    change_schema(table, lambda schema: schema.rename_column("user.b", "a"))
    change_schema(table, lambda schema: schema.add_column(("user", "b"), types.StringType()))
    change_schema(table, lambda schema: schema.rename_column("user", "person"))
    table.append(with_column("person", [{"a": "new a", "b": "new b"}] * 2))
    assert sizes(table.folder, "person.a", engine=engine) == [("new a", 2), ("old b", 1)]
    assert sizes(table.folder, "person.b", engine=engine) == [("new b", 2), (None, 1)]


def test_lists_and_maps(tmp_path):
    rows = pl.DataFrame({"truth": [["a", "b"]], "guess": [["a"]], "label": 1, "prediction": 1})
    rows = rows.with_columns(pl.Series("extra", [{"app": "web"}], pl.Map(pl.String, pl.String)))
    table = create_table(tmp_path, rows)
    change_schema(table, lambda schema: schema.rename_column("truth", "tags").rename_column("extra", "context"))
    assert sizes(table.folder, "app=context['app']") == [("web", 1)]
    expected = ff.evaluate(rows, label="truth", prediction="guess")
    assert ff.evaluate(table.folder, label="tags", prediction="guess").equals(expected)


def test_types_that_were_widened(tmp_path, engine):
    rows = pl.DataFrame(
        {"label": 1, "score": [0.75, 0.25], "shop": 7}, {"label": int, "score": pl.Float32, "shop": pl.Int32}
    )
    table = create_table(tmp_path, rows, ["shop"])
    change_schema(table, lambda schema: schema.update_column("score", types.DoubleType()))
    change_schema(table, lambda schema: schema.update_column("shop", types.LongType()))
    table.append(pl.DataFrame({"label": 1, "score": 0.5, "shop": [7, 2**40]}))
    assert cells(table.folder, engine=engine) == (3, 0, 0, 1)
    assert sizes(table.folder, "shop", engine=engine) == [(7, 3), (2**40, 1)]


def test_imported_files_are_read_by_the_name_mapping(tmp_path, engine):
    rows = with_column("user", [{"country": "BR"}] * 3)
    table = create_table(tmp_path, rows)
    with table.change() as changed:
        changed.add_files([str(write(tmp_path / "imported.parquet", rows[:2, ::-1]))])
    change_schema(table, lambda schema: schema.rename_column("label", "truth").rename_column("user.country", "land"))
    assert sizes(table.folder, "user.land", label="truth", engine=engine) == [("BR", 5)]
    edit_metadata(table.metadata_file, properties={})
    assert "field ids" in refusal(table.folder, label="truth", engine=engine)


def test_a_partition_column_that_an_imported_file_lacks(tmp_path, engine):
    table = create_table(tmp_path, with_column("country", ["BR"]), ["country"])
    mapping = [{"field-id": 1, "names": ["label"]}, {"field-id": 2, "names": ["prediction"]}]
    table.commit("append", [table.write_file(with_cells(2, 0, 0, 0).to_arrow(), table.list_files()[0])])
    edit_metadata(table.metadata_file, properties={"schema.name-mapping.default": json.dumps(mapping)})
    assert sizes(table.folder, "country", engine=engine) == [("BR", 3)]


def test_the_defaults_and_the_types_of_version_3(tmp_path, engine):
    table = create_table(tmp_path, with_cells(2, 0, 0, 0))
    added = [
        {"id": 3, "name": "model", "type": "string", "initial-default": "v1", "write-default": "v2"},
        {"id": 4, "name": "since", "type": "date", "initial-default": "2026-01-02"},
        {"id": 5, "name": "at", "type": "timestamptz", "initial-default": "2026-01-02T23:00:00+00:00"},
        {"id": 6, "name": "payload", "type": "variant"},
    ]
    [schema] = edit_metadata(table.metadata_file)["schemas"]
    schema["fields"] += [field | {"required": False} for field in added]
    edit_metadata(table.metadata_file, format_version=3, schemas=[schema], last_column_id=6)
    result = ff.evaluate(table.folder, by=["model", "since", "at:day"], timezone="Asia/Tokyo", engine=engine)
    assert result.row(0)[:4] == ("v1", date(2026, 1, 2), date(2026, 1, 3), 2)
    assert "payload" in refusal(table.folder, by="payload", engine=engine)


PARTITION_VALUES = {
    "text": ["9", "10", "", "a/b=c%20 é", None],
    "whole": [-1, 10, None],
    "flag": [True, False, None],
    "ratio": [0.1, -2.5, None],
    "price": [Decimal("1.50"), Decimal("-0.25"), None],
    "date": [date(1969, 12, 31), date(2026, 1, 1), None],
    "local": [datetime(2026, 1, 1, 23, 59, 59, 1), None],
    "instant": [datetime(2026, 1, 1, 23, tzinfo=UTC), None],
    "bytes": [b"ab", None],
}


@pytest.mark.parametrize("name", PARTITION_VALUES)
def test_a_partition_gives_what_its_column_would(tmp_path, name):
    rows = with_column("key", PARTITION_VALUES[name])
    assert sizes(create_table(tmp_path, rows, ["key"]).folder, "key") == sizes(rows, "key")


def test_uuids(tmp_path):
    value = uuid.UUID(int=7)
    table = create_table(tmp_path, with_cells(1, 0, 0, 0))
    change_schema(table, lambda schema: schema.add_column("user", types.UUIDType()))
    rows = with_cells(1, 0, 0, 0).to_arrow().append_column("user", pa.array([value.bytes], pa.uuid()))
    with table.change() as changed:
        changed.append(rows)
        changed.update_spec().add_identity("user").commit()
    with open(table.list_files()[0].file_path.removeprefix("file://"), "rb") as file:
        stored = pq.read_table(file, columns=["label", "prediction"])
    partition = SimpleNamespace(spec_id=table.table.spec().spec_id, partition=Record(value))
    table.commit("append", [table.write_file(stored, partition)])
    assert sizes(table.folder, "user") == [(str(value), 2), (None, 1)]


# Pruning


def list_needed_files(table, where, **options):
    """Hide each data file in turn, and return the partitions of those without which the filter cannot be answered."""
    needed = []
    for file in table.list_files():
        path = Path(file.file_path.removeprefix("file://"))
        os.rename(path, hidden := path.with_suffix(".hidden"))
        try:
            ff.evaluate(table.folder, where=where, **options)
        except ff.FourfoldError:
            needed.append(path.parent.name.rpartition("=")[2])
        os.rename(hidden, path)
    return sorted(needed)


TIMES = [datetime(2025, 12, 31, 23, 59, 59, 999_999), datetime(2026, 1, 1), datetime(2026, 2, 2, 12)]
INSTANTS = [each.replace(tzinfo=UTC) for each in TIMES]


@pytest.mark.parametrize(
    ("values", "transform", "where", "needed"),
    [
        (["9", "10"], "identity", "key = '9'", ["9"]),
        (TIMES, "hour", "key >= '2026-02-02 12:00:00'", ["2026-02-02-12"]),
        (TIMES, "day", "key < '2026-01-01'", ["2025-12-31"]),
        (INSTANTS, "day", "key >= '2026-01-01' AND key < '2026-02-01'", ["2026-01-01"]),
        (INSTANTS, "month", "key::date = '2026-02-02' OR key < '2026-01-01'", ["2025-12", "2026-02"]),
        ([each.date() for each in TIMES], "year", "key > '2025-12-31'", ["2026"]),
        ([-1, 0, 9, 10], "truncate[10]", "key IN (-1, 9)", ["-10", "0"]),
        (["a", "abz", "b"], "truncate[2]", "key = 'abz'", ["ab"]),
        # The specification gives the hashes of 34 and "iceberg" as 2017239379 and 1210000089.
        ([34, 35, None], "bucket[100]", "key = 34", ["79"]),
        (["iceberg", "x", "y"], "bucket[100]", "key IN ('iceberg')", ["89"]),
    ],
)
def test_partitions_rule_files_out(tmp_path, values, transform, where, needed):
    table = create_table(tmp_path, with_column("key", values), [("key", transform)])
    assert list_needed_files(table, where) == needed


@pytest.fixture(scope="module")
def evolved(tmp_path_factory):
    """The same rows under four partition specs, around 1970 and around a change of the clocks."""
    starts = [datetime(1969, 12, 31, 20, tzinfo=UTC), datetime(2026, 10, 31, 22, tzinfo=UTC)]
    rows = with_column("at", [start + timedelta(hours=3 * step) for start in starts for step in range(5)])
    rows = rows.with_columns(shop=pl.Series([-11, -1, 0, 9, None] * 2), city=pl.Series(["a", "ab", "é", "", None] * 2))
    table = create_table(tmp_path_factory.mktemp("evolved"), rows)
    previous = []
    for fields in (
        [("at", "day")],
        [("shop", "truncate[10]"), ("at", "year")],
        [("city", "truncate[1]"), ("shop", "bucket[2]")],
    ):
        with table.change() as changed, changed.update_spec() as spec:
            for name in previous:
                spec.remove_field(name)
        with table.change() as changed, changed.update_spec() as spec:
            for field in fields:
                spec.add_field(*field)
        previous = [field.name for field in table.table.spec().fields]
        table.append(rows)
    return table.folder, pl.concat([rows] * 4)


@pytest.mark.parametrize("timezone", ["UTC", "America/Los_Angeles", "Asia/Tokyo"])
@pytest.mark.parametrize(
    "where",
    [
        "\"at\" < '1970-01-01 07:00:00'",
        "\"at\" >= '2026-11-01' AND shop <= 9",
        "\"at\"::date = '2026-11-01' OR city = 'é'",
        "NOT \"at\" > '2026-11-01 01:30:00'",
        'hour("at") > 5 AND shop % 2 <> 0',
        "shop = 9.0 OR shop IN (-1, 0)",
        "shop <> 9 AND NOT shop = 0",
        "shop IS NULL OR city > 'a'",
        "city LIKE 'a%' AND shop < -0.5",
    ],
)
def test_no_row_is_lost_to_pruning(evolved, where, timezone):
    folder, rows = evolved
    assert cells(folder, where=where, timezone=timezone) == cells(rows, where=where, timezone=timezone)
