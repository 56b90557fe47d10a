"""`calibration`: whether scores can be believed as probabilities."""

from typing import Unpack

import polars as pl

from fourfold.analysis.evaluate import check_many_classes, check_probabilities
from fourfold.analysis.load_counts import Tallied, settings_for, tallied
from fourfold.analysis.matrix import has_many_classes
from fourfold.analysis.metric_query import judged_bands
from fourfold.analysis.results import SIZE, note_left_out
from fourfold.counts.spec import Needs
from fourfold.formulas import columns as n
from fourfold.formulas.binary import cell_sums, with_count_metrics
from fourfold.formulas.catalogue import CATALOGUE, normal_quantile
from fourfold.formulas.metric import Measures
from fourfold.formulas.probability import BANDS, bands_of
from fourfold.ir.expressions import column, literal
from fourfold.options.table import CalibrationOptions, Source


def calibration(log: Source, **options: Unpack[CalibrationOptions]) -> pl.DataFrame:
    """For each slice and bin that has rows: `n`, `mean_score` and `observed_rate`.

    Bins close on the right, with 0 in the first. Over many classes the score is the predicted class's confidence,
    and the observed rate is how often that class is right.
    """
    settings = settings_for(log, options, CalibrationOptions)
    with tallied(log, settings, Needs("calibration", settings.ci is not None, bands=settings.bins)) as counts:
        return calibration_table(counts)


def calibration_table(counts: Tallied) -> pl.DataFrame:
    tally, ids, level = counts.tally, counts.ids, counts.settings.ci
    # Two unnamed classes leave open which one the score is for, and the label rule asks.
    many = has_many_classes(tally) and bool(
        tally.recipe.average or tally.recipe.classes or len(tally.values(n.LABEL)) > 2
    )
    if many:
        check_many_classes(tally)
    note_left_out(tally, many=many, by_score=n.SCORED in tally.table("cells").columns)
    check_probabilities(tally, "calibration")
    judged = judged_bands(counts, many=many)
    query = bands_of(judged, ids).add({SIZE: column(n.ROWS).total(ids)})
    band, bins = column(n.BAND).cast("float64"), float(tally.recipe.bands)
    columns = {
        "score_low": band / bins,
        "score_high": (band + 1) / bins,
        "n": column(n.ROWS),
        "mean_score": BANDS.score / BANDS.weight,
        "observed_rate": BANDS.positives / BANDS.weight,
    }
    if level is not None:  # The observed rate is the precision of flagging the whole bin.
        measures = Measures((CATALOGUE["precision"],), normal_quantile(level))
        cells = cell_sums(judged.add({n.FLAGGED: literal(True)}), [*ids, n.BAND])
        query = query.join(with_count_metrics(cells, measures), [*ids, n.BAND])
        columns |= {f"observed_rate_{end}": column(f"precision_{end}") for end in ("low", "high")}
    return counts.result(query, columns, ["score_low"])
