"""How a column of text spells its numbers and times.

Every value is looked at once, here. The answer is a formula, so all engines and the printed SQL convert alike.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import polars as pl

from fourfold.errors import FourfoldError, listing
from fourfold.formulas.to_polars import expression
from fourfold.formulas.tree import Formula, Kind, call, column, when
from fourfold.settings import Settings

MISSING_WORDS: tuple[str, ...] = ("", "na", "n/a", "#n/a", "#na", "<na>", "null", "(null)", "\\n", "nan")
_SHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
# The others could name a class, but never a number or a time.
_NO_VALUE = (*MISSING_WORDS, "none", "nil", "nat", "-nan", "n.a.", "-", "--", "\u2013", "\u2014", "?", *_SHEET_ERRORS)

_VALUE = pl.col("value")
_MISSING = _VALUE.str.strip_chars().str.to_lowercase().is_in(_NO_VALUE)
_SPACES = " \t\r\n\u00a0\u2009\u202f"
# A column that is not of a kind nearly always shows it this early, which saves the scan.
_GLANCE = 1000

Conversion = Callable[[Formula], Formula]


@dataclass(frozen=True)
class Written:
    """All of a column's text, as the String column `value`, and where it came from."""

    values: pl.LazyFrame
    column: str
    origin: str
    separator: str | None = None


class _AmbiguousError(FourfoldError):
    """The values can be read in two ways."""


def as_number(written: Written, text: Formula, settings: Settings) -> Formula:
    """The formula that turns `text` into float64, with null for missing words."""
    return _numbers(written, settings)(text)


def as_time(written: Written, text: Formula, settings: Settings) -> tuple[Formula, Kind]:
    """The formula that turns `text` into a date, a timestamp or an instant, and which of them it is."""
    convert, kind = _times(written, settings)
    return convert(text), kind


def is_number(written: Written, settings: Settings) -> bool:
    return _reads(_numbers, written, settings)


def is_time(written: Written, settings: Settings) -> bool:
    return _reads(_times, written, settings)


def as_key(written: Written) -> Kind:
    """Integer or date where every value would be written again just as it was, and otherwise text."""
    readings: dict[Kind, pl.Expr] = {
        "integer": _VALUE.cast(pl.Int64, strict=False),
        "date": pl.when(_VALUE.str.len_bytes() == 10).then(_VALUE.str.to_date("%Y-%m-%d", strict=False)),
    }
    present = written.values.drop_nulls()
    glance = present.head(_GLANCE).collect(engine="streaming").lazy()
    for kind, read in readings.items() if _examples(glance, any=_VALUE.is_not_null()) else ():
        changed = read.cast(pl.String).ne_missing(_VALUE)
        if not _examples(glance, changed=changed) and not _examples(present, changed=changed):
            return kind
    return "text"


def _reads(read: Callable[[Written, Settings], object], written: Written, settings: Settings) -> bool:
    glance = written.values.filter(~_MISSING).head(_GLANCE).collect(engine="streaming")
    for values in (glance.lazy(), written.values) if glance.height == _GLANCE else (glance.lazy(),):
        try:
            read(Written(values, written.column, written.origin, written.separator), settings)
        except _AmbiguousError:
            continue
        except FourfoldError:
            return False
    return glance.height > 0


def _examples(values: pl.LazyFrame, **conditions: pl.Expr) -> dict[str, str]:
    """In one pass, a value for each condition that any value meets."""
    found = values.select(pl.when(met).then(_VALUE).min().alias(name) for name, met in conditions.items())
    row = found.collect(engine="streaming").row(0, named=True)
    return {name: value for name, value in row.items() if value is not None}


def _converted(convert: Conversion) -> pl.Expr:
    return expression(convert(column("value")))


def _holds(written: Written, *values: str) -> str:
    return f"Column {written.column!r} of {written.origin} holds {listing(values)}"


def _replacing(old: str, new: str) -> Conversion:
    return lambda text: call("replace", text, value=(old, new))


def _removing(pattern: str) -> Conversion:
    return lambda text: call("remove", text, value=pattern)


def _in_turn(steps: Iterable[Conversion], text: Formula) -> Formula:
    for step in steps:
        text = step(text)
    return text


# Numbers

_CURRENCIES = "$€£¥₹"
_ORNAMENTS = f"[{_SPACES}{_CURRENCIES}'\u2019)]"
# What to do to the text, where any value matches the pattern.
_NUMBER_STEPS: dict[str, Conversion] = {
    _ORNAMENTS: _removing(_ORNAMENTS),
    "\u2212": _replacing("\u2212", "-"),
    r"\(": _replacing("(", "-"),
    # Dividing by 100 would round twice, and 70% would miss a threshold of 0.7.
    "%": _replacing("%", "e-2"),
}


