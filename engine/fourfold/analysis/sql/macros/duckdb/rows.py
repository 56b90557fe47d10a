"""The macros that read a row's label, prediction, score and weight, by the rules in fourfold.binding.

NaN is always tested for first. DuckDB may answer a comparison from a Parquet file's statistics, which leave NaN out.
"""

from collections.abc import Callable

from fourfold.analysis.sql.macros.bodies import sql
from fourfold.analysis.sql.macros.definitions import (
    AMBIGUOUS_LABELS,
    AMBIGUOUS_PREDICTIONS,
    BAD_CLASS,
    BAD_PROBABILITY,
    BOTH_MARKS,
    CLASS_MEANING,
    COMPARE_FIRST,
    FLAG_MEANING,
    MARKS,
)
from fourfold.analysis.sql.macros.duckdb.writing import Macro, bind_once, fail, has_type, write
from fourfold.binding.floats import trim_number_text
from fourfold.binding.labels import BOOLEAN_WORDS, class_text, is_number_in, is_text_in
from fourfold.binding.resolver import TypedExpr
from fourfold.binding.thresholds import for_score_type, meets_threshold
from fourfold.binding.weights import COUNT_RULE, WEIGHT_RULE, is_valid_count, is_valid_weight
from fourfold.formulas.probability import clip_probability, is_probability
from fourfold.ir.expressions import DataType, Expr, any_of, case, when

# The default weight and count is 1, of a type that can hold nothing else. So its type tells that none was given.
_ONE_TYPE = "ENUM('1')"
WEIGHT_PARAMETERS = f"weight := '1'::{_ONE_TYPE}, count := '1'::{_ONE_TYPE}"
NO_WEIGHT = f"'1'::{_ONE_TYPE}"
PASS_WEIGHTS = "weight := weight, count := count"
ROW_WEIGHT = sql("ff_row_weight(weight, count)")
# A row whose count is 0 stands for no rows, so its label and prediction are not read.
HAS_ROWS = sql("count").cast("float64") > 0

_TEXT_TYPES = ("VARCHAR", "ENUM", "BLOB")
WHOLE_TYPES = ("BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT")
_VALUE = sql("value")


def is_left_at_one(parameter: str) -> Expr:
    """An aggregate that DuckDB folds away: whether `weight` or `count` was left out."""
    return sql(f"typeof(any_value({parameter}))").eq(_ONE_TYPE)


def is_unweighted() -> Expr:
    return is_left_at_one("weight") & is_left_at_one("count")


def check_classes(result: Expr) -> Expr:
    """An aggregate's result, unless a label or a prediction in its group is no class."""
    return sql(f"_ff_checked(label, prediction, count, {write(result)})")


def list_row_macros() -> list[Macro]:
    return [*_list_score_macros(), _define_row_weight(), *_list_class_macros(), *_list_check_macros()]


def _list_score_macros() -> list[Macro]:
    # A decimal goes through text as well, as in `widen_decimal`.
    is_text_or_decimal = has_type("value", *_TEXT_TYPES, "DECIMAL")
    to_number = when(is_text_or_decimal, trim_number_text(_VALUE.cast("text")).cast("float64"), _VALUE.cast("float64"))

    def compare_as(dtype: DataType) -> Expr:
        score = sql("score").cast(dtype) if dtype == "float32" else sql("_ff_number(score)")
        return meets_threshold(TypedExpr(score, dtype), sql("_ff_number(threshold)"))

    has_nan = any_of(sql(name).try_cast("float64").is_nan() for name in ("score", "threshold"))
    flag = when(has_nan, None, for_score_type(TypedExpr(sql("score"), "unknown"), compare_as))

    number = sql("_ff_number(value)")
    probability = case(
        (number.is_null() | number.is_nan(), None),
        (is_probability(number), clip_probability(number)),
        otherwise=fail(BAD_PROBABILITY, "value"),
    )
    return [
        Macro("_ff_number", {"value": to_number}, "A number, or its text, as a DOUBLE."),
        Macro("ff_flag", {"score, threshold := 0.5": flag}, FLAG_MEANING),
        Macro("_ff_probability", {"value": probability}, "A score from 0 to 1, without any rounding error past those."),
    ]


