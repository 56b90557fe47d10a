"""The DuckDB macros, generated from the rules in fourfold.binding and from the catalogue.

`sql/fourfold.sql` is their printed copy. DuckDB copies an argument wherever a macro names it, so the time to plan
nested macros grows with the product of their sizes. Each therefore names its parameters as seldom as it can.

Types are told apart with `typeof`, which DuckDB folds away. Typed overloads would be smaller, but they cannot be
resolved for a prepared statement's parameter, or inside a user's own macro.

NaN is always tested for first. DuckDB may answer a comparison from a Parquet file's statistics, which leave NaN out.
"""

import math
from collections.abc import Callable, Collection, Mapping

from fourfold.binding.floats import trim_number_text
from fourfold.binding.labels import (
    AMBIGUITY_RULE,
    AMBIGUOUS_WORDS,
    BOOLEAN_RULE,
    FALSE_WORDS,
    TRUE_WORDS,
    class_text,
    is_number_in,
    is_text_in,
)
from fourfold.binding.resolver import TypedExpr
from fourfold.binding.thresholds import for_score_type, meets_threshold
from fourfold.binding.weights import COUNT_RULE, WEIGHT_RULE, is_valid_count, is_valid_weight
from fourfold.formulas.binary import cell_conditions
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.catalogue.count_metrics import fbeta
from fourfold.formulas.columns import CELLS
from fourfold.formulas.label_free import prediction_conditions
from fourfold.formulas.metric import CalibrationBins, Cells, Metric, Predictions
from fourfold.formulas.probability import clip_probability, is_probability
from fourfold.ir.expressions import DataType, Expr, all_of, any_of, case, column, literal, raise_error, when
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import ExpressionWriter, indent_sql, sql_literal

_CREATE = "CREATE OR REPLACE MACRO"
_CREATE_TEMPORARY = "CREATE OR REPLACE TEMP MACRO"

_HEADER = f"""\
-- Fourfold's metrics as DuckDB macros. Generated from the catalogue by `make generated`: do not edit.
--
--   .read sql/fourfold.sql
--   SELECT country, ff_recall(label, prediction), ff_fbeta(label, ff_flag(score, 0.5), 2, weight := amount)
--   FROM 'logs/*/*.parquet' GROUP BY ALL;
--   SELECT ff_fbeta_counts(tp, fp, tn, fn, 2) FROM my_counts;
--
-- A label or a prediction is {BOOLEAN_RULE}. Rows where either is NULL, NaN or blank
-- are skipped. Any other value is an error, and so are 0 and -1 in the same column of one group.
-- ff_flag_rate, ff_coverage and ff_mean_score count every row. They read no label, so it may be left out.
-- `weight` is a sampling weight, and `count` is how many rows a row stands for. An undefined metric is NULL.
-- Macros whose names start with an underscore are internal.
"""

_WIDTH = 100
_WEIGHT_PARAMETERS = "weight := 1, count := 1"
# A row whose count is 0 stands for no rows, so its label and prediction are not read.
_HAS_ROWS = column("count").cast("float64") > 0
# The default of a parameter that may be left out. It is no class and no score, so reading it is an error.
_LEFT_OUT = "(left out)"
_TEXT_TYPES = ("VARCHAR", "ENUM", "BLOB")


def write_macros(*, temporary: bool = False) -> str:
    """Return the statements that create every macro. Temporary macros last only as long as their connection."""
    sections = [_HEADER, *_write_flag_macros(), _write_row_weight_macro(), _write_beta_macro()]
    sections += [*_write_class_macros(), *_write_cell_macros(), *_write_label_free_inputs()]
    sections.append(_write_metric_macros("fbeta", fbeta(Cells.named(), _sql("ff_beta_squared(beta)")), has_beta=True))
    for metric in CATALOGUE.values():
        if metric.family == "count":
            aliases = "".join(_write_alias_macros(alias, metric.name) for alias in metric.aliases)
            sections.append(_write_metric_macros(metric.name, metric.formula(Cells.named())) + aliases)
        elif metric.family in ("prediction", "score"):
            sections += [_write_label_free_macros(name, metric) for name in (metric.name, *metric.aliases)]
    statements = "\n".join(sections)
    return statements.replace(_CREATE, _CREATE_TEMPORARY) if temporary else statements


