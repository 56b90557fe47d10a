"""Keeping a store's sums by unit up to date, for a job with `cluster`.

A unit's rows must be summed before they are squared, and any of a period's files may hold them. So these sums are not
kept by file as tallies are: when a period changes, all of its files are read again.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias, cast

import polars as pl

from fourfold.binding.periods import PERIOD, describe_periods, format_period
from fourfold.counts.spec import RequiredStats
from fourfold.engines.base import Engine
from fourfold.engines.plan import ScanPlan
from fourfold.engines.registry import create_engine, create_spilling_engine
from fourfold.engines.unique.repeats import leave_out_repeats
from fourfold.engines.unit_rows import HAS_FEW_IDS, add_up_passes, read_unit_rows, run_in_passes
from fourfold.errors import FourfoldError
from fourfold.formulas.cluster_sums import (
    CLUSTER_SUM_COLUMNS,
    MAX_UNSUMMED,
    SINGLE_CELL_SETS,
    UNIT_ROWS,
    sum_clusters,
)
from fourfold.formulas.columns import ACTUAL, LABEL
from fourfold.formulas.unit_sample import select_sampled_units, to_unit_sample, trim_sample
from fourfold.front_end import format_option
from fourfold.ingest.contribution_tables import group_by_period
from fourfold.ingest.count_files import BATCH_BYTES
from fourfold.ingest.partition_types import keep_partitions_as_text
from fourfold.ingest.request import IngestRequest, NamedFiles, find_changed_files, format_version, list_files
from fourfold.inputs.files import LogFile
from fourfold.inputs.log import Log, MissingColumnError
from fourfold.ir.expressions import DataType, column, when
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import cols
from fourfold.notes import suppress_messages, warn
from fourfold.options.keys import split_columns, split_named_sql
from fourfold.store.cluster_tables import (
    WHOLE_JOB,
    bind_cluster_grouping,
    compute_key,
    is_cluster_table,
    name_cluster_table,
    name_sample_table,
)
from fourfold.store.draft import Draft
from fourfold.store.ledger import Ledger, sum_rows
from fourfold.store.manifest import Manifest
from fourfold.store.packs import group_by_month, is_in_periods
from fourfold.store.plain_counts import infer_store_label_rule
from fourfold.store.reader import Snapshot

LogOpener: TypeAlias = Callable[[Sequence[LogFile]], AbstractContextManager[Log]]


@dataclass(frozen=True)
class _Batch:
    """Some periods, and the files that hold them. Those may hold parts of others too."""

    periods: list[str]
    files: NamedFiles


def drop_damaged_cluster_sums(draft: Draft) -> None:
    """They are no counts, so a rebuild gives them up, and takes them again where it can."""
    for table in list(filter(is_cluster_table, draft.manifest.packs)):
        damaged = [period for period, name in draft.manifest.packs[table].items() if name in draft.damaged_files]
        draft.drop_periods(damaged, [table])


def update_cluster_sums(
    request: IngestRequest,
    draft: Draft,
    ledger: Ledger,
    log_files: NamedFiles,
    changed_periods: Collection[str],
    open_log: LogOpener,
    join_labels: Callable[[Log], Log] | None,
) -> None:
    """Sum the periods that have changed or that a grouping lacks. One whose log has expired keeps what it has.

    So does a table that the job has stopped using, since it may be wanted again.
    """
    groupings = dict.fromkeys([WHOLE_JOB, *request.cluster_groupings]) if request.settings.cluster else {}
    draft.update(cluster_tables={name_cluster_table(draft.manifest, grouping): grouping for grouping in groupings})
    manifest = draft.manifest
    tables = [*manifest.cluster_tables, name_sample_table(manifest)] if groupings else []
    unused = set(filter(is_cluster_table, manifest.packs)) - set(tables)
    lacking = {period for table in tables for period in manifest.periods.keys() - manifest.packs.get(table, {}).keys()}
    due = lacking.union(changed_periods) if tables or unused else set()
    files, partly_expired = _find_present_files(filter(request.options.window.includes, due), ledger, log_files)
    draft.drop_periods(files.keys() & set(changed_periods) - partly_expired, unused)
    if not tables:
        return

    aggregator = _UnitAggregator(request, manifest, ledger, open_log, join_labels)
    for periods in group_by_month(files).values():
        summed, frames_by_table = aggregator.sum_periods(periods, files)
        for table, frames in frames_by_table.items():
            earlier = draft.snapshot.read_periods(table, sorted(partly_expired.intersection(summed)))
            rows = _merge_with_earlier_sums(pl.concat(frames, how="vertical_relaxed"), earlier)
            draft.write_periods(table, summed, rows.sort(PERIOD, maintain_order=True))
    aggregator.report_missing_ids(is_new_unit=request.settings.cluster != draft.base.manifest.definition.get("cluster"))
    _warn_of_expired_rows(partly_expired.intersection(changed_periods), draft.snapshot)


def _find_present_files(
    periods: Iterable[str], ledger: Ledger, log_files: NamedFiles
) -> tuple[dict[str, NamedFiles], set[str]]:
    """The files of each period that still has any, and those of these periods that have lost some."""
    files: dict[str, NamedFiles] = {}
    partly_expired = set()
    for period, own in group_by_period(ledger.find_by_period(list(periods))).items():
        present = {
            each.file: log_files[each.file]
            for each in own
            if not each.vanished and each.file in log_files and each.version == format_version(log_files[each.file])
        }
        if present:
            files[period] = present
            if len(present) < len(own):
                partly_expired.add(period)
    return files, partly_expired


def _split_into_batches(periods: Sequence[str], files: Mapping[str, NamedFiles]) -> Iterator[_Batch]:
    """Periods with the same files, or with small ones, share a scan."""
    batch = _Batch([], {})
    for period in periods:
        together = {**batch.files, **files[period]}
        is_full = len(together) > len(batch.files) and sum(file.size for file in together.values()) > BATCH_BYTES
        if batch.periods and is_full:
            yield batch
            batch = _Batch([period], files[period])
        else:
            batch = _Batch([*batch.periods, period], together)
    yield batch


def _merge_with_earlier_sums(new: pl.DataFrame, earlier: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Keep a slice's earlier sums where too many of its rows have expired since, and a sample's earlier units."""
    if not earlier:
        return new
    rows = pl.concat([new.with_columns(ff_is_new=True), *earlier], how="diagonal_relaxed")
    if UNIT_ROWS in new.columns:
        summed_rows = pl.col(UNIT_ROWS) * pl.when("ff_is_new").then(1.0).otherwise(1 - MAX_UNSUMMED)
        keys = [name for name in new.columns if name not in CLUSTER_SUM_COLUMNS]
        rows = rows.filter(summed_rows.rank("ordinal", descending=True).over(cols(keys)) == 1)
    else:
        rows = trim_sample(rows, PERIOD)
    return rows.drop("ff_is_new")


