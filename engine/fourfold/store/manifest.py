"""The manifest: what one generation of a store holds, and in which files. Creating the next one commits a change."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import polars as pl

from fourfold.binding.periods import UNDATED, parse_period
from fourfold.counts.spec import CountSpec, TableKind
from fourfold.options.keys import KnownNames
from fourfold.options.settings import DEFAULT_SETTINGS
from fourfold.store.damage import encode_checked_json
from fourfold.store.definition import decode_spec, encode_spec
from fourfold.store.gate_records import GateRecord, decode_gate_record, encode_gate_record
from fourfold.store.layout import IDS, name_shares_table

FORMAT = 2

ContributionKind: TypeAlias = TableKind | Literal["ids"]

# The types that a key may have, by their names in the manifest. "null" is a key that has had no value yet.
KEY_TYPES: Mapping[str, pl.DataType] = {
    "null": pl.String(),
    "text": pl.String(),
    "boolean": pl.Boolean(),
    "integer": pl.Int64(),
    "float64": pl.Float64(),
    "date": pl.Date(),
    "timestamp": pl.Datetime("us"),
}


@dataclass(frozen=True)
class PeriodEntry:
    """What the manifest knows of one period.

    Attributes:
        generation: The generation that last changed its tallies.
        rows: How many rows were counted in it.
        contributions: How many contributions of files it is the sum of.
        labels: The distinct labels that it has. A multiclass store lists none.
        predictions: Likewise, the distinct predictions.
        labelled_rows: How many of its rows have been given a label, if the release that wrote it recorded that.
        digest: Likewise, a short hash of the rows in each of its cells, which tells whether they have changed.
    """

    generation: int
    rows: int
    contributions: int
    labels: Sequence[str] = ()
    predictions: Sequence[str] = ()
    labelled_rows: int | None = None
    digest: str | None = None


class ClusterGrouping(NamedTuple):
    """The keys and the filter, as a gate writes them, by which a store sums its units in each period."""

    by: tuple[str, ...]
    where: str | None


class TableRecord(NamedTuple):
    """A Delta or Iceberg table, as of the last commit that the store has taken.

    Attributes:
        version: Delta's version, or Iceberg's snapshot id.
        order: Delta's version again, or the time in milliseconds at which that snapshot became current.
        is_corrected: Whether the job said that deletes are corrections.
        columns: For each column, a hash of its type and of where it is found in a file.
    """

    table_id: str
    version: int | None
    order: int
    is_corrected: bool
    columns: Mapping[str, str]


class StoredFile(NamedTuple):
    """A file in the folder of tallies.

    Attributes:
        checksum: None in format 1, which has none.
        rows: For a pack, how many rows it was written with, where that is known.
        periods: Likewise, how many periods. Later packs may have superseded some of them.
    """

    checksum: str | None
    rows: int = 0
    periods: int = 0


class RetiredFile(NamedTuple):
    """A file that only earlier generations need. `generation` is the first that did without it."""

    checksum: str | None
    generation: int


class PublishedFile(NamedTuple):
    """A published file as a run last wrote or checked it. The version is the storage's."""

    checksum: str
    version: str


