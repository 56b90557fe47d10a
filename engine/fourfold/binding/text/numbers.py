"""Numbers as people write them: decimal commas, thousands, percentages and currencies."""

import polars as pl

from fourfold.binding.text.text_column import (
    MISSING,
    SPACES,
    VALUE,
    AmbiguousError,
    Conversion,
    Written,
    converted,
    examples,
    holds,
    in_turn,
    reads,
    removing,
    replacing,
)
from fourfold.errors import FourfoldError
from fourfold.ir.expressions import Formula, call, when
from fourfold.options.settings import Settings

_CURRENCIES = "$€£¥₹"
_ORNAMENTS = f"[{SPACES}{_CURRENCIES}'\u2019)]"
# What to do to the text, where any value matches the pattern.
_NUMBER_STEPS: dict[str, Conversion] = {
    _ORNAMENTS: removing(_ORNAMENTS),
    "\u2212": replacing("\u2212", "-"),
    r"\(": replacing("(", "-"),
    # Dividing by 100 would round twice, and 70% would miss a threshold of 0.7.
    "%": replacing("%", "e-2"),
}


def as_number(written: Written, text: Formula, settings: Settings) -> Formula:
    """The formula that turns `text` into float64, with null for missing words."""
    return _numbers(written, settings)(text)


def is_number(written: Written, settings: Settings) -> bool:
    return reads(_numbers, written, settings)


def is_whole(written: Written) -> bool:
    """Whether every value is missing, or is plain digits that fit in 64 bits."""
    return not examples(written.values.filter(~MISSING), other=VALUE.cast(pl.Int64, strict=False).is_null())


def _number_pattern(mark: str, group: str) -> str:
    gap, money, group = f"[{SPACES}]*", f"[{_CURRENCIES}]", f"[{group} \u00a0\u2009\u202f'\u2019]"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    digits = f"(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+\u2212]?[0-9]+)?"
    amount = f"(?:{money}{gap}[-\u2212]?)?(?:{digits}|inf|infinity)(?:{gap}(?:%|{money}))?"
    return f"(?i)^{gap}(?:[-+\u2212]?{amount}|[(]{amount}[)]){gap}$"


_WITH_POINT, _WITH_COMMA = _number_pattern(".", ","), _number_pattern(",", ".")


def _numbers(written: Written, settings: Settings) -> Conversion:
    # Files with semicolons come from places where 1.234 may well be a thousand and more.
    points_in_doubt = settings.decimal == "," or (written.separator == ";" and not settings.decimal)
    plain = VALUE.cast(pl.Float64, strict=False)
    checks = {"odd": plain.is_null(), "nan": plain.is_nan()}
    if points_in_doubt:
        checks["grouped"] = VALUE.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}(?:[eE]|$)")
    seen = examples(written.values, **checks)
    if not seen:
        return lambda text: text.cast("float64")
    steps: list[Conversion] = []
    if "grouped" in seen or examples(written.values.filter(plain.is_null()), odd=~MISSING):
        steps = _number_steps(written, settings, points_in_doubt)

    def convert(text: Formula) -> Formula:
        return call("nan_to_null", call("try_cast", in_turn(steps, text), value="float64"))

    if steps and (lost := examples(written.values.filter(converted(convert).is_null()), value=~MISSING)):
        raise _no_number(written, lost["value"])
    return convert


def _no_number(written: Written, value: str) -> FourfoldError:
    return FourfoldError(f"{holds(written, value)}, where a number is wanted. Mend it, or leave the cell empty.")


def _number_steps(written: Written, settings: Settings, points_in_doubt: bool) -> list[Conversion]:
    point, comma = VALUE.str.contains(_WITH_POINT), VALUE.str.contains(_WITH_COMMA)
    has_point, has_comma = VALUE.str.contains(".", literal=True), VALUE.str.contains(",", literal=True)
    seen = examples(
        written.values.filter(~MISSING),
        neither=~point & ~comma,
        point=point & ~comma,
        comma=comma & ~point,
        either_point=point & comma & has_point,
        either_comma=point & comma & has_comma,
        **{pattern: VALUE.str.contains(pattern) for pattern in _NUMBER_STEPS},
    )
    if "neither" in seen:
        raise _no_number(written, seen["neither"])
    settled = {(True, False): ".", (False, True): ","}.get(("point" in seen, "comma" in seen))
    mark = settled or settings.decimal
    doubt = seen.get("either_comma") or (seen.get("either_point") if points_in_doubt or "comma" in seen else None)
    if doubt and not mark:
        raise AmbiguousError(
            f"{holds(written, doubt)}, whose mark may set off decimals or thousands. "
            "Say which is the decimal mark: --decimal . or --decimal ,"
        )
    with_point = replacing(",", "")

    def with_comma(text: Formula) -> Formula:
        return replacing(",", ".")(replacing(".", "")(text))

    def with_either(text: Formula) -> Formula:
        if mark == ",":
            return when(call("matches", text, value=_WITH_COMMA), with_comma(text), with_point(text))
        return when(call("matches", text, value=_WITH_POINT), with_point(text), with_comma(text))

    marks = with_either if "point" in seen and "comma" in seen else with_comma if mark == "," else with_point
    return [marks, *(step for pattern, step in _NUMBER_STEPS.items() if pattern in seen)]
