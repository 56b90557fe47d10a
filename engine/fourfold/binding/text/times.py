"""Dates and times as people write them.

A value's shape is its text with every digit as 0, and each shape gives a format.
"""

import re
from collections.abc import Iterable

import polars as pl

from fourfold.binding.text.text_column import (
    GLANCE,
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
from fourfold.ir.expressions import Formula, Kind, call, when
from fourfold.options.settings import Settings

_MOST_SHAPES = 2000
_MONTHS = "JANUARY|FEBRUARY|MARCH|APRIL|JUNE|JULY|AUGUST|SEPTEMBER|OCTOBER|NOVEMBER|DECEMBER"
_MONTH = f"(?:{_MONTHS}|JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)"
_WEEKDAY = "^(?:MON|TUES?|WED(?:NES)?|THU(?:RS)?|FRI|SAT(?:UR)?|SUN)(?:DAY)?[.,]? +"
_SHAPE = re.compile(
    rf"(?P<day>0{{8}}|0000-00|(?:0000|00?|{_MONTH})[-/. ]+(?:00?|{_MONTH})[-/. ]+(?:0000|00?))"
    r"(?:(?P<gap>T|\.? +)(?P<clock>00?:00(?::00(?:\.0+)?)?|(?<=^0{8}T)0{6}(?:\.0+)?)"
    r"(?P<half> ?[AP]M)?(?P<zone> ?[-+]00(?::?00)?)?)?"
)


def as_time(written: Written, text: Formula, settings: Settings) -> tuple[Formula, Kind]:
    """The formula that turns `text` into a date, a timestamp or an instant, and which of them it is."""
    convert, kind = _times(written, settings)
    return convert(text), kind


def is_time(written: Written, settings: Settings) -> bool:
    return reads(_times, written, settings)


def _to_microseconds(text: Formula) -> Formula:
    kept = call("substring", text, 1, call("length", removing(r"\.[0-9]{7}.*")(text)) + 7)
    cut = call("concat", kept, removing(r"^.*\.[0-9]{7,}")(text))
    return when(call("matches", text, value=r"\.[0-9]{7}"), cut, text)


# These bring the text to what every engine's parser takes. Each is used where any shape matches its pattern.
_TIME_STEPS: dict[str, Conversion] = {
    f"^[{SPACES}]|[{SPACES}]$": removing(f"^[{SPACES}]+|[{SPACES}]+$"),
    "\u202f": replacing("\u202f", " "),
    "\u00a0": replacing("\u00a0", " "),
    "[a-z]": lambda text: call("upper", text),
    ",": replacing(",", "."),
    _WEEKDAY: removing(_WEEKDAY),
    "SEPT[^E]": lambda text: replacing("SEPEMBER", "SEPTEMBER")(replacing("SEPT", "SEP")(text)),
    "Z$": replacing("Z", "+00:00"),
    "UTC$": replacing("UTC", "+00:00"),
    "GMT$": replacing("GMT", "+00:00"),
    r"\.0{7}": _to_microseconds,
}


def epoch_advice(name: str) -> str:
    return f"For seconds or milliseconds since 1970, compute a time: --by 'day=to_timestamp({name}):day', or epoch_ms."


def _no_time(written: Written, value: str) -> FourfoldError:
    advice = "Mend it, or give its form with --date-format, such as dmy or %d/%m/%Y."
    if re.fullmatch(r"[0-9]{5}([.,][0-9]+)?", value.strip()):
        advice = "If it is a spreadsheet's serial number, format the column as dates and save it again."
    elif re.fullmatch(r"[0-9]{9,13}([.,][0-9]+)?", value.strip()):
        advice = epoch_advice(written.column)
    return FourfoldError(f"{holds(written, value)}, where a date or time is wanted. {advice}")


def _shapes(values: pl.LazyFrame) -> pl.DataFrame:
    """Each shape, as `value`, with an `example`."""
    shape = VALUE.str.replace_all("[1-9]", "0")
    shapes = values.filter(~MISSING).group_by(shape).agg(example=VALUE.min()).head(_MOST_SHAPES)
    return shapes.collect(engine="streaming").sort("value")


def _format(shape: str, order: str) -> str | None:
    """The format of a shape, with day, month and year in this order where the shape leaves it open."""
    if not (found := _SHAPE.fullmatch(shape)):
        return None
    parts = re.split(r"([-/. ]+)", found["day"])
    fields = parts[::2]
    if len(fields) == 1:
        day = "%Y%m%d"
    else:
        if fields[0] == "0000":
            order = "ymd"
        elif fields[0].isalpha():
            order = "mdy"
        elif fields[1].isalpha():
            order = "ymd" if order == "ymd" and fields[2] != "0000" else "dmy"
        elif order == "ymd" and fields[2] == "0000":
            return None
        codes = {"y00": "%y", "y0000": "%Y", "m0": "%m", "m00": "%m", "d0": "%d", "d00": "%d"}
        for place, (role, field) in enumerate(zip(order, fields, strict=False)):
            is_name = role == "m" and field.isalpha()
            parts[2 * place] = ("%b" if len(field) == 3 else "%B") if is_name else codes.get(role + field, "")
        if not all(parts):
            return None
        day = "".join(parts)
    if not (clock := found["clock"]):
        return day
    units = ["%I" if found["half"] else "%H", "%M", "%S"]
    time = (":".join(units[: clock.count(":") + 1]) if ":" in clock else "".join(units)) + ".%f" * ("." in clock)
    half, zone = re.sub("[AP]M", "%p", found["half"] or ""), re.sub("[-+].*", "%z", found["zone"] or "")
    return day + found["gap"] + time + half + zone


def _reading(steps: list[Conversion], formats: Iterable[str], zone: str) -> tuple[Conversion, Kind]:
    # %Y would take 26 for the year 26, so %y has the first try.
    forms = sorted(set(formats), key=lambda form: ("%y" not in form, form))
    has_clock = any(re.search("%[HI]", form) for form in forms)
    kind: Kind = "instant" if all("%z" in form for form in forms) else "timestamp" if has_clock else "date"

    def convert(text: Formula) -> Formula:
        text = in_turn(steps, text)
        tries = [call("strptime", text, value=form) for form in forms]
        if kind != "instant":
            tries = [call("local", read, value=zone) if "%z" in read.value else read for read in tries]
        time = tries[0].otherwise(*tries[1:])
        return time.cast("date") if kind == "date" else time

    return convert, kind


def _given_reading(written: Written, form: str, zone: str) -> tuple[Conversion, Kind] | None:
    """The reading by the user's own format, if all values fit it: it may be meant for another column."""
    codes = re.findall("%.?", form)
    if not set(codes) <= {f"%{code}" for code in "YymbBdHIMSfpz"} or not re.search("%[Yy]", form):
        raise FourfoldError(
            f"--date-format takes dmy, mdy, ymd, or a format with a year, made of "
            f"%Y %y %m %b %B %d %H %I %M %S %f %p and %z, not {form!r}."
        )
    steps: list[Conversion] = [lambda text: call("trim", text), *[replacing("Z", "+00:00")] * ("%z" in codes)]
    convert, kind = _reading(steps, [form], zone)
    read = converted(convert)
    try:
        unread = examples(written.values.filter(read.is_null() | (read.dt.year() < 1000)), value=~MISSING)
    except pl.exceptions.PolarsError as error:
        raise FourfoldError(f"--date-format {form!r} does not make up a whole date or time.") from error
    return None if unread else (convert, kind)


def _orders(shapes: list[str], given: str | None) -> list[str]:
    """The orders of day, month and year that the values could be in."""
    if given:
        letters = re.findall("%([dmby])", given.lower()) if "%" in given else given.lower()
        order = "".join(letters).replace("b", "m")
        if order in ("dmy", "mdy", "ymd"):
            return [order]
        if "%" not in given:
            raise FourfoldError(f"--date-format takes dmy, mdy, ymd or a format such as %d/%m/%Y, not {given!r}.")
    # Nobody who writes dates with points puts the month first.
    open_shapes = [shape for shape in shapes if re.match("00?[-/ ]+0", shape)]
    if not open_shapes:
        return ["dmy"]
    return ["dmy", "mdy", *["ymd"] * all(re.match("00.00.00(?!0)", shape) for shape in open_shapes)]


def _times(written: Written, settings: Settings) -> tuple[Conversion, Kind]:
    given, zone = settings.date_format, settings.timezone
    if given and "%" in given and (reading := _given_reading(written, given, zone)):
        return reading
    # Matching the shapes that are known is much quicker than taking every value's shape.
    found = _shapes(written.values.head(GLANCE))
    known = "|".join(pl.escape_regex(shape).replace("0", "[0-9]") for shape in found["value"][:20] if len(shape) < 60)
    found = pl.concat([found, _shapes(written.values.filter(~VALUE.str.contains(f"^(?:{known})$")))])
    steps = []
    for pattern, step in _TIME_STEPS.items():
        if found["value"].str.contains(pattern).any():
            steps.append(step)
            found = found.with_columns(converted(step).alias("value"))
    shapes = found["value"].to_list()
    readings, unread = {}, []
    for order in _orders(shapes, given):
        formats = [_format(shape, order) for shape in shapes]
        if None in formats:
            unread.append(found["example"][formats.index(None)])
            continue
        forms = [form for form in formats if form] or ["%Y-%m-%d"]
        convert, kind = _reading(steps, forms, zone)
        read = converted(convert)
        # Engines disagree on leap seconds, and on the century of two-digit years from 69 on.
        wrong = read.is_null() | VALUE.str.contains(":[0-9]{2}:60")
        if any("%y" in form for form in forms):
            wrong |= ~read.dt.year().is_between(2000, 2068) & ~VALUE.str.contains("^[^:]*[0-9]{4}")
        if lost := examples(written.values.filter(wrong), value=~MISSING):
            unread.append(lost["value"])
        else:
            readings[order] = convert, kind
    if not readings:
        raise _no_time(written, unread[0])
    (convert, kind), *others = readings.values()
    differs = [converted(convert) != converted(other) for other, _ in others]
    if differs and (doubt := examples(written.values, value=pl.any_horizontal(differs))):
        options = " or ".join(f"--date-format {order}" for order in readings)
        raise AmbiguousError(f"{holds(written, doubt['value'])}, which can be read as two dates. Pass {options}.")
    return convert, kind
