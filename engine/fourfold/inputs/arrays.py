"""Arrays, lists and Series as Polars columns.

A value with one item for each row becomes a plain column. One with K items for each row becomes an Array column of
width K, and one whose rows are lists or sets of tags becomes a List column.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.dataframes import get_library, is_frame, to_polars_series
from fourfold.phrases import summarize_error

# For the units of time that NumPy has and Arrow lacks.
_ARROW_TIME_TYPES = {"Y": "M8[D]", "M": "M8[D]", "W": "M8[D]", "h": "M8[s]", "m": "M8[s]"}


def is_array(value: object) -> bool:
    """Whether a value is a NumPy array, a Series, an Arrow array, a sparse matrix or the like. A list is not."""
    if isinstance(value, str | np.generic) or is_frame(value):
        return False
    kind = type(value)
    return any(hasattr(kind, method) for method in ("__array__", "__arrow_c_array__", "toarray")) or kind is range


def is_series(value: object) -> bool:
    return type(value).__name__ == "Series" or isinstance(value, pl.Series)


def get_series_name(value: Any) -> str | None:
    """The name of a Series or of a pandas index, if it has one."""
    name = getattr(value, "name", None) if get_library(value) in ("pandas", "polars") else None
    return None if name is None else str(name) or None


def get_pandas_index(value: Any) -> Any:
    """The index of a pandas Series or frame, or None for anything else."""
    return value.index if hasattr(type(value), "iloc") else None


def to_column(value: Any, option: str) -> pl.Series:
    """Convert an array or a list. `option` is the one that it was given with."""
    try:
        column = _convert_list(value, option) if isinstance(value, list | tuple) else _convert_array(value, option)
    except (TypeError, ValueError, OverflowError, NotImplementedError, pl.exceptions.PolarsError) as error:
        raise FourfoldError(
            f"{format_option(option)} cannot be read as a column: {summarize_error(error)}. Give all its values one "
            "type: numbers, booleans, text or times.",
            option=option,
        ) from error
    if isinstance(column.dtype, pl.Array) and column.dtype.size == 1:
        return column.alias("value").arr.first()
    return column


def _convert_array(value: Any, option: str) -> pl.Series:
    if isinstance(value, pl.Series) and value.dtype != pl.Object:
        return value
    if isinstance(value, pl.Series):
        return _convert_list(value.to_list(), option)
    if get_library(value) == "pandas" and str(value.dtype).startswith("Sparse"):
        return _convert_numpy(np.asarray(value), option)
    if get_library(value) in ("pandas", "pyarrow") or hasattr(type(value), "__arrow_c_array__"):
        return to_polars_series(value)
    if hasattr(value, "toarray"):
        return _convert_numpy(_to_dense(value), option)
    return _convert_numpy(value if np.ma.isMaskedArray(value) else np.asarray(value), option)


def _to_dense(matrix: Any) -> np.ndarray:
    """A sparse matrix in full. One of 0 and 1 takes a byte for each item."""
    rows = matrix.tocsr()
    is_indicator = np.isin(rows.data, (0, 1)).all()
    return np.asarray((rows.astype(np.int8) if is_indicator else rows).toarray())


def _convert_numpy(array: np.ndarray, option: str) -> pl.Series:
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise FourfoldError(
            f"{format_option(option)} takes an array of the shape (n,) or (n, K), not {array.shape}.", option=option
        )
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind == "M":
        array = array.astype(_ARROW_TIME_TYPES.get(np.datetime_data(array.dtype)[0], array.dtype))
    values = array.ravel()
    # Polars takes numbers without a copy. Arrow knows masks, NaN among text, and times.
    is_plain = array.dtype.kind in "biuf" and array.dtype.itemsize <= 8 and not np.ma.isMaskedArray(array)
    column = pl.Series(values) if is_plain else to_polars_series(values)
    return column if array.ndim == 1 else column.reshape((-1, array.shape[1]))


def _convert_list(values: Sequence[Any], option: str) -> pl.Series:
    first = values[0] if values else None
    if isinstance(first, np.ndarray) and first.ndim == 2:
        return _convert_numpy(_stack_outputs(values, option), option)
    if isinstance(first, list | tuple | np.ndarray) and (table := _read_table_of_numbers(values)) is not None:
        return _convert_numpy(table, option)
    if frozenset in set(map(type, values)):
        values = [None if tags is None else list(tags) for tags in values]
    return to_polars_series(values)


def _read_table_of_numbers(rows: Sequence[Any]) -> np.ndarray | None:
    """The rows as a 2-D array, if they are equally long and hold only numbers."""
    try:
        table = np.array(rows)
    except ValueError:
        return None
    return table if table.dtype.kind in "biuf" and table.size else None


def _stack_outputs(outputs: Sequence[Any], option: str) -> np.ndarray:
    """A score for each tag, from scikit-learn's multi-output `predict_proba`: an (n, 2) array for each."""
    wanted = (len(outputs[0]), 2)
    for position, output in enumerate(outputs):
        if np.shape(output) != wanted:
            raise FourfoldError(
                f"{format_option(option)} is a list of arrays, so each must hold one tag's two probabilities, in the "
                f"shape {wanted}. The one at position {position} has the shape {np.shape(output)}.",
                option=option,
            )
    return np.column_stack([output[:, 1] for output in outputs])
