"""Checking a footer's entries for column chunks before PyArrow is asked about them. On a wrong one it would abort."""

import os
from collections.abc import Iterable

import numpy as np
import pyarrow.parquet as pq

from fourfold.engines.kernel import thrift
from fourfold.engines.kernel.dictionary import Array
from fourfold.engines.scan_error import ScanError
from fourfold.inputs.files import LogFile
from fourfold.phrases import summarize_error

# In the order of their numbers in the format.
_PHYSICAL_TYPES = ("BOOLEAN", "INT32", "INT64", "INT96", "FLOAT", "DOUBLE", "BYTE_ARRAY", "FIXED_LEN_BYTE_ARRAY")
_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8}


def describe_columns(schema: pq.ParquetSchema, positions: Iterable[int | None]) -> Array:
    """What `check_footer` expects of the leaves at these positions."""
    columns = np.full((len(schema), 4), -1, np.int64)
    for position in positions:
        if position is not None:
            leaf = schema.column(position)
            stored_as = _PHYSICAL_TYPES.index(leaf.physical_type), _VALUE_BYTES.get(leaf.physical_type, 0)
            columns[position] = *stored_as, leaf.max_repetition_level, leaf.max_definition_level
    return columns


def check_footer(file: LogFile, columns: Array) -> None:
    try:
        thrift.check_footer(_read_footer_bytes(file.parquet_path), columns)
    except thrift.DamagedPageError as error:
        raise ScanError("its footer is garbled, or a column is encrypted", file) from error
    except OSError as error:
        raise ScanError(summarize_error(error)) from error


def _read_footer_bytes(path: str) -> bytes:
    """A file ends with its footer, the footer's length in four bytes, and four bytes of magic."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        end = os.lseek(descriptor, -8, os.SEEK_END)
        length = min(int.from_bytes(os.pread(descriptor, 4, end), "little"), end)
        return os.pread(descriptor, length, end - length)
    finally:
        os.close(descriptor)
