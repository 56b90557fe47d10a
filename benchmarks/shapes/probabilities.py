"""Sums over scores: log loss and Brier, the tally that a nightly run keeps, and the report."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.peers import pivot_counts, query, scan
from benchmarks.seeded_logs import HEADLINE, KEYS, RANKED
from benchmarks.shape import POLARS_AND_DUCKDB, Shape, Target, Way, call_fourfold, ours

BY = ", ".join(KEYS)
REPORT_KEYS = ("ts:day", *KEYS)
LABEL, PROBABILITY = pl.col("label"), pl.col("score").cast(pl.Float64)
# One logarithm a row, of the true class's probability.
LOSS = -pl.when(LABEL).then(PROBABILITY).otherwise(1 - PROBABILITY).clip(sys.float_info.epsilon).log()
LOSS_SQL = f"-ln(greatest(if(label, p, 1 - p), {sys.float_info.epsilon}))"
ROWS_SQL = "(SELECT *, score::DOUBLE AS p FROM log)"


def _polars_losses(log: Path) -> pl.DataFrame:
    error = PROBABILITY - LABEL
    return scan(log).group_by(KEYS).agg(log_loss=LOSS.mean(), brier=(error * error).mean()).sort(KEYS).collect()


def _duckdb_losses(log: Path) -> pl.DataFrame:
    means = f"avg({LOSS_SQL}) AS log_loss, avg((p - label::INT) * (p - label::INT)) AS brier"
    return query(log, f"SELECT {BY}, {means} FROM {ROWS_SQL} GROUP BY ALL ORDER BY ALL")


# The peers' tallies take one pass. Their score bins are twentieths of the log odds, which are about as many as ours
# and as fine near 0 and 1, and cheaper to find. The bin also says whether the score is at least 0.5.
def _polars_tally(log: Path) -> pl.DataFrame:
    score_bin = ((PROBABILITY / (1 - PROBABILITY)).log() * 20).floor().clip(-999, 999).cast(pl.Int16)
    groups = scan(log).group_by(*KEYS, actual=LABEL, bin=score_bin, band=(PROBABILITY * 20).ceil().cast(pl.Int8))
    squares = (PROBABILITY * PROBABILITY).sum()
    return groups.agg(n=pl.len(), total=PROBABILITY.sum(), squares=squares, loss=LOSS.sum()).collect()


def _duckdb_tally(log: Path) -> pl.DataFrame:
    return query(
        log,
        f"""
        SELECT {BY}, label AS actual, floor(20 * ln((p + 1e-300) / (1 - p + 1e-300)))::SMALLINT AS bin,
            ceil(p * 20)::TINYINT AS band, count(*) AS n, sum(p) AS total, sum(p * p) AS squares,
            sum({LOSS_SQL}) AS loss
        FROM {ROWS_SQL} GROUP BY ALL
        """,
    )


def _evaluate_peer_tally(tally: pl.DataFrame) -> pl.DataFrame:
    n, total, squares, loss, actual = map(pl.col, ("n", "total", "squares", "loss", "actual"))
    errors = squares + actual * (n - 2 * total)
    means = tally.group_by(KEYS).agg(log_loss=loss.sum() / n.sum(), brier=errors.sum() / n.sum())
    cells = pivot_counts(tally.lazy().with_columns(flagged=pl.col("bin") >= 0), KEYS)
    return cells.select(*KEYS, "tp", "fp", "tn", "fn").join(means, KEYS)


def _evaluate_our_tally(tally: Any) -> pl.DataFrame:
    table: pl.DataFrame = tally.evaluate(metrics="f1,log_loss,brier")
    return table


def _write_report(paths: tuple[Path, Path]) -> None:
    log, scratch = paths
    call_fourfold("report", log, scratch / "report.html", by=REPORT_KEYS)


def _measure_report(paths: tuple[Path, Path]) -> dict[str, str]:
    _, scratch = paths
    return {"page": f"{(scratch / 'report.html').stat().st_size / 1e6:.1f} MB"}


SHAPES = (
    Shape(
        "log-loss",
        "log loss and Brier in 600 slices",
        HEADLINE,
        (
            ours(by=KEYS, score="score", metrics="log_loss,brier"),
            Way("polars", _polars_losses),
            Way("duckdb", _duckdb_losses),
        ),
        (Target("speed", 3, POLARS_AND_DUCKDB),),
    ),
    Shape(
        "tally",
        "the nightly tally: score bins, and calibration sums in float64, in 600 slices",
        HEADLINE,
        (
            replace(ours(command="tally", by=KEYS, score="score"), to_table=_evaluate_our_tally),
            Way("polars", _polars_tally, to_table=_evaluate_peer_tally),
            Way("duckdb", _duckdb_tally, to_table=_evaluate_peer_tally),
        ),
        (Target("speed", 5, POLARS_AND_DUCKDB),),
    ),
    Shape(
        "report",
        "a report on 20M rows by day and three keys, against an exact AUC of the same slices",
        RANKED,
        (
            Way("fourfold", _write_report, setup=lambda log, scratch: (log, scratch), figures=_measure_report),
            replace(ours("exact-auc", by=REPORT_KEYS, metrics="roc_auc"), to_table=lambda table: None),
        ),
        (Target("time", 3, ("exact-auc",)),),
    ),
)
