"""`find`: among all combinations of keys, the slices that are significantly worse than the rest, or that fell."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fourfold.analysis.clusters.cluster_notes import note_rows_without_unit, note_units_on_both_sides
from fourfold.analysis.comparison.arm_counts import apply_default_level, count_arms
from fourfold.analysis.comparison.arms import ComparisonSpec
from fourfold.analysis.comparison.binarize import binarize_counts, default_to_accuracy
from fourfold.analysis.find.clustered_margins import ClusteredMargins
from fourfold.analysis.find.slice_cube import Floats, Grouping, SliceCube, get_rows, get_weights
from fourfold.analysis.find.slice_search import Contrast, Slices, SliceSearch
from fourfold.analysis.gates.limits import check_size_free
from fourfold.analysis.load_counts import SlicedCounts, load_counts, read_count_spec
from fourfold.analysis.metric_query import choose_required_stats
from fourfold.analysis.results import check_key_names, finalize_result
from fourfold.analysis.slice_names import SLICE_NAME, format_slice
from fourfold.analysis.tally_checks import check_metrics_against_counts
from fourfold.binding.keys import format_grouping
from fourfold.binding.periods import PERIOD
from fourfold.binding.task import get_average
from fourfold.engines.pair_join import ARM
from fourfold.errors import FourfoldError
from fourfold.formulas.binary import cell_conditions
from fourfold.formulas.catalogue import parse_metrics
from fourfold.formulas.columns import ACTUAL, CELLS, FLAGGED, ROWS, SQUARED_WEIGHT, WEIGHT
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.formulas.significance import two_sided_p_value
from fourfold.front_end import format_command, format_option
from fourfold.ir.expressions import case, column
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, cols, from_frame
from fourfold.notes import note
from fourfold.options.checks import integer_check
from fourfold.options.keys import KeySpec
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput

DEFAULT_MIN_ROWS = 20
# The search stops at this many findings for each metric, unless `top` asks for more.
DEFAULT_MAX_FINDINGS = 30
MAX_GROUPINGS = 5_000

# The result's columns beside the keys.
_RESULT_COLUMNS = ("slice", "n", "metric", "value", "reference", "excess_errors", "p_value")
_CELL = "ff_cell"
_EXAMPLE_KEYS = "country,device,channel"


@dataclass(frozen=True)
class Findings:
    """The result of `find`, and what a summary of it needs.

    Attributes:
        table: The result.
        slice_names: The slice of each of its rows, as text.
        slice_count: How many slices were tested.
        grouping_count: How many groupings those came from.
        arm_names: The baseline's name and the candidate's, or nothing if slices were compared with the rest.
    """

    table: pl.DataFrame
    slice_names: list[str]
    slice_count: int
    grouping_count: int
    arm_names: tuple[str, ...]


class _SearchCounts(NamedTuple):
    counts: SlicedCounts
    keys: tuple[KeySpec, ...]
    arm_names: tuple[str, ...]


class FoundSlice(NamedTuple):
    key_values: Mapping[str, Any]
    metric: str
    excess_errors: float


class _MetricFindings(NamedTuple):
    """One metric's findings: the grouping of each, each key's value, and the result's other columns."""

    groupings: list[Grouping]
    key_values: dict[str, pl.Series]
    figures: dict[str, pl.Series]


def find_slices(log: LogInput, comparison: ComparisonSpec | None, depth: int, settings: Settings) -> Findings:
    """Search the slices of up to `depth` keys. With a `comparison`, look for those where the candidate is worse."""
    depth = integer_check(1)("depth", depth)
    settings = _complete_settings(log, settings)
    metric_spec = _parse_search_metrics(settings)
    with _count(log, comparison, settings, metric_spec) as search_counts:
        return _search(search_counts, depth, settings, metric_spec)


def find_worse_slices(counts: SlicedCounts, metric_spec: MetricSpec, depth: int, limit: int) -> list[FoundSlice]:
    """The same search, of counts that are at hand. It stops at the `limit` surest findings for each metric."""
    keys = counts.keys
    groupings, min_rows = _list_groupings(len(keys), depth), counts.settings.min_rows or DEFAULT_MIN_ROWS
    findings, _ = _search_groupings(counts, keys, groupings, metric_spec, limit, min_rows)
    return [
        FoundSlice(
            key_values={keys[key]: found.key_values[keys[key]][index] for key in grouping},
            metric=found.figures["metric"][index],
            excess_errors=found.figures["excess_errors"][index],
        )
        for found in findings
        for index, grouping in enumerate(found.groupings)
    ]


