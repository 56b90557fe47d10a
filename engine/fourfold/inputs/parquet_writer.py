"""A Parquet file that is written a few rows at a time."""

import pyarrow as pa
import pyarrow.parquet as pq

_GROUP_ROWS = 1 << 20
_GROUP_BYTES = 64 << 20


class ParquetWriter:
    """Gathers small tables into row groups."""

    def __init__(self, target: str, schema: pa.Schema) -> None:
        # With a small limit, scores and ids soon fall back to plain encoding, while keys and labels keep a dictionary.
        self._file = pq.ParquetWriter(target, schema, compression="snappy", dictionary_pagesize_limit=1 << 17)
        self._pending: list[pa.Table] = []
        self._rows = self._bytes = 0

    def __enter__(self) -> "ParquetWriter":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._file:
            if failure is None:
                self._flush()

    def write(self, table: pa.Table) -> None:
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
