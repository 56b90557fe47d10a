"""The parts that keys play in a report: the time, the model's version, and the segments."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.binding.keys import Groupings, groupings_of
from fourfold.binding.resolver import Scope
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.columns import ACCOUNTS, CELLS, PREFIX
from fourfold.inputs.log import Log
from fourfold.options.table import Slicing

# How many keys are crossed two by two, and how many segment keys are chosen where none are named.
PAIRED_KEYS, SUGGESTED_SEGMENTS = 4, 3
_SAMPLE, _MOST_VALUES, _MOST_DAYS = 20_000, 50, 120
_VERSION = re.compile(r"model([ _.-]?(version|name|id|variant))?|version|variant", re.IGNORECASE)
_ISO_DATE = r"^\d{4}-\d{2}-\d{2}([ T]\d{2}:\d{2}.*)?$"


@dataclass(frozen=True)
class Roles:
    """`segments` are all keys but the time, so the version is one of them too."""

    time: str | None
    version: str | None
    segments: tuple[str, ...]

    @classmethod
    def of(cls, keys: Sequence[str], times: Collection[str], on: str | None = None) -> "Roles":
        """`times` are the keys that hold dates or timestamps, the likeliest first."""
        time = next((key for key in times if key in keys), None)
        named = next((key for key in keys if _VERSION.fullmatch(key) and key != time), None)
        return cls(time, on if on in keys and on not in times else named, tuple(key for key in keys if key != time))

    @property
    def versions(self) -> tuple[str, ...]:
        return (self.version,) if self.version else ()

    @property
    def over_time(self) -> tuple[str, ...]:
        return (self.time, *self.versions) if self.time else ()

    def groupings(self, slicing: Slicing) -> Groupings:
        """Each segment key alone, the first few in pairs, and whatever the slicing asks for."""
        every = groupings_of(self.segments, "each") | groupings_of(self.segments[:PAIRED_KEYS], "pairs")
        return {name: keys for name, keys in (every | groupings_of(self.segments, slicing)).items() if keys}


def suggested_keys(log: Log) -> tuple[str, ...]:
    """A time, a model version and a few segments, as `by` spells them, judged from the log's first rows."""
    shard = log.shards[0]
    kinds = {name: column.kind for name, column in shard.columns.items()}
    names = [
        name
        for name, kind in kinds.items()
        if kind not in ("other", "null", "unknown", "binary", "float32", "float64", "decimal")
        and not _is_an_option(name, log)
        and not name.startswith(PREFIX)
        and name not in (*ACCOUNTS, *CELLS, *CATALOGUE, "slice")
    ]
    if not names or shard.table is not None:
        return ()
    rows = shard.lazy(names).head(_SAMPLE).collect()
    # Under a plain name, since Polars would take one such as ^a$ for a pattern.
    sample = {name: rows[name].alias("value") for name in names}
    dated = [name for name in names if kinds[name] in ("date", "timestamp", "instant") or _is_dated(sample[name])]
    versions = [name for name in names if _VERSION.fullmatch(name) and name not in dated][:1]
    most = min(_MOST_VALUES, rows.height // 5)
    segments = [
        name
        for name in names
        if name not in (*dated, *versions)
        and kinds[name] != "integer"
        and 2 <= (len(set(log.partitions.get(name, ()))) or sample[name].n_unique()) <= most
        and not Scope(log, shard).reads_as(Scope(log, shard).column(name, "--by"), "number")
    ]
    time = [f"{name}:{_period_for(sample[name])}" for name in dated[:1]]
    return (*time, *versions, *segments[:SUGGESTED_SEGMENTS])


def _is_an_option(name: str, log: Log) -> bool:
    """Whether a column is the label, the prediction or the like, whose slices would only restate the cells."""
    s = log.settings
    texts = [s.label or "label", s.prediction or "prediction", *(s.score or ["score"]), s.weight, s.count, s.id]
    word = re.compile(rf"(?<!\w){re.escape(name.strip())}(?!\w)", re.IGNORECASE)
    return any(word.search(text) for text in texts if text)


def _is_dated(values: pl.Series) -> bool:
    known = values.drop_nulls()
    return values.dtype == pl.String and len(known) > 0 and known.str.contains(_ISO_DATE).all()


def _period_for(times: pl.Series) -> str:
    return "day" if times.cast(pl.String).str.head(10).n_unique() <= _MOST_DAYS else "month"