def _search(search_counts: _SearchCounts, depth: int, settings: Settings, metric_spec: MetricSpec) -> Findings:
    counts, keys, arm_names = search_counts
    check_key_names(keys, _RESULT_COLUMNS)
    key_names = [key.name for key in keys]
    groupings = _list_groupings(len(keys), depth)
    metric_spec = replace(default_to_accuracy(metric_spec, counts), average=get_average(counts.tally.spec.task))
    if counts.tally.spec.cluster:
        note_rows_without_unit(counts.to_overall(), metric_spec)
        if arm_names:
            note_units_on_both_sides(counts)
    limit = max(settings.top or 0, DEFAULT_MAX_FINDINGS)
    min_rows = max(settings.min_rows, 1) if "min_rows" in settings.given else DEFAULT_MIN_ROWS
    findings, slice_count = _search_groupings(counts, key_names, groupings, metric_spec, limit, min_rows)

    table = _build_result(pl.concat(_tabulate(found, key_names) for found in findings), keys, settings)
    found_groupings = [grouping for found in findings for grouping in found.groupings]
    return Findings(
        table=counts.mark_provisional(table),
        slice_names=_name_slices(table, key_names, found_groupings),
        slice_count=slice_count,
        grouping_count=len(groupings),
        arm_names=arm_names,
    )


def _search_groupings(
    counts: SlicedCounts,
    key_names: Sequence[str],
    groupings: Sequence[Grouping],
    metric_spec: MetricSpec,
    limit: int,
    min_rows: int,
) -> tuple[list[_MetricFindings], int]:
    """Each metric's findings, and the number of slices that were tested."""
    z = metric_spec.z
    assert z is not None
    groups = binarize_counts(counts, metric_spec.metrics, "find")
    searches = []
    for group in groups:
        cube = _build_cube(group.rows, key_names)
        margins = ClusteredMargins(counts, metric_spec, cube, key_names) if counts.tally.spec.cluster else None
        searches.append(SliceSearch(cube, groupings, z, min_rows, margins))

    screenings = [search.screen(group.metrics) for search, group in zip(searches, groups, strict=True)]
    test_count = sum(screening.test_count for screening in screenings)
    findings = [
        _select_findings(search, suspects, metric, key_names, test_count, limit)
        for search, screening, group in zip(searches, screenings, groups, strict=True)
        for suspects, metric in zip(screening.suspects, group.metrics, strict=True)
    ]
    return findings, max(screening.slice_count for screening in screenings)


def _tabulate(found: _MetricFindings, key_names: Sequence[str]) -> pl.DataFrame:
    names = [format_grouping([key_names[key] for key in grouping]) for grouping in found.groupings]
    return pl.DataFrame({"slice": pl.Series(names, dtype=pl.String), **found.key_values, **found.figures})


def can_search(metric: Metric) -> bool:
    """Whether a metric counts errors."""
    return metric.family in ("count", "prediction") and metric.best is not None


def _complete_settings(log: LogInput, settings: Settings) -> Settings:
    """Cross all the keys, which for a tally or a store are by default its own."""
    if "slicing" in settings.given and settings.slicing != "cross":
        raise FourfoldError(
            f"find tries every combination of the keys, so it takes {format_option('depth')} in place of "
            f"{format_option('slicing')}.",
            option="slicing",
            value=settings.slicing,
        )
    by = settings.by
    if not by and (spec := read_count_spec(log)):
        by = tuple(key for key in spec.keys if key.name != PERIOD)
    if not by:
        raise FourfoldError(f"find needs keys to search, as in {format_option('by', _EXAMPLE_KEYS)}.", option="by")
    return replace(apply_default_level(settings), by=by, slicing="cross")


