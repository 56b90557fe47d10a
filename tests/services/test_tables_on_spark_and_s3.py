"""A table's schema and deleted rows hold on Spark, and in object storage."""

from functools import partial

import pyarrow as pa
import pytest

import fourfold as ff
from fourfold.engines.spark import file_reader
from tests.delta_tables import add_file, delete_rows, field, set_schema, write_checkpoint
from tests.evolved_tables import TYPED_PARTITIONS, EvolvedTable, write_evolved_table, write_typed_partitions
from tests.samples import sizes

deltalake = pytest.importorskip("deltalake")

pytestmark = pytest.mark.service
on_spark = pytest.mark.xdist_group("spark")

LIVE_ROWS = [("a", 9_998), ("b", 1)]


@pytest.fixture(scope="module")
def with_deleted_rows(tmp_path_factory):
    """Its columns are mapped, and its first file is too large to be fetched with its footer."""
    table = tmp_path_factory.mktemp("deleted")
    names = {"label": "long", "prediction": "long", "id": "long", "site": "string"}
    set_schema(table, [field(*pair, number) for number, pair in enumerate(names.items(), 1)], mapping="name")
    for site, rows, deleted in [("a", 10_000, [0, 9_999]), ("b", 2, [1])]:
        columns = {"col-4": [site] * rows, "col-1": [1] * rows, "col-2": [1] * rows, "col-3": range(rows)}
        delete_rows(table, add_file(table, pa.table(columns)), deleted)
    write_checkpoint(table, "one file")
    return table


@on_spark
@pytest.mark.parametrize("max_scans", [32, 1])
def test_spark_gives_partitions_their_types(spark, tmp_path, monkeypatch, max_scans):
    monkeypatch.setattr(file_reader, "MAX_SCANS", max_scans)
    result = ff.evaluate(write_typed_partitions(tmp_path), by=list(TYPED_PARTITIONS), engine="spark")
    assert result.select(list(TYPED_PARTITIONS)).to_dict(as_series=False) == TYPED_PARTITIONS


@on_spark
def test_spark_reads_an_evolved_table(spark, tmp_path):
    write_evolved_table(tmp_path, "id").check(partial(ff.evaluate, tmp_path, engine="spark"))


@on_spark
def test_spark_leaves_out_deleted_rows(spark, with_deleted_rows):
    assert sizes(with_deleted_rows, "site", engine="spark") == LIVE_ROWS


def test_an_evolved_table_in_a_bucket(bucket, tmp_path):
    bucket.upload_folder(write_evolved_table(tmp_path / "t", "name").folder, "t")
    EvolvedTable(f"{bucket.url}/t").check(partial(ff.evaluate, f"{bucket.url}/t"))


def test_deleted_rows_in_a_bucket(bucket, with_deleted_rows, kernel):
    bucket.upload_folder(with_deleted_rows, "t")
    assert sizes(f"{bucket.url}/t", "site") == LIVE_ROWS
    options = {"AWS_ENDPOINT_URL": bucket.endpoint, "AWS_ALLOW_HTTP": "true"}
    assert sizes(deltalake.DeltaTable(f"{bucket.url}/t", storage_options=options), "site") == LIVE_ROWS
