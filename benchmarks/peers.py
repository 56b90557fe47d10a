"""The counting queries that a user would write by hand, and the floor under any way of counting."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from benchmarks.seeded_logs import KEYS, parts
from benchmarks.shape import Target, Way

METRICS_SQL = """(tp + tn) / (tp + fp + tn + fn) AS accuracy, tp / (tp + fp) AS precision,
    tp / (tp + fn) AS recall, 2 * tp / (2 * tp + fp + fn) AS f1"""
# The name of each way that the extra `peers` adds, and its package, if that is installed.
OTHER_ENGINES = {
    name: package for name, package in {"datafusion": "datafusion", "clickhouse": "chdb"}.items() if find_spec(package)
}


def scan(log: Path | pl.DataFrame) -> pl.LazyFrame:
    if isinstance(log, pl.DataFrame):
        return log.lazy()
    first = next(log.iterdir())
    if first.suffix in (".csv", ".jsonl"):
        return (pl.scan_csv if first.suffix == ".csv" else pl.scan_ndjson)(log / f"*{first.suffix}")
    rows = pl.scan_parquet(_pattern(log), hive_partitioning=first.is_dir())
    # Cast in the scan, text with few values comes out of the file's dictionary as codes: about a quarter faster.
    return rows.with_columns(pl.selectors.by_name(*KEYS, "text_label", require_all=False).cast(pl.Categorical))


def _pattern(log: Path) -> str:
    return str(log / ("*/*.parquet" if next(log.iterdir()).is_dir() else "*.parquet"))


def quote_pattern(log: Path) -> str:
    """The glob of the log's files, as an SQL string."""
    return "'" + _pattern(log).replace("'", "''") + "'"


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
        sql = sql.replace("FROM log", f"FROM read_parquet({quote_pattern(log)})")
    table: pl.DataFrame = _connection().sql(sql).pl()
    return table


def write_partitions(log: Path, sql: str, folder: Path, column: str) -> None:
    """Have DuckDB write the result of SQL that reads `FROM log`, as a Parquet file for each value of a column."""
    sql = sql.replace("FROM log", f"FROM read_parquet({quote_pattern(log)})")
    _connection().sql(sql).write_parquet(str(folder), partition_by=[column])


def query_datafusion(log: Path, sql: str) -> pl.DataFrame:
    import datafusion

    context = datafusion.SessionContext()
    context.register_parquet("log", str(log))
    return pl.DataFrame(context.sql(sql).to_arrow_table())


@cache
def _clickhouse_session() -> Any:
    import chdb.session

    return chdb.session.Session()


def query_clickhouse(log: Path, sql: str) -> pl.DataFrame:
    sql = sql.replace("FROM log", f"FROM file({quote_pattern(log)}, Parquet)")
    return pl.DataFrame(_clickhouse_session().query(sql, "ArrowTable"))


def _split_cells(label: pl.Expr, flag: pl.Expr) -> dict[str, pl.Expr]:
    return {"tp": label & flag, "fp": ~label & flag, "tn": ~label & ~flag, "fn": label & ~flag}


def _sum_cells(rows: pl.LazyFrame, keys: Sequence[str | pl.Expr], sums: dict[str, pl.Expr]) -> pl.DataFrame:
    """A sorted row for each slice, with the four cells and the default metrics."""
    counts = rows.group_by(keys).agg(**sums).sort(pl.nth(range(len(keys)))) if keys else rows.select(**sums)
    tp, fp, tn, fn = map(pl.col, ("tp", "fp", "tn", "fn"))
    return counts.with_columns(
        accuracy=(tp + tn) / (tp + fp + tn + fn),
        precision=tp / (tp + fp),
        recall=tp / (tp + fn),
        f1=2 * tp / (2 * tp + fp + fn),
    ).collect()


def pivot_counts(counts: pl.LazyFrame, keys: Sequence[str]) -> pl.DataFrame:
    """From a count `n` for each slice, `actual` and `flagged`, to a row for each slice."""
    cells = _split_cells(pl.col("actual").cast(pl.Boolean), pl.col("flagged").cast(pl.Boolean))
    return _sum_cells(counts, keys, {name: (cell * pl.col("n")).sum() for name, cell in cells.items()})