def _parse_search_metrics(settings: Settings) -> MetricSpec:
    metric_spec = parse_metrics(settings, ("f1",))
    for metric in metric_spec.metrics:
        if not can_search(metric):
            raise FourfoldError(
                "find counts errors, so it needs a count metric that can be worse, such as recall, or else coverage, "
                f"not {metric.name}.",
                option="metrics",
                value=metric.name,
            )
    check_size_free(metric_spec.metrics, "find")
    return metric_spec


@contextmanager
def _count(
    log: LogInput, comparison: ComparisonSpec | None, settings: Settings, metric_spec: MetricSpec
) -> Iterator[_SearchCounts]:
    """A log stays open inside the block, for `cluster`."""
    _check_can_sum_clusters(log, comparison, settings)
    if comparison is None:
        stats = choose_required_stats(metric_spec, settings, binned=True)
        with load_counts(log, settings.for_verdict(needs_label=metric_spec.needs_label), stats) as counts:
            check_metrics_against_counts(counts, metric_spec)
            yield _SearchCounts(counts, counts.tally.spec.keys, arm_names=())
        return
    with count_arms(log, comparison, settings, metric_spec, pooled=True) as arm_counts:
        if not arm_counts.keys:
            raise FourfoldError(
                f"find needs keys to search beside the {format_option('on')} key, as in "
                f"{format_option('by', _EXAMPLE_KEYS)}.",
                option="by",
            )
        yield _SearchCounts(arm_counts.counts, arm_counts.keys, arm_counts.names)


def _check_can_sum_clusters(log: LogInput, comparison: ComparisonSpec | None, settings: Settings) -> None:
    if (counted := read_count_spec(log)) and counted.cluster:
        raise FourfoldError(
            f"These rows cluster by {counted.cluster}, and find must sum each one's rows for every grouping that it "
            f"tries, which counts cannot do. Search the log itself, with {format_option('cluster', counted.cluster)}.",
            option="cluster",
        )
    if settings.cluster and comparison and (comparison.against or comparison.pair_by):
        raise FourfoldError(
            f"With {format_option('cluster')}, find takes sides that are not paired. For two models on the same rows, "
            f"use {format_command('compare')} with {format_option('slicing', 'pairs')}.",
            option="cluster",
        )


def _list_groupings(key_count: int, depth: int) -> list[Grouping]:
    """List every combination of 1 to `depth` keys."""
    sizes = range(1, min(depth, key_count) + 1)
    if sum(math.comb(key_count, size) for size in sizes) > MAX_GROUPINGS:
        raise FourfoldError(
            f"{key_count} keys at {format_option('depth', depth)} make over {MAX_GROUPINGS:,} groupings. Lower either.",
            option="depth",
            value=depth,
        )
    return [grouping for size in sizes for grouping in combinations(range(key_count), size)]


def _build_cube(binarized: Query, key_names: Sequence[str]) -> SliceCube:
    conditions = cell_conditions(column(ACTUAL), column(FLAGGED))
    cell = case(*((condition, index) for index, condition in enumerate(conditions)))
    cell_count = len(CELLS)
    if ARM in binarized.names:
        cell = cell + len(CELLS) * column(ARM)
        cell_count *= 2
    rows = collect(binarized.add({_CELL: cell}).where(column(_CELL).is_not_null()))
    amounts = [name for name in (ROWS, WEIGHT, SQUARED_WEIGHT) if name in rows.columns]
    return SliceCube.from_frame(rows, key_names, _CELL, amounts, cell_count)


