"""Binary cells for any task, for the methods that need a 2 x 2 confusion matrix.

Multiclass accuracy is treated as binary recall: every labelled row is a positive, and a correct prediction flags it.
No other multiclass metric can be written that way. A metric that needs no label is a recall too, with every row that it
counts as a positive.

The exact match of a multilabel row is such an accuracy. A micro average over tags has the cells of all the rows' tags.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from fourfold.analysis.load_counts import SlicedCounts
from fourfold.binding.task import Binary, Multiclass, Multilabel
from fourfold.errors import FourfoldError
from fourfold.formulas.binary import row_squared_weight, row_weight
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.catalogue.count_metrics import accuracy, error_rate, fnr, hamming_loss, recall
from fourfold.formulas.columns import (
    ACTUAL,
    CALIBRATION_BIN,
    FLAGGED,
    LABEL,
    PREDICTED,
    ROWS,
    SCORE_SUM,
    SQUARED_WEIGHT,
    WEIGHT,
)
from fourfold.formulas.label_free import flag_any_prediction
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.formulas.multilabel import ROW_CELLS, add_row_cells
from fourfold.front_end import format_command, format_option, format_options
from fourfold.ir.expressions import column, greatest, literal, when
from fourfold.ir.queries import Query, union
from fourfold.notes import note


class BinaryCells(NamedTuple):
    """A tally's rows with ACTUAL and FLAGGED, and metrics whose formulas suit the cells that those make."""

    rows: Query
    metrics: tuple[Metric, ...]


def default_to_accuracy(metric_spec: MetricSpec, counts: SlicedCounts) -> MetricSpec:
    """Where a task is multiclass and no metric was named, take the one metric that `binarize_counts` can give."""
    task = counts.tally.spec.task
    if counts.settings.metrics or not isinstance(task, Multiclass):
        return metric_spec
    return replace(metric_spec, metrics=(CATALOGUE["accuracy"],))


def binarize_counts(counts: SlicedCounts, metrics: tuple[Metric, ...], command: str) -> list[BinaryCells]:
    """Turn counts into binary cells, or refuse the metrics for which `command` cannot do that.

    The metrics that need a label share their cells, and each of the others has its own.
    """
    labelled = tuple(metric for metric in metrics if metric.needs_label)
    groups = _binarize_labelled_rows(counts, labelled, command) if labelled else []
    return groups + [_binarize_all_rows(counts, metric, command) for metric in metrics if not metric.needs_label]


def _binarize_all_rows(counts: SlicedCounts, metric: Metric, command: str) -> BinaryCells:
    is_binary = isinstance(counts.tally.spec.task, Binary)
    if metric.family == "score":
        if not counts.tally.has_table("bands"):
            raise FourfoldError(
                f"{format_command(command)} takes {metric.name} only for sides that are not paired. On the same rows "
                f"all of its change is the model's, which {format_command('compare')} gives for each slice.",
                option="metrics",
                value=metric.name,
            )
        return express_as_recall(_split_weights_by_score(counts.by_slice("bands")), metric)
    cells = counts.binarize("cells") if is_binary else counts.by_slice("cells")
    if not metric.reads_flags:
        decided = flag_any_prediction(cells, FLAGGED if is_binary else PREDICTED)
        return express_as_recall(decided.add({FLAGGED: column(FLAGGED).coalesce(False)}), metric)
    if not is_binary:
        raise FourfoldError(
            f"{format_command(command)} takes the {metric.name} of one class. Name it with {format_option('positive')} "
            f"and the others with {format_option('negative')}.",
            option="metrics",
            value=metric.name,
        )
    return express_as_recall(cells, metric)


def _split_weights_by_score(bins: Query) -> Query:
    """Flag that part of each row's weight which its score is of 1, so that the flagged share is the mean score."""
    scored = bins.where(column(CALIBRATION_BIN).is_not_null())
    score_sum = column(SCORE_SUM)
    flagged = {FLAGGED: literal(True), WEIGHT: score_sum, ROWS: column(ROWS)}
    unflagged = {FLAGGED: literal(False), WEIGHT: row_weight(bins) - score_sum, ROWS: 0 * column(ROWS)}
    return union([scored.add(flagged), scored.add(unflagged)])


