"""A report's disparities: the summary of `disparity`, for each key that has a few groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import polars as pl

from fourfold.analysis.comparison import extremes
from fourfold.analysis.comparison.estimates import METRIC, VALUE
from fourfold.analysis.comparison.groups import GroupCounts
from fourfold.analysis.load_counts import SlicedCounts
from fourfold.analysis.report.excerpts import get_key
from fourfold.analysis.report.report_counts import ReportCounts, Row
from fourfold.analysis.results import SLICE_ROWS
from fourfold.analysis.unlabelled_rows import account_for_rows
from fourfold.binding.keys import key_sort_order
from fourfold.counts.metric_checks import has_scores_out_of_range
from fourfold.counts.tally import Counts
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.columns import LABEL, ROWS
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.ir.to_polars import col, cols, join_nulls_equal, to_polars_expr
from fourfold.notes import suppress_messages
from fourfold.options.keys import KeySpec

MAX_GROUPS = 12
FOUR_FIFTHS = 0.8
FLAG_RATE = CATALOGUE["flag_rate"]
_LABELLED_METRICS = (CATALOGUE["fpr"], CATALOGUE["fnr"], CATALOGUE["precision"])
# In the stacked tally, the number of a key, and that of a group among the key's.
_KEY, _GROUP = KeySpec.for_column("key"), KeySpec.for_column("group", "on")


class GroupValue(NamedTuple):
    """A value of a key, and a metric's figure in its rows."""

    group: Any
    value: float


@dataclass(frozen=True)
class Gap:
    """How one metric differs between the groups of one key."""

    metric: Metric
    # The columns `gap` and `ratio` of the summary of `disparity`, with their intervals.
    figures: Row
    highest: GroupValue
    lowest: GroupValue
    # The two groups with the most rows, the higher first. It is empty if one has no value, or there are no others.
    largest: Sequence[GroupValue]
    undefined_count: int

    @property
    def is_clear(self) -> bool:
        """Whether it is more than chance, allowing for the number of groups."""
        return bool(self.figures["gap_low"])

    @property
    def four_fifths(self) -> Literal["fail", "pass", "undecided"]:
        """The verdict of a `min_ratio` of 0.8, on this key and metric alone."""
        low, high = self.figures["ratio_low"], self.figures["ratio_high"]
        if high is not None and high < FOUR_FIFTHS:
            return "fail"
        return "pass" if low is not None and low >= FOUR_FIFTHS and not self.undefined_count else "undecided"


@dataclass(frozen=True)
class KeyGaps:
    key: str
    # How many groups have `min_rows` rows.
    group_count: int
    # A metric is left out where fewer than two groups have a value.
    gaps: Sequence[Gap]


@dataclass(frozen=True)
class KeyDisparities:
    by_key: Sequence[KeyGaps]
    # The keys that have more than MAX_GROUPS groups.
    keys_left_out: Sequence[str]
    warnings: tuple[str, ...]


def measure_key_disparities(counts: ReportCounts) -> KeyDisparities | None:
    """The gaps within each slice key of a binary task. A model's versions and times are no groups."""
    tally = counts.tally
    # Clustered intervals would take a scan for each key.
    if counts.is_multiclass or tally.spec.cluster or has_scores_out_of_range(tally):
        return None
    names = [key for key in counts.roles.slice_keys if key != counts.roles.version]
    groups = {key: values for key in names if len(values := _list_groups(counts, key)) > 1}
    groups = {key: values for key, values in groups.items() if not values.dtype.is_temporal()}
    few = {key: values for key, values in groups.items() if len(values) <= MAX_GROUPS}
    if not few:
        return None
    with suppress_messages() as messages:
        metrics = _choose_metrics(counts)
    by_key = _find_gaps(counts, few, metrics) if metrics else []
    if not by_key:
        return None
    warnings = tuple(message.text for message in messages if message.is_warning)
    return KeyDisparities(by_key, [key for key in groups if key not in few], warnings)


