"""What a store keeps of its runs beside the counts: the gates' verdicts, and a line of history for each run."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import polars as pl

from fourfold.store.damage import DECODE_ERRORS, READ_ERRORS, DamagedStoreError, detect_damage
from fourfold.store.layout import (
    GATES_FOLDER,
    GATES_TABLE,
    HISTORY,
    HISTORY_FILE,
    VERDICTS,
    VERDICTS_FILE,
    name_period_file,
    parse_period_file,
)
from fourfold.store.reader import Snapshot

NOT_THE_HISTORY = "it differs from the history that the runs recorded"

# `rows` is the slice's size, and `possible_drop` the largest worsening that its interval does not rule out.
# `period_sd` is how much the true metric wanders between the baseline's periods.
VERDICT_TYPES: dict[str, pl.DataType] = {
    "gate": pl.String(),
    "period": pl.Date(),
    "segment": pl.String(),
    "metric": pl.String(),
    "value": pl.Float64(),
    "reference": pl.Float64(),
    "verdict": pl.String(),
    "reason": pl.String(),
    "rows": pl.Int64(),
    "possible_drop": pl.Float64(),
    "p_value": pl.Float64(),
    "period_sd": pl.Float64(),
    "severity": pl.String(),
    "strict": pl.Boolean(),
}

_HISTORY_TYPES: dict[str, pl.DataType] = {
    "started": pl.String(),
    "version": pl.String(),
    "seconds": pl.Float64(),
    "status": pl.String(),
    "files_read": pl.Int64(),
    "files_unchanged": pl.Int64(),
    "label_files_read": pl.Int64(),
    "rows_read": pl.Int64(),
    "periods_changed": pl.Int64(),
    "checks_failed": pl.Int64(),
    "error": pl.String(),
    "warnings": pl.List(pl.String),
}


def read_latest_verdicts(snapshot: Snapshot) -> pl.DataFrame:
    """The verdicts of a store's latest run, with no rows if it had no gates."""
    if snapshot.manifest.format == 1:
        return stack_verdicts(_read_published(snapshot, [VERDICTS_FILE]))
    verdicts = snapshot.read_record(VERDICTS, pl.read_parquet)
    return stack_verdicts([] if verdicts is None else [verdicts])


def list_judged_periods(snapshot: Snapshot) -> list[str]:
    """The periods that have stored verdicts, in order. NO_PERIOD_NAME may be among them."""
    if snapshot.manifest.format == 1:
        return sorted(filter(None, map(parse_period_file, snapshot.storage.list_files(GATES_FOLDER))))
    return sorted(snapshot.manifest.packs.get(GATES_TABLE, ()))


def read_verdicts_by_period(snapshot: Snapshot, periods: Sequence[str] | None = None) -> pl.DataFrame:
    """The latest verdicts on each period that has been judged, or on some of them."""
    if periods is None:
        periods = list_judged_periods(snapshot)
    if snapshot.manifest.format == 1:
        tables = _read_published(snapshot, [name_period_file(GATES_FOLDER, period) for period in periods])
    else:
        tables = snapshot.read_periods(GATES_TABLE, periods)
    return stack_verdicts(tables).sort("period", nulls_last=True, maintain_order=True)


def _read_published(snapshot: Snapshot, names: Sequence[str]) -> list[pl.DataFrame]:
    """Format 1 has its verdicts only in the published files."""
    tables = []
    for name, content in zip(names, snapshot.storage.get_many(names), strict=True):
        if content is not None:
            with detect_damage(snapshot.storage.location, name):
                tables.append(pl.read_parquet(content))
    return tables


def stack_verdicts(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Stack stored verdicts. A column that they lack is null, but every gate's severity was once "fail"."""
    verdicts = pl.concat([pl.DataFrame(schema=VERDICT_TYPES), *tables], how="diagonal_relaxed")
    return verdicts.with_columns(pl.col("severity").fill_null("fail"))


@dataclass(frozen=True)
class HistoryEntry:
    """One run. Its status is "failed" if a gate failed, and "error" if it stopped with the message in `error`."""

    started: datetime
    version: str
    seconds: float
    status: Literal["done", "failed", "error"]
    files_read: int = 0
    files_unchanged: int = 0
    label_files_read: int = 0
    rows_read: int = 0
    periods_changed: int = 0
    checks_failed: int = 0
    error: str | None = None
    warnings: Sequence[str] = ()


def encode_history_entry(entry: HistoryEntry) -> bytes:
    """A line of the history file. Each field is named in full, so that a rename in the code cannot change it."""
    fields = {
        "started": entry.started.isoformat(timespec="seconds"),
        "version": entry.version,
        "seconds": round(entry.seconds, 3),
        "status": entry.status,
        "files_read": entry.files_read,
        "files_unchanged": entry.files_unchanged,
        "label_files_read": entry.label_files_read,
        "rows_read": entry.rows_read,
        "periods_changed": entry.periods_changed,
        "checks_failed": entry.checks_failed,
        "error": None if entry.error is None else _escape_surrogates(entry.error),
        "warnings": [_escape_surrogates(warning) for warning in entry.warnings],
    }
    return json.dumps(fields).encode() + b"\n"


def _escape_surrogates(text: str) -> str:
    """A file's name that is not UTF-8 holds lone surrogates, which JSON readers refuse."""
    return text.encode(errors="backslashreplace").decode()


def read_history(snapshot: Snapshot) -> pl.DataFrame:
    """A row for each run, with `started` in UTC. A field that a line lacks is null."""
    published = snapshot.storage.get(HISTORY_FILE) or b""
    lines = published if snapshot.manifest.format == 1 else read_history_lines(snapshot)
    if not is_copy_of_history(published, lines):
        raise DamagedStoreError(snapshot.storage.location, HISTORY_FILE, NOT_THE_HISTORY)
    with detect_damage(snapshot.storage.location, HISTORY_FILE):
        return decode_history(lines)


def read_history_lines(snapshot: Snapshot) -> bytes:
    return snapshot.read_record(HISTORY, bytes) or b""


def is_copy_of_history(published: bytes, lines: bytes) -> bool:
    """The published history is written after the commit, so it may lack the last lines, or have a later run's."""
    return published.startswith(lines) or (lines.startswith(published) and published[-1:] in (b"", b"\n"))


def decode_history(lines: bytes) -> pl.DataFrame:
    runs = pl.DataFrame([_decode_line(line) for line in lines.splitlines() if line.strip()], _HISTORY_TYPES)
    started = pl.col("started").str.to_datetime("%Y-%m-%dT%H:%M:%S%:z", time_unit="us")
    return runs.with_columns(started.dt.replace_time_zone(None))


def _decode_line(line: bytes) -> dict[str, Any]:
    fields = json.loads(line)
    datetime.fromisoformat(fields["started"])
    return {name: fields.get(name) for name in _HISTORY_TYPES}


def keep_readable_lines(history: bytes) -> bytes:
    """What can be saved of a damaged history."""
    readable = []
    for line in history.splitlines():
        with suppress(*READ_ERRORS, *DECODE_ERRORS):
            if decode_history(line).height:
                readable.append(line + b"\n")
    return b"".join(readable)
