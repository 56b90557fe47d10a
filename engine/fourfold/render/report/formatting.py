"""How a report writes numbers, metrics' names and keys' values. Nothing here is markup: the templates escape it all."""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime
from typing import Any

from fourfold.analysis.report.report_counts import Row
from fourfold.render.escaping import escape_controls

_UNDEFINED = "undefined"
_MAX_DECIMALS = 6
# A false positive rate is often below this.
_SMALL_VALUE = 0.01
_MAX_TEXT_LENGTH = 120
MAX_KEY_LENGTH = 40
_ACRONYMS = {"roc", "auc", "auroc", "mcc", "npv", "ppv", "fpr", "fnr", "fdr", "tpr", "tnr", "ks", "ece", "ap", "iou"}
_COUNT_NAMES = {
    "n": "rows",
    "tp": "true positives",
    "fp": "false positives",
    "tn": "true negatives",
    "fn": "false negatives",
}
_YES_OR_NO = {"true", "false", "yes", "no", "y", "n"}


def format_number(value: float | None, min_decimals: int = 3) -> str:
    """A metric's value. A small one gets a decimal more, and any as many as it takes not to round to 0 or 1."""
    if value is None:
        return _UNDEFINED
    if _SMALL_VALUE <= value <= 1 - _SMALL_VALUE:  # Most are, and a large table has thousands.
        return f"{value:.{min_decimals}f}"
    if _needs_no_decimals(value):
        return _use_minus_sign(f"{value:,.0f}")
    is_fraction = 0 < abs(value) < 1
    if is_fraction and abs(value) < _SMALL_VALUE:
        min_decimals = max(min_decimals, 4)
    for decimals in range(min_decimals, max(min_decimals, _MAX_DECIMALS) + 1):
        if not is_fraction or 0 < round(abs(value), decimals) < 1:
            return _use_minus_sign(f"{value + 0.0:.{decimals}f}")  # Adding 0 turns -0.0 into 0.0.
    return _use_minus_sign(f"{value:.1e}" if abs(value) < _SMALL_VALUE else f"{value:.9g}")


def format_change(value: float | None, decimals: int = 3) -> str:
    """A difference, with its sign unless it rounds to 0."""
    if value is None:
        return _UNDEFINED
    if round(value, decimals) == 0:
        return f"{0:.{decimals}f}"
    return _use_minus_sign(f"{value:+,.{0 if _needs_no_decimals(value) else decimals}f}")


def _needs_no_decimals(value: float) -> bool:
    """Whether it is an amount, such as a profit. Beside 1,615, the figure 185.000 would read as thousands."""
    return abs(value) >= 1000 or (abs(value) >= 10 and value == round(value))


def _use_minus_sign(text: str) -> str:
    return text.replace("-", "\N{MINUS SIGN}")


def format_count(value: float | None) -> str:
    """A number of rows, or a sum of weights."""
    if value is None:
        return _UNDEFINED
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.1f}" if value >= 100 else f"{value:.3g}"


def format_threshold(value: float) -> str:
    """A threshold with every digit, so that it flags the same rows when it is passed back in."""
    return repr(value).removesuffix(".0")


def format_percent(fraction: float) -> str:
    if 0 < fraction < 0.001:
        return "under 0.1%"
    if 0.999 < fraction < 1:
        return "over 99.9%"
    return f"{fraction:.1%}".replace(".0%", "%")


def format_interval(row: Row, column: str) -> str:
    """A column's interval, as in "0.490 to 0.943", or nothing where it has none."""
    low, high = row.get(f"{column}_low"), row.get(f"{column}_high")
    if low is None or high is None:
        return ""
    return " to ".join(format_ends(low, high, _get_formatter(column)))


def format_ends(low: float, high: float, format_end: Callable[[float, int], str] = format_number) -> tuple[str, str]:
    """The ends of a range, with as many decimals as it takes to tell them apart."""
    for decimals in range(3, 2 * _MAX_DECIMALS):
        ends = format_end(low, decimals), format_end(high, decimals)
        if ends[0] != ends[1]:
            return ends
    return format_end(low, 3), format_end(high, 3)


def format_with_interval(row: Row, column: str) -> str:
    value = _get_formatter(column)(row[column])
    interval = format_interval(row, column)
    return f"{value} ({interval})" if interval else value


def _get_formatter(column: str) -> Callable[..., str]:
    return format_change if column == "change" else format_number


def format_metric_name(name: str) -> str:
    """A metric's name inside a sentence: recall, F0.5, ROC AUC, recall at FPR 0.01."""
    if name in _COUNT_NAMES:
        return _COUNT_NAMES[name]
    if re.fullmatch(r"f\d+(_\d+)?", name):
        return name.upper().replace("_", ".")
    name = re.sub(r"(_at_\w+?_\d+)_(\d+)$", r"\1.\2", name).replace("_at_k_", "_in_the_top_")
    return " ".join(word.upper() if word in _ACRONYMS else word for word in name.split("_"))


def format_metric_heading(name: str) -> str:
    """A metric's name as a heading, or at the start of a sentence."""
    text = format_metric_name(name)
    return text[:1].upper() + text[1:]


def format_text(value: object, max_length: int = _MAX_TEXT_LENGTH) -> str:
    """A name or a value from the log. A long one keeps both of its ends, since either may be what tells it apart."""
    match value:
        case None:
            return "(null)"
        case bool():
            return str(value).lower()
        case datetime():
            text = f"{value:%Y-%m-%d %H:%M:%S}".removesuffix(":00")
        case _:
            text = str(value)
    if len(text) > max_length:
        text = f"{text[: max_length * 2 // 3]}…{text[-(max_length // 3) :]}"
    return escape_controls(text) if text.strip() else "(blank)"


def format_slice_name(row: Row, keys: Sequence[str]) -> str:
    """A slice's values on one line, as in "BR · android"."""
    max_length = _MAX_TEXT_LENGTH // 3 if len(keys) > 1 else _MAX_TEXT_LENGTH
    parts = []
    for key in keys:
        part = format_text(row[key], max_length)
        if not _is_self_explanatory(row[key]):
            part = f"{format_text(key, MAX_KEY_LENGTH)} {part}"
        if not part.isascii():  # The mark keeps right-to-left values in the order of their keys.
            part += "\N{LEFT-TO-RIGHT MARK}"
        parts.append(part)
    return " · ".join(parts) or "overall"


def _is_self_explanatory(value: Any) -> bool:
    """Whether a value is a word or a date. One such as 1, yes or null needs its key's name beside it."""
    if isinstance(value, str):
        return value.lower() not in _YES_OR_NO and any(character.isalpha() for character in value)
    return isinstance(value, date)
