"""What a report shows of the scores: curves over the thresholds, the areas under them, and calibration."""

import math
import re
from dataclasses import dataclass, replace

import polars as pl

from fourfold.analysis.calibration import compute_calibration
from fourfold.analysis.clusters.sums import without_clusters
from fourfold.analysis.curve import choose_curve_thresholds, compute_curve
from fourfold.analysis.evaluate import compute_metrics
from fourfold.analysis.report.report_counts import AREA_METRICS, ReportCounts, TablesByKeys
from fourfold.binding.decision import FixedThreshold
from fourfold.binding.score_grid import find_nearest_edges, get_grid_edges
from fourfold.counts.metric_checks import has_scores_out_of_range
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import CATALOGUE, f_score
from fourfold.formulas.columns import SCORE
from fourfold.formulas.metric import Metric
from fourfold.notes import note
from fourfold.options.keys import KeySpec
from fourfold.options.settings import DEFAULT_SETTINGS
from fourfold.options.table import DEFAULT_THRESHOLD

# An estimate of ROC AUC is close if its bounds are no further apart than this.
_CLOSE_BOUNDS = 0.005
_SLIDER_STEPS = 100
# Scores with no more values than this, such as deciles, get a stop at each.
_FEW_SCORES = 30
_MAX_TYPED_THRESHOLDS = 2000


@dataclass(frozen=True)
class Curves:
    """Both sets of tables are overall, under (), and by version where there are several."""

    # Tables of `curve`, at every threshold that a reader may type.
    points: TablesByKeys
    # Some of those thresholds: evenly spaced for the slider, and enough to draw the curves.
    slider_stops: tuple[float, ...]
    drawn: tuple[float, ...]
    # ROC AUC, and overall also average precision.
    areas: TablesByKeys
    # The metrics to show at each threshold.
    metrics: tuple[Metric, ...]
    # Whether the areas come from the rows, and not from binned scores.
    is_exact: bool


@dataclass(frozen=True)
class ScoreSummary:
    # None for a multiclass task, or a tally that kept no score grid.
    curves: Curves | None
    # The table of `calibration`.
    calibration: pl.DataFrame | None
    are_probabilities: bool


def summarize_scores(counts: ReportCounts, *, by_version: bool) -> ScoreSummary | None:
    """Summarize the scores, or return None where there is nothing to show of them."""
    if not counts.tally.spec.scores:
        return None
    try:
        calibration = _compute_calibration(counts)
        are_probabilities = True
    except FourfoldError as error:
        calibration = None
        are_probabilities = error.option != "score"
        if are_probabilities:
            note(f"The report shows no calibration. {error}")

    if counts.is_multiclass or not counts.tally.has_table("scores"):
        if calibration is None or calibration.is_empty():
            return None
        return ScoreSummary(None, calibration, are_probabilities)
    curves = _compute_curves(counts, are_probabilities=are_probabilities, by_version=by_version)
    if not curves.areas[()]["n_scored"].item():
        return None
    return ScoreSummary(curves, calibration, are_probabilities)


def _compute_calibration(counts: ReportCounts) -> pl.DataFrame | None:
    if not counts.tally.has_table("bands"):
        return None
    settings = replace(DEFAULT_SETTINGS, bins=counts.settings.bins, ci=counts.settings.ci)
    return compute_calibration(counts.tally, settings)


def _choose_slider_stops(counts: ReportCounts, bins: list[float], *, are_probabilities: bool) -> list[float]:
    """Round thresholds at equal steps across the scores' bins, with the one in use."""
    stops = list(bins)
    if len(bins) > _FEW_SCORES:
        step = 10.0 ** round(math.log10((bins[-1] - bins[0]) / _SLIDER_STEPS))
        multiples = range(math.floor(bins[0] / step), math.ceil(bins[-1] / step) + 1)
        digits = counts.tally.spec.score_digits
        stops = [find_nearest_edges(float(f"{multiple * step:.12g}"), digits)[0] for multiple in multiples]
    decision = counts.tally.spec.decision
    if isinstance(decision, FixedThreshold) and not has_scores_out_of_range(counts.tally):
        stops.append(decision.value)
    if are_probabilities or not stops:
        stops.append(DEFAULT_THRESHOLD)
    return sorted(set(stops))


