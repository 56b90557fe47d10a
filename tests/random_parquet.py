"""Seeded logs of every flat type, in the layouts that each Parquet writer offers, and the kernel's check on them."""

from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.engines.polars_engine import PolarsEngine

ROWS = 3_000
CODECS = ["none", "snappy", "zstd", "gzip", "brotli", "lz4"]
NULL_PATTERNS = ["none", "sparse", "runs", "all"]
INTEGER_TYPES = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
KEYS = [
    *("few", "many", "growing", "sorted", "single", "flag", "day", "ratio", "nested.text", "nested.deep.number"),
    *("ms:hour", "us:day", "ns:day", "ms", *INTEGER_TYPES),
]
LABELS = [{"label": "label"}, {"label": "integer_label"}, {"label": "text_label", "positive": "fraud"}]
# What the kernel must decode without Arrow. A footer may list BIT_PACKED for levels that a flat column does not have.
COMMON_CODECS = {"UNCOMPRESSED", "SNAPPY", "ZSTD", "GZIP", "BROTLI"}
COMMON_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}
# By physical type, what PyArrow can write in place of a dictionary.
ENCODINGS = {
    "BOOLEAN": ["PLAIN", "RLE"],
    "INT32": ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "INT64": ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "FLOAT": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "DOUBLE": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "BYTE_ARRAY": ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"],
}


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def make_null_mask(rng, pattern, rows):
    if pattern == "sparse":
        return rng.random(rows) < 0.03
    if pattern == "runs":  # Long enough to fill small pages.
        return np.cumsum(rng.random(rows) < 0.01) % 3 == 1
    return np.full(rows, pattern == "all")


