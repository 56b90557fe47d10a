"""How a report writes figures, names and keys' values. Nothing here is markup: the templates escape all of it."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any

from fourfold.analysis.report.weakest_slices import kinder_end
from fourfold.formulas.metric import Measures, Metric
from fourfold.render.escaping import printable

UNDEFINED = "undefined"
LONGEST_TEXT = 120
# A figure looks uncertain when its interval spans more than this share of its scale, or it rests on fewer rows.
WIDE, FEW_ROWS = 0.2, 30
_INITIALS = {"roc", "auc", "auroc", "mcc", "npv", "ppv", "fpr", "fnr", "fdr", "tpr", "tnr", "ks", "ece", "ap", "iou"}
_ANSWERS = {"true", "false", "yes", "no", "y", "n"}

Row = Mapping[str, Any]


def figure(value: float | None, least: int = 3) -> str:
    """Three decimals, or as many as it takes not to round to a 0 or a 1 that it is not."""
    if value is None:
        return UNDEFINED
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    is_inside = 0 < abs(value) < 1
    places = next((p for p in range(least, 7) if not is_inside or 0 < round(abs(value), p) < 1), None)
    return (f"{value + 0.0:.{places}f}" if places else f"{value:.9g}").replace("-", "\N{MINUS SIGN}")


def signed(value: float | None, places: int = 3) -> str:
    if value is None:
        return UNDEFINED
    return f"{value:+,.{places}f}".replace("-", "\N{MINUS SIGN}") if round(value, places) else f"{0:.{places}f}"


def amount(value: float | None) -> str:
    """A count, or a sum of weights."""
    if value is None:
        return UNDEFINED
    return f"{value:,}" if isinstance(value, int) else f"{value:,.1f}" if value >= 100 else f"{value:.3g}"


def threshold(value: float) -> str:
    """Every digit that it takes to cut at the same place again."""
    return repr(value).removesuffix(".0")


def percent(share: float) -> str:
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def interval(row: Row, name: str) -> str:
    low, high = row.get(f"{name}_low"), row.get(f"{name}_high")
    if low is None or high is None:
        return ""
    write = signed if name == "change" else figure
    places = 3 if low == high or write(low) != write(high) else 4
    return f"{write(low, places)} to {write(high, places)}"


def with_interval(row: Row, name: str) -> str:
    value, ends = (signed if name == "change" else figure)(row[name]), interval(row, name)
    return f"{value} ({ends})" if ends else value


def is_uncertain(row: Row, metric: Metric) -> bool:
    value, low, high = (row.get(metric.name + end) for end in ("", "_low", "_high"))
    if value is None:
        return False
    span = metric.range[1] - metric.range[0]
    is_wide = low is not None and high is not None and high - low > WIDE * (span if math.isfinite(span) else 2 * value)
    return bool(is_wide or row["n"] < FEW_ROWS)


def is_behind(row: Row, metric: Metric, overall: Row) -> bool:
    """Whether all of a slice's interval is on the bad side of the overall figure."""
    end, whole = row.get(kinder_end(metric)), overall[metric.name]
    return end is not None and whole is not None and bool(end > whole if metric.best == "low" else end < whole)


def is_averaged(metric: Metric, measures: Measures) -> bool:
    return bool(measures.average) and not metric.many_classes and metric.family in ("count", "ranking")


def title(name: str) -> str:
    """A metric's name inside a sentence: recall, F0.5, ROC AUC."""
    if re.fullmatch(r"f\d+(_\d+)?", name):
        return name.upper().replace("_", ".")
    return " ".join(word.upper() if word in _INITIALS else word for word in name.split("_"))


def heading(name: str) -> str:
    words = title(name)
    return words[:1].upper() + words[1:]


def text(value: object, longest: int = LONGEST_TEXT) -> str:
    """A key's value or name. A long one keeps both of its ends, since either may be what tells it apart."""
    if value is None or isinstance(value, bool):
        return "(null)" if value is None else str(value).lower()
    written = f"{value:%Y-%m-%d %H:%M:%S}".removesuffix(":00") if isinstance(value, datetime) else str(value)
    if len(written) > longest:
        written = f"{written[: longest * 2 // 3]}…{written[-(longest // 3) :]}"
    return printable(written) if written.strip() else "(blank)"


def _telling(key: str, value: object, longest: int) -> str:
    """A word or a date speaks for itself. A value such as 1, yes or null needs its key beside it."""
    is_word = isinstance(value, str) and value.lower() not in _ANSWERS and any(map(str.isalpha, value))
    return text(value, longest) if is_word or isinstance(value, date) else f"{text(key, 40)} {text(value, longest)}"


def slice_text(row: Row, keys: Sequence[str]) -> str:
    """A slice's values on one line. The marks keep right-to-left values in the order of their keys."""
    values = [_telling(key, row[key], LONGEST_TEXT // 3 if len(keys) > 1 else LONGEST_TEXT) for key in keys]
    return " · ".join(value if value.isascii() else f"{value}\N{LEFT-TO-RIGHT MARK}" for value in values) or "overall"
