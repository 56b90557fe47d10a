"""Reading a store: only the tables, keys and periods that a call needs, and all from one generation."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TypeVar

import polars as pl

from fourfold.binding.decision import get_fixed_threshold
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
from fourfold.binding.task import Binary
from fourfold.binding.text.key_types import has_both_formats
from fourfold.counts.regroup import Regrouping, bind_regrouping, list_required_tables, passes_period_filter, regroup
from fourfold.counts.score_runs import RUN, ScoreEntries
from fourfold.counts.spec import CountSpec, RequiredStats, TableKind, find_label_option
from fourfold.counts.tally import SUM_COLUMNS, Counts, check_row_total, sum_duplicate_rows
from fourfold.engines import kernel_dispatch
from fourfold.engines.kernel_status import has_kernel
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import LABEL, ROWS
from fourfold.front_end import format_command
from fourfold.inputs.file_systems.base import is_url
from fourfold.inputs.file_systems.remote import map_requests
from fourfold.inputs.opening import list_log_items
from fourfold.ir.expressions import Expr
from fourfold.ir.to_polars import col, cols
from fourfold.notes import note, warn
from fourfold.options.settings import Settings
from fourfold.store.cluster_tables import name_sample_table, regroup_cluster_tables
from fourfold.store.damage import DamagedStoreError, detect_damage
from fourfold.store.encoding import scan_tally
from fourfold.store.file_reader import FileReader
from fourfold.store.generations import has_newer_generation, read_manifest
from fourfold.store.layout import MARKER, locate_in_tallies
from fourfold.store.manifest import Manifest
from fourfold.store.packs import MAX_PACK_ROWS, is_in_periods, split_by_size
from fourfold.store.storage import Storage, open_storage

Result = TypeVar("Result")

# Packs are fetched, checked and summed about so many rows at a time, so that a store need not fit in memory.
_BATCH_ROWS = 8 * MAX_PACK_ROWS
# Format 1 does not say how many rows a file has.
_ASSUMED_ROWS = 20_000


def find_stores(log: object) -> list[str]:
    """The paths or URLs of the stores that were given in place of a log, if any were."""
    items = list_log_items(log)
    paths = [item for item in items if isinstance(item, str | os.PathLike)]
    # Each URL costs a request, and a log may be a list of thousands.
    has_urls = any(isinstance(path, str) and is_url(path) for path in paths)
    locations = map_requests(_find_store_at, paths) if has_urls else map(_find_store_at, paths)
    stores = [location for location in locations if location is not None]
    if stores and len(stores) < len(items):
        raise FourfoldError(
            f"{stores[0]} is a store, which cannot be read together with a log. Give only stores; in Python, "
            "ff.tally(store) adds to other tallies.",
            file=stores[0],
        )
    return stores


def _find_store_at(path: str | os.PathLike[str]) -> str | None:
    if isinstance(path, str) and is_url(path) and "*" in path:
        return None
    try:
        storage = open_storage(path)
        return storage.location if storage.exists(MARKER) else None
    except FourfoldError:  # It may still be a log, and reading it as one will say what is wrong.
        return None


def is_store(log: object) -> bool:
    return bool(find_stores(log))


@dataclass(frozen=True)
class Snapshot:
    """One generation of a store. Later runs delete files that it needs, so use one through `read_snapshot`."""

    manifest: Manifest
    reader: FileReader = field(repr=False)

    @property
    def storage(self) -> Storage:
        return self.reader.storage

    @property
    def spec(self) -> CountSpec:
        if self.manifest.spec is None:
            raise self._empty_store_error("nothing yet")
        return self.manifest.spec

    def keep_periods(self, periods: Collection[str]) -> "Snapshot":
        """The store as if it had only these periods."""
        entries = {period: entry for period, entry in self.manifest.periods.items() if period in periods}
        return replace(self, manifest=replace(self.manifest, periods=entries))

    def read_record(self, record: str, decode: Callable[[bytes], Result]) -> Result | None:
        """One of the generation's records, if it has that."""
        name = self.manifest.records.get(record)
        if name is None:
            return None
        (content,) = self.reader.read([name], self.manifest.files)
        with detect_damage(self.storage.location, locate_in_tallies(name)):
            return decode(content)

    def download_files(self, paths: Mapping[str, Path]) -> None:
        """Give files of the folder of tallies these local paths."""
        self.reader.download(paths, self.manifest.files)

    def read_periods(
        self, table: str, periods: Sequence[str] | None = None, columns: Sequence[str] | None = None
    ) -> list[pl.DataFrame]:
        """The rows that a table has of some periods, or of all, as they are stored. Each pack gives one frame."""
        frames = []
        for scans in self._scan_packs(table, periods):
            for name, rows in scans.items():
                with detect_damage(self.storage.location, locate_in_tallies(name)):
                    frames.append((rows if columns is None else rows.select(columns)).collect())
        return frames

    def _scan_packs(self, table: str, periods: Sequence[str] | None) -> Iterator[dict[str, pl.LazyFrame]]:
        """The wanted rows of each pack, in batches."""
        files = self.manifest.files
        wanted = self.manifest.group_by_pack(table, periods)
        for names in split_by_size({name: files[name].rows or _ASSUMED_ROWS for name in wanted}, _BATCH_ROWS):
            scans = dict(zip(names, map(scan_tally, self.reader.read(names, files)), strict=True))
            for name in names:
                if len(wanted[name]) < files[name].periods:
                    scans[name] = scans[name].filter(is_in_periods(wanted[name]))
            yield scans

    def read_counts(
        self,
        kinds: Collection[TableKind] | None = None,
        keys: Collection[str] | None = None,
        periods: Sequence[str] | None = None,
    ) -> Counts:
        """The tally of some kinds of table, summed by some keys, over some periods. None means all."""
        spec = find_label_option(self.spec, self.manifest.columns)
        if not self.manifest.periods:
            raise self._empty_store_error("no periods")
        if keys is not None:
            spec = replace(spec, keys=tuple(key for key in spec.keys if key.name in keys))
        if periods is None:
            periods = sorted(self.manifest.periods)
        stored_kinds = [kind for kind in self.manifest.table_kinds if kinds is None or kind in kinds]
        frames = [self._sum_periods(kind, spec.key_names, periods) for kind in stored_kinds]
        if spec.count and periods:
            check_row_total(pl.DataFrame({ROWS: [float(self.manifest.periods[period].rows) for period in periods]}))
        tables = {(kind, spec.key_names): frame for kind, frame in zip(stored_kinds, frames, strict=True)}
        # The cells have every value of the keys, in far fewer rows.
        cells = tables.get(("cells", spec.key_names))
        tables = {name: self._merge_zero_fractions(table, cells) for name, table in tables.items()}
        return Counts(spec, tables, self._find_provisional(spec.key_names, periods))

    def read_regrouped(self, settings: Settings, stats: RequiredStats) -> Counts:
        """The tally that these settings would have counted from the log."""
        kinds, keys, periods = self._plan_reading(settings, stats)
        tally = regroup(self.read_counts(kinds, keys, periods), settings, stats, "store")
        return self.add_cluster_sums(tally, settings, periods) if stats.cluster_sums else tally

    def add_cluster_sums(self, tally: Counts, settings: Settings, periods: Sequence[str]) -> Counts:
        """Give a tally that was regrouped by these settings the sums by unit that the store has for it."""
        # The sums are by cell, so they hold only for the store's own classes and threshold.
        if isinstance(self.spec.task, Binary):
            has_same_classes = tally.spec.task == self.spec.task
        else:
            has_same_classes = not isinstance(tally.spec.task, Binary)
        if not (tally.spec.cluster and has_same_classes and self._is_own_threshold(settings)):
            return tally
        sums = regroup_cluster_tables(self.manifest, settings, partial(self._read_cluster_table, periods))
        return replace(tally, tables={**tally.tables, **sums})

    def _is_own_threshold(self, settings: Settings) -> bool:
        """Whether a call keeps the threshold that the store's cells were counted at."""
        return settings.threshold in (None, get_fixed_threshold(self.spec.decision))

    def _read_cluster_table(self, periods: Sequence[str], table: str) -> pl.DataFrame | None:
        """Unlike tallies, these are not written again when a key becomes text."""
        packs = self.read_periods(table, periods)
        if not packs:
            return None
        rows = pl.concat(packs, how="vertical_relaxed")
        texts = [key for key, key_type in self.manifest.key_types.items() if key_type == "text" and key in rows.columns]
        return self._merge_zero_fractions(rows.with_columns(col(key).cast(pl.String) for key in texts))

    def read_unit_sample(self, periods: Sequence[str]) -> pl.DataFrame | None:
        packs = self.read_periods(name_sample_table(self.manifest), periods) if self.spec.cluster else []
        return pl.concat(packs) if packs else None

    def read_score_runs(self, settings: Settings, stats: RequiredStats) -> tuple[Counts, ScoreEntries | None]:
        """As `read_regrouped`. Where that is faster, the table of scores is one of runs, and comes with its entries."""
        kinds, keys, periods = self._plan_reading(settings, stats)
        # Another threshold makes new cells from the table of scores.
        decoded = self._decode_score_runs(keys, periods) if self._is_own_threshold(settings) else None
        if decoded is None:
            return regroup(self.read_counts(kinds, keys, periods), settings, stats, "store"), None
        runs, entries = decoded
        tally = self.read_counts(kinds - {"scores"}, keys, periods)
        runs = runs.select(cols([*tally.spec.key_names, LABEL, RUN]))
        tables = {**tally.tables, ("scores", tally.spec.key_names): self._merge_zero_fractions(runs)}
        return regroup(replace(tally, tables=tables), settings, stats, "store"), entries

    def _decode_score_runs(
        self, keys: Collection[str], periods: Sequence[str]
    ) -> tuple[pl.DataFrame, ScoreEntries] | None:
        manifest, files = self.manifest, self.manifest.files
        wanted = manifest.group_by_pack("scores", periods)
        rows = sum(files[name].rows for name in wanted)
        # Runs are not summed over the keys that are dropped, so then they must fit in one batch.
        is_too_large = rows > _BATCH_ROWS and len(keys) < len(manifest.key_types)
        has_checksums = bool(wanted) and all(files[name].checksum for name in wanted)
        if rows < kernel_dispatch.KERNEL_FRAME_ROWS or is_too_large or not has_checksums or not has_kernel():
            return None
        from fourfold.engines.kernel.score_packs import decode_score_packs

        schema = {key: dtype for key, dtype in manifest.key_schema.items() if key in (PERIOD, *keys)}
        decoded = decode_score_packs(self.reader.read(list(wanted), files), schema)
        if decoded is None:
            return None
        packs, entries = decoded
        tables, first = [], 0
        for (name, own_periods), pack in zip(wanted.items(), packs, strict=True):
            runs = pack.with_row_index(RUN, first)
            tables.append(runs.filter(is_in_periods(own_periods)) if len(own_periods) < files[name].periods else runs)
            first += pack.height
        return fill_assumed_negatives(pl.concat(tables).lazy(), manifest).collect(), entries

    def _merge_zero_fractions(self, table: pl.DataFrame, cells: pl.DataFrame | None = None) -> pl.DataFrame:
        """Make 7 and 7.0 one value, as they are in the log. Each run saw only its own files, and kept their text."""
        for key, key_type in self.manifest.key_types.items():
            if key_type != "text" or key not in table.columns:
                continue
            values = table[key] if cells is None else cells[key]
            if _has_zero_fractions(values):
                table = sum_duplicate_rows(table.with_columns(col(key).str.strip_suffix(".0")))
        return table

    def _plan_reading(self, settings: Settings, stats: RequiredStats) -> tuple[set[TableKind], set[str], list[str]]:
        """The kinds of table, the keys and the periods that a call needs."""
        regrouping = bind_regrouping(self.spec, pl.DataFrame(schema=self.manifest.key_schema), settings, "store")
        keys = regrouping.input_columns
        if regrouping.where is not None and self.manifest.provisional_from:
            keys.add(PERIOD)  # It tells whether a filter on other keys leaves any provisional rows.
        kinds = list_required_tables(self.spec, settings, stats)
        periods = self.filter_periods(regrouping.where)
        if settings.only_final_periods:
            periods = self._keep_final_periods(periods)
        incomplete = [period for period in periods if period in self.manifest.incomplete]
        if incomplete and stats.needs_label:
            warn(f"Any metric may be off in {describe_periods(incomplete)}: {LOG_EXPIRED_EARLY}.")
        self._note_unknown_keys(regrouping, periods)
        return kinds, keys, periods

    def _note_unknown_keys(self, regrouping: Regrouping, periods: Sequence[str]) -> None:
        for key in sorted(regrouping.input_columns):
            if lacking := sorted(set(self.manifest.list_periods_lacking([key])).intersection(periods)):
                message = f"{key} is null for rows of {describe_periods(lacking)} that expired before the job had it."
                if regrouping.where is not None and key in regrouping.where.columns():
                    warn(f"{message} The filter cannot tell those apart.")
                else:
                    note(message)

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

    def filter_periods(self, where: Expr | None) -> list[str]:
        """The periods that pass those parts of a filter which read nothing but the period."""
        names = sorted(self.manifest.periods)
        starts = pl.Series([parse_period(name) for name in names], dtype=self.manifest.key_schema.get(PERIOD))
        return list(compress(names, passes_period_filter(where, starts)))

    def _sum_periods(self, kind: TableKind, keys: Sequence[str], periods: Sequence[str]) -> pl.DataFrame:
        frames = []
        # With no periods, any period's file gives the schema.
        for scans in self._scan_packs(kind, periods or list(self.manifest.periods)[:1]):
            # Only format 1, which has no checksums, can fail here.
            name = next(iter(scans)) if len(scans) == 1 else f"*.{kind}.parquet"
            with detect_damage(self.storage.location, locate_in_tallies(name)):
                frames.append(self._sum_by_keys(pl.concat(scans.values()), keys).collect(engine="streaming"))
        if len(frames) > 1:
            return pl.concat(frames) if PERIOD in keys else sum_duplicate_rows(pl.concat(frames))
        return frames[0] if periods else frames[0].clear()

    def _sum_by_keys(self, rows: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
        manifest = self.manifest
        rows = fill_assumed_negatives(rows, manifest)
        dropped_keys = [key for key in manifest.key_types if key not in keys]
        if not dropped_keys and manifest.provisional_from is None:
            return rows  # The stored rows are distinct already.
        names = [name for name in rows.collect_schema() if name not in dropped_keys]
        group_columns = cols(name for name in names if name not in SUM_COLUMNS)
        return rows.group_by(group_columns).agg(pl.col(name).sum() for name in names if name in SUM_COLUMNS)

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


def _has_zero_fractions(texts: pl.Series) -> bool:
    """Whether all are whole numbers, and some are written both as 7 and as 7.0."""
    texts = texts.alias("value")
    if not texts.str.ends_with(".0").any():
        return False
    values = texts.drop_nulls().unique()
    return has_both_formats(values.to_frame()) and values.str.contains(r"^(0|-?[1-9][0-9]*)(\.0)?$").all()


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
    """Call `read` on a store's current generation, and again on a later one if runs delete its files meanwhile."""
    reader = FileReader(open_storage(store))
    while True:
        manifest = read_manifest(reader.storage)
        try:
            return read(Snapshot(manifest, reader))
        except DamagedStoreError:
            if not has_newer_generation(reader.storage, manifest.generation):
                raise