def _number_pattern(mark: str, group: str) -> str:
    gap, money, group = f"[{_SPACES}]*", f"[{_CURRENCIES}]", f"[{group} \u00a0\u2009\u202f'\u2019]"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    digits = f"(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+\u2212]?[0-9]+)?"
    amount = f"(?:{money}{gap}[-\u2212]?)?(?:{digits}|inf|infinity)(?:{gap}(?:%|{money}))?"
    return f"(?i)^{gap}(?:[-+\u2212]?{amount}|[(]{amount}[)]){gap}$"


_WITH_POINT, _WITH_COMMA = _number_pattern(".", ","), _number_pattern(",", ".")


def _numbers(written: Written, settings: Settings) -> Conversion:
    # Files with semicolons come from places where 1.234 may well be a thousand and more.
    points_in_doubt = settings.decimal == "," or (written.separator == ";" and not settings.decimal)
    plain = _VALUE.cast(pl.Float64, strict=False)
    checks = {"odd": plain.is_null(), "nan": plain.is_nan()}
    if points_in_doubt:
        checks["grouped"] = _VALUE.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}(?:[eE]|$)")
    seen = _examples(written.values, **checks)
    if not seen:
        return lambda text: text.cast("float64")
    steps: list[Conversion] = []
    if "grouped" in seen or _examples(written.values.filter(plain.is_null()), odd=~_MISSING):
        steps = _number_steps(written, settings, points_in_doubt)

    def convert(text: Formula) -> Formula:
        return call("nan_to_null", call("try_cast", _in_turn(steps, text), value="float64"))

    if steps and (lost := _examples(written.values.filter(_converted(convert).is_null()), value=~_MISSING)):
        raise _no_number(written, lost["value"])
    return convert


def _no_number(written: Written, value: str) -> FourfoldError:
    return FourfoldError(f"{_holds(written, value)}, where a number is wanted. Mend it, or leave the cell empty.")


def _number_steps(written: Written, settings: Settings, points_in_doubt: bool) -> list[Conversion]:
    point, comma = _VALUE.str.contains(_WITH_POINT), _VALUE.str.contains(_WITH_COMMA)
    has_point, has_comma = _VALUE.str.contains(".", literal=True), _VALUE.str.contains(",", literal=True)
    seen = _examples(
        written.values.filter(~_MISSING),
        neither=~point & ~comma,
        point=point & ~comma,
        comma=comma & ~point,
        either_point=point & comma & has_point,
        either_comma=point & comma & has_comma,
        **{pattern: _VALUE.str.contains(pattern) for pattern in _NUMBER_STEPS},
    )
    if "neither" in seen:
        raise _no_number(written, seen["neither"])
    settled = {(True, False): ".", (False, True): ","}.get(("point" in seen, "comma" in seen))
    mark = settled or settings.decimal
    doubt = seen.get("either_comma") or (seen.get("either_point") if points_in_doubt or "comma" in seen else None)
    if doubt and not mark:
        raise _AmbiguousError(
            f"{_holds(written, doubt)}, whose mark may set off decimals or thousands. "
            "Say which is the decimal mark: --decimal . or --decimal ,"
        )
    with_point = _replacing(",", "")

    def with_comma(text: Formula) -> Formula:
        return _replacing(",", ".")(_replacing(".", "")(text))

    def with_either(text: Formula) -> Formula:
        if mark == ",":
            return when(call("matches", text, value=_WITH_COMMA), with_comma(text), with_point(text))
        return when(call("matches", text, value=_WITH_POINT), with_point(text), with_comma(text))

    marks = with_either if "point" in seen and "comma" in seen else with_comma if mark == "," else with_point
    return [marks, *(step for pattern, step in _NUMBER_STEPS.items() if pattern in seen)]


# Times. A value's shape is its text with every digit as 0, and each shape gives a format.

_MOST_SHAPES = 2000
_MONTHS = "JANUARY|FEBRUARY|MARCH|APRIL|JUNE|JULY|AUGUST|SEPTEMBER|OCTOBER|NOVEMBER|DECEMBER"
_MONTH = f"(?:{_MONTHS}|JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)"
_WEEKDAY = "^(?:MON|TUES?|WED(?:NES)?|THU(?:RS)?|FRI|SAT(?:UR)?|SUN)(?:DAY)?[.,]? +"
_SHAPE = re.compile(
    rf"(?P<day>0{{8}}|0000-00|(?:0000|00?|{_MONTH})[-/. ]+(?:00?|{_MONTH})[-/. ]+(?:0000|00?))"
    r"(?:(?P<gap>T|\.? +)(?P<clock>00?:00(?::00(?:\.0+)?)?|(?<=^0{8}T)0{6}(?:\.0+)?)"
    r"(?P<half> ?[AP]M)?(?P<zone> ?[-+]00(?::?00)?)?)?"
)