def _define_row_weight() -> Macro:
    def read_checked(parameter: str, is_valid: Callable[[Expr], Expr], rule: str) -> Expr:
        number = sql(parameter).cast("float64")
        return when(~number.is_nan() & is_valid(number), number, fail(rule.capitalize(), parameter))

    weight = read_checked("weight", is_valid_weight, WEIGHT_RULE)
    count = read_checked("count", is_valid_count, COUNT_RULE)
    comment = "A row's weight times the number of rows that it stands for. Either fails the query if it is not valid."
    return Macro("ff_row_weight", {"weight, count": weight * count}, comment)


def _list_class_macros() -> list[Macro]:
    """These name their argument once, since it may be as large as a call of ff_flag."""
    value = sql("ff_value")
    # Where a value is known to be a class, DuckDB's own casts can read it. They take far less time to plan.
    text = sql("trim(ff_value::VARCHAR, E' \\t\\r\\n')")
    as_number, text_as_number = (sql(f"TRY_CAST({write(each)} AS TINYINT)") > 0 for each in (value, text))
    unchecked = as_number.coalesce(text_as_number, text.try_cast("boolean"))
    checked = when(sql("_ff_marks(value)").is_not_null(), sql("_ff_class(value)"))
    return [
        Macro(
            "_ff_class",
            {"value": bind_once({"ff_value": _VALUE}, unchecked)},
            "ff_class with no check, which _ff_marks makes once for all the cells.",
        ),
        Macro(
            "_ff_marks",
            {"value": bind_once({"ff_value": _VALUE}, _mark_class(value))},
            "1 for a 0, and 2 for a -1. A value that is no class fails the query.",
        ),
        Macro("ff_class", {"value": checked}, CLASS_MEANING),
    ]


def _mark_class(value: Expr) -> Expr:
    """Text that reads as NaN is missing too, as it is in a CSV file."""
    failure = fail(BAD_CLASS, write(value), COMPARE_FIRST, sql_type="TINYINT")

    number, text = value.try_cast("float64"), value.cast("text")
    is_text = has_type(write(value), *_TEXT_TYPES)
    return case(
        (number.is_nan(), None),
        (~is_text & is_number_in(number, BOOLEAN_WORDS), _mark_number(number)),
        (is_text & is_text_in(text, BOOLEAN_WORDS), _mark_number(text.try_cast("float64"))),
        (class_text(value, "text").is_not_null(), failure),
    )


def _mark_number(number: Expr) -> Expr:
    return case(*((is_number_in(number, [word]), mark) for word, mark in MARKS.items()), otherwise=0)


def _mark_integers() -> Expr:
    """A group's marks with no work on any row. Among -1, 0 and 1, only a 0 can clear the lowest bit."""
    integer = write(when(HAS_ROWS, _VALUE.cast("integer")))
    aggregates = {f"ff_{name}": sql(f"{name}({integer})") for name in ("min", "max", "bit_and")}
    lowest, highest, common_bits = map(sql, aggregates)
    marks = case(
        (lowest < -1, fail(BAD_CLASS, write(lowest), COMPARE_FIRST, sql_type="TINYINT")),
        (highest > 1, fail(BAD_CLASS, write(highest), COMPARE_FIRST, sql_type="TINYINT")),
        otherwise=when(common_bits.eq(0), MARKS["0"], 0) + when(lowest.eq(-1), MARKS["-1"], 0),
    )
    return bind_once(aggregates, marks)


def _list_check_macros() -> list[Macro]:
    group_type = sql("typeof(any_value(value))")
    group_marks = case(
        (group_type.eq("BOOLEAN"), 0),
        (group_type.is_in(WHOLE_TYPES), _mark_integers()),
        otherwise=sql(f"bit_or({write(when(HAS_ROWS, sql('_ff_marks(value)')))})"),
    )
    checked = case(
        (sql("_ff_group_marks(label, count)").eq(BOTH_MARKS), fail(AMBIGUOUS_LABELS, sql_type="BOOLEAN")),
        (sql("_ff_group_marks(prediction, count)").eq(BOTH_MARKS), fail(AMBIGUOUS_PREDICTIONS, sql_type="BOOLEAN")),
        otherwise=True,
    )
    return [
        Macro("_ff_group_marks", {"value, count": group_marks}, "An aggregate: 3 if a group has both 0 and -1."),
        Macro(
            "_ff_checked",
            {"label, prediction, count, result": when(checked, sql("result"))},
            "An aggregate: the result, once every label and prediction has been checked.",
        ),
    ]
