"""From a tally to `BinnedRows`, which takes knowing which of its binned scores were flagged.

A kept tally has its cells and its binned scores apart. Where a threshold gives the predictions, the flagged rows are
those with the highest scores, and the cells say how many they are. That gives the score bin in which the threshold
lies, and how much of that bin is flagged.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from fourfold.analysis.estimate.binned_rows import BinnedRows
from fourfold.analysis.estimate.group_ids import (
    Floats,
    Groups,
    Indexes,
    Mask,
    number_by_keys,
    number_pairs,
    number_values,
)
from fourfold.analysis.estimate.runs import Runs
from fourfold.binding.labels import ClassMapping
from fourfold.binding.periods import PERIOD
from fourfold.counts.score_runs import RUN, ScoreEntries
from fourfold.counts.tally import SUM_COLUMNS, Counts, concat_tables
from fourfold.engines.kernel_status import has_kernel
from fourfold.formulas.columns import LABEL, PREDICTED, ROWS, SCORE, SCORED, SQUARED_WEIGHT, WEIGHT
from fourfold.ir.to_polars import col

if has_kernel():
    from fourfold.engines.kernel import estimate_loops


class BinnedTally(NamedTuple):
    """A tally's cells, and those of its rows that an estimate can count, in score bins with these lower edges."""

    tally: Counts
    rows: BinnedRows
    edges: Floats

    def rebin(self, edges: Floats) -> BinnedRows:
        """The rows, in the bins of edges that include its own."""
        if len(edges) == len(self.edges):
            return self.rows
        new_bins = (2 * np.searchsorted(edges, self.edges)[:, np.newaxis] + [0, 1]).ravel().astype(np.int32)
        return replace(self.rows, bins=Groups(new_bins[self.rows.bins.ids], 2 * len(edges)))


def build_is_waiting(tally: Counts, incomplete: Collection[date]) -> pl.Expr:
    """Whether a row of one of the tally's tables waits for its labels.

    In a provisional period only positives have been reported, so all its rows wait. So do those of a store's
    `incomplete` periods.
    """
    conditions = [pl.col(LABEL).is_null()]
    if tally.provisional is not None:
        time_key = tally.provisional.finest_key
        assert time_key is not None
        conditions.append(col(time_key) >= tally.provisional.first_values[time_key])
    if incomplete:
        conditions.append(pl.col(PERIOD).is_in(list(incomplete)))
    return pl.any_horizontal(conditions).fill_null(False)


def bin_predicted_scores(tally: Counts, incomplete: Collection[date] = ()) -> BinnedTally:
    """The rows of a tally whose scores have PREDICTED."""
    runs, entries = _to_scored_runs(tally, None)
    slices, slice_ids = number_by_keys(runs, tally.spec.key_names)
    is_flagged, is_decided = _classify(runs[PREDICTED], tally.label_rule.predictions)
    bins = 2 * entries.score_bins + np.repeat(is_flagged, entries.lengths)
    return _build_rows(tally, runs, slices, slice_ids, is_decided, entries, bins, incomplete)


