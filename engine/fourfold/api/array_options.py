"""Options that are given as arrays or as Polars expressions.

Each becomes a column of the log, and the option becomes the text that names it. So nothing past this module knows of
arrays. With no log, the arrays are the log.
"""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from fourfold.analysis.load_counts import holds_only_counts
from fourfold.api.counts_handle import CountsHandle
from fourfold.api.two_probabilities import check_positions_are_known, find_positive_position, is_binary_frame
from fourfold.binding.added_columns import LogWithColumns, OptionExpression, check_mask
from fourfold.binding.keys import MAX_KEYS
from fourfold.engines import kernel_dispatch
from fourfold.engines.kernel_status import has_kernel
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import PREFIX
from fourfold.front_end import format_option
from fourfold.inputs.arrays import get_pandas_index, get_series_name, is_array, is_series, to_column
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.dataframes import get_library, is_frame, list_column_names, list_frame_columns
from fourfold.ir.to_polars import col
from fourfold.options.checks import parse_class
from fourfold.options.keys import PERIOD_UNITS, format_named_sql, normalize_name
from fourfold.options.settings import describe_labels_mix_up
from fourfold.options.table import LogInput

# These take several columns, one for each class or tag. A 2-D array is one column.
_CLASS_OPTIONS = ("label", "prediction", "score")
# These take several columns, which are known by their own names.
_KEY_OPTIONS = ("by", "on", "models")
# These take several columns, which together are one id.
_ID_OPTIONS = ("unique", "cluster")
_LIST_OPTIONS = (*_CLASS_OPTIONS, *_KEY_OPTIONS, *_ID_OPTIONS)
# In this order, columns get the names that they ask for.
_COLUMN_OPTIONS = (*_LIST_OPTIONS, "weight", "count", "threshold_column", "against", "pair_by", "where")
# These take a number too.
_COST_OPTIONS = ("cost_fp", "cost_fn")

# More texts than this are never the names of columns.
_MAX_NAMES = 10_000
# A key in a dict that is to be truncated or binned, such as ts:day or age:18/40/65.
_KEY_WITH_SUFFIX = re.compile(rf"(.+):({'|'.join(PERIOD_UNITS)}|[-+.\de]+(?:/[-+.\de]+)*)", re.DOTALL)


def attach_arrays(log: LogInput, options: Mapping[str, Any]) -> tuple[LogInput, dict[str, Any]]:
    """Return the log with a column for each array and expression, and the options with text in their place."""
    log, _, attached = attach_arrays_with_reference(log, None, options)
    return log, attached


def attach_arrays_with_reference(
    log: LogInput, reference: LogInput, options: Mapping[str, Any]
) -> tuple[LogInput, LogInput, dict[str, Any]]:
    """The same for a call with a second log, which gets the expressions, and has its own column for each array."""
    _refuse_misplaced_arrays(options)
    attached = dict(options)
    candidates = _list_candidates(options)
    if not candidates:
        return log, reference, attached
    columns = _NewColumns(log, options)
    for option in candidates:
        if not columns.is_list_of_names(option, options[option]):
            attached[option] = columns.add_option(option, options[option])
    if columns.has_used_classes and not options.get("average"):
        attached["classes"] = None
    return columns.build_log(), columns.build_reference(reference), attached


def refuse_arrays(options: Mapping[str, Any], reason: str) -> None:
    """For a function that takes only the names of columns."""
    columns = _NewColumns("a path", options)
    for option in _list_candidates(options):
        if not columns.is_list_of_names(option, options[option]):
            raise FourfoldError(
                f"{format_option(option)} takes no array or Polars expression here, since {reason}. Name a column, or "
                "write SQL.",
                option=option,
            )


def holds_values(argument: object) -> bool:
    """Whether an argument in a log's place is an array or a list of values, and so no log."""
    if isinstance(argument, list | tuple):
        return bool(argument) and (isinstance(argument[0], int | float) or get_library(argument[0]) == "numpy")
    return is_array(argument)


