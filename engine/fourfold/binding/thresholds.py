"""The threshold rule: when a score counts as predicted positive."""

from collections.abc import Callable

from fourfold.binding.resolver import TypedExpr
from fourfold.ir.expressions import DataType, Expr, float_literal, when


def meets_threshold(score: TypedExpr, threshold: float | Expr) -> Expr:
    """Whether a score is at least the threshold. NaN would pass every threshold, so it must be null already.

    The threshold is first rounded to the score's own float type, so that a float32 0.7 meets a threshold of 0.7.
    """

    def compare_as(dtype: DataType) -> Expr:
        value = score.expr if score.kind == dtype else score.expr.cast(dtype)
        if isinstance(threshold, Expr):
            return value >= threshold.cast(dtype)
        return value >= float_literal(threshold, dtype)

    return for_score_type(score, compare_as)


def for_score_type(score: TypedExpr, build: Callable[[DataType], Expr]) -> Expr:
    """Build an expression for the float type in which a score is compared. If unknown, the database is asked."""
    if score.kind == "unknown":
        return when(score.expr.is_float32(), build("float32"), build("float64"))
    return build("float32" if score.kind == "float32" else "float64")