# Writing macros


def _sql(text: str) -> Expr:
    """SQL that `_write` copies as it is: a macro's parameter, or a call of another macro."""
    return column(text)


def _write(body: Expr) -> str:
    return ExpressionWriter(DUCKDB, {text: text for text in body.columns()}, _WIDTH).write(body)


def _write_macro(name: str, overloads: Mapping[str, Expr], comment: str = "") -> str:
    """Write one macro. `overloads` has a body for each list of parameters."""
    forms = [f"({parameters}) AS\n{indent_sql(_write(body))}" for parameters, body in overloads.items()]
    definition = forms[0] if len(forms) == 1 else "\n" + indent_sql(",\n".join(forms))
    statement = f"{_CREATE} {name}{definition};\n"
    return f"-- {comment}\n{statement}" if comment else statement


def _fail_with_value(message: str, parameter: str, advice: str = "") -> Expr:
    """An error that shows the value at fault, which `raise_error` cannot do."""
    parts = [sql_literal(f"{message}, not ", DUCKDB), f"coalesce({parameter}::VARCHAR, 'NULL')"]
    if advice:
        parts.append(sql_literal(f". {advice}", DUCKDB))
    return _sql(f"error({' || '.join(parts)})")


def _fail_by_cast(message: str) -> Expr:
    """An error for use outside an aggregate: a cast of the message to a number.

    DuckDB takes `error()` to have side effects, so it would refuse to reuse the result's alias or to rank by it.
    """
    return _sql(f"{sql_literal(message, DUCKDB)}::DOUBLE")


# Labels and predictions


def _has_type(parameter: str, *sql_types: str) -> Expr:
    """Whether a parameter has one of these types, with any width or values, as in DECIMAL(3, 2)."""
    return _sql(f"typeof({parameter})").matches(f"^({'|'.join(sql_types)})")


def _write_class_macros() -> list[str]:
    value = _sql("value")
    number = value.try_cast("float64")

    def is_in(words: Collection[str]) -> Expr:
        return when(
            _has_type("value", *_TEXT_TYPES), is_text_in(value.cast("text"), words), is_number_in(number, words)
        )

    # Text that reads as NaN is missing too, as it is in a CSV file.
    is_nan = number.is_nan()
    is_present = class_text(value, "text").is_not_null()
    advice = "Compare it first, as in label = 'fraud' or ff_flag(score, 0.5)."
    failure = _fail_with_value(f"A class must be {BOOLEAN_RULE}", "value", advice)
    to_class = case((is_nan, None), (is_in(TRUE_WORDS), True), (is_in(FALSE_WORDS), False), (is_present, failure))
    is_ambiguous = all_of((is_in([word]) & _HAS_ROWS).max() for word in AMBIGUOUS_WORDS)
    checked = case(
        (_sql("_ff_is_ambiguous(label, count)"), _fail_by_cast(f"The labels {AMBIGUITY_RULE}.")),
        (_sql("_ff_is_ambiguous(prediction, count)"), _fail_by_cast(f"The predictions {AMBIGUITY_RULE}.")),
        otherwise=_sql("result"),
    )
    return [
        _write_macro(
            "ff_class", {"value": to_class}, "TRUE for a positive, FALSE for a negative, and NULL for a missing value."
        ),
        _write_macro(
            "_ff_is_ambiguous", {"value, count": is_ambiguous}, "An aggregate: whether a group has both 0 and -1."
        ),
        _write_macro("_ff_checked", {"label, prediction, count, result": checked}),
    ]


# Scores, weights and beta