def positional_arrays_error(function: str, arguments: Sequence[object]) -> FourfoldError:
    problem = "Arrays go by keyword" if len(arguments) > 1 else "An array is not a log. It goes by keyword"
    return FourfoldError(
        f"{problem}, as in ff.{function}(label=y_true, prediction=y_pred) for predicted classes, or "
        f"ff.{function}(label=y_true, score=y_score) for scores and probabilities.",
        option="log",
    )


def _refuse_misplaced_arrays(options: Mapping[str, Any]) -> None:
    if holds_values(options.get("labels")):
        message = f"{format_option('labels')} takes files or a frame to join by id. {describe_labels_mix_up()}"
        raise FourfoldError(message, option="labels")
    threshold = options.get("threshold")
    if is_frame(threshold) or (is_array(threshold) and getattr(threshold, "shape", None) != ()):
        raise FourfoldError(
            f"{format_option('threshold')} takes one number, as from .item(). The table that ff.threshold gives is "
            f"{format_option('threshold_table')}, and a threshold for each row is {format_option('threshold_column')}.",
            option="threshold",
        )


def _is_model(value: object) -> bool:
    """Whether a value is a model or one of its methods, given in place of what that predicts."""
    return callable(value) or hasattr(type(value), "predict")


def _list_candidates(options: Mapping[str, Any]) -> list[str]:
    """The options that may hold something else than the names of columns."""
    given = ((option, options.get(option)) for option in (*_COLUMN_OPTIONS, *_COST_OPTIONS))
    return [option for option, value in given if _may_be_columns(value) or _is_model(value)]


def _may_be_columns(value: object) -> bool:
    return isinstance(value, list | tuple | Mapping | pl.Expr) or is_array(value) or is_frame(value)


