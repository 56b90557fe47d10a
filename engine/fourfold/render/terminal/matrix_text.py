"""What `matrix` shows in the terminal."""

from collections.abc import Sequence

import polars as pl

from fourfold.front_end import format_flag
from fourfold.ir.to_polars import cols
from fourfold.render.interpretation import get_size_column, list_confusions
from fourfold.render.terminal.screen import get_screen_width, wrap_paragraph
from fourfold.render.terminal.table_cells import find_grouping_keys
from fourfold.render.terminal.table_layout import COLUMN_GAP, format_table

_MAX_SLICES = 12
_MAX_CONFUSIONS = 15
_CORNER = "actual \\ predicted"
_SLICE_NUMBER = "ff_slice_number"


def format_matrix(result: pl.DataFrame, *, is_truncated: bool = False) -> str:
    """A grid for each slice, or its commonest confusions where the classes would not fit.

    Where `top` has cut the result short, or `sort` has interleaved its slices, it is a plain table instead: a grid
    would show the missing cells as 0.
    """
    ids = result.columns[: result.columns.index("actual")]
    # Beside keys, the column `slice` names the grouping. Alone, it is a key of the user's.
    keys = [name for name in ids if name != "slice" or len(ids) == 1]
    numbered = result.with_columns((pl.struct(cols(ids)).rle_id() if ids else pl.lit(0)).alias(_SLICE_NUMBER))
    slice_count = numbered[_SLICE_NUMBER].n_unique()
    is_interleaved = bool(ids) and slice_count > result.select(cols(ids)).n_unique()
    if is_truncated or is_interleaved or result.is_empty():
        return format_table(result, [*keys, "actual", "predicted"])

    blocks = []
    for cells in numbered.filter(pl.col(_SLICE_NUMBER) < _MAX_SLICES).partition_by(_SLICE_NUMBER, include_key=False):
        grid = _format_grid(cells.select(cells.columns[len(ids) :]))
        blocks.append(f"{wrap_paragraph(_format_title(cells, keys))}\n{grid}" if ids else grid)
    if slice_count > _MAX_SLICES:
        hidden = slice_count - _MAX_SLICES
        blocks.append(
            wrap_paragraph(f"{hidden:,} more slices are not shown; {format_flag('format')} csv gives everything.")
        )
    return "\n\n".join(blocks)


def _format_title(cells: pl.DataFrame, keys: Sequence[str]) -> str:
    """The name of the slice that these cells are of."""
    row = cells.row(0, named=True)
    is_provisional = "provisional" not in keys and row.get("provisional")
    if "slice" in row and "slice" not in keys:
        keys = find_grouping_keys(cells, keys)[row["slice"]]
    title = ", ".join(f"{key} = {'(null)' if row[key] is None else row[key]}" for key in keys) or "overall"
    return f"{title} (provisional)" if is_provisional else title


def _format_grid(cells: pl.DataFrame) -> str:
    # Sorted before the cast, so that classes that are numbers keep their order.
    classes = pl.concat([cells["actual"], cells["predicted"]]).unique().sort().cast(pl.String).to_list()
    cells = cells.with_columns(pl.col("actual", "predicted").cast(pl.String))
    if _measure_grid(cells, classes) > get_screen_width():
        heading = wrap_paragraph(f"{len(classes):,} classes. The commonest confusions:")
        table = format_table(list_confusions(cells), ["actual", "predicted"], max_rows=_MAX_CONFUSIONS)
        return f"{heading}\n{table}"

    rows = cells.select("actual", "predicted", get_size_column(cells)).rows()
    sizes = {(actual, predicted): size for actual, predicted, size in rows}
    # A leading space keeps a class from being taken for one of a result's own columns, such as "threshold".
    grid = {f" {predicted}": [sizes.get((actual, predicted), 0) for actual in classes] for predicted in classes}
    return format_table(pl.DataFrame({_CORNER: classes} | grid, strict=False), [_CORNER], max_rows=None)


def _measure_grid(cells: pl.DataFrame, classes: Sequence[str]) -> int:
    size_column = get_size_column(cells)
    number_width = len(f"{cells.select(pl.max(size_column)).item():,.0f}")
    if size_column == "weight":
        number_width += len(".0")
    names_width = max(len(name) for name in (_CORNER, *classes))
    return names_width + sum(len(COLUMN_GAP) + max(len(name), number_width) for name in classes)
