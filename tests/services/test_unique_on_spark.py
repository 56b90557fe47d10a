"""`unique` on a real Spark."""

import polars as pl
import pytest

import fourfold as ff
from tests.every_system import assert_same
from tests.samples import random_log, write

pytestmark = [pytest.mark.service, pytest.mark.xdist_group("spark")]


def test_spark_counts_each_id_once(spark, tmp_path):
    clean = random_log(3).with_columns(id=pl.int_range(pl.len()))
    write(tmp_path / "a.parquet", pl.concat([clean[:150], clean[:30]]))
    write(tmp_path / "b.parquet", clean[100:])
    options = {"by": "country"}
    frame = spark.read.parquet(str(tmp_path))
    assert_same(ff.evaluate(frame, unique="id", **options), ff.evaluate(clean, **options))
