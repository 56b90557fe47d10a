"""The order of a column's categories: a Polars Enum's, or that of an ordered dictionary in Arrow or Parquet."""

from typing import TYPE_CHECKING

import polars as pl

from fourfold.inputs.source import FileSource, Source

if TYPE_CHECKING:
    import pyarrow as pa


def read_ordered_categories(source: Source, name: str) -> list[str]:
    """A column's categories in their order. There are none unless they are ordered, and are text."""
    dtype = source.columns[name].dtype
    if isinstance(dtype, pl.Enum):
        return dtype.categories.to_list()
    is_stored_by_name = source.columns[name].stored_path == (name,)
    if isinstance(source, FileSource) and isinstance(dtype, pl.Categorical) and is_stored_by_name:
        return _read_first_dictionary(source, name)
    return []


def list_ordered_dictionary(values: "pa.ChunkedArray") -> list[str]:
    """The same for Arrow's values."""
    if not getattr(values.type, "ordered", False) or "string" not in str(values.type.value_type):
        return []
    names = (name for chunk in values.chunks for name in chunk.dictionary.drop_null().to_pylist())
    return list(dict.fromkeys(names))


def _read_first_dictionary(source: FileSource, name: str) -> list[str]:
    """Polars does not say whether a file's dictionary is ordered. pandas writes all of one in each row group."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    first = source.with_files(source.files[:1])
    first.fetch_columns([name])
    try:
        with first.files[0].open() as stream, pq.ParquetFile(stream, pre_buffer=False) as file:
            if not getattr(file.schema_arrow.field(name).type, "ordered", False):
                return []
            batch = next(file.iter_batches(1, columns=[name]), None)
    except (pa.ArrowException, OSError, KeyError):  # If the file is damaged, the scan says so.
        return []
    return [] if batch is None else list_ordered_dictionary(pa.chunked_array([batch.column(name)]))