def express_as_recall(rows: Query, metric: Metric) -> BinaryCells:
    """A metric that is the share of some rows that are FLAGGED, as their recall."""
    return BinaryCells(rows.add({ACTUAL: literal(True)}), (replace(metric, formula=recall, family="count"),))


def _binarize_labelled_rows(counts: SlicedCounts, metrics: tuple[Metric, ...], command: str) -> list[BinaryCells]:
    task = counts.tally.spec.task
    if isinstance(task, Binary):
        return [BinaryCells(counts.binarize("cells"), metrics)]
    as_recall = express_accuracy_as_recall(metrics, task)
    groups = [BinaryCells(flag_correct_predictions(counts.by_slice("cells"), {FLAGGED: PREDICTED}), as_recall)]
    others = tuple(metric for metric in metrics if metric.name not in {each.name for each in as_recall})
    if others and isinstance(task, Multilabel):
        return [*(groups if as_recall else []), BinaryCells(_split_into_tag_cells(counts, task, command), others)]
    if others:
        raise FourfoldError(
            f"For a multiclass task {format_command(command)} takes only overall accuracy: "
            f"{format_options(average='micro', metrics='accuracy')}. For one class against the rest, name it with "
            f"{format_option('positive')} and the others with {format_option('negative')}.",
            option="metrics",
        )
    return groups


def _split_into_tag_cells(counts: SlicedCounts, task: Multilabel, command: str) -> Query:
    """Share each row among the four cells, by its tags.

    A row's tags may all be right or wrong together. Counting each one's squared weight once for every tag of its row
    allows for the most that this can add to a variance.
    """
    if "average" in counts.settings.given and task.average != "micro":
        raise FourfoldError(
            f"Over tags, {format_command(command)} takes only {format_option('average', 'micro')}. For one tag, name "
            f"it with {format_option('classes')}.",
            option="average",
        )
    if "average" not in counts.settings.given:
        note(f"Over tags, {format_command(command)} takes the micro average.")
    rows = add_row_cells(counts.by_slice("cells"), counts.by_slice("tags"), task.tags)
    tags_of_row = greatest(ROW_CELLS.total - ROW_CELLS.tn, 1.0)
    parts = []
    for own, actual, flagged in zip(ROW_CELLS, (True, False, False, True), (True, True, False, False), strict=True):
        amounts = {
            ROWS: column(ROWS) * own / ROW_CELLS.total,
            WEIGHT: row_weight(rows) * own,
            SQUARED_WEIGHT: row_squared_weight(rows) * own * tags_of_row,
        }
        cell = {ACTUAL: literal(actual), FLAGGED: literal(flagged)}
        parts.append(rows.where(own > 0).select(counts.ids, cell | amounts))
    return union(parts)


def express_accuracy_as_recall(metrics: Iterable[Metric], task: Multiclass | Multilabel) -> tuple[Metric, ...]:
    """Return overall accuracy with recall's formula, and the error rate with the miss rate's. Others are left out."""
    if task.average == "none":
        return ()
    formulas = {accuracy: recall, error_rate: fnr}
    if isinstance(task, Multiclass):
        formulas[hamming_loss] = fnr
    return tuple(replace(metric, formula=formulas[metric.formula]) for metric in metrics if metric.formula in formulas)


def flag_correct_predictions(cells: Query, predictions: Mapping[str, str]) -> Query:
    """Add ACTUAL, and a flag for each column of predictions. `predictions` gives that column by the flag's name."""
    label = column(LABEL)
    flags = {flag: label.eq(column(prediction)) for flag, prediction in predictions.items()}
    return cells.add(flags | {ACTUAL: when(label.is_not_null(), literal(True))})
