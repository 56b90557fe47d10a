"""The counting queries that a user would write by hand, and the floor under any way of counting."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from benchmarks.seeded_logs import KEYS, parts
from benchmarks.shape import Way

METRICS_SQL = """(tp + tn) / (tp + fp + tn + fn) AS accuracy, tp / (tp + fp) AS precision,
    tp / (tp + fn) AS recall, 2 * tp / (2 * tp + fp + fn) AS f1"""


def scan(log: Path | pl.DataFrame) -> pl.LazyFrame:
    if isinstance(log, pl.DataFrame):
        return log.lazy()
    suffix = next(log.iterdir()).suffix
    return {".csv": pl.scan_csv, ".jsonl": pl.scan_ndjson}.get(suffix, pl.scan_parquet)(log / f"*{suffix}")


@cache
def _connection() -> Any:
    """One for the process, so that the peer's time leaves out connecting."""
    import duckdb

    return duckdb.connect().execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")


def query(log: Path | pl.DataFrame, sql: str) -> pl.DataFrame:
    """Run DuckDB's SQL, which reads `FROM log`."""
    if isinstance(log, pl.DataFrame):
        _connection().register("log", log)
    else:
        pattern = str(log / "*.parquet").replace("'", "''")
        sql = sql.replace("FROM log", f"FROM read_parquet('{pattern}')")
    table: pl.DataFrame = _connection().sql(sql).pl()
    return table


@dataclass(frozen=True, eq=False)
class PolarsCounts:
    """Four conditional sums, on Polars' default engine."""

    keys: Sequence[str | pl.Expr] = KEYS
    label: pl.Expr = pl.col("label")  # noqa: RUF009 (expressions are immutable)
    flag: pl.Expr = pl.col("prediction")  # noqa: RUF009
    where: pl.Expr | None = None
    weight: str | None = None

    def __call__(self, log: Path | pl.DataFrame) -> pl.DataFrame:
        rows = scan(log) if self.where is None else scan(log).filter(self.where)
        label, flag = self.label, self.flag
        cells = {"tp": label & flag, "fp": ~label & flag, "tn": ~label & ~flag, "fn": label & ~flag}
        sums = {name: (cell * pl.col(self.weight) if self.weight else cell).sum() for name, cell in cells.items()}
        if self.keys:
            counts = rows.group_by(self.keys).agg(**sums).sort(pl.nth(range(len(self.keys))))
        else:
            counts = rows.select(**sums)
        tp, fp, tn, fn = map(pl.col, cells)
        return counts.with_columns(
            accuracy=(tp + tn) / (tp + fp + tn + fn),
            precision=tp / (tp + fp),
            recall=tp / (tp + fn),
            f1=2 * tp / (2 * tp + fp + fn),
        ).collect()


@dataclass(frozen=True)
class DuckDBCounts:
    """Four conditional sums."""

    keys: Sequence[str] = KEYS
    label: str = "label"
    flag: str = "prediction"
    where: str = "true"
    group_by: str = "ALL"

    def __call__(self, log: Path | pl.DataFrame) -> pl.DataFrame:
        label, flag = f"({self.label})", f"({self.flag})"
        cells = {
            "tp": f"{label} AND {flag}",
            "fp": f"NOT {label} AND {flag}",
            "tn": f"NOT {label} AND NOT {flag}",
            "fn": f"{label} AND NOT {flag}",
        }
        sums = [f"sum(CASE WHEN {cell} THEN 1 ELSE 0 END)::BIGINT AS {name}" for name, cell in cells.items()]
        counts = f"SELECT {', '.join([*self.keys, *sums])} FROM log WHERE {self.where} GROUP BY {self.group_by}"
        return query(log, f"SELECT *, {METRICS_SQL} FROM ({counts}) ORDER BY ALL")


def peers(polars: PolarsCounts | None = None, duckdb: DuckDBCounts | None = None) -> tuple[Way, Way]:
    return Way("polars", polars or PolarsCounts()), Way("duckdb", duckdb or DuckDBCounts())


def scikit_learn_counts(log: Path) -> pl.DataFrame:
    import pandas as pd
    from sklearn import metrics  # type: ignore[import-untyped]

    def evaluate(rows: Any) -> Any:
        pair = rows["label"], rows["prediction"]
        tn, fp, fn, tp = metrics.confusion_matrix(*pair, labels=[False, True]).ravel()
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            *pair, average="binary", zero_division=float("nan")
        )
        accuracy = metrics.accuracy_score(*pair)
        return pd.Series(
            {
                "tp": tp,
                "fp": fp,
                "tn": tn,
                "fn": fn,
                "accuracy": accuracy,
                "precision": precision,
                "recall": recall,
                "f1": f1,
            }
        )

    frame = pd.read_parquet(log, columns=[*KEYS, "label", "prediction"])
    return pl.DataFrame(frame.groupby(list(KEYS)).apply(evaluate).reset_index())


def decode_only(log: Path) -> None:
    """Decode the five columns, keys as dictionary codes, a thread per core over row groups, and count nothing."""

    def decode(path: Path, metadata: Any, group: int) -> None:
        with pq.ParquetFile(path, metadata=metadata, read_dictionary=KEYS) as file:
            file.read_row_group(group, columns=[*KEYS, "label", "prediction"], use_threads=False)

    footers = {path: pq.read_metadata(path) for path in parts(log)}
    groups = [(path, footer, group) for path, footer in footers.items() for group in range(footer.num_row_groups)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda group: decode(*group), groups))