def _list_groups(counts: ReportCounts, key: str) -> pl.Series:
    """A key's values in their order, but for those whose rows are too few for any metric."""
    sizes = counts.tally.get_table("cells", [key]).group_by(col(key)).agg(pl.col(ROWS).sum())
    large = sizes.filter(pl.col(ROWS) >= counts.settings.min_rows)
    return large.sort(to_polars_expr(key_sort_order(get_key(counts, key))), nulls_last=True)[key].alias("value")


def _choose_metrics(counts: ReportCounts) -> list[Metric]:
    """A report that needs no label keeps its provisional periods, so it gets the flag rate alone."""
    has_labels = counts.metric_spec.needs_label and counts.tally.list_classes(LABEL)
    labelled = list(_LABELLED_METRICS) if has_labels else []
    try:
        account_for_rows(counts.tally, MetricSpec((FLAG_RATE,)))
    except FourfoldError:  # The tally cannot say which unlabelled rows were flagged, or what they weigh.
        return labelled
    return [FLAG_RATE, *labelled]


def _find_gaps(counts: ReportCounts, groups: Mapping[str, pl.Series], metrics: Sequence[Metric]) -> list[KeyGaps]:
    """Each key is one slice of a stacked tally, so that the queries are built once and not for every key."""
    sliced = SlicedCounts(_stack_keys(counts.tally, groups), counts.settings, {})
    metric_spec = MetricSpec(tuple(metrics), counts.metric_spec.z)
    stacked = GroupCounts(sliced, metric_spec, (_KEY,), {_KEY.name: (_KEY.name,)})
    min_rows = counts.settings.min_rows
    estimates = stacked.estimate_groups()
    summary = extremes.find_extremes(estimates, stacked, {metric.name: [metric.name] for metric in metrics}, min_rows)
    summaries = {(row[_KEY.name], row[extremes.MEASURE]): row for row in summary.to_dicts()}
    sized = estimates.filter(pl.col(SLICE_ROWS) >= min_rows)
    rows = sized.rows_by_key([_KEY.name, METRIC], named=True)

    by_key = []
    for index, (key, values) in enumerate(groups.items()):
        compared = [metric for metric in metrics if _has_gap(summaries.get((index, metric.name)))]
        gaps = [_make_gap(each, summaries[index, each.name], rows[index, each.name], values) for each in compared]
        if gaps:
            by_key.append(KeyGaps(key, len(values), gaps))
    return by_key


def _has_gap(summary: Row | None) -> bool:
    return summary is not None and summary[extremes.GAP] is not None


def _stack_keys(tally: Counts, groups: Mapping[str, pl.Series]) -> Counts:
    tables = []
    for index, (key, values) in enumerate(groups.items()):
        numbers = values.alias(key).to_frame().with_row_index("ff_number")
        cells = join_nulls_equal(tally.sum_by_grouping("cells", {"": (key,)}), numbers, [key], "inner")
        others = cols(name for name in cells.columns if name not in (key, "ff_number"))
        numbered = {_KEY.name: pl.lit(index, pl.Int64), _GROUP.name: pl.col("ff_number").cast(pl.Int64)}
        tables.append(cells.select(*others, **numbered))
    spec = replace(tally.spec, keys=(_GROUP, _KEY))
    return Counts(spec, {("cells", spec.key_names): pl.concat(tables, how="diagonal")}, label_rule_from=tally)


def _make_gap(metric: Metric, summary: Row, estimates: Sequence[Row], groups: pl.Series) -> Gap:
    def name(rows: Sequence[Row]) -> list[GroupValue]:
        return [GroupValue(groups[row[_GROUP.name]], row[VALUE]) for row in sorted(rows, key=lambda row: row[VALUE])]

    lowest, *_, highest = name([row for row in estimates if row[VALUE] is not None])
    largest = sorted(estimates, key=lambda row: -row[SLICE_ROWS])[:2]
    names_largest = len(estimates) > 2 and all(row[VALUE] is not None for row in largest)
    return Gap(
        metric=metric,
        figures={figure: summary[column] for figure, column in extremes.GAP_AND_RATIO.items()},
        highest=highest,
        lowest=lowest,
        largest=name(largest)[::-1] if names_largest else [],
        undefined_count=summary[extremes.UNDEFINED_COUNT],
    )
