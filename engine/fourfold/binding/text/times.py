"""Dates and times as people write them.

A value's shape is its text with every digit as 0, such as `00/00/0000`. Each shape gives a `strptime` format.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from fourfold.binding.text.text_column import (
    IS_MISSING,
    SAMPLE_ROWS,
    SPACES,
    VALUE,
    AmbiguousTextError,
    Conversion,
    TextColumn,
    apply_steps,
    can_read,
    convert_values,
    find_example,
    remove_pattern,
    replace_text,
)
from fourfold.errors import FourfoldError, OptionValueError
from fourfold.front_end import format_option
from fourfold.ir.expressions import DataType, Expr, when
from fourfold.notes import warn
from fourfold.options.settings import Settings

_MAX_SHAPES = 2000
_MONTH_NAMES = "JANUARY|FEBRUARY|MARCH|APRIL|JUNE|JULY|AUGUST|SEPTEMBER|OCTOBER|NOVEMBER|DECEMBER"
_MONTH = f"(?:{_MONTH_NAMES}|JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)"
_WEEKDAY = "^(?:MON|TUES?|WED(?:NES)?|THU(?:RS)?|FRI|SAT(?:UR)?|SUN)(?:DAY)?[.,]? +"
_SHAPE = re.compile(
    rf"(?P<date>0{{8}}|0000-00|(?:0000|00?|{_MONTH})[-/. ]+(?:00?|{_MONTH})[-/. ]+(?:0000|00?))"
    r"(?:(?P<gap>T|\.? +)(?P<clock>00?:00(?::00(?:\.0+)?)?|(?<=^0{8}T)0{6}(?:\.0+)?)"
    r"(?P<am_pm> ?[AP]M)?(?P<zone> ?[-+]00(?::?00)?)?)?"
)
# The code of a date's field, by its role (year, month or day) and its shape.
_FIELD_CODES = {"y00": "%y", "y0000": "%Y", "m0": "%m", "m00": "%m", "d0": "%d", "d00": "%d"}
_SUPPORTED_CODES = ("%Y", "%y", "%m", "%b", "%B", "%d", "%H", "%I", "%M", "%S", "%f", "%p", "%z")


class TimeConversion(NamedTuple):
    """The conversion of text, and what it gives: a date, a timestamp or an instant."""

    convert: Conversion
    data_type: DataType


def _truncate_to_microseconds(value: Expr) -> Expr:
    up_to_microseconds = value.substring(1, value.remove_matches(r"\.[0-9]{7}.*").length() + 7)
    after_fraction = value.remove_matches(r"^.*\.[0-9]{7,}")
    return when(value.matches(r"\.[0-9]{7}"), up_to_microseconds.concat(after_fraction), value)


# These bring the text to what every engine's parser takes. Each is applied if any shape matches its pattern.
_CLEANING_STEPS: dict[str, Conversion] = {
    f"^[{SPACES}]|[{SPACES}]$": remove_pattern(f"^[{SPACES}]+|[{SPACES}]+$"),
    "\u202f": replace_text("\u202f", " "),
    "\u00a0": replace_text("\u00a0", " "),
    "[a-z]": Expr.upper,
    ",": replace_text(",", "."),
    _WEEKDAY: remove_pattern(_WEEKDAY),
    "SEPT[^E]": lambda value: value.replace("SEPT", "SEP").replace("SEPEMBER", "SEPTEMBER"),
    "Z$": replace_text("Z", "+00:00"),
    "UTC$": replace_text("UTC", "+00:00"),
    "GMT$": replace_text("GMT", "+00:00"),
    r"\.0{7}": _truncate_to_microseconds,
}


def are_times(text: TextColumn, settings: Settings) -> bool:
    return can_read(infer_time_conversion, text, settings)


def infer_time_conversion(text: TextColumn, settings: Settings) -> TimeConversion:
    """Try each possible order of day, month and year. Those that read every value must agree."""
    if settings.date_format and "%" in settings.date_format:
        conversion = _try_given_format(text, settings.date_format, settings.timezone)
        if conversion is not None:
            return conversion

    shapes, steps = _clean_shapes(_find_shapes(text.values))
    conversions: dict[str, TimeConversion] = {}
    unread_values = []
    for order in _list_field_orders(shapes["value"].to_list(), settings.date_format):
        formats = [_infer_format(shape, order) for shape in shapes["value"]]
        if None in formats:
            unread_values.append(shapes["example"][formats.index(None)])
            continue
        known_formats = [each for each in formats if each] or ["%Y-%m-%d"]
        conversion = _build_conversion(steps, known_formats, settings.timezone)
        unread = _find_unread_value(text, conversion, known_formats)
        if unread is None:
            conversions[order] = conversion
        else:
            unread_values.append(unread)
    if not conversions:
        raise _not_a_time_error(text, unread_values[0])
    conversion = _require_agreement(text, conversions)
    if not settings.date_format and any(re.match(r"00?\.[ ]*0", shape) for shape in shapes["value"]):
        _warn_if_month_may_be_first(text, conversion, steps, shapes["value"].to_list(), settings.timezone)
    return conversion


def _warn_if_month_may_be_first(
    text: TextColumn, conversion: TimeConversion, steps: Sequence[Conversion], shapes: Sequence[str], zone: str
) -> None:
    """Dates with points are read day first, as nearly all who write them mean. Warn if no value rules out the other."""
    formats = [each for shape in shapes if (each := _infer_format(shape, "mdy"))]
    month_first = _build_conversion(steps, formats, zone) if len(formats) == len(shapes) else None
    if month_first is None or _find_unread_value(text, month_first, formats) is not None:
        return
    ambiguous = find_example(text.values, convert_values(conversion.convert) != convert_values(month_first.convert))
    if ambiguous is not None:
        warn(
            f"{text.describe_value(ambiguous)}, which was read with the day first. To settle that, pass "
            f"{format_option('date_format', 'dmy')} or {format_option('date_format', 'mdy')}."
        )


def format_epoch_advice(name: str) -> str:
    example = format_option("by", f"day=to_timestamp({name}):day")
    return f"For seconds or milliseconds since 1970, compute a time: {example}, or epoch_ms."


def _not_a_time_error(text: TextColumn, value: str) -> FourfoldError:
    if re.fullmatch(r"[0-9]{5}([.,][0-9]+)?", value.strip()):
        advice = "If it is a spreadsheet's serial number, format the column as dates and save it again."
    elif re.fullmatch(r"[0-9]{9,13}([.,][0-9]+)?", value.strip()):
        advice = format_epoch_advice(text.name)
    else:
        advice = f"Fix it, or give its format with {format_option('date_format')}, such as dmy or %d/%m/%Y."
    message = f"{text.describe_value(value)}, where a date or time is wanted. {advice}"
    return FourfoldError(message, file=text.origin, value=value)


def _find_shapes(values: pl.LazyFrame) -> pl.DataFrame:
    """Each shape, as `value`, with an `example`."""

    def collect_shapes(some_values: pl.LazyFrame) -> pl.DataFrame:
        shape = VALUE.str.replace_all("[1-9]", "0")
        shapes = some_values.filter(~IS_MISSING).group_by(shape).agg(example=VALUE.min()).head(_MAX_SHAPES)
        return shapes.collect(engine="streaming").sort("value")

    # Matching the shapes of the first values is much quicker than taking the shape of every value.
    first_shapes = collect_shapes(values.head(SAMPLE_ROWS))
    patterns = [pl.escape_regex(shape).replace("0", "[0-9]") for shape in first_shapes["value"][:20] if len(shape) < 60]
    other_values = values.filter(~VALUE.str.contains(f"^(?:{'|'.join(patterns)})$"))
    return pl.concat([first_shapes, collect_shapes(other_values)])


def _clean_shapes(shapes: pl.DataFrame) -> tuple[pl.DataFrame, list[Conversion]]:
    """The shapes after cleaning, and the steps that it took."""
    steps = []
    for pattern, step in _CLEANING_STEPS.items():
        if shapes["value"].str.contains(pattern).any():
            steps.append(step)
            shapes = shapes.with_columns(convert_values(step).alias("value"))
    return shapes, steps


def _list_field_orders(shapes: Sequence[str], date_format: str | None) -> list[str]:
    """The orders of day, month and year that the values could be in."""
    if date_format:
        letters = date_format.lower()
        if "%" in date_format:
            letters = "".join(re.findall("%([dmby])", letters))
        order = letters.replace("b", "m")
        if order in ("dmy", "mdy", "ymd"):
            return [order]
        if "%" not in date_format:
            raise OptionValueError("date_format", "dmy, mdy, ymd or a format such as %d/%m/%Y", date_format)
    # Dates with points are left out: they are read day first, with a warning where that is in doubt.
    ambiguous_shapes = [shape for shape in shapes if re.match("00?[-/ ]+0", shape)]
    if not ambiguous_shapes:
        return ["dmy"]
    if all(re.match("00.00.00(?!0)", shape) for shape in ambiguous_shapes):
        return ["dmy", "mdy", "ymd"]
    return ["dmy", "mdy"]


def _infer_format(shape: str, order: str) -> str | None:
    """The format of a shape, with day, month and year in this order where the shape leaves it open."""
    found = _SHAPE.fullmatch(shape)
    date_format = None if found is None else _infer_date_format(found["date"], order)
    if found is None or date_format is None or not found["clock"]:
        return date_format

    clock = found["clock"]
    codes = ["%I" if found["am_pm"] else "%H", "%M", "%S"]
    time_format = ":".join(codes[: clock.count(":") + 1]) if ":" in clock else "".join(codes)
    if "." in clock:
        time_format += ".%f"
    am_pm = re.sub("[AP]M", "%p", found["am_pm"] or "")
    zone = re.sub("[-+].*", "%z", found["zone"] or "")
    return date_format + found["gap"] + time_format + am_pm + zone


def _infer_date_format(shape: str, order: str) -> str | None:
    pieces = re.split(r"([-/. ]+)", shape)  # Fields and separators in turn.
    fields = pieces[::2]
    if len(fields) == 1:
        return "%Y%m%d"
    if fields[0] == "0000":
        order = "ymd"
    elif fields[0].isalpha():
        order = "mdy"
    elif fields[1].isalpha():
        order = "ymd" if order == "ymd" and fields[2] != "0000" else "dmy"
    elif order == "ymd" and fields[2] == "0000":
        return None

    for index, (role, field) in enumerate(zip(order, fields, strict=False)):
        if role == "m" and field.isalpha():
            pieces[2 * index] = "%b" if len(field) == 3 else "%B"
        elif role + field in _FIELD_CODES:
            pieces[2 * index] = _FIELD_CODES[role + field]
        else:
            return None
    return "".join(pieces)


def _build_conversion(steps: Sequence[Conversion], formats: Iterable[str], zone: str) -> TimeConversion:
    """Clean the text, and take the first format that reads it."""
    # %Y would take 26 for the year 26, so %y has the first try.
    ordered = sorted(set(formats), key=lambda each: ("%y" not in each, each))
    data_type: DataType = "date"
    if all("%z" in each for each in ordered):
        data_type = "instant"
    elif any(re.search("%[HI]", each) for each in ordered):
        data_type = "timestamp"

    def parse(value: Expr, time_format: str) -> Expr:
        time = value.strptime(time_format)
        # Beside times with no zone, those with one become times on the same clock.
        return time.to_local_time(zone) if "%z" in time_format and data_type != "instant" else time

    def convert(value: Expr) -> Expr:
        cleaned = apply_steps(steps, value)
        first, *others = (parse(cleaned, time_format) for time_format in ordered)
        time = first.coalesce(*others)
        return time.cast("date") if data_type == "date" else time

    return TimeConversion(convert, data_type)


def _try_given_format(text: TextColumn, date_format: str, zone: str) -> TimeConversion | None:
    """The conversion by the user's own format, if all values fit it. It may be meant for another column."""
    codes = re.findall("%.?", date_format)
    if not set(codes) <= set(_SUPPORTED_CODES) or not re.search("%[Yy]", date_format):
        wanted = f"dmy, mdy, ymd, or a format with a year, made of {' '.join(_SUPPORTED_CODES)}"
        raise OptionValueError("date_format", wanted, date_format)
    steps: list[Conversion] = [Expr.trim]
    if "%z" in codes:
        steps.append(replace_text("Z", "+00:00"))
    conversion = _build_conversion(steps, [date_format], zone)
    time = convert_values(conversion.convert)
    try:
        unread = find_example(text.values.filter(time.is_null() | (time.dt.year() < 1000)), ~IS_MISSING)
    except pl.exceptions.PolarsError as error:
        message = f"{format_option('date_format', date_format)} does not make up a whole date or time."
        raise FourfoldError(message, option="date_format", value=date_format) from error
    return conversion if unread is None else None


def _find_unread_value(text: TextColumn, conversion: TimeConversion, formats: Sequence[str]) -> str | None:
    time = convert_values(conversion.convert)
    # Engines disagree on leap seconds, and on the century of two-digit years from 69 on.
    is_unread = time.is_null() | VALUE.str.contains(":[0-9]{2}:60")
    if any("%y" in each for each in formats):
        is_unread |= ~time.dt.year().is_between(2000, 2068) & ~VALUE.str.contains("^[^:]*[0-9]{4}")
    return find_example(text.values.filter(is_unread), ~IS_MISSING)


def _require_agreement(text: TextColumn, conversions: dict[str, TimeConversion]) -> TimeConversion:
    first, *others = conversions.values()
    if not others:
        return first
    differs = pl.any_horizontal(convert_values(first.convert) != convert_values(other.convert) for other in others)
    ambiguous = find_example(text.values, differs)
    if ambiguous is not None:
        choices = " or ".join(format_option("date_format", order) for order in conversions)
        raise AmbiguousTextError(
            f"{text.describe_value(ambiguous)}, which can be read as two dates. Pass {choices}.",
            option="date_format",
            file=text.origin,
            value=ambiguous,
        )
    return first
