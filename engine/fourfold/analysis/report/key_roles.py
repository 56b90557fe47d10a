"""The keys of a report: which is the time and which the model's version, and which to use where none are named."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.analysis.log_times import is_other_time
from fourfold.binding.count_columns import find_counted_period, list_table_keys
from fourfold.binding.keys import Groupings, expand_slicing
from fourfold.binding.open_log import is_role_column
from fourfold.binding.resolver import TIME_TYPES, ColumnResolver
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.columns import CELLS, PREFIX, ROW_COUNTS
from fourfold.inputs.databases.source import DatabaseSource
from fourfold.inputs.log import Log
from fourfold.inputs.source import LocalSource
from fourfold.options.keys import KeySpec, PeriodUnit, normalize_name, truncate_column
from fourfold.options.table import Slicing

# Only the first few keys are crossed in pairs, since the number of pairs grows with the square.
MAX_PAIRED_KEYS = 4

_SAMPLE_ROWS = 20_000
_MAX_SUGGESTED_SLICE_KEYS = 3
_MAX_DISTINCT_VALUES = 50
_MIN_ROWS_PER_VALUE = 5
# A sample with more days than this is shown by month.
_MAX_DAYS = 120

_VERSION_NAME = re.compile(r"model([ _.-]?(version|name|id|variant))?|version|variant", re.IGNORECASE)
_ISO_DATE = r"^\d{4}-\d{2}-\d{2}([ T]\d{2}:\d{2}.*)?$"
_UNSUITABLE_KINDS = ("other", "null", "unknown", "binary", "float32", "float64", "decimal")
_RESULT_COLUMNS = (*ROW_COUNTS, *CELLS, *CATALOGUE, "slice")


@dataclass(frozen=True)
class KeyRoles:
    """The names of a report's keys, by what they are used for."""

    time: str | None
    version: str | None
    # The key whose values a comparison sets side by side. It may be the time or the version too.
    compared: str | None
    # Every key but the time, so the version is among them.
    slice_keys: tuple[str, ...]

    @property
    def version_keys(self) -> tuple[str, ...]:
        """The grouping that has a slice for each version."""
        return (self.version,) if self.version else ()

    @property
    def trend_keys(self) -> tuple[str, ...]:
        """The grouping of the charts over time."""
        return (self.time, *self.version_keys) if self.time else ()

    @property
    def comparison_keys(self) -> tuple[str, ...]:
        """The keys that a comparison is sliced by."""
        return tuple(key for key in self.slice_keys if key != self.compared)

    def list_groupings(self, slicing: Slicing) -> Groupings:
        """Each slice key alone, the first few in pairs, and whatever the slicing asks for."""
        groupings = {
            **expand_slicing(self.slice_keys, "each"),
            **expand_slicing(self.slice_keys[:MAX_PAIRED_KEYS], "pairs"),
            **expand_slicing(self.slice_keys, slicing),
        }
        return {name: keys for name, keys in groupings.items() if keys}


def assign_roles(keys: Sequence[str], time_keys: Sequence[str], on: str | None) -> KeyRoles:
    """Give each key its role. `time_keys` are those that hold dates or timestamps, with the preferred one first.

    The version is the key that is compared, unless that is a time, and otherwise the first that is named like one.
    """
    time = time_keys[0] if time_keys else None
    slice_keys = tuple(key for key in keys if key != time)
    if on in keys and on not in time_keys:
        version = on
    else:
        version = next((key for key in slice_keys if _VERSION_NAME.fullmatch(key)), None)
    return KeyRoles(time=time, version=version, compared=on, slice_keys=slice_keys)


def suggest_keys(log: Log) -> tuple[KeySpec, ...]:
    """Suggest a time, a model version and a few categorical columns as keys, from the log's first rows."""
    source = log.sources[0]
    kinds = {name: column.kind for name, column in source.columns.items()}
    names = [name for name, kind in kinds.items() if kind not in _UNSUITABLE_KINDS and _is_free_column(name, log)]
    if not names or not isinstance(source, LocalSource | DatabaseSource):
        return ()
    rows = source.fetch_first_rows(names, _SAMPLE_ROWS)
    # Each gets a plain name, since Polars would take one such as ^a$ for a pattern.
    sample = {name: rows[name].alias("value") for name in names}

    times = [name for name in names if kinds[name] in TIME_TYPES or _has_iso_dates(sample[name])]
    versions = [name for name in names if _VERSION_NAME.fullmatch(name) and name not in times][:1]
    others = [name for name in names if name not in (*times, *versions) and kinds[name] != "integer"]
    categories = [name for name in others if _is_categorical(name, sample[name], log)]

    keys = [KeySpec.for_column(name) for name in (*versions, *categories[:_MAX_SUGGESTED_SLICE_KEYS])]
    if times:
        time = next((name for name in times if not is_other_time(name)), times[0])
        counted = find_counted_period(time) if log.settings.from_counts else None
        keys.insert(0, truncate_column(time, counted or _choose_period(sample[time])))
    return tuple(keys)


def _is_free_column(name: str, log: Log) -> bool:
    """Whether a column is neither named like a result's nor used by an option.

    Slices by the label, the prediction or the like would only restate the confusion matrix.
    """
    if log.settings.from_counts:
        return normalize_name(name) not in (*_RESULT_COLUMNS, "grouping") and name in list_table_keys(log)
    return not (name.startswith(PREFIX) or name in _RESULT_COLUMNS or is_role_column(name, log.settings))


def _has_iso_dates(values: pl.Series) -> bool:
    present = values.drop_nulls()
    return values.dtype == pl.String and len(present) > 0 and present.str.contains(_ISO_DATE).all()


def _is_categorical(name: str, sample: pl.Series, log: Log) -> bool:
    """Whether a column has a few distinct values, which are not numbers written as text."""
    # The first rows may all be of one partition, so a partition column's values are counted in the paths.
    distinct = len(set(log.partitions.get(name, ()))) or sample.n_unique()
    rows_per_value = 1 if log.settings.from_counts else _MIN_ROWS_PER_VALUE
    if not 2 <= distinct <= min(_MAX_DISTINCT_VALUES, len(sample) // rows_per_value):
        return False
    resolver = ColumnResolver(log, log.sources[0])
    return not resolver.reads_as(resolver.resolve_column(name, "by"), "number")


def _choose_period(times: pl.Series) -> PeriodUnit:
    days = times.cast(pl.String).str.head(len("2026-01-31"))
    return "day" if days.n_unique() <= _MAX_DAYS else "month"
