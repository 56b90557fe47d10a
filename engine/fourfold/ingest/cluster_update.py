"""Keeping a store's sums by unit up to date, for a job with `cluster`.

A unit's rows must be summed before they are squared, and any of a period's files may hold them. So these sums are not
kept by file as tallies are: when a period changes, all of its files are read again.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import polars as pl

from fourfold.binding.open_log import open_files
from fourfold.binding.periods import PERIOD, describe_periods, format_period
from fourfold.counts.spec import RequiredStats
from fourfold.engines.normalize import normalize_key_types
from fourfold.engines.plan import ScanPlan
from fourfold.engines.unique.repeats import leave_out_repeats
from fourfold.engines.unit_rows import create_grouping_engine, read_unit_rows, run_by_unit
from fourfold.errors import FourfoldError
from fourfold.formulas.cluster_sums import (
    CLUSTER_SUM_COLUMNS,
    MAX_UNSUMMED,
    ROWS_WITHOUT_UNIT,
    SINGLE_CELL_SETS,
    UNIT_ROWS,
    sum_clusters,
)
from fourfold.formulas.columns import ACTUAL, LABEL
from fourfold.front_end import format_option
from fourfold.ingest.contribution_tables import group_by_period
from fourfold.ingest.count_files import BATCH_BYTES
from fourfold.ingest.request import IngestRequest, NamedFiles, find_changed_files, format_version, list_files
from fourfold.inputs.log import Log, MissingColumnError
from fourfold.ir.expressions import DataType, column, when
from fourfold.ir.queries import Query
from fourfold.notes import suppress_messages, warn
from fourfold.options.keys import split_columns, split_named_sql
from fourfold.store.cluster_tables import bind_cluster_grouping, compute_key, name_cluster_table
from fourfold.store.draft import Draft
from fourfold.store.ledger import Ledger, sum_rows
from fourfold.store.manifest import ClusterGrouping, Manifest
from fourfold.store.packs import group_by_month, is_in_periods
from fourfold.store.plain_counts import infer_store_label_rule

# The whole job, which is kept whatever the gates use.
_OVERALL = ClusterGrouping((), None)


@dataclass(frozen=True)
class _Batch:
    """Some periods, and the files that hold them. Those may hold parts of others too."""

    periods: list[str]
    files: NamedFiles
    rows: int


def drop_damaged_cluster_sums(draft: Draft) -> None:
    """They are no counts, so a rebuild gives them up, and takes them again where it can."""
    for table in draft.manifest.cluster_tables:
        packs = draft.manifest.packs.get(table, {})
        draft.drop_periods([period for period, name in packs.items() if name in draft.damaged_files], [table])


def update_cluster_sums(
    request: IngestRequest,
    draft: Draft,
    ledger: Ledger,
    log_files: NamedFiles,
    changed_periods: Collection[str],
    join_labels: Callable[[Log], Log] | None,
) -> None:
    """Sum the periods that have changed or that a grouping lacks. One whose log has expired keeps what it has."""
    groupings = dict.fromkeys([_OVERALL, *request.cluster_groupings]) if request.settings.cluster else {}
    tables = {name_cluster_table(draft.manifest, grouping): grouping for grouping in groupings}
    is_new_unit = request.settings.cluster != draft.base.manifest.definition.get("cluster")
    draft.drop_periods(draft.base.manifest.periods, draft.manifest.cluster_tables.keys() - tables.keys())
    draft.update(cluster_tables=tables)
    if not tables:
        return

    manifest = draft.manifest
    lacking = {period for table in tables for period in manifest.periods.keys() - manifest.packs.get(table, {}).keys()}
    due = sorted(filter(request.options.window.includes, lacking.union(changed_periods)))
    summer = _ClusterSummer(request, manifest, join_labels)
    for periods in group_by_month(due).values():
        summed: list[str] = []
        frames: dict[str, list[pl.DataFrame]] = {table: [] for table in tables}
        for batch in _split_into_batches(periods, ledger, log_files):
            if sums := summer.sum_batch(batch):
                summed += batch.periods
                for table, frame in sums.items():
                    frames[table].append(frame)
        for table in tables if summed else ():
            draft.write_periods(table, summed, pl.concat(frames[table], how="vertical_relaxed").sort(PERIOD))
    summer.report_missing_ids(is_new_unit=is_new_unit)


def _split_into_batches(periods: Sequence[str], ledger: Ledger, log_files: NamedFiles) -> Iterator[_Batch]:
    """The periods that the log still holds. Those with the same files, or with small ones, share a scan."""
    batch = _Batch([], {}, 0)
    for period, own in sorted(group_by_period(ledger.find_by_period(periods)).items()):
        present = [
            each
            for each in own
            if not each.vanished and each.file in log_files and each.version == format_version(log_files[each.file])
        ]
        if sum_rows(present) < (1 - MAX_UNSUMMED) * sum_rows(own):
            continue
        files = {each.file: log_files[each.file] for each in present}
        together = {**batch.files, **files}
        is_full = len(together) > len(batch.files) and sum(file.size for file in together.values()) > BATCH_BYTES
        if batch.periods and is_full:
            yield batch
            batch = _Batch([], {}, 0)
        all_files = {**batch.files, **files}
        batch = _Batch([*batch.periods, period], all_files, sum_rows(ledger.find_by_file(all_files)))
    if batch.periods:
        yield batch


class _ClusterSummer:
    def __init__(self, request: IngestRequest, manifest: Manifest, join_labels: Callable[[Log], Log] | None) -> None:
        assert manifest.spec is not None and manifest.spec.cluster is not None
        self._request = request
        self._manifest = manifest
        self._spec = manifest.spec
        self._cluster = manifest.spec.cluster
        self._join_labels = join_labels
        self._periods_without_ids: list[str] = []
        self._has_seen_ids = False
        self._missing_column: MissingColumnError | None = None

    def sum_batch(self, batch: _Batch) -> dict[str, pl.DataFrame]:
        """The rows of each table, or nothing if a file has changed meanwhile, which leaves them to the next run."""
        try:
            with suppress_messages():  # Counting has said all that there is to say of these files.
                sums = self._scan(batch)
        except FourfoldError:
            if find_changed_files(batch.files, list_files(self._request).log_files):
                return {}
            raise
        overall = sums[name_cluster_table(self._manifest, _OVERALL)].filter(is_in_periods(batch.periods))
        starts = overall.filter(2 * pl.col(ROWS_WITHOUT_UNIT) > pl.col(UNIT_ROWS))[PERIOD]
        without_ids = set(map(format_period, starts))
        self._periods_without_ids += without_ids
        usable = [period for period in batch.periods if period not in without_ids]
        self._has_seen_ids |= bool(usable)
        return {table: rows.filter(is_in_periods(usable)) for table, rows in sums.items()}

    def _scan(self, batch: _Batch) -> dict[str, pl.DataFrame]:
        with open_files(list(batch.files.values()), self._request.settings) as opened:
            plain_ids = [name for name in split_columns([self._cluster], opened) if split_named_sql(name) is None]
            for name in plain_ids:
                if not opened.has_column(name):
                    self._missing_column = MissingColumnError(name, "cluster", self._manifest.columns)
            log = opened.with_expected_columns([*self._manifest.columns, *plain_ids])
            if self._join_labels is not None:
                log = self._join_labels(log)
            elif split_named_sql(self._spec.label) is None:
                log = log.with_expected_columns([self._spec.label])
            cells_only = replace(self._spec, score_digits=0, calibration_bins=0)
            plan = ScanPlan(log, RequiredStats(squared_weights=True), cells_only)
            if self._spec.unique:
                leave_out_repeats(plan)
            with create_grouping_engine(log, batch.rows) as engine:
                rule = infer_store_label_rule(self._manifest)
                rows = self._read_as_stored(read_unit_rows(engine, plan, rule, self._spec.key_names, with_label=True))
                sums = {}
                for table, grouping in self._manifest.cluster_tables.items():
                    regrouping = bind_cluster_grouping(self._manifest, grouping)
                    keys = {key.name: compute_key(key, value) for key, value in regrouping.keys.items()}
                    query = sum_clusters(rows.where(regrouping.where).add(keys), list(keys), SINGLE_CELL_SETS)
                    frame = run_by_unit(engine, query.select([*keys, *CLUSTER_SUM_COLUMNS]))
                    sums[table] = normalize_key_types(frame, keys)
                return sums

    def _read_as_stored(self, rows: Query) -> Query:
        """Give the keys the store's types. With `negative_after`, rows are read as they will be once they are final."""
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
                f"{format_option('cluster', self._cluster)} is null on most rows of {describe_periods(periods)}, so "
                "no gate or interval can allow for clusters there."
            )


def _to_data_type(key_type: str) -> DataType:
    return cast(DataType, "text" if key_type == "null" else key_type)
