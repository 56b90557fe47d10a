"""Refusing a scan that would fill the machine's memory with slices or classes, before it does."""

import math
from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import polars as pl

from fourfold.binding.labels import MAX_CLASSES, class_text, refuse_fractions
from fourfold.engines.source_plan import SourcePlan
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import LABEL, PREDICTED
from fourfold.front_end import format_option
from fourfold.inputs.source import FileSource, FrameSource, LocalSource
from fourfold.ir.expressions import column
from fourfold.ir.to_polars import col, cols, to_lazy_frame, to_polars_expr
from fourfold.phrases import format_values

_SAMPLE_ROWS = 1 << 16
# A sample of which fewer rows pass the filter shows nothing.
_MIN_FILTERED_SAMPLE_ROWS = 1 << 11
# Files under this size in all cannot fill memory, so they are not sampled.
_MIN_SAMPLED_BYTES = 4 << 20
# Estimates of distinct values are off by a percent or two, and the exact check follows the scan.
_ESTIMATE_TOLERANCE = 1.1

_samples: WeakKeyDictionary[SourcePlan, pl.DataFrame] = WeakKeyDictionary()


def too_many_slices_error(cardinalities: Mapping[str, int], max_slices: int) -> FourfoldError:
    """`cardinalities` has the number of distinct values of each key of the grouping."""
    widest = max(cardinalities, key=lambda key: cardinalities[key])
    return FourfoldError(
        f"{format_option('by', ','.join(cardinalities))} gives more than {max_slices:,} slices: the key {widest!r} has "
        f"{cardinalities[widest]:,} values or more. Drop it, bin it (as in age:18/40/65 or ts:day), or raise "
        f"{format_option('max_slices')}.",
        option="by",
        value=widest,
    )


def _too_many_classes_error(name: str, values: pl.Series) -> FourfoldError:
    examples = values.drop_nulls().head(100).cast(pl.String).to_list()
    if name == PREDICTED:
        refuse_fractions(examples, ())  # Scores passed as predictions have a more helpful error.
    option = "label" if name == LABEL else "prediction"
    return FourfoldError(
        f"The {format_option(option)} column has over {MAX_CLASSES:,} distinct values, such as "
        f"{format_values(examples[:3])}. Name a column of classes.",
        option=option,
    )


def check_limits(table: pl.DataFrame, keys: Sequence[str], max_slices: int) -> None:
    """Refuse a table of counts, complete or still growing, that has too many classes or slices."""
    for name in (LABEL, PREDICTED):
        if name in table.columns:
            check_class_limit(table[name])
    check_slice_limit(table, keys, max_slices)


def check_class_limit(classes: pl.Series) -> None:
    """Refuse a column, LABEL or PREDICTED, that has too many distinct values."""
    if len(classes) > MAX_CLASSES and classes.n_unique() > MAX_CLASSES:
        raise _too_many_classes_error(classes.name, classes)


def check_slice_limit(table: pl.DataFrame, keys: Sequence[str], max_slices: int) -> None:
    keys = [key for key in keys if key in table.columns]
    if keys and table.height > max_slices and table.select(cols(keys)).n_unique() > max_slices:
        raise too_many_slices_error({key: table[key].n_unique() for key in keys}, max_slices)


def sample_rows(source_plan: SourcePlan) -> pl.DataFrame | None:
    """The plan's columns on the source's first rows. It is None for small files, and for a table in a database.

    It lacks the columns that come from class scores, which are costly and have no more values than there are classes.
    """
    source = source_plan.source
    is_small = isinstance(source, FileSource) and source.total_bytes < _MIN_SAMPLED_BYTES
    if is_small or not isinstance(source, LocalSource):
        return None
    if source_plan not in _samples:
        sampled = source_plan.select(source_plan.columns.keys() - source_plan.staged_columns)
        _samples[source_plan] = to_lazy_frame(sampled.read_in_polars(_SAMPLE_ROWS)).collect(engine="streaming")
    return _samples[source_plan]


