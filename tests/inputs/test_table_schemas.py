"""A table's schema gives the names and types, and its log the deleted rows, whatever its files say."""

from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pytest

import fourfold as ff
from fourfold.engines.polars_engine import PolarsEngine
from fourfold.inputs.files import LogFile, find_files
from tests.delta_tables import (
    add_file,
    commit,
    delete_rows,
    field,
    list_of,
    map_of,
    set_schema,
    set_vector,
    struct_of,
    write_checkpoint,
)
from tests.evolved_tables import TYPED_PARTITIONS, write_evolved_table, write_typed_partitions
from tests.samples import accounts, cells, refusal, sizes, with_cells, write

deltalake = pytest.importorskip("deltalake")

CELL_FIELDS = [field("label", "long"), field("prediction", "long")]
MAPPED_CELL_FIELDS = [field("label", "long", 1, "label"), field("prediction", "long", 2, "prediction")]


def hits(**columns):
    """True positives with these other columns."""
    rows = len(next(iter(columns.values())))
    return pa.table({"label": [1] * rows, "prediction": [1] * rows, **columns})


def run_printed_query(log, **options):
    return duckdb.connect().sql(ff.sql(log, **options)).pl()


@pytest.fixture(scope="module")
def partitioned(tmp_path_factory):
    return write_typed_partitions(tmp_path_factory.mktemp("partitioned"))


@pytest.fixture(scope="module", params=["name", "id"])
def evolved(request, tmp_path_factory):
    return write_evolved_table(tmp_path_factory.mktemp("evolved"), request.param)


# Types


def test_partitions_have_the_schemas_types(partitioned, engine):
    result = ff.evaluate(partitioned, by=list(TYPED_PARTITIONS), engine=engine)
    assert result.select(list(TYPED_PARTITIONS)).to_dict(as_series=False) == TYPED_PARTITIONS


def test_the_printed_query_gives_partitions_their_types(partitioned):
    result = run_printed_query(partitioned, by=list(TYPED_PARTITIONS))
    assert result.select(list(TYPED_PARTITIONS)).to_dict(as_series=False) == TYPED_PARTITIONS


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("text < '9'", ["007", "10"]),
        ("text = '007'", ["007"]),
        ("number = 20260102 OR number IS NULL", ["10", None]),
        ("number = '2026-01-02'", ["10"]),
        ("flag AND price > 1.5", ["9"]),
        ("instant >= '2026-01-02 00:30:00+01:00'", ["10", "9"]),
        ("day LIKE '2026-02%'", ["9"]),
    ],
)
def test_a_filter_compares_partitions_by_their_types(partitioned, where, expected):
    assert sizes(partitioned, "text", where=where) == [(text, 1) for text in expected]


def test_an_integer_partition_can_still_be_a_date(partitioned):
    assert sizes(partitioned, "number:month") == [(date(2026, 1, 1), 2), (date(2026, 2, 1), 1), (None, 1)]


def test_label_score_and_weight_can_be_partitions(tmp_path, engine):
    fields = [field("label", "boolean"), field("score", "float"), field("w", "decimal(4,1)"), field("x", "long")]
    set_schema(tmp_path, fields, ["label", "score", "w"])
    add_file(tmp_path, pa.table({"x": [1, 2]}), {"label": "true", "score": "0.7", "w": "1.5"})
    added = add_file(tmp_path, pa.table({"x": [1, 2]}), {"label": "false", "score": "0.2", "w": "2.0"})
    assert cells(tmp_path, threshold=0.7, weight="w", engine=engine) == (3, 0, 4, 0)
    assert ff.evaluate(tmp_path, metrics="roc_auc", engine=engine)["roc_auc"].item() == 1
    delete_rows(tmp_path, added, [0])
    assert cells(tmp_path, threshold=0.7, engine=engine) == (2, 0, 1, 0)


