"""How float16, decimals and text become float64, so that a score meets the threshold that it was written as."""

import math

from fourfold.binding.text.text_column import MISSING_WORDS
from fourfold.ir.expressions import Expr, least, literal, when

_FLOAT16_PRECISION_BITS = 11


def widen_float16(value: Expr) -> Expr:
    """A float16, already cast to float64, as the number of three significant digits that rounds to it, if one does.

    The float16 nearest to 0.9 is 0.8999. SQL has no float16 to round a threshold to, so the score becomes 0.9 instead.
    """
    magnitude = when((value.abs() > 1e-4) & (value.abs() < 1e3), value.abs())
    scale = literal(10.0).pow(2 - magnitude.log10().floor()).round()
    rounded = (value * scale).round() / scale
    # Just below a power of two the float16 values are twice as dense, so the smaller number gives the exponent.
    smaller = when(magnitude > 0, least(magnitude, rounded.abs()))
    exponent = (smaller.ln() / math.log(2) + 1e-9).floor()
    half_spacing = literal(2.0).pow(exponent - _FLOAT16_PRECISION_BITS)
    return when((rounded - value).abs() < half_spacing, rounded, value)


def widen_decimal(value: Expr) -> Expr:
    """A decimal as the nearest float64. Only a cast through text gives that in every engine."""
    return value.cast("text").cast("float64")


def trim_number_text(text: Expr) -> Expr:
    """Text that is ready for a cast to a number: trimmed, and null where it is blank or a word such as NA.

    This serves code that cannot look at a whole column first. `binding.text` does, and reads 70% and 0,7 too.
    """
    return when(~text.trim().lower().is_in(MISSING_WORDS), text.trim())
