"""The seeded logs that the shapes share. Each is a folder of files, sized from `--rows`."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

KEYS = ("model_version", "country", "device")
FIRST_DAY = np.datetime64("2026-11-01", "us")
DAY = 86_400_000_000


@dataclass(frozen=True)
class Shelf:
    """Where the logs are kept, and the size of the headline log, from which the others take theirs."""

    root: Path
    rows: int

    def fetch(self, log: "Log") -> Path:
        """The log's folder, written first if need be. It gets its name only once it is whole."""
        folder = self.root / str(self.rows) / log.name
        if not folder.exists():
            print(f"Writing {folder}", file=sys.stderr)
            partial = folder.with_name(f".{log.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            log.write(partial, self)
            partial.rename(folder)
        return folder


@dataclass(frozen=True)
class Log:
    name: str
    write: Callable[[Path, Shelf], None]


def parts(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.parquet"))


def _words(words: list[str], codes: np.ndarray, nulls: np.ndarray | None = None) -> Any:
    # Plain strings, so that each row group builds its own dictionary, as in a log that a service wrote.
    return pa.array(words).take(pa.array(codes, mask=nulls))


def draw_natural_columns(day: int, rows: int, log_rows: int) -> dict[str, Any]:
    """A day of predictions in time order: 5% positive, and 600 uneven slices once the log is large enough."""
    random = np.random.default_rng([0, day])
    countries = min(50, max(2, log_rows // 5_000))
    shares = 1 / np.sqrt(np.arange(1, countries + 1))
    label = random.random(rows) < 0.05
    score = (1 / (1 + np.exp(4 - 4.5 * label - 1.6 * random.standard_normal(rows)))).astype(np.float32)
    moments = FIRST_DAY + day * DAY + np.sort(random.integers(DAY, size=rows))
    return {
        "ts": pa.array(moments, pa.timestamp("us", "UTC")),
        "model_version": _words(["v1", "v2", "v3"], random.choice(3, rows, p=[0.5, 0.3, 0.2])),
        "country": _words(
            [f"C{i:02}" for i in range(countries)], random.choice(countries, rows, p=shares / shares.sum())
        ),
        "device": _words(["android", "ios", "desktop", "tablet"], random.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])),
        "label": label,
        "prediction": score >= 0.5,
        "score": score,
    }


def _clustered_columns(day: int, rows: int, log_rows: int) -> dict[str, Any]:
    """Ten rows a customer on average, on any days. A customer keeps to one country."""
    columns = draw_natural_columns(day, rows, log_rows)
    customer = np.random.default_rng([4, day]).integers(max(2, log_rows // 10), size=rows)
    return columns | {"customer": customer, "country": _words([f"C{i:02}" for i in range(50)], customer % 50)}


def _wide_columns(day: int, rows: int, log_rows: int) -> dict[str, Any]:
    columns = draw_natural_columns(day, rows, log_rows)
    random = np.random.default_rng([1, day])
    users = [f"user-{i:07}" for i in range(max(2, log_rows // 50))]
    classes = [f"class-{i:02}" for i in range(20)]
    actual = random.integers(20, size=rows)
    return columns | {
        "unordered_ts": pa.array(FIRST_DAY + random.integers(30 * DAY, size=rows), pa.timestamp("us", "UTC")),
        "merchant_id": random.integers(max(2, log_rows // 500), size=rows),
        "user": _words(users, random.integers(len(users), size=rows)),
        "amount": random.lognormal(3.5, 1, rows).round(2),
        "weight": random.uniform(0.5, 20, rows),
        "text_label": _words(["ok", "fraud"], columns["label"].astype(np.int8), random.random(rows) < 0.01),
        "gappy_score": pa.array(columns["score"], mask=random.random(rows) < 0.01),
        "actual_class": _words(classes, actual),
        "predicted_class": _words(classes, np.where(random.random(rows) < 0.8, actual, random.integers(20, size=rows))),
    }


def _ranked_columns(day: int, rows: int, log_rows: int) -> dict[str, Any]:
    """With an older model's score for the same rows, and an integer key that has 200 rows to a value."""
    columns = draw_natural_columns(day, rows, log_rows)
    random = np.random.default_rng([2, day])
    odds = columns["score"] / (1 - columns["score"].astype(np.float64) + 1e-9) * random.lognormal(0, 0.8, rows)
    return columns | {
        "old_score": (odds / (1 + odds)).astype(np.float32),
        "merchant_id": random.integers(max(2, log_rows // 200), size=rows),
    }


def _balanced_columns(day: int, rows: int, log_rows: int) -> dict[str, Any]:
    """Half the rows are positive, and hardly any two scores are equal."""
    random = np.random.default_rng([3, day])
    label = random.random(rows) < 0.5
    score = 1 / (1 + np.exp(1 - 2 * label - 1.6 * random.standard_normal(rows)))
    return draw_natural_columns(day, rows, log_rows) | {"label": label, "prediction": score >= 0.5, "score": score}


def write_days(
    folder: Path, rows: int, days: int = 10, columns: Callable[[int, int, int], dict[str, Any]] = draw_natural_columns
) -> None:
    """A file a day, with PyArrow's defaults: snappy, and row groups of about a million rows."""
    for day in range(days):
        table = pa.table(columns(day, rows * (day + 1) // days - rows * day // days, rows))
        pq.write_table(table, folder / f"part-{day:05}.parquet")


def _write_tenfold(folder: Path, shelf: Shelf) -> None:
    # Copies, because links to one file would share its pages in the cache.
    for part in parts(shelf.fetch(HEADLINE)):
        for copy in range(10):
            shutil.copyfile(part, folder / f"copy-{copy}-{part.name}")


def _write_one_file(folder: Path, shelf: Shelf) -> None:
    sources = parts(shelf.fetch(HEADLINE))
    with pq.ParquetWriter(folder / "log.parquet", pq.read_schema(sources[0])) as writer:
        for part in sources:
            writer.write_table(pq.read_table(part))


def _write_integer_labels(folder: Path, shelf: Shelf) -> None:
    for part in parts(shelf.fetch(HEADLINE)):
        table = pq.read_table(part)
        fields = [field.with_type(pa.int64()) if field.type == pa.bool_() else field for field in table.schema]
        pq.write_table(table.cast(pa.schema(fields)), folder / part.name)


def _write_small_row_groups(folder: Path, shelf: Shelf) -> None:
    for part in parts(shelf.fetch(HEADLINE)):
        pq.write_table(pq.read_table(part), folder / part.name, row_group_size=max(500, shelf.rows // 5_000))


def _write_partitioned(folder: Path, shelf: Shelf) -> None:
    for day, part in enumerate(parts(shelf.fetch(HEADLINE))):
        partition = folder / f"day={FIRST_DAY.astype('datetime64[D]') + day}"
        partition.mkdir()
        shutil.copyfile(part, partition / part.name)


def _write_late_labels(folder: Path, shelf: Shelf) -> None:
    """Predictions with scattered integer ids, and in no order the labels of 3% of them."""
    random, labels, first_row = np.random.default_rng(4), [], 0
    for name in ("predictions", "labels"):
        (folder / name).mkdir()
    for part in parts(shelf.fetch(RANKED)):
        table = pq.read_table(part, columns=["ts", *KEYS, "label", "prediction", "score"])
        # An odd multiplier gives each row an id of its own.
        table = table.append_column("id", pa.array(np.arange(first_row, first_row + len(table)) * 2654435761 % 2**40))
        first_row += len(table)
        pq.write_table(table.drop_columns("label"), folder / "predictions" / part.name)
        labels.append(table.select(["id", "label"]).take(random.choice(len(table), len(table) * 3 // 100, False)))
    pq.write_table(pa.concat_tables(labels), folder / "labels" / "labels.parquet")


def _write_class_scores(folder: Path, shelf: Shelf) -> None:
    """A float64 probability for each class, in a column of its name."""
    random = np.random.default_rng(5)
    rows, classes = max(200, shelf.rows // 1_000), min(1_000, max(10, shelf.rows // 50_000))
    names, actual = [f"class_{number:04}" for number in range(classes)], random.integers(classes, size=rows)
    scores = random.standard_normal((classes, rows))
    scores[actual, np.arange(rows)] += 3
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=0)
    columns = {"label": _words(names, actual), **dict(zip(names, scores, strict=True))}
    pq.write_table(pa.table(columns), folder / "log.parquet")


def _write_with_polars(folder: Path, shelf: Shelf) -> None:
    for part in parts(shelf.fetch(HEADLINE)):
        pl.read_parquet(part).write_parquet(folder / part.name, compression="zstd")


def _write_with_duckdb(folder: Path, shelf: Shelf) -> None:
    import duckdb

    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        for part in parts(shelf.fetch(HEADLINE)):
            connection.read_parquet(str(part)).write_parquet(str(folder / part.name), compression="zstd")


def _write_as_text(folder: Path, shelf: Shelf, suffix: str) -> None:
    """A fifth of the headline log, with all its columns, in one file."""
    rows = pl.scan_parquet(parts(shelf.fetch(HEADLINE))[:2])
    (rows.sink_csv if suffix == "csv" else rows.sink_ndjson)(folder / f"log.{suffix}")


HEADLINE = Log("headline", lambda folder, shelf: write_days(folder, shelf.rows))
WIDE = Log("wide", lambda folder, shelf: write_days(folder, shelf.rows, columns=_wide_columns))
CLUSTERED = Log("clustered", lambda folder, shelf: write_days(folder, shelf.rows, columns=_clustered_columns))
SMALLER = Log("smaller", lambda folder, shelf: write_days(folder, max(1_000, shelf.rows // 50)))
THOUSAND_ROWS = Log("thousand-rows", lambda folder, shelf: write_days(folder, 1_000, days=1))
SMALL_FILES = Log("small-files", lambda folder, shelf: write_days(folder, shelf.rows // 5, max(4, shelf.rows // 5_000)))
RANKED = Log("ranked", lambda folder, shelf: write_days(folder, shelf.rows * 2 // 5, columns=_ranked_columns))
BALANCED = Log("balanced", lambda folder, shelf: write_days(folder, shelf.rows * 2 // 5, columns=_balanced_columns))
INTEGER_LABELS = Log("integer-labels", _write_integer_labels)
SMALL_ROW_GROUPS = Log("small-row-groups", _write_small_row_groups)
PARTITIONED = Log("partitioned", _write_partitioned)
LATE_LABELS = Log("late-labels", _write_late_labels)
CLASS_SCORES = Log("class-scores", _write_class_scores)
TENFOLD = Log("tenfold", _write_tenfold)
ONE_FILE = Log("one-file", _write_one_file)
ZSTD_POLARS = Log("zstd-polars", _write_with_polars)
ZSTD_DUCKDB = Log("zstd-duckdb", _write_with_duckdb)
CSV = Log("csv", lambda folder, shelf: _write_as_text(folder, shelf, "csv"))
JSON_LINES = Log("json-lines", lambda folder, shelf: _write_as_text(folder, shelf, "jsonl"))