@pytest.mark.parametrize(("delta_type", "day"), [("timestamp", 2), ("timestamp_ntz", 1)])
def test_the_schema_says_whether_a_time_is_an_instant(tmp_path, engine, delta_type, day):
    set_schema(tmp_path, [*CELL_FIELDS, field("ts", delta_type)])
    late = datetime(2026, 1, 1, 23)
    for unit, zone in [("ms", None), ("us", None), ("ns", None), ("us", "UTC"), ("us", "America/Lima")]:
        add_file(tmp_path, hits(ts=pa.array([late], pa.timestamp(unit, zone))))
    for zone in (None, "UTC"):
        rows = hits(ts=pa.array([late], pa.timestamp("us", zone)))
        add_file(tmp_path, rows, use_deprecated_int96_timestamps=True, store_schema=bool(zone))
    assert sizes(tmp_path, "ts:day", timezone="Asia/Tokyo", engine=engine) == [(date(2026, 1, day), 7)]


def test_trinos_files_have_no_zone_and_no_extension(tmp_path):
    set_schema(tmp_path, [*CELL_FIELDS, field("ts", "timestamp")])
    add_file(tmp_path, hits(ts=pa.array([datetime(2026, 1, 1, 23)], pa.timestamp("ms"))), name="20260101_a")
    assert run_printed_query(tmp_path, by="ts:day", timezone="Asia/Tokyo")[0, 0] == date(2026, 1, 2)


def test_widened_columns_have_their_new_types(tmp_path, engine):
    types = {"size": "double", "price": "decimal(12,3)", "at": "timestamp_ntz"}
    set_schema(tmp_path, [*CELL_FIELDS, *map(field, types, types.values())], features=["typeWidening"])
    add_file(tmp_path, hits(size=pa.array([1], pa.int32()), price=[Decimal("1.5")], at=[date(2026, 1, 1)]))
    expected = (1.0, 1.5, datetime(2026, 1, 1))
    assert ff.evaluate(tmp_path, by=list(types), engine=engine).row(0)[:3] == expected
    assert "holds a column in another type" in refusal(tmp_path, ff.sql, by="at")
    assert run_printed_query(tmp_path)["tp"].item() == 1


def test_a_column_that_cannot_be_read_is_refused_only_where_it_is_needed(tmp_path):
    set_schema(tmp_path, [*CELL_FIELDS, field("n", "long"), field("v", "variant")], features=["variantType"])
    add_file(tmp_path, hits(n=["x"], v=[{"metadata": b"\x01\0\0", "value": b"\0"}]))
    assert cells(tmp_path) == (1, 0, 0, 0)
    assert "is Int64, but" in refusal(tmp_path, by="n")
    assert "has a type that Fourfold cannot read" in refusal(tmp_path, by="v")
    assert "has a type that Fourfold cannot read" in refusal(tmp_path, where=pl.col("v").is_null())


# Names


def test_an_evolved_table(evolved, engine):
    evolved.check(lambda **options: ff.evaluate(evolved.folder, engine=engine, **options))


def test_the_kernel_reads_renamed_columns_and_typed_partitions(evolved, partitioned, compiled_kernel, monkeypatch):
    monkeypatch.setattr(PolarsEngine, "count_tables", None)
    monkeypatch.setattr(LogFile, "with_copy", None)
    evolved.check(lambda **options: ff.evaluate(evolved.folder, **options))
    assert len(ff.evaluate(partitioned, by=list(TYPED_PARTITIONS))) == 4


def test_the_printed_query_follows_renames(evolved):
    evolved.check(lambda **options: run_printed_query(evolved.folder, **options))


def test_a_dropped_column_is_gone(evolved):
    assert "no column 'old'" in refusal(evolved.folder, by="old")
    assert "no column 'col-1'" in refusal(evolved.folder, by="col-1", threshold=0.5)


def test_a_query_on_a_named_table_and_a_polars_expression_use_the_tables_names(evolved):
    assert "col-" not in ff.sql(evolved.folder, table="predictions", by="user.country")
    assert accounts(evolved.folder, where=pl.col("user").struct.field("country") == "DE")[0] == 2


