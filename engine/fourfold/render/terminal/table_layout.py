"""A result as a table that fits the terminal. It drops the least useful columns rather than cut a number."""

import shutil
import textwrap
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import polars as pl
from rich.cells import cell_len, set_cell_size

from fourfold.render.escaping import printable

MOST_ROWS = 50
UNDEFINED = "-"
_GAP, _NARROWEST_TEXT, _AMPLE_TEXT = "  ", 10, 32
# What goes first when the table is too wide.
_DISPENSABLE = (("slice",), ("n_scored",), ("unlabelled", "unscored"), ("tn",), ("tp", "fp", "fn"))

_INDISPENSABLE = ("provisional", "verdict", "cost", "reason")


@dataclass(frozen=True)
class _Column:
    name: str
    cells: Sequence[str]
    is_number: bool

    @property
    def width(self) -> int:
        return max(map(cell_len, (printable(self.name), *self.cells)))

    def padded(self, width: int) -> list[str]:
        texts = [printable(self.name), *self.cells]
        if self.is_number:
            return [text.rjust(width) for text in texts]
        return [set_cell_size(text if cell_len(text) <= width else _shortened(text, width), width) for text in texts]


def _shortened(text: str, width: int) -> str:
    """The text with its middle left out, since names often differ only at their end."""
    end = text[len(text) - (width - 1) // 2 :]
    while cell_len(end) > (width - 1) // 2:
        end = end[1:]
    return set_cell_size(text, width - 1 - cell_len(end)) + "…" + end


def screen_width() -> int:
    return shutil.get_terminal_size((80, 24)).columns


def paragraph(text: str) -> str:
    return textwrap.fill(printable(text), min(screen_width(), 100), break_on_hyphens=False)


def _decimals(values: Iterable[float], least: int) -> int:
    """Enough that nothing rounds to a 0 or a 1 that it is not."""
    inside = [abs(value) for value in values if 0 < abs(value) < 1]
    return next((places for places in range(least, 5) if all(0 < round(value, places) < 1 for value in inside)), 5)


def _number(value: float | None, places: int) -> str:
    if value is None:
        return UNDEFINED
    text = f"{value:,.{places}f}"
    return f"{value:.0e}" if value and not float(text.replace(",", "")) else text


def _text(value: object, is_key: bool) -> str:
    if value is None:
        return "(null)" if is_key else ""
    text = str(value).lower() if isinstance(value, bool) else printable(str(value))
    # Without quotes, these would look like another key, or like none.
    return f'"{text}"' if is_key and (not text or text != text.strip()) else text


def _cells(rows: pl.DataFrame, name: str, is_key: bool, commas: bool = True) -> list[str]:
    values, dtype = rows[name].to_list(), rows.schema[name]
    if name == "provisional" and not is_key:
        return ["yes" if value else "" for value in values]
    if is_key or not dtype.is_numeric():
        return [_text(value, is_key) for value in values]
    if name == "threshold" or not dtype.is_float():  # In full.
        form = "," if commas and not dtype.is_float() else ""
        return [UNDEFINED if value is None else format(value, form) for value in values]
    present = [value for value in values if value is not None]
    if name.endswith("p_value"):
        return [
            UNDEFINED if value is None else f"{value:.3f}" if value >= 0.001 else f"{value:.0e}" for value in values
        ]
    if (ends := _ends(rows, name)) is None:
        are_large = any(abs(value) >= 1000 for value in present) and not any(0 < abs(value) < 1 for value in present)
        places = 1 if are_large else _decimals(present, 3)
        return [_number(value, places) for value in values]
    lows, highs = (rows[end].to_list() for end in ends)
    widths = sorted(high - low for low, high in zip(lows, highs, strict=True) if low is not None and high is not None)
    places = _decimals(present, 3 if widths and widths[len(widths) // 2] < 0.03 else 2)
    ranges = [
        "" if low is None else f" [{low:.{places}f}, {high:.{places}f}]" for low, high in zip(lows, highs, strict=True)
    ]
    widest = max(map(len, ranges), default=0)
    return [_number(value, places) + text.ljust(widest) for value, text in zip(values, ranges, strict=True)]


def _ends(rows: pl.DataFrame, name: str) -> tuple[str, str] | None:
    ends = f"{name}_low", f"{name}_high"
    return ends if rows.schema[name].is_float() and all(end in rows.columns for end in ends) else None


def table_text(
    result: pl.DataFrame,
    keys: Sequence[str] = (),
    *,
    overall: pl.DataFrame | None = None,
    most_rows: int | None = MOST_ROWS,
    dispensable: Sequence[Sequence[str]] = _DISPENSABLE,
    commas: bool = True,
) -> str:
    """The result, a rule and the `overall` rows, and then what was left out to make it fit."""
    if not result.width:
        return ""
    shown = result if most_rows is None else result.head(most_rows)
    rows = shown if overall is None else pl.concat([shown, overall], how="diagonal_relaxed")
    merged = {end for name in rows.columns if name not in keys for end in _ends(rows, name) or ()}
    columns = []
    for name in (name for name in rows.columns if name not in merged):
        cells = _cells(rows, name, name in keys or name == "class", commas)
        if name in keys and "slice" in rows.columns and "slice" not in keys:
            named = [f",{name}," in f",{grouping}," for grouping in rows["slice"]]
            cells = [cell if is_named else "(all)" for cell, is_named in zip(cells, named, strict=True)]
        if name in keys:
            cells[shown.height :] = ["overall" if name == keys[0] else ""] * (rows.height - shown.height)
        is_idle = name in ("unlabelled", "unscored", "reason") and set(cells) <= {"0", ""}
        if not is_idle and not (name == "slice" and keys and name not in keys and "slice" in dispensable[0]):
            columns.append(_Column(name, cells, rows.schema[name].is_numeric() and name not in keys))
    kept, widths = _fitted(columns, keys, dispensable)
    padded = [column.padded(width) for column, width in zip(kept, widths, strict=True)]
    header, *lines = (_GAP.join(cells).rstrip() for cells in zip(*padded, strict=True))
    rule = "─" * (sum(widths) + len(_GAP) * (len(widths) - 1))
    text = [header, rule, *(lines[: shown.height] or ["(no rows)"])]
    if hidden := result.height - shown.height:
        text.append(f"… and {hidden:,} more")
    text += [rule, *lines[shown.height :]] if rows.height > shown.height else []
    remarks = [f"Shown: {shown.height:,} of {result.height:,} rows; choose with --sort and --top."] * bool(hidden)
    if dropped := [column.name for column in columns if all(column.name != other.name for other in kept)]:
        remarks.append(f"Not shown, for width: {', '.join(dropped)}.")
    if remarks:
        text += ["", paragraph(" ".join([*remarks, "--format csv gives everything."]))]
    return "\n".join(text)


def _widths(columns: Sequence[_Column], cap: int) -> list[int]:
    return [column.width if column.is_number else min(column.width, cap) for column in columns]


def _fits(columns: Sequence[_Column], cap: int) -> bool:
    return sum(_widths(columns, cap)) + len(_GAP) * (len(columns) - 1) <= screen_width()


def _fitted(
    columns: list[_Column], keys: Sequence[str], dispensable: Sequence[Sequence[str]]
) -> tuple[list[_Column], list[int]]:
    """The columns that fit, and their widths. Text is cut short before any metric is dropped."""

    def without(names: Collection[str]) -> list[_Column]:
        return [column for column in columns if column.name not in names or column.name in keys]

    dropped: set[str] = set()
    bounds = [column.name for column in columns if column.name.endswith(("_min", "_max"))]
    for names in (*dispensable, bounds):
        if not _fits(without(dropped), _AMPLE_TEXT):
            dropped.update(names)
    figures = [column.name for column in without(dropped) if column.name not in (*keys, *_INDISPENSABLE)]
    spare = [name for name in ("accuracy", "n") if name in figures]
    for name in [*spare, *(name for name in reversed(figures) if name not in spare)][:-1]:
        if not _fits(without(dropped), _NARROWEST_TEXT):
            dropped.add(name)
    if _fits(without(dropped - {"n"}), _NARROWEST_TEXT):  # A wider column that went later may have left room.
        dropped.discard("n")
    kept = without(dropped)
    widest = max(min(column.width, screen_width()) for column in kept)
    return kept, _widths(kept, next((cap for cap in range(widest, 3, -1) if _fits(kept, cap)), 4))
