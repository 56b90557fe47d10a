"""The Parquet project's files of unusual pages, encodings and codecs, and their values as PyArrow reads them."""

import math
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fourfold as ff

# PyArrow overflows on this file. These are the microseconds since 1970 that its source lists.
INT96_FROM_SPARK = [1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000, None, 9089380393200000000]


def count_values(values):
    """How often each value occurs, in the form that a key has: NaN is null, and bytes are text or else hexadecimal."""
    if pa.types.is_binary(values.type) or pa.types.is_fixed_size_binary(values.type):
        try:
            return Counter(None if each is None else each.decode() for each in values.to_pylist())
        except UnicodeDecodeError:
            return Counter(None if each is None else each.hex() for each in values.to_pylist())
    return Counter(None if isinstance(each, float) and math.isnan(each) else each for each in values.to_pylist())


def assert_pyarrows_values(path, engine):
    table = pq.read_table(path).flatten()
    for name, values in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_nested(values.type):
            continue
        result = ff.evaluate(path, by=f'key="{name}"', label="y=true", prediction="p=true", engine=engine)
        keys = result["key"]
        if path.stem == "int96_from_spark":
            keys, values = keys.dt.epoch("us"), pa.array(INT96_FROM_SPARK)
        found, expected = (
            sorted(counts, key=lambda pair: (pair[0] is None, pair[0]))
            for counts in (zip(keys, result["n"], strict=True), count_values(values).items())
        )
        if pa.types.is_floating(values.type):  # A float32 key is shown by its shortest decimal.
            expected = [(value and pytest.approx(value, rel=1e-7), count) for value, count in expected]
        assert found == expected, (path.name, name)
