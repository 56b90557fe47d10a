"""Iceberg tables: how they are named, which rows are live, and what is refused."""

import gzip
import json
import shutil
import sys
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pyarrow as pa
import pytest

import fourfold as ff
from tests.messages import collect_notes, collect_warnings
from tests.s3_servers import KEY_ID, SECRET_KEY, free_port
from tests.samples import cells, random_log, refusal, sizes, with_cells, write

pytest.importorskip("pyiceberg")
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.table import StaticTable
from pyiceberg.typedef import Record

from tests.iceberg_tables import IcebergTable, edit_metadata

CELLS = (2, 2, 3, 4)


def on_day(day, *counts):
    return with_cells(*counts).with_columns(day=date(2026, 1, day))


def create_table(warehouse, **options):
    """Its first rows are overwritten, and 5 more are deleted by their positions. The files of both are still there."""
    table = IcebergTable(warehouse, on_day(1, 1, 1, 1, 1), ["day"], **options)
    table.append(on_day(1, 9, 9, 9, 9))
    table.overwrite(pl.concat([on_day(1, 1, 2, 3, 4), on_day(2, 1, 0, 5, 0)]))
    table.delete_positions((pl.col("day") == date(2026, 1, 2)) & (pl.col("label") == 0))
    return table


@pytest.fixture(scope="module")
def shared_table(tmp_path_factory):
    return create_table(tmp_path_factory.mktemp("warehouse"))


@pytest.fixture
def table(tmp_path):
    return create_table(tmp_path / "warehouse")


@pytest.fixture
def copy(shared_table, tmp_path):
    """The folder of a copy, in which every recorded path leads to the original."""
    return shutil.copytree(shared_table.folder, tmp_path / "copy")


@pytest.fixture
def set_catalog(monkeypatch, tmp_path):
    """Give pyiceberg this configuration of the catalog "lake", and no file of whoever runs the tests."""

    def set_catalog(**settings):
        lines = [f"    {key}: {json.dumps(value)}" for key, value in settings.items()]
        write(tmp_path / ".pyiceberg.yaml", "\n".join(["catalog:", "  lake:", *lines]))
        monkeypatch.setenv("PYICEBERG_HOME", str(tmp_path))

    return set_catalog


def get_hinted_file(folder):
    return folder / "metadata" / (folder / "metadata" / "version-hint.text").read_text()


def assert_same_rows(log, rows, **options):
    options |= {"by": ["country", "version"], "metrics": ["f1"]}
    assert ff.evaluate(log, **options).rows() == ff.evaluate(rows, **options).rows()


# Naming a table


def test_only_live_rows_count(shared_table, engine):
    assert sizes(shared_table.folder, "day", engine=engine) == [(date(2026, 1, 1), 10), (date(2026, 1, 2), 1)]


@pytest.mark.parametrize("path", ["", "ml/*", "ml/predictions/data", "ml/predictions/data/*/*.parquet", "**/*.parquet"])
def test_however_the_folder_is_reached(shared_table, path):
    assert cells(shared_table.folder.parents[1] / path) == CELLS


def test_by_a_metadata_file_a_name_or_an_object(shared_table, monkeypatch, cli):
    for name, value in shared_table.environment.items():
        monkeypatch.setenv(name, value)
    path = shared_table.metadata_file
    for log in (path, f"file://{path}", shared_table.url, shared_table.table, StaticTable.from_metadata(path)):
        assert cells(log) == CELLS
    assert cli("evaluate", shared_table.url, "--format", "json").rows()[0]["n"] == 11
    monkeypatch.chdir(shared_table.folder / "metadata")
    assert cells(Path(path).name) == cells("..") == CELLS


def test_an_earlier_metadata_file_gives_that_version(shared_table):
    [path] = shared_table.folder.glob("metadata/00002-*")
    with collect_notes() as notes:
        assert cells(path) == (9, 9, 9, 9)
    assert any("the later 00004-" in note for note in notes)


@pytest.mark.parametrize("pattern", ["metadata/*.metadata.json", "metadata/0000[24]-*"])
def test_two_versions_of_a_table_are_not_added(shared_table, pattern):
    assert "versions" in refusal(sorted(shared_table.folder.glob(pattern)))


def test_a_log_of_json_may_have_such_a_name(tmp_path):
    assert cells(write(tmp_path / "run.metadata.json", with_cells(*CELLS).write_ndjson())) == CELLS


