"""The kernel against the Polars engine, on files as PyArrow, Polars and DuckDB write them. Spark's are in services."""

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

import fourfold as ff
from tests.random_parquet import (
    CODECS,
    NULL_PATTERNS,
    assert_kernel_equals_polars,
    make_table,
    write_with_duckdb,
    write_with_polars,
    write_with_pyarrow,
)

pytestmark = pytest.mark.usefixtures("compiled_kernel")


def write_two_files(rng, folder, write, patterns=NULL_PATTERNS, **options):
    """The two have layouts of their own."""
    table = make_table(rng, patterns=patterns)
    write(rng, table.slice(0, 2_500), folder / "0.parquet", **options)
    write(rng, table.slice(2_500), folder / "1.parquet", **options)


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("page_version", ["1.0", "2.0"])
@pytest.mark.parametrize("seed", range(2))
def test_files_from_pyarrow(seed, page_version, codec, tmp_path):
    rng = np.random.default_rng([0, seed, int(page_version[0]), CODECS.index(codec)])
    write_two_files(rng, tmp_path, write_with_pyarrow, compression=codec, data_page_version=page_version)
    assert_kernel_equals_polars(rng, tmp_path)


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("write", [write_with_polars, write_with_duckdb])
def test_files_from_polars_and_duckdb(write, codec, tmp_path):
    rng = np.random.default_rng([1, write is write_with_polars, CODECS.index(codec)])
    write_two_files(rng, tmp_path, write, compression=codec)
    assert_kernel_equals_polars(rng, tmp_path)


@pytest.mark.parametrize("nulls", ["none", "sparse", "runs"])
@pytest.mark.parametrize("page_version", ["1.0", "2.0"])
def test_a_dictionary_that_falls_back_to_plain_is_read_without_arrow(page_version, nulls, tmp_path):
    rng = np.random.default_rng([2, int(page_version[0]), NULL_PATTERNS.index(nulls)])
    table = make_table(rng, patterns=[nulls])
    layout = {"dictionary_pagesize_limit": 500, "write_batch_size": 50, "max_rows_per_page": 100}
    pq.write_table(table, path := tmp_path / "log.parquet", data_page_version=page_version, **layout)
    # All in one dictionary, the texts and their indices would take under half of this.
    chunk = pq.read_metadata(path).row_group(0).column(table.schema.get_field_index("growing"))
    assert chunk.has_dictionary_page and chunk.total_uncompressed_size > 7 * (len(table) - table["growing"].null_count)
    assert not assert_kernel_equals_polars(rng, tmp_path)


@pytest.mark.parametrize("writer", ["pyarrow", "polars", "duckdb"])
def test_what_a_writer_writes_by_default_is_read_without_arrow(writer, tmp_path):
    rng = np.random.default_rng(3)
    table, path = make_table(rng), str(tmp_path / "log.parquet")
    if writer == "pyarrow":
        pq.write_table(table, path)
    elif writer == "polars":
        pl.DataFrame(table).write_parquet(path)
    else:
        with duckdb.connect() as connection:
            connection.from_arrow(table).write_parquet(path)
    assert not assert_kernel_equals_polars(rng, tmp_path)


def test_only_the_columns_with_other_encodings_go_to_arrow(tmp_path):
    rng = np.random.default_rng(4)
    encodings = {
        "int32": "DELTA_BINARY_PACKED",
        "growing": "DELTA_BYTE_ARRAY",
        "nested.text": "DELTA_LENGTH_BYTE_ARRAY",
        "score": "BYTE_STREAM_SPLIT",
    }
    layout = {"use_dictionary": ["few", "many"], "column_encoding": encodings | {"label": "RLE"}}
    pq.write_table(make_table(rng, patterns=["sparse"]), tmp_path / "log.parquet", **layout)
    assert assert_kernel_equals_polars(rng, tmp_path) == set(encodings)


def test_integers_whose_deltas_duckdb_gives_33_bits_are_read(tmp_path):
    keys = np.random.default_rng(5).integers(-(2**31), 2**31, 1_200, "int32")
    log, path = pl.DataFrame({"key": keys, "label": keys % 2, "prediction": keys > 0}), tmp_path / "log.parquet"
    with duckdb.connect() as connection:
        connection.register("log", log).execute(f"COPY log TO '{path}' (PARQUET_VERSION V2, DICTIONARY_SIZE_LIMIT 0)")
    assert ff.evaluate(path, by="key").select("key", "tp").rows() == [(k, k > 0 and k % 2) for k in sorted(keys)]


def test_the_largest_unsigned_keys_are_ranked_across_files_of_two_schemas(engine, tmp_path):
    keys = pl.Series([1, 1, 2**64 - 1, 2**64 - 1], dtype=pl.UInt64)
    log = pl.DataFrame({"key": keys, "label": [0, 1, 0, 1], "score": [0.1, 0.9, 0.7, 0.2]})
    log.write_parquet(tmp_path / "0.parquet")
    log.cast({"label": pl.Int8}).write_parquet(tmp_path / "1.parquet")
    table = ff.evaluate(tmp_path, by="key", metrics="roc_auc", engine=engine)
    assert table.select("key", "roc_auc").rows() == [(1, 1.0), (2**64 - 1, 0.0)]
