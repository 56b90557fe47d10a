"""The notes and warnings of an estimate: rows that it leaves out, and rows that its reference does not describe."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fourfold.analysis.estimate.countable import Countable, CountedScores
from fourfold.analysis.estimate.estimator import NEGLIGIBLE_SHARE, Estimator
from fourfold.analysis.estimate.groups import Groups
from fourfold.analysis.estimate.prepare import Prepared
from fourfold.analysis.slice_names import format_slice
from fourfold.binding.periods import format_period
from fourfold.formulas.columns import ROWS
from fourfold.front_end import format_option
from fourfold.ir.to_polars import col, cols
from fourfold.notes import note, warn
from fourfold.phrases import format_values, pluralize

# With a larger share of the waiting rows beyond the reference's scores, the calibration does not describe them.
_MAX_SHARE_OUTSIDE = 0.05
_MAX_NAMED_SLICES = 3


def note_rows_not_counted(prepared: Prepared) -> None:
    tally, rows = prepared.source, prepared.estimator.source
    if left_out := tally.rows - round(rows.rows.sum()):
        note(
            f"Of {pluralize(tally.rows, 'row')}, {left_out:,} are left out: they have no score, no prediction, or a "
            "label of neither class."
        )
    if tally.provisional is not None:
        note(
            f"Periods from {format_period(tally.provisional.since)} on are provisional, so all their rows are "
            "estimated. The positives that have been reported so far are among those expected."
        )
    if not rows.is_waiting.any():
        note("Every row has a label, so nothing is estimated.")


def warn_of_extrapolation(estimator: Estimator, keys: Sequence[str]) -> None:
    """Warn of waiting rows in slices, or with scores, that the reference never had."""
    waiting, slices = estimator.forecast.rows, estimator.source.slices
    sizes = Groups(waiting.runs.slice_ids, slices.height).sum(waiting.run_rows) * estimator.find_unseen_slices(keys)
    if sizes.any() and not estimator.is_other_population:
        naming_keys = estimator.list_naming_keys(keys)
        unseen = slices.with_columns(pl.Series(ROWS, sizes)).filter(pl.col(ROWS) > 0)
        largest_first = (
            unseen.group_by(cols(naming_keys)).agg(pl.col(ROWS).sum()).sort(-pl.col(ROWS), *cols(naming_keys))
        )
        names = largest_first.select(format_slice(naming_keys)).to_series()
        warn(
            f"The reference has no labelled rows of {format_values(names, _MAX_NAMED_SLICES)}, so the estimate of "
            f"{pluralize(round(sizes.sum()), 'row')} is extrapolated from other slices, and may be far off."
        )

    known, score_bins = estimator.labelled.bins.ids, waiting.score_bins.ids
    is_outside = (score_bins < known.min() >> 1) | (score_bins > known.max() >> 1)
    if is_outside.any() and (share := np.average(is_outside, weights=waiting.rows)) > _MAX_SHARE_OUTSIDE:
        warn(
            f"{share:.0%} of the rows that wait have a score above or below all that have a label, so the estimates "
            "may be far off. The reference needs labels over the whole range of scores."
        )


def warn_of_new_values(prepared: Prepared, source: Countable, reference: Countable, where: str | None) -> None:
    """A store's other keys may show a new model version, though the call does not slice by it."""
    if not isinstance(source, CountedScores) or not isinstance(reference, CountedScores):
        return
    estimator = prepared.estimator
    used = {*estimator.shared_keys, *estimator.calibration_keys}
    keys = [key for key in source.other_keys if key.name not in used and reference.has_key(key)]
    if not keys or estimator.is_other_population or not estimator.source.is_waiting.any():
        return
    waiting = source.count_cells(keys, where, is_waiting=True)
    labelled = reference.count_cells(keys, prepared.reference_filter, is_waiting=False)
    for name in (key.name for key in keys):
        is_new = ~col(name).cast(pl.String).is_in(labelled[name].unique().cast(pl.String).implode(), nulls_equal=True)
        new = waiting.filter(is_new)
        if (share := int(new[ROWS].sum()) / int(waiting[ROWS].sum())) > NEGLIGIBLE_SHARE:
            values = format_values(new[name].unique().sort().cast(pl.String).fill_null("(null)"), _MAX_NAMED_SLICES)
            warn(
                f"{share:.0%} of the rows that wait have a {name} that the reference never had ({values}), so their "
                f"estimate is extrapolated, and may be far off. Add {name} to {format_option('by')} to see them apart."
            )