def make_table(rng, rows=ROWS, patterns=NULL_PATTERNS):
    """Each column has a pattern of nulls of its own. Half of those with none are required."""
    label = rng.random(rows) < pick(rng, [0.03, 0.5])
    score = rng.random(rows) * 0.7 + 0.3 * label
    seconds = 1_772_323_200 + np.sort(rng.integers(0, 72, rows)) * 3_600
    outcomes = {
        "label": pa.array(label),
        "integer_label": pa.array(label.astype(pick(rng, ["int8", "int32", "int64"]))),
        "text_label": pa.array(np.where(label, "fraud", "ok")),
        "prediction": pa.array(label ^ (rng.random(rows) < 0.2)),
        "score": pa.array(score.round(pick(rng, [2, 12])).astype(pick(rng, ["float32", "float64"]))),
    }
    keys = {
        "few": pa.array(rng.choice(["a", "", "żółć", "a text that is longer than sixteen bytes"], rows)),
        # Around the size at which a code no longer fits in a byte.
        "many": pa.array([f"k{n}" for n in rng.integers(0, pick(rng, [17, 100, 254, 255, 256, 257, 700]), rows)]),
        # Its dictionary keeps growing, so that a writer gives it up in mid-chunk.
        "growing": pa.array([f"user-{n}" for n in rng.integers(0, 2 + np.arange(rows) ** 2 // (4 * rows))]),
        "sorted": pa.array(np.sort(rng.integers(0, 9, rows)).astype(str)),
        "single": pa.array(["only"] * rows),
        "flag": pa.array(rng.random(rows) < 0.5),
        "day": pa.array(rng.integers(-2, 3, rows).astype("int32") * 10_000, pa.date32()),
        "ratio": pa.array(rng.choice([0.0, -1.5, 0.7, np.nan], rows)),
        "ms": pa.array(seconds * 10**3, pa.timestamp("ms", "UTC")),
        "us": pa.array(seconds * 10**6 + 1, pa.timestamp("us")),
        "ns": pa.array(rng.permutation(seconds) * 10**9 - 1_000, pa.timestamp("ns", "UTC")),
    }
    for name in INTEGER_TYPES:
        limits = np.iinfo(name)
        values = rng.integers(limits.min, limits.max, pick(rng, [1, 30, 400]), name)
        keys[name] = pa.array(rng.choice(np.append(values, np.array([limits.min, limits.max], name)), rows))

    def add_nulls(arrays, patterns):
        for name, array in arrays.items():
            pattern = pick(rng, patterns)
            field = pa.field(name, array.type, nullable=bool(pattern != "none" or rng.random() < 0.5))
            yield field, array.take(pa.array(np.arange(rows), mask=make_null_mask(rng, pattern, rows)))

    def make_struct(arrays):
        fields, children = zip(*add_nulls(arrays, some), strict=True)
        return pa.StructArray.from_arrays(children, fields=fields)

    some = [pattern for pattern in patterns if pattern != "all"]
    deep = make_struct({"number": pa.array(rng.integers(0, 5, rows))})
    nested = pa.StructArray.from_arrays([keys["few"], deep], ["text", "deep"])
    columns = [
        *add_nulls(outcomes, some),
        *add_nulls(keys, patterns),
        *add_nulls({"nested": nested}, some),
        *add_nulls({"weight": pa.array(rng.integers(1, 9, rows) / 4)}, ["none"]),
    ]
    return pa.table([array for _, array in columns], schema=pa.schema([field for field, _ in columns]))


def list_leaves(table):
    """The physical type of each column that a table has in Parquet, by its path."""
    pq.write_table(table.slice(0, 0), buffer := pa.BufferOutputStream())
    schema = pq.read_metadata(pa.BufferReader(buffer.getvalue())).schema
    return {leaf.path: leaf.physical_type for leaf in schema}


def write_with_pyarrow(rng, table, path, **fixed):
    leaves = list_leaves(table)
    share_with_dictionary = pick(rng, [0, 0.7, 1, 1])
    with_dictionary = [name for name in leaves if rng.random() < share_with_dictionary]
    encodings = {name: pick(rng, ENCODINGS[kind]) for name, kind in leaves.items() if name not in with_dictionary}
    options = {
        "compression": pick(rng, CODECS),
        "data_page_version": pick(rng, ["1.0", "2.0"]),
        "use_dictionary": with_dictionary,
        "column_encoding": pick(rng, [None, encodings]),
        "dictionary_pagesize_limit": pick(rng, [None, 100, 2_000]),
        "max_rows_per_page": pick(rng, [None, 7, 100, 1_001]),
        "write_batch_size": 64,
        "row_group_size": pick(rng, [None, 333, 1_024]),
        "write_page_checksum": pick(rng, [False, True]),
        "write_page_index": pick(rng, [False, True]),
        "write_statistics": pick(rng, [False, True, True]),
        "store_schema": pick(rng, [False, True]),
    }
    pq.write_table(table, path, **options | fixed)


def write_with_polars(rng, table, path, compression):
    frame = pl.DataFrame(table)
    if rng.random() < 0.3:
        frame = frame.with_columns(pl.selectors.by_name("few", "many", require_all=False).cast(pl.Categorical))
    frame.write_parquet(
        path,
        compression="uncompressed" if compression == "none" else compression,
        data_page_size=pick(rng, [None, 64, 1_000]),
        row_group_size=pick(rng, [None, 333, 1_024]),
        statistics=pick(rng, [False, True]),
    )


def write_with_duckdb(rng, table, path, compression):
    is_version_2 = rng.random() < 0.4
    if is_version_2:  # Over the whole range their deltas take 33 bits, and the scan goes to Polars.
        for name in sorted({"int32", "uint32"}.intersection(table.column_names)):
            table = table.set_column(
                table.schema.get_field_index(name), name, pc.shift_right(table[name], pa.scalar(2, name))
            )
    options = {
        "COMPRESSION": "uncompressed" if compression == "none" else compression,
        "PARQUET_VERSION": "V2" if is_version_2 else "V1",
        "DICTIONARY_SIZE_LIMIT": pick(rng, [0, 20, 10_000]),
        "ROW_GROUP_SIZE": 2_048,
    }
    with duckdb.connect() as connection:
        connection.register("log", table)
        settings = ", ".join(f"{name} {value}" for name, value in options.items())
        connection.execute(f"COPY log TO '{path}' (FORMAT parquet, {settings})")


def list_questions(rng):
    """Calls that between them read every column, and count, sum, bin and rank."""
    keys = [str(key) for key in rng.permutation(KEYS)]
    keys.remove("ms")  # It cannot be a key beside a period of itself in every call.
    groups = [keys[start::5] for start in range(5)]
    kinds = [
        (ff.evaluate, {}),
        (ff.evaluate, {"score": "score", "weight": "weight", "where": "int16 > 0 OR few <> 'a' OR score > 0.4"}),
        (ff.evaluate, {"score": "score", "metrics": "roc_auc,average_precision"}),
        (ff.evaluate, {"score": "score", "metrics": "f1,log_loss,brier"}),
        (evaluate_tally, {"score": "score"}),
    ]
    # Each key alone: a cross of four would have a row to a slice, and nothing to rank.
    questions = [
        (call, {"by": by, "slicing": "each", **pick(rng, LABELS), **options})
        for by, (call, options) in zip(groups, kinds, strict=True)
    ]
    return [*questions, (ff.evaluate, {"by": ["ms", *keys[:2]]})]


def evaluate_tally(log, **options):
    return ff.tally(log, **options).evaluate(metrics="f1,roc_auc,log_loss,brier,ece")


def list_uncommon_columns(folder):
    """The paths of the columns that have a chunk which the kernel may leave to Arrow."""
    uncommon = set()
    for path in Path(folder).glob("*.parquet"):
        footer = pq.read_metadata(path)
        for group in map(footer.row_group, range(footer.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                is_common = chunk.compression in COMMON_CODECS and COMMON_ENCODINGS.issuperset(chunk.encodings)
                if not is_common or chunk.physical_type == "INT96":
                    uncommon.add(chunk.path_in_schema)
    return uncommon


def assert_kernel_equals_polars(rng, folder):
    """Ask every question of both, and return the columns that the kernel left to Arrow."""
    from fourfold.engines.kernel import arrow_columns

    left_to_arrow = set()
    read_with_arrow = arrow_columns.read_with_arrow

    def record_column(row_groups, column, *args):
        left_to_arrow.add(".".join(column.path))
        return read_with_arrow(row_groups, column, *args)

    for call, options in list_questions(rng):
        expected = call(folder, engine="polars", **options)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(arrow_columns, "read_with_arrow", record_column)
            # Any counting or ranking that falls back to Polars fails.
            patch.setattr(PolarsEngine, "count_tables", None)
            patch.setattr("fourfold.engines.exact_ranking._rank_in_passes", None)
            assert_frame_equal(call(folder, **options), expected, rel_tol=1e-9, abs_tol=1e-12)
    assert left_to_arrow <= list_uncommon_columns(folder)
    return left_to_arrow