def check_estimated_limits(source_plan: SourcePlan, groupings: Sequence[Sequence[str]], max_slices: int) -> None:
    """Refuse too many classes or slices ahead of a scan that cannot be stopped halfway.

    Columns that a sample shows to be still gaining values get a pass of their own, in constant memory.
    """
    if all(dtype == "boolean" for name, dtype in source_plan.types.items() if name in source_plan.columns):
        return
    source = source_plan.source
    if isinstance(source, FrameSource) and isinstance(source.frame, pl.DataFrame) and len(source.frame) <= _SAMPLE_ROWS:
        return  # So few rows cannot fill memory, and the exact check follows the scan.
    sample = sample_rows(source_plan)
    if sample is None:
        return
    class_columns = [(LABEL,), (PREDICTED,)]
    column_sets = _list_growing_sets(sample, [*groupings, *class_columns], is_filtered=source_plan.where is not None)
    if not column_sets:
        return

    cardinalities = _estimate_cardinalities(source_plan, column_sets)
    for names in column_sets:
        if names in class_columns:
            if cardinalities[names] > MAX_CLASSES:
                (name,) = names
                classes = sample.select(to_polars_expr(class_text(column(name), source_plan.types[name])))
                raise _too_many_classes_error(name, classes.to_series())
        elif cardinalities[names] > max_slices:
            raise too_many_slices_error({name: int(cardinalities[(name,)]) for name in names}, max_slices)


def _list_growing_sets(
    sample: pl.DataFrame, column_sets: Sequence[Sequence[str]], *, is_filtered: bool
) -> list[tuple[str, ...]]:
    """The sets of columns that may have far more values than the sample shows, each with only its sampled columns."""
    shows_nothing = is_filtered and sample.height < _MIN_FILTERED_SAMPLE_ROWS
    growing = []
    for names in column_sets:
        sampled = tuple(name for name in names if name in sample.columns)
        if sampled and (shows_nothing or _is_gaining_values(sample, sampled)):
            growing.append(sampled)
    return growing


def _is_gaining_values(sample: pl.DataFrame, names: Sequence[str]) -> bool:
    """Whether over 1% of the rows in the sample's second half bring a new combination of these columns' values."""
    values = sample.select(cols(names))
    new_values = values.n_unique() - values.head(sample.height // 2).n_unique()
    return new_values > sample.height / 200


def _estimate_cardinalities(
    source_plan: SourcePlan, column_sets: Sequence[tuple[str, ...]]
) -> dict[tuple[str, ...], float]:
    """A lower bound on the number of distinct values of each set of columns, and of each of their columns alone."""
    hashes = {names: pl.struct(cols(names)).hash() for names in column_sets}
    for names in column_sets:
        for name in names:
            hashes.setdefault((name,), col(name).hash())
    rows = to_lazy_frame(source_plan.read_in_polars())
    estimates = rows.select(hashed.approx_n_unique().alias(str(index)) for index, hashed in enumerate(hashes.values()))
    lower_bounds = [estimate / _ESTIMATE_TOLERANCE for estimate in estimates.collect(engine="streaming").row(0)]
    return dict(zip(hashes, lower_bounds, strict=True))


class CardinalityGuard:
    """The limits for a scan that can look at its counts halfway, as the kernel does."""

    def __init__(self, groupings: Sequence[Sequence[str]], max_slices: int) -> None:
        self._keys = list(dict.fromkeys(key for keys in groupings for key in keys))
        self._max_slices = max_slices

    def may_exceed_limits(self, cardinalities: Mapping[str, int], num_rows: int) -> bool:
        """Whether a table with so many rows, and so many values in each dimension, is worth checking."""
        most_slices = min(num_rows, math.prod(cardinalities.get(key, 1) for key in self._keys))
        most_classes = max(cardinalities.get(name, 0) for name in (LABEL, PREDICTED))
        return most_slices > self._max_slices or most_classes > MAX_CLASSES

    def check_table(self, table: pl.DataFrame) -> None:
        check_limits(table, self._keys, self._max_slices)