class _NewColumns:
    """The columns that one call adds to its log."""

    def __init__(self, log: LogInput, options: Mapping[str, Any]) -> None:
        self._log = log
        self._options = options
        self._arrays: dict[str, pl.Series] = {}
        self._expressions: dict[str, OptionExpression] = {}
        # What a reference has in place of each array that did not get the name that it wanted, and of a mask.
        self._stand_ins: dict[str, OptionExpression] = {}
        self.has_used_classes = False
        self._labels: pl.Series | None = None
        self._has_tags = False
        # The number of rows and the pandas index, each with what a message calls the first value that had it.
        self._length: tuple[int, str] | None = None
        self._index: tuple[Any, str] | None = None
        # None where the log is not in memory, so that its columns are not known until it is opened.
        self._log_names: list[str] | None = [] if log is None else None
        if is_frame(log) or (isinstance(log, dict) and log and all(map(_may_be_columns, log.values()))):
            self._log_names = list_column_names(log)
            self._check_rows(next(iter(log.values())) if isinstance(log, dict) else log, "the log", "log")

    # Names or values

    def is_list_of_names(self, option: str, value: Any) -> bool:
        """Whether a list or an array names columns of the log, and does not hold a value for each row."""
        is_list = isinstance(value, list | tuple) or type(value).__name__ == "Index"
        if is_list and not len(value):
            return self._log is not None or option not in _CLASS_OPTIONS
        if self._log is None or not (is_list or is_array(value)):
            return False
        if len(getattr(value, "shape", [0])) != 1 or len(value) > _MAX_NAMES:
            return False
        rows = self._length[0] if self._length else None
        fits_rows = len(value) == rows and rows > 1
        if (fits_rows and not is_list) or not all(isinstance(item, str) for item in value):
            return False
        if len(set(value)) < len(value):
            return is_list and not fits_rows and len(value) <= MAX_KEYS
        if self._log_names is None or (is_list and not fits_rows):
            return True
        are_names = [any(map(ColumnFilter((text,)), self._log_names)) for text in value]
        if fits_rows and any(are_names) and not all(are_names):
            raise FourfoldError(
                f"{format_option(option)} has a text for each row of the log, and some are the names of its columns. "
                "Give values as an array or a Series, and names as one text with commas.",
                option=option,
            )
        return bool(are_names) and all(are_names)

    # From an option to its columns

    def add_option(self, option: str, value: Any) -> str | list[str]:
        """Add an option's columns, and return the text that names them."""
        parts = _split_into_columns(option, value)
        self._has_tags |= option == "label" and len(parts) > 1
        if option == "score" and is_frame(value) and not self._has_tags and is_binary_frame(parts, self._options):
            self._check_rows(value, format_option(option), option)
            parts = [(None, np.column_stack([to_column(values, option).to_numpy() for _, values in parts]))]
        if len(parts) != 1 and option not in _LIST_OPTIONS:
            raise FourfoldError(f"{format_option(option)} takes one column, not {len(parts)}.", option=option)
        texts = []
        for position, (name, part) in enumerate(parts, start=1):
            if isinstance(part, str):
                texts.append(part if name is None else format_named_sql(name, part))
            elif option in _KEY_OPTIONS:
                unnamed = option if len(parts) == 1 else f"{option}_{position}"
                texts.append(self._add_key(option, name, part, unnamed))
            elif option in _CLASS_OPTIONS and len(parts) > 1:
                texts.append(self._add_named(option, name or _require_name(option, part), part))
            else:
                texts.append(self._add_column(option, f"{PREFIX}mask" if option == "where" else option, part))
        return texts[0] if len(texts) == 1 else texts

    def _add_key(self, option: str, name: str | None, value: Any, unnamed: str) -> str:
        if option == "models":
            return self._add_named(option, name or _require_name(option, value), value)
        if found := _KEY_WITH_SUFFIX.fullmatch(name or ""):
            source, suffix = found.groups()
            column = self._add_column(option, source, value)
            result_name = f"{source}_{suffix if suffix in PERIOD_UNITS else 'bin'}"
            return f"{column if column == source else format_named_sql(result_name, column)}:{suffix}"
        return self._add_named(option, name or _get_own_name(value) or unnamed, value)

    def _add_named(self, option: str, name: str, value: Any) -> str:
        """Add a column whose name shows in results. If the column cannot have that name, the text is `name=column`."""
        column = self._add_column(option, name, value, subject=f"{format_option(option)} ({name})")
        return column if column == name else format_named_sql(name, column)

    def _add_column(self, option: str, wanted: str, value: Any, subject: str | None = None) -> str:
        """Add a column under the name that it wants, or else under a free one, and return that."""
        if isinstance(value, pl.Expr):
            return self._add_expression(option, value)
        if not is_array(value) and not isinstance(value, list | tuple):
            advice = " Pass what the model gives, as in model.predict_proba(X)." if _is_model(value) else ""
            raise FourfoldError(
                f"{subject or format_option(option)} takes an array, a list, a Series, a Polars expression or text, "
                f"not {value!r:.60}.{advice}",
                option=option,
            )
        if self._log_names is None:
            raise self._cannot_pair_error(option)
        values = self._check_shape(option, _convert(value, option))
        self._check_rows(value, subject or format_option(option), option, len(values))
        name = self._choose_name(option, wanted)
        self._arrays[name] = values
        if option == "where" or name != wanted:
            self._stand_ins[name] = OptionExpression(option, pl.lit(True) if option == "where" else col(wanted))
        return name

    def _add_expression(self, option: str, expr: pl.Expr) -> str:
        if expr.meta.has_multiple_outputs():
            raise FourfoldError(
                f"The expression in {format_option(option)} must name each column that it reads, and give one column. "
                "Write a selector or a pattern out.",
                option=option,
            )
        # Tallies that were counted by different expressions then differ in the column behind the key.
        name = f"{PREFIX}expression_{zlib.crc32(str(expr).encode()):08x}"
        while name in self._expressions:
            name += "_"
        self._expressions[name] = OptionExpression(option, expr)
        return name

    def _choose_name(self, option: str, wanted: str) -> str:
        """A name that needs no quotes and hides no other column. A key must not become the default score, say."""
        taken = set(map(normalize_name, [*(self._log_names or ()), *self._arrays]))
        taken |= set(_CLASS_OPTIONS) - {option}
        name = stem = wanted if re.fullmatch(r"\w+", wanted) else option
        number = 1
        while normalize_name(name) in taken:
            number += 1
            name = f"{stem}_{number}"
        return name

    # Checks

    def _check_shape(self, option: str, values: pl.Series) -> pl.Series:
        """Return the values if the option takes their shape. Of two probabilities, only one is needed."""
        if option == "where":
            check_mask(values.dtype)
        if isinstance(values.dtype, pl.Array) and values.dtype.size == 2 and option in ("score", "models"):
            return self._keep_positive_score(option, values)
        if option == "label":
            self._labels = values
            self._has_tags |= values.dtype.is_nested()
        if isinstance(values.dtype, pl.Array | pl.List) and option not in (*_CLASS_OPTIONS, "models", "against"):
            advice = " For several columns, give a dict of arrays or a frame." if option in _LIST_OPTIONS else ""
            raise FourfoldError(
                f"{format_option(option)} takes one value for each row, not several.{advice}", option=option
            )
        return values

    def _keep_positive_score(self, option: str, pairs: pl.Series) -> pl.Series:
        """One of two probabilities, where the task is binary. The kernel reads no lists, so one is also faster."""
        if self._has_tags:
            return pairs
        check_positions_are_known(self._options, self._labels)
        position = find_positive_position(self._options)
        # The log's own labels might be tags, and an average reads both scores.
        is_binary = option == "models" or (self._labels is not None and not self._options.get("average"))
        if position is None or not is_binary:
            return pairs
        self.has_used_classes = self._options.get("classes") is not None
        return pairs.alias("value").arr.get(position)

    def _check_rows(self, value: Any, subject: str, option: str, length: int | None = None) -> None:
        """Refuse a value whose rows are not those of the values before it."""
        length = len(value) if length is None else length
        self._length = self._length or (length, subject)
        wanted_length, first = self._length
        if length != wanted_length:
            is_texts = self._log is None and isinstance(value, list | tuple) and value and isinstance(value[0], str)
            advice = " With no log, a list of texts holds values, and not the names of columns." if is_texts else ""
            raise FourfoldError(
                f"The lengths differ: {first} has {wanted_length:,} rows, and {subject} has {length:,}. Give each a "
                f"value for every row.{advice}",
                option=option,
            )
        if (index := get_pandas_index(value)) is None:
            return
        self._index = self._index or (index, subject)
        wanted_index, first = self._index
        if not index.equals(wanted_index):
            raise FourfoldError(
                f"The pandas indexes of {first} and {subject} differ, so their rows could be paired in two ways. To "
                "pair them by position, pass .to_numpy() or reset the indexes. To pair them by index, use .reindex().",
                option=option,
            )

    def _cannot_pair_error(self, option: str) -> FourfoldError:
        if _has_no_rows(self._log):
            problem = "a tally or a store has no rows to pair it with. Name one of its keys, or count the arrays anew"
        else:
            problem = (
                "only one frame in memory has its rows in a certain order. Read the log into a frame first, or leave "
                "it out and give every column as an array"
            )
        return FourfoldError(f"{format_option(option)} is an array, and {problem}.", option=option)

    # The result

    def build_log(self) -> LogInput:
        log, arrays = self._log, self._arrays
        for name in arrays.keys() & {name for expression in self._expressions.values() for name in expression.inputs}:
            if isinstance(arrays[name].dtype, pl.Categorical):  # Long text has codes, which `.str` does not take.
                arrays[name] = arrays[name].cast(pl.String)
        if log is None and arrays:
            log, arrays = pl.DataFrame(arrays), {}
        return _add_columns(log, arrays, self._expressions)

    def build_reference(self, reference: LogInput) -> LogInput:
        return _add_columns(reference, {}, self._stand_ins | self._expressions)