def _write_flag_macros() -> list[str]:
    value = _sql("value")
    # A decimal goes through text as well, as in `widen_decimal`.
    is_text_or_decimal = _has_type("value", *_TEXT_TYPES, "DECIMAL")
    to_number = when(is_text_or_decimal, trim_number_text(value.cast("text")).cast("float64"), value.cast("float64"))

    def compare_as(dtype: DataType) -> Expr:
        score = _sql("score").cast(dtype) if dtype == "float32" else _sql("_ff_number(score)")
        return meets_threshold(TypedExpr(score, dtype), _sql("_ff_number(threshold)"))

    has_nan = any_of(_sql(name).try_cast("float64").is_nan() for name in ("score", "threshold"))
    flag = when(has_nan, None, for_score_type(TypedExpr(_sql("score"), "unknown"), compare_as))
    comment = "The threshold is rounded to the score's own float type, so that a FLOAT 0.7 passes 0.7. NaN gives NULL."
    return [
        _write_macro("_ff_number", {"value": to_number}),
        _write_macro("ff_flag", {"score, threshold := 0.5": flag}, comment),
    ]


def _write_row_weight_macro() -> str:
    def read_checked(parameter: str, is_valid: Callable[[Expr], Expr], rule: str) -> Expr:
        number = _sql(parameter).cast("float64")
        return when(~number.is_nan() & is_valid(number), number, _fail_with_value(rule.capitalize(), parameter))

    weight = read_checked("weight", is_valid_weight, WEIGHT_RULE)
    count = read_checked("count", is_valid_count, COUNT_RULE)
    return _write_macro("ff_row_weight", {"weight, count": weight * count})


def _write_beta_macro() -> str:
    beta = _sql("beta").cast("float64")
    failure = raise_error("Beta must be a finite number from 0 up.")
    return _write_macro("ff_beta_squared", {"beta": when((beta >= 0) & (beta < math.inf), beta.squared(), failure)})


# Cells and metrics


def _call_checked(result: str) -> Expr:
    return _sql(f"_ff_checked(label, prediction, count, {result})")


def _write_cell_macros() -> list[str]:
    actual, flagged = (when(_HAS_ROWS, _sql(f"ff_class({name})")) for name in ("label", "prediction"))
    row_weight = _sql("ff_row_weight(weight, count)")
    macros = []
    for cell, condition in zip(CELLS, cell_conditions(actual, flagged), strict=True):
        macros.append(_write_macro(f"_ff_{cell}", {"label, prediction, weight, count": row_weight.sum(condition)}))
        # The first overload is the one that a call with no weight matches, so plain counts are integers.
        overloads = {
            'label, prediction, weight "NULL" := NULL, count := 1': _call_checked(
                f"_ff_{cell}(label, prediction, 1, count)"
            ).cast("integer"),
            "label, prediction, weight, count := 1": _call_checked(f"_ff_{cell}(label, prediction, weight, count)"),
        }
        macros.append(_write_macro(f"ff_{cell}", overloads))
    return macros


def _write_metric_macros(name: str, formula: Expr, *, has_beta: bool = False) -> str:
    """Write a metric as a function of the four cells, and as an aggregate."""
    beta = ", beta" if has_beta else ""
    of_floats = formula.replace_columns({cell: _sql(cell).cast("float64") for cell in CELLS})
    of_cells = _write_macro(f"ff_{name}_counts", {f"tp, fp, tn, fn{beta}": of_floats})

    # A formula may name a cell many times. Passed through a lambda, each is expanded only once.
    # Fields are read with brackets, because in HAVING DuckDB takes `ff.tp` for a table's column.
    inputs = {cell: f"_ff_{cell}(label, prediction, weight, count)" for cell in CELLS if cell in formula.columns()}
    arguments = [f"ff['{cell}']" if cell in inputs else "NULL" for cell in CELLS]
    if has_beta:
        inputs["beta"] = "beta"
        arguments.append("ff['beta']")
    value = _bind_once(inputs, f"ff_{name}_counts({', '.join(arguments)})")
    return of_cells + _write_macro(
        f"ff_{name}", {f"label, prediction{beta}, {_WEIGHT_PARAMETERS}": _call_checked(value)}
    )


def _bind_once(inputs: Mapping[str, str], body: str) -> str:
    """SQL for `body`, which reads each of the inputs as ff['name']."""
    fields = ",\n".join(f"'{field}': {sql}" for field, sql in inputs.items())
    return f"list_transform([{{\n{indent_sql(fields)}\n}}], lambda ff: {body})[1]"


