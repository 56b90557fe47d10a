"""`calibration`: the mean score against the observed rate in each bin, which is a reliability diagram's table."""

import polars as pl

from fourfold.analysis.clusters.cluster_notes import drop_intervals
from fourfold.analysis.load_counts import SlicedCounts, load_counts
from fourfold.analysis.metric_query import binarize_calibration_bins
from fourfold.analysis.models import tabulate_models
from fourfold.analysis.results import SLICE_ROWS, note_left_out
from fourfold.analysis.tally_checks import check_multiclass, check_probabilities
from fourfold.binding.task import refuse_multilabel
from fourfold.counts.spec import RequiredStats
from fourfold.counts.task_changes import infer_task
from fourfold.formulas.binary import add_count_metrics, sum_cells
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.columns import CALIBRATION_BIN, FLAGGED, LABEL, ROWS, SCORED
from fourfold.formulas.metric import MetricSpec
from fourfold.formulas.probability import CALIBRATION_BINS, sum_calibration_bins
from fourfold.formulas.significance import normal_quantile
from fourfold.ir.expressions import column, literal
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput


def compute_calibration(log: LogInput, settings: Settings) -> pl.DataFrame:
    """A row for each slice and calibration bin that has rows."""
    return tabulate_models(log, settings, _compute_for_one_model, within=["score_low"])


def _compute_for_one_model(log: LogInput, settings: Settings) -> pl.DataFrame:
    stats = RequiredStats(
        score_needed_for="calibration", squared_weights=settings.ci is not None, calibration_bins=settings.bins
    )
    with load_counts(log, settings, stats) as counts:
        refuse_multilabel(counts.tally.spec.task, "Calibration")
        # With two classes the score could be for either, so the task stays binary and the label rule asks which.
        if len(counts.tally.list_classes(LABEL)) > 2:
            counts = counts.with_task(infer_task(counts.tally))
        tally = counts.tally
        check_multiclass(tally)
        note_left_out(tally, by_score=SCORED in tally.get_table("cells").columns)
        check_probabilities(tally, "calibration")
        return _summarize_bins(counts)


def _summarize_bins(counts: SlicedCounts) -> pl.DataFrame:
    spec = counts.tally.spec
    bins = binarize_calibration_bins(counts, spec.task)
    query = sum_calibration_bins(bins, counts.ids).add({SLICE_ROWS: column(ROWS).sum_over(counts.ids)})
    bin_number = column(CALIBRATION_BIN).cast("float64")
    bin_count = float(spec.calibration_bins)
    columns = {
        "score_low": bin_number / bin_count,
        "score_high": (bin_number + 1) / bin_count,
        "n": column(ROWS),
        "mean_score": CALIBRATION_BINS.score / CALIBRATION_BINS.weight,
        "observed_rate": CALIBRATION_BINS.positives / CALIBRATION_BINS.weight,
    }
    if counts.settings.ci is not None:
        # The observed rate is the precision of flagging the whole bin, so it has that metric's interval.
        precision = MetricSpec((CATALOGUE["precision"],), normal_quantile(counts.settings.ci))
        bin_ids = [*counts.ids, CALIBRATION_BIN]
        cells = sum_cells(bins.add({FLAGGED: literal(True)}), bin_ids)
        query = query.join(add_count_metrics(cells, precision), bin_ids)
        columns |= {"observed_rate_low": column("precision_low"), "observed_rate_high": column("precision_high")}
        columns |= drop_intervals(spec.cluster, ["observed_rate"], "calibration")
    return counts.collect_result(query, columns, within=["score_low"])
