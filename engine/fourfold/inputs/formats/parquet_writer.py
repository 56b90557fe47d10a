"""The staged Parquet file, written a few rows at a time."""

import os
from collections.abc import Iterable, Sequence

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

_GROUP_ROWS = 1 << 20
_GROUP_BYTES = 64 << 20
# What Python's `str.strip` takes for spaces, and the byte order mark that joining files leaves inside.
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\ufeff"


def trim_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Strip the outer spaces of every cell, and make those that are then empty null."""
    text = pl.all().str.strip_chars(SPACES)
    return frame.select(text.replace("", None))


def make_text_schema(names: Iterable[str]) -> pa.Schema:
    return pa.schema([(name, pa.large_string()) for name in names])


def to_text_table(frame: pl.DataFrame, names: Sequence[str]) -> pa.Table:
    return frame.to_arrow(compat_level=pl.CompatLevel.oldest()).rename_columns(list(names))


class ParquetWriter:
    """Gathers small tables into row groups. Columns may be added on the way, and are null where they are absent."""

    def __init__(self, target: str, schema: pa.Schema) -> None:
        self._target = target
        self._open(schema)

    def _open(self, schema: pa.Schema) -> None:
        self.schema = schema
        # With a small limit, scores and ids soon fall back to plain encoding, while keys and labels keep a dictionary.
        self._file = pq.ParquetWriter(self._target, schema, compression="snappy", dictionary_pagesize_limit=1 << 17)
        self._pending: list[pa.Table] = []
        self._rows = self._bytes = 0

    def __enter__(self) -> "ParquetWriter":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._file:
            if failure is None:
                self._flush()

    def write(self, table: pa.Table) -> None:
        if table.schema != self.schema:
            known = set(self.schema.names)
            if added := [field for field in table.schema if field.name not in known]:
                self._add_columns(pa.schema([*self.schema, *added]))
            by_name = dict(zip(table.column_names, table.columns, strict=True))
            columns = [by_name[f.name] if f.name in by_name else pa.nulls(len(table), f.type) for f in self.schema]
            table = pa.table(columns, schema=self.schema)
        if self._rows + len(table) > _GROUP_ROWS or self._bytes > _GROUP_BYTES:
            self._flush()
        self._pending.append(table)
        self._rows += len(table)
        self._bytes += table.get_total_buffer_size()

    def _flush(self) -> None:
        if self._rows:
            self._file.write_table(pa.concat_tables(self._pending), row_group_size=_GROUP_ROWS)
        self._pending = []
        self._rows = self._bytes = 0

    def _add_columns(self, schema: pa.Schema) -> None:
        """Rewrite what has been written under a wider schema."""
        self._flush()
        self._file.close()
        narrow = self._target + ".narrow"
        os.replace(self._target, narrow)
        try:
            self._open(schema)
            with pq.ParquetFile(narrow) as earlier:
                for group in range(earlier.num_row_groups):
                    self.write(earlier.read_row_group(group))
        finally:
            os.remove(narrow)