def _to_microseconds(text: Formula) -> Formula:
    kept = call("substring", text, 1, call("length", _removing(r"\.[0-9]{7}.*")(text)) + 7)
    cut = call("concat", kept, _removing(r"^.*\.[0-9]{7,}")(text))
    return when(call("matches", text, value=r"\.[0-9]{7}"), cut, text)


# These bring the text to what every engine's parser takes. Each is used where any shape matches its pattern.
_TIME_STEPS: dict[str, Conversion] = {
    f"^[{_SPACES}]|[{_SPACES}]$": _removing(f"^[{_SPACES}]+|[{_SPACES}]+$"),
    "\u202f": _replacing("\u202f", " "),
    "\u00a0": _replacing("\u00a0", " "),
    "[a-z]": lambda text: call("upper", text),
    ",": _replacing(",", "."),
    _WEEKDAY: _removing(_WEEKDAY),
    "SEPT[^E]": lambda text: _replacing("SEPEMBER", "SEPTEMBER")(_replacing("SEPT", "SEP")(text)),
    "Z$": _replacing("Z", "+00:00"),
    "UTC$": _replacing("UTC", "+00:00"),
    "GMT$": _replacing("GMT", "+00:00"),
    r"\.0{7}": _to_microseconds,
}


def _no_time(written: Written, value: str) -> FourfoldError:
    is_serial = re.fullmatch(r"[0-9]{5}([.,][0-9]+)?", value.strip())
    advice = (
        "If it is a spreadsheet's serial number, format the column as dates and save it again."
        if is_serial
        else "Mend it, or give its form with --date-format, such as dmy or %d/%m/%Y."
    )
    return FourfoldError(f"{_holds(written, value)}, where a date or time is wanted. {advice}")


def _shapes(values: pl.LazyFrame) -> pl.DataFrame:
    """Each shape, as `value`, with an `example`."""
    shape = _VALUE.str.replace_all("[1-9]", "0")
    shapes = values.filter(~_MISSING).group_by(shape).agg(example=_VALUE.min()).head(_MOST_SHAPES)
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
        text = _in_turn(steps, text)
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
    steps: list[Conversion] = [lambda text: call("trim", text), *[_replacing("Z", "+00:00")] * ("%z" in codes)]
    convert, kind = _reading(steps, [form], zone)
    read = _converted(convert)
    try:
        unread = _examples(written.values.filter(read.is_null() | (read.dt.year() < 1000)), value=~_MISSING)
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
    found = _shapes(written.values.head(_GLANCE))
    known = "|".join(pl.escape_regex(shape).replace("0", "[0-9]") for shape in found["value"][:20] if len(shape) < 60)
    found = pl.concat([found, _shapes(written.values.filter(~_VALUE.str.contains(f"^(?:{known})$")))])
    steps = []
    for pattern, step in _TIME_STEPS.items():
        if found["value"].str.contains(pattern).any():
            steps.append(step)
            found = found.with_columns(_converted(step).alias("value"))
    shapes = found["value"].to_list()
    readings, unread = {}, []
    for order in _orders(shapes, given):
        formats = [_format(shape, order) for shape in shapes]
        if None in formats:
            unread.append(found["example"][formats.index(None)])
            continue
        forms = [form for form in formats if form] or ["%Y-%m-%d"]
        convert, kind = _reading(steps, forms, zone)
        read = _converted(convert)
        # Engines disagree on leap seconds, and on the century of two-digit years from 69 on.
        wrong = read.is_null() | _VALUE.str.contains(":[0-9]{2}:60")
        if any("%y" in form for form in forms):
            wrong |= ~read.dt.year().is_between(2000, 2068) & ~_VALUE.str.contains("^[^:]*[0-9]{4}")
        if lost := _examples(written.values.filter(wrong), value=~_MISSING):
            unread.append(lost["value"])
        else:
            readings[order] = convert, kind
    if not readings:
        raise _no_time(written, unread[0])
    (convert, kind), *others = readings.values()
    differs = [_converted(convert) != _converted(other) for other, _ in others]
    if differs and (doubt := _examples(written.values, value=pl.any_horizontal(differs))):
        options = " or ".join(f"--date-format {order}" for order in readings)
        raise _AmbiguousError(f"{_holds(written, doubt['value'])}, which can be read as two dates. Pass {options}.")
    return convert, kind