def test_a_folder_with_no_hint_is_refused_with_what_to_give(copy):
    current = get_hinted_file(copy)
    (copy / "metadata" / "version-hint.text").unlink()
    for path in (copy, copy / "data"):
        message = refusal(path)
        assert "iceberg://CATALOG/NAMESPACE.TABLE" in message and current.name in message
    assert cells(current) == CELLS


@pytest.mark.parametrize(
    ("hint", "ending"),
    [
        ("5\n", ".metadata.json"),
        ("3", ".gz.metadata.json"),
        ("v3.metadata.json", ".metadata.json"),
        ("1", ".metadata.json.gz"),
    ],
)
def test_a_table_with_no_catalog_is_read_at_its_last_commit_though_the_hint_lags(copy, hint, ending):
    for number, path in enumerate(sorted(copy.glob("metadata/*.metadata.json")), 1):
        if number > 1:
            content = path.read_bytes()
            write(path.with_name(f"v{number}{ending}"), gzip.compress(content) if "gz" in ending else content)
        path.unlink()
    write(copy / "metadata" / "version-hint.text", hint)
    with collect_warnings() as warnings:
        assert cells(copy) == CELLS
    assert not warnings


def test_a_catalogs_later_file_may_not_be_committed_so_the_hint_holds_with_a_warning(copy):
    write(copy / "metadata" / "version-hint.text", "2")
    with collect_warnings() as warnings:
        assert cells(copy) == (9, 9, 9, 9)
    assert "out of date" in warnings[0]


@pytest.mark.parametrize("hint", ["", "99", "latest"])
def test_a_hint_that_names_no_file_is_refused(copy, hint):
    write(copy / "metadata" / "version-hint.text", hint)
    assert "names none" in refusal(copy)


def test_a_table_that_was_moved_is_read_where_it_is(table, tmp_path):
    moved = table.folder.rename(tmp_path / "moved here")
    assert cells(moved) == cells(get_hinted_file(moved)) == CELLS


def test_a_copy_does_not_fall_back_on_the_original(copy):
    shutil.rmtree(copy / "data" / "day=2026-01-01")
    assert str(copy) in refusal(copy)


def test_a_metadata_file_that_was_copied_alone_leads_to_its_table(shared_table, tmp_path):
    (tmp_path / "metadata").mkdir()
    assert cells(shutil.copy(shared_table.metadata_file, tmp_path / "metadata")) == CELLS


def test_data_and_metadata_outside_the_tables_folder(tmp_path):
    properties = {f"write.{kind}.path": f"file://{tmp_path}/{kind} elsewhere/{kind}" for kind in ("data", "metadata")}
    table = IcebergTable(tmp_path, with_cells(*CELLS), properties=properties)
    table.append(with_cells(*CELLS))
    assert cells(table.metadata_file) == CELLS