@dataclass(frozen=True)
class Manifest:
    """One generation of a store. With its defaults, this is a store that no run has committed to.

    Attributes:
        generation: The manifest's number.
        definition: The job's keys that bear on the counts, as `encode_definition` writes them.
        spec: What is counted, once a run has counted anything. Its first key is the period.
        columns: The log's columns when the store was made, against which the job is read.
        key_types: Each key's type, by its name in `KEY_TYPES`.
        table_kinds: The kinds of table that each period has.
        metrics: The names of the job's metrics.
        metric_bins: The job's `bins`, where `definition` leaves that out because a store keeps as many by default.
        provisional_from: With `negative_after`, the first period whose unlabelled rows are too young to be negatives.
        incomplete: The periods whose log expired while they were provisional, so that later labels were lost.
        forgotten: The periods that were dropped by name. Files may still hold rows of them that the ledger lacks.
        unknown_keys: For each key that was added to the job, the periods with rows from before, in which it is null.
        periods: The stored periods, by name.
        packs: For each table and period, the file that has its rows. A pack is a file of one or more periods.
        cluster_tables: With `cluster`, the tables of sums by unit that the job uses, and the grouping of each.
        records: The files of the ledger, the latest run's verdicts and the history.
        label_copies: The copies of label files.
        label_sources: For each copy whose file is still there, that file's name, in case the ledger is lost.
        log_tables: The Delta and Iceberg tables of the log, by the names of their folders.
        label_tables: Likewise those of the labels.
        files: All the files that `packs`, `records` and `label_copies` name.
        published: The published files, by their names in the store. None marks one yet to be written or deleted.
        gates: The gates of the latest run's verdicts, by name.
        progress: How far the job's gates have come, as JSON.
        notified: What the job's messages have said, as JSON.
        previous: The generation before this one.
        kept: The generations that came just before the last few changes of counts.
        retired: The files that `previous` and `kept` need besides.
    """

    format: int = FORMAT
    generation: int = 0
    definition: Mapping[str, Any] = field(default_factory=dict)
    spec: CountSpec | None = None
    columns: Sequence[str] = ()
    key_types: Mapping[str, str] = field(default_factory=dict)
    table_kinds: Sequence[TableKind] = ()
    metrics: Sequence[str] = ()
    metric_bins: int | None = None
    provisional_from: str | None = None
    incomplete: Sequence[str] = ()
    forgotten: Sequence[str] = ()
    unknown_keys: Mapping[str, Sequence[str]] = field(default_factory=dict)
    periods: Mapping[str, PeriodEntry] = field(default_factory=dict)
    packs: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    cluster_tables: Mapping[str, ClusterGrouping] = field(default_factory=dict)
    records: Mapping[str, str] = field(default_factory=dict)
    label_copies: Sequence[str] = ()
    label_sources: Mapping[str, str] = field(default_factory=dict)
    log_tables: Mapping[str, TableRecord] = field(default_factory=dict)
    label_tables: Mapping[str, TableRecord] = field(default_factory=dict)
    files: Mapping[str, StoredFile] = field(default_factory=dict)
    published: Mapping[str, PublishedFile | None] = field(default_factory=dict)
    gates: Mapping[str, GateRecord] = field(default_factory=dict)
    progress: Mapping[str, Any] | None = None
    notified: Mapping[str, Any] | None = None
    previous: int = 0
    kept: Sequence[int] = ()
    retired: Mapping[str, RetiredFile] = field(default_factory=dict)

    @property
    def key_schema(self) -> dict[str, pl.DataType]:
        return build_key_schema(self.key_types)

    @property
    def dated_periods(self) -> list[str]:
        """The periods in order, without the one of rows that have no date."""
        return sorted(self.periods.keys() - {UNDATED})

    @property
    def contribution_kinds(self) -> Sequence[ContributionKind]:
        """The kinds of table that each contribution has. A period's tallies can be summed from them."""
        return (IDS,) if self.spec is not None and self.spec.unique else self.table_kinds

    def is_provisional(self, period: str) -> bool:
        return self.provisional_from is not None and period != UNDATED and period >= self.provisional_from

    @property
    def lacks_label_column(self) -> bool:
        """Whether the log has never had its label's column, which only a job that needs no label allows."""
        if self.spec is None or self.spec.late_labels is not None or self.spec.label != DEFAULT_SETTINGS.label:
            return False
        has_labelled_rows = any(entry.labelled_rows for entry in self.periods.values())
        return not has_labelled_rows and not KnownNames(self.columns).has_column(self.spec.label)

    def has_final_labels(self, period: str) -> bool:
        return not self.is_provisional(period) and period not in self.incomplete

    def waits_for_labels(self, period: str) -> bool:
        """Whether most of a period's rows do. Where they turn negative with age, that is until it is final."""
        if self.provisional_from is not None:
            return not self.has_final_labels(period)
        entry = self.periods[period]
        return entry.labelled_rows is not None and 2 * entry.labelled_rows < entry.rows

    def list_periods_lacking(self, keys: Iterable[str]) -> list[str]:
        """The periods in which null may stand for any value of one of these keys."""
        return sorted({period for key in keys for period in self.unknown_keys.get(key, ())})

    def name_contributions_table(self, period: str, kind: ContributionKind) -> str:
        """The table of a period's sums by contribution. With only one contribution, that is the table of its sums."""
        return name_shares_table(kind) if kind == IDS or self.periods[period].contributions > 1 else kind

    def group_by_pack(self, table: str, periods: Sequence[str] | None = None) -> dict[str, list[str]]:
        """The periods that a table has, or those among some, by the file that has their rows."""
        files = self.packs.get(table, {})
        groups = defaultdict(list)
        for period in sorted(files) if periods is None else periods:
            if period in files:
                groups[files[period]].append(period)
        return dict(groups)

    def list_needed_files(self) -> set[str]:
        packs = {name for files in self.packs.values() for name in files.values()}
        return {*packs, *self.records.values(), *self.label_copies}


def build_key_schema(key_types: Mapping[str, str]) -> dict[str, pl.DataType]:
    return {key: KEY_TYPES[type_name] for key, type_name in key_types.items()}


# All that follows is the format. Each JSON field is named in full, so that a rename in the code cannot change it.


