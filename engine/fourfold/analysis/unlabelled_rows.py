"""What commands check and say where a metric counts unlabelled rows."""

import polars as pl

from fourfold.analysis.results import note_left_out, score_or_null
from fourfold.binding.decision import PredictionColumn
from fourfold.binding.labels import has_whole_number, normalize_label, parse_named_classes
from fourfold.binding.periods import warn_if_provisional
from fourfold.binding.task import Binary
from fourfold.counts.tally import Counts
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import CALIBRATION_BIN, LABEL, PREDICTED, ROWS, WEIGHT
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.front_end import format_option
from fourfold.ir.expressions import column
from fourfold.ir.to_polars import to_polars_expr
from fourfold.notes import note, warn
from fourfold.phrases import format_values, pluralize


def account_for_rows(tally: Counts, metric_spec: MetricSpec, *, by_score: bool = False) -> None:
    """Note the rows that the metrics leave out, and check the weights of the unlabelled rows that they count.

    With `by_score`, a row has a prediction when it has a score.
    """
    label_free = metric_spec.label_free
    if not label_free:
        note_left_out(tally, by_score=by_score)
        return
    check_unlabelled_weights(tally, label_free[0].name)
    if not by_score and any(metric.reads_flags for metric in label_free):
        _check_positive_prediction(tally)
    if metric_spec.needs_label:
        note_left_out(tally, by_score=by_score, left_out_of="the metrics that need a label")
    for metric in label_free:
        _note_rows_without_value(tally, metric, by_score=by_score)


def _check_positive_prediction(tally: Counts) -> None:
    """Where class 2 is positive, only the labels can show whether a prediction of 1 is a flag or another class."""
    task = tally.spec.task
    if (
        not isinstance(task, Binary)
        or not isinstance(tally.spec.decision, PredictionColumn)
        or tally.list_classes(LABEL)
    ):
        return
    named = parse_named_classes(task.positive, task.negative).positive
    flags = set(map(normalize_label, tally.label_rule.predictions.positive))
    if "1" in flags - named and has_whole_number(named):
        raise FourfoldError(
            f"No prediction is {format_option('positive')} {format_values(task.positive)}, and no label shows whether "
            f"a prediction of 1 is a flag or another class. If it is a flag, pass {format_option('positive', 1)}. If "
            f"not, compare first, as in {format_option('prediction', f'p=prediction = {task.positive[0]}')}.",
            option="positive",
        )


def _note_rows_without_value(tally: Counts, metric: Metric, *, by_score: bool) -> None:
    if metric.family == "score":
        if not tally.has_table("bands"):  # Pairs are noted as they are read.
            return
        table, value, lacking = tally.get_table("bands"), column(CALIBRATION_BIN), "score"
    elif metric.family == "prediction" and not metric.reads_flags:
        return
    elif by_score or metric.family == "drift":
        table = tally.get_table("scores" if tally.has_table("scores") else "cells")
        value, lacking = score_or_null(table.columns), "score"
    else:
        table, value, lacking = tally.get_table("cells"), column(PREDICTED), "prediction"
        if isinstance(tally.spec.task, Binary):
            value = tally.label_rule.predictions.binarize(value)
    if rows := int(table.filter(to_polars_expr(value.is_null()))[ROWS].sum()):
        note(f"Of {pluralize(tally.rows, 'row')}, {metric.name} leaves out the {rows:,} with no {lacking}.")


def lacks_unlabelled_predictions(tally: Counts) -> bool:
    return tally.spec.from_counts and tally.get_table("cells")[LABEL].has_nulls()


def check_unlabelled_weights(tally: Counts, counted_by: str) -> None:
    """Refuse weights that unlabelled rows do not have yet, and warn of those that may count such rows twice.

    `counted_by` is the metric or the command that counts them, as a message names it.
    """
    spec = tally.spec
    cells = tally.get_table("cells")
    if lacks_unlabelled_predictions(tally):
        flagged = format_option("metrics", "flagged=(tp+fp)/(tp+fp+tn+fn)")
        raise FourfoldError(
            f"{counted_by} counts unlabelled rows too, and a table of counts does not say what was predicted for "
            f"those. Use the log itself or, for the share of labelled rows that are flagged, {flagged}.",
            option="metrics",
            value=counted_by,
        )
    if not (spec.weight or spec.count) or not cells[LABEL].has_nulls():
        return
    unlabelled = int(cells.filter(pl.col(LABEL).is_null())[ROWS].sum())
    counts_them = f"{counted_by} counts {pluralize(unlabelled, 'unlabelled row')}"
    late_labels = spec.late_labels
    if late_labels is not None and late_labels.label_option is not None:
        option = late_labels.label_option
        raise FourfoldError(
            f"{counts_them}, whose {option} is not known: {format_option(option, getattr(spec, option))} reads the "
            f"label files. Count the log without {format_option(option)} for {counted_by}.",
            option=option,
        )
    if spec.weight and unlabelled < tally.rows:
        _report_possible_double_count(tally, unlabelled, counts_them, counted_by)


def _report_possible_double_count(tally: Counts, unlabelled: int, counts_them: str, counted_by: str) -> None:
    """Warn where the labelled rows' weights seem to stand for the unlabelled ones, and otherwise note that they may."""
    cells, late_labels = tally.get_table("cells"), tally.spec.late_labels
    # Weights by which a labelled sample stands for the rest add up to about the number of all the rows.
    labelled_weight = float(cells.filter(pl.col(LABEL).is_not_null())[WEIGHT].sum())
    covers_all_rows = abs(labelled_weight - tally.rows) < unlabelled / 4 and unlabelled > tally.rows / 100
    is_audited = late_labels is not None and late_labels.negative_where is not None
    may_be_filled = late_labels is not None and late_labels.negative_after is None
    weights = "their own weights (in a tally or a store, 1 for a null)" if may_be_filled else "their own weights"
    message = (
        f"{counts_them} by {weights}. If the weights make a labelled sample stand for those rows, they count twice: "
        f"count the log without {format_option('weight')} for {counted_by}."
    )
    if covers_all_rows or is_audited:
        warn(message)
    else:
        note(message)


def settle_default_metrics(tally: Counts, metric_spec: MetricSpec) -> MetricSpec:
    """Where only label-free metrics were asked for, the default ones stand beside them if any row has a label."""
    if not metric_spec.needs_label:
        return metric_spec
    if not tally.list_classes(LABEL):
        return metric_spec.with_metrics(metric_spec.label_free)
    warn_if_provisional(tally.provisional)
    return metric_spec
