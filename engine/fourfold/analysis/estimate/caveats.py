"""The notes and warnings of an estimate: rows that it leaves out, and rows that its reference does not describe."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import polars as pl

from fourfold.analysis.estimate.binned_rows import BinnedRows
from fourfold.analysis.estimate.binning import build_is_waiting
from fourfold.analysis.estimate.estimator import NEGLIGIBLE_SHARE, Estimator
from fourfold.analysis.estimate.group_ids import Floats, Groups, divide
from fourfold.analysis.estimate.prepare import Prepared
from fourfold.analysis.estimate.score_inputs import CountedScores, ScoreInput
from fourfold.analysis.slice_names import format_slice
from fourfold.binding.periods import PERIOD, format_period
from fourfold.counts.tally import Counts
from fourfold.formulas.columns import PREDICTED, ROWS, SCORED
from fourfold.front_end import format_option
from fourfold.ir.to_polars import col, cols
from fourfold.notes import note, warn
from fourfold.phrases import format_values, pluralize

# With a larger share of the waiting rows beyond the reference's scores, the calibration does not describe them.
_MAX_SHARE_OUTSIDE = 0.05
# The Kolmogorov-Smirnov distance beyond which scores are more likely broken than shifted.
_MAX_DRIFT = 0.5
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
        note("Nothing is estimated, since no row with a score waits for its label.")


def list_scoreless_rows(tally: Counts) -> pl.DataFrame:
    """The cells of the rows that have a prediction and no score. Labels will count them, and an estimate cannot."""
    cells = tally.get_table("cells", tally.spec.key_names)
    return cells.filter(pl.col(PREDICTED).is_not_null(), ~pl.col(SCORED)) if SCORED in cells.columns else cells.clear()


def warn_of_uncovered_rows(prepared: Prepared, keys: Sequence[str], period: date | None = None) -> None:
    """Warn of the rows that the reference does not describe: of all, or of those in one period of a store."""
    estimator = prepared.estimator
    waiting, scoreless = estimator.forecast.rows, list_scoreless_rows(prepared.source)
    if period is not None:
        is_in_period = estimator.source.slices[PERIOD].eq_missing(period).to_numpy()
        waiting, scoreless = waiting.keep(is_in_period[waiting.slice_ids]), scoreless.filter(pl.col(PERIOD) == period)
    left_out = int(scoreless.filter(build_is_waiting(prepared.source, ()))[ROWS].sum())
    estimated = waiting.run_rows.sum()
    if left_out > NEGLIGIBLE_SHARE * estimated:
        warn(
            f"{left_out:,} rows have a prediction and no score, so the estimate leaves them out. Once labelled they "
            "will count, and the figures may be far from it."
        )
    if estimated:
        _warn_of_unseen_slices(estimator, waiting, keys)
        _warn_of_unseen_scores(estimator.labelled, waiting)


def _warn_of_unseen_slices(estimator: Estimator, waiting: BinnedRows, keys: Sequence[str]) -> None:
    slices = estimator.source.slices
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


def _warn_of_unseen_scores(labelled: BinnedRows, waiting: BinnedRows) -> None:
    def accumulate(rows: BinnedRows) -> Floats:
        everything = Groups(np.zeros(len(rows.runs.starts), np.intp), 1)
        counts = rows.sum_weights_by_bin(rows.runs, everything)
        weights = np.bincount(counts.bins.ids >> 1, counts.negatives + counts.positives, rows.bins.size // 2)
        shares: Floats = divide(np.cumsum(weights), weights.sum())
        return shares

    known, new = accumulate(labelled), accumulate(waiting)
    share_outside = new[known == 0].max(initial=0) + new[-1] - new[known.argmax()]
    if share_outside > _MAX_SHARE_OUTSIDE:
        warn(
            f"{share_outside:.0%} of the rows that wait have a score above or below all that have a label, so the "
            "estimates may be far off. The reference needs labels over the whole range of scores."
        )
    elif (drift := np.abs(new - known).max() * new[-1]) > _MAX_DRIFT:
        warn(
            f"The scores of the rows that wait have drifted by {drift:.2f} from those that have a label. If a fault "
            "has moved them, and not the traffic, the estimates are far off."
        )


def warn_of_new_values(prepared: Prepared, source: ScoreInput, reference: ScoreInput, where: str | None) -> None:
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
        value = col(name).cast(pl.String).alias("value")
        new = waiting.select(value, ROWS).join(labelled.select(value).unique(), "value", "anti", nulls_equal=True)
        if (share := int(new[ROWS].sum()) / int(waiting[ROWS].sum())) > NEGLIGIBLE_SHARE:
            values = format_values(new["value"].unique().sort().fill_null("(null)"), _MAX_NAMED_SLICES)
            warn(
                f"{share:.0%} of the rows that wait have a {name} that the reference never had ({values}), so their "
                f"estimate is extrapolated, and may be far off. Add {name} to {format_option('by')} to see them apart."
            )
