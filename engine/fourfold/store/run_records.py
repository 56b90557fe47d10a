"""What a store keeps of its runs beside the counts: the gates' verdicts, and a line of history for each run."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import polars as pl

from fourfold.phrases import summarize_error
from fourfold.store.manifest import DamagedStoreError
from fourfold.store.reader import READ_ERRORS
from fourfold.store.storage import Storage, open_storage

GATES_FOLDER = "gates"
VERDICTS_FILE = "verdicts.parquet"
HISTORY_FILE = "history.jsonl"
# In place of a period's name, for the verdicts of checks that had no period to judge.
NO_PERIOD_NAME = "none"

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


def read_verdicts(store: str | os.PathLike[str]) -> pl.DataFrame:
    """The verdicts of a store's latest run, with no rows if it had no gates."""
    storage = open_storage(store)
    try:
        content = storage.get(VERDICTS_FILE)
        return _stack_verdicts([] if content is None else [pl.read_parquet(content)])
    except READ_ERRORS as error:
        raise DamagedStoreError(storage, f"{VERDICTS_FILE}: {summarize_error(error)}") from error


def list_judged_periods(storage: Storage) -> list[str]:
    """The periods that have stored verdicts, in order. NO_PERIOD_NAME may be among them."""
    names = storage.list_names(GATES_FOLDER)
    return sorted(name.removesuffix(".parquet") for name in names if name.endswith(".parquet"))


def read_verdicts_by_period(storage: Storage, periods: Iterable[str] | None = None) -> pl.DataFrame:
    """The latest verdicts on each period that has been judged, or on some of them."""
    names = list_judged_periods(storage) if periods is None else periods
    contents = (storage.get(f"{GATES_FOLDER}/{period}.parquet") for period in names)
    # A run may have dropped a period since it was listed.
    return _stack_verdicts([pl.read_parquet(content) for content in contents if content is not None])


def _stack_verdicts(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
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


def read_history(storage: Storage) -> pl.DataFrame:
    """A row for each run, with `started` in UTC. A field that a line lacks is null."""
    content = storage.get(HISTORY_FILE)
    runs = pl.DataFrame(schema=_HISTORY_TYPES) if content is None else pl.read_ndjson(content, schema=_HISTORY_TYPES)
    started = pl.col("started").str.to_datetime("%Y-%m-%dT%H:%M:%S%:z", time_unit="us")
    return runs.with_columns(started.dt.replace_time_zone(None))
