"""The manifest: the one file that says which of a store's files are current. Replacing it commits a run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fourfold.binding.periods import UNDATED, parse_period
from fourfold.counts.spec import CountSpec, TableKind
from fourfold.errors import FourfoldError
from fourfold.front_end import format_command
from fourfold.inputs.files import STORE_MARKER
from fourfold.phrases import summarize_error
from fourfold.store.definition import decode_spec, encode_spec
from fourfold.store.storage import Storage

FORMAT = 1

MANIFEST = STORE_MARKER
COUNTS_FOLDER = "counts"
TALLIES_FOLDER = "tallies"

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


class DamagedStoreError(FourfoldError):
    """One of a store's files is missing or cannot be read."""

    def __init__(self, storage: Storage, detail: str) -> None:
        super().__init__(
            f"The store {storage.location} cannot be read ({detail}). Restore it from a backup, or count the log into "
            "a new store.",
            file=storage.location,
        )


@dataclass(frozen=True)
class PeriodEntry:
    """What the manifest knows of one period.

    Attributes:
        generation: The generation that wrote its tallies.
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


@dataclass(frozen=True)
class Manifest:
    """One generation of a store. With its defaults, this is a store that no run has committed to.

    Attributes:
        generation: Rises by one with each run that changes anything.
        definition: The job's keys that bear on the counts, as `encode_definition` writes them.
        spec: What is counted. Its first key is the period.
        columns: The log's columns when the store was made, against which the job is read.
        key_types: Each key's type, by its name in `KEY_TYPES`.
        table_kinds: The kinds of table that each period has.
        metrics: The names of the job's metrics.
        metric_bins: The job's `bins`, where `definition` leaves that out because a store keeps as many by default.
        provisional_from: With `negative_after`, the first period whose unlabelled rows are too young to be negatives.
        incomplete: The periods whose log expired while they were provisional, so that later labels were lost.
        periods: The stored periods, by name.
        label_copies: The copies of label files, by their names in the folder of tallies.
    """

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
    periods: Mapping[str, PeriodEntry] = field(default_factory=dict)
    label_copies: Sequence[str] = ()

    @property
    def key_schema(self) -> dict[str, pl.DataType]:
        return build_key_schema(self.key_types)

    @property
    def dated_periods(self) -> list[str]:
        """The periods in order, without the one of rows that have no date."""
        return sorted(self.periods.keys() - {UNDATED})

    def is_provisional(self, period: str) -> bool:
        return self.provisional_from is not None and period != UNDATED and period >= self.provisional_from

    def has_final_labels(self, period: str) -> bool:
        return not self.is_provisional(period) and period not in self.incomplete

    def name_tally_file(self, period: str, kind: TableKind) -> str:
        """The file of a period's sums."""
        return f"{period}.{self.periods[period].generation}.{kind}.parquet"

    def name_contributions_file(self, period: str, kind: TableKind) -> str:
        """The file of a period's sums by contribution. With only one contribution, that is its tally file."""
        entry = self.periods[period]
        if entry.contributions > 1:
            return f"{period}.{entry.generation}.{kind}.shares.parquet"
        return self.name_tally_file(period, kind)

    def name_ledger_file(self, table: str) -> str:
        return f"ledger.{self.generation}.{table}.parquet"

    def list_current_files(self) -> set[str]:
        """Everything in the folder of tallies that this generation needs."""
        names = {self.name_ledger_file("files"), self.name_ledger_file("shares"), *self.label_copies}
        for period in self.periods:
            for kind in self.table_kinds:
                names.add(self.name_tally_file(period, kind))
                names.add(self.name_contributions_file(period, kind))
        return names


def build_key_schema(key_types: Mapping[str, str]) -> dict[str, pl.DataType]:
    return {key: KEY_TYPES[type_name] for key, type_name in key_types.items()}


def read_manifest(storage: Storage) -> Manifest:
    """A store's current manifest. A newer format is refused."""
    try:
        content = storage.get(MANIFEST)
        if content is None:
            message = f"{storage.location} is no store: it has no {MANIFEST}. {format_command('run')} makes one."
            raise FourfoldError(message, file=storage.location)
        fields = json.loads(content)
        if fields["format"] > FORMAT:
            raise FourfoldError(
                f"The store {storage.location} has format {fields['format']}, and this Fourfold reads formats up to "
                f"{FORMAT}. Upgrade Fourfold. The store was not touched.",
                file=storage.location,
                value=fields["format"],
            )
        return _decode_manifest(fields)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedStoreError(storage, f"{MANIFEST}: {summarize_error(error)}") from error


# All that follows is the format. Each JSON field is named in full, so that a rename in the code cannot change it.


def encode_manifest(manifest: Manifest) -> bytes:
    """The manifest's JSON, with a line for each field."""
    fields = {
        "format": FORMAT,
        "generation": manifest.generation,
        "definition": manifest.definition,
        "recipe": None if manifest.spec is None else encode_spec(manifest.spec),
        "columns": manifest.columns,
        "key_types": manifest.key_types,
        "parts": manifest.table_kinds,
        "metrics": manifest.metrics,
        "provisional_from": manifest.provisional_from,
        "periods": {name: _encode_period(entry) for name, entry in sorted(manifest.periods.items())},
        "label_copies": manifest.label_copies,
    }
    if manifest.metric_bins is not None:
        fields["metric_bins"] = manifest.metric_bins
    if manifest.incomplete:
        fields["incomplete"] = manifest.incomplete
    lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in fields.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def _decode_manifest(fields: Mapping[str, Any]) -> Manifest:
    """A missing field is damage, unless it is optional. Unknown fields are ignored: later releases may add some."""
    for name in fields["periods"]:
        parse_period(name)  # Names become paths, so they must be nothing but periods.
    return Manifest(
        generation=fields["generation"],
        definition=fields["definition"],
        spec=None if fields["recipe"] is None else decode_spec(fields["recipe"], fields["definition"]),
        columns=tuple(fields["columns"]),
        key_types=fields["key_types"],
        table_kinds=tuple(fields["parts"]),
        metrics=tuple(fields["metrics"]),
        metric_bins=fields.get("metric_bins"),
        provisional_from=fields["provisional_from"],
        incomplete=tuple(fields.get("incomplete", ())),
        periods={name: _decode_period(entry) for name, entry in fields["periods"].items()},
        label_copies=tuple(fields["label_copies"]),
    )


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
