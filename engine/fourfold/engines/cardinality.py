"""Refusing a scan that would fill the machine with slices or classes, before it does."""

import threading
from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import polars as pl

from fourfold.binding.labels import MAX_CLASSES, class_text, refuse_fractions
from fourfold.engines.plan import Rows
from fourfold.errors import FourfoldError, listing
from fourfold.formulas import columns as n
from fourfold.ir.expressions import column
from fourfold.ir.queries import Frame
from fourfold.ir.to_polars import col, cols, expression, lazy

_SAMPLE = 1 << 15
_SAMPLES: WeakKeyDictionary[Rows, pl.DataFrame] = WeakKeyDictionary()
_SMALL_BYTES = 4 << 20
# Estimates of distinct values are off by a percent or two, and the exact check follows the scan.
_SLACK = 1.1


def too_many_slices(sizes: Mapping[str, int], limit: int) -> FourfoldError:
    widest = max(sizes, key=lambda name: sizes[name])
    return FourfoldError(
        f"--by {','.join(sizes)} gives more than {limit:,} slices: the key {widest!r} has {sizes[widest]:,} values or "
        "more. Drop it, bin it (as in age:18/40/65 or ts:day), or raise --max-slices."
    )


def _too_many_classes(name: str, examples: pl.Series) -> FourfoldError:
    texts = examples.drop_nulls().head(100).cast(pl.String).to_list()
    if name == n.PREDICTED:
        refuse_fractions(texts, ())
    option = "--label" if name == n.LABEL else "--prediction"
    return FourfoldError(
        f"The {option} column has over {MAX_CLASSES:,} distinct values, such as {listing(texts[:3])}. "
        "Name a column of classes."
    )


def check_limits(table: pl.DataFrame, keys: Sequence[str], max_slices: int) -> None:
    """Check a table of counts, whole or still growing."""
    for name in (n.LABEL, n.PREDICTED):
        if table.height > MAX_CLASSES and name in table.columns and table[name].n_unique() > MAX_CLASSES:
            raise _too_many_classes(name, table[name])
    held = [key for key in keys if key in table.columns]
    if held and table.height > max_slices and table.select(cols(held)).n_unique() > max_slices:
        raise too_many_slices({key: table[key].n_unique() for key in held}, max_slices)


def sample_of(rows: Rows) -> pl.DataFrame | None:
    """The first rows as they are counted, or None for a shard that is small, or is not on this machine."""
    shard = rows.shard
    if shard.table is not None or (shard.files and sum(file.size for file in shard.files) < _SMALL_BYTES):
        return None
    if rows not in _SAMPLES:
        _SAMPLES[rows] = lazy(rows.query(Frame(shard.lazy(rows.sources).head(2 * _SAMPLE)))).collect(engine="streaming")
    return _SAMPLES[rows]


def check_ahead(rows: Rows, groupings: Sequence[Sequence[str]], max_slices: int) -> None:
    """For engines that cannot be stopped halfway: estimate, in constant memory, whatever a sample shows growing."""
    if all(kind == "boolean" for name, kind in rows.kinds.items() if name in rows.columns):
        return
    if (sample := sample_of(rows)) is None:
        return
    frame = lazy(rows.query(Frame(rows.shard.lazy(rows.sources))))
    classes = [(name,) for name in (n.LABEL, n.PREDICTED) if name in rows.columns]

    def growth(names: Sequence[str]) -> int:
        values = sample.select(cols(names))
        return values.n_unique() - values.head(sample.height // 2).n_unique()

    is_unsampled = rows.where is not None and sample.height < _SAMPLE // 16
    growing = [
        names for names in (*groupings, *classes) if names and (is_unsampled or growth(names) > sample.height / 200)
    ]
    if not growing:
        return
    columns = list(dict.fromkeys(name for names in growing for name in names))
    estimates = [
        pl.struct(cols(names)).hash().approx_n_unique().alias(str(index)) for index, names in enumerate(growing)
    ]
    estimates += [col(name).hash().approx_n_unique().alias(f"of {index}") for index, name in enumerate(columns)]
    found = frame.select(estimates).collect(engine="streaming").row(0)
    sizes = dict(zip(columns, found[len(growing) :], strict=True))
    for names, size in zip(growing, found, strict=False):
        if names in classes and size > _SLACK * MAX_CLASSES:
            name = names[0]
            raise _too_many_classes(
                name, sample.select(expression(class_text(column(name), rows.kinds[name]))).to_series()
            )
        if names not in classes and size > _SLACK * max_slices:
            raise too_many_slices({name: int(sizes[name] / _SLACK) for name in names}, max_slices)


class Watch:
    """The limits for a scan that can stop halfway, and so looks ahead only once it has seen cause to."""

    def __init__(self, rows: Rows, groupings: Sequence[Sequence[str]], max_slices: int) -> None:
        self._rows, self._groupings, self._max_slices = rows, groupings, max_slices
        self._keys = list(dict.fromkeys(key for keys in groupings for key in keys))
        self._lock, self._has_looked = threading.Lock(), False

    def see(self, sizes: Mapping[str, int]) -> None:
        """Take note of how many values each dimension has so far."""
        limits = dict.fromkeys(self._keys, self._max_slices // 4) | dict.fromkeys((n.LABEL, n.PREDICTED), MAX_CLASSES)
        if any(size > limits.get(name, size) for name, size in sizes.items()):
            self._look_ahead()

    def check(self, table: pl.DataFrame) -> None:
        check_limits(table, self._keys, self._max_slices)
        if table.height > self._max_slices // 4:
            self._look_ahead()

    def _look_ahead(self) -> None:
        with self._lock:
            if not self._has_looked:
                self._has_looked = True
                check_ahead(self._rows, self._groupings, self._max_slices)
