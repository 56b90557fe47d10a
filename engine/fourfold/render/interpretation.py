"""What an evaluation's figures mean, in plain words."""

from fourfold.analysis.evaluate import Evaluation, reasons
from fourfold.formulas.catalogue.count_metrics import accuracy, precision, recall
from fourfold.formulas.columns import CELLS
from fourfold.render.terminal.table_layout import paragraph, table_text

# From this share up, the commonest label makes accuracy look better than the model is.
IMBALANCED = 0.7


def _packed(sentences: list[str]) -> list[str]:
    """The sentences on one line if they fit, and otherwise on a line each."""
    return sentences if "\n" in paragraph(" ".join(sentences)) else [" ".join(sentences)]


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
        lines = _packed([metric.read(row[metric.name]) for metric in read])
        lines += [f"Averaged over the classes ({measures.average}): {', '.join(averaged)}."] * bool(averaged)
    else:
        read = [metric for metric in defined if metric.formula in (precision, recall) or metric.family != "count"]
        lines = _packed([metric.read(row[metric.name], evaluation.positive) for metric in read or defined[:3]])
    shown = next((metric for metric in defined if metric.formula is accuracy), None)
    if shown and evaluation.majority is not None and evaluation.majority >= IMBALANCED:
        places = 3 if max(row[shown.name], evaluation.majority) < 0.999 else 5
        lines.append(
            f"Accuracy is {row[shown.name]:.{places}f}, but the classes are imbalanced: always answering the majority "
            f"would score {evaluation.majority:.{places}f}."
        )
    if evaluation.weight:
        lines.append(f"In all but n, each row counts by its weight, {evaluation.weight}.")
    return [line for line in lines if line]


def evaluation_text(evaluation: Evaluation) -> str:
    table, keys = evaluation.table, evaluation.keys
    if keys and "slice" in table.columns and "slice" not in keys:
        table = table.filter(table["slice"] != "overall")
    # Summed over the classes, the cells add up to more than n, which only puzzles.
    hidden = CELLS if evaluation.measures.average not in (None, "none") else ()
    table, overall = (rows.drop(hidden, strict=False) for rows in (table, evaluation.overall))
    text = table_text(table, keys, overall=overall if keys else None)
    lines = [*readings(evaluation), *reasons(evaluation.table, evaluation.measures)]
    return "\n".join([text, *[""] * bool(lines), *map(paragraph, lines)])
