"""The macros of the metrics that count every row. Like any other they may be given a label first, which is not read."""

from collections.abc import Iterator

from fourfold.analysis.sql.macros.bodies import sql
from fourfold.analysis.sql.macros.definitions import (
    AMBIGUOUS_PREDICTIONS,
    BOTH_MARKS,
    OF_COUNTS,
    apply_to_cells,
    apply_to_one_bin,
    describe_metric,
    list_metrics,
    list_names,
    list_score_terms,
)
from fourfold.analysis.sql.macros.duckdb.rows import HAS_ROWS, ROW_WEIGHT, WEIGHT_PARAMETERS
from fourfold.analysis.sql.macros.duckdb.writing import Macro, bind_once, fail, has_type, quote
from fourfold.formulas.columns import CELLS
from fourfold.formulas.label_free import prediction_conditions
from fourfold.formulas.metric import Cells, Metric, Predictions
from fourfold.ir.expressions import Expr, when

# The default of a parameter that may be left out. It is no class and no score, so reading it is an error.
_LEFT_OUT = "(left out)"


def list_label_free_macros() -> Iterator[Macro]:
    yield from _list_inputs()
    for metric in list_metrics("prediction", "score"):
        for name in list_names(metric):
            yield from _list_forms(name, metric)


def _read_last(macro: str, parameter: str) -> Expr:
    """Call a macro on the second argument, or on the only one."""
    read = when(sql(f"_ff_is_left_out({parameter})"), sql(f"{macro}(label)"), sql(f"{macro}({parameter})"))
    return when(HAS_ROWS, read)


def _list_inputs() -> Iterator[Macro]:
    is_left_out = has_type("value", "VARCHAR") & sql("value").cast("text").eq(_LEFT_OUT)
    yield Macro("_ff_is_left_out", {"value": is_left_out}, "Whether an argument was left out.")
    conditions = prediction_conditions(_read_last("_ff_class", "prediction"))
    for name, condition in zip(Predictions._fields, conditions, strict=True):
        total = ROW_WEIGHT.sum(condition)
        yield Macro(f"_ff_{name}", {"label, prediction, weight, count": total}, f"An aggregate: the {name} rows.")
    marks = _read_last("_ff_marks", "prediction")
    yield Macro("_ff_prediction_marks", {"label, prediction, count": marks}, "_ff_marks of the last argument.")
    score = _read_last("_ff_probability", "score")
    yield Macro("_ff_score", {"label, score, count": score}, "_ff_probability of the last argument.")


def _list_forms(name: str, metric: Metric) -> Iterator[Macro]:
    parameter = "score" if metric.family == "score" else "prediction"
    parameters = f"label := {quote(_LEFT_OUT)}, {parameter} := {quote(_LEFT_OUT)}, {WEIGHT_PARAMETERS}"
    if metric.family == "score":
        terms = list_score_terms(None, sql("_ff_score(label, score, count)"), ROW_WEIGHT)
        value = apply_to_one_bin(metric, {name: term.sum() for name, term in terms.items()})
        yield Macro(f"ff_{name}", {parameters: value}, describe_metric(metric))
        return

    if metric.reads_flags:
        of_cells = apply_to_cells(metric, Cells(*(sql(cell).cast("float64") for cell in CELLS)))
        comment = describe_metric(metric, f"{OF_COUNTS}, and of their rows alone")
        yield Macro(f"ff_{name}_counts", {"tp, fp, tn, fn": of_cells}, comment)
    formula = metric.formula(Predictions.named("ff_"))
    inputs = {each: sql(f"_{each}(label, prediction, weight, count)") for each in sorted(formula.columns())}
    is_ambiguous = sql("bit_or(_ff_prediction_marks(label, prediction, count))").eq(BOTH_MARKS)
    checked = when(is_ambiguous, fail(AMBIGUOUS_PREDICTIONS), bind_once(inputs, formula))
    yield Macro(f"ff_{name}", {parameters: checked}, describe_metric(metric))
