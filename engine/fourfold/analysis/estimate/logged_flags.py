"""Which binned scores were flagged, where a prediction column is not one threshold on the scores.

Slices may have thresholds of their own, rules may override the score, and predictions may be broken. A tally's
calibration bins are counted by the prediction, for unlabelled rows too, and they are in the order of the scores. So
they say how many rows are flagged in each stretch of a slice's scores. In the stretch where flags set in, the flagged
rows are taken to be the highest. In any other they are spread evenly.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fourfold.analysis.estimate.group_ids import Floats, number_by_keys
from fourfold.binding.labels import ClassMapping
from fourfold.counts.tally import Counts, TableId, concat_tables
from fourfold.formulas.columns import (
    CALIBRATION_BIN,
    FLAGGED,
    LABEL,
    NOT_A_PROBABILITY,
    PREDICTED,
    ROWS,
    SCORE,
    SQUARED_WEIGHT,
    WEIGHT,
)
from fourfold.ir.expressions import column
from fourfold.ir.to_polars import to_polars_expr

_SLICE, _CLASS = "ff_slice_number", "ff_class_number"
_HAS_THRESHOLD = "ff_has_threshold"
# Flags set in at a bin if the flagged rows below it, and the unflagged above, are so few beside the others.
_FEW = 0.1
# A smaller part of an entry is what rounding leaves of long cumulative sums.
_NEGLIGIBLE_PART = 1e-6


def has_one_threshold(bands: pl.DataFrame, predictions: ClassMapping) -> bool:
    """Whether no unflagged row is in a higher calibration bin than a flagged one, as far as these bins show."""
    if PREDICTED not in bands.columns:
        return True
    band, flagged = pl.col(CALIBRATION_BIN), to_polars_expr(predictions.binarize(column(PREDICTED)))
    is_ordered = band.filter(~flagged).max() <= band.filter(flagged).min()
    return bands.filter(band != NOT_A_PROBABILITY).select(is_ordered).item() is not False


def can_place_flags(tally: Counts) -> bool:
    """Whether the calibration bins have the predictions. Scores outside 0..1 share one bin, which has no order."""
    if not tally.has_table("bands"):
        return False
    bands = tally.get_table("bands")
    return PREDICTED in bands.columns and not (bands[CALIBRATION_BIN] == NOT_A_PROBABILITY).any()


def place_flags(tally: Counts) -> Counts:
    """Give the table of scores the column PREDICTED. Rows with no prediction are left out of it."""
    keys = tally.spec.key_names
    scores = tally.get_table("scores", keys).drop_nulls(SCORE)
    bands = tally.get_table("bands", keys).drop_nulls(CALIBRATION_BIN)
    both = concat_tables([scores, bands])
    numbers = pl.DataFrame(
        {_SLICE: number_by_keys(both, keys)[1].ids, _CLASS: number_by_keys(both, [*keys, LABEL])[1].ids}
    )
    flagged = to_polars_expr(tally.label_rule.predictions.binarize(column(PREDICTED)))
    bands = bands.hstack(numbers.tail(bands.height)).with_columns(flagged.alias(FLAGGED))
    scores = scores.hstack(numbers.head(scores.height)).sort(_CLASS, SCORE).drop(_SLICE, _CLASS)

    amounts = [name for name in (ROWS, WEIGHT, SQUARED_WEIGHT) if name in scores.columns]
    stretches = _list_stretches(bands, amounts)
    parts = {name: _divide_entries(scores[name].to_numpy(), stretches, name) for name in amounts}
    pieces = []
    for side, classes in enumerate((tally.label_rule.predictions.positive, tally.label_rule.predictions.negative)):
        has_part = np.any([parts[name][side] > _NEGLIGIBLE_PART * scores[name].to_numpy() for name in amounts], axis=0)
        piece = scores.with_columns(pl.Series(name, parts[name][side]) for name in amounts).filter(has_part)
        pieces.append(piece.with_columns(pl.lit(next(iter(classes), None), pl.String).alias(PREDICTED)))
    tables: dict[TableId, pl.DataFrame] = {("cells", keys): tally.get_table("cells", keys)}
    return replace(tally, tables=tables | {("scores", keys): pl.concat(pieces)})


def _list_stretches(bands: pl.DataFrame, amounts: Sequence[str]) -> pl.DataFrame:
    """Each slice and label's calibration bins, in order. A bin with a threshold is two: unflagged, then flagged."""
    rows = {
        "flagged": pl.col(ROWS).filter(pl.col(FLAGGED)).sum(),
        "unflagged": pl.col(ROWS).filter(~pl.col(FLAGGED)).sum(),
    }
    by_bin = bands.group_by(_SLICE, CALIBRATION_BIN).agg(**rows).sort(_SLICE, CALIBRATION_BIN)
    below = {name: pl.col(name).cum_sum().over(_SLICE) - pl.col(name) for name in rows}
    above = {name: pl.col(name).cum_sum(reverse=True).over(_SLICE) - pl.col(name) for name in rows}
    has_threshold = (below["flagged"] <= _FEW * below["unflagged"]) & (above["unflagged"] <= _FEW * above["flagged"])
    bands = bands.join(
        by_bin.select(_SLICE, CALIBRATION_BIN, has_threshold.alias(_HAS_THRESHOLD)), [_SLICE, CALIBRATION_BIN]
    )

    sums = pl.col(amounts).cast(pl.Float64)
    is_top = (pl.col(_HAS_THRESHOLD) & pl.col(FLAGGED).fill_null(False)).alias(_HAS_THRESHOLD)
    stretches = bands.group_by(_CLASS, CALIBRATION_BIN, is_top).agg(
        sums.sum(),
        sums.filter(pl.col(FLAGGED)).sum().name.suffix("_flagged"),
        sums.filter(pl.col(FLAGGED).is_not_null()).sum().name.suffix("_decided"),
    )
    return stretches.sort(_CLASS, CALIBRATION_BIN, _HAS_THRESHOLD)


def _divide_entries(amounts: Floats, stretches: pl.DataFrame, name: str) -> tuple[Floats, Floats]:
    """The flagged and the unflagged part of each entry. Both tables sum the same rows, in the same order."""

    def accumulate(values: Floats) -> Floats:
        return np.concatenate([[0.0], np.cumsum(values)])

    def interpolate(part: str) -> Floats:
        ends, totals = accumulate(stretches[name].to_numpy()), accumulate(stretches[f"{name}_{part}"].to_numpy())
        at_entries = np.interp(accumulate(amounts), ends, totals)
        return np.diff(at_entries.round() if name == ROWS else at_entries).clip(0, amounts)

    flagged = interpolate("flagged")
    return flagged, (interpolate("decided") - flagged).clip(min=0)
