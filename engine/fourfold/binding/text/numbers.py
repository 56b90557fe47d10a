"""Numbers as people write them: with decimal commas, thousands separators, percent signs and currencies."""

from collections.abc import Mapping

import polars as pl

from fourfold.binding.text.text_column import (
    IS_MISSING,
    SPACES,
    VALUE,
    AmbiguousTextError,
    Conversion,
    TextColumn,
    apply_steps,
    can_read,
    convert_values,
    find_example,
    find_examples,
    remove_pattern,
    replace_text,
)
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.ir.expressions import Expr, when
from fourfold.options.settings import Settings

_CURRENCIES = "$€£¥₹"
_IGNORED_CHARACTERS = f"[{SPACES}{_CURRENCIES}'\u2019)]"
# Each step is applied if any value matches its pattern.
_CLEANING_STEPS: dict[str, Conversion] = {
    _IGNORED_CHARACTERS: remove_pattern(_IGNORED_CHARACTERS),
    "\u2212": replace_text("\u2212", "-"),
    # Accountants put negative amounts in brackets.
    r"\(": replace_text("(", "-"),
    # Dividing by 100 would round twice, and 70% would miss a threshold of 0.7.
    "%": replace_text("%", "e-2"),
}


def _build_number_pattern(decimal_mark: str, thousands_mark: str) -> str:
    gap = f"[{SPACES}]*"
    currency = f"[{_CURRENCIES}]"
    separator = f"[{thousands_mark} \u00a0\u2009\u202f'\u2019]"
    in_thousands = f"[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+"
    in_lakhs = f"[1-9][0-9]?(?:{separator}[0-9]{{2}})+{separator}[0-9]{{3}}"
    whole_part = f"(?:[0-9]+|{in_thousands}|{in_lakhs})"
    digits = f"(?:{whole_part}(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+)(?:e[-+\u2212]?[0-9]+)?"
    amount = f"(?:{currency}{gap}[-\u2212]?)?(?:{digits}|inf|infinity)(?:{gap}(?:%|{currency}))?"
    return f"(?i)^{gap}(?:[-+\u2212]?{amount}|[(]{amount}[)]){gap}$"


_WITH_DECIMAL_POINT = _build_number_pattern(".", ",")
_WITH_DECIMAL_COMMA = _build_number_pattern(",", ".")


class NotANumberError(FourfoldError):
    """Some text is neither a number nor missing."""


def are_numbers(text: TextColumn, settings: Settings) -> bool:
    return can_read(infer_number_conversion, text, settings)


def are_integers(text: TextColumn) -> bool:
    """Whether every value is missing, or is plain digits that fit in 64 bits."""
    return find_example(text.values.filter(~IS_MISSING), VALUE.cast(pl.Int64, strict=False).is_null()) is None


def infer_number_conversion(text: TextColumn, settings: Settings) -> Conversion:
    """The conversion of a column's text to float64, with null for missing values."""
    # Files with semicolons come from places where 1.234 may well mean over a thousand.
    is_point_in_doubt = settings.decimal == "," or (text.separator == ";" and not settings.decimal)
    as_float = VALUE.cast(pl.Float64, strict=False)
    conditions = {"not_plain": as_float.is_null(), "nan": as_float.is_nan()}
    if is_point_in_doubt:
        conditions["maybe_thousands"] = VALUE.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}(?:[eE]|$)")
    examples = find_examples(text.values, **conditions)
    if not examples:
        return lambda value: value.cast("float64")

    steps: list[Conversion] = []
    if "maybe_thousands" in examples or find_example(text.values.filter(as_float.is_null()), ~IS_MISSING) is not None:
        steps = _choose_cleaning_steps(text, settings, is_point_in_doubt)

    def convert(value: Expr) -> Expr:
        return apply_steps(steps, value).try_cast("float64").nan_to_null()

    if steps:
        unread = find_example(text.values.filter(convert_values(convert).is_null()), ~IS_MISSING)
        if unread is not None:
            raise _not_a_number_error(text, unread)
    return convert


def _not_a_number_error(text: TextColumn, value: str) -> NotANumberError:
    message = f"{text.describe_value(value)}, where a number is wanted. Fix it, or leave the cell empty."
    return NotANumberError(message, file=text.origin, value=value)


def _choose_cleaning_steps(text: TextColumn, settings: Settings, is_point_in_doubt: bool) -> list[Conversion]:
    fits_point = VALUE.str.contains(_WITH_DECIMAL_POINT)
    fits_comma = VALUE.str.contains(_WITH_DECIMAL_COMMA)
    examples = find_examples(
        text.values.filter(~IS_MISSING),
        neither=~fits_point & ~fits_comma,
        only_point=fits_point & ~fits_comma,
        only_comma=fits_comma & ~fits_point,
        ambiguous_point=fits_point & fits_comma & VALUE.str.contains(".", literal=True),
        ambiguous_comma=fits_point & fits_comma & VALUE.str.contains(",", literal=True),
        **{pattern: VALUE.str.contains(pattern) for pattern in _CLEANING_STEPS},
    )
    if "neither" in examples:
        raise _not_a_number_error(text, examples["neither"])

    decimal_mark = _choose_decimal_mark(text, examples, settings, is_point_in_doubt)
    if "only_point" in examples and "only_comma" in examples:
        read_marks = _read_either_mark_comma_first if decimal_mark == "," else _read_either_mark_point_first
    else:
        read_marks = _read_decimal_comma if decimal_mark == "," else _read_decimal_point
    return [read_marks, *(step for pattern, step in _CLEANING_STEPS.items() if pattern in examples)]


def _choose_decimal_mark(
    text: TextColumn, examples: Mapping[str, str], settings: Settings, is_point_in_doubt: bool
) -> str:
    """The mark by which to read a value such as 1,234. The column's other values decide, or else the option."""
    if ("only_point" in examples) != ("only_comma" in examples):
        return "." if "only_point" in examples else ","
    if settings.decimal:
        return settings.decimal
    ambiguous = examples.get("ambiguous_comma")
    if ambiguous is None and (is_point_in_doubt or "only_comma" in examples):
        ambiguous = examples.get("ambiguous_point")
    if ambiguous is not None:
        raise AmbiguousTextError(
            f"{text.describe_value(ambiguous)}, whose mark may set off decimals or thousands. Say which is the "
            f"decimal mark: {format_option('decimal', '.')} or {format_option('decimal', ',')}",
            option="decimal",
            file=text.origin,
            value=ambiguous,
        )
    return "."


def _read_decimal_point(value: Expr) -> Expr:
    return value.replace(",", "")


def _read_decimal_comma(value: Expr) -> Expr:
    return value.replace(".", "").replace(",", ".")


def _read_either_mark_point_first(value: Expr) -> Expr:
    return when(value.matches(_WITH_DECIMAL_POINT), _read_decimal_point(value), _read_decimal_comma(value))


def _read_either_mark_comma_first(value: Expr) -> Expr:
    return when(value.matches(_WITH_DECIMAL_COMMA), _read_decimal_comma(value), _read_decimal_point(value))
