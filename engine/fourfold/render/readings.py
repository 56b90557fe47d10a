"""What an evaluation's figures mean, in plain words."""

from fourfold.analysis.evaluation import Evaluation, reasons
from fourfold.formulas.catalogue import accuracy, precision, recall
from fourfold.render.terminal import paragraph, table_text

# From this share up, the commonest label makes accuracy look better than the model is.
IMBALANCED = 0.7


def readings(evaluation: Evaluation) -> list[str]:
    """Sentences on the overall row."""
    measures, overall = evaluation.measures, evaluation.overall
    if overall.height != 1 or measures.average == "none":
        return []
    row = overall.row(0, named=True)
    defined = [metric for metric in measures.metrics if row[metric.name] is not None]
    if measures.average:
        read = [metric for metric in defined if metric.many_classes or metric.family in ("probability", "top")]
        averaged = [metric.name for metric in defined if metric not in read]
        lines = [" ".join(metric.read(row[metric.name]) for metric in read)]
        lines += [f"The {measures.average} average over the classes gives {', '.join(averaged)}."] * bool(averaged)
    else:
        read = [metric for metric in defined if metric.formula in (precision, recall) or metric.family != "count"]
        lines = [" ".join(metric.read(row[metric.name], evaluation.positive) for metric in read or defined[:3])]
    shown = next((metric for metric in defined if metric.formula is accuracy), None)
    if shown and evaluation.majority is not None and evaluation.majority >= IMBALANCED:
        places = 3 if max(row[shown.name], evaluation.majority) < 0.999 else 5
        lines.append(
            f"Accuracy is {row[shown.name]:.{places}f}, but the classes are imbalanced: always answering the majority "
            f"would score {evaluation.majority:.{places}f}."
        )
    return [line for line in lines if line]


def evaluation_text(evaluation: Evaluation) -> str:
    table, keys = evaluation.table, evaluation.keys
    if keys and "slice" in table.columns and "slice" not in keys:
        table = table.filter(table["slice"] != "overall")
    text = table_text(table, keys, overall=evaluation.overall if keys else None)
    lines = [*readings(evaluation), *reasons(evaluation.table, evaluation.measures)]
    return "\n".join([text, *[""] * bool(lines), *map(paragraph, lines)])
