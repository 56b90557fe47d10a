"""The result of `verify`, for a person to read."""

import polars as pl

from fourfold.phrases import pluralize
from fourfold.render.escaping import escape_controls

_MAX_LISTED_FILES = 10


def format_verification(files: pl.DataFrame) -> str:
    """The damaged files, grouped by what would repair them, and then a count of all."""
    damaged = files.filter(status="damaged")
    lines = []
    for (repair,), group in damaged.group_by("repair", maintain_order=True):
        listed = group.head(_MAX_LISTED_FILES).select("file", "problem")
        lines += [f"DAMAGED  {file}: {problem}" for file, problem in listed.iter_rows()]
        if group.height > listed.height:
            lines.append(f"         … and {group.height - listed.height:,} more, which --format csv lists")
        lines += [f"  {repair}", ""]
    for (reason,), group in files.filter(status="unchecked").group_by("problem", maintain_order=True):
        which = group["file"][0] if group.height == 1 else f"Each of {group.height:,} files"
        lines.append(f"{which} is unchecked: {reason}.")
    total = pluralize(files.height, "file")
    lines.append(f"Damage in {damaged.height:,} of {total}." if damaged.height else f"No damage in {total}.")
    return "\n".join(map(escape_controls, lines))
