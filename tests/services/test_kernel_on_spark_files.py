"""The kernel against the Polars engine, on files that Spark wrote."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.random_parquet import assert_kernel_equals_polars, make_table, pick

pytestmark = [pytest.mark.service, pytest.mark.xdist_group("spark"), pytest.mark.usefixtures("compiled_kernel")]

# Spark has no nanoseconds, and would read an unsigned long as a decimal.
SPARK_TYPES = {"ns": pa.timestamp("us", "UTC"), "uint64": pa.int64()}


@pytest.mark.parametrize(
    ("codec", "version", "time_type"),
    [
        ("snappy", "v1", "INT96"),
        ("none", "v1", "TIMESTAMP_MICROS"),
        ("zstd", "v1", "TIMESTAMP_MICROS"),
        ("lz4", "v1", "TIMESTAMP_MICROS"),
        ("gzip", "v2", "TIMESTAMP_MICROS"),
        ("snappy", "v2", "INT96"),
        ("lz4_raw", "v2", "TIMESTAMP_MICROS"),
    ],
)
def test_files_from_spark(spark, codec, version, time_type, tmp_path):
    rng = np.random.default_rng(list(f"{codec}{version}".encode()))
    table = make_table(rng)
    for name, dtype in SPARK_TYPES.items():
        table = table.drop_columns(name).append_column(name, table[name].cast(dtype, safe=False))
    pq.write_table(table, source := tmp_path / "source.parquet")
    options = {
        "compression": codec,
        "parquet.writer.version": version,
        "parquet.page.row.count.limit": pick(rng, [100, 20_000]),
        "parquet.dictionary.page.size": pick(rng, [1_000, 1 << 20]),
        "parquet.block.size": pick(rng, [50_000, 1 << 27]),
        "maxRecordsPerFile": 2_500,
    }
    setting = "spark.sql.parquet.outputTimestampType"
    spark.conf.set(setting, time_type)
    try:
        spark.read.parquet(str(source)).write.options(**options).parquet(str(tmp_path / "log"))
    finally:
        spark.conf.unset(setting)
    left_to_arrow = assert_kernel_equals_polars(rng, tmp_path / "log")
    if version == "v1" and codec != "lz4":
        assert left_to_arrow <= ({"ms", "ns"} if time_type == "INT96" else set())
