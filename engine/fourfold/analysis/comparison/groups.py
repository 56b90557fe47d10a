"""The groups of a disparity: the values of the `on` keys, within each slice.

A table of group estimates is a table of estimates with SLICE_ID and GROUP_NAME. It is in the order of the slices, then
of the metrics, and then of the groups.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from fourfold.analysis.clusters.sums import list_cell_sets, sum_rest_of_log
from fourfold.analysis.comparison.arms import Arm, list_key_values, parse_arm_option, resolve_arm
from fourfold.analysis.comparison.estimates import METRIC, build_metric_enum, compute_estimates, list_class_columns
from fourfold.analysis.load_counts import SlicedCounts
from fourfold.analysis.slice_names import format_slice
from fourfold.binding.keys import Groupings, key_sort_order
from fourfold.counts.tally import SUM_COLUMNS, Counts, TableId, sum_duplicate_rows
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import GROUPING, LABEL, PREDICTED, ROWS
from fourfold.formulas.metric import MetricSpec
from fourfold.front_end import format_option
from fourfold.ir.to_polars import col, cols, join_nulls_equal, to_polars_expr
from fourfold.options.checks import list_of, parse_text, split_list
from fourfold.options.keys import KeySpec, KeyText
from fourfold.options.table import ArmValue
from fourfold.phrases import format_values, pluralize

# A number for each slice, or for each slice and class.
SLICE_ID = "ff_slice_id"
# The group as text, such as `race=Asian, sex=Female`.
GROUP_NAME = "ff_group_name"


@dataclass(frozen=True)
class GroupSpec:
    """The keys whose values are the groups, and the reference group's value of each. With none, it is the rest."""

    on: tuple[KeyText, ...]
    baseline: tuple[str, ...] = ()

    @classmethod
    def parse(cls, on: object, baseline: ArmValue) -> "GroupSpec":
        texts = () if on is None else list_of(parse_text)("on", on)
        if not any(map(split_list, texts)):
            raise FourfoldError(f"Name the key of the groups, as in {format_option('on', 'sex')}.", option="on")
        values = () if baseline is None else list_of(parse_arm_option)("baseline", baseline)
        return cls(tuple(KeyText(text, "on", is_list=True) for text in texts), values)


def check_can_compare_groups(metric_spec: MetricSpec) -> None:
    """Refuse a flag rate that is averaged over classes, which would read about the same in every group."""
    for metric in metric_spec.filter_family("prediction"):
        if metric.reads_flags and metric_spec.is_averaged:
            raise FourfoldError(
                f"The classes' values of {metric.name} add up to 1 in every group, so their average shows no "
                f"disparity. Compare each class's, with {format_option('average', 'none')}.",
                option="metrics",
                value=metric.name,
            )


def list_group_keys(tally: Counts) -> tuple[KeySpec, ...]:
    """Those of a tally's keys that were given as `on`."""
    return tuple(key for key in tally.spec.keys if key.option == "on")


def resolve_baseline(texts: Sequence[str], tally: Counts) -> list[Arm]:
    """Find the baseline's value of each of the groups' keys. One that does not occur has no values."""
    keys = list_group_keys(tally)
    if len(texts) == 1 and len(keys) > 1:
        texts = split_list(texts[0])
    if len(texts) != len(keys):
        raise FourfoldError(
            f"{format_option('baseline')} names one group, by a value for each of "
            f"{format_values(key.name for key in keys)}, and it has {pluralize(len(texts), 'value')}.",
            option="baseline",
        )
    arms = []
    for text, key in zip(texts, keys, strict=True):
        arms.append(resolve_arm(text, list_key_values(tally, key), key, "baseline"))
        if len(arms[-1].values) > 1:
            raise FourfoldError(
                f"{format_option('baseline', text)} covers several values of {key.name!r}, and must be one group. "
                f"Pool them in the key, as in {format_option('on', 'age:25/45')}.",
                option="baseline",
                value=text,
            )
    return arms