def test_the_extra_is_named_where_it_is_missing(shared_table, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyiceberg", None)
    for log in (shared_table.folder, shared_table.metadata_file, shared_table.url):
        assert "fourfold[iceberg]" in refusal(log)


# Catalogs and buckets


def test_mistakes_in_a_tables_name(shared_table, set_catalog, tmp_path):
    set_catalog(uri=shared_table.catalog.properties["uri"])
    assert "Did you mean 'ml.predictions'" in refusal("iceberg://lake/ml.prediction")
    assert "no catalog 'pond'. It has 'lake'" in refusal("iceberg://pond/ml.predictions")
    for name in ("iceberg://lake", "iceberg://lake/predictions", "iceberg://me:hunter2@lake/ml.predictions"):
        message = refusal(name)
        assert "CATALOG/NAMESPACE.TABLE" in message and "hunter2" not in message
    set_catalog(uri=f"sqlite:///{tmp_path}/none.db")
    assert "does not exist" in refusal(shared_table.url)
    assert not (tmp_path / "none.db").exists()


def test_nothing_is_created_in_a_database_that_is_no_catalog(set_catalog, tmp_path):
    set_catalog(uri=f"sqlite:///{write(tmp_path / 'other.db', '')}")
    assert "Cannot load ml.predictions" in refusal("iceberg://lake/ml.predictions")
    assert (tmp_path / "other.db").stat().st_size == 0


@pytest.mark.parametrize(
    "settings",
    [
        {"uri": "http://me:hunter2@127.0.0.1:PORT/", "token": "hunter2"},
        {"uri": "postgresql+psycopg://me:hunter2@127.0.0.1:PORT/db"},
        {"uri": "unknown://127.0.0.1:PORT/?password=hunter2"},
        {"credential": "me:hunter2", "type": "me:hunter2"},
    ],
)
def test_no_secret_of_a_catalog_is_shown(set_catalog, settings):
    set_catalog(**{key: value.replace("PORT", str(free_port())) for key, value in settings.items()})
    with pytest.raises(ff.FourfoldError, match=r"Cannot load ml\.predictions") as raised:
        ff.evaluate("iceberg://lake/ml.predictions")
    assert "hunter2" not in str(raised.value) and raised.value.__context__ is None


def test_a_table_that_was_copied_to_a_bucket(shared_table, bucket):
    bucket.upload_folder(shared_table.folder, "lake/t")
    metadata_file = f"{bucket.url}/lake/t/metadata/{get_hinted_file(shared_table.folder).name}"
    assert cells(f"{bucket.url}/lake") == cells(metadata_file) == CELLS


def test_a_catalogs_own_keys_reach_its_bucket(minio_bucket, set_catalog, tmp_path, monkeypatch):
    storage = {"s3.endpoint": minio_bucket.endpoint, "s3.region": "us-east-1"}
    storage |= {"s3.access-key-id": KEY_ID, "s3.secret-access-key": SECRET_KEY}
    table = create_table(tmp_path, root=minio_bucket.url, **storage)
    set_catalog(uri=table.catalog.properties["uri"])
    assert cells(table.url) == cells(table.metadata_file) == CELLS
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    assert "denied" in refusal(table.metadata_file)
    set_catalog(uri=table.catalog.properties["uri"], **storage)
    assert cells(table.url) == cells(table.table) == CELLS


# Live rows


@pytest.mark.parametrize("partition_by", [[], ["country"], [("ts", "day"), ("id", "bucket[2]")]])
def test_each_kind_of_commit_gives_the_rows_of_pyicebergs_own_scan(tmp_path, partition_by):
    rows = random_log(1, 90).with_row_index("id").cast({"id": pl.Int64})
    rows = rows.with_columns(pl.col("ts").dt.truncate("5d"))
    table = IcebergTable(tmp_path, rows, partition_by)
    table.append(rows[:40])
    first = table.snapshot_id
    steps = [
        lambda: table.append(rows[40:70]),
        lambda: table.delete("id < 5"),
        lambda: table.upsert(rows[65:80].with_columns(label=pl.lit(1, pl.Int64)), on="id"),
        lambda: table.delete_positions(pl.col("id") % 3 == 0),
        lambda: table.delete_positions(pl.col("id") % 2 == 0, add=rows[80:]),
        table.compact,
        lambda: table.rollback(first),
    ]
    for step in steps:
        step()
        assert_same_rows(table.folder, table.read())


def test_a_table_of_version_1(tmp_path):
    table = IcebergTable(tmp_path, on_day(1, *CELLS), ["day"], properties={"format-version": "1"})
    table.append(pl.concat([on_day(1, *CELLS), on_day(2, 1, 1, 1, 1)]))
    table.delete("day = '2026-01-02'")
    assert cells(table.folder) == CELLS


def test_a_table_with_no_rows(tmp_path):
    table = IcebergTable(tmp_path, with_cells(*CELLS))
    assert "empty" in refusal(table.folder)
    table.append(with_cells(*CELLS))
    table.delete_positions(pl.col("label") >= 0)
    assert "no rows" in refusal(table.folder)


def test_rows_on_another_branch_do_not_count(table):
    with table.change() as changed:
        changed.manage_snapshots().create_branch(table.snapshot_id, "audit").commit()
        changed.append(on_day(3, 1, 1, 1, 1).to_arrow(), branch="audit")
    assert cells(table.folder) == CELLS


def test_position_deletes_with_no_bounds_apply_to_the_files_that_they_name(tmp_path):
    table = IcebergTable(tmp_path, with_cells(*CELLS))
    table.append(with_cells(3, 0, 0, 0))
    table.append(with_cells(0, 0, 4, 0))
    [[(file, _)]] = table.find_positions(pl.col("label") == 0)
    positions = pa.table({"file_path": [file.file_path] * 2, "pos": [0, 3]})
    table.commit("delete", [table.write_file(positions, file, content=DataFileContent.POSITION_DELETES)])
    assert cells(table.folder) == (3, 0, 2, 0)


def test_deletion_vectors(tmp_path, engine):
    rows = random_log(2)
    table = IcebergTable(tmp_path, rows, ["version"])
    table.append(rows)
    table.delete_positions(pl.col("age") < 10)
    puffin = table.delete_by_vectors(pl.col("age") < 20)
    kept = rows.filter((pl.col("age") < 20).fill_null(False).not_())
    assert StaticTable.from_metadata(table.metadata_file).scan().to_arrow().num_rows == len(kept)
    assert_same_rows(table.folder, kept, engine=engine)
    content = puffin.read_bytes()
    puffin.write_bytes(content[:44] + b"\xff" + content[45:])
    assert "damaged" in refusal(table.folder, engine=engine)


# Refusals


def test_equality_deletes_are_refused_while_they_apply_to_a_file(table):
    data_files = [file for file in table.list_files() if file.content == DataFileContent.DATA]
    keys = pa.table({"label": [0]})
    table.commit(
        "delete", [table.write_file(keys, data_files[0], content=DataFileContent.EQUALITY_DELETES, equality_ids=[1])]
    )
    assert "equality deletes" in refusal(table.folder)
    table.commit("replace", table.write_data_files(pl.concat([on_day(1, *CELLS), on_day(2, 1, 0, 0, 0)])), data_files)
    assert cells(table.folder) == (3, 2, 3, 4)


def test_equality_deletes_with_no_partition_apply_to_every_partition(table):
    nowhere = SimpleNamespace(spec_id=0, partition=Record())
    keys = table.write_file(
        pa.table({"label": [0]}), nowhere, content=DataFileContent.EQUALITY_DELETES, equality_ids=[1]
    )
    table.commit("delete", [keys])
    assert "equality deletes" in refusal(table.folder)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"file_format": FileFormat.ORC}, "ORC files"),
        ({"file_format": FileFormat.AVRO}, "AVRO files"),
        ({"file_format": FileFormat.AVRO, "content": DataFileContent.POSITION_DELETES}, "AVRO files"),
        ({"key_metadata": b"key"}, "encrypted"),
    ],
)
def test_files_that_cannot_be_read_are_refused(table, fields, reason):
    table.commit("append", [table.write_file(on_day(1, *CELLS).to_arrow(), table.list_files()[0], **fields)])
    assert reason in refusal(table.folder, skip_unreadable=True)