def _add_columns(
    log: LogInput, arrays: Mapping[str, pl.Series], expressions: Mapping[str, OptionExpression]
) -> LogInput:
    if log is None or not (arrays or expressions):
        return log
    if expressions and _has_no_rows(log):
        option = next(iter(expressions.values())).option
        raise FourfoldError(
            f"{format_option(option)} is computed from rows, and a tally or a store has none. Name one of its keys, or "
            "write SQL.",
            option=option,
        )
    return LogWithColumns(log, arrays, expressions)


def _convert(value: Any, option: str) -> pl.Series:
    """`to_column`, but the kernel numbers the text of a long array, which is several times as fast."""
    shape = getattr(value, "shape", ())
    if shape and shape[0] >= kernel_dispatch.KERNEL_FRAME_ROWS and has_kernel():
        from fourfold.engines.kernel.text_arrays import encode_text_array

        with suppress(UnicodeError):  # The plain conversion reports text that is not valid.
            if (encoded := encode_text_array(value)) is not None:
                return encoded
    return to_column(value, option)


def _has_no_rows(log: LogInput) -> bool:
    return isinstance(log, CountsHandle) or holds_only_counts(log)


def _split_into_columns(option: str, value: Any) -> list[tuple[str | None, Any]]:
    """The columns that a value holds, each with the name that a dict or a frame gives it."""
    if isinstance(value, Mapping):
        return _name_columns(option, value.items())
    if is_frame(value):
        return _name_columns(option, list_frame_columns(value))
    if isinstance(value, pl.Expr) and value.meta.is_column() and option != "where":
        return [(None, value.meta.output_name())]
    if isinstance(value, list | tuple) and _is_list_of_columns(option, value):
        return [part for item in value for part in _split_into_columns(option, item)]
    return [(None, value)]


