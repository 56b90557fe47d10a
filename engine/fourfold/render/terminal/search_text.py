"""What `find` shows in the terminal: the slices that it found, and the worst of them in words."""

import textwrap

import polars as pl
from rich.cells import cell_len, set_cell_size

from fourfold.analysis.find.find import Findings
from fourfold.binding.keys import OVERALL
from fourfold.phrases import pluralize
from fourfold.render.escaping import escape_controls
from fourfold.render.terminal.change_wording import describe_change
from fourfold.render.terminal.screen import append_paragraphs, get_screen_width
from fourfold.render.terminal.table_layout import COLUMN_GAP, format_table

_NAME_HEADER = "slice"
_MIN_NAME_WIDTH = 16


def format_search(search: Findings) -> str:
    searched = f"Searched {pluralize(search.slice_count, 'slice')} in {pluralize(search.grouping_count, 'grouping')}"
    if search.table.is_empty():
        fault = "is worse than the rest"
        if search.arm_names:
            fault = f"got worse from {search.arm_names[0]} to {search.arm_names[1]}"
        return append_paragraphs("", [f"{searched}. None {fault} by more than chance would explain."])
    found = "this is the only one" if search.table.height == 1 else f"{search.table.height:,} are listed"
    sentences = [_describe_first(search), f"{searched}, and corrected for the search; {found}."]
    return append_paragraphs(_format_findings(search), sentences)


def _format_findings(search: Findings) -> str:
    """The table. A slice's name is the finding, so a long one is wrapped where another table would shorten it."""
    excess_errors = pl.col("excess_errors").round().cast(pl.Int64)
    figures = search.table.select("n", "metric", "value", "reference", excess_errors, "p_value")
    if figures["metric"].n_unique() == 1:
        figures = figures.drop("metric").rename({"value": figures["metric"][0]})
    header, rule, *rows = format_table(figures, max_rows=None, footnote=False).splitlines()

    names = [escape_controls(name) for name in search.slice_names]
    available = max(get_screen_width() - len(rule) - len(COLUMN_GAP), _MIN_NAME_WIDTH)
    width = min(max(cell_len(name) for name in (_NAME_HEADER, *names)), available)
    lines = [_NAME_HEADER.ljust(width) + COLUMN_GAP + header, "─" * (width + len(COLUMN_GAP)) + rule]
    for name, row in zip(names, rows, strict=True):
        first_line, *other_lines = textwrap.wrap(name, width, subsequent_indent="  ", break_on_hyphens=False)
        # Wrapping counts characters, so a line of wide ones may take more than the width.
        lines.append(set_cell_size(first_line, max(width, cell_len(first_line))) + COLUMN_GAP + row)
        lines += other_lines
    return "\n".join(lines)


def _describe_first(search: Findings) -> str:
    row = search.table.row(0, named=True)
    name = search.slice_names[0]
    if search.arm_names:
        where = "overall, and in no slice much more than in the rest" if row["slice"] == OVERALL else f"in {name}"
        change = describe_change(row["reference"], row["value"])
        text = f"From {search.arm_names[0]} to {search.arm_names[1]}, {row['metric']} {change} {where}"
    else:
        text = f"{row['metric']} is {row['value']:.3f} in {name}, against {row['reference']:.3f} in the rest"
    errors = pluralize(round(row["excess_errors"]), "error")
    return f"{text}: about {errors} too many in {pluralize(row['n'], 'row')}."
