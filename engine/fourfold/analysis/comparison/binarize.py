"""Binary cells for any task, for the methods that need a 2 x 2 confusion matrix.

Multiclass accuracy is treated as binary recall: every labelled row is a positive, and a correct prediction flags it.
No other multiclass metric can be written that way.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from fourfold.analysis.load_counts import SlicedCounts
from fourfold.binding.task import Binary, Multiclass
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.catalogue.count_metrics import accuracy, recall
from fourfold.formulas.columns import ACTUAL, FLAGGED, LABEL, PREDICTED
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.front_end import format_command, format_option, format_options
from fourfold.ir.expressions import column, literal, when
from fourfold.ir.queries import Query


class BinaryCells(NamedTuple):
    """A tally's rows with ACTUAL and FLAGGED, and metrics whose formulas suit the cells that those make."""

    rows: Query
    metrics: tuple[Metric, ...]


def default_to_accuracy(metric_spec: MetricSpec, counts: SlicedCounts) -> MetricSpec:
    """Where a task is multiclass and no metric was named, take the one metric that `binarize_counts` can give."""
    if counts.settings.metrics or isinstance(counts.tally.spec.task, Binary):
        return metric_spec
    return replace(metric_spec, metrics=(CATALOGUE["accuracy"],))


def binarize_counts(counts: SlicedCounts, metrics: tuple[Metric, ...], command: str) -> BinaryCells:
    """Turn counts into binary cells, or refuse the metrics for which `command` cannot do that."""
    task = counts.tally.spec.task
    if isinstance(task, Binary):
        return BinaryCells(counts.binarize("cells"), metrics)
    as_recall = express_accuracy_as_recall(metrics, task)
    if len(as_recall) < len(metrics):
        raise FourfoldError(
            f"For a multiclass task {format_command(command)} takes only overall accuracy: "
            f"{format_options(average='micro', metrics='accuracy')}. For one class against the rest, name it with "
            f"{format_option('positive')} and the others with {format_option('negative')}.",
            option="metrics",
        )
    return BinaryCells(flag_correct_predictions(counts.by_slice("cells"), {FLAGGED: PREDICTED}), as_recall)


def express_accuracy_as_recall(metrics: Iterable[Metric], task: Multiclass) -> tuple[Metric, ...]:
    """Return overall accuracy with recall's formula, if it is among the metrics. The others are left out."""
    if task.average == "none":
        return ()
    return tuple(replace(metric, formula=recall) for metric in metrics if metric.formula is accuracy)


def flag_correct_predictions(cells: Query, predictions: Mapping[str, str]) -> Query:
    """Add ACTUAL, and a flag for each column of predictions. `predictions` gives that column by the flag's name."""
    label = column(LABEL)
    flags = {flag: label.eq(column(prediction)) for flag, prediction in predictions.items()}
    return cells.add(flags | {ACTUAL: when(label.is_not_null(), literal(True))})
