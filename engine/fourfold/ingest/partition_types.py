"""Stores that hold a table's partition as text, from before its type was taken from the table's schema.

Integers, dates and booleans join stored text as text. No type holds both text and floats or times, so such a partition
goes on being read as text.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from fourfold.inputs.files import LogFile
from fourfold.options.keys import KeySpec, normalize_name


def keep_partitions_as_text(
    files: Sequence[LogFile], keys: Iterable[KeySpec], key_types: Mapping[str, str]
) -> list[LogFile]:
    """Return the files with those partitions left untyped that `key_types`, a store's, has as text."""
    text_columns = {
        normalize_name(key.source.strip('"')) for key in keys if key_types.get(key.name) == "text" and not key.edges
    }
    marked = []
    for file in files:
        names = {
            name for name in file.partition if normalize_name(name) in text_columns and _clashes_with_text(file, name)
        }
        marked.append(replace(file, untyped_partitions=frozenset(names)) if names else file)
    return marked


def _clashes_with_text(file: LogFile, name: str) -> bool:
    dtype = file.get_table_type(name)
    if isinstance(dtype, pl.Decimal):
        return dtype.scale > 0
    return dtype is not None and (dtype.is_float() or isinstance(dtype, pl.Datetime))