def _is_list_of_columns(option: str, items: Sequence[Any]) -> bool:
    """Whether a list's items are columns, and not the values of rows. Only a class or a score may be a list itself."""
    if len(items) > _MAX_NAMES:
        return False
    examples = {type(item): item for item in items}.values()
    if option in _CLASS_OPTIONS:
        return any(isinstance(item, pl.Expr) or is_series(item) for item in examples)
    return any(map(_may_be_columns, examples))


def _name_columns(option: str, columns: Iterable[tuple[Any, Any]]) -> list[tuple[str | None, Any]]:
    """Write names as a log writes classes, so that a column named 1.0 or True is that class's."""
    named: dict[str, Any] = {}
    for key, values in columns:
        is_number = isinstance(key, int | float) or get_library(key) == "numpy"
        name = parse_class(option, key).removesuffix(".0") if is_number and not isinstance(key, str) else str(key)
        if not name or name in named:
            raise FourfoldError(
                f"{format_option(option)} has a column named {name!r}. Give each a name of its own.", option=option
            )
        named[name] = values
    if not named and option != "by":
        raise FourfoldError(f"{format_option(option)} has no columns. Give it at least one.", option=option)
    return list(named.items())


def _get_own_name(value: Any) -> str | None:
    if isinstance(value, pl.Expr):
        return value.meta.output_name(raise_if_undetermined=False)
    return get_series_name(value)


def _require_name(option: str, value: Any) -> str:
    name = _get_own_name(value)
    if name is None:
        example = '{"lr": p1, "rf": p2}' if option == "models" else '{"cat": p1, "dog": p2}'
        raise FourfoldError(
            f"Each column of {format_option(option)} needs a name. Give a dict, as in {option}={example}.",
            option=option,
        )
    return name