def bin_scores_by_thresholds(
    tally: Counts, entries: ScoreEntries | None, incomplete: Collection[date], *, by_slice: bool
) -> BinnedTally | None:
    """The rows of a kept tally, or None if no threshold, for all slices or for each, gives its cells.

    With `entries`, its table of scores is one of runs.
    """
    keys = tally.spec.key_names
    runs, entries = _to_scored_runs(tally, entries)
    cells = tally.get_table("cells", keys)
    both = concat_tables([runs, cells])
    slices, slice_ids = number_by_keys(both, keys)
    # A class is the rows of one slice and one label.
    classes = number_pairs(slice_ids, number_values(both[LABEL])).of_rows
    of_runs, of_cells = classes.take(np.s_[: runs.height]), classes.take(np.s_[runs.height :])
    slice_ids = slice_ids.take(np.s_[: runs.height])

    is_flagged, is_decided = _classify(cells[PREDICTED], tally.label_rule.predictions)
    if SCORED in cells.columns:
        is_scored = cells[SCORED].to_numpy()
        is_flagged, is_decided = is_flagged & is_scored, is_decided & is_scored
    flagged = {name: of_cells.sum(cells[name].to_numpy() * is_flagged) for name in entries.sums}
    decided_rows = of_cells.sum(cells[ROWS].to_numpy() * is_decided)

    # Rows with a score and no prediction can be left out only where they are all of their class.
    has_predictions = decided_rows[of_runs.ids] > 0
    all_runs = Runs(entries.ends - entries.lengths, entries.ends, slice_ids.ids, np.zeros(runs.height, np.bool_))
    threshold_groups = slice_ids if by_slice else Groups(np.zeros(runs.height, np.intp), 1)
    group_of_classes = np.zeros(classes.size, np.intp)
    group_of_classes[of_runs.ids] = threshold_groups.ids
    threshold_bins = _find_threshold_bins(
        entries,
        all_runs.take(has_predictions),
        threshold_groups.take(has_predictions),
        Groups(group_of_classes, threshold_groups.size).sum(flagged[ROWS]),
    )
    run_threshold_bins = np.where(has_predictions, threshold_bins[threshold_groups.ids], len(entries.edges))
    bins = _flag_from_thresholds(entries, run_threshold_bins)

    sides = all_runs.sum_by_side(bins, entries.sums[ROWS])
    if (of_runs.sum(sides.sum(axis=1) * has_predictions) != decided_rows).any():
        return None
    if (of_runs.sum(sides[:, 1]) != flagged[ROWS]).any():
        split = _split_threshold_bins(entries, bins, all_runs, of_runs, run_threshold_bins, flagged)
        if split is None:
            return None
        entries, bins = split
    return _build_rows(tally, runs, slices, slice_ids, has_predictions, entries, bins, incomplete)


def _to_scored_runs(tally: Counts, entries: ScoreEntries | None) -> tuple[pl.DataFrame, ScoreEntries]:
    """A row for each run of the tally's scores, in order, and those of their entries that have a score."""
    table = tally.get_table("scores", tally.spec.key_names)
    if entries is None:
        return _sort_into_runs(table.drop_nulls(SCORE))
    runs = table.sort(RUN)
    if runs.height < len(entries.lengths):
        is_kept = np.zeros(len(entries.lengths), np.bool_)
        is_kept[runs[RUN].to_numpy()] = True
        entries = entries.keep(np.repeat(is_kept, entries.lengths), entries.lengths[is_kept])
    if entries.score_bins.min(initial=0) < 0:
        has_score = entries.score_bins >= 0
        unscored = np.bincount(entries.find_runs(np.flatnonzero(~has_score)), minlength=runs.height)
        entries = entries.keep(has_score, entries.lengths - unscored)
    return runs, entries


def _sort_into_runs(table: pl.DataFrame) -> tuple[pl.DataFrame, ScoreEntries]:
    sums = [name for name in table.columns if name in SUM_COLUMNS]
    runs, run_ids = number_by_keys(table, [name for name in table.columns if name not in (SCORE, *sums)])
    table = table.select(SCORE, *sums)[pl.Series(run_ids.ids).arg_sort()]
    edges = table[SCORE].unique().sort()
    return runs, ScoreEntries(
        np.bincount(run_ids.ids, minlength=run_ids.size),
        edges.to_numpy(),
        edges.search_sorted(table[SCORE]).cast(pl.Int32).to_numpy(),
        {name: table[name].cast(pl.Float64).to_numpy() for name in sums},
    )


def _classify(values: pl.Series, classes: ClassMapping) -> tuple[Mask, Mask]:
    """Whether each value is positive, and whether it is of either class."""
    text = pl.col(values.name)
    kinds = values.to_frame().select(
        is_positive=text.is_in(list(classes.positive)).fill_null(False),
        has_class=text.is_in([*classes.positive, *classes.negative]).fill_null(False),
    )
    return kinds["is_positive"].to_numpy(), kinds["has_class"].to_numpy()


def _find_threshold_bins(entries: ScoreEntries, runs: Runs, groups: Groups, flagged_rows: Floats) -> Indexes:
    """For each group of runs, the lowest score bin with a flagged row, or else one above all."""
    counts = runs.group(groups).sum_by_bin(entries.score_bins, len(entries.edges), entries.sums[ROWS])
    groups = counts.groups
    rows_up_to = np.cumsum(counts.negatives + counts.positives)
    rows_above = rows_up_to[counts.firsts[groups.ids + 1] - 1] - rows_up_to
    is_reached = rows_above < flagged_rows[groups.ids]
    threshold_bins = np.full(groups.size, len(entries.edges))
    np.minimum.at(threshold_bins, groups.ids[is_reached], counts.bins.ids[is_reached])
    return threshold_bins


