"""What a replay of the gates says about each of them."""

import polars as pl

from fourfold.analysis.gates.judge import SMALLEST_DROP
from fourfold.analysis.gates.verdicts import IS_FAILING, name_periods


def summarize_backtest(verdicts: pl.DataFrame) -> pl.DataFrame:
    """A row for each gate and metric, with the columns that `Outcome.backtest` describes."""
    smallest_drop = pl.col(SMALLEST_DROP)
    by_slice = verdicts.group_by("gate", "metric", "segment").agg(smallest_drop.median())
    drops = by_slice.group_by("gate", "metric").agg(
        smallest_drop=smallest_drop.min(), smallest_drop_median=smallest_drop.median()
    )
    failed_periods = name_periods(verdicts).filter(IS_FAILING).unique().sort()
    summary = verdicts.group_by("gate", "metric", maintain_order=True).agg(
        periods=pl.col("period").n_unique().cast(pl.Int64),
        failed=failed_periods.len().cast(pl.Int64),
        undecided=(pl.col("verdict") == "undecided").mean(),
        period_sd=pl.col("period_sd").median(),
        failed_periods=failed_periods,
    )
    table = summary.join(drops, ["gate", "metric"], "left", maintain_order="left")
    return table.select(pl.exclude("failed_periods"), "failed_periods")