def test_names_ignore_case_where_columns_are_not_mapped(tmp_path):
    set_schema(tmp_path, [*CELL_FIELDS, field("Country", "string")])
    add_file(tmp_path, hits(COUNTRY=["DE"], extra=[1]))
    assert sizes(tmp_path, "Country") == [("DE", 1)]
    assert "no column 'extra'" in refusal(tmp_path, by="extra")


def test_fields_within_lists_and_maps_are_mapped(tmp_path, engine):
    item, value = (struct_of(field("name", "string", first), field("added", "long", first + 1)) for first in (5, 7))
    fields = [*MAPPED_CELL_FIELDS, field("items", list_of(item), 3), field("by_key", map_of("string", value), 4)]
    set_schema(tmp_path, fields, mapping="name")
    stored = {"col-9": "dropped", "col-7": "a"}
    by_key = pa.array([[("k", stored)], None], pa.map_(pa.string(), pa.scalar(stored).type))
    add_file(tmp_path, hits(**{"col-3": [[{"col-5": "a"}], [None]], "col-4": by_key}))
    for key in ("items[1].name", "by_key['k'].name"):
        assert sizes(tmp_path, f"name={key}", engine=engine) == [("a", 1), (None, 1)]
    assert sizes(tmp_path, "added=items[1].added", engine=engine) == [(None, 2)]


def test_a_tables_column_wins_over_the_folder_that_it_lies_in(tmp_path):
    table = tmp_path / "country=FR" / "site=7" / "t"
    set_schema(table, [*CELL_FIELDS, field("country", "string")])
    add_file(table, hits(country=["DE"]))
    add_file(table, with_cells(1, 0, 0, 0).to_arrow())
    for log in (tmp_path, table):
        assert sizes(log, "country") == [("DE", 1), (None, 1)]
        assert sizes(log, "site", where="country = 'DE'") == [(7, 1)]


def test_a_damaged_column_is_found_under_its_stored_name(tmp_path):
    set_schema(tmp_path, [field("label", "long", 1), field("prediction", "long", 2)], mapping="name")
    rows = pa.table({"col-1": [1, 1], "col-2": [1, 0]})
    add_file(tmp_path, rows)
    damaged = tmp_path / add_file(tmp_path, rows)["path"]
    damaged.write_bytes(b"PAR1" + b"\xff" * 150 + damaged.read_bytes()[154:])
    assert damaged.name in refusal(tmp_path)
    assert cells(tmp_path, skip_unreadable=True) == (1, 0, 0, 1)


# Deleted rows


@pytest.mark.parametrize("storage", ["i", "u", "p"])
def test_deleted_rows_do_not_count(tmp_path, engine, storage):
    table = tmp_path / "a table"
    set_schema(table, [*CELL_FIELDS, field("id", "long"), field("day", "date")], ["day"])
    rows = hits(id=range(4))
    first, _, last = (
        add_file(table, rows, {"day": f"2026-01-0{day}"}, f"{day} %3A é", row_group_size=2) for day in "123"
    )
    delete_rows(table, first, [0, 2], storage)
    delete_rows(table, last, range(4), storage)
    assert sizes(table, "id", engine=engine) == [(0, 1), (1, 2), (2, 1), (3, 2)]
    assert sizes(table, "day", engine=engine) == [(date(2026, 1, 1), 2), (date(2026, 1, 2), 4)]


def test_a_files_version_changes_with_its_deleted_rows(tmp_path):
    set_schema(tmp_path, CELL_FIELDS)
    added = add_file(tmp_path, with_cells(3, 0, 0, 0).to_arrow())
    versions = [find_files([str(tmp_path)])[0].version]
    for positions in ([0], [0, 1]):
        added = delete_rows(tmp_path, added, positions)
        versions.append(find_files([str(tmp_path)])[0].version)
    assert versions[0] == "1000000000" and len(set(versions)) == 3
    assert "still holds deleted rows" in refusal(tmp_path, ff.sql)
    assert "predictions" in ff.sql(tmp_path, table="predictions")