def _flag_from_thresholds(entries: ScoreEntries, run_threshold_bins: Indexes) -> Indexes:
    """Each entry's bin, if all from its run's threshold bin on are flagged."""
    if has_kernel():
        return estimate_loops.flag_from_thresholds(entries.lengths, entries.score_bins, run_threshold_bins)
    return 2 * entries.score_bins + (entries.score_bins >= np.repeat(run_threshold_bins, entries.lengths))


def _split_threshold_bins(
    entries: ScoreEntries,
    bins: Indexes,
    runs: Runs,
    classes: Groups,
    run_threshold_bins: Indexes,
    flagged: Mapping[str, Floats],
) -> tuple[ScoreEntries, Indexes] | None:
    """Of a class's threshold bin, as much is flagged as the bins above leave over. None if that cannot be."""
    at_threshold = np.flatnonzero(entries.score_bins == np.repeat(run_threshold_bins.astype(np.int32), entries.lengths))
    classes_at_threshold = classes.take(entries.find_runs(at_threshold))
    wholes = {name: classes_at_threshold.sum(values[at_threshold]) for name, values in entries.sums.items()}
    excesses = {
        name: classes.sum(runs.sum_by_side(bins, values)[:, 1]) - flagged[name] for name, values in entries.sums.items()
    }
    if (excesses[ROWS] < 0).any() or (excesses[ROWS] > wholes[ROWS]).any():
        return None

    # A class's first entry in that bin takes all that is flagged there, and a new entry before it takes the rest.
    split_classes, firsts = np.unique(classes_at_threshold.ids, return_index=True)
    places = at_threshold[firsts]
    moved = at_threshold + np.searchsorted(np.sort(places), at_threshold, side="right")
    sums = {}
    for name, values in entries.sums.items():
        whole = wholes[name]
        unflagged = np.where(
            excesses[ROWS] == wholes[ROWS], whole, excesses[name].clip(0, whole) * (excesses[ROWS] > 0)
        )
        sums[name] = np.insert(values, places, unflagged[split_classes])
        sums[name][moved] = 0
        sums[name][moved[firsts]] = (whole - unflagged)[split_classes]
    lengths = entries.lengths + np.bincount(entries.find_runs(places), minlength=len(entries.lengths))
    score_bins = np.insert(entries.score_bins, places, entries.score_bins[places])
    return ScoreEntries(lengths, entries.edges, score_bins, sums), np.insert(bins, places, bins[places] - 1)


def _build_rows(
    tally: Counts,
    runs: pl.DataFrame,
    slices: pl.DataFrame,
    slice_ids: Groups,
    has_predictions: Mask,
    entries: ScoreEntries,
    bins: Indexes,
    incomplete: Collection[date],
) -> BinnedTally:
    is_positive, has_class = _classify(runs[LABEL], tally.label_rule.labels)
    is_waiting = runs.select(build_is_waiting(tally, incomplete)).to_series().to_numpy()
    is_counted = has_predictions & (has_class | runs[LABEL].is_null().to_numpy())
    rows = entries.sums[ROWS]
    binned = BinnedRows(
        slices=slices,
        slice_ids=np.repeat(slice_ids.ids.astype(np.int32), entries.lengths),
        bins=Groups(bins, 2 * len(entries.edges)),
        is_waiting=np.repeat(is_waiting, entries.lengths),
        is_positive=np.repeat(is_positive & ~is_waiting, entries.lengths),
        rows=rows,
        weight=entries.sums.get(WEIGHT, rows),
        squares=entries.sums[SQUARED_WEIGHT] if WEIGHT in entries.sums else rows,
    )
    if not is_counted.all():
        binned = binned.keep(np.repeat(is_counted, entries.lengths))
    cells = {name: table for name, table in tally.tables.items() if name[0] == "cells"}
    return BinnedTally(replace(tally, tables=cells), binned, entries.edges)
