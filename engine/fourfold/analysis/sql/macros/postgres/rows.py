"""The functions that read a row's label, prediction, score and weight, by the rules in fourfold.binding."""

from collections.abc import Callable, Iterator

from fourfold.analysis.sql.macros.bodies import sql
from fourfold.analysis.sql.macros.definitions import (
    BAD_CLASS,
    BAD_PROBABILITY,
    BOTH_MARKS,
    CLASS_MEANING,
    COMPARE_FIRST,
    FLAG_MEANING,
    MARKS,
    MISSING_OR_CLASS,
    RENAME_OR_NULL,
    name_class,
)
from fourfold.analysis.sql.macros.postgres.writing import (
    COUNT,
    WEIGHT,
    fail,
    quote,
    write,
    write_function,
    write_procedural,
)
from fourfold.binding.floats import trim_number_text
from fourfold.binding.labels import FALSE_WORDS, TRUE_WORDS, class_text, is_label_in
from fourfold.binding.resolver import TypedExpr
from fourfold.binding.thresholds import meets_threshold
from fourfold.binding.weights import COUNT_RULE, WEIGHT_RULE, is_valid_count, is_valid_weight
from fourfold.formulas.probability import clip_probability, is_probability
from fourfold.inputs.source import ColumnType
from fourfold.ir.expressions import Expr, case, when

_VALUE = sql("value")
# Every number converts to float8 by itself, and every kind of text to text.
_TYPES: dict[str, ColumnType] = {"boolean": "boolean", "float8": "float64", "text": "text"}


def write_row_functions() -> Iterator[str]:
    block = "BEGIN\n    RAISE EXCEPTION USING MESSAGE = message, ERRCODE = 'invalid_parameter_value';\nEND"
    yield write_procedural("_ff_fail", "message text", "float8", block)
    yield from _write_score_functions()
    yield _write_row_weight()
    yield from _write_class_functions()
    is_ambiguous = sql("marks").eq(BOTH_MARKS)
    yield write_function(
        "_ff_check_marks", "marks float8, message text", "boolean", when(is_ambiguous, _fail_on_marks(), True)
    )


def _fail_on_marks() -> Expr:
    # The planner computes calls on constants ahead of time, so the message depends on the marks.
    return sql("(_ff_fail(message || left(marks::text, 0)) = 0)")


def check_marks(marks: str, message: str) -> Expr:
    """True, unless a group has both 0 and -1."""
    return sql(f"_ff_check_marks({marks}, {quote(message)})")


def _write_score_functions() -> Iterator[str]:
    numbers = {
        "boolean": _VALUE.to_zero_or_one().cast("float64"),
        "float8": _VALUE.nan_to_null(),
        "text": trim_number_text(_VALUE).cast("float64"),
    }
    for sql_type, number in numbers.items():
        yield write_function("_ff_number", f"value {sql_type}", "float8", number)
    scores = dict.fromkeys(numbers, TypedExpr(sql("_ff_number(score)"), "float64"))
    scores["real"] = TypedExpr(sql("score").nan_to_null(), "float32")
    for sql_type, score in scores.items():
        flag = meets_threshold(score, sql("threshold").nan_to_null())
        yield write_function(
            "ff_flag", f"score {sql_type}, threshold float8 DEFAULT 0.5", "boolean", flag, FLAG_MEANING
        )
    is_valid = is_probability(_VALUE) | _VALUE.is_null()
    probability = when(is_valid, clip_probability(_VALUE), fail(BAD_PROBABILITY, "value"))
    yield write_function("_ff_probability", "value float8", "float8", probability)


def _write_row_weight() -> str:
    def read_checked(parameter: str, is_valid: Callable[[Expr], Expr], rule: str) -> Expr:
        return when(is_valid(sql(parameter)), sql(parameter), fail(rule.capitalize(), parameter))

    weight = read_checked("weight", is_valid_weight, WEIGHT_RULE)
    count = read_checked("count", is_valid_count, COUNT_RULE)
    comment = "A row's weight times the number of rows that it stands for. Either fails the query if it is not valid."
    return write_function("ff_row_weight", f"{WEIGHT}, {COUNT}", "float8", weight * count, comment)


def _name_class(kind: ColumnType) -> Expr:
    if kind == "boolean":
        return _VALUE.to_zero_or_one().cast("text")
    if kind == "text":
        return name_class(_VALUE, if_ambiguous=fail(MISSING_OR_CLASS, "value", RENAME_OR_NULL).cast("text"))
    return class_text(_VALUE, kind)


def _write_class_functions() -> Iterator[str]:
    """`_ff_marks` is 1 for a 0, and 2 for a -1. `_ff_class_name` is a class of a multiclass task."""
    for sql_type, kind in _TYPES.items():
        # Text that reads as NaN is missing too, as it is in a CSV file.
        is_present = class_text(_VALUE, "unknown" if kind == "text" else kind).is_not_null()
        checked = case(
            (is_label_in(_VALUE, kind, TRUE_WORDS), True),
            (is_label_in(_VALUE, kind, FALSE_WORDS), False),
            (is_present, sql(f"({write(fail(BAD_CLASS, 'value', COMPARE_FIRST))} = 0)")),
        )
        marks = case(
            *((is_label_in(_VALUE, kind, [word]), mark) for word, mark in MARKS.items()),
            otherwise=0,
        )
        parameter = f"value {sql_type}"
        yield write_function("ff_class", parameter, "boolean", _VALUE if kind == "boolean" else checked, CLASS_MEANING)
        yield write_function("_ff_marks", parameter, "integer", marks)
        yield write_function("_ff_class_name", parameter, "text", _name_class(kind))
    # As float8, long integers would lose digits.
    yield write_function("_ff_class_name", "value bigint", "text", _VALUE.cast("text"))
    for sql_type, text in (("bytea", "convert_from(value, 'UTF8')"), ("anyenum", "value::text")):
        for function, returns in (("ff_class", "boolean"), ("_ff_marks", "integer"), ("_ff_class_name", "text")):
            block = f"BEGIN\n    RETURN {function}({text});\nEND"
            comment = CLASS_MEANING if function == "ff_class" else ""
            yield write_procedural(function, f"value {sql_type}", returns, block, comment)