def _select_findings(
    search: SliceSearch, suspects: Slices, metric: Metric, key_names: Sequence[str], test_count: int, limit: int
) -> _MetricFindings:
    """Select one metric's findings among its suspects, and compute their figures."""
    critical_z = search.compute_critical_z(test_count)
    selected, has_more = search.select(suspects, metric, critical_z, limit)
    if has_more:
        note(f"The search stopped at {limit} slices for {metric.name}. For more, raise {format_option('top')}.")
    groupings = [search.groupings[index] for index in selected.grouping_indices]
    slice_ids = selected.ids.tolist()
    sums, widening = selected.sums, selected.widening
    if not groupings and search.has_arms:
        fell_overall = search.compute_overall_z_score(search.total, metric, critical_z) > critical_z
        if fell_overall:
            # The one finding is then the slice of no keys, which holds every row.
            groupings = [()]
            slice_ids = [0]
            sums = search.total
            widening = search.measure_widening((), np.array(slice_ids), sums, metric, critical_z)

    contrast = Contrast.from_sums(sums, search.total)
    estimates = contrast.estimate_metric(metric, search.z)
    p_values = two_sided_p_value(pl.Series(search.compute_z_scores(sums, search.total, metric, critical_z) / widening))
    figures = {
        "n": pl.Series(get_rows(contrast.own).sum(axis=1)).round().cast(pl.Int64),
        "metric": pl.Series([metric.name for _ in groupings], dtype=pl.String),
        "value": pl.Series(estimates.own.value),
        "reference": pl.Series(estimates.reference.value),
        "excess_errors": pl.Series(_count_excess_errors(contrast, estimates.shortfall.value, metric)),
        # Bonferroni's correction.
        "p_value": (p_values * max(test_count, 1)).clip(upper_bound=1.0),
    }
    return _MetricFindings(groupings, _decode_key_values(search.cube, key_names, groupings, slice_ids), figures)


def _decode_key_values(
    cube: SliceCube, key_names: Sequence[str], groupings: Sequence[Grouping], slice_ids: Sequence[int]
) -> dict[str, pl.Series]:
    """Give each key its value in each slice, or null where the slice's grouping lacks the key."""
    codes = [cube.decode_slices(grouping, slice_id) for grouping, slice_id in zip(groupings, slice_ids, strict=True)]
    return {
        name: cube.key_values[key].gather(pl.Series([slice_codes.get(key) for slice_codes in codes], dtype=pl.Int64))
        for key, name in enumerate(key_names)
    }


def _count_excess_errors(contrast: Contrast, shortfall: Floats, metric: Metric) -> Floats:
    """Count each slice's errors beyond those that it would have if it did as well as its reference."""
    own = get_weights(contrast.own)
    ratio = metric.ratio()
    if ratio is not None:
        # A ratio counts only its own kinds of error. The shortfall times the denominator is their weighted sum.
        _, fp_coefficient, _, fn_coefficient = ratio.denominator
        error_weight = max(fp_coefficient, fn_coefficient)
        if metric.definition:  # A user's ratio may be in any unit, such as money, so count in its dearer error.
            of_tp, of_fp, of_tn, of_fn = ratio.numerator
            error_weight = max(abs(of_tp - of_fn), abs(of_tn - of_fp))
        if error_weight:
            return np.asarray(shortfall * (own @ np.array(ratio.denominator)) / error_weight)

    # For any other metric, each label is expected to have the reference's error rate.
    tp, fp, tn, fn = own.T
    reference_tp, reference_fp, reference_tn, reference_fn = get_weights(contrast.reference).T
    with np.errstate(all="ignore"):
        expected_fn = (tp + fn) * reference_fn / (reference_tp + reference_fn)
        expected_fp = (fp + tn) * reference_fp / (reference_fp + reference_tn)
    return np.asarray(np.nan_to_num(fn - expected_fn) + np.nan_to_num(fp - expected_fp))


def _build_result(findings: pl.DataFrame, keys: Sequence[KeySpec], settings: Settings) -> pl.DataFrame:
    """Sort the findings, by default with the most excess errors first, and apply `top`."""
    settings = replace(settings, sort=(*settings.sort, "-excess_errors"), min_rows=0)
    columns = {name: column(name) for name in _RESULT_COLUMNS}
    # The findings have their own column `slice`, so here they count as one grouping by all the keys.
    by_all_keys = {"": tuple(key.name for key in keys)}
    query = finalize_result(from_frame(findings), keys, by_all_keys, settings, columns, within=["slice", "metric"])
    return collect(query).select(cols(findings.columns))


def _name_slices(table: pl.DataFrame, key_names: Sequence[str], groupings: Sequence[Grouping]) -> list[str]:
    named_groupings = [tuple(key_names[key] for key in grouping) for grouping in groupings]
    slice_name = format_slice(key_names, {format_grouping(keys): keys for keys in named_groupings}, "slice")
    return table.with_columns(slice_name.alias(SLICE_NAME))[SLICE_NAME].to_list()