def test_a_published_vector(tmp_path):
    set_schema(tmp_path, [*CELL_FIELDS, field("id", "long")])
    text = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"
    vector = {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": 44, "cardinality": 6}
    set_vector(tmp_path, add_file(tmp_path, hits(id=range(30))), vector)
    assert set(range(30)) - set(ff.evaluate(tmp_path, by="id")["id"]) == {3, 4, 7, 11, 18, 29}


@pytest.mark.parametrize("form", ["one file", "two parts", "an unfinished one", "sidecars"])
def test_vectors_are_found_in_checkpoints(tmp_path, form):
    set_schema(tmp_path, [*CELL_FIELDS, field("id", "long")], features=["v2Checkpoint"] if form == "sidecars" else [])
    first, second, _ = (add_file(tmp_path, hits(id=range(start, start + 3))) for start in (0, 3, 6))
    first = delete_rows(tmp_path, first, [0])
    delete_rows(tmp_path, second, [1])
    write_checkpoint(tmp_path, form)
    delete_rows(tmp_path, first, [0, 2])
    by_deltalake = pl.DataFrame(deltalake.DeltaTable(tmp_path).scan())["id"].sort().to_list()
    assert ff.evaluate(tmp_path, by="id")["id"].to_list() == by_deltalake == [1, 3, 5, 6, 7, 8]


def test_a_damaged_or_missing_deletion_vector_is_refused(tmp_path):
    set_schema(tmp_path, CELL_FIELDS)
    delete_rows(tmp_path, add_file(tmp_path, with_cells(3, 0, 0, 0).to_arrow()), [0])
    [path] = tmp_path.rglob("*.bin")
    path.write_bytes(path.read_bytes()[:-5] + b"\x01" + path.read_bytes()[-4:])
    assert "its checksum is wrong" in refusal(tmp_path, skip_unreadable=True)
    path.unlink()
    assert f"{path.name} is missing" in refusal(tmp_path, skip_unreadable=True)


def test_a_shallow_clone_reads_the_files_of_its_original(tmp_path):
    original, clone = tmp_path / "the original", tmp_path / "clone"
    for table in (original, clone):
        set_schema(table, CELL_FIELDS)
    added = add_file(original, with_cells(1, 2, 3, 4).to_arrow())
    added |= {"path": (original / added["path"]).as_uri()}
    commit(clone, {"add": added})
    assert cells(clone) == (1, 2, 3, 4)
    delete_rows(clone, added, [0])
    assert accounts(clone)[0] == 9


def test_labels_can_be_a_table(tmp_path, engine):
    log = write(tmp_path / "log.parquet", {"id": [1, 2, 3], "prediction": [1, 1, 0]})
    labels = tmp_path / "labels"
    set_schema(labels, [field("id", "long", 1), field("label", "boolean", 2)], ["label"], "name")
    delete_rows(labels, add_file(labels, pa.table({"col-1": [1, 2, 3]}), {"col-2": "true"}), [1])
    add_file(labels, pa.table({"col-1": [2]}), {"col-2": "false"})
    for given in (labels, deltalake.DeltaTable(labels)):
        assert cells(log, labels=given, id="id", engine=engine) == (1, 1, 0, 1)


# From Python


def test_a_table_object_is_read_at_its_own_version(tmp_path):
    deltalake.write_deltalake(tmp_path, with_cells(1, 2, 3, 4).with_columns(ts=datetime(2026, 1, 1, tzinfo=UTC)))
    first = deltalake.DeltaTable(tmp_path)
    deltalake.DeltaTable(tmp_path).delete("label = 1")
    assert cells(first) == (1, 2, 3, 4)
    assert cells(deltalake.DeltaTable(tmp_path)) == (0, 2, 3, 0)
    assert "cannot mix tables" in refusal([first, with_cells(1, 0, 0, 0)])
    deltalake.DeltaTable(tmp_path).delete()
    assert "The log is empty" in refusal(deltalake.DeltaTable(tmp_path))