def _write_alias_macros(alias: str, name: str) -> str:
    of_cells = _write_macro(f"ff_{alias}_counts", {"tp, fp, tn, fn": _sql(f"ff_{name}_counts(tp, fp, tn, fn)")})
    call = _sql(f"ff_{name}(label, prediction, weight := weight, count := count)")
    return of_cells + _write_macro(f"ff_{alias}", {f"label, prediction, {_WEIGHT_PARAMETERS}": call})


# Metrics that need no label


def _write_label_free_inputs() -> list[str]:
    """Write the aggregates behind these metrics. Each reads a macro's second argument, or its only one."""
    is_left_out = _has_type("value", "VARCHAR") & _sql("value").cast("text").eq(_LEFT_OUT)
    macros = [_write_macro("_ff_is_left_out", {"value": is_left_out})]

    def read_last(read: str, parameter: str) -> Expr:
        return when(_sql(f"_ff_is_left_out({parameter})"), _sql(read.format("label")), _sql(read.format(parameter)))

    row_weight = _sql("ff_row_weight(weight, count)")
    flagged = when(_HAS_ROWS, read_last("ff_class({})", "prediction"))
    for name, condition in zip(Predictions._fields, prediction_conditions(flagged), strict=True):
        macros.append(_write_macro(f"_ff_{name}", {"label, prediction, weight, count": row_weight.sum(condition)}))
    is_ambiguous = when(
        _sql("_ff_is_left_out(prediction)").max(),
        _sql("_ff_is_ambiguous(label, count)"),
        _sql("_ff_is_ambiguous(prediction, count)"),
    )
    checked = when(is_ambiguous, _fail_by_cast(f"The predictions {AMBIGUITY_RULE}."), _sql("result"))
    macros.append(_write_macro("_ff_checked_predictions", {"label, prediction, count, result": checked}))

    number = _sql("_ff_number(value)")
    failure = _fail_with_value("A score must be within 0..1", "value")
    is_missing = number.is_null() | number.is_nan()
    probability = case((is_missing, None), (is_probability(number), clip_probability(number)), otherwise=failure)
    macros.append(_write_macro("_ff_probability", {"value": probability}))
    macros.append(
        _write_macro("_ff_score", {"label, score, count": when(_HAS_ROWS, read_last("_ff_probability({})", "score"))})
    )
    return macros


def _write_label_free_macros(name: str, metric: Metric) -> str:
    """Write a metric as an aggregate. Like any other it may be given a label first, which it does not read."""
    parameter = "score" if metric.family == "score" else "prediction"
    left_out = sql_literal(_LEFT_OUT, DUCKDB)
    parameters = f"label := {left_out}, {parameter} := {left_out}, {_WEIGHT_PARAMETERS}"
    if metric.family == "score":
        bins, score, row_weight = (
            CalibrationBins(),
            _sql("_ff_score(label, score, count)"),
            _sql("ff_row_weight(weight, count)"),
        )
        terms = {bins.score.name: row_weight * score, bins.weight.name: when(score.is_not_null(), row_weight)}
        return _write_macro(f"ff_{name}", {parameters: metric.formula(bins).replace_columns(terms)})

    formula = metric.formula(Predictions(*(_sql(f"ff['{field}']") for field in Predictions._fields)))
    used = [field for field in Predictions._fields if f"ff['{field}']" in formula.columns()]
    value = _bind_once({field: f"_ff_{field}(label, prediction, weight, count)" for field in used}, _write(formula))
    aggregate = _write_macro(
        f"ff_{name}", {parameters: _sql(f"_ff_checked_predictions(label, prediction, count, {value})")}
    )
    if not metric.reads_flags:
        return aggregate
    cells = Cells(*(_sql(cell).cast("float64") for cell in CELLS))
    of_cells = metric.formula(Predictions(cells.flagged, cells.unflagged, literal(0.0)))
    comment = "Of the rows in these cells alone. Add any unlabelled rows to fp and tn."
    return _write_macro(f"ff_{name}_counts", {"tp, fp, tn, fn": of_cells}, comment) + aggregate
