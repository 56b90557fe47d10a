"""Gates with `estimated = true`, which judge the expected cells of the rows that wait for labels.

The expected cells are tested as any others are, so their margins allow for sampling. What the calibration may be off
by, and what its backtest found, is then added in quadrature.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import date
from typing import TypeAlias

import numpy as np
import polars as pl

from fourfold.analysis.comparison.arms import BASELINE_ARM
from fourfold.analysis.comparison.estimates import (
    CHANGE_MARGIN_HIGH,
    CHANGE_MARGIN_LOW,
    MARGIN_HIGH,
    MARGIN_LOW,
    METRIC,
)
from fourfold.analysis.estimate.caveats import list_scoreless_rows
from fourfold.analysis.estimate.estimator import ESTIMATED, EXTRAPOLATED, LABELLED, UNSEEN
from fourfold.analysis.estimate.expected_metrics import needs_auc
from fourfold.analysis.estimate.expected_tally import build_expected_tally
from fourfold.analysis.estimate.prepare import Prepared
from fourfold.analysis.gates.gate import Gate
from fourfold.analysis.gates.gate_counts import GATE_Z, GateCounts
from fourfold.analysis.gates.gate_period import GatePeriod
from fourfold.counts.tally import Counts
from fourfold.engines.pair_join import ARM
from fourfold.formulas.columns import ROWS
from fourfold.formulas.intervals import margin_high, margin_low
from fourfold.ir.to_polars import cols, join_nulls_equal

# Gives a gate's estimator, by the key `on`, the period and the keys of `by`, whose source has at least these periods.
PrepareForGate: TypeAlias = Callable[[Gate, GatePeriod, Collection[date]], Prepared]

# How a check's reason starts: whether its figure is an estimate.
BASIS = "ff_basis"
_BELOW, _ABOVE = "ff_estimate_below", "ff_estimate_above"
_BASELINE_BELOW, _BASELINE_ABOVE = "ff_baseline_estimate_below", "ff_baseline_estimate_above"
_SLICE_NUMBER = "ff_slice_number"
# Nothing is known of rows that have no score, or whose slice may be another model. If all rows were such, a metric
# could be off by this much. So they neither pass nor fail a gate, and a few of them do not blind it.
_UNKNOWN_ERROR = 0.5


class GateEstimate:
    """A gate's expected counts in some periods, and their errors."""

    def __init__(self, counts: GateCounts, prepared: Prepared) -> None:
        self._metrics = counts.gate.metrics
        self._key_names = counts.key_names
        self._estimator = prepared.estimator
        self._scoreless = list_scoreless_rows(prepared.source)
        tally = build_expected_tally(prepared, with_scores=needs_auc(self._metrics))
        keys = counts.tally.spec.key_names
        tables = {(kind, keys): tally.sum_by_grouping(kind, {"": keys}) for kind, _ in tally.tables}
        self.tally = Counts(counts.tally.spec, tables, label_rule_from=tally.label_rule)

    def widen_margins(self, changes: pl.DataFrame, lookup: pl.DataFrame) -> pl.DataFrame:
        """Add the estimates' errors to a table of changes between the arms of `lookup`, and the column BASIS."""
        if lookup.is_empty():
            return changes
        errors = pl.concat(self._measure_errors(arm) for arm in lookup.partition_by(ARM))
        ids = [*self._key_names, METRIC]
        baseline = errors.filter(pl.col(ARM) == BASELINE_ARM).select(
            *cols(ids), pl.col(_BELOW).alias(_BASELINE_BELOW), pl.col(_ABOVE).alias(_BASELINE_ABOVE)
        )
        changes = join_nulls_equal(join_nulls_equal(changes, errors, [*ids, ARM]), baseline, ids)
        return changes.with_columns(
            _add_in_quadrature(MARGIN_LOW, [_BELOW]),
            _add_in_quadrature(MARGIN_HIGH, [_ABOVE]),
            _add_in_quadrature(CHANGE_MARGIN_LOW, [_BELOW, _BASELINE_ABOVE]),
            _add_in_quadrature(CHANGE_MARGIN_HIGH, [_ABOVE, _BASELINE_BELOW]),
        )

    def _measure_errors(self, arm: pl.DataFrame) -> pl.DataFrame:
        slices = self._estimator.source.slices
        on = [name for name in arm.columns if name != ARM]
        is_in_arm = np.zeros(slices.height, np.bool_)
        is_in_arm[join_nulls_equal(slices.with_row_index(_SLICE_NUMBER), arm, on, "inner")[_SLICE_NUMBER]] = True
        table = self._estimator.estimate(
            self._key_names, self._metrics, GATE_Z, among=is_in_arm, with_label_noise=False
        )
        basis = (
            pl.when(EXTRAPOLATED)
            .then(pl.lit("extrapolated estimate: "))
            .when(pl.col(ESTIMATED) > 0)
            .then(pl.lit("estimated: "))
        )
        arm_number = pl.lit(arm[ARM][0], pl.Int64).alias(ARM)
        ids = [*self._key_names, ARM]
        scoreless = join_nulls_equal(self._scoreless, arm, on, "inner").with_columns(arm_number)
        scoreless = scoreless.group_by(cols(ids)).agg(pl.col(ROWS).sum())
        table = join_nulls_equal(table.with_columns(arm_number, basis.alias(BASIS)), scoreless, ids)
        left_out = pl.col(ROWS).fill_null(0)
        extra_margin = _UNKNOWN_ERROR * (pl.col(UNSEEN) + left_out) / (pl.col(LABELLED) + pl.col(ESTIMATED) + left_out)
        return pl.concat(
            table.with_columns(pl.lit(metric.name).alias(METRIC)).select(
                *cols([*ids, METRIC, BASIS]),
                (pl.col(margin_low(metric.name).name) ** 2 + extra_margin**2).sqrt().alias(_BELOW),
                (pl.col(margin_high(metric.name).name) ** 2 + extra_margin**2).sqrt().alias(_ABOVE),
            )
            for metric in self._metrics
        )


def _add_in_quadrature(margin: str, others: Sequence[str]) -> pl.Expr:
    return (pl.col(margin) ** 2 + pl.sum_horizontal(pl.col(others) ** 2)).sqrt().alias(margin)