@dataclass(frozen=True, eq=False)
class PolarsCounts:
    """Calling it takes four conditional sums. Polars' default engine is its fastest for these queries."""

    keys: Sequence[str | pl.Expr] = KEYS
    label: pl.Expr = pl.col("label")  # noqa: RUF009 (expressions are immutable)
    flag: pl.Expr = pl.col("prediction")  # noqa: RUF009
    where: pl.Expr | None = None
    weight: str | None = None

    def __call__(self, log: Path | pl.DataFrame) -> pl.DataFrame:
        cells = _split_cells(self.label, self.flag)
        sums = {name: (cell * pl.col(self.weight) if self.weight else cell).sum() for name, cell in cells.items()}
        return _sum_cells(self._scan(log), self.keys, sums)

    def count_rows(self, log: Path | pl.DataFrame) -> pl.DataFrame:
        counts = self._scan(log).group_by(*self.keys, actual=self.label, flagged=self.flag).len("n")
        return pivot_counts(counts, [key if isinstance(key, str) else key.meta.output_name() for key in self.keys])

    def _scan(self, log: Path | pl.DataFrame) -> pl.LazyFrame:
        return scan(log) if self.where is None else scan(log).filter(self.where)


@dataclass(frozen=True)
class DuckDBCounts:
    """Calling it takes three conditional counts and the total, which is faster than a sum for each cell."""

    keys: Sequence[str] = KEYS
    label: str = "label"
    flag: str = "prediction"
    # It must leave out any row with no label or no flag.
    where: str = "true"
    group_by: str = "ALL"

    def __call__(self, log: Path | pl.DataFrame) -> pl.DataFrame:
        conditions = {"tp": f"({self.label}) AND ({self.flag})", "positives": self.label, "flags": self.flag}
        sums = [f"count_if({condition})::BIGINT AS {name}" for name, condition in conditions.items()]
        columns = ", ".join([*self.keys, *sums, "count(*) AS n"])
        cells = f"""SELECT * EXCLUDE (positives, flags, n), flags - tp AS fp, n - positives - fp AS tn,
            positives - tp AS fn FROM (SELECT {columns} FROM log WHERE {self.where} GROUP BY {self.group_by})"""
        return query(log, f"SELECT *, {METRICS_SQL} FROM ({cells}) ORDER BY ALL")

    def count_rows(self, log: Path | pl.DataFrame) -> pl.DataFrame:
        columns = ", ".join([*self.keys, f"{self.label} AS actual", f"{self.flag} AS flagged", "count(*) AS n"])
        counts = query(log, f"SELECT {columns} FROM log WHERE {self.where} GROUP BY ALL")
        return pivot_counts(counts.lazy(), counts.columns[:-3])


def peers(polars: PolarsCounts | None = None, duckdb: DuckDBCounts | None = None) -> tuple[Way, ...]:
    polars, duckdb = polars or PolarsCounts(), duckdb or DuckDBCounts()
    return (
        Way("polars", polars),
        Way("polars-count", polars.count_rows),
        Way("duckdb", duckdb),
        Way("duckdb-count", duckdb.count_rows),
    )


def other_engines(keys: Sequence[str]) -> tuple[Way, ...]:
    """`count(*)` by the keys, the label and the prediction, in those of DataFusion and ClickHouse that are here."""
    by = ", ".join(keys)
    sql = f"SELECT {by}, label AS actual, prediction AS flagged, count(*) AS n FROM log GROUP BY {by}, actual, flagged"
    ways = (
        Way("datafusion", lambda log: pivot_counts(query_datafusion(log, sql).lazy(), keys)),
        Way("clickhouse", lambda log: pivot_counts(query_clickhouse(log, sql).lazy(), keys)),
    )
    return tuple(way for way in ways if way.name in OTHER_ENGINES)


def target_against(ways: Sequence[Way], speed: float) -> tuple[Target, ...]:
    """A target against the fastest of some ways that need not be installed."""
    return (Target("speed", speed, tuple(way.name for way in ways)),) if ways else ()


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