def _warn_of_expired_rows(periods: Collection[str], snapshot: Snapshot) -> None:
    """Warn on the night that a period's sums fall behind, which may be long before a gate judges it."""
    behind = []
    for sums in snapshot.read_periods(name_cluster_table(snapshot.manifest, WHOLE_JOB), sorted(periods)):
        for start, rows in sums.select(PERIOD, UNIT_ROWS).rows():
            if rows < (1 - MAX_UNSUMMED) * snapshot.manifest.periods[format_period(start)].rows:
                behind.append(format_period(start))
    if behind:
        warn(
            f"Rows of {describe_periods(sorted(behind))} expired before the others came, so they cannot be summed by "
            f"{format_option('cluster')}, and gates cannot judge them. Keep a period's files until it is complete."
        )


class _UnitAggregator:
    """Reads batches of a log's files, and sums their rows by unit for each of the store's groupings."""

    def __init__(
        self,
        request: IngestRequest,
        manifest: Manifest,
        ledger: Ledger,
        open_log: LogOpener,
        join_labels: Callable[[Log], Log] | None,
    ) -> None:
        assert manifest.spec is not None and manifest.spec.cluster is not None
        self._request = request
        self._manifest = manifest
        self._ledger = ledger
        self._spec = replace(manifest.spec, score_digits=0, calibration_bins=0)
        self._cluster = manifest.spec.cluster
        self._open_log = open_log
        self._join_labels = join_labels
        # A database's table, or one large file, holds many months, and is summed once for them all.
        self._last_files: NamedFiles = {}
        self._last_sums: dict[str, pl.DataFrame] = {}
        self._periods_without_ids: list[str] = []
        self._has_seen_ids = False
        self._missing_column: MissingColumnError | None = None

    def sum_periods(
        self, periods: Sequence[str], files: Mapping[str, NamedFiles]
    ) -> tuple[list[str], dict[str, list[pl.DataFrame]]]:
        """Those of the periods that could be summed, and their rows for each table."""
        summed = []
        frames_by_table = defaultdict(list)
        for batch in _split_into_batches(periods, files):
            sums = self._sum_batch(batch)
            if sums:
                summed += batch.periods
            for table, rows in sums.items():
                frames_by_table[table].append(rows)
        return summed, frames_by_table

    def _sum_batch(self, batch: _Batch) -> dict[str, pl.DataFrame]:
        """The rows of each table, or nothing if a file has changed meanwhile, which leaves them to the next run."""
        try:
            sums = self._sum_files(batch.files)
        except FourfoldError:
            if self._request.database is None and find_changed_files(batch.files, list_files(self._request).log_files):
                return {}
            raise
        overall = sums[name_cluster_table(self._manifest, WHOLE_JOB)].filter(is_in_periods(batch.periods))
        without_ids = set(map(format_period, overall.filter(HAS_FEW_IDS)[PERIOD]))
        self._periods_without_ids += without_ids
        usable = [period for period in batch.periods if period not in without_ids]
        self._has_seen_ids |= bool(usable)
        return {table: rows.filter(is_in_periods(usable)) for table, rows in sums.items()}

    def _sum_files(self, files: NamedFiles) -> dict[str, pl.DataFrame]:
        if files != self._last_files:
            typed = keep_partitions_as_text(list(files.values()), self._spec.keys, self._manifest.key_types)
            # Counting has said all that there is to say of these files.
            with suppress_messages(), self._open_log(typed) as log:
                self._last_sums = self._sum_log(self._plan_scan(log), sum_rows(self._ledger.find_by_file(files)))
            self._last_files = files
        return self._last_sums

    def _plan_scan(self, opened: Log) -> ScanPlan:
        plain_ids = [name for name in split_columns([self._cluster], opened) if split_named_sql(name) is None]
        for name in plain_ids:
            if not opened.has_column(name):
                self._missing_column = MissingColumnError(name, "cluster", self._manifest.columns)
        log = opened.with_expected_columns([*self._manifest.columns, *plain_ids])
        if self._join_labels is not None:
            log = self._join_labels(log)
        elif split_named_sql(self._spec.label) is None:
            log = log.with_expected_columns([self._spec.label])
        plan = ScanPlan(log, RequiredStats(squared_weights=True), self._spec)
        if self._spec.unique:
            leave_out_repeats(plan)
        return plan

    def _sum_log(self, plan: ScanPlan, num_rows: int) -> dict[str, pl.DataFrame]:
        sums = {}
        with create_engine(plan.log) as engine:
            rows = self._read_as_stored(engine, plan)
            for table, grouping in self._manifest.cluster_tables.items():
                regrouping = bind_cluster_grouping(self._manifest, grouping)
                keys = {key.name: compute_key(key, value) for key, value in regrouping.keys.items()}
                build_query = partial(sum_clusters, keys=list(keys), cell_sets=SINGLE_CELL_SETS)
                by_pass = run_in_passes(engine, rows.where(regrouping.where).add(keys), build_query, num_rows)
                sums[table] = add_up_passes(by_pass, list(keys)).select(cols([*keys, *CLUSTER_SUM_COLUMNS]))
        with create_spilling_engine(plan.log) as engine:  # It is one that runs SQL, which the sample needs.
            build_query = partial(select_sampled_units, period=PERIOD)
            units = run_in_passes(engine, self._read_as_stored(engine, plan), build_query, num_rows)
        sums[name_sample_table(self._manifest)] = to_unit_sample(units, PERIOD)
        return sums

    def _read_as_stored(self, engine: Engine, plan: ScanPlan) -> Query:
        """The rows, with keys of the store's types. With `negative_after` they are as they will be once final."""
        rule = infer_store_label_rule(self._manifest)
        rows = read_unit_rows(engine, plan, rule, self._spec.key_names, with_label=True)
        types = self._manifest.key_types
        columns = {
            key.name: compute_key(key, column(key.name)).cast(_to_data_type(types[key.name])) for key in self._spec.keys
        }
        if self._manifest.provisional_from is not None:
            columns[ACTUAL] = when(column(LABEL).is_null(), False, column(ACTUAL))
        return rows.add(columns)

    def report_missing_ids(self, *, is_new_unit: bool) -> None:
        if self._missing_column is not None and is_new_unit and not self._has_seen_ids:
            raise self._missing_column
        if periods := sorted(self._periods_without_ids):
            warn(
                f"{format_option('cluster', self._cluster)} is null on nearly all rows of {describe_periods(periods)}, "
                "so no gate or interval can allow for clusters there."
            )


def _to_data_type(key_type: str) -> DataType:
    return cast(DataType, "text" if key_type == "null" else key_type)
