"""A result as a table that fits the terminal. It drops the least useful columns, and never truncates a number."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl
from rich.cells import cell_len, set_cell_size

from fourfold.front_end import format_flag
from fourfold.render.data_formats import format_far_times, is_interval
from fourfold.render.escaping import escape_controls
from fourfold.render.terminal.screen import append_paragraphs, get_screen_width
from fourfold.render.terminal.table_cells import (
    find_grouping_keys,
    format_key,
    format_values_column,
    get_interval_columns,
)

MAX_ROWS = 50
COLUMN_GAP = "  "

# The groups of columns that are dropped first, in this order, when a table is too wide.
_DROP_FIRST = (
    ("slice",),
    ("n_scored",),
    ("unlabelled", "unscored"),
    ("tn",),
    ("tp", "fp", "fn"),
    ("n_clusters",),
    ("n_with_score",),
    ("n_predicted",),
)
_NEVER_DROPPED = ("provisional", "extrapolated", "verdict", "cost", "reason")
_HIDDEN_IF_EMPTY = ("unlabelled", "unscored", "extrapolated", "reason")

# Text is shortened to the first width before those groups are dropped, to the second before a metric is, and to the
# third when there is nothing left to drop.
_COMFORTABLE_TEXT_WIDTH = 32
_TIGHT_TEXT_WIDTH = 10
_MIN_TEXT_WIDTH = 4


@dataclass(frozen=True)
class _Column:
    name: str
    cells: Sequence[str]
    is_number: bool

    @property
    def lines(self) -> list[str]:
        return [escape_controls(self.name), *self.cells]

    def measure_width(self, max_text_width: int) -> int:
        width = max(map(cell_len, self.lines))
        return width if self.is_number else min(width, max_text_width)

    def pad_lines(self, max_text_width: int) -> list[str]:
        width = self.measure_width(max_text_width)
        if self.is_number:
            return [line.rjust(width) for line in self.lines]
        return [set_cell_size(_shorten(line, width), width) for line in self.lines]


def format_table(
    result: pl.DataFrame,
    keys: Sequence[str] = (),
    *,
    overall: pl.DataFrame | None = None,
    max_rows: int | None = MAX_ROWS,
    drop_first: Sequence[Sequence[str]] = _DROP_FIRST,
    commas: bool = True,
    footnote: bool = True,
) -> str:
    """Lay a result out for the terminal.

    Args:
        result: The table. A column with `_low` and `_high` beside it is shown with its interval.
        keys: The columns that name a slice. They are never dropped.
        overall: Rows to show under a rule, after the result's own.
        max_rows: The most rows of the result to show, or None for all.
        drop_first: The groups of columns to drop before any other, in order, where the table is too wide.
        commas: Whether to separate the thousands of integers.
        footnote: Whether to say which rows and columns were left out.
    """
    if not result.width:
        return ""
    body = result if max_rows is None else result.head(max_rows)
    columns = _format_columns(body, overall, keys, commas=commas)
    dropped = _choose_dropped(columns, keys, drop_first)
    header, rule, *rows = _join_columns([column for column in columns if column.name not in dropped])
    body_rows, overall_rows = rows[: body.height], rows[body.height :]

    lines = [header, rule, *(body_rows or ["(no rows)"])]
    if body.height < result.height:
        lines.append(f"… and {result.height - body.height:,} more")
    if overall_rows:
        lines += [rule, *overall_rows]
    table = "\n".join(lines)
    if not footnote:
        return table
    return append_paragraphs(table, _describe_omissions(body.height, result.height, dropped))


def _format_columns(
    body: pl.DataFrame, overall: pl.DataFrame | None, keys: Sequence[str], *, commas: bool
) -> list[_Column]:
    table = body if overall is None else pl.concat([body, overall], how="diagonal_relaxed")
    has_groupings = bool(keys) and "slice" in body.columns and "slice" not in keys
    grouping_keys = find_grouping_keys(body, keys) if has_groupings else None
    hidden = {end for name in table.columns if name not in keys for end in get_interval_columns(table, name)}
    if has_groupings:  # "(all)" in the keys' cells says the same.
        hidden.add("slice")

    columns = []
    for name in table.columns:
        if name in hidden:
            continue
        if name in keys:
            overall_cell = "overall" if name == keys[0] else ""
            cells = _format_key_column(body, name, grouping_keys) + [overall_cell] * (table.height - body.height)
        elif name == "class":
            cells = ["" if value is None else format_key(value) for value in table[name]]  # An average has no class.
        else:
            cells = format_values_column(table, name, commas=commas)
        if name in _HIDDEN_IF_EMPTY and set(cells) <= {"0", ""}:
            continue
        is_number = table.schema[name].is_numeric() or is_interval(table.schema[name])
        columns.append(_Column(name, cells, is_number=is_number and name not in keys))
    return columns


def _format_key_column(body: pl.DataFrame, key: str, grouping_keys: dict[str, tuple[str, ...]] | None) -> list[str]:
    values = format_far_times(body[key].to_frame()).to_series().to_list()
    if grouping_keys is None:
        return [format_key(value) for value in values]
    return [
        "(all)" if value is None and key not in grouping_keys[grouping] else format_key(value)
        for value, grouping in zip(values, body["slice"], strict=True)
    ]


def _choose_dropped(columns: Sequence[_Column], keys: Sequence[str], drop_first: Sequence[Sequence[str]]) -> list[str]:
    """The names of the columns to drop, so that the rest fit the screen."""

    def fits_without(names: Collection[str], max_text_width: int) -> bool:
        return _fits_screen([column for column in columns if column.name not in names], max_text_width)

    droppable = [column.name for column in columns if column.name not in keys]
    bounds = [name for name in droppable if name.endswith(("_min", "_max"))]
    dropped: set[str] = set()
    for group in (*drop_first, bounds):
        if not fits_without(dropped, _COMFORTABLE_TEXT_WIDTH):
            dropped.update(name for name in group if name in droppable)

    # Then accuracy goes, then n, and then the rest from the right. The last in that order always stays.
    remaining = [name for name in droppable if name not in dropped and name not in _NEVER_DROPPED]
    least_useful = [name for name in ("accuracy", "n") if name in remaining]
    order = [*least_useful, *(name for name in reversed(remaining) if name not in least_useful)]
    for name in order[:-1]:
        if not fits_without(dropped, _TIGHT_TEXT_WIDTH):
            dropped.add(name)

    if fits_without(dropped - {"n"}, _TIGHT_TEXT_WIDTH):  # A wider column that went after n may have left room for it.
        dropped.discard("n")
    return [name for name in droppable if name in dropped]


def _measure_table(columns: Sequence[_Column], max_text_width: int) -> int:
    return sum(column.measure_width(max_text_width) for column in columns) + len(COLUMN_GAP) * (len(columns) - 1)


def _fits_screen(columns: Sequence[_Column], max_text_width: int) -> bool:
    return _measure_table(columns, max_text_width) <= get_screen_width()


def _join_columns(columns: Sequence[_Column]) -> list[str]:
    """The header, a rule and the rows, with text as wide as the screen allows."""
    text_width = max(column.measure_width(get_screen_width()) for column in columns)
    while text_width > _MIN_TEXT_WIDTH and not _fits_screen(columns, text_width):
        text_width -= 1
    padded = [column.pad_lines(text_width) for column in columns]
    header, *rows = (COLUMN_GAP.join(cells).rstrip() for cells in zip(*padded, strict=True))
    return [header, "─" * _measure_table(columns, text_width), *rows]


def _shorten(text: str, width: int) -> str:
    """Fit text to a width by leaving out its middle, since names often differ only at their end."""
    if cell_len(text) <= width:
        return text
    end_width = (width - 1) // 2
    end = text[len(text) - end_width :]
    while cell_len(end) > end_width:  # A character may be two cells wide.
        end = end[1:]
    return set_cell_size(text, width - 1 - cell_len(end)) + "…" + end


def _describe_omissions(shown_rows: int, all_rows: int, dropped: Sequence[str]) -> list[str]:
    """A paragraph on what the table leaves out, or none."""
    sentences = []
    if shown_rows < all_rows:
        sentences.append(
            f"Shown: {shown_rows:,} of {all_rows:,} rows; choose with {format_flag('sort')} and {format_flag('top')}."
        )
    if dropped:
        sentences.append(f"Not shown, for width: {', '.join(dropped)}.")
    if not sentences:
        return []
    return [f"{' '.join(sentences)} {format_flag('format')} csv gives everything."]
