"""A calibration on a reference, with its backtest, and the estimates that it gives of any slices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from fourfold.analysis.estimate.backtest_folds import (
    EXTRA_VARIANCE,
    GROUP,
    METRIC,
    Fold,
    fit_folds,
    measure_errors,
    number_folds,
)
from fourfold.analysis.estimate.binned_rows import BinnedRows
from fourfold.analysis.estimate.calibration_fit import Calibration, Reference, fit_calibration
from fourfold.analysis.estimate.expected_metrics import compute_figures, name_value, needs_auc
from fourfold.analysis.estimate.expected_sums import Forecast
from fourfold.analysis.estimate.group_ids import Floats, Groups, Mask, divide, number_by_keys
from fourfold.counts.tally import concat_tables
from fourfold.formulas.columns import CELLS
from fourfold.formulas.intervals import margin_high, margin_low
from fourfold.formulas.metric import Metric
from fourfold.ir.to_polars import cols

# The columns of an estimate's table that count rows, and the one that marks it.
LABELLED = "ff_labelled"
ESTIMATED = "ff_estimated"
EXTRAPOLATED = "ff_extrapolated"
# Of the estimated rows, those in slices that the reference lacks.
UNSEEN = "ff_unseen"

# An estimate is extrapolated if more than this share of its waiting rows are of slices that the reference lacks.
NEGLIGIBLE_SHARE = 0.01


class SharedSlices(NamedTuple):
    """The slices by some keys, numbered alike on both sides: their values, and that of each side's own slices."""

    values: pl.DataFrame
    of_source: Groups
    of_reference: Groups