@dataclass(frozen=True, eq=False)
class GroupCounts:
    """The counts of each group in each slice.

    Attributes:
        counts: The counts, by the keys of the groups and of the slices. Their own groupings play no part.
        metric_spec: The metrics, with the average of the task that was counted.
        keys: The keys of the slices.
        groupings: The groupings of those keys.
    """

    counts: SlicedCounts
    metric_spec: MetricSpec
    keys: tuple[KeySpec, ...]
    groupings: Groupings

    @property
    def on(self) -> tuple[KeySpec, ...]:
        return list_group_keys(self.counts.tally)

    @property
    def on_names(self) -> list[str]:
        return [key.name for key in self.on]

    @property
    def slice_columns(self) -> list[str]:
        """The columns that SLICE_ID stands for."""
        return [GROUPING, *(key.name for key in self.keys), *list_class_columns(self.metric_spec)]

    def format_slice(self, *, with_group: bool = False) -> pl.Expr:
        on = self.on_names if with_group else []
        groupings = {name: (*keys, *on) for name, keys in self.groupings.items()}
        return format_slice([*self.slice_columns[1:], *on], groupings)

    def is_in_group(self, arms: Sequence[Arm]) -> pl.Expr:
        """Whether a row is of the group that has these values of the `on` keys."""
        return pl.all_horizontal(
            col(name).is_in(arm.values.implode(), nulls_equal=True)
            for name, arm in zip(self.on_names, arms, strict=True)
        )

    def estimate_groups(self) -> pl.DataFrame:
        """Compute a table of group estimates."""
        estimates = self._estimate_each_grouping(lambda counts: counts)
        order = [
            pl.col(GROUPING).cast(pl.Enum(list(self.groupings))),
            *(to_polars_expr(key_sort_order(key)) for key in self.keys),
            *list_class_columns(self.metric_spec),
            pl.col(METRIC).cast(build_metric_enum(self.metric_spec.metrics)),
            *(to_polars_expr(key_sort_order(key)) for key in self.on),
        ]
        starts_slice = pl.any_horizontal(each.ne_missing(each.shift()) for each in cols(self.slice_columns))
        return estimates.sort(order, nulls_last=True).with_columns(
            starts_slice.cum_sum().alias(SLICE_ID), format_slice(self.on_names).alias(GROUP_NAME)
        )

    def estimate_rest(self) -> pl.DataFrame:
        """Compute, under each group's keys, the estimates of all the other rows of its slice."""
        return self._estimate_each_grouping(self._count_rest)

    def _count_rest(self, counts: SlicedCounts) -> SlicedCounts:
        rest = count_rest(counts.tally, counts.keys, self.on_names)
        if rest.spec.cluster and counts.plan is not None:
            within = [name for name in counts.keys if name not in self.on_names]
            sums = sum_rest_of_log(counts, counts.keys, within, list_cell_sets(self.metric_spec))
            rest = replace(rest, tables={**rest.tables, ("clusters", counts.keys): sums})
        return replace(counts, tally=rest, plan=None)

    def _estimate_each_grouping(self, choose_rows: Callable[[SlicedCounts], SlicedCounts]) -> pl.DataFrame:
        # One grouping at a time, since the rest in a coarse slice is no sum of the rests in finer ones.
        tables = []
        for name, keys in self.groupings.items():
            counts = choose_rows(replace(self.counts, groupings={name: (*keys, *self.on_names)}))
            if self.metric_spec.average == "none" and not self.metric_spec.is_multilabel:
                counts = replace(counts, tally=_add_absent_classes(counts.tally, self.counts.tally, counts.keys))
            tables.append(compute_estimates(counts, self.metric_spec).with_columns(pl.lit(name).alias(GROUPING)))
        return pl.concat(tables, how="diagonal_relaxed")


def count_rest(tally: Counts, keys: tuple[str, ...], on: Sequence[str]) -> Counts:
    """Build a tally by `keys`, in which each group of the keys `on` has the counts of the other groups of its slice."""
    slice_keys = [name for name in keys if name not in on]
    groups = tally.get_table("cells", keys).select(cols(keys)).unique()
    tables: dict[TableId, pl.DataFrame] = {}
    for kind in dict.fromkeys(kind for kind, _ in tally.tables if kind != "clusters"):  # Sums by unit do not add.
        table = sum_duplicate_rows(tally.sum_by_grouping(kind, {"": keys}))
        sums = [name for name in table.columns if name in SUM_COLUMNS]
        cell = [name for name in table.columns if name not in (*sums, *on)]
        grid = _pair_within_slices(groups, table.select(cols(cell)).unique(), slice_keys)
        grid = join_nulls_equal(grid, table, [*cell, *on]).with_columns(pl.col(sums).fill_null(0))
        # The groups before it plus those after it. The total minus its own would round a light rest away.
        before = pl.col(sums).cum_sum().shift(1, fill_value=0)
        after = pl.col(sums).cum_sum(reverse=True).shift(-1, fill_value=0)
        rest = grid.with_columns((before + after).over(cols(cell)))
        tables[kind, keys] = rest.filter(pl.col(ROWS) > 0)
    return replace(tally, tables=tables, label_rule_from=tally)


def _add_absent_classes(tally: Counts, whole: Counts, keys: tuple[str, ...]) -> Counts:
    """Give each group an empty cell for each class of its slice. One that it is never given has a flag rate of 0."""
    on = [key.name for key in list_group_keys(whole)]
    slice_keys = [name for name in keys if name not in on]
    decided = whole.get_table("cells", keys).drop_nulls(PREDICTED)
    classes = pl.concat(decided.select(*cols(slice_keys), pl.col(name).alias(LABEL)) for name in (LABEL, PREDICTED))
    cells = tally.sum_by_grouping("cells", {"": keys})
    empty = _pair_within_slices(cells.select(cols(keys)).unique(), classes.drop_nulls(LABEL).unique(), slice_keys)
    zeros = [pl.lit(0, dtype).alias(name) for name, dtype in cells.schema.items() if name in SUM_COLUMNS]
    padded = pl.concat([cells, empty.with_columns(*zeros, pl.col(LABEL).alias(PREDICTED))], how="diagonal")
    others = {table_id: table for table_id, table in tally.tables.items() if table_id[0] != "cells"}
    return replace(tally, tables={("cells", keys): sum_duplicate_rows(padded), **others})


def _pair_within_slices(left: pl.DataFrame, right: pl.DataFrame, slice_keys: Sequence[str]) -> pl.DataFrame:
    return join_nulls_equal(left, right, slice_keys, "inner") if slice_keys else left.join(right, how="cross")