def test_a_file_that_was_imported_twice_is_refused(table):
    table.commit("append", [file for file in table.list_files() if file.content == DataFileContent.DATA][:1])
    assert "twice" in refusal(table.folder)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"format_version": 4}, "version 4"), ({"view_uuid": "1"}, "view"), ({"schemas": 1}, "Cannot read the Iceberg")],
)
def test_metadata_that_cannot_be_read_is_refused(copy, changes, reason):
    edit_metadata(get_hinted_file(copy), **changes)
    assert reason in refusal(copy)


@pytest.mark.parametrize("kind", ["metadata", "manifest list", "manifest", "deletes"])
def test_a_truncated_or_missing_file_of_the_table_is_never_taken_for_fewer_rows(shared_table, copy, kind):
    state = shared_table.table.current_snapshot()
    recorded = {
        "metadata": shared_table.metadata_file,
        "manifest list": state.manifest_list,
        "manifest": state.manifests(shared_table.table.io)[-1].manifest_path,
        "deletes": next(file.file_path for file in shared_table.list_files() if file.content != DataFileContent.DATA),
    }
    path = copy / recorded[kind].partition("predictions/")[2]
    content = path.read_bytes()
    # An Avro file that is cut at the end of a block is a valid one. A manifest's list says how long it should be.
    block_ends = [index + 16 for index in range(len(content) - 16) if content.startswith(content[-16:], index)]
    for size in (0, 100, len(content) - 20, len(content) - 1, *(block_ends if kind == "manifest" else ())):
        path.write_bytes(content[:size])
        assert path.name in refusal(copy, skip_unreadable=True)
    path.unlink()
    assert path.name in refusal(copy, skip_unreadable=True)