@dataclass(frozen=True, eq=False)
class Estimator:
    """Estimates the metrics of `source`. What it fits, it fits once.

    Attributes:
        source: The rows to estimate. Those that have labels count as they are.
        labelled: The reference's labelled rows, which must have both labels.
        calibration_keys: The keys whose slices are calibrated apart.
        shared_keys: The keys that both sides have, but for times.
        period_key: The reference's key to backtest by, if it has one.
        is_other_population: Whether none of the reference passes the source's filter, so that all is extrapolated.
    """

    source: BinnedRows
    labelled: BinnedRows
    calibration_keys: Sequence[str]
    shared_keys: Sequence[str]
    period_key: str | None
    is_other_population: bool = False

    def estimate(
        self,
        keys: Sequence[str],
        metrics: Sequence[Metric],
        z: float,
        *,
        among: Mask | None = None,
        with_label_noise: bool = True,
    ) -> pl.DataFrame:
        """A row for each slice by these keys: its row counts and cells, and each metric's value and margins.

        `among` picks some of the source's own slices. Without label noise, the margins are those of the expected
        figure, and not of the one that labels will show.
        """
        values, groups = self._number_source(keys)
        forecast, known = self.forecast, self._known
        if among is not None:
            waiting = forecast.rows.keep(among[forecast.rows.slice_ids])
            forecast, known = replace(forecast, rows=waiting), known.keep(among[known.slice_ids])
        waiting = forecast.rows
        waiting_groups, known_groups = waiting.runs.assign(groups), known.runs.assign(groups)
        with_auc = needs_auc(metrics)
        known_weights = known.sum_weights_by_bin(known.runs, known_groups) if with_auc else None
        sums = forecast.sum_expected(
            waiting.runs, waiting_groups, known_weights, with_auc=with_auc, with_label_noise=with_label_noise
        )
        cells = sums.cells + known_groups.sum_rows(known.run_cells)
        figures = compute_figures(sums, cells, metrics, z)
        waiting_share = divide(sums.cells.sum(axis=0), cells.sum(axis=0))
        extras = self._find_extra_variances(groups, keys, metrics, z) * (z * waiting_share) ** 2

        estimated = waiting_groups.sum(waiting.run_rows)
        is_unseen = self.find_unseen_slices(keys)[waiting.runs.slice_ids]
        unseen = waiting_groups.sum(waiting.run_rows * is_unseen)
        columns = {
            LABELLED: known_groups.sum(known.run_rows).astype(np.int64),
            ESTIMATED: estimated.astype(np.int64),
            UNSEEN: unseen,
            EXTRAPOLATED: unseen > NEGLIGIBLE_SHARE * estimated,
            **dict(zip(CELLS, cells, strict=True)),
        }
        for metric, value, below, above, extra in zip(metrics, *figures, extras, strict=True):
            columns[name_value(metric)] = value
            columns[margin_low(metric.name).name] = np.sqrt(below**2 + extra)
            columns[margin_high(metric.name).name] = np.sqrt(above**2 + extra)
        table = pl.DataFrame(columns, nan_to_null=True).hstack(values.get_columns())
        return table.filter(pl.col(LABELLED) + pl.col(ESTIMATED) > 0)

    def backtest(self, keys: Sequence[str], metrics: Sequence[Metric], z: float) -> pl.DataFrame | None:
        """The errors on the reference of each metric, in each slice by those of these keys that are shared."""
        errors = self._measure_errors(keys, metrics, z)
        if errors is None:
            return None
        values = self._share_slices(self._keep_shared(keys)).values
        return errors.hstack(values[errors[GROUP]].get_columns())

    def list_naming_keys(self, keys: Sequence[str]) -> list[str]:
        """The keys by which a slice must be in the reference, for an estimate by these keys not to be extrapolated."""
        return list(dict.fromkeys([*self._keep_shared(keys), *self.calibration_keys]))

    def find_unseen_slices(self, keys: Sequence[str]) -> Mask:
        """For each of the source's own slices, whether the reference has no labelled rows like its own."""
        shared = self._share_slices(self.list_naming_keys(keys))
        is_unseen: Mask = shared.of_reference.sum(self._labelled_weights)[shared.of_source.ids] == 0
        return is_unseen | self.is_other_population

    # The fit

    @cached_property
    def forecast(self) -> Forecast:
        waiting = self.source.keep(self.source.is_waiting)
        return Forecast(self._calibration, waiting, self._calibrated_slices.of_source)

    @cached_property
    def _known(self) -> BinnedRows:
        if self._is_own_reference and len(self.labelled.rows) == np.count_nonzero(~self.source.is_waiting):
            return self.labelled
        return self.source.keep(~self.source.is_waiting)

    @cached_property
    def _reference(self) -> Reference:
        return Reference.count(self.labelled, self._calibrated_slices.of_reference)

    @cached_property
    def _bin_counts(self) -> Floats:
        """The reference's counts in each fold. Sums of these are exactly 0 where there are no rows."""
        return self._reference.count_bins(number_folds(self.periods))

    @cached_property
    def _calibration(self) -> Calibration:
        return fit_calibration(self._reference.counts, self._bin_counts.sum(axis=0))

    @cached_property
    def _labelled_weights(self) -> Floats:
        """The labelled weight in each of the reference's own slices."""
        slices = Groups(self.labelled.runs.slice_ids, self.labelled.slices.height)
        return slices.sum(self.labelled.run_cells.sum(axis=0))

    def _keep_shared(self, keys: Sequence[str]) -> list[str]:
        return [key for key in keys if key in self.shared_keys]

    @property
    def _is_own_reference(self) -> bool:
        return self.source.slices is self.labelled.slices

    def _number_source(self, keys: Sequence[str]) -> tuple[pl.DataFrame, Groups]:
        return self._share_slices(keys)[:2] if self._is_own_reference else number_by_keys(self.source.slices, keys)

    def _share_slices(self, keys: Sequence[str]) -> SharedSlices:
        if tuple(keys) not in self._shared_slices:
            self._shared_slices[tuple(keys)] = self._number_both_sides(keys)
        return self._shared_slices[tuple(keys)]

    @cached_property
    def _calibrated_slices(self) -> SharedSlices:
        """Those that are calibrated apart. Another population shares none, so it keeps all their uncertainty."""
        values, of_source, of_reference = self._share_slices(self.calibration_keys)
        if not self.is_other_population:
            return SharedSlices(values, of_source, of_reference)
        size = of_source.size
        return SharedSlices(values, Groups(of_source.ids + size, 2 * size), Groups(of_reference.ids, 2 * size))

    def _number_both_sides(self, keys: Sequence[str]) -> SharedSlices:
        if self._is_own_reference:
            values, groups = number_by_keys(self.source.slices, keys)
            return SharedSlices(values, groups, groups)
        sides = [
            _read_text_as(self.source.slices, self.labelled.slices),
            _read_text_as(self.labelled.slices, self.source.slices),
        ]
        split, total = sides[0].height, sum(side.height for side in sides)
        table = concat_tables([side.select(cols(keys)) for side in sides]) if keys else pl.DataFrame(height=total)
        values, both = number_by_keys(table, keys)
        return SharedSlices(values, both.take(np.s_[:split]), both.take(np.s_[split:]))

    @cached_property
    def _shared_slices(self) -> dict[tuple[str, ...], SharedSlices]:
        return {}

    # The backtest

    @cached_property
    def periods(self) -> Groups:
        """The period of each run of the reference, or -1 for one that has none. Only labelled periods count."""
        if self.period_key is None:
            return Groups(np.full(len(self.labelled.runs.starts), -1), 0)
        period = pl.when(pl.Series(self._labelled_weights > 0)).then(self.labelled.slices[self.period_key])
        numbers = pl.select(period.rank("dense").fill_null(0)).to_series().to_numpy().astype(np.intp)
        return self.labelled.runs.assign(Groups(numbers - 1, int(numbers.max())))

    @cached_property
    def _folds(self) -> list[Fold]:
        if self.periods.size < 2:
            return []
        return fit_folds(self._reference, self._calibration, number_folds(self.periods), self._bin_counts)

    def _measure_errors(self, keys: Sequence[str], metrics: Sequence[Metric], z: float) -> pl.DataFrame | None:
        if not self._folds:
            return None
        shared_keys = self._keep_shared(keys)
        question = (tuple(shared_keys), tuple(metric.name for metric in metrics), z)
        if question not in self._errors:
            groups = self.labelled.runs.assign(self._share_slices(shared_keys).of_reference)
            self._errors[question] = measure_errors(self._reference, self._folds, self.periods, groups, metrics, z)
        return self._errors[question]

    @cached_property
    def _errors(self) -> dict[object, pl.DataFrame]:
        return {}

    def _find_extra_variances(self, groups: Groups, keys: Sequence[str], metrics: Sequence[Metric], z: float) -> Floats:
        """By metric and group, what the backtest found beyond the margins. An untested slice gets the others' mean."""
        extras = np.zeros((len(metrics), groups.size))
        errors = self._measure_errors(keys, metrics, z)
        if errors is None:
            return extras
        tested = self._share_slices(self._keep_shared(keys)).of_source
        for metric, extra in zip(metrics, extras, strict=True):
            is_own = (errors[METRIC] == metric.name).to_numpy()
            own = errors[EXTRA_VARIANCE].to_numpy()[is_own]
            variances = np.full(tested.size, own.mean() if len(own) else 0.0)
            variances[errors[GROUP].to_numpy()[is_own]] = own
            extra[groups.ids] = variances[tested.ids]
        return extras


def _read_text_as(slices: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Give keys of text the type that the other side has, where their values allow: one side may be a CSV file."""
    for name in [name for name, dtype in slices.schema.items() if dtype == pl.String]:
        values, dtype = slices[name].alias(""), others.schema.get(name, pl.String())
        if dtype == pl.Boolean:
            typed = values.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
        elif dtype.is_numeric():
            typed = values.cast(dtype, strict=False)
        else:
            continue
        if typed.count() == values.count() and typed.n_unique() == values.n_unique():
            slices = slices.with_columns(typed.alias(name))
    return slices
