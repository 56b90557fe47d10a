"""What the terminal and the report both point out in a result."""

import polars as pl

from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.formulas.multiclass import is_of_all_classes
from fourfold.formulas.multilabel import is_averaged_over_tags

# Where always answering the commonest label is this accurate, accuracy makes a model look better than it is.
_IMBALANCED_FROM = 0.7


def is_imbalanced(majority_accuracy: float | None) -> bool:
    return majority_accuracy is not None and majority_accuracy >= _IMBALANCED_FROM


def is_averaged(metric: Metric, metric_spec: MetricSpec) -> bool:
    """Whether a metric's value is an average over the classes, which its own sentence would not describe."""
    if not metric_spec.average or not (metric.reads_flags or metric.family == "ranking"):
        return False
    if metric_spec.is_multilabel:
        return is_averaged_over_tags(metric)
    return not is_of_all_classes(metric) and not metric.is_total


def name_averaged_over(metric_spec: MetricSpec) -> str:
    """What an average runs over, as in "the macro average over the classes"."""
    if metric_spec.average == "samples":
        return "the rows"
    return "the tags" if metric_spec.is_multilabel else "the classes"


def get_size_column(matrix: pl.DataFrame) -> str:
    """The column that has the size of a confusion matrix's cells."""
    return "weight" if "weight" in matrix.columns else "n"


def list_confusions(matrix: pl.DataFrame) -> pl.DataFrame:
    """The cells of a confusion matrix that are off its diagonal, the largest first."""
    wrong = matrix.filter(pl.col("actual") != pl.col("predicted"))
    return wrong.sort(get_size_column(matrix), descending=True, maintain_order=True)
