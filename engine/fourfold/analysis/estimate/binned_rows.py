"""A tally's binned scores as arrays, which is the form that calibration works on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np
import polars as pl

from fourfold.analysis.estimate.groups import Floats, Groups, Indexes, Mask, find_runs, number_by_keys
from fourfold.binding.periods import PERIOD
from fourfold.counts.tally import Counts
from fourfold.formulas.columns import LABEL, PREDICTED, ROWS, SCORE, SQUARED_WEIGHT, WEIGHT
from fourfold.ir.expressions import column
from fourfold.ir.to_polars import col, to_polars_expr


@dataclass(frozen=True)
class BinnedRows:
    """Rows of a log, summed by slice, bin and label. Each array has an entry for each such sum.

    A bin is a bin of the score on one side of the decision. Its number is twice the score bin's, plus 1 if it is
    flagged. So a threshold inside a score bin splits that, and a rule that overrides the score is calibrated apart.

    Attributes:
        slices: The values of the tally's keys in each slice.
        slice_ids: Each entry's row of `slices`.
        bins: Each entry's bin.
        is_waiting: Whether the entry's label is yet to come.
        is_positive: Whether it has a label, and that is positive.
        rows: How many rows it stands for.
        weight: Their weights' sum, which with no weights is `rows`.
        squares: Likewise, that of their squared weights.
    """

    slices: pl.DataFrame
    slice_ids: Indexes
    bins: Groups
    is_waiting: Mask
    is_positive: Mask
    rows: Floats
    weight: Floats
    squares: Floats

    @property
    def is_weighted(self) -> bool:
        return self.weight is not self.rows

    @property
    def has_both_labels(self) -> bool:
        is_known = (self.weight > 0) & ~self.is_waiting
        return bool((is_known & self.is_positive).any() and (is_known & ~self.is_positive).any())

    @property
    def is_flagged(self) -> Mask:
        return (self.bins.ids & 1).astype(np.bool_)

    @property
    def score_bins(self) -> Groups:
        return Groups(self.bins.ids >> 1, self.bins.size // 2)

    @property
    def own_slices(self) -> Groups:
        return Groups(self.slice_ids, self.slices.height)

    def assign(self, groups_of_slices: Groups) -> Groups:
        """Each entry's group, from that of each slice."""
        return groups_of_slices.take(self.slice_ids)

    def take(self, entries: Indexes | Mask) -> Self:
        rows = self.rows[entries]
        return replace(
            self,
            slice_ids=self.slice_ids[entries],
            bins=self.bins.take(entries),
            is_waiting=self.is_waiting[entries],
            is_positive=self.is_positive[entries],
            rows=rows,
            weight=self.weight[entries] if self.is_weighted else rows,
            squares=self.squares[entries] if self.is_weighted else rows,
        )

    def keep(self, is_kept: Mask) -> Self:
        return self if is_kept.all() else self.take(np.flatnonzero(is_kept))

    def hide_labels(self, is_hidden: Mask | None = None) -> Self:
        """The same rows, with those of some slices, or of all, as if their labels were yet to come."""
        is_waiting = np.ones_like(self.is_waiting) if is_hidden is None else self.is_waiting | is_hidden[self.slice_ids]
        return replace(self, is_waiting=is_waiting, is_positive=self.is_positive & ~is_waiting)


def list_score_edges(tallies: Sequence[Counts]) -> Floats:
    """The lower edges of the score bins that any of the tallies has rows in, rising."""
    edges = pl.concat([tally.get_table("scores")[SCORE].unique() for tally in tallies])
    return edges.drop_nulls().unique().sort().to_numpy()


def to_binned_rows(tally: Counts, edges: Floats, incomplete: Collection[date] = ()) -> BinnedRows:
    """The rows of a binary tally whose scores have PREDICTED. Those that no estimate could count are left out."""
    keys = tally.spec.key_names
    table = tally.get_table("scores", keys)
    runs, lengths = find_runs(table, [*keys, LABEL, PREDICTED])
    slices, slice_of_run = number_by_keys(runs, keys)
    rule = tally.label_rule
    actual = to_polars_expr(rule.labels.binarize(column(LABEL)))
    flagged = to_polars_expr(rule.predictions.binarize(column(PREDICTED)))
    is_waiting = build_is_waiting(tally, incomplete)
    states = runs.select(
        is_waiting=is_waiting,
        is_positive=actual.fill_null(False) & ~is_waiting,
        is_flagged=flagged.fill_null(False),
        is_counted=flagged.is_not_null() & (actual.is_not_null() | pl.col(LABEL).is_null()),
    )
    state = {name: np.repeat(states[name].to_numpy(), lengths) for name in states.columns}

    score_bins = np.searchsorted(edges, table[SCORE].to_numpy())
    rows = table[ROWS].to_numpy().astype(np.float64)
    binned = BinnedRows(
        slices=slices,
        slice_ids=np.repeat(slice_of_run.ids, lengths),
        bins=Groups(2 * score_bins + state["is_flagged"], 2 * len(edges)),
        is_waiting=state["is_waiting"],
        is_positive=state["is_positive"],
        rows=rows,
        weight=table[WEIGHT].to_numpy() if WEIGHT in table.columns else rows,
        squares=table[SQUARED_WEIGHT].to_numpy() if WEIGHT in table.columns else rows,
    )
    return binned.keep(state["is_counted"] & table[SCORE].is_not_null().to_numpy())


def build_is_waiting(tally: Counts, incomplete: Collection[date]) -> pl.Expr:
    """Whether a row of one of the tally's tables waits for its labels.

    In a provisional period only positives have been reported, so all its rows wait. So do those of a store's
    `incomplete` periods.
    """
    conditions = [pl.col(LABEL).is_null()]
    if tally.provisional is not None:
        first_values = tally.provisional.first_values
        finest_key = max(first_values, key=lambda key: str(first_values[key]))
        conditions.append(col(finest_key) >= first_values[finest_key])
    if incomplete:
        conditions.append(pl.col(PERIOD).is_in(list(incomplete)))
    return pl.any_horizontal(conditions).fill_null(False)