def _list_bin_edges(counts: ReportCounts, bins: list[float]) -> list[float]:
    """Both edges of each bin that has rows. Between two bins, every threshold then gives the same cells."""
    grid = pl.Series(get_grid_edges(counts.tally.spec.score_digits))
    upper_edges = grid.gather((grid.search_sorted(pl.Series(bins, dtype=pl.Float64)) + 1).clip(0, len(grid) - 1))
    edges = sorted({*bins, *upper_edges})
    return edges[:: math.ceil(len(edges) / _MAX_TYPED_THRESHOLDS) or 1]


def _compute_curves(counts: ReportCounts, *, are_probabilities: bool, by_version: bool) -> Curves:
    scores = counts.tally.get_table("scores")[SCORE]
    bins = scores.filter(scores.is_finite()).unique().sort().to_list()
    stops = _choose_slider_stops(counts, bins, are_probabilities=are_probabilities)
    drawn = sorted({*stops, *choose_curve_thresholds(counts.group_by(()))})
    thresholds = sorted({*drawn, *_list_bin_edges(counts, bins)})
    metrics = _choose_curve_metrics(counts)
    # The ROC curve needs the false positive rate too.
    names = (*(metric.name for metric in metrics), "fpr")
    groupings = [(), counts.roles.version_keys] if by_version else [()]
    points = {}
    areas = {}
    for keys in groupings:
        settings = replace(DEFAULT_SETTINGS, by=tuple(map(KeySpec.for_column, keys)), metrics=names)
        points[keys] = compute_curve(counts.tally, settings, thresholds)
        areas[keys] = _compute_version_aucs(counts) if keys else _compute_overall_areas(counts)
    return Curves(points, tuple(stops), tuple(drawn), areas, metrics, is_exact=not counts.sliced.is_binned)


def _compute_overall_areas(counts: ReportCounts) -> pl.DataFrame:
    if counts.metric_spec.filter_family("ranking"):
        return counts.evaluate_overall()
    return counts.evaluate((), replace(counts.metric_spec, metrics=AREA_METRICS))


def _compute_version_aucs(counts: ReportCounts) -> pl.DataFrame:
    """Each version's ROC AUC, for the legend. Unless it was named, a close estimate spares a pass over the log."""
    keys, roc_auc = counts.roles.version_keys, CATALOGUE["roc_auc"]
    if roc_auc in counts.metric_spec.metrics and not counts.settings.min_rows:
        return counts.evaluate(keys)  # The section on slices has computed it.
    metric_spec = replace(counts.metric_spec, metrics=(roc_auc,), z=None)
    from_bins = replace(without_clusters(counts.group_by(keys)), plan=None)
    estimates = compute_metrics(from_bins, metric_spec)
    is_close = (estimates["roc_auc_max"] - estimates["roc_auc_min"] <= _CLOSE_BOUNDS).all()
    return estimates if is_close else counts.evaluate(keys, metric_spec)


def _choose_curve_metrics(counts: ReportCounts) -> tuple[Metric, ...]:
    """Precision, recall, the usual F-scores, and any other F-score that was asked for."""
    usual = [CATALOGUE["precision"], CATALOGUE["recall"], f_score(0.5), f_score(1), f_score(2)]
    built_in = [metric for metric in counts.metric_spec.metrics if metric.definition is None]
    requested = [metric for metric in built_in if re.fullmatch(r"f[\d_]+", metric.name)]
    by_name = {metric.name: metric for metric in (*usual, *requested)}
    return tuple(by_name.values())
