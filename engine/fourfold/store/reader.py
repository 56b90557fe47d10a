"""Reading a store: only the tables, keys and periods that a call needs, and all from one generation."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import TypeVar

import polars as pl

from fourfold.binding.labels import NEVER_NEGATIVE, assumed_negative_label
from fourfold.binding.periods import (
    LOG_EXPIRED_EARLY,
    PERIOD,
    NoFinalRowsError,
    Provisional,
    describe_periods,
    note_provisional_left_out,
    parse_dated_period,
    parse_period,
)
from fourfold.binding.text.key_types import has_both_spellings
from fourfold.counts.regroup import bind_regrouping, list_required_tables, passes_period_filter, regroup
from fourfold.counts.spec import CountSpec, RequiredStats, TableKind
from fourfold.counts.tally import SUM_COLUMNS, Counts, check_row_total, sum_duplicate_rows
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import LABEL, ROWS
from fourfold.front_end import format_command
from fourfold.inputs.opening import list_log_items
from fourfold.ir.expressions import Expr
from fourfold.ir.to_polars import col, cols
from fourfold.notes import note, warn
from fourfold.options.settings import Settings
from fourfold.phrases import summarize_error
from fourfold.store.manifest import MANIFEST, TALLIES_FOLDER, DamagedStoreError, Manifest, read_manifest
from fourfold.store.storage import Storage, open_storage

Result = TypeVar("Result")

READ_ERRORS = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)


def find_store(log: object) -> Path | None:
    """The path of the store that was given in place of a log, if one was."""
    items = list_log_items(log)
    paths = [Path(item).expanduser() for item in items if isinstance(item, str | os.PathLike)]
    stores = [path for path in paths if open_storage(path).exists(MANIFEST)]
    if not stores:
        return None
    if len(items) > 1:
        raise FourfoldError(
            f"{stores[0]} is a store, which cannot be read together with other logs or stores. Give it alone; in "
            "Python, ff.tally(store) adds to other tallies.",
            file=str(stores[0]),
        )
    return stores[0]


def is_store(log: object) -> bool:
    return find_store(log) is not None


@contextmanager
def detect_damage(storage: Storage) -> Iterator[None]:
    """Raise `DamagedStoreError` if a read in the block fails."""
    try:
        yield
    except READ_ERRORS as error:
        raise DamagedStoreError(storage, summarize_error(error)) from error


@dataclass(frozen=True)
class Snapshot:
    """One generation of a store.

    A run deletes the files that it supersedes, so without the store's lock, use a snapshot through `read_snapshot`.

    Attributes:
        unwritten: After a dry run, the Parquet of the tallies that it would have written, by their names.
    """

    storage: Storage
    manifest: Manifest
    unwritten: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @property
    def spec(self) -> CountSpec:
        if self.manifest.spec is None:
            raise self._empty_store_error("nothing yet")
        return self.manifest.spec

    def read_table(self, name: str) -> pl.DataFrame:
        """One file of the folder of tallies."""
        with detect_damage(self.storage):
            return self.storage.scan_parquet([f"{TALLIES_FOLDER}/{name}"]).collect()

    def fetch_file(self, name: str) -> Path:
        """A local path for one file of the folder of tallies."""
        with detect_damage(self.storage):
            return self.storage.fetch(f"{TALLIES_FOLDER}/{name}")

    def read_counts(
        self,
        kinds: Collection[TableKind] | None = None,
        keys: Collection[str] | None = None,
        periods: Sequence[str] | None = None,
    ) -> Counts:
        """The tally of some kinds of table, summed by some keys, over some periods. None means all."""
        spec = self.spec
        if not self.manifest.periods:
            raise self._empty_store_error("no periods")
        if keys is not None:
            spec = replace(spec, keys=tuple(key for key in spec.keys if key.name in keys))
        if periods is None:
            periods = sorted(self.manifest.periods)
        stored_kinds = [kind for kind in self.manifest.table_kinds if kinds is None or kind in kinds]
        with detect_damage(self.storage):
            queries = [self._scan_sums(kind, spec.key_names, periods) for kind in stored_kinds]
            frames = pl.collect_all(queries, engine="streaming")
            if spec.count and periods:
                check_row_total(self._scan_periods("cells", periods).select(ROWS).collect())
        text_keys = [key for key in spec.key_names if self.manifest.key_types[key] == "text"]
        frames = [_merge_zero_fractions(frame, text_keys) for frame in frames]
        tables = {(kind, spec.key_names): frame for kind, frame in zip(stored_kinds, frames, strict=True)}
        return Counts(spec, tables, self._find_provisional(spec.key_names, periods))

    def read_regrouped(self, settings: Settings, stats: RequiredStats) -> Counts:
        """The tally that these settings would have counted from the log."""
        regrouping = bind_regrouping(self.spec, pl.DataFrame(schema=self.manifest.key_schema), settings, "store")
        keys = regrouping.input_columns
        if regrouping.where is not None and self.manifest.provisional_from:
            keys.add(PERIOD)  # It tells whether a filter on other keys leaves any provisional rows.
        kinds = list_required_tables(self.spec, settings, stats)
        periods = self._filter_periods(regrouping.where)
        if settings.only_final_periods:
            periods = self._keep_final_periods(periods)
        if incomplete := [period for period in periods if period in self.manifest.incomplete]:
            warn(f"Any metric may be off in {describe_periods(incomplete)}: {LOG_EXPIRED_EARLY}.")
        return regroup(self.read_counts(kinds, keys, periods), settings, stats, "store")

    def _keep_final_periods(self, periods: Sequence[str]) -> list[str]:
        manifest = self.manifest
        final = list(filter(manifest.has_final_labels, periods))
        if periods and not final:
            raise NoFinalRowsError(f"The labels of {describe_periods(periods)} are not complete")
        if provisional := list(filter(manifest.is_provisional, periods)):
            note_provisional_left_out(parse_dated_period(provisional[0]))
        if incomplete := [period for period in periods if period in manifest.incomplete]:
            note(f"Left out {describe_periods(incomplete)}: {LOG_EXPIRED_EARLY}.")
        return final

    def _filter_periods(self, where: Expr | None) -> list[str]:
        """The periods that pass those parts of a filter which read nothing but the period."""
        names = sorted(self.manifest.periods)
        starts = pl.Series([parse_period(name) for name in names], dtype=self.manifest.key_schema.get(PERIOD))
        return list(compress(names, passes_period_filter(where, starts)))

    def _scan_sums(self, kind: TableKind, keys: Sequence[str], periods: Sequence[str]) -> pl.LazyFrame:
        manifest = self.manifest
        if periods:
            rows = self._scan_periods(kind, periods)
        else:  # Any period's file gives the schema.
            rows = self._scan_periods(kind, list(manifest.periods)[:1]).head(0)
        rows = fill_assumed_negatives(rows, manifest)
        dropped_keys = [key for key in manifest.key_types if key not in keys]
        if not dropped_keys and manifest.provisional_from is None:
            return rows  # The stored rows are distinct already.
        names = [name for name in rows.collect_schema() if name not in dropped_keys]
        group_columns = cols(name for name in names if name not in SUM_COLUMNS)
        return rows.group_by(group_columns).agg(pl.col(name).sum() for name in names if name in SUM_COLUMNS)

    def _scan_periods(self, kind: TableKind, periods: Sequence[str]) -> pl.LazyFrame:
        names = [self.manifest.name_tally_file(period, kind) for period in periods]
        scans = [pl.scan_parquet(self.unwritten[name]) for name in names if name in self.unwritten]
        if stored := [f"{TALLIES_FOLDER}/{name}" for name in names if name not in self.unwritten]:
            scans.append(self.storage.scan_parquet(stored))
        return pl.concat(scans)

    def _find_provisional(self, keys: Sequence[str], periods: Sequence[str]) -> Provisional | None:
        manifest = self.manifest
        if manifest.provisional_from is None or not any(map(manifest.is_provisional, periods)):
            return None
        since = parse_period(manifest.provisional_from)
        if since is None:
            return None
        return Provisional(since, {PERIOD: since} if PERIOD in keys else {})

    def _empty_store_error(self, contents: str) -> FourfoldError:
        location = self.storage.location
        message = f"The store {location} holds {contents}. Fill it with {format_command('run')}."
        return FourfoldError(message, file=location)


def _merge_zero_fractions(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Make 7 and 7.0 one value, as they are in the log. Each run saw only its own files, and kept what they wrote."""
    for key in keys:
        values = table[key].alias("value").drop_nulls().unique()
        if has_both_spellings(values.to_frame()) and values.str.contains(r"^(0|-?[1-9][0-9]*)(\.0)?$").all():
            table = sum_duplicate_rows(table.with_columns(col(key).str.strip_suffix(".0")))
    return table


def fill_assumed_negatives(rows: pl.LazyFrame, manifest: Manifest) -> pl.LazyFrame:
    """With `negative_after`, give the negative label to the unlabelled rows of the periods that are old enough.

    Tallies keep those rows unlabelled, so that they can still age once their log has expired.
    """
    if manifest.provisional_from is None or manifest.spec is None:
        return rows
    label = pl.lit(assumed_negative_label(manifest.spec.task))
    is_old_enough = pl.col(PERIOD) < parse_period(manifest.provisional_from)
    aged = pl.coalesce(LABEL, pl.when(is_old_enough).then(label))
    return rows.with_columns(aged.replace(NEVER_NEGATIVE, None))


def read_snapshot(store: str | os.PathLike[str], read: Callable[[Snapshot], Result]) -> Result:
    """Call `read` on a store's current generation, and again on the next if a run deletes its files meanwhile."""
    storage = open_storage(store)
    manifest = read_manifest(storage)
    while True:
        try:
            with detect_damage(storage):
                return read(Snapshot(storage, manifest))
        except DamagedStoreError:
            latest = read_manifest(storage)
            if latest.generation == manifest.generation:
                raise
            manifest = latest