def encode_manifest(manifest: Manifest) -> bytes:
    fields = {
        "format": FORMAT,
        "generation": manifest.generation,
        # No two runs write the same bytes, so one that finds its own under the name knows that it has committed.
        "token": os.urandom(8).hex(),
        "previous": manifest.previous,
        "kept": manifest.kept,
        "definition": manifest.definition,
        "recipe": None if manifest.spec is None else encode_spec(manifest.spec),
        "columns": manifest.columns,
        "key_types": manifest.key_types,
        "parts": manifest.table_kinds,
        "metrics": manifest.metrics,
        "metric_bins": manifest.metric_bins,
        "provisional_from": manifest.provisional_from,
        "incomplete": manifest.incomplete,
        "forgotten": manifest.forgotten,
        "unknown_keys": manifest.unknown_keys,
        "periods": {name: _encode_period(entry) for name, entry in sorted(manifest.periods.items())},
        "tables": {table: manifest.group_by_pack(table) for table in sorted(manifest.packs)},
        "records": manifest.records,
        "label_copies": manifest.label_copies,
        "label_sources": manifest.label_sources,
        "files": {
            name: {"checksum": file.checksum, "rows": file.rows, "periods": file.periods}
            for name, file in sorted(manifest.files.items())
        },
        "retired": {
            name: {"checksum": file.checksum, "generation": file.generation}
            for name, file in sorted(manifest.retired.items())
        },
        "published": {
            name: file and {"checksum": file.checksum, "version": file.version}
            for name, file in sorted(manifest.published.items())
        },
        "progress": manifest.progress,
        "notified": manifest.notified,
    }
    if manifest.cluster_tables:
        fields["clusters"] = {
            table: {"by": grouping.by, "where": grouping.where} for table, grouping in manifest.cluster_tables.items()
        }
    if manifest.gates:
        fields["gates"] = {name: encode_gate_record(record) for name, record in manifest.gates.items()}
    for role, tables in (("log_tables", manifest.log_tables), ("label_tables", manifest.label_tables)):
        if tables:
            fields[role] = {name: _encode_table(record) for name, record in sorted(tables.items())}
    return encode_checked_json(fields)


def decode_manifest(fields: Mapping[str, Any]) -> Manifest:
    """A missing field is damage. Unknown fields are ignored: later releases may add some."""
    return Manifest(
        **decode_shared_fields(fields),
        forgotten=tuple(fields["forgotten"]),
        unknown_keys={key: tuple(periods) for key, periods in fields["unknown_keys"].items()},
        packs={
            table: {period: name for name, periods in files.items() for period in periods}
            for table, files in fields["tables"].items()
        },
        cluster_tables={
            table: ClusterGrouping(tuple(f["by"]), f["where"]) for table, f in fields.get("clusters", {}).items()
        },
        records=fields["records"],
        label_sources=fields["label_sources"],
        log_tables={name: _decode_table(f) for name, f in fields.get("log_tables", {}).items()},
        label_tables={name: _decode_table(f) for name, f in fields.get("label_tables", {}).items()},
        files={name: StoredFile(f["checksum"], f["rows"], f["periods"]) for name, f in fields["files"].items()},
        published={name: f and PublishedFile(f["checksum"], f["version"]) for name, f in fields["published"].items()},
        gates={name: decode_gate_record(f) for name, f in fields.get("gates", {}).items()},
        progress=fields["progress"],
        notified=fields["notified"],
        previous=fields["previous"],
        kept=tuple(fields["kept"]),
        retired={name: RetiredFile(f["checksum"], f["generation"]) for name, f in fields["retired"].items()},
    )


def decode_shared_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes of `Manifest` that formats 1 and 2 write alike."""
    for name in fields["periods"]:
        parse_period(name)  # Names become paths, so they must be nothing but periods.
    return {
        "generation": fields["generation"],
        "definition": fields["definition"],
        "spec": None if fields["recipe"] is None else decode_spec(fields["recipe"], fields["definition"]),
        "columns": tuple(fields["columns"]),
        "key_types": fields["key_types"],
        "table_kinds": tuple(fields["parts"]),
        "metrics": tuple(fields["metrics"]),
        "metric_bins": fields.get("metric_bins"),
        "provisional_from": fields["provisional_from"],
        "incomplete": tuple(fields.get("incomplete", ())),
        "periods": {name: _decode_period(entry) for name, entry in fields["periods"].items()},
        "label_copies": tuple(fields["label_copies"]),
    }


def _encode_table(record: TableRecord) -> dict[str, Any]:
    return {
        "id": record.table_id,
        "version": record.version,
        "order": record.order,
        "deletes": "correction" if record.is_corrected else "retention",
        "columns": record.columns,
    }


def _decode_table(fields: Mapping[str, Any]) -> TableRecord:
    is_corrected = fields["deletes"] == "correction"
    return TableRecord(fields["id"], fields["version"], fields["order"], is_corrected, fields["columns"])


def _encode_period(entry: PeriodEntry) -> dict[str, Any]:
    fields = {
        "generation": entry.generation,
        "rows": entry.rows,
        "shares": entry.contributions,
        "labels": entry.labels,
        "predictions": entry.predictions,
    }
    optional = {"labelled": entry.labelled_rows, "digest": entry.digest}
    return fields | {name: value for name, value in optional.items() if value is not None}


def _decode_period(fields: Mapping[str, Any]) -> PeriodEntry:
    return PeriodEntry(
        generation=fields["generation"],
        rows=fields["rows"],
        contributions=fields["shares"],
        labels=tuple(fields["labels"]),
        predictions=tuple(fields["predictions"]),
        labelled_rows=fields.get("labelled"),
        digest=fields.get("digest"),
    )
