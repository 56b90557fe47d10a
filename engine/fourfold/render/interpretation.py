"""What the terminal and the report both point out in a result."""

import polars as pl

from fourfold.formulas.metric import Metric, MetricSpec

# Where always answering the commonest label is this accurate, accuracy makes a model look better than it is.
_IMBALANCED_FROM = 0.7


def is_imbalanced(majority_accuracy: float | None) -> bool:
    return majority_accuracy is not None and majority_accuracy >= _IMBALANCED_FROM


def is_averaged(metric: Metric, metric_spec: MetricSpec) -> bool:
    """Whether a metric's value is an average over the classes, which its own sentence would not describe."""
    return bool(metric_spec.average) and not metric.multiclass and (metric.reads_flags or metric.family == "ranking")


def get_size_column(matrix: pl.DataFrame) -> str:
    """The column that has the size of a confusion matrix's cells."""
    return "weight" if "weight" in matrix.columns else "n"


def list_confusions(matrix: pl.DataFrame) -> pl.DataFrame:
    """The cells of a confusion matrix that are off its diagonal, the largest first."""
    wrong = matrix.filter(pl.col("actual") != pl.col("predicted"))
    return wrong.sort(get_size_column(matrix), descending=True, maintain_order=True)
