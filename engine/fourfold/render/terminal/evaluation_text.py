"""What `evaluate` shows in the terminal: the table, and what its overall figures mean."""

from collections.abc import Mapping, Sequence
from typing import Any

from fourfold.analysis.evaluate import Evaluation, explain_nulls
from fourfold.binding.keys import OVERALL
from fourfold.formulas.catalogue.count_metrics import accuracy, precision, recall
from fourfold.formulas.columns import CELLS, ROW_COUNTS
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.render.interpretation import is_averaged, is_imbalanced, name_averaged_over
from fourfold.render.terminal.screen import append_paragraphs, wrap_paragraph
from fourfold.render.terminal.table_layout import format_table

_MAX_FALLBACK_READINGS = 3


def format_evaluation(evaluation: Evaluation) -> str:
    table, overall, keys = evaluation.table, evaluation.overall, evaluation.keys
    if keys and "slice" in table.columns and "slice" not in keys:  # The overall row goes under the rule instead.
        table = table.filter(table["slice"] != OVERALL)
    if evaluation.metric_spec.is_averaged:
        # Summed over the classes, the cells add up to more than n, which would only puzzle a reader.
        table = table.drop(CELLS, strict=False)
        overall = overall.drop(CELLS, strict=False)
    tests_counts = any(condition.quantity.needs_label for condition in evaluation.requirements)
    if not evaluation.metric_spec.needs_label and not tests_counts and overall["unlabelled"].sum():
        # These are of the labelled rows alone, so they would not add up to the figures beside them.
        table, overall = (each.drop(*ROW_COUNTS, *CELLS, strict=False) for each in (table, overall))
    sentences = [*_describe_overall(evaluation), *explain_nulls(evaluation.table, evaluation.metric_spec)]
    return append_paragraphs(format_table(table, keys, overall=overall if keys and overall.height else None), sentences)


def _describe_overall(evaluation: Evaluation) -> list[str]:
    """Sentences on the overall row. With a row for each class, there are none."""
    metric_spec = evaluation.metric_spec
    if evaluation.overall.height != 1 or metric_spec.average == "none":
        return []
    row = evaluation.overall.row(0, named=True)
    defined = [metric for metric in metric_spec.metrics if row[metric.name] is not None]
    if metric_spec.average:
        sentences = _describe_multiclass(row, defined, metric_spec)
    else:
        sentences = _describe_binary(row, defined, evaluation.positive_name)
    accuracies = [row[metric.name] for metric in defined if metric.formula is accuracy]
    if accuracies and evaluation.majority_accuracy is not None and is_imbalanced(evaluation.majority_accuracy):
        sentences.append(_describe_imbalance(accuracies[0], evaluation.majority_accuracy))
    if evaluation.weight:
        sizes = "n" if not metric_spec.label_free else "the numbers of rows"
        sentences.append(f"In all but {sizes}, each row counts by its weight, {evaluation.weight}.")
    return sentences


def _describe_binary(row: Mapping[str, Any], metrics: Sequence[Metric], positive: str) -> list[str]:
    """Read out precision, recall and the metrics of scores, or the first few metrics where there are none of those."""
    chosen = [metric for metric in metrics if metric.formula in (precision, recall) or metric.family != "count"]
    chosen = chosen or list(metrics[:_MAX_FALLBACK_READINGS])
    return _join_if_short([metric.format_reading(row[metric.name], positive) for metric in chosen])


def _describe_multiclass(row: Mapping[str, Any], metrics: Sequence[Metric], metric_spec: MetricSpec) -> list[str]:
    averaged = [metric.name for metric in metrics if is_averaged(metric, metric_spec)]
    sentences = _join_if_short(
        [
            metric.format_reading(row[metric.name])
            for metric in metrics
            if metric.name not in averaged and not metric.is_total
        ]
    )
    if metric_spec.is_multilabel and any(metric.multilabel for metric in metrics):
        sentences.append("A row is correct only if its predicted tags are exactly its true ones.")
    if averaged:
        sentences.append(
            f"Averaged over {name_averaged_over(metric_spec)} ({metric_spec.average}): {', '.join(averaged)}."
        )
    return sentences


def _describe_imbalance(model_accuracy: float, majority_accuracy: float) -> str:
    decimals = 3 if max(model_accuracy, majority_accuracy) < 0.999 else 5
    return (
        f"Accuracy is {model_accuracy:.{decimals}f}, but the classes are imbalanced: always answering the majority "
        f"would score {majority_accuracy:.{decimals}f}."
    )


def _join_if_short(sentences: list[str]) -> list[str]:
    """Put the sentences on one line if they fit, and otherwise leave each its own."""
    joined = " ".join(sentences)
    if not joined or "\n" in wrap_paragraph(joined):
        return sentences
    return [joined]
