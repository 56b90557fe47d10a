"""The weight rule: what a valid weight and a valid repeat count are.

Both tests take float64 values. They are null for a null, which is not valid either.
"""

from fourfold.ir.expressions import Expr

WEIGHT_RULE = "a weight must be a finite number from 0 up to 1e100"
COUNT_RULE = "a count must be a whole number from 0 up"


def is_valid_weight(weight: Expr) -> Expr:
    # Formulas multiply sums of weights, which must not overflow. NaN is above all numbers in every engine, so it fails.
    return (weight >= 0) & (weight <= 1e100)


def is_valid_count(count: Expr) -> Expr:
    # From 2^53 on, a float64 cannot hold every whole number.
    return (count >= 0) & (count < 2.0**53) & count.eq(count.floor())
