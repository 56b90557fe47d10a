"""What `estimate` shows in the terminal."""

import polars as pl

from fourfold.analysis.estimate.estimate import Estimate
from fourfold.front_end import format_flag
from fourfold.phrases import pluralize
from fourfold.render.estimate_wording import describe_estimate
from fourfold.render.terminal.screen import append_paragraphs
from fourfold.render.terminal.table_layout import format_table

_LITTLE_TO_ESTIMATE = 0.05
_BACKTEST_LEGEND = (
    'error is the mean absolute error, and unchanged_error that of "nothing changed". covered is the share of periods '
    "whose interval held the figure, before it was widened by extra_sd."
)


def format_estimate(estimate: Estimate) -> str:
    table = estimate.table
    sentences = [_BACKTEST_LEGEND] if estimate.is_backtest else []
    if not estimate.is_backtest and table["estimated"].sum():
        table = _hide_labelled_slices(table)
        sentences.append("These are estimates, each with the interval of the figure that labels will show.")
        if table["n"].sum():
            sentences[-1] += " The n rows that have a label count as they are."
        if hidden := estimate.table.height - table.height:
            slices = pluralize(hidden, "slice")
            sentences.append(f"Not shown: {slices} with little to estimate. {format_flag('format')} csv gives all.")
    return append_paragraphs(format_table(table, estimate.keys), [*sentences, *describe_estimate(estimate)])


def _hide_labelled_slices(table: pl.DataFrame) -> pl.DataFrame:
    """Beside slices that mostly wait, a long history of labelled periods would push the estimates off the screen."""
    waiting_share = pl.col("estimated") / (pl.col("n") + pl.col("estimated"))
    return table.filter((waiting_share >= _LITTLE_TO_ESTIMATE) | (waiting_share.max() <= 0.5))
