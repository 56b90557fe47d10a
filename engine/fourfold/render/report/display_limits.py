"""How much a page shows, and which rows it keeps where there are more."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

import polars as pl

from fourfold.analysis.report.report_counts import Slice
from fourfold.analysis.report.slice_figures import is_slice
from fourfold.formulas.label_free import list_size_columns
from fourfold.formulas.metric import Metric
from fourfold.ir.to_polars import col
from fourfold.render.report.emphasis import choose_sizing_metric, get_best_case_column


@dataclass(frozen=True)
class DisplayLimits:
    """The most that a page shows of each thing."""

    table_rows: int = 1500
    periods: int = 400
    dots: int = 24
    heat_map_rows: int = 16
    heat_map_columns: int = 10
    changes: int = 32
    classes: int = 12
    checks: int = 50
    # Of all the slices over time. A count or a figure takes three to ten bytes.
    history_numbers: int = 600_000

    def halve(self) -> "DisplayLimits":
        return DisplayLimits(*(max(limit // 2, 2) for limit in astuple(self)))


def keep_largest_and_weakest(
    slices: pl.DataFrame, metrics: Sequence[Metric], limit: int, named: Sequence[Slice] = ()
) -> pl.DataFrame:
    """Keep the named slices, and rows in turn from the largest and from the weakest by each metric, in their order."""
    if slices.height <= limit:
        return slices
    with_direction = [metric for metric in metrics if metric.best]
    ranks = [_rank_by_size(metrics)]
    for metric in with_direction:
        best_case = pl.coalesce(get_best_case_column(metric), metric.name)
        rank = best_case.rank("ordinal", descending=metric.best == "low")
        # Stretched by the number of metrics, so that the largest slices keep about half of the rows.
        ranks.append((rank - 1) * len(with_direction) + 1)
    is_kept = pl.min_horizontal(ranks).rank("ordinal") <= limit
    return slices.filter(pl.any_horizontal(is_kept, *(is_slice(chosen, slices) for chosen in named)))


def _rank_by_size(metrics: Sequence[Metric]) -> pl.Expr:
    return pl.sum_horizontal(list_size_columns(choose_sizing_metric(metrics))).rank("ordinal", descending=True)


def find_largest_values(slices: pl.DataFrame, key: str, metrics: Sequence[Metric], limit: int) -> pl.Series:
    """The values of a key that have the most rows, in the table's order."""
    return slices.filter(_rank_by_size(metrics) <= limit)[key]


def keep_values(table: pl.DataFrame, key: str, values: Iterable[object]) -> pl.DataFrame:
    """The rows whose key has one of the values, which may include null."""
    wanted = pl.Series("wanted", list(values), dtype=table.schema[key])
    return table.filter(col(key).is_in(wanted.implode(), nulls_equal=True))


def divide_limit(limit: int, sizes: Sequence[int]) -> list[int]:
    """Divide a limit among lists of these sizes. Short ones are kept whole, and long ones split the rest equally."""
    limits = [0] * len(sizes)
    shortest_first = sorted(range(len(sizes)), key=lambda index: sizes[index])
    for done, index in enumerate(shortest_first):
        limits[index] = min(sizes[index], limit // (len(sizes) - done))
        limit -= limits[index]
    return limits
